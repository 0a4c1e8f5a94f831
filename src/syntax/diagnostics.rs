//! Turns the first error marker in a parse into a `SyntaxError`.
//!
//! The grammar gives the expected token. The actual token often shows the intent, since most errors
//! are notation from R, Python, Stata, Stan or LaTeX.

use super::ast::Span;
use super::error::{SyntaxError, escape_and_truncate};
use super::grammar::{Pairs, Rule};
use super::normalize::NormalizedSource;
use super::suggestion::find_closest_match;

const STATEMENT_KEYWORDS: [&str; 21] = [
    "data",
    "param",
    "given",
    "let",
    "density",
    "logdensity",
    "loglik",
    "cdf",
    "survival",
    "hazard",
    "cumulative_hazard",
    "report",
    "regress",
    "censored",
    "truncated",
    "weights",
    "levels",
    "extended",
    "constraint",
    "random",
    "series",
];

/// Synonyms of statement keywords, which the edit distance would not find.
const SYNONYMS: [(&str, &[&str]); 8] = [
    ("param", &["parameter", "parameters", "parm", "parms", "par", "real"]),
    ("data", &["var", "variable", "observed", "obs"]),
    ("density", &["pdf", "pmf", "f", "mass", "likelihood", "lik", "probability"]),
    ("logdensity", &["logpdf", "logpmf", "log_density", "lpdf"]),
    ("loglik", &["loglikelihood", "log_likelihood", "ll", "lnf", "logl", "target"]),
    ("survival", &["sf", "surv"]),
    ("let", &["gen", "generate", "def", "define", "local", "const"]),
    ("regress", &["reg", "regression", "lm", "glm"]),
];

/// Operators from other languages, with the help for each. A longer operator precedes its prefix.
const FOREIGN_OPERATORS: [(&[&str], &str); 13] = [
    (&["<-", ":="], "give a name its value with `=`, as in `let z = x - mu`"),
    (&["&&", "&"], "join conditions with `and`"),
    (&["||"], "join conditions with `or`"),
    (&["|"], "an absolute value is `abs(x)`, and conditions are joined with `or`"),
    (&["~=", "<>"], "\"not equal\" is `!=`"),
    (&["=<", "=>"], "write `<=` or `>=`"),
    (&["%in%"], "compare with each value: `x == 1 or x == 2`"),
    (&["%%", "%"], "a remainder is `a - b * floor(a / b)`, and a comment starts with `#`"),
    (&["//", "/*"], "a comment starts with `#`"),
    (&["\\"], "LaTeX is not read: write `a / b`, `sqrt(x)` and `sigma`, with no backslash"),
    (&["$"], "refer to a column by its name alone, and a formula needs no `$` around it"),
    (&["?"], "write `if ... then ... else ...`"),
    (&[";"], "put each statement on a separate line; a model's density is `normal(x | mu, sigma)`"),
];

pub fn find_first_error(source: &NormalizedSource, parts: Pairs) -> Option<SyntaxError> {
    // The rule just before the first error marker is its parent.
    let mut parent_rule = Rule::EOI;
    // The offset of each `if` whose `else` has not been seen.
    let mut open_ifs = Vec::new();
    for part in parts.flatten() {
        let offset = part.as_span().start();
        match part.as_rule() {
            Rule::error_marker => {
                return Some(
                    ErrorContext::new(source, offset, parent_rule).diagnose(open_ifs.pop()),
                );
            }
            Rule::conditional => open_ifs.push(offset),
            Rule::else_keyword => drop(open_ifs.pop()),
            rule => parent_rule = rule,
        }
    }
    None
}

struct ErrorContext<'a> {
    source: &'a NormalizedSource,
    /// The `missing_...` rule, which identifies the expected token.
    expected_rule: Rule,
    offset: usize,
    /// The text before `offset`, without trailing whitespace.
    before: &'a str,
    rest: &'a str,
    /// The token at `offset`; empty at the end of a line.
    found: &'a str,
}

