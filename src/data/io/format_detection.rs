//! Identifies a file's format from its first bytes.

/// Enough for every signature.
pub const SIGNATURE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Text,
    Gzip,
    /// An .xlsx, .xlsb or .ods workbook, or an archive of a data file.
    Zip,
    Xls,
    Parquet,
    /// A format that is not read, with its description.
    Unsupported(&'static str),
}

pub fn detect_format(start: &[u8]) -> FileFormat {
    let starts_with = |signature: &[u8]| start.starts_with(signature);
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start);
    let compact: Vec<u8> = text
        .iter()
        .take(SIGNATURE_BYTES)
        .filter(|byte| !byte.is_ascii_whitespace())
        .map(u8::to_ascii_lowercase)
        .collect();
    FileFormat::Unsupported(match start {
        [0x1f, 0x8b, ..] => return FileFormat::Gzip,
        [b'P', b'K', 3, 4, ..] => return FileFormat::Zip,
        [0xd0, 0xcf, 0x11, 0xe0, ..] => return FileFormat::Xls,
        // The fifth byte distinguishes the format from a text column named PAR1.
        [b'P', b'A', b'R', b'1', 0x15 | 0x19, ..] => return FileFormat::Parquet,
        [102..=115, 1 | 2, 1, 0, ..] => "a Stata file",
        _ if starts_with(b"<stata_dta>") => "a Stata file",
        _ if starts_with(b"$FL2@") || starts_with(b"$FL3@") => "an SPSS file",
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xc2, 0xea, 0x81, 0x60, ..] => "a SAS file",
        _ if starts_with(b"HEADER RECORD*******LIB") => "a SAS transport file",
        _ if starts_with(b"RDX2\n") || starts_with(b"RDX3\n") || starts_with(b"X\n\0\0\0") => {
            "an R data file"
        }
        _ if starts_with(b"ARROW1\0") => "an Arrow IPC (Feather) file",
        _ if starts_with(b"\x89HDF") => "an HDF5 file",
        _ if starts_with(b"\x93NUMPY") => "a NumPy file",
        _ if starts_with(b"MATLAB 5.0 MAT") || starts_with(b"MATLAB 7.3 MAT") => "a MATLAB file",
        _ if starts_with(b"SQLite format 3\0") => "an SQLite database",
        _ if starts_with(b"%PDF-") => "a PDF document",
        _ if starts_with(b"\x28\xb5\x2f\xfd") => "a Zstandard archive",
        _ if starts_with(b"\xfd7zXZ\0") => "an xz archive",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => "a bzip2 archive",
        _ if compact.starts_with(b"{\"") || compact.starts_with(b"[{\"") => {
            "a JSON or JSON Lines file"
        }
        _ if [&b"<?xml"[..], b"<!doctype", b"<html", b"<table"]
            .iter()
            .any(|tag| compact.starts_with(tag)) =>
        {
            "an XML or HTML file"
        }
        _ => return FileFormat::Text,
    })
}
