//! Each row's parameters, mean and quantiles under a fit, with delta-method intervals.

use std::cell::LazyCell;

use rayon::prelude::*;

use super::functionals::list_functionals;
use super::plan::PredictPlan;
use super::random_effects::merge_predictions;
use super::table_values::append_columns;
use crate::data::{Header, Table};
use crate::design::binding::ColumnBinding;
use crate::design::dataset::Dataset;
use crate::design::frame::ModelFrame;
use crate::design::inputs::compile_row_program;
use crate::error::{Error, UsageError};
use crate::expr::{Expr, LatentId, Leaf, mul_strong_zero};
use crate::fit::FunctionBuilder;
use crate::fit::{Analysis, Columns, Estimate, FittedModel, Warning};
use crate::inference::goodness_of_fit::CdfEvaluator;
use crate::inference::interval_scale::IntervalScale;

use crate::model::Domain;

impl Analysis<'_> {
    /// Fits the rows and predicts for them. The default columns then include quantile residuals.
    pub fn predict(&self, plan: &PredictPlan) -> Result<Columns, Error> {
        self.with_fit(|context| {
            let (fitted, data) = (context.to_fitted_model(self)?, context.fitter.data);
            let dropped_count = self.frame.dropped_rows.len();
            if let Some(horizon) = plan.ahead {
                return fitted.forecast(
                    self.frame.binding.clone(),
                    self.frame.table(),
                    horizon,
                    plan,
                );
            } else if !plan.show.is_empty() && !fitted.compiled.model().series.is_sequential() {
                // The expressions may read columns that the fit does not.
                let mut rows: Vec<usize> =
                    (0..data.row_count).map(|row| self.frame.get_source_row(row)).collect();
                rows.sort_unstable();
                return fitted.predict_table(
                    self.frame.table(),
                    Some((&rows, dropped_count)),
                    plan,
                );
            }
            fitted.predict_by_level(&self.frame, data, plan, dropped_count, Some(self.options.seed))
        })
    }
}

impl FittedModel {
    /// Binds only the columns that the predictions of `plan` read.
    pub(crate) fn bind_plan(
        &self,
        header: &Header,
        plan: &PredictPlan,
    ) -> Result<ColumnBinding, Error> {
        let model = self.compiled.model();
        if plan.ahead.is_some() || model.series.is_sequential() {
            return self.schema.bind_history(model, header);
        } else if plan.show.is_empty() && model.distribution.is_density {
            return self.schema.bind(model, header);
        }
        self.schema.bind_formulas(model, header, &plan.parse_expressions()?.1)
    }

    /// `fitted_rows` restricts the table to the rows of the fit, and counts those that it dropped.
    pub(crate) fn predict_table(
        &self,
        table: &Table,
        fitted_rows: Option<(&[usize], usize)>,
        plan: &PredictPlan,
    ) -> Result<Columns, Error> {
        let (model, (subset, dropped_count)) = (self.compiled.model(), fitted_rows.unzip());
        let binding = self.bind_plan(table.header(), plan)?;
        if let Some(horizon) = plan.ahead {
            return self.forecast(binding, table, horizon, plan);
        }
        let frame = ModelFrame::new(model, binding, table, subset)?;
        let expected_count =
            subset.map_or(table.rows() - frame.conditioned_rows.len(), <[usize]>::len);
        let dropped_count =
            dropped_count.unwrap_or(0) + expected_count.saturating_sub(frame.row_count);
        self.predict_by_level(
            &frame,
            &Dataset::with_layout(model, &frame, &self.layout)?,
            plan,
            dropped_count,
            None,
        )
    }

    /// The fitted rows come with a `seed`, and get quantile residuals.
    fn predict_by_level(
        &self,
        frame: &ModelFrame,
        data: &Dataset,
        plan: &PredictPlan,
        dropped_count: usize,
        seed: Option<u64>,
    ) -> Result<Columns, Error> {
        let predict = |fitted: &FittedModel, frame: &ModelFrame, data: &Dataset| {
            let mut result = fitted.predict_frame(frame, data, plan, dropped_count)?;
            if let Some((seed, cdf)) =
                seed.and_then(|seed| Some((seed, CdfEvaluator::new(fitted.compiled.model())?)))
            {
                append_columns(
                    &mut result,
                    "residual",
                    [("", cdf.compute_quantile_residuals(data, &self.point, seed))],
                );
            }
            Ok::<_, Error>(result)
        };
        let model = self.compiled.model();
        let refuse =
            |operation, requirement| Err(UsageError::Unavailable { operation, requirement }.into());
        match (model.has_random_effects(), plan.marginal) {
            (false, true) => return refuse("a marginal prediction", "a model with random effects"),
            (false, false) if model.series.is_sequential() => {
                return self.predict_one_step(frame, data, plan, seed.unwrap_or(0));
            }
            (false, false) => return predict(self, frame, data),
            (true, false) if !plan.show.is_empty() => {
                return refuse(
                    "an expression of a model with random effects",
                    "a marginal prediction",
                );
            }
            (true, _) => {}
        }
        let (groups, mut parts) =
            (self.group_rows(frame, seed.is_some(), plan.marginal), Vec::new());
        for group in &groups {
            let mut rows: Vec<usize> =
                group.rows.iter().map(|&row| frame.get_source_row(row)).collect();
            rows.sort_unstable();
            let subframe = (groups.len() > 1)
                .then(|| ModelFrame::new(model, frame.binding.clone(), frame.table(), Some(&rows)))
                .transpose()?;
            let mut data = match &subframe {
                Some(subframe) => Dataset::with_layout(model, subframe, &self.layout)?,
                None => data.select_rows(None),
            };
            parts.push(predict(
                &self.condition_on_levels(&group.levels, &mut data)?,
                subframe.as_ref().unwrap_or(frame),
                &data,
            )?);
        }
        let mut result = merge_predictions(&groups, parts);
        let count = groups
            .iter()
            .filter(|group| group.levels.contains(&None))
            .map(|group| group.rows.len())
            .sum();
        result
            .warnings
            .extend((count > 0 && !plan.marginal).then_some(Warning::NewLevels { count }));
        Ok(result)
    }

