//! Finds a maximum at which the correlation matrix of three or more random effects is singular.
//!
//! That boundary has corners, so it is searched in angles. The correlations are then held, like any
//! other estimate on a bound.

use super::correlation_angles::{AngleObjective, CovarianceBlock, convert_from_angles};
use super::fitter::Fitter;
use super::restrictions::Restrictions;
use crate::optimize::{
    DecisionVariable, Failure, Maximum, Problem, Settings, Tolerance, VariableKind, VariableStatus,
    maximize_from_hessian, verify_maximum,
};

/// The search starts from the given correlations times this, inside the boundary.
const START_SCALE: f64 = 0.95;
/// The change in an angle that counts as one unit of the search.
const ANGLE_SCALE: f64 = 2.0;
/// A run that needs more iterations is probably approaching a corner of the boundary.
const MAX_CORRELATION_ITERATIONS: usize = 40;

impl Fitter<'_> {
    /// The settings of a search in the correlations, which leaves a slow run to the search in angles.
    pub(super) fn limit_iterations(&self, restrictions: &Restrictions) -> Settings {
        let mut settings = self.settings.clone();
        if !self.list_covariance_blocks(restrictions).is_empty() {
            settings.max_iterations = MAX_CORRELATION_ITERATIONS;
            settings.max_extended_iterations = MAX_CORRELATION_ITERATIONS;
            settings.max_profile_iterations = MAX_CORRELATION_ITERATIONS;
        }
        settings
    }

    /// The sets of three or more effects whose correlations are free among them, and 0 with the others.
    fn list_covariance_blocks(&self, restrictions: &Restrictions) -> Vec<CovarianceBlock> {
        let get_index = |parameter| self.data.layout.get_first_index(parameter).0;
        let find_fixed =
            |index: usize| restrictions.fixed_variables.iter().find(|it| it.0 == index);
        let (mut blocks, mut excluded) = (Vec::<CovarianceBlock>::new(), Vec::new());
        excluded.extend(restrictions.equations.iter().flat_map(|it| &it.parameters).map(|it| it.0));
        for correlation in &self.model.latents.correlations {
            let (index, [first, second]) =
                (get_index(correlation.parameter), correlation.sds.map(get_index));
            match (find_fixed(index), blocks.iter_mut().find(|it| it.sds.contains(&first))) {
                (Some(fixed), _) => excluded
                    .extend((fixed.1 != 0.0).then_some([first, second]).into_iter().flatten()),
                (None, None) => blocks
                    .push(CovarianceBlock { sds: vec![first, second], correlations: vec![index] }),
                (None, Some(block)) => {
                    block.sds.extend((!block.sds.contains(&second)).then_some(second));
                    block.correlations.push(index);
                }
            }
        }
        blocks.retain(|CovarianceBlock { sds, correlations }| {
            sds.len() > 2
                && 2 * correlations.len() == sds.len() * (sds.len() - 1)
                && !sds.iter().chain(correlations).any(|index| excluded.contains(index))
        });
        blocks
    }

    /// Replaces an `outcome` that failed, or that has a singular covariance matrix, by the maximum in angles.
    pub(super) fn resolve_singular_matrices(
        &self,
        restrictions: &Restrictions,
        outcome: Result<Maximum, Failure>,
    ) -> Result<Maximum, Failure> {
        let blocks = self.list_covariance_blocks(restrictions);
        let is_singular = |point: &[f64]| {
            blocks
                .iter()
                .any(|it| it.is_singular(point) || it.sds.iter().any(|&sd| point[sd] == 0.0))
        };
        let start = match &outcome {
            _ if blocks.is_empty() => return outcome,
            Ok(maximum) if is_singular(&maximum.iterate.point) => maximum.iterate.point.clone(),
            Err(Failure::Unidentified { point, .. } | Failure::NotConverged(point)) => {
                point.clone()
            }
            // A run that stalls beside a constraint is taken for one that approaches a singularity.
            Err(Failure::Singularity(_)) => {
                self.variables().iter().map(|it| it.hints.nominal_value).collect()
            }
            _ => return outcome,
        };
        let Some(point) = self.maximize_in_angles(restrictions, &blocks, &start) else {
            return outcome;
        };
        let singular = blocks.iter().filter(|block| block.is_singular(&point));
        let held =
            singular.flat_map(|block| &block.correlations).map(|&index| (index, point[index]));
        match (self.maximize_holding(restrictions, held.collect(), &point), outcome) {
            (Ok(found), Ok(original))
                if Tolerance::MAXIMUM.is_significant(
                    original.iterate.value - found.iterate.value,
                    found.roundoff_error,
                ) =>
            {
                Ok(original)
            }
            (Ok(found), Ok(original)) => Ok(found.with_findings_of(&original)),
            (Err(_), Ok(original)) => Ok(original),
            (found, Err(_)) => found,
        }
    }

    /// The point, in correlations, where a local run in angles becomes stationary.
    fn maximize_in_angles(
        &self,
        restrictions: &Restrictions,
        blocks: &[CovarianceBlock],
        start: &[f64],
    ) -> Option<Vec<f64>> {
        let (mut variables, mut start) = (self.variables().to_vec(), self.release_bounds(start));
        for block in blocks {
            block.convert_to_angles(&mut start, START_SCALE);
            for &index in &block.sds {
                let scale = variables[index].hints.nominal_value;
                variables[index] = DecisionVariable::new_unbounded(VariableKind::Real, 0.0, scale);
            }
            for &index in &block.correlations {
                variables[index] =
                    DecisionVariable::new_unbounded(VariableKind::Real, start[index], ANGLE_SCALE);
            }
        }
        let result = self.with_problem(restrictions, |problem| {
            let objective = AngleObjective { objective: problem.objective, fork: None, blocks };
            maximize_from_hessian(
                &Problem { objective: &objective, variables: &variables, ..problem },
                &start,
                None,
            )
        });
        let mut point = result.is_stationary().then_some(result.iterate.point)?;
        blocks.iter().for_each(|block| block.round_angles(&mut point));
        Some(convert_from_angles(blocks, &point))
    }

    /// The local maximum with the `held` values, which then count as bounds.
    pub(super) fn maximize_holding(
        &self,
        restrictions: &Restrictions,
        held: Vec<(usize, f64)>,
        start: &[f64],
    ) -> Result<Maximum, Failure> {
        let mut restrictions = restrictions.clone();
        restrictions.fixed_variables.extend(&held);
        let maximum = self.with_problem(&restrictions, |problem| {
            verify_maximum(&problem, maximize_from_hessian(&problem, start, None))
        })?;
        Ok(mark_as_bounds(maximum, &held))
    }
}

pub(super) fn mark_as_bounds(mut maximum: Maximum, held: &[(usize, f64)]) -> Maximum {
    held.iter().for_each(|it| maximum.iterate.statuses[it.0] = Some(VariableStatus::AtBound));
    maximum
}
