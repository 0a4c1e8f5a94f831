//! Panels of survival curves.

use super::axis::{Axis, Scale};
use super::panel::{ColorRole, Layer, Mark, Panel, Series};
use crate::diagnostics::Survival;
use crate::output::rounding::format_decimals;

/// Each series' nonparametric estimate and fitted curve, over the numbers at risk. Series that
/// `share_data` are several models of one sample.
pub fn build_survival_panel(
    variable: &str,
    series: &[Series<Survival>],
    share_data: bool,
) -> Option<Panel> {
    let first = series.first()?.data;
    let estimator = if first.is_turnbull { "Turnbull" } else { "Kaplan-Meier" };
    let has_levels = !share_data && series.len() > 1;
    let samples = if has_levels { series } else { &series[..1] };
    let data_color = |index| if has_levels { ColorRole::Series(index) } else { ColorRole::Data };
    let mut layers = Vec::new();
    for (index, Series { data, .. }) in samples.iter().enumerate() {
        let steps = Layer::from_steps(1.0, &data.kaplan_meier);
        layers.push(Layer { color_role: data_color(index), ..steps });
        layers.push(Layer::new(Mark::Ticks, data_color(index), &data.censored[..]));
    }
    layers.push(Layer::new(Mark::ThinLine, ColorRole::Data, []).with_label(estimator));
    for (index, Series { label, data }) in series.iter().enumerate().rev() {
        let fitted = Layer::new(Mark::Line, ColorRole::Series(index), &data.fitted[..]);
        layers.push(fitted.with_label(label.unwrap_or("fitted")));
    }
    let scale = if first.logarithmic { Scale::Log } else { Scale::Linear };
    let y = Axis::new("survival probability", Scale::Linear, [0.0, 1.0].into_iter(), true);
    let mut panel =
        Panel { y, ..Panel::new("Survival", (variable, scale), ("", Scale::Linear), layers) };
    if samples.iter().all(|sample| !sample.data.at_risk.is_empty()) {
        for (index, Series { data, .. }) in samples.iter().enumerate() {
            let format_at_risk = |time: f64| {
                let next = data.at_risk.get(data.at_risk.partition_point(|step| step.0 < time));
                format_decimals(next.map_or(0.0, |step| step.1), 0)
            };
            let counts = panel.x.iter_ticks().map(|(_, time)| format_at_risk(time)).collect();
            panel.risk_table.push((data_color(index), counts));
        }
    }
    Some(panel)
}
