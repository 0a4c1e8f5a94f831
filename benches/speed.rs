//! Times the library on generated data: `cargo bench`, or `cargo bench -- NAME` for a subset.
//!
//! With `--write DIRECTORY` it writes the fits' data and commands there instead, for `peers.py`.

use std::fmt::Write as _;
use std::hint::black_box;
use std::time::Instant;

use mlec::{ComparePlan, Error, Errors, Intervals, Model, Options, StudyPlan, Table, Values};
use num_dual::{Dual2SVec64, DualNum};

const MILLION: usize = 1_000_000;
const TYPED_WEIBULL: &str =
    "data x > 0 \n param k > 0, s > 0 \n density = k / s * (x / s)^(k - 1) * exp(-(x / s)^k)";
const TYPED_T: &str = "data x \n param m \n param s > 0, v > 0
    density = gamma((v + 1) / 2) / (gamma(v / 2) * sqrt(v * pi) * s) * (1 + ((x - m) / s)^2 / v)^(-(v + 1) / 2)";
const TYPED_MIXTURE: &str = "data x \n param a, b \n param s > 0, t > 0, w in [0, 1]
    density = (w * exp(-((x - a) / s)^2 / 2) / s + (1 - w) * exp(-((x - b) / t)^2 / 2) / t) / sqrt(2 * pi)";
const NO_CDF: &str =
    "data x > 0 \n param a > 0, r > 0 \n density = a * r * (1 - exp(-r * x))^(a - 1) * exp(-r * x)
    censored right if event == 0";

const VECTOR_MIXTURE: &str = "data x \n param mu[5] increasing \n param sigma[5] > 0, w[5] simplex
    density = sum(w[k] * normal(x | mu[k], sigma[k]) for k in 1..5)";
const HAZARD_ONLY: &str = "data x > 0 \n param level > 0, power > -1, decay
    hazard = level * x^power * exp(-decay * x) \n censored right if event == 0";

/// The first this many fits have a peer in `peers.py`.
const PEER_WORKLOAD_COUNT: usize = 15;

type Data = Vec<(String, Vec<f64>)>;

type Task<'a> = &'a dyn Fn() -> Result<(), Error>;

