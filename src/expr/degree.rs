//! The degree of a formula as a polynomial in some of its leaves.

use super::function::{Binary, Unary};
use super::leaf::Leaf;
use super::node::{Expr, ExprMap, Op};

/// Stands for any degree above 2, and for a function that is not a polynomial.
const NONLINEAR: u8 = 3;

/// Each node's degree as a polynomial in `variables`, up to 3.
pub fn compute_degrees(formula: &Expr, variables: &[Leaf]) -> ExprMap<u8> {
    let mut degrees = ExprMap::<u8>::default();
    for node in formula.collect_nodes() {
        let arguments: Vec<u8> = node.args().iter().map(|argument| degrees[argument]).collect();
        let degree = match (node.op(), &arguments[..]) {
            (Op::Leaf(leaf), _) => variables.contains(leaf).into(),
            _ if arguments.iter().all(|&degree| degree == 0) => 0,
            (Op::Unary(Unary::Neg), &[a]) | (Op::Binary(Binary::Div), &[a, 0]) => a,
            (Op::Binary(Binary::Add | Binary::Sub), &[a, b]) | (Op::Select, &[0, a, b]) => a.max(b),
            (Op::Binary(Binary::Mul), &[a, b]) => a + b,
            (Op::Binary(Binary::Pow), &[a, 0]) if node.args()[1].is_constant(2.0) => 2 * a,
            _ => NONLINEAR,
        };
        degrees.insert(node.clone(), degree.min(NONLINEAR));
    }
    degrees
}

/// Whether `formula` is a polynomial of degree at most 2 in `variables`.
pub fn is_quadratic(formula: &Expr, variables: &[Leaf]) -> bool {
    compute_degrees(formula, variables)[formula] < NONLINEAR
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Interval, ParameterId};

    const LEAVES: [Leaf; 3] =
        [Leaf::Param(ParameterId(0)), Leaf::Param(ParameterId(1)), Leaf::Param(ParameterId(2))];

    #[test]
    fn normal_log_density_is_quadratic_in_its_mean_only() {
        let [z, mean, sd] = LEAVES.map(|leaf| Expr::leaf(leaf, Interval::ANY));
        let formula = -((1.0 - mean - z) / &sd).pow(2.0) - sd.ln();
        assert!(is_quadratic(&formula, &LEAVES[..2]) && !is_quadratic(&formula, &LEAVES));
    }
}
