//! Sorts the rows into chunks of whole units, which are integrated independently.
//!
//! Within a chunk, small levels are interleaved: the first row of each, then the second row of
//! each. A sum over a level is then an elementwise sum of runs, with one level in each SIMD lane.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use super::hierarchy::{Hierarchy, sort_by_counting};
use super::joint::{JointDensity, VariableKind};
use super::row_map::RowMap;
use crate::expr::upper_triangle_indices;
use crate::linalg::SparsePattern;

/// The range of a chunk's rows. Its columns stay in the processor's cache while its modes converge.
const CHUNK_ROWS: (usize, usize) = (256, 2048);
/// Small data are split into about this many chunks, for the threads.
const MIN_CHUNK_COUNT: usize = 8;
/// A chunk takes no more units once its dense block has this dimension.
const MAX_SHARED_DENSE_DIMENSION: usize = 48;
/// The rows of one run of a program.
const BLOCK_ROWS: usize = 1024;
/// A level with more rows than this keeps them together.
const MAX_INTERLEAVED_ROWS: usize = 96;

pub struct Layout {
    /// For each sorted row, its index in the dataset.
    pub source_rows: Vec<usize>,
    pub chunks: Vec<Chunk>,
}

pub struct Chunk {
    pub blocks: Vec<RowBlock>,
    pub unit_count: usize,
    /// The grouping by whose levels the rows are sorted.
    pub finest_grouping: usize,
    /// For each grouping, the unit of each level. Both are numbered within the chunk.
    pub level_units: Vec<Vec<u32>>,
    /// For each latent variable, the range of its levels in a vector of values. The continuous
    /// variables come first, in the order of elimination.
    pub value_ranges: Vec<Range<usize>>,
    /// The unit of each continuous value.
    pub value_units: Vec<u32>,
    /// For each pair in the upper triangle of the continuous variables, the index of its map and its
    /// range in a vector of Hessian entries.
    pub pairs: Vec<(usize, Range<usize>)>,
    pub pattern: SparsePattern,
    /// The slot of each Hessian entry in `pattern`.
    pub slots: Vec<u32>,
}

pub struct RowBlock {
    /// In the sorted rows.
    pub rows: Range<usize>,
    /// To the levels of each grouping, and then to the cells of each crossed pair of groupings.
    pub maps: Vec<RowMap>,
    /// For each grouping with a prior in the formula, 1 on one row of each level.
    pub first_rows: Vec<Vec<f64>>,
}

/// One grouping's levels, in order of their chunk and then of decreasing size.
struct LevelOrder {
    /// The position of each level.
    positions: Vec<u32>,
    /// The first position of each chunk.
    chunk_starts: Vec<usize>,
    /// For each position, the unit's index in its chunk.
    units: Vec<u32>,
}

impl Layout {
    pub fn new(joint: &JointDensity, hierarchy: &Hierarchy, dense_counts: &[usize]) -> Layout {
        let (unit_locations, unit_counts) = assign_units(hierarchy, dense_counts);
        let groupings = 0..hierarchy.codes.len();
        let orders: Vec<LevelOrder> = groupings
            .map(|g| order_levels(hierarchy, g, &unit_locations, unit_counts.len()))
            .collect();
        let (first, first_order) = (hierarchy.order[0], &orders[hierarchy.order[0]]);
        let positions: Vec<u32> = hierarchy.codes[first]
            .iter()
            .map(|&code| first_order.positions[code as usize])
            .collect();
        let (rows_by_level, level_starts) =
            sort_by_counting(&positions, hierarchy.level_counts[first]);
        let build = |(index, &unit_count): (usize, &usize)| {
            let starts = &level_starts
                [first_order.chunk_starts[index]..=first_order.chunk_starts[index + 1]];
            let rows = interleave_rows(&rows_by_level, starts);
            let list_levels = |(order, codes): (&LevelOrder, &Vec<u32>)| {
                let levels = rows.iter().map(|&row| {
                    order.positions[codes[row] as usize] - order.chunk_starts[index] as u32
                });
                (
                    levels.collect(),
                    order.units[order.chunk_starts[index]..order.chunk_starts[index + 1]].to_vec(),
                )
            };
            let (row_levels, level_units) =
                orders.iter().zip(&hierarchy.codes).map(list_levels).unzip();
            (Chunk::new(joint, hierarchy, starts[0], row_levels, level_units, unit_count), rows)
        };
        let (chunks, rows): (Vec<Chunk>, Vec<Vec<usize>>) =
            unit_counts.par_iter().enumerate().map(build).unzip();
        Layout { source_rows: rows.concat(), chunks }
    }
}

