//! An axis: its range, its scale, and tick labels that stay short at any magnitude.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::figure::elide_text;

/// The margin at each end, as a fraction of the range.
const MARGIN: f64 = 0.04;
const MAX_TICKS: f64 = 8.0;
/// The characters of labels, with a gap after each, that fit along an axis.
const MAX_LABEL_CHARACTERS: usize = 42;
/// Values are clamped to this, so that differences are finite.
const MAX_MAGNITUDE: f64 = 1e300;
/// A range narrower than this fraction of its magnitude holds too few doubles for ticks.
const MIN_RELATIVE_WIDTH: f64 = 1e-13;
/// If magnitude / width exceeds this, a common offset moves from the labels to the title.
const OFFSET_THRESHOLD: f64 = 1e4;

pub const LINEAR: Scale = Scale::Linear;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Linear,
    /// Linear, with ticks at integers only.
    Integer,
    Log,
    /// Linear within about this distance of zero, and logarithmic on both sides beyond.
    Asinh(f64),
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub title: String,
    /// The offset and the power of ten that the tick labels leave out.
    suffix: String,
    scale: Scale,
    /// In transformed coordinates.
    limits: (f64, f64),
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Covers the `values` that `scale` can show. If `starts_at_zero`, a lower limit of 0 gets no
    /// margin.
    pub fn new(
        title: &str,
        scale: Scale,
        values: impl Iterator<Item = f64>,
        starts_at_zero: bool,
    ) -> Axis {
        let transformed =
            values.map(|value| scale.transform(value)).filter(|value| value.is_finite());
        let (lo, hi) =
            transformed.fold((MAX_MAGNITUDE, -MAX_MAGNITUDE), |(lo, hi), v| (lo.min(v), hi.max(v)));
        let (lo, hi) =
            if lo > hi { (0.0, 1.0) } else { (lo.max(-MAX_MAGNITUDE), hi.min(MAX_MAGNITUDE)) };
        let size = lo.abs().max(hi.abs());
        let margin = match hi - lo {
            _ if size < MAX_MAGNITUDE.recip() => 1.0,
            width if width <= MIN_RELATIVE_WIDTH * size => 0.1 * size,
            width => (MARGIN * width).max(MAX_MAGNITUDE.recip()),
        };
        let ends = (if starts_at_zero && lo == 0.0 { 0.0 } else { lo - margin }, hi + margin);
        let mut axis = Axis {
            title: title.to_owned(),
            suffix: String::new(),
            scale,
            limits: ends,
            ticks: Vec::new(),
        };
        let decades = axis.compute_log_ticks();
        if decades.len() >= 3 {
            axis.ticks = decades
        } else {
            axis.set_linear_ticks()
        }
        if axis.ticks.len() * (axis.max_label_length() + 1) > MAX_LABEL_CHARACTERS {
            let is_zero =
                |(_, label): &(f64, String)| !label.contains(|c| ('1'..='9').contains(&c));
            let first = axis.ticks.iter().position(is_zero).unwrap_or(0) % 2;
            axis.ticks = axis.ticks.into_iter().skip(first).step_by(2).collect();
        }
        axis
    }

    /// A categorical axis with `names` at 0, -1, -2 and so on, thinned to fit.
    pub fn from_names<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Axis {
        const MAX_NAMES: usize = 20;
        const MAX_NAME_LENGTH: usize = 14;
        let count = names.len();
        let tick = |(row, name): (usize, &str)| {
            (1.0 - (row as f64 + 0.5) / count as f64, elide_text(name, MAX_NAME_LENGTH))
        };
        let ticks = names.enumerate().step_by(count.div_ceil(MAX_NAMES).max(1)).map(tick).collect();
        Axis {
            title: String::new(),
            suffix: String::new(),
            scale: Scale::Linear,
            limits: (0.5 - count as f64, 0.5),
            ticks,
        }
    }

    /// Labels the values 1, 2 and so on with `levels`, if there are any.
    pub fn set_level_ticks(&mut self, levels: &[String]) {
        if !levels.is_empty() {
            let (count, (lo, hi)) = (levels.len() as f64, self.limits);
            self.ticks = Axis::from_categories("", levels).ticks;
            self.ticks.iter_mut().for_each(|(at, _)| *at = (*at * count + 0.5 - lo) / (hi - lo));
            self.ticks.retain(|(at, _)| (0.0..=1.0).contains(at));
        }
    }

    /// A horizontal categorical axis with `names` at 0, 1, 2 and so on.
    pub fn from_categories(title: &str, names: &[String]) -> Axis {
        const MIN_NAME_LENGTH: usize = 4;
        let count = names.len().max(1);
        let stride = count.div_ceil(MAX_LABEL_CHARACTERS / MIN_NAME_LENGTH);
        let tick = |(index, name): (usize, &String)| {
            (
                (index as f64 + 0.5) / count as f64,
                elide_text(name, stride * MAX_LABEL_CHARACTERS / count),
            )
        };
        let ticks = names.iter().enumerate().step_by(stride).map(tick).collect();
        Axis {
            title: title.to_owned(),
            suffix: String::new(),
            scale: Scale::Linear,
            limits: (-0.5, count as f64 - 0.5),
            ticks,
        }
    }

    /// Each tick's fraction of the axis, and a value that roundoff never puts above the tick's.
    pub fn iter_ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        const ROUNDOFF: f64 = 1e-12;
        let (lo, hi) = self.limits;
        self.ticks.iter().map(move |(fraction, _)| {
            (*fraction, self.scale.invert(lo + (fraction - ROUNDOFF) * (hi - lo)))
        })
    }

    pub fn format_title(&self) -> String {
        format!("{}{}", self.title, self.suffix)
    }

    pub fn get_limits(&self) -> [f64; 2] {
        [self.limits.0, self.limits.1].map(|end| self.scale.invert(end))
    }

    /// The position of `value` along the axis, from 0 to 1 if it is within the limits.
    pub fn to_fraction(&self, value: f64) -> f64 {
        (self.scale.transform(value) - self.limits.0) / (self.limits.1 - self.limits.0)
    }

    #[cfg(test)]
    pub fn labels(&self) -> Vec<&str> {
        self.ticks.iter().map(|(_, label)| label.as_str()).collect()
    }

    /// The longest label, in characters.
    pub fn max_label_length(&self) -> usize {
        self.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0)
    }

    /// Ticks at powers of ten, and at 2 and 5 times those where the range is short.
    fn compute_log_ticks(&self) -> Vec<(f64, String)> {
        let [lo, hi] = self.get_limits();
        let (min_magnitude, signs): (f64, &[f64]) = match self.scale {
            Scale::Log => (lo, &[1.0]),
            Scale::Asinh(unit) => (3.0 * unit, &[-1.0, 1.0]),
            Scale::Linear | Scale::Integer => return Vec::new(),
        };
        let power = |value: f64| value.log10().clamp(-307.0, 307.0);
        let (first, last) = (power(min_magnitude), power(hi.abs().max(lo.abs())));
        let span = (last - first) * signs.len() as f64;
        let stride = (span / MAX_TICKS).ceil().max(1.0) as i32;
        let multiples: &[f64] = if span < 2.4 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let is_positional = first > -4.0 && last < 5.0;
        let mut ticks = vec![(0.0, "0".to_owned())];
        for exponent in (first.floor() as i32..=last.floor() as i32).filter(|e| e % stride == 0) {
            for factor in signs.iter().flat_map(|sign| multiples.iter().map(move |m| sign * m)) {
                let value = factor * 10f64.powi(exponent);
                let label = match factor {
                    _ if is_positional => format_decimal(value, -exponent),
                    1.0 => format_power_of_ten(exponent),
                    -1.0 => format!("−{}", format_power_of_ten(exponent)),
                    _ => format!("{}×{}", format_decimal(factor, 0), format_power_of_ten(exponent)),
                };
                ticks.extend((value.abs() >= min_magnitude).then_some((value, label)));
            }
        }
        let fractions = ticks.into_iter().map(|(value, label)| (self.to_fraction(value), label));
        let mut ticks: Vec<_> =
            fractions.filter(|(fraction, _)| (0.0..=1.0).contains(fraction)).collect();
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        ticks
    }

    /// Sets ticks at multiples of a round step. A common offset or power of ten moves to the title.
    fn set_linear_ticks(&mut self) {
        let [lo, hi] = self.get_limits();
        let min_step = ((hi - lo) / MAX_TICKS).max(f64::from(self.scale == Scale::Integer));
        let decade = |value: f64| value.log10().floor().clamp(-307.0, 307.0) as i32;
        let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|m| m * 10f64.powi(decade(min_step)));
        let Some(step) = steps.find(|step| *step >= min_step) else { return };
        let mut offset = 0.0;
        if lo.abs().min(hi.abs()) > OFFSET_THRESHOLD * (hi - lo) {
            let last_digit = decade(hi - lo) + 1;
            offset = (0.5 * (lo + hi) / 10f64.powi(last_digit)).round() * 10f64.powi(last_digit);
            let sign = if offset < 0.0 { '+' } else { '−' };
            let amount = match decade(offset.abs()) {
                -4..15 => format_decimal(offset.abs(), -last_digit),
                top => format!("{:.*e}", (top - last_digit).max(0) as usize, offset.abs()),
            };
            self.suffix += &format!(" {sign} {amount}");
        }
        let (lo, hi) = (lo - offset, hi - offset);
        let exponent = Some(decade(lo.abs().max(hi.abs()))).filter(|e| !(-3..5).contains(e));
        if let Some(exponent) = exponent {
            self.suffix += &format!(" (×{})", format_power_of_ten(exponent));
        }
        let exponent = exponent.unwrap_or(0);
        let values = (0..=MAX_TICKS as u32).map(|i| ((lo / step).ceil() + f64::from(i)) * step);
        let tick = |value: f64| {
            let label =
                format_decimal(value / 10f64.powi(exponent), exponent - decade(1.01 * step));
            (self.to_fraction(value + offset), label)
        };
        self.ticks = values.filter(|value| *value <= hi).map(tick).collect();
    }
}

