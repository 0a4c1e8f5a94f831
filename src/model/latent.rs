//! The unobserved variables of a model, their priors and the groupings that they are drawn by.

use super::distribution::Distribution;
use super::domain::DomainConstraint;
use crate::expr::{Expr, Interval, LatentId, Leaf, ParameterId, Unary};
use crate::syntax::Span;

/// The variables of `random` statements, then the standard normal ones of random-effects terms.
#[derive(Clone, Default)]
pub struct LatentStructure {
    /// `Latent(i)` is the i-th.
    pub variables: Vec<LatentVariable>,
    pub groupings: Vec<Grouping>,
    /// The quantities that are reported for each level.
    pub effects: Vec<RandomEffect>,
    /// Each regressed parameter that has random-effects terms, with their sum on the link's scale.
    pub predictor_terms: Vec<(ParameterId, Expr)>,
    pub correlations: Vec<Correlation>,
    /// The inputs on the left of a bar that may turn out to be categorical.
    pub slope_inputs: Vec<usize>,
}

#[derive(Clone)]
pub struct LatentVariable {
    pub name: String,
    pub span: Span,
    /// An index into [`LatentStructure::groupings`].
    pub grouping: usize,
    pub prior: Prior,
    /// The prior on the first row of a series.
    pub initial: Option<Prior>,
}

#[derive(Clone)]
pub struct Prior {
    /// Its one variable is the latent leaf.
    pub distribution: Distribution,
    /// Present if the variable is normal on its link's scale.
    pub normal: Option<NormalForm>,
    /// The conditions on the arguments.
    pub constraints: Vec<DomainConstraint>,
}

#[derive(Clone)]
pub struct NormalForm {
    pub mean: Expr,
    pub sd: Expr,
}

/// The columns whose combinations of values are the levels.
#[derive(Clone, PartialEq)]
pub struct Grouping {
    /// Such as `a:b`.
    pub name: String,
    /// Categorical inputs. Without any, each row is a level.
    pub inputs: Vec<usize>,
}

#[derive(Clone)]
pub struct RandomEffect {
    pub name: String,
    pub grouping: usize,
    /// A formula in the latent variables and the parameters.
    pub value: Expr,
}

/// A correlation parameter, which is not identifiable where one of its standard deviations is 0.
#[derive(Clone, Copy)]
pub struct Correlation {
    pub parameter: ParameterId,
    pub sds: [ParameterId; 2],
}

impl LatentStructure {
    pub fn is_empty(&self) -> bool {
        self.variables.is_empty()
    }

    pub(super) fn intern_grouping(&mut self, grouping: Grouping) -> usize {
        let sort_inputs = |grouping: &Grouping| {
            std::collections::BTreeSet::from_iter(grouping.inputs.iter().copied())
        };
        let known = self.groupings.iter().position(|it| sort_inputs(it) == sort_inputs(&grouping));
        known.unwrap_or_else(|| {
            self.groupings.push(grouping);
            self.groupings.len() - 1
        })
    }

    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> LatentStructure {
        let mut mapped = self.clone();
        for variable in &mut mapped.variables {
            variable.prior = variable.prior.map(&transform);
            variable.initial = variable.initial.as_ref().map(|prior| prior.map(&transform));
        }
        mapped
    }

    pub fn iter_priors(&self) -> impl Iterator<Item = &Prior> {
        self.variables.iter().flat_map(|it| std::iter::once(&it.prior).chain(&it.initial))
    }

    /// The log-density and the constraints of each prior.
    pub fn list_formulas(&self) -> Vec<Expr> {
        self.iter_priors().flat_map(Prior::list_formulas).collect()
    }

    /// Adds the random-effects terms to each linear predictor in `formula`.
    pub fn add_random_terms(&self, formula: &Expr) -> Expr {
        if self.predictor_terms.is_empty() {
            return formula.clone();
        }
        formula.rewrite(|node, _| {
            let leaf = node.as_leaf()?;
            let (_, terms) =
                self.predictor_terms.iter().find(|it| leaf == Leaf::Predictor(it.0))?;
            Some(node + terms)
        })
    }

    /// The variables' indices, each after those that its prior uses. `Err` has one on a cycle.
    pub fn sort_topologically(&self) -> Result<Vec<usize>, usize> {
        let list_parents = |it: &LatentVariable| it.prior.list_parents();
        let parents: Vec<Vec<usize>> = self.variables.iter().map(list_parents).collect();
        let mut order = Vec::new();
        while let Some(pending) = (0..parents.len()).find(|index| !order.contains(index)) {
            let is_ready = |index: &usize| {
                !order.contains(index) && parents[*index].iter().all(|it| order.contains(it))
            };
            order.push((0..parents.len()).find(is_ready).ok_or(pending)?);
        }
        Ok(order)
    }

