//! Values that would distort the filtering of their neighbours: fill values, such as NaN and -9999,
//! and spikes, which are isolated values far outside the intensity scale.
//!
//! Both are replaced before anything is estimated or filtered. Fill values are then restored, and so
//! are spikes unless they are hot or dead pixels.

use ceilnet_image::IntensityScale;

use crate::planar::{PlanarImage, Units};

/// The radius of the neighbourhood within which a spike is isolated.
pub(crate) const SPIKE_RADIUS: usize = 2;

/// Finds and replaces the outliers of one image.
#[derive(Clone, Copy)]
pub(crate) struct OutlierDetector {
    /// Values outside these limits are fill values.
    limits: [f32; 2],
    black_and_white: [f32; 2],
}

/// An isolated value that is further from the intensity scale than the scale is long.
#[derive(Clone, Copy)]
pub(crate) struct Spike {
    pub(crate) pixel: usize,
    /// 0 below black, and 1 above white.
    pub(crate) side: usize,
    /// The distance from black or white, as a multiple of the difference between them.
    excess: f32,
}

/// The outliers that were replaced in an image.
pub(crate) struct Outliers {
    /// For each pixel with a fill value, the distance to a valid pixel in its row or column, and 0
    /// for valid pixels. It is empty if all are valid.
    pub(crate) fill_depths: Vec<u32>,
    pub(crate) spikes: Vec<Spike>,
}

impl OutlierDetector {
    pub(crate) fn new(scale: &IntensityScale, units: Units) -> Self {
        let [limits, black_and_white] = [scale.limits, [scale.low, scale.high]]
            .map(|range| range.map(|value| units.to_working(value).clamp(f32::MIN, f32::MAX)));
        Self { limits, black_and_white }
    }

    /// Replaces the fill values of `image` by a reflection of the valid pixels, which has the same
    /// noise, and each spike by the median of its neighbourhood.
    pub(crate) fn replace_outliers(&self, image: &mut PlanarImage) -> Outliers {
        let fill_depths = self.replace_fill_values(image);
        let mut spikes = Vec::new();
        for values in &mut image.channels {
            for (spike, median) in self.find_spikes(values, image.size) {
                values[spike.pixel] = median;
                spikes.push(spike);
            }
        }
        Outliers { fill_depths, spikes }
    }

    fn replace_fill_values(&self, image: &mut PlanarImage) -> Vec<u32> {
        let is_valid = |value: f32| (value >= self.limits[0]) & (value <= self.limits[1]);
        let is_plane_valid =
            |plane: &Vec<f32>| plane.iter().fold(true, |all, &v| all & is_valid(v));
        if image.channels.iter().all(is_plane_valid) {
            return Vec::new();
        }
        let [height, width] = image.size;
        let to_depth = |pixel: usize| {
            if image.channels.iter().all(|plane| is_valid(plane[pixel])) { 0 } else { u32::MAX }
        };
        let mut depths: Vec<u32> = (0..height * width).map(to_depth).collect();
        let mut sources: Vec<usize> = (0..depths.len()).collect();
        for y in 0..height {
            reflect_line(&mut depths, &mut sources, y * width, 1, width, 0);
        }
        // The second pass over the columns reaches the pixels whose row and column are both invalid.
        for max_source_depth in [0, u32::MAX - 1] {
            for x in 0..width {
                reflect_line(&mut depths, &mut sources, x, width, height, max_source_depth);
            }
        }
        for plane in &mut image.channels {
            for (pixel, &source) in sources.iter().enumerate() {
                plane[pixel] =
                    if depths[pixel] == u32::MAX { self.black_and_white[0] } else { plane[source] };
            }
        }
        depths
    }

