//! The trajectory of a recall, with its energies and overlaps.

use ceilnet_array::{Array, Values};
use ceilnet_compute::{dot, parallel_map, sum_terms, vectorized};
use ceilnet_dynamics::{Bipolar, Level, Network, Settings, to_bipolar};
use ceilnet_training::{Model, Pace};

use crate::batch::Batch;
use crate::cue::PreparedCues;
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::memory::Memory;
use crate::rank::to_matcher_cue;
use crate::recall::{RecallResult, adapt_settings};

/// One state in the trajectory of a recall.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// The sweep that produced this state, or `None` for the cue before its unknown values were
    /// imputed.
    pub sweep: Option<usize>,
    /// The cumulative number of neuron state changes.
    pub changes: usize,
    /// The level of each neuron.
    pub levels: Vec<Level>,
    /// The unquantised state, from -1 to 1, under Brain-State-in-a-Box.
    pub reals: Option<Vec<f64>>,
    /// The state's energy, if the rule has one. For ±1 patterns it is the energy of the ±1 state.
    pub energy: Option<f64>,
}

impl RecallResult {
    /// Returns the trajectory of a matcher's recall: `cue`, and then the result if it differs.
    pub fn to_frames(&self, cue: Vec<Level>) -> Vec<Frame> {
        let changes = cue.iter().zip(&self.levels).filter(|(a, b)| a != b).count();
        let frame = |(sweep, changes, levels)| Frame {
            sweep: Some(sweep),
            changes,
            levels,
            reals: None,
            energy: None,
        };
        [(0, 0, cue), (self.sweeps, changes, self.levels.clone())]
            .into_iter()
            .take(1 + self.sweeps)
            .map(frame)
            .collect()
    }
}

impl Memory {
    /// Recalls the cue at `index`, and returns its trajectory. `pace` selects the states to record.
    ///
    /// # Errors
    /// As for [`recall`](Self::recall), or if `index` is out of range.
    pub fn film(
        &self,
        cues: &Batch<'_>,
        index: usize,
        mask: Option<&Array<'_>>,
        settings: &Settings,
        pace: Pace,
    ) -> Result<Vec<Frame>, Error> {
        let cues = PreparedCues::new(cues, mask, self.shape(), &self.header.quantizer)?;
        if index >= cues.pattern_count() {
            return Err(Error::CueIndexOutOfRange { index, count: cues.pattern_count() });
        }
        let settings = adapt_settings(settings, self.model()?, index);
        let Some(model) = self.model()? else {
            let cue = cues.to_input(index);
            let best = self.matcher()?.try_identify(&self.levels, to_matcher_cue(&cue), 1)?[0];
            return Ok(self
                .resolve_match(cue.levels.clone(), best, &settings)?
                .to_frames(cue.levels));
        };
        let (cue, mut frames) = (cues.to_model_input(index, model), Vec::new());
        if cue.unknown.is_some() && !model.accepts_reals() {
            frames.push(Frame {
                sweep: None,
                changes: 0,
                levels: cue.levels.clone(),
                reals: None,
                energy: None,
            });
        }
        let bipolar = self.bipolar_network()?;
        model.record_trajectory(
            cue,
            &settings,
            pace,
            &mut |[sweep, changes], levels, reals, energy| {
                let bipolar_energy = |network: &Network<Bipolar>| {
                    network.energy(&levels.iter().copied().map(to_bipolar).collect::<Vec<_>>()).ok()
                };
                frames.push(Frame {
                    sweep: Some(sweep),
                    changes,
                    energy: bipolar.as_ref().map_or(Some(energy), bipolar_energy),
                    levels: self.resolve_levels(levels, reals.as_deref()),
                    reals,
                });
            },
        )?;
        Ok(frames)
    }

    /// Returns the concatenated states of `frames`, in the memory's value encoding. Unquantised
    /// states are `f64`.
    pub fn decode_frames(&self, frames: &[Frame]) -> Values<'static> {
        let reals: Option<Vec<&[f64]>> =
            frames.iter().map(|frame| frame.reals.as_deref()).collect();
        match reals {
            Some(reals) => self.decode_reals(&reals.concat()).into(),
            None => {
                let levels: Vec<&[Level]> = frames.iter().map(|frame| &frame.levels[..]).collect();
                self.decode_levels(&levels.concat())
            }
        }
    }

    /// Converts the state of `frame` to an image, as [`Renderer`](crate::Renderer) does.
    pub fn render_frame(&self, frame: &Frame) -> Array<'static> {
        self.renderer().render_state(&frame.levels, frame.reals.as_deref())
    }

    /// Returns the equivalent of [`network`](Self::network) on ±1 states (the paper's eq. 7), or
    /// `None` unless the patterns are ±1 and the rule is pairwise. Its energy is −½ sᵀWs + θᵀs, and
    /// θ is 0 under the Hebbian rule.
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn bipolar_network(&self) -> Result<Option<Network<Bipolar>>, Error> {
        let is_bipolar = self.value_encoding() == ValueEncoding::Bipolar && self.resolution() == 1;
        let Some(network) = self.network()?.filter(|_| is_bipolar) else {
            return Ok(self.model()?.and_then(Model::network).cloned());
        };
        let row_sums = network.coupling().compute_fields(&vec![1.0; network.neurons()]);
        let thresholds: Vec<f64> = network
            .thresholds()?
            .iter()
            .zip(row_sums)
            .map(|(theta, sum)| 2.0 * theta - sum)
            .collect();
        let neurons = Bipolar::new(&thresholds).map_err(ceilnet_dynamics::Error::from)?;
        Ok(Some(Network::of(network.coupling().clone(), neurons)?))
    }

    /// Returns the cosine similarity between the state of `frame` and each pattern whose index is in
    /// `patterns`, after subtracting K/2 from the levels. For two levels it is the standard overlap,
    /// the mean of sᵢξᵢ.
    pub fn compute_overlaps(&self, frame: &Frame, patterns: &[usize]) -> Vec<f64> {
        let centred = |level: Level| f64::from(level) - f64::from(self.resolution()) / 2.0;
        let state = frame.reals.clone();
        let state = state.unwrap_or_else(|| frame.levels.iter().copied().map(centred).collect());
        let squared_norm = dot(&state, &state);
        parallel_map(patterns, state.len(), |&index| {
            let pattern = self.pattern_levels(index);
            vectorized(
                #[inline(always)]
                || {
                    let pattern_norm = sum_terms(pattern, pattern, |a, b| centred(a) * centred(b));
                    sum_terms(&state, pattern, |x, level| x * centred(level))
                        / (squared_norm * pattern_norm).sqrt().max(f64::MIN_POSITIVE)
                },
            )
        })
    }
}
