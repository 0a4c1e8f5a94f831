//! `regress` statements, and the link functions that the parameters' domains imply.

use super::domain::Domain;
use super::error::{ModelError, ModelErrorKind};
use super::parameter::ModelParameter;
use crate::expr::{Expr, Interval, Leaf, ParameterId, Unary};
use crate::syntax::{ModelFile, Name, RegressionTerms, Span, StatementKind};

#[derive(Clone)]
pub struct Regression {
    pub parameter: usize,
    pub link: Link,
    /// The parameter, as a formula in its predictor.
    pub value: Expr,
    pub terms: RegressionTerms,
    pub span: Span,
}

/// The link function that a regressed parameter's domain implies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Link {
    /// For an unbounded parameter.
    Identity,
    /// Of the distance from its one bound.
    Log,
    /// Of its position between two bounds.
    Logit,
}

/// Returns the regressions in the order of their parameters.
pub(super) fn build_regressions(
    model_name: &str,
    file: &ModelFile,
    parameters: &[ModelParameter],
) -> Result<Vec<Regression>, ModelError> {
    let mut regressions: Vec<Regression> = Vec::new();
    for statement in &file.statements {
        let StatementKind::Regress { parameters: names, terms } = &statement.kind else { continue };
        let main = match names.is_empty() {
            true => Some(find_main_parameter(model_name, parameters, &statement.span)?),
            false => None,
        };
        for name in &names
            .iter()
            .chain(&main)
            .flat_map(|name| expand_vector(name, parameters))
            .collect::<Vec<_>>()
        {
            let fail = |kind: ModelErrorKind| Err(kind.with_span(&name.span));
            let known = || parameters.iter().map(|parameter| parameter.name.text.as_str());
            let Some(parameter) = known().position(|known| known == name.text) else {
                return fail(ModelErrorKind::not_a_parameter(&name.text, known()));
            };
            if let Some(first) = regressions.iter().find(|other| other.parameter == parameter) {
                let (statement, line) = (format!("`regress {}`", name.text), first.span.line());
                return fail(ModelErrorKind::DuplicateStatement { statement, line });
            }
            if parameters[parameter].domain.is_discrete() {
                return fail(ModelErrorKind::RegressedDiscrete { name: name.text.clone() });
            }
            if parameters[parameter]
                .element
                .as_ref()
                .is_some_and(|element| element.is_simplex && element.length > 2)
            {
                let requirement = "unconstrained elements: declare `param eta[K] baseline`, and divide each `exp(eta[k])` by their sum";
                return Err(ModelError::unsupported(
                    "the regression of a `simplex`",
                    requirement,
                    &name.span,
                ));
            }
            let (link, value) = build_inverse_link(parameter, &parameters[parameter].domain);
            let (terms, span) = (terms.clone(), statement.span.clone());
            regressions.push(Regression { parameter, link, value, terms, span });
        }
    }
    regressions.sort_by_key(|regression| regression.parameter);
    // A bound may name another regressed parameter, so links are applied to a fixed point.
    for _ in 1..regressions.len() {
        let linked: Vec<_> =
            regressions.iter().map(|r| apply_links(&r.value, &regressions)).collect();
        regressions.iter_mut().zip(linked).for_each(|(regression, value)| regression.value = value);
    }
    Ok(regressions)
}

/// The free elements of the vector `name`, or else `name` itself.
fn expand_vector(name: &Name, parameters: &[ModelParameter]) -> Vec<Name> {
    let elements = parameters.iter().filter(|it| it.get_declared_name() == name.text);
    let names: Vec<Name> =
        elements.map(|it| Name { text: it.name.text.clone(), ..name.clone() }).collect();
    if names.is_empty() { vec![name.clone()] } else { names }
}

/// The name of the parameter that is marked `main`, or of the only one, located at `span`.
fn find_main_parameter(
    model: &str,
    parameters: &[ModelParameter],
    span: &Span,
) -> Result<Name, ModelError> {
    match parameters.iter().find(|parameter| parameter.is_main || parameters.len() == 1) {
        Some(main) => {
            Ok(Name { text: main.get_declared_name().to_owned(), quoted: true, span: span.clone() })
        }
        None => {
            let (model, example) = (model.to_owned(), parameters[0].name.text.clone());
            Err(ModelErrorKind::NoMainParameter { model, example }.with_span(span))
        }
    }
}

fn build_inverse_link(parameter: usize, domain: &Domain) -> (Link, Expr) {
    let predictor = Expr::leaf(Leaf::Predictor(ParameterId(parameter)), Interval::ANY);
    match [&domain.lower, &domain.upper].map(|bound| bound.as_ref().map(|bound| &bound.value)) {
        [None, None] => (Link::Identity, predictor),
        [Some(lower), None] => (Link::Log, lower + predictor.exp()),
        [None, Some(upper)] => (Link::Log, upper - predictor.exp()),
        [Some(lower), Some(upper)] => {
            (Link::Logit, lower + (upper - lower) * predictor.apply(Unary::InvLogit))
        }
    }
}

/// Replaces each regressed parameter in `formula` with the inverse link of its predictor.
pub(super) fn apply_links(formula: &Expr, regressions: &[Regression]) -> Expr {
    if regressions.is_empty() {
        return formula.clone();
    }
    formula.substitute(|leaf| {
        let regression = regressions.iter().find(|r| leaf == Leaf::Param(ParameterId(r.parameter)));
        Some(regression?.value.clone())
    })
}
