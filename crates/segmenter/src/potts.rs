//! Mean-field inference in a Potts model, which combines each pixel's noisy value with its
//! neighbours' classes. It is not a ceiling network.

use ceilnet_compute::{approximate_exp, vectorized};
use ceilnet_image::Plane;

use crate::Error;
use crate::lattice::{Cuboid, Lattice};
use crate::plane::{argmax_planes, normalize_planes, select_max};
use crate::tiles::{Tiling, list_distinct_labels};

const ITERATION_COUNT: usize = 6;
/// The log-odds that a pixel's neighbours add to their class, if they all agree.
const TOTAL_COUPLING: f32 = 5.8;
/// The weight of the denoised value, when σ equals the mean gap between classes.
const DENOISED_WEIGHT: f32 = 1.4;
/// The distance within which a boundary between two classes passes through those in between.
const TRANSITION_RADIUS: usize = 2;
/// The variance, in squared gaps and beyond that of the noise, of pixels that don't have their class.
const MIN_STEP_VARIANCE: f32 = 0.3;
/// The number of pixels that are searched for steps.
const SAMPLE_COUNT: usize = 1 << 14;
const TILING: Tiling = Tiling { side: 96, margin: 5 };

/// A Potts model with Gaussian likelihoods.
pub(crate) struct PottsModel<'a> {
    pub(crate) lattice: Lattice,
    pub(crate) noisy: &'a Plane,
    pub(crate) denoised: &'a Plane,
    /// The classes of the denoised values.
    pub(crate) labels: &'a Plane<u8>,
    /// The mean value of each class.
    pub(crate) means: Vec<f32>,
    pub(crate) sigma: f32,
}

impl PottsModel<'_> {
    /// Returns the most probable class of each pixel.
    pub(crate) fn infer_labels(&self) -> Result<Plane<u8>, Error> {
        let has_steps = self.has_steps();
        TILING.map_tiles(self.lattice, &|tile| Ok(self.infer_tile(tile, has_steps)))
    }

    fn compute_mean_gap(&self) -> f32 {
        ((self.means[self.means.len() - 1] - self.means[0]) / (self.means.len() - 1) as f32)
            .max(1e-6)
    }

    /// Returns whether the image steps directly between classes that aren't consecutive. Denoising
    /// blurs such a step into a band of the classes in between, whose noisy values don't match them.
    fn has_steps(&self) -> bool {
        let (lattice, labels) = (self.lattice, &self.labels.values);
        let steps = lattice.count_steps(TRANSITION_RADIUS);
        let is_in_transition = |&pixel: &usize| {
            let iter_window = || {
                lattice.iter_rows(lattice.find_window(pixel, steps)).flat_map(|row| &labels[row])
            };
            (1..self.means.len() - 1).contains(&labels[pixel].into())
                && iter_window().any(|&label| label < labels[pixel])
                && iter_window().any(|&label| label > labels[pixel])
        };
        let squared_errors: Vec<f32> = (lattice
            .sample_pixels(SAMPLE_COUNT)
            .filter(is_in_transition))
        .map(|pixel| (self.noisy.values[pixel] - self.means[usize::from(labels[pixel])]).powi(2))
        .collect();
        let (count, variance) = (squared_errors.len().max(1) as f32, self.sigma.powi(2));
        let excess = squared_errors.iter().sum::<f32>() / count - variance;
        let standard_error = variance * (2.0 / count).sqrt();
        excess > (MIN_STEP_VARIANCE * self.compute_mean_gap().powi(2)).max(3.0 * standard_error)
    }

    fn infer_tile(&self, tile: &Cuboid, has_steps: bool) -> Plane<u8> {
        let (lattice, labels) =
            (self.lattice.restrict_to(tile), self.lattice.crop(self.labels, tile));
        let classes = list_distinct_labels(&labels.values);
        if classes.len() == 1 {
            return labels;
        }
        // At a step, the denoised value says nothing.
        let mut confidences = lattice.create_plane(1.0);
        if has_steps {
            let mut ranges = lattice.pool(&labels, TRANSITION_RADIUS, u8::max);
            ranges.update_with(&lattice.pool(&labels, TRANSITION_RADIUS, u8::min), |high, low| {
                high - low
            });
            confidences = ranges.map(|range| f32::from(range <= 1));
        }
        let log_likelihoods = self.compute_log_likelihoods(tile, &classes, &confidences);
        let initialize_class = |&class: &u8| {
            let mut probabilities = confidences.clone();
            probabilities
                .update_with(&labels, |confidence, label| confidence * f32::from(label == class));
            probabilities
        };
        let mut probabilities: Vec<Plane> = classes.iter().map(initialize_class).collect();
        let center_weight: f32 =
            lattice.iter_diffusion_weights().map(|(_, weight)| 1.0 - 2.0 * weight).product();
        let coupling = TOTAL_COUPLING / (1.0 - center_weight);
        for _ in 0..ITERATION_COUNT {
            for (probabilities, log_likelihoods) in probabilities.iter_mut().zip(&log_likelihoods) {
                let means = lattice.diffuse(probabilities);
                let inputs = means.values.iter().zip(&log_likelihoods.values);
                let pixels = probabilities.values.iter_mut().zip(inputs);
                vectorized(
                    #[inline(always)]
                    move || {
                        for (own, (mean, log_likelihood)) in pixels {
                            let support = coupling * (mean - center_weight * *own);
                            *own = approximate_exp(support + log_likelihood);
                        }
                    },
                );
            }
            normalize_planes(&mut probabilities);
        }
        argmax_planes(&probabilities).map(|index| classes[usize::from(index)])
    }

    /// Returns the log-likelihood of each of `classes` within `tile`, relative to the likeliest.
    fn compute_log_likelihoods(
        &self,
        tile: &Cuboid,
        classes: &[u8],
        confidences: &Plane,
    ) -> Vec<Plane> {
        let [noisy, denoised] =
            [self.noisy, self.denoised].map(|plane| self.lattice.crop(plane, tile));
        let weights =
            [0.5 / self.sigma.powi(2), DENOISED_WEIGHT / (self.compute_mean_gap() * self.sigma)];
        let compute_class = |&class: &u8| {
            let mean = self.means[usize::from(class)];
            let mut terms = denoised.map(move |denoised| -weights[1] * (denoised - mean).powi(2));
            terms.update_with(confidences, |term, confidence| term * confidence);
            terms
                .update_with(&noisy, move |term, noisy| term - weights[0] * (noisy - mean).powi(2));
            terms
        };
        let mut log_likelihoods: Vec<Plane> = classes.iter().map(compute_class).collect();
        let mut best = log_likelihoods[0].clone();
        log_likelihoods.iter().for_each(|plane| best.update_with(plane, select_max));
        for plane in &mut log_likelihoods {
            plane.update_with(&best, |value, best| select_max(value - best, -40.0));
        }
        log_likelihoods
    }
}
