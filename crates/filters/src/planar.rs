//! Conversion between interleaved arrays of any data type, planar `f32` images, and neuron levels.

use std::ops::Range;

use ceilnet_array::{Sample, Values, with_values};
use ceilnet_compute::{parallel_map, round_to_u16, try_parallel_map, vectorized};
use ceilnet_grid::Level;
use ceilnet_image::chunks::{CHUNK_LENGTH, convert_values, map_chunks};
use ceilnet_image::{ChannelLayout, ColorModel, ExtraChannel, Image, IntensityScale, Rect, Tile};

use crate::Error;

/// The limit of the magnitude of a value, which [`Error::NotFinite`] states.
pub(crate) const MAX_MAGNITUDE: f64 = 1e20;

/// The channels of an array that are filtered together: one channel, or red, green and blue.
#[derive(Clone)]
pub(crate) struct ChannelGroup<'a> {
    values: &'a Values<'a>,
    pub(crate) size: [usize; 2],
    /// The number of channels in the array.
    stride: usize,
    pub(crate) channels: Range<usize>,
    /// The slices of a stack that the group covers. Rectangles and tiles lie in the first.
    slices: Range<usize>,
    pub(crate) units: Units,
    is_integer: bool,
}

/// The map from an array's values to the filters' `f32`: `(value - origin) * scale`.
///
/// It is the identity unless `f32` would round away the differences between the values, or their
/// squares would underflow or overflow. `scale` is a power of two, which adds no rounding.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Units {
    origin: f64,
    pub(crate) scale: f64,
}

impl Units {
    const IDENTITY: Self = Self { origin: 0.0, scale: 1.0 };

    fn from_limits(min: f64, max: f64) -> Self {
        let length = max - min;
        let is_far_from_zero = min.abs().min(max.abs()) > 256.0 * length;
        let is_extreme = length.is_normal() && !(1e-4..1e10).contains(&length);
        Self {
            origin: if is_far_from_zero { min } else { 0.0 },
            scale: if is_extreme { libm::scalbn(1.0, -libm::ilogb(length)) } else { 1.0 },
        }
    }

    #[inline(always)]
    pub(crate) fn to_working(self, value: f64) -> f32 {
        ((value - self.origin) * self.scale) as f32
    }

    /// The inverse of [`Self::to_working`].
    #[inline(always)]
    pub(crate) fn to_original(self, value: f32) -> f64 {
        f64::from(value) * self.scale.recip() + self.origin
    }
}

/// A planar copy of a rectangle of a [`ChannelGroup`], in its [`Units`].
#[derive(Clone)]
pub(crate) struct PlanarImage {
    pub(crate) size: [usize; 2],
    pub(crate) channels: Vec<Vec<f32>>,
    pub(crate) is_integer: bool,
}

impl<'a> ChannelGroup<'a> {
    /// Returns RGB as one group, and every other channel except alpha as a group of its own. With
    /// `bands`, every channel is a group.
    pub(crate) fn split_image(image: &'a Image<'a>, bands: bool) -> Result<Vec<Self>, Error> {
        let (values, size, stride) = (image.array().values(), image.size(), image.channel_count());
        let layout =
            if bands { ChannelLayout::from_band_count(stride) } else { image.channel_layout() };
        let first_length = if layout.color == ColorModel::Rgb { 3 } else { 1 };
        let single_channels = (first_length..layout.color.channel_count())
            .chain(layout.find_channels(ExtraChannel::Data));
        let slice_count = values.len() / (size[0] * size[1] * stride);
        Ok(std::iter::once(0..first_length)
            .chain(single_channels.map(|channel| channel..channel + 1))
            .map(|channels| Self {
                values,
                size,
                stride,
                channels,
                slices: 0..slice_count,
                units: Units::IDENTITY,
                is_integer: values.is_integer(),
            })
            .collect())
    }

    pub(crate) fn slice_count(&self) -> usize {
        self.slices.len()
    }

    /// Returns the same channels of slice `z` alone.
    pub(crate) fn slice(&self, z: usize) -> Self {
        Self { slices: self.slices.start + z..self.slices.start + z + 1, ..self.clone() }
    }

    /// Returns the index of the first value of `pixel` of the first slice, in the whole array.
    fn compute_index(&self, pixel: usize) -> usize {
        (self.slices.start * self.size[0] * self.size[1] + pixel) * self.stride
    }

