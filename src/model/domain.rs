//! The values that a variable or a parameter may take.

use crate::expr::{Expr, Interval, Unary};
use crate::syntax::Name;

#[derive(Clone, Debug, Default)]
pub struct Domain {
    pub lower: Option<DomainBound>,
    pub upper: Option<DomainBound>,
    /// Only the integers between the bounds.
    pub is_integer: bool,
    /// The sorted values of a finite set, unless they are consecutive integers.
    pub members: Option<Vec<f64>>,
}

#[derive(Clone, Debug)]
pub struct DomainBound {
    pub value: Expr,
    pub inclusive: bool,
}

/// One condition of a declared domain.
#[derive(Clone)]
pub struct DomainConstraint {
    pub predicate: Expr,
    pub inclusive: bool,
    pub source_text: String,
}

impl DomainConstraint {
    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> DomainConstraint {
        DomainConstraint { predicate: transform(&self.predicate), ..self.clone() }
    }
}

impl Domain {
    pub fn from_members(mut members: Vec<f64>) -> Domain {
        members.sort_by(f64::total_cmp);
        members.dedup();
        let bound = |&member: &f64| DomainBound { value: member.into(), inclusive: true };
        let (lower, upper) = (members.first().map(bound), members.last().map(bound));
        let is_integer = members.iter().all(|member| member.fract() == 0.0)
            && members.array_windows().all(|[a, b]| *b == a + 1.0);
        Domain { lower, upper, is_integer, members: (!is_integer).then_some(members) }
    }

    /// The constraints on `value`, for the domain in the declaration of `name`.
    pub(super) fn constrain(&self, value: &Expr, name: &Name) -> Vec<DomainConstraint> {
        let mut conditions = self.build_bound_conditions(value);
        conditions.push((self.build_membership_condition(value), true));
        let constrain = |(predicate, inclusive)| DomainConstraint {
            predicate,
            inclusive,
            source_text: get_declaration_text(name),
        };
        conditions.into_iter().map(constrain).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        let range = self.compute_range();
        range.lo > range.hi
    }

    /// The values of a discrete domain with constant bounds, if there are at most `max_count`.
    pub fn list_members(&self, max_count: usize) -> Option<Vec<f64>> {
        if let Some(members) = &self.members {
            return (members.len() <= max_count).then(|| members.clone());
        }
        let [lower, upper] =
            [&self.lower, &self.upper].map(|bound| bound.as_ref()?.value.as_constant());
        let (first, last) = (lower?.ceil(), upper?.floor());
        (self.is_integer && last - first < max_count as f64)
            .then(|| (first as i64..=last as i64).map(|it| it as f64).collect())
    }

    /// The value at an integration coordinate, which for a finite set is the member's index.
    pub fn decode_coordinate(&self, coordinate: f64) -> f64 {
        let get_member = |members: &Vec<f64>| {
            members
                .get(coordinate as usize)
                .copied()
                .filter(|_| !coordinate.is_nan())
                .unwrap_or(f64::NAN)
        };
        self.members.as_ref().map_or(coordinate, get_member)
    }

    pub fn is_discrete(&self) -> bool {
        self.is_integer || self.members.is_some()
    }

    /// An interval that contains the domain for all values of the formulas in its bounds.
    pub fn compute_range(&self) -> Interval {
        let lo = self.lower.as_ref().map_or(f64::MIN, |bound| {
            if bound.inclusive { bound.value.range().lo } else { bound.value.range().lo.next_up() }
        });
        let hi = self.upper.as_ref().map_or(f64::MAX, |bound| {
            if bound.inclusive {
                bound.value.range().hi
            } else {
                bound.value.range().hi.next_down()
            }
        });
        Interval::new(lo, hi).with_integer(self.is_integer)
    }

    /// For each bound, the condition that `value` satisfies it, and whether it is inclusive.
    pub fn build_bound_conditions(&self, value: &Expr) -> Vec<(Expr, bool)> {
        let ordered = |a: &Expr, b: &Expr, inclusive| {
            (if inclusive { a.less_equal(b) } else { a.less(b) }, inclusive)
        };
        let lower = self.lower.iter().map(|bound| ordered(&bound.value, value, bound.inclusive));
        lower
            .chain(self.upper.iter().map(|bound| ordered(value, &bound.value, bound.inclusive)))
            .collect()
    }

    /// The condition that `value` is an integer or a set member, if the domain is discrete.
    pub fn build_membership_condition(&self, value: &Expr) -> Expr {
        match &self.members {
            Some(members) => {
                Expr::from(0.0).less(members.iter().map(|&m| value.equals(m)).sum::<Expr>())
            }
            None if self.is_integer && !value.range().is_integer => {
                value.apply(Unary::Floor).equals(value)
            }
            None => 1.0.into(),
        }
    }

    pub(super) fn map(&self, transform: impl Fn(&Expr) -> Expr) -> Domain {
        let bound = |bound: &DomainBound| DomainBound {
            value: transform(&bound.value),
            inclusive: bound.inclusive,
        };
        Domain {
            lower: self.lower.as_ref().map(bound),
            upper: self.upper.as_ref().map(bound),
            ..self.clone()
        }
    }
}

/// The source text of a declaration, without its start value and `main` marker.
pub fn get_declaration_text(name: &Name) -> String {
    let rest = &name.span.source.content[name.span.range.start..];
    let mut depth = 0;
    let end = rest.find(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        c == '\n' || c == '#' || c == ',' && depth == 0
    });
    let declaration = &rest[..end.unwrap_or(rest.len())];
    let declaration = declaration.split(" start ").next().unwrap_or(declaration).trim();
    let unmarked = declaration
        .strip_suffix(" main")
        .filter(|rest| !rest.ends_with(['<', '>', '=', '+', '-', '*', '/', '^']));
    unmarked.unwrap_or(declaration).to_owned()
}
