//! Chooses the standardisation and rotation of a design's dense columns, and finds aliased ones.

use std::borrow::Cow;

use nalgebra::{DMatrix, DVector};

use super::basis::Standardization;
use super::frame::gather_rows;

/// The columns are orthogonalised if the others explain all but this fraction of one's variance.
const ILL_CONDITIONED_TOLERANCE: f64 = 1e-5;
/// A column is collinear with the others if its residual is below this fraction of its norm.
const COLLINEARITY_TOLERANCE: f64 = 1e-10;
/// A standardised column with a smaller coefficient in a linear dependence is not part of it.
const DEPENDENCE_TOLERANCE: f64 = 1e-6;
/// The number of rows in each step of the blocked QR factorisation.
const QR_BLOCK_ROWS: usize = 512;

/// The centre and scale that give `values` a mean square of 1; `None` if they would all be 0.
pub fn fit_standardization(
    values: &[f64],
    sample_rows: &[usize],
    is_centered: bool,
) -> Option<Standardization> {
    // The sample may miss every nonzero entry of a rare column; then all the rows are used.
    let candidates = [Cow::Owned(gather_rows(values, sample_rows)), Cow::Borrowed(values)];
    candidates.into_iter().find_map(|values| {
        let count = values.len() as f64;
        let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
        let centre = if is_centered { mean } else { 0.0 };
        let deviations = DVector::from_column_slice(&values).add_scalar(-centre);
        let spread = deviations.amax() * (&deviations / deviations.amax()).norm() / count.sqrt();
        (spread > 4.0 * f64::EPSILON * centre.abs())
            .then_some(Standardization { centre, scale: 1.0 / spread })
    })
}

pub fn is_well_conditioned(sample: &DMatrix<f64>) -> bool {
    let gram = sample.transpose() * sample;
    let squared_norms = gram.diagonal();
    gram.cholesky().is_some_and(|factor| {
        let pivots = factor.l_dirty().diagonal();
        pivots.iter().zip(&squared_norms).all(|(l, norm)| l * l > ILL_CONDITIONED_TOLERANCE * norm)
    })
}

pub struct Orthogonalization {
    /// Upper triangular. It makes the independent columns orthogonal with mean square 1, and each
    /// aliased column zero.
    pub rotation: DMatrix<f64>,
    /// Each linear dependence as the columns in it. The last of them is the aliased one.
    pub dependences: Vec<Vec<usize>>,
}

/// `gather` returns the standardised columns on the given rows.
pub fn orthogonalize(
    standardizations: &[Standardization],
    row_count: usize,
    gather: impl Fn(&[usize]) -> DMatrix<f64>,
) -> Orthogonalization {
    let count = standardizations.len();
    // Each block of rows is stacked under the current R factor, so memory does not grow with them.
    let mut r_factor = DMatrix::zeros(count, count);
    for block in Vec::from_iter(0..row_count).chunks(QR_BLOCK_ROWS.max(4 * count)) {
        let mut stacked = gather(block).insert_rows(0, count, 0.0);
        stacked.rows_mut(0, count).copy_from(&r_factor);
        r_factor = stacked.qr().r();
    }
    // Gram-Schmidt on the columns of R, which have the inner products of the design's columns.
    let (mut rotation, mut dependences) = (DMatrix::<f64>::identity(count, count), Vec::new());
    let (mut orthonormal, mut roundoff) = (DMatrix::<f64>::zeros(count, count), 0.0f64);
    for (j, Standardization { centre, scale }) in standardizations.iter().enumerate() {
        roundoff = roundoff.max(16.0 * f64::EPSILON * (centre * scale).abs());
        let (mut residual, mut weights) =
            (r_factor.column(j).into_owned(), rotation.column(j).into_owned());
        // The second pass restores the orthogonality that cancellation lost in the first.
        for _ in 0..2 {
            let projections = orthonormal.columns(0, j).tr_mul(&residual);
            residual -= orthonormal.columns(0, j) * &projections;
            weights -= rotation.columns(0, j) * projections / (row_count as f64).sqrt();
        }
        if residual.norm() > (COLLINEARITY_TOLERANCE + roundoff) * r_factor.column(j).norm() {
            weights *= (row_count as f64).sqrt() / residual.norm();
            orthonormal.set_column(j, &residual.normalize());
        } else {
            weights.apply(|weight| *weight *= f64::from(weight.abs() > DEPENDENCE_TOLERANCE));
            dependences.push((0..=j).filter(|&k| weights[k] != 0.0).collect());
        }
        rotation.set_column(j, &weights);
    }
    Orthogonalization { rotation, dependences }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orthogonalize_matrix(design: &DMatrix<f64>) -> Orthogonalization {
        let standardizations = vec![Standardization::IDENTITY; design.ncols()];
        orthogonalize(&standardizations, design.nrows(), |rows| design.select_rows(rows))
    }

    #[test]
    fn rotation_orthogonalizes_a_polynomial_and_keeps_the_intercept() {
        let design = DMatrix::from_fn(700, 4, |i, j| (1.0 + i as f64 / 7000.0).powi(j as i32));
        assert!(!is_well_conditioned(&design));
        let Orthogonalization { rotation, dependences } = orthogonalize_matrix(&design);
        let rotated = design * rotation;
        assert!(dependences.is_empty());
        assert!((rotated.tr_mul(&rotated) / 700.0).is_identity(1e-8));
        assert!(rotated.column(0).add_scalar(-1.0).amax() < 1e-12);
    }

    #[test]
    fn aliased_column_becomes_zero_and_later_columns_stay_orthogonal() {
        let design = DMatrix::from_fn(20, 5, |i, j| {
            let (a, b) = ((i as f64).sin(), (i as f64).cos());
            [1.0, a, b, 2.0 * a - 1.0, a * b][j]
        });
        let Orthogonalization { rotation, dependences } = orthogonalize_matrix(&design);
        let rotated = design * rotation;
        assert_eq!(dependences, [[0, 1, 3]]);
        assert!(rotated.column(3).amax() < 1e-12);
        let independent = rotated.remove_column(3);
        assert!((independent.tr_mul(&independent) / 20.0).is_identity(1e-12));
    }

    #[test]
    fn standardization_finds_a_rare_entry_and_rejects_a_constant() {
        let rare = fit_standardization(&[0.0, 0.0, 0.0, 4.0], &[0, 1], false);
        assert_eq!(rare, Some(Standardization { centre: 0.0, scale: 0.5 }));
        assert_eq!(fit_standardization(&[3.0; 4], &[0, 1], true), None);
    }
}