    fn get_values(&self) -> Values<'_> {
        let pixel_count = self.slice_count() * self.size[0] * self.size[1];
        self.values.slice(self.compute_index(0)..self.compute_index(pixel_count))
    }

    /// Estimates the intensity scale of all slices, and chooses [`Self::units`] from it, so that
    /// neither depends on the data type.
    pub(crate) fn fit_intensity_scale(&mut self) -> IntensityScale {
        let scale =
            IntensityScale::estimate(&self.get_values(), self.channels.clone(), self.stride);
        self.units = Units::from_limits(scale.low, scale.high);
        self.is_integer = scale.step >= 1.0 && scale.step.fract() == 0.0;
        scale
    }

    /// Counts the pixels that have no data, according to `scale`.
    pub(crate) fn count_no_data(&self, scale: &IntensityScale) -> usize {
        let mask = scale.find_no_data(&self.get_values(), self.channels.clone(), self.stride);
        mask.into_iter().filter(|&is_no_data| is_no_data).count()
    }

    /// Chooses [`Self::units`] for the values in `rect`, except those that are `unknown` in their
    /// channel. Returns the minimum and maximum of those values, in the new units.
    ///
    /// # Errors
    /// If one of those values is not finite, or is so large that it must be a no-data marker.
    pub(crate) fn fit_units(
        &mut self,
        rect: &Rect,
        unknown: &[Vec<bool>],
    ) -> Result<[f32; 2], Error> {
        let rows: Vec<Range<usize>> = rect.iter_row_ranges(self.size[1]).collect();
        let ns_per_row = rect.columns.len() * self.channels.len();
        let row_limits = try_parallel_map(rows.into_iter().enumerate(), ns_per_row, |(y, row)| {
            let (mut min, mut max, mut is_valid) = (f64::MAX, f64::MIN, true);
            for (channel, unknown) in self.channels.clone().zip(unknown) {
                with_values!(self.values, values => {
                    let pixels = values[self.compute_index(row.start)..].chunks_exact(self.stride);
                    for (pixel, &is_unknown) in pixels.zip(&unknown[y * row.len()..][..row.len()]) {
                        // A select, because a branch on a scattered mask is unpredictable.
                        let value = [pixel[channel].to_f64(), f64::NAN][usize::from(is_unknown)];
                        is_valid &= is_unknown | (value.abs() < MAX_MAGNITUDE);
                        min = if value < min { value } else { min };
                        max = if value > max { value } else { max };
                    }
                });
            }
            is_valid.then_some((min, max)).ok_or(Error::NotFinite)
        })?;
        let (min, max) = (row_limits.into_iter())
            .fold((f64::MAX, f64::MIN), |(min, max), row| (min.min(row.0), max.max(row.1)));
        self.units = Units::from_limits(min, max);
        Ok([min, max].map(|limit| self.units.to_working(limit)))
    }

    /// Whether the values are integers in [`Self::units`].
    pub(crate) fn has_integer_values(&self) -> bool {
        self.is_integer && self.units.scale == 1.0
    }

    /// Copies `rect` into a planar image.
    pub(crate) fn crop(&self, rect: &Rect) -> PlanarImage {
        let channels = self.read_channels(
            rect,
            #[inline(always)]
            |value| value,
        );
        PlanarImage { size: rect.size(), channels, is_integer: self.has_integer_values() }
    }

    /// Returns each channel in `rect`, after `convert`, which must be `#[inline(always)]`.
    pub(crate) fn read_channels<T: Copy + Default + Send>(
        &self,
        rect: &Rect,
        convert: impl Fn(f32) -> T + Sync,
    ) -> Vec<Vec<T>> {
        let [height, width] = rect.size();
        let mut channels: Vec<_> =
            self.channels.clone().map(|_| vec![T::default(); height * width]).collect();
        let rows: Vec<_> = (self.channels.clone().zip(&mut channels))
            .flat_map(|(channel, plane)| {
                let rows = plane.chunks_mut(width).zip(rect.iter_row_ranges(self.size[1]));
                rows.map(move |(row, pixels)| (row, pixels, channel))
            })
            .collect();
        parallel_map(rows, width, |(row, pixels, channel)| {
            let pairs = row.iter_mut().zip(self.read_row(pixels, channel));
            vectorized(
                #[inline(always)]
                || pairs.for_each(|(target, value)| *target = convert(value)),
            );
        });
        channels
    }

    fn read_row(&self, pixels: Range<usize>, channel: usize) -> Vec<f32> {
        let indices = self.compute_index(pixels.start)..self.compute_index(pixels.end);
        with_values!(self.values, values => {
            let pixels = values[indices].chunks_exact(self.stride);
            pixels.map(|pixel| self.units.to_working(pixel[channel].to_f64())).collect()
        })
    }

    /// Writes `tile.inner` into `output`. `get_values` receives the index of a channel in the group and
    /// a range of pixels in a crop to `tile.outer`. Values outside `write_mask`, and those that the
    /// filter left equal, are preserved bit for bit.
    pub(crate) fn write_tile(
        &self,
        get_values: &(dyn Fn(usize, Range<usize>) -> Vec<f32> + Sync),
        tile: &Tile,
        write_mask: Option<&[Vec<bool>]>,
        output: &mut Values<'_>,
    ) {
        let width = self.size[1];
        with_values!(output, values => {
            let first = self.compute_index(tile.inner.rows.start * width);
            let rows = values.to_mut()[first..].chunks_mut(width * self.stride);
            let ns_per_row = 2 * tile.inner.columns.len() * self.channels.len();
            parallel_map(rows.zip(tile.iter_row_ranges(width)), ns_per_row, |(row, (source, _))| {
                for (index, channel) in self.channels.clone().enumerate() {
                    let new = &get_values(index, source.clone());
                    let write_mask = write_mask.map(|write_mask| &write_mask[index][source.clone()]);
                    let values = &mut row[tile.inner.columns.start * self.stride + channel..];
                    write_strided(values, self.stride, new, self.units, write_mask);
                }
            });
        });
    }
}

