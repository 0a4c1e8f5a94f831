//! Logarithms of the modified Bessel functions of any real order, with their derivatives.
//!
//! Both are sums of positive terms, so their log-derivatives are moments under those terms.

use std::f64::consts::LN_2;

use super::gamma::{digamma, ln_gamma, trigamma};
use super::rising::{digamma_difference, ln_rising};

/// Terms below this fraction of the largest one do not change the second moments.
const TERM_TOLERANCE: f64 = 1e-19;
/// Enough for the widest integrand, that of K at the smallest positive `x`.
const MAX_TERMS: usize = 4000;
/// From this index of the largest term, sampling the series of I is faster than its recurrence.
const MIN_STRIDED_INDEX: f64 = 4000.0;

/// From this curvature of the integrand of K, its exponent cancels unless it is expanded at the mode.
const MIN_EXPANDED_CURVATURE: f64 = 1000.0;

/// ln K(order, x) and its derivatives: `[value, order, x, order order, order x, x x]`.
///
/// The trapezoidal rule on K = 1/2 ∫ exp(order t - x cosh t) dt converges geometrically.
pub fn ln_bessel_k_partials(order: f64, x: f64) -> [f64; 6] {
    if x.is_nan() || x < 0.0 || !order.is_finite() {
        return [f64::NAN; 6];
    } else if x == 0.0 || x == f64::INFINITY {
        return [-x.ln(), 0.0, 0.0, 0.0, 0.0, 0.0];
    }
    let (nu, sign) = (order.abs(), order.signum());
    let curvature = nu.hypot(x);
    let mode = if nu < x { (nu / x).asinh() } else { (nu + curvature).ln() - x.ln() };
    let (rising, falling) = (0.5 * nu + 0.5 * curvature, 0.5 * x * (x / (nu + curvature)));
    let step = (0.5 / (curvature + 8.0)).sqrt();
    let mut moments = Moments::at_mode();
    for step in [step, -step] {
        if curvature >= MIN_EXPANDED_CURVATURE {
            add_narrow_peak(&mut moments, nu, curvature, step);
            continue;
        }
        let (growth, decay) = (step.exp_m1(), (-step).exp_m1());
        // x cosh t, less its value at the mode, is up + down.
        let (mut up, mut down) = (0.0, 0.0);
        for offset in (1..MAX_TERMS).map(|k| k as f64 * step) {
            (up, down) = (up + (up + rising) * growth, down + (down + falling) * decay);
            if !moments.add((nu * offset - (up + down)).exp(), offset, up + down) {
                break;
            }
        }
    }
    let [t, c, tt, tc, cc] = moments.into_central();
    let value = nu * mode - curvature + (0.5 * step * moments.mass).ln();
    [value, sign * (mode + t), -(curvature + c) / x, tt, -sign * tc / x, cc / x / x]
}

/// Adds one side of the integrand of K, whose exponent at `offset` from the mode is
/// -nu (sinh - offset) - curvature (cosh - 1). `step` is at most 0.023.
fn add_narrow_peak(moments: &mut Moments, nu: f64, curvature: f64, step: f64) {
    let square = step * step;
    let step_odd = step * square / 6.0 * (1.0 + square / 20.0 * (1.0 + square / 42.0));
    let (step_sinh, step_even) = (step + step_odd, 2.0 * (0.5 * step).sinh().powi(2));
    // sinh less the offset, and cosh less 1.
    let (mut odd, mut even, mut sinh) = (0.0, 0.0, 0.0);
    for offset in (1..MAX_TERMS).map(|k| k as f64 * step) {
        odd += step_odd + sinh * step_even + even * step_sinh;
        even += step_even + even * step_even + sinh * step_sinh;
        sinh = offset + odd;
        if !moments.add((-nu * odd - curvature * even).exp(), offset, nu * sinh + curvature * even)
        {
            break;
        }
    }
}

/// ln I(order, x) for `order > -1`, and its derivatives as in [`ln_bessel_k_partials`].
///
/// The power series is summed outwards from its largest term.
pub fn ln_bessel_i_partials(order: f64, x: f64) -> [f64; 6] {
    if !(x >= 0.0 && order > -1.0 && order.is_finite()) {
        return [f64::NAN; 6];
    } else if x == 0.0 && order == 0.0 {
        return [0.0, 0.0, 0.0, 0.0, 0.0, 0.5];
    } else if x == 0.0 || x == f64::INFINITY {
        return [if x == 0.0 { order * x.ln() } else { x }, 0.0, 0.0, 0.0, 0.0, 0.0];
    }
    let (peak, ln_half) = ((0.5 * (order.hypot(x) - order)).floor(), x.ln() - LN_2);
    let (shape, ratio) = (peak + order + 1.0, 0.25 * x * x);
    // Half a standard deviation of the terms: the trapezoidal rule is then exact to roundoff.
    let stride = if peak < MIN_STRIDED_INDEX { 1.0 } else { (0.35 * peak.sqrt()).floor() };
    let (mut moments, peak_trigamma) = (Moments::at_mode(), trigamma(shape));
    let mut trigamma_sum = peak_trigamma;
    for step in [stride, -stride] {
        let (mut term, mut psi, mut psi1) = (1.0, 0.0, peak_trigamma);
        for offset in (1..MAX_TERMS).map(|k| k as f64 * step).take_while(|j| peak + j >= 0.0) {
            if stride > 1.0 {
                let ln_factorials = ln_rising(peak + 1.0, offset) + ln_rising(shape, offset);
                term = (2.0 * offset * ln_half - ln_factorials).exp();
                (psi, psi1) = (digamma_difference(shape, offset), trigamma(shape + offset));
            } else {
                let upper = peak + offset.max(offset - step);
                let inverse = 1.0 / (upper + order);
                let factor = ratio * inverse / upper;
                term *= if step > 0.0 { factor } else { 1.0 / factor };
                (psi, psi1) = (psi + step * inverse, psi1 - step * inverse * inverse);
            }
            trigamma_sum += term * psi1;
            if !moments.add(term, psi, 2.0 * offset) {
                break;
            }
        }
    }
    let [psi, power, psi_psi, psi_power, power_power] = moments.into_central();
    let peak_power = 2.0 * peak + order;
    [
        peak_power * ln_half - ln_gamma(peak + 1.0) - ln_gamma(shape)
            + (stride * moments.mass).ln(),
        ln_half - digamma(shape) - psi,
        (peak_power + power) / x,
        psi_psi - trigamma_sum / moments.mass,
        (1.0 - psi_power) / x,
        (power_power - (peak_power + power)) / x / x,
    ]
}

/// Weighted sums of two variables, both 0 at the mode, whose weight is 1.
#[derive(Clone, Copy)]
struct Moments {
    mass: f64,
    /// Of a, b, a², ab and b².
    sums: [f64; 5],
}

impl Moments {
    fn at_mode() -> Moments {
        Moments { mass: 1.0, sums: [0.0; 5] }
    }

    /// Returns whether `weight` is still significant.
    fn add(&mut self, weight: f64, a: f64, b: f64) -> bool {
        if weight > 0.0 {
            self.mass += weight;
            let terms = [a, b, a * a, a * b, b * b];
            self.sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
        }
        weight > TERM_TOLERANCE
    }

    /// The two means, then the covariances.
    fn into_central(self) -> [f64; 5] {
        let [a, b, aa, ab, bb] = self.sums.map(|sum| sum / self.mass);
        [a, b, aa - a * a, ab - a * b, bb - b * b]
    }
}
