//! The nodes of the expression graph, and their structural equality.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::function::{Binary, Special, Unary};
use super::interval::Interval;
use super::leaf::Leaf;

/// A shared handle to a node. Handles are equal if their expressions are structurally equal, up to
/// the operand order of commutative operations and the intervals of leaves.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    op: Op,
    args: Args,
    hash: u64,
    /// The interned identity, shared by nodes that were proved equal; 0 until the first proof.
    class: AtomicU64,
    range: Interval,
    depth: u32,
    depends_on_parameters: bool,
    depends_on_row: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Const(f64),
    Leaf(Leaf),
    Unary(Unary),
    Binary(Binary),
    /// Condition, then, otherwise.
    Select,
    /// The element of [`Special::evaluate_partials`] at this index.
    Special(Special, usize),
    Integral(Arc<Integral>),
}

/// An integral, as a function of its node's arguments: the two limits, then the integrand's inputs.
///
/// Its expressions are closed: their only leaves are `IntegrationVariable` and `Argument(i)`, the
/// i-th input. Graph passes therefore treat the node like any other function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Integral {
    pub log_density: Expr,
    pub measure: Measure,
    pub kind: IntegralKind,
    /// Whether an undefined term makes the result NaN. Otherwise it counts as zero, as in a density.
    pub is_strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Continuous,
    /// A sum over the integers between the limits, inclusive.
    Counting,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IntegralKind {
    LogMass,
    /// The mean of an expression under the normalized density.
    Mean(Expr),
    /// The integral of an expression of any sign times the density.
    Total(Expr),
    /// The quantile at the probability in the last argument. The expression is a cubically
    /// convergent iteration for it, whose first two derivatives at the fixed point are therefore
    /// those of the quantile.
    Quantile(Expr),
}

pub(super) type Args = SmallVec<Expr, 2>;
pub type ExprMap<V> = HashMap<Expr, V, BuildHasherDefault<NodeHasher>>;
pub type ExprSet = HashSet<Expr, BuildHasherDefault<NodeHasher>>;

impl Expr {
    pub fn constant(value: f64) -> Expr {
        // Adding zero turns -0 into 0, so that there is one zero.
        Expr::from_parts(Op::Const(value + 0.0), Args::new(), Interval::point(value))
    }

    /// NaN, as an alternative to values in `range`. Like any range, that excludes NaN.
    pub fn undefined(range: Interval) -> Expr {
        Expr::from_parts(Op::Const(f64::NAN), Args::new(), range)
    }

    /// A leaf whose values are known to lie in `range`.
    pub fn leaf(leaf: Leaf, range: Interval) -> Expr {
        Expr::from_parts(Op::Leaf(leaf), Args::new(), range)
    }

    pub(super) fn from_parts(op: Op, args: Args, range: Interval) -> Expr {
        let mut hasher = NodeHasher::default();
        std::mem::discriminant(&op).hash(&mut hasher);
        match &op {
            Op::Const(value) => value.to_bits().hash(&mut hasher),
            Op::Leaf(leaf) => leaf.hash(&mut hasher),
            Op::Unary(function) => function.hash(&mut hasher),
            Op::Binary(operation) => operation.hash(&mut hasher),
            Op::Select => {}
            Op::Special(function, index) => (function, index).hash(&mut hasher),
            Op::Integral(integral) => integral.hash(&mut hasher),
        }
        match &args[..] {
            [a, b] if op.is_commutative() && a.0.hash > b.0.hash => (b, a).hash(&mut hasher),
            _ => args.iter().for_each(|arg| arg.hash(&mut hasher)),
        }
        let leaf = if let Op::Leaf(leaf) = op { Some(leaf) } else { None };
        Expr(Arc::new(Node {
            hash: hasher.finish(),
            class: AtomicU64::new(0),
            range,
            depth: args.iter().map(|arg| arg.0.depth + 1).max().unwrap_or(0),
            depends_on_parameters: leaf.is_some_and(Leaf::depends_on_parameters)
                || args.iter().any(Expr::depends_on_parameters),
            depends_on_row: leaf.is_some_and(Leaf::depends_on_row)
                || args.iter().any(Expr::depends_on_row),
            op,
            args,
        }))
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    pub fn range(&self) -> Interval {
        self.0.range
    }

    /// The length of the longest path to a leaf.
    pub fn depth(&self) -> usize {
        self.0.depth as usize
    }

    /// A deterministic key for a canonical order of expressions. It does not identify one.
    pub fn sort_key(&self) -> u64 {
        self.0.hash
    }

    pub fn depends_on_parameters(&self) -> bool {
        self.0.depends_on_parameters
    }

    pub fn depends_on_row(&self) -> bool {
        self.0.depends_on_row
    }

    pub fn is_data_only(&self) -> bool {
        self.depends_on_row() && !self.depends_on_parameters()
    }

    pub fn as_constant(&self) -> Option<f64> {
        if let Op::Const(value) = self.op() { Some(*value) } else { None }
    }

    pub fn is_constant(&self, value: f64) -> bool {
        self.as_constant() == Some(value)
    }

    pub fn as_leaf(&self) -> Option<Leaf> {
        if let Op::Leaf(leaf) = self.op() { Some(*leaf) } else { None }
    }

    /// The argument, if this node applies `function`.
    pub fn match_unary(&self, function: Unary) -> Option<&Expr> {
        matches!(self.op(), Op::Unary(f) if *f == function).then(|| &self.args()[0])
    }

    /// The operands, if this node applies `operation`.
    pub fn match_binary(&self, operation: Binary) -> Option<(&Expr, &Expr)> {
        matches!(self.op(), Op::Binary(b) if *b == operation)
            .then(|| (&self.args()[0], &self.args()[1]))
    }
}

impl Op {
    /// The value at numeric arguments; `None` for leaves and integrals.
    pub fn apply(&self, args: &[f64]) -> Option<f64> {
        Some(match self {
            Op::Const(value) => *value,
            Op::Unary(function) => function.apply(args[0]),
            Op::Binary(operation) => operation.apply(args[0], args[1]),
            Op::Select => args[if args[0] != 0.0 { 1 } else { 2 }],
            Op::Special(function, 0) => function.evaluate(args),
            Op::Special(function, index) => function.evaluate_partials(args)[*index],
            Op::Leaf(_) | Op::Integral(_) => return None,
        })
    }

