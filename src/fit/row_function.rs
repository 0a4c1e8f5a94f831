//! A resolved formula on rows of data: its value on each row, and its weighted mean, with
//! derivatives in the parameters.
//!
//! As in the likelihood, the formula is differentiated in its few linear forms and scalars, and
//! cross products carry the derivatives to the coefficients.

use std::ops::Range;
use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};

use crate::design::frame_rows::{Combination, EncodedForm, RowEncoder, RowsError, SharedColumn};
use crate::design::inputs::compile_row_program;
use crate::design::linear_form::LinearForm;
use crate::design::matrix::DesignMatrix;
use crate::expr::{Expr, Interval, Leaf, ParameterIndex, mul_strong_zero, upper_triangle_indices};
use crate::kernel::{Program, ScalarValues, map_chunks, reduce_chunks};
use crate::likelihood::{DerivativeSums, DesignBlock};

/// A value with its derivatives.
pub struct Jet {
    pub value: f64,
    /// The size of the terms of `value`, from which its roundoff follows.
    pub magnitude: f64,
    pub gradient: DVector<f64>,
    pub hessian: Option<DMatrix<f64>>,
}

/// The arguments of a row function are the parameter vector followed by the averages.
pub struct RowFunction {
    /// The formula as it was given, and after stabilisation.
    pub source: Expr,
    pub formula: Expr,
    /// The differentiation variables: the linear forms, then the scalars.
    leaves: Vec<Leaf>,
    forms: Vec<EncodedForm>,
    /// The scalars and then the forms' coefficients, in terms of the arguments.
    pub variables: Vec<Combination>,
    columns: Vec<(Leaf, SharedColumn)>,
    row_count: usize,
    /// Without and with second derivatives.
    programs: [OnceLock<Program>; 2],
}

/// A row function at one value of its arguments.
struct Evaluator<'a> {
    function: &'a RowFunction,
    program: &'a Program,
    scalars: ScalarValues,
    designs: Vec<DesignMatrix<'a>>,
    /// The values of `variables`.
    point: Vec<f64>,
}

impl RowFunction {
    /// In `formula`, `Estimate(i)` is argument i.
    pub fn new(
        formula: &Expr,
        forms: &[LinearForm],
        encoder: &mut RowEncoder,
    ) -> Result<RowFunction, RowsError> {
        let (source, formula) = (formula.clone(), formula.stabilize());
        let (mut leaves, mut scalars, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        let (mut encoded, mut columns) = (Vec::new(), Vec::new());
        for leaf in formula.collect_leaves() {
            match leaf {
                Leaf::LinearForm(id) => {
                    leaves.push(leaf);
                    encoded.push(encoder.encode_form(&forms[id.0])?);
                }
                Leaf::Estimate(ParameterIndex(index)) => {
                    scalars.push(leaf);
                    variables.push(vec![(index, 1.0)]);
                }
                _ => columns.push((leaf, encoder.evaluate(&Expr::leaf(leaf, Interval::ANY))?)),
            }
        }
        leaves.extend(scalars);
        variables.extend(encoded.iter().flat_map(|form| form.coefficients.clone()));
        let (row_count, programs) = (encoder.rows.row_count, Default::default());
        Ok(RowFunction {
            source,
            formula,
            leaves,
            forms: encoded,
            variables,
            columns,
            row_count,
            programs,
        })
    }

    fn create_evaluator(&self, arguments: &[f64], with_hessian: bool) -> Evaluator<'_> {
        let program = self.programs[usize::from(with_hessian)].get_or_init(|| {
            compile_row_program(&match with_hessian {
                true => self.formula.compute_derivatives(&self.leaves).into_vec(),
                false => [vec![self.formula.clone()], self.formula.compute_gradient(&self.leaves)]
                    .concat(),
            })
        });
        let mut scalars = ScalarValues::default();
        program.evaluate_scalars(arguments, &[], &mut scalars);
        let mut end = self.leaves.len() - self.forms.len();
        let designs = self.forms.iter().map(|form| {
            end += form.coefficients.len();
            form.to_matrix(end - form.coefficients.len())
        });
        let combine = |terms: &Combination| {
            terms.iter().map(|&(index, weight)| weight * arguments[index]).sum()
        };
        let (designs, point) = (designs.collect(), self.variables.iter().map(combine).collect());
        Evaluator { function: self, program, scalars, designs, point }
    }

    /// The value on each row, and `summarize` of its gradient there, which is given as pairs of an
    /// argument's index and a nonzero derivative. An index may repeat.
    pub fn evaluate_rows(
        &self,
        arguments: &[f64],
        summarize: impl Fn(&[(usize, f64)]) -> f64 + Sync,
    ) -> [Vec<f64>; 2] {
        let evaluator = self.create_evaluator(arguments, false);
        let row_cost_ns =
            evaluator.program.row_cost_ns() + self.variables.len().min(32).pow(2) as f64;
        let mut columns = map_chunks(self.row_count, 2, row_cost_ns, |rows, out| {
            let (count, mut outputs, mut gradient) = (rows.len(), Vec::new(), Vec::new());
            evaluator.evaluate_block(rows.clone(), &mut outputs);
            out[..count].copy_from_slice(&outputs[..count]);
            for (offset, row) in rows.enumerate() {
                gradient.clear();
                for leaf in 0..self.leaves.len() {
                    let derivative = outputs[(1 + leaf) * count + offset];
                    let mut add = |(variable, entry): (usize, f64)| {
                        let terms = self.variables[variable].iter();
                        gradient.extend(terms.map(|&(index, weight)| {
                            (index, mul_strong_zero(weight * entry, derivative))
                        }));
                    };
                    match evaluator.designs.get(leaf) {
                        Some(design) => design.iter_row_entries(row).for_each(add),
                        None => add((leaf - self.forms.len(), 1.0)),
                    }
                }
                gradient.retain(|&(_, derivative)| derivative != 0.0);
                out[count + offset] = summarize(&gradient);
            }
        });
        std::array::from_fn(|index| std::mem::take(&mut columns[index]))
    }

