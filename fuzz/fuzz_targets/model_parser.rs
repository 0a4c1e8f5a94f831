//! Any text parses and compiles, or gives an error that can be shown.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mlec::syntax::{parse_equations, parse_file, parse_formula};

fuzz_target!(|text: &str| {
    let errors = [
        parse_file("fuzz", text).err(),
        parse_formula("fuzz", text).err(),
        parse_equations("fuzz", text).err(),
    ];
    for error in errors.into_iter().flatten() {
        assert!(!error.to_string().is_empty());
        assert!(error.help().is_none_or(|help| !help.is_empty()));
        // Both panic on a span that is out of range or splits a character.
        error.span().as_str();
        error.span().line();
    }
    if let Err(error) = mlec::Model::parse(text) {
        assert!(!error.to_string().is_empty());
    }
});
