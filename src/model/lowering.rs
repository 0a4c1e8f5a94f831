//! Lowers formulas and domains from the AST to the expression graph.

use super::callee::BoundCall;
use super::domain::{Domain, DomainBound};
use super::error::{ModelError, ModelErrorKind};
use super::functions::gamma;
use super::input::{InputSource, SeriesFunction};
use super::levels::{PLACEHOLDER_LEVEL_COUNT, number_levels};
use super::ranges::BoundRange;
use super::row_operation::{ColumnSetting, RowOperation, RowOperationKind, SettingValue};
use super::scope::{Scope, Symbol};
use crate::expr::{
    Binary, Expr, Interval, LatentId, Leaf, OperationId, ParameterId, ensure_sufficient_stack,
};
use crate::syntax::{
    Argument, BoundSpec, DomainSpec, Formula, FormulaKind, IntervalSpec, Name, Operator, Relation,
    Span,
};

/// Bounds the cost of passes over a formula. No statistical model approaches it.
const MAX_EXPRESSION_DEPTH: usize = 4096;

/// A constant range of up to this many terms, counting enclosing ranges, is expanded term by term.
const MAX_UNROLLED_TERMS: f64 = 128.0;

impl Scope {
    pub fn lower(&mut self, formula: &Formula) -> Result<Expr, ModelError> {
        let lowered = ensure_sufficient_stack(|| self.lower_kind(formula))?;
        if lowered.depth() > MAX_EXPRESSION_DEPTH {
            return Err(
                ModelErrorKind::TooDeep { limit: MAX_EXPRESSION_DEPTH }.with_span(&formula.span)
            );
        }
        Ok(lowered)
    }

    /// Lowers a formula that must not depend on parameters. `context` names it in the error.
    pub fn lower_data(
        &mut self,
        formula: &Formula,
        context: &'static str,
    ) -> Result<Expr, ModelError> {
        let lowered = self.lower(formula)?;
        self.check_not_recursive(&lowered, context, &formula.span)?;
        if lowered.depends_on_parameters() {
            return Err(ModelErrorKind::ParameterInData { context }.with_span(&formula.span));
        }
        Ok(lowered)
    }

    /// Like `lower_data`, for a censoring or weights statement. If the statement comes from another
    /// source than the model, a parameter name in it refers to a column.
    pub(super) fn lower_observation_formula(
        &mut self,
        formula: &Formula,
        context: &'static str,
    ) -> Result<Expr, ModelError> {
        let mut local_scope = self.clone();
        for (name, (declared, span)) in &self.declared {
            if matches!(declared, Symbol::Param(..)) && span.source != formula.span.source {
                local_scope.shadow_with_column(name);
            }
        }
        let lowered = local_scope.lower_data(formula, context)?;
        (self.inputs, self.ambiguous_constants) =
            (local_scope.inputs, local_scope.ambiguous_constants);
        Ok(lowered)
    }

    fn lower_kind(&mut self, formula: &Formula) -> Result<Expr, ModelError> {
        Ok(match &*formula.kind {
            FormulaKind::Number(value) => (*value).into(),
            FormulaKind::Text(_) => {
                return Err(ModelErrorKind::MisplacedText.with_span(&formula.span));
            }
            FormulaKind::Name(name) => {
                match self.bound.iter().rfind(|bound| bound.0 == name.text) {
                    Some((_, value, _)) => value.clone(),
                    None => {
                        // A definition does not see the range variables at its use.
                        let bound = std::mem::take(&mut self.bound);
                        let value = self.resolve_name(name);
                        self.bound = bound;
                        value?
                    }
                }
            }
            FormulaKind::Element(name, index) => self.lower_element(name, index, &formula.span)?,
            FormulaKind::Negate(a) => -self.lower(a)?,
            FormulaKind::Not(a) => self.lower(a)?.not(),
            FormulaKind::Factorial(a) => gamma(&(self.lower(a)? + 1.0)),
            FormulaKind::Power(base, power) => {
                let (value, power) = (self.lower(base)?, self.lower(power)?);
                // In `e^(-x)`, `e` is unambiguously the constant.
                if power.as_constant().is_none() {
                    self.ambiguous_constants.retain(|name| name.span != base.span);
                }
                value.pow(power)
            }
            FormulaKind::Chain(first, rest) => {
                let mut operands = vec![(Operator::Add, self.lower(first)?)];
                for (operator, operand) in rest {
                    operands.push((*operator, self.lower(operand)?));
                }
                fold_chain(operands)
            }
            FormulaKind::Compare(first, rest) => {
                let (mut left, mut conditions) = (first, Vec::new());
                for (relation, right) in rest {
                    conditions.push(self.lower_comparison(left, *relation, right)?);
                    left = right;
                }
                Expr::reduce_balanced(Binary::And, &conditions).unwrap_or_else(|| 1.0.into())
            }
            FormulaKind::If { condition, then, otherwise } => {
                let condition = self.lower(condition)?;
                condition.select(
                    self.lower_branch(then, &condition)?,
                    self.lower_branch(otherwise, &condition.not())?,
                )
            }
            FormulaKind::Call(name, arguments) => {
                self.lower_call(name, arguments, &formula.span)?
            }
            FormulaKind::ModelCall { model, role, points, arguments } => {
                let call = self.bind_call(model, arguments)?;
                call.build_function(model, *role, &self.lower_all(points)?)?
            }
        })
    }

