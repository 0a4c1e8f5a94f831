//! Builds the levels of a label column: interning, ordering, and merging equivalent spellings.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::cell::{Cell, SeparatorCounts, is_missing, normalize_nfc, trim};
use super::column::{ColumnType, Labels};
use super::error::{ValueError, ValueErrorKind, format_excerpt};
use super::value_format::{LabelMatching, ValueFormat};

/// Below this many levels, sorting takes less time than waking threads.
const MIN_PARALLEL_LEVELS: usize = 1 << 14;

/// Assigns a code to each distinct text, in order of appearance.
#[derive(Clone, Debug, Default)]
pub(crate) struct LevelInterner {
    codes: HashMap<Box<[u8]>, u32>,
}

impl LevelInterner {
    /// Returns the code of `text`, or `None` if it is not UTF-8.
    pub fn intern(&mut self, text: &[u8]) -> Option<u32> {
        if let Some(&code) = self.codes.get(text) {
            return Some(code);
        }
        str::from_utf8(text).ok()?;
        let code = self.codes.len() as u32;
        self.codes.insert(text.into(), code);
        Some(code)
    }

    pub fn intern_str(&mut self, text: &str) -> u32 {
        self.intern(text.as_bytes()).unwrap_or(Labels::MISSING)
    }

    /// Drains `other` into this interner, in its order, and updates the `codes` that it assigned.
    pub fn merge(&mut self, other: &mut Self, codes: &mut [u32]) {
        let intern = |text| {
            let next_code = self.codes.len() as u32;
            *self.codes.entry(text).or_insert(next_code)
        };
        remap_codes(codes, &other.drain_texts().map(intern).collect::<Vec<_>>());
    }

    /// Returns the texts, indexed by code.
    pub fn into_levels(mut self) -> Vec<String> {
        self.drain_texts().map(|text| String::from_utf8(text.into()).unwrap_or_default()).collect()
    }

    fn drain_texts(&mut self) -> impl Iterator<Item = Box<[u8]>> {
        let mut texts = vec![Box::default(); self.codes.len()];
        self.codes.drain().for_each(|(text, code)| texts[code as usize] = text);
        texts.into_iter()
    }
}

/// A level before sorting.
struct LevelEntry {
    sort_key: f64,
    name: String,
    code: u32,
}

impl Labels {
    /// Creates one level for each distinct number.
    pub fn from_numbers(values: &[f64]) -> Self {
        Self::from_formatted_numbers(values, |value| value.to_string())
    }

    /// Creates one level for each distinct result of `format`, in numeric order.
    pub(crate) fn from_formatted_numbers(values: &[f64], format: impl Fn(f64) -> String) -> Self {
        let (mut known, mut entries) = (HashMap::default(), Vec::new());
        let intern = |&value: &f64| {
            // Adding zero makes -0 and 0 one level.
            let (sort_key, code) = (value + 0.0, entries.len() as u32);
            *known.entry(sort_key.to_bits()).or_insert_with(|| {
                if value.is_nan() {
                    return Self::MISSING;
                }
                entries.push(LevelEntry { sort_key, name: format(sort_key), code });
                code
            })
        };
        let codes = values.iter().map(intern).collect();
        sort_levels(codes, entries, false)
    }

