//! The symbol table of a model, and the inputs that its formulas read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::distribution::{Distribution, ObservedVariable};
use super::domain::DomainConstraint;
use super::error::{ModelError, ModelErrorKind, suggest};
use super::input::{Aggregate, InputSource, ModelInput};
use super::library::{CalleeBuilder, Library};
use super::parameter::MAX_PARAMETERS;
use super::row_operation::RowOperation;
use super::term_function::TermFits;
use crate::expr::{CoefficientId, ColumnId, Expr, Interval, Leaf, ParameterId};
use crate::syntax::{
    Declaration, Formula, ModelFile, ModelReference, Modifier, Name, Span, StatementKind,
};

#[derive(Clone)]
pub struct Scope {
    pub(super) declared: HashMap<String, (Symbol, Span)>,
    pub(super) resolved: HashMap<String, Expr>,
    /// The stack of definitions that are being resolved.
    pub(super) resolving: Vec<String>,
    /// The variables of the enclosing ranges: each name, its value, and its count if it is unrolled.
    pub(super) bound: Vec<(String, Expr, f64)>,
    /// They are lowered once `resolving` is empty.
    pub(super) pending_lags: Vec<PendingLag>,
    /// The sums, products and integrals that are evaluated numerically.
    pub range_spans: Vec<Span>,
    /// `Column(i)` is the i-th.
    pub inputs: Vec<ModelInput>,
    /// The regression coefficients that formulas name. `Coefficient(i)` is the i-th.
    pub coefficients: Vec<Name>,
    /// `RowOperation(i)` is the i-th. Each refers only to earlier ones.
    pub row_operations: Vec<RowOperation>,
    /// The names of columns that stand for inputs with other names. `None` before the model is bound
    /// to a table.
    pub(super) column_aliases: Option<Vec<(String, usize)>>,
    /// Uses of `e`, `pi` and `inf` that could also refer to a column of that name.
    pub ambiguous_constants: Vec<Name>,
    /// Declared names that now refer to columns of the data.
    shadowed_names: Vec<String>,
    /// The names of the regressed parameters.
    pub(super) regressed: Vec<String>,
    pub library: Library,
    pub(super) build_callee: CalleeBuilder,
    /// The observed variables, for `normalize`.
    pub(super) variables: Vec<ObservedVariable>,
    /// Once the density is known, for `E`, `P` and `quantile`.
    pub(super) distribution: Option<Distribution>,
    /// `Some` while a start formula is lowered. Its `Aggregate` leaves index this list.
    pub(super) aggregates: Option<Vec<Aggregate>>,
    /// By the name of a column or of a categorical variable.
    pub level_sets: BTreeMap<String, LevelSet>,
    /// That the indices in the formulas lowered so far are valid.
    pub(super) index_checks: Vec<DomainConstraint>,
    /// The `index_checks` that each use of a definition adds.
    pub(super) definition_checks: HashMap<String, Vec<DomainConstraint>>,
    pub term_fits: TermFits,
}

