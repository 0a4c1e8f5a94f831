//! Each command: read, call the library, show.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use crate::output::{plot, report};
use crate::{ComparePlan, FittedModel, Model, Options, PredictPlan, StudyPlan, Table};
use clap::CommandFactory;

use super::arguments::*;
use super::destination::Destination;
use super::error::{CliError, CliResult};
use super::host::Host;
use super::options::{
    ExecutionArgs, ModelArgs, OutputArgs, PlotArgs, SimulationArgs, has_defaults,
};
use super::rendering::{Catalogue, ModelText};
use super::session::Session;

const STUDY_REPLICATES: usize = 1000;

/// Runs `command`. With a `host`, its objects are available as inputs, and it keeps the result.
/// A report shows `invocation` as the way to make it again.
pub fn run_command(command: Command, invocation: &str, host: Option<&mut Host>) -> CliResult {
    let session = &mut Session::new(invocation, host);
    match command {
        Command::Fit(arguments) => run_fit(session, arguments),
        Command::Test(arguments) => run_test(session, arguments),
        Command::Eval(arguments) => run_eval(session, arguments),
        Command::Derive(arguments) => run_derive(session, arguments),
        Command::Check(arguments) => run_check(session, arguments),
        Command::Models(arguments) => run_models(session, arguments),
        Command::Compare(arguments) => run_compare(session, arguments),
        Command::Simulate(arguments) => run_simulate(session, arguments),
        Command::Study(arguments) => run_study(session, arguments),
        Command::Predict(arguments) => run_predict(session, arguments),
        Command::Show(arguments) => run_show(session, arguments),
        Command::Completions { shell } => {
            // clap_complete panics if it cannot write, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "mlec", &mut script);
            Destination::Stdout.write(|out| out.write_all(&script))
        }
    }
}

fn run_fit(
    session: &mut Session,
    FitArgs { analysis, by, save, random_effects, fitting, plots, panels }: FitArgs,
) -> CliResult {
    fitting.reject_unused_replicates("add --se bootstrap or --ci bootstrap")?;
    let options = Options {
        by,
        random_effects,
        plot: panels.into_options(),
        ..fitting.to_options(&analysis.rows)?
    };
    let (model, data) = load_analysis(session, &analysis, &plots, None, &options)?;
    if options.by.is_some() {
        return run_fit_groups(session, &model, &data, &options);
    }
    let inputs = [analysis.model.path(), &analysis.data];
    let save = save.map(|path| session.check_extra_destination(&path, &inputs)).transpose()?;
    let mut fitted = None;
    if save.is_some() || session.needs_fitted_model() {
        fitted = Some(session.compute(&options, |options| model.fit_model(&data, options))?);
    }
    let mut diagnosed = None;
    if session.needs_diagnostics() {
        let (fit, diagnostics) =
            session.compute(&options, |options| model.diagnose(&data, options))?;
        session.write_plot(|| Ok(plot::fit(&fit, &diagnostics)?))?;
        session.write_report(|command| report::fit(&model, &fit, &diagnostics, command))?;
        diagnosed = Some(fit);
    }
    if let Some(fitted) = fitted {
        save.iter().try_for_each(|destination| destination.write(|out| fitted.save(out)))?;
        return session.write_fitted_model(Arc::new(fitted));
    }
    let fit = match diagnosed {
        Some(fit) => fit,
        None => session.compute(&options, |options| model.fit(&data, options))?,
    };
    session.write_result(fit)
}

fn run_fit_groups(
    session: &mut Session,
    model: &Model,
    data: &Table,
    options: &Options,
) -> CliResult {
    let groups = session.compute(options, |options| model.fit_groups(data, options))?;
    session.write_plot(|| Ok(plot::groups(&groups)?))?;
    session.write_report(|command| report::groups(model, &groups, command))?;
    let status = match groups.first().map(|group| &group.fit) {
        Some(Err(error)) if groups.iter().all(|group| group.fit.is_err()) => {
            Err(CliError::Reported(error.kind()))
        }
        _ => Ok(()),
    };
    session.write_result(groups).and(status)
}

