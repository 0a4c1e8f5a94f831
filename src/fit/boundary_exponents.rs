//! The behaviour of a density at the bounds of its support.

use crate::design::inputs::compile_row_program;
use crate::expr::{Expr, Leaf, ParameterId};
use crate::kernel::Program;
use crate::model::CheckedModel;

/// The exponent with which the density vanishes at each parameter-dependent support bound.
pub struct BoundaryExponents {
    pub exponents: Program,
    /// The declared parameters that each bound depends on.
    pub parameters: Vec<Vec<usize>>,
}

impl BoundaryExponents {
    pub fn new(model: &CheckedModel) -> BoundaryExponents {
        let bounds = if model.distribution.is_discrete() {
            Vec::new()
        } else {
            model.distribution.find_parametric_support_bounds()
        };
        let estimate_exponent = |bound: &Expr| {
            let (x, log) = (
                model.distribution.variables[0].to_unbounded_expr(),
                model.distribution.build_guarded_log_density().stabilize(),
            );
            let log_density_near = |fraction: f64| {
                model.distribution.substitute_variable(0, &log, &(bound + (&x - bound) * fraction))
            };
            (log_density_near(2e-6) - log_density_near(1e-6)) / std::f64::consts::LN_2
        };
        let parameter = |leaf| {
            if let Leaf::Param(ParameterId(index)) | Leaf::Predictor(ParameterId(index)) = leaf {
                Some(index)
            } else {
                None
            }
        };
        let parameters = bounds
            .iter()
            .map(|bound| bound.collect_leaves().into_iter().filter_map(parameter).collect())
            .collect();
        BoundaryExponents {
            exponents: compile_row_program(
                &bounds.iter().map(estimate_exponent).collect::<Vec<_>>(),
            ),
            parameters,
        }
    }
}
