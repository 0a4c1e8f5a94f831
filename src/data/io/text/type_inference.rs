//! Validates what depends on a complete column: its decimal separator, and whether it is numeric.

use super::chunk_parser::{CellExcerpt, EvidenceKind, TypeEvidence};
use super::column_builder::{ColumnBuilder, TableBuilder};
use super::parse_plan::{ColumnTarget, ParseMode, ParsePlan};
use crate::data::table::{DataError, DecimalSeparator, Place, Summary, is_mostly_numeric};

/// The targets for a second pass, if the prefix was misleading, and the error to report if the file
/// cannot be read again.
pub type Revision = (Vec<ColumnTarget>, DataError);

pub fn validate_columns(
    builder: &TableBuilder,
    plan: &ParsePlan,
) -> Result<Option<Revision>, DataError> {
    let evidence = builder.columns.iter().map(|column| match column {
        ColumnBuilder::Numbers { evidence, .. } => get_observed_separator(evidence),
        ColumnBuilder::Labels { .. } => None,
    });
    let known =
        plan.schema.profiles.iter().map(|profile| profile.decimal_separator).chain(evidence);
    let shared = known.flatten().map(Some).reduce(|a, b| a.filter(|_| a == b)).flatten();

    let (mut targets, mut reason) = (plan.targets.to_vec(), None);
    for (target, column) in targets.iter_mut().zip(&builder.columns) {
        let ColumnBuilder::Numbers { values, summary, evidence } = column else { continue };
        let column = ColumnValidator {
            values: values.as_slice(),
            summary,
            evidence,
            builder,
            plan,
            index: target.request.index,
        };
        let revised = match column.revise_mode(target)? {
            None => column.revise_separator(target, shared)?,
            revised => revised,
        };

        reason = reason.or(revised);
    }
    Ok(reason.map(|reason| (targets, reason)))
}

struct ColumnValidator<'a> {
    values: &'a [f64],
    summary: &'a Summary,
    evidence: &'a TypeEvidence,
    builder: &'a TableBuilder,
    plan: &'a ParsePlan<'a>,
    index: usize,
}

impl ColumnValidator<'_> {
    fn revise_mode(&self, target: &mut ColumnTarget) -> Result<Option<DataError>, DataError> {
        let Some(text_cell) = get_first_cell(self.evidence, EvidenceKind::Text) else {
            return Ok(None);
        };
        let (place, column, value) = self.describe_cell(text_cell);
        let error = DataError::StrayWord { place, column, value };
        let numbers =
            (self.values.len() - self.summary.missing).saturating_sub(self.evidence.boolean_count);
        if is_mostly_numeric(numbers, self.evidence.text_count + self.evidence.boolean_count) {
            return Err(error);
        }
        target.mode = ParseMode::Labels;
        Ok(Some(error))
    }

    /// Cells such as `1,234` were provisionally parsed with a decimal point.
    fn revise_separator(
        &self,
        target: &mut ColumnTarget,
        shared: Option<DecimalSeparator>,
    ) -> Result<Option<DataError>, DataError> {
        let first = |kind| get_first_cell(self.evidence, kind);
        if let (Some(point), Some(comma)) = (first(EvidenceKind::Point), first(EvidenceKind::Comma))
        {
            let (later, separator) =
                if point.row < comma.row { (comma, '.') } else { (point, ',') };
            let (place, column, value) = self.describe_cell(later);
            return Err(DataError::MixedDecimals { place, column, value, mark: separator });
        }
        let Some(ambiguous) =
            first(EvidenceKind::AmbiguousComma).or(first(EvidenceKind::AmbiguousPoint))
        else {
            return Ok(None);
        };
        let (place, column, value) = self.describe_cell(ambiguous);
        let error = DataError::UnclearDecimal { place, column, value };
        let is_ambiguous = first(EvidenceKind::AmbiguousComma).is_some()
            || self.plan.schema.profiles[self.index].is_point_ambiguous;
        match get_observed_separator(self.evidence).or(shared) {
            Some(DecimalSeparator::Comma) => {
                target.decimal_separator = Some(DecimalSeparator::Comma);
                Ok(Some(error))
            }
            None if is_ambiguous => Err(error),
            _ => Ok(None),
        }
    }

    fn describe_cell(&self, cell: &CellExcerpt) -> (Place, String, String) {
        let schema = self.plan.schema;
        let place = schema.start.with_number(self.builder.lines.get_line(cell.row));
        (place, schema.header.names()[self.index].clone(), cell.value.clone())
    }
}

fn get_first_cell(evidence: &TypeEvidence, kind: EvidenceKind) -> Option<&CellExcerpt> {
    evidence.first[kind as usize].as_ref()
}

fn get_observed_separator(evidence: &TypeEvidence) -> Option<DecimalSeparator> {
    let seen = |kind, separator| get_first_cell(evidence, kind).map(|_| separator);
    seen(EvidenceKind::Point, DecimalSeparator::Point)
        .or(seen(EvidenceKind::Comma, DecimalSeparator::Comma))
}
