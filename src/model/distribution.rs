//! The distribution of one observation.

use super::domain::Domain;
use super::support;
use super::support::SupportSplit;
use crate::expr::{Binary, ColumnId, Expr, Interval, Leaf, Measure, Unary};
use crate::syntax::{FunctionRole, Span};

const INF: f64 = f64::INFINITY;
/// A smaller limit of a tail probability counts as 0.
pub const TAIL_TOLERANCE: f64 = 1e-7;
/// The relative distance below a point mass at which the cdf excludes it.
const ATOM_GAP: f64 = 2.0 * f64::EPSILON;

#[derive(Clone)]
pub struct Distribution {
    pub variables: Vec<ObservedVariable>,
    /// Valid where the declared domains and `conditions` are satisfied.
    pub log_density: Expr,
    /// The support that the formula itself states.
    pub(super) conditions: Vec<Expr>,
    pub(super) log_cdf: Option<Expr>,
    pub(super) log_survival: Option<Expr>,
    /// The statement that defines the density.
    pub density_span: Option<Span>,
    /// The `cdf` or `survival` statement.
    pub tail_span: Option<Span>,
    /// Whether those are known to agree with the density without a check on data.
    pub has_verified_tails: bool,
    /// False for a `loglik`, which need not integrate to 1.
    pub is_density: bool,
    /// Whether the density is derived from a cdf, a survival function or a hazard.
    pub is_defined_by_tail: bool,
    /// Whether a built-in model defines it, so that it is known to be normalised.
    pub is_built_in: bool,
    /// If `~` lines define several variables, the factors of the density, in the order of `variables`.
    /// Each depends only on earlier variables if `is_density` holds.
    pub outcomes: Vec<Outcome>,
}

/// The distribution of one variable, given the others.
#[derive(Clone)]
pub struct Outcome {
    /// The rows on which the variable has a value.
    pub applies: Expr,
    /// Those of them on which it is in the likelihood.
    pub is_recorded: Expr,
    pub distribution: Distribution,
}

#[derive(Clone)]
pub struct ObservedVariable {
    pub leaf: Leaf,
    pub domain: Domain,
    /// The period of an angle. Any value is accepted, and integrals cover one period.
    pub period: Option<f64>,
    /// The values that have a point mass. The density there is that mass.
    pub atoms: Vec<f64>,
    /// The source text of the declaration.
    pub source_text: String,
}

/// The range over which a variable is integrated. For a finite set, the coordinate is the member's
/// index.
pub struct IntegrationRange {
    pub lower: Expr,
    pub upper: Expr,
    pub measure: Measure,
    /// The variable's value, as a formula in the integration coordinate.
    pub value: Expr,
}

impl ObservedVariable {
    pub(super) fn new(leaf: Leaf, domain: Domain, source_text: String) -> ObservedVariable {
        ObservedVariable { leaf, domain, period: None, atoms: Vec::new(), source_text }
    }

    pub fn input_index(&self) -> usize {
        if let Leaf::Column(ColumnId(index)) = self.leaf { index } else { 0 }
    }

    pub fn to_bounded_expr(&self) -> Expr {
        Expr::leaf(self.leaf, self.domain.compute_range())
    }

    /// A recorded value, which may lie outside the domain.
    pub fn to_unbounded_expr(&self) -> Expr {
        Expr::leaf(self.leaf, Interval::new(f64::MIN, f64::MAX))
    }

    pub(super) fn build_domain_condition(&self) -> Expr {
        let x = self.to_unbounded_expr();
        self.domain
            .build_bound_conditions(&x)
            .into_iter()
            .fold(self.domain.build_membership_condition(&x), |all, (bound, _)| all.and(bound))
    }

