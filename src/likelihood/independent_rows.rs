//! The log-likelihood of independent rows: a summation plan bound to a dataset.

use std::ops::Range;

use nalgebra::DVector;
use smallvec::SmallVec;

use super::compiled::CompiledLikelihood;
use super::constraints::BoundConstraints;
use super::cross_product::{DerivativeSums, DesignBlock, find_diagonal_block};
use super::interface::{InformationKind, Likelihood, SummationMode, UnitScores};
use super::plan::{SpecializationKey, SumProgram, SumPrograms, SummationPlan};
use super::typed_predictors::TypedPredictor;
use crate::design::dataset::Dataset;
use crate::expr::{HoistedId, Leaf, upper_triangle_indices};
use crate::kernel::{ScalarValues, reduce_chunks};
use crate::linalg::SymmetricMatrix;
use crate::optimize::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective,
};

/// Enough rows to find a centre near which sums of squares do not cancel.
const CENTRE_SAMPLE_SIZE: usize = 128;

type ScalarBuffer = SmallVec<f64, 14>;

pub struct IndependentRows<'a> {
    compiled: &'a CompiledLikelihood,
    data: &'a Dataset<'a>,
    constraints: BoundConstraints<'a>,

    /// The same rows with the design matrices of the plan's typed predictors, if it has any.
    extended: Option<Dataset<'a>>,
    plan: &'a SummationPlan,
    /// The run-time scalars: centres, and the sums that are computed once.
    runtime_scalars: ScalarBuffer,
    hoisted: Vec<Vec<f64>>,
    /// The distinct values of the integer column, and the total weight of each.
    frequency_table: [Vec<f64>; 2],
    /// The indices of the parameters that are not regressed.
    scalar_indices: SmallVec<usize, 8>,
}

