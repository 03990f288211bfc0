//! Writes an uncompressed TIFF, with the pixels of all pages contiguous, as ImageJ expects.

use ceilnet_array::{Values, with_values};
use ceilnet_image::{ChannelLayout, ColorModel, Image, Precision, Spacing};
use half::f16;

use super::color::{EXTRA_CHANNELS, invert_gray};
use super::description::{Description, format_imagej};
use super::pages::{
    Order, PageAxes, choose_page_axes, count_channel_pages, count_pages, reorder_values,
};
use super::{
    BLACK_IS_ZERO, CMYK, FLOAT, PALETTE, RGB, SIGNED, UNSIGNED, WHITE_IS_ZERO, get_description,
    is_imagej,
};
use crate::images::bits::{find_exact_precision, pack_gray_rows, to_bytes};
use crate::images::decode::build_array;
use crate::images::exif;
use crate::images::ifd::{Directory, HEADER_SIZE, tag};
use crate::{Fault, Result};

/// The approximate size of a strip, in bytes.
const STRIP_BYTE_COUNT: usize = 1 << 16;

pub(crate) fn encode(image: &Image<'_>) -> Result<Vec<u8>> {
    let (metadata, [height, width]) = (image.metadata(), image.size());
    let mut directory = metadata.exif.as_deref().and_then(exif::parse).unwrap_or_default();
    let page_axes = describe_pages(image, &mut directory);
    let layout = match count_channel_pages(&page_axes) {
        1 => image.channel_layout(),
        _ => ChannelLayout::from_band_count(1),
    };
    let (page_count, channel_count) = (count_pages(&page_axes), layout.channel_count());
    Fault::check_limit(channel_count as u128, u16::MAX.into(), "channels")?;
    let values = reorder_values(image.array().view().into_values(), &page_axes, Order::File);
    let (bits, samples) = encode_samples(values, image, &layout, directory.is_big_endian);
    let has_palette =
        directory.get_bytes(tag::COLOR_MAP).is_some_and(|map| map.len() == 3 * 2 * 256);
    let photometric = match layout.color {
        ColorModel::Gray if metadata.is_white_zero => WHITE_IS_ZERO,
        ColorModel::Gray if has_palette && (bits, channel_count) == (8, 1) => PALETTE,
        ColorModel::Gray => BLACK_IS_ZERO,
        ColorModel::Rgb => RGB,
        ColorModel::Cmyk => CMYK,
    };
    let sample_format = match image.array().values() {
        Values::F32(_) | Values::F64(_) => FLOAT,
        Values::I8(_) | Values::I16(_) | Values::I32(_) | Values::I64(_) => SIGNED,
        _ => UNSIGNED,
    };

    let plane_count = if metadata.is_planar { channel_count } else { 1 };
    let page_size = samples.len() / page_count;
    let (plane_size, row_size) = (page_size / plane_count, page_size / plane_count / height);
    let rows_per_strip = STRIP_BYTE_COUNT.div_ceil(row_size).min(height);
    let planes = samples[..page_size].chunks(plane_size);
    let byte_counts =
        planes.flat_map(|plane| plane.chunks(rows_per_strip * row_size)).map(<[u8]>::len);
    let list_offsets = |page: usize| {
        let start = HEADER_SIZE + page * page_size;
        byte_counts.clone().scan(start, |end, count| Some(std::mem::replace(end, *end + count)))
    };
    // These fields are repeated in the directory of each page.
    let mut page = Directory { is_big_endian: directory.is_big_endian, ..Directory::default() };
    page.fields.extend(directory.fields.remove_entry(&tag::COLOR_MAP));
    page.set_longs(tag::STRIP_BYTE_COUNTS, byte_counts.clone());
    page.set_longs(tag::ROWS_PER_STRIP, [rows_per_strip]);
    page.set_longs(tag::IMAGE_WIDTH, [width]);
    page.set_longs(tag::IMAGE_LENGTH, [height]);
    page.set_shorts(tag::COMPRESSION, [1]);
    page.set_shorts(tag::PHOTOMETRIC_INTERPRETATION, [photometric as usize]);
    page.set_shorts(tag::PLANAR_CONFIGURATION, [if plane_count > 1 { 2 } else { 1 }]);
    page.set_shorts(tag::SAMPLES_PER_PIXEL, [channel_count]);
    page.set_shorts(tag::BITS_PER_SAMPLE, vec![bits; channel_count]);
    page.set_shorts(tag::SAMPLE_FORMAT, vec![sample_format as usize; channel_count]);
    if !layout.extra.is_empty() {
        let find_code = |role| EXTRA_CHANNELS.iter().position(|known| known == role);
        page.set_shorts(tag::EXTRA_SAMPLES, layout.extra.iter().filter_map(find_code));
    }
    page.set_spacing(metadata.spacing);
    if let Some(profile) = &metadata.icc_profile {
        directory.set_bytes(tag::ICC_PROFILE, profile);
    }
    directory.fields.extend(page.fields.clone());
    directory.set_longs(tag::STRIP_OFFSETS, list_offsets(0));
    let other_pages = (1..page_count).map(|index| {
        let mut page = page.clone();
        page.set_longs(tag::STRIP_OFFSETS, list_offsets(index));
        page
    });
    let bytes = directory.encode(&samples, other_pages);
    Fault::check_limit(bytes.len() as u128, u32::MAX.into(), "bytes").map(|()| bytes)
}

