//! Row and column stripes: an independent random offset in each line of a sensor.
//!
//! The robust mean differences between adjacent lines are the steps of the image's profile. A local
//! level model splits that profile into the scene, which is a random walk with occasional edges,
//! and white offsets. They are removed only if the model fits: bar codes, blinds and gratings also
//! span an image, but they are periodic or piecewise constant.
//!
//! Arrays of length two are indexed by axis: 0 for rows and 1 for columns.

use std::ops::Range;

use ceilnet_compute::parallel_map;
use ceilnet_image::Rect;

use crate::outliers::OutlierDetector;
use crate::planar::{ChannelGroup, PlanarImage};
use crate::value_range::ValueRange;

/// The lines are compared within this many segments, which are spread along them.
const SEGMENT_COUNT: usize = 4;
/// The maximum length of a segment, in pixels.
const MAX_SEGMENT_LENGTH: usize = 48;
/// The minimum height and width of an image in which stripes are estimated.
const MIN_SIDE: usize = 32;
/// The number of standard deviations from which a step is an edge of the scene.
const EDGE_THRESHOLD: f32 = 3.5;

/// The stripes of one slice.
#[derive(Default)]
pub(crate) struct Stripes {
    /// For each axis and each channel, the offsets. It is empty for an axis without removable stripes.
    offsets: [Vec<Offsets>; 2],
    /// Whether an axis has stripes that may be part of the scene, and are therefore preserved.
    pub(crate) are_preserved: [bool; 2],
}

/// The offsets of the lines of one channel.
struct Offsets {
    /// For each line, its offset and the typical value at which that was measured.
    lines: Vec<[f32; 2]>,
    /// The relative growth of an offset with the value. It is positive if the lines differ in gain.
    growth: f32,
}

/// Strips of a slice that cross all lines along one axis.
struct Segments {
    images: [PlanarImage; SEGMENT_COUNT],
    line_count: usize,
    length: usize,
    /// The difference in index between adjacent lines, and between adjacent pixels of a line.
    strides: [usize; 2],
    /// Values at these limits may be clipped, and are ignored.
    limits: [f32; 2],
}

/// The steps between the adjacent lines of one channel.
struct Profile {
    steps: Vec<f32>,
    /// The robust σ of `steps`.
    sigma: f32,
    /// The error that noise and texture cause in a step.
    standard_error: f32,
}

impl Stripes {
    pub(crate) fn estimate(
        slice: &ChannelGroup<'_>,
        detector: &OutlierDetector,
        value_range: &ValueRange,
    ) -> Self {
        let mut stripes = Self::default();
        if slice.size.iter().any(|&side| side < MIN_SIDE) {
            return stripes;
        }
        for axis in 0..2 {
            let segments = Segments::new(slice, axis, detector, value_range.limits);
            let profiles: Vec<Profile> = (0..slice.channels.len())
                .map(|channel| segments.measure_profile(channel))
                .collect();
            let is_majority = |predicate: &dyn Fn(&&Profile) -> bool| {
                2 * profiles.iter().filter(predicate).count() > profiles.len()
            };
            // Weaker steps are those of rounding or of JPEG blocks.
            let min_sigma = 0.7 * value_range.step.max(0.25 * value_range.compute_gray_level());
            if is_majority(&|profile| profile.sigma > min_sigma.max(2.5 * profile.standard_error)) {
                if is_majority(&|profile| profile.has_white_offsets()) {
                    stripes.offsets[axis] = (0..)
                        .zip(&profiles)
                        .map(|(channel, profile)| segments.measure_offsets(channel, profile))
                        .collect();
                } else {
                    stripes.are_preserved[axis] = true;
                }
            }
        }
        stripes
    }

    /// Returns the root mean square of the offsets along each axis, or 0 if there are none.
    pub(crate) fn compute_sigmas(&self) -> [f32; 2] {
        self.offsets.each_ref().map(|channels| {
            let lines = || channels.iter().flat_map(|offsets| &offsets.lines);
            (lines().fold(0.0, |sum, [offset, _]| sum + offset * offset)
                / lines().count().max(1) as f32)
                .sqrt()
        })
    }

