//! Treatment contrasts: the levels, coefficients and coefficient names of regression terms.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::frame::{ModelFrame, gather_rows};
use super::terms::{RegressionTerms, TermVariable};
use crate::data::{ColumnType, Labels};
use crate::error::{DesignError, format_name_list};
use crate::model::MAX_PARAMETERS;
use crate::syntax::Span;

/// A subset of a frame's rows by index; `None` selects all.
pub type RowSelection<'r> = Option<&'r [usize]>;

/// The levels of each of a regression's variables; `None` for a numeric variable.
pub type FactorLevels = Vec<Option<Vec<String>>>;

/// One factor may have this many coefficients beside the other parameters.
pub const MAX_FACTOR_COEFFICIENTS: usize = 100_000;

/// Variables are indices into `RegressionTerms::variables`, so a coding applies to any frame.
#[derive(Clone, Default)]
pub struct ContrastCoding {
    pub has_intercept: bool,
    pub terms: Vec<CodedTerm>,
    /// The name of each coefficient, without the parameter's prefix.
    pub names: Vec<String>,
    pub levels: FactorLevels,
}

/// The coefficients of one term.
#[derive(Clone)]
pub struct CodedTerm {
    pub name: String,
    pub coefficients: Range<usize>,
    pub numeric_variables: Vec<usize>,
    pub factors: Vec<Factor>,
}

#[derive(Clone)]
pub struct Factor {
    pub name: String,
    pub variable: usize,
    /// The levels that have a coefficient, which excludes `reference`.
    levels: Vec<String>,
    pub reference: Option<String>,
}

impl ContrastCoding {
    /// The terms as the user wrote them. The columns of a basis are consecutive entries of `terms`.
    pub fn iter_term_groups(&self) -> impl Iterator<Item = &[CodedTerm]> {
        self.terms.chunk_by(|a, b| a.name == b.name)
    }

    pub fn new(
        terms: &RegressionTerms,
        levels: FactorLevels,
        span: &Span,
    ) -> Result<ContrastCoding, DesignError> {
        let mut names = Vec::from_iter(terms.has_intercept.then(|| "intercept".to_owned()));
        let (mut coded_terms, mut has_constant) =
            (Vec::new(), terms.has_intercept || terms.has_implicit_intercept);
        for (order, product) in terms.products.iter().enumerate() {
            let (mut numeric_variables, mut factors, mut labels) =
                (Vec::new(), Vec::new(), vec![String::new()]);
            for (position, &index) in product.iter().enumerate() {
                let name = &terms.variables[index].name;
                let mut parts = vec![name.clone()];
                if let Some(factor_levels) = levels[index].clone() {
                    // A factor needs a reference level if the model already spans the term without
                    // that factor.
                    let margin = [&product[..position], &product[position + 1..]].concat();
                    let needs_reference = if margin.is_empty() {
                        std::mem::replace(&mut has_constant, true)
                    } else {
                        // An earlier term that crosses the margin with factors spans it too, as
                        // `a:s` spans `a`.
                        terms.products[..order].iter().any(|earlier| {
                            margin.iter().all(|i| earlier.contains(i))
                                && earlier
                                    .iter()
                                    .all(|&i| margin.contains(&i) || levels[i].is_some())
                        })
                    };
                    let factor = Factor::new(terms, index, factor_levels, needs_reference)?;
                    parts = factor.levels.iter().map(|level| format!("{name}[{level}]")).collect();
                    factors.push(factor);
                } else {
                    numeric_variables.push(index);
                }
                if names.len() + labels.len() * parts.len()
                    > MAX_PARAMETERS + MAX_FACTOR_COEFFICIENTS
                {
                    return Err(DesignError::TooManyCoefficients { span: span.clone() });
                }
                let separator = if position == 0 { "" } else { ":" };
                labels = parts
                    .iter()
                    .flat_map(|part| {
                        labels.iter().map(move |label| format!("{label}{separator}{part}"))
                    })
                    .collect();
            }
            let name = product
                .iter()
                .map(|&index| terms.variables[index].term_name.as_str())
                .collect::<Vec<_>>()
                .join(":");
            coded_terms.push(CodedTerm {
                name,
                coefficients: names.len()..names.len() + labels.len(),
                numeric_variables,
                factors,
            });
            names.extend(labels);
        }
        Ok(ContrastCoding { has_intercept: terms.has_intercept, terms: coded_terms, names, levels })
    }
}

/// The levels that occur in `rows`.
pub fn find_levels(
    terms: &RegressionTerms,
    frame: &ModelFrame,
    rows: RowSelection,
) -> FactorLevels {
    let find_present_levels = |variable: &TermVariable| {
        let labels = frame.get_categorical(variable.input)?;
        let mut is_present = vec![false; labels.levels.len()];
        for &code in select_values(&labels.codes, rows).iter() {
            is_present.get_mut(code as usize).into_iter().for_each(|flag| *flag = true);
        }
        let present = labels.levels.iter().zip(is_present).filter(|level| level.1);
        Some(present.map(|level| level.0.clone()).collect())
    };
    terms.variables.iter().map(find_present_levels).collect()
}

pub fn select_values<'a, T: Copy>(values: &'a [T], rows: RowSelection) -> Cow<'a, [T]> {
    rows.map_or(Cow::Borrowed(values), |rows| Cow::Owned(gather_rows(values, rows)))
}

/// Whether two labels denote the same level, as `3` and `3.0` do.
pub(super) fn is_same_level(a: &str, b: &str) -> bool {
    a == b || a.parse::<f64>().is_ok_and(|a| Ok(a) == b.parse::<f64>())
}

