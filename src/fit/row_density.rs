//! The density of one observed variable on each row.

use crate::design::inputs::compile_row_program;
use crate::expr::{Expr, Integral, IntegralKind, Op};
use crate::kernel::Program;
use crate::model::Distribution;
use crate::quadrature::{BoundIntegrand, Integrand, InverseCdf};

/// One variable's density on each row, for the integrator.
pub struct RowDensity {
    /// Computes the two integration limits and then the integrand's inputs.
    pub arguments: Program,
    /// The outputs of `arguments`.
    pub argument_formulas: Vec<Expr>,
    pub depends_on_row: bool,
    integrand: Integrand,
}

impl RowDensity {
    pub fn new(distribution: &Distribution, index: usize) -> RowDensity {
        let (axis, log) = distribution.build_marginal(index);
        let integral = Integral {
            log_density: log.stabilize(),
            measure: axis.measure,
            kind: IntegralKind::LogMass,
            is_strict: false,
        };
        let node = integral
            .clone()
            .into_node(distribution.variables[index].leaf, &[axis.lower, axis.upper]);
        let bound_integral =
            if let Op::Integral(bound_integral) = node.op() { bound_integral } else { &integral };
        let integrand = Integrand::new(&bound_integral.log_density, &[], axis.measure);
        RowDensity {
            arguments: compile_row_program(node.args()),
            argument_formulas: node.args().to_vec(),
            depends_on_row: node.depends_on_row(),
            integrand,
        }
    }

    pub fn build_inverse_cdf(&self, arguments: &[f64]) -> Option<InverseCdf> {
        let (instance, lo, hi) = self.instantiate(arguments);
        instance.build_inverse_cdf(lo, hi)
    }

    /// The quantile on one `row` of the columns of `arguments`, or NaN if the density has no finite
    /// mass. `cache` keeps the last distribution.
    pub fn compute_quantile(
        &self,
        arguments: &[Vec<f64>],
        row: usize,
        probability: f64,
        cache: &mut Option<(Vec<f64>, Option<InverseCdf>)>,
    ) -> f64 {
        let row_arguments: Vec<f64> = arguments.iter().map(|column| column[row]).collect();
        cache.take_if(|(previous, _)| *previous != row_arguments);
        let (_, cached) = cache
            .get_or_insert_with(|| (row_arguments.clone(), self.build_inverse_cdf(&row_arguments)));
        cached.as_ref().map_or(f64::NAN, |cached| cached.quantile(probability))
    }

    /// The density and its limits, given a row's arguments.
    pub fn instantiate(&self, arguments: &[f64]) -> (BoundIntegrand<'_>, f64, f64) {
        (self.integrand.bind(&arguments[2..]), arguments[0], arguments[1])
    }
}
