//! Evaluates an intrinsic on many rows by interpolating it in the one or two arguments that vary.
//!
//! A cell is the bounding box of some rows. The intrinsic runs on the cell's Chebyshev nodes, and a
//! row takes the interpolated values if the estimated error is small relative to each of them. The
//! other rows are split into two cells. Rows that are too few for a cell are evaluated directly.

use std::cmp::Ordering;

use super::intrinsic::{Intrinsic, Smoothness};
use crate::math::chebyshev::{ChebyshevSeries, ORDER, compute_polynomials, get_nodes};

const MAX_AXES: usize = 2;
/// A cell needs this many rows for each of its nodes.
const MIN_ROWS_PER_NODE: usize = 3;
/// The nodes of all cells are at most this fraction of the rows, which bounds the wasted work on a
/// function that is not smooth.
const MAX_NODE_FRACTION: f64 = 0.5;
/// An axis of positive values is logarithmic if its ends differ by more than this factor.
const MIN_LOGARITHMIC_RATIO: f64 = 8.0;
/// The time to interpolate one row, in nanoseconds: a constant, and this much for each coefficient.
const ROW_COST_NS: (f64, f64) = (40.0, 0.5);

/// Like [`Intrinsic::run`].
pub fn run_interpolated(intrinsic: &dyn Intrinsic, args: &[&[f64]], rows: usize, out: &mut [f64]) {
    let Smoothness { is_smooth, min_magnitudes, .. } = intrinsic.get_smoothness();
    let varies = |&i: &usize| args[i].iter().any(|value| value.to_bits() != args[i][0].to_bits());
    let is_axis =
        |&i: &usize| is_smooth[i] && args[i].iter().any(|value| value.fract().abs() > 0.0);
    if rows < MIN_ROWS_PER_NODE * ORDER {
        return intrinsic.run(args, rows, out);
    }
    // Rows share a cell only if they are equal in the `keys`, such as counts and flags.
    let (axes, keys): (Vec<usize>, Vec<usize>) = (0..args.len()).filter(varies).partition(is_axis);
    let node_count = ORDER.pow(axes.len().min(MAX_AXES) as u32);
    let cost = ROW_COST_NS.0 + ROW_COST_NS.1 * (node_count * min_magnitudes.len()) as f64;
    if !(1..=MAX_AXES).contains(&axes.len())
        || rows < MIN_ROWS_PER_NODE * node_count
        || 2.0 * cost > intrinsic.row_cost_ns()
    {
        return intrinsic.run(args, rows, out);
    }
    // On a single axis the zeros are one point, which is often singular and prevents a logarithmic scale.
    let is_regular =
        |value: f64| value.is_finite() && (value != 0.0 || axes.len() > 1 || !keys.is_empty());
    let (mut finite, mut direct): (Vec<usize>, Vec<usize>) =
        (0..rows).partition(|&row| axes.iter().all(|&i| is_regular(args[i][row])));
    let compare = |a: &usize, b: &usize| {
        let mut orders = keys.iter().map(|&i| args[i][*a].total_cmp(&args[i][*b]));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    finite.sort_by(compare);
    let interpolator = Interpolator { intrinsic, args, axes: &axes, node_count, row_count: rows };
    let mut cells: Vec<Vec<usize>> = Vec::new();
    let mut node_budget = (MAX_NODE_FRACTION * rows as f64) as usize;
    for group in finite.chunk_by(|a, b| compare(a, b).is_eq()) {
        cells.push(group.to_vec());
        while let Some(cell) = cells.pop() {
            if cell.len() < MIN_ROWS_PER_NODE * node_count || node_budget < node_count {
                direct.extend(cell);
            } else {
                node_budget -= node_count;
                cells.extend(interpolator.fill_cell(cell, out));
            }
        }
    }
    interpolator.fill_directly(&direct, out);
}

struct Interpolator<'a> {
    intrinsic: &'a dyn Intrinsic,
    args: &'a [&'a [f64]],
    /// The indices of the interpolated arguments.
    axes: &'a [usize],
    node_count: usize,
    row_count: usize,
}

