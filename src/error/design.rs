//! Errors in binding a model to a table.

use thiserror::Error;

use super::hint::{Hint, OptionName};
use super::kind::ErrorKind;
use crate::data::Place;
use crate::syntax::Span;

const MAX_LISTED_NAMES: usize = 12;

/// An incompatibility between a model and a table.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum DesignError {
    #[error("`{name}` is not declared in the model, and {origin} has no such column")]
    UnknownName { name: String, origin: String, span: Span, meant: Option<String>, columns: String },
    #[error("the model needs `{name}` for each row, and {origin} has no such column")]
    MissingGivenColumn { name: String, origin: String, span: Span, columns: String },
    #[error("`{name}` here may be the constant or the column of that name")]
    AmbiguousConstant { name: String, span: Span },
    #[error("`{name}` here may be the model's observed variable or the column of that name")]
    AmbiguousVariable { name: String, span: Span },
    #[error(
        "the column `{column}` holds the observations, so it cannot also set their distribution"
    )]
    ResponseAsCovariate { column: String, span: Span },
    #[error("{origin} has no column `{name}`")]
    UnknownColumn { name: String, origin: String, meant: Option<String>, columns: String },
    #[error("{origin} has {count} columns, and none is called `{name}`")]
    AmbiguousResponse { name: String, origin: String, count: usize, columns: String },
    #[error("the column binding `{given}` has no variable left to bind")]
    UnusedBinding { given: String },
    #[error("{origin} has no row to fit{why}")]
    NoRows { origin: String, why: String },
    #[error("{place}, column `{column}`: the value {value} {fault}")]
    InvalidValue { place: Place, column: String, value: String, fault: String },
    #[error("no row of `{column}` holds the text \"{text}\"")]
    UnknownText { column: String, text: String, span: Span, levels: String },
    #[error(
        "{place}, column `{column}`: the censoring flag is blank, and the rows that have one are all censored or all exact"
    )]
    BlankCensoringFlag { place: Place, column: String },
    #[error("`{factor}` has no level `{level}`")]
    UnknownReferenceLevel { factor: String, level: String, span: Span, levels: String },
    #[error("{place}: `{factor}` has the level `{level}`, which the fitted data do not have")]
    UnseenLevel { place: Place, factor: String, level: String, levels: String },
    #[error("`{name}` is text here, but was numbers in the fitted data")]
    ExpectedNumeric { name: String },
    #[error("the regression needs more parameters than the limit")]
    TooManyCoefficients { span: Span },
    #[error("`regress` leaves `{name}` with no coefficient")]
    NoCoefficient { name: String, span: Span },
    #[error("the coefficients {names} are not identifiable: their columns are collinear")]
    Collinear { names: String },
    #[error("the coefficient {name} is not identifiable: its column is {what} on every row")]
    ConstantColumn { name: String, what: &'static str },
    #[error(
        "{place}, column `{column}`: the value is missing or not finite, so the row has no position in a series"
    )]
    UnorderedRow { place: Place, column: String },
    #[error(
        "{place}, column `{column}`: the value {value} occurs twice in one series, first at {earlier}"
    )]
    DuplicateTime { place: Place, column: String, value: String, earlier: Place },
    #[error(
        "{place}, column `{column}`: the value is missing or not finite, and the later rows of the series depend on it"
    )]
    MissingInRecursion { place: Place, column: String },
    #[error("the variance of `{variable}` is not identifiable: `{grouping}` has only one level")]
    SingleLevel { variable: String, grouping: String, span: Span },
    #[error(
        "`{variable}` is drawn once for each level of `{grouping}`, but its distribution uses `{argument}`, which varies within a level"
    )]
    VaryingArgument { variable: String, argument: String, grouping: String, span: Span },
    #[error("the model {reason}")]
    UnsupportedIntegral { reason: String },
    #[error("the levels of `{name}` are not known, since no column supplies them")]
    UnknownLevels { name: String, span: Span },
    #[error("the model needs the order of the levels of `{column}`, which holds text")]
    UnorderedLevels { column: String, levels: Vec<String> },
    #[error("`{column}` has fewer than two levels on the rows to fit")]
    TooFewLevels { column: String },
    #[error("{place}, column `{column}`: the level `{level}` is not one of the model's")]
    UnlistedLevel { place: Place, column: String, level: String, levels: String },
    #[error("the rows to fit have too few distinct values for this term, or too many ties")]
    TooFewDistinctValues { span: Span },
    #[error("`{name}` is not a single coefficient of the model")]
    UnknownCoefficient { name: String, span: Span, known: String },
    #[error("{cause} (rows dropped for a missing value: {count})")]
    AfterDroppedRows { cause: Box<DesignError>, count: usize },
    #[error("the saved design does not match the model's regressions")]
    SchemaMismatch,
}

impl DesignError {
    pub(super) fn kind(&self) -> ErrorKind {
        use DesignError::*;
        match self {
            DesignError::AfterDroppedRows { cause, .. } => cause.kind(),
            Collinear { .. } | ConstantColumn { .. } | SingleLevel { .. } => {
                ErrorKind::Unidentified
            }
            VaryingArgument { .. } | UnsupportedIntegral { .. } => ErrorKind::Model,
            UnusedBinding { .. } => ErrorKind::Usage,
            NoCoefficient { .. }
            | UnknownLevels { .. }
            | UnknownCoefficient { .. }
            | ResponseAsCovariate { .. }
            | TooManyCoefficients { .. } => ErrorKind::Model,
            _ => ErrorKind::Data,
        }
    }

