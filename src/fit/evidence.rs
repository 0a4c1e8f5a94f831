//! What the search established about a maximum being the global one.

use super::fitter::Fitter;
use super::restrictions::Restrictions;
use super::results::{Proof, SearchEvidence};
use crate::optimize::Maximum;

impl Fitter<'_> {
    pub fn summarize_search(
        &self,
        restrictions: &Restrictions,
        maximum: &Maximum,
    ) -> SearchEvidence {
        SearchEvidence {
            proof: self.find_proof(restrictions, maximum),
            start_count: maximum.search.start_count,
            agreeing_count: maximum.search.agreeing_count,
            is_complete: maximum.search.is_complete,
        }
    }

    fn find_proof(&self, restrictions: &Restrictions, maximum: &Maximum) -> Option<Proof> {
        let enumerated = maximum.search.enumerated_variable;
        let is_interior = |i: usize| {
            maximum.iterate.is_free(i)
                || restrictions.fixed_variables.iter().any(|fixed| fixed.0 == i)
        };
        let is_interior = maximum.limits.is_empty() && (0..self.variables().len()).all(is_interior);
        let is_proved = self.prove_global(restrictions, enumerated, is_interior);
        is_proved.then_some(if enumerated.is_some() {
            Proof::Enumeration
        } else {
            Proof::Concavity
        })
    }
}