impl<'a> ErrorContext<'a> {
    fn new(source: &'a NormalizedSource, offset: usize, expected_rule: Rule) -> Self {
        let rest = source.text[offset..].trim_start_matches(' ');
        let before = source.text[..offset].trim_end();
        // A token missing at the end of a line is reported after the last non-blank character.
        let ended = rest.is_empty() || rest.starts_with('\n');
        let offset = if ended { before.len() } else { source.text.len() - rest.len() };
        ErrorContext { source, expected_rule, offset, before, rest, found: get_first_token(rest) }
    }

    fn diagnose(&self, unfinished_if: Option<usize>) -> SyntaxError {
        if self.expected_rule == Rule::missing_statement {
            return self.diagnose_unknown_statement();
        }
        if self.expected_rule == Rule::missing_else
            && matches!(self.found, "" | ")" | ",")
            && let Some(offset) = unfinished_if
        {
            return SyntaxError::IfWithoutElse {
                span: self.source.map_range(offset..offset + "if".len()),
            };
        }
        self.detect_trailing_operator()
            .or_else(|| self.detect_decimal_comma())
            .or_else(|| self.detect_misplaced_token())
            .or_else(|| self.detect_foreign_operator())
            .or_else(|| self.detect_missing_operator())
            .unwrap_or_else(|| self.describe_expected())
    }

    fn create_span(&self, length: usize) -> Span {
        self.source.map_range(self.offset..self.offset + length)
    }

    fn diagnose_unknown_statement(&self) -> SyntaxError {
        let (word, span) = (self.found, self.create_span(self.found.len()));
        if let Some(foreign) = self.detect_foreign_operator() {
            return foreign;
        }
        if word.starts_with(['+', '-', '*', '/', '^', '=', ',']) || matches!(word, "and" | "or") {
            return SyntaxError::LeadingOperator { span };
        }
        let after = self.rest[word.len()..].trim_start_matches(' ');
        let lower = word.to_lowercase();
        let synonym = SYNONYMS.iter().find(|(_, others)| others.contains(&lower.as_str()));
        let suggestion = synonym
            .map(|&(suggestion, _)| suggestion)
            .or_else(|| find_closest_match(word, STATEMENT_KEYWORDS));
        let help = if let Some(suggestion) = suggestion {
            format!("did you mean `{suggestion}`?")
        } else if ["=", "<-", ":="].iter().any(|operator| after.starts_with(operator)) {
            format!("to name a formula, write `let {} = ...`", escape_and_truncate(word))
        } else if after.lines().next().is_some_and(|line| line.contains('~')) {
            "a column's name needs backticks around it if it has a space".to_owned()
        } else {
            format!(
                "a line is `y ~ model(...)` or starts with one of: {}",
                STATEMENT_KEYWORDS.join(", ")
            )
        };
        SyntaxError::UnknownStatement { help, span }
    }

    /// Detects a statement keyword that was parsed as the missing operand of the previous line.
    fn detect_trailing_operator(&self) -> Option<SyntaxError> {
        let (above, line) = self.before.rsplit_once('\n')?;
        let above = above.trim_end();
        let starts_statement = STATEMENT_KEYWORDS.contains(&line.trim_start()) || self.found == "~";
        let continued = above.ends_with(['+', '-', '*', '/', '^', ',', '=', '~', ':']);
        (starts_statement && continued).then(|| SyntaxError::TrailingOperator {
            span: self.source.map_range(above.len() - 1..above.len()),
        })
    }

    fn detect_decimal_comma(&self) -> Option<SyntaxError> {
        let is_digit = |character: char| character.is_ascii_digit();
        let comma = match self.expected_rule {
            // `mu=0,5` and `start 0,5` fail only after the comma.
            Rule::missing_equation => {
                self.before.trim_end_matches(is_digit).len().checked_sub(1)?
            }
            Rule::missing_name => self.offset.checked_sub(1)?,
            _ => self.offset,
        };
        let (head, tail) = self.source.text.split_at_checked(comma)?;
        let between_digits = get_last_token(head).starts_with(is_digit)
            && tail.strip_prefix(',').is_some_and(|tail| tail.starts_with(is_digit));
        between_digits
            .then(|| SyntaxError::DecimalComma { span: self.source.map_range(comma..comma + 1) })
    }

