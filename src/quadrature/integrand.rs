//! A compiled log-density, with the expressions to average under it and its breakpoints.

use super::breakpoints::find_breakpoints;
use super::mixture::find_components;
use crate::expr::{Binary, Expr, Measure, Op, Unary, traverse_postorder};
use crate::kernel::{Outputs, Program, ScalarValues};

/// A sum this small relative to its terms is roundoff.
const CANCELLATION_TOLERANCE: f64 = 1e-11;

/// The log-density of a term that makes the whole integral undefined.
pub(super) const UNDEFINED_LOG: f64 = f64::MAX;

/// The leaves of its expressions are `IntegrationVariable` and the inputs, `Argument(i)`.
pub struct Integrand {
    program: Program,
    pub(super) measure: Measure,
    /// Counts the log-density and the averaged expressions.
    pub(super) output_count: usize,
    /// Counts the log-densities of mixture components, which are evaluated after those.
    pub(super) component_count: usize,
    /// False for a sum whose terms are not a slowly varying function of a real index.
    pub(super) is_smooth: bool,
    /// Whether the density is constant, so that only the averaged expressions can decay.
    pub(super) is_unweighted: bool,
}

/// An integrand with values for its inputs.
pub struct BoundIntegrand<'a> {
    pub(super) compiled: &'a Integrand,
    scalars: ScalarValues,
    /// Locations in ascending order, each with the width of the feature there, or NaN.
    pub(super) breakpoints: Vec<(f64, f64)>,
}

impl Integrand {
    pub(super) fn compile(
        log_density: &Expr,
        averaged: &[Expr],
        measure: Measure,
        is_strict: bool,
        compile_program: fn(Outputs) -> Program,
    ) -> Integrand {
        let values = find_breakpoints(&[std::slice::from_ref(log_density), averaged].concat());
        let mut row_outputs =
            vec![if is_strict { mark_undefined(log_density) } else { log_density.clone() }];
        row_outputs.extend(averaged.iter().map(zero_if_cancelled));
        let output_count = row_outputs.len();
        row_outputs.extend(find_components(log_density));
        let program =
            compile_program(Outputs { values: &values, row_outputs: &row_outputs, sums: &[] });
        let nodes = traverse_postorder(&row_outputs[..output_count], Expr::depends_on_row);
        let is_smooth =
            measure == Measure::Continuous || !nodes.into_iter().any(varies_between_integers);
        let is_unweighted = !log_density.depends_on_row() && !averaged.is_empty();
        Integrand {
            program,
            measure,
            is_smooth,
            is_unweighted,
            output_count,
            component_count: row_outputs.len() - output_count,
        }
    }

    pub fn bind(&self, inputs: &[f64]) -> BoundIntegrand<'_> {
        let mut scalars = ScalarValues::default();
        self.program.evaluate_scalars(inputs, &[], &mut scalars);
        let values: Vec<f64> = self.program.get_values(&scalars).collect();
        let breakpoints = values.chunks(2).map(|pair| (pair[0], pair[1].abs())).collect();
        BoundIntegrand { compiled: self, scalars, breakpoints }.with_breakpoints(&[])
    }

    pub(super) fn point_cost_ns(&self) -> f64 {
        self.program.row_cost_ns()
    }
}

impl BoundIntegrand<'_> {
    /// Adds locations that are known to have mass, such as observations.
    pub fn with_breakpoints(mut self, locations: &[f64]) -> Self {
        self.breakpoints.extend(locations.iter().map(|&location| (location, f64::NAN)));
        self.breakpoints.retain(|(location, _)| location.is_finite());
        self.breakpoints.sort_by(|a, b| a.0.total_cmp(&b.0));
        self
    }

    /// Evaluates all outputs at `points`. `out` is column-major.
    pub(super) fn evaluate(&self, points: &[f64], out: &mut [f64]) {
        self.compiled.program.run(&self.scalars, points.len(), |_| points, &mut [], out);
    }
}

/// `log`, with `UNDEFINED_LOG` where it is NaN and some argument is outside its function's domain. A
/// NaN from overflow, far in a tail, still counts as no mass.
fn mark_undefined(log: &Expr) -> Expr {
    use Unary::*;
    let is_nan = |value: &Expr| value.as_constant().is_some_and(f64::is_nan);
    let find_violation = |node: &Expr| match (node.op(), node.args()) {
        (Op::Unary(Ln | Sqrt), [a]) => Some(a.less(0.0)),
        (Op::Unary(Ln1p), [a]) => Some(a.less(-1.0)),
        (Op::Unary(Ln1mExp), [a]) => Some(Expr::from(0.0).less(a)),
        (Op::Unary(Asin | Acos | Atanh), [a]) => Some(Expr::from(1.0).less(a.apply(Abs))),
        (Op::Binary(Binary::Pow), [base, power]) if !power.range().is_integer => {
            Some(base.less(0.0))
        }
        (Op::Select, [condition, a, b]) if is_nan(a) || is_nan(b) => {
            Some(if is_nan(a) { condition.clone() } else { condition.not() })
        }
        _ => None,
    };
    let violation = log
        .collect_nodes()
        .into_iter()
        .filter_map(find_violation)
        .fold(Expr::from(0.0), |any, next| any.or(next));
    if violation.is_constant(0.0) {
        return log.clone();
    }
    // The range of `log` excludes NaN, so only a comparison with itself is never folded.
    violation.and(log.less_equal(log).not()).select(UNDEFINED_LOG, log)
}

/// `expr`, or 0 where it or a factor cancels. A mixture is linear in its weight, so its second
/// derivative there is pure roundoff, on which quadrature would never converge.
fn zero_if_cancelled(expr: &Expr) -> Expr {
    let factors = expr.match_binary(Binary::Mul).map_or(vec![expr], |(a, b)| vec![a, b]);
    let detect_cancellation = |sum: &Expr| {
        let terms = sum.collect_terms();
        (terms.iter().filter(|(term, _)| term.depends_on_row()).count() > 1).then(|| {
            let magnitudes = terms.iter().map(|(term, weight)| (*weight * term).apply(Unary::Abs));
            sum.apply(Unary::Abs).less(CANCELLATION_TOLERANCE * magnitudes.sum::<Expr>())
        })
    };
    let conditions = factors.into_iter().filter_map(detect_cancellation);
    conditions.fold(expr.clone(), |value, is_cancelled| is_cancelled.select(0.0, value))
}

fn varies_between_integers(node: &Expr) -> bool {
    match (node.op(), node.args()) {
        (Op::Unary(Unary::Floor | Unary::Sin | Unary::Cos | Unary::Tan), [a]) => a.depends_on_row(),
        (Op::Binary(Binary::Pow), [base, power]) => base.range().lo < 0.0 && power.depends_on_row(),
        (Op::Integral(sum), [lo, hi, ..]) => {
            sum.measure == Measure::Counting && (lo.depends_on_row() || hi.depends_on_row())
        }
        _ => false,
    }
}
