//! Small files as people save them.

use super::*;

fn check_with_defaults(cases: &[(&str, &str)]) {
    check_cases(&ReadOptions::default(), cases);
}

#[test]
fn reads_single_samples() {
    check_with_defaults(&[
        ("1.5\n-2\n3", "1: 1.5 -2 3"),
        ("7", "1: 7"),
        ("1.5\r-2\r3\r", "1: 1.5 -2 3"),
        ("1.5,\n-2,\n3\n", "1: 1.5 -2 3"),
        ("1.5, -2, NA, 3", "1: 1.5 -2 NaN 3"),
        ("120,135,150,142\n", "1: 120 135 150 142"),
        ("12,5 3,25 7,1\n", "1: 12.5 3.25 7.1"),
        ("12,5, 3,25, 7,1\n", "f, line 1: `12,5, 3,25, 7,1` may be"),
        ("heights\n1.5 2 3\n", "1: 1.5 2 3"),
        ("body mass\n1.5\n2\n", "body mass: 1.5 2"),
        ("weight, kg\n1.5\n2\n", "weight, kg: 1.5 2"),
        ("Growth trial 2019\nx\n1\n2\n", "x: 1 2"),
        ("Trial\n\nx\n1\n2\n", "x: 1 2"),
        ("# 2 trays\n1 # first\n\n#2\n#N/A\n3\n", "1: 1 NaN 3"),
        ("\"Trial\"\n\"\"\n\"x\"\n1\n2\n", "x: 1 2"),
        ("\"\"\n1\n2\n", "1: NaN 1 2"),
        ("g\ncafe\u{301}\ncafé\n", "g: 'café' 'café'"),
        ("NA\n1\n2\n", "1: NaN 1 2"),
        ("x\n\"\"\n1\n", "x: NaN 1"),
        ("TRUE\nno\nYes\n", "1: 1 0 1"),
        ("inf\n1\n", "1: inf 1"),
    ]);
}

#[test]
fn reads_tables() {
    let ab = "a: 1 3 | b: 2.5 4";
    check_with_defaults(&[
        ("a,b\n1,2.5,\n3,4,\n", ab),
        ("a,b,\n1,2.5\n3,4\n", ab),
        ("a,b,,\n1,2.5,,\n,,,\n3,4,,\n", ab),
        (",a,b\n,1,2.5\n,3,4\n", ab),
        ("a | b\n--|---\n1 | 2.5\n3 | 4\n", ab),
        ("a,b\n(cm),[kg]\n1,2.5\n3,4\n", ab),
        ("sep=;\na;b\n1;2,5\n3;4\n", ab),
        ("Trial,\n2019,\n,\na,b\n1,2.5\n3,4\n", ab),
        ("Growth trial\na b\n1 2.5\n3 4\n", ab),
        ("Trial, May\nYear:,2019\na,b\n1,2.5\n3,4\n", ab),
        ("# a b\n1 2.5\n3 4\n", ab),
        ("a\t\tb\n1\t2.5\n3\t\t4\n", ab),
        ("\"\",\"a\",\"b\"\n\"1\",1,2.5\n\"2\",3,4\n", ab),
        ("\"a\" \"b\"\n\"p\" 1 2.5\n\"q\" 3 4\n", ab),
        ("a b\n1 1 2.5\n2 3 4\n", ab),
        ("\"x\"\n\"1\" 2.5\n\"2\" 4\n", "x: 2.5 4"),
        ("x\n1 234\n2 345\n", "x: 234 345"),
        (",0\n0,2.5\n1,4\n", "0: 2.5 4"),
        ("#,x\n1,2.5\n2,4\n", "#: 1 2 | x: 2.5 4"),
        ("id,x\n#1,2.5\n#2,4\n", "id: '#1' '#2' | x: 2.5 4"),
        ("no,inf,x\n1,2,3\n", "no: 1 | inf: 2 | x: 3"),
        ("a,b\n1,2\n", "a: 1 | b: 2"),
        ("site,2019,2020\np,1,2\nq,3,4\n", "site: 'p' 'q' | 2019: 1 3 | 2020: 2 4"),
        (
            "body mass  site\n1.5        far east\n2          west\n",
            "body mass: 1.5 2 | site: 'far east' 'west'",
        ),
        ("id,site name\n1,plot 44\n2,plot 45\n", "id: 1 2 | site name: 'plot 44' 'plot 45'"),
        ("1\tplot 4\n2\tplot 5\n", "1: 1 2 | 2: 'plot 4' 'plot 5'"),
        ("a,b\np,q\nr,s\n", "a: 'p' 'r' | b: 'q' 's'"),
        ("Year,2019\n\ng,x\np,1\nq,2\nr,3\n", "g: 'p' 'q' 'r' | x: 1 2 3"),
        ("g,x\np,\nq,2\n", "g: 'p' 'q' | x: NaN 2"),
        ("p,\nq,2\nr,3\n", "1: 'p' 'q' 'r' | 2: NaN 2 3"),
        ("g,x\n5\" pipe,1\n\"a, \"\"b\"\"\nc\",2\n", "g: '5\" pipe' 'a, \"b\"\nc' | x: 1 2"),
        ("g,x\nyes,1\nno,2\nmaybe,3\n", "g: 'yes' 'no' 'maybe' | x: 1 2 3"),
    ]);
}

