#![doc = include_str!("../README.md")]

mod appearance;
mod colors;
mod geodesic;
mod illumination;
mod lattice;
mod levels;
mod network;
mod plane;
mod polynomial;
mod potts;
mod propagation;
mod pyramid;
mod refine;
mod ridge;
mod scribbles;
mod seed_image;
mod seeds;
mod semantic;
mod strokes;
mod tiles;

pub use ceilnet_array::Array;
use ceilnet_compute::Cancelled;
pub use ceilnet_image::{Axes, Image};
use ceilnet_image::{AxesError, Plane};
pub use levels::{split_image_levels, split_levels};
pub use seeds::Seeds;
pub use semantic::Segmenter;
pub use strokes::{segment, segment_image};

/// The maximum number of labels or classes in a segmentation.
pub const MAX_LABELS: usize = 255;

/// The index in a [`LabelMap`] of a pixel that has no data or is excluded.
pub const NO_LABEL: u8 = u8::MAX;

/// The result of a segmentation: a label index for each pixel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelMap {
    /// The number of slices, or `None` for a 2-D image.
    pub depth: Option<usize>,
    /// The height and width, in pixels.
    pub size: [usize; 2],
    /// The zero-based label index of each pixel, or [`NO_LABEL`], in row-major order.
    pub labels: Vec<u8>,
}

impl LabelMap {
    fn new(image: &Image<'_>, labels: Plane<u8>) -> Self {
        let depth = image.is_stack().then(|| image.depth());
        Self { depth, size: image.size(), labels: labels.values }
    }

    /// Returns (H, W), or (D, H, W) for a volume.
    pub fn shape(&self) -> Vec<usize> {
        self.depth.into_iter().chain(self.size).collect()
    }

    /// Converts the label indices to an array of [`shape`](Self::shape).
    ///
    /// # Panics
    /// If the length of `labels` does not match the shape.
    pub fn into_array(self) -> Array<'static> {
        Array::new(&self.shape(), self.labels).expect("`labels` has one entry per pixel")
    }
}

fn unlabel_missing_pixels(labels: &mut Plane<u8>, is_missing: Option<&Plane<bool>>) {
    if let Some(is_missing) = is_missing {
        labels
            .update_with(is_missing, |label, is_missing| if is_missing { NO_LABEL } else { label });
    }
}

/// Checks that `image` is one volume, because consecutive frames are not adjacent in space.
fn check_single_frame(image: &Image<'_>) -> Result<(), Error> {
    (image.frame_count() == 1).ok_or(Error::SeveralFrames(image.frame_count()))
}

/// An invalid image, seed array or class count, a failure of one stage, or a cancellation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error(transparent)]
    Filter(ceilnet_filters::Error),
    #[error(transparent)]
    Network(ceilnet_grid::Error),
    #[error(transparent)]
    Classifier(ceilnet_classifier::Error),
    #[error(transparent)]
    Axes(#[from] AxesError),
    #[error("the image is a time series of {0} volumes: save each volume as a separate file")]
    SeveralFrames(usize),
    #[error(
        "the image has {channel_count} channels, which are not the colours or data bands of the image with the seeds"
    )]
    ChannelMismatch { channel_count: usize },
    #[error(
        "the seeds have shape {seeds}, but the image has shape {image}: they must have the same height and width, and for a stack the same number of slices"
    )]
    SeedsShape { seeds: String, image: String },
    #[error(
        "the seeds contain {0}: labels must be positive integers, with 0 for unlabelled pixels and -1 for excluded ones"
    )]
    InvalidLabel(f64),
    #[error(
        "the seeds contain no strokes: paint at least two labels, and leave other pixels 0, transparent or as in the image"
    )]
    NoStrokes,
    #[error("the seeds contain only one label: paint a second, such as the background")]
    OneLabel,
    #[error("the seeds contain more than {MAX_LABELS} labels or colours")]
    TooManyLabels,
    #[error("the seeds look like a photo, but are not a painted copy of this image")]
    UnrelatedSeedImage,
    #[error("`classes` must be from 2 to {MAX_LABELS}, got {0}")]
    InvalidClassCount(usize),
    #[error(
        "`classes` is {class_count}, but the image has only {level_count} distinct levels of brightness"
    )]
    TooFewLevels { class_count: usize, level_count: usize },
}

/// Converts the error of a stage to `$variant`, but its cancellation to [`Error::Cancelled`].
macro_rules! impl_from_stage_error {
    ($stage:ident, $variant:ident) => {
        impl From<$stage::Error> for Error {
            fn from(error: $stage::Error) -> Self {
                match error {
                    $stage::Error::Cancelled(cancelled) => Self::Cancelled(cancelled),
                    error => Self::$variant(error),
                }
            }
        }
    };
}

impl_from_stage_error!(ceilnet_filters, Filter);
impl_from_stage_error!(ceilnet_grid, Network);
impl_from_stage_error!(ceilnet_classifier, Classifier);
