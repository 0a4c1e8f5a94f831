//! Differentiates a recursion in the parameters. Each nonzero derivative of a slot is a new slot.
//!
//! The graph is cut at a few intermediate nodes. The differentiator gives each one's derivatives in
//! its immediate inputs, and the chain rule carries them to the parameters. So a density costs a
//! few products for each second derivative, however long its formula is.

use std::collections::BTreeMap;

use super::system::{System, match_signal, to_slot, to_total};
use crate::expr::{
    Binary, Derivatives, Expr, ExprMap, ExprSet, Leaf, Op, Signal, Unary, ensure_sufficient_stack,
    traverse_postorder, upper_triangle_indices,
};

/// The nonzero derivatives of one quantity, by parameter index. A key of `hessian` is sorted.
#[derive(Clone, Debug)]
pub struct Jet<T = Expr> {
    pub gradient: BTreeMap<usize, T>,
    pub hessian: BTreeMap<(usize, usize), T>,
}

impl<T> Default for Jet<T> {
    fn default() -> Self {
        Jet { gradient: BTreeMap::new(), hessian: BTreeMap::new() }
    }
}

impl Jet {
    pub fn to_dense_gradient(&self, size: usize) -> Vec<Expr> {
        (0..size).map(|i| self.gradient.get(&i).cloned().unwrap_or_else(|| 0.0.into())).collect()
    }

    /// In the order of [`upper_triangle_indices`].
    pub fn to_dense_hessian(&self, size: usize) -> Vec<Expr> {
        let get_entry = |key| self.hessian.get(&key).cloned().unwrap_or_else(|| 0.0.into());
        upper_triangle_indices(size).map(get_entry).collect()
    }
}

impl System {
    /// The derivatives of `roots`. `input_jets` has those of the inputs that depend on parameters.
    pub fn differentiate(
        &mut self,
        roots: &[Expr],
        input_jets: &ExprMap<Jet>,
        with_hessian: bool,
    ) -> Vec<Jet> {
        let values = self.slots.clone();
        let mut differentiator = Differentiator {
            cuts: choose_cuts(&[roots, &values, &self.intermediates].concat()),
            input_jets,
            with_hessian,
            derivative_slots: vec![Jet::default(); values.len()],
            partials: ExprMap::default(),
            jets: ExprMap::default(),
        };
        // A new derivative slot can make further derivatives nonzero, so this runs to a fixed point.
        loop {
            let slot_count = self.slots.len();
            differentiator.jets.clear();
            let jets: Vec<Jet> = values.iter().map(|x| differentiator.compute_jet(x)).collect();
            for (jet, slots) in jets.into_iter().zip(&mut differentiator.derivative_slots) {
                self.assign_slots(jet.gradient, &mut slots.gradient);
                self.assign_slots(jet.hessian, &mut slots.hessian);
            }
            if self.slots.len() == slot_count {
                return roots.iter().map(|root| differentiator.compute_jet(root)).collect();
            }
        }
    }

    fn assign_slots<K: Ord>(
        &mut self,
        formulas: BTreeMap<K, Expr>,
        slots: &mut BTreeMap<K, usize>,
    ) {
        for (key, formula) in formulas {
            let slot = *slots.entry(key).or_insert_with(|| self.add_slot());
            self.slots[slot] = formula;
        }
    }
}

/// `roots`, and the sums of several variables that are shared or enter a nonlinear function.
fn choose_cuts(roots: &[Expr]) -> ExprSet {
    let (mut cuts, mut used): (ExprSet, _) = (roots.iter().cloned().collect(), ExprSet::default());
    let is_variable = |node: &Expr| {
        node.as_leaf().is_some_and(|leaf| {
            matches!(leaf, Leaf::Estimate(_) | Leaf::Signal(Signal::Slot { .. } | Signal::Total(_)))
        })
    };
    let is_wide_sum = |node: &Expr| {
        node.depends_on_row()
            && matches!(node.op(), Op::Binary(Binary::Add | Binary::Sub))
            && node.collect_nodes().into_iter().filter(|node| is_variable(node)).nth(1).is_some()
    };
    for node in traverse_postorder(roots, |_| true) {
        let is_linear = matches!(
            node.op(),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) | Op::Select
        );
        for argument in node.args() {
            let argument = argument.match_unary(Unary::Neg).unwrap_or(argument);
            let is_shared =
                node.match_unary(Unary::Neg).is_none() && !used.insert(argument.clone());
            let is_transformed = !is_linear && node.match_unary(Unary::Neg).is_none();
            if (is_shared || is_transformed) && !cuts.contains(argument) && is_wide_sum(argument) {
                cuts.insert(argument.clone());
            }
        }
    }
    cuts
}

