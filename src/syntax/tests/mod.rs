//! Parser tests. They compare trees by their fully parenthesised text.

mod errors;
mod forms;
mod limits;
mod properties;

use super::*;

fn reprint_formula(text: &str) -> String {
    format_formula(&parse_formula("test", text).unwrap_or_else(|error| panic!("{text}: {error}")))
}

fn reprint_statements(text: &str) -> String {
    let file = parse_file("test", text).unwrap_or_else(|error| panic!("{text}: {error}"));
    join_formatted(&file.statements, "; ", |statement| format_statement(&statement.kind))
}

fn join_formatted<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

fn format_formula(formula: &Formula) -> String {
    match &*formula.kind {
        FormulaKind::Number(number) => number.to_string(),
        FormulaKind::Text(text) => format!("\"{text}\""),
        FormulaKind::Name(name) if name.quoted => format!("`{}`", name.text),
        FormulaKind::Name(name) => name.text.clone(),
        FormulaKind::Element(vector, index) => {
            format!("{}[{}]", vector.text, format_formula(index))
        }
        FormulaKind::Negate(inner) => format!("(-{})", format_formula(inner)),
        FormulaKind::Not(inner) => format!("(not {})", format_formula(inner)),
        FormulaKind::Factorial(inner) => format!("({}!)", format_formula(inner)),
        FormulaKind::Power(base, exponent) => {
            format!("({}^{})", format_formula(base), format_formula(exponent))
        }
        FormulaKind::Chain(first, rest) => format_chain(first, rest, |operator| match operator {
            Operator::Add => "+",
            Operator::Subtract => "-",
            Operator::Multiply => "*",
            Operator::Divide => "/",
            Operator::And => "and",
            Operator::Or => "or",
        }),
        FormulaKind::Compare(first, rest) => format_chain(first, rest, |relation| match relation {
            Relation::Less => "<",
            Relation::LessEqual => "<=",
            Relation::Greater => ">",
            Relation::GreaterEqual => ">=",
            Relation::Equal => "==",
            Relation::NotEqual => "!=",
        }),
        FormulaKind::If { condition, then, otherwise } => {
            format!(
                "(if {} then {} else {})",
                format_formula(condition),
                format_formula(then),
                format_formula(otherwise)
            )
        }
        FormulaKind::Call(name, arguments) => {
            format!("{}({})", name.text, format_arguments(arguments))
        }
        FormulaKind::ModelCall { model, role, points: at, arguments } => {
            let (role, at) =
                (format!("{role:?}").to_lowercase(), join_formatted(at, ", ", format_formula));
            format!("{}.{role}({at} | {})", model.text, format_arguments(arguments))
        }
    }
}

fn format_chain<T>(first: &Formula, rest: &[(T, Formula)], sign: fn(&T) -> &'static str) -> String {
    let rest = join_formatted(rest, " ", |(join, operand)| {
        format!("{} {}", sign(join), format_formula(operand))
    });
    format!("({} {rest})", format_formula(first))
}

fn format_arguments(arguments: &[Argument]) -> String {
    join_formatted(arguments, ", ", |argument| match &argument.name {
        Some(name) => format!("{} = {}", name.text, format_formula(&argument.value)),
        None => format_formula(&argument.value),
    })
}

