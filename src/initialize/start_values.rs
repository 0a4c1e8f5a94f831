//! Each parameter's domain, scale and start value on a dataset.

use nalgebra::{DMatrix, DVector};

use super::mixture::Mixture;
use super::pilot_sample::{PILOT_SAMPLE_SIZE, PilotSummary};
use super::scale_inference::{ScaleEquations, ScaleTerm};
use super::scans::ScannedComponents;
use crate::design::dataset::Dataset;
use crate::design::inputs::{BindingMode, compile_row_program, find_model_inputs};
use crate::expr::{ColumnId, Expr, Leaf, ParameterId, ParameterIndex};
use crate::kernel::{Outputs, Program, ScalarValues};
use crate::likelihood::TypedPredictor;
use crate::model::{CheckedModel, DomainBound, ModelParameter};
use crate::optimize::{
    Bounds, DecisionVariable, ProposalSource, SearchHints, VariableBound, VariableGroup,
    VariableKind,
};
use crate::quadrature::compile_program;

/// Ridge weight that shrinks each log-magnitude to 0, for parameters that no scale equation
/// determines.
const MAGNITUDE_RIDGE: f64 = 1e-5;

/// A larger bound is the range of another parameter that has none, as in `b in (-a, a)`.
const MAX_BOUND: f64 = 1e290;

/// The slopes of a typed predictor with this many terms start at 0, as those of a regression do.
const MIN_UNSEARCHED_TERMS: usize = 12;

pub struct Initializer {
    typed_slopes: Vec<ParameterId>,
    scale_equations: ScaleEquations,
    /// Evaluates the data expressions of `scale_equations`, then the aggregates of the start
    /// formulas.
    data_program: Program,
    start_programs: Vec<Option<Program>>,
    /// The scans read the rows as independent.
    components: Option<ScannedComponents>,
    pub mixture: Option<Mixture>,
    /// The model is a regression for counts written without `regress`, so its slopes may diverge.
    is_explicit_count_regression: bool,
}

impl Initializer {
    pub fn new(model: &CheckedModel) -> Initializer {
        let scale_equations = ScaleEquations::from_log_density(&model.unlinked_log_density);
        let starts = model.parameters.iter().flat_map(|parameter| &parameter.start);
        let aggregated =
            starts.flat_map(|start| &start.aggregates).map(|aggregate| aggregate.argument.clone());
        let data: Vec<Expr> =
            scale_equations.data_expressions.iter().cloned().chain(aggregated).collect();
        let replace_parametric = |formula: &Expr| {
            if formula.depends_on_parameters() { f64::NAN.into() } else { formula.clone() }
        };
        let compile_start = |parameter: &ModelParameter| {
            let values = std::slice::from_ref(&parameter.start.as_ref()?.formula);
            Some(compile_program(Outputs { values, ..Outputs::default() }))
        };
        let mixture = model.has_independent_rows().then(|| Mixture::detect(model)).flatten();
        let (_, predictors) = TypedPredictor::extract(&model.row.stabilized, MIN_UNSEARCHED_TERMS);
        Initializer {
            // Several predictors may be exchangeable, as in a neural network, and 0 is then a saddle.
            typed_slopes: if let [only] = &predictors[..] {
                only.iter_slopes().collect()
            } else {
                Vec::new()
            },
            components: model
                .has_independent_rows()
                .then(|| ScannedComponents::new(model, &scale_equations, mixture.as_ref())),
            mixture,
            data_program: compile_row_program(
                &data.iter().map(replace_parametric).collect::<Vec<_>>(),
            ),
            start_programs: model.parameters.iter().map(compile_start).collect(),
            is_explicit_count_regression: model.distribution.is_discrete()
                && !find_model_inputs(model, BindingMode::Covariates).is_empty(),
            scale_equations,
        }
    }

