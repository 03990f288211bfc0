//! A network, which combines a coupling with a layer of neurons, and the methods that run it.

use std::fmt;
use std::sync::Arc;

use ceilnet_compute::{checkpoint, choose_group_size, try_parallel_map, vectorized};
use ceilnet_engine::{Kernel, Observer, Plain, RunCost, RunGroup, StateValue};
use ceilnet_neuron::Signal;
use nalgebra::DMatrix;

use crate::best::BestStateTracker;
use crate::neurons::attach_kernel;
use crate::{
    Activation, Conditions, Coupling, Error, Field, GibbsSampler, Run, Settings, Snapshot,
    Thresholds,
};

/// An immutable recurrent network: a [`Coupling`] (the weights W) and an [`Activation`] (the
/// neurons, by default ceiling neurons). Cloning is cheap, because clones share both.
///
/// Every constructor selects the fastest kernel for the coupling and the neurons.
pub struct Network<A: Activation = Thresholds> {
    coupling: Arc<dyn Coupling<A::Signal>>,
    activation: Arc<A>,
    pub(crate) kernel: Option<Arc<dyn Kernel<A>>>,
}

impl<A: Activation<State: StateValue>> Network<A> {
    /// Builds a network from any `coupling` and any `activation` with the same signal type.
    ///
    /// Selects a kernel if this crate has one for the pair, and otherwise uses the reference sweep.
    ///
    /// # Errors
    /// If the neuron count is 0 or differs between the two, or a bipolar network's thresholds
    /// overflow.
    pub fn of(coupling: Arc<dyn Coupling<A::Signal>>, activation: A) -> Result<Self, Error> {
        let n = coupling.neurons();
        if n == 0 {
            return Err(Error::NotSquare { rows: 0, columns: 0 });
        }
        Error::check_length(
            "row of thresholds or biases",
            activation.neuron_count().unwrap_or(n),
            n,
        )?;
        let mut network = Self { coupling, activation: Arc::new(activation), kernel: None };
        attach_kernel(&mut network)?;
        Ok(network)
    }

    /// Replaces the selected kernel with `kernel`. `None` selects the reference sweep.
    pub fn with_kernel(self, kernel: Option<Arc<dyn Kernel<A>>>) -> Self {
        Self { kernel, ..self }
    }

    /// Returns the number of neurons, N.
    pub fn neurons(&self) -> usize {
        self.coupling.neurons()
    }

    /// Returns the weights in the representation that the network stores.
    pub fn coupling(&self) -> &Arc<dyn Coupling<A::Signal>> {
        &self.coupling
    }

    /// Returns the neurons' activation function, with its thresholds or biases.
    pub fn activation(&self) -> &A {
        &self.activation
    }

    /// Returns W as a dense N x N matrix.
    ///
    /// # Errors
    /// If N exceeds [`MAX_DENSE_NEURONS`](crate::MAX_DENSE_NEURONS), or the coupling is not
    /// pairwise.
    pub fn weights(&self) -> Result<DMatrix<A::Signal>, Error> {
        self.coupling.to_matrix()
    }

    /// Computes the energy E = -½ sᵀWs + Σ Φᵢ(xᵢ) of `state`, where s are the neurons' signals and
    /// Φ their potentials.
    ///
    /// # Errors
    /// If `state` has the wrong length or an invalid value.
    pub fn energy(&self, state: &[A::State]) -> Result<f64, Error> {
        self.check_state(state)?;
        Ok(self.create_simulator(state).energy())
    }

    /// Returns `state` with each neuron marked in `unknown` updated once, from a field to which
    /// only the known neurons contribute.
    ///
    /// # Errors
    /// If `state` is invalid, or the length of `unknown` is not the neuron count.
    pub fn impute_from_known_neurons(
        &self,
        state: &[A::State],
        unknown: &[bool],
    ) -> Result<Vec<A::State>, Error> {
        self.check_state(state)?;
        Error::check_length("mask", unknown.len(), self.neurons())?;
        let signal =
            |(&x, &unknown)| if unknown { Signal::ZERO } else { self.activation.signal(x) };
        let fields = self
            .coupling
            .compute_fields(&state.iter().zip(unknown).map(signal).collect::<Vec<_>>());
        let respond = |i: usize| {
            self.activation.respond(
                i,
                Field { value: fields[i], rounding: self.coupling.rounding(i) },
                state[i],
            )
        };
        Ok((0..state.len()).map(|i| if unknown[i] { respond(i) } else { state[i] }).collect())
    }

    /// Runs from `start` until a fixed point, a cycle or `settings.max_sweeps`.
    ///
    /// # Errors
    /// If `start` or `settings` is invalid for this network, or the run is cancelled.
    pub fn run(&self, start: &[A::State], settings: &Settings) -> Result<Run<A::State>, Error> {
        self.run_single(start, settings, None)
    }

    /// Like [`run`](Self::run), but calls `observer` with the initial state and with the state
    /// after each sweep that changed it.
    ///
    /// ```
    /// # use ceilnet_dynamics::{nalgebra::DMatrix, *};
    /// let network = Network::ceiling(DMatrix::from_element(2, 2, 1.0), &DMatrix::zeros(1, 2))?;
    /// let mut trace = Trace::default();
    /// network.run_observed(&[0, 1], &Settings::default(), |snapshot| trace.record(snapshot))?;
    /// assert_eq!(trace.rows[1].state, [1, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn run_observed(
        &self,
        start: &[A::State],
        settings: &Settings,
        mut observer: impl FnMut(Snapshot<'_, A::State>),
    ) -> Result<Run<A::State>, Error> {
        self.run_single(start, settings, Some(&mut observer))
    }

