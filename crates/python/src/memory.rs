//! Bindings of associative memories.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ceilnet_array::Array;
use ceilnet_compute::run_without_cancellation;
use ceilnet_dynamics::Settings;
use ceilnet_experiments::drawing::{RecallTrace, draw_memory};
use ceilnet_memory::{
    Batch, Candidate, Corruption, Dtype, Level, Options, Pace, PendingEdit, RankingOptions, Shape,
};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use serde_json::json;

use crate::arguments::{parse_variant, to_unsigned};
use crate::arrays::{
    ArrayArgument, array_to_numpy, matrix_to_numpy, to_optional_array, values_to_numpy,
};
use crate::errors::{to_file_error, to_rule_error, to_value_error};
use crate::figure::Figure;
use crate::network::{Network, SettingsArgument, parse_settings};
use crate::rule::{RuleArgument, RuleKeywords, apply_keywords};
use crate::runtime::run_without_gil;

/// Maximum total number of values in the states of a trace by changes.
const MAX_TRACED_VALUES: usize = 1 << 25;

/// A copy-on-write memory. The lock is held only with the GIL, and never while Python code runs, so
/// neither a signal handler nor a forked child can find it locked.
#[pyclass(frozen, module = "ceilnet._native")]
pub(crate) struct Memory(Mutex<Arc<ceilnet_memory::Memory>>);

/// For each cue: the matched index (or -1), its name, the verdict, the outcome and the sweep count.
type CueResults = Vec<(isize, Option<String>, &'static str, &'static str, usize)>;

/// The pattern indices of every cue's candidates, concatenated, and the confidence in each.
type Candidates = (Vec<usize>, Vec<f64>);

/// A native array of patterns, and the name of the dtype in which the caller gave them.
type BatchArgument<'py> = (ArrayArgument<'py>, String);

