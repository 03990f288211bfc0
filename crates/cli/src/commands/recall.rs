//! `ceilnet recall`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ceilnet_array::Array;
use ceilnet_dynamics::Temperature;
use ceilnet_experiments::drawing::{MAX_TRACED_CUES, RecallTrace, draw_recall_traces};
use ceilnet_figures::draw_contact_sheet;
use ceilnet_formats::{is_image_path, write_array, write_file, write_image};
use ceilnet_memory::{
    Batch, BatchRecallResult, Candidate, Memory, Pace, RankingOptions, RecallResult, Schedule,
    Settings, Verdict,
};
use serde_json::json;

use crate::commands::ExitStatus;
use crate::flags::{LayoutFlags, build_enum_parser};
use crate::hints::format_error_with_hint;
use crate::image_files::save_image_or_array;
use crate::inputs::PatternContent;
use crate::overwrite::OverwriteFlags;
use crate::terminal::{
    print_diagnostic, print_lines, replace_control_characters, run_with_progress_bar,
};
use crate::{inputs, outputs};

/// Maximum number of frames per cue with `--each-change`.
const MAX_CHANGE_FRAMES: usize = 200;

/// Recall stored patterns from corrupted cues
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ceilnet recall photos.ceil cue.png -o recalled.png --filmstrip states.png\n\n\
    The default rule, modern, is a statistical matcher: it accepts a match at a confidence of 0.99 or more.\n\
    The exit status is 1 if any verdict is not `stored`, and 2 if any cue is invalid."
)]
pub(crate) struct Args {
    /// Memory file
    memory: PathBuf,
    /// Images, directories of images, or arrays with one cue per row
    #[arg(required = true, value_name = "CUE")]
    cues: Vec<PathBuf>,
    /// Output file for one image or array, or output directory for several
    #[arg(short, long)]
    out: Option<PathBuf>,
    /// Also match images that were cropped, padded, rotated or mirrored (modern rule only)
    #[arg(long)]
    align: bool,
    /// List the N most likely patterns for each cue, with their confidences
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// An image or array that is non-zero where the cues' values are unknown
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// Update order [default: the rule's schedule, usually async]
    #[arg(long, value_parser = build_enum_parser::<Schedule>())]
    schedule: Option<Schedule>,
    /// Maximum number of sweeps
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_sweeps)]
    max_sweeps: usize,
    /// Sample each update from a heat bath at temperature T; Hebbian recall fails from T = 1.
    /// START:END anneals over the sweeps
    #[arg(long, value_name = "T|START:END", default_value = "0", allow_hyphen_values = true)]
    temperature: Temperature,
    /// Random seed for update orders and heat-bath sampling
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Draw the first 12 cues with their intermediate and final states into an image. An .svg also
    /// shows the energy and the overlaps over time, the patterns and the weights
    #[arg(long, value_name = "FILE")]
    filmstrip: Option<PathBuf>,
    /// Record filmstrip frames per neuron update instead of per sweep
    #[arg(long, requires = "filmstrip")]
    each_change: bool,
    /// Print one line of JSON per cue
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overwrite: OverwriteFlags,
    #[command(flatten)]
    layout: LayoutFlags,
}

/// The results for the cues of one file.
#[derive(Default)]
struct FileReport {
    lines: Vec<String>,
    has_unmatched_cue: bool,
    traces: Vec<RecallTrace>,
}

