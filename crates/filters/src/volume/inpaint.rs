//! Inpaints each channel of each frame of a stack, by [`super::biharmonic`] and then
//! [`super::slice_blend`].

use ceilnet_array::{Array, Sample, Values, format_shape, with_values};
use ceilnet_compute::{is_any_set, parallel_map, try_parallel_map};
use ceilnet_image::Image;
use ceilnet_image::chunks::CHUNK_LENGTH;

use super::biharmonic::fill_unknown;
use super::pyramid::MaskedVolume;
use super::slice_blend::blend_with_slices;
use crate::planar::{ChannelGroup, MAX_MAGNITUDE, copy_values};
use crate::{Error, check_memory};

/// The working memory in bytes per voxel: its value and flag, the coarser levels and the solution.
const BYTES_PER_VOXEL: usize = 10;
/// The range of an estimated distance between slices, in pixels.
const SLICE_DISTANCE_LIMITS: [f64; 2] = [0.25, 16.0];

/// [`inpaint_image`](crate::inpaint_image) for a stack.
pub(crate) fn inpaint_stack(stack: &Image<'_>, mask: &Array<'_>) -> Result<Array<'static>, Error> {
    let (array, size @ [_, height, width]) = (stack.array(), stack.volume_size());
    if ![array.shape(), &size, &size[1..]].contains(&mask.shape()) {
        let (mask, image) = (format_shape(mask.shape()), format_shape(array.shape()));
        return Err(Error::MaskShape { mask, image });
    }
    let is_masked = mask.nonzero_mask();
    is_any_set(&is_masked).ok_or(Error::EmptyMask)?;
    let voxel_count = stack.depth() / stack.frame_count() * height * width;
    check_memory(array.values().byte_count() + BYTES_PER_VOXEL * voxel_count)?;
    let (stride, mask_stride) = (stack.channel_count(), mask.shape().get(3).copied().unwrap_or(1));
    let groups = ChannelGroup::split_image(stack, false)?;
    let mut output = copy_values(array.values());
    for frame_index in 0..stack.frame_count() {
        let frame = stack.view_frame(frame_index);
        for channel in groups.iter().flat_map(|group| group.channels.clone()) {
            // A 2-D mask repeats in every slice.
            let mask_slices = is_masked.chunks(height * width * mask_stride).cycle();
            let mask_slices = mask_slices.skip(frame_index * frame.depth());
            let mut is_unknown = vec![false; voxel_count];
            let slices: Vec<_> = is_unknown.chunks_mut(height * width).zip(mask_slices).collect();
            parallel_map(slices, height * width, |(is_unknown, flags)| {
                for (is_unknown, pixel) in
                    is_unknown.iter_mut().zip(flags.chunks_exact(mask_stride))
                {
                    *is_unknown = pixel[channel % mask_stride];
                }
            });
            if !is_any_set(&is_unknown) {
                continue;
            }
            let (mut volume, scale) = read_channel(&frame, channel, is_unknown)?;
            fill_unknown(&mut volume)?;
            blend_with_slices(&mut volume)?;
            let start = frame_index * voxel_count * stride + channel;
            write_unknown(&volume, scale, &mut output, start, stride);
        }
    }
    Ok(Array::new(array.shape(), output).expect("the output has the input's length"))
}

