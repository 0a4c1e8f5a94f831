//! A progress bar for slow work, on a terminal only.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::data::Progress;

/// The bar appears only after this delay, to avoid flicker.
const DISPLAY_DELAY: Duration = Duration::from_millis(300);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work`, which may report to the callback that it is given. Until it reports a total, a
/// spinner shows the elapsed time. The bar is gone afterwards.
pub fn run_with_progress<T>(message: &'static str, work: impl FnOnce(Option<Progress>) -> T) -> T {
    if !io::stderr().is_terminal() {
        return work(None);
    }
    let bar = ProgressBar::hidden().with_message(message);
    let shared = bar.clone();
    thread::scope(|scope| {
        let (_running, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let is_running = |delay| finished.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
            if is_running(DISPLAY_DELAY) {
                bar.set_style(select_style(bar.length()));
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while is_running(REDRAW_INTERVAL) {
                    bar.set_style(select_style(bar.length()));
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        work(Some(Arc::new(move |done, total| {
            shared.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            })
        })))
    })
}

fn select_style(total: Option<u64>) -> ProgressStyle {
    let template = match total {
        None | Some(0) => "{msg} {spinner} {elapsed}",
        _ => "{msg} {bar:40} {percent:>3}%, {eta} left",
    };
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar())
}
