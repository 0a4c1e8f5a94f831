//! Reads delimited text.
//!
//! Opening reads the `prefix` of the stream and infers its `schema`: `dialect_detection` tries each
//! delimiter on a `sample`, and `layout` finds the header. Reading runs a `pipeline` of
//! chunks: `chunk_parser` builds each chunk's `field_index` and converts its cells,
//! `column_builder` concatenates the chunks, and `type_inference` validates the complete columns.

mod chunk_parser;
mod column_builder;
mod dialect_detection;
mod field_index;

mod parse_plan;
mod pipeline;
mod prefix;
mod sample;
mod schema;
mod settings;
mod simd_float;
mod simd_index;
#[cfg(test)]
mod tests;
mod tokenizer;
mod type_inference;

use std::io::{self, Read};
use std::sync::Arc;

use self::column_builder::{ColumnBuilder, TableBuilder};
use self::parse_plan::{ColumnTarget, ParseMode, ParsePlan};
use self::prefix::{Prefix, PrefixExtent};
use self::schema::{ContentType, TextSchema};

use self::settings::{CHUNK_BYTES, TextSettings};
use self::tokenizer::Delimiter;
use super::input::{Reopen, Stream};
use super::layout::Arrangement;
use super::options::ReadOptions;
use super::summary_rows::check_summary_rows;
use crate::data::table::{
    ColumnType, DataError, Header, Kind, LocationUnit, Place, Request, Table, TypedColumn,
    ValueFormat,
};

/// A text stream whose schema is known.
pub struct TextReader {
    prefix: Prefix,
    stream: Stream,
    reopen: Option<Reopen>,
    schema: TextSchema,
    settings: TextSettings,
    /// The size of the text, or 0 if it is unknown.
    size: u64,
    chunk_bytes: usize,
}

impl TextReader {
    pub fn open(
        origin: Arc<str>,
        mut stream: Stream,
        reopen: Option<Reopen>,
        size: u64,
        options: &ReadOptions,
    ) -> Result<Self, DataError> {
        let settings = TextSettings::new(options)?;
        let file = Place { origin: Some(origin), unit: LocationUnit::Line, number: 1 };
        let prefix = Prefix::read(&mut stream, options.skip, &file)?;
        let schema = TextSchema::infer(&prefix, &settings, &file)?;
        Ok(Self { prefix, stream, reopen, schema, settings, size, chunk_bytes: CHUNK_BYTES })
    }

    pub fn header(&self) -> &Header {
        &self.schema.header
    }

    pub fn read(mut self, requests: &[Request]) -> Result<Table<'static>, DataError> {
        if requests.iter().all(|request| request.index == 0)
            && let Some(error) = self.schema.ambiguous_comma_error.take()
        {
            return Err(error);
        }
        let mut targets: Vec<_> =
            requests.iter().map(|&request| self.create_target(request)).collect();
        let builder = loop {
            let builder = self.read_rows(&targets)?;
            let plan =
                ParsePlan { schema: &self.schema, settings: &self.settings, targets: &targets };
            let Some((revised, reason)) = type_inference::validate_columns(&builder, &plan)? else {
                break builder;
            };
            self.rewind(reason)?;
            targets = revised;
        };
        let Self { schema, settings: TextSettings { options, mut format, .. }, .. } = self;
        format.is_point_ambiguous = schema.dialect.delimiter == Delimiter::Byte(b';');
        let labelled_lines = builder.find_summary_labels();
        let mut table =
            Table::without_columns(schema.header, builder.lines, schema.start, format.clone())?;
        for (target, column) in targets.iter().zip(builder.columns) {
            let column = match column {
                ColumnBuilder::Numbers { values, summary, .. } => {
                    TypedColumn::from_buffer(ColumnType::Number, values, summary)
                }
                ColumnBuilder::Labels { codes, levels } => {
                    let format = ValueFormat {
                        decimal_separator: target.decimal_separator,
                        ..format.clone()
                    };
                    TypedColumn::from_codes(ColumnType::Text, codes, levels, &format)
                }
            };
            table.insert_column(target.request, column)?;
        }
        if options.skip_footer.is_none() && schema.arrangement == Arrangement::Table {
            check_summary_rows(&table, &labelled_lines)?;
        }
        Ok(table)
    }

    fn create_target(&self, request: Request) -> ColumnTarget {
        let profile = self.schema.profiles[request.index];
        let can_rewind = self.reopen.is_some() || self.prefix.extent == PrefixExtent::EntireFile;
        let mode = match (request.kind, profile.content) {
            // Text is converted afterwards, if it is Booleans, dates or quantities.
            (Kind::Labels, _) | (_, ContentType::Text) => ParseMode::Labels,
            (Kind::Either, ContentType::Numbers) => ParseMode::NumbersOrText,
            (_, ContentType::Unknown) if can_rewind => ParseMode::NumbersOrText,
            (Kind::Numbers, _) => ParseMode::Numbers,
            (Kind::Either, ContentType::Unknown) => ParseMode::Labels,
        };
        ColumnTarget { request, mode, decimal_separator: profile.decimal_separator }
    }

    /// Reads from the first row of data to the end.
    fn read_rows(&mut self, targets: &[ColumnTarget]) -> Result<TableBuilder, DataError> {
        let plan = ParsePlan { schema: &self.schema, settings: &self.settings, targets };

        let mut builder = TableBuilder::new(&plan, self.size as usize / self.schema.bytes_per_row);
        let mut start = &self.prefix.bytes[self.schema.offset..];
        if self.prefix.extent == PrefixExtent::EntireFile {
            let chunk = self.chunk_bytes.min(start.len() + 1);
            pipeline::run_pipeline(&mut start, chunk, 1, &plan, &mut builder)?;
        } else {
            /// Additional threads would only wait for the one that reads.
            const MAX_THREADS: usize = 12;
            let is_small = (1..4 * CHUNK_BYTES as u64).contains(&self.size);
            let threads = if is_small { 1 } else { rayon::current_num_threads().min(MAX_THREADS) };
            pipeline::run_pipeline(
                &mut start.chain(&mut self.stream),
                self.chunk_bytes,
                threads,
                &plan,
                &mut builder,
            )?;
        }
        builder.finish(&plan)?;
        Ok(builder)
    }

    /// Repositions the stream at the end of the prefix, or fails with `reason` if it cannot be
    /// reopened.
    fn rewind(&mut self, reason: DataError) -> Result<(), DataError> {
        if self.prefix.extent != PrefixExtent::EntireFile {
            let reopen = self.reopen.as_ref().ok_or(reason)?;
            let failed = |cause| DataError::from_io_error(self.schema.header.origin(), cause);
            self.stream = reopen().map_err(failed)?;
            io::copy(&mut (&mut self.stream).take(self.prefix.consumed_bytes), &mut io::sink())
                .map_err(failed)?;
        }
        Ok(())
    }
}
