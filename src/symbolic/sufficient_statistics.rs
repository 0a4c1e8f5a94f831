//! Sufficient statistics, by the factorisation theorem.

use super::convert::Converter;
use super::sum::{Sum, Term};
use crate::expr::{Binary, Expander, Expr, Leaf, Unary};

/// Finds the sums, minima and maxima through which alone the likelihood depends on the data. Each
/// is a function name and its argument.
pub fn find_sufficient_statistics(
    log_likelihood: &Expr,
    support_slacks: &[Expr],
    converter: &mut Converter,
) -> Option<Vec<(&'static str, Sum)>> {
    let mut statistics = Vec::new();
    for (statistic, multiplier) in
        separate_data_from_parameters(&log_likelihood.rewrite(expand_angle_sum))?
    {
        if multiplier.depends_on_parameters() {
            let sum = converter.convert(&statistic);
            let expanded = converter.simplifier.expand_groups(&sum);
            let terms = expanded.terms().iter().filter(|term| !term.factors.is_empty());
            statistics.extend(
                terms.map(|term| ("sum", Term { coefficient: 1.0, ..term.clone() }.into())),
            );
        }
    }
    statistics.sort_by_key(|(_, sum): &(_, Sum)| {
        sum.terms().iter().flat_map(|t| &t.factors).map(|f| f.1.abs() as usize).sum::<usize>()
    });
    for slack in support_slacks {
        let [(statistic, slope)] = &separate_data_from_parameters(slack)?[..] else { return None };
        let statistic = converter.convert(statistic);
        statistics.extend((slope.range().hi > 0.0).then(|| ("min", statistic.clone())));
        statistics.extend((slope.range().lo < 0.0).then_some(("max", statistic)));
    }
    let mut seen = std::collections::HashSet::new();
    statistics.retain(|statistic| seen.insert(statistic.clone()));
    Some(statistics)
}

/// Expresses `formula` as a sum of t(row) times a(parameters), without the row-independent terms.
fn separate_data_from_parameters(formula: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let uncentred =
        |part: Expr| part.substitute(|leaf| matches!(leaf, Leaf::Centre(_)).then(|| 0.0.into()));
    let terms = Expander::with_centring().expand(formula).into_iter();
    terms
        .map(|(monomial, multiplier)| (uncentred(monomial.to_expr()), uncentred(multiplier)))
        .filter(|(statistic, _)| statistic.depends_on_row())
        .map(|term| term.0.is_data_only().then_some(term))
        .collect()
}

/// Applies the angle-addition formulas, to separate an angle in the data from one in the
/// parameters.
fn expand_angle_sum(node: &Expr, args: &[Expr]) -> Option<Expr> {
    let function = [Unary::Cos, Unary::Sin]
        .into_iter()
        .find(|function| node.match_unary(*function).is_some())?;
    let sum = args[0].match_binary(Binary::Add).map(|(a, b)| (a, b, 1.0));
    let (a, b, sign) =
        sum.or_else(|| args[0].match_binary(Binary::Sub).map(|(a, b)| (a, b, -1.0)))?;
    let (cos, sin) = (|x: &Expr| x.apply(Unary::Cos), |x: &Expr| x.apply(Unary::Sin));
    (a.is_data_only() && !b.depends_on_row() || b.is_data_only() && !a.depends_on_row()).then(
        || match function {
            Unary::Cos => cos(a) * cos(b) - sign * sin(a) * sin(b),
            _ => sin(a) * cos(b) + sign * cos(a) * sin(b),
        },
    )
}
