//! The flat parameter vector: its names, and its original and standardised bases.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::basis::DesignBasis;
use super::contrasts::{CodedTerm, ContrastCoding, FactorLevels, MAX_FACTOR_COEFFICIENTS};
use super::terms::RegressionTerms;
use crate::error::{DesignError, UsageError, format_name_list};
use crate::expr::{Leaf, ParameterId, ParameterIndex};
use crate::linalg::LowRankMatrix;
use crate::model::{CheckedModel, MAX_PARAMETERS};
use crate::syntax::{Name, find_closest_match};

/// Above `MAX_PARAMETERS`, at most this many are outside the largest factor, since the memory is
/// proportional to the product of the two counts.
const MAX_BORDER_PARAMETERS: usize = 200;

/// The model's declared parameters in order, with coefficients in place of each regressed one.
pub struct ParameterLayout {
    pub names: Vec<String>,
    /// The entries of each declared parameter.
    pub ranges: Vec<Range<usize>>,
    /// One for each of the model's regressions.
    pub(super) bases: Vec<Arc<DesignBasis>>,
}

impl ParameterLayout {
    /// `regressions` has the terms and factor levels of each of the model's regressions.
    pub(super) fn new<'t>(
        model: &CheckedModel,
        regressions: impl IntoIterator<Item = (&'t RegressionTerms, FactorLevels)>,
    ) -> Result<ParameterLayout, DesignError> {
        let mut layout = ParameterLayout::without_regressions(model);
        for (regression, (terms, levels)) in model.regressions.iter().zip(regressions) {
            let (parameter, span) = (regression.parameter, regression.span.clone());
            let coding = ContrastCoding::new(terms, levels, &span)?;
            let (first, count) = (layout.ranges[parameter].start, coding.names.len());
            let name = layout.names[first].clone();
            if count == 0 {
                return Err(DesignError::NoCoefficient { name, span });
            }
            layout
                .names
                .splice(first..=first, coding.names.iter().map(|term| format!("{name}.{term}")));
            layout.ranges[parameter] = first..first + count;
            for range in &mut layout.ranges[parameter + 1..] {
                *range = range.start + count - 1..range.end + count - 1;
            }
            layout.bases.push(Arc::new(DesignBasis::new(parameter, first, coding)));
            let largest = layout.iter_terms().map(|term| term.1.len()).max().unwrap_or(0);
            let is_bordered = largest <= MAX_FACTOR_COEFFICIENTS
                && layout.len() - largest <= MAX_BORDER_PARAMETERS;
            if layout.len() > MAX_PARAMETERS && !is_bordered {
                return Err(DesignError::TooManyCoefficients { span });
            }
        }
        // The model's scope has only the coefficients that its likelihood uses.
        let is_unknown =
            |name: &&Name| layout.find_by_name(&name.text).is_none_or(|range| range.len() != 1);
        if let Some(Name { text, span, .. }) = model.scope.coefficients.iter().find(is_unknown) {
            return Err(DesignError::UnknownCoefficient {
                name: text.clone(),
                span: span.clone(),
                known: format_name_list(&layout.names),
            });
        }
        Ok(layout)
    }

