//! The chi-square distribution. With no degrees of freedom it is a point mass at 0.

use super::gamma::ln_gamma;
use super::incomplete::{Tail, ln_gamma_inc, ln_gamma_inc_partials};

/// The probability of a value above `statistic`.
pub fn chi_square_survival(statistic: f64, df: f64) -> f64 {
    ln_gamma_inc(Tail::Upper, 0.5 * df, 0.5 * statistic).exp()
}

/// Newton's method converges quadratically, so the step after one this small is below rounding.
const STEP_TOLERANCE: f64 = 1e-10;
const MAX_ITERATIONS: u8 = 100;

/// The value below which the probability is `p`.
pub fn chi_square_quantile(p: f64, df: f64) -> f64 {
    let a = 0.5 * df;
    if !((0.0..=1.0).contains(&p) && a >= 0.0) {
        return f64::NAN;
    } else if p == 0.0 || a == 0.0 {
        return 0.0;
    } else if p == 1.0 || a == f64::INFINITY {
        return f64::INFINITY;
    }
    // Both log tails are concave in ln x, so Newton's method from the tail's side never overshoots.
    // The starts are bounds: Laurent and Massart's, and the first term of the lower tail's series.
    let (tail, target) = if p < 0.5 { (Tail::Lower, p.ln()) } else { (Tail::Upper, (-p).ln_1p()) };
    let deviation = (-2.0 * a * target).sqrt();
    let lower_bound = ((p.ln() + ln_gamma(a + 1.0)) / a).exp().min(a);
    if lower_bound < f64::EPSILON * a.min(1.0) {
        return 2.0 * lower_bound;
    }
    let mut x =
        if tail == Tail::Lower { lower_bound.max(a - deviation) } else { a + deviation - target };
    for _ in 0..MAX_ITERATIONS {
        let [value, _, derivative, ..] = ln_gamma_inc_partials(tail, a, x);
        let step = (target - value) / (x * derivative);
        x *= step.exp();
        if step.abs() < STEP_TOLERANCE {
            break;
        }
    }
    2.0 * x
}
