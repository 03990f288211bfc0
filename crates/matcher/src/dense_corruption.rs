//! Dense corruption: every value changes, as under noise and compression, possibly with an
//! occlusion, a blur or a tone curve.
//!
//! The cue's luma and chroma planes are fitted to the candidate by least squares, and the same
//! coefficients are applied to each competitor. The likelihood is Gaussian.

use libm::log;

use crate::evidence::{CorruptionModel, PairwiseLogOdds, log_add_exp};
use crate::grid::Cells;
use crate::least_squares::{LeastSquaresFit, LinearModel};
use crate::occlusion::Occlusion;
use crate::planes::{dot_planes, lower_quartile, map_planes, sum_plane, sum_terms};
use crate::query::Query;

/// The prior log-odds of an out-of-set cue that is also corrupted in this way.
const OUT_OF_SET_LOG_PRIOR: f64 = -6.0;
/// The radii of the cascaded blurs that are fitted. Together they reach a σ of about 3 pixels.
const BLUR_RADII: [usize; 3] = [1, 2, 4];
/// The side, in pixels, of cells over which noise averages out and differences in content don't.
const CELL_SIDE: usize = 4;
/// The effective dimension of the structured residual. The direction towards a competitor may be
/// one of its components.
const RESIDUAL_DIMENSIONS: f64 = 30.0;
/// For each plane, the fraction of the way to a competitor by which JPEG can move a copy. It is
/// larger for chroma, which JPEG quantises coarsely.
const MAX_JPEG_BIAS: [f64; 3] = [0.03, 0.2, 0.2];
/// One 8-bit level, squared. JPEG's errors have an absolute size, independent of the contrast.
const SQUARED_LEVEL: f64 = 1.0 / (255.0 * 255.0);

/// The distortion that accompanies the noise.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Distortion {
    NoiseOnly,
    Blur,
    /// Blur and a cubic tone curve, with mixing of the channels.
    BlurAndTone,
    /// A rectangle was replaced by arbitrary content.
    Paste,
}

pub(crate) struct DenseCorruptionModel<'a> {
    query: &'a Query<'a>,
    distortion: Distortion,
    weights: Vec<f32>,
    pixel_count: f64,
    /// The noise's standard deviation in levels, which determines the bias from clipping.
    sigma: f32,
    fits: Vec<LeastSquaresFit>,
}

impl<'a> DenseCorruptionModel<'a> {
    pub(crate) fn new(
        query: &'a Query<'a>,
        pattern: &[u16],
        distortion: Distortion,
        initial_occlusion: Option<&Occlusion>,
    ) -> Self {
        let (grid, cue, weights) = (query.grid, &query.planes[0], &query.weights);
        let (initial_model, squared_error) = (
            Self::fit_with_occlusion(initial_occlusion, query, pattern, distortion),
            |a: f32, b: f32| (a - b) * (a - b),
        );
        let losses =
            map_planes([cue, &initial_model.fits[0].predicted, weights], move |[a, b, weight]| {
                weight * squared_error(a, b)
            });
        let occlusion = match distortion {
            Distortion::Paste => Some(Occlusion::detect_pasted_region(grid, &losses)),
            _ => Occlusion::detect_uniform_fill(
                grid,
                [cue, weights, &losses],
                squared_error,
                initial_occlusion,
            ),
        };
        match occlusion.filter(|occlusion| {
            occlusion.exceeds_description_cost(0.5 / initial_model.fits[0].variance)
        }) {
            None if initial_occlusion.is_none() => initial_model,
            occlusion => {
                drop(initial_model);
                Self::fit_with_occlusion(occlusion.as_ref(), query, pattern, distortion)
            }
        }
    }

    fn fit_with_occlusion(
        occlusion: Option<&Occlusion>,
        query: &'a Query<'a>,
        pattern: &[u16],
        distortion: Distortion,
    ) -> Self {
        let weights = query.weights_excluding(occlusion);
        let (pixel_count, cells) =
            (sum_plane(&weights).max(1.0), Cells::new(query.grid, CELL_SIDE));
        let mut model =
            Self { query, distortion, weights, pixel_count, sigma: 0.0, fits: Vec::new() };
        if distortion != Distortion::BlurAndTone {
            model.sigma = model.estimate_noise_sigma(pattern);
        }
        let (areas, quantization_variance) =
            (cells.sum_cells(&model.weights), f64::from(query.index.level_scale()).powi(2) / 12.0);
        let cells = (cells, (dot_planes(&areas, &areas) - pixel_count).max(1.0));
        let planes = model.build_linear_models(pattern).into_iter().zip(&query.planes);
        model.fits = planes
            .map(|(linear_model, cue)| {
                LeastSquaresFit::new(
                    cue,
                    &model.weights,
                    linear_model,
                    cells,
                    quantization_variance,
                )
            })
            .collect();
        model
    }

