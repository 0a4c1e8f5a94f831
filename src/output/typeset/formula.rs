//! Lays out a formula of the model language.

use super::symbols::{self, Glyph, convert_subscript, to_greek_letter};
use super::tree::{Fence, Math};
use crate::expr::ensure_sufficient_stack;
use crate::syntax::{Argument, Formula, FormulaKind, FunctionRole, Name, Operator, Relation};

/// Precedence in typeset form, lowest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LayoutPrecedence {
    Or,
    And,
    Relation,
    Sum,
    Product,
    Power,
    Atom,
}

impl Math {
    pub fn from_formula(formula: &Formula) -> Math {
        ensure_sufficient_stack(|| layout_formula(formula))
    }

    /// `mu1`, `σ₁` and `sigma_x` are letters with subscripts.
    pub(super) fn from_name(name: &Name) -> Math {
        let lowered: String =
            name.text.chars().map(|c| convert_subscript(c).unwrap_or(c)).collect();
        let text = if name.quoted { name.text.as_str() } else { &lowered };
        // Subscript characters mark the subscript of any stem, as in `rate₁`.
        if let Some(start) = name.text.find(|c| convert_subscript(c).is_some())
            && start > 0
            && !name.quoted
            && name.text[start..].chars().all(|c| convert_subscript(c).is_some())
        {
            let stem = Math::Name(to_greek_letter(&text[..start]).to_owned());
            return stem.with_subscript(Math::from_subscript(&text[start..]));
        }
        let digits = text.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (stem, script) = text.split_once('_').unwrap_or(text.split_at(digits));
        let identifier = |word| Math::Name(to_greek_letter(word).to_owned());
        match text {
            _ if name.quoted => Math::Name(text.to_owned()),
            "inf" => Math::Operator(symbols::INFINITY),
            _ if script.is_empty() || to_greek_letter(stem).chars().count() != 1 => {
                identifier(text)
            }
            _ => identifier(stem).with_subscript(Math::from_subscript(script)),
        }
    }

    pub(super) fn from_element(vector: &Name, index: &Formula) -> Math {
        Math::Name(to_greek_letter(&vector.text).to_owned())
            .with_subscript(Math::from_formula(index))
    }

    fn from_subscript(text: &str) -> Math {
        match text.parse::<u32>() {
            Ok(_) => Math::Number(text.to_owned()),
            Err(_) => Math::Name(to_greek_letter(text).to_owned()),
        }
    }

    pub(super) fn from_arguments(arguments: &[Argument]) -> Math {
        Math::from_list(arguments.iter().map(|Argument { name, value }| match name {
            Some(name) => Math::Row(vec![
                Math::from_name(name),
                Math::Operator(symbols::EQUALS),
                Math::from_formula(value),
            ]),
            None => Math::from_formula(value),
        }))
    }

    pub(super) fn from_relation(relation: Relation) -> Math {
        Math::Operator(match relation {
            Relation::Less => Glyph("<", "<"),
            Relation::LessEqual => Glyph("≤", "\\le"),
            Relation::Greater => Glyph(">", ">"),
            Relation::GreaterEqual => Glyph("≥", "\\ge"),
            Relation::Equal => symbols::EQUALS,
            Relation::NotEqual => Glyph("≠", "\\ne"),
        })
    }
}

fn layout_formula(formula: &Formula) -> Math {
    match &*formula.kind {
        FormulaKind::Number(value) => layout_number(*value),
        FormulaKind::Text(text) => Math::Text(format!("\"{text}\"")),
        FormulaKind::Name(name) => Math::from_name(name),
        FormulaKind::Element(vector, index) => Math::from_element(vector, index),
        FormulaKind::Negate(a) => Math::Row(vec![
            Math::Operator(symbols::MINUS),
            layout_operand(LayoutPrecedence::Product, a),
        ]),
        FormulaKind::Not(a) => {
            Math::Row(vec![Math::Text("not ".into()), layout_operand(LayoutPrecedence::Product, a)])
        }
        FormulaKind::Factorial(a) => Math::Row(vec![
            layout_operand(LayoutPrecedence::Atom, a),
            Math::Operator(Glyph("!", "!")),
        ]),
        FormulaKind::Power(base, power) => {
            layout_operand(LayoutPrecedence::Atom, base).with_superscript(Math::from_formula(power))
        }
        FormulaKind::Chain(first, rest) => match get_precedence(formula) {
            LayoutPrecedence::Product => layout_product(first, rest),
            precedence => {
                let mut parts = vec![layout_operand(precedence, first)];
                for (operator, operand) in rest {
                    parts.extend(match operator {
                        Operator::Add => [
                            Math::Operator(symbols::PLUS),
                            layout_operand(LayoutPrecedence::Product, operand),
                        ],
                        Operator::Subtract => [
                            Math::Operator(symbols::MINUS),
                            layout_operand(LayoutPrecedence::Product, operand),
                        ],
                        Operator::And => {
                            [Math::Text(" and ".into()), layout_operand(precedence, operand)]
                        }
                        _ => [Math::Text(" or ".into()), layout_operand(precedence, operand)],
                    });
                }
                Math::Row(parts)
            }
        },
        FormulaKind::Compare(first, rest) => {
            let rest = rest.iter().flat_map(|(relation, a)| {
                [Math::from_relation(*relation), layout_operand(LayoutPrecedence::Sum, a)]
            });
            Math::Row(
                [layout_operand(LayoutPrecedence::Sum, first)].into_iter().chain(rest).collect(),
            )
        }
        FormulaKind::If { .. } => {
            let (mut cases, mut last) = (Vec::new(), formula);
            while let FormulaKind::If { condition, then, otherwise } = &*last.kind {
                cases.push([
                    Math::from_formula(then),
                    Math::Row(vec![Math::Text("if ".into()), Math::from_formula(condition)]),
                ]);
                last = otherwise;
            }
            cases.push([Math::from_formula(last), Math::Text("otherwise".into())]);
            Math::Cases(cases)
        }
        FormulaKind::Call(name, arguments) => layout_call(name, arguments),
        FormulaKind::ModelCall { model, role, points, arguments } => {
            let symbol = Math::from_role(*role, Some(model));
            let inside = vec![
                Math::from_list(points.iter().map(Math::from_formula)),
                Math::Operator(symbols::GIVEN),
                Math::from_arguments(arguments),
            ];
            Math::Row(vec![symbol, Math::Row(inside).parenthesize()])
        }
    }
}

