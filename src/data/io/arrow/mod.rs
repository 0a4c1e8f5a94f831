//! Converts Arrow arrays to typed columns.
//!
//! A column arrives as parts, such as the row groups of a Parquet file, each a sequence of arrays.
//! The parts are converted in parallel, directly into their rows of the result.

mod shortest_decimal;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, downcast_integer_array};
use arrow_schema::{DataType, Field, TimeUnit};
use foldhash::HashMap;
use rayon::prelude::*;

use self::shortest_decimal::{widen_f16, widen_f32_slice};
use crate::data::table::{
    ColumnType, DataError, Kind, Labels, LevelInterner, NumberBuffer, SharedNumbers, Summary,
    TypedColumn, ValueFormat, format_value, mask_missing_codes, timestamp_to_days,
};

/// The arrays of one part, in order.
pub type ArrayIterator<'a> = Box<dyn Iterator<Item = Result<ArrayRef, DataError>> + 'a>;

/// A column whose values are Arrow arrays.
pub struct ArrowColumn<'a> {
    pub origin: &'a str,
    pub field: &'a Field,
    pub part_lens: &'a [usize],
    pub open_part: &'a (dyn Fn(usize) -> Result<ArrayIterator<'a>, DataError> + Sync),
}

impl ArrowColumn<'_> {
    pub fn convert(
        &self,
        kind: Kind,
        format: &ValueFormat,
    ) -> Result<TypedColumn<'static>, DataError> {
        let data_type = self.field.data_type();
        let column_type = match get_column_type(data_type) {
            // Polars stores the levels of a Categorical in order of appearance, unlike an Enum's.
            Some(ColumnType::Category)
                if self.field.metadata().keys().any(|key| key.starts_with("_PL_CATEGORICAL")) =>
            {
                ColumnType::UnorderedCategory
            }
            Some(ColumnType::Number) if kind == Kind::Labels && data_type.is_integer() => {
                ColumnType::Text
            }
            Some(column_type) => column_type,
            None => return Err(self.create_type_error(data_type)),
        };
        if column_type.is_numeric() {
            self.convert_numbers(column_type, format)
        } else {
            self.convert_labels(column_type, format)
        }
    }

    fn convert_numbers(
        &self,
        column_type: ColumnType,
        format: &ValueFormat,
    ) -> Result<TypedColumn<'static>, DataError> {
        let mut buffer = NumberBuffer::zeroed(self.part_lens.iter().sum());
        let summaries = self.fill_parts(
            buffer.as_mut_slice(),
            || Summary::EMPTY,
            |summary, array, values| {
                write_numbers(array, values)?;
                if column_type == ColumnType::Number {
                    mask_missing_codes(values, &format.missing, None);
                }
                *summary = summary.merge(Summary::compute_serial(values));
                Some(())
            },
        )?;
        Ok(TypedColumn::from_buffer(
            column_type,
            buffer,
            summaries.into_iter().fold(Summary::EMPTY, Summary::merge),
        ))
    }

    fn convert_labels(
        &self,
        column_type: ColumnType,
        format: &ValueFormat,
    ) -> Result<TypedColumn<'static>, DataError> {
        let mut codes = vec![0; self.part_lens.iter().sum()];
        let writers =
            self.fill_parts(&mut codes, LabelWriter::default, LabelWriter::write_codes)?;
        let mut interner = LevelInterner::default();
        for (mut writer, rows) in writers.into_iter().zip(self.iter_part_rows()) {
            interner.merge(&mut writer.interner, &mut codes[rows]);
        }
        Ok(TypedColumn::from_codes(column_type, codes, interner, format))
    }

    /// Calls `write` with each array and its rows of `output`, and returns the state of each part.
    fn fill_parts<T: Send, S: Send>(
        &self,
        mut output: &mut [T],
        create_state: impl Fn() -> S + Sync,
        write: impl Fn(&mut S, &dyn Array, &mut [T]) -> Option<()> + Sync,
    ) -> Result<Vec<S>, DataError> {
        let create_length_error = || {
            let cause =
                format!("column `{}` does not have the declared number of rows", self.field.name());
            DataError::from_corrupt_data(self.origin, cause)
        };
        let fill_part = |(index, mut rows): (usize, &mut [T])| {
            let mut state = create_state();
            for array in (self.open_part)(index)? {
                let array = array?;
                let destination =
                    rows.split_off_mut(..array.len()).ok_or_else(create_length_error)?;
                write(&mut state, &array, destination)
                    .ok_or_else(|| self.create_type_error(array.data_type()))?;
            }
            if rows.is_empty() { Ok(state) } else { Err(create_length_error()) }
        };
        let parts: Vec<_> =
            self.part_lens.iter().filter_map(|&len| output.split_off_mut(..len)).collect();
        // Collecting every result reports the first error in file order, whatever the threads do.
        parts.into_par_iter().enumerate().map(fill_part).collect::<Vec<_>>().into_iter().collect()
    }

    fn iter_part_rows(&self) -> impl Iterator<Item = Range<usize>> {
        self.part_lens
            .iter()
            .scan(0, |start, len| Some(std::mem::replace(start, *start + len)..*start))
    }

    fn create_type_error(&self, data_type: &DataType) -> DataError {
        let holds = match data_type {
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => "bytes that are not UTF-8 text".into(),
            _ if data_type.is_nested() => "lists".into(),
            _ => format!("values of type {data_type}"),
        };
        DataError::UnsupportedType {
            origin: self.origin.into(),
            column: self.field.name().clone(),
            holds,
        }
    }
}

