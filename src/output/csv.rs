//! Results as one tidy CSV table each, at full precision. A missing number is an empty cell.

use std::io::{self, Write};

use rayon::prelude::*;

use super::keywords::{self, TESTS};
use super::problem::Problem;
use crate::data::is_missing;
use crate::error::Error;
use crate::fit::results::{
    Columns, Comparison, Evaluation, Fit, Group, Ranked, Simulated, Study, TermTests, Test, Values,
};

const FIT_TITLES: [&str; 13] = [
    "name", "kind", "estimate", "se", "lower", "upper", "position", "n", "loglik", "aic", "bic",
    "z", "p",
];
const ERROR_TITLES: [&str; 2] = ["error", "message"];

/// A row for each parameter, report and ratio.
pub fn fit(out: impl Write, fit: &Fit) -> io::Result<()> {
    let mut writer = TableWriter::with_header(out, &FIT_TITLES)?;
    writer.write_fit(None, fit)?;
    writer.finish()
}

/// The same for each group. A group with no fit has one row, which says why.
pub fn groups(out: impl Write, groups: &[Group]) -> io::Result<()> {
    let mut writer =
        TableWriter::with_header(out, &[&["group"][..], &FIT_TITLES, &ERROR_TITLES].concat())?;
    for group in groups {
        match &group.fit {
            Ok(fit) => writer.write_fit(Some(&group.name), fit)?,
            Err(error) => writer.write_error(&group.name, error)?,
        }
    }
    writer.finish()
}

/// A row for each test.
pub fn test(out: impl Write, test: &Test) -> io::Result<()> {
    let mut writer = TableWriter::with_header(out, &["test", "statistic", "p", "df", "reference"])?;
    for (name, result) in TESTS.into_iter().zip(keywords::list_statistics(test)) {
        writer.write_text(name)?;
        writer.write_numbers([
            result.map(|r| r.statistic),
            result.map(|r| r.p),
            Some(test.df as f64),
        ])?;
        writer.write_text(keywords::format_null_distribution(test.reference))?.end_row()?;
    }
    writer.finish()
}

/// A row for each regression term.
pub fn terms(out: impl Write, tests: &TermTests) -> io::Result<()> {
    let mut writer =
        TableWriter::with_header(out, &["name", "df", "lr", "lr_p", "wald", "wald_p"])?;
    for term in &tests.terms {
        writer.write_text(&term.name)?.write_numbers([term.df as f64])?;
        for test in [term.lr, term.wald] {
            writer.write_numbers([test.map(|test| test.statistic), test.map(|test| test.p)])?;
        }
        writer.end_row()?;
    }
    writer.finish()
}

/// A row for each value, with the parameters that index it.
pub fn evaluation(out: impl Write, evaluation: &Evaluation) -> io::Result<()> {
    let mut writer = TableWriter::with_header(out, &["quantity", "row", "column", "value"])?;
    let mut entry = |quantity, row, column, value: Option<f64>| {
        writer
            .write_text(quantity)?
            .write_text(row)?
            .write_text(column)?
            .write_numbers([value])?
            .end_row()
    };
    let names = || evaluation.at.iter().map(|(name, _)| name.as_str());
    entry("likelihood", "", "", Some(evaluation.likelihood))?;
    entry("loglik", "", "", Some(evaluation.loglik))?;
    names()
        .zip(&evaluation.score)
        .try_for_each(|(name, score)| entry("score", name, "", *score))?;
    let expected = evaluation.expected_information.iter().map(|m| ("expected_information", m));
    for (quantity, matrix) in [("hessian", &evaluation.hessian)].into_iter().chain(expected) {
        for (row, values) in names().zip(matrix) {
            names().zip(values).try_for_each(|(column, v)| entry(quantity, row, column, *v))?;
        }
    }
    writer.finish()
}

