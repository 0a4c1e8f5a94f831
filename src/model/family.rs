//! The statements that define a distribution: its variables, its parameters and its formulas.

use super::callee::Callee;
use super::distribution::{Distribution, ObservedVariable};
use super::domain::{Domain, DomainConstraint, get_declaration_text};
use super::error::{ModelError, ModelErrorKind};
use super::input::InputSource;
use super::library::{Library, is_built_in};
use super::outcomes::{CombinedLines, DistributionLine, RowCondition, combine_lines};
use super::parameter::{ModelParameter, StartFormula, check_circular_bounds};
use super::point_masses::add_point_masses;
use super::scope::{LevelOrigin, Scope};
use super::statements::{defines_density, find_unique_statement};
use super::tails::Tails;
use crate::expr::{ColumnId, Expr, Interval, Leaf, ParameterId};
use crate::syntax::{
    Argument, Declaration, Formula, FormulaKind, FunctionRole, ModelFile, Modifier, Name, Span,
    Statement, StatementKind,
};

/// A parametric family of distributions.
pub(super) struct Family {
    pub scope: Scope,
    pub parameters: Vec<ModelParameter>,
    /// The domains of `given` columns, and of the arguments of the model after `~`.
    pub domain_constraints: Vec<DomainConstraint>,
    pub row_condition: Option<RowCondition>,
}

/// Lowers the declarations and the distribution of a model.
pub(super) fn build_family(
    file: &ModelFile,
    library: Library,
) -> Result<(Family, Distribution), ModelError> {
    let scope = Scope::from_file(file, library, build_callee)?;
    let definitions: Vec<&Statement> =
        file.statements.iter().filter(|it| defines_density(&it.kind)).collect();
    if definitions.iter().any(|it| matches!(it.kind, StatementKind::Define(..))) {
        find_unique_statement(file, "the density", defines_density)?;
    }
    let mut family = Family {
        scope,
        parameters: Vec::new(),
        domain_constraints: Vec::new(),
        row_condition: None,
    };
    family.lower_declarations(file)?;
    let density = match &definitions[..] {
        [] => None,
        [Statement { kind: StatementKind::Define(role, formula), span }] => {
            Some(family.lower_density(*role, formula, span)?)
        }
        lines => Some(family.lower_distribution_lines(lines)?),
    };
    let tails = Tails::lower(file, &mut family.scope)?;
    let distribution = match density {
        Some(distribution) => tails.attach(distribution)?,
        None => tails.define_distribution(&family.scope.variables)?,
    };
    let mut distribution = add_point_masses(file, &mut family.scope, distribution)?;
    distribution.is_built_in |= distribution.density_span.as_ref().is_some_and(is_built_in);
    Ok((family, distribution))
}

impl Family {
    fn lower_declarations(&mut self, file: &ModelFile) -> Result<(), ModelError> {
        for declaration in file.iter_data() {
            let variable = self.lower_variable(declaration)?;
            self.scope.variables.push(variable);
        }
        for declaration in &self.scope.list_parameter_declarations() {
            let parameter = self.lower_parameter(declaration)?;
            self.parameters.push(parameter);
        }
        check_circular_bounds(&self.parameters)?;
        for declaration in file.iter_given().filter(|given| !given.domain.is_real_line()) {
            let given = self.lower_variable(declaration)?;
            let value = given.to_unbounded_expr();
            self.domain_constraints.extend(given.domain.constrain(&value, &declaration.name));
        }
        Ok(())
    }

    fn lower_variable(
        &mut self,
        declaration: &Declaration,
    ) -> Result<ObservedVariable, ModelError> {
        let Declaration { name, domain, .. } = declaration;
        if declaration.is_categorical()
            && let Some(index) = self.scope.add_level_index(name)
        {
            let domain =
                Domain::from_members((1..=index.range().hi as u32).map(f64::from).collect());
            return Ok(ObservedVariable::new(
                index.collect_leaves()[0],
                domain,
                format!("{} in {{1, ..., {}}}", name.text, index.range().hi),
            ));
        }
        let input =
            self.scope.add_input(&name.text, &name.span, InputSource::Column, Interval::ANY);
        let domain = self.scope.lower_domain(domain, &name.span)?;
        Ok(ObservedVariable::new(input.collect_leaves()[0], domain, get_declaration_text(name)))
    }

