//! The layout tree of a typeset formula.

use super::symbols::{self, Glyph};

/// The approximate number of symbols that fit on a line after the left side.
const LINE_WIDTH: usize = 56;

#[derive(Clone, Debug)]
pub enum Math {
    Row(Vec<Math>),
    /// In italics if it is one letter, and upright otherwise.
    Name(String),
    Number(String),
    Text(String),
    /// A function's name, upright.
    Function(String),
    Operator(Glyph),
    Fraction(Box<[Math; 2]>),
    Root(Box<Math>),
    /// A base, its subscript and its superscript.
    Scripts(Box<Math>, Option<Box<Math>>, Option<Box<Math>>),
    Fenced(Fence, Box<Math>),
    /// Values and their conditions.
    Cases(Vec<[Math; 2]>),
}

#[derive(Clone, Copy, Debug)]
pub enum Fence {
    Round,
    Bars,
    Floor,
}

impl Math {
    /// Breaks a long sum before a sign.
    pub fn split_lines(self) -> Vec<Math> {
        let Math::Row(parts) = self else { return vec![self] };
        let is_sign = |part: &Math| matches!(part, Math::Operator(symbols::PLUS | symbols::MINUS));
        let (mut lines, mut line, mut width) = (Vec::new(), Vec::new(), 0);
        for term in parts.chunk_by(|_, next| !is_sign(next)) {
            let more: usize = term.iter().map(Math::estimate_width).sum();
            if width > 0 && width + more > LINE_WIDTH {
                lines.push(Math::Row(std::mem::take(&mut line)));
                width = 0;
            }
            line.extend_from_slice(term);
            width += more;
        }
        lines.push(Math::Row(line));
        lines
    }

    fn estimate_width(&self) -> usize {
        match self {
            Math::Row(parts) => parts.iter().map(Math::estimate_width).sum(),
            Math::Name(text) | Math::Number(text) | Math::Text(text) | Math::Function(text) => {
                text.chars().count()
            }
            Math::Operator(_) => 1,
            Math::Fraction(parts) => parts[0].estimate_width().max(parts[1].estimate_width()),
            Math::Root(inside) | Math::Fenced(_, inside) => inside.estimate_width() + 2,
            Math::Scripts(base, subscript, superscript) => {
                base.estimate_width()
                    + subscript
                        .iter()
                        .chain(superscript)
                        .map(|s| s.estimate_width())
                        .max()
                        .unwrap_or(0)
            }
            Math::Cases(cases) => cases
                .iter()
                .map(|[a, b]| a.estimate_width() + b.estimate_width())
                .max()
                .unwrap_or(0),
        }
    }

    /// Whether enclosing brackets must stretch.
    pub(super) fn is_tall(&self) -> bool {
        match self {
            Math::Row(parts) => parts.iter().any(Math::is_tall),
            Math::Fraction(_)
            | Math::Cases(_)
            | Math::Operator(symbols::SUM | symbols::INTEGRAL) => true,
            Math::Root(inside) | Math::Fenced(_, inside) | Math::Scripts(inside, ..) => {
                inside.is_tall()
            }
            _ => false,
        }
    }

    pub(super) fn parenthesize(self) -> Math {
        Math::Fenced(Fence::Round, Box::new(self))
    }

    pub(super) fn with_superscript(self, script: Math) -> Math {
        match self {
            Math::Scripts(base, subscript, None) => {
                Math::Scripts(base, subscript, Some(Box::new(script)))
            }
            base => Math::Scripts(Box::new(base), None, Some(Box::new(script))),
        }
    }

    pub(super) fn with_subscript(self, script: Math) -> Math {
        Math::Scripts(Box::new(self), Some(Box::new(script)), None)
    }

    pub(super) fn from_list(items: impl IntoIterator<Item = Math>) -> Math {
        let parts = items.into_iter().flat_map(|item| [Math::Operator(symbols::COMMA), item]);
        Math::Row(parts.skip(1).collect())
    }
}
