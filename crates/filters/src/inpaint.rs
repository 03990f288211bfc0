//! Inpainting of masked pixels, and dilation of masks. [`crate::fill`] has the algorithm.

use std::ops::Range;

use ceilnet_array::{Array, format_shape};
use ceilnet_compute::{checkpoint, is_any_set, parallel_map};
use ceilnet_grid::MAX_WIDTH;
use ceilnet_image::{Axes, Image, Rect, Tile};

use crate::planar::{ChannelGroup, copy_values};
use crate::{Error, check_memory, fill, volume};

/// The minimum number of pixels around the mask's bounding box that the networks include.
const MIN_CONTEXT: usize = 12;

/// Fills the pixels of `image` at which `mask` is non-zero. All other values, and the alpha
/// channel, are returned unchanged.
///
/// `image` has shape (H, W) or (H, W, C), and may hold NaN where it is masked. `mask` has shape (H,
/// W), or that of `image` to mask each channel separately. [`Axes::infer`] decides from both
/// shapes whether `image` is a stack instead.
///
/// # Errors
/// If either has another shape, an unmasked value is not finite, `mask` marks nothing or all of a
/// channel, the image is too wide or memory is insufficient, or the call is cancelled.
pub fn inpaint(image: &Array<'_>, mask: &Array<'_>) -> Result<Array<'static>, Error> {
    inpaint_image(&Image::from_array(image.view(), None, Some(mask.shape()))?, mask)
}

/// An [`inpaint`] that follows [`Image::channel_layout`]: it copies alpha, and fills each ink and
/// each data band independently.
///
/// A stack is filled in three dimensions, with a `mask` of its shape, of shape (D, H, W), or of
/// shape (H, W) to mask every slice alike.
///
/// # Errors
/// As for [`inpaint`].
pub fn inpaint_image(image: &Image<'_>, mask: &Array<'_>) -> Result<Array<'static>, Error> {
    if image.is_stack() {
        return volume::inpaint_stack(image, mask);
    }
    let (groups, image) = (ChannelGroup::split_image(image, false)?, image.array());

    let size @ [height, width] = groups[0].size;
    if mask.shape() != image.shape() && mask.shape() != size {
        return Err(Error::MaskShape {
            mask: format_shape(mask.shape()),
            image: format_shape(image.shape()),
        });
    }
    if width > MAX_WIDTH {
        return Err(Error::TooWide(width));
    }
    let (is_masked, channel_count) = (mask.nonzero_mask(), mask.values().len() / (height * width));
    let rect = find_context_rect(&is_masked, size, channel_count).ok_or(Error::EmptyMask)?;
    let extract_channel_mask = |channel: usize| -> Vec<bool> {
        let line =
            |line: Range<usize>| &is_masked[line.start * channel_count..line.end * channel_count];
        let is_masked = rect.iter_row_ranges(width).map(line).collect::<Vec<_>>().concat();
        if channel_count == 1 {
            is_masked
        } else {
            is_masked[channel..].iter().copied().step_by(channel_count).collect()
        }
    };
    check_memory(image.values().byte_count() + 32 * rect.rows.len() * rect.columns.len())?;
    let mut output = copy_values(image.values());
    for mut group in groups {
        let unknown: Vec<_> =
            parallel_map(group.channels.clone(), height * width, extract_channel_mask);
        if unknown.iter().any(|unknown| !unknown.contains(&false)) {
            return Err(Error::FullyMasked);
        }
        let limits = group.fit_units(&rect, &unknown)?;
        let quantizer = fill::choose_quantizer(limits, group.has_integer_values(), None);
        let levels = group.read_channels(
            &rect,
            #[inline(always)]
            move |value| quantizer.to_level(value),
        );
        let levels = fill::fill_levels(rect.size(), levels, &unknown, quantizer.max_level, 1)?;
        let get_values =
            |channel: usize, pixels: Range<usize>| quantizer.dequantize(&levels[channel][pixels]);
        let tile = Tile { inner: rect.clone(), outer: rect.clone() };
        group.write_tile(&get_values, &tile, Some(&unknown), &mut output);
    }
    Ok(Array::new(image.shape(), output).expect("the output has the input's length"))
}

/// Dilates `mask` by a square: the result is 1 within `radius` rows and columns of a non-zero
/// value, and 0 elsewhere.
///
/// JPEG compression spreads a defect beyond its outline, and [`inpaint`] would propagate those
/// pixels into the filled region.
///
/// # Errors
/// If the shape of `mask` is not (H, W) or (H, W, C), or the call is cancelled.
pub fn dilate_mask(mask: &Array<'_>, radius: usize) -> Result<Array<'static>, Error> {
    dilate_slices(&Image::new(mask.view())?, radius)
}

/// A [`dilate_mask`] for a `mask` of `image`. That of a stack is dilated within each slice.
///
/// # Errors
/// If `mask` has too many or too few axes, or the call is cancelled.
pub fn dilate_image_mask(
    image: &Image<'_>,
    mask: &Array<'_>,
    radius: usize,
) -> Result<Array<'static>, Error> {
    let axes = if mask.shape().len() == 4 { Axes::Zyxc } else { Axes::Zyx };
    match Image::from_axes(mask.view(), axes) {
        Ok(stack) if image.is_stack() => dilate_slices(&stack, radius),
        _ => dilate_mask(mask, radius),
    }
}

fn dilate_slices(mask: &Image<'_>, radius: usize) -> Result<Array<'static>, Error> {
    let ([height, width], channel_count, mask) = (mask.size(), mask.channel_count(), mask.array());
    let mut is_masked = mask.nonzero_mask();
    for (length, step) in [(width, channel_count), (height, width * channel_count)] {
        for line in is_masked.chunks_mut(length * step) {
            // Each pass at most doubles the dilated radius, so it leaves no gap.
            let mut dilated_radius = 0;
            while dilated_radius < radius.min(length) {
                checkpoint()?;
                let shift = (dilated_radius + 1).min(radius - dilated_radius).min(length);
                let previous = line.to_vec();
                line[shift * step..]
                    .iter_mut()
                    .zip(&previous)
                    .for_each(|(flag, other)| *flag |= other);
                line.iter_mut()
                    .zip(&previous[shift * step..])
                    .for_each(|(flag, other)| *flag |= other);
                dilated_radius += shift;
            }
        }
    }
    let is_masked: Vec<u8> = is_masked.into_iter().map(u8::from).collect();
    Ok(Array::new(mask.shape(), is_masked).expect("the output has the mask's length"))
}

/// Returns the bounding box of the mask, expanded by its context, or `None` if the mask is empty.
fn find_context_rect(is_masked: &[bool], size: [usize; 2], channel_count: usize) -> Option<Rect> {
    let (mut column_has_mask, mut row_has_mask) =
        (vec![false; size[1] * channel_count], Vec::new());
    for row in is_masked.chunks(size[1] * channel_count) {
        column_has_mask.iter_mut().zip(row).for_each(|(has_mask, flag)| *has_mask |= flag);
        row_has_mask.push(is_any_set(row));
    }
    let find_extent = |flags: &[bool], per_pixel: usize| {
        let (first, last) =
            (flags.iter().position(|&flag| flag)?, flags.iter().rposition(|&flag| flag)?);
        Some(first / per_pixel..last / per_pixel + 1)
    };
    let bounding_box = Rect {
        rows: find_extent(&row_has_mask, 1)?,
        columns: find_extent(&column_has_mask, channel_count)?,
    };
    Some(
        bounding_box
            .expand_within(bounding_box.size().map(|length| MIN_CONTEXT + (length - 1) / 2), size),
    )
}
