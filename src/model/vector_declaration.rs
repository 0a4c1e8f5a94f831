//! Expands the declaration of a vector parameter into one declaration for each element.

use super::error::{ModelError, ModelErrorKind};
use super::levels::match_column_argument;
use super::parameter::MAX_PARAMETERS;
use super::scope::{ParameterExpansion, Scope, Symbol, Vector};
use crate::syntax::{
    Argument, BoundSpec, Declaration, DomainSpec, Formula, FormulaKind, IntervalSpec, ModelFile,
    Modifier, Name, Operator, Span, StatementKind,
};

impl Scope {
    /// A scope with only the `let` statements and the levels of `file`, in which lengths are lowered.
    pub(super) fn create_length_scope(&self, file: &ModelFile) -> Result<Scope, ModelError> {
        let mut scope = self.without_declarations();
        scope.declare_levels(file)?;
        for statement in &file.statements {
            if let StatementKind::Let(name, value) = &statement.kind {
                scope
                    .declared
                    .insert(name.text.clone(), (Symbol::Let(value.clone()), name.span.clone()));
            }
        }
        Ok(scope)
    }

    /// `self` is the result of `create_length_scope`.
    pub(super) fn expand_parameter(
        &mut self,
        declaration: &Declaration,
        file: &ModelFile,
    ) -> Result<Vec<ParameterExpansion>, ModelError> {
        check_modifiers(declaration)?;
        let Declaration { name, length, .. } = declaration;
        let is_argument = self.library.is_loading_callee();
        let is_zero = declaration.has_modifier(Modifier::NoIntercept)
            && !is_argument
            && !is_regressed(declaration, file);
        let create_zero = |name: &Name| {
            ParameterExpansion::Other(name.clone(), Symbol::Let(create_number(0.0, &name.span)))
        };
        let Some(length) = length else {
            return Ok(vec![if is_zero {
                create_zero(name)
            } else {
                ParameterExpansion::Free(declaration.clone())
            }]);
        };
        let is_simplex = declaration.has_modifier(Modifier::Simplex);
        let count = self.lower_length(length, 1 + usize::from(is_simplex), file)?;
        let level_column = match_level_count(length).map(|column| column.text.clone());
        let labels: Vec<String> = match &level_column {
            Some(column) => self.level_sets[column].labels.to_vec(),
            None => super::levels::number_levels(count),
        };
        let create_name = |label: &String| Name {
            text: format!("{}[{label}]", name.text),
            quoted: true,
            span: name.span.clone(),
        };
        let elements: Vec<Name> = labels.iter().map(create_name).collect();
        // A called model takes every element of a simplex as an argument.
        let has_dependent_element = is_simplex && !is_argument;
        let mut expansions = Vec::new();
        for (index, element) in elements.iter().enumerate() {
            let domain = match () {
                _ if is_zero || index == 0 && declaration.has_modifier(Modifier::Baseline) => {
                    expansions.push(create_zero(element));
                    continue;
                }
                _ if has_dependent_element && index + 1 == count => {
                    let report = build_dependent_report(name, &labels[index]);
                    expansions
                        .push(ParameterExpansion::Other(element.clone(), Symbol::Report(report)));
                    continue;
                }
                _ if is_simplex => {
                    let others = if index + 2 == count { &elements[..index] } else { &[] };
                    build_share_domain(has_dependent_element.then_some(others), &name.span)
                }
                _ if index > 0 && declaration.has_modifier(Modifier::Increasing) => {
                    raise_lower_bound(&declaration.domain, &elements[index - 1])
                }
                _ => declaration.domain.clone(),
            };
            let (name, length) = (element.clone(), None);
            expansions.push(ParameterExpansion::Free(Declaration {
                name,
                domain,
                length,
                ..declaration.clone()
            }));
        }
        let vector = Vector {
            elements,
            labels,
            level_column,
            modifiers: declaration.modifiers.clone(),
            has_dependent_element,
        };
        expansions
            .insert(0, ParameterExpansion::Other(name.clone(), Symbol::Vector(vector.into())));
        Ok(expansions)
    }

    fn lower_length(
        &mut self,
        length: &Formula,
        minimum: usize,
        file: &ModelFile,
    ) -> Result<usize, ModelError> {
        self.require_length_levels(length, file, &mut Vec::new());
        let count = self
            .lower(length)?
            .as_constant()
            .filter(|count| count.fract() == 0.0 && *count >= minimum as f64);
        match count {
            Some(count) if count <= MAX_PARAMETERS as f64 => Ok(count as usize),
            Some(_) => {
                Err(ModelErrorKind::TooManyParameters { limit: MAX_PARAMETERS }
                    .with_span(&length.span))
            }
            None => {
                let requirement = "a constant positive integer, at least 2 for a `simplex`, such as `3` or `levels(group)`";
                Err(ModelError::unsupported("the length of a vector", requirement, &length.span))
            }
        }
    }

