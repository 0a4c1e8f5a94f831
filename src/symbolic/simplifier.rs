//! The table of atoms, and addition and multiplication of sums of products over it.
//!
//! Sums and products have a maximum length, so the work for each node of the graph is bounded.

use std::collections::HashMap;

use super::sum::{AtomId, Sum, Term};

/// A longer sum or product is grouped into one atom.
pub(super) const MAX_TERMS: usize = 48;
const MAX_FACTORS: usize = 16;
/// Expanding a more costly sum duplicates more than cancellation saves.
const MAX_EXPANSION_COST: u32 = 80;
/// The maximum cost of a function call, since a long call is printed by name.
const MAX_CALL_COST: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    Symbol(String, SymbolKind),
    /// A sum in brackets.
    Group(Sum),
    /// A base, and an exponent that is not a number.
    Power(Sum, Sum),
    Exp(Sum),
    Log(Sum),
    Call(String, Vec<Sum>),
    /// A comparison, `and` or `or` with its two operands. Its value is 1 or 0.
    Condition(&'static str, Sum, Sum),
    If(Sum, Sum, Sum),
}

/// In the order in which symbols are written in a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SymbolKind {
    Constant,
    Parameter,
    Column,
    /// Stands for a formula that the model names.
    Defined,
    /// The variable of an integral.
    Bound,
}

#[derive(Default)]
pub struct Simplifier {
    pub(super) entries: Vec<AtomEntry>,
    pub(super) ids: HashMap<Atom, AtomId>,
    /// Atoms to rewrite in terms of the model's definitions, such as `x - mu` as `z*sigma`.
    aliases: HashMap<AtomId, Term>,
    pub(super) minimized_cache: HashMap<Sum, Sum>,
}

pub(super) struct AtomEntry {
    atom: Atom,
    /// Known not to be negative.
    pub(super) is_nonnegative: bool,
    /// The approximate number of symbols in its printed form.
    pub(super) cost: u32,
}

impl Simplifier {
    pub fn get_atom(&self, id: AtomId) -> &Atom {
        &self.entries[id.0].atom
    }

    pub fn make_symbol(&mut self, name: &str, kind: SymbolKind, is_nonnegative: bool) -> Sum {
        let id = self.intern(Atom::Symbol(name.to_owned(), kind));
        self.entries[id.0].is_nonnegative |= is_nonnegative;
        Term::from_atom(id).into()
    }

    pub(super) fn make_atom(&mut self, atom: Atom) -> Sum {
        let id = self.intern(atom);
        self.aliases.get(&id).cloned().unwrap_or_else(|| Term::from_atom(id)).into()
    }

    pub(super) fn intern(&mut self, atom: Atom) -> AtomId {
        if let Some(id) = self.ids.get(&atom) {
            return *id;
        }
        let call = |args: &[&Sum]| {
            args.iter()
                .fold(2, |cost, arg| self.compute_cost(arg).saturating_add(cost))
                .min(MAX_CALL_COST)
        };
        let (is_nonnegative, cost) = match &atom {
            Atom::Symbol(..) => (false, 1),
            Atom::Group(sum) => {
                let cost =
                    if sum.terms().len() == 1 { call(&[sum]) } else { self.compute_cost(sum) };
                (sum.terms().iter().all(|term| self.is_positive(term)), cost)
            }
            Atom::Exp(a) => (true, call(&[a])),
            Atom::Log(a) => (false, call(&[a])),
            Atom::Power(a, b) | Atom::Condition(_, a, b) => (false, call(&[a, b])),
            Atom::Call(_, args) => (false, call(&args.iter().collect::<Vec<_>>())),
            Atom::If(..) => (false, MAX_CALL_COST),
        };
        let id = AtomId(self.entries.len());
        self.ids.insert(atom.clone(), id);
        self.entries.push(AtomEntry { atom, is_nonnegative, cost });
        id
    }

    pub(super) fn is_positive(&self, term: &Term) -> bool {
        term.coefficient > 0.0
            && term.factors.iter().all(|(id, _)| self.entries[id.0].is_nonnegative)
    }

