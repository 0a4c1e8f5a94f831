//! Predictions of a sequential model for each row, given the earlier rows.

use super::functionals::list_functionals;
use super::plan::PredictPlan;
use super::table_values::append_columns;
use crate::design::dataset::Dataset;
use crate::design::frame::{ModelFrame, gather_rows};
use crate::error::{Error, UsageError};
use crate::expr::{Expr, Interval, Leaf, ParameterId, Unary};
use crate::fit::{Columns, FittedModel};
use crate::inference::goodness_of_fit::CdfEvaluator;
use crate::inference::interval_scale::IntervalScale;
use crate::likelihood::SequentialLikelihood;
use crate::model::{CheckedModel, Domain, ModelError};
use crate::syntax::Formula;

impl FittedModel {
    /// The observed rows get quantile residuals, which `seed` randomises for counts.
    pub(super) fn predict_one_step(
        &self,
        frame: &ModelFrame,
        data: &Dataset,
        plan: &PredictPlan,
        seed: u64,
    ) -> Result<Columns, Error> {
        let (model, series) = (self.compiled.model(), self.compiled.likelihood.get_series());
        let refuse =
            |requirement| UsageError::Unavailable { operation: "this prediction", requirement };
        let index = data.series.as_deref().ok_or(refuse("whole series"))?;
        let (predictive, likelihood) =
            (series.get_conditional_model(), self.compiled.likelihood.bind_sequential(data));
        let rows: Vec<usize> = index
            .iter_series()
            .flat_map(|rows| rows.skip(index.depths.conditioned_count))
            .collect();
        let mut result = plan.identify_rows(frame, &rows)?;

        let mut functionals = list_functionals(predictive, &plan.quantiles)?;
        result.warnings.clone_from(&self.fit.warnings);
        let (names, formulas) = plan.parse_expressions()?;
        if !series.is_predictive() && formulas.is_empty() {
            self.append_particle_predictions((data, index), &plan.quantiles, seed, &mut result)?;
            return Ok(result);
        } else if !series.is_predictive() && !plan.quantiles.is_empty() {
            return Err(
                refuse("either expressions or quantiles, under the Laplace approximation").into()
            );
        }
        for (name, formula) in names.iter().zip(&formulas) {
            let values = self.estimate_on_rows(
                &likelihood,
                &lower_expression(model, formula)?,
                &Domain::default(),
                &rows,
            );
            append_columns(
                &mut result,
                name,
                ["", ".se", ".lower", ".upper"].into_iter().zip(values),
            );
        }
        if formulas.is_empty() {
            if let Some((_, mean, _)) = functionals.first().filter(|it| it.0 == "mean") {
                let deviation = predictive.distribution.variables[0].to_bounded_expr() - mean;
                let variance = predictive
                    .distribution
                    .stabilize()
                    .build_expectation(&(&deviation * &deviation));
                functionals
                    .insert(1, ("sd".to_owned(), variance.apply(Unary::Sqrt), Domain::default()));
            }
            let regressed = model.regressions.iter().map(|regression| {
                let parameter = &model.parameters[regression.parameter];
                (parameter.name.text.clone(), regression.value.clone(), parameter.domain.clone())
            });
            functionals.splice(..0, regressed);
            if functionals.is_empty() {
                return Err(refuse("a density, or an expression to show").into());
            }
        } else {
            functionals.retain(|(name, ..)| name.starts_with('q'));
        }
        // A row may lack a covariate that its distribution reads.
        let distribution = &model.distribution;
        let observed = |leaf| {
            distribution
                .variables
                .iter()
                .any(|x| x.leaf == leaf)
                .then(|| Expr::leaf(Leaf::Param(ParameterId(0)), Interval::ANY))
        };
        let is_undefined =
            frame.find_undefined_rows(model, &distribution.log_density.substitute(observed));
        for (name, formula, domain) in functionals {
            let [mut value, _, mut lower, mut upper] =
                self.estimate_on_rows(&likelihood, &formula, &domain, &rows);
            for at in (0..rows.len()).filter(|&at| is_undefined.get(rows[at]) == Some(&true)) {
                (value[at], lower[at], upper[at]) = (f64::NAN, f64::NAN, f64::NAN);
            }
            append_columns(&mut result, &name, [("", value), ("_lower", lower), ("_upper", upper)]);
        }

        let cdf = CdfEvaluator::new(predictive).filter(|_| formulas.is_empty());
        if let Some((cdf, conditioned)) = cdf.zip(likelihood.condition_data(&self.point)) {
            let mut residuals = cdf.compute_quantile_residuals(&conditioned, &self.point, seed);
            (0..data.row_count)
                .filter(|&row| !index.is_observed(row))
                .for_each(|row| residuals[row] = f64::NAN);
            append_columns(&mut result, "residual", [("", gather_rows(&residuals, &rows))]);
        }
        Ok(result)
    }

    /// The value, the standard error and the limits of `formula`, differentiated through the recursion.
    fn estimate_on_rows(
        &self,
        likelihood: &SequentialLikelihood,
        formula: &Expr,
        domain: &Domain,
        rows: &[usize],
    ) -> [Vec<f64>; 4] {
        let (scale, z) =
            (IntervalScale::within(formula, domain.compute_range()), self.compute_critical_value());
        let columns = likelihood.evaluate_formulas(&[formula.stabilize()], &self.point, true);
        let compute_error = |&row: &usize| {
            let terms = columns[1..].iter().map(|column| column[row]).enumerate();
            let terms: Vec<(usize, f64)> = terms.filter(|term| term.1 != 0.0).collect();
            self.compute_standard_error(self.covariance.as_ref(), &terms).unwrap_or(f64::NAN)
        };
        let (values, errors): (_, Vec<f64>) =
            (gather_rows(&columns[0], rows), rows.iter().map(compute_error).collect());
        let compute_interval = |(&value, se): (&f64, &f64)| {
            if se.is_nan() { (*se, *se) } else { scale.compute_wald_interval(value, z * se) }
        };
        let (lower, upper) = values.iter().zip(&errors).map(compute_interval).unzip();
        [values, errors, lower, upper]
    }
}

/// A formula in the parameters, the `let` names and the columns that `model` has.
fn lower_expression(model: &CheckedModel, formula: &Formula) -> Result<Expr, ModelError> {
    let mut scope = model.scope.clone();
    let lowered = model.apply_links(&scope.lower(formula)?);
    let is_known = |leaf: Leaf| match leaf {
        Leaf::Param(_) | Leaf::Predictor(_) => true,
        Leaf::Column(id) => id.0 < model.scope.inputs.len(),
        Leaf::Recursive(id) => model.series.recursive_inputs.contains(&id.0),
        _ => false,
    };
    let requirement =
        "the parameters, columns and recursions of its likelihood, and no random variable";
    match lowered.collect_leaves().into_iter().all(is_known) {
        true => Ok(lowered),
        false => {
            Err(ModelError::unsupported("a prediction of a series", requirement, &formula.span))
        }
    }
}
