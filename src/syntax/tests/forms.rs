//! Each construct of the language parses to the expected tree.

use super::*;

fn assert_trees(parse: fn(&str) -> String, cases: &[(&str, &str)]) {
    for (text, tree) in cases {
        assert_eq!(parse(text), *tree, "{text}");
    }
}

#[test]
fn operator_precedence_and_associativity() {
    assert_trees(
        reprint_formula,
        &[
            ("-x^2", "(-(x^2))"),
            ("a^b**c", "(a^(b^c))"),
            ("a^-b * c", "((a^(-b)) * c)"),
            ("a - b + c / d * -e", "(a - b + (c / d * (-e)))"),
            ("+a - +b", "(a - b)"),
            ("-n!^k!", "(-((n!)^(k!)))"),
            ("x!=1", "(x != 1)"),
            ("x!==1", "((x!) == 1)"),
            ("x<-1", "(x < (-1))"),
            ("0 <= x < a + 1", "(0 <= x < (a + 1))"),
            ("not a == 1 and b or c", "(((not (a == 1)) and b) or c)"),
            (
                "if a then b else if c then d else e + 1",
                "(if a then b else (if c then d else (e + 1)))",
            ),
            (".5 + 2. + 1e-4 + 1E2", "(0.5 + 2 + 0.0001 + 100)"),
        ],
    );
}

#[test]
fn names_and_calls() {
    assert_trees(
        reprint_formula,
        &[
            ("Solar.R + Acid.Conc. + σ₁ + _a", "(Solar.R + Acid.Conc. + σ₁ + _a)"),
            ("iffy + notes + android + if.x + or", "(iffy + notes + android + if.x + or)"),
            (
                "p.race[2] - p.age[18–25] - p.n[O'Brien]",
                "(p.race[2] - p.age[18–25] - p.n[O'Brien])",
            ),
            ("`Mass (g) #1` == 'a # (b'", "(`Mass (g) #1` == \"a # (b\")"),
            ("normal(x | mu, sigma = s)", "normal.density(x | mu, sigma = s)"),
            ("normal.cdf(x | 0, 1)", "normal.cdf(x | 0, 1)"),
            ("pair.logpdf(x, y | r)", "pair.logdensity(x, y | r)"),
            ("factor(race, base = 3)", "factor(race, base = 3)"),
        ],
    );
}

#[test]
fn typographic_symbols_are_normalized() {
    assert_trees(
        reprint_formula,
        &[
            ("−x² × σ⁻¹ ÷ √(2·π)", "((-(x^2)) * (σ^(-1)) / sqrt((2 * pi)))"),
            ("0 ≤ x ≠ ∞", "(0 <= x != inf)"),
            ("Γ(a) – Φ(\u{b5})", "(Γ(a) - Φ(\u{3bc}))"),
            ("sex\u{a0}==\u{200b} “a–b”", "(sex == \"a–b\")"),
            ("exp{-[1 + z]^{2}}", "exp((-((1 + z)^2)))"),
        ],
    );
    assert_trees(
        reprint_statements,
        &[("data x ∈ {0, 1, …}\ny ∼ m(a)", "data x whole [0, _); y ~ m(a)")],
    );
}

#[test]
fn declarations() {
    assert_trees(
        reprint_statements,
        &[
            ("param a, b", "param a, b"),
            ("param mu > 0, xi", "param mu (0, _), xi"),
            ("param mu start 0, s >= 0 start sd(x)", "param mu start 0, s [0, _) start sd(x)"),
            ("param a < b, c <= 1", "param a (_, b), c (_, 1]"),
            ("param w in (0, 1 - v]", "param w (0, (1 - v)]"),
            ("param 0 < p <= 1, 1 > q >= a, 0 < s", "param p (0, 1], q [a, 1), s (0, _)"),
            ("given n in {1, 2, 5}", "given n {1, 2, 5}"),
            ("data x in {1, ..., N}", "data x whole [1, N]"),
            ("data x in {k, k + 1, ..., n - 1, n}", "data x whole [k, n]"),
            ("data x in {..., -1, 0}", "data x whole (_, 0]"),
            ("data x in {..., 0, ...}", "data x whole (_, _)"),
        ],
    );
}

