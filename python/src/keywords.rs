//! The correspondence between the commands' options and Python's keywords.

use std::sync::{Arc, LazyLock};

use clap::Arg;
use mlec::commands::build_grammar;
use mlec::output::document::{Block, Document};
use mlec::output::problem::Problem;
use mlec::{SourceFile, Span};

/// The options that choose an output's format or timing, for which a result has methods.
const OUTPUT_OPTIONS: [&str; 7] = ["json", "csv", "markdown", "latex", "output", "timing", "help"];

pub static GRAMMAR: LazyLock<clap::Command> = LazyLock::new(|| {
    let mut grammar = build_grammar();
    grammar.build();
    grammar
});

/// An option of one command.
pub struct Keyword {
    pub name: String,
    pub flag: String,
    pub argument: &'static Arg,
}

static KEYWORDS: LazyLock<Vec<(&str, Vec<Keyword>)>> = LazyLock::new(|| {
    let create_keyword = |argument: &'static Arg| {
        let (name, flag) = match (argument.get_long(), argument.get_short()) {
            (Some(long), _) if OUTPUT_OPTIONS.contains(&long) => return None,
            // `with` is reserved in Python.
            (Some("with"), _) => ("statements".to_owned(), "--with".to_owned()),
            (Some(long), _) => (long.replace('-', "_"), format!("--{long}")),
            (None, short) => (short?.to_string(), format!("-{}", short?)),
        };
        Some(Keyword { name, flag, argument })
    };
    let list = |command: &'static clap::Command| {
        (command.get_name(), command.get_arguments().filter_map(create_keyword).collect())
    };
    GRAMMAR.get_subcommands().map(list).collect()
});

pub fn get_keywords(command: &str) -> &'static [Keyword] {
    KEYWORDS.iter().find(|(name, _)| *name == command).map_or(&[], |(_, keywords)| keywords)
}

fn find_keyword(flag: &str) -> Option<&'static Keyword> {
    KEYWORDS.iter().flat_map(|(_, keywords)| keywords).find(|keyword| keyword.flag == flag)
}

pub fn respell_problem(Problem { kind, message, span, help }: Problem) -> Problem {
    let relabel = |span: Span| match find_keyword(&span.source.origin) {
        Some(Keyword { name, .. }) => {
            let source = SourceFile { origin: name.clone(), content: span.source.content.clone() };
            Span { source: Arc::new(source), range: span.range }
        }
        None => span,
    };
    let help = help.map(|help| respell_flags(&help.replace("`mlec models`", "`mlec.models()`")));
    // A remedy that shows a whole command line has no translation.
    let help = help.filter(|help| !help.is_empty() && !help.contains("`mlec "));
    Problem { kind, message: respell_flags(&message), span: span.map(relabel), help }
}

pub fn respell_document(mut document: Document) -> Document {
    for block in &mut document.blocks {
        if let Block::Paragraph(text) | Block::Note(text) = block {
            *text = respell_flags(text);
        }
    }
    document
}

/// Rewrites each flag in a sentence, such as `--se robust`, as a keyword, such as `se="robust"`.
pub fn respell_flags(text: &str) -> String {
    let (mut output, mut rest) = (String::new(), text);
    while let Some(start) = rest.find('-') {
        output += &rest[..start];
        rest = &rest[start..];
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '-').unwrap_or(rest.len());
        let (word, after) = rest.split_at(length);
        let starts_word = output.is_empty() || output.ends_with([' ', '`', '\'', '(', '<', '|']);
        // Elsewhere `-n` is a negative variable.
        let is_flag = word.starts_with("--") || after.starts_with(" <") || output.ends_with("add ");
        rest = match find_keyword(word).filter(|_| starts_word && is_flag) {
            Some(keyword) => write_keyword(keyword, after, &mut output),
            None => {
                output += word;
                after
            }
        };
    }
    output + rest
}

/// Writes `keyword` with any value that starts `after`, and returns the text that follows.
fn write_keyword<'a>(keyword: &Keyword, mut after: &'a str, output: &mut String) -> &'a str {
    while let Some((_, rest)) = after.strip_prefix(" <").and_then(|rest| rest.split_once('>')) {
        after = rest;
    }
    let is_quoted = output.ends_with(['`', '\'']);
    let choices = keyword.argument.get_possible_values();
    let value = after.strip_prefix(' ').and_then(|rest| match output.ends_with('`') {
        true => rest.split('`').next(),
        false => rest.split([' ', ',', ';', ')']).next().filter(|word| {
            choices.iter().any(|choice| choice.get_name() == *word)
                || keyword.name == "column" && *word == "all"
        }),
    });
    let assignment = match value {
        _ if !keyword.argument.get_action().takes_values() => "=True".to_owned(),
        None => String::new(),
        Some(value) => {
            after = &after[1 + value.len()..];
            match value.parse::<f64>() {
                Ok(_) => format!("={value}"),
                Err(_) => format!("=\"{}\"", value.trim_matches('"')),
            }
        }
    };
    let quote = if is_quoted { "" } else { "`" };
    *output += &format!("{quote}{}{assignment}{quote}", keyword.name);
    after
}
