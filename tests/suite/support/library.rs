//! Helpers for tests of the library API.

use mlec::{Estimate, Fit, Model, Options, Table, Values};

/// Compiles a built-in model with the statements in `with`, or statements separated by semicolons.
pub fn compile_model(text: &str, with: &[&str]) -> Model {
    let compiled = if text.contains(';') {
        Model::parse(&text.replace(';', "\n"))
    } else {
        Model::open(text, with)
    };
    compiled.unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub fn build_table(columns: &[(&str, &[f64])]) -> Table<'static> {
    columns.iter().fold(Table::new(), |table, (name, values)| {
        table.with_numbers(name, values.to_vec()).unwrap()
    })
}

pub fn as_numbers(values: &Values) -> &[f64] {
    let Values::Numbers(numbers) = values else { panic!("labels where numbers should be") };
    numbers
}

pub fn draw_with_covariates(
    model: &Model,
    at: &str,
    rows: usize,
    covariates: Option<&Table>,
    seed: u64,
) -> Vec<f64> {
    let drawn =
        model.simulate(&[at], Some(rows), covariates, &Options { seed, ..Options::default() });
    as_numbers(
        &drawn.unwrap_or_else(|error| panic!("{} at {at}: {error}", model.name())).columns[0].1,
    )
    .to_vec()
}

pub fn draw_sample(name: &str, at: &str, rows: usize, seed: u64) -> Vec<f64> {
    draw_with_covariates(&compile_model(name, &[]), at, rows, None, seed)
}

pub fn fit_model(model: &Model, data: &Table) -> Fit {
    model.fit(data, &Options::default()).unwrap_or_else(|error| panic!("{}: {error}", model.name()))
}

pub fn fit_sample(text: &str, x: &[f64]) -> Fit {
    fit_model(&compile_model(text, &[]), &x.into())
}

#[track_caller]
pub fn get_estimate<'a>(fit: &'a Fit, name: &str) -> &'a Estimate {
    fit.get(name).unwrap()
}

pub fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

/// The variance with divisor n.
pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>())
}

/// Asserts equality within a relative tolerance, which is absolute if `expected` is zero.
#[track_caller]
pub fn assert_near(actual: impl Into<Option<f64>>, expected: f64, tolerance: f64) {
    let (actual, scale) =
        (actual.into().unwrap(), if expected == 0.0 { 1.0 } else { expected.abs() });
    assert!((actual - expected).abs() <= tolerance * scale, "{actual} is not {expected}");
}

/// Asserts equal log-likelihoods, estimates and standard errors.
#[track_caller]
pub fn assert_fits_agree(a: &Fit, b: &Fit) {
    assert_near(a.loglik, b.loglik, 1e-9);
    for (a, b) in a.parameters.iter().zip(&b.parameters) {
        assert_near(a.estimate, b.estimate, 1e-7);
        assert_near(a.se, b.se.unwrap(), 1e-5);
    }
}