/// Converts a column whose `arrays` are all in memory.
pub fn convert_arrays(
    origin: &str,
    field: &Field,
    arrays: &[ArrayRef],
    kind: Kind,
    format: &ValueFormat,
) -> Result<TypedColumn<'static>, DataError> {
    let part_lens: Vec<usize> = arrays.iter().map(|array| array.len()).collect();
    let open_part = |index: usize| Ok(Box::new([Ok(arrays[index].clone())].into_iter()) as _);
    ArrowColumn { origin, field, part_lens: &part_lens, open_part: &open_part }
        .convert(kind, format)
}

/// The values of `arrays` without a copy, if there is one array, of doubles with no nulls.
pub fn share_numbers(arrays: &[ArrayRef]) -> Option<SharedNumbers> {
    let [array] = arrays else { return None };
    let doubles = array.as_primitive_opt::<Float64Type>().filter(|_| array.null_count() == 0)?;
    Some(SharedNumbers(Arc::new(doubles.values().clone())))
}

/// Returns the column type of `data_type`, or `None` if it is not supported.
pub fn get_column_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType::*;
    Some(match data_type {
        Boolean => ColumnType::Boolean,
        Date32 | Date64 | Timestamp(..) => ColumnType::Date,
        Null | Duration(_) | Time32(_) | Time64(_) => ColumnType::Number,
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => ColumnType::String,
        // Numbers and dates are ordered by value.
        Dictionary(_, values) if get_column_type(values)?.is_numeric() => {
            ColumnType::UnorderedCategory
        }
        Dictionary(..) => ColumnType::Category,
        _ => return data_type.is_numeric().then_some(ColumnType::Number),
    })
}

