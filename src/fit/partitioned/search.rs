//! Searches the pilot sample, and finishes on all the partitions.

use std::sync::{Arc, OnceLock};

use super::protocol::{Quantity, Setup};
use super::remote::{PartitionedRows, RankedRows, RemoteModel};
use crate::design::dataset::Dataset;
use crate::design::schema::DesignSchema;
use crate::error::Error;
use crate::fit::analysis::Analysis;
use crate::fit::compiled::CompiledModel;
use crate::fit::fitter::{Fitter, to_partial_start};
use crate::fit::restrictions::Restrictions;
use crate::fit::results::Mass;
use crate::likelihood::{RidgePenalty, SummationMode};
use crate::optimize::{Failure, Maximum, Multistart};

impl Analysis<'_> {
    /// A fitter of `data`, or of the rows that it is a pilot sample of. `compiled` is this model
    /// normalised by `mass`.
    pub fn create_fitter<'f>(
        &'f self,
        compiled: &'f CompiledModel,
        mass: Mass,
        data: &'f Dataset<'f>,
    ) -> Result<Fitter<'f>, Error> {
        let fitter = Fitter::new(compiled, data).with_trace(&self.options.trace);
        let Some(rows) = PartitionedRows::of(self.frame.table()) else { return Ok(fitter) };
        data.layout.check_dense_size("a fit to partitioned data")?;
        let setup = Setup {
            schema: DesignSchema::new(&self.frame.binding, &data.layout),
            mass,
            mean_weight: rows.mean_weight,
            integration: fitter.likelihood.describe_integration().map(|it| it.method),
        };
        let levels = compiled.model().file.resolved_levels.clone();
        let remote = RemoteModel { rows, setup, levels, cluster_count: OnceLock::new() };
        let aliased = data.layout.list_aliased_indices();
        if !aliased.is_empty() {
            // A few rows outside the pilot sample may break a linear dependence.
            let replies = remote.run_pass::<RankedRows>(Quantity::NonzeroRows(aliased), 0, &[]);
            remote.require_rows(replies.map(|reply| reply.details).collect());
        }
        Ok(fitter.with_remote(Some(Arc::new(remote))))
    }
}

impl Fitter<'_> {
    pub(in crate::fit) fn find_partitioned_maximum(
        &self,
        restrictions: &Restrictions,
        starts: &[Vec<Option<f64>>],
    ) -> Result<Maximum, Failure> {
        let mut pilot = self.with_data(self.data).with_trace(&self.settings.trace);
        let found = pilot.find_global_maximum(restrictions, starts).ok();
        let pilot_start = found.as_ref().filter(|it| it.limits.is_empty());
        let pilot_start = pilot_start.map(|it| self.release_bounds(&it.iterate.point));
        let declared = self.initial_values.start.clone();
        let starts: Vec<_> = (pilot_start.iter().map(|point| to_partial_start(point)))
            .chain(starts.iter().cloned())
            .chain(declared.iter().any(Option::is_some).then(|| declared.clone()))
            .collect();
        if let Some(rules) = self.likelihood.get_rule_selection() {
            rules.set_index(pilot.likelihood.get_rule_index().min(rules.rule_count - 2));
        }
        // A pilot sample's Hessian needs differences, and so would save nothing.
        let has_surrogate = self.model.latents.is_empty();
        let warm_start = pilot_start.as_ref().filter(|_| !has_surrogate);
        let mut maximum = match warm_start.and_then(|start| self.maximize_from(restrictions, start))
        {
            Some(maximum) => maximum,
            None => {
                let likelihood = self.compiled.likelihood.bind(self.data, SummationMode::PerRow);
                let penalized = RidgePenalty::new(likelihood, self.variables());
                let has_one_maximum = found.as_ref().is_some_and(|it| !it.is_multimodal);
                let outcome = self.with_problem(restrictions, |problem| {
                    Multistart {
                        subsamples: &[&penalized as _][..usize::from(has_surrogate)],
                        partial_starts: &starts,
                        is_unimodal: has_one_maximum || self.prove_global(restrictions, None, true),
                        ..Multistart::new(problem)
                    }
                    .run()
                });
                self.refine_quadrature(
                    restrictions,
                    self.resolve_correlations(restrictions, outcome)?,
                )?
            }
        };
        // The surrogate overweights the pilot's rare levels, so exact steps confirm its maximum.
        if has_surrogate
            && maximum.limits.is_empty()
            && maximum.iterate.active.is_empty()
            && let Some(exact) = self.maximize_from(restrictions, &maximum.iterate.point)
        {
            let iterations = maximum.iterations + exact.iterations;
            maximum = Maximum { iterations, ..exact.with_findings_of(&maximum) };
        }
        Ok(match found {
            Some(found) => maximum.with_findings_of(&found),
            None => maximum,
        })
    }
}
