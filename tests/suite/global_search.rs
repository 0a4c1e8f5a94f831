//! The global search, on user-written densities with no start values.

use mlec::{ErrorKind, Options, Position};

use crate::support::library::{
    assert_near, build_table, compile_model, draw_sample, draw_with_covariates, fit_model,
    get_estimate, mean,
};

/// A name, the statements, and true values in terms of the data's unit and origin.
#[rustfmt::skip]
const TYPED_DENSITIES: &[(&str, &str, &str)] = &[
    ("Dagum", "data x > 0; param a > 0, b > 0, p > 0; density = a*p/x*(x/b)^(a*p)/((x/b)^a+1)^(p+1)", "a=3, b=2*UNIT, p=0.7"),
    ("Burr XII", "data x > 0; param c > 0, k > 0, s > 0; density = c*k/s*(x/s)^(c-1)*(1+(x/s)^c)^(-k-1)", "c=2, k=3, s=UNIT"),
    ("Nakagami", "data x > 0; param m >= 0.5, w > 0; density = 2*m^m/(gamma(m)*w^m)*x^(2*m-1)*exp(-m*x^2/w)", "m=1.5, w=4*UNIT*UNIT"),
    ("Kumaraswamy", "data x in (0,1); param a > 0, b > 0; density = a*b*x^(a-1)*(1-x^a)^(b-1)", "a=0.6, b=4"),
    ("Lévy", "data x > m; param m; param c > 0; density = sqrt(c/(2*pi))*exp(-c/(2*(x-m)))/(x-m)^1.5", "m=ORIGIN, c=UNIT"),
    ("Moyal", "data x; param m; param s > 0; let z=(x-m)/s; density = exp(-(z+exp(-z))/2)/(s*sqrt(2*pi))", "m=ORIGIN, s=UNIT"),
    ("triangular", "data x in [a,b]; param a; param c > a; param b > c; density = if x < c then 2*(x-a)/((b-a)*(c-a)) else 2*(b-x)/((b-a)*(b-c))", "a=ORIGIN, c=ORIGIN+UNIT, b=ORIGIN+3*UNIT"),
    ("semicircle", "data x in [m-R,m+R]; param m; param R > 0; density = 2/(pi*R^2)*sqrt(R^2-(x-m)^2)", "m=ORIGIN, R=2*UNIT"),
    ("Epanechnikov", "data x; param m; param h > 0; density = max(0, 0.75*(1-((x-m)/h)^2))/h", "m=ORIGIN, h=UNIT"),
    ("shifted lognormal", "data x > g; param g, m; param s > 0; density = exp(-(log(x-g)-m)^2/(2*s^2))/((x-g)*s*sqrt(2*pi))", "g=ORIGIN, m=log(UNIT), s=0.6"),
    ("shifted gamma", "data x > g; param g; param k > 0, t > 0; density = (x-g)^(k-1)*exp(-(x-g)/t)/(gamma(k)*t^k)", "g=ORIGIN, k=4, t=UNIT"),
    ("hyperexponential", "data x >= 0; param w in (0,1); param a > 0, b > 0; density = w*a*exp(-a*x)+(1-w)*b*exp(-b*x)", "w=0.3, a=0.2/UNIT, b=3/UNIT"),
    ("hypoexponential", "data x > 0; param a > 0; param b > a; density = a*b/(b-a)*(exp(-a*x)-exp(-b*x))", "a=1/UNIT, b=4/UNIT"),
    ("Gompertz-Makeham", "data x >= 0; param a > 0, b > 0, l >= 0; density = (a*exp(b*x)+l)*exp(-l*x-a/b*(exp(b*x)-1))", "a=0.001/UNIT, b=0.1/UNIT, l=0.01/UNIT"),
    ("exponentiated Weibull", "data x > 0; param a > 0, k > 0, s > 0; density = a*k/s*(x/s)^(k-1)*(1-exp(-(x/s)^k))^(a-1)*exp(-(x/s)^k)", "a=2, k=1.5, s=UNIT"),
    ("generalised logistic", "data x; param m; param s > 0, c > 0; let z=(x-m)/s; density = c*exp(-z)/(s*(1+exp(-z))^(c+1))", "m=ORIGIN, s=UNIT, c=0.4"),
    ("Johnson SB", "data x in (xi,xi+l); param g, xi; param d > 0, l > 0; let z=(x-xi)/l; density = d/(l*sqrt(2*pi)*z*(1-z))*exp(-(g+d*log(z/(1-z)))^2/2)", "g=0.5, xi=ORIGIN, d=1.2, l=5*UNIT"),
    ("split normal", "data x; param m; param a > 0, b > 0; density = sqrt(2/pi)/(a+b)*(if x < m then exp(-(x-m)^2/(2*a^2)) else exp(-(x-m)^2/(2*b^2)))", "m=ORIGIN, a=UNIT, b=2*UNIT"),
    ("pseudo-Voigt", "data x; param m; param s > 0; param f in [0,1]; density = f*cauchy(x | m,s)+(1-f)*normal(x | m,s)", "m=ORIGIN, s=UNIT, f=0.4"),
    ("peak on a background", "data x in [0,10]; param m in (0,10); param s > 0.05, t > 0; param f in [0,1]; density = f*normalize(exp(-(x-m)^2/(2*s^2)))+(1-f)*normalize(exp(-x/t))", "m=6, s=0.2, t=4, f=0.1"),
    ("log-Laplace", "data x > 0; param c > 0, s > 0; density = c/(2*x)*exp(-c*abs(log(x/s)))", "c=3, s=UNIT"),
    ("truncated normal", "data x >= 0; param m; param s > 0; density = exp(-(x-m)^2/(2*s^2))/(s*sqrt(2*pi)*Phi(m/s))", "m=0.5*UNIT, s=UNIT"),
    ("log-uniform", "data x in [a,b]; param a > 0; param b > a; density = 1/(x*log(b/a))", "a=UNIT, b=50*UNIT"),
    ("uniform by its middle", "data x in [m-h,m+h]; param m; param h > 0; density = 1/(2*h)", "m=ORIGIN, h=UNIT"),
    ("Zipf", "data x in {1,2,...}; param s > 1; density = x^-s/zeta(s)", "s=2.2"),
    ("Yule-Simon", "data x in {1,2,...}; param r > 0; density = r*beta(x,r+1)", "r=2.5"),
    ("logarithmic series", "data x in {1,2,...}; param p in (0,1); density = -p^x/(x*log(1-p))", "p=0.9"),
    ("Conway-Maxwell-Poisson", "data x in {0,1,...}; param l > 0, v > 0; density = normalize(l^x/(x!)^v)", "l=3, v=0.7"),
    ("generalised Poisson", "data x in {0,1,...}; param t > 0; param l in [0,1); density = t*(t+l*x)^(x-1)*exp(-t-l*x)/x!", "t=3, l=0.4"),
    ("discrete Weibull", "data x in {0,1,...}; param q in (0,1); param b > 0; density = q^(x^b)-q^((x+1)^b)", "q=0.9, b=1.4"),
    ("binomial of unknown size", "param N in {1,2,...}; param p in [0,1]; x ~ binomial(N,p)", "N=12, p=0.6"),
    ("Poisson mixture", "data x in {0,1,...}; param w in [0,1]; param a > 0; param b > a; density = w*poisson(x | a)+(1-w)*poisson(x | b)", "w=0.4, a=2, b=9"),
    ("wrapped Cauchy", "data x in [0,2*pi]; param m; param r in [0,1); density = (1-r^2)/(2*pi*(1+r^2-2*r*cos(x-m)))", "m=2, r=0.6"),
    ("hazard with a change point", "data x > 0; param a > 0, b > 0, c > 0; density = if x < c then a*exp(-a*x) else b*exp(-a*c-b*(x-c))", "a=0.3/UNIT, b=2/UNIT, c=2*UNIT"),
];

