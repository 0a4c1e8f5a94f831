//! The abstract syntax tree. Names are not yet resolved.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Model source text: a file, or the value of one option.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The label in diagnostics: a path, a model name or an option.
    pub origin: String,
    pub content: String,
}

/// A byte range of a [`SourceFile`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub source: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn as_str(&self) -> &str {
        &self.source.content[self.range.clone()]
    }

    /// The span from the start of `self` to the end of `last`.
    pub fn join(&self, last: &Span) -> Span {
        Span { source: self.source.clone(), range: self.range.start..last.range.end }
    }

    /// The 1-based line on which the span starts.
    pub fn line(&self) -> usize {
        1 + self.source.content[..self.range.start].matches('\n').count()
    }
}

#[derive(Clone, Debug)]
pub struct ModelFile {
    /// The first block of comment lines, joined by spaces.
    pub description: String,
    pub statements: Vec<Statement>,
    /// The levels of the categorical names that the statements leave to the data or to a caller.
    pub resolved_levels: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Data(Vec<Declaration>),
    Param(Vec<Declaration>),
    Given(Vec<Declaration>),
    Let(Name, Formula),
    Report(Name, Formula),
    Define(FunctionRole, Formula),
    /// `left ~ model(arguments) if condition`
    Distributed {
        left: Formula,
        model: Name,
        arguments: Vec<Argument>,
        condition: Option<Formula>,
    },
    /// `regress a, b ~ terms`. Without names, it regresses the main parameter.
    Regress {
        parameters: Vec<Name>,
        terms: RegressionTerms,
    },
    Censored(CensoringSide, Formula),
    CensoredBetween(Formula, Formula),
    Truncated(IntervalSpec),
    Weights(WeightKind, Formula),
    /// `mass at point = probability`
    PointMass {
        point: Formula,
        probability: Formula,
    },
    /// `levels column = "low", "high"`
    Levels(Name, Vec<LevelLabel>),
    /// `extended expected_count`
    Extended(Formula),
    /// `constraint formula ~ model(arguments)`
    Constraint(Formula, ModelReference),
    Random(RandomVariable),
    /// `series by columns order by column`. At least one clause is present.
    Series {
        by: Vec<Name>,
        order_by: Option<Name>,
    },
}

/// `model(arguments)`
#[derive(Clone, Debug)]
pub struct ModelReference {
    pub model: Name,
    pub arguments: Vec<Argument>,
}

/// `random name ~ distribution by a:b initial distribution`
#[derive(Clone, Debug)]
pub struct RandomVariable {
    pub name: Name,
    pub distribution: ModelReference,
    /// The crossed grouping columns. Empty for one draw per row.
    pub by: Vec<Name>,
    pub initial: Option<ModelReference>,
}

#[derive(Clone, Debug)]
pub struct LevelLabel {
    /// Without quotation marks.
    pub text: String,
    pub span: Span,
}

/// What a row's weight means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WeightKind {
    /// A bare `weights` statement, which counts rows.
    #[default]
    Unspecified,
    /// `frequency weights`: the number of identical rows.
    Frequency,
    /// `sampling weights`: proportional to the inverse probability of selection.
    Sampling,
}

/// The function of the distribution that a formula defines or evaluates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionRole {
    Density,
    LogDensity,
    LogLik,
    Cdf,
    Survival,
    Hazard,
    CumulativeHazard,
}

/// The position of the true value relative to the recorded value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CensoringSide {
    /// `right`: above it, for continuous data only.
    Right,
    Above,
    AtLeast,
    /// `left` or `at most`.
    AtMost,
    Below,
}

#[derive(Clone, Debug)]
pub struct Name {
    /// Without backticks.
    pub text: String,
    /// In backticks, so never `pi`, `e` or `inf`.
    pub quoted: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: Name,
    pub domain: DomainSpec,
    pub start: Option<Formula>,
    /// The length of a vector, as in `param a[3]`.
    pub length: Option<Formula>,
    pub modifiers: Vec<Modifier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    /// The parameter that `regress ~ terms` regresses.
    Main,
    /// Each element of the vector exceeds the previous one.
    Increasing,
    /// The elements of the vector are non-negative, with sum 1.
    Simplex,
    /// The first element of the vector is 0.
    Baseline,
    /// The parameter is 0 unless it is regressed, and its regression has no intercept.
    NoIntercept,
    /// The value of a `data` column is the 1-based index of its level.
    Categorical,
    /// Like `Categorical`, for levels whose order matters.
    Ordered,
}

#[derive(Clone, Debug)]
pub enum DomainSpec {
    /// The real line, a half line or an interval.
    Reals(IntervalSpec),
    /// Consecutive integers, with inclusive bounds.
    Integers(IntervalSpec),
    Set(Vec<Formula>),
}

/// `None` means unbounded on that side.
#[derive(Clone, Debug, Default)]
pub struct IntervalSpec {
    pub lower: Option<BoundSpec>,
    pub upper: Option<BoundSpec>,
}

#[derive(Clone, Debug)]
pub struct BoundSpec {
    pub value: Formula,
    pub inclusive: bool,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Formula,
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub kind: Box<FormulaKind>,
    pub span: Span,
}

