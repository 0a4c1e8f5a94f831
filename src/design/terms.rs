//! The right side of `regress`, as products of inputs.

use super::inputs::add_input;
use crate::model::{
    CheckedModel, InputSource, MAX_PARAMETERS, ModelError, ModelErrorKind, ModelInput, Scope,
    is_basis_call,
};
use crate::syntax;
use crate::syntax::{Argument, Formula, FormulaKind, Span, TermFactor};

#[derive(Clone)]
pub struct RegressionTerms {
    pub has_intercept: bool,
    /// Whether other parameters have the role of the intercept, so that factors need a reference level.
    pub has_implicit_intercept: bool,
    pub variables: Vec<TermVariable>,
    /// Indices into `variables`, with main effects first, as R orders them.
    pub products: Vec<Vec<usize>>,
    pub offsets: Vec<usize>,
}

#[derive(Clone)]
pub struct TermVariable {
    /// The name that appears in coefficient names.
    pub name: String,
    /// The name of its term, which the columns of a basis share.
    pub term_name: String,
    pub input: usize,
    /// The reference level that the user names.
    pub base: Option<(String, Span)>,
}

impl RegressionTerms {
    /// `unused_columns` are the columns that `.` stands for.
    pub fn new(
        parsed: &syntax::RegressionTerms,
        unused_columns: &[String],
        scope: &mut Scope,
    ) -> Result<RegressionTerms, ModelError> {
        let mut terms = RegressionTerms {
            has_intercept: parsed.intercept,
            has_implicit_intercept: false,
            variables: Vec::new(),
            products: Vec::new(),
            offsets: Vec::new(),
        };
        let mut added = terms.expand_products(&parsed.added, unused_columns, scope)?;
        let removed = terms.expand_products(&parsed.removed, unused_columns, scope)?;
        added.sort_by_key(Vec::len);
        for product in added {
            if !removed.contains(&product) && !terms.products.contains(&product) {
                terms.products.push(product);
            }
        }
        Ok(terms)
    }

    pub fn omit_intercept(self) -> RegressionTerms {
        RegressionTerms { has_intercept: false, has_implicit_intercept: true, ..self }
    }

    pub fn is_dot(atom: &TermFactor) -> bool {
        matches!(atom, TermFactor::OtherColumns(_))
    }

    pub fn list_inputs(&self) -> Vec<usize> {
        let used = self.products.iter().flatten().map(|&variable| self.variables[variable].input);
        used.chain(self.offsets.iter().copied()).collect()
    }

    fn expand_products(
        &mut self,
        parsed: &[Vec<TermFactor>],
        unused_columns: &[String],
        scope: &mut Scope,
    ) -> Result<Vec<Vec<usize>>, ModelError> {
        let mut all = Vec::new();
        for atoms in parsed {
            if let [TermFactor::Formula(formula)] = &atoms[..]
                && let Some([Argument { name: None, value }]) = match_call("offset", formula)
            {
                let source = InputSource::Formula(lower_single_column(value, scope)?);
                self.offsets.push(add_input(scope, value.span.as_str(), &value.span, source));
                continue;
            }
            let mut products = vec![Vec::new()];
            for atom in atoms {
                let (choices, span) = match atom {
                    TermFactor::Formula(formula) if is_basis_call(formula) => {
                        (lower_basis(formula, scope)?, &formula.span)
                    }
                    TermFactor::Formula(formula) => {
                        (vec![lower_variable(formula, scope)?], &formula.span)
                    }
                    TermFactor::OtherColumns(span) => {
                        let column = |name: &String| TermVariable {
                            name: name.clone(),
                            term_name: name.clone(),
                            input: add_input(scope, name, span, InputSource::InferredType),
                            base: None,
                        };
                        (unused_columns.iter().map(column).collect(), span)
                    }
                };
                if products.len() * choices.len() > 4 * MAX_PARAMETERS {
                    return Err(
                        ModelErrorKind::TooManyParameters { limit: MAX_PARAMETERS }.with_span(span)
                    );
                }
                let choices: Vec<usize> =
                    choices.into_iter().map(|choice| self.intern_variable(choice)).collect();
                products = products
                    .iter()
                    .flat_map(|partial| {
                        choices.iter().map(move |&next| [&partial[..], &[next]].concat())
                    })
                    .collect();
            }
            for mut product in products {
                product.sort_unstable();
                product.dedup();
                all.push(product);
            }
        }
        Ok(all)
    }

