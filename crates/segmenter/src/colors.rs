//! Converts an image of any dtype and channel layout to at most three planes on a common scale.
//!
//! Pixels without data, excluded pixels and hot pixels are replaced by the mean of the nearest
//! other pixels, so their values affect nothing.

use std::array::from_fn;
use std::ops::Range;

use ceilnet_array::{Array, Values};
use ceilnet_compute::{is_any_set, parallel_map};
use ceilnet_image::chunks::{CHUNK_LENGTH, map_chunks};
use ceilnet_image::{ColorModel, Image, IntensityScale, Plane};
use nalgebra::DMatrix;

use crate::lattice::Lattice;
use crate::plane::compute_quantile;
use crate::{Error, Seeds};

/// The matrix from RGB to luma and two chroma channels, on about the scale of CIELAB. Luma has a
/// lower weight, because shading varies it within a region.
const RGB_TO_OPPONENT: [[f32; 3]; 3] =
    [[21.0, 41.0, 8.0], [65.0, -100.0, 35.0], [25.0, 60.0, -85.0]];
/// The luma of white.
pub(crate) const WHITE: f32 = 70.0;
/// The number of pixels from which the intensity range is estimated.
const SAMPLE_COUNT: usize = 1 << 13;
/// The fraction of the values below black, and above white.
const TAIL_FRACTION: f64 = 0.005;
/// The distance beyond black or white, relative to their difference, at which a value is an outlier.
const OUTLIER_MARGIN: f32 = 0.25;

/// Whether a pixel's value can be used.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Valid,
    Outlier,
    Missing,
}

/// The pixels of an image, with channels that are gray, RGB or data bands.
pub(crate) struct Source<'a> {
    pub(crate) lattice: Lattice,
    array: Array<'a>,
    channel_count: usize,
    /// Whether each channel has its own units.
    has_bands: bool,
    /// Identifies the no-data values of each band, or of all colours.
    scales: Vec<IntensityScale>,
    seeds: Option<&'a Seeds>,
}

/// The map from an image's channels to colour planes. Images that one classifier labels share it.
#[derive(Clone, Debug)]
pub(crate) struct ColorTransform {
    /// The values that map to black and white, for each band or for all colours.
    ranges: Vec<[f64; 2]>,
    /// For data bands, the weight of each band in each plane.
    band_weights: Option<Vec<Vec<f32>>>,
    /// The [`Array::white_level`] of the image, which relates its dtype to another.
    white_level: f64,
}

/// The colour planes of an image.
pub(crate) struct Colors {
    /// Luma and, for a colour image, two chroma planes; or the principal components of data bands.
    pub(crate) planes: Vec<Plane>,
    /// The pixels that have no data or are excluded, if there are any.
    pub(crate) is_missing: Option<Plane<bool>>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(image: &'a Image<'_>, seeds: Option<&'a Seeds>) -> Self {
        let (lattice, layout) = (Lattice::from_image(image), image.channel_layout());
        // A stack's second or fourth channel is a stain, and never alpha.
        let needs_conversion = !image.is_stack() && image.channel_count() > 1;
        let colors = needs_conversion.then(|| image.view_slice(0).into_gray_or_rgb()).flatten();
        let is_gray_or_rgb = colors.is_some() || [1, 3].contains(&image.channel_count());
        let array =
            colors.map_or_else(|| image.array().view(), |colors| colors.composite_over(1.0));
        let channel_count = array.values().len() / lattice.pixel_count();
        let has_bands = !is_gray_or_rgb || (channel_count > 1 && layout.color == ColorModel::Gray);
        let group_size = if has_bands { 1 } else { channel_count };
        let scales = (0..channel_count).step_by(group_size).map(|first| {
            IntensityScale::estimate(array.values(), first..first + group_size, channel_count)
        });
        Self { lattice, scales: scales.collect(), array, channel_count, has_bands, seeds }
    }

    /// Returns the interleaved channels of consecutive `pixels`.
    fn read_values(&self, Range { start, end }: Range<usize>) -> Vec<f64> {
        self.array.values().slice(start * self.channel_count..end * self.channel_count).to_f64()
    }

    /// Returns the channels of those of `pixels` that are neither excluded nor fill values.
    fn read_pixels(&self, pixels: impl Iterator<Item = usize>) -> Vec<f64> {
        let is_fill = |channels: &Vec<f64>| {
            channels
                .iter()
                .zip(self.scales.iter().cycle())
                .any(|(&value, scale)| scale.is_fill(value))
        };
        pixels
            .filter(|&pixel| {
                self.is_excluded().is_none_or(|is_excluded| !is_excluded.values[pixel])
            })
            .map(|pixel| self.read_values(pixel..pixel + 1))
            .filter(|channels| !is_fill(channels))
            .flatten()
            .collect()
    }

    fn is_excluded(&self) -> Option<&Plane<bool>> {
        self.seeds?.is_excluded.as_ref()
    }

