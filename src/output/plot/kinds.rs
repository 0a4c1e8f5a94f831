//! Which panels a fit and a comparison get.

use super::axis::{Axis, LINEAR, Scale};
use super::distribution::{
    build_distribution_panels, build_residual_panels, build_rootogram_panel,
};
use super::draw;
use super::effects::build_effect_panels;
use super::figure::{Figure, to_render_error};
use super::panel::{ColorRole, Layer, MODEL, Mark, Panel, Series};
use super::response::build_response_panel;
use super::series::{build_autocorrelation_panel, build_series_panels};
use super::survival::build_survival_panel;
use crate::diagnostics::{Diagnostics, Level, Overlay, Profile, merge_overlays};
use crate::error::Error;
use crate::fit::options::PanelKind;
use crate::fit::results::Fit;
use crate::output::rounding::{format_exact, format_percent};

/// The panels that [`Diagnostics::panels`] lists, which start with the data against the fit.
pub fn fit(fit: &Fit, diagnostics: &Diagnostics) -> Result<Figure, Error> {
    let n = format_exact(fit.sample.n);
    let heading = format!("{} fitted to {}, n = {n}", fit.model, diagnostics.variable);
    draw::render_figure(&heading, &build_panels(std::slice::from_ref(diagnostics))?)
}

/// The distributions of the best models over one sample.
pub fn comparison(models: &Overlay) -> Result<Figure, Error> {
    draw::render_figure(
        &format_ranking_heading(&models.variable),
        &build_distribution_panels(models),
    )
}

/// Several models over the same data, with a panel for each level of the grouping column.
pub fn models(models: &[Diagnostics]) -> Result<Figure, Error> {
    let variable = models.first().map_or("", |best| &best.variable);
    draw::render_figure(&format_ranking_heading(variable), &build_panels(models)?)
}

fn format_ranking_heading(variable: &str) -> String {
    format!("Models for {variable}, best AIC first")
}

fn build_panels(models: &[Diagnostics]) -> Result<Vec<Panel>, Error> {
    let Some(best) = models.first() else { return Ok(Vec::new()) };
    let variable = &best.variable;
    let [mut histogram, mut cdf, mut qq] = merge_overlays(models)
        .map_or_default(|overlay| build_distribution_panels(&overlay).map(Some));
    let (mut residuals, mut residual_qq) =
        best.residuals.as_ref().map(build_residual_panels).unzip();
    if models.len() > 1 {
        let panels = residuals.iter_mut().flatten().chain(&mut residual_qq);
        panels.for_each(|panel| panel.subtitle = best.model.clone());
    }
    let mut panels = Vec::new();
    for kind in &best.panels {
        let first = panels.len();
        match kind {
            // The diagnostics name the kind that it stands for.
            PanelKind::Fit => {}
            PanelKind::Response => panels.extend(build_level_panels(
                models,
                |model| &model.response,
                |level| &level.response,
                build_response_panel,
            )),
            PanelKind::Survival => panels.extend(build_level_panels(
                models,
                |model| &model.survival,
                |level| &level.survival,
                build_survival_panel,
            )),
            PanelKind::Histogram => panels.extend(histogram.take()),
            PanelKind::Cdf => panels.extend(cdf.take()),
            PanelKind::Qq => panels.extend(qq.take().or(residual_qq.take())),
            PanelKind::Residuals => panels.extend(residuals.take().flatten()),
            PanelKind::Rootogram => panels.extend(models.iter().filter_map(|model| {
                let label = (models.len() > 1).then_some(model.model.as_str());
                Some(build_rootogram_panel(
                    variable,
                    Series { label, data: model.rootogram.as_ref()? },
                ))
            })),
            PanelKind::Effects => panels.extend(
                best.effects.iter().flat_map(|effects| build_effect_panels(effects, best.level)),
            ),
            PanelKind::Series => panels.extend(
                best.series
                    .iter()
                    .flat_map(|series| build_series_panels(variable, series, best.level)),
            ),
            PanelKind::Autocorrelation => {
                panels.extend(best.autocorrelation.iter().map(build_autocorrelation_panel))
            }
            PanelKind::Profiles => panels.extend(
                best.profiles.iter().map(|profile| build_profile_panel(profile, best.level)),
            ),
        }
        panels[first..].iter_mut().for_each(|panel| label_levels(panel, *kind, best));
    }
    for (old, new) in &best.labels {
        if panels.iter_mut().map(|panel| panel.replace_label(old, new)).sum::<usize>() == 0 {
            return Err(to_render_error(format!(
                "it has no title or legend entry `{old}` to replace"
            )));
        }
    }
    Ok(panels)
}

