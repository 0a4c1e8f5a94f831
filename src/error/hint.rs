//! Refers to options without naming a command-line flag, so that each front end can spell them.

/// An option or argument of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionName {
    /// [`Options::columns`](crate::Options::columns).
    Columns,
    /// [`Options::filter`](crate::Options::filter).
    Filter,
    /// [`Options::by`](crate::Options::by).
    By,
    /// [`Options::cluster`](crate::Options::cluster).
    Cluster,
    /// [`Options::fix`](crate::Options::fix).
    Fix,
    /// [`Options::start`](crate::Options::start).
    Start,
    /// [`Options::errors`](crate::Options::errors).
    Errors,
    /// [`Options::intervals`](crate::Options::intervals).
    Intervals,
    /// The parameter values of an evaluation, a simulation or a study.
    At,
    /// The statements added to a model.
    With,
    /// The covariate table of a simulation or a study.
    Covariates,
    /// The statements of [`Model::variant`](crate::Model::variant).
    Variant,
    /// [`PredictPlan::show`](crate::PredictPlan::show).
    Show,
    /// The field of [`ReadOptions`](crate::ReadOptions) with this name.
    Read(&'static str),
}

impl OptionName {
    /// The origin that a [`Span`](crate::Span) has in this option's text.
    pub fn origin(self) -> &'static str {
        match self {
            OptionName::Columns => "option `columns`",
            OptionName::Filter => "option `filter`",
            OptionName::By => "option `by`",
            OptionName::Cluster => "option `cluster`",
            OptionName::Fix => "option `fix`",
            OptionName::Start => "option `start`",
            OptionName::Errors => "option `errors`",
            OptionName::Intervals => "option `intervals`",
            OptionName::At => "option `at`",
            OptionName::With => "option `with`",
            OptionName::Covariates => "option `covariates`",
            OptionName::Variant => "option `variant`",
            OptionName::Show => "option `show`",
            OptionName::Read(field) => field,
        }
    }

    pub(crate) fn hint(self) -> Hint {
        Hint { option: self, value: None }
    }

    pub(crate) fn hint_with(self, value: impl Into<String>) -> Hint {
        Hint { option: self, value: Some(value.into()) }
    }
}

/// An option that may resolve an error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hint {
    /// The option.
    pub option: OptionName,
    /// An example of its value.
    pub value: Option<String>,
}