    /// Returns the range of `sample` without its tails, for each band or for all colours. It
    /// includes each label's median, since the marked objects may be too sparse to be in the sample.
    fn estimate_ranges(&self, sample: &[f64]) -> Vec<[f64; 2]> {
        let strokes: Vec<Vec<f64>> = (self.seeds.iter().flat_map(|seeds| seeds.sample_strokes()))
            .map(|pixels| self.read_pixels(pixels.iter().copied()))
            .filter(|values| !values.is_empty())
            .collect();
        let estimate_range = |(group, scale): (usize, &IntensityScale)| {
            let find_quantile = |values: &[f64], fraction| {
                compute_quantile(
                    values.iter().copied().skip(group).step_by(self.scales.len()),
                    fraction,
                )
            };
            let [low, high] =
                [TAIL_FRACTION, 1.0 - TAIL_FRACTION].map(|tail| find_quantile(sample, tail));
            let medians = strokes.iter().map(|values| find_quantile(values, 0.5));
            let [low, high] = medians.fold([low, high], |[low, high], x| [low.min(x), high.max(x)]);
            if low < high { [low, high] } else { [scale.low, scale.high] }
        };
        self.scales.iter().enumerate().map(estimate_range).collect()
    }

    /// Fits a transform to this image.
    pub(crate) fn fit_transform(&self) -> ColorTransform {
        let sample = self.read_pixels(self.lattice.sample_pixels(SAMPLE_COUNT));
        let ranges = self.estimate_ranges(&sample);
        let band_weights = self.has_bands.then(|| compute_band_weights(&sample, &ranges));
        ColorTransform { ranges, band_weights, white_level: self.find_white_level() }
    }

    /// Returns the value of white that the dtype suggests.
    fn find_white_level(&self) -> f64 {
        match self.array.values() {
            Values::U8(_) | Values::U16(_) => self.array.white_level(),
            _ => Array::from_flat(vec![self.scales[0].low, self.scales[0].high]).white_level(),
        }
    }

    /// Adapts another image's `transform` to this one. Equal colours have equal values, or values
    /// in the ratio of the white levels: whichever makes the images' ranges more alike.
    pub(crate) fn adapt_transform(
        &self,
        transform: &ColorTransform,
    ) -> Result<ColorTransform, Error> {
        let expected = transform.band_weights.as_ref().map(|weights| weights[0].len());
        if expected != self.has_bands.then_some(self.channel_count) {
            return Err(Error::ChannelMismatch { channel_count: self.channel_count });
        }
        let find_magnitude = |[low, high]: [f64; 2]| low.abs().max(high.abs());
        let ratio = find_magnitude([self.scales[0].low, self.scales[0].high])
            / find_magnitude(transform.ranges[0]);
        let compute_mismatch = |factor: f64| (ratio / factor).max(factor / ratio);
        let factor = Some(self.find_white_level() / transform.white_level)
            .filter(|&factor| {
                !(0.1..10.0).contains(&factor) && compute_mismatch(factor) < compute_mismatch(1.0)
            })
            .unwrap_or(1.0);
        let ranges = transform.ranges.iter().map(|range| range.map(|end| end * factor)).collect();
        Ok(ColorTransform { ranges, ..transform.clone() })
    }

    /// Returns the first `plane_count` colour planes, or all if there are fewer.
    pub(crate) fn read_colors(&self, transform: &ColorTransform, plane_count: usize) -> Colors {
        let weights = match &transform.band_weights {
            Some(weights) => weights.clone(),
            None if self.channel_count == 1 => vec![vec![WHITE]],
            None => RGB_TO_OPPONENT.map(Vec::from).into(),
        };
        let ranges: Vec<[f64; 2]> =
            transform.ranges.iter().copied().cycle().take(self.channel_count).collect();
        let mut planes: Vec<Plane> =
            (0..plane_count.min(weights.len())).map(|_| self.lattice.create_plane(0.0)).collect();
        let mut statuses = self.lattice.create_plane(Status::Valid);
        let mut plane_chunks: Vec<_> =
            planes.iter_mut().map(|plane| plane.values.chunks_mut(CHUNK_LENGTH)).collect();
        let chunks =
            statuses.values.chunks_mut(CHUNK_LENGTH).enumerate().map(move |(chunk, statuses)| {
                let planes: Vec<_> = plane_chunks.iter_mut().filter_map(Iterator::next).collect();
                (chunk * CHUNK_LENGTH, statuses, planes)
            });
        let are_chunks_valid = map_chunks(
            chunks,
            #[inline(always)]
            |(start, statuses, mut planes)| {
                let values = self.read_values(start..start + statuses.len());
                for (channel, &range) in ranges.iter().enumerate() {
                    let ([offset, gain], values) = (to_offset_and_gain(range), &values[channel..]);
                    let normalized: Vec<f32> = (0..statuses.len())
                        .map(|i| ((values[i * self.channel_count] - offset) * gain) as f32)
                        .collect();
                    for (sums, weights) in planes.iter_mut().zip(&weights) {
                        let weight = weights[channel];
                        sums.iter_mut()
                            .zip(&normalized)
                            .for_each(|(sum, x)| *sum += weight * x.clamp(-1.0, 2.0));
                    }
                    let scale = &self.scales[channel % self.scales.len()];
                    for (i, (status, x)) in statuses.iter_mut().zip(&normalized).enumerate() {
                        if !(-OUTLIER_MARGIN..=1.0 + OUTLIER_MARGIN).contains(x)
                            && *status != Status::Missing
                        {
                            let is_missing = scale.is_no_data(values[i * self.channel_count]);
                            *status = if is_missing { Status::Missing } else { Status::Outlier };
                        }
                    }
                }
                statuses.iter().fold(true, |all, &status| all & (status == Status::Valid))
            },
        );
        if self.is_excluded().is_none() && !are_chunks_valid.contains(&false) {
            return Colors { planes, is_missing: None };
        }
        if let Some(is_excluded) = self.is_excluded() {
            statuses.update_with(
                is_excluded,
                |status, is_excluded| if is_excluded { Status::Missing } else { status },
            );
        }
        let is_missing = Some(statuses.map(|status| status == Status::Missing))
            .filter(|is_missing| is_any_set(&is_missing.values));
        let hot_pixels = self.find_hot_pixels(&statuses);
        for plane in planes.iter_mut().filter(|_| is_missing.is_some() || !hot_pixels.is_empty()) {
            plane.update_with(
                &statuses,
                |value, status| if status == Status::Missing { f32::NAN } else { value },
            );
            hot_pixels.iter().for_each(|&pixel| plane.values[pixel] = f32::NAN);
            fill_missing_values(self.lattice, plane);
        }
        Colors { planes, is_missing }
    }

