//! Expands the right side of `regress` into terms.

use super::ast::{RandomTerm, RegressionTerms, Span, TermFactor};
use super::error::{ParseResult, SyntaxError};
use super::formula::{build_formula, build_names};
use super::grammar::{Pair, Rule, next_pair};
use super::limits::MAX_TERMS;
use super::normalize::NormalizedSource;

/// The source bytes that expansion may copy for one file. It is ample for `MAX_TERMS` terms, and
/// bounds the memory for a few long terms or many short statements.
const MAX_COPIED_BYTES: usize = 4 << 20;
/// The cost in bytes of one copy of a name, in addition to its text.
const COPY_OVERHEAD: usize = 16;

type Products = Vec<Vec<TermFactor>>;

/// Expands the `regress` statements of one file, under a shared memory limit.
pub struct TermExpander<'a> {
    source: &'a NormalizedSource,
    copied_bytes: usize,
}

impl<'a> TermExpander<'a> {
    pub fn new(source: &'a NormalizedSource) -> Self {
        TermExpander { source, copied_bytes: 0 }
    }

    pub fn expand_terms(&mut self, pair: Pair) -> ParseResult<RegressionTerms> {
        let span = self.source.get_span(&pair);
        let mut terms = RegressionTerms::new(Vec::new());
        let mut adding = true;
        for part in pair.into_inner() {
            match (part.as_rule(), part.as_str().trim_end()) {
                (Rule::plus, _) => adding = true,
                (Rule::minus, _) => adding = false,
                (_, "1") => terms.intercept = adding,
                (_, "0") => terms.intercept = !adding,
                _ if adding && let Some(group) = match_random_term(&part) => {
                    terms.random.extend(self.expand_random_term(group)?)
                }
                _ if adding => terms.added.extend(self.expand_products(part)?),
                _ => terms.removed.extend(self.expand_products(part)?),
            }
            check_term_count(terms.added.len() + terms.removed.len() + terms.random.len(), &span)?;
        }
        Ok(terms)
    }

    /// Expands `(effects | a/b)` into one term for each depth of nesting.
    fn expand_random_term(&mut self, group: Pair) -> ParseResult<Vec<RandomTerm>> {
        let span = self.source.get_span(&group);
        let mut parts = group.into_inner();
        let effects = self.expand_terms(next_pair(&mut parts))?;
        if let Some(inner) = effects.random.first() {
            return Err(SyntaxError::MisplacedRandomTerm { span: inner.span.clone() });
        }
        let is_correlated = next_pair(&mut parts).as_str() == "|";
        let (mut terms, mut grouping) = (Vec::new(), Vec::new());
        for part in parts {
            grouping.extend(build_names(self.source, part.into_inner()));
            let effect_bytes = estimate_bytes(&effects.added) + estimate_bytes(&effects.removed);
            self.count_copied_bytes(
                effect_bytes + COPY_OVERHEAD * grouping.len() + span.range.len(),
                &span,
            )?;
            let (effects, grouping, span) = (effects.clone(), grouping.clone(), span.clone());
            terms.push(RandomTerm { effects, is_correlated, grouping, span });
        }
        Ok(terms)
    }

    fn count_copied_bytes(&mut self, bytes: usize, span: &Span) -> ParseResult<()> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(SyntaxError::TooManyTerms { span: span.clone() });
        }
        Ok(())
    }

    fn expand_products(&mut self, pair: Pair) -> ParseResult<Products> {
        let (rule, span) = (pair.as_rule(), self.source.get_span(&pair));
        match rule {
            Rule::other_columns => return Ok(vec![vec![TermFactor::OtherColumns(span)]]),
            Rule::reference => {
                return Ok(vec![vec![TermFactor::Formula(build_formula(self.source, pair)?)]]);
            }
            Rule::number | Rule::minus => return Err(SyntaxError::ArithmeticInTerms { span }),
            Rule::term_group if match_random_term(&pair).is_some() => {
                return Err(SyntaxError::MisplacedRandomTerm { span });
            }
            _ => {}
        }
        let mut parts = pair.into_inner().filter(|part| part.as_rule() != Rule::plus);
        let mut left = self.expand_products(next_pair(&mut parts))?;
        for part in parts {
            let right = self.expand_products(part)?;
            match rule {
                Rule::interaction => left = self.expand_interaction(&left, &right, &span)?,
                Rule::crossing => {
                    let interactions = self.expand_interaction(&left, &right, &span)?;
                    left.extend(right.into_iter().chain(interactions));
                }
                _ => left.extend(right),
            }
            check_term_count(left.len(), &span)?;
        }
        Ok(left)
    }

    fn expand_interaction(
        &mut self,
        left: &Products,
        right: &Products,
        span: &Span,
    ) -> ParseResult<Products> {
        check_term_count(left.len() * right.len(), span)?;
        let bytes = estimate_bytes(left) * right.len() + estimate_bytes(right) * left.len();
        self.count_copied_bytes(bytes, span)?;
        Ok(left.iter().flat_map(|a| right.iter().map(move |b| [&a[..], b].concat())).collect())
    }
}

/// The bracket with a bar that `pair` consists of, if it consists of nothing else.
fn match_random_term<'a>(pair: &Pair<'a>) -> Option<Pair<'a>> {
    let mut parts = pair.clone().into_inner();
    match (pair.as_rule(), parts.len()) {
        (Rule::term_group, 2..) => Some(pair.clone()),
        (Rule::crossing | Rule::interaction, 1) => match_random_term(&next_pair(&mut parts)),
        _ => None,
    }
}

fn check_term_count(terms: usize, span: &Span) -> ParseResult<()> {
    if terms > MAX_TERMS { Err(SyntaxError::TooManyTerms { span: span.clone() }) } else { Ok(()) }
}

fn estimate_bytes(products: &Products) -> usize {
    let text = |atom: &TermFactor| match atom {
        TermFactor::OtherColumns(span) => span.range.len(),
        TermFactor::Formula(formula) => formula.span.range.len(),
    };
    products.iter().flatten().map(|atom| COPY_OVERHEAD + text(atom)).sum()
}
