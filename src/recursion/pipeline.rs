//! Runs a recursion over all the rows, in blocks, in memory that does not depend on their number.
//!
//! Long data are cut into segments that run in parallel. A stable recursion forgets its start, so a
//! segment begins with a burn-in from an arbitrary state. If it then differs from the end of the
//! previous segment, it is run again from there. The cuts do not depend on the thread count.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::schedule::{BLOCK_ROWS, History, Schedule, ScheduleSpec, Workspace};
use super::system::{SeriesColumns, System, match_signal, match_slot};
use crate::expr::{Expr, Interval, Leaf, Signal, StatisticId, rewrite_all, traverse_postorder};
use crate::kernel::check_cancellation;

/// The least and the greatest number of rows in a segment.
const SEGMENT_ROWS: (usize, usize) = (1 << 13, 1 << 17);

/// Data of intermediate size are cut into this many segments.
const SEGMENT_COUNT: usize = 16;

/// A burn-in has this fraction of a segment's rows, and at least `MIN_BURN_IN_ROWS`. Those let a
/// state with a persistence of 0.97 converge.
const BURN_IN_DIVISOR: usize = 32;
const MIN_BURN_IN_ROWS: usize = 1024;

/// States that agree to this relative difference at a join change a sum by less than its roundoff.
const JOIN_TOLERANCE: f64 = 1e-11;

/// A state that stays within this relative distance for `FIXED_POINT_ROWS` is at its fixed point.
/// Rounding errors keep a second derivative moving by hundreds of units in the last place.
const FIXED_POINT_TOLERANCE: f64 = 1e-12;
const FIXED_POINT_ROWS: usize = BLOCK_ROWS / 4;

thread_local! {
    /// A stack, since a thread may start another run while it waits for parallel work.
    static WORKSPACE_POOL: RefCell<Vec<Workspace>> = const { RefCell::new(Vec::new()) };
}

pub struct Pipeline {
    system: System,
    sum_count: usize,
    /// The sums, and then the row outputs.
    results: Vec<Expr>,
    histories: Vec<History>,
    /// The slots whose totals are read, and the pipeline whose row outputs they are.
    totals: Vec<usize>,
    totals_pipeline: Option<Box<Pipeline>>,
    general: Schedule,
    steady: OnceLock<SteadyState>,
}

/// The special case of a block inside one series, on which the unit inputs are 1. The slots that do
/// not depend on the data, such as the variance of a Kalman filter, are then constants once they
/// have converged.
struct SteadyState {
    schedule: Schedule,
    /// Their values, followed by the totals, are the statistics of the schedule.
    constants: Vec<History>,
}

/// The result of running consecutive rows.
struct Segment {
    rows: Range<usize>,
    /// The state after a burn-in; `None` if the start was exact.
    assumed_state: Option<Vec<f64>>,
    state: Vec<f64>,
    sums: Vec<f64>,
}

impl Pipeline {
    pub fn new(system: &System, sums: &[Expr], row_outputs: &[Expr]) -> Pipeline {
        let results = [sums, row_outputs].concat();
        let (mut lags, mut totals, mut pending) =
            (BTreeMap::new(), BTreeSet::new(), results.clone());
        while !pending.is_empty() {
            let formulas = std::mem::take(&mut pending);
            for node in traverse_postorder(&formulas, Expr::depends_on_row) {
                if let Some(Signal::Total(slot)) = match_signal(node) {
                    totals.insert(slot as usize);
                } else if let Some((slot, lag)) = match_slot(node) {
                    let longest = lags.entry(slot).or_insert_with(|| {
                        pending.push(system.slots[slot].clone());
                        lag
                    });
                    *longest = lag.max(*longest);
                }
            }
        }
        let mut end = 0;
        let to_history = |(slot, length)| {
            end += length;
            History { slot, range: end - length..end }
        };
        let (histories, totals): (Vec<_>, _) =
            (lags.into_iter().map(to_history).collect(), Vec::from_iter(totals));
        let summands: Vec<Expr> = totals.iter().map(|&slot| system.slots[slot].clone()).collect();
        let spec = ScheduleSpec {
            slots: &system.slots,
            histories: &histories,
            totals: &totals,
            sums,
            row_outputs,
            statistic_count: 0,
        };
        Pipeline {
            general: Schedule::new(spec),
            totals_pipeline: (!totals.is_empty())
                .then(|| Box::new(Pipeline::new(system, &[], &summands))),
            system: system.clone(),
            sum_count: sums.len(),
            results,
            histories,
            totals,
            steady: OnceLock::new(),
        }
    }

