//! Places the nodes of a chunk's sums, and finds the posterior weight of each.

use super::joint::VariableKind;
use super::method::{Rule, SummationScheme};
use super::mode::{ModeSearch, ModeState};
use super::workspace::{PreparedProgram, Workspace};
use crate::kernel::check_cancellation;
use crate::linalg::dense::add_centred;
use crate::math::vector;

/// An error in the mode changes the integral only by a fraction of the rule's own error.
const MODE_TOLERANCE: f64 = 1e-6;
const MAX_MODE_ITERATIONS: usize = 40;
/// A term whose logarithm is this far below the largest changes no digit of the sum.
const NEGLIGIBLE_LOG_RATIO: f64 = 40.0;
/// The scan of an integer variable takes unit steps this far, and at least this many after the
/// first value, which may be a separate mode.
const UNIT_STEP_COUNTS: (f64, f64) = (16.0, 8.0);
/// The scan gives up this far above the lower bound.
const MAX_INTEGER_OFFSET: f64 = 1e6;
/// The outer nodes have settled when their centre and scale change by this fraction of the scale.
const OUTER_TOLERANCE: f64 = 0.05;
/// One step moves the outer centre by at most this many scales, and changes the scale by at most this
/// factor.
const MAX_OUTER_STEP: f64 = 4.0;

/// The affine map from a rule's nodes to the values, for one combination of discrete values.
pub struct Frame {
    centre: Vec<f64>,
    /// One for each continuous inner variable.
    axes: Vec<Vec<f64>>,
    /// The logarithm of the Jacobian, for each inner level.
    log_scales: Vec<f64>,
}

/// The inner levels' integrals, given the outer variable.
pub struct InnerIntegral {
    pub frames: Vec<Frame>,
    /// For each frame and then each node, the posterior weight at each level.
    pub weights: Vec<f64>,
    /// For each level.
    pub log_marginals: Vec<f64>,
}

pub struct NodePlacement<'w, 'a> {
    pub workspace: &'w mut Workspace<'a>,
    scheme: &'w SummationScheme,
    state: &'w mut ModeState,
    value_program: PreparedProgram<'a>,
    /// `None` without continuous inner variables.
    newton_program: Option<PreparedProgram<'a>>,
}

impl Frame {
    pub fn write_values(&self, node: &[f64], values: &mut Vec<f64>) {
        values.clone_from(&self.centre);
        self.axes.iter().zip(node).for_each(|(axis, &x)| add_centred(values, axis, 0.0, x));
    }
}

impl<'w, 'a> NodePlacement<'w, 'a> {
    pub fn new(
        workspace: &'w mut Workspace<'a>,
        scheme: &'w SummationScheme,
        state: &'w mut ModeState,
    ) -> Self {
        state.values.resize(workspace.chunk.count_values(), 0.0);
        let value_program = workspace.prepare(workspace.programs.get_value_program());
        let newton_program = (!scheme.inner_continuous.is_empty())
            .then(|| workspace.prepare(workspace.programs.get_newton_program()));
        NodePlacement { workspace, scheme, state, value_program, newton_program }
    }

    /// The integral at each node of the outer variable, or the only one if there is none. Also
    /// returns the logarithm of each node's term for each unit.
    pub fn integrate(&mut self, rule: &Rule) -> Option<(Vec<InnerIntegral>, Vec<f64>)> {
        let Some(variable) = self.scheme.outer_variable else {
            let integral = self.integrate_inner(rule)?;
            let log_terms = self.sum_by_unit(&integral.log_marginals);
            return Some((vec![integral], log_terms));
        };
        let unit_count = self.workspace.chunk.unit_count;
        let (centres, scales, nodes) = match &self.workspace.joint.variables[variable].kind {
            VariableKind::Enumerated(values) => (
                vec![0.0; unit_count],
                vec![1.0; unit_count],
                values.iter().map(|&it| (it, 0.0)).collect(),
            ),
            _ => self
                .adapt_outer_nodes(variable)
                .map(|[centres, scales]| (centres, scales, rule.single.clone()))?,
        };
        let (mut integrals, mut log_terms, start) =
            (Vec::new(), Vec::new(), self.state.values.clone());
        for (x, log_weight) in nodes {
            self.state.values.clone_from(&start);
            let (integral, logs) = self.integrate_given(variable, &centres, &scales, x, rule)?;
            log_terms
                .extend(logs.iter().zip(&scales).map(|(log, scale)| log + log_weight + scale.ln()));
            integrals.push(integral);
        }
        self.state.values = start;
        Some((integrals, log_terms))
    }

