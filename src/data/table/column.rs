//! A column of numbers or of labels.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};
use rayon::prelude::*;

/// A column to read, and its requested type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// The index into [`Header::names`].
    pub index: usize,
    /// The requested type.
    pub kind: Kind,
}

/// The requested type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// TRUE and yes are 1, FALSE and no are 0, dates are days since 1970-01-01, and a quantity such
    /// as `5 mg` is its number. Any other text is an error.
    Numbers,
    /// Every value is text.
    Labels,
    /// Numbers if all are, labels if most are not or the file says so, and otherwise an error.
    Either,
}

/// The type of a column's values, whether they are stored as numbers or as labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Number,
    Boolean,
    /// Days since 1970-01-01.
    Date,
    /// Text from a format that has no types, which may spell a value of any type or a missing one.
    Text,
    /// Text from a format that has other types for numbers and missing values.
    String,
    /// Labels that the file declares as such, in the file's order.
    Category,
    /// The same, with no order of their own.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    UnorderedCategory,
}

impl ColumnType {
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Boolean | Self::Date)
    }

    pub fn is_categorical(self) -> bool {
        matches!(self, Self::Category | Self::UnorderedCategory)
    }
}

/// The values of one column, one per row.
#[derive(Clone, Debug)]
pub enum Column<'a> {
    /// Measurements and counts.
    Numbers(Numbers<'a>),
    /// Categories.
    Labels(Labels),
}

/// A column of numbers.
#[derive(Clone, Debug)]
pub struct Numbers<'a> {
    /// A missing value is NaN.
    pub values: Cow<'a, [f64]>,
    /// Statistics of the values.
    pub summary: Summary,
}

impl<'a> Numbers<'a> {
    /// Computes the summary and stores the values without copying them.
    pub fn new(values: impl Into<Cow<'a, [f64]>>) -> Self {
        let values = values.into();
        Self { summary: Summary::of(&values), values }
    }
}

/// A column of categories.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// Each row's index into `levels`, or [`Labels::MISSING`].
    pub codes: Vec<u32>,
    /// In the file's order if it stores one, by value if all are numbers or dates, and otherwise by
    /// code point.
    pub levels: Vec<String>,
}

impl Labels {
    /// The code of a missing value.
    pub const MISSING: u32 = u32::MAX;
}

/// The range and basic properties of a column's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// The minimum of the non-missing values; infinity if there are none.
    pub min: f64,
    /// The maximum of the non-missing values; minus infinity if there are none.
    pub max: f64,
    /// The number of missing values.
    pub missing: usize,
    /// Whether no value has a fractional part.
    pub whole: bool,
}

impl Summary {
    pub(crate) const EMPTY: Self =
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY, missing: 0, whole: true };

    /// Summarises values in which NaN means missing.
    pub fn of(values: &[f64]) -> Self {
        /// Enough work to amortise the cost of waking a thread.
        const VALUES_PER_TASK: usize = 1 << 18;
        if values.len() < 2 * VALUES_PER_TASK {
            return Self::compute_serial(values);
        }
        values
            .par_chunks(VALUES_PER_TASK)
            .map(Self::compute_serial)
            .reduce(|| Self::EMPTY, Self::merge)
    }

    pub(crate) fn compute_serial(values: &[f64]) -> Self {
        let (groups, remainder) = values.as_chunks::<LANES>();
        let summary = dispatch!(Level::new(), simd => summarize_groups(simd, groups));
        remainder.iter().fold(summary, |summary, &value| {
            let has_fraction = value.fract().abs() > 0.0;
            summary.merge(Self {
                min: value,
                max: value,
                missing: value.is_nan().into(),
                whole: !has_fraction,
            })
        })
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            missing: self.missing + other.missing,
            whole: self.whole && other.whole,
        }
    }
}

const LANES: usize = 8;

#[inline(always)]
fn summarize_groups<S: Simd>(simd: S, groups: &[[f64; LANES]]) -> Summary {
    let [zero, one] = [f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0)];
    let (mut min, mut max) =
        (f64x8::splat(simd, f64::INFINITY), f64x8::splat(simd, -f64::INFINITY));
    let (mut missing, mut has_fraction) = (zero, zero.simd_eq(one));
    for group in groups {
        let values = f64x8::from_slice(simd, group);
        min = values.simd_lt(min).select(values, min);
        max = values.simd_gt(max).select(values, max);
        missing += values.is_nan().select(one, zero);
        has_fraction |= values.floor().simd_lt(values);
    }
    Summary {
        min: min.as_slice().iter().copied().fold(f64::INFINITY, f64::min),
        max: max.as_slice().iter().copied().fold(-f64::INFINITY, f64::max),
        missing: missing.reduce_sum() as usize,
        whole: !has_fraction.any_true(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summary_ignores_missing_values() {
        let mut values: Vec<f64> = (0..600_001).map(f64::from).collect();
        values[0] = f64::NAN;
        values[77] = -1e300;
        let expected = Summary { min: -1e300, max: 6e5, missing: 1, whole: true };
        assert_eq!(Summary::of(&values), expected);
        values[599_999] = 2f64.powi(51) + 0.5;
        assert!(!Summary::of(&values).whole);
        assert_eq!(Summary::of(&[f64::NAN]), Summary { missing: 1, ..Summary::EMPTY });
    }
}
