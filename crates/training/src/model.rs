//! The result of training: a network, with the conversions between patterns and its states.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use ceilnet_dynamics::engine::StateValue;
use ceilnet_dynamics::{
    Activation, Bipolar, Coupling, Graded, Level, Network, Run, Schedule, Settings, Thresholds,
    to_binary, to_bipolar,
};

use crate::Error;

/// A cue, in the forms from which a model computes its initial state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecallInput {
    /// The cue's values, quantised to levels.
    pub levels: Vec<Level>,
    /// A mask that is `true` at each missing value, or `None` if no value is missing.
    pub unknown: Option<Vec<bool>>,
    /// The unquantised values, scaled to -1..=1, with 0 at missing values. Used only by models that
    /// [accept them](Recall::ACCEPTS_REALS).
    pub reals: Option<Vec<f64>>,
}

/// A network, with the encoding of patterns as its states.
///
/// Ceiling, bipolar and graded networks implement this trait. Implement it for a network whose
/// states are not the patterns' levels, or to compute a better initial state from a cue.
pub trait Recall: Send + Sync + 'static {
    /// The network's activation type.
    type Neurons: Activation<State: StateValue>;

    /// Whether the caller should supply [`RecallInput::reals`].
    const ACCEPTS_REALS: bool = false;

    /// Returns the network that performs recall.
    fn network(&self) -> &Network<Self::Neurons>;

    /// Computes the initial state for `cue`.
    ///
    /// # Errors
    /// If `cue` has the wrong length or an invalid level.
    fn encode_cue(&self, cue: RecallInput) -> Result<Vec<State<Self>>, Error>;

    /// Computes the state that represents a stored pattern. By default, encodes `levels` as a cue.
    ///
    /// # Errors
    /// If `levels` has the wrong length or an invalid level.
    fn encode_pattern(&self, levels: &[Level]) -> Result<Vec<State<Self>>, Error> {
        self.encode_cue(RecallInput { levels: levels.to_vec(), ..RecallInput::default() })
    }

    /// Converts `state` to the nearest pattern levels.
    fn decode_state(&self, state: Vec<State<Self>>) -> Vec<Level>;

    /// Returns whether the state represents its [decoded levels](Self::decode_state), and not a
    /// mixture of patterns.
    fn is_pattern(&self, _state: &[State<Self>]) -> bool {
        true
    }

    /// Returns `state` as unquantised values from -1 to 1, if it is meaningful between the levels.
    fn to_reals(&self, _state: &[State<Self>]) -> Option<Vec<f64>> {
        None
    }
}

type State<R> = <<R as Recall>::Neurons as Activation>::State;

impl Recall for Network {
    type Neurons = Thresholds;

    fn network(&self) -> &Network {
        self
    }

    fn encode_cue(
        &self,
        RecallInput { levels, unknown, .. }: RecallInput,
    ) -> Result<Vec<Level>, Error> {
        Ok(match unknown {
            Some(unknown) => self.impute_unknown_levels(&levels, &unknown)?,
            None => levels,
        })
    }

    fn decode_state(&self, state: Vec<Level>) -> Vec<Level> {
        state
    }
}

impl Recall for Network<Bipolar> {
    type Neurons = Bipolar;

    fn network(&self) -> &Self {
        self
    }

    /// Missing values alternate between -1 and 1, so that they favour no pattern.
    fn encode_cue(
        &self,
        RecallInput { levels, unknown, .. }: RecallInput,
    ) -> Result<Vec<i8>, Error> {
        let is_on = |i: usize| {
            if unknown.as_ref().is_some_and(|unknown| unknown[i]) {
                i % 2 == 1
            } else {
                levels[i] > 0
            }
        };
        Ok((0..levels.len()).map(|i| to_bipolar(is_on(i).into())).collect())
    }

    fn decode_state(&self, state: Vec<i8>) -> Vec<Level> {
        state.into_iter().map(to_binary).collect()
    }
}

/// Binary patterns are encoded as corners of the hypercube [-1, 1]ᴺ.
impl Recall for Network<Graded> {
    type Neurons = Graded;

    const ACCEPTS_REALS: bool = true;

    fn network(&self) -> &Self {
        self
    }

    fn encode_cue(&self, cue: RecallInput) -> Result<Vec<f64>, Error> {
        Ok(cue
            .reals
            .unwrap_or_else(|| cue.levels.iter().map(|&x| 2.0 * f64::from(x) - 1.0).collect()))
    }

