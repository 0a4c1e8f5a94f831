//! Censoring, truncation and weights, as transformations of any distribution.

use super::distribution::Distribution;
use super::domain::Domain;
use super::error::{ModelError, ModelErrorKind};
use super::input::{InputSource, ModelInput};
use super::outcomes::RowCondition;
use super::scope::Scope;
use super::statements::find_unique_statement;
use crate::expr::{Binary, Expr, Interval};
use crate::syntax::{CensoringSide, Formula, ModelFile, Statement, StatementKind, WeightKind};

#[derive(Clone, Default)]
pub struct ObservationScheme {
    pub censoring: Vec<Censoring>,
    pub truncation: Option<Domain>,
    /// The leaf of an input.
    pub weights: Option<Expr>,
    pub weight_kind: WeightKind,
    pub row_condition: Option<RowCondition>,
}

/// Its formulas are input leaves, so that a bootstrap can replace their values.
#[derive(Clone)]
pub enum Censoring {
    OneSided { side: CensoringSide, applies: Expr },
    Interval { lower: Expr, upper: Expr },
}

impl ObservationScheme {
    pub(super) fn new(
        file: &ModelFile,
        scope: &mut Scope,
        distribution: &Distribution,
    ) -> Result<ObservationScheme, ModelError> {
        use StatementKind::*;
        find_unique_statement(file, "`weights`", |kind| matches!(kind, Weights(..)))?;
        find_unique_statement(file, "`truncated`", |kind| matches!(kind, Truncated(_)))?;
        find_unique_statement(file, "`censored between`", |kind| {
            matches!(kind, CensoredBetween(..))
        })?;
        let mut scheme = ObservationScheme::default();
        for Statement { kind, span } in &file.statements {
            if matches!(kind, Censored(..) | CensoredBetween(..) | Truncated(_))
                && (distribution.variables.len() != 1 || !distribution.is_density)
            {
                let feature = if matches!(kind, Truncated(_)) { "truncation" } else { "censoring" };
                let requirement = "the density of one observed variable";
                return Err(ModelError::unsupported(feature, requirement, span));
            }
            match kind {
                Weights(kind, formula) => {
                    scheme.weight_kind = *kind;
                    let value = scope.lower_observation_formula(formula, "a weight")?;
                    let source = InputSource::Formula(value);
                    scheme.weights = Some(add_input(scope, formula, source, Interval::ANY));
                }
                Censored(CensoringSide::Right, _) if distribution.is_discrete() => {
                    return Err(ModelErrorKind::RightCensoredCounts.with_span(span));
                }
                Censored(side, condition) => {
                    let value = scope.lower_observation_formula(condition, "censoring")?;
                    let source = InputSource::Formula(value.not().not());
                    let applies = add_input(scope, condition, source, Interval::BOOLEAN);
                    scheme.censoring.push(Censoring::OneSided { side: *side, applies });
                }
                CensoredBetween(lower, upper) => scheme.censoring.push(Censoring::from_bounds(
                    lower,
                    upper,
                    scope,
                    distribution,
                )?),
                Truncated(interval) => {
                    let mut window = scope.lower_interval(interval)?;
                    if window.is_empty() {
                        return Err(ModelErrorKind::EmptyDomain.with_span(span));
                    }
                    for bound in window.lower.iter_mut().chain(&mut window.upper) {
                        bound.inclusive |= !distribution.is_discrete();
                        bound.value =
                            replace_variable_with_column(&bound.value, scope, distribution);
                    }
                    scheme.truncation = Some(window);
                }
                _ => {}
            }
        }
        Ok(scheme)
    }

    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> ObservationScheme {
        ObservationScheme {
            truncation: self.truncation.as_ref().map(|window| window.map(transform)),
            ..self.clone()
        }
    }

    /// The distribution restricted to observable values. Its mass is not 1 under truncation.
    pub fn restrict_distribution(&self, distribution: &Distribution) -> Distribution {
        self.truncation
            .as_ref()
            .map_or_else(|| distribution.clone(), |window| distribution.restrict_support(window))
    }

    /// The probability that a recorded value is infinite.
    pub fn build_mass_at_infinity(&self, distribution: &Distribution) -> Expr {
        let is_bounded = self.truncation.as_ref().is_some_and(|window| window.upper.is_some());
        if is_bounded || !distribution.may_be_defective() {
            return 0.0.into();
        }
        distribution.build_mass_at_infinity()
            / self.ln_observable_probability(distribution, None, None).exp()
    }

    /// Whether a row can record only that its value exceeds a bound.
    pub fn has_right_censoring(&self) -> bool {
        use CensoringSide::{AtMost, Below};
        self.censoring
            .iter()
            .any(|kind| !matches!(kind, Censoring::OneSided { side: AtMost | Below, .. }))
    }

    /// The condition that a row is not censored.
    pub fn build_uncensored_condition(&self) -> Expr {
        self.censoring
            .iter()
            .fold(1.0.into(), |all, censoring| all.and(censoring.build_condition().not()))
    }

    /// The condition that `x` is inside the truncation interval.
    pub(super) fn build_observable_condition(&self, x: &Expr) -> Expr {
        let bounds = self.truncation.iter().flat_map(|window| window.build_bound_conditions(x));
        bounds.fold(1.0.into(), |all, (bound, _)| all.and(bound))
    }

