//! Bindings of networks, their runs and their state graphs.

use std::collections::BTreeMap;

use ceilnet_array::{Array, Values};
use ceilnet_compute::{parallel_map, round_to_i32, try_parallel_map};
use ceilnet_dynamics::couplings::COUPLINGS;
use ceilnet_dynamics::neurons::{Arguments, NEURONS};
use ceilnet_dynamics::{
    AnyNetwork, Bipolar, Level, Schedule, Settings, Sparse, StateGraph, Temperature, Trace,
};
use ceilnet_experiments::drawing::{RunRecorder, draw_state_graph};
use pyo3::prelude::*;

use crate::arguments::{find_by_name, parse_variant, to_unsigned};
use crate::arrays::{
    ArrayArgument, MatrixArgument, matrix_to_numpy, to_matrix, values_to_numpy, vec_to_numpy,
};
use crate::errors::to_value_error;
use crate::runtime::run_without_gil;

#[pyclass(frozen, module = "ceilnet._native")]
pub(crate) struct Network {
    pub(crate) network: Box<dyn AnyNetwork>,
    default_schedule: Schedule,
}

type Object<'py> = Bound<'py, PyAny>;

#[pymethods]
impl Network {
    #[new]
    fn new(
        py: Python<'_>,
        weights: MatrixArgument<'_>,
        neuron: &str,
        coupling: Option<&str>,
        parameters: BTreeMap<String, ArrayArgument<'_>>,
    ) -> PyResult<Self> {
        let neuron = find_by_name("neuron", neuron, NEURONS, |kind| kind.name)?;
        let kind = coupling
            .map(|name| find_by_name("coupling", name, COUPLINGS, |kind| kind.name))
            .transpose()?;
        let to_argument = |(name, value): (&String, &ArrayArgument<'_>)| {
            Ok((name.clone(), to_matrix(name, &value.to_array()?)?))
        };
        let (arguments, weights) =
            (parameters.iter().map(to_argument).collect::<PyResult<Arguments>>()?, weights.view()?);
        run_without_gil(py, || {
            let coupling =
                weights.to_weight_table()?.into_coupling(kind).map_err(to_value_error)?;
            Ok(Self {
                network: neuron.build_network(coupling, arguments).map_err(to_value_error)?,
                default_schedule: neuron.schedule,
            })
        })
    }

    /// Returns N, and K for ceiling and bipolar neurons.
    fn get_size(&self) -> (usize, Option<Level>) {
        let k = self.network.downcast().map(ceilnet_dynamics::Network::resolution);
        (self.network.coupling().neurons(), k.or(self.network.downcast::<Bipolar>().map(|_| 1)))
    }