    fn decode_state(&self, state: Vec<f64>) -> Vec<Level> {
        state.iter().map(|&x| Level::from(x > 0.0)).collect()
    }

    /// A saturating network must end at a corner. Other networks are decoded by sign alone.
    fn is_pattern(&self, state: &[f64]) -> bool {
        !is_saturating(self) || state.iter().all(|x| x.abs() == 1.0)
    }

    fn to_reals(&self, state: &[f64]) -> Option<Vec<f64>> {
        is_saturating(self).then(|| state.to_vec())
    }
}

fn is_saturating(network: &Network<Graded>) -> bool {
    let transfer = network.activation().transfer();
    transfer.output(1.0 / transfer.max_slope()) >= 1.0
}

/// A trained model: a type-erased [`Recall`]. Clones share the network.
#[derive(Clone)]
pub struct Model(Arc<dyn ErasedRecall>);

/// The result of running a model from one cue.
#[derive(Clone, Debug, PartialEq)]
pub struct RecallRun {
    /// The run, with its states decoded to levels.
    pub run: Run,
    /// Whether the final state [represents those levels](Recall::is_pattern).
    pub is_pattern: bool,
    /// The final state as [real values](Recall::to_reals), if the model has them.
    pub reals: Option<Vec<f64>>,
}

/// A callback that receives `[sweep index, update count]`, the decoded levels, any
/// [real values](Recall::to_reals) and the energy of each recorded state.
pub type FrameObserver<'a> = &'a mut dyn FnMut([usize; 2], Vec<Level>, Option<Vec<f64>>, f64);

/// The granularity of a recorded trajectory. The initial state is always recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// Records the state after each sweep.
    #[default]
    Sweeps,
    /// Records the state after each neuron update, subsampled evenly to at most this many states.
    /// Synchronous runs are recorded per sweep.
    Changes(usize),
}

impl Model {
    /// Wraps a network or any other implementation of [`Recall`].
    pub fn new(recall: impl Recall) -> Self {
        Self(Arc::new(recall))
    }

    /// Returns whether the caller should supply [`RecallInput::reals`].
    pub fn accepts_reals(&self) -> bool {
        self.0.accepts_reals()
    }

