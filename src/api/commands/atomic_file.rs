//! Replaces a file in one step, and leaves nothing behind if the process is interrupted.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

/// Creates a file with no name in the directory of `target`. The system deletes it however the
/// process ends.
pub fn create_unnamed(target: &Path) -> io::Result<File> {
    tempfile::tempfile_in(target.parent().unwrap_or(target))
}

/// Makes the complete, unnamed `file` the content of `target`, whose permissions are kept.
pub fn persist(file: &mut File, target: &Path) -> io::Result<()> {
    let (mut builder, directory) = (tempfile::Builder::new(), target.parent().unwrap_or(target));
    builder.prefix(".mlec");
    let temporary = match builder.make_in(directory, |path| link_unnamed(file, path)) {
        Ok(linked) => linked.into_temp_path(),
        Err(_) => {
            let mut copy = builder.make_in(directory, |path| File::create_new(path))?;
            file.rewind()?;
            io::copy(file, copy.as_file_mut())?;
            copy.into_temp_path()
        }
    };
    if let Ok(existing) = fs::metadata(target) {
        fs::set_permissions(&temporary, existing.permissions())?;
    }
    temporary.persist(target).map_err(io::Error::from)
}

/// Gives a name to a file that was opened with `O_TMPFILE`.
#[cfg(target_os = "linux")]
fn link_unnamed(file: &File, path: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link_unnamed(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
