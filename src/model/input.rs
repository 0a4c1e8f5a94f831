//! What a model reads from the data.

use crate::expr::{Expr, Leaf};
use crate::syntax::Relation;
use crate::syntax::Span;

/// One value per row.
#[derive(Clone, Debug)]
pub struct ModelInput {
    pub name: String,
    pub span: Span,
    pub source: InputSource,
    /// `name` refers to the data's column, regardless of declarations and column bindings.
    pub is_file_column: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InputSource {
    /// The column called `name`.
    Column,
    /// That column, as a categorical variable.
    Categorical,
    /// That column, numeric or categorical according to its contents.
    InferredType,
    /// The 1-based index of that column's value among these levels.
    LevelIndex(std::sync::Arc<[String]>),
    /// The values of a formula as categories.
    CategoricalFormula(Expr),
    /// Whether the column called `name` equals this text.
    EqualsLevel(String),
    /// Whether the column called `name` has this order relation to the date in this text.
    ComparesDate(Relation, String),
    /// Whether the column called `name` has a missing value.
    IsMissing,
    /// A formula in other inputs.
    Formula(Expr),
    /// An interval bound: like `Formula`, with this infinity for missing values.
    IntervalBound(Expr, f64),
    /// A function of the data on other rows of the series.
    Series(SeriesFunction),
    /// The same, if it also depends on parameters or on itself. Its leaf is `Leaf::Recursive`.
    Recursive(SeriesFunction),
}

#[derive(Clone, Debug, PartialEq)]
pub enum SeriesFunction {
    Lag(Lag),
    /// Over the rows of the series.
    Mean(Expr),
    /// Divided by the number of rows.
    Variance(Expr),
    /// The number of rows since the first value of a latent series.
    LatentStep,
    /// Whether the row's observation is in the likelihood.
    IsObserved,
}

/// The value of `argument` on the row `order` before.
#[derive(Clone, Debug, PartialEq)]
pub struct Lag {
    pub argument: Expr,
    pub order: usize,
    /// The value, on the current row, where there is no such row.
    pub default: Option<Expr>,
}

impl SeriesFunction {
    pub fn get_argument(&self) -> Option<&Expr> {
        match self {
            Self::Lag(Lag { argument, .. }) | Self::Mean(argument) | Self::Variance(argument) => {
                Some(argument)
            }
            Self::LatentStep | Self::IsObserved => None,
        }
    }

    pub fn get_default(&self) -> Option<&Expr> {
        if let Self::Lag(lag) = self { lag.default.as_ref() } else { None }
    }

    pub fn iter_operands(&self) -> impl Iterator<Item = &Expr> {
        self.get_argument().into_iter().chain(self.get_default())
    }

    pub fn map(&self, transform: impl Fn(&Expr) -> Expr) -> SeriesFunction {
        match self {
            Self::Lag(Lag { argument, order, default }) => Self::Lag(Lag {
                argument: transform(argument),
                order: *order,
                default: default.as_ref().map(transform),
            }),
            Self::Mean(argument) => Self::Mean(transform(argument)),
            Self::Variance(argument) => Self::Variance(transform(argument)),
            Self::LatentStep | Self::IsObserved => self.clone(),
        }
    }

    pub fn list_inputs(&self) -> Vec<usize> {
        self.iter_operands().flat_map(find_inputs).collect()
    }
}

/// The indices of the inputs in `formula`, recursive ones included.
pub fn find_inputs(formula: &Expr) -> Vec<usize> {
    let get_index =
        |leaf| if let Leaf::Column(id) | Leaf::Recursive(id) = leaf { Some(id.0) } else { None };
    formula.collect_leaves().into_iter().filter_map(get_index).collect()
}

impl InputSource {
    /// The levels that the input is an index of, if it is one.
    pub fn get_levels(&self) -> Option<&[String]> {
        if let Self::LevelIndex(levels) = self { Some(levels) } else { None }
    }

    /// The value of the column, given that of the input: the level itself, for the index of numeric levels.
    pub fn decode_numeric_level(&self, value: Expr) -> Expr {
        let Self::LevelIndex(labels) = self else { return value };
        let parse =
            |(label, index): (&String, u32)| Some((label.parse::<f64>().ok()?, f64::from(index)));
        match labels.iter().zip(1..).map(parse).collect::<Option<Vec<_>>>() {
            Some(pairs) if pairs.iter().any(|(level, index)| level != index) => {
                pairs.into_iter().map(|(level, index)| level * value.equals(index)).sum()
            }
            _ => value,
        }
    }

    /// Whether the input is the value of a column as formulas see it.
    pub fn is_column_value(&self) -> bool {
        matches!(self, Self::Column | Self::LevelIndex(_))
    }

    pub fn get_series_function(&self) -> Option<&SeriesFunction> {
        if let Self::Series(function) | Self::Recursive(function) = self {
            Some(function)
        } else {
            None
        }
    }

    /// `None` unless the input is a formula in other inputs on the same row.
    pub fn get_formula(&self) -> Option<&Expr> {
        use InputSource::*;
        match self {
            Formula(formula) | CategoricalFormula(formula) | IntervalBound(formula, _) => {
                Some(formula)
            }
            _ => None,
        }
    }
}

/// A statistic of a formula in the columns.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub kind: AggregateKind,
    pub argument: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AggregateKind {
    Mean,
    Sum,
    Variance,
    Quantile(f64),
}
