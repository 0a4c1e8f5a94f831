//! The `mlec` command.

use mlec::cli::{self, CheckedAllocator};

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator(cli::exit_out_of_memory);

fn main() -> std::process::ExitCode {
    cli::run(std::env::args_os().collect()).into()
}