/// A row for each model. The larger of two nested models carries their test.
pub fn comparison(out: impl Write, comparison: &Comparison) -> io::Result<()> {
    let titles = [
        &["name", "kind", "loglik", "aic", "bic", "ks", "cvm", "ad", "ks_p", "cvm_p", "ad_p"][..],
        &["lr", "lr_df", "lr_p"],
        &["aicc", "delta_aic", "weight", "wald", "wald_p"],
        &ERROR_TITLES,
    ];
    let mut writer = TableWriter::with_header(out, &titles.concat())?;
    for model @ Ranked { fit, .. } in &comparison.models {
        writer.write_text(&fit.model)?.write_text(keywords::format_model_kind(model))?;
        writer.write_numbers([fit.loglik, fit.aic, fit.bic])?;
        writer.write_numbers(model.distances.unwrap_or([f64::NAN; 3]))?;
        writer.write_numbers(model.p_values.unwrap_or([f64::NAN; 3]))?;
        let nested = comparison.nested.as_ref().filter(|nested| nested.larger == fit.model);
        let (lr, wald) = (nested.map(|nested| nested.lr), nested.and_then(|nested| nested.wald));
        writer.write_numbers([
            lr.map(|lr| lr.statistic),
            nested.map(|nested| nested.df as f64),
            lr.map(|lr| lr.p),
        ])?;
        writer.write_numbers([model.aicc, model.delta_aic, model.weight])?;
        writer.write_numbers([wald.map(|wald| wald.statistic), wald.map(|wald| wald.p)])?;
        writer.end_row()?;
    }
    comparison.failed.iter().try_for_each(|(name, error)| writer.write_error(name, error))?;
    writer.finish()
}

/// A row for each statistic, with its sample size, its parameter or test, and its Monte Carlo
/// error.
pub fn study(out: impl Write, study: &Study) -> io::Result<()> {
    let mut writer =
        TableWriter::with_header(out, &["n", "name", "quantity", "value", "mc_error"])?;
    let without_error = |value| Some(Simulated { value, error: f64::NAN });
    for size in &study.sizes {
        let mut entry = |name, quantity, statistic: Option<Simulated>| {
            writer.write_numbers([size.n as f64])?.write_text(name)?.write_text(quantity)?;
            writer
                .write_numbers([statistic.map(|f| f.value), statistic.map(|f| f.error)])?
                .end_row()
        };
        for parameter in &size.parameters {
            let statistics = [
                ("truth", without_error(parameter.truth)),
                ("mean", Some(parameter.mean)),
                (
                    "bias",
                    Some(Simulated {
                        value: parameter.mean.value - parameter.truth,
                        ..parameter.mean
                    }),
                ),
                ("sd", Some(parameter.sd)),
                ("rmse", without_error(parameter.rmse)),
                ("asymptotic_sd", parameter.asymptotic_sd.and_then(without_error)),
                ("coverage", parameter.coverage),
                ("epsilon", without_error(parameter.epsilon)),
                ("beyond_epsilon", Some(parameter.beyond_epsilon)),
                ("ks_to_normal", Some(parameter.ks_to_normal)),
            ];
            statistics
                .into_iter()
                .try_for_each(|(what, statistic)| entry(&parameter.name, what, statistic))?;
        }
        for (test, rate) in TESTS.into_iter().zip(size.rejection) {
            entry(test, "rejection", rate)?;
        }
        entry("", "failed", without_error(size.failed as f64))?;
    }
    writer.finish()
}

/// Models by name and description.
pub fn catalogue(out: impl Write, models: &[(&str, String)]) -> io::Result<()> {
    let mut writer = TableWriter::with_header(out, &["name", "description"])?;
    models.iter().try_for_each(|(name, description)| {
        writer.write_text(name)?.write_text(description)?.end_row()
    })?;
    writer.finish()
}

/// Draws or predictions, formatted on all threads.
pub fn columns(mut out: impl Write, columns: &Columns) -> io::Result<()> {
    let titles: Vec<&str> = columns.columns.iter().map(|(name, _)| name.as_str()).collect();
    TableWriter::with_header(&mut out, &titles)?.finish()?;
    rows(out, columns)
}

