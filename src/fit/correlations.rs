//! Handles the correlations of a random effect whose standard deviation is 0.
//!
//! They are not identifiable there. The likelihood's slope in that standard deviation also changes
//! sign with them, so the bound may be a maximum for one sign only.

use std::collections::BTreeSet;

use super::fitter::Fitter;
use super::restrictions::Restrictions;
use super::singular_correlations::mark_as_bounds;
use crate::optimize::{Failure, Maximum, Tolerance};

/// A standard deviation below this fraction of its nominal value has not yet reached its bound.
const NEGLIGIBLE_SD: f64 = 1e-3;

impl Fitter<'_> {
    /// The free correlations that involve a standard deviation for which `is_zero` holds.
    pub fn filter_correlations(
        &self,
        restrictions: &Restrictions,
        is_zero: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let get_index = |parameter| self.data.layout.get_first_index(parameter);
        let correlations = self.model.latents.correlations.iter();
        let undefined = correlations.filter(|it| it.sds.iter().any(|&sd| is_zero(get_index(sd).0)));
        undefined
            .map(|it| get_index(it.parameter))
            .filter(|&index| !restrictions.is_fixed(index))
            .map(|index| index.0)
            .collect()
    }

    /// The indices of the correlations that have no effect at `point`.
    pub fn list_undefined_correlations(
        &self,
        restrictions: &Restrictions,
        point: &[f64],
    ) -> Vec<usize> {
        self.filter_correlations(restrictions, |index| point[index] == 0.0)
    }

    /// Replaces an `outcome` that has a standard deviation of 0 by a higher maximum with the opposite
    /// correlations, or else by the maximum with those correlations held at 0.
    pub(super) fn resolve_correlations(
        &self,
        restrictions: &Restrictions,
        outcome: Result<Maximum, Failure>,
    ) -> Result<Maximum, Failure> {
        let outcome = self.resolve_singular_matrices(restrictions, outcome);
        let mut point = match &outcome {
            Ok(maximum) => maximum.iterate.point.clone(),
            Err(Failure::Unidentified { point, .. } | Failure::NotConverged(point)) => {
                point.clone()
            }
            Err(_) => return outcome,
        };
        let is_fixed = |index: usize| restrictions.fixed_variables.iter().any(|it| it.0 == index);
        let sds = self
            .model
            .latents
            .correlations
            .iter()
            .flat_map(|it| it.sds)
            .map(|it| self.data.layout.get_first_index(it).0);
        let is_negligible = |&index: &usize| {
            point[index] == 0.0
                || !is_fixed(index)
                    && point[index] < NEGLIGIBLE_SD * self.variables()[index].hints.nominal_value
        };
        let zeros = Vec::from_iter(sds.filter(is_negligible).collect::<BTreeSet<_>>());
        let undefined = self.filter_correlations(restrictions, |index| zeros.contains(&index));
        if undefined.is_empty() {
            return outcome;
        }
        let maximize = |restrictions: &Restrictions, start: &[f64]| {
            self.resolve_singular_matrices(
                restrictions,
                self.maximize_holding(restrictions, Vec::new(), start),
            )
        };
        let mut held = restrictions.clone();
        let added: Vec<(usize, f64)> = undefined
            .iter()
            .chain(&zeros)
            .filter(|&&index| !is_fixed(index))
            .map(|&index| (index, 0.0))
            .collect();
        held.fixed_variables.extend(&added);
        zeros.iter().for_each(|&index| point[index] = 0.0);
        let on_bound = maximize(&held, &point).map(|maximum| mark_as_bounds(maximum, &added));
        let signs: &[f64] =
            if zeros.iter().all(|&index| is_fixed(index)) { &[] } else { &[-0.5, 0.5] };
        let released = signs.iter().filter_map(|&sign| {
            let mut start = self.release_bounds(&point);
            undefined
                .iter()
                .for_each(|&index| start[index] = sign / (undefined.len() as f64).sqrt());
            maximize(restrictions, &start).ok()
        });
        let best = outcome
            .as_ref()
            .ok()
            .cloned()
            .into_iter()
            .chain(released)
            .max_by(|a, b| a.iterate.value.total_cmp(&b.iterate.value));
        let resolved = match (on_bound, best) {
            (Ok(on_bound), Some(best))
                if !Tolerance::MAXIMUM.is_significant(
                    best.iterate.value - on_bound.iterate.value,
                    best.roundoff_error,
                ) =>
            {
                on_bound
            }
            (_, Some(best)) => best,
            (on_bound, None) => on_bound?,
        };
        Ok(match &outcome {
            Ok(original) => resolved.with_findings_of(original),
            Err(_) => resolved,
        })
    }
}