impl Math {
    /// The usual letter for a density, a cdf and so on, marked with its model's name if it has one.
    pub(super) fn from_role(role: FunctionRole, model: Option<&Name>) -> Math {
        let letter = Math::Name(match role {
            FunctionRole::Density | FunctionRole::LogDensity | FunctionRole::LogLik => "f".into(),
            FunctionRole::Cdf => "F".into(),
            FunctionRole::Survival => "S".into(),
            FunctionRole::Hazard => "h".into(),
            FunctionRole::CumulativeHazard => "H".into(),
        });
        let letter = match model {
            Some(model) => letter.with_subscript(Math::Text(model.text.clone())),
            None => letter,
        };
        match role {
            FunctionRole::LogDensity | FunctionRole::LogLik => Math::Row(vec![
                Math::Function("log".into()),
                Math::Operator(symbols::INVISIBLE_TIMES),
                letter,
            ]),
            _ => letter,
        }
    }
}

fn get_precedence(formula: &Formula) -> LayoutPrecedence {
    match &*formula.kind {
        FormulaKind::If { .. } => LayoutPrecedence::Or,
        FormulaKind::Not(_) | FormulaKind::Compare(..) => LayoutPrecedence::Relation,
        FormulaKind::Negate(_) => LayoutPrecedence::Sum,
        FormulaKind::Power(..) | FormulaKind::Factorial(_) => LayoutPrecedence::Power,
        FormulaKind::Number(value) if !uses_fixed_notation(*value) => LayoutPrecedence::Product,
        FormulaKind::Call(name, _)
            if matches!(name.text.as_str(), "integral" | "sum" | "product") =>
        {
            LayoutPrecedence::Product
        }
        // A power of these would read as a power of the argument.
        FormulaKind::Call(name, _) if matches!(name.text.as_str(), "log" | "exp" | "lgamma") => {
            LayoutPrecedence::Power
        }
        FormulaKind::Chain(_, rest) => match rest.first().map(|(operator, _)| operator) {
            Some(Operator::Or) => LayoutPrecedence::Or,
            Some(Operator::And) => LayoutPrecedence::And,
            Some(Operator::Add | Operator::Subtract) => LayoutPrecedence::Sum,
            _ => LayoutPrecedence::Product,
        },
        _ => LayoutPrecedence::Atom,
    }
}

fn layout_operand(min_precedence: LayoutPrecedence, formula: &Formula) -> Math {
    if get_precedence(formula) < min_precedence {
        Math::from_formula(formula).parenthesize()
    } else {
        Math::from_formula(formula)
    }
}

/// Each `/` puts the factors since the last fraction over the next one.
fn layout_product(first: &Formula, rest: &[(Operator, Formula)]) -> Math {
    let (minus, first) = match &*first.kind {
        FormulaKind::Negate(size) => (Some(Math::Operator(symbols::MINUS)), size),
        _ => (None, first),
    };
    let mut groups = vec![(vec![first], Vec::new())];
    for (operator, operand) in rest {
        match groups.last_mut() {
            Some((_, denominator)) if *operator == Operator::Divide => denominator.push(operand),
            Some((numerator, denominator)) if denominator.is_empty() => numerator.push(operand),
            _ => groups.push((vec![operand], Vec::new())),
        }
    }
    let layout_factors = |factors: &[&Formula]| match factors {
        [only] => Math::from_formula(only),
        _ => Math::Row(juxtapose_factors(factors, false)),
    };
    let mut parts: Vec<Math> = minus.into_iter().collect();
    for (index, (numerator, denominator)) in groups.iter().enumerate() {
        match denominator.is_empty() {
            true => parts.extend(juxtapose_factors(numerator, index > 0)),
            false => {
                parts.extend((index > 0).then_some(Math::Operator(symbols::DOT)));
                parts.push(Math::Fraction(Box::new([
                    layout_factors(numerator),
                    layout_factors(denominator),
                ])));
            }
        }
    }
    Math::Row(parts)
}

