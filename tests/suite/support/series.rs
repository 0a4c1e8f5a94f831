//! Models of series, their samples, and a reference filter.

use std::f64::consts::TAU;

use mlec::{Fit, Model, Options, Table};

use super::families::random::Random;
use super::library::{compile_model, draw_with_covariates};

pub const AUTOREGRESSION: &str =
    "param mu; param sigma > 0; y ~ normal(mu, sigma); regress mu ~ lag(y)";
pub const GARCH: &str = "param mu; param omega > 0, alpha >= 0, beta >= 0; \
    let h = omega + alpha * lag((y - mu)^2, default = 1) + beta * lag(h, default = 1); \
    y ~ normal(mu, sqrt(h))";
pub const LOCAL_LEVEL: &str = "param tau >= 0, sigma > 0; \
    random level ~ normal(lag(level), tau) initial normal(0, 10); \
    y ~ normal(level, sigma)";
/// The same model, in a form that gets the Laplace approximation.
pub const LOCAL_LEVEL_DENSITY: &str = "param tau > 0, sigma > 0; data y; \
    random level ~ normal(lag(level), tau) initial normal(0, 10); \
    density = exp(-(y - level)^2 / (2 * sigma^2)) / (sigma * sqrt(2 * pi))";
pub const HIDDEN_MARKOV: &str = "param p in (0, 1), q in (0, 1), shift > 0; \
    random s ~ bernoulli(if lag(s) == 1 then 1 - q else p) initial bernoulli(0.5); \
    y ~ normal(shift * s, 1)";

pub struct FilteredLevel {
    pub log_likelihood: f64,
    /// The mean and the variance of the level, given the rows up to each.
    pub states: Vec<(f64, f64)>,
}

/// A first-order autoregression with mean 10 and coefficient 0.6.
pub fn draw_autoregression(row_count: usize, seed: u64) -> Vec<f64> {
    let (mut random, mut value) = (Random::new(seed), 10.0);
    let draw = |_| {
        value = 4.0 + 0.6 * value + random.draw_normal();
        value
    };
    (0..row_count).map(draw).collect()
}

pub fn draw_series(text: &str, at: &str, row_count: usize) -> Vec<f64> {
    draw_with_covariates(&compile_model(text, &[]), at, row_count, None, 1)
}

pub fn list_estimates<const N: usize>(fit: &Fit) -> [f64; N] {
    std::array::from_fn(|index| fit.parameters[index].estimate)
}

pub fn evaluate_log_likelihood(model: &Model, table: &Table, at: &str) -> f64 {
    model.eval(table, &[at], &Options::default()).unwrap().loglik
}

/// The Kalman filter of `LOCAL_LEVEL`.
pub fn filter_local_level(y: &[f64], tau: f64, sigma: f64) -> FilteredLevel {
    let mut filter = FilteredLevel { log_likelihood: 0.0, states: Vec::new() };
    let (mut level, mut variance) = (0.0, 100.0);
    for value in y {
        if !value.is_nan() {
            let (innovation, total) = (value - level, variance + sigma * sigma);
            filter.log_likelihood -= 0.5 * ((TAU * total).ln() + innovation * innovation / total);
            level += variance / total * innovation;
            variance *= sigma * sigma / total;
        }
        filter.states.push((level, variance));
        variance += tau * tau;
    }
    filter
}
