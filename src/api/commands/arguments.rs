//! The commands, and which options each takes. The doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser};

use super::options::{
    ExecutionArgs, FittingArgs, ModelArgs, OutputArgs, PanelArgs, PlotArgs, Reading, Rows,
    SimulationArgs, require_argument,
};
use super::values;

/// A maximum-likelihood model compiler: type a density, get a verified fit.
#[derive(Parser)]
#[command(name = "mlec", bin_name = "mlec", version, max_term_width = 100)]
#[command(after_help = "Example:\n  mlec fit normal data.txt")]
pub enum Command {
    /// Estimate a model's parameters, with standard errors and intervals
    #[command(after_help = "Examples:\n  mlec fit normal data.txt\n  \
        mlec fit bernoulli births.csv --column low --with \"regress p ~ age\"")]
    Fit(FitArgs),
    /// Test a hypothesis by likelihood ratio, Wald and score
    #[command(after_help = "Example:\n  mlec test normal data.txt \"mu = 0\" \"sigma = 1\"")]
    Test(TestArgs),
    /// Show the likelihood, score, Hessian and information at a point
    #[command(after_help = "Example:\n  mlec eval normal data.txt --at mu=0,sigma=1")]
    Eval(EvalArgs),
    /// Print the log-density, score and Hessian as formulas
    #[command(after_help = "Example:\n  mlec derive gamma --latex")]
    Derive(DeriveArgs),
    /// Check a model for errors, and that its density integrates to 1
    #[command(after_help = "Example:\n  mlec check normal data.txt")]
    Check(CheckArgs),
    /// List the built-in models, or print one to copy
    #[command(after_help = "Example:\n  mlec models weibull -o mine.model")]
    Models(ModelsArgs),
    /// Fit several models to the same rows and rank them
    #[command(after_help = "Examples:\n  mlec compare data.txt\n  \
        mlec compare data.txt exponential weibull --nested")]
    Compare(CompareArgs),
    /// Draw data from a model or a saved fit, as CSV
    #[command(after_help = "Example:\n  mlec simulate weibull --at shape=2,scale=3 -n 1000")]
    Simulate(SimulateArgs),
    /// Find the estimator's bias, variance and coverage by Monte Carlo
    #[command(after_help = "Example:\n  mlec study gamma --at shape=2,rate=1 -n 10,100,1000")]
    Study(StudyArgs),
    /// Give each row's fitted parameters, mean, quantiles or any expression, from a model or a saved fit
    #[command(after_help = "Examples:\n  \
        mlec predict poisson counts.csv --with \"regress rate ~ dose\" --new doses.csv\n  \
        mlec predict fit.json patients.csv --keep id --show \"survival = P(time > 1825)\"")]
    Predict(PredictArgs),
    /// Print a saved fit, with any further reports
    #[command(after_help = "Example:\n  mlec show fit.json --with \"report cv = sigma / mu\"")]
    Show(ShowArgs),
    /// Print a script that completes mlec's commands in a shell
    #[command(after_help = "Example:\n  source <(mlec completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct FitArgs {
    /// Fit each group of rows that share a value in this column
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["plot_x", "plot_by", "panels", "plot_label"])]
    pub by: Option<String>,
    /// Save the fit, without its rows, for `predict`, `simulate` and `show`
    #[arg(long, value_name = "FILE", conflicts_with = "by")]
    pub save: Option<PathBuf>,
    /// List each random variable's estimate and standard deviation at each level
    #[arg(long)]
    pub random_effects: bool,
    #[command(flatten)]
    pub analysis: AnalysisArgs,
    #[command(flatten)]
    pub fitting: FittingArgs,
    #[command(flatten)]
    pub plots: PlotArgs,
    #[command(flatten)]
    pub panels: PanelArgs,
}

#[derive(Args)]
pub struct TestArgs {
    #[command(flatten)]
    pub analysis: AnalysisArgs,
    /// Equations in the parameters and reports, tested jointly
    #[arg(required_unless_present = "each_term", value_parser = values::parse_trimmed, help_heading = None)]
    pub hypothesis: Vec<String>,
    /// Drop in turn each regression term that no interaction contains, and test it
    #[arg(long, conflicts_with = "hypothesis", help_heading = None)]
    pub each_term: bool,
    #[command(flatten)]
    pub fitting: FittingArgs,
    #[command(flatten)]
    pub plots: PlotArgs,
    #[command(flatten)]
    pub panels: PanelArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    /// Every parameter's value; repeatable or comma-separated
    #[arg(long, value_name = "NAME=VALUE", required = true)]
    pub at: Vec<String>,
    #[command(flatten)]
    pub analysis: AnalysisArgs,
}