/// Operators of equal precedence form lists, so that a long sum does not make a deep tree.
#[derive(Clone, Debug)]
pub enum FormulaKind {
    Number(f64),
    Text(String),
    /// Also `inf`, `pi`, `e` and results such as `p.race[2]` and `sd(mu.intercept | g)`.
    Name(Name),
    /// `vector[index]`
    Element(Name, Formula),
    Negate(Formula),
    Not(Formula),
    Factorial(Formula),
    Power(Formula, Formula),
    /// Left to right, all of one precedence: `+ -`, `* /`, `and` or `or`.
    Chain(Formula, Vec<(Operator, Formula)>),
    /// `a < b <= c`
    Compare(Formula, Vec<(Relation, Formula)>),
    If {
        condition: Formula,
        then: Formula,
        otherwise: Formula,
    },
    /// `name(arguments)`, including `I`, `normalize`, `E`, `P`, `factor` and `offset`.
    Call(Name, Vec<Argument>),
    /// `model(points | arguments)`, `model.cdf(points | arguments)` and so on.
    ModelCall {
        model: Name,
        role: FunctionRole,
        points: Vec<Formula>,
        arguments: Vec<Argument>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
}

/// The right side of `regress`, with `*` and brackets expanded.
#[derive(Clone, Debug)]
pub struct RegressionTerms {
    pub intercept: bool,
    /// Each term is a product (`a:b`). They are in source order and may repeat.
    pub added: Vec<Vec<TermFactor>>,
    /// The terms after a minus sign.
    pub removed: Vec<Vec<TermFactor>>,
    /// In source order, with `a/b` expanded into one term on `a` and one on `a:b`.
    pub random: Vec<RandomTerm>,
}

/// `(effects | a:b)`
#[derive(Clone, Debug)]
pub struct RandomTerm {
    /// Its own `random` is empty.
    pub effects: RegressionTerms,
    /// False for `||`.
    pub is_correlated: bool,
    /// The crossed grouping columns.
    pub grouping: Vec<Name>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TermFactor {
    /// `.`
    OtherColumns(Span),
    /// A name or a call.
    Formula(Formula),
}

/// `left = right`, as in a hypothesis.
#[derive(Clone, Debug)]
pub struct Equation {
    pub left: Formula,
    pub right: Formula,
    pub span: Span,
}

impl Name {
    pub fn to_formula(&self) -> Formula {
        Formula { kind: Box::new(FormulaKind::Name(self.clone())), span: self.span.clone() }
    }
}

impl Formula {
    /// The name of the estimate that this formula spells: a name, an element such as `cut[1]`, or a
    /// coefficient such as `mu.lag(y, 2)`.
    pub fn to_estimate_name(&self) -> Option<Name> {
        let text = match &*self.kind {
            FormulaKind::Name(name) => return Some(name.clone()),
            FormulaKind::Element(vector, index) => match &*index.kind {
                FormulaKind::Text(level) => format!("{}[{level}]", vector.text),
                _ => format!("{}[{}]", vector.text, index.span.as_str()),
            },
            FormulaKind::Call(name, _) if name.text.contains('.') => self.span.as_str().to_owned(),
            _ => return None,
        };
        Some(Name { text, quoted: true, span: self.span.clone() })
    }
}

impl Declaration {
    pub fn is_categorical(&self) -> bool {
        self.has_modifier(Modifier::Categorical) || self.has_modifier(Modifier::Ordered)
    }

    pub fn has_modifier(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }
}

impl RegressionTerms {
    /// An intercept and the `added` terms.
    pub fn new(added: Vec<Vec<TermFactor>>) -> RegressionTerms {
        RegressionTerms { intercept: true, added, removed: Vec::new(), random: Vec::new() }
    }
}

impl Equation {
    /// `left - right`
    pub fn into_residual(self) -> Formula {
        let kind = FormulaKind::Chain(self.left, vec![(Operator::Subtract, self.right)]);
        Formula { kind: Box::new(kind), span: self.span }
    }
}

impl DomainSpec {
    pub fn is_real_line(&self) -> bool {
        matches!(self, DomainSpec::Reals(IntervalSpec { lower: None, upper: None }))
    }
}

macro_rules! declaration_iterators {
    ($($function:ident: $variant:ident),*) => {$(
        pub fn $function(&self) -> impl Iterator<Item = &Declaration> {
            self.statements.iter().flat_map(|statement| match &statement.kind {
                StatementKind::$variant(declarations) => &declarations[..],
                _ => &[],
            })
        }
    )*};
}

impl ModelFile {
    declaration_iterators!(iter_data: Data, iter_parameters: Param, iter_given: Given);

    /// Appends the statements of `other`. A `let` among them replaces a `given` of the same name.
    pub fn append_statements(&mut self, other: ModelFile) {
        for statement in &other.statements {
            let StatementKind::Let(name, _) = &statement.kind else { continue };
            self.statements.retain_mut(|existing| {
                let StatementKind::Given(declarations) = &mut existing.kind else { return true };
                declarations.retain(|given| given.name.text != name.text);
                !declarations.is_empty()
            });
        }
        self.statements.extend(other.statements);
    }
}