impl<'a> IndependentRows<'a> {
    /// With `information`, that matrix takes the place of the Hessian.
    pub fn new(
        compiled: &'a CompiledLikelihood,
        data: &'a Dataset<'a>,
        mode: SummationMode,
        information: Option<InformationKind>,
    ) -> IndependentRows<'a> {
        let mut key = SpecializationKey::new(&compiled.model, data, mode, information);
        let frequency_table = key
            .frequency_column
            .map_or_else(Default::default, |input| build_frequency_table(data, input));
        let mut plan = compiled.get_or_compile_plan(key.clone());
        let extended = add_typed_designs(data, &plan.typed_predictors);
        if extended.is_none() && !plan.typed_predictors.is_empty() {
            key.uses_typed_predictors = false;
            plan = compiled.get_or_compile_plan(key);
        }
        let mut runtime_scalars = ScalarBuffer::new();
        if let Some(centres) = &plan.centres {
            let columns = data.subsample(CENTRE_SAMPLE_SIZE).evaluate_rows(centres, &[]);
            runtime_scalars.extend(
                columns.iter().map(|column| column.iter().sum::<f64>() / column.len() as f64),
            );
        }
        runtime_scalars.push(data.total_weight);
        runtime_scalars.resize(plan.scalar_count, 0.0);
        let hoisted =
            plan.hoisted.iter().flat_map(|program| data.evaluate_rows(program, &[])).collect();
        let scalar_indices =
            plan.variables.iter().filter_map(|&leaf| get_scalar_index(data, leaf)).collect();
        let mut rows = IndependentRows {
            compiled,
            constraints: compiled.bind_constraints(data),
            data,
            extended,
            plan,
            runtime_scalars: runtime_scalars.clone(),
            hoisted,
            frequency_table,
            scalar_indices,
        };
        rows.compute_sums(
            &rows.plan.constant_sums,
            &[],
            &[],
            &mut runtime_scalars,
            &mut ScalarValues::default(),
            DerivativeOrder::Value,
        );
        rows.runtime_scalars = runtime_scalars;
        rows
    }

    fn get_rows(&self) -> &Dataset<'a> {
        self.extended.as_ref().unwrap_or(self.data)
    }

    /// Writes the sums of `parts` to `runtime_scalars`. Returns the coefficients' derivative sums,
    /// if there are any.
    fn compute_sums(
        &self,
        parts: &SumPrograms,
        point: &[f64],
        scalars: &[f64],
        runtime_scalars: &mut [f64],
        prepared: &mut ScalarValues,
        order: DerivativeOrder,
    ) -> Vec<f64> {
        if let Some(SumProgram { program, scalar_indices: indices }) = &parts.frequency_table {
            program.evaluate_scalars(scalars, runtime_scalars, prepared);
            let column = |leaf| &self.frequency_table[usize::from(leaf == Leaf::Weight)][..];
            program.run(
                prepared,
                self.frequency_table[0].len(),
                column,
                &mut runtime_scalars[indices.clone()],
                &mut [],
            );
        }
        let Some(SumProgram { program, scalar_indices: indices }) = &parts.rows else {
            return Vec::new();
        };
        program.evaluate_scalars(scalars, runtime_scalars, prepared);
        let data = self.get_rows();
        if data.designs.is_empty() || point.is_empty() {
            reduce_chunks(
                self.data.row_count,
                program.row_cost_ns(),
                &mut runtime_scalars[indices.clone()],
                |rows, sums| {
                    program.run(
                        prepared,
                        rows.len(),
                        |leaf| self.get_leaf_block(leaf, &rows, &[]),
                        sums,
                        &mut [],
                    );
                },
            );
            return Vec::new();
        }
        let parameter_count = if program.row_output_count() > 0 { point.len() } else { 0 };
        let diagonal = find_diagonal_block(&data.designs);
        let mut totals = vec![
            0.0;
            indices.len()
                + if parameter_count > 0 {
                    DerivativeSums::count_values(parameter_count, &diagonal)
                } else {
                    0
                }
        ];
        reduce_chunks(
            self.data.row_count,
            self.estimate_row_cost(program.row_cost_ns(), order == DerivativeOrder::Hessian),
            &mut totals,
            |chunk, totals| {
                let (sums, numbers) = totals.split_at_mut(indices.len());
                let (mut predictors, mut row_outputs, mut block_sums) =
                    (Vec::new(), Vec::new(), vec![0.0; sums.len()]);
                let mut block = DesignBlock::new(&data.designs);
                for rows in program.split_into_batches(chunk) {
                    data.compute_predictors(point, rows.clone(), &mut predictors);
                    row_outputs.resize(program.row_output_count() * rows.len(), 0.0);
                    program.run(
                        prepared,
                        rows.len(),
                        |leaf| self.get_leaf_block(leaf, &rows, &predictors),
                        &mut block_sums,
                        &mut row_outputs,
                    );
                    sums.iter_mut().zip(&block_sums).for_each(|(sum, term)| *sum += term);
                    if parameter_count > 0 {
                        block.load_rows(&data.designs, rows.clone());
                        block.add_row_derivatives(
                            &self.get_rows().designs,
                            &self.data.layout,
                            &self.plan.variables,
                            row_outputs.chunks(rows.len()).take(
                                if order == DerivativeOrder::Hessian {
                                    usize::MAX
                                } else {
                                    data.designs.len()
                                },
                            ),
                            &mut DerivativeSums::with_diagonal_block(
                                parameter_count,
                                diagonal.clone(),
                                numbers,
                            ),
                        );
                    }
                }
            },
        );
        runtime_scalars[indices.clone()].copy_from_slice(&totals[..indices.len()]);
        totals.split_off(indices.len())
    }

    fn get_leaf_block<'s>(
        &'s self,
        leaf: Leaf,
        rows: &Range<usize>,
        predictors: &'s [f64],
    ) -> &'s [f64] {
        match leaf {
            Leaf::Hoisted(HoistedId(index)) => &self.hoisted[index][rows.clone()],
            Leaf::Weight => &self.data.weights.as_deref().unwrap_or_default()[rows.clone()],
            _ => self.get_rows().get_leaf_block(leaf, rows, predictors),
        }
    }

    fn estimate_row_cost(&self, program_cost: f64, with_hessian: bool) -> f64 {
        let predictors = self.get_rows().estimate_predictor_cost();
        program_cost
            + predictors
            + predictors * if with_hessian { 1.0 + 0.1 * predictors } else { 1.0 }
    }

    /// Runs a stage, and passes `read` the absolute sum of the value's terms and then the summed
    /// outputs. Returns the coefficients' derivative sums.
    fn run_stage(
        &self,
        order: DerivativeOrder,
        point: &[f64],
        read: impl FnOnce(&mut dyn FnMut() -> f64),
    ) -> Vec<f64> {
        let stage = if order == DerivativeOrder::Value {
            &self.plan.value_stage
        } else {
            &self.plan.hessian_stage
        };
        let (mut runtime_scalars, mut prepared, declared) =
            (self.runtime_scalars.clone(), ScalarValues::default(), Vec::new());
        let declared = if self.data.designs.is_empty() {
            declared
        } else {
            self.data.extract_scalars(point).to_vec()
        };
        let scalars = if declared.is_empty() { point } else { &declared };
        let totals = self.compute_sums(
            &stage.sums,
            point,
            scalars,
            &mut runtime_scalars,
            &mut prepared,
            order,
        );
        stage.assemble.evaluate_scalars(scalars, &runtime_scalars, &mut prepared);
        let mut outputs = stage.assemble.get_values(&prepared);
        read(&mut || outputs.next().unwrap_or(f64::NAN));
        totals
    }

    fn evaluate_derivatives(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) {
        let FunctionEvaluation { value, roundoff_error, gradient, hessian } = output;
        let (designs, scalars) = (&self.get_rows().designs, &self.scalar_indices);
        let mut scalar_hessian = SmallVec::<f64, 10>::new();
        gradient.fill(0.0);
        let mut totals = self.run_stage(order, point, |next| {
            let magnitude = next() + self.data.total_weight;
            *roundoff_error = if magnitude.is_finite() { f64::EPSILON * magnitude } else { 0.0 };
            *value = replace_nan(next());
            scalars.iter().for_each(|&index| gradient[index] = next());
            scalar_hessian.extend(upper_triangle_indices(scalars.len()).map(|_| next()));
        });
        let entries = upper_triangle_indices(scalars.len())
            .map(|(i, j)| (scalars[i], scalars[j]))
            .zip(scalar_hessian);
        if designs.is_empty() {
            let hessian = hessian.as_dense_mut();
            entries.for_each(|((a, b), entry)| (hessian[(a, b)], hessian[(b, a)]) = (entry, entry));
            return;
        }
        let mut sums = DerivativeSums::with_diagonal_block(
            point.len(),
            find_diagonal_block(designs),
            &mut totals,
        );
        entries.for_each(|((a, b), entry)| sums.add_to_hessian(a, b, entry));
        *gradient += DVector::from_column_slice(sums.get_gradient());
        *hessian = sums.to_hessian();
    }
}

