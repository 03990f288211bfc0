//! The run loop of every network: stopping criteria, cycle detection, observers and cancellation.

use ceilnet_compute::checkpoint_at;

use crate::history::{History, StateValue};

/// A dynamical system that advances one sweep at a time.
pub trait Sweep {
    /// The state of one neuron, such as a level or an `f64`.
    type State: StateValue;

    /// Returns the current state.
    fn state(&self) -> &[Self::State];

    /// Updates every neuron once. Returns false if the state was a fixed point.
    fn sweep(&mut self) -> bool;

    /// Returns whether to detect cycles: false if sweeps are random, or always decrease the energy.
    fn can_cycle(&self) -> bool;

    /// Returns the maximum absolute difference at which two real values compare equal.
    fn tolerance(&self) -> f64 {
        0.0
    }

    /// Returns the update order of the last sweep, or `None` for index order.
    fn order(&self) -> Option<&[usize]> {
        None
    }

    /// Returns the [`Snapshot::energy_bounds`] of the current state.
    fn bound_energy(&mut self) -> Option<[f64; 2]> {
        None
    }
}

/// The reason why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// No neuron would change.
    FixedPoint,
    /// The run reached a limit cycle.
    Cycle {
        /// Number of sweeps in one period: at least 2.
        period: usize,
    },
    /// The run reached `max_sweeps`, or was cancelled (see [`drive`]), before any attractor.
    Limit,
}

impl Outcome {
    /// Returns `fixed-point`, `cycle` or `limit`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the attractor's period in sweeps: 1 for a fixed point, and `None` for
    /// [`Limit`](Self::Limit).
    pub fn period(self) -> Option<usize> {
        match self {
            Self::FixedPoint => Some(1),
            Self::Cycle { period } => Some(period),
            Self::Limit => None,
        }
    }
}

/// The result of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Run<T = ceilnet_neuron::Level> {
    /// The reason why the run ended.
    pub outcome: Outcome,
    /// The first state on the attractor, or the last state if the run reached no attractor.
    pub state: Vec<T>,
    /// Number of sweeps that led to `state`. In a very long run, whose history has been subsampled,
    /// `state` may be slightly later than the first state on a cycle.
    pub sweeps: usize,
    /// The state of lowest energy among the initial state and the state after each sweep, if
    /// [`Settings::keep_best`](crate::Settings::keep_best) is set.
    pub best: Option<Vec<T>>,
}

impl<T> Run<T> {
    /// Creates a result without a [`best`](Self::best) state.
    pub fn new(outcome: Outcome, state: Vec<T>, sweeps: usize) -> Self {
        Self { outcome, state, sweeps, best: None }
    }

    /// Applies `convert` to `state` and to `best`.
    pub fn map<U>(self, convert: impl Fn(Vec<T>) -> Vec<U>) -> Run<U> {
        let Self { outcome, state, sweeps, best } = self;
        Run { outcome, state: convert(state), sweeps, best: best.map(convert) }
    }
}

/// The argument of an observer: the initial state, then the state after each sweep that changed it.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a, T> {
    /// Number of completed sweeps.
    pub sweep: usize,
    /// The network's state.
    pub state: &'a [T],
    /// The update order of the last sweep, or `None` for index order.
    pub order: Option<&'a [usize]>,
    /// An interval around the energy, or around an increasing function of it, that a kernel may
    /// provide under [`keep_best`](crate::Settings::keep_best).
    pub energy_bounds: Option<[f64; 2]>,
}

