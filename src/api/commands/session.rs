//! A command's context: its thread pool, its timer and its output destinations.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::destination::{Destination, OutputWriter, STDIO_PATH, detect_colour, write_stderr};
use super::error::{CliError, CliResult};
use super::host::{CAPTURED_PLOT, Host};
use super::options::{ExecutionArgs, ModelArgs, OutputArgs, PlotArgs, open_model};
use super::rendering::Render;
use super::{progress, values};
use crate::data::Progress;
use crate::output::document::{self, Block, Document};
use crate::output::json::{self, Seconds};
use crate::output::plot::Figure;
use crate::output::{csv, latex, markdown, text};
use crate::{Columns, Error, FittedModel, Model, Options, ReadOptions, Table};

pub struct Session<'a> {
    /// What a report shows as the way to make it again.
    invocation: &'a str,
    /// Absent on the command line.
    host: Option<&'a mut Host>,
    format: Format,
    result: Destination,
    plot: Option<PlotTarget>,
    report: Option<Destination>,
    /// Present with `--timing`.
    timer: Option<Timer>,
    trace: Option<crate::Trace>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Csv,
    Markdown,
    Latex,
}

#[derive(Clone, Copy)]
enum ImageFormat {
    Svg,
    Png,
}

enum PlotTarget {
    File(Destination, ImageFormat),
    Host,
}

struct Timer {
    started: Instant,
    seconds: Seconds,
}

