#![doc = include_str!("../README.md")]

mod columns;
mod dense;
mod ensemble;
mod factored;
mod graded;
mod hebbian;
mod lockstep;
mod masks;
mod scale;
mod sparse;

pub use dense::{Dense, Triangle};
pub use ensemble::{ENSEMBLE_SIZE, Trial, TrialResult, is_ensemble_supported, run_ensemble};
pub use factored::{Factored, ShortFactored, squared_column_norms};
pub use graded::GradedSteps;
pub use hebbian::{Hebbian, Signs};
pub use sparse::ActiveSet;