    /// Replaces each variable in `formula` by `replace` of its prior, and repeats that for the
    /// variables that the replacements use.
    pub fn substitute_variables(
        &self,
        formula: &Expr,
        replace: impl Fn(usize, &Prior) -> Option<Expr>,
    ) -> Expr {
        let order = self.sort_topologically().unwrap_or_default();
        order.into_iter().rev().fold(formula.clone(), |formula, index| {
            let leaf = Leaf::Latent(LatentId(index));
            match replace(index, &self.variables[index].prior) {
                Some(value) => formula.substitute(|other| (other == leaf).then(|| value.clone())),
                None => formula,
            }
        })
    }
}

impl Prior {
    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> Prior {
        let map_form =
            |it: &NormalForm| NormalForm { mean: transform(&it.mean), sd: transform(&it.sd) };
        Prior {
            distribution: self.distribution.map(&transform),
            normal: self.normal.as_ref().map(map_form),
            constraints: self.constraints.iter().map(|it| it.map(&transform)).collect(),
        }
    }

    pub fn is_discrete(&self) -> bool {
        self.distribution.is_discrete()
    }

    /// The values of a discrete variable, unless there are more than `max_count`.
    pub fn list_values(&self, max_count: f64) -> Option<Vec<f64>> {
        let domain = &self.distribution.variables[0].domain;
        let (first, last) = (domain.compute_range().lo.ceil(), domain.compute_range().hi.floor());
        let list_integers = || (first as i64..=last as i64).map(|value| value as f64).collect();
        domain
            .members
            .clone()
            .or_else(|| (domain.is_integer && last - first < max_count).then(list_integers))
    }

    pub fn list_formulas(&self) -> Vec<Expr> {
        let predicates = self.constraints.iter().map(|it| it.predicate.clone());
        let arguments = match &self.normal {
            Some(NormalForm { mean, sd }) => vec![mean.clone(), sd.clone()],
            None => vec![self.distribution.build_guarded_log_density()],
        };
        predicates.chain(arguments).collect()
    }

    /// The other latent variables that the arguments use.
    pub fn list_parents(&self) -> Vec<usize> {
        let variable_leaf = self.distribution.variables[0].leaf;
        let mut parents: Vec<usize> = self.list_formulas().iter().flat_map(find_latents).collect();
        parents.retain(|&index| Leaf::Latent(LatentId(index)) != variable_leaf);
        parents
    }

    /// A continuous variable as a function of an unbounded `coordinate`, and the logarithm of that
    /// function's derivative. The link is the identity, the logarithm or the logit.
    pub fn apply_inverse_link(&self, coordinate: &Expr) -> (Expr, Expr) {
        let (range, _) = self.distribution.build_integration_range(0);
        let (lower, upper) = (&range.lower, &range.upper);
        match [lower, upper].map(|bound| bound.as_constant().is_some_and(f64::is_infinite)) {
            [true, true] => (coordinate.clone(), 0.0.into()),
            [false, true] => (lower + coordinate.exp(), coordinate.clone()),
            [true, false] => (upper - coordinate.exp(), coordinate.clone()),
            [false, false] => {
                let [below, above] =
                    [coordinate.clone(), -coordinate].map(|it| it.apply(Unary::InvLogit));
                (lower + (upper - lower) * &below, (upper - lower).ln() + below.ln() + above.ln())
            }
        }
    }

    /// A normal variable as a function of a standard normal `deviate`.
    pub fn apply_deviate(&self, deviate: &Expr) -> Option<Expr> {
        let NormalForm { mean, sd } = self.normal.as_ref()?;
        Some(self.apply_inverse_link(&(mean + sd * deviate)).0)
    }
}

/// The leaf of a latent variable, with no bounds.
pub fn to_latent_leaf(index: usize) -> Expr {
    Expr::leaf(Leaf::Latent(LatentId(index)), Interval::ANY)
}

/// The index of a latent variable's leaf, and its lag.
pub fn match_latent(leaf: Leaf) -> Option<(usize, usize)> {
    match leaf {
        Leaf::Latent(LatentId(variable)) => Some((variable, 0)),
        Leaf::LaggedLatent { variable, lag } => Some((variable as usize, lag as usize)),
        _ => None,
    }
}

/// The leaf of a latent variable `lag` rows earlier.
pub fn to_lagged_latent(variable: usize, lag: usize) -> Leaf {
    match lag {
        0 => Leaf::Latent(LatentId(variable)),
        _ => Leaf::LaggedLatent { variable: variable as u32, lag: lag as u32 },
    }
}

/// The indices of the latent variables in `formula`.
pub fn find_latents(formula: &Expr) -> Vec<usize> {
    let get_index =
        |leaf| if let Leaf::Latent(LatentId(index)) = leaf { Some(index) } else { None };
    formula.collect_leaves().into_iter().filter_map(get_index).collect()
}
