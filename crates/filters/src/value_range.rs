//! The range of an image's values, the levels at which they are clipped, and their quantisation.

use ceilnet_array::Values;
use ceilnet_image::IntensityScale;

use crate::planar::PlanarImage;

/// The range of an image's values. It depends on the values only, not on their data type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRange {
    /// The minimum and maximum, without [outliers](crate::outliers).
    pub(crate) limits: [f32; 2],
    /// The values at which the image is clipped; infinite on a side where it is not.
    pub(crate) clips: [f32; 2],
    /// The robust black and white levels, between which nearly all values lie.
    pub(crate) black_and_white: [f32; 2],
    /// The quantisation step, or 0 for continuous values.
    pub(crate) step: f32,
}

/// The [`ValueRange::clips`] of an image that is not clipped.
pub(crate) const NO_CLIPS: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

impl ValueRange {
    /// Takes each of `limits` as a clipping level if it is more frequent in `samples` than the
    /// adjacent value, which the tail of a distribution is not.
    pub(crate) fn new(
        samples: &[PlanarImage],
        limits: [f32; 2],
        black_and_white: [f32; 2],
        step: f32,
    ) -> Self {
        let count_within = |distance: f32, limit: f32| -> usize {
            let count_in_plane = |plane: &Vec<f32>| {
                plane.iter().map(|value| u32::from((value - limit).abs() <= distance)).sum::<u32>()
            };
            let planes = samples.iter().flat_map(|sample| &sample.channels);
            planes.map(|plane| count_in_plane(plane) as usize).sum()
        };
        let clips = [0, 1].map(|side| {
            let [at_limit, near_limit] = [0.0, 1.5 * step].map(|d| count_within(d, limits[side]));
            if 2 * at_limit > near_limit + 4 { limits[side] } else { NO_CLIPS[side] }
        });
        Self { limits, clips, black_and_white, step }
    }

    /// Returns the range whose black and white levels ignore the values of `samples` at the limits,
    /// where salt and pepper lie.
    pub(crate) fn exclude_limits(self, samples: &[PlanarImage]) -> Self {
        let values = samples.iter().flat_map(|sample| &sample.channels).flatten().step_by(7);
        let values: Vec<f32> =
            values.copied().filter(|value| !self.limits.contains(value)).collect();
        let scale = IntensityScale::estimate(&Values::from(values), 0..1, 1);
        Self { black_and_white: [scale.low as f32, scale.high as f32], ..self }
    }

    /// The difference between the limits.
    pub(crate) fn length(&self) -> f32 {
        self.limits[1] - self.limits[0]
    }

    /// Returns the difference in value that corresponds to one gray level of an 8-bit photo: 1/255 of
    /// the contrast, or the quantisation step, because a photo may use only a part of its levels.
    pub(crate) fn compute_gray_level(&self) -> f32 {
        let contrast = self.black_and_white[1] - self.black_and_white[0];
        self.step.clamp(contrast / 255.0, contrast / 64.0)
    }
}
