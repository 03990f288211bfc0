//! The intensity scale of an image and its no-data values, from robust statistics of its values.

use std::ops::Range;

use ceilnet_array::{Sample, Values, with_values};
use ceilnet_compute::{parallel_map, vectorized};

/// The maximum number of values from which the quantiles are computed.
const MAX_SAMPLE_COUNT: usize = 1 << 16;
/// The maximum number of those values from which the quantisation step is computed.
const MAX_STEP_SAMPLE_COUNT: usize = 1 << 12;
/// The fraction of the values below [`IntensityScale::low`], and above [`IntensityScale::high`].
const TAIL_FRACTION: f64 = 0.005;
/// A value of this magnitude is no measurement. GDAL and netCDF mark missing floats with such values.
const MAX_MAGNITUDE: f64 = 1e20;
/// The number of distinct values above which data is continuous, and not a mask or a drawing.
const MAX_LABEL_COUNT: usize = 8;

/// The range that holds nearly all of an image's values, and the values that are not measurements.
///
/// It depends on the values only, not on their dtype. Hot pixels and no-data values don't widen it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntensityScale {
    /// The 0.5% quantile of the values, without [fill values](Self::is_fill).
    pub low: f64,
    /// The 99.5% quantile. It exceeds `low` unless the image is constant.
    pub high: f64,
    /// The minimum and maximum, without fill values. Both are 0 if there are no other values.
    pub limits: [f64; 2],
    /// The quantisation step: the spacing of the grid on which the values from `low` to `high` lie,
    /// or 0 if they are continuous.
    pub step: f64,
    /// The fill values below and above `limits`.
    fill_values: [Option<f64>; 2],
    /// Those of `fill_values` that mark missing data.
    no_data_values: [Option<f64>; 2],
}

impl IntensityScale {
    /// Estimates the scale of `channels`, in interleaved pixels that have `stride` channels.
    ///
    /// # Panics
    /// If `channels` is empty or exceeds `stride`.
    pub fn estimate(values: &Values<'_>, channels: Range<usize>, stride: usize) -> Self {
        with_values!(values, values => Self::from_pixels(&Pixels { values, channels, stride }))
    }

    /// Returns whether `value` marks a pixel without data: it is NaN, has a magnitude of 10²⁰ or
    /// more, or is a marker such as -9999 that lies far from all other values.
    #[inline(always)]
    pub fn is_no_data(&self, value: f64) -> bool {
        !is_measurable(value) || self.no_data_values.contains(&Some(value))
    }

    /// Returns whether `value` is no data, or fills regions and lies far from all other values, as
    /// padding or a saturated object does.
    #[inline(always)]
    pub fn is_fill(&self, value: f64) -> bool {
        !is_measurable(value) || self.fill_values.contains(&Some(value))
    }

    /// Maps `low` to 0 and `high` to 1, without clamping. No data gives NaN.
    #[inline(always)]
    pub fn normalize(&self, value: f64) -> f32 {
        let length = if self.high > self.low { self.high - self.low } else { 1.0 };
        if self.is_no_data(value) { f32::NAN } else { ((value - self.low) / length) as f32 }
    }

    /// Returns, for each pixel, whether one of its `channels` [has no data](Self::is_no_data).
    pub fn find_no_data(
        &self,
        values: &Values<'_>,
        channels: Range<usize>,
        stride: usize,
    ) -> Vec<bool> {
        with_values!(values, values => {
            let pixels = values.chunks_exact(stride).map(|pixel| &pixel[channels.clone()]);
            pixels.map(|pixel| pixel.iter().any(|value| self.is_no_data(value.to_f64()))).collect()
        })
    }

