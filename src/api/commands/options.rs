//! The options that several commands share, and what they mean to the library.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::data::{DateOrder, LabelMatching, PercentScale};
use crate::fit::Sides;
use crate::{
    Errors, IntegrationChoice, Intervals, Model, Options, PanelKind, Panels, PlotOptions,
    ReadOptions,
};
use clap::{ArgGroup, Args, ValueEnum};

use super::error::{CliError, CliResult};
use super::values;

/// The value of `--column` that pools every value in the file.
const ALL_COLUMNS: &str = "all";

#[derive(Args)]
pub struct ModelArgs {
    /// A model file, or the name of a built-in model
    pub model: String,
    /// Add a line to the model, such as "regress p ~ age"; repeatable
    #[arg(long, value_name = "STATEMENT", allow_hyphen_values = true)]
    pub with: Vec<String>,
}

/// [`Model::open`], with an error for a file that is a saved fit or data.
pub fn open_model(name: &str, with: &[String]) -> CliResult<Model> {
    let is_data = |ending: &&str| values::has_extension(name.as_ref(), ending);
    if (ModelArgs { model: name.to_owned(), with: Vec::new() }).is_saved_fit() {
        let message = format!("{name} is a saved fit, where a model is expected");
        return Err(CliError::usage(
            message,
            "only `predict`, `simulate` and `show` take a saved fit",
        ));
    } else if ["csv", "tsv", "gz", "xlsx", "xls", "ods", "parquet"].iter().any(is_data) {
        return Err(CliError::usage(
            format!("{name} is a data file, where a model is expected"),
            "name the model first, as in `mlec fit normal data.csv`",
        ));
    }
    Ok(Model::open(name, with)?)
}

impl ModelArgs {
    pub fn path(&self) -> &Path {
        self.model.as_ref()
    }

    /// Whether the argument is a JSON file, by its extension or by its first character, with which
    /// no model can start. A built-in model's name is never a file.
    pub fn is_saved_fit(&self) -> bool {
        let is_built_in = crate::built_in_models().any(|(name, _)| name == self.model);
        let starts_with_brace = || {
            let bytes = std::io::BufReader::new(std::fs::File::open(self.path()).ok()?).bytes();
            Some(bytes.map_while(Result::ok).find(u8::is_ascii_graphic)? == b'{')
        };
        values::has_extension(self.path(), "json")
            || !is_built_in && self.path().is_file() && starts_with_brace() == Some(true)
    }
}

/// Whether none of these options was given a value other than its default.
pub fn has_defaults<T: Args + PartialEq>(options: &T) -> bool {
    let matches = T::augment_args(clap::Command::new("")).try_get_matches_from([""]);
    matches
        .and_then(|matches| T::from_arg_matches(&matches))
        .is_ok_and(|defaults| defaults == *options)
}

#[derive(Args, PartialEq)]
pub struct Rows {
    /// The observed variable: a name, a position from 1, a formula in columns, or `all`.
    /// NAME=COLUMN binds any other name; repeatable
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    column: Vec<String>,
    /// Use only the rows that meet a condition, such as "age >= 18"
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
}

impl Rows {
    pub fn to_options(&self) -> Options {
        let columns = self.column.iter().filter(|column| *column != ALL_COLUMNS).cloned().collect();
        Options { columns, filter: self.filter.clone(), ..Options::default() }
    }
}