/// `None` if there are no `predictors`, or if one has no design matrix.
fn add_typed_designs<'a>(
    data: &'a Dataset<'a>,
    predictors: &[TypedPredictor],
) -> Option<Dataset<'a>> {
    let mut extended = (!predictors.is_empty()).then(|| data.select_rows(None))?;
    for predictor in predictors {
        extended.designs.push(predictor.build_design(data)?);
    }
    extended.designs.sort_by_key(|design| design.basis.parameter);
    Some(extended)
}

fn get_scalar_index(data: &Dataset, variable: Leaf) -> Option<usize> {
    let Leaf::Param(parameter) = variable else { return None };
    Some(data.layout.get_first_index(parameter).0)
}

/// An undefined log-likelihood is minus infinity.
fn replace_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NEG_INFINITY } else { value }
}

/// The distinct values of an integer column, and the total weight of each.
fn build_frequency_table(data: &Dataset, input: usize) -> [Vec<f64>; 2] {
    let Some(column) = &data.columns[input] else { return Default::default() };
    let (min, values) = (column.summary.min, &column.values[..]);
    let mut counts = vec![0.0; (column.summary.max - min) as usize + 1];
    reduce_chunks(data.row_count, 1.0, &mut counts, |rows, counts| {
        rows.for_each(|row| counts[(values[row] - min) as i32 as usize] += data.get_weight(row));
    });
    let (values, counts) = counts
        .into_iter()
        .enumerate()
        .filter(|(_, count)| *count > 0.0)
        .map(|(i, count)| (min + i as f64, count))
        .unzip();
    [values, counts]
}

