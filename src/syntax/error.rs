//! Syntax errors.

use super::ast::Span;
use super::limits::{MAX_BYTES, MAX_DEPTH, MAX_TERMS};

pub type ParseResult<T> = Result<T, SyntaxError>;

/// A syntax error. `Display` gives the message without the location.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SyntaxError {
    #[error("this text is longer than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLong { span: Span },
    #[error("{construct} are nested more than {MAX_DEPTH} deep")]
    TooDeep { construct: &'static str, span: Span },
    #[error("the regression is too large: the limit is {MAX_TERMS} terms after expansion")]
    TooManyTerms { span: Span },
    #[error("this number exceeds the floating-point range")]
    NumberTooLarge { span: Span },
    #[error("this `{}` is never closed", span.as_str())]
    UnclosedBracket { span: Span },
    #[error("this `{}` closes no bracket", span.as_str())]
    UnopenedBracket { span: Span },
    #[error("this quoted text is not closed on its line")]
    UnclosedQuote { span: Span },
    #[error("no statement starts with `{}`", escape_and_truncate(span.as_str()))]
    UnknownStatement { help: String, span: Span },
    #[error("a line cannot start with `{}`", span.as_str())]
    LeadingOperator { span: Span },
    #[error("this line ends in `{}`, so it continues into the next statement", span.as_str())]
    TrailingOperator { span: Span },
    #[error("an operator is missing between `{left}` and `{right}`")]
    MissingOperator { left: String, right: String, span: Span },
    #[error("this number contains a comma")]
    DecimalComma { span: Span },
    #[error("a comparison needs `==`, not `=`")]
    SingleEquals { span: Span },
    #[error("this `if` has no `else`")]
    IfWithoutElse { span: Span },
    #[error("an `{}` that is part of a larger formula needs brackets", span.as_str())]
    IfAsOperand { span: Span },
    #[error("a `not` that is part of a calculation or comparison needs brackets")]
    NotAsOperand { span: Span },
    #[error("`{}` cannot be used here", span.as_str())]
    ForeignNotation { help: &'static str, span: Span },
    #[error("it is unclear whether the domain of `{second}` also applies to `{first}`")]
    AmbiguousDomain { keyword: String, first: String, second: String, domain: String, span: Span },
    #[error("these two bounds point in opposite directions")]
    InconsistentBounds { span: Span },
    #[error("`...` stands only for consecutive integers, in ascending order")]
    NotConsecutive { span: Span },
    #[error("`{}` cannot be used between regression terms", span.as_str())]
    ArithmeticInTerms { span: Span },
    #[error("a random-effects term cannot be subtracted, or be part of another term")]
    MisplacedRandomTerm { span: Span },
    #[error("a model has no function called `{}`", escape_and_truncate(span.as_str()))]
    UnknownRole { suggestion: Option<&'static str>, span: Span },
    #[error("only equations can be used here, and `{}` makes an inequality", span.as_str())]
    Inequality { span: Span },
    #[error("expected {expected}, but found {}", describe_found(span))]
    Expected { expected: &'static str, help: Option<&'static str>, span: Span },
}

impl SyntaxError {
    /// The location. It is empty if a token is missing at the end of a line.
    pub fn span(&self) -> &Span {
        match self {
            Self::TooLong { span }
            | Self::TooDeep { span, .. }
            | Self::TooManyTerms { span }
            | Self::NumberTooLarge { span }
            | Self::UnclosedBracket { span }
            | Self::UnopenedBracket { span }
            | Self::UnclosedQuote { span }
            | Self::UnknownStatement { span, .. }
            | Self::LeadingOperator { span }
            | Self::TrailingOperator { span }
            | Self::MissingOperator { span, .. }
            | Self::DecimalComma { span }
            | Self::SingleEquals { span }
            | Self::IfWithoutElse { span }
            | Self::IfAsOperand { span }
            | Self::NotAsOperand { span }
            | Self::ForeignNotation { span, .. }
            | Self::AmbiguousDomain { span, .. }
            | Self::InconsistentBounds { span }
            | Self::NotConsecutive { span }
            | Self::ArithmeticInTerms { span }
            | Self::MisplacedRandomTerm { span }
            | Self::UnknownRole { span, .. }
            | Self::Inequality { span }
            | Self::Expected { span, .. } => span,
        }
    }

    /// A suggestion for fixing the error.
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::TooLong { .. } => "check that this is the model and not the data",
            Self::TooDeep { .. } => "name the inner parts with `let`",
            Self::TooManyTerms { .. } => {
                "`a * b * c` includes every interaction; list those you need"
            }
            Self::NumberTooLarge { .. } => "the largest is about 1.8e308; infinity is `inf`",
            Self::UnclosedBracket { .. } => "add the closing bracket, or remove this one",
            Self::UnopenedBracket { .. } => "add the opening bracket, or remove this one",
            Self::UnclosedQuote { .. } => "end it with the same quotation mark that starts it",
            Self::UnknownStatement { help, .. } => help,
            Self::LeadingOperator { .. } => {
                "to continue the previous line, put the operator at the end of that line"
            }
            Self::TrailingOperator { .. } => "complete the line, or remove the trailing operator",
            Self::MissingOperator { left, right, .. } => {
                return Some(format!("to multiply, write `{left} * {right}`"));
            }
            Self::DecimalComma { .. } => "write a decimal point and no separators, as in `1234.5`",
            Self::SingleEquals { .. } => "write `==`, as in `died == 0`",
            Self::IfWithoutElse { .. } => "give the other case: `if x > 0 then ... else 0`",
            Self::IfAsOperand { .. } => "write `(if ... then ... else ...)`",
            Self::NotAsOperand { .. } => "write `(not ...)`",
            Self::ForeignNotation { help, .. } => help,
            Self::AmbiguousDomain { keyword, first, second, domain, .. } => {
                return Some(format!(
                    "for both, write `{keyword} {first} {domain}, {second} {domain}`; \
                     otherwise put `{keyword} {first}` on a separate line"
                ));
            }
            Self::InconsistentBounds { .. } => "put the name in the middle, as in `0 < p < 1`",
            Self::NotConsecutive { .. } => {
                "write `{0, 1, ...}` or `{1, ..., n}`, or list every value, as in `{0, 2, 4}`"
            }
            Self::ArithmeticInTerms { .. } => {
                "put arithmetic inside `I()`, as in `I(age^2)`; an interaction is `a:b` or `a * b`"
            }
            Self::MisplacedRandomTerm { .. } => "add it separately, as in `x + (1 + x | group)`",
            Self::UnknownRole { suggestion: Some(role), .. } => {
                return Some(format!("did you mean `{role}`?"));
            }
            Self::UnknownRole { .. } => {
                "its functions are `density`, `logdensity`, `cdf`, `survival`, `hazard` and `cumulative_hazard`"
            }
            Self::Inequality { .. } => "write an equation, such as `mu = 0`",
            Self::Expected { help, .. } => (*help)?,
        };
        Some(help.to_owned())
    }
}

fn describe_found(span: &Span) -> String {
    match span.as_str() {
        "" => "the end of the line".to_owned(),
        text => format!("`{}`", escape_and_truncate(text)),
    }
}

/// Prepares source text for a message: escapes control characters and limits the length.
pub(super) fn escape_and_truncate(text: &str) -> String {
    const MAX_CHARACTERS: usize = 40;
    let mut escaped = String::new();
    for (count, character) in text.chars().enumerate() {
        if count == MAX_CHARACTERS {
            return escaped + "...";
        } else if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
