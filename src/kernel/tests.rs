//! The block program against numeric duals and finite differences, on random formulas.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Outputs, Program, ScalarValues};
use crate::expr::{
    Binary, ColumnId, Expander, Expr, ExprMap, Interval, Leaf, Number, Op, ParameterId, Special,
    Tape, Unary, upper_triangle_indices,
};
use crate::math::Tail;
use crate::quadrature::compile_program;

const PARAMETERS: [Leaf; 2] = [Leaf::Param(ParameterId(0)), Leaf::Param(ParameterId(1))];

impl Number for f64 {
    fn from_op(op: Op, args: &[f64]) -> f64 {
        op.apply(args).unwrap_or(f64::NAN)
    }
}

/// A smooth formula in two parameters and a column, with every argument kept inside its domain.
fn generate_expression(random: &mut Xoshiro256PlusPlus, depth: u32) -> Expr {
    use Unary::*;
    if depth == 0 {
        let leaves =
            [PARAMETERS[0], PARAMETERS[1], Leaf::Column(ColumnId(0)), Leaf::Column(ColumnId(0))];
        return leaves
            .get(random.random_range(..5usize))
            .map_or(0.7.into(), |leaf| Expr::leaf(*leaf, Interval::ANY));
    }
    let (a, b) = (generate_expression(random, depth - 1), generate_expression(random, depth - 1));
    let (positive, small) = (0.5 + &a * &a, a.apply(Sin) * 0.8);
    let anywhere = [Sin, Cos, Atan, Tanh, Asinh, Softplus, InvLogit, Erf, Phi, LnPhi, LnBesselI0];
    let near_zero = [Exp, ExpM1, Ln1p, Tan, Asin, Acos, Atanh, Sinh, Cosh, Ln1pRatio, ExpM1Ratio];
    match random.random_range(..14u32) {
        0 | 1 => a + b,
        2 => a - b,
        3 | 4 => a * b,
        5 => b / positive,
        6 => positive.pow(b.apply(Sin)),
        7 => a.apply(anywhere[random.random_range(..anywhere.len())]),
        8 => small.apply(near_zero[random.random_range(..near_zero.len())]),
        9 => positive
            .apply([Ln, Sqrt, Recip, LnGamma, BesselRatio(0)][random.random_range(..5usize)]),
        10 => Expr::leaf(Leaf::Column(ColumnId(0)), Interval::ANY).less(0.2).select(a, b),
        11 => (positive.pow(3.0) * small.exp() + b.apply(Phi)).ln(),
        12 => positive.combine(Binary::LnRising, &b * &b) + (-&positive).apply(Ln1mExp),
        _ => Expr::from_op(
            Op::Special(Special::Gamma(Tail::Upper), 0),
            &[positive, 1.0 + b.apply(Cos) * 0.5],
        ),
    }
}

fn record_tape<'a>(formula: &'a Expr, point: &[f64], x: f64) -> (Tape<'a, f64>, f64) {
    let mut values = ExprMap::<f64>::default();
    let tape = Tape::new(formula, |node| {
        let args: Vec<f64> = node.args().iter().map(|arg| values[arg]).collect();
        let value = match node.as_leaf() {
            Some(Leaf::Param(ParameterId(i))) => point[i],
            Some(_) => x,
            None => f64::from_op(node.op().clone(), &args),
        };
        values.insert(node.clone(), value);
        value
    });
    (tape, values[formula])
}

