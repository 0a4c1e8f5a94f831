//! Opens a workbook of any kind, or the one file in a zip archive.

use std::io::{Cursor, Read};
use std::sync::Arc;

use calamine::{Error, Ods, Reader, Sheets, Xls, Xlsb, Xlsx};
use zip::ZipArchive;

use crate::data::io::decoder_guard::run_decoder;
use crate::data::io::format_detection::FileFormat;
use crate::data::io::input::Input;
use crate::data::table::DataError;

pub type Workbook = Sheets<Cursor<Arc<[u8]>>>;

pub enum Container {
    Workbook(WorkbookFile),
    /// The only file in a zip archive.
    ArchiveMember(Input),
}

/// The bytes of a workbook, which each reader shares.
pub struct WorkbookFile {
    pub origin: Arc<str>,
    bytes: Arc<[u8]>,
    kind: WorkbookKind,
}

#[derive(Clone, Copy)]
enum WorkbookKind {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

impl Container {
    pub fn open(input: Input) -> Result<Self, DataError> {
        let (origin, format) = (input.origin.clone(), input.format);
        let bytes = Arc::<[u8]>::from(input.into_bytes()?);
        if format == FileFormat::Xls {
            return Ok(Self::Workbook(WorkbookFile { origin, bytes, kind: WorkbookKind::Xls }));
        }
        let mut archive = run_decoder(&origin, || ZipArchive::new(Cursor::new(bytes.clone())))?;
        let names = (0..archive.len()).map(|index| {
            run_decoder(&origin, || {
                archive.by_index_raw(index).and_then(|file| Ok(file.name()?.into_owned()))
            })
        });
        let names = names.collect::<Result<Vec<_>, _>>()?;
        let contains =
            |suffix: &str| names.iter().any(|name| name.to_ascii_lowercase().ends_with(suffix));
        let kinds = [
            ("workbook.bin", WorkbookKind::Xlsb),
            ("workbook.xml", WorkbookKind::Xlsx),
            ("[content_types].xml", WorkbookKind::Xlsx),
            ("content.xml", WorkbookKind::Ods),
        ];
        if let Some((_, kind)) = kinds.into_iter().find(|(suffix, _)| contains(suffix)) {
            return Ok(Self::Workbook(WorkbookFile { origin, bytes, kind }));
        }

        let is_file =
            |(_, name): &(usize, &String)| !name.ends_with('/') && !name.starts_with("__MACOSX/");
        let [(index, name)] = names.iter().enumerate().filter(is_file).collect::<Vec<_>>()[..]
        else {
            return Err(DataError::UnsupportedFormat {
                origin: origin.to_string(),
                format: "a zip archive of several files",
            });
        };
        let mut content = Vec::new();
        run_decoder(&origin, || {
            archive.by_index(index)?.read_to_end(&mut content).map_err(zip::result::ZipError::Io)
        })?;
        Input::new(&format!("{origin}, file {name}"), Box::new(Cursor::new(content)))
            .map(Self::ArchiveMember)
    }
}

impl WorkbookFile {
    pub fn create_reader(&self) -> Result<Workbook, DataError> {
        let bytes = Cursor::new(self.bytes.clone());
        run_decoder(&self.origin, || match self.kind {
            WorkbookKind::Xlsx => Xlsx::new(bytes).map(Sheets::Xlsx).map_err(Error::Xlsx),
            WorkbookKind::Xlsb => Xlsb::new(bytes).map(Sheets::Xlsb).map_err(Error::Xlsb),
            WorkbookKind::Xls => Xls::new(bytes).map(Sheets::Xls).map_err(Error::Xls),
            WorkbookKind::Ods => Ods::new(bytes).map(Sheets::Ods).map_err(Error::Ods),
        })
    }
}
