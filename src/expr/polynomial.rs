//! Expands an expression into terms of the form a(parameters) · t(row).
//!
//! The sum over rows then needs only the sums of the t. Many terms share one t, and the sum of a t
//! without parameters is a sufficient statistic.

use smallvec::SmallVec;

use super::function::{Binary, Unary};
use super::interval::Interval;
use super::leaf::{Leaf, StatisticId};
use super::node::{Expr, ExprMap, ExprSet, Op, ensure_sufficient_stack};
use super::traverse::traverse_postorder;

/// A product with more terms than this costs more to evaluate expanded than factored.
const MAX_TERMS: usize = 9;
/// The higher limit that applies when searching for sufficient statistics.
const MAX_CENTRED_TERMS: usize = 400;
const MAX_DEGREE: usize = 8;

/// A product of row-dependent expressions in canonical order. The empty product is 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Monomial(SmallVec<Expr, 4>);

/// Monomials with their row-independent coefficients.
type Polynomial = Vec<(Monomial, Expr)>;

pub struct Expander {
    /// Sums written in the model, such as a residual, whose expansion would cause cancellation.
    atomic_sums: ExprSet,
    /// The centred data-only expressions. `Centre(i)` is the centre of the i-th.
    centred: Option<Vec<Expr>>,
    /// Whether a difference between data and a parameter stays one term.
    keeps_differences: bool,
    cache: ExprMap<Polynomial>,
}

impl Expander {
    /// Does not expand the sums inside `model`, so that no precision is lost.
    pub fn preserving_sums(model: &Expr) -> Expander {
        let is_nonlinear = |node: &Expr| {
            use {Binary::*, Unary::*};
            let is_linear_factor =
                |arg: &Expr| !arg.depends_on_row() || arg.is_data_only() && arg.range().is_integer;
            match (node.op(), node.args()) {
                (Op::Binary(Add | Sub) | Op::Unary(Neg) | Op::Select, _) => false,
                (Op::Binary(Mul | Div), [a, b]) => !is_linear_factor(a) && !is_linear_factor(b),
                _ => true,
            }
        };
        let outline = traverse_postorder([model], |node| !is_nonlinear(node));
        let atomic_sums =
            traverse_postorder(outline.into_iter().filter(|node| is_nonlinear(node)), |_| true);
        Expander {
            atomic_sums: atomic_sums.into_iter().cloned().collect(),
            centred: None,
            keeps_differences: true,
            cache: ExprMap::default(),
        }
    }

    /// Expands all sums, centring data-only operands.
    pub fn with_centring() -> Expander {
        Expander {
            atomic_sums: ExprSet::default(),
            centred: Some(Vec::new()),
            keeps_differences: false,
            cache: ExprMap::default(),
        }
    }

    /// Also expands differences of data and parameters. This is safe for the derivatives of a fully
    /// separable expression: a difference such as 1 / rate - x cancels no more than its terms do.
    pub fn split_differences(&mut self) {
        self.keeps_differences = false;
    }

    pub fn centred_expressions(&self) -> &[Expr] {
        self.centred.as_deref().unwrap_or_default()
    }

    pub fn expand(&mut self, expr: &Expr) -> Polynomial {
        if !expr.depends_on_row() {
            return if expr.is_constant(0.0) {
                Vec::new()
            } else {
                vec![(Monomial::default(), expr.clone())]
            };
        }
        if let Some(cached) = self.cache.get(expr) {
            return cached.clone();
        }
        let polynomial = ensure_sufficient_stack(|| self.expand_uncached(expr))
            .unwrap_or_else(|| create_atom(expr));
        self.cache.insert(expr.clone(), polynomial.clone());
        polynomial
    }

