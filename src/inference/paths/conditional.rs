//! Draws one variable given a path's state, as a function of a standard normal deviate.

use std::sync::OnceLock;

use super::resolver::PathResolver;
use crate::error::UsageError;
use crate::expr::{Expr, Unary};
use crate::fit::RowDensity;
use crate::math::phi;
use crate::model::{Distribution, Domain, Prior};
use crate::quadrature::{InverseCdf, ScalarFunction};

/// A variable with at most this many values is drawn from their probabilities.
const MAX_ENUMERATED_VALUES: usize = 32;
/// Enough for the states of a hidden Markov model, in each of which the distribution recurs.
const CACHED_DISTRIBUTION_COUNT: usize = 16;

pub struct ConditionalSampler {
    arguments: ScalarFunction,
    method: Method,
}

type CacheEntry = OnceLock<(Vec<f64>, Option<InverseCdf>)>;

enum Method {
    /// The arguments are the mean and the standard deviation.
    Normal {
        is_logarithmic: bool,
    },
    /// The arguments are the log-probabilities of these values, up to a constant.
    Finite(Vec<f64>),
    Numerical {
        density: Box<RowDensity>,
        domain: Box<Domain>,
        cache: Vec<CacheEntry>,
    },
}

impl ConditionalSampler {
    /// For the variable with this `index`, given the preceding ones.
    pub fn new(
        distribution: &Distribution,
        index: usize,
        resolver: &mut PathResolver,
    ) -> Result<Self, UsageError> {
        let domain = &distribution.variables[index].domain;
        let members = domain
            .list_members(MAX_ENUMERATED_VALUES)
            .filter(|_| distribution.variables.len() == 1);
        if let Some(moments) = match_normal_density(distribution) {
            Self::compile(&moments, Method::Normal { is_logarithmic: false }, resolver)
        } else if let Some(members) = members {
            let log_density = distribution.build_guarded_log_density();
            let at =
                |value: &f64| distribution.substitute_variable(0, &log_density, &(*value).into());
            Self::compile(
                &members.iter().map(at).collect::<Vec<_>>(),
                Method::Finite(members),
                resolver,
            )
        } else {
            let density = Box::new(RowDensity::new(distribution, index));
            let cache = (0..CACHED_DISTRIBUTION_COUNT).map(|_| OnceLock::new()).collect();
            let (formulas, domain) = (density.argument_formulas.clone(), Box::new(domain.clone()));
            Self::compile(&formulas, Method::Numerical { density, domain, cache }, resolver)
        }
    }

    pub fn from_prior(prior: &Prior, resolver: &mut PathResolver) -> Result<Self, UsageError> {
        let domain = &prior.distribution.variables[0].domain;
        match prior.normal.as_ref().filter(|_| domain.upper.is_none()) {
            Some(form) => {
                let method = Method::Normal { is_logarithmic: domain.lower.is_some() };
                Self::compile(&[form.mean.clone(), form.sd.clone()], method, resolver)
            }
            None => Self::new(&prior.distribution, 0, resolver),
        }
    }

    fn compile(
        formulas: &[Expr],
        method: Method,
        resolver: &mut PathResolver,
    ) -> Result<Self, UsageError> {
        let resolved = formulas.iter().map(|formula| resolver.resolve(&formula.stabilize()));
        let arguments = ScalarFunction::new(&resolved.collect::<Result<Vec<_>, _>>()?);
        Ok(ConditionalSampler { arguments, method })
    }

    pub fn is_normal(&self) -> bool {
        matches!(self.method, Method::Normal { is_logarithmic: false })
    }

    /// NaN where the distribution is not defined.
    pub fn draw(&self, slots: &[f64], deviate: f64) -> f64 {
        let mut arguments = self.arguments.evaluate(slots);
        match &self.method {
            _ if arguments.iter().any(|argument| argument.is_nan()) => f64::NAN,
            Method::Normal { is_logarithmic } => {
                let value = arguments[0] + arguments[1] * deviate;
                if *is_logarithmic { value.exp() } else { value }
            }
            Method::Finite(members) => {
                let largest = arguments.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                arguments.iter_mut().for_each(|log| *log = (*log - largest).exp());
                choose_index(&arguments, deviate).map_or(f64::NAN, |index| members[index])
            }
            Method::Numerical { density, domain, cache } => {
                let invert = |cdf: &Option<InverseCdf>| {
                    let probability = phi(deviate).min(1.0 - f64::EPSILON);
                    cdf.as_ref()
                        .map_or(f64::NAN, |cdf| domain.decode_coordinate(cdf.quantile(probability)))
                };
                let build = || density.build_inverse_cdf(&arguments);
                let mut entries =
                    cache.iter().map(|entry| entry.get_or_init(|| (arguments.clone(), build())));
                entries
                    .find(|entry| entry.0 == arguments)
                    .map_or_else(|| invert(&build()), |entry| invert(&entry.1))
            }
        }
    }
}

/// The index that a standard normal `deviate` selects, with probabilities proportional to `weights`.
pub fn choose_index(weights: &[f64], deviate: f64) -> Option<usize> {
    let mut remainder = phi(deviate) * weights.iter().sum::<f64>();
    let is_chosen = |weight: &f64| {
        remainder -= weight;
        remainder <= 0.0 && *weight > 0.0
    };
    weights.iter().position(is_chosen).or_else(|| weights.iter().rposition(|weight| *weight > 0.0))
}

/// The mean and the standard deviation, if the log-density is quadratic on the whole real line.
fn match_normal_density(distribution: &Distribution) -> Option<[Expr; 2]> {
    let [x] = &distribution.variables[..] else { return None };
    let log_density = distribution.build_guarded_log_density();
    let slope = log_density.differentiate(x.leaf);
    let precision = -slope.differentiate(x.leaf);
    let is_step =
        |node: &Expr| node.contains_leaf(x.leaf) && node.differentiate(x.leaf).is_constant(0.0);
    let has_steps =
        || [&log_density, &slope].iter().any(|it| it.collect_nodes().into_iter().any(is_step));
    let is_unbounded = x.domain.lower.is_none() && x.domain.upper.is_none() && x.period.is_none();
    let is_quadratic = !precision.contains_leaf(x.leaf) && !precision.is_constant(0.0);
    (is_unbounded && !distribution.is_discrete() && is_quadratic && !has_steps()).then(|| {
        [
            distribution.substitute_variable(0, &slope, &0.0.into()) / &precision,
            1.0 / precision.apply(Unary::Sqrt),
        ]
    })
}
