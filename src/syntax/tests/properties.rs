//! Seeded random trees and random text.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// A random tree, printed two ways.
#[derive(Clone, Debug)]
struct PrintedTree {
    /// Fully parenthesised, as by `format_formula`.
    full: String,
    /// With only the brackets that precedence demands.
    minimal: String,
    /// The precedence of the outermost operator.
    precedence: usize,
}

/// The chain operators, by precedence. `not` has precedence 3, and `if` has 0.
const CHAIN_OPERATORS: [(usize, &[&str]); 5] = [
    (1, &["or"]),
    (2, &["and"]),
    (4, &["<", "<=", ">", ">=", "==", "!="]),
    (5, &["+", "-"]),
    (6, &["*", "/"]),
];
const PRIMARY_PRECEDENCE: usize = 10;

/// Replaces each `_` in `pattern` with a part, in parentheses if its precedence is below the given
/// minimum.
fn fill_pattern(precedence: usize, pattern: &str, parts: &[(&PrintedTree, usize)]) -> PrintedTree {
    let (mut full, mut minimal) = (pattern.to_owned(), pattern.to_owned());
    for &(part, min_precedence) in parts {
        full = full.replacen('_', &part.full, 1);
        let text = if part.precedence < min_precedence {
            format!("({})", part.minimal)
        } else {
            part.minimal.clone()
        };
        minimal = minimal.replacen('_', &text, 1);
    }
    PrintedTree {
        full: if precedence < PRIMARY_PRECEDENCE { format!("({full})") } else { full },
        minimal,
        precedence,
    }
}

fn generate_tree() -> impl Strategy<Value = PrintedTree> {
    let leaves = &["x", "μ", "2", "0.25", "p.race[2]", "`a b`", "\"if\"", "data", "inf"];
    select(leaves).prop_map(|leaf| fill_pattern(PRIMARY_PRECEDENCE, leaf, &[])).prop_recursive(
        5,
        60,
        3,
        |part| {
            (0..12usize, 0..36usize, [part.clone(), part.clone(), part]).prop_map(
                |(shape, pick, [a, b, c])| match shape {
                    5 => fill_pattern(0, "if _ then _ else _", &[(&a, 0), (&b, 0), (&c, 0)]),
                    6 => fill_pattern(3, "not _", &[(&a, 3)]),
                    7 => fill_pattern(7, "-_", &[(&a, 7)]),
                    8 => fill_pattern(8, "_^_", &[(&a, 9), (&b, 7)]),
                    9 => fill_pattern(9, "_!", &[(&a, PRIMARY_PRECEDENCE)]),
                    10 => fill_pattern(PRIMARY_PRECEDENCE, "f(_, k = _)", &[(&a, 0), (&b, 0)]),
                    11 => fill_pattern(
                        PRIMARY_PRECEDENCE,
                        "m.cdf(_ | _, _)",
                        &[(&a, 0), (&b, 0), (&c, 0)],
                    ),
                    run => {
                        let (precedence, signs) = CHAIN_OPERATORS[run];
                        let [first, second] =
                            [pick, pick / 6].map(|pick| signs[pick % signs.len()]);
                        let parts = [&a, &b, &c].map(|part| (part, precedence + 1));
                        fill_pattern(precedence, &format!("_ {first} _ {second} _"), &parts)
                    }
                },
            )
        },
    )
}

fn generate_token_sequence() -> impl Strategy<Value = String> {
    const PREFIXES: &str = "|param |param a in |data x |let z = |y ~ |regress p ~ |censored |a = ";
    const TOKENS: &str = "x p.a[1] m.cdf 2 0, . ... ( ) (x) [1,2) {0,1} f(x) m(x|a) , + - * / ^ ! = \
                          == < ~ | : if then else and or not in start between right \n # ` \" ' ’ “ \
                          ² √ ∞ ∈ … π \u{200b} \r \\ é";
    let piece = (select(TOKENS.split(' ').collect::<Vec<_>>()), select(&["", " "]));
    (select(PREFIXES.split('|').collect::<Vec<_>>()), vec(piece, 0..7)).prop_map(
        |(start, pieces)| {
            pieces.into_iter().fold(start.to_owned(), |text, (piece, gap)| text + piece + gap)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn printed_tree_round_trips(tree in generate_tree()) {
        for text in [&tree.minimal, &tree.full] {
            let formula = parse_formula("test", text).unwrap();
            prop_assert_eq!(formula.span.as_str(), text);
            prop_assert_eq!(&format_formula(&formula), &tree.full);
        }
    }

    #[test]
    fn any_text_parses_or_has_an_error_with_a_valid_span(text in generate_token_sequence()) {
        let errors = [
            parse_file("test", &text).err(),
            parse_formula("test", &text).err(),
            parse_equations("test", &text).err(),
        ];
        for error in errors.into_iter().flatten() {
            let span = error.span();
            prop_assert!(span.source.content.get(span.range.clone()).is_some());
            // pest itself never fails: the grammar marks every error.
            prop_assert!(!error.to_string().contains("nested"));
        }
    }
}
