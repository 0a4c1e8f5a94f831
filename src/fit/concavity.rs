//! Proves from the expression graph that a log-likelihood is concave in some smooth coordinates,
//! so that a local maximum is the global one.

use crate::expr::{Binary, Expander, Expr, ExprMap, Leaf, Op, ParameterId, Unary};
use crate::model::CheckedModel;

/// What can be proved for a model in which only some declared parameters vary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concavity {
    Concave,
    /// Concave in the natural parameters, provided that the formula is a density. The declared
    /// domains need not be convex in them, so this covers interior maxima only.
    ExponentialFamily,
    Unknown,
}

pub fn classify_concavity(model: &CheckedModel, is_free: &[bool]) -> Concavity {
    let is_scale = |&i: &usize| {
        let is_positive = model.parameters[i].domain.compute_range().lo >= 0.0;
        is_free[i] && is_positive && model.get_regression(i).is_none()
    };
    let mut scales = [None].into_iter().chain((0..is_free.len()).filter(is_scale).map(Some));
    // The sign of a term often follows from the support, which a censoring threshold may be outside.
    let formula = model.row.unstabilized.rewrite(|node, _| {
        // The shift of a log-sum-exp does not change its value.
        if node
            .match_unary(Unary::StopGradient)
            .and_then(|it| it.match_binary(Binary::Max))
            .is_some()
        {
            return Some(0.0.into());
        }

        let x = model.distribution.variables.iter().find(|x| node.as_leaf() == Some(x.leaf))?;
        model.observation_scheme.censoring.is_empty().then(|| x.to_bounded_expr())
    });
    let is_concave_with = |scale: Option<usize>| {
        // The feasible set must be convex too.
        let slacks = model.row.constraints.iter().map(|constraint| &constraint.slack);
        let mut formulas = slacks.chain([&formula]);
        formulas
            .all(|formula| find_curvature(formula, is_free, scale).is_at_most(Curvature::Concave))
    };
    if scales.any(is_concave_with) {
        Concavity::Concave
    } else if is_full_exponential_family(model, is_free) {
        Concavity::ExponentialFamily
    } else {
        Concavity::Unknown
    }
}

/// The classes of disciplined convex programming (Grant, Boyd and Ye, 2006). With a scale σ, the
/// coordinates are 1/σ and each other parameter over σ (Olsen, 1978).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Curvature {
    Constant,
    Affine,
    Convex,
    Concave,
    Scale,
    /// Affine when divided by the scale.
    Location,
    /// The absolute value of a `Location`.
    Distance,
    Unknown,
}

impl Curvature {
    /// Whether every function of this class is also of class `other`.
    fn is_at_most(self, other: Curvature) -> bool {
        use Curvature::*;
        self == other
            || matches!(
                (self, other),
                (Constant, Affine | Convex | Concave | Location) | (Affine, Convex | Concave)
            )
    }

    /// The class of a sum, or of a choice between the two that no parameter affects.
    fn join(self, other: Curvature) -> Curvature {
        match (self.is_at_most(other), other.is_at_most(self)) {
            _ if self == Curvature::Scale => Curvature::Unknown,
            (true, _) => other,
            (_, true) => self,
            _ => Curvature::Unknown,
        }
    }

    fn multiply(self, constant: &Expr) -> Curvature {
        use Curvature::*;
        match self {
            Constant | Affine | Location => self,
            _ if constant.range().lo >= 0.0 => self,
            Convex if constant.range().hi <= 0.0 => Concave,
            Concave if constant.range().hi <= 0.0 => Convex,
            _ => Unknown,
        }
    }
}

fn get_free_parameter(leaf: Leaf, is_free: &[bool]) -> Option<usize> {
    let (Leaf::Param(ParameterId(i)) | Leaf::Predictor(ParameterId(i))) = leaf else { return None };
    is_free[i].then_some(i)
}

