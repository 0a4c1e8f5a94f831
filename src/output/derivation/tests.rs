use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::expr::{ColumnId, Expr, ExprMap, Leaf, Unary, upper_triangle_indices};
use crate::model::{CheckedModel, Library, iter_built_in_models};
use crate::syntax::{Formula, FormulaKind, Operator, Relation, parse_file, parse_formula};

const CUSTOM_MODELS: [(&str, &str); 12] = [
    ("logistic_regression", "param p in [0, 1]\ny ~ bernoulli(p)\nregress p ~ age"),
    ("poisson_regression", "param rate > 0\ny ~ poisson(rate)\nregress rate ~ age"),
    (
        "two_regressions",
        "param mu\nparam sigma > 0\nlog(y) ~ normal(mu, sigma)\nregress mu, sigma ~ age",
    ),
    ("line", "param a\nparam b\nparam s > 0\nlet m = a + b * dose\ny ~ normal(m, s)"),
    ("censored_weibull", "param k > 0, s > 0\ntime ~ weibull(k, s)\ncensored right if died == 0"),
    ("censored_gamma", "param a > 0, b > 0\ntime ~ gamma(a, b)\ncensored right if died == 0"),
    ("between", "param r > 0\ntime ~ exponential(r)\ncensored between lo and hi"),
    ("truncated", "param mu\nparam sigma > 0\nx ~ normal(mu, sigma)\ntruncated to (1, inf)"),
    ("normalized", "data x > 0\nparam a > 0\ndensity = normalize(exp(-x^a))"),
    ("zipf", "data x in {1, 2, ...}\nparam s > 1\ndensity = x^-s / zeta(s)\nweights count"),
    ("change_point", "param a > 0, b > 0\nparam c\ny ~ poisson(if year < c then a else b)"),
    ("odd_names", "param μ\nloglik = -(`<b> 100% $_{x}` - μ * (sex == \"f&m\"))^2"),
];

fn compile_model(name: &str, text: &str) -> CheckedModel {
    CheckedModel::new(name, parse_file(name, text).unwrap(), Library::default()).unwrap()
}

fn derive_by_name(name: &str) -> Derivation {
    let (_, text) =
        iter_built_in_models().chain(CUSTOM_MODELS).find(|model| model.0 == name).unwrap();
    Derivation::new(&compile_model(name, text))
}

#[test]
fn basic_models_match_textbook_formulas() {
    assert_eq!(derive_by_name("bernoulli").score, ["x/p - (1 - x)/(1 - p)"]);
    assert_eq!(
        derive_by_name("normal").score,
        ["(x - mu)/sigma^2", "(x - mu)^2/sigma^3 - 1/sigma"]
    );
    assert_eq!(derive_by_name("normal").sufficient, ["sum(x)", "sum(x^2)"]);
    assert_eq!(derive_by_name("uniform").sufficient, ["max(x)"]);
    assert_eq!(derive_by_name("logistic_regression").score, ["y - p"]);
    assert!(derive_by_name("cauchy").sufficient.is_empty());
}

#[test]
fn derivations_match_snapshots() {
    let all = |models: &mut dyn Iterator<Item = (&str, &str)>| {
        models.map(|(name, _)| text(&derive_by_name(name))).collect::<Vec<_>>().join("\n\n")
    };
    insta::assert_snapshot!("built_in", all(&mut iter_built_in_models()));
    insta::assert_snapshot!("others", all(&mut CUSTOM_MODELS.into_iter()));
    let names = ["normal", "gamma", "uniform", "censored_weibull", "normalized", "odd_names"];
    insta::assert_snapshot!("latex", names.map(|name| latex(&derive_by_name(name))).join("\n"));
    insta::assert_snapshot!("json", format!("{:#}", json(&derive_by_name("exponential"))));
}

#[test]
fn printed_formulas_equal_the_graph() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let typed = CUSTOM_MODELS
        .into_iter()
        .filter(|(name, _)| ["line", "truncated", "change_point"].contains(name));
    for (name, text) in iter_built_in_models().chain(typed) {
        let model = compile_model(name, text);
        // The evaluators of this test have no quadrature.
        let nodes = model.row.unstabilized.collect_nodes();
        if nodes.iter().any(|node| matches!(node.op(), crate::expr::Op::Integral(_))) {
            continue;
        }
        let checked = check_at_random_points(&model, &mut random);
        assert!(checked >= 10, "{name} was checked at only {checked} points");
    }
}

