//! Simplification rules for powers, exponentials, logarithms and conditions.

use super::simplifier::{Atom, Simplifier};
use super::sum::{Sum, Term};
use crate::expr::ensure_sufficient_stack;

impl Simplifier {
    /// An integer in the exponent is split off, so that `a^(k - 1)` and `a^k` share an atom.
    pub(super) fn pow_sum(&mut self, base: &Sum, exponent: &Sum) -> Sum {
        if let Some(n) = exponent.as_number() {
            return self.pow_number(base, n);
        }
        let (integer_part, rest) =
            exponent.partition(|term| term.factors.is_empty() && term.coefficient.fract() == 0.0);
        let sign = rest.compute_content().signum();
        let main = self.make_atom(Atom::Power(base.clone(), rest.scale(sign)));
        self.pow_number(&main, sign)
            .times(&self.pow_number(base, integer_part.as_number().unwrap_or(0.0)))
    }

    /// Writes `a^k/a` as `a^(k - 1)` again, and `1/exp(a)` as `exp(-a)`.
    pub fn combine_powers(&mut self, term: &Term) -> Term {
        term.factors.iter().fold(term.clone(), |term, (id, power)| {
            let (base, exponent) = match self.get_atom(*id).clone() {
                Atom::Power(base, exponent) => (base, exponent),
                Atom::Exp(a) if *power < 0.0 => {
                    let inverse = Term::from_atom(self.intern(Atom::Exp(a.scale(-1.0))));
                    return term.remove_atom(*id).times(&inverse.pow(-power));
                }
                _ => return term,
            };
            let Some(alone) = base.as_atom().filter(|alone| term.get_exponent(*alone) != 0.0)
            else {
                return term;
            };
            let exponent = exponent.scale(*power).plus(&Sum::from_number(term.get_exponent(alone)));
            term.remove_atom(*id)
                .remove_atom(alone)
                .times(&Term::from_atom(self.intern(Atom::Power(base, exponent))))
        })
    }

    pub(super) fn exp(&mut self, sum: &Sum) -> Sum {
        let (mut product, mut rest) = (Sum::from_number(1.0), Vec::new());
        for term in sum.terms() {
            match ensure_sufficient_stack(|| self.cancel_exp_log(term)) {
                Some(factor) => product = product.times(&self.group_terms(&factor).into()),
                None => rest.push(term.clone()),
            }
        }
        let rest = Sum::new(rest);
        let opposite = Atom::Exp(rest.scale(-1.0));
        let main = match rest.as_number() {
            Some(0.0) => Sum::from_number(1.0),
            Some(f64::NEG_INFINITY) => Sum::default(),
            _ if self.ids.contains_key(&opposite) => {
                let inverse = self.make_atom(opposite);
                self.pow_number(&inverse, -1.0)
            }
            _ => self.make_atom(Atom::Exp(rest)),
        };
        // Such a product is a density, as in a mixture, and is more readable as one group.
        match product.times(&main) {
            result if result.collect_atoms().len() > 2 => self.make_atom(Atom::Group(result)),
            result => result,
        }
    }

    fn cancel_exp_log(&mut self, term: &Term) -> Option<Sum> {
        let alone = term.factors.len() == 1;
        term.factors.iter().filter(|factor| factor.1 == 1.0).find_map(|(id, _)| {
            match self.get_atom(*id).clone() {
                Atom::Log(base) => Some(self.pow_sum(&base, &term.remove_atom(*id).into())),
                Atom::Call(name, args) if name == "lgamma" && alone => {
                    let gamma = self.make_call("gamma", &args);
                    Some(self.pow_number(&gamma, term.coefficient))
                }
                // A density that is zero outside a support.
                Atom::If(condition, inside, outside)
                    if alone && outside.as_number().is_some_and(f64::is_infinite) =>
                {
                    let [inside, outside] =
                        [inside, outside].map(|log| self.exp(&log.scale(term.coefficient)));
                    Some(self.make_conditional(&condition, &inside, &outside))
                }
                _ => None,
            }
        })
    }

    pub(super) fn log(&mut self, sum: &Sum) -> Sum {
        let (outside, inside) = self.split_positive_factors(sum);
        let mut total = self.recognize_constant(outside.coefficient.ln());
        for (id, power) in outside.factors {
            let log = match self.get_atom(id).clone() {
                Atom::Exp(exponent) => exponent,
                Atom::Group(number) if number.as_number().is_some() => {
                    self.make_atom(Atom::Log(number))
                }
                _ => self.make_atom(Atom::Log(Term::from_atom(id).into())),
            };
            total = total.plus(&log.scale(power));
        }
        match inside.terms() {
            [term] if *term == Term::from_number(1.0) => total,
            [term] if matches!(term.factors[..], [(_, -1.0)]) => {
                total.minus(&self.make_atom(Atom::Log(term.pow(-1.0).into())))
            }
            _ => total.plus(&self.make_atom(Atom::Log(inside))),
        }
    }

    /// A product as its factors that are known to be positive, and the rest.
    pub(super) fn split_positive_factors(&self, sum: &Sum) -> (Term, Sum) {
        let [term] = sum.terms() else { return (Term::from_number(1.0), sum.clone()) };
        let (positive, other) =
            term.factors.iter().partition(|f| self.entries[f.0.0].is_nonnegative);
        let sign = term.coefficient.signum();
        let positive = Term { coefficient: term.coefficient * sign, factors: positive };
        (positive, Term { coefficient: sign, factors: other }.into())
    }

    pub(super) fn make_conditional(&mut self, condition: &Sum, then: &Sum, otherwise: &Sum) -> Sum {
        let is_product = |sum: &Sum| matches!(sum.terms(), [term] if term.coefficient.is_finite());
        match (then.as_number(), otherwise.as_number()) {
            _ if then == otherwise => then.clone(),
            (_, Some(0.0)) if is_product(then) => {
                self.make_nonzero_condition(condition).times(then)
            }
            (Some(0.0), _) if is_product(otherwise) => {
                self.negate_condition(condition).times(otherwise)
            }
            _ => {
                let condition = self.make_nonzero_condition(condition);
                self.make_atom(Atom::If(condition, then.clone(), otherwise.clone()))
            }
        }
    }

    /// The condition that a formula is not zero.
    pub(super) fn make_nonzero_condition(&mut self, sum: &Sum) -> Sum {
        match sum.as_atom().map(|id| self.get_atom(id)) {
            Some(Atom::Condition(..)) => sum.clone(),
            _ => self.make_atom(Atom::Condition("!=", sum.clone(), Sum::default())),
        }
    }

    pub(super) fn negate_condition(&mut self, sum: &Sum) -> Sum {
        let opposite = match sum.as_atom().map(|id| self.get_atom(id).clone()) {
            Some(Atom::Condition("==", a, b)) => Atom::Condition("!=", a, b),
            Some(Atom::Condition("!=", a, b)) => Atom::Condition("==", a, b),
            Some(Atom::Condition("<", a, b)) => Atom::Condition("<=", b, a),
            Some(Atom::Condition("<=", a, b)) => Atom::Condition("<", b, a),
            _ => Atom::Condition("==", sum.clone(), Sum::default()),
        };
        self.make_atom(opposite)
    }

    /// The condition that `slack` is not negative, with no minus signs.
    pub fn make_nonnegative_condition(&mut self, slack: &Sum) -> Sum {
        let (above, below) =
            self.split_positive_factors(slack).1.partition(|term| term.coefficient > 0.0);
        self.make_atom(Atom::Condition("<=", below.scale(-1.0), above))
    }
}
