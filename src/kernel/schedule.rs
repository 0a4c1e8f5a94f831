//! Instruction selection and register allocation. Each register holds a block of rows.

use smallvec::SmallVec;

use super::intrinsic::{IntegralCompiler, Intrinsic, IntrinsicGroups};
use crate::expr::{
    Binary, Expr, ExprMap, Leaf, Op, Unary, ensure_sufficient_stack, traverse_postorder,
};

pub struct Schedule {
    pub instructions: Vec<Instruction>,
    pub register_count: usize,
    pub inputs: Vec<Leaf>,
    pub calls: Vec<IntrinsicCall>,
    pub row_cost_ns: f64,
}

/// `a`, `b`, `c` are the registers in `sources`, and `s`, `t` the slots in `scalars`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opcode {
    Load(usize),
    /// s
    Splat,
    /// a * s + t
    Affine,
    /// (a - s) * t
    Centred,
    /// a * s + b
    ScaledAdd,
    /// a * b + c
    MulAdd,
    Unary(Unary),
    Binary(Binary),
    Select,
    Intrinsic(usize),
    Sum,
    /// The sum of a * b.
    Dot,
    SumLn,
    SumLn1p,
    Store,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub opcode: Opcode,
    /// A register, or the output index of a sum or a store.
    pub destination: usize,
    pub sources: SmallVec<usize, 3>,
    pub scalars: SmallVec<usize, 2>,
}

pub struct IntrinsicCall {
    pub intrinsic: Box<dyn Intrinsic>,
    /// For each argument, whether it is the next source register or the next scalar.
    pub is_row_argument: Vec<bool>,
    pub results: Vec<usize>,
}

impl Schedule {
    /// Appends the scalar operands of the instructions to `scalars`.
    pub fn new(
        sums: &[Expr],
        row_outputs: &[Expr],
        scalars: &mut Vec<Expr>,
        integrator: IntegralCompiler,
    ) -> Self {
        let mut nodes = traverse_postorder(sums.iter().chain(row_outputs), Expr::depends_on_row);
        nodes.retain(|node| node.depends_on_row());
        let mut uses = ExprMap::<usize>::default();
        for used in nodes.iter().flat_map(|node| node.args()).chain(sums).chain(row_outputs) {
            *uses.entry(used.clone()).or_default() += 1;
        }
        let schedule = Schedule {
            instructions: Vec::new(),
            register_count: 0,
            inputs: Vec::new(),
            calls: Vec::new(),
            row_cost_ns: 0.0,
        };
        let groups = IntrinsicGroups::from_nodes(&nodes);
        let mut builder = ScheduleBuilder {
            schedule,
            use_counts: uses,
            registers: ExprMap::default(),
            scalars,
            groups,
            integrator,
        };
        for (index, sum) in sums.iter().enumerate() {
            builder.emit_reduction(sum, index);
        }
        for (index, output) in row_outputs.iter().enumerate() {
            builder.emit(Opcode::Store, Some(index), &[output], &[]);
        }
        builder.schedule.allocate_registers();
        builder.schedule
    }

    /// Replaces each scalar operand by its result slot in the scalar program.
    pub fn assign_scalar_slots(&mut self, slots: &[usize]) {
        for scalar in self.instructions.iter_mut().flat_map(|instruction| &mut instruction.scalars)
        {
            *scalar = slots[*scalar];
        }
    }

    /// Linear-scan allocation: reuses each register after its last use, to stay in the L1 cache.
    fn allocate_registers(&mut self) {
        let mut last_use = vec![0; self.register_count];
        for (position, instruction) in self.instructions.iter().enumerate() {
            instruction.sources.iter().for_each(|&register| last_use[register] = position);
        }
        let (mut physical, mut free, mut count) = (vec![0; self.register_count], Vec::new(), 0);
        for (position, instruction) in self.instructions.iter_mut().enumerate() {
            // The first operand is freed last and so reused first, which lets functions work in
            // place.
            for register in instruction.sources.iter_mut().rev() {
                if last_use[*register] == position && !free.contains(&physical[*register]) {
                    free.push(physical[*register]);
                }
                *register = physical[*register];
            }
            let results = match instruction.opcode {
                Opcode::Intrinsic(index) => &mut self.calls[index].results[..],
                Opcode::Sum | Opcode::Dot | Opcode::SumLn | Opcode::SumLn1p | Opcode::Store => {
                    &mut []
                }
                _ => std::slice::from_mut(&mut instruction.destination),
            };
            for result in results {
                physical[*result] = free.pop().unwrap_or_else(|| {
                    count += 1;
                    count - 1
                });
                *result = physical[*result];
            }
        }
        self.register_count = count;
    }
}

