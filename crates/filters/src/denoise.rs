//! Blind denoising: estimates the noise from samples of the image, then removes it tile by tile.

use std::sync::{Mutex, PoisonError};

use ceilnet_array::{Array, Values};
use ceilnet_compute::{thread_count, try_parallel_map};
use ceilnet_image::Image;

use crate::noise_model::NoiseModel;
use crate::planar::{ChannelGroup, copy_values};
use crate::tiles::choose_tiles;
use crate::{DenoiseResult, Error, check_memory, volume};

/// A kind of noise.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Noise {
    /// Additive Gaussian noise, which may be spatially correlated and depend on brightness.
    Gaussian,
    /// Some values are replaced: by black or white (salt and pepper), or by random values.
    Impulse,
}

/// The options of [`denoise`]. By default, everything is estimated from the image.
///
/// End a struct literal with `..Default::default()`, because later releases may add fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Denoise {
    /// The kind of noise to remove. `None` detects it, and removes both kinds if both are present.
    pub noise: Option<Noise>,
    /// The standard deviation of white Gaussian noise, in the units of the image's values. `None`
    /// estimates it.
    pub sigma: Option<f64>,
    /// The number of levels of each neuron, K + 1, from 2 to 65536. `None` chooses the number
    /// beyond which quality no longer improves.
    pub levels: Option<usize>,
    /// Whether to filter each channel independently, treating none as colour or alpha. An image
    /// with more than four channels is always filtered so.
    pub bands: bool,
}

/// Removes Gaussian, shot and impulse noise from an `image` of shape (H, W), (H, W, C) or (D, H, W), as
/// [`Axes::infer`](ceilnet_image::Axes::infer) decides.
///
/// A second or fourth channel is alpha and is copied, unless [`Denoise::bands`] is set. So are the
/// pixels that have [no data](ceilnet_image::IntensityScale::is_no_data), such as NaN. The result
/// depends on neither the number of threads nor the instruction set.
///
/// # Errors
/// If `image` has another shape, an option is out of range, `sigma` is `None`
/// and the image is too small to estimate it, memory is insufficient, or the call is cancelled.
pub fn denoise(image: &Array<'_>, options: &Denoise) -> Result<DenoiseResult, Error> {
    denoise_image(&Image::from_array(image.view(), None, None)?, options)
}

/// A [`denoise`] that follows [`Image::channel_layout`]: it copies alpha, and filters each ink and
/// each data band independently. A stack has one noise model, and its slices are filtered with
/// their neighbours.
///
/// # Errors
/// As for [`denoise`].
pub fn denoise_image(image: &Image<'_>, options: &Denoise) -> Result<DenoiseResult, Error> {
    let (groups, array) = (ChannelGroup::split_image(image, options.bands)?, image.array());
    // A tile takes about 40 MB.
    check_memory(
        array.values().byte_count() + (array.values().len() * 256).min(thread_count() * (40 << 20)),
    )?;
    let models: Vec<NoiseModel<'_>> = groups
        .into_iter()
        .map(|group| NoiseModel::estimate(group, options))
        .collect::<Result<_, _>>()?;
    let output = Mutex::new(copy_values(array.values()));
    let mut impulse_fraction = 0.0;
    for model in models.iter().filter(|model| model.has_noise()) {
        let impulse_count = if model.has_gaussian_noise() && image.depth() > image.frame_count() {
            volume::remove_noise(image, model, &output)?
        } else {
            remove_noise_from_slices(model, &output)?
        };
        let value_count =
            array.values().len() / image.channel_count() * model.group().channels.len();
        impulse_fraction += impulse_count / (value_count * models.len()) as f64;
    }
    let output = output.into_inner().unwrap_or_else(PoisonError::into_inner);
    let denoised = Array::new(array.shape(), output).expect("the output has the input's length");
    Ok(DenoiseResult::new(denoised, &models, impulse_fraction))
}

/// Filters each slice on its own, and returns the number of values that were replaced as impulses.
fn remove_noise_from_slices(
    model: &NoiseModel<'_>,
    output: &Mutex<Values<'_>>,
) -> Result<f64, Error> {
    let depth = model.group().slice_count();
    let tiles = choose_tiles(depth, model.group().size);
    let slices = try_parallel_map(0..depth, 1 << 20, |z| Ok::<_, Error>(model.open_slice(z)))?;
    let impulse_counts = try_parallel_map(0..slices.len() * tiles.len(), 1 << 24, |index| {
        let (slice, tile) = (&slices[index / tiles.len()], &tiles[index % tiles.len()]);
        let mut stabilized = slice.read_tile(&tile.outer)?;
        model.denoise(&mut stabilized.image, 1.0)?;
        // Impulses in the margin belong to other tiles.
        let impulse_count = stabilized.impulse_count as f64 * tile.compute_inner_fraction();
        slice.write_tile(stabilized, tile, output);
        Ok::<_, Error>(impulse_count)
    })?;
    Ok(impulse_counts.into_iter().sum())
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::{fill_normal, stream};
    use ceilnet_image::Rect;

    use super::*;

    /// Near each boundary between tiles, the result must match that of a crop which is centred on
    /// the boundary and fits in one tile.
    #[test]
    fn tile_boundaries_leave_no_seam() {
        const SIGMA: f32 = 20.0;
        const CROP_RADIUS: usize = 64;
        let options = Denoise { sigma: Some(SIGMA.into()), ..Denoise::default() };
        let denoise_values = |size: [usize; 2], values: &[f32]| {
            denoise(&Array::new(&size, values).unwrap(), &options).unwrap().picture.to_f64()
        };
        for size @ [height, width] in [[32, 1400], [1400, 32]] {
            let mut noisy = vec![0.0; height * width];
            fill_normal(&mut stream(1, 0, 0), SIGMA, &mut noisy);
            for (i, value) in noisy.iter_mut().enumerate() {
                *value += 40.0 * ((i / width + i % width) as f32 / 9.0).sin();
            }
            let tiled = denoise_values(size, &noisy);
            let tiles = choose_tiles(1, size);
            assert!(tiles.len() > 1, "an image of size {size:?} must span several tiles");
            for tile in &tiles[1..] {
                let (top, left) = (tile.inner.rows.start, tile.inner.columns.start);
                let boundary = match top {
                    0 => Rect { rows: 0..height, columns: left..left },
                    _ => Rect { rows: top..top, columns: 0..width },
                };
                let pixels_within = |radius: usize| {
                    boundary.expand_within([radius; 2], size).iter_row_ranges(width).flatten()
                };
                let crop_size = boundary.expand_within([CROP_RADIUS; 2], size).size();
                assert_eq!(choose_tiles(1, crop_size).len(), 1);
                let crop: Vec<f32> = pixels_within(CROP_RADIUS).map(|i| noisy[i]).collect();
                let mut untiled = vec![f64::NAN; noisy.len()];
                for (i, value) in pixels_within(CROP_RADIUS).zip(denoise_values(crop_size, &crop)) {
                    untiled[i] = value;
                }
                let squared_error: f64 =
                    pixels_within(2).map(|i| (tiled[i] - untiled[i]).powi(2)).sum();
                let rms = (squared_error / pixels_within(2).count() as f64).sqrt();
                // The two runs quantise differently, in steps of σ / 32.
                assert!(rms < f64::from(SIGMA) / 32.0, "RMS difference {rms} at {boundary:?}");
            }
        }
    }
}