#[test]
fn infers_decimal_separators() {
    check_with_defaults(&[
        ("x\n12,5\n3,25\n", "x: 12.5 3.25"),
        ("12,5\n9\n3,25\n", "1: 12.5 9 3.25"),
        ("x\n1.234\n2.345\n", "x: 1.234 2.345"),
        ("x\n1.234\n2,5\n", "x: 1234 2.5"),
        ("x\n1,234\n2,345.5\n", "x: 1234 2345.5"),
        ("x\n1 234\n987\n", "x: 1234 987"),
        ("a;b\n1,234;0,5\n", "a: 1.234 | b: 0.5"),
        ("a, cm;b, kg\n1,5;2,5\n", "a, cm: 1.5 | b, kg: 2.5"),
        ("g x\np 12,5\nq 3,25\n", "g: 'p' 'q' | x: 12.5 3.25"),
        ("12,5\n3,25\n", "f, line 1: `12,5` may be one number or two"),
        ("x\n987\n1,234\n", "f, line 3, column `x`: `1,234` may have"),
        ("a;b\n1.234;2\n", "f, line 2, column `a`: `1.234` may have"),
        ("x\n1.234\n987\n2.345\n876\n3.456\n765\n", "f, line 2, column `x`: `1.234` may have"),
        ("x\n1.5\n2,5\n3.5\n", "f, line 3, column `x`: `2,5` does not have"),
    ]);
    assert_eq!(format_table("1,23\n2,26\n", &ReadOptions::default(), &["2"]), "2: 23 26");
}

#[test]
fn reports_every_invalid_row() {
    check_with_defaults(&[
        ("x\noops\n1\n2\n", "f, line 2, column `x`: `oops`"),
        ("g,x\np,oops\nq,1\nr,2\n", "f, line 2, column `x`: `oops`"),
        ("a,b,c\ncm,kg,s\n1,2,3\n4,5,6\n", "f, line 2, column `a`: `cm`"),
        ("12.5x\n1\n2\n", "f, line 1, column `1`: `12.5x`"),
        ("1,p,oops,4\n2,q,3,5\n3,r,4,6\n", "f, line 1, column `3`: `oops`"),
        ("x\n1\n#DIV/0!\n2\n", "f, line 3, column `x`: `#DIV/0!`"),
        ("1,2,oops,4\n", "f, line 1, column `1`: `oops`"),
        ("a,b\n1,2\n3\n4,5\n", "f, line 3: the row `3` ends before column `b`"),
        ("a,b,c\n1,2\n3,4\n", "f, line 2: the row `1,2` ends before column `c`"),
        ("p,1\nq,2,3\nr,4,5\n", "f, line 1: the row `p,1` ends"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "f, line 3: the row `3,4,5` has 3 fields, not 2"),
        ("id,x\n1,12,5\n2,3,25\n", "f, line 2: the row `1,12,5` has 3 fields"),
        ("1 2 3\n4 5 6\n7\n", "f, line 3: the row `7` ends"),
        ("x\n120 135 150\n142 130 111\n", "1: 120 142 | 2: 135 130 | 3: 150 111"),
        ("g,x\np,1\n#4,2\nq,3\n", "f, line 3: `#4,2` may be a comment or a row"),
        ("g,x\np,1\nq,2\nTotal,3\n", "f, line 4, column `x`: the value is the total"),
        ("g,x\np,1\n\"q,2\nr,3\n", "f, line 3: a quote opens here"),
        ("g,x\np,1\n\"q,2\n\"r\",3\n", "f, line 3: a quoted value spans"),
        ("", "f has no rows"),
        ("a,b\n", "f has no rows"),
        ("# nothing\n\n", "f has no rows"),
        ("1\x00.\x005\x00\n\x002\x00\n\x00", "f is not text"),
    ]);
}

