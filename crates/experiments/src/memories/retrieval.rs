//! The trial that the memory studies share: store patterns, corrupt one, and recall it.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use ceilnet_compute::checkpoint;
use ceilnet_figures::Series;
use ceilnet_memory::{
    Array, Batch, Corruption, Error, Level, MAX_PATTERNS, Memory, Options, Rule, Schedule,
    Settings, Shape, ValueEncoding,
};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{compute_overlap, sample_levels};
use crate::study::{check_cell_count, check_network_size};
use crate::{Cell, CellCost, Group, Row, Table, Tally, points, row};

/// The maximum number of values in a random pattern. Most rules have a lower limit.
pub(super) const MAX_NEURONS: usize = 1 << 24;
/// The minimum overlap between the final state and a pattern that counts as a retrieval.
const MIN_RETRIEVAL_OVERLAP: f64 = 0.9;
pub(super) const RETRIEVAL_AXIS_LABEL: &str = "fraction retrieved (overlap 0.9 or more)";

/// Quantized patterns for a study to store instead of random ones. Create them from a [`Memory`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserPatterns {
    pub(super) shape: Shape,
    /// The highest level, K.
    pub(super) resolution: Level,
    /// The patterns, concatenated.
    pub(super) levels: Vec<Level>,
}

impl UserPatterns {
    pub(super) fn pattern_count(&self) -> usize {
        self.levels.len() / self.shape.neuron_count().max(1)
    }

    /// Identifies the patterns by their checksum, as the column `source` does.
    pub(crate) fn format_source(&self) -> String {
        format_source(Some(self.checksum()))
    }

    pub(super) fn checksum(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(
            bytemuck::cast_slice(&self.levels),
            self.shape.axes()[0] as u64,
        )
    }
}

impl From<&Memory> for UserPatterns {
    fn from(memory: &Memory) -> Self {
        Self {
            shape: memory.shape(),
            resolution: memory.resolution(),
            levels: memory.levels().to_vec(),
        }
    }
}

/// The result of one training, which several cells and threads share.
pub(super) struct TrainingCache<T>(Mutex<Option<Result<Arc<T>, Error>>>);

impl<T> Default for TrainingCache<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> TrainingCache<T> {
    /// Returns the cached result, or calls `train` while other threads wait for it. The result of
    /// a cancelled training is not cached, so that the same plan can be run again.
    pub(super) fn get_or_train(&self, train: impl FnOnce() -> Result<T, Error>) -> Result<Arc<T>> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = &*slot {
            return Ok(result.clone()?);
        }
        checkpoint()?;
        let result = train().map(Arc::new);
        checkpoint()?;
        Ok(slot.insert(result).clone()?)
    }
}

/// The origin of the patterns that a cell stores.
#[derive(Clone)]
pub(super) enum PatternSource<'a> {
    /// New random patterns for each group of trials.
    Random { neuron_count: usize, k: Level, load: f64 },
    /// The same patterns for every trial. Clones share the trained memory.
    User { patterns: &'a UserPatterns, checksum: u64, cache: Arc<TrainingCache<Memory>> },
}

impl<'a> PatternSource<'a> {
    pub(super) fn from_user_patterns(patterns: &'a UserPatterns) -> Self {
        Self::User { patterns, checksum: patterns.checksum(), cache: Arc::default() }
    }

    fn shape(&self) -> Shape {
        match self {
            Self::Random { neuron_count, .. } => Shape::Flat(*neuron_count),
            Self::User { patterns, .. } => patterns.shape,
        }
    }

    fn k(&self) -> Level {
        match self {
            Self::Random { k, .. } => *k,
            Self::User { patterns, .. } => patterns.resolution,
        }
    }

    fn pattern_count(&self) -> usize {
        match self {
            Self::Random { neuron_count, load, .. } => {
                ((load * *neuron_count as f64).round() as usize).max(1)
            }
            Self::User { patterns, .. } => patterns.pattern_count(),
        }
    }
}

/// Validates the arguments, and returns a random source for each K and load, sorted by K first.
pub(super) fn create_random_sources(
    neuron_count: usize,
    k_values: &[usize],
    loads: &[f64],
) -> Result<Vec<PatternSource<'static>>> {
    check_network_size(k_values, neuron_count, MAX_NEURONS)?;
    check_cell_count(k_values.len() * loads.len())?;
    for load in loads {
        ensure!(load.is_finite() && *load > 0.0, "a load must be finite and above 0, got {load}");
    }
    let create_sources = |&k: &usize| {
        loads.iter().map(move |&load| PatternSource::Random { neuron_count, k: k as Level, load })
    };
    Ok(k_values.iter().flat_map(create_sources).collect())
}

