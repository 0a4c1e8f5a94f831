//! Parses the text of one cell.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The character between a number's integer part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalSeparator {
    Point,
    Comma,
}

impl DecimalSeparator {
    pub fn to_byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }
}

/// A parsed cell, before its column's decimal separator is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Cell {
    #[default]
    Missing,
    /// TRUE, FALSE, yes or no.
    Boolean(bool),
    /// The same number under either separator.
    Number(f64),
    /// A number under this separator only.
    Decimal(DecimalSeparator, f64),
    /// Such as `1,234`: a different number under each separator.
    Ambiguous {
        point: f64,
        comma: f64,
    },
    Text,
}

impl Cell {
    /// Parses trimmed, unquoted `text`. `missing` holds the user's missing-value tokens.
    pub fn parse(text: &[u8], missing: &[String]) -> Self {
        if is_missing(text, missing) {
            return Self::Missing;
        }
        if let Some(index) = text.iter().position(|&byte| byte == b'#')
            && text[..index].last().is_some_and(u8::is_ascii_whitespace)
            && let before_comment = Self::parse(trim(&text[..index]), missing)
            && before_comment != Self::Text
        {
            return before_comment;
        }
        let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        if is("true") || is("yes") || is("false") || is("no") {
            return Self::Boolean(is("true") || is("yes"));
        }
        match (
            parse_number(text, DecimalSeparator::Point),
            parse_number(text, DecimalSeparator::Comma),
        ) {
            (Some(point), _) if point.is_nan() => Self::Missing,
            (Some(point), Some(comma)) if point == comma => Self::Number(point),
            (Some(point), Some(comma)) => Self::Ambiguous { point, comma },
            (Some(point), None) => Self::Decimal(DecimalSeparator::Point, point),
            (None, Some(comma)) => Self::Decimal(DecimalSeparator::Comma, comma),
            (None, None) => Self::Text,
        }
    }

    /// Returns the value under the column's decimal separator, if that is known; NaN if it is
    /// missing.
    pub fn to_number(self, separator: Option<DecimalSeparator>) -> Option<f64> {
        match self {
            Self::Missing => Some(f64::NAN),
            Self::Boolean(truth) => Some(f64::from(truth)),
            Self::Number(value) => Some(value),
            Self::Decimal(required, value) => {
                separator.is_none_or(|separator| separator == required).then_some(value)
            }
            Self::Ambiguous { point, comma } => {
                Some(if separator? == DecimalSeparator::Point { point } else { comma })
            }
            Self::Text => None,
        }
    }

    /// Whether the cell is valid in a numeric column and is not missing.
    pub fn is_numeric_or_boolean(self) -> bool {
        !matches!(self, Self::Missing | Self::Text)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_) | Self::Decimal(..) | Self::Ambiguous { .. })
    }
}

/// The evidence that a set of cells gives about their decimal separator.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SeparatorCounts {
    pub point: usize,
    pub comma: usize,
    /// Cells such as `1.234`.
    pub ambiguous_points: usize,
    /// Cells such as `1,234`.
    pub ambiguous_commas: usize,
}

impl SeparatorCounts {
    pub fn from_cells(cells: impl IntoIterator<Item = Cell>) -> Self {
        let mut counts = Self::default();
        for cell in cells {
            match cell {
                Cell::Decimal(DecimalSeparator::Point, _) => counts.point += 1,
                Cell::Decimal(DecimalSeparator::Comma, _) => counts.comma += 1,
                Cell::Ambiguous { point, comma } if point.abs() < comma.abs() => {
                    counts.ambiguous_points += 1
                }
                Cell::Ambiguous { .. } => counts.ambiguous_commas += 1,
                _ => {}
            }
        }
        counts
    }

    /// Returns the separator that most of the unambiguous cells require.
    pub fn get_majority(self) -> Option<DecimalSeparator> {
        let separator = if self.point >= self.comma {
            DecimalSeparator::Point
        } else {
            DecimalSeparator::Comma
        };
        (self.point + self.comma > 0).then_some(separator)
    }

    /// Like `get_majority`, but `1.234` implies a decimal point if no cell has a comma.
    pub fn get_most_likely(self) -> Option<DecimalSeparator> {
        self.get_majority().or((self.ambiguous_points > 0 && self.ambiguous_commas == 0)
            .then_some(DecimalSeparator::Point))
    }
}

/// Whether the non-numeric cells are errors in a numeric column, rather than labels.
pub(crate) fn is_mostly_numeric(number_count: usize, text_count: usize) -> bool {
    number_count >= text_count
}

/// Replaces the user's numeric missing-value codes, such as -99, by NaN, in any number format.
pub(crate) fn mask_missing_codes(
    values: &mut [f64],
    missing: &[String],
    separator: Option<DecimalSeparator>,
) {
    for token in missing {
        let cell = Cell::parse(trim(token.as_bytes()), &[]);
        if let Some(code) =
            cell.to_number(separator).or(cell.to_number(None)).filter(|_| cell.is_number())
        {
            values.iter_mut().filter(|value| **value == code).for_each(|value| *value = f64::NAN);
        }
    }
}

