//! Fits each group of rows separately.

use std::borrow::Cow;
use std::ops::Range;

use super::driver::FitContext;
use super::replicate::map_with_progress;
use super::summary_context::SummaryContext;
use crate::design::dataset::Dataset;

use crate::error::{DesignError, Error, ErrorKind, UsageError};

use crate::fit::{Analysis, Fit, Group, Options, Warning, check_suitability};
use crate::optimize::maximize_from_warm_start;

/// The number of groups tried as the pilot, whose full search the other groups start from.
const MAX_PILOT_GROUPS: usize = 3;
/// The number of groups whose median estimate is the start point of the others.
const START_GROUP_COUNT: usize = 20;
/// Larger groups cost more to fit than a better start point saves.
const MAX_START_GROUP_ROWS: usize = 1000;

/// A fitted group, with what the fits of the other groups reuse from it.
struct Pilot<'a> {
    context: FitContext<'a>,
    summary: SummaryContext<'a>,
    start: Vec<f64>,
    is_unimodal: bool,
}

impl Analysis<'_> {
    pub fn fit_groups(&self) -> Result<Vec<Group>, Error> {
        let labels =
            self.frame.binding.group_input.and_then(|input| self.frame.get_categorical(input));
        let labels = labels.ok_or(UsageError::Unavailable {
            operation: "fitting by groups",
            requirement: "a column to group by",
        })?;
        check_suitability(self.compiled.model(), &self.frame)?;
        let index = GroupIndex::new(&labels.codes, labels.levels.len());
        let mut dropped = vec![0; labels.levels.len()];
        self.frame.dropped_groups.iter().for_each(|&code| {
            dropped.get_mut(code as usize).into_iter().for_each(|count| *count += 1)
        });
        let levels: Vec<usize> = (0..labels.levels.len())
            .filter(|&level| !index.get_runs(level).is_empty() || dropped[level] > 0)
            .collect();
        let options = self.options.without_progress();
        let fit_all = |pilot: Option<&Pilot>| {
            map_with_progress(levels.len(), self.options, |position| {
                let (level, rows) = (levels[position], index.list_rows(levels[position]));
                let mut fit = match pilot.filter(|_| !rows.is_empty()) {
                    Some(pilot) => self.fit_from_pilot(pilot, &rows),
                    None => self.fit_from_scratch(&rows, &options),
                };
                fit.iter_mut().for_each(|fit| fit.sample.rows_dropped = dropped[level]);
                Group { name: labels.levels[level].clone(), fit }
            })
        };

        // Without a regression all groups have the same parameters, so one group's checks suffice.
        let uses_pilot =
            self.compiled.model().regressions.is_empty() && levels.len() > 2 * MAX_PILOT_GROUPS;
        for &level in levels.iter().take(MAX_PILOT_GROUPS).filter(|_| uses_pilot) {
            let rows = index.list_rows(level);
            let Ok(data) = self.build_group_dataset(&rows) else { continue };
            let sampled = levels.iter().step_by(levels.len().div_ceil(START_GROUP_COUNT));
            let sampled = sampled.map(|&level| index.list_rows(level));
            match self.with_subset_fit(&data, Some(&rows), |context| {
                Ok(fit_all(Some(&self.build_pilot(context, sampled, &options)?)))
            }) {
                Err(error) if is_group_specific(&error) => {}
                result => return result,
            }
        }
        let mut groups = fit_all(None);
        if groups
            .iter()
            .all(|group| group.fit.as_ref().is_err_and(|error| !is_group_specific(error)))
        {
            groups.swap_remove(0).fit?;
        }
        Ok(groups)
    }

    fn fit_from_scratch(&self, rows: &[usize], options: &Options) -> Result<Fit, Error> {
        let data = self.build_group_dataset(rows)?;
        let mut fit =
            self.with_subset_fit(&data, Some(rows), |context| context.summarize(options))?;
        fit.warnings.extend(self.find_changed_references(rows));
        Ok(fit)
    }

    fn build_pilot<'p>(
        &self,
        context: FitContext<'p>,
        groups: impl Iterator<Item = Vec<usize>>,
        options: &'p Options,
    ) -> Result<Pilot<'p>, Error> {
        let (fitter, maximum) = (&context.fitter, &context.solution.maximum);
        let summary = SummaryContext::new(fitter.model, fitter.data, options)?;
        let is_unimodal = maximum.limits.is_empty()
            && options.start.is_empty()
            && fitter.is_unimodal(&context.restrictions, maximum);
        let start = if is_unimodal {
            self.compute_median_start(&context, groups)
        } else {
            maximum.iterate.point.clone()
        };
        Ok(Pilot { context, summary, start, is_unimodal })
    }

    /// A warning for each factor whose first level a group lacks.
    fn find_changed_references(&self, rows: &[usize]) -> Vec<Warning> {
        let variables = self.frame.binding.regressions.iter().flat_map(|terms| &terms.variables);
        let mut warnings: Vec<Warning> = variables
            .filter(|variable| variable.base.is_none())
            .filter_map(|variable| {
                let labels = self.frame.get_categorical(variable.input)?;
                let first = rows
                    .iter()
                    .map(|&row| labels.codes[row] as usize)
                    .min()
                    .filter(|first| *first > 0)?;
                Some(Warning::ReferenceLevelChanged {
                    factor: variable.name.clone(),
                    absent: labels.levels[0].clone(),
                    reference: labels.levels.get(first)?.clone(),
                })
            })
            .collect();
        warnings.dedup();
        warnings
    }

    fn build_group_dataset(&self, rows: &[usize]) -> Result<Dataset<'_>, Error> {
        if rows.is_empty() {
            let why = ": each lacks a value that the model uses".into();
            return Err(DesignError::NoRows { origin: "the group".into(), why }.into());
        }
        Ok(Dataset::new(self.compiled.model(), &self.frame, Some(rows))?)
    }

    /// The median of a few groups' estimates, which is nearer to most than any one of them.
    fn compute_median_start(
        &self,
        pilot: &FitContext,
        groups: impl Iterator<Item = Vec<usize>>,
    ) -> Vec<f64> {
        let from = &pilot.solution.maximum.iterate.point;
        let estimate = |rows: Vec<usize>| {
            let data =
                pilot.fitter.data.select_frame_rows(self.compiled.model(), &self.frame, &rows);
            Some(
                pilot
                    .fitter
                    .with_data(&data)
                    .with_problem(&pilot.restrictions, |problem| {
                        maximize_from_warm_start(&problem, from)
                    })?
                    .iterate
                    .point,
            )
        };
        let mut points: Vec<Vec<f64>> = groups
            .filter(|rows| (1..=MAX_START_GROUP_ROWS).contains(&rows.len()))
            .filter_map(estimate)
            .chain([from.clone()])
            .collect();
        let middle = points.len() / 2;
        (0..from.len())
            .map(|index| {
                points.select_nth_unstable_by(middle, |a, b| a[index].total_cmp(&b[index])).1[index]
            })
            .collect()
    }

    fn fit_from_pilot(&self, pilot: &Pilot, rows: &[usize]) -> Result<Fit, Error> {
        let FitContext { fitter: template, restrictions, mass, .. } = &pilot.context;
        let data = template.data.select_frame_rows(self.compiled.model(), &self.frame, rows);
        let mut fitter = template.with_data(&data);
        let outcome = if self.options.start.is_empty() {
            fitter.refit(restrictions, &pilot.start, pilot.is_unimodal)
        } else {
            fitter.initial_values = Cow::Owned(fitter.compiled.compute_initial_values(&data));
            fitter
                .find_global_maximum(restrictions, &fitter.parse_start_values(&self.options.start)?)
        };
        let maximum = outcome.map_err(|failure| fitter.describe_failure(failure))?;
        let context =
            self.build_fit_context(fitter, restrictions.clone(), maximum, Some(rows), *mass)?;
        match pilot.summary.reports.iter().any(|(_, report)| report.depends_on_rows()) {
            true => context.summarize(pilot.summary.options),
            false => context.summarize_with(&pilot.summary),
        }
    }
}

