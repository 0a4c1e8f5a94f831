//! Row weights.

use mlec::{Error, Errors, Fit, Intervals, Options, UsageError};

use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, fit_model, fit_sample,
};

#[test]
fn frequency_weights_equal_repeated_rows() {
    let weighted = fit_model(
        &compile_model("weibull", &["weights w"]),
        &build_table(&[("x", &[1.0, 2.5, 4.0, 9.0]), ("w", &[3.0, 1.0, 2.0, 0.0])]),
    );
    assert_fits_agree(&weighted, &fit_sample("weibull", &[1.0, 1.0, 1.0, 2.5, 4.0, 4.0]));
    assert_eq!(weighted.sample.n, 6.0);
}

const X: [f64; 6] = [1.0, 4.0, 2.0, 8.0, 3.0, 5.0];
const W: [f64; 6] = [0.5, 2.0, 1.5, 3.0, 1.0, 4.25];

fn fit_weighted(statement: &str, options: &Options) -> Result<Fit, Error> {
    compile_model("poisson", &[statement]).fit(&build_table(&[("x", &X), ("w", &W)]), options)
}

#[test]
fn sampling_weights_give_the_linearized_error_of_a_mean_at_any_scale() {
    let total: f64 = W.iter().sum();
    let mean = X.iter().zip(W).map(|(x, w)| w * x).sum::<f64>() / total;
    let se = X.iter().zip(W).map(|(x, w)| (w * (x - mean)).powi(2)).sum::<f64>().sqrt() / total;
    for statement in ["sampling weights w", "sampling weights 1e6 * w"] {
        let fit = fit_weighted(statement, &Options::default()).unwrap();
        assert_near(fit.parameters[0].estimate, mean, 1e-10);
        assert_near(fit.parameters[0].se, se, 1e-6);
        assert!(
            fit.sample.n == 6.0
                && fit.aic.is_nan()
                && fit.bic.is_nan()
                && fit.errors == Errors::Robust
        );
    }
    let test = compile_model("poisson", &["sampling weights w"])
        .test(&build_table(&[("x", &X), ("w", &W)]), &["rate = 3"], &Options::default())
        .unwrap();
    assert_near(test.wald.unwrap().statistic, ((mean - 3.0) / se).powi(2), 1e-6);
    assert!(
        test.lr.p.is_nan()
            && test.score.is_none()
            && test.wald_null.is_none()
            && test.null_fit.aic.is_nan()
    );
}

#[test]
fn bootstrap_with_sampling_weights_resamples_rows() {
    let options = Options { errors: Errors::Bootstrap, replicates: 400, ..Options::default() };
    let get_se =
        |statement, options| fit_weighted(statement, options).unwrap().parameters[0].se.unwrap();
    let se = get_se("sampling weights w", &options);
    assert_near(get_se("sampling weights 1000 * w", &options), se, 1e-9);
    assert_near(se, get_se("sampling weights w", &Options::default()), 0.3);
}

#[test]
fn inference_that_the_kind_of_weights_leaves_undefined_is_rejected() {
    let robust = Options { errors: Errors::Robust, ..Options::default() };
    let profile = Options { intervals: Intervals::Profile, ..Options::default() };
    assert!(matches!(
        fit_weighted("weights w", &robust),
        Err(Error::Usage(UsageError::AmbiguousWeights))
    ));
    assert!(matches!(
        fit_weighted("sampling weights w", &profile),
        Err(Error::Usage(UsageError::SamplingWeightsMethod))
    ));
    let [integer, frequency] = ["weights 4 * w", "frequency weights w"]
        .map(|statement| fit_weighted(statement, &robust).unwrap().parameters[0].se.unwrap());
    assert_near(integer, frequency / 2.0, 1e-9);
}