    /// Estimates σ from the cue's mean deviation away from the nearer of black and white. Only the
    /// farther limit clips that deviation, and fixed-point iteration corrects for it.
    fn estimate_noise_sigma(&self, pattern: &[u16]) -> f32 {
        let max_level = f32::from(self.query.index.max_level);
        let [cue, stored] = [self.query.cue, pattern]
            .map(|levels| self.query.grid.map_pixels(levels, |[_, green, _]| green));
        let totals = sum_terms([&cue, &stored, &self.weights], move |[cue, stored, weight]| {
            let excess = if stored < 0.5 * max_level { cue - stored } else { stored - cue };
            [weight * excess.max(0.0), weight * stored.max(max_level - stored)]
        });
        let [mean_excess, mean_headroom] = totals.map(|total| (total / self.pixel_count) as f32);
        (0..6).fold(0.0, |sigma, _| {
            ((mean_excess + clipping_bias(mean_headroom, sigma)) / clipping_bias(0.0, 1.0))
                .min(max_level)
        })
    }

    /// Returns each plane's linear model. Depending on the distortion, the regressors are a cubic
    /// in the level, the other planes (which sepia mixes), and the detail that each blur removes.
    fn build_linear_models(&self, pattern: &[u16]) -> Vec<LinearModel> {
        let (grid, index, sigma) = (self.query.grid, self.query.index, self.sigma);
        let (max_level, scale) = (f32::from(index.max_level), index.level_scale());
        let noisy = grid.to_luma_chroma(
            pattern,
            #[inline(always)]
            move |x| scale * (x + clipping_bias(x, sigma) - clipping_bias(max_level - x, sigma)),
        );
        let mut models: Vec<_> =
            noisy.into_iter().map(|base| LinearModel { base, regressors: Vec::new() }).collect();
        if self.distortion == Distortion::Blur {
            // If noise was clipped before the blur, its bias is larger than the estimated σ
            // implies.
            let biases = grid.to_luma_chroma(pattern, move |x| {
                scale * (clipping_bias(x, sigma) - clipping_bias(max_level - x, sigma))
            });
            models.iter_mut().zip(biases).for_each(|(model, bias)| model.regressors.push(bias));
        }
        if self.distortion == Distortion::BlurAndTone {
            let linear_terms = grid.to_luma_chroma(pattern, move |x| scale * x - 0.5);
            let squares = grid.to_luma_chroma(pattern, move |x| (scale * x - 0.5).powi(2));
            let cubes = grid.to_luma_chroma(pattern, move |x| (scale * x - 0.5).powi(3));
            for ((model, square), cube) in models.iter_mut().zip(squares).zip(cubes) {
                model.regressors = [vec![1.0; grid.pixel_count()], square, cube]
                    .into_iter()
                    .chain(linear_terms.clone())
                    .collect();
            }
        }
        for model in models
            .iter_mut()
            .filter(|_| matches!(self.distortion, Distortion::Blur | Distortion::BlurAndTone))
        {
            BLUR_RADII.into_iter().fold(model.base.clone(), |sharp, radius| {
                let blurred = grid.blur_plane(&sharp, radius);
                model
                    .regressors
                    .push(map_planes([&sharp, &blurred], move |[sharp, blurred]| sharp - blurred));
                blurred
            });
        }
        models
    }

    fn compute_covariance(&self, a: &[f32], b: &[f32]) -> f64 {
        let mean = (dot_planes(a, &self.weights) / self.pixel_count) as f32;
        sum_terms([a, b, &self.weights], move |[a, b, weight]| [weight * (a - mean) * (b - mean)])
            [0]
            / self.pixel_count
    }

    /// Returns the mean absolute deviation, which a thin line affects less than the variance.
    fn compute_mean_deviation(&self, plane: &[f32]) -> f64 {
        let mean = (dot_planes(plane, &self.weights) / self.pixel_count) as f32;
        sum_terms([plane, &self.weights], move |[value, weight]| [weight * (value - mean).abs()])[0]
            / self.pixel_count
    }

    /// Rescales `competitor` to the mean and variance of `target`. Returns false if that needs a
    /// gain above 4, the maximum for a tone curve.
    fn match_contrast(&self, competitor: &mut Vec<f32>, target: &[f32]) -> bool {
        let gain = (self.compute_covariance(target, target)
            / self.compute_covariance(competitor, competitor).max(1e-12))
        .sqrt();
        let [from, to] = [&competitor[..], target]
            .map(|plane| (dot_planes(plane, &self.weights) / self.pixel_count) as f32);
        *competitor =
            map_planes([competitor], move |[value]| to + gain.min(4.0) as f32 * (value - from));
        gain <= 4.0
    }

