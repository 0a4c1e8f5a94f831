//! The position in a series from which each formula is defined.

use super::structure::{find_longest_lag, is_on_cycle, reaches_cycle};
use crate::expr::{Expr, Leaf, ensure_sufficient_stack};
use crate::model::input::{Lag, ModelInput, SeriesFunction};

/// Positions are counted from 0 at the first row of a series.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SeriesDepths {
    /// The rows before this position are conditioned on.
    pub conditioned_count: usize,
    /// The position of a latent series' first value.
    pub latent_start: usize,
    /// For each input that is a lag or a summary, the first position at which its argument is read.
    pub argument_starts: Vec<usize>,
}

struct DepthAnalysis<'a> {
    inputs: &'a [ModelInput],
    /// The inputs of each declared parameter's regression.
    predictor_inputs: &'a [Vec<usize>],
    /// Where recursions start; `None` while that is being determined.
    recursion_start: Option<usize>,
    depths: Vec<Option<usize>>,
}

impl SeriesDepths {
    /// `observation` has the formulas of a row given the latent variables, and `priors` has theirs.
    pub fn new(
        inputs: &[ModelInput],
        predictor_inputs: &[Vec<usize>],
        observation: &[Expr],
        priors: &[Expr],
        recursive_inputs: &[usize],
    ) -> SeriesDepths {
        let create_analysis = |recursion_start| DepthAnalysis {
            inputs,
            predictor_inputs,
            recursion_start,
            depths: vec![None; inputs.len()],
        };
        let cyclic = recursive_inputs.iter().filter(|&&index| is_on_cycle(inputs, index));
        let operands = cyclic
            .filter_map(|&index| inputs[index].source.get_series_function())
            .flat_map(SeriesFunction::iter_operands);
        let recursion_start =
            create_analysis(None).find_depth(operands.chain(observation).chain(priors));

        let mut analysis = create_analysis(Some(recursion_start));
        let latent_lag = find_longest_lag(observation, None);
        let observation_depth = analysis.find_depth(observation);
        let latent_start =
            analysis.find_depth(priors).max(observation_depth.saturating_sub(latent_lag));
        SeriesDepths {
            conditioned_count: latent_start + latent_lag,
            latent_start,
            argument_starts: (0..inputs.len())
                .map(|index| analysis.find_argument_start(index))
                .collect(),
        }
    }
}

impl DepthAnalysis<'_> {
    fn find_depth<'e>(&mut self, formulas: impl IntoIterator<Item = &'e Expr>) -> usize {
        let mut depth = 0;
        for leaf in formulas.into_iter().flat_map(Expr::collect_leaves) {
            let inputs = match &leaf {
                Leaf::Column(id) | Leaf::Recursive(id) => std::slice::from_ref(&id.0),
                Leaf::Param(id) | Leaf::Predictor(id) => &self.predictor_inputs[id.0],
                _ => &[],
            };
            depth =
                inputs.iter().map(|&index| self.find_input_depth(index)).fold(depth, usize::max);
        }
        depth
    }

    fn find_input_depth(&mut self, index: usize) -> usize {
        if let Some(depth) = self.depths[index] {
            return depth;
        }
        // The formula of an observed variable may use the input that it replaces.
        self.depths[index] = Some(0);
        let (inputs, source) = (self.inputs, &self.inputs[index].source);
        let depth = ensure_sufficient_stack(|| match source.get_series_function() {
            Some(SeriesFunction::Lag(Lag { default: Some(default), .. })) => {
                let start = self.recursion_start.filter(|_| is_on_cycle(inputs, index));
                self.find_depth([default]).max(start.unwrap_or(0))
            }
            Some(SeriesFunction::Lag(_))
                if self.recursion_start.is_none() && reaches_cycle(inputs, index) =>
            {
                0
            }
            Some(SeriesFunction::Lag(Lag { order, .. })) => self.find_argument_start(index) + order,
            _ => self.find_depth(source.get_formula()),
        });
        self.depths[index] = Some(depth);
        depth
    }

    fn find_argument_start(&mut self, index: usize) -> usize {
        let inputs = self.inputs;
        match inputs[index].source.get_series_function() {
            Some(_) if is_on_cycle(inputs, index) => self.recursion_start.unwrap_or(0),
            function => self.find_depth(function.and_then(SeriesFunction::get_argument)),
        }
    }
}
