//! Subsamples and bootstrap samples of whole units.

use super::hierarchy::sort_by_counting;
use crate::design::dataset::Dataset;

/// The rows of `units`. Each occurrence of a unit has levels of its own.
pub fn select_units<'a>(
    data: &'a Dataset,
    row_units: &[u32],
    unit_count: usize,
    units: impl Iterator<Item = usize>,
) -> Dataset<'a> {
    let (rows_by_unit, starts) = sort_by_counting(row_units, unit_count);
    let unit_rows: Vec<&[u32]> =
        units.map(|unit| &rows_by_unit[starts[unit]..starts[unit + 1]]).collect();
    let rows: Vec<usize> = unit_rows.concat().into_iter().map(|row| row as usize).collect();
    let mut selected = data.select_rows(Some(&rows));
    for codes in selected.groupings.iter_mut().flatten() {
        // For each level, the last occurrence that it was seen in, and its code there.
        let mut latest =
            vec![(usize::MAX, 0); codes.iter().max().map_or(0, |&max| max as usize + 1)];
        let occurrences = unit_rows
            .iter()
            .enumerate()
            .flat_map(|(index, rows)| std::iter::repeat_n(index, rows.len()));
        let mut level_count = 0;
        for (code, occurrence) in codes.to_mut().iter_mut().zip(occurrences) {
            let entry = &mut latest[*code as usize];
            if entry.0 != occurrence {
                (*entry, level_count) = ((occurrence, level_count), level_count + 1);
            }
            *code = entry.1;
        }
    }
    selected
}
