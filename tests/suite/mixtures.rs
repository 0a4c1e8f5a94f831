//! Mixtures whose components do not overlap, so that the global maximum has a closed form.

use mlec::{Errors, Options};

use crate::support::library::{
    assert_near, build_table, compile_model, draw_sample, fit_model, fit_sample, get_estimate,
    mean, variance,
};

fn draw_normal(mu: f64, sigma: f64, row_count: usize, seed: u64) -> Vec<f64> {
    draw_sample("normal", &format!("mu = {mu}, sigma = {sigma}"), row_count, seed)
}

/// The log-likelihood with one normal component fitted to each of `clusters`.
fn compute_separated_loglik(clusters: &[Vec<f64>]) -> f64 {
    let total = clusters.concat().len() as f64;
    let compute = |x: &Vec<f64>| {
        let count = x.len() as f64;
        count * ((count / total).ln() - 0.5 * (std::f64::consts::TAU * variance(x)).ln() - 0.5)
    };
    clusters.iter().map(compute).sum()
}

#[test]
fn ordered_components_on_different_scales_with_nested_weights() {
    let clusters = [(0.1, 0.004, 30), (3.0, 0.1, 150), (90.0, 2.0, 25), (4000.0, 100.0, 60)];
    let clusters = clusters.map(|(mu, sigma, count)| draw_normal(mu, sigma, count, count as u64));
    let text = "data x; param u in (0,1), v in (0,1), w in (0,1); param a; param b > a; param c > b; param d > c
        param p > 0, q > 0, r > 0, s > 0
        density = u*normal(x|a,p) + (1-u)*(v*normal(x|b,q) + (1-v)*(w*normal(x|c,r) + (1-w)*normal(x|d,s)))";
    let fit = fit_sample(text, &clusters.concat());
    assert_near(fit.loglik, compute_separated_loglik(&clusters), 1e-9);
    assert_near(get_estimate(&fit, "c").estimate, mean(&clusters[2]), 1e-9);
}

#[test]
fn a_few_distant_rows_that_a_subsample_misses_get_a_component() {
    let clusters = [draw_normal(0.0, 1.0, 70_000, 1), draw_normal(-14.0, 0.2, 12, 2)];
    let fit = fit_sample("normal_mixture", &clusters.concat());
    assert_near(fit.loglik, compute_separated_loglik(&clusters), 1e-9);
}

#[test]
fn a_mixture_of_regressions_finds_each_line() {
    let t: Vec<f64> = (0..180).map(|row| 1.0 + f64::from(row) / 60.0).collect();
    let (slopes, noise) = ([-20.0, 1.0, 300.0], draw_normal(0.0, 0.05, t.len(), 3));
    let y: Vec<f64> = (0..t.len()).map(|row| slopes[row % 3] * t[row] + noise[row]).collect();
    let text = "data y; param v in (0,1); param w in (0,1-v); param a; param b > a; param c > b; param s > 0
        density = v*normal(y|a*t,s) + w*normal(y|b*t,s) + (1-v-w)*normal(y|c*t,s)";
    let fit = fit_model(&compile_model(text, &[]), &build_table(&[("t", &t), ("y", &y)]));
    for (line, name) in ["a", "b", "c"].into_iter().enumerate() {
        let dot =
            |other: &[f64]| (line..t.len()).step_by(3).map(|row| t[row] * other[row]).sum::<f64>();
        assert_near(get_estimate(&fit, name).estimate, dot(&y) / dot(&t), 1e-9);
    }
}

#[test]
fn bootstrap_refits_keep_the_labels_of_the_estimate() {
    let x = [
        draw_normal(0.0, 1.0, 100, 1),
        draw_normal(4.0, 1.0, 100, 2),
        draw_normal(12.0, 1.0, 100, 3),
    ]
    .concat();
    let text =
        "data x; param v in (0,1); param w in (0,1-v); param a, b, c; param p > 0, q > 0, r > 0
        density = v*normal(x|a,p) + w*normal(x|b,q) + (1-v-w)*normal(x|c,r)";
    let (model, data) = (compile_model(text, &[]), build_table(&[("x", &x)]));
    let options = Options { errors: Errors::Bootstrap, replicates: 60, ..Options::default() };
    let (bootstrap, observed) = (model.fit(&data, &options).unwrap(), fit_model(&model, &data));
    for name in ["a", "b", "c"] {
        assert_near(
            get_estimate(&bootstrap, name).se,
            get_estimate(&observed, name).se.unwrap(),
            0.5,
        );
    }
}
