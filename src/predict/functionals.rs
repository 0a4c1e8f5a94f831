//! The summaries of a row's distribution that a prediction gives by default.

use crate::error::UsageError;
use crate::expr::Expr;
use crate::model::{CheckedModel, Domain, InputSource, ModelInput};

/// The name, formula and domain of each variable's mean, and of the quantiles of a single variable.
pub(super) fn list_functionals(
    model: &CheckedModel,
    quantiles: &[f64],
) -> Result<Vec<(String, Expr, Domain)>, UsageError> {
    if !quantiles.iter().all(|p| *p > 0.0 && *p < 1.0) {
        return Err(UsageError::InvalidOption {
            option: "each quantile",
            expected: "between 0 and 1",
        });
    }
    let (distribution, mut functionals) = (model.distribution.stabilize(), Vec::new());
    for x in model.distribution.variables.iter().filter(|_| distribution.is_density) {
        let ModelInput { name, source, .. } = &model.scope.inputs[x.input_index()];
        let quantile = |&p: &f64| {
            (
                format!("q{p}"),
                source.decode_numeric_level(distribution.build_quantile(&p.into())),
                Domain::default(),
            )
        };
        if let InputSource::LevelIndex(levels) = source {
            let prefix =
                if distribution.variables.len() > 1 { format!("P_{name}") } else { "P".to_owned() };
            for (level, index) in levels.iter().zip(1..) {
                let probability = distribution.build_point_probability(x, f64::from(index));
                functionals.push((
                    format!("{prefix}[{level}]"),
                    probability,
                    Domain::from_members(vec![0.0, 1.0]),
                ));
            }
            functionals.extend(
                quantiles.iter().filter(|_| distribution.variables.len() == 1).map(quantile),
            );
            continue;
        }
        let mean = distribution.build_expectation(&x.to_bounded_expr());
        if distribution.variables.len() > 1 {
            functionals.push((format!("mean_{name}"), mean, x.domain.clone()));
            continue;
        }
        functionals.push(("mean".to_owned(), mean, x.domain.clone()));
        let quantile =
            |&p: &f64| (format!("q{p}"), distribution.build_quantile(&p.into()), x.domain.clone());
        functionals.extend(quantiles.iter().map(quantile));
    }
    Ok(functionals)
}
