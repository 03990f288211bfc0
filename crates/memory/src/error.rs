//! The crate's error type.

use ceilnet_compute::Cancelled;

use crate::limits::{MAX_PATTERNS, MAX_VALUES};
use crate::shape::Shape;

/// Invalid patterns, cues or options, or a cancelled operation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Training(ceilnet_training::Error),
    #[error(transparent)]
    Dynamics(ceilnet_dynamics::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error("unknown rule {name:?}: use one of {known}")]
    UnknownRule { name: String, known: String },
    #[error("the {rule} rule has no parameter `{name}`")]
    UnknownParameter { rule: String, name: String },
    #[error("there are no patterns: a memory needs at least one")]
    Empty,
    #[error(
        "{name} has shape {shape}: patterns must have shape (P, …), with up to 8 more axes and no empty axis"
    )]
    InvalidShape { name: String, shape: String },
    #[error("`resize` must be at least 1x1, got {width}x{height}")]
    InvalidResize { width: usize, height: usize },
    #[error(
        "{name} has shape {found}, but {other} has shape {expected}: they must have the same size, or be resized"
    )]
    MixedShapes { name: String, found: String, other: String, expected: String },
    #[error("{name} has shape {found}, but the memory's patterns have shape {expected}")]
    ShapeMismatch { name: String, found: String, expected: String },
    #[error(
        "the mask has shape {found}: it must have the shape of a pattern, {expected}, or its height and width"
    )]
    MaskShape { found: String, expected: Shape },
    #[error("{0} has no known value: all of it is masked or transparent")]
    FullyMasked(String),
    #[error("{0} holds NaN or infinity: values must be finite, or masked")]
    NotFinite(String),
    #[error("{name} holds {found}, but {other} holds {expected}: convert one of them")]
    MixedValues { name: String, found: &'static str, other: String, expected: &'static str },
    #[error("{name} holds {found}, but the memory holds {expected}: convert it")]
    EncodingMismatch { name: String, found: &'static str, expected: String },
    #[error("`levels` must be from 2 to 65536, and 2 for ±1 patterns, got {0}")]
    InvalidLevelCount(usize),
    #[error(
        "{0} lies outside the range that this memory's levels were fitted to: store all the patterns again"
    )]
    OutOfRange(String),
    #[error(
        "the {rule} rule takes two-level patterns, and these have {levels} levels: quantise them to 2 levels, or use the guided or modern rule"
    )]
    NotBinary { rule: String, levels: usize },
    #[error(
        "the {rule} rule takes two-level patterns or numbers from -1 to 1, and these are {found}: scale them to that range, or quantise them to 2 levels"
    )]
    OutsideBox { rule: String, found: String },
    #[error(
        "the {rule} rule takes at most {limit} neurons for this many patterns, and these have {neurons}: use the {alternatives} rule, or resize them"
    )]
    TooLarge { rule: String, neurons: usize, limit: usize, alternatives: &'static str },
    #[error(
        "{patterns} patterns of {neurons} values: the limits are {MAX_PATTERNS} patterns and {MAX_VALUES} values in total"
    )]
    TooMany { patterns: usize, neurons: usize },
    #[error("out of memory: the patterns need {0} MB")]
    OutOfMemory(usize),
    #[error("two patterns are named {0:?}: rename one")]
    DuplicateName(String),
    #[error("{names} names for {patterns} patterns: there must be one each")]
    NameCount { names: usize, patterns: usize },
    #[error("no pattern is named {0:?}")]
    UnknownName(String),
    #[error("the cues can't be aligned: {0}")]
    CannotAlign(&'static str),
    #[error("cue index {index} is out of range: there are {count} cues, indexed from 0")]
    CueIndexOutOfRange { index: usize, count: usize },
    #[error("`top` must be at least 1, got 0")]
    InvalidTop,
    #[error(
        "the modern rule has no pairwise network, so it takes no temperature and no clamped neurons"
    )]
    NoDynamics,
    #[error("the {0} rule has no network of real pairwise weights")]
    NotPairwise(String),
    #[error(
        "unknown noise {0:?}: use KIND:AMOUNT with gaussian, salt-pepper, flip, random, occlusion or box"
    )]
    UnknownNoise(String),
    #[error("the amount of {noise} noise must be {allowed}, got {amount}")]
    InvalidAmount { noise: String, amount: f64, allowed: &'static str },
    #[error(
        "the rule {0:?} isn't built in, and loading a file runs no code: save the memory under a built-in rule, and restore yours with with_rule after loading"
    )]
    CustomRuleNotSaved(String),
    #[error("inconsistent memory data: {0}")]
    Inconsistent(&'static str),
}

// A cancellation is `Error::Cancelled` whichever crate observed it, so callers match one variant.

impl From<ceilnet_training::Error> for Error {
    fn from(error: ceilnet_training::Error) -> Self {
        match error {
            ceilnet_training::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Training(other),
        }
    }
}

impl From<ceilnet_dynamics::Error> for Error {
    fn from(error: ceilnet_dynamics::Error) -> Self {
        match error {
            ceilnet_dynamics::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Dynamics(other),
        }
    }
}