impl Scale {
    /// Chooses a scale on which outliers do not compress the other values.
    pub fn choose_for(values: impl Iterator<Item = f64>) -> Scale {
        /// A range of more than this many interquartile ranges gets a logarithmic scale.
        const HEAVY_TAIL_RATIO: f64 = 25.0;
        let mut sorted: Vec<f64> = values.filter(|value| value.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let (Some(&lo), Some(&hi)) = (sorted.first(), sorted.last()) else { return Scale::Linear };
        let interquartile_range = sorted[sorted.len() * 3 / 4] - sorted[sorted.len() / 4];
        match interquartile_range > 0.0 && hi - lo > HEAVY_TAIL_RATIO * interquartile_range {
            true if lo > 0.0 => Scale::Log,
            true if hi > 0.0 => Scale::Asinh(0.5 * interquartile_range),
            _ => Scale::Linear,
        }
    }

    fn transform(self, value: f64) -> f64 {
        match self {
            Scale::Linear | Scale::Integer => value,
            Scale::Log => value.log10(),
            Scale::Asinh(unit) => (value / unit).asinh(),
        }
    }

    fn invert(self, transformed: f64) -> f64 {
        let value = match self {
            Scale::Linear | Scale::Integer => return transformed,
            Scale::Log => 10f64.powf(transformed),
            Scale::Asinh(unit) => unit * transformed.sinh(),
        };
        value.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    }
}

/// Plotters sees every axis as running from 0 to 1.
impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, fraction: &f64, (from, to): (i32, i32)) -> i32 {
        from + (fraction.clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|(fraction, _)| *fraction).collect()
    }

    fn range(&self) -> Range<f64> {
        0.0..1.0
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, fraction: &f64) -> String {
        let tick = self.ticks.iter().find(|(at, _)| at == fraction);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

fn format_decimal(value: f64, decimals: i32) -> String {
    format!("{:.*}", decimals.max(0) as usize, value + 0.0).replace('-', "−")
}

fn format_power_of_ten(exponent: i32) -> String {
    let to_superscript =
        |c: char| c.to_digit(10).and_then(|d| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(d as usize));
    "10".chars()
        .chain(exponent.to_string().chars().map(|c| to_superscript(c).unwrap_or('⁻')))
        .collect()
}
