//! Builds declarations and their domains.

use super::ast::{
    BoundSpec, Declaration, DomainSpec, Formula, FormulaKind, IntervalSpec, Modifier, Name,
    Operator, Span,
};
use super::error::{ParseResult, SyntaxError, escape_and_truncate};
use super::formula::{build_formula, build_name};
use super::grammar::{Pair, Pairs, Rule, next_pair};
use super::normalize::NormalizedSource;

/// Builds the list after `data`, `param` or `given`.
pub fn build_declarations(
    source: &NormalizedSource,
    keyword: &Pair,
    list: Pairs,
) -> ParseResult<Vec<Declaration>> {
    let mut declared = Vec::new();
    // The previous name, if it had neither a domain nor a start value.
    let mut previous_bare_name: Option<Name> = None;
    for pair in list {
        let (modifiers, parts): (Vec<_>, Vec<_>) =
            pair.into_inner().partition(|part| part.as_rule() == Rule::modifier);
        let modifiers = (modifiers.iter())
            .map(|modifier| build_modifier(source, keyword, modifier))
            .collect::<ParseResult<Vec<_>>>()?;
        let mut parts = parts.into_iter().peekable();
        let first = next_pair(&mut parts);
        let is_bare =
            first.as_rule() != Rule::bounded_name && parts.peek().is_none() && modifiers.is_empty();
        let is_declared_name = |part: &Pair| matches!(part.as_rule(), Rule::name | Rule::element);
        let declared_name =
            first.clone().into_inner().find(is_declared_name).filter(|_| !is_declared_name(&first));
        let (name, length) = build_declared_name(source, declared_name.unwrap_or(first.clone()))?;
        if let Some(length) = length.as_ref().filter(|_| keyword.as_rule() != Rule::param) {
            let (help, span) = ("only a `param` can be a vector", length.span.clone());
            return Err(SyntaxError::ForeignNotation { help, span });
        }
        let domain = if first.as_rule() == Rule::bounded_name {
            build_enclosing_bounds(source, first)?
        } else {
            let after = first.as_span().end();
            parts.next_if(|part| part.as_rule() == Rule::in_keyword);
            match (parts.next_if(|part| part.as_rule() != Rule::start), &previous_bare_name) {
                (None, _) => DomainSpec::Reals(IntervalSpec::default()),
                (Some(pair), None) => build_domain(source, pair)?,
                (Some(pair), Some(previous_bare_name)) => {
                    let domain = source.map_range(after..pair.as_span().end());
                    return Err(SyntaxError::AmbiguousDomain {
                        keyword: keyword.as_str().to_owned(),
                        first: escape_and_truncate(previous_bare_name.span.as_str()),
                        second: escape_and_truncate(name.span.as_str()),
                        domain: escape_and_truncate(domain.as_str().trim()),
                        span: previous_bare_name.span.join(&domain),
                    });
                }
            }
        };
        let start = parts.last().map(|value| build_formula(source, value)).transpose()?;
        previous_bare_name = is_bare.then(|| name.clone());
        declared.push(Declaration { name, domain, start, length, modifiers });
    }
    Ok(declared)
}

/// Builds `name` or `name[length]`.
fn build_declared_name(
    source: &NormalizedSource,
    pair: Pair,
) -> ParseResult<(Name, Option<Formula>)> {
    if pair.as_rule() == Rule::element
        && let FormulaKind::Element(name, length) = *build_formula(source, pair.clone())?.kind
    {
        return Ok((name, Some(length)));
    }
    Ok((build_name(source, &pair), None))
}

fn build_modifier(source: &NormalizedSource, keyword: &Pair, word: &Pair) -> ParseResult<Modifier> {
    let modifier = match word.as_str() {
        "main" => Modifier::Main,
        "increasing" => Modifier::Increasing,
        "simplex" => Modifier::Simplex,
        "baseline" => Modifier::Baseline,
        "no_intercept" => Modifier::NoIntercept,
        "categorical" => Modifier::Categorical,
        _ => Modifier::Ordered,
    };
    let (valid_keyword, help) = match modifier {
        Modifier::Categorical => (Rule::data, "it applies only to `data`"),
        Modifier::Ordered => {
            (Rule::data, "it applies only to `data`; an ordered vector is `increasing`")
        }
        _ => (Rule::param, "it applies only to a `param`"),
    };
    if keyword.as_rule() != valid_keyword {
        return Err(SyntaxError::ForeignNotation { help, span: source.get_span(word) });
    }
    Ok(modifier)
}

/// Builds the range after `truncated to`.
pub fn build_truncation(source: &NormalizedSource, pair: Pair) -> ParseResult<IntervalSpec> {
    let span = source.get_span(&pair);
    match build_domain(source, pair)? {
        DomainSpec::Reals(interval) | DomainSpec::Integers(interval) => Ok(interval),
        DomainSpec::Set(_) => Err(SyntaxError::Expected {
            expected: "an interval",
            help: Some("give its two bounds, as in `truncated to [1, 6]`"),
            span,
        }),
    }
}

