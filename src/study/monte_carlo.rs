//! Monte Carlo study of the estimator's sampling distribution.

use nalgebra::DMatrix;

use crate::design::dataset::Dataset;
use crate::error::{Error, UsageError};
use crate::expr::ParameterIndex;
use crate::linalg::SymmetricMatrix;

use crate::fit::Warning;
use crate::fit::fitter::Fitter;
use crate::fit::options::{Errors, Intervals, Options, StudyPlan};
use crate::fit::restrictions::Restrictions;
use crate::fit::results::{
    Estimate, Sample, Simulated, Statistic, Study, StudyParameter, StudySize,
};
use crate::fit::{Analysis, CompiledModel};
use crate::inference::goodness_of_fit::compute_ks_statistic;
use crate::inference::replicate::{create_stream, run_replicates};
use crate::inference::simulator::Simulator;
use crate::inference::summary_context::SummaryContext;
use crate::inference::test_statistics::NullHypothesis;
use crate::likelihood::InformationKind;
use crate::math::phi;
use crate::optimize::{invert_positive_definite, project_onto_equalities};

/// The standard deviation of Kolmogorov's distribution.
const KOLMOGOROV_SD: f64 = 0.2603;

/// With 20 levels, this many samples give an asymptotic standard deviation to about 2%.
const INFORMATION_SAMPLE_COUNT: usize = 200;

struct StudyReplicate {
    parameters: Vec<Estimate>,
    tests: [Option<Statistic>; 4],
}

struct StudyRunner<'a> {
    compiled: &'a CompiledModel,
    options: &'a Options,
    summary_context: SummaryContext<'a>,
    null: NullHypothesis<'a>,
    point: &'a [f64],
    truth: Vec<f64>,
}

impl CompiledModel {
    pub fn run_study(
        &self,
        plan: &StudyPlan,
        covariates: Option<&Analysis>,
        options: &Options,
    ) -> Result<Study, Error> {
        options.validate()?;
        let (model, invalid) = (self.model(), |option, expected| {
            Err(UsageError::InvalidOption { option, expected }.into())
        });
        if plan.sizes.is_empty() || plan.sizes.iter().any(|size| !(1..=100_000_000).contains(size))
        {
            return invalid("each sample size", "from 1 to 100,000,000");
        } else if plan.epsilon.is_some_and(|epsilon| !(epsilon > 0.0 && epsilon.is_finite())) {
            return invalid("epsilon", "a positive number");
        } else if options.errors == Errors::Bootstrap || options.intervals == Intervals::Bootstrap {
            return invalid("a study's errors and intervals", "of a kind that needs no resampling");
        } else if !model.observation_scheme.censoring.is_empty()
            || model.observation_scheme.weights.is_some()
        {
            return Err(UsageError::Unavailable { operation: "a study", requirement: "a model without censoring or weights, since it does not specify their mechanism" }.into());
        }
        let mut design = self.build_simulation_design(covariates)?;
        design.integration = options.to_selection().integration;
        let axes = self.build_axes(&design);
        let point = self.parse_point(&design, &axes, &plan.at, options)?;
        self.classify_design_point(&design, &axes, &point)?;
        if self.find_mass_at_infinity(&design, &point).is_some() {
            let requirement = "a survival function that tends to 0, since it does not censor";
            return Err(UsageError::Unavailable { operation: "a study", requirement }.into());
        }
        let (layout, truth) = (&design.layout, design.layout.to_original_basis(&point));
        let fixed = Restrictions::parse_fixed(model, layout, &axes, &options.fix)?;
        let mut restrictions = fixed.with_hypothesis(model, &design, &axes, &plan.null)?.0;
        if plan.null.is_empty() {
            layout
                .iter_indices()
                .for_each(|index| restrictions.fix_parameter(index, truth[index], layout));
        }
        let is_close = |a: f64, b: f64| (a - b).abs() <= 1e-9 * a.abs().max(b.abs()).max(1e-3);
        let null_is_true =
            restrictions.fixed_values.iter().all(|&(index, value)| is_close(truth[index], value))
                && restrictions
                    .equations
                    .iter()
                    .all(|equation| is_close(equation.evaluate(&truth).0, 0.0));
        let summary_context =
            SummaryContext { reports: Vec::new(), ..SummaryContext::new(model, &design, options)? };
        let runner = StudyRunner {
            compiled: self,
            options,
            summary_context,
            null: NullHypothesis { fixed: &fixed, restrictions },
            point: &point,
            truth,
        };

        // The size of an extended sample is random, with the mean that the parameters give it.
        let expected_count = self.likelihood.compute_expected_count(&design, &point);
        let mut order = expected_count
            .map_or_else(|| plan.sizes.clone(), |mean| vec![mean.round().clamp(1.0, 1e8) as usize]);
        order.sort_unstable();
        order.dedup();
        let (mut sizes, mut epsilons) = (Vec::new(), vec![plan.epsilon; layout.len()]);
        for size in order {
            sizes.push(runner.run_sample_size(&design.repeat_series(model, size), &mut epsilons)?);
        }
        let mut warnings = Vec::from_iter(
            (!model.sample_terms.constraints.is_empty()).then_some(Warning::ConstraintsNotDrawn),
        );
        if sizes.iter().any(|size| size.failed > 0) {
            warnings.push(Warning::StudyFailures);
        }
        if sizes.iter().any(|size| size.rejection[0].is_none() && size.failed < options.replicates)
        {
            warnings.push(Warning::StudyNullUntested);
        }
        let null = if plan.null.is_empty() { plan.at.clone() } else { plan.null.clone() };
        Ok(Study {
            model: model.name.clone(),
            replicates: options.replicates,
            level: options.level,
            null,
            null_is_true,
            sizes,
            warnings,
            notes: Vec::new(),
        })
    }
}

