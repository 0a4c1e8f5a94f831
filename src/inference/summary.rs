//! Builds a [`Fit`] from a solution.

use super::bootstrap::BootstrapReplicates;
use super::covariance::Solution;
use super::intervals::{EstimateBuilder, needs_wider_intervals};
use super::small_sample::{MIN_OBSERVATIONS_PER_PARAMETER, build_wald_test};
use super::summary_context::SummaryContext;
use crate::design::parameter_layout::ParameterLayout;
use crate::expr::ParameterIndex;
use crate::fit::Warning;

use crate::fit::fitter::Fitter;
use crate::fit::options::{Errors, Intervals};

use crate::fit::restrictions::Restrictions;
use crate::fit::results::{Estimate, Fit, Position, Ratio, Regression, Sample};

use crate::model::{Link, MAX_PARAMETERS};

impl SummaryContext<'_> {
    pub fn summarize(
        &self,
        fitter: &Fitter,
        restrictions: &Restrictions,
        solution: &Solution,
        sample: Sample,
        replicates: Option<&BootstrapReplicates>,
    ) -> Fit {
        let (layout, Solution { maximum, positions, .. }) = (&fitter.data.layout, solution);
        let mut covariance = solution.covariance.clone().map(|matrix| {
            layout.transform_symmetric_matrix(matrix, ParameterLayout::to_original_basis)
        });
        let mut warnings = fitter.collect_warnings(maximum, positions);
        let undefined = fitter.list_undefined_correlations(restrictions, &maximum.iterate.point);
        let parameters: Vec<String> =
            undefined.into_iter().map(|index| layout.names[index].clone()).collect();
        warnings.extend(
            (!parameters.is_empty()).then_some(Warning::UndefinedCorrelations { parameters }),
        );
        let mut errors = solution.errors;
        if let Some(replicates) = replicates.filter(|_| self.options.errors == Errors::Bootstrap) {
            (covariance, errors) =
                (Some(replicates.compute_covariance(layout.len()).into()), Errors::Bootstrap);
        }
        let residual_df = self
            .options
            .small_sample
            .then(|| sample.n - fitter.count_mean_parameters(solution) as f64);
        warnings.extend(residual_df.filter(|df| *df < 1.0).map(|_| Warning::NoResidualDf));
        let residual_df = residual_df.filter(|df| *df >= 1.0);
        let corrected = residual_df.map(|df| self.with_residual_df(sample.n, df));
        let summary = corrected.as_ref().unwrap_or(self);
        let covariance = covariance.map(|matrix| matrix.scale(summary.variance_scale));
        let builder = EstimateBuilder {
            summary,
            fitter,
            restrictions,
            solution,
            values: fitter.compute_reported_values(restrictions, solution),
            covariance,
            replicates,
            widens_intervals: needs_wider_intervals(positions, fitter.likelihood.sample_size()),
        };
        let [mut parameters, reports] = builder.build_estimates(&mut warnings);
        for index in layout.iter_indices().filter(|&index| layout.is_coefficient(index)) {
            let coefficient = &mut parameters[index.0];
            coefficient.z =
                coefficient.se.map(|se| coefficient.estimate / se).filter(|z| z.is_finite());
            coefficient.p = coefficient.z.map(|z| build_wald_test(z * z, 1, residual_df).p);
        }
        warnings.extend(replicates.and_then(BootstrapReplicates::to_warning));
        if errors.allow_a_wrong_model() && self.options.intervals == Intervals::Profile {
            warnings.push(Warning::ProfileNotRobust);
        }
        let undefined = reports.iter().filter(|report| report.estimate.is_nan());
        let undefined: Vec<String> = undefined.map(|report| report.name.clone()).collect();
        if !undefined.is_empty() {
            warnings.push(Warning::UndefinedReports { reports: undefined });
        }
        if builder.covariance.is_none() && positions.iter().any(|position| position.is_regular()) {
            warnings.push(Warning::SingularInformation);
        }
        let entry = |i: usize, j: usize| {
            let regular = positions[i].is_regular() && positions[j].is_regular();
            builder.covariance.as_ref().filter(|_| regular).map(|matrix| matrix.get(i, j))
        };
        let reported = 0..if layout.len() > MAX_PARAMETERS { 0 } else { layout.len() };
        let (loglik, free) =
            (maximum.iterate.value + 0.0, (layout.len() - restrictions.rank) as f64);
        let is_small = sample.n < MIN_OBSERVATIONS_PER_PARAMETER * free
            && !self.options.small_sample
            && !fitter.model.has_random_effects()
            && !self.options.reml;
        if is_small && parameters.iter().any(|parameter| parameter.se.is_some()) {
            warnings.push(Warning::SmallSample);
        }
        let regressions = fitter.model.regressions.iter().map(|regression| Regression {
            parameter: fitter.model.parameters[regression.parameter].name.text.clone(),
            link: regression.link,
            reference_levels: layout.list_reference_levels(regression.parameter),
        });
        let mass_at_infinity =
            fitter.compiled.find_mass_at_infinity(fitter.data, &maximum.iterate.point);
        warnings.extend(mass_at_infinity.map(|_| Warning::MassAtInfinity));
        let coefficients: Vec<String> =
            restrictions.dropped.iter().map(|&index| layout.names[index].clone()).collect();
        warnings.extend(
            (!coefficients.is_empty()).then_some(Warning::RedundantDummies { coefficients }),
        );
        let mut fit = Fit {
            dependent_count: 0,
            sides: self.options.sides,
            regressions: regressions.collect(),
            integration: fitter.likelihood.describe_integration(),
            random_effects: Vec::new(),
            clusters: None,
            residual_df,
            model: fitter.model.name.clone(),
            aic: 2.0 * (free - loglik),
            bic: free * sample.n.ln() - 2.0 * loglik,
            sample,
            loglik,
            iterations: maximum.iterations,
            search: fitter.summarize_search(restrictions, maximum),
            ratios: compute_ratios(fitter, &parameters),
            parameters,
            reports,
            covariance: reported
                .clone()
                .map(|i| reported.clone().map(|j| entry(i, j)).collect())
                .collect(),
            errors,
            intervals: if replicates.is_none() && self.options.intervals == Intervals::Bootstrap {
                Intervals::Wald
            } else {
                self.options.intervals
            },
            level: self.options.level,
            warnings,
            notes: Vec::new(),
        };
        append_dependent_elements(&mut fit, fitter);
        fit
    }
}

