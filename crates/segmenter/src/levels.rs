//! Segmentation of a noisy image into classes that are ordered by brightness.
//!
//! The denoised image is the field of one ceiling neuron per pixel, whose thresholds are chosen by
//! multi-Otsu thresholding (Liao, Chen and Chung, "A fast algorithm for multilevel thresholding",
//! Journal of Information Science and Engineering 17(5), 2001). The denoiser runs at half
//! resolution, and [`crate::potts`] then locates the boundaries from the noisy pixels.

use ceilnet_array::{Array, Sample};
use ceilnet_compute::{parallel_map, round_to_u16};
use ceilnet_filters::{Denoise, denoise_image};
use ceilnet_image::chunks::{CHUNK_LENGTH, convert_values};
use ceilnet_image::{Axes, Image, Plane};

use crate::colors::{Colors, Source, WHITE};
use crate::lattice::Lattice;
use crate::plane::compute_quantile;
use crate::potts::PottsModel;
use crate::pyramid::downsample_mean;
use crate::tiles::Tiling;
use crate::{Error, LabelMap, MAX_LABELS};

/// The number of histogram bins. Their range is that of luma: from `-WHITE` to twice `WHITE`.
const BIN_COUNT: usize = 3 * 384;
/// The number of pixels from which the noise is estimated.
const SAMPLE_COUNT: usize = 1 << 12;
/// A smaller image is taken to have no noise.
const MIN_PIXEL_COUNT: usize = 256;
/// The σ below which noise is ignored.
const MIN_SIGMA: f32 = 0.002 * WHITE;
/// The fraction of isolated extreme pixels above which an image may have impulse noise.
const MIN_IMPULSE_FRACTION: f64 = 0.002;
/// The variance that white noise of σ = 1 has after one diffusion in a plane, with a margin.
const DETAIL_NOISE_VARIANCE: f32 = 0.24;
/// The fraction of σ that the denoiser is given, because the Potts model smooths too.
const DENOISING_STRENGTH: f32 = 0.93;
const TILING: Tiling = Tiling { side: 192, margin: 6 };

/// Labels each pixel of `image` with a class from 0 (darkest) to `class_count - 1` (brightest). A
/// colour image is converted to grayscale first. [`Axes::infer`] gives the axes of `image`.
///
/// # Errors
/// If the axes of `image` are ambiguous, `class_count` is not from 2 to [`MAX_LABELS`] or exceeds
/// the number of distinct brightness levels, or the call is cancelled.
pub fn split_levels(image: &Array<'_>, class_count: usize) -> Result<LabelMap, Error> {
    split_image_levels(&Image::from_array(image.view(), None, None)?, class_count)
}

/// A [`split_levels`] that follows the axes, the spacing and the channel layout of `image`.
///
/// # Errors
/// As for [`split_levels`], and if `image` is a time series of volumes.
pub fn split_image_levels(image: &Image<'_>, class_count: usize) -> Result<LabelMap, Error> {
    (2..=MAX_LABELS).contains(&class_count).ok_or(Error::InvalidClassCount(class_count))?;
    crate::check_single_frame(image)?;
    let source = Source::new(image, None);
    let Colors { mut planes, is_missing } = source.read_colors(&source.fit_transform(), 1);
    let (lattice, mut noisy) = (source.lattice, planes.remove(0));
    if has_impulses(lattice, &noisy) {
        noisy = denoise_plane(lattice, &noisy, None)?;
    }
    let (denoised, sigma) = remove_gaussian_noise(lattice, &noisy)?.unzip();
    let field = denoised.as_ref().unwrap_or(&noisy);
    let bins = convert_values(
        &field.values,
        #[inline(always)]
        |&value| find_bin(value),
    );
    let histogram = compute_histogram(&bins, &noisy, is_missing.as_ref());
    let counts: Vec<f64> = histogram.iter().map(|&[count, _]| count).collect();
    let thresholds = find_otsu_thresholds(&counts, class_count)?;
    let classes: Vec<u8> =
        (0..BIN_COUNT).map(|bin| thresholds.partition_point(|&first| first <= bin) as u8).collect();
    let values = convert_values(
        &bins,
        #[inline(always)]
        |&bin| classes[usize::from(bin)],
    );
    let mut labels = Plane { width: noisy.width, values };
    drop(bins);
    if let Some(sigma) = sigma {
        let mut totals = vec![[0.0; 2]; class_count];
        for (class, sums) in classes.iter().map(|&class| usize::from(class)).zip(histogram) {
            totals[class] = add_pairs(totals[class], sums);
        }
        let means = totals.iter().map(|[count, sum]| (sum / count) as f32).collect();
        let model =
            PottsModel { lattice, noisy: &noisy, denoised: field, labels: &labels, means, sigma };
        labels = model.infer_labels()?;
    }
    crate::unlabel_missing_pixels(&mut labels, is_missing.as_ref());
    Ok(LabelMap::new(image, labels))
}

