//! Parallel map and reduce over fixed chunks of rows, so that results do not depend on the thread
//! count.

use std::ops::Range;

use rayon::prelude::*;

use super::cancellation::check_cancellation;

/// The most rows that are summed into one partial sum.
const MAX_CHUNK_ROWS: usize = 8192;
/// Below this amount of work, waking a thread costs more than it saves.
const PARALLEL_THRESHOLD_NS: f64 = 100_000.0;
/// Rows that cost this many nanoseconds may be interpolated across a chunk, so they make only this
/// many chunks, of at most this many rows.
const INTERPOLATED_CHUNKS: (f64, usize, usize) = (200.0, 12, 1 << 15);
/// Bounds the memory of the partial sums.
const MAX_PARTIAL_SUMS: usize = 1 << 21;

/// Calls `add` on each chunk of rows with zeroed partial sums, and adds those to `totals` in order.
pub fn reduce_chunks(
    rows: usize,
    row_cost_ns: f64,
    totals: &mut [f64],
    add: impl Fn(Range<usize>, &mut [f64]) + Sync,
) {
    let width = totals.len().max(1);
    let max_chunks = (MAX_PARTIAL_SUMS / width).max(4);
    let chunk =
        choose_chunk_rows(rows, row_cost_ns).max(rows.div_ceil(max_chunks).next_multiple_of(256));
    if rows <= chunk {
        return add(0..rows, totals);
    }
    let mut partial = vec![0.0; rows.div_ceil(chunk) * width];
    let used = totals.len();
    let work = |(i, part): (usize, &mut [f64])| {
        check_cancellation();
        add(i * chunk..rows.min((i + 1) * chunk), &mut part[..used]);
    };
    if rows as f64 * row_cost_ns < PARALLEL_THRESHOLD_NS {
        partial.chunks_mut(width).enumerate().for_each(work);
    } else {
        partial.par_chunks_mut(width).enumerate().for_each(work);
    }
    for part in partial.chunks(width) {
        totals.iter_mut().zip(part).for_each(|(total, part)| *total += part);
    }
}

/// Computes `width` columns. `fill` receives a range of rows and a column-major buffer for them.
pub fn map_chunks(
    rows: usize,
    width: usize,
    row_cost_ns: f64,
    fill: impl Fn(Range<usize>, &mut [f64]) + Sync,
) -> Vec<Vec<f64>> {
    let (chunk, mut buffer) = (choose_chunk_rows(rows, row_cost_ns), vec![0.0; rows * width]);
    let stride = chunk * width.max(1);
    let work = |(i, part): (usize, &mut [f64])| {
        check_cancellation();
        fill(i * chunk..i * chunk + part.len() / width, part)
    };
    if rows as f64 * row_cost_ns < PARALLEL_THRESHOLD_NS {
        buffer.chunks_mut(stride).enumerate().for_each(work);
    } else {
        buffer.par_chunks_mut(stride).enumerate().for_each(work);
    }
    if width == 1 {
        return vec![buffer];
    }
    let column = |k: usize| {
        let parts =
            buffer.chunks(stride).map(|part| &part[k * part.len() / width..][..part.len() / width]);
        parts.collect::<Vec<_>>().concat()
    };
    (0..width).map(column).collect()
}

/// Expensive rows use smaller chunks, so that a few hundred of them still run in parallel.
fn choose_chunk_rows(rows: usize, row_cost_ns: f64) -> usize {
    let parallel = ((PARALLEL_THRESHOLD_NS / row_cost_ns.max(1.0)) as usize).next_power_of_two();
    let (min_cost_ns, chunk_count, max_rows) = INTERPOLATED_CHUNKS;
    let interpolated =
        if row_cost_ns < min_cost_ns { 0 } else { (rows / chunk_count).min(max_rows) };
    parallel.clamp(128, MAX_CHUNK_ROWS).max(interpolated.next_multiple_of(128))
}
