//! Chooses the method of integration from the latent variables and their groupings.

use super::hierarchy::Hierarchy;
use super::joint::{JointDensity, VariableKind};
use crate::likelihood::integration::IntegrationMethod;
use crate::math::build_normal_rule;

/// The nodes of each rule for one variable. Rule 0 serves only the search for a maximum, and is
/// replaced by the Laplace approximation unless there are discrete variables.
const NODE_COUNTS: [usize; 14] = [7, 5, 7, 11, 15, 21, 31, 45, 65, 97, 145, 217, 325, 487];
/// Bounds the time and the memory for one level.
const MAX_NODES_PER_LEVEL: usize = 30_000;
const MAX_QUADRATURE_DIMENSION: usize = 3;
/// The most combinations of discrete values on one grouping.
const MAX_COMBINATIONS: usize = 4096;

/// A sum over nodes for each level of an inner grouping, within a sum over nodes for each unit.
pub struct SummationScheme {
    pub inner_grouping: usize,
    pub inner_continuous: Vec<usize>,
    /// Each combination of values of the enumerated inner variables.
    pub combinations: Vec<Vec<(usize, f64)>>,
    /// An inner variable with too many values to enumerate, and its bounds.
    pub integer_variable: Option<(usize, [f64; 2])>,
    /// The variable of an outer grouping.
    pub outer_variable: Option<usize>,
    /// The number of continuous variables.
    dimension: usize,
}

/// The nodes and log-weights of one variable's rule, and of the product rule of the inner ones.
pub struct Rule {
    pub single: Vec<(f64, f64)>,
    pub product: Vec<(Vec<f64>, f64)>,
}

/// The method, with its scheme unless Laplace's formula computes it. `Err` completes "the model".
pub fn choose_method(
    joint: &JointDensity,
    hierarchy: &Hierarchy,
    is_laplace_requested: bool,
) -> Result<(IntegrationMethod, Option<SummationScheme>), &'static str> {
    let scheme = SummationScheme::new(joint, hierarchy);
    match (joint.has_discrete_variables(), scheme) {
        (false, _) if joint.is_quadratic => Ok((IntegrationMethod::Exact, None)),
        (false, Ok(scheme)) if !is_laplace_requested => {
            Ok((IntegrationMethod::Quadrature, Some(scheme)))
        }
        (false, _) => Ok((IntegrationMethod::Laplace, None)),
        (true, _) if is_laplace_requested => {
            Err("has a discrete random variable, which has no Laplace approximation")
        }
        (true, scheme) => scheme.map(|scheme| {
            let is_exact = scheme.dimension == 0
                || joint.is_quadratic && scheme.dimension == scheme.inner_continuous.len();
            (
                if is_exact { IntegrationMethod::Exact } else { IntegrationMethod::Quadrature },
                Some(scheme),
            )
        }),
    }
}

impl SummationScheme {
    fn new(joint: &JointDensity, hierarchy: &Hierarchy) -> Result<SummationScheme, &'static str> {
        let (inner_grouping, dimension) = (hierarchy.order[0], joint.continuous.len());
        let (inner, outer): (Vec<usize>, Vec<usize>) = (0..joint.variables.len())
            .partition(|&it| joint.variables[it].grouping == inner_grouping);
        let (mut inner_continuous, mut combinations, mut integers) =
            (Vec::new(), vec![Vec::new()], Vec::new());
        for &variable in &inner {
            match &joint.variables[variable].kind {
                VariableKind::Enumerated(values)
                    if combinations.len() * values.len() > MAX_COMBINATIONS =>
                {
                    return Err(
                        "has more than 4,096 combinations of discrete values for each level",
                    );
                }
                VariableKind::Enumerated(values) => {
                    let extend = |partial: &Vec<(usize, f64)>, value: f64| {
                        [&partial[..], &[(variable, value)]].concat()
                    };
                    combinations = values
                        .iter()
                        .flat_map(|&value| combinations.iter().map(move |it| extend(it, value)))
                        .collect();
                }
                VariableKind::Integers(bounds) => integers.push((variable, *bounds)),
                _ => inner_continuous.push(variable),
            }
        }
        let is_integers =
            |&it: &usize| matches!(joint.variables[it].kind, VariableKind::Integers(_));
        if hierarchy.chain_length < hierarchy.order.len() {
            Err("has a discrete random variable and crossed groupings, so its sum does not factor")
        } else if outer.len() > 1
            || outer.len() == 1 && !inner_continuous.is_empty() && inner.len() > 1
        {
            Err(
                "has a discrete random variable and nested groupings, which allow one outer variable, and either one continuous or only discrete inner ones",
            )
        } else if integers.len() > 1
            || outer.iter().any(is_integers)
            || integers.iter().any(|it| it.1[0] <= f64::MIN)
        {
            Err(
                "may have only one discrete random variable with more than 64 values, which needs a lower bound and the innermost grouping",
            )
        } else if dimension > MAX_QUADRATURE_DIMENSION {
            Err("has a discrete random variable and more than three continuous ones")
        } else {
            Ok(SummationScheme {
                inner_grouping,
                inner_continuous,
                combinations,
                integer_variable: integers.pop(),
                outer_variable: outer.first().copied(),
                dimension,
            })
        }
    }

    pub fn count_rules(&self) -> usize {
        NODE_COUNTS
            .iter()
            .take_while(|count| count.pow(self.dimension as u32) <= MAX_NODES_PER_LEVEL)
            .count()
    }

    /// For each continuous variable.
    pub fn get_node_count(&self, rule_index: usize) -> usize {
        NODE_COUNTS[rule_index]
    }

    /// The approximate number of passes over the rows, with a typical 40 values for an integer.
    pub fn count_passes(&self, rule_index: usize) -> f64 {
        let discrete_count =
            self.combinations.len() * if self.integer_variable.is_some() { 40 } else { 1 };
        (discrete_count * NODE_COUNTS[rule_index].pow(self.dimension as u32)) as f64
    }

    pub fn build_rule(&self, node_count: usize) -> Rule {
        let single = build_normal_rule(node_count);
        let mut product = vec![(Vec::new(), 0.0)];
        for _ in &self.inner_continuous {
            let extend = |&(x, log_weight): &(f64, f64)| {
                product.iter().map(move |it: &(Vec<f64>, f64)| {
                    ([&it.0[..], &[x]].concat(), it.1 + log_weight)
                })
            };
            product = single.iter().flat_map(extend).collect();
        }
        Rule { single, product }
    }
}
