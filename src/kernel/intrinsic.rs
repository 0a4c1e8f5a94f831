//! Multi-output operations: integrals and special functions.

use std::collections::HashMap;

use smallvec::SmallVec;

use crate::expr::{Expr, ExprMap, Integral, Measure, Op, Special};

/// The relative error allowed in an interpolated special function, whose own is about 1e-14.
const SPECIAL_TOLERANCE: f64 = 1e-12;

pub trait Intrinsic: Send + Sync {
    /// Each argument has `rows` values, or one that is broadcast. `out` is column-major, with
    /// `rows` values for each result.
    fn run(&self, args: &[&[f64]], rows: usize, out: &mut [f64]);

    /// The estimated time per row, in nanoseconds.
    fn row_cost_ns(&self) -> f64;

    fn get_smoothness(&self) -> &Smoothness;
}

/// Where and how accurately an intrinsic may be interpolated between rows.
pub struct Smoothness {
    /// For each argument, whether the results have no isolated values or hidden peaks in it.
    pub is_smooth: Vec<bool>,
    pub relative_tolerance: f64,
    /// For each result, the magnitude below which the tolerance is absolute.
    pub min_magnitudes: Vec<f64>,
}

/// Compiles the intrinsic for integrals that share a density and the given arguments.
pub type IntegralCompiler = fn(&[&Integral], &[Expr]) -> Box<dyn Intrinsic>;

/// The nodes of a graph, grouped by the intrinsic call that computes them.
pub struct IntrinsicGroups<'a> {
    groups: Vec<Vec<&'a Expr>>,
    by_node: ExprMap<usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum GroupKey<'a> {
    Special(Special, &'a [Expr]),
    Integral(&'a Expr, Measure, &'a [Expr]),
}

impl<'a> IntrinsicGroups<'a> {
    pub fn from_nodes(nodes: &[&'a Expr]) -> Self {
        let (mut by_key, mut groups, mut by_node) =
            (HashMap::new(), Vec::new(), ExprMap::default());
        for (&node, key) in nodes.iter().filter_map(|node| Some((node, get_group_key(node)?))) {
            let index = *by_key.entry(key).or_insert(groups.len());
            groups.resize_with(by_key.len(), Vec::new);
            groups[index].push(node);
            by_node.insert(node.clone(), index);
        }
        IntrinsicGroups { groups, by_node }
    }

    /// The intrinsic that computes `node`, and all the nodes that it computes.
    pub fn compile_group(
        &mut self,
        node: &Expr,
        integrator: IntegralCompiler,
    ) -> Option<(Box<dyn Intrinsic>, Vec<&'a Expr>)> {
        let members = std::mem::take(&mut self.groups[*self.by_node.get(node)?]);
        let intrinsic = if let Op::Special(function, _) = node.op() {
            let index = |member: &&Expr| match member.op() {
                Op::Special(_, index) => Some(*index),
                _ => None,
            };
            let partial_indices = members.iter().filter_map(index).collect();
            let smoothness = Smoothness {
                is_smooth: vec![true; node.args().len()],
                relative_tolerance: SPECIAL_TOLERANCE,
                min_magnitudes: vec![0.0; members.len()],
            };
            Box::new(SpecialIntrinsic { function: *function, partial_indices, smoothness })
        } else {
            let integrals = members.iter().filter_map(|member| match member.op() {
                Op::Integral(integral) => Some(&**integral),
                _ => None,
            });
            integrator(&integrals.collect::<Vec<_>>(), node.args())
        };
        Some((intrinsic, members))
    }
}

fn get_group_key(node: &Expr) -> Option<GroupKey<'_>> {
    match node.op() {
        Op::Special(function, _) => Some(GroupKey::Special(*function, node.args())),
        Op::Integral(integral) => {
            Some(GroupKey::Integral(&integral.log_density, integral.measure, node.args()))
        }
        _ => None,
    }
}

struct SpecialIntrinsic {
    function: Special,
    partial_indices: Vec<usize>,
    smoothness: Smoothness,
}

impl Intrinsic for SpecialIntrinsic {
    fn run(&self, args: &[&[f64]], rows: usize, out: &mut [f64]) {
        for row in 0..rows {
            let point: SmallVec<f64, 3> =
                args.iter().map(|arg| arg[row.min(arg.len() - 1)]).collect();
            if self.partial_indices == [0] {
                out[row] = self.function.evaluate(&point);
            } else {
                let partials = self.function.evaluate_partials(&point);
                self.partial_indices
                    .iter()
                    .enumerate()
                    .for_each(|(i, &k)| out[i * rows + row] = partials[k]);
            }
        }
    }

    fn row_cost_ns(&self) -> f64 {
        if matches!(self.function, Special::Gamma(_) | Special::Beta(_)) { 200.0 } else { 600.0 }
    }

    fn get_smoothness(&self) -> &Smoothness {
        &self.smoothness
    }
}