#[test]
fn typed_densities_reach_the_global_maximum() {
    let options = Options::default();
    for (seed, (name, text, truth)) in (1..).zip(TYPED_DENSITIES) {
        let model = compile_model(text, &[]);
        for (rows, unit, origin) in [(12, "1", "0"), (100, "1e-9", "3e-9"), (400, "1e6", "-2e8")] {
            let at = truth.replace("UNIT", unit).replace("ORIGIN", origin);
            let data = build_table(&[("x", &draw_with_covariates(&model, &at, rows, None, seed))]);
            // The first start is a local maximization from the true values.
            let from_truth =
                model.fit(&data, &Options { start: vec![at.clone()], ..options.clone() });
            let at_truth = model.eval(&data, &[&at], &options).unwrap().loglik;
            let least = from_truth.as_ref().map_or(at_truth, |fit| fit.loglik.max(at_truth)) - 1e-6;
            match model.fit(&data, &options) {
                Ok(fit) => {
                    assert!(fit.loglik >= least, "{name} on {rows} rows: {} < {least}", fit.loglik)
                }
                Err(error) => assert!(
                    rows == 12 && from_truth.is_err() && error.kind() == ErrorKind::NoMaximum,
                    "{name} on {rows} rows: {error}"
                ),
            }
        }
    }
}

