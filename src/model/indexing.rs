//! Lowers the elements of vector parameters, and records the conditions on their indices.

use std::sync::Arc;

use super::domain::DomainConstraint;
use super::error::{ModelError, ModelErrorKind};
use super::parameter::VectorElement;
use super::scope::{LevelOrigin, Scope, Symbol, Vector};
use crate::expr::{Expr, Leaf, Unary};
use crate::syntax::{Argument, Formula, FormulaKind, Modifier, Name, Span};

impl Scope {
    pub(super) fn find_vector(&self, name: &str) -> Option<&Arc<Vector>> {
        match self.declared.get(name) {
            Some((Symbol::Vector(vector), _)) => Some(vector),
            _ => None,
        }
    }

    /// The vector that the parameter `name` is an element of, and its position there.
    pub(super) fn locate_element(&self, name: &str) -> Option<VectorElement> {
        let (vector_name, _) = name.split_once('[')?;
        let vector = self.find_vector(vector_name)?;
        Some(VectorElement {
            vector: vector_name.to_owned(),
            position: vector.elements.iter().position(|element| element.text == name)?,
            length: vector.elements.len(),
            is_increasing: vector.modifiers.contains(&Modifier::Increasing),
            is_simplex: vector.has_dependent_element,
        })
    }

    /// The last element of each simplex, which the others determine, with the names of the others.
    pub fn list_dependent_elements(&self) -> Vec<(Name, Vec<String>)> {
        let mut found = Vec::new();
        for (symbol, _) in self.declared.values() {
            if let Symbol::Vector(vector) = symbol
                && vector.has_dependent_element
                && let Some((last, others)) = vector.elements.split_last()
            {
                found.push((last.clone(), others.iter().map(|name| name.text.clone()).collect()));
            }
        }
        found.sort_by_key(|(name, _): &(Name, _)| (name.span.range.start, name.text.clone()));
        found
    }

    /// The label and the value of an argument of a model. A vector stands for its elements, except
    /// the 0 of a `baseline`.
    pub(super) fn lower_argument(
        &mut self,
        Argument { name: label, value }: &Argument,
    ) -> Result<Vec<(Option<Name>, Expr)>, ModelError> {
        let vector = if let FormulaKind::Name(name) = &*value.kind {
            self.find_vector(&name.text).cloned()
        } else {
            None
        };
        let Some(vector) = vector else { return Ok(vec![(label.clone(), self.lower(value)?)]) };
        let get_label = |position: usize| {
            label
                .as_ref()
                .map(|label| Name { text: format!("{}[{position}]", label.text), ..label.clone() })
        };
        let elements = (1..).map(get_label).zip(self.lower_elements(&vector)?);
        Ok(elements.skip(vector.modifiers.contains(&Modifier::Baseline).into()).collect())
    }

    /// The values of the elements of `vector`.
    fn lower_elements(&mut self, vector: &Vector) -> Result<Vec<Expr>, ModelError> {
        (0..vector.elements.len()).map(|position| self.lower_position(vector, position)).collect()
    }

    fn lower_position(&mut self, vector: &Vector, position: usize) -> Result<Expr, ModelError> {
        if vector.has_dependent_element && position + 1 == vector.elements.len() {
            let mut others = (0..position).map(|other| self.lower_position(vector, other));
            return others.try_fold(Expr::from(1.0), |rest, other| Ok(rest - other?));
        }
        self.lower(&vector.elements[position].to_formula())
    }

