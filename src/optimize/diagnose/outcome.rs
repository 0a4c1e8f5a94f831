//! The outcomes of an optimization.

use nalgebra::DVector;

use crate::linalg::SymmetricMatrix;
use crate::optimize::local::trust_region::LocalResult;
use crate::optimize::objective::{EvaluationError, FunctionEvaluation};
use crate::optimize::problem::Iterate;

#[derive(Clone, Debug)]
pub struct Maximum {
    pub iterate: Iterate,
    /// The objective's Hessian in the original variables.
    pub hessian: SymmetricMatrix,
    pub roundoff_error: f64,
    pub iterations: usize,
    /// The variables that tend to a limit, each with the sign of its direction.
    pub limits: Vec<(usize, f64)>,
    /// The variables whose curvature grows without bound in that limit.
    pub superefficient: Vec<usize>,
    pub plateaus: Vec<Plateau>,
    pub is_unbounded_elsewhere: bool,
    /// The search found other maxima, so one warm start is not enough on similar data.
    pub is_multimodal: bool,
    pub search: SearchSummary,
}

/// What the global search established. The default describes a single warm start.
#[derive(Clone, Copy, Debug)]
pub struct SearchSummary {
    pub start_count: usize,
    /// The starts that reached this maximum; 0 if only a scan or a grid did.
    pub agreeing_count: usize,
    /// The only discrete variable, if each of its values was tried.
    pub enumerated_variable: Option<usize>,
    /// Every scan covered the range that the model requires.
    pub is_complete: bool,
}

impl Default for SearchSummary {
    fn default() -> SearchSummary {
        SearchSummary {
            start_count: 1,
            agreeing_count: 1,
            enumerated_variable: None,
            is_complete: true,
        }
    }
}

impl Maximum {
    /// The value and derivatives, provided that every variable is free or fixed.
    pub fn to_evaluation(&self) -> FunctionEvaluation {
        let (value, gradient) = (self.iterate.value, DVector::zeros(self.iterate.point.len()));
        FunctionEvaluation {
            value,
            roundoff_error: self.roundoff_error,
            gradient,
            hessian: self.hessian.clone(),
        }
    }

    /// Keeps the findings of the search for `original`, of which this maximum is a refinement.
    pub fn with_findings_of(self, original: &Maximum) -> Maximum {
        let Maximum { is_unbounded_elsewhere, is_multimodal, search, .. } = *original;
        Maximum { is_unbounded_elsewhere, is_multimodal, search, ..self }
    }
}

impl From<LocalResult> for Maximum {
    fn from(LocalResult { iterate, hessian, roundoff_error, iterations, .. }: LocalResult) -> Self {
        Maximum {
            iterate,
            hessian,
            roundoff_error,
            iterations,
            limits: Vec::new(),
            superefficient: Vec::new(),
            plateaus: Vec::new(),
            is_unbounded_elsewhere: false,
            is_multimodal: false,
            search: SearchSummary::default(),
        }
    }
}

/// A segment on which the objective is constant. The reported maximum is its midpoint.
#[derive(Clone, Debug)]
pub struct Plateau {
    pub endpoints: [Vec<f64>; 2],
}

/// Each direction has an entry for every variable, in that variable's units.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The objective grows without bound in this direction.
    Unbounded(Vec<f64>),
    /// The objective is infinite on the constraint with this gradient.
    Singularity(Vec<f64>),
    /// The objective rises to a finite limit as regression coefficients diverge in this direction.
    Diverges(Vec<f64>),
    /// The objective is constant in `direction` from `point`.
    Unidentified {
        direction: Vec<f64>,
        point: Vec<f64>,
    },
    /// The best point that was reached.
    NotConverged(Vec<f64>),
    /// The objective is minus infinity at every point that was tried.
    Infeasible,
    Evaluation(EvaluationError),
}