fn build_domain(source: &NormalizedSource, pair: Pair) -> ParseResult<DomainSpec> {
    if pair.as_rule() == Rule::set {
        return build_set(source, pair);
    }
    let mut parts = pair.into_inner();
    let (operator, value) = (next_pair(&mut parts), build_formula(source, next_pair(&mut parts))?);
    let mut interval = IntervalSpec::default();
    if operator.as_rule() == Rule::open_bracket {
        interval.lower = Some(BoundSpec { value, inclusive: operator.as_str() == "[" });
        let value = build_formula(source, next_pair(&mut parts))?;
        interval.upper =
            Some(BoundSpec { value, inclusive: next_pair(&mut parts).as_str() == "]" });
    } else {
        let end = if is_ascending(&operator) { &mut interval.upper } else { &mut interval.lower };
        *end = Some(build_bound(&operator, value));
    }
    Ok(DomainSpec::Reals(interval))
}

/// `0 < p < 1`, `1 >= p > 0` or `0 < sigma`.
fn build_enclosing_bounds(source: &NormalizedSource, pair: Pair) -> ParseResult<DomainSpec> {
    let span = source.get_span(&pair);
    let mut parts = pair.into_inner();
    let (value, operator) = (build_formula(source, next_pair(&mut parts))?, next_pair(&mut parts));
    let left = Some(build_bound(&operator, value));
    let right = match parts.nth(1) {
        Some(second) if is_ascending(&second) != is_ascending(&operator) => {
            return Err(SyntaxError::InconsistentBounds { span });
        }
        Some(second) => Some(build_bound(&second, build_formula(source, next_pair(&mut parts))?)),
        None => None,
    };
    let (lower, upper) = if is_ascending(&operator) { (left, right) } else { (right, left) };
    Ok(DomainSpec::Reals(IntervalSpec { lower, upper }))
}

fn is_ascending(operator: &Pair) -> bool {
    matches!(operator.as_rule(), Rule::less | Rule::less_equal)
}

fn build_bound(operator: &Pair, value: Formula) -> BoundSpec {
    BoundSpec {
        value,
        inclusive: matches!(operator.as_rule(), Rule::less_equal | Rule::greater_equal),
    }
}

fn build_set(source: &NormalizedSource, pair: Pair) -> ParseResult<DomainSpec> {
    let span = source.get_span(&pair);
    // The values listed before, between and after the dots.
    let (mut runs, mut run) = (Vec::new(), Vec::new());
    for part in pair.into_inner() {
        match part.as_rule() {
            Rule::ellipsis => runs.push(std::mem::take(&mut run)),
            _ => run.push(build_formula(source, part)?),
        }
    }
    let (first, last) = match &runs[..] {
        [] => return Ok(DomainSpec::Set(run)),
        [head] if !(head.is_empty() && run.is_empty()) => (head.first(), run.last()),
        [head, middle] if !middle.is_empty() => (head.first(), run.last()),
        _ => return Err(SyntaxError::NotConsecutive { span }),
    };
    let reversed =
        first.zip(last).is_some_and(|(a, b)| compute_difference(a, b).is_some_and(|gap| gap < 0.0));
    if reversed || !runs.iter().chain([&run]).all(|values| is_consecutive(values)) {
        return Err(SyntaxError::NotConsecutive { span });
    }
    let end = |value: &Formula| BoundSpec { value: value.clone(), inclusive: true };
    Ok(DomainSpec::Integers(IntervalSpec { lower: first.map(end), upper: last.map(end) }))
}

fn is_consecutive(values: &[Formula]) -> bool {
    values.iter().all(|value| split_offset(value).1.fract() == 0.0)
        && values.array_windows().all(|[a, b]| compute_difference(a, b) == Some(1.0))
}

/// Returns `to - from`, if the two differ only by a numeric literal.
fn compute_difference(from: &Formula, to: &Formula) -> Option<f64> {
    let (from, to) = (split_offset(from), split_offset(to));
    (from.0 == to.0).then_some(to.1 - from.1)
}

/// Splits `n - 1` into the text `n` and the number -1.
fn split_offset(value: &Formula) -> (String, f64) {
    let compact_text = |span: &Span| span.as_str().split_whitespace().collect();
    if let Some(number) = as_literal(value) {
        return (String::new(), number);
    }
    if let FormulaKind::Chain(first, rest) = &*value.kind
        && let Some(((sign @ (Operator::Add | Operator::Subtract), last), middle)) =
            rest.split_last()
        && let Some(number) = as_literal(last)
    {
        let before = middle.last().map_or(first, |(_, operand)| operand);
        let number = if *sign == Operator::Add { number } else { -number };
        return (compact_text(&first.span.join(&before.span)), number);
    }
    (compact_text(&value.span), 0.0)
}

fn as_literal(value: &Formula) -> Option<f64> {
    match &*value.kind {
        FormulaKind::Number(number) => Some(*number),
        FormulaKind::Negate(inner) => as_literal(inner).map(|number| -number),
        _ => None,
    }
}
