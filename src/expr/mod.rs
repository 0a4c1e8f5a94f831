//! The expression graph.
//!
//! An expression is a graph of shared `node`s, which `build` folds as it creates them and bounds
//! with `interval` arithmetic. A density is rewritten in log space (`logarithm`), made numerically
//! stable (`stabilize`), and differentiated by running dual numbers over it (`dual`, `rules`).
//! `polynomial` expands the results into terms to sum over the rows, and `degree` finds the
//! formulas that are linear or quadratic.

mod build;
mod degree;
mod dual;
mod function;
mod integral;
mod interval;
mod leaf;
mod linear;
mod logarithm;
mod node;
mod number;
mod polynomial;
mod rules;
mod stabilize;
#[cfg(test)]
mod tests;
mod traverse;

pub use degree::{compute_degrees, is_quadratic};
pub use dual::Derivatives;
#[cfg(test)]
pub use dual::Tape;
pub use function::{Binary, Special, Unary, mul_strong_zero, upper_triangle_indices};
pub use interval::Interval;
pub use leaf::{
    ArgumentId, AverageId, CoefficientId, ColumnId, FormId, HoistedId, LatentId, Leaf, OperationId,
    ParameterId, ParameterIndex, Signal, StatisticId,
};
pub use linear::Affine;
pub use node::{
    Expr, ExprMap, ExprSet, Integral, IntegralKind, Measure, Op, ensure_sufficient_stack,
};
#[cfg(test)]
pub use number::Number;
pub use polynomial::Expander;
pub use traverse::{rewrite_all, traverse_postorder};