/// Returns the 2 x 2 blocks at a sample of positions, row by row.
fn sample_blocks(lattice: Lattice, plane: &Plane) -> Vec<[f64; 4]> {
    let [_, height, width] = lattice.shape;
    let is_inside =
        |&pixel: &usize| pixel % width + 1 < width && pixel / width % height + 1 < height;
    let pixels = lattice.sample_pixels(SAMPLE_COUNT).filter(is_inside);
    pixels
        .map(|pixel| [0, 1, width, width + 1].map(|offset| plane.values[pixel + offset].into()))
        .collect()
}

/// Returns the σ of white noise from the `fraction` quantile of the diagonal Haar wavelet's
/// magnitude. That of a standard normal variable is `normal_quantile`.
fn estimate_sigma(blocks: &[[f64; 4]], [fraction, normal_quantile]: [f64; 2]) -> f32 {
    let magnitudes = blocks.iter().map(|[a, b, c, d]| (a - b - c + d).abs() / 2.0);
    (compute_quantile(magnitudes, fraction) / normal_quantile) as f32
}

/// Returns whether many pixels are far above, or far below, all four of their neighbours.
fn has_impulses(lattice: Lattice, plane: &Plane) -> bool {
    // A low quantile stays small when most blocks contain an impulse.
    let sigma = estimate_sigma(&sample_blocks(lattice, plane), [0.1, 0.1257]);
    let (threshold, width) = (3.0 * sigma + 0.1 * WHITE, plane.width);
    let is_impulse = |&pixel: &usize| {
        let differences =
            [pixel.wrapping_sub(width), pixel.wrapping_sub(1), pixel + 1, pixel + width].map(
                |other| plane.values.get(other).map_or(0.0, |value| value - plane.values[pixel]),
            );
        differences.iter().all(|&x| x > threshold) || differences.iter().all(|&x| x < -threshold)
    };
    let count = lattice.sample_pixels(SAMPLE_COUNT).filter(is_impulse).count();
    lattice.pixel_count() >= MIN_PIXEL_COUNT
        && count as f64 > MIN_IMPULSE_FRACTION * lattice.pixel_count().min(SAMPLE_COUNT) as f64
}

/// Returns the denoised image and the σ of its noise, or `None` if there is none.
fn remove_gaussian_noise(lattice: Lattice, noisy: &Plane) -> Result<Option<(Plane, f32)>, Error> {
    const MEDIAN: [f64; 2] = [0.5, 0.6745];
    let mut sigma = estimate_sigma(&sample_blocks(lattice, noisy), MEDIAN);
    if sigma < MIN_SIGMA || lattice.pixel_count() < MIN_PIXEL_COUNT {
        return Ok(None);
    }
    let (coarse_lattice, coarse) = (lattice.coarsen(), downsample_mean(lattice, noisy));
    let attenuation = (lattice.choose_factors().iter().product::<usize>() as f32).sqrt();
    // Downsampling reduces correlated noise less than white noise, so it counts as stronger.
    let coarse_sigma = estimate_sigma(&sample_blocks(coarse_lattice, &coarse), MEDIAN);
    sigma = (0.8 * attenuation * coarse_sigma).clamp(sigma, 2.0 * sigma);
    let coarse =
        denoise_plane(coarse_lattice, &coarse, Some(DENOISING_STRENGTH * sigma / attenuation))?;
    let denoised = TILING.map_tiles(lattice, &|tile| {
        let tile_lattice = lattice.restrict_to(tile);
        let mut denoised = tile_lattice.diffuse(&lattice.upsample(&coarse, tile));
        // A local Wiener filter restores the detail that stands out from the noise.
        let mut details = lattice.crop(noisy, tile);
        details.update_with(&denoised, |noisy, denoised| noisy - denoised);
        details = tile_lattice.diffuse(&details);
        let noise_variance = DETAIL_NOISE_VARIANCE * sigma * sigma;
        let variances = tile_lattice.box_blur(&details.map(|detail| detail * detail), 2);
        details.update_with(&variances, |detail, variance| {
            if variance > noise_variance { detail * (1.0 - noise_variance / variance) } else { 0.0 }
        });
        denoised.update_with(&details, |denoised, detail| denoised + detail);
        Ok(denoised)
    })?;
    Ok(Some((denoised, sigma)))
}

