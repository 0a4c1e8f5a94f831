//! The inputs of an expression. Each variant has one meaning and its own index type.

use std::ops::{Index, IndexMut};

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub usize);
    )*};
}

index_types! {
    /// An index into the parameters that a model declares.
    ParameterId,
    /// An index into the coefficient names that reports and hypotheses use.
    CoefficientId,
    /// An index into the flat vector of estimates, which has one entry per regression coefficient.
    ParameterIndex,
    /// An index into the calls to `at`, `average` and `derivative` in a scope.
    OperationId,
    /// An index into the linear forms of a formula resolver.
    FormId,
    /// An index into the averages of a formula resolver.
    AverageId,
    /// An index into the input columns of a model.
    ColumnId,
    /// An index into the latent variables of a model.
    LatentId,
    /// An index into the cached columns of a likelihood plan.
    HoistedId,
    /// An index into the data statistics that are passed to a program at run time.
    StatisticId,
    /// An index into the arguments of the node that contains the expression.
    ArgumentId
}

/// Lets a vector with one entry per parameter be indexed by a [`ParameterIndex`].
macro_rules! impl_parameter_indexing {
    ($($container:ty),*) => {$(
        impl<T> Index<ParameterIndex> for $container {
            type Output = T;

            fn index(&self, index: ParameterIndex) -> &T {
                &self[index.0]
            }
        }

        impl<T> IndexMut<ParameterIndex> for $container {
            fn index_mut(&mut self, index: ParameterIndex) -> &mut T {
                &mut self[index.0]
            }
        }
    )*};
}

impl_parameter_indexing!([T], Vec<T>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Leaf {
    Param(ParameterId),
    /// The linear predictor of a regressed parameter.
    Predictor(ParameterId),
    /// A regression coefficient or term that is not yet resolved to entries of the parameter vector.
    Coefficient(CoefficientId),
    /// An entry of the flat parameter vector.
    Estimate(ParameterIndex),
    /// The result of `at`, `average` or `derivative`, before it is resolved against a design.
    RowOperation(OperationId),
    /// A linear predictor with some columns set, or its derivative in a column.
    LinearForm(FormId),
    /// The mean of a formula over the fitted rows.
    Average(AverageId),
    Column(ColumnId),
    /// An input of a model whose values a recursion computes from the parameters.
    Recursive(ColumnId),
    /// A value in a compiled recursion.
    Signal(Signal),
    /// The value of a latent variable for the row's level.
    Latent(LatentId),
    /// A latent variable on an earlier row of the series.
    LaggedLatent {
        variable: u32,
        lag: u32,
    },
    /// The weight of a row, or the count in a frequency table.
    Weight,
    /// A parameter-free subexpression that is evaluated once and cached as a column.
    Hoisted(HoistedId),
    /// The value about which a data-only expression is centred.
    Centre(StatisticId),
    /// The sum of a term over the rows.
    RowSum(StatisticId),
    /// A column statistic in a start value, such as `mean(x)`.
    Aggregate(StatisticId),
    /// The bound variable of the innermost enclosing integral.
    IntegrationVariable,
    /// An input of an integrand or of a derivative template.
    Argument(ArgumentId),
    /// An `Argument` that is known to be data-only, while an integrand is stabilized.
    DataArgument(ArgumentId),
    /// A temporary symbol that is substituted or bound before evaluation. The number distinguishes
    /// nested uses.
    Placeholder(usize),
}

/// What a compiled recursion reads on a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Signal {
    /// The 0-based index of the row within its series.
    Position,
    /// A column that the caller supplies.
    Input(u32),
    /// The value of a slot `lag` rows earlier.
    Slot { index: u32, lag: u32 },
    /// The sum of a slot over the row's series.
    Total(u32),
}

impl Leaf {
    pub fn depends_on_parameters(self) -> bool {
        use Leaf::*;
        matches!(
            self,
            Param(_)
                | Predictor(_)
                | Coefficient(_)
                | Estimate(_)
                | RowOperation(_)
                | LinearForm(_)
                | Average(_)
                | Latent(_)
                | LaggedLatent { .. }
                | Recursive(_)
                | Signal(_)
                | Argument(_)
        )
    }

    pub fn depends_on_row(self) -> bool {
        use Leaf::*;
        matches!(
            self,
            Predictor(_)
                | LinearForm(_)
                | Column(_)
                | Latent(_)
                | LaggedLatent { .. }
                | Recursive(_)
                | Signal(_)
                | Weight
                | Hoisted(_)
                | IntegrationVariable
                | DataArgument(_)
        )
    }
}
