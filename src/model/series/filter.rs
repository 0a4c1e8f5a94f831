//! A latent series that is integrated out exactly, as a recursion in the observations.

use crate::expr::{ColumnId, Expr, Interval, Leaf};
use crate::model::checked_model::CheckedModel;
use crate::model::distribution::Distribution;
use crate::model::input::{InputSource, Lag, ModelInput, SeriesFunction};
use crate::model::latent::{LatentVariable, Prior};

pub struct Filter {
    /// A model without latent variables, whose distribution is that of an observation given the
    /// earlier ones. Its inputs extend those of the original model.
    pub model: CheckedModel,
    /// The subexpressions through which derivatives are best propagated.
    pub intermediates: Vec<Expr>,
    pub smoother: Smoother,
}

/// The formulas that a backward pass reads on each row.
pub enum Smoother {
    Discrete(DiscreteSmoother),
    Normal(NormalSmoother),
}

/// A history is a joint value of the lagged variables.
pub struct DiscreteSmoother {
    /// The values of each variable's lags in turn, the latest first.
    pub histories: Vec<Vec<f64>>,
    /// The probability of each history, given the earlier observations.
    pub history_probabilities: Vec<Expr>,
    /// The joint values of the variables on the current row.
    pub outcomes: Vec<Vec<f64>>,
    pub transitions: Vec<Transition>,
}

pub struct Transition {
    pub history: usize,
    pub outcome: usize,
    pub next_history: usize,
    /// The probability of the outcome and the observation, over that of the observation alone.
    pub ratio: Expr,
}

/// The state is the current variables and then their lags. Matrices are column-major.
pub struct NormalSmoother {
    /// The variable and the lag of each entry of the state.
    pub components: Vec<(usize, usize)>,
    /// Given the observations up to the current row.
    pub mean: Vec<Expr>,
    pub covariance: Vec<Expr>,
    /// The derivative of the state in that of the previous row.
    pub transition: Vec<Expr>,
    /// The derivative of the observation's mean in the state.
    pub loadings: Vec<Expr>,
    pub gain: Vec<Expr>,
    pub innovation: Expr,
    /// The inverse of the innovation's variance, or 0 without an observation.
    pub precision: Expr,
}

/// Adds recursive inputs to a copy of a model.
pub struct InputBuilder {
    model: CheckedModel,
    /// The number of rows since the first value of the latent series.
    pub step: Expr,
    pub is_observed: Expr,
}

impl InputBuilder {
    pub fn new(model: &CheckedModel) -> InputBuilder {
        let mut builder =
            InputBuilder { model: model.clone(), step: 0.0.into(), is_observed: 0.0.into() };
        builder.step = builder.add_input("step", SeriesFunction::LatentStep, Interval::ANY);
        builder.is_observed =
            builder.add_input("observed", SeriesFunction::IsObserved, Interval::BOOLEAN);
        builder
    }

    pub fn add_input(&mut self, name: &str, function: SeriesFunction, range: Interval) -> Expr {
        let CheckedModel { scope, series, parameters, .. } = &mut self.model;
        let (span, source) = (parameters[0].name.span.clone(), InputSource::Recursive(function));
        series.recursive_inputs.push(scope.inputs.len());
        scope.inputs.push(ModelInput {
            name: name.to_owned(),
            span,
            source,
            is_file_column: false,
        });
        Expr::leaf(Leaf::Recursive(ColumnId(scope.inputs.len() - 1)), range)
    }

    /// The leaf for the previous row's value of a formula that `assign_state` supplies.
    pub(super) fn add_state(&mut self, name: &str) -> Expr {
        let lag = Lag { argument: 0.0.into(), order: 1, default: None };
        self.add_input(name, SeriesFunction::Lag(lag), Interval::ANY)
    }

    pub(super) fn assign_state(&mut self, state: &Expr, value: &Expr) {
        if let Some(Leaf::Recursive(id)) = state.as_leaf()
            && let InputSource::Recursive(SeriesFunction::Lag(lag)) =
                &mut self.model.scope.inputs[id.0].source
        {
            lag.argument = value.clone();
        }
    }

    /// `describe` of the prior that applies on each row: the `initial` one or the later one.
    pub fn select_prior(
        &self,
        variable: &LatentVariable,
        describe: impl Fn(&Prior) -> Expr,
    ) -> Expr {
        let later = describe(&variable.prior);
        let is_initial = self.step.less(variable.prior.count_initial_rows().max(1) as f64);
        variable
            .initial
            .as_ref()
            .map_or(later.clone(), |initial| is_initial.select(describe(initial), &later))
    }

    /// The model with this distribution, and this term of the log-likelihood.
    pub fn finish(mut self, distribution: Distribution, log_likelihood: Expr) -> CheckedModel {
        let model = &mut self.model;
        (model.row.unstabilized, model.row.stabilized) = (log_likelihood.clone(), log_likelihood);
        (model.latents, model.row.latent_slacks) = Default::default();
        model.series.latent_orders.clear();
        model.distribution = distribution;
        self.model
    }
}