#[test]
fn poor_start_values_do_not_change_the_maximum() {
    let (weibull, data) = (
        compile_model("weibull", &[]),
        build_table(&[("x", &draw_sample("weibull", "shape = 2, scale = 300", 40, 1))]),
    );
    for start in ["shape = 500, scale = 1e-8", "shape = 1e-9", "scale = -1"] {
        let started = weibull
            .fit(&data, &Options { start: vec![start.into()], ..Options::default() })
            .unwrap();
        assert_near(started.loglik, fit_model(&weibull, &data).loglik, 1e-12);
    }
}

#[test]
fn frequency_is_estimated_without_start_values() {
    let times: Vec<f64> = (0..120).map(|step| 0.5 * f64::from(step)).collect();
    let noise = draw_sample("normal", "mu = 0, sigma = 0.5", times.len(), 3);
    let y: Vec<f64> = times
        .iter()
        .zip(noise)
        .map(|(t, noise)| 4.0 + 2.0 * (2.3 * t + 1.0).sin() + noise)
        .collect();
    let wave = compile_model(
        "param c, phase; param a > 0, w > 0; param s > 0; y ~ normal(c + a * sin(w * t + phase), s)",
        &[],
    );
    assert_near(
        get_estimate(&fit_model(&wave, &build_table(&[("t", &times), ("y", &y)])), "w").estimate,
        2.3,
        0.01,
    );
}

#[test]
fn change_point_estimate_is_the_interval_midpoint() {
    let times: Vec<f64> = (1..=40).map(f64::from).collect();
    let counts =
        [draw_sample("poisson", "rate = 3", 25, 1), draw_sample("poisson", "rate = 30", 15, 2)]
            .concat();
    let step = compile_model(
        "param early > 0, late > 0, at; y ~ poisson(if t < at then early else late)",
        &[],
    );
    let fit = fit_model(&step, &build_table(&[("t", &times), ("y", &counts)]));
    assert_eq!(
        (get_estimate(&fit, "at").estimate, get_estimate(&fit, "at").position),
        (25.5, Position::Discrete)
    );
    assert_near(get_estimate(&fit, "late").estimate, mean(&counts[25..]), 1e-12);
}

#[test]
fn least_absolute_deviations_ignore_an_outlier_among_ties() {
    let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    let y = [1.0, 3.0, 5.0, 90.0, 9.0, 11.0, 12.0, 15.0];
    let line = fit_model(
        &compile_model("laplace", &["regress location ~ t"]),
        &build_table(&[("t", &x), ("x", &y)]),
    );
    assert_near(get_estimate(&line, "location.intercept").estimate, 1.0, 1e-10);
    assert_near(get_estimate(&line, "location.t").estimate, 2.0, 1e-10);
}

#[test]
fn normalize_equals_the_constant_in_closed_form() {
    let data = build_table(&[("x", &draw_sample("gamma", "shape = 0.6, rate = 2", 80, 5))]);
    let typed = fit_model(
        &compile_model(
            "data x > 0; param shape > 0, rate > 0; density = normalize(x^(shape - 1) * exp(-rate * x))",
            &[],
        ),
        &data,
    );
    for (typed, known) in
        typed.parameters.iter().zip(fit_model(&compile_model("gamma", &[]), &data).parameters)
    {
        assert_near(typed.estimate, known.estimate, 1e-8);
        assert_near(typed.se, known.se.unwrap(), 1e-6);
    }
}

#[test]
fn divergent_shape_puts_the_location_on_the_support_boundary() {
    let x: Vec<f64> =
        draw_sample("normal", "mu = 0, sigma = 3", 300, 2).iter().map(|z| 2.0 + z.abs()).collect();
    let half = fit_model(&compile_model("skew_normal", &[]), &build_table(&[("x", &x)]));
    assert_eq!(get_estimate(&half, "shape").position, Position::Limit);
    assert_eq!(
        (get_estimate(&half, "location").position, get_estimate(&half, "location").se),
        (Position::Edge, None)
    );
    assert_near(
        get_estimate(&half, "location").estimate,
        x.iter().copied().fold(f64::MAX, f64::min),
        1e-6,
    );

    let x = draw_sample("uniform_between", "a = 2, b = 7", 200, 1);
    let flat =
        "data x; param m; param s > 0, b > 0; density = b/(2*s*gamma(1/b))*exp(-(abs(x-m)/s)^b)";
    let [flat, uniform] = [flat, "uniform_between"]
        .map(|text| fit_model(&compile_model(text, &[]), &build_table(&[("x", &x)])));
    assert_eq!(get_estimate(&flat, "b").position, Position::Limit);
    assert_near(flat.loglik, uniform.loglik, 1e-6);
}

