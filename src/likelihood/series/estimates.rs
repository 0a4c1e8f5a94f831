//! The values of formulas and of the latent variables on each row, at given parameters.

use nalgebra::{DMatrix, DVector};

use super::inputs::SeriesInputs;
use super::programs::Method;
use super::sequential::SequentialLikelihood;
use super::smoothing::{smooth_discrete_states, smooth_normal_states};
use super::translation::Translator;
use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::expr::{ColumnId, Expr, Interval, Leaf, upper_triangle_indices};
use crate::likelihood::integration::ConditionalMoments;
use crate::model::{CheckedModel, Smoother, match_latent, to_lagged_latent};
use crate::recursion::to_input;

/// The latent values that later rows read, given the observations up to some row.
pub struct LatentState {
    /// The variable and the lag of each value, counted from that row.
    pub components: Vec<(usize, usize)>,
    pub distribution: StateDistribution,
}

pub enum StateDistribution {
    Discrete {
        values: Vec<Vec<f64>>,
        probabilities: Vec<f64>,
    },
    /// On the links' scales. The covariance is `root` times its transpose.
    Normal {
        mean: DVector<f64>,
        root: DMatrix<f64>,
    },
}

impl LatentState {
    /// The number of standard normal deviates that a draw takes.
    pub fn deviate_count(&self) -> usize {
        if let StateDistribution::Normal { mean, .. } = &self.distribution { mean.len() } else { 1 }
    }
}

/// The value on each row of the recursive `input` that is a summary. Unobserved rows at the end of a
/// series are not summarised.
pub fn evaluate_summary(
    model: &CheckedModel,
    data: &Dataset,
    input: usize,
    point: &[f64],
) -> Vec<f64> {
    let Some(index) = data.series.as_deref() else { return vec![f64::NAN; data.row_count] };
    let count_rows = |rows: std::ops::Range<usize>| {
        rows.clone()
            .rfind(|&row| index.is_observed(row))
            .map_or(rows.len(), |last| last + 1 - rows.start)
    };
    let observed =
        data.select_series(&Vec::from_iter(index.iter_series().map(count_rows).enumerate()));
    let inputs = SeriesInputs::new(&observed, observed.series.as_deref().unwrap_or(index));
    let mut translator = Translator::new(model, &inputs.layout, 0);
    let summary =
        translator.translate(&Expr::leaf(Leaf::Recursive(ColumnId(input)), Interval::ANY));
    let values = inputs
        .with_columns(&[], |rows| translator.compile(&[], &[summary]).evaluate_rows(rows, point));
    let series = index.iter_series().zip(&inputs.index.offsets);
    series.flat_map(|(rows, &first)| std::iter::repeat_n(values[0][first], rows.len())).collect()
}

impl<'a> SequentialLikelihood<'a> {
    /// Formulas of the conditional model, on each row. With `with_gradients`, each is followed by its
    /// derivative in each entry of `point`.
    pub fn evaluate_formulas(
        &self,
        formulas: &[Expr],
        point: &[f64],
        with_gradients: bool,
    ) -> Vec<Vec<f64>> {
        let mut translator = self.series.create_translator(&self.inputs.layout);
        let mut outputs: Vec<Expr> = formulas.iter().map(|it| translator.translate(it)).collect();
        if with_gradients {
            let jets = translator.differentiate(&outputs, false).into_iter().zip(outputs);
            outputs = jets
                .flat_map(|(jet, value)| [vec![value], jet.to_dense_gradient(point.len())].concat())
                .collect();
        }
        self.evaluate_rows(&translator.compile(&[], &outputs), point)
    }