impl Interpolator<'_> {
    /// Writes the results that interpolation gives accurately. Returns the other rows in two cells.
    fn fill_cell(&self, mut rows: Vec<usize>, out: &mut [f64]) -> [Vec<usize>; 2] {
        let Smoothness { relative_tolerance, min_magnitudes, .. } = self.intrinsic.get_smoothness();
        let axes: Vec<Axis> = self.axes.iter().map(|&i| Axis::new(self.args[i], &rows)).collect();
        let values = self.evaluate_nodes(&axes, rows[0]);
        // The least magnitude of each result at which it is accurate, and each axis's share of that.
        let (mut results, mut axis_errors) = (Vec::new(), [0.0; MAX_AXES]);
        let mut is_usable = true;
        for (values, floor) in values.chunks(self.node_count).zip(min_magnitudes) {
            let series = ChebyshevSeries::new(values);
            let errors = series.estimate_errors().map(|error| error / relative_tolerance);
            let largest = values.iter().fold(f64::MIN_POSITIVE, |max, value| value.abs().max(max));
            (0..MAX_AXES).for_each(|axis| axis_errors[axis] += errors[axis] / (largest + floor));
            let variation =
                values.iter().fold(0.0, |max, value| (value - values[0]).abs().max(max));
            let roundoff = variation * axes.iter().map(Axis::compute_resolution).sum::<f64>();
            let threshold = errors[0] + errors[1] + roundoff / relative_tolerance - floor;
            is_usable &= threshold <= largest && largest.is_finite();
            results.push((series, threshold));
        }
        let mut polynomials = [[1.0; ORDER]; MAX_AXES];
        let mut fill_row = |row: usize| {
            for (polynomials, axis) in polynomials.iter_mut().zip(&axes) {
                *polynomials = compute_polynomials(axis.to_coordinate(row));
            }
            results.iter().enumerate().all(|(k, (series, threshold))| {
                let value = series.evaluate(&polynomials);
                out[k * self.row_count + row] = value;
                value.abs() >= *threshold
            })
        };
        if is_usable {
            rows.retain(|&row| !fill_row(row));
        }
        // Where a value is not finite the errors are NaN, and the axes take turns at random.
        let index = match axis_errors[1].partial_cmp(&axis_errors[0]) {
            Some(order) => usize::from(order.is_gt()),
            None => rows.len() % MAX_AXES,
        };
        let axis = &axes[index % axes.len()];
        let middle = axis.to_value(0.0);
        let halves: (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| axis.values[row] < middle);
        halves.into()
    }

    /// The results at the nodes. The other arguments are those of `row`.
    fn evaluate_nodes(&self, axes: &[Axis], row: usize) -> Vec<f64> {
        let mut columns: Vec<Vec<f64>> =
            self.args.iter().map(|arg| vec![arg[row.min(arg.len() - 1)]]).collect();
        for ((&i, axis), stride) in self.axes.iter().zip(axes).zip([1, ORDER]) {
            let nodes = get_nodes().map(|node| axis.to_value(node));
            columns[i] = (0..self.node_count).map(|node| nodes[node / stride % ORDER]).collect();
        }
        self.run(&columns, self.node_count)
    }

    fn fill_directly(&self, rows: &[usize], out: &mut [f64]) {
        if rows.is_empty() {
            return;
        }
        let gather = |arg: &&[f64]| match arg {
            [value] => vec![*value],
            _ => rows.iter().map(|&row| arg[row]).collect(),
        };
        let values = self.run(&self.args.iter().map(gather).collect::<Vec<_>>(), rows.len());
        for (out, values) in out.chunks_mut(self.row_count).zip(values.chunks(rows.len())) {
            rows.iter().zip(values).for_each(|(&row, value)| out[row] = *value);
        }
    }

    fn run(&self, columns: &[Vec<f64>], count: usize) -> Vec<f64> {
        let mut values = vec![0.0; count * self.intrinsic.get_smoothness().min_magnitudes.len()];
        self.intrinsic.run(&Vec::from_iter(columns.iter().map(Vec::as_slice)), count, &mut values);
        values
    }
}

/// Maps the range of one argument in a cell to [-1, 1].
struct Axis<'a> {
    values: &'a [f64],
    range: (f64, f64),
    is_logarithmic: bool,
    centre: f64,
    half_width: f64,
}