#[derive(Args, PartialEq)]
#[command(next_help_heading = "Fitting")]
pub struct FittingArgs {
    /// Fix parameters at these values; repeatable or comma-separated
    #[arg(long, value_name = "NAME=VALUE")]
    fix: Vec<String>,
    /// Start values for the search; repeatable or comma-separated
    #[arg(long, value_name = "NAME=VALUE")]
    start: Vec<String>,
    /// The covariance estimator [default: observed, or robust with --cluster]
    #[arg(long, value_name = "METHOD")]
    se: Option<SeMethod>,
    /// Cluster-robust standard errors, with clusters from this column
    #[arg(long, value_name = "COLUMN")]
    cluster: Option<String>,
    /// The confidence interval method
    #[arg(long, value_name = "METHOD", default_value = "wald")]
    ci: CiMethod,
    /// The confidence level
    #[arg(long, value_parser = values::parse_probability, default_value_t = Options::default().level)]
    level: f64,
    /// One-sided limits in place of two-sided intervals
    #[arg(long, value_name = "SIDE", default_value = "both")]
    interval: Sides,
    /// Scale the covariance by n/(n - k) and use Student's t, as least squares does
    #[arg(long)]
    small_sample: bool,
    /// How random effects are integrated out
    #[arg(long, value_name = "METHOD", default_value = "auto")]
    integration: IntegrationChoice,
    /// Maximise the restricted likelihood of a normal linear model
    #[arg(long)]
    reml: bool,
    /// The number of bootstrap replicates [default: 999]
    #[arg(long, value_name = "R", value_parser = values::parse_count)]
    pub replicates: Option<usize>,
    /// Seeds every random draw
    #[arg(long, value_name = "S", default_value_t = Options::default().seed)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SeMethod {
    Observed,
    Expected,
    Opg,
    Robust,
    Bootstrap,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CiMethod {
    Wald,
    Profile,
    Bootstrap,
}

impl FittingArgs {
    pub fn to_options(&self, rows: &Rows) -> CliResult<Options> {
        let errors = match (self.se, &self.cluster) {
            (Some(SeMethod::Robust), _) | (None, Some(_)) => Errors::Robust,
            (Some(SeMethod::Bootstrap), _) => Errors::Bootstrap,
            (Some(_), Some(_)) => {
                return Err(CliError::usage(
                    "these standard errors ignore --cluster",
                    "omit --se, or use --se robust or --se bootstrap",
                ));
            }
            (None | Some(SeMethod::Observed), None) => Errors::Observed,
            (Some(SeMethod::Expected), None) => Errors::Expected,
            (Some(SeMethod::Opg), None) => Errors::OuterProduct,
        };
        let intervals = match self.ci {
            CiMethod::Wald => Intervals::Wald,
            CiMethod::Profile => Intervals::Profile,
            CiMethod::Bootstrap => Intervals::Bootstrap,
        };
        let rest = rows.to_options();
        Ok(Options {
            fix: self.fix.clone(),
            start: self.start.clone(),
            errors,
            cluster: self.cluster.clone(),
            intervals,
            level: self.level,
            sides: self.interval,
            small_sample: self.small_sample,
            integration: self.integration,
            reml: self.reml,
            seed: self.seed,
            replicates: self.replicates.unwrap_or(rest.replicates),
            ..rest
        })
    }

    pub fn validate_for_study(&self) -> CliResult {
        let (option, reason) = match self {
            FittingArgs { cluster: Some(_), .. } => {
                ("--cluster", "its rows are drawn independently")
            }
            FittingArgs { start, .. } if !start.is_empty() => {
                ("--start", "each fit starts at --at")
            }
            _ => return Ok(()),
        };
        Err(CliError::usage(format!("{option} has no effect on a study: {reason}"), "omit it"))
    }

    pub fn validate_for_predictions(&self) -> CliResult {
        if self.interval != Sides::Both {
            return Err(CliError::usage(
                "predictions have only two-sided intervals",
                "omit --interval",
            ));
        } else if self.ci != CiMethod::Wald {
            let help = "omit --ci; --se chooses their covariance estimator";
            return Err(CliError::usage("predictions have only Wald intervals", help));
        }
        self.reject_unused_replicates("add --se bootstrap")
    }

