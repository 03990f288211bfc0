//! TIFF files, with any dtype and any number of bands and pages.
//!
//! The `tiff` crate discards extra samples, misplaces the edge tiles of planar images, and lacks
//! palettes and several compressions. So the layout is handled here, and the decompression by
//! libraries.

mod color;
mod compression;
mod description;
mod encode;
mod pages;
mod samples;
mod stack;

use ceilnet_array::Array;
use ceilnet_image::{Axes, ChannelLayout, Image, Metadata};
pub(super) use encode::encode;

use self::description::Dialect;
use self::pages::{Order, count_channel_pages, count_pages, reorder_values};
use self::stack::Stack;
use super::exif::{self, Orientation};
use super::ifd::{Directory, Reader, tag};
use super::to_fault;
use crate::{Fault, Result};

/// The values of the tag PhotometricInterpretation.
const WHITE_IS_ZERO: u64 = 0;
const BLACK_IS_ZERO: u64 = 1;
const RGB: u64 = 2;
const PALETTE: u64 = 3;
const CMYK: u64 = 5;
const YCBCR: u64 = 6;

/// The values of the tag SampleFormat.
const UNSIGNED: u64 = 1;
const SIGNED: u64 = 2;
const FLOAT: u64 = 3;

pub(super) fn decode(reader: Reader<'_>) -> Result<(Image<'static>, Orientation)> {
    let file_size = reader.bytes.len();
    let stack = Stack::read(reader)?;
    let samples = stack.read_samples()?;
    let Stack { directories, layout, page_axes, dialect, spacing, .. } = stack;
    let mut directory = directories.into_iter().next().expect("a TIFF has a first directory");
    let mut metadata = Metadata::default();
    metadata.is_planar = layout.is_planar;
    metadata.spacing = spacing;
    metadata.icc_profile = directory.get_bytes(tag::ICC_PROFILE).map(Vec::from);
    let stored_shape = samples.shape().to_vec();
    let pages = color::interpret_samples(samples, layout.bits, &mut directory, &mut metadata)?;

    let orientation = Orientation::from_directory(&directory);
    // tifffile and OME describe the stored shape.
    if (orientation.is_transposed || pages.shape() != stored_shape)
        && matches!(dialect, Some(Dialect::Tifffile | Dialect::Ome))
    {
        directory.fields.remove(&tag::IMAGE_DESCRIPTION);
    }
    exif::remove_resolution(&mut directory);
    metadata.exif = exif::extract_upright(directory, file_size);
    metadata.page_axes = page_axes;
    Ok((assemble_image(pages, metadata)?, orientation))
}

/// Splits `pages`, which has one page below another, into slices and channels.
fn assemble_image(pages: Array<'static>, mut metadata: Metadata) -> Result<Image<'static>> {
    let page_count = count_pages(&metadata.page_axes);
    let channel_pages = count_channel_pages(&metadata.page_axes);
    let (depth, mut shape) = (page_count / channel_pages, pages.shape().to_vec());
    shape[0] /= page_count;
    if channel_pages > 1 {
        (shape.len() == 2).ok_or_else(|| {
            Fault::Tiff(format!(
                "each of its {channel_pages} channels has several samples per pixel"
            ))
        })?;
        shape.push(channel_pages);
        metadata.channels = Some(ChannelLayout::from_band_count(channel_pages));
    }
    let has_channels = shape.len() == 3;
    let axes = if depth == 1 {
        if has_channels { Axes::Yxc } else { Axes::Yx }
    } else {
        shape.insert(0, depth);
        if has_channels { Axes::Zyxc } else { Axes::Zyx }
    };
    let values = reorder_values(pages.into_values(), &metadata.page_axes, Order::Image);
    Ok(Image::from_axes(Array::new(&shape, values)?, axes)
        .map_err(to_fault)?
        .with_metadata(metadata))
}

fn get_description(directory: &Directory<'_>) -> String {
    String::from_utf8_lossy(directory.get_bytes(tag::IMAGE_DESCRIPTION).unwrap_or_default()).into()
}

fn is_imagej(directory: &Directory<'_>) -> bool {
    directory.get_bytes(tag::IMAGE_DESCRIPTION).is_some_and(|text| text.starts_with(b"ImageJ="))
}