impl<'a, T> Snapshot<'a, T> {
    /// Returns this snapshot with another representation of its `state`.
    pub fn with_state<U>(self, state: &'a [U]) -> Snapshot<'a, U> {
        let Self { sweep, order, energy_bounds, .. } = self;
        Snapshot { sweep, state, order, energy_bounds }
    }
}

/// Sweeps `system` until it reaches a fixed point, enters a cycle, or completes `max_sweeps`
/// sweeps. Calls `observer` with the initial state, and after each sweep that changes the state.
///
/// # Cancellation
/// Under [`run_with_progress`](ceilnet_compute::run_with_progress), a cancelled run stops early,
/// with [`Outcome::Limit`] and an unfinished state. Call
/// [`checkpoint()?`](ceilnet_compute::checkpoint) afterwards, before using the result.
pub fn drive<S: Sweep>(
    system: &mut S,
    max_sweeps: usize,
    mut observer: impl FnMut(Snapshot<'_, S::State>),
) -> Run<S::State> {
    let mut progress = RunProgress::new(system, max_sweeps);
    loop {
        let (sweep, energy_bounds) = (progress.sweeps, system.bound_energy());
        observer(Snapshot { sweep, state: system.state(), order: system.order(), energy_bounds });
        if let Some(run) = progress.before_sweep(system) {
            return run;
        }
        let moved = system.sweep();
        if let Some(run) = progress.after_sweep(system, moved) {
            return run;
        }
    }
}

/// Runs several `systems` in lockstep, each as [`drive`] would, and returns their results in order.
/// `sweep` must sweep each of the unfinished systems that it receives, and return whether each
/// changed. Cancellation stops every run early, as for [`drive`].
pub fn drive_in_lockstep<S: Sweep>(
    systems: &mut [S],
    max_sweeps: usize,
    sweep: impl Fn(&mut [&mut S]) -> Vec<bool>,
) -> Vec<Run<S::State>> {
    let mut progresses: Vec<_> =
        systems.iter().map(|system| RunProgress::new(system, max_sweeps)).collect();
    let mut runs = vec![None; systems.len()];
    loop {
        let (mut active, mut records) = (Vec::new(), Vec::new());
        for ((system, progress), run) in systems.iter_mut().zip(&mut progresses).zip(&mut runs) {
            *run = run.take().or_else(|| progress.before_sweep(system));
            if run.is_none() {
                active.push(system);
                records.push((progress, run));
            }
        }
        if active.is_empty() {
            return runs.into_iter().flatten().collect();
        }
        for ((moved, system), (progress, run)) in
            sweep(&mut active).into_iter().zip(active).zip(records)
        {
            *run = progress.after_sweep(system, moved);
        }
    }
}

/// The sweep count and history of one unfinished run.
struct RunProgress<S: Sweep> {
    history: <S::State as StateValue>::History,
    can_cycle: bool,
    sweeps: usize,
    max_sweeps: usize,
    /// The state after `max_sweeps` sweeps, once the run has reached it.
    state_at_limit: Option<Vec<S::State>>,
}

impl<S: Sweep> RunProgress<S> {
    fn new(system: &S, max_sweeps: usize) -> Self {
        let history = History::new(system.state(), system.tolerance());
        Self { history, can_cycle: system.can_cycle(), sweeps: 0, max_sweeps, state_at_limit: None }
    }

    /// Records the state, and returns the run's result if the state closes a cycle.
    fn before_sweep(&mut self, system: &S) -> Option<Run<S::State>> {
        // A sweep that only confirms a fixed point isn't counted, so one more may follow the limit.
        self.state_at_limit = (self.sweeps == self.max_sweeps).then(|| system.state().to_vec());
        let first_visit =
            self.can_cycle.then(|| self.history.record_state(system.state(), self.sweeps))??;
        let outcome = Outcome::Cycle { period: self.sweeps - first_visit };
        Some(Run::new(outcome, system.state().to_vec(), first_visit))
    }

    /// Returns the run's result if it has converged, reached the limit or been cancelled.
    fn after_sweep(&mut self, system: &S, moved: bool) -> Option<Run<S::State>> {
        let sweeps = self.sweeps;
        if !moved || self.history.has_converged(system.state()) {
            return Some(Run::new(Outcome::FixedPoint, system.state().to_vec(), sweeps));
        }
        self.sweeps += 1;
        // A checkpoint reads the clock, which would slow the sweeps of a small network.
        let is_cancelled = (system.state().len() >= 1024 || self.sweeps.is_multiple_of(64))
            && checkpoint_at(self.sweeps.min(self.max_sweeps), self.max_sweeps).is_err();
        if is_cancelled && self.state_at_limit.is_none() {
            std::hint::cold_path();
            return Some(Run::new(Outcome::Limit, system.state().to_vec(), self.sweeps));
        }
        self.state_at_limit.take().map(|state| Run::new(Outcome::Limit, state, sweeps))
    }
}