impl StudyRunner<'_> {
    /// The expected information at the true values. That of a marginal likelihood or a series is the mean of the
    /// observed information over a few samples.
    fn compute_information(
        &self,
        pilot: &Fitter,
        simulator: &Simulator,
        rows: &Dataset,
    ) -> SymmetricMatrix {
        if !pilot.model.has_random_effects()
            && rows.series.is_none()
            && !rows.integration.is_restricted
        {
            return pilot.likelihood.compute_information(InformationKind::Expected, self.point);
        }
        let options = Options {
            replicates: INFORMATION_SAMPLE_COUNT.min(self.options.replicates),
            ..self.options.without_progress()
        };
        let hessians = run_replicates(&options, 0, |random| {
            let sample = simulator.draw_sample(rows, random).ok()?;
            let fitter = pilot.with_data(&sample);
            fitter.select_rule(self.point, 1.0);
            Some(fitter.evaluate_with_hessian(self.point).hessian.to_dense())
        });
        let (count, size) = (hessians.iter().flatten().count(), self.point.len());
        (hessians
            .into_iter()
            .flatten()
            .fold(DMatrix::zeros(size, size), |sum, hessian| sum - hessian)
            / count as f64)
            .into()
    }

    fn run_sample_size(
        &self,
        rows: &Dataset,
        epsilons: &mut [Option<f64>],
    ) -> Result<StudySize, Error> {
        let (model, fixed) = (self.compiled.model(), self.null.fixed);
        rows.layout.check_dense_size("a study")?;
        let simulator = Simulator::new(model, rows, self.point, true)?;
        let example =
            simulator.draw_sample(rows, &mut create_stream(self.options.seed, u64::MAX))?;
        let mut pilot = Fitter::new(self.compiled, &example);
        pilot.check_integration(self.options, fixed)?;
        let is_unimodal = pilot
            .find_global_maximum(fixed, &[])
            .is_ok_and(|maximum| pilot.is_unimodal(fixed, &maximum));

        // A simple null hypothesis has the same information in every sample.
        let is_simple_null = self.null.restrictions.fixed_values.len() == self.point.len();
        let null_point = pilot
            .with_problem(&self.null.restrictions, |problem| {
                project_onto_equalities(&problem, self.point)
            })
            .filter(|point| {
                is_simple_null
                    && pilot.find_infinite_information(point).len()
                        == pilot.find_nonregular_parameters(point).len()
            });
        let null_information = null_point
            .filter(|_| pilot.likelihood.describe_integration().is_none() && rows.series.is_none())
            .map(|point| pilot.likelihood.compute_information(InformationKind::Expected, &point));
        let replicates = run_replicates(self.options, rows.row_count as u64, |random| {
            let sample = simulator.draw_sample(rows, random).ok()?;
            let mut fitter = pilot.with_data(&sample);
            let maximum = fitter.refit(fixed, self.point, is_unimodal).ok()?;
            let restricted = self.null.find_restricted_maximum(
                &mut fitter,
                &maximum.iterate.point,
                is_unimodal || is_simple_null,
            );
            let solution = fitter.build_solution(fixed, maximum, self.options.errors, None).ok()?;
            let statistics = restricted.ok().map(|restricted| {
                self.null.compute_statistics(
                    &fitter,
                    &solution,
                    restricted.as_ref(),
                    null_information.as_ref(),
                )
            });
            let tests = statistics
                .filter(|statistics| statistics.reference.is_some() && statistics.rank > 0)
                .map_or([None; 4], |statistics| statistics.tests);
            Some(StudyReplicate {
                parameters: self
                    .summary_context
                    .summarize(&fitter, fixed, &solution, Sample::default(), None)
                    .parameters,
                tests,
            })
        });
        let fitted: Vec<StudyReplicate> = replicates.into_iter().flatten().collect();

        let free: Vec<usize> =
            (0..self.point.len()).filter(|&index| !fixed.is_fixed(ParameterIndex(index))).collect();
        let nonregular = pilot.find_infinite_information(self.point);
        let continuous = |index: &usize| {
            !matches!(
                pilot.variables()[*index].kind,
                crate::optimize::VariableKind::Integer
                    | crate::optimize::VariableKind::FiniteSet(_)
            )
        };
        let regular: Vec<usize> = free
            .iter()
            .copied()
            .filter(|index| !nonregular.contains(index))
            .filter(continuous)
            .collect();
        let information = rows
            .layout
            .transform_symmetric_matrix(
                self.compute_information(&pilot, &simulator, rows),
                crate::design::parameter_layout::ParameterLayout::gradient_to_original_basis,
            )
            .to_dense();
        let covariance =
            invert_positive_definite(information.select_rows(&regular).select_columns(&regular));
        let parameter = |&index: &usize| {
            let asymptotic_sd = covariance
                .as_ref()
                .zip(regular.iter().position(|other| *other == index))
                .map(|(matrix, at)| matrix[(at, at)].sqrt());
            let estimates: Vec<&Estimate> =
                fitted.iter().map(|replicate| &replicate.parameters[index]).collect();
            summarize_parameter(
                &rows.layout.names[index],
                self.truth[index],
                &estimates,
                asymptotic_sd,
                &mut epsilons[index],
            )
        };
        let estimate_rejection_rate =
            |test: usize| {
                estimate_proportion(fitted.iter().filter_map(|replicate| {
                    Some(replicate.tests[test]?.p < 1.0 - self.options.level)
                }))
            };
        Ok(StudySize {
            n: rows.row_count,
            parameters: free.iter().map(parameter).collect(),
            rejection: [0, 1, 2, 3].map(estimate_rejection_rate),
            failed: self.options.replicates - fitted.len(),
        })
    }
}

