//! The sentence for each warning.

use crate::error::format_name_list;
use crate::fit::{Position, Warning, format_bounds, format_value};

pub(crate) fn describe_warning(warning: &Warning) -> String {
    use Warning::*;
    match warning {
        NormalizedByConstant { integral } => format!("The formula integrates to {}, not 1. That constant has been divided out.", format_value(*integral)),
        NormalizedByRow => "The formula's integral is not 1, but differs by row. It has been divided out.".into(),
        NormalizationUnknown => "The formula's integral could not be computed, so it is not known to be a density.".into(),
        MassAtInfinity => "The survival function levels off above 0. The remaining probability is at infinity: the event never occurs.".into(),
        RedundantDummies { coefficients } => format!("Redundant dummy columns are dropped, which fixes {} at 0. A prediction for a combination of levels that no row has depends on that choice.", format_name_list(coefficients)),
        ConstraintsNotDrawn => "Each simulated sample keeps the `constraint` terms as they are: the auxiliary measurements are not drawn again.".into(),
        Irregular { position, parameters } => describe_position(*position, &format_name_list(parameters)),
        Plateau { parameter, lower, upper } => {
            let [lower, upper] = format_bounds(*lower, *upper);
            format!("The likelihood is constant for every `{parameter}` from {lower} to {upper}; the estimate is the midpoint.")
        }
        Singularity => "The likelihood also has a singularity, where the density at some observation is unbounded. This is the best finite local maximum.".into(),
        AddedReportsUseWald => "The added reports have Wald intervals, or a parameter's interval mapped: profile and bootstrap intervals require the data.".into(),
        PseudoLikelihood => "With sampling weights (scaled to mean 1) this is a pseudo-likelihood: there is no AIC, BIC, likelihood ratio or likelihood interval.".into(),
        SmallSample => "There are fewer than 10 observations for each parameter, so the intervals may be too narrow. The small-sample correction widens them.".into(),
        NoResidualDf => "The mean has as many parameters as there are observations, so there is no small-sample correction.".into(),
        TermUntested { term } => format!("The model without `{term}` has no regular maximum, so that term has no likelihood-ratio test here. Test it as a hypothesis."),
        LaplaceBias { grouping } => format!("Few counts inform each level of `{grouping}`, so the Laplace approximation is biased, usually toward smaller standard deviations. This structure of random effects allows no quadrature."),
        ReportsAtZeroEffects => "The reports are for a level whose random effects are 0. A marginal prediction averages over the effects.".into(),
        NewLevels { count } => format!("Rows without a fitted level, whose predictions average over the random effects: {count}."),
        UndefinedCorrelations { parameters } => format!("A standard deviation is 0, so the likelihood does not depend on {}, which is held at 0.", format_name_list(parameters)),
        SingularInformation => "The information matrix is singular here, so there are no standard errors.".into(),
        UndefinedReports { reports } => format!("The value of {} is undefined at the estimates; a mean may not exist if the tails are heavy.", format_name_list(reports)),
        NoIntervalAtLimit { name } => format!("`{name}` has no interval: its profile likelihood cannot be followed at the limit."),
        ProfileNotRobust => "Unlike the standard errors, profile intervals assume that the model is correctly specified and the rows are independent.".into(),
        ProfileLimitNotFound { name, is_upper, reached } => {
            let (limit, side) = if *is_upper { ("upper", "above") } else { ("lower", "below") };
            format!("The {limit} limit of `{name}` is unknown: it is {side} {}, where the profile likelihood could not be followed farther.", format_value(*reached))
        }
        DisjointConfidenceSet { name } => format!("A denominator in `{name}` is not significantly different from 0, so the data are also consistent with extreme values beyond the interval's finite limit."),
        BootstrapInvalid => "Resampling rows is not valid where an extreme observation determines an estimate, so the bootstrap was not run.".into(),
        BootstrapFailures { failed, replicates } => format!("{failed} of the {replicates} bootstrap replicates had no fit, and are excluded."),
        ReferenceLevelChanged { factor, absent, reference } => format!("No row here has the level `{absent}` of `{factor}`, so the reference is `{reference}`."),
        NoRobustTest => "There is no robust test of this hypothesis, as when clusters are fewer than its equations. The other tests assume that the model is correctly specified and the rows are independent.".into(),
        OnlyWaldIsRobust => "Only the Wald test at the estimate uses the robust covariance. The other tests assume that the model is correctly specified and the rows are independent.".into(),
        RedundantHypothesis { equations, rank } => format!("The hypothesis is redundant: its {equations} equations have rank {rank}."),
        ImpossibleUnderNull => "Under the hypothesis some observation is impossible, so the data refute it outright.".into(),
        UnidentifiedUnderNull { parameters } => format!("Under the hypothesis the likelihood does not depend on {}, which the null fit fixes at an arbitrary value.", format_name_list(parameters)),
        NonFiniteLikelihood => "At these values some observation has no finite, positive density, so there are no derivatives.".into(),
        NoCensoredRows => "No row meets a censoring condition of the model.".into(),
        UncensoredDraws => "The draws are uncensored: a model does not specify the censoring mechanism.".into(),
        RowsDropped { count } => format!("Rows dropped for a missing value that the model uses: {count}."),
        MixedMeasures => "Probability masses and densities are on different scales, so each kind is ranked separately.".into(),
        GoodnessOfFitUnavailable => "Goodness-of-fit statistics and their p-values require a density of one variable, and no censoring.".into(),
        NestingNonregular => "The smaller model is a nonregular point of the larger: some parameter is not identifiable there, several are on bounds, or one bounds the support. The likelihood ratio is then not chi-square. A test of the hypothesis in the larger model finds its null distribution.".into(),
        NestedRatioNotRobust => "There is no likelihood-ratio test, since it assumes that the model is correctly specified and the rows are independent. Wald's test uses the larger model's covariance; it requires an interior hypothesis, and more clusters than degrees of freedom.".into(),
        StudyFailures => "Some samples have no maximum, or none that could be verified. They are counted, and excluded from every other statistic.".into(),
        StudyNullUntested => "This hypothesis has no known null distribution, so the study does not test it; a test on one sample bootstraps it.".into(),
    }
}

fn describe_position(position: Position, names: &str) -> String {
    match position {
        Position::Boundary => format!(
            "On a bound of the domain there is no standard error, and the interval is a likelihood interval, for {names}."
        ),
        Position::Edge => format!(
            "An extreme observation determines the estimate, so there is no standard error, and a likelihood interval on 2 degrees of freedom, for {names}."
        ),
        Position::Nonregular => format!(
            "The information about a bound of the support is infinite, so there is no standard error, and only an approximate likelihood interval, for {names}."
        ),
        Position::Limit => format!(
            "A simpler model fits as well, and the other estimates are those of that model: the limit in {names}."
        ),
        Position::Kink => format!(
            "The standard errors do not come from the Hessian, since the likelihood is not differentiable in {names}."
        ),
        Position::Discrete | Position::Interior | Position::Fixed => format!(
            "Standard errors and Wald statistics from the information treat {names} as known. Profile intervals, likelihood ratios and the bootstrap do not."
        ),
    }
}