/// Copies `values` on several threads.
pub(crate) fn copy_values(values: &Values<'_>) -> Values<'static> {
    with_values!(values, values => convert_values(values, #[inline(always)] |&value| value).into())
}

/// Rounds `new` to `T`, and writes it to every `stride`-th of `values` where `write_mask` allows.
fn write_strided<T: Sample>(
    values: &mut [T],
    stride: usize,
    new: &[f32],
    units: Units,
    write_mask: Option<&[bool]>,
) {
    vectorized(
        #[inline(always)]
        || {
            let round = |&new: &f32| T::from_f64(units.to_original(new));
            // Only the wider types may have lost bits in the conversion to `f32`.
            let is_changed =
                |value: T, new: f32| size_of::<T>() <= 2 || units.to_working(value.to_f64()) != new;
            if stride == 1 && write_mask.is_none() {
                // This loop vectorises. Threads take turns to run it, so it limits their speed-up.
                for (value, new) in values.iter_mut().zip(new) {
                    *value = if is_changed(*value, *new) { round(new) } else { *value };
                }
                return;
            }
            let rounded: Vec<T> = new.iter().map(round).collect();
            for (x, (value, rounded)) in values.iter_mut().step_by(stride).zip(rounded).enumerate()
            {
                let is_written =
                    is_changed(*value, new[x]) && write_mask.is_none_or(|write_mask| write_mask[x]);
                *value = [*value, rounded][usize::from(is_written)];
            }
        },
    );
}

/// Returns the minimum and maximum of `channels`, ignoring NaN.
pub(crate) fn find_min_max<'v>(channels: impl IntoIterator<Item = &'v Vec<f32>>) -> [f32; 2] {
    let chunks: Vec<&[f32]> =
        channels.into_iter().flat_map(|channel| channel.chunks(CHUNK_LENGTH)).collect();
    let ranges = map_chunks(
        chunks.into_iter(),
        #[inline(always)]
        |chunk| {
            let (mut low, mut high) = ([f32::INFINITY; 16], [f32::NEG_INFINITY; 16]);
            let (vectors, remainder) = chunk.as_chunks::<16>();
            let remainder =
                std::array::from_fn(|lane| remainder.get(lane).copied().unwrap_or(f32::NAN));
            for values in vectors.iter().chain([&remainder]) {
                for lane in 0..16 {
                    low[lane] = if values[lane] < low[lane] { values[lane] } else { low[lane] };
                    high[lane] = if values[lane] > high[lane] { values[lane] } else { high[lane] };
                }
            }
            (low, high)
        },
    );
    [
        ranges.iter().flat_map(|(low, _)| *low).fold(f32::INFINITY, f32::min),
        ranges.iter().flat_map(|(_, high)| *high).fold(f32::NEG_INFINITY, f32::max),
    ]
}

/// A uniform quantiser between image values and the levels 0 to `max_level` of a neuron.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quantizer {
    low: f32,
    /// The difference in value between adjacent levels.
    pub(crate) step: f32,
    pub(crate) max_level: Level,
}

impl Quantizer {
    pub(crate) fn new([low, high]: [f32; 2], max_level: Level) -> Self {
        Self { low, step: ((high - low) / f32::from(max_level)).max(f32::MIN_POSITIVE), max_level }
    }

    /// Returns the nearest level to `value`, and 0 for NaN.
    #[inline(always)]
    pub(crate) fn to_level(self, value: f32) -> Level {
        let (steps, max_level) = ((value - self.low) / self.step, f32::from(self.max_level));
        let steps = if steps > 0.0 { steps } else { 0.0 };
        round_to_u16(if steps < max_level { steps } else { max_level })
    }

    pub(crate) fn quantize(self, values: &[f32]) -> Vec<Level> {
        convert_values(
            values,
            #[inline(always)]
            move |&value| self.to_level(value),
        )
    }

    pub(crate) fn dequantize(self, levels: &[Level]) -> Vec<f32> {
        convert_values(
            levels,
            #[inline(always)]
            move |&level| self.low + self.step * f32::from(level),
        )
    }
}
