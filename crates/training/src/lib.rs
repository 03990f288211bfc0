#![doc = include_str!("../README.md")]

mod basis;
mod cholesky_qr;
mod edit;
mod gram;
mod hypercomplex;
mod lbfgs;
mod model;
mod overlap_coupling;
mod patterns;
pub mod rules;

use std::sync::Arc;

use ceilnet_compute::Cancelled;
use rules::projection::MAX_FACTOR_ENTRIES;

pub use ceilnet_dynamics as dynamics;
pub use ceilnet_dynamics::parameters;
pub use edit::Edit;
pub use model::{FrameObserver, Model, Pace, Recall, RecallInput, RecallRun};
pub use patterns::Patterns;
pub use rules::bsb::BsbRule;
pub use rules::hebb::hebb;
pub use rules::margin::margin;
pub use rules::projection::projection;
pub use rules::storkey::storkey;
pub use rules::{RULES, StorageRule, parse_rule};

/// A cloneable error of any type: the source of an [`Error::CustomRule`]. Equality is identity.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct SharedError(pub Arc<dyn std::error::Error + Send + Sync>);

impl PartialEq for SharedError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// An error in selecting a storage rule, training it or running its model.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Network(ceilnet_dynamics::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error(
        "{value_count} values do not divide into one or more patterns of {neuron_count} neurons"
    )]
    PatternLength { value_count: usize, neuron_count: usize },
    #[error(
        "a pattern holds level {level}: levels must be from 0 to K = {resolution}, and K at least 1"
    )]
    Level { level: u16, resolution: u16 },
    #[error("this rule takes two-level patterns, and these have {0} levels")]
    NotBinary(usize),
    #[error("a pattern holds {0}: values must be from -1 to 1")]
    OutsideBox(f64),
    #[error("this rule takes at most {limit} neurons, and these patterns have {neurons}")]
    TooManyNeurons { neurons: usize, limit: usize },
    #[error(
        "the projection rule's factor would have {0} entries: the limit is {MAX_FACTOR_ENTRIES}"
    )]
    FactorTooLarge(usize),
    #[error("`edit` is inconsistent with the previous model and the current patterns")]
    EditMismatch,
    /// An error from a rule that is defined outside this crate.
    #[error("the custom storage rule failed")]
    CustomRule(#[source] SharedError),
    #[error("`{name}` must be finite and non-negative, got {value}")]
    Setting { name: &'static str, value: f64 },
    #[error("there is no storage rule named {name:?}")]
    UnknownRule { name: String },
    #[error("the {rule} rule has no parameter `{name}`")]
    UnknownParameter { rule: String, name: String },
    #[error(transparent)]
    InvalidValue(#[from] parameters::InvalidValue),
}

/// Keeps a cancellation at the top level, so that callers match one variant for it.
impl From<ceilnet_dynamics::Error> for Error {
    fn from(error: ceilnet_dynamics::Error) -> Self {
        match error {
            ceilnet_dynamics::Error::Cancelled(cancelled) => Self::Cancelled(cancelled),
            error => Self::Network(error),
        }
    }
}
