//! Reads a Parquet file, or a directory of part files, as one table.

mod directory;
mod part_file;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::Array;
use arrow_schema::Field;
use parquet::basic::Compression;
use rayon::prelude::*;

use self::directory::{PartitionValues, list_part_files};
use self::part_file::{PartContent, PartFile};
use super::arrow::{ArrayIterator, ArrowColumn, get_column_type};
use super::decoder_guard::run_decoder;
use super::format_detection::FileFormat;
use super::input::Input;
use super::options::ReadOptions;
use super::summary_rows::check_summary_rows;
use crate::data::table::{
    ColumnType, DataError, Header, Kind, LevelInterner, LineMap, LocationUnit, Place, Request,
    Table, TypedColumn, ValueFormat,
};

/// Parquet files whose footers have been read.
pub struct ParquetReader {
    parts: Vec<ParquetPart>,
    /// The leaf columns of the first file, then the partition keys.
    columns: Header,
    /// The single column that is offered if the values are pooled.
    pooled: Option<Header>,
    options: ReadOptions,
    format: ValueFormat,
}

struct ParquetPart {
    origin: Arc<str>,
    file: PartFile,
    partition: PartitionValues,
}

/// A row group of one part.
struct RowGroupRef<'a> {
    part: &'a ParquetPart,
    index: usize,
    row_count: usize,
}

impl ParquetReader {
    pub fn open_file(input: Input, options: &ReadOptions) -> Result<Self, DataError> {
        Self::new(input.origin.clone(), vec![ParquetPart::open(input, Vec::new())?], options)
    }

    pub fn open_directory(directory: &Path, options: &ReadOptions) -> Result<Self, DataError> {
        let origin = directory.display().to_string();
        let files = list_part_files(directory)
            .map_err(|cause| DataError::Unreadable { origin: origin.clone(), cause })?;
        let open_part = |(path, partition): (std::path::PathBuf, _)| {
            let input = if path.is_file() { Some(Input::open(&path)?) } else { None };
            let input = input.filter(|input| input.format == FileFormat::Parquet);
            let create_error = || DataError::NotAPartFile {
                origin: origin.clone(),
                file: path.display().to_string(),
            };
            ParquetPart::open(input.ok_or_else(create_error)?, partition)
        };
        let parts = files.into_iter().map(open_part).collect::<Result<_, _>>()?;
        Self::new(origin.into(), parts, options)
    }

    fn new(
        origin: Arc<str>,
        parts: Vec<ParquetPart>,
        options: &ReadOptions,
    ) -> Result<Self, DataError> {
        if options.skip > 0 {
            let (value, reason) = (options.skip.to_string(), "a Parquet file has no lines to skip");
            return Err(DataError::BadOption { option: "skip", value, reason });
        }
        let first =
            parts.first().ok_or_else(|| DataError::NoRows { origin: origin.to_string() })?;
        let mut names: Vec<_> = first.file.leaves.iter().map(|leaf| leaf.name().clone()).collect();
        for (key, _) in &first.partition {
            names.extend((!names.contains(key)).then(|| key.clone()));
        }
        let mut columns = Header::new(origin.clone(), names);
        columns.data_column_indices.retain(|&index| {
            !columns.names[index].starts_with("__index_level_")
                && columns.names[index] != "__null_dask_index__"
        });
        let pooled = options.pooled.then(|| Header::new(origin, vec![String::new()]));
        Ok(Self {
            parts,
            columns,
            pooled,
            options: options.clone(),
            format: options.to_value_format()?,
        })
    }

    pub fn header(&self) -> &Header {
        self.pooled.as_ref().unwrap_or(&self.columns)
    }

    pub fn read(self, requests: &[Request]) -> Result<Table<'static>, DataError> {
        let row_groups = self.list_row_groups()?;
        let stored_rows: usize = row_groups.iter().map(|group| group.row_count).sum();
        let row_count = stored_rows.saturating_sub(self.options.skip_footer.unwrap_or(0));
        if self.columns.data_column_indices.is_empty() {
            return Err(DataError::NoRows { origin: self.columns.origin().to_owned() });
        }
        let data_columns = self
            .columns
            .candidates()
            .into_iter()
            .map(|index| Request { index, kind: Kind::Numbers });
        let requests =
            if self.pooled.is_some() { data_columns.collect() } else { requests.to_vec() };

        let (values_read, value_count) =
            (AtomicU64::new(0), stored_rows as u64 * requests.len() as u64);
        let report_progress = |count: usize| {
            if let Some(progress) = &self.options.progress {
                progress(
                    values_read.fetch_add(count as u64, Ordering::Relaxed) + count as u64,
                    value_count,
                );
            }
        };
        let read_column =
            |&request: &Request| self.read_column(request, &row_groups, &report_progress);
        let columns: Vec<_> = requests.par_iter().map(read_column).collect();

