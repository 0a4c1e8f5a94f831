//! Saves and loads a [`FittedModel`]. `docs/saved-fits.md` specifies the format.

mod envelope;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::model::Model;
use crate::design::schema::DesignSchema;
use crate::design::series::has_series;
use crate::error::{Error, OptionName, SavedFitFault, UsageError};
use crate::fit::level_effects::LevelEffects;
use crate::fit::serde_fields::real;
use crate::fit::{CompiledModel, Fit, FittedModel, Mass};
use crate::linalg::LowRankMatrix;
use crate::model::{CheckedModel, Library, MAX_PARAMETERS};

#[derive(Serialize, Deserialize)]
struct SavedFit {
    model: ModelSource,
    normalization: Mass,
    design: DesignSchema,
    fit: Fit,
    standardized: Standardized,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    random_effects: Vec<LevelEffects>,
}

#[derive(Serialize, Deserialize)]
struct ModelSource {
    name: String,
    text: String,
    /// The statements that the caller added.
    with: Vec<String>,
    /// The text of each model that is called, directly or not.
    called: BTreeMap<String, String>,
    /// The levels that the data supplied, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    levels: BTreeMap<String, Vec<String>>,
}

/// The estimates and their covariance in the basis of the design's standardised columns.
#[derive(Serialize, Deserialize)]
struct Standardized {
    #[serde(with = "real")]
    point: Vec<f64>,
    #[serde(with = "real")]
    covariance: Option<Vec<Vec<f64>>>,
    /// Replaces `covariance` beside a large factor: a diagonal, and the rows of two thin matrices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    factored_covariance: Option<FactoredCovariance>,
}

#[derive(Serialize, Deserialize)]
struct FactoredCovariance {
    #[serde(with = "real")]
    diagonal: Vec<f64>,
    #[serde(with = "real")]
    left: Vec<Vec<f64>>,
    #[serde(with = "real")]
    right: Vec<Vec<f64>>,
}

impl Standardized {
    fn new(fitted: &FittedModel) -> Standardized {
        let to_rows = |matrix: &DMatrix<f64>| {
            matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
        };
        let (covariance, factored_covariance) = match &fitted.covariance {
            None => (None, None),
            Some(LowRankMatrix::Dense(matrix)) => (Some(to_rows(matrix)), None),
            Some(LowRankMatrix::Factored { diagonal, left, right }) => (
                None,
                Some(FactoredCovariance {
                    diagonal: diagonal.as_slice().to_vec(),
                    left: to_rows(left),
                    right: to_rows(right),
                }),
            ),
        };
        Standardized { point: fitted.point.clone(), covariance, factored_covariance }
    }

    /// The outer `None` marks a matrix that does not match `point`.
    fn decode_covariance(&self) -> Option<Option<LowRankMatrix>> {
        let size = self.point.len();
        let to_matrix = |rows: &[Vec<f64>], width: usize| {
            has_shape(rows, size, width).then(|| DMatrix::from_fn(size, width, |i, j| rows[i][j]))
        };
        Some(match (&self.covariance, &self.factored_covariance) {
            (Some(rows), _) => Some(to_matrix(rows, size)?.into()),
            (_, Some(FactoredCovariance { diagonal, left, right })) => {
                let rank = left.first().filter(|_| diagonal.len() == size)?.len();
                Some(LowRankMatrix::Factored {
                    diagonal: diagonal.clone().into(),
                    left: to_matrix(left, rank)?,
                    right: to_matrix(right, rank)?,
                })
            }
            _ => None,
        })
    }
}

impl FittedModel {
    /// Writes versioned JSON with the model, every model that it calls, the encoding of the
    /// covariates, the estimates and their covariance, but no rows of data.
    pub fn save(&self, mut out: impl Write) -> io::Result<()> {
        let mut random_effects = self.level_effects.to_vec();
        // The effect of a single row would reveal that row, and no other table has it.
        let groupings = random_effects.iter_mut().zip(&self.compiled.model().latents.groupings);
        groupings
            .filter(|(_, grouping)| grouping.inputs.is_empty())
            .for_each(|(effects, _)| effects.clear());
        let saved = SavedFit {
            random_effects,
            model: ModelSource::new(self.compiled.model()),
            normalization: self.mass,
            design: self.schema.clone(),
            fit: self.fit.clone(),
            standardized: Standardized::new(self),
        };
        let mut features = Vec::from_iter(
            saved.standardized.factored_covariance.is_some().then_some("factored_covariance"),
        );
        features.extend((!saved.model.levels.is_empty()).then_some("levels"));
        features.extend((!saved.random_effects.is_empty()).then_some("random_effects"));
        features.extend(has_series(self.compiled.model()).then_some("series"));
        features.extend(saved.design.has_term_constants().then_some("term_constants"));
        writeln!(out, "{:#}", envelope::seal(serde_json::to_value(saved)?, features))
    }

