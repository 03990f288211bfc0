//! The noise of one group of channels, and its removal from tiles of their slices.
//!
//! A tile loses its outliers, impulses and stripes, in that order. A variance-stabilising transform
//! then leaves Gaussian noise with σ = 1, which [`crate::gaussian`] removes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use ceilnet_array::Values;
use ceilnet_compute::{checkpoint, parallel_map, try_parallel_map};
use ceilnet_grid::Level;
use ceilnet_image::{Rect, Tile};

use crate::gaussian_noise::{Detection, GaussianNoise, Samples};
use crate::impulses::ImpulseNoise;
use crate::noise_level::{NoiseLevel, NoiseStatistics};
use crate::outliers::{OutlierDetector, Outliers};
use crate::planar::{ChannelGroup, PlanarImage};
use crate::report::NoiseReport;
use crate::stabilizer::Stabilizer;
use crate::stripes::Stripes;
use crate::tile_scan::TileScan;
use crate::tiles::choose_samples;
use crate::value_range::{NO_CLIPS, ValueRange};
use crate::windows::MIN_WINDOW_COUNT;
use crate::{Denoise, Error, Noise, ShotNoise, gaussian};

/// The limit of [`Denoise::sigma`].
const MAX_SIGMA: f64 = 1e30;
/// The limit of σ in the filters' units, which keeps its square finite.
const MAX_WORKING_SIGMA: f64 = 1e18;
/// The depth, in pixels, to which reflected fill values count in the estimates. Omitting them all
/// would leave no complete window if they are scattered.
const MAX_FILL_DEPTH: u32 = 1;
/// The σ, in gray levels, up to which the grain of an image with impulses is preserved exactly.
const MAX_GRAIN_BESIDE_IMPULSES: f32 = 3.8;

/// The noise to remove from all slices of one group of channels.
pub(crate) struct NoiseModel<'a> {
    group: ChannelGroup<'a>,
    max_level: Option<Level>,
    value_range: ValueRange,
    outlier_detector: OutlierDetector,
    /// Whether dark spikes, and bright ones, are removed.
    are_spikes_removed: [bool; 2],
    impulses: Option<ImpulseNoise>,
    gaussian: Option<GaussianNoise>,
    report: NoiseReport,
}

/// Reads and writes the tiles of one slice.
pub(crate) struct SliceFilter<'a> {
    model: &'a NoiseModel<'a>,
    slice: ChannelGroup<'a>,
    stripes: Stripes,
}

/// A rectangle of a slice, whose only remaining noise is Gaussian with σ = 1.
pub(crate) struct StabilizedTile {
    pub(crate) image: PlanarImage,
    /// The number of values that were replaced as impulses or defective pixels.
    pub(crate) impulse_count: usize,
    /// Whether each pixel holds a substitute for a value that is preserved. Empty if none does.
    pub(crate) is_excluded: Vec<bool>,
}