    /// With the outer `variable` at `x` scales from each unit's centre. Also returns each unit's
    /// log-density there.
    fn integrate_given(
        &mut self,
        variable: usize,
        centres: &[f64],
        scales: &[f64],
        x: f64,
        rule: &Rule,
    ) -> Option<(InnerIntegral, Vec<f64>)> {
        let (chunk, outer) = (self.workspace.chunk, &self.workspace.joint.variables[variable]);
        let get_value = |unit: usize| centres[unit] + x * scales[unit];
        let values = &mut self.state.values[chunk.value_ranges[variable].clone()];
        values
            .iter_mut()
            .zip(&chunk.level_units[outer.grouping])
            .for_each(|(value, &unit)| *value = get_value(unit as usize));
        let integral = self.integrate_inner(rule)?;
        let mut logs = self.sum_by_unit(&integral.log_marginals);
        if outer.kind == VariableKind::StandardNormal {
            logs.iter_mut()
                .enumerate()
                .for_each(|(unit, log)| *log -= 0.5 * get_value(unit).powi(2));
        }
        Some((integral, logs))
    }

    /// The mode of the outer variable's marginal density in each unit, and the scale there, by
    /// Newton's method on differences. The joint mode is far from it in a unit with many levels.
    fn adapt_outer_nodes(&mut self, variable: usize) -> Option<[Vec<f64>; 2]> {
        let (unit_count, rule) = (self.workspace.chunk.unit_count, self.scheme.build_rule(1));
        let (mut centres, mut scales) = (vec![0.0; unit_count], vec![1.0; unit_count]);
        for _ in 0..MAX_MODE_ITERATIONS {
            let mut evaluate =
                |x| Some(self.integrate_given(variable, &centres, &scales, x, &rule)?.1);
            let (below, above, middle, mut is_settled) =
                (evaluate(-1.0)?, evaluate(1.0)?, evaluate(0.0)?, true);
            for unit in (0..unit_count).filter(|&unit| middle[unit].is_finite()) {
                let (slope, curvature) = (
                    0.5 * (above[unit] - below[unit]),
                    2.0 * middle[unit] - above[unit] - below[unit],
                );
                let (step, factor) = match curvature {
                    f64::INFINITY => (0.0, MAX_OUTER_STEP.recip()),
                    0.0.. => (
                        slope / curvature,
                        curvature.sqrt().recip().clamp(MAX_OUTER_STEP.recip(), MAX_OUTER_STEP),
                    ),
                    _ => (slope.signum(), 1.0),
                };
                let step =
                    if step.is_nan() { 0.0 } else { step.clamp(-MAX_OUTER_STEP, MAX_OUTER_STEP) };
                is_settled &= step.abs().max(factor.ln().abs()) < OUTER_TOLERANCE;
                centres[unit] += step * scales[unit];
                scales[unit] *= factor;
            }
            if is_settled {
                break;
            }
        }
        Some([centres, scales])
    }