    /// Trims and normalises raw levels, removes those that denote a missing value, and sorts the
    /// rest. Untyped text such as `1` and `1.0` is one level, with a decimal point.
    pub(crate) fn normalize(self, column_type: ColumnType, format: &ValueFormat) -> Self {
        let is_untyped = column_type == ColumnType::Text;
        let is_user_token =
            |text: &[u8]| format.missing.iter().any(|t| t.trim().as_bytes() == text);
        let create_entry = |(level, code): (String, u32)| {
            let text = trim(level.as_bytes());
            if text.is_empty() || is_user_token(text) || is_untyped && is_missing(text, &[]) {
                return None;
            }
            let text = if is_untyped { strip_text_marker(text) } else { text };
            let is_normalized = text.len() == level.len() && level.is_ascii();
            let name = if is_normalized { level } else { normalize_nfc(text) };
            Some(LevelEntry { sort_key: 0.0, name, code })
        };
        let mut entries: Vec<_> =
            self.levels.into_iter().zip(0..).filter_map(create_entry).collect();
        if column_type == ColumnType::Category {
            let mut ranks = HashMap::default();
            for entry in &mut entries {
                entry.sort_key = *ranks.entry(entry.name.clone()).or_insert(f64::from(entry.code));
            }
            return sort_levels(self.codes, entries, false);
        }
        let parse = |entry: &LevelEntry| {
            Some(Cell::parse(entry.name.as_bytes(), &[])).filter(|c| c.is_number())
        };
        let numbers = entries.iter().map(parse).collect::<Option<Vec<_>>>().and_then(|cells| {
            let inferred = || SeparatorCounts::from_cells(cells.iter().copied()).get_most_likely();
            let separator = format.decimal_separator.or_else(inferred);
            cells.iter().map(|cell| cell.to_number(separator)).collect::<Option<Vec<_>>>()
        });
        for (entry, &value) in entries.iter_mut().zip(numbers.iter().flatten()) {
            entry.sort_key = value;
            if is_untyped && entry.name.contains(',') {
                entry.name = value.to_string();
            }
        }
        sort_levels(self.codes, entries, is_untyped && numbers.is_some())
    }

    /// Removes the levels that no row has, which a dictionary may list.
    pub(super) fn remove_unused_levels(self) -> Self {
        let levels = self.levels.into_iter().zip(0..).zip(count_rows(&self.codes));
        let used = levels.filter(|&(_, row_count)| row_count > 0);
        let entries = used
            .map(|((name, code), _)| LevelEntry { sort_key: code.into(), name, code })
            .collect();
        sort_levels(self.codes, entries, false)
    }

    /// Replaces each level by its entry in `values`, as `format` writes it, in numeric order.
    pub(super) fn reformat(self, values: &[f64], format: impl Fn(f64) -> String) -> Self {
        let Self { codes: mapping, levels } = Self::from_formatted_numbers(values, format);
        let mut codes = self.codes;
        remap_codes(&mut codes, &mapping);
        Self { codes, levels }
    }

    /// Merges levels that differ only in letter case, or reports them if `matching` is `None`.
    pub(super) fn merge_case_variants(
        self,
        matching: Option<LabelMatching>,
    ) -> Result<Self, ValueError> {
        if matching == Some(LabelMatching::Exact) || !may_have_case_variants(&self.levels) {
            return Ok(self);
        }
        let row_counts = count_rows(&self.codes);
        let mut by_frequency: Vec<_> = (0..row_counts.len()).collect();
        by_frequency.sort_by_key(|&level| std::cmp::Reverse(row_counts[level]));
        let (mut representatives, mut entries) = (HashMap::default(), Vec::new());
        for level in by_frequency {
            let main = *representatives.entry(fold_case(&self.levels[level])).or_insert(level);
            if main != level && matching.is_none() {
                let other = format_excerpt(self.levels[main].as_bytes());
                return Err(
                    self.create_error(|l| l == level, ValueErrorKind::CaseVariant { other })
                );
            }
            let name = self.levels[main].clone();
            entries.push(LevelEntry { sort_key: main as f64, name, code: level as u32 });
        }
        Ok(sort_levels(self.codes, entries, false))
    }

    /// Creates an error at the first row whose level index satisfies `is_invalid`.
    pub(super) fn create_error(
        &self,
        is_invalid: impl Fn(usize) -> bool,
        kind: ValueErrorKind,
    ) -> ValueError {
        let is_match = |&code: &u32| code != Self::MISSING && is_invalid(code as usize);
        let row = self.codes.iter().position(is_match).unwrap_or(0);
        let level = self.codes.get(row).and_then(|&code| self.levels.get(code as usize));
        ValueError::new(row, level.map_or(&[], String::as_bytes), kind)
    }
}

/// Returns the number of rows with each code, up to the largest that occurs.
pub(crate) fn count_rows(codes: &[u32]) -> Vec<usize> {
    let mut counts = Vec::new();
    for &code in codes.iter().filter(|&&code| code != Labels::MISSING) {
        if counts.len() <= code as usize {
            counts.resize(code as usize + 1, 0);
        }
        counts[code as usize] += 1;
    }
    counts
}

