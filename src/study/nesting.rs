//! Verifies numerically that one fitted model is nested in another.
//!
//! The larger model's row log-likelihoods are fitted to the smaller one's by least squares
//! (Levenberg-Marquardt, in unconstrained coordinates, so that a limit is approached
//! geometrically). The models are nested if the residuals vanish. The row scores at that point then
//! show whether it is regular, and give the directions in which the smaller model restricts it.

use nalgebra::{DMatrix, DVector};

use crate::design::dataset::Dataset;
use crate::design::frame::gather_rows;
use crate::design::inputs::compile_row_program;
use crate::expr::{ParameterIndex, mul_strong_zero};
use crate::fit::{FittedModel, Position, Reference};
use crate::kernel::Program;
use crate::optimize::{DecisionVariable, VariableKind};

/// The largest difference in a row's log-likelihood between nested models. A limit is reached only
/// to about the square root of the machine precision.
const MATCH_TOLERANCE: f64 = 1e-5;
/// The root mean square residual at which iteration stops, well below `MATCH_TOLERANCE`.
const TARGET_RESIDUAL: f64 = 1e-10;
/// An iteration that reduces the sum of squares by less than this fraction has stalled.
const STALL_FRACTION: f64 = 1e-5;
const MAX_ITERATIONS: usize = 300;
/// The range of the Levenberg-Marquardt damping, relative to the diagonal.
const DAMPING_RANGE: [f64; 2] = [1e-14, 1e8];
/// The largest step of a transformed parameter, in unconstrained coordinates.
const MAX_STEP: f64 = 2.0;
/// Rows on which the match is searched before it is verified on all of them.
const SEARCH_ROWS: usize = 4000;
/// A mean square score below this is zero. At a match, the scores that vanish are no larger than
/// the square root of the residuals.
const NULL_SCORE: f64 = 1e-8;
/// A parameter with zero score is at a bound if it is this many unconstrained units from its
/// nominal value, and not identifiable otherwise.
const BOUND_DISTANCE: f64 = 5.0;
/// An eigenvalue below this fraction of the largest is zero.
const RANK_TOLERANCE: f64 = 1e-10;

/// A fitted model's log-likelihood on each row, as a function of the parameters.
pub(super) struct RowModel<'a> {
    fitted: &'a FittedModel,
    data: &'a Dataset<'a>,
    variables: Vec<DecisionVariable>,
    /// The gradient in the declared parameters or their predictors, and then the value.
    program: Program,
}

/// The point at which the larger model reproduces the smaller fit.
pub(super) struct Embedding<'a> {
    smaller: &'a RowModel<'a>,
    larger: &'a RowModel<'a>,
    point: Vec<f64>,
    /// The mean outer product of the row scores, in unconstrained coordinates.
    gram: DMatrix<f64>,
}

/// The least-squares problem linearised at `point`.
struct Linearization {
    point: Vec<f64>,
    gram: DMatrix<f64>,
    gradient: DVector<f64>,
    mean_square: f64,
    max_residual: f64,
}