    /// Lowers `name[index]`, which `span` covers.
    pub(super) fn lower_element(
        &mut self,
        name: &Name,
        index: &Formula,
        span: &Span,
    ) -> Result<Expr, ModelError> {
        let Some(vector) = self.find_vector(&name.text).cloned() else {
            return Err(ModelErrorKind::NotAVector { name: name.text.clone() }.with_span(span));
        };
        let count = vector.elements.len();
        let is_unresolved =
            self.level_sets.values().any(|set| set.origin == LevelOrigin::Placeholder);
        let select_constant = |scope: &mut Scope, position: Option<usize>, index: String| {
            // The element may exist once the levels are known.
            let Some(position) = position.or(is_unresolved.then_some(count - 1)) else {
                let [first, last] = [0, count - 1].map(|end| vector.elements[end].text.clone());
                let element = format!("{}[{index}]", name.text);
                return Err(
                    ModelErrorKind::IndexOutOfRange { element, first, last }.with_span(span)
                );
            };
            scope.lower_position(&vector, position)
        };
        if let Some(label) = self.match_label(&vector, index) {
            return select_constant(
                self,
                vector.labels.iter().position(|known| *known == label),
                label,
            );
        }
        let level_index = match &*index.kind {
            FormulaKind::Name(column)
                if self.is_column(&column.text) && !self.is_bound(&column.text) =>
            {
                self.add_level_index(column)
            }
            _ => None,
        };
        let value = level_index.map_or_else(|| self.lower(index), Ok)?;
        if let Some(constant) = value.as_constant() {
            let is_valid = constant.fract() == 0.0 && (1.0..=count as f64).contains(&constant);
            return select_constant(
                self,
                is_valid.then(|| constant as usize - 1),
                constant.to_string(),
            );
        }
        let is_valid = Expr::from(1.0)
            .less_equal(&value)
            .and(value.less_equal(count as f64))
            .and(value.apply(Unary::Floor).equals(&value));
        let elements = self.lower_elements(&vector)?;
        let range = elements.iter().map(Expr::range).reduce(|a, b| a.hull(b));
        let undefined = range.filter(|_| !is_valid.is_constant(1.0)).map(Expr::undefined);
        let mut cases = elements.into_iter().zip(1..count as u32 + 1).rev();
        let otherwise = undefined
            .or_else(|| cases.next().map(|case| case.0))
            .unwrap_or_else(|| f64::NAN.into());
        let element = cases.fold(otherwise, |rest, (element, position)| {
            value.equals(f64::from(position)).select(element, rest)
        });
        let source_text = format!(
            "{} in {{1, ..., {count}}}, which {} on line {} needs",
            index.span.as_str(),
            span.as_str(),
            span.line()
        );
        self.index_checks.push(DomainConstraint {
            predicate: is_valid,
            inclusive: true,
            source_text,
        });
        Ok(element)
    }

    /// The label of a level, if `index` is one rather than a position.
    fn match_label(&self, vector: &Vector, index: &Formula) -> Option<String> {
        let has_numeric_labels = || vector.labels.iter().all(|label| label.parse::<f64>().is_ok());
        match &*index.kind {
            FormulaKind::Text(label) => Some(label.clone()),
            _ if vector.level_column.is_none() => None,
            FormulaKind::Number(_) if has_numeric_labels() => Some(index.span.as_str().to_owned()),
            FormulaKind::Name(Name { text, .. }) => {
                let is_variable = self.is_declared(text)
                    || self.is_bound(text)
                    || self.level_sets.contains_key(text);
                (!is_variable).then(|| text.clone())
            }
            _ => None,
        }
    }

    fn is_bound(&self, name: &str) -> bool {
        self.bound.iter().any(|bound| bound.0 == name)
    }

    /// Lowers a branch that is taken where `condition` holds, so that its indices are checked only
    /// there.
    pub(super) fn lower_branch(
        &mut self,
        branch: &Formula,
        condition: &Expr,
    ) -> Result<Expr, ModelError> {
        // In an unrolled range, the branch that a term does not take may have an invalid index.
        if condition.is_constant(0.0) && !self.bound.is_empty() {
            return Ok(0.0.into());
        }
        let first_check = self.index_checks.len();
        let value = self.lower(branch)?;
        for check in &mut self.index_checks[first_check..] {
            check.predicate = condition.select(&check.predicate, 1.0);
        }
        Ok(value)
    }

    /// The conditions on indices that the data alone decide. An invalid index that depends on a
    /// parameter or on a range variable gives NaN.
    pub(super) fn take_index_checks(&mut self) -> Vec<DomainConstraint> {
        let mut checks = std::mem::take(&mut self.index_checks);
        checks.retain(|check| {
            check.predicate.collect_leaves().iter().all(|leaf| matches!(leaf, Leaf::Column(_)))
        });
        checks
    }

    /// Adds the `index_checks` of the definition `name` again, for another use of it.
    pub(super) fn repeat_index_checks(&mut self, name: &str) {
        self.index_checks.extend(self.definition_checks.get(name).into_iter().flatten().cloned());
    }

    /// Records the `index_checks` from `first_check` as those of the definition `name`.
    pub(super) fn record_index_checks(&mut self, name: &str, first_check: usize) {
        let mut seen = crate::expr::ExprSet::default();
        let mut checks = self.index_checks.split_off(first_check);
        checks.retain(|check| seen.insert(check.predicate.clone()));
        if !checks.is_empty() {
            self.definition_checks.insert(name.to_owned(), checks);
            self.repeat_index_checks(name);
        }
    }
}
