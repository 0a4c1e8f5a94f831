//! The functions in regression terms whose constants come from the fitted rows: column summaries,
//! natural splines and orthogonal polynomials.

use std::collections::BTreeMap;

use super::spline::{self, interpolate_quantile};
use crate::expr::Expr;
use crate::syntax::Span;

#[derive(Clone, Default)]
pub struct TermFits {
    /// The constants of each call that has been fitted, by its source text.
    pub constants: BTreeMap<String, Vec<f64>>,
    /// The other calls. Their results are the leaves `Aggregate(0)`, `Aggregate(1)` and so on, in
    /// this order.
    pub pending: Vec<PendingTerm>,
    /// Whether a regression term is being lowered.
    pub(super) is_active: bool,
}

#[derive(Clone)]
pub struct PendingTerm {
    pub function: TermFunction,
    pub argument: Expr,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TermFunction {
    Mean,
    /// The variance with divisor n - 1, to this power.
    Variance(f64),
    Quantile(f64),
    /// With this many columns.
    Spline(usize),
    /// Of this degree.
    Polynomial(usize),
}

impl TermFunction {
    pub(super) fn count_columns(self) -> usize {
        if let TermFunction::Spline(count) | TermFunction::Polynomial(count) = self {
            count
        } else {
            1
        }
    }

    pub(super) fn count_constants(self) -> usize {
        match self {
            TermFunction::Spline(count) => count + 1,
            TermFunction::Polynomial(degree) => 2 * degree + 1,
            _ => 1,
        }
    }

    /// The constants for these finite `values`. `None` if they have too few distinct values.
    pub fn fit_constants(self, mut values: Vec<f64>) -> Option<Vec<f64>> {
        let (count, origin) = (values.len() as f64, *values.first()?);
        let mean = origin + values.iter().map(|value| value - origin).sum::<f64>() / count;
        if !matches!(self, TermFunction::Mean | TermFunction::Variance(_)) {
            values.sort_unstable_by(f64::total_cmp);
        }
        let distinct_count = || values.chunk_by(|a, b| a == b).count();
        let constants = match self {
            TermFunction::Mean => vec![mean],
            TermFunction::Variance(power) => {
                let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
                vec![(squares / (count - 1.0)).powf(power)]
            }
            TermFunction::Quantile(probability) => vec![interpolate_quantile(&values, probability)],
            _ if distinct_count() <= self.count_columns() => return None,
            TermFunction::Spline(column_count) => spline::choose_knots(&values, column_count)?,
            TermFunction::Polynomial(degree) => fit_recurrence(&values, mean, degree),
        };
        constants.iter().all(|constant| constant.is_finite()).then_some(constants)
    }

    pub fn build_columns(self, constants: &[f64], x: &Expr) -> Vec<Expr> {
        match self {
            TermFunction::Spline(_) => spline::build_columns(constants, x),
            TermFunction::Polynomial(_) => {
                let (mut previous, mut current, mut previous_norm) =
                    (Expr::from(0.0), Expr::from(constants[0]), 0.0);
                let raise_degree = |&[centre, norm]: &[f64; 2]| {
                    let next = ((x - centre) * &current - previous_norm * &previous) / norm;
                    (previous, previous_norm) = (std::mem::replace(&mut current, next), norm);
                    current.clone()
                };
                constants[1..].as_chunks().0.iter().map(raise_degree).collect()
            }
            _ => vec![constants[0].into()],
        }
    }
}

/// Stieltjes' three-term recurrence of the polynomials that are orthonormal on `values`: the
/// constant polynomial, and then the centre and the norm of each step.
fn fit_recurrence(values: &[f64], mean: f64, degree: usize) -> Vec<f64> {
    let mut constants = vec![(values.len() as f64).sqrt().recip()];
    let (mut previous, mut current, mut norm) =
        (vec![0.0; values.len()], vec![constants[0]; values.len()], 0.0);
    for _ in 0..degree {
        let centre =
            mean + values.iter().zip(&current).map(|(x, p)| (x - mean) * p * p).sum::<f64>();
        for ((older, x), p) in previous.iter_mut().zip(values).zip(&current) {
            *older = (x - centre) * p - norm * *older;
        }
        norm = previous.iter().map(|p| p * p).sum::<f64>().sqrt();
        previous.iter_mut().for_each(|p| *p /= norm);
        std::mem::swap(&mut previous, &mut current);
        constants.extend([centre, norm]);
    }
    constants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polynomials_are_orthonormal_far_from_the_origin() {
        let values: Vec<f64> = (0..40).map(|i| 1e9 + f64::from(i * i % 17)).collect();
        let function = TermFunction::Polynomial(4);
        let constants = function.fit_constants(values.clone()).unwrap();
        let rows: Vec<Vec<Expr>> =
            values.iter().map(|&x| function.build_columns(&constants, &x.into())).collect();
        for (i, j) in crate::expr::upper_triangle_indices(4) {
            let product: f64 =
                rows.iter().map(|row| (&row[i] * &row[j]).as_constant().unwrap()).sum();
            assert!((product - f64::from(i == j)).abs() < 1e-6, "{i} {j}");
        }
    }

    #[test]
    fn basis_needs_more_distinct_values_than_columns() {
        assert_eq!(TermFunction::Polynomial(2).fit_constants(vec![1.0, 2.0, 1.0]), None);
        assert_eq!(TermFunction::Variance(1.0).fit_constants(vec![1.0, 2.0, 6.0]), Some(vec![7.0]));
    }
}