    /// Returns the squares of the high-pass filtered `plane`.
    fn compute_detail_energy(&self, plane: &[f32]) -> Vec<f32> {
        self.query.grid.map_detail(plane, |detail| detail * detail)
    }

    /// Returns the residual variance that neither noise nor JPEG accounts for. `gain` is the ratio
    /// of the fitted luma's variance to the pattern's.
    fn compute_unexplained_variance(&self, gain: f64, detail: f64) -> f64 {
        let (luma, cells) = (&self.fits[0], Cells::new(self.query.grid, CELL_SIDE));
        // An out-of-set cue is as sharp as the pattern, within 30%. A copy with less detail may be
        // a JPEG thumbnail, whose errors were upscaled with it.
        let sharpness =
            dot_planes(&self.compute_detail_energy(&self.query.planes[0]), &self.weights)
                / self.pixel_count;
        let lost_detail = (0.7 * gain * detail - sharpness).max(0.0);
        let upscaling_error =
            if luma.coefficients.is_empty() { 0.0 } else { lost_detail.min(30.0 * SQUARED_LEVEL) };
        let cell_error = (0.05 * detail).min(SQUARED_LEVEL)
            + (4.0 * lost_detail).min(2.0 * SQUARED_LEVEL)
            + upscaling_error;
        let edge_error = detail.min(100.0 * SQUARED_LEVEL) + 4.0 * cell_error;
        // Noise also affects the cells with the least detail. After clipping, they have at least an
        // eighth of its variance.
        let areas = cells
            .sum_cells(&self.weights)
            .into_iter()
            .zip(cells.sum_cells(&self.compute_detail_energy(&luma.residual)));
        let noise = 8.0
            * lower_quartile(
                areas.filter(|cell| cell.0 > 0.0).map(|(area, sum)| sum / area).collect(),
            );
        (luma.cell_covariance - cell_error - 2.7 * luma.cell_covariance_error).max(0.0)
            + 0.5 * (luma.variance - f64::from(noise) - edge_error).max(0.0)
            // Noise can mask an out-of-set cue, so the result stays above zero.
            + 0.004 * (luma.cell_covariance + luma.cell_covariance_error)
    }
}

