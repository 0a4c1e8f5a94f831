//! The change of basis between a regression's coefficients and those that the optimiser uses.
//!
//! Dense columns are centred and scaled, and orthogonalised if they are nearly collinear, so that a
//! Unix time or a polynomial loses no precision. A factor with many levels stays a column of codes.

use std::ops::Range;

use nalgebra::{DMatrix, DMatrixView};
use serde::{Deserialize, Serialize};

use super::contrasts::ContrastCoding;
use crate::error::DesignError;

#[derive(Clone)]
pub struct DesignBasis {
    /// The index of the regressed parameter in the model.
    pub parameter: usize,
    pub coefficients: Range<usize>,
    pub coding: ContrastCoding,
    pub(super) scaling: ColumnScaling,
    /// The ascending offsets of the coefficients with dense columns. The others are not scaled.
    pub(super) dense_offsets: Vec<usize>,
    /// Upper triangular. Those original coefficients are this matrix times the standardised ones.
    pub(super) to_original: DMatrix<f64>,
    pub(super) aliases: Vec<Alias>,
}

/// A standardised coefficient whose column is zero on the fitted rows.
#[derive(Clone)]
pub(super) struct Alias {
    pub offset: usize,
    /// The original coefficients whose columns are linearly dependent, for a message.
    pub names: String,
    /// Describes the column's value, if the dependence is one constant column.
    pub constant: Option<&'static str>,
    /// Whether the column belongs to a factor, and is dropped unless a fixed value identifies it.
    pub is_dummy: bool,
    /// The null direction in the original coefficients, if it is not a standardised coefficient's.
    pub direction: Option<Vec<(usize, f64)>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnScaling {
    /// For each coefficient; `None` in a term that is stored as codes.
    pub columns: Vec<Option<Standardization>>,
    /// The orthogonal columns are the standardised dense ones times this column-major matrix.
    pub rotation: Option<Vec<f64>>,
}

/// A column's values become `(value - centre) * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standardization {
    pub centre: f64,
    pub scale: f64,
}

impl Standardization {
    pub const IDENTITY: Standardization = Standardization { centre: 0.0, scale: 1.0 };
}

impl DesignBasis {
    /// The identity, for coefficients that start at index `first` of the parameter vector.
    pub(super) fn new(parameter: usize, first: usize, coding: ContrastCoding) -> DesignBasis {
        let count = coding.names.len();
        let (scaling, to_original) = (ColumnScaling::default(), DMatrix::zeros(0, 0));
        DesignBasis {
            parameter,
            coefficients: first..first + count,
            coding,
            scaling,
            dense_offsets: Vec::new(),
            to_original,
            aliases: Vec::new(),
        }
    }

    /// The derivative of one original coefficient in a standardised one, given their offsets.
    pub(super) fn get_derivative(&self, original: usize, standardized: usize) -> f64 {
        match [original, standardized].map(|offset| self.dense_offsets.binary_search(&offset)) {
            [Ok(j), Ok(k)] => self.to_original[(j, k)],
            _ => f64::from(original == standardized),
        }
    }

    pub(super) fn set_scaling(&mut self, scaling: ColumnScaling) -> Result<(), DesignError> {
        let dense: Vec<(usize, Standardization)> = (scaling.columns.iter().enumerate())
            .filter_map(|(i, &column)| Some((i, column?)))
            .collect();
        let is_uniform = |range: Range<usize>| {
            scaling.columns[range].array_windows().all(|[a, b]| a.is_some() == b.is_some())
        };
        let is_consistent = scaling.columns.len() == self.coefficients.len()
            && (!self.coding.has_intercept || scaling.columns[0].is_some())
            && self.coding.terms.iter().all(|term| {
                is_uniform(term.coefficients.clone())
                    && (term.has_factors() || scaling.columns[term.coefficients.start].is_some())
            })
            && scaling.rotation.as_ref().is_none_or(|values| values.len() == dense.len().pow(2));
        if !is_consistent {
            return Err(DesignError::SchemaMismatch);
        }
        let rotation = scaling.get_rotation();
        self.dense_offsets = dense.iter().map(|column| column.0).collect();
        self.to_original = DMatrix::identity(dense.len(), dense.len());
        for (j, &(_, Standardization { centre, scale })) in dense.iter().enumerate() {
            for k in j..dense.len() {
                let entry = scale * rotation.map_or(f64::from(j == k), |matrix| matrix[(j, k)]);
                self.to_original[(j, k)] = entry;
                // Only a design with an intercept is centred, and the intercept is coefficient 0.
                self.to_original[(0, k)] -= centre * entry;
            }
        }
        self.scaling = scaling;
        Ok(())
    }
}

impl ColumnScaling {
    pub fn get_rotation(&self) -> Option<DMatrixView<'_, f64>> {
        let values = self.rotation.as_ref()?;
        Some(DMatrixView::from_slice(values, values.len().isqrt(), values.len().isqrt()))
    }
}
