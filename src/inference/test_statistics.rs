//! The likelihood-ratio, Wald and score tests of any set of equations.

use nalgebra::{DMatrix, DVector};

use super::covariance::Solution;
use crate::expr::ParameterIndex;
use crate::fit::fitter::Fitter;
use crate::fit::restrictions::Restrictions;
use crate::fit::results::{Position, Reference, Statistic};
use crate::initialize::reparameterization::{BoundTransform, Reparameterization};
use crate::linalg::{LowRankMatrix, SymmetricMatrix};
use crate::math::chi_square_survival;
use crate::optimize::{
    Failure, Maximum, VariableKind, create_iterate, invert_positive_definite, maximize_locally,
    verify_maximum,
};

/// A null hypothesis, in addition to the parameters that are fixed in both fits.
pub struct NullHypothesis<'a> {
    pub fixed: &'a Restrictions,
    pub restrictions: Restrictions,
}

/// The maximum under a hypothesis.
pub struct RestrictedMaximum {
    pub maximum: Maximum,
    /// Also fixes the parameters that are not identifiable under the hypothesis.
    pub restrictions: Restrictions,
    pub unidentified: Vec<usize>,
}

/// The tests, before any bootstrap.
pub struct TestStatistics {
    pub rank: usize,
    pub df: usize,
    /// `None` if the statistic has no known asymptotic distribution and needs a bootstrap.
    pub reference: Option<Reference>,
    /// The likelihood ratio, Wald's, Wald's at the null, and the score.
    pub tests: [Option<Statistic>; 4],
}

/// One equation linearised at a point, in the optimiser's basis.
struct LinearizedEquation {
    residual: f64,
    gradient: DVector<f64>,
    parameters: Vec<ParameterIndex>,
}