        let mut lines = LineMap::default();
        lines.push_consecutive(1, row_count);
        let start =
            Place { origin: Some(self.columns.origin.clone()), unit: LocationUnit::Row, number: 1 };
        let mut table =
            Table::without_columns(self.columns.clone(), lines, start, self.format.clone())?;
        for (request, column) in requests.into_iter().zip(columns) {
            table.insert_column(request, column?.truncate(row_count))?;
        }
        match self.pooled.clone() {
            Some(header) => table.pool_columns(header),
            None if self.options.skip_footer.is_none() => {
                check_summary_rows(&table, &[]).map(|()| table)
            }
            None => Ok(table),
        }
    }

    /// Lists the row groups. Their row counts are used, since some writers leave the file's at 0.
    fn list_row_groups(&self) -> Result<Vec<RowGroupRef<'_>>, DataError> {
        /// Far more than any memory holds, and small enough that sums of row counts cannot
        /// overflow.
        const MAX_ROWS: i64 = if cfg!(fuzzing) { 1 << 16 } else { 1 << 36 };
        let (mut row_groups, mut total_rows) = (Vec::new(), 0);
        for part in &self.parts {
            for (index, group) in part.file.metadata.row_groups().iter().enumerate() {
                // The buffers are allocated before the pages are decoded, so the count must be
                // confirmed.
                let is_confirmed =
                    group.columns().iter().all(|chunk| chunk.num_values() >= group.num_rows());
                if !is_confirmed || !(0..MAX_ROWS - total_rows).contains(&group.num_rows()) {
                    return Err(DataError::from_corrupt_data(
                        &part.origin,
                        "a row group has an invalid row count",
                    ));
                }
                total_rows += group.num_rows();
                row_groups.push(RowGroupRef { part, index, row_count: group.num_rows() as usize });
            }
        }
        row_groups.retain(|group| group.row_count > 0);
        Ok(row_groups)
    }

    fn read_column(
        &self,
        request: Request,
        row_groups: &[RowGroupRef],
        report_progress: &(dyn Fn(usize) + Sync),
    ) -> Result<TypedColumn<'static>, DataError> {
        let Some(first_field) = self.parts[0].file.leaves.get(request.index) else {
            return self.read_partition_column(&self.columns.names[request.index], row_groups);
        };
        // A part in which the column is entirely null may have recorded no type for it.
        let leaves =
            row_groups.iter().map(|group| group.part.find_leaf(request.index, first_field));
        let leaves = leaves.collect::<Result<Vec<_>, _>>()?;
        let fields = || {
            row_groups
                .iter()
                .zip(&leaves)
                .map(|(group, &leaf)| (group.part, &group.part.file.leaves[leaf]))
        };
        let typed_fields = || fields().filter(|(_, field)| !field.data_type().is_null());
        let field = typed_fields().next().map_or(first_field, |(_, field)| field);
        let column_type = get_column_type(field.data_type());
        if let Some((part, _)) =
            typed_fields().find(|(_, other)| get_column_type(other.data_type()) != column_type)
        {
            return Err(part.create_schema_error(field.name()));
        }

        let open_part = |position: usize| {
            let (RowGroupRef { part, index, .. }, leaf) = (&row_groups[position], leaves[position]);
            let chunk = part.file.metadata.row_group(*index).columns().get(leaf);
            if chunk.is_some_and(|chunk| {
                matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO)
            }) {
                let (origin, column) = (part.origin.to_string(), field.name().clone());
                return Err(DataError::UnsupportedType {
                    origin,
                    column,
                    holds: "Brotli or LZO compressed data".into(),
                });
            }
            let mut arrays = run_decoder(&part.origin, || part.file.read_chunk(*index, leaf))?;
            let arrays = std::iter::from_fn(move || {
                run_decoder(&part.origin, || arrays.next().transpose()).transpose()
            });
            let arrays = arrays
                .inspect(|array| report_progress(array.as_ref().map_or(0, |array| array.len())));
            Ok(Box::new(arrays) as ArrayIterator)
        };
        let part_lens: Vec<_> = row_groups.iter().map(|group| group.row_count).collect();
        let column = ArrowColumn {
            origin: self.columns.origin(),
            field,
            part_lens: &part_lens,
            open_part: &open_part,
        };
        column.convert(request.kind, &self.format)
    }

    /// A partition value is untyped text, as in a delimited file.
    fn read_partition_column(
        &self,
        name: &str,
        row_groups: &[RowGroupRef],
    ) -> Result<TypedColumn<'static>, DataError> {
        let (mut interner, mut codes) = (LevelInterner::default(), Vec::new());
        for RowGroupRef { part, row_count, .. } in row_groups {
            let (_, value) = part
                .partition
                .iter()
                .find(|(key, _)| key == name)
                .ok_or_else(|| part.create_schema_error(name))?;
            codes.extend(std::iter::repeat_n(interner.intern_str(value), *row_count));
        }
        Ok(TypedColumn::from_codes(ColumnType::Text, codes, interner, &self.format))
    }
}

impl ParquetPart {
    fn open(input: Input, partition: PartitionValues) -> Result<Self, DataError> {
        let origin = input.origin.clone();
        let content = match input.file.clone() {
            Some((path, _)) => PartContent::File(path),
            None => PartContent::Memory(input.into_bytes()?.into()),
        };
        Ok(Self { file: run_decoder(&origin, || PartFile::open(content))?, origin, partition })
    }

    /// Returns the index of the leaf with the name of `field`, which is usually `expected_index`.
    fn find_leaf(&self, expected_index: usize, field: &Field) -> Result<usize, DataError> {
        let has_name = |&index: &usize| {
            self.file.leaves.get(index).is_some_and(|leaf| leaf.name() == field.name())
        };
        let mut indices = std::iter::once(expected_index).chain(0..self.file.leaves.len());
        indices.find(has_name).ok_or_else(|| self.create_schema_error(field.name()))
    }

    fn create_schema_error(&self, column: &str) -> DataError {
        DataError::InconsistentParts { origin: self.origin.to_string(), column: column.to_owned() }
    }
}