    fn get_weights<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        matrix_to_numpy(
            py,
            run_without_gil(py, || self.network.coupling().to_matrix().map_err(to_value_error))?,
        )
    }

    /// Returns the values, rows and columns of the weights, if they are sparse.
    fn get_sparse_entries<'py>(&self, py: Python<'py>) -> Option<[Object<'py>; 3]> {
        let sparse = self.network.coupling().downcast::<Sparse>()?;
        let (weights, rows, columns): (Vec<_>, Vec<_>, Vec<_>) = sparse
            .entries()
            .map(|(row, column, weight)| (weight, row as i32, column as i32))
            .collect();
        Some([vec_to_numpy(py, weights), vec_to_numpy(py, rows), vec_to_numpy(py, columns)])
    }

    fn get_thresholds<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        matrix_to_numpy(
            py,
            run_without_gil(py, || {
                self.to_ceiling_network()?.thresholds().map_err(to_value_error)
            })?,
        )
    }

    /// Returns whether the conditions of Theorem 1 hold, and their description.
    fn check_conditions(&self, py: Python<'_>) -> PyResult<(bool, String)> {
        let conditions = run_without_gil(py, || Ok(self.network.coupling().check_conditions()))?;
        Ok((conditions.hold(), conditions.to_string()))
    }

    fn compute_energies(&self, py: Python<'_>, states: ArrayArgument<'_>) -> PyResult<Vec<f64>> {
        let states = states.to_array()?;
        run_without_gil(py, || {
            let energy = |state: Vec<f64>| self.network.compute_energy(&state);
            let ns_per_state = self.network.coupling().neurons().pow(2) / 4;
            try_parallel_map(iterate_states(&states), ns_per_state, energy).map_err(to_value_error)
        })
    }

    /// Returns the final states; interleaved periods (0 at the limit) and sweep counts; a trace
    /// unless `trace_changes` is `None`; and the minimum-energy states if `keep_best` is set.
    fn run<'py>(
        &self,
        py: Python<'py>,
        states: ArrayArgument<'_>,
        clamp: Option<ArrayArgument<'_>>,
        settings: SettingsArgument<'_>,
        trace_changes: Option<bool>,
        keep_best: bool,
    ) -> PyResult<(Object<'py>, Object<'py>, Option<Object<'py>>, Option<Object<'py>>)> {
        let states = states.to_array()?;
        let clamped =
            clamp.map(|clamp| clamp.to_array().map(|flags| flags.nonzero_mask())).transpose()?;
        let settings =
            Settings { clamped, keep_best, ..parse_settings(settings, self.default_schedule)? };
        let mut trace = trace_changes.map(|by_change| {
            if by_change { Trace::of_each_change(settings.schedule) } else { Trace::default() }
        });
        let runs = run_without_gil(py, || {
            let (starts, width) = (states.to_f64(), states.shape().last().copied().unwrap_or(1));
            let starts: Vec<&[f64]> =
                (0..count_states(&states)).map(|row| &starts[row * width..][..width]).collect();
            match (&mut trace, &starts[..]) {
                (Some(trace), [start]) => self
                    .network
                    .run_observed(start, &settings, &mut |observation| trace.record(observation))
                    .map(|run| vec![run]),
                _ => self.network.run_batch(&starts, &settings),
            }
            .map_err(to_value_error)
        })?;
        let periods_and_sweeps = runs
            .iter()
            .flat_map(|run| [run.outcome.period().unwrap_or(0) as i64, run.sweeps as i64]);
        Ok((
            self.concatenate_states(py, runs.iter().map(|run| &run.state)),
            vec_to_numpy(py, periods_and_sweeps.collect()),
            trace.map(|trace| self.concatenate_states(py, trace.rows.iter().map(|row| &row.state))),
            keep_best.then(|| self.concatenate_states(py, runs.iter().flat_map(|run| &run.best))),
        ))
    }

    /// Returns the SVG figure of a trace. `step` names its time unit: "sweep" or "change".
    fn draw_trace(
        &self,
        py: Python<'_>,
        states: ArrayArgument<'_>,
        step: &str,
    ) -> PyResult<String> {
        let states = states.to_array()?;
        run_without_gil(py, || {
            let mut recorder = RunRecorder::default();
            iterate_states(&states)
                .try_for_each(|state| recorder.record_state(&*self.network, &state))
                .map_err(to_value_error)?;
            Ok(recorder.draw_figure(&*self.network, step).svg())
        })
    }

    /// Returns each state's successor, and each attractor's states and basin size.
    #[expect(clippy::type_complexity, reason = "a Python tuple")]
    fn compute_graph<'py>(
        &self,
        py: Python<'py>,
        schedule: &str,
    ) -> PyResult<(Object<'py>, Vec<(Vec<u32>, usize)>)> {
        let schedule = parse_variant("schedule", schedule)?;
        let graph = run_without_gil(py, || {
            StateGraph::new(&self.to_ceiling_network()?, schedule).map_err(to_value_error)
        })?;
        let attractors = graph
            .attractors
            .into_iter()
            .map(|attractor| (attractor.states, attractor.basin))
            .collect();
        Ok((vec_to_numpy(py, graph.successor.into_iter().map(i64::from).collect()), attractors))
    }

    /// Returns the state graph as DOT, or as SVG unless it has too many states.
    fn draw_graph(&self, py: Python<'_>, schedule: &str, as_dot: bool) -> PyResult<Option<String>> {
        let schedule = parse_variant("schedule", schedule)?;
        run_without_gil(py, || {
            let graph =
                StateGraph::new(&self.to_ceiling_network()?, schedule).map_err(to_value_error)?;
            let figure =
                draw_state_graph(&graph, schedule, self.network.downcast::<Bipolar>().is_some());
            Ok(if as_dot { Some(figure.dot()) } else { figure.svg() })
        })
    }
}

