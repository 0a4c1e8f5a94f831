//! Resolves reports, hypotheses and predicted formulas against a design. It needs no rows.
//!
//! A resolved formula has `Estimate`, `Average`, `Column` and `LinearForm` leaves. `at` and
//! `derivative` are rewritten away, so a formula that sets every column has only estimates.

use super::column_names::ColumnAliases;
use super::contrasts::is_same_level;
use super::inputs::find_column_inputs;
use super::linear_form::{FormFactor, FormTerm, LinearForm};
use super::parameter_layout::ParameterLayout;
use super::terms::RegressionTerms;
use crate::data::parse_date;
use crate::error::{Error, UsageError, format_name_list};
use crate::expr::{AverageId, ColumnId, Expr, FormId, Interval, Leaf, ParameterIndex};
use crate::model::{
    CheckedModel, ColumnSetting, InputSource, ModelError, ModelErrorKind, ModelInput, RowOperation,
    RowOperationKind, Scope, SettingValue,
};
use crate::syntax::Relation;
use crate::syntax::{Formula, Name, Span, find_closest_match};

pub struct FormulaResolver<'a> {
    model: &'a CheckedModel,
    layout: &'a ParameterLayout,
    aliases: ColumnAliases,
    scope: Scope,
    /// The number of inputs that the model and its regressions define.
    bound_input_count: usize,
    /// The linear predictor of each regression, as a resolved formula.
    predictors: Vec<Expr>,
    /// The result of each of the scope's row operations.
    operations: Vec<Expr>,
    /// Indexed by `FormId`.
    pub forms: Vec<LinearForm>,
    /// The argument and location of each average, indexed by `AverageId`.
    pub averages: Vec<(Expr, Span)>,
}

/// Pairs of an input and its new value.
type Assignments = [(usize, ColumnSetting)];

