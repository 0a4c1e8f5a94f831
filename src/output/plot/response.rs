//! Panels of the observed variable against a covariate.

use super::axis::{Axis, Scale};
use super::panel::{ColorRole, Layer, Mark, Panel, Point, Series};
use crate::diagnostics::{Centre, Curve, Response, generate_low_discrepancy};
use crate::output::rounding::format_percent;

/// The width that the series of one category share, in units of the distance between categories.
const CATEGORY_WIDTH: f64 = 0.7;
/// The fraction of a series' width that its points are spread over.
const JITTER: f64 = 0.6;
/// Puts the smallest positive value about one decade from zero on a pseudo-logarithmic axis.
const LINEAR_RANGE_DIVISOR: f64 = 5.0;

/// Each series' rows and fitted curve. Series that `share_data` are several models of one sample.
pub fn build_response_panel(
    variable: &str,
    series: &[Series<Response>],
    share_data: bool,
) -> Option<Panel> {
    let first = series.first()?.data;
    let (is_categorical, is_single) = (!first.categories.is_empty(), series.len() == 1);
    let width = if is_categorical { CATEGORY_WIDTH / series.len().max(2) as f64 } else { 0.0 };
    let (mut bands, mut rows, mut curves) = (Vec::new(), Vec::new(), Vec::new());
    for (index, Series { label, data }) in series.iter().enumerate().rev() {
        let color = ColorRole::Series(index);
        let offset = width * (index as f64 - 0.5 * (series.len() - 1) as f64);
        let shift = |points: &[Point], offset: f64, spread: f64| -> Vec<Point> {
            let shifts = generate_low_discrepancy().map(|u| offset + spread * (u - 0.5));
            points.iter().zip(shifts).map(|((x, y), shift)| (x + shift, *y)).collect()
        };
        if index == 0 || !share_data {
            let (color, offset) =
                if is_single || share_data { (ColorRole::Data, 0.0) } else { (color, offset) };
            let mark = if data.shares.is_empty() && !is_categorical {
                Mark::Dots
            } else {
                Mark::FaintDots
            };
            rows.push(Layer::new(mark, color, shift(&data.points, offset, JITTER * width)));
            rows.push(Layer::new(
                Mark::Rings,
                color,
                shift(&data.censored, offset, JITTER * width),
            ));
            rows.push(Layer::new(
                Mark::Rings,
                color,
                shift(&data.shares, offset - 0.25 * width, 0.0),
            ));
        }
        if let Some([lower, upper]) = data.confidence_band.as_ref().filter(|_| !share_data) {
            if is_categorical {
                let bars = lower.iter().zip(upper).flat_map(|(a, b)| [*a, *b, (a.0, f64::NAN)]);
                curves.push(Layer::new(
                    Mark::Line,
                    color,
                    shift(&bars.collect::<Curve>(), offset, 0.0),
                ));
            } else {
                let outline: Curve = lower.iter().chain(upper.iter().rev()).copied().collect();
                bands.push(Layer::new(Mark::Area, color, outline));
            }
        }
        let mark = if is_categorical { Mark::Markers } else { Mark::Line };
        let centre = Layer::new(mark, color, shift(&data.centre.1, offset, 0.0));
        curves.push(centre.with_label(label.unwrap_or(format_centre(data.centre.0))));
    }
    if let Some([lower, upper]) = first.band.as_ref().filter(|_| is_single && !is_categorical) {
        let limits = [&lower[..], &[(f64::NAN, f64::NAN)], upper].concat();
        bands.push(
            Layer::new(Mark::Dashes, ColorRole::Reference, limits).with_label("95% of values"),
        );
    }
    let responses = || series.iter().map(|series| series.data);
    let has_rings = [responses().any(|r| !r.censored.is_empty()), !first.shares.is_empty()];
    for (label, _) in ["censored", "observed proportion"].into_iter().zip(has_rings).filter(|r| r.1)
    {
        rows.push(Layer::new(Mark::Rings, ColorRole::Data, []).with_label(label));
    }

    let observed =
        || responses().flat_map(|response| response.points.iter().chain(&response.censored));
    let y_title = first
        .trials
        .as_ref()
        .map_or(variable.to_owned(), |trials| format!("{variable} / {trials}"));
    let y_scale = Scale::choose_for(observed().map(|point| point.1));
    let title = match first.confidence_band.is_some() && !share_data {
        true => format!("Data, fit and its {} interval", format_percent(first.level)),
        false => "Data and fit".to_owned(),
    };
    let x_scale = choose_x_scale(first, observed().map(|point| point.0));
    let layers = [bands, rows, curves].into_iter().flatten().collect();
    let mut panel = Panel::new(&title, (&first.covariate, x_scale), (&y_title, y_scale), layers);
    // An extrapolated curve or a wide band must not compress the data.
    let (min, max) = observed().fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), point| {
        (min.min(point.1), max.max(point.1))
    });
    if min < max {
        let slack = 0.5 * (max - min);
        let heights = panel.layers.iter().flat_map(|layer| &layer.points);
        panel.y = Axis::new(
            &y_title,
            y_scale,
            heights.map(|point| point.1.clamp(min - slack, max + slack)),
            false,
        );
    }
    if is_categorical {
        panel.x = Axis::from_categories(&first.covariate, &first.categories);
    }
    if !first.conditions.is_empty() {
        panel.subtitle = format!("fit at {}", first.conditions.join(", "));
    }
    Some(panel)
}

fn choose_x_scale(response: &Response, values: impl Iterator<Item = f64>) -> Scale {
    let has_zero = response.centre.1.first().is_some_and(|point| point.0 == 0.0);
    match (response.logarithmic, has_zero) {
        (false, _) => Scale::Linear,
        (true, false) => Scale::Log,
        (true, true) => {
            let min_positive = values.filter(|x| *x > 0.0).fold(f64::INFINITY, f64::min);
            Scale::Asinh(min_positive / LINEAR_RANGE_DIVISOR)
        }
    }
}

pub fn format_centre(centre: Centre) -> &'static str {
    match centre {
        Centre::Mean => "fitted mean",
        Centre::Median => "fitted median",
    }
}