    pub fn bind_proposal_sources<'a>(
        &'a self,
        model: &'a CheckedModel,
        data: &'a Dataset<'a>,
    ) -> Vec<Box<dyn ProposalSource + 'a>> {
        self.components.iter().flat_map(|components| components.bind(model, data)).collect()
    }

    /// The logarithm of each parameter's magnitude.
    fn solve_log_magnitudes(
        &self,
        model: &CheckedModel,
        summaries: &[PilotSummary],
    ) -> DVector<f64> {
        let count = model.parameters.len() + model.latents.variables.len();
        let (mut normal_matrix, mut right_side) =
            (DMatrix::identity(count, count) * MAGNITUDE_RIDGE, DVector::zeros(count));
        for (form, weight) in &self.scale_equations.equations {
            let get_known_value = |unknown: &ScaleTerm| match *unknown {
                ScaleTerm::Param(_) => 0.0,
                ScaleTerm::Constant => 1.0,
                ScaleTerm::LogMagnitude(i) => summaries[i].magnitude.ln(),
                ScaleTerm::LogSpread(i) => summaries[i].spread.ln(),
                ScaleTerm::Median(i) => summaries[i].quantile(0.5),
            };
            let constant: f64 = form
                .iter()
                .map(|(unknown, coefficient)| coefficient * get_known_value(unknown))
                .sum();
            let unknowns = || {
                form.iter().filter_map(|(unknown, coefficient)| {
                    if let ScaleTerm::Param(i) = unknown { Some((*i, *coefficient)) } else { None }
                })
            };
            for (i, a) in unknowns().filter(|_| constant.is_finite()) {
                right_side[i] -= weight * a * constant;
                unknowns().for_each(|(j, b)| normal_matrix[(i, j)] += weight * a * b);
            }
        }
        for (i, parameter) in model.parameters.iter().enumerate() {
            let range = parameter.domain.compute_range();
            if range.lo > -MAX_BOUND && range.hi < MAX_BOUND && range.lo < range.hi {
                normal_matrix[(i, i)] += 10.0;
                right_side[i] += 10.0 * (0.25 * (range.lo.abs() + range.hi.abs())).ln();
            }
        }
        normal_matrix
            .cholesky()
            .map_or(DVector::zeros(count), |factor| factor.solve(&right_side))
            .map(|log| log.clamp(-300.0, 300.0))
    }
}

/// The optimiser's description of each parameter, and the model's start value where it declares
/// one.
#[derive(Clone)]
pub struct InitialValues {
    pub variables: Vec<DecisionVariable>,
    pub start: Vec<Option<f64>>,
}

