//! The parser's entry points.

use pest::Parser;

use super::ast::{Equation, Formula, ModelFile};
use super::error::{ParseResult, SyntaxError};
use super::grammar::{Grammar, Pairs, Rule, next_pair};
use super::limits::STACK_PER_LEVEL;
use super::normalize::NormalizedSource;
use super::{diagnostics, formula, statement};

/// Parses a model file, or additional statements.
pub fn parse_file(origin: &str, content: &str) -> Result<ModelFile, SyntaxError> {
    parse(Rule::file, origin, content, statement::build_file)
}

/// Parses one formula, such as `log(y) - 1`.
pub fn parse_formula(origin: &str, content: &str) -> Result<Formula, SyntaxError> {
    parse(Rule::single_formula, origin, content, |source, mut parts| {
        formula::build_formula(source, next_pair(&mut parts))
    })
}

/// Parses equations separated by commas or `and`. The chain `a = b = c` gives `a = b` and `b = c`.
pub fn parse_equations(origin: &str, content: &str) -> Result<Vec<Equation>, SyntaxError> {
    parse(Rule::equations, origin, content, statement::build_equations)
}

fn parse<T>(
    rule: Rule,
    origin: &str,
    content: &str,
    build: impl FnOnce(&NormalizedSource, Pairs) -> ParseResult<T>,
) -> ParseResult<T> {
    let source = NormalizedSource::new(origin, content)?;
    // pest recurses once per nesting level and has no hook to grow the stack.
    let stack = (source.depth + 4) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, || {
        // The grammar accepts any text and marks its errors, so pest fails only on stack
        // exhaustion.
        let parts = Grammar::parse(rule, &source.text).map_err(|_| SyntaxError::TooDeep {
            construct: "brackets",
            span: source.map_range(0..0),
        })?;
        match diagnostics::find_first_error(&source, parts.clone()) {
            Some(error) => Err(error),
            None => build(&source, parts),
        }
    })
}
