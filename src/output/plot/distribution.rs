//! Panels that compare a sample, or its residuals, with a distribution.

use super::axis::{Axis, LINEAR, Scale};
use super::panel::{ColorRole, Layer, MODEL, Mark, Panel, Point, Series};
use super::response::format_centre;
use crate::diagnostics::{Overlay, Residuals, Rootogram};
use crate::output::rounding::format_significant;

/// The histogram, the distribution function and the Q-Q plot.
pub fn build_distribution_panels(overlay: &Overlay) -> [Panel; 3] {
    let Overlay { variable, discrete, logarithmic, bars, beyond, empirical, quantiles, fitted } =
        overlay;
    let scale = match (logarithmic, discrete) {
        (true, _) => Scale::Log,
        (_, true) => Scale::Integer,
        _ => LINEAR,
    };
    let x = Axis::new(variable, scale, bars.iter().flat_map(|bar| [bar.0, bar.1]), false);
    // The best model is drawn last, and so on top.
    let models =
        || fitted.iter().enumerate().rev().map(|(rank, model)| (ColorRole::Series(rank), model));
    let (mut densities, mut cdfs) = (
        vec![Layer::from_bars(bars)],
        vec![
            Layer::from_steps(
                0.0,
                &[&[(f64::NEG_INFINITY, 0.0)], &empirical[..], &[(f64::INFINITY, 1.0)]].concat(),
            )
            .with_label("data"),
        ],
    );
    for (color_role, model) in models() {
        let as_points = *discrete && model.density.len() <= 60;
        densities.extend(as_points.then(|| Layer::new(Mark::Dots, color_role, &model.density[..])));
        if !as_points || fitted.len() > 1 {
            densities.push(Layer::new(Mark::Line, color_role, &model.density[..]));
        }
        if let (true, Some(layer)) = (fitted.len() > 1, densities.last_mut()) {
            layer.label = Some(model.model.clone());
        }
        let cdf =
            if *discrete { Layer::from_steps(0.0, &model.cdf).points } else { model.cdf.clone() };
        cdfs.push(Layer::new(Mark::Line, color_role, cdf).with_label(&model.model));
    }
    cdfs.rotate_left(1);
    if let [model] = &fitted[..] {
        let components = model.components.iter().enumerate().rev().map(|(index, curve)| {
            let layer = Layer::new(Mark::Dashes, ColorRole::Series(index + 1), &curve[..]);
            layer.with_label(format!("component {}", index + 1))
        });
        densities.extend(components);
    }

    // Cap the axis, so that a pole of the density does not flatten the bars.
    let tallest = bars.iter().map(|bar| bar.2).fold(0.0, f64::max);
    let heights = densities.iter().flat_map(|layer| &layer.points).map(|point| point.1);
    let heights = heights.map(|height| if height > 1.5 * tallest { 1.5 * tallest } else { height });
    let unit = match (logarithmic, discrete) {
        (true, _) => "density per decade",
        (_, true) => "probability",
        _ => "density",
    };
    let y = Axis::new(unit, LINEAR, heights, true);
    let title = match *beyond > 0.0 {
        true => format!("Histogram ({}% lie beyond it)", format_significant(100.0 * beyond, 2)),
        false => "Histogram".to_owned(),
    };
    let probability = Axis::new("cumulative probability", LINEAR, [0.0, 1.0].into_iter(), false);
    let dots = models()
        .map(|(color_role, model)| Layer::new(Mark::Dots, color_role, &model.quantiles[..]));
    let at = |probability: f64| {
        quantiles.iter().find(|point| point.0 >= probability).map(|point| point.1)
    };
    let middle = (1..20).filter_map(|i| at(f64::from(i) / 20.0));
    let extremes = quantiles.first().into_iter().chain(quantiles.last()).map(|point| point.1);
    let tails = match Scale::choose_for(middle.chain(extremes)) {
        suited if suited == LINEAR || *logarithmic => scale,
        suited => suited,
    };
    [
        Panel::with_axes(&title, x.clone(), y, densities),
        Panel::with_axes("Distribution function", x, probability, cdfs),
        build_qq_panel("Q-Q plot", ["fitted quantile", variable], tails, dots.collect()),
    ]
}

/// Both axes cover the same range, with the line of equality.
fn build_qq_panel(title: &str, names: [&str; 2], scale: Scale, mut layers: Vec<Layer>) -> Panel {
    // Only the last layer's fitted quantiles set the range, since a poor model's can be extreme.
    let sample = layers.iter().flat_map(|layer| &layer.points).map(|point| point.1);
    let both = sample
        .chain(layers.last().into_iter().flat_map(|layer| &layer.points).map(|point| point.0));
    let mut values: Vec<f64> = both.filter(|value| value.is_finite()).collect();
    values.sort_by(f64::total_cmp);
    let [x, y] = names.map(|name| Axis::new(name, scale, values.iter().copied(), false));
    let ends = x.get_limits().map(|end| (end, end));
    layers.insert(0, Layer::new(Mark::Dashes, ColorRole::Reference, ends));
    Panel::with_axes(title, x, y, layers)
}

/// The residuals against the fitted values, if those differ, and their Q-Q plot.
pub fn build_residual_panels(
    Residuals { against_fitted, quantiles }: &Residuals,
) -> (Option<Panel>, Panel) {
    let name = "quantile residual";
    let scatter = against_fitted.as_ref().map(|(centre, points)| {
        let scale = Scale::choose_for(points.iter().map(|point| point.0));
        let layers = vec![Layer::horizontal_line(0.0), Layer::new(Mark::Dots, MODEL, &points[..])];
        Panel::new("Residuals", (format_centre(*centre), scale), (name, LINEAR), layers)
    });
    let dots = vec![Layer::new(Mark::Dots, MODEL, &quantiles[..])];
    (scatter, build_qq_panel("Q-Q plot of the residuals", ["normal quantile", name], LINEAR, dots))
}

/// Tukey's hanging rootogram: each observed bar hangs from the expected frequency, on a square-root
/// scale, so it ends at 0 where the model fits.
pub fn build_rootogram_panel(variable: &str, series: Series<Rootogram>) -> Panel {
    let Rootogram { bins, bin_width } = series.data;
    let corners = bins.iter().flat_map(|&(centre, observed, expected)| {
        let (top, half_width) = (expected.sqrt(), 0.45 * bin_width);
        [(centre - half_width, top), (centre + half_width, top - observed.sqrt())]
    });
    let expected: Vec<Point> = bins.iter().map(|bin| (bin.0, bin.2.sqrt())).collect();
    let layers = vec![
        Layer::new(Mark::Bars, ColorRole::Data, corners.collect::<Vec<_>>()).with_label("observed"),
        Layer::horizontal_line(0.0),
        Layer::new(Mark::Dots, MODEL, &expected[..]),
        Layer::new(Mark::Line, MODEL, expected).with_label("expected"),
    ];
    let panel =
        Panel::new("Hanging rootogram", (variable, Scale::Integer), ("√frequency", LINEAR), layers);
    Panel { subtitle: series.label.unwrap_or_default().to_owned(), ..panel }
}
