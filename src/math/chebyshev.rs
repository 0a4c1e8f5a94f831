//! Tensor-product Chebyshev interpolation of several functions on [-1, 1] or [-1, 1]².

use std::f64::consts::PI;
use std::sync::LazyLock;

/// The number of nodes on each axis. They include its ends, so no jump lies outside them.
pub const ORDER: usize = 17;
/// The error is estimated by the coefficients of this many highest degrees. One is not enough,
/// since every other coefficient of an odd or even function is zero.
const TAIL_LENGTH: usize = 2;

/// Near a singularity the coefficients decay slowly, and the omitted ones sum to several of the last.
const TAIL_MARGIN: f64 = 4.0;

type Coefficients = [f64; ORDER];

/// Entry (k, j) is the Chebyshev polynomial of degree k at node j.
static POLYNOMIALS_AT_NODES: LazyLock<[Coefficients; ORDER]> = LazyLock::new(|| {
    let compute_entry = |k: usize, j: usize| (PI * (k * j) as f64 / (ORDER - 1) as f64).cos();
    std::array::from_fn(|k| std::array::from_fn(|j| compute_entry(k, j)))
});

/// One interpolated function.
pub struct ChebyshevSeries {
    /// The coefficients in the first variable, for each degree in the second.
    rows: Vec<Coefficients>,
}

/// The nodes of one axis, from 1 to -1.
pub fn get_nodes() -> &'static Coefficients {
    &POLYNOMIALS_AT_NODES[1]
}

/// The Chebyshev polynomials at `t`.
#[inline]
pub fn compute_polynomials(t: f64) -> Coefficients {
    let mut polynomials = [1.0; ORDER];
    polynomials[1] = t;
    // T(m + n) = 2 T(m) T(n) - T(m - n) has shorter dependency chains than the usual recurrence.
    for k in 2..ORDER {
        polynomials[k] = 2.0 * polynomials[k / 2] * polynomials[k - k / 2] - polynomials[k % 2];
    }
    polynomials
}

impl ChebyshevSeries {
    /// `values` are at the nodes of one or two axes, with the first varying fastest.
    pub fn new(values: &[f64]) -> ChebyshevSeries {
        let mut rows: Vec<Coefficients> = values.as_chunks().0.iter().map(transform).collect();
        for k in (0..ORDER).filter(|_| values.len() > ORDER) {
            let column = transform(&std::array::from_fn(|j| rows[j][k]));
            rows.iter_mut().zip(column).for_each(|(row, coefficient)| row[k] = coefficient);
        }
        ChebyshevSeries { rows }
    }

    /// The estimated absolute error due to each axis, with roundoff. NaN if a value is not finite.
    pub fn estimate_errors(&self) -> [f64; 2] {
        let sum = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();
        let roundoff = f64::EPSILON * sum(self.rows.as_flattened());
        let first: f64 = self.rows.iter().map(|row| sum(&row[ORDER - TAIL_LENGTH..])).sum();
        let second = self.rows.get(ORDER - TAIL_LENGTH..).unwrap_or_default();
        [TAIL_MARGIN * first + roundoff, TAIL_MARGIN * sum(second.as_flattened())]
    }

    /// The value at a point, given the polynomials of its coordinates.
    #[inline]
    pub fn evaluate(&self, [first, second]: &[Coefficients; 2]) -> f64 {
        let mut lanes = [0.0; 4];
        for (row, weight) in self.rows.iter().zip(second) {
            lanes[0] += weight * row[ORDER - 1] * first[ORDER - 1];
            for (row, first) in row.as_chunks::<4>().0.iter().zip(first.as_chunks::<4>().0) {
                (0..4).for_each(|lane| lanes[lane] += weight * (row[lane] * first[lane]));
            }
        }
        (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    }
}

/// The type-1 discrete cosine transform, from values to coefficients.
fn transform(values: &Coefficients) -> Coefficients {
    let get_weight = |index: usize| if index == 0 || index == ORDER - 1 { 0.5 } else { 1.0 };
    std::array::from_fn(|k| {
        let terms = (0..ORDER).map(|j| get_weight(j) * values[j] * POLYNOMIALS_AT_NODES[k][j]);
        terms.sum::<f64>() * 2.0 * get_weight(k) / (ORDER - 1) as f64
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smooth_function_of_two_variables_is_reproduced() {
        let function = |x: f64, y: f64| (x + 0.5 * x * y).exp();
        let values = get_nodes().map(|y| get_nodes().map(|x| function(x, y)));
        let series = ChebyshevSeries::new(values.as_flattened());
        assert!(series.estimate_errors().iter().all(|error| *error < 1e-12));
        for [x, y] in [[-1.0, 0.3], [0.77, -0.5]] {
            let actual = series.evaluate(&[x, y].map(compute_polynomials));
            assert!((actual - function(x, y)).abs() < 1e-13);
        }
    }

    #[test]
    fn jump_near_an_end_shows_in_the_error() {
        let series = ChebyshevSeries::new(&get_nodes().map(|x| f64::from(x > 0.9999)));
        assert!(series.estimate_errors()[0] > 0.01);
    }
}
