//! Lays panels out in a grid, and draws them with plotters.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::figure::{Figure, elide_text, to_render_error};
use super::panel::{ColorRole, Layer, Mark, Panel, Point};
use crate::error::Error;
use crate::error::UsageError;

/// Plotters rounds to integer coordinates, so a pixel is this many of its units.
const UNITS_PER_PIXEL: u32 = 8;
/// In pixels, as are all lengths here.
const PANEL_SIZE: (u32, u32) = (350, 280);
/// A figure of one panel is larger, and has no heading, since a paper gives it a caption.
const SINGLE_PANEL_SIZE: (u32, u32) = (480, 340);
const HEADING_HEIGHT: u32 = 34;
const LINE_HEIGHT: f64 = 14.0;
/// The first is the one that the PNG has built in.
const FONTS: &str = "DejaVu Sans, Verdana, Helvetica, Arial, sans-serif";
const FONT_SIZE: f64 = 11.0;
/// An average character's width over the font's size.
const CHARACTER_WIDTH: f64 = 0.57;
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const SERIES: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
];
const DARK: RGBColor = RGBColor(40, 40, 40);
const GREY: RGBColor = RGBColor(130, 130, 130);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type DrawResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub fn render_figure(heading: &str, panels: &[Panel]) -> Result<Figure, Error> {
    if panels.is_empty() {
        return Err(UsageError::Unavailable {
            operation: "a plot",
            requirement: "a density of one variable, or a continuous parameter that has been estimated",
        }
        .into());
    }
    let (panel_size, heading_height) =
        if panels.len() == 1 { (SINGLE_PANEL_SIZE, 0) } else { (PANEL_SIZE, HEADING_HEIGHT) };
    let columns = if panels.len() == 4 { 2 } else { panels.len().min(3) };
    let (mut cells, mut height) = (Vec::new(), heading_height);
    for row in panels.chunks(columns) {
        for (column, panel) in (0..).zip(row) {
            cells.push((
                (column * panel_size.0, height),
                (panel_size.0, panel_size.1 + measure_risk_table(panel)),
            ));
        }
        height += panel_size.1 + row.iter().map(measure_risk_table).max().unwrap_or(0);
    }
    let width = panel_size.0 * columns as u32;
    let mut svg = String::new();
    let page =
        SVGBackend::with_string(&mut svg, (width * UNITS_PER_PIXEL, height * UNITS_PER_PIXEL))
            .into_drawing_area();
    draw_page(&page, if heading_height > 0 { heading } else { "" }, panels, &cells)
        .map_err(to_render_error)?;
    drop(page);
    let size = |by: u32| format!("width=\"{}\" height=\"{}\"", width * by, height * by);
    let joined = format!("{} stroke-linejoin=\"round\"", size(1));
    Ok(Figure { svg: svg.replacen(&size(UNITS_PER_PIXEL), &joined, 1) })
}

/// The upper left corner and the size of a panel.
type Cell = ((u32, u32), (u32, u32));

fn draw_page(page: &Area, heading: &str, panels: &[Panel], cells: &[Cell]) -> DrawResult {
    page.fill(&WHITE)?;
    let heading = elide_to_width(heading, 14.0, measure_area(page).0 - 24.0);
    page.draw_text(&heading, &create_font(14.0), (to_units(12.0), to_units(12.0)))?;
    let scale = |(x, y): (u32, u32)| (x * UNITS_PER_PIXEL, y * UNITS_PER_PIXEL);
    for (panel, (corner, size)) in panels.iter().zip(cells) {
        draw_panel(&page.clone().shrink(scale(*corner), scale(*size)), panel)?;
    }
    page.present()
}

/// The height of the panel's numbers at risk, with their title.
fn measure_risk_table(panel: &Panel) -> u32 {
    let line_count = panel.risk_table.len() + usize::from(!panel.risk_table.is_empty());
    (line_count as f64 * LINE_HEIGHT) as u32
}

fn measure_area(area: &Area) -> (f64, f64) {
    let (width, height) = area.dim_in_pixel();
    (f64::from(width / UNITS_PER_PIXEL), f64::from(height / UNITS_PER_PIXEL))
}

