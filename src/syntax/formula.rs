//! Builds formulas from the grammar's flat operator lists, by recursive descent.

use std::iter::Peekable;

use super::ast::{Argument, Formula, FormulaKind, FunctionRole, Name, Operator, Relation, Span};
use super::error::{ParseResult, SyntaxError};
use super::grammar::{Pair, Pairs, Rule, next_pair};
use super::limits::{MAX_DEPTH, STACK_PER_LEVEL};
use super::normalize::NormalizedSource;
use super::suggestion::find_closest_match;

/// Builds a `formula` or an `arithmetic`.
pub fn build_formula(source: &NormalizedSource, pair: Pair) -> ParseResult<Formula> {
    FormulaBuilder { source, depth: 0 }.parse_primary(pair)
}

/// Builds the arguments of the model after a `~`.
pub fn build_model_arguments(source: &NormalizedSource, pair: Pair) -> ParseResult<Vec<Argument>> {
    let bar = pair.clone().into_inner().find(|part| part.as_rule() == Rule::bar);
    if let Some(bar) = bar {
        let help = "after `~`, give only the model's arguments: `y ~ normal(mu, sigma)`";
        return Err(SyntaxError::ForeignNotation { help, span: source.get_span(&bar) });
    }
    FormulaBuilder { source, depth: 0 }.parse_arguments(pair.into_inner())
}

pub fn build_name(source: &NormalizedSource, pair: &Pair) -> Name {
    let span = source.get_span(pair);
    let word = pair.as_str();
    let quoted = word.starts_with('`');
    let text = if quoted {
        strip_quotes(word)
    } else if word == "π" {
        "pi".to_owned()
    } else if let (Some(stem), Some(level)) = (word.find('['), span.as_str().find('[')) {
        // A level is text from the data, so it is not normalised.
        [&word[..stem], &span.as_str()[level..]].concat()
    } else {
        word.to_owned()
    };
    Name { text, quoted, span }
}

/// Builds every name in `parts`, at any depth.
pub fn build_names(source: &NormalizedSource, parts: Pairs) -> Vec<Name> {
    let names = parts.flatten().filter(|part| part.as_rule() == Rule::name);
    names.map(|name| build_name(source, &name)).collect()
}

/// Builds `sd(a | g)` or `cor(a, b | g)`, with the spacing of the estimate's name.
fn build_covariance_name(source: &NormalizedSource, mut parts: Pairs, span: Span) -> Name {
    let kind = next_pair(&mut parts).as_str();
    let effects: Vec<String> = (parts.by_ref().take_while(|part| part.as_rule() != Rule::bar))
        .map(|effect| source.get_span(&effect).as_str().to_owned())
        .collect();
    let columns: Vec<String> = parts.map(|column| build_name(source, &column).text).collect();
    let text = format!("{kind}({} | {})", effects.join(", "), columns.join(":"));
    Name { text, quoted: true, span }
}

pub fn parse_relation(rule: Rule) -> Option<Relation> {
    Some(match rule {
        Rule::less => Relation::Less,
        Rule::less_equal => Relation::LessEqual,
        Rule::greater => Relation::Greater,
        Rule::greater_equal => Relation::GreaterEqual,
        Rule::equal => Relation::Equal,
        Rule::not_equal => Relation::NotEqual,
        _ => return None,
    })
}

/// The suffixes that may follow a model name and a dot.
const ROLES: [(&str, FunctionRole); 10] = [
    ("hazard", FunctionRole::Hazard),
    ("cumulative_hazard", FunctionRole::CumulativeHazard),
    ("cdf", FunctionRole::Cdf),
    ("survival", FunctionRole::Survival),
    ("density", FunctionRole::Density),
    ("pdf", FunctionRole::Density),
    ("pmf", FunctionRole::Density),
    ("logdensity", FunctionRole::LogDensity),
    ("logpdf", FunctionRole::LogDensity),
    ("logpmf", FunctionRole::LogDensity),
];

#[derive(Clone, Copy)]
struct FormulaBuilder<'a> {
    source: &'a NormalizedSource,
    /// The number of enclosing `-`, `not` and `^` operators. Normalisation has already limited
    /// brackets and `if`s.
    depth: usize,
}

type PeekablePairs<'a> = Peekable<Pairs<'a>>;

