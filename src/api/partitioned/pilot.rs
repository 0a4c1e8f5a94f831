//! Merges the partitions' summaries, and reads the pilot sample.
//!
//! Besides random rows, the sample has each level and each input's extremes, so that it gives the
//! same design and the same bounds of the support as all the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::plan::{Findings, Plan, get_column};
use super::summary::{ComparedColumn, Summary};
use crate::api::model::Model;
use crate::data::{Header, PartitionTransport, Placement, ReadOptions, Source, Table};
use crate::design::binding::ColumnBinding;
use crate::design::inputs::BindingMode;
use crate::design::levels::resolve_levels;
use crate::error::{DesignError, Error};
use crate::fit::partitioned::PartitionedRows;
use crate::fit::partitioned::protocol::{Reply, Request, Selection};
use crate::fit::{Options, Sample};
use crate::model::LevelOrigin;

/// As on one machine, this many rows bring the search within two passes of the maximum.
const PILOT_ROWS: usize = 32_000;
/// The rows and the least number of units where the rows are dependent, and cost more.
const PILOT_UNITS: (usize, usize) = (8_000, 200);
/// With more clusters in all the partitions, moving the rows is cheaper than sending their scores.
const MAX_SENT_CLUSTERS: usize = 100_000;

pub fn read_pilot(
    model: &Model,
    transport: Arc<dyn PartitionTransport>,
    header: &Header,
    read: &ReadOptions,
    options: &Options,
) -> Result<Table<'static>, Error> {
    let binding = model.bind_header(header, options, BindingMode::Fit)?;
    let mut plan = Plan::new(model, &binding, read, options)?;
    let collect_rows = |placement: &Placement, requests| {
        let tables = vec![(PathBuf::new(), transport.collect_rows(placement, requests))];
        Source::open(Path::new(""), &ReadOptions { tables, ..read.clone() })?
            .read(&binding.list_requests())
    };
    let mut levels = model.inner().file.resolved_levels.clone();
    if binding.scope.level_sets.values().any(|set| set.origin == LevelOrigin::Placeholder) {
        let table = collect_rows(
            &plan.to_placement(&binding),
            vec![Request::SelectLevels.encode(&levels)],
        )?;
        levels.extend(resolve_levels(&binding, &table)?);
    }
    // Findings only grow, and most tables have none.
    let (placement, summaries) = loop {
        let placement = plan.to_placement(&binding);
        let replies = transport.broadcast(&placement, &Request::Summarize.encode(&levels));
        let summaries: Vec<Summary> = replies.iter().map(|it| Reply::decode(it).details).collect();
        let findings = extend_findings(&plan, &binding, &summaries);
        if findings == plan.findings {
            break (placement, summaries);
        }
        plan.findings = findings;
    };
    let sample = merge_samples(&summaries, binding.list_column_names(header));
    if sample.rows == 0 {
        let (dropped, filtered) = (sample.rows_dropped, sample.rows_filtered);
        let why = format!(
            ": {dropped} lack a value that the model uses, and {filtered} are filtered out"
        );
        return Err(DesignError::NoRows { origin: header.origin().to_owned(), why }.into());
    }
    let unit_count: usize = summaries.iter().map(|it| it.unit_count).sum();
    let random_count = match plan.unit_column {
        None if model.inner().has_independent_rows() => PILOT_ROWS,
        _ => (PILOT_UNITS.0 * unit_count / sample.rows).max(PILOT_UNITS.1),
    };
    let mut selections = create_selections(&summaries, random_count, unit_count);
    let added_rows: BTreeSet<_> = transport.list_added_rows(&placement).into_iter().collect();
    added_rows.iter().for_each(|&(partition, row)| selections[partition].rows.push(row));
    let requests = selections.into_iter().map(|it| Request::Select(it).encode(&levels)).collect();
    let mut table = collect_rows(&placement, requests)?;
    let count_levels =
        |index: usize| summaries.iter().filter_map(|it| it.level_counts.get(index)).sum::<usize>();
    let cluster_column = binding.cluster_input.and_then(|input| get_column(&binding, input));
    table.population = Some(Arc::new(PartitionedRows {
        transport: Arc::clone(&transport),
        levels,
        // Without a cluster column, the clusters are the series.
        has_local_clusters: binding.cluster_input.is_none()
            || cluster_column.is_some() && cluster_column == placement.key,
        placement,
        unit_count,
        mean_weight: summaries.iter().map(|it| it.weight_sum).sum::<f64>() / sample.rows as f64,
        sample,
        level_counts: (0..model.inner().latents.groupings.len()).map(count_levels).collect(),
        added_rows,
    }));
    Ok(table)
}

