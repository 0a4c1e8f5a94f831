//! Tests of dropping each regression term.

use super::driver::FitContext;
use super::small_sample::build_wald_test;
use super::test_statistics::{NullHypothesis, TestStatistics};
use crate::error::{Error, UsageError};
use crate::expr::ParameterIndex;
use crate::fit::{Options, TermTest, TermTests, Warning};

impl FitContext<'_> {
    pub fn test_terms(mut self, options: &Options) -> Result<TermTests, Error> {
        let (fit, layout) = (self.summarize(options)?, self.fitter.data.layout.clone());
        self.solution.covariance = self.get_standardized_covariance(&fit);
        let is_sampled = self.fitter.model.has_sampling_weights();
        let (mut terms, mut warnings) = (Vec::new(), Vec::new());
        for (name, coefficients) in layout.list_maximal_terms() {
            let mut restrictions = self.restrictions.clone();
            coefficients
                .for_each(|index| restrictions.fix_parameter(ParameterIndex(index), 0.0, &layout));
            let df = restrictions.rank - self.restrictions.rank;
            if df == 0 {
                continue;
            }
            let null = NullHypothesis { fixed: &self.restrictions, restrictions };
            let maximum = &self.solution.maximum;
            // Restricted likelihoods with different coefficients are not comparable.
            let has_ratio = !(options.reml && self.fitter.restricts_mean(&null.restrictions));
            let restricted = match has_ratio {
                true => null.find_restricted_maximum(
                    &mut self.fitter,
                    &maximum.iterate.point,
                    !maximum.is_multimodal,
                ),
                false => Ok(None),
            };
            let null_maximum = restricted.as_ref().ok().and_then(Option::as_ref);
            let TestStatistics { reference, tests: [lr, wald, ..], .. } =
                null.compute_statistics(&self.fitter, &self.solution, null_maximum, None);
            let is_regular = restricted.is_ok() && reference.is_some();
            warnings.extend((!is_regular).then(|| Warning::TermUntested { term: name.clone() }));
            let wald = wald.map(|wald| build_wald_test(wald.statistic, df, fit.residual_df));
            terms.push(TermTest {
                name,
                df,
                lr: lr.filter(|_| is_regular && has_ratio && !is_sampled),
                wald,
            });
        }
        if terms.is_empty() {
            let (operation, requirement) =
                ("a test of each term", "a `regress` statement with a term that is not fixed");
            return Err(UsageError::Unavailable { operation, requirement }.into());
        }
        warnings.extend(
            (fit.errors.allow_a_wrong_model() && !is_sampled).then_some(Warning::OnlyWaldIsRobust),
        );
        Ok(TermTests { terms, fit, warnings, notes: Vec::new() })
    }
}
