//! Calls of the Python functions that a study runs: weight distributions and trials.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ceilnet_compute::SeededRng;
use ceilnet_experiments::{Observation, Observations, WeightFunction};
use ceilnet_training::SharedError;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use rand::RngExt;

use crate::arrays::{ArrayArgument, to_matrix};

/// A value that `_study_callbacks.call_trial_function` returns.
#[derive(FromPyObject)]
enum Measurement {
    Boolean(bool),
    Number(f64),
}

/// Wraps `function`, which takes a generator's key and N, and returns a native array.
pub(super) fn wrap_weight_function(function: Py<PyAny>) -> WeightFunction {
    let callback = Callback::new(function);
    WeightFunction::new(move |rng, neuron_count| {
        callback.call_with_key(rng, |function, key| {
            let matrix = function.call1((key, neuron_count))?;
            to_matrix("the weight matrix", &matrix.extract::<ArrayArgument>()?.to_array()?)
        })
    })
}

/// Wraps `function`, which takes a generator's key and the indices of a cell's values.
pub(super) fn wrap_trial_function(
    function: Py<PyAny>,
) -> impl Fn(&mut SeededRng, &[usize]) -> Result<Observations> {
    let callback = Callback::new(function);
    let to_observation = |measurement| match measurement {
        Some(Measurement::Boolean(value)) => Observation::Boolean(value),
        Some(Measurement::Number(value)) => Observation::Number(value),
        None => Observation::Missing,
    };
    move |rng, value_indices| {
        let measurements: Vec<(String, Option<Measurement>)> = callback
            .call_with_key(rng, |function, key| function.call1((key, value_indices))?.extract())?;
        Ok(measurements.into_iter().map(|(name, value)| (name, to_observation(value))).collect())
    }
}

/// A Python function that the threads of one study call.
struct Callback {
    function: Py<PyAny>,
    /// A `KeyboardInterrupt` or `SystemExit` that was raised inside the function. Every later call
    /// fails with it, since the other threads would otherwise finish their tasks first.
    interruption: OnceLock<SharedError>,
}

impl Callback {
    fn new(function: Py<PyAny>) -> Self {
        Self { function, interruption: OnceLock::new() }
    }

    /// Runs `call` under the GIL with 128 bits from `rng`, which seed a NumPy generator.
    /// [`to_rule_error`](crate::errors::to_rule_error) recovers its exception from the error.
    fn call_with_key<T>(
        &self,
        rng: &mut SeededRng,
        call: impl FnOnce(&Bound<'_, PyAny>, [u32; 4]) -> PyResult<T>,
    ) -> Result<T> {
        if let Some(interruption) = self.interruption.get() {
            return Err(interruption.clone().into());
        }
        let key = std::array::from_fn(|_| rng.random());
        Python::attach(|py| {
            call(self.function.bind(py), key).map_err(|exception| {
                let is_interruption = !exception.is_instance_of::<PyException>(py);
                let error = SharedError(Arc::new(exception));
                if is_interruption {
                    self.interruption.get_or_init(|| error.clone());
                }
                error.into()
            })
        })
    }
}
