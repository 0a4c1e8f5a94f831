//! Fits by group.

use mlec::{ErrorKind, Options};

use crate::support::library::{
    assert_fits_agree, assert_near, build_table, compile_model, draw_sample, fit_sample,
};

#[test]
fn groups_are_fitted_independently_of_failures() {
    let mut x = draw_sample("weibull", "shape = 2, scale = 3", 200, 4);
    x[180..].fill(1.0);
    x[20..40].iter_mut().for_each(|x| *x *= 1e6);
    let data = build_table(&[
        ("x", &x),
        ("g", &(0..200).map(|row| f64::from(row / 20)).collect::<Vec<_>>()),
    ]);
    let groups = compile_model("weibull", &[])
        .fit_groups(&data, &Options { by: Some("g".into()), ..Options::default() })
        .unwrap();
    for (group, rows) in groups.iter().zip(x.chunks(20)).take(9) {
        assert_fits_agree(group.fit.as_ref().unwrap(), &fit_sample("weibull", rows));
    }
    assert_eq!(groups[9].fit.as_ref().unwrap_err().kind(), ErrorKind::NoMaximum);
}

#[test]
fn group_fits_are_invariant_to_covariate_origin() {
    let lines = compile_model(
        "param a, b, c, d; param w in (0, 1), s > 0; data y
        density = w * normal(y | a + b * t, s) + (1 - w) * normal(y | c + d * t, s)",
        &[],
    );
    let (noise, drawn) = (
        draw_sample("normal", "mu = 0, sigma = 0.5", 24 * 60, 1),
        draw_sample("normal", "mu = 0, sigma = 1", 24 * 4, 2),
    );
    let column = |value: &dyn Fn(usize) -> f64| (0..noise.len()).map(value).collect::<Vec<_>>();
    let y = column(&|row| {
        let coefficients = &drawn[row / 60 * 4 + row % 2 * 2..];
        3.0 * coefficients[0] + 0.1 * coefficients[1] * (row % 60) as f64 + noise[row]
    });
    let [original, shifted] = [0.0, 6e4].map(|origin| {
        let (t, g) = (column(&|row| origin + (row % 60) as f64), column(&|row| (row / 60) as f64));
        let by = Options { by: Some("g".into()), ..Options::default() };
        lines.fit_groups(&build_table(&[("t", &t), ("y", &y), ("g", &g)]), &by).unwrap()
    });
    for (original, shifted) in original.into_iter().zip(shifted) {
        assert_near(shifted.fit.unwrap().loglik, original.fit.unwrap().loglik, 1e-6);
    }
}