impl CorruptionModel for DenseCorruptionModel<'_> {
    fn weights(&self) -> &[f32] {
        &self.weights
    }

    fn description_length(&self) -> Option<f64> {
        let LeastSquaresFit { variance, degrees_of_freedom, .. } = self.fits[0];
        (self.weights == self.query.weights)
            .then(|| 0.5 * self.pixel_count * log(variance) + 2.0 * degrees_of_freedom)
    }

    fn compare_with(&self, competitor: &[u16]) -> PairwiseLogOdds {
        let (mut slope, mut curvature, mut support_fraction) = (0.0, 0.0, None);
        for ((fit, model), max_bias) in
            self.fits.iter().zip(self.build_linear_models(competitor)).zip(MAX_JPEG_BIAS)
        {
            let mut competitor = model.predict(&fit.coefficients);
            let has_tone_curve =
                self.distortion == Distortion::BlurAndTone && support_fraction.is_none();
            let is_contrast_matched =
                !has_tone_curve || self.match_contrast(&mut competitor, &fit.predicted);
            let planes = [&competitor[..], &fit.predicted, &self.weights, &fit.residual];
            let [difference_sum, squares, fourths, projection, weighted_errors] =
                sum_terms(planes, move |[competitor, predicted, weight, error]| {
                    let difference = weight * (competitor - predicted);
                    [
                        difference,
                        difference * difference,
                        (difference * difference).powi(2),
                        error * difference,
                        (error * difference).powi(2),
                    ]
                });
            let difference = || {
                map_planes(planes, |[competitor, predicted, weight, _]| {
                    weight * (competitor - predicted)
                })
            };
            let squared_distance = 0.9999 * squares
                - if is_contrast_matched {
                    fit.compute_projected_squared_norm(difference)
                } else {
                    0.0
                };
            support_fraction
                .get_or_insert(squares * squares / fourths.max(1e-30) / self.pixel_count);
            if squared_distance > 0.0 && fourths > 0.0 {
                // JPEG's error is largest at edges, where patterns differ, and is about 7 levels.
                // It biases a copy towards a competitor, by the full `max_bias` once the error is
                // 30% of their difference. It may also offset a flat image by half a level.
                let local_variance = fit.variance.max(weighted_errors / squares);
                let bias_variance = max_bias
                    * max_bias
                    * (11.0 * weighted_errors.min(50.0 * SQUARED_LEVEL * squares) / fourths)
                        .min(1.0)
                    * squared_distance;
                let offset_variance = if self.distortion == Distortion::BlurAndTone {
                    0.0
                } else {
                    0.25 * SQUARED_LEVEL * difference_sum * difference_sum / squares
                };
                let variance = local_variance
                    + bias_variance
                    + offset_variance
                    + fit.cell_covariance * self.pixel_count / RESIDUAL_DIMENSIONS;
                (slope, curvature) =
                    (slope + projection / variance, curvature + squared_distance / variance);
            }
        }
        let log_likelihood_ratio = |t: f64| t * slope - 0.5 * t * t * curvature;
        let mut log_odds = PairwiseLogOdds::new(OUT_OF_SET_LOG_PRIOR, log_likelihood_ratio);
        // An out-of-set cue may also lie beyond the candidate, away from the competitor. Its residual
        // then has structure. A white one only amplifies the pattern's own noise.
        if self.fits[0].cell_covariance > 4.0 * self.fits[0].cell_covariance_error {
            let beyond =
                PairwiseLogOdds::new(OUT_OF_SET_LOG_PRIOR, |t| log_likelihood_ratio(-2.0 * t));
            log_odds.out_of_set = log_odds.out_of_set.max(beyond.out_of_set);
        }
        // If patterns differ in only a few pixels, a copy with a pasted region can't be
        // distinguished from an out-of-set cue.
        if self.distortion == Distortion::Paste && support_fraction < Some(0.1) {
            log_odds.out_of_set = log_odds.out_of_set.max(0.0);
        }
        log_odds
    }

    fn out_of_set_log_odds(&self) -> f64 {
        let (cue, luma) = (&self.query.planes[0], &self.fits[0]);
        let (explained_variance, detail) = (
            self.compute_covariance(&luma.predicted, &luma.predicted),
            self.compute_detail_energy(&luma.base),
        );
        let gain = explained_variance / self.compute_covariance(&luma.base, &luma.base).max(1e-12);
        let visible_detail = dot_planes(&detail, &self.weights);
        // Matching a pattern's mean luma by chance is as rare as matching a contrast of 14 levels.
        let (brightness_variance, log_prior) = match self.distortion {
            Distortion::NoiseOnly | Distortion::Blur => (200.0 * SQUARED_LEVEL, 0.0),
            // A tone curve seldom removes more than half of the contrast, whereas any image fits a
            // cue that is nearly flat.
            Distortion::BlurAndTone => (1e-12, {
                let contrast = self.compute_mean_deviation(&luma.predicted)
                    / self.compute_mean_deviation(&luma.base).max(1e-12);
                -8.0 * log((2.0 * contrast).clamp(1e-12, 1.0))
            }),
            // Pasted content is arbitrary, so it needs more evidence, and a quarter of the
            // pattern's detail must be visible.
            Distortion::Paste => {
                (1e-12, if 4.0 * visible_detail > sum_plane(&detail) { 4.0 } else { 100.0 })
            }
        };
        // At 32 x 32, few out-of-set cues are within 1% of a pattern's variance. Larger images have
        // more dimensions in which to differ.
        let neighbour_variance = (explained_variance + brightness_variance)
            * (0.01 * (self.pixel_count / 1024.0).sqrt()).min(0.1);
        let near_duplicate_log_odds = log_prior
            + 4.0
                * log(self.compute_unexplained_variance(gain, visible_detail / self.pixel_count)
                    / neighbour_variance);
        let is_negative = self.compute_covariance(&luma.base, &luma.predicted) < 0.0;
        let residual_fraction = if is_negative {
            1.0
        } else {
            luma.variance / (self.compute_covariance(cue, cue) + brightness_variance)
        };
        log_add_exp(
            near_duplicate_log_odds,
            self.query.log_pattern_count
                + luma.degrees_of_freedom
                + 0.5 * self.pixel_count * log(residual_fraction),
        )
    }
}

/// Returns the mean amount that clipping removes from Gaussian noise of standard deviation `sigma`,
/// at `distance` from the limit: σφ(z) − zσQ(z) with z = distance / σ, to within 0.007σ.
#[inline(always)]
fn clipping_bias(distance: f32, sigma: f32) -> f32 {
    0.4 * sigma * (1.0 - distance * (1.0 / (3.2 * sigma + 1e-9))).max(0.0).powi(4)
}
