//! The bivariate normal cdf, with relative accuracy in the tails.
//!
//! Plackett's identity gives its derivative in the correlation. In u = atanh(rho) that is
//! exp(-p - m - p exp(-2u) - m exp(2u)) / (2 pi cosh u), with p = (a + b)² / 8 and
//! m = (a - b)² / 8. It is integrated from a correlation of 0 or -1, where the cdf is elementary.

use std::f64::consts::TAU;

use super::gauss_kronrod::{KRONROD, NODES};
use super::normal::ln_phi;

/// The integrand is negligible where its logarithm is this far below its maximum.
const LOG_RANGE: f64 = 60.0;
/// 1 / cosh u is negligible this far from its maximum in the range.
const MAX_DISTANCE: f64 = 38.0;
/// Subtracting from the independent case may cancel this fraction of it, which loses two digits.
const MAX_CANCELLATION: f64 = 0.99;
/// More than any finite result needs.
const MAX_PANELS: usize = 200;

/// ln P(X <= a, Y <= b) for standard normal X and Y with correlation `rho`.
pub fn ln_phi2(a: f64, b: f64, rho: f64) -> f64 {
    if a.is_nan() || b.is_nan() || !(-1.0..=1.0).contains(&rho) {
        return f64::NAN;
    }
    let (low, high) = (a.min(b), a.max(b));
    let ln_low = ln_phi(low);
    if rho == 1.0 || (high * high).is_infinite() && high > 0.0 || ln_low == f64::NEG_INFINITY {
        return ln_low;
    }
    let (independent, end) = (ln_low + ln_phi(high), rho.atanh());
    let ln_integral = |from, to| integrate_plackett(a, b, from, to);
    if rho >= 0.0 {
        return add_logs(independent, ln_integral(0.0, end)).min(ln_low);
    }
    let cancelled = (ln_integral(end.max(-MAX_DISTANCE), 0.0) - independent).exp();
    if cancelled < MAX_CANCELLATION {
        return independent + (-cancelled).ln_1p();
    }
    let antithetic = ln_low + (-(ln_phi(-high) - ln_low).min(0.0).exp_m1()).ln();
    add_logs(antithetic, ln_integral(end - MAX_DISTANCE, end))
}

fn add_logs(a: f64, b: f64) -> f64 {
    if a.min(b) == f64::NEG_INFINITY { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

/// The logarithm of the increase of the cdf as u goes from `from` to `to`.
fn integrate_plackett(a: f64, b: f64, from: f64, to: f64) -> f64 {
    if from >= to {
        return f64::NEG_INFINITY;
    }
    let [p, m] = [a + b, a - b].map(|z| (z * z / 8.0).max(1e-100));
    let compute_terms = |u: f64| (p * (-2.0 * u).exp(), m * (2.0 * u).exp());
    let (falling, rising) = compute_terms((0.25 * (p / m).ln()).clamp(from, to));
    let minimum = falling + rising;
    // The roots in exp(2u) of p / y + m y = minimum + LOG_RANGE.
    let (level, bound) = (minimum + LOG_RANGE, 2.0 * p.sqrt() * m.sqrt());
    let root = 0.5 * (level + (level - bound).max(0.0).sqrt() * (level + bound).sqrt());
    let (mut u, to) = (from.max(0.5 * (p / root).ln()), to.min(0.5 * (root / m).ln()));
    let mut sum = 0.0;
    for _ in 0..MAX_PANELS {
        // The width resolves the local slope and curvature of the log-integrand.
        let (falling, rising) = compute_terms(u);
        let limit = (8.0 / (falling - rising).abs()).min(1.5 / (falling + rising).sqrt());
        let half = 0.5 * limit.min(1.5).min(to - u);
        if half.is_nan() || u + half <= u {
            break;
        }
        for (node, weight) in NODES.iter().zip(KRONROD) {
            let growth = (u + half * (1.0 + node)).exp();
            let square = growth * growth;
            let excess = (p / square + m * square - minimum).max(0.0);
            sum += half * weight * (-excess).exp() * 2.0 * growth / (1.0 + square);
        }
        u += 2.0 * half;
    }
    // Where the peak is narrower than roundoff, its width is negligible in the logarithm.
    (sum.max(f64::MIN_POSITIVE) / TAU).ln() - p - m - minimum
}
