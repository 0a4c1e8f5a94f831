//! One seed of each hard family. `benches/reliability.rs` runs many.

use rayon::prelude::*;

use crate::support::families::{Outcome, list_families};

#[test]
fn hard_families_reach_their_independent_optimum() {
    let families: Vec<_> = list_families().collect();
    let mut outcomes: Vec<_> =
        families.par_iter().map(|family| (family.name, family.run_seed(1))).collect();
    outcomes.retain(|(_, outcome)| *outcome != Outcome::Correct);
    assert!(outcomes.is_empty(), "{outcomes:#?}");
}

#[test]
fn sinusoids_are_found_from_a_start_where_they_cancel() {
    let family = list_families().find(|family| family.name == "three sinusoids").unwrap();
    for seed in [5010, 5016, 5018, 5019] {
        assert_eq!(family.run_seed(seed), Outcome::Correct, "seed {seed}");
    }
}