    fn sum_by_unit(&self, level_values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.workspace.chunk.unit_count];
        let units = &self.workspace.chunk.level_units[self.scheme.inner_grouping];
        units.iter().zip(level_values).for_each(|(&unit, value)| sums[unit as usize] += value);
        sums
    }

    fn count_levels(&self) -> usize {
        self.workspace.chunk.level_units[self.scheme.inner_grouping].len()
    }

    fn integrate_inner(&mut self, rule: &Rule) -> Option<InnerIntegral> {
        let mut frames = Vec::new();
        if let Some((variable, bounds)) = self.scheme.integer_variable {
            let (firsts, width) = self.find_integer_windows(variable, bounds)?;
            for offset in 0..width {
                let values =
                    &mut self.state.values[self.workspace.chunk.value_ranges[variable].clone()];
                values
                    .iter_mut()
                    .zip(&firsts)
                    .for_each(|(value, first)| *value = first + offset as f64);
                self.add_frames(&mut frames)?;
            }
        } else {
            self.add_frames(&mut frames)?;
        }
        let mut weights = self.compute_log_terms(&frames, rule);
        let log_marginals = normalize_log_terms(&mut weights, self.count_levels());
        Some(InnerIntegral { frames, weights, log_marginals })
    }

    /// Adds a frame for each combination of the enumerated variables.
    fn add_frames(&mut self, frames: &mut Vec<Frame>) -> Option<()> {
        let (chunk, joint) = (self.workspace.chunk, self.workspace.joint);
        let held_variable =
            self.scheme.outer_variable.filter(|&it| joint.variables[it].is_continuous());
        let search = ModeSearch {
            tolerance: MODE_TOLERANCE,
            max_iterations: MAX_MODE_ITERATIONS,
            held_variable,
        };
        for combination in &self.scheme.combinations {
            combination.iter().for_each(|&(variable, value)| {
                self.state.values[chunk.value_ranges[variable].clone()].fill(value)
            });
            let (mut axes, mut log_scales) = (Vec::new(), vec![0.0; self.count_levels()]);
            if let Some(program) = &self.newton_program {
                let factor =
                    &self.workspace.find_mode(program, self.state, search)?.curvature.factor;
                for &variable in &self.scheme.inner_continuous {
                    let mut axis = vec![0.0; chunk.value_units.len()];
                    for (index, log_scale) in
                        chunk.value_ranges[variable].clone().zip(&mut log_scales)
                    {
                        axis[index] = chunk.pattern.get_pivot(factor, index).sqrt().recip();
                        *log_scale += axis[index].ln();
                    }
                    chunk.pattern.substitute_backward(factor, &mut axis);
                    axes.push(axis);
                }
            }
            frames.push(Frame { centre: self.state.values.clone(), axes, log_scales });
        }
        Some(())
    }

    /// For each frame and then each node, the logarithm of each level's term.
    fn compute_log_terms(&mut self, frames: &[Frame], rule: &Rule) -> Vec<f64> {
        let (chunk, grouping, level_count) =
            (self.workspace.chunk, self.scheme.inner_grouping, self.count_levels());
        let (mut logs, mut values) =
            (Vec::with_capacity(frames.len() * rule.product.len() * level_count), Vec::new());
        for (frame, (node, log_weight)) in
            frames.iter().flat_map(|frame| rule.product.iter().map(move |node| (frame, node)))
        {
            check_cancellation();
            frame.write_values(node, &mut values);
            logs.extend(frame.log_scales.iter().map(|log_scale| log_scale + log_weight));
            let start = logs.len() - level_count;
            for (index, block) in chunk.blocks.iter().enumerate() {
                let mut outputs = self.workspace.run(&self.value_program, index, &values, &mut []);
                block.maps[grouping]
                    .scatter(outputs.next().unwrap_or_default(), &mut logs[start..]);
            }
            for deviates in self.workspace.iter_deviates(grouping, &values) {
                logs[start..].iter_mut().zip(deviates).for_each(|(log, z)| *log -= 0.5 * z * z);
            }
        }
        // Far in a tail, a formula may overflow where its limit is 0.
        logs.iter_mut().filter(|log| !log.is_finite()).for_each(|log| *log = f64::NEG_INFINITY);
        logs
    }

    /// Each level's first value of an integer variable whose term may matter, and a number of values
    /// from there that covers all such terms. The scan's steps grow as the square root of the value.
    fn find_integer_windows(
        &mut self,
        variable: usize,
        [lower, upper]: [f64; 2],
    ) -> Option<(Vec<f64>, usize)> {
        let (level_count, rule) = (self.count_levels(), self.scheme.build_rule(1));
        // A count in the data may bound the variable from below.
        let columns =
            self.workspace.data.columns.iter().flatten().filter(|column| column.summary.whole);
        let last_infeasible =
            columns.map(|column| column.summary.max).fold(lower, f64::max) + UNIT_STEP_COUNTS.0;
        let (mut scanned, mut logs, mut maxima) =
            (Vec::new(), Vec::<Vec<f64>>::new(), vec![f64::NEG_INFINITY; level_count]);
        let mut value = lower;
        loop {
            self.state.values[self.workspace.chunk.value_ranges[variable].clone()].fill(value);
            let mut frames = Vec::new();
            self.add_frames(&mut frames)?;
            let current =
                normalize_log_terms(&mut self.compute_log_terms(&frames, &rule), level_count);
            maxima.iter_mut().zip(&current).for_each(|(max, log)| *max = max.max(*log));
            let is_finished = |level: usize| match maxima[level] {
                f64::NEG_INFINITY => value > last_infeasible,
                max => {
                    current[level] < max - NEGLIGIBLE_LOG_RATIO
                        && logs.last().is_some_and(|last| current[level] <= last[level])
                }
            };
            let is_last = value >= upper
                || value - lower >= UNIT_STEP_COUNTS.1 && (0..level_count).all(is_finished);
            scanned.push(value);
            logs.push(current);
            if is_last {
                break;
            } else if value - lower > MAX_INTEGER_OFFSET {
                return None;
            }
            value = upper
                .min(value + 1.0 + (value - lower - UNIT_STEP_COUNTS.0).max(0.0).sqrt().floor());
        }
        let find_window = |level: usize| {
            let matters = |logs: &Vec<f64>| logs[level] > maxima[level] - NEGLIGIBLE_LOG_RATIO;
            let (first, last) = (
                logs.iter().position(matters).unwrap_or(0),
                logs.iter().rposition(matters).unwrap_or(scanned.len()),
            );
            let first = scanned[first.saturating_sub(1)];
            (first, (scanned[(last + 1).min(scanned.len() - 1)] - first) as usize + 1)
        };
        let (firsts, widths): (Vec<f64>, Vec<usize>) = (0..level_count).map(find_window).unzip();
        Some((firsts, widths.into_iter().max()?))
    }
}

