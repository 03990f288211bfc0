//! Networks whose neuron type is chosen at run time, as in the command line and Python.

use std::any::Any;
use std::sync::Arc;

use ceilnet_compute::{parallel_map, round_to_i32, try_parallel_map, vectorized};
use ceilnet_engine::{Observer, StateValue};

use crate::{Activation, Bipolar, Coupling, Error, Level, Network, Run, Settings};

/// A neuron state that is a single number, convertible to and from `f64`.
pub trait ScalarState: StateValue + Default + Into<f64> {
    /// Whether every state is an integer.
    const IS_INTEGER: bool;

    /// Returns the state equal to `value`, or an unspecified state if there is none.
    fn from_f64(value: f64) -> Self;
}

impl ScalarState for Level {
    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        round_to_i32(value) as Self
    }
}

impl ScalarState for i8 {
    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        round_to_i32(value) as Self
    }
}

impl ScalarState for f64 {
    const IS_INTEGER: bool = false;

    fn from_f64(value: f64) -> Self {
        value
    }
}

impl<A: Activation<State: ScalarState>> Network<A> {
    /// Converts one `f64` per neuron to a network state.
    ///
    /// # Errors
    /// If the length of `values` is not the neuron count, or a value is not a valid state.
    pub fn state_from_values(&self, values: &[f64]) -> Result<Vec<A::State>, Error> {
        Error::check_length("state", values.len(), self.neurons())?;
        let (activation, from_f64) = (self.activation(), <A::State as ScalarState>::from_f64);
        let is_valid =
            |value| (from_f64(value).into() == value) & activation.allows(from_f64(value));
        vectorized(
            #[inline(always)]
            || Error::check_values("state", values, is_valid, || activation.allowed()),
        )?;
        Ok(convert_state(values, from_f64))
    }
}

/// A type-erased [`Network`] with real weights, whose states are passed as `f64`.
///
/// Each method returns the errors of [`Network::state_from_values`] and of the method that it
/// wraps.
pub trait AnyNetwork: Any + Send + Sync {
    /// Returns the network's weights.
    fn coupling(&self) -> &Arc<dyn Coupling>;

    /// Returns whether the neurons' states are integers.
    fn has_integer_states(&self) -> bool;

    /// Computes the [energy](Network::energy) of the state with these `values`.
    fn compute_energy(&self, values: &[f64]) -> Result<f64, Error>;

    /// Runs from each of `starts`, as [`Network::run_batch`] does.
    fn run_batch(&self, starts: &[&[f64]], settings: &Settings) -> Result<Vec<Run<f64>>, Error>;

    /// Runs from `start` and reports each state to `observer`, as [`Network::run_observed`] does.
    fn run_observed(
        &self,
        start: &[f64],
        settings: &Settings,
        observer: Observer<'_, f64>,
    ) -> Result<Run<f64>, Error>;
}

impl<A: Activation<State: ScalarState, Signal = f64>> AnyNetwork for Network<A> {
    fn coupling(&self) -> &Arc<dyn Coupling> {
        self.coupling()
    }

    fn has_integer_states(&self) -> bool {
        <A::State as ScalarState>::IS_INTEGER
    }

    fn compute_energy(&self, values: &[f64]) -> Result<f64, Error> {
        self.energy(&self.state_from_values(values)?)
    }

    fn run_batch(&self, starts: &[&[f64]], settings: &Settings) -> Result<Vec<Run<f64>>, Error> {
        let ns_per_state = self.neurons() / 2;
        let starts = try_parallel_map(starts, ns_per_state, |start| self.state_from_values(start))?;
        let runs = self.run_batch(&starts, settings)?;
        Ok(parallel_map(runs, ns_per_state, |run| {
            run.map(|state| convert_state(&state, Into::into))
        }))
    }

    fn run_observed(
        &self,
        start: &[f64],
        settings: &Settings,
        observer: Observer<'_, f64>,
    ) -> Result<Run<f64>, Error> {
        let run = self.run_observed(&self.state_from_values(start)?, settings, |snapshot| {
            observer(snapshot.with_state(&convert_state(snapshot.state, Into::into)))
        })?;
        Ok(run.map(|state| convert_state(&state, Into::into)))
    }
}

impl dyn AnyNetwork {
    /// Returns the concrete network, if its neurons have type `A`.
    pub fn downcast<A: Activation>(&self) -> Option<&Network<A>> {
        (self as &dyn Any).downcast_ref()
    }

    /// Returns this network if it has ceiling neurons, its [binary equivalent](Network::binary) if
    /// it has bipolar neurons, and `None` otherwise.
    pub fn as_ceiling(&self) -> Option<Network> {
        self.downcast().cloned().or_else(|| self.downcast::<Bipolar>()?.binary().ok())
    }
}

/// Applies `convert` to every neuron of `state`, with SIMD instructions.
pub(crate) fn convert_state<T: Copy, U: Copy + Default>(
    state: &[T],
    convert: impl Fn(T) -> U,
) -> Vec<U> {
    let mut converted = vec![U::default(); state.len()];
    vectorized(
        #[inline(always)]
        || converted.iter_mut().zip(state).for_each(|(to, &from)| *to = convert(from)),
    );
    converted
}