/// A fit: its name, its model, a statement to add, and its data.
type Workload = (&'static str, &'static str, &'static str, fn() -> Data);

const FITS: &[Workload] = &[
    ("normal", "normal", "", || simulate_sample("normal", "mu = 170, sigma = 8", 10 * MILLION)),
    ("gamma", "gamma", "", || simulate_sample("gamma", "shape = 2.5, rate = 0.025", 10 * MILLION)),
    ("censored", "weibull", "censored right if event == 0", || simulate_censored(MILLION)),
    ("student", "student_t", "", || simulate_student(MILLION)),
    ("gev", "gev", "", || {
        simulate_sample("gev", "location = 30, scale = 6, shape = 0.15", MILLION)
    }),
    ("mixture", "normal_mixture", "", || simulate_mixture(MILLION)),
    ("logit", "bernoulli", "regress p ~ .", || {
        simulate_regression("bernoulli", "p", "", 20, MILLION)
    }),
    ("counts", "negative_binomial", "regress mu ~ .", || {
        simulate_regression("negative_binomial", "mu", "size = 2,", 10, MILLION)
    }),
    ("groups", "weibull", "", simulate_groups),
    ("small", "weibull", "", || simulate_weibull(200)),
    ("ordered", "ordered_logit", "regress ~ .", simulate_ordered),
    ("multinomial", "multinomial_logit", "regress ~ .", simulate_multinomial),
    ("vector-mixture", VECTOR_MIXTURE, "", simulate_vector_mixture),
    ("tweedie", "tweedie", "regress mu ~ .", || {
        simulate_regression("tweedie", "mu", "dispersion = 2, power = 1.5,", 10, 50_000)
    }),
    ("hazard", HAZARD_ONLY, "", || simulate_censored(200_000)),
    ("student-typed", TYPED_T, "", || simulate_student(MILLION)),
    ("student-typed-300", TYPED_T, "", || simulate_student(300)),
    ("student-1e3", "student_t", "", || simulate_student(1000)),
    ("student-1e4", "student_t", "", || simulate_student(10_000)),
    ("student-1e5", "student_t", "", || simulate_student(100_000)),
    ("student-1e7", "student_t", "", || simulate_student(10 * MILLION)),
    ("mixture-typed", TYPED_MIXTURE, "", || simulate_mixture(MILLION)),
    ("laplace", "laplace", "", || simulate_student(MILLION)),
    ("censored-gamma", "gamma", "censored right if event == 0", || simulate_censored(100_000)),
    ("censored-no-cdf", NO_CDF, "", || simulate_censored(100_000)),
    ("logit-60", "bernoulli", "regress p ~ .", || {
        simulate_regression("bernoulli", "p", "", 60, 200_000)
    }),
    ("logit-300", "bernoulli", "regress p ~ .", || {
        simulate_regression("bernoulli", "p", "", 300, 50_000)
    }),
    ("logit-500-levels", "bernoulli", "regress p ~ z0 + factor(level)", simulate_many_levels),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [option, directory] = &arguments[..]
        && option == "--write"
    {
        return Ok(write_workloads(directory)?);
    }
    let is_selected = |name: &str| {
        arguments.is_empty() || arguments.iter().any(|word| name.starts_with(word.as_str()))
    };
    if is_selected("kernel") {
        benchmark_kernel()?;
    }
    for (name, text, with, make) in FITS.iter().filter(|workload| is_selected(workload.0)) {
        let data = make();
        let (table, options) = (
            build_table(&data)?,
            Options { by: (*name == "groups").then(|| "g".into()), ..Options::default() },
        );
        // Compiling, the search and the checks all count.
        report_time(name, || match options.by {
            Some(_) => load_model(text, with)?.fit_groups(&table, &options).map(drop),
            None => load_model(text, with)?.fit(&table, &options).map(drop),
        })?;
    }

    let (data, defaults) = (simulate_weibull(10_000), Options::default());
    let (rows, weibull, at) =
        (build_table(&data)?, load_model("weibull", "")?, "shape = 1.5, scale = 3");
    let covariates = simulate_regression("poisson", "rate", "", 5, 10_000);
    let (counts, poisson) = (build_table(&covariates)?, load_model("poisson", "regress rate ~ .")?);
    let plan = StudyPlan { at: vec![at.into()], sizes: vec![100], ..StudyPlan::default() };
    let others: [(&str, Task); 7] = [
        ("test", &|| poisson.test(&counts, &["rate.z0 = rate.z1"], &defaults).map(drop)),
        ("profile", &|| {
            poisson
                .fit(&counts, &Options { intervals: Intervals::Profile, ..defaults.clone() })
                .map(drop)
        }),
        ("bootstrap", &|| {
            weibull.fit(&rows, &Options { errors: Errors::Bootstrap, ..defaults.clone() }).map(drop)
        }),
        ("study", &|| {
            weibull
                .study(&plan, None, &Options { replicates: 10_000, ..defaults.clone() })
                .map(drop)
        }),
        ("compare", &|| {
            mlec::compare(&[], &[], &rows, ComparePlan::default(), &defaults).map(drop)
        }),
        ("simulate", &|| weibull.simulate(&[at], Some(10 * MILLION), None, &defaults).map(drop)),
        ("predict", &|| poisson.predict(&counts, None, &[0.05, 0.95], &defaults).map(drop)),
    ];
    Ok(others
        .into_iter()
        .filter(|other| is_selected(other.0))
        .try_for_each(|(name, work)| report_time(name, work))?)
}

/// The best of a few runs, in seconds.
fn measure_best_time(mut work: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    for _ in 0..7 {
        let start = Instant::now();
        work()?;
        best = best.min(start.elapsed().as_secs_f64());
        if began.elapsed().as_secs() >= 3 {
            break;
        }
    }
    Ok(best)
}

fn report_time(name: &str, work: impl FnMut() -> Result<(), Error>) -> Result<(), Error> {
    println!("{name:20}{:10.2} ms", 1e3 * measure_best_time(work)?);
    Ok(())
}

/// Value, score and Hessian of a typed Weibull on one core, against dual numbers on each row.
fn benchmark_kernel() -> Result<(), Box<dyn std::error::Error>> {
    let data = simulate_weibull(MILLION);
    let (rows, typed, options) =
        (build_table(&data)?, Model::parse(TYPED_WEIBULL)?, Options::default());
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let compiled = one_core.install(|| {
        measure_best_time(|| typed.eval(&rows, &["k = 1.4, s = 3.1"], &options).map(drop))
    })?;
    let duals = measure_best_time(|| {
        let [k, s] =
            [0, 1].map(|i| Dual2SVec64::<2>::from_re(black_box([1.4, 3.1])[i]).derivative(i));
        let row = |x: &f64| {
            (k / s * (s.recip() * *x).powd(k - 1.0) * (-(s.recip() * *x).powd(k)).exp()).ln()
        };
        black_box(data[0].1.iter().map(row).sum::<Dual2SVec64<2>>());
        Ok(())
    })?;
    println!(
        "kernel: {:.2} ns a row; Dual2SVec64 on each row: {:.2} ns",
        1e3 * compiled,
        1e3 * duals
    );
    Ok(())
}

fn write_workloads(directory: &str) -> std::io::Result<()> {
    let mut commands = String::new();
    for (name, model, with, make) in &FITS[..PEER_WORKLOAD_COUNT] {
        let data = make();
        let mut text = data.iter().map(|column| column.0.as_str()).collect::<Vec<_>>().join(",");
        for row in 0..data[0].1.len() {
            for (index, (_, values)) in data.iter().enumerate() {
                let digits = if values[row].fract() == 0.0 { 0 } else { 6 };
                let _ =
                    write!(text, "{}{:.digits$}", if index == 0 { '\n' } else { ',' }, values[row]);
            }
        }
        std::fs::write(format!("{directory}/{name}.csv"), text + "\n")?;
        let mut model = model.to_string();
        if model.contains('\n') {
            let path = format!("{directory}/{name}.model");
            std::fs::write(&path, std::mem::replace(&mut model, path.clone()))?;
        }
        let _ = writeln!(commands, "{name}\t{model}\t{with}");
    }
    std::fs::write(format!("{directory}/commands.tsv"), commands)
}

fn load_model(text: &str, with: &str) -> Result<Model, Error> {
    if text.contains('\n') { Model::parse(text) } else { Model::open(text, &[with]) }
}

fn build_table(data: &Data) -> Result<Table<'_>, Error> {
    Ok(data
        .iter()
        .try_fold(Table::new(), |table, (name, values)| table.with_numbers(name, &values[..]))?)
}