/// Returns the `k_values` at which to run `rule`: only 1 for a binary rule, if the list has it.
pub(super) fn select_k_values(rule: &Rule, k_values: &[usize]) -> Vec<usize> {
    if !rule.is_multilevel() && k_values.contains(&1) { vec![1] } else { k_values.to_vec() }
}

/// Formats the column `source`, from the `checksum` of the user's patterns if there are any.
pub(super) fn format_source(checksum: Option<u64>) -> String {
    checksum.map_or("random".into(), |checksum| format!("xxh3-{checksum:016x}"))
}

/// A cell of the capacity and basin studies.
pub(super) struct RetrievalCell<'a> {
    rule: Rule,
    source: PatternSource<'a>,
    corruption: Option<Corruption>,
    schedule: Schedule,
    recalls_per_network: usize,
}

impl<'a> RetrievalCell<'a> {
    /// Checks that `rule` can store the patterns of `source`. `schedule` defaults to the rule's.
    pub(super) fn new(
        rule: &Rule,
        source: PatternSource<'a>,
        corruption: Option<Corruption>,
        schedule: Option<Schedule>,
        recalls_per_network: usize,
    ) -> Result<Self> {
        ensure!(recalls_per_network > 0, "`recalls_per_network` must be at least 1, got 0");
        let pattern_count = source.pattern_count();
        ensure!(
            pattern_count <= MAX_PATTERNS,
            "a memory holds at most {MAX_PATTERNS} patterns, but the load requires {pattern_count}"
        );
        rule.check_capacity(pattern_count, source.shape().neuron_count(), source.k())?;
        let schedule = schedule.unwrap_or(rule.schedule());
        Ok(Self { rule: rule.clone(), source, corruption, schedule, recalls_per_network })
    }
}

impl Cell for RetrievalCell<'_> {
    fn parameters(&self) -> Row {
        let neuron_count = self.source.shape().neuron_count();
        let pattern_count = self.source.pattern_count();
        let (load, checksum) = match self.source {
            PatternSource::Random { load, .. } => (load, None),
            PatternSource::User { checksum, .. } => {
                (pattern_count as f64 / neuron_count as f64, Some(checksum))
            }
        };
        row(json!({
            "rule": self.rule, "k": self.source.k(), "load": load, "neurons": neuron_count,
            "patterns": pattern_count, "source": format_source(checksum),
            "noise": self.corruption.map_or("none".into(), |corruption| corruption.noise_model().to_string()),
            "amount": self.corruption.map_or(0.0, |corruption| corruption.amount()),
            "schedule": self.schedule, "recalls_per_network": self.cost().trials_per_group,
        }))
    }

    fn cost(&self) -> CellCost {
        let neuron_count = self.source.shape().neuron_count();
        let pattern_count = self.source.pattern_count();
        let memory_bytes = self.rule.estimate_bytes(pattern_count, neuron_count, self.source.k());
        let (trials_per_group, duration_ns) = match self.source {
            PatternSource::Random { .. } => {
                (self.recalls_per_network.min(pattern_count), 10_000 + memory_bytes)
            }
            PatternSource::User { .. } => (1, 50 * neuron_count),
        };
        CellCost { trials_per_group, duration_ns, memory_bytes }
    }

    fn run(&self, group: &Group, tally: &mut Tally) -> Result<()> {
        let (shape, k) = (self.source.shape(), self.source.k());
        let (pattern_count, mut rng) = (self.source.pattern_count(), group.network_rng());
        let memory = match &self.source {
            PatternSource::Random { .. } => {
                let levels = sample_levels(pattern_count * shape.neuron_count(), k, &mut rng);
                Arc::new(store_patterns(&self.rule, &levels, shape, k)?)
            }
            PatternSource::User { patterns, cache, .. } => cache.get_or_train(|| {
                let memory = store_patterns(&self.rule, &patterns.levels, shape, k)?;
                // Training is otherwise lazy, and each thread would repeat it.
                memory.train().map(|()| memory)
            })?,
        };
        // Sample the indices, because under Storkey's rule a pattern's stability depends on its index.
        let indices = rand::seq::index::sample(&mut rng, pattern_count, group.trials.len());
        let trials = RecallTrials {
            pattern_indices: indices.into_vec(),
            corruption: self.corruption,
            schedule: self.schedule,
            seed: rng.random(),
        };
        trials.run_recalls(&memory, group, tally)
    }

    fn report(&self, tally: &Tally, row: &mut Row) {
        report_retrieval(tally, row);
    }
}

/// The recalls of one group of trials.
pub(super) struct RecallTrials {
    /// The index of the stored pattern that each trial recalls.
    pub(super) pattern_indices: Vec<usize>,
    pub(super) corruption: Option<Corruption>,
    pub(super) schedule: Schedule,
    /// The seed of a random schedule.
    pub(super) seed: u64,
}