    fn lower_comparison(
        &mut self,
        left: &Formula,
        relation: Relation,
        right: &Formula,
    ) -> Result<Expr, ModelError> {
        let compare = |a: Expr, b: Expr| match relation {
            Relation::Less => a.less(b),
            Relation::LessEqual => a.less_equal(b),
            Relation::Greater => b.less(a),
            Relation::GreaterEqual => b.less_equal(a),
            Relation::Equal | Relation::NotEqual => a.equals(b),
        };
        let equal = match (&*left.kind, &*right.kind) {
            (FormulaKind::Name(name), FormulaKind::Text(text))
                if let Some([index, level]) = self.lower_level_comparison(name, text) =>
            {
                compare(index, level)
            }
            (FormulaKind::Text(text), FormulaKind::Name(name))
                if let Some([index, level]) = self.lower_level_comparison(name, text) =>
            {
                compare(level, index)
            }
            (FormulaKind::Name(name), FormulaKind::Text(text))
            | (FormulaKind::Text(text), FormulaKind::Name(name))
                if self.is_column(&name.text) =>
            {
                let is_reversed = matches!(*left.kind, FormulaKind::Text(_));
                let compare = |forward, reversed| {
                    InputSource::ComparesDate(
                        if is_reversed { reversed } else { forward },
                        text.clone(),
                    )
                };
                let source = match relation {
                    Relation::Equal | Relation::NotEqual if text.is_empty() => {
                        InputSource::IsMissing
                    }
                    Relation::Equal | Relation::NotEqual => InputSource::EqualsLevel(text.clone()),
                    Relation::Less => compare(relation, Relation::Greater),
                    Relation::LessEqual => compare(relation, Relation::GreaterEqual),
                    Relation::Greater => compare(relation, Relation::Less),
                    Relation::GreaterEqual => compare(relation, Relation::LessEqual),
                };
                self.add_input(&name.text, &name.span, source, Interval::BOOLEAN)
            }
            (FormulaKind::Call(name, arguments), FormulaKind::Text(_))
                if name.text == "lag" && arguments.iter().all(|it| it.name.is_none()) =>
            {
                return self.lower_lagged_comparison(
                    arguments,
                    (relation, right),
                    &left.span.join(&right.span),
                );
            }
            _ => compare(self.lower(left)?, self.lower(right)?),
        };
        Ok(if relation == Relation::NotEqual { equal.not() } else { equal })
    }