/// Writes an array as numbers: dates in days, times and durations in seconds, and nulls as NaN.
fn write_numbers(array: &dyn Array, output: &mut [f64]) -> Option<()> {
    use {DataType as D, TimeUnit as U};
    fn map<T: ArrowPrimitiveType>(
        array: &dyn Array,
        output: &mut [f64],
        convert: impl Fn(T::Native) -> f64,
    ) {
        output
            .iter_mut()
            .zip(array.as_primitive::<T>().values())
            .for_each(|(slot, &value)| *slot = convert(value));
    }
    fn map_decimals<T: DecimalType>(
        array: &dyn Array,
        output: &mut [f64],
        scale: i8,
        to_i128: impl Fn(T::Native) -> Option<i128>,
    ) where
        T::Native: std::fmt::Display,
    {
        let divisor = (0..=22).contains(&scale).then(|| 10f64.powi(scale.into()));
        map::<T>(array, output, |value| {
            // Dividing two exact doubles rounds once, as parsing the digits would.
            match (to_i128(value).filter(|integer| integer.unsigned_abs() < 1 << 53), divisor) {
                (Some(integer), Some(divisor)) => integer as i64 as f64 / divisor,
                _ => format!("{value}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
            }
        });
    }
    let to_days = |ticks_per_second: i64| {
        move |ticks: i64| {
            let nanoseconds =
                ticks.rem_euclid(ticks_per_second) * (1_000_000_000 / ticks_per_second);
            timestamp_to_days(ticks.div_euclid(ticks_per_second), nanoseconds as u32)
        }
    };
    match *array.data_type() {
        D::Null => output.fill(f64::NAN),
        D::Boolean => output
            .iter_mut()
            .zip(array.as_boolean().values())
            .for_each(|(slot, bit)| *slot = bit.into()),
        D::Float64 => output.copy_from_slice(array.as_primitive::<Float64Type>().values()),
        D::Float32 => widen_f32_slice(array.as_primitive::<Float32Type>().values(), output),
        D::Float16 => map::<Float16Type>(array, output, widen_f16),
        D::Int8 => map::<Int8Type>(array, output, f64::from),
        D::Int16 => map::<Int16Type>(array, output, f64::from),
        D::Int32 => map::<Int32Type>(array, output, f64::from),
        D::Int64 => map::<Int64Type>(array, output, |value| value as f64),
        D::UInt8 => map::<UInt8Type>(array, output, f64::from),
        D::UInt16 => map::<UInt16Type>(array, output, f64::from),
        D::UInt32 => map::<UInt32Type>(array, output, f64::from),
        D::UInt64 => map::<UInt64Type>(array, output, |value| value as f64),
        D::Decimal32(_, scale) => {
            map_decimals::<Decimal32Type>(array, output, scale, |value| Some(value.into()))
        }
        D::Decimal64(_, scale) => {
            map_decimals::<Decimal64Type>(array, output, scale, |value| Some(value.into()))
        }
        D::Decimal128(_, scale) => map_decimals::<Decimal128Type>(array, output, scale, Some),
        D::Decimal256(_, scale) => {
            map_decimals::<Decimal256Type>(array, output, scale, |value| value.to_i128())
        }
        D::Date32 => map::<Date32Type>(array, output, f64::from),
        D::Date64 => map::<Date64Type>(array, output, to_days(1_000)),
        D::Timestamp(U::Second, _) => map::<TimestampSecondType>(array, output, to_days(1)),
        D::Timestamp(U::Millisecond, _) => {
            map::<TimestampMillisecondType>(array, output, to_days(1_000))
        }
        D::Timestamp(U::Microsecond, _) => {
            map::<TimestampMicrosecondType>(array, output, to_days(1_000_000))
        }
        D::Timestamp(U::Nanosecond, _) => {
            map::<TimestampNanosecondType>(array, output, to_days(1_000_000_000))
        }
        D::Duration(U::Second) => map::<DurationSecondType>(array, output, |ticks| ticks as f64),
        D::Duration(U::Millisecond) => {
            map::<DurationMillisecondType>(array, output, |ticks| ticks as f64 / 1e3)
        }
        D::Duration(U::Microsecond) => {
            map::<DurationMicrosecondType>(array, output, |ticks| ticks as f64 / 1e6)
        }
        D::Duration(U::Nanosecond) => {
            map::<DurationNanosecondType>(array, output, |ticks| ticks as f64 / 1e9)
        }
        D::Time32(U::Second) => map::<Time32SecondType>(array, output, f64::from),
        D::Time32(U::Millisecond) => {
            map::<Time32MillisecondType>(array, output, |ticks| f64::from(ticks) / 1e3)
        }
        D::Time64(U::Microsecond) => {
            map::<Time64MicrosecondType>(array, output, |ticks| ticks as f64 / 1e6)
        }
        D::Time64(U::Nanosecond) => {
            map::<Time64NanosecondType>(array, output, |ticks| ticks as f64 / 1e9)
        }
        _ => return None,
    }
    fill_nulls(array, output, f64::NAN);
    Some(())
}

fn fill_nulls<T: Copy>(array: &dyn Array, output: &mut [T], null: T) {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| output[row] = null);
    }
}

