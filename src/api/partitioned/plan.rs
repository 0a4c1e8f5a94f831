//! What each worker needs to prepare its partition, and what cannot be partitioned.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::api::model::Model;
use crate::data::{DateOrder, Header, Kind, LabelMatching, PercentScale, Placement, ReadOptions};
use crate::design::binding::ColumnBinding;
use crate::design::inputs::BindingMode;
use crate::error::{Error, UsageError};
use crate::fit::{Errors, FittedModel, Intervals, Options};
use crate::model::CheckedModel;

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub version: String,
    pub model: String,
    /// Only those that select the rows and the columns, so that other analyses reuse the partitions.
    pub options: Options,
    decimal: Option<char>,
    missing: Vec<String>,
    labels: Option<LabelMatching>,
    date_order: Option<DateOrder>,
    percent: Option<PercentScale>,
    /// The column whose levels are the independent units.
    pub unit_column: Option<usize>,
    pub findings: Findings,
}

/// The properties of the whole table that one partition cannot see.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The columns that are labels, although some partition's values look like numbers.
    pub label_columns: BTreeSet<usize>,
    /// The names of the inputs that compare a column of one label and blanks.
    pub flag_inputs: BTreeSet<String>,
    /// The column of the clusters, if there are too many to send each one's score.
    pub cluster_column: Option<usize>,
}

impl Plan {
    pub fn new(
        model: &Model,
        binding: &ColumnBinding,
        read: &ReadOptions,
        options: &Options,
    ) -> Result<Plan, UsageError> {
        if !binding.scope.term_fits.pending.is_empty() {
            let operation =
                "a term that is fitted to its column, such as `spline(x, 4)` or `mean(x)`,";
            return Err(refuse(
                operation,
                "terms with their constants written out, such as `I(x^2)`",
            ));
        }
        let unit_column = match binding.group_input {
            Some(input) => {
                let refusal = refuse("a group that is a formula", "a column that holds its value");
                Some(get_column(binding, input).ok_or(refusal)?)
            }
            None => {
                check_analysis(model.inner(), read, options)?;
                find_unit_column(model.inner(), binding)?
            }
        };
        let Options { columns, filter, by, cluster, integration, reml, .. } = options.clone();
        Ok(Plan {
            version: env!("CARGO_PKG_VERSION").into(),
            model: model.encode(),
            options: Options {
                columns,
                filter,
                by,
                cluster,
                integration,
                reml,
                ..Options::default()
            },
            decimal: read.decimal,
            missing: read.missing.clone(),
            labels: read.labels,
            date_order: read.date_order,
            percent: read.percent,
            unit_column,
            findings: Findings::default(),
        })
    }

    pub fn to_placement(&self, binding: &ColumnBinding) -> Placement {
        let columns: BTreeSet<usize> = binding.list_requests().iter().map(|it| it.index).collect();
        Placement {
            plan: serde_json::json!(self).to_string(),
            columns: columns.into_iter().collect(),
            key: self.unit_column.or(self.findings.cluster_column),
        }
    }

    pub fn to_read_options(&self) -> ReadOptions {
        let Plan { decimal, labels, date_order, percent, .. } = *self;
        let missing = self.missing.clone();
        ReadOptions { decimal, missing, labels, date_order, percent, ..ReadOptions::default() }
    }

    /// Binds `model` to a partition with this `header`.
    pub fn bind(&self, model: &CheckedModel, header: &Header) -> Result<ColumnBinding, Error> {
        let mut binding =
            ColumnBinding::new(model, header, self.options.to_selection(), BindingMode::Fit)?;
        binding.partition_flag_inputs = Some(self.findings.flag_inputs.clone());
        for request in binding.input_requests.iter_mut().flatten() {
            if request.kind == Kind::Either && self.findings.label_columns.contains(&request.index)
            {
                request.kind = Kind::Labels;
            }
        }
        Ok(binding)
    }
}

impl FittedModel {
    /// The index among `names` of the column whose equal values must be predicted together, if the
    /// model has series.
    pub fn find_series_column(&self, names: Vec<String>) -> Result<Option<usize>, Error> {
        let model = self.compiled.model();
        let binding = self.schema.bind(model, &Header::new("the table".into(), names));
        // Any fault in the names shows when a partition is predicted.
        match binding.ok().filter(|binding| binding.series.is_some()) {
            Some(binding) => Ok(find_unit_column(model, &binding)?),
            None => Ok(None),
        }
    }
}

pub fn get_column(binding: &ColumnBinding, input: usize) -> Option<usize> {
    Some(binding.input_requests[input]?.index)
}

fn refuse(operation: &'static str, requirement: &'static str) -> UsageError {
    UsageError::NotPartitionable { operation, requirement }
}

fn check_analysis(
    model: &CheckedModel,
    read: &ReadOptions,
    options: &Options,
) -> Result<(), UsageError> {
    Err(if options.errors == Errors::Bootstrap || options.intervals == Intervals::Bootstrap {
        refuse("the bootstrap", "robust standard errors or profile intervals")
    } else if options.reml {
        refuse("the restricted likelihood (REML)", "the ordinary likelihood")
    } else if !model.sample_terms.is_empty() {
        refuse(
            "a model with `extended` or `constraint`",
            "a likelihood that is a sum over the rows",
        )
    } else if options.random_effects
        && model.latents.groupings.iter().any(|it| it.inputs.is_empty())
    {
        refuse("a table of random effects for each row", "the fit without that table")
    } else if read.pooled {
        refuse("pooling all the columns", "one column")
    } else if model.row.kinks.iter().any(|kink| kink.depends_on_row()) {
        let operation = "a likelihood with a kink or a jump at each row, as from `abs` or `if`,";
        refuse(operation, "a smooth likelihood, or a sample of the rows")
    } else {
        return Ok(());
    })
}

/// A column that every grouping and series of `model` includes, unless its rows are independent.
fn find_unit_column(
    model: &CheckedModel,
    binding: &ColumnBinding,
) -> Result<Option<usize>, UsageError> {
    if binding.series.is_some() && model.series.by.is_empty() {
        let operation = "one long series, or a summary of all the rows in a formula,";
        return Err(refuse(operation, "`series by COLUMN`"));
    }
    let groupings = model.latents.groupings.iter().map(|grouping| &grouping.inputs);
    let mut columns = (groupings.chain([&model.series.by]).filter(|inputs| !inputs.is_empty()))
        .map(|inputs| BTreeSet::from_iter(inputs.iter().filter_map(|&it| get_column(binding, it))));
    let Some(first) = columns.next() else { return Ok(None) };
    let common = columns.fold(first, |common, other| &common & &other).pop_first();
    common.map(Some).ok_or(refuse(
        "a model with crossed random effects",
        "groupings that share a column, such as `(1 | a/b)` if `b` is nested in `a`",
    ))
}
