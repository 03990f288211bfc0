//! Blind estimation of Gaussian noise: its σ in three octaves of luma and of chroma.
//!
//! [`crate::windows`] measures each octave. The rules that separate noise from texture are this
//! project's.

use std::collections::HashSet;

use ceilnet_compute::parallel_map;
use ceilnet_image::downsample_by_two;

use crate::color::convert_rgb_to_opponent;
use crate::planar::PlanarImage;
use crate::value_range::ValueRange;
use crate::windows::{MIN_WINDOW_COUNT, VarianceEstimate, Window, Windows, find_quantile};

const SQRT_3: f32 = 1.732_050_8;
/// The approximate maximum length of [`NoiseStatistics::luma`].
const MAX_LUMA_COUNT: usize = 8000;
/// The largest [`VarianceEstimate::tilt`] of white noise on a texture.
const MAX_WHITE_TILT: f32 = 1.5;
/// The scene's variance, relative to the noise's, that fine texture alone stays below.
const MIN_SCENE_CONTRAST: f32 = 0.06;

/// A model of the Gaussian noise in an image.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoiseLevel {
    /// For luma and for chroma, and for each octave from the finest: the σ of white noise with the
    /// same power in that octave.
    pub(crate) spectrum: [[f32; 3]; 2],
    /// The values at which the image is clipped; infinite on a side where it is not.
    pub(crate) clips: [f32; 2],
}

/// The window statistics of samples of an image, for luma and chroma in three octaves.
pub(crate) struct NoiseStatistics {
    octaves: [[Windows; 3]; 2],
    /// The most confident estimate from each of `octaves`.
    estimates: [[VarianceEstimate; 3]; 2],
    value_range: ValueRange,
    /// The variance of the mean luma of 16 x 16 blocks, to which noise and fine texture add little,
    /// before and after the removal of a gradient, which may be uneven lighting.
    scene_variances: [f32; 2],
    /// A sample of the luma.
    luma: Vec<f32>,
    /// The number of distinct colours, if it is at most 256.
    palette_size: Option<usize>,
}

impl NoiseLevel {
    /// White noise with standard deviation `sigma` in each channel.
    pub(crate) fn from_white_noise(sigma: f32, is_color: bool, clips: [f32; 2]) -> Self {
        let spectrum = if is_color { [[sigma / SQRT_3; 3]; 2] } else { [[sigma; 3], [0.0; 3]] };
        Self { spectrum, clips }
    }

    /// Multiplies every σ by `factor`.
    pub(crate) fn scale_by(self, factor: f32) -> Self {
        Self { spectrum: self.spectrum.map(|octaves| octaves.map(|sigma| factor * sigma)), ..self }
    }

    /// Whether luma has the same power in all octaves.
    pub(crate) fn is_white(&self) -> bool {
        self.spectrum[0][0] == self.spectrum[0][1]
    }

    /// The σ of luma over all octaves. It is the unit of the CNN's inputs and outputs.
    pub(crate) fn luma_sigma(&self) -> f32 {
        Self::combine_octaves(self.spectrum[0])
    }

    /// The σ of one of the image's channels.
    pub(crate) fn sigma(&self) -> f32 {
        let [luma, chroma] = self.spectrum.map(Self::combine_octaves);
        (luma * luma + 2.0 * chroma * chroma).sqrt()
    }

    /// The variance of luma or of chroma, whichever is larger.
    pub(crate) fn max_variance(&self) -> f32 {
        let [luma, chroma] = self.spectrum.map(Self::combine_octaves);
        luma.max(chroma).powi(2)
    }

    /// Returns -1 at the lower clipping level and 1 at the upper, falling linearly to 0 at a
    /// distance of 2σ.
    #[inline(always)]
    pub(crate) fn compute_clipping_proximity(&self, value: f32, luma_sigma: f32) -> f32 {
        let distance = 2.0 * luma_sigma * if self.spectrum[1][2] > 0.0 { SQRT_3 } else { 1.0 };
        let [black, white] = self.clips;
        (1.0 - (white - value) / distance).max(0.0) - (1.0 - (value - black) / distance).max(0.0)
    }

    /// Clamps `channels` to the clipping levels.
    pub(crate) fn clamp_channels(&self, channels: &mut [Vec<f32>]) {
        let [black, white] = self.clips;
        channels.iter_mut().for_each(|channel| {
            channel.iter_mut().for_each(|value| *value = value.max(black).min(white))
        });
    }

