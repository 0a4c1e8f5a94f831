//! Special functions and quadrature rules.
//!
//! Every function is total: NaN and arguments outside the domain give NaN, and infinities give the
//! limit. A formula that the scalar and the vector form share is written once, over `real::Real`.

mod bessel;
mod bivariate_normal;
pub mod chebyshev;
mod chi_square;
mod gamma;
pub mod gauss_kronrod;
mod incomplete;
mod modified_bessel;
mod normal;
mod normal_rule;
mod ratio;
mod real;
mod rising;
mod student_t;
#[cfg(test)]
mod tests;
pub mod vector;
mod zeta;

pub use bessel::{bessel_ratio, ln_bessel_i0};
pub use bivariate_normal::ln_phi2;

pub use chi_square::{chi_square_quantile, chi_square_survival};
pub use gamma::{digamma, gamma, ln_gamma, trigamma};
pub use incomplete::{
    Tail, ln_beta_inc, ln_beta_inc_partials, ln_gamma_inc, ln_gamma_inc_partials,
};
pub use modified_bessel::{ln_bessel_i_partials, ln_bessel_k_partials};
pub use normal::{
    erf, inverse_mills_ratio, inverse_mills_ratio_derivative, ln_phi, phi, phi_inverse,
};
pub use normal_rule::build_normal_rule;
pub use ratio::{exp_m1_ratio, ln_1p_ratio};
pub use rising::{digamma_difference, ln_rising, trigamma_difference};
pub use student_t::{f_survival, student_t_critical_value};
pub use zeta::zeta;