    fn lower_parameter(&mut self, declaration: &Declaration) -> Result<ModelParameter, ModelError> {
        let name = declaration.name.clone();
        let domain = self.scope.lower_domain(&declaration.domain, &name.span)?;
        for bound in domain.lower.iter().chain(&domain.upper) {
            self.scope.check_no_columns(&bound.value, &name.span)?;
        }
        let element = self.scope.locate_element(&name.text);
        let position = element.as_ref().map(|element| element.position);
        let start = declaration
            .start
            .as_ref()
            .map(|start| self.lower_start(start, position))
            .transpose()?;
        let declared_name = element.as_ref().map_or(&name.text, |element| &element.vector);
        let is_main = declaration.has_modifier(Modifier::Main);
        if let Some(first) = self
            .parameters
            .iter()
            .find(|other| other.is_main && is_main && other.get_declared_name() != declared_name)
        {
            let (statement, line) = ("`main`".to_owned(), first.name.span.line());
            return Err(
                ModelErrorKind::DuplicateStatement { statement, line }.with_span(&name.span)
            );
        }
        Ok(ModelParameter {
            name,
            domain,
            start,
            is_main,
            omits_intercept: declaration.has_modifier(Modifier::NoIntercept),
            element,
        })
    }

    /// In the start of the element at `position`, `index` is its number.
    fn lower_start(
        &mut self,
        start: &Formula,
        position: Option<usize>,
    ) -> Result<StartFormula, ModelError> {
        // A separate scope, so that a `let` with an aggregate is lowered again for each start.
        let mut scope = self.scope.clone();
        scope.aggregates = Some(Vec::new());
        scope.bound.extend(
            position.map(|position| ("index".to_owned(), (position as f64 + 1.0).into(), 1.0)),
        );
        let formula = scope.lower(start)?;
        scope.check_no_columns(&formula, &start.span)?;
        self.scope.inputs = scope.inputs;
        Ok(StartFormula { formula, aggregates: scope.aggregates.unwrap_or_default() })
    }

    fn lower_density(
        &mut self,
        role: FunctionRole,
        formula: &Formula,
        span: &Span,
    ) -> Result<Distribution, ModelError> {
        if role != FunctionRole::LogLik && self.scope.variables.is_empty() {
            return Err(ModelErrorKind::NoData.with_span(span));
        }
        let value = self.scope.lower(formula)?;
        let log = if role == FunctionRole::Density { value.ln() } else { value };
        let mut distribution = Distribution::new(self.scope.variables.clone(), &log);
        (distribution.is_density, distribution.density_span) =
            (role != FunctionRole::LogLik, Some(span.clone()));
        Ok(distribution)
    }

    fn lower_distribution_lines(
        &mut self,
        statements: &[&Statement],
    ) -> Result<Distribution, ModelError> {
        // A `data` line for the same column only narrows what is accepted.
        let declared = std::mem::take(&mut self.scope.variables);
        let mut lines = Vec::new();
        for Statement { kind, span } in statements.iter().copied() {
            let StatementKind::Distributed { left, model, arguments, condition } = kind else {
                continue;
            };
            let condition = match condition {
                Some(condition) => {
                    self.scope.lower_data(condition, "the condition of a `~` line")?.not().not()
                }
                None => 1.0.into(),
            };
            let (first_constraint, first_check) =
                (self.domain_constraints.len(), self.scope.index_checks.len());
            let distribution = self.lower_distribution_statement(left, model, arguments)?;
            for constraint in self.domain_constraints[first_constraint..]
                .iter_mut()
                .chain(&mut self.scope.index_checks[first_check..])
            {
                constraint.predicate = condition.select(&constraint.predicate, 1.0);
            }
            lines.push(DistributionLine { condition, distribution, span: span.clone() });
        }
        self.domain_constraints.splice(
            ..0,
            declared.into_iter().map(|x| DomainConstraint {
                predicate: x.build_domain_condition(),
                inclusive: true,
                source_text: x.source_text,
            }),
        );
        if let [DistributionLine { condition, distribution, span }] = &mut lines[..]
            && condition.is_constant(1.0)
        {
            distribution.density_span = Some(span.clone());
            return Ok(distribution.clone());
        }
        let CombinedLines { distribution, row_condition, checks } =
            combine_lines(lines, &self.scope.inputs)?;
        self.domain_constraints.extend(checks);
        self.row_condition = row_condition;
        Ok(distribution)
    }

