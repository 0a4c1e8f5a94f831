//! Traversal and bottom-up rewriting of the graph.

use std::collections::HashSet;
use std::hash::BuildHasherDefault;

use super::function::Unary;
use super::leaf::Leaf;
use super::node::{Args, Expr, ExprMap, NodeHasher, Op};

impl Expr {
    /// Every node once, in postorder.
    pub fn collect_nodes(&self) -> Vec<&Expr> {
        traverse_postorder([self], |_| true)
    }

    /// The leaves, in the order of their first use.
    pub fn collect_leaves(&self) -> Vec<Leaf> {
        self.collect_nodes().into_iter().filter_map(Expr::as_leaf).collect()
    }

    pub fn contains_leaf(&self, leaf: Leaf) -> bool {
        self.collect_leaves().contains(&leaf)
    }

    /// Replaces leaves. The logarithm of a replaced leaf is distributed over its replacement.
    pub fn substitute(&self, mut replace: impl FnMut(Leaf) -> Option<Expr>) -> Expr {
        self.rewrite(|node, args| match (node.op(), node.args()) {
            (Op::Leaf(leaf), _) => replace(*leaf),
            (Op::Unary(Unary::Ln), [old]) if old.as_leaf().is_some() => Some(args[0].ln()),
            (Op::Unary(Unary::Ln1p), [old]) if old.depth() <= 1 => Some((1.0 + &args[0]).ln()),
            _ => None,
        })
    }

    /// Replaces leaves by other leaves with the same intervals.
    pub fn rename_leaves(&self, mut rename: impl FnMut(Leaf) -> Option<Leaf>) -> Expr {
        self.rewrite(|node, _| Some(Expr::leaf(rename(node.as_leaf()?)?, node.range())))
    }

    pub fn rewrite(&self, rule: impl FnMut(&Expr, &[Expr]) -> Option<Expr>) -> Expr {
        rewrite_all(std::slice::from_ref(self), rule).swap_remove(0)
    }
}

/// The nodes reachable from `roots`, each once and after its arguments. The traversal does not
/// enter the arguments of a node for which `descend` is false.
pub fn traverse_postorder<'a>(
    roots: impl IntoIterator<Item = &'a Expr>,
    mut descend: impl FnMut(&Expr) -> bool,
) -> Vec<&'a Expr> {
    let mut seen = HashSet::with_capacity_and_hasher(64, BuildHasherDefault::<NodeHasher>::new());
    let mut order = Vec::with_capacity(64);
    let mut stack = Vec::with_capacity(32);
    for root in roots {
        stack.push((root, false));
        while let Some((node, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(node);
            } else if seen.insert(node) {
                stack.push((node, true));
                if descend(node) {
                    stack.extend(node.args().iter().rev().map(|arg| (arg, false)));
                }
            }
        }
    }
    order
}

/// Rebuilds `roots` bottom-up. `rule` receives each original node and its rewritten arguments.
pub fn rewrite_all(
    roots: &[Expr],
    mut rule: impl FnMut(&Expr, &[Expr]) -> Option<Expr>,
) -> Vec<Expr> {
    let mut rewritten = ExprMap::<Expr>::default();
    for node in traverse_postorder(roots, |_| true) {
        let args: Args = node.args().iter().map(|arg| rewritten[arg].clone()).collect();
        let new = rule(node, &args).unwrap_or_else(|| node.with_args(&args));
        rewritten.insert(node.clone(), new);
    }
    roots.iter().map(|root| rewritten[root].clone()).collect()
}
