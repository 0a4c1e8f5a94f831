//! Orders the slots of a system into stages, and separates their feedback from what can be computed
//! for a whole block of rows at once.

use super::dependencies::SlotReads;
use super::system::{match_slot, to_slot};
use crate::expr::{
    Binary, Expr, ExprMap, Op, Unary, ensure_sufficient_stack, rewrite_all, traverse_postorder,
};

/// The transition matrix of more coupled slots has more entries than their formulas have operations.
const MAX_LINEARIZED_SLOTS: usize = 4;

/// Stages that read only the buffers of earlier stages. A buffer is read as a slot. The first
/// buffers are the system's slots, and the others hold intermediate values.
pub struct Plan {
    pub stages: Vec<StagePlan>,
    /// The requested results, in terms of the buffers.
    pub results: Vec<Expr>,
    pub buffer_count: usize,
}

#[derive(Default)]
pub struct StagePlan {
    /// The buffers that the block kernel fills, with their formulas.
    pub columns: Vec<(usize, Expr)>,
    pub recurrences: Vec<Recurrence>,
    /// The other slots, with formulas in buffers and scalars only.
    pub assignments: Vec<(usize, Expr)>,
}

/// slot(t) = coefficient(t) slot(t - 1) + offset(t)
pub struct Recurrence {
    pub slot: usize,
    /// A buffer or a scalar.
    pub coefficient: Expr,
    /// A buffer.
    pub offset: Expr,
}

impl Plan {
    /// Plans `results`, the `required` slots and all the slots that those read.
    pub fn new(slots: &[Expr], required: &[usize], results: &[Expr]) -> Plan {
        let mut planner = Planner { buffer_count: slots.len(), ..Planner::default() };
        let mut roots = required.to_vec();
        results.iter().for_each(|result| roots.extend(planner.reads.list_slots(result).iter()));
        let mut components = planner.reads.find_components(slots, &roots);
        components.sort_by_key(|component| component.level);
        for level in components.chunk_by(|a, b| a.level == b.level) {
            planner.stages.push(StagePlan::default());
            level.iter().for_each(|component| planner.add_component(slots, &component.slots));
            let stage = planner.stages.len() - 1;
            let columns = planner.stages[stage].columns.iter().map(|(_, formula)| formula.clone());
            planner.share_earlier_nodes(&columns.collect::<Vec<_>>(), stage);
            for &slot in level.iter().flat_map(|component| &component.slots) {
                if slots[slot].depends_on_row() && slots[slot].as_leaf().is_none() {
                    planner.buffers.entry(slots[slot].clone()).or_insert((slot, stage));
                }
            }
        }
        planner.share_earlier_nodes(results, planner.stages.len());
        for stage in 0..planner.stages.len() {
            let (buffers, formulas): (Vec<usize>, Vec<Expr>) =
                planner.stages[stage].columns.drain(..).unzip();
            let formulas = planner.read_buffers(&formulas, stage);
            planner.stages[stage].columns = buffers.into_iter().zip(formulas).collect();
        }
        let results = planner.read_buffers(results, planner.stages.len());
        Plan { stages: planner.stages, results, buffer_count: planner.buffer_count }
    }
}

#[derive(Default)]
struct Planner {
    reads: SlotReads,
    stages: Vec<StagePlan>,
    buffer_count: usize,
    /// The buffer that holds a node, and the stage that fills it.
    buffers: ExprMap<(usize, usize)>,
    /// The first stage whose block program computes a node.
    computed: ExprMap<usize>,
}