#[pymethods]
impl Memory {
    #[staticmethod]
    fn store(
        py: Python<'_>,
        arrays: Vec<BatchArgument<'_>>,
        names: Option<Vec<String>>,
        rule: (RuleArgument, RuleKeywords<'_>),
        levels: Option<i128>,
        resize: Option<[usize; 2]>,
        gray: bool,
    ) -> PyResult<Self> {
        let levels = levels.map(|levels| to_unsigned("levels", levels)).transpose()?;
        let (rule, keywords) = rule;
        let rule = apply_keywords(rule.into_rule()?, &keywords)?;
        let options = Options::from(rule).with_levels(levels).with_resize(resize).with_gray(gray);
        let arrays = arrays.iter().map(to_typed_array).collect::<PyResult<_>>()?;
        run_without_gil(py, || {
            let memory =
                ceilnet_memory::Memory::store(options, create_batches(arrays, None, names, 0)?)
                    .map_err(to_value_error)?;
            memory.train().map_err(to_rule_error)?;
            Ok(memory.into())
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        run_without_gil(py, || {
            Ok(ceilnet_memory::Memory::load(&path).map_err(to_file_error)?.into())
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, content: &[u8]) -> PyResult<Self> {
        run_without_gil(py, || {
            Ok(ceilnet_memory::Memory::from_bytes(content).map_err(to_value_error)?.into())
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.with_snapshot(py, |memory| memory.save(&path, true).map_err(to_file_error))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.with_snapshot(py, |memory| memory.to_bytes().map_err(to_value_error))
    }

    fn add(
        &self,
        py: Python<'_>,
        arrays: Vec<BatchArgument<'_>>,
        names: Option<Vec<String>>,
    ) -> PyResult<()> {
        let arrays = arrays.iter().map(to_typed_array).collect::<PyResult<Vec<_>>>()?;
        self.apply_edit(py, |memory| {
            let next_number =
                |name: &str| name.parse::<u32>().map_or(0, |number| number as usize + 1);
            let first_number =
                memory.names().map(next_number).fold(memory.pattern_count(), usize::max);
            let arrays = arrays.iter().map(|(array, dtype)| (array.view(), *dtype)).collect();
            let batches =
                create_batches(arrays, Some(memory.shape()), names.clone(), first_number)?;
            memory.prepare_add(batches).map_err(to_value_error)
        })
    }

    fn remove(&self, py: Python<'_>, names: Vec<String>) -> PyResult<()> {
        self.apply_edit(py, |memory| memory.prepare_forget(&names).map_err(to_value_error))
    }

    fn get_merge_warning(&self) -> Option<String> {
        self.lock().merge_warning()
    }

    fn with_rule(&self, py: Python<'_>, rule: (RuleArgument, RuleKeywords<'_>)) -> PyResult<Self> {
        let (rule, keywords) = rule;
        let rule = apply_keywords(rule.into_rule()?, &keywords)?;
        self.with_snapshot(py, |memory| Ok(memory.with_rule(rule).map_err(to_value_error)?.into()))
    }

    /// Converts `cues`, or else the stored patterns, to rows of network states.
    fn to_levels<'py>(
        &self,
        py: Python<'py>,
        cues: Option<ArrayArgument<'_>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let cues = to_optional_array(cues.as_ref())?;
        let levels = self.with_snapshot(py, |memory| {
            let levels = match cues {
                None => Ok(memory.levels().to_vec()),
                Some(cues) => Batch::from_rows_for_shape("the cue", cues, memory.shape())
                    .and_then(|cues| memory.encode_cues(&cues))
                    .map_err(to_value_error),
            }?;
            memory.to_network_states(&levels).map_err(to_rule_error)
        })?;
        values_to_numpy(py, levels.concat().into()).call_method1("reshape", (levels.len(), -1))
    }

    /// Returns the rule's name, the pattern count, the shape of one pattern, and K.
    fn get_summary(&self, py: Python<'_>) -> PyResult<(String, usize, Vec<usize>, Level)> {
        self.with_snapshot(py, |memory| {
            Ok((
                memory.rule().name().into(),
                memory.pattern_count(),
                memory.shape().axes(),
                memory.resolution(),
            ))
        })
    }

    /// Returns the values of the rule's parameters by name, as a JSON object.
    fn get_parameters(&self) -> String {
        let parameters = self.lock().rule().parameters().into_iter();
        let entries = parameters.map(|parameter| (parameter.name, json!(parameter.default)));
        entries.collect::<serde_json::Value>().to_string()
    }

    fn get_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with_snapshot(py, |memory| Ok(memory.names().map(String::from).collect()))
    }

    /// Returns the patterns, and the name of their dtype.
    fn get_patterns<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, &'static str)> {
        let (patterns, dtype) =
            self.with_snapshot(py, |memory| Ok((memory.patterns(), memory.dtype())))?;
        Ok((array_to_numpy(py, patterns)?, dtype.name()))
    }

    /// Returns the pattern at `index`, and the name of its dtype.
    fn get_pattern<'py>(
        &self,
        py: Python<'py>,
        index: usize,
    ) -> PyResult<(Bound<'py, PyAny>, &'static str)> {
        let (pattern, dtype) = self.with_snapshot(py, |memory| {
            let count = memory.pattern_count();
            if index >= count {
                return Err(PyIndexError::new_err(format!(
                    "index {index} is out of range for {count} patterns"
                )));
            }
            Ok((memory.pattern(index).into_owned(), memory.pattern_dtype(index)))
        })?;
        Ok((array_to_numpy(py, pattern)?, dtype.name()))
    }

    /// Returns the positions in `indices` of the patterns whose integers `float64` would round.
    /// Indices that name no pattern, such as -1, are skipped.
    fn find_wide_integers(&self, indices: Vec<isize>) -> Vec<usize> {
        let memory = self.lock();
        let is_wide =
            |index: usize| index < memory.pattern_count() && memory.has_wide_integers(index);
        (0..indices.len()).filter(|&row| indices[row].try_into().is_ok_and(is_wide)).collect()
    }

    fn get_weights<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let weights = self.with_snapshot(py, |memory| memory.weights().map_err(to_rule_error))?;
        matrix_to_numpy(py, weights)
    }

    /// Returns the trained network, and the name of its neuron type.
    fn get_network(&self, py: Python<'_>) -> PyResult<(Network, &'static str)> {
        self.with_snapshot(py, |memory| {
            let schedule = memory.rule().schedule();
            if let Some(network) = memory.bsb_network().map_err(to_rule_error)? {
                return Ok((Network::from_trained(network.clone(), schedule), "bsb"));
            }
            let network = memory.network().map_err(to_rule_error)?.ok_or_else(|| {
                let rule = memory.rule();
                to_value_error(format!("the {rule} rule has no thresholds, and no BSB network"))
            })?;
            Ok((Network::from_trained(network.clone(), schedule), "ceiling"))
        })
    }

    /// Returns the indices of the patterns that aren't fixed points, and an explanation.
    fn check_stability(&self, py: Python<'_>) -> PyResult<(Vec<usize>, String)> {
        let stability =
            self.with_snapshot(py, |memory| memory.check_stability().map_err(to_rule_error))?;
        let explanation = stability.to_string();
        Ok((stability.unstable, explanation))
    }

    /// Returns the states, whether `cues` have the layout of the patterns, each cue's result, any
    /// candidates that were ranked, and the figure. `ranking` holds the arguments `top` and `align`.
    fn recall<'py>(
        &self,
        py: Python<'py>,
        cues: ArrayArgument<'_>,
        mask: Option<ArrayArgument<'_>>,
        settings: SettingsArgument<'_>,
        ranking: Option<(i128, bool)>,
    ) -> PyResult<(Bound<'py, PyAny>, bool, CueResults, Candidates, Figure)> {
        let ranking = ranking.map(to_ranking).transpose()?;
        let (array, mask) = (cues.to_array()?, to_optional_array(mask.as_ref())?);
        let settings = self.parse_settings(settings)?;
        let (states, has_cue_layout, cue_results, candidates, figure) =
            self.with_snapshot(py, |memory| {
                let cues = Batch::from_rows_for_shape("the cue", array.view(), memory.shape())
                    .map_err(to_value_error)?;
                let recalled = match ranking {
                    Some(ranking) => memory.recall_ranked(&cues, mask.as_ref(), &settings, ranking),
                    None => memory.recall(&cues, mask.as_ref(), &settings),
                }
                .map_err(to_rule_error)?;
                let candidates =
                    unzip_candidates(recalled.results.iter().flat_map(|result| &result.candidates));
                let cue_results = recalled.results.iter().map(|result| {
                    let matched = result.verdict.stored_index();
                    let (index, name) = (
                        matched.map_or(-1, |index| index as isize),
                        matched.map(|index| memory.pattern_name(index).into()),
                    );
                    (index, name, result.verdict.name(), result.outcome.name(), result.sweeps)
                });
                Ok((
                    recalled.states,
                    cues.has_layout_of(memory.shape()),
                    cue_results.collect(),
                    candidates,
                    Figure::from_recall(memory, &array, mask.as_ref(), recalled.results),
                ))
            })?;
        Ok((array_to_numpy(py, states)?, has_cue_layout, cue_results, candidates, figure))
    }

