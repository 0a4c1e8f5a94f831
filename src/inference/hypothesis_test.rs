//! From a fit and a hypothesis to a [`Test`], with a parametric bootstrap where no asymptotic
//! distribution applies.

use super::driver::{FitContext, omit_likelihood_inference};
use super::profile::Profiler;
use super::replicate::run_replicates;
use super::simulator::{Simulator, expand_weights};
use super::small_sample::build_wald_test;
use super::summary_context::SummaryContext;
use super::test_statistics::{NullHypothesis, RestrictedMaximum, TestStatistics};
use crate::error::Error;
use crate::error::{FitError, UsageError};
use crate::expr::{Expr, ParameterIndex};
use crate::fit::Warning;
use crate::fit::level_set::MonotoneDecomposition;
use crate::fit::options::{Errors, Intervals, Options};

use crate::fit::restrictions::Restrictions;
use crate::fit::results::{Estimate, Fit, Position, Reference, Statistic, Test};
use crate::optimize::{Failure, VariableStatus, project_onto_equalities};

impl FitContext<'_> {
    pub fn test_hypothesis(
        mut self,
        hypothesis: &[impl AsRef<str>],
        options: &Options,
    ) -> Result<Test, Error> {
        let (fixed, layout) = (self.restrictions.clone(), self.fitter.data.layout.clone());
        let (restrictions, equation_count) = fixed.with_hypothesis(
            self.fitter.model,
            self.fitter.data,
            self.fitter.variables(),
            hypothesis,
        )?;
        if options.reml && self.fitter.restricts_mean(&restrictions) {
            return Err(UsageError::Unavailable { operation: "a likelihood-ratio test of the mean's coefficients", requirement: "the full likelihood, since restricted (REML) likelihoods with different coefficients are not comparable" }.into());
        }
        let (null, optimum) = (
            NullHypothesis { fixed: &fixed, restrictions },
            self.solution.maximum.iterate.point.clone(),
        );
        let start = self.follow_profile_to_null(&null).unwrap_or(optimum);
        let restricted = null
            .find_restricted_maximum(&mut self.fitter, &start, false)
            .map_err(|failure| self.fitter.describe_failure(failure))?;
        if restricted.is_none() && !self.is_satisfiable(&null, &start) {
            return Err(UsageError::ImpossibleHypothesis.into());
        }
        // The unrestricted maximum cannot be lower than the restricted one; if it is, the search
        // missed this maximum.
        if let Some(better) = restricted.as_ref().filter(|null_fit| {
            null_fit.maximum.iterate.value > self.solution.maximum.iterate.value + 1e-6
        }) {
            let maximum = self
                .fitter
                .refit(&fixed, &better.maximum.iterate.point, false)
                .map_err(|failure| self.fitter.describe_failure(failure))?;
            self.solution = self.fitter.build_solution(
                &fixed,
                maximum,
                options.resolve_covariance_method(),
                self.clusters.as_deref(),
            )?;
        }
        let summary = SummaryContext::new(self.fitter.model, self.fitter.data, options)?;
        let fit = self.summarize_with(&summary)?;
        self.solution.covariance = self.get_standardized_covariance(&fit);
        let TestStatistics { rank, df, reference, tests: [lr, wald, wald_null, score] } =
            null.compute_statistics(&self.fitter, &self.solution, restricted.as_ref(), None);
        let mut lr = lr.filter(|_| rank > 0).ok_or(UsageError::EmptyHypothesis)?;
        let (mut warnings, is_sampled) = (Vec::new(), self.fitter.model.has_sampling_weights());
        let [wald_null, score] = [wald_null, score].map(|test| test.filter(|_| !is_sampled));
        let wald = wald.filter(|_| !is_sampled || reference.is_some());
        let is_corrected = fit.residual_df.is_some() && reference == Some(Reference::ChiSquare);
        let wald = wald.map(|wald| {
            if is_corrected { build_wald_test(wald.statistic, df, fit.residual_df) } else { wald }
        });
        if is_sampled {
            lr = Statistic { statistic: f64::NAN, p: f64::NAN };
        } else if fit.errors.allow_a_wrong_model() {
            warnings.push(if wald.is_some() {
                Warning::OnlyWaldIsRobust
            } else {
                Warning::NoRobustTest
            });
        }
        if rank < equation_count {
            warnings.push(Warning::RedundantHypothesis { equations: equation_count, rank });
        }
        let (reference, mut null_fit) = match restricted {
            None => {
                warnings.push(Warning::ImpossibleUnderNull);
                (Reference::ChiSquare, build_impossible_fit(&fit, &null.restrictions))
            }
            Some(restricted) => {
                if !restricted.unidentified.is_empty() {
                    let names =
                        restricted.unidentified.iter().map(|&index| layout.names[index].clone());
                    warnings.push(Warning::UnidentifiedUnderNull { parameters: names.collect() });
                }
                let reference = match reference {
                    Some(asymptotic) => asymptotic,
                    None if is_sampled => Reference::ChiSquare,
                    None => {
                        self.bootstrap_likelihood_ratio(&null, &restricted, &mut lr, options)?
                    }
                };
                (reference, self.summarize_null_fit(restricted, rank, options)?)
            }
        };
        if is_sampled {
            omit_likelihood_inference(&mut null_fit);
        }
        let hypothesis = hypothesis.iter().map(|text| text.as_ref().to_owned()).collect();
        Ok(Test {
            hypothesis,
            df,
            reference,
            lr,
            wald,
            wald_null,
            score,
            fit,
            null_fit,
            warnings,
            notes: Vec::new(),
        })
    }

    /// A start that satisfies a nonlinear hypothesis, which a projection from the estimate may not
    /// reach. The equations are imposed in turn, each by continuation along its profile.
    fn follow_profile_to_null(&self, null: &NullHypothesis) -> Option<Vec<f64>> {
        let equations = &null.restrictions.equations;
        if equations
            .iter()
            .all(|equation| !equation.depends_on_rows() && is_affine(equation.formula()))
        {
            return None;
        }
        let (mut imposed, mut iterate) =
            (self.restrictions.clone(), self.solution.maximum.iterate.clone());
        for equation in equations {
            let decomposition = MonotoneDecomposition::new(equation.formula());
            let (function, level) =
                (equation.with_formula(&decomposition.inner), decomposition.to_inner(0.0));
            let gradient = function.evaluate_with_hessian(&iterate.point, 0.0).gradient;
            let se = self
                .solution
                .covariance
                .as_ref()
                .map(|matrix| gradient.dot(&matrix.multiply_vector(&gradient)).sqrt());
            iterate = Profiler::from_maximum(
                &self.fitter,
                &imposed,
                &self.solution.maximum,
                function,
                se,
            )
            .with_origin(iterate)
            .approach(level)?;
            imposed.add_constraint(equation, 0.0);
        }
        Some(iterate.point)
    }

    /// Whether any point in the parameter space satisfies the hypothesis, regardless of the data.
    fn is_satisfiable(&self, null: &NullHypothesis, start: &[f64]) -> bool {
        let fitter = &self.fitter;
        let inside = null
            .restrictions
            .fixed_variables
            .iter()
            .all(|&(index, value)| fitter.variables()[index].contains(value));
        inside
            && fitter.with_problem(&null.restrictions, |problem| {
                project_onto_equalities(&problem, start).is_some_and(|point| {
                    fitter.model.row.iter_bound_indices().all(|group| {
                        fitter
                            .likelihood
                            .constraints()
                            .evaluate_constraints(group, &point)
                            .iter()
                            .all(|slack| *slack >= 0.0)
                    })
                })
            })
    }

    fn summarize_null_fit(
        &self,
        RestrictedMaximum { mut maximum, mut restrictions, unidentified }: RestrictedMaximum,
        rank: usize,
        options: &Options,
    ) -> Result<Fit, Error> {
        let values = self.fitter.data.layout.to_original_basis(&maximum.iterate.point);
        restrictions
            .fixed_values
            .extend(unidentified.iter().map(|&index| (ParameterIndex(index), values[index])));
        restrictions.rank = self.restrictions.rank + rank;
        unidentified
            .iter()
            .for_each(|&index| maximum.iterate.statuses[index] = Some(VariableStatus::Fixed));
        let errors = if options.errors == Errors::Bootstrap {
            Errors::Observed
        } else {
            options.resolve_covariance_method()
        };
        let null_options =
            Options { errors, intervals: Intervals::Wald, ..options.without_progress() };
        let solution =
            self.fitter.build_solution(&restrictions, maximum, errors, self.clusters.as_deref())?;
        Ok(SummaryContext::new(self.fitter.model, self.fitter.data, &null_options)?.summarize(
            &self.fitter,
            &restrictions,
            &solution,
            self.sample.clone(),
            None,
        ))
    }

    /// Sets the likelihood ratio's p-value from samples drawn at the restricted estimate.
    fn bootstrap_likelihood_ratio(
        &self,
        null: &NullHypothesis,
        restricted: &RestrictedMaximum,
        lr: &mut Statistic,
        options: &Options,
    ) -> Result<Reference, Error> {
        let (fitter, point) = (&self.fitter, &restricted.maximum.iterate.point);
        if fitter.remote.is_some() {
            let operation = "the test of a nonregular hypothesis, which needs a bootstrap,";
            return Err(UsageError::NotPartitionable {
                operation,
                requirement: "a sample of the rows",
            }
            .into());
        }
        let rows = expand_weights(fitter.model, fitter.data)?;
        let simulator = Simulator::new(fitter.model, &rows, point, true)?;
        let ratios = run_replicates(options, 1, |random| {
            let sample = simulator.draw_censored_sample(&rows, random).ok()?;
            let mut sample_fitter = fitter.with_data(&sample);
            let mut maximize =
                |restrictions: &Restrictions, start: &[f64], is_unimodal: bool| match sample_fitter
                    .refit(restrictions, start, is_unimodal)
                {
                    Ok(maximum) => Some((maximum.iterate.value, maximum.iterate.point)),
                    Err(Failure::Unidentified { point, .. }) => {
                        Some((sample_fitter.evaluate_value(&point), point))
                    }
                    Err(_) => None,
                };
            let (null_value, null_point) =
                maximize(&null.restrictions, point, !restricted.maximum.is_multimodal)?;
            Some(2.0 * (maximize(null.fixed, &null_point, false)?.0 - null_value).max(0.0))
        });
        let replicates = ratios.iter().flatten().count();
        let failed = ratios.len() - replicates;
        if failed > replicates {
            return Err(FitError::BootstrapFailed { failed, replicates: ratios.len() }.into());
        }
        lr.p = (1 + ratios.iter().flatten().filter(|ratio| **ratio >= lr.statistic - 1e-8).count())
            as f64
            / (1 + replicates) as f64;
        Ok(Reference::Bootstrap { replicates, failed })
    }
}

fn is_affine(formula: &Expr) -> bool {
    formula.collect_terms().iter().all(|(term, _)| term.args().is_empty())
}

/// The fit under a hypothesis that makes the data impossible: no estimates, and a likelihood of
/// zero.
fn build_impossible_fit(fit: &Fit, restrictions: &Restrictions) -> Fit {
    let unknown = |(index, parameter): (usize, &Estimate)| {
        let estimate = restrictions
            .fixed_values
            .iter()
            .find(|fixed| fixed.0 == ParameterIndex(index))
            .map_or(f64::NAN, |fixed| fixed.1);
        Estimate::new(&parameter.name, estimate, Position::Fixed)
    };
    Fit {
        loglik: f64::NEG_INFINITY,
        aic: f64::INFINITY,
        bic: f64::INFINITY,
        iterations: 0,
        parameters: fit.parameters.iter().enumerate().map(unknown).collect(),
        reports: Vec::new(),
        ratios: Vec::new(),
        covariance: vec![vec![None; fit.covariance.len()]; fit.covariance.len()],
        warnings: Vec::new(),
        ..fit.clone()
    }
}