    fn expand_uncached(&mut self, expr: &Expr) -> Option<Polynomial> {
        use Binary::*;
        match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Neg), [a]) => Some(negate_polynomial(self.expand(a))),
            (Op::Binary(sign @ (Add | Sub)), [a, b]) => {
                let from_data = a.is_data_only() && !b.depends_on_row()
                    || b.is_data_only() && !a.depends_on_row();
                // Expanding x - mu causes cancellation, but a logarithm is never large enough for
                // that.
                let is_log = |datum: &Expr| {
                    datum.collect_terms().iter().all(|(term, _)| {
                        term.match_unary(Unary::Ln).or(term.match_unary(Unary::LnGamma)).is_some()
                    })
                };
                let cancels = from_data
                    && self.keeps_differences
                    && !is_log(if a.is_data_only() { a } else { b });
                if expr.is_data_only() || self.atomic_sums.contains(expr) || cancels {
                    return None;
                }
                let (a, b) = (self.expand_summand(a, from_data), self.expand_summand(b, from_data));
                Some(add_polynomials(a, if *sign == Sub { negate_polynomial(b) } else { b }))
            }
            (Op::Binary(Mul), [a, b]) => self.expand_product(a, b),
            (Op::Binary(Div), [a, b]) => self.expand_product(a, &b.apply(Unary::Recip)),
            (Op::Unary(Unary::Recip), [a]) => {
                let [(monomial, coefficient)] = &self.expand(a)[..] else { return None };
                let inverse = monomial.to_expr().apply(Unary::Recip);
                Some(vec![(Monomial::from_atom(&inverse), coefficient.apply(Unary::Recip))])
            }
            (Op::Binary(Pow), [base, power]) => {
                let n = power.as_constant().filter(|n| n.fract() == 0.0)?;
                let base = if n < 0.0 { base.apply(Unary::Recip) } else { base.clone() };
                (n.abs() <= MAX_DEGREE as f64)
                    .then(|| self.expand_product(&base.pow(n.abs() - 1.0), &base))?
            }
            (Op::Select, [condition, a, b]) if expr.depends_on_parameters() => {
                let (mut a, mut b) = (self.expand(a), self.expand(b));
                if a.len() + b.len() > MAX_CENTRED_TERMS {
                    return None;
                }
                let mut shared = Vec::new();
                a.retain(|term| {
                    let duplicate = b.iter().position(|other| other == term);
                    duplicate.map(|index| shared.push(b.remove(index))).is_none()
                });
                let when_false = condition.not();
                let (when_true, when_false) =
                    (self.expand(&when_false.not()), self.expand(&when_false));
                Some(add_polynomials(
                    shared,
                    add_polynomials(
                        multiply_polynomials(&when_true, &a),
                        multiply_polynomials(&when_false, &b),
                    ),
                ))
            }
            _ => None,
        }
    }

    fn expand_summand(&mut self, expr: &Expr, from_data: bool) -> Polynomial {
        let Some(centred) = self.centred.as_mut().filter(|_| from_data && expr.is_data_only())
        else {
            return self.expand(expr);
        };
        let index = centred.iter().position(|existing| existing == expr).unwrap_or_else(|| {
            centred.push(expr.clone());
            centred.len() - 1
        });
        let centre = Expr::leaf(Leaf::Centre(StatisticId(index)), Interval::ANY);
        add_polynomials(create_atom(&(expr - &centre)), vec![(Monomial::default(), centre)])
    }

    fn expand_product(&mut self, a: &Expr, b: &Expr) -> Option<Polynomial> {
        let (mut left, mut right) = (self.expand(a), self.expand(b));
        let max_terms = if self.centred.is_some() { MAX_CENTRED_TERMS } else { MAX_TERMS };
        let degree = |p: &Polynomial| p.iter().map(|(m, _)| m.0.len()).max().unwrap_or(0);
        if a.depends_on_row() && b.depends_on_row() {
            if left.len() * right.len() > max_terms && left.len() > right.len() {
                left = create_atom(a);
            }
            if left.len() * right.len() > max_terms {
                right = create_atom(b);
            }
            if degree(&left) + degree(&right) > MAX_DEGREE {
                return None;
            }
        }
        Some(multiply_polynomials(&left, &right))
    }
}

impl Monomial {
    pub fn from_atom(atom: &Expr) -> Monomial {
        Monomial([atom.clone()].into_iter().collect())
    }

    /// `None` if the product is zero because it contains a condition and its negation.
    pub fn multiply(&self, other: &Monomial) -> Option<Monomial> {
        let mut atoms: SmallVec<Expr, 4> = self.0.iter().chain(&other.0).cloned().collect();
        atoms.sort_by_key(Expr::sort_key);
        atoms.dedup_by(|a, b| a == b && a.op().is_condition());
        let is_contradicted =
            |atom: &Expr| atom.match_unary(Unary::Not).is_some_and(|a| atoms.contains(a));
        (!atoms.iter().any(is_contradicted)).then_some(Monomial(atoms))
    }

    pub fn to_expr(&self) -> Expr {
        // Interleaving the atoms makes q²d⁴ the square of qd², which other terms share.
        fn multiply_interleaved(atoms: &[&Expr]) -> Expr {
            if atoms.len() <= 2 {
                return atoms.iter().copied().cloned().product();
            }
            let half = |from| {
                multiply_interleaved(&atoms[from..].iter().step_by(2).copied().collect::<Vec<_>>())
            };
            half(0) * half(1)
        }
        multiply_interleaved(&self.0.iter().collect::<Vec<_>>())
    }
}

fn create_atom(expr: &Expr) -> Polynomial {
    vec![(Monomial::from_atom(expr), 1.0.into())]
}

fn negate_polynomial(polynomial: Polynomial) -> Polynomial {
    polynomial.into_iter().map(|(monomial, coefficient)| (monomial, -coefficient)).collect()
}

fn add_polynomials(
    mut total: Polynomial,
    terms: impl IntoIterator<Item = (Monomial, Expr)>,
) -> Polynomial {
    for (monomial, coefficient) in terms {
        match total.iter_mut().find(|(existing, _)| *existing == monomial) {
            Some((_, existing)) => *existing += coefficient,
            None => total.push((monomial, coefficient)),
        }
    }
    total.retain(|(_, coefficient)| !coefficient.is_constant(0.0));
    total
}

fn multiply_polynomials(left: &Polynomial, right: &Polynomial) -> Polynomial {
    let products = left
        .iter()
        .flat_map(|(a, p)| right.iter().filter_map(move |(b, q)| Some((a.multiply(b)?, p * q))));
    add_polynomials(Vec::new(), products)
}