impl<'a> NoiseModel<'a> {
    /// Estimates what `options` leave open, from a bounded sample of `group`.
    pub(crate) fn estimate(mut group: ChannelGroup<'a>, options: &Denoise) -> Result<Self, Error> {
        let max_level = validate_options(options)?;
        checkpoint()?;
        let scale = group.fit_intensity_scale();
        let (units, outlier_detector) = (group.units, OutlierDetector::new(&scale, group.units));
        let scan = TileScan::new(&group, &scale, &outlier_detector)?;
        let rects = choose_samples(group.slice_count(), group.size);
        let read_sample = |(z, rect): &(usize, Rect)| {
            let mut image = group.slice(*z).crop(rect);
            let outliers = outlier_detector.replace_outliers(&mut image);
            (image, outliers)
        };
        let (images, outliers): (Vec<_>, Vec<_>) =
            parallel_map(&rects, 1 << 18, read_sample).into_iter().unzip();
        let black_and_white = [scale.low, scale.high].map(|value| units.to_working(value));
        let step = (scale.step * units.scale) as f32;
        let are_impulses_removed =
            options.sigma.is_none() && options.noise != Some(Noise::Gaussian);
        let mut model = Self {
            group,
            max_level,
            value_range: ValueRange::new(&images, scan.limits, black_and_white, step),
            outlier_detector,
            are_spikes_removed: scan.are_spikes_defects.map(|side| side && are_impulses_removed),
            impulses: None,
            gaussian: None,
            report: NoiseReport {
                is_impulse_requested: options.noise == Some(Noise::Impulse),
                no_data_fraction: scan.no_data_fraction,
                ..NoiseReport::default()
            },
        };
        if let Some(sigma) = options.sigma {
            let sigma = (sigma * units.scale).min(MAX_WORKING_SIGMA) as f32;
            let is_color = images
                .iter()
                .any(|image| image.channels.iter().any(|plane| *plane != image.channels[0]));
            let level = NoiseLevel::from_white_noise(sigma, is_color, model.value_range.clips);
            model.set_gaussian_noise(GaussianNoise::from_level(level, &model.value_range));
            return Ok(model);
        }
        let erased = parallel_map(images.iter().zip(&outliers), 1 << 16, |(image, outliers)| {
            let mut image = image.clone();
            outliers.erase_fill_values(&mut image, MAX_FILL_DEPTH);
            image
        });
        let statistics = NoiseStatistics::new(&erased, model.value_range, [false; 2]);
        model.impulses =
            ImpulseNoise::detect(&images, &statistics, model.value_range, options.noise);
        if let Some(impulses) = &model.impulses {
            model.value_range = model.value_range.exclude_limits(&images);
            // Inpainted values are smooth, so they spoil the estimate of σ if they exceed a quarter
            // of the image.
            if options.noise.is_some()
                || impulses.salt_and_pepper_fraction() > 0.25
                || statistics.min_noise_level() < model.compute_min_sigma()
            {
                return Ok(model);
            }
        }
        let [height, width] = model.group.size;
        let window_count =
            rects.len() * (height.saturating_sub(1) / 4) * (width.saturating_sub(1) / 4);
        if window_count >= MIN_WINDOW_COUNT {
            model.estimate_additive_noise(rects, scan.brightest_tiles, statistics)?;
        } else if model.value_range.length() > 0.0 && model.impulses.is_none() {
            return Err(Error::TooSmallToEstimateNoise { height, width });
        }
        Ok(model)
    }

