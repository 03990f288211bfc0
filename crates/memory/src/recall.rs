//! Recall: runs each cue to an attractor, and classifies the final state.

use ceilnet_array::{Array, Values};
use ceilnet_compute::{choose_group_size, try_parallel_map};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{Bipolar, Level, Outcome, Run, Settings, Thresholds};
use ceilnet_matcher::Candidate;
use ceilnet_training::{Model, RecallRun};

use crate::batch::Batch;
use crate::cue::PreparedCues;
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::memory::Memory;
use crate::rank::RankingOptions;
use crate::real_patterns::is_near_pattern;
use crate::rule::Rule;

/// The classification of a recall's final state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// It has the levels of the stored pattern with this index. Among patterns with equal levels,
    /// that is the one nearest to the cue, and among duplicates the first.
    Stored(usize),
    /// It equals the inverse, K − x, of the stored pattern with this index.
    Inverse(usize),
    /// It is any other state of a network.
    Spurious,
    /// The matcher accepted no pattern.
    NoMatch,
}

impl Verdict {
    /// Returns `stored`, `inverse`, `spurious` or `no-match`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the pattern's index for [`Stored`](Self::Stored), and otherwise `None`.
    pub fn stored_index(self) -> Option<usize> {
        if let Self::Stored(index) = self { Some(index) } else { None }
    }
}

/// The result of recalling one cue.
#[derive(Clone, Debug, PartialEq)]
pub struct RecallResult {
    /// The classification of the final state.
    pub verdict: Verdict,
    /// The reason that the run stopped.
    pub outcome: Outcome,
    /// The number of sweeps run.
    pub sweeps: usize,
    /// The final state.
    pub levels: Vec<Level>,
    /// The final state from -1 to 1, if `levels` only approximate it: under Brain-State-in-a-Box,
    /// for real patterns or inside the box.
    pub reals: Option<Vec<f64>>,
    /// The patterns of which the cue is most likely a copy, best first, independently of the
    /// verdict. Under a storage rule it is empty, unless the result is from
    /// [`Memory::recall_ranked`].
    pub candidates: Vec<Candidate>,
}

/// The results of recalling a batch of cues.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchRecallResult {
    /// One result per cue, in order.
    pub results: Vec<RecallResult>,
    /// The final states, as an array whose first axis indexes the cues. For [`Verdict::Stored`], the
    /// state is the pattern as it was given, and for [`Verdict::NoMatch`] it is the cue. Other
    /// [real states](RecallResult::reals) are `f64`. Dtypes and channels are combined as in
    /// [`Memory::patterns`].
    pub states: Array<'static>,
}

impl Memory {
    /// Recalls each of `cues`, in parallel. Non-zero entries of `mask` mark unknown values.
    ///
    /// The temperature in `settings` is on the scale of ±1 states, where a Hebbian memory's
    /// critical temperature is 1. Cues are converted to the memory's size and channel count, and
    /// quantised to its levels.
    ///
    /// # Errors
    /// If the shape of `cues` or `mask` is incompatible with the memory, the cues have a different
    /// value encoding, training fails, or the work is cancelled.
    pub fn recall(
        &self,
        cues: &Batch<'_>,
        mask: Option<&Array<'_>>,
        settings: &Settings,
    ) -> Result<BatchRecallResult, Error> {
        self.recall_batch(cues, mask, settings, None)
    }

    /// As [`recall`](Self::recall), with each result's `candidates` from
    /// [`rank_candidates`](Self::rank_candidates).
    ///
    /// # Errors
    /// As for those two methods, or if `ranking.align` is set under a storage rule.
    pub fn recall_ranked(
        &self,
        cues: &Batch<'_>,
        mask: Option<&Array<'_>>,
        settings: &Settings,
        ranking: RankingOptions,
    ) -> Result<BatchRecallResult, Error> {
        if ranking.align && matches!(self.rule(), Rule::Storage(_)) {
            return Err(Error::CannotAlign("only the modern rule supports `align`"));
        }
        self.recall_batch(cues, mask, settings, Some(ranking))
    }

