//! Applies moves to a mixture until none improves it, and relabels its components.

use super::compression::compress;
use super::m_step::{
    Responsibilities, compute_component_sizes, compute_responsibilities, run_m_step,
};
use super::moves::{Move, list_moves};
use super::structure::Mixture;
use crate::design::dataset::Dataset;
use crate::likelihood::{CompiledLikelihood, SummationMode};
use crate::optimize::{
    Iterate, Problem, Proposal, ProposalSource, Proposals, Tolerance, create_iterate,
    detect_divergence, maximize_locally, reset_extreme_coordinates,
};

/// The most rounds of moves for each component.
const MAX_ROUNDS_PER_COMPONENT: usize = 3;
/// In one round, the best moves are maximized in batches of this size, until a batch improves.
const BATCH_SIZE: usize = 4;
/// The number of batches is the number of components less 1, up to this.
const MAX_BATCHES: usize = 3;
/// A component with fewer rows than this for each of its parameters can be fitted to noise.
const MIN_ROWS_PER_PARAMETER: f64 = 5.0;
/// Noise alone can give such a component an increase of about this size.
const SPURIOUS_INCREASE: f64 = 8.0;
/// The number of rows on which the components of two fits are matched.
const ALIGNMENT_ROW_COUNT: usize = 4000;

pub struct MixtureSearch<'a> {
    pub mixture: &'a Mixture,
    pub likelihood: &'a CompiledLikelihood,
    pub data: &'a Dataset<'a>,
}

impl ProposalSource for MixtureSearch<'_> {
    fn propose(&self, problem: &Problem, point: &[f64]) -> Proposals {
        let sample = compress(self.mixture, self.data, point, self.is_discrete());
        // A restriction names a component, so that an order is then more than a labelling.
        let is_restricted = !problem.fixed.is_empty() || !problem.equalities.is_empty();
        let unordered = self.mixture.unordered.as_ref().filter(|_| !is_restricted);
        let objective =
            unordered.unwrap_or(self.likelihood).bind(&sample.data, SummationMode::PerRow);
        let problem = &Problem { objective: &*objective, ..*problem };
        let start = create_iterate(problem, point);
        let min_increase = sample
            .error
            .max(Tolerance::MAXIMUM.get_threshold(f64::EPSILON * start.value.abs().min(1e12)));
        // Without the order constraints, the same start may already lead further.
        let mut best = maximize_bounded(problem, start.clone())
            .unwrap_or(Iterate { value: f64::NEG_INFINITY, ..start.clone() });
        let is_reordered = self.find_order(&best.point).is_some();
        let mut improvements = Vec::from_iter(
            (is_reordered || sample.error == 0.0 && best.value > start.value + min_increase)
                .then(|| best.clone()),
        );
        for _ in 0..MAX_ROUNDS_PER_COMPONENT * self.mixture.components.len() {
            problem.write_trace(format_args!("mixture moves from objective {:.9}", best.value));
            let Some(better) = self.find_better_maximum(problem, &sample.data, &best, min_increase)
            else {
                break;
            };
            improvements.push(better.clone());
            best = better;
        }
        // The last improvement on a sample may be noise, so the one before it is proposed too.
        let proposed = improvements.into_iter().rev().take(1 + usize::from(sample.error > 0.0));
        let create_proposal = |iterate: Iterate| {
            let permutation = self.find_order(&iterate.point);
            let ordered = permutation
                .and_then(|order| self.permute(problem, &sample.data, &iterate.point, &order));
            Proposal {
                values: ordered.unwrap_or(iterate.point).into_iter().enumerate().collect(),
                predicted_increase: sample.error * point.len() as f64,
                is_significant: true,
            }
        };
        Proposals { moves: proposed.map(create_proposal).collect(), is_truncated: false }
    }

    fn list_variables(&self) -> &[usize] {
        &[]
    }
}