/// Returns one channel of `frame` minus its first known value and scaled to within ±1, and the
/// scale that undoes this.
fn read_channel(
    frame: &Image<'_>,
    channel: usize,
    is_unknown: Vec<bool>,
) -> Result<(MaskedVolume, Scale), Error> {
    let (size @ [depth, height, width], stride) = (frame.volume_size(), frame.channel_count());
    let length = height * width;
    let read_slice = |z: usize| -> Vec<f64> {
        with_values!(frame.array().values(), values => {
            let pixels = values[z * length * stride..].chunks_exact(stride).take(length);
            pixels.map(|pixel| pixel[channel].to_f64()).collect()
        })
    };
    let first_known = is_unknown.iter().position(|flag| !flag).ok_or(Error::FullyMasked)?;
    let origin = read_slice(first_known / length)[first_known % length];
    let slice_limits = try_parallel_map(0..depth, 4 * length, |z| {
        let voxels = read_slice(z).into_iter().zip(&is_unknown[z * length..]);
        voxels.filter(|(_, is_unknown)| !**is_unknown).try_fold(
            [origin; 2],
            |[min, max], (value, _)| {
                (value.abs() < MAX_MAGNITUDE).ok_or(Error::NotFinite)?;
                Ok::<_, Error>([min.min(value), max.max(value)])
            },
        )
    })?;
    let min = slice_limits.iter().map(|limits| limits[0]).fold(origin, f64::min);
    let max = slice_limits.iter().map(|limits| limits[1]).fold(origin, f64::max);
    let mut values = vec![0.0; depth * length];
    parallel_map(values.chunks_mut(length).enumerate(), 2 * length, |(z, values)| {
        for (value, original) in values.iter_mut().zip(read_slice(z)) {
            *value = ((original - origin) / (max - min).max(f64::MIN_POSITIVE)) as f32;
        }
    });
    let mut volume = MaskedVolume { size, spacing: frame.voxel_spacing(), values, is_unknown };
    if frame.metadata().spacing.is_none_or(|spacing| spacing.z.is_none()) {
        volume.spacing[0] *= estimate_slice_distance(&volume);
    }
    Ok((volume, Scale { origin, min, max }))
}

/// The first known value of a channel, and the range of all.
#[derive(Clone, Copy)]
struct Scale {
    origin: f64,
    min: f64,
    max: f64,
}

/// Returns the distance between slices, in pixels, at which the known voxels vary equally fast in
/// every direction. It is 1 if that can't be measured.
fn estimate_slice_distance(volume: &MaskedVolume) -> f64 {
    let MaskedVolume { size: [depth, height, width], ref values, ref is_unknown, .. } = *volume;
    let length = height * width;
    let compute_mean_difference = |step: usize| {
        let sums = parallel_map(0..depth, 2 * length, |z| {
            let starts = z * length..((z + 1) * length).min(values.len() - step);
            let pairs = starts.filter(|&index| !is_unknown[index] && !is_unknown[index + step]);
            pairs.fold((0.0, 0.0), |(sum, count), index| {
                (sum + f64::from((values[index] - values[index + step]).abs()), count + 1.0)
            })
        });
        sums.iter().map(|(sum, _)| sum).sum::<f64>()
            / sums.iter().map(|(_, count)| count).sum::<f64>()
    };
    let ratio = compute_mean_difference(length) / compute_mean_difference(width);
    let [min_distance, max_distance] = SLICE_DISTANCE_LIMITS;
    if ratio.is_nan() { 1.0 } else { ratio.clamp(min_distance, max_distance) }
}

/// Writes the unknown voxels of `volume` to every `stride`-th value of `output` from `start` on.
fn write_unknown(
    volume: &MaskedVolume,
    Scale { origin, min, max }: Scale,
    output: &mut Values<'_>,
    start: usize,
    stride: usize,
) {
    with_values!(output, output => {
        let outputs = output.to_mut()[start..].chunks_mut(CHUNK_LENGTH * stride);
        let inputs = volume.values.chunks(CHUNK_LENGTH).zip(volume.is_unknown.chunks(CHUNK_LENGTH));
        parallel_map(outputs.zip(inputs), 2 * CHUNK_LENGTH, |(output, (values, is_unknown))| {
            for index in (0..values.len()).filter(|&index| is_unknown[index]) {
                let value = origin + f64::from(values[index]) * (max - min);
                output[index * stride] = Sample::from_f64(value.clamp(min, max));
            }
        });
    });
}
