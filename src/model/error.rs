//! Semantic errors in a model.

use thiserror::Error;

use crate::syntax::{Name, Span, SyntaxError, find_closest_match};

/// An error in a model, with its location.
#[derive(Debug, Error)]
#[error("{kind}")]
pub struct ModelError {
    pub kind: Box<ModelErrorKind>,
    /// `None` if the error is a missing statement.
    pub span: Option<Span>,
}

#[derive(Debug, Error)]
#[non_exhaustive]
pub enum ModelErrorKind {
    #[error(transparent)]
    Syntax(SyntaxError),
    #[error("`{name}` is declared twice; the first time is on line {line}")]
    DuplicateDeclaration { name: String, line: usize },
    #[error("{statement} is given twice; the first time is on line {line}")]
    DuplicateStatement { statement: String, line: usize },
    #[error(
        "the model has no `density`, `logdensity`, `loglik`, `cdf`, `survival`, `hazard` or `~` line"
    )]
    NoDensity,
    #[error("the model declares no observed variable")]
    NoData,
    #[error("the model has no parameter to estimate")]
    NoParameter,
    #[error("the model has more than {limit} parameters, which is the limit")]
    TooManyParameters { limit: usize },
    #[error("the formula is more than {limit} operations deep, which is the limit")]
    TooDeep { limit: usize },
    #[error("the parameter `{name}` does not appear in the likelihood, so it is not identifiable")]
    UnusedParameter { name: String },
    #[error(
        "the density is zero or undefined everywhere, as when an argument is outside its domain"
    )]
    NeverPositive,
    #[error("the random variable `{name}` does not appear in the likelihood")]
    UnusedVariable { name: String },
    #[error(
        "this must be one number for the whole sample, but the random variable `{name}` differs by level"
    )]
    RandomInScalar { name: String },
    #[error("`{name}` is not declared")]
    Undeclared { name: String, suggestion: Option<String> },
    #[error("`{name}` is not a parameter of the model")]
    NotAParameter { name: String, suggestion: Option<String>, parameters: String },
    #[error("there is no function `{name}`")]
    UnknownFunction { name: String, suggestion: Option<String> },
    #[error("`{name}` is a variable here, so `{name}(...)` may be a product or a function")]
    VariableCalled { name: String },
    #[error("`{name}` is a model, not a function")]
    ModelCalledAsFunction { name: String },
    #[error("`{name}` takes {expected}, but is given {actual}")]
    ArgumentCount { name: String, expected: String, actual: usize },
    #[error("`{callee}` has no argument `{name}`")]
    UnknownArgument { callee: String, name: String, suggestion: Option<String> },
    #[error("the argument `{name}` is given twice")]
    DuplicateArgument { name: String },
    #[error("`{name}` is defined in terms of itself: {path}")]
    CircularDefinition { name: String, path: String },
    #[error("`{lag}` is part of a recursion, so it needs a `default` for the start of a series")]
    RecursionWithoutDefault { lag: String },
    #[error("there is no model `{name}`, built in or as a file")]
    UnknownModel { name: String, suggestion: Option<String> },
    #[error("`{name}` is a built-in model, and also a different file in this model's directory")]
    AmbiguousModel { name: String },
    #[error("the model `{name}` cannot be read: {reason}")]
    UnreadableModel { name: String, reason: String },
    #[error("the model `{name}` cannot be called: {reason}")]
    NotCallable { name: String, reason: &'static str },
    #[error("text can only be compared with a column")]
    MisplacedText,
    #[error("`{name}(...)` belongs in {valid_context}")]
    MisplacedCall { name: String, valid_context: &'static str },
    #[error("this must be one number for the whole sample, but the column `{name}` differs by row")]
    ColumnInScalar { name: String },
    #[error(
        "this must be one number for the whole sample, but the regressed `{name}` differs by row"
    )]
    RegressedInScalar { name: String },
    #[error(
        "this must be one number for the whole sample, but it depends on {}",
        format_names(columns)
    )]
    UnsetColumns { columns: Vec<String> },
    #[error("the model reads no column `{name}`")]
    UnknownCovariate { name: String, suggestion: Option<String>, columns: String },
    #[error("the value of `{name}` must be {expected}")]
    InvalidSetting { name: String, expected: String },
    #[error("`{name}` is categorical, so there is no derivative with respect to it")]
    CategoricalDerivative { name: String },
    #[error(
        "the distribution is that of `{variable}`, so `{column}` can be used here only in that form"
    )]
    NotTheVariable { column: String, variable: String },
    #[error("`{name}` is not a parameter, or a numeric column that the model or a report reads")]
    UnavailableColumn { name: String },
    #[error("this needs `{name}` on every row, but some rows have a missing value")]
    MissingInFormula { name: String },
    #[error("{context} must not depend on a parameter")]
    ParameterInData { context: &'static str },
    #[error("`{name}` is discrete, so it cannot be regressed")]
    RegressedDiscrete { name: String },
    #[error("the model `{model}` has no main parameter, so `regress` needs a name")]
    NoMainParameter { model: String, example: String },
    #[error("`{name}` is not a vector, so it takes no index")]
    NotAVector { name: String },
    #[error("`{name}` is a vector, so it needs an index")]
    UnindexedVector { name: String },
    #[error("there is no element `{element}`: the elements run from `{first}` to `{last}`")]
    IndexOutOfRange { element: String, first: String, last: String },
    #[error("the domain is empty")]
    EmptyDomain,
    #[error("these bounds are infeasible: together they imply `{name}` < `{name}`")]
    CircularBounds { name: String },
    #[error("the members of a set must be numbers")]
    NonConstantSetMember,
    #[error("for counts, `right` may mean more than the recorded value or at least that value")]
    RightCensoredCounts,
    #[error("{feature} needs {requirement}")]
    Unsupported { feature: &'static str, requirement: &'static str },
}

