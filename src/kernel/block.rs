//! Runs a schedule over blocks of rows.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{dispatch, f64x8, prelude::*};

use super::calls::CallBuffers;
use super::schedule::{Instruction, IntrinsicCall, Opcode, Schedule};
use crate::expr::{Binary, Unary};
use crate::linalg::dense::prefetch;
use crate::math::vector::{self, SIMD_LEVEL};

const LANES: usize = 8;
/// Large enough to amortize instruction dispatch, small enough that the registers stay in cache.
pub const BLOCK_ROWS: usize = 256;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([[f64; LANES]; BLOCK_ROWS / LANES]);

#[derive(Default)]
struct Workspace {
    registers: Vec<Register>,
    totals: Vec<[f64; LANES]>,
    calls: CallBuffers,
}

thread_local! {
    /// A stack, since an integral runs a program from inside a program.
    static WORKSPACE_POOL: RefCell<Vec<Workspace>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
pub struct BlockInputs<'a> {
    pub scalars: &'a [f64],
    pub inputs: &'a [&'a [f64]],
    pub rows: usize,
}

#[derive(PartialEq, Eq)]
pub enum Outcome {
    NoNan,
    SawNan,
}

#[derive(PartialEq, Eq)]
pub enum MulMode {
    Ieee,
    /// A product with a zero factor is zero.
    StrongZero,
}

pub fn run_schedule(
    schedule: &Schedule,
    block: BlockInputs,
    mode: MulMode,
    sums: &mut [f64],
    row_outputs: &mut [f64],
) -> Outcome {
    let mut workspace = WORKSPACE_POOL.with_borrow_mut(Vec::pop).unwrap_or_default();
    if workspace.registers.len() < schedule.register_count {
        workspace
            .registers
            .resize(schedule.register_count, Register([[0.0; LANES]; BLOCK_ROWS / LANES]));
    }
    workspace.calls.reset(schedule);
    let stored_nan = loop {
        workspace.totals.clear();
        workspace.totals.resize(sums.len(), [0.0; LANES]);
        let stored_nan = if mode == MulMode::StrongZero {
            dispatch!(*SIMD_LEVEL, simd => run_blocks::<_, true>(simd, schedule, block, &mut workspace, row_outputs))
        } else {
            dispatch!(*SIMD_LEVEL, simd => run_blocks::<_, false>(simd, schedule, block, &mut workspace, row_outputs))
        };
        if !workspace.calls.run_pending(schedule, block.rows) {
            break stored_nan;
        }
    };
    for (sum, [a, b, c, d, e, f, g, h]) in sums.iter_mut().zip(&workspace.totals) {
        *sum = ((a + e) + (c + g)) + ((b + f) + (d + h));
    }
    WORKSPACE_POOL.with_borrow_mut(|pool| pool.push(workspace));
    if stored_nan || sums.iter().any(|sum| sum.is_nan()) { Outcome::SawNan } else { Outcome::NoNan }
}

