//! Extracts the support of a log-density: the conditions under which it is not minus infinity.

use crate::expr::{
    Affine, Binary, Expr, ExprMap, Leaf, Op, Unary, ensure_sufficient_stack, traverse_postorder,
};

const LOG_ZERO: f64 = f64::NEG_INFINITY;

/// A log-density where all of `conditions` hold. Elsewhere the density is zero.
#[derive(Clone)]
pub struct SupportSplit {
    pub log_density: Expr,
    pub conditions: Vec<Expr>,
}

pub fn extract_support(log: &Expr) -> SupportSplit {
    extract_support_cached(log, &mut ExprMap::default())
}

fn extract_support_cached(log: &Expr, cache: &mut ExprMap<SupportSplit>) -> SupportSplit {
    if let Some(known) = cache.get(log) {
        return known.clone();
    }
    let mut inner = |part: &Expr| ensure_sufficient_stack(|| extract_support_cached(part, cache));
    let mut split = match (log.op(), log.args()) {
        (Op::Binary(Binary::Add), [a, b]) => {
            let (a, b) = (inner(a), inner(b));
            SupportSplit {
                log_density: a.log_density + b.log_density,
                conditions: [a.conditions, b.conditions].concat(),
            }
        }
        (Op::Binary(Binary::Sub), [a, b]) => {
            let a = inner(a);
            SupportSplit { log_density: a.log_density - b, ..a }
        }
        (Op::Binary(Binary::Mul), [scale, a] | [a, scale])
            if scale.range().lo > 0.0 && !scale.depends_on_row() =>
        {
            let a = inner(a);
            SupportSplit { log_density: scale * a.log_density, ..a }
        }
        (Op::Select, [condition, a, b]) if a.is_constant(LOG_ZERO) || b.is_constant(LOG_ZERO) => {
            let (truth, kept) =
                if b.is_constant(LOG_ZERO) { (true, inner(a)) } else { (false, inner(b)) };
            SupportSplit {
                conditions: [split_conjunction(condition, truth), kept.conditions].concat(),
                ..kept
            }
        }
        (Op::Select, [condition, a, b]) => {
            let (a, b) = (inner(a), inner(b));
            let branch = |clause: &Expr, others: &[Expr], first: bool| match (
                others.contains(clause),
                first,
            ) {
                (true, _) => clause.clone(),
                (_, true) => condition.select(clause, 1.0),
                _ => condition.select(1.0, clause),
            };
            let firsts = a.conditions.iter().map(|clause| branch(clause, &b.conditions, true));
            let conditions = firsts
                .chain(b.conditions.iter().map(|clause| branch(clause, &a.conditions, false)))
                .collect();
            // Under a parameter-dependent condition, a constraint may round differently from the
            // formula, so the formula keeps its guards.
            SupportSplit {
                log_density: if condition.depends_on_parameters() {
                    log.clone()
                } else {
                    condition.select(a.log_density, b.log_density)
                },
                conditions,
            }
        }
        _ => SupportSplit { log_density: log.clone(), conditions: Vec::new() },
    };
    let mut seen = crate::expr::ExprSet::default();
    split.conditions.retain(|condition| seen.insert(condition.clone()));
    if split.conditions.is_empty() {
        split.log_density = log.clone();
    }
    cache.insert(log.clone(), split.clone());
    split
}

/// Splits `condition == truth` into a conjunction of simple conditions.
pub fn split_conjunction(condition: &Expr, truth: bool) -> Vec<Expr> {
    let splits =
        |node: &Expr| node.match_binary(if truth { Binary::And } else { Binary::Or }).is_some();
    let parts = traverse_postorder([condition], splits).into_iter().filter(|node| !splits(node));
    let clause = |part: &Expr| match (part.op(), part.args(), truth) {
        (Op::Unary(Unary::Not), [inner], _) => {
            ensure_sufficient_stack(|| split_conjunction(inner, !truth))
        }
        (Op::Binary(Binary::Less), [a, b], false) => vec![b.less_equal(a)],
        (Op::Binary(Binary::LessEqual), [a, b], false) => vec![b.less(a)],
        _ => vec![if truth { part.clone() } else { part.not() }],
    };
    parts.flat_map(clause).filter(|clause| !clause.is_constant(1.0)).collect()
}

/// A formula that is zero on the boundary of `condition` and negative where it is false.
pub fn build_slack(condition: &Expr) -> Expr {
    match (condition.op(), condition.args()) {
        (Op::Binary(Binary::Less), [a, b]) if a.range().is_integer && b.range().is_integer => {
            b - a - 1.0
        }
        (Op::Binary(Binary::Less | Binary::LessEqual), [a, b]) => b - a,
        (Op::Select, [selector, a, b]) => selector.select(
            ensure_sufficient_stack(|| build_slack(a)),
            ensure_sufficient_stack(|| build_slack(b)),
        ),
        _ => condition.select(f64::INFINITY, f64::NEG_INFINITY),
    }
}

/// Expresses a comparison as an affine function of `x` that is positive where it is true.
pub fn linearize_condition(condition: &Expr, x: &Expr) -> Option<Affine> {
    let (a, b) =
        condition.match_binary(Binary::Less).or(condition.match_binary(Binary::LessEqual))?;
    (b - a).as_affine_in(x)
}

/// The period of `formula` in `leaf`, if `leaf` occurs only in affine arguments of sines and
/// cosines.
pub fn find_period(formula: &Expr, leaf: Leaf) -> Option<f64> {
    let is_sinusoid = |node: &Expr| matches!(node.op(), Op::Unary(Unary::Sin | Unary::Cos));
    let outside = traverse_postorder([formula], |node| !is_sinusoid(node));
    if outside.iter().any(|node| node.as_leaf() == Some(leaf)) {
        return None;
    }
    let x = Expr::leaf(leaf, crate::expr::Interval::ANY);
    let sinusoids = outside.iter().filter(|node| is_sinusoid(node) && node.contains_leaf(leaf));
    let frequencies = sinusoids
        .map(|sinusoid| Some(sinusoid.args()[0].as_affine_in(&x)?.slope.as_constant()?.abs()));
    let frequencies = frequencies.collect::<Option<Vec<f64>>>()?;
    let fundamental = frequencies.iter().copied().reduce(f64::min)?;
    frequencies
        .iter()
        .all(|frequency| (frequency / fundamental).fract() == 0.0)
        .then_some(std::f64::consts::TAU / fundamental)
}