/// Replaces the level numbers of a categorical variable by its labels.
fn label_levels(panel: &mut Panel, kind: PanelKind, diagnostics: &Diagnostics) {
    let Diagnostics { variable, variable_levels, by, .. } = diagnostics;
    match kind {
        PanelKind::Histogram | PanelKind::Cdf | PanelKind::Rootogram => {
            panel.x.set_level_ticks(variable_levels)
        }
        PanelKind::Qq if diagnostics.distribution.is_some() => {
            panel.x.set_level_ticks(variable_levels);
            panel.y.set_level_ticks(variable_levels);
        }
        PanelKind::Response if !variable_levels.is_empty() && by.as_ref() == Some(variable) => {
            panel.y.title = format!("probability of each {variable}");
        }
        _ => {}
    }
}

/// One model's levels share a panel. Several models share a panel for each level.
fn build_level_panels<T>(
    models: &[Diagnostics],
    get_pooled: fn(&Diagnostics) -> &Option<T>,
    get_level: fn(&Level) -> &Option<T>,
    build_panel: fn(&str, &[Series<T>], bool) -> Option<Panel>,
) -> Vec<Panel> {
    let Some(best) = models.first() else { return Vec::new() };
    let levels: Vec<Series<T>> = (best.levels.iter())
        .filter_map(|level| {
            Some(Series { label: Some(&level.name), data: get_level(level).as_ref()? })
        })
        .collect();
    if models.len() == 1 {
        let pooled =
            Vec::from_iter(get_pooled(best).as_ref().map(|data| Series { label: None, data }));
        let series = if levels.is_empty() { pooled } else { levels };
        return Vec::from_iter(build_panel(&best.variable, &series, false));
    }
    let build_level_panel = |name: Option<&str>| {
        let series = models.iter().filter_map(|model| {
            let data = match name {
                Some(name) => get_level(model.levels.iter().find(|level| level.name == name)?),
                None => get_pooled(model),
            };
            Some(Series { label: Some(&model.model), data: data.as_ref()? })
        });
        let mut panel = build_panel(&best.variable, &series.collect::<Vec<_>>(), true)?;
        panel.title.extend(name.map(|name| format!(", {name}")));
        Some(panel)
    };
    match levels.is_empty() {
        true => Vec::from_iter(build_level_panel(None)),
        false => levels.iter().filter_map(|level| build_level_panel(level.label)).collect(),
    }
}

fn build_profile_panel(profile: &Profile, level: f64) -> Panel {
    let Profile { name, estimate, deviance, cutoff, interval: (lower, upper) } = profile;
    let top = 2.0 * cutoff;
    let values = || deviance.iter().map(|point| point.0);
    let (min, max) = (values().fold(f64::INFINITY, f64::min), values().fold(0.0, f64::max));
    let scale = if min > 0.0 && max > 50.0 * min { Scale::Log } else { LINEAR };
    let (lower, upper) = (if scale == Scale::Log { lower.max(0.0) } else { *lower }, *upper);
    let interval = [(lower, 0.0), (lower, *cutoff), (upper, *cutoff), (upper, 0.0)];
    let layers = vec![
        Layer::new(Mark::Area, MODEL, interval),
        Layer::horizontal_line(*cutoff),
        Layer::new(Mark::Line, MODEL, &deviance[..]),
        Layer::new(Mark::Dots, ColorRole::Data, [(*estimate, 0.0)]),
    ];
    let title = format!("Profile, with its {} interval", format_percent(level));
    let x = Axis::new(name, scale, values().chain([*estimate]), false);
    let y = Axis::new("profile deviance", LINEAR, [0.0, top].into_iter(), false);
    Panel::with_axes(&title, x, y, layers)
}
