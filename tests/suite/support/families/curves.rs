//! Nonlinear regressions: periods, peaks and smooth curves.

use std::f64::consts::TAU;

use super::random::Random;
use super::reference::{compute_normal_log_density, compute_poisson_log_mass, maximize_from_truth};
use super::{Family, Instance, join_items};

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { name: "short period in 8,760 rows", generate: generate_long_series },
    Family { name: "period at uneven dates", generate: generate_uneven_series },
    Family { name: "three sinusoids", generate: generate_three_sinusoids },
    Family { name: "two harmonics and a trend", generate: generate_harmonics },
    Family { name: "chirp", generate: generate_chirp },
    Family { name: "damped oscillator", generate: generate_damped_oscillator },
    Family { name: "integer period", generate: generate_integer_period },
    Family { name: "periodic Poisson rate", generate: generate_periodic_counts },
    Family { name: "five Lorentzian peaks", generate: generate_lorentzians },
    Family { name: "three Gaussian peaks and dips", generate: generate_gaussians },
    Family { name: "narrow line in 5,000 channels", generate: generate_spectral_line },
    Family { name: "two exponential decays", generate: generate_decays },
    Family { name: "four-parameter logistic", generate: generate_logistic_curve },
    Family { name: "segmented line with two kinks", generate: generate_segmented_line },
];

fn list_times(count: usize) -> Vec<f64> {
    (0..count).map(|row| row as f64).collect()
}

/// `y ~ normal(mean_text, sigma)`, where `compute_mean` is the same mean in `truth` and `t`.
fn generate_regression(
    random: &mut Random,
    [declarations, mean_text]: [&str; 2],
    t: Vec<f64>,
    (truth, sigma): (&[f64], f64),
    compute_mean: impl Fn(&[f64], f64) -> f64,
) -> Instance {
    let y: Vec<f64> =
        t.iter().map(|&t| compute_mean(truth, t) + sigma * random.draw_normal()).collect();
    let reference_loglik = maximize_from_truth(&[&[sigma], truth].concat(), t.len(), |p, row| {
        compute_normal_log_density(y[row], compute_mean(&p[1..], t[row]), p[0])
    });
    let model_text = format!("{declarations}; param sigma > 0; y ~ normal({mean_text}, sigma)");
    Instance { model_text, columns: vec![("t", t), ("y", y)], reference_loglik }
}

/// `y ~ poisson(mean_text)`.
fn generate_counts(
    random: &mut Random,
    [declarations, mean_text]: [&str; 2],
    t: Vec<f64>,
    truth: &[f64],
    compute_mean: impl Fn(&[f64], f64) -> f64,
) -> Instance {
    let y: Vec<f64> = t.iter().map(|&t| random.draw_poisson(compute_mean(truth, t))).collect();
    let reference_loglik = maximize_from_truth(truth, t.len(), |p, row| {
        compute_poisson_log_mass(y[row], compute_mean(p, t[row]))
    });
    let model_text = format!("{declarations}; y ~ poisson({mean_text})");
    Instance { model_text, columns: vec![("t", t), ("y", y)], reference_loglik }
}

fn generate_sinusoid(random: &mut Random, t: Vec<f64>, period: f64, amplitude: f64) -> Instance {
    let text = ["param c, a, p; param T > 0", "c + a * sin(2 * pi * t / T + p)"];
    let (truth, origin) = ([10.0, amplitude, period, random.draw_phase()], t[0]);
    generate_regression(random, text, t, (&truth, 1.0), |p, t| {
        p[0] + p[1] * (TAU * (t - origin) / p[2] + p[3]).sin()
    })
}

fn generate_long_series(random: &mut Random) -> Instance {
    let period = random.draw_log_uniform(2.2, 50.0);
    generate_sinusoid(random, list_times(8760), period, 0.2)
}

fn generate_uneven_series(random: &mut Random) -> Instance {
    let t = (0..120).map(|_| random.draw_uniform(2_459_000.0, 2_459_400.0)).collect();
    let period = random.draw_log_uniform(0.9, 60.0);
    generate_sinusoid(random, t, period, 1.5)
}

