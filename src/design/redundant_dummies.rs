//! Finds the dummy columns that are linear combinations of earlier ones, however they are stored.

use nalgebra::DMatrix;

use super::contrasts::{CodedTerm, ContrastCoding};

/// Without an interaction of factors, redundancy is rare, so it is sought only up to this many columns.
const MAX_ADDITIVE_COLUMNS: usize = 200;
/// The factorisation takes time that is cubic in the columns.
const MAX_COLUMNS: usize = 2000;
/// A column is redundant if earlier ones explain all but this fraction of its sum of squares. The
/// inner products are counts, and so exact.
const PIVOT_TOLERANCE: f64 = 1e-9;
/// The weights of a dependence are ratios of small integers.
const WEIGHT_TOLERANCE: f64 = 1e-6;

/// The offset and the weight of each coefficient in a combination of columns that is constant. The
/// redundant one is last.
pub(super) type Dependence = Vec<(usize, f64)>;

pub(super) fn is_dummy_term(term: &CodedTerm) -> bool {
    term.has_factors() && term.numeric_variables.is_empty()
}

/// Whether the dummy columns of `coding` may be redundant and are few enough to examine.
pub(super) fn is_examined(coding: &ContrastCoding) -> bool {
    let terms: Vec<_> = coding.terms.iter().filter(|term| is_dummy_term(term)).collect();
    let column_count: usize = terms.iter().map(|term| term.coefficients.len()).sum();
    match terms.iter().any(|term| term.factors.len() > 1) {
        true => column_count <= MAX_COLUMNS,
        false => terms.len() > 1 && column_count <= MAX_ADDITIVE_COLUMNS,
    }
}

/// `terms` has each dummy term with its rows' codes. With `has_constant`, a column of ones precedes
/// them; it is coefficient 0 if `has_intercept`.
pub(super) fn find_dependences(
    terms: &[(&CodedTerm, Vec<u32>)],
    has_constant: bool,
    has_intercept: bool,
) -> Vec<Dependence> {
    let mut offsets = vec![has_intercept.then_some(0)];
    let mut first_columns = Vec::new();
    for (term, _) in terms {
        first_columns.push(offsets.len());
        offsets.extend(term.coefficients.clone().map(Some));
    }
    let (mut gram, mut columns) = (DMatrix::<f64>::zeros(offsets.len(), offsets.len()), Vec::new());
    for row in 0..terms.first().map_or(0, |term| term.1.len()) {
        columns.clear();
        columns.extend(has_constant.then_some(0));
        for ((term, codes), first) in terms.iter().zip(&first_columns) {
            columns.extend(
                Some(codes[row] as usize)
                    .filter(|code| *code < term.coefficients.len())
                    .map(|code| first + code),
            );
        }
        for (position, &j) in columns.iter().enumerate() {
            columns[..=position].iter().for_each(|&i| gram[(i, j)] += 1.0);
        }
    }
    let to_offsets = |weights: Vec<f64>| {
        let entries = offsets.iter().zip(weights).filter(|entry| entry.1.abs() > WEIGHT_TOLERANCE);
        entries.filter_map(|(offset, weight)| Some(((*offset)?, weight))).collect::<Dependence>()
    };
    find_null_vectors(gram)
        .into_iter()
        .map(to_offsets)
        .filter(|dependence| !dependence.is_empty())
        .collect()
}

/// Cholesky's factorisation of the upper triangle of `gram`, which skips each dependent column and
/// returns its null vector.
fn find_null_vectors(mut gram: DMatrix<f64>) -> Vec<Vec<f64>> {
    let mut null_vectors = Vec::new();
    for j in 0..gram.ncols() {
        for i in 0..j {
            let remainder =
                gram[(i, j)] - gram.view((0, i), (i, 1)).dot(&gram.view((0, j), (i, 1)));
            gram[(i, j)] = if gram[(i, i)] == 0.0 { 0.0 } else { remainder / gram[(i, i)] };
        }
        let pivot = gram[(j, j)] - gram.view((0, j), (j, 1)).norm_squared();
        if pivot > PIVOT_TOLERANCE * gram[(j, j)] {
            gram[(j, j)] = pivot.sqrt();
            continue;
        }
        let mut weights: Vec<f64> = (0..j).map(|i| -gram[(i, j)]).chain([1.0]).collect();
        for i in (0..j).rev().filter(|&i| gram[(i, i)] != 0.0) {
            weights[i] /= gram[(i, i)];
            (0..i).for_each(|k| weights[k] -= gram[(k, i)] * weights[i]);
        }
        gram[(j, j)] = 0.0;
        null_vectors.push(weights);
    }
    null_vectors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_vectors_end_at_each_dependent_column() {
        let design = DMatrix::from_fn(12, 6, |row, column| {
            f64::from([true, row % 2 == 0, false, row % 2 == 1, row % 3 == 0, row % 3 != 0][column])
        });
        let vectors = find_null_vectors(design.tr_mul(&design));
        assert_eq!(vectors.iter().map(Vec::len).collect::<Vec<_>>(), [3, 4, 6]);
        for vector in vectors {
            let product = design.columns(0, vector.len()) * nalgebra::DVector::from_vec(vector);
            assert!(product.amax() < 1e-12);
        }
    }
}
