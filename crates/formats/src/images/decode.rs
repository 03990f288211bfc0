//! Detects an image's format, decodes it, and rotates it upright.

use std::io::Cursor;

use ceilnet_array::{Array, Values, with_values};
use ceilnet_image::{
    ChannelLayout, ColorModel, Image, LengthUnit, Metadata, Spacing, split_into_tiles,
};
use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, ImageDecoder, ImageFormat, ImageReader, ImageResult};

use super::encode::{BMP_RESOLUTION_OFFSET, get_profile_color_model};
use super::exif::{self, Orientation};
use super::{MAX_IMAGE_BYTES, MAX_PIXELS, ifd, jpeg, png, pnm, tiff, to_fault};
use crate::dtype::allocate_zeros;
use crate::{Fault, Result};

/// Decodes the `bytes` of an image file, as [`load_image`](crate::load_image) does.
///
/// # Errors
/// If the image is corrupt or unsupported, is an animation, or has more than [`MAX_PIXELS`].
pub fn load_image_from_bytes(bytes: &[u8]) -> Result<Image<'static>> {
    let (image, orientation) = match ifd::Reader::new(bytes) {
        Some(reader) => tiff::decode(reader)?,
        None => decode_with_library(bytes)?,
    };
    Ok(rotate_upright(image, orientation))
}

/// Decodes any format but TIFF.
fn decode_with_library(bytes: &[u8]) -> Result<(Image<'static>, Orientation)> {
    let format = image::guess_format(bytes).map_err(to_fault)?;
    if format == ImageFormat::Jpeg && !jpeg::is_complete(bytes) {
        return Err(to_fault("the JPEG data is truncated"));
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_IMAGE_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(to_fault)?;
    let (width, height) = decoder.dimensions();
    Fault::check_limit(u128::from(width) * u128::from(height), MAX_PIXELS, "pixels")?;
    let mut metadata = Metadata::default();
    metadata.icc_profile = decoder.icc_profile().map_err(to_fault)?;
    metadata.exif = decoder.exif_metadata().map_err(to_fault)?;
    let mut array = read_pixels(decoder)?;
    if let frame_count @ 2.. = count_frames(bytes, format).map_err(to_fault)? {
        return Err(Fault::Frames(frame_count));
    }

    let mut has_palette = format == ImageFormat::Gif;
    match format {
        ImageFormat::Png => has_palette = png::read_metadata(bytes, &mut metadata),
        ImageFormat::Jpeg => metadata.spacing = jpeg::read_spacing(bytes),
        ImageFormat::Pnm => metadata.precision = pnm::read_precision(bytes, &mut array),
        ImageFormat::Bmp => has_palette = read_bmp_metadata(bytes, &mut metadata),
        _ => {}
    }
    if !has_palette {
        declare_gray_despite_profile(&array, &mut metadata);
    }
    let orientation = exif::normalize_embedded(&mut metadata);
    let array = if has_palette { drop_redundant_channels(array) } else { array };
    Ok((Image::new(array).map_err(to_fault)?.with_metadata(metadata), orientation))
}

fn read_pixels(decoder: impl ImageDecoder) -> Result<Array<'static>> {
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    let shape = [height as usize, width as usize, color.channel_count().into()];
    let mut values = match color.bytes_per_pixel() / color.channel_count() {
        1 => Values::from(allocate_zeros::<u8>(shape.iter().product())?),
        _ => Values::from(allocate_zeros::<u16>(shape.iter().product())?),
    };
    with_values!(&mut values, values => decoder.read_image(bytemuck::cast_slice_mut(values.to_mut())))
        .map_err(to_fault)?;
    Ok(build_array(shape, values))
}

