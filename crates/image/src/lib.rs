#![doc = include_str!("../README.md")]

mod axes;
mod channels;
pub mod chunks;
pub mod filter;
mod image;
mod intensity;
mod metadata;
mod plane;
mod pyramid;
mod resample;
mod stack;
mod tiles;

pub use axes::{Axes, AxesError};
pub use ceilnet_array::Array;
pub use channels::{ChannelLayout, ColorModel, ExtraChannel};
pub use image::Image;
pub use intensity::IntensityScale;
pub use metadata::{LengthUnit, Metadata, PageAxis, PngChunk, Precision, Spacing};
pub use plane::Plane;
pub use pyramid::{downsample_by_two, upsample_row};
pub use stack::SpacingError;
pub use tiles::{Rect, Tile, split_into_tiles};
