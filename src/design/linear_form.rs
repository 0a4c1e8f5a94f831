//! A linear predictor as a formula in the columns, so that a column can be set or differentiated.

use std::sync::Arc;

use super::basis::DesignBasis;
use super::contrasts::Factor;
use super::inputs::to_column_leaf;
use super::terms::RegressionTerms;
use crate::expr::{Expr, Interval, Leaf, ParameterIndex};
use crate::model::{InputSource, ModelInput};

/// The sum of an offset and of terms that are linear in the coefficients of one regression.
#[derive(Clone)]
pub struct LinearForm {
    pub basis: Arc<DesignBasis>,
    pub terms: Vec<FormTerm>,
    pub offset: Expr,
}

/// A multiplier times the coefficient that the levels of `factors` select.
#[derive(Clone, PartialEq)]
pub struct FormTerm {
    /// The index in the parameter vector if each factor has its first coded level.
    pub first_coefficient: usize,
    pub multiplier: Expr,
    pub factors: Vec<FormFactor>,
}

#[derive(Clone, PartialEq)]
pub struct FormFactor {
    /// The indices of the coded term, and of the factor within it.
    position: (usize, usize),
    /// The distance between the coefficients of successive levels.
    pub stride: usize,
    pub name: String,
    /// The leaf of a categorical column, or a formula whose values are the levels.
    pub value: Expr,
}

impl LinearForm {
    /// The linear predictor of a regression.
    pub fn new(basis: &Arc<DesignBasis>, terms: &RegressionTerms, inputs: &[ModelInput]) -> Self {
        let first = basis.coefficients.start;
        let intercept = terms.has_intercept.then(|| FormTerm {
            first_coefficient: first,
            multiplier: 1.0.into(),
            factors: Vec::new(),
        });
        let coded = basis.coding.terms.iter().enumerate().map(|(term_index, term)| {
            let (mut factors, mut stride) = (Vec::new(), 1);
            for (index, factor) in term.factors.iter().enumerate() {
                let variable = &terms.variables[factor.variable];
                let value = match &inputs[variable.input].source {
                    InputSource::CategoricalFormula(formula) => formula.clone(),
                    _ => to_column_leaf(variable.input),
                };
                let name = variable.name.clone();
                factors.push(FormFactor { position: (term_index, index), stride, name, value });
                stride *= factor.level_count();
            }
            let numeric = term.numeric_variables.iter();
            let multiplier =
                numeric.map(|&index| to_column_leaf(terms.variables[index].input)).product();
            FormTerm { first_coefficient: first + term.coefficients.start, multiplier, factors }
        });
        LinearForm {
            basis: basis.clone(),
            terms: intercept.into_iter().chain(coded).collect(),
            offset: terms.offsets.iter().copied().map(to_column_leaf).sum(),
        }
    }

    pub fn get_factor(&self, factor: &FormFactor) -> &Factor {
        &self.basis.coding.terms[factor.position.0].factors[factor.position.1]
    }

    /// The multipliers, the values of the factors and the offset.
    pub fn iter_formulas(&self) -> impl Iterator<Item = &Expr> {
        let factors = self.terms.iter().flat_map(|term| &term.factors).map(|factor| &factor.value);
        self.terms.iter().map(|term| &term.multiplier).chain(factors).chain([&self.offset])
    }

    /// Expresses the form as a formula in estimates and in `LinearForm` leaves, which `intern`
    /// creates. The forms behind those leaves depend on the row, and their formulas on no parameter.
    pub fn into_formula(self, mut intern: impl FnMut(LinearForm) -> Expr) -> Expr {
        let is_row_free = !self.iter_formulas().any(Expr::is_data_only);
        let LinearForm { basis, terms, offset } = self;
        let mut intern = |terms, offset| intern(LinearForm { basis: basis.clone(), terms, offset });
        let (mut linear, mut summands) = (Vec::new(), Vec::new());
        for term in terms.into_iter().filter(|term| !term.multiplier.is_constant(0.0)) {
            if !is_row_free && !term.multiplier.depends_on_parameters() {
                linear.push(term);
            } else if term.factors.is_empty() {
                let index = ParameterIndex(term.first_coefficient);
                summands.push(term.multiplier * Expr::leaf(Leaf::Estimate(index), Interval::ANY));
            } else {
                let unit = FormTerm { multiplier: 1.0.into(), ..term };
                summands.push(term.multiplier * intern(vec![unit], 0.0.into()));
            }
        }
        summands.extend(match linear.is_empty() {
            true => vec![offset],
            false if offset.depends_on_parameters() => vec![intern(linear, 0.0.into()), offset],
            false => vec![intern(linear, offset)],
        });
        summands.into_iter().sum()
    }
}

impl PartialEq for LinearForm {
    fn eq(&self, other: &LinearForm) -> bool {
        self.terms == other.terms && self.offset == other.offset
    }
}