    /// Subtracts the offsets from `image`, which was cropped to `rect`. Values at `clips` don't show
    /// their offset, and are left as they are.
    pub(crate) fn remove_from(&self, image: &mut PlanarImage, rect: &Rect, clips: [f32; 2]) {
        if self.offsets.iter().all(Vec::is_empty) {
            return;
        }
        for (channel, plane) in image.channels.iter_mut().enumerate() {
            let compute_offset = |axis: usize, line: usize, value: f32| {
                self.offsets[axis].get(channel).map_or(0.0, |Offsets { lines, growth }| {
                    let [offset, level] = lines[line];
                    offset * (1.0 + growth * (value - level)).clamp(0.0, 3.0)
                })
            };
            for (y, row) in rect.rows.clone().zip(plane.chunks_mut(rect.columns.len())) {
                for (x, value) in rect.columns.clone().zip(row) {
                    if !clips.contains(value) {
                        *value -= compute_offset(0, y, *value) + compute_offset(1, x, *value);
                    }
                }
            }
        }
    }
}

impl Segments {
    fn new(
        slice: &ChannelGroup<'_>,
        axis: usize,
        detector: &OutlierDetector,
        limits: [f32; 2],
    ) -> Self {
        let (line_count, spacing) = (slice.size[axis], slice.size[1 - axis] / SEGMENT_COUNT);
        let length = spacing.min(MAX_SEGMENT_LENGTH);
        let crop_segment = |index: usize| {
            let start = index * spacing + (spacing - length) / 2;
            let mut ranges = [0..line_count, start..start + length];
            ranges.rotate_left(axis);
            let [rows, columns] = ranges;
            let mut image = slice.crop(&Rect { rows, columns });
            detector.replace_outliers(&mut image).erase_fill_values(&mut image, 0);
            image
        };
        let strides = if axis == 0 { [length, 1] } else { [1, line_count] };
        Self { images: std::array::from_fn(crop_segment), line_count, length, strides, limits }
    }

    /// Iterates over the values of `line` in `segments`, each with its neighbour in the next line.
    fn iter_pairs(
        &self,
        channel: usize,
        line: usize,
        segments: Range<usize>,
    ) -> impl Iterator<Item = [f32; 2]> {
        let ([line_stride, pixel_stride], [min, max]) = (self.strides, self.limits);
        let pairs = self.images[segments].iter().flat_map(move |image| {
            let values = &image.channels[channel][line * line_stride..];
            (0..self.length).map(move |position| {
                [0, line_stride].map(|shift| values[position * pixel_stride + shift])
            })
        });
        pairs.filter(move |pair| pair.iter().all(|&value| value > min && value < max))
    }

    fn measure_profile(&self, channel: usize) -> Profile {
        let measure_step = |line: usize| {
            let iter_differences =
                |segments| self.iter_pairs(channel, line, segments).map(|[a, b]| b - a);
            let mut differences = Vec::with_capacity(SEGMENT_COUNT * self.length);
            differences.extend(iter_differences(0..SEGMENT_COUNT / 2));
            let half_length = differences.len();
            differences.extend(iter_differences(SEGMENT_COUNT / 2..SEGMENT_COUNT));
            let halves = <[_; 2]>::from(differences.split_at_mut(half_length))
                .map(compute_interquartile_mean);
            (compute_interquartile_mean(&mut differences), halves)
        };
        let (steps, halves): (Vec<_>, Vec<_>) =
            parallel_map(0..self.line_count - 1, 60 * self.length, measure_step)
                .into_iter()
                .unzip();
        let errors =
            halves.into_iter().filter_map(|[first, second]| Some(0.5 * (first? - second?)));
        Profile {
            sigma: estimate_sigma(steps.iter().flatten().copied()),
            standard_error: estimate_sigma(errors),
            steps: steps.into_iter().map(Option::unwrap_or_default).collect(),
        }
    }

    /// Regresses the deviations from the steps of `profile` on the value, for [`Offsets::growth`].
    fn measure_offsets(&self, channel: usize, profile: &Profile) -> Offsets {
        let (mut levels, mut covariance, mut variance) = (Vec::new(), 0.0, f64::MIN_POSITIVE);
        let limit = 2.0 * profile.sigma;
        for (line, step) in profile.steps.iter().enumerate() {
            let iter_pairs = || self.iter_pairs(channel, line, 0..SEGMENT_COUNT);
            let mut means: Vec<f32> = iter_pairs().map(|[a, b]| 0.5 * (a + b)).collect();
            let level = compute_interquartile_mean(&mut means).unwrap_or(self.limits[0]);
            for [a, b] in iter_pairs() {
                let predictor = f64::from(step.clamp(-limit, limit) * (0.5 * (a + b) - level));
                covariance += predictor * f64::from((b - a - step).clamp(-limit, limit));
                variance += predictor * predictor;
            }
            levels.push(level);
        }
        levels.extend_from_within(levels.len() - 1..);
        Offsets {
            lines: profile
                .estimate_offsets()
                .into_iter()
                .zip(levels)
                .map(<[f32; 2]>::from)
                .collect(),
            growth: (covariance / variance).max(0.0) as f32,
        }
    }
}