#[derive(Clone, Debug)]
pub struct LevelSet {
    pub labels: Arc<[String]>,
    pub origin: LevelOrigin,
    /// Whether the model depends on the order of the levels.
    pub is_ordered: bool,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelOrigin {
    /// A `levels` statement for this name.
    Statement,
    /// `ModelFile::resolved_levels`.
    Resolved,
    /// None yet. Such a model can be checked and printed, but not evaluated on data.
    Placeholder,
}

/// A vector parameter. Each element is declared under its own name.
pub(super) struct Vector {
    pub elements: Vec<Name>,
    /// What each element has between its brackets.
    pub labels: Vec<String>,
    /// The column whose levels the `labels` are.
    pub level_column: Option<String>,
    pub modifiers: Vec<Modifier>,
    /// Whether the last element is 1 less the others.
    pub has_dependent_element: bool,
}

/// What a name in a `param` statement turns into.
pub(super) enum ParameterExpansion {
    Free(Declaration),
    Other(Name, Symbol),
}

/// A lag whose argument uses a definition that is still being lowered.
#[derive(Clone)]
pub(super) struct PendingLag {
    pub input: usize,
    pub argument: Formula,
    /// The variables of the ranges that enclose it.
    pub bound: Vec<(String, Expr, f64)>,
}

#[derive(Clone)]
pub(super) enum Symbol {
    Param(usize, Declaration),
    /// `data` or `given`.
    Column(Declaration),
    Let(Formula),
    Report(Formula),
    /// A `random` variable, with its index and its distribution.
    Random(usize, ModelReference),
    /// A parameter of a random-effects term, with its leaf.
    Generated(Expr),
    Vector(Arc<Vector>),
}

impl Scope {
    fn new(library: Library, build_callee: CalleeBuilder) -> Scope {
        Scope {
            declared: HashMap::new(),
            resolved: HashMap::new(),
            resolving: Vec::new(),
            bound: Vec::new(),
            pending_lags: Vec::new(),
            range_spans: Vec::new(),
            inputs: Vec::new(),
            coefficients: Vec::new(),
            row_operations: Vec::new(),
            column_aliases: None,
            ambiguous_constants: Vec::new(),
            shadowed_names: Vec::new(),
            regressed: Vec::new(),
            library,
            build_callee,
            variables: Vec::new(),
            distribution: None,
            aggregates: None,
            level_sets: BTreeMap::new(),
            index_checks: Vec::new(),
            definition_checks: HashMap::new(),
            term_fits: TermFits::default(),
        }
    }

    /// A scope in which every name is a column.
    pub fn without_declarations(&self) -> Scope {
        Scope::new(self.library.clone(), self.build_callee)
    }

    /// Declares every name in `file`, so that statements may come in any order.
    pub(super) fn from_file(
        file: &ModelFile,
        library: Library,
        build_callee: CalleeBuilder,
    ) -> Result<Scope, ModelError> {
        let (mut scope, mut parameter_count) = (Scope::new(library, build_callee), 0);
        let (mut latent_count, mut length_scope) = (0, scope.create_length_scope(file)?);
        for statement in &file.statements {
            match &statement.kind {
                StatementKind::Random(variable) => {
                    scope.declare(
                        &variable.name,
                        Symbol::Random(latent_count, variable.distribution.clone()),
                    )?;
                    latent_count += 1;
                }
                StatementKind::Data(declarations) | StatementKind::Given(declarations) => {
                    for column in declarations {
                        scope.declare(&column.name, Symbol::Column(column.clone()))?;
                    }
                }
                StatementKind::Param(declarations) => {
                    for declaration in declarations {
                        let expansions = length_scope.expand_parameter(declaration, file)?;
                        scope.declare_parameters(expansions, &mut parameter_count)?;
                    }
                }
                StatementKind::Let(name, value) => {
                    scope.declare(name, Symbol::Let(value.clone()))?
                }
                StatementKind::Report(name, value) => {
                    scope.declare(name, Symbol::Report(value.clone()))?
                }
                _ => {}
            }
        }
        scope.level_sets = length_scope.level_sets;
        Ok(scope)
    }

    /// `count` is the number of free parameters so far.
    fn declare_parameters(
        &mut self,
        expansions: Vec<ParameterExpansion>,
        count: &mut usize,
    ) -> Result<(), ModelError> {
        for expansion in expansions {
            match expansion {
                ParameterExpansion::Other(name, symbol) => self.declare(&name, symbol)?,
                ParameterExpansion::Free(Declaration { name, .. }) if *count == MAX_PARAMETERS => {
                    return Err(ModelErrorKind::TooManyParameters { limit: MAX_PARAMETERS }
                        .with_span(&name.span));
                }
                ParameterExpansion::Free(declaration) => {
                    self.declare(&declaration.name.clone(), Symbol::Param(*count, declaration))?;
                    *count += 1;
                }
            }
        }
        Ok(())
    }