#[test]
fn other_statements() {
    assert_trees(
        reprint_statements,
        &[
            ("let z = 1\nreport or = z", "let z = 1; report or = z"),
            ("density = a\nlogdensity = b\nloglik = c", "Density = a; LogDensity = b; LogLik = c"),
            ("cdf = a\nsurvival = b", "Cdf = a; Survival = b"),
            ("type == \"~\" ~ bernoulli(p)", "(type == \"~\") ~ bernoulli(p)"),
            ("censored right if a\ncensored left if b", "censored Right a; censored AtMost b"),
            ("censored above if a\ncensored below if b", "censored Above a; censored Below b"),
            (
                "censored at  least if a\ncensored at most if b",
                "censored AtLeast a; censored AtMost b",
            ),
            ("censored between a - 1 and a", "between (a - 1), a"),
            ("truncated to (entry, inf)", "truncated (entry, inf)"),
            ("truncated to > 0\ntruncated to {1, 2, ...}", "truncated (0, _); truncated [1, _)"),
            ("frequency weights n\nsampling weights 1 / p", "Frequency n; Sampling (1 / p)"),
            (
                "param a > 0 main start 1, b start 2 main",
                "param a (0, _) main start 1, b main start 2",
            ),
            (
                "regress ~ a + log(b)\nregress ~ f(a):b",
                "regress  ~ 1 + a + log(b); regress  ~ 1 + f(a):b",
            ),
            ("weights 10 / speed", "weights (10 / speed)"),
        ],
    );
}

#[test]
fn statement_keywords_are_valid_identifiers() {
    assert_trees(
        reprint_statements,
        &[
            ("weights ~ normal(mu, s)", "weights ~ normal(mu, s)"),
            ("weights - 1 ~ normal(mu, s)", "(weights - 1) ~ normal(mu, s)"),
            ("density ~ m(data)\nregress ~ m()", "density ~ m(data); regress ~ m()"),
            ("weights weights\nweights `a~b`", "weights weights; weights `a~b`"),
            (
                "sampling ~ m(frequency)\nweights sampling",
                "sampling ~ m(frequency); weights sampling",
            ),
            ("param main, a start main", "param main, a start main"),
            ("censored between left and right", "between left, right"),
            (
                "param start start start, income in [to, by]",
                "param start start start, income [to, by]",
            ),
        ],
    );
}

#[test]
fn regression_terms_are_expanded() {
    assert_trees(
        reprint_statements,
        &[
            ("regress p ~ a * b * c", "regress p ~ 1 + a + b + a:b + c + a:c + b:c + a:b:c"),
            ("regress p, q ~ (a + b):log(c) - 1", "regress p, q ~ 0 + a:log(c) + b:log(c)"),
            ("regress p ~ a * b:c", "regress p ~ 1 + a + b:c + a:b:c"),
            ("regress p ~ 0 + . - id + I(age^2)", "regress p ~ 0 + . + I((age^2)) - id"),
            ("regress p ~ -1 + a", "regress p ~ 0 + a"),
            ("regress p ~ 1", "regress p ~ 1"),
        ],
    );
}

#[test]
fn vectors_and_estimate_names() {
    assert_trees(
        reprint_formula,
        &[
            ("w[k + 1] * a[b[g]]^2", "(w[(k + 1)] * (a[b[g]]^2))"),
            ("sum(a[k] for k in n[1]..n[2])", "sum(a[k], k, n[1], n[2])"),
            ("eta[by bus].sex[male] - mu.ns(x, 3)[1]", "(eta[by bus].sex[male] - mu.ns(x, 3)[1])"),
            ("sd( mu.intercept|a : b ) / sd(x)", "(`sd(mu.intercept | a:b)` / sd(x))"),
            ("cor(mu.g[b],mu.I(x^2) | id)", "`cor(mu.g[b], mu.I(x^2) | id)`"),
            ("cor(x, y | r) * sd(Solar.R)", "(cor.density(x, y | r) * sd(Solar.R))"),
            ("lag(h, 2, default = s)", "lag(h, 2, default = s)"),
        ],
    );
    for name in ["cut[1]", "eta[bus]", "mu.lag(y, 2)", "p.race[2]"] {
        assert_eq!(parse_formula("test", name).unwrap().to_estimate_name().unwrap().text, name);
    }
    assert_trees(
        reprint_statements,
        &[
            (
                "param r[4] > 0 increasing, w[4] simplex",
                "param r[4] (0, _) increasing, w[4] simplex",
            ),
            (
                "param 0 < p[2] < 1, r[2] increasing > 0",
                "param p[2] (0, 1), r[2] (0, _) increasing",
            ),
            ("data x ordered\nparam c[levels(x) - 1]", "data x ordered; param c[(levels(x) - 1)]"),
        ],
    );
}

