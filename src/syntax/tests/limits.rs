//! Input at a limit parses, and input beyond it gets an error that names the limit.

use super::*;
use crate::syntax::limits::{MAX_BYTES, MAX_DEPTH, MAX_TERMS};

/// Parses and drops a file on a small stack. Returns the error message, if any.
fn get_parse_error(text: String) -> Option<String> {
    let parse = move || parse_file("test", &text).err().map(|error| error.to_string());
    std::thread::Builder::new().stack_size(2 << 20).spawn(parse).unwrap().join().unwrap()
}

#[test]
fn nesting_stops_at_the_limit() {
    let levels = [
        ("(", ")"),
        ("f(", ")"),
        ("m(x | a = ", ")"),
        ("(a or b and c < d + e * -", "!)"),
        ("-", ""),
        ("not ", ""),
        ("x^", ""),
        ("if a == 1 then b else\n", ""),
        ("if ", " then a else b"),
        ("(if a then ", " else b)"),
    ];
    for (open, close) in levels {
        let nested = |depth| format!("let z = {}x{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(get_parse_error(nested(MAX_DEPTH)), None, "{open}");
        for depth in [MAX_DEPTH + 1, 20_000] {
            assert!(
                get_parse_error(nested(depth)).unwrap().contains("more than 256 deep"),
                "{open}"
            );
        }
    }
    let terms = format!("regress p ~ {}a{}", "(".repeat(MAX_DEPTH), ")".repeat(MAX_DEPTH));
    assert_eq!(get_parse_error(terms), None);
}

#[test]
fn length_is_not_depth() {
    assert_eq!(
        get_parse_error(format!("let z = 0{}", " + -x^2 * (if a then b else c)".repeat(2000))),
        None
    );
    assert_eq!(get_parse_error("let z = if a then b else c\n".repeat(2000)), None);
}

#[test]
fn text_stops_at_one_mebibyte() {
    assert_eq!(get_parse_error("#".repeat(MAX_BYTES)), None);
    assert!(get_parse_error("#".repeat(MAX_BYTES + 1)).unwrap().contains("1 MiB"));
}

#[test]
fn regression_terms_stop_at_the_limit() {
    let regress = |sign, count| format!("regress p ~ {}\n", vec!["a"; count].join(sign));
    assert_eq!(get_parse_error(regress("*", 10)), None);
    assert_eq!(get_parse_error(regress("+", MAX_TERMS)), None);
    let too_large = [
        regress("*", 11),
        regress("*", 100),
        regress("+", MAX_TERMS + 1),
        regress(":", 10_000),
        regress("*", 10).repeat(1000),
    ];
    for text in too_large {
        assert!(get_parse_error(text).unwrap().contains("2000 terms"));
    }
}