pub(crate) fn recall_cues(args: &Args) -> Result<ExitStatus> {
    let files = inputs::expand_directories(&args.cues)?;
    let output_paths = match &args.out {
        Some(out) => outputs::derive_output_paths(&args.cues, &files, out)?,
        None => Vec::new(),
    };
    outputs::check_no_overwrite(
        files.iter().chain([&args.memory]).chain(&args.mask),
        output_paths.iter().chain(&args.filmstrip),
    )?;
    if let Some(path) = &args.filmstrip {
        ensure!(
            is_image_path(path) || outputs::has_extension(path, "svg"),
            "--filmstrip must be an image such as .png or .svg, got {}",
            path.display()
        );
    }
    let memory = Memory::load(&args.memory)?;
    let mask = args
        .mask
        .as_ref()
        .map(|path| inputs::read_mask(path, memory.shape().neuron_count(), args.layout.table))
        .transpose()?;
    run_with_progress_bar("training", || memory.train())?;
    // Each file keeps its own `Result`, so that an invalid cue does not hide the other results.
    let results = inputs::map_files("recalling", &files, |index, file| {
        Ok(args.recall_file(&memory, mask.as_ref(), index, file, output_paths.get(index)))
    })?;
    let reports: Vec<&FileReport> = results.iter().flatten().collect();
    print_lines(reports.iter().flat_map(|report| &report.lines))?;
    for error in results.iter().filter_map(|result| result.as_ref().err()) {
        print_diagnostic(format_error_with_hint(error));
    }
    if let Some(path) = args.filmstrip.as_ref().filter(|_| !reports.is_empty()) {
        let traces = reports.iter().flat_map(|report| &report.traces).take(MAX_TRACED_CUES);
        if is_image_path(path) {
            let rows = traces.map(|trace| (trace.heading.clone(), trace.build_tiles(&memory)));
            write_image(path, &draw_contact_sheet(rows.collect()))?;
        } else {
            write_file(path, draw_recall_traces(&memory, traces)?.svg().as_bytes())?;
        }
    }
    Ok(if reports.len() < files.len() {
        ExitStatus::Error
    } else if reports.iter().any(|report| report.has_unmatched_cue) {
        ExitStatus::NotFound
    } else {
        ExitStatus::Success
    })
}

impl Args {
    /// Recalls the cues in `file`, and writes the results to `output_path` if there is one.
    fn recall_file(
        &self,
        memory: &Memory,
        mask: Option<&Array<'_>>,
        file_index: usize,
        file: &Path,
        output_path: Option<&PathBuf>,
    ) -> Result<FileReport> {
        let input = PatternContent::read(file, Some(memory.shape()), &self.layout)?;
        let cues = input.to_batch(file, Some(memory.shape()))?;
        let settings = Settings {
            max_sweeps: self.max_sweeps,
            seed: self.seed,
            temperature: self.temperature.clone(),
            // Each file gets a disjoint range of random streams, one stream per cue.
            stream: (file_index as u64) << 32,
            ..self.schedule.unwrap_or(memory.rule().schedule()).into()
        };
        // Ranking the candidates is far slower than running a network, so it is done only on demand.
        let batch_result = if self.json || self.top.is_some() || self.align {
            let ranking = RankingOptions::default()
                .with_top(self.top.map_or(1, NonZeroUsize::get))
                .with_align(self.align);
            memory.recall_ranked(&cues, mask, &settings, ranking)?
        } else {
            memory.recall(&cues, mask, &settings)?
        };
        let granularity =
            if self.each_change { Pace::Changes(MAX_CHANGE_FRAMES) } else { Pace::Sweeps };
        let mut report = FileReport::default();
        for (index, result) in batch_result.results.iter().enumerate() {
            let cue_name = cues.pattern_name(index);
            report.has_unmatched_cue |= result.verdict.stored_index().is_none();
            report.lines.push(if self.json {
                self.format_json(memory, &cue_name, result)
            } else {
                self.format_text(memory, &cue_name, result)
            });
            // `file_index + index` is a lower bound on the cue's index among all files.
            if self.filmstrip.is_some() && file_index + index < MAX_TRACED_CUES {
                let trace =
                    RecallTrace::new(memory, (&cues, index), mask, &settings, result, granularity)?;
                report.traces.push(trace);
            }
        }
        if let Some((path, out)) = output_path.zip(self.out.as_ref()) {
            ensure!(
                !is_image_path(path) || cues.pattern_count() == 1,
                "cannot write {} results to the single image {}: use an .npy file",
                cues.pattern_count(),
                path.display()
            );
            self.overwrite.write_output(path, out, |path| match is_image_path(path) {
                true => write_result_image(path, memory, (&input, &cues), &batch_result.results[0]),
                false => write_states(path, memory, (&input, &cues), &batch_result),
            })?;
        }
        Ok(report)
    }

