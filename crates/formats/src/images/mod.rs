//! Reads and writes image files.
//!
//! [`load_image`] and [`save_image`] preserve the values, the channels and the metadata.
//! [`read_image`] and [`write_image`] exchange plain gray or RGB arrays, and convert as necessary.

mod bits;
mod decode;
mod encode;
mod exif;
mod format;
mod ifd;
mod jpeg;
mod png;
mod pnm;
mod tiff;

use std::fs::File;
use std::path::Path;

use ceilnet_array::Array;
use ceilnet_image::{Image, Metadata};
pub use decode::load_image_from_bytes;
pub use exif::extract_geometry;
use format::Format;
pub use png::read_palette_indices;

use crate::error::with_path;
use crate::files::read_to_end_with_limit;
use crate::{Error, Fault, Result, write_file};

/// The maximum number of pixels in an image, or in a slice of a stack, that is read.
pub const MAX_PIXELS: u64 = 1 << 28;

/// The maximum size of an image file, and of its decoded pixels, in bytes.
const MAX_IMAGE_BYTES: u64 = 1 << 32;

/// Returns whether `path` has a PNG, JPEG, PNM, BMP, TIFF, GIF or WebP extension, in any letter
/// case.
pub fn is_image_path(path: &Path) -> bool {
    Format::from_path(path).is_some()
}

/// Returns whether `path` has the extension of a format that preserves every 8-bit value.
pub fn is_lossless_path(path: &Path) -> bool {
    !matches!(Format::from_path(path), None | Some(Format::Jpeg | Format::Gif | Format::Pbm))
}

/// Reads an image or a TIFF stack with its dtype, its channels and its metadata. The pixels are
/// rotated upright, and a palette is expanded.
///
/// # Errors
/// If the file is unreadable, or as for [`load_image_from_bytes`].
pub fn load_image(path: &Path) -> Result<Image<'static>, Error> {
    with_path(path, || {
        let mut bytes = Vec::new();
        read_to_end_with_limit(&File::open(path)?, MAX_IMAGE_BYTES, &mut bytes)?;
        load_image_from_bytes(&bytes)
    })
}

/// Atomically writes `image` in the format of the extension of `path`, without rescaling a value or
/// dropping a channel. Returns the names of the metadata that the format cannot store.
///
/// # Errors
/// If the extension is unknown or the file can't be written, and [`Fault::Unrepresentable`] if the
/// format cannot store the values. JPEG's compression doesn't count as that.
pub fn save_image(path: &Path, image: &Image<'_>) -> Result<Vec<&'static str>, Error> {
    let (bytes, dropped_metadata) = save_image_to_bytes(path, image)?;
    write_file(path, &bytes).map(|()| dropped_metadata)
}

/// Returns the bytes that [`save_image`] would write, and its result.
///
/// # Errors
/// As for [`save_image`].
pub fn save_image_to_bytes(
    path: &Path,
    image: &Image<'_>,
) -> Result<(Vec<u8>, Vec<&'static str>), Error> {
    with_path(path, || {
        let format = Format::from_output_path(path)?;
        let pixels = format.convert_exactly(image).map_err(|content| Fault::Unrepresentable {
            format: format.name(),
            content,
            extension: choose_extension(image),
        })?;
        encode::encode_pixels(format, pixels, image.is_stack(), image.metadata())
    })
}

/// Returns `"png"` if PNG can store the values of `image`, and otherwise `"tif"`.
pub fn choose_extension(image: &Image<'_>) -> &'static str {
    if Format::Png.convert_exactly(image).is_ok() { "png" } else { "tif" }
}

/// Reads an image as a gray or RGB array, by [`load_image`] and [`Image::into_gray_or_rgb`].
///
/// # Errors
/// As for [`load_image`], or if the image is a stack or its bands are not colours.
pub fn read_image(path: &Path) -> Result<Array<'static>, Error> {
    let image = load_image(path)?;
    with_path(path, || convert_to_gray_or_rgb(image))
}

/// Decodes the `bytes` of an image file, as [`read_image`] does.
///
/// # Errors
/// As for [`load_image_from_bytes`], or if the image is a stack or its bands are not colours.
pub fn decode_image(bytes: &[u8]) -> Result<Array<'static>> {
    convert_to_gray_or_rgb(load_image_from_bytes(bytes)?)
}

/// An [`Image::into_gray_or_rgb`] with an error for the user.
///
/// # Errors
/// If `image` is a stack, or its bands are not colours.
pub fn convert_to_gray_or_rgb(image: Image<'_>) -> Result<Array<'_>> {
    (!image.is_stack()).ok_or(Fault::Stack(image.depth()))?;
    let band_count = image.channel_count();
    image.into_gray_or_rgb().ok_or(Fault::Multiband(band_count))
}

/// Atomically writes `array` for display, reduced to the depth and the channels of the format of
/// `path`. Types other than `u8` and `u16` are rescaled by [`Array::into_image`].
///
/// # Errors
/// If the extension is unknown, `array` isn't shaped as an image, or the file can't be written.
pub fn write_image(path: &Path, array: &Array<'_>) -> Result<(), Error> {
    write_file(path, &encode_image(path, array, None)?.0)
}

/// Returns the bytes that [`write_image`] would write, with an ICC `profile`, and whether the format
/// could store that.
///
/// # Errors
/// If the extension of `path` is unknown, or `array` isn't shaped as an image.
pub fn encode_image(
    path: &Path,
    array: &Array<'_>,
    profile: Option<&[u8]>,
) -> Result<(Vec<u8>, bool), Error> {
    with_path(path, || {
        let format = Format::from_output_path(path)?;
        array.image_shape().ok_or_else(|| Fault::Image("the array isn't an image".into()))?;
        let mut metadata = Metadata::default();
        metadata.icc_profile = profile.map(Vec::from);
        let pixels = format.convert_for_display(array.view());
        let (bytes, dropped_metadata) = encode::encode_pixels(format, pixels, false, &metadata)?;
        Ok((bytes, profile.is_some() && dropped_metadata.is_empty()))
    })
}

fn to_fault(error: impl ToString) -> Fault {
    Fault::Image(error.to_string())
}