fn format_statement(statement: &StatementKind) -> String {
    match statement {
        StatementKind::Data(list) => {
            format!("data {}", join_formatted(list, ", ", format_declaration))
        }
        StatementKind::Param(list) => {
            format!("param {}", join_formatted(list, ", ", format_declaration))
        }
        StatementKind::Given(list) => {
            format!("given {}", join_formatted(list, ", ", format_declaration))
        }
        StatementKind::Let(name, value) => format!("let {} = {}", name.text, format_formula(value)),
        StatementKind::Report(name, value) => {
            format!("report {} = {}", name.text, format_formula(value))
        }
        StatementKind::Define(role, value) => format!("{role:?} = {}", format_formula(value)),
        StatementKind::Distributed { left, model, arguments, condition } => {
            let condition = format_clause("if", condition.as_ref().map(format_formula));
            format!(
                "{} ~ {}({}){condition}",
                format_formula(left),
                model.text,
                format_arguments(arguments)
            )
        }
        StatementKind::Regress { parameters, terms } => {
            let names = join_formatted(parameters, ", ", |name| name.text.clone());
            format!("regress {names} ~ {}", format_terms(terms))
        }
        StatementKind::PointMass { point, probability } => {
            format!("mass {} = {}", format_formula(point), format_formula(probability))
        }
        StatementKind::Levels(column, labels) => format!(
            "levels {} = {}",
            column.text,
            join_formatted(labels, "/", |it| it.text.clone())
        ),
        StatementKind::Extended(count) => format!("extended {}", format_formula(count)),
        StatementKind::Constraint(value, model) => {
            format!("constraint {} ~ {}", format_formula(value), format_model(model))
        }
        StatementKind::Random(RandomVariable { name, distribution, by, initial }) => {
            let initial = format_clause("initial", initial.as_ref().map(format_model));
            format!(
                "random {} ~ {} by [{}]{initial}",
                name.text,
                format_model(distribution),
                format_grouping(by)
            )
        }
        StatementKind::Series { by, order_by } => {
            let order = format_clause("order", order_by.as_ref().map(|name| name.text.clone()));
            format!("series by [{}]{order}", format_grouping(by))
        }
        StatementKind::Censored(side, rows) => {
            format!("censored {side:?} {}", format_formula(rows))
        }
        StatementKind::CensoredBetween(low, high) => {
            format!("between {}, {}", format_formula(low), format_formula(high))
        }
        StatementKind::Truncated(interval) => format!("truncated {}", format_interval(interval)),
        StatementKind::Weights(WeightKind::Unspecified, weight) => {
            format!("weights {}", format_formula(weight))
        }
        StatementKind::Weights(kind, weight) => format!("{kind:?} {}", format_formula(weight)),
    }
}

fn format_clause(keyword: &str, text: Option<String>) -> String {
    text.map(|text| format!(" {keyword} {text}")).unwrap_or_default()
}

fn format_model(ModelReference { model, arguments }: &ModelReference) -> String {
    format!("{}({})", model.text, format_arguments(arguments))
}

fn format_grouping(columns: &[Name]) -> String {
    join_formatted(columns, ":", |column| column.text.clone())
}

fn format_terms(terms: &RegressionTerms) -> String {
    let atom = |atom: &TermFactor| match atom {
        TermFactor::OtherColumns(_) => ".".to_owned(),
        TermFactor::Formula(formula) => format_formula(formula),
    };
    let list = |sign, terms| {
        join_formatted(terms, "", |term: &Vec<TermFactor>| {
            format!(" {sign} {}", join_formatted(term, ":", atom))
        })
    };
    let (added, removed) = (list('+', &terms.added), list('-', &terms.removed));
    let random = join_formatted(&terms.random, "", |term| {
        let bar = if term.is_correlated { "|" } else { "||" };
        format!(" + ({} {bar} {})", format_terms(&term.effects), format_grouping(&term.grouping))
    });
    format!("{}{added}{removed}{random}", u8::from(terms.intercept))
}

fn format_declaration(declaration: &Declaration) -> String {
    let domain = match &declaration.domain {
        DomainSpec::Reals(IntervalSpec { lower: None, upper: None }) => String::new(),
        DomainSpec::Reals(interval) => format!(" {}", format_interval(interval)),
        DomainSpec::Integers(interval) => format!(" whole {}", format_interval(interval)),
        DomainSpec::Set(values) => format!(" {{{}}}", join_formatted(values, ", ", format_formula)),
    };
    let start = declaration.start.as_ref().map(|value| format!(" start {}", format_formula(value)));
    let modifiers =
        join_formatted(&declaration.modifiers, "", |it| format!(" {it:?}").to_lowercase());
    let length =
        join_formatted(declaration.length.as_slice(), "", |it| format!("[{}]", format_formula(it)));
    format!("{}{length}{domain}{modifiers}{}", declaration.name.text, start.unwrap_or_default())
}

fn format_interval(interval: &IntervalSpec) -> String {
    let end = |end: &Option<BoundSpec>, [open, closed]: [char; 2]| match end {
        Some(end) => (if end.inclusive { closed } else { open }, format_formula(&end.value)),
        None => (open, "_".to_owned()),
    };
    let (lower, upper) = (end(&interval.lower, ['(', '[']), end(&interval.upper, [')', ']']));
    format!("{}{}, {}{}", lower.0, lower.1, upper.1, upper.0)
}