    /// Reads a file that [`FittedModel::save`] wrote.
    pub fn load(path: &Path) -> Result<FittedModel, Error> {
        let bytes = std::fs::read(path).map_err(SavedFitFault::from);
        let fitted = bytes.and_then(|bytes| FittedModel::decode(&bytes));
        Ok(fitted.map_err(|fault| UsageError::UnreadableFit {
            origin: path.display().to_string(),
            fault,
        })?)
    }

    /// Parses the bytes that [`FittedModel::save`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<FittedModel, SavedFitFault> {
        let SavedFit {
            model,
            normalization: mass,
            design: schema,
            fit,
            standardized,
            random_effects,
        } = serde_json::from_value(envelope::unseal(bytes)?).map_err(SavedFitFault::damaged)?;
        let Model(compiled) = model.compile().map_err(SavedFitFault::damaged)?;
        let compiled = compiled.normalize(mass).map_or(compiled, Arc::new);
        let layout = schema.build_layout(compiled.model()).map_err(SavedFitFault::damaged)?;
        let (covariance, point, size) =
            (standardized.decode_covariance(), standardized.point, layout.len());
        let reported_size =
            if size > MAX_PARAMETERS { 0 } else { size.saturating_add(fit.dependent_count) };
        let is_consistent = fit.parameters.len().checked_sub(fit.dependent_count) == Some(size)
            && fit.parameters[..size].iter().map(|parameter| &parameter.name).eq(&layout.names)
            && point.len() == size
            && has_shape(&fit.covariance, reported_size, reported_size);
        let covariance = covariance
            .filter(|_| is_consistent)
            .ok_or_else(|| SavedFitFault::damaged("its estimates do not match its model"))?;
        let latents = &compiled.model().latents;
        let is_consistent = |(grouping, effects): (usize, &LevelEffects)| {
            effects.matches_model(latents, grouping, point.len())
        };
        let grouping_count =
            if compiled.model().has_random_effects() { latents.groupings.len() } else { 0 };
        if random_effects.len() != grouping_count
            || !random_effects.iter().enumerate().all(is_consistent)
        {
            return Err(SavedFitFault::damaged("its random effects do not match its model"));
        }
        Ok(FittedModel {
            level_effects: Arc::new(random_effects),
            conditioned_latents: Default::default(),
            compiled,
            mass,
            schema,
            layout,
            point,
            covariance,
            fit,
        })
    }
}

impl Model {
    /// The model's text and that of every model that it calls, as JSON for another process.
    pub fn encode(&self) -> String {
        serde_json::json!(ModelSource::new(self.inner())).to_string()
    }

    /// Compiles the result of [`Model::encode`].
    pub fn decode(json: &str) -> Result<Model, SavedFitFault> {
        let source: ModelSource = serde_json::from_str(json).map_err(SavedFitFault::damaged)?;
        source.compile().map_err(SavedFitFault::damaged)
    }
}

impl ModelSource {
    fn compile(self) -> Result<Model, Error> {
        let library = Library::from_sources(self.called);
        let model = Model::compile(&self.name, &self.name, &self.text, &self.with, library)?;
        Ok(if self.levels.is_empty() {
            model
        } else {
            Model(Arc::new(CompiledModel::new(model.inner().with_levels(self.levels)?)))
        })
    }

    fn new(model: &CheckedModel) -> ModelSource {
        let mut sources: Vec<_> =
            model.file.statements.iter().map(|statement| &statement.span.source).collect();
        sources.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let has_text =
            sources.first().is_some_and(|source| source.origin != OptionName::With.origin());
        let mut with: Vec<String> = sources.iter().map(|source| source.content.clone()).collect();
        let text = if has_text { with.remove(0) } else { String::new() };
        ModelSource {
            name: model.name.clone(),
            text,
            with,
            called: model.scope.library.list_sources(),
            levels: model.file.resolved_levels.clone(),
        }
    }
}

fn has_shape<T>(rows: &[Vec<T>], row_count: usize, column_count: usize) -> bool {
    rows.len() == row_count && rows.iter().all(|row| row.len() == column_count)
}
