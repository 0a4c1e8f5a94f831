//! Runs seeded replicates on all cores, with the same results for any number of them.

use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::fit::options::Options;
use crate::kernel::check_cancellation;

pub type RandomStream = Xoshiro256PlusPlus;

/// The `index`-th stream that a seed gives.
pub fn create_stream(seed: u64, index: u64) -> RandomStream {
    RandomStream::seed_from_u64(
        RandomStream::seed_from_u64(seed).next_u64() ^ index.wrapping_mul(0xd134_2543_de82_ef95),
    )
}

/// A uniform number strictly between 0 and 1.
pub fn sample_open_uniform(random: &mut RandomStream) -> f64 {
    ((random.next_u64() >> 12) as f64 + 0.5) * f64::EPSILON
}

/// Runs `task` for each index in parallel, and reports progress to the caller's callback.
pub fn map_with_progress<T: Send>(
    count: usize,
    options: &Options,
    task: impl Fn(usize) -> T + Sync + Send,
) -> Vec<T> {
    let done = AtomicU64::new(0);
    let counted = |index| {
        check_cancellation();
        let result = task(index);
        if let Some(progress) = &options.progress {
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, count as u64);
        }
        result
    };
    // Without the fuse, a cancelled loop would go on splitting until each item had unwound.
    (0..count).into_par_iter().map(counted).panic_fuse().collect()
}

/// Runs `task` on a separate random stream for each replicate. `series` distinguishes several runs
/// from one seed.
pub fn run_replicates<T: Send>(
    options: &Options,
    series: u64,
    task: impl Fn(&mut RandomStream) -> T + Sync + Send,
) -> Vec<T> {
    map_with_progress(options.replicates, options, |index| {
        task(&mut create_stream(options.seed, series << 32 | index as u64))
    })
}
