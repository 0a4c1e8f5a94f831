//! Compiles reports, hypotheses and predicted formulas.

use std::sync::Arc;

use super::averages::Averages;
use super::parameter_function::ParameterFunction;
use super::row_function::RowFunction;
use crate::design::dataset::Dataset;
use crate::design::frame_rows::{RowEncoder, RowsError};
use crate::design::parameter_layout::ParameterLayout;
use crate::design::resolver::FormulaResolver;
use crate::error::Error;
use crate::expr::{AverageId, Expr, Leaf, ParameterIndex};
use crate::model::{CheckedModel, ModelError, ModelErrorKind};
use crate::syntax::{Formula, Span};

pub struct FunctionBuilder<'a> {
    model: &'a CheckedModel,
    layout: &'a Arc<ParameterLayout>,
    pub resolver: FormulaResolver<'a>,
    /// `None` if there are no rows, as for a saved fit.
    encoder: Option<RowEncoder<'a>>,
    /// The averages that have been compiled, by index.
    averages: Vec<Option<Arc<RowFunction>>>,
}

impl<'a> FunctionBuilder<'a> {
    /// Averages and row functions are over the rows of the frame that `data` was built from.
    pub fn new(model: &'a CheckedModel, data: &'a Dataset) -> FunctionBuilder<'a> {
        let encoder =
            data.frame_rows.as_deref().filter(|rows| !rows.is_sample).map(RowEncoder::new);
        FunctionBuilder {
            encoder,
            ..FunctionBuilder::without_rows(model, &data.layout, data.create_resolver(model))
        }
    }

    /// A formula with an average is then an error.
    pub fn without_rows(
        model: &'a CheckedModel,
        layout: &'a Arc<ParameterLayout>,
        resolver: FormulaResolver<'a>,
    ) -> FunctionBuilder<'a> {
        FunctionBuilder { model, layout, resolver, encoder: None, averages: Vec::new() }
    }

    /// The model's reports by name.
    pub fn build_reports(&mut self) -> Result<Vec<(String, ParameterFunction)>, Error> {
        let reports =
            self.model.reports.iter().map(|name| self.build_report(&name.text, &name.to_formula()));
        Ok(reports.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// A report of a term with several coefficients gives a function for each.
    pub fn build_report(
        &mut self,
        name: &str,
        formula: &Formula,
    ) -> Result<Vec<(String, ParameterFunction)>, Error> {
        let versions = self.resolver.resolve_scalar(formula)?;
        let build = |(index, version)| {
            let name = if versions.len() == 1 {
                name.to_owned()
            } else {
                format!("{name}[{}]", index + 1)
            };
            Ok((name, self.build_function(version)?))
        };
        versions.iter().enumerate().map(build).collect()
    }

    /// Compiles a result of `FormulaResolver::resolve_scalar`.
    pub fn build_function(&mut self, formula: &Expr) -> Result<ParameterFunction, Error> {
        let mut averages = Averages::default();
        let mut pending = list_averages(formula);
        self.averages.resize(self.resolver.averages.len(), None);
        while let Some(index) = pending.pop() {
            let (argument, span) = self.resolver.averages[index].clone();
            averages.functions.resize(averages.functions.len().max(index + 1), None);
            if averages.functions[index].is_none() {
                pending.extend(list_averages(&argument));
            }
            if self.averages[index].is_none() {
                self.averages[index] = Some(Arc::new(self.compile_on_rows(&argument, &span)?));
            }
            averages.functions[index].clone_from(&self.averages[index]);
            if let Some((weights, encoder)) =
                self.model.observation_scheme.weights.as_ref().zip(self.encoder.as_mut())
            {
                averages.weights = encoder.evaluate(weights).ok();
            }
        }
        Ok(ParameterFunction::new(&self.number_averages(formula), averages, self.layout))
    }

    /// Compiles a formula that has a value on each row.
    pub fn build_row_function(&mut self, formula: &Formula) -> Result<RowFunction, Error> {
        match &self.resolver.resolve(formula)?[..] {
            [value] if list_averages(value).is_empty() => {
                self.compile_on_rows(value, &formula.span)
            }
            [_] => Err(ModelError::misplaced_call(
                "average",
                "a `report` or a hypothesis",
                &formula.span,
            )
            .into()),
            _ => {
                let requirement = "single coefficients, not a term that has several";
                Err(ModelError::unsupported("a prediction", requirement, &formula.span).into())
            }
        }
    }

    /// Replaces each average with the argument that follows the parameter vector at its index.
    fn number_averages(&self, formula: &Expr) -> Expr {
        formula.rename_leaves(|leaf| match leaf {
            Leaf::Average(AverageId(index)) => {
                Some(Leaf::Estimate(ParameterIndex(self.layout.len() + index)))
            }
            _ => None,
        })
    }

    fn compile_on_rows(&mut self, formula: &Expr, span: &Span) -> Result<RowFunction, Error> {
        let formula = self.number_averages(formula);
        let Some(encoder) = &mut self.encoder else {
            return Err(ModelError::unsupported(
                "`average`",
                "the rows of data, and there are none here",
                span,
            )
            .into());
        };
        RowFunction::new(&formula, &self.resolver.forms, encoder).map_err(|error| {
            let get_name = |input| self.resolver.get_input_name(input).to_owned();
            let kind = match error {
                RowsError::UnavailableInput(input) => {
                    ModelErrorKind::UnavailableColumn { name: get_name(input) }
                }
                RowsError::MissingValue(input) => {
                    ModelErrorKind::MissingInFormula { name: get_name(input) }
                }
                RowsError::UnseenLevel { factor, level, levels } => {
                    ModelErrorKind::InvalidSetting {
                        name: factor,
                        expected: format!(
                            "one of the fitted levels, {levels}, but it is {level} on some row"
                        ),
                    }
                }
            };
            kind.with_span(span).into()
        })
    }
}

fn list_averages(formula: &Expr) -> Vec<usize> {
    let leaves = formula.collect_leaves().into_iter();
    leaves
        .filter_map(
            |leaf| if let Leaf::Average(AverageId(index)) = leaf { Some(index) } else { None },
        )
        .collect()
}