    pub(super) fn resolve_name(&mut self, name: &Name) -> Result<Expr, ModelError> {
        if let Some(known) = self.resolved.get(&name.text).cloned() {
            self.repeat_index_checks(&name.text);
            return Ok(known);
        }
        let Some((declared, span)) = self.declared.get(&name.text).cloned() else {
            return Ok(self.resolve_undeclared_name(name));
        };
        let circular = self.resolving.iter().rposition(|pending| *pending == name.text);
        let leaf = |scope: &mut Scope, range| match &declared {
            Symbol::Param(index, _) => Expr::leaf(Leaf::Param(ParameterId(*index)), range),
            Symbol::Random(index, _) => Expr::leaf(Leaf::Latent(LatentId(*index)), range),
            _ => scope.add_input(&name.text, &span, InputSource::Column, range),
        };
        let first_check = self.index_checks.len();
        self.resolving.push(name.text.clone());
        let value = match (&declared, circular) {
            (Symbol::Let(_) | Symbol::Report(_), Some(from)) if self.is_formula_cycle(from) => {
                let path = self.resolving[from..].join(" uses ");
                return Err(ModelErrorKind::CircularDefinition { name: name.text.clone(), path }
                    .with_span(&name.span));
            }
            (Symbol::Let(formula) | Symbol::Report(formula), _) => self.lower(formula)?,
            (Symbol::Vector(_), _) => {
                return Err(ModelErrorKind::UnindexedVector { name: name.text.clone() }
                    .with_span(&name.span));
            }
            (Symbol::Column(declaration), _)
                if declaration.is_categorical()
                    && let Some(index) = self.add_level_index(&declaration.name) =>
            {
                index
            }
            // Bounds may refer to each other; the inner reference is then unbounded.
            (_, Some(_)) => leaf(self, Interval::ANY),
            (Symbol::Random(index, prior), None) => self.lower_latent(*index, prior)?,
            (Symbol::Generated(leaf), None) => leaf.clone(),
            (Symbol::Param(_, declaration) | Symbol::Column(declaration), None) => {
                let range = self.lower_domain(&declaration.domain, &span)?.compute_range();
                leaf(self, range)
            }
        };
        self.resolving.pop();
        self.record_index_checks(&name.text, first_check);
        if circular.is_none() {
            self.resolved.insert(name.text.clone(), value.clone());
        }
        if self.resolving.is_empty() {
            self.lower_pending_lags()?;
        }
        Ok(value)
    }

    fn lower_call(
        &mut self,
        name: &Name,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let text = name.text.clone();
        if let ("sum" | "product" | "integral", [body, variable, lower, upper]) =
            (text.as_str(), arguments)
            && let FormulaKind::Name(variable) = &*variable.value.kind
        {
            return self.lower_range(
                &text,
                &body.value,
                variable,
                [&lower.value, &upper.value],
                span,
            );
        }
        if self.is_declared(&text) && !self.is_report(&text) {
            return Err(ModelErrorKind::VariableCalled { name: text }.with_span(span));
        }
        if let Some(summary) = self.lower_term_summary(&text, arguments, span)? {
            return Ok(summary);
        } else if self.is_coefficient_name(&text) {
            let coefficient =
                Name { text: span.as_str().to_owned(), quoted: true, span: span.clone() };
            return Ok(self.resolve_undeclared_name(&coefficient));
        }
        match (text.as_str(), arguments) {
            ("levels", _) => return self.count_levels(arguments, span),
            ("ns" | "poly", _) => {
                return Err(ModelError::misplaced_call(
                    &text,
                    "`regress`, as a term or a factor of one",
                    span,
                ));
            }
            ("lag", _) => return self.lower_lag(arguments, span),
            ("at" | "average" | "derivative", _) => {
                return self.lower_row_operation(&text, arguments, span);
            }
            ("missing", [Argument { name: None, value }])
                if let FormulaKind::Name(column) = &*value.kind
                    && self.is_column(&column.text) =>
            {
                return Ok(self.add_input(
                    &column.text,
                    &column.span,
                    InputSource::IsMissing,
                    Interval::BOOLEAN,
                ));
            }
            ("missing", _) => {
                return Err(ModelError::unsupported("`missing`", "the name of one column", span));
            }
            _ => {}
        }
        if let Some(label) = arguments.iter().find_map(|argument| argument.name.as_ref()) {
            let (callee, name) = (text, label.text.clone());
            let kind = ModelErrorKind::UnknownArgument { callee, name, suggestion: None };
            return Err(kind.with_span(&label.span));
        }
        let args = self.lower_all(arguments.iter().map(|argument| &argument.value))?;
        self.apply_function(name, &args, span)
    }