impl Likelihood for IndependentRows<'_> {
    fn unit_count(&self) -> usize {
        self.data.row_count
    }

    fn unit_weights(&self) -> Option<&[f64]> {
        self.data.weights.as_deref()
    }

    fn subsample(&self, unit_count: usize) -> Dataset<'_> {
        self.data.subsample(unit_count)
    }

    fn reweight(&self, unit_weights: &[f64]) -> Dataset<'_> {
        let (rows, weights): (Vec<usize>, Vec<f64>) =
            unit_weights.iter().copied().enumerate().filter(|unit| unit.1 > 0.0).unzip();
        self.data.select_rows(Some(&rows)).with_weights(Some(weights.into()))
    }

    fn compute_scores(&self, point: &[f64]) -> UnitScores<'_> {
        let scores = self.data.evaluate_rows(self.compiled.get_score_program(), point);
        Box::new(move |row, sums| {
            for (parameter, index, derivative) in self.data.compute_row_jacobian(row) {
                sums[index] += self.data.get_weight(row) * scores[parameter][row] * derivative;
            }
        })
    }

    fn has_expected_information(&self) -> bool {
        let model = &self.compiled.model;
        model.distribution.is_density && model.observation_scheme.censoring.is_empty()
    }

    fn compute_information(&self, kind: InformationKind, point: &[f64]) -> SymmetricMatrix {
        let mut sums = FunctionEvaluation::zero(point.len());
        IndependentRows::new(self.compiled, self.data, SummationMode::PerRow, Some(kind))
            .evaluate_derivatives(point, DerivativeOrder::Hessian, &mut sums);
        if let Some(terms) = &self.compiled.sample_terms {
            terms.add_to(
                &self.compiled.model,
                self.data,
                point,
                (DerivativeOrder::Hessian, -1.0),
                &mut sums,
            );
        }
        sums.hessian
    }

    fn passes_over_units(&self) -> bool {
        self.plan.hessian_stage.sums.rows.is_some()
    }

    fn uses_centered_statistics(&self) -> bool {
        self.plan.centres.is_some()
    }
}

impl Objective for IndependentRows<'_> {
    fn sample_size(&self) -> f64 {
        self.data.total_weight
    }

    fn estimate_cost_ns(&self) -> f64 {
        let (parts, parameter_count) = (&self.plan.hessian_stage.sums, self.data.layout.len());
        let border_count = parameter_count - find_diagonal_block(&self.data.designs).len();
        let rows = parts.rows.as_ref().map_or(0.0, |part| {
            self.data.row_count as f64 * self.estimate_row_cost(part.program.row_cost_ns(), true)
        });
        let table = parts
            .frequency_table
            .as_ref()
            .map_or(0.0, |part| self.frequency_table[0].len() as f64 * part.program.row_cost_ns());
        1000.0
            + self.plan.hessian_stage.assemble.scalar_cost_ns()
            + rows
            + table
            + (parameter_count * (border_count + 1)) as f64
                * (20.0 * f64::from(border_count < parameter_count) + 0.2 * border_count as f64)
    }

    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        match order {
            DerivativeOrder::Value => output.value = self.evaluate_value(point),
            _ if self.compiled.constraints.is_violated(self.data, point) => {
                *output = FunctionEvaluation::zero(point.len());
                output.value = f64::NEG_INFINITY;
            }
            _ => self.evaluate_derivatives(point, order, output),
        }
        if let Some(terms) =
            self.compiled.sample_terms.as_ref().filter(|_| output.value.is_finite())
        {
            terms.add_to(&self.compiled.model, self.data, point, (order, 1.0), output);
        }
        Ok(())
    }

    fn estimate_gradient_cost_ns(&self) -> f64 {
        let saved = self.estimate_row_cost(0.0, true) - self.estimate_row_cost(0.0, false);
        self.estimate_cost_ns() - self.data.row_count as f64 * saved
    }

    fn exact_order(&self) -> DerivativeOrder {
        DerivativeOrder::Hessian
    }

    fn constraints(&self) -> &dyn Constraints {
        &self.constraints
    }
}

