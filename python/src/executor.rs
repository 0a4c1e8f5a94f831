//! Runs work on a pool of its own, while the calling thread waits without the GIL.
//!
//! The caller checks for signals, reports progress and runs the work's Python callbacks. After an
//! exception it returns at once, and the cancelled pool stops in the background.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use mlec::commands::CliResult;
use mlec::data::Progress;
use mlec::{CancellablePool, Interruption};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::error::{convert_error, create_internal_error, create_usage_error};

/// The delay of Ctrl-C, and the interval between reports of progress.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A small fit ends within this time, of which waking a blocked thread would be a large part.
const SPIN_DURATION: Duration = Duration::from_micros(400);
/// Bounds the threads that remain after many concurrent calls.
const MAX_IDLE_POOLS: usize = 16;

/// Locked only with the GIL held, and so never during a fork.
static IDLE_POOLS: Mutex<Vec<(PoolKey, CancellablePool)>> = Mutex::new(Vec::new());
static FAILED_ALLOCATION_COUNT: AtomicU64 = AtomicU64::new(0);
/// Whether the process is the `mlec` command.
pub static IS_COMMAND_LINE: AtomicBool = AtomicBool::new(false);

#[derive(PartialEq)]
struct PoolKey {
    /// A forked child has none of its parent's threads.
    process_id: u32,
    thread_count: Option<usize>,
}

type Callback = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

enum Message {
    Call(Callback),
    Finished,
}

/// One call from Python into the library.
pub struct Execution {
    caller: Caller,
    messages: Receiver<Message>,
    /// The completed work and the total.
    progress: Arc<[AtomicU64; 2]>,
}

/// Lets the work run Python code on the thread that started it.
#[derive(Clone)]
pub struct Caller(Sender<Message>);

impl Execution {
    pub fn new() -> Execution {
        let (sender, messages) = mpsc::channel();
        Execution { caller: Caller(sender), messages, progress: Arc::default() }
    }

    pub fn get_caller(&self) -> Caller {
        self.caller.clone()
    }

    /// The library's callback. It also lets a file's reader be cancelled.
    pub fn create_progress_callback(&self) -> Progress {
        let progress = Arc::clone(&self.progress);
        Arc::new(move |done, total| {
            mlec::check_cancellation();
            progress[0].store(done, Ordering::Relaxed);
            progress[1].store(total, Ordering::Relaxed);
        })
    }

    /// Runs `work`. `on_progress` is called with the completed work and the total while it lasts.
    pub fn run<T: Send + 'static>(
        mut self,
        py: Python,
        thread_count: Option<usize>,
        on_progress: Option<&Bound<PyAny>>,
        work: impl FnOnce() -> CliResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let key = PoolKey { process_id: process::id(), thread_count };
        let pool = take_pool(py, &key)?;
        let (sender, outcome) = mpsc::sync_channel(1);
        let (Caller(messages), failure_count) =
            (self.get_caller(), FAILED_ALLOCATION_COUNT.load(Ordering::Relaxed));
        pool.spawn(work, move |outcome| {
            // After an exception nothing receives these.
            let _ = sender.send(outcome);
            let _ = messages.send(Message::Finished);
        });
        if let Err(error) = self.wait_until_finished(py, on_progress, failure_count) {
            pool.cancel();
            return Err(error);
        }
        let mut idle = IDLE_POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() == MAX_IDLE_POOLS {
            idle.remove(0);
        }
        idle.push((key, pool));
        drop(idle);
        match outcome.try_recv() {
            Ok(Ok(result)) => result.map_err(|error| convert_error(py, error)),
            Ok(Err(Interruption::Panicked(payload))) => {
                Err(create_internal_error(py, describe_panic(&*payload)))
            }
            _ => Err(create_internal_error(py, "the work ended without a result")),
        }
    }

    fn wait_until_finished(
        &mut self,
        py: Python,
        on_progress: Option<&Bound<PyAny>>,
        failure_count: u64,
    ) -> PyResult<()> {
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        loop {
            let messages = &mut self.messages;
            match py.detach(move || receive_message(messages, next_poll)) {
                Some(Message::Finished) => return Ok(()),
                Some(Message::Call(callback)) => callback(py)?,
                None => {}
            }
            if Instant::now() >= next_poll {
                py.check_signals()?;
                if FAILED_ALLOCATION_COUNT.load(Ordering::Relaxed) != failure_count {
                    return Err(PyMemoryError::new_err("mlec cannot allocate more memory"));
                }
                if let Some(callback) = on_progress {
                    let [done, total] =
                        self.progress.each_ref().map(|count| count.load(Ordering::Relaxed));
                    callback.call1((done, total))?;
                }
                next_poll = Instant::now() + POLL_INTERVAL;
            }
        }
    }
}

impl Caller {
    /// Returns the value of `callback`. If that raises, the call from Python raises the same
    /// exception, and this thread unwinds.
    pub fn call<T: Send + 'static>(
        &self,
        callback: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> T {
        let (sender, reply) = mpsc::sync_channel(1);
        let run = move |py: Python| callback(py).map(|value| _ = sender.send(value));
        // An undelivered message is dropped, which also fails the reply.
        let _ = self.0.send(Message::Call(Box::new(run)));
        reply.recv().unwrap_or_else(|_| panic::resume_unwind(Box::new(Interruption::Cancelled)))
    }
}

fn receive_message(messages: &mut Receiver<Message>, deadline: Instant) -> Option<Message> {
    let started = Instant::now();
    while started.elapsed() < SPIN_DURATION {
        match messages.try_recv() {
            Ok(message) => return Some(message),
            Err(_) => thread::yield_now(),
        }
    }
    messages.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
}

fn take_pool(py: Python, key: &PoolKey) -> PyResult<CancellablePool> {
    let mut idle = IDLE_POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    // Dropping an inherited pool would take locks that the parent's threads may have held.
    idle.extract_if(.., |(other, _)| other.process_id != key.process_id).for_each(std::mem::forget);
    let found = idle.iter().rposition(|(other, _)| other == key).map(|index| idle.remove(index).1);
    drop(idle);
    found.map_or_else(|| CancellablePool::new(key.thread_count), Ok).map_err(|cause| {
        create_usage_error(py, format!("cannot start threads: {cause}"), "reduce --threads")
    })
}

fn describe_panic(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}

/// An allocator must not unwind, and to return would abort the interpreter. So a pool's thread
/// blocks for ever, and each call in progress raises `MemoryError`.
pub fn handle_failed_allocation(size: usize) {
    if IS_COMMAND_LINE.load(Ordering::Relaxed) {
        mlec::cli::exit_out_of_memory(size);
    } else if rayon::current_thread_index().is_some() {
        FAILED_ALLOCATION_COUNT.fetch_add(1, Ordering::Relaxed);
        loop {
            thread::sleep(Duration::MAX);
        }
    }
}
