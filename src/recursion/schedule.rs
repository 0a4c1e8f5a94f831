//! A compiled plan, which advances a recursion over one block of rows.

use std::ops::Range;

use super::first_order::{Coefficient, solve_recurrence};
use super::interpreter::{Address, AddressSpace, Interpreter};
use super::planner::Plan;
use super::reduction::Reduction;
use super::system::{SeriesColumns, match_slot};
use crate::expr::{Expr, ExprMap, Leaf, Signal};
use crate::kernel::{Outputs, Program, ScalarValues};
use crate::quadrature::compile_program;

/// The rows of a block, as in the kernel.
pub const BLOCK_ROWS: usize = 256;

/// Buffers start at multiples of this many values, which is one cache line.
const ALIGNMENT: usize = 8;

/// A state below this is set to 0 between blocks, since subnormal arithmetic is slow.
const MIN_STATE: f64 = 1e-290;

/// The past values of one slot within the state of a recursion, oldest first.
#[derive(Clone)]
pub struct History {
    pub slot: usize,
    pub range: Range<usize>,
}

/// What a schedule computes from the slots.
#[derive(Clone, Copy)]
pub struct ScheduleSpec<'a> {
    pub slots: &'a [Expr],
    pub histories: &'a [History],
    /// The slots whose totals are read.
    pub totals: &'a [usize],
    pub sums: &'a [Expr],
    pub row_outputs: &'a [Expr],
    /// The number of statistics that the formulas read.
    pub statistic_count: usize,
}

/// Its memory holds the position, the totals, the buffers in the order of their stages, and then
/// the scalars.
pub struct Schedule {
    stages: Vec<Stage>,
    results: Program,
    assembly: Program,
    term_count: usize,
    /// Computes the scalars that the recurrences and the interpreters read.
    scalars: Program,
    scalar_offsets: Vec<usize>,
    histories: Vec<History>,
    totals: Vec<usize>,
    /// The index in the memory of each buffer's value on the block's first row.
    offsets: Vec<usize>,
    memory_length: usize,
    reads_position: bool,
}

struct Stage {
    columns: Program,
    first_column: usize,
    /// The offset of the slot, and the addresses of the coefficient and the offset term.
    recurrences: Vec<(usize, Address, Address)>,
    interpreter: Interpreter,
}

/// The mutable part of a schedule at one parameter vector.
#[derive(Default)]
pub struct Workspace {
    memory: Vec<f64>,
    /// For each stage, and then for the results.
    prepared: Vec<ScalarValues>,
    /// The given statistics, and then the sums of the terms since the last `add_sums`.
    statistics: Vec<f64>,
    block_sums: Vec<f64>,
    /// Column-major, for the last block.
    pub row_outputs: Vec<f64>,
}

struct Layout {
    offsets: Vec<usize>,
    length: usize,
    scalars: Vec<(Expr, usize)>,
    scalar_addresses: ExprMap<Address>,
}

impl Layout {
    fn add_buffer(&mut self, buffer: usize, history_length: usize) {
        self.offsets[buffer] = self.length + history_length.next_multiple_of(ALIGNMENT);
        self.length = self.offsets[buffer] + BLOCK_ROWS;
    }
}

impl AddressSpace for Layout {
    fn locate(&mut self, node: &Expr) -> Option<Address> {
        if node.depends_on_row() {
            let (buffer, lag) = match_slot(node)?;
            return Some(Address::from_column(self.offsets[buffer] - lag));
        } else if !self.scalar_addresses.contains_key(node) {
            self.scalars.push((node.clone(), self.length));
            let address = self.allocate_scalar();
            self.scalar_addresses.insert(node.clone(), address);
        }
        Some(self.scalar_addresses[node])
    }

    fn allocate_scalar(&mut self) -> Address {
        self.length += 1;
        Address::from_scalar(self.length - 1)
    }
}

