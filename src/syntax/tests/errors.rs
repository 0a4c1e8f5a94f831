//! The message and help for each kind of syntax error.

use super::*;

/// Formats the source with the error span between `«` and `»`, then the message and the help.
fn format_error(error: SyntaxError) -> String {
    let span = error.span();
    let (before, after) =
        (&span.source.content[..span.range.start], &span.source.content[span.range.end..]);
    let marked = format!("{before}«{}»{after}", span.as_str()).replace('\n', " ⏎ ");
    let help = error.help().map(|help| format!("    help: {help}\n")).unwrap_or_default();
    format!("{marked}\n    {error}\n{help}")
}

#[test]
fn in_models() {
    let texts = [
        "density = exp(-(x - mu) / s\nreport v = f(s)",
        "density = x)",
        "density = (x]",
        "let z = sex == \"male",
        "pram sigma > 0",
        "Param sigma",
        "pdf = x",
        "f(x) = x",
        "density(x) = x",
        "density x",
        "z = x - mu",
        "z <- x - mu",
        "let z <- x",
        "hello",
        "Body Mass ~ normal(mu, s)",
        "density = a\n  * b",
        "density = a *\nparam b",
        "density = a *\ny ~ m(a)",
        "density = a *\n",
        "density = 2x",
        "density = 2π",
        "density = 2(x)",
        "density = (a)(b)",
        "density = a b",
        "density = 0,5 * x",
        "density = 1e999",
        "density = |x|",
        "density = n!!",
        "density = x [i]",
        "density = x[i, j]",
        "data x[3]",
        "param a[2] ordered",
        "levels g = low",
        "series firm",
        "random u ~ normal(0, s) by",
        "density = \\frac{1}{x}",
        "density = x % 2",
        "density = x // why",
        "density = x;",
        "density = np.exp(x) @ b",
        "density = normal(x; mu, s)",
        "density = normal.cfd(x | mu, s)",
        "density = I(x = 0)",
        "density = I(a | b)",
        "density = if x > 0 then 1",
        "density = if x > 0 then 1\nparam a",
        "density = if (x > 0) 1 else 0",
        "density = if x = 0 then 1 else 0",
        "density = 2 * if x > 0 then 1 else 0",
        "density = 2 * not x",
        "density = a if x > 0 else b",
        "density = x > 0 ? a : b",
        "censored right if died = 0",
        "censored right if !died",
        "censored right if a && b",
        "censored right if a ~= 1",
        "censored right if a => 1",
        "censored if a",
        "censored between a, b",
        "truncated to x > 0",
        "param mu, sigma > 0",
        "data x, y in {0, 1}",
        "param mu sigma",
        "param mu = 0",
        "param mu ~ normal(0, 1)",
        "param p > 0 and p < 1",
        "param 0 < p > 1",
        "param p start 0,5",
        "param p in [0, 0,5]",
        "param p in [0; 1]",
        "param if",
        "data x in R",
        "data x in {0, 2, ...}",
        "data x in {5, ..., 1}",
        "data x in {0..n}",
        "y ~ age + sex",
        "y ~ normal(y | mu, s)",
        "y ~ normal(mu, s) + 1",
        "regress p ~ age + age^2",
        "regress p ~ 2 * age",
        "regress p ~ a * (b - c)",
        "regress p ~ age sex",
        "regress p ~ age + 1 | ward",
        "regress p ~ age:(1 | ward)",
        "regress p age",
        "weights = w",
    ];
    let reports = texts.map(|text| format_error(parse_file("test", text).expect_err(text)));
    insta::assert_snapshot!(reports.concat());
}

#[test]
fn in_equations() {
    let texts = ["mu > 0", "mu != 0", "a = b <= c", "mu", "mu=0,5", "a=1 b=2", "a=1,", ""];
    let reports = texts.map(|text| format_error(parse_equations("test", text).expect_err(text)));
    insta::assert_snapshot!(reports.concat());
}
