//! Estimation of Poisson-Gaussian noise, whose variance grows linearly with the intensity.
//!
//! [`bins`] measures the variance at each brightness, and [`curve`] fits a line to it, whose slope is
//! the gain. The line doesn't separate the offset from the read noise, but the third cumulant does,
//! because only the photon noise is skewed.

mod bins;
mod curve;

use self::bins::{Bin, collect_bins};
use self::curve::{Line, Point, fit_lower_envelope, merge_points};
use crate::planar::PlanarImage;
use crate::value_range::ValueRange;

/// The minimum ratio of the variances of the brightest and the darkest point.
const MIN_VARIANCE_RATIO: f32 = 1.4;
/// The minimum difference in photons between the brightest and the darkest point, if the brightest is
/// pure noise and if it is not. Stars and strokes also raise the variance with the mean, as a few
/// photons would.
const MIN_PHOTON_RANGES: [f32; 2] = [4.0, 10.0];
/// The skewness of a background that faint point sources alone don't cause.
const MIN_SKEWNESS: f32 = 0.15;

/// Noise with the variance `gain * (value - intercept)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShotNoiseFit {
    pub(crate) gain: f32,
    pub(crate) intercept: f32,
    /// The mean value without light, which is at least `intercept`.
    pub(crate) offset: f32,
    /// The brightness of the darkest and of the brightest windows that the line was fitted to.
    pub(crate) brightness_range: [f32; 2],
    /// Whether most of the image is smooth, with white noise. A photo's grain is not.
    pub(crate) is_dominant: bool,
    /// Whether the values are photon counts, so that their minimum is no clipping level.
    pub(crate) is_counting: bool,
}

/// The noise that was measured at each brightness of an image.
pub(crate) struct BrightnessBins<'a> {
    bins: Vec<Bin>,
    samples: &'a [PlanarImage],
    value_range: ValueRange,
}

impl<'a> BrightnessBins<'a> {
    /// Measures `samples`, which may hold NaN. `has_stripes` is indexed by axis.
    pub(crate) fn new(
        samples: &'a [PlanarImage],
        value_range: ValueRange,
        has_stripes: [bool; 2],
    ) -> Self {
        Self { bins: collect_bins(samples, &value_range, has_stripes), samples, value_range }
    }

    /// Returns `None` unless the variance clearly grows with the intensity.
    pub(crate) fn fit_shot_noise(&self) -> Option<ShotNoiseFit> {
        self.fit_counts()
            .or_else(|| ShotNoiseFit::from_bins(&self.bins, false))
            .or_else(|| self.fit_skewness())
    }

    /// Fits the noise of objects that are too small to have a smooth window, such as puncta, from the
    /// background alone. Its third cumulant over its variance is the gain if there is no read noise,
    /// and otherwise a lower bound.
    fn fit_skewness(&self) -> Option<ShotNoiseFit> {
        let (points, background) = self.find_white_point(2.0 / 3.0)?;
        let (sigma, gain) =
            (background.variance.sqrt(), background.third_cumulant / background.variance);
        let intercept = background.brightness - background.variance / gain;
        let is_contradicted =
            |point: &Point| point.is_far_below(gain * (point.brightness - intercept));
        // Clipping skews any noise.
        let is_skewed = gain / sigma > MIN_SKEWNESS.max(5.0 / background.independent_count.sqrt())
            && background.brightness - self.value_range.clips[0] > 2.0 * sigma;
        let brightest = &points[points.len() - 1];
        (is_skewed
            && spans_enough_photons(&background, brightest, gain)
            && !points.iter().any(is_contradicted))
        .then_some(ShotNoiseFit {
            gain,
            intercept,
            offset: intercept,
            brightness_range: [background.brightness, brightest.brightness],
            is_dominant: true,
            is_counting: false,
        })
    }

    /// Fits photon counts without read noise. They have a gap of one photon above their minimum,
    /// whereas clipped noise has none.
    fn fit_counts(&self) -> Option<ShotNoiseFit> {
        let (fit, min) = (ShotNoiseFit::from_bins(&self.bins, true)?, self.value_range.limits[0]);
        let values = self.samples.iter().flat_map(|sample| &sample.channels).flatten();
        let gap =
            values.filter(|&&value| value > min).fold(f32::MAX, |gap, value| gap.min(value - min));
        let gain = if gap < 1.01 * self.value_range.step { gap } else { fit.gain };
        // Ink on paper also has few levels, but the last is not a rare one in the tail.
        let min_gap_count = if self.value_range.clips[1].is_finite() { 16.0 } else { 1.5 };
        (self.value_range.length() > min_gap_count * gap
            && (0.7..1.4).contains(&(fit.gain / gap))
            && (fit.intercept - min).abs() < 0.5 * gap)
            .then_some(ShotNoiseFit { gain, intercept: min, offset: min, ..fit })
    }

    /// Returns the brightness and the σ of the largest region of one brightness that holds only white
    /// noise, if it has a fifth of the windows that are not constant.
    pub(crate) fn find_white_region(&self) -> Option<[f32; 2]> {
        self.find_white_point(0.2).map(|(_, point)| [point.brightness, point.variance.sqrt()])
    }

    /// Returns all points, and the largest white one if it has `min_fraction` of the windows.
    fn find_white_point(&self, min_fraction: f32) -> Option<(Vec<Point>, Point)> {
        let bins: Vec<Bin> = self.bins.iter().map(|bin| bin.correct_for_clipping(false)).collect();
        let points = merge_points(bins.iter().filter_map(|bin| bin.measure_noise(1.0)).collect());
        let point = points
            .iter()
            .copied()
            .filter(Point::is_white)
            .max_by_key(|point| point.window_count)?;
        let window_count: usize = bins.iter().map(Bin::count_windows).sum();
        (point.window_count as f32 > min_fraction * window_count as f32).then_some((points, point))
    }
}

