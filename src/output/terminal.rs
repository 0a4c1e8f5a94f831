//! Colour, and the escaping of control characters.

use std::borrow::Cow;

/// Whether text carries a terminal's escape codes for emphasis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    /// Plain text, which loses no meaning.
    Off,
    /// Bold headings and coloured labels.
    On,
}

/// Escapes control characters and bidirectional overrides, so that `text` cannot control a
/// terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_control =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_control) {
        return text.into();
    }
    let escape = |c: char| if is_control(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into()
}

/// Applies [`printable`] to each line. Line breaks are kept and tabs become spaces.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(|line| format!("{}\n", printable(&line.replace('\t', " ")))).collect()
}
