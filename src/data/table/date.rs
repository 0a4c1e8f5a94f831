//! Dates and times as days since 1970-01-01 00:00 UTC.

use chrono::{
    DateTime, FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Weekday,
};
use smallvec::SmallVec;

use super::value_format::DateOrder;

pub(crate) const SECONDS_PER_DAY: f64 = 86_400.0;

/// Two-digit years from this one on are in the 1900s, as in POSIX `strptime`.
const CENTURY_PIVOT: u32 = 69;

/// The values that the text of a date has under each field order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DateCandidates {
    /// Indexed by [`DateOrder`]. `None` where the date does not exist.
    days: [Option<f64>; 3],
    pub has_two_digit_year: bool,
}

#[derive(Clone, Copy)]
enum DateField {
    Digits { value: u32, len: usize },
    MonthName(Option<Month>),
}

impl DateCandidates {
    pub const ORDERS: [DateOrder; 3] =
        [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst];

    /// Parses a date with an optional time and UTC offset. Returns `None` for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        use DateField::{Digits, MonthName};
        let (date, time) = match text.find(':') {
            Some(colon) => text.split_at(text[..colon].rfind([' ', 'T'])?),
            None => (text, ""),
        };
        let (time, offset_seconds) = time.get(1..).map_or(Some((NaiveTime::MIN, 0)), parse_time)?;
        let compute_days = |year: u32, month: u32, day: u32| {
            let century =
                [2000, 1900, 0][usize::from(year >= CENTURY_PIVOT) + usize::from(year > 99)];
            let date = NaiveDate::from_ymd_opt((century + year).cast_signed(), month, day)?;
            Some(datetime_to_days(date.and_time(time), offset_seconds))
        };
        let is_year = |value: u32, len: usize| len == 2 || len == 4 && value >= 1000;
        let (days, year_len) = match *split_date_fields(date)? {
            [
                Digits { value: a, len: a_len },
                Digits { value: b, len: 1..=2 },
                Digits { value: c, len: c_len },
            ] => {
                let separator = find_numeric_separator(date)?;
                match (a_len, c_len) {
                    (4, 1..=2) if is_year(a, 4) => ([compute_days(a, b, c); 3], 4),
                    // Dots mean day first by convention; `1.2.10` is a version number.
                    (1..=2, 4) if separator == '.' && is_year(c, 4) => {
                        ([compute_days(c, b, a), None, None], 4)
                    }
                    (1..=2, _) if is_year(c, c_len) && (separator != '.' || date.len() == 8) => {
                        let year_first = compute_days(a, b, c).filter(|_| a_len == 2 && c_len == 2);
                        ([compute_days(c, b, a), compute_days(c, a, b), year_first], c_len)
                    }
                    _ => return None,
                }
            }
            [Digits { value: day, len: 1..=2 }, MonthName(month), Digits { value: year, len }]
            | [
                MonthName(month @ Some(_)),
                Digits { value: day, len: 1..=2 },
                Digits { value: year, len },
            ]
            | [
                Digits { value: year, len: len @ 4 },
                MonthName(month @ Some(_)),
                Digits { value: day, len: 1..=2 },
            ] if is_year(year, len) => {
                // A month in another language is an invalid date, not a label.
                let Some(month) = month else {
                    return ((1800..2200).contains(&year) && day <= 31).then(Self::default);
                };
                ([compute_days(year, month.number_from_month(), day); 3], len)
            }
            _ => return None,
        };
        days.iter().any(Option::is_some).then_some(Self { days, has_two_digit_year: year_len == 2 })
    }

    pub fn get_days(&self, order: DateOrder) -> Option<f64> {
        self.days[order as usize]
    }
}

/// Parses a date that has one value: under `order` if that is given, and otherwise under any.
pub(crate) fn parse_date(text: &str, order: Option<DateOrder>) -> Option<f64> {
    let candidates = DateCandidates::parse(text.trim())?;
    if let Some(order) = order {
        return candidates.get_days(order);
    }
    let mut values = candidates.days.into_iter().flatten();
    values
        .next()
        .filter(|&first| !candidates.has_two_digit_year && values.all(|days| days == first))
}

/// Every format converts through this function, so that equal instants give equal numbers.
pub(crate) fn timestamp_to_days(seconds: i64, nanoseconds: u32) -> f64 {
    (seconds as f64 + f64::from(nanoseconds) / 1e9) / SECONDS_PER_DAY
}

pub(crate) fn datetime_to_days(local: NaiveDateTime, offset_seconds: i32) -> f64 {
    timestamp_to_days(local.and_utc().timestamp() - i64::from(offset_seconds), local.nanosecond())
}