    /// Returns the spikes of `values`, each with the median of its neighbourhood.
    fn find_spikes(&self, values: &[f32], [height, width]: [usize; 2]) -> Vec<(Spike, f32)> {
        let [black, white] = self.black_and_white;
        let contrast = white - black;
        let is_far = |value: f32| (value < black - contrast) | (value > white + contrast);
        // Most images have no candidate, and this loop is vectorised.
        if !values.iter().fold(false, |any, &value| any | is_far(value)) {
            return Vec::new();
        }
        let test_pixel = |pixel: usize| {
            let (y, x, value) = (pixel / width, pixel % width, values[pixel]);
            let iter_neighbors = |[row_radius, column_radius]: [usize; 2]| {
                let columns = x.saturating_sub(column_radius)..width.min(x + column_radius + 1);
                let rows = y.saturating_sub(row_radius)..height.min(y + row_radius + 1);
                rows.flat_map(move |row| &values[row * width..][columns.clone()]).copied()
            };
            let mut neighbors: Vec<f32> = iter_neighbors([SPIKE_RADIUS; 2]).collect();
            let rank = neighbors.len() / 2;
            let median = *neighbors.select_nth_unstable_by(rank, f32::total_cmp).1;
            let count_above = |fraction: f32, radii: [usize; 2]| {
                iter_neighbors(radii)
                    .filter(|other| (other - median) / (value - median) > fraction)
                    .count()
                    - 1
            };
            // Optics spread a point source over its neighbours, and a line continues through them. One
            // neighbour may be another spike.
            let is_isolated = rank > 2
                && !is_far(median)
                && count_above(0.12, [1, 0]) + count_above(0.12, [0, 1]) <= 1
                && count_above(0.5, [SPIKE_RADIUS; 2]) <= 1;
            let side = usize::from(value > white);
            let excess = (value - self.black_and_white[side]).abs() / contrast;
            is_isolated.then_some((Spike { pixel, side, excess }, median))
        };
        let candidates = values.iter().enumerate().filter(|&(_, &value)| is_far(value));
        candidates.filter_map(|(pixel, _)| test_pixel(pixel)).collect()
    }
}

impl Outliers {
    /// Sets the pixels of `image` that had a fill value to NaN, if they are deeper than `max_depth`.
    pub(crate) fn erase_fill_values(&self, image: &mut PlanarImage, max_depth: u32) {
        for plane in &mut image.channels {
            for (value, &depth) in plane.iter_mut().zip(&self.fill_depths) {
                *value = if depth > max_depth { f32::NAN } else { *value };
            }
        }
    }
}

/// Returns whether the dark `spikes` of an image, and the bright ones, are defective pixels.
///
/// Defects are all at one value, or all far outside the intensity scale and of similar size. Point
/// sources, such as stars, have every brightness down to that of the background.
pub(crate) fn are_defects(spikes: &[Spike]) -> [bool; 2] {
    [0, 1].map(|side| {
        let on_side = spikes.iter().filter(|spike| spike.side == side);
        let mut excesses: Vec<f32> = on_side.map(|spike| spike.excess).collect();
        excesses.sort_unstable_by(f32::total_cmp);
        excesses.last().is_some_and(|&largest| {
            let small = excesses[excesses.len() / 10];
            (small == largest && excesses.len() > 2) || small > (largest / 5.0).max(3.0)
        })
    })
}

/// Points the `sources` of the invalid pixels of a line at their mirror images in the nearest valid
/// run, unless they have a nearer source. The line's `length` pixels start at `first` and lie `step`
/// apart. A pixel counts as valid up to `max_source_depth`.
fn reflect_line(
    depths: &mut [u32],
    sources: &mut [usize],
    first: usize,
    step: usize,
    length: usize,
    max_source_depth: u32,
) {
    let pixels: Vec<(usize, bool)> = (0..length)
        .map(|position| first + position * step)
        .map(|pixel| (pixel, depths[pixel] <= max_source_depth))
        .collect();
    let runs: Vec<_> = pixels.chunk_by(|a, b| a.1 == b.1).collect();
    for [before, after] in runs.array_windows() {
        // Each run is listed from the boundary between the two.
        let before: Vec<usize> = before.iter().rev().map(|&(pixel, _)| pixel).collect();
        let is_after_valid = after[0].1;
        let after: Vec<usize> = after.iter().map(|&(pixel, _)| pixel).collect();
        let (valid, invalid) = if is_after_valid { (after, before) } else { (before, after) };
        let period = (2 * valid.len() - 2).max(1);
        for (distance, pixel) in (1..).zip(invalid) {
            let depth = depths[valid[0]].saturating_add(distance as u32);
            if depth < depths[pixel] {
                let phase = distance % period;
                (depths[pixel], sources[pixel]) =
                    (depth, sources[valid[phase.min(period - phase)]]);
            }
        }
    }
}
