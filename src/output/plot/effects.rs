//! The panels of a random effect: its levels with their intervals, and its Q-Q plot.

use super::axis::{Axis, LINEAR};
use super::panel::{ColorRole, Layer, MODEL, Mark, Panel};
use crate::diagnostics::compute_normal_qq;
use crate::fit::RandomEffects;
use crate::math::phi_inverse;
use crate::output::rounding::format_percent;

/// More labels than this are illegible.
const MAX_NAMED_LEVELS: usize = 25;
/// Of more levels than this, evenly spaced ranks are drawn.
const MAX_DRAWN_LEVELS: usize = 120;

pub fn build_effect_panels(effects: &RandomEffects, confidence_level: f64) -> [Panel; 2] {
    let RandomEffects { name, group, levels, estimates, sds } = effects;
    let mut order: Vec<usize> = (0..levels.len()).collect();
    order.sort_by(|&a, &b| estimates[b].total_cmp(&estimates[a]));
    let (z, count) =
        (-phi_inverse(0.5 * (1.0 - confidence_level)), order.len().min(MAX_DRAWN_LEVELS));
    let (mut dots, mut bars) = (Vec::new(), Vec::new());
    for rank in (0..count).map(|step| step * (order.len() - 1) / (count - 1).max(1)) {
        let (estimate, sd) = (estimates[order[rank]], sds[order[rank]]);
        let y = if order.len() <= MAX_NAMED_LEVELS {
            -(rank as f64)
        } else {
            (order.len() - rank) as f64
        };
        dots.push((estimate, y));
        bars.extend([estimate - z * sd, estimate + z * sd, f64::NAN].map(|x| (x, y)));
    }
    let layers = vec![
        Layer::new(Mark::ThinLine, MODEL, bars),
        Layer::new(Mark::Dots, ColorRole::Data, dots),
    ];
    let title = format!("Effects of {group}, with {} intervals", format_percent(confidence_level));
    let mut intervals =
        Panel::new(&title, (name, LINEAR), (&format!("rank of {group}"), LINEAR), layers);
    if order.len() <= MAX_NAMED_LEVELS {
        intervals.y = Axis::from_names(order.iter().map(|&level| levels[level].as_str()));
    }
    let mean = estimates.iter().sum::<f64>() / estimates.len() as f64;
    let sd = (estimates.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / estimates.len() as f64)
        .sqrt();
    let quantiles = compute_normal_qq(estimates);
    let ends = [quantiles.first(), quantiles.last()]
        .into_iter()
        .flatten()
        .map(|&(x, _)| (x, mean + sd * x));
    let layers = vec![
        Layer::new(Mark::Dashes, ColorRole::Reference, ends.collect::<Vec<_>>()),
        Layer::new(Mark::Dots, MODEL, quantiles),
    ];
    [
        intervals,
        Panel::new(
            &format!("Q-Q plot of the effects of {group}"),
            ("normal quantile", LINEAR),
            (name, LINEAR),
            layers,
        ),
    ]
}
