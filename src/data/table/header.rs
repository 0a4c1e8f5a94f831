//! The names of a table's columns.

use std::sync::Arc;

use super::cell::{normalize_nfc, trim};
use super::error::DataError;

/// The columns of a file or table.
#[derive(Clone, Debug)]
pub struct Header {
    pub(crate) origin: Arc<str>,
    pub(crate) names: Vec<String>,
    /// Names from a second header row, or with the `#` of a comment. There may be fewer, or none.
    pub(crate) alternative_names: Vec<String>,
    pub(crate) is_named: bool,
    pub(crate) data_column_indices: Vec<usize>,
}

impl Header {
    /// The file's name, for messages.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Every column's name. An unnamed column is named by its position, from "1".
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the names come from the file.
    pub fn is_named(&self) -> bool {
        self.is_named
    }

    /// The column with exactly this name, or else the only one that has it apart from letter case
    /// and outer spaces.
    pub fn find(&self, name: &str) -> Result<Option<usize>, DataError> {
        let find_matches = |names: &[String], is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..names.len()).filter(|&index| is_match(&names[index])).collect()
        };
        let fold = |name: &str| normalize_nfc(trim(name.as_bytes())).to_lowercase();
        let folded = fold(name);
        let mut found = find_matches(&self.names, &|other| other == name);
        for names in [&self.names, &self.alternative_names] {
            if found.is_empty() {
                found = find_matches(names, &|other| fold(other) == folded);
            }
        }
        // In another encoding, a name keeps its ASCII letters.
        if found.is_empty() && !name.is_ascii() {
            let to_ascii = |name: &str| fold(name).replace(|c: char| !c.is_ascii(), "");
            for index in find_matches(&self.names, &|other| to_ascii(other) == to_ascii(name)) {
                self.check_encoding(index)?;
            }
        }
        if found.len() > 1 {
            let describe = |&index: &usize| format!("{} (`{}`)", index + 1, self.names[index]);
            return Err(DataError::AmbiguousName {
                origin: self.origin.to_string(),
                name: name.to_owned(),
                matches: found.iter().map(describe).collect::<Vec<_>>().join(" and "),
            });
        }
        Ok(found.pop())
    }

    /// The indices of the data columns: not row names, and not empty columns from trailing
    /// separators.
    pub fn candidates(&self) -> Vec<usize> {
        self.data_column_indices.clone()
    }

    /// Creates a header in which every column holds data. An empty name means an unnamed column.
    pub(crate) fn new(origin: Arc<str>, mut names: Vec<String>) -> Self {
        let is_named = names.iter().any(|name| !name.is_empty());
        for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = (index + 1).to_string();
        }
        let data_column_indices = (0..names.len()).collect();
        Self { origin, names, alternative_names: Vec::new(), is_named, data_column_indices }
    }

    /// Fails if the name of the column at `index` had bytes that are not UTF-8.
    pub(crate) fn check_encoding(&self, index: usize) -> Result<(), DataError> {
        let name = self.get_name(index)?;
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(DataError::NameNotUtf8 {
                origin: self.origin.to_string(),
                name: name.to_owned(),
            });
        }
        Ok(())
    }

    pub(crate) fn get_name(&self, index: usize) -> Result<&str, DataError> {
        self.names.get(index).map(String::as_str).ok_or_else(|| DataError::NoSuchColumn {
            origin: self.origin.to_string(),
            position: index.saturating_add(1),
            count: self.names.len(),
        })
    }
}
