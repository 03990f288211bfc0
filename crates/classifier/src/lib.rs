#![doc = include_str!("../README.md")]

mod additive;
mod classifier;
mod edges;
mod encoder;
mod features;
#[cfg(feature = "files")]
mod file;
mod kmeans;
mod labels;
mod metric;
mod model;
mod pairwise;
mod parts;
mod pca;
mod prediction;
mod projection;
mod rbf;
mod readout;
mod ridge;
mod scaler;
mod selection;
mod stacking;
mod table;
mod term;
mod training_set;

pub use ceilnet_array::Array;
pub use classifier::{Classifier, ClassifierRule, Predictions, Settings};
pub use labels::{ClassOrder, ConfusionMatrix, LabelKind, Labels};
pub use parts::{ModelHeader, Tensors};
pub use prediction::Prediction;

/// The maximum number of classes.
pub const MAX_CLASSES: usize = 4096;

/// Samples per block. A block's activations fit in cache.
const BLOCK_SIZE: usize = 128;

/// Unless stated otherwise, a matrix has one column per sample.
type Matrix = nalgebra::DMatrix<f32>;

/// Returns the columns of `matrix` with `indices`. It is faster than nalgebra's `select_columns`.
fn gather_columns(matrix: &Matrix, indices: &[usize]) -> Matrix {
    let (height, entries) = (matrix.nrows(), matrix.as_slice());
    let columns: Vec<_> =
        indices.iter().map(|index| &entries[index * height..][..height]).collect();
    Matrix::from_vec(height, indices.len(), columns.concat())
}

/// Returns `matrices`, which must have equal heights, side by side.
fn join_columns(matrices: &[Matrix]) -> Matrix {
    let entries = matrices.iter().map(Matrix::as_slice).collect::<Vec<_>>().concat();
    Matrix::from_vec(matrices[0].nrows(), entries.len() / matrices[0].nrows(), entries)
}

/// Invalid samples, labels, settings or stored parts, or a cancellation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error("the samples have shape {0}: expected (samples, features, ...) with no empty axis")]
    InvalidShape(String),
    #[error("there are {labels} labels for {samples} samples: each sample needs one")]
    LabelCount { labels: usize, samples: usize },
    #[error("there is only one class, {0:?}: classification needs at least two")]
    OneClass(String),
    #[error(
        "there are {0} different labels: the limit is {MAX_CLASSES} classes. Are they measurements or names instead?"
    )]
    TooManyClasses(usize),
    #[error("the samples have {found} features, but the classifier expects {expected}")]
    FeatureMismatch { found: String, expected: String },
    #[error(
        "sample {sample}, feature {feature} (from 0) is infinite or beyond 1e100: use NaN for a missing value"
    )]
    ValueOutOfRange { sample: usize, feature: usize },
    #[error("the labels' `indices` must contain every index of their `classes`, and no other")]
    InvalidLabelIndices,
    #[error("the order must name each class once, but {0:?} is missing or repeated")]
    InvalidOrder(String),
    #[error("there are {weights} sample weights for {samples} samples: each sample needs one")]
    WeightCount { weights: usize, samples: usize },
    #[error("sample {sample} (from 0) has the weight {weight}: expected a number from 0 to 1e100")]
    InvalidWeight { sample: usize, weight: f64 },
    #[error("every sample weight is zero: at least two classes need a positive weight")]
    ZeroWeights,
    #[error("the schema has {schema} features, but the samples have {samples}")]
    SchemaMismatch { schema: usize, samples: usize },
    #[error("its {0} are inconsistent with its header")]
    Inconsistent(&'static str),
    #[error(transparent)]
    Cancelled(#[from] ceilnet_compute::Cancelled),
}