    /// The logarithm of a row's density or probability, given that it was recorded.
    pub(super) fn build_log_likelihood(&self, distribution: &Distribution) -> Expr {
        if !distribution.outcomes.is_empty() {
            return distribution
                .outcomes
                .iter()
                .map(|it| it.is_recorded.select(it.distribution.build_guarded_log_density(), 0.0))
                .sum();
        }
        let Some(x) = distribution.variables.first() else {
            return distribution.build_guarded_log_density();
        };
        let mut log = self
            .build_observable_condition(&x.to_unbounded_expr())
            .select(distribution.build_guarded_log_density(), f64::NEG_INFINITY);
        for censoring in self.censoring.iter().rev() {
            let applies = censoring.build_condition();
            let mask_other_rows = |end: Expr| {
                if distribution.has_expensive_tails() { applies.select(end, f64::NAN) } else { end }
            };
            let (lower, upper) = censoring.build_interval(distribution);
            log = applies.select(
                self.ln_observable_probability(
                    distribution,
                    lower.map(mask_other_rows),
                    upper.map(mask_other_rows),
                ),
                log,
            );
        }
        log - self.ln_observable_probability(distribution, None, None)
    }

    /// ln P(X <= t), given that the row was recorded.
    pub fn ln_cdf(&self, distribution: &Distribution, t: &Expr) -> Expr {
        self.ln_observable_probability(distribution, None, Some(t.clone()))
            - self.ln_observable_probability(distribution, None, None)
    }

    /// ln P(X > t), given that the row was recorded.
    pub fn ln_survival(&self, distribution: &Distribution, t: &Expr) -> Expr {
        self.ln_observable_probability(distribution, Some(t.clone()), None)
            - self.ln_observable_probability(distribution, None, None)
    }

    /// ln P(lower < X <= upper), intersected with the truncation interval.
    fn ln_observable_probability(
        &self,
        distribution: &Distribution,
        lower: Option<Expr>,
        upper: Option<Expr>,
    ) -> Expr {
        let (x, window) = (&distribution.variables[0], self.truncation.clone().unwrap_or_default());
        let from = window.lower.map(|bound| {
            if bound.inclusive { x.find_predecessor(&bound.value) } else { bound.value }
        });
        let to = window.upper.map(|bound| {
            if bound.inclusive { bound.value } else { x.find_predecessor(&bound.value) }
        });
        let lower = lower.into_iter().chain(from).reduce(|a, b| a.combine(Binary::Max, b));
        let upper = upper.into_iter().chain(to).reduce(|a, b| a.combine(Binary::Min, b));
        distribution.ln_interval_probability(lower.as_ref(), upper.as_ref())
    }
}

impl Censoring {
    fn from_bounds(
        lower: &Formula,
        upper: &Formula,
        scope: &mut Scope,
        distribution: &Distribution,
    ) -> Result<Censoring, ModelError> {
        let mut add_bound = |formula: &Formula, infinity| -> Result<Expr, ModelError> {
            let value = scope.lower_observation_formula(formula, "censoring")?;
            let value = replace_variable_with_column(&value, scope, distribution);
            Ok(add_input(
                scope,
                formula,
                InputSource::IntervalBound(value, infinity),
                Interval::ANY,
            ))
        };
        let (lower, upper) = (add_bound(lower, -f64::INFINITY)?, add_bound(upper, f64::INFINITY)?);
        // Only uncensored rows use the variable; the others get a finite bound.
        let finite_upper = upper.equals(f64::INFINITY).select(f64::NAN, &upper);
        let value = lower.equals(-f64::INFINITY).select(finite_upper, &lower);
        scope.inputs[distribution.variables[0].input_index()].source = InputSource::Formula(value);
        Ok(Censoring::Interval { lower, upper })
    }

    pub fn build_condition(&self) -> Expr {
        match self {
            Censoring::OneSided { applies, .. } => applies.clone(),
            Censoring::Interval { lower, upper } => lower.equals(upper).not(),
        }
    }

    /// The true value is above the first and at most the second.
    pub fn build_interval(&self, distribution: &Distribution) -> (Option<Expr>, Option<Expr>) {
        let x = &distribution.variables[0];
        match self {
            Censoring::OneSided { side: CensoringSide::Right | CensoringSide::Above, .. } => {
                (Some(x.to_unbounded_expr()), None)
            }
            Censoring::OneSided { side: CensoringSide::AtLeast, .. } => {
                (Some(x.find_predecessor(&x.to_unbounded_expr())), None)
            }
            Censoring::OneSided { side: CensoringSide::AtMost, .. } => {
                (None, Some(x.to_unbounded_expr()))
            }
            Censoring::OneSided { side: CensoringSide::Below, .. } => {
                (None, Some(x.find_predecessor(&x.to_unbounded_expr())))
            }
            Censoring::Interval { lower, upper } => (Some(lower.clone()), Some(upper.clone())),
        }
    }
}

/// Adds an input that is named by the source text of `formula`.
fn add_input(scope: &mut Scope, formula: &Formula, source: InputSource, range: Interval) -> Expr {
    scope.add_input(formula.span.as_str(), &formula.span, source, range)
}

/// A bound cannot depend on the variable that it bounds, so there the name refers to the data's
/// column.
fn replace_variable_with_column(
    bound: &Expr,
    scope: &mut Scope,
    distribution: &Distribution,
) -> Expr {
    let (x, input) = (
        distribution.variables[0].leaf,
        scope.inputs[distribution.variables[0].input_index()].clone(),
    );
    if !bound.collect_leaves().contains(&x) {
        return bound.clone();
    }
    let column = scope.add_file_column(&ModelInput { source: InputSource::Column, ..input });
    bound.substitute(|leaf| (leaf == x).then(|| column.clone()))
}
