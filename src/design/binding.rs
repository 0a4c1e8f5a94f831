//! Binds a model's names to the columns of a header.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::binder::Binder;
use super::column_names::ColumnAliases;
use super::grouping::IntegrationRequest;
use super::inputs::{
    BindingMode, add_input, find_column_inputs, find_model_inputs, to_column_leaf,
};
use super::name_conflicts::{check_response_conflicts, find_shadowed_names};
use super::series::SeriesBinding;
use super::terms::RegressionTerms;
use crate::data::{Header, Request};
use crate::error::{DesignError, Error, OptionName};
use crate::model::{Censoring, CheckedModel, InputSource, Scope, find_inputs};
use crate::syntax::{Formula, Name, parse_formula};

/// The columns, row filter and groupings that the user requests.
#[derive(Clone, Copy, Default)]
pub struct DataSelection<'a> {
    pub columns: &'a [String],
    pub filter: Option<&'a str>,
    pub by: Option<&'a str>,
    pub cluster: Option<&'a str>,
    pub integration: IntegrationRequest,
}

/// The decisions about names that depend on the options and the header of the fitted table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NameResolution {
    /// As the user gave them: `COLUMN` or `NAME=COLUMN`.
    column_bindings: Vec<String>,
    /// The model's names that refer to a column in regression terms.
    shadowed_names: Vec<String>,
    /// The columns that `.` stands for, if a regression uses it.
    dot_columns: Vec<String>,
    /// The fitted levels of each column that is compared with text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) compared_levels: BTreeMap<String, Vec<String>>,
    pub(super) aliases: ColumnAliases,
    /// The constants of each summary and basis in the regression terms, by its source text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) term_constants: BTreeMap<String, Vec<f64>>,
    /// The fitted value of each summary of the data, if there was one series.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) summaries: BTreeMap<String, f64>,
}

#[derive(Clone)]
pub struct ColumnBinding {
    /// The model's scope, with the inputs that options and regression terms add.
    pub scope: Scope,
    /// For each input that is needed and read, its column in the header.
    pub(crate) input_requests: Vec<Option<Request>>,
    /// The inputs that are needed, in topological order.
    pub(crate) evaluation_order: Vec<usize>,
    /// The inputs whose missing values drop a row that reads them.
    pub(crate) required_inputs: BTreeSet<usize>,
    /// The inputs that every row reads, whatever branches its likelihood takes.
    pub(crate) unconditional_inputs: Vec<usize>,
    pub regressions: Vec<RegressionTerms>,
    pub(crate) filter_input: Option<usize>,
    pub group_input: Option<usize>,
    pub cluster_input: Option<usize>,
    pub integration: IntegrationRequest,
    pub mode: BindingMode,
    pub series: Option<SeriesBinding>,
    /// Present if the table is one partition of the data, so that it may lack any level or any usable
    /// row. It names the inputs that compare a column of flags, which only all the rows can show.
    pub(crate) partition_flag_inputs: Option<BTreeSet<String>>,
    pub(super) names: NameResolution,
    /// The name and the column of each `levels` statement.
    pub(super) declared_levels: Vec<(String, usize)>,
}