#[inline(always)]
fn run_blocks<S: Simd, const STRONG_ZERO: bool>(
    simd: S,
    schedule: &Schedule,
    block: BlockInputs,
    workspace: &mut Workspace,
    row_outputs: &mut [f64],
) -> bool {
    let Workspace { registers, totals, calls } = workspace;
    let registers = &mut registers[..];
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let lane = f64x8::from_slice(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    let mut stored_nan = zero.simd_eq(one);
    for start in (0..block.rows).step_by(BLOCK_ROWS) {
        let rows = (block.rows - start).min(BLOCK_ROWS);
        let chunks = rows.div_ceil(LANES).min(BLOCK_ROWS / LANES);
        let in_last_chunk = lane.simd_lt(f64x8::splat(simd, (rows % LANES) as f64));
        for instruction in &schedule.instructions {
            // Macros, not closures, so that everything is compiled for the chosen instruction set.
            macro_rules! load {
                ($register:expr, $i:expr) => {
                    f64x8::from_slice(simd, &registers[$register].0[$i])
                };
            }
            macro_rules! scalar {
                ($i:expr) => {
                    f64x8::splat(simd, block.scalars[instruction.scalars[$i]])
                };
            }
            macro_rules! set {
                (|$($x:ident: $n:tt),*| $value:expr) => {{
                    let (to, $($x),*) = (instruction.destination, $(instruction.sources[$n]),*);
                    assert!(to < registers.len() $(&& $x < registers.len())*);
                    for i in 0..chunks {
                        $(let $x = load!($x, i);)*
                        $value.store_slice(&mut registers[to].0[i]);
                    }
                }};
            }
            macro_rules! multiply_add {
                ($a:expr, $b:expr, $c:expr) => {{
                    let (a, b, c) = ($a, $b, $c);
                    let ieee = a.mul_add(b, c);
                    if STRONG_ZERO {
                        (a.simd_eq(zero) | b.simd_eq(zero)).select(c, ieee)
                    } else {
                        ieee
                    }
                }};
            }
            macro_rules! accumulate {
                (|$total:ident, $($x:ident: $n:tt),*| $value:expr) => {{
                    let ($($x,)*) = ($(instruction.sources[$n],)*);
                    assert!($($x < registers.len())&&*);
                    let full_chunks = (rows / LANES).min(BLOCK_ROWS / LANES);
                    // Two accumulators hide the latency of the addition.
                    let (mut even, mut odd) = (zero, zero);
                    for i in 0..full_chunks / 2 {
                        even = { let ($total, $($x),*) = (even, $(load!($x, 2 * i)),*); $value };
                        odd = { let ($total, $($x),*) = (odd, $(load!($x, 2 * i + 1)),*); $value };
                    }
                    for i in full_chunks / 2 * 2..chunks {
                        let next = { let ($total, $($x),*) = (even, $(load!($x, i)),*); $value };
                        even = if i < full_chunks { next } else { in_last_chunk.select(next, even) };
                    }
                    let total = &mut totals[instruction.destination];
                    (f64x8::from_slice(simd, total) + (even + odd)).store_slice(total);
                }};
            }
            match instruction.opcode {
                Opcode::Load(input) => {
                    let (column, to) = (
                        &block.inputs[input][start..start + rows],
                        &mut registers[instruction.destination].0,
                    );
                    let (full_chunks, rest) = column.as_chunks::<LANES>();
                    prefetch(
                        block.inputs[input]
                            .get(start + 2 * BLOCK_ROWS..start + 3 * BLOCK_ROWS)
                            .unwrap_or_default(),
                    );
                    for (to, from) in to.iter_mut().zip(full_chunks) {
                        f64x8::from_slice(simd, from).store_slice(to);
                    }
                    if let Some(last) = rest.len().checked_sub(1) {
                        to[chunks - 1] = std::array::from_fn(|i| rest[i.min(last)]);
                    }
                }
                Opcode::Splat => {
                    let s = scalar!(0);
                    for to in &mut registers[instruction.destination].0[..chunks] {
                        s.store_slice(to);
                    }
                }
                Opcode::Affine => {
                    let (s, t) = (scalar!(0), scalar!(1));
                    set!(|a: 0| multiply_add!(a, s, t))
                }
                Opcode::Centred => {
                    let (s, t) = (scalar!(0), scalar!(1));
                    set!(|a: 0| multiply_add!(a - s, t, zero))
                }
                Opcode::ScaledAdd => {
                    let s = scalar!(0);
                    set!(|a: 0, b: 1| multiply_add!(a, s, b))
                }
                Opcode::MulAdd => set!(|a: 0, b: 1, c: 2| multiply_add!(a, b, c)),
                Opcode::Select => set!(|c: 0, a: 1, b: 2| c.simd_eq(zero).select(b, a)),
                Opcode::Unary(Unary::Recip) => set!(|a: 0| one / a),
                Opcode::Unary(Unary::Sqrt) => set!(|a: 0| a.sqrt()),
                Opcode::Unary(Unary::Abs) => set!(|a: 0| a.abs()),
                Opcode::Unary(Unary::Not) => set!(|a: 0| a.simd_eq(zero).select(one, zero)),
                Opcode::Unary(Unary::Sign) => {
                    set!(|a: 0| a.simd_gt(zero).select(one, a.simd_lt(zero).select(-one, a)))
                }
                Opcode::Binary(Binary::Add) => set!(|a: 0, b: 1| a + b),
                Opcode::Binary(Binary::Sub) => set!(|a: 0, b: 1| a - b),
                Opcode::Binary(Binary::Mul) => set!(|a: 0, b: 1| multiply_add!(a, b, zero)),
                Opcode::Binary(Binary::Div) => set!(|a: 0, b: 1| a / b),
                Opcode::Binary(Binary::Min) => {
                    set!(|a: 0, b: 1| (a.simd_le(b) | a.is_nan()).select(a, b))
                }
                Opcode::Binary(Binary::Max) => {
                    set!(|a: 0, b: 1| (a.simd_ge(b) | a.is_nan()).select(a, b))
                }
                Opcode::Binary(Binary::Less) => set!(|a: 0, b: 1| a.simd_lt(b).select(one, zero)),
                Opcode::Binary(Binary::LessEqual) => {
                    set!(|a: 0, b: 1| a.simd_le(b).select(one, zero))
                }
                Opcode::Binary(Binary::Equal) => set!(|a: 0, b: 1| a.simd_eq(b).select(one, zero)),
                Opcode::Binary(Binary::And) => {
                    set!(|a: 0, b: 1| (a.simd_eq(zero) | b.simd_eq(zero)).select(zero, one))
                }
                Opcode::Binary(Binary::Or) => {
                    set!(|a: 0, b: 1| (a.simd_eq(zero) & b.simd_eq(zero)).select(zero, one))
                }
                Opcode::Unary(function) => apply_unary(function, instruction, registers, chunks),
                Opcode::Binary(operation) => {
                    apply_binary(operation, instruction, registers, chunks)
                }
                Opcode::Intrinsic(index) => {
                    let (call, range) = (&schedule.calls[index], start..start + rows);
                    if !call_intrinsic((index, call), instruction, block, range, registers, calls) {
                        break;
                    }
                }
                Opcode::Sum => accumulate!(|total, a: 0| total + a),
                Opcode::Dot => accumulate!(|total, a: 0, b: 1| multiply_add!(a, b, total)),
                Opcode::SumLn => {
                    totals[instruction.destination][0] +=
                        vector::sum_ln(*SIMD_LEVEL, registers[instruction.sources[0]].prefix(rows));
                }
                Opcode::SumLn1p => {
                    totals[instruction.destination][0] += vector::sum_ln_1p(
                        *SIMD_LEVEL,
                        registers[instruction.sources[0]].prefix(rows),
                    );
                }
                Opcode::Store => {
                    for chunk in &registers[instruction.sources[0]].0[..chunks] {
                        stored_nan |= f64x8::from_slice(simd, chunk).is_nan();
                    }
                    let to =
                        &mut row_outputs[instruction.destination * block.rows + start..][..rows];
                    to.copy_from_slice(registers[instruction.sources[0]].prefix(rows));
                }
            }
        }
    }
    stored_nan.any_true()
}

fn apply_unary(
    function: Unary,
    instruction: &Instruction,
    registers: &mut [Register],
    chunks: usize,
) {
    if let Ok([to, from]) =
        registers.get_disjoint_mut([instruction.destination, instruction.sources[0]])
    {
        to.0[..chunks].copy_from_slice(&from.0[..chunks]);
    }
    let (level, values) =
        (*SIMD_LEVEL, registers[instruction.destination].0[..chunks].as_flattened_mut());
    match function {
        Unary::Exp => vector::exp(level, values),
        Unary::ExpM1 => vector::exp_m1(level, values),
        Unary::Ln => vector::ln(level, values),
        Unary::Ln1p => vector::ln_1p(level, values),
        Unary::LnGamma => vector::ln_gamma(level, values),
        Unary::Digamma => vector::digamma(level, values),
        Unary::Trigamma => vector::trigamma(level, values),
        Unary::LnPhi => vector::ln_phi(level, values),
        Unary::InverseMillsRatio => vector::inverse_mills_ratio(level, values),
        Unary::Sin => vector::sin(level, values),
        Unary::Cos => vector::cos(level, values),
        Unary::Atan => vector::atan(level, values),
        _ => values.iter_mut().for_each(|value| *value = function.apply(*value)),
    }
}

fn apply_binary(
    operation: Binary,
    instruction: &Instruction,
    registers: &mut [Register],
    chunks: usize,
) {
    let (a, mut b) = (registers[instruction.sources[0]], registers[instruction.sources[1]]);
    let (a, values) = (a.prefix(chunks * LANES), b.0[..chunks].as_flattened_mut());
    match operation {
        Binary::Ln1pRatioDerivative(order @ (1 | 2)) => {
            vector::ln_1p_ratio_derivative(*SIMD_LEVEL, a, values, order)
        }
        Binary::ExpM1RatioDerivative(order @ (1 | 2)) => {
            vector::exp_m1_ratio_derivative(*SIMD_LEVEL, a, values, order)
        }
        _ => values.iter_mut().zip(a).for_each(|(b, a)| *b = operation.apply(*a, *b)),
    }
    registers[instruction.destination].0[..chunks].copy_from_slice(&b.0[..chunks]);
}

/// Loads a call's results on one block of rows. Returns false if they need the remaining blocks.
fn call_intrinsic(
    (index, call): (usize, &IntrinsicCall),
    instruction: &Instruction,
    block: BlockInputs,
    rows: Range<usize>,
    registers: &mut [Register],
    calls: &mut CallBuffers,
) -> bool {
    let (mut by_row, mut scalars) = (instruction.sources.iter(), instruction.scalars.iter());
    let argument = |&varies: &bool| match varies {
        true => by_row.next().map(|&register| registers[register].prefix(rows.len())),
        false => scalars.next().map(|&slot| std::slice::from_ref(&block.scalars[slot])),
    };
    let args = call.is_row_argument.iter().filter_map(argument);
    let Some(results) = calls.get_results(index, call, args, block.rows) else { return false };
    for (&register, values) in call.results.iter().zip(results.chunks(block.rows)) {
        let (to, count) = (registers[register].0.as_flattened_mut(), rows.len());
        to[..count].copy_from_slice(&values[rows.clone()]);
        to[count..count.next_multiple_of(LANES)].fill(values[rows.end - 1]);
    }
    true
}

impl Register {
    fn prefix(&self, rows: usize) -> &[f64] {
        &self.0.as_flattened()[..rows]
    }
}