    fn recall_batch(
        &self,
        input_cues: &Batch<'_>,
        mask: Option<&Array<'_>>,
        settings: &Settings,
        ranking: Option<RankingOptions>,
    ) -> Result<BatchRecallResult, Error> {
        let cues = PreparedCues::new(input_cues, mask, self.shape(), &self.header.quantizer)?;
        let ranking = match self.rule() {
            Rule::Matcher => Some(ranking.unwrap_or_default()),
            Rule::Storage(_) => ranking,
        };
        let rankings = ranking
            .map(|ranking| self.rank_prepared_cues(&cues, input_cues, mask, ranking))
            .transpose()?;
        let (model, rankings) = (self.model()?, rankings.unwrap_or_default());
        let ns_per_cue = 20 * self.shape().neuron_count() + 10 * self.pattern_count();
        // The cues of a group use the same passes over the model, but each needs scratch memory.
        let group_size = choose_group_size(
            cues.pattern_count(),
            ns_per_cue,
            ((1 << 16) / self.shape().neuron_count()).clamp(16, 128),
        );
        // A range's own dtype may be `f64`, which would round the wide integers of the other rows.
        let state_dtype = match self.value_encoding() {
            ValueEncoding::Range(_) if model.is_some() => self.dtype(),
            encoding => encoding.dtype(),
        };
        let has_real_patterns = self.header.has_real_patterns();
        let real_patterns =
            has_real_patterns.then(|| self.to_real_patterns(0..self.pattern_count()));
        let real_patterns = real_patterns.transpose()?;
        let groups = try_parallel_map(
            (0..cues.pattern_count()).step_by(group_size),
            group_size * ns_per_cue,
            |first_index| {
                let indices = first_index..cues.pattern_count().min(first_index + group_size);
                let settings = adapt_settings(settings, model, first_index);
                let mut results =
                    self.recall_group(model, &cues, &rankings, indices.clone(), &settings)?;
                if let Some(patterns) = &real_patterns {
                    for result in &mut results {
                        result.verdict = classify_reals(result.reals.as_deref(), patterns);
                    }
                }
                let output =
                    |(index, result): (usize, &RecallResult)| match (result.verdict, &result.reals)
                    {
                        (Verdict::NoMatch, _) => cues.to_unmatched_output(index),
                        (Verdict::Stored(pattern), _) => self.restore_row(pattern),
                        (_, Some(reals)) => self.decode_reals(reals).into(),
                        _ => self.header.quantizer.dequantize_levels(&result.levels, state_dtype),
                    };
                let outputs: Vec<Values<'_>> = indices.zip(&results).map(output).collect();
                Ok::<_, Error>((results, outputs))
            },
        )?;
        let (results, outputs): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let mut results: Vec<RecallResult> = results.into_iter().flatten().collect();
        results
            .iter_mut()
            .zip(rankings)
            .for_each(|(result, candidates)| result.candidates = candidates);
        Ok(BatchRecallResult {
            results,
            states: self.stack_rows(outputs.into_iter().flatten().collect()),
        })
    }

    /// Formats the verdict and outcome of `recall`, for example as `stored as rocket`.
    pub fn describe_result(&self, recall: &RecallResult) -> String {
        let verdict = match recall.verdict {
            Verdict::Stored(index) => format!("stored as {}", self.pattern_name(index)),
            Verdict::Inverse(index) => format!("inverse of {}", self.pattern_name(index)),
            other => other.name().into(),
        };
        match recall.outcome {
            Outcome::FixedPoint => verdict,
            Outcome::Cycle { period } => format!("{verdict}, in a cycle of period {period}"),
            Outcome::Limit => format!("{verdict}, not converged at the sweep limit"),
        }
    }