impl Initializer {
    pub fn compute_initial_values(&self, model: &CheckedModel, data: &Dataset) -> InitialValues {
        let summaries: Vec<PilotSummary> = data
            .subsample(PILOT_SAMPLE_SIZE)
            .evaluate_rows(&self.data_program, &[])
            .into_iter()
            .map(PilotSummary::new)
            .collect();
        let magnitudes = self.solve_log_magnitudes(model, &summaries);
        let mut scalar_variables: Vec<DecisionVariable> = Vec::new();
        for (index, parameter) in model.parameters.iter().enumerate() {
            let mut variable = build_variable(parameter, magnitudes[index].exp());
            if self.typed_slopes.contains(&ParameterId(index))
                && variable.is_unbounded()
                && variable.kind == VariableKind::Real
            {
                variable =
                    DecisionVariable::new_unbounded(VariableKind::Slope, 0.0, variable.scale);
            } else if let Some(&(expression, multiplier)) =
                self.scale_equations.locations.get(&index)
            {
                let column_range = match self.scale_equations.data_expressions[expression].as_leaf()
                {
                    Some(Leaf::Column(ColumnId(input))) => data.columns[input]
                        .as_ref()
                        .map(|column| [column.summary.min, column.summary.max]),
                    _ => None,
                };
                center_on_data(&mut variable, &summaries[expression], column_range, multiplier);
            } else if self.is_explicit_count_regression
                && variable.is_unbounded()
                && variable.kind == VariableKind::Real
            {
                (variable.kind, variable.hints.nominal_value) =
                    (VariableKind::Coefficient, 0.1 * variable.hints.nominal_value);
            }
            scalar_variables.push(variable);
        }
        spread_elements(model, &mut scalar_variables);

        let (mut values, mut starts): (Vec<f64>, Vec<Option<f64>>) = (
            scalar_variables.iter().map(|variable| variable.hints.nominal_value).collect(),
            Vec::new(),
        );
        let mut aggregated = summaries[self.scale_equations.data_expressions.len()..].iter();
        for (index, (parameter, program)) in
            model.parameters.iter().zip(&self.start_programs).enumerate()
        {
            let start =
                parameter.start.as_ref().zip(program.as_ref()).and_then(|(start, program)| {
                    let aggregate_values: Vec<f64> = start
                        .aggregates
                        .iter()
                        .zip(&mut aggregated)
                        .map(|(aggregate, summary)| {
                            summary.estimate_statistic(aggregate.kind, data.row_count)
                        })
                        .collect();
                    let mut prepared = ScalarValues::default();
                    program.evaluate_scalars(&values, &aggregate_values, &mut prepared);
                    program.get_values(&prepared).next().filter(|value| value.is_finite())
                });
            values[index] = start.unwrap_or(values[index]);
            starts.push(start);
        }

        let mut initial_values = InitialValues { variables: Vec::new(), start: Vec::new() };
        for (index, (variable, start)) in scalar_variables.into_iter().zip(starts).enumerate() {
            let Some(design) = data.designs.iter().find(|design| design.basis.parameter == index)
            else {
                initial_values.variables.push(variable);
                initial_values.start.push(start);
                continue;
            };
            let offset = design.offset.as_ref().map_or(0.0, |all| {
                all.iter().take(PILOT_SAMPLE_SIZE).sum::<f64>()
                    / all.len().min(PILOT_SAMPLE_SIZE) as f64
            });
            let bounded = !variable.is_unbounded();
            let sign = if variable.bounds.lower.is_none() && bounded { -1.0 } else { 1.0 };
            let apply_link = |value: f64| if bounded { sign * variable.to_unconstrained(variable.move_to_interior(value)) } else { value } - offset;
            let unit = if bounded { 1.0 } else { variable.scale };
            for coefficient in design.basis.coefficients.clone() {
                let mut coefficient_variable =
                    DecisionVariable::new_unbounded(VariableKind::Slope, 0.0, unit);
                let intercept = data.layout.is_intercept(ParameterIndex(coefficient));
                if intercept {
                    let (typical, candidates) = (
                        apply_link(variable.hints.nominal_value),
                        variable.hints.candidates.iter().map(|value| apply_link(*value)).collect(),
                    );
                    coefficient_variable = DecisionVariable {
                        kind: VariableKind::Coefficient,
                        centre: typical,
                        hints: SearchHints { nominal_value: typical, candidates, group: None },
                        ..coefficient_variable
                    };
                }
                initial_values.variables.push(coefficient_variable);
                initial_values.start.push(start.filter(|_| intercept).map(apply_link));
            }
        }
        initial_values
    }
}

/// The parameters' domains with unit scales, for use without data.
pub fn build_default_variables(model: &CheckedModel) -> Vec<DecisionVariable> {
    let mut variables: Vec<_> =
        model.parameters.iter().map(|parameter| build_variable(parameter, 1.0)).collect();
    spread_elements(model, &mut variables);
    variables
}

/// Gives the elements of a simplex equal nominal values, and those of an increasing vector ordered ones.
fn spread_elements(model: &CheckedModel, variables: &mut [DecisionVariable]) {
    let mut first = (0, None);
    for (index, parameter) in model.parameters.iter().enumerate() {
        let Some(element) = parameter.element.as_ref().filter(|_| {
            matches!(variables[index].kind, VariableKind::Real | VariableKind::Coefficient)
        }) else {
            continue;
        };
        if index == 0
            || model.parameters[index - 1]
                .element
                .as_ref()
                .is_none_or(|previous| previous.vector != element.vector)
        {
            first = (index, Some(variables[index].clone()));
        }
        let (hints, length) = (&mut variables[index].hints, element.length as f64);
        if element.is_simplex {
            (hints.nominal_value, hints.group) =
                (length.recip(), Some(VariableGroup::Shares(first.0)));
        } else if let Some(base) = first.1.as_ref().filter(|_| element.is_increasing) {
            let step = (2 * element.position + 1) as f64 / length - 1.0;
            hints.nominal_value = base.apply_step(base.hints.nominal_value, step);
            hints.group = Some(VariableGroup::Increasing(first.0));
        }
    }
}

