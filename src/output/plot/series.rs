//! The panels of a series: its rows with their band, its latent states and its autocorrelation.

use super::axis::LINEAR;
use super::panel::{ColorRole, Layer, MODEL, Mark, Panel};
use super::response::format_centre;
use crate::diagnostics::{Autocorrelation, Curve, SeriesCurves};
use crate::output::rounding::format_percent;

/// The distance of the two bars of a lag from its tick.
const BAR_OFFSET: f64 = 0.15;

fn build_band([lower, upper]: &[Curve; 2]) -> Layer {
    Layer::new(
        Mark::Area,
        MODEL,
        lower.iter().chain(upper.iter().rev()).copied().collect::<Curve>(),
    )
}

pub fn build_series_panels(
    variable: &str,
    series: &SeriesCurves,
    confidence_level: f64,
) -> Vec<Panel> {
    let mut layers = Vec::from_iter(series.band.iter().map(build_band));
    layers.push(Layer::new(Mark::Dots, ColorRole::Data, series.observed.clone()));
    layers.push(
        Layer::new(Mark::ThinLine, MODEL, series.centre.1.clone())
            .with_label(format_centre(series.centre.0)),
    );
    let title = if series.is_smoothed {
        "Series and fit at the smoothed state"
    } else {
        "Series and one-step predictions"
    };
    let mut panels = vec![Panel::new(title, (&series.time, LINEAR), (variable, LINEAR), layers)];
    if series.band.is_some() {
        panels[0].subtitle = "the band has 95% of values".to_owned();
    }
    for state in &series.states {
        let mut layers = Vec::from_iter(state.band.iter().map(build_band));
        layers.push(Layer::new(Mark::ThinLine, MODEL, state.estimate.clone()));
        let title = match state.band {
            Some(_) => {
                format!("Smoothed state and its {} interval", format_percent(confidence_level))
            }
            None => "Smoothed probability".to_owned(),
        };
        panels.push(Panel::new(&title, (&series.time, LINEAR), (&state.name, LINEAR), layers));
    }
    panels
}

pub fn build_autocorrelation_panel(autocorrelation: &Autocorrelation) -> Panel {
    let build_bars = |curve: &Curve, offset: f64, color| {
        let ends = curve
            .iter()
            .flat_map(|&(lag, value)| [0.0, value, f64::NAN].map(|y| (lag + offset, y)));
        Layer::new(Mark::Line, color, ends.collect::<Curve>())
    };
    let Autocorrelation { residuals, squares, limit } = autocorrelation;
    let layers = vec![
        Layer::horizontal_line(*limit),
        Layer::horizontal_line(-limit),
        build_bars(residuals, -BAR_OFFSET, MODEL).with_label("residuals"),
        build_bars(squares, BAR_OFFSET, ColorRole::Series(1)).with_label("their squares"),
    ];
    Panel::new("Autocorrelation of the residuals", ("lag", LINEAR), ("correlation", LINEAR), layers)
}
