//! Change points and integer parameters, against exact optima.

use super::random::Random;
use super::reference::{compute_poisson_log_mass, maximize_over_partitions};
use super::{Family, Instance, join_items};

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { name: "one integer change point", generate: |random| generate_steps(random, 1, 100, Form::Integer) },
    Family { name: "two integer change points", generate: |random| generate_steps(random, 2, 200, Form::Integer) },
    Family { name: "three ordered change points", generate: |random| generate_steps(random, 3, 200, Form::Ordered) },
    Family { name: "two additive steps", generate: |random| generate_steps(random, 2, 1500, Form::Additive) },
    Family { name: "two changes in a Poisson rate", generate: generate_rate_changes },
    Family { name: "binomial of unknown size", generate: generate_binomial },
];

/// How the model declares and uses its change points.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Integer,
    Ordered,
    Additive,
}

/// The segment of each of the times 1 to `row_count`.
fn draw_segments(random: &mut Random, change_count: usize, row_count: usize) -> Vec<usize> {
    let changes = random.draw_separated(change_count, 0.0, row_count as f64);
    (1..=row_count).map(|t| changes.partition_point(|&change| change < t as f64)).collect()
}

/// The declarations of `change_count` change points, and the mean as a formula in `m0`, `m1`, ...
fn format_steps(change_count: usize, row_count: usize, form: Form) -> (String, String) {
    let declarations = join_items(change_count, "; ", |k| match form {
        Form::Integer => format!("param c{k} in {{2, ..., {row_count}}}"),
        Form::Ordered if k > 0 => format!("param c{k} > c{}", k - 1),
        _ => format!("param c{k}"),
    });
    let mean = match form {
        Form::Additive => join_items(change_count, "", |k| format!("m{k} * I(t > c{k}) + ")),
        _ => join_items(change_count, "", |k| format!("if t < c{k} then m{k} else ")),
    };
    (declarations, format!("{mean}m{change_count}"))
}

fn create_instance(model_text: String, y: Vec<f64>, reference_loglik: f64) -> Instance {
    let t = (1..=y.len()).map(|t| t as f64).collect();
    Instance { model_text, columns: vec![("t", t), ("y", y)], reference_loglik }
}

/// The steps are small enough that the best partition is often not the true one.
fn generate_steps(
    random: &mut Random,
    change_count: usize,
    row_count: usize,
    form: Form,
) -> Instance {
    let rows = row_count as f64;
    let means: Vec<f64> =
        (0..=change_count).map(|_| random.draw_normal() * 8.0 / rows.sqrt()).collect();
    let segments = draw_segments(random, change_count, row_count);
    let y: Vec<f64> = segments.into_iter().map(|k| means[k] + random.draw_normal()).collect();
    let explained =
        maximize_over_partitions(&y, change_count + 1, |length, sum| sum * sum / length);
    let variance = (y.iter().map(|y| y * y).sum::<f64>() - explained) / rows;
    let (declarations, mean) = format_steps(change_count, row_count, form);
    let levels = join_items(change_count + 1, ", ", |k| format!("m{k}"));
    let model_text =
        format!("param {levels}; {declarations}; param s > 0; let m = {mean}; y ~ normal(m, s)");
    create_instance(model_text, y, -0.5 * rows * ((std::f64::consts::TAU * variance).ln() + 1.0))
}

fn generate_rate_changes(random: &mut Random) -> Instance {
    let rates = [(); 3].map(|()| random.draw_log_uniform(2.0, 6.0));
    let segments = draw_segments(random, 2, 150);
    let y: Vec<f64> = segments.into_iter().map(|k| random.draw_poisson(rates[k])).collect();
    let kernel =
        maximize_over_partitions(&y, 3, |length, sum| sum * (sum / length).max(1e-300).ln() - sum);
    let constant: f64 = y.iter().map(|&y| compute_poisson_log_mass(y, 1.0) + 1.0).sum();
    let (declarations, mean) = format_steps(2, 150, Form::Ordered);
    let model_text =
        format!("param m0 > 0, m1 > 0, m2 > 0; {declarations}; let m = {mean}; y ~ poisson(m)");
    create_instance(model_text, y, kernel + constant)
}

fn generate_binomial(random: &mut Random) -> Instance {
    let size = random.draw_uniform(30.0, 200.0) as usize;
    let mut draw_count =
        || (0..size).filter(|_| random.draw_uniform(0.0, 1.0) < 0.6).count() as f64;
    let y: Vec<f64> = (0..80).map(|_| draw_count()).collect();
    let mean = y.iter().sum::<f64>() / y.len() as f64;
    let compute_loglik = |size: f64| {
        // A binomial is a pair of Poisson counts conditioned on their sum.
        let compute_log_mass = |&y: &f64| {
            compute_poisson_log_mass(y, mean) + compute_poisson_log_mass(size - y, size - mean)
                - compute_poisson_log_mass(size, size)
        };
        y.iter().map(compute_log_mass).sum::<f64>()
    };
    let sizes = (1..=1000).map(f64::from).filter(|&size| y.iter().all(|&y| y <= size));
    let reference_loglik = sizes.map(compute_loglik).fold(f64::NEG_INFINITY, f64::max);
    let model_text = "param N in {1, ..., 1000}; param p in [0, 1]; y ~ binomial(N, p)".into();
    Instance { model_text, columns: vec![("y", y)], reference_loglik }
}
