//! Seeded families of hard fitting problems, each with an optimum that is found without mlec.
//!
//! The integration tests run one seed of each family, and `benches/reliability.rs` runs many.

mod change_points;
mod curves;
mod mixtures;
pub mod random;
mod reference;

use mlec::{Model, Options, Table};
use random::Random;

/// A fit may be this far below the reference log-likelihood.
const LOGLIK_TOLERANCE: f64 = 1e-3;

pub struct Family {
    pub name: &'static str,
    generate: fn(&mut Random) -> Instance,
}

struct Instance {
    /// Statements separated by semicolons.
    model_text: String,
    columns: Vec<(&'static str, Vec<f64>)>,
    /// A log-likelihood that some parameter values attain.
    reference_loglik: f64,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Correct,
    /// The fit succeeded, this far below the reference.
    Wrong(f64),
    Refused(String),
}

pub fn list_families() -> impl Iterator<Item = &'static Family> {
    [mixtures::FAMILIES, curves::FAMILIES, change_points::FAMILIES].into_iter().flatten()
}

impl Family {
    pub fn run_seed(&self, seed: u64) -> Outcome {
        let instance = (self.generate)(&mut Random::new(seed));
        assert!(instance.reference_loglik.is_finite(), "{} has no reference", self.name);
        let model = Model::parse(&instance.model_text.replace(';', "\n")).unwrap();
        let table = (instance.columns.into_iter())
            .fold(Table::new(), |table, (name, values)| table.with_numbers(name, values).unwrap());
        match model.fit(&table, &Options::default()) {
            Ok(fit) if fit.loglik >= instance.reference_loglik - LOGLIK_TOLERANCE => {
                Outcome::Correct
            }
            Ok(fit) => Outcome::Wrong(instance.reference_loglik - fit.loglik),
            Err(error) => Outcome::Refused(error.to_string()),
        }
    }
}

/// Joins `format_item(0)` to `format_item(count - 1)` with `separator`.
fn join_items(count: usize, separator: &str, format_item: impl Fn(usize) -> String) -> String {
    (0..count).map(format_item).collect::<Vec<_>>().join(separator)
}