/// Moves the last element of each simplex from the reports to the parameters.
fn append_dependent_elements(fit: &mut Fit, fitter: &Fitter) {
    for (_, others) in fitter.model.list_dependent_elements().into_iter().take(fit.reports.len()) {
        let indices: Vec<usize> = others
            .iter()
            .filter_map(|name| fitter.data.layout.find_by_name(name))
            .flatten()
            .collect();
        let free: Vec<usize> = indices
            .into_iter()
            .filter(|&index| fit.parameters[index].position != Position::Fixed)
            .collect();
        let element = fit.reports.remove(0);
        let sum_entries = |row: &Vec<Option<f64>>| {
            free.iter()
                .map(|&index| row[index].map(|entry| -entry))
                .sum::<Option<f64>>()
                .filter(|_| element.se.is_some())
        };
        let mut new_row: Vec<Option<f64>> = fit.covariance.iter().map(sum_entries).collect();
        if !new_row.is_empty() {
            fit.covariance.iter_mut().zip(&new_row).for_each(|(row, entry)| row.push(*entry));
            new_row.push(sum_entries(&new_row));
            fit.covariance.push(new_row);
        }
        fit.parameters.push(element);
        fit.dependent_count += 1;
    }
}

fn compute_ratios(fitter: &Fitter, parameters: &[Estimate]) -> Vec<Ratio> {
    let layout = &fitter.data.layout;
    let multiplicative =
        fitter.model.regressions.iter().filter(|regression| regression.link != Link::Identity);
    let coefficients = multiplicative.flat_map(|regression| {
        layout.ranges[regression.parameter].clone().map(|index| (index, regression.link))
    });
    let ratio = |(index, link): (usize, Link)| {
        let coefficient = &parameters[index];
        let (lower, upper) = (coefficient.lower.map(f64::exp), coefficient.upper.map(f64::exp));
        let estimate = Estimate {
            estimate: coefficient.estimate.exp(),
            se: coefficient.se.map(|se| se * coefficient.estimate.exp()),
            lower,
            upper,
            ..coefficient.clone()
        };
        Ratio { of_odds: link == Link::Logit, estimate }
    };
    coefficients
        .filter(|(index, _)| !layout.is_intercept(ParameterIndex(*index)))
        .map(ratio)
        .collect()
}
