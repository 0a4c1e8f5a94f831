//! Recovers the symbolic form of constants that the graph has folded to numbers.

use std::f64::consts::{LN_2, PI};

use super::fraction::{MATCH_TOLERANCE, find_fraction};
use super::simplifier::{Atom, Simplifier, SymbolKind};
use super::sum::Sum;

/// Powers of pi, and multiples of its logarithm, in halves.
const DOUBLED_EXPONENTS: [i32; 9] = [0, 1, -1, 2, -2, 3, -3, 4, -4];

impl Simplifier {
    pub(super) fn recognize_constant(&mut self, value: f64) -> Sum {
        let is_short_decimal = format!("{value:e}").len() < 14;
        if is_short_decimal || find_fraction(value).is_some() {
            return Sum::from_number(value);
        }
        self.match_product_of_roots(value)
            .or_else(|| self.match_sum_of_logs(value))
            .unwrap_or_else(|| Sum::from_number(value))
    }

    /// A fraction times powers of pi and of the root of 2.
    fn match_product_of_roots(&mut self, value: f64) -> Option<Sum> {
        let powers = DOUBLED_EXPONENTS.into_iter().map(|halves| 0.5 * f64::from(halves));
        let mut candidates =
            powers.flat_map(|of_pi| [0.0, 0.5f64.copysign(of_pi)].map(|of_two| (of_pi, of_two)));
        let (of_pi, of_two, (numerator, denominator)) =
            candidates.find_map(|(of_pi, of_two)| {
                Some((of_pi, of_two, find_fraction(value / PI.powf(of_pi) / of_two.exp2())?))
            })?;
        let (pi, two) = (self.make_pi(), self.make_atom(Atom::Group(Sum::from_number(2.0))));
        let (pi, two) = (self.pow_number(&pi, of_pi), self.pow_number(&two, of_two));
        Some(pi.times(&two).scale(numerator / denominator))
    }

    /// Multiples of the logarithms of pi and of 2, or the logarithm of a fraction.
    fn match_sum_of_logs(&mut self, value: f64) -> Option<Sum> {
        let mut multiples = DOUBLED_EXPONENTS.into_iter().map(|halves| 0.5 * f64::from(halves));
        let found = multiples.find_map(|of_pi| {
            let rest = value - of_pi * PI.ln();
            let exact = (rest.abs() < MATCH_TOLERANCE * value.abs()).then_some((0.0, 1.0));
            Some((of_pi, exact.or_else(|| find_fraction(rest / LN_2))?))
        });
        let Some((of_pi, (numerator, denominator))) = found else {
            let (numerator, denominator) = find_fraction(value.abs().exp())
                .filter(|(numerator, denominator)| numerator != denominator)?;
            return Some(
                self.make_atom(Atom::Log(Sum::from_number(numerator / denominator)))
                    .scale(value.signum()),
            );
        };
        let pi = self.make_pi();
        let (pi, two) =
            (self.make_atom(Atom::Log(pi)), self.make_atom(Atom::Log(Sum::from_number(2.0))));
        Some(pi.scale(of_pi).plus(&two.scale(numerator / denominator)))
    }

    fn make_pi(&mut self) -> Sum {
        self.make_symbol("pi", SymbolKind::Constant, true)
    }
}
