//! How a likelihood integrates over latent variables, and what it learns about them.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

/// How the random variables were integrated out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Integration {
    /// The method.
    pub method: IntegrationMethod,
    /// The quadrature nodes for each continuous variable; `None` for the other methods.
    pub nodes: Option<usize>,
    /// Whether the coefficients of the mean were integrated too, as in REML.
    pub is_restricted: bool,
    /// The name of each grouping, and its number of levels.
    pub groupings: Vec<(String, usize)>,
}

/// A method of integration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IntegrationMethod {
    /// A normal integral in closed form, or a sum over discrete values.
    Exact,
    /// Adaptive quadrature, with as many nodes as the estimates need.
    Quadrature,
    /// The Laplace approximation.
    Laplace,
}

/// The mean and the standard deviation of a formula on each row, given the data.
#[derive(Clone, Default)]
pub struct ConditionalMoments {
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
}

/// The choice among quadrature rules of increasing accuracy. Rule 0 is only for the search.
pub struct RuleSelection {
    index: AtomicUsize,
    pub rule_count: usize,
}

impl RuleSelection {
    pub fn new(rule_count: usize) -> RuleSelection {
        RuleSelection { index: AtomicUsize::new(0), rule_count }
    }

    pub fn get_index(&self) -> usize {
        self.index.load(Ordering::Relaxed)
    }

    /// Must not run during an evaluation.
    pub fn set_index(&self, index: usize) {
        self.index.store(index, Ordering::Relaxed);
    }
}