impl ModelErrorKind {
    pub(crate) fn with_span(self, span: &Span) -> ModelError {
        ModelError { kind: Box::new(self), span: Some(span.clone()) }
    }

    pub(crate) fn not_a_parameter<'a>(
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> ModelErrorKind {
        let known: Vec<&str> = known.collect();
        let suggestion = suggest(name, known.iter().copied());
        ModelErrorKind::NotAParameter {
            name: name.to_owned(),
            suggestion,
            parameters: known[..known.len().min(20)].join(", "),
        }
    }

    /// A suggestion for fixing the error.
    pub fn help(&self) -> Option<String> {
        use ModelErrorKind::*;
        Some(match self {
            Syntax(error) => return error.help(),
            Undeclared { suggestion: Some(suggestion), .. }
            | NotAParameter { suggestion: Some(suggestion), .. }
            | UnknownCovariate { suggestion: Some(suggestion), .. }
            | UnknownFunction { suggestion: Some(suggestion), .. }
            | UnknownArgument { suggestion: Some(suggestion), .. }
            | UnknownModel { suggestion: Some(suggestion), .. } => {
                format!("did you mean `{suggestion}`?")
            }
            Undeclared { name, .. } => format!("declare it with `param {name}` or `given {name}`"),
            NotAParameter { parameters: known, .. } => format!("the parameters are {known}"),
            NoDensity => "add a line such as `density = rate * exp(-rate * x)`".into(),
            NoData => "add a line such as `data x` or `data x > 0`".into(),
            NoParameter => "add a line such as `param rate > 0`".into(),
            UnusedParameter { .. } | UnusedVariable { .. } => {
                "use it in the formula, or remove it".into()
            }
            VariableCalled { name } => {
                format!(
                    "write `{name} * (...)` for a product; to call a function, rename the variable"
                )
            }
            ModelCalledAsFunction { name } => format!("write its density as `{name}(x | ...)`"),
            CircularDefinition { name, path }
                if path.ends_with(&format!(" uses {name}")) && path.starts_with(name) =>
            {
                format!("for its value on the previous row, write `lag({name}, default = VALUE)`")
            }
            RecursionWithoutDefault { .. } => "add the argument `default = VALUE`".into(),
            NotAVector { name } => {
                format!("declare a vector as `param {name}[3]`; a column has one value on each row")
            }
            UnindexedVector { name } => {
                format!("write `{name}[1]`, or `sum({name}[k] for k in 1..3)`")
            }
            AmbiguousModel { .. } => "rename the file".into(),
            RegressedInScalar { name } => {
                format!(
                    "use `at({name}, COLUMN = VALUE)`, `average({name})` or a coefficient such as `{name}.intercept`"
                )
            }
            UnsetColumns { columns } => {
                format!(
                    "set each, as in `at(..., {} = VALUE)`, or use `average(...)`",
                    columns.first()?
                )
            }
            UnknownCovariate { columns, .. } => format!("it reads {columns}"),
            CategoricalDerivative { name } => {
                format!("compare two levels: `average(..., {name} = A) - average(..., {name} = B)`")
            }
            MissingInFormula { name } => format!("filter the rows by `not missing({name})`"),
            NoMainParameter { example, .. } => {
                format!("write `regress {example} ~ ...`, or mark one as in `param {example} main`")
            }
            RightCensoredCounts => "write `censored above if` or `censored at least if`".into(),
            _ => return None,
        })
    }
}

impl ModelError {
    pub(crate) fn argument_count(name: &str, expected: String, actual: usize, span: &Span) -> Self {
        ModelErrorKind::ArgumentCount { name: name.to_owned(), expected, actual }.with_span(span)
    }

    pub(crate) fn misplaced_call(name: &str, valid_context: &'static str, span: &Span) -> Self {
        ModelErrorKind::MisplacedCall { name: name.to_owned(), valid_context }.with_span(span)
    }

    pub(crate) fn unsupported(
        feature: &'static str,
        requirement: &'static str,
        span: &Span,
    ) -> Self {
        ModelErrorKind::Unsupported { feature, requirement }.with_span(span)
    }

    pub(super) fn not_callable(model: &Name, reason: &'static str) -> Self {
        ModelErrorKind::NotCallable { name: model.text.clone(), reason }.with_span(&model.span)
    }
}

pub(super) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    find_closest_match(name, known).map(str::to_owned)
}

fn format_names(names: &[String]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

pub(super) fn format_argument_count(count: usize) -> String {
    format!("{count} argument{}", if count == 1 { "" } else { "s" })
}

impl From<ModelErrorKind> for ModelError {
    fn from(kind: ModelErrorKind) -> ModelError {
        ModelError { kind: Box::new(kind), span: None }
    }
}

impl From<SyntaxError> for ModelError {
    fn from(error: SyntaxError) -> ModelError {
        let span = error.span().clone();
        ModelErrorKind::Syntax(error).with_span(&span)
    }
}
