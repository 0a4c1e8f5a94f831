//! The incomplete gamma function.

use super::jet::Jet;
use super::methods::{
    MAX_QUADRATURE_DEVIATIONS, MIN_QUADRATURE_SHAPE, SERIES_THRESHOLD, evaluate_continued_fraction,
    ln_factorial, ln_integral, ln_kernel, ln_power_series,
};
use super::partials::{DirectTail, Partials, Tail};
use crate::math::ratio::ln_1p_minus;

/// The logarithm of a tail at `x` of the gamma distribution with shape `a` and scale 1.
pub fn ln_gamma_inc(tail: Tail, a: f64, x: f64) -> f64 {
    compute_partials::<0>(tail, a, x).log.value
}

/// [`ln_gamma_inc`] and its derivatives: `[value, a, x, aa, ax, xx]`.
pub fn ln_gamma_inc_partials(tail: Tail, a: f64, x: f64) -> [f64; 6] {
    let Partials { log, x, shape_x: [ax], xx } = compute_partials::<1>(tail, a, x);
    [log.value, log.gradient[0], x, log.hessian[0][0], ax, xx]
}

fn compute_partials<const N: usize>(tail: Tail, a: f64, x: f64) -> Partials<N> {
    if a.is_nan() || x.is_nan() || a < 0.0 {
        return Partials::undefined();
    } else if x <= 0.0 || (a == f64::INFINITY && x < a) {
        return Partials::degenerate(tail, Tail::Upper);
    } else if x == f64::INFINITY || a == 0.0 {
        return Partials::degenerate(tail, Tail::Lower);
    }
    let (shape, gap) = (Jet::variable(0, a), x - a);
    let ln_density_derivative = if a < SERIES_THRESHOLD { (a - 1.0) - x } else { -gap - 1.0 };
    if a < SERIES_THRESHOLD && x < SERIES_THRESHOLD {
        let sum = ln_power_series(shape, |n| Jet::constant(-x / n));
        let (log, ratio) = (shape * x.ln() - ln_factorial(shape) + sum, shape.ln() - x - sum);
        return DirectTail { tail: Tail::Lower, log, ratio, curvature: None }.into_partials(
            tail,
            x,
            ln_density_derivative,
        );
    }
    let outer = if gap < 0.0 { Tail::Lower } else { Tail::Upper };
    let (ratio, curvature) =
        if a >= MIN_QUADRATURE_SHAPE && gap.abs() < MAX_QUADRATURE_DEVIATIONS * a.sqrt() {
            // The density at x(1 + u), over that at x.
            let integral = ln_integral(-outer.sign() / a.sqrt(), |u| {
                let excess = ln_1p_minus(u);
                (shape * (u + excess)).with_value((a - 1.0) * excess + ln_density_derivative * u)
            });
            (integral * -1.0, None)
        } else if outer == Tail::Lower {
            // Perron's fraction, whose terms are all positive here.
            let rest = evaluate_continued_fraction(|n| (Jet::constant(n * x), (shape - x) + n));
            ((shape - x + rest).ln(), Some(-1.0 - rest.value))
        } else {
            // Legendre's fraction.
            let beyond = Jet::constant(x) - shape + 1.0;
            let rest = evaluate_continued_fraction(|n| ((shape - n) * n, beyond + 2.0 * n));
            ((beyond + rest).ln(), Some(rest.value))
        };
    DirectTail::from_ratio(outer, ln_kernel(shape, 1.0, x, gap), ratio, curvature).into_partials(
        tail,
        x,
        ln_density_derivative,
    )
}