fn estimate_proportion(outcomes: impl Iterator<Item = bool>) -> Option<Simulated> {
    let (hits, count) =
        outcomes.fold((0.0, 0.0), |(hits, count), hit| (hits + f64::from(hit), count + 1.0));
    let value: f64 = hits / count;
    (count > 0.0).then(|| Simulated { value, error: (value * (1.0 - value) / count).sqrt() })
}

fn summarize_parameter(
    name: &str,
    truth: f64,
    estimates: &[&Estimate],
    asymptotic_sd: Option<f64>,
    epsilon: &mut Option<f64>,
) -> StudyParameter {
    let (errors, count): (Vec<f64>, f64) = (
        estimates.iter().map(|estimate| estimate.estimate - truth).collect(),
        estimates.len() as f64,
    );
    let moment = |center: f64, power: i32| {
        errors.iter().map(|error| (error - center).powi(power)).sum::<f64>() / count
    };
    let bias = moment(0.0, 1);
    let sd = if bias.is_infinite() {
        f64::INFINITY
    } else {
        (moment(bias, 2) * count / (count - 1.0)).sqrt()
    };
    let sd_error = ((moment(bias, 4) - moment(bias, 2).powi(2)) / count).sqrt() / (2.0 * sd);
    // The default threshold is the standard deviation, rounded to one digit.
    let default_epsilon = || {
        format!("{:.0e}", Some(sd).filter(|sd| sd.is_normal()).or(asymptotic_sd).unwrap_or(1.0))
            .parse()
            .unwrap_or(sd)
    };
    let epsilon = *epsilon.get_or_insert_with(default_epsilon);
    let mut standardised: Vec<f64> =
        errors.iter().map(|error| error / asymptotic_sd.unwrap_or(sd)).collect();
    standardised.sort_by(f64::total_cmp);
    let unknown = Simulated { value: f64::NAN, error: f64::NAN };
    let distance =
        compute_ks_statistic(standardised.iter().map(|z| (phi(*z), phi(*z), 1.0)), count);
    StudyParameter {
        name: name.to_owned(),
        truth,
        mean: Simulated { value: truth + bias, error: sd / count.sqrt() },
        sd: Simulated { value: sd, error: sd_error },
        rmse: moment(0.0, 2).sqrt(),
        asymptotic_sd,
        coverage: estimate_proportion(
            estimates
                .iter()
                .filter_map(|estimate| Some(estimate.lower? <= truth && truth <= estimate.upper?)),
        ),
        epsilon,
        beyond_epsilon: estimate_proportion(errors.iter().map(|error| error.abs() > epsilon))
            .unwrap_or(unknown),
        ks_to_normal: if standardised.iter().all(|z| z.is_nan()) {
            unknown
        } else {
            Simulated { value: distance, error: KOLMOGOROV_SD / count.sqrt() }
        },
        standardised,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proportion_has_the_binomial_standard_error() {
        let estimate = estimate_proportion([true, false, false, false].into_iter()).unwrap();
        assert_eq!((estimate.value, estimate.error), (0.25, (0.25f64 * 0.75 / 4.0).sqrt()));
        assert!(estimate_proportion([].into_iter()).is_none());
    }
}
