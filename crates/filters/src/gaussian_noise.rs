//! Decides which Gaussian noise to remove: none, noise of constant variance, or shot noise.

use crate::noise_level::{NoiseLevel, NoiseStatistics};
use crate::planar::PlanarImage;
use crate::shot_noise::{BrightnessBins, ShotNoiseFit};
use crate::stabilizer::Stabilizer;
use crate::value_range::{NO_CLIPS, ValueRange};

/// The σ of the grain in a clean photo, in gray levels. It is preserved as part of the image.
const GRAIN_SIGMA: f32 = 2.3;
/// A σ, in gray levels, that is always safe to remove: the PSNR of the change exceeds 45 dB.
const SAFE_SIGMA: f32 = 1.3;
/// The number of photons from which the Anscombe transform stabilises the variance.
const MIN_STABLE_COUNT: f32 = 4.0;

/// Gaussian noise, and the transform that gives it σ = 1.
#[derive(Clone, Copy)]
pub(crate) struct GaussianNoise {
    pub(crate) stabilizer: Stabilizer,
    /// The noise after the transform.
    pub(crate) level: NoiseLevel,
    /// The root mean square of the noise before the transform.
    pub(crate) sigma: f32,
    pub(crate) shot_noise: Option<ShotNoiseFit>,
}

/// The outcome of a blind estimate.
pub(crate) enum Detection {
    Noise(GaussianNoise),
    NoNoise,
    /// Even the flattest regions vary, but that may be texture.
    Ambiguous,
}

/// The parts of an image from which its noise is estimated. They are NaN where they have no data.
pub(crate) struct Samples<'a> {
    /// Parts that are spread evenly over the image, followed by its brightest parts.
    pub(crate) images: &'a [PlanarImage],
    /// The number of the evenly spread `images`.
    pub(crate) even_count: usize,
    /// The statistics of the evenly spread `images`.
    pub(crate) statistics: &'a NoiseStatistics,
    pub(crate) value_range: ValueRange,
    /// Whether the rows, and the columns, have stripes.
    pub(crate) has_stripes: [bool; 2],
}

impl GaussianNoise {
    /// Returns noise that doesn't depend on the intensity, unless it is below the rounding error.
    pub(crate) fn from_level(level: NoiseLevel, value_range: &ValueRange) -> Option<Self> {
        let (sigma, length) = (level.sigma(), value_range.length());
        let stabilizer = Stabilizer::Linear { sigma };
        let level = NoiseLevel {
            clips: stabilizer.transform_range(level.clips),
            ..level.scale_by(sigma.recip())
        };
        (length > 0.0 && sigma > (1e-5 * length).max(0.5 * value_range.step)).then_some(Self {
            stabilizer,
            level,
            sigma,
            shot_noise: None,
        })
    }
}