/// Whether the error depends on the rows, so that other groups may succeed.
fn is_group_specific(error: &Error) -> bool {
    !matches!(error.kind(), ErrorKind::Model | ErrorKind::Usage | ErrorKind::NotADensity)
}

/// The rows of each code, as runs, since a group's rows are usually contiguous.
struct GroupIndex {
    runs: Vec<Range<usize>>,
    /// Where each code's runs start.
    starts: Vec<usize>,
}

impl GroupIndex {
    fn new(codes: &[u32], levels: usize) -> GroupIndex {
        let (mut all_runs, mut starts, mut row) = (Vec::new(), vec![0; levels + 1], 0);
        for run in codes.chunk_by(|a, b| a == b) {
            if let Some(count) = starts.get_mut((run[0] as usize).saturating_add(1)) {
                *count += 1;
                all_runs.push(row..row + run.len());
            }
            row += run.len();
        }
        (0..levels).for_each(|level| starts[level + 1] += starts[level]);
        let (mut next, mut runs) = (starts.clone(), vec![0..0; all_runs.len()]);
        for run in all_runs {
            let position = &mut next[codes[run.start] as usize];
            runs[*position] = run;
            *position += 1;
        }
        GroupIndex { runs, starts }
    }

    fn get_runs(&self, level: usize) -> &[Range<usize>] {
        &self.runs[self.starts[level]..self.starts[level + 1]]
    }

    fn list_rows(&self, level: usize) -> Vec<usize> {
        let mut rows = Vec::with_capacity(self.get_runs(level).iter().map(Range::len).sum());
        self.get_runs(level).iter().for_each(|run| rows.extend(run.clone()));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Labels;

    #[test]
    fn index_lists_the_rows_of_interleaved_empty_and_missing_codes() {
        let index = GroupIndex::new(&[2, 2, 0, Labels::MISSING, 2, 0, 0], 3);
        assert_eq!(
            [0, 1, 2].map(|level| index.list_rows(level)),
            [vec![2, 5, 6], vec![], vec![0, 1, 4]]
        );
    }
}
