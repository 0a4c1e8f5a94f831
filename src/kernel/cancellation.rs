//! Stops a computation from another thread.
//!
//! Cancellation unwinds the stack, so no caller can mistake it for an infeasible point or a failed
//! replicate. Its flag belongs to a thread pool, and so reaches every nested parallel loop.

use std::any::Any;
use std::cell::OnceCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// The usual size of a main thread's stack.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static IS_CANCELLED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Threads whose work can be cancelled. It requires `panic = "unwind"`.
pub struct CancellablePool {
    threads: ThreadPool,
    is_cancelled: Arc<AtomicBool>,
}

/// Why a task has no result.
#[derive(Debug)]
pub enum Interruption {
    /// [`CancellablePool::cancel`] was called.
    Cancelled,
    /// The task unwound with this payload.
    Panicked(Box<dyn Any + Send>),
}

impl CancellablePool {
    /// Starts `thread_count` threads, or by default one for each core.
    pub fn new(thread_count: Option<usize>) -> Result<CancellablePool, ThreadPoolBuildError> {
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_cancelled);
        let threads = ThreadPoolBuilder::new()
            .num_threads(thread_count.unwrap_or(0))
            .stack_size(STACK_BYTES)
            .start_handler(move |_| IS_CANCELLED.with(|cell| _ = cell.set(Arc::clone(&flag))))
            .build()?;
        Ok(CancellablePool { threads, is_cancelled })
    }

    /// Starts `task` and returns at once. `finish` receives the outcome, on a thread of the pool.
    pub fn spawn<T>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(Result<T, Interruption>) + Send + 'static,
    ) {
        self.threads.spawn(move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(task));
            // A decoder's guard may have converted the unwinding to an ordinary error.
            finish(match is_cancelled() {
                true => Err(Interruption::Cancelled),
                false => outcome.map_err(Interruption::Panicked),
            });
        });
    }

    /// Stops every task at its next [`check_cancellation`], and then the threads.
    pub fn cancel(self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

/// Unwinds if this thread belongs to a cancelled pool. It costs about a nanosecond.
#[inline]
pub fn check_cancellation() {
    if is_cancelled() {
        panic::resume_unwind(Box::new(Interruption::Cancelled));
    }
}

#[inline]
fn is_cancelled() -> bool {
    IS_CANCELLED.with(|cell| cell.get().is_some_and(|flag| flag.load(Ordering::Relaxed)))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::kernel::reduce_chunks;

    #[test]
    fn cancellation_stops_a_parallel_loop_and_spares_other_pools() {
        let [cancelled, other] = [(); 2].map(|()| CancellablePool::new(Some(2)).unwrap());
        let (sender, outcomes) = mpsc::channel();
        let count_rows = || {
            let mut total = [0.0];
            reduce_chunks(100_000, 10.0, &mut total, |rows, sum| sum[0] = rows.len() as f64);
            total[0]
        };
        let send = move |outcome| sender.send(outcome).unwrap();
        cancelled.spawn(move || (0..u64::MAX).map(|_| count_rows()).sum(), send.clone());
        cancelled.cancel();
        assert!(matches!(outcomes.recv().unwrap(), Err(Interruption::Cancelled)));
        other.spawn(count_rows, send);
        assert_eq!(outcomes.recv().unwrap().unwrap(), 100_000.0);
    }
}