    /// Combines the σ of three octaves, weighted by their fractions of the spectrum.
    fn combine_octaves([fine, middle, coarse]: [f32; 3]) -> f32 {
        (0.6 * fine * fine + 0.3 * middle * middle + 0.1 * coarse * coarse).sqrt()
    }
}

impl NoiseStatistics {
    /// Measures `samples`, which may hold NaN. `has_stripes` is indexed by axis.
    pub(crate) fn new(
        samples: &[PlanarImage],
        value_range: ValueRange,
        has_stripes: [bool; 2],
    ) -> Self {
        let ns_per_sample = samples.first().map_or(0, |sample| 20 * sample.channels[0].len());
        let parts = parallel_map(samples, ns_per_sample, |sample| {
            SampleStatistics::new(sample, samples.len(), value_range.clips, has_stripes)
        });
        let results = parallel_map(0..6, ns_per_sample * samples.len() / 16, |index| {
            let (component, octave) = (index / 3, index % 3);
            let mut windows = Windows::default();
            for part in parts.iter().map(|part| &part.octaves[component][octave]) {
                windows.small.extend_from_slice(&part.small);
                windows.blocks.extend_from_slice(&part.blocks);
            }
            (estimate_octave(&windows, component, octave, &value_range), windows)
        });
        let (mut estimates, mut octaves) = <([[_; 3]; 2], [[_; 3]; 2])>::default();
        for (index, result) in results.into_iter().enumerate() {
            (estimates[index / 3][index % 3], octaves[index / 3][index % 3]) = result;
        }
        let collect_finite = |get_values: &dyn Fn(&SampleStatistics) -> &[f32]| -> Vec<f32> {
            parts.iter().flat_map(get_values).copied().filter(|value| value.is_finite()).collect()
        };
        Self {
            octaves,
            estimates,
            value_range,
            scene_variances: [0, 1]
                .map(|index| compute_variance(&collect_finite(&|part| &part.coarse_luma[index]))),
            luma: collect_finite(&|part| &part.luma),
            palette_size: count_colors(samples),
        }
    }

    /// Whether the finest octave has more power than the next (blue noise), which indicates
    /// dithering: neither photos nor sensor noise do.
    pub(crate) fn is_dithered(&self) -> bool {
        let energy = |windows: &Windows| {
            windows.small.iter().map(|window| f64::from(window.high_energy)).sum::<f64>()
                / windows.small.len() as f64
        };
        let is_blue = |[fine, middle, _]: &[Windows; 3]| {
            middle.small.len() > MIN_WINDOW_COUNT && energy(fine) > 1.5 * 4.0 * energy(middle)
        };
        self.octaves.iter().any(is_blue)
    }

    /// Whether the image has too few colours to contain random-valued impulses.
    pub(crate) fn has_palette(&self) -> bool {
        self.palette_size.is_some() && self.is_color()
    }

    /// The σ of the flattest windows. Sparse impulses leave enough of those intact.
    pub(crate) fn min_noise_level(&self) -> f32 {
        let variance =
            VarianceEstimate::from_windows(&self.octaves[0][0].small, false, 60, 1.0).variance;
        variance.sqrt() * if self.is_color() { SQRT_3 } else { 1.0 }
    }

    pub(crate) fn is_color(&self) -> bool {
        !self.octaves[1][0].small.is_empty()
    }

    /// Whether so many windows are constant that there is no noise, as in clean text or stars. Only
    /// sparse photons leave windows constant.
    pub(crate) fn has_constant_windows(&self) -> bool {
        let small = &self.octaves[0][0].small;
        30 * small.iter().filter(|window| window.is_constant()).count() >= small.len()
    }

    /// Whether an image of `pixel_count` pixels has a palette whose gaps noise of `sigma` would have
    /// filled.
    pub(crate) fn is_posterized(&self, sigma: f32, pixel_count: usize) -> bool {
        let has_wide_gaps = || {
            let mut sorted = self.luma.clone();
            sorted.retain(|value| !self.value_range.clips.contains(value));
            sorted.sort_unstable_by(f32::total_cmp);
            let runs: Vec<&[f32]> = sorted.chunk_by(f32::eq).collect();
            let is_wide = |[run, next]: &&[&[f32]; 2]| {
                1.5 * (next[0] - run[0]) > sigma.max(2.0 * self.value_range.step)
            };
            // Gaps count by the pixels beside them: the rare values of small objects are far apart.
            let count: usize = runs
                .array_windows()
                .filter(is_wide)
                .map(|[run, next]| run.len() + next.len())
                .sum();
            2 * count >= sorted.len()
        };
        self.palette_size
            .is_some_and(|count| 4 * count < pixel_count && (self.is_color() || has_wide_gaps()))
    }