fn build_variable(
    ModelParameter { domain, .. }: &ModelParameter,
    magnitude: f64,
) -> DecisionVariable {
    // A bound that depends on other parameters is an inequality constraint. The variable keeps only the
    // bound that holds for all their values.
    let convert_bound =
        |bound: &Option<DomainBound>, select_endpoint: fn(crate::expr::Interval) -> f64| {
            let bound = bound.as_ref()?;
            let at = select_endpoint(bound.value.range());
            let at =
                if bound.value.as_constant().is_some() { at } else { (at * 1e12).round() / 1e12 };
            (at.abs() < MAX_BOUND).then_some(VariableBound {
                value: at,
                inclusive: bound.inclusive && bound.value.as_constant().is_some(),
            })
        };
    let (lower, upper) = (
        convert_bound(&domain.lower, |range| range.lo),
        convert_bound(&domain.upper, |range| range.hi),
    );
    let (values, typical) = match (&domain.members, lower, upper) {
        (Some(members), ..) => {
            (VariableKind::FiniteSet(members.clone()), members[members.len() / 2])
        }
        (_, Some(lower), Some(upper))
            if domain.is_integer
                && upper.value - lower.value < 24.0
                && domain.compute_range().hi == upper.value =>
        {
            let members: Vec<f64> = (lower.value.ceil() as i64..=upper.value.floor() as i64)
                .map(|member| member as f64)
                .collect();
            (VariableKind::FiniteSet(members), (0.5 * (lower.value + upper.value)).floor())
        }
        (_, lower, upper) => {
            let typical = match (lower, upper) {
                (Some(lower), Some(upper)) => 0.5 * (lower.value + upper.value),
                (Some(lower), None) => lower.value + magnitude.max(1e-3 * lower.value.abs()),
                (None, Some(upper)) => upper.value - magnitude.max(1e-3 * upper.value.abs()),
                (None, None) => magnitude,
            };
            (if domain.is_integer { VariableKind::Integer } else { VariableKind::Real }, typical)
        }
    };
    DecisionVariable {
        bounds: Bounds { lower, upper },
        hints: SearchHints { nominal_value: typical, ..SearchHints::default() },
        ..DecisionVariable::new_unbounded(values, 0.0, magnitude)
    }
}

/// Centres and scales the variable of a location parameter on the data that it is subtracted from.
fn center_on_data(
    variable: &mut DecisionVariable,
    summary: &PilotSummary,
    column_range: Option<[f64; 2]>,
    multiplier: f64,
) {
    if matches!(variable.kind, VariableKind::FiniteSet(_)) || summary.sorted.is_empty() {
        return;
    }
    let [min, max] = column_range.unwrap_or([summary.quantile(0.0), summary.quantile(1.0)]);
    let inner =
        (0..12).map(|i| summary.quantile((f64::from(i) + 0.5) / 12.0) + 1e-3 * summary.spread);
    let outer = [0.05, 1.0]
        .into_iter()
        .flat_map(|margin| [min - margin * summary.spread, max + margin * summary.spread]);
    variable.hints.candidates = inner
        .chain(outer)
        .map(|value| multiplier * value)
        .filter(|value| variable.is_interior(*value))
        .collect();
    variable.hints.candidates.dedup();
    (variable.centre, variable.scale) =
        (multiplier * summary.quantile(0.5), multiplier.abs() * summary.spread);
    let typical = variable.centre + 1e-3 * variable.scale;
    if variable.is_interior(typical) {
        variable.hints.nominal_value = typical;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    fn compute_nominal_values(model: &str, unit: f64) -> Vec<f64> {
        let rows: String = (1..=50).map(|i| format!("\n{}", unit * f64::from(i))).collect();
        let (model, table) = (compile_model(model), parse_table(&format!("x{rows}")));
        let frame = build_frame(&model, &table);
        let data = Dataset::new(&model, &frame, None).unwrap();
        let initial = Initializer::new(&model).compute_initial_values(&model, &data);
        initial.variables.iter().map(|variable| variable.hints.nominal_value).collect()
    }

    #[test]
    fn nominal_values_scale_with_the_unit_of_the_data() {
        for (model, powers) in [
            ("data x; param m; param s > 0; density = exp(-(x - m)^2 / s^2) / s", [1, 1]),
            ("data x > 0; param r > 0; param q > 0; loglik = -r * x - q * x^2", [-1, -2]),
        ] {
            let [small, large] = [1.0, 1e6].map(|unit| compute_nominal_values(model, unit));
            for (i, power) in powers.into_iter().enumerate() {
                let ratio = large[i] / small[i] / 1e6f64.powi(power);
                assert!((ratio - 1.0).abs() < 0.01, "{model}: {small:?} {large:?}");
            }
        }
    }
}
