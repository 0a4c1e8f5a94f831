//! Fits each hard family on many seeds, and counts the wrong and the refused fits.
//!
//! `cargo bench --bench reliability -- [FIRST_SEED [SEED_COUNT [NAME_PART]]]`

#[path = "../tests/suite/support/families/mod.rs"]
mod families;

use std::process::ExitCode;
use std::time::Instant;

use families::{Outcome, list_families};

/// The greatest acceptable fraction of refused fits.
const MAX_REFUSED_FRACTION: f64 = 0.02;

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|a| !a.starts_with("--")).collect();
    let parse_integer = |index: usize, default: u64| {
        arguments
            .get(index)
            .map_or(default, |text| text.parse().expect("a seed or count is an integer"))
    };
    let (first_seed, seed_count) = (parse_integer(0, 1000), parse_integer(1, 20));
    let name_part = arguments.get(2).map_or("", String::as_str);
    let (mut total_count, mut total_wrong, mut total_refused) = (0, 0, 0);
    println!("{:36} {:>5} {:>7} {:>14}", "family", "wrong", "refused", "seconds a seed");
    for family in list_families().filter(|family| family.name.contains(name_part)) {
        let (start, mut wrong, mut refused) = (Instant::now(), 0, 0);
        for seed in first_seed..first_seed + seed_count {
            let outcome = family.run_seed(seed);
            match outcome {
                Outcome::Correct => continue,
                Outcome::Wrong(_) => wrong += 1,
                Outcome::Refused(_) => refused += 1,
            }
            eprintln!("{}, seed {seed}: {outcome:?}", family.name);
        }
        let seconds = start.elapsed().as_secs_f64() / seed_count as f64;
        println!("{:36} {wrong:5} {refused:7} {seconds:14.3}", family.name);
        (total_count, total_wrong, total_refused) =
            (total_count + seed_count, total_wrong + wrong, total_refused + refused);
    }
    println!("{total_count} fits: {total_wrong} wrong, {total_refused} refused");
    let is_acceptable =
        total_wrong == 0 && f64::from(total_refused) < MAX_REFUSED_FRACTION * total_count as f64;
    if is_acceptable { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