impl Planner {
    fn add_component(&mut self, formulas: &[Expr], slots: &[usize]) {
        let (stage, mut forms, mut hoisted) =
            (self.stages.len() - 1, ExprMap::default(), ExprMap::default());
        for &slot in slots {
            let form = (slots.len() <= MAX_LINEARIZED_SLOTS)
                .then(|| self.reads.linearize(&formulas[slot], slots, &mut forms));
            let Some(form) = form.flatten() else {
                let formula = self.hoist_inputs(&formulas[slot], slots, &mut hoisted);
                self.stages[stage].assignments.push((slot, formula));
                continue;
            };
            if slots.len() == 1 && form.coefficients.keys().all(|&(_, lag)| lag == 1) {
                let coefficient = form.coefficients.values().next();
                let coefficient = coefficient.map_or(0.0.into(), |x| self.hoist(x));
                let offset = self.store(&form.offset, stage);
                self.stages[stage].recurrences.push(Recurrence { slot, coefficient, offset });
            } else {
                let mut formula = self.hoist(&form.offset);
                for (&(source, lag), coefficient) in &form.coefficients {
                    formula = self.hoist(coefficient) * to_slot(source, lag) + formula;
                }
                self.stages[stage].assignments.push((slot, formula));
            }
        }
    }

    /// Replaces the maximal subexpressions that do not read `slots` with buffers.
    fn hoist_inputs(&mut self, node: &Expr, slots: &[usize], cache: &mut ExprMap<Expr>) -> Expr {
        if !self.reads.reads_any(node, slots) {
            return self.hoist(node);
        } else if let Some(known) = cache.get(node) {
            return known.clone();
        }
        let hoist =
            |argument| ensure_sufficient_stack(|| self.hoist_inputs(argument, slots, cache));
        let hoisted = node.with_args(&node.args().iter().map(hoist).collect::<Vec<_>>());
        cache.insert(node.clone(), hoisted.clone());
        hoisted
    }

    fn hoist(&mut self, node: &Expr) -> Expr {
        if node.depends_on_row() { self.store(node, self.stages.len() - 1) } else { node.clone() }
    }

    /// The buffer that holds `node`. If there is none yet, `stage` fills a new one.
    fn store(&mut self, node: &Expr, stage: usize) -> Expr {
        if match_slot(node).is_some() {
            return node.clone();
        }
        let (buffer, _) = *self.buffers.entry(node.clone()).or_insert_with(|| {
            self.stages[stage].columns.push((self.buffer_count, node.clone()));
            self.buffer_count += 1;
            (self.buffer_count - 1, stage)
        });
        to_slot(buffer, 0)
    }

    /// Stores the nodes of `roots` that an earlier stage computes, unless recomputing is cheaper.
    fn share_earlier_nodes(&mut self, roots: &[Expr], stage: usize) {
        let is_stored = |node: &Expr| self.buffers.get(node).is_some_and(|entry| entry.1 < stage);
        let is_shared = |node: &Expr| self.computed.contains_key(node) && !is_cheap(node);
        let mut nodes =
            traverse_postorder(roots, |x| x.depends_on_row() && !is_stored(x) && !is_shared(x));
        nodes.retain(|node| node.depends_on_row() && !is_stored(node));
        for node in nodes {
            let first = *self.computed.entry(node.clone()).or_insert(stage);
            if first < stage && !is_cheap(node) {
                self.store(node, first);
            }
        }
    }

    fn read_buffers(&self, formulas: &[Expr], stage: usize) -> Vec<Expr> {
        rewrite_all(formulas, |node, _| {
            let &(buffer, filled_by) = self.buffers.get(node)?;
            (filled_by < stage && node.depends_on_row()).then(|| to_slot(buffer, 0))
        })
    }
}

/// Whether `node` costs no more than to store and load it.
fn is_cheap(node: &Expr) -> bool {
    let is_loaded = |argument: &Expr| argument.args().is_empty() || !argument.depends_on_row();
    match node.op() {
        Op::Leaf(_) | Op::Unary(Unary::Neg | Unary::StopGradient) => true,
        Op::Binary(Binary::Mul) if node.args().iter().any(|x| !x.depends_on_row()) => true,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) => node.args().iter().all(is_loaded),
        _ => false,
    }
}
