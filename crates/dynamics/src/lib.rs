#![doc = include_str!("../README.md")]

mod any;
mod best;
pub mod couplings;
mod graph;
mod network;
pub mod neurons;

pub use any::{AnyNetwork, ScalarState};
pub use ceilnet_compute::{set_threads, thread_count};
pub use ceilnet_engine as engine;
pub use ceilnet_engine::{
    Conditions, Coupling, Error, MAX_DENSE_NEURONS, Matrix, Outcome, Run, Schedule, Settings,
    Snapshot, Sparse, Temperature, Trace, TraceRow, Weights, matrix_from_rows, mirror_lower,
};
pub use ceilnet_kernels::{Factored, ShortFactored, Signs, Triangle, squared_column_norms};
pub use ceilnet_neuron::{
    Activation, Bipolar, Feedback, Field, GibbsSampler, Graded, Level, SaturatingLinear, Signal,
    Tanh, Thresholds, Transfer, to_binary, to_bipolar,
};
pub use ceilnet_parameters as parameters;
pub use graph::{Attractor, MAX_GRAPH_STATES, StateGraph};
pub use nalgebra;
#[cfg(feature = "nalgebra-sparse")]
pub use nalgebra_sparse;
pub use network::Network;