    /// Runs from each of `starts` in parallel. The results do not depend on the thread count.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn run_batch(
        &self,
        starts: &[impl AsRef<[A::State]>],
        settings: &Settings,
    ) -> Result<Vec<Run<A::State>>, Error> {
        let starts: Vec<&[A::State]> = starts.iter().map(AsRef::as_ref).collect();
        self.check_runs(&starts, settings)?;
        let cost = self.estimate_cost();
        let stochastic_sweeps =
            if settings.temperature.is_zero() { 0 } else { settings.max_sweeps.min(1 << 16) };
        let ns_per_run = cost.ns_per_run + 10 * stochastic_sweeps * self.neurons();
        let max_group_size = if settings.keep_best { 1 } else { cost.max_group_size };
        let group_size = choose_group_size(starts.len(), ns_per_run, max_group_size);
        let groups = starts.chunks(group_size).enumerate();
        let runs = try_parallel_map(groups, group_size * ns_per_run, |(index, starts)| {
            Ok::<_, Error>(self.run_group(starts, settings, index * group_size, None))
        })?;
        checkpoint()?;
        Ok(runs.into_iter().flatten().collect())
    }

    fn run_single(
        &self,
        start: &[A::State],
        settings: &Settings,
        observer: Option<Observer<'_, A::State>>,
    ) -> Result<Run<A::State>, Error> {
        self.check_runs(&[start], settings)?;
        let run = self.run_group(&[start], settings, 0, observer).remove(0);
        checkpoint()?;
        Ok(run)
    }

    /// Runs validated `starts` on this thread. `first_index` is the batch index of the first run.
    ///
    /// Cancelled runs stop early, so the caller must call [`checkpoint`] before it trusts the
    /// results.
    pub(crate) fn run_group(
        &self,
        starts: &[&[A::State]],
        settings: &Settings,
        first_index: usize,
        mut observer: Option<Observer<'_, A::State>>,
    ) -> Vec<Run<A::State>> {
        if !settings.keep_best {
            return self.run_untracked(starts, settings, first_index, observer);
        }
        let mut tracker = BestStateTracker::new(self);
        let mut track_best = |snapshot: Snapshot<'_, A::State>| {
            tracker.record_state(snapshot);
            observer.iter_mut().for_each(|observer| observer(snapshot));
        };
        let run =
            self.run_untracked(starts, settings, first_index, Some(&mut track_best)).remove(0);
        vec![Run { best: Some(tracker.best_state), ..run }]
    }

    /// Like [`run_group`](Self::run_group), but no result has a best state.
    pub(crate) fn run_untracked(
        &self,
        starts: &[&[A::State]],
        settings: &Settings,
        first_index: usize,
        observer: Option<Observer<'_, A::State>>,
    ) -> Vec<Run<A::State>> {
        let mut group = RunGroup::new(starts, settings, first_index, observer);
        let kernel_runs =
            self.kernel.as_ref().and_then(|kernel| kernel.run_group(&self.activation, &mut group));
        kernel_runs.unwrap_or_else(|| group.drive_all(|start| self.create_simulator(start)))
    }

    pub(crate) fn estimate_cost(&self) -> RunCost {
        let reference_cost = RunCost { ns_per_run: 500 + 200 * self.neurons(), max_group_size: 32 };
        self.kernel.as_ref().map_or(reference_cost, |kernel| kernel.estimate_cost())
    }

    pub(crate) fn create_simulator(&self, state: &[A::State]) -> Plain<'_, A> {
        Plain::new(&*self.coupling, &self.activation, state)
    }

    fn check_runs(&self, starts: &[&[A::State]], settings: &Settings) -> Result<(), Error> {
        settings.validate(self.neurons())?;
        starts.iter().try_for_each(|start| self.check_state(start))?;
        let sample_state = |start: &[A::State]| {
            self.activation.draw(0, Signal::ZERO, start[0], &mut GibbsSampler::default())
        };
        let lacks_sampler = !settings.temperature.is_zero()
            && starts.first().is_some_and(|start| sample_state(start).is_none());
        if lacks_sampler { Err(Error::NoHeatBath) } else { Ok(()) }
    }

    pub(crate) fn check_state(&self, state: &[A::State]) -> Result<(), Error> {
        Error::check_length("state", state.len(), self.neurons())?;
        let activation = self.activation();
        vectorized(
            #[inline(always)]
            || {
                Error::check_values(
                    "state",
                    state,
                    |x| activation.allows(x),
                    || activation.allowed(),
                )
            },
        )
    }
}

impl<A: Activation<Signal = f64>> Network<A> {
    /// Checks the conditions of the convergence theorem for ceiling networks (Theorem 1 of
    /// Garimella et al., 2025): W is symmetric, with a non-negative diagonal.
    pub fn conditions(&self) -> Conditions {
        self.coupling.check_conditions()
    }
}

impl<A: Activation> Clone for Network<A> {
    fn clone(&self) -> Self {
        let Self { coupling, activation, kernel } = self;
        Self { coupling: coupling.clone(), activation: activation.clone(), kernel: kernel.clone() }
    }
}

impl<A: Activation> fmt::Debug for Network<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("neurons", &self.coupling.neurons())
            .field("has_kernel", &self.kernel.is_some())
            .finish_non_exhaustive()
    }
}