    /// The declarations of the free parameters in order, with vectors expanded.
    pub(super) fn list_parameter_declarations(&self) -> Vec<Declaration> {
        let by_index = self.declared.values().filter_map(|(symbol, _)| match symbol {
            Symbol::Param(index, declaration) => Some((*index, declaration.clone())),
            _ => None,
        });
        by_index.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub(super) fn find_parameter_leaf(&self, name: &str) -> Option<Leaf> {
        match self.declared.get(name)? {
            (Symbol::Param(index, _), _) => Some(Leaf::Param(ParameterId(*index))),
            _ => None,
        }
    }

    pub(super) fn is_categorical_variable(&self, name: &str) -> bool {
        matches!(self.declared.get(name), Some((Symbol::Column(declaration), _)) if declaration.is_categorical())
    }

    /// The input that the column called `name` stands for in a report.
    pub(super) fn find_alias(&self, name: &str) -> Option<usize> {
        self.column_aliases.iter().flatten().find(|(alias, _)| alias == name).map(|alias| alias.1)
    }

    /// Whether `name` is that of a coefficient, in a context that has coefficients.
    pub(super) fn is_coefficient_name(&self, name: &str) -> bool {
        let is_prefix = |parameter: &String| match (parameter.split_once('['), name.split_once('['))
        {
            // The levels of a vector may not be known yet.
            (Some((vector, _)), Some((other, rest))) => vector == other && rest.contains("]."),
            _ => name.strip_prefix(parameter.as_str()).is_some_and(|rest| rest.starts_with('.')),
        };
        self.distribution.is_some() && self.regressed.iter().any(is_prefix)
    }

    fn declare(
        &mut self,
        Name { text, span, .. }: &Name,
        symbol: Symbol,
    ) -> Result<(), ModelError> {
        let Some((_, first)) = self.declared.insert(text.clone(), (symbol, span.clone())) else {
            return Ok(());
        };
        let kind = ModelErrorKind::DuplicateDeclaration { name: text.clone(), line: first.line() };
        Err(kind.with_span(span))
    }

    pub(super) fn declare_generated_parameter(&mut self, name: &Name, leaf: Expr) {
        self.declared.insert(name.text.clone(), (Symbol::Generated(leaf), name.span.clone()));
    }

    /// The name of the `random` variable with this index.
    pub(super) fn get_latent_name(&self, index: usize) -> String {
        let is_match =
            |symbol: &Symbol| matches!(symbol, Symbol::Random(other, _) if *other == index);
        self.declared
            .iter()
            .find(|(_, it)| is_match(&it.0))
            .map(|it| it.0.clone())
            .unwrap_or_default()
    }

    /// The scope with the `inputs` of a binding, in which an undeclared name in `aliases` stands for
    /// the input with that index.
    pub fn bind_columns(
        &self,
        inputs: Vec<ModelInput>,
        mut aliases: Vec<(String, usize)>,
    ) -> Scope {
        aliases.retain(|(name, _)| !self.is_declared(name));
        Scope { inputs, column_aliases: Some(aliases), ..self.clone() }
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.declared.contains_key(name)
    }

    /// Makes `name` refer to the data's column in formulas lowered later.
    pub fn shadow_with_column(&mut self, name: &str) {
        self.declared.remove(name);
        self.resolved.remove(name);
        self.shadowed_names.push(name.to_owned());
    }

    /// A report's name is only an output label, so `report quantile = quantile(x, 0.9)` is
    /// unambiguous.
    pub(super) fn is_report(&self, name: &str) -> bool {
        matches!(self.declared.get(name), Some((Symbol::Report(_), _)))
    }

    /// Whether `name` can only refer to a column.
    pub fn is_column(&self, name: &str) -> bool {
        matches!(self.declared.get(name), None | Some((Symbol::Column(_), _)))
    }

    pub(super) fn is_formula_cycle(&self, from: usize) -> bool {
        let is_formula =
            |name| matches!(self.declared.get(name), Some((Symbol::Let(_) | Symbol::Report(_), _)));
        self.resolving[from..].iter().all(is_formula)
    }

    pub(super) fn resolve_undeclared_name(&mut self, name: &Name) -> Expr {
        match name.text.as_str() {
            "pi" if !name.quoted => self.resolve_constant(name, std::f64::consts::PI),
            "e" if !name.quoted => self.resolve_constant(name, std::f64::consts::E),
            "inf" if !name.quoted => self.resolve_constant(name, f64::INFINITY),
            _ if self.is_coefficient_name(&name.text) => {
                let known = self.coefficients.iter().position(|known| known.text == name.text);
                let index = known.unwrap_or_else(|| {
                    self.coefficients.push(name.clone());
                    self.coefficients.len() - 1
                });
                Expr::leaf(Leaf::Coefficient(CoefficientId(index)), Interval::ANY)
            }
            _ if let Some(input) = self.find_alias(&name.text) => {
                let leaf = Leaf::Column(ColumnId(input));
                let mut variables =
                    self.distribution.iter().flat_map(|distribution| &distribution.variables);
                let variable = variables.find(|x| x.leaf == leaf);
                let value = variable
                    .map_or(Expr::leaf(leaf, Interval::ANY), ObservedVariable::to_bounded_expr);
                self.inputs[input].source.decode_numeric_level(value)
            }
            _ => self.add_input(&name.text, &name.span, InputSource::Column, Interval::ANY),
        }
    }

    fn resolve_constant(&mut self, name: &Name, value: f64) -> Expr {
        self.ambiguous_constants.push(name.clone());
        value.into()
    }

    /// Returns the leaf for an input, and registers the input if it is new.
    pub fn add_input(
        &mut self,
        name: &str,
        span: &Span,
        source: InputSource,
        range: Interval,
    ) -> Expr {
        let is_file_column = self.shadowed_names.iter().any(|shadowed| shadowed == name);
        let input =
            ModelInput { name: name.to_owned(), span: span.clone(), source, is_file_column };
        Expr::leaf(self.intern_input(input), range)
    }

    /// Like `add_input`, for the data's column regardless of declarations.
    pub fn add_file_column(&mut self, input: &ModelInput) -> Expr {
        let input = ModelInput { is_file_column: true, ..input.clone() };
        Expr::leaf(self.intern_input(input), Interval::ANY)
    }

    pub(super) fn intern_input(&mut self, new: ModelInput) -> Leaf {
        let known = self.inputs.iter().position(|input| {
            (&input.name, &input.source, input.is_file_column)
                == (&new.name, &new.source, new.is_file_column)
        });
        Leaf::Column(ColumnId(known.unwrap_or_else(|| {
            self.inputs.push(new);
            self.inputs.len() - 1
        })))
    }

    pub(super) fn check_no_columns(&self, formula: &Expr, span: &Span) -> Result<(), ModelError> {
        for leaf in formula.collect_leaves() {
            if let Leaf::Latent(id) = leaf {
                return Err(ModelErrorKind::RandomInScalar { name: self.get_latent_name(id.0) }
                    .with_span(span));
            } else if let Leaf::Column(ColumnId(index)) | Leaf::Recursive(ColumnId(index)) = leaf {
                let name = self.inputs[index].name.clone();
                let kind = match self.suggest_declared_name(&name) {
                    None => ModelErrorKind::ColumnInScalar { name },
                    suggestion => ModelErrorKind::Undeclared { name, suggestion },
                };
                return Err(kind.with_span(span));
            }
        }
        Ok(())
    }

    /// Returns the declared name of which the undeclared `name` may be a misspelling.
    pub fn suggest_declared_name(&self, name: &str) -> Option<String> {
        let mut known: Vec<&str> = self.declared.keys().map(String::as_str).collect();
        known.sort_unstable();
        suggest(name, known).filter(|_| !self.is_declared(name))
    }

    pub(super) fn create_undeclared_error(&self, input: &ModelInput) -> ModelError {
        ModelErrorKind::Undeclared {
            name: input.name.clone(),
            suggestion: self.suggest_declared_name(&input.name),
        }
        .with_span(&input.span)
    }

    pub(super) fn find_misspelling(&self, name: &str) -> Option<ModelError> {
        let is_misspelling =
            |input: &&ModelInput| self.suggest_declared_name(&input.name).as_deref() == Some(name);
        self.inputs.iter().find(is_misspelling).map(|input| self.create_undeclared_error(input))
    }
}