    pub(super) fn span(&self) -> Option<&Span> {
        use DesignError::*;
        match self {
            DesignError::AfterDroppedRows { cause, .. } => cause.span(),
            UnknownName { span, .. }
            | MissingGivenColumn { span, .. }
            | AmbiguousConstant { span, .. }
            | AmbiguousVariable { span, .. }
            | ResponseAsCovariate { span, .. }
            | UnknownText { span, .. }
            | UnknownLevels { span, .. }
            | TooFewDistinctValues { span }
            | UnknownCoefficient { span, .. }
            | UnknownReferenceLevel { span, .. }
            | TooManyCoefficients { span, .. }
            | SingleLevel { span, .. }
            | VaryingArgument { span, .. }
            | NoCoefficient { span, .. } => Some(span),
            _ => None,
        }
    }

    pub(super) fn help(&self) -> Option<String> {
        use DesignError::*;
        Some(match self {
            DesignError::AfterDroppedRows { cause, .. } => return cause.help(),
            UnknownName { meant: Some(meant), .. } | UnknownColumn { meant: Some(meant), .. } => {
                format!("did you mean `{meant}`?")
            }
            UnknownName { columns, .. } => format!("the columns are {columns}; declare it with `param`, or bind it to a column"),
            MissingGivenColumn { columns, .. } => format!("the columns are {columns}; bind it to one, or define its value"),
            AmbiguousConstant { name, .. } => {
                let constant = if name == "e" { "`exp(1)`" } else { "a number" };
                format!("for the column, put {name} in backticks; for the constant, write {constant}")
            }
            AmbiguousVariable { .. } => "for the variable, write its column's name; for the other column, bind it to a new name such as `z`".into(),
            ResponseAsCovariate { .. } => "remove it here, or choose another observed column".into(),
            UnknownColumn { columns, .. } => format!("the columns are {columns}"),
            DuplicateTime { .. } => "remove one of the rows, or add the column that separates them to `series by`".into(),
            MissingInRecursion { column, .. } => format!("fill it in, remove the row, or define the step without it, as in `if missing({column}) then ... else ...`"),
            AmbiguousResponse { columns, .. } => format!("choose one of {columns}, or pool them if every value belongs to one sample"),
            BlankCensoringFlag { column, .. } => format!("fill in the blanks, or test for them with `{column} == \"\"`"),
SingleLevel { .. } => "remove the random effect, or fit rows with several levels".into(),
            VaryingArgument { argument, .. } => format!("use `{argument}` in the observation's distribution instead"),
            UnusedBinding { .. } => "bind any other name as NAME=COLUMN".into(),
            UnknownLevels { name, .. } => format!("state them, as in `levels {name} = 1, 2, 3`"),
            UnorderedLevels { column, levels } => {
                let quoted: Vec<String> = levels.iter().take(MAX_LISTED_NAMES).map(|level| format!("\"{level}\"")).collect();
                format!("add `levels {column} = {}`, with the levels from lowest to highest", quoted.join(", "))
            }
            UnknownCoefficient { known, .. } => format!("the parameters are {known}"),
            UnknownText { levels, .. }
            | UnlistedLevel { levels, .. }
            | UnknownReferenceLevel { levels, .. }
            | UnseenLevel { levels, .. } => {
                format!("the levels are {levels}")
            }
            TooManyCoefficients { .. } => {
                "the limit is 2000, or 200 beside one factor of up to 100000 levels; a column of names or numbers may be a factor with a level for each row".into()
            }
            Collinear { .. } | ConstantColumn { .. } => {
                "remove a term or the intercept (`- 1`), or fix a coefficient".into()
            }
            _ => return None,
        })
    }

    pub(super) fn hints(&self) -> Vec<Hint> {
        use DesignError::*;
        let bind = |value: &str| OptionName::Columns.hint_with(value);
        match self {
            DesignError::AfterDroppedRows { cause, .. } => cause.hints(),
            UnknownName { name, meant: None, .. } => vec![bind(&format!("{name}=COLUMN"))],
            MissingGivenColumn { name, .. } => vec![
                bind(&format!("{name}=COLUMN")),
                OptionName::With.hint_with(format!("let {name} = 10")),
            ],
            AmbiguousVariable { name, .. } => vec![bind(&format!("z={name}"))],
            ResponseAsCovariate { .. } => vec![bind("NAME")],
            AmbiguousResponse { .. } => vec![bind("NAME"), OptionName::Read("pooled").hint()],
            UnusedBinding { .. } => vec![bind("n=trials")],
            _ => Vec::new(),
        }
    }
}

/// The first few names in backticks, for a message.
pub fn format_name_list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names: Vec<String> =
        names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.len() > MAX_LISTED_NAMES + 1 {
        let rest = names.split_off(MAX_LISTED_NAMES).len();
        names.push(format!("{rest} more"));
    }
    match names.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
        None => "none".into(),
    }
}
