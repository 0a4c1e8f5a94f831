//! Integrals in three or more dimensions, by adaptive importance sampling on a quasi-random lattice.
//!
//! The proposal is a mixture of multivariate t distributions, fitted to the integrand by
//! population Monte Carlo (Cappé et al. 2008). Nested quadrature would take seconds in three
//! dimensions and hours in five.

use nalgebra::{DMatrix, DVector};

use crate::math::{ln_gamma, phi_inverse};

/// Independent shifts of the lattice, whose spread gives the standard error.
const REPLICATES: usize = 16;
const ADAPTATION_POINTS: usize = 4096;
const FINAL_POINTS: usize = 32768;
/// A proposal that starts 1e12 times too wide or too narrow adapts within this many rounds.
const MAX_ROUNDS: usize = 40;
/// Mixture sizes to try, until one gives `TARGET_EFFICIENCY`.
const COMPONENT_COUNTS: [usize; 2] = [1, 8];
/// The effective sample size, as a fraction of the points, at which a proposal is good enough.
const TARGET_EFFICIENCY: f64 = 0.25;
/// The degrees of freedom of the proposal: heavy tails keep the weights bounded.
const DEGREES: f64 = 4.0;

/// Points, one per column.
pub type Points = DMatrix<f64>;

/// Points from a proposal that is adapted to one integrand, and reused for similar ones.
pub struct ImportanceSample {
    points: Points,
    log_proposal: Vec<f64>,
}

impl ImportanceSample {
    /// `seeds` are points at which the integrand is known to have mass, possibly none. Returns
    /// `None` if no proposal covers both the integrand and the seeds.
    pub fn adapt(log_density: &impl Fn(&Points) -> Vec<f64>, seeds: &Points) -> Option<Self> {
        let fit = |count| Proposal::adapt(log_density, seeds, count);
        let mut best: Option<(Proposal, f64)> = None;
        for count in COMPONENT_COUNTS {
            if best.as_ref().is_none_or(|(_, efficiency)| *efficiency < TARGET_EFFICIENCY) {
                best = best.into_iter().chain(fit(count)).max_by(|a, b| a.1.total_cmp(&b.1));
            }
        }
        Some(best?.0.sample(FINAL_POINTS))
    }

    /// The logarithm of the integral, and its standard error.
    pub fn integrate(&self, log_density: &impl Fn(&Points) -> Vec<f64>) -> (f64, f64) {
        let (weights, log_scale) = exponentiate(&self.compute_log_weights(log_density));
        let sums = weights.chunks(weights.len() / REPLICATES).map(|chunk| chunk.iter().sum());
        let sums = DVector::<f64>::from_iterator(REPLICATES, sums);
        let standard_error = (sums.variance() / (REPLICATES - 1) as f64).sqrt() / sums.mean();
        (log_scale + (sums.sum() / weights.len() as f64).ln(), standard_error)
    }

    fn compute_log_weights(&self, log_density: &impl Fn(&Points) -> Vec<f64>) -> Vec<f64> {
        // Where the integrand is undefined there is no mass.
        let weigh = |(log, proposal): (f64, &f64)| match log - proposal {
            log if log < f64::INFINITY => log,
            _ => f64::NEG_INFINITY,
        };
        log_density(&self.points).into_iter().zip(&self.log_proposal).map(weigh).collect()
    }
}

/// The exponentials relative to the largest, and the logarithm of that.
fn exponentiate(logs: &[f64]) -> (Vec<f64>, f64) {
    let max = logs.iter().copied().fold(f64::MIN, f64::max);
    (logs.iter().map(|log| (log - max).exp()).collect(), max)
}

fn compute_effective_size(weights: &[f64]) -> f64 {
    weights.iter().sum::<f64>().powi(2) / weights.iter().map(|weight| weight * weight).sum::<f64>()
}

/// Components of equal weight, so that a small mode is sampled as well as a large one.
#[derive(Clone)]
struct Proposal(Vec<Component>);

#[derive(Clone)]
struct Component {
    mean: DVector<f64>,
    /// The Cholesky factor of the scale matrix.
    factor: DMatrix<f64>,
}

impl Component {
    /// The weighted mean and covariance of `points`.
    fn fit(points: &Points, weights: &[f64]) -> Option<Component> {
        let weights = DVector::from_column_slice(weights) / weights.iter().sum::<f64>();
        let mean = points * &weights;
        let scale = |i, j| (points[(i, j)] - mean[i]) * weights[j].sqrt();
        let centred = Points::from_fn(points.nrows(), points.ncols(), scale);
        let factor = (&centred * centred.transpose()).cholesky()?.unpack();
        factor.iter().all(|entry| entry.is_finite()).then_some(Component { mean, factor })
    }

    /// The squared Mahalanobis distance of each point.
    fn compute_distances(&self, points: &Points) -> Vec<f64> {
        let mut centred = points.clone();
        centred.column_iter_mut().for_each(|mut point| point -= &self.mean);
        self.factor.solve_lower_triangular_unchecked_mut(&mut centred);
        centred.column_iter().map(|point| point.norm_squared()).collect()
    }

    fn compute_log_density(&self, distance: f64, log_constant: f64) -> f64 {
        log_constant - 0.5 * (DEGREES + self.mean.len() as f64) * (distance / DEGREES).ln_1p()
    }

    fn compute_log_constant(&self) -> f64 {
        let dimension = self.mean.len() as f64;
        ln_gamma(0.5 * (DEGREES + dimension))
            - ln_gamma(0.5 * DEGREES)
            - 0.5 * dimension * (DEGREES * std::f64::consts::PI).ln()
            - self.factor.diagonal().map(f64::ln).sum()
    }
}