/// Builds an array of shape (H, W) for one channel, and (H, W, C) for more.
pub(super) fn build_array(shape: [usize; 3], values: Values<'_>) -> Array<'_> {
    Array::new(&shape[..if shape[2] == 1 { 2 } else { 3 }], values)
        .expect("the decoder allocated the values for this shape")
}

/// Removes the channels that expanding a palette added: alpha if the image is opaque, and colour if
/// it is gray.
pub(super) fn drop_redundant_channels(array: Array<'static>) -> Array<'static> {
    let is_opaque = match (array.values(), array.shape()) {
        (Values::U8(values), [_, _, 4]) => {
            values.as_chunks::<4>().0.iter().all(|pixel| pixel[3] == u8::MAX)
        }
        _ => false,
    };
    if is_opaque { array.composite_over(1.0) } else { array }.collapse_gray_channels()
}

/// Declares the layout of a gray image that has an RGB profile, as many converters leave it. The
/// encoder would otherwise take it for an RGB image that was collapsed to gray.
pub(super) fn declare_gray_despite_profile(array: &Array<'_>, metadata: &mut Metadata) {
    if let Some([_, _, channel_count @ ..=2]) = array.image_shape()
        && get_profile_color_model(metadata) == Some(ColorModel::Rgb)
    {
        metadata.channels.get_or_insert(ChannelLayout::infer(channel_count));
    }
}

/// Reads the resolution, and returns whether the image has a palette.
fn read_bmp_metadata(bytes: &[u8], metadata: &mut Metadata) -> bool {
    let read_u32 = |offset: usize| Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
    // The oldest header has 12 bytes, and no resolution.
    let is_core_header = read_u32(14) == Some(12);
    let resolution = [0, 4].map(|i| read_u32(BMP_RESOLUTION_OFFSET + i).map_or(0.0, f64::from));
    metadata.spacing =
        Spacing::from_resolution(resolution, Some(LengthUnit::Meter)).filter(|_| !is_core_header);
    bytes.get(if is_core_header { 24 } else { 28 }).is_some_and(|&bit_count| bit_count <= 8)
}

fn count_frames(bytes: &[u8], format: ImageFormat) -> ImageResult<usize> {
    let bytes = Cursor::new(bytes);
    let frames = match format {
        ImageFormat::Gif => GifDecoder::new(bytes)?.into_frames(),
        ImageFormat::WebP => match WebPDecoder::new(bytes)? {
            webp if webp.has_animation() => webp.into_frames(),
            _ => return Ok(1),
        },
        ImageFormat::Png => match PngDecoder::new(bytes)? {
            png if png.is_apng()? => png.apng()?.into_frames(),
            _ => return Ok(1),
        },
        _ => return Ok(1),
    };
    frames.into_iter().try_fold(0, |count, frame| frame.map(|_| count + 1))
}

fn rotate_upright(image: Image<'static>, orientation: Orientation) -> Image<'static> {
    fn reorder<T: Copy>(values: &[T], image: &Image<'_>, orientation: Orientation) -> Vec<T> {
        let (stored_size, channel_count) = (image.size(), image.channel_count());
        let size @ [height, width] = orientation.to_upright_size(stored_size);
        let (slice_length, mut upright) = (height * width * channel_count, values.to_vec());
        for (upright, values) in upright.chunks_mut(slice_length).zip(values.chunks(slice_length)) {
            // Tiles keep the rows that a transposition reads in the cache.
            for tile in split_into_tiles(size, [64; 2], 0) {
                for y in tile.inner.rows {
                    for x in tile.inner.columns.clone() {
                        let source =
                            orientation.to_stored_index([y, x], stored_size) * channel_count;
                        let target = (y * width + x) * channel_count;
                        (0..channel_count).for_each(|c| upright[target + c] = values[source + c]);
                    }
                }
            }
        }
        upright
    }
    if orientation == Orientation::default() {
        return image;
    }
    let (mut shape, mut metadata) = (image.array().shape().to_vec(), image.metadata().clone());
    if orientation.is_transposed {
        shape[usize::from(image.is_stack())..].swap(0, 1);
        metadata.spacing = metadata.spacing.map(|old| Spacing { x: old.y, y: old.x, ..old });
    }
    let values: Values<'_> =
        with_values!(image.array().values(), values => reorder(values, &image, orientation).into());
    let array = Array::new(&shape, values).expect("a rotation keeps the length");
    Image::from_axes(array, image.axes())
        .expect("a rotation keeps the axes")
        .with_metadata(metadata)
}