    fn compile_steady_state(&self) -> SteadyState {
        let System { slots, transient_length, unit_inputs, .. } = &self.system;
        let formulas = rewrite_all(&[&slots[..], &self.results].concat(), |node, _| {
            match match_signal(node)? {
                Signal::Position => Some((*transient_length as f64).into()),
                Signal::Input(index) if unit_inputs.contains(&(index as usize)) => Some(1.0.into()),
                _ => None,
            }
        });
        let mut constants = self.histories.clone();
        let signals: BTreeMap<usize, Vec<Signal>> = (constants.iter())
            .map(|x| {
                (
                    x.slot,
                    formulas[x.slot].collect_nodes().into_iter().filter_map(match_signal).collect(),
                )
            })
            .collect();
        loop {
            let previous: BTreeSet<usize> = constants.iter().map(|history| history.slot).collect();
            let is_constant = |signal: &Signal| match signal {
                Signal::Slot { index, .. } => previous.contains(&(*index as usize)),
                other => matches!(other, Signal::Total(_)),
            };
            constants.retain(|history| signals[&history.slot].iter().all(is_constant));
            if constants.len() == previous.len() {
                break;
            }
        }
        let find_constant = |slot: usize| constants.binary_search_by_key(&slot, |x| x.slot).ok();
        let formulas = rewrite_all(&formulas, |node, _| {
            let index = match match_signal(node)? {
                Signal::Slot { index, .. } => find_constant(index as usize)?,
                Signal::Total(slot) => {
                    constants.len() + self.totals.binary_search(&(slot as usize)).ok()?
                }
                _ => return None,
            };
            Some(Expr::leaf(Leaf::Aggregate(StatisticId(index)), Interval::ANY))
        });
        let (slots, results) = formulas.split_at(slots.len());
        let mut histories = self.histories.clone();
        histories.retain(|history| find_constant(history.slot).is_none());
        let schedule = Schedule::new(ScheduleSpec {
            slots,
            histories: &histories,
            totals: &[],
            sums: &results[..self.sum_count],
            row_outputs: &results[self.sum_count..],
            statistic_count: constants.len() + self.totals.len(),
        });
        SteadyState { schedule, constants }
    }

    /// The estimated time per row, in nanoseconds.
    pub fn row_cost_ns(&self) -> f64 {
        self.general.row_cost_ns() + self.totals_pipeline.as_ref().map_or(0.0, |x| x.row_cost_ns())
    }

    /// Each sum over all the rows, and then the absolute sum of the first one's parts.
    pub fn compute_sums(&self, data: SeriesColumns, point: &[f64]) -> Vec<f64> {
        self.fill_rows(data, point, &mut [])
    }

    /// Each row output on all the rows.
    pub fn evaluate_rows(&self, data: SeriesColumns, point: &[f64]) -> Vec<Vec<f64>> {
        let create_column = |_| vec![0.0; data.row_count()];
        let mut columns: Vec<Vec<f64>> =
            (self.sum_count..self.results.len()).map(create_column).collect();
        self.fill_rows(data, point, &mut columns);
        columns
    }

    /// Writes the row outputs to `columns`, and returns the result of `compute_sums`.
    pub fn fill_rows(
        &self,
        data: SeriesColumns,
        point: &[f64],
        columns: &mut [Vec<f64>],
    ) -> Vec<f64> {
        let length = choose_segment_length(data.row_count());
        let mut parts: Vec<Vec<&mut [f64]>> =
            (0..data.row_count().div_ceil(length)).map(|_| Vec::new()).collect();
        for column in columns {
            parts
                .iter_mut()
                .zip(column.chunks_mut(length))
                .for_each(|(part, chunk)| part.push(chunk));
        }
        self.run(data, point, &mut parts, &|part, rows, outputs| {
            for (column, values) in part.iter_mut().zip(outputs.chunks(rows.len())) {
                column[rows.start % length..][..rows.len()].copy_from_slice(values);
            }
        })
    }