impl NullHypothesis<'_> {
    /// `None` if the data are impossible under the hypothesis.
    pub fn find_restricted_maximum(
        &self,
        fitter: &mut Fitter,
        start: &[f64],
        is_unimodal: bool,
    ) -> Result<Option<RestrictedMaximum>, Failure> {
        let (mut restrictions, mut unidentified) = (self.restrictions.clone(), Vec::new());
        let mut found = fitter.refit(&restrictions, start, is_unimodal);
        loop {
            match found {
                Ok(maximum) => {
                    return Ok(Some(RestrictedMaximum { maximum, restrictions, unidentified }));
                }
                Err(Failure::Infeasible) => return Ok(None),
                // For example, a mixture weight of zero makes its component's parameters
                // unidentifiable.
                Err(Failure::Unidentified { direction, point })
                    if unidentified.len() < point.len() =>
                {
                    let displacement = |index: &usize| {
                        (direction[*index]
                            / fitter.variables()[*index]
                                .compute_transform_derivatives(point[*index])
                                .0)
                            .abs()
                    };
                    let index = (0..point.len())
                        .filter(|index| direction[*index] != 0.0)
                        .max_by(|a, b| displacement(a).total_cmp(&displacement(b)))
                        .unwrap_or(0);
                    restrictions.fixed_variables.push((index, point[index]));
                    unidentified.push(index);
                    found = fitter.with_problem(&restrictions, |problem| {
                        verify_maximum(
                            &problem,
                            maximize_locally(&problem, create_iterate(&problem, &point), 100),
                        )
                    });
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    fn linearize_equations(&self, fitter: &Fitter, point: &[f64]) -> Vec<LinearizedEquation> {
        let layout = &fitter.data.layout;
        let values = layout.to_original_basis(point);
        let simple = self.restrictions.fixed_values[self.fixed.fixed_values.len()..].iter().map(
            |&(index, value)| {
                let unit: Vec<f64> =
                    (0..point.len()).map(|other| f64::from(other == index.0)).collect();
                LinearizedEquation {
                    residual: values[index] - value,
                    gradient: DVector::from_vec(layout.gradient_to_standardized_basis(&unit)),
                    parameters: vec![index],
                }
            },
        );
        let general = self.restrictions.equations.iter().map(|formula| {
            let evaluation = formula.evaluate_with_hessian(point, 0.0);
            let parameters = formula
                .parameters
                .iter()
                .copied()
                .filter(|index| !self.fixed.is_fixed(*index))
                .collect();
            LinearizedEquation {
                residual: evaluation.value,
                gradient: evaluation.gradient,
                parameters,
            }
        });
        simple.chain(general).collect()
    }

    /// The indices of a linearly independent subset of the equations, by Gram-Schmidt on their
    /// gradients.
    fn select_independent_equations(&self, fitter: &Fitter, point: &[f64]) -> Vec<usize> {
        let (mut basis, mut chosen) = (Vec::<DVector<f64>>::new(), Vec::new());
        let transform = BoundTransform { variables: fitter.variables(), origin: point };
        for (index, equation) in self.linearize_equations(fitter, point).into_iter().enumerate() {
            let mut gradient =
                transform.pull_back(&vec![0.0; point.len()], equation.gradient.as_slice());
            self.fixed.fixed_variables.iter().for_each(|fixed| gradient[fixed.0] = 0.0);
            let mut remainder = DVector::from_vec(gradient).normalize();
            // A hypothesis about a factor has many equations, each with one nonzero derivative.
            let support: Vec<usize> = (0..point.len()).filter(|&i| remainder[i] != 0.0).collect();
            for direction in
                basis.iter().filter(|direction| support.iter().any(|&i| direction[i] != 0.0))
            {
                remainder.axpy(-direction.dot(&remainder), direction, 1.0);
            }
            if remainder.norm() > 1e-7 {
                basis.push(remainder.normalize());
                chosen.push(index);
            }
        }
        chosen
    }

    /// `expected` is the information at the restricted estimate, if the caller has it already.
    pub fn compute_statistics(
        &self,
        fitter: &Fitter,
        unrestricted: &Solution,
        restricted: Option<&RestrictedMaximum>,
        expected: Option<&SymmetricMatrix>,
    ) -> TestStatistics {
        let optimum = &unrestricted.maximum.iterate;
        let null_optimum = restricted.map(|null_fit| &null_fit.maximum.iterate);
        // An equation such as a * b = 0 may have zero gradient at the null, and a redundant one may
        // look independent at the estimate.
        let chosen = null_optimum
            .map(|iterate| self.select_independent_equations(fitter, &iterate.point))
            .filter(|chosen| !chosen.is_empty());
        let chosen =
            chosen.unwrap_or_else(|| self.select_independent_equations(fitter, &optimum.point));
        let mut all = self.linearize_equations(fitter, &optimum.point).into_iter().enumerate();
        let equations: Vec<LinearizedEquation> = chosen
            .iter()
            .filter_map(|index| all.find(|entry| entry.0 == *index).map(|entry| entry.1))
            .collect();
        let position = |index: &ParameterIndex| unrestricted.positions[*index];
        let on_edge = |equation: &&LinearizedEquation| {
            equation.parameters.iter().all(|index| position(index) == Position::Edge)
        };
        // A standard deviation of 0 removes its correlations too.
        let is_tested_sd = |index: usize| {
            self.restrictions.fixed_values[self.fixed.fixed_values.len()..]
                .contains(&(ParameterIndex(index), 0.0))
        };
        let removed_count = fitter.filter_correlations(&self.restrictions, is_tested_sd).len();
        let (rank, df) = (
            equations.len(),
            equations.len() + equations.iter().filter(on_edge).count() + removed_count,
        );
        let tested: Vec<ParameterIndex> =
            equations.iter().flat_map(|equation| equation.parameters.clone()).collect();
        let reference = self.select_null_distribution(fitter, unrestricted, restricted, &tested);
        let build_test = |statistic: f64| build_chi_square_test(statistic, df, reference);
        let lr = build_test(
            2.0 * (optimum.value - null_optimum.map_or(f64::NEG_INFINITY, |iterate| iterate.value)),
        );
        let mut tests = [Some(lr), None, None, None];
        let smooth = !tested.iter().any(|index| {
            matches!(position(index), Position::Edge | Position::Nonregular | Position::Discrete)
        });
        // The score in a standard deviation is identically 0 on its bound, so only the ratio is a test there.
        let is_variance_test =
            fitter.model.has_random_effects() && reference == Some(Reference::ChiSquareMixture);
        if reference.is_none() || !smooth || rank == 0 || is_variance_test {
            return TestStatistics { rank, df, reference, tests };
        }

        let residuals =
            DVector::from_iterator(rank, equations.iter().map(|equation| equation.residual));
        let jacobian =
            DMatrix::from_fn(rank, optimum.point.len(), |k, index| equations[k].gradient[index]);
        let wald = |covariance: &LowRankMatrix| {
            Some(build_test(residuals.dot(
                &(invert_positive_definite(
                    &jacobian * covariance.multiply_dense(&jacobian.transpose()),
                )? * &residuals),
            )))
        };
        if tested.iter().all(|index| position(index).is_regular()) {
            tests[1] = unrestricted.covariance.as_ref().and_then(wald);
        }
        if let Some(RestrictedMaximum { maximum, restrictions, .. }) = restricted {
            let evaluation = fitter.evaluate_with_hessian(&maximum.iterate.point);
            let mut positions = fitter.classify_estimates(restrictions, maximum);
            tested.iter().for_each(|&index| positions[index] = Position::Kink);
            let information = match expected {
                Some(information) => information.clone(),
                None if fitter.likelihood.has_expected_information() => {
                    fitter.compute_fisher_information(&positions, &maximum.iterate.point).1
                }
                None => -evaluation.hessian,
            };
            // The transform is singular on a closed bound, so the tested parameters are moved just
            // inside it.
            let mut inside = maximum.clone();
            tested.iter().for_each(|&index| {
                inside.iterate.point[index] =
                    fitter.variables()[index].move_to_interior(inside.iterate.point[index])
            });
            if let Some(covariance) =
                fitter.invert_information(self.fixed, &inside, &positions, &information)
            {
                let score = DVector::from_fn(positions.len(), |index, _| {
                    if covariance.get(index, index) > 0.0 {
                        evaluation.gradient[index]
                    } else {
                        0.0
                    }
                });
                // On a boundary, a score that points out of the domain is not evidence against the
                // hypothesis.
                let outward = reference == Some(Reference::ChiSquareMixture) && lr.statistic == 0.0;
                tests[2] = wald(&covariance)
                    .filter(|_| tested.iter().all(|index| position(index) != Position::Limit));
                tests[3] = Some(build_test(if outward {
                    0.0
                } else {
                    score.dot(&covariance.multiply_vector(&score))
                }))
                .filter(|result| result.statistic.is_finite());
            }
        }
        TestStatistics { rank, df, reference, tests }
    }

    fn select_null_distribution(
        &self,
        fitter: &Fitter,
        unrestricted: &Solution,
        restricted: Option<&RestrictedMaximum>,
        tested: &[ParameterIndex],
    ) -> Option<Reference> {
        let Some(RestrictedMaximum { maximum, restrictions, unidentified }) = restricted else {
            return Some(Reference::ChiSquare);
        };
        let (variables, values) =
            (fitter.variables(), fitter.data.layout.to_original_basis(&maximum.iterate.point));
        let value = |index: ParameterIndex| {
            self.restrictions
                .fixed_values
                .iter()
                .find(|fixed| fixed.0 == index)
                .map_or(values[index], |fixed| fixed.1)
        };
        let find_bound = |index: &ParameterIndex| {
            [-1.0, 1.0]
                .map(|sign| variables[*index].get_bound(sign))
                .into_iter()
                .find(|bound| bound.value == value(*index))
        };
        let mut on_bounds: Vec<ParameterIndex> =
            tested.iter().copied().filter(|index| find_bound(index).is_some()).collect();
        on_bounds.dedup();
        let is_irregular = |index: &ParameterIndex| {
            matches!(unrestricted.positions[*index], Position::Nonregular | Position::Discrete)
                || matches!(
                    variables[*index].kind,
                    VariableKind::Integer | VariableKind::FiniteSet(_)
                )
                || find_bound(index).is_some_and(|bound| !bound.inclusive)
        };
        // A hypothesis may put the parameters on a bound that depends on other parameters.

        let is_active = |group| {
            fitter
                .likelihood
                .constraints()
                .evaluate_constraints(group, &maximum.iterate.point)
                .contains(&0.0)
        };
        let on_constraint = fitter.model.row.iter_bound_indices().any(is_active);
        let others_interior = || {
            let positions = fitter.classify_estimates(restrictions, maximum);
            positions.iter().enumerate().all(|(index, position)| {
                position.is_regular()
                    || *position == Position::Fixed
                    || on_bounds.contains(&ParameterIndex(index))
            })
        };
        match on_bounds.len() {
            _ if !unidentified.is_empty() || on_constraint || tested.iter().any(is_irregular) => {
                None
            }
            0 => Some(Reference::ChiSquare),
            1 if others_interior() => Some(Reference::ChiSquareMixture),
            _ => None,
        }
    }
}

/// Refers `statistic` to chi-square with `df` degrees of freedom, or to the mixture if `reference`
/// is one.
pub fn build_chi_square_test(statistic: f64, df: usize, reference: Option<Reference>) -> Statistic {
    /// A smaller statistic is the rounding error of two equal maxima.
    const ZERO_TOLERANCE: f64 = 1e-9;
    let statistic = if statistic < ZERO_TOLERANCE { 0.0 } else { statistic };
    let tail = |df: usize| match df {
        0 => f64::from(statistic == 0.0),
        _ => chi_square_survival(statistic, df as f64),
    };
    let is_mixture = reference == Some(Reference::ChiSquareMixture);
    Statistic { statistic, p: if is_mixture { 0.5 * (tail(df) + tail(df - 1)) } else { tail(df) } }
}