impl ColumnBinding {
    pub fn new(
        model: &CheckedModel,
        header: &Header,
        selection: DataSelection,
        mode: BindingMode,
    ) -> Result<ColumnBinding, Error> {
        let mut binder = Binder::new(model, header);
        let mut unbound = model.distribution.variables.iter().map(|x| x.input_index());
        for argument in selection.columns {
            match binder.parse_named_binding(argument)? {
                Some((name, column)) => binder.bind_name(name, column)?,
                None if mode == BindingMode::Covariates => {}
                None => {
                    let input = unbound
                        .next()
                        .ok_or_else(|| DesignError::UnusedBinding { given: argument.clone() })?;
                    binder.bind_name(&model.scope.inputs[input].name, argument)?;
                }
            }
        }
        let mut names = NameResolution {
            column_bindings: selection.columns.to_vec(),
            shadowed_names: find_shadowed_names(&binder),
            dot_columns: Vec::new(),
            compared_levels: BTreeMap::new(),
            term_constants: BTreeMap::new(),
            aliases: ColumnAliases::default(),
            summaries: BTreeMap::new(),
        };
        names.apply_shadowing(&mut binder.scope);
        let mut filter_input = None;
        if let Some(text) = selection.filter {
            let formula = parse_formula(OptionName::Filter.origin(), text)?;
            let source = InputSource::Formula(binder.scope.lower_data(&formula, "the row filter")?);
            filter_input = Some(add_input(&mut binder.scope, text, &formula.span, source));
        }
        if let Some(condition) = &model.observation_scheme.row_condition {
            let applies =
                if mode == BindingMode::Fit { &condition.in_fit } else { &condition.in_simulation };
            let source = InputSource::Formula(
                filter_input
                    .map_or_else(|| applies.clone(), |input| to_column_leaf(input).and(applies)),
            );
            if !applies.is_constant(1.0) {
                filter_input = Some(add_input(
                    &mut binder.scope,
                    "the conditions of the `~` lines",
                    &condition.span,
                    source,
                ));
            }
        }
        let mut add_grouping = |text: Option<&str>, option: OptionName| {
            text.map(|text| binder.add_grouping_input(text, option.origin())).transpose()
        };
        let group_input = add_grouping(selection.by, OptionName::By)?;
        let cluster_input = add_grouping(selection.cluster, OptionName::Cluster)?;

        let mut roots = find_model_inputs(model, mode);
        roots.extend(group_input.iter().chain(&cluster_input));
        let parsed_terms = model.regressions.iter().flat_map(|regression| &regression.terms.added);
        if parsed_terms.flatten().any(RegressionTerms::is_dot) {
            names.dot_columns = binder.list_unused_columns(&roots)?;
        }
        roots.extend(filter_input);
        let mut binding =
            names.build_binding(&mut binder, roots, mode, mode == BindingMode::Covariates)?;
        binding.names.aliases = binder.list_aliases(&binding.input_requests);
        let scheme = &model.observation_scheme;
        let unconditional = &mut binding.unconditional_inputs;
        unconditional.extend([filter_input, group_input, cluster_input].into_iter().flatten());
        unconditional.extend(scheme.weights.iter().flat_map(find_column_inputs));
        if mode == BindingMode::Fit {
            // An interval-censored observation with neither bound is missing.
            if scheme.censoring.iter().any(|kind| matches!(kind, Censoring::Interval { .. })) {
                unconditional.push(model.distribution.variables[0].input_index());
            }
        }
        if !model.reports.is_empty() {
            let reports: Vec<Formula> = model.reports.iter().map(Name::to_formula).collect();
            let [_, optional] = binder.add_formula_inputs(&binding.names.aliases, &reports)?;
            binding.add_inputs(&binder, &optional)?;
        }
        binder.check_bindings_used()?;
        if mode == BindingMode::Fit {
            check_response_conflicts(&binder, &binding.regressions)?;
            binder.check_declared_levels()?;
        }
        Ok(ColumnBinding {
            filter_input,
            group_input,
            cluster_input,
            integration: selection.integration,
            ..binding
        })
    }

    /// The same regression terms, on the columns of another file.
    pub fn rebind_covariates(
        &self,
        model: &CheckedModel,
        header: &Header,
        selection: DataSelection,
    ) -> Result<ColumnBinding, Error> {
        let column_bindings = selection.columns.to_vec();
        NameResolution { column_bindings, ..self.names.clone() }.bind_covariates(model, header)
    }

    /// The binding for a forecast; `None` if the rows do not form series.
    pub fn with_future_rows(mut self) -> Option<ColumnBinding> {
        self.series.as_mut().filter(|series| series.has_dependent_rows)?.has_future_rows = true;
        Some(self)
    }