    /// Rejects `--replicates` without a bootstrap, for a command that has no other use for it.
    pub fn reject_unused_replicates(&self, help: &str) -> CliResult {
        let resamples = self.se == Some(SeMethod::Bootstrap) || self.ci == CiMethod::Bootstrap;
        if self.replicates.is_some() && !resamples {
            return Err(CliError::usage("--replicates has no effect without a bootstrap", help));
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading data (detected from the file by default)")]
pub struct Reading {
    /// The separator: one character, `tab` or `space`
    #[arg(long, value_name = "CHAR", value_parser = values::parse_delimiter)]
    delimiter: Option<char>,
    /// The decimal separator: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// Skip this many lines first
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Ignore this many rows at the end; 0 says that a row that looks like a total is data
    #[arg(long, value_name = "N")]
    skip_footer: Option<usize>,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// An additional missing-value token, such as -999; repeatable
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The workbook's sheet, by name or by position from 1
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The text encoding, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Whether labels such as Male and male are the same
    #[arg(long, value_name = "MATCHING")]
    labels: Option<LabelsArg>,
    /// The order of the fields in a date such as 01/02/2020
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrderArg>,
    /// Whether 5% is 0.05 (fraction) or 5 (points)
    #[arg(long, value_name = "SCALE")]
    percent: Option<PercentArg>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LabelsArg {
    Exact,
    IgnoreCase,
}

#[derive(Clone, Copy, ValueEnum)]
enum DateOrderArg {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, ValueEnum)]
enum PercentArg {
    Fraction,
    Points,
}

impl Reading {
    pub fn to_read_options(&self, rows: &Rows) -> ReadOptions {
        ReadOptions {
            delimiter: self.delimiter,
            skip: self.skip.unwrap_or(0),
            skip_footer: self.skip_footer,
            no_header: self.no_header,
            sheet: self.sheet.clone(),
            pooled: rows.column.iter().any(|column| column == ALL_COLUMNS),
            ..self.to_value_options()
        }
    }

    /// The options that also apply to a second file: the value formats, but not the layout.
    pub fn to_value_options(&self) -> ReadOptions {
        ReadOptions {
            decimal: self.decimal,
            missing: self.missing.clone(),
            encoding: self.encoding.clone(),
            labels: self.labels.map(|labels| match labels {
                LabelsArg::Exact => LabelMatching::Exact,
                LabelsArg::IgnoreCase => LabelMatching::IgnoreCase,
            }),
            date_order: self.date_order.map(|order| match order {
                DateOrderArg::Dmy => DateOrder::DayFirst,
                DateOrderArg::Mdy => DateOrder::MonthFirst,
                DateOrderArg::Ymd => DateOrder::YearFirst,
            }),
            percent: self.percent.map(|scale| match scale {
                PercentArg::Fraction => PercentScale::Fraction,
                PercentArg::Points => PercentScale::Points,
            }),
            ..Default::default()
        }
    }
}

// What the commands that draw from a model take.
#[derive(Args)]
#[command(
    mut_group("Rows", require_argument("covariates")),
    mut_group("Reading", require_argument("covariates"))
)]
pub struct SimulationArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// The true value of every parameter; repeatable or comma-separated
    #[arg(long, value_name = "NAME=VALUE", required = true)]
    pub at: Vec<String>,
    /// A file of the other columns that the model reads
    #[arg(long, value_name = "FILE")]
    pub covariates: Option<PathBuf>,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: ExecutionArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print JSON at full precision, errors included
    #[arg(long, group = "format")]
    pub json: bool,
    /// Print one CSV table at full precision
    #[arg(long, group = "format")]
    pub csv: bool,
    /// Print Markdown, with pipe tables
    #[arg(long, group = "format")]
    pub markdown: bool,
    /// Print LaTeX; tables use the booktabs package
    #[arg(long, group = "format")]
    pub latex: bool,
    /// Write to a file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct ExecutionArgs {
    #[command(flatten)]
    pub output: OutputArgs,
    /// Report the seconds spent on reading and on computing
    #[arg(long)]
    pub timing: bool,
    /// Print each iteration of the search to standard error
    #[arg(long)]
    pub trace: bool,
    /// The number of threads, which does not change the result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Output", group = ArgGroup::new("figure").multiple(true))]
pub struct PlotArgs {
    /// Plot the result to a .svg or .png file
    #[arg(long, value_name = "FILE", group = "figure", value_parser = values::parse_plot_path)]
    pub plot: Option<PathBuf>,
    /// Write a self-contained page with the model, the result and its plots
    #[arg(long, value_name = "FILE.html", group = "figure", value_parser = values::parse_report_path)]
    pub report: Option<PathBuf>,
}

#[derive(Args)]
#[group(requires = "figure")]
#[command(next_help_heading = "Output")]
pub struct PanelArgs {
    /// The column on the plot's horizontal axis [default: the first numeric covariate]
    #[arg(long, value_name = "COLUMN")]
    plot_x: Option<String>,
    /// Plot a curve for each level of this column [default: the first factor]
    #[arg(long, value_name = "COLUMN")]
    plot_by: Option<String>,
    /// The panels to plot, comma-separated [default: all that apply; profiles with --ci profile]
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    panels: Vec<PanelKind>,
    /// Replace a title or a legend entry, as in --plot-label dose "Dose (mg)"; repeatable
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    plot_label: Vec<String>,
}

impl PanelArgs {
    pub fn into_options(self) -> PlotOptions {
        let panels =
            if self.panels.is_empty() { Panels::Standard } else { Panels::Only(self.panels) };
        let labels = self.plot_label.as_chunks().0.iter().cloned().map(|[old, new]| (old, new));
        PlotOptions { x: self.plot_x, by: self.plot_by, panels, labels: labels.collect() }
    }
}

/// Makes a group of options require the argument `file`.
pub fn require_argument(file: &'static str) -> impl FnOnce(ArgGroup) -> ArgGroup {
    move |group| group.requires(file)
}
