//! The command's allocator: mimalloc, with a clear error when memory runs out.

use std::alloc::{GlobalAlloc, Layout};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use mimalloc::MiMalloc;

/// Whether the error is to be JSON on standard output.
pub static REPORTS_AS_JSON: AtomicBool = AtomicBool::new(false);

/// Thousands of small fits are about a fifth quicker with mimalloc than with the system allocator.
///
/// Stable Rust has no hook for a failed allocation, so this calls its function with the size. If
/// that returns, the process aborts.
pub struct CheckedAllocator(pub fn(usize));

// SAFETY: each method passes its arguments to `MiMalloc`, and returns its result or does not
// return.
unsafe impl GlobalAlloc for CheckedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.check_allocation(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.check_allocation(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        self.check_allocation(unsafe { MiMalloc.realloc(pointer, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

impl CheckedAllocator {
    #[inline]
    fn check_allocation(&self, pointer: *mut u8, size: usize) -> *mut u8 {
        if pointer.is_null() {
            self.0(size);
        }
        pointer
    }
}

/// Reports the failure without allocating. Only the first thread that fails does so.
#[cold]
pub fn exit_out_of_memory(size: usize) {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    const HELP: &str = "use fewer rows, columns or threads, or allow more memory";
    if IS_EXITING.swap(true, Ordering::Relaxed) {
        // Gives the first thread time to write the message.
        std::thread::sleep(std::time::Duration::from_secs(1));
    } else if REPORTS_AS_JSON.load(Ordering::Relaxed) {
        let _ = writeln!(
            io::stdout(),
            r#"{{"error":{{"kind":"data","message":"out of memory: cannot allocate {size} more bytes; {HELP}","file":null,"line":null,"help":"{HELP}"}}}}"#
        );
    } else {
        let _ = writeln!(
            io::stderr(),
            "error[data]: out of memory: cannot allocate {size} more bytes\nhelp: {HELP}"
        );
    }
    std::process::exit(2)
}
