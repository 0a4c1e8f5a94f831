//! Runs the commands and models in the README and `docs/`, so that they stay correct.
//!
//! `UPDATE_DOCS=1 cargo test documentation` rewrites the output that they show, and the list of
//! models.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use mlec::{Model, Options, built_in_models};

use crate::support::cli::run_mlec_in;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn list_files(directory: &str) -> Vec<PathBuf> {
    fs::read_dir(Path::new(ROOT).join(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .collect()
}

fn assert_file_equals(path: &Path, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, expected).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), expected, "{} is out of date", path.display());
}

/// A `model` block must be a density, and is saved if it has a name. In an `sh` block each `mlec`
/// line must succeed. In a `console` block each `$ mlec` line is followed by its output.
fn run_code_block(kind: &str, body: &str, directory: &Path) -> String {
    if let Some(name) = kind.strip_prefix("model") {
        Model::parse(body)
            .and_then(|model| model.check(None, &Options::default()))
            .unwrap_or_else(|error| panic!("{body}{error}"));
        if !name.is_empty() {
            fs::write(directory.join(name.trim()), body).unwrap();
        }
    } else if kind == "sh" {
        body.lines()
            .filter(|line| line.starts_with("mlec "))
            .for_each(|line| drop(run_mlec_in(directory, line).expect_success()));
    } else if kind == "console" {
        let shown =
            |line: &str| format!("$ {line}\n{}", run_mlec_in(directory, line).expect_success());
        return body
            .lines()
            .filter_map(|line| line.strip_prefix("$ "))
            .map(shown)
            .collect::<Vec<_>>()
            .join("\n");
    }
    body.to_owned()
}

#[test]
fn commands_and_models_work_as_shown() {
    let directory = tempfile::tempdir().unwrap();
    for copied in ["examples", "models"] {
        fs::create_dir(directory.path().join(copied)).unwrap();
        list_files(copied).iter().for_each(|file| {
            fs::copy(file, directory.path().join(file.strip_prefix(ROOT).unwrap())).unwrap();
        });
    }
    fs::copy(Path::new(ROOT).join("data.txt"), directory.path().join("data.txt")).unwrap();
    let pages = list_files("docs")
        .into_iter()
        .filter(|path| path.extension() == Some("md".as_ref()) && !path.ends_with("models.md"));
    for page in pages.chain([Path::new(ROOT).join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let part =
            |(index, part): (usize, &str)| match part.split_once('\n').filter(|_| index % 2 == 1) {
                Some((kind, body)) => {
                    format!("{kind}\n{}", run_code_block(kind, body, directory.path()))
                }
                None => part.to_owned(),
            };
        assert_file_equals(
            &page,
            &text.split("```").enumerate().map(part).collect::<Vec<_>>().join("```"),
        );
    }
}

#[test]
fn model_list_matches_the_model_files() {
    let mut page = String::from(
        "# Built-in models\n\nEach is an ordinary file in `models/`, from which this page is generated. `mlec models NAME`\nprints one to copy. Arguments are in the order shown.\n\n| Model | Support | Description |\n|---|---|---|\n",
    );
    for (name, text) in built_in_models() {
        let declared = |keyword| text.lines().filter_map(move |line| line.strip_prefix(keyword));
        let model = Model::built_in(name).unwrap();
        let parameters = model.check(None, &Options::default()).unwrap().parameters;
        let arguments: Vec<&str> =
            declared("given ").chain(parameters.iter().map(String::as_str)).collect();
        let (arguments, support) = (arguments.join(", "), declared("data ").collect::<String>());
        writeln!(
            page,
            "| `{name}({arguments})` | `{support}` | {} |",
            model.description().replace('*', "\\*").replace('|', "\\|")
        )
        .unwrap();
    }
    assert_file_equals(&Path::new(ROOT).join("docs/models.md"), &page);
}