impl Schedule {
    pub fn new(spec: ScheduleSpec) -> Schedule {
        let required: Vec<usize> = spec.histories.iter().map(|history| history.slot).collect();
        let plan = Plan::new(spec.slots, &required, &[spec.sums, spec.row_outputs].concat());
        let mut history_lengths = vec![0; spec.slots.len()];
        spec.histories.iter().for_each(|x| history_lengths[x.slot] = x.range.len());
        let mut layout = Layout {
            offsets: vec![0; plan.buffer_count],
            length: (1 + spec.totals.len()) * BLOCK_ROWS,
            scalars: Vec::new(),
            scalar_addresses: ExprMap::default(),
        };
        let mut first_columns = Vec::new();
        for stage in &plan.stages {
            first_columns.push(layout.length);
            stage.columns.iter().for_each(|(buffer, _)| layout.add_buffer(*buffer, 0));
            let slots = stage.recurrences.iter().map(|recurrence| recurrence.slot);
            for slot in slots.chain(stage.assignments.iter().map(|(slot, _)| *slot)) {
                layout.add_buffer(slot, history_lengths[slot]);
            }
        }
        let mut stages = Vec::new();
        for (stage, first_column) in plan.stages.iter().zip(first_columns) {
            let formulas: Vec<Expr> = stage.columns.iter().map(|(_, x)| x.clone()).collect();
            let columns = compile_program(Outputs { row_outputs: &formulas, ..Outputs::default() });
            let mut interpreter = Interpreter::default();
            for (slot, formula) in &stage.assignments {
                let destination = Address::from_column(layout.offsets[*slot]);
                interpreter.add_assignment(destination, formula, &mut layout);
            }
            let recurrences = stage.recurrences.iter().filter_map(|x| {
                Some((
                    layout.offsets[x.slot],
                    layout.locate(&x.coefficient)?,
                    layout.locate(&x.offset)?,
                ))
            });
            let recurrences = recurrences.collect();
            stages.push(Stage { columns, first_column, recurrences, interpreter });
        }
        let (sums, row_outputs) = plan.results.split_at(spec.sums.len());
        let Reduction { terms, results } = Reduction::new(sums, spec.statistic_count);
        let (scalars, scalar_offsets): (Vec<Expr>, _) = layout.scalars.into_iter().unzip();
        let columns = plan.stages.iter().flat_map(|stage| &stage.columns).map(|(_, x)| x);
        let position = Leaf::Signal(Signal::Position);
        Schedule {
            stages,
            results: compile_program(Outputs { sums: &terms, row_outputs, values: &[] }),
            assembly: compile_program(Outputs { values: &results, ..Outputs::default() }),
            term_count: terms.len(),
            scalars: compile_program(Outputs { values: &scalars, ..Outputs::default() }),
            scalar_offsets,
            histories: spec.histories.to_vec(),
            totals: spec.totals.to_vec(),
            offsets: layout.offsets,
            memory_length: layout.length,
            reads_position: columns.chain(&plan.results).any(|x| x.contains_leaf(position)),
        }
    }

    /// The estimated time per row, in nanoseconds.
    pub fn row_cost_ns(&self) -> f64 {
        let cost = |stage: &Stage| {
            stage.columns.row_cost_ns()
                + 0.5 * stage.recurrences.len() as f64
                + stage.interpreter.row_cost_ns()
        };
        self.stages.iter().map(cost).sum::<f64>() + self.results.row_cost_ns()
    }

    /// Evaluates everything that does not depend on the row, and resets the sums.
    pub fn prepare(&self, workspace: &mut Workspace, point: &[f64], statistics: &[f64]) {
        // The contents of the memory do not matter, since each buffer is written before it is read.
        if workspace.memory.len() < self.memory_length {
            workspace.memory.resize(self.memory_length, 0.0);
        }
        workspace.prepared.resize_with(self.stages.len() + 1, ScalarValues::default);
        self.scalars.evaluate_scalars(point, statistics, &mut workspace.prepared[0]);
        let values = self.scalars.get_values(&workspace.prepared[0]);
        self.scalar_offsets
            .iter()
            .zip(values)
            .for_each(|(&at, value)| workspace.memory[at] = value);
        let programs = self.stages.iter().map(|stage| &stage.columns).chain([&self.results]);
        for (program, prepared) in programs.zip(&mut workspace.prepared) {
            program.evaluate_scalars(point, statistics, prepared);
        }
        workspace.statistics.clear();
        workspace.statistics.extend_from_slice(statistics);
        workspace.statistics.resize(statistics.len() + self.term_count, 0.0);
        workspace.block_sums.resize(self.term_count, 0.0);
    }