    fn from_pixels<T: Sample>(pixels: &Pixels<'_, T>) -> Self {
        let Extremes([[min, next_min], [negated_max, negated_next_max]]) = pixels.find_extremes();
        let extremes = [[min, next_min], [-negated_max, -negated_next_max]];
        let pairs = pixels.sample_adjacent_pairs();
        let mut sample: Vec<f64> = pairs.iter().map(|pair| pair[0]).collect();
        let mut interior = sample.clone();
        interior.retain(|&value| value > extremes[0][0] && value < extremes[1][0]);
        let (mut fill_values, mut no_data_values) = ([None; 2], [None; 2]);
        if is_continuous(&interior) {
            let [low, high] = compute_quantiles(interior);
            for (side, [extreme, next]) in extremes.into_iter().enumerate() {
                let gap = (extreme - next).abs() / (high - low);
                let is_no_data = (gap > 0.25 && is_conventional_marker(extreme))
                    || (gap > 100.0 && extreme < 0.0 && next >= 0.0);
                let count_pairs = |length: usize| {
                    pairs.iter().filter(|pair| pair[..length] == [extreme; 2][..length]).count()
                };
                // Impulse noise is also at the extremes, but it doesn't form regions.
                let is_fill = is_no_data
                    || (gap > 2.0 && 3 * count_pairs(2) > 2 * count_pairs(1).max(MAX_LABEL_COUNT));
                fill_values[side] = is_fill.then_some(extreme);
                no_data_values[side] = is_no_data.then_some(extreme);
            }
        }
        sample.retain(|&value| !fill_values.contains(&Some(value)));
        let limits = [0, 1].map(|side| extremes[side][usize::from(fill_values[side].is_some())]);
        let limits = if limits[0] <= limits[1] { limits } else { [0.0; 2] };
        let [low, high] = match compute_quantiles(sample.clone()) {
            [low, high] if low < high => [low, high],
            // The image is a few objects on a constant background.
            [background, _] => {
                let objects: Vec<f64> =
                    sample.iter().copied().filter(|&value| value != background).collect();
                if objects.is_empty() {
                    limits
                } else {
                    let [low, high] = compute_quantiles(objects);
                    [low.min(background), high.max(background)]
                }
            }
        };
        sample.retain(|value| (low..=high).contains(value));
        Self { low, high, limits, step: find_step(sample), fill_values, no_data_values }
    }
}

/// Some channels of interleaved pixels.
struct Pixels<'a, T> {
    values: &'a [T],
    channels: Range<usize>,
    stride: usize,
}

/// The two smallest distinct values, and the two smallest distinct negated values.
#[derive(Clone, Copy)]
struct Extremes([[f64; 2]; 2]);

impl Extremes {
    const EMPTY: Self = Self([[f64::INFINITY; 2]; 2]);

    #[inline(always)]
    fn include(mut self, value: f64) -> Self {
        for ([first, second], value) in self.0.iter_mut().zip([value, -value]) {
            if value < *second && value != *first && is_measurable(value) {
                (*first, *second) = (value.min(*first), value.max(*first));
            }
        }
        self
    }

    /// Includes all `values`. Few blocks change the extremes, and the test for that vectorises.
    #[inline(always)]
    fn include_all<T: Sample>(mut self, values: &[T]) -> Self {
        for block in values.chunks(256) {
            let Self([[min, next_min], [negated_max, negated_next_max]]) = self;
            let mut is_changed = false;
            for value in block.iter().map(|value| value.to_f64()) {
                is_changed |= (value < next_min) & (value != min)
                    | (-value < negated_next_max) & (-value != negated_max);
            }
            if is_changed {
                self = block.iter().map(|value| value.to_f64()).fold(self, Self::include);
            }
        }
        self
    }
}