/// Replaces the logarithms of terms, in rows of `width`, by each term's share of its column's sum.
/// Returns the logarithms of those sums.
pub fn normalize_log_terms(terms: &mut [f64], width: usize) -> Vec<f64> {
    let (mut maxima, mut sums) = (vec![f64::MIN; width], vec![0.0; width]);
    for row in terms.chunks_exact(width) {
        maxima
            .iter_mut()
            .zip(row)
            .for_each(|(max, &log)| *max = if log > *max { log } else { *max });
    }
    for row in terms.chunks_exact_mut(width) {
        add_centred(row, &maxima, 0.0, -1.0);
        vector::apply_padded(vector::exp, row);
        add_centred(&mut sums, row, 0.0, 1.0);
    }
    let factors: Vec<f64> =
        sums.iter().map(|&sum| if sum > 0.0 { sum.recip() } else { 0.0 }).collect();
    for row in terms.chunks_exact_mut(width) {
        row.iter_mut().zip(&factors).for_each(|(term, factor)| *term *= factor);
    }
    maxima.iter().zip(sums).map(|(max, sum)| max + sum.ln()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalization_handles_huge_terms_and_empty_sums() {
        let mut terms = [1000.0, f64::NEG_INFINITY, 1000.0 + 3f64.ln(), f64::NEG_INFINITY];
        let logs = normalize_log_terms(&mut terms, 2);
        assert!((logs[0] - 1000.0 - 4f64.ln()).abs() < 1e-12 && logs[1] == f64::NEG_INFINITY);
        assert!(terms.iter().zip([0.25, 0.0, 0.75, 0.0]).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}
