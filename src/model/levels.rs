//! The levels of categorical columns, which size vectors and number the values of outcomes.

use std::sync::Arc;

use super::error::{ModelError, ModelErrorKind};
use super::input::InputSource;
use super::scope::{LevelOrigin, LevelSet, Scope};
use crate::expr::{ColumnId, Expr, Interval, Leaf};
use crate::syntax::{
    Argument, FormulaKind, LevelLabel, ModelFile, Modifier, Name, Span, StatementKind,
};

/// The number of levels that a model is checked with before data supply them.
pub(super) const PLACEHOLDER_LEVEL_COUNT: usize = 3;

/// The labels `1` to `count`.
pub(super) fn number_levels(count: usize) -> Vec<String> {
    (1..=count).map(|level| level.to_string()).collect()
}

impl Scope {
    /// Declares the levels of `levels` statements and of categorical `data` variables.
    pub(super) fn declare_levels(&mut self, file: &ModelFile) -> Result<(), ModelError> {
        for statement in &file.statements {
            let StatementKind::Levels(column, labels) = &statement.kind else { continue };
            let set = LevelSet {
                labels: check_distinct(labels)?,
                origin: LevelOrigin::Statement,
                is_ordered: false,
                span: column.span.clone(),
            };
            if let Some(first) = self.level_sets.insert(column.text.clone(), set) {
                let (statement, line) = (format!("`levels {}`", column.text), first.span.line());
                let kind = ModelErrorKind::DuplicateStatement { statement, line };
                return Err(kind.with_span(&column.span));
            }
        }
        for declaration in file.iter_data().filter(|declaration| declaration.is_categorical()) {
            if !declaration.domain.is_real_line() {
                let requirement = "no domain: its values are the indices of its levels";
                let span = &declaration.name.span;
                return Err(ModelError::unsupported("a categorical variable", requirement, span));
            }
            self.require_levels(&declaration.name, file).is_ordered =
                declaration.has_modifier(Modifier::Ordered);
        }
        Ok(())
    }

    /// The levels of `column`, which are added if they are new.
    pub(super) fn require_levels(&mut self, column: &Name, file: &ModelFile) -> &mut LevelSet {
        self.level_sets.entry(column.text.clone()).or_insert_with(|| {
            let (labels, origin) = match file.resolved_levels.get(&column.text) {
                Some(labels) => (labels.clone(), LevelOrigin::Resolved),
                None => (number_levels(PLACEHOLDER_LEVEL_COUNT), LevelOrigin::Placeholder),
            };
            LevelSet { labels: labels.into(), origin, is_ordered: false, span: column.span.clone() }
        })
    }

    /// Lowers `levels(column)`.
    pub(super) fn count_levels(
        &self,
        arguments: &[Argument],
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let set =
            match_column_argument(arguments).and_then(|column| self.level_sets.get(&column.text));
        let requirement = "a column that is `categorical` or `ordered`, has a `levels` statement or sizes a vector";
        let set = set.ok_or_else(|| ModelError::unsupported("`levels(...)`", requirement, span))?;
        Ok((set.labels.len() as f64).into())
    }

    /// The 1-based index of each row's level in `column`. `None` if its levels are not declared.
    pub(super) fn add_level_index(&mut self, column: &Name) -> Option<Expr> {
        let labels = self.level_sets.get(&column.text)?.labels.clone();
        let range = Interval::new(1.0, labels.len() as f64).with_integer(true);
        Some(self.add_input(&column.text, &column.span, InputSource::LevelIndex(labels), range))
    }

    /// The level index of the categorical outcome `name`, and the index of `label`, which is 1
    /// while the levels are placeholders.
    pub(super) fn lower_level_comparison(&mut self, name: &Name, label: &str) -> Option<[Expr; 2]> {
        let index = match self.find_alias(&name.text) {
            Some(input) => Expr::leaf(Leaf::Column(ColumnId(input)), Interval::ANY),
            None if self.is_categorical_variable(&name.text) => self.add_level_index(name)?,
            None => return None,
        };
        let Some(Leaf::Column(ColumnId(input))) = index.as_leaf() else { return None };
        let InputSource::LevelIndex(labels) = &self.inputs[input].source else { return None };
        let is_placeholder =
            self.level_sets.get(&self.inputs[input].name)?.origin == LevelOrigin::Placeholder;
        let position =
            labels.iter().position(|known| known == label).or(is_placeholder.then_some(0))?;
        Some([index, (position as f64 + 1.0).into()])
    }
}

/// The name in an argument list that consists of one name.
pub(super) fn match_column_argument(arguments: &[Argument]) -> Option<&Name> {
    match arguments {
        [Argument { name: None, value }] if let FormulaKind::Name(column) = &*value.kind => {
            Some(column)
        }
        _ => None,
    }
}

fn check_distinct(labels: &[LevelLabel]) -> Result<Arc<[String]>, ModelError> {
    let mut seen = std::collections::HashSet::new();
    match labels.iter().find(|label| !seen.insert(&label.text)) {
        Some(LevelLabel { text, span }) => {
            let (statement, line) = (format!("the level `{text}`"), span.line());
            Err(ModelErrorKind::DuplicateStatement { statement, line }.with_span(span))
        }
        None => Ok(labels.iter().map(|label| label.text.clone()).collect()),
    }
}
