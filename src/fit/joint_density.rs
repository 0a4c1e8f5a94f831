//! A joint density in unconstrained coordinates, for importance sampling.

use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::expr::{ArgumentId, ColumnId, Expr, Interval, Leaf, Measure, Unary};
use crate::kernel::{Outputs, Program, ScalarValues};
use crate::model::Distribution;
use crate::quadrature::{ImportanceSample, Points, compile_program, find_components};

const INF: f64 = f64::INFINITY;
/// Enough observations to show every mode with over 1% of the mass.
const SEED_COUNT: usize = 500;

pub struct JointDensity {
    /// In the coordinates `Column(i)` and the inputs `Argument(j)`.
    log_density: Program,
    /// Computes the inputs on a row.
    arguments: Program,
    pub depends_on_row: bool,
    /// Computes the coordinates of an observation, if the data have any.
    inverses: Option<Program>,
    dimension: usize,
    is_mixture: bool,
}

impl JointDensity {
    pub fn new(distribution: &Distribution, data: &Dataset) -> JointDensity {
        let (distribution, mut inverses) = (distribution.stabilize(), Vec::new());
        let (variables, mut log) = (&distribution.variables, distribution.log_density.clone());
        // The range of a variable may depend on earlier ones, so those are substituted later.
        for (index, x) in variables.iter().enumerate().rev() {
            let (range, conditions) = distribution.build_integration_range(index);
            log = conditions.iter().fold(log, |log, condition| condition.select(log, -INF));
            log = distribution.substitute_variable(index, &log, &range.value);
            let (mut lower, mut upper, mut observed) =
                (range.lower, range.upper, x.to_unbounded_expr());
            if let Some(members) = &x.domain.members {
                observed = members.iter().map(|&member| Expr::from(member).less(&observed)).sum();
            }
            // A sum is the integral of the step function that rounds to the nearest integer.
            let is_sum = range.measure == Measure::Counting;
            if is_sum {
                (lower, upper) =
                    (-(-lower).apply(Unary::Floor) - 0.5, upper.apply(Unary::Floor) + 0.5);
            }
            let u = Expr::leaf(x.leaf, Interval::ANY);
            let [value, log_jacobian, inverse] = build_transform(&u, &observed, &lower, &upper);
            let value = if is_sum { (value + 0.5).apply(Unary::Floor) } else { value };
            log = distribution.substitute_variable(index, &log, &value) + log_jacobian;
            inverses.insert(0, inverse);
        }
        let mut inputs = Vec::new();
        let closed = log.rename_leaves(|leaf| {
            Some(match variables.iter().position(|x| x.leaf == leaf) {
                Some(index) => Leaf::Column(ColumnId(index)),
                None => {
                    inputs.push(Expr::leaf(leaf, Interval::ANY));
                    Leaf::Argument(ArgumentId(inputs.len() - 1))
                }
            })
        });
        let is_observed = variables.iter().all(|x| data.columns[x.input_index()].is_some());
        JointDensity {
            log_density: compile_program(Outputs { row_outputs: &[closed], ..Outputs::default() }),
            arguments: compile_row_program(&inputs),
            depends_on_row: inputs.iter().any(Expr::depends_on_row),
            inverses: is_observed.then(|| compile_row_program(&inverses)),
            dimension: variables.len(),
            is_mixture: !find_components(&distribution.log_density).is_empty(),
        }
    }

    /// A sample that is adapted to the density on `row` at `point`, if one can be trusted.
    pub fn adapt_sample(
        &self,
        data: &Dataset,
        point: &[f64],
        row: usize,
    ) -> Option<ImportanceSample> {
        let mut seeds = Vec::new();
        if let Some(inverses) = &self.inverses {
            let columns = data.subsample(SEED_COUNT).evaluate_rows(inverses, point);
            let rows =
                (0..columns[0].len()).map(|row| columns.iter().map(move |column| column[row]));
            seeds.extend(rows.filter(|row| row.clone().all(f64::is_finite)).flatten());
        }
        // Without observations, nothing shows that every component of a mixture was found.
        if seeds.is_empty() && self.is_mixture {
            return None;
        }
        let seeds = Points::from_vec(self.dimension, seeds.len() / self.dimension, seeds);
        ImportanceSample::adapt(&self.bind(data, point, row), &seeds)
    }

    /// The log-density on `row` at `point`, as a function of the coordinates.
    pub fn bind(&self, data: &Dataset, point: &[f64], row: usize) -> impl Fn(&Points) -> Vec<f64> {
        let mut scalars = ScalarValues::default();
        let inputs = data.evaluate_row(&self.arguments, point, row);
        self.log_density.evaluate_scalars(&inputs, &[], &mut scalars);
        move |points| {
            let (columns, mut logs) = (points.transpose(), vec![0.0; points.ncols()]);
            let get_column = |leaf| match leaf {
                Leaf::Column(ColumnId(index)) => &columns.as_slice()[index * points.ncols()..],
                _ => &[],
            };
            self.log_density.run(&scalars, points.ncols(), get_column, &mut [], &mut logs);
            logs
        }
    }
}

/// The map of the real `u` into the interval, its log-Jacobian, and its inverse at `x`.
fn build_transform(u: &Expr, x: &Expr, lower: &Expr, upper: &Expr) -> [Expr; 3] {
    match (lower.is_constant(-INF), upper.is_constant(INF)) {
        (true, true) => [u.clone(), 0.0.into(), x.clone()],
        (false, true) => [lower + u.exp(), u.clone(), (x - lower).ln()],
        (true, false) => [upper - u.exp(), u.clone(), (upper - x).ln()],
        (false, false) => {
            let (width, fraction) = (upper - lower, u.apply(Unary::InvLogit));
            let log_jacobian = width.ln() + fraction.ln() + (1.0 - &fraction).ln();
            [lower + width * fraction, log_jacobian, (x - lower).ln() - (upper - x).ln()]
        }
    }
}
