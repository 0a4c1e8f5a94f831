//! Combines several `~` lines, each with an optional condition, into one distribution.

use super::distribution::{Distribution, ObservedVariable, Outcome};
use super::domain::{Domain, DomainBound, DomainConstraint};
use super::error::{ModelError, ModelErrorKind};
use super::input::{InputSource, ModelInput};
use crate::expr::{Binary, ColumnId, Expr, Interval, Leaf};
use crate::syntax::{FunctionRole, Span};

/// One `~` line.
pub(super) struct DistributionLine {
    pub condition: Expr,
    pub distribution: Distribution,
    pub span: Span,
}

/// The rows to which some `~` line applies. The others are not part of the sample.
#[derive(Clone)]
pub struct RowCondition {
    pub in_fit: Expr,
    /// With every outcome recorded, as in a simulation.
    pub in_simulation: Expr,
    pub span: Span,
}

pub(super) struct CombinedLines {
    pub distribution: Distribution,
    pub row_condition: Option<RowCondition>,
    /// That no two lines for one variable apply to a row.
    pub checks: Vec<DomainConstraint>,
}

/// `lines` is not empty.
pub(super) fn combine_lines(
    lines: Vec<DistributionLine>,
    inputs: &[ModelInput],
) -> Result<CombinedLines, ModelError> {
    let span = lines[0].span.clone();
    let mut groups: Vec<Vec<DistributionLine>> = Vec::new();
    for line in lines {
        match groups.iter_mut().find(|group| group[0].get_leaf() == line.get_leaf()) {
            Some(group) => group.push(line),
            None => groups.push(vec![line]),
        }
    }
    let leaves: Vec<Leaf> = groups.iter().map(|group| group[0].get_leaf()).collect();
    let (mut outcomes, mut checks) = (Vec::new(), Vec::new());
    for group in &groups {
        checks.extend(check_exclusive(group)?);
        outcomes.push(build_outcome(group, &leaves, inputs)?);
    }
    let build_any = |get_condition: fn(&Outcome) -> &Expr| {
        outcomes.iter().fold(Expr::from(0.0), |any, outcome| any.or(get_condition(outcome)))
    };
    let row_condition = RowCondition {
        in_fit: build_any(|it| &it.is_recorded),
        in_simulation: build_any(|it| &it.applies),
        span: span.clone(),
    };
    let is_generative = sort_by_dependence(&mut outcomes, inputs);
    let mut distribution = match <[Outcome; 1]>::try_from(outcomes) {
        Ok([only]) => only.distribution,
        Err(outcomes) => Distribution::from_outcomes(outcomes),
    };
    distribution.is_density &= is_generative;
    distribution.density_span = Some(span);
    Ok(CombinedLines {
        distribution,
        row_condition: Some(row_condition).filter(|it| !it.in_fit.is_constant(1.0)),
        checks,
    })
}

impl DistributionLine {
    fn get_leaf(&self) -> Leaf {
        self.distribution.variables[0].leaf
    }
}

fn check_exclusive(group: &[DistributionLine]) -> Result<Option<DomainConstraint>, ModelError> {
    let [first, second, ..] = group else { return Ok(None) };
    if group.iter().any(|line| line.condition.is_constant(1.0)) {
        let (statement, line) = ("the density".to_owned(), first.span.line());
        return Err(ModelErrorKind::DuplicateStatement { statement, line }.with_span(&second.span));
    }
    let count: Expr = group.iter().map(|line| line.condition.clone()).sum();
    let numbers: Vec<String> = group.iter().map(|line| line.span.line().to_string()).collect();
    let source_text = format!("at most one of the conditions on lines {}", numbers.join(", "));
    Ok(Some(DomainConstraint { predicate: count.less_equal(1.0), inclusive: true, source_text }))
}

