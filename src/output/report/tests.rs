use crate::{Model, Options, Table};

const MARKUP_NAME: &str = "<script>alert(1)</script>";

fn render_fit_page(model: &str, column: &str) -> String {
    let model = Model::parse(model).unwrap();
    let data = Table::new().with_numbers(column, vec![1.0, 2.0, 4.0]).unwrap();
    let (fit, diagnostics) = model.diagnose(&data, &Options::default()).unwrap();
    super::fit(&model, &fit, &diagnostics, &format!("mlec fit --column '{column}'")).unwrap()
}

#[test]
fn names_stay_text_and_nothing_is_loaded() {
    let model = format!(
        "# {MARKUP_NAME}\nparam `{MARKUP_NAME}r` > 0\n`{MARKUP_NAME}` ~ exponential(`{MARKUP_NAME}r`)"
    );
    let page = render_fit_page(&model, MARKUP_NAME);
    assert!(
        page.contains("<svg") && page.contains("<mi>&lt;script&gt;alert(1)&lt;/script&gt;</mi>")
    );
    for loading in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(loading), "{loading}");
    }
}

#[test]
fn the_model_is_typeset() {
    let model = "data x in (0, inf)\nparam theta_1 > 0\nlet z = x / theta_1\ndensity = if z > 0 then 2 * z * exp(-z^2) / theta_1 else 0";
    let page = render_fit_page(model, "x");
    let formulas = page.split("<math").skip(1).filter_map(|rest| rest.split_once("</math>"));
    insta::assert_snapshot!(
        formulas.map(|(math, _)| format!("<math{math}</math>\n")).collect::<String>()
    );
}

#[test]
fn a_fit_with_nothing_to_draw_still_has_a_page() {
    let page = render_fit_page("param k in {1, 2}\nloglik = -(x - k)^2", "x");
    assert!(page.contains("<table") && !page.contains("<svg"));
}