fn simulate_values(
    model: &Model,
    at: &str,
    rows: usize,
    covariates: Option<&Table>,
    seed: u64,
) -> Vec<f64> {
    let drawn =
        model.simulate(&[at], Some(rows), covariates, &Options { seed, ..Options::default() });
    match drawn.expect("a workload's data").columns.swap_remove(0).1 {
        Values::Numbers(values) => values,
        Values::Labels(_) => unreachable!("draws are numbers"),
    }
}

fn simulate_column(name: &str, at: &str, rows: usize, seed: u64) -> Vec<f64> {
    simulate_values(&Model::built_in(name).expect("a built-in model"), at, rows, None, seed)
}

fn simulate_sample(name: &str, at: &str, rows: usize) -> Data {
    vec![("x".into(), simulate_column(name, at, rows, 1))]
}

fn simulate_weibull(rows: usize) -> Data {
    simulate_sample("weibull", "shape = 1.5, scale = 3", rows)
}

fn simulate_student(rows: usize) -> Data {
    simulate_sample("student_t", "location = 5, scale = 2, df = 4", rows)
}

fn simulate_mixture(rows: usize) -> Data {
    simulate_sample("normal_mixture", "w = 0.35, mu1 = 10, sigma1 = 2, mu2 = 17, sigma2 = 3", rows)
}