    /// The sums of the row outputs over each series in turn.
    fn compute_series_sums(&self, data: SeriesColumns, point: &[f64]) -> Vec<f64> {
        let width = self.results.len() - self.sum_count;
        let length = choose_segment_length(data.row_count());
        let mut segments = vec![Vec::<(usize, Vec<f64>)>::new(); data.row_count().div_ceil(length)];
        self.run(data, point, &mut segments, &|parts, rows, outputs| {
            if rows.start.is_multiple_of(length) {
                parts.clear();
            }
            for (series, part) in data.split_rows(rows.clone()) {
                if parts.last().is_none_or(|last| last.0 != series) {
                    parts.push((series, vec![0.0; width]));
                }
                let sums = parts.last_mut().into_iter().flat_map(|last| &mut last.1);
                for (sum, column) in sums.zip(outputs.chunks(rows.len())) {
                    *sum += compute_sum(&column[part.start - rows.start..part.end - rows.start]);
                }
            }
        });
        let mut totals = vec![0.0; data.series_count() * width];
        for (series, sums) in segments.into_iter().flatten() {
            totals[series * width..].iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        totals
    }

    /// Passes the column-major row outputs of each block to `collect`, with its segment's entry of
    /// `targets`, and returns the sums. A segment may run twice.
    fn run<T: Send>(
        &self,
        data: SeriesColumns,
        point: &[f64],
        targets: &mut [T],
        collect: Collector<T>,
    ) -> Vec<f64> {
        let totals = self
            .totals_pipeline
            .as_ref()
            .map_or_else(Vec::new, |x| x.compute_series_sums(data, point));
        let run = Run { pipeline: self, data, point, totals: &totals };
        let (row_count, length) = (data.row_count(), choose_segment_length(data.row_count()));
        let zero_state = vec![0.0; self.histories.last().map_or(0, |x| x.range.end)];
        if let [target] = targets {
            return run
                .run_segment(0, 0..row_count, zero_state, &mut |rows, it| collect(target, rows, it))
                .sums;
        }
        let burn_in = match zero_state.len() {
            0 => 0,
            _ => (length / BURN_IN_DIVISOR).next_multiple_of(BLOCK_ROWS).max(MIN_BURN_IN_ROWS),
        };
        let first_end = burn_in.min(MIN_BURN_IN_ROWS);
        let typical = run.run_segment(0, first_end..first_end, zero_state, &mut |_, _| {}).state;
        let run_segment = |(index, target): (usize, &mut T)| {
            let rows = index * length..row_count.min((index + 1) * length);
            let (first_row, series_start) =
                (rows.start.saturating_sub(burn_in), data.offsets[data.find_series(rows.start)]);
            let segment = run.run_segment(
                first_row.max(series_start),
                rows,
                typical.clone(),
                &mut |rows, it| collect(target, rows, it),
            );
            Segment {
                assumed_state: segment.assumed_state.filter(|_| first_row > series_start),
                ..segment
            }
        };
        let mut segments: Vec<Segment> =
            targets.par_iter_mut().enumerate().map(run_segment).collect();
        check_cancellation();
        for (index, target) in targets.iter_mut().enumerate().skip(1) {
            let (actual, Segment { rows, assumed_state, .. }) =
                (&segments[index - 1].state, &segments[index]);
            let agrees = |((assumed, actual), typical): ((&f64, &f64), &f64)| {
                let scale = assumed.abs().min(actual.abs()).max(typical.abs());
                assumed == actual
                    || scale.is_finite() && (assumed - actual).abs() <= JOIN_TOLERANCE * scale
            };
            if !assumed_state.iter().flatten().zip(actual).zip(&typical).all(agrees) {
                segments[index] =
                    run.run_segment(rows.start, rows.clone(), actual.clone(), &mut |rows, it| {
                        collect(target, rows, it)
                    });
            }
        }
        (0..=self.sum_count).map(|index| segments.iter().map(|it| it.sums[index]).sum()).collect()
    }
}

fn choose_segment_length(row_count: usize) -> usize {
    let length = (row_count / SEGMENT_COUNT)
        .next_multiple_of(BLOCK_ROWS)
        .clamp(SEGMENT_ROWS.0, SEGMENT_ROWS.1);
    if row_count < 2 * length { row_count.max(1) } else { length }
}

type Collector<'a, T> = &'a (dyn Fn(&mut T, Range<usize>, &[f64]) + Sync);

/// A pipeline on some data at one parameter vector.
struct Run<'a> {
    pipeline: &'a Pipeline,
    data: SeriesColumns<'a>,
    point: &'a [f64],
    totals: &'a [f64],
}