    /// Returns each cue's best candidate.
    fn rank_candidates(
        &self,
        py: Python<'_>,
        cues: ArrayArgument<'_>,
        mask: Option<ArrayArgument<'_>>,
    ) -> PyResult<Candidates> {
        let (cues, mask) = (cues.to_array()?, to_optional_array(mask.as_ref())?);
        self.with_snapshot(py, |memory| {
            let cues = Batch::from_rows_for_shape("the cue", cues, memory.shape())
                .map_err(to_value_error)?;
            let ranked = memory
                .rank_candidates(&cues, mask.as_ref(), RankingOptions::default())
                .map_err(to_value_error)?;
            Ok(unzip_candidates(ranked.iter().flatten()))
        })
    }

    /// Returns a copy that shares its patterns with this memory until either is edited.
    fn take_snapshot(&self) -> Self {
        Self(self.lock().clone().into())
    }

    /// Returns the flattened states of one cue's recall, their energies, and the figure.
    fn trace_recall<'py>(
        &self,
        py: Python<'py>,
        cue: ArrayArgument<'_>,
        mask: Option<ArrayArgument<'_>>,
        settings: SettingsArgument<'_>,
        trace_changes: bool,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<f64>, Figure)> {
        let (cue, mask) = (cue.to_array()?, to_optional_array(mask.as_ref())?);
        let (settings, memory) = (self.parse_settings(settings)?, self.lock().clone());
        let (states, energies, figure) = run_without_gil(py, move || {
            let cue = Batch::from_rows_for_shape("cue", cue, memory.shape())
                .map_err(to_value_error)?
                .with_label("the cue".into());
            if cue.pattern_count() != 1 {
                return Err(to_value_error(format!(
                    "trace requires one cue, got {}",
                    cue.pattern_count()
                )));
            }
            let granularity = if trace_changes {
                Pace::Changes(MAX_TRACED_VALUES / memory.shape().neuron_count())
            } else {
                Pace::Sweeps
            };
            let mask = mask.as_ref();
            let result = &memory.recall(&cue, mask, &settings).map_err(to_rule_error)?.results[0];
            let trace = RecallTrace::new(&memory, (&cue, 0), mask, &settings, result, granularity)
                .map_err(to_rule_error)?;
            Ok((
                memory.decode_frames(&trace.frames),
                trace.frames.iter().map(|frame| frame.energy.unwrap_or(f64::NAN)).collect(),
                Figure::from_trace(memory, trace),
            ))
        })?;
        Ok((values_to_numpy(py, states), energies, figure))
    }

    fn draw_patterns(&self, py: Python<'_>) -> PyResult<String> {
        self.with_snapshot(py, |memory| Ok(draw_memory(memory).map_err(to_rule_error)?.svg()))
    }

    fn get_bipolar_thresholds(&self, py: Python<'_>) -> PyResult<Option<Vec<f64>>> {
        let network =
            self.with_snapshot(py, |memory| memory.bipolar_network().map_err(to_rule_error))?;
        Ok(network.map(|network| network.activation().thresholds().to_vec()))
    }
}