impl MixtureSearch<'_> {
    /// `point` with its components permuted to match those of `reference`, if they do not already.
    /// The result is a start; it has the same likelihood only if the components are exchangeable.
    pub fn align_components(
        &self,
        problem: &Problem,
        point: &[f64],
        reference: &[f64],
    ) -> Option<Vec<f64>> {
        if !self.mixture.orders.is_empty() {
            return None;
        }
        let sample = self.data.subsample(ALIGNMENT_ROW_COUNT);
        let [current, target] =
            [point, reference].map(|at| self.compute_responsibilities(&sample, at));
        let compute_overlap = |target: &Vec<f64>| {
            let shared = current
                .iter()
                .map(|column| column.iter().zip(target).map(|(a, b)| a * b).collect());
            compute_component_sizes(&sample, &shared.collect())
        };
        let permutation = match_components(&target.iter().map(compute_overlap).collect::<Vec<_>>());
        (!permutation.is_sorted()).then(|| self.permute(problem, &sample, point, &permutation))?
    }

    fn is_discrete(&self) -> bool {
        self.likelihood.model.distribution.is_discrete()
    }

    fn compute_responsibilities(&self, data: &Dataset, point: &[f64]) -> Responsibilities {
        compute_responsibilities(&self.mixture.evaluate_log_terms(data, point), None).0
    }

    /// Ranks the moves from `best` by their value after one M step, and maximizes from the first few.
    fn find_better_maximum(
        &self,
        problem: &Problem,
        data: &Dataset,
        best: &Iterate,
        min_increase: f64,
    ) -> Option<Iterate> {
        let moves = list_moves(self.mixture, data, &best.point, self.is_discrete());
        let starts = problem.map_tasks(moves, |Move { responsibilities, relocated }| {
            let mut start = reset_extreme_coordinates(problem.variables, &best.point);
            let parameters = relocated.iter().flat_map(|&j| &self.mixture.components[j].parameters);
            for i in parameters.flat_map(|&parameter| data.layout.ranges[parameter].clone()) {
                start[i] = problem.variables[i].hints.nominal_value;
            }
            let point = run_m_step(self.mixture, problem, data, &responsibilities, &start)?;
            Some(create_iterate(problem, &point))
        });
        // An exchange of two exchangeable components changes nothing.
        let is_distinct = |a: f64, b: f64| (a - b).abs() > min_increase;
        let mut starts: Vec<Iterate> = starts.into_iter().flatten().collect();
        starts.retain(|start| start.value.is_finite() && is_distinct(start.value, best.value));
        starts.sort_by(|a, b| b.value.total_cmp(&a.value));
        starts.dedup_by(|later, first| !is_distinct(later.value, first.value));
        let small_count = self.count_small_components(data, &best.point);
        let is_improvement = |maximum: &Iterate| {
            let increase = maximum.value - best.value;
            increase > min_increase
                && (increase > SPURIOUS_INCREASE
                    || self.count_small_components(data, &maximum.point) <= small_count)
        };
        starts.chunks(BATCH_SIZE).take(MAX_BATCHES.min(self.mixture.components.len() - 1)).find_map(
            |batch| {
                let maxima =
                    problem.map_tasks(batch.to_vec(), |start| maximize_bounded(problem, start));
                maxima
                    .into_iter()
                    .flatten()
                    .filter(is_improvement)
                    .max_by(|a, b| a.value.total_cmp(&b.value))
            },
        )
    }

    fn count_small_components(&self, data: &Dataset, point: &[f64]) -> usize {
        let sizes = compute_component_sizes(data, &self.compute_responsibilities(data, point));
        let min_sizes = self
            .mixture
            .components
            .iter()
            .map(|c| MIN_ROWS_PER_PARAMETER * c.parameters.len() as f64);
        sizes.into_iter().zip(min_sizes).filter(|(size, min_size)| size < min_size).count()
    }

    /// If `point` violates an order, the component whose rows each component must take to obey it.
    fn find_order(&self, point: &[f64]) -> Option<Vec<usize>> {
        let mut values = self.data.extract_scalars(point);
        let mut permutation: Vec<usize> = (0..self.mixture.components.len()).collect();
        // Bubble sort, which needs no chain to be picked out of the pairs.
        for &[lower, upper] in
            self.mixture.orders.iter().cycle().take(self.mixture.orders.len().pow(2))
        {
            if values[lower] > values[upper] {
                values.swap(lower, upper);
                permutation.swap(
                    self.mixture.get_component_index(lower)?,
                    self.mixture.get_component_index(upper)?,
                );
            }
        }
        (!permutation.is_sorted()).then_some(permutation)
    }

    /// Gives component k the rows of component `permutation[k]`. A maximum is a fixed point of the
    /// EM algorithm, so one M step relabels its parameters.
    fn permute(
        &self,
        problem: &Problem,
        data: &Dataset,
        point: &[f64],
        permutation: &[usize],
    ) -> Option<Vec<f64>> {
        let responsibilities = self.compute_responsibilities(data, point);
        let permuted = permutation.iter().map(|&k| responsibilities[k].clone()).collect();
        run_m_step(
            self.mixture,
            problem,
            data,
            &permuted,
            &reset_extreme_coordinates(problem.variables, point),
        )
    }
}

/// The result of a local maximization, unless a component collapses.
fn maximize_bounded(problem: &Problem, start: Iterate) -> Option<Iterate> {
    let result = maximize_locally(problem, start, problem.settings.max_iterations);
    detect_divergence(problem, &result).is_none().then_some(result.iterate)
}

/// A permutation p whose sum of `overlap[k][p[k]]` no exchange of two entries increases.
fn match_components(overlap: &[Vec<f64>]) -> Vec<usize> {
    let mut p: Vec<usize> = (0..overlap.len()).collect();
    let pairs = (0..overlap.len()).flat_map(|j| (0..j).map(move |k| (j, k)));
    while let Some((j, k)) = pairs
        .clone()
        .find(|&(j, k)| overlap[j][p[k]] + overlap[k][p[j]] > overlap[j][p[j]] + overlap[k][p[k]])
    {
        p.swap(j, k);
    }
    p
}

#[cfg(test)]
mod tests {
    use super::match_components;

    #[test]
    fn matching_undoes_a_cycle() {
        let overlap = [vec![1.0, 9.0, 0.0], vec![0.0, 2.0, 7.0], vec![5.0, 0.0, 1.0]];
        assert_eq!(match_components(&overlap), [1, 2, 0]);
    }
}