impl FormulaBuilder<'_> {
    fn parse_or(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        let join = |rule| (rule == Rule::or).then_some(Operator::Or);
        self.parse_chain(parts, join, Self::parse_and, FormulaKind::Chain)
    }

    fn parse_and(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        let join = |rule| (rule == Rule::and).then_some(Operator::And);
        self.parse_chain(parts, join, Self::parse_not, FormulaKind::Chain)
    }

    fn parse_not(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        match consume_rule(parts, Rule::not) {
            Some(not) => self.parse_prefix(&not, parts, Self::parse_not, FormulaKind::Not),
            None => self.parse_chain(parts, parse_relation, Self::parse_sum, FormulaKind::Compare),
        }
    }

    fn parse_sum(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        let join = |rule| match rule {
            Rule::plus => Some(Operator::Add),
            Rule::minus => Some(Operator::Subtract),
            _ => None,
        };
        self.parse_chain(parts, join, Self::parse_product, FormulaKind::Chain)
    }

    fn parse_product(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        let join = |rule| match rule {
            Rule::times => Some(Operator::Multiply),
            Rule::divide => Some(Operator::Divide),
            _ => None,
        };
        self.parse_chain(parts, join, Self::parse_power, FormulaKind::Chain)
    }

    /// A power with any leading minus signs, which bind less tightly than its `^`.
    fn parse_power(self, parts: &mut PeekablePairs) -> ParseResult<Formula> {
        if let Some(minus) = consume_rule(parts, Rule::minus) {
            return self.parse_prefix(&minus, parts, Self::parse_power, FormulaKind::Negate);
        }
        let mut base = self.parse_primary(next_pair(parts))?;
        if let Some(mark) = consume_rule(parts, Rule::factorial) {
            let span = base.span.join(&self.source.get_span(&mark));
            base = create_formula(FormulaKind::Factorial(base), span);
        }
        let Some(caret) = consume_rule(parts, Rule::power) else { return Ok(base) };
        let exponent = self.parse_nested(&caret, parts, Self::parse_power)?;
        let span = base.span.join(&exponent.span);
        Ok(create_formula(FormulaKind::Power(base, exponent), span))
    }

    /// Operands joined by operators of one precedence.
    fn parse_chain<Join>(
        self,
        parts: &mut PeekablePairs,
        join: impl Fn(Rule) -> Option<Join>,
        operand: fn(Self, &mut PeekablePairs) -> ParseResult<Formula>,
        kind: fn(Formula, Vec<(Join, Formula)>) -> FormulaKind,
    ) -> ParseResult<Formula> {
        let first = operand(self, parts)?;
        let mut rest = Vec::new();
        while let Some(join) = parts.peek().and_then(|part| join(part.as_rule())) {
            parts.next();
            rest.push((join, operand(self, parts)?));
        }
        let Some((_, last)) = rest.last() else { return Ok(first) };
        let span = first.span.join(&last.span);
        Ok(create_formula(kind(first, rest), span))
    }

    fn parse_prefix(
        self,
        operator: &Pair,
        parts: &mut PeekablePairs,
        operand: fn(Self, &mut PeekablePairs) -> ParseResult<Formula>,
        kind: fn(Formula) -> FormulaKind,
    ) -> ParseResult<Formula> {
        let operand = self.parse_nested(operator, parts, operand)?;
        let span = self.source.get_span(operator).join(&operand.span);
        Ok(create_formula(kind(operand), span))
    }

    /// Parses the right operand of a prefix or right-associative operator.
    fn parse_nested(
        self,
        operator: &Pair,
        parts: &mut PeekablePairs,
        operand: fn(Self, &mut PeekablePairs) -> ParseResult<Formula>,
    ) -> ParseResult<Formula> {
        if self.depth == MAX_DEPTH {
            let span = self.source.get_span(operator);
            return Err(SyntaxError::TooDeep { construct: "prefix operators and powers", span });
        }
        let inner = FormulaBuilder { depth: self.depth + 1, ..self };
        stacker::maybe_grow(STACK_PER_LEVEL, 16 * STACK_PER_LEVEL, || operand(inner, parts))
    }

    fn parse_primary(self, pair: Pair) -> ParseResult<Formula> {
        stacker::maybe_grow(STACK_PER_LEVEL, 16 * STACK_PER_LEVEL, || {
            self.parse_primary_inner(pair)
        })
    }

    fn parse_primary_inner(self, pair: Pair) -> ParseResult<Formula> {
        let (rule, text, span) = (pair.as_rule(), pair.as_str(), self.source.get_span(&pair));
        let mut parts = pair.into_inner();
        let kind = match rule {
            Rule::formula | Rule::arithmetic => return self.parse_or(&mut parts.peekable()),
            Rule::group => *self.parse_primary(next_pair(&mut parts))?.kind,
            Rule::number => match text.parse::<f64>() {
                Ok(number) if number.is_finite() => FormulaKind::Number(number),
                _ => return Err(SyntaxError::NumberTooLarge { span }),
            },
            Rule::text => FormulaKind::Text(strip_quotes(text)),
            Rule::conditional => {
                let mut branches = parts.filter(|part| part.as_rule() == Rule::formula);
                let mut branch = || self.parse_primary(next_pair(&mut branches));
                FormulaKind::If { condition: branch()?, then: branch()?, otherwise: branch()? }
            }
            Rule::root | Rule::exponential => {
                let mut function = build_name(self.source, &next_pair(&mut parts));
                if rule == Rule::root {
                    function.text = "sqrt".to_owned();
                }
                let value = self.parse_primary(next_pair(&mut parts))?;
                FormulaKind::Call(function, vec![Argument { name: None, value }])
            }
            Rule::covariance_name => {
                FormulaKind::Name(build_covariance_name(self.source, parts, span.clone()))
            }
            Rule::element => {
                let vector = build_name(self.source, &next_pair(&mut parts));
                let index = next_pair(&mut next_pair(&mut parts).into_inner());
                FormulaKind::Element(vector, self.parse_primary(index)?)
            }
            Rule::reference => {
                let name = build_name(self.source, &next_pair(&mut parts));
                match parts.next() {
                    Some(arguments) => self.parse_call(name, arguments.into_inner())?,
                    None => FormulaKind::Name(name),
                }
            }
            // The only other rule that the grammar allows in operand position is `not`.
            _ => return Err(SyntaxError::NotAsOperand { span }),
        };
        Ok(create_formula(kind, span))
    }

    fn parse_call(self, name: Name, mut parts: Pairs) -> ParseResult<FormulaKind> {
        if let Some(range) = parts.clone().find(|part| part.as_rule() == Rule::range) {
            return self.parse_range_call(name, parts, range);
        }
        let bar = parts.clone().find(|part| part.as_rule() == Rule::bar);
        let before =
            self.parse_arguments(parts.by_ref().take_while(|p| p.as_rule() != Rule::bar))?;
        // These take a condition, in which `x = 0` is a comparison and `|` an attempt at `or`.
        let takes_condition = matches!(name.text.as_str(), "I" | "P" | "E");
        let named = before.iter().find_map(|it| Some((it.name.as_ref()?, &it.value)));
        if let Some((label, value)) = named
            && (takes_condition || bar.is_some())
        {
            let span = label.span.join(&value.span);
            return Err(SyntaxError::SingleEquals { span });
        }
        let Some(bar) = bar else { return Ok(FormulaKind::Call(name, before)) };
        if takes_condition {
            let help = "join conditions with `or`; a conditional probability is a ratio of two";
            return Err(SyntaxError::ForeignNotation { help, span: self.source.get_span(&bar) });
        }
        let (model, role) = split_role(name)?;
        let points = before.into_iter().map(|argument| argument.value).collect();
        Ok(FormulaKind::ModelCall { model, role, points, arguments: self.parse_arguments(parts)? })
    }

    /// `sum(body for k in a..b)` is the call `sum(body, k, a, b)`.
    fn parse_range_call(self, name: Name, parts: Pairs, range: Pair) -> ParseResult<FormulaKind> {
        let mut arguments =
            self.parse_arguments(parts.filter(|part| part.as_rule() == Rule::argument))?;
        if arguments.len() != 1 || !matches!(name.text.as_str(), "sum" | "product" | "integral") {
            let help = "`for` follows the one formula in a `sum`, a `product` or an `integral`";
            return Err(SyntaxError::ForeignNotation { help, span: self.source.get_span(&range) });
        }
        for part in range.into_inner() {
            let value = match part.as_rule() {
                Rule::name => create_formula(
                    FormulaKind::Name(build_name(self.source, &part)),
                    self.source.get_span(&part),
                ),
                Rule::arithmetic => self.parse_primary(part)?,
                _ => continue,
            };
            arguments.push(Argument { name: None, value });
        }
        Ok(FormulaKind::Call(name, arguments))
    }

    fn parse_arguments<'a>(
        self,
        parts: impl Iterator<Item = Pair<'a>>,
    ) -> ParseResult<Vec<Argument>> {
        let argument = |pair: Pair| {
            let mut parts = pair.into_inner().peekable();
            let name =
                consume_rule(&mut parts, Rule::name).map(|label| build_name(self.source, &label));
            Ok(Argument { name, value: self.parse_primary(next_pair(&mut parts))? })
        };
        parts.map(argument).collect()
    }
}

/// Splits `normal.cdf` into the model name and the function.
fn split_role(mut name: Name) -> ParseResult<(Name, FunctionRole)> {
    let Some(dot) = name.text.rfind('.').filter(|_| !name.quoted) else {
        return Ok((name, FunctionRole::Density));
    };
    let suffix = name.text.split_off(dot + 1);
    name.text.pop();
    let typed_dot = name.span.range.start + name.span.as_str().rfind('.').unwrap_or(0);
    let Some(&(_, role)) = ROLES.iter().find(|(word, _)| *word == suffix) else {
        let suggestion = find_closest_match(&suffix, ROLES.map(|(word, _)| word));
        name.span.range.start = typed_dot;
        return Err(SyntaxError::UnknownRole { suggestion, span: name.span });
    };
    name.span.range.end = typed_dot;
    Ok((name, role))
}

fn consume_rule<'a>(parts: &mut PeekablePairs<'a>, rule: Rule) -> Option<Pair<'a>> {
    parts.next_if(|part| part.as_rule() == rule)
}

fn create_formula(kind: FormulaKind, span: Span) -> Formula {
    Formula { kind: Box::new(kind), span }
}

pub fn strip_quotes(text: &str) -> String {
    text[1..text.len() - 1].to_owned()
}