    /// Estimates stripes and Gaussian noise from `rects`, which have `statistics`, and from the
    /// `brightest_tiles`. Each is a slice index and a rectangle.
    fn estimate_additive_noise(
        &mut self,
        mut rects: Vec<(usize, Rect)>,
        brightest_tiles: Vec<(usize, Rect)>,
        mut statistics: NoiseStatistics,
    ) -> Result<(), Error> {
        let even_count = rects.len();
        let is_sampled = |(z, tile): &(usize, Rect)| {
            let contains = |outer: &Range<usize>, inner: &Range<usize>| {
                outer.start <= inner.start && inner.end <= outer.end
            };
            rects.iter().any(|(other_z, rect)| {
                z == other_z
                    && contains(&rect.rows, &tile.rows)
                    && contains(&rect.columns, &tile.columns)
            })
        };
        let unsampled: Vec<_> =
            brightest_tiles.into_iter().filter(|tile| !is_sampled(tile)).collect();
        rects.extend(unsampled);
        let indices: BTreeSet<usize> = rects.iter().map(|(z, _)| *z).collect();
        let slices: BTreeMap<usize, SliceFilter<'_>> = try_parallel_map(indices, 1 << 21, |z| {
            Ok::<_, Error>((
                z,
                SliceFilter {
                    model: self,
                    slice: self.group.slice(z),
                    stripes: self.estimate_stripes(z),
                },
            ))
        })?
        .into_iter()
        .collect();
        let ns_per_sample = if self.impulses.is_some() { 1 << 24 } else { 1 << 18 };
        let images = try_parallel_map(&rects, ns_per_sample, |(z, rect)| {
            let (mut tile, outliers) = slices[z].read_unstabilized(rect)?;
            outliers.erase_fill_values(&mut tile.image, MAX_FILL_DEPTH);
            Ok::<_, Error>(tile.image)
        })?;
        let iter_stripes = || slices.values().map(|slice| &slice.stripes);
        let mut has_stripes =
            [0, 1].map(|axis| iter_stripes().any(|stripes| stripes.are_preserved[axis]));
        let stripe_sigmas = [0, 1].map(|axis| {
            let sum: f32 = iter_stripes().map(|stripes| stripes.compute_sigmas()[axis]).sum();
            f64::from(sum) / slices.len() as f64 / self.group.units.scale
        });
        self.report.stripe_sigmas = stripe_sigmas;
        let even_images = &images[..even_count];
        let without_stripes = has_stripes
            .contains(&true)
            .then(|| NoiseStatistics::new(even_images, self.value_range, has_stripes));
        // Ignoring the frequencies of stripes hides the strokes of text, whose lines resemble them.
        if let Some(confident) = without_stripes.filter(NoiseStatistics::is_confident) {
            statistics = confident;
        } else {
            has_stripes = [false; 2];
            if self.impulses.is_some() || self.has_stripes() {
                statistics = NoiseStatistics::new(even_images, self.value_range, has_stripes);
            }
        }
        let samples = Samples {
            images: &images,
            even_count,
            statistics: &statistics,
            value_range: self.value_range,
            has_stripes,
        };
        match samples.detect_noise() {
            Detection::Noise(noise) if noise.sigma > self.compute_min_sigma() => {
                self.set_gaussian_noise(Some(noise))
            }
            Detection::Ambiguous => self.report.is_ambiguous = true,
            _ => {}
        }
        Ok(())
    }

    /// Returns the σ up to which Gaussian noise is preserved, so that only impulses change.
    fn compute_min_sigma(&self) -> f32 {
        let gray_level =
            if self.impulses.is_some() { self.value_range.compute_gray_level() } else { 0.0 };
        MAX_GRAIN_BESIDE_IMPULSES * gray_level
    }

    fn set_gaussian_noise(&mut self, noise: Option<GaussianNoise>) {
        let units = self.group.units;
        self.gaussian = noise;
        self.report.sigma = noise.map_or(0.0, |noise| f64::from(noise.sigma) / units.scale);
        self.report.shot_noise = noise.and_then(|noise| noise.shot_noise).map(|fit| ShotNoise {
            gain: f64::from(fit.gain) / units.scale,
            offset: units.to_original(fit.offset),
            read_noise: f64::from(fit.compute_variance(fit.offset).sqrt()) / units.scale,
        });
    }

    pub(crate) fn group(&self) -> &ChannelGroup<'a> {
        &self.group
    }

    pub(crate) fn report(&self) -> &NoiseReport {
        &self.report
    }

    /// Whether there is any noise to remove.
    pub(crate) fn has_noise(&self) -> bool {
        self.has_gaussian_noise()
            || self.has_stripes()
            || self.impulses.is_some()
            || self.are_spikes_removed.contains(&true)
    }

    pub(crate) fn has_gaussian_noise(&self) -> bool {
        self.gaussian.is_some()
    }

    fn has_stripes(&self) -> bool {
        self.report.stripe_sigmas != [0.0; 2]
    }

    /// Prepares to filter slice `z`, which has stripes of its own.
    pub(crate) fn open_slice(&self, z: usize) -> SliceFilter<'_> {
        let stripes =
            if self.has_stripes() { self.estimate_stripes(z) } else { Stripes::default() };
        SliceFilter { model: self, slice: self.group.slice(z), stripes }
    }

    fn estimate_stripes(&self, z: usize) -> Stripes {
        Stripes::estimate(&self.group.slice(z), &self.outlier_detector, &self.value_range)
    }

    /// Removes Gaussian noise, if there is any, from a stabilised `image` in which it has `sigma`.
    pub(crate) fn denoise(&self, image: &mut PlanarImage, sigma: f32) -> Result<(), Error> {
        let Some(GaussianNoise { level, .. }) = self.gaussian else { return Ok(()) };
        gaussian::remove_noise(image, &level.scale_by(sigma), self.max_level)
    }

    /// A [`Self::denoise`] for an `image` that has no clipping levels, such as a difference.
    pub(crate) fn denoise_unclipped(
        &self,
        image: &mut PlanarImage,
        sigma: f32,
    ) -> Result<(), Error> {
        let Some(GaussianNoise { level, .. }) = self.gaussian else { return Ok(()) };
        let level = NoiseLevel { clips: NO_CLIPS, ..level.scale_by(sigma) };
        gaussian::remove_noise(image, &level, self.max_level)
    }
}