/// Returns the text that labels share if they differ only in letter case, character width, spaces,
/// control characters or a final period.
pub(crate) fn fold_case(label: &str) -> String {
    let label = label.strip_suffix('.').unwrap_or(label);
    if label.is_ascii() && !label.contains("  ") && !label.contains(char::is_control) {
        return label.to_ascii_lowercase();
    }
    let folded: String =
        label.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
    folded
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn may_have_case_variants(levels: &[String]) -> bool {
    let hasher = foldhash::fast::FixedState::default();
    let mut hashes = HashSet::with_capacity_and_hasher(levels.len(), Default::default());
    !levels.iter().all(|level| hashes.insert(hasher.hash_one(fold_case(level))))
}

/// Removes the apostrophe that CSV writers, mlec's included, put before text that a spreadsheet
/// would evaluate or that would be read as missing.
fn strip_text_marker(text: &[u8]) -> &[u8] {
    match text {
        [b'\'', rest @ ..] if matches!(rest, [b'=' | b'+' | b'-' | b'@', _, ..]) => rest,
        [b'\'', rest @ ..] if !rest.is_empty() && is_missing(rest, &[]) => rest,
        _ => text,
    }
}

/// Sorts `entries` and renumbers `codes`. A code with no entry becomes missing.
fn sort_levels(mut codes: Vec<u32>, mut entries: Vec<LevelEntry>, merges_numerals: bool) -> Labels {
    let compare = |a: &LevelEntry, b: &LevelEntry| {
        a.sort_key.total_cmp(&b.sort_key).then_with(|| a.name.cmp(&b.name))
    };
    if entries.len() < MIN_PARALLEL_LEVELS {
        entries.sort_unstable_by(compare);
    } else {
        entries.par_sort_unstable_by(compare);
    }
    let code_count = entries.iter().map(|entry| entry.code as usize + 1).max().unwrap_or(0);
    let mut mapping = vec![Labels::MISSING; code_count];
    let (mut levels, mut previous_key) = (Vec::<String>::new(), f64::NAN);
    for LevelEntry { sort_key, name, code } in entries {
        // Identifiers such as 007 and 7, or two above 2^53, remain distinct.
        let is_same_number = |last: &String| {
            merges_numerals
                && sort_key == previous_key
                && (last.contains('.') || name.contains('.'))
        };
        if !levels.last().is_some_and(|last| *last == name || is_same_number(last)) {
            levels.push(name);
        }
        (mapping[code as usize], previous_key) = (levels.len() as u32 - 1, sort_key);
    }
    remap_codes(&mut codes, &mapping);
    Labels { codes, levels }
}

fn remap_codes(codes: &mut [u32], mapping: &[u32]) {
    for code in codes {
        *code = mapping.get(*code as usize).copied().unwrap_or(Labels::MISSING);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalize(texts: &[&str], column_type: ColumnType) -> Labels {
        let mut interner = LevelInterner::default();
        let codes = texts.iter().map(|text| interner.intern_str(text)).collect();
        Labels { codes, levels: interner.into_levels() }
            .normalize(column_type, &ValueFormat::default())
    }

    #[test]
    fn only_untyped_text_is_interpreted() {
        let texts = ["1.10", "1.1", "NA", " 0.5", ""];
        assert_eq!(normalize(&texts, ColumnType::Text).levels, ["0.5", "1.1"]);
        assert_eq!(normalize(&texts, ColumnType::String).levels, ["0.5", "1.1", "1.10", "NA"]);
        assert_eq!(normalize(&texts, ColumnType::Category).levels, ["1.10", "1.1", "NA", "0.5"]);
        assert_eq!(
            normalize(&["'+ve", "'NA", "'tis"], ColumnType::Text).levels,
            ["'tis", "+ve", "NA"]
        );
    }

    #[test]
    fn case_variants_are_merged_or_reported() {
        let labels =
            normalize(&["male", "female", "Male", "male", "ｍａｌｅ", "male."], ColumnType::Text);
        let error = labels.clone().merge_case_variants(None).unwrap_err();
        assert_eq!((error.row, &*error.value), (2, "Male"));
        assert_eq!(labels.clone().merge_case_variants(Some(LabelMatching::Exact)).unwrap(), labels);
        let merged = labels.merge_case_variants(Some(LabelMatching::IgnoreCase)).unwrap();
        assert_eq!(
            (merged.codes, merged.levels),
            (vec![1, 0, 1, 1, 1, 1], vec!["female".into(), "male".into()])
        );
    }
}