    /// The integration coordinate of the greatest value at or below `t`.
    pub(super) fn floor_to_coordinate(&self, t: &Expr) -> Expr {
        match &self.domain.members {
            Some(members) => {
                members.iter().map(|&member| Expr::from(member).less_equal(t)).sum::<Expr>() - 1.0
            }
            None if self.domain.is_integer => t.apply(Unary::Floor),
            None => t.clone(),
        }
    }

    /// A bound b with P(X <= b) = P(X < t).
    pub fn find_predecessor(&self, t: &Expr) -> Expr {
        match &self.domain.members {
            Some(members) => members
                .iter()
                .fold(Expr::from(-INF), |last, &m| Expr::from(m).less(t).select(m, last)),
            None if self.domain.is_integer => -(-t).apply(Unary::Floor) - 1.0,
            None => self.atoms.iter().fold(t.clone(), |bound, atom| {
                t.equals(*atom)
                    .select(atom - ATOM_GAP * atom.abs().max(f64::MIN_POSITIVE.sqrt()), bound)
            }),
        }
    }
}

impl Distribution {
    pub(super) fn new(mut variables: Vec<ObservedVariable>, log: &Expr) -> Distribution {
        let SupportSplit { log_density: log, conditions } = support::extract_support(log);
        for x in &mut variables {
            let free =
                x.domain.lower.is_none() && x.domain.upper.is_none() && conditions.is_empty();
            x.period =
                support::find_period(&log, x.leaf).filter(|_| free && !x.domain.is_discrete());
        }
        let (log_cdf, log_survival, tail_span) = (None, None, None);
        Distribution {
            variables,
            log_density: log,
            conditions,
            log_cdf,
            log_survival,
            density_span: None,
            tail_span,
            has_verified_tails: false,
            is_density: true,
            is_defined_by_tail: false,
            is_built_in: false,
            outcomes: Vec::new(),
        }
    }

    /// Gives the only variable the probability exp(`log_mass`) at `point`.
    pub(super) fn add_atom(&mut self, point: f64, log_mass: &Expr) {
        let is_atom = self.variables[0].to_unbounded_expr().equals(point);
        self.log_density = is_atom.select(log_mass, &self.log_density);
        self.conditions
            .iter_mut()
            .for_each(|condition| *condition = is_atom.select(1.0, &*condition));
        self.variables[0].atoms.push(point);
    }

    /// Each point mass of the first variable, with its probability.
    pub fn list_atoms(&self) -> Vec<(f64, Expr)> {
        let get_mass = |&atom: &f64| {
            (
                atom,
                self.substitute_variable(0, &self.build_guarded_log_density(), &atom.into()).exp(),
            )
        };
        self.variables.iter().take(1).flat_map(|x| &x.atoms).map(get_mass).collect()
    }

    pub(super) fn set_tail(&mut self, role: FunctionRole, log: &Expr, span: &Span) {
        *(if role == FunctionRole::Cdf { &mut self.log_cdf } else { &mut self.log_survival }) =
            Some(log.clone());
        self.tail_span = Some(span.clone());
    }

    pub fn map(&self, transform: impl Fn(&Expr) -> Expr) -> Distribution {
        self.map_dyn(&transform)
    }

    fn map_dyn(&self, transform: &dyn Fn(&Expr) -> Expr) -> Distribution {
        let variable = |x: &ObservedVariable| ObservedVariable {
            domain: x.domain.map(transform),
            ..x.clone()
        };
        Distribution {
            variables: self.variables.iter().map(variable).collect(),
            log_density: transform(&self.log_density),
            conditions: self.conditions.iter().map(transform).collect(),
            log_cdf: self.log_cdf.as_ref().map(transform),
            log_survival: self.log_survival.as_ref().map(transform),
            outcomes: self
                .outcomes
                .iter()
                .map(|it| Outcome {
                    distribution: it.distribution.map_dyn(transform),
                    ..it.clone()
                })
                .collect(),
            ..self.clone()
        }
    }

    /// The same distribution, in a numerically stable form.
    pub fn stabilize(&self) -> Distribution {
        self.map(Expr::stabilize)
    }

