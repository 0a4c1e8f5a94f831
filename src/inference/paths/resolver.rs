//! Rewrites a model's formulas at fixed parameters into functions of a path's state.
//!
//! An input is endogenous if it depends on the observations, so that a path must compute it. Any
//! other is read from the data. Each entry of the state is a `Param` leaf.

use crate::design::dataset::Dataset;
use crate::design::frame_rows::FrameRows;
use crate::design::inputs::to_column_leaf;
use crate::design::linear_form::{FormFactor, LinearForm};
use crate::design::series::{SeriesIndex, list_observed_sources};
use crate::error::UsageError;
use crate::expr::{Expr, ExprMap, Interval, Leaf, ParameterId, ensure_sufficient_stack};
use crate::likelihood::evaluate_summary;
use crate::model::{
    CheckedModel, InputSource, Lag, ModelInput, ObservedVariable, SeriesFunction, find_inputs,
    match_latent,
};

/// The entry of the state that holds the row's position in its series.
pub const POSITION_SLOT: usize = 0;

/// An entry of the state that is read from the data on each row.
pub struct RecordedSlot {
    pub slot: usize,
    /// NaN where the value is missing.
    pub values: Vec<f64>,
    /// Whether the value is the same throughout a series, so that it is known on future rows.
    pub is_constant: bool,
}

/// The previous values of a formula, the latest first, in `length` entries from `first_slot`.
pub struct History {
    pub first_slot: usize,
    pub length: usize,
    pub argument: Expr,
    /// The data's own lag, for the rows whose predecessors are not in the dataset.
    pub recorded: Option<Vec<f64>>,
}

/// A design column that depends on the observations.
pub struct EndogenousTerm {
    pub design: usize,
    pub coefficient: usize,
    pub value: Expr,
}

pub struct PathResolver<'a> {
    model: &'a CheckedModel,
    data: &'a Dataset<'a>,
    frame: &'a FrameRows<'a>,
    index: &'a SeriesIndex,
    point: &'a [f64],
    observed_sources: Vec<usize>,
    resolved: ExprMap<Expr>,
    pub slot_count: usize,
    pub recorded: Vec<RecordedSlot>,
    pub histories: Vec<History>,
    pub terms: Vec<EndogenousTerm>,
    /// The entry of each observed variable.
    pub observed_slots: Vec<usize>,
    /// The entry of each latent variable, which its lags follow.
    pub latent_slots: Vec<usize>,
    /// Whether some lag of a drawn value has no default.
    pub needs_burn_in: bool,
}

pub fn refuse(requirement: &'static str) -> UsageError {
    UsageError::Unavailable { operation: "drawing a series", requirement }
}

pub fn to_slot_leaf(slot: usize) -> Expr {
    Expr::leaf(Leaf::Param(ParameterId(slot)), Interval::ANY)
}

impl<'a> PathResolver<'a> {
    pub fn new(
        model: &'a CheckedModel,
        data: &'a Dataset<'a>,
        point: &'a [f64],
    ) -> Result<Self, UsageError> {
        let (frame, index) = (data.frame_rows.as_deref())
            .zip(data.series.as_deref())
            .ok_or(refuse("whole series, not a selection of their rows"))?;
        let mut resolver = PathResolver {
            model,
            data,
            frame,
            index,
            point,
            observed_sources: list_observed_sources(model, &frame.binding.scope.inputs),
            resolved: ExprMap::default(),
            slot_count: POSITION_SLOT + 1,
            recorded: Vec::new(),
            histories: Vec::new(),
            terms: Vec::new(),
            observed_slots: Vec::new(),
            latent_slots: Vec::new(),
            needs_burn_in: index.depths.conditioned_count > index.depths.latent_start,
        };
        for x in &model.distribution.variables {
            let slot = resolver.allocate_slots(1);
            let formula = resolver.get_inputs()[x.input_index()].source.get_formula();
            for alias in formula.into_iter().cloned().chain([to_column_leaf(x.input_index())]) {
                resolver.resolved.insert(widen_leaves(&alias), to_slot_leaf(slot));
            }
            resolver.observed_slots.push(slot);
        }
        for (variable, &length) in model.series.latent_orders.iter().enumerate() {
            let slot = resolver.allocate_slots(length + 1);
            resolver.latent_slots.push(slot);
            let argument = to_slot_leaf(resolver.latent_slots[variable]);
            let history = History { first_slot: slot + 1, length, argument, recorded: None };
            resolver.histories.extend((length > 0).then_some(history));
        }
        Ok(resolver)
    }