fn find_curvature(formula: &Expr, is_free: &[bool], scale: Option<usize>) -> Curvature {
    use {Curvature::*, Unary::*};
    let mut classes = ExprMap::<Curvature>::default();
    for node in formula.collect_nodes() {
        let args: Vec<Curvature> = node.args().iter().map(|arg| classes[arg]).collect();
        let class = match (node.op(), &args[..]) {
            (Op::Leaf(leaf), _) => match get_free_parameter(*leaf, is_free) {
                None => Constant,
                parameter if parameter == scale => Scale,
                _ if scale.is_some() => Location,
                _ => Affine,
            },
            _ if args.iter().all(|arg| *arg == Constant) => Constant,
            (Op::Binary(Binary::Add), [a, b]) | (Op::Select, [Constant, a, b]) => a.join(*b),
            (Op::Binary(Binary::Sub), [a, b]) => a.join(b.multiply(&(-1.0).into())),
            (Op::Binary(Binary::Mul | Binary::Div | Binary::Pow) | Op::Unary(Neg | Recip), _) => {
                find_product_curvature(node, &classes)
            }
            (Op::Unary(Exp | ExpM1 | Softplus), [Affine | Convex])
            | (Op::Unary(Abs | Cosh), [Affine]) => Convex,
            (Op::Unary(Ln | Ln1p | LnPhi | Sqrt), [Affine | Concave]) => Concave,
            (Op::Unary(Ln | Ln1p), [Convex])
                if is_sum_of_exponentials(&node.args()[0], &classes) =>
            {
                Convex
            }
            (Op::Unary(Ln1mExp), [Affine | Convex]) => Concave,
            (Op::Unary(Ln), [Scale]) => Convex,
            (Op::Unary(Abs), [Location]) => Distance,
            _ => Unknown,
        };
        classes.insert(node.clone(), class);
    }
    classes[formula]
}

/// Whether each term of `sum` is a non-negative constant or the exponential of a convex function.
/// The logarithm of such a sum is convex.
fn is_sum_of_exponentials(sum: &Expr, classes: &ExprMap<Curvature>) -> bool {
    sum.collect_terms().iter().all(|(term, weight)| match classes.get(term) {
        _ if *weight < 0.0 => false,
        Some(Curvature::Convex) => term.match_unary(Unary::Exp).is_some(),
        class => {
            (class == Some(&Curvature::Constant) || term.as_constant().is_some())
                && term.range().lo >= 0.0
        }
    })
}

fn find_product_curvature(product: &Expr, classes: &ExprMap<Curvature>) -> Curvature {
    use Curvature::*;
    let get_class = |factor: &Expr| match factor.as_constant() {
        Some(_) => Constant,
        None => classes.get(factor).copied().unwrap_or(Unknown),
    };
    let (constants, varying): (Vec<_>, Vec<_>) = product
        .collect_factors()
        .into_iter()
        .partition(|(factor, _)| get_class(factor) == Constant);
    let mut varying: Vec<_> =
        varying.iter().map(|(factor, power)| (get_class(factor), *power)).collect();
    varying.sort_by(|a, b| b.1.total_cmp(&a.1));
    let class = match varying[..] {
        [(class, 1.0)] => class,
        [(Scale, -1.0)] | [(Location, 1.0), (Scale, -1.0)] => Affine,
        [(Affine, 2.0)] | [(Location, 2.0), (Scale, -2.0)] | [(Distance, 1.0), (Scale, -1.0)] => {
            Convex
        }
        _ => Unknown,
    };
    let odd_factors = constants.iter().filter(|(_, power)| power % 2.0 != 0.0);
    odd_factors.fold(class, |class, (factor, _)| class.multiply(factor))
}

/// Whether the log-density is Σ ηⱼ(θ) Tⱼ(x) + A(θ) + h(x), with one ηⱼ for each free parameter and
/// a map from θ to η that is triangular and monotonic.
fn is_full_exponential_family(model: &CheckedModel, is_free: &[bool]) -> bool {
    let (formula, variables) = (&model.row.unstabilized, &model.distribution.variables);
    let is_covariate =
        |leaf: Leaf| leaf.depends_on_row() && variables.iter().all(|x| x.leaf != leaf);
    if !model.row.constraints.is_empty()
        || !model.observation_scheme.censoring.is_empty()
        || formula.collect_leaves().into_iter().any(is_covariate)
    {
        return false;
    }
    let list_parameters = |expr: &Expr| -> Vec<Leaf> {
        expr.collect_leaves()
            .into_iter()
            .filter(|leaf| get_free_parameter(*leaf, is_free).is_some())
            .collect()
    };
    let mut natural_parameters = Vec::new();
    for (monomial, coefficient) in Expander::with_centring().expand(formula) {
        let statistic = monomial.to_expr();
        if !list_parameters(&statistic).is_empty() {
            return false;
        } else if statistic.depends_on_row() && !list_parameters(&coefficient).is_empty() {
            natural_parameters.push(coefficient);
        }
    }
    let mut remaining = list_parameters(formula);
    while let Some((index, leaf)) =
        natural_parameters.iter().enumerate().find_map(|(index, eta)| {
            let mut leaves = remaining.iter().filter(|leaf| eta.contains_leaf(**leaf));
            let leaf = *leaves.next().filter(|_| leaves.next().is_none())?;
            let range = eta.differentiate(leaf).range();
            (range.lo >= 0.0 || range.hi <= 0.0).then_some((index, leaf))
        })
    {
        natural_parameters.swap_remove(index);
        remaining.retain(|other| *other != leaf);
    }
    natural_parameters.is_empty() && remaining.is_empty()
}
