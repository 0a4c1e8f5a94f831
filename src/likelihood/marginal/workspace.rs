//! Runs the row programs on one chunk at one point.

use super::joint::{AuxiliaryColumn, JointDensity, VariableKind};
use super::layout::Chunk;
use super::programs::{JointPrograms, StagedProgram};
use crate::design::dataset::Dataset;
use crate::expr::Leaf;
use crate::kernel::{Program, ScalarValues};
use crate::likelihood::cross_product::{DerivativeSums, DesignBlock};

/// What an evaluation computes besides the value.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Value,
    Gradient,
    Hessian,
    /// A column for each parameter or predictor. Their sums over a unit's rows give its score.
    RowScores,
    /// The posterior mean of each output of this program, as a column.
    Moments(&'a StagedProgram),
}

/// The results of consecutive chunks.
#[derive(Clone, Default)]
pub struct ChunkSums {
    pub value: f64,
    /// The sum of the magnitudes of the value's terms.
    pub magnitude: f64,
    /// In the layout of [`DerivativeSums`].
    pub derivatives: Vec<f64>,
    pub row_columns: Vec<Vec<f64>>,
}

pub struct Workspace<'a> {
    pub joint: &'a JointDensity,
    pub programs: &'a JointPrograms,
    pub data: &'a Dataset<'a>,
    pub chunk: &'a Chunk,
    pub parameter_count: usize,
    scalars: Vec<f64>,
    /// For each block.
    predictors: Vec<Vec<f64>>,
    latent_columns: Vec<Vec<f64>>,
    /// The values of [`AuxiliaryColumn::Input`] for the next run.
    pub inputs: Vec<Vec<f64>>,
    /// The row outputs of the last run, column-major.
    pub outputs: Vec<f64>,
}

pub struct PreparedProgram<'a> {
    body: &'a Program,
    scalars: ScalarValues,
    /// For each block, column-major.
    invariants: Vec<Vec<f64>>,
}

