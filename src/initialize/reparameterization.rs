//! Composable changes of variables between the optimiser's coordinates and the model's parameters.
//!
//! From the inside out: unconstrained steps, a recentred model's parameters, the standardised
//! basis of the design, and the original parameters.

use crate::design::parameter_layout::ParameterLayout;
use crate::optimize::DecisionVariable;

/// A smooth map from inner coordinates to outer ones.
pub trait Reparameterization {
    fn map_point(&self, inner: &[f64]) -> Vec<f64>;

    /// The gradient at `inner` of a function that has `gradient` in the outer coordinates.
    fn pull_back(&self, inner: &[f64], gradient: &[f64]) -> Vec<f64>;
}

/// The first map, and then the second.
impl<Inner: Reparameterization, Outer: Reparameterization> Reparameterization for (Inner, &Outer) {
    fn map_point(&self, inner: &[f64]) -> Vec<f64> {
        self.1.map_point(&self.0.map_point(inner))
    }

    fn pull_back(&self, inner: &[f64], gradient: &[f64]) -> Vec<f64> {
        self.0.pull_back(inner, &self.1.pull_back(&self.0.map_point(inner), gradient))
    }
}

/// From the standardised basis to the original one.
impl Reparameterization for ParameterLayout {
    fn map_point(&self, inner: &[f64]) -> Vec<f64> {
        self.to_original_basis(inner)
    }

    fn pull_back(&self, _: &[f64], gradient: &[f64]) -> Vec<f64> {
        self.gradient_to_standardized_basis(gradient)
    }
}

/// From unconstrained steps to the variables. A step of 0 is `origin`, or just inside a bound that
/// `origin` is on.
pub struct BoundTransform<'a> {
    pub variables: &'a [DecisionVariable],
    pub origin: &'a [f64],
}

impl Reparameterization for BoundTransform<'_> {
    fn map_point(&self, steps: &[f64]) -> Vec<f64> {
        let apply = |(i, variable): (usize, &DecisionVariable)| {
            variable.apply_step(variable.move_to_interior(self.origin[i]), steps[i])
        };
        self.variables.iter().enumerate().map(apply).collect()
    }

    fn pull_back(&self, steps: &[f64], gradient: &[f64]) -> Vec<f64> {
        let point = self.map_point(steps);
        let scale = |i: usize| self.variables[i].compute_transform_derivatives(point[i]).0;
        (0..point.len()).map(|i| gradient[i] * scale(i)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::dataset::Dataset;
    use crate::design::test_support::{build_frame, compile_model, parse_table};
    use crate::initialize::recentering::Recentering;
    use crate::initialize::start_values::Initializer;

    #[test]
    fn pull_back_through_all_three_maps_matches_finite_differences() {
        let model = compile_model(
            "param a > 0; param b; param s > 0; y ~ normal(a * exp(b * t), s); regress s ~ t",
        );
        let table = parse_table("y,t\n1,101\n2,102\n2,103\n4,104\n5,106\n");
        let frame = build_frame(&model, &table);
        let data = Dataset::new(&model, &frame, None).unwrap();
        let variables = Initializer::new(&model).compute_initial_values(&model, &data).variables;
        let (_, recentering) = Recentering::find(&model, &data, |_| true).unwrap();
        let bounds = BoundTransform { variables: &variables, origin: &[2.0, 0.01, 0.3, -0.2] };
        let composition = ((bounds, &recentering), &*data.layout);
        // The recentred `a` is the curve's value at the median time.
        assert!((composition.map_point(&[0.0; 4])[0] - 2.0 * (-1.03f64).exp()).abs() < 1e-12);

        let gradient = [1.0, -2.0, 0.5, 3.0];
        for (i, exact) in composition.pull_back(&[0.0; 4], &gradient).into_iter().enumerate() {
            let [below, above] = [-1e-6, 1e-6].map(|step| {
                let steps = [0, 1, 2, 3].map(|k| if k == i { step } else { 0.0 });
                composition.map_point(&steps).iter().zip(gradient).map(|(a, b)| a * b).sum::<f64>()
            });
            assert!(((above - below) / 2e-6 - exact).abs() < 1e-6 * (1.0 + exact.abs()), "{i}");
        }
    }
}