    /// Detects a valid token in an invalid position.
    fn detect_misplaced_token(&self) -> Option<SyntaxError> {
        let span = self.create_span(self.found.len());
        let help = match (self.expected_rule, self.found) {
            (
                Rule::missing_equation | Rule::missing_equation_end,
                "<" | "<=" | ">" | ">=" | "!=",
            ) => {
                return Some(SyntaxError::Inequality { span });
            }
            (Rule::missing_terms_end, "^" | "**" | "/") => {
                return Some(SyntaxError::ArithmeticInTerms { span });
            }
            (Rule::missing_terms_end, "|") => {
                "a random-effects term needs brackets, as in `x + (1 | group)`"
            }
            (Rule::missing_value, "if") => return Some(SyntaxError::IfAsOperand { span }),
            (Rule::missing_value, "!") => "to negate a condition, write `not`",
            (Rule::missing_value, "/") if self.before.ends_with('/') => "a comment starts with `#`",
            (Rule::missing_value, "=") if self.before.ends_with("weights") => "write `weights w`",
            _ if !self.follows_operand() => return None,
            (Rule::missing_line_end, "=") if self.get_current_line().starts_with("param ") => {
                "give a start value as `param mu start 0`, or a constant as `let mu = 0`"
            }
            (Rule::missing_line_end, "~") if self.get_current_line().starts_with("param ") => {
                "a parameter has no prior; use `regress`, `random` or `constraint`"
            }
            (Rule::missing_line_end, "and" | "<" | "<=" | ">" | ">=")
                if self.is_in_declaration() =>
            {
                "give two bounds as an interval, as in `p in (0, 1)`"
            }
            (_, "=") => return Some(SyntaxError::SingleEquals { span }),
            (_, "!") => "a factorial of a factorial is `(n!)!`; there is no double factorial",
            (_, "if") => "the condition comes first: `if ... then ... else ...`",
            (_, "elif" | "elseif") => "write `else if`",
            (_, "in") => "in a condition, compare instead: `0 <= x <= 1`, or `x == 1 or x == 2`",
            (_, "[" | "{")
                if self.before.ends_with(is_word_character)
                    && self.expected_rule != Rule::missing_then =>
            {
                "a function takes parentheses, and no space precedes an index"
            }
            _ => return None,
        };
        Some(SyntaxError::ForeignNotation { help, span })
    }

    fn detect_foreign_operator(&self) -> Option<SyntaxError> {
        FOREIGN_OPERATORS.iter().find_map(|&(operators, help)| {
            let operator = operators.iter().find(|operator| self.rest.starts_with(**operator))?;
            Some(SyntaxError::ForeignNotation { help, span: self.create_span(operator.len()) })
        })
    }

    fn detect_missing_operator(&self) -> Option<SyntaxError> {
        let starts_value = self
            .found
            .starts_with(|character| is_word_character(character) || "([{`√".contains(character))
            && !self.found.starts_with("..")
            && !matches!(self.found, "." | "then" | "else" | "and" | "or" | "not");
        let lists_names = self.is_in_declaration() && self.expected_rule == Rule::missing_line_end;
        // After a space, an operand may start the next clause.
        let spaced = self.before.len() < self.offset;
        let next_part =
            spaced && matches!(self.expected_rule, Rule::missing_then | Rule::missing_equation_end);
        if !starts_value || !self.follows_operand() || next_part {
            return None;
        }
        let span = self.create_span(self.found.len());
        if lists_names && spaced {
            let help = Some("separate names with commas, as in `param a > 0, b > 0 start 1`");
            return Some(SyntaxError::Expected { expected: "a comma or a new line", help, span });
        }
        let last = get_last_token(self.before);
        let left = if last == ")" { "(...)".to_owned() } else { escape_and_truncate(last) };
        let right =
            if self.found == "(" { "(...)".to_owned() } else { escape_and_truncate(span.as_str()) };
        Some(SyntaxError::MissingOperator { left, right, span })
    }

    /// Whether a binary operator would be valid at this position.
    fn follows_operand(&self) -> bool {
        matches!(
            self.expected_rule,
            Rule::missing_line_end
                | Rule::missing_group_end
                | Rule::missing_call_end
                | Rule::missing_then
                | Rule::missing_else
                | Rule::missing_tilde
                | Rule::missing_equation
                | Rule::missing_equation_end
        ) && !(self.expected_rule == Rule::missing_tilde
            && self.get_current_line().starts_with("regress "))
    }

