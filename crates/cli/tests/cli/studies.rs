//! `study`.

use std::fs;
use std::time::Duration;

use crate::TestDirectory;

/// For each study: its name, flags for a small run, and a column of its CSV file.
const STUDIES: [(&str, &str, &str); 4] = [
    ("convergence", "--neurons 20 --k 1,3 --threshold-range -2,1", ",async_single,"),
    (
        "capacity",
        "--rule hebb,margin --neurons 60 --k 1,2 --loads 0.3,0.05 --noise flip:0.1",
        ",retrieved_low,",
    ),
    (
        "basin",
        "photos --resize 16x16 --rule projection --noise gaussian --amounts 5,200",
        ",exact,",
    ),
    ("temperature", "--neurons 50 --temperatures 0.5", ",theory"),
];

#[test]
fn study_writes_its_table_figure_and_parameters() {
    let directory = TestDirectory::with_photos();
    for (name, flags, expected_column) in STUDIES {
        directory.run_command(&format!("study {name} {flags} --trials 3 --seed 4 -o out"));
        assert!(directory.read_text(&format!("out/{name}.csv")).contains(expected_column));
        assert!(directory.read_text(&format!("out/{name}.svg")).contains("<svg"));
        assert!(directory.read_text(&format!("out/{name}.json")).contains("\"seed\": 4"));
    }
}

#[test]
fn study_output_is_independent_of_the_thread_count() {
    let directory = TestDirectory::with_photos();
    for (name, flags, _) in STUDIES {
        for thread_count in [1, 3] {
            directory.run_command(&format!(
                "study {name} {flags} --trials 30 --seed 4 --threads {thread_count} -o out{thread_count}"
            ));
        }
        for extension in ["csv", "svg", "json"] {
            assert_eq!(
                directory.read_text(&format!("out1/{name}.{extension}")),
                directory.read_text(&format!("out3/{name}.{extension}"))
            );
        }
    }
}

#[test]
fn list_flags_run_each_combination() {
    let directory = TestDirectory::new();
    directory.run_command(
        "study convergence --neurons 10 --k 1 --trials 2 --weights normal,sign --diagonal -1,0.5 \
         --threshold-range -1:1,-2:3 -o out",
    );
    let table = directory.read_text("out/convergence.csv");
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!(lines.len(), 1 + 8);
    assert!(lines[8].starts_with("1,10,-2.0,3.0,0.5,0.0,1000,-2.0:3.0,sign,2,"), "{table}");
}

#[test]
fn resumed_study_matches_an_uninterrupted_one() {
    let directory = TestDirectory::new();
    let arguments = "study convergence --neurons 40 --trials 2000 -o";
    let journal = directory.resolve_path("resumed/convergence.unfinished.jsonl");
    let mut child = directory.build_command(&format!("{arguments} resumed")).spawn().unwrap();
    while !fs::read_to_string(&journal).is_ok_and(|text| text.lines().count() > 2) {
        assert!(child.try_wait().unwrap().is_none(), "the study finished before it was killed");
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        directory.assert_exit_code(0, &format!("{arguments} resumed")).stderr.contains("resuming")
    );
    directory.run_command(&format!("{arguments} uninterrupted"));
    assert_eq!(
        directory.read_text("resumed/convergence.csv"),
        directory.read_text("uninterrupted/convergence.csv")
    );
}

#[test]
fn oversized_study_is_rejected_before_writing_output() {
    let directory = TestDirectory::new();
    directory.assert_failure("study capacity --neurons 500000 -o out", &["500000", "16384"]);
    assert!(!directory.contains_file("out"));
}