/// The same with no header, to continue a table.
pub fn rows(mut out: impl Write, Columns { columns, .. }: &Columns) -> io::Result<()> {
    /// Cells in one parallel chunk: enough to amortise a task, and few enough to stay in cache.
    const CHUNK_CELLS: usize = 1 << 14;
    /// Chunks in memory at once.
    const BATCH_CHUNKS: usize = 64;
    let rows = columns.first().map_or(0, |(_, values)| match values {
        Values::Numbers(numbers) => numbers.len(),
        Values::Labels(labels) => labels.codes.len(),
    });
    let step = CHUNK_CELLS.div_ceil(columns.len().max(1));
    let format_chunk = |&start: &usize| {
        let mut text = Vec::new();
        let mut writer = TableWriter::new(&mut text, columns.len());
        for row in start..rows.min(start + step) {
            for (_, values) in columns {
                match values {
                    Values::Numbers(numbers) => writer.write_numbers([numbers[row]])?,
                    Values::Labels(labels) => {
                        match labels.levels.get(labels.codes[row] as usize) {
                            // The label `NA` must not read back as a missing value.
                            Some(level) if is_missing(level.as_bytes(), &[]) => {
                                writer.write_cell(format!("'{level}"))?
                            }
                            level => writer.write_text(level.map_or("", String::as_str))?,
                        }
                    }
                };
            }
            writer.end_row()?;
        }
        writer.finish().map(|()| text)
    };
    for starts in (0..rows).step_by(step).collect::<Vec<_>>().chunks(BATCH_CHUNKS) {
        let chunks = starts.par_iter().map(format_chunk).collect::<io::Result<Vec<_>>>()?;
        chunks.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

/// Writes cells from left to right.
struct TableWriter<W: Write> {
    writer: csv::Writer<W>,
    column_count: usize,
    /// The cells written in this row.
    column_index: usize,
}

impl<W: Write> TableWriter<W> {
    fn new(out: W, width: usize) -> Self {
        // Setting the comment character quotes any cell that a reader might parse as a comment.
        let writer = csv::WriterBuilder::new().comment(Some(b'#')).from_writer(out);
        TableWriter { writer, column_count: width, column_index: 0 }
    }

    fn with_header(out: W, titles: &[&str]) -> io::Result<Self> {
        let mut writer = TableWriter::new(out, titles.len());
        titles.iter().try_for_each(|title| writer.write_text(title).map(drop))?;
        writer.end_row().map(|()| writer)
    }

    fn write_fit(&mut self, group: Option<&str>, fit: &Fit) -> io::Result<()> {
        let parameters = fit.parameters.iter().map(|parameter| ("parameter", parameter));
        let reports = fit.reports.iter().map(|report| ("report", report));
        let ratios =
            fit.ratios.iter().map(|ratio| (keywords::format_ratio_kind(ratio), &ratio.estimate));
        for (kind, row) in parameters.chain(reports).chain(ratios) {
            if let Some(group) = group {
                self.write_text(group)?;
            }
            self.write_text(&row.name)?.write_text(kind)?;
            self.write_numbers([Some(row.estimate), row.se, row.lower, row.upper])?;
            self.write_text(keywords::format_position(row.position))?;
            self.write_numbers([fit.sample.n, fit.loglik, fit.aic, fit.bic])?;
            self.write_numbers([row.z, row.p])?.end_row()?;
        }
        Ok(())
    }

    /// Writes a row with `name` in the first column and `error` in the last two.
    fn write_error(&mut self, name: &str, error: &Error) -> io::Result<()> {
        self.write_text(name)?;
        self.pad_to_column(self.column_count - ERROR_TITLES.len())?;
        self.write_text(keywords::format_error_kind(error.kind()))?
            .write_text(&Problem::from(error).line())?
            .end_row()
    }

    /// Writes `text`, with a leading apostrophe if a spreadsheet would evaluate it as a formula.
    fn write_text(&mut self, text: &str) -> io::Result<&mut Self> {
        let start = text.trim_start();
        let is_formula = start.starts_with(['=', '+', '-', '@']) && start.len() > 1;
        if is_formula && !text.parse().is_ok_and(f64::is_finite) {
            return self.write_cell(format!("'{text}"));
        }
        self.write_cell(text)
    }

    fn write_numbers<T: Into<Option<f64>>, const N: usize>(
        &mut self,
        numbers: [T; N],
    ) -> io::Result<&mut Self> {
        let mut buffer = zmij::Buffer::new();
        for number in numbers {
            let text = number.into().filter(|f| !f.is_nan()).map_or("", |f| buffer.format(f));
            match text.as_bytes() {
                [integer @ .., b'.', b'0'] => self.write_cell(integer),
                digits => self.write_cell(digits),
            }?;
        }
        Ok(self)
    }

    fn write_cell(&mut self, text: impl AsRef<[u8]>) -> io::Result<&mut Self> {
        self.column_index += 1;
        self.writer.write_field(text).map_err(to_io_error)?;
        Ok(self)
    }

    fn pad_to_column(&mut self, filled: usize) -> io::Result<()> {
        (self.column_index..filled).try_for_each(|_| self.write_cell("").map(drop))
    }

    fn end_row(&mut self) -> io::Result<()> {
        self.pad_to_column(self.column_count)?;
        self.column_index = 0;
        self.writer.write_record(None::<&[u8]>).map_err(to_io_error)
    }

    fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Preserves the I/O error kind, so that a caller can detect a broken pipe.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
