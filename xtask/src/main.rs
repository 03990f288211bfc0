//! The project's tasks: `cargo xtask reproduce`, `test`, `docs` and `bench`.

mod claims;
mod docs;
mod reproduce;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// The project's tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Reproduce the paper's experiments and the Brain-State-in-a-Box example, with figures
    #[command(after_help = "Example:\n  cargo xtask reproduce --trials 20000 --out results")]
    Reproduce(reproduce::Args),
    /// Run the formatters, linters and tests, for Rust, JavaScript and Python
    Test,
    /// Build the Rust and Python API references, in target/doc
    Docs,
    /// Benchmark ceilnet against other libraries, in a separate Python virtual environment
    #[command(disable_help_flag = true)]
    Bench {
        /// See `cargo xtask bench --help`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Reproduce(args) => reproduce::reproduce_paper(&args),
        Task::Test => tools::run_tests(),
        Task::Docs => docs::build_references(),
        Task::Bench { args } => tools::run_benchmarks(&args),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