fn run_test(
    session: &mut Session,
    TestArgs { analysis, hypothesis, each_term, fitting, plots, panels }: TestArgs,
) -> CliResult {
    let options = Options { plot: panels.into_options(), ..fitting.to_options(&analysis.rows)? };
    let (model, data) = load_analysis(session, &analysis, &plots, None, &options)?;
    let diagnose = |options: &Options| Ok(model.diagnose(&data, options)?.1);
    if each_term {
        let tests = session.compute(&options, |options| model.test_terms(&data, options))?;
        if session.needs_diagnostics() {
            let diagnostics = session.compute(&options, diagnose)?;
            session.write_plot(|| Ok(plot::fit(&tests.fit, &diagnostics)?))?;
            session.write_report(|command| report::terms(&model, &tests, &diagnostics, command))?;
        }
        return session.write_result(tests);
    }
    let test = session.compute(&options, |options| model.test(&data, &hypothesis, options))?;
    if session.needs_diagnostics() {
        let diagnostics = session.compute(&options, diagnose)?;
        session.write_plot(|| Ok(plot::fit(&test.fit, &diagnostics)?))?;
        session.write_report(|command| report::test(&model, &test, &diagnostics, command))?;
    }
    session.write_result(test)
}

fn run_eval(session: &mut Session, EvalArgs { analysis, at }: EvalArgs) -> CliResult {
    let options = analysis.rows.to_options();
    let (model, data) = load_analysis(session, &analysis, &PlotArgs::default(), None, &options)?;
    let evaluation = session.compute(&options, |options| model.eval(&data, &at, options))?;
    session.write_result(evaluation)
}

fn run_derive(session: &mut Session, DeriveArgs { model, output }: DeriveArgs) -> CliResult {
    reject_csv(&output)?;
    if output.markdown {
        return Err(CliError::usage(
            "a derivation has no table to print as Markdown",
            "use --latex",
        ));
    }
    session.start_output(&output, &[model.path()])?;
    let formulas = session.open_model(&model)?.derive();
    session.write_result(formulas)
}

fn run_check(
    session: &mut Session,
    CheckArgs { model, data, rows, reading, work }: CheckArgs,
) -> CliResult {
    reject_csv(&work.output)?;
    let inputs: Vec<&Path> = data.as_deref().into_iter().chain([model.path()]).collect();
    session.start(&work, &PlotArgs::default(), &inputs)?;
    let (model, options) = (session.open_model(&model)?, rows.to_options());
    let read = |path| {
        session
            .read_table(reading.to_read_options(&rows), |format| model.read(path, format, &options))
    };
    let data = data.as_deref().map(read).transpose()?;
    let checked = session.compute(&options, |options| model.check(data.as_deref(), options))?;
    session.write_result(checked)
}

fn run_models(session: &mut Session, ModelsArgs { name, output }: ModelsArgs) -> CliResult {
    session.start_output(&output, &[])?;
    if let Some(name) = name {
        // Compiling it gives the error, with its suggestion, for a name that is not built in.
        let model = Model::built_in(&name)?;
        let mut known = crate::built_in_models();
        let text = known.find(|(known, _)| *known == model.name()).map_or("", |(_, text)| text);
        return session.write_result(ModelText(name, text));
    }
    let described = |(name, _)| Ok((name, Model::built_in(name)?.description().to_owned()));
    let all = crate::built_in_models().map(described).collect::<CliResult<Vec<_>>>()?;
    session.write_result(Catalogue(all))
}