    /// Runs recall from each of `cues`, in parallel.
    ///
    /// # Errors
    /// If a cue or `settings` is invalid for the network, or the work is cancelled.
    pub fn run_cues(
        &self,
        cues: Vec<RecallInput>,
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error> {
        self.0.run_cues(cues, settings)
    }

    /// Runs from the [encoded state](Recall::encode_pattern) of each of `patterns`.
    ///
    /// # Errors
    /// As for [`run_cues`](Self::run_cues).
    pub fn run_patterns(
        &self,
        patterns: &[&[Level]],
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error> {
        self.0.run_patterns(patterns, settings)
    }

    /// Returns the state that represents the pattern `levels`, or `None` if the pattern is invalid
    /// or the network's states are not levels.
    pub fn encode_pattern(&self, levels: &[Level]) -> Option<Vec<Level>> {
        self.0.encode_pattern(levels)?.downcast().ok().map(|state| *state)
    }

    /// Returns the neuron count and the number of stored weights and thresholds.
    pub fn size(&self) -> (usize, usize) {
        self.0.size()
    }

    /// Runs recall from `cue`, and calls `observer` with each state that `pace` selects.
    ///
    /// # Errors
    /// As for [`run_cues`](Self::run_cues).
    pub fn record_trajectory(
        &self,
        cue: RecallInput,
        settings: &Settings,
        pace: Pace,
        observer: FrameObserver<'_>,
    ) -> Result<(), Error> {
        self.0.record_trajectory(cue, settings, pace, observer)
    }

    /// Returns the network, if its neurons have type `A`.
    pub fn network<A: Activation>(&self) -> Option<&Network<A>> {
        self.0.components()[0].downcast_ref()
    }

    /// Returns the network's coupling, if its signals are real numbers.
    pub fn coupling(&self) -> Option<&Arc<dyn Coupling>> {
        self.0.components()[1].downcast_ref()
    }

    /// Extracts the network for incremental training, and releases this handle to the model.
    pub(crate) fn into_network<A: Activation>(self) -> Result<Network<A>, Error> {
        self.network().cloned().ok_or(Error::EditMismatch)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").finish_non_exhaustive()
    }
}

/// Receives `[sweep index, update count]` and the state after each neuron update, and again with
/// `true` at the end of each sweep.
type StateObserver<'a, T> = &'a mut dyn FnMut([usize; 2], &[T], bool);

/// The object-safe interface of [`Recall`].
trait ErasedRecall: Send + Sync {
    fn accepts_reals(&self) -> bool;
    fn run_cues(
        &self,
        cues: Vec<RecallInput>,
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error>;
    fn record_trajectory(
        &self,
        cue: RecallInput,
        settings: &Settings,
        pace: Pace,
        observer: FrameObserver<'_>,
    ) -> Result<(), Error>;
    fn run_patterns(
        &self,
        patterns: &[&[Level]],
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error>;
    fn encode_pattern(&self, levels: &[Level]) -> Option<Box<dyn Any>>;
    fn size(&self) -> (usize, usize);
    /// Returns the network and its coupling, for downcasting.
    fn components(&self) -> [&dyn Any; 2];
}

impl<R: Recall> ErasedRecall for R {
    fn accepts_reals(&self) -> bool {
        R::ACCEPTS_REALS
    }

    fn run_cues(
        &self,
        cues: Vec<RecallInput>,
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error> {
        run_and_decode(self, cues.into_iter().map(|cue| self.encode_cue(cue)), settings)
    }

    fn run_patterns(
        &self,
        patterns: &[&[Level]],
        settings: &Settings,
    ) -> Result<Vec<RecallRun>, Error> {
        run_and_decode(
            self,
            patterns.iter().map(|levels| Recall::encode_pattern(self, levels)),
            settings,
        )
    }

    fn encode_pattern(&self, levels: &[Level]) -> Option<Box<dyn Any>> {
        Some(Box::new(Recall::encode_pattern(self, levels).ok()?))
    }

    fn size(&self) -> (usize, usize) {
        let network = self.network();
        (
            network.neurons(),
            network.coupling().parameter_count() + network.activation().parameter_count(),
        )
    }

    fn record_trajectory(
        &self,
        cue: RecallInput,
        settings: &Settings,
        pace: Pace,
        observer: FrameObserver<'_>,
    ) -> Result<(), Error> {
        let (network, start) = (self.network(), self.encode_cue(cue)?);
        let replay = |observe_state: StateObserver<'_, State<R>>| {
            let (mut state, mut changes) = (start.clone(), 0);
            let run = network.run_observed(&start, settings, |snapshot| {
                for neuron in
                    (0..state.len()).map(|visit| snapshot.order.map_or(visit, |order| order[visit]))
                {
                    if state[neuron] != snapshot.state[neuron] {
                        (state[neuron], changes) = (snapshot.state[neuron], changes + 1);
                        observe_state([snapshot.sweep, changes], &state, false);
                    }
                }
                observe_state([snapshot.sweep, changes], &state, true);
            });
            run.map(|_| changes)
        };
        let mut emit_frame = |position, state: &[State<R>]| {
            observer(
                position,
                self.decode_state(state.to_vec()),
                self.to_reals(state),
                network.energy(state).unwrap_or(f64::NAN),
            )
        };
        match pace {
            Pace::Changes(max_frames) if settings.schedule != Schedule::Sync => {
                let total = replay(&mut |_, _, _| {})?;
                let stride = total.div_ceil(max_frames.max(1)).max(1);
                replay(&mut |position @ [sweep, changes], state, is_sweep_end| {
                    if sweep == 0 || (!is_sweep_end && (changes % stride == 0 || changes == total))
                    {
                        emit_frame(position, state);
                    }
                })
            }
            _ => replay(&mut |position, state, is_sweep_end| {
                if is_sweep_end {
                    emit_frame(position, state)
                }
            }),
        }?;
        Ok(())
    }

    fn components(&self) -> [&dyn Any; 2] {
        [self.network(), self.network().coupling()]
    }
}

fn run_and_decode<R: Recall>(
    recall: &R,
    starts: impl Iterator<Item = Result<Vec<State<R>>, Error>>,
    settings: &Settings,
) -> Result<Vec<RecallRun>, Error> {
    let decode_run = |run: Run<State<R>>| RecallRun {
        is_pattern: recall.is_pattern(&run.state),
        reals: recall.to_reals(&run.state),
        run: run.map(|state| recall.decode_state(state)),
    };
    let runs = recall.network().run_batch(&starts.collect::<Result<Vec<_>, _>>()?, settings)?;
    Ok(runs.into_iter().map(decode_run).collect())
}
