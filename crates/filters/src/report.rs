//! The result of denoising, and its description for users.

use ceilnet_array::Array;

use crate::Noise;
use crate::noise_model::NoiseModel;

/// A denoised image, and the noise that was estimated in it.
#[derive(Clone, Debug, PartialEq)]
pub struct DenoiseResult {
    /// The denoised image, with the shape, data type and alpha channel of the input.
    pub picture: Array<'static>,
    /// The kind of noise that was removed. It is `Gaussian` if both kinds were found, or neither.
    pub noise: Noise,
    /// For Gaussian noise, its σ in the units of the image's values, or 0 if none was found. For
    /// shot noise, that is the root mean square over the image. For impulse
    /// noise, the same as `impulse_fraction`.
    pub noise_level: f64,
    /// The fraction of values that were replaced as impulses, from 0 to 1.
    pub impulse_fraction: f64,
    /// The dependence of the noise on the intensity, in the first channels in which it was found.
    pub shot_noise: Option<ShotNoise>,
    /// The σ of the row offsets and of the column offsets that were removed, or 0.
    pub stripe_sigmas: [f64; 2],
    /// Whether some channels were not smoothed because their texture cannot be distinguished from
    /// noise. [`Denoise::sigma`](crate::Denoise::sigma) resolves that.
    pub is_ambiguous: bool,
    /// The fraction of pixels that have no data and were preserved, from 0 to 1.
    pub no_data_fraction: f64,
}

/// Poisson-Gaussian noise, whose variance is `gain * (value - offset) + read_noise²`.
///
/// All three are in the units of the image's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShotNoise {
    /// The increase in value per detected photon.
    pub gain: f64,
    /// The mean value without light.
    pub offset: f64,
    /// The σ of the noise without light.
    pub read_noise: f64,
}

/// What was estimated in one group of channels. [`DenoiseResult`] documents the fields.
#[derive(Clone, Copy, Default)]
pub(crate) struct NoiseReport {
    pub(crate) is_impulse_requested: bool,
    pub(crate) sigma: f64,
    pub(crate) shot_noise: Option<ShotNoise>,
    pub(crate) stripe_sigmas: [f64; 2],
    pub(crate) is_ambiguous: bool,
    pub(crate) no_data_fraction: f64,
}

impl DenoiseResult {
    /// Combines the estimates of the `models` of all channel groups.
    pub(crate) fn new(
        picture: Array<'static>,
        models: &[NoiseModel<'_>],
        impulse_fraction: f64,
    ) -> Self {
        let reports = || models.iter().map(NoiseModel::report);
        let compute_mean = |get_field: &dyn Fn(&NoiseReport) -> f64| {
            reports().map(get_field).sum::<f64>() / models.len() as f64
        };
        let sigma = compute_mean(&|report| report.sigma);
        let is_impulse = reports().any(|report| report.is_impulse_requested)
            || (sigma == 0.0 && impulse_fraction > 0.0);
        Self {
            picture,
            noise: if is_impulse { Noise::Impulse } else { Noise::Gaussian },
            noise_level: if is_impulse { impulse_fraction } else { sigma },
            impulse_fraction,
            shot_noise: reports().find_map(|report| report.shot_noise),
            stripe_sigmas: [0, 1].map(|axis| compute_mean(&|report| report.stripe_sigmas[axis])),
            is_ambiguous: reports().any(|report| report.is_ambiguous),
            no_data_fraction: compute_mean(&|report| report.no_data_fraction),
        }
    }

    /// Describes the noise that was removed, and says if texture cannot be distinguished from
    /// noise. Returns `None` if no noise was detected.
    pub fn describe_noise(&self) -> Option<String> {
        let mut parts = Vec::new();
        if let Some(ShotNoise { gain, offset, read_noise }) = self.shot_noise {
            let [gain, offset, read_noise] = [gain, offset, read_noise].map(format_estimate);
            parts
                .push(format!("shot noise, gain {gain}, offset {offset}, read noise {read_noise}"));
        } else if self.noise == Noise::Gaussian && self.noise_level > 0.0 {
            parts.push(format!("Gaussian noise, sigma {}", format_estimate(self.noise_level)));
        }
        for (direction, sigma) in ["row", "column"].into_iter().zip(self.stripe_sigmas) {
            if sigma > 0.0 {
                parts.push(format!("{direction} stripes, sigma {}", format_estimate(sigma)));
            }
        }
        if self.noise == Noise::Impulse || self.impulse_fraction > 0.0 {
            let percentage = 100.0 * self.impulse_fraction;
            let decimal_count = count_decimals(percentage, 2).max(1);
            parts.push(format!("impulse noise in {percentage:.decimal_count$}% of the values"));
        }
        let ambiguity = "texture cannot be distinguished from noise";
        match (parts.is_empty(), self.is_ambiguous) {
            (true, false) => None,
            (true, true) => Some(format!("unchanged: {ambiguity}")),
            (false, false) => Some(parts.join(", and ")),
            (false, true) => Some(format!("{}; otherwise, {ambiguity}", parts.join(", and "))),
        }
    }
}

fn format_estimate(value: f64) -> String {
    format!("{value:.0$}", count_decimals(value, 3))
}

/// Returns the number of decimals with which `value` has `digit_count` significant digits.
fn count_decimals(value: f64, digit_count: u8) -> usize {
    let decimal_count = f64::from(digit_count - 1) - value.abs().log10().floor();
    if value == 0.0 { 0 } else { decimal_count.clamp(0.0, 20.0) as usize }
}
