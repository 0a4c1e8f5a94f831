//! What a fit learned about its design, in a form that holds no rows and can be serialised.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::basis::{ColumnScaling, DesignBasis};
use super::binding::{ColumnBinding, NameResolution};
use super::contrasts::FactorLevels;
use super::inputs::BindingMode;
use super::parameter_layout::ParameterLayout;
use super::resolver::FormulaResolver;
use super::terms::RegressionTerms;
use crate::data::Header;
use crate::error::{DesignError, Error};
use crate::model::{CheckedModel, Scope};
use crate::syntax::Formula;

/// With the model, this is enough to name the parameters and to encode the rows of another table
/// exactly as the fitted rows were encoded.
///
/// It stores only what came from the data. The rest is derived again from the model, so a schema
/// that does not belong to the model is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesignSchema {
    names: NameResolution,
    regressions: Vec<RegressionSchema>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RegressionSchema {
    levels: FactorLevels,
    scaling: ColumnScaling,
}

impl DesignSchema {
    /// The schema of a dataset with this `layout`, built on a frame with this `binding`.
    pub fn new(binding: &ColumnBinding, layout: &ParameterLayout) -> DesignSchema {
        let describe = |basis: &Arc<DesignBasis>| RegressionSchema {
            levels: basis.coding.levels.clone(),
            scaling: basis.scaling.clone(),
        };
        let regressions = layout.bases.iter().map(describe).collect();
        DesignSchema { names: binding.names.clone(), regressions }
    }

    /// Whether a term has a summary or a basis that was fitted to the rows.
    pub fn has_term_constants(&self) -> bool {
        !self.names.term_constants.is_empty()
    }

    /// The parameter vector of the fit, which needs no table.
    pub fn build_layout(&self, model: &CheckedModel) -> Result<Arc<ParameterLayout>, Error> {
        let (_, terms) = self.lower_terms(model)?;
        let level_counts = self.regressions.iter().map(|regression| regression.levels.len());
        if !level_counts.eq(terms.iter().map(|terms| terms.variables.len())) {
            return Err(DesignError::SchemaMismatch.into());
        }
        let levels = self.regressions.iter().map(|regression| regression.levels.clone());
        let mut layout = ParameterLayout::new(model, terms.iter().zip(levels))?;
        for (basis, regression) in layout.bases.iter_mut().zip(&self.regressions) {
            Arc::make_mut(basis).set_scaling(regression.scaling.clone())?;
        }
        Ok(Arc::new(layout))
    }

    fn lower_terms(&self, model: &CheckedModel) -> Result<(Scope, Vec<RegressionTerms>), Error> {
        let mut scope = model.scope.clone();
        self.names.apply_shadowing(&mut scope);
        let terms = self.names.lower_terms(model, &mut scope)?;
        Ok((scope, terms))
    }

    /// Resolves reports for `layout`, which is the result of `build_layout`.
    pub fn create_resolver<'a>(
        &self,
        model: &'a CheckedModel,
        layout: &'a ParameterLayout,
    ) -> Result<FormulaResolver<'a>, Error> {
        let (scope, terms) = self.lower_terms(model)?;
        Ok(FormulaResolver::new(model, layout, &self.names.aliases, &scope.inputs, &terms))
    }

    /// Like `bind`, for only the regression terms and the columns that `formulas` read.
    pub fn bind_formulas(
        &self,
        model: &CheckedModel,
        header: &Header,
        formulas: &[Formula],
    ) -> Result<ColumnBinding, Error> {
        self.names.bind_formulas(model, header, formulas)
    }

    /// Binds the covariates to the columns of another table. A frame with this binding and the
    /// layout make a dataset, by `Dataset::with_layout`.
    pub fn bind(&self, model: &CheckedModel, header: &Header) -> Result<ColumnBinding, Error> {
        self.names.bind_covariates(model, header)
    }

    /// Like `bind`, with the columns that truncation uses too.
    pub fn bind_simulation(
        &self,
        model: &CheckedModel,
        header: &Header,
    ) -> Result<ColumnBinding, Error> {
        self.names.bind_model(model, header, BindingMode::Covariates)
    }

    /// Binds all that the fit used, since a recursion needs the earlier observations.
    pub fn bind_history(
        &self,
        model: &CheckedModel,
        header: &Header,
    ) -> Result<ColumnBinding, Error> {
        self.names.bind_model(model, header, BindingMode::Fit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Table;
    use crate::design::dataset::Dataset;
    use crate::design::frame::ModelFrame;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    const MODEL: &str = "param mu; param s > 0; y ~ normal(mu, s); regress mu ~ . + I(t^2)";
    const ROWS: &str = "y,t,g\n1,2001,a\n3,2002,b\n2,2003,c\n5,2004,a\n4,2005,b\n7,2007,c\n";

    fn build_schema(model: &CheckedModel, table: &Table) -> DesignSchema {
        let frame = build_frame(model, table);
        let data = Dataset::new(model, &frame, None).unwrap();
        let json = serde_json::to_string(&DesignSchema::new(&frame.binding, &data.layout)).unwrap();
        serde_json::from_str(&json).unwrap()
    }

    #[test]
    fn deserialized_schema_encodes_a_new_row_in_the_fitted_basis() {
        let model = compile_model(MODEL);
        let schema = build_schema(&model, &parse_table(ROWS));
        let layout = schema.build_layout(&model).unwrap();
        assert_eq!(layout.names, ["mu.intercept", "mu.t", "mu.g[b]", "mu.g[c]", "mu.I(t^2)", "s"]);

        let table = parse_table("g,extra,t\nc,9,2010\n");
        let binding = schema.bind(&model, table.header()).unwrap();
        let frame = ModelFrame::new(&model, binding, &table, None).unwrap();
        let data = Dataset::with_layout(&model, &frame, &layout).unwrap();
        let point = layout.to_standardized_basis(&[1.0, 2.0, 3.0, 4.0, 0.001, 1.0]);
        let mut predictor = Vec::new();
        data.compute_predictors(&point, 0..1, &mut predictor);
        assert!((predictor[0] - (1.0 + 4020.0 + 4.0 + 4040.1)).abs() < 1e-6, "{predictor:?}");
    }

    #[test]
    fn inconsistent_schema_is_an_error() {
        let model = compile_model(MODEL);
        let schema = build_schema(&model, &parse_table(ROWS));
        let corruptions: [fn(&mut RegressionSchema); 4] = [
            |regression| drop(regression.levels.pop()),
            |regression| regression.levels[1] = None,
            |regression| regression.scaling.columns[1] = None,
            |regression| regression.scaling.rotation = Some(vec![1.0]),
        ];
        for corrupt in corruptions {
            let mut schema = schema.clone();
            corrupt(&mut schema.regressions[0]);
            assert!(schema.build_layout(&model).is_err());
        }
    }
}
