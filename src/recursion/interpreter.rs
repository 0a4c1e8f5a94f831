//! Runs nonlinear or coupled feedback one row at a time.

use smallvec::SmallVec;

use crate::expr::{
    ArgumentId, Binary, Expr, ExprMap, Interval, Leaf, Op, Unary, ensure_sufficient_stack,
    mul_strong_zero,
};
use crate::quadrature::ScalarFunction;

/// An index into the memory of a schedule, which advances with the row unless it is a scalar's.
#[derive(Clone, Copy, Default)]
pub struct Address {
    pub offset: u32,
    row_mask: u32,
}

impl Address {
    pub fn from_scalar(offset: usize) -> Address {
        Address { offset: offset as u32, row_mask: 0 }
    }

    pub fn from_column(offset: usize) -> Address {
        Address { offset: offset as u32, row_mask: u32::MAX }
    }

    pub fn is_scalar(self) -> bool {
        self.row_mask == 0
    }

    #[inline(always)]
    fn resolve(self, row: u32) -> usize {
        (self.offset + (row & self.row_mask)) as usize
    }
}

/// Provides the operands and the temporaries of an interpreter.
pub trait AddressSpace {
    /// `None` unless `node` is a leaf or independent of the row.
    fn locate(&mut self, node: &Expr) -> Option<Address>;

    fn allocate_scalar(&mut self) -> Address;
}

#[derive(Clone, Copy)]
enum Opcode {
    Add,
    Sub,
    Div,
    /// a * b + c
    MulAdd,
    Select,
    Unary(Unary),
    Binary(Binary),
    /// The function with this index.
    Call(usize),
}

struct Instruction {
    opcode: Opcode,
    destination: Address,
    sources: [Address; 3],
}

#[derive(Default)]
pub struct Interpreter {
    instructions: Vec<Instruction>,
    /// Integrals and special functions, with their arguments.
    calls: Vec<(ScalarFunction, Vec<Address>)>,
    results: ExprMap<Address>,
}

impl Interpreter {
    /// Appends the instructions that write `formula` to `destination` on each row.
    pub fn add_assignment(
        &mut self,
        destination: Address,
        formula: &Expr,
        space: &mut impl AddressSpace,
    ) {
        match self.results.get(formula).copied().or_else(|| space.locate(formula)) {
            Some(source) => {
                let (opcode, sources) = (Opcode::Unary(Unary::StopGradient), [source; 3]);
                self.instructions.push(Instruction { opcode, destination, sources });
            }
            None => self.emit_operation(destination, formula, space),
        }
    }

    fn emit_node(&mut self, node: &Expr, space: &mut impl AddressSpace) -> Address {
        self.results.get(node).copied().or_else(|| space.locate(node)).unwrap_or_else(|| {
            let destination = space.allocate_scalar();
            ensure_sufficient_stack(|| self.emit_operation(destination, node, space));
            destination
        })
    }

    fn emit_operation(&mut self, destination: Address, node: &Expr, space: &mut impl AddressSpace) {
        let is_pending =
            |product: &Expr| product.depends_on_row() && !self.results.contains_key(product);
        let (opcode, operands): (_, Vec<Expr>) = match (node.op(), node.args()) {
            (Op::Binary(Binary::Add), [product, c] | [c, product])
                if let Some((a, b)) = product.match_binary(Binary::Mul)
                    && is_pending(product) =>
            {
                (Opcode::MulAdd, vec![a.clone(), b.clone(), c.clone()])
            }
            (Op::Binary(Binary::Mul), [a, b]) => {
                (Opcode::MulAdd, vec![a.clone(), b.clone(), 0.0.into()])
            }
            (op, args) => {
                let opcode = match op {
                    Op::Binary(Binary::Add) => Opcode::Add,
                    Op::Binary(Binary::Sub) => Opcode::Sub,
                    Op::Binary(Binary::Div) => Opcode::Div,
                    Op::Binary(operation) => Opcode::Binary(*operation),
                    Op::Unary(function) => Opcode::Unary(*function),
                    Op::Select => Opcode::Select,
                    _ => Opcode::Call(0),
                };
                (opcode, args.to_vec())
            }
        };
        let addresses: Vec<Address> = operands.iter().map(|x| self.emit_node(x, space)).collect();
        let sources = std::array::from_fn(|i| addresses.get(i).copied().unwrap_or_default());
        let opcode = match opcode {
            Opcode::Call(_) => {
                let to_argument =
                    |index| Expr::leaf(Leaf::Argument(ArgumentId(index)), Interval::ANY);
                let arguments: Vec<Expr> = (0..operands.len()).map(to_argument).collect();
                self.calls.push((ScalarFunction::new(&[node.with_args(&arguments)]), addresses));
                Opcode::Call(self.calls.len() - 1)
            }
            other => other,
        };
        self.instructions.push(Instruction { opcode, destination, sources });
        self.results.insert(node.clone(), destination);
    }

    pub fn row_cost_ns(&self) -> f64 {
        2.0 * self.instructions.len() as f64 + 500.0 * self.calls.len() as f64
    }

    pub fn run(&self, memory: &mut [f64], row_count: usize) {
        if self.instructions.is_empty() {
            return;
        }
        for row in 0..row_count as u32 {
            for Instruction { opcode, destination, sources } in &self.instructions {
                let load = |index: usize| memory[sources[index].resolve(row)];
                memory[destination.resolve(row)] = match *opcode {
                    Opcode::MulAdd => {
                        let ieee = load(0) * load(1) + load(2);
                        if ieee.is_nan() {
                            std::hint::cold_path();
                            mul_strong_zero(load(0), load(1)) + load(2)
                        } else {
                            ieee
                        }
                    }
                    Opcode::Add => load(0) + load(1),
                    Opcode::Sub => load(0) - load(1),
                    Opcode::Div => load(0) / load(1),
                    Opcode::Select => load(if load(0) != 0.0 { 1 } else { 2 }),
                    Opcode::Unary(function) => function.apply(load(0)),
                    Opcode::Binary(operation) => operation.apply(load(0), load(1)),
                    Opcode::Call(index) => {
                        let (function, addresses) = &self.calls[index];
                        let arguments: SmallVec<f64, 8> =
                            addresses.iter().map(|address| memory[address.resolve(row)]).collect();
                        function.evaluate(&arguments)[0]
                    }
                };
            }
        }
    }
}
