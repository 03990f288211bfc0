//! Encodes pixels with the metadata that a format can store.

use std::io::Cursor;

use ceilnet_array::{Array, Sample};
use ceilnet_image::{Axes, ColorModel, Image, LengthUnit, Metadata, Spacing};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::webp::WebPEncoder;
use image::{ExtendedColorType, ImageEncoder, ImageFormat, ImageResult};

use super::format::Format;
use super::{exif, jpeg, png, pnm, tiff, to_fault};
use crate::{Fault, Result};

/// The position in a BMP file of its horizontal and vertical pixels per metre.
pub(super) const BMP_RESOLUTION_OFFSET: usize = 38;
const JPEG_QUALITY: u8 = 95;

/// Encodes `array`, whose dtype and channels `format` must have. Returns the file, and the names of
/// the parts of `metadata` that it lacks.
pub(super) fn encode_pixels(
    format: Format,
    array: Array<'_>,
    is_stack: bool,
    metadata: &Metadata,
) -> Result<(Vec<u8>, Vec<&'static str>)> {
    use Format::{Bmp, Gif, Jpeg, Png, Tiff, WebP};
    let has_icc_and_exif = matches!(format, Png | Jpeg | Tiff | WebP);
    let profile_color = get_profile_color_model(metadata);
    // An RGB profile needs three channels, even if they were collapsed to gray.
    let needs_rgb = matches!(format, Gif | WebP)
        || (has_icc_and_exif
            && profile_color == Some(ColorModel::Rgb)
            && metadata.channels.is_none())
        || (format == Bmp && matches!(array.image_shape(), Some([_, _, 2])));
    let array = if needs_rgb && !is_stack { array.into_rgb() } else { array };

    let mut stored = metadata.clone();
    stored.channels.take_if(|_| format != Tiff);
    let stack_axes = if array.shape().len() == 3 { Axes::Zyx } else { Axes::Zyxc };
    let image = if is_stack { Image::from_axes(array, stack_axes) } else { Image::new(array) };
    let image = image.map_err(to_fault)?.with_metadata(stored.clone());
    let layout = image.channel_layout();
    let can_store_profile = has_icc_and_exif
        && (profile_color == Some(layout.color) || metadata.channels == Some(layout));
    let (exif, has_tiff_only_tags) = match format {
        Tiff => (metadata.exif.clone(), false),
        // WebP has no other field for the resolution.
        _ => exif::prepare_embedded(metadata, format == WebP),
    };
    stored.exif = exif;
    let is_exif_too_long = |exif: &[u8]| format == Jpeg && exif.len() > jpeg::MAX_EXIF_BYTES;
    let can_store_spacing = |spacing: Spacing| match format {
        Tiff | WebP => true,
        Png => png::to_pixel_dimensions(spacing).is_some(),
        Jpeg => jpeg::to_pixel_density(spacing).is_some(),
        Bmp => spacing.unit.is_some() && round_resolution(spacing, LengthUnit::Meter).is_some(),
        _ => false,
    };
    // The other formats are sRGB by default.
    let is_srgb = metadata.png_chunks.iter().any(|(kind, _)| kind == b"sRGB");
    let drops_chunks = |is_text: bool| {
        format != Png && metadata.png_chunks.iter().any(|(kind, _)| png::is_text(kind) == is_text)
    };
    let dropped_metadata = [
        ("ICC colour profile", stored.icc_profile.take_if(|_| !can_store_profile).is_some()),
        ("gamma", format != Png && metadata.gamma.is_some() && !is_srgb),
        ("colour primaries", drops_chunks(false) && !is_srgb),
        ("resolution", stored.spacing.take_if(|spacing| !can_store_spacing(*spacing)).is_some()),
        ("EXIF", stored.exif.take_if(|exif| !has_icc_and_exif || is_exif_too_long(exif)).is_some()),
        ("GeoTIFF and ImageJ tags", has_tiff_only_tags),
        ("PNG text", drops_chunks(true)),
    ];
    let image = image.with_metadata(stored);
    let bytes = match format {
        Tiff => tiff::encode(&image)?,
        Png => png::encode(&image).map_err(|error| Fault::Encode(error.into()))?,
        Jpeg | WebP | Bmp | Gif => {
            encode_with_library(format, &image).map_err(|error| Fault::Encode(error.into()))?
        }
        _ => pnm::encode(&image),
    };
    let names = dropped_metadata.into_iter().filter(|&(_, is_dropped)| is_dropped);
    Ok((bytes, names.map(|(name, _)| name).collect()))
}

/// Returns the colour model that the header of the ICC profile declares.
pub(super) fn get_profile_color_model(metadata: &Metadata) -> Option<ColorModel> {
    match metadata.icc_profile.as_deref()?.get(16..20)? {
        b"GRAY" => Some(ColorModel::Gray),
        b"RGB " => Some(ColorModel::Rgb),
        b"CMYK" => Some(ColorModel::Cmyk),
        _ => None,
    }
}

fn encode_with_library(format: Format, image: &Image<'_>) -> ImageResult<Vec<u8>> {
    use ExtendedColorType::{L8, La8, Rgb8, Rgba8};
    fn add_metadata<E: ImageEncoder>(mut encoder: E, metadata: &Metadata) -> ImageResult<E> {
        let Metadata { icc_profile, exif, .. } = metadata.clone();
        icc_profile
            .map_or(Ok(()), |profile| encoder.set_icc_profile(profile))
            .and_then(|()| exif.map_or(Ok(()), |exif| encoder.set_exif_metadata(exif)))
            .map_err(image::ImageError::Unsupported)?;
        Ok(encoder)
    }
    let pixels = u8::try_as_slice(image.array().values()).expect("these formats have 8 bits");
    let [height, width] = image.size().map(|length| u32::try_from(length).unwrap_or(u32::MAX));
    let (color, metadata) = ([L8, La8, Rgb8, Rgba8][image.channel_count() - 1], image.metadata());
    let mut bytes = Vec::new();
    match format {
        Format::Jpeg => {
            let mut encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
            let density = metadata.spacing.and_then(jpeg::to_pixel_density);
            encoder.set_pixel_density(density.unwrap_or_default());
            add_metadata(encoder, metadata)?.write_image(pixels, width, height, color)?;
        }
        Format::WebP => add_metadata(WebPEncoder::new_lossless(&mut bytes), metadata)?
            .write_image(pixels, width, height, color)?,
        _ => {
            let format = if format == Format::Gif { ImageFormat::Gif } else { ImageFormat::Bmp };
            let mut writer = Cursor::new(&mut bytes);
            image::write_buffer_with_format(&mut writer, pixels, width, height, color, format)?;
        }
    }
    if format == Format::Bmp
        && let Some(spacing) = metadata.spacing
        && let Some(resolution) = round_resolution(spacing, LengthUnit::Meter)
    {
        bytes[BMP_RESOLUTION_OFFSET..][..8]
            .copy_from_slice(resolution.map(u32::to_le_bytes).as_flattened());
    }
    Ok(bytes)
}

/// Returns the resolution as `[x, y]` integers per `unit`, or `None` if their relative error
/// would exceed 1%.
pub(super) fn round_resolution(spacing: Spacing, unit: LengthUnit) -> Option<[u32; 2]> {
    let [x, y] = spacing.to_resolution(unit).map(|exact| {
        Some(exact.round() as u32)
            .filter(|&rounded| (f64::from(rounded) - exact).abs() < 0.01 * exact)
    });
    Some([x?, y?])
}
