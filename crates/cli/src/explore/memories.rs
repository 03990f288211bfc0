//! The Memory view. Each request specifies its memory in full, so all user state lives in the page
//! and the server only caches.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use ceilnet_array::Array;
use ceilnet_experiments::drawing::{RecallTrace, draw_weights};
use ceilnet_figures::encode_data_url;
use ceilnet_formats::decode_image;
use ceilnet_memory::{
    Batch, Corruption, Memory, Options, Pace, Rule, Settings, ValueEncoding, corrupt,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::patterns::{PatternSource, build_pattern, decode_for_memory};
use super::verdicts::describe_recall;
use super::{Reply, encode_svg_url, lock_ignoring_poison};
use crate::bundled::{PHOTOS, load_alphabet};

/// Height and width to which the bundled photos are resized, in pixels.
const PHOTO_SIDE: usize = 32;
/// The name by which the page refers to the memory from the command line.
const USER_DATASET: &str = "given";
/// Number of trained memories that are cached for later requests.
const CACHE_CAPACITY: usize = 4;
/// Number of patterns on one page of thumbnails.
const THUMBNAILS_PER_PAGE: usize = 60;
/// Maximum number of frames in a recall trace.
const MAX_FRAMES: usize = 100;
/// Maximum number of neuron values in all frames of a trace.
const MAX_TRACE_VALUES: usize = 1 << 23;
/// Sweep limit of a recall. A sequence memory, or a run at a positive temperature, never converges.
const MAX_SWEEPS: usize = 30;
/// Width and height of a chart, in pixels.
const CHART_SIZE: [f64; 2] = [300.0, 110.0];

pub(super) struct MemoryView {
    /// The base pattern sets, by name.
    datasets: Vec<(&'static str, Memory)>,
    /// The most recently built memories, newest first.
    cache: Mutex<VecDeque<(MemoryRequest, Arc<Memory>)>>,
}

/// A memory, specified as a dataset with the user's edits.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct MemoryRequest {
    #[serde(rename = "set")]
    dataset: String,
    /// Names of the dataset's patterns to leave out.
    removed: Vec<String>,
    added: Vec<AddedPattern>,
    rule: Rule,
    /// The highest neuron level K, or `None` for that of the dataset.
    k: Option<u16>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct AddedPattern {
    name: String,
    #[serde(rename = "picture")]
    image_url: String,
}

#[derive(Deserialize)]
pub(super) struct ThumbnailRequest {
    #[serde(rename = "recipe")]
    memory: MemoryRequest,
    /// A larger index than that of the last page selects the last page.
    page_index: usize,
}

#[derive(Deserialize)]
pub(super) struct PatternRequest {
    #[serde(rename = "set")]
    dataset: String,
    source: PatternSource,
}

#[derive(Deserialize)]
pub(super) struct RecallRequest {
    #[serde(rename = "recipe")]
    memory: MemoryRequest,
    /// The cue, before `corruption` is applied.
    #[serde(rename = "picture")]
    image_url: String,
    #[serde(rename = "damage")]
    corruption: Corruption,
    temperature: f64,
    seed: u64,
    /// Whether to record frames per neuron update instead of per sweep.
    by_neuron: bool,
}

impl MemoryView {
    pub(super) fn new(user_memory: Option<Memory>) -> Result<Self> {
        let letters = Batch::rows("letters", load_alphabet())?
            .with_names(('A'..='Z').map(String::from).collect())?;
        let photos = PHOTOS.iter().map(|(name, png)| {
            Ok(Batch::from_image(name, decode_image(png)?.resize(PHOTO_SIDE, PHOTO_SIDE))?)
        });
        let mut datasets = vec![
            ("letters", Memory::store(Options::default(), [letters])?),
            ("photos", Memory::store(Options::default(), photos.collect::<Result<Vec<_>>>()?)?),
        ];
        // A memory cannot be empty, so these hold a placeholder that defines their shape and value
        // encoding, and that the page always removes.
        for (name, side) in [("empty", 10), ("empty_large", 32)] {
            let placeholder = Array::new(&[1, side, side], vec![-1i8; side * side])?;
            let placeholder = Batch::rows("placeholder", placeholder)?;
            datasets.push((name, Memory::store(Options::default(), [placeholder])?));
        }
        let gray = Array::new(&[PHOTO_SIDE; 2], vec![128u8; PHOTO_SIDE * PHOTO_SIDE])?;
        let placeholder = Batch::from_image("placeholder", gray)?;
        datasets.push(("empty_gray", Memory::store(Options::default(), [placeholder])?));
        datasets.extend(user_memory.map(|memory| (USER_DATASET, memory)));
        Ok(Self { datasets, cache: Mutex::default() })
    }

    /// Returns the built-in rules, the rule of the user's memory if there is one, and the pattern
    /// names and pixel format of each dataset.
    pub(super) fn list_rules_and_datasets(&self) -> Value {
        let rules = Rule::list_builtin()
            .map(|rule| json!({"name": rule.name(), "about": rule.description()}));
        let user_rule = self.find_dataset(USER_DATASET).ok().map(Memory::rule);
        let datasets = self.datasets.iter().map(|(name, memory)| {
            let black = memory.render_image(&vec![0; memory.shape().neuron_count()]);
            let description = json!({
                "names": memory.names().collect::<Vec<_>>(),
                "blank": encode_data_url(&black),
                "is_black_and_white": memory.resolution() == 1 && black.shape().len() == 2,
                "is_binary": memory.resolution() == 1,
            });
            (*name, description)
        });
        json!({
            "rules": rules.collect::<Vec<_>>(),
            "given": user_rule,
            "datasets": datasets.collect::<Value>(),
        })
    }

    /// Returns the names and images of the patterns on one page.
    pub(super) fn list_thumbnails(&self, request: &ThumbnailRequest) -> Result<Value> {
        let memory = self.get_or_build_memory(&request.memory)?;
        let page_count = memory.pattern_count().div_ceil(THUMBNAILS_PER_PAGE);
        let page_index = request.page_index.min(page_count - 1);
        let names = memory.names().enumerate().skip(page_index * THUMBNAILS_PER_PAGE);
        let thumbnails = names.take(THUMBNAILS_PER_PAGE).map(|(index, name)| {
            let image = memory.render_image(memory.pattern_levels(index));
            json!({"name": name, "picture": encode_data_url(&image)})
        });
        Ok(json!({
            "patterns": thumbnails.collect::<Vec<_>>(),
            "page_index": page_index,
            "page_count": page_count,
        }))
    }

    /// Returns the memory's size, stability and weight figure.
    pub(super) fn describe_memory(&self, request: &MemoryRequest) -> Result<Value> {
        let memory = self.get_or_build_memory(request)?;
        let coupling = memory.model()?.and_then(|model| model.coupling());
        Ok(json!({
            "count": memory.pattern_count(),
            "neurons": memory.shape().neuron_count(),
            "k": memory.resolution(),
            "multilevel": is_multilevel(&memory, &request.rule),
            "stability": memory.check_stability()?.to_string(),
            "weights": coupling.map(|coupling| encode_svg_url(draw_weights(&**coupling).svg())),
        }))
    }

    /// Returns images with the size, channels and levels of a dataset's patterns.
    pub(super) fn create_patterns(&self, request: &PatternRequest) -> Result<Value> {
        request.source.create_patterns(self.find_dataset(&request.dataset)?)
    }

    /// Corrupts the cue, recalls it, and returns the frames and charts of the trajectory.
    pub(super) fn recall_cue(&self, request: &RecallRequest) -> Result<Value> {
        let memory = self.get_or_build_memory(&request.memory)?;
        // Corrupting before quantisation gives two rules the same cue even if their K differs.
        let clean = Batch::from_image("cue", decode_for_memory(&memory, &request.image_url)?)?;
        let corrupted = corrupt(&clean, &[request.corruption], request.seed, 0)?;
        let corrupted = Array::new(&corrupted.shape().axes(), corrupted.into_values())?;
        let cues = build_pattern(&memory, "cue", corrupted)?;
        let max_frames = (MAX_TRACE_VALUES / memory.shape().neuron_count()).clamp(4, MAX_FRAMES);
        let mut settings = Settings {
            temperature: request.temperature.into(),
            seed: request.seed,
            max_sweeps: MAX_SWEEPS.min(max_frames),
            ..memory.rule().schedule().into()
        };
        // Some rules reject a positive temperature. Any other error recurs in the retry.
        let (mut batch_result, is_temperature_ignored) = match memory.recall(&cues, None, &settings)
        {
            Ok(batch_result) => (batch_result, false),
            Err(_) => {
                settings.temperature = 0.0.into();
                (memory.recall(&cues, None, &settings)?, true)
            }
        };
        let result = batch_result.results.remove(0);
        let granularity = if request.by_neuron { Pace::Changes(max_frames) } else { Pace::Sweeps };
        let trace = RecallTrace::new(&memory, (&cues, 0), None, &settings, &result, granularity)?;
        let frames = trace.frames.iter().map(|frame| {
            json!({
                "picture": encode_data_url(&memory.render_frame(frame)),
                "sweep": frame.sweep,
                "changes": frame.changes,
                "energy": frame.energy,
            })
        });
        let charts = trace.build_charts(&memory).into_iter().map(|chart| {
            let times = trace.frames.iter().map(|frame| trace.get_time(frame));
            json!({
                "title": chart.title,
                "figure": encode_svg_url(chart.to_drawing(CHART_SIZE).svg()),
                "places": chart.compute_x_fractions(CHART_SIZE, times),
            })
        });
        let is_stochastic = !settings.temperature.is_zero();
        let mut description = describe_recall(&memory, &result, &trace.frames, is_stochastic)?;
        if is_temperature_ignored {
            description.explanation.push("This rule ignores the temperature.".into());
        }
        Ok(json!({
            "frames": frames.collect::<Vec<_>>(),
            "charts": charts.collect::<Vec<_>>(),
            "verdict": description.verdict,
            "finding": description.summary,
            "explanation": description.explanation.join(" "),
        }))
    }

    /// Returns the memory's file.
    pub(super) fn export_memory(&self, request: &MemoryRequest) -> Result<Reply> {
        let content = self.get_or_build_memory(request)?.to_bytes()?;
        Ok(Reply::File { media_type: "application/octet-stream", content })
    }

    fn find_dataset(&self, name: &str) -> Result<&Memory> {
        let entry = self.datasets.iter().find(|(dataset_name, _)| *dataset_name == name);
        entry.map(|(_, memory)| memory).with_context(|| format!("unknown pattern set {name:?}"))
    }

    fn get_or_build_memory(&self, request: &MemoryRequest) -> Result<Arc<Memory>> {
        if let Some((_, memory)) =
            lock_ignoring_poison(&self.cache).iter().find(|(key, _)| key == request)
        {
            return Ok(memory.clone());
        }
        let memory = Arc::new(self.build_memory(request)?);
        let mut cache = lock_ignoring_poison(&self.cache);
        cache.truncate(CACHE_CAPACITY - 1);
        cache.push_front((request.clone(), memory.clone()));
        Ok(memory)
    }

    fn build_memory(&self, request: &MemoryRequest) -> Result<Memory> {
        let dataset = self.find_dataset(&request.dataset)?;
        // The edits are applied under the default rule, which needs no training.
        let mut memory = dataset.with_rule(Rule::MODERN)?;
        let added = request.added.iter().map(|AddedPattern { name, image_url }| {
            build_pattern(dataset, name, decode_for_memory(dataset, image_url)?)
        });
        let added = added.collect::<Result<Vec<_>>>()?;
        if request.removed.len() >= dataset.pattern_count() {
            ensure!(!added.is_empty(), "a memory needs at least one pattern");
            memory = Memory::store(memory.options().clone(), added)?;
        } else {
            memory.forget(&request.removed)?;
            if !added.is_empty() {
                memory.add(added)?;
            }
        }
        let k = if is_multilevel(&memory, &request.rule) {
            request.k.unwrap_or(memory.resolution())
        } else {
            1
        };
        if k == memory.resolution() {
            return Ok(memory.with_rule(request.rule.clone())?);
        }
        // Unlike the patterns as they were given, decoded levels have one scale and no alpha.
        let axes = [vec![memory.pattern_count()], memory.shape().axes()].concat();
        let patterns = Array::new(&axes, memory.decode_levels(memory.levels()))?;
        let patterns = Batch::rows("pattern", patterns)?
            .with_names(memory.names().map(String::from).collect())?;
        let options = memory
            .options()
            .clone()
            .with_rule(request.rule.clone())
            .with_levels(Some(usize::from(k) + 1));
        Ok(Memory::store(options, [patterns])?)
    }
}

/// Returns whether the patterns of `memory` can have more than two levels under `rule`.
fn is_multilevel(memory: &Memory, rule: &Rule) -> bool {
    rule.is_multilevel() && memory.value_encoding() != ValueEncoding::Bipolar
}
