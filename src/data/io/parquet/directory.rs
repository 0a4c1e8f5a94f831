//! Lists the part files of a Parquet data set, with the partition values in their paths.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Deeper nesting is a cycle of symbolic links.
const MAX_DEPTH: usize = 32;

/// The value that Hive, Spark and pyarrow write for a missing partition key.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Column names and values from directories named `name=value`.
pub type PartitionValues = Vec<(String, String)>;

/// Returns the files under `directory`, with `part-2` before `part-10`. Names that start with `.`
/// or `_`, such as `_SUCCESS`, are metadata.
pub fn list_part_files(directory: &Path) -> io::Result<Vec<(PathBuf, PartitionValues)>> {
    let mut files = Vec::new();
    visit_directory(directory, &Vec::new(), 0, &mut files)?;
    Ok(files)
}

fn visit_directory(
    directory: &Path,
    partition: &PartitionValues,
    depth: usize,
    files: &mut Vec<(PathBuf, PartitionValues)>,
) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other("its directories are nested too deeply"));
    }
    let entries = fs::read_dir(directory)?.map(|entry| entry.map(|entry| entry.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    for name in names {
        let (path, name) = (directory.join(&name), name.to_string_lossy());
        if name == "_delta_log" {
            return Err(io::Error::other(
                "it is a Delta Lake table, whose files may include deleted rows",
            ));
        } else if name.starts_with(['.', '_']) && !name.contains('=') {
            continue;
        } else if path.is_dir() {
            let pair = name.split_once('=').map(|(key, value)| {
                (
                    percent_decode(key),
                    percent_decode(if value == NULL_PARTITION { "" } else { value }),
                )
            });
            visit_directory(
                &path,
                &partition.iter().cloned().chain(pair).collect(),
                depth + 1,
                files,
            )?;
        } else {
            files.push((path, partition.clone()));
        }
    }
    Ok(())
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
