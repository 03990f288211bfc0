//! Variance-stabilising transforms, which map an image's values to ones whose noise has σ = 1.

use ceilnet_compute::vectorized;

use crate::planar::PlanarImage;

/// The Anscombe transform of 0, 2√(3/8).
const ANSCOMBE_OF_ZERO: f32 = 1.224_744_9;

/// A variance-stabilising transform.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stabilizer {
    /// The division by a constant σ.
    Linear { sigma: f32 },
    /// The generalised Anscombe transform, for the variance `gain * (value - intercept)`.
    Anscombe { gain: f32, intercept: f32 },
}

impl Stabilizer {
    #[inline(always)]
    fn transform_value(self, value: f32) -> f32 {
        match self {
            Self::Linear { sigma } => value / sigma,
            Self::Anscombe { gain, intercept } => {
                2.0 * ((value - intercept) / gain + 0.375).max(0.0).sqrt()
            }
        }
    }

    /// Transforms the ends of a `range`, of which the infinite ones remain infinite.
    pub(crate) fn transform_range(self, range: [f32; 2]) -> [f32; 2] {
        range.map(|end| if end.is_finite() { self.transform_value(end) } else { end })
    }

    /// Returns the value whose noisy observations have the transformed `mean`.
    ///
    /// The algebraic inverse of the Anscombe transform would darken low counts. This is Mäkitalo and
    /// Foi's closed-form approximation of the exact unbiased inverse.
    #[inline(always)]
    fn invert_mean(self, mean: f32) -> f32 {
        match self {
            Self::Linear { sigma } => mean * sigma,
            Self::Anscombe { gain, intercept } => {
                let mean = mean.max(ANSCOMBE_OF_ZERO);
                let correction = (0.25 * ANSCOMBE_OF_ZERO
                    + (0.625 * ANSCOMBE_OF_ZERO / mean - 1.375) / mean)
                    / mean;
                intercept + gain * (0.25 * mean * mean - 0.125 + correction)
            }
        }
    }

    /// Transforms every value of `image` but NaN.
    pub(crate) fn transform_image(self, image: &mut PlanarImage) {
        map_values(
            image,
            #[inline(always)]
            move |value| if value.is_nan() { value } else { self.transform_value(value) },
        );
    }

    /// Converts a denoised `image` back, and clamps it to `limits`.
    pub(crate) fn invert_image(self, image: &mut PlanarImage, [min, max]: [f32; 2]) {
        map_values(
            image,
            #[inline(always)]
            move |mean| self.invert_mean(mean).max(min).min(max),
        );
    }
}

#[inline(always)]
fn map_values(image: &mut PlanarImage, convert: impl Fn(f32) -> f32 + Copy) {
    for plane in &mut image.channels {
        vectorized(
            #[inline(always)]
            move || plane.iter_mut().for_each(|value| *value = convert(*value)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverse_anscombe_is_unbiased_for_poisson_counts() {
        let stabilizer = Stabilizer::Anscombe { gain: 3.0, intercept: 100.0 };
        for rate in [0.0f32, 0.1, 0.5, 2.0, 10.0, 40.0] {
            let (mut probability, mut mean) = ((-rate).exp(), 0.0);
            for count in (0..200u8).map(f32::from) {
                mean += probability * stabilizer.transform_value(100.0 + 3.0 * count);
                probability *= rate / (count + 1.0);
            }
            let estimated_rate = (stabilizer.invert_mean(mean) - 100.0) / 3.0;
            assert!((estimated_rate - rate).abs() < 0.025, "{estimated_rate} for {rate}");
        }
    }
}
