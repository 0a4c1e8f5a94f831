//! Builds statements and equations.

use super::ast::{
    CensoringSide, Equation, FunctionRole, LevelLabel, ModelFile, ModelReference, Name,
    RandomVariable, Statement, StatementKind, WeightKind,
};
use super::declaration::{build_declarations, build_truncation};
use super::error::ParseResult;
use super::formula::{build_formula, build_model_arguments, build_name, build_names, strip_quotes};
use super::grammar::{Pair, Pairs, Rule, next_pair};
use super::normalize::NormalizedSource;
use super::terms::TermExpander;

pub fn build_file(source: &NormalizedSource, parts: Pairs) -> ParseResult<ModelFile> {
    let mut expansion = TermExpander::new(source);
    let statements = parts
        .filter(|part| part.as_rule() != Rule::EOI)
        .map(|pair| {
            let span = source.get_span(&pair);
            Ok(Statement { kind: build_statement(source, pair, &mut expansion)?, span })
        })
        .collect::<ParseResult<_>>()?;
    Ok(ModelFile {
        description: extract_description(&source.original.content),
        statements,
        resolved_levels: Default::default(),
    })
}

pub fn build_equations(source: &NormalizedSource, parts: Pairs) -> ParseResult<Vec<Equation>> {
    let mut equations = Vec::new();
    for chain in parts.filter(|part| part.as_rule() == Rule::equation) {
        let mut sides = chain.into_inner();
        let mut left = build_formula(source, next_pair(&mut sides))?;
        for side in sides {
            let right = build_formula(source, side)?;
            let span = left.span.join(&right.span);
            equations.push(Equation { left, right: right.clone(), span });
            left = right;
        }
    }
    Ok(equations)
}

fn build_statement(
    source: &NormalizedSource,
    pair: Pair,
    expansion: &mut TermExpander,
) -> ParseResult<StatementKind> {
    let mut parts = pair.into_inner();
    let head = next_pair(&mut parts);
    Ok(match head.as_rule() {
        Rule::data => StatementKind::Data(build_declarations(source, &head, parts)?),
        Rule::param => StatementKind::Param(build_declarations(source, &head, parts)?),
        Rule::given => StatementKind::Given(build_declarations(source, &head, parts)?),
        rule @ (Rule::let_keyword | Rule::report) => {
            let kind =
                if rule == Rule::report { StatementKind::Report } else { StatementKind::Let };
            kind(
                build_name(source, &next_pair(&mut parts)),
                build_formula(source, next_pair(&mut parts))?,
            )
        }
        Rule::role => StatementKind::Define(
            parse_role(head.as_str()),
            build_formula(source, next_pair(&mut parts))?,
        ),
        Rule::regress => {
            let terms = expansion.expand_terms(next_pair(&mut parts.by_ref().rev()))?;
            let build_parameter = |part: Pair| match part.as_rule() {
                Rule::element => Ok(build_formula(source, part)?.to_estimate_name()),
                _ => Ok(Some(build_name(source, &part))),
            };
            let parameters = parts
                .map(build_parameter)
                .filter_map(Result::transpose)
                .collect::<ParseResult<_>>()?;
            StatementKind::Regress { parameters, terms }
        }
        Rule::censored => {
            let censoring_kind = next_pair(&mut parts);
            let mut values =
                parts.filter(|part| matches!(part.as_rule(), Rule::formula | Rule::arithmetic));
            let mut value = || build_formula(source, next_pair(&mut values));
            match censoring_kind.as_rule() {
                Rule::between => StatementKind::CensoredBetween(value()?, value()?),
                _ => {
                    StatementKind::Censored(parse_censoring_side(censoring_kind.as_str()), value()?)
                }
            }
        }
        Rule::truncated => {
            StatementKind::Truncated(build_truncation(source, next_pair(&mut parts.rev()))?)
        }
        Rule::weights | Rule::weight_kind => {
            let kind = match head.as_str() {
                "frequency" => WeightKind::Frequency,
                "sampling" => WeightKind::Sampling,
                _ => WeightKind::Unspecified,
            };
            StatementKind::Weights(kind, build_formula(source, next_pair(&mut parts.rev()))?)
        }
        Rule::mass => {
            parts.next();
            let point = build_formula(source, next_pair(&mut parts))?;
            StatementKind::PointMass {
                point,
                probability: build_formula(source, next_pair(&mut parts))?,
            }
        }
        Rule::levels => {
            let column = build_name(source, &next_pair(&mut parts));
            let build_label = |part: Pair| {
                let is_quoted = part.as_rule() == Rule::text;
                let text =
                    if is_quoted { strip_quotes(part.as_str()) } else { part.as_str().to_owned() };
                LevelLabel { text, span: source.get_span(&part) }
            };
            StatementKind::Levels(column, parts.map(build_label).collect())
        }
        Rule::extended => StatementKind::Extended(build_formula(source, next_pair(&mut parts))?),
        Rule::constraint_keyword => StatementKind::Constraint(
            build_formula(source, next_pair(&mut parts))?,
            build_model_reference(source, &mut parts)?,
        ),
        Rule::random => {
            let name = build_name(source, &next_pair(&mut parts));
            let distribution = build_model_reference(source, &mut parts)?;
            let initial = find_clause(&parts, Rule::initial_clause)
                .map(|mut clause| build_model_reference(source, &mut clause))
                .transpose()?;
            let by = build_by_clause(source, &parts);
            StatementKind::Random(RandomVariable { name, distribution, by, initial })
        }
        Rule::series => {
            let column = find_clause(&parts, Rule::order_clause).and_then(Iterator::last);
            let order_by = column.map(|column| build_name(source, &column));
            StatementKind::Series { by: build_by_clause(source, &parts), order_by }
        }
        _ => {
            let left = build_formula(source, head)?;
            let ModelReference { model, arguments } = build_model_reference(source, &mut parts)?;
            let condition =
                parts.next_back().map(|part| build_formula(source, part)).transpose()?;
            StatementKind::Distributed { left, model, arguments, condition }
        }
    })
}

