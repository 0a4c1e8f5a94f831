//! Moves the row-independent factors of sums over the rows out of the row program.

use crate::expr::{
    Binary, Expr, ExprMap, Interval, Leaf, Op, StatisticId, Unary, ensure_sufficient_stack,
    traverse_postorder,
};

/// Sums over the rows, as functions of the sums of fewer and cheaper terms.
pub struct Reduction {
    pub terms: Vec<Expr>,
    /// Each sum, and then the absolute sum of the first one's parts, which bounds its roundoff.
    pub results: Vec<Expr>,
}

impl Reduction {
    /// The sum of term i is the statistic `first_statistic + i`.
    pub fn new(sums: &[Expr], first_statistic: usize) -> Reduction {
        let mut use_counts = ExprMap::<usize>::default();
        for node in traverse_postorder(sums, Expr::depends_on_row).into_iter().flat_map(Expr::args)
        {
            *use_counts.entry(node.clone()).or_default() += 1;
        }
        let (mut terms, mut indices) = (Vec::new(), ExprMap::default());
        let (mut results, mut magnitude) = (Vec::new(), None);
        for sum in sums {
            let mut parts = Vec::new();
            split_sum(sum, 1.0.into(), &use_counts, &mut parts);
            let to_product = |(term, multiplier): (Expr, Expr)| {
                let index = *indices.entry(term.clone()).or_insert_with(|| {
                    terms.push(term);
                    first_statistic + terms.len() - 1
                });
                multiplier * Expr::leaf(Leaf::RowSum(StatisticId(index)), Interval::ANY)
            };
            let products: Vec<Expr> = parts.into_iter().map(to_product).collect();
            magnitude.get_or_insert_with(|| products.iter().map(|x| x.apply(Unary::Abs)).sum());
            results.push(products.into_iter().sum());
        }
        results.extend(magnitude);
        Reduction { terms, results }
    }
}

/// Appends pairs of a term and its multiplier. A shared sum, such as a residual, stays one term,
/// since its parts would cancel.
fn split_sum(
    node: &Expr,
    multiplier: Expr,
    use_counts: &ExprMap<usize>,
    parts: &mut Vec<(Expr, Expr)>,
) {
    if node.is_constant(0.0) {
        return;
    }
    let (term, scale) = split_product(node);
    let multiplier = multiplier * scale;
    match (term.op(), term.args()) {
        (Op::Binary(sign @ (Binary::Add | Binary::Sub)), [a, b])
            if [node, &term].iter().all(|x| use_counts.get(x).is_none_or(|count| *count == 1)) =>
        {
            let second = if *sign == Binary::Sub { -&multiplier } else { multiplier.clone() };
            ensure_sufficient_stack(|| split_sum(a, multiplier, use_counts, parts));
            split_sum(b, second, use_counts, parts);
        }
        (Op::Binary(Binary::Mul), [a, b]) => {
            let ((a, left), (b, right)) = (split_product(a), split_product(b));
            parts.push((a * b, multiplier * left * right));
        }
        (Op::Binary(Binary::Pow), [base, power]) if power.is_constant(2.0) => {
            let (base, scale) = split_product(base);
            parts.push((&base * &base, multiplier * &scale * &scale));
        }
        _ => parts.push((term, multiplier)),
    }
}

/// The row-dependent factor of `node`, and the product of the outer factors that are not.
fn split_product(node: &Expr) -> (Expr, Expr) {
    let (mut term, mut scale) = (node, Expr::from(1.0));
    loop {
        (term, scale) = match (term.op(), term.args()) {
            _ if !term.depends_on_row() => return (1.0.into(), scale * term),
            (Op::Unary(Unary::Neg), [a]) => (a, -scale),
            (Op::Binary(Binary::Mul), [a, b] | [b, a]) if !b.depends_on_row() => (a, scale * b),
            (Op::Binary(Binary::Div), [a, b]) if !b.depends_on_row() => (a, scale / b),
            _ => return (term.clone(), scale),
        };
    }
}
