//! The compiled model, and the analyses of one model.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::notes::WithNotes;
use super::partitioned::{collect_groups, read_pilot};
use crate::data::{Header, ReadOptions, Source, Table};
use crate::design::binding::ColumnBinding;
use crate::design::inputs::BindingMode;
use crate::design::series::has_series;
use crate::diagnostics::add_plot_requests;
use crate::error::{Error, UsageError};
use crate::fit::partitioned::PartitionedRows;
use crate::fit::{
    Analysis, Checked, Columns, CompiledModel, Evaluation, Fit, Group, Options, Study, StudyPlan,
    TermTests, Test,
};
use crate::predict::split_into_batches;

/// A compiled model. Compile it once and use it on any data, from any thread.
#[derive(Clone)]
pub struct Model(pub(super) Arc<CompiledModel>);

impl Model {
    /// Its file's stem.
    pub fn name(&self) -> &str {
        &self.inner().name
    }

    /// Its file's first comment.
    pub fn description(&self) -> &str {
        &self.inner().file.description
    }

    pub(crate) fn inner(&self) -> &crate::model::CheckedModel {
        self.0.model()
    }

    /// Reads the columns that a fit with these options uses. The path `-` is standard input.
    pub fn read(
        &self,
        path: &Path,
        read: &ReadOptions,
        options: &Options,
    ) -> Result<Table<'static>, Error> {
        self.read_columns(BindingMode::Fit, path, read, options)
    }

    /// Reads the columns that set each row's distribution, to predict or simulate on.
    pub fn read_covariates(
        &self,
        path: &Path,
        read: &ReadOptions,
        options: &Options,
    ) -> Result<Table<'static>, Error> {
        self.read_columns(BindingMode::Covariates, path, read, options)
    }

    fn read_columns(
        &self,
        mode: BindingMode,
        path: &Path,
        read: &ReadOptions,
        options: &Options,
    ) -> Result<Table<'static>, Error> {
        let source = Source::open(path, read)?;
        if let Some(transport) = source.get_transport().filter(|_| mode == BindingMode::Fit) {
            return read_pilot(self, transport, source.header(), read, options);
        }
        let requests = self.bind_header(source.header(), options, mode)?.list_requests();
        let requests = add_plot_requests(requests, &options.plot, source.header())?;
        Ok(source.read(&requests)?)
    }

    pub(super) fn bind_header(
        &self,
        header: &Header,
        options: &Options,
        mode: BindingMode,
    ) -> Result<ColumnBinding, Error> {
        ColumnBinding::new(self.inner(), header, options.to_selection(), mode)
    }

    pub(crate) fn bind<'a>(
        &'a self,
        data: &'a Table,
        options: &'a Options,
    ) -> Result<Analysis<'a>, Error> {
        Analysis::new(&self.0, data, options, BindingMode::Fit)
    }

    fn bind_covariates<'a>(
        &'a self,
        covariates: Option<&'a Table>,
        blank_table: Option<&'a Table>,
        options: &'a Options,
    ) -> Result<Option<Analysis<'a>>, Error> {
        let bind = |table| Analysis::new(&self.0, table, options, BindingMode::Covariates);
        match blank_table {
            Some(table) => {
                let analysis =
                    bind(table).ok().filter(|it| it.frame.binding.list_requests().is_empty());
                Ok(Some(analysis.ok_or(UsageError::MissingCovariates)?))
            }
            None => covariates.map(bind).transpose(),
        }
    }

    /// The model with the levels that `covariates` supply.
    fn get_compiled<'a>(&'a self, covariates: Option<&Analysis<'a>>) -> &'a CompiledModel {
        covariates.map_or(&self.0, |analysis| analysis.compiled)
    }

    /// Finds and verifies the maximum of the likelihood. [`Options::intervals`] asks for profile
    /// or bootstrap intervals.
    pub fn fit(&self, data: &Table, options: &Options) -> Result<Fit, Error> {
        self.bind(data, options)?.fit().map(WithNotes::with_notes)
    }

    /// Fits each group of [`Options::by`] separately. A group's failure does not stop the others.
    pub fn fit_groups(&self, data: &Table, options: &Options) -> Result<Vec<Group>, Error> {
        let groups = match PartitionedRows::of(data) {
            Some(rows) => collect_groups(rows, options),
            None => self.bind(data, options)?.fit_groups()?,
        };
        Ok(groups.with_notes())
    }

    /// Tests equations in the parameters and reports, such as `"mu1 = mu2"`, jointly.
    pub fn test(
        &self,
        data: &Table,
        hypothesis: &[impl AsRef<str>],
        options: &Options,
    ) -> Result<Test, Error> {
        self.bind(data, options)?
            .with_fit(|fitted| fitted.test_hypothesis(hypothesis, options))
            .map(WithNotes::with_notes)
    }

    /// Drops in turn each regression term that no interaction contains, and tests it.
    pub fn test_terms(&self, data: &Table, options: &Options) -> Result<TermTests, Error> {
        self.bind(data, options)?
            .with_fit(|context| context.test_terms(options))
            .map(WithNotes::with_notes)
    }

    /// The likelihood and its derivatives at values such as `"mu = 0, sigma = 1"`.
    pub fn eval(
        &self,
        data: &Table,
        at: &[impl AsRef<str>],
        options: &Options,
    ) -> Result<Evaluation, Error> {
        self.bind(data, options)?.evaluate(at).map(WithNotes::with_notes)
    }

    /// Checks that the formula is a density, and that the data suit it if there are any.
    pub fn check(&self, data: Option<&Table>, options: &Options) -> Result<Checked, Error> {
        data.map_or_else(|| self.0.check_without_data(), |data| self.bind(data, options)?.check())
    }

    /// Draws `rows` observations, by default one for each row of `covariates`.
    pub fn simulate(
        &self,
        at: &[impl AsRef<str>],
        rows: Option<usize>,
        covariates: Option<&Table>,
        options: &Options,
    ) -> Result<Columns, Error> {
        self.simulate_range(at, rows.map(|count| 0..count), covariates, options)
    }

    /// The rows of [`Model::simulate`] in consecutive batches, each drawn when it is requested, so
    /// that memory does not grow with `rows`. There is at least one, and each has all the notes.
    pub fn simulate_batches(
        &self,
        at: &[impl AsRef<str>],
        rows: Option<usize>,
        covariates: Option<&Table>,
        options: &Options,
    ) -> impl Iterator<Item = Result<Columns, Error>> + Clone {
        // A series cannot be drawn in parts.
        let min_batch_rows = if has_series(self.inner()) {
            rows.unwrap_or(0)
        } else {
            covariates.map_or(0, Table::rows)
        };
        let ranges = split_into_batches(rows.unwrap_or(1), min_batch_rows);
        ranges.map(move |range| self.simulate_range(at, rows.and(Some(range)), covariates, options))
    }

    pub(crate) fn simulate_range(
        &self,
        at: &[impl AsRef<str>],
        rows: Option<Range<usize>>,
        covariates: Option<&Table>,
        options: &Options,
    ) -> Result<Columns, Error> {
        let blank_table = self.0.create_blank_covariates(covariates)?;
        let rows = rows.or(blank_table.as_ref().map(|_| 0..0));
        let covariates = self.bind_covariates(covariates, blank_table.as_ref(), options)?;
        self.get_compiled(covariates.as_ref())
            .simulate(at, rows, covariates.as_ref(), options)
            .map(WithNotes::with_notes)
    }

    /// Shows how the estimates, intervals and tests behave over repeated samples.
    pub fn study(
        &self,
        plan: &StudyPlan,
        covariates: Option<&Table>,
        options: &Options,
    ) -> Result<Study, Error> {
        let blank_table = self.0.create_blank_covariates(covariates)?;
        let covariates = self.bind_covariates(covariates, blank_table.as_ref(), options)?;
        self.get_compiled(covariates.as_ref())
            .run_study(plan, covariates.as_ref(), options)
            .map(WithNotes::with_notes)
    }
}
