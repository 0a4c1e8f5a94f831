//! A greedy search for a shorter way to write a sum.

use super::simplifier::{Atom, MAX_TERMS, Simplifier};
use super::sum::{AtomId, Sum, Term};
use crate::expr::ensure_sufficient_stack;

/// More costly groups are not expanded, so that the search does not descend into a deep formula.
const MAX_GROUP_COST: u32 = 16;
const MAX_EXPANDED_POWER: f64 = 4.0;
const MAX_ITERATIONS: usize = 12;

impl Simplifier {
    /// Expands groups where terms then cancel, and extracts costly common factors.
    pub fn minimize_length(&mut self, sum: &Sum) -> Sum {
        if let Some(known) = self.minimized_cache.get(sum) {
            return known.clone();
        }
        let mut best = sum.clone();
        for _ in 0..MAX_ITERATIONS {
            let candidates = self.generate_candidates(&best).into_iter();
            match candidates.min_by_key(|candidate| self.compute_cost(candidate)) {
                Some(candidate) if self.compute_cost(&candidate) < self.compute_cost(&best) => {
                    best = candidate
                }
                _ => break,
            }
        }
        let terms: Vec<Term> =
            best.terms().iter().map(|term| self.flatten_groups(term, sum)).collect();
        let best = self.combine_logs(&Sum::new(terms));
        // It is `(n + 1)/2`, not `n/2 + 1/2`.
        let is_fraction_of_group = |term: &Term| {
            term.coefficient.abs() < 1.0 && !self.has_only_symbols(&term.clone().into())
        };
        let best =
            self.find_interned_group(&best).filter(is_fraction_of_group).map_or(best, Sum::from);
        self.minimized_cache.insert(sum.clone(), best.clone());
        best
    }

    /// Removes the groups in a term of `original` whose contents minimise to a single product.
    fn flatten_groups(&mut self, term: &Term, original: &Sum) -> Term {
        term.factors.iter().fold(term.clone(), |term, (id, power)| {
            match self.get_atom(*id).clone() {
                Atom::Group(inside)
                    if power.fract() == 0.0
                        && *power > 0.0
                        && inside.terms().len() > 1
                        && self.compute_cost(&inside) < self.compute_cost(original) =>
                {
                    match ensure_sufficient_stack(|| self.minimize_length(&inside)).terms() {
                        [product] => term.remove_atom(*id).times(&product.pow(*power)),
                        _ => term,
                    }
                }
                _ => term,
            }
        })
    }

    fn generate_candidates(&mut self, sum: &Sum) -> Vec<Sum> {
        if sum.terms().len() < 2 {
            return Vec::new();
        }
        let mut candidates = vec![self.expand_groups(sum)];
        for id in sum.collect_atoms() {
            if self.is_constant(id) {
                continue;
            }
            candidates.push(self.expand_group(sum, id));
            let (sharing, rest) = sum.partition(|term| term.get_exponent(id) != 0.0);
            if sharing.terms().len() > 1 {
                let common = sharing.find_common_factor();
                let inside = sharing.times(&common.pow(-1.0).into());
                // A power of a symbol is a useful common denominator only for a sum of symbols.
                let is_symbol = matches!(self.get_atom(id), Atom::Symbol(..));
                if is_symbol
                    && inside.collect_atoms().contains(&id)
                    && !self.has_only_symbols(&inside)
                {
                    continue;
                }
                for inside in [self.expand_groups(&inside), inside] {
                    candidates.push(
                        rest.plus(&self.extract_common_factor(&inside).times(&common).into()),
                    );
                }
            }
        }
        candidates
    }

    /// Expands every short group.
    pub fn expand_groups(&self, sum: &Sum) -> Sum {
        sum.collect_atoms()
            .into_iter()
            .rev()
            .fold(sum.clone(), |sum, id| self.expand_group(&sum, id))
    }

    fn expand_group(&self, sum: &Sum, id: AtomId) -> Sum {
        let Atom::Group(inside) = self.get_atom(id) else { return sum.clone() };
        let is_expandable = |term: &Term| {
            let power = term.get_exponent(id);
            (1.0..=MAX_EXPANDED_POWER).contains(&power) && power.fract() == 0.0
        };
        if inside.terms().len() < 2 || self.entries[id.0].cost > MAX_GROUP_COST {
            return sum.clone();
        }
        let (expandable, mut total) = sum.partition(is_expandable);
        for term in expandable.terms() {
            let times = 0..term.get_exponent(id) as usize;
            total =
                total.plus(&times.fold(term.remove_atom(id).into(), |all, _| inside.times(&all)));
            if total.terms().len() > MAX_TERMS {
                return sum.clone();
            }
        }
        total
    }
}