#[test]
fn likelihood_statements() {
    assert_trees(
        reprint_statements,
        &[
            ("hazard = a\ncumulative_hazard = b", "Hazard = a; CumulativeHazard = b"),
            ("y ~ m(a) if g == 1", "y ~ m(a) if (g == 1)"),
            ("mass at 0 = p\nextended s + b", "mass 0 = p; extended (s + b)"),
            ("levels g = 'b', \"a\",\n -1", "levels g = b/a/-1"),
            ("constraint (a - b) ~ m(1)", "constraint (a - b) ~ m(1)"),
            ("constraint 2 * a ~ m(1)", "constraint (2 * a) ~ m(1)"),
            ("constraint ~ m(levels)\nmass ~ m(at)", "constraint ~ m(levels); mass ~ m(at)"),
            ("param simplex, increasing", "param simplex, increasing"),
        ],
    );
}

#[test]
fn random_effects_and_series() {
    assert_trees(
        reprint_statements,
        &[
            ("random u ~ m(0, s)", "random u ~ m(0, s) by []"),
            ("random u ~ m(a) by g:h initial n(b)", "random u ~ m(a) by [g:h] initial n(b)"),
            ("random u ~ m(a)\n initial n(b) by g", "random u ~ m(a) by [g] initial n(b)"),
            ("random u ~ m(a)\ninitial ~ n(b)", "random u ~ m(a) by []; initial ~ n(b)"),
            ("series by order order by by", "series by [order] order by"),
            ("series order by t\nseries by g", "series by [] order t; series by [g]"),
            ("random ~ m(a)\nseries ~ m(a)", "random ~ m(a); series ~ m(a)"),
            ("regress p ~ (x | g) + x", "regress p ~ 1 + x + (1 + x | g)"),
            ("regress ~ (0 + x || factor(g))", "regress  ~ 1 + (0 + x || g)"),
            ("regress p ~ (1 | a/b:c)", "regress p ~ 1 + (1 | a) + (1 | a:b:c)"),
        ],
    );
}

#[test]
fn incomplete_lines_continue() {
    assert_trees(
        reprint_statements,
        &[
            ("let z = a * # why\n\n  (b # so (\n + c)\ndata x", "let z = (a * (b + c)); data x"),
            ("let z =\n if a\n then b\n else\n c", "let z = (if a then b else c)"),
            ("param a,\n b\nregress a ~ x +\n y", "param a, b; regress a ~ 1 + x + y"),
            ("\n # only a comment", ""),
        ],
    );
}

#[test]
fn spans_index_the_original_source() {
    for newline in ["\n", "\r\n", "\r"] {
        let lines = ["\u{feff}# One", "## two. ", "", "# Not this.", " let z = − x² # why", ""];
        let file = parse_file("test", &lines.join(newline)).unwrap();
        assert_eq!(file.description, "One two.");
        let span = &file.statements[0].span;
        assert_eq!((span.line(), span.as_str()), (5, "let z = − x²"));
    }
}

#[test]
fn equation_lists_and_chains() {
    let equations = parse_equations("test", "a=1,b == -2 and c = d = P(x > 1)").unwrap();
    let sides = join_formatted(&equations, "; ", |it| {
        format!("{} is {}", format_formula(&it.left), format_formula(&it.right))
    });
    assert_eq!(sides, "a is 1; b is (-2); c is d; d is P((x > 1))");
    assert_eq!(equations[1].span.as_str(), "b == -2");
}

#[test]
fn suggestions_require_small_edit_distance() {
    let known = ["sqrt", "sigma", "Age", "x", "normal"];
    let found = ["sqtr", "sigam", "AGE", "nromal", "y", "weight"]
        .map(|word| find_closest_match(word, known));
    assert_eq!(found, [Some("sqrt"), Some("sigma"), Some("Age"), Some("normal"), None, None]);
}

#[test]
fn every_built_in_model_parses_and_has_a_short_first_sentence() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/models");
    let paths: Vec<_> =
        std::fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let file = parse_file("test", &std::fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let sentence = file.description.split(". ").next().unwrap();
        assert!((20..=90).contains(&sentence.len()), "{}", path.display());
    }
}