impl<'a> FormulaResolver<'a> {
    /// `inputs` are those that `regressions` refer to.
    pub(super) fn new(
        model: &'a CheckedModel,
        layout: &'a ParameterLayout,
        aliases: &ColumnAliases,
        inputs: &[ModelInput],
        regressions: &[RegressionTerms],
    ) -> FormulaResolver<'a> {
        let mut resolver = FormulaResolver {
            model,
            layout,
            aliases: aliases.clone(),
            scope: aliases.build_report_scope(model, inputs),
            bound_input_count: inputs.len(),
            predictors: Vec::new(),
            operations: Vec::new(),
            forms: Vec::new(),
            averages: Vec::new(),
        };
        for (basis, terms) in layout.bases.iter().zip(regressions) {
            let predictor = resolver.intern_form(LinearForm::new(basis, terms, inputs));
            resolver.predictors.push(predictor);
        }
        resolver
    }

    /// Returns one formula, or one for each coefficient of the terms that `formula` names.
    pub fn resolve(&mut self, formula: &Formula) -> Result<Vec<Expr>, Error> {
        let lowered = self.scope.lower(formula)?;
        while let Some(operation) = self.scope.row_operations.get(self.operations.len()).cloned() {
            let result = self.apply_operation(&operation)?;
            self.operations.push(result);
        }
        self.resolve_leaves(&lowered, &formula.span)
    }

    /// Like `resolve`, for a formula that must have one value for the whole sample.
    pub fn resolve_scalar(&mut self, formula: &Formula) -> Result<Vec<Expr>, Error> {
        let versions = self.resolve(formula)?;
        let Some(by_row) = versions.iter().find(|version| version.depends_on_row()) else {
            return Ok(versions);
        };
        let mut inputs = find_column_inputs(by_row);
        for leaf in by_row.collect_leaves() {
            if let Leaf::LinearForm(FormId(index)) = leaf {
                inputs.extend(self.forms[index].iter_formulas().flat_map(find_column_inputs));
            }
        }
        let columns = self.aliases.list_columns(inputs, &self.scope.inputs);
        let misspelt = columns.iter().find(|name| self.find_bound_inputs(name).is_empty());
        let kind = match misspelt.map(|name| (name.clone(), self.scope.suggest_declared_name(name)))
        {
            Some((name, suggestion @ Some(_))) => ModelErrorKind::Undeclared { name, suggestion },
            _ => ModelErrorKind::UnsetColumns { columns },
        };
        Err(kind.with_span(&formula.span).into())
    }

    /// The name of the column behind an input, or its source text.
    pub fn get_input_name(&self, index: usize) -> &str {
        let input = &self.scope.inputs[index];
        self.aliases.get_column_name(input).unwrap_or(&input.name)
    }

    fn find_bound_inputs(&self, name: &str) -> Vec<usize> {
        self.aliases.find_inputs(name, self.model, &self.scope.inputs[..self.bound_input_count])
    }

    /// Replaces parameters, coefficient names, predictors and row operations.
    fn resolve_leaves(&self, formula: &Expr, span: &Span) -> Result<Vec<Expr>, Error> {
        let (formula, mut ranges) = (self.model.apply_links(formula), Vec::new());
        for leaf in formula.collect_leaves() {
            let range = match leaf {
                Leaf::Coefficient(id) => {
                    self.layout.resolve_name(&self.scope.coefficients[id.0])?
                }
                Leaf::Param(id) => self.layout.ranges[id.0].clone(),
                Leaf::Recursive(_) | Leaf::LaggedLatent { .. } => {
                    let requirement = "a formula without a recursion; `predict --show` gives its value on each row";
                    return Err(ModelError::unsupported(
                        "a report or a hypothesis",
                        requirement,
                        span,
                    )
                    .into());
                }
                _ => continue,
            };
            ranges.push((leaf, range));
        }
        let count = ranges.iter().map(|(_, range)| range.len()).max().unwrap_or(1);
        if ranges.iter().any(|(_, range)| range.len() != 1 && range.len() != count) {
            return Err(UsageError::TermLengthMismatch { span: span.clone() }.into());
        }
        let instantiate = |k: usize| {
            formula.rewrite(|node, _| match node.as_leaf()? {
                Leaf::RowOperation(id) => Some(self.operations[id.0].clone()),
                Leaf::Predictor(id) => {
                    let index = self.model.regressions.iter().position(|r| r.parameter == id.0)?;
                    Some(self.predictors[index].clone())
                }
                leaf => {
                    let (_, range) = ranges.iter().find(|(other, _)| *other == leaf)?;
                    let index = ParameterIndex(range.start + k % range.len());
                    Some(Expr::leaf(Leaf::Estimate(index), node.range()))
                }
            })
        };
        Ok((0..count).map(instantiate).collect())
    }

    fn resolve_single(&self, formula: &Expr, span: &Span) -> Result<Expr, Error> {
        let requirement = "single coefficients, not a term that has several";
        let [single] = <[Expr; 1]>::try_from(self.resolve_leaves(formula, span)?)
            .map_err(|_| ModelError::unsupported("this function", requirement, span))?;
        Ok(single)
    }

    fn apply_operation(&mut self, operation: &RowOperation) -> Result<Expr, Error> {
        let argument = self.resolve_single(&operation.argument, &operation.span)?;
        if let RowOperationKind::Derivative(column) = &operation.kind {
            let inputs = self.find_inputs(column)?;
            return self.differentiate(&argument.stabilize(), &inputs, column);
        }
        let mut assignments: Vec<(usize, ColumnSetting)> = Vec::new();
        for setting in operation.settings() {
            let mut setting = setting.clone();
            if let SettingValue::Formula(value) = &mut setting.value {
                *value = self.resolve_single(value, &setting.span)?;
            }
            for input in self.find_inputs(&setting.column)? {
                if assignments.iter().any(|(assigned, _)| *assigned == input) {
                    let kind = ModelErrorKind::DuplicateArgument { name: setting.column.text };
                    return Err(kind.with_span(&setting.span).into());
                }
                assignments.push((input, setting.clone()));
            }
        }
        let value = self.set_columns(&argument, &assignments)?;
        if matches!(operation.kind, RowOperationKind::At(_)) || !value.depends_on_row() {
            return Ok(value);
        }
        let range = value.range().with_integer(false);
        let index =
            self.averages.iter().position(|(known, _)| *known == value).unwrap_or_else(|| {
                self.averages.push((value, operation.span.clone()));
                self.averages.len() - 1
            });
        Ok(Expr::leaf(Leaf::Average(AverageId(index)), range))
    }

    fn find_inputs(&self, column: &Name) -> Result<Vec<usize>, ModelError> {
        let inputs = self.aliases.find_inputs(&column.text, self.model, &self.scope.inputs);
        if !inputs.is_empty() {
            return Ok(inputs);
        }
        let columns =
            self.aliases.list_columns((0..self.bound_input_count).collect(), &self.scope.inputs);
        let suggestion = find_closest_match(&column.text, columns.iter().map(String::as_str));
        let (name, suggestion) = (column.text.clone(), suggestion.map(str::to_owned));
        let kind = ModelErrorKind::UnknownCovariate {
            name,
            suggestion,
            columns: format_name_list(&columns),
        };
        Err(kind.with_span(&column.span))
    }

    fn intern_form(&mut self, form: LinearForm) -> Expr {
        form.into_formula(|form| {
            let index = self.forms.iter().position(|known| *known == form).unwrap_or_else(|| {
                self.forms.push(form);
                self.forms.len() - 1
            });
            Expr::leaf(Leaf::LinearForm(FormId(index)), Interval::ANY)
        })
    }

    fn set_columns(&mut self, formula: &Expr, assignments: &Assignments) -> Result<Expr, Error> {
        let mut replacements = Vec::new();
        for node in formula.collect_nodes() {
            let value = match node.as_leaf() {
                Some(Leaf::Column(ColumnId(input))) => self.set_input(input, node, assignments)?,
                Some(Leaf::LinearForm(FormId(index))) => self.set_form(index, assignments)?,
                _ => continue,
            };
            replacements.push((node.as_leaf(), value));
        }
        Ok(formula.substitute(|leaf| {
            replacements
                .iter()
                .find(|(other, _)| *other == Some(leaf))
                .map(|(_, value)| value.clone())
        }))
    }

    /// The new value of `leaf`, which is that of `input`.
    fn set_input(
        &mut self,
        input: usize,
        leaf: &Expr,
        assignments: &Assignments,
    ) -> Result<Expr, Error> {
        let source = self.scope.inputs[input].source.clone();
        let Some((_, setting)) = assignments.iter().find(|(assigned, _)| *assigned == input) else {
            let InputSource::Formula(formula) = source else { return Ok(leaf.clone()) };
            let value = self.set_columns(&formula, assignments)?;
            // An unchanged input is already a column of the frame.
            return Ok(if value == formula { leaf.clone() } else { value });
        };
        let value: Expr = match (&source, &setting.value) {
            (InputSource::IsMissing, _) => 0.0.into(),
            (InputSource::EqualsLevel(level), _) => {
                f64::from(is_same_level(level, &get_level(setting)?)).into()
            }
            (InputSource::LevelIndex(levels), _) => {
                let level = get_level(setting)?;
                let expected = || {
                    reject_setting(
                        setting,
                        format!("one of the levels {}", format_name_list(levels.iter())),
                    )
                };
                (levels
                    .iter()
                    .position(|known| is_same_level(known, &level))
                    .ok_or_else(expected)? as f64
                    + 1.0)
                    .into()
            }
            (_, SettingValue::Formula(value)) => value.clone(),
            (_, SettingValue::Text(text)) if let Some(days) = parse_date(text, None) => days.into(),
            // Columns of these words are read as numbers.
            (_, SettingValue::Text(text)) => match text.to_lowercase().as_str() {
                "yes" | "true" => 1.0.into(),
                "no" | "false" => 0.0.into(),
                _ => return Err(reject_setting(setting, "a number".to_owned()).into()),
            },
        };
        let value = match &source {
            InputSource::ComparesDate(relation, text) => {
                let expected =
                    || reject_setting(setting, "compared with a date in ISO format".to_owned());
                let date = Expr::from(parse_date(text, None).ok_or_else(expected)?);
                match relation {
                    Relation::Less => value.less(date),
                    Relation::LessEqual => value.less_equal(date),
                    Relation::Greater => date.less(value),
                    _ => date.less_equal(value),
                }
            }
            _ => value,
        };
        let range = leaf.range();
        if let Some(number) = value.as_constant()
            && !((range.lo..=range.hi).contains(&number)
                && (number.fract() == 0.0 || !range.is_integer))
        {
            return Err(reject_setting(setting, "in its declared domain".to_owned()).into());
        }
        Ok(value)
    }

    fn set_form(&mut self, index: usize, assignments: &Assignments) -> Result<Expr, Error> {
        let form = self.forms[index].clone();
        let mut terms = Vec::new();
        for term in &form.terms {
            let multiplier = self.set_columns(&term.multiplier, assignments)?;
            let mut term_after = FormTerm { multiplier, factors: Vec::new(), ..*term };
            for factor in &term.factors {
                match self.set_factor(&form, factor, assignments)? {
                    FactorSetting::Code(code) => {
                        term_after.first_coefficient += code * factor.stride
                    }
                    FactorSetting::Reference => term_after.multiplier = 0.0.into(),
                    FactorSetting::ByRow(factor) => term_after.factors.push(factor),
                }
            }
            terms.push(term_after);
        }
        let offset = self.set_columns(&form.offset, assignments)?;
        Ok(self.intern_form(LinearForm { terms, offset, ..form }))
    }

    fn set_factor(
        &mut self,
        form: &LinearForm,
        factor: &FormFactor,
        assignments: &Assignments,
    ) -> Result<FactorSetting, Error> {
        let inputs = find_column_inputs(&factor.value);
        let direct = assignments.iter().find(|(input, _)| {
            use InputSource::*;
            inputs == [*input]
                && matches!(self.scope.inputs[*input].source, Categorical | InferredType)
        });
        let setting = match direct {
            Some((_, setting)) => setting.clone(),
            None => {
                let value = self.set_columns(&factor.value, assignments)?;
                let Some((_, setting)) = assignments.first().filter(|_| !value.is_data_only())
                else {
                    let mut by_row = factor.clone();
                    by_row.value = value;
                    return Ok(FactorSetting::ByRow(by_row));
                };
                let column = Name { text: factor.name.clone(), ..setting.column.clone() };
                ColumnSetting {
                    column,
                    value: SettingValue::Formula(value),
                    span: setting.span.clone(),
                }
            }
        };
        let coding = form.get_factor(factor);
        match coding.translate_levels(&[get_level(&setting)?])[0] {
            Some(Some(code)) => Ok(FactorSetting::Code(code as usize)),
            Some(None) => Ok(FactorSetting::Reference),
            None => {
                let expected = format!("one of the fitted levels: {}", coding.format_levels());
                Err(reject_setting(&setting, expected).into())
            }
        }
    }

    /// The total derivative of `formula` with respect to `column`, which `inputs` read.
    fn differentiate(
        &mut self,
        formula: &Expr,
        inputs: &[usize],
        column: &Name,
    ) -> Result<Expr, Error> {
        let categorical = || {
            ModelErrorKind::CategoricalDerivative { name: column.text.clone() }
                .with_span(&column.span)
        };
        let mut summands = Vec::new();
        for leaf in formula.collect_leaves() {
            let inner = match leaf {
                Leaf::Column(ColumnId(input)) => {
                    match (self.scope.inputs[input].source.clone(), inputs.contains(&input)) {
                        (InputSource::EqualsLevel(_) | InputSource::LevelIndex(_), true) => {
                            return Err(categorical().into());
                        }
                        (InputSource::IsMissing | InputSource::ComparesDate(..), _) => continue,
                        (_, true) => 1.0.into(),
                        (InputSource::Formula(inner), _) => {
                            self.differentiate(&inner, inputs, column)?
                        }
                        _ => continue,
                    }
                }
                Leaf::LinearForm(FormId(index)) => {
                    let mut form = self.forms[index].clone();
                    for term in &mut form.terms {
                        let is_column = |factor: &FormFactor| matches!(factor.value.as_leaf(), Some(Leaf::Column(id)) if inputs.contains(&id.0));
                        if term.factors.iter().any(is_column) {
                            return Err(categorical().into());
                        }
                        term.multiplier = self.differentiate(&term.multiplier, inputs, column)?;
                    }
                    form.terms.retain(|term| !term.multiplier.is_constant(0.0));
                    form.offset = self.differentiate(&form.offset, inputs, column)?;
                    self.intern_form(form)
                }
                _ => continue,
            };
            if !inner.is_constant(0.0) {
                summands.push(formula.differentiate(leaf) * inner);
            }
        }
        Ok(summands.into_iter().sum())
    }
}

/// What setting columns does to a factor.
enum FactorSetting {
    Code(usize),
    Reference,
    ByRow(FormFactor),
}

/// The label of the level that `setting` selects.
fn get_level(setting: &ColumnSetting) -> Result<String, ModelError> {
    match &setting.value {
        SettingValue::Text(text) => Ok(text.clone()),
        SettingValue::Formula(value) => {
            value.as_constant().map(|number| number.to_string()).ok_or_else(|| {
                reject_setting(setting, "a level: a number, or a text in quotes".to_owned())
            })
        }
    }
}

fn reject_setting(setting: &ColumnSetting, expected: String) -> ModelError {
    ModelErrorKind::InvalidSetting { name: setting.column.text.clone(), expected }
        .with_span(&setting.span)
}
