//! `matrix` on a temporary broker, and `report` on files.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

const ONE_RUN: &str = include_str!("../golden/results-v1.json");

/// A working directory for the load generator.
struct Workplace(TempDir);

impl Workplace {
    fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// Returns standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &str, expected_code: i32) -> (String, String) {
        let output = crate::harness::program()
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(
            output.status.code(),
            Some(expected_code),
            "{stderr}{stdout}"
        );
        (stdout, stderr)
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).expect(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn count_files(&self, directory: &str) -> usize {
        fs::read_dir(self.0.path().join(directory)).unwrap().count()
    }
}

#[test]
fn a_matrix_measures_what_the_cluster_allows_and_report_draws_it_again() {
    let place = Workplace::new();
    let (table, progress) = place.run(
        "matrix --nodes 1 --shards 1 --memory 256MiB --data-dir . --out out --acks 0,all \
         --duration 4s --max-backlog 32MiB --buffer-size 1MiB",
        0,
    );
    let warning = progress.find("skipping 4 of 6 cells").expect(&progress);
    assert!(warning < progress.find("[1/2]").unwrap());
    assert_eq!(table.matches("| passed").count(), 2, "{table}");

    let results: Value = place.read("out/results.json").parse().unwrap();
    let run = |cell: usize, kind: &str| {
        &results["runs"][results["cells"][cell][kind].as_u64().unwrap() as usize]
    };
    for cell in 0..2 {
        let (flat_out, paced) = (run(cell, "throughput_run"), run(cell, "latency_run"));
        let arrived = flat_out["consumed"]["records_per_second"].as_f64().unwrap();
        assert!(paced["workload"]["records_per_second"].as_f64().unwrap() <= arrived / 2.0);
        assert_ne!(flat_out["topic"], paced["topic"]);
    }
    assert!(place.read("out/chart.svg").starts_with("<svg xmlns="));
    assert!(
        place
            .read("out/histograms/rf1-acksall-6p-1024b-none-ack.hgrm")
            .contains("#[Max")
    );
    assert_eq!(place.count_files("out/histograms"), 3);
    assert_eq!(place.count_files("."), 1, "the broker's data is left");

    assert_eq!(place.run("report out/results.json --out again", 0).0, table);
}

#[test]
fn report_compares_files_and_says_what_is_wrong_with_bad_ones() {
    let place = Workplace::new();
    place.write("a.json", ONE_RUN);
    place.write("cut.json", &ONE_RUN[..500]);
    place.write(
        "newer.json",
        r#"{"format": "ringwake-loadgen-results", "version": 2}"#,
    );
    for (arguments, expected) in [
        ("a.json cut.json", "cut.json: it is not valid JSON"),
        (
            "newer.json",
            "it is of version 2, and this release reads version 1",
        ),
        ("absent.json", "cannot read absent.json"),
        ("a.json a.json --label one", "--label once for each file"),
        ("a.json --out a.json", "cannot write to --out a.json"),
    ] {
        let (_, error) = place.run(&format!("report {arguments}"), 2);
        assert!(error.contains(expected), "{error}");
    }

    let (table, _) = place.run(
        "report a.json a.json --label before --label after --out out",
        0,
    );
    for output in [
        table,
        place.read("out/report.html"),
        place.read("out/chart.svg"),
    ] {
        assert!(output.contains("before") && output.contains("after"));
    }
    assert_eq!(place.count_files("out/histograms"), 4);
}
