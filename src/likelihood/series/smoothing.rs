//! The backward passes that give the distribution of a latent series given all the observations.

use nalgebra::{DMatrix, DVector};

use crate::design::series::SeriesIndex;
use crate::expr::{Expr, ExprMap, upper_triangle_indices};
use crate::model::{DiscreteSmoother, NormalSmoother};

/// The values of formulas on each row. Equal formulas and constants share their storage.
pub struct FormulaTable(ExprMap<Vec<f64>>);

impl FormulaTable {
    pub fn new<'e>(
        formulas: impl IntoIterator<Item = &'e Expr>,
        evaluate: impl FnOnce(&[Expr]) -> Vec<Vec<f64>>,
    ) -> FormulaTable {
        let (mut table, mut varying) = (ExprMap::default(), Vec::new());
        for formula in formulas {
            if table.insert(formula.clone(), Vec::from_iter(formula.as_constant())).is_none()
                && formula.as_constant().is_none()
            {
                varying.push(formula.clone());
            }
        }
        table.extend(varying.clone().into_iter().zip(evaluate(&varying)));
        FormulaTable(table)
    }

    /// A function from a row to the values of `formulas` on it.
    fn select<'t>(
        &'t self,
        formulas: impl IntoIterator<Item = &'t Expr>,
    ) -> impl Fn(usize) -> DVector<f64> {
        let columns: Vec<&Vec<f64>> =
            formulas.into_iter().map(|formula| &self.0[formula]).collect();
        move |row| {
            DVector::from_iterator(
                columns.len(),
                columns.iter().map(|it| it[row.min(it.len() - 1)]),
            )
        }
    }
}

/// For each outcome, its probability on each row. It is NaN before the start of the latent series.
pub fn smooth_discrete_states(
    smoother: &DiscreteSmoother,
    index: &SeriesIndex,
    evaluate: impl FnOnce(&[Expr]) -> Vec<Vec<f64>>,
) -> Vec<Vec<f64>> {
    let DiscreteSmoother { history_probabilities, outcomes, transitions, .. } = smoother;
    let ratios = || transitions.iter().map(|transition| &transition.ratio);
    let table = FormulaTable::new(ratios().chain(history_probabilities), evaluate);
    let (get_ratios, get_probabilities) =
        (table.select(ratios()), table.select(history_probabilities));
    let mut smoothed = vec![vec![f64::NAN; index.offsets[index.series_count()]]; outcomes.len()];
    for rows in index.iter_series() {
        let mut backward = DVector::repeat(history_probabilities.len(), 1.0);
        for row in rows.skip(index.depths.latent_start).rev() {
            let (probabilities, mut previous) =
                (get_probabilities(row), DVector::zeros(backward.len()));
            smoothed.iter_mut().for_each(|column| column[row] = 0.0);
            for (transition, ratio) in transitions.iter().zip(&get_ratios(row)) {
                // A history of probability 0 may have an unbounded ratio.
                if probabilities[transition.history] > 0.0 {
                    let term = ratio * backward[transition.next_history];
                    previous[transition.history] += term;
                    smoothed[transition.outcome][row] += probabilities[transition.history] * term;
                }
            }
            backward = previous;
        }
    }
    smoothed
}

/// The means of the first `count` components of the state, and the upper triangle of their
/// covariance, by the recursions of de Jong (1989), which invert no matrix.
pub fn smooth_normal_states(
    smoother: &NormalSmoother,
    count: usize,
    index: &SeriesIndex,
    evaluate: impl FnOnce(&[Expr]) -> Vec<Vec<f64>>,
) -> [Vec<Vec<f64>>; 2] {
    let NormalSmoother {
        mean, covariance, transition, loadings, gain, innovation, precision, ..
    } = smoother;
    let (size, scalars) = (mean.len(), vec![innovation.clone(), precision.clone()]);
    let groups = [mean, covariance, transition, loadings, gain, &scalars];
    let table = FormulaTable::new(groups.into_iter().flatten(), evaluate);
    let readers = groups.map(|group| table.select(group));
    let to_matrix =
        |values: &DVector<f64>| DMatrix::from_column_slice(size, size, values.as_slice());
    let column = vec![f64::NAN; index.offsets[index.series_count()]];
    let (mut means, mut covariances) =
        (vec![column.clone(); count], vec![column; count * (count + 1) / 2]);
    for rows in index.iter_series() {
        // The gradient and the negative Hessian of the later rows' log-likelihood in the filtered mean.
        let (mut score, mut information) = (DVector::zeros(size), DMatrix::zeros(size, size));
        for row in rows.skip(index.depths.latent_start).rev() {
            let [mean, covariance, transition, loadings, gain, scalars] =
                readers.each_ref().map(|read| read(row));
            let (covariance, transition) = (to_matrix(&covariance), to_matrix(&transition));
            let (smoothed_mean, smoothed_covariance) = (
                mean + &covariance * &score,
                &covariance - &covariance * &information * &covariance,
            );
            means.iter_mut().zip(&smoothed_mean).for_each(|(column, value)| column[row] = *value);
            covariances
                .iter_mut()
                .zip(upper_triangle_indices(count))
                .for_each(|(column, at)| column[row] = smoothed_covariance[at]);
            let propagation =
                (DMatrix::identity(size, size) - gain * loadings.transpose()) * &transition;
            let sensitivity = transition.tr_mul(&loadings);
            score = &sensitivity * (scalars[0] * scalars[1]) + propagation.tr_mul(&score);
            information = &sensitivity * sensitivity.transpose() * scalars[1]
                + propagation.tr_mul(&information) * &propagation;
        }
    }
    [means, covariances]
}