fn draw_panel(area: &Area, panel: &Panel) -> DrawResult {
    let (width, height) = measure_area(area);
    let table_top = height - f64::from(measure_risk_table(panel));
    let left = panel.y.max_label_length().max(5) as f64 * FONT_SIZE * CHARACTER_WIDTH + 36.0;
    let mut chart = ChartBuilder::on(area)
        .margin_left(to_units(8.0))
        .margin_top(to_units(if panel.subtitle.is_empty() { 28.0 } else { 40.0 }))
        .margin_right(to_units(18.0))
        .margin_bottom(to_units(8.0 + height - table_top))
        .x_label_area_size(to_units(38.0))
        .y_label_area_size(to_units(left - 8.0))
        .build_cartesian_2d(panel.x.clone(), panel.y.clone())?;
    let max_width = width - left - 8.0;
    let draw_caption = |text: &str, size: f64, colour: &RGBColor, top: f64| {
        let font = create_font(size).color(colour);
        area.draw_text(
            &elide_to_width(text, size, max_width),
            &font,
            (to_units(left), to_units(top)),
        )
    };
    draw_caption(&panel.title, 12.0, &DARK, 10.0)?;
    draw_caption(&panel.subtitle, FONT_SIZE - 1.0, &GREY, 25.0)?;

    let plot = chart.plotting_area().strip_coord_spec();
    let (plot_width, plot_height) = measure_area(&plot);
    for layer in &panel.layers {
        for points in panel.project_layer(layer) {
            let to_pixels = |(x, y): Point| {
                (x.clamp(0.0, 1.0) * plot_width, (1.0 - y.clamp(0.0, 1.0)) * plot_height)
            };
            draw_marks(
                &plot,
                panel,
                layer,
                &points.into_iter().map(to_pixels).collect::<Vec<_>>(),
            )?;
        }
    }
    chart
        .configure_mesh()
        .disable_mesh()
        .set_all_tick_mark_size(to_units(3.5))
        .axis_style(DARK.stroke_width(UNITS_PER_PIXEL * 3 / 4))
        .label_style(create_font(FONT_SIZE - 1.0))
        .axis_desc_style(create_font(FONT_SIZE))
        .x_desc(elide_to_width(&panel.x.format_title(), FONT_SIZE, max_width))
        .y_desc(elide_to_width(&panel.y.format_title(), FONT_SIZE, table_top - 40.0))
        .draw()?;

    if !panel.risk_table.is_empty() {
        draw_caption("Number at risk", FONT_SIZE - 1.0, &DARK, table_top - 6.0)?;
    }
    for (row, (color_role, counts)) in panel.risk_table.iter().enumerate() {
        let colour = choose_colour(*color_role, Mark::Line);
        let font =
            create_font(FONT_SIZE - 1.0).color(&colour).pos(Pos::new(HPos::Center, VPos::Top));
        let top = table_top - 6.0 + LINE_HEIGHT * (row + 1) as f64;
        for ((fraction, _), count) in panel.x.iter_ticks().zip(counts) {
            area.draw_text(count, &font, (to_units(left + fraction * plot_width), to_units(top)))?;
        }
    }
    draw_legend(&plot, panel)
}

/// Draws one polyline, bar or set of points of `layer`. `points` are in pixels.
fn draw_marks(area: &Area, panel: &Panel, layer: &Layer, points: &[Point]) -> DrawResult {
    let colour = choose_colour(layer.color_role, layer.mark);
    let stroke = |width: f64| colour.stroke_width(to_units(width) as u32);
    let points: Vec<(i32, i32)> =
        points.iter().map(|(x, y)| (to_units(*x), to_units(*y))).collect();
    let draw_circles = |radius: f64, style: ShapeStyle| {
        points.iter().try_for_each(|point| area.draw(&Circle::new(*point, to_units(radius), style)))
    };
    let alike = panel.layers.iter().filter(|other| other.mark == layer.mark);
    let (radius, opacity) = match alike.map(|other| other.points.len()).sum::<usize>() {
        0..=60 => (2.6, 0.9),
        61..=500 => (1.9, 0.65),
        _ => (1.4, 0.4),
    };
    match layer.mark {
        Mark::Line => area.draw(&PathElement::new(points, stroke(1.7))),
        Mark::ThinLine => area.draw(&PathElement::new(points, stroke(0.9))),
        Mark::Dashes => {
            let width = if matches!(layer.color_role, ColorRole::Series(_)) { 1.4 } else { 1.0 };
            area.draw(&DashedPathElement::new(points, to_units(5.0), to_units(4.0), stroke(width)))
        }
        Mark::Area => area.draw(&Polygon::new(points, colour.filled())),
        Mark::Bars => [colour.filled(), WHITE.stroke_width(UNITS_PER_PIXEL / 2)]
            .into_iter()
            .try_for_each(|style| area.draw(&Rectangle::new([points[0], points[1]], style))),
        Mark::Dots => draw_circles(radius, colour.mix(opacity).filled()),
        Mark::FaintDots => draw_circles(0.8 * radius, colour.mix(0.45 * opacity).filled()),
        Mark::Markers => draw_circles(3.6, colour.filled()),
        Mark::Rings => {
            draw_circles(1.1 * radius, colour.mix(opacity).stroke_width(UNITS_PER_PIXEL))
        }
        Mark::Ticks => points.iter().try_for_each(|&(x, y)| {
            area.draw(&PathElement::new(
                [(x, y - to_units(2.5)), (x, y + to_units(2.5))],
                stroke(0.9),
            ))
        }),
    }
}