impl Network {
    pub(crate) fn from_trained(network: impl AnyNetwork, default_schedule: Schedule) -> Self {
        Self { network: Box::new(network), default_schedule }
    }

    fn to_ceiling_network(&self) -> PyResult<ceilnet_dynamics::Network> {
        self.network.as_ceiling().ok_or_else(|| {
            to_value_error("thresholds and state graphs require ceiling or bipolar neurons")
        })
    }

    /// Concatenates `states` into a flat array, of `int64` if the states are integers.
    fn concatenate_states<'py, 's>(
        &self,
        py: Python<'py>,
        states: impl Iterator<Item = &'s Vec<f64>>,
    ) -> Object<'py> {
        let (states, width) = (states.collect::<Vec<_>>(), self.network.coupling().neurons());
        let values = if self.network.has_integer_states() {
            Values::from(concatenate_rows(&states, width, |x| i64::from(round_to_i32(x))))
        } else {
            concatenate_rows(&states, width, |x| x).into()
        };
        values_to_numpy(py, values)
    }
}

fn concatenate_rows<T: Clone + Default + Send>(
    rows: &[&Vec<f64>],
    width: usize,
    convert: impl Fn(f64) -> T + Sync,
) -> Vec<T> {
    let mut values = vec![T::default(); rows.len() * width];
    parallel_map(values.chunks_mut(width).zip(rows), width, |(values, row)| {
        values.iter_mut().zip(*row).for_each(|(to, &from)| *to = convert(from));
    });
    values
}

/// The schedule, the maximum number of sweeps, the seed and the temperature.
pub(crate) type SettingsArgument<'py> = (Option<String>, i128, i128, TemperatureArgument<'py>);

#[derive(FromPyObject)]
pub(crate) enum TemperatureArgument<'py> {
    Constant(Bound<'py, pyo3::types::PyFloat>),
    PerSweep(Vec<f64>),
}

/// Validates the result of `_network.make_run_settings`.
pub(crate) fn parse_settings(
    (schedule, max_sweeps, seed, temperature): SettingsArgument<'_>,
    default_schedule: Schedule,
) -> PyResult<Settings> {
    let (max_sweeps, seed) = (to_unsigned("max_sweeps", max_sweeps)?, to_unsigned("seed", seed)?);
    let temperature = match temperature {
        TemperatureArgument::Constant(temperature) => Temperature::Constant(temperature.value()),
        TemperatureArgument::PerSweep(temperatures) => Temperature::PerSweep(temperatures),
    };
    let schedule =
        schedule.map_or(Ok(default_schedule), |name| parse_variant("schedule", &name))?;
    Ok(Settings { max_sweeps, seed, temperature, ..schedule.into() })
}

/// Returns the number of states in an array whose last axis indexes the neurons.
fn count_states(states: &Array<'_>) -> usize {
    states.shape().iter().rev().skip(1).product()
}

/// Iterates over the states in an array whose last axis indexes the neurons.
fn iterate_states<'a>(states: &'a Array<'_>) -> impl Iterator<Item = Vec<f64>> + Send + 'a {
    let width = states.shape().last().copied().unwrap_or(1);
    (0..count_states(states))
        .map(move |row| states.values().slice(row * width..(row + 1) * width).to_f64())
}