    /// The σ of the flattest blocks, be it noise or texture.
    pub(crate) fn estimate_floor_sigma(&self) -> f32 {
        self.estimates[0][0].variance.sqrt()
    }

    /// Estimates the noise, or returns `None` if it cannot be distinguished from texture.
    ///
    /// White noise identifies itself by its flat spectrum. Correlated noise has the statistics of
    /// a texture, so it counts as noise only on a scene of higher contrast: the redder its
    /// spectrum, the higher.
    pub(crate) fn estimate_noise_level(&self) -> Option<NoiseLevel> {
        let level =
            NoiseLevel { spectrum: self.estimate_spectrum(), clips: self.value_range.clips };
        let variance = level.luma_sigma().powi(2);
        let [contrast, detrended_contrast] = self.scene_variances.map(|scene| scene / variance);
        let sampling_error = (self.octaves[0][0].small.len() as f32).sqrt().recip();
        let excess_redness = self.compute_floor_redness(variance) - 1.05 - 2.0 * sampling_error;
        let fine = self.estimates[0][0];
        let is_noise = if contrast < MIN_SCENE_CONTRAST {
            // Without a scene, most windows must be white, not only the flattest.
            level.is_white() && self.compute_median_redness() < 1.08 + sampling_error
        } else if !level.is_white() {
            // Uneven windows with a falling spectrum are texture, unless the scene is much stronger.
            let resembles_texture = fine.confidence == 0.0 && fine.tilt > MAX_WHITE_TILT;
            excess_redness < 1.5 * detrended_contrast
                && (!resembles_texture || detrended_contrast > 2.0)
        } else if fine.tilt > MAX_WHITE_TILT {
            excess_redness < 0.15 * detrended_contrast
        } else {
            // Fine detail, such as text, is a scene too if a flat spectrum lies below it.
            excess_redness < 1.5 * contrast + 0.04 * compute_variance(&self.luma) / variance
        };
        (variance > 0.0 && is_noise).then_some(level)
    }

    /// Whether the flattest windows have a flat spectrum, as a sensor's noise has and a photo's grain
    /// has not.
    pub(crate) fn has_white_floor(&self) -> bool {
        let fine = self.estimates[0][0];
        self.compute_floor_redness(fine.variance) < 1.15 && fine.tilt < 1.15
    }

    /// Whether the flattest windows vary no more than noise explains.
    pub(crate) fn is_confident(&self) -> bool {
        self.estimates[0][0].confidence > 0.8
    }

    /// Returns the σ of the low frequencies over that of the high ones in the flattest windows, which
    /// is 1 for white noise. Chroma counts if it has half of `noise_variance` or more.
    fn compute_floor_redness(&self, noise_variance: f32) -> f32 {
        let [luma, chroma] = [0, 1].map(|component| self.estimates[component][0].variance);
        // The 10th percentiles of χ² with 20 and 40 degrees of freedom, over their means.
        let [luma_bound, chroma_bound] = [(0, 0.622), (1, 0.726)].map(|(component, percentile)| {
            find_low_energy(&self.octaves[component][0].blocks, 0.1) / percentile
        });
        let chroma_ratio =
            if chroma > 0.5 * noise_variance { chroma_bound / chroma } else { f32::MAX };
        (luma_bound.min(self.compute_variance_bound()) / luma).min(chroma_ratio).sqrt()
    }

    /// Returns the same ratio in the median window of luma. The median of F(5, 10) is 0.932.
    fn compute_median_redness(&self) -> f32 {
        let windows = self.octaves[0][0].small.iter().filter(|window| !window.is_constant());
        let ratios = windows.map(|window| window.low_energy / window.high_energy);
        (find_quantile(ratios, 0.5) / 0.932).sqrt()
    }

