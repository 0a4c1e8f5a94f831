use resvg::tiny_skia::Pixmap;

use super::axis::{Axis, Scale};
use super::draw;
use super::panel::{ColorRole, Layer, Mark, Panel};

fn format_axis(scale: Scale, lo: f64, hi: f64) -> String {
    let axis = Axis::new("x", scale, [lo, hi].into_iter(), false);
    format!("{}: {}", axis.format_title(), axis.labels().join(" "))
}

#[test]
fn labels_are_short_at_any_magnitude() {
    assert_eq!(format_axis(Scale::Linear, -1.0, 2.0), "x: −1.0 −0.5 0.0 0.5 1.0 1.5 2.0");
    assert_eq!(format_axis(Scale::Linear, 1e-9, 6e-9), "x (×10⁻⁹): 1 2 3 4 5 6");
    assert_eq!(
        format_axis(Scale::Linear, 1e9 - 3.0, 1e9 + 3.0),
        "x − 1000000000: −3 −2 −1 0 1 2 3"
    );
    assert_eq!(format_axis(Scale::Integer, 0.0, 1.0), "x: 0 1");
    assert_eq!(format_axis(Scale::Log, 1e-9, 1e-6), "x: 10⁻⁹ 10⁻⁸ 10⁻⁷ 10⁻⁶");
    assert_eq!(format_axis(Scale::Asinh(1.0), -200.0, 200.0), "x: −100 −10 0 10 100");
}

#[test]
fn any_range_is_drawn_with_distinct_finite_labels() {
    let edge_cases = [
        0.0,
        5e-324,
        1e-305,
        -1e-9,
        1.0,
        1f64.next_up(),
        1e9,
        1e9 + 1e-3,
        f64::MAX,
        f64::MIN,
        f64::INFINITY,
        f64::NAN,
    ];
    for scale in [Scale::Linear, Scale::Integer, Scale::Log, Scale::Asinh(1.0)] {
        for (a, b) in edge_cases.into_iter().flat_map(|a| edge_cases.map(|b| (a, b))) {
            let marks = [
                Mark::Line,
                Mark::Ticks,
                Mark::Rings,
                Mark::Dashes,
                Mark::Dots,
                Mark::Bars,
                Mark::Area,
            ];
            let layers = marks.map(|mark| {
                Layer::new(mark, ColorRole::Data, [(a, b), (b, a)]).with_label("layer")
            });
            let panel = Panel::new("", ("x", scale), ("y", scale), layers.into());
            let labels = panel.x.labels();
            assert!(
                labels.array_windows().all(|[left, right]| left != right),
                "{a} to {b}: {labels:?}"
            );
            let figure = draw::render_figure("", &[panel]).unwrap();
            assert!(!figure.svg().contains("NaN") && !figure.svg().contains("inf"), "{a} to {b}");
            assert!(figure.svg().len() < 20_000, "{a} to {b}");
        }
    }
}

#[test]
fn a_line_is_cut_at_the_edges_and_at_gaps() {
    let line = [(0.0, 0.0), (1.0, 1.0), (f64::NAN, 0.0), (0.5, 0.5), (0.5, f64::INFINITY)];
    let scale = ("", Scale::Linear);
    let panel = Panel::new("", scale, scale, vec![Layer::new(Mark::Line, ColorRole::Data, line)]);
    let polylines = panel.project_layer(&panel.layers[0]);
    assert_eq!(polylines.len(), 2);
    assert!((polylines[1][1].1 - 1.0).abs() < 1e-9);
}

#[test]
fn a_replaced_axis_title_keeps_its_power_of_ten() {
    let layer =
        Layer::new(Mark::Dots, ColorRole::Data, [(1e-9, 0.0), (6e-9, 1.0)]).with_label("dose");
    let mut panel = Panel::new("", ("dose", Scale::Linear), ("y", Scale::Linear), vec![layer]);
    assert_eq!(panel.replace_label("dose", "Dose"), 2);
    assert_eq!(panel.x.format_title(), "Dose (×10⁻⁹)");
}

#[test]
fn names_stay_text_and_are_drawn_with_the_built_in_font() {
    let count_dark_pixels = |heading: &str| {
        let panel = Panel::new(heading, ("", Scale::Linear), ("", Scale::Linear), Vec::new());
        let figure = draw::render_figure(heading, &[panel]).unwrap();
        assert!(!figure.svg().contains("<script"));
        let image = Pixmap::decode_png(&figure.png().unwrap()).unwrap();
        image.pixels().iter().filter(|pixel| pixel.red() < 128).count()
    };
    assert!(count_dark_pixels("<script>&σ\u{1}\u{ffff}</script>") > count_dark_pixels("") + 500);
}