pub fn count_rows(codes: &[u32], level_count: usize) -> Vec<usize> {
    let mut sizes = vec![0; level_count];
    codes.iter().for_each(|&code| sizes[code as usize] += 1);
    sizes
}

/// Each unit's chunk and its index there, and the number of units in each chunk. Units of similar
/// size share a chunk.
fn assign_units(hierarchy: &Hierarchy, dense_counts: &[usize]) -> (Vec<(u32, u32)>, Vec<usize>) {
    let sizes = count_rows(&hierarchy.row_units, hierarchy.unit_count);
    let target = (hierarchy.row_units.len() / MIN_CHUNK_COUNT).clamp(CHUNK_ROWS.0, CHUNK_ROWS.1);
    let mut units: Vec<usize> = (0..sizes.len()).collect();
    units.sort_by_key(|&unit| Reverse(sizes[unit]));
    let (mut locations, mut unit_counts) = (vec![(0, 0); sizes.len()], Vec::new());
    let (mut row_count, mut dense_count) = (target, 0);
    for unit in units {
        if row_count + sizes[unit] > target || dense_count >= MAX_SHARED_DENSE_DIMENSION {
            unit_counts.push(0);
            (row_count, dense_count) = (0, 0);
        }
        let chunk = unit_counts.len() - 1;
        locations[unit] = (chunk as u32, unit_counts[chunk] as u32);
        unit_counts[chunk] += 1;
        (row_count, dense_count) = (row_count + sizes[unit], dense_count + dense_counts[unit]);
    }
    (locations, unit_counts)
}

fn order_levels(
    hierarchy: &Hierarchy,
    grouping: usize,
    unit_locations: &[(u32, u32)],
    chunk_count: usize,
) -> LevelOrder {
    let sizes = count_rows(&hierarchy.codes[grouping], hierarchy.level_counts[grouping]);
    let locations =
        hierarchy.list_level_units(grouping).into_iter().map(|unit| unit_locations[unit as usize]);
    let (chunks, units): (Vec<u32>, Vec<u32>) = locations.unzip();
    let (mut levels, chunk_starts) = sort_by_counting(&chunks, chunk_count);
    for &[start, end] in chunk_starts.array_windows() {
        levels[start..end]
            .sort_by_key(|&level| (Reverse(sizes[level as usize]), units[level as usize]));
    }
    let mut positions = vec![0; levels.len()];
    levels
        .iter()
        .enumerate()
        .for_each(|(position, &level)| positions[level as usize] = position as u32);
    LevelOrder {
        positions,
        chunk_starts,
        units: levels.iter().map(|&level| units[level as usize]).collect(),
    }
}

/// The rows of levels of decreasing size, whose ranges in `rows_by_level` have these `starts`.
fn interleave_rows(rows_by_level: &[u32], starts: &[usize]) -> Vec<usize> {
    let large_count = starts
        .array_windows()
        .take_while(|[start, end]| end - start > MAX_INTERLEAVED_ROWS)
        .count();
    let mut rows: Vec<usize> =
        rows_by_level[starts[0]..starts[large_count]].iter().map(|&row| row as usize).collect();
    for offset in 0..MAX_INTERLEAVED_ROWS {
        let levels =
            starts[large_count..].array_windows().take_while(|[start, end]| start + offset < *end);
        rows.extend(levels.map(|[start, _]| rows_by_level[start + offset] as usize));
    }
    rows
}