    fn format_json(&self, memory: &Memory, cue_name: &str, result: &RecallResult) -> String {
        let (stored_index, nearest) = (result.verdict.stored_index(), result.candidates[0]);
        let mut line = json!({
            "cue": cue_name,
            "match": stored_index,
            "name": stored_index.map(|index| memory.pattern_name(index)),
            "verdict": result.verdict.name(),
            "outcome": result.outcome.name(),
            "nearest": nearest.pattern,
            "nearest_name": memory.pattern_name(nearest.pattern),
            "confidence": nearest.confidence,
        });
        if self.top.is_some() {
            let entries = result.candidates.iter().map(|&Candidate { pattern, confidence }| {
                json!({"index": pattern, "name": memory.pattern_name(pattern), "confidence": confidence})
            });
            line["top"] = entries.collect();
        }
        line.to_string()
    }

    fn format_text(&self, memory: &Memory, cue_name: &str, result: &RecallResult) -> String {
        let mut text =
            replace_control_characters(&format!("{cue_name}: {}", memory.describe_result(result)));
        for (rank, candidate) in (1..).zip(&result.candidates) {
            let name = replace_control_characters(memory.pattern_name(candidate.pattern));
            // Round down, so that a rejected candidate never prints as reaching the acceptance threshold.
            let confidence = (1000.0 * candidate.confidence).floor() / 1000.0;
            if self.top.is_some() {
                text += &format!("\n  {rank}. {name}, confidence {confidence:.3}");
            } else if result.verdict == Verdict::NoMatch {
                text += &format!(" (nearest {name}, confidence {confidence:.3})");
            }
        }
        text
    }
}

/// Writes the final states to an array file, in the shape of `input` where possible.
fn write_states(
    path: &Path,
    memory: &Memory,
    (input, cues): (&PatternContent<'_>, &Batch<'_>),
    BatchRecallResult { results, states }: &BatchRecallResult,
) -> Result<()> {
    let mut matches = results.iter().filter_map(|result| result.verdict.stored_index());
    if !states.values().is_integer()
        && let Some(index) = matches.find(|&index| memory.has_wide_integers(index))
    {
        bail!(
            "{}: the results have no common dtype, because {:?} has integers that float64 would round: recall its cue from a separate file",
            path.display(),
            memory.pattern_name(index)
        );
    }
    let input_shape = match input {
        PatternContent::Array(array) => array.shape().to_vec(),
        PatternContent::Image(_) if memory.shape().is_image() => states.shape()[1..].to_vec(),
        PatternContent::Image(_) => cues.shape().axes(),
    };
    let reshaped = Array::new(&input_shape, states.view().into_values()).ok();
    let reshaped = reshaped.filter(|_| cues.has_layout_of(memory.shape()));
    Ok(write_array(path, reshaped.as_ref().unwrap_or(states))?)
}

/// Writes one result to an image file. A stored image, and an image cue that matches nothing, are
/// written as they were given. Any other state is rendered from its levels.
fn write_result_image(
    path: &Path,
    memory: &Memory,
    (input, cues): (&PatternContent<'_>, &Batch<'_>),
    result: &RecallResult,
) -> Result<()> {
    let rendered = match (result.verdict, input) {
        (Verdict::NoMatch, PatternContent::Image(cue)) => return save_image_or_array(path, cue),
        (Verdict::Stored(index), _) => match memory.pattern_image(index) {
            Some(image) => return save_image_or_array(path, &image),
            None => memory.original_image(index),
        },
        _ => memory.renderer().render_state(&result.levels, result.reals.as_deref()),
    };
    // A memory of flat patterns has no image shape, so the result takes that of the cue.
    let rendered = match input {
        PatternContent::Image(_) if !memory.shape().is_image() => {
            Array::new(&cues.shape().axes(), rendered.into_values())?
        }
        _ => rendered,
    };
    Ok(write_image(path, &rendered)?)
}