impl Proposal {
    /// A proposal of up to `count` components, and its efficiency.
    fn adapt(
        log_density: &impl Fn(&Points) -> Vec<f64>,
        seeds: &Points,
        count: usize,
    ) -> Option<(Proposal, f64)> {
        let (mut proposal, mut previous) = (Proposal::from_seeds(seeds, count)?, 0.0);
        let min_size = 20.0 * (seeds.nrows() * count) as f64;
        for round in 1..=MAX_ROUNDS {
            let sample = proposal.sample(ADAPTATION_POINTS);
            let mut logs = sample.compute_log_weights(log_density);
            let (mut weights, log_scale) = exponentiate(&logs);
            let size = compute_effective_size(&weights);
            if round == MAX_ROUNDS || size > min_size && size < 1.2 * previous {
                // A seed that would outweigh the whole sample lies in a mode that it misses.
                let log_total = log_scale + weights.iter().sum::<f64>().ln();
                let at_seeds = proposal.evaluate(seeds.clone()).compute_log_weights(log_density);
                let covers = at_seeds.iter().all(|log| *log < log_total - 2.0);
                return (covers && size > min_size).then(|| (proposal, size / logs.len() as f64));
            }
            // Tempering keeps enough points to fit each covariance.
            for _ in 0..200 {
                if compute_effective_size(&weights) > min_size {
                    break;
                }
                logs.iter_mut().for_each(|log| *log *= 0.5);
                weights = exponentiate(&logs).0;
            }
            (proposal, previous) = (proposal.refit(&sample.points, &weights)?, size);
        }
        None
    }

    fn from_seeds(seeds: &Points, count: usize) -> Option<Proposal> {
        let (dimension, weights) = (seeds.nrows(), vec![1.0; seeds.ncols()]);
        let fitted = (seeds.ncols() > dimension).then(|| Component::fit(seeds, &weights)).flatten();
        let Some(overall) = fitted else {
            let mean = seeds.column_iter().next().map_or(DVector::zeros(dimension), Into::into);
            let factor = DMatrix::identity(dimension, dimension);
            return (count == 1).then(|| Proposal(vec![Component { mean, factor }]));
        };
        // Farthest-point clustering puts a centre in every well-separated mode.
        let mut components = vec![overall.clone()];
        let mut nearest = overall.compute_distances(seeds);
        for _ in 1..count {
            let mean = seeds.column(DVector::from_column_slice(&nearest).imax()).into();
            let component = Component { mean, factor: &overall.factor * 0.5 };
            let distances = component.compute_distances(seeds);
            nearest.iter_mut().zip(distances).for_each(|(old, new)| *old = old.min(0.25 * new));
            components.push(component);
        }
        Some(Proposal(components))
    }

    /// One EM step for the locations and scales of the t components.
    fn refit(&self, points: &Points, weights: &[f64]) -> Option<Proposal> {
        let mixture = self.evaluate(points.clone()).log_proposal;
        let refit = |component: &Component| {
            let (constant, distances) =
                (component.compute_log_constant(), component.compute_distances(points));
            let weigh = |i: usize| {
                let share =
                    (component.compute_log_density(distances[i], constant) - mixture[i]).exp();
                weights[i] * share / (DEGREES + distances[i])
            };
            let weights: Vec<f64> = (0..weights.len()).map(weigh).collect();
            let is_determined = compute_effective_size(&weights) > 2.0 * points.nrows() as f64;
            is_determined.then(|| Component::fit(points, &weights)).flatten()
        };
        let components: Vec<_> = self.0.iter().filter_map(refit).collect();
        (!components.is_empty()).then_some(Proposal(components))
    }

    fn evaluate(&self, points: Points) -> ImportanceSample {
        let mut log_proposal = vec![f64::MIN; points.ncols()];
        for component in &self.0 {
            let constant = component.compute_log_constant() - (self.0.len() as f64).ln();
            for (total, distance) in
                log_proposal.iter_mut().zip(component.compute_distances(&points))
            {
                let log = component.compute_log_density(distance, constant);
                *total = total.max(log) + (-(*total - log).abs()).exp().ln_1p();
            }
        }
        ImportanceSample { points, log_proposal }
    }

    /// `REPLICATES` shifted copies of the Kronecker sequence of the square roots of the primes.
    fn sample(&self, count: usize) -> ImportanceSample {
        let dimension = self.0[0].mean.len();
        let primes = (2u32..).filter(|n| (2..*n).all(|divisor| n % divisor != 0));
        let roots: Vec<f64> = primes.take(2 * dimension + 4).map(|p| f64::from(p).sqrt()).collect();
        let (steps, shifts) = roots.split_at(dimension + 2);
        let length = (count / REPLICATES).next_multiple_of(self.0.len());
        let mut points = Points::zeros(dimension, length * REPLICATES);
        let mut normal = DVector::zeros(dimension);
        for (index, mut point) in points.column_iter_mut().enumerate() {
            let (replicate, component) =
                ((index / length + 1) as f64, &self.0[index % self.0.len()]);
            let position = (index % length / self.0.len()) as f64;
            let uniform = |k: usize| {
                // The tent transform makes the integrand periodic, as lattice rules prefer.
                let shifted = (position * steps[k] + replicate * replicate * shifts[k]).fract();
                (2.0 * shifted - 1.0).abs().clamp(f64::EPSILON, 1.0 - f64::EPSILON)
            };
            let chi_square = -2.0 * (uniform(dimension) * uniform(dimension + 1)).ln();
            normal.iter_mut().enumerate().for_each(|(k, z)| *z = phi_inverse(uniform(k)));
            point.copy_from(&component.mean);
            point.gemv((DEGREES / chi_square).sqrt(), &component.factor, &normal, 1.0);
        }
        self.evaluate(points)
    }
}
