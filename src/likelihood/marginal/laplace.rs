//! The Laplace approximation and its exact gradient.
//!
//! With h the joint log-density and S the inverse of minus its Hessian in the latent variables z, the
//! approximation is h + ln det S / 2 at the mode. The determinant's derivative is that of
//! m = tr(S h'') / 2 at fixed S. The mode moves with the parameters too, which adds the derivative of
//! v · h' at fixed v = S m'.

use super::mode::{Mode, ModeSearch, ModeState};
use super::workspace::{ChunkSums, Request, Workspace, add_elementwise};
use crate::math::vector;

/// The determinant is linear in the mode's error, and differences of gradients magnify that.
const SEARCH: ModeSearch =
    ModeSearch { tolerance: 1e-19, max_iterations: 100, held_variable: None };

impl Workspace<'_> {
    /// `None` if some unit has no mode.
    pub fn add_laplace(
        &mut self,
        state: &mut ModeState,
        request: Request,
        sums: &mut ChunkSums,
    ) -> Option<()> {
        let (program, chunk) = (self.prepare(self.programs.get_newton_program()), self.chunk);
        let is_maximum = |mode: &Mode| {
            mode.is_converged
                && mode.curvature.factor.modified_columns.is_empty()
                && mode.unit_values.iter().all(|it| it.is_finite())
        };
        let warm =
            (!state.values.is_empty()).then(|| self.find_mode(&program, state, SEARCH)).flatten();
        let Mode { unit_values, curvature, .. } = warm.filter(is_maximum).or_else(|| {
            state.values = vec![0.0; chunk.count_values()];
            self.find_mode(&program, state, SEARCH).filter(is_maximum)
        })?;
        let mut pivots: Vec<f64> = (0..state.values.len())
            .map(|it| chunk.pattern.get_pivot(&curvature.factor, it))
            .collect();
        vector::apply_padded(vector::ln, &mut pivots);
        pivots.iter_mut().for_each(|log| *log *= -0.5);
        sums.add_values(&unit_values);
        sums.add_values(&pivots);
        let [direct, indirect] = match request {
            Request::Value => return Some(()),
            Request::Moments(program) => [program; 2],
            _ => self.programs.get_laplace_programs().each_ref(),
        };
        let covariances = curvature
            .covariances
            .get_or_init(|| chunk.pattern.invert_selected(&curvature.factor, &chunk.slots));
        let (direct, joint, parameter_count) =
            (self.prepare(direct), self.joint, self.programs.parameter_leaves.len());
        let (mut adjoint, mut gradients) = (vec![0.0; state.values.len()], Vec::new());
        for (index, block) in chunk.blocks.iter().enumerate() {
            for ((map, range), input) in chunk.pairs.iter().zip(&mut self.inputs) {
                block.maps[*map].gather(&covariances[range.clone()], input);
            }
            let outputs = self.run(&direct, index, &state.values, &mut []);
            if let Request::Moments(_) = request {
                sums.append_columns(outputs);
                continue;
            }
            for (&variable, column) in joint.continuous.iter().zip(outputs.skip(parameter_count)) {
                block.maps[joint.variables[variable].grouping]
                    .scatter(column, &mut adjoint[chunk.value_ranges[variable].clone()]);
            }
            let columns = &self.outputs[..parameter_count * block.rows.len()];
            // The Hessian of a quadratic does not depend on the mode.
            match joint.is_quadratic {
                true => self.add_row_derivatives(index, columns, request, sums),
                false => gradients.push(columns.to_vec()),
            }
        }
        if gradients.is_empty() {
            return Some(());
        }
        chunk.pattern.solve_in_place(&curvature.factor, &mut adjoint);
        let indirect = self.prepare(indirect);
        for (index, (block, mut columns)) in chunk.blocks.iter().zip(gradients).enumerate() {
            for (&variable, input) in joint.continuous.iter().zip(&mut self.inputs) {
                block.maps[joint.variables[variable].grouping]
                    .gather(&adjoint[chunk.value_ranges[variable].clone()], input);
            }
            let _ = self.run(&indirect, index, &state.values, &mut []);
            add_elementwise(&mut columns, &self.outputs);
            self.add_row_derivatives(index, &columns, request, sums);
        }
        Some(())
    }
}
