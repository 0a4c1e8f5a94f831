//! Text as a graph of shared fragments, so that a long repeated fragment can be given a name.

use std::collections::{BTreeSet, HashMap};

/// A fragment is named if that saves at least this many characters.
const MIN_SAVED_CHARACTERS: usize = 44;
/// A fragment of up to this length is never named.
const MAX_UNNAMED_LENGTH: usize = 16;
/// A longer fragment is named even if it is used once, which also limits bracket nesting.
const MAX_INLINE_LENGTH: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FragmentId(usize);

/// Operator precedence, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Precedence {
    Conditional,
    Logic,
    Relation,
    Sum,
    Product,
    Power,
    Atom,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FragmentPart {
    Text(String),
    /// Parenthesised if its precedence is lower than this.
    Child(FragmentId, Precedence),
    /// The variable of an integral.
    Variable(String),
    /// Marks the variable that an integral binds, which is not free outside it.
    Binder(FragmentId),
}

#[derive(Default)]
pub struct FragmentGraph {
    /// In topological order: children first.
    nodes: Vec<(Precedence, Vec<FragmentPart>)>,
    ids: HashMap<(Precedence, Vec<FragmentPart>), FragmentId>,
}

/// The text of every fragment.
pub struct RenderedFragments {
    fragments: Vec<RenderedFragment>,
    /// The generated names, with the fragments that they denote.
    pub names: Vec<(FragmentId, String)>,
}

#[derive(Default)]
struct RenderedFragment {
    text: String,
    name: Option<String>,
    free_variables: BTreeSet<String>,
}

impl FragmentGraph {
    pub fn intern(&mut self, precedence: Precedence, pieces: Vec<FragmentPart>) -> FragmentId {
        *self.ids.entry((precedence, pieces)).or_insert_with_key(|key| {
            self.nodes.push(key.clone());
            FragmentId(self.nodes.len() - 1)
        })
    }

    pub fn add_token(&mut self, word: &str) -> FragmentId {
        self.intern(Precedence::Atom, vec![word.into()])
    }

    pub fn add_variable(&mut self, name: String) -> FragmentId {
        self.intern(Precedence::Atom, vec![FragmentPart::Variable(name)])
    }

    pub fn add_joined(
        &mut self,
        parts: &[FragmentId],
        separator: &str,
        precedence: Precedence,
        child_precedence: Precedence,
    ) -> FragmentId {
        self.intern(precedence, intersperse(parts, separator, child_precedence))
    }

    pub fn add_call(&mut self, name: &str, args: &[FragmentId]) -> FragmentId {
        let mut pieces = vec![FragmentPart::Text(format!("{name}("))];
        pieces.extend(intersperse(args, ", ", Precedence::Conditional));
        pieces.push(")".into());
        if let ("integral" | "sum" | "quantile", [_, variable, ..]) = (name, args) {
            pieces.push(FragmentPart::Binder(*variable));
        }
        self.intern(Precedence::Atom, pieces)
    }

    pub fn add_conditional(&mut self, parts: [FragmentId; 3]) -> FragmentId {
        let words = [
            ("if ", Precedence::Logic),
            (" then ", Precedence::Logic),
            (" else ", Precedence::Conditional),
        ];
        let pieces = words.into_iter().zip(parts);
        let pieces = pieces.flat_map(|((word, precedence), part)| {
            [word.into(), FragmentPart::Child(part, precedence)]
        });
        self.intern(Precedence::Conditional, pieces.collect())
    }

    /// Renders the fragments, naming long repeated ones with `generate_name`.
    pub fn render(
        &self,
        roots: &[FragmentId],
        mut generate_name: impl FnMut() -> String,
    ) -> RenderedFragments {
        let mut uses = vec![0; self.nodes.len()];
        for piece in self.nodes.iter().flat_map(|(_, pieces)| pieces) {
            if let FragmentPart::Child(part, _) = piece {
                uses[part.0] += 1;
            }
        }
        let mut is_root = vec![false; self.nodes.len()];
        roots.iter().for_each(|root| is_root[root.0] = true);
        let mut rendered = RenderedFragments { fragments: Vec::new(), names: Vec::new() };
        for (index, (_, pieces)) in self.nodes.iter().enumerate() {
            let mut fragment = self.render_fragment(pieces, &rendered.fragments);
            let length = fragment.text.len();
            let repeated = length > MAX_UNNAMED_LENGTH
                && length * uses[index].max(1) - length >= MIN_SAVED_CHARACTERS;
            if pieces.len() > 1
                && (repeated || length > MAX_INLINE_LENGTH && uses[index] > 0 && !is_root[index])
            {
                let free_variables: Vec<&str> =
                    fragment.free_variables.iter().map(String::as_str).collect();
                let name = if free_variables.is_empty() {
                    generate_name()
                } else {
                    format!("{}({})", generate_name(), free_variables.join(", "))
                };
                rendered.names.push((FragmentId(index), name.clone()));
                fragment.name = Some(name);
            }
            rendered.fragments.push(fragment);
        }
        rendered
    }

    fn render_fragment(
        &self,
        pieces: &[FragmentPart],
        earlier: &[RenderedFragment],
    ) -> RenderedFragment {
        let mut rendered = RenderedFragment::default();
        for piece in pieces {
            match piece {
                FragmentPart::Text(text) => rendered.text += text,
                FragmentPart::Variable(name) => {
                    rendered.text += name;
                    rendered.free_variables.insert(name.clone());
                }
                FragmentPart::Binder(variable) => {
                    _ = rendered.free_variables.remove(&earlier[variable.0].text)
                }
                FragmentPart::Child(part, min_precedence) => {
                    let RenderedFragment { text, name, free_variables } = &earlier[part.0];
                    rendered.free_variables.extend(free_variables.iter().cloned());
                    match name {
                        Some(name) => rendered.text += name,
                        None if self.nodes[part.0].0 < *min_precedence => {
                            rendered.text += &format!("({text})")
                        }
                        None => rendered.text += text,
                    }
                }
            }
        }
        rendered
    }
}

impl RenderedFragments {
    /// The text of `fragment`, in which children may appear by name.
    pub fn get_text(&self, fragment: FragmentId) -> &str {
        &self.fragments[fragment.0].text
    }
}

impl From<&str> for FragmentPart {
    fn from(text: &str) -> FragmentPart {
        FragmentPart::Text(text.to_owned())
    }
}

fn intersperse(
    parts: &[FragmentId],
    separator: &str,
    child_precedence: Precedence,
) -> Vec<FragmentPart> {
    parts
        .iter()
        .flat_map(|part| [separator.into(), FragmentPart::Child(*part, child_precedence)])
        .skip(1)
        .collect()
}
