//! A compiled program: a scalar part and a block schedule.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use smallvec::SmallVec;

use super::block::{self, MulMode, Outcome};
use super::intrinsic::IntegralCompiler;
use super::lower;
use super::scalar::{self, ScalarProgram};
use super::schedule::Schedule;
use crate::expr::{Expr, Leaf};

/// After a row has needed `0 * inf = 0`, this many runs skip the attempt with IEEE products.
const STRONG_ZERO_RUNS: u8 = 8;

/// What a program computes.
#[derive(Clone, Copy, Default)]
pub struct Outputs<'a> {
    /// Row-independent expressions.
    pub values: &'a [Expr],
    /// Expressions to sum over the rows.
    pub sums: &'a [Expr],
    /// Expressions to store for each row.
    pub row_outputs: &'a [Expr],
}

pub struct Program {
    scalar: ScalarProgram,
    value_slots: Vec<usize>,
    schedule: Schedule,
    row_output_count: usize,
    /// The remaining runs in `MulMode::StrongZero`. Both modes agree wherever IEEE gives no NaN.
    strong_zero_runs: AtomicU8,
}

/// The results of a program's row-independent part.
#[derive(Clone, Default)]
pub struct ScalarValues(scalar::Slots);

impl Program {
    pub fn compile(outputs: Outputs, integrator: IntegralCompiler) -> Program {
        let rows = lower::lower_to_vector_ops(
            &[outputs.sums, outputs.row_outputs].concat(),
            outputs.sums.len(),
        );
        let (sums, row_outputs) = rows.split_at(outputs.sums.len());
        let mut scalars = outputs.values.to_vec();
        let mut schedule = Schedule::new(sums, row_outputs, &mut scalars, integrator);
        let (scalar, mut value_slots) = ScalarProgram::compile(&scalars, integrator);
        schedule.assign_scalar_slots(&value_slots);
        value_slots.truncate(outputs.values.len());
        Program {
            scalar,
            value_slots,
            schedule,
            row_output_count: row_outputs.len(),
            strong_zero_runs: AtomicU8::new(0),
        }
    }

    pub fn evaluate_scalars(
        &self,
        parameters: &[f64],
        statistics: &[f64],
        into: &mut ScalarValues,
    ) {
        self.scalar.run(parameters, statistics, &mut into.0);
    }

    pub fn get_values<'a>(&'a self, scalars: &'a ScalarValues) -> impl Iterator<Item = f64> + 'a {
        self.value_slots.iter().map(|&slot| scalars.0[slot])
    }

    pub fn row_output_count(&self) -> usize {
        self.row_output_count
    }

    /// The estimated time per row, which decides whether to use threads.
    pub fn row_cost_ns(&self) -> f64 {
        self.schedule.row_cost_ns
    }

    /// The estimated time of `evaluate_scalars`.
    pub fn scalar_cost_ns(&self) -> f64 {
        self.scalar.cost_ns()
    }

    /// Splits `rows` for a caller that prepares the inputs of each run. A batch fits in the cache,
    /// unless the program has intrinsics, which are interpolated across all its rows.
    pub fn split_into_batches(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let length =
            if self.schedule.calls.is_empty() { block::BLOCK_ROWS } else { rows.len().max(1) };
        rows.clone().step_by(length).map(move |start| start..rows.end.min(start + length))
    }

    /// Runs over `rows` rows of the columns that `input` returns. `row_outputs` is column-major.
    pub fn run<'a>(
        &self,
        scalars: &ScalarValues,
        rows: usize,
        input: impl Fn(Leaf) -> &'a [f64],
        sums: &mut [f64],
        row_outputs: &mut [f64],
    ) {
        let inputs: SmallVec<&[f64], 8> =
            self.schedule.inputs.iter().map(|leaf| &input(*leaf)[..rows]).collect();
        let mut run = |mode| {
            let block_inputs = block::BlockInputs { scalars: &scalars.0, inputs: &inputs, rows };
            block::run_schedule(&self.schedule, block_inputs, mode, sums, row_outputs)
        };
        if let Some(remaining) = self.strong_zero_runs.load(Ordering::Relaxed).checked_sub(1) {
            self.strong_zero_runs.store(remaining, Ordering::Relaxed);
            run(MulMode::StrongZero);
        } else if run(MulMode::Ieee) == Outcome::SawNan
            && run(MulMode::StrongZero) == Outcome::NoNan
        {
            self.strong_zero_runs.store(STRONG_ZERO_RUNS, Ordering::Relaxed);
        }
    }
}
