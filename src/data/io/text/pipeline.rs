//! Splits a stream into chunks, parses them in parallel, and concatenates them in order.
//!
//! One thread at a time reads, and one appends, while the others parse. Only a few chunks exist at
//! once, so the text needs little memory, even from a pipe.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use memchr::{memchr2, memrchr2};

use super::chunk_parser::TextChunk;
use super::column_builder::TableBuilder;
use super::parse_plan::{ChunkError, ParsePlan};
use super::settings::{CHUNK_BYTES, MAX_LINE_BYTES};
use super::tokenizer::{Delimiter, terminate_last_line};
use crate::data::io::layout::Arrangement;
use crate::data::table::DataError;

/// Reads `stream` into `builder`, in chunks of about `size` bytes.
pub fn run_pipeline(
    stream: &mut (dyn Read + Send),
    size: usize,
    threads: usize,
    plan: &ParsePlan,
    builder: &mut TableBuilder,
) -> Result<(), DataError> {
    let pipeline = Pipeline {
        reader: Mutex::new(ChunkReader {
            stream,
            size,
            partial_line: Vec::new(),
            next_index: Some(0),
        }),
        queue: Mutex::new(ChunkQueue {
            builder: Some(builder),
            parsed: BTreeMap::new(),
            free_buffers: (0..3 * threads).map(|_| TextChunk::default()).collect(),
            next_index: 0,
            result: Ok(()),
            is_stopped: false,
        }),
        buffer_available: Condvar::new(),
    };
    if threads == 1 {
        pipeline.run_worker(plan);
    } else {
        rayon::in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| pipeline.run_worker(plan)));
            pipeline.run_worker(plan);
        });
    }
    pipeline.queue.into_inner().unwrap_or_else(PoisonError::into_inner).result
}

struct Pipeline<'a> {
    reader: Mutex<ChunkReader<'a>>,
    queue: Mutex<ChunkQueue<'a>>,
    buffer_available: Condvar,
}

struct ChunkQueue<'a> {
    /// `None` while a thread is appending to it.
    builder: Option<&'a mut TableBuilder>,
    parsed: BTreeMap<usize, TextChunk>,
    free_buffers: Vec<TextChunk>,
    next_index: usize,
    result: Result<(), DataError>,
    /// No more chunks are to be read.
    is_stopped: bool,
}

impl Pipeline<'_> {
    fn run_worker(&self, plan: &ParsePlan) {
        let _stop = StopGuard(self);
        while let Some(mut chunk) = self.acquire_buffer() {
            let Some((index, read)) = lock(&self.reader).read_next(&mut chunk, plan) else {
                return;
            };
            match read {
                Ok(()) => chunk.parse(plan),
                Err(error) => {
                    chunk.text.clear();
                    chunk.error = Some(error);
                }
            }
            self.submit_chunk(index, chunk, plan);
        }
    }

    fn acquire_buffer(&self) -> Option<TextChunk> {
        let is_idle = |queue: &mut ChunkQueue| queue.free_buffers.is_empty() && !queue.is_stopped;
        let mut queue = self.buffer_available.wait_while(lock(&self.queue), is_idle).ok()?;
        queue.free_buffers.pop().filter(|_| !queue.is_stopped)
    }

    /// Queues `chunk`, and appends the queued chunks that are next in order.
    fn submit_chunk(&self, index: usize, chunk: TextChunk, plan: &ParsePlan) {
        let mut queue = lock(&self.queue);
        queue.parsed.insert(index, chunk);
        let Some(builder) = queue.builder.take() else { return };
        while let next = queue.next_index
            && let Some(mut chunk) = queue.parsed.remove(&next)
        {
            drop(queue);
            let result = builder.push_chunk(&mut chunk, plan);
            queue = lock(&self.queue);
            if result.is_err() {
                (queue.result, queue.is_stopped) = (result, true);
                return;
            }
            queue.next_index += 1;
            queue.free_buffers.push(chunk);
            self.buffer_available.notify_one();
        }
        queue.builder = Some(builder);
    }
}

/// Wakes the other workers when one exits, even by a panic in the caller's progress callback.
struct StopGuard<'a, 'b>(&'a Pipeline<'b>);

impl Drop for StopGuard<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.queue).is_stopped = true;
        self.0.buffer_available.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct ChunkReader<'a> {
    stream: &'a mut (dyn Read + Send),
    size: usize,
    /// The start of the line that follows the previous chunk.
    partial_line: Vec<u8>,
    /// The index of the next chunk, until the stream ends or fails.
    next_index: Option<usize>,
}

impl ChunkReader<'_> {
    fn read_next(
        &mut self,
        chunk: &mut TextChunk,
        plan: &ParsePlan,
    ) -> Option<(usize, Result<(), ChunkError>)> {
        let index = self.next_index.take()?;
        let more = self.fill_chunk(chunk, plan);
        self.next_index = matches!(more, Ok(true)).then_some(index + 1);
        Some((index, more.map(|_| ())))
    }

    /// Reads up to a line end, ignoring quotes. Returns whether more input follows.
    fn fill_chunk(&mut self, chunk: &mut TextChunk, plan: &ParsePlan) -> Result<bool, ChunkError> {
        let (text, mut len) = (&mut chunk.text, self.partial_line.len());
        text.resize(len + self.size, 0);
        text[..len].copy_from_slice(&self.partial_line);
        chunk.is_line_continued = false;
        let split_index = loop {
            let from = len.saturating_sub(1);
            text.resize(len + self.size, 0);
            len += read_fully(self.stream, &mut text[len..]).map_err(|cause| {
                let error = DataError::from_io_error(plan.schema.header.origin(), cause);
                ChunkError::new(0, |_| error)
            })?;
            let first_end =
                || memchr2(b'\n', b'\r', &text[from..len]).map_or(len, |index| from + index);
            if len > MAX_LINE_BYTES && first_end() > MAX_LINE_BYTES {
                return Err(ChunkError::new(0, |place| DataError::LineTooLong { place }));
            }
            if len < text.len() {
                text.truncate(len);
                terminate_last_line(text);
                return Ok(false);
            }
            // A last `\r` may be half of a line end.
            let complete_len = len - usize::from(text[len - 1] == b'\r');
            if let Some(index) = memrchr2(b'\n', b'\r', &text[from..complete_len]) {
                break from + index;
            }
            if let Some(index) = find_split_within_line(text, from, plan) {
                chunk.is_line_continued = true;
                break index;
            }
        };
        self.partial_line.clear();
        self.partial_line.extend_from_slice(&text[split_index + 1..]);
        text.truncate(split_index + 1);
        text[split_index] = b'\n';
        Ok(true)
    }
}

/// A sample on one long line is split at a separator between two numbers.
fn find_split_within_line(text: &[u8], from: usize, plan: &ParsePlan) -> Option<usize> {
    let separator = match plan.schema.dialect.delimiter {
        Delimiter::Byte(byte) => byte,
        Delimiter::Spaces => b' ',
        Delimiter::WideSpaces => return None,
    };
    let is_list = matches!(
        plan.schema.arrangement,
        Arrangement::OneLine | Arrangement::Pooled { row_names: 0 }
    );
    if !is_list || from > 2 * CHUNK_BYTES || memchr2(b'#', b'"', text).is_some() {
        return None;
    }
    let is_boundary = |pair: &[u8]| pair[0].is_ascii_digit() && pair[1] == separator;
    text[from..].windows(2).rposition(is_boundary).map(|index| from + index + 1)
}

fn read_fully(stream: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
