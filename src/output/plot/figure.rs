//! A rendered plot, and its conversion to PNG.

use resvg::{tiny_skia, usvg};

use crate::error::Error;
use crate::error::UsageError;
use crate::output::terminal::printable;

/// PNG pixels per SVG pixel: about 300 dpi at page width.
const PNG_SCALE: f32 = 2.0;

/// A rendered plot.
#[derive(Clone, Debug)]
pub struct Figure {
    pub(super) svg: String,
}

impl Figure {
    /// An SVG document, which can also be embedded in HTML.
    pub fn svg(&self) -> &str {
        &self.svg
    }

    /// A PNG file's bytes. The font is built in, so every machine draws the same.
    pub fn png(&self) -> Result<Vec<u8>, Error> {
        let font = usvg::FontdbResolver::new(|| {
            let mut fonts = usvg::fontdb::Database::new();
            fonts.load_font_data(dejavu::sans::regular().to_vec());
            fonts
        });
        let resolvers = usvg::Resolvers { font: &font, ..usvg::Resolvers::default() };
        let tree = usvg::Tree::from_str(&self.svg, &usvg::Options::default(), &resolvers)
            .map_err(to_render_error)?;
        let pixels = |length: f32| (length * PNG_SCALE) as u32;
        let canvas =
            tiny_skia::Pixmap::new(pixels(tree.size().width()), pixels(tree.size().height()));
        let mut canvas = canvas.ok_or_else(|| to_render_error("it has no area"))?;
        resvg::render(
            &tree,
            usvg::Transform::from_scale(PNG_SCALE, PNG_SCALE),
            &mut canvas.as_mut(),
        );
        canvas.encode_png().map_err(to_render_error)
    }
}

/// Makes `text` valid in XML, and elides its middle beyond `max_length` characters.
pub(super) fn elide_text(text: &str, max_length: usize) -> String {
    let allowed = |c: &char| !matches!(c, '\u{fffe}' | '\u{ffff}');
    let mut characters: Vec<char> = printable(text).chars().filter(allowed).collect();
    if characters.len() > max_length {
        characters
            .splice(max_length / 2..characters.len() - max_length.saturating_sub(1) / 2, ['…']);
    }
    characters.into_iter().collect()
}

pub(super) fn to_render_error(reason: impl ToString) -> Error {
    UsageError::PlotFailed { reason: reason.to_string() }.into()
}