/// Draws the legend near the corner where it covers the fewest points, with the top layer first.
fn draw_legend(area: &Area, panel: &Panel) -> DrawResult {
    const KEY_WIDTH: f64 = 22.0;
    let (area_width, area_height) = measure_area(area);
    let short =
        |label: &String| elide_to_width(label, FONT_SIZE - 1.0, area_width - 2.0 * KEY_WIDTH);
    let entries: Vec<(&Layer, String)> = panel
        .layers
        .iter()
        .rev()
        .filter_map(|layer| Some((layer, short(layer.label.as_ref()?))))
        .collect();
    let longest = entries.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
    let width = KEY_WIDTH + longest as f64 * (FONT_SIZE - 1.0) * CHARACTER_WIDTH + 6.0;
    let height = LINE_HEIGHT * entries.len() as f64 + 6.0;
    let marks: Vec<Point> =
        panel.layers.iter().flat_map(|layer| panel.project_layer(layer)).flatten().collect();
    let count_covered = |&(left, top): &Point| {
        let covers = |(x, y): &&Point| {
            (left..=left + width).contains(&(x * area_width))
                && (top..=top + height).contains(&((1.0 - y) * area_height))
        };
        marks.iter().filter(covers).count()
    };
    let (right, bottom) = (area_width - width, area_height - height);
    let corners =
        [0.0, bottom, 0.15 * bottom, 0.85 * bottom].map(|top| [(right, top), (6.0, top)]).concat();
    let (left, top) = corners.into_iter().min_by_key(count_covered).unwrap_or_default();
    if !entries.is_empty() {
        let corners = [(left - 3.0, top), (left + width, top + height - 6.0)];
        area.draw(&Rectangle::new(
            corners.map(|(x, y)| (to_units(x), to_units(y))),
            WHITE.mix(0.8).filled(),
        ))?;
    }
    for (row, (layer, label)) in entries.iter().enumerate() {
        let y = top + LINE_HEIGHT * (row as f64 + 0.5);
        let key = match layer.mark {
            Mark::Line | Mark::ThinLine | Mark::Dashes => vec![(left, y), (left + 16.0, y)],
            Mark::Bars => vec![(left, y - 4.0), (left + 16.0, y + 4.0)],
            _ => vec![(left + 8.0, y)],
        };
        draw_marks(area, panel, layer, &key)?;
        area.draw_text(
            label,
            &create_font(FONT_SIZE - 1.0).pos(Pos::new(HPos::Left, VPos::Center)),
            (to_units(left + KEY_WIDTH), to_units(y)),
        )?;
    }
    Ok(())
}

fn choose_colour(color_role: ColorRole, mark: Mark) -> RGBAColor {
    match (color_role, mark) {
        (ColorRole::Data, Mark::Bars) => RGBColor(200, 204, 209).into(),
        (ColorRole::Data, _) => DARK.into(),
        (ColorRole::Reference, _) => GREY.into(),
        (ColorRole::Series(index), _) => {
            SERIES[index % SERIES.len()].mix(if mark == Mark::Area { 0.15 } else { 1.0 })
        }
    }
}

fn to_units(pixels: f64) -> i32 {
    (pixels * f64::from(UNITS_PER_PIXEL)) as i32
}

fn create_font(pixels: f64) -> TextStyle<'static> {
    /// Plotters takes a line's height, and divides it by this for the font's size.
    const LEADING: f64 = 1.24;
    (FONTS, pixels * LEADING * f64::from(UNITS_PER_PIXEL)).into_font().color(&DARK)
}

fn elide_to_width(text: &str, size: f64, max_width: f64) -> String {
    elide_text(text, (max_width / (size * CHARACTER_WIDTH)) as usize)
}
