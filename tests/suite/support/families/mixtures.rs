//! Mixtures, and densities with a peak or an oscillation on a background.

use super::random::Random;
use super::reference::{compute_normal_log_density, compute_poisson_log_mass, maximize_from_truth};
use super::{Family, Instance, join_items};

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { name: "four normals", generate: |random| generate_normals(random, 4, false, Form::Scalar) },
    Family { name: "five ordered normals", generate: |random| generate_normals(random, 5, true, Form::Scalar) },
    Family { name: "five ordered Poissons", generate: |random| generate_ordered_poissons(random, Form::Scalar) },
    Family { name: "normals over five decades", generate: |random| generate_wide_normals(random, Form::Scalar) },
    Family { name: "three exponentials", generate: |random| generate_exponentials(random, Form::Scalar) },
    Family { name: "distant component in 50,000 rows", generate: |random| generate_distant_component(random, Form::Scalar) },
    Family { name: "vector of four normals", generate: |random| generate_normals(random, 4, false, Form::Vector) },
    Family { name: "vector of five ordered normals", generate: |random| generate_normals(random, 5, true, Form::Vector) },
    Family { name: "vector of five ordered Poissons", generate: |random| generate_ordered_poissons(random, Form::Vector) },
    Family { name: "vector of normals over five decades", generate: |random| generate_wide_normals(random, Form::Vector) },
    Family { name: "vector of three exponentials", generate: |random| generate_exponentials(random, Form::Vector) },
    Family { name: "vector with a distant component", generate: |random| generate_distant_component(random, Form::Vector) },
    Family { name: "narrow peak of known width", generate: generate_narrow_peak },
    Family { name: "narrow peak on an exponential", generate: generate_peak_on_exponential },
    Family { name: "oscillating decay density", generate: generate_oscillating_decay },
];

/// How the model of a mixture declares its parameters.
#[derive(Clone, Copy)]
enum Form {
    Scalar,
    Vector,
}

/// A family of components with `arity` parameters, named `a0`, `b0`, `a1` and so on.
struct Component {
    data_declaration: &'static str,
    /// With `#` for the component's index.
    declaration: &'static str,
    density: &'static str,
    arity: usize,
    log_density: fn(f64, &[f64]) -> f64,
    draw: fn(&mut Random, &[f64]) -> f64,
}

const NORMAL: Component = Component {
    data_declaration: "data x",
    declaration: "param b# > 0; param a#",
    density: "normal(x | a#, b#)",
    arity: 2,
    log_density: |x, p| compute_normal_log_density(x, p[0], p[1]),
    draw: |random, p| p[0] + p[1] * random.draw_normal(),
};

const POISSON: Component = Component {
    data_declaration: "data x in {0, 1, ...}",
    declaration: "param a# > 0",
    density: "poisson(x | a#)",
    arity: 1,
    log_density: |x, p| compute_poisson_log_mass(x, p[0]),
    draw: |random, p| random.draw_poisson(p[0]),
};

const EXPONENTIAL: Component = Component {
    data_declaration: "data x >= 0",
    declaration: "param a# > 0",
    density: "exponential(x | a#)",
    arity: 1,
    log_density: |x, p| p[0].ln() - p[0] * x,
    draw: |random, p| random.draw_exponential() / p[0],
};

/// `components` holds the row count and the parameters of each component.
fn generate_mixture(
    random: &mut Random,
    component: &Component,
    components: &[(usize, Vec<f64>)],
    is_ordered: bool,
    form: Form,
) -> Instance {
    let mut x = Vec::new();
    for (row_count, parameters) in components {
        x.extend(
            (0..*row_count).map(|_| (random.draw_phase(), (component.draw)(random, parameters))),
        );
    }
    x.sort_by(|a, b| a.0.total_cmp(&b.0));
    let x: Vec<f64> = x.into_iter().map(|(_, value)| value).collect();

    let count = components.len();
    let model_text = match form {
        Form::Scalar => format_scalar_model(component, count, is_ordered),
        Form::Vector => format_vector_model(component, count, is_ordered),
    };
    let true_weights = components[1..].iter().map(|(rows, _)| *rows as f64 / x.len() as f64);
    let truth: Vec<f64> = true_weights.chain(components.iter().flat_map(|c| c.1.clone())).collect();
    let reference_loglik = maximize_from_truth(&truth, x.len(), |point, row| {
        let (weights, parameters) = point.split_at(count - 1);
        let weights =
            [1.0 - weights.iter().sum::<f64>()].into_iter().chain(weights.iter().copied());
        let terms = weights.zip(parameters.chunks(component.arity));
        terms.map(|(w, p)| (w.ln() + (component.log_density)(x[row], p)).exp()).sum::<f64>().ln()
    });
    Instance { model_text, columns: vec![("x", x)], reference_loglik }
}

fn format_scalar_model(component: &Component, count: usize, is_ordered: bool) -> String {
    let format_remainder = |k: usize| format!("1{}", join_items(k, "", |j| format!(" - w{j}")));
    let weights =
        join_items(count - 1, "; ", |k| format!("param w{k} in (0, {})", format_remainder(k)));
    let declarations = join_items(count, "; ", |k| {
        let declaration = component.declaration.replace('#', &k.to_string());
        match is_ordered && k > 0 {
            true => format!("{} > a{}", declaration.trim_end_matches(" > 0"), k - 1),
            false => declaration,
        }
    });
    let density = join_items(count, " + ", |k| {
        format!("w{k} * {}", component.density.replace('#', &k.to_string()))
    });
    format!(
        "{}; {weights}; let w{} = {}; {declarations}; density = {density}",
        component.data_declaration,
        count - 1,
        format_remainder(count - 1)
    )
}

