//! The guided rule, ceilnet's own extension of the projection rule to many multilevel patterns.
//!
//! A ceiling neuron is monotone in its field, so when the patterns use most of its levels, every
//! mixture of them is nearly a fixed point. A binary neuron has no intermediate level, so it makes
//! mixtures unstable. The rule therefore adds a thermometer code of three binary *guide* neurons
//! per value, which indicate whether the value exceeds each quartile of its stored levels. The
//! value neurons are scaled down so that the guides determine the fields.

use ceilnet_compute::{parallel_map, try_parallel_map};
use ceilnet_dynamics::{Level, Network, Thresholds};

use super::projection::{MAX_FACTOR_ENTRIES, Projection, ProjectionModel, train_scaled_projection};
use crate::basis::NeuronScales;
use crate::{Error, Model, Patterns, Recall, RecallInput, StorageRule};

/// The scale of the value neurons. Their contribution to a field is proportional to its square.
const VALUE_SCALE: f64 = 0.01;
/// Guides on this many values distinguish a small set of patterns. Larger sets get four guided
/// values per pattern.
const MIN_GUIDED_VALUES: usize = 4096;

/// The guided rule. The network has the guide neurons first, at level 0 or K, and then the value
/// neurons.
#[derive(Clone, Copy, Debug)]
pub struct Guided;

impl StorageRule for Guided {
    fn name(&self) -> &str {
        "guided"
    }

    fn about(&self) -> &str {
        "Projection with three binary guide neurons per value; stores a thousand photos"
    }

    fn train(&self, patterns: &Patterns<'_>) -> Result<Model, Error> {
        let (n, k) = (patterns.neurons, patterns.resolution);
        // Binary values need no guides.
        if k == 1 {
            return Projection.train(patterns);
        }
        let guides = Guide::select_all(patterns)?;
        let guide_neuron_count = 3 * guides.len();
        let neurons = guide_neuron_count + n;
        let mut states = vec![0; patterns.count() * neurons];
        let pairs = states.chunks_mut(neurons).zip(patterns.levels.chunks(n));
        let mut stored_saturated_sets = parallel_map(pairs, neurons, |(state, levels)| {
            write_state(&guides, levels, k, state);
            find_saturated_guides(&guides, levels, k)
        });
        stored_saturated_sets.retain(|saturated| !saturated.is_empty());
        let scales = NeuronScales { guide_count: guide_neuron_count, value_factor: VALUE_SCALE };
        let network =
            train_scaled_projection(&Patterns { levels: &states, neurons, resolution: k }, scales)?;
        Ok(Model::new(GuidedModel {
            projection_model: ProjectionModel(network),
            guides,
            stored_saturated_sets,
        }))
    }

    fn max_neuron_count(&self, count: usize) -> usize {
        let (total_neurons, guides) =
            (MAX_FACTOR_ENTRIES / count.max(1), 3 * count_guided_values(count, usize::MAX));
        total_neurons
            .saturating_sub(guides)
            .max(total_neurons / 4)
            .max(MAX_FACTOR_ENTRIES.isqrt() / 4)
    }

    fn bytes_per_neuron(&self, count: usize, neurons: usize, _: Level) -> usize {
        let total_neurons = neurons + 3 * count_guided_values(count, neurons);
        20 * count.min(total_neurons) * total_neurons.div_ceil(neurons.max(1))
    }
}

fn count_guided_values(count: usize, neurons: usize) -> usize {
    MIN_GUIDED_VALUES.max(4 * count).min(neurons)
}

/// The three guide neurons of one value.
struct Guide {
    value_index: usize,
    /// Each guide neuron is active when the value exceeds its threshold here.
    quartiles: [Level; 3],
}

impl Guide {
    fn select_all(patterns: &Patterns<'_>) -> Result<Vec<Self>, Error> {
        let (n, count, k) = (patterns.neurons, patterns.count(), patterns.resolution);
        let guided_count = count_guided_values(count, n);
        try_parallel_map(0..guided_count, 10 * count, |index| {
            // Stratified sampling with a varying offset, which avoids always choosing one colour
            // channel.
            let (start, end) = (index * n / guided_count, (index + 1) * n / guided_count);
            let value_index = start + index % (end - start);
            let stored: Vec<Level> =
                patterns.levels[value_index..].iter().copied().step_by(n).collect();
            // The midpoint between adjacent stored levels maximises the noise margin.
            let threshold = |quartile: usize| {
                let below = select_level(&stored, (quartile * count / 4).max(1), k);
                // Subtraction wraps, so the successor of `below` is at the minimum distance.
                let distances =
                    stored.iter().map(|level| level.wrapping_sub(below).wrapping_sub(1));
                let above = below
                    .checked_add(distances.fold(Level::MAX, Level::min))
                    .and_then(|level| level.checked_add(1));
                let before = || stored.iter().copied().filter(|&level| level < below).max();
                below.midpoint(above.or_else(before).unwrap_or(below))
            };
            Ok(Self { value_index, quartiles: [1, 2, 3].map(threshold) })
        })
    }
}