    fn get_current_line(&self) -> &str {
        self.before.rsplit('\n').next().unwrap_or_default().trim_start()
    }

    fn is_in_declaration(&self) -> bool {
        matches!(get_first_token(self.get_current_line()), "data" | "param" | "given")
    }

    fn describe_expected(&self) -> SyntaxError {
        const DOMAINS: &str = "write one like `[0, 1]`, `(0, inf)`, `{0, 1}` or `{0, 1, ...}`";
        const CENSORING: &str = "write `censored right if died == 0` (or `left`, `above`, `below`, \
                                 `at least`, `at most`), or `censored between low and high`";
        const TERMS: &str = "write terms like `age + factor(sex) + I(age^2) + a:b`";
        let reserved = matches!(self.found, "if" | "then" | "else" | "and" | "not");
        let (expected, help) = match self.expected_rule {
            Rule::missing_name if reserved => ("a name", "this word needs backticks to be a name"),
            Rule::missing_name => ("a name", "a name with spaces or punctuation needs backticks"),
            Rule::missing_value => ("a number, a name or a bracket", ""),
            Rule::missing_equals => {
                ("`=`", "write `density = ...`, `let z = ...` or `report r = ...`")
            }
            Rule::missing_tilde => ("`~`", "write `y ~ normal(mu, sigma)` or `regress mu ~ age`"),
            Rule::missing_model => (
                "a model with its arguments",
                "write `y ~ normal(mu, sigma)`; covariates go on a line like `regress mu ~ age`",
            ),
            Rule::missing_side | Rule::missing_and => {
                ("the rest of the `censored` statement", CENSORING)
            }
            Rule::missing_range => ("`to` and an interval", "write `truncated to (0, inf)`"),
            Rule::missing_level => ("a level", "write `levels size = \"small\", \"large\"`"),
            Rule::missing_series_clause => {
                ("`by` or `order by`", "write `series by firm order by year`")
            }
            Rule::missing_domain => ("an interval or a set", DOMAINS),
            Rule::missing_second_end => ("a comma and the interval's upper bound", DOMAINS),
            Rule::missing_interval_end => ("`]` or `)` to end the interval", DOMAINS),
            Rule::missing_set_end => ("a comma or `}`", DOMAINS),
            Rule::missing_term => ("a regression term", TERMS),
            Rule::missing_terms_end => ("`+` and another term", TERMS),
            Rule::missing_then => ("`then`", "write `if ... then ... else ...`"),
            Rule::missing_else => ("`else`", "write `if ... then ... else ...`"),
            Rule::missing_group_end => ("an operator or the matching bracket", ""),
            Rule::missing_for_range => ("a variable and its range", "write `for k in 1..n`"),
            Rule::missing_call_end => ("an operator, a comma or `)`", ""),
            Rule::missing_equation => ("`=`", "write an equation, such as `mu = 0`"),
            Rule::missing_equation_end => ("a comma and another equation", ""),
            _ => ("the end of the line", ""),
        };
        let help = Some(help).filter(|help| !help.is_empty());
        SyntaxError::Expected { expected, help, span: self.create_span(self.found.len()) }
    }
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '.'
}

fn get_first_token(text: &str) -> &str {
    let length = match text.chars().next() {
        None | Some('\n') => 0,
        Some(character) if is_word_character(character) => {
            text.len() - text.trim_start_matches(is_word_character).len()
        }
        Some(delimiter @ ('`' | '"')) => text[1..].find(delimiter).map_or(1, |end| end + 2),
        Some(_)
            if ["<=", ">=", "==", "!=", "**", "=<", "=>"].iter().any(|s| text.starts_with(s)) =>
        {
            2
        }
        Some(character) => character.len_utf8(),
    };
    &text[..length]
}

fn get_last_token(text: &str) -> &str {
    let start = match text.char_indices().next_back() {
        None => 0,
        Some((_, character)) if is_word_character(character) => {
            text.trim_end_matches(is_word_character).len()
        }
        Some((offset, delimiter @ ('`' | '"'))) => {
            text[..offset].rfind(delimiter).unwrap_or(offset)
        }
        Some((offset, _)) => offset,
    };
    &text[start..]
}