/// A dot precedes a number, and follows a multi-letter name.
fn juxtapose_factors(factors: &[&Formula], follows: bool) -> Vec<Math> {
    let mut parts: Vec<Math> = Vec::new();
    for factor in factors {
        if follows || !parts.is_empty() {
            let after_word =
                matches!(parts.last(), Some(Math::Name(name)) if name.chars().count() > 1);
            let is_number =
                factor.span.as_str().starts_with(|c: char| c.is_ascii_digit() || c == '.');
            parts.push(Math::Operator(if after_word || is_number {
                symbols::DOT
            } else {
                symbols::INVISIBLE_TIMES
            }));
        }
        parts.push(layout_operand(LayoutPrecedence::Product, factor));
    }
    parts
}

fn layout_call(name: &Name, arguments: &[Argument]) -> Math {
    let argument = |i: usize| Math::from_formula(&arguments[i].value);
    let word = |text: &str| Math::Function(text.to_owned());
    let letter = |text: &str| Math::Name(text.to_owned());
    let text = name.text.as_str();
    let head = match (text, arguments.len()) {
        ("sqrt", 1) => return Math::Root(Box::new(argument(0))),
        ("abs", 1) => return Math::Fenced(Fence::Bars, Box::new(argument(0))),
        ("floor", 1) => return Math::Fenced(Fence::Floor, Box::new(argument(0))),
        ("sum", 1) => {
            return Math::Row(vec![
                Math::Operator(symbols::SUM),
                layout_operand(LayoutPrecedence::Product, &arguments[0].value),
            ]);
        }
        ("sum" | "product", 4) => {
            let glyph = if text == "sum" { symbols::SUM } else { Glyph("∏", "\\prod") };
            let from = Math::Row(vec![argument(1), Math::Operator(symbols::EQUALS), argument(2)]);
            let sign = Math::Operator(glyph).with_subscript(from).with_superscript(argument(3));
            return Math::Row(vec![
                sign,
                layout_operand(LayoutPrecedence::Product, &arguments[0].value),
            ]);
        }
        ("integral", 4) => {
            let sign = Math::Operator(symbols::INTEGRAL)
                .with_subscript(argument(2))
                .with_superscript(argument(3));
            let body = layout_operand(LayoutPrecedence::Product, &arguments[0].value);
            return Math::Row(vec![
                sign,
                body,
                Math::Operator(symbols::INVISIBLE_TIMES),
                letter("d"),
                argument(1),
            ]);
        }
        ("gamma", _) => letter("Γ"),
        ("lgamma", _) => {
            Math::Row(vec![word("log"), Math::Operator(symbols::INVISIBLE_TIMES), letter("Γ")])
        }
        ("digamma", _) => letter("ψ"),
        ("trigamma", _) => letter("ψ").with_superscript(Math::Operator(symbols::PRIME)),
        ("beta", _) => word("B"),
        ("bessel_i0" | "bessel_i1", _) => {
            letter("I").with_subscript(Math::Number(text[8..].to_owned()))
        }
        ("inv_logit", _) => word("logit")
            .with_superscript(Math::Row(vec![Math::Operator(symbols::MINUS), layout_number(1.0)])),
        _ => match (
            text.strip_prefix('d').and_then(|rest| rest.split_once('_')),
            Math::from_name(name),
        ) {
            (Some((by, function)), _) if by.parse::<u32>().is_ok() => Math::Row(vec![
                Math::Operator(symbols::PARTIAL).with_subscript(Math::Number(by.to_owned())),
                word(function),
            ]),
            (_, Math::Name(long)) if long.chars().count() > 1 => word(text),
            (_, short) => short,
        },
    };
    Math::Row(vec![head, Math::from_arguments(arguments).parenthesize()])
}

fn uses_fixed_notation(value: f64) -> bool {
    value == 0.0 || !value.is_finite() || (1e-4..1e7).contains(&value)
}

fn layout_number(value: f64) -> Math {
    match format!("{value:e}").split_once('e').filter(|_| !uses_fixed_notation(value)) {
        None => Math::Number(value.to_string()),
        Some((digits, exponent)) => {
            let minus = exponent.starts_with('-').then_some(Math::Operator(symbols::MINUS));
            let exponent = minus.into_iter().chain([Math::Number(exponent.replace('-', ""))]);
            let power = layout_number(10.0).with_superscript(Math::Row(exponent.collect()));
            match digits {
                "1" => power,
                _ => Math::Row(vec![
                    Math::Number(digits.to_owned()),
                    Math::Operator(Glyph("×", "\\times")),
                    power,
                ]),
            }
        }
    }
}
