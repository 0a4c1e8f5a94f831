//! The dependency graph of a system's slots: its cycles, their order, and which of them are linear.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::system::match_slot;
use crate::expr::{Binary, Expr, ExprMap, Op, Unary, ensure_sufficient_stack};

/// The slots that each node reads.
#[derive(Default)]
pub struct SlotReads(ExprMap<Rc<BTreeSet<usize>>>);

/// A strongly connected component of slots.
pub struct Component {
    pub slots: Vec<usize>,
    /// It reads only itself and components of lower levels.
    pub level: usize,
}

/// `offset` plus the sum of each coefficient times a lagged slot, keyed by its index and lag.
#[derive(Clone)]
pub struct LinearForm {
    pub offset: Expr,
    pub coefficients: BTreeMap<(usize, usize), Expr>,
}

impl SlotReads {
    pub fn list_slots(&mut self, node: &Expr) -> Rc<BTreeSet<usize>> {
        if let Some(known) = self.0.get(node) {
            return known.clone();
        }
        let mut slots = Rc::new(BTreeSet::from_iter(match_slot(node).map(|(index, _)| index)));
        for argument in node.args().iter().filter(|argument| argument.depends_on_row()) {
            let more = ensure_sufficient_stack(|| self.list_slots(argument));
            if slots.is_subset(&more) {
                slots = more;
            } else if !more.is_subset(&slots) {
                slots = Rc::new(&*slots | &*more);
            }
        }
        self.0.insert(node.clone(), slots.clone());
        slots
    }

    pub fn reads_any(&mut self, node: &Expr, slots: &[usize]) -> bool {
        let read = self.list_slots(node);
        slots.iter().any(|slot| read.contains(slot))
    }

    /// The components that `roots` reach, each after those that it reads (Tarjan, 1972).
    pub fn find_components(&mut self, formulas: &[Expr], roots: &[usize]) -> Vec<Component> {
        let mut search = ComponentSearch {
            reads: self,
            formulas,
            stack: Vec::new(),
            marks: vec![Mark::Unvisited; formulas.len()],
            components: Vec::new(),
        };
        roots.iter().for_each(|&root| _ = search.visit(root));
        search.components
    }

    /// `node` as a linear function of `slots`, if it is one. `cache` is for these `slots` only.
    pub fn linearize(
        &mut self,
        node: &Expr,
        slots: &[usize],
        cache: &mut ExprMap<Option<LinearForm>>,
    ) -> Option<LinearForm> {
        if !self.reads_any(node, slots) {
            return Some(LinearForm { offset: node.clone(), coefficients: BTreeMap::new() });
        } else if let Some(key) = match_slot(node) {
            let coefficients = BTreeMap::from([(key, 1.0.into())]);
            return Some(LinearForm { offset: 0.0.into(), coefficients });
        } else if let Some(known) = cache.get(node) {
            return known.clone();
        }
        let linearize =
            |argument| ensure_sufficient_stack(|| self.linearize(argument, slots, cache));
        let arguments: Option<Vec<LinearForm>> = node.args().iter().map(linearize).collect();
        let is_constant = |form: &LinearForm| form.coefficients.is_empty();
        let form = match (node.op(), arguments.as_deref()) {
            (Op::Unary(Unary::Neg), Some([a])) => Some(a.combine(a, |a, _| -a)),
            (Op::Binary(sign @ (Binary::Add | Binary::Sub)), Some([a, b])) => {
                Some(a.combine(b, |a, b| a.combine(*sign, b)))
            }
            (Op::Binary(scale @ (Binary::Mul | Binary::Div)), Some([a, b])) if is_constant(b) => {
                Some(a.combine(a, |a, _| a.combine(*scale, &b.offset)))
            }
            (Op::Binary(Binary::Mul), Some([a, b])) if is_constant(a) => {
                Some(b.combine(b, |b, _| &a.offset * b))
            }
            (Op::Select, Some([condition, a, b])) if is_constant(condition) => {
                Some(a.combine(b, |a, b| condition.offset.select(a, b)))
            }
            _ => None,
        };
        cache.insert(node.clone(), form.clone());
        form
    }
}

impl LinearForm {
    /// Applies `operation` to the offsets and to each pair of coefficients.
    fn combine(&self, other: &LinearForm, operation: impl Fn(&Expr, &Expr) -> Expr) -> LinearForm {
        let zero = Expr::from(0.0);
        let combine_entry = |key: &(usize, usize)| {
            let [a, b] = [self, other].map(|form| form.coefficients.get(key).unwrap_or(&zero));
            (*key, operation(a, b))
        };
        let keys = self.coefficients.keys().chain(other.coefficients.keys());
        let coefficients = keys.map(combine_entry).collect();
        LinearForm { offset: operation(&self.offset, &other.offset), coefficients }
    }
}

#[derive(Clone, Copy)]
enum Mark {
    Unvisited,
    /// At this index of the stack.
    Open(usize),
    /// In the component with this index.
    Closed(usize),
}

struct ComponentSearch<'a> {
    reads: &'a mut SlotReads,
    formulas: &'a [Expr],
    stack: Vec<usize>,
    marks: Vec<Mark>,
    components: Vec<Component>,
}

impl ComponentSearch<'_> {
    /// Returns the lowest index of the stack that `slot` reaches.
    fn visit(&mut self, slot: usize) -> usize {
        match self.marks[slot] {
            Mark::Open(index) => return index,
            Mark::Closed(_) => return usize::MAX,
            Mark::Unvisited => self.marks[slot] = Mark::Open(self.stack.len()),
        }
        let index = self.stack.len();
        self.stack.push(slot);
        let sources = self.reads.list_slots(&self.formulas[slot]);
        let visit = |&source: &usize| ensure_sufficient_stack(|| self.visit(source));
        let lowest = sources.iter().map(visit).fold(index, usize::min);
        if lowest < index {
            return lowest;
        }
        let (slots, mut level) = (self.stack.split_off(index), 0);
        for &member in &slots {
            for &source in self.reads.list_slots(&self.formulas[member]).iter() {
                if let Mark::Closed(component) = self.marks[source] {
                    level = level.max(self.components[component].level + 1);
                }
            }
        }
        slots.iter().for_each(|&member| self.marks[member] = Mark::Closed(self.components.len()));
        self.components.push(Component { slots, level });
        usize::MAX
    }
}
