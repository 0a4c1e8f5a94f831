//! Predictive distributions that are estimated from simulated paths.

use rand::seq::SliceRandom;

use crate::fit::Values;
use crate::inference::replicate::RandomStream;
use crate::math::phi_inverse;
use crate::model::{CheckedModel, ModelInput};

/// For each observed variable, the probability of each level, or else the mean, the standard
/// deviation and the quantiles.
pub type Summary = Vec<f64>;

pub struct SummaryLayout<'a> {
    variables: Vec<&'a ModelInput>,
    pub quantiles: &'a [f64],
}

/// Standard normal deviates that form an antithetic Latin hypercube.
pub struct DeviateDesign {
    /// The lower half of the strata's midpoints, with alternating signs.
    midpoints: Vec<f64>,
    columns: Vec<Vec<f64>>,
}

impl DeviateDesign {
    /// `path_count` is even.
    pub fn new(path_count: usize) -> DeviateDesign {
        let compute_midpoint = |index: usize| {
            phi_inverse((index as f64 + 0.5) / path_count as f64) * [1.0, -1.0][index % 2]
        };
        DeviateDesign {
            midpoints: (0..path_count / 2).map(compute_midpoint).collect(),
            columns: Vec::new(),
        }
    }

    pub fn shuffle_columns(&mut self, column_count: usize, random: &mut RandomStream) {
        self.columns.resize(column_count, self.midpoints.clone());
        self.columns.iter_mut().for_each(|column| column.shuffle(random));
    }

    pub fn get_deviate(&self, path: usize, column: usize) -> f64 {
        self.columns[column][path / 2] * [1.0, -1.0][path % 2]
    }
}

impl<'a> SummaryLayout<'a> {
    pub fn new(model: &'a CheckedModel, quantiles: &'a [f64]) -> SummaryLayout<'a> {
        let variables = model.distribution.variables.iter();
        SummaryLayout {
            variables: variables.map(|x| &model.scope.inputs[x.input_index()]).collect(),
            quantiles,
        }
    }

    /// `paths` has the observed variables of each path.
    pub fn summarize_paths(&self, paths: &[Vec<f64>]) -> Summary {
        let (mut summary, count) = (Vec::new(), paths.len() as f64);
        for (index, variable) in self.variables.iter().enumerate() {
            let mut draws: Vec<f64> = paths.iter().map(|path| path[index]).collect();
            let average = |transform: &dyn Fn(f64) -> f64| {
                draws.iter().map(|&it| if it.is_nan() { it } else { transform(it) }).sum::<f64>()
                    / count
            };
            if let Some(levels) = variable.source.get_levels() {
                summary.extend(
                    (1..=levels.len())
                        .map(|level| average(&|value| f64::from(value == level as f64))),
                );
                continue;
            }
            let mean = average(&|value| value);
            summary.extend([mean, average(&|value| (value - mean).powi(2)).sqrt()]);
            summary.extend(
                self.quantiles
                    .iter()
                    .map(|p| *draws.select_nth_unstable_by((p * count) as usize, f64::total_cmp).1),
            );
        }
        summary
    }

    /// A named column for each entry of the rows' `summaries`.
    pub fn build_columns(&self, summaries: &[Summary]) -> Vec<(String, Values)> {
        let mut names = Vec::new();
        for variable in &self.variables {
            let suffix = if self.variables.len() > 1 {
                format!("_{}", variable.name)
            } else {
                String::new()
            };
            if let Some(levels) = variable.source.get_levels() {
                names.extend(levels.iter().map(|level| format!("P{suffix}[{level}]")));
            } else {
                names.extend([format!("mean{suffix}"), format!("sd{suffix}")]);
                names.extend(self.quantiles.iter().map(|p| format!("q{p}{suffix}")));
            }
        }
        let build = |(index, name): (usize, String)| {
            (name, Values::Numbers(summaries.iter().map(|it| it[index]).collect()))
        };
        names.into_iter().enumerate().map(build).collect()
    }
}
