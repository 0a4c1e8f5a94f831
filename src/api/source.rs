//! Loads and compiles the source of a model.

use std::path::Path;
use std::sync::Arc;

use super::model::Model;
use crate::data::read_text;
use crate::error::{Error, OptionName};
use crate::fit::CompiledModel;
use crate::model::{self, Library, ModelError};
use crate::syntax::{ModelFile, parse_file};

const NO_STATEMENTS: &[&str] = &[];

/// The name and text of every built-in model.
pub fn built_in_models() -> impl Iterator<Item = (&'static str, &'static str)> {
    model::iter_built_in_models()
}

impl Model {
    /// Compiles the text of a `.model` file. It may call the built-in models.
    pub fn parse(text: &str) -> Result<Model, Error> {
        Model::compile("model", "the model", text, NO_STATEMENTS, Library::default())
    }

    /// [`Model::parse`] with more statements, such as `"regress p ~ age"`.
    pub fn parse_with(text: &str, with: &[impl AsRef<str>]) -> Result<Model, Error> {
        Model::compile("model", "the model", text, with, Library::default())
    }

    /// This model with more statements, under `name`.
    pub fn extend(&self, name: &str, with: &[impl AsRef<str>]) -> Result<Model, Error> {
        if with.is_empty() && name == self.name() {
            return Ok(self.clone());
        }
        let file = append_statements(self.inner().file.clone(), with)?;
        Model::from_file(name, file, self.inner().scope.library.clone())
    }

    /// One of the [`built_in_models`].
    pub fn built_in(name: &str) -> Result<Model, Error> {
        Model::built_in_with(name, NO_STATEMENTS)
    }

    /// A built-in model or a file, with more statements such as `"regress p ~ age"`. A bare name
    /// is a built-in model if there is one; `./name` is always a file.
    pub fn open(path_or_name: &str, with: &[impl AsRef<str>]) -> Result<Model, Error> {
        let (path, with_extension) = (Path::new(path_or_name), format!("{path_or_name}.model"));
        let is_bare_name = path.components().count() == 1 && path.extension().is_none();
        let file = [path, Path::new(&with_extension)]
            .into_iter()
            .find(|path| path.exists() && !path.is_dir());
        if is_bare_name && (file.is_none() || model::get_built_in_source(path_or_name).is_ok()) {
            return Model::built_in_with(path_or_name, with);
        }
        let path = file.unwrap_or(path);
        let unreadable = |error: crate::data::DataError| {
            ModelError::from(model::ModelErrorKind::UnreadableModel {
                name: path_or_name.to_owned(),
                reason: error.to_string(),
            })
        };
        let text = read_text(path).map_err(unreadable)?;
        let directory = path.parent().unwrap_or(Path::new("")).to_owned();
        let load_sibling = move |name: &str| {
            let path = directory.join(format!("{name}.model"));
            let text = path
                .is_file()
                .then(|| read_text(&path))
                .transpose()
                .map_err(|error| error.to_string())?;
            Ok(text.map(|text| (path.display().to_string(), text)))
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Model::compile(
            &name,
            &path.display().to_string(),
            &text,
            with,
            Library::with_loader(Arc::new(load_sibling)),
        )
    }

    /// This model with more `statements`, named by their text, for [`compare`](crate::compare).
    /// With `is_qualified`, the name starts with this model's.
    pub fn variant(&self, statements: &str, is_qualified: bool) -> Result<Model, Error> {
        let label = statements.trim().lines().collect::<Vec<_>>().join("; ");
        let name = match label.is_empty() {
            true => self.name().to_owned(),
            false if is_qualified => format!("{}: {label}", self.name()),
            false => label,
        };
        let mut file = self.inner().file.clone();
        file.append_statements(parse_file(OptionName::Variant.origin(), statements)?);
        Model::from_file(&name, file, self.inner().scope.library.clone())
    }

    pub(super) fn built_in_with(name: &str, with: &[impl AsRef<str>]) -> Result<Model, Error> {
        Model::compile(
            name,
            name,
            model::get_built_in_source(name).map_err(ModelError::from)?,
            with,
            Library::default(),
        )
    }

    pub(super) fn compile(
        name: &str,
        origin: &str,
        text: &str,
        with: &[impl AsRef<str>],
        library: Library,
    ) -> Result<Model, Error> {
        Model::from_file(name, append_statements(parse_file(origin, text)?, with)?, library)
    }

    fn from_file(name: &str, file: ModelFile, library: Library) -> Result<Model, Error> {
        Ok(Model(Arc::new(CompiledModel::new(model::CheckedModel::new(name, file, library)?))))
    }
}

fn append_statements(mut file: ModelFile, with: &[impl AsRef<str>]) -> Result<ModelFile, Error> {
    for statement in with {
        file.append_statements(parse_file(OptionName::With.origin(), statement.as_ref())?);
    }
    Ok(file)
}
