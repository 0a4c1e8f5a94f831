//! Number formatting: as many digits as the uncertainty supports, at any magnitude.

use std::ops::RangeInclusive;

use crate::fit::results::{Estimate, Position, Simulated};

/// The placeholder for a missing number.
pub(super) const ABSENT: &str = "-";

/// Significant digits of a number whose uncertainty is unknown.
const DEFAULT_DIGITS: i32 = 6;
/// Significant digits of a standard error. Its estimate is rounded to the same decimal position.
const ERROR_DIGITS: i32 = 3;
/// Further digits would show only floating-point rounding error.
const MAX_DIGITS: i32 = 15;
/// Decimal exponents that are printed in positional notation.
const POSITIONAL_EXPONENTS: RangeInclusive<i32> = -4..=11;

/// Formats the estimate, its standard error, and its lower and upper confidence limits.
pub(super) fn format_estimate(estimate: &Estimate) -> [String; 4] {
    let &Estimate { estimate: point, se, lower, upper, position, .. } = estimate;
    let distance = |end: f64| (end - point).abs();
    let spreads = [se, lower.map(distance), upper.map(distance)];
    let spread = spreads.into_iter().flatten().filter(|s| s.is_normal()).reduce(f64::min);
    let last_digit = spread.map(|spread| compute_last_digit_exponent(spread, ERROR_DIGITS));
    let point_text = match last_digit {
        // An estimate at the support boundary equals an observation, so it keeps the data's digits.
        Some(last_digit) if position == Position::Edge => format_trimmed(
            point,
            DEFAULT_DIGITS.max(compute_decimal_exponent(point) - last_digit + 1),
        ),
        Some(last_digit) if point != 0.0 || se.is_some() => format_rounded(point, last_digit),
        _ if position == Position::Interior || !is_short_decimal(point) => format_number(point),
        _ => format_exact(point),
    };
    let end = |end: f64| match last_digit {
        _ if end == point => point_text.clone(),
        _ if end == 0.0 => "0".to_owned(),
        // Limit the digits of a distant bound, and never round a small bound to 0.
        Some(last_digit) if point.is_finite() => {
            let last_digit =
                last_digit.max(compute_last_digit_exponent(distance(end), ERROR_DIGITS + 2));
            if compute_decimal_exponent(end) < last_digit {
                format_significant(end, 2)
            } else {
                format_rounded(end, last_digit)
            }
        }
        _ => format_significant(end, ERROR_DIGITS + 1),
    };
    let [lower, upper] = [lower, upper].map(|value| or_absent(value.map(end)));
    [point_text, or_absent(se.map(|se| format_significant(se, ERROR_DIGITS))), lower, upper]
}

/// Formats a Monte Carlo estimate to the second digit of its error, with the error in brackets.
pub(super) fn format_monte_carlo(Simulated { value, error }: Simulated) -> String {
    if error.is_normal() {
        format!(
            "{} ({})",
            format_rounded(value, compute_last_digit_exponent(error, 2)),
            format_significant(error, 2)
        )
    } else {
        format_number(value)
    }
}

/// Formats a Monte Carlo proportion and its error.
pub(super) fn format_proportion(Simulated { value, error }: Simulated) -> String {
    format!("{} ({})", format_decimals(value, 3), format_decimals(error, 3))
}

/// Formats a number whose uncertainty is unknown.
pub(super) fn format_number(value: f64) -> String {
    format_trimmed(value, DEFAULT_DIGITS)
}

/// Formats a matrix entry, given the `diagonal` entries of its row and column. An entry within
/// their roundoff error prints as 0.
pub(super) fn format_matrix_entry(value: f64, diagonal: [f64; 2]) -> String {
    const RELATIVE_ROUNDOFF: f64 = 1e-12;
    let size: f64 = diagonal.iter().map(|entry| entry.abs().sqrt()).product();
    format_number(if size.is_finite() && value.abs() < RELATIVE_ROUNDOFF * size {
        0.0
    } else {
        value
    })
}

/// Formats a user-supplied value or a count.
pub(super) fn format_exact(value: f64) -> String {
    format_trimmed(value, MAX_DIGITS - 2)
}

/// Whether `value` has a short decimal expansion, unlike 1/3.
fn is_short_decimal(value: f64) -> bool {
    format_exact(value)
        .parse()
        .is_ok_and(|parsed: f64| (parsed - value).abs() <= 4.0 * f64::EPSILON * value.abs())
}

/// Formats a log-likelihood or a test statistic, for which absolute precision matters.
pub(super) fn format_loglik(value: f64) -> String {
    format_decimals(value, 3)
}

/// Formats a p-value. It prints as 0 only if `statistic` is infinite, not on underflow.
pub(super) fn format_p_value(p: f64, statistic: f64) -> String {
    if p < 1e-300 && statistic.is_finite() {
        "< 1e-300".to_owned()
    } else {
        format_significant(p, 3)
    }
}

/// Formats a fraction, such as a confidence level, as a percentage.
pub(super) fn format_percent(fraction: f64) -> String {
    format!("{}%", format_trimmed(100.0 * fraction, 10))
}

pub(super) fn or_absent(text: Option<String>) -> String {
    text.unwrap_or_else(|| ABSENT.to_owned())
}

pub(super) fn format_decimals(value: f64, count: i32) -> String {
    format_rounded(value, (-count).max(compute_last_digit_exponent(value, MAX_DIGITS - 3)))
}

pub(super) fn format_significant(value: f64, count: i32) -> String {
    if value == 0.0 {
        "0".to_owned()
    } else {
        format_rounded(value, compute_last_digit_exponent(value, count))
    }
}

