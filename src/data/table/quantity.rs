//! Numbers written with a unit, a currency or a bound: `5 mg`, `$1,200`, `5%`, `<0.05`, `1:30:00`.

use super::cell::Cell;

/// The unit of a time written as `h:mm:ss`.
const CLOCK_UNIT: &str = "h:mm:ss";

const CURRENCIES: [&str; 14] =
    ["US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "USD", "EUR", "GBP", "CHF"];

/// Symbols that are units even directly after a number, unlike the letters in `2B` and `4WD`.
const UNIT_SYMBOLS: &str = "% ‰ ° °C °F ng µg μg ug mg g kg lb lbs oz nm µm μm mm cm m km in ft mi \
    µl μl µL μL ml mL dl dL l L ms s sec min h hr hrs d wk mo y yr yrs Hz kHz mV nM µM μM mM \
    mmol ppm kPa mmHg kcal kW kWh kB MB GB";

/// A number and its notation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quantity<'a> {
    /// The absolute value, or a signed one if the sign is directly before the digits.
    pub number: Cell,
    /// Whether it is in parentheses, or has a minus sign at its end or before its currency.
    pub is_negated: bool,
    /// The unit or currency; empty if there is none.
    pub unit: &'a str,
    pub kind: QuantityKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QuantityKind {
    /// A number with no unit or a known one.
    Measurement,
    /// A number and any other word, which is a unit in `2 doors` but not in `2 agree`.
    NumberAndWord,
    /// Such as `<0.05`.
    Bound,
    /// Such as `1:30`, which is hours and minutes or minutes and seconds.
    ShortTime,
}

impl<'a> Quantity<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        if let Some(time) = Self::parse_time(text) {
            return Some(time);
        }
        let value = text.trim_start_matches(['<', '>', '≤', '≥', '=', '~', ' ']);
        let is_bound = value.len() < text.len();
        let in_parentheses = value.strip_prefix('(').and_then(|value| value.strip_suffix(')'));
        let negated = in_parentheses.or(value.strip_prefix(['-', '−'])).or(value.strip_suffix('-'));
        let value = negated.unwrap_or(value);
        let currency = CURRENCIES.into_iter().find(|currency| value.starts_with(currency));
        let value = &value[currency.map_or(0, str::len)..];

        let (digits, suffix) = value.split_at(find_number_end(value));
        let number =
            Some(Cell::parse(digits.trim().as_bytes(), &[])).filter(|cell| cell.is_number())?;
        let is_known = |unit| UNIT_SYMBOLS.split(' ').chain(CURRENCIES).any(|known| known == unit);
        let is_word = digits.ends_with(char::is_whitespace)
            && suffix.starts_with(char::is_alphabetic)
            && !suffix.contains(char::is_whitespace);
        let kind = match suffix.split('/').next().unwrap_or(suffix) {
            _ if currency.is_some() && !suffix.is_empty() => return None,
            numerator if suffix.is_empty() || is_known(numerator) => QuantityKind::Measurement,
            _ if is_word => QuantityKind::NumberAndWord,
            _ => return None,
        };
        // `1 day` and `2 days` have one unit.
        let singular = suffix.strip_suffix('s').filter(|singular| singular.len() > 1);
        Some(Self {
            number,
            is_negated: negated.is_some(),
            unit: currency.or(singular).unwrap_or(suffix),
            kind: if is_bound { QuantityKind::Bound } else { kind },
        })
    }

    /// Parses `h:mm:ss` as seconds.
    fn parse_time(text: &str) -> Option<Self> {
        let (hours, rest) = text.split_once(':')?;
        let (minutes, seconds) = rest.split_once(':').map_or((rest, None), |(m, s)| (m, Some(s)));
        let parse_sixtieths = |field: &str| {
            let is_padded = field.split('.').next().is_some_and(|digits| digits.len() == 2);
            field.parse::<f64>().ok().filter(|value| is_padded && (0.0..60.0).contains(value))
        };
        let total = f64::from(hours.parse::<u32>().ok()?) * 3600.0
            + parse_sixtieths(minutes)? * 60.0
            + seconds.map_or(Some(0.0), parse_sixtieths)?;
        let kind =
            if seconds.is_some() { QuantityKind::Measurement } else { QuantityKind::ShortTime };
        Some(Self { number: Cell::Number(total), is_negated: false, unit: CLOCK_UNIT, kind })
    }
}

/// Whether `text` is a class interval such as `18-24` or `65+`, as found in binned data.
pub(crate) fn is_interval(text: &str) -> bool {
    let starts_with_digit = |part: &str| part.trim().starts_with(|c: char| c.is_ascii_digit());
    let ends = text.split_once(['-', '–']).or_else(|| text.split_once(" to "));
    starts_with_digit(text)
        && (text.ends_with('+') || ends.is_some_and(|ends| starts_with_digit(ends.1)))
}

/// Returns the length of the digits, separators and exponent at the start of `text`.
fn find_number_end(text: &str) -> usize {
    let is_exponent = |rest: &str| {
        let digits = rest.strip_prefix(['e', 'E']).map(|rest| rest.trim_start_matches(['+', '-']));
        digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
    };
    let is_numeric = |c: char| c.is_ascii_digit() || c.is_whitespace() || ".,'’+-".contains(c);
    let end =
        text.char_indices().find(|&(index, c)| !is_numeric(c) && !is_exponent(&text[index..]));
    end.map_or(text.len(), |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::QuantityKind::*;
    use super::*;
    use crate::data::table::cell::DecimalSeparator;

    #[test]
    fn parses_each_notation() {
        for (text, expected) in [
            ("5%", (5.0, "%", Measurement)),
            ("-$1,200.50", (-1200.5, "$", Measurement)),
            ("(€3)", (-3.0, "€", Measurement)),
            ("2.5-", (-2.5, "", Measurement)),
            ("1e-3 mg/kg", (0.001, "mg/kg", Measurement)),
            ("20ms", (20.0, "ms", Measurement)),
            ("2 days", (2.0, "day", NumberAndWord)),
            ("< 0.05", (0.05, "", Bound)),
            ("1:02:03.5", (3723.5, CLOCK_UNIT, Measurement)),
            ("1:30", (5400.0, CLOCK_UNIT, ShortTime)),
        ] {
            let Quantity { number, is_negated, unit, kind } = Quantity::parse(text).unwrap();
            let value = number.to_number(Some(DecimalSeparator::Point)).unwrap();
            assert_eq!((if is_negated { -value } else { value }, unit, kind), expected, "{text}");
        }
    }

    #[test]
    fn labels_are_not_quantities() {
        for text in ["4WD", "1st", "2B", "18-24", "1:2", "plot 4", "1 Main Street", "%", "-"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
        assert!(is_interval("18-24") && is_interval("65+") && !is_interval("-5"));
    }
}
