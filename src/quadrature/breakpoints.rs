//! Finds the peaks, kinks and jumps of an integrand from its structure.

use crate::expr::{Affine, Binary, Expr, ExprSet, IntegralKind, Leaf, Op, Unary};

/// More breakpoints than this cost more than they save.
const MAX_BREAKPOINTS: usize = 24;

/// The location and the width, interleaved, of each root of an affine form in x or in ln x that is
/// the argument of a non-linear function or of a comparison.
pub fn find_breakpoints(outputs: &[Expr]) -> Vec<Expr> {
    let outputs: Vec<Expr> = outputs.iter().flat_map(|output| open_integrals(output, 0)).collect();
    let root: Expr = outputs.iter().map(|output| output.apply(Unary::StopGradient)).sum();
    let nodes = root.collect_nodes();
    let Some(x) = nodes.iter().find(|node| node.as_leaf() == Some(Leaf::IntegrationVariable))
    else {
        return Vec::new();
    };
    let mut breakpoints = Vec::new();
    let mut seen = ExprSet::default();
    for (coordinate, logarithmic) in [((*x).clone(), false), (x.apply(Unary::Ln), true)] {
        let forms = root.find_affine_forms(&coordinate);
        let mut record = |form: &Affine| {
            if form.slope.is_constant(0.0)
                || form.offset.depends_on_row()
                || form.slope.depends_on_row()
            {
                return;
            }
            let location = if logarithmic { form.root().exp() } else { form.root() };
            let is_inner = |leaf: &Leaf| matches!(leaf, Leaf::Placeholder(_));
            if location.collect_leaves().iter().any(is_inner) {
                return;
            }
            let width = if logarithmic { &location / &form.slope } else { 1.0 / &form.slope };
            if seen.len() < MAX_BREAKPOINTS && seen.insert(&location + &width) {
                let is_informative = width.as_constant().is_none();
                breakpoints
                    .extend([location, if is_informative { width } else { f64::NAN.into() }]);
            }
        };
        for node in nodes.iter().filter(|node| !forms.contains_key(node)) {
            match (node.op(), node.args()) {
                (op, [a, b])
                    if op.is_condition() || matches!(op, Op::Binary(Binary::Min | Binary::Max)) =>
                {
                    (a - b).as_affine_in(&coordinate).iter().for_each(&mut record);
                }
                (Op::Unary(Unary::StopGradient | Unary::LnGamma), _) => {}
                (Op::Binary(Binary::Add | Binary::Sub) | Op::Select, _) => {}
                (_, args) => args.iter().filter_map(|arg| forms.get(arg)).for_each(&mut record),
            }
        }
    }
    breakpoints
}

/// `expr` and the integrands of its marginal densities, with placeholders for their variables.
fn open_integrals(expr: &Expr, depth: usize) -> Vec<Expr> {
    let mut opened = vec![expr.clone()];
    for node in expr.collect_nodes().into_iter().filter(|node| node.depends_on_row()) {
        if let Op::Integral(integral) = node.op()
            && integral.kind == IntegralKind::LogMass
        {
            let open =
                integral.open(node.args(), |range| Expr::leaf(Leaf::Placeholder(depth), range));
            opened.extend(open_integrals(&open.log_density, depth + 1));
        }
    }
    opened
}
