//! Quadrature rules for integrands that are close to the standard normal density.

use std::f64::consts::TAU;

use nalgebra::DMatrix;

/// Beyond this many nodes, a rule that also suits exponential tails is the more accurate.
const MAX_HERMITE_NODES: usize = 15;
/// The trapezoid rule's step, times the square root of the number of nodes on one side.
const STEP_SCALE: f64 = 1.75;
/// The transformation of the trapezoid rule is nearly linear within this distance of 0.
const LINEAR_RANGE: f64 = 3.0;

/// The nodes x and log-weights ln w with which the sum of w g(x) approximates the integral of g(x)
/// divided by the square root of 2 pi. `node_count` is odd.
pub fn build_normal_rule(node_count: usize) -> Vec<(f64, f64)> {
    if node_count <= MAX_HERMITE_NODES {
        build_hermite_rule(node_count)
    } else {
        build_sinh_rule(node_count)
    }
}

/// Gauss-Hermite, by the eigenvectors of the Jacobi matrix (Golub and Welsch).
fn build_hermite_rule(node_count: usize) -> Vec<(f64, f64)> {
    let get_entry =
        |i: usize, j: usize| if i.abs_diff(j) == 1 { (i.max(j) as f64).sqrt() } else { 0.0 };
    let eigen = DMatrix::from_fn(node_count, node_count, get_entry).symmetric_eigen();
    let build_node =
        |(k, &x): (usize, &f64)| (x, eigen.eigenvectors[(0, k)].powi(2).ln() + 0.5 * x * x);
    let mut rule: Vec<(f64, f64)> = eigen.eigenvalues.iter().enumerate().map(build_node).collect();
    rule.sort_by(|a, b| a.0.total_cmp(&b.0));
    rule
}

/// The trapezoid rule after x = a sinh(t / a). More nodes make it both finer and wider.
fn build_sinh_rule(node_count: usize) -> Vec<(f64, f64)> {
    let side_count = (node_count / 2) as i32;
    let step = STEP_SCALE / f64::from(side_count).sqrt();
    let build_node = |index: i32| {
        let t = f64::from(index) * step / LINEAR_RANGE;
        (LINEAR_RANGE * t.sinh(), (step * t.cosh() / TAU.sqrt()).ln())
    };
    (-side_count..=side_count).map(build_node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn integrate(node_count: usize, function: impl Fn(f64) -> f64) -> f64 {
        build_normal_rule(node_count)
            .into_iter()
            .map(|(x, log_weight)| log_weight.exp() * function(x))
            .sum()
    }

    #[test]
    fn rules_give_the_fourth_moment_of_the_normal_distribution() {
        // Gauss-Hermite is exact for it, and the trapezoid rule only converges.
        for (node_count, tolerance) in [(3, 1e-9), (7, 1e-9), (15, 1e-9), (21, 1e-7), (97, 1e-9)] {
            let moment = integrate(node_count, |x| x.powi(4) * (-0.5 * x * x).exp());
            assert!((moment - 3.0).abs() < tolerance, "{node_count}: {moment}");
        }
    }

    #[test]
    fn large_rules_integrate_a_slow_exponential_tail() {
        let integral = integrate(325, |x| (0.02 * x - x.exp()).exp()) * TAU.sqrt();
        assert!((integral / libm::tgamma(0.02) - 1.0).abs() < 1e-9);
    }
}