    /// Estimates [`NoiseLevel::spectrum`].
    fn estimate_spectrum(&self) -> [[f32; 3]; 2] {
        let [[fine, middle, coarse], chroma] = self.estimates;
        let discount_sigma = |estimate: VarianceEstimate| {
            if estimate.confidence > 0.45 {
                (estimate.variance * estimate.confidence.sqrt()).sqrt()
            } else {
                0.0
            }
        };
        // Texture also grows towards coarse octaves. Noise counts as correlated only if the middle
        // octave's estimate is confident, and even the flattest windows have that much
        // low-frequency energy.
        let is_middle_confident = middle.confidence > 0.72;
        let variance_bound = self.compute_variance_bound();
        // The spectrum of noise levels off, whereas that of texture grows by the same factor in
        // each octave.
        let is_scale_invariant = coarse.confidence > 0.55
            && coarse.variance * fine.variance > middle.variance * middle.variance;
        let mut is_correlated = is_middle_confident
            && !is_scale_invariant
            && middle.variance > 1.4 * fine.variance
            && middle.variance < 2.0 * variance_bound;
        let mut fine_sigma = discount_sigma(VarianceEstimate {
            confidence: fine.confidence.max(if is_middle_confident {
                middle.confidence
            } else {
                0.0
            }),
            ..fine
        });
        // A texture that covers even the flattest windows also contributes to their high
        // frequencies.
        if !is_correlated && middle.variance > 1.4 * fine.variance {
            let texture = 0.2 * (variance_bound - 1.5 * fine.variance).max(0.0);
            fine_sigma *= (1.0 - texture / fine.variance).max(0.4).sqrt();
        }
        // If the channels' noise is independent, chroma measures it with less interference from
        // texture.
        let is_white = chroma[0].confidence > 0.8 && chroma[1].variance < 1.6 * chroma[0].variance;
        let excess = fine.variance / chroma[0].variance;
        if is_white
            && excess > 0.9
            && (excess < 1.7 || (fine.confidence < 0.9 && (fine_sigma == 0.0 || excess < 6.0)))
        {
            (fine_sigma, is_correlated) = (chroma[0].variance.sqrt(), false);
        }
        // A blur that multiplies σ by r from one octave to the next multiplies it by about r^0.4 in
        // the following one.
        let estimate_coarse_sigma =
            |fine_sigma: f32, middle_sigma: f32, estimate: VarianceEstimate| {
                let expected = middle_sigma
                    * libm::powf((middle_sigma / fine_sigma.max(1e-30)).clamp(1.0, 6.0), 0.4);
                if estimate.confidence > 0.6 {
                    discount_sigma(estimate).clamp(middle_sigma, 1.2 * expected)
                } else {
                    expected
                }
            };
        let luma = match is_correlated {
            true => [
                fine_sigma,
                discount_sigma(middle),
                estimate_coarse_sigma(fine_sigma, discount_sigma(middle), coarse),
            ],
            false => [fine_sigma; 3],
        };
        // Chroma has little texture, and JPEG compression leaves only its low-frequency noise.
        let [fine_chroma, middle_chroma, _] =
            chroma.map(|estimate| estimate.variance.sqrt().min(1.3 * luma[2]));
        let chroma = match middle_chroma > 1.25 * fine_chroma {
            true => [
                fine_chroma,
                middle_chroma,
                chroma[2].variance.sqrt().clamp(middle_chroma, (1.1 * luma[2]).max(middle_chroma)),
            ],
            false => [fine_chroma; 3],
        };
        [luma, chroma]
    }

    /// Returns an upper bound on the noise variance from the windows' low-frequency energy. The 2nd
    /// percentile of χ² with 5 degrees of freedom is 0.15 times its mean.
    fn compute_variance_bound(&self) -> f32 {
        find_low_energy(&self.octaves[0][0].small, 0.02) / 0.15
    }
}

/// The part of [`NoiseStatistics`] that one sample contributes.
struct SampleStatistics {
    octaves: [[Windows; 3]; 2],
    luma: Vec<f32>,
    /// The mean luma of 16 x 16 blocks, before and after the removal of a gradient.
    coarse_luma: [Vec<f32>; 2],
}

impl SampleStatistics {
    fn new(
        sample: &PlanarImage,
        sample_count: usize,
        clips: [f32; 2],
        has_stripes: [bool; 2],
    ) -> Self {
        let (mut planes, mut width) = (sample.channels.clone(), sample.size[1]);
        let mut clipped = vec![0.0; planes[0].len()];
        for channel in &planes {
            for (clipped, &value) in clipped.iter_mut().zip(channel) {
                *clipped +=
                    f32::from((value <= clips[0]) | (value >= clips[1])) / planes.len() as f32;
            }
        }
        convert_rgb_to_opponent(&mut planes);
        let interval = 1 + planes[0].len() * sample_count / MAX_LUMA_COUNT;
        let luma = planes[0].iter().copied().step_by(interval).collect();
        let mut octaves = <[[Windows; 3]; 2]>::default();
        for octave in 0..3 {
            for (component, windows) in [&planes[..1], &planes[1..]].into_iter().zip(&mut octaves) {
                if !component.is_empty() {
                    windows[octave].add_planes(
                        component,
                        [&planes[0], &clipped],
                        width,
                        has_stripes,
                    );
                }
            }
            for plane in planes.iter_mut().chain([&mut clipped]) {
                *plane = downsample_by_two(plane, width);
            }
            width = width.div_ceil(2);
        }
        let means = downsample_by_two(&planes[0], width);
        let mut detrended = means.clone();
        remove_trend(&mut detrended, width.div_ceil(2));
        Self { octaves, luma, coarse_luma: [means, detrended] }
    }
}