impl<'a> RowModel<'a> {
    pub fn new(fitted: &'a FittedModel, data: &'a Dataset<'a>) -> RowModel<'a> {
        let (model, variables) =
            (fitted.compiled.model(), fitted.compiled.compute_initial_values(data).variables);
        let mut outputs = model.row.stabilized.compute_gradient(&model.get_parameter_leaves());
        outputs.push(model.row.stabilized.clone());
        RowModel { fitted, data, variables, program: compile_row_program(&outputs) }
    }

    /// `None` if no parameter values, nor any limit of them, reproduce the fit of `smaller`.
    pub fn embed(&'a self, smaller: &'a RowModel<'a>) -> Option<Embedding<'a>> {
        let targets = smaller.data.evaluate_rows(&smaller.program, &smaller.fitted.point).pop()?;
        let stride = self.data.row_count.div_ceil(SEARCH_ROWS.max(50 * self.variables.len()));
        let rows: Vec<usize> = (0..self.data.row_count).step_by(stride).collect();
        let (sample, sample_targets) =
            (self.data.select_rows(Some(&rows)), gather_rows(&targets, &rows));
        self.list_starts(smaller.fitted).into_iter().find_map(|start| {
            let near = self.match_rows(&sample, &sample_targets, start)?;
            let Linearization { point, gram, .. } =
                self.match_rows(self.data, &targets, near.point)?;
            Some(Embedding { smaller, larger: self, point, gram })
        })
    }

    /// The smaller model's estimates by name, this model's estimates, and its nominal values.
    fn list_starts(&self, smaller: &FittedModel) -> [Vec<f64>; 3] {
        let (layout, point) = (&self.fitted.layout, &self.fitted.point);
        let smaller_values = smaller.layout.to_original_basis(&smaller.point);
        let mut by_name = layout.to_original_basis(point);
        for (index, name) in layout.names.iter().enumerate() {
            match smaller.layout.names.iter().position(|other| other == name) {
                Some(other) => by_name[index] = smaller_values[other],
                None if layout.is_coefficient(ParameterIndex(index))
                    && !layout.is_intercept(ParameterIndex(index)) =>
                {
                    by_name[index] = 0.0
                }
                None => {}
            }
        }
        let nominal = self.variables.iter().map(|variable| variable.hints.nominal_value).collect();
        [layout.to_standardized_basis(&by_name), point.clone(), nominal].map(|start| {
            let adjust = |(index, value): (usize, f64)| match self.is_constant(index) {
                true => point[index],
                false => self.variables[index].move_to_interior(value),
            };
            start.into_iter().enumerate().map(adjust).collect()
        })
    }

    fn get_position(&self, index: usize) -> Position {
        self.fitted.fit.parameters[index].position
    }

    fn count_positions(&self, positions: &[Position]) -> usize {
        (0..self.variables.len())
            .filter(|&index| positions.contains(&self.get_position(index)))
            .count()
    }

    /// Whether the search leaves a parameter at its estimate. A fixed coefficient is a penalty
    /// instead, since the change of basis mixes it with others.
    fn is_constant(&self, index: usize) -> bool {
        matches!(self.variables[index].kind, VariableKind::Integer | VariableKind::FiniteSet(_))
            || self.get_position(index) == Position::Fixed
                && !self.fitted.layout.is_coefficient(ParameterIndex(index))
    }

    /// The derivative of each parameter in its unconstrained coordinate; 0 for a constant one.
    fn compute_units(&self, point: &[f64]) -> Vec<f64> {
        let unit = |(index, variable): (usize, &DecisionVariable)| match self.is_constant(index) {
            true => 0.0,
            false => variable.compute_transform_derivatives(point[index]).0,
        };
        self.variables.iter().enumerate().map(unit).collect()
    }

    /// Each row's log-likelihood and the entries of its score, multiplied by `units`.
    fn iter_rows(
        &self,
        data: &Dataset,
        point: &[f64],
        units: &[f64],
    ) -> impl Iterator<Item = (f64, Vec<(usize, f64)>)> {
        let outputs = data.evaluate_rows(&self.program, point);
        (0..data.row_count).map(move |row| {
            let entries =
                data.compute_row_jacobian(row).into_iter().map(|(parameter, index, entry)| {
                    (index, mul_strong_zero(entry * units[index], outputs[parameter][row]))
                });
            (outputs[outputs.len() - 1][row], entries.collect())
        })
    }

    /// `None` if `point` is infeasible.
    fn linearize(&self, data: &Dataset, targets: &[f64], point: Vec<f64>) -> Option<Linearization> {
        if self.fitted.compiled.violates_bounds(data, &point) {
            return None;
        }
        let (size, layout, units) = (point.len(), &self.fitted.layout, self.compute_units(&point));
        let (mut gram, mut gradient) = (DMatrix::<f64>::zeros(size, size), DVector::zeros(size));
        let (mut mean_square, mut max_residual) = (0f64, 0f64);
        let mut add = |weight: f64, residual: f64, entries: &[(usize, f64)]| {
            (mean_square, max_residual) =
                (mean_square + weight * residual * residual, max_residual.max(residual.abs()));
            for &(i, a) in entries {
                gradient[i] += weight * a * residual;
                entries.iter().for_each(|&(j, b)| gram[(j, i)] += weight * a * b);
            }
        };
        for ((value, entries), target) in self.iter_rows(data, &point, &units).zip(targets) {
            add(1.0 / data.row_count as f64, value - target, &entries);
        }
        let values = layout.to_original_basis(&point);
        for index in (0..size).filter(|&index| self.get_position(index) == Position::Fixed) {
            let scale = layout.get_scale(ParameterIndex(index));
            let normal = layout.gradient_to_standardized_basis(&build_unit_vector(size, index));
            let entries: Vec<_> = (0..size).map(|j| (j, normal[j] * units[j] / scale)).collect();
            add(
                1.0,
                (values[index] - self.fitted.fit.parameters[index].estimate) / scale,
                &entries,
            );
        }
        (mean_square + gram.trace()).is_finite().then_some(Linearization {
            point,
            gram,
            gradient,
            mean_square,
            max_residual,
        })
    }

    /// Minimises the squared differences from `targets`. `None` unless they vanish.
    fn match_rows(
        &self,
        data: &Dataset,
        targets: &[f64],
        start: Vec<f64>,
    ) -> Option<Linearization> {
        let (mut current, mut damping) = (self.linearize(data, targets, start)?, 1e-3);
        for _ in 0..MAX_ITERATIONS {
            if current.mean_square.sqrt() <= TARGET_RESIDUAL || damping > DAMPING_RANGE[1] {
                break;
            }
            let trial = self
                .apply_step(&current, damping)
                .and_then(|point| self.linearize(data, targets, point));
            let Some(trial) = trial.filter(|trial| trial.mean_square < current.mean_square) else {
                damping *= 10.0;
                continue;
            };
            let has_stalled = trial.mean_square > (1.0 - STALL_FRACTION) * current.mean_square;
            current = trial;
            if has_stalled && damping < STALL_FRACTION {
                break;
            }
            damping = DAMPING_RANGE[0].max(damping / 10.0);
        }
        (current.max_residual <= MATCH_TOLERANCE).then_some(current)
    }

    fn apply_step(&self, from: &Linearization, damping: f64) -> Option<Vec<f64>> {
        let mut matrix = from.gram.clone();
        matrix.set_diagonal(
            &from.gram.diagonal().map(|entry| entry * (1.0 + damping) + f64::MIN_POSITIVE),
        );
        let step = -matrix.cholesky()?.solve(&from.gradient);
        let apply = |(index, variable): (usize, &DecisionVariable)| match step[index] {
            0.0 => from.point[index],
            step if variable.is_linear() => variable.apply_step(from.point[index], step),
            step => variable.apply_step(from.point[index], step.clamp(-MAX_STEP, MAX_STEP)),
        };
        Some(self.variables.iter().enumerate().map(apply).collect())
    }
}

impl Embedding<'_> {
    /// The null distribution of the likelihood ratio, if the point is regular or on one bound.
    pub fn select_reference(&self) -> Option<Reference> {
        let (smaller, larger) = (self.smaller, self.larger);
        let nonregular = [Position::Edge, Position::Nonregular, Position::Discrete];
        let null_scores: Vec<usize> =
            self.iter_null_scores().filter(|&index| !larger.is_constant(index)).collect();
        let is_on_bound = |&index: &usize| {
            let variable = &larger.variables[index];
            let distance = variable.to_unconstrained(self.point[index])
                - variable.to_unconstrained(variable.hints.nominal_value);
            !variable.is_linear() && distance.abs() > BOUND_DISTANCE
        };
        if larger.count_positions(&nonregular) != smaller.count_positions(&nonregular)
            || !null_scores.iter().all(is_on_bound)
        {
            return None;
        }
        let shared_bounds = smaller.count_positions(&[Position::Boundary, Position::Limit]);
        match (null_scores.len().saturating_sub(shared_bounds), self.count_singular_directions()) {
            // With one singular direction, as for the skew normal, the ratio is still chi-square.
            (0, 0 | 1) => Some(Reference::ChiSquare),
            (1, 0) => Some(Reference::ChiSquareMixture),
            _ => None,
        }
    }

    /// Wald's statistic, with the larger fit's covariance, for the `df` directions in which the
    /// smaller model cannot move. `None` if that covariance is singular in them.
    pub fn compute_wald_statistic(&self, df: usize) -> Option<f64> {
        let (larger, size) = (self.larger.fitted, self.point.len());
        let inverse_units = self
            .larger
            .compute_units(&self.point)
            .into_iter()
            .map(|unit| if unit == 0.0 { 0.0 } else { 1.0 / unit });
        let mut restrictions = DMatrix::from_diagonal(&DVector::from_iterator(size, inverse_units));
        if let tangents = self.compute_tangents()?
            && tangents.ncols() > 0
        {
            let basis = tangents.qr().q();
            restrictions -= &basis * basis.tr_mul(&restrictions);
        }
        let residual =
            &restrictions * DVector::from_fn(size, |i, _| larger.point[i] - self.point[i]);
        let covariance =
            &restrictions * larger.covariance.as_ref()?.multiply_dense(&restrictions.transpose());
        let eigen = Some(covariance).filter(|matrix| matrix.sum().is_finite())?.symmetric_eigen();
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
        let term = |&k: &usize| {
            let variance = eigen.eigenvalues[k];
            (variance > RANK_TOLERANCE * eigen.eigenvalues[order[0]])
                .then(|| eigen.eigenvectors.column(k).dot(&residual).powi(2) / variance)
        };
        order[..df].iter().map(term).sum()
    }

    /// The direction in which each free parameter of the smaller model moves the larger one's, from
    /// the regression of its row scores on theirs.
    fn compute_tangents(&self) -> Option<DMatrix<f64>> {
        let (smaller, larger) = (self.smaller, self.larger);
        let (smaller_size, units) = (smaller.variables.len(), larger.compute_units(&self.point));
        let smaller_units: Vec<f64> =
            (0..smaller_size).map(|index| f64::from(!smaller.is_constant(index))).collect();
        let mut products = DMatrix::zeros(units.len(), smaller_size);
        let smaller_rows = smaller.iter_rows(smaller.data, &smaller.fitted.point, &smaller_units);
        for ((_, left), (_, right)) in
            larger.iter_rows(larger.data, &self.point, &units).zip(smaller_rows)
        {
            for (&(i, a), &(j, b)) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
                products[(i, j)] += a * b;
            }
        }
        let has_fixed = smaller.count_positions(&[Position::Fixed]) > 0;
        let free = (0..smaller_size).filter(|&index| smaller.get_position(index).is_regular());
        let directions: Vec<f64> = free
            .flat_map(|index| {
                let direction = build_unit_vector(smaller_size, index);
                if has_fixed {
                    smaller.fitted.layout.to_standardized_basis(&direction)
                } else {
                    direction
                }
            })
            .collect();
        self.iter_null_scores().for_each(|index| products.row_mut(index).fill(0.0));
        let directions =
            DMatrix::from_vec(smaller_size, directions.len() / smaller_size, directions);
        let solution = self.build_regular_gram().cholesky()?.solve(&(products * directions));
        (self.count_singular_directions() == 0).then_some(solution)
    }

    fn iter_null_scores(&self) -> impl Iterator<Item = usize> {
        (0..self.point.len()).filter(|&index| self.gram[(index, index)] < NULL_SCORE)
    }

    /// The Gram matrix with the identity in place of each zero score.
    fn build_regular_gram(&self) -> DMatrix<f64> {
        let mut gram = self.gram.clone();
        for index in self.iter_null_scores() {
            gram.row_mut(index).fill(0.0);
            gram.column_mut(index).fill(0.0);
            gram[(index, index)] = 1.0;
        }
        gram
    }

    fn count_singular_directions(&self) -> usize {
        let gram = self.build_regular_gram();
        let correlation =
            gram.map_with_location(|i, j, entry| entry / (gram[(i, i)] * gram[(j, j)]).sqrt());
        correlation.symmetric_eigenvalues().iter().filter(|&&value| value < NULL_SCORE).count()
    }
}

fn build_unit_vector(size: usize, index: usize) -> Vec<f64> {
    (0..size).map(|other| f64::from(other == index)).collect()
}
