//! One-dimensional integrals and sums of compiled expressions.
//!
//! One adaptive rule in log space serves the density check, `normalize`, a missing cdf, expected
//! information, moments, quantiles and simulation. The range of an `integrand` is split at its
//! `breakpoints` into `panel`s, which `adaptive` refines. `inverse_cdf` and `sampler` invert them.
//! Each component of a `mixture` is resolved separately. `importance` covers higher dimensions.

mod adaptive;
mod breakpoints;
mod importance;
mod integrand;
mod intrinsic;
mod inverse_cdf;
mod mixture;
mod panel;
mod sampler;
#[cfg(test)]
mod tests;

pub use importance::{ImportanceSample, Points};
pub use integrand::{BoundIntegrand, Integrand};
pub use intrinsic::{ScalarFunction, compile_program};
pub use inverse_cdf::InverseCdf;
pub use mixture::find_components;
pub use sampler::Sampler;
