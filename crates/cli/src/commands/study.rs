//! `ceilnet study`, which has one subcommand for each entry of [`STUDIES`].

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ceilnet_experiments::{ConfiguredStudy, Plan, Row, STUDIES, StudyKind, Table, UserInputs};
use ceilnet_formats::FileLock;
use ceilnet_memory::{Memory, Rule};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args as _, Command, FromArgMatches};
use serde_json::json;

use crate::flags::{LayoutFlags, PreprocessingFlags};
use crate::inputs::PatternFiles;
use crate::outputs::check_no_overwrite;
use crate::overwrite::OverwriteFlags;
use crate::parameters::{ParameterValues, build_sweep_flag};
use crate::terminal::{format_count, print_diagnostic, print_lines, run_with_progress_bar};

const SWEEP_HELP: &str =
    "Every parameter accepts a comma-separated list, and the study runs each combination.";

/// The selected study and its flags.
pub(crate) struct Args {
    kind: &'static StudyKind,
    parameters: ParameterValues,
    output: OutputFlags,
    /// `None` if the study does not accept the user's patterns.
    patterns: Option<PatternFlags>,
}

#[derive(clap::Args)]
struct OutputFlags {
    /// Output directory for the table, the figures and the parameters. An interrupted study resumes from it
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    overwrite: OverwriteFlags,
}

#[derive(clap::Args)]
struct PatternFlags {
    /// Patterns to store, as for `ceilnet store` [default: random patterns]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    preprocessing: PreprocessingFlags,
    #[command(flatten)]
    layout: LayoutFlags,
}

fn build_subcommand(kind: &StudyKind) -> Command {
    let parameters = kind.parameters();
    let flags = parameters.iter().map(build_sweep_flag);
    let mut command = OutputFlags::augment_args(Command::new(kind.name()).args(flags));
    if let Some(replaced_parameters) = kind.replaced_by_patterns {
        command = PatternFlags::augment_args(command)
            .mut_arg("inputs", |inputs| inputs.conflicts_with_all(replaced_parameters));
    }
    // The description is set last, because a flattened flag group overwrites it with its doc comment.
    let description = kind.description();
    let summary = description.lines().next().unwrap_or_default().trim_end_matches('.').to_owned();
    command
        .about(summary)
        .long_about(description)
        .after_help(format!("{SWEEP_HELP}\n\nExample:\n  {}", kind.examples.join("\n  ")))
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        command
            .subcommands(STUDIES.iter().map(build_subcommand))
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (kind, matches) = matches
            .subcommand()
            .and_then(|(name, matches)| Some((StudyKind::from_name(name)?, matches)))
            .ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        Ok(Self {
            kind,
            parameters: ParameterValues::from_matches(kind.parameters(), matches),
            output: OutputFlags::from_arg_matches(matches)?,
            patterns: kind
                .replaced_by_patterns
                .map(|_| PatternFlags::from_arg_matches(matches))
                .transpose()?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

pub(crate) fn run_study(args: &Args) -> Result<()> {
    let (mut user_inputs, mut input_files) = (UserInputs::default(), Vec::new());
    if let Some(PatternFlags { inputs, preprocessing, layout }) = &args.patterns {
        let pattern_files = PatternFiles::list_flat(inputs)?;
        let options = preprocessing.build_options(Rule::MODERN)?;
        if !pattern_files.files.is_empty() {
            let batches = pattern_files.read_batches(&options, None, layout)?;
            user_inputs.patterns = Some((&Memory::store(options, batches)?).into());
        }
        input_files = pattern_files.files;
    }
    let values = args.parameters.values.iter().map(|&(name, ref value)| (name, json!(value)));
    let mut configured = args.kind.configure(values.collect(), user_inputs)?;
    if !input_files.is_empty() {
        configured.parameters["patterns"] =
            input_files.iter().map(|file| file.to_string_lossy()).collect();
    }
    run_in_directory(&configured, &args.output, &input_files)
}

/// Runs the study, and writes its table, parameters and figures into `output_directory`.
fn run_in_directory(
    configured: &ConfiguredStudy,
    OutputFlags { out: output_directory, overwrite }: &OutputFlags,
    input_files: &[PathBuf],
) -> Result<()> {
    let ConfiguredStudy { name, study, .. } = configured;
    let build_path = |suffix: &str| output_directory.join(format!("{name}{suffix}"));
    let [csv_path, metadata_path, journal_path] =
        [".csv", ".json", ".unfinished.jsonl"].map(build_path);
    check_no_overwrite(input_files, [&csv_path, &metadata_path, &journal_path])?;
    let plan = study.plan()?;
    // Fail before computing unless the existing results may be those of this same study.
    overwrite.check_content(&metadata_path, configured.format_metadata().as_bytes())?;
    if !metadata_path.exists() {
        overwrite.check_content(&csv_path, &[])?;
    }
    fs::create_dir_all(output_directory).with_context(|| output_directory.display().to_string())?;
    let _lock = FileLock::try_acquire(&journal_path)?.with_context(|| {
        format!(
            "another {name} study is running in {}: wait for it, or choose another directory",
            output_directory.display()
        )
    })?;
    let table = run_with_journal(&plan, &journal_path)?;
    let report = configured.build_report(&table)?;
    let files: Vec<_> =
        report.files.iter().map(|(name, content)| (output_directory.join(name), content)).collect();
    // If this fails, the journal remains, so a run with `--force` recomputes nothing.
    overwrite.write_files(&files)?;
    fs::remove_file(&journal_path).with_context(|| journal_path.display().to_string())?;
    print_lines(report.summary.lines())?;
    print_diagnostic(format!("wrote {}, with its figures and parameters", csv_path.display()));
    Ok(())
}

/// Runs the cells of `plan` that are missing from the journal, and appends each finished one to it
/// as a line of JSON.
fn run_with_journal(plan: &Plan<'_>, journal_path: &Path) -> Result<Table> {
    let error_context = || journal_path.display().to_string();
    let journal = OpenOptions::new()
        .create(true)
        .append(true)
        .open(journal_path)
        .with_context(error_context)?;
    // A line truncated by an interruption fails to parse, so its cell runs again.
    let content = fs::read_to_string(journal_path).with_context(error_context)?;
    let finished_rows: HashMap<String, Row> =
        content.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    if let count @ 1.. = plan.count_finished(&finished_rows) {
        print_diagnostic(format!("resuming: {} already finished", format_count(count, "cell")));
    }
    // The leading newline terminates any truncated line.
    let append_row = |key: &str, row: &Row| {
        (&journal)
            .write_all(format!("\n{}", json!([key, row])).as_bytes())
            .with_context(error_context)
    };
    run_with_progress_bar("running", || plan.resume(&finished_rows, append_row))
}