    /// The weighted mean over the rows, with its derivatives in `variables`.
    pub fn compute_mean(
        &self,
        arguments: &[f64],
        weights: Option<&[f64]>,
        with_hessian: bool,
    ) -> Jet {
        let (evaluator, count) =
            (self.create_evaluator(arguments, with_hessian), self.variables.len());
        let row_cost_ns = count.min(32) as f64 + evaluator.program.row_cost_ns();
        // The value, its magnitude, the total weight, the gradient and the Hessian.
        let mut sums = vec![0.0; 3 + count + if with_hessian { count * count } else { 0 }];
        reduce_chunks(self.row_count, row_cost_ns, &mut sums, |rows, sums| {
            let (totals, values) = sums.split_at_mut(3);
            let mut derivatives = DerivativeSums::new(count, values);
            let (mut block, mut outputs) = (DesignBlock::new(&evaluator.designs), Vec::new());
            for rows in evaluator.program.split_into_batches(rows) {
                let weights = weights.map(|weights| &weights[rows.clone()]);
                evaluator.evaluate_block(rows.clone(), &mut outputs);
                if let Some(weights) = weights {
                    outputs
                        .iter_mut()
                        .zip(weights.iter().cycle())
                        .for_each(|(output, weight)| *output *= weight);
                }
                let outputs: Vec<&[f64]> = outputs.chunks(rows.len()).collect();
                totals[0] += outputs[0].iter().sum::<f64>();
                totals[1] += outputs[0].iter().map(|value| value.abs()).sum::<f64>();
                totals[2] += weights.map_or(rows.len() as f64, |weights| weights.iter().sum());
                block.load_rows(&evaluator.designs, rows);
                evaluator.accumulate_derivatives(&outputs[1..], &mut block, &mut derivatives);
            }
        });
        let total_weight = sums[2];
        sums.iter_mut().for_each(|sum| *sum /= total_weight);
        let (totals, values) = sums.split_at_mut(3);
        let derivatives = DerivativeSums::new(count, values);
        Jet {
            value: totals[0],
            magnitude: totals[1],
            gradient: DVector::from_column_slice(derivatives.get_gradient()),
            hessian: with_hessian.then(|| derivatives.to_hessian().to_dense()),
        }
    }
}

impl Evaluator<'_> {
    /// Writes the program's outputs on `rows`, one after another.
    fn evaluate_block(&self, rows: Range<usize>, outputs: &mut Vec<f64>) {
        let RowFunction { leaves, columns, .. } = self.function;
        let mut forms = vec![0.0; self.designs.len() * rows.len()];
        for (design, out) in self.designs.iter().zip(forms.chunks_mut(rows.len())) {
            design.compute_predictor(&self.point, rows.clone(), out);
        }
        let get_input = |leaf| match columns.iter().find(|column| column.0 == leaf) {
            Some((_, column)) => &column[rows.clone()],
            None => {
                &forms[rows.len() * leaves.iter().position(|other| *other == leaf).unwrap_or(0)..]
            }
        };
        outputs.resize(self.program.row_output_count() * rows.len(), 0.0);
        self.program.run(&self.scalars, rows.len(), get_input, &mut [], outputs);
    }

    /// Adds a block's derivatives in the variables. `outputs` has the gradient in the leaves,
    /// followed by the upper triangle of the Hessian if that is needed.
    fn accumulate_derivatives(
        &self,
        outputs: &[&[f64]],
        block: &mut DesignBlock,
        sums: &mut DerivativeSums,
    ) {
        let (designs, leaf_count) = (&self.designs, self.function.leaves.len());
        let first = (0..leaf_count).map(|leaf| (leaf, None));
        let second = upper_triangle_indices(leaf_count).map(|(i, j)| (i, Some(j)));
        for ((leaf, other), output) in first.chain(second).zip(outputs) {
            let other_scalar = other.map(|other| other.checked_sub(designs.len()).ok_or(other));
            match (leaf.checked_sub(designs.len()), other_scalar.transpose()) {
                (_, Err(form)) => {
                    block.add_weighted_cross_product(designs, (leaf, form), output, sums)
                }
                (None, Ok(scalar)) => {
                    block.add_vector_products(designs, leaf, &[(scalar, output)], sums)
                }
                (Some(scalar), Ok(None)) => sums.add_to_gradient(scalar, output.iter().sum()),
                (Some(scalar), Ok(Some(other))) => {
                    sums.add_to_hessian(scalar, other, output.iter().sum())
                }
            }
        }
    }
}