fn run_program(
    program: &Program,
    point: &[f64],
    column: &[f64],
    sums: usize,
) -> (Vec<f64>, Vec<f64>) {
    let (mut prepared, mut totals, mut row_outputs) = (
        ScalarValues::default(),
        vec![0.0; sums],
        vec![0.0; program.row_output_count() * column.len()],
    );
    program.evaluate_scalars(point, &[], &mut prepared);
    program.run(&prepared, column.len(), |_| column, &mut totals, &mut row_outputs);
    (totals, row_outputs)
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64, formula: &Expr) {
    assert!(
        (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{actual} is not {expected} in {formula:?}"
    );
}

#[test]
fn agrees_with_numeric_duals_and_finite_differences() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..300 {
        let formula = generate_expression(&mut random, 3);
        let point = [random.random_range(-1.0..1.0), random.random_range(-1.0..1.0)];
        let column: Vec<f64> =
            (0..random.random_range(1..20)).map(|_| random.random_range(-1.0..1.0)).collect();
        let outputs = formula.stabilize().compute_derivatives(&PARAMETERS).into_vec();
        let (_, row_outputs) = run_program(
            &compile_program(Outputs { row_outputs: &outputs, ..Outputs::default() }),
            &point,
            &column,
            0,
        );
        for (row, &x) in column.iter().enumerate() {
            let output = |index: usize| row_outputs[index * column.len() + row];
            let (duals, value) = record_tape(&formula, &point, x);
            assert_near(output(0), value, 1e-12, &formula);
            for (k, (i, j)) in upper_triangle_indices(2).enumerate() {
                let dual = duals.run(PARAMETERS[i], Some(PARAMETERS[j]));
                assert_near(output(1 + i), dual.eps1, 1e-10, &formula);
                assert_near(output(3 + k), dual.eps1eps2, 1e-9, &formula);
                let perturb = |by: f64| {
                    let mut moved = point;
                    moved[j] += by;
                    let (duals, value) = record_tape(&formula, &moved, x);
                    (value, duals.run(PARAMETERS[i], None).eps1)
                };
                let (above, below) = (perturb(1e-5), perturb(-1e-5));
                assert_near(output(1 + j), (above.0 - below.0) / 2e-5, 1e-5, &formula);
                assert_near(output(3 + k), (above.1 - below.1) / 2e-5, 1e-5, &formula);
            }
        }
    }
}

#[test]
fn expanded_sums_equal_sums_of_row_outputs() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
    for _ in 0..150 {
        let (formula, point) = (generate_expression(&mut random, 3), [0.3, -0.6]);
        let column: Vec<f64> =
            (0..random.random_range(1..700)).map(|_| random.random_range(-1.0..1.0)).collect();
        let (outputs, mut expander) = (
            formula.compute_derivatives(&PARAMETERS).into_vec(),
            Expander::preserving_sums(&formula),
        );
        let (_, row_outputs) = run_program(
            &compile_program(Outputs { row_outputs: &outputs, ..Outputs::default() }),
            &point,
            &column,
            0,
        );
        for (output, rows) in outputs.iter().zip(row_outputs.chunks(column.len())) {
            let (terms, multipliers): (Vec<Expr>, Vec<Expr>) =
                expander.expand(output).into_iter().map(|(t, a)| (t.to_expr(), a)).unzip();
            let (sums, _) = run_program(
                &compile_program(Outputs { sums: &terms, ..Outputs::default() }),
                &point,
                &column,
                terms.len(),
            );
            let total = sums
                .iter()
                .zip(&multipliers)
                .map(|(sum, multiplier)| sum * record_tape(multiplier, &point, 0.0).1)
                .sum();
            assert_near(total, rows.iter().sum(), 1e-9, &formula);
        }
    }
}

#[test]
fn zero_times_the_logarithm_of_zero_is_zero() {
    let (x, p) = (
        Expr::leaf(Leaf::Column(ColumnId(0)), Interval::ANY),
        Expr::leaf(Leaf::Param(ParameterId(0)), Interval::ANY),
    );
    let formulas = [&x * (&x * p).apply(Unary::Ln)];
    let program = compile_program(Outputs { sums: &formulas, row_outputs: &formulas, values: &[] });
    let (sums, row_outputs) = run_program(&program, &[std::f64::consts::E], &[0.0, 1.0, 0.0], 1);
    assert_eq!((sums, row_outputs), (vec![1.0], vec![0.0, 1.0, 0.0]));
}