fn build_model_reference(
    source: &NormalizedSource,
    parts: &mut Pairs,
) -> ParseResult<ModelReference> {
    let model = build_name(source, &next_pair(parts));
    Ok(ModelReference { model, arguments: build_model_arguments(source, next_pair(parts))? })
}

/// The parts of the clause `rule` that follow its first keyword.
fn find_clause<'a>(parts: &Pairs<'a>, rule: Rule) -> Option<Pairs<'a>> {
    let mut clause = parts.clone().find(|part| part.as_rule() == rule)?.into_inner();
    clause.next();
    Some(clause)
}

fn build_by_clause(source: &NormalizedSource, parts: &Pairs) -> Vec<Name> {
    find_clause(parts, Rule::by_clause).map_or_else(Vec::new, |clause| build_names(source, clause))
}

fn parse_role(word: &str) -> FunctionRole {
    match word {
        "density" => FunctionRole::Density,
        "logdensity" => FunctionRole::LogDensity,
        "loglik" => FunctionRole::LogLik,
        "cdf" => FunctionRole::Cdf,
        "hazard" => FunctionRole::Hazard,
        "cumulative_hazard" => FunctionRole::CumulativeHazard,
        _ => FunctionRole::Survival,
    }
}

fn parse_censoring_side(words: &str) -> CensoringSide {
    match words.rsplit(' ').next() {
        Some("right") => CensoringSide::Right,
        Some("above") => CensoringSide::Above,
        Some("least") => CensoringSide::AtLeast,
        Some("below") => CensoringSide::Below,
        _ => CensoringSide::AtMost,
    }
}

fn extract_description(content: &str) -> String {
    let lines = content.lines().map(str::trim);
    let comments = lines.skip_while(|line| !line.starts_with('#'));
    let words: Vec<_> = comments
        .take_while(|line| line.starts_with('#'))
        .flat_map(|line| line.trim_start_matches('#').split_whitespace())
        .collect();
    words.join(" ")
}
