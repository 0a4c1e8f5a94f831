//! Coefficients whose columns are linear combinations of others. Fixed values can identify them.

use nalgebra::DVector;

use super::parameter_layout::ParameterLayout;
use crate::error::DesignError;
use crate::expr::ParameterIndex;

/// A fixed coefficient that changes by less than this along a null direction, in standardised
/// units, does not determine that direction.
const IDENTIFICATION_TOLERANCE: f64 = 1e-7;

impl ParameterLayout {
    /// The standardised coefficients whose columns are zero on the fitted rows.
    pub fn list_aliased_indices(&self) -> Vec<usize> {
        let aliases = self.bases.iter().flat_map(|basis| {
            basis.aliases.iter().map(|alias| basis.coefficients.start + alias.offset)
        });
        aliases.collect()
    }

    /// The redundant dummy coefficients that must be set to 0 so that, with the `fixed` ones, they
    /// leave no direction in which every predictor is constant.
    pub fn resolve_aliases(
        &self,
        fixed: &[ParameterIndex],
    ) -> Result<Vec<ParameterIndex>, DesignError> {
        let mut dropped = Vec::new();
        for basis in self.bases.iter().filter(|basis| !basis.aliases.is_empty()) {
            let first = basis.coefficients.start;
            let rows: Vec<_> =
                fixed.iter().filter(|index| basis.coefficients.contains(&index.0)).collect();
            let mut determined: Vec<DVector<f64>> = Vec::new();
            for alias in &basis.aliases {
                let mut change = DVector::from_fn(rows.len(), |k, _| match &alias.direction {
                    Some(direction) => direction
                        .iter()
                        .find(|entry| first + entry.0 == rows[k].0)
                        .map_or(0.0, |entry| entry.1),
                    None => {
                        basis.get_derivative(rows[k].0 - first, alias.offset)
                            / self.get_scale(*rows[k])
                    }
                });
                determined
                    .iter()
                    .for_each(|direction| change -= direction * direction.dot(&change));
                let names = alias.names.clone();
                match alias.constant {
                    _ if change.norm() > IDENTIFICATION_TOLERANCE => {
                        determined.push(change.normalize())
                    }
                    // No other null direction changes this coefficient.
                    _ if alias.is_dummy => dropped.push(ParameterIndex(first + alias.offset)),
                    Some(what) => return Err(DesignError::ConstantColumn { name: names, what }),
                    None => return Err(DesignError::Collinear { names }),
                }
            }
        }
        dropped.sort_unstable();
        Ok(dropped)
    }
}

#[cfg(test)]
mod tests {
    use crate::design::dataset::Dataset;
    use crate::design::test_support::{build_frame, compile_model, parse_table};
    use crate::expr::ParameterIndex;

    #[test]
    fn each_dependence_needs_a_fixed_coefficient_of_its_own() {
        let model =
            compile_model("param mu; y ~ normal(mu, 1); regress mu ~ a + b + I(a + b) + z + c");
        let table =
            parse_table("y,a,b,z,c\n1,1,5,7,2\n3,2,3,7,9\n2,3,8,7,4\n5,4,1,7,4\n4,6,2,7,1\n");
        let layout = Dataset::new(&model, &build_frame(&model, &table), None).unwrap().layout;
        let check = |fixed: &[usize]| {
            let fixed: Vec<_> = fixed.iter().copied().map(ParameterIndex).collect();
            layout.resolve_aliases(&fixed).map_err(|error| error.to_string())
        };
        for fixed in [[3, 4], [1, 4], [2, 0]] {
            assert_eq!(check(&fixed), Ok(Vec::new()), "{fixed:?}");
        }
        assert!(check(&[4, 5]).unwrap_err().contains("`mu.a`, `mu.b` and `mu.I(a + b)`"));
        assert!(check(&[1, 2]).unwrap_err().contains("`mu.z`"));
    }
}