    fn is_commutative(&self) -> bool {
        use Binary::*;
        matches!(self, Op::Binary(Add | Mul | Min | Max | Equal | And | Or))
    }

    /// Whether each value takes an iterative numerical method.
    pub fn is_intrinsic(&self) -> bool {
        matches!(self, Op::Special(..) | Op::Integral(_))
    }

    /// Whether the value is always 0 or 1.
    pub fn is_condition(&self) -> bool {
        use Binary::*;
        matches!(self, Op::Binary(Less | LessEqual | Equal | And | Or) | Op::Unary(Unary::Not))
    }
}

impl PartialEq for Expr {
    #[inline]
    fn eq(&self, other: &Expr) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.hash == other.0.hash && unify(&self.0, &other.0)
    }
}

/// Compares two nodes structurally and, if they are equal, interns them in one class. Later
/// comparisons stop there, so shared subgraphs are not revisited and no global table is needed.
fn unify(a: &Node, b: &Node) -> bool {
    static NEXT_CLASS: AtomicU64 = AtomicU64::new(1);
    if a.args.is_empty() {
        return match (&a.op, &b.op) {
            (Op::Const(a), Op::Const(b)) => a.to_bits() == b.to_bits(),
            (a, b) => a == b,
        };
    }
    let classes = [a, b].map(|node| node.class.load(Relaxed));
    if classes[0] == classes[1] && classes[0] != 0 {
        return true;
    }
    let is_equal = ensure_sufficient_stack(|| {
        a.op == b.op
            && (a.args == b.args || a.op.is_commutative() && a.args.iter().rev().eq(&b.args))
    });
    if is_equal {
        let oldest = classes.into_iter().filter(|&class| class != 0).min();
        let class = oldest.unwrap_or_else(|| NEXT_CLASS.fetch_add(1, Relaxed));
        [a, b].iter().for_each(|node| node.class.store(class, Relaxed));
    }
    is_equal
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Runs one level of a recursion over a graph, growing the stack if necessary.
pub fn ensure_sufficient_stack<T>(recurse: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, recurse)
}

impl Drop for Node {
    /// Frees deep graphs without recursion.
    fn drop(&mut self) {
        if self.depth < 64 {
            return;
        }
        let mut pending = std::mem::take(&mut self.args).into_vec();
        while let Some(Expr(shared)) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(shared) {
                pending.extend(node.args.drain(..));
            }
        }
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.args() {
            [] => write!(f, "{:?}", self.op()),
            args => write!(f, "{:?}{args:?}", self.op()),
        }
    }
}

/// A hasher with no random state, so that the canonical order is the same in every run.
#[derive(Default)]
pub struct NodeHasher(u64);

impl Hasher for NodeHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    /// One round of SplitMix64.
    fn write_u64(&mut self, word: u64) {
        let mut hash = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ word;
        hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        self.0 = hash ^ (hash >> 31);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::ParameterId;

    fn create_parameter(index: usize) -> Expr {
        Expr::leaf(Leaf::Param(ParameterId(index)), Interval::ANY)
    }

    fn with_hash(mut expr: Expr, hash: u64) -> Expr {
        Arc::get_mut(&mut expr.0).unwrap().hash = hash;
        expr
    }

    #[test]
    fn hash_collisions_do_not_merge_nodes() {
        let [a, b] = [0, 1].map(|index| with_hash(create_parameter(index), 7));
        assert_ne!(a, b);
        assert_eq!(a.exp().sort_key(), b.exp().sort_key());
        let difference = a.exp() - b.exp();
        assert_eq!(difference.collect_nodes().len(), 5);
        assert_eq!(&a * &b, &b * &a);
        assert_ne!(&a / &b, &b / &a);
    }

    #[test]
    fn equality_is_linear_in_deep_shared_graphs() {
        let build = |first| (0..20_000).fold(create_parameter(first), |x, _| x.exp() / &x);
        assert!(build(0) == build(0) && build(0) != build(1));
    }

    #[test]
    fn constants_compare_by_value_with_one_zero_and_a_reflexive_nan() {
        assert_eq!(Expr::constant(-0.0), Expr::constant(0.0));
        assert_eq!(Expr::constant(f64::NAN), Expr::constant(f64::NAN));
    }
}
