//! Sums over nodes, with derivatives from posterior moments.
//!
//! The score is the posterior mean of the joint score. The Hessian is the posterior mean of the
//! joint Hessian plus the posterior variance of the joint score (Louis, 1982). With nested
//! groupings that variance is the sum of its parts within and between the outer nodes.

use super::method::{Rule, SummationScheme};
use super::mode::ModeState;
use super::nodes::{NodePlacement, normalize_log_terms};
use super::workspace::{ChunkSums, Request, Workspace, add_elementwise};
use crate::expr::upper_triangle_indices;
use crate::kernel::check_cancellation;
use crate::likelihood::cross_product::DerivativeSums;
use crate::linalg::dense::{AlignedBuffer, compute_weighted_cross_product};

/// A node with a smaller posterior weight adds nothing to a derivative, which may overflow there.
const MIN_WEIGHT: f64 = 1e-18;

impl Workspace<'_> {
    /// `None` if some unit has no finite likelihood.
    pub fn add_quadrature(
        &mut self,
        scheme: &SummationScheme,
        rule: &Rule,
        state: &mut ModeState,
        request: Request,
        sums: &mut ChunkSums,
    ) -> Option<()> {
        let (chunk, grouping) = (self.chunk, scheme.inner_grouping);
        let (integrals, mut outer_weights) =
            NodePlacement::new(self, scheme, state).integrate(rule)?;
        sums.add_values(&normalize_log_terms(&mut outer_weights, chunk.unit_count));
        let program = match request {
            _ if !sums.value.is_finite() => return None,
            Request::Value => return Some(()),
            Request::Moments(program) => self.prepare(program),
            _ => self.prepare(self.programs.get_moment_program()),
        };
        let scalar_pairs = self.list_scalar_pairs(request);
        let (mut scalar_sums, mut block_sums) =
            (vec![0.0; scalar_pairs.len()], vec![0.0; scalar_pairs.len()]);
        let mut variance =
            matches!(request, Request::Hessian).then(|| ScoreVariance::new(self, grouping));
        let (level_units, mut values, mut weights) =
            (&chunk.level_units[grouping], Vec::new(), Vec::new());
        let mut row_sums = vec![Vec::new(); chunk.blocks.len()];
        for (integral, unit_weights) in integrals.iter().zip(outer_weights.chunks(chunk.unit_count))
        {
            let level_weights: Vec<f64> =
                level_units.iter().map(|&unit| unit_weights[unit as usize]).collect();
            let nodes = integral
                .frames
                .iter()
                .flat_map(|frame| rule.product.iter().map(move |node| (frame, &node.0)));
            for ((frame, node), shares) in nodes.zip(integral.weights.chunks(level_units.len())) {
                weights.clear();
                weights.extend(
                    shares
                        .iter()
                        .zip(&level_weights)
                        .map(|(a, b)| if a * b > MIN_WEIGHT { a * b } else { 0.0 }),
                );
                if weights.iter().all(|&weight| weight == 0.0) {
                    continue;
                }
                check_cancellation();
                frame.write_values(node, &mut values);
                for (index, block) in chunk.blocks.iter().enumerate() {
                    block.maps[grouping].gather(&weights, &mut self.inputs[0]);
                    let _ = self.run(&program, index, &values, &mut block_sums);
                    row_sums[index].resize(self.outputs.len(), 0.0);
                    add_elementwise(&mut row_sums[index], &self.outputs);
                    add_elementwise(&mut scalar_sums, &block_sums);
                    variance.iter_mut().for_each(|variance| variance.add_block(self, index));
                }
                variance.iter_mut().for_each(|variance| variance.finish_node(&weights));
            }
            let outer = scheme.outer_variable.map(|_| (&level_units[..], unit_weights));
            variance
                .iter_mut()
                .for_each(|variance| variance.finish_outer_node(&level_weights, outer));
        }
        for (index, columns) in row_sums.iter().enumerate() {
            match request {
                Request::Moments(_) => {
                    sums.append_columns(columns.chunks_exact(chunk.blocks[index].rows.len()))
                }
                _ => self.add_row_derivatives(index, columns, request, sums),
            }
        }
        if let Some(variance) = variance {
            let mut totals = DerivativeSums::new(self.parameter_count, &mut sums.derivatives);
            scalar_pairs
                .into_iter()
                .zip(scalar_sums)
                .for_each(|((a, b), sum)| totals.add_to_hessian(a, b, sum));
            variance.add_to(&mut totals);
        }
        Some(())
    }

    /// The indices in the parameter vector of each sum of the program for `request`.
    fn list_scalar_pairs(&self, request: Request) -> Vec<(usize, usize)> {
        let (leaves, ranges) = (&self.programs.parameter_leaves, &self.data.layout.ranges);
        let count = if let Request::Moments(_) = request { 0 } else { leaves.len() };
        let pairs = upper_triangle_indices(count)
            .filter(|&(i, j)| !leaves[i].depends_on_row() && !leaves[j].depends_on_row());
        pairs.map(|(i, j)| (ranges[i].start, ranges[j].start)).collect()
    }
}

/// The posterior variance of the joint score. Each vector of scores has a padded column of levels or
/// units for each of `indices`, and is multiplied by the posterior weights.
struct ScoreVariance {
    grouping: usize,
    /// The entries of the parameter vector that the chunk's rows use.
    indices: Vec<usize>,
    /// For each block, the nonzero columns of the Jacobian.
    jacobians: Vec<Vec<JacobianColumn>>,
    node_scores: Vec<f64>,
    level_scores: Vec<f64>,
    unit_scores: Vec<f64>,
    /// The lower triangle, by rows.
    products: Vec<f64>,
    panel: AlignedBuffer,
}