/// `Na` and `Nan` are excluded: they are sodium and a name.
pub(crate) fn is_missing(text: &[u8], user_tokens: &[String]) -> bool {
    const ANY_CASE: [&[u8]; 6] = [b"", b".", b"n/a", b"#n/a", b"null", b"<na>"];
    matches!(text, b"NA" | b"na" | b"NaN" | b"nan" | b"NAN")
        || ANY_CASE.iter().any(|token| text.eq_ignore_ascii_case(token))
        || user_tokens.iter().any(|token| token.trim().as_bytes() == text)
}

/// Removes outer whitespace, including zero-width and non-breaking spaces.
pub(crate) fn trim(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii();
    if text.first().is_none_or(u8::is_ascii) && text.last().is_none_or(u8::is_ascii) {
        return text;
    }
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    str::from_utf8(text).map_or(text, |text| text.trim_matches(is_blank).as_bytes())
}

/// Converts to Unicode normalisation form C, so that each accented letter has one encoding.
pub(crate) fn normalize_nfc(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    if text.is_ascii() { text.into_owned() } else { text.nfc().collect() }
}

/// Returns a field's text, trimmed and without its quotes.
pub(crate) fn unquote(field: &[u8]) -> Cow<'_, [u8]> {
    let field = trim(field);
    let [b'"', inner @ .., b'"'] = field else { return field.into() };
    let inner = trim(inner);
    if !inner.contains(&b'"') {
        return inner.into();
    }
    let mut text = inner.to_vec();
    let mut doubled = false;
    text.retain(|&byte| {
        let keep = !(doubled && byte == b'"');
        doubled = keep && byte == b'"';
        keep
    });
    text.into()
}

/// Parses `text` under `decimal_separator`, with or without thousands separators.
fn parse_number(text: &[u8], decimal_separator: DecimalSeparator) -> Option<f64> {
    if (decimal_separator == DecimalSeparator::Point || !text.contains(&b'.'))
        && let Ok(value) = fast_float2::parse(text)
    {
        return Some(value);
    }
    if text.first()?.is_ascii_alphabetic() {
        return None;
    }
    let mut normalized = smallvec::SmallVec::<u8, 32>::new();
    for c in str::from_utf8(text).ok()?.chars() {
        match c {
            '\u{2212}' | '\u{2013}' => normalized.push(b'-'),
            '０'..='９' => normalized.push(b'0' + (c as u32 - '０' as u32) as u8),
            '－' => normalized.push(b'-'),
            '．' if decimal_separator == DecimalSeparator::Point => normalized.push(b'.'),
            '\u{221e}' => normalized.extend(*b"inf"),
            '\u{a0}' | '\u{2009}' | '\u{202f}' => normalized.push(b' '),
            '\u{2019}' => normalized.push(b'\''),
            '.' | ',' => {
                normalized.push(if c as u8 == decimal_separator.to_byte() { b'.' } else { b',' })
            }
            _ => normalized.push(u8::try_from(c).ok()?),
        }
    }
    let is_separator = |byte: &u8| matches!(byte, b',' | b' ' | b'\'');
    if let Some(separator) = normalized.iter().copied().find(is_separator) {
        let unsigned = &normalized[usize::from(matches!(normalized[0], b'-' | b'+'))..];
        let (integer_part, decimals) =
            unsigned.split_at(unsigned.iter().position(|&b| b == b'.').unwrap_or(unsigned.len()));
        if !has_valid_grouping(integer_part, separator) || decimals.contains(&separator) {
            return None;
        }
        normalized.retain(|byte| *byte != separator);
    }
    fast_float2::parse(&normalized).ok()
}

fn has_valid_grouping(integer_part: &[u8], separator: u8) -> bool {
    let mut groups = integer_part.split(|&byte| byte == separator);
    integer_part.iter().all(|byte| byte.is_ascii_digit() || *byte == separator)
        && groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && first[0] != b'0')
        && groups.all(|group| group.len() == 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_number_format() {
        let (point, comma) = (
            |v| Cell::Decimal(DecimalSeparator::Point, v),
            |v| Cell::Decimal(DecimalSeparator::Comma, v),
        );
        for (text, expected) in [
            ("1e-3", Cell::Number(0.001)),
            ("+2", Cell::Number(2.0)),
            (".5", point(0.5)),
            ("−3,25", comma(-3.25)),
            ("1,5E−2", comma(0.015)),
            ("0,234", comma(0.234)),
            ("1234,567", comma(1234.567)),
            ("1,234", Cell::Ambiguous { point: 1234.0, comma: 1.234 }),
            ("1,234.5", point(1234.5)),
            ("1.234.567", comma(1_234_567.0)),
            ("-1\u{202f}234,5", comma(-1234.5)),
            ("1'234", Cell::Number(1234.0)),
            ("-Inf", Cell::Number(f64::NEG_INFINITY)),
            ("2.5  # repeated", point(2.5)),
            ("Yes", Cell::Boolean(true)),
            ("#N/A", Cell::Missing),
            ("?", Cell::Missing),
        ] {
            assert_eq!(Cell::parse(text.as_bytes(), &["?".to_owned()]), expected, "{text}");
        }
        for text in ["1,2,3", "1 23", "1.2.3", "1,234 567.5", "12 kg", "-", ",", "1e", "0x10", "Na"]
        {
            assert_eq!(Cell::parse(text.as_bytes(), &[]), Cell::Text, "{text}");
        }
    }

    #[test]
    fn unescapes_doubled_quotes() {
        assert_eq!(&*unquote(br#" "a """" ""b""" "#), br#"a "" "b""#);
    }
}