    /// The data with the conditional model's recursive inputs at `point`. Their rows can then be
    /// evaluated separately. `None` if a latent series has no mode.
    pub fn condition_data(&self, point: &[f64]) -> Option<Dataset<'a>> {
        let (model, mut data) = (self.series.get_conditional_model(), self.data.select_rows(None));
        let to_leaf = |&input: &usize| Expr::leaf(Leaf::Recursive(ColumnId(input)), Interval::ANY);
        let leaves: Vec<Expr> = model.series.recursive_inputs.iter().map(to_leaf).collect();
        let mut columns = self.evaluate_formulas(&leaves, point, false);
        if let Method::Laplace(laplace_model) = &self.series.method {
            let laplace = self.bind_laplace(laplace_model);
            let [windows, _] = laplace.describe_windows(&laplace.find_mode(point)?);
            let to_leaf = |&(variable, lag): &(usize, usize)| {
                Expr::leaf(to_lagged_latent(variable, lag), Interval::ANY)
            };
            let values: Vec<Expr> = laplace_model
                .window
                .iter()
                .map(|it| laplace_model.apply_links(&to_leaf(it)))
                .collect();
            columns.truncate(columns.len() - windows.len());
            columns.extend(self.evaluate_at_latents(
                &values,
                &laplace_model.window,
                windows,
                point,
            ));
        }
        data.columns.resize(model.scope.inputs.len(), None);
        for (&input, values) in model.series.recursive_inputs.iter().zip(columns) {
            data.columns[input] = Some(Numbers::new(values));
        }
        Some(data)
    }

    /// `formulas` with a column for each variable and lag in `latents`.
    fn evaluate_at_latents(
        &self,
        formulas: &[Expr],
        latents: &[(usize, usize)],
        columns: Vec<Vec<f64>>,
        point: &[f64],
    ) -> Vec<Vec<f64>> {
        let mut translator = self.series.create_translator(&self.inputs.layout);
        for (&(variable, lag), input) in latents.iter().zip(self.inputs.layout.input_count()..) {
            translator.define_leaf(to_lagged_latent(variable, lag), to_input(input));
        }
        let outputs: Vec<Expr> = formulas.iter().map(|it| translator.translate(it)).collect();
        let columns: Vec<_> = columns.into_iter().map(Into::into).collect();
        self.inputs.with_columns(&[&columns], |data| {
            translator.compile(&[], &outputs).evaluate_rows(data, point)
        })
    }

    fn compute_discrete_moments(
        &self,
        formula: &Expr,
        outcomes: &[Vec<f64>],
        probabilities: &[Vec<f64>],
        point: &[f64],
    ) -> ConditionalMoments {
        let at = |outcome: &Vec<f64>| {
            formula.substitute(|leaf| {
                match_latent(leaf).filter(|it| it.1 == 0).map(|it| outcome[it.0].into())
            })
        };
        let values =
            self.evaluate_formulas(&outcomes.iter().map(at).collect::<Vec<_>>(), point, false);
        let summarize = |row: usize| {
            let average = |transform: &dyn Fn(f64) -> f64| {
                values
                    .iter()
                    .zip(probabilities)
                    .map(|(x, p)| p[row] * transform(x[row]))
                    .sum::<f64>()
            };
            let mean = average(&|value| value);
            (mean, average(&|value| (value - mean).powi(2)).sqrt())
        };
        let (means, sds) = (0..self.data.row_count).map(summarize).unzip();
        ConditionalMoments { means, sds }
    }

    /// By the delta method, from the `means` and the upper triangle of the covariance of `latents`.
    fn compute_normal_moments(
        &self,
        formula: &Expr,
        latents: &[(usize, usize)],
        [means, covariances]: &[Vec<Vec<f64>>; 2],
        point: &[f64],
    ) -> ConditionalMoments {
        let leaves: Vec<Leaf> =
            latents.iter().map(|&(variable, lag)| to_lagged_latent(variable, lag)).collect();
        let formulas = [formula.compute_gradient(&leaves), vec![formula.clone()]].concat();
        let mut gradient = self.evaluate_at_latents(&formulas, latents, means.clone(), point);
        let compute_sd = |row: usize| {
            let entries = upper_triangle_indices(latents.len()).zip(covariances);
            let terms = entries.map(|((i, j), entry)| if i == j { 1.0 } else { 2.0 } * gradient[i][row] * gradient[j][row] * entry[row]);
            terms.sum::<f64>().abs().sqrt()
        };
        ConditionalMoments {
            sds: (0..self.data.row_count).map(compute_sd).collect(),
            means: gradient.pop().unwrap_or_default(),
        }
    }

    pub(super) fn smooth_formulas(
        &self,
        point: &[f64],
        formulas: &[Expr],
    ) -> Vec<ConditionalMoments> {
        let (index, evaluate) =
            (self.inputs.index, |formulas: &[Expr]| self.evaluate_formulas(formulas, point, false));
        match &self.series.method {
            Method::Recursion(_) => Vec::new(),
            Method::Filter(filter) => match &filter.smoother {
                Smoother::Discrete(smoother) => {
                    let probabilities = smooth_discrete_states(smoother, index, evaluate);
                    formulas
                        .iter()
                        .map(|it| {
                            self.compute_discrete_moments(
                                it,
                                &smoother.outcomes,
                                &probabilities,
                                point,
                            )
                        })
                        .collect()
                }
                Smoother::Normal(smoother) => {
                    let latents: Vec<_> =
                        (0..self.model.latents.variables.len()).map(|it| (it, 0)).collect();
                    let moments = smooth_normal_states(smoother, latents.len(), index, evaluate);
                    formulas
                        .iter()
                        .map(|it| self.compute_normal_moments(it, &latents, &moments, point))
                        .collect()
                }
            },
            Method::Laplace(model) => {
                let laplace = self.bind_laplace(model);
                let Some(moments) =
                    laplace.find_mode(point).map(|mode| laplace.describe_windows(&mode))
                else {
                    return Vec::new();
                };
                formulas
                    .iter()
                    .map(|it| {
                        self.compute_normal_moments(
                            &model.apply_links(it),
                            &model.window,
                            &moments,
                            point,
                        )
                    })
                    .collect()
            }
        }
    }

    /// The state on each of `rows`, which no observation follows in its series. Empty if a latent
    /// series has no mode.
    pub fn describe_states(&self, point: &[f64], rows: &[usize]) -> Vec<LatentState> {
        let orders = &self.model.series.latent_orders;
        let components: Vec<(usize, usize)> = orders
            .iter()
            .enumerate()
            .flat_map(|(variable, &order)| (0..order).map(move |lag| (variable, lag)))
            .collect();
        let (window, [means, covariances]) = match &self.series.method {
            Method::Recursion(_) => return Vec::new(),
            Method::Laplace(model) => {
                let laplace = self.bind_laplace(model);
                let Some(mode) = laplace.find_mode(point) else { return Vec::new() };
                (&model.window, laplace.describe_windows(&mode))
            }
            Method::Filter(filter) => match &filter.smoother {
                Smoother::Normal(smoother) => {
                    let size = smoother.mean.len();
                    let entries = upper_triangle_indices(size)
                        .map(|(i, j)| smoother.covariance[i * size + j].clone());
                    let formulas = [smoother.mean.clone(), entries.collect()];
                    (
                        &smoother.components,
                        formulas.map(|it| self.evaluate_formulas(&it, point, false)),
                    )
                }
                Smoother::Discrete(smoother) => {
                    let mut filtered = vec![Expr::from(0.0); smoother.histories.len()];
                    for transition in &smoother.transitions {
                        filtered[transition.next_history] +=
                            &smoother.history_probabilities[transition.history] * &transition.ratio;
                    }
                    let columns = self.evaluate_formulas(&filtered, point, false);
                    let describe = |&row: &usize| {
                        let probabilities = columns.iter().map(|column| column[row]).collect();
                        let distribution = StateDistribution::Discrete {
                            values: smoother.histories.clone(),
                            probabilities,
                        };
                        LatentState { components: components.clone(), distribution }
                    };
                    return rows.iter().map(describe).collect();
                }
            },
        };

        let indices: Vec<usize> = components
            .iter()
            .filter_map(|it| window.iter().position(|other| other == it))
            .collect();
        let describe = |&row: &usize| {
            let mut covariance = DMatrix::zeros(window.len(), window.len());
            for ((i, j), column) in upper_triangle_indices(window.len()).zip(&covariances) {
                (covariance[(i, j)], covariance[(j, i)]) = (column[row], column[row]);
            }
            let mut root = covariance.select_rows(&indices).select_columns(&indices);
            if !root.is_empty() {
                let eigen = root.symmetric_eigen();
                root = eigen.eigenvectors
                    * DMatrix::from_diagonal(&eigen.eigenvalues.map(|it| it.max(0.0).sqrt()));
            }
            let mean =
                DVector::from_iterator(indices.len(), indices.iter().map(|&it| means[it][row]));
            LatentState {
                components: components.clone(),
                distribution: StateDistribution::Normal { mean, root },
            }
        };
        rows.iter().map(describe).collect()
    }
}