    /// Declares the levels that the arithmetic in `length` counts. `visited` has the `let` names seen.
    fn require_length_levels(
        &mut self,
        length: &Formula,
        file: &ModelFile,
        visited: &mut Vec<String>,
    ) {
        match &*length.kind {
            _ if let Some(column) = match_level_count(length) => {
                _ = self.require_levels(column, file)
            }
            FormulaKind::Chain(first, rest) => {
                for operand in [first].into_iter().chain(rest.iter().map(|(_, operand)| operand)) {
                    self.require_length_levels(operand, file, visited);
                }
            }
            FormulaKind::Name(name)
                if !visited.contains(&name.text)
                    && let Some((Symbol::Let(value), _)) =
                        self.declared.get(&name.text).cloned() =>
            {
                visited.push(name.text.clone());
                crate::expr::ensure_sufficient_stack(|| {
                    self.require_length_levels(&value, file, visited)
                });
            }
            _ => {}
        }
    }
}

/// The column in `levels(column)`.
fn match_level_count(formula: &Formula) -> Option<&Name> {
    match &*formula.kind {
        FormulaKind::Call(name, arguments) if name.text == "levels" => {
            match_column_argument(arguments)
        }
        _ => None,
    }
}

fn check_modifiers(declaration: &Declaration) -> Result<(), ModelError> {
    use Modifier::*;
    let has = |modifier| declaration.has_modifier(modifier);
    let (feature, requirement) =
        if declaration.length.is_none() && [Increasing, Simplex, Baseline].into_iter().any(has) {
            ("this modifier", "a vector, as in `param w[3] simplex`")
        } else if has(Simplex)
            && (declaration.modifiers.len() > 1 || !declaration.domain.is_real_line())
        {
            ("`simplex`", "a declaration with no domain and no other modifier")
        } else if has(Increasing) && matches!(declaration.domain, DomainSpec::Set(_)) {
            ("`increasing`", "an interval or consecutive integers as the domain")
        } else if (has(Baseline) || has(NoIntercept)) && !declaration.domain.is_real_line() {
            ("a parameter that is fixed at 0", "the real line as its domain")
        } else {
            return Ok(());
        };
    Err(ModelError::unsupported(feature, requirement, &declaration.name.span))
}

fn is_regressed(declaration: &Declaration, file: &ModelFile) -> bool {
    file.statements.iter().any(|statement| match &statement.kind {
        StatementKind::Regress { parameters, .. } if parameters.is_empty() => {
            declaration.has_modifier(Modifier::Main)
        }
        StatementKind::Regress { parameters, .. } => {
            parameters.iter().any(|name| name.text == declaration.name.text)
        }
        _ => false,
    })
}

fn create_formula(kind: FormulaKind, span: &Span) -> Formula {
    Formula { kind: Box::new(kind), span: span.clone() }
}

fn create_number(value: f64, span: &Span) -> Formula {
    create_formula(FormulaKind::Number(value), span)
}

/// From 0 to 1 less the elements in `others`, or with no upper bound.
fn build_share_domain(others: Option<&[Name]>, span: &Span) -> DomainSpec {
    let to_bound = |value| BoundSpec { value, inclusive: true };
    let subtract = |others: &[Name]| {
        let terms = others.iter().map(|other| (Operator::Subtract, other.to_formula()));
        create_formula(FormulaKind::Chain(create_number(1.0, span), terms.collect()), span)
    };
    DomainSpec::Reals(IntervalSpec {
        lower: Some(to_bound(create_number(0.0, span))),
        upper: others.map(subtract).map(to_bound),
    })
}

/// The part of `domain` above the element `previous`.
fn raise_lower_bound(domain: &DomainSpec, previous: &Name) -> DomainSpec {
    let (mut domain, span) = (domain.clone(), &previous.span);
    match &mut domain {
        DomainSpec::Reals(interval) => {
            interval.lower = Some(BoundSpec { value: previous.to_formula(), inclusive: false })
        }
        DomainSpec::Integers(interval) => {
            let next = FormulaKind::Chain(
                previous.to_formula(),
                vec![(Operator::Add, create_number(1.0, span))],
            );
            interval.lower = Some(BoundSpec { value: create_formula(next, span), inclusive: true })
        }
        DomainSpec::Set(_) => {}
    }
    domain
}

/// The element `label` of `vector`, clamped to [0, 1] so that its interval is on the logit scale.
fn build_dependent_report(vector: &Name, label: &str) -> Formula {
    let span = &vector.span;
    let index = create_formula(FormulaKind::Text(label.to_owned()), span);
    let element = create_formula(FormulaKind::Element(vector.clone(), index), span);
    [("max", 0.0), ("min", 1.0)].into_iter().fold(element, |inner, (function, bound)| {
        let function = Name { text: function.to_owned(), quoted: false, span: span.clone() };
        let arguments =
            [inner, create_number(bound, span)].map(|value| Argument { name: None, value });
        create_formula(FormulaKind::Call(function, arguments.into()), span)
    })
}
