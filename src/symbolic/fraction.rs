//! Recognises floating-point numbers that are simple fractions.

/// The relative roundoff of a few folded operations. A false match within it is improbable.
pub const MATCH_TOLERANCE: f64 = 8.0 * f64::EPSILON;
const MAX_DENOMINATOR: u32 = 24;
/// Larger numerators give too many false matches.
const MAX_NUMERATOR: f64 = 1e4;

/// The numerator and denominator, if the value is a simple fraction.
pub fn find_fraction(value: f64) -> Option<(f64, f64)> {
    (1..=MAX_DENOMINATOR).map(f64::from).find_map(|denominator| {
        let numerator = (value * denominator).round();
        let close = (value * denominator - numerator).abs() <= MATCH_TOLERANCE * numerator.abs();
        (close && numerator.abs() <= MAX_NUMERATOR).then_some((numerator, denominator))
    })
}