impl<T: Sample> Pixels<'_, T> {
    fn find_extremes(&self) -> Extremes {
        const CHUNK_PIXEL_COUNT: usize = 1 << 18;
        let chunks = self.values.chunks(CHUNK_PIXEL_COUNT * self.stride).collect::<Vec<_>>();
        let extremes = parallel_map(chunks, CHUNK_PIXEL_COUNT * self.channels.len(), |chunk| {
            if self.channels.len() == self.stride {
                return vectorized(
                    #[inline(always)]
                    || Extremes::EMPTY.include_all(chunk),
                );
            }
            self.channels.clone().fold(Extremes::EMPTY, |extremes, channel| {
                let values = chunk[channel..].iter().step_by(self.stride);
                values.fold(extremes, |extremes, value| extremes.include(value.to_f64()))
            })
        });
        let candidates = extremes.iter().flat_map(|&Extremes([[a, b], [c, d]])| [a, b, -c, -d]);
        candidates.fold(Extremes::EMPTY, Extremes::include)
    }

    /// Returns a sample of the measurable values, each with the same channel of the next pixel.
    fn sample_adjacent_pairs(&self) -> Vec<[f64; 2]> {
        let pixel_count = self.values.len() / self.stride;
        let interval = (pixel_count * self.channels.len()).div_ceil(MAX_SAMPLE_COUNT).max(1);
        // A fixed interval could sample the same few columns in every row.
        let jitter =
            |start: usize| ((start as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as usize;
        let get_value = |pixel: usize, channel: usize| {
            self.values[pixel.min(pixel_count - 1) * self.stride + channel].to_f64()
        };
        let mut pairs = Vec::with_capacity(pixel_count.div_ceil(interval) * self.channels.len());
        for start in (0..pixel_count).step_by(interval) {
            let pixel = start + jitter(start) % interval;
            for channel in self.channels.clone() {
                pairs.push([get_value(pixel, channel), get_value(pixel + 1, channel)]);
            }
        }
        pairs.retain(|pair| is_measurable(pair[0]));
        pairs
    }
}

#[inline(always)]
fn is_measurable(value: f64) -> bool {
    value.abs() < MAX_MAGNITUDE
}

/// Returns whether raster formats use `value` for missing data: -99, -999, ±9999 and so on, and the
/// limits of the wider integer types. 255 and 65535 are also the values of saturated pixels.
fn is_conventional_marker(value: f64) -> bool {
    let is_nines = |min_digit_count: u32| {
        (min_digit_count..10).any(|count| value.abs() == f64::from(10u32.pow(count) - 1))
    };
    let integer_limits = [-32_768.0, -32_767.0, i32::MIN.into(), i32::MAX.into(), u32::MAX.into()];
    is_nines(if value < 0.0 { 2 } else { 4 }) || integer_limits.contains(&value)
}

/// Returns whether there are more than [`MAX_LABEL_COUNT`] distinct `values`.
fn is_continuous(values: &[f64]) -> bool {
    let mut distinct = Vec::new();
    values.iter().any(|value| {
        distinct.extend((!distinct.contains(value)).then_some(*value));
        distinct.len() > MAX_LABEL_COUNT
    })
}

/// Returns the quantiles at [`TAIL_FRACTION`] from each end of `values`, or zeros if there are none.
fn compute_quantiles(mut values: Vec<f64>) -> [f64; 2] {
    let Some(last) = values.len().checked_sub(1) else { return [0.0; 2] };
    let rank = (TAIL_FRACTION * values.len() as f64) as usize;
    [rank, last - rank].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// Returns the smallest difference between `values` if all differences are multiples of it.
/// Otherwise it returns 1 for integers, and 0 for other values.
fn find_step(mut values: Vec<f64>) -> f64 {
    // Without its runs, a constant background can't displace the other values from the subsample.
    values.dedup();
    let interval = values.len().div_ceil(MAX_STEP_SAMPLE_COUNT).max(1);
    let mut distinct: Vec<f64> = values.into_iter().step_by(interval).collect();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    let iter_gaps = || distinct.array_windows().map(|[a, b]| b - a);
    let min_gap = iter_gaps().fold(f64::INFINITY, f64::min);
    let is_multiple = |gap: f64| (gap / min_gap - (gap / min_gap).round()).abs() < 0.01;
    if distinct.len() > 2 && iter_gaps().all(is_multiple) {
        min_gap
    } else {
        distinct.iter().all(|value| value.fract() == 0.0).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the integers 50 to 149, each 100 times and in no order.
    fn list_values() -> Vec<f64> {
        (0..10_000).map(|index| f64::from(50 + index * 37 % 100)).collect()
    }

    fn estimate(values: impl Into<Values<'static>>) -> IntensityScale {
        IntensityScale::estimate(&values.into(), 0..1, 1)
    }

    #[test]
    fn scale_is_independent_of_dtype_and_hot_pixels() {
        let expected = estimate(list_values());
        assert_eq!([expected.low, expected.high, expected.step], [50.0, 149.0, 1.0]);
        assert_eq!(estimate(list_values().iter().map(|&v| v as u8).collect::<Vec<_>>()), expected);
        let mut values = list_values();
        values.iter_mut().step_by(999).for_each(|value| *value = 65_535.0);
        let actual = estimate(values);
        assert_eq!([actual.low, actual.high], [50.0, 149.0]);
        assert!(!actual.is_fill(65_535.0));
    }

    #[test]
    fn distant_constant_region_is_fill_and_only_markers_are_no_data() {
        for (marker, is_no_data) in
            [(f64::NAN, true), (-9999.0, true), (-3.4e38, true), (-1e6, true), (65_535.0, false)]
        {
            let mut values = list_values();
            values[..6000].fill(marker);
            let scale = estimate(values);
            assert_eq!((scale.low, scale.high, scale.limits), (50.0, 149.0, [50.0, 149.0]));
            assert!(scale.is_fill(marker) && scale.is_no_data(marker) == is_no_data, "{marker}");
        }
    }

    #[test]
    fn marker_among_measurements_is_data() {
        let values: Vec<f64> =
            list_values().iter().map(|value| -9999.0 + 3.0 * (value - 50.0)).collect();
        let scale = estimate(values);
        assert!(!scale.is_fill(-9999.0) && scale.step == 3.0);
    }

    #[test]
    fn rare_objects_on_constant_background_set_the_scale() {
        let mut values = vec![10u8; 10_000];
        values[..20].fill(200);
        let scale = estimate(values);
        assert_eq!([10.0, 200.0].map(|value| scale.normalize(value)), [0.0, 1.0]);
    }
}