impl<'a> Workspace<'a> {
    pub fn new(
        joint: &'a JointDensity,
        programs: &'a JointPrograms,
        data: &'a Dataset<'a>,
        chunk: &'a Chunk,
        point: &[f64],
    ) -> Workspace<'a> {
        let mut predictors = vec![Vec::new(); chunk.blocks.len()];
        for (block, out) in chunk.blocks.iter().zip(&mut predictors) {
            data.compute_predictors(point, block.rows.clone(), out);
        }
        Workspace {
            joint,
            programs,
            data,
            chunk,
            parameter_count: point.len(),
            scalars: data.extract_scalars(point).to_vec(),
            predictors,
            latent_columns: vec![Vec::new(); joint.variables.len()],
            inputs: vec![Vec::new(); chunk.pairs.len().max(1)],
            outputs: Vec::new(),
        }
    }

    pub fn prepare<'p>(&self, program: &'p StagedProgram) -> PreparedProgram<'p> {
        let (mut scalars, mut invariants) =
            (ScalarValues::default(), vec![Vec::new(); self.chunk.blocks.len()]);
        if let Some(program) = &program.invariants {
            program.evaluate_scalars(&self.scalars, &[], &mut scalars);
            for (block, out) in invariants.iter_mut().enumerate() {
                let row_count = self.chunk.blocks[block].rows.len();
                out.resize(program.row_output_count() * row_count, 0.0);
                program.run(
                    &scalars,
                    row_count,
                    |leaf| self.get_column(leaf, block, &[]),
                    &mut [],
                    out,
                );
            }
        }
        program.body.evaluate_scalars(&self.scalars, &[], &mut scalars);
        PreparedProgram { body: &program.body, scalars, invariants }
    }

    /// Runs a program on a block, with the latent variables at `values`. Returns its row outputs.
    pub fn run(
        &mut self,
        program: &PreparedProgram,
        block: usize,
        values: &[f64],
        sums: &mut [f64],
    ) -> std::slice::ChunksExact<'_, f64> {
        let (maps, row_count) =
            (&self.chunk.blocks[block].maps, self.chunk.blocks[block].rows.len());
        for (index, column) in self.latent_columns.iter_mut().enumerate() {
            maps[self.joint.variables[index].grouping]
                .gather(&values[self.chunk.value_ranges[index].clone()], column);
        }
        let mut outputs = std::mem::take(&mut self.outputs);
        outputs.resize(program.body.row_output_count() * row_count, 0.0);
        let get_column = |leaf| self.get_column(leaf, block, &program.invariants[block]);
        program.body.run(&program.scalars, row_count, get_column, sums, &mut outputs);
        self.outputs = outputs;
        self.outputs.chunks_exact(row_count)
    }

    fn get_column<'s>(&'s self, leaf: Leaf, block: usize, invariants: &'s [f64]) -> &'s [f64] {
        let rows = &self.chunk.blocks[block].rows;
        match leaf {
            Leaf::Latent(id) => &self.latent_columns[id.0],
            Leaf::Weight => &self.data.weights.as_deref().unwrap_or_default()[rows.clone()],
            Leaf::Hoisted(id) => match AuxiliaryColumn::from_id(id) {
                AuxiliaryColumn::FirstRow(grouping) => {
                    &self.chunk.blocks[block].first_rows[grouping]
                }
                AuxiliaryColumn::Invariant(index) => &invariants[index * rows.len()..],
                AuxiliaryColumn::Input(index) => &self.inputs[index],
            },
            _ => self.data.get_leaf_block(leaf, rows, &self.predictors[block]),
        }
    }

    /// The values of each standard normal variable on a grouping.
    pub fn iter_deviates<'v>(
        &self,
        grouping: usize,
        values: &'v [f64],
    ) -> impl Iterator<Item = &'v [f64]> {
        let variables = self.joint.variables.iter().zip(&self.chunk.value_ranges);
        variables
            .filter(move |(it, _)| {
                it.grouping == grouping && it.kind == VariableKind::StandardNormal
            })
            .map(|(_, range)| &values[range.clone()])
    }

    /// Adds a block's derivatives, given a column for each parameter or predictor and then one for
    /// each second derivative that involves a predictor, if any.
    pub fn add_row_derivatives(
        &self,
        block: usize,
        columns: &[f64],
        request: Request,
        sums: &mut ChunkSums,
    ) {
        let (rows, leaves) =
            (self.chunk.blocks[block].rows.clone(), &self.programs.parameter_leaves);
        let (first, second) = columns.split_at(leaves.len() * rows.len());
        if let Request::RowScores = request {
            return sums.append_columns(first.chunks_exact(rows.len()));
        }
        let mut totals = DerivativeSums::new(self.parameter_count, &mut sums.derivatives);
        let mut by_row = Vec::new();
        for (parameter, column) in first.chunks_exact(rows.len()).enumerate() {
            match leaves[parameter].depends_on_row() {
                true => by_row.push(column),
                false => totals
                    .add_to_gradient(self.data.layout.ranges[parameter].start, sum_values(column)),
            }
        }
        if let Request::Hessian = request {
            by_row.extend(second.chunks_exact(rows.len()));
        }
        let mut design = DesignBlock::new(&self.data.designs);
        design.load_rows(&self.data.designs, rows);
        design.add_row_derivatives(
            &self.data.designs,
            &self.data.layout,
            leaves,
            by_row.into_iter(),
            &mut totals,
        );
    }
}

impl ChunkSums {
    pub fn add_values(&mut self, values: &[f64]) {
        self.value += sum_values(values);
        self.magnitude += values.iter().map(|value| value.abs()).sum::<f64>();
    }

    pub fn append_columns<'c>(&mut self, columns: impl ExactSizeIterator<Item = &'c [f64]>) {
        self.row_columns.resize(columns.len(), Vec::new());
        self.row_columns
            .iter_mut()
            .zip(columns)
            .for_each(|(all, column)| all.extend_from_slice(column));
    }

    pub fn merge(mut self, later: ChunkSums) -> ChunkSums {
        self.value += later.value;
        self.magnitude += later.magnitude;
        add_elementwise(&mut self.derivatives, &later.derivatives);
        self.append_columns(later.row_columns.iter().map(Vec::as_slice));
        self
    }
}

pub fn add_elementwise(sums: &mut [f64], values: &[f64]) {
    crate::linalg::dense::add_centred(sums, values, 0.0, 1.0);
}

/// In eight lanes, which is faster and more accurate than in sequence.
fn sum_values(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let lanes = chunks
        .iter()
        .fold([0.0; 8], |sums, chunk| std::array::from_fn(|lane| sums[lane] + chunk[lane]));
    lanes.iter().chain(rest).sum()
}