impl IndependentRows<'_> {
    fn evaluate_value(&self, point: &[f64]) -> f64 {
        let mut value = f64::NEG_INFINITY;
        if !self.compiled.constraints.is_violated(self.data, point) {
            self.run_stage(DerivativeOrder::Value, point, |next| {
                value = replace_nan([next(), next()][1])
            });
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    fn with_likelihood(
        model: &str,
        csv: &str,
        check: impl FnOnce(&CompiledLikelihood, &dyn Likelihood),
    ) {
        let (compiled, table) = (CompiledLikelihood::new(compile_model(model)), parse_table(csv));
        let frame = build_frame(&compiled.model, &table);
        let data = Dataset::new(&compiled.model, &frame, None).unwrap();
        let mode = SummationMode::SufficientStatistics;
        check(&compiled, &IndependentRows::new(&compiled, &data, mode, None));
    }

    fn evaluate(likelihood: &dyn Likelihood, point: &[f64]) -> FunctionEvaluation {
        let mut output = FunctionEvaluation::zero(point.len());
        likelihood.evaluate(point, DerivativeOrder::Hessian, &mut output).unwrap();
        output
    }

    /// A two-predictor regression whose factor is large enough to be stored as codes.
    const REGRESSION: &str = "param mu; param s > 0; param df > 0; y ~ student_t(mu, s, df); \
                              regress mu ~ x + g; regress s ~ x; weights w";

    fn build_regression_rows() -> String {
        let row = |i: i32| {
            let (y, x) = (f64::from(i).sin(), f64::from(3 * i).cos());
            format!("{y},{x},l{},{}\n", i % 12, 1 + i % 3)
        };
        "y,x,g,w\n".to_owned() + &(0..2100).map(row).collect::<String>()
    }

    #[test]
    fn hessian_is_the_derivative_of_the_gradient_which_is_the_sum_of_the_scores() {
        with_likelihood(REGRESSION, &build_regression_rows(), |_, likelihood| {
            let point: Vec<f64> = (1..=16).map(|i| 0.002 * f64::from(i * i)).collect();
            let (exact, add_score) =
                (evaluate(likelihood, &point), likelihood.compute_scores(&point));
            let mut sums = vec![0.0; point.len()];
            (0..likelihood.unit_count()).for_each(|unit| add_score(unit, &mut sums));
            assert!((DVector::from_vec(sums) - &exact.gradient).amax() < 1e-8);
            for i in 0..point.len() {
                let [below, above] = [-1e-6, 1e-6].map(|step| {
                    let mut shifted = point.clone();
                    shifted[i] += step;
                    evaluate(likelihood, &shifted)
                });
                assert!(((above.value - below.value) / 2e-6 - exact.gradient[i]).abs() < 1e-3);
                let difference = (above.gradient - below.gradient) / 2e-6;
                assert!((difference - exact.hessian.to_dense().column(i)).amax() < 1e-3, "{i}");
            }
        });
    }

    #[test]
    fn typed_predictor_has_the_derivatives_of_its_separate_terms() {
        let sum: String = (1..9).map(|k| format!(" - b{k} * cos({k} * x) / 2")).collect();
        let model = format!(
            "param b1, b2, b3, b4, s, b5, b6, b7, b8, a; param mu; y ~ normal(mu + s, exp(a + s{sum})); regress mu ~ x"
        );
        with_likelihood(&model, &build_regression_rows(), |compiled, likelihood| {
            let point: Vec<f64> = (1..=12).map(|i| 0.2 * f64::from(i).sin()).collect();
            let (exact, add_score) =
                (evaluate(likelihood, &point), likelihood.compute_scores(&point));
            assert_eq!(TypedPredictor::extract(&compiled.model.row.stabilized, 8).1.len(), 1);
            let (mut sums, mut outer) = (DVector::zeros(12), DMatrix::zeros(12, 12));
            for unit in 0..likelihood.unit_count() {
                let mut score = DVector::zeros(12);
                add_score(unit, score.as_mut_slice());
                outer += &score * score.transpose();
                sums += score;
            }
            assert!((sums - exact.gradient).amax() < 1e-8);
            assert!(
                (outer
                    - likelihood
                        .compute_information(InformationKind::OuterProduct, &point)
                        .to_dense())
                .amax()
                    < 1e-8
            );
        });
    }

    #[test]
    fn reweighting_replaces_the_weights_and_drops_units_with_weight_zero() {
        let model = "param rate > 0; x ~ exponential(rate); weights w";
        with_likelihood(model, "x,w\n1,5\n2,5\n4,5\n", |compiled, likelihood| {
            let data = likelihood.reweight(&[2.0, 0.0, 1.0]);
            let reweighted = IndependentRows::new(compiled, &data, SummationMode::PerRow, None);
            assert_eq!((reweighted.unit_count(), reweighted.sample_size()), (2, 3.0));
            assert!((evaluate(&reweighted, &[2.0]).value - (3.0 * 2f64.ln() - 12.0)).abs() < 1e-12);
        });
    }

    #[test]
    fn exponential_families_make_no_pass_over_the_rows() {
        let csv: String = (1..5000).map(|row| format!("\n{}", f64::from(row) / 5000.0)).collect();
        for family in ["beta", "gamma", "inverse_gaussian", "lognormal", "normal"] {
            let model = format!("param a > 0; param b > 0; x ~ {family}(a, b)");
            with_likelihood(&model, &format!("x{csv}"), |_, likelihood| {
                assert!(!likelihood.passes_over_units(), "{family}");
            });
        }
    }
}
