//! Lays out the statements of a model that are mathematics.

use super::symbols::{self, Glyph};
use super::tree::Math;
use crate::syntax::{
    Argument, BoundSpec, Declaration, DomainSpec, Formula, FunctionRole, IntervalSpec, ModelFile,
    Modifier, Name, Relation, StatementKind,
};

const MEMBER: Glyph = Glyph("∈", "\\in");

impl Math {
    /// `None` for a statement that is best shown as source text.
    pub fn from_statement(kind: &StatementKind, file: &ModelFile) -> Option<Math> {
        let equation = |left, right| {
            Math::Row(vec![left, Math::Operator(symbols::EQUALS), Math::from_formula(right)])
        };
        Some(match kind {
            StatementKind::Data(declarations)
            | StatementKind::Param(declarations)
            | StatementKind::Given(declarations)
                if declarations.iter().all(is_scalar) =>
            {
                Math::from_list(declarations.iter().map(layout_declaration))
            }
            StatementKind::Let(name, value) | StatementKind::Report(name, value) => {
                equation(Math::from_name(name), value)
            }
            StatementKind::Define(FunctionRole::LogLik, value) => {
                equation(Math::Name("ℓ".into()), value)
            }
            StatementKind::Define(role, value) => {
                let observed = Math::from_list(file.iter_data().map(|x| Math::from_name(&x.name)))
                    .parenthesize();
                equation(Math::Row(vec![Math::from_role(*role, None), observed]), value)
            }
            StatementKind::Distributed { left, model, arguments, condition } => {
                let mut parts = layout_distribution(left, model, arguments);
                if let Some(condition) = condition {
                    parts.extend([Math::Text(" if ".into()), Math::from_formula(condition)]);
                }
                Math::Row(parts)
            }
            StatementKind::Constraint(value, prior) => {
                Math::Row(layout_distribution(value, &prior.model, &prior.arguments))
            }
            StatementKind::Extended(count) => Math::from_formula(count),
            StatementKind::Random(variable) => {
                let (name, conditional) = (variable.name.to_formula(), &variable.distribution);
                let mut parts =
                    layout_distribution(&name, &conditional.model, &conditional.arguments);
                if !variable.by.is_empty() {
                    let columns: Vec<&str> =
                        variable.by.iter().map(|it| it.text.as_str()).collect();
                    parts.push(Math::Text(format!(" by {}", columns.join(":"))));
                }
                if let Some(initial) = &variable.initial {
                    parts.push(Math::Text(", initially ".into()));
                    parts.extend(layout_distribution(&name, &initial.model, &initial.arguments));
                }
                Math::Row(parts)
            }
            _ => return None,
        })
    }
}

fn layout_distribution(left: &Formula, model: &Name, arguments: &[Argument]) -> Vec<Math> {
    vec![
        Math::from_formula(left),
        Math::Operator(Glyph("∼", "\\sim")),
        Math::Function(model.text.clone()),
        Math::from_arguments(arguments).parenthesize(),
    ]
}

/// Whether a name and a domain describe the declaration completely.
fn is_scalar(declaration: &Declaration) -> bool {
    declaration.length.is_none() && declaration.modifiers.iter().all(|it| *it == Modifier::Main)
}

fn layout_declaration(Declaration { name, domain, .. }: &Declaration) -> Math {
    let name = Math::from_name(name);
    let bracket = |text| Math::Operator(Glyph(text, text));
    let set = |members: Math| {
        Math::Row(vec![
            Math::Operator(Glyph("{", "\\{")),
            members,
            Math::Operator(Glyph("}", "\\}")),
        ])
    };
    let half_line = |end: &BoundSpec, closed, open| {
        Math::Row(vec![
            name.clone(),
            Math::from_relation(if end.inclusive { closed } else { open }),
            Math::from_formula(&end.value),
        ])
    };
    let within = match domain {
        DomainSpec::Reals(IntervalSpec { lower: None, upper: None }) => Math::Name("ℝ".into()),
        DomainSpec::Reals(IntervalSpec { lower: Some(end), upper: None }) => {
            return half_line(end, Relation::GreaterEqual, Relation::Greater);
        }
        DomainSpec::Reals(IntervalSpec { lower: None, upper: Some(end) }) => {
            return half_line(end, Relation::LessEqual, Relation::Less);
        }
        DomainSpec::Reals(IntervalSpec { lower: Some(lower), upper: Some(upper) }) => {
            Math::Row(vec![
                bracket(if lower.inclusive { "[" } else { "(" }),
                Math::from_list([
                    Math::from_formula(&lower.value),
                    Math::from_formula(&upper.value),
                ]),
                bracket(if upper.inclusive { "]" } else { ")" }),
            ])
        }
        DomainSpec::Integers(IntervalSpec { lower: None, upper: None }) => Math::Name("ℤ".into()),
        DomainSpec::Integers(IntervalSpec { lower, upper }) => {
            let [lower, upper] =
                [lower, upper].map(|end| end.as_ref().map(|end| Math::from_formula(&end.value)));
            set(Math::from_list(
                [lower, Some(Math::Operator(Glyph("…", "\\dots"))), upper].into_iter().flatten(),
            ))
        }
        DomainSpec::Set(members) => set(Math::from_list(members.iter().map(Math::from_formula))),
    };
    Math::Row(vec![name, Math::Operator(MEMBER), within])
}