impl Chunk {
    /// `row_levels` has each row's level in each grouping.
    fn new(
        joint: &JointDensity,
        hierarchy: &Hierarchy,
        first_row: usize,
        mut row_levels: Vec<Vec<u32>>,
        level_units: Vec<Vec<u32>>,
        unit_count: usize,
    ) -> Chunk {
        let (mut value_ranges, mut value_units) = (vec![0..0; joint.variables.len()], Vec::new());
        let (mut value_count, mut sparse_count) = (0, 0);
        for is_continuous in [true, false] {
            for (rank, &grouping) in hierarchy.order.iter().enumerate() {
                let variables = joint.variables.iter().zip(&mut value_ranges);
                for (_, range) in variables.filter(|(it, _)| {
                    it.grouping == grouping && it.is_continuous() == is_continuous
                }) {
                    *range = value_count..value_count + level_units[grouping].len();
                    value_count = range.end;
                    if is_continuous {
                        value_units.extend(&level_units[grouping]);
                        sparse_count =
                            if rank < hierarchy.chain_length { value_count } else { sparse_count };
                    }
                }
            }
        }
        let (mut entries, mut pairs, mut crossings) = (Vec::new(), Vec::new(), Vec::new());
        for (i, j) in upper_triangle_indices(joint.continuous.len()) {
            let variables = [i, j].map(|index| joint.continuous[index]);
            let [g, h] = variables.map(|variable| joint.variables[variable].grouping);
            let map = match (hierarchy.is_nested[g][h], hierarchy.is_nested[h][g]) {
                (true, _) => g,
                (_, true) => h,
                _ => {
                    level_units.len()
                        + crossings.iter().position(|&it| it == (g, h)).unwrap_or_else(|| {
                            crossings.push((g, h));
                            row_levels.push(number_cells(
                                &row_levels[g],
                                &row_levels[h],
                                level_units[g].len(),
                                level_units[h].len(),
                            ));
                            crossings.len() - 1
                        })
                }
            };
            let (start, cell_count) =
                (entries.len(), row_levels[map].iter().max().map_or(0, |&max| max as usize + 1));
            entries.resize(start + cell_count, (0, 0));
            let [first_a, first_b] = variables.map(|variable| value_ranges[variable].start as u32);
            for ((&cell, &a), &b) in row_levels[map].iter().zip(&row_levels[g]).zip(&row_levels[h])
            {
                let (a, b) = (first_a + a, first_b + b);
                entries[start + cell as usize] = (a.max(b), a.min(b));
            }
            pairs.push((map, start..entries.len()));
        }
        let (pattern, slots) = SparsePattern::new(value_units.len(), sparse_count, &entries);
        let blocks = build_blocks(joint, first_row, &row_levels, &level_units);
        Chunk {
            blocks,
            unit_count,
            finest_grouping: hierarchy.order[0],
            level_units,
            value_ranges,
            value_units,
            pairs,
            pattern,
            slots,
        }
    }

    /// The length of a vector with a value for each level of each latent variable.
    pub fn count_values(&self) -> usize {
        self.value_ranges.iter().map(|range| range.len()).sum()
    }
}

/// Numbers the distinct pairs of a row's two levels.
fn number_cells(outer: &[u32], inner: &[u32], outer_count: usize, inner_count: usize) -> Vec<u32> {
    let (mut cells, mut cell_count) = (vec![0; outer.len()], 0);
    // For each inner level, the last outer level that it occurred in, and their cell.
    let mut latest = vec![(u32::MAX, 0); inner_count];
    for row in sort_by_counting(outer, outer_count).0.into_iter().map(|row| row as usize) {
        let entry = &mut latest[inner[row] as usize];
        if entry.0 != outer[row] {
            (*entry, cell_count) = ((outer[row], cell_count), cell_count + 1);
        }
        cells[row] = entry.1;
    }
    cells
}

fn build_blocks(
    joint: &JointDensity,
    first_row: usize,
    row_levels: &[Vec<u32>],
    level_units: &[Vec<u32>],
) -> Vec<RowBlock> {
    let has_prior = |g: usize| {
        joint.variables.iter().any(|it| it.grouping == g && it.kind != VariableKind::StandardNormal)
    };
    let mut is_pending: Vec<Vec<f64>> =
        level_units.iter().map(|units| vec![1.0; units.len()]).collect();
    let row_count = row_levels[0].len();
    let build_block = |start: usize| {
        let rows = start..row_count.min(start + BLOCK_ROWS);
        let flag_first_rows = |(g, is_pending): (usize, &mut Vec<f64>)| {
            let levels = if has_prior(g) { &row_levels[g][rows.clone()] } else { &[] };
            levels.iter().map(|&level| std::mem::take(&mut is_pending[level as usize])).collect()
        };
        RowBlock {
            maps: row_levels.iter().map(|levels| RowMap::new(&levels[rows.clone()])).collect(),
            first_rows: is_pending.iter_mut().enumerate().map(flag_first_rows).collect(),
            rows: first_row + rows.start..first_row + rows.end,
        }
    };
    (0..row_count).step_by(BLOCK_ROWS).map(build_block).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_levels_are_interleaved_after_the_large_ones() {
        let rows_by_level: Vec<u32> = (0..106).collect();
        let rows = interleave_rows(&rows_by_level, &[0, 100, 103, 105, 106]);
        assert!(rows[..100].iter().copied().eq(0..100));
        assert_eq!(rows[100..], [100, 103, 105, 101, 104, 102]);
    }

    #[test]
    fn rows_with_the_same_two_levels_share_a_cell() {
        assert_eq!(number_cells(&[1, 0, 1, 0, 1], &[0, 1, 0, 0, 1], 2, 2), [2, 0, 2, 1, 3]);
    }
}
