//! Checks a model, with or without data.

use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::design::inputs::{BindingMode, compile_row_program, find_model_inputs};
use crate::design::terms::list_term_columns;
use crate::error::Error;
use crate::expr::Expr;
use crate::fit::fitter::Fitter;
use crate::fit::{Analysis, Checked, CompiledModel, Mass, check_suitability};
use crate::initialize::start_values::build_default_variables;
use crate::model::{CheckedModel, InputSource, ModelInput, get_declaration_text};
use crate::optimize::DecisionVariable;

/// The number of parameter vectors that a check without data tries.
const TRIAL_POINT_COUNT: usize = 12;
/// The values that such a check gives to every column, in turn.
const TRIAL_COLUMN_VALUES: [f64; 3] = [3.0, 1.0, 0.5];

/// The steps towards a `constraint` shrink from this size, in unconstrained units, to about 1e-5.
const MAX_CONSTRAINT_STEP: f64 = 8.0;
const CONSTRAINT_STEP_COUNT: i32 = 60;

impl CompiledModel {
    pub fn check_without_data(&self) -> Result<Checked, Error> {
        let compiled = CompiledModel::new(self.model().to_distribution_only()?);
        let (axes, mut data) = (
            build_default_variables(compiled.model()),
            Dataset::without_columns(compiled.model(), 1),
        );
        let mut outcome = Ok(Mass::Unknown);
        for (trial, &value) in (0..TRIAL_POINT_COUNT).zip(TRIAL_COLUMN_VALUES.iter().cycle()) {
            for input in find_model_inputs(compiled.model(), BindingMode::Covariates) {
                data.columns[input] = Some(Numbers::new(vec![value]));
            }
            let mut point = build_trial_point(&axes, trial);
            maximize_constraints(compiled.model(), &data, &axes, &mut point);
            if compiled.violates_bounds(&data, &point) {
                continue;
            }
            // A point may violate an undeclared bound, so one success is enough.
            match compiled.classify_normalization(&data, &axes, &[], &point, 0.0) {
                Ok(Mass::Unknown) => {}
                Ok(mass) => {
                    compiled.check_declared_cdf(&data, &point)?;
                    return Ok(self.describe_check(mass));
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        Ok(self.describe_check(outcome?))
    }

    fn describe_check(&self, mass: Mass) -> Checked {
        use InputSource::*;
        let model = self.model();
        let is_read = |input: &&ModelInput| {
            !matches!(
                input.source,
                Formula(_) | IntervalBound(..) | CategoricalFormula(_) | Series(_) | Recursive(_)
            )
        };
        let inputs = model.scope.inputs.iter().filter(is_read).map(|input| input.name.clone());
        let mut columns = Vec::new();
        for name in inputs.chain(list_term_columns(model)) {
            if !columns.contains(&name) {
                columns.push(name);
            }
        }
        let mut parameters: Vec<String> = model
            .parameters
            .iter()
            .map(|parameter| get_declaration_text(&parameter.name))
            .collect();
        // The elements of a vector share one declaration.
        parameters.dedup();
        Checked { model: model.name.clone(), parameters, columns, sample: None, mass }
    }
}

/// A deterministic point in the domains, whose distance from the nominal one grows with `trial`.
fn build_trial_point(axes: &[DecisionVariable], trial: usize) -> Vec<f64> {
    let perturb = |(index, axis): (usize, &DecisionVariable)| {
        let step = 0.3 * (trial + 1) as f64 * (1.7 * (index + trial) as f64 + 0.5).sin();
        let (nominal, value) =
            (axis.hints.nominal_value, axis.apply_step(axis.hints.nominal_value, step));
        [value, value.ceil(), nominal]
            .into_iter()
            .find(|value| axis.contains(*value))
            .unwrap_or(value)
    };
    axes.iter().enumerate().map(perturb).collect()
}

/// Moves `point` towards the auxiliary measurements by a coordinate search, since a formula may be a
/// density only near them.
fn maximize_constraints(
    model: &CheckedModel,
    data: &Dataset,
    axes: &[DecisionVariable],
    point: &mut [f64],
) {
    let constraints = &model.sample_terms.constraints;
    if constraints.is_empty() {
        return;
    }
    let program = compile_row_program(&[constraints.iter().cloned().sum::<Expr>().stabilize()]);
    let evaluate = |point: &[f64]| data.evaluate_row(&program, point, 0)[0];
    let sizes = (0..CONSTRAINT_STEP_COUNT).map(|k| MAX_CONSTRAINT_STEP * 0.8f64.powi(k));
    for step in sizes.flat_map(|size| [size, -size]) {
        for (index, axis) in axes.iter().enumerate() {
            let (previous, previous_sum) = (point[index], evaluate(point));
            point[index] = axis.apply_step(previous, step);
            if !(axis.contains(point[index]) && evaluate(point) > previous_sum) {
                point[index] = previous;
            }
        }
    }
}

impl Analysis<'_> {
    pub fn check(&self) -> Result<Checked, Error> {
        check_suitability(self.compiled.model(), &self.frame)?;
        let data = self.build_dataset()?;
        let mut fitter = Fitter::new(self.compiled, &data);
        let (restrictions, starts) = fitter.parse_options(self.options)?;
        let outcome = fitter.find_global_maximum(&restrictions, &starts);
        let mass = fitter.check_normalization(&restrictions, &outcome)?;
        if let Some(maximum) = outcome.ok().filter(|maximum| maximum.limits.is_empty()) {
            self.compiled.check_declared_cdf(&data, &maximum.iterate.point)?;
        }
        let sample = self.describe_sample(&data);
        Ok(Checked {
            columns: sample.columns.to_vec(),
            sample: Some(sample),
            ..self.compiled.describe_check(mass)
        })
    }
}
