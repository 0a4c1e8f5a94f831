//! Normalises source text for the grammar: line endings, comments and typographic symbols.

use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;
use std::sync::Arc;

use super::ast::{SourceFile, Span};
use super::error::{ParseResult, SyntaxError};
use super::grammar::Pair;
use super::limits::{MAX_BYTES, MAX_DEPTH};

/// Source text without comments, with ASCII operators and balanced brackets that contain no line
/// break.
pub struct NormalizedSource {
    pub text: String,
    /// The maximum combined nesting depth of brackets and `if`s.
    pub depth: usize,
    pub original: Arc<SourceFile>,
    /// The offset in `original` of each byte of `text`, and of its end.
    original_offsets: Vec<usize>,
}

impl NormalizedSource {
    pub fn new(origin: &str, content: &str) -> ParseResult<Self> {
        let store = |content| Arc::new(SourceFile { origin: origin.to_owned(), content });
        if content.len() > MAX_BYTES {
            let span = Span { source: store(String::new()), range: 0..0 };
            return Err(SyntaxError::TooLong { span });
        }
        let content = content.trim_start_matches('\u{feff}');
        let original = store(content.replace("\r\n", "\n").replace('\r', "\n"));
        let mut source = NormalizedSource {
            text: String::with_capacity(content.len()),
            depth: 0,
            original: original.clone(),
            original_offsets: Vec::with_capacity(content.len() + 1),
        };
        source.normalize(&original.content)?;
        Ok(source)
    }

    /// Maps a range of the normalised text to the original, without trailing whitespace.
    pub fn map_range(&self, range: Range<usize>) -> Span {
        let end = range.start + self.text[range.clone()].trim_end().len();
        self.create_span(self.original_offsets[range.start]..self.original_offsets[end])
    }

    pub fn get_span(&self, pair: &Pair) -> Span {
        self.map_range(pair.as_span().start()..pair.as_span().end())
    }

    fn create_span(&self, range: Range<usize>) -> Span {
        Span { source: self.original.clone(), range }
    }

    fn normalize(&mut self, content: &str) -> ParseResult<()> {
        let mut nesting = Nesting::default();
        let mut rest = content.char_indices().peekable();
        while let Some((offset, character)) = rest.next() {
            let range = offset..offset + character.len_utf8();
            match character {
                '#' => {
                    while rest.next_if(|&(_, character)| character != '\n').is_some() {}
                    self.push(' ', offset);
                }
                '\n' if nesting.open_brackets.is_empty() => self.push('\n', offset),
                '(' | '[' | '{' => {
                    nesting.open_brackets.push((offset, nesting.if_depth));
                    self.update_depth(&nesting, range)?;
                    self.push(character, offset);
                }
                // Any closing bracket matches, since an interval may be half-open.
                ')' | ']' | '}' => {
                    let Some((_, if_depth)) = nesting.open_brackets.pop() else {
                        return Err(SyntaxError::UnopenedBracket { span: self.create_span(range) });
                    };
                    nesting.if_depth = if_depth;
                    self.push(character, offset);
                }
                // A comma starts a new formula, and so does a `=` that is no part of a comparison.
                ',' | '=' if character == ',' || self.is_single_equals(&content[range.end..]) => {
                    nesting.if_depth =
                        nesting.open_brackets.last().map_or(0, |&(_, if_depth)| if_depth);
                    self.push(character, offset);
                }
                // A prime or an apostrophe, as in `f'` or `p.name[O'Brien]`.
                '\'' | '’' if self.text.ends_with(char::is_alphanumeric) => {
                    self.push('\'', offset)
                }
                '`' => self.copy_quoted('`', &['`'], range, &mut rest)?,
                '"' => self.copy_quoted('"', &['"'], range, &mut rest)?,
                '\'' => self.copy_quoted('\'', &['\''], range, &mut rest)?,
                '“' | '”' | '„' => {
                    self.copy_quoted('"', &['"', '“', '”'], range, &mut rest)?
                }
                '‘' | '’' => self.copy_quoted('\'', &['\'', '‘', '’'], range, &mut rest)?,
                _ if character.is_whitespace() => self.push(' ', offset),
                'f' => {
                    self.push(character, offset);
                    if self.ends_with_if_keyword(&content[range.end..]) {
                        nesting.if_depth += 1;
                        self.update_depth(
                            &nesting,
                            self.original_offsets[self.original_offsets.len() - 2]..range.end,
                        )?;
                    }
                }
                _ if character.is_ascii() => self.push(character, offset),
                _ => self.normalize_symbol(character, range, &mut rest),
            }
        }
        self.original_offsets.push(content.len());
        match nesting.open_brackets.pop() {
            Some((offset, _)) => {
                Err(SyntaxError::UnclosedBracket { span: self.create_span(offset..offset + 1) })
            }
            None => Ok(()),
        }
    }

