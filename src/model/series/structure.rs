//! How the rows form series, and the checks of a model's recursions and latent series.

use std::collections::BTreeSet;

use crate::expr::{Expr, Leaf, Op, Unary, traverse_postorder};
use crate::model::error::{ModelError, ModelErrorKind};
use crate::model::input::{InputSource, Lag, ModelInput, SeriesFunction, find_inputs};
use crate::model::latent::{LatentStructure, LatentVariable, Prior, match_latent};
use crate::model::observation_scheme::ObservationScheme;
use crate::model::scope::Scope;
use crate::model::statements::find_unique_statement;
use crate::syntax::{ModelFile, Span, Statement, StatementKind, WeightKind};

/// The forward algorithm enumerates the joint values of the discrete variables and their lags.
const MAX_JOINT_STATES: usize = 256;

/// The most continuous values, lags included, that a latent series carries from row to row.
const MAX_STATE_DIMENSION: usize = 32;

#[derive(Clone, Default)]
pub struct SeriesStructure {
    /// The categorical inputs whose combinations of values are the series.
    pub by: Vec<usize>,
    pub order_by: Option<usize>,
    /// The recursive inputs that the likelihood reads, directly or not.
    pub recursive_inputs: Vec<usize>,
    /// The longest lag of each latent variable. Empty unless they form a latent series.
    pub latent_orders: Vec<usize>,
}

impl SeriesStructure {
    /// `formulas` are those of the observation, given the latent variables.
    pub(in crate::model) fn new(
        file: &ModelFile,
        scope: &mut Scope,
        formulas: &[Expr],
        latents: &LatentStructure,
    ) -> Result<SeriesStructure, ModelError> {
        let mut series = SeriesStructure::default();
        let is_series = |kind: &StatementKind| matches!(kind, StatementKind::Series { .. });
        if let Some(Statement { kind: StatementKind::Series { by, order_by }, .. }) =
            find_unique_statement(file, "`series`", is_series)?
        {
            series.by =
                by.iter().map(|it| scope.add_term_column(it, InputSource::Categorical)).collect();
            series.order_by =
                order_by.as_ref().map(|it| scope.add_term_column(it, InputSource::Column));
        }
        let formulas = [formulas, &latents.list_formulas()].concat();
        series.recursive_inputs =
            collect_recursive_inputs(&scope.inputs, formulas.iter().flat_map(find_inputs));
        series
            .recursive_inputs
            .iter()
            .try_for_each(|&input| check_recursion(&scope.inputs, input))?;
        let orders: Vec<usize> =
            (0..latents.variables.len()).map(|it| find_longest_lag(&formulas, Some(it))).collect();
        if series.is_sequential()
            || orders.iter().any(|order| *order > 0)
            || latents.variables.iter().any(|variable| variable.initial.is_some())
        {
            series.latent_orders = orders;
            series.check_latents(latents)?;
        }
        Ok(series)
    }

    /// Whether each row's term depends on the parameters through earlier rows.
    pub fn is_sequential(&self) -> bool {
        !self.recursive_inputs.is_empty() || self.has_latent_series()
    }

    /// Whether the model is sequential or has a `series` statement.
    pub fn has_ordered_rows(&self) -> bool {
        self.is_sequential() || !self.by.is_empty() || self.order_by.is_some()
    }

    pub fn has_latent_series(&self) -> bool {
        !self.latent_orders.is_empty()
    }

    /// The arguments and the defaults of the recursive inputs, before links are applied.
    pub fn iter_formulas<'a>(&'a self, inputs: &'a [ModelInput]) -> impl Iterator<Item = &'a Expr> {
        let functions =
            self.recursive_inputs.iter().filter_map(|&it| inputs[it].source.get_series_function());
        functions.flat_map(SeriesFunction::iter_operands)
    }