fn generate_three_sinusoids(random: &mut Random) -> Instance {
    let declarations = join_items(3, "; ", |k| format!("param a{k}, p{k}; param w{k} > 0"));
    let mean = join_items(3, " + ", |k| format!("a{k} * sin(w{k} * t + p{k})"));
    let truth: Vec<f64> = (random.draw_separated(3, 0.05, 3.0).into_iter())
        .flat_map(|frequency| [random.draw_log_uniform(0.5, 5.0), frequency, random.draw_phase()])
        .collect();
    generate_regression(random, [&declarations, &mean], list_times(300), (&truth, 0.7), |p, t| {
        p.chunks(3).map(|p| p[0] * (p[1] * t + p[2]).sin()).sum()
    })
}

fn generate_harmonics(random: &mut Random) -> Instance {
    let text = [
        "param c, b, a1, b1, a2, b2; param f > 0; let u = 2 * pi * f * t",
        "c + b * t + a1 * sin(u) + b1 * cos(u) + a2 * sin(2 * u) + b2 * cos(2 * u)",
    ];
    let mut truth = vec![300.0, 0.1, random.draw_log_uniform(0.01, 0.2)];
    truth.extend([0.5, 0.5, 1.5, 1.5].map(|size| size * random.draw_normal()));
    generate_regression(random, text, list_times(400), (&truth, 0.5), |p, t| {
        let u = TAU * p[2] * t;
        let harmonics = [u.sin(), u.cos(), (2.0 * u).sin(), (2.0 * u).cos()];
        p[0] + p[1] * t + harmonics.iter().zip(&p[3..]).map(|(a, b)| a * b).sum::<f64>()
    })
}

fn generate_chirp(random: &mut Random) -> Instance {
    let text = ["param a, w, k, p", "a * sin(w * t + k * t^2 + p)"];
    let (first, last) = (random.draw_uniform(0.1, 2.5), random.draw_uniform(0.1, 2.5));
    let truth = [1.0, first, (last - first) / 600.0, random.draw_phase()];
    generate_regression(random, text, list_times(300), (&truth, 0.7), |p, t| {
        p[0] * (p[1] * t + p[2] * t * t + p[3]).sin()
    })
}

fn generate_damped_oscillator(random: &mut Random) -> Instance {
    let text = ["param a, p; param g > 0, k > 0", "a * exp(-g * t) * cos(sqrt(k - g^2) * t + p)"];
    let stiffness = random.draw_log_uniform(0.05, 6.0);
    let truth = [5.0, random.draw_log_uniform(0.005, 0.05), stiffness, random.draw_phase()];
    generate_regression(random, text, list_times(500), (&truth, 0.5), |p, t| {
        p[0] * (-p[1] * t).exp() * ((p[2] - p[1] * p[1]).sqrt() * t + p[3]).cos()
    })
}

fn generate_integer_period(random: &mut Random) -> Instance {
    let text = [
        "param a, b; param k in {3, ..., 400}",
        "a * sin(2 * pi * t / k) + b * cos(2 * pi * t / k)",
    ];
    let period = random.draw_log_uniform(3.0, 150.0).round();
    generate_regression(random, text, list_times(400), (&[0.6, -0.5], 1.0), |p, t| {
        p[0] * (TAU * t / period).sin() + p[1] * (TAU * t / period).cos()
    })
}

fn generate_periodic_counts(random: &mut Random) -> Instance {
    let text = ["param c, a, p; param T > 2", "exp(c + a * cos(2 * pi * t / T + p))"];
    let truth = [0.5, 0.4, random.draw_log_uniform(2.5, 100.0), random.draw_phase()];
    generate_counts(random, text, list_times(1000), &truth, |p, t| {
        (p[0] + p[1] * (TAU * t / p[2] + p[3]).cos()).exp()
    })
}