impl Run<'_> {
    /// Advances `state` from `first_row` to the end of `rows`, and computes the results on `rows`.
    fn run_segment(
        &self,
        first_row: usize,
        rows: Range<usize>,
        mut state: Vec<f64>,
        collect: &mut dyn FnMut(Range<usize>, &[f64]),
    ) -> Segment {
        let Run { pipeline, data, point, totals } = *self;
        let mut workspace = WORKSPACE_POOL.with_borrow_mut(Vec::pop).unwrap_or_default();
        let (mut sums, mut assumed_state) = (vec![0.0; pipeline.sum_count + 1], None);
        let (mut schedule, mut previous) = (&pipeline.general, None::<Range<usize>>);
        schedule.prepare(&mut workspace, point, &[]);
        for block in split_into_blocks(first_row..rows.start).chain(split_into_blocks(rows.clone()))
        {
            let is_steady = !std::ptr::eq(schedule, &pipeline.general);
            // The row before the block must be regular too, since convergence is judged on it.
            let previous_block = previous.replace(block.clone());
            let regular = previous_block.filter(|_| self.is_regular(block.start - 1..block.end));
            let next = match regular {
                None if is_steady => Some((&pipeline.general, Vec::new())),
                Some(previous) if !is_steady && previous.len() >= FIXED_POINT_ROWS => {
                    self.enter_steady_state(&workspace, &state, previous)
                }
                _ => None,
            };
            if let Some((next, statistics)) = next {
                schedule.add_sums(&workspace, point, &mut sums);
                schedule = next;
                schedule.prepare(&mut workspace, point, &statistics);
            }
            if block.start == rows.start {
                assumed_state = Some(state.clone());
            }
            schedule.advance(&mut workspace, data, totals, block.clone(), &mut state);
            if block.start >= rows.start {
                schedule.compute_results(&mut workspace, data, block.clone());
                collect(block, &workspace.row_outputs);
            }
        }
        schedule.add_sums(&workspace, point, &mut sums);
        WORKSPACE_POOL.with_borrow_mut(|pool| pool.push(workspace));
        Segment { rows, assumed_state, state, sums }
    }

    /// Whether `rows` are in one series, past its transient, with unit inputs of 1.
    fn is_regular(&self, rows: Range<usize>) -> bool {
        let (system, offsets) = (&self.pipeline.system, self.data.offsets);
        let is_unit = |&input: &usize| {
            self.data.inputs[input][rows.clone()]
                .iter()
                .fold(true, |all, value| all & (*value == 1.0))
        };
        let series = self.data.find_series(rows.start);
        rows.start >= offsets[series] + system.transient_length
            && rows.end <= offsets[series + 1]
            && system.unit_inputs.iter().all(is_unit)
    }

    /// The steady schedule and its statistics, if its constants converged on the `previous` block.
    fn enter_steady_state(
        &self,
        workspace: &Workspace,
        state: &[f64],
        previous: Range<usize>,
    ) -> Option<(&Schedule, Vec<f64>)> {
        let pipeline = self.pipeline;
        let SteadyState { schedule, constants } =
            pipeline.steady.get_or_init(|| pipeline.compile_steady_state());
        let mut statistics = Vec::new();
        for History { slot, range } in constants {
            let value = state[range.start];
            let recent = pipeline.general.get_recent_values(
                workspace,
                *slot,
                previous.len(),
                range.len() + FIXED_POINT_ROWS,
            );
            let is_converged = |other: &f64| {
                (other - value).abs()
                    <= (FIXED_POINT_TOLERANCE * value.abs()).max(f64::MIN_POSITIVE)
            };
            statistics.push(recent.iter().all(is_converged).then_some(value)?);
        }
        let width = pipeline.totals.len();
        statistics.extend(&self.totals[self.data.find_series(previous.end) * width..][..width]);
        Some((schedule, statistics))
    }
}

fn split_into_blocks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(BLOCK_ROWS).map(move |start| start..rows.end.min(start + BLOCK_ROWS))
}

/// Independent partial sums let the compiler vectorize the loop.
fn compute_sum(values: &[f64]) -> f64 {
    let ((chunks, rest), mut partial) = (values.as_chunks::<8>(), [0.0; 8]);
    for chunk in chunks {
        partial.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value);
    }
    partial.iter().chain(rest).sum()
}
