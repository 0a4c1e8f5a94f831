//! The requests of a pass, and the replies.

use nalgebra::DMatrix;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::design::levels::ResolvedLevels;
use crate::design::schema::DesignSchema;
use crate::fit::options::Options;
use crate::fit::results::{IntegrationMethod, Mass};
use crate::fit::serde_fields::real;

/// A request, with the levels that the model takes from all the partitions.
#[derive(Serialize, Deserialize)]
pub struct Message {
    pub levels: ResolvedLevels,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A row of each level that the model takes from the data.
    SelectLevels,
    /// The counts, ranges and levels.
    Summarize,
    Select(Selection),
    FitGroups(Box<Options>),
    Compute {
        setup: Box<Setup>,
        /// The index of the quadrature rule.
        rule: usize,
        #[serde(with = "real")]
        point: Vec<f64>,
        quantity: Quantity,
    },
}

/// A partition's part of the pilot sample.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// The number of rows to draw, or of levels if there is a unit column.
    pub random_count: usize,
    pub rows: Vec<usize>,
    /// The inputs whose maximum (true) or minimum (false) is in this partition.
    pub extremes: Vec<(usize, bool)>,
}

/// What makes a partition's likelihood a term of the whole one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub schema: DesignSchema,
    /// The integral that the formula is divided by.
    pub mass: Mass,
    /// The mean of all the rows' weights.
    pub mean_weight: f64,
    pub integration: Option<IntegrationMethod>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Quantity {
    /// The value, its roundoff error, and this many orders of derivatives. If the value is minus
    /// infinity, the details are the most negative slacks with their rows.
    Derivatives(u8),
    ExpectedInformation,
    OuterProduct,
    /// The outer product with each sampling weight squared.
    WeightedOuterProduct,
    /// The score of each cluster, with their labels as the details.
    ClusterScores,
    /// The outer product of the clusters' scores, with their count as the details.
    ClusterOuterProduct,
    /// As the details, rows on which these standardised columns are not zero.
    NonzeroRows(Vec<usize>),
    /// As the details, the conditional estimates at each level.
    RandomEffects,
    /// As the details, what predictions need at each level, with these steps for its differences.
    LevelEffects(Vec<f64>),
}

/// Numbers, which travel as their bits, and details, which travel as JSON.
pub struct Reply<T> {
    pub numbers: Vec<f64>,
    pub details: T,
}

impl Request {
    pub fn encode(self, levels: &ResolvedLevels) -> Vec<u8> {
        serde_json::json!(Message { levels: levels.clone(), request: self })
            .to_string()
            .into_bytes()
    }
}

impl<T: Serialize> Reply<T> {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = (self.numbers.len() as u64).to_le_bytes().to_vec();
        bytes.extend(self.numbers.iter().flat_map(|number| number.to_le_bytes()));
        bytes.extend(serde_json::json!(self.details).to_string().into_bytes());
        bytes
    }
}

impl<T: DeserializeOwned + Default> Reply<T> {
    /// A partition with no usable rows replies with no bytes.
    ///
    /// # Panics
    /// If `bytes` come from another version of mlec.
    pub fn decode(bytes: &[u8]) -> Reply<T> {
        let Some((count, rest)) = bytes.split_first_chunk() else {
            return Reply { numbers: Vec::new(), details: T::default() };
        };
        let (numbers, details) =
            rest.split_at(u64::from_le_bytes(*count) as usize * size_of::<f64>());
        Reply {
            numbers: numbers.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect(),
            details: serde_json::from_slice(details).expect("a reply of the same version"),
        }
    }
}

/// The upper triangle of a symmetric matrix, by columns.
pub fn pack_symmetric(matrix: &DMatrix<f64>) -> Vec<f64> {
    (0..matrix.ncols()).flat_map(|j| (0..=j).map(move |i| matrix[(i, j)])).collect()
}

/// The inverse of [`pack_symmetric`].
pub fn unpack_symmetric(dimension: usize, packed: &[f64]) -> DMatrix<f64> {
    DMatrix::from_fn(dimension, dimension, |i, j| packed[count_packed(i.max(j)) + i.min(j)])
}

pub fn count_packed(dimension: usize) -> usize {
    dimension * (dimension + 1) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reply_keeps_every_bit_of_a_symmetric_matrix() {
        let entries = [0.1, f64::NEG_INFINITY, -0.0, f64::NAN, 5e-324];
        let matrix = DMatrix::from_fn(3, 3, |i, j| entries[i + j]);
        let bytes = Reply { numbers: pack_symmetric(&matrix), details: vec![7] }.encode();
        let reply = Reply::<Vec<u32>>::decode(&bytes);
        assert_eq!(unpack_symmetric(3, &reply.numbers).map(f64::to_bits), matrix.map(f64::to_bits));
        assert_eq!(reply.details, [7]);
        assert!(Reply::<Vec<u32>>::decode(&[]).numbers.is_empty());
    }
}