struct JacobianColumn {
    parameter: usize,
    /// Into the parameter vector, and then into [`ScoreVariance::indices`].
    index: usize,
    /// `None` for a column of ones.
    values: Option<Vec<f64>>,
}

impl ScoreVariance {
    fn new(workspace: &Workspace, grouping: usize) -> ScoreVariance {
        let chunk = workspace.chunk;
        let mut jacobians: Vec<_> = chunk
            .blocks
            .iter()
            .map(|block| build_jacobian(workspace, block.rows.clone()))
            .collect();
        let mut indices: Vec<usize> =
            jacobians.iter().flatten().map(|column| column.index).collect();
        indices.sort_unstable();
        indices.dedup();
        jacobians
            .iter_mut()
            .flatten()
            .for_each(|it| it.index = indices.partition_point(|&other| other < it.index));
        let level_scores =
            vec![0.0; indices.len() * chunk.level_units[grouping].len().next_multiple_of(8)];
        let (node_scores, products) = (level_scores.clone(), vec![0.0; indices.len().pow(2)]);
        ScoreVariance {
            grouping,
            indices,
            jacobians,
            node_scores,
            level_scores,
            unit_scores: Vec::new(),
            products,
            panel: AlignedBuffer::default(),
        }
    }

    /// Adds the scores of the last run of the moment program.
    fn add_block(&mut self, workspace: &Workspace, index: usize) {
        let (block, stride) =
            (&workspace.chunk.blocks[index], self.node_scores.len() / self.indices.len());
        for column in &self.jacobians[index] {
            let scores =
                &workspace.outputs[column.parameter * block.rows.len()..][..block.rows.len()];
            let sums = &mut self.node_scores[column.index * stride..];
            match &column.values {
                Some(values) => block.maps[self.grouping].scatter_product(scores, values, sums),
                None => block.maps[self.grouping].scatter(scores, sums),
            }
        }
    }

    fn finish_node(&mut self, weights: &[f64]) {
        add_outer_products(&self.node_scores, weights, 1.0, &mut self.panel, &mut self.products);
        add_elementwise(&mut self.level_scores, &self.node_scores);
        self.node_scores.fill(0.0);
    }

    /// With an outer variable, `outer` has each level's unit and each unit's weight.
    fn finish_outer_node(&mut self, level_weights: &[f64], outer: Option<(&[u32], &[f64])>) {
        add_outer_products(
            &self.level_scores,
            level_weights,
            -1.0,
            &mut self.panel,
            &mut self.products,
        );
        if let Some((level_units, unit_weights)) = outer {
            let stride = unit_weights.len().next_multiple_of(8);
            let mut scores = vec![0.0; self.indices.len() * stride];
            for (sums, column) in scores
                .chunks_mut(stride)
                .zip(self.level_scores.chunks(level_units.len().next_multiple_of(8)))
            {
                level_units
                    .iter()
                    .zip(column)
                    .for_each(|(&unit, score)| sums[unit as usize] += score);
            }
            add_outer_products(&scores, unit_weights, 1.0, &mut self.panel, &mut self.products);
            self.unit_scores.resize(scores.len(), 0.0);
            add_elementwise(&mut self.unit_scores, &scores);
        }
        self.level_scores.fill(0.0);
    }

    fn add_to(mut self, totals: &mut DerivativeSums) {
        if !self.unit_scores.is_empty() {
            let weights = vec![1.0; self.unit_scores.len() / self.indices.len()];
            add_outer_products(
                &self.unit_scores,
                &weights,
                -1.0,
                &mut self.panel,
                &mut self.products,
            );
        }
        for (j, i) in upper_triangle_indices(self.indices.len()) {
            totals.add_to_hessian(
                self.indices[i],
                self.indices[j],
                self.products[i * self.indices.len() + j],
            );
        }
    }
}

/// Adds `sign` times the weighted sum of the outer products of the unweighted scores.
fn add_outer_products(
    scores: &[f64],
    weights: &[f64],
    sign: f64,
    panel: &mut AlignedBuffer,
    products: &mut [f64],
) {
    let mut factors: Vec<f64> = weights
        .iter()
        .map(|&weight| if weight > MIN_WEIGHT { sign / weight } else { 0.0 })
        .collect();
    factors.resize(weights.len().next_multiple_of(8), 0.0);
    let count = scores.len() / factors.len();
    compute_weighted_cross_product(
        [scores; 2],
        &factors,
        0,
        &mut std::iter::empty(),
        panel,
        |i, j, dot| products[i * count + j] += dot,
    );
}

fn build_jacobian(workspace: &Workspace, rows: std::ops::Range<usize>) -> Vec<JacobianColumn> {
    let mut columns = Vec::new();
    for (parameter, range) in workspace.data.layout.ranges.iter().enumerate() {
        let Some(design) = workspace.data.designs.iter().find(|it| it.basis.parameter == parameter)
        else {
            columns.push(JacobianColumn { parameter, index: range.start, values: None });
            continue;
        };
        let mut by_offset: Vec<Option<Vec<f64>>> = vec![None; range.len()];
        for column in &design.dense {
            column.write_standardized(
                rows.clone(),
                by_offset[column.coefficient - range.start].insert(vec![0.0; rows.len()]),
            );
        }
        for (term, row) in
            design.sparse.iter().flat_map(|term| rows.clone().map(move |row| (term, row)))
        {
            if let Some(index) = term.get_coefficient(row) {
                by_offset[index - range.start].get_or_insert_with(|| vec![0.0; rows.len()])
                    [row - rows.start] = term.get_multiplier(row);
            }
        }
        let present = range.clone().zip(by_offset).filter(|it| it.1.is_some());
        columns.extend(present.map(|(index, values)| JacobianColumn { parameter, index, values }));
    }
    columns
}
