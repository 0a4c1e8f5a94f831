//! Forward-mode differentiation: num-dual's hyper-dual numbers, run over the graph.
//!
//! Over expressions they build the gradient and Hessian as new nodes, which can be differentiated
//! again to any order. Over `f64` they are the reference for the kernel's tests.

use num_dual::HyperDual;

use super::function::upper_triangle_indices;
use super::leaf::Leaf;
use super::node::{Expr, ExprMap, Op};
use super::number::Number;
use super::rules::differentiate_op;
use super::traverse::traverse_postorder;

/// An expression with its first and second derivatives.
#[derive(Clone, Debug)]
pub struct Derivatives {
    pub value: Expr,
    pub gradient: Vec<Expr>,
    /// The upper triangle, in the order of [`upper_triangle_indices`].
    pub hessian: Vec<Expr>,
}

impl Expr {
    pub fn compute_derivatives(&self, leaves: &[Leaf]) -> Derivatives {
        Tape::new(self, Expr::clone).compute_derivatives(leaves)
    }

    /// The partial derivatives in subexpressions, each of which is held as an independent variable.
    /// Without `with_hessian`, the result's `hessian` is empty.
    pub fn compute_partials(&self, inputs: &[Expr], with_hessian: bool) -> Derivatives {
        let leaves: Vec<Leaf> = (0..inputs.len()).map(Leaf::Placeholder).collect();
        let symbols: ExprMap<Op> =
            inputs.iter().cloned().zip(leaves.iter().map(|leaf| Op::Leaf(*leaf))).collect();
        let tape = Tape::with_symbols(self, |node| symbols.get(node), Expr::clone);
        if with_hessian {
            return tape.compute_derivatives(&leaves);
        }
        let gradient = leaves.iter().map(|leaf| tape.run(*leaf, None).eps1).collect();
        Derivatives { value: self.clone(), gradient, hessian: Vec::new() }
    }

    pub fn compute_gradient(&self, leaves: &[Leaf]) -> Vec<Expr> {
        let tape = Tape::new(self, Expr::clone);
        leaves.iter().map(|leaf| tape.run(*leaf, None).eps1).collect()
    }

    pub fn differentiate(&self, leaf: Leaf) -> Expr {
        self.to_dual(leaf, None).eps1
    }

    pub(super) fn to_dual(&self, first: Leaf, second: Option<Leaf>) -> HyperDual<Expr> {
        Tape::new(self, Expr::clone).run(first, second)
    }
}

impl Derivatives {
    /// The value, the gradient and the Hessian, concatenated.
    pub fn into_vec(self) -> Vec<Expr> {
        [vec![self.value], self.gradient, self.hessian].concat()
    }
}

/// A graph in postorder: each node's operation, argument indices and value.
pub struct Tape<'a, T> {
    entries: Vec<(&'a Op, Vec<usize>, T)>,
}

impl Tape<'_, Expr> {
    fn compute_derivatives(&self, leaves: &[Leaf]) -> Derivatives {
        let (mut gradient, mut hessian) = (Vec::new(), Vec::new());
        for (i, j) in upper_triangle_indices(leaves.len()) {
            let dual = self.run(leaves[i], Some(leaves[j]));
            if i == j {
                gradient.push(dual.eps1);
            }
            hessian.push(dual.eps1eps2);
        }
        Derivatives { value: self.entries[self.entries.len() - 1].2.clone(), gradient, hessian }
    }
}

impl<'a, T: Number> Tape<'a, T> {
    pub fn new(root: &'a Expr, get_value: impl FnMut(&Expr) -> T) -> Self {
        Tape::with_symbols(root, |_| None, get_value)
    }

    /// A node for which `find_symbol` gives a leaf is recorded as that leaf.
    fn with_symbols(
        root: &'a Expr,
        find_symbol: impl Fn(&Expr) -> Option<&'a Op>,
        mut get_value: impl FnMut(&Expr) -> T,
    ) -> Self {
        let (mut indices, mut entries) = (ExprMap::default(), Vec::new());
        for node in traverse_postorder([root], |node| find_symbol(node).is_none()) {
            indices.insert(node.clone(), entries.len());
            let (op, args) = match find_symbol(node) {
                Some(symbol) => (symbol, Vec::new()),
                None => (node.op(), node.args().iter().map(|arg| indices[arg]).collect()),
            };
            entries.push((op, args, get_value(node)));
        }
        Tape { entries }
    }

    /// The root as a dual number, with one leaf seeded in each of the two directions.
    pub fn run(&self, first: Leaf, second: Option<Leaf>) -> HyperDual<T> {
        // `None` marks a node that does not depend on the seeded leaves.
        let mut duals: Vec<Option<HyperDual<T>>> = Vec::with_capacity(self.entries.len());
        let get_dual = |duals: &[Option<HyperDual<T>>], i: usize| {
            duals[i].clone().unwrap_or_else(|| HyperDual::from_re(self.entries[i].2.clone()))
        };
        for (op, args, value) in &self.entries {
            let dual = match op {
                Op::Leaf(leaf) if *leaf == first || Some(*leaf) == second => {
                    let [a, b] = [Some(first), second].map(|seed| f64::from(seed == Some(*leaf)));
                    Some(HyperDual::new(value.clone(), a.into(), b.into(), T::zero()))
                }
                _ if args.iter().all(|&i| duals[i].is_none()) => None,
                _ => {
                    let args: Vec<_> = args.iter().map(|&i| get_dual(&duals, i)).collect();
                    let dual = differentiate_op(op, value, &args);
                    dual.map(|dual| HyperDual { re: value.clone(), ..dual })
                }
            };
            duals.push(dual);
        }
        get_dual(&duals, duals.len() - 1)
    }
}