impl Samples<'_> {
    pub(crate) fn detect_noise(&self) -> Detection {
        let Self { statistics, value_range, .. } = self;
        if statistics.is_dithered() {
            return Detection::NoNoise;
        }
        let bins = BrightnessBins::new(self.images, *value_range, self.has_stripes);
        if let Some(noise) = bins.fit_shot_noise().and_then(|fit| self.confirm_shot_noise(fit)) {
            return Detection::Noise(noise);
        }
        let (gray_level, has_constant_windows) =
            (value_range.compute_gray_level(), statistics.has_constant_windows());
        let level = (!has_constant_windows).then(|| statistics.estimate_noise_level()).flatten();
        let Some(level) = level.or_else(|| self.estimate_on_clipped_background(&bins)) else {
            let sigma = statistics.estimate_floor_sigma();
            let is_ambiguous = !has_constant_windows
                && sigma > 2.0 * GRAIN_SIGMA * gray_level
                && !self.is_posterized(sigma);
            return if is_ambiguous { Detection::Ambiguous } else { Detection::NoNoise };
        };
        // An 8-bit photo keeps its grain. Finer values come from a sensor if their noise is white.
        let sigma = level.sigma();
        let safe_sigma = match value_range.step < 0.5 * gray_level {
            true if level.is_white() && statistics.has_white_floor() => sigma,
            true => SAFE_SIGMA * gray_level,
            false => 0.0,
        };
        let excess_sigma = (sigma * sigma - (GRAIN_SIGMA * gray_level).powi(2)).max(0.0).sqrt();
        let level = level.scale_by(excess_sigma.max(sigma.min(safe_sigma)) / sigma);
        let noise =
            GaussianNoise::from_level(level, value_range).filter(|_| !self.is_posterized(sigma));
        noise.map_or(Detection::NoNoise, Detection::Noise)
    }

    /// On a clipped background, the flattest windows are those that clipping has flattened. The noise
    /// is then measured in all of the background, or in the objects if it has no noise left.
    fn estimate_on_clipped_background(&self, bins: &BrightnessBins<'_>) -> Option<NoiseLevel> {
        let clips = self.value_range.clips;
        let [brightness, sigma] =
            (clips != NO_CLIPS).then(|| bins.find_white_region()).flatten()?;
        let is_background = clips.iter().any(|clip| (brightness - clip).abs() < sigma)
            && !self.statistics.has_constant_windows();
        let values = || self.images.iter().flat_map(|image| &image.channels).flatten();
        let is_object = brightness - clips[0] > 3.0 * sigma
            && 2 * values().filter(|&&value| value == clips[0]).count() > values().count();
        (is_background || is_object)
            .then(|| NoiseLevel::from_white_noise(sigma, self.statistics.is_color(), clips))
    }

    fn is_posterized(&self, sigma: f32) -> bool {
        let images = &self.images[..self.even_count];
        self.statistics
            .is_posterized(sigma, images.iter().map(|image| image.channels[0].len()).sum())
    }

    /// Returns the noise that `fit` describes, unless it is texture, a palette or a photo's grain.
    fn confirm_shot_noise(&self, mut fit: ShotNoiseFit) -> Option<GaussianNoise> {
        let [darkest, brightest] = fit.brightness_range;
        let clips = if fit.is_counting {
            [NO_CLIPS[0], self.value_range.clips[1]]
        } else {
            self.value_range.clips
        };
        if !fit.is_counting
            && (self.statistics.has_constant_windows()
                || self.is_posterized(fit.compute_variance(darkest).sqrt()))
        {
            return None;
        }
        let mut level = NoiseLevel::from_white_noise(1.0, self.statistics.is_color(), clips);
        let is_sparse = fit.is_counting && darkest - fit.intercept < MIN_STABLE_COUNT * fit.gain;
        if !fit.is_dominant && !is_sparse {
            // The fit measured only the highest frequencies, and may have measured texture or grain.
            let measured = self.estimate_stabilized_level(&fit)?;
            level = measured.scale_by(measured.sigma().recip());
            fit.gain *= measured.sigma().powi(2);
            let gray_level = self.value_range.compute_gray_level();
            let max_grain =
                2.0 * GRAIN_SIGMA * self.value_range.step.clamp(0.25 * gray_level, gray_level);
            if fit.compute_variance(0.5 * (darkest + brightest)).sqrt() < max_grain {
                return None;
            }
        }
        let stabilizer = Stabilizer::Anscombe { gain: fit.gain, intercept: fit.intercept };
        let values =
            self.images[..self.even_count].iter().flat_map(|image| &image.channels).flatten();
        let (sum, count) = values
            .filter(|value| value.is_finite())
            .fold((0.0, 0.0), |(sum, count), &value| (sum + f64::from(value), count + 1.0));
        Some(GaussianNoise {
            stabilizer,
            level: NoiseLevel { clips: stabilizer.transform_range(clips), ..level },
            sigma: fit.compute_variance((sum / count) as f32).sqrt(),
            shot_noise: Some(fit),
        })
    }

    /// Estimates the noise that remains after the Anscombe transform of `fit`.
    fn estimate_stabilized_level(&self, fit: &ShotNoiseFit) -> Option<NoiseLevel> {
        let stabilizer = Stabilizer::Anscombe { gain: fit.gain, intercept: fit.intercept };
        let mut images = self.images[..self.even_count].to_vec();
        images.iter_mut().for_each(|image| stabilizer.transform_image(image));
        let ValueRange { limits, clips, black_and_white, .. } = self.value_range;
        let [limits, clips, black_and_white] =
            [limits, clips, black_and_white].map(|range| stabilizer.transform_range(range));
        let value_range = ValueRange { limits, clips, black_and_white, step: 0.0 };
        NoiseStatistics::new(&images, value_range, self.has_stripes).estimate_noise_level()
    }
}