    /// Lowers `left ~ model(arguments)`: substitutes the arguments into the callee's distribution,
    /// start formulas and domains.
    fn lower_distribution_statement(
        &mut self,
        left: &Formula,
        model: &Name,
        arguments: &[Argument],
    ) -> Result<Distribution, ModelError> {
        let scope = &mut self.scope;
        let call = scope.bind_call(model, arguments)?;
        let [variable] = &call.callee.distribution.variables[..] else {
            return Err(ModelError::not_callable(model, "`~` needs a model of one variable"));
        };
        let mut value = match (&*left.kind, call.callee.has_ordered_levels) {
            (FormulaKind::Name(name), Some(is_ordered))
                if let Some(index) = scope.add_level_index(name) =>
            {
                scope
                    .level_sets
                    .entry(name.text.clone())
                    .and_modify(|set| set.is_ordered |= is_ordered);
                index
            }
            _ => scope.lower_data(left, "the left side of `~`")?,
        };
        if !matches!(&*left.kind, FormulaKind::Name(name) if scope.is_column(&name.text))
            || value.as_leaf().is_none()
        {
            let source = InputSource::Formula(value);
            value = scope.add_input(left.span.as_str(), &left.span, source, Interval::ANY);
        }
        let leaf = value.collect_leaves()[0];
        let points = [Expr::leaf(leaf, Interval::ANY)];
        let mut distribution =
            call.callee.distribution.map(|formula| call.substitute(formula, &points));
        distribution.variables[0].leaf = leaf;
        distribution.variables[0].source_text =
            format!("{} in `{}`", variable.source_text, model.text);
        self.domain_constraints.extend(call.get_domain_constraints(&points));
        let has_main = self.parameters.iter().any(|parameter| parameter.is_main);
        for (index, parameter) in call.callee.parameters.iter().enumerate() {
            let leaf = Expr::leaf(Leaf::Param(ParameterId(index)), Interval::ANY);
            if let Some(Leaf::Param(ParameterId(index))) = call.substitute(&leaf, &points).as_leaf()
            {
                let ModelParameter { start, is_main, omits_intercept, .. } =
                    &mut self.parameters[index];
                let inherited =
                    parameter.start.as_ref().map(|start| call.substitute_start(start, &points));
                *start = start.take().or(inherited);
                *is_main |= parameter.is_main && !has_main;
                *omits_intercept |= parameter.omits_intercept;
            }
        }
        Ok(distribution)
    }
}

/// Lowers a called model, and checks that its arguments are its only inputs.
fn build_callee(name: &Name, file: &ModelFile, library: Library) -> Result<Callee, ModelError> {
    use StatementKind::*;
    let (Family { mut scope, parameters, domain_constraints, row_condition }, distribution) =
        build_family(file, library)?;
    if row_condition.is_some() || !distribution.outcomes.is_empty() {
        return Err(ModelError::not_callable(
            name,
            "several or conditional `~` lines belong in the calling model",
        ));
    }
    let mut simplexes = Vec::new();
    let mut arguments = Vec::new();
    for statement in &file.statements {
        match &statement.kind {
            Given(declarations) | Param(declarations) => {
                for declaration @ Declaration { name, .. } in declarations {
                    let first = arguments.len();
                    let argument = Argument { name: Some(name.clone()), value: name.to_formula() };
                    for (label, value) in scope.lower_argument(&argument)? {
                        arguments.extend(label.map(|label| label.text).zip(value.as_leaf()));
                    }
                    simplexes.extend(
                        declaration
                            .has_modifier(Modifier::Simplex)
                            .then_some(first..arguments.len()),
                    );
                }
            }
            Extended(_) | Constraint(..) => {
                return Err(ModelError::not_callable(
                    name,
                    "`extended` and `constraint` belong in the calling model",
                ));
            }
            Random(_) => {
                return Err(ModelError::not_callable(
                    name,
                    "`random` belongs in the calling model",
                ));
            }
            Regress { .. } | Censored(..) | CensoredBetween(..) | Truncated(_) | Weights(..) => {
                let reason =
                    "`regress`, `censored`, `truncated` and `weights` belong in the calling model";
                return Err(ModelError::not_callable(name, reason));
            }
            _ => {}
        }
    }
    let variables = distribution.variables.iter().map(|x| x.leaf);
    let passed: Vec<Leaf> = arguments.iter().map(|(_, leaf)| *leaf).chain(variables).collect();
    for (index, input) in scope.inputs.iter().enumerate() {
        if !input.source.is_column_value() {
            return Err(ModelError::not_callable(name, "it reads columns that are not arguments"));
        } else if !passed.contains(&Leaf::Column(ColumnId(index))) {
            return Err(scope.create_undeclared_error(input));
        }
    }
    let domains = parameters.iter().enumerate().flat_map(|(i, p)| p.get_domain_constraints(i));
    let domain_constraints = domains.chain(domain_constraints).collect();
    let categorical = file
        .iter_data()
        .find(|it| it.is_categorical())
        .and_then(|it| scope.level_sets.get_key_value(&it.name.text));
    let unsized_variable =
        categorical.filter(|it| it.1.origin == LevelOrigin::Placeholder).map(|it| it.0.clone());
    let has_ordered_levels = categorical.map(|it| it.1.is_ordered);
    Ok(Callee {
        distribution,
        parameters,
        domain_constraints,
        arguments,
        simplexes,
        unsized_variable,
        has_ordered_levels,
    })
}
