//! R's basis of natural cubic splines, as piecewise polynomials.

use crate::expr::Expr;

/// The coefficients of a cubic, by ascending power.
type Cubic = [f64; 4];

/// The boundary and interior knots for `column_count` columns, from the `sorted` values. `None` if
/// the values are too concentrated.
pub(super) fn choose_knots(sorted: &[f64], column_count: usize) -> Option<Vec<f64>> {
    let get_knot = |index| interpolate_quantile(sorted, index as f64 / column_count as f64);
    let mut knots: Vec<f64> = (0..=column_count).map(get_knot).collect();
    let (lower, upper) = (knots[0], knots[column_count]);
    let interior = &mut knots[1..column_count];
    // As in R, a knot on a boundary moves an eighth of the way to the nearest other interior knot.
    for boundary in [lower, upper] {
        if interior.contains(&boundary) {
            let distances = interior.iter().map(|knot| knot - boundary).filter(|gap| *gap != 0.0);
            let gap = distances.min_by(|a, b| a.abs().total_cmp(&b.abs()))?;
            interior
                .iter_mut()
                .filter(|knot| **knot == boundary)
                .for_each(|knot| *knot += gap / 8.0);
        }
    }
    (lower < upper).then_some(knots)
}

/// The quantile of R's default type 7. `sorted` is not empty.
pub(super) fn interpolate_quantile(sorted: &[f64], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let [below, above] = [position.floor(), position.ceil()].map(|index| sorted[index as usize]);
    below + position.fract() * (above - below)
}

/// One column for each interval between `knots`. The columns are linear beyond the boundary knots.
pub(super) fn build_columns(knots: &[f64], x: &Expr) -> Vec<Expr> {
    let (lower, upper) = (knots[0], knots[knots.len() - 1]);
    let width = upper - lower;
    let unit_knots = knots.iter().map(|knot| (knot - lower) / width);
    let padded: Vec<f64> = [0.0; 3].into_iter().chain(unit_knots).chain([1.0; 3]).collect();
    let intervals: Vec<usize> = (0..knots.len() - 1).filter(|&i| knots[i] < knots[i + 1]).collect();
    let mut pieces: Vec<Vec<Cubic>> =
        intervals.iter().map(|&i| expand_b_splines(&padded, i + 3)).collect();
    let last_width = intervals.last().map_or(0.0, |&i| (knots[i + 1] - knots[i]) / width);
    impose_natural_boundaries(&mut pieces, last_width);
    let evaluate = |cubic: &[f64], origin: f64| {
        let offset = (x - origin) / width;
        cubic.iter().rfold(Expr::from(0.0), |value, coefficient| value * &offset + *coefficient)
    };
    let build_column = |column: usize| {
        let ([a, b, c, d], s) = (pieces[pieces.len() - 1][column], last_width);
        let above =
            evaluate(&[a + s * (b + s * (c + s * d)), b + s * (2.0 * c + 3.0 * s * d)], upper);
        let inside = intervals.iter().zip(&pieces).rfold(above, |rest, (&i, piece)| {
            x.less(knots[i + 1]).select(evaluate(&piece[column], knots[i]), rest)
        });
        x.less(lower).select(evaluate(&pieces[0][column][..2], lower), inside)
    };
    (0..knots.len() - 1).map(build_column).collect()
}

/// Each cubic B-spline but the first on the interval from `knots[interval]`, in powers of the
/// distance from that knot, by the Cox-de Boor recursion.
fn expand_b_splines(knots: &[f64], interval: usize) -> Vec<Cubic> {
    let origin = knots[interval];
    let mut splines = vec![[0.0; 4]; knots.len() - 1];
    splines[interval][0] = 1.0;
    // The product of a spline and the line that is 0 at `zero` and 1 at `one`.
    let multiply = |spline: &Cubic, zero: f64, one: f64| -> Cubic {
        std::array::from_fn(|power| match zero == one {
            true => 0.0,
            false => {
                ((origin - zero) * spline[power]
                    + power.checked_sub(1).map_or(0.0, |lower| spline[lower]))
                    / (one - zero)
            }
        })
    };
    for degree in 1..=3 {
        let raise = |i: usize| {
            let rising = multiply(&splines[i], knots[i], knots[i + degree]);
            let falling = multiply(&splines[i + 1], knots[i + degree + 1], knots[i + 1]);
            std::array::from_fn(|power| rising[power] + falling[power])
        };
        splines = (0..splines.len() - 1).map(raise).collect();
    }
    splines.split_off(1)
}

/// Rotates the splines into the subspace whose second derivative is 0 at both boundaries. The
/// Householder reflections have LINPACK's signs, on which R's basis depends.
fn impose_natural_boundaries(pieces: &mut [Vec<Cubic>], last_width: f64) {
    for (step, (piece, offset)) in
        [(0, 0.0), (pieces.len() - 1, last_width)].into_iter().enumerate()
    {
        let curvatures =
            pieces[piece][step..].iter().map(|cubic| 2.0 * cubic[2] + 6.0 * cubic[3] * offset);
        let mut normal: Vec<f64> = curvatures.collect();
        let norm = normal.iter().map(|entry| entry * entry).sum::<f64>().sqrt();
        let norm = if normal[0] < 0.0 { -norm } else { norm };
        normal.iter_mut().for_each(|entry| *entry /= norm);
        normal[0] += 1.0;
        for (splines, power) in
            (0..pieces.len()).flat_map(|piece| (0..4).map(move |power| (piece, power)))
        {
            let splines = &mut pieces[splines][step..];
            let projection: f64 =
                splines.iter().zip(&normal).map(|(cubic, entry)| cubic[power] * entry).sum();
            splines
                .iter_mut()
                .zip(&normal)
                .for_each(|(cubic, entry)| cubic[power] -= projection / normal[0] * entry);
        }
    }
    pieces.iter_mut().for_each(|splines| drop(splines.drain(..2)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate_columns(knots: &[f64], x: f64) -> Vec<f64> {
        build_columns(knots, &x.into()).iter().map(|column| column.as_constant().unwrap()).collect()
    }

    #[test]
    fn columns_are_smooth_and_linear_beyond_the_boundaries() {
        let (knots, step) = ([2.0, 3.0, 3.5, 9.0], 1e-4);
        let compute_curvature = |x: f64, column: usize| {
            let [a, b, c] = [x - step, x, x + step].map(|x| evaluate_columns(&knots, x)[column]);
            (a - 2.0 * b + c) / (step * step)
        };
        for column in 0..3 {
            assert!(
                [-4.0, 2.0, 9.0, 20.0].iter().all(|&x| compute_curvature(x, column).abs() < 1e-3)
            );
            assert!(
                (compute_curvature(3.0, column) - compute_curvature(3.0003, column)).abs() < 1e-2
            );
            assert!(evaluate_columns(&knots, 2.0)[column].abs() < 1e-14);
        }
    }

    #[test]
    fn knots_are_quantiles_that_avoid_the_boundaries() {
        assert_eq!(choose_knots(&[0.0, 1.0, 2.0, 5.0], 2), Some(vec![0.0, 1.5, 5.0]));
        assert_eq!(choose_knots(&[0.0, 0.0, 8.0, 9.0], 3), Some(vec![0.0, 1.0, 8.0, 9.0]));
        assert_eq!(choose_knots(&[0.0, 0.0, 0.0, 9.0], 2), None);
    }
}