impl Profile {
    /// Returns whether the steps are those of independent, roughly normal offsets: adjacent steps
    /// have the correlation -1/2, others have none, and few are zero.
    fn has_white_offsets(&self) -> bool {
        let limit = EDGE_THRESHOLD * self.sigma;
        let steps: Vec<f32> = self.steps.iter().map(|step| step.clamp(-limit, limit)).collect();
        let correlate =
            |lag: usize| steps.iter().zip(&steps[lag..]).map(|(a, b)| a * b).sum::<f32>();
        let (energy, tolerance) = (correlate(0), 0.1 + 4.0 / (steps.len() as f32).sqrt());
        let small_count = steps.iter().filter(|step| step.abs() < 0.1 * self.sigma).count();
        // Without noise or a scene, the stripes are all that the image shows.
        self.standard_error > 0.0
            && 3 * small_count < steps.len()
            && (-0.75..-0.2).contains(&(correlate(1) / energy))
            && (2..(steps.len() / 4).min(64)).all(|lag| correlate(lag).abs() < tolerance * energy)
    }

    /// Returns the posterior mean of each line's offset, for the most likely ratio between the
    /// variance of the scene's steps and that of the offsets.
    fn estimate_offsets(&self) -> Vec<f32> {
        let fits = (-10..2).map(|exponent| self.fit_offsets(libm::scalbnf(1.0, exponent)));
        fits.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the range of ratios is not empty").1
    }

    /// Returns twice the negative log-likelihood, and the offsets, for one `variance_ratio`.
    ///
    /// In units of the offsets' variance, the steps have the tridiagonal covariance (-1, 2 +
    /// `variance_ratio`, -1). Its LDLᵀ factorisation is the Kalman filter.
    fn fit_offsets(&self, variance_ratio: f32) -> (f32, Vec<f32>) {
        let variance = self.sigma * self.sigma / (2.0 + variance_ratio);
        let (mut cost, mut innovation, mut pivot) = (0.0, 0.0, f32::INFINITY);
        let mut factors = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            innovation = step + innovation / pivot;
            pivot = 2.0 + variance_ratio - pivot.recip();
            let square = innovation * innovation / variance;
            let is_edge = square > EDGE_THRESHOLD * EDGE_THRESHOLD * pivot;
            cost += libm::logf(pivot * variance)
                + (square / pivot).min(EDGE_THRESHOLD * EDGE_THRESHOLD);
            pivot += if is_edge { square } else { 0.0 };
            factors.push((innovation, pivot));
        }
        let (mut offsets, mut next_weight) = (vec![0.0; self.steps.len() + 1], 0.0);
        for (line, (innovation, pivot)) in factors.into_iter().enumerate().rev() {
            let weight = (innovation + next_weight) / pivot;
            (offsets[line + 1], next_weight) = (weight - next_weight, weight);
        }
        offsets[0] = -next_weight;
        (cost, offsets)
    }
}

/// Returns the mean of the middle half of `values`, or `None` if there are too few.
fn compute_interquartile_mean(values: &mut [f32]) -> Option<f32> {
    let tail_length = values.len() / 4;
    if tail_length < 2 {
        return None;
    }
    let upper = values.select_nth_unstable_by(tail_length - 1, f32::total_cmp).2;
    let middle = upper.select_nth_unstable_by(upper.len() - tail_length, f32::total_cmp).0;
    Some(middle.iter().sum::<f32>() / middle.len() as f32)
}

/// Returns the σ of normal `values` with mean 0 from their median magnitude, or 0 if there are none.
fn estimate_sigma(values: impl Iterator<Item = f32>) -> f32 {
    let mut magnitudes: Vec<f32> = values.map(f32::abs).collect();
    magnitudes.sort_unstable_by(f32::total_cmp);
    magnitudes.get(magnitudes.len() / 2).map_or(0.0, |median| 1.4826 * median)
}