/// Returns the number of distinct colours in `samples`, if it is at most 256.
fn count_colors(samples: &[PlanarImage]) -> Option<usize> {
    let mut colors = HashSet::new();
    for PlanarImage { channels, .. } in samples {
        for pixel in 0..channels[0].len() {
            if colors.len() > 256 || (channels.len() == 1 && pixel > 1 << 12 && colors.len() > 32) {
                break;
            }
            colors.insert([0, 1, 2].map(|i| channels[i % channels.len()][pixel].to_bits()));
        }
    }
    Some(colors.len()).filter(|&count| count <= 256)
}

/// Returns the most confident estimate from the `windows` of one `octave` of `component` (0 for
/// luma, 1 for chroma).
fn estimate_octave(
    windows: &Windows,
    component: usize,
    octave: usize,
    value_range: &ValueRange,
) -> VarianceEstimate {
    let Windows { small, blocks } = windows;
    // Each downsampling averages four pixels, which divides the variance of white noise by
    // four.
    let scale = ((1 << (2 * octave)) as f32).recip();
    // JPEG compression hides which values were clipped, so the midtones are also tried alone.
    let ([min, max], margin) = (value_range.limits, 38.0 * value_range.compute_gray_level());
    let is_midtone = |block: &&Window| (min + margin..max - margin).contains(&block.brightness);
    let midtones: Vec<Window> = blocks.iter().filter(is_midtone).copied().collect();
    let mut best = VarianceEstimate::default();
    for (blocks, divisor) in [(blocks, 12), (&midtones, 12), (blocks, 50)] {
        if best.confidence < 0.9 {
            let estimate = VarianceEstimate::from_windows(blocks, true, divisor, scale);
            let is_better = estimate.confidence > best.confidence + 0.1
                && estimate.variance < 4.0 * best.variance;
            best = if best.variance == 0.0 || is_better { estimate } else { best };
        }
    }
    // A narrow strip or a page of text has flat windows but no flat blocks. Noise is uniform,
    // so if single windows have much less variance, the blocks measured image content.
    if component == 0 && octave == 0 {
        let single = VarianceEstimate::from_windows(small, false, 60, scale);
        let is_better =
            single.variance < 0.5 * best.variance || single.confidence > best.confidence + 0.3;
        best = if best.variance == 0.0 || (single.variance > 0.0 && is_better) {
            single
        } else {
            best
        };
    }
    best
}

/// Returns the low-frequency energy that `fraction` of `windows` lie below.
fn find_low_energy(windows: &[Window], fraction: f32) -> f32 {
    let unclipped = windows.iter().filter(|window| window.clipped < 0.8);
    find_quantile(unclipped.map(|window| window.correct_for_clipping(1.0).low_energy), fraction)
}

/// Subtracts the best-fitting slope along each axis from `values`, which have `width` columns and
/// may hold NaN.
fn remove_trend(values: &mut [f32], width: usize) {
    for axis in 0..2 {
        let to_position = |index: usize| [index / width, index % width][axis] as f32;
        let compute_mean = |get_term: &dyn Fn(f32, f32) -> f32| {
            let terms = || values.iter().enumerate().filter(|(_, value)| value.is_finite());
            terms().map(|(index, &value)| get_term(to_position(index), value)).sum::<f32>()
                / terms().count() as f32
        };
        let (center, mean) = (compute_mean(&|x, _| x), compute_mean(&|_, y| y));
        let slope = compute_mean(&|x, y| (x - center) * (y - mean))
            / compute_mean(&|x, _| (x - center).powi(2)).max(f32::MIN_POSITIVE);
        values
            .iter_mut()
            .enumerate()
            .for_each(|(index, value)| *value -= slope * (to_position(index) - center));
    }
}

fn compute_variance(values: &[f32]) -> f32 {
    let count = values.len().max(1) as f64;
    let mean = values.iter().copied().map(f64::from).sum::<f64>() / count;
    (values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / count) as f32
}