/// Returns the `rank`th lowest of `levels`, counted from 1. It finds one bit at a time by counting,
/// which vectorises.
fn select_level(levels: &[Level], rank: usize, k: Level) -> Level {
    let mut selected = 0;
    for bit in (0..=k.ilog2()).rev() {
        let candidate = selected | 1 << bit;
        let count_chunk =
            |chunk: &[Level]| chunk.iter().map(|&level| u16::from(level < candidate)).sum::<u16>();
        if levels.chunks(u16::MAX.into()).map(count_chunk).map(usize::from).sum::<usize>() < rank {
            selected = candidate;
        }
    }
    selected
}

/// Sets `state` to the guide neurons of `levels`, followed by `levels`.
fn write_state(guides: &[Guide], levels: &[Level], k: Level, state: &mut [Level]) {
    let (guide_neurons, value_neurons) = state.split_at_mut(3 * guides.len());
    for (neurons, guide) in guide_neurons.as_chunks_mut::<3>().0.iter_mut().zip(guides) {
        for (neuron, threshold) in neurons.iter_mut().zip(guide.quartiles) {
            *neuron = k * Level::from(levels[guide.value_index] > threshold);
        }
    }
    value_neurons.copy_from_slice(levels);
}

/// Returns the indices of the guides whose value lies in a run of level 0 or K, at a position where
/// most patterns are far from that level. Such a run suggests an occlusion.
fn find_saturated_guides(guides: &[Guide], levels: &[Level], k: Level) -> Vec<usize> {
    // Clipped noise rarely saturates this many consecutive values.
    const MIN_RUN_LENGTH: usize = 8;
    let is_saturated = |&index: &usize| {
        let Guide { value_index, quartiles: [low, _, high] } = guides[index];
        let level = levels[value_index];
        let is_same = |other: &&Level| **other == level;
        let run_length = || {
            let (before, after) = levels.split_at(value_index);
            before.iter().rev().take(MIN_RUN_LENGTH).take_while(is_same).count()
                + after.iter().take(MIN_RUN_LENGTH).take_while(is_same).count()
        };
        ((level == 0 && low > k / 16) || (level == k && k - high > k / 16 + 1))
            && run_length() >= MIN_RUN_LENGTH
    };
    (0..guides.len()).filter(is_saturated).collect()
}

struct GuidedModel {
    projection_model: ProjectionModel,
    guides: Vec<Guide>,
    /// The saturated guides of each stored pattern. A cue that matches one set is not occluded.
    stored_saturated_sets: Vec<Vec<usize>>,
}

impl Recall for GuidedModel {
    type Neurons = Thresholds;

    fn network(&self) -> &Network {
        &self.projection_model.0
    }

    fn encode_pattern(&self, levels: &[Level]) -> Result<Vec<Level>, Error> {
        let mut state = vec![0; 3 * self.guides.len() + levels.len()];
        write_state(&self.guides, levels, self.network().resolution(), &mut state);
        Ok(state)
    }

    fn encode_cue(
        &self,
        RecallInput { levels, unknown, .. }: RecallInput,
    ) -> Result<Vec<Level>, Error> {
        let (mut state, k) = (Recall::encode_pattern(self, &levels)?, self.network().resolution());
        // A black occlusion would bias recall towards dark patterns, so its guides start at K/2.
        let saturated = find_saturated_guides(&self.guides, &levels, k);
        let count_common = |other: &Vec<usize>| {
            saturated.iter().filter(|i| other.binary_search(i).is_ok()).count()
        };
        if !self
            .stored_saturated_sets
            .iter()
            .any(|stored| 10 * count_common(stored) >= 9 * saturated.len())
        {
            saturated.iter().for_each(|index| state[3 * index..][..3].fill(k / 2));
        }
        let guide_mask = |unknown: &[bool]| {
            self.guides.iter().flat_map(|guide| [unknown[guide.value_index]; 3]).collect::<Vec<_>>()
        };
        let unknown = unknown.map(|unknown| [guide_mask(&unknown), unknown].concat());
        self.projection_model.encode_cue(RecallInput { levels: state, unknown, reals: None })
    }

    fn decode_state(&self, state: Vec<Level>) -> Vec<Level> {
        state[3 * self.guides.len()..].to_vec()
    }
}