    pub(super) fn compute_cost(&self, sum: &Sum) -> u32 {
        let of_term = |term: &Term| {
            let all_below = term.factors.iter().all(|(_, power)| *power < 0.0);
            let number = u32::from(term.coefficient.abs() != 1.0 || all_below);
            let factors = term.factors.iter().map(|(id, _)| self.entries[id.0].cost);
            factors.fold(1 + number, u32::saturating_add)
        };
        sum.terms().iter().map(of_term).fold(0, u32::saturating_add).saturating_sub(1)
    }

    pub(super) fn add(&mut self, a: &Sum, b: &Sum) -> Sum {
        let total = a.plus(b);
        if total.terms().len() > MAX_TERMS { self.make_atom(Atom::Group(total)) } else { total }
    }

    /// Expands the product, except for sums that are already interned as groups.
    pub(super) fn multiply(&mut self, a: &Sum, b: &Sum) -> Sum {
        if a.as_number().is_some() || b.as_number().is_some() {
            return a.times(b);
        }
        let (mut a, mut b) = (self.as_factor(a), self.as_factor(b));
        if a.terms().len() * b.terms().len() > MAX_TERMS {
            (a, b) = (self.group_terms(&a).into(), self.group_terms(&b).into());
        }
        let product = a.times(&b);
        let too_long = product.terms().iter().any(|term| term.factors.len() > MAX_FACTORS);
        if too_long { self.make_atom(Atom::Group(product)) } else { product }
    }

    pub(super) fn as_factor(&mut self, sum: &Sum) -> Sum {
        let sum = if sum.terms().len() == 2 { self.combine_logs(sum) } else { sum.clone() };
        if self.compute_cost(&sum) > MAX_EXPANSION_COST {
            return self.group_terms(&sum).into();
        }
        self.find_interned_group(&sum).map_or(sum, Sum::from)
    }

    /// Expresses `sum` as a multiple of an interned group.
    pub(super) fn find_interned_group(&self, sum: &Sum) -> Option<Term> {
        if sum.terms().len() < 2 {
            return None;
        }
        [sum.compute_content(), -sum.compute_content()].into_iter().find_map(|content| {
            let id = self.ids.get(&Atom::Group(sum.divide_by(content)))?;
            Some(
                self.aliases
                    .get(id)
                    .cloned()
                    .unwrap_or_else(|| Term::from_atom(*id))
                    .scale(content),
            )
        })
    }

    /// Groups `sum` into one term. Of `a - b` and `b - a`, the first to be interned represents
    /// both.
    pub(super) fn group_terms(&mut self, sum: &Sum) -> Term {
        match sum.terms() {
            [] => Term::from_number(0.0),
            [term] => term.clone(),
            _ => self.find_interned_group(sum).unwrap_or_else(|| {
                let content = sum.compute_content();
                Term::from_atom(self.intern(Atom::Group(sum.divide_by(content)))).scale(content)
            }),
        }
    }

    pub(super) fn has_only_symbols(&self, sum: &Sum) -> bool {
        sum.collect_atoms().into_iter().all(|id| matches!(self.get_atom(id), Atom::Symbol(..)))
    }

    /// The sum as one term, with common factors and denominators outside the brackets.
    pub(super) fn extract_common_factor(&mut self, sum: &Sum) -> Term {
        let common = sum.find_common_factor();
        self.group_terms(&sum.times(&common.pow(-1.0).into())).times(&common)
    }

    /// Substitutes `name` for `value` in later results, where that needs no division. Returns the
    /// symbol.
    pub(super) fn define_symbol(&mut self, name: &str, value: &Sum, is_nonnegative: bool) -> Sum {
        let symbol = self.make_symbol(name, SymbolKind::Defined, is_nonnegative);
        let term = self.group_terms(value);
        let is_simple = |(id, power): &&(AtomId, f64)| {
            matches!(self.get_atom(*id), Atom::Symbol(..)) && *power < 0.0
        };
        let (simple, pivots): (Vec<_>, Vec<_>) = term.factors.iter().partition(is_simple);
        if let ([(pivot, power)], [named]) = (&pivots[..], symbol.terms())
            && match self.get_atom(*pivot) {
                Atom::Symbol(_, kind) => {
                    *kind == SymbolKind::Column && *power == 1.0 && !simple.is_empty()
                }
                Atom::Group(_) => *power == 1.0,
                _ => power.abs() == 1.0,
            }
        {
            let rest = Term { factors: simple, ..term };
            self.aliases.entry(*pivot).or_insert(named.times(&rest.pow(-1.0)).pow(*power));
        }
        symbol
    }