    /// Also reads `inputs`, without requiring their values.
    fn add_inputs(&mut self, binder: &Binder, inputs: &[usize]) -> Result<(), Error> {
        let roots = [&self.evaluation_order, inputs].concat();
        self.evaluation_order = binder.collect_dependencies(&roots).0;
        self.input_requests = binder.build_requests(&self.evaluation_order)?;
        self.scope = binder.scope.clone();
        // The new inputs may have lags, which must not change the rows of the fit.
        let mut extended = SeriesBinding::new(
            binder.model,
            &self.scope.inputs,
            &self.evaluation_order,
            &self.regressions,
            false,
        );
        if let Some(extended) = &mut extended {
            extended.is_simulated = self.series.as_ref().is_some_and(|it| it.is_simulated);
            extended.has_dependent_rows =
                self.series.as_ref().is_some_and(|it| it.has_dependent_rows);
        }
        self.series = extended;
        Ok(())
    }

    /// A binding for the regression terms and for `formulas` on each row of a table, with the names
    /// resolved as in this binding.
    pub fn rebind_formulas(
        &self,
        model: &CheckedModel,
        header: &Header,
        formulas: &[Formula],
    ) -> Result<ColumnBinding, Error> {
        self.names.bind_formulas(model, header, formulas)
    }

    pub fn list_requests(&self) -> Vec<Request> {
        let mut requests: Vec<Request> = Vec::new();
        for request in self.input_requests.iter().flatten() {
            if !requests.contains(request) {
                requests.push(*request);
            }
        }
        requests
    }

    /// The names of the header's columns that are read.
    pub fn list_column_names(&self, header: &Header) -> Vec<String> {
        let indices: BTreeSet<usize> =
            self.input_requests.iter().flatten().map(|request| request.index).collect();
        indices.into_iter().map(|index| header.names()[index].clone()).collect()
    }
}

impl NameResolution {
    pub(super) fn apply_shadowing(&self, scope: &mut Scope) {
        self.shadowed_names.iter().for_each(|name| scope.shadow_with_column(name));
    }

    pub(super) fn lower_terms(
        &self,
        model: &CheckedModel,
        scope: &mut Scope,
    ) -> Result<Vec<RegressionTerms>, Error> {
        scope.term_fits.constants.clone_from(&self.term_constants);
        let regressions = model.regressions.iter();
        regressions
            .map(|regression| {
                let terms = RegressionTerms::new(&regression.terms, &self.dot_columns, scope)?;
                Ok(if model.parameters[regression.parameter].omits_intercept {
                    terms.omit_intercept()
                } else {
                    terms
                })
            })
            .collect()
    }

