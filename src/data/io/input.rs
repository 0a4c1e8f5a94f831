//! Files and pipes as streams of bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use flate2::bufread::GzDecoder;

use super::footer::FooterSkipper;
use super::format_detection::{FileFormat, SIGNATURE_BYTES, detect_format};
use super::options::{Progress, ReadOptions};
use crate::data::table::DataError;

const GZIP_BUFFER_BYTES: usize = 32 << 10;

pub(crate) type Stream = Box<dyn Read + Send>;

/// Reopens a stream at its start. Not available for pipes.
pub(crate) type Reopen = Box<dyn Fn() -> io::Result<Stream> + Send>;

/// An unread byte stream, with the format that its magic number identifies.
pub(crate) struct Input {
    pub origin: Arc<str>,
    pub format: FileFormat,
    pub stream: Stream,
    /// The path and size of a regular file.
    pub file: Option<(PathBuf, u64)>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, DataError> {
        if path == Path::new("-") {
            return Self::new("standard input", Box::new(io::stdin()));
        }
        let origin = path.display().to_string();
        let unreadable = |cause| DataError::Unreadable { origin: origin.clone(), cause };
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        // Opening /dev/stdin again shares its position on some systems.
        let is_regular_file =
            metadata.is_file() && !path.starts_with("/dev/fd") && path != Path::new("/dev/stdin");
        let input = Self::new(&origin, Box::new(file))?;
        Ok(Self { file: is_regular_file.then(|| (path.to_owned(), metadata.len())), ..input })
    }

    pub fn new(origin: &str, mut stream: Stream) -> Result<Self, DataError> {
        let mut magic = Vec::new();
        (&mut stream)
            .take(SIGNATURE_BYTES as u64)
            .read_to_end(&mut magic)
            .map_err(|e| DataError::from_io_error(origin, e))?;
        let format = detect_format(&magic);
        let stream = Box::new(Cursor::new(magic).chain(stream));
        Ok(Self { origin: origin.into(), format, stream, file: None })
    }

    /// Returns the input as UTF-8, and a function that reopens it.
    pub fn into_text(self, options: &ReadOptions) -> Result<(Stream, Option<Reopen>), DataError> {
        let (format, total_bytes) = (self.format, self.file.as_ref().map_or(0, |file| file.1));
        let (progress, footer_rows) = (options.progress.clone(), options.skip_footer.unwrap_or(0));
        let encoding = options.encoding.as_ref().map(|label| {
            let reason = "expected an encoding such as windows-1252, latin1, shift_jis or utf-16le";
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                DataError::BadOption { option: "encoding", value: label.clone(), reason }
            })
        });
        let encoding = encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let decode = move |mut stream: Stream| {
            if let Some(progress) = progress.clone() {
                stream = Box::new(ProgressReader { stream, bytes_read: 0, total_bytes, progress });
            }
            if format == FileFormat::Gzip {
                stream = Box::new(GzipMembers(Some(GzDecoder::new(BufReader::with_capacity(
                    GZIP_BUFFER_BYTES,
                    stream,
                )))));
            }
            stream = decode_text(stream, encoding);
            if footer_rows > 0 { Box::new(FooterSkipper::new(stream, footer_rows)) } else { stream }
        };
        let stream = decode(self.stream);
        let reopen =
            |(path, _)| Box::new(move || Ok(decode(Box::new(File::open(&path)?)))) as Reopen;
        Ok((stream, self.file.map(reopen)))
    }

    /// Reads the whole input, for formats that store their index at the end.
    #[cfg(any(feature = "xlsx", feature = "parquet"))]
    pub fn into_bytes(mut self) -> Result<Vec<u8>, DataError> {
        let mut bytes = Vec::new();
        self.stream
            .read_to_end(&mut bytes)
            .map_err(|e| DataError::from_io_error(&self.origin, e))?;
        Ok(bytes)
    }
}

/// Reads a model file of at most 1 MiB: UTF-8, or UTF-16 by its byte-order mark. An invalid byte
/// becomes U+FFFD, which is harmless in a comment.
pub fn read_text(path: &Path) -> Result<String, DataError> {
    const MAX_MODEL_BYTES: usize = 1 << 20;
    let Input { origin, stream, .. } = Input::open(path)?;
    let read = |stream: &mut dyn Read| {
        let mut bytes = Vec::new();
        stream
            .read_to_end(&mut bytes)
            .map(|_| bytes)
            .map_err(|e| DataError::from_io_error(&origin, e))
    };
    let bytes = read(&mut stream.take(MAX_MODEL_BYTES as u64 + 1))?;
    if bytes.len() > MAX_MODEL_BYTES {
        return Err(DataError::ModelTooLarge { origin: origin.to_string() });
    }
    Ok(String::from_utf8_lossy(&read(&mut decode_text(Box::new(Cursor::new(bytes)), None))?)
        .into_owned())
}

/// UTF-8 is not validated here, so that an invalid byte matters only in a column that is used.
fn decode_text(stream: Stream, encoding: Option<&'static Encoding>) -> Stream {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Box::new(
        decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(stream),
    )
}

/// Decodes concatenated gzip members and, as the gzip program does, ignores zeros after them.
struct GzipMembers(Option<GzDecoder<BufReader<Stream>>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let stream = decoder.get_mut();
            while stream.fill_buf()?.first() == Some(&0) {
                stream.consume(1);
            }
            let has_member = !stream.fill_buf()?.is_empty();
            self.0 = self
                .0
                .take()
                .filter(|_| has_member)
                .map(|decoder| GzDecoder::new(decoder.into_inner()));
        }
        Ok(0)
    }
}

struct ProgressReader {
    stream: Stream,
    bytes_read: u64,
    total_bytes: u64,
    progress: Progress,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.bytes_read += count as u64;
        (self.progress)(self.bytes_read, self.total_bytes);
        Ok(count)
    }
}
