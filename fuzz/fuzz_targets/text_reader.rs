//! Any bytes, under any options, give a consistent table or an error.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mlec_fuzz::check_reader;

fuzz_target!(|input: &[u8]| {
    if let [layout, values, text @ ..] = input {
        check_reader(text, *layout, *values);
    }
});