    /// A column is one variable however it is written, so `. + factor(g)` makes `g` a factor.
    fn intern_variable(&mut self, variable: TermVariable) -> usize {
        let Some(index) = self.variables.iter().position(|existing| existing.name == variable.name)
        else {
            self.variables.push(variable);
            return self.variables.len() - 1;
        };
        if variable.input > self.variables[index].input || variable.base.is_some() {
            self.variables[index] = variable;
        }
        index
    }
}

fn match_call<'a>(function: &str, formula: &'a Formula) -> Option<&'a [Argument]> {
    match &*formula.kind {
        FormulaKind::Call(name, arguments) if name.text == function => Some(arguments),
        _ => None,
    }
}

fn lower_single_column(
    formula: &Formula,
    scope: &mut Scope,
) -> Result<crate::expr::Expr, ModelError> {
    let [column] = <[_; 1]>::try_from(scope.lower_term(formula)?).map_err(|_| {
        ModelError::unsupported("a basis", "to be a term, or a factor of one", &formula.span)
    })?;
    Ok(column)
}

/// One variable for each column of `ns(...)` or `poly(...)`.
fn lower_basis(formula: &Formula, scope: &mut Scope) -> Result<Vec<TermVariable>, ModelError> {
    let (columns, term_name) = (scope.lower_term(formula)?, formula.span.as_str());
    let create_variable = |(column, number): (_, usize)| {
        let name = format!("{term_name}[{number}]");
        let input = add_input(scope, &name, &formula.span, InputSource::Formula(column));
        TermVariable { name, term_name: term_name.to_owned(), input, base: None }
    };
    Ok(columns.into_iter().zip(1..).map(create_variable).collect())
}

fn lower_variable(formula: &Formula, scope: &mut Scope) -> Result<TermVariable, ModelError> {
    let (inner, base) = match match_call("factor", formula) {
        None => (
            match_call("I", formula)
                .and_then(|all| all.first().filter(|_| all.len() == 1))
                .map_or(formula, |only| &only.value),
            None,
        ),
        Some([Argument { name: None, value }]) => (value, Some(None)),
        Some([Argument { name: None, value }, Argument { name: Some(label), value: base }])
            if label.text == "base" =>
        {
            let level = match &*base.kind {
                FormulaKind::Text(text) => text.clone(),
                _ => base.span.as_str().to_owned(),
            };
            (value, Some(Some((level, base.span.clone()))))
        }
        Some(arguments) => {
            let expected = "a column, and optionally `base = LEVEL`".to_owned();
            return Err(ModelErrorKind::ArgumentCount {
                name: "factor".into(),
                expected,
                actual: arguments.len(),
            }
            .with_span(&formula.span));
        }
    };
    let displayed = if base.is_some() { inner } else { formula };
    let name = match &*displayed.kind {
        FormulaKind::Name(name) => name.text.clone(),
        _ => displayed.span.as_str().to_owned(),
    };
    let source = match (&*displayed.kind, base.is_some()) {
        (FormulaKind::Name(name), is_factor) if scope.is_column(&name.text) => {
            if is_factor {
                InputSource::Categorical
            } else {
                InputSource::InferredType
            }
        }
        (_, true) => InputSource::CategoricalFormula(lower_single_column(inner, scope)?),
        (_, false) => InputSource::Formula(lower_single_column(inner, scope)?),
    };
    Ok(TermVariable {
        input: add_input(scope, &name, &formula.span, source),
        term_name: name.clone(),
        name,
        base: base.flatten(),
    })
}

/// The inputs of a model's formulas and of its regression terms.
pub fn list_all_inputs(model: &CheckedModel) -> Vec<ModelInput> {
    let mut scope = model.scope.clone();
    model
        .regressions
        .iter()
        .for_each(|regression| drop(RegressionTerms::new(&regression.terms, &[], &mut scope)));
    scope.inputs
}

/// The columns that a model's regressions name.
pub fn list_term_columns(model: &CheckedModel) -> Vec<String> {
    let named = list_all_inputs(model).into_iter().filter(|input| {
        matches!(
            input.source,
            InputSource::Column | InputSource::InferredType | InputSource::Categorical
        )
    });
    named.map(|input| input.name).collect()
}