/// `count` peaks of the shape `kernel_text`, in which `#` is the standardised distance.
fn generate_peaks(
    random: &mut Random,
    count: usize,
    (kernel_text, kernel): (&str, fn(f64) -> f64),
    draw_amplitude: fn(&mut Random) -> f64,
) -> Instance {
    let declarations = join_items(count, "; ", |k| format!("param a{k}, m{k}; param s{k} > 0"));
    let mean = join_items(count, " + ", |k| {
        format!("a{k} * {}", kernel_text.replace('#', &format!("((t - m{k}) / s{k})")))
    });
    let mut truth = vec![2.0];
    for location in random.draw_separated(count, 0.0, 600.0) {
        truth.extend([draw_amplitude(random), location, random.draw_log_uniform(2.0, 15.0)]);
    }
    let text = [format!("param c; {declarations}"), format!("c + {mean}")];
    generate_regression(random, [&text[0], &text[1]], list_times(600), (&truth, 0.2), |p, t| {
        p[0] + p[1..].chunks(3).map(|p| p[0] * kernel((t - p[1]) / p[2])).sum::<f64>()
    })
}

fn generate_lorentzians(random: &mut Random) -> Instance {
    let draw_amplitude = |random: &mut Random| random.draw_log_uniform(0.8, 8.0);
    generate_peaks(random, 5, ("1 / (1 + #^2)", |z| 1.0 / (1.0 + z * z)), draw_amplitude)
}

fn generate_gaussians(random: &mut Random) -> Instance {
    let draw_amplitude =
        |random: &mut Random| random.draw_sign() * random.draw_log_uniform(0.6, 8.0);
    generate_peaks(random, 3, ("exp(-#^2 / 2)", |z| (-0.5 * z * z).exp()), draw_amplitude)
}

fn generate_spectral_line(random: &mut Random) -> Instance {
    let text = [
        "param m; param b > 0, d > 0, a > 0, v > 0",
        "b * exp(-t / d) + a * exp(-(t - m)^2 / (2 * v))",
    ];
    let truth =
        [30.0, 3000.0, 30.0, random.draw_uniform(100.0, 4900.0), random.draw_uniform(1.5, 6.0)];
    generate_counts(random, text, list_times(5000), &truth, |p, t| {
        p[0] * (-t / p[1]).exp() + p[2] * (-(t - p[3]).powi(2) / (2.0 * p[4])).exp()
    })
}

fn generate_decays(random: &mut Random) -> Instance {
    let text = ["param a, b, c; param k > 0, l > 0", "c + a * exp(-k * t) + b * exp(-l * t)"];
    let rates = [random.draw_uniform(0.15, 0.5), random.draw_uniform(0.015, 0.04)];
    let truth = [1.0, 8.0 * random.draw_sign(), 5.0, rates[0], rates[1]];
    generate_regression(random, text, list_times(200), (&truth, 0.1), |p, t| {
        p[0] + p[1] * (-p[3] * t).exp() + p[2] * (-p[4] * t).exp()
    })
}

fn generate_logistic_curve(random: &mut Random) -> Instance {
    let text = ["param a, b; param d > 0, h > 0", "a + (b - a) / (1 + (t / d)^h)"];
    let doses = (0..48).map(|row| 1e-10 * 3f64.powi(row / 4)).collect();
    let truth = [200.0, 9000.0, random.draw_log_uniform(3e-9, 1e-6), random.draw_uniform(0.6, 2.0)];
    generate_regression(random, text, doses, (&truth, 300.0), |p, t| {
        p[0] + (p[1] - p[0]) / (1.0 + (t / p[2]).powf(p[3]))
    })
}

fn generate_segmented_line(random: &mut Random) -> Instance {
    let text = [
        "param a, b, d, g, c0; param c1 > c0",
        "a + b * t + d * max(t - c0, 0) + g * max(t - c1, 0)",
    ];
    let mut truth = vec![1.0, 0.05, 0.1 * random.draw_sign(), 0.15 * random.draw_sign()];
    truth.extend(random.draw_separated(2, 0.0, 150.0));
    generate_regression(random, text, list_times(150), (&truth, 0.5), |p, t| {
        p[0] + p[1] * t + p[2] * (t - p[4]).max(0.0) + p[3] * (t - p[5]).max(0.0)
    })
}