impl<'a> Axis<'a> {
    fn new(values: &'a [f64], rows: &[usize]) -> Axis<'a> {
        let extend =
            |(lo, hi): (f64, f64), &row: &usize| (lo.min(values[row]), hi.max(values[row]));
        let range = rows.iter().fold((f64::MAX, f64::MIN), extend);
        let is_logarithmic = range.0 > 0.0 && range.1 > MIN_LOGARITHMIC_RATIO * range.0;
        let (lo, hi) = if is_logarithmic { (range.0.ln(), range.1.ln()) } else { range };
        let (centre, half_width) = (0.5 * lo + 0.5 * hi, 0.5 * hi - 0.5 * lo);
        Axis {
            values,
            range,
            is_logarithmic,
            centre,
            half_width: half_width.max(f64::MIN_POSITIVE),
        }
    }

    #[inline]
    fn to_coordinate(&self, row: usize) -> f64 {
        let value = if self.is_logarithmic { self.values[row].ln() } else { self.values[row] };
        ((value - self.centre) / self.half_width).clamp(-1.0, 1.0)
    }

    /// The roundoff of a node, in coordinates. The series' last coefficients understate its effect.
    fn compute_resolution(&self) -> f64 {
        let is_constant = self.range.0 == self.range.1;
        if is_constant { 0.0 } else { 4.0 * f64::EPSILON * self.centre.abs() / self.half_width }
    }

    fn to_value(&self, coordinate: f64) -> f64 {
        let value = self.centre + self.half_width * coordinate;
        if self.is_logarithmic { value.exp() } else { value }.clamp(self.range.0, self.range.1)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    const ROW_COUNT: usize = 20_000;

    struct CountedFunction {
        function: fn(f64, f64) -> f64,
        smoothness: Smoothness,
        evaluation_count: AtomicUsize,
    }

    impl Intrinsic for CountedFunction {
        fn run(&self, args: &[&[f64]], rows: usize, out: &mut [f64]) {
            self.evaluation_count.fetch_add(rows, Relaxed);
            for (row, out) in out.iter_mut().enumerate() {
                let [x, y] = [0, 1].map(|i| args[i][row.min(args[i].len() - 1)]);
                *out = (self.function)(x, y);
            }
        }

        fn row_cost_ns(&self) -> f64 {
            1e4
        }

        fn get_smoothness(&self) -> &Smoothness {
            &self.smoothness
        }
    }

    /// Checks every row against `function`, and returns the number of evaluations.
    fn count_evaluations(function: fn(f64, f64) -> f64, get_y: fn(f64) -> f64) -> usize {
        let smoothness = Smoothness {
            is_smooth: vec![true; 2],
            relative_tolerance: 1e-10,
            min_magnitudes: vec![0.0],
        };
        let intrinsic = CountedFunction { function, smoothness, evaluation_count: 0.into() };
        let rows = || (0..ROW_COUNT).map(|row| row as f64);
        let (mut x, y): (Vec<f64>, Vec<f64>) =
            rows().map(|row| (4.0 * row.sin(), get_y(row))).unzip();
        (x[5], x[6], x[7]) = (f64::NAN, f64::INFINITY, 40.0);
        let mut out = vec![0.0; ROW_COUNT];
        run_interpolated(&intrinsic, &[&x, &y], ROW_COUNT, &mut out);
        for (row, actual) in out.into_iter().enumerate() {
            let expected = function(x[row], y[row]);
            let is_same = actual == expected || actual.is_nan() && expected.is_nan();
            assert!(
                is_same || (actual / expected - 1.0).abs() < 1e-10,
                "{row}: {actual} {expected}"
            );
        }
        intrinsic.evaluation_count.into_inner()
    }

    #[test]
    fn smooth_function_takes_few_evaluations_and_keeps_its_relative_accuracy() {
        assert!(count_evaluations(|x, y| x * (y * x).exp(), |_| 2.5) < ROW_COUNT / 20);
        assert!(count_evaluations(|x, y| (0.1 * x + y).exp(), f64::cos) < ROW_COUNT / 5);
    }

    #[test]
    fn infinite_value_at_the_end_of_a_cell_does_not_spread() {
        let get_y = |row: f64| (1.5 * row.cos()).max(0.0).powi(4);
        assert!(count_evaluations(|_, y| y.ln(), get_y) <= 3 * ROW_COUNT / 2);
    }

    #[test]
    fn integer_argument_is_not_interpolated() {
        let function = |x: f64, y: f64| if y == 1.0 { x.exp() } else { x * y };
        assert!(count_evaluations(function, |row| row % 3.0) < ROW_COUNT / 10);
    }

    #[test]
    fn irregular_function_is_exact_at_a_bounded_cost() {
        for function in
            [|x: f64, _| (30.0 * x).floor(), |x: f64, _| x.ln(), |x: f64, _| (1e4 * x).sin()]
        {
            assert!(count_evaluations(function, |_| 0.0) <= 3 * ROW_COUNT / 2);
        }
    }
}