struct ScheduleBuilder<'a> {
    schedule: Schedule,
    use_counts: ExprMap<usize>,
    registers: ExprMap<usize>,
    scalars: &'a mut Vec<Expr>,
    groups: IntrinsicGroups<'a>,
    integrator: IntegralCompiler,
}

impl ScheduleBuilder<'_> {
    fn emit_reduction(&mut self, sum: &Expr, index: usize) {
        let is_pending = sum.depends_on_row() && !self.registers.contains_key(sum);
        let is_single_use = is_pending && self.use_counts[sum] == 1;
        let (opcode, operands): (_, SmallVec<&Expr, 2>) = match (sum.op(), sum.args()) {
            (Op::Binary(Binary::Mul), [a, b]) if is_pending => (Opcode::Dot, [a, b].into()),
            (Op::Unary(Unary::Ln), [a]) if is_single_use => (Opcode::SumLn, [a].into()),
            (Op::Unary(Unary::Ln1p), [a]) if is_single_use => (Opcode::SumLn1p, [a].into()),
            _ => (Opcode::Sum, [sum].into()),
        };
        self.emit(opcode, Some(index), &operands, &[]);
    }

    /// Emits an instruction after those of its operands, and returns its destination.
    fn emit(
        &mut self,
        opcode: Opcode,
        to: Option<usize>,
        rows: &[&Expr],
        scalars: &[&Expr],
    ) -> usize {
        let from = rows
            .iter()
            .map(|operand| ensure_sufficient_stack(|| self.emit_node(operand)))
            .collect();
        let first = self.scalars.len();
        self.scalars.extend(scalars.iter().copied().cloned());
        let to = to.unwrap_or_else(|| self.new_register());
        self.schedule.row_cost_ns += estimate_cost_ns(opcode);
        self.schedule.instructions.push(Instruction {
            opcode,
            destination: to,
            sources: from,
            scalars: (first..self.scalars.len()).collect(),
        });
        to
    }

    fn new_register(&mut self) -> usize {
        self.schedule.register_count += 1;
        self.schedule.register_count - 1
    }

    fn emit_node(&mut self, node: &Expr) -> usize {
        if let Some(register) = self.registers.get(node) {
            return *register;
        }
        let (zero, minus_one) = (&Expr::from(0.0), &Expr::from(-1.0));
        let register = match (node.op(), node.args()) {
            _ if !node.depends_on_row() => self.emit(Opcode::Splat, None, &[], &[node]),
            (Op::Leaf(leaf), _) => {
                self.schedule.inputs.push(*leaf);
                self.emit(Opcode::Load(self.schedule.inputs.len() - 1), None, &[], &[])
            }
            (Op::Binary(Binary::Add), [a, b]) => self.emit_sum(a, b, 1.0),
            (Op::Binary(Binary::Sub), [a, b]) => self.emit_sum(a, b, -1.0),
            (Op::Binary(Binary::Mul), [a, s] | [s, a]) if !s.depends_on_row() => {
                self.emit_scale(a, s)
            }
            (Op::Unary(Unary::Neg), [a]) => match self.match_scaled(a) {
                Some((a, s)) => self.emit_scale(a, &-s),
                None => self.emit(Opcode::Affine, None, &[a], &[minus_one, zero]),
            },
            (Op::Unary(function), [a]) => self.emit(Opcode::Unary(*function), None, &[a], &[]),
            (Op::Binary(operation), [a, b]) => {
                self.emit(Opcode::Binary(*operation), None, &[a, b], &[])
            }
            (Op::Select, [condition, a, b]) => {
                self.emit(Opcode::Select, None, &[condition, a, b], &[])
            }
            _ => return self.emit_intrinsic(node),
        };
        self.registers.insert(node.clone(), register);
        register
    }

    /// The operands of a single-use node, which can be fused into its parent's instruction.
    fn match_fusable<'e>(&self, node: &'e Expr, operation: Binary) -> Option<(&'e Expr, &'e Expr)> {
        node.match_binary(operation)
            .filter(|_| node.depends_on_row() && self.use_counts.get(node) == Some(&1))
    }

    /// The row operand and the scalar operand of a fusable product.
    fn match_scaled<'e>(&self, node: &'e Expr) -> Option<(&'e Expr, &'e Expr)> {
        let (a, b) = self.match_fusable(node, Binary::Mul)?;
        (a.depends_on_row() != b.depends_on_row()).then_some(if a.depends_on_row() {
            (a, b)
        } else {
            (b, a)
        })
    }

    fn emit_scale(&mut self, row: &Expr, scalar: &Expr) -> usize {
        match self.match_fusable(row, Binary::Sub) {
            Some((a, shift)) if !shift.depends_on_row() => {
                self.emit(Opcode::Centred, None, &[a], &[shift, scalar])
            }
            _ => self.emit(Opcode::Affine, None, &[row], &[scalar, &0.0.into()]),
        }
    }

    /// a + sign * b
    fn emit_sum(&mut self, a: &Expr, b: &Expr, sign: f64) -> usize {
        let one = Expr::from(1.0);
        if !a.depends_on_row() || !b.depends_on_row() {
            let (row, sign, shift) =
                if a.depends_on_row() { (a, 1.0, sign * b) } else { (b, sign, a.clone()) };
            let (row, scale) = self.match_scaled(row).unwrap_or((row, &one));
            return self.emit(Opcode::Affine, None, &[row], &[&(sign * scale), &shift]);
        }
        if let Some((b, scale)) = self.match_scaled(b) {
            return self.emit(Opcode::ScaledAdd, None, &[b, a], &[&(sign * scale)]);
        }
        if sign < 0.0 {
            return self.emit(Opcode::Binary(Binary::Sub), None, &[a, b], &[]);
        }
        match (
            self.match_scaled(a),
            self.match_fusable(a, Binary::Mul),
            self.match_fusable(b, Binary::Mul),
        ) {
            (Some((a, scale)), _, _) => self.emit(Opcode::ScaledAdd, None, &[a, b], &[scale]),
            (_, Some((p, q)), _) => self.emit(Opcode::MulAdd, None, &[p, q, b], &[]),
            (_, _, Some((p, q))) => self.emit(Opcode::MulAdd, None, &[p, q, a], &[]),
            _ => self.emit(Opcode::Binary(Binary::Add), None, &[a, b], &[]),
        }
    }

    fn emit_intrinsic(&mut self, node: &Expr) -> usize {
        let (rows, scalars): (Vec<&Expr>, Vec<&Expr>) =
            node.args().iter().partition(|a| a.depends_on_row());
        if let Some((routine, members)) = self.groups.compile_group(node, self.integrator) {
            let results: Vec<usize> = members.iter().map(|_| self.new_register()).collect();
            self.registers.extend(members.into_iter().cloned().zip(results.iter().copied()));
            self.schedule.row_cost_ns += routine.row_cost_ns();
            let by_row = node.args().iter().map(Expr::depends_on_row).collect();
            self.schedule.calls.push(IntrinsicCall {
                intrinsic: routine,
                is_row_argument: by_row,
                results,
            });
            self.emit(Opcode::Intrinsic(self.schedule.calls.len() - 1), Some(0), &rows, &scalars);
        }
        self.registers[node]
    }
}

/// The estimated time per row, in nanoseconds.
fn estimate_cost_ns(opcode: Opcode) -> f64 {
    use Unary::*;
    match opcode {
        Opcode::Unary(Recip | Sqrt | Abs | Sign | Floor | Not) => 0.3,
        Opcode::Unary(Exp | ExpM1 | Ln | Ln1p) => 1.2,
        Opcode::Unary(_) | Opcode::Binary(Binary::Pow) => 6.0,
        Opcode::Binary(
            Binary::Zeta(_)
            | Binary::LnRising
            | Binary::DigammaDifference
            | Binary::TrigammaDifference,
        ) => 30.0,
        _ => 0.2,
    }
}