    /// Computes the slots on `rows`, and updates `state`. `totals` has those of each series in turn.
    pub fn advance(
        &self,
        workspace: &mut Workspace,
        data: SeriesColumns,
        totals: &[f64],
        rows: Range<usize>,
        state: &mut [f64],
    ) {
        let (memory, count) = (&mut workspace.memory[..], rows.len());
        if self.reads_position || !self.totals.is_empty() {
            self.fill_series_columns(memory, data, totals, rows.clone());
        }
        for History { slot, range } in &self.histories {
            let end = self.offsets[*slot];
            memory[end - range.len()..end].copy_from_slice(&state[range.clone()]);
        }
        for (stage, prepared) in self.stages.iter().zip(&workspace.prepared) {
            let (earlier, columns) = memory.split_at_mut(stage.first_column);
            let column_count = stage.columns.row_output_count();
            let get_input = |leaf| self.get_input(leaf, earlier, data, rows.start);
            stage.columns.run(
                prepared,
                count,
                get_input,
                &mut [],
                &mut columns[..column_count * count],
            );
            for index in (1..column_count).rev().filter(|_| count < BLOCK_ROWS) {
                columns.copy_within(index * count..(index + 1) * count, index * BLOCK_ROWS);
            }
            for &(slot, coefficient, offset) in &stage.recurrences {
                let constant = memory[coefficient.offset as usize];
                let (earlier, out) = memory.split_at_mut(slot);
                let get_column = |address: Address| &earlier[address.offset as usize..][..count];
                let coefficient = match coefficient.is_scalar() {
                    true => Coefficient::Constant(constant),
                    false => Coefficient::ByRow(get_column(coefficient)),
                };
                solve_recurrence(
                    coefficient,
                    get_column(offset),
                    earlier[slot - 1],
                    &mut out[..count],
                );
            }
            stage.interpreter.run(memory, count);
        }
        for History { slot, range } in &self.histories {
            let recent = &memory[self.offsets[*slot] + count - range.len()..];
            for (state, &value) in state[range.clone()].iter_mut().zip(recent) {
                *state = if value.abs() < MIN_STATE { 0.0 } else { value };
            }
        }
    }

    fn fill_series_columns(
        &self,
        memory: &mut [f64],
        data: SeriesColumns,
        totals: &[f64],
        rows: Range<usize>,
    ) {
        for (series, part) in data.split_rows(rows.clone()) {
            let first = (part.start - data.offsets[series]) as f64;
            let part = part.start - rows.start..part.end - rows.start;
            for (position, step) in memory[part.clone()].iter_mut().zip(0i32..) {
                *position = first + f64::from(step);
            }
            for index in 0..self.totals.len() {
                let total = totals[series * self.totals.len() + index];
                memory[(1 + index) * BLOCK_ROWS..][part.clone()].fill(total);
            }
        }
    }

    fn get_input<'a>(
        &self,
        leaf: Leaf,
        memory: &'a [f64],
        data: SeriesColumns<'a>,
        first_row: usize,
    ) -> &'a [f64] {
        match leaf {
            Leaf::Signal(Signal::Input(index)) => &data.inputs[index as usize][first_row..],
            Leaf::Signal(Signal::Slot { index, lag }) => {
                &memory[self.offsets[index as usize] - lag as usize..]
            }
            Leaf::Signal(Signal::Total(slot)) => {
                let index = self.totals.partition_point(|&other| other < slot as usize);
                &memory[(1 + index) * BLOCK_ROWS..]
            }
            _ => memory,
        }
    }

    /// Computes the row outputs and accumulates the sums, on the `rows` of the last `advance`.
    pub fn compute_results(
        &self,
        workspace: &mut Workspace,
        data: SeriesColumns,
        rows: Range<usize>,
    ) {
        let Workspace { memory, prepared, statistics, block_sums, row_outputs } = workspace;
        row_outputs.resize(self.results.row_output_count() * rows.len(), 0.0);
        let get_input = |leaf| self.get_input(leaf, memory, data, rows.start);
        self.results.run(
            &prepared[self.stages.len()],
            rows.len(),
            get_input,
            block_sums,
            row_outputs,
        );
        let first_term = statistics.len() - self.term_count;
        statistics[first_term..].iter_mut().zip(block_sums).for_each(|(sum, part)| *sum += *part);
    }

    /// Adds the sums since `prepare` to `sums`, in the order of `Reduction::results`.
    pub fn add_sums(&self, workspace: &Workspace, point: &[f64], sums: &mut [f64]) {
        let mut values = ScalarValues::default();
        self.assembly.evaluate_scalars(point, &workspace.statistics, &mut values);
        sums.iter_mut().zip(self.assembly.get_values(&values)).for_each(|(sum, part)| *sum += part);
    }

    /// The values of a slot on the last `length` rows of a block of `row_count` rows.
    pub fn get_recent_values<'w>(
        &self,
        workspace: &'w Workspace,
        slot: usize,
        row_count: usize,
        length: usize,
    ) -> &'w [f64] {
        &workspace.memory[self.offsets[slot] + row_count - length..][..length]
    }
}
