#![doc = include_str!("../README.md")]

mod anneal;
mod chains;
mod constraint;
mod enumerate;
mod exact;
#[cfg(feature = "files")]
mod file;
mod limits;
mod model;
mod objective;
mod pool;
mod problem;
mod reads;
mod rows;
mod schedule;
mod search;
mod solution;
mod weights;

pub use ceilnet_engine::{MAX_SPARSE_NEURONS as MAX_VARIABLES, Sparse, nalgebra};
pub use constraint::{Constraint, Violation};
#[cfg(feature = "files")]
pub use file::{FileError, ProblemData, ProblemFile, ProblemFormat, read_problem};
pub use limits::Limits;
pub use problem::{Edge, Problem, Sense};
pub use reads::plan_reads;
pub use search::{RestartResult, Search, solve};
pub use solution::{Candidate, Solution};

/// An invalid problem or limit, or a cancelled search. Variable and vertex indices start at 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Matrix(#[from] ceilnet_engine::Error),
    #[error(transparent)]
    Cancelled(#[from] ceilnet_compute::Cancelled),
    #[error("{name} has {found} values, expected {expected}")]
    Length { name: &'static str, found: usize, expected: usize },
    #[error("{0} contains NaN or infinity: all its values must be finite")]
    NotFinite(&'static str),
    #[error("variable {variable} has the bounds {lower} and {upper}, {reason}")]
    Bounds { variable: String, lower: f64, upper: f64, reason: &'static str },
    #[error("constraint {name} {reason}")]
    Constraint { name: String, reason: String },
    #[error(
        "the initial state sets variable {variable} to {value}, outside its bounds {lower} and {upper}"
    )]
    InitialState { variable: String, value: i64, lower: f64, upper: f64 },
    #[error("the objective's values are too large for floating point: scale its coefficients down")]
    Overflow,
    #[error(
        "the weight from vertex {0} to {1} (from 0) differs from the reverse weight: pass a symmetric matrix, or list each edge once"
    )]
    Directed(usize, usize),
    #[error("{name} must be {allowed}, got {value}")]
    Limit { name: &'static str, value: f64, allowed: &'static str },
}