fn run_compare(session: &mut Session, arguments: CompareArgs) -> CliResult {
    let CompareArgs {
        data,
        models,
        with,
        variant,
        nested,
        gof,
        rows,
        fitting,
        reading,
        work,
        plots,
        panels,
    } = arguments;
    if nested && models.len() * variant.len().max(1) != 2 {
        let help = "name both, as in `mlec compare data.txt exponential weibull --nested`";
        return Err(CliError::usage("--nested needs exactly two models or variants", help));
    }
    if !gof {
        fitting.reject_unused_replicates("add --gof")?;
    }
    let options = Options { plot: panels.into_options(), ..fitting.to_options(&rows)? };
    let inputs: Vec<&Path> = models.iter().map(Path::new).chain([data.as_path()]).collect();
    session.start(&work, &plots, &inputs)?;
    let models = models
        .iter()
        .map(|model| session.find_model(model, &with).unwrap_or_else(|| Model::open(model, &with)));
    let mut models = models.collect::<Result<Vec<_>, _>>()?;
    if !variant.is_empty() {
        let pairs = models.iter().flat_map(|model| variant.iter().map(move |text| (model, text)));
        models = pairs
            .map(|(model, text)| model.variant(text, models.len() > 1))
            .collect::<Result<_, _>>()?;
    }
    let read = |format: &_| crate::read_for_comparison(&models, &with, &data, format, &options);
    let data = session.read_table(reading.to_read_options(&rows), read)?;
    let plan = ComparePlan { nested, goodness_of_fit: gof };
    let ranked = if session.needs_diagnostics() {
        let (ranked, best) = session.compute(&options, |options| {
            crate::compare_with_diagnostics(&models, &with, &data, plan, options)
        })?;
        session.write_plot(|| Ok(plot::models(&best)?))?;
        session.write_report(|command| report::models(&ranked, &best, command))?;
        ranked
    } else {
        session.compute(&options, |options| crate::compare(&models, &with, &data, plan, options))?
    };
    let status = match ranked.failed.first() {
        Some((_, error)) if ranked.models.is_empty() => Err(CliError::Reported(error.kind())),
        _ => Ok(()),
    };
    session.write_result(ranked).and(status)
}

fn run_simulate(
    session: &mut Session,
    SimulateArgs { simulation, n, seed }: SimulateArgs,
) -> CliResult {
    let options = Options { seed, ..simulation.rows.to_options() };
    let SimulationArgs { model, at, covariates, rows, reading, work } = &simulation;
    if session.is_saved_fit(model) {
        let is_plain = at.is_empty() && has_defaults(rows);
        let fitted = load_saved_fit(session, model, is_plain, work, covariates.as_deref())?;
        let read = |path| {
            session.read_table(reading.to_read_options(rows), |format| {
                fitted.read_covariates(path, format)
            })
        };
        let covariates = covariates.as_deref().map(read).transpose()?;
        let draws =
            session.compute(&options, |_| fitted.simulate(n, covariates.as_deref(), seed))?;
        return session.write_result(draws);
    } else if n.is_none() && covariates.is_none() {
        return Err(CliError::usage("the number of rows is not given", "add -n, or --covariates"));
    }
    let (model, covariates) =
        load_simulation(session, &simulation, &PlotArgs::default(), &options)?;
    if session.can_stream() {
        let mut batches =
            model.simulate_batches(&simulation.at, n, covariates.as_deref(), &options);
        let first = session
            .compute(&options, |_| batches.next().unwrap_or_else(|| Ok(Default::default())))?;
        return session.write_batches(&first, batches);
    }
    let draws = session.compute(&options, |options| {
        model.simulate(&simulation.at, n, covariates.as_deref(), options)
    })?;
    session.write_result(draws)
}

fn run_study(
    session: &mut Session,
    StudyArgs { simulation, n, epsilon, null, fitting, plots }: StudyArgs,
) -> CliResult {
    fitting.validate_for_study()?;
    let replicates = fitting.replicates.unwrap_or(STUDY_REPLICATES);
    let options = Options { replicates, ..fitting.to_options(&simulation.rows)? };
    let (model, covariates) = load_simulation(session, &simulation, &plots, &options)?;
    let plan = StudyPlan { at: simulation.at, sizes: n, epsilon, null };
    let study =
        session.compute(&options, |options| model.study(&plan, covariates.as_deref(), options))?;
    session.write_plot(|| Ok(plot::study(&study)?))?;
    session.write_report(|command| report::study(&model, &study, command))?;
    session.write_result(study)
}