/// Formats a date in ISO 8601, with the time to the millisecond unless it is midnight.
pub(crate) fn format_date(days: f64) -> String {
    match DateTime::from_timestamp_millis((days * SECONDS_PER_DAY * 1e3).round() as i64) {
        Some(instant) if instant.time() == NaiveTime::MIN => instant.date_naive().to_string(),
        Some(instant) => instant.naive_utc().to_string(),
        None => days.to_string(),
    }
}

/// Splits a date into runs of digits and of letters, without weekdays and ordinal suffixes.
fn split_date_fields(date: &str) -> Option<SmallVec<DateField, 3>> {
    let is_separator = |c: char| " -/.,年月日".contains(c);
    let (mut fields, mut rest) = (SmallVec::new(), date.trim_start_matches(' '));
    while let Some(first) = rest.chars().next() {
        let is_same_class = |c: char| {
            if first.is_ascii_digit() {
                c.is_ascii_digit()
            } else {
                c.is_alphabetic() && !is_separator(c)
            }
        };
        let (field, after) = rest.split_at(rest.find(|c| !is_same_class(c)).unwrap_or(rest.len()));
        if field.is_empty() || fields.len() == 3 {
            return None;
        } else if first.is_ascii_digit() {
            fields.push(DateField::Digits { value: field.parse().ok()?, len: field.len() });
        } else if !matches!(field, "st" | "nd" | "rd" | "th") && field.parse::<Weekday>().is_err() {
            let name = if field.eq_ignore_ascii_case("sept") { "sep" } else { field };
            (name.len() >= 3).then(|| fields.push(DateField::MonthName(name.parse().ok())))?;
        }
        rest = after.trim_start_matches(is_separator);
    }
    Some(fields)
}

/// Returns the separator of a date whose three numbers are separated consistently.
fn find_numeric_separator(date: &str) -> Option<char> {
    let mut separators = date.chars().filter(|c| "-/.年月".contains(*c));
    let (first, second) = (separators.next()?, separators.next()?);
    (first == second || first == '年').then_some(first)
}

/// Parses a time of day and its UTC offset in seconds.
fn parse_time(text: &str) -> Option<(NaiveTime, i32)> {
    const FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    FORMATS.iter().find_map(|format| {
        let (time, zone) = NaiveTime::parse_and_remainder(text, format).ok()?;
        let offset = match zone.trim_start() {
            "" | "Z" | "UTC" | "GMT" => return Some((time, 0)),
            hours if hours.len() == 3 => format!("{hours}:00").parse::<FixedOffset>(),
            offset => offset.parse(),
        };
        Some((time, offset.ok()?.local_minus_utc()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2020-01-31: fifty years with twelve leap days, and thirty days.
    const DAYS: f64 = 50.0 * 365.0 + 12.0 + 30.0;

    #[test]
    fn parses_unambiguous_spellings() {
        for text in [
            "2020-01-31",
            "2020/1/31",
            "31/01/2020",
            "1/31/2020",
            "31.1.2020",
            "31 Jan 2020",
            "31-JAN-2020",
            "31jan2020",
            "Friday, January 31st, 2020",
            "2020年1月31日",
            "2020-01-31T00:00:00Z",
            "2020-01-31 05:30:00.000+05:30",
            "2020-01-30T19:00-0500",
            "2020-01-31 01:00:00+01",
            "1/31/2020 12:00 AM",
        ] {
            assert_eq!(parse_date(text, None), Some(DAYS), "{text}");
        }
        assert_eq!(parse_date("2020-01-31 6:00 PM", None), Some(DAYS + 0.75));
    }

    #[test]
    fn ambiguous_spellings_need_an_order() {
        assert_eq!(parse_date("01/02/2020", None), None);
        assert_eq!(parse_date("31-Jan-20", None), None);
        assert_eq!(parse_date("01/02/2020", Some(DateOrder::DayFirst)), Some(DAYS + 1.0));
        assert_eq!(parse_date("01/02/2020", Some(DateOrder::MonthFirst)), Some(DAYS - 29.0));
        assert_eq!(parse_date("20/01/31", Some(DateOrder::YearFirst)), Some(DAYS));
        assert_eq!(parse_date("1/1/70", Some(DateOrder::DayFirst)), Some(0.0));
    }

    #[test]
    fn codes_are_not_dates() {
        for text in
            ["1.2.10", "2020-01", "1234-56-78", "1 2 2020", "1-2/2020", "12:30", "A-1-2020", ""]
        {
            assert_eq!(DateCandidates::parse(text), None, "{text}");
        }
    }

    #[test]
    fn formatting_round_trips() {
        for text in ["1815-06-18", "2020-01-31 23:59:59", "2020-01-31 00:00:00.250"] {
            assert_eq!(parse_date(text, None).map(format_date).as_deref(), Some(text));
        }
    }
}