impl Factor {
    fn new(
        terms: &RegressionTerms,
        index: usize,
        mut levels: Vec<String>,
        needs_reference: bool,
    ) -> Result<Factor, DesignError> {
        let variable = &terms.variables[index];
        let base = match &variable.base {
            None => 0,
            Some((base, span)) => {
                levels.iter().position(|level| is_same_level(level, base)).ok_or_else(|| {
                    let (factor, level, span) = (variable.name.clone(), base.clone(), span.clone());
                    DesignError::UnknownReferenceLevel {
                        factor,
                        level,
                        span,
                        levels: format_name_list(&levels),
                    }
                })?
            }
        };
        let reference = (needs_reference && !levels.is_empty()).then(|| levels.remove(base));
        Ok(Factor { name: terms.variables[index].name.clone(), variable: index, levels, reference })
    }

    /// The number of levels that have a coefficient.
    pub fn level_count(&self) -> usize {
        self.levels.len()
    }

    pub fn get_levels(&self) -> &[String] {
        &self.levels
    }

    pub fn format_levels(&self) -> String {
        format_name_list(self.reference.iter().chain(&self.levels))
    }

    /// Each label's index into `levels`: `Some(None)` for the reference, and `None` if it is unknown.
    pub fn translate_levels(&self, labels: &[String]) -> Vec<Option<Option<u32>>> {
        let level_indices: HashMap<&str, u32> =
            self.levels.iter().map(String::as_str).zip(0..).collect();
        let translate = |level: &String| match level_indices.get(level.as_str()) {
            Some(&index) => Some(Some(index)),
            None if self
                .reference
                .as_ref()
                .is_some_and(|reference| is_same_level(reference, level)) =>
            {
                Some(None)
            }
            None => self
                .levels
                .iter()
                .position(|known_level| is_same_level(known_level, level))
                .map(|index| Some(index as u32)),
        };
        labels.iter().map(translate).collect()
    }

    /// Each row's index into `levels`; `None` for the reference level.
    fn encode_rows(
        &self,
        terms: &RegressionTerms,
        frame: &ModelFrame,
        rows: RowSelection,
    ) -> Result<Vec<Option<u32>>, DesignError> {
        let variable = &terms.variables[self.variable];
        let converted;
        let labels =
            match (frame.get_categorical(variable.input), frame.get_numeric(variable.input)) {
                (Some(labels), _) => labels,
                (None, numbers) => {
                    converted =
                        Labels::from_numbers(numbers.map_or(&[], |numbers| &numbers.values));
                    &converted
                }
            };
        let mut translation = self.translate_levels(&labels.levels);
        // A table that ignores letter case may spell a level differently from the fitted one.
        let known: Vec<_> = self.reference.iter().chain(&self.levels).cloned().collect();
        for (code, level) in
            translation.iter_mut().zip(&labels.levels).filter(|(code, _)| code.is_none())
        {
            let index = frame.table().find_level(&known, level, ColumnType::Text);
            *code = index.map(|index| (index as u32).checked_sub(self.reference.is_some().into()));
        }
        let code = |(row, &code): (usize, &u32)| {
            translation.get(code as usize).copied().flatten().ok_or_else(|| {
                DesignError::UnseenLevel {
                    place: frame.locate_row(rows.map_or(row, |rows| rows[row])),
                    factor: variable.name.clone(),
                    level: labels
                        .levels
                        .get(code as usize)
                        .map_or("NaN", String::as_str)
                        .to_owned(),
                    levels: self.format_levels(),
                }
            })
        };
        select_values(&labels.codes, rows).iter().enumerate().map(code).collect()
    }
}

impl CodedTerm {
    pub fn has_factors(&self) -> bool {
        !self.factors.is_empty()
    }

    /// The product of the term's numeric variables, if it has any.
    pub fn compute_multiplier<'a>(
        &self,
        terms: &RegressionTerms,
        frame: &'a ModelFrame,
        rows: RowSelection,
    ) -> Result<Option<Cow<'a, [f64]>>, DesignError> {
        let mut product: Option<Cow<[f64]>> = None;
        for variable in self.numeric_variables.iter().map(|&index| &terms.variables[index]) {
            let numbers = frame
                .get_numeric(variable.input)
                .ok_or_else(|| DesignError::ExpectedNumeric { name: variable.name.clone() })?;
            let values = select_values(&numbers.values, rows);
            product = Some(match product {
                Some(partial) => partial.iter().zip(values.iter()).map(|(a, b)| a * b).collect(),
                None => values,
            });
        }
        Ok(product)
    }

    /// Each row's coefficient within the term, if the term has factors. A row at a reference level
    /// gets the number of coefficients.
    pub fn encode_rows(
        &self,
        terms: &RegressionTerms,
        frame: &ModelFrame,
        rows: RowSelection,
    ) -> Result<Option<Vec<u32>>, DesignError> {
        let (mut combined, mut stride): (Option<Vec<Option<u32>>>, u32) = (None, 1);
        for factor in &self.factors {
            let codes = factor.encode_rows(terms, frame, rows)?;
            combined = Some(match combined {
                Some(partial) => {
                    partial.iter().zip(codes).map(|(a, b)| Some((*a)? + stride * b?)).collect()
                }
                None => codes,
            });
            stride *= factor.levels.len() as u32;
        }
        Ok(combined.map(|codes| codes.into_iter().map(|code| code.unwrap_or(stride)).collect()))
    }
}
