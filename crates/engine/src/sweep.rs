//! The reference implementation of a Hopfield-type network: one sweep, for any activation and
//! coupling.
//!
//! Equation numbers refer to Garimella, de Castro et al., *On the Dynamics of Real-Valued
//! Hopfield-Type Neural Networks based on Ceiling Neurons* (EasyChair preprint, 2025).

use ceilnet_neuron::{Activation, Field, GibbsSampler, Signal};

use crate::{Coupling, Schedule, StateValue, SweepContext};

/// Updates each free neuron once, and returns whether any state changed.
///
/// This implements eqs. 9 and 10 of the paper. An asynchronous update applies immediately, and
/// affects the fields of later neurons. Synchronous updates are all computed from the same state,
/// and then applied together.
#[inline(always)]
pub fn sweep<N: Neurons + ?Sized>(neurons: &mut N, mut context: SweepContext<'_>) -> bool {
    let (mut moved, mut deferred_updates) = (false, Vec::new());
    for position in 0..neurons.state().len() {
        let neuron = context.order.map_or(position, |order| order[position]);
        if !context.settings.is_free(neuron) {
            continue;
        }
        let next = neurons
            .compute_next_state(neuron, context.bath.as_mut().map(|bath| bath.next_sampler()));
        if next != neurons.state()[neuron] {
            moved = true;
            match context.settings.schedule {
                Schedule::Async | Schedule::Random => neurons.apply_updates(&[(neuron, next)]),
                Schedule::Sync => deferred_updates.push((neuron, next)),
            }
        }
    }
    if !deferred_updates.is_empty() {
        neurons.apply_updates(&deferred_updates);
    }
    moved
}

/// The mutable state of one run. [`Plain`] is the reference implementation. A
/// [`Kernel`](crate::Kernel) has a faster one with the same trajectories, which may also override
/// [`sweep`](Self::sweep).
pub trait Neurons {
    /// The state of one neuron.
    type State: StateValue;

    /// Returns the current state.
    fn state(&self) -> &[Self::State];

    /// Returns the next state of `neuron` without applying it. The result is sampled if there is a
    /// `sampler`, and otherwise deterministic.
    fn compute_next_state(
        &mut self,
        neuron: usize,
        sampler: Option<&mut GibbsSampler>,
    ) -> Self::State;

    /// Applies `updates`, each a neuron's index and its new state.
    fn apply_updates(&mut self, updates: &[(usize, Self::State)]);

    /// Performs one [`sweep`], and returns whether any state changed.
    fn sweep(&mut self, context: SweepContext<'_>) -> bool {
        sweep(self, context)
    }

    /// Returns whether every change is guaranteed to decrease the energy under `schedule`, which
    /// makes cycle detection unnecessary.
    fn is_energy_decreasing(&self, _schedule: Schedule) -> bool {
        false
    }

    /// Returns a lower and an upper bound on the energy, if that is cheaper than computing it.
    fn bound_energy(&mut self) -> Option<[f64; 2]> {
        None
    }

    /// Returns the maximum absolute difference at which two real states compare equal.
    fn tolerance(&self) -> f64 {
        0.0
    }
}

/// A coupling's cache is recomputed after this many times N state changes. Rounding error
/// accumulates like a random walk, so it then remains far below the error bound of a new sum.
pub const SWEEPS_PER_REFRESH: usize = 16;

/// The reference implementation of [`Neurons`], for any [`Activation`] and [`Coupling`].
pub struct Plain<'a, A: Activation, C: ?Sized = dyn Coupling<<A as Activation>::Signal>> {
    coupling: &'a C,
    activation: &'a A,
    state: Vec<A::State>,
    signals: Vec<A::Signal>,
    cache: Vec<A::Signal>,
    updates_since_refresh: usize,
    /// Scratch space for the signal changes of an update.
    changes: Vec<(usize, A::Signal)>,
}

impl<A, C> Neurons for Plain<'_, A, C>
where
    A: Activation<State: StateValue>,
    C: Coupling<A::Signal> + ?Sized,
{
    type State = A::State;

    fn state(&self) -> &[A::State] {
        &self.state
    }

    #[inline(always)]
    fn compute_next_state(
        &mut self,
        neuron: usize,
        sampler: Option<&mut GibbsSampler>,
    ) -> A::State {
        let current = self.state[neuron];
        let value = self.field(neuron);
        match sampler {
            None => {
                let field = Field { value, rounding: self.coupling.rounding(neuron) };
                self.activation.respond(neuron, field, current)
            }
            Some(sampler) => {
                sampler.self_coupling = self.coupling.self_coupling(neuron);
                self.activation.draw(neuron, value, current, sampler).unwrap_or(current)
            }
        }
    }

    #[inline(always)]
    fn apply_updates(&mut self, updates: &[(usize, A::State)]) {
        self.changes.clear();
        self.changes.extend(updates.iter().map(|&(neuron, state)| {
            let signal = self.activation.signal(state);
            self.state[neuron] = state;
            (neuron, signal.minus(std::mem::replace(&mut self.signals[neuron], signal)))
        }));
        self.coupling.moved(&self.changes, &mut self.cache);
        self.updates_since_refresh += updates.len();
        if self.updates_since_refresh > SWEEPS_PER_REFRESH * self.state.len() {
            (self.cache, self.updates_since_refresh) = (self.coupling.cache(&self.signals), 0);
        }
    }

    fn tolerance(&self) -> f64 {
        self.activation.tolerance()
    }
}

impl<'a, A: Activation, C: Coupling<A::Signal> + ?Sized> Plain<'a, A, C> {
    /// Creates a run's state from `start`, which must have one value per neuron of `coupling`.
    pub fn new(coupling: &'a C, activation: &'a A, start: &[A::State]) -> Self {
        let signals: Vec<_> = start.iter().map(|&state| activation.signal(state)).collect();
        let (state, cache, changes) = (start.to_vec(), coupling.cache(&signals), Vec::new());
        Self { coupling, activation, state, signals, cache, updates_since_refresh: 0, changes }
    }

    /// Returns the energy E = -½ sᵀWs + Σ Φᵢ(xᵢ), for signals s and potentials Φ. The first term is
    /// scaled by the activation's feedback gain.
    pub fn energy(&self) -> f64 {
        let potentials =
            self.state.iter().enumerate().map(|(i, &x)| self.activation.potential(i, x));
        let coupling_energy = self.coupling.compute_energy(&self.signals, &self.cache);
        // Adding zero turns -0 into 0.
        potentials.sum::<f64>() + self.activation.feedback_gain() * coupling_energy + 0.0
    }

    /// Returns the current field of `neuron`.
    #[inline(always)]
    pub fn field(&self, neuron: usize) -> A::Signal {
        self.coupling.field(neuron, &self.signals, &self.cache)
    }

    /// Returns the coupling's [`cache`](Coupling::cache) for the current state.
    pub fn cache(&self) -> &[A::Signal] {
        &self.cache
    }
}
