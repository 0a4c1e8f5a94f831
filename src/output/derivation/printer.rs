//! Prints simplified sums in the model language, as fragments.

use std::collections::HashMap;

use super::fragments::{FragmentGraph, FragmentId, FragmentPart, Precedence};
use crate::expr::ensure_sufficient_stack;
use crate::symbolic::{Atom, AtomId, Simplifier, Sum, SymbolKind, Term, find_fraction};

pub struct Printer {
    pub algebra: Simplifier,
    pub fragments: FragmentGraph,
    /// The model's definitions that have been printed, in order.
    pub used_definitions: Vec<String>,
    /// The functions that have been printed.
    pub used_functions: Vec<String>,
    /// Columns of counts, for which gamma(x + 1) is x!.
    count_columns: Vec<AtomId>,
    sum_cache: HashMap<Sum, FragmentId>,
    condition_cache: HashMap<Sum, FragmentId>,
}

impl Printer {
    pub fn new(algebra: Simplifier, counts: Vec<AtomId>) -> Printer {
        let (fragments, defined, functions, written, conditions) = Default::default();
        Printer {
            algebra,
            fragments,
            used_definitions: defined,
            used_functions: functions,
            count_columns: counts,
            sum_cache: written,
            condition_cache: conditions,
        }
    }

    /// Continues with the sums of another simplifier.
    pub fn with_algebra(self, algebra: Simplifier) -> Printer {
        Printer {
            fragments: self.fragments,
            used_functions: self.used_functions,
            ..Printer::new(algebra, Vec::new())
        }
    }

    pub fn print_sum(&mut self, sum: &Sum) -> FragmentId {
        if let Some(known) = self.sum_cache.get(sum) {
            return *known;
        }
        let fragment = ensure_sufficient_stack(|| self.print_sum_uncached(sum));
        self.sum_cache.insert(sum.clone(), fragment);
        fragment
    }

    fn print_sum_uncached(&mut self, sum: &Sum) -> FragmentId {
        let mut terms = self.algebra.minimize_length(sum).terms().to_vec();
        let is_symbol = |id: AtomId| matches!(self.algebra.get_atom(id), Atom::Symbol(..));
        // It is `1 + z^2`, but `x + 1`.
        let leads = matches!(&terms[..], [one, other] if *one == Term::from_number(1.0)
            && !matches!(other.factors[..], [(id, 1.0)] if is_symbol(id)));
        if !leads {
            terms.sort_by_key(|term| term.factors.iter().all(|f| self.algebra.is_constant(f.0)));
        }
        if let Some(positive) = terms.iter().position(|term| term.coefficient > 0.0) {
            terms[..=positive].rotate_right(1);
        }
        match &terms[..] {
            [] => return self.fragments.add_token("0"),
            [term] if term.coefficient > 0.0 => return self.print_product(term),
            _ => {}
        }
        let mut pieces = Vec::new();
        for term in &terms {
            pieces.push(FragmentPart::from(match (pieces.is_empty(), term.coefficient < 0.0) {
                (true, true) => "-",
                (true, false) => "",
                (false, true) => " - ",
                (false, false) => " + ",
            }));
            pieces.push(FragmentPart::Child(self.print_product(term), Precedence::Product));
        }
        self.fragments.intern(Precedence::Sum, pieces)
    }

