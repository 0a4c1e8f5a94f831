//! Any mutation of a Parquet file gives a consistent table or an error. Seed it with Parquet files.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mlec_fuzz::check_reader;

fuzz_target!(|file: &[u8]| {
    // Numbers, labels, inferred types with more options, and a pooled sample.
    for (layout, values) in [(0, 3), (128, 67), (0, 223), (192, 3)] {
        check_reader(file, layout, values);
    }
});
