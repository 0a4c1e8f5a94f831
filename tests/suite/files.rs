//! Output files and pipes.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use tempfile::TempDir;

use crate::support::cli::{CASES, build_command, capture_output, run_mlec, run_mlec_in};

const DATA: &str = "1.5\n2.5\n4\n3\n";

/// Creates a directory with `data.txt` and `mine.model`.
fn create_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("data.txt"), DATA).unwrap();
    run_mlec_in(directory.path(), "mlec models normal -o mine.model").expect_success();
    directory
}

fn read_file(directory: &TempDir, name: &str) -> String {
    fs::read_to_string(directory.path().join(name)).unwrap()
}

#[test]
fn output_file_matches_standard_output() {
    let directory = create_directory();
    let line = "mlec fit mine.model data.txt";
    assert_eq!(run_mlec_in(directory.path(), &format!("{line} -o fit.txt")).expect_success(), "");
    assert_eq!(
        read_file(&directory, "fit.txt"),
        run_mlec_in(directory.path(), line).expect_success()
    );
}

#[test]
fn failure_preserves_the_existing_file() {
    let directory = create_directory();
    fs::write(directory.path().join("fit.txt"), "old").unwrap();
    assert_eq!(run_mlec_in(directory.path(), "mlec fit bernoulli data.txt -o fit.txt").status, 2);
    assert_eq!(read_file(&directory, "fit.txt"), "old");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 3);
}

#[test]
fn input_is_never_overwritten() {
    let directory = create_directory();
    let model = read_file(&directory, "mine.model");
    fs::hard_link(directory.path().join("data.txt"), directory.path().join("same.svg")).unwrap();
    let lines = [
        "mlec fit mine.model data.txt -o ./data.txt",
        "mlec fit mine.model data.txt -o mine.model",
        "mlec fit mine.model data.txt --plot same.svg",
        "mlec fit mine.model - -o data.txt",
        "mlec predict normal absent.txt --new data.txt -o data.txt",
        "mlec simulate normal --at mu=0,sigma=1 --covariates data.txt -o data.txt",
        "mlec compare data.txt normal mine.model -o mine.model",
    ];
    for line in lines {
        let stdin = File::open(directory.path().join("data.txt")).unwrap();
        let result = capture_output(build_command(directory.path(), line).stdin(stdin));
        assert!(result.status == 2 && result.stderr.contains("is an input"), "{line}");
    }
    assert_eq!(
        (read_file(&directory, "data.txt").as_str(), read_file(&directory, "mine.model")),
        (DATA, model)
    );
}

#[cfg(unix)]
#[test]
fn symlink_is_followed_and_preserved() {
    let directory = create_directory();
    for (target, link) in [("data.txt", "input"), ("fit.txt", "output")] {
        std::os::unix::fs::symlink(target, directory.path().join(link)).unwrap();
    }
    assert_eq!(run_mlec_in(directory.path(), "mlec fit normal data.txt -o input").status, 2);
    run_mlec_in(directory.path(), "mlec fit normal data.txt -o output").expect_success();
    assert!(directory.path().join("output").is_symlink());
    assert!(read_file(&directory, "fit.txt").starts_with("Fit of normal"));
}

#[test]
fn outputs_are_checked_before_the_data_are_read() {
    for outputs in ["--report nowhere/a.html", "-o data", "-o a.svg --plot ./a.svg"] {
        let result = run_mlec(&format!("mlec fit normal absent.txt {outputs} --json"));
        assert_eq!(result.parse_json()["error"]["kind"], "usage", "{outputs}");
    }
}

#[test]
fn plots_do_not_change_the_result() {
    let directory = create_directory();
    let lines = [
        "mlec fit normal data.txt",
        "mlec test normal data.txt mu=3",
        "mlec compare data.txt normal gamma",
        "mlec study normal --at mu=0,sigma=1 -n 10 --replicates 20",
    ];
    for (index, line) in lines.into_iter().enumerate() {
        let result = run_mlec_in(
            directory.path(),
            &format!("{line} --plot {index}.svg --report {index}.html"),
        );
        assert_eq!(result.expect_success(), run_mlec_in(directory.path(), line).expect_success());
        assert!(read_file(&directory, &format!("{index}.svg")).contains("</svg>"));
        assert!(read_file(&directory, &format!("{index}.html")).contains("--plot"));
    }
    run_mlec_in(directory.path(), "mlec fit normal data.txt --plot fit.PNG").expect_success();
    assert!(fs::read(directory.path().join("fit.PNG")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn closed_pipe_exits_successfully() {
    for format in ["--csv", "--json"] {
        let line = format!("mlec simulate normal --at mu=0,sigma=1 -n 100000 {format}");
        let mut command = build_command(CASES.as_ref(), &line);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn completions_name_the_options() {
    assert!(run_mlec("mlec completions bash").expect_success().contains("--replicates"));
}

#[test]
fn extension_selects_or_rejects_the_format() {
    let directory = create_directory();
    let fit = |more| run_mlec_in(directory.path(), &format!("mlec fit normal data.txt {more}"));
    for format in ["json", "csv"] {
        fit(format!("-o fit.{format}")).expect_success();
        assert_eq!(
            read_file(&directory, &format!("fit.{format}")),
            fit(format!("--{format}")).expect_success()
        );
    }
    for more in ["-o fit.xlsx", "-o fit.csv.gz", "--csv -o other.json"] {
        assert!(fit(more.into()).stderr.contains("extension"), "{more}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn killed_process_leaves_no_file() {
    let directory = tempfile::tempdir().unwrap();
    let line = "mlec simulate uniform --at theta=1 -n 1e9 -o draws.csv";
    let mut child = build_command(directory.path(), line).spawn().unwrap();
    let descriptors = format!("/proc/{}/fd", child.id());
    let has_output = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|target| target.starts_with(directory.path()))
            && fs::metadata(entry.path()).is_ok_and(|metadata| metadata.len() > 0)
    };
    while !fs::read_dir(&descriptors).unwrap().flatten().any(has_output) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn exhausted_memory_is_a_data_error() {
    let script =
        "ulimit -v 2000000; exec \"$0\" simulate uniform --at theta=1 -n 1e9 --timing --json";
    let result = capture_output(std::process::Command::new("sh").args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_mlec"),
    ]));
    assert_eq!(result.status, 2, "{}", result.stderr);
    assert!(result.parse_json()["error"]["message"].as_str().unwrap().starts_with("out of memory"));
}