    fn check_latents(&self, latents: &LatentStructure) -> Result<(), ModelError> {
        let (mut joint_states, mut dimension) = (1usize, 0);
        for (variable, &order) in latents.variables.iter().zip(&self.latent_orders) {
            let LatentVariable { prior, initial, span, .. } = variable;
            let refuse =
                |feature, requirement| Err(ModelError::unsupported(feature, requirement, span));
            if !latents.groupings[variable.grouping].inputs.is_empty() {
                let requirement = "a model without a recursion, a latent series, or a `lag` or a summary that uses a parameter; for a latent series of each level, write `series by`";
                return refuse("a random effect by level", requirement);
            } else if initial.is_none()
                && prior.count_initial_rows() > 0
                && !prior.has_lag_defaults()
            {
                return refuse(
                    "a random variable that uses a lagged one",
                    "`initial MODEL(...)`, its distribution on the first row of a series",
                );
            } else if initial.as_ref().is_some_and(|it| {
                it.count_initial_rows() > 0 || it.is_discrete() != prior.is_discrete()
            }) {
                return refuse(
                    "an `initial` distribution",
                    "arguments without lagged random variables, and the same kind of support as the later rows",
                );
            } else if prior.is_discrete() != latents.variables[0].prior.is_discrete() {
                return refuse(
                    "a latent series",
                    "random variables that are all discrete or all continuous",
                );
            } else if !prior.is_discrete()
                && order > 0
                && prior.apply_inverse_link(&0.0.into()).0.depends_on_row()
            {
                return refuse(
                    "a continuous latent series",
                    "a support that is the same on every row",
                );
            } else if prior.is_discrete() {
                let count = prior.distribution.variables[0]
                    .domain
                    .list_members(MAX_JOINT_STATES)
                    .map_or(usize::MAX, |it| it.len());
                joint_states = joint_states.saturating_mul(count.saturating_pow(order as u32 + 1));
            } else {
                dimension += order.max(1);
            }
            if joint_states > MAX_JOINT_STATES {
                return refuse(
                    "a discrete latent series",
                    "a constant support, with at most 256 joint values of the variables and their lags",
                );
            } else if dimension > MAX_STATE_DIMENSION {
                return refuse(
                    "a continuous latent series",
                    "at most 32 variables and lags of them",
                );
            }
        }
        Ok(())
    }

    /// Rejects the weights that have no meaning for these series.
    pub(in crate::model) fn check_weights(
        &self,
        scheme: &ObservationScheme,
        inputs: &[ModelInput],
    ) -> Result<(), ModelError> {
        let Some(weights) = scheme.weights.as_ref().filter(|_| self.is_sequential()) else {
            return Ok(());
        };
        let span: &Span = &inputs[find_inputs(weights)[0]].span;
        if self.has_latent_series() {
            Err(ModelError::unsupported("`weights`", "a model without a latent series", span))
        } else if scheme.weight_kind == WeightKind::Sampling {
            Err(ModelError::unsupported("`sampling weights`", "a model without a recursion", span))
        } else {
            Ok(())
        }
    }
}

impl Prior {
    /// The longest lag of a random variable in the arguments.
    pub fn count_initial_rows(&self) -> usize {
        find_longest_lag(&self.list_formulas(), None)
    }

    /// Whether each lagged random variable is in a `lag` with a `default`.
    fn has_lag_defaults(&self) -> bool {
        let is_guarded = |node: &Expr| {
            let step = node.args().first().and_then(|it| it.match_unary(Unary::StopGradient));
            let step = step.and_then(|it| it.args().first()?.as_leaf());
            matches!((node.op(), step), (Op::Select, Some(Leaf::Recursive(_))))
        };
        let formulas = self.list_formulas();
        let unguarded = traverse_postorder(&formulas, |node| !is_guarded(node));
        !unguarded.iter().any(|node| matches!(node.as_leaf(), Some(Leaf::LaggedLatent { .. })))
    }
}

/// The recursive inputs among `roots` and among the operands of those, in ascending order.
pub fn collect_recursive_inputs(
    inputs: &[ModelInput],
    roots: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
    while let Some(index) = pending.pop() {
        if let InputSource::Recursive(function) = &inputs[index].source
            && found.insert(index)
        {
            pending.extend(function.list_inputs());
        }
    }
    found.into_iter().collect()
}

/// Whether an input depends on its own earlier values.
pub(super) fn is_on_cycle(inputs: &[ModelInput], index: usize) -> bool {
    let operands = inputs[index].source.get_series_function().map(SeriesFunction::list_inputs);
    collect_recursive_inputs(inputs, operands.unwrap_or_default()).contains(&index)
}

pub(super) fn reaches_cycle(inputs: &[ModelInput], index: usize) -> bool {
    collect_recursive_inputs(inputs, [index]).into_iter().any(|other| is_on_cycle(inputs, other))
}

fn check_recursion(inputs: &[ModelInput], index: usize) -> Result<(), ModelError> {
    let ModelInput { name, span, source, .. } = &inputs[index];
    match source.get_series_function() {
        Some(SeriesFunction::Lag(Lag { default: None, .. })) if is_on_cycle(inputs, index) => {
            Err(ModelErrorKind::RecursionWithoutDefault { lag: name.clone() }.with_span(span))
        }
        Some(SeriesFunction::Mean(_)) if reaches_cycle(inputs, index) => {
            Err(ModelError::unsupported("a summary", "a formula without a recursive `let`", span))
        }
        _ => Ok(()),
    }
}

/// The longest lag of one latent `variable` in `formulas`, or of any.
pub(super) fn find_longest_lag(formulas: &[Expr], variable: Option<usize>) -> usize {
    let latents = formulas.iter().flat_map(Expr::collect_leaves).filter_map(match_latent);
    latents
        .filter(|it| variable.is_none_or(|index| index == it.0))
        .map(|it| it.1)
        .max()
        .unwrap_or(0)
}
