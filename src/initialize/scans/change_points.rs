//! Proposes joint moves of the change points that divide the same column.
//!
//! If the likelihood is constant between breakpoints, dynamic programming finds the best partition,
//! given a dictionary of parameter values for each segment. Each change point is also moved into
//! the other segments.

use std::sync::OnceLock;

use nalgebra::DVector;
use rayon::prelude::*;

use super::residuals::sort_positions;
use crate::design::dataset::Dataset;
use crate::design::inputs::compile_row_program;
use crate::kernel::Program;
use crate::model::CheckedModel;
use crate::optimize::{
    Breakpoints, ConstraintKind, Problem, Proposal, ProposalSource, Proposals, VariableKind,
};

/// The number of quantiles to which each change point is moved.
const RELOCATION_COUNT: usize = 16;
/// The dictionaries together take about this many row evaluations, with this least and greatest
/// number of entries on each side of a segment's current values.
const DICTIONARY_WORK: f64 = 2e7;
const DICTIONARY_SIDE_RANGE: (f64, f64) = (8.0, 150.0);
/// The greatest unconstrained distance of an entry from the current values.
const DICTIONARY_RADIUS: f64 = 3.0;
/// The rows and the unconstrained step that show which variables a segment uses.
const PROBE: (usize, f64) = (64, 1e-5);
/// Replaces a row's log-likelihood where that is lower or undefined, so that sums keep their digits.
const MIN_ROW_VALUE: f64 = -1e6;

pub struct ChangePointScan<'a> {
    model: &'a CheckedModel,
    data: &'a Dataset<'a>,
    row_program: OnceLock<Program>,
}

/// The change points that divide one column, in order of declaration.
struct ChangePointGroup {
    variables: Vec<usize>,
    /// Each row's breakpoint, until it is sorted.
    breakpoints: Vec<f64>,
    is_piecewise_constant: bool,
}