    fn get_inputs(&self) -> &'a [ModelInput] {
        &self.frame.binding.scope.inputs
    }

    fn allocate_slots(&mut self, count: usize) -> usize {
        self.slot_count += count;
        self.slot_count - count
    }

    fn add_recorded(&mut self, values: Vec<f64>, is_constant: bool) -> Expr {
        let slot = self.allocate_slots(1);
        self.recorded.push(RecordedSlot { slot, values, is_constant });
        to_slot_leaf(slot)
    }

    /// `read` of the frame's row behind each row of the dataset, or NaN where `input` is missing.
    fn gather(&self, input: usize, read: impl Fn(usize) -> f64) -> Vec<f64> {
        let read_row =
            |row| if self.frame.is_placeholder(input, row) { f64::NAN } else { read(row) };
        self.index.iter_frame_rows(self.frame.frame_row_count).map(read_row).collect()
    }

    pub fn gather_numbers(&self, input: usize) -> Option<Vec<f64>> {
        self.frame.get_frame_numbers(input).map(|values| self.gather(input, |row| values[row]))
    }

    /// Whether `input` reads a column from which an observed variable is computed.
    fn reads_observed_column(&self, input: usize) -> bool {
        let (inputs, requests) = (self.get_inputs(), &self.frame.binding.input_requests);
        let get_column = |input: usize| requests[input].map(|request| request.index);
        let is_same_column = |source: &usize| {
            inputs[*source].name == inputs[input].name
                || get_column(input).is_some() && get_column(input) == get_column(*source)
        };
        self.observed_sources.iter().any(is_same_column)
            || inputs[input].source == InputSource::Column && requests[input].is_none()
    }

    pub fn is_endogenous(&self, input: usize) -> bool {
        let has_endogenous =
            |inputs: Vec<usize>| inputs.into_iter().any(|it| self.is_endogenous(it));
        match &self.get_inputs()[input].source {
            InputSource::Recursive(_) => true,
            InputSource::Series(lag @ SeriesFunction::Lag(_)) => has_endogenous(lag.list_inputs()),
            InputSource::Series(_) | InputSource::IsMissing => false,
            source if let Some(formula) = source.get_formula() => {
                has_endogenous(find_inputs(formula))
            }
            _ => self.reads_observed_column(input),
        }
    }

    pub fn resolve(&mut self, formula: &Expr) -> Result<Expr, UsageError> {
        self.resolve_node(&widen_leaves(&self.model.apply_links(formula)))
    }

    fn resolve_node(&mut self, node: &Expr) -> Result<Expr, UsageError> {
        if let Some(known) = self.resolved.get(node) {
            return Ok(known.clone());
        }
        let resolved = ensure_sufficient_stack(|| match node.as_leaf() {
            Some(Leaf::Param(id)) => Ok(self.point[self.data.layout.ranges[id.0].start].into()),
            Some(Leaf::Predictor(id)) => self.resolve_predictor(id.0),
            Some(Leaf::Column(id) | Leaf::Recursive(id)) => self.resolve_input(node, id.0),
            Some(leaf) if let Some((variable, lag)) = match_latent(leaf) => {
                let slot = self.latent_slots.get(variable);
                slot.map(|slot| to_slot_leaf(slot + lag))
                    .ok_or(refuse("a model without random effects by level"))
            }
            _ => {
                let arguments = node.args().iter().map(|it| self.resolve_node(it));
                Ok(node.with_args(&arguments.collect::<Result<Vec<_>, _>>()?))
            }
        })?;
        self.resolved.insert(node.clone(), resolved.clone());
        Ok(resolved)
    }

    fn resolve_input(&mut self, leaf: &Expr, input: usize) -> Result<Expr, UsageError> {
        let ModelInput { source, .. } = &self.get_inputs()[input];
        match source {
            InputSource::Recursive(SeriesFunction::Mean(_)) => {
                let values = evaluate_summary(self.model, self.data, input, self.point);
                Ok(self.add_recorded(values, true))
            }
            // A formula may be known on a future row, as one of summaries is.
            source if let Some(formula) = source.get_formula() => self.resolve(formula),
            _ if !self.is_endogenous(input) => {
                let values = self.gather_numbers(input).ok_or(refuse("numeric covariates"))?;
                let is_summary = source
                    .get_series_function()
                    .is_some_and(|it| !matches!(it, SeriesFunction::Lag(_)));
                Ok(self.add_recorded(values, is_summary))
            }
            InputSource::Series(SeriesFunction::Lag(lag))
            | InputSource::Recursive(SeriesFunction::Lag(lag)) => {
                self.resolve_lag(leaf, input, lag)
            }
            _ => self.resolve_observed_column(input),
        }
    }

    fn resolve_lag(&mut self, leaf: &Expr, input: usize, lag: &Lag) -> Result<Expr, UsageError> {
        let first_slot = self.allocate_slots(lag.order);
        let mut value = to_slot_leaf(first_slot + lag.order - 1);
        if let Some(default) = &lag.default {
            let first_lagged = self.index.depths.argument_starts[input] + lag.order;
            let is_early = to_slot_leaf(POSITION_SLOT).less(first_lagged as f64);
            value = is_early.select(self.resolve(default)?, value);
        }
        self.needs_burn_in |= lag.default.is_none();
        // The argument may use this input, so it must be known first.
        self.resolved.insert(leaf.clone(), value.clone());
        let (argument, recorded) = (self.resolve(&lag.argument)?, self.gather_numbers(input));
        self.histories.push(History { first_slot, length: lag.order, argument, recorded });
        Ok(value)
    }

    /// Another reading of the column of an observed variable, in terms of that variable.
    fn resolve_observed_column(&self, input: usize) -> Result<Expr, UsageError> {
        use InputSource::*;
        let (inputs, variables) = (self.get_inputs(), &self.model.distribution.variables);
        let express = |(x, &slot): (&ObservedVariable, &usize)| {
            let (observed, value) = (&inputs[x.input_index()], to_slot_leaf(slot));
            match (&observed.source, &inputs[input].source) {
                _ if variables.len() > 1 && observed.name != inputs[input].name => None,
                (Column, Column | InferredType) => Some(value),
                (LevelIndex(levels), EqualsLevel(text)) => {
                    Some(value.equals(levels.iter().position(|it| it == text)? as f64 + 1.0))
                }
                _ => None,
            }
        };
        variables.iter().zip(&self.observed_slots).find_map(express).ok_or(refuse(
            "lags of the observed variable itself, not of a column that it is computed from",
        ))
    }

    fn resolve_predictor(&mut self, parameter: usize) -> Result<Expr, UsageError> {
        let (data, inputs) = (self.data, self.get_inputs());
        let index = data.designs.iter().position(|it| it.basis.parameter == parameter).unwrap_or(0);
        let (mut design, terms) =
            (data.designs[index].select_rows(None), &self.frame.binding.regressions[index]);
        let form = LinearForm::new(&design.basis, terms, inputs);
        if terms.offsets.iter().any(|&input| self.is_endogenous(input)) {
            return Err(refuse("offsets that do not depend on the observations"));
        }

        let (coefficients, mut summands) = (data.layout.to_original_basis(self.point), Vec::new());
        let mut cleared = Vec::new();
        for term in &form.terms {
            let formulas = term.factors.iter().map(|it| &it.value).chain([&term.multiplier]);
            if !formulas.flat_map(find_inputs).any(|input| self.is_endogenous(input)) {
                continue;
            }
            let mut columns = vec![(term.first_coefficient, self.resolve(&term.multiplier)?)];
            for factor in &term.factors {
                let indicators = self.resolve_indicators(&form, factor)?.into_iter().enumerate();
                let cross = |(level, indicator): (usize, Expr)| {
                    columns.iter().map(move |(first, value)| {
                        (first + level * factor.stride, value * &indicator)
                    })
                };
                columns = indicators.flat_map(cross).collect();
            }
            for (coefficient, value) in columns {
                summands.push(coefficients[coefficient] * &value);
                cleared.push((coefficient, vec![0.0; data.row_count]));
                self.terms.push(EndogenousTerm { design: index, coefficient, value });
            }
        }
        design = design
            .replace_columns(cleared, data.row_count)
            .ok_or(refuse("at most 4 levels in the factors of a term with a lagged observation"))?;

        let (mut exogenous, mut covariates) = (vec![0.0; data.row_count], terms.list_inputs());
        design.compute_predictor(self.point, 0..data.row_count, &mut exogenous);
        covariates.retain(|&input| !self.is_endogenous(input));
        for &input in &covariates {
            exogenous
                .iter_mut()
                .zip(self.gather(input, |_| 0.0))
                .for_each(|(sum, mask)| *sum += mask);
        }
        summands.push(self.add_recorded(exogenous, covariates.is_empty()));
        Ok(summands.into_iter().sum())
    }

    /// The indicator of each level that has a coefficient.
    fn resolve_indicators(
        &mut self,
        form: &LinearForm,
        factor: &FormFactor,
    ) -> Result<Vec<Expr>, UsageError> {
        let coding = form.get_factor(factor);
        if let Some(Leaf::Column(id)) = factor.value.as_leaf()
            && let Some(labels) =
                self.frame.get_frame_labels(id.0).filter(|_| !self.is_endogenous(id.0))
        {
            let translation = coding.translate_levels(&labels.levels);
            let read_level = |row: usize| {
                translation[labels.codes[row] as usize].flatten().map_or(-1.0, f64::from)
            };
            let level = self.add_recorded(self.gather(id.0, read_level), false);
            return Ok((0..coding.level_count()).map(|index| level.equals(index as f64)).collect());
        }
        let value = self.resolve(&factor.value)?;
        let indicate = |level: &String| level.parse::<f64>().ok().map(|level| value.equals(level));
        let indicators: Option<Vec<Expr>> = coding.get_levels().iter().map(indicate).collect();
        indicators.ok_or(refuse("numeric levels in a factor of lagged observations"))
    }
}

/// Removes the bounds of the inputs' leaves, so that each input has one leaf.
fn widen_leaves(formula: &Expr) -> Expr {
    formula.rewrite(|node, _| Some(Expr::leaf(node.as_leaf()?, Interval::ANY)))
}

/// Whether a formula or a regression term reads an earlier observation.
pub fn has_lagged_observations(model: &CheckedModel, data: &Dataset, point: &[f64]) -> bool {
    PathResolver::new(model, data, point).is_ok_and(|resolver| {
        let mut needed = resolver.frame.binding.evaluation_order.iter();
        needed.any(|&input| {
            resolver.get_inputs()[input].source.get_series_function().is_some()
                && resolver.is_endogenous(input)
        })
    })
}