struct Differentiator<'a> {
    cuts: ExprSet,
    input_jets: &'a ExprMap<Jet>,
    with_hessian: bool,
    /// For each of the original slots.
    derivative_slots: Vec<Jet<usize>>,
    /// For each cut, its immediate inputs and its derivatives in them.
    partials: ExprMap<(Vec<Expr>, Derivatives)>,
    jets: ExprMap<Jet>,
}

impl Differentiator<'_> {
    fn compute_jet(&mut self, node: &Expr) -> Jet {
        if let Some(jet) = self.jets.get(node).or_else(|| self.input_jets.get(node)) {
            return jet.clone();
        }
        let jet = match (node.as_leaf(), match_signal(node)) {
            (Some(Leaf::Estimate(index)), _) => {
                Jet { gradient: BTreeMap::from([(index.0, 1.0.into())]), ..Jet::default() }
            }
            (_, Some(Signal::Slot { index, lag })) => {
                self.read_derivative_slots(index, |slot| to_slot(slot, lag as usize))
            }
            (_, Some(Signal::Total(index))) => self.read_derivative_slots(index, to_total),
            _ if node.args().is_empty() => Jet::default(),
            _ => ensure_sufficient_stack(|| self.apply_chain_rule(node)),
        };
        self.jets.insert(node.clone(), jet.clone());
        jet
    }

    fn read_derivative_slots(&self, index: u32, read: impl Fn(usize) -> Expr) -> Jet {
        let slots = &self.derivative_slots[index as usize];
        Jet {
            gradient: slots.gradient.iter().map(|(&key, &slot)| (key, read(slot))).collect(),
            hessian: slots.hessian.iter().map(|(&key, &slot)| (key, read(slot))).collect(),
        }
    }

    fn compute_partials(&self, node: &Expr) -> (Vec<Expr>, Derivatives) {
        let is_input = |other: &Expr| {
            let is_constant = match match_signal(other) {
                Some(Signal::Position | Signal::Input(_)) => !self.input_jets.contains_key(other),
                _ => other.as_constant().is_some(),
            };
            other != node && !is_constant && (other.args().is_empty() || self.cuts.contains(other))
        };
        let is_differentiable = |other: &Expr| {
            !other.op().is_condition() && other.match_unary(Unary::StopGradient).is_none()
        };
        let nodes = traverse_postorder([node], |x| !is_input(x) && is_differentiable(x));
        let inputs: Vec<Expr> = nodes.into_iter().filter(|x| is_input(x)).cloned().collect();
        let partials = node.compute_partials(&inputs, self.with_hessian);
        (inputs, partials)
    }

    fn apply_chain_rule(&mut self, node: &Expr) -> Jet {
        if !self.partials.contains_key(node) {
            self.partials.insert(node.clone(), self.compute_partials(node));
        }
        let (inputs, partials) = self.partials[node].clone();
        let jets: Vec<Jet> = inputs.iter().map(|input| self.compute_jet(input)).collect();
        let mut result = Jet::default();
        // Entry j of the a-th is the derivative in parameter j of the partial in input a.
        let mut mixed = vec![BTreeMap::new(); inputs.len()];
        for ((a, b), partial) in upper_triangle_indices(inputs.len()).zip(&partials.hessian) {
            add_scaled(&mut mixed[a], partial, &jets[b].gradient);
            if a != b {
                add_scaled(&mut mixed[b], partial, &jets[a].gradient);
            }
        }
        for ((jet, partial), mixed) in jets.iter().zip(&partials.gradient).zip(&mixed) {
            add_scaled(&mut result.gradient, partial, &jet.gradient);
            add_scaled(&mut result.hessian, partial, &jet.hessian);
            for (&i, left) in &jet.gradient {
                for (&j, right) in mixed.range(i..) {
                    add_term(&mut result.hessian, (i, j), left * right);
                }
            }
        }
        result
    }
}

fn add_scaled<K: Ord + Copy>(
    total: &mut BTreeMap<K, Expr>,
    scale: &Expr,
    terms: &BTreeMap<K, Expr>,
) {
    terms.iter().for_each(|(&key, term)| add_term(total, key, scale * term));
}

fn add_term<K: Ord>(total: &mut BTreeMap<K, Expr>, key: K, term: Expr) {
    if !term.is_constant(0.0) {
        total.entry(key).and_modify(|sum| *sum += &term).or_insert(term);
    }
}
