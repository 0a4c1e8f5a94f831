//! An open data file of any format.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::format_detection::FileFormat;
use super::input::Input;
use super::memory::MemoryReader;
use super::memory_table::PartitionTransport;
use super::options::ReadOptions;
#[cfg(feature = "parquet")]
use super::parquet::ParquetReader;
use super::text::TextReader;
#[cfg(feature = "xlsx")]
use super::workbook::{Container, WorkbookReader};
use crate::data::table::{DataError, Header, Request, Table};

/// An open data file whose header is known and whose rows have not been read.
pub struct Source(FormatReader);

enum FormatReader {
    Text(Box<TextReader>),
    Memory(Box<MemoryReader>),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetReader>),
    #[cfg(feature = "xlsx")]
    Workbook(Box<WorkbookReader>),
}

impl Source {
    /// Reads the start of a file or pipe; `-` is standard input. The format is detected from the
    /// content, not the name. A directory is read as the parts of one Parquet table.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self, DataError> {
        if let Some((_, table)) = options.tables.iter().find(|(name, _)| name == path) {
            return Ok(Self(FormatReader::Memory(
                MemoryReader::new(table.clone(), options)?.into(),
            )));
        }
        #[cfg(feature = "parquet")]
        if path != Path::new("-") && path.is_dir() {
            reject_sheet(options)?;
            return Ok(Self(FormatReader::Parquet(
                ParquetReader::open_directory(path, options)?.into(),
            )));
        }
        Self::new(Input::open(path)?, options)
    }

    /// Like [`Source::open`], for any reader. Messages refer to it as `origin`.
    pub fn from_reader(
        origin: &str,
        reader: impl Read + Send + 'static,
        options: &ReadOptions,
    ) -> Result<Self, DataError> {
        Self::new(Input::new(origin, Box::new(reader))?, options)
    }

    /// The available columns.
    pub fn header(&self) -> &Header {
        match &self.0 {
            FormatReader::Text(text) => text.header(),
            FormatReader::Memory(memory) => memory.header(),
            #[cfg(feature = "parquet")]
            FormatReader::Parquet(parquet) => parquet.header(),
            #[cfg(feature = "xlsx")]
            FormatReader::Workbook(workbook) => workbook.header(),
        }
    }

    pub(crate) fn get_transport(&self) -> Option<Arc<dyn PartitionTransport>> {
        if let FormatReader::Memory(memory) = &self.0 { memory.get_transport() } else { None }
    }

    /// Reads every row, and converts only the requested columns.
    pub fn read(self, requests: &[Request]) -> Result<Table<'static>, DataError> {
        let mut distinct = requests.to_vec();
        distinct.sort_by_key(|request| (request.index, request.kind as u8));
        distinct.dedup();
        distinct.iter().try_for_each(|request| self.header().check_encoding(request.index))?;
        match self.0 {
            FormatReader::Text(text) => text.read(&distinct),
            FormatReader::Memory(memory) => memory.read(&distinct),
            #[cfg(feature = "parquet")]
            FormatReader::Parquet(parquet) => parquet.read(&distinct),
            #[cfg(feature = "xlsx")]
            FormatReader::Workbook(workbook) => workbook.read(&distinct),
        }
    }

    fn new(input: Input, options: &ReadOptions) -> Result<Self, DataError> {
        let origin = input.origin.clone();
        Ok(Self(match input.format {
            FileFormat::Text | FileFormat::Gzip => {
                reject_sheet(options)?;
                let uncompressed = input.file.as_ref().filter(|_| input.format == FileFormat::Text);
                let size = uncompressed.map_or(0, |file| file.1);
                let (stream, reopen) = input.into_text(options)?;
                FormatReader::Text(TextReader::open(origin, stream, reopen, size, options)?.into())
            }
            FileFormat::Unsupported(format) => {
                return Err(DataError::UnsupportedFormat { origin: origin.to_string(), format });
            }
            #[cfg(feature = "xlsx")]
            FileFormat::Zip | FileFormat::Xls => {
                // An archive may hold a workbook, but not another archive, which could hold itself.
                let container = match Container::open(input)? {
                    Container::ArchiveMember(member) if member.format == FileFormat::Zip => {
                        Container::open(member)?
                    }
                    Container::ArchiveMember(member) => return Self::new(member, options),
                    workbook => workbook,
                };
                let Container::Workbook(file) = container else {
                    return Err(DataError::UnsupportedFormat {
                        origin: origin.to_string(),
                        format: "a nested zip archive",
                    });
                };
                FormatReader::Workbook(WorkbookReader::open(&file, options)?.into())
            }
            #[cfg(feature = "parquet")]
            FileFormat::Parquet => {
                reject_sheet(options)?;
                FormatReader::Parquet(ParquetReader::open_file(input, options)?.into())
            }
            #[cfg(not(all(feature = "xlsx", feature = "parquet")))]
            format => {
                let feature = if format == FileFormat::Parquet { "parquet" } else { "xlsx" };
                return Err(DataError::FeatureOff { origin: origin.to_string(), feature });
            }
        }))
    }
}

fn reject_sheet(options: &ReadOptions) -> Result<(), DataError> {
    let reason = "the data file is not a workbook";
    options
        .sheet
        .clone()
        .map_or(Ok(()), |value| Err(DataError::BadOption { option: "sheet", value, reason }))
}
