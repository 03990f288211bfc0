//! The patterns and cues of the Memory view, which the page holds as images.

use anyhow::{Result, ensure};
use ceilnet_array::Array;
use ceilnet_compute::{checkpoint, stream};
use ceilnet_figures::encode_data_url;
use ceilnet_formats::convert_to_gray_or_rgb;
use ceilnet_memory::{Batch, Level, Memory};
use rand::RngExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::load_image_url;

/// Maximum number of random patterns in one request.
const MAX_RANDOM_PATTERNS: usize = 500;
/// Maximum number of neuron values in the random patterns of one request.
const MAX_RANDOM_VALUES: usize = 1 << 23;

/// How to create patterns. Each string is an image's `data:` URL.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum PatternSource {
    /// An uploaded image.
    File(String),
    /// The inverse, K − x, of an image.
    Negative(String),
    /// The mean of several images, rounded to levels: for binary neurons, their majority.
    Mixture(Vec<String>),
    /// Independent levels. A binary neuron is 1 with probability `activity`, and any other neuron
    /// is uniform.
    Random { count: usize, activity: f64, seed: u64 },
}

impl PatternSource {
    /// Returns `pictures` in the format of the patterns of `dataset`, and the `tie_count` of a
    /// binary mixture.
    pub(super) fn create_patterns(&self, dataset: &Memory) -> Result<Value> {
        let (k, neuron_count) = (dataset.resolution(), dataset.shape().neuron_count());
        let decode_levels =
            |url: &String| quantize_image(dataset, decode_for_memory(dataset, url)?);
        let (levels, tie_count) = match self {
            Self::File(url) => (decode_levels(url)?, 0),
            Self::Negative(url) => (decode_levels(url)?.iter().map(|level| k - level).collect(), 0),
            Self::Mixture(urls) => {
                ensure!(!urls.is_empty(), "a mixture needs at least one pattern");
                mix_patterns(&urls.iter().map(decode_levels).collect::<Result<Vec<_>>>()?)
            }
            &Self::Random { count, activity, seed } => {
                let max_count = (MAX_RANDOM_VALUES / neuron_count).clamp(1, MAX_RANDOM_PATTERNS);
                ensure!(
                    (1..=max_count).contains(&count),
                    "the number of random patterns must be from 1 to {max_count}, got {count}"
                );
                ensure!(
                    (0.0..=1.0).contains(&activity),
                    "`activity` must be from 0 to 1, got {activity}"
                );
                let mut rng = stream(seed, 0, 0);
                let draw_level = |_| match k {
                    1 => rng.random_bool(activity).into(),
                    _ => rng.random_range(0..=k),
                };
                ((0..count * neuron_count).map(draw_level).collect(), 0)
            }
        };
        let image_urls = levels.chunks(neuron_count).map(|pattern| {
            checkpoint()?;
            Ok(encode_data_url(&dataset.render_image(pattern)))
        });
        Ok(json!({
            "pictures": image_urls.collect::<Result<Vec<_>>>()?,
            "tie_count": if k == 1 { tie_count } else { 0 },
        }))
    }
}

/// Returns the rounded mean of `patterns`, and the number of means that are halfway between two
/// levels. Those are rounded at random, so that the mixture has no bias to black or white.
fn mix_patterns(patterns: &[Vec<Level>]) -> (Vec<Level>, usize) {
    let (pattern_count, mut rng, mut tie_count) = (patterns.len(), stream(0, 1, 0), 0);
    let round_mean = |neuron: usize| {
        let sum: usize = patterns.iter().map(|pattern| usize::from(pattern[neuron])).sum();
        let doubled_remainder = 2 * (sum % pattern_count);
        let is_tie = doubled_remainder == pattern_count;
        tie_count += usize::from(is_tie);
        let rounds_up = if is_tie { rng.random() } else { doubled_remainder > pattern_count };
        (sum / pattern_count) as Level + Level::from(rounds_up)
    };
    let levels = (0..patterns[0].len()).map(round_mean).collect();
    (levels, tie_count)
}

/// Decodes the image at `url`, with the size and channels of the rendered patterns of `memory`.
pub(super) fn decode_for_memory(memory: &Memory, url: &str) -> Result<Array<'static>> {
    let reference = memory.render_image(memory.pattern_levels(0));
    let image = convert_to_gray_or_rgb(load_image_url(url)?)?
        .composite_over(1.0)
        .resize(reference.shape()[0], reference.shape()[1]);
    Ok(if reference.shape().len() == 3 { image.into_rgb() } else { image.gray() })
}

/// Converts an image from [`decode_for_memory`] to neuron levels.
fn quantize_image(memory: &Memory, image: Array<'_>) -> Result<Vec<u16>> {
    if memory.shape().is_image() {
        return Ok(memory.encode_cues(&Batch::from_image("the image", image)?)?);
    }
    let scale = f64::from(memory.resolution()) / image.white_level();
    Ok(image.to_f64().iter().map(|value| (scale * value).round() as u16).collect())
}

/// Converts an image from [`decode_for_memory`] to one pattern in the value encoding of `memory`.
pub(super) fn build_pattern(
    memory: &Memory,
    name: &str,
    image: Array<'_>,
) -> Result<Batch<'static>> {
    let values = memory.decode_levels(&quantize_image(memory, image)?);
    let array = Array::new(&[vec![1], memory.shape().axes()].concat(), values)?;
    Ok(Batch::from_rows_for_shape(name, array, memory.shape())?.with_names(vec![name.into()])?)
}