fn simulate_censored(rows: usize) -> Data {
    let (event_times, censoring_times) = (
        simulate_column("weibull", "shape = 1.7, scale = 900", rows, 1),
        simulate_column("uniform", "theta = 2000", rows, 2),
    );
    let (times, events) = event_times
        .iter()
        .zip(censoring_times)
        .map(|(event_time, censoring_time)| {
            (event_time.min(censoring_time), f64::from(*event_time <= censoring_time))
        })
        .unzip();
    vec![("x".into(), times), ("event".into(), events)]
}

fn simulate_groups() -> Data {
    [
        simulate_weibull(250_000),
        vec![("g".into(), (0..250_000).map(|row| f64::from(row / 50)).collect())],
    ]
    .concat()
}

fn simulate_covariates(count: usize, rows: usize) -> Data {
    let simulate = |j: usize| simulate_column("normal", "mu = 0, sigma = 1", rows, 2 + j as u64);
    (0..count).map(|j| (format!("z{j}"), simulate(j))).collect()
}

/// Ten covariates and five levels. `choose_level` takes a row's utility for each level.
fn simulate_levels(noise: &str, choose_level: fn([f64; 5]) -> usize) -> Data {
    const ROW_COUNT: usize = 200_000;
    let covariates = simulate_covariates(10, ROW_COUNT);
    let errors = simulate_column(noise, "location = 0, scale = 1", 5 * ROW_COUNT, 1);
    let compute_utility = |row: usize, level: usize| {
        let terms = covariates.iter().zip(0..).map(|(z, j)| z.1[row] * ((j * level) as f64).sin());
        0.3 * terms.sum::<f64>() + errors[5 * row + level]
    };
    let levels = (0..ROW_COUNT)
        .map(|row| 1 + choose_level(std::array::from_fn(|k| compute_utility(row, k))));
    [vec![("x".into(), levels.map(|level| level as f64).collect())], covariates].concat()
}

fn simulate_ordered() -> Data {
    simulate_levels("logistic", |utilities| (utilities[1] + 2.5).clamp(0.0, 4.0) as usize)
}

fn simulate_multinomial() -> Data {
    simulate_levels("gumbel", |utilities| {
        (0..5).max_by(|&a, &b| utilities[a].total_cmp(&utilities[b])).unwrap_or(0)
    })
}

fn simulate_vector_mixture() -> Data {
    let components =
        [(0.0, 1.0, 20), (4.0, 1.2, 50), (9.0, 1.5, 60), (13.0, 1.0, 40), (18.0, 2.0, 30)];
    let values = components.into_iter().zip(1..).flat_map(|((mu, sigma, thousands), seed)| {
        simulate_column("normal", &format!("mu = {mu}, sigma = {sigma}"), 1000 * thousands, seed)
    });
    vec![("x".into(), values.collect())]
}

fn simulate_regression(
    name: &str,
    parameter: &str,
    others: &str,
    count: usize,
    rows: usize,
) -> Data {
    let covariates = simulate_covariates(count, rows);
    let slopes: String = (0..count)
        .map(|j| format!(", {parameter}.z{j} = {}", (j as f64).cos() / (count as f64).sqrt()))
        .collect();
    let model = load_model(name, &format!("regress {parameter} ~ .")).expect("a regression");
    let at = format!("{others} {parameter}.intercept = 0.5{slopes}");
    let x = simulate_values(&model, &at, rows, build_table(&covariates).ok().as_ref(), 1);
    [vec![("x".into(), x)], covariates].concat()
}

fn simulate_many_levels() -> Data {
    let levels = simulate_column("uniform", "theta = 500", MILLION, 99)
        .iter()
        .map(|level| level.floor())
        .collect();
    [simulate_regression("bernoulli", "p", "", 1, MILLION), vec![("level".into(), levels)]].concat()
}
