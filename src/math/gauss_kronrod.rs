//! The 21-point Gauss-Kronrod rule on [-1, 1], and the polynomial through its nodes.

use std::array::from_fn;
use std::sync::LazyLock;

use nalgebra::SMatrix;

/// The nodes, ascending.
pub const NODES: [f64; 21] = mirror_table(
    -1.0,
    [
        -0.9956571630258081,
        -0.9739065285171717,
        -0.9301574913557082,
        -0.8650633666889845,
        -0.7808177265864169,
        -0.6794095682990244,
        -0.5627571346686047,
        -0.4333953941292472,
        -0.2943928627014602,
        -0.14887433898163122,
        0.0,
    ],
);
/// The weights of the 21-point rule, which is exact to degree 31.
pub const KRONROD: [f64; 21] = mirror_table(
    1.0,
    [
        0.011694638867371874,
        0.032558162307964725,
        0.054755896574351995,
        0.07503967481091996,
        0.0931254545836976,
        0.10938715880229764,
        0.12349197626206584,
        0.13470921731147334,
        0.14277593857706009,
        0.14773910490133849,
        0.1494455540029169,
    ],
);
/// The weights of the embedded 10-point Gauss rule, zero at the other nodes.
pub const GAUSS: [f64; 21] = mirror_table(
    1.0,
    [
        0.0,
        0.06667134430868814,
        0.0,
        0.1494513491505806,
        0.0,
        0.21908636251598204,
        0.0,
        0.26926671930999635,
        0.0,
        0.29552422471475287,
        0.0,
    ],
);

/// The weights that extrapolate values at the nodes to +1. Reversed, they extrapolate to -1.
pub fn get_endpoint_weights() -> &'static [f64; 21] {
    static WEIGHTS: LazyLock<[f64; 21]> = LazyLock::new(|| {
        NODES.map(|node| {
            let others = NODES.iter().filter(|&&other| other != node);
            others.map(|other| (1.0 - other) / (node - other)).product()
        })
    });
    &WEIGHTS
}

/// The polynomial of degree 20 through values at the nodes, as a Chebyshev series.
#[derive(Clone, Debug)]
pub struct Interpolant {
    series: [f64; 21],
    antiderivative: [f64; 22],
}

impl Interpolant {
    pub fn new(values: &[f64; 21]) -> Self {
        static TO_SERIES: LazyLock<SMatrix<f64, 21, 21>> = LazyLock::new(|| {
            SMatrix::<f64, 21, 21>::from_fn(|node, degree| {
                (degree as f64 * NODES[node].acos()).cos()
            })
            .try_inverse()
            .expect("the nodes are distinct")
        });
        let mut series = [0.0; 21];
        for (column, value) in TO_SERIES.data.0.iter().zip(values) {
            series = from_fn(|k| series[k] + column[k] * value);
        }
        let term = |k: usize| series.get(k).copied().unwrap_or(0.0);
        let mut antiderivative = from_fn(|k| match k {
            0 => 0.0,
            1 => term(0) - 0.5 * term(2),
            _ => (term(k - 1) - term(k + 1)) / (2 * k) as f64,
        });
        antiderivative[0] = -clenshaw(&antiderivative, -1.0);
        Self { series, antiderivative }
    }

    pub fn value(&self, t: f64) -> f64 {
        clenshaw(&self.series, t)
    }

    /// The integral from -1 to `t`.
    pub fn integral(&self, t: f64) -> f64 {
        clenshaw(&self.antiderivative, t)
    }
}

fn clenshaw<const N: usize>(series: &[f64; N], t: f64) -> f64 {
    let (mut next, mut after) = (0.0, 0.0);
    for coefficient in series[1..].iter().rev() {
        (next, after) = (2.0 * t * next + (coefficient - after), next);
    }
    series[0] + (t * next - after)
}

const fn mirror_table(sign: f64, left: [f64; 11]) -> [f64; 21] {
    let mut table = [0.0; 21];
    let mut k = 0;
    while k < left.len() {
        table[20 - k] = sign * left[k];
        table[k] = left[k];
        k += 1;
    }
    table
}
