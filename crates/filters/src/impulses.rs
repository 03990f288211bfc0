//! Removal of impulse noise: chooses a detector, and inpaints the values that it marks.

use ceilnet_compute::parallel_map;
use ceilnet_grid::Level;

use crate::noise_level::NoiseStatistics;
use crate::planar::PlanarImage;
use crate::salt_and_pepper::SaltAndPepperModel;
use crate::value_range::ValueRange;
use crate::{Error, Noise, fill, random_impulses};

/// The kind of impulse noise in an image.
pub(crate) enum ImpulseNoise {
    SaltAndPepper(SaltAndPepperModel),
    /// Random-valued impulses, in an image whose value range has this length.
    RandomValued(f32),
}

impl ImpulseNoise {
    /// Detects the impulse noise in `samples`. If the requested `noise` is impulse noise, there is
    /// always a result.
    pub(crate) fn detect(
        samples: &[PlanarImage],
        statistics: &NoiseStatistics,
        value_range: ValueRange,
        noise: Option<Noise>,
    ) -> Option<Self> {
        let salt_and_pepper = SaltAndPepperModel::estimate(samples, value_range.limits);
        match noise {
            Some(Noise::Gaussian) => None,
            None if statistics.is_dithered() => None,
            _ if salt_and_pepper.is_present() => Some(Self::SaltAndPepper(salt_and_pepper)),
            _ if !statistics.has_palette()
                && random_impulses::are_present(samples, value_range.length()) =>
            {
                Some(Self::RandomValued(value_range.length()))
            }
            Some(Noise::Impulse) => Some(Self::SaltAndPepper(salt_and_pepper)),
            None => None,
        }
    }

    /// The fraction of values that are salt or pepper. It is not estimated for random-valued
    /// impulses.
    pub(crate) fn salt_and_pepper_fraction(&self) -> f32 {
        if let Self::SaltAndPepper(model) = self { model.rates().iter().sum() } else { 0.0 }
    }

    /// Detects impulses and inpaints them. Returns a mask of the replaced values for each channel.
    pub(crate) fn remove_from(
        &self,
        image: &mut PlanarImage,
        max_level: Option<Level>,
    ) -> Result<Vec<Vec<bool>>, Error> {
        let (noisy, size) = (image.channels.clone(), image.size);
        let mut impulse_mask = parallel_map(&noisy, 20 * noisy[0].len(), |channel| match self {
            Self::SaltAndPepper(model) => model.with_size(size).detect_impulses(channel),
            Self::RandomValued(range_length) => {
                random_impulses::detect_impulses(channel, size, *range_length)
            }
        });
        fill::fill_unknown(image, &impulse_mask, max_level, 1)?;
        // Detect again, now that the neighbours of each value are free of impulses.
        let mut is_changed = false;
        for ((noisy, filled), impulse_mask) in
            noisy.iter().zip(&image.channels).zip(&mut impulse_mask)
        {
            is_changed |= match self {
                Self::SaltAndPepper(model) => {
                    model.with_size(size).refine_mask(noisy, filled, impulse_mask)
                }
                Self::RandomValued(range_length) => {
                    impulse_mask
                        .iter_mut()
                        .zip(random_impulses::detect_impulses(filled, size, *range_length))
                        .for_each(|(is_impulse, is_new)| *is_impulse |= is_new);
                    true
                }
            };
        }
        if is_changed {
            image.channels.clone_from(&noisy);
            fill::fill_unknown(image, &impulse_mask, max_level, 2)?;
        }
        // Inpainting also quantises the known values.
        for ((filled, noisy), impulse_mask) in
            image.channels.iter_mut().zip(noisy).zip(&impulse_mask)
        {
            for ((filled, noisy), &is_impulse) in filled.iter_mut().zip(noisy).zip(impulse_mask) {
                *filled = if is_impulse { *filled } else { noisy };
            }
        }
        Ok(impulse_mask)
    }
}
