//! Fitted models and their predictions.

use std::path::Path;
use std::sync::Arc;

use super::model::Model;
use super::notes::WithNotes;
use crate::data::{ReadOptions, Request, Source, Table};
use crate::design::inputs::BindingMode;
use crate::error::{Error, OptionName, UsageError};
use crate::fit::FunctionBuilder;
use crate::fit::{Columns, CompiledModel, Fit, FittedModel, Intervals, Options, Warning};
use crate::model::CheckedModel;
use crate::output::warnings::describe_warning;
use crate::predict::PredictPlan;
use crate::syntax::{StatementKind, parse_file};

impl Model {
    /// [`Model::fit`], with everything that predictions for other rows need.
    pub fn fit_model(&self, data: &Table, options: &Options) -> Result<FittedModel, Error> {
        let analysis = self.bind(data, options)?;
        let mut fitted = analysis.with_fit(|context| context.to_fitted_model(&analysis))?;
        fitted.fit.fill_notes();
        Ok(fitted)
    }

    /// Reads the columns that [`Model::predict`] needs of new rows, after a fit to `data`.
    pub fn read_new(
        &self,
        data: &Table,
        path: &Path,
        read: &ReadOptions,
        options: &Options,
    ) -> Result<Table<'static>, Error> {
        let fitted = self.bind_header(data.header(), options, BindingMode::Fit)?;
        let source = Source::open(path, read)?;
        let binding =
            fitted.rebind_covariates(self.inner(), source.header(), options.to_selection())?;
        Ok(source.read(&binding.list_requests())?)
    }

    /// Fits `data`, and gives the regressed parameters, mean and quantiles, with intervals, for its rows or
    /// for `new` ones. The fitted rows also get quantile residuals.
    pub fn predict(
        &self,
        data: &Table,
        new: Option<&Table>,
        quantiles: &[f64],
        options: &Options,
    ) -> Result<Columns, Error> {
        let plan = PredictPlan { quantiles: quantiles.to_vec(), ..PredictPlan::default() };
        match new {
            Some(table) => self.fit_model(data, options)?.predict(table, &plan),
            None => self.predict_fitted_rows(data, &plan, options),
        }
    }

    /// Fits `data`, and gives the columns of `plan` for its rows.
    pub fn predict_fitted_rows(
        &self,
        data: &Table,
        plan: &PredictPlan,
        options: &Options,
    ) -> Result<Columns, Error> {
        self.bind(data, options)?.predict(plan).map(WithNotes::with_notes)
    }

    /// Reads the columns that [`Model::predict_fitted_rows`] uses.
    pub fn read_for_prediction(
        &self,
        path: &Path,
        read: &ReadOptions,
        plan: &PredictPlan,
        options: &Options,
    ) -> Result<Table<'static>, Error> {
        let source = Source::open(path, read)?;
        let binding = self.bind_header(source.header(), options, BindingMode::Fit)?;
        let shown =
            binding.rebind_formulas(self.inner(), source.header(), &plan.parse_expressions()?.1)?;
        let requests = [
            binding.list_requests(),
            shown.list_requests(),
            plan.list_kept_columns(source.header())?,
        ];
        read_distinct(source, requests.concat())
    }
}

impl FittedModel {
    /// Reads the columns that [`FittedModel::predict`] uses.
    pub fn read(
        &self,
        path: &Path,
        read: &ReadOptions,
        plan: &PredictPlan,
    ) -> Result<Table<'static>, Error> {
        let source = Source::open(path, read)?;
        let requests = [
            self.bind_plan(source.header(), plan)?.list_requests(),
            plan.list_kept_columns(source.header())?,
        ];
        read_distinct(source, requests.concat())
    }

    /// The columns of `plan` for each row of `table`, with delta-method intervals.
    pub fn predict(&self, table: &Table, plan: &PredictPlan) -> Result<Columns, Error> {
        self.predict_table(table, None, plan).map(WithNotes::with_notes)
    }

    /// Reads the columns that [`FittedModel::simulate`] uses.
    pub fn read_covariates(
        &self,
        path: &Path,
        read: &ReadOptions,
    ) -> Result<Table<'static>, Error> {
        let source = Source::open(path, read)?;
        let requests =
            self.schema.bind_simulation(self.compiled.model(), source.header())?.list_requests();
        read_distinct(source, requests)
    }

    /// Draws `rows` observations at the estimates. By default there is one for each row of
    /// `covariates`, or else as many as were fitted.
    pub fn simulate(
        &self,
        rows: Option<usize>,
        covariates: Option<&Table>,
        seed: u64,
    ) -> Result<Columns, Error> {
        self.draw_at_estimates(rows, covariates, seed).map(WithNotes::with_notes)
    }

    /// The fit with further `report` statements, which must need no rows. Their intervals are Wald's.
    pub fn add_reports(&self, statements: &[impl AsRef<str>]) -> Result<Fit, Error> {
        Ok(self.with_reports(statements)?.fit)
    }

    /// [`FittedModel::add_reports`], as a model that predicts and is saved with them.
    pub fn with_reports(&self, statements: &[impl AsRef<str>]) -> Result<FittedModel, Error> {
        let mut file = self.compiled.model().file.clone();
        for text in statements {
            let added = parse_file(OptionName::With.origin(), text.as_ref())?;
            if let Some(other) = added
                .statements
                .iter()
                .find(|statement| !matches!(statement.kind, StatementKind::Report(..)))
            {
                return Err(UsageError::RequiresRefit { span: other.span.clone() }.into());
            }
            file.append_statements(added);
        }
        let original = self.compiled.model();
        let model = CheckedModel::new(&original.name, file, original.scope.library.clone())?;
        let model = CompiledModel::new(model);
        let compiled = Arc::new(model.normalize(self.mass).unwrap_or(model));
        let model = compiled.model();
        let mut builder = FunctionBuilder::without_rows(
            model,
            &self.layout,
            self.schema.create_resolver(model, &self.layout)?,
        );
        let mut fit = self.fit.clone();
        for name in &model.reports[original.reports.len()..] {
            let functions = builder.build_report(&name.text, &name.to_formula())?;
            fit.reports.extend(
                functions.iter().map(|(name, function)| self.estimate_report(name, function)),
            );
        }
        if fit.intervals != Intervals::Wald && !statements.is_empty() {
            fit.warnings.push(Warning::AddedReportsUseWald);
            fit.notes.push(describe_warning(&Warning::AddedReportsUseWald));
        }
        Ok(FittedModel { compiled: compiled.clone(), fit, ..self.clone() })
    }
}

/// Reads each of `requests` once.
pub(super) fn read_distinct(
    source: Source,
    requests: Vec<Request>,
) -> Result<Table<'static>, Error> {
    let is_first = |&(index, request): &(usize, &Request)| !requests[..index].contains(request);
    let distinct: Vec<Request> =
        requests.iter().enumerate().filter(is_first).map(|(_, request)| *request).collect();
    Ok(source.read(&distinct)?)
}
