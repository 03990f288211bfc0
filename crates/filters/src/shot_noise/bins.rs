//! Measurement of the noise at each brightness.
//!
//! Overlapping 4 x 4 windows are binned by brightness, so that a small bright object has bins of its
//! own. Each window is expanded in orthonormal polynomials. Those of degree 2 and 3 tell whether it
//! is smooth, and those of degree 4 to 6, which stripes don't affect, measure its noise.

use ceilnet_compute::parallel_map;
use ceilnet_image::filter::correlate_separable;

use super::curve::Point;
use crate::planar::PlanarImage;
use crate::value_range::ValueRange;
use crate::windows::{compute_clipping_factor, distribute_weights, find_quantile};

const SIDE: usize = 4;
/// The number of brightness bins. There are four for each doubling of the height above black.
const BIN_COUNT: usize = 80;
/// The number of windows that are measured in a bin.
const MAX_WINDOWS_PER_BIN: usize = 1000;
/// The number of overlapping windows that are as informative as one independent window.
const OVERLAP: f32 = 5.0;
/// The roughness of a smooth window, as a multiple of that of noise alone, is below this.
const MAX_ROUGHNESS: f32 = 2.5;

/// The statistics of one window. Each energy is a mean square of coefficients.
#[derive(Clone, Copy)]
struct Window {
    brightness: f32,
    /// The energy of degree 1.
    slope: f32,
    /// The energy of degree 3, and a little of degree 2.
    roughness: f32,
    /// The energy of degree 4 to 6.
    variance: f32,
    /// The energy of degree 5 and 6.
    corner_energy: f32,
    third_cumulant: f32,
    /// The fractions of the values at the lower and at the upper clipping level.
    clipped: [f32; 2],
}

/// A sample of the windows that have about the same brightness.
#[derive(Clone, Default)]
pub(super) struct Bin {
    windows: Vec<Window>,
    /// The number of the image's windows for which each one stands.
    interval: usize,
}

impl Bin {
    /// Returns the number of the image's windows in the bin.
    pub(super) fn count_windows(&self) -> usize {
        self.windows.len() * self.interval
    }

    /// Returns the windows that are not mostly clipped, with the energies that they would have
    /// without clipping.
    pub(super) fn correct_for_clipping(&self, is_counting: bool) -> Self {
        let correct = |window: &Window| {
            let clipped = window.clipped[1] + if is_counting { 0.0 } else { window.clipped[0] };
            let factor = compute_clipping_factor(clipped);
            (clipped < 0.65).then_some(Window {
                roughness: factor * window.roughness,
                variance: factor * window.variance,
                corner_energy: factor * window.corner_energy,
                ..*window
            })
        };
        Self { windows: self.windows.iter().filter_map(correct).collect(), interval: self.interval }
    }

    /// Returns the ratio of roughness to variance in the most level quarter of a large bin.
    pub(super) fn estimate_noise_roughness(&self) -> Option<f32> {
        if self.count_independent(self.windows.len()) < 150.0 {
            return None;
        }
        let max_slope = find_quantile(self.windows.iter().map(|window| window.slope), 0.25);
        let level = || self.windows.iter().filter(|window| window.slope <= max_slope);
        Some(
            level().map(|window| window.roughness).sum::<f32>()
                / level().map(|window| window.variance).sum::<f32>(),
        )
    }

    fn count_independent(&self, window_count: usize) -> f32 {
        window_count as f32 * (self.interval as f32 / OVERLAP).min(1.0)
    }

    /// Alternates between selecting the windows that are smooth for a variance, and measuring their
    /// variance. `noise_roughness` is the ratio of roughness to variance in noise alone.
    pub(super) fn measure_noise(&self, noise_roughness: f32) -> Option<Point> {
        if self.windows.is_empty() {
            return None;
        }
        let max_roughness = find_quantile(self.windows.iter().map(|window| window.roughness), 0.25);
        let mut smooth: Vec<&Window> =
            self.windows.iter().filter(|window| window.roughness <= max_roughness).collect();
        let mut variance = find_quantile(smooth.iter().map(|window| window.variance), 0.5);
        let compute_mean = |windows: &[&Window], get_field: fn(&Window) -> f32| {
            (windows.iter().map(|window| f64::from(get_field(window))).sum::<f64>()
                / windows.len() as f64) as f32
        };
        for _ in 0..3 {
            let is_smooth = |window: &&Window| {
                window.roughness <= max_roughness.max(MAX_ROUGHNESS * noise_roughness * variance)
                    && window.variance < 5.0 * variance
            };
            smooth = self.windows.iter().filter(is_smooth).collect();
            variance = compute_mean(&smooth, |window| window.variance);
        }
        if smooth.len() < 4 || variance == 0.0 {
            return None;
        }
        let is_level = |window: &&Window| window.slope < 8.0 * noise_roughness * variance;
        let level: Vec<&Window> = smooth.iter().copied().filter(is_level).collect();
        Some(Point {
            brightness: compute_mean(&smooth, |window| window.brightness),
            variance,
            corner_energy: compute_mean(&smooth, |window| window.corner_energy),
            // Selection lowers the mean roughness of noise by 7%.
            roughness: compute_mean(&smooth, |window| window.roughness)
                / (0.93 * noise_roughness * variance),
            independent_count: self.count_independent(smooth.len()),
            window_count: smooth.len() * self.interval,
            third_cumulant: if level.is_empty() {
                0.0
            } else {
                compute_mean(&level, |window| window.third_cumulant)
            },
        })
    }
}