    pub(super) fn without_regressions(model: &CheckedModel) -> ParameterLayout {
        ParameterLayout {
            names: model.parameters.iter().map(|parameter| parameter.name.text.clone()).collect(),
            ranges: (0..model.parameters.len()).map(|i| i..i + 1).collect(),
            bases: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn iter_indices(&self) -> impl Iterator<Item = ParameterIndex> + Clone + use<> {
        (0..self.len()).map(ParameterIndex)
    }

    /// The entry of a parameter that is not regressed, or the first coefficient of one that is.
    pub fn get_first_index(&self, parameter: ParameterId) -> ParameterIndex {
        ParameterIndex(self.ranges[parameter.0].start)
    }

    /// The regression that entry `index` is a coefficient of, and its offset there.
    fn find_basis(&self, index: ParameterIndex) -> Option<(&DesignBasis, usize)> {
        let basis = self.bases.iter().find(|basis| basis.coefficients.contains(&index.0))?;
        Some((basis, index.0 - basis.coefficients.start))
    }

    pub fn is_coefficient(&self, index: ParameterIndex) -> bool {
        self.find_basis(index).is_some()
    }

    pub fn is_intercept(&self, index: ParameterIndex) -> bool {
        self.find_basis(index)
            .is_some_and(|(basis, offset)| basis.coding.has_intercept && offset == 0)
    }

    /// The declared parameter that an entry belongs to.
    pub fn get_declared_parameter(&self, index: ParameterIndex) -> ParameterId {
        ParameterId(self.ranges.partition_point(|range| range.end <= index.0))
    }

    /// Each regression term's name, such as `p.race`, and its coefficients.
    pub fn iter_terms(&self) -> impl Iterator<Item = (String, Range<usize>)> {
        self.bases.iter().flat_map(|basis| {
            let first = basis.coefficients.start;
            let prefix = self.names[first].strip_suffix(&basis.coding.names[0]).unwrap_or_default();
            basis.coding.iter_term_groups().map(move |group| {
                let (start, end) =
                    (group[0].coefficients.start, group[group.len() - 1].coefficients.end);
                (format!("{prefix}{}", group[0].name), first + start..first + end)
            })
        })
    }

    /// The terms, as [`Self::iter_terms`] gives them, that no interaction of their regression contains.
    pub fn list_maximal_terms(&self) -> Vec<(String, Range<usize>)> {
        let collect_variables = |term: &CodedTerm| -> BTreeSet<usize> {
            let factors = term.factors.iter().map(|factor| factor.variable);
            factors.chain(term.numeric_variables.iter().copied()).collect()
        };
        let is_maximal = self.bases.iter().flat_map(|basis| {
            let sets: Vec<_> =
                basis.coding.iter_term_groups().map(|group| collect_variables(&group[0])).collect();
            let is_contained = |set: &BTreeSet<usize>| {
                sets.iter().any(|other| other.len() > set.len() && other.is_superset(set))
            };
            sets.iter().map(|set| !is_contained(set)).collect::<Vec<_>>()
        });
        self.iter_terms().zip(is_maximal).filter(|term| term.1).map(|term| term.0).collect()
    }

    /// Each factor's name and reference level, in the regression of a declared parameter.
    pub fn list_reference_levels(&self, parameter: usize) -> Vec<(String, String)> {
        let mut levels = Vec::new();
        for basis in self.bases.iter().filter(|basis| basis.parameter == parameter) {
            for factor in basis.coding.terms.iter().flat_map(|term| &term.factors) {
                let level = factor.reference.clone().map(|level| (factor.name.clone(), level));
                levels.extend(level.filter(|level| !levels.contains(level)));
            }
        }
        levels
    }

    /// The entries that a name refers to: one, or all of a term's. Spaces need not match.
    pub fn find_by_name(&self, name: &str) -> Option<Range<usize>> {
        let is_match = |other: &str| {
            let [a, b] = [name, other].map(|text| text.chars().filter(|c| !c.is_whitespace()));
            a.eq(b)
        };
        let exact = self.names.iter().position(|other| other == name);
        match exact.or_else(|| self.names.iter().position(|other| is_match(other))) {
            Some(index) => Some(index..index + 1),
            None => self.iter_terms().find(|term| is_match(&term.0)).map(|term| term.1),
        }
    }

    /// The entry of a parameter, or of one of the model's named coefficients if it is a single one.
    pub fn find_scalar_index(&self, model: &CheckedModel, leaf: Leaf) -> Option<usize> {
        match leaf {
            Leaf::Param(id) => Some(self.ranges[id.0].start),
            Leaf::Coefficient(id) => self
                .find_by_name(&model.scope.coefficients[id.0].text)
                .filter(|it| it.len() == 1)
                .map(|it| it.start),
            _ => None,
        }
    }

    /// Like `find_by_name`, with an error for an unknown name.
    pub fn resolve_name(&self, name: &Name) -> Result<Range<usize>, UsageError> {
        self.find_by_name(&name.text).filter(|found| !found.is_empty()).ok_or_else(|| {
            let suggestion = find_closest_match(&name.text, self.names.iter().map(String::as_str));
            UsageError::UnknownParameter {
                name: name.text.clone(),
                span: name.span.clone(),
                suggestion: suggestion.map(str::to_owned),
                known: format_name_list(&self.names),
            }
        })
    }

    /// The approximate change in an original parameter for a unit change in the standardised one.
    pub fn get_scale(&self, index: ParameterIndex) -> f64 {
        self.find_basis(index).map_or(1.0, |(basis, j)| basis.get_derivative(j, j).abs())
    }

    /// The standardised value that gives an entry the original `value`; `None` if that also
    /// depends on other entries.
    pub fn standardize_fixed_value(&self, index: ParameterIndex, value: f64) -> Option<f64> {
        let Some((basis, j)) = self.find_basis(index) else { return Some(value) };
        let is_decoupled =
            basis.dense_offsets.iter().all(|&k| k == j || basis.get_derivative(j, k) == 0.0);
        is_decoupled.then(|| value / basis.get_derivative(j, j))
    }

    pub fn to_original_basis(&self, point: &[f64]) -> Vec<f64> {
        self.map_blocks(point, |matrix, block| Some(matrix * block))
    }

    pub fn to_standardized_basis(&self, values: &[f64]) -> Vec<f64> {
        self.map_blocks(values, |matrix, block| matrix.solve_upper_triangular(&block))
    }

    pub fn gradient_to_standardized_basis(&self, gradient: &[f64]) -> Vec<f64> {
        self.map_blocks(gradient, |matrix, block| Some(matrix.tr_mul(&block)))
    }

    pub fn gradient_to_original_basis(&self, gradient: &[f64]) -> Vec<f64> {
        self.map_blocks(gradient, |matrix, block| matrix.tr_solve_upper_triangular(&block))
    }

    /// Applies one of the four maps above to both sides of a symmetric matrix.
    pub fn transform_symmetric_matrix(
        &self,
        matrix: impl Into<LowRankMatrix>,
        map: fn(&ParameterLayout, &[f64]) -> Vec<f64>,
    ) -> LowRankMatrix {
        match self.bases.is_empty() {
            true => matrix.into(),
            // A diagonal block belongs to a factor, whose coefficients are not scaled.
            false => matrix.into().transform(|vector| map(self, vector), |diagonal| diagonal),
        }
    }

    /// The entries that the four maps change.
    pub fn list_scaled_coefficients(&self) -> Vec<usize> {
        self.bases
            .iter()
            .flat_map(|basis| {
                basis.dense_offsets.iter().map(|offset| basis.coefficients.start + offset)
            })
            .collect()
    }

    /// Fails if `operation`, whose time or memory is quadratic in the parameters, has too many.
    pub fn check_dense_size(&self, operation: &'static str) -> Result<(), UsageError> {
        let error = UsageError::Unavailable { operation, requirement: "at most 2000 parameters" };
        if self.len() > MAX_PARAMETERS { Err(error) } else { Ok(()) }
    }

    /// Replaces each regression's block of `values` by `map` of its basis matrix and that block.
    fn map_blocks(
        &self,
        values: &[f64],
        map: impl Fn(&DMatrix<f64>, DVector<f64>) -> Option<DVector<f64>>,
    ) -> Vec<f64> {
        let mut mapped = values.to_vec();
        for basis in &self.bases {
            let block = &mut mapped[basis.coefficients.clone()];
            let dense = DVector::from_iterator(
                basis.dense_offsets.len(),
                basis.dense_offsets.iter().map(|&offset| block[offset]),
            );
            if let Some(result) = map(&basis.to_original, dense) {
                basis
                    .dense_offsets
                    .iter()
                    .zip(&result)
                    .for_each(|(&offset, entry)| block[offset] = *entry);
            }
        }
        mapped
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::dataset::Dataset;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    fn build_layout(terms: &str) -> Arc<ParameterLayout> {
        let model = compile_model(&format!(
            "param s > 0; param mu; param k; y ~ normal(mu, s * exp(k * x)); regress mu ~ {terms}"
        ));
        let table = parse_table(
            "y,x,g\n1,11,a\n3,12,b\n2,13,c\n5,14,a\n4,15,b\n7,17,c\n6,18,a\n9,21,b\n8,22,c\n",
        );
        Dataset::new(&model, &build_frame(&model, &table), None).unwrap().layout
    }

    #[test]
    fn coefficients_replace_the_regressed_parameter() {
        let layout = build_layout("x + g");
        assert_eq!(layout.names, ["s", "mu.intercept", "mu.x", "mu.g[b]", "mu.g[c]", "k"]);
        assert_eq!(layout.ranges, [0..1, 1..5, 5..6]);
        assert_eq!(layout.find_by_name("mu.g"), Some(3..5));
        assert_eq!(layout.find_by_name("mu.g[ c ]"), Some(4..5));
        assert_eq!(layout.find_by_name("mu.z"), None);
    }

    #[test]
    fn factor_has_a_reference_level_only_if_its_margin_is_in_the_model() {
        let count_coefficients = |terms| build_layout(terms).ranges[1].len();
        assert_eq!(
            ["g - 1", "g", "x:g", "x + x:g", "x * g"].map(count_coefficients),
            [3, 3, 4, 4, 6]
        );
    }

    #[test]
    fn change_of_basis_round_trips_and_preserves_directional_derivatives() {
        let layout = build_layout("x + g");
        let (point, gradient) = ([1.0, -2.0, 3.0, 0.5, 4.0, 6.0], [2.0, 1.0, -1.0, 3.0, 0.25, 1.0]);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let original = layout.to_original_basis(&point);
        let round_trip = layout.to_standardized_basis(&original);
        assert!(round_trip.iter().zip(point).all(|(a, b)| (a - b).abs() < 1e-12));
        let pulled_back = layout.gradient_to_standardized_basis(&gradient);
        assert!((dot(&pulled_back, &point) - dot(&gradient, &original)).abs() < 1e-12);
    }
}
