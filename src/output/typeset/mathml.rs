//! Renders a `Math` tree as MathML Core.

use maud::{Markup, html};

use super::symbols::{INFINITY, INVISIBLE_TIMES, PARTIAL};
use super::tree::{Fence, Math};

impl Math {
    pub fn to_mathml(&self) -> Markup {
        html! {
            @match self {
                Math::Row(parts) => mrow { @for part in parts { (part.to_mathml()) } },
                Math::Name(name) | Math::Function(name) => {
                    // One letter is in italics unless told otherwise, and a Greek capital never is.
                    @let upright = matches!(self, Math::Function(_)) || name.starts_with(|c| ('Α'..='Ω').contains(&c));
                    mi mathvariant=[upright.then_some("normal")] { (name) }
                },
                Math::Number(digits) => mn { (digits) },
                // Ordinary spaces at the ends of a token are dropped.
                Math::Text(text) => mtext { (text.replace(' ', "\u{a0}")) },
                Math::Operator(INVISIBLE_TIMES) => mspace width="0.17em" {},
                Math::Operator(sign @ (INFINITY | PARTIAL)) => mi { (sign.0) },
                Math::Operator(sign) => mo stretchy="false" { (sign.0) },
                Math::Fraction(parts) => mfrac { (parts[0].to_mathml()) (parts[1].to_mathml()) },
                Math::Root(inside) => msqrt { (inside.to_mathml()) },
                Math::Scripts(base, Some(below), Some(above)) => {
                    msubsup { (base.to_mathml()) (below.to_mathml()) (above.to_mathml()) }
                },
                Math::Scripts(base, Some(below), None) => msub { (base.to_mathml()) (below.to_mathml()) },
                Math::Scripts(base, None, Some(above)) => msup { (base.to_mathml()) (above.to_mathml()) },
                Math::Scripts(base, None, None) => (base.to_mathml()),
                Math::Fenced(fence, inside) => {
                    @let (open, close) = match fence {
                        Fence::Round => ("(", ")"),
                        Fence::Bars => ("|", "|"),
                        Fence::Floor => ("⌊", "⌋"),
                    };
                    @let tall = inside.is_tall();
                    mrow { mo stretchy=(tall) { (open) } (inside.to_mathml()) mo stretchy=(tall) { (close) } }
                },
                Math::Cases(cases) => mrow {
                    mo { "{" }
                    mtable { @for case in cases { mtr { @for cell in case { mtd { (cell.to_mathml()) } } } } }
                },
            }
        }
    }
}