    fn predict_frame(
        &self,
        frame: &ModelFrame,
        data: &Dataset,
        plan: &PredictPlan,
        dropped_count: usize,
    ) -> Result<Columns, Error> {
        let mut result = plan.identify_rows(frame, &Vec::from_iter(0..frame.row_count))?;

        let (model, (names, formulas)) = (self.compiled.model(), plan.parse_expressions()?);
        let mut builder = FunctionBuilder::new(model, data);
        for (name, formula) in names.iter().zip(&formulas) {
            let values = self.estimate_row_function(&builder.build_row_function(formula)?);
            append_columns(
                &mut result,
                name,
                ["", ".se", ".lower", ".upper"].into_iter().zip(values),
            );
        }
        let mut functionals = list_functionals(model, &plan.quantiles)?;
        if !formulas.is_empty() {
            functionals.retain(|(name, ..)| name.starts_with('q'));
        }
        let mut append = |name: &str, reads: &Expr, mut values: [Vec<f64>; 3]| {
            // A row may lack a value that its likelihood does not read, but this column does.
            let is_undefined = frame.find_undefined_rows(model, reads);
            let cells = values.iter_mut().flat_map(|column| column.iter_mut().zip(&is_undefined));
            cells.filter(|cell| *cell.1).for_each(|cell| *cell.0 = f64::NAN);
            append_columns(&mut result, name, ["", "_lower", "_upper"].into_iter().zip(values));
        };
        for (index, parameter) in
            model.parameters.iter().enumerate().filter(|_| formulas.is_empty())
        {
            if let Some(regression) = model.get_regression(index) {
                append(
                    &parameter.name.text,
                    &regression.value,
                    self.evaluate(&regression.value, &parameter.domain, data),
                );
            } else if functionals.is_empty() && model.regressions.is_empty() {
                // A parameter that is the same on every row is given only if nothing else is.
                let Estimate { estimate, lower, upper, .. } =
                    self.fit.parameters[self.layout.ranges[index].start];
                append(
                    &parameter.name.text,
                    &estimate.into(),
                    [Some(estimate), lower, upper]
                        .map(|value| vec![value.unwrap_or(f64::NAN); frame.row_count]),
                );
            }
        }
        for (name, formula, domain) in functionals {
            append(&name, &model.distribution.log_density, self.evaluate(&formula, &domain, data));
        }
        result.warnings.clone_from(&self.fit.warnings);
        result
            .warnings
            .extend((dropped_count > 0).then_some(Warning::RowsDropped { count: dropped_count }));
        Ok(result)
    }

    /// The value of `formula` on each row, and the bounds of its Wald interval within `domain`.
    pub(crate) fn evaluate(
        &self,
        formula: &Expr,
        domain: &Domain,
        data: &Dataset,
    ) -> [Vec<f64>; 3] {
        let scale = IntervalScale::within(formula, domain.compute_range());
        let (formula, mut leaves) =
            (formula.stabilize(), self.compiled.model().get_parameter_leaves());
        let (parameter_count, latents) = (leaves.len(), self.list_conditioned_variables(data));
        leaves.extend(latents.iter().flatten().map(|&index| Leaf::Latent(LatentId(index))));
        let mapped = self.map_scalar_interval(&formula, data);
        let outputs = [formula.compute_gradient(&leaves), vec![formula]].concat();
        let mut gradient = data.evaluate_rows(&compile_row_program(&outputs), &self.point);
        let values = gradient.pop().unwrap_or_default();
        let z = self.compute_critical_value();
        let interval = |row: usize| {
            if let Some(interval) = mapped.as_ref().and_then(|mapped| mapped[row]) {
                return interval;
            }
            let mut terms: Vec<(usize, f64)> = (data.compute_row_jacobian(row).into_iter())
                .map(|(parameter, index, entry)| {
                    (index, mul_strong_zero(entry, gradient[parameter][row]))
                })
                .collect();
            let variance = self.add_effect_uncertainty(
                data,
                row,
                &latents,
                &gradient[parameter_count..],
                &mut terms,
            );
            terms.retain(|&(_, derivative)| derivative != 0.0);
            match self
                .compute_standard_error(self.covariance.as_ref(), &terms)
                .map(|se| se.hypot(variance.sqrt()))
            {
                Some(se) => scale.compute_wald_interval(values[row], z * se),
                None => (f64::NAN, f64::NAN),
            }
        };
        let (lower, upper) = (0..data.row_count).into_par_iter().map(interval).unzip();
        [values, lower, upper]
    }

    /// Each row's image of an interval, if `formula` has one free parameter and no regression.
    fn map_scalar_interval(
        &self,
        formula: &Expr,
        data: &Dataset,
    ) -> Option<Vec<Option<(f64, f64)>>> {
        let mut indices = Vec::new();
        for leaf in formula.collect_leaves() {
            match leaf {
                Leaf::Param(parameter) => indices.push(self.layout.get_first_index(parameter).0),
                Leaf::Predictor(_) | Leaf::Latent(_) => return None,
                _ => {}
            }
        }
        let program = LazyCell::new(|| compile_row_program(std::slice::from_ref(formula)));
        self.map_single_interval(indices.into_iter(), self.point.clone(), |point| {
            data.evaluate_rows(&program, point).swap_remove(0)
        })
    }
}
