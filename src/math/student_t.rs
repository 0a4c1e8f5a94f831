//! Student's t distribution, and the F distribution of its square.

use super::incomplete::{Tail, ln_beta_inc};

/// P(F > `statistic`). With `numerator_df` = 1 it is the two-sided p-value of t = √`statistic`.
pub fn f_survival(statistic: f64, numerator_df: f64, denominator_df: f64) -> f64 {
    let (a, b, ratio) =
        (0.5 * numerator_df, 0.5 * denominator_df, statistic * numerator_df / denominator_df);
    // Pass the smaller of x and 1 - x, which keeps its relative precision.
    if ratio < 1.0 {
        ln_beta_inc(Tail::Upper, a, b, ratio / (1.0 + ratio)).exp()
    } else {
        ln_beta_inc(Tail::Lower, b, a, 1.0 / (1.0 + ratio)).exp()
    }
}

/// The t for which P(|T| <= t) = `level`, by bisection on ln t.
pub fn student_t_critical_value(level: f64, df: f64) -> f64 {
    /// ln t is within this of 0 for any `level` that a double tells from 0 and 1, and `df` >= 1.
    const MAX_LOG: f64 = 40.0;
    /// Halves that bracket to below the spacing of doubles.
    const BISECTIONS: usize = 60;
    let (mut lower, mut upper) = (-MAX_LOG, MAX_LOG);
    for _ in 0..BISECTIONS {
        let middle = 0.5 * (lower + upper);
        let is_below = f_survival((2.0 * middle).exp(), 1.0, df) > 1.0 - level;
        *(if is_below { &mut lower } else { &mut upper }) = middle;
    }
    lower.exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_closed_forms() {
        for level in [0.01, 0.5, 0.95, 0.999_999] {
            let cauchy = (0.5 * std::f64::consts::PI * level).tan();
            let two_df = level * (2.0 / (1.0 - level * level)).sqrt();
            let normal = crate::math::chi_square_quantile(level, 1.0).sqrt();
            for (df, expected) in [(1.0, cauchy), (2.0, two_df), (1e9, normal)] {
                let actual = student_t_critical_value(level, df);
                assert!((actual / expected - 1.0).abs() < 1e-6, "{level}, {df}: {actual}");
            }
        }
    }

    #[test]
    fn f_with_two_numerator_degrees_matches_its_closed_form() {
        for statistic in [0.0, 0.3, 4.0, 1e6] {
            let expected = (1.0 + 2.0 * statistic / 7.0f64).powf(-3.5);
            assert!((f_survival(statistic, 2.0, 7.0) / expected - 1.0).abs() < 1e-12);
        }
    }
}