/// Merges the lines of one variable. `leaves` are those of all the variables.
fn build_outcome(
    group: &[DistributionLine],
    leaves: &[Leaf],
    inputs: &[ModelInput],
) -> Result<Outcome, ModelError> {
    let first = &group[0].distribution;
    if let Some(line) = group.iter().find(|line| {
        let [a, b] = [first, &line.distribution].map(|it| &it.variables[0]);
        (a.domain.is_integer, &a.domain.members, &a.atoms)
            != (b.domain.is_integer, &b.domain.members, &b.atoms)
    }) {
        let requirement =
            "models of one kind: all continuous, or all on the same kind of discrete values";
        return Err(ModelError::unsupported(
            "a variable with several `~` lines",
            requirement,
            &line.span,
        ));
    }
    // In `log(y) ~ ...`, another line's `log(y)` is that variable.
    let to_variables = |formula: &Expr| {
        formula.rewrite(|node, _| {
            let is_match = |leaf: &&Leaf| {
                get_input(**leaf, inputs).and_then(|input| input.source.get_formula()) == Some(node)
            };
            leaves.iter().find(is_match).map(|leaf| Expr::leaf(*leaf, node.range()))
        })
    };
    // `if not missing(y)` describes the recording of y, and not its distribution.
    let observed_columns = list_columns(group[0].get_leaf(), inputs);
    let assume_recorded = |condition: &Expr| {
        condition.substitute(|leaf| {
            let input = get_input(leaf, inputs)?;
            (input.source == InputSource::IsMissing
                && observed_columns.contains(&input.name.as_str()))
            .then(|| 0.0.into())
        })
    };
    let is_recorded = group.iter().fold(Expr::from(0.0), |any, line| any.or(&line.condition));
    let applies = assume_recorded(&is_recorded);
    let mut distribution = match group {
        [_] if leaves.len() > 1 || applies.is_constant(1.0) => first.clone(),
        _ => {
            let cases: Vec<_> = group
                .iter()
                .map(|line| (assume_recorded(&line.condition), &line.distribution))
                .collect();
            Distribution::from_cases(&cases, merge_domains(&cases))
        }
    };
    distribution.density_span = Some(group[0].span.clone());
    Ok(Outcome { applies, is_recorded, distribution: distribution.map(to_variables) })
}

/// The domain whose bounds are those of the case that applies.
fn merge_domains(cases: &[(Expr, &Distribution)]) -> Domain {
    let merge = |get_bound: fn(&Domain) -> &Option<DomainBound>, infinity: f64| {
        let bounds: Vec<_> =
            cases.iter().map(|case| get_bound(&case.1.variables[0].domain).as_ref()).collect();
        let inclusive =
            bounds.iter().flatten().map(|bound| bound.inclusive).reduce(|a, b| a || b)?;
        let values =
            bounds.iter().map(|bound| bound.map_or(infinity.into(), |bound| bound.value.clone()));
        let pairs = cases.iter().map(|case| case.0.clone()).zip(values).rev();
        let (_, value) = pairs
            .reduce(|(_, rest), (condition, value)| (1.0.into(), condition.select(value, rest)))?;
        Some(DomainBound { value, inclusive })
    };
    Domain {
        lower: merge(|domain| &domain.lower, f64::NEG_INFINITY),
        upper: merge(|domain| &domain.upper, f64::INFINITY),
        ..cases[0].1.variables[0].domain.clone()
    }
}

