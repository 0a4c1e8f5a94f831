//! Advances a series by one row, with drawn or recorded observations.

use std::ops::Range;

use super::conditional::{ConditionalSampler, choose_index};
use super::resolver::{History, POSITION_SLOT, PathResolver, RecordedSlot, refuse, to_slot_leaf};
use crate::design::dataset::Dataset;
use crate::design::inputs::to_column_leaf;
use crate::error::UsageError;
use crate::expr::Expr;
use crate::likelihood::{LatentState, StateDistribution};
use crate::model::{CheckedModel, Distribution, Prior};
use crate::quadrature::ScalarFunction;

/// All that a series carries from one row to the next.
#[derive(Clone)]
pub struct PathState(Vec<f64>);

/// Where a value that each step computes belongs in a dataset.
pub(super) enum Destination {
    Input(usize),
    Coefficient { design: usize, coefficient: usize },
}

struct LatentSampler {
    slot: usize,
    later: ConditionalSampler,
    /// With the first position to which it does not apply.
    initial: Option<(ConditionalSampler, usize)>,
}

pub struct Stepper {
    slot_count: usize,
    recorded: Vec<RecordedSlot>,
    histories: Vec<History>,
    /// Each after those that it uses.
    latents: Vec<LatentSampler>,
    /// Each latent variable's entry, and its value as a function of the one on its link's scale.
    inverse_links: Vec<(usize, ScalarFunction)>,
    observed: Vec<(usize, ConditionalSampler)>,
    log_density: ScalarFunction,
    /// The data's value of each observed variable, if they have one.
    observations: Vec<Option<Vec<f64>>>,
    /// The argument of each history, and then the value for each of `destinations`.
    outputs: ScalarFunction,
    pub(super) destinations: Vec<Destination>,
    pub(super) needs_burn_in: bool,
}

impl Stepper {
    pub fn new(model: &CheckedModel, data: &Dataset, point: &[f64]) -> Result<Stepper, UsageError> {
        let distribution = model.observation_scheme.restrict_distribution(&model.distribution);
        let is_plain = |it: &Distribution| it.list_atoms().is_empty();
        if !distribution.is_density {
            return Err(refuse(
                "a `density`, not a `loglik` or `~` lines that depend on each other",
            ));
        } else if !is_plain(&distribution)
            || distribution
                .outcomes
                .iter()
                .any(|it| !it.applies.is_constant(1.0) || !is_plain(&it.distribution))
            || model.sample_terms.expected_count.is_some()
        {
            return Err(refuse(
                "a model without point masses, conditions on `~` lines or a random sample size",
            ));
        }

        let mut resolver = PathResolver::new(model, data, point)?;
        let (mut observed, mut latents) = (Vec::new(), Vec::new());
        for (index, slot) in resolver.observed_slots.clone().into_iter().enumerate() {
            let outcome = distribution.outcomes.get(index);
            let (conditional, index) =
                outcome.map_or((&distribution, index), |it| (&it.distribution, 0));
            observed.push((slot, ConditionalSampler::new(conditional, index, &mut resolver)?));
        }
        let latent_start = data.series.as_ref().map_or(0, |series| series.depths.latent_start);
        let order = model.latents.sort_topologically().unwrap_or_default();
        for index in order.into_iter().filter(|_| model.series.has_latent_series()) {
            let variable = &model.latents.variables[index];
            let mut compile = |prior: &Prior| ConditionalSampler::from_prior(prior, &mut resolver);
            let (later, initial) =
                (compile(&variable.prior)?, variable.initial.as_ref().map(compile));
            let end = latent_start + variable.prior.count_initial_rows().max(1);
            let initial = initial.transpose()?.map(|sampler| (sampler, end));
            latents.push(LatentSampler { slot: resolver.latent_slots[index], later, initial });
        }
        let mut inverse_links = Vec::new();
        for (variable, slot) in model.latents.variables.iter().zip(resolver.latent_slots.clone()) {
            let leaf = variable.prior.distribution.variables[0].to_unbounded_expr();
            let value = if variable.prior.is_discrete() {
                to_slot_leaf(slot)
            } else {
                resolver.resolve(&variable.prior.apply_inverse_link(&leaf).0)?
            };
            inverse_links.push((slot, ScalarFunction::new(&[value])));
        }

        let log_density = ScalarFunction::new(&[
            resolver.resolve(&distribution.build_guarded_log_density().stabilize())?
        ]);
        let observed_inputs: Vec<usize> =
            distribution.variables.iter().map(|x| x.input_index()).collect();
        let (mut destinations, mut values) = (Vec::new(), Vec::new());
        for (input, column) in data.columns.iter().enumerate() {
            let is_stale = column.is_some() && resolver.is_endogenous(input);
            // A column that cannot be resolved is only a source of the observed variable.
            if (is_stale || observed_inputs.contains(&input))
                && let Ok(value) = resolver.resolve(&to_column_leaf(input))
            {
                destinations.push(Destination::Input(input));
                values.push(value);
            }
        }
        for term in &resolver.terms {
            destinations.push(Destination::Coefficient {
                design: term.design,
                coefficient: term.coefficient,
            });
            values.push(term.value.clone());
        }
        let arguments = resolver.histories.iter().map(|history| history.argument.clone());
        Ok(Stepper {
            outputs: ScalarFunction::new(&arguments.chain(values).collect::<Vec<Expr>>()),
            observations: observed_inputs.iter().map(|&it| resolver.gather_numbers(it)).collect(),
            slot_count: resolver.slot_count,
            recorded: resolver.recorded,
            histories: resolver.histories,
            needs_burn_in: resolver.needs_burn_in,
            latents,
            inverse_links,
            log_density,

            observed,
            destinations,
        })
    }

