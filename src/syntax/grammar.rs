//! The pest parser that `grammar/model.pest` generates.

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/model.pest"]
pub struct Grammar;

pub type Pair<'a> = pest::iterators::Pair<'a, Rule>;
pub type Pairs<'a> = pest::iterators::Pairs<'a, Rule>;

/// Returns the next child of a rule, where the grammar requires one.
pub fn next_pair<'a>(parts: &mut impl Iterator<Item = Pair<'a>>) -> Pair<'a> {
    parts.next().expect("a parse without error markers has every required child")
}