    /// A binder for another table than the fitted one.
    fn create_binder<'a>(
        &self,
        model: &'a CheckedModel,
        header: &'a Header,
    ) -> Result<Binder<'a>, Error> {
        let mut binder = Binder::new(model, header);
        for argument in &self.column_bindings {
            if let Some((name, column)) = binder.parse_named_binding(argument)? {
                // A table of covariates need not have the observed column.
                binder.bind_name(name, column).or_else(|error| {
                    if binder.is_observed_name(name) { Ok(()) } else { Err(error) }
                })?;
            }
        }
        // The observed variable has the column that it had in the fit, if the table has that.
        for (name, column) in &self.aliases.0 {
            if header.find(column)?.is_some() {
                binder.bind_name(name, column)?;
            }
        }
        let unnamed = self
            .column_bindings
            .iter()
            .filter(|text| matches!(binder.parse_named_binding(text), Ok(None)));
        for (x, text) in model.distribution.variables.iter().zip(Vec::from_iter(unnamed)) {
            let name = &model.scope.inputs[x.input_index()].name;
            if self.aliases.0.iter().all(|(alias, _)| alias != name) {
                binder.bind_name(name, text).ok();
            }
        }
        self.apply_shadowing(&mut binder.scope);
        Ok(binder)
    }

    pub(super) fn bind_formulas(
        &self,
        model: &CheckedModel,
        header: &Header,
        formulas: &[Formula],
    ) -> Result<ColumnBinding, Error> {
        let mut binder = self.create_binder(model, header)?;
        self.lower_terms(model, &mut binder.scope)?;
        let [direct, optional] = binder.add_formula_inputs(&self.aliases, formulas)?;
        let mut binding =
            self.clone().build_binding(&mut binder, direct, BindingMode::Covariates, false)?;
        binding.add_inputs(&binder, &optional)?;
        binding.unconditional_inputs =
            binding.required_inputs.iter().chain(&optional).copied().collect();
        Ok(binding)
    }

    pub(super) fn bind_covariates(
        &self,
        model: &CheckedModel,
        header: &Header,
    ) -> Result<ColumnBinding, Error> {
        // A prediction is about the population, so it needs no column that truncation uses.
        let mut roots = find_model_inputs(model, BindingMode::Covariates);
        let mut density_inputs = find_inputs(&model.distribution.build_guarded_log_density());
        density_inputs.extend(model.latents.list_formulas().iter().flat_map(find_inputs));
        roots.retain(|input| density_inputs.contains(input));
        // Without a grouping's columns, every row has a new level.
        let mut binder = self.create_binder(model, header)?;
        let groupings = model.latents.groupings.iter().map(|grouping| &grouping.inputs);
        roots.extend(
            groupings.filter(|inputs| binder.find_source_columns(inputs).is_ok()).flatten(),
        );
        self.clone().build_binding(&mut binder, roots, BindingMode::Covariates, false)
    }

    /// Binds all that the model uses in `mode`. Without the observations, they are to be drawn.
    pub(super) fn bind_model(
        &self,
        model: &CheckedModel,
        header: &Header,
        mode: BindingMode,
    ) -> Result<ColumnBinding, Error> {
        let (mut binder, roots) =
            (self.create_binder(model, header)?, find_model_inputs(model, mode));
        self.clone().build_binding(&mut binder, roots, mode, mode == BindingMode::Covariates)
    }

    /// Adds the regression terms, and finds the columns for them and for `roots`.
    fn build_binding(
        self,
        binder: &mut Binder,
        mut roots: Vec<usize>,
        mode: BindingMode,
        is_simulated: bool,
    ) -> Result<ColumnBinding, Error> {
        let regressions = self.lower_terms(binder.model, &mut binder.scope)?;
        roots.extend(regressions.iter().flat_map(RegressionTerms::list_inputs));
        let model = binder.model;
        roots.extend(model.series.by.iter().chain(&model.series.order_by));
        roots.extend(
            binder
                .scope
                .term_fits
                .pending
                .iter()
                .flat_map(|term| find_column_inputs(&term.argument)),
        );
        let (evaluation_order, required_inputs) = binder.collect_dependencies(&roots);
        let series = SeriesBinding::new(
            model,
            &binder.scope.inputs,
            &evaluation_order,
            &regressions,
            is_simulated,
        );
        if is_simulated && series.is_some() {
            let is_observed = |(name, _): &&(String, String)| binder.is_observed_name(name);
            let aliases = self.aliases.0.iter().filter(is_observed).map(|(_, column)| column);
            let aliases: Vec<String> = aliases.chain(&self.column_bindings).cloned().collect();
            binder.draw_observed_columns(&evaluation_order, &aliases, |name| {
                self.summaries.contains_key(name)
            });
        }
        let input_requests = binder.build_requests(&evaluation_order)?;
        binder.check_constant_conflicts()?;
        Ok(ColumnBinding {
            scope: binder.scope.clone(),
            input_requests,
            evaluation_order,
            required_inputs,
            unconditional_inputs: Vec::new(),
            regressions,
            filter_input: None,
            group_input: None,
            cluster_input: None,
            integration: IntegrationRequest::default(),
            mode,
            series,
            partition_flag_inputs: None,
            names: self,
            declared_levels: binder.list_declared_levels()?,
        })
    }
}
