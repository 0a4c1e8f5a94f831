//! Batches the intrinsic calls of a schedule, so that each sees all the rows of a run at once.
//!
//! A pass over the blocks stops at the first call without results, and collects its arguments. The
//! call then runs, and the pass is repeated. The instructions before a call cost little beside it.

use smallvec::SmallVec;

use super::interpolation::run_interpolated;
use super::schedule::{IntrinsicCall, Schedule};

#[derive(Default)]
pub struct CallBuffers {
    /// The column-major results of each call; empty until it has run.
    results: Vec<Vec<f64>>,
    /// The index of the call whose arguments are being collected, and those arguments.
    pending: Option<(usize, Vec<Vec<f64>>)>,
}

impl CallBuffers {
    pub fn reset(&mut self, schedule: &Schedule) {
        self.results.clear();
        self.results.resize(schedule.calls.len(), Vec::new());
    }

    /// The results on all `row_count` rows. If they need more than this block's `args`, those are
    /// recorded instead.
    pub fn get_results<'a>(
        &mut self,
        index: usize,
        call: &IntrinsicCall,
        args: impl Iterator<Item = &'a [f64]>,
        row_count: usize,
    ) -> Option<&[f64]> {
        if self.results[index].is_empty() {
            let args: SmallVec<&[f64], 8> = args.collect();
            if !args.iter().any(|arg| arg.len() == row_count) {
                let (_, columns) =
                    self.pending.get_or_insert_with(|| (index, vec![Vec::new(); args.len()]));
                for ((column, arg), varies) in
                    columns.iter_mut().zip(args).zip(&call.is_row_argument)
                {
                    if *varies || column.is_empty() {
                        column.extend_from_slice(arg);
                    }
                }
                return None;
            }
            self.results[index] = run_call(call, &args, row_count);
        }
        Some(&self.results[index])
    }

    /// Runs the call whose arguments were collected. Returns whether there was one.
    pub fn run_pending(&mut self, schedule: &Schedule, row_count: usize) -> bool {
        let Some((index, columns)) = self.pending.take() else { return false };
        let args: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        self.results[index] = run_call(&schedule.calls[index], &args, row_count);
        true
    }
}

fn run_call(call: &IntrinsicCall, args: &[&[f64]], row_count: usize) -> Vec<f64> {
    let mut results = vec![0.0; call.results.len() * row_count];
    run_interpolated(&*call.intrinsic, args, row_count, &mut results);
    results
}
