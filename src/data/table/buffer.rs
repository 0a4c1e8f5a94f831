//! Buffers for columns that grow as a file is read.

use std::fmt;
use std::sync::Arc;

use memmap2::MmapMut;

/// Numbers whose memory belongs to another library.
#[derive(Clone)]
pub struct SharedNumbers(pub Arc<dyn AsRef<[f64]> + Send + Sync>);

impl fmt::Debug for SharedNumbers {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (*self.0).as_ref().fmt(formatter)
    }
}

/// A growable list of numbers. A large one is stored on huge pages, since faulting in ordinary
/// pages takes about as long as parsing the numbers that fill them.
#[derive(Debug)]
pub(crate) enum NumberBuffer {
    Heap(Vec<f64>),
    Mapped {
        map: MmapMut,
        len: usize,
    },
    /// Copied before any change.
    Shared(SharedNumbers),
}

/// Two huge pages, so that a partly filled last one adds at most half to a column's memory.
const MIN_MAPPED_LEN: usize = (4 << 20) / size_of::<f64>();

impl NumberBuffer {
    /// `rows` is an estimate, which may be 0.
    pub fn with_expected_len(rows: usize) -> Self {
        match (rows >= MIN_MAPPED_LEN).then(reserve_huge_pages).flatten() {
            Some(map) => Self::Mapped { map, len: 0 },
            None => Self::Heap(Vec::with_capacity(rows.min(MIN_MAPPED_LEN))),
        }
    }

    /// Creates `len` zeros, whose pages are faulted in by the threads that first write them.
    #[cfg(feature = "parquet")]
    pub fn zeroed(len: usize) -> Self {
        let map = (len >= MIN_MAPPED_LEN).then(reserve_huge_pages).flatten();
        match map.filter(|map| map.len() / size_of::<f64>() >= len) {
            Some(map) => Self::Mapped { map, len },
            None => Self::Heap(vec![0.0; len]),
        }
    }

    #[cfg(feature = "parquet")]
    pub fn as_mut_slice(&mut self) -> &mut [f64] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped { map, len } => &mut bytemuck::cast_slice_mut(map)[..*len],
            Self::Shared(_) => {
                *self = Self::Heap(self.as_slice().to_vec());
                self.as_mut_slice()
            }
        }
    }

    pub fn as_slice(&self) -> &[f64] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped { map, len } => &bytemuck::cast_slice(map)[..*len],
            Self::Shared(values) => (*values.0).as_ref(),
        }
    }

    pub fn extend(&mut self, new_values: &[f64]) {
        match self {
            Self::Heap(values) => {
                let reaches_threshold = values.len() < MIN_MAPPED_LEN
                    && values.len() + new_values.len() >= MIN_MAPPED_LEN;
                values.extend_from_slice(new_values);
                if reaches_threshold && let Some(map) = reserve_huge_pages() {
                    let values = std::mem::take(values);
                    *self = Self::Mapped { map, len: 0 };
                    self.extend(&values);
                }
            }
            Self::Shared(_) => *self = Self::Heap([self.as_slice(), new_values].concat()),
            Self::Mapped { map, len } => {
                match bytemuck::cast_slice_mut(map).get_mut(*len..*len + new_values.len()) {
                    Some(destination) => {
                        destination.copy_from_slice(new_values);
                        *len += new_values.len();
                    }
                    None => *self = Self::Heap([self.as_slice(), new_values].concat()),
                }
            }
        }
    }
}

/// Reserves address space for 2^31 values. Only the pages that are written use memory.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn reserve_huge_pages() -> Option<MmapMut> {
    let map = memmap2::MmapOptions::new().len(16 << 30).no_reserve_swap().map_anon().ok()?;
    map.advise(memmap2::Advice::HugePage).ok()?;
    Some(map)
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn reserve_huge_pages() -> Option<MmapMut> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffer_keeps_values_when_it_moves_to_huge_pages() {
        let expected: Vec<f64> = (0..2 * MIN_MAPPED_LEN).map(|i| i as f64).collect();
        for expected_len in [0, MIN_MAPPED_LEN] {
            let mut values = NumberBuffer::with_expected_len(expected_len);
            expected.chunks(100_003).for_each(|part| values.extend(part));
            assert!(values.as_slice() == expected);
        }
    }
}
