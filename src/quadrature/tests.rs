//! Integrals with closed forms.

use std::f64::consts::PI;

use super::{ImportanceSample, Integrand, Points, Sampler};
use crate::expr::{Expr, Interval, Leaf, Measure, Unary};
use crate::math::{ln_gamma, ln_phi, phi_inverse, zeta};

const INF: f64 = f64::INFINITY;

fn x() -> Expr {
    Expr::leaf(Leaf::IntegrationVariable, Interval::ANY)
}

fn normal_log_density(centre: f64, width: f64) -> Expr {
    -0.5 * ((x() - centre) / width).pow(2.0) - (width * (2.0 * PI).sqrt()).ln()
}

fn compute_log_mass(log: &Expr, measure: Measure, lo: f64, hi: f64) -> f64 {
    Integrand::new(log, &[], measure).bind(&[]).integrate(lo, hi).log_mass()
}

#[test]
fn integrals_match_closed_forms() {
    let ln_x = || x().apply(Unary::Ln);
    let gamma = |shape: f64| (shape - 1.0) * ln_x() - x();
    for (name, log, lo, hi, expected) in [
        ("narrow peak far from 0", normal_log_density(1e6, 1e-2), -INF, INF, 0.0),
        ("tiny units", normal_log_density(3e-9, 1e-9), -INF, INF, 0.0),
        ("far tail", normal_log_density(0.0, 1.0), 45.0, INF, ln_phi(-45.0)),
        (
            "two narrow peaks",
            (normal_log_density(-5e3, 0.1).exp() + normal_log_density(7e4, 2.0).exp()).ln(),
            -INF,
            INF,
            2f64.ln(),
        ),
        ("Cauchy", -(x() * x()).apply(Unary::Ln1p), -INF, INF, PI.ln()),
        ("very heavy tail", -1.01 * ln_x(), 1.0, INF, 100f64.ln()),
        ("singular at 0", gamma(0.01), 0.0, INF, ln_gamma(0.01)),
        ("peak with no breakpoint", gamma(1e4) - ln_gamma(1e4), 0.0, INF, 0.0),
        (
            "singular at both ends",
            -0.5 * (ln_x() + (1.0 - x()).apply(Unary::Ln)),
            0.0,
            1.0,
            PI.ln(),
        ),
        ("kink", -(x() - 3.0).apply(Unary::Abs), -INF, INF, 2f64.ln()),
        ("jumps with no breakpoint", (x() * x()).less(2.0).ln(), -INF, INF, 8f64.sqrt().ln()),
    ] {
        let actual = compute_log_mass(&log, Measure::Continuous, lo, hi);
        assert!((actual - expected).abs() < 1e-9, "{name}: {actual} is not {expected}");
    }
}

#[test]
fn sums_match_closed_forms() {
    let poisson = |rate: f64| x() * rate.ln() - rate - (x() + 1.0).apply(Unary::LnGamma);
    for (name, log, lo, hi, expected) in [
        ("few terms", Expr::from(0.0), 3.0, 7.0, 5f64.ln()),
        ("Poisson", poisson(3.0), 0.0, INF, 0.0),
        ("Poisson far from 0", poisson(2e4), 0.0, INF, 0.0),
        ("zeros and a far peak", (x().equals(0.0) + poisson(5e3).exp()).ln(), 0.0, INF, 2f64.ln()),
        ("slow geometric", x() * (-1e-7f64).ln_1p(), 0.0, INF, 1e7f64.ln()),
        ("zeta", -1.1 * x().apply(Unary::Ln), 1.0, INF, zeta(0, 1.1, 1.0).ln()),
        ("both ways", -x().apply(Unary::Abs) * 2f64.ln(), -INF, INF, 3f64.ln()),
    ] {
        let actual = compute_log_mass(&log, Measure::Counting, lo, hi);
        assert!((actual - expected).abs() < 1e-9, "{name}: {actual} is not {expected}");
    }
}