#[test]
fn infinite_expected_information_gives_nonzero_standard_errors() {
    let (_, text, truth) = TYPED_DENSITIES.iter().find(|typed| typed.0 == "triangular").unwrap();
    let (triangle, at) =
        (compile_model(text, &[]), truth.replace("UNIT", "1").replace("ORIGIN", "0"));
    let found = fit_model(
        &triangle,
        &build_table(&[("x", &draw_with_covariates(&triangle, &at, 200, None, 1))]),
    );
    for estimate in &found.parameters {
        assert!((0.02..0.5).contains(&estimate.se.unwrap()), "{estimate:?}");
    }
}

#[test]
fn weak_narrow_peak_is_located() {
    let (_, text, _) =
        TYPED_DENSITIES.iter().find(|typed| typed.0 == "peak on a background").unwrap();
    let peak = compile_model(&text.replace("s > 0.05", "s > 0"), &[]);
    for (seed, location) in [(1, 2.3), (2, 8.4), (3, 6.0), (4, 4.1)] {
        let at = format!("m = {location}, s = 0.07, t = 4, f = 0.04");
        let found = fit_model(
            &peak,
            &build_table(&[("x", &draw_with_covariates(&peak, &at, 1000, None, seed))]),
        );
        assert_near(get_estimate(&found, "m").estimate, location, 0.03);
    }
}

#[test]
fn a_parameter_without_effect_is_not_put_on_its_boundary() {
    let positive = compile_model("zero_inflated_poisson", &["truncated to > 0"]);
    let counts = build_table(&[("x", &[1.0, 3.0, 2.0, 5.0, 2.0, 1.0, 4.0])]);
    let error = positive.fit(&counts, &Options::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unidentified);
}

#[test]
fn curve_fit_is_invariant_to_covariate_origin_and_unit() {
    let steps: Vec<f64> = (0..200).map(|step| 0.5 * f64::from(step)).collect();
    let noise = draw_sample("normal", "mu = 0, sigma = 0.2", steps.len(), 5);
    type Curve = fn(f64) -> f64;
    let curves: [(&str, &str, Curve); 3] = [
        ("a, b, h, m; param w > 0", "a + b * t + h * exp(-((t - m) / w)^2)", |t| {
            3.0 + 0.02 * t - 2.0 * (-((t - 71.0) / 1.1).powi(2)).exp()
        }),
        ("a, b, c, m", "a * (t - m)^b + c", |t| 2.0 * (t + 5.0).sqrt() + 1.0),
        ("a, b, c", "a * exp(b * t) + c", |t| 2.0 * (0.02 * t).exp() + 4.0),
    ];
    for (parameters, mean, curve) in curves {
        let typed =
            compile_model(&format!("param {parameters}; param s > 0; y ~ normal({mean}, s)"), &[]);
        let y: Vec<f64> = steps.iter().zip(&noise).map(|(t, noise)| curve(*t) + noise).collect();
        let [baseline, years, seconds] =
            [(0.0, 1.0), (1920.0, 1.0), (2e7, 3600.0)].map(|(origin, unit)| {
                let t: Vec<f64> = steps.iter().map(|step| origin + unit * step).collect();
                fit_model(&typed, &build_table(&[("t", &t), ("y", &y)])).loglik
            });
        assert_near(years, baseline, 1e-6);
        assert_near(seconds, baseline, 1e-6);
    }
}

#[test]
fn uniform_component_does_not_collapse_onto_one_observation() {
    let x = [
        draw_sample("normal", "mu = 40, sigma = 2", 22, 1),
        draw_sample("uniform", "theta = 90", 8, 2),
    ]
    .concat();
    let text = "data x; param m, a; param b > a; param w in [0, 1], s > 0
        density = w * normal(x | m, s) + (1 - w) * I(a <= x <= b) / (b - a)";
    let found = fit_model(&compile_model(text, &[]), &build_table(&[("x", &x)]));
    assert!(
        get_estimate(&found, "b").estimate - get_estimate(&found, "a").estimate > 1e-6,
        "{found:?}"
    );
}

#[test]
fn trace_reports_the_iterations_and_does_not_change_the_fit() {
    let lines = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let sink = lines.clone();
    let trace: mlec::Trace =
        std::sync::Arc::new(move |line| sink.lock().unwrap().push(line.to_owned()));
    let (model, data) =
        (compile_model("weibull", &[]), build_table(&[("x", &[1.0, 2.5, 4.0, 3.0])]));
    let traced = model.fit(&data, &Options { trace: Some(trace), ..Options::default() }).unwrap();
    assert_eq!(traced.loglik, fit_model(&model, &data).loglik);
    assert!(lines.lock().unwrap().iter().any(|line| line.contains("radius")));
}
