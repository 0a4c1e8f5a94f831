//! Operators and letters, as Unicode and as LaTeX.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glyph(pub &'static str, pub &'static str);

pub const PLUS: Glyph = Glyph("+", "+");
pub const MINUS: Glyph = Glyph("−", "-");
pub const DOT: Glyph = Glyph("⋅", "\\cdot");
/// Multiplication that is shown by a thin space.
pub const INVISIBLE_TIMES: Glyph = Glyph("\u{2062}", "\\,");
pub const COMMA: Glyph = Glyph(",", ",");
pub const EQUALS: Glyph = Glyph("=", "=");
pub const GIVEN: Glyph = Glyph("∣", "\\mid");
pub const INFINITY: Glyph = Glyph("∞", "\\infty");
pub const PRIME: Glyph = Glyph("′", "\\prime");
pub const PARTIAL: Glyph = Glyph("∂", "\\partial");
pub const SUM: Glyph = Glyph("∑", "\\sum");
pub const INTEGRAL: Glyph = Glyph("∫", "\\int");

/// The Greek letters that LaTeX has names for.
#[rustfmt::skip]
const GREEK: [(&str, &str); 34] = [
    ("alpha", "α"), ("beta", "β"), ("gamma", "γ"), ("delta", "δ"), ("epsilon", "ε"), ("zeta", "ζ"),
    ("eta", "η"), ("theta", "θ"), ("iota", "ι"), ("kappa", "κ"), ("lambda", "λ"), ("mu", "μ"),
    ("nu", "ν"), ("xi", "ξ"), ("pi", "π"), ("rho", "ρ"), ("sigma", "σ"), ("tau", "τ"),
    ("upsilon", "υ"), ("phi", "φ"), ("chi", "χ"), ("psi", "ψ"), ("omega", "ω"), ("Gamma", "Γ"),
    ("Delta", "Δ"), ("Theta", "Θ"), ("Lambda", "Λ"), ("Xi", "Ξ"), ("Pi", "Π"), ("Sigma", "Σ"),
    ("Upsilon", "Υ"), ("Phi", "Φ"), ("Psi", "Ψ"), ("Omega", "Ω"),
];

/// The letter that a word names, or else the word.
pub fn to_greek_letter(word: &str) -> &str {
    GREEK.iter().find(|(name, _)| *name == word).map_or(word, |(_, letter)| letter)
}

/// Other characters that pdfLaTeX cannot read, with their math-mode commands.
#[rustfmt::skip]
const OTHER_COMMANDS: [(char, &str); 38] = [
    ('ς', "\\varsigma"), ('ϑ', "\\vartheta"), ('ϕ', "\\phi"), ('ϵ', "\\epsilon"), ('ϖ', "\\varpi"),
    ('ϱ', "\\varrho"), ('ο', "o"), ('µ', "\\mu"), ('ℓ', "\\ell"), ('ℏ', "\\hbar"), ('\u{2126}', "\\Omega"),
    ('Α', "A"), ('Β', "B"), ('Ε', "E"), ('Ζ', "Z"), ('Η', "H"), ('Ι', "I"), ('Κ', "K"), ('Μ', "M"),
    ('Ν', "N"), ('Ο', "O"), ('Ρ', "P"), ('Τ', "T"), ('Χ', "X"), ('−', "-"), ('≤', "\\le"),
    ('≥', "\\ge"), ('≠', "\\ne"), ('≈', "\\approx"), ('∞', "\\infty"), ('∆', "\\Delta"),
    ('′', "{}'"), ('⁻', "{}^{-}"), ('⁺', "{}^{+}"), ('⁰', "{}^{0}"), ('⁴', "{}^{4}"), ('ⁿ', "{}^{n}"),
    ('√', "\\surd"),
];

/// The math-mode LaTeX for a Greek letter, a subscript or a mathematical symbol.
pub fn find_latex_command(character: char) -> Option<String> {
    let greek = GREEK.iter().find(|(_, letter)| letter.starts_with(character));
    let other = OTHER_COMMANDS.iter().find(|(other, _)| *other == character);
    (greek.map(|(name, _)| format!("\\{name}")))
        .or_else(|| other.map(|(_, command)| (*command).to_owned()))
        .or_else(|| convert_subscript(character).map(|plain| format!("{{}}_{{{plain}}}")))
}

/// Converts a subscript to the corresponding ASCII character.
pub fn convert_subscript(character: char) -> Option<char> {
    let mut pairs =
        "₀₁₂₃₄₅₆₇₈₉ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ".chars().zip("0123456789aehijklmnoprstuvx".chars());
    pairs.find(|&(subscript, _)| subscript == character).map(|(_, plain)| plain)
}
