//! Finds and verifies the global maximum of an [`Objective`] over [`DecisionVariable`]s.
//!
//! Nothing here refers to models. Each directory uses only those before it:
//!
//! - `local`: trust-region Newton with an active set, and profile continuation;
//! - `diagnose`: optimality checks, and the classification of divergent and flat directions;
//! - `global`: multistart, profile grid search and warm starts.

mod coordinates;
mod diagnose;
mod finite_difference;
mod global;
mod local;
mod objective;
mod problem;
mod roundoff;
mod settings;
#[cfg(test)]
mod test_support;
#[cfg(test)]
mod tests;
mod variable;

pub use coordinates::reset_extreme_coordinates;
pub use diagnose::divergence::detect_divergence;
pub use diagnose::optimality::verify_maximum;
pub use diagnose::outcome::{Failure, Maximum};
pub use global::multistart::Multistart;
pub use global::proposals::{Proposal, ProposalSource, Proposals};
pub use global::warm_start::{maximize_from_warm_start, reoptimize};
pub use local::continuation::{Continuation, ProfilePoint, ProfileTarget};
pub use local::covariance::{invert_information, invert_positive_definite};
pub use local::feasibility::create_nominal_iterate;
pub use local::level_crossing::find_level_crossing;
pub use local::projection::{create_iterate, project_onto_equalities};
pub use local::trust_region::{Termination, maximize_from_hessian, maximize_locally};
pub(crate) use objective::delegate_objective;
pub use objective::{
    Breakpoints, ConstraintId, ConstraintKind, Constraints, DerivativeOrder, EqualityConstraint,
    EvaluationError, FunctionEvaluation, Objective,
};
pub use problem::{Iterate, Problem, VariableStatus};
pub use roundoff::Tolerance;
pub use settings::{Settings, Trace};
pub use variable::{
    Bounds, DecisionVariable, SearchHints, VariableBound, VariableGroup, VariableKind,
};
