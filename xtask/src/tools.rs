//! The tasks that run external tools: `test` and `bench`.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) fn get_workspace_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Runs every check that CI runs, and stops at the first failure.
pub(crate) fn run_tests() -> Result<()> {
    run_command(&mut create_cargo_command("fmt --all --check"))?;
    run_command(&mut create_cargo_command(
        "clippy --workspace --all-targets --all-features --locked -- -D warnings",
    ))?;
    run_command(
        create_cargo_command("doc --workspace --no-deps --all-features")
            .env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    run_command(&mut create_cargo_command("test --all-features"))?;
    for example in ["coupling", "neuron", "rule", "study"] {
        run_command(&mut create_cargo_command(&format!("run --all-features --example {example}")))?;
    }
    run_command(&mut create_cargo_command("xtask reproduce --check"))?;
    check_page()?;
    let python = create_virtual_environment("test")?;
    // pytest runs the `ceilnet` binary that `cargo test` has built.
    for arguments in [
        "ruff format --check ../..",
        "ruff check ../..",
        "mypy python ../../xtask/peers",
        "mypy.stubtest ceilnet._native",
        "pytest",
    ] {
        let mut tool = create_command(&python, &format!("-m {arguments}"));
        run_command(
            tool.current_dir(get_workspace_root().join("crates/python"))
                .env("CEILNET", get_binary_path("debug", "ceilnet")),
        )?;
    }
    Ok(())
}

/// Lints and type-checks the page's modules, and runs its browser tests on the `ceilnet` binary
/// that `cargo test` has built.
fn check_page() -> Result<()> {
    for arguments in ["ci --no-audit --no-fund", "run check", "test"] {
        let mut npm = create_command(if cfg!(windows) { "npm.cmd" } else { "npm" }, arguments);
        run_command(
            npm.current_dir(get_workspace_root().join("crates/cli"))
                .env("CEILNET", get_binary_path("debug", "ceilnet")),
        )
        .context("the page's checks, which need Node.js 26")?;
    }
    Ok(())
}

/// Builds the release binaries, and runs `peers/bench.py` with `args`.
pub(crate) fn run_benchmarks(args: &[OsString]) -> Result<()> {
    run_command(&mut create_cargo_command("build --release --package ceilnet --package twin"))?;
    let python = create_virtual_environment("bench")?;
    let mut bench = Command::new(python);
    bench.arg(get_workspace_root().join("xtask/peers/bench.py")).args(args);
    run_command(
        bench
            .env("CEILNET", get_binary_path("release", "ceilnet"))
            .env("CEILNET_TWIN", get_binary_path("release", "twin")),
    )
}

/// Installs the Python package with its optional dependencies `extra` into a virtual environment,
/// and returns the path of that environment's interpreter.
pub(crate) fn create_virtual_environment(extra: &str) -> Result<PathBuf> {
    let directory = get_target_directory().join(format!("{extra}-env"));
    let python = directory.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    if !python.exists() {
        run_command(
            create_command(if cfg!(windows) { "python" } else { "python3" }, "-m venv")
                .arg(&directory),
        )?;
    }
    run_command(
        create_command(&python, "-m pip install --quiet").arg(format!("./crates/python[{extra}]")),
    )?;
    Ok(python)
}

pub(crate) fn get_target_directory() -> PathBuf {
    get_workspace_root()
        .join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn get_binary_path(profile: &str, name: &str) -> PathBuf {
    get_target_directory().join(profile).join(format!("{name}{EXE_SUFFIX}"))
}

pub(crate) fn create_cargo_command(arguments: &str) -> Command {
    create_command(env!("CARGO"), arguments)
}

/// Creates a command that runs in the workspace root. `arguments` is split at spaces.
pub(crate) fn create_command(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(get_workspace_root());
    command
}

pub(crate) fn run_command(command: &mut Command) -> Result<()> {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(OsStr::to_string_lossy)
        .collect();
    let command_line = words.join(" ");
    eprintln!("$ {command_line}");
    ensure!(
        command.status().with_context(|| format!("cannot start {command_line}"))?.success(),
        "{command_line} failed"
    );
    Ok(())
}