impl Memory {
    /// Runs `work` on the current memory, without the GIL or the lock.
    pub(crate) fn with_snapshot<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&ceilnet_memory::Memory) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        let memory = self.lock().clone();
        run_without_gil(py, || work(&memory))
    }

    /// Prepares an edit on a snapshot, and then commits it. Only the preparation can be cancelled,
    /// so an interrupt leaves the memory either unchanged or fully edited.
    fn apply_edit(
        &self,
        py: Python<'_>,
        prepare: impl Fn(&ceilnet_memory::Memory) -> PyResult<PendingEdit> + Sync,
    ) -> PyResult<()> {
        loop {
            let snapshot = self.lock().clone();
            let edit = run_without_gil(py, || prepare(&snapshot))?;
            py.check_signals()?;
            let mut memory = self.lock();
            // Retry if another thread has committed an edit since the snapshot.
            if Arc::ptr_eq(&memory, &snapshot) {
                drop(snapshot);
                // A caller's observer would run signal handlers while the lock is held.
                run_without_cancellation(|| Arc::make_mut(&mut memory).commit(edit));
                return Ok(());
            }
        }
    }

    /// Validates `settings`, with the rule's schedule as the default.
    fn parse_settings(&self, settings: SettingsArgument<'_>) -> PyResult<Settings> {
        let default_schedule = self.lock().rule().schedule();
        parse_settings(settings, default_schedule)
    }

    fn lock(&self) -> MutexGuard<'_, Arc<ceilnet_memory::Memory>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<ceilnet_memory::Memory> for Memory {
    fn from(memory: ceilnet_memory::Memory) -> Self {
        Self(Arc::new(memory).into())
    }
}

fn to_ranking((top, align): (i128, bool)) -> PyResult<RankingOptions> {
    Ok(RankingOptions::default().with_top(to_unsigned("top", top)?).with_align(align))
}

fn unzip_candidates<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Candidates {
    candidates.map(|candidate| (candidate.pattern, candidate.confidence)).unzip()
}

#[pyfunction]
pub(crate) fn corrupt<'py>(
    py: Python<'py>,
    patterns: BatchArgument<'_>,
    noise: &str,
    amount: f64,
    seed: i128,
) -> PyResult<Bound<'py, PyAny>> {
    let ((patterns, dtype), seed) = (to_typed_array(&patterns)?, to_unsigned("seed", seed)?);
    let corruption =
        Corruption::new(parse_variant("noise", noise)?, amount).map_err(to_value_error)?;
    let corrupted = run_without_gil(py, || {
        let patterns =
            Batch::rows("the array", patterns).map_err(to_value_error)?.with_dtype(dtype);
        ceilnet_memory::corrupt(&patterns, &[corruption], seed, 0).map_err(to_value_error)
    })?;
    Ok(values_to_numpy(py, corrupted.into_values()))
}

fn to_typed_array<'a>((array, dtype): &'a BatchArgument<'_>) -> PyResult<(Array<'a>, Dtype)> {
    Ok((array.to_array()?, dtype.parse().map_err(to_value_error)?))
}

/// Converts `arrays` to batches, whose patterns take `names` or numbers from `first_number`.
fn create_batches(
    arrays: Vec<(Array<'_>, Dtype)>,
    shape: Option<Shape>,
    names: Option<Vec<String>>,
    first_number: usize,
) -> PyResult<Vec<Batch<'_>>> {
    let is_single_array = arrays.len() == 1;
    let create_batch = |(index, (array, dtype))| {
        let label = if is_single_array { "the array".into() } else { format!("pattern {index}") };
        match shape {
            Some(shape) => Batch::from_rows_for_shape(&label, array, shape),
            None => Batch::rows(&label, array),
        }
        .map(|batch| batch.with_dtype(dtype))
    };
    let batches = arrays
        .into_iter()
        .enumerate()
        .map(create_batch)
        .collect::<Result<Vec<_>, _>>()
        .map_err(to_value_error)?;
    let pattern_count = batches.iter().map(Batch::pattern_count).sum();
    let names = names.unwrap_or_else(|| {
        (first_number..).take(pattern_count).map(|number| number.to_string()).collect()
    });
    if names.len() != pattern_count {
        return Err(to_value_error(ceilnet_memory::Error::NameCount {
            names: names.len(),
            patterns: pattern_count,
        }));
    }
    let mut names = names.into_iter();
    batches
        .into_iter()
        .map(|batch| {
            let batch_names = names.by_ref().take(batch.pattern_count()).collect();
            batch.with_names(batch_names).map_err(to_value_error)
        })
        .collect()
}
