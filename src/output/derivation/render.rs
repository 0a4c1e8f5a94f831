//! A derivation as text, LaTeX and JSON.

use serde_json::{Value, json};

use super::formulas::Derivation;
use crate::expr::upper_triangle_indices;
use crate::output::text::printable_lines;
use crate::output::typeset::{Math, escape_latex};
use crate::syntax::parse_formula;

const WIDTH: usize = 80;
/// The formula starts on a line of its own after a left side longer than this.
const MAX_LABEL_WIDTH: usize = 30;
const NONE_FOUND: &str = "None were found short of the whole sample.";

/// The formulas for a terminal.
pub fn text(derivation: &Derivation) -> String {
    let Derivation { model, parameters, support, sufficient, notes, .. } = derivation;
    let differential = |i: usize| format!("d{}", parameters[i]);
    let second = |i, j| match i == j {
        true => format!("d2l/{}^2", differential(i)),
        false => format!("d2l/{} {}", differential(i), differential(j)),
    };
    let mut out = String::new();
    for (heading, equations) in build_sections(
        derivation,
        "l",
        |i| format!("dl/{}", differential(i)),
        second,
        str::to_owned,
    ) {
        out += &format!("{heading}\n");
        let lengths = equations.iter().map(|(left, _)| left.chars().count());
        let width = lengths.filter(|length| *length <= MAX_LABEL_WIDTH).max().unwrap_or(0);
        for (left, right) in &equations {
            out += &wrap_formula(&format!("  {left:width$} = "), right, width + 5);
        }
        if heading.ends_with(model.as_str()) && heading.starts_with("Log") && !support.is_empty() {
            out += &wrap_formula(
                "  The likelihood is zero unless ",
                &(support.join(" and ") + "."),
                4,
            );
        }
        out += "\n";
    }
    out += "Sufficient statistics\n";
    out += &match sufficient.is_empty() {
        true => format!("  {NONE_FOUND}\n"),
        false => wrap_formula("  ", &sufficient.join(", "), 2),
    };
    for note in notes {
        out += &format!("\n{}\n", textwrap::fill(note, WIDTH));
    }
    printable_lines(&out)
}

/// The formulas as the body of a LaTeX document that uses `amsmath`.
pub fn latex(derivation: &Derivation) -> String {
    let differential =
        |i: usize| format!("\\partial {}", typeset_text(&derivation.parameters[i]).to_latex());
    let first = |i| format!("\\frac{{\\partial \\ell}}{{{}}}", differential(i));
    let second = |i, j| match i == j {
        true => format!("\\frac{{\\partial^2 \\ell}}{{{{{}}}^2}}", differential(i)),
        false => {
            format!("\\frac{{\\partial^2 \\ell}}{{{} \\, {}}}", differential(i), differential(j))
        }
    };
    let list = |formulas: &[String]| {
        let each: Vec<_> =
            formulas.iter().map(|f| format!("${}$", typeset_text(f).to_latex())).collect();
        each.join(", ")
    };
    let mut out = String::new();
    let named = |name: &str| typeset_text(name).to_latex();
    for (heading, equations) in build_sections(derivation, "\\ell", first, second, named) {
        let line = |(left, right): &(String, &str)| {
            let lines: Vec<_> =
                typeset_text(right).split_lines().iter().map(Math::to_latex).collect();
            format!("  {left} &= {}", lines.join(" \\\\\n    &\\quad "))
        };
        let lines: Vec<String> = equations.iter().map(line).collect();
        out += &format!(
            "{}:\n\\begin{{align*}}\n{}\n\\end{{align*}}\n",
            escape_latex(&heading),
            lines.join(" \\\\\n")
        );
    }
    if !derivation.support.is_empty() {
        out += &format!("\nThe likelihood is zero unless {}.\n", list(&derivation.support));
    }
    if !derivation.sufficient.is_empty() {
        out += &format!("\nSufficient statistics: {}.\n", list(&derivation.sufficient));
    }
    for note in &derivation.notes {
        out += &format!("\n{}\n", escape_latex(note));
    }
    out
}

/// The formulas for a program, each as text and as LaTeX.
pub fn json(derivation: &Derivation) -> Value {
    let one = |text: &String| json!({"text": text, "latex": typeset_text(text).to_latex()});
    let list = |texts: &Vec<String>| texts.iter().map(one).collect::<Value>();
    let definition =
        |(name, value): &(String, String)| json!({"name": one(name), "value": one(value)});
    json!({
        "model": derivation.model,
        "parameters": derivation.parameters,
        "loglik": one(&derivation.loglik),
        "support": list(&derivation.support),
        "score": list(&derivation.score),
        "hessian": derivation.hessian.iter().map(list).collect::<Value>(),
        "where": derivation.definitions.iter().map(definition).collect::<Value>(),
        "sufficient": list(&derivation.sufficient),
        "notes": derivation.notes,
    })
}

/// Each heading with its equations. The callbacks format the left sides.
fn build_sections<'a>(
    derivation: &'a Derivation,
    value: &str,
    first: impl Fn(usize) -> String,
    second: impl Fn(usize, usize) -> String,
    named: impl Fn(&str) -> String,
) -> impl Iterator<Item = (String, Vec<(String, &'a str)>)> {
    let Derivation { model, loglik, score, hessian, definitions, .. } = derivation;
    let score = score.iter().enumerate().map(|(i, formula)| (first(i), formula.as_str()));
    let hessian =
        upper_triangle_indices(hessian.len()).map(|(i, j)| (second(i, j), hessian[i][j].as_str()));
    let definitions = definitions.iter().map(|(name, value)| (named(name), value.as_str()));
    let all = [
        (
            format!("Log-likelihood of one row under {model}"),
            vec![(value.to_owned(), loglik.as_str())],
        ),
        ("Score".to_owned(), score.collect()),
        ("Hessian".to_owned(), hessian.collect()),
        ("where".to_owned(), definitions.collect()),
    ];
    all.into_iter().filter(|(_, equations)| !equations.is_empty())
}

fn typeset_text(text: &str) -> Math {
    parse_formula("", text)
        .map_or_else(|_| Math::Text(text.to_owned()), |formula| Math::from_formula(&formula))
}

/// Wraps a formula after operators, as a model file allows, at the smallest bracket depth.
fn wrap_formula(start: &str, formula: &str, indent: usize) -> String {
    let (mut out, mut rest) = (start.to_owned(), formula);
    let mut available_width = WIDTH.saturating_sub(start.chars().count());
    while rest.chars().nth(available_width).is_some() {
        let (mut depth, mut quoted, mut breaks) = (0, false, Vec::new());
        for (column, (offset, character)) in
            rest.char_indices().take(available_width + 1).enumerate()
        {
            depth += i32::from(character == '(') - i32::from(character == ')');
            quoted ^= matches!(character, '`' | '"');
            let after = |words: &[&str]| words.iter().any(|word| rest[..offset].ends_with(word));
            let rank = match character {
                _ if quoted => continue,
                ' ' if rest[offset..].starts_with(" else ") => 0,
                ' ' if after(&[" +", " -", ",", " and"]) => 1,
                _ if after(&["*", "/"]) => 2,
                _ => continue,
            };
            breaks.push((
                column < available_width / 4,
                depth * 3 + rank,
                std::cmp::Reverse(offset),
            ));
        }
        let Some((_, _, std::cmp::Reverse(offset))) = breaks.into_iter().min() else { break };
        out += &format!("{}\n{:indent$}", &rest[..offset], "");
        (rest, available_width) = (rest[offset..].trim_start(), WIDTH - indent);
    }
    out + rest + "\n"
}