#[derive(Args)]
#[command(mut_arg("csv", |csv| csv.hide(true)), mut_arg("markdown", |arg| arg.hide(true)))]
#[command(mut_arg("latex", |arg| arg.help("Print LaTeX")))]
pub struct DeriveArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
#[command(mut_arg("csv", |csv| csv.hide(true)))]
#[command(
    mut_group("Rows", require_argument("data")),
    mut_group("Reading", require_argument("data"))
)]
pub struct CheckArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// A data file to check against the model, or - for standard input
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: ExecutionArgs,
}

#[derive(Args)]
pub struct ModelsArgs {
    /// The model to print
    #[arg(conflicts_with_all = ["csv", "markdown", "latex"])]
    pub name: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The data file, or - for standard input
    pub data: PathBuf,
    /// Model files or built-in names [default: every built-in model that suits the data]
    #[arg(value_name = "MODEL")]
    pub models: Vec<String>,
    /// Add a line to each model; repeatable
    #[arg(long, value_name = "STATEMENT", allow_hyphen_values = true)]
    pub with: Vec<String>,
    /// Compare each model with this statement added, such as "regress p ~ age"; repeatable
    #[arg(long, value_name = "STATEMENT", requires = "models", allow_hyphen_values = true)]
    pub variant: Vec<String>,
    /// One of the two models is a special case of the other: verify that, and test it
    #[arg(long)]
    pub nested: bool,
    /// Give each distance a p-value, by a parametric bootstrap that refits
    #[arg(long)]
    pub gof: bool,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub fitting: FittingArgs,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: ExecutionArgs,
    #[command(flatten)]
    pub plots: PlotArgs,
    #[command(flatten)]
    pub panels: PanelArgs,
}

#[derive(Args)]
#[command(mut_arg("at", |at| at.required(false)))]
pub struct SimulateArgs {
    /// The number of rows [default: one for each row of --covariates, or a saved fit's number]
    #[arg(short, value_parser = values::parse_count)]
    pub n: Option<usize>,
    /// Seeds the draws
    #[arg(long, value_name = "S", default_value_t = crate::Options::default().seed)]
    pub seed: u64,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}

#[derive(Args)]
#[command(mut_arg("replicates", |arg| arg.help("Samples at each size [default: 1000]")))]
#[command(mut_arg("start", |arg| arg.hide(true)), mut_arg("cluster", |arg| arg.hide(true)))]
pub struct StudyArgs {
    /// The sample sizes, comma-separated
    #[arg(short, required = true, value_delimiter = ',', value_parser = values::parse_count)]
    pub n: Vec<usize>,
    /// The threshold in P(error > E) [default: each estimate's standard deviation at the smallest n]
    #[arg(long, value_name = "E", value_parser = values::parse_positive)]
    pub epsilon: Option<f64>,
    /// The hypothesis to test, for the tests' power [default: the --at point, for their size]
    #[arg(long, value_name = "EQUATION", allow_hyphen_values = true)]
    pub null: Vec<String>,
    #[command(flatten)]
    pub simulation: SimulationArgs,
    #[command(flatten)]
    pub fitting: FittingArgs,
    #[command(flatten)]
    pub plots: PlotArgs,
}

#[derive(Args)]
#[command(mut_arg("ci", |ci| ci.hide(true)))]
pub struct PredictArgs {
    /// Predict for the rows of this file, not for the fitted rows
    #[arg(long, value_name = "FILE")]
    pub new: Option<PathBuf>,
    /// The probabilities of the quantiles to give, such as 0.05,0.5,0.95
    #[arg(long, value_name = "P", value_delimiter = ',', value_parser = values::parse_probability)]
    pub quantiles: Vec<f64>,
    /// Give this expression for each row, in place of the default columns; repeatable
    #[arg(long, value_name = "NAME = EXPR", allow_hyphen_values = true)]
    pub show: Vec<String>,
    /// Copy these input columns, comma-separated
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Average over the random effects, even for the fitted levels
    #[arg(long)]
    pub marginal: bool,
    /// Forecast N rows after the last observation of each series
    #[arg(long, value_name = "N")]
    pub ahead: Option<usize>,
    #[command(flatten)]
    pub analysis: AnalysisArgs,
    #[command(flatten)]
    pub fitting: FittingArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    /// A file that `fit --save` wrote
    pub file: PathBuf,
    /// Add a `report` that needs no rows of data; repeatable
    #[arg(long, value_name = "STATEMENT", allow_hyphen_values = true)]
    pub with: Vec<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

// What every command on one model and one data file takes.
#[derive(Args)]
pub struct AnalysisArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// The data file, or - for standard input
    pub data: PathBuf,
    #[command(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub work: ExecutionArgs,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        let command = Command::command();
        command.clone().debug_assert();
        for command in command.get_subcommands() {
            let help = command.get_after_help().expect("an example").to_string();
            for line in help.lines().skip(1) {
                let line = line.trim().trim_start_matches("source <(").trim_end_matches(')');
                let words = shell_words::split(line).expect("balanced quotes");
                assert_eq!(words[1], command.get_name());
                assert!(Command::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
