//! Derivatives against differences, for each arrangement of the latent variables.

use nalgebra::DVector;

use crate::design::dataset::Dataset;
use crate::design::test_support::{build_frame, compile_model, parse_table};
use crate::likelihood::{CompiledLikelihood, Likelihood, SummationMode};
use crate::optimize::{DerivativeOrder, FunctionEvaluation};

/// Counts for 24 pupils in 6 classes, who answer 4 items.
fn build_rows() -> String {
    let format_row = |row: u32| {
        let (pupil, x) = (row / 3, f64::from(7 * row).sin());
        format!(
            "{},{x},{pupil},{},{},{}\n",
            (row * row + pupil) % 4,
            pupil / 4,
            row % 4,
            1 + row % 2
        )
    };
    "y,x,pupil,class,item,w\n".to_owned() + &(0..72).map(format_row).collect::<String>()
}

fn with_likelihood(
    model: &str,
    is_restricted: bool,
    check: impl FnOnce(&CompiledLikelihood, &dyn Likelihood, Vec<f64>),
) {
    let (compiled, table) =
        (CompiledLikelihood::new(compile_model(model)), parse_table(&build_rows()));
    let frame = build_frame(&compiled.model, &table);
    let mut data = Dataset::new(&compiled.model, &frame, None).unwrap();
    data.integration.is_restricted = is_restricted;
    let likelihood = compiled.bind(&data, SummationMode::PerRow);
    likelihood.validate().unwrap();
    check(
        &compiled,
        &*likelihood,
        (0..data.layout.len()).map(|index| 0.3 + 0.05 * index as f64).collect(),
    );
}

fn evaluate(likelihood: &dyn Likelihood, point: &[f64]) -> FunctionEvaluation {
    let mut output = FunctionEvaluation::zero(point.len());
    likelihood.evaluate(point, likelihood.exact_order(), &mut output).unwrap();
    output
}

fn assert_derivatives_match_differences(likelihood: &dyn Likelihood, point: &[f64], model: &str) {
    let exact = evaluate(likelihood, point);
    for index in 0..point.len() {
        let [below, above] = [-1e-5, 1e-5].map(|step| {
            let mut shifted = point.to_vec();
            shifted[index] += step;
            evaluate(likelihood, &shifted)
        });
        assert!(
            ((above.value - below.value) / 2e-5 - exact.gradient[index]).abs() < 1e-4,
            "{model}: {index}"
        );
        if likelihood.exact_order() == DerivativeOrder::Hessian {
            let difference = (above.gradient - below.gradient) / 2e-5;
            assert!(
                (difference - exact.hessian.to_dense().column(index)).amax() < 1e-3,
                "{model}: {index}"
            );
        }
    }
}

#[test]
fn gradients_and_hessians_match_differences_and_scores_sum_to_the_gradient() {
    for model in [
        "param r > 0; y ~ poisson(r); regress r ~ x + (1 + x | pupil); weights w",
        "param r > 0; y ~ poisson(r); regress r ~ x + (1 | class/pupil)",
        "param r > 0; y ~ poisson(r); regress r ~ x + (1 | class) + (1 | pupil) + (1 + x | item)",
        "param r > 0, k > 0; random u ~ gamma(9 * k, 9 * k) by pupil; y ~ poisson(r * u); regress r ~ x",
        "param r > 0, p in (0, 1); random n ~ poisson(9 * r) by pupil; y ~ binomial(n, p); regress p ~ x",
        "param r > 0, p in (0, 1); random s ~ bernoulli(p) by pupil; y ~ poisson(r + s); regress r ~ (1 | class)",
        "param r > 0, p in (0, 1); random s ~ bernoulli(p) by class; y ~ poisson(r + s); regress r ~ (1 | pupil)",
    ] {
        with_likelihood(model, false, |_, likelihood, point| {
            let rules = likelihood.get_rule_selection();
            let is_laplace_first = likelihood.exact_order() == DerivativeOrder::Gradient;
            for index in [0, 5].into_iter().filter(|&index| {
                if index == 0 { is_laplace_first || rules.is_none() } else { rules.is_some() }
            }) {
                rules.into_iter().for_each(|rules| rules.set_index(index));
                assert_derivatives_match_differences(likelihood, &point, model);
                let (add_score, mut sums) =
                    (likelihood.compute_scores(&point), vec![0.0; point.len()]);
                (0..likelihood.unit_count()).for_each(|unit| add_score(unit, &mut sums));
                assert!(
                    (DVector::from_vec(sums) - evaluate(likelihood, &point).gradient).amax() < 1e-8,
                    "{model}"
                );
            }
        });
    }
}

#[test]
fn restricted_gradient_matches_differences() {
    let model =
        "param m; param s > 0; y ~ normal(m, s); regress m ~ x + (1 + x | class) + (1 | item)";
    with_likelihood(model, true, |_, likelihood, point| {
        assert_derivatives_match_differences(likelihood, &point, model)
    });
}

#[test]
fn unit_drawn_twice_has_two_independent_effects() {
    with_likelihood(
        "param r > 0; y ~ poisson(r); regress r ~ (1 | class/pupil)",
        false,
        |compiled, likelihood, point| {
            let doubled = likelihood.reweight(&[2.0; 6]);
            let doubled = compiled.bind(&doubled, SummationMode::PerRow);
            assert_eq!(doubled.unit_count(), 12);
            assert!(
                (evaluate(&*doubled, &point).value - 2.0 * evaluate(likelihood, &point).value)
                    .abs()
                    < 1e-8
            );
        },
    );
}
