#![doc = include_str!("../README.md")]

mod color;
mod couplings;
mod denoise;
mod fill;
mod gaussian;
mod gaussian_noise;
mod impulses;
mod inpaint;
mod noise_level;
mod noise_model;
mod outliers;
mod planar;
mod random_impulses;
mod report;
mod salt_and_pepper;
mod shot_noise;
mod stabilizer;
mod stripes;
mod tile_scan;
mod tiles;
mod value_range;
mod volume;
mod windows;

pub use ceilnet_array::Array;
use ceilnet_compute::Cancelled;
pub use ceilnet_image::{Axes, Image};
pub use denoise::{Denoise, Noise, denoise, denoise_image};
pub use inpaint::{dilate_image_mask, dilate_mask, inpaint, inpaint_image};
pub use report::{DenoiseResult, ShotNoise};

/// Checks that `byte_count` bytes can be allocated. A later allocation that fails would abort the
/// process instead of returning an error.
fn check_memory(byte_count: usize) -> Result<(), Error> {
    Vec::<u8>::new().try_reserve(byte_count).map_err(|_| Error::OutOfMemory(byte_count >> 20))
}

/// An invalid image, mask or option, insufficient memory, or a cancellation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error(transparent)]
    Network(ceilnet_grid::Error),
    #[error(transparent)]
    Axes(#[from] ceilnet_image::AxesError),
    #[error(
        "the image contains NaN or infinity, or a value beyond ±1e20: mask those values and inpaint them"
    )]
    NotFinite,
    #[error(
        "the mask has shape {mask}, but the image has shape {image}: they must have the same height and width, and the same slices if the mask has any"
    )]
    MaskShape { mask: String, image: String },
    #[error("the mask leaves no known pixel: non-zero values mark the pixels to fill")]
    FullyMasked,
    #[error("the image is {0} pixels wide: the limit is 2^24")]
    TooWide(usize),
    #[error("filtering this image needs about {0} MB of memory, which could not be allocated")]
    OutOfMemory(usize),
    #[error("the mask marks nothing: non-zero values mark the pixels to fill")]
    EmptyMask,
    #[error(
        "the image is {height} x {width}, too small to estimate its noise level: specify `sigma`"
    )]
    TooSmallToEstimateNoise { height: usize, width: usize },
    #[error("`sigma` must be at least 0 and below 1e30, got {0}")]
    InvalidSigma(f64),
    #[error("`sigma` applies to Gaussian noise, not impulse noise")]
    SigmaForImpulse,
    #[error("`levels` must be from 2 to 65536, got {0}")]
    InvalidLevelCount(usize),
}

/// A cancellation becomes [`Error::Cancelled`], wherever it was detected.
impl From<ceilnet_grid::Error> for Error {
    fn from(error: ceilnet_grid::Error) -> Self {
        match error {
            ceilnet_grid::Error::Cancelled(cancelled) => Self::Cancelled(cancelled),
            error => Self::Network(error),
        }
    }
}
