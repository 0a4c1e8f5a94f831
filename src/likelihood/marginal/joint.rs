//! The joint log-density of the rows and the latent variables, as one formula for each row.
//!
//! A normal variable becomes a standard normal deviate, whose prior is added for each level. Any
//! other continuous variable moves to its link's scale, and its prior, like a discrete one's, is
//! part of the formula of its level's first row.

use std::f64::consts::TAU;

use crate::expr::{Expr, HoistedId, Interval, LatentId, Leaf, Unary, is_quadratic};
use crate::model::{CheckedModel, LatentStructure, Prior, to_latent_leaf};

/// A discrete variable with at most this many values is summed over all of them.
const MAX_ENUMERATED_VALUES: f64 = 64.0;

pub struct JointDensity {
    /// Unweighted.
    row_term: Expr,
    prior_terms: Expr,
    pub variables: Vec<JointVariable>,
    /// The indices of the continuous variables.
    pub continuous: Vec<usize>,
    /// The formula is quadratic in the continuous variables, so Laplace's method is exact.
    pub is_quadratic: bool,
    /// For each variable, the magnitude of its prior's terms in the parameters alone. They cancel as
    /// the prior narrows.
    pub normalizer_magnitudes: Vec<Expr>,
}

pub struct JointVariable {
    pub grouping: usize,
    pub kind: VariableKind,
}

#[derive(Clone, PartialEq)]
pub enum VariableKind {
    StandardNormal,
    Continuous,
    Enumerated(Vec<f64>),
    /// The integers between these bounds, which are too many to enumerate.
    Integers([f64; 2]),
}

/// A column that the integrator supplies, as a `Leaf::Hoisted`.
#[derive(Clone, Copy)]
pub enum AuxiliaryColumn {
    /// 1 on one row of each level of this grouping.
    FirstRow(usize),
    /// A subexpression that does not depend on the latent variables.
    Invariant(usize),
    /// Set before each run of a program.
    Input(usize),
}

impl AuxiliaryColumn {
    pub fn to_expr(self) -> Expr {
        let id = match self {
            AuxiliaryColumn::FirstRow(index) => 3 * index,
            AuxiliaryColumn::Invariant(index) => 3 * index + 1,
            AuxiliaryColumn::Input(index) => 3 * index + 2,
        };
        Expr::leaf(Leaf::Hoisted(HoistedId(id)), Interval::ANY)
    }

    pub fn from_id(HoistedId(id): HoistedId) -> AuxiliaryColumn {
        [AuxiliaryColumn::FirstRow, AuxiliaryColumn::Invariant, AuxiliaryColumn::Input][id % 3](
            id / 3,
        )
    }
}

impl JointDensity {
    pub fn new(model: &CheckedModel) -> JointDensity {
        let latents = &model.latents;
        let guard = |log: Expr, slack: &Expr| {
            Expr::from(0.0).less_equal(slack).select(log, f64::NEG_INFINITY)
        };
        let row_term = model.row.latent_slacks.iter().fold(model.row.unstabilized.clone(), guard);
        let (mut variables, mut priors, mut jacobians) = (Vec::new(), Vec::new(), Vec::new());
        let mut normalizer_magnitudes = Vec::new();
        for (index, variable) in latents.variables.iter().enumerate() {
            let (prior, kind) = (&variable.prior, classify_variable(&variable.prior));
            let (log_density, log_jacobian) = match kind {
                VariableKind::StandardNormal => (0.0.into(), 0.0.into()),
                VariableKind::Continuous => {
                    let log_jacobian = prior.apply_inverse_link(&to_coordinate(index)).1;
                    (prior.distribution.build_marginal(0).1, log_jacobian + 0.5 * TAU.ln())
                }
                _ => (prior.distribution.build_guarded_log_density(), 0.0.into()),
            };
            normalizer_magnitudes.push(measure_normalizer(&log_density));
            let is_first = AuxiliaryColumn::FirstRow(variable.grouping).to_expr();
            priors.push(is_first.select(log_density, 0.0));
            jacobians.push(is_first.select(log_jacobian, 0.0));
            variables.push(JointVariable { grouping: variable.grouping, kind });
        }
        let row_term = to_coordinates(latents, &row_term).stabilize();
        let prior_terms =
            to_coordinates(latents, &priors.into_iter().chain(jacobians).sum()).stabilize();
        let continuous: Vec<usize> =
            (0..variables.len()).filter(|&i| variables[i].is_continuous()).collect();
        let is_quadratic = is_quadratic(&(&row_term + &prior_terms), &to_leaves(&continuous));
        JointDensity {
            row_term,
            prior_terms,
            variables,
            continuous,
            is_quadratic,
            normalizer_magnitudes,
        }
    }

    pub fn build_formula(&self, is_weighted: bool) -> Expr {
        let weight = if is_weighted { Expr::leaf(Leaf::Weight, Interval::ANY) } else { 1.0.into() };
        weight * &self.row_term + &self.prior_terms
    }

    pub fn has_discrete_variables(&self) -> bool {
        self.continuous.len() < self.variables.len()
    }
}

impl JointVariable {
    pub fn is_continuous(&self) -> bool {
        matches!(self.kind, VariableKind::StandardNormal | VariableKind::Continuous)
    }
}

pub fn to_leaves(variables: &[usize]) -> Vec<Leaf> {
    variables.iter().map(|&index| Leaf::Latent(LatentId(index))).collect()
}

/// A temporary leaf for a variable's coordinate, while formulas still use the variable's value.
fn to_coordinate(index: usize) -> Expr {
    to_latent_leaf(usize::MAX - index)
}

/// Rewrites `formula` so that each continuous variable's leaf is its coordinate of integration.
pub fn to_coordinates(latents: &LatentStructure, formula: &Expr) -> Expr {
    let substituted = latents.substitute_variables(formula, |index, prior| {
        let coordinate = to_coordinate(index);
        let apply_link = || (!prior.is_discrete()).then(|| prior.apply_inverse_link(&coordinate).0);
        prior.apply_deviate(&coordinate).or_else(apply_link)
    });
    substituted.rename_leaves(|leaf| match leaf {
        Leaf::Latent(LatentId(index)) => {
            Some(Leaf::Latent(LatentId(index.min(usize::MAX - index))))
        }
        _ => None,
    })
}

fn measure_normalizer(log_density: &Expr) -> Expr {
    let is_normalizer = |term: &Expr| {
        term.depends_on_parameters()
            && !term.collect_leaves().iter().any(|leaf| matches!(leaf, Leaf::Latent(_)))
    };
    let stabilized = log_density.stabilize();
    let terms = stabilized.collect_terms().into_iter().filter(|(term, _)| is_normalizer(term));
    terms.map(|(term, weight)| (weight * term).apply(Unary::Abs)).sum()
}

fn classify_variable(prior: &Prior) -> VariableKind {
    let range = prior.distribution.variables[0].domain.compute_range();
    match prior.list_values(MAX_ENUMERATED_VALUES) {
        _ if prior.normal.is_some() => VariableKind::StandardNormal,
        _ if !prior.is_discrete() => VariableKind::Continuous,
        Some(values) => VariableKind::Enumerated(values),
        None => VariableKind::Integers([range.lo.ceil(), range.hi.floor()]),
    }
}