/// Puts each outcome after those that it depends on. Returns false if no such order exists, or if a
/// line reads the column of a transformed variable, so that the lines are no joint distribution.
fn sort_by_dependence(outcomes: &mut [Outcome], inputs: &[ModelInput]) -> bool {
    let get_leaf = |outcome: &Outcome| outcome.distribution.variables[0].leaf;
    let variables: Vec<Leaf> = outcomes.iter().map(get_leaf).collect();
    let observed: Vec<&str> =
        variables.iter().flat_map(|&leaf| list_columns(leaf, inputs)).collect();
    let list_parents = |outcome: &Outcome| {
        let mut leaves = outcome.distribution.build_guarded_log_density().collect_leaves();
        leaves.retain(|leaf| *leaf != get_leaf(outcome));
        [leaves, outcome.applies.collect_leaves()].concat()
    };
    let reads_observed_column = |leaf: Leaf| {
        !variables.contains(&leaf)
            && list_columns(leaf, inputs).iter().any(|name| observed.contains(name))
    };
    if outcomes.iter().flat_map(list_parents).any(reads_observed_column) {
        return false;
    }
    for sorted_count in 0..outcomes.len() {
        let pending: Vec<Leaf> = outcomes[sorted_count..].iter().map(get_leaf).collect();
        let is_ready =
            |outcome: &Outcome| !list_parents(outcome).iter().any(|leaf| pending.contains(leaf));
        let Some(offset) = outcomes[sorted_count..].iter().position(is_ready) else { return false };
        outcomes[sorted_count..=sorted_count + offset].rotate_right(1);
    }
    true
}

fn get_input(leaf: Leaf, inputs: &[ModelInput]) -> Option<&ModelInput> {
    if let Leaf::Column(ColumnId(index)) = leaf { inputs.get(index) } else { None }
}

/// The names of the columns that `leaf` is computed from.
fn list_columns(leaf: Leaf, inputs: &[ModelInput]) -> Vec<&str> {
    let Some(input) = get_input(leaf, inputs) else { return Vec::new() };
    match input.source.get_formula() {
        Some(formula) => formula
            .collect_leaves()
            .into_iter()
            .flat_map(|part| list_columns(part, inputs))
            .collect(),
        None => vec![&input.name],
    }
}

impl Distribution {
    /// The joint distribution of `outcomes`.
    fn from_outcomes(outcomes: Vec<Outcome>) -> Distribution {
        let terms: Vec<Expr> = outcomes
            .iter()
            .map(|it| it.applies.select(it.distribution.build_guarded_log_density(), 0.0))
            .collect();
        let mut joint = Distribution::new(Vec::new(), &0.0.into());
        joint.log_density =
            Expr::reduce_balanced(Binary::Add, &terms).unwrap_or_else(|| 0.0.into());
        joint.variables = outcomes.iter().map(|it| it.distribution.variables[0].clone()).collect();
        joint.is_density = outcomes.iter().all(|it| it.distribution.is_density);
        joint.outcomes = outcomes;
        joint
    }

    /// The distribution of the first case whose condition holds. It is undefined if none does.
    fn from_cases(cases: &[(Expr, &Distribution)], domain: Domain) -> Distribution {
        let choose = |build: &dyn Fn(&Distribution) -> Expr| {
            cases.iter().rfold(Expr::undefined(Interval::ANY), |rest, (condition, case)| {
                condition.select(build(case), rest)
            })
        };
        let first = cases[0].1;
        let x = ObservedVariable { domain, ..first.variables[0].clone() };
        let value = x.to_unbounded_expr();
        let mut merged =
            Distribution::new(vec![x], &choose(&Distribution::build_guarded_log_density));
        merged.is_density = cases.iter().all(|case| case.1.is_density);
        merged.is_defined_by_tail = cases.iter().any(|case| case.1.is_defined_by_tail);
        merged.is_built_in = cases.iter().all(|case| case.1.is_built_in);
        if let Some(span) =
            cases.iter().map(|case| case.1.tail_span.as_ref()).reduce(Option::and).flatten()
        {
            merged.set_tail(FunctionRole::Cdf, &choose(&|case| case.ln_cdf(&value)), span);
            merged.set_tail(
                FunctionRole::Survival,
                &choose(&|case| case.ln_survival(&value)),
                span,
            );
            merged.has_verified_tails = cases.iter().all(|case| case.1.has_verified_tails);
        }
        merged
    }
}