    /// The matcher's recall: a single sweep that replaces `cue` with `best`, if that is accepted.
    pub(crate) fn resolve_match(
        &self,
        cue: Vec<Level>,
        best: Candidate,
        settings: &Settings,
    ) -> Result<RecallResult, Error> {
        if !settings.temperature.is_zero() || settings.clamped.is_some() {
            return Err(Error::NoDynamics);
        }
        let changes_state = best.accepted().is_some_and(|index| self.pattern_levels(index) != cue);
        let (verdict, outcome, levels) = match best.accepted() {
            Some(_) if changes_state && settings.max_sweeps == 0 => {
                (Verdict::NoMatch, Outcome::Limit, cue)
            }
            Some(index) => {
                (Verdict::Stored(index), Outcome::FixedPoint, self.pattern_levels(index).to_vec())
            }
            None => (Verdict::NoMatch, Outcome::FixedPoint, cue),
        };
        let sweeps = usize::from(changes_state).min(settings.max_sweeps);
        Ok(RecallResult { verdict, outcome, sweeps, levels, reals: None, candidates: Vec::new() })
    }

    fn recall_group(
        &self,
        model: Option<&Model>,
        cues: &PreparedCues<'_>,
        rankings: &[Vec<Candidate>],
        indices: std::ops::Range<usize>,
        settings: &Settings,
    ) -> Result<Vec<RecallResult>, Error> {
        let Some(model) = model else {
            let resolve = |index: usize| {
                self.resolve_match(cues.to_input(index).levels, rankings[index][0], settings)
            };
            return indices.map(resolve).collect();
        };
        let to_result = |(cue_index, RecallRun { run, is_pattern, reals })| {
            let Run { outcome, state, sweeps, .. } = run;
            // `recall_batch` classifies a state against real patterns.
            let is_pattern = is_pattern && !self.header.has_real_patterns();
            let verdict = match is_pattern.then(|| self.classify_state(&state)) {
                Some(Verdict::Stored(index)) => {
                    Verdict::Stored(self.break_tie(index, cues, cue_index))
                }
                verdict => verdict.unwrap_or(Verdict::Spurious),
            };
            let reals = reals.filter(|_| !is_pattern);
            let levels = self.resolve_levels(state, reals.as_deref());
            RecallResult { verdict, outcome, sweeps, levels, reals, candidates: Vec::new() }
        };
        let runs = model.run_cues(
            indices.clone().map(|index| cues.to_model_input(index, model)).collect(),
            settings,
        )?;
        Ok(indices.zip(runs).map(to_result).collect())
    }

    fn classify_state(&self, state: &[Level]) -> Verdict {
        let invert = || state.iter().map(|level| self.resolution() - level).collect::<Vec<_>>();
        let stored = self.lookup().find_pattern(state).map(Verdict::Stored);
        stored
            .or_else(|| self.lookup().find_pattern(&invert()).map(Verdict::Inverse))
            .unwrap_or(Verdict::Spurious)
    }
}

/// Compares a final `state` with the real `patterns`, which are columns.
fn classify_reals(state: Option<&[f64]>, patterns: &DMatrix<f64>) -> Verdict {
    let find_pattern = |sign| {
        let (state, mut columns) = (state?, patterns.as_slice().chunks(patterns.nrows()));
        columns.position(|pattern| is_near_pattern(state, sign, pattern))
    };
    let stored = find_pattern(1.0).map(Verdict::Stored);
    stored.or_else(|| find_pattern(-1.0).map(Verdict::Inverse)).unwrap_or(Verdict::Spurious)
}

/// Returns the settings for the cues from `first_index` on: offsets the random stream, and converts
/// the temperature from ±1 states to levels.
pub(crate) fn adapt_settings(
    settings: &Settings,
    model: Option<&Model>,
    first_index: usize,
) -> Settings {
    let has_levels = model.and_then(Model::network::<Thresholds>).is_some();
    let factor = if has_levels { Bipolar::ENERGY_SCALE.recip() } else { 1.0 };
    let (temperature, stream) =
        (settings.temperature.scaled_by(factor), settings.stream.wrapping_add(first_index as u64));
    Settings { temperature, stream, ..settings.clone() }
}