#[test]
fn printed_formulas_equal_the_graph_for_random_models() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut checked = 0;
    for _ in 0..150 {
        let (z, body) = (generate_formula(&mut random, 2, 4), generate_formula(&mut random, 4, 5));
        let text = format!("param a\nparam b > 0\nlet z = {z}\nloglik = a * b * x + {body}");
        checked += check_at_random_points(&compile_model(&text, &text), &mut random);
    }
    assert!(checked > 1000, "only {checked} points were checked");
}

#[test]
fn output_size_is_linear_in_graph_size() {
    for step in ["sin(Z) + Z * a", "Z * (Z + a)", "log(1 + Z^2) / Z", "if Z < a then Z else a * Z"]
    {
        let length = |count: usize| {
            let line = |i| format!("let z{} = {}\n", i + 1, step.replace('Z', &format!("z{i}")));
            let lets: String = (0..count).map(line).collect();
            let source =
                format!("param a\nparam b\nlet z0 = x - b\n{lets}loglik = -a * z{count}^2");
            text(&Derivation::new(&compile_model("chain", &source))).len()
        };
        assert!(length(60) < 3 * length(30), "{step}: {} and {}", length(30), length(60));
    }
}

fn generate_formula(random: &mut TestRng, depth: usize, leaves: usize) -> String {
    const FORMS: [&str; 16] = [
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A / (3 + B))",
        "(A)^2",
        "(b + 1)^(A)",
        "exp(-A)",
        "log(A)",
        "sqrt(A)",
        "abs(A)",
        "inv_logit(A)",
        "(2 * A / 3)",
        "(1 - A)",
        "(if x < 1 then A else B)",
        "log(exp(A) + exp(B))",
        "(A * sqrt(2 * pi))",
    ];
    if depth == 0 {
        return ["a", "b", "x", "(x - a)", "z"][random.random_range(0..leaves)].to_owned();
    }
    let form = FORMS[random.random_range(0..FORMS.len())];
    let mut part = || generate_formula(random, depth - 1, leaves);
    form.replace('A', &part()).replace('B', &part())
}

/// Compares the reparsed text with the unsimplified derivatives. Returns the number of points
/// checked.
fn check_at_random_points(model: &CheckedModel, random: &mut TestRng) -> usize {
    let derivation = Derivation::new(model);
    let upper =
        upper_triangle_indices(derivation.score.len()).map(|(i, j)| &derivation.hessian[i][j]);
    let printed = [&derivation.loglik].into_iter().chain(&derivation.score).chain(upper);
    let parse = |text: &String| parse_formula("", text).unwrap();
    let printed: Vec<Formula> = printed.map(parse).collect();
    let lets =
        derivation.definitions.iter().map(|(name, text)| (name.clone(), parse(text))).collect();
    let graph =
        model.row.unstabilized.compute_derivatives(&model.get_parameter_leaves()).into_vec();
    let inputs =
        model.scope.inputs.iter().enumerate().map(|(i, x)| (Leaf::Column(ColumnId(i)), &x.name));
    let leaves: Vec<_> = inputs
        .chain(model.get_parameter_leaves().into_iter().zip(&derivation.parameters))
        .collect();
    let mut checked = 0;
    // Few random points lie in a simplex.
    let has_vector = model.parameters.iter().any(|parameter| parameter.element.is_some());
    for _ in 0..if has_vector { 2000 } else { 200 } {
        let mut draw = |leaf| match leaf {
            Leaf::Column(_)
                if model.distribution.is_discrete() && model.distribution.is_density =>
            {
                f64::from(random.random_range(0..5))
            }
            _ => random.random_range(-0.5..2.0),
        };
        let point: HashMap<Leaf, f64> =
            leaves.iter().map(|(leaf, _)| (*leaf, draw(*leaf))).collect();
        // A row uses only some elements of a vector, and the branches for the others may be undefined.
        let evaluate = |formula: &Expr| evaluate_graph(formula, &point, !has_vector);
        let allowed = model.row.checks.iter().all(|check| evaluate(&check.predicate) == 1.0)
            && model.row.constraints.iter().all(|constraint| evaluate(&constraint.slack) > 0.05)
            && model.parameters.iter().zip(model.get_parameter_leaves()).all(
                |(parameter, leaf)| {
                    let range = parameter.domain.compute_range();
                    (range.lo + 0.05..range.hi - 0.05).contains(&point[&leaf])
                        && point[&leaf].abs() > 0.05
                },
            );
        let expected: Vec<f64> = graph.iter().filter(|_| allowed).map(evaluate).collect();
        if !allowed || !expected.iter().all(|value| value.abs() < 1e4) {
            continue;
        }
        let names = leaves.iter().map(|(leaf, name)| ((*name).clone(), point[leaf])).collect();
        for (formula, expected) in printed.iter().zip(expected) {
            let actual = evaluate_ast(formula, &names, &lets);
            let (name, text) = (&model.name, formula.span.as_str());
            let close = (actual - expected).abs() < 1e-7 * (1.0 + expected.abs());
            assert!(close, "{name}: {text} is {actual}, not {expected}, at {names:?}");
        }
        checked += 1;
        if checked == 20 {
            break;
        }
    }
    checked
}