impl ShotNoiseFit {
    /// Returns the variance at `brightness`.
    pub(crate) fn compute_variance(&self, brightness: f32) -> f32 {
        self.gain * (brightness - self.intercept).max(0.0)
    }

    fn from_bins(bins: &[Bin], is_counting: bool) -> Option<Self> {
        let bins: Vec<Bin> = bins.iter().map(|bin| bin.correct_for_clipping(is_counting)).collect();
        // Correlated noise is rougher than white noise, relative to its variance, in every bin.
        let noise_roughness = bins
            .iter()
            .filter_map(Bin::estimate_noise_roughness)
            .reduce(f32::min)
            .filter(|&ratio| ratio > 1.25)
            .unwrap_or(1.0);
        let points = merge_points(
            bins.iter().filter_map(|bin| bin.measure_noise(noise_roughness)).collect(),
        );
        let window_count: usize = bins.iter().map(Bin::count_windows).sum();
        let is_dominant =
            noise_roughness == 1.0 && 3 * count_pure_windows(&points) > 2 * window_count;
        // Small objects are curved everywhere, which adds roughness but little variance. Elsewhere than
        // on a background of pure noise, rough windows are more likely texture.
        let candidates: Vec<Point> = points
            .iter()
            .copied()
            .filter(|point| is_dominant || point.is_pure_noise() || point.roughness < 1.4)
            .collect();
        let (fitted, line) = fit_lower_envelope(&candidates)?;
        let (darkest, brightest) = (&fitted[0], &fitted[fitted.len() - 1]);
        let is_plausible = is_counting
            || (is_spectrum_flat(&fitted) && spans_enough_photons(darkest, brightest, line.slope));
        if !is_plausible || !explains_points(&line, &fitted, &points) {
            return None;
        }
        let brightness_range = [darkest.brightness, brightest.brightness];
        let (gain, intercept) = (line.slope, line.compute_intercept().min(brightness_range[0]));
        let offset = estimate_offset(&fitted, gain).max(intercept);
        Some(Self { gain, intercept, offset, brightness_range, is_dominant, is_counting })
    }
}

fn spans_enough_photons(darkest: &Point, brightest: &Point, gain: f32) -> bool {
    brightest.brightness - darkest.brightness
        > gain * MIN_PHOTON_RANGES[usize::from(!brightest.is_pure_noise())]
}

fn count_pure_windows(points: &[Point]) -> usize {
    points.iter().filter(|point| point.is_pure_noise()).map(|point| point.window_count).sum()
}

/// Returns whether `line`, which was fitted to some of `points`, rises significantly and describes
/// them all.
fn explains_points(line: &Line, fitted: &[Point], points: &[Point]) -> bool {
    let [darkest, brightest] = [fitted[0], fitted[fitted.len() - 1]];
    let min_variance = line.evaluate(darkest.brightness).max(0.5 * darkest.variance);
    let evidence: f32 =
        fitted.iter().map(|point| point.compute_residual(min_variance).max(0.0).powi(2)).sum();
    let is_contradicted = |point: &Point| point.is_far_below(line.evaluate(point.brightness));
    // Clipping that compression or inpainting hides lowers the variance near black only.
    let levels_off = Line::fit(&fitted[fitted.len() / 3..])
        .is_some_and(|upper| upper.slope + 2.0 * upper.slope_error < 0.6 * line.slope);
    line.evaluate(brightest.brightness) > MIN_VARIANCE_RATIO * min_variance
        && line.slope > 0.0
        && evidence > 12.0
        && 3 * count_pure_windows(fitted) > 2 * count_pure_windows(points)
        && !points.iter().any(is_contradicted)
        && !levels_off
// The peaks of stars can lie on a line by chance.
&& (brightest.roughness < 1.6 || 3 * fitted.len() >= 2 * points.len())
}

/// Returns whether `points` have the spectrum of noise. That of edges and texture still falls at the
/// highest degrees, and that of dithering rises.
fn is_spectrum_flat(points: &[Point]) -> bool {
    let compute_mean = |is_pure: bool, get_term: fn(&Point) -> f32| {
        let iter_points = || points.iter().filter(|point| point.is_pure_noise() == is_pure);
        let count: f32 = iter_points().map(|point| point.independent_count).sum();
        let sum: f32 = iter_points().map(|point| point.independent_count * get_term(point)).sum();
        (sum / count, count.sqrt().recip())
    };
    let (corner_ratio, error) = compute_mean(false, |point| point.corner_energy / point.variance);
    let is_falling = corner_ratio < 0.8 - 0.6 * error;
    let (roughness, error) = compute_mean(true, |point| point.roughness);
    let is_rising = roughness < 0.89 - error;
    !is_falling && !is_rising
}

/// Solves third cumulant = gain² (value - offset). The cumulant's variance is proportional to σ⁶.
fn estimate_offset(points: &[Point], gain: f32) -> f32 {
    let compute_weight =
        |point: &Point| point.window_count as f32 * (points[0].variance / point.variance).powi(3);
    let compute_mean = |get_field: fn(&Point) -> f32| {
        points.iter().map(|point| compute_weight(point) * get_field(point)).sum::<f32>()
            / points.iter().map(compute_weight).sum::<f32>()
    };
    compute_mean(|point| point.brightness)
        - (compute_mean(|point| point.third_cumulant) / gain / gain).max(0.0)
}