fn extend_findings(plan: &Plan, binding: &ColumnBinding, summaries: &[Summary]) -> Findings {
    let mut findings = plan.findings.clone();
    let [labels, numbers] = [0, 1].map(|kind| {
        BTreeSet::from_iter(summaries.iter().flat_map(|it| &it.columns_by_kind[kind]).copied())
    });
    findings.label_columns.extend(&labels & &numbers);
    let mut compared = BTreeMap::<&String, ComparedColumn>::new();
    for (input, column) in summaries.iter().flat_map(|it| &it.compared_columns) {
        let merged = compared.entry(input).or_default();
        merged.labels.extend(column.labels.iter().cloned());
        merged.has_blank |= column.has_blank;
        merged.has_text |= column.has_text;
    }
    let flags =
        compared.into_iter().filter(|(_, it)| it.labels.len() == 1 && it.has_blank && it.has_text);
    findings.flag_inputs.extend(flags.map(|(input, _)| input.clone()));
    let cluster_count: usize = summaries.iter().map(|it| it.cluster_count).sum();
    if cluster_count > MAX_SENT_CLUSTERS && plan.unit_column.is_none() {
        findings.cluster_column =
            binding.cluster_input.and_then(|input| get_column(binding, input));
    }
    findings
}

fn merge_samples(summaries: &[Summary], columns: Vec<String>) -> Sample {
    let samples = || summaries.iter().map(|summary| &summary.sample);
    Sample {
        n: samples().map(|it| it.n).sum(),
        rows: samples().map(|it| it.rows).sum(),
        rows_dropped: samples().map(|it| it.rows_dropped).sum(),
        rows_filtered: samples().map(|it| it.rows_filtered).sum(),
        has_row_condition: samples().any(|it| it.has_row_condition),
        censored: samples().filter_map(|it| it.censored).reduce(|a, b| a + b),
        columns: columns.into(),
    }
}

/// Divides `random_count` of the `unit_count` units in proportion, and asks for each witness and
/// each extreme from the first partition that has it.
fn create_selections(
    summaries: &[Summary],
    random_count: usize,
    unit_count: usize,
) -> Vec<Selection> {
    let (mut seen, mut units_before, mut selections) = (BTreeSet::new(), 0, Vec::new());
    for Summary { witnesses, unit_count: count, .. } in summaries {
        let [from, to] =
            [units_before, units_before + count].map(|it| it * random_count / unit_count);
        units_before += count;
        let rows = witnesses.iter().filter(|(case, _)| seen.insert(*case)).map(|(_, &row)| row);
        selections.push(Selection {
            random_count: to - from,
            rows: rows.collect(),
            extremes: Vec::new(),
        });
    }
    let input_count = summaries.iter().map(|it| it.ranges.len()).max().unwrap_or(0);
    for (input, is_maximum) in (0..input_count).flat_map(|input| [(input, false), (input, true)]) {
        let get_key = |(partition, summary): (usize, &Summary)| {
            let range = summary.ranges.get(input)?;
            Some((partition, if is_maximum { -range[1] } else { range[0] }))
                .filter(|it| !it.1.is_nan())
        };
        let keys = summaries.iter().enumerate().filter_map(get_key);
        if let Some((partition, _)) = keys.min_by(|a, b| a.1.total_cmp(&b.1)) {
            selections[partition].extremes.push((input, is_maximum));
        }
    }
    selections
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_extreme_and_level_comes_from_one_partition_and_random_rows_from_all() {
        let summarize = |unit_count, range: [f64; 2], levels: &[&str]| Summary {
            unit_count,
            ranges: vec![vec![f64::NAN; 2], range.to_vec()],
            witnesses: levels.iter().map(|&level| level.to_owned()).zip(5..).collect(),
            ..Summary::default()
        };
        let summaries = [
            summarize(100, [0.0, 9.0], &["a"]),
            Summary::default(),
            summarize(300, [-1.0, 9.0], &["a", "b"]),
        ];
        let selections = create_selections(&summaries, 40, 400).into_iter();
        let actual: Vec<_> = selections.map(|it| (it.random_count, it.rows, it.extremes)).collect();
        let expected =
            [(10, vec![5], vec![(1, true)]), (0, vec![], vec![]), (30, vec![6], vec![(1, false)])];
        assert_eq!(actual, expected);
    }
}