impl SliceFilter<'_> {
    /// Reads `rect`, removes all but its Gaussian noise, and stabilises that.
    pub(crate) fn read_tile(&self, rect: &Rect) -> Result<StabilizedTile, Error> {
        let (mut tile, _) = self.read_unstabilized(rect)?;
        if let Some(noise) = self.model.gaussian {
            noise.stabilizer.transform_image(&mut tile.image);
        }
        Ok(tile)
    }

    fn read_unstabilized(&self, rect: &Rect) -> Result<(StabilizedTile, Outliers), Error> {
        let (model, mut image) = (self.model, self.slice.crop(rect));
        let outliers = model.outlier_detector.replace_outliers(&mut image);
        let mut is_excluded: Vec<bool> =
            outliers.fill_depths.iter().map(|&depth| depth > 0).collect();
        let mut impulse_count = 0;
        for spike in &outliers.spikes {
            // Salt and pepper that is sparse enough to lie outside the intensity scale is a spike.
            if model.are_spikes_removed[spike.side] || model.impulses.is_some() {
                impulse_count += 1;
            } else {
                is_excluded.resize(image.size[0] * image.size[1], false);
                is_excluded[spike.pixel] = true;
            }
        }
        if let Some(impulses) = &model.impulses {
            for is_impulse in impulses.remove_from(&mut image, model.max_level)? {
                let is_written = |&pixel: &usize| is_excluded.get(pixel) != Some(&true);
                impulse_count += (0..is_impulse.len())
                    .filter(|&pixel| is_impulse[pixel])
                    .filter(is_written)
                    .count();
            }
        }
        self.stripes.remove_from(&mut image, rect, model.value_range.clips);
        Ok((StabilizedTile { image, impulse_count, is_excluded }, outliers))
    }

    /// Converts `stabilized`, which was read from `tile.outer`, back to the image's values, and
    /// writes `tile.inner` to the `output` of the whole stack.
    pub(crate) fn write_tile(
        &self,
        stabilized: StabilizedTile,
        tile: &Tile,
        output: &Mutex<Values<'_>>,
    ) {
        let StabilizedTile { mut image, is_excluded, .. } = stabilized;
        let stabilizer =
            self.model.gaussian.map_or(Stabilizer::Linear { sigma: 1.0 }, |noise| noise.stabilizer);
        stabilizer.invert_image(&mut image, self.model.value_range.limits);
        let write_mask = (!is_excluded.is_empty()).then(|| {
            vec![is_excluded.iter().map(|is_excluded| !is_excluded).collect(); image.channels.len()]
        });
        let mut output = output.lock().unwrap_or_else(PoisonError::into_inner);
        let get_values =
            |channel: usize, pixels: Range<usize>| image.channels[channel][pixels].to_vec();
        self.slice.write_tile(&get_values, tile, write_mask.as_deref(), &mut output);
    }
}

/// Checks `options`, and returns the networks' K if they set it.
fn validate_options(options: &Denoise) -> Result<Option<Level>, Error> {
    let to_max_level = |levels: usize| {
        Level::try_from(levels.wrapping_sub(1))
            .ok()
            .filter(|&k| k > 0)
            .ok_or(Error::InvalidLevelCount(levels))
    };
    let max_level = options.levels.map(to_max_level).transpose()?;
    match (options.sigma, options.noise) {
        (Some(_), Some(Noise::Impulse)) => Err(Error::SigmaForImpulse),
        (Some(sigma), _) if !(0.0..MAX_SIGMA).contains(&sigma) => Err(Error::InvalidSigma(sigma)),
        _ => Ok(max_level),
    }
}
