//! Proposes the windows of rows, of any length, in which the residuals are most extreme.

use super::peak_detection::Peak;
use super::residuals::{ResidualBin, get_variable_index};
use super::root_finding::find_root;
use crate::design::dataset::Dataset;
use crate::initialize::windows::{
    MIN_DENSITY_WINDOW_LENGTH, WindowScan, compute_significance_threshold,
};
use crate::optimize::{Problem, Proposal, ProposalSource, Proposals};

/// The fewest distinct positions in a window of a regression.
const MIN_WINDOW_LENGTH: usize = 3;
/// Windows below this fraction of the best of their sign are not proposed.
const MIN_RELATIVE_INCREASE: f64 = 0.2;
/// A peak is also moved by these multiples of the distance to its nearest neighbour.
const REFLECTION_FACTORS: [f64; 2] = [1.1, 2.0];

pub struct PeakScan<'a> {
    peak: &'a Peak,
    data: &'a Dataset<'a>,
    sorted_rows: Vec<(f64, usize)>,
    variables: Vec<usize>,
}

impl<'a> PeakScan<'a> {
    pub fn new(peak: &'a Peak, data: &'a Dataset<'a>) -> PeakScan<'a> {
        let width = peak.width.iter().map(|(parameter, _)| parameter);
        let parameters = [&peak.location].into_iter().chain(width).chain(&peak.term_parameters);
        let variables = parameters.map(|&parameter| get_variable_index(data, parameter)).collect();
        PeakScan { peak, data, sorted_rows: peak.residuals.sort_rows(data), variables }
    }

    /// The peak on the other side of its nearest neighbour. Two peaks that overlap fit almost equally
    /// well in either order, and leave no residual that shows it.
    fn propose_reflection(&self, point: &[f64], factor: f64) -> Option<Proposal> {
        let location = point[self.variables[0]];
        let others =
            self.peak.other_locations.iter().map(|&i| point[get_variable_index(self.data, i)]);
        let offset =
            others.map(|other| other - location).min_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let mut values = vec![(self.variables[0], location + factor * offset)];
        values.extend(
            self.peak.width.as_ref().map(|_| (self.variables[1], point[self.variables[1]])),
        );
        Some(Proposal { values, predicted_increase: 0.0, is_significant: false })
    }

    /// The location and width of a peak that fills `bins`.
    fn fit_window(
        &self,
        problem: &Problem,
        point: &[f64],
        bins: &[ResidualBin],
    ) -> Option<Vec<(usize, f64)>> {
        let (location, last) = (self.variables[0], bins[bins.len() - 1]);
        let mut point = point.to_vec();
        point[location] = self.peak.multiplier * 0.5 * (bins[0].position + last.position);
        let mut values = vec![(location, point[location])];
        if let Some((_, distance)) = &self.peak.width {
            let index = self.variables[1];
            let width = find_root(&problem.variables[index], |value| {
                point[index] = value;
                self.data.evaluate_row(distance, &point, last.row)[0].abs().ln()
            });
            values.extend(width.map(|value| (index, value)));
        }
        problem.variables[location].is_interior(point[location]).then_some(values)
    }
}

impl ProposalSource for PeakScan<'_> {
    fn propose(&self, problem: &Problem, point: &[f64]) -> Proposals {
        if problem.is_fixed(self.variables[0]) {
            return Proposals::default();
        }
        let is_density = self.peak.residuals.is_density;
        let variable = &problem.variables[self.variables[0]];
        let mut bins = self.peak.residuals.compute_bins(self.data, &self.sorted_rows, point, true);
        bins.retain(|bin| variable.is_interior(self.peak.multiplier * bin.position));
        let signs: &[f64] = if is_density { &[1.0] } else { &[1.0, -1.0] };
        let min_length = if is_density { MIN_DENSITY_WINDOW_LENGTH } else { MIN_WINDOW_LENGTH };
        let scan = WindowScan { min_length, min_increase: 0.0, is_count: is_density };
        let windows = signs.iter().flat_map(|sign| {
            let windows =
                scan.find_windows(bins.iter().map(|bin| (sign * bin.score, bin.information)));
            let min_increase =
                windows.first().map_or(0.0, |best| MIN_RELATIVE_INCREASE * best.increase);
            windows.into_iter().filter(move |window| window.increase >= min_increase)
        });
        let moves = windows.filter_map(|window| {
            Some(Proposal {
                values: self.fit_window(problem, point, &bins[window.cells])?,
                predicted_increase: window.increase,
                is_significant: window.increase > compute_significance_threshold(bins.len()),
            })
        });
        let reflections = REFLECTION_FACTORS
            .into_iter()
            .filter_map(|factor| self.propose_reflection(point, factor));
        Proposals { moves: moves.chain(reflections).collect(), is_truncated: false }
    }

    fn replaces_random_starts(&self) -> bool {
        self.peak.is_symmetric && !self.peak.residuals.is_density
    }

    fn count_shape_variables(&self) -> usize {
        1 + usize::from(self.peak.width.is_some())
    }

    fn list_variables(&self) -> &[usize] {
        &self.variables
    }
}
