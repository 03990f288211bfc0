//! End-to-end tests: each runs the `ceilnet` binary in a temporary directory.

mod atomic_writes;
mod classification;
mod files;
mod filters;
mod help;
mod memories;
mod networks;
mod segmentation;
mod solving;
mod studies;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use ceilnet_formats::{Array, read_image};
use serde_json::Value;

/// A temporary working directory for `ceilnet`. Each `arguments` string is split at spaces.
struct TestDirectory(tempfile::TempDir);

/// The text that a finished command wrote.
struct CommandOutput {
    stdout: String,
    stderr: String,
}

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Copies the eight bundled photos into `photos/`, with two files that are not images.
    fn with_photos() -> Self {
        let directory = Self::new();
        fs::create_dir(directory.resolve_path("photos")).unwrap();
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
        for entry in fs::read_dir(samples).unwrap().flatten() {
            fs::copy(entry.path(), directory.resolve_path("photos").join(entry.file_name()))
                .unwrap();
        }
        directory
    }

    fn resolve_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn contains_file(&self, name: &str) -> bool {
        self.resolve_path(name).exists()
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.resolve_path(name), content).unwrap();
    }

    fn read_bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.resolve_path(name)).unwrap()
    }

    fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read_bytes(name)).unwrap()
    }

    fn read_image(&self, name: &str) -> Array<'static> {
        read_image(&self.resolve_path(name)).unwrap()
    }

    fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ceilnet"));
        command
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn assert_exit_code(&self, expected_code: i32, arguments: &str) -> CommandOutput {
        let Output { status, stdout, stderr } = self.build_command(arguments).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(expected_code), "{arguments}: {stderr}");
        CommandOutput { stdout, stderr }
    }

    /// Asserts that the command succeeds, and returns its standard output.
    #[track_caller]
    fn run_command(&self, arguments: &str) -> String {
        self.assert_exit_code(0, arguments).stdout
    }

    /// Runs the command with `--json`, and parses its single line of output.
    #[track_caller]
    fn run_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run_command(&format!("{arguments} --json"))).unwrap()
    }

    /// Asserts exit code 2, no standard output, and an error with all `expected_substrings`.
    #[track_caller]
    fn assert_failure(&self, arguments: &str, expected_substrings: &[&str]) {
        let CommandOutput { stdout, stderr } = self.assert_exit_code(2, arguments);
        assert_eq!(stdout, "", "{arguments}");
        for expected in expected_substrings {
            assert!(stderr.contains(expected), "{arguments}: expected {expected:?} in: {stderr}");
        }
    }
}

fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