fn run_predict(
    session: &mut Session,
    PredictArgs { analysis, new, quantiles, show, keep, marginal, ahead, fitting }: PredictArgs,
) -> CliResult {
    fitting.validate_for_predictions()?;
    let (options, plan) = (
        fitting.to_options(&analysis.rows)?,
        PredictPlan { quantiles, show, keep, marginal, ahead },
    );
    let AnalysisArgs { model, data, rows, reading, work } = &analysis;
    let predict = |session: &mut Session, fitted: &FittedModel, path: &Path, read_options| {
        let table = session.read_table(read_options, |format| fitted.read(path, format, &plan))?;
        let columns = session.compute(&options, |_| fitted.predict(&table, &plan))?;
        session.write_result(columns)
    };
    if session.is_saved_fit(model) {
        let is_plain = new.is_none() && has_defaults(rows) && has_defaults(&fitting);
        let fitted = load_saved_fit(session, model, is_plain, work, Some(data))?;
        predict(session, &fitted, data, reading.to_read_options(rows))
    } else if let Some(new) = &new {
        let (model, data) =
            load_analysis(session, &analysis, &PlotArgs::default(), Some(new), &options)?;
        let fitted = session.compute(&options, |options| model.fit_model(&data, options))?;
        predict(session, &fitted, new, reading.to_value_options())
    } else {
        session.start(work, &PlotArgs::default(), &[model.path(), data])?;
        let model = session.open_model(model)?;
        let data = session.read_table(reading.to_read_options(rows), |format| {
            model.read_for_prediction(data, format, &plan, &options)
        })?;
        let columns = session
            .compute(&options, |options| model.predict_fitted_rows(&data, &plan, options))?;
        session.write_result(columns)
    }
}

fn run_show(session: &mut Session, ShowArgs { file, with, output }: ShowArgs) -> CliResult {
    session.start_output(&output, &[&file])?;
    let fitted = session.load_fit(&file)?.with_reports(&with)?;
    session.write_fitted_model(Arc::new(fitted))
}

/// `is_plain` says that no option was given that only a new fit could use.
fn load_saved_fit(
    session: &mut Session,
    model: &ModelArgs,
    is_plain: bool,
    work: &ExecutionArgs,
    data: Option<&Path>,
) -> CliResult<Arc<FittedModel>> {
    if !is_plain || !model.with.is_empty() {
        let message = format!(
            "{} is a saved fit, which fixes the model, its columns and its estimates",
            model.model
        );
        return Err(CliError::usage(
            message,
            "remove --with, --column, --where, --new, --at and the fitting options",
        ));
    }
    let inputs: Vec<&Path> = data.into_iter().chain([model.path()]).collect();
    session.start(work, &PlotArgs::default(), &inputs)?;
    Ok(session.load_fit(model.path())?)
}

/// Validates the outputs, compiles the model and reads the data, with the cheapest checks first.
fn load_analysis(
    session: &mut Session,
    AnalysisArgs { model, data, rows, reading, work }: &AnalysisArgs,
    plots: &PlotArgs,
    other_input: Option<&Path>,
    options: &Options,
) -> CliResult<(Model, Arc<Table<'static>>)> {
    let inputs: Vec<&Path> = [model.path(), data].into_iter().chain(other_input).collect();
    session.start(work, plots, &inputs)?;
    let model = session.open_model(model)?;
    let data = session
        .read_table(reading.to_read_options(rows), |format| model.read(data, format, options))?;
    Ok((model, data))
}

/// Like [`load_analysis`], for a command that simulates its data from optional covariates.
fn load_simulation(
    session: &mut Session,
    SimulationArgs { model, covariates, rows, reading, work, .. }: &SimulationArgs,
    plots: &PlotArgs,
    options: &Options,
) -> CliResult<(Model, Option<Arc<Table<'static>>>)> {
    let inputs: Vec<&Path> = covariates.as_deref().into_iter().chain([model.path()]).collect();
    session.start(work, plots, &inputs)?;
    let model = session.open_model(model)?;
    let read_options = reading.to_read_options(rows);
    let read = |path| {
        session.read_table(read_options, |format| model.read_covariates(path, format, options))
    };
    let covariates = covariates.as_deref().map(read).transpose()?;
    Ok((model, covariates))
}

fn reject_csv(output: &OutputArgs) -> CliResult {
    if output.csv
        || output.output.as_ref().is_some_and(|path| super::values::has_extension(path, "csv"))
    {
        return Err(CliError::usage("this command has no table to print as CSV", "use --json"));
    }
    Ok(())
}