impl<'a> Session<'a> {
    pub fn new(invocation: &'a str, host: Option<&'a mut Host>) -> Session<'a> {
        let (format, result) = (Format::Text, Destination::Stdout);
        Session {
            invocation,
            host,
            format,
            result,
            plot: None,
            report: None,
            timer: None,
            trace: None,
        }
    }

    /// Starts a command that computes, and validates its destinations.
    pub fn start(&mut self, work: &ExecutionArgs, plots: &PlotArgs, inputs: &[&Path]) -> CliResult {
        self.start_output(&work.output, inputs)?;
        if let Some(path) = &plots.plot {
            let image = if values::has_extension(path, "png") {
                ImageFormat::Png
            } else {
                ImageFormat::Svg
            };
            self.plot = Some(match self.host.is_some() && path == Path::new(CAPTURED_PLOT) {
                true => PlotTarget::Host,
                false => PlotTarget::File(self.check_extra_destination(path, inputs)?, image),
            });
        }
        if let Some(path) = &plots.report {
            self.report = Some(self.check_extra_destination(path, inputs)?);
        }
        let seconds = Seconds { read: 0.0, fit: 0.0 };
        self.timer = work.timing.then(|| Timer { started: Instant::now(), seconds });
        if work.trace {
            self.trace = match &self.host {
                Some(host) => host.trace.clone(),
                None => Some(Arc::new(|line| write_stderr(&format!("{line}\n")))),
            };
        }
        // A host chooses its own thread pool.
        if let Some(threads) = work.threads.filter(|_| self.host.is_none()) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into());
            pool.build_global().map_err(|cause| {
                CliError::usage(
                    format!("cannot start {threads} threads: {cause}"),
                    "reduce --threads",
                )
            })?;
        }
        Ok(())
    }

    /// Starts a command that only prints.
    pub fn start_output(&mut self, output: &OutputArgs, inputs: &[&Path]) -> CliResult {
        if inputs.iter().filter(|input| **input == Path::new(STDIO_PATH)).count() > 1 {
            return Err(CliError::usage("standard input can be read only once", "name a file"));
        }
        let path = output.output.as_deref().unwrap_or(STDIO_PATH.as_ref());
        let requested = match output {
            OutputArgs { json: true, .. } => Format::Json,
            OutputArgs { csv: true, .. } => Format::Csv,
            OutputArgs { markdown: true, .. } => Format::Markdown,
            OutputArgs { latex: true, .. } => Format::Latex,
            _ => Format::Text,
        };
        self.format = select_format(requested, path)?;
        self.result = Destination::from_path(path, inputs)?;
        Ok(())
    }

    pub fn check_extra_destination(&self, path: &Path, inputs: &[&Path]) -> CliResult<Destination> {
        let destination = Destination::from_path(path, inputs)?;
        if self.result == destination
            || self.report.as_ref() == Some(&destination)
            || matches!(&self.plot, Some(PlotTarget::File(plot, _)) if *plot == destination)
        {
            let message = format!("two outputs would both go to {}", path.display());
            return Err(CliError::usage(message, "give each output a different file"));
        }
        Ok(destination)
    }

    /// The host's model of this name with the statements `with`, if it has one.
    pub fn find_model(&self, name: &str, with: &[String]) -> Option<Result<Model, Error>> {
        let (_, model) = self.host.as_ref()?.models.iter().find(|(key, _)| key == name)?;
        Some(model.extend(model.name(), with))
    }

    pub fn open_model(&self, model: &ModelArgs) -> CliResult<Model> {
        self.find_model(&model.model, &model.with)
            .map_or_else(|| open_model(&model.model, &model.with), |found| Ok(found?))
    }

    fn find_fit(&self, path: &Path) -> Option<&Arc<FittedModel>> {
        Some(&self.host.as_ref()?.fits.iter().find(|(key, _)| key == path)?.1)
    }

    pub fn is_saved_fit(&self, model: &ModelArgs) -> bool {
        self.find_fit(model.path()).is_some() || model.is_saved_fit()
    }

    pub fn load_fit(&self, path: &Path) -> Result<Arc<FittedModel>, Error> {
        self.find_fit(path).cloned().map_or_else(|| FittedModel::load(path).map(Arc::new), Ok)
    }

    pub fn read_table(
        &mut self,
        options: ReadOptions,
        read: impl FnOnce(&ReadOptions) -> Result<Table<'static>, Error>,
    ) -> CliResult<Arc<Table<'static>>> {
        let started = Instant::now();
        let tables = self.host.as_ref().map_or_default(|host| host.tables.clone());
        let table = Arc::new(self.run_with_progress("Reading", |progress| {
            read(&ReadOptions { progress, tables, ..options })
        })?);
        if let Some(clock) = &mut self.timer {
            clock.seconds.read += started.elapsed().as_secs_f64();
        }
        if self.host.is_none() {
            // The process ends sooner than a large table is freed.
            std::mem::forget(Arc::clone(&table));
        }
        Ok(table)
    }

    /// Runs `work` and records the elapsed time.
    pub fn compute<T>(
        &mut self,
        options: &Options,
        work: impl FnOnce(&Options) -> Result<T, Error>,
    ) -> CliResult<T> {
        let result = self.run_with_progress("Working", |progress| {
            work(&Options { progress, trace: self.trace.clone(), ..options.clone() })
        })?;
        if let Some(Timer { started, seconds }) = &mut self.timer {
            seconds.fit = started.elapsed().as_secs_f64() - seconds.read;
        }
        Ok(result)
    }

    fn run_with_progress<T>(
        &self,
        message: &'static str,
        work: impl FnOnce(Option<Progress>) -> T,
    ) -> T {
        match &self.host {
            Some(host) => work(host.progress.clone()),
            None if self.trace.is_some() => work(None),
            None => progress::run_with_progress(message, work),
        }
    }

    /// Whether a host will keep the fit, to predict from it or save it later.
    pub fn needs_fitted_model(&self) -> bool {
        self.host.is_some() && !matches!(self.plot, Some(PlotTarget::Host))
    }

    /// Writes a fit as the result, and leaves its model with the host.
    pub fn write_fitted_model(&mut self, fitted: Arc<FittedModel>) -> CliResult {
        if let Some(host) = &mut self.host {
            host.captured.fitted = Some(Arc::clone(&fitted));
        }
        self.write_result(fitted)
    }

    pub fn needs_diagnostics(&self) -> bool {
        self.plot.is_some() || self.report.is_some()
    }

    /// Draws and writes the plot, if one was asked for.
    pub fn write_plot(&mut self, draw: impl FnOnce() -> CliResult<Figure>) -> CliResult {
        let Some(target) = &self.plot else { return Ok(()) };
        let figure = draw()?;
        let PlotTarget::File(destination, image) = target else {
            self.host.iter_mut().for_each(|host| host.captured.figure = Some(figure.clone()));
            return Ok(());
        };
        let bytes = match image {
            ImageFormat::Svg => figure.svg().into(),
            ImageFormat::Png => figure.png()?,
        };
        destination.write(|out| out.write_all(&bytes))
    }

    /// Writes the report, if one was asked for. `page` is given the command line.
    pub fn write_report(&self, page: impl FnOnce(&str) -> Result<String, Error>) -> CliResult {
        let Some(destination) = &self.report else { return Ok(()) };
        let page = page(self.invocation)?;
        destination.write(|out| out.write_all(page.as_bytes()))
    }

    /// Writes a result in the form that was asked for, or leaves it with the host.
    pub fn write_result(&mut self, result: impl Render) -> CliResult {
        if let Some(host) = &mut self.host {
            host.captured.result = Some(Arc::new(result));
            return Ok(());
        }
        // Like a table, it is never freed.
        self.render_result(Box::leak(Box::new(result)))
    }

    fn render_result(&self, result: &dyn Render) -> CliResult {
        if self.format == Format::Json {
            let seconds = self.timer.as_ref().map(|clock| clock.seconds);
            return self.result.write_data(|out| result.write_json(out, seconds));
        } else if let Some(columns) = result.as_columns() {
            return self.write_batches(columns, std::iter::empty());
        } else if let Some(source) = result.to_source(self.format == Format::Latex) {
            return self.result.write_data(|out| out.write_all(source.as_bytes()));
        }
        let mut document = result.to_document();
        match self.format {
            Format::Csv => self.write_table(|out| result.write_csv(out), document),
            Format::Markdown | Format::Latex => self.write_markup(document),
            Format::Text | Format::Json => {
                document.blocks.extend(self.format_timing());
                self.result.write_text(&text::render(&document, self.result.get_colour()))
            }
        }
    }

    /// Whether rows may be computed while they are written: not if they are aligned, timed or
    /// kept by a host.
    pub fn can_stream(&self) -> bool {
        self.host.is_none()
            && self.timer.is_none()
            && !matches!(self.format, Format::Markdown | Format::Latex)
    }

    /// Writes `columns` and then `rest`, which must be empty unless [`Session::can_stream`].
    pub fn write_batches(
        &self,
        columns: &Columns,
        mut rest: impl Iterator<Item = Result<Columns, Error>> + Clone,
    ) -> CliResult {
        match self.format {
            Format::Json => self
                .result
                .write_data(|out| json::write(out, json::column_batches(columns, rest), None)),
            Format::Markdown | Format::Latex => self.write_markup(document::columns(columns)),
            Format::Text | Format::Csv => {
                let blocks = columns.notes.iter().cloned().map(Block::Note).collect();
                let write = |out: &mut OutputWriter| {
                    csv::columns(&mut *out, columns)?;
                    rest.try_for_each(|batch| {
                        csv::rows(
                            &mut *out,
                            &batch.map_err(|error| io::Error::other(error.to_string()))?,
                        )
                    })
                };
                self.write_table(write, Document { blocks })
            }
        }
    }

    fn write_markup(&self, mut document: Document) -> CliResult {
        let is_latex = self.format == Format::Latex;
        let markup = if is_latex { latex::render(&document) } else { markdown::render(&document) };
        // LaTeX has the notes only as comments, which are easy to miss.
        document.blocks.retain(|_| is_latex);
        self.write_table(|out| out.write_all(markup.as_bytes()), document)
    }

    /// Writes `table`, and sends the notes of `document` to standard error.
    fn write_table(
        &self,
        table: impl FnOnce(&mut OutputWriter) -> io::Result<()>,
        document: Document,
    ) -> CliResult {
        self.result.write_data(table)?;
        let notes = document.blocks.into_iter().filter(|block| matches!(block, Block::Note(_)));
        let blocks = notes.chain(self.format_timing()).collect();
        write_stderr(&text::render(&Document { blocks }, detect_colour(&io::stderr())));
        Ok(())
    }

    fn format_timing(&self) -> Option<Block> {
        let Seconds { read, fit } = self.timer.as_ref()?.seconds;
        Some(Block::Paragraph(format!("Reading took {read:.4} s, and the rest {fit:.4} s.")))
    }
}

/// Returns the format to write to `path`, whose extension must not promise another.
fn select_format(requested: Format, path: &Path) -> CliResult<Format> {
    const OTHER_EXTENSIONS: &str = "xlsx xls xlsb ods parquet pq feather arrow tsv jsonl xml dta sav \
        sas7bdat rds rdata h5 npy mat gz zip bz2 xz zst pdf docx html htm png svg jpg";
    let has_extension = |extension| values::has_extension(path, extension);
    let implied = [("json", Format::Json), ("csv", Format::Csv)]
        .into_iter()
        .find(|(extension, _)| has_extension(extension));
    match implied {
        Some((_, implied)) if requested == Format::Text || requested == implied => Ok(implied),
        None if !OTHER_EXTENSIONS.split_whitespace().any(has_extension) => Ok(requested),
        _ => Err(CliError::usage(
            format!(
                "cannot write {}: its extension names a format other than the output's",
                path.display()
            ),
            "use .txt, .csv or .json to match the output; --plot and --report write images and HTML",
        )),
    }
}