    /// The number of deviates that a row takes.
    pub fn deviate_count(&self) -> usize {
        self.latents.len() + self.observed.len()
    }

    /// Whether each variable is normal given the previous ones.
    pub fn is_conditionally_normal(&self) -> bool {
        let latents = self.latents.iter().map(|it| &it.later);
        latents.chain(self.observed.iter().map(|it| &it.1)).all(ConditionalSampler::is_normal)
    }

    /// The state before the first row.
    pub fn create_state(&self) -> PathState {
        PathState(vec![f64::NAN; self.slot_count])
    }

    /// Reads the covariates of `row`. Beyond `last_row` they are unknown, unless they are constant.
    pub fn load_row(
        &self,
        PathState(slots): &mut PathState,
        position: usize,
        row: usize,
        last_row: usize,
    ) {
        slots[POSITION_SLOT] = position as f64;
        for RecordedSlot { slot, values, is_constant } in &self.recorded {
            slots[*slot] =
                if row <= last_row || *is_constant { values[row.min(last_row)] } else { f64::NAN };
        }
        for History { first_slot, length, recorded, .. } in &self.histories {
            let lagged = &mut slots[first_slot + length - 1];
            if let Some(recorded) = recorded.as_ref().filter(|_| lagged.is_nan() && row <= last_row)
            {
                *lagged = recorded[row];
            }
        }
    }

    /// Draws the latent and the observed variables of the loaded row.
    pub fn draw_row(
        &self,
        PathState(slots): &mut PathState,
        mut get_deviate: impl FnMut(usize) -> f64,
    ) {
        let position = slots[POSITION_SLOT] as usize;
        let latents = self.latents.iter().map(|LatentSampler { slot, later, initial }| {
            (*slot, initial.as_ref().filter(|it| position < it.1).map_or(later, |it| &it.0))
        });
        let observed = self.observed.iter().map(|(slot, sampler)| (*slot, sampler));
        for (index, (slot, sampler)) in latents.chain(observed).enumerate() {
            slots[slot] = sampler.draw(slots, get_deviate(index));
        }
    }

    pub fn iter_observations(&self, state: &PathState) -> impl Iterator<Item = f64> {
        self.observed.iter().map(|(slot, _)| state.0[*slot])
    }

    /// That of the loaded row's observations, given its latent variables.
    pub fn compute_log_density(&self, state: &PathState) -> f64 {
        self.log_density.evaluate(&state.0)[0]
    }

    /// Whether the data have every observed variable on `row`.
    pub fn has_observations(&self, row: usize) -> bool {
        self.observations.iter().flatten().all(|values| !values[row].is_nan())
    }

    /// Replaces the observed variables by the data's on `row`, or by `default` if those have none.
    pub fn restore_observations(&self, state: &mut PathState, row: usize, default: f64) {
        for ((slot, _), values) in self.observed.iter().zip(&self.observations) {
            state.0[*slot] = values.as_ref().map_or(default, |values| values[row]);
        }
    }

    /// Moves the row's values into the lags. Returns the value for each of `destinations`.
    pub fn finish_row(&self, PathState(slots): &mut PathState) -> Vec<f64> {
        let mut outputs = self.outputs.evaluate(slots);
        for (history, value) in self.histories.iter().zip(outputs.drain(..self.histories.len())) {
            let lags = &mut slots[history.first_slot..][..history.length];
            lags.rotate_right(1);
            lags[0] = value;
        }
        outputs
    }

    /// The state after the recorded `rows`, which start a series.
    pub fn replay_rows(&self, rows: Range<usize>) -> PathState {
        let mut state = self.create_state();
        for (position, row) in rows.enumerate() {
            self.load_row(&mut state, position, row, row);
            self.restore_observations(&mut state, row, f64::NAN);
            self.finish_row(&mut state);
        }
        state
    }

    /// Draws the latent values of the last finished row, and their lags.
    pub fn draw_latent_state(
        &self,
        PathState(slots): &mut PathState,
        latent: &LatentState,
        deviates: &[f64],
    ) {
        let values: Vec<f64> = match &latent.distribution {
            StateDistribution::Discrete { values, probabilities } => {
                choose_index(probabilities, deviates[0])
                    .map_or_else(Vec::new, |it| values[it].clone())
            }
            StateDistribution::Normal { mean, root } => {
                (mean + root * nalgebra::DVectorView::from(deviates)).data.into()
            }
        };
        for (&(variable, lag), value) in latent.components.iter().zip(values) {
            let (slot, inverse_link) = &self.inverse_links[variable];
            slots[*slot] = value;
            slots[slot + lag + 1] = inverse_link.evaluate(slots)[0];
        }
    }
}