/// Bins the windows of every channel by brightness, and measures an even sample of each bin.
pub(super) fn collect_bins(
    samples: &[PlanarImage],
    value_range: &ValueRange,
    has_stripes: [bool; 2],
) -> Vec<Bin> {
    let [black, white] = value_range.black_and_white;
    let to_bin_index = |mean: f32| {
        // The exponent and two bits of the mantissa approximate the logarithm.
        let height = 1.0 + (mean - black).max(0.0) * (8.0 / (white - black));
        let index = ((height.to_bits() - 1f32.to_bits()) >> 21).min(BIN_COUNT as u32 - 1);
        if mean.is_nan() { BIN_COUNT as u8 } else { index as u8 }
    };
    let planes = samples.iter().filter(|sample| sample.size.iter().all(|&side| side >= SIDE));
    let planes: Vec<_> = planes
        .flat_map(|sample| sample.channels.iter().map(|plane| (plane, sample.size[1])))
        .collect();
    let ns_per_plane = planes.first().map_or(0, |(plane, _)| 3 * plane.len());
    let indexed_planes = parallel_map(planes, ns_per_plane, |(plane, width)| {
        let means = correlate_separable(plane, &[0.25; SIDE], width);
        let mut indices: Vec<u8> = means.into_iter().map(to_bin_index).collect();
        // These windows would wrap around the end of a row.
        indices
            .chunks_exact_mut(width)
            .for_each(|row| row[width + 1 - SIDE..].fill(BIN_COUNT as u8));
        let mut counts = [0usize; BIN_COUNT + 1];
        indices.iter().for_each(|&index| counts[usize::from(index)] += 1);
        (plane, width, indices, counts)
    });
    // Each plane continues the count of the windows in each bin from the planes before it.
    let (mut totals, mut first_ranks) = ([0; BIN_COUNT], Vec::new());
    for (.., counts) in &indexed_planes {
        first_ranks.push(totals);
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    let intervals = totals.map(|total| total.div_ceil(MAX_WINDOWS_PER_BIN));
    let weights = compute_weights(has_stripes);
    let jobs = indexed_planes.into_iter().zip(first_ranks);
    let measured = parallel_map(jobs, ns_per_plane, |((plane, width, indices, _), ranks)| {
        let (mut countdowns, mut windows) = ([usize::MAX; BIN_COUNT + 1], Vec::new());
        for ((countdown, rank), interval) in countdowns.iter_mut().zip(ranks).zip(intervals) {
            *countdown = 1 + rank.next_multiple_of(interval.max(1)) - rank;
        }
        for (start, index) in indices.into_iter().map(usize::from).enumerate() {
            countdowns[index] -= 1;
            if countdowns[index] == 0 {
                countdowns[index] = intervals[index];
                let rows =
                    std::array::from_fn(|y| std::array::from_fn(|x| plane[start + y * width + x]));
                let window = Window::measure(rows, &weights, value_range.clips);
                windows.extend(window.map(|window| (index, window)));
            }
        }
        windows
    });
    let mut bins = intervals.map(|interval| Bin { windows: Vec::new(), interval });
    measured.into_iter().flatten().for_each(|(index, window)| bins[index].windows.push(window));
    bins.into()
}

/// Returns the weights of the squared coefficients in the slope, the roughness, the variance and the corner energy.
fn compute_weights(has_stripes: [bool; 2]) -> [[[f32; SIDE]; SIDE]; 4] {
    let by_degree = [
        [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.15, 1.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0],
    ];
    by_degree.map(|weights| distribute_weights(weights, has_stripes))
}

impl Window {
    /// Returns `None` for a constant window, such as one in a border, which shows no noise.
    fn measure(
        rows: [[f32; SIDE]; SIDE],
        weights: &[[[f32; SIDE]; SIDE]; 4],
        clips: [f32; 2],
    ) -> Option<Self> {
        let values = rows.as_flattened();
        let brightness = values.iter().sum::<f32>() / 16.0;
        let expanded_rows = rows.map(expand_in_polynomials);
        let coefficients: [[f32; SIDE]; SIDE] =
            std::array::from_fn(|u| expand_in_polynomials(expanded_rows.map(|row| row[u])));
        let [slope, roughness, variance, corner_energy] = weights.each_ref().map(|weights| {
            weights
                .as_flattened()
                .iter()
                .zip(coefficients.as_flattened())
                .map(|(weight, coefficient)| weight * coefficient * coefficient)
                .sum()
        });
        // The unbiased estimate from n = 16 values has the factor n / ((n - 1) (n - 2)).
        let third_cumulant =
            values.iter().map(|value| (value - brightness).powi(3)).sum::<f32>() * (16.0 / 210.0);
        let clipped =
            clips.map(|clip| values.iter().filter(|&&value| value == clip).count() as f32 / 16.0);
        values.iter().any(|&value| value != values[0]).then_some(Self {
            brightness,
            slope,
            roughness,
            variance,
            corner_energy,
            third_cumulant,
            clipped,
        })
    }
}

/// Returns the coefficients of the discrete orthonormal polynomials of degree 0 to 3. Unlike the
/// DCT's, they confine a smooth signal to the low degrees.
fn expand_in_polynomials([a, b, c, d]: [f32; SIDE]) -> [f32; SIDE] {
    const INVERSE_SQRT_20: f32 = 0.223_606_8;
    [
        0.5 * ((a + d) + (b + c)),
        INVERSE_SQRT_20 * (3.0 * (a - d) + (b - c)),
        0.5 * ((a + d) - (b + c)),
        INVERSE_SQRT_20 * ((a - d) - 3.0 * (b - c)),
    ]
}
