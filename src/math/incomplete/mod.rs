//! Logarithms of the regularised incomplete gamma and beta functions, with their derivatives.
//!
//! One tail is computed directly, by whichever method is fastest there, and the other is its
//! complement. Derivatives in the shapes are propagated in a `Jet`; those in x have closed forms.

mod beta;
mod gamma;
mod jet;
mod methods;
mod partials;
#[cfg(test)]
mod tests;

pub use beta::{ln_beta_inc, ln_beta_inc_partials};
pub use gamma::{ln_gamma_inc, ln_gamma_inc_partials};
pub use partials::Tail;