/// If `is_strict`, NaN if any subexpression is undefined, since simplification may then change the value.
fn evaluate_graph(formula: &Expr, point: &HashMap<Leaf, f64>, is_strict: bool) -> f64 {
    let mut values = ExprMap::<f64>::default();
    for node in formula.collect_nodes() {
        let args: Vec<f64> = node.args().iter().map(|arg| values[arg]).collect();
        let value = node.op().apply(&args).unwrap_or_else(|| point[&node.as_leaf().unwrap()]);
        if is_strict && value.is_nan() && node.as_constant().is_none() {
            return value;
        }
        values.insert(node.clone(), value);
    }
    values[formula]
}

fn evaluate_ast(
    formula: &Formula,
    point: &HashMap<String, f64>,
    lets: &HashMap<String, Formula>,
) -> f64 {
    let evaluate = |part: &Formula| evaluate_ast(part, point, lets);
    match &*formula.kind {
        FormulaKind::Number(value) => *value,
        FormulaKind::Name(name) => match name.text.as_str() {
            "pi" => std::f64::consts::PI,
            "inf" => f64::INFINITY,
            name => point.get(name).copied().unwrap_or_else(|| evaluate(&lets[name])),
        },
        FormulaKind::Element(..) => point[formula.span.as_str()],
        FormulaKind::Negate(a) => -evaluate(a),
        FormulaKind::Factorial(a) => crate::math::gamma(evaluate(a) + 1.0),
        FormulaKind::Power(a, b) => evaluate(a).powf(evaluate(b)),
        FormulaKind::Chain(first, rest) => {
            rest.iter().fold(evaluate(first), |a, (operator, b)| match operator {
                Operator::Add | Operator::Or => a + evaluate(b),
                Operator::Subtract => a - evaluate(b),
                Operator::Multiply | Operator::And => crate::expr::mul_strong_zero(a, evaluate(b)),
                Operator::Divide => a / evaluate(b),
            })
        }
        FormulaKind::Compare(a, rest) => {
            let (a, b) = (evaluate(a), evaluate(&rest[0].1));
            f64::from(match rest[0].0 {
                Relation::Less => a < b,
                Relation::LessEqual => a <= b,
                Relation::Greater => a > b,
                Relation::GreaterEqual => a >= b,
                Relation::Equal => a == b,
                Relation::NotEqual => a != b,
            })
        }
        FormulaKind::If { condition, then, otherwise } => {
            evaluate(if evaluate(condition) != 0.0 { then } else { otherwise })
        }
        FormulaKind::Call(name, arguments) => {
            evaluate_function(&name.text, evaluate(&arguments[0].value))
        }
        other => panic!("{other:?} is not printed"),
    }
}

fn evaluate_function(name: &str, x: f64) -> f64 {
    use Unary::*;
    let functions = [Exp, Sqrt, Abs, Sign, Sin, Cos, Digamma, Trigamma];
    match name {
        "I" => x,
        "log" => x.ln(),
        "gamma" => crate::math::gamma(x),
        "lgamma" => LnGamma.apply(x),
        "inv_logit" => InvLogit.apply(x),
        "Phi" => Phi.apply(x),
        "phi" => (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt(),
        "bessel_i0" => LnBesselI0.apply(x).exp(),
        "bessel_i1" => LnBesselI0.apply(x).exp() * BesselRatio(0).apply(x),
        _ => functions.iter().find(|f| format!("{f:?}").to_lowercase() == name).unwrap().apply(x),
    }
}
