//! Finds the components of a mixture, so that each is resolved however far it is from the others.

use std::sync::Arc;

use crate::expr::{Expr, Integral, IntegralKind, Op, Unary, ensure_sufficient_stack};

/// Bounds the cost of a product of many sums.
const MAX_COMPONENTS: usize = 128;
/// Mixtures and piecewise definitions are followed through this many levels of nesting.
const MAX_NESTING: usize = 6;

/// `log_density` with each term in turn in place of a sum of densities; empty if it has no such sum.
pub fn find_components(log_density: &Expr) -> Vec<Expr> {
    split_log(log_density, MAX_NESTING)
}

fn split_log(log: &Expr, nesting: usize) -> Vec<Expr> {
    let (terms, mut components) = (log.collect_terms(), Vec::new());
    for (index, (term, weight)) in terms.iter().enumerate() {
        if nesting == 0 || *weight < 0.0 || !term.depends_on_row() {
            continue;
        }
        for alternative in ensure_sufficient_stack(|| split_term(term, nesting - 1)) {
            let mut terms = terms.clone();
            terms[index].0 = alternative;
            // Collecting the terms again cancels the shift of a log-sum-exp.
            components.push(Expr::from_terms(Expr::from_terms(terms).collect_terms()));
            if components.len() == MAX_COMPONENTS {
                return components;
            }
        }
    }
    components
}

fn split_term(term: &Expr, nesting: usize) -> Vec<Expr> {
    const NEVER: f64 = f64::NEG_INFINITY;
    let ln_abs = |summand: &Expr| summand.apply(Unary::Abs).ln();
    let summands = match (term.op(), term.args()) {
        (Op::Unary(Unary::Softplus), [z]) => vec![0.0.into(), z.clone()],
        (Op::Unary(Unary::Ln), [sum]) => {
            let summands = sum.collect_terms();
            let is_sum =
                summands.len() > 1 && summands.iter().any(|(summand, _)| summand.depth() > 1);
            summands.iter().filter(|_| is_sum).map(|(summand, _)| ln_abs(summand)).collect()
        }
        (Op::Select, [condition, a, b]) => {
            let (a, b) = (split_log(a, nesting), split_log(b, nesting));
            let when_true = a.into_iter().map(|a| condition.select(a, NEVER));
            return when_true.chain(b.into_iter().map(|b| condition.select(NEVER, b))).collect();
        }
        // The marginal of a joint mixture is the mixture of the marginals.
        (Op::Integral(integral), args) if integral.kind == IntegralKind::LogMass => {
            let marginalize = |log_density| {
                let component = Integral { log_density, ..Integral::clone(integral) };
                Expr::from_op(Op::Integral(Arc::new(component)), args)
            };
            return split_log(&integral.log_density, nesting)
                .into_iter()
                .map(marginalize)
                .collect();
        }
        _ => Vec::new(),
    };
    let split_further = |summand: Expr| match split_log(&summand, nesting) {
        nested if nested.is_empty() => vec![summand],
        nested => nested,
    };
    summands.into_iter().flat_map(split_further).collect()
}
