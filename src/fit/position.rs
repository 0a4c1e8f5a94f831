//! The regularity classes of estimates.

use serde::{Deserialize, Serialize};

/// The regularity class of an estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// At a regular maximum.
    Interior,
    /// On an inclusive bound of its domain.
    Boundary,
    /// Determined by the support, as the largest observation determines a uniform's upper bound.
    Edge,
    /// At a smooth maximum with infinite information, since a bound of the support depends on it.
    Nonregular,
    /// Where the likelihood is not differentiable.
    Kink,
    /// At infinity or an exclusive bound, where the likelihood has a finite limit.
    Limit,
    /// One of a set of values, or a change point.
    Discrete,
    /// Fixed by the user.
    Fixed,
}

impl Position {
    /// Whether the estimate is asymptotically normal, and so has a standard error.
    pub(crate) fn is_regular(self) -> bool {
        matches!(self, Position::Interior | Position::Kink)
    }
}