    fn lower_row_operation(
        &mut self,
        name: &str,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let (feature, usage) = match name {
            "at" => ("`at`", "a formula and then `COLUMN = VALUE` pairs, as in `at(p, age = 50)`"),
            "average" => ("`average`", "a formula and then any `COLUMN = VALUE` pairs"),
            _ => ("`derivative`", "a formula and a column's name, as in `derivative(p, age)`"),
        };
        let misused = || ModelError::unsupported(feature, usage, span);
        if self.distribution.is_none() {
            return Err(ModelError::misplaced_call(name, "a `report` or a hypothesis", span));
        }
        let [Argument { name: None, value }, rest @ ..] = arguments else { return Err(misused()) };
        let known_count = self.inputs.len();
        let argument = self.lower(value)?;
        // A summary of the data ignores the settings, so a contrast of two would always be 0.
        let is_summary = |source: &InputSource| {
            matches!(
                source,
                InputSource::Series(SeriesFunction::Mean(_) | SeriesFunction::Variance(_))
            )
        };
        if self.inputs[known_count..].iter().any(|input| is_summary(&input.source)) {
            let usage =
                "a formula with no `mean`, `sd` or `var` of the data; the model's mean is `E(...)`";
            return Err(ModelError::unsupported(feature, usage, span));
        }
        let kind = match (name, rest) {
            ("derivative", [Argument { name: None, value }])
                if let FormulaKind::Name(column) = &*value.kind =>
            {
                RowOperationKind::Derivative(column.clone())
            }
            ("derivative", _) => return Err(misused()),
            _ => {
                let mut settings = Vec::new();
                for Argument { name, value } in rest {
                    let column = name.clone().ok_or_else(misused)?;
                    let span = column.span.join(&value.span);
                    let value = match &*value.kind {
                        FormulaKind::Text(text) => SettingValue::Text(text.clone()),
                        _ => SettingValue::Formula(self.lower(value)?),
                    };
                    settings.push(ColumnSetting { column, value, span });
                }
                if name == "at" {
                    RowOperationKind::At(settings)
                } else {
                    RowOperationKind::Average(settings)
                }
            }
        };
        self.row_operations.push(RowOperation { kind, argument, span: span.clone() });
        Ok(Expr::leaf(
            Leaf::RowOperation(OperationId(self.row_operations.len() - 1)),
            Interval::ANY,
        ))
    }

    /// Lowers a `sum`, a `product` or an `integral`, which `operation` names.
    fn lower_range(
        &mut self,
        operation: &str,
        body: &Formula,
        name: &Name,
        limits: [&Formula; 2],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let (lower, upper) = (self.lower(limits[0])?, self.lower(limits[1])?);
        self.ambiguous_constants
            .retain(|name| name.text != "inf" || !span.range.contains(&name.span.range.start));
        let is_discrete = operation != "integral";
        if is_discrete
            && [&lower, &upper]
                .iter()
                .any(|limit| limit.as_constant().is_some_and(|value| value.floor() != value))
        {
            return Err(ModelError::unsupported("a `sum` or a `product`", "integer limits", span));
        }
        let (depth, copies) =
            (self.bound.len(), self.bound.iter().map(|bound| bound.2).product::<f64>());
        let mut lower_body = |value: Expr, count: f64| {
            self.bound.push((name.text.clone(), value, count));
            let body = self.lower(body);
            self.bound.pop();
            body
        };
        if let (Some(first), Some(last)) = (lower.as_constant(), upper.as_constant())
            && let count = last - first + 1.0
            && is_discrete
            && count * copies <= MAX_UNROLLED_TERMS
        {
            let terms = (0..count as usize).map(|k| lower_body((first + k as f64).into(), count));
            return if operation == "sum" { terms.sum() } else { terms.product() };
        }
        let values = match is_discrete {
            true => Interval::new(lower.range().lo, upper.range().hi),
            false => lower.range().hull(upper.range()),
        };
        let leaf = Leaf::Placeholder(depth);
        let variable = Expr::leaf(leaf, values.with_integer(is_discrete));
        let body = lower_body(variable.clone(), 1.0)?;
        let range = BoundRange { variable, leaf, lower, upper };
        self.range_spans.push(span.clone());
        match operation {
"sum" => Ok(range.build_sum(&body)),
"product" => Ok(range.build_product(&body)),
_ => range.build_integral(&body).ok_or_else(|| {
let requirement = "at most 8 kinks or jumps that move with the parameters, each linear in the variable; split the range";
ModelError::unsupported("the derivative of an `integral`", requirement, span)
}),
}
    }