impl<'a> ChangePointScan<'a> {
    pub fn new(model: &'a CheckedModel, data: &'a Dataset<'a>) -> ChangePointScan<'a> {
        ChangePointScan { model, data, row_program: OnceLock::new() }
    }

    fn evaluate_rows(&self, data: &Dataset, point: &[f64]) -> Vec<f64> {
        let formula = std::slice::from_ref(&self.model.row.stabilized);
        data.evaluate_rows(self.row_program.get_or_init(|| compile_row_program(formula)), point)
            .swap_remove(0)
    }

    /// The free variables that set each segment apart from its neighbour. `segment_points[k]` puts
    /// every row in segment `k`.
    fn find_segment_variables(
        &self,
        problem: &Problem,
        segment_points: &[Vec<f64>],
    ) -> Vec<Vec<usize>> {
        let sample = self.data.subsample(PROBE.0);
        let measure_effects = |point: &Vec<f64>| {
            let values = DVector::from(self.evaluate_rows(&sample, point));
            let measure_effect = |i: usize| {
                let mut moved = point.clone();
                moved[i] = problem.variables[i].apply_step(point[i], PROBE.1);
                let change = DVector::from(self.evaluate_rows(&sample, &moved)) - &values;
                change
                    .try_normalize(0.0)
                    .filter(|change| !problem.is_fixed(i) && change.sum().is_finite())
            };
            (0..point.len()).map(measure_effect).collect::<Vec<_>>()
        };
        let effects: Vec<_> = segment_points.iter().map(measure_effects).collect();
        let list_exclusive = |k: usize, other: usize| -> Vec<usize> {
            (0..effects[k].len())
                .filter(|&i| effects[k][i].is_some() && effects[other][i].is_none())
                .collect()
        };
        let mut variables: Vec<_> =
            (0..effects.len()).map(|k| list_exclusive(k, k.abs_diff(1))).collect();
        // In `a + d * I(t > c)`, `a` is free in the first segment because `d` can cancel it later.
        let is_cancelled = |i: &usize| {
            let is_parallel = |&j: &usize| match (&effects[1][*i], &effects[1][j]) {
                (Some(a), Some(b)) => a.dot(b).abs() > 1.0 - 1e-4,
                _ => false,
            };
            effects[0][*i].is_some() && variables[1].iter().any(is_parallel)
        };
        let cancelled: Vec<usize> = (0..effects[0].len()).filter(is_cancelled).collect();
        variables[0].extend(cancelled);
        variables
    }

    /// The position of each change point in the best partition, with the variables in `order`.
    fn find_best_partition(
        &self,
        problem: &Problem,
        point: &[f64],
        order: &[usize],
        sorted_rows: &[(f64, usize)],
    ) -> Option<Vec<f64>> {
        let bins: Vec<&[(f64, usize)]> = sorted_rows.chunk_by(|a, b| a.0 == b.0).collect();
        let (first, last) = (sorted_rows.first()?.0, sorted_rows.last()?.0);
        let create_segment_point = |k: usize| {
            let mut point = point.to_vec();
            for (j, &i) in order.iter().enumerate() {
                point[i] = if j < k { 2.0 * first - last } else { 2.0 * last - first };
            }
            point
        };
        let segment_points: Vec<Vec<f64>> = (0..=order.len()).map(create_segment_point).collect();
        let segment_variables = self.find_segment_variables(problem, &segment_points);
        let side_count =
            (0.5 * DICTIONARY_WORK / (sorted_rows.len() * segment_points.len().pow(2)) as f64)
                .clamp(DICTIONARY_SIDE_RANGE.0, DICTIONARY_SIDE_RANGE.1) as i32;
        // For each end of the latest segment, the best total and that segment's start.
        let mut tables = vec![vec![(f64::NEG_INFINITY, 0); bins.len() + 1]];
        tables[0][0].0 = 0.0;
        for (base, variables) in segment_points.iter().zip(&segment_variables) {
            let dictionary =
                build_dictionary(problem, base, variables, &segment_variables, side_count);
            // With more variables than one, a shorter segment can have an infinite likelihood.
            let min_length = if variables.len() > 1 { variables.len() + 1 } else { 1 };
            let (previous, empty) =
                (&tables[tables.len() - 1], || vec![(f64::NEG_INFINITY, 0); bins.len() + 1]);
            let add_entry = |mut table: Vec<(f64, usize)>, entry: Vec<f64>| {
                let values = self.evaluate_rows(self.data, &entry);
                let get_value = |&(_, row): &(f64, usize)| {
                    self.data.get_weight(row)
                        * if values[row].is_finite() {
                            values[row].max(MIN_ROW_VALUE)
                        } else {
                            MIN_ROW_VALUE
                        }
                };
                let bin_values = bins.iter().map(|rows| rows.iter().map(get_value).sum());
                extend_partitions(previous, bin_values, min_length, &mut table);
                table
            };
            let merge = |a: Vec<(f64, usize)>, b: Vec<(f64, usize)>| {
                a.into_iter().zip(b).map(|(a, b)| if b.0 > a.0 { b } else { a }).collect()
            };
            let table = dictionary.into_par_iter().fold(empty, add_entry).reduce(empty, merge);
            tables.push(table);
        }
        let (mut end, mut positions) = (bins.len(), Vec::new());
        for table in tables[2..].iter().rev() {
            end = Some(table[end].1).filter(|&start| start > 0)?;
            positions.insert(0, 0.5 * (bins[end - 1][0].0 + bins[end][0].0));
        }
        Some(positions)
    }

    fn propose_for_group(
        &self,
        problem: &Problem,
        point: &[f64],
        group: ChangePointGroup,
    ) -> Vec<Proposal> {
        let ChangePointGroup { variables, breakpoints, is_piecewise_constant } = group;
        let (sorted_rows, mut moves) = (sort_positions(breakpoints), Vec::new());
        let mut current_order = variables.clone();
        current_order.sort_by(|&a, &b| point[a].total_cmp(&point[b]));
        let mut orders = vec![&current_order, &variables];
        orders.dedup();
        let is_integer = variables.iter().any(|&i| problem.variables[i].kind != VariableKind::Real);
        // Which integer gives a partition depends on whether the comparison is strict.
        let roundings: &[fn(f64) -> f64] =
            if is_integer { &[f64::ceil, f64::floor] } else { &[|x| x] };
        for order in orders.into_iter().filter(|_| is_piecewise_constant) {
            let positions = self.find_best_partition(problem, point, order, &sorted_rows);
            for (positions, round) in
                positions.iter().flat_map(|x| roundings.iter().map(move |round| (x, round)))
            {
                let values = order
                    .iter()
                    .zip(positions)
                    .map(|(&i, &position)| (i, round(position)))
                    .collect();
                moves.push(Proposal { values, predicted_increase: 0.0, is_significant: true });
            }
        }
        for moved in (0..variables.len()).filter(|_| variables.len() > 1 && sorted_rows.len() > 1) {
            for k in 0..RELOCATION_COUNT {
                let row = (2 * k + 1) * (sorted_rows.len() - 1) / (2 * RELOCATION_COUNT);
                let mut positions: Vec<f64> = current_order.iter().map(|&i| point[i]).collect();
                positions[moved] = 0.5 * (sorted_rows[row].0 + sorted_rows[row + 1].0);
                positions.sort_by(f64::total_cmp);
                let values = current_order.iter().copied().zip(positions).collect();
                moves.push(Proposal { values, predicted_increase: 0.0, is_significant: false });
            }
        }
        moves
    }
}

impl ProposalSource for ChangePointScan<'_> {
    fn propose(&self, problem: &Problem, point: &[f64]) -> Proposals {
        let mut groups: Vec<ChangePointGroup> = Vec::new();
        let kinks = problem.list_groups(ConstraintKind::Kink);
        for found in kinks.filter_map(|group| problem.constraints().find_breakpoints(group)) {
            let Breakpoints { variable, values, is_piecewise_constant } = found;
            match groups.iter_mut().find(|group| group.breakpoints == values) {
                _ if problem.is_fixed(variable) => {}
                Some(group) if group.variables.contains(&variable) => {}
                Some(group) => {
                    group
                        .variables
                        .insert(group.variables.partition_point(|&i| i < variable), variable);
                    group.is_piecewise_constant &= is_piecewise_constant;
                }
                None => groups.push(ChangePointGroup {
                    variables: vec![variable],
                    breakpoints: values,
                    is_piecewise_constant,
                }),
            }
        }
        // The profile grid suffices for a single kink.
        groups.retain(|group| group.is_piecewise_constant || group.variables.len() > 1);
        let moves =
            groups.into_iter().flat_map(|group| self.propose_for_group(problem, point, group));
        Proposals { moves: moves.collect(), is_truncated: false }
    }

