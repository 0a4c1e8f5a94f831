//! Rejects data on which a model's random variables are undefined or not identifiable.

use crate::design::dataset::Dataset;
use crate::design::grouping::{compact_levels, find_first_rows};
use crate::design::inputs::compile_row_program;
use crate::error::DesignError;
use crate::expr::{Expr, Interval, Leaf};
use crate::model::{CheckedModel, LatentVariable};

/// `level_counts` and `is_nested` are those of the groupings' hierarchy.
pub fn validate_groupings(
    model: &CheckedModel,
    data: &Dataset,
    level_counts: &[usize],
    is_nested: &[Vec<bool>],
) -> Result<(), DesignError> {
    for variable @ LatentVariable { name, span, grouping, prior, .. } in &model.latents.variables {
        let group = &model.latents.groupings[*grouping].name;
        if level_counts[*grouping] == 1 {
            return Err(DesignError::SingleLevel {
                variable: name.clone(),
                grouping: group.clone(),
                span: span.clone(),
            });
        }
        let mut leaves: Vec<Leaf> =
            prior.list_formulas().iter().flat_map(Expr::collect_leaves).collect();
        leaves.sort_unstable();
        leaves.dedup();
        let find_varying = |leaf: Leaf| match leaf {
            Leaf::Latent(id) => Some(&model.latents.variables[id.0])
                .filter(|it| !is_nested[*grouping][it.grouping])
                .map(|it| it.name.clone()),
            _ => find_varying_input(model, data, variable, leaf),
        };
        if let Some(argument) = leaves.into_iter().find_map(find_varying) {
            return Err(DesignError::VaryingArgument {
                variable: name.clone(),
                argument,
                grouping: group.clone(),
                span: span.clone(),
            });
        }
    }
    Ok(())
}

/// The name of a column, or of a regressed parameter, if it differs within a level of `variable`.
fn find_varying_input(
    model: &CheckedModel,
    data: &Dataset,
    variable: &LatentVariable,
    leaf: Leaf,
) -> Option<String> {
    let name = match leaf {
        Leaf::Column(id) => &model.scope.inputs[id.0].name,
        Leaf::Predictor(id) => &model.parameters[id.0].name.text,
        _ => return None,
    };
    let (codes, level_count) =
        compact_levels(Some(data.groupings[variable.grouping].as_deref()?), data.row_count);
    let first_rows = find_first_rows(&codes, level_count);
    // No difference between two rows' covariates cancels at such coefficients.
    let point: Vec<f64> = (0..data.layout.len()).map(|index| (1.0 + index as f64).sin()).collect();
    let values = data
        .evaluate_rows(&compile_row_program(&[Expr::leaf(leaf, Interval::ANY)]), &point)
        .swap_remove(0);
    let is_constant =
        codes.iter().zip(&values).all(|(&code, value)| *value == values[first_rows[code as usize]]);
    (!is_constant).then(|| name.clone())
}
