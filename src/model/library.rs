//! Finds the models that a model calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::callee::Callee;
use super::error::{ModelError, ModelErrorKind, suggest};
use crate::expr::ensure_sufficient_stack;
use crate::syntax::{ModelFile, Name, Span, parse_file};

static BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/models.rs"));

/// The name and text of every built-in model.
pub fn iter_built_in_models() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILT_IN.iter().copied()
}

/// Whether `span` is part of a built-in model, whose formulas the test suite verifies.
pub(super) fn is_built_in(span: &Span) -> bool {
    iter_built_in_models().any(|(_, text)| text == span.source.content)
}

pub fn get_built_in_source(name: &str) -> Result<&'static str, ModelErrorKind> {
    let found = BUILT_IN.iter().find(|(known, _)| *known == name);
    found.map(|(_, text)| *text).ok_or_else(|| {
        let suggestion = suggest(name, BUILT_IN.iter().map(|(known, _)| *known));
        ModelErrorKind::UnknownModel { name: name.to_owned(), suggestion }
    })
}

/// Loads the model of a given name from the calling model's directory. Returns its path and source,
/// if it exists.
pub type ModuleLoader = Arc<dyn Fn(&str) -> Result<Option<(String, String)>, String> + Send + Sync>;

/// The origin of a callee's source, and its resolved levels.
type CalleeKey = (String, BTreeMap<String, Vec<String>>);

#[derive(Clone, Default)]
pub struct Library {
    loader: Option<ModuleLoader>,
    /// The names of the models that are being loaded, outermost first.
    call_stack: Vec<String>,
    cache: Arc<Mutex<HashMap<CalleeKey, Arc<Callee>>>>,
    /// The source of each model that has been loaded, by name.
    sources: Arc<Mutex<BTreeMap<String, String>>>,
    /// Whether `sources` came from a saved fit, and so precede the built-in models.
    is_restored: bool,
}

/// Lowers a called model. It is a parameter because lowering is what loads callees.
pub(super) type CalleeBuilder = fn(&Name, &ModelFile, Library) -> Result<Callee, ModelError>;

impl Library {
    pub fn with_loader(loader: ModuleLoader) -> Library {
        Library { loader: Some(loader), ..Library::default() }
    }

    /// The library whose [`Library::list_sources`] these are.
    pub fn from_sources(sources: BTreeMap<String, String>) -> Library {
        Library { sources: Arc::new(Mutex::new(sources)), is_restored: true, ..Library::default() }
    }

    /// The name and source of every model that has been called, built-in models included.
    pub fn list_sources(&self) -> BTreeMap<String, String> {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn is_loading_callee(&self) -> bool {
        !self.call_stack.is_empty()
    }

    /// `levels` are the `ModelFile::resolved_levels` of the callee.
    pub(super) fn load_callee(
        &self,
        name: &Name,
        levels: BTreeMap<String, Vec<String>>,
        build: CalleeBuilder,
    ) -> Result<Arc<Callee>, ModelError> {
        let (origin, text, loader) =
            self.load_source(&name.text).map_err(|kind| kind.with_span(&name.span))?;
        let lock_cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (origin, levels);
        if let Some(callee) = lock_cache().get(&key) {
            return Ok(callee.clone());
        }
        let call_stack = [&self.call_stack[..], std::slice::from_ref(&name.text)].concat();
        if self.call_stack.contains(&name.text) {
            let path = call_stack.join(" calls ");
            return Err(ModelErrorKind::CircularDefinition { name: name.text.clone(), path }
                .with_span(&name.span));
        }
        let file = ModelFile { resolved_levels: key.1.clone(), ..parse_file(&key.0, &text)? };
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).insert(name.text.clone(), text);
        let library = Library { loader, call_stack, ..self.clone() };
        let callee = Arc::new(ensure_sufficient_stack(|| build(name, &file, library))?);
        lock_cache().insert(key, callee.clone());
        Ok(callee)
    }

    /// Returns the origin and source of a model, and the loader for the models that it calls.
    fn load_source(
        &self,
        name: &str,
    ) -> Result<(String, String, Option<ModuleLoader>), ModelErrorKind> {
        if self.is_restored
            && let Some(text) = self.list_sources().remove(name)
        {
            return Ok((name.to_owned(), text, None));
        }
        let file = self.loader.as_ref().map_or(Ok(None), |loader| loader(name));
        let file = file
            .map_err(|reason| ModelErrorKind::UnreadableModel { name: name.to_owned(), reason })?;
        match (file, get_built_in_source(name)) {
            (Some((_, file_text)), Ok(text))
                if !split_tokens(&file_text).eq(split_tokens(text)) =>
            {
                Err(ModelErrorKind::AmbiguousModel { name: name.to_owned() })
            }
            (Some((path, file_text)), Err(_)) => Ok((path, file_text, self.loader.clone())),
            (_, text) => Ok((name.to_owned(), text?.to_owned(), None)),
        }
    }
}

/// Splits source text at whitespace, without comments and the `main` marker, which do not affect
/// the distribution.
fn split_tokens(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter_map(|line| line.split('#').next())
        .flat_map(str::split_whitespace)
        .filter(|token| *token != "main")
}
