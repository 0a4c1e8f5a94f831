//! Figures of many estimates: those of a simulation study, and those of groups.

use super::axis::{Axis, LINEAR, Scale};
use super::draw;
use super::figure::Figure;
use super::panel::{ColorRole, Layer, MODEL, Mark, Panel, Point};
use crate::error::Error;
use crate::fit::results::{Fit, Group, Study, StudyParameter};
use crate::output::rounding::format_percent;

/// Parameters beyond these get no panels in a study or a fit by groups.
const MAX_PARAMETERS: usize = 6;
/// More groups or sample sizes are illegible in one panel.
const MAX_GROUPS: usize = 40;
const MAX_SIZES: usize = 5;
/// The histogram of standardised estimates covers this distance from zero.
const Z_RANGE: f64 = 4.0;

/// For each parameter, the standardised estimates against N(0, 1), and the error against n.
pub fn study(study: &Study) -> Result<Figure, Error> {
    let count = study.sizes.first().map_or(0, |size| size.parameters.len()).min(MAX_PARAMETERS);
    let by_size = |index: usize| {
        let sizes =
            study.sizes.iter().filter_map(|size| Some((size.n, size.parameters.get(index)?)));
        let mut sizes: Vec<_> = sizes.collect();
        sizes.sort_by_key(|(n, _)| *n);
        sizes
    };
    let panels: Vec<Panel> =
        (0..count).flat_map(|index| build_sampling_panels(&by_size(index))).collect();
    draw::render_figure(
        &format!("{}: {} samples of each size", study.model, study.replicates),
        &panels,
    )
}

/// Each parameter's estimate and interval, group by group.
pub fn groups(groups: &[Group]) -> Result<Figure, Error> {
    let fits = groups.iter().filter_map(|group| Some((&group.name, group.fit.as_ref().ok()?)));
    let fits: Vec<(&String, &Fit)> = fits.take(MAX_GROUPS).collect();
    let Some((_, first)) = fits.first() else { return draw::render_figure("", &[]) };
    let panel = |name: &str| {
        let (mut dots, mut bars) = (Vec::new(), Vec::new());
        for (row, (_, fit)) in fits.iter().enumerate() {
            let (Some(estimate), y) = (fit.get(name), -(row as f64)) else { continue };
            dots.push((estimate.estimate, y));
            bars.extend([estimate.lower, estimate.upper, None].map(|x| (x.unwrap_or(f64::NAN), y)));
        }
        let layers = vec![
            Layer::new(Mark::Line, MODEL, bars),
            Layer::new(Mark::Dots, ColorRole::Data, dots),
        ];
        let title = format!("Estimates and {} intervals", format_percent(first.level));
        let y = Axis::from_names(fits.iter().map(|(name, _)| name.as_str()));
        Panel { y, ..Panel::new(&title, (name, LINEAR), ("", LINEAR), layers) }
    };
    let panels: Vec<Panel> =
        first.parameters.iter().take(MAX_PARAMETERS).map(|p| panel(&p.name)).collect();
    let heading = format!("{}: {} of {} groups", first.model, fits.len(), groups.len());
    draw::render_figure(&heading, &panels)
}

fn build_sampling_panels(sizes: &[(usize, &StudyParameter)]) -> Vec<Panel> {
    let Some(&(largest, last)) = sizes.last() else { return Vec::new() };
    let error = format!("standardised error of {}", last.name);
    let normal_density = (-100..=100).map(|i| f64::from(i) * 0.04);
    let normal_density: Vec<Point> =
        normal_density.map(|z| (z, (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt())).collect();
    let layers = vec![
        Layer::from_bars(&compute_histogram(&last.standardised)),
        Layer::new(Mark::Line, MODEL, normal_density).with_label("N(0, 1)"),
    ];
    let y = Axis::new("density", LINEAR, layers.iter().flat_map(|l| &l.points).map(|p| p.1), true);
    let title = format!("Estimates at n = {largest}");
    let histogram = Panel { y, ..Panel::new(&title, (&error, LINEAR), ("", LINEAR), layers) };

    let stride = sizes.len().div_ceil(MAX_SIZES);
    let shown = sizes.iter().rev().step_by(stride).enumerate().rev();
    let curves = shown.map(|(rank, (n, parameter))| {
        let quantiles = crate::diagnostics::compute_normal_qq(&parameter.standardised);
        let near: Vec<Point> =
            quantiles.into_iter().filter(|point| point.1.abs() < 2.0 * Z_RANGE).collect();
        Layer::new(Mark::Line, ColorRole::Series(rank), near).with_label(format!("n = {n}"))
    });
    let equal =
        Layer::new(Mark::Dashes, ColorRole::Reference, [(-Z_RANGE, -Z_RANGE), (Z_RANGE, Z_RANGE)]);
    let layers = [equal].into_iter().chain(curves).collect();
    let quantiles = Panel::new("Q-Q plot", ("normal quantile", LINEAR), (&error, LINEAR), layers);

    let against_n = |statistic: fn(&StudyParameter) -> Option<f64>| -> Vec<Point> {
        sizes.iter().filter_map(|(n, parameter)| Some((*n as f64, statistic(parameter)?))).collect()
    };
    let (rmse, theory) = (against_n(|p| Some(p.rmse)), against_n(|p| p.asymptotic_sd));
    let mut layers = vec![
        Layer::new(Mark::Line, MODEL, &rmse[..]),
        Layer::new(Mark::Dots, MODEL, rmse).with_label("root mean square"),
    ];
    if !theory.is_empty() {
        let mark = if theory.len() > 1 { Mark::Dashes } else { Mark::Dots };
        layers.push(Layer::new(mark, ColorRole::Data, theory).with_label("asymptotic sd"));
    }
    let y = format!("error of {}", last.name);
    vec![
        histogram,
        quantiles,
        Panel::new("Error against sample size", ("n", Scale::Log), (&y, Scale::Log), layers),
    ]
}

fn compute_histogram(sorted: &[f64]) -> Vec<(f64, f64, f64)> {
    let bins = if sorted.len() < 1000 { 16 } else { 32 };
    let width = 2.0 * Z_RANGE / f64::from(bins);
    let below = |edge: f64| sorted.partition_point(|value| *value < edge) as f64;
    let bar = |left: f64| {
        (left, left + width, (below(left + width) - below(left)) / (sorted.len() as f64 * width))
    };
    (0..bins).map(|i| bar(f64::from(i) * width - Z_RANGE)).collect()
}