#[test]
fn options_override_inference() {
    let none = ReadOptions::default;
    check_cases(
        &ReadOptions { decimal: Some(','), ..none() },
        &[("12,5\n1,234\n", "1: 12.5 1.234")],
    );
    check_cases(&ReadOptions { decimal: Some('.'), ..none() }, &[("x\n1,234\n", "x: 1234")]);
    check_cases(
        &ReadOptions { delimiter: Some(','), ..none() },
        &[("12,5\n3,25\n", "1: 12 3 | 2: 5 25")],
    );
    check_cases(
        &ReadOptions { skip: 2, ..none() },
        &[("5\n\"\nx\n1\n?\n2\n", "f, line 5, column `x`")],
    );
    check_cases(&ReadOptions { no_header: true, ..none() }, &[("p\nq\n", "1: 'p' 'q'")]);
    let missing = vec!["?".to_owned(), "-99".to_owned()];
    check_cases(&ReadOptions { missing, ..none() }, &[("?\n-99.0\n1\n", "1: NaN NaN 1")]);
    check_cases(
        &ReadOptions { pooled: true, ..none() },
        &[
            ("Heights of 6 plants\n1 2 3\n4 5\n6\n", "1: 1 2 3 4 5 6"),
            ("1.5,2,3,\n4,NA\n", "1: 1.5 2 3 4 NaN"),
            ("\"\",\"a\",\"b\"\n\"1\",5,6\n\"2\",7,8\n", "1: 5 6 7 8"),
            ("1 oops 3 4\n4 5\n6 7\n", "f, line 1, column `1`: `oops`"),
            ("1,5\n2,5\n", "f, line 1: `1,5` may be one number or two"),
        ],
    );
}

#[test]
fn invalid_utf8_matters_only_in_used_columns() {
    let (text, options) = (b"g,x\ncaf\xe9,1\nth\xe9,2\n", ReadOptions::default());
    assert_eq!(format_table(text, &options, &["x"]), "x: 1 2");
    assert!(
        format_table(text, &options, &["g"])
            .starts_with("f, line 2, column `g`: `caf\u{fffd}` is not UTF-8")
    );
}

#[test]
fn numeric_levels_are_in_numeric_order() {
    let text = b"g;x\n10;1\n0,5;2\n9;3\n9,0;4\n";
    let table = read_table(text, &ReadOptions::default(), &["g"], Kind::Labels, 9).unwrap();
    let expected =
        Labels { codes: vec![2, 0, 1, 1], levels: ["0.5", "9", "10"].map(String::from).into() };
    assert!(
        matches!(&*table.get(0, Kind::Labels).unwrap(), Column::Labels(actual) if *actual == expected)
    );
}

#[test]
fn converts_dates_and_quantities() {
    check_with_defaults(&[
        ("day,x\n1970-01-02,1\nNA,2\n1970-01-03 12:00,4\n", "day: 1 NaN 2.5 | x: 1 2 4"),
        ("day\n2 Jan 1970\n3 Jan 1970\n", "day: 1 2"),
        ("dose\n5 mg\n10 mg\n", "dose: 5 10"),
        ("x;dose\n1;1.250 mg\n2;5 mg\n", "f, line 2, column `dose`: `1.250 mg` may have"),
        ("x,day\n1,01/02/2020\n2,03/02/2020\n", "f, line 2, column `day`: `01/02/2020` may have"),
        ("x,g\n1,male\n2,Male\n4,male\n", "f, line 3, column `g`: `Male` and `male` may be"),
    ]);
}

#[test]
fn dates_as_labels_are_in_iso_format_and_order() {
    let text = b"g,x\n13/02/2020,1\n14/01/2020,2\n";
    let table = read_table(text, &ReadOptions::default(), &["g"], Kind::Labels, 9).unwrap();
    let expected =
        Labels { codes: vec![1, 0], levels: vec!["2020-01-14".into(), "2020-02-13".into()] };
    assert!(
        matches!(&*table.get(0, Kind::Labels).unwrap(), Column::Labels(actual) if *actual == expected)
    );
}

#[test]
fn reports_rows_that_may_not_be_data() {
    let with_footer = "g,x\np,1.5\nq,2.5\nr,5\nMean,3\n\nSource: survey,\n";
    check_with_defaults(&[
        (with_footer, "f, line 5, column `x`: the value is the mean"),
        ("0,1\n1.5,4.5\n2.5,5.5\n", "f, line 1: `0 1` may be a header"),
        ("0\n1.5123\n2.5321\n", "f, line 1: `0` may be a header"),
        ("3\n1.5\n2.25\n", "1: 3 1.5 2.25"),
        ("x\n1.200\n2.350\n950\n", "f, line 2, column `x`: `1.200` may have"),
    ]);
    let keep_all = ReadOptions { skip_footer: Some(0), ..ReadOptions::default() };
    assert_eq!(format_table(with_footer, &keep_all, &["x"]), "x: 1.5 2.5 5 3 NaN");
}

#[test]
fn finds_names_in_either_header_row() {
    let options = ReadOptions::default();
    assert_eq!(format_table("x,y\nkg,m\n1,1.5\n2,2.5\n", &options, &["y"]), "m: 1.5 2.5");
    assert_eq!(
        format_table("# of visits,y\n0,1\n1,2\n", &options, &["# of visits"]),
        "of visits: 0 1"
    );
}