/// Interns the values of one part's arrays as labels.
#[derive(Default)]
struct LabelWriter {
    interner: LevelInterner,
    /// Formatting and interning each distinct integer once keeps identifiers above 2^53 exact.
    integer_codes: HashMap<i128, u32>,
    /// The values of the last dictionary and their codes. Consecutive arrays usually share it.
    dictionary: Option<(ArrayRef, Vec<u32>)>,
}

impl LabelWriter {
    fn write_codes(&mut self, array: &dyn Array, output: &mut [u32]) -> Option<()> {
        downcast_integer_array!(
            array => for (code, &value) in output.iter_mut().zip(array.values()) {
                let entry = self.integer_codes.entry(value.into());
                *code = *entry.or_insert_with(|| self.interner.intern_str(&value.to_string()));
            },
            _ => self.write_other_codes(array, output)?
        );
        fill_nulls(array, output, Labels::MISSING);
        Some(())
    }

    fn write_other_codes(&mut self, array: &dyn Array, output: &mut [u32]) -> Option<()> {
        match array.data_type() {
            DataType::Utf8 => self.intern_all(array.as_string::<i32>(), output),
            DataType::LargeUtf8 => self.intern_all(array.as_string::<i64>(), output),
            DataType::Utf8View => self.intern_all(array.as_string_view(), output),
            DataType::Binary => self.intern_all(array.as_binary::<i32>(), output),
            DataType::LargeBinary => self.intern_all(array.as_binary::<i64>(), output),
            DataType::BinaryView => self.intern_all(array.as_binary_view(), output),
            DataType::Dictionary(..) => self.write_dictionary_codes(array, output),
            data_type => {
                let (column_type, mut values) =
                    (get_column_type(data_type)?, vec![0.0; output.len()]);
                write_numbers(array, &mut values)?;
                let format =
                    |value: f64| (!value.is_nan()).then(|| format_value(column_type, value));
                self.intern_all(values.into_iter().map(format), output)
            }
        }
    }

    fn intern_all(
        &mut self,
        texts: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>,
        output: &mut [u32],
    ) -> Option<()> {
        for (code, text) in output.iter_mut().zip(texts) {
            *code =
                text.map_or(Some(Labels::MISSING), |text| self.interner.intern(text.as_ref()))?;
        }
        Some(())
    }

    fn write_dictionary_codes(&mut self, array: &dyn Array, output: &mut [u32]) -> Option<()> {
        let (keys, values) = (array.as_any_dictionary().keys(), array.as_any_dictionary().values());
        let codes = match self.dictionary.take() {
            Some((previous, codes)) if previous.to_data().ptr_eq(&values.to_data()) => codes,
            _ => {
                let mut codes = vec![0; values.len()];
                self.write_codes(values, &mut codes)?;
                codes
            }
        };
        let get_code = |key: i128| codes.get(usize::try_from(key).ok()?).copied();
        downcast_integer_array!(
            keys => for (code, &key) in output.iter_mut().zip(keys.values()) {
                *code = get_code(key.into()).unwrap_or(Labels::MISSING);
            },
            _ => return None
        );
        self.dictionary = Some((values.clone(), codes));
        Some(())
    }
}