impl RecallTrials {
    /// Recalls each pattern from a corrupted copy, and adds `retrieved`, `exact` and `overlap` to
    /// `tally`.
    pub(super) fn run_recalls(
        self,
        memory: &Memory,
        group: &Group,
        tally: &mut Tally,
    ) -> Result<()> {
        let (shape, k) = (memory.shape(), memory.resolution());
        let patterns = self.pattern_indices.iter().map(|&index| memory.pattern_levels(index));
        let mut cues = patterns.collect::<Vec<_>>().concat();
        if let Some(corruption) = self.corruption {
            for (cue, trial) in cues.chunks_mut(shape.neuron_count()).zip(group.trials.clone()) {
                let mut values: Vec<f64> = cue.iter().map(|&level| level.into()).collect();
                let mut rng = group.create_trial_rng(trial);
                corruption.apply(&mut values, shape, ValueEncoding::Integer(k), &mut rng);
                cue.iter_mut().zip(values).for_each(|(level, value)| *level = value as Level);
            }
        }
        let settings = Settings { seed: self.seed, ..self.schedule.into() };
        let results = memory.recall(&create_batch(&cues, shape)?, None, &settings)?.results;
        // Each final state with its expected pattern, which for a sequence is a later one.
        let pairs = results.iter().zip(&self.pattern_indices).map(|(result, &index)| {
            let expected_index =
                memory.rule().expected_pattern_index(index, result.sweeps, memory.pattern_count());
            (&result.levels[..], memory.pattern_levels(expected_index))
        });
        let overlaps: Vec<f64> =
            pairs.clone().map(|(state, expected)| compute_overlap(state, expected, k)).collect();
        tally.add("retrieved", overlaps.iter().map(|&overlap| overlap >= MIN_RETRIEVAL_OVERLAP));
        tally.add("exact", pairs.map(|(state, expected)| state == expected));
        tally.add("overlap", overlaps);
        Ok(())
    }
}

/// Appends the estimates of what [`RecallTrials`] measures to `row`.
pub(super) fn report_retrieval(tally: &Tally, row: &mut Row) {
    tally.report_proportion("retrieved", row);
    tally.report_proportion("exact", row);
    tally.report_mean("overlap", [-1.0, 1.0], row);
}

pub(super) fn get_rule_name(row: &Row) -> &str {
    row["rule"].as_str().unwrap_or_default()
}

/// Returns whether two rows have the same rule and K.
pub(super) fn is_same_curve(a: &Row, b: &Row) -> bool {
    a["rule"] == b["rule"] && a["k"] == b["k"]
}

/// Returns, for each rule and K, its first row and the fraction retrieved against `x_column`.
pub(super) fn build_retrieval_curves<'a>(
    table: &'a Table,
    x_column: &'a str,
) -> impl Iterator<Item = (&'a Row, Series)> {
    table.rows.chunk_by(is_same_curve).map(move |rows| {
        let curve = Series::measured(get_rule_name(&rows[0]), points(rows, x_column, "retrieved"));
        (&rows[0], curve.with_qualifier(format!("K = {}", rows[0]["k"])))
    })
}

/// Wraps the concatenated patterns in `levels`, each of `shape`.
fn create_batch(levels: &[Level], shape: Shape) -> Result<Batch<'_>, Error> {
    let axes = [vec![levels.len() / shape.neuron_count().max(1)], shape.axes()].concat();
    Batch::rows("pattern", Array::new(&axes, levels).map_err(|_| Error::Empty)?)
}

/// Stores the concatenated patterns in `levels`, each of `shape` with levels `0..=k`, under `rule`.
pub(super) fn store_patterns(
    rule: &Rule,
    levels: &[Level],
    shape: Shape,
    k: Level,
) -> Result<Memory, Error> {
    Memory::store(
        Options::from(rule.clone()).with_levels(Some(usize::from(k) + 1)),
        [create_batch(levels, shape)?],
    )
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::run_with_progress;

    use super::*;

    #[test]
    fn training_cache_trains_once() {
        let cache = TrainingCache::default();
        cache.get_or_train(|| Ok(1)).unwrap();
        assert_eq!(*cache.get_or_train(|| Ok(2)).unwrap(), 1);
    }

    #[test]
    fn training_cache_discards_cancelled_training() {
        let cache = TrainingCache::default();
        let train_until_cancelled = || {
            while checkpoint().is_ok() {
                std::thread::yield_now();
            }
            Ok(1)
        };
        assert!(
            run_with_progress(|_| Err(()), || cache.get_or_train(train_until_cancelled)).is_err()
        );
        assert_eq!(*cache.get_or_train(|| Ok(2)).unwrap(), 2);
    }
}
