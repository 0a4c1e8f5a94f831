//! The row-independent part of a program.

use smallvec::SmallVec;

use super::intrinsic::{IntegralCompiler, Intrinsic, IntrinsicGroups};
use crate::expr::{
    ArgumentId, Binary, Expr, ExprMap, Leaf, Op, ParameterId, ParameterIndex, Unary,
    mul_strong_zero, traverse_postorder,
};

pub type Slots = Vec<f64>;

/// Enough slots for typical models, so that one allocation serves all programs of an iteration.
const RESERVED_SLOTS: usize = 120;

pub struct ScalarProgram {
    /// The initial contents of the slots, including constants.
    initial: Vec<f64>,
    instructions: Vec<(u32, ScalarInstruction)>,
    calls: Vec<ScalarCall>,
}

#[derive(Clone, Copy)]
enum ScalarInstruction {
    Param(u32),
    Statistic(u32),
    Add(u32, u32),
    Sub(u32, u32),
    Mul(u32, u32),
    Unary(Unary, u32),
    Binary(Binary, u32, u32),
    Select(u32, u32, u32),
    Intrinsic(u32),
}

struct ScalarCall {
    intrinsic: Box<dyn Intrinsic>,
    args: Vec<u32>,
    result_count: usize,
}

impl ScalarProgram {
    /// The program, and the result slot of each of `roots`.
    pub fn compile(roots: &[Expr], integrator: IntegralCompiler) -> (ScalarProgram, Vec<usize>) {
        let nodes = traverse_postorder(roots, |_| true);
        let mut groups = IntrinsicGroups::from_nodes(&nodes);
        let mut program =
            ScalarProgram { initial: Vec::new(), instructions: Vec::new(), calls: Vec::new() };
        let mut slots = ExprMap::<u32>::default();
        for node in nodes {
            if slots.contains_key(node) {
                continue;
            }
            let slot = program.initial.len() as u32;
            let arg = |i: usize| slots[&node.args()[i]];
            let mut results = vec![node];
            let instruction = match node.op() {
                Op::Leaf(
                    Leaf::Param(ParameterId(i))
                    | Leaf::Estimate(ParameterIndex(i))
                    | Leaf::Argument(ArgumentId(i)),
                ) => Some(ScalarInstruction::Param(*i as u32)),
                Op::Leaf(Leaf::Centre(id) | Leaf::RowSum(id) | Leaf::Aggregate(id)) => {
                    Some(ScalarInstruction::Statistic(id.0 as u32))
                }
                Op::Const(_) | Op::Leaf(_) => None,
                Op::Unary(function) => Some(ScalarInstruction::Unary(*function, arg(0))),
                Op::Binary(Binary::Add) => Some(ScalarInstruction::Add(arg(0), arg(1))),
                Op::Binary(Binary::Sub) => Some(ScalarInstruction::Sub(arg(0), arg(1))),
                Op::Binary(Binary::Mul) => Some(ScalarInstruction::Mul(arg(0), arg(1))),
                Op::Binary(operation) => {
                    Some(ScalarInstruction::Binary(*operation, arg(0), arg(1)))
                }
                Op::Select => Some(ScalarInstruction::Select(arg(0), arg(1), arg(2))),
                Op::Special(..) | Op::Integral(_) => {
                    groups.compile_group(node, integrator).map(|(routine, members)| {
                        let args = (0..node.args().len()).map(arg).collect();
                        results = members;
                        program.calls.push(ScalarCall {
                            intrinsic: routine,
                            args,
                            result_count: results.len(),
                        });
                        ScalarInstruction::Intrinsic(program.calls.len() as u32 - 1)
                    })
                }
            };
            program.instructions.extend(instruction.map(|instruction| (slot, instruction)));
            for result in results {
                slots.insert(result.clone(), program.initial.len() as u32);
                program.initial.push(result.as_constant().unwrap_or(f64::NAN));
            }
        }
        (program, roots.iter().map(|root| slots[root] as usize).collect())
    }

    pub fn cost_ns(&self) -> f64 {
        4.0 * self.instructions.len() as f64
            + self.calls.iter().map(|call| call.intrinsic.row_cost_ns()).sum::<f64>()
    }

    pub fn run(&self, parameters: &[f64], statistics: &[f64], slots: &mut Slots) {
        slots.clear();
        slots.reserve(RESERVED_SLOTS);
        slots.extend_from_slice(&self.initial);
        let slots = &mut slots[..];
        for &(slot, instruction) in &self.instructions {
            let load = |i: u32| slots[i as usize];
            slots[slot as usize] = match instruction {
                ScalarInstruction::Param(i) => parameters[i as usize],
                ScalarInstruction::Statistic(i) => statistics[i as usize],
                ScalarInstruction::Add(a, b) => load(a) + load(b),
                ScalarInstruction::Sub(a, b) => load(a) - load(b),
                ScalarInstruction::Mul(a, b) => mul_strong_zero(load(a), load(b)),
                ScalarInstruction::Unary(function, a) => function.apply(load(a)),
                ScalarInstruction::Binary(operation, a, b) => operation.apply(load(a), load(b)),
                ScalarInstruction::Select(condition, a, b) => {
                    load(if load(condition) != 0.0 { a } else { b })
                }
                ScalarInstruction::Intrinsic(index) => {
                    let call = &self.calls[index as usize];
                    let (before, after) = slots.split_at_mut(slot as usize);
                    let args: SmallVec<&[f64], 8> = call
                        .args
                        .iter()
                        .map(|&a| std::slice::from_ref(&before[a as usize]))
                        .collect();
                    call.intrinsic.run(&args, 1, &mut after[..call.result_count]);
                    continue;
                }
            };
        }
    }
}
