//! Renders a `Math` tree as LaTeX, for `amsmath`.

use super::symbols::find_latex_command;
use super::tree::{Fence, Math};

/// The functions that LaTeX has commands for.
const COMMANDS: [&str; 11] =
    ["log", "ln", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "min", "max"];

impl Math {
    pub fn to_latex(&self) -> String {
        match self {
            Math::Row(parts) => parts.iter().map(Math::to_latex).collect::<Vec<_>>().join(" "),
            Math::Name(name) => match name.parse().ok().and_then(find_latex_command) {
                Some(command) => command,
                None if !name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                    format!("\\text{{{}}}", escape_latex(name))
                }
                None if name.len() == 1 => name.clone(),
                None => format!("\\mathrm{{{name}}}"),
            },
            Math::Number(digits) => digits.clone(),
            Math::Text(text) => format!("\\text{{{}}}", escape_latex(text)),
            Math::Function(name) if COMMANDS.contains(&name.as_str()) => format!("\\{name}"),
            Math::Function(name) => format!("\\operatorname{{{}}}", escape_latex(name)),
            Math::Operator(sign) => sign.1.to_owned(),
            Math::Fraction(parts) => {
                format!("\\frac{{{}}}{{{}}}", parts[0].to_latex(), parts[1].to_latex())
            }
            Math::Root(inside) => format!("\\sqrt{{{}}}", inside.to_latex()),
            Math::Scripts(base, below, above) => {
                let script = |mark, script: &Option<Box<Math>>| {
                    script.as_ref().map_or(String::new(), |s| format!("{mark}{{{}}}", s.to_latex()))
                };
                base.to_latex() + &script('_', below) + &script('^', above)
            }
            Math::Fenced(fence, inside) => {
                let (open, close) = match fence {
                    Fence::Round => ("(", ")"),
                    Fence::Bars => ("|", "|"),
                    Fence::Floor => ("\\lfloor ", "\\rfloor"),
                };
                match inside.is_tall() {
                    true => format!("\\left{open}{}\\right{close}", inside.to_latex()),
                    false => format!("{open}{}{close}", inside.to_latex()),
                }
            }
            Math::Cases(cases) => {
                let case = |[value, when]: &[Math; 2]| {
                    format!("{} & {}", value.to_latex(), when.to_latex())
                };
                let cases: Vec<String> = cases.iter().map(case).collect();
                format!("\\begin{{cases}} {} \\end{{cases}}", cases.join(" \\\\ "))
            }
        }
    }
}

/// Escapes `text` so that LaTeX prints it verbatim.
pub fn escape_latex(text: &str) -> String {
    let escape = |c: char| match c {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '<' => "\\textless{}".to_owned(),
        '>' => "\\textgreater{}".to_owned(),
        '|' => "\\textbar{}".to_owned(),
        _ => match find_latex_command(c) {
            Some(command) => format!("\\ensuremath{{{command}}}"),
            None => c.to_string(),
        },
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::parse_formula;

    #[test]
    fn unicode_names_become_commands_and_subscripts() {
        for (text, expected) in [
            ("σ₁", r"\sigma_{1}"),
            ("σ₁₂^2", r"\sigma_{12}^{2}"),
            ("xᵢ", "x_{i}"),
            ("rate₀", r"\mathrm{rate}_{0}"),
            ("ϑ_μ", r"\vartheta_{\mu}"),
            ("Δμ₁", r"\text{\ensuremath{\Delta}\ensuremath{\mu}}_{1}"),
            ("`CO₂ ≥ 5%`", r"\text{CO\ensuremath{{}_{2}} \ensuremath{\ge} 5\%}"),
        ] {
            assert_eq!(Math::from_formula(&parse_formula("", text).unwrap()).to_latex(), expected);
        }
    }
}
