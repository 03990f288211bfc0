//! `ceilnet info`.

use std::path::PathBuf;

use anyhow::Result;
use ceilnet_classifier::Classifier;
use ceilnet_formats::{Error, Fault};
use ceilnet_memory::{FORMAT_VERSION, Memory};
use serde_json::{Map, json};

use crate::summaries::{summarize_classifier, summarize_columns, summarize_memory};
use crate::terminal::{print_lines, replace_control_characters};

/// Describe a memory and list its patterns, or a classifier with its classes and columns
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ceilnet info photos.ceil --json")]
pub(crate) struct Args {
    /// Memory file or classifier model file
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn print_info(args: &Args) -> Result<()> {
    match Memory::load(&args.file) {
        Err(Error { kind: Fault::OtherKind { .. }, .. }) => {
            print_classifier_info(&Classifier::load(&args.file)?, args.json)
        }
        memory => print_memory_info(&memory?, args.json),
    }
}

fn print_memory_info(memory: &Memory, as_json: bool) -> Result<()> {
    if as_json {
        // The declarations of a rule instance hold its current values in `default`.
        let parameters = memory.rule().parameters().into_iter();
        let parameters =
            parameters.map(|parameter| (parameter.name.into(), json!(parameter.default)));
        return Ok(print_lines([json!({
            "format": FORMAT_VERSION,
            "rule": memory.rule().name(),
            "parameters": parameters.collect::<Map<_, _>>(),
            "patterns": memory.pattern_count(),
            "shape": memory.shape().axes(),
            "neurons": memory.shape().neuron_count(),
            "levels": usize::from(memory.resolution()) + 1,
            "range": memory.value_encoding().range(),
            "names": memory.names().collect::<Vec<_>>(),
        })])?);
    }
    let pattern_lines = memory
        .names()
        .enumerate()
        .map(|(index, name)| format!("{index:6}  {}", replace_control_characters(name)));
    Ok(print_lines([summarize_memory(memory)].into_iter().chain(pattern_lines))?)
}

fn print_classifier_info(classifier: &Classifier, as_json: bool) -> Result<()> {
    if as_json {
        return Ok(print_lines([json!({
            "rule": classifier.rule(),
            "samples": classifier.sample_count(),
            "shape": classifier.sample_shape(),
            "features": classifier.feature_names(),
            "classes": classifier.classes(),
            "order": classifier.class_order(),
            "columns": classifier.schema().map(|schema| &schema.columns),
        })])?);
    }
    let summary = summarize_classifier(classifier);
    let mut column_lines = summarize_columns(classifier);
    if !column_lines.is_empty() {
        column_lines.splice(..0, [String::new(), "columns:".into()]);
    }
    let lines = [&summary].into_iter().chain(classifier.classes()).chain(&column_lines);
    Ok(print_lines(lines.map(|line| replace_control_characters(line)))?)
}
