//! Results as JSON, at full precision. Each function returns a lazily serialised view.

#![allow(non_camel_case_types, reason = "`object!` names each field's type after the field")]

use std::io;

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::keywords;
use super::problem::Problem;
use crate::data::Labels;
use crate::error::Error;
use crate::fit::Sides;
use crate::fit::results::{
    Checked, Columns, Comparison, Estimate, Evaluation, Fit, Group, Integration, Mass, Matrix,
    Nested, RandomEffects, Reference, Regression, Sample, Simulated, Statistic, Study,
    StudyParameter, TermTests, Test, Values,
};

/// A value with these fields, in this order.
macro_rules! object {
    ($($(#[$attribute:meta])* $key:ident: $value:expr),* $(,)?) => {{
        #[derive(Serialize)]
        struct Object<$($key),*> { $($(#[$attribute])* $key: $key),* }
        Object { $($key: $value),* }
    }};
}

/// Elapsed time by phase.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Seconds {
    /// Opening and reading the data.
    pub read: f64,
    /// All other work except writing the result.
    pub fit: f64,
}

/// Writes one of this module's views as a line, with a `seconds` field if there is one.
pub fn write(
    mut out: impl io::Write,
    view: impl Serialize,
    seconds: Option<Seconds>,
) -> io::Result<()> {
    let timed = object! {
        #[serde(flatten)] view: view,
        #[serde(flatten)] timing: seconds.map(|seconds| object! { seconds: seconds }),
    };
    serde_json::to_writer(&mut out, &timed)?;
    out.write_all(b"\n")
}

/// A fit.
pub fn fit(fit: &Fit) -> impl Serialize {
    let ratio = |ratio| {
        object! { kind: keywords::format_ratio_kind(ratio), #[serde(flatten)] rest: serialize_estimate(&ratio.estimate) }
    };
    object! {
            model: &fit.model,
            #[serde(flatten)] sample: serialize_sample(&fit.sample),
            loglik: JsonFloat(fit.loglik),
            aic: JsonFloat(fit.aic),
            bic: JsonFloat(fit.bic),
            #[serde(flatten)] integrated: fit.integration.as_ref().map(serialize_integration),
            #[serde(flatten)] effects: (!fit.random_effects.is_empty()).then(|| serialize_random_effects(&fit.random_effects)),
            iterations: fit.iterations,
            search: object! {
                proof: fit.search.proof.map(keywords::format_proof),
                starts: fit.search.start_count,
                agreeing: fit.search.agreeing_count,
                complete: fit.search.is_complete,
            },
            level: fit.level,
    #[serde(flatten)] one_sided: (fit.sides != Sides::Both).then(|| object! { interval: fit.sides }),
            se_method: keywords::format_covariance_method(fit.errors),
            ci_method: keywords::format_interval_method(fit.intervals),
            clusters: fit.clusters,
            residual_df: fit.residual_df.map(JsonNumber),
            regressions: JsonArray(fit.regressions.iter().map(serialize_regression)),
            notes: &fit.notes,
            parameters: JsonArray(fit.parameters.iter().map(serialize_estimate)),
            reports: JsonArray(fit.reports.iter().map(serialize_estimate)),
            ratios: JsonArray(fit.ratios.iter().map(ratio)),
            covariance: serialize_matrix(&fit.covariance),
        }
}

/// Each group's fit or error. If every group failed, the first error is the whole result's too.
pub fn groups(groups: &[Group]) -> impl Serialize {
    let each = groups.iter().map(|group| {
        object! {
            group: &group.name,
            #[serde(flatten)] fitted: group.fit.as_ref().ok().map(fit),
            #[serde(flatten)] failed: group.fit.as_ref().err().map(serialize_error),
        }
    });
    let errors: Option<Vec<&Error>> = groups.iter().map(|group| group.fit.as_ref().err()).collect();
    let first = errors.and_then(|errors| errors.first().copied());
    object! { groups: JsonArray(each), #[serde(flatten)] failed: first.map(serialize_error) }
}

/// The tests of a hypothesis.
pub fn test(test: &Test) -> impl Serialize {
    let bootstrap = match test.reference {
        Reference::Bootstrap { replicates, failed } => {
            Some(object! { replicates: replicates, failed: failed })
        }
        Reference::ChiSquare | Reference::ChiSquareMixture => None,
    };
    object! {
        hypothesis: &test.hypothesis,
        df: test.df,
        reference: keywords::format_null_distribution(test.reference),
        bootstrap: bootstrap,
        #[serde(flatten)] tests: serialize_by_test(keywords::list_statistics(test).map(|s| s.map(serialize_statistic))),
        notes: &test.notes,
        fit: fit(&test.fit),
        null_fit: fit(&test.null_fit),
    }
}

/// The tests of each regression term.
pub fn terms(tests: &TermTests) -> impl Serialize {
    let terms = tests.terms.iter().map(|term| {
        let [lr, wald] = [term.lr, term.wald].map(|test| test.map(serialize_statistic));
        object! { name: &term.name, df: term.df, lr: lr, wald: wald }
    });
    object! { terms: JsonArray(terms), notes: &tests.notes, fit: fit(&tests.fit) }
}

/// The likelihood and its derivatives at a point.
pub fn evaluation(evaluation: &Evaluation) -> impl Serialize {
    let at =
        evaluation.at.iter().map(|(name, value)| object! { name: name, value: JsonFloat(*value) });
    object! {
        model: &evaluation.model,
        #[serde(flatten)] sample: serialize_sample(&evaluation.sample),
        at: JsonArray(at),
        likelihood: JsonFloat(evaluation.likelihood),
        loglik: JsonFloat(evaluation.loglik),
        score: serialize_vector(&evaluation.score),
        hessian: serialize_matrix(&evaluation.hessian),
        expected_information: evaluation.expected_information.as_ref().map(serialize_matrix),
        notes: &evaluation.notes,
    }
}

/// The result of a model check.
pub fn checked(checked: &Checked) -> impl Serialize {
    object! {
        model: &checked.model,
        parameters: &checked.parameters,
        needs: &checked.columns,
        #[serde(flatten)] sample: checked.sample.as_ref().map(serialize_sample),
        mass: keywords::format_normalization(checked.mass),
        integral: match checked.mass {
            Mass::One => Some(JsonFloat(1.0)),
            Mass::Constant(integral) => Some(JsonFloat(integral)),
            Mass::ByRow | Mass::NotClaimed | Mass::Unknown => None,
        },
    }
}

/// Ranked models. If every model failed, the first error is the whole result's too.
pub fn comparison(comparison: &Comparison) -> impl Serialize {
    let models = comparison.models.iter().map(|model| {
        let each = |all: Option<[f64; 3]>| [0, 1, 2].map(|i| all.map(|all| JsonFloat(all[i])));
        let ([ks, cvm, ad], [ks_p, cvm_p, ad_p]) = (each(model.distances), each(model.p_values));
        object! {
            name: &model.fit.model,
            kind: keywords::format_model_kind(model),
            loglik: JsonFloat(model.fit.loglik),
            aic: JsonFloat(model.fit.aic),
            bic: JsonFloat(model.fit.bic),
            aicc: JsonFloat(model.aicc),
            delta_aic: JsonFloat(model.delta_aic),
            weight: JsonFloat(model.weight),
            ks: ks, cvm: cvm, ad: ad, ks_p: ks_p, cvm_p: cvm_p, ad_p: ad_p,
            parameters: JsonArray(model.fit.parameters.iter().map(serialize_estimate)),
            notes: &model.fit.notes,
        }
    });
    let failed = comparison.failed.iter();
    let failed = failed
        .map(|(name, why)| object! { name: name, #[serde(flatten)] why: serialize_error(why) });
    let none_fits = comparison.failed.first().filter(|_| comparison.models.is_empty());
    let nested = comparison.nested.as_ref().map(|nested: &Nested| {
        object! {
            smaller: &nested.smaller,
            larger: &nested.larger,
            df: nested.df,
            reference: nested.reference.map(keywords::format_null_distribution),
            lr: nested.lr.if_defined().map(serialize_statistic),
            wald: nested.wald.map(serialize_statistic),
        }
    });
    object! {
        #[serde(flatten)] sample: serialize_sample(&comparison.sample),
        models: JsonArray(models),
        failed: JsonArray(failed),
        nested: nested,
        notes: &comparison.notes,
        #[serde(flatten)] none_fits: none_fits.map(|(_, error)| serialize_error(error)),
    }
}

/// A Monte Carlo study.
pub fn study(study: &Study) -> impl Serialize {
    let sizes = study.sizes.iter().map(|size| {
        object! {
            n: size.n,
            parameters: JsonArray(size.parameters.iter().map(serialize_study_parameter)),
            rejection: serialize_by_test(size.rejection.map(|rate| rate.map(|rate| JsonFloat(rate.value)))),
            rejection_mc_error: serialize_by_test(size.rejection.map(|rate| rate.map(|rate| JsonFloat(rate.error)))),
            failed: size.failed,
        }
    });
    object! {
        model: &study.model,
        replicates: study.replicates,
        level: study.level,
        null: &study.null,
        null_is_true: study.null_is_true,
        sizes: JsonArray(sizes),
        notes: &study.notes,
    }
}

/// Draws or predictions, by column.
pub fn columns(columns: &Columns) -> impl Serialize {
    column_batches(columns, std::iter::empty())
}

/// The same for `first` and the batches that follow it, which are produced again for each column.
pub fn column_batches(
    first: &Columns,
    rest: impl Iterator<Item = Result<Columns, Error>> + Clone,
) -> impl Serialize {
    let each = first.columns.iter().enumerate().map(move |(index, (name, values))| {
        object! { name: name, values: JsonColumn { first: values, rest: rest.clone(), index } }
    });
    object! { columns: JsonArray(each), notes: &first.notes }
}

/// Models by name and description.
pub fn catalogue(models: &[(&str, String)]) -> impl Serialize {
    let each = models.iter().map(|(name, text)| object! { name: name, description: text });
    object! { models: JsonArray(each) }
}

/// One model's source.
pub fn source(name: &str, text: &str) -> impl Serialize {
    object! { name: name, text: text }
}

/// An error.
pub fn problem(problem: &Problem) -> impl Serialize + use<> {
    let span = problem.span.as_ref();
    let error = object! {
        kind: keywords::format_error_kind(problem.kind),
        message: problem.line(),
        file: span.map(|span| span.source.origin.clone()),
        line: span.map(|span| span.line()),
        help: problem.help.clone(),
    };
    object! { error: error }
}

fn serialize_error(error: &Error) -> impl Serialize {
    problem(&error.into())
}

fn serialize_sample(sample: &Sample) -> impl Serialize {
    object! {
        n: JsonNumber(sample.n),
        rows: sample.rows,
        rows_dropped: sample.rows_dropped,
        rows_filtered: sample.rows_filtered,
        censored: sample.censored.map(JsonNumber),
        columns: &*sample.columns,
    }
}

fn serialize_integration(integration: &Integration) -> impl Serialize {
    let groupings =
        integration.groupings.iter().map(|(name, count)| object! { name: name, levels: count });
    object! {
        integration: object! {
            method: integration.method,
            nodes: integration.nodes,
            reml: integration.is_restricted,
            groupings: JsonArray(groupings),
        },
    }
}

fn serialize_random_effects(effects: &[RandomEffects]) -> impl Serialize {
    let rows = effects.iter().flat_map(|effect| {
        effect.levels.iter().zip(effect.estimates.iter().zip(&effect.sds)).map(move |(level, (&estimate, &sd))| {
            object! { name: &effect.name, group: &effect.group, level: level, estimate: JsonFloat(estimate), sd: JsonFloat(sd) }
        })
    });
    object! { random_effects: JsonArray(rows) }
}

fn serialize_regression(regression: &Regression) -> impl Serialize {
    let levels = regression.reference_levels.iter();
    object! {
        parameter: &regression.parameter,
        link: keywords::format_link(regression.link),
        reference_levels: JsonArray(levels.map(|(factor, level)| object! { factor: factor, level: level })),
    }
}

fn serialize_estimate(estimate: &Estimate) -> impl Serialize {
    object! {
        name: &estimate.name,
        estimate: JsonFloat(estimate.estimate),
        se: estimate.se.map(JsonFloat),
        z: estimate.z.map(JsonFloat),
        p: estimate.p.map(JsonFloat),
        lower: estimate.lower.map(JsonFloat),
        upper: estimate.upper.map(JsonFloat),
        position: keywords::format_position(estimate.position),
    }
}

fn serialize_study_parameter(parameter: &StudyParameter) -> impl Serialize {
    let StudyParameter { mean, sd, coverage, beyond_epsilon, ks_to_normal, .. } = parameter;
    let serialize_part = |part: fn(&Simulated) -> f64| {
        object! {
            mean: JsonFloat(part(mean)),
            sd: JsonFloat(part(sd)),
            coverage: coverage.as_ref().map(part).map(JsonFloat),
            beyond_epsilon: JsonFloat(part(beyond_epsilon)),
            ks_to_normal: JsonFloat(part(ks_to_normal)),
        }
    };
    object! {
        name: &parameter.name,
        truth: JsonFloat(parameter.truth),
        #[serde(flatten)] values: serialize_part(|statistic| statistic.value),
        bias: JsonFloat(mean.value - parameter.truth),
        rmse: JsonFloat(parameter.rmse),
        asymptotic_sd: parameter.asymptotic_sd.map(JsonFloat),
        epsilon: JsonFloat(parameter.epsilon),
        mc_error: serialize_part(|statistic| statistic.error),
    }
}

fn serialize_statistic(Statistic { statistic, p }: Statistic) -> impl Serialize {
    object! { statistic: JsonFloat(statistic), p: JsonFloat(p) }
}

fn serialize_by_test<T: Serialize>([lr, wald, wald_null, score]: [T; 4]) -> impl Serialize {
    object! { lr: lr, wald: wald, wald_null: wald_null, score: score }
}

fn serialize_matrix(matrix: &Matrix) -> impl Serialize {
    JsonArray(matrix.iter().map(|row| serialize_vector(row)))
}

fn serialize_vector(vector: &[Option<f64>]) -> impl Serialize {
    JsonArray(vector.iter().map(|entry| entry.map(JsonFloat)))
}

/// A number. JSON has no infinities, so they are strings; NaN is null.
struct JsonFloat(f64);

impl Serialize for JsonFloat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("inf"),
            f64::NEG_INFINITY => serializer.serialize_str("-inf"),
            value => serializer.serialize_f64(value),
        }
    }
}

/// A number that is written as an integer when it is one.
struct JsonNumber(f64);

impl Serialize for JsonNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 as i32 {
            integer if f64::from(integer) == self.0 => serializer.serialize_i32(integer),
            _ => JsonFloat(self.0).serialize(serializer),
        }
    }
}

struct JsonArray<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for JsonArray<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

struct JsonColumn<'a, I> {
    first: &'a Values,
    /// The later batches, in which the column is at `index`.
    rest: I,
    index: usize,
}

impl<I: Iterator<Item = Result<Columns, Error>> + Clone> Serialize for JsonColumn<'_, I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sequence = serializer.serialize_seq(None)?;
        let mut append = |values: &Values| match values {
            Values::Numbers(numbers) => numbers
                .iter()
                .try_for_each(|&number| sequence.serialize_element(&JsonNumber(number))),
            Values::Labels(Labels { codes, levels }) => codes
                .iter()
                .try_for_each(|&code| sequence.serialize_element(&levels.get(code as usize))),
        };
        append(self.first)?;
        for batch in self.rest.clone() {
            append(&batch.map_err(S::Error::custom)?.columns[self.index].1)?;
        }
        sequence.end()
    }
}