    /// Applies `transform` to the logarithm of the density and of each declared tail. It must remove
    /// the latent variables, so the bounds that use them are dropped.
    pub(super) fn map_probabilities(&self, transform: impl Fn(&Expr) -> Expr) -> Distribution {
        let is_latent = |formula: &Expr| {
            formula.collect_leaves().iter().any(|leaf| matches!(leaf, Leaf::Latent(_)))
        };
        let mut mapped = self.clone();
        let guards: Vec<Expr> = self
            .collect_support_conditions()
            .into_iter()
            .filter(|it| is_latent(it) && self.outcomes.is_empty())
            .collect();
        mapped.log_density = transform(&guard_log_density(&self.log_density, &guards));
        mapped.conditions.retain(|condition| !is_latent(condition));
        for bound in
            mapped.variables.iter_mut().flat_map(|x| [&mut x.domain.lower, &mut x.domain.upper])
        {
            bound.take_if(|bound| is_latent(&bound.value));
        }
        if let ([x], Some(_)) = (&self.variables[..], &self.tail_span) {
            mapped.log_cdf = Some(transform(&self.ln_cdf(&x.to_bounded_expr())));
            mapped.log_survival = Some(transform(&self.ln_survival(&x.to_bounded_expr())));
        }
        // Outcomes that share a variable are no longer independent.
        mapped.outcomes.clear();
        mapped
    }

    pub(super) fn divide_density(&self, log_mass: &Expr) -> Distribution {
        Distribution { log_density: &self.log_density - log_mass, ..self.clone() }
    }

    /// The same distribution without its explicit cdf and survival function, so that both are
    /// integrated.
    pub fn without_tails(&self) -> Distribution {
        Distribution { log_cdf: None, log_survival: None, tail_span: None, ..self.clone() }
    }

    /// The same density on part of the support. It is not renormalised.
    pub(super) fn restrict_support(&self, to: &Domain) -> Distribution {
        let mut distribution = self.without_tails();
        distribution.conditions.extend(
            to.build_bound_conditions(&self.variables[0].to_unbounded_expr())
                .into_iter()
                .map(|bound| bound.0),
        );
        distribution
    }

    pub fn is_discrete(&self) -> bool {
        self.variables.iter().all(|x| x.domain.is_discrete())
    }

    /// All support conditions on the variables, except discreteness.
    pub(super) fn collect_support_conditions(&self) -> Vec<Expr> {
        let declared = self
            .variables
            .iter()
            .flat_map(|x| x.domain.build_bound_conditions(&x.to_unbounded_expr()));
        declared.map(|bound| bound.0).chain(self.conditions.iter().cloned()).collect()
    }

    /// The bounds of the first variable's support that depend on parameters.
    pub fn find_parametric_support_bounds(&self) -> Vec<Expr> {
        let Some(x) = self.variables.first() else { return Vec::new() };
        let end = |condition: &Expr| {
            Some(support::linearize_condition(condition, &x.to_unbounded_expr())?.root())
        };
        self.collect_support_conditions()
            .iter()
            .filter_map(end)
            .filter(Expr::depends_on_parameters)
            .collect()
    }

    /// The log-density at any recorded value: minus infinity outside the support.
    pub fn build_guarded_log_density(&self) -> Expr {
        if !self.outcomes.is_empty() {
            return self.log_density.clone();
        }
        let recorded = |leaf| {
            self.variables.iter().find(|x| x.leaf == leaf).map(ObservedVariable::to_unbounded_expr)
        };
        guard_log_density(
            &self.log_density.substitute(recorded),
            &self.collect_support_conditions(),
        )
    }
}

pub(super) fn guard_log_density(log: &Expr, conditions: &[Expr]) -> Expr {
    Expr::reduce_balanced(Binary::And, conditions)
        .map_or_else(|| log.clone(), |all| all.select(log, -INF))
}
