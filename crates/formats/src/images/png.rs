//! PNG metadata, palette indices and encoding.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ceilnet_array::Array;
use ceilnet_image::{Image, LengthUnit, Metadata, Precision, Spacing};
use png::chunk::ChunkType;
use png::{BitDepth, ColorType, EncodingError, PixelDimensions, ScaledFloat, Unit};

use super::MAX_PIXELS;
use super::bits::{pack_gray_rows, to_bytes, unpack_sample};
use super::encode::round_resolution;

/// `gAMA` stores the gamma times this.
const GAMMA_SCALE: f64 = 100_000.0;

/// Iterates over the type and the data of each chunk. Unlike the decoder, this reaches the chunks
/// after the pixels.
fn iter_chunks(bytes: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut remainder = &bytes[8..];
    std::iter::from_fn(move || {
        let (&length, rest) = remainder.split_first_chunk()?;
        let (kind, rest) = rest.split_first_chunk()?;
        let (data, rest) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
        remainder = rest.get(4..)?;
        (kind != b"IEND").then_some((kind, data))
    })
}

pub(super) fn is_text(kind: &[u8; 4]) -> bool {
    matches!(kind, b"tEXt" | b"zTXt" | b"iTXt")
}

/// Adds to `metadata` all but the ICC profile, and returns whether the image has a palette.
pub(super) fn read_metadata(bytes: &[u8], metadata: &mut Metadata) -> bool {
    let mut has_palette = false;
    for (kind, data) in iter_chunks(bytes) {
        let read_number = |index: usize| f64::from(u32::from_be_bytes(data.as_chunks().0[index]));
        // XMP and ImageMagick's raw profiles may hold a thumbnail or an orientation.
        let is_profile = data.starts_with(b"XML:com.adobe.xmp") || data.starts_with(b"Raw profile");
        match (kind, data.len()) {
            (b"IHDR", 13) => {
                let (bit_depth, color_type) = (data[8], data[9]);
                has_palette = color_type == ColorType::Indexed as u8;
                metadata.precision = (!has_palette && bit_depth < 8)
                    .then(|| Precision::MaxValue((1 << bit_depth) - 1));
            }
            (b"gAMA", 4) => metadata.gamma = Some(read_number(0) / GAMMA_SCALE),
            (b"pHYs", 9) => {
                let unit = (data[8] == 1).then_some(LengthUnit::Meter);
                metadata.spacing = Spacing::from_resolution([0, 1].map(read_number), unit);
            }
            (b"eXIf", _) => metadata.exif = Some(data.into()),
            (b"cHRM" | b"sRGB" | b"cICP" | b"mDCV", _) => {
                metadata.png_chunks.push((*kind, data.into()));
            }
            _ if is_text(kind) && !is_profile => metadata.png_chunks.push((*kind, data.into())),
            _ => {}
        }
    }
    has_palette
}

/// Converts `spacing` to the integers of the `pHYs` chunk, if they can approximate it.
pub(super) fn to_pixel_dimensions(spacing: Spacing) -> Option<PixelDimensions> {
    let [xppu, yppu] = round_resolution(spacing, LengthUnit::Meter)?;
    Some(PixelDimensions {
        xppu,
        yppu,
        unit: spacing.unit.map_or(Unit::Unspecified, |_| Unit::Meter),
    })
}

/// Encodes a `u8` or `u16` image of 1 to 4 channels.
pub(super) fn encode(image: &Image<'_>) -> Result<Vec<u8>, EncodingError> {
    use ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let (values, metadata) = (image.array().values(), image.metadata());
    let (bit_depth, rows) = pack_gray_rows(image.array(), metadata).unwrap_or_else(|| {
        (8 * (values.byte_count() / values.len()) as u8, to_bytes(values, true))
    });
    let [height, width] = image.size().map(|length| u32::try_from(length).unwrap_or(u32::MAX));
    let mut info = png::Info::with_size(width, height);
    info.bit_depth = BitDepth::from_u8(bit_depth).expect("the depth is a power of two up to 16");
    info.color_type = [Grayscale, GrayscaleAlpha, Rgb, Rgba][image.channel_count() - 1];
    info.pixel_dims = metadata.spacing.and_then(to_pixel_dimensions);
    info.source_gamma =
        metadata.gamma.map(|gamma| ScaledFloat::from_scaled((gamma * GAMMA_SCALE).round() as u32));
    info.icc_profile = metadata.icc_profile.as_deref().map(Into::into);
    info.exif_metadata = metadata.exif.as_deref().map(Into::into);

    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::with_info(&mut bytes, info)?;
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(png::Filter::Adaptive);
    let mut writer = encoder.write_header()?;
    for (kind, data) in &metadata.png_chunks {
        writer.write_chunk(ChunkType(*kind), data)?;
    }
    writer.write_image_data(&rows)?;
    writer.finish()?;
    Ok(bytes)
}

/// Reads a label image as (H, W) palette indices. Returns `None` unless the file is an indexed PNG
/// whose index 0 covers more than half of the pixels.
pub fn read_palette_indices(path: &Path) -> Option<Array<'static>> {
    let mut reader = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
    let info = reader.info();
    let is_labels = info.color_type == ColorType::Indexed;
    (is_labels && u64::from(info.width) * u64::from(info.height) <= MAX_PIXELS).then_some(())?;
    let mut packed = vec![0; reader.output_buffer_size()?];
    let frame = reader.next_frame(&mut packed).ok()?;
    let (bits, width) = (frame.bit_depth as usize, frame.width as usize);
    let index = |row: &[u8], x: usize| unpack_sample(row, x, bits) as u8;
    let indices: Vec<u8> = packed
        .chunks(frame.line_size)
        .flat_map(|row| (0..width).map(move |x| index(row, x)))
        .collect();
    let is_sparse = 2 * indices.iter().filter(|&&index| index == 0).count() > indices.len();
    Array::new(&[frame.height as usize, width], indices).ok().filter(|_| is_sparse)
}