    fn list_variables(&self) -> &[usize] {
        &[]
    }
}

/// Points that differ from `base` in `variables`, densest near the values that any segment has.
fn build_dictionary(
    problem: &Problem,
    base: &[f64],
    variables: &[usize],
    segment_variables: &[Vec<usize>],
    side_count: i32,
) -> Vec<Vec<f64>> {
    let mut dictionary = vec![base.to_vec()];
    for centre in
        segment_variables.iter().filter(|other| other.len() == variables.len() && !other.is_empty())
    {
        for entry in (-side_count..=side_count).map(f64::from) {
            let distance = DICTIONARY_RADIUS * entry * entry.abs() / f64::from(side_count).powi(2);
            let point = dictionary.push_mut(base.to_vec());
            for (rank, (&i, &source)) in variables.iter().zip(centre).enumerate() {
                let spread = if variables.len() > 1 {
                    (entry * (1.0 + rank as f64 + entry)).sin()
                } else {
                    1.0
                };
                let variable = &problem.variables[i];
                point[i] =
                    variable.apply_step(variable.move_to_interior(base[source]), spread * distance);
            }
        }
    }
    dictionary
}

/// Improves `table` by the partitions that add one segment, with these `bin_values`, to those in
/// `previous`. Each table holds, for each end, the best total and the start of its last segment.
fn extend_partitions(
    previous: &[(f64, usize)],
    bin_values: impl Iterator<Item = f64>,
    min_length: usize,
    table: &mut [(f64, usize)],
) {
    let mut prefix_sums = vec![0.0];
    prefix_sums.extend(bin_values.scan(0.0, |sum, value| {
        *sum += value;
        Some(*sum)
    }));
    let mut best = (f64::NEG_INFINITY, 0);
    for (start, end) in (min_length..table.len()).enumerate() {
        if previous[start].0 - prefix_sums[start] > best.0 {
            best = (previous[start].0 - prefix_sums[start], start);
        }
        if best.0 + prefix_sums[end] > table[end].0 {
            table[end] = (best.0 + prefix_sums[end], best.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_starts_where_its_values_exceed_the_previous_ones() {
        let previous: Vec<(f64, usize)> =
            [0.0, 1.0, 2.0, 3.0, 3.0, 3.0].map(|total| (total, 0)).into();
        for (min_length, expected) in [(1, (7.0, 3)), (3, (6.0, 2))] {
            let mut table = vec![(f64::NEG_INFINITY, 0); 6];
            extend_partitions(
                &previous,
                [0.0, 0.0, 0.0, 2.0, 2.0].into_iter(),
                min_length,
                &mut table,
            );
            assert_eq!(table[5], expected);
        }
    }
}