    /// Returns the outliers that have at most one other outlier beside them in their slice.
    fn find_hot_pixels(&self, statuses: &Plane<Status>) -> Vec<usize> {
        let is_outlier = |&pixel: &usize| statuses.values[pixel] == Status::Outlier;
        let is_isolated = |&pixel: &usize| {
            let window = self.lattice.find_window(pixel, [0, 1, 1]);
            self.lattice.iter_rows(window).flatten().filter(is_outlier).count() <= 2
        };
        let chunks =
            parallel_map((0..statuses.values.len()).step_by(CHUNK_LENGTH), CHUNK_LENGTH, |start| {
                let pixels = start..statuses.values.len().min(start + CHUNK_LENGTH);
                pixels.filter(is_outlier).filter(is_isolated).collect::<Vec<_>>()
            });
        chunks.concat()
    }
}

/// Returns the offset and the gain that map `low` to 0 and `high` to 1.
fn to_offset_and_gain([low, high]: [f64; 2]) -> [f64; 2] {
    [low, (high - low).max(1e-100).recip()]
}

/// Returns the weights of the bands in their first three principal components, over `sample`.
fn compute_band_weights(sample: &[f64], ranges: &[[f64; 2]]) -> Vec<Vec<f32>> {
    let band_count = ranges.len();
    let mut bands = DMatrix::from_fn(sample.len() / band_count, band_count, |pixel, band| {
        let [offset, gain] = to_offset_and_gain(ranges[band]);
        ((sample[pixel * band_count + band] - offset) * gain).clamp(-1.0, 2.0)
    });
    for mut band in bands.column_iter_mut().filter(|band| !band.is_empty()) {
        band.add_scalar_mut(-band.mean());
    }
    let eigen = bands.tr_mul(&bands).symmetric_eigen();
    let mut order: Vec<usize> = (0..band_count).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    // With these, the first component is brightness, and spans about the range of luma.
    let first = eigen.eigenvectors.column(order[0]);
    let factor = f64::from(WHITE) / first.abs().sum().copysign(first.sum());
    let scale_component = |&component: &usize| {
        eigen.eigenvectors.column(component).iter().map(|weight| (weight * factor) as f32).collect()
    };
    order.iter().take(3).map(scale_component).collect()
}

/// Replaces each NaN by the mean of the other values in the smallest pyramid cell that has any.
fn fill_missing_values(lattice: Lattice, plane: &mut Plane) {
    if !plane.values.iter().fold(false, |any, value| any | value.is_nan()) {
        return;
    }
    if let [value] = &mut plane.values[..] {
        *value = 0.0;
        return;
    }
    // `min` and `max` ignore NaN.
    let mut coarse = lattice.downsample(plane, |a, b| 0.5 * (a.min(b) + a.max(b)));
    fill_missing_values(lattice.coarsen(), &mut coarse);
    let factors = lattice.choose_factors();
    let coarse_lattice = lattice.coarsen();
    parallel_map(
        plane.values.chunks_mut(CHUNK_LENGTH).enumerate(),
        CHUNK_LENGTH,
        |(chunk, values)| {
            for (pixel, value) in
                (chunk * CHUNK_LENGTH..).zip(values).filter(|(_, value)| value.is_nan())
            {
                let position = lattice.to_position(pixel);
                *value = coarse.values
                    [coarse_lattice.to_index(from_fn(|axis| position[axis] / factors[axis]))];
            }
        },
    );
}
