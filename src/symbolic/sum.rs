//! Sums of products, in a fixed order so that equal ones compare equal.

use std::hash::{Hash, Hasher};

use super::fraction::find_fraction;

/// Like terms whose sum is below this fraction of their magnitude cancel exactly, up to rounding.
const CANCELLATION_TOLERANCE: f64 = 4.0 * f64::EPSILON;

/// The index of an atom, in order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AtomId(pub(super) usize);

/// A number times powers of atoms.
#[derive(Clone, Debug)]
pub struct Term {
    pub coefficient: f64,
    pub factors: Vec<(AtomId, f64)>,
}

/// No two terms are alike, and none is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum(Vec<Term>);

impl Sum {
    pub fn new(terms: impl IntoIterator<Item = Term>) -> Sum {
        let mut terms: Vec<Term> = terms.into_iter().collect();
        terms.sort_by(|a, b| a.sort_key().cmp(b.sort_key()));
        terms.dedup_by(|later, kept| {
            let alike = later.factors == kept.factors;
            if alike {
                let total = kept.coefficient + later.coefficient;
                let cancelled = total.abs() < CANCELLATION_TOLERANCE * later.coefficient.abs();
                kept.coefficient = if cancelled { 0.0 } else { total };
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0.0);
        Sum(terms)
    }

    pub fn from_number(value: f64) -> Sum {
        Term::from_number(value).into()
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.terms() {
            [] => Some(0.0),
            [term] if term.factors.is_empty() => Some(term.coefficient),
            _ => None,
        }
    }

    pub fn as_atom(&self) -> Option<AtomId> {
        let [term] = self.terms() else { return None };
        term.factors.first().map(|factor| factor.0).filter(|id| *term == Term::from_atom(*id))
    }

    pub fn plus(&self, other: &Sum) -> Sum {
        Sum::new(self.0.iter().chain(&other.0).cloned())
    }

    pub fn minus(&self, other: &Sum) -> Sum {
        self.plus(&other.scale(-1.0))
    }

    pub fn times(&self, other: &Sum) -> Sum {
        Sum::new(self.0.iter().flat_map(|a| other.0.iter().map(|b| a.times(b))))
    }

    pub fn scale(&self, scalar: f64) -> Sum {
        Sum::new(self.0.iter().map(|term| term.scale(scalar)))
    }

    pub(super) fn divide_by(&self, scalar: f64) -> Sum {
        let divided = |term: &Term| Term { coefficient: term.coefficient / scalar, ..term.clone() };
        Sum::new(self.0.iter().map(divided))
    }

    /// The polynomial's content: the factor that leaves small integer coefficients, not all
    /// negative.
    pub(super) fn compute_content(&self) -> f64 {
        let sizes = || self.0.iter().map(|term| term.coefficient.abs());
        let smallest = sizes().fold(f64::INFINITY, f64::min);
        let divides = sizes().all(|size| (size / smallest).fract() == 0.0);
        let size = if divides && find_fraction(smallest).is_some() { smallest } else { 1.0 };
        if self.0.iter().all(|term| term.coefficient < 0.0) { -size } else { size }
    }

    /// Each atom to the lowest power that any term has of it.
    pub(super) fn find_common_factor(&self) -> Term {
        let lowest =
            |id| self.0.iter().map(|term| term.get_exponent(id)).fold(f64::INFINITY, f64::min);
        let factors = self.collect_atoms().into_iter().map(|id| (id, lowest(id)));
        Term { coefficient: 1.0, factors: factors.filter(|factor| factor.1 != 0.0).collect() }
    }

    pub(super) fn collect_atoms(&self) -> Vec<AtomId> {
        let mut ids: Vec<AtomId> = self.0.iter().flat_map(|t| &t.factors).map(|f| f.0).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The terms that satisfy `predicate`, and the others.
    pub fn partition(&self, predicate: impl Fn(&Term) -> bool) -> (Sum, Sum) {
        let (pass, fail) = self.0.iter().cloned().partition(predicate);
        (Sum(pass), Sum(fail))
    }
}

impl Term {
    pub fn from_number(coefficient: f64) -> Term {
        Term { coefficient, factors: Vec::new() }
    }

    pub fn from_atom(id: AtomId) -> Term {
        Term { coefficient: 1.0, factors: vec![(id, 1.0)] }
    }

    pub fn scale(&self, scalar: f64) -> Term {
        Term { coefficient: self.coefficient * scalar, factors: self.factors.clone() }
    }

    pub(super) fn times(&self, other: &Term) -> Term {
        let mut factors = [&self.factors[..], &other.factors].concat();
        factors.sort_by_key(|factor| factor.0);
        factors.dedup_by(|later, kept| {
            kept.1 += if later.0 == kept.0 { later.1 } else { 0.0 };
            later.0 == kept.0
        });
        factors.retain(|factor| factor.1 != 0.0);
        Term {
            coefficient: crate::expr::mul_strong_zero(self.coefficient, other.coefficient),
            factors,
        }
    }

    /// Valid for an integer `n`, or if every factor is positive.
    pub(super) fn pow(&self, n: f64) -> Term {
        let factors = self.factors.iter().map(|(id, power)| (*id, power * n));
        let factors = factors.filter(|factor| factor.1 != 0.0).collect();
        Term { coefficient: self.coefficient.powf(n), factors }
    }

    pub(super) fn get_exponent(&self, id: AtomId) -> f64 {
        self.factors.iter().find(|factor| factor.0 == id).map_or(0.0, |factor| factor.1)
    }

    pub(super) fn remove_atom(&self, id: AtomId) -> Term {
        let factors = self.factors.iter().filter(|factor| factor.0 != id).copied().collect();
        Term { coefficient: self.coefficient, factors }
    }

    /// Latest atom first, which sorts terms approximately in source order.
    fn sort_key(&self) -> impl Iterator<Item = (AtomId, u64)> {
        self.factors.iter().rev().map(|(id, power)| (*id, power.to_bits()))
    }
}

impl From<Term> for Sum {
    fn from(term: Term) -> Sum {
        Sum::new([term])
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        self.coefficient.to_bits() == other.coefficient.to_bits()
            && self.sort_key().eq(other.sort_key())
    }
}

impl Eq for Term {}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.coefficient.to_bits().hash(state);
        self.sort_key().for_each(|factor| factor.hash(state));
    }
}