/// Removes Gaussian noise of `sigma` or, if that is `None`, whatever noise the denoiser detects.
fn denoise_plane(lattice: Lattice, noisy: &Plane, sigma: Option<f32>) -> Result<Plane, Error> {
    let (axes, shape) = match &lattice.shape {
        [1, size @ ..] => (Axes::Yx, &size[..]),
        shape => (Axes::Zyx, &shape[..]),
    };
    let array = Array::new(shape, &noisy.values[..]).expect("a plane has one value per pixel");
    let image = Image::from_axes(array, axes)?.with_voxel_spacing(lattice.spacing().map(f64::from));
    let options = Denoise { sigma: sigma.map(f64::from), ..Denoise::default() };
    match denoise_image(&image.expect("a lattice's spacing is positive"), &options) {
        Ok(result) => {
            let values =
                f32::try_as_slice(result.picture.values()).expect("the dtype is preserved");
            Ok(Plane {
                width: noisy.width,
                values: convert_values(
                    values,
                    #[inline(always)]
                    |&value| value,
                ),
            })
        }
        Err(ceilnet_filters::Error::TooSmallToEstimateNoise { .. }) => Ok(noisy.clone()),
        Err(error) => Err(error.into()),
    }
}

#[inline(always)]
fn find_bin(value: f32) -> u16 {
    let position = (value + WHITE) * (BIN_COUNT as f32 / (3.0 * WHITE));
    round_to_u16(position.clamp(0.0, (BIN_COUNT - 1) as f32).floor())
}

/// Returns, for each bin, the number of pixels in `bins` and the sum of their `noisy` values.
fn compute_histogram(
    bins: &[u16],
    noisy: &Plane,
    is_missing: Option<&Plane<bool>>,
) -> Vec<[f64; 2]> {
    // Adjacent pixels often share a bin. With a sum each, they don't wait for each other.
    const SUM_COUNT: usize = 4;
    let length = 4 * CHUNK_LENGTH;
    let chunks = bins.chunks(length).zip(noisy.values.chunks(length)).enumerate();
    let histograms = parallel_map(chunks, 2 * length, |(chunk, (bins, values))| {
        let mut histogram = vec![[[0.0; 2]; SUM_COUNT]; BIN_COUNT];
        for (pixel, (&bin, &value)) in (chunk * length..).zip(bins.iter().zip(values)) {
            if is_missing.is_none_or(|mask| !mask.values[pixel]) {
                let sums = &mut histogram[usize::from(bin)][pixel % SUM_COUNT];
                *sums = add_pairs(*sums, [1.0, value.into()]);
            }
        }
        histogram
            .into_iter()
            .map(|sums| sums.into_iter().fold([0.0; 2], add_pairs))
            .collect::<Vec<_>>()
    });
    let sum_bin = |bin: usize| histograms.iter().map(|sums| sums[bin]).fold([0.0; 2], add_pairs);
    (0..BIN_COUNT).map(sum_bin).collect()
}

fn add_pairs(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

/// Returns the first bin of each class after the first, such that the within-class variance is
/// minimal (Otsu's criterion), by dynamic programming over the histogram `counts`.
fn find_otsu_thresholds(counts: &[f64], class_count: usize) -> Result<Vec<usize>, Error> {
    let occupied_bins: Vec<usize> = (0..BIN_COUNT).filter(|&bin| counts[bin] > 0.0).collect();
    if occupied_bins.len() < class_count {
        return Err(Error::TooFewLevels { class_count, level_count: occupied_bins.len() });
    }
    let mut prefix_sums = vec![(0.0, 0.0f64)];
    for (i, &bin) in occupied_bins.iter().enumerate() {
        prefix_sums
            .push((prefix_sums[i].0 + counts[bin] * bin as f64, prefix_sums[i].1 + counts[bin]));
    }
    let score = |start: usize, end: usize| {
        (prefix_sums[end].0 - prefix_sums[start].0).powi(2)
            / (prefix_sums[end].1 - prefix_sums[start].1)
    };
    // For each number of classes and each end bin: the best score, and the last class's first bin.
    let mut best =
        vec![(0..=occupied_bins.len()).map(|end| (score(0, end), 0)).collect::<Vec<_>>()];
    for last in 1..class_count {
        let find_best_split = |end: usize| {
            let starts =
                (last..end).map(|start| (best[last - 1][start].0 + score(start, end), start));
            starts.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
        };
        best.push((0..=occupied_bins.len()).map(find_best_split).collect());
    }
    let (mut thresholds, mut end) = (vec![0; class_count - 1], occupied_bins.len());
    for (threshold, best) in thresholds.iter_mut().zip(&best[1..]).rev() {
        end = best[end].1;
        *threshold = (occupied_bins[end - 1] + 1 + occupied_bins[end]) / 2;
    }
    Ok(thresholds)
}
