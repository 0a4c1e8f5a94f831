//! Random variates for the generated problems, independent of mlec's sampler.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn draw_uniform(&mut self, lower: f64, upper: f64) -> f64 {
        self.0.random_range(lower..upper)
    }

    pub fn draw_log_uniform(&mut self, lower: f64, upper: f64) -> f64 {
        self.draw_uniform(lower.ln(), upper.ln()).exp()
    }

    pub fn draw_exponential(&mut self) -> f64 {
        -self.draw_uniform(f64::MIN_POSITIVE, 1.0).ln()
    }

    pub fn draw_phase(&mut self) -> f64 {
        self.draw_uniform(0.0, std::f64::consts::TAU)
    }

    pub fn draw_sign(&mut self) -> f64 {
        self.draw_uniform(-1.0, 1.0).signum()
    }

    pub fn draw_normal(&mut self) -> f64 {
        (2.0 * self.draw_exponential()).sqrt() * self.draw_phase().cos()
    }

    pub fn draw_poisson(&mut self, rate: f64) -> f64 {
        let (mut time, mut count) = (self.draw_exponential(), 0.0);
        while time < rate {
            (time, count) = (time + self.draw_exponential(), count + 1.0);
        }
        count
    }

    /// `count` increasing values: one in the middle 60% of each equal part of the interval.
    pub fn draw_separated(&mut self, count: usize, lower: f64, upper: f64) -> Vec<f64> {
        let width = (upper - lower) / count as f64;
        (0..count).map(|k| lower + width * (k as f64 + self.draw_uniform(0.2, 0.8))).collect()
    }
}