/// Formats `count` significant digits without trailing zeros.
fn format_trimmed(value: f64, count: i32) -> String {
    let text = format_significant(value, count);
    let (mantissa, power) = text.split_at(text.find('e').unwrap_or(text.len()));
    if !mantissa.contains('.') {
        return text;
    }
    format!("{}{power}", mantissa.trim_end_matches('0').trim_end_matches('.'))
}

/// Rounds to a multiple of 10^`last_digit`. Positional notation keeps every integer digit.
fn format_rounded(value: f64, last_digit: i32) -> String {
    if value.is_nan() {
        return ABSENT.to_owned();
    }
    if value.is_infinite() {
        return value.to_string();
    }
    let last_digit = last_digit.max(compute_last_digit_exponent(value, MAX_DIGITS));
    let rounds_to_zero = value.abs() < 0.5 * 10f64.powi(last_digit);
    let (value, size) = if rounds_to_zero {
        (0.0, last_digit + ERROR_DIGITS)
    } else {
        (value, compute_decimal_exponent(value))
    };
    if POSITIONAL_EXPONENTS.contains(&size.max(last_digit + ERROR_DIGITS - 1))
        && last_digit <= DEFAULT_DIGITS - 2
    {
        format!("{value:.*}", (-last_digit).max(0) as usize)
    } else if rounds_to_zero {
        "0".to_owned()
    } else {
        format!("{value:.*e}", (size - last_digit).max(0) as usize)
    }
}

/// The decimal exponent of the last of `count` significant digits of `value`.
fn compute_last_digit_exponent(value: f64, count: i32) -> i32 {
    // Rounding first lets 0.09996 and 0.1 agree on where their digits end.
    let carried = value.abs() * (1.0 + 0.5 * 10f64.powi(-count));
    compute_decimal_exponent(carried.min(f64::MAX)) - count + 1
}

fn compute_decimal_exponent(value: f64) -> i32 {
    value.abs().log10().floor().clamp(-330.0, 330.0) as i32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn format_interval(point: f64, se: Option<f64>, lower: f64, upper: f64) -> [String; 4] {
        let (name, position) = (String::new(), Position::Interior);
        let (lower, upper) = (Some(lower), Some(upper));
        format_estimate(&Estimate {
            name,
            estimate: point,
            se,
            z: None,
            p: None,
            lower,
            upper,
            position,
        })
    }

    fn format_wald(point: f64, se: f64) -> [String; 4] {
        format_interval(point, Some(se), point - 2.0 * se, point + 2.0 * se)
    }

    #[test]
    fn digits_follow_the_standard_error() {
        assert_eq!(format_wald(4.61234, 0.38378), ["4.612", "0.384", "3.845", "5.380"]);
        assert_eq!(format_wald(1e9 + 0.12341, 0.0316)[..2], ["1000000000.1234", "0.0316"]);
        assert_eq!(
            format_wald(4.61234e-9, 3.8378e-10),
            ["4.612e-9", "3.84e-10", "3.845e-9", "5.380e-9"]
        );
        assert_eq!(format_wald(4.61234e20, 3.8378e19)[..2], ["4.612e20", "3.84e19"]);
        assert_eq!(format_wald(52345.6, 1234.5)[..2], ["52346", "1234"]);
        assert_eq!(format_wald(-1e-17, 0.5), ["0.000", "0.500", "-1.000", "1.000"]);
        assert_eq!(format_wald(1.0, 0.099999999)[..2], ["1.000", "0.100"]);
    }

    #[test]
    fn digits_follow_the_interval_without_a_standard_error() {
        assert_eq!(format_interval(0.0, None, 0.0, 0.09157), ["0", "-", "0", "0.0916"]);
        assert_eq!(format_interval(9.87, None, 9.87, 10.1703), ["9.870", "-", "9.870", "10.170"]);
        let infinity = f64::INFINITY;
        assert_eq!(
            format_interval(infinity, None, 12.3456, infinity),
            ["inf", "-", "12.35", "inf"]
        );
        assert_eq!(
            format_interval(2.0, Some(9.0), 1.234e-9, 3.21e30)[2..],
            ["1.2e-9", "3.2100e30"]
        );
    }

    #[test]
    fn numbers_drop_trailing_zeros() {
        let numbers = [0.0, 1008.0, 0.25, -1.5e-53, 1e300, f64::NAN, f64::NEG_INFINITY];
        assert_eq!(
            numbers.map(format_number),
            ["0", "1008", "0.25", "-1.5e-53", "1e300", "-", "-inf"]
        );
        assert_eq!([0.95, 0.999, 0.07].map(format_percent), ["95%", "99.9%", "7%"]);
        assert_eq!(
            [format_p_value(0.0, 9e3), format_p_value(0.0, f64::INFINITY)],
            ["< 1e-300", "0"]
        );
        assert_eq!([0.0, -1e-9, -1234.56789].map(format_loglik), ["0.000", "0.000", "-1234.568"]);
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn rounding_loses_under_a_hundredth_of_an_error(
            mantissa in -10.0..10.0, power in -290..290, ratio in -11.0..3.0,
        ) {
            let centre: f64 = mantissa * 10f64.powi(power);
            let se = 10f64.powf(f64::from(power) + ratio);
            let [text, ..] = format_wald(centre, se);
            prop_assert!(text.len() <= 22, "{text}");
            prop_assert!((text.parse::<f64>()? - centre).abs() <= 0.01 * se, "{text}");
        }
    }
}