    fn lower_all<'a>(
        &mut self,
        formulas: impl IntoIterator<Item = &'a Formula>,
    ) -> Result<Vec<Expr>, ModelError> {
        formulas.into_iter().map(|formula| self.lower(formula)).collect()
    }

    /// Loads the model `name`, and binds `arguments` to its parameters.
    pub(super) fn bind_call(
        &mut self,
        name: &Name,
        arguments: &[Argument],
    ) -> Result<BoundCall, ModelError> {
        let mut callee = self.library.load_callee(name, Default::default(), self.build_callee)?;
        let mut values = Vec::new();
        for argument in arguments {
            values.extend(self.lower_argument(argument)?);
        }
        if let Some(variable) = callee.unsized_variable.clone()
            && let Some(count @ 2..) =
                (values.len() + PLACEHOLDER_LEVEL_COUNT).checked_sub(callee.arguments.len())
        {
            callee = self.library.load_callee(
                name,
                [(variable, number_levels(count))].into(),
                self.build_callee,
            )?;
        }
        BoundCall::new(name, callee, values)
    }

    pub(super) fn lower_domain(
        &mut self,
        spec: &DomainSpec,
        span: &Span,
    ) -> Result<Domain, ModelError> {
        let domain = match spec {
            DomainSpec::Reals(interval) => self.lower_interval(interval)?,
            DomainSpec::Integers(interval) => {
                Domain { is_integer: true, ..self.lower_interval(interval)? }
            }
            DomainSpec::Set(formulas) => {
                let members = formulas.iter().map(|formula| {
                    let value =
                        self.lower(formula)?.as_constant().filter(|value| value.is_finite());
                    value.ok_or_else(|| {
                        ModelErrorKind::NonConstantSetMember.with_span(&formula.span)
                    })
                });
                Domain::from_members(members.collect::<Result<_, _>>()?)
            }
        };
        if domain.is_empty() {
            Err(ModelErrorKind::EmptyDomain.with_span(span))
        } else {
            Ok(domain)
        }
    }

    pub(super) fn lower_interval(&mut self, interval: &IntervalSpec) -> Result<Domain, ModelError> {
        let mut lower_bound = |spec: &Option<BoundSpec>, infinity: f64| -> Result<_, ModelError> {
            let Some(BoundSpec { value: formula, inclusive }) = spec else { return Ok(None) };
            let value = self.lower(formula)?;
            if value.is_constant(infinity) {
                self.ambiguous_constants.retain(|name| name.span != formula.span);
                return Ok(None);
            }
            Ok(Some(DomainBound { value, inclusive: *inclusive }))
        };
        let lower = lower_bound(&interval.lower, f64::NEG_INFINITY)?;
        Ok(Domain {
            lower,
            upper: lower_bound(&interval.upper, f64::INFINITY)?,
            ..Domain::default()
        })
    }
}

/// Folds operands from the left, or as a balanced tree if there are many.
fn fold_chain(operands: Vec<(Operator, Expr)>) -> Expr {
    let operation = |operator| match operator {
        Operator::Add => Binary::Add,
        Operator::Subtract => Binary::Sub,
        Operator::Multiply => Binary::Mul,
        Operator::Divide => Binary::Div,
        Operator::And => Binary::And,
        Operator::Or => Binary::Or,
    };
    if operands.len() <= 64 {
        let joined =
            operands.into_iter().reduce(|(_, a), (op, b)| (op, a.combine(operation(op), b)));
        return joined.map_or_else(|| 0.0.into(), |(_, total)| total);
    }
    let joining = match operation(operands[1].0) {
        Binary::Sub => Binary::Add,
        Binary::Div => Binary::Mul,
        other => other,
    };
    let inverted = |(operator, operand): (Operator, Expr)| match operator {
        Operator::Subtract => -operand,
        Operator::Divide => 1.0 / operand,
        _ => operand,
    };
    Expr::reduce_balanced(joining, &operands.into_iter().map(inverted).collect::<Vec<_>>())
        .unwrap_or_else(|| 0.0.into())
}