    /// A sum that the model has a name for, in terms of that name.
    pub(super) fn apply_aliases(&self, sum: &Sum) -> Sum {
        let is_group = |(id, _): &(AtomId, f64)| matches!(self.get_atom(*id), Atom::Group(_));
        let named = self.find_interned_group(sum).filter(|term| !term.factors.iter().any(is_group));
        let named = named.or_else(|| self.aliases.get(&sum.as_atom()?).cloned());
        named.map_or_else(|| sum.clone(), Sum::from)
    }

    pub(super) fn make_call(&mut self, name: &str, args: &[Sum]) -> Sum {
        self.make_atom(Atom::Call(name.to_owned(), args.to_vec()))
    }

    pub(super) fn pow_number(&mut self, base: &Sum, n: f64) -> Sum {
        if n == 1.0 {
            return base.clone();
        }
        let term = match base.terms() {
            [term] if n.fract() == 0.0 || self.is_positive(term) => term.clone(),
            _ if n.fract() != 0.0 => Term::from_atom(self.intern(Atom::Group(base.clone()))),
            _ if n < 0.0 && self.has_only_symbols(base) => self.extract_common_factor(base),
            _ => self.group_terms(base),
        };
        let factors = Term { coefficient: 1.0, ..term }.pow(n);
        match term.coefficient.powf(n) {
            number if n.fract() == 0.0 || number.fract() == 0.0 => factors.scale(number).into(),
            _ => {
                let root = self.intern(Atom::Group(Sum::from_number(term.coefficient)));
                Term::from_atom(root).pow(n).times(&factors).into()
            }
        }
    }

    /// Writes `log(a) - log(b)` as `log(a/b)`, and `log(2) + log(pi)` as `log(2*pi)`.
    pub(super) fn combine_logs(&mut self, sum: &Sum) -> Sum {
        let simple_log = |term: &Term| match term.factors[..] {
            [(id, 1.0)] => match self.get_atom(id) {
                Atom::Log(inside) if inside.terms().len() == 1 && self.has_only_symbols(inside) => {
                    Some((term.clone(), inside.clone(), self.is_constant(id)))
                }
                _ => None,
            },
            _ => None,
        };
        let mut logs: Vec<_> = sum.terms().iter().filter_map(simple_log).collect();
        let mut sum = sum.clone();
        while let Some((a, of_a, constant)) = logs.pop() {
            let coefficient = if constant { a.coefficient } else { -a.coefficient };
            let partner =
                logs.iter().position(|b| b.2 == constant && b.0.coefficient == coefficient);
            let Some((b, of_b, _)) = partner.map(|index| logs.remove(index)) else { continue };
            let (inside, multiple) = match constant {
                true => (of_a.times(&of_b), coefficient),
                false if coefficient < 0.0 => {
                    (of_a.times(&self.pow_number(&of_b, -1.0)), -coefficient)
                }
                false => (of_b.times(&self.pow_number(&of_a, -1.0)), coefficient),
            };
            let joined = self.make_atom(Atom::Log(inside)).scale(multiple);
            sum = sum.minus(&Sum::new([a, b])).plus(&joined);
        }
        sum
    }

    pub fn is_constant(&self, id: AtomId) -> bool {
        let is_constant_symbol =
            |id: &AtomId| matches!(self.get_atom(*id), Atom::Symbol(_, SymbolKind::Constant));
        match self.get_atom(id) {
            Atom::Log(inside) | Atom::Group(inside) => {
                inside.collect_atoms().iter().all(is_constant_symbol)
            }
            _ => is_constant_symbol(&id),
        }
    }
}
