//! Compiles programs whose expressions may contain integral nodes, and evaluates those nodes.

use super::adaptive::{IntegralTotals, TOLERANCE};
use super::integrand::{BoundIntegrand, Integrand};
use crate::expr::{
    ArgumentId, Expr, Integral, IntegralKind, Leaf, Measure, Op, Unary, traverse_postorder,
};
use crate::kernel::{Intrinsic, Outputs, Program, ScalarValues, Smoothness, check_cancellation};

pub fn compile_program(outputs: Outputs) -> Program {
    Program::compile(outputs, compile_integrals)
}

/// Compiled row-independent expressions.
pub struct ScalarFunction(Program);

impl ScalarFunction {
    pub fn new(values: &[Expr]) -> ScalarFunction {
        ScalarFunction(compile_program(Outputs { values, ..Outputs::default() }))
    }

    pub fn evaluate(&self, parameters: &[f64]) -> Vec<f64> {
        let mut scalars = ScalarValues::default();
        self.0.evaluate_scalars(parameters, &[], &mut scalars);
        self.0.get_values(&scalars).collect()
    }
}

impl Integrand {
    pub fn new(log_density: &Expr, averaged: &[Expr], measure: Measure) -> Integrand {
        Integrand::compile(log_density, averaged, measure, false, compile_program)
    }
}

/// Integrals under one density. Their arguments are the two limits and then the inputs.
struct IntegralIntrinsic {
    integrand: Integrand,
    results: Vec<IntegralOutput>,
    smoothness: Smoothness,
}

enum IntegralOutput {
    LogMass,
    Mean(usize),
    Total(usize),
    Quantile,
}

fn compile_integrals(integrals: &[&Integral], args: &[Expr]) -> Box<dyn Intrinsic> {
    let mut averaged = Vec::new();
    let result = |integral: &&Integral| match &integral.kind {
        IntegralKind::LogMass => IntegralOutput::LogMass,
        IntegralKind::Quantile(_) => IntegralOutput::Quantile,
        IntegralKind::Total(factor) => {
            averaged.push(factor.clone());
            IntegralOutput::Total(averaged.len() - 1)
        }
        IntegralKind::Mean(mean) => {
            averaged.push(mean.clone());
            IntegralOutput::Mean(averaged.len() - 1)
        }
    };
    let results = integrals.iter().map(result).collect();
    let Integral { log_density, measure, .. } = integrals[0];
    let is_strict = integrals.iter().any(|integral| integral.is_strict);
    let integrand =
        Integrand::compile(log_density, &averaged, *measure, is_strict, compile_program);
    let is_smooth = |(index, arg): (usize, &Expr)| match index.checked_sub(2) {
        // An enclosing integral would try to resolve the interpolation error.
        _ if arg.contains_leaf(Leaf::IntegrationVariable) => false,
        None => integrand.measure == Measure::Continuous,
        // A column may select a branch, or locate a narrow component on a smooth background.
        Some(input) => {
            arg.depends_on_parameters()
                || integrand.component_count == 0
                    && !is_compared(input, averaged.iter().chain([&integrals[0].log_density]))
        }
    };
    let smoothness = Smoothness {
        is_smooth: args.iter().enumerate().map(is_smooth).collect(),
        relative_tolerance: TOLERANCE,
        min_magnitudes: integrals
            .iter()
            .map(|integral| f64::from(integral.kind == IntegralKind::LogMass))
            .collect(),
    };
    Box::new(IntegralIntrinsic { integrand, results, smoothness })
}

/// Whether the integrand's `input` is part of a condition or a step function in `formulas`.
fn is_compared<'a>(input: usize, formulas: impl Iterator<Item = &'a Expr>) -> bool {
    traverse_postorder(formulas, |_| true).into_iter().any(|node| {
        (node.op().is_condition() || matches!(node.op(), Op::Unary(Unary::Floor | Unary::Sign)))
            && node.contains_leaf(Leaf::Argument(ArgumentId(input)))
    })
}

impl Intrinsic for IntegralIntrinsic {
    fn run(&self, args: &[&[f64]], rows: usize, out: &mut [f64]) {
        let get_row = |row: usize| args.iter().map(move |arg| arg[row.min(arg.len() - 1)]);
        out.fill(f64::NAN);
        // A NaN argument marks a row that needs no result, such as an uncensored one.
        let mut order: Vec<usize> =
            (0..rows).filter(|&row| !get_row(row).any(f64::is_nan)).collect();
        let compare = |a: usize, b: usize, skip: usize| {
            let orders = get_row(a).zip(get_row(b)).skip(skip).map(|(a, b)| a.total_cmp(&b));
            orders.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
        };
        order.sort_by(|&a, &b| compare(a, b, 2));
        for group in order.chunk_by(|&a, &b| compare(a, b, 2).is_eq()) {
            check_cancellation();
            let inputs: Vec<f64> = get_row(group[0]).skip(2).collect();
            let integrand = self.integrand.bind(&inputs);
            let limit = |end: usize, row: usize| args[end][row.min(args[end].len() - 1)];
            let limits: Vec<[f64; 2]> =
                group.iter().map(|&row| [limit(0, row), limit(1, row)]).collect();
            let only_quantiles =
                self.results.iter().all(|result| matches!(result, IntegralOutput::Quantile));
            let totals =
                if only_quantiles { Vec::new() } else { integrate_ranges(&integrand, &limits) };
            for (i, (&row, [lo, hi])) in group.iter().zip(&limits).enumerate() {
                for (k, result) in self.results.iter().enumerate() {
                    out[k * rows + row] = match result {
                        IntegralOutput::LogMass => totals[i].log_mass(),
                        IntegralOutput::Mean(index) => totals[i].mean(*index),
                        IntegralOutput::Total(index) => totals[i].total(*index),
                        IntegralOutput::Quantile => {
                            (integrand.build_inverse_cdf(*lo, *hi).zip(inputs.last()))
                                .map_or(f64::NAN, |(inverse_cdf, p)| inverse_cdf.quantile(*p))
                        }
                    };
                }
            }
        }
    }

    fn row_cost_ns(&self) -> f64 {
        500.0 * (5.0 + self.integrand.point_cost_ns())
    }

    fn get_smoothness(&self) -> &Smoothness {
        &self.smoothness
    }
}

/// If the ranges share a limit, each integral is the previous one plus that over a short increment.
fn integrate_ranges(integrand: &BoundIntegrand, limits: &[[f64; 2]]) -> Vec<IntegralTotals> {
    let shared = |end: usize| limits.iter().all(|range| range[end] == limits[0][end]);
    let Some(fixed) = (0..2).find(|&end| shared(end)) else {
        return limits.iter().map(|[lo, hi]| integrand.integrate(*lo, *hi)).collect();
    };
    let (moving, outward) = (1 - fixed, if fixed == 0 { 1.0 } else { -1.0 });
    let mut order: Vec<usize> = (0..limits.len()).collect();
    order.sort_by(|&a, &b| (outward * limits[a][moving]).total_cmp(&(outward * limits[b][moving])));
    let counting = integrand.compiled.measure == Measure::Counting;
    let mut running = integrand.integrate(0.0, -1.0);
    let mut totals = vec![running.clone(); limits.len()];
    let mut reached = limits[0][fixed];
    for row in order {
        let end = limits[row][moving];
        if outward * end >= outward * reached {
            running.add(&integrand.integrate(reached.min(end), reached.max(end)));
            reached = if counting { outward * ((outward * end).floor() + 1.0) } else { end };
        }
        totals[row] = running.clone();
    }
    totals
}