    /// The term without its sign.
    fn print_product(&mut self, term: &Term) -> FragmentId {
        let size = term.coefficient.abs();
        let (top, bottom) = find_fraction(size).unwrap_or((size, 1.0));
        let mut factors = self.algebra.combine_powers(term).factors;
        factors.sort_by_key(|(id, _)| match self.algebra.get_atom(*id) {
            Atom::Group(number) if number.as_number().is_some() => (0, SymbolKind::Constant),
            Atom::Symbol(_, kind) => (1, *kind),
            Atom::Group(_) => (2, SymbolKind::Constant),
            Atom::Power(..) => (3, SymbolKind::Constant),
            _ => (4, SymbolKind::Constant),
        });
        // A power absorbs the sign into its exponent, and stays in the numerator.
        let (numerator, denominator): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|(id, power)| {
                *power > 0.0 || matches!(self.algebra.get_atom(*id), Atom::Power(..))
            });
        let denominator: Vec<_> = denominator.into_iter().map(|(id, power)| (id, -power)).collect();
        let numerator = self.print_factors(top, &numerator);
        if denominator.is_empty() && bottom == 1.0 {
            return numerator;
        }
        let denominator = self.print_factors(bottom, &denominator);
        let pieces = [
            FragmentPart::Child(numerator, Precedence::Product),
            "/".into(),
            FragmentPart::Child(denominator, Precedence::Power),
        ];
        self.fragments.intern(Precedence::Product, pieces.into())
    }

    fn print_factors(&mut self, number: f64, factors: &[(AtomId, f64)]) -> FragmentId {
        let mut parts = Vec::new();
        if number != 1.0 || factors.is_empty() {
            parts.push(self.fragments.add_token(&format_decimal(number)));
        }
        let is_root = |(id, power): &(AtomId, f64)| *power == 0.5 && self.algebra.is_constant(*id);
        let (roots, others): (Vec<_>, Vec<_>) = factors.iter().copied().partition(is_root);
        if !roots.is_empty() {
            let inside = self
                .print_factors(1.0, &roots.iter().map(|root| (root.0, 1.0)).collect::<Vec<_>>());
            parts.push(self.fragments.add_call("sqrt", &[inside]));
        }
        parts.extend(others.into_iter().map(|(id, power)| self.print_factor(id, power)));
        match parts[..] {
            [only] => only,
            _ => self.fragments.add_joined(&parts, "*", Precedence::Product, Precedence::Power),
        }
    }

    fn print_factor(&mut self, id: AtomId, power: f64) -> FragmentId {
        let (base, exponent) = match self.algebra.get_atom(id).clone() {
            Atom::Exp(exponent) => (self.print_call("exp", &[exponent]), Sum::from_number(power)),
            Atom::Power(base, exponent) => (self.print_sum(&base), exponent.scale(power)),
            Atom::Condition(..) => {
                let condition = self.print_condition(&Term::from_atom(id).into());
                return self.fragments.add_call("I", &[condition]);
            }
            Atom::Symbol(name, kind) => (self.print_symbol(name, kind), Sum::from_number(power)),
            Atom::Group(sum) => (self.print_sum(&sum), Sum::from_number(power)),
            Atom::Log(sum) => (self.print_call("log", &[sum]), Sum::from_number(power)),
            Atom::Call(name, args) => (self.print_call(&name, &args), Sum::from_number(power)),
            Atom::If(condition, then, otherwise) => {
                let parts = [
                    self.print_condition(&condition),
                    self.print_sum(&then),
                    self.print_sum(&otherwise),
                ];
                (self.fragments.add_conditional(parts), Sum::from_number(power))
            }
        };
        match exponent.as_number() {
            Some(1.0) => base,
            Some(0.5) => self.fragments.add_call("sqrt", &[base]),
            _ => {
                let exponent = self.print_sum(&exponent);
                self.fragments.add_joined(
                    &[base, exponent],
                    "^",
                    Precedence::Power,
                    Precedence::Atom,
                )
            }
        }
    }

    fn print_symbol(&mut self, name: String, kind: SymbolKind) -> FragmentId {
        match kind {
            SymbolKind::Bound => return self.fragments.add_variable(name),
            SymbolKind::Defined => self.used_definitions.push(name.clone()),
            _ => {}
        }
        self.fragments.add_token(&name)
    }

    fn print_call(&mut self, name: &str, args: &[Sum]) -> FragmentId {
        if let ("gamma" | "lgamma", [argument]) = (name, args) {
            let count = argument.minus(&Sum::from_number(1.0));
            let is_count = |term: &Term| {
                term.coefficient.abs() == 1.0
                    && matches!(term.factors[..], [(id, 1.0)] if self.count_columns.contains(&id))
            };
            if count.terms().iter().all(is_count) {
                let pieces =
                    vec![FragmentPart::Child(self.print_sum(&count), Precedence::Atom), "!".into()];
                let factorial = self.fragments.intern(Precedence::Power, pieces);
                return if name == "gamma" {
                    factorial
                } else {
                    self.fragments.add_call("log", &[factorial])
                };
            }
        }
        if !self.used_functions.iter().any(|known| known == name) {
            self.used_functions.push(name.to_owned());
        }
        let args: Vec<FragmentId> = args.iter().map(|arg| self.print_sum(arg)).collect();
        self.fragments.add_call(name, &args)
    }

    /// Prints a formula in a Boolean context, so without `I(...)`.
    pub fn print_condition(&mut self, sum: &Sum) -> FragmentId {
        let atom = sum.as_atom().map(|id| self.algebra.get_atom(id).clone());
        let Some(Atom::Condition(operator, a, b)) = atom else { return self.print_sum(sum) };
        if let Some(known) = self.condition_cache.get(sum) {
            return *known;
        }
        let (parts, operator, precedence, operands) = match operator {
            "and" | "or" => {
                let parts = ensure_sufficient_stack(|| {
                    [self.print_condition(&a), self.print_condition(&b)]
                });
                (parts, operator.to_owned(), Precedence::Logic, Precedence::Relation)
            }
            _ if a.as_number().is_some() => {
                let parts = [self.print_sum(&b), self.print_sum(&a)];
                (parts, operator.replace('<', ">"), Precedence::Relation, Precedence::Sum)
            }
            _ => (
                [self.print_sum(&a), self.print_sum(&b)],
                operator.to_owned(),
                Precedence::Relation,
                Precedence::Sum,
            ),
        };
        let fragment =
            self.fragments.add_joined(&parts, &format!(" {operator} "), precedence, operands);
        self.condition_cache.insert(sum.clone(), fragment);
        fragment
    }
}

/// The shortest decimal within rounding of the number.
fn format_decimal(number: f64) -> String {
    let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    match rounded {
        _ if rounded.is_nan() => "(0/0)".to_owned(),
        1e-4..1e15 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}
