//! How the groupings of a dataset nest and cross, and the independent units that they form.

use std::cmp::Reverse;

use crate::design::dataset::Dataset;
use crate::design::grouping::{compact_levels, find_first_rows};

pub struct Hierarchy {
    /// For each grouping, each row's level, numbered without gaps.
    pub codes: Vec<Vec<u32>>,
    pub level_counts: Vec<usize>,
    /// `is_nested[g][h]` if each level of g lies within one level of h.
    pub is_nested: Vec<Vec<bool>>,
    /// The groupings in the order of elimination. Each of the first `chain_length` is nested in the
    /// next, and the others are crossed with those.
    pub order: Vec<usize>,
    pub chain_length: usize,
    /// Each row's unit: a connected component of the levels.
    pub row_units: Vec<u32>,
    pub unit_count: usize,
}

impl Hierarchy {
    /// `variable_counts` has the number of latent variables on each grouping.
    pub fn new(data: &Dataset, variable_counts: &[usize]) -> Hierarchy {
        let compacted =
            data.groupings.iter().map(|codes| compact_levels(codes.as_deref(), data.row_count));
        let (codes, level_counts): (Vec<_>, Vec<_>) = compacted.unzip();
        let is_within = |g: usize, h: usize| {
            g == h
                || level_counts[g] >= level_counts[h] && {
                    let first_rows = find_first_rows(&codes[g], level_counts[g]);
                    codes[g]
                        .iter()
                        .zip(&codes[h])
                        .all(|(&inner, &outer)| codes[h][first_rows[inner as usize]] == outer)
                }
        };
        let all = || 0..codes.len();
        let is_nested: Vec<Vec<bool>> =
            all().map(|g| all().map(|h| is_within(g, h)).collect()).collect();
        // The chain with the most variables leaves the smallest dense block.
        let mut by_size: Vec<usize> = all().collect();
        by_size.sort_by_key(|&g| Reverse(level_counts[g]));
        let count_variables = |chain: &&Vec<usize>| {
            chain.iter().map(|&g| level_counts[g] * variable_counts[g]).sum::<usize>()
        };
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for &g in &by_size {
            let extendable =
                chains.iter().filter(|chain| chain.last().is_some_and(|&last| is_nested[last][g]));
            chains.push(
                [extendable.max_by_key(count_variables).map_or(&[][..], |chain| chain), &[g]]
                    .concat(),
            );
        }
        let chain = chains.iter().max_by_key(count_variables).cloned().unwrap_or_default();
        let order =
            chain.iter().chain(by_size.iter().filter(|g| !chain.contains(g))).copied().collect();
        let (row_units, unit_count) = match all().find(|&h| all().all(|g| is_nested[g][h])) {
            Some(top) => (codes[top].clone(), level_counts[top]),
            None => find_components(&codes, &level_counts),
        };
        Hierarchy {
            codes,
            level_counts,
            is_nested,
            order,
            chain_length: chain.len(),
            row_units,
            unit_count,
        }
    }

    /// The unit of each level of a grouping.
    pub fn list_level_units(&self, grouping: usize) -> Vec<u32> {
        let mut units = vec![0; self.level_counts[grouping]];
        self.codes[grouping]
            .iter()
            .zip(&self.row_units)
            .for_each(|(&level, &unit)| units[level as usize] = unit);
        units
    }

    /// For each unit, the dimension of its dense block.
    pub fn count_dense_variables(&self, variable_counts: &[usize]) -> Vec<usize> {
        let mut counts = vec![0; self.unit_count];
        for &grouping in &self.order[self.chain_length..] {
            self.list_level_units(grouping)
                .into_iter()
                .for_each(|unit| counts[unit as usize] += variable_counts[grouping]);
        }
        counts
    }
}

/// Each row's connected component, by union-find on the levels of the first grouping.
fn find_components(codes: &[Vec<u32>], level_counts: &[usize]) -> (Vec<u32>, usize) {
    fn find_root(parents: &mut [u32], mut level: u32) -> u32 {
        while parents[level as usize] != level {
            parents[level as usize] = parents[parents[level as usize] as usize];
            level = parents[level as usize];
        }
        level
    }
    let mut parents: Vec<u32> = (0..level_counts[0] as u32).collect();
    for (others, &count) in codes.iter().zip(level_counts).skip(1) {
        let first_rows = find_first_rows(others, count);
        for (&level, &other) in codes[0].iter().zip(others) {
            let [a, b] =
                [level, codes[0][first_rows[other as usize]]].map(|it| find_root(&mut parents, it));
            parents[a.max(b) as usize] = a.min(b);
        }
    }
    let roots: Vec<u32> = codes[0].iter().map(|&level| find_root(&mut parents, level)).collect();
    compact_levels(Some(&roots), roots.len())
}

/// The indices of `keys` in stable order of their values, and where each of `key_count` values starts.
pub fn sort_by_counting(keys: &[u32], key_count: usize) -> (Vec<u32>, Vec<usize>) {
    let mut starts = vec![0; key_count + 1];
    keys.iter().for_each(|&key| starts[key as usize + 1] += 1);
    (0..key_count).for_each(|key| starts[key + 1] += starts[key]);
    let (mut next, mut indices) = (starts.clone(), vec![0; keys.len()]);
    for (index, &key) in keys.iter().enumerate() {
        indices[next[key as usize]] = index as u32;
        next[key as usize] += 1;
    }
    (indices, starts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::test_support::{build_frame, compile_model, parse_table};

    #[test]
    fn nested_groupings_form_the_chain_and_crossed_levels_join_units() {
        let model = compile_model(
            "param m; y ~ normal(m, 1); regress m ~ (1 | class) + (1 | item) + (1 | pupil)",
        );
        let table = parse_table(
            "y,pupil,class,item\n1,1,1,1\n1,1,1,2\n1,2,1,1\n1,3,2,2\n1,4,3,3\n1,4,3,4\n1,5,3,3\n",
        );
        let frame = build_frame(&model, &table);
        let hierarchy = Hierarchy::new(&Dataset::new(&model, &frame, None).unwrap(), &[1, 1, 1]);
        assert_eq!((&hierarchy.order[..], hierarchy.chain_length), (&[2, 0, 1][..], 2));
        assert_eq!(hierarchy.row_units, [0, 0, 0, 0, 1, 1, 1]);
        assert_eq!(hierarchy.count_dense_variables(&[1, 1, 1]), [2, 2]);
    }
}