#[test]
fn divergent_integrals_are_not_finite() {
    assert_eq!(
        compute_log_mass(&(-0.5 * x().apply(Unary::Ln)), Measure::Continuous, 1.0, INF),
        INF
    );
    let cauchy = Integrand::new(&-(x() * x()).apply(Unary::Ln1p), &[x()], Measure::Continuous);
    assert!(cauchy.bind(&[]).integrate(-INF, INF).mean(0).is_nan());
}

#[test]
fn quantiles_and_draws_invert_the_cdf() {
    let integrand = Integrand::new(&normal_log_density(10.0, 2.0), &[], Measure::Continuous);
    let distribution = || integrand.bind(&[]).build_inverse_cdf(-INF, INF).unwrap();
    let (exact, table) = (distribution(), Sampler::new(distribution()));
    for p in (1..200).map(|step| f64::from(step) / 200.0) {
        let expected = 10.0 + 2.0 * phi_inverse(p);
        assert!(
            (exact.quantile(p) - expected).abs() < 1e-7 && (table.draw(p) - expected).abs() < 1e-7,
            "at {p}"
        );
    }
}

fn gamma_log_density(shape: f64, rate: f64) -> Expr {
    (shape - 1.0) * x().apply(Unary::Ln) - rate * x() + (shape * rate.ln() - ln_gamma(shape))
}

fn mix(components: impl IntoIterator<Item = Expr>) -> Expr {
    components.into_iter().map(|log| log.exp()).sum::<Expr>().ln()
}

#[test]
fn every_mixture_component_is_found() {
    let ln_factorial = (x() + 1.0).apply(Unary::LnGamma);
    let poisson_kernel = |rate: f64| x() * rate.ln() - rate;
    for far in [40.0, 700.0, 1e4, 1e5, 3e6] {
        let poissons = mix([3.0, far].map(|rate| poisson_kernel(rate) - &ln_factorial));
        let factored = mix([3.0, far].map(poisson_kernel)) - &ln_factorial;
        let gammas = mix([gamma_log_density(2.0, 1.0), gamma_log_density(1e5, 1e5 / far)]);
        let narrow = mix([gamma_log_density(2.0, 1.0 / far), gamma_log_density(1e6, 1e6 / far)]);
        let sums =
            [poissons, factored].map(|log| compute_log_mass(&log, Measure::Counting, 0.0, INF));
        let integrals =
            [gammas, narrow].map(|log| compute_log_mass(&log, Measure::Continuous, 0.0, INF));
        for actual in sums.into_iter().chain(integrals) {
            assert!((actual - 2f64.ln()).abs() < 1e-7, "{far}: {sums:?}, {integrals:?}");
        }
    }
    let normals = mix((0..40).map(|k| normal_log_density(f64::from(k * k) * 100.0, 0.01)));
    assert!((compute_log_mass(&normals, Measure::Continuous, -INF, INF) - 40f64.ln()).abs() < 1e-8);
}

#[test]
fn importance_sampling_adapts_to_scale_and_to_separated_modes() {
    let compute_normal = |points: &Points, centre: f64, width: f64| -> Vec<f64> {
        let squares =
            points.column_iter().map(|point| (point.add_scalar(-centre) / width).norm_squared());
        squares.map(|square| -0.5 * square - 4.0 * (width * (2.0 * PI).sqrt()).ln()).collect()
    };
    let assert_mass = |log_density: &dyn Fn(&Points) -> Vec<f64>, seeds: Points, expected: f64| {
        let sample = ImportanceSample::adapt(&log_density, &seeds).unwrap();
        let (actual, error) = sample.integrate(&log_density);
        assert!(error < 5e-3 && (actual - expected.ln()).abs() < 5.0 * error, "{actual} ± {error}");
    };
    assert_mass(&|points| compute_normal(points, 30.0, 1e-3), Points::zeros(4, 0), 1.0);
    let bimodal = |points: &Points| {
        let pairs =
            compute_normal(points, 0.0, 1.0).into_iter().zip(compute_normal(points, 50.0, 1.0));
        pairs.map(|(a, b)| a.max(b)).collect()
    };
    let seeds = Points::from_fn(4, 60, |i, j| (j % 2 * 50) as f64 + ((i * j * j + j) as f64).sin());
    assert_mass(&bimodal, seeds, 2.0);
}