/// Returns the order of the pages. If the description in `directory` doesn't declare them, it is
/// replaced by ImageJ's, which tifffile and Bio-Formats read too. Free text is preserved.
fn describe_pages(image: &Image<'_>, directory: &mut Directory<'_>) -> PageAxes {
    let (mut page_axes, metadata) = (choose_page_axes(image), image.metadata());
    let ([height, width], text) = (image.size(), get_description(directory));
    let page_shape = [height, width, image.channel_count() / count_channel_pages(&page_axes)];
    let description = Description::parse(&text, page_shape, None);
    let is_imagej = is_imagej(directory);
    let get_slice_distance = |spacing: Option<Spacing>| spacing.and_then(|spacing| spacing.z);
    let is_accurate = description.map_or(!text.is_empty(), |description| {
        count_pages(&description.page_axes) == count_pages(&page_axes)
            && (!is_imagej
                || get_slice_distance(description.spacing) == get_slice_distance(metadata.spacing))
    });
    if is_accurate || count_pages(&page_axes) == 1 {
        return page_axes;
    }
    page_axes.sort_by_key(|&(axis, _)| axis);
    directory.fields.remove(&tag::IMAGE_DESCRIPTION);
    // ImageJ's format has no planar pages.
    if !metadata.is_planar {
        let text = format_imagej(&page_axes, metadata.spacing, if is_imagej { &text } else { "" });
        directory.set_text(tag::IMAGE_DESCRIPTION, &text);
    }
    page_axes
}

/// Returns the number of bits per sample, and the rows of each plane of each page. `values` are
/// the pages of `image`, whose channels are `layout`.
fn encode_samples(
    mut values: Values<'_>,
    image: &Image<'_>,
    layout: &ChannelLayout,
    is_big_endian: bool,
) -> (usize, Vec<u8>) {
    let (metadata, [height, width], channel_count) =
        (image.metadata(), image.size(), layout.channel_count());
    if metadata.is_white_zero && layout.color == ColorModel::Gray {
        invert_gray(&mut values, channel_count);
    }
    if let Values::F32(floats) = &values
        && find_exact_precision(&values, metadata) == Some(Precision::Half)
    {
        values =
            floats.iter().map(|&float| f16::from_f32(float).to_bits()).collect::<Vec<_>>().into();
    }
    if metadata.is_planar {
        values = with_values!(&values, values => {
            let planes = values.chunks(height * width * channel_count).flat_map(|page| {
                (0..channel_count).flat_map(|channel| page[channel..].iter().step_by(channel_count))
            });
            planes.copied().collect::<Vec<_>>().into()
        });
    }
    let array = build_array([values.len() / (width * channel_count), width, channel_count], values);
    match (pack_gray_rows(&array, metadata), array.values()) {
        (Some((bits, rows)), _) => (bits.into(), rows),
        (None, values) => (8 * values.byte_count() / values.len(), to_bytes(values, is_big_endian)),
    }
}
