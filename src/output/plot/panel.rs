//! One panel as data: two axes, and layers of marks.

use super::axis::{Axis, Scale};

pub type Point = (f64, f64);

/// The colour of a single model.
pub const MODEL: ColorRole = ColorRole::Series(0);

/// The data of one colour in a panel: a level of a factor, or one of several models.
pub struct Series<'a, T> {
    pub label: Option<&'a str>,
    pub data: &'a T,
}

pub struct Panel {
    pub title: String,
    /// A second line of the title, which may be empty.
    pub subtitle: String,
    pub x: Axis,
    pub y: Axis,
    /// Bottom first.
    pub layers: Vec<Layer>,
    /// The numbers at risk: rows below the x axis, with a cell for each tick.
    pub risk_table: Vec<(ColorRole, Vec<String>)>,
}

pub struct Layer {
    pub mark: Mark,
    pub color_role: ColorRole,
    pub points: Vec<Point>,
    /// Its entry in the legend.
    pub label: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Line,
    ThinLine,
    Dashes,
    Dots,
    /// Small, for rows behind a summary of them.
    FaintDots,
    /// Large, for estimates.
    Markers,
    Rings,
    /// Short vertical strokes.
    Ticks,
    /// Each is two opposite corners.
    Bars,
    /// The inside of an outline.
    Area,
}

#[derive(Clone, Copy)]
pub enum ColorRole {
    Data,
    /// A reference line.
    Reference,
    Series(usize),
}

impl Layer {
    pub fn new(mark: Mark, color_role: ColorRole, points: impl Into<Vec<Point>>) -> Layer {
        Layer { mark, color_role, points: points.into(), label: None }
    }

    pub fn with_label(self, label: impl Into<String>) -> Layer {
        Layer { label: Some(label.into()), ..self }
    }

    /// A step function whose initial value is `from`.
    pub fn from_steps(from: f64, curve: &[Point]) -> Layer {
        let heights = [from].into_iter().chain(curve.iter().map(|point| point.1));
        let corners = heights.zip(curve).flat_map(|(before, &(x, y))| [(x, before), (x, y)]);
        Layer::new(Mark::ThinLine, ColorRole::Data, corners.collect::<Vec<_>>())
    }

    /// From each bar's left edge, right edge and height.
    pub fn from_bars(bars: &[(f64, f64, f64)]) -> Layer {
        let corners = bars.iter().flat_map(|&(left, right, height)| [(left, 0.0), (right, height)]);
        Layer::new(Mark::Bars, ColorRole::Data, corners.collect::<Vec<_>>())
    }

    /// A dashed horizontal line at `y`.
    pub fn horizontal_line(y: f64) -> Layer {
        Layer::new(Mark::Dashes, ColorRole::Reference, [(f64::NEG_INFINITY, y), (f64::INFINITY, y)])
    }
}

impl Panel {
    /// With axes that cover the layers.
    pub fn new(title: &str, x: (&str, Scale), y: (&str, Scale), layers: Vec<Layer>) -> Panel {
        let points = || layers.iter().flat_map(|layer| &layer.points);
        let x = Axis::new(x.0, x.1, points().map(|point| point.0), false);
        let y = Axis::new(y.0, y.1, points().map(|point| point.1), false);
        Panel::with_axes(title, x, y, layers)
    }

    pub fn with_axes(title: &str, x: Axis, y: Axis, layers: Vec<Layer>) -> Panel {
        Panel {
            title: title.to_owned(),
            subtitle: String::new(),
            x,
            y,
            layers,
            risk_table: Vec::new(),
        }
    }

    /// Replaces each title and legend entry that equals `old`, and returns how many there were.
    pub fn replace_label(&mut self, old: &str, new: &str) -> usize {
        let titles = [&mut self.title, &mut self.subtitle, &mut self.x.title, &mut self.y.title];
        let entries = self.layers.iter_mut().filter_map(|layer| layer.label.as_mut());
        let matches: Vec<&mut String> =
            titles.into_iter().chain(entries).filter(|label| *label == old).collect();
        let count = matches.len();
        matches.into_iter().for_each(|label| new.clone_into(label));
        count
    }

    /// Maps a layer to axis fractions. A line is split where it leaves the panel or is NaN.
    pub fn project_layer(&self, layer: &Layer) -> Vec<Vec<Point>> {
        /// Replaces an infinity: large enough that a line to it is parallel to the axis.
        const MAX_FRACTION: f64 = 1e9;
        let project = |&(x, y): &Point| {
            (
                self.x.to_fraction(x).clamp(-MAX_FRACTION, MAX_FRACTION),
                self.y.to_fraction(y).clamp(-MAX_FRACTION, MAX_FRACTION),
            )
        };
        let points: Vec<Point> = layer.points.iter().map(project).collect();
        let inside = |(x, y): &Point| (0.0..=1.0).contains(x) && (0.0..=1.0).contains(y);
        let is_defined = |(x, y): &Point| !x.is_nan() && !y.is_nan();
        match layer.mark {
            Mark::Dots | Mark::FaintDots | Mark::Markers | Mark::Rings | Mark::Ticks => {
                vec![points.into_iter().filter(inside).collect()]
            }
            Mark::Area => vec![points.into_iter().filter(is_defined).collect()],
            Mark::Bars => points
                .as_chunks::<2>()
                .0
                .iter()
                .filter(|bar| bar.iter().all(is_defined))
                .map(Vec::from)
                .collect(),
            Mark::Line | Mark::ThinLine | Mark::Dashes => {
                let mut polylines: Vec<Vec<Point>> = Vec::new();
                for pair in points.windows(2).filter(|pair| pair.iter().all(is_defined)) {
                    let Some([from, to]) = clip_segment(pair[0], pair[1]) else { continue };
                    match polylines.last_mut().filter(|run| run.last() == Some(&from)) {
                        Some(run) => run.push(to),
                        None => polylines.push(vec![from, to]),
                    }
                }
                polylines
            }
        }
    }
}

/// The part of a segment inside the unit square, by Liang and Barsky's method.
fn clip_segment(a: Point, b: Point) -> Option<[Point; 2]> {
    let (mut enters, mut leaves) = (0.0f64, 1.0f64);
    for (start, change) in [(a.0, b.0 - a.0), (a.1, b.1 - a.1)] {
        if change != 0.0 {
            let (at_zero, at_one) = (-start / change, (1.0 - start) / change);
            enters = enters.max(at_zero.min(at_one));
            leaves = leaves.min(at_zero.max(at_one));
        } else if !(0.0..=1.0).contains(&start) {
            return None;
        }
    }
    let at = |t: f64| if t == 1.0 { b } else { (a.0 + t * (b.0 - a.0), a.1 + t * (b.1 - a.1)) };
    (enters <= leaves).then(|| [at(enters), at(leaves)])
}
