#![doc = include_str!("../README.md")]

mod convergence;
pub mod drawing;
#[cfg(feature = "memories")]
mod memories;
pub mod paper;
#[cfg(feature = "memories")]
mod registry;
#[cfg(feature = "memories")]
mod size_sweep;
mod study;
mod table;
mod tally;

pub use ceilnet_figures as figures;
pub use ceilnet_parameters as parameters;
pub use convergence::{Convergence, WeightFunction};
#[cfg(feature = "memories")]
pub use memories::{Basin, Capacity, Compare, TemperatureStudy, UserPatterns};
#[cfg(feature = "memories")]
pub use registry::{ConfiguredStudy, RegisteredStudy, STUDIES, StudyKind, UserInputs};
pub use study::{Cell, CellCost, Group, MAX_CELLS, MAX_TRIALS, Plan, Study};
pub use table::{Row, Table, points, row};
pub use tally::Tally;