fn format_vector_model(component: &Component, count: usize, is_ordered: bool) -> String {
    let declaration = component.declaration.replace('#', &format!("[{count}]"));
    let (order, density) =
        (if is_ordered { "increasing" } else { "" }, component.density.replace('#', "[k]"));
    format!(
        "{}; param w[{count}] simplex; {declaration} {order}; density = sum(w[k] * {density} for k in 1..{count})",
        component.data_declaration
    )
}

fn draw_row_count(random: &mut Random) -> usize {
    random.draw_log_uniform(40.0, 400.0) as usize
}

fn generate_normals(random: &mut Random, count: usize, is_ordered: bool, form: Form) -> Instance {
    let components: Vec<_> = (random.draw_separated(count, 0.0, 5.0 * count as f64).into_iter())
        .map(|mean| (draw_row_count(random), vec![mean, random.draw_log_uniform(0.3, 1.2)]))
        .collect();
    generate_mixture(random, &NORMAL, &components, is_ordered, form)
}

fn generate_ordered_poissons(random: &mut Random, form: Form) -> Instance {
    let components: Vec<_> = (random.draw_separated(5, 0.5, 14.0).into_iter())
        .map(|root| (draw_row_count(random), vec![root * root]))
        .collect();
    generate_mixture(random, &POISSON, &components, true, form)
}

fn generate_wide_normals(random: &mut Random, form: Form) -> Instance {
    let components: Vec<_> = (random.draw_separated(5, -1.0, 4.0).into_iter())
        .map(|decade| 10f64.powf(decade))
        .map(|mean| (draw_row_count(random), vec![mean, mean * random.draw_uniform(0.03, 0.15)]))
        .collect();
    generate_mixture(random, &NORMAL, &components, false, form)
}

fn generate_exponentials(random: &mut Random, form: Form) -> Instance {
    let components: Vec<_> = (random.draw_separated(3, -3.0, 2.0).into_iter())
        .map(|decade| (2 * draw_row_count(random), vec![10f64.powf(decade)]))
        .collect();
    generate_mixture(random, &EXPONENTIAL, &components, false, form)
}

fn generate_distant_component(random: &mut Random, form: Form) -> Instance {
    let distant = vec![random.draw_sign() * random.draw_uniform(6.0, 12.0), 0.3];
    let row_count = random.draw_uniform(20.0, 70.0) as usize;
    generate_mixture(
        random,
        &NORMAL,
        &[(50_000, vec![0.0, 1.0]), (row_count, distant)],
        false,
        form,
    )
}

fn generate_narrow_peak(random: &mut Random) -> Instance {
    let location = random.draw_uniform(10.0, 990.0);
    let mut x: Vec<f64> = (0..4000).map(|_| random.draw_uniform(0.0, 1000.0)).collect();
    x.extend((0..15).map(|_| location + 0.02 * random.draw_normal()));
    let reference_loglik = maximize_from_truth(&[0.004, location], x.len(), |p, row| {
        (p[0] * compute_normal_log_density(x[row], p[1], 0.02).exp() + (1.0 - p[0]) / 1000.0).ln()
    });
    let model_text = "data x in [0, 1000]; param w in [0, 1]; param m in (1, 999)
        density = w * normal(x | m, 0.02) + (1 - w) / 1000";
    Instance { model_text: model_text.into(), columns: vec![("x", x)], reference_loglik }
}

fn generate_peak_on_exponential(random: &mut Random) -> Instance {
    let (location, width) = (random.draw_uniform(10.0, 120.0), random.draw_log_uniform(0.005, 0.2));
    let mut x: Vec<f64> = (0..3000).map(|_| 40.0 * random.draw_exponential()).collect();
    x.extend((0..45).map(|_| location + width * random.draw_normal()));
    let reference_loglik =
        maximize_from_truth(&[0.015, location, width, 40.0], x.len(), |p, row| {
            let peak = compute_normal_log_density(x[row], p[1], p[2]).exp();
            (p[0] * peak + (1.0 - p[0]) * (-x[row] / p[3]).exp() / p[3]).ln()
        });
    let model_text = "data x; param w in [0, 1]; param m; param s > 0, t > 0
        density = w * normal(x | m, s) + (1 - w) * I(x > 0) * exp(-x / t) / t";
    Instance { model_text: model_text.into(), columns: vec![("x", x)], reference_loglik }
}

fn generate_oscillating_decay(random: &mut Random) -> Instance {
    let frequency = random.draw_log_uniform(5.0, 200.0);
    let mut x = Vec::new();
    while x.len() < 2000 {
        let time = 1.5 * random.draw_exponential();
        if random.draw_uniform(0.0, 1.3) < 1.0 + 0.3 * (frequency * time).cos() {
            x.push(time);
        }
    }
    let reference_loglik = maximize_from_truth(&[0.3, frequency, 1.5], x.len(), |p, row| {
        let mass = p[2] * (1.0 + p[0] / (1.0 + (p[1] * p[2]).powi(2)));
        ((1.0 + p[0] * (p[1] * x[row]).cos()) / mass).ln() - x[row] / p[2]
    });
    let model_text = "data x > 0; param a in (-1, 1); param w > 0, t > 0
        density = exp(-x / t) * (1 + a * cos(w * x)) / (t * (1 + a / (1 + (w * t)^2)))";
    Instance { model_text: model_text.into(), columns: vec![("x", x)], reference_loglik }
}