    fn push(&mut self, character: char, offset: usize) {
        self.text.push(character);
        self.original_offsets.resize(self.text.len(), offset);
    }

    fn is_single_equals(&self, after: &str) -> bool {
        !self.text.ends_with(['=', '<', '>', '!']) && !after.starts_with('=')
    }

    /// Whether the text ends in the keyword `if`. A false positive only overestimates the depth,
    /// which is safe.
    fn ends_with_if_keyword(&self, after: &str) -> bool {
        let in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
        self.text.strip_suffix("if").is_some_and(|before| !before.ends_with(in_name))
            && !after.starts_with(in_name)
    }

    fn update_depth(&mut self, nesting: &Nesting, range: Range<usize>) -> ParseResult<()> {
        self.depth = self.depth.max(nesting.open_brackets.len() + nesting.if_depth);
        if nesting.open_brackets.len().max(nesting.if_depth) <= MAX_DEPTH {
            return Ok(());
        }
        let construct = if nesting.if_depth > MAX_DEPTH { "`if`s" } else { "brackets" };
        Err(SyntaxError::TooDeep { construct, span: self.create_span(range) })
    }

    /// Copies quoted text verbatim, between ASCII delimiters.
    fn copy_quoted(
        &mut self,
        delimiter: char,
        closers: &[char],
        opener: Range<usize>,
        rest: &mut Peekable<CharIndices>,
    ) -> ParseResult<()> {
        self.push(delimiter, opener.start);
        while let Some((offset, character)) = rest.next_if(|&(_, character)| character != '\n') {
            if closers.contains(&character) {
                self.push(delimiter, offset);
                return Ok(());
            }
            self.push(character, offset);
        }
        Err(SyntaxError::UnclosedQuote { span: self.create_span(opener) })
    }

    fn normalize_symbol(
        &mut self,
        character: char,
        range: Range<usize>,
        rest: &mut Peekable<CharIndices>,
    ) {
        if let Some(first) = convert_superscript(character) {
            for character in ['^', '(', first] {
                self.push(character, range.start);
            }
            let mut end = range.end;
            while let Some((offset, superscript)) = rest.peek().copied()
                && let Some(character) = convert_superscript(superscript)
            {
                rest.next();
                self.push(character, offset);
                end = offset + superscript.len_utf8();
            }
            self.push(')', end);
        } else if let Some(spelling) = get_ascii_equivalent(character) {
            spelling.chars().for_each(|character| self.push(character, range.start));
        } else {
            self.push(character, range.start);
        }
    }
}

/// The constructs that are open at an offset.
#[derive(Default)]
struct Nesting {
    /// The offset of each open bracket, and the number of enclosing `if`s.
    open_brackets: Vec<(usize, usize)>,
    /// An `if` lasts until its bracket, argument or statement ends.
    if_depth: usize,
}

fn get_ascii_equivalent(character: char) -> Option<&'static str> {
    Some(match character {
        '−' | '–' | '—' | '‐' | '‑' => "-",
        '×' | '·' | '⋅' | '∙' | '∗' => "*",
        '÷' | '⁄' | '∕' => "/",
        '≤' | '⩽' => "<=",
        '≥' | '⩾' => ">=",
        '≠' => "!=",
        '∼' | '˜' => "~",
        '∣' => "|",
        'ˆ' => "^",
        '…' | '⋯' => "...",
        '∞' => "inf ",
        '∈' => " in ",
        // The micro sign, which keyboards give for mu.
        '\u{b5}' => "μ",
        // Zero-width spaces and joiners, direction marks, the soft hyphen and a stray BOM.
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{2061}' | '\u{ad}' | '\u{feff}' => "",
        _ => return None,
    })
}

/// Converts a superscript to the corresponding ASCII character.
fn convert_superscript(character: char) -> Option<char> {
    let mut forms = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿˣ".chars().zip("0123456789+-nx".chars());
    forms.find(|&(superscript, _)| superscript == character).map(|(_, ordinary)| ordinary)
}
