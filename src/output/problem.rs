//! Renders every error: with its source line for people, and on one line for programs.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::hints::{format_help, relabel_span};
use super::keywords;
use super::terminal::{Colour, printable};
use crate::error::{Error, ErrorKind};
use crate::syntax::Span;

/// A displayable error, from the library or from its caller.
#[derive(Clone, Debug)]
pub struct Problem {
    /// Its class.
    pub kind: ErrorKind,
    /// What is wrong.
    pub message: String,
    /// The source range in a model or an option that caused the error.
    pub span: Option<Span>,
    /// What to do about it.
    pub help: Option<String>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Problem {
        let (kind, span) = (error.kind(), error.span().map(relabel_span));
        Problem { kind, message: error.to_string(), span, help: format_help(error) }
    }
}

impl Problem {
    /// The message, the source line with a caret under the span, and the help.
    pub fn render(&self, colour: Colour) -> String {
        let title = Level::ERROR.primary_title(printable(&self.message));
        let mut group = Group::with_title(title.id(keywords::format_error_kind(self.kind)));
        if let Some(span) = &self.span {
            let [before, spanned, after] =
                split_source_line(span).map(|part| part.replace('\t', " "));
            let [before, spanned, after] = [&before, &spanned, &after].map(|part| printable(part));
            let caret = AnnotationKind::Primary.span(before.len()..before.len() + spanned.len());
            let snippet = Snippet::source(format!("{before}{spanned}{after}"))
                .path(printable(&span.source.origin))
                .line_start(span.line());
            group = group.element(snippet.annotation(caret));
        }
        let help = self.help.iter().map(|help| Level::HELP.secondary_title(printable(help)));
        let renderer = if colour == Colour::On { Renderer::styled() } else { Renderer::plain() };
        let groups = [group].into_iter().chain(help.map(Group::with_title));
        groups.map(|group| renderer.render(&[group]) + "\n").collect()
    }

    /// The location, the spanned text, the message and the help, on one line.
    pub fn line(&self) -> String {
        /// A longer span is not quoted; the line number locates it.
        const MAX_QUOTE_LENGTH: usize = 80;
        let mut line = String::new();
        if let Some(span) = &self.span {
            line += &format!("{}, line {}", span.source.origin, span.line());
            let [_, spanned, _] = split_source_line(span);
            if spanned.len() <= MAX_QUOTE_LENGTH && !self.message.contains(spanned) {
                line += &format!(", at `{spanned}`");
            }
            line += ": ";
        }
        line += &self.message;
        if let Some(help) = &self.help {
            line += &format!("; {help}");
        }
        line
    }
}

/// Splits the first line of `span` into the text before, inside and after the span.
fn split_source_line(span: &Span) -> [&str; 3] {
    let (before, rest) = span.source.content.split_at(span.range.start);
    let before = before.rsplit('\n').next().unwrap_or_default();
    let rest = rest.lines().next().unwrap_or_default();
    let (spanned, after) = rest.split_at(span.range.len().min(rest.len()));
    [before, spanned, after]
}
