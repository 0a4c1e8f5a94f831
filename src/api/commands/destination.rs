//! Output destinations. A file is written atomically, and never over an input.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use crate::output::text::{Colour, printable_lines};
use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use same_file::Handle;

use super::error::{CliError, CliResult};
use super::{atomic_file, values};

/// The name of standard input or output.
pub const STDIO_PATH: &str = "-";

/// Large enough that a pipe or a disk sees few system calls.
const BUFFER_SIZE: usize = 1 << 16;

#[derive(PartialEq)]
pub enum Destination {
    Stdout,
    /// A device, an open descriptor or a named pipe, which must be written in place.
    Stream(PathBuf),
    /// With its links followed.
    File(PathBuf),
}

impl Destination {
    /// Verifies, before any long work, that `path` is writable and is not one of `inputs`.
    pub fn from_path(path: &Path, inputs: &[&Path]) -> CliResult<Destination> {
        let reject = |reason: &dyn std::fmt::Display| create_write_error(path, reason);
        let target = match fs::metadata(path) {
            _ if path == Path::new(STDIO_PATH) => return Ok(Destination::Stdout),
            Ok(metadata) if metadata.is_dir() => return Err(reject(&"it is a directory")),
            Ok(metadata) if !metadata.is_file() => return Ok(Destination::Stream(path.to_owned())),
            Ok(metadata) if metadata.permissions().readonly() => {
                return Err(reject(&"it is read-only"));
            }
            Ok(_) => {
                let handle = Handle::from_path(path).map_err(|cause| reject(&cause))?;
                if inputs.iter().any(|input| is_same_file(&handle, input)) {
                    return Err(reject(&"it is an input of this command"));
                }
                let target = fs::canonicalize(path).map_err(|cause| reject(&cause))?;
                let is_model = |path: &Path| values::has_extension(path, "model");
                if !inputs.is_empty() && (is_model(path) || is_model(&target)) {
                    return Err(reject(&"it is a model file, which this command may read"));
                }
                if Handle::stdout().is_ok_and(|stdout| stdout == handle) {
                    return Ok(Destination::Stdout);
                }
                if ["/dev/fd", "/dev/stderr", "/proc"].iter().any(|prefix| path.starts_with(prefix))
                {
                    return Ok(Destination::Stream(path.to_owned()));
                }
                Ok(target)
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => resolve_new_path(path),
            Err(cause) => Err(cause),
        };
        let tried = target.and_then(|target| atomic_file::create_unnamed(&target).map(|_| target));
        tried.map(Destination::File).map_err(|cause| reject(&cause))
    }

    pub fn get_colour(&self) -> Colour {
        if *self == Destination::Stdout { detect_colour(&io::stdout()) } else { Colour::Off }
    }

    /// Writes text whose control characters are already escaped.
    pub fn write_text(&self, text: &str) -> CliResult {
        if self.get_colour() == Colour::On {
            return self
                .check_write_result(AutoStream::auto(io::stdout()).write_all(text.as_bytes()));
        }
        self.write(|out| out.write_all(text.as_bytes()))
    }

    /// Writes data exactly, except to a terminal, which must not see a name's control characters.
    pub fn write_data(&self, data: impl FnOnce(&mut OutputWriter) -> io::Result<()>) -> CliResult {
        if *self != Destination::Stdout || !io::stdout().is_terminal() {
            return self.write(data);
        }
        self.write(|out| write_buffered(&mut TerminalWriter { out, partial: Vec::new() }, data))
    }

    pub fn write(&self, content: impl FnOnce(&mut OutputWriter) -> io::Result<()>) -> CliResult {
        self.check_write_result(match self {
            Destination::Stdout => write_buffered(&mut io::stdout().lock(), content),
            Destination::Stream(path) => File::options()
                .append(true)
                .open(path)
                .and_then(|mut stream| write_buffered(&mut stream, content)),
            Destination::File(path) => atomic_file::create_unnamed(path).and_then(|mut file| {
                write_buffered(&mut file, content)?;
                atomic_file::persist(&mut file, path)
            }),
        })
    }

    /// Converts a write's result. A broken pipe is not an error.
    pub fn check_write_result(&self, written: io::Result<()>) -> CliResult {
        match (written, self) {
            (Ok(()), _) => Ok(()),
            (Err(cause), _) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            (Err(cause), Destination::Stdout) => {
                Err(create_write_error("the output".as_ref(), &cause))
            }
            (Err(cause), Destination::Stream(path) | Destination::File(path)) => {
                Err(create_write_error(path, &cause))
            }
        }
    }
}

/// What content is written into. The buffer is outermost so that small writes are inlined.
pub type OutputWriter<'a> = BufWriter<&'a mut dyn Write>;

/// Escapes the control characters in a stream of UTF-8.
struct TerminalWriter<W> {
    out: W,
    /// The start of a character that the next write completes.
    partial: Vec<u8>,
}

impl<W: Write> Write for TerminalWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.extend_from_slice(bytes);
        let incomplete = self.partial.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let complete: Vec<u8> = self.partial.drain(..self.partial.len() - incomplete).collect();
        self.out.write_all(printable_lines(&String::from_utf8_lossy(&complete)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn write_buffered(
    sink: &mut dyn Write,
    content: impl FnOnce(&mut OutputWriter) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_SIZE, sink);
    content(&mut out)?;
    out.flush()
}

fn create_write_error(path: &Path, reason: &dyn std::fmt::Display) -> CliError {
    CliError::usage(format!("cannot write {}: {reason}", path.display()), "choose another file")
}

fn is_same_file(file: &Handle, input: &Path) -> bool {
    let input = match input {
        _ if input == Path::new(STDIO_PATH) => Handle::stdin(),
        // Opening a named pipe would wait, or use up its data.
        _ if !input.is_file() => return false,
        _ => Handle::from_path(input),
    };
    input.is_ok_and(|input| input == *file)
}

/// The full path of a file that does not exist yet.
fn resolve_new_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let names_directory = path.to_string_lossy().ends_with(std::path::is_separator);
    match (path.parent(), path.file_name(), fs::read_link(&path)) {
        (Some(directory), _, Ok(linked)) => resolve_new_path(&directory.join(linked)),
        (Some(directory), Some(name), _) if directory.is_dir() && !names_directory => {
            Ok(fs::canonicalize(directory)?.join(name))
        }
        _ => Err(io::Error::other("its directory does not exist")),
    }
}

/// Writes to standard error, ignoring a failure because it could not be reported.
pub fn write_stderr(text: &str) {
    let _ = AutoStream::auto(io::stderr()).write_all(text.as_bytes());
}

pub fn detect_colour(stream: &impl RawStream) -> Colour {
    if AutoStream::choice(stream) == ColorChoice::Never { Colour::Off } else { Colour::On }
}
