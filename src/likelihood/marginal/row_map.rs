//! Copies values from levels to the rows of a block, and sums values from the rows to the levels.

use fearless_simd::dispatch;

use crate::math::vector::SIMD_LEVEL;

/// Below this mean length, runs cost more than an index for each row.
const MIN_MEAN_RUN_LENGTH: usize = 6;
const LANES: usize = 4;

pub enum RowMap {
    Runs(Vec<Run>),
    Indices(Vec<u32>),
}

/// Consecutive rows that have one level, or consecutive levels.
pub struct Run {
    first_level: u32,
    length: u32,
    is_constant: bool,
}

impl RowMap {
    pub fn new(levels: &[u32]) -> RowMap {
        let mut runs: Vec<Run> = Vec::new();
        for &level in levels {
            match runs.last_mut() {
                Some(run) if (run.is_constant || run.length == 1) && level == run.first_level => {
                    (run.is_constant, run.length) = (true, run.length + 1)
                }
                Some(run) if !run.is_constant && level == run.first_level + run.length => {
                    run.length += 1
                }
                _ => runs.push(Run { first_level: level, length: 1, is_constant: false }),
            }
        }
        if runs.len() * MIN_MEAN_RUN_LENGTH <= levels.len() {
            RowMap::Runs(runs)
        } else {
            RowMap::Indices(levels.to_vec())
        }
    }

    /// Sets `out` to the value of each row's level.
    pub fn gather(&self, values: &[f64], out: &mut Vec<f64>) {
        out.clear();
        match self {
            RowMap::Indices(levels) => {
                out.extend(levels.iter().map(|&level| values[level as usize]))
            }
            RowMap::Runs(runs) => {
                for run in runs {
                    let (first, length) = (run.first_level as usize, run.length as usize);
                    match run.is_constant {
                        true => out.resize(out.len() + length, values[first]),
                        false => out.extend_from_slice(&values[first..first + length]),
                    }
                }
            }
        }
    }

    /// Adds each row's value to the sum of its level.
    pub fn scatter(&self, values: &[f64], sums: &mut [f64]) {
        self.scatter_with(values, values, sums, |value, _| value);
    }

    /// Adds each row's product to the sum of its level.
    pub fn scatter_product(&self, left: &[f64], right: &[f64], sums: &mut [f64]) {
        self.scatter_with(left, right, sums, |left, right| left * right);
    }

    #[inline(always)]
    fn scatter_with(
        &self,
        left: &[f64],
        right: &[f64],
        sums: &mut [f64],
        combine: impl Fn(f64, f64) -> f64,
    ) {
        let runs = match self {
            RowMap::Runs(runs) => runs,
            RowMap::Indices(levels) => {
                let rows = levels.iter().zip(left.iter().zip(right));
                return rows.for_each(|(&level, (&a, &b))| sums[level as usize] += combine(a, b));
            }
        };
        dispatch!(*SIMD_LEVEL, _simd => {
            let mut start = 0;
            for run in runs {
                let (first, length) = (run.first_level as usize, run.length as usize);
                let (left, right) = (&left[start..start + length], &right[start..start + length]);
                start += length;
                if run.is_constant {
                    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
                    let mut totals = [0.0; LANES];
                    for (a, b) in left.iter().zip(right) {
                        totals = std::array::from_fn(|lane| totals[lane] + combine(a[lane], b[lane]));
                    }
                    let rest = left_rest.iter().zip(right_rest).map(|(&a, &b)| combine(a, b));
                    sums[first] += rest.chain(totals).sum::<f64>();
                } else {
                    for (sum, (&a, &b)) in sums[first..first + length].iter_mut().zip(left.iter().zip(right)) {
                        *sum += combine(a, b);
                    }
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_indices_give_the_same_sums_and_copies() {
        let levels: Vec<u32> =
            [0; 23].into_iter().chain(1..20).chain(1..14).chain([1, 1, 5]).collect();
        let values: Vec<f64> = (0..levels.len()).map(|row| row as f64).collect();
        let maps = [RowMap::new(&levels), RowMap::Indices(levels.clone())];
        assert!(matches!(maps[0], RowMap::Runs(_)));
        let [from_runs, from_indices] = maps.map(|map| {
            let (mut sums, mut copies) = (vec![0.0; 20], Vec::new());
            map.scatter(&values, &mut sums);
            map.scatter_product(&values, &values, &mut sums);
            map.gather(&sums, &mut copies);
            copies
        });
        assert_eq!(from_runs, from_indices);
        assert_eq!(from_runs[0], (0..23).map(|row| f64::from(row + row * row)).sum::<f64>());
    }
}
