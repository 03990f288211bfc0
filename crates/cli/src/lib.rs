//! The `ceilnet` command-line interface. It is a library so that the Python package can embed it.
//!
//! `commands` has one module per subcommand, and `explore` is the server that one of them starts.
//! The other modules are shared by those two and depend on neither.

mod bundled;
mod commands;
mod explore;
mod flags;
mod hints;
mod image_files;
mod inputs;
mod networks;
mod outputs;
mod overwrite;
mod parameters;
mod predictions;
mod samples;
mod summaries;
mod terminal;

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    ExitStatus, classify, corrupt, demo, edit, filter, graph, info, recall, run, segment, solve,
    store, study,
};

pub use bundled::load_alphabet;
pub use terminal::ProgressReporter;

/// Attractor networks of ceiling neurons: memories, filters, optimisation, classification and segmentation
#[derive(Parser)]
#[command(name = "ceilnet", version)]
#[command(
    after_help = "Example:\n  ceilnet demo\n\nExit status: 0 success, 1 a cue matched no stored pattern or no feasible state was found, 2 error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Number of threads. Results do not depend on it [default: one per core]
    #[arg(long, global = true, value_name = "T", display_order = 100)]
    threads: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Explore(commands::explore::Args),
    Run(run::Args),
    Graph(graph::Args),
    Store(store::Args),
    Recall(recall::Args),
    Add(edit::AddArgs),
    Forget(edit::ForgetArgs),
    Info(info::Args),
    Corrupt(corrupt::Args),
    /// Run a standard experiment, and write its results with 95% confidence intervals and figures
    #[command(
        after_help = "Example:\n  ceilnet study capacity --rule hebb,storkey --neurons 500 --loads 0.1,0.2,0.3,0.4 -o results"
    )]
    Study(study::Args),
    Denoise(filter::DenoiseArgs),
    Inpaint(filter::InpaintArgs),
    Solve(solve::Args),
    Learn(classify::LearnArgs),
    Classify(classify::ClassifyArgs),
    Segment(segment::Args),
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(ceilnet completions bash)")]
    Completions {
        /// Shell to generate the script for
        shell: clap_complete::Shell,
    },
}

/// Runs the command line in `arguments`, whose first item is the program name.
///
/// Returns the exit status: 0 on success, 1 if a cue matched no stored pattern or no feasible state
/// was found, and 2 after an error, which is printed to standard error. Usage errors, `--help` and
/// `--version` exit the process instead of returning.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    ceilnet_compute::set_threads(cli.threads.unwrap_or(0));
    let status = run_command(cli.command).unwrap_or_else(|error| {
        terminal::print_diagnostic(hints::format_error_with_hint(&error));
        ExitStatus::Error
    });
    status as u8
}

fn run_command(command: Command) -> Result<ExitStatus> {
    match command {
        Command::Recall(args) => return recall::recall_cues(&args),
        Command::Demo(args) => demo::run_demo(&args)?,
        Command::Explore(args) => commands::explore::serve_page(&args)?,
        Command::Run(args) => run::run_network(&args)?,
        Command::Graph(args) => graph::print_state_graph(&args)?,
        Command::Store(args) => store::store_patterns(&args)?,
        Command::Add(args) => edit::add_patterns(&args)?,
        Command::Forget(args) => edit::forget_patterns(&args)?,
        Command::Info(args) => info::print_info(&args)?,
        Command::Corrupt(args) => corrupt::corrupt_files(&args)?,
        Command::Study(args) => study::run_study(&args)?,
        Command::Denoise(args) => filter::denoise_images(&args)?,
        Command::Inpaint(args) => filter::inpaint_images(&args)?,
        Command::Solve(args) => return solve::solve_problem(&args),
        Command::Learn(args) => classify::train_classifier(&args)?,
        Command::Classify(args) => classify::classify_samples(&args)?,
        Command::Segment(args) => segment::segment_images(&args)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ceilnet", &mut script);
            terminal::print_lines([String::from_utf8(script)?])?;
        }
    }
    Ok(ExitStatus::Success)
}
