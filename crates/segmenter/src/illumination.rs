//! A model of images in which each label has one colour under uneven illumination.
//!
//! The mean colour of label l at position x is b(x) + g(x) cₗ. The background b and the logarithm
//! of the gain g are polynomials, and cₗ is the label's contrast with the background label. They
//! are fitted by hard expectation maximisation, which alternates between labelling a sample of the
//! pixels and ridge regression. The fit starts on the strokes and admits ever more distant pixels,
//! so it never extrapolates far.

use std::array::from_fn;

use ceilnet_compute::{add_scaled, approximate_exp, vectorized};
use ceilnet_image::Plane;

use crate::lattice::Cuboid;
use crate::plane::compute_quantile;
use crate::polynomial::PolynomialBasis;
use crate::pyramid::Level;
use crate::ridge::solve_ridge;

/// More labels are rarely distinct in colour, and the fit's time is cubic in their number.
const MAX_LABEL_COUNT: usize = 8;
/// A smaller image has too few independent samples for the polynomials.
const MIN_PIXEL_COUNT: usize = 1024;
/// The total degree of the polynomial ln g. b has every term of the basis.
const GAIN_DEGREE: usize = 2;
/// The ridge penalty on a polynomial's linear terms, and its factor for each further degree.
const BACKGROUND_PENALTY: [f64; 2] = [0.6, 2.0];
const GAIN_PENALTY: [f64; 2] = [0.15, 10.0];
/// The number of iterations on the strokes alone.
const STROKE_ITERATION_COUNT: usize = 3;
/// For each further iteration, the distance from a label's strokes within which pixels are fitted to it.
/// Each axis has a length of 2.
const RADII: [f64; 11] = [0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.2, 1.5, 1.9, 4.0, 4.0];
/// The weight of a stroke pixel beside the sampled ones. It is low because users mark the centres of
/// typical objects, whose contrast is above the average.
const STROKE_WEIGHT: f64 = 0.1;
/// The largest relative residual of a fitted pixel of the background, and of any other label.
const MAX_RESIDUALS: [f64; 2] = [0.4, 0.9];
/// The lower bound of the contrast, in standard deviations of the background. Without it, the gain
/// would fall until noise became objects wherever there are none.
const MIN_CONTRAST: f64 = 6.0;
/// The model is rejected if it mislabels more than this fraction of any label's strokes.
const MAX_STROKE_ERROR_RATE: f64 = 0.25;
/// The model is rejected if the spreads of two adjacent labels add up to more. Splitting one normal
/// or uniform distribution in two gives about 0.75.
const MAX_TOTAL_SPREAD: f64 = 0.6;
/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
const MAD_TO_SIGMA: f64 = 1.48;

/// Up to three colour channels, with zeros for the others.
type Color = [f64; 3];

/// The fitted model. A relative distance is one in units of the local contrast between a label and
/// the most similar other label.
#[derive(Clone)]
pub(crate) struct IlluminationModel {
    basis: PolynomialBasis,
    /// The coefficients of b, for each channel.
    background: Vec<Vec<f64>>,
    /// The coefficients of ln g.
    log_gain: Vec<f64>,
    min_gain: f64,
    pub(crate) background_label: usize,
    /// cₗ for each label.
    pub(crate) contrasts: Vec<Color>,
    /// The robust standard deviation of each label's pixels from their mean, as a relative distance.
    pub(crate) spreads: Vec<f64>,
    /// The standard deviation of the pixel noise.
    pub(crate) noise: f64,
    /// The standard deviation of the background around b, after the noise is smoothed.
    pub(crate) background_deviation: f64,
}

/// The pixels that the model is fitted to. Those of the strokes come first.
struct Samples {
    /// The label of each stroke pixel.
    stroke_labels: Vec<usize>,
    positions: Vec<[f64; 3]>,
    /// For each channel, the mean around each pixel.
    channels: Vec<Vec<f64>>,
    /// For each term of a polynomial, its value at each pixel.
    basis: Vec<Vec<f64>>,
}

/// The state of each sample during the fit.
struct Assignment {
    labels: Vec<usize>,
    weights: Vec<f64>,
    gains: Vec<f64>,
    /// The relative distance from the label's mean.
    residuals: Vec<f64>,
    /// For each stroke pixel, whether its own label has the nearest mean. The others aren't fitted,
    /// or a corrective stroke would pass for a change in the illumination.
    is_consistent: Vec<bool>,
}

impl IlluminationModel {
    /// Fits the model to `image`, given a sample of each label's `strokes`. Returns `None` if it does
    /// not describe the image, as for most photos.
    pub(crate) fn fit(
        image: &Level,
        strokes: &[Vec<usize>],
        is_missing: Option<&Plane<bool>>,
    ) -> Option<Self> {
        let (lattice, label_count) = (image.lattice, strokes.len());
        (label_count <= MAX_LABEL_COUNT && lattice.pixel_count() >= MIN_PIXEL_COUNT)
            .then_some(())?;
        let mut pixels = strokes.concat();
        let stroke_labels: Vec<usize> =
            (0..label_count).flat_map(|label| vec![label; strokes[label].len()]).collect();
        let model = Self {
            basis: PolynomialBasis::new(lattice),
            background: Vec::new(),
            log_gain: Vec::new(),
            min_gain: 0.0,
            background_label: 0,
            contrasts: Vec::new(),
            spreads: vec![0.1; label_count],
            background_deviation: 0.0,
            noise: estimate_noise(image, &pixels),
        };
        // The strokes alone reject most photos, and show how much smoothing the noise needs.
        let samples = model.read_samples(image, &pixels, &stroke_labels, 1);
        let starts = samples.list_starts(label_count);
        let choose_radius = |start: &Vec<bool>| {
            let mut model = model.clone();
            let assignment = model.fit_strokes(&samples, start)?;
            let min_gap =
                (0..label_count).map(|label| model.find_nearest(label).1).fold(f64::MAX, f64::min);
            let radius = ((5.0 * model.noise / min_gap) as usize).clamp(1, 3);
            (radius > 1 || assignment.agrees_with_strokes()).then_some(radius)
        };
        let radius = starts.iter().filter_map(choose_radius).min()?;

        // The fit runs on one thread, so it must stay a small fraction of the work.
        let sample = lattice.sample_pixels((lattice.pixel_count() / 2048).clamp(3 << 10, 1 << 15));
        pixels.extend(sample.filter(|&pixel| is_missing.is_none_or(|mask| !mask.values[pixel])));
        let samples = model.read_samples(image, &pixels, &stroke_labels, radius);
        let distances = samples.measure_distances();
        let fits = starts
            .iter()
            .filter_map(|start| model.clone().fit_samples(&samples, &distances, start));
        fits.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(model, _)| model)
    }

    /// Fits the model to all `samples`, starting from the stroke pixels that `start` flags. Returns
    /// it with its total relative residual, unless it is rejected.
    fn fit_samples(
        mut self,
        samples: &Samples,
        distances: &[Vec<f64>],
        start: &[bool],
    ) -> Option<(Self, f64)> {
        let mut assignment = self.fit_strokes(samples, start)?;
        for radius in RADII {
            self.select_samples(&mut assignment, |sample, label| {
                distances[label][sample] < radius * radius
            });
            self.update(samples, &mut assignment)?;
        }
        let is_distinct = |label: usize| {
            let spread = |label| MAD_TO_SIGMA * assignment.compute_median_residual(label, false);
            spread(label) + spread(self.find_nearest(label).0) < MAX_TOTAL_SPREAD
        };
        let is_accepted =
            (0..self.spreads.len()).all(is_distinct) && assignment.agrees_with_strokes();
        is_accepted
            .then(|| (self, assignment.residuals.iter().map(|residual| residual.min(1.0)).sum()))
    }

    /// Returns the label whose contrast is most like that of `label`, and their distance.
    pub(crate) fn find_nearest(&self, label: usize) -> (usize, f64) {
        let others = self.contrasts.iter().enumerate().filter(|&(other, _)| other != label);
        let distances =
            others.map(|(other, &color)| (other, measure_distance(color, self.contrasts[label])));
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are at least two labels")
    }

    /// Returns b for `channel` within `tile`.
    pub(crate) fn compute_background(&self, channel: usize, tile: &Cuboid) -> Plane {
        self.basis.evaluate_in_tile(&self.background[channel], tile)
    }

    /// Returns g within `tile`.
    pub(crate) fn compute_gains(&self, tile: &Cuboid) -> Plane {
        let min_gain = self.min_gain as f32;
        self.basis
            .evaluate_in_tile(&self.log_gain, tile)
            .map(|log_gain| to_gain(log_gain, min_gain))
    }

    /// Reads the mean colour within `radius` of each of `pixels`, in its slice.
    fn read_samples(
        &self,
        image: &Level,
        pixels: &[usize],
        stroke_labels: &[usize],
        radius: usize,
    ) -> Samples {
        let lattice = image.lattice;
        let read_channel = |plane: &Plane| {
            let compute_mean = |&pixel: &usize| {
                let window = lattice.find_window(pixel, [0, radius, radius]);
                let count = window[1].len() * window[2].len();
                let rows =
                    lattice.iter_rows(window).map(|row| plane.values[row].iter().sum::<f32>());
                f64::from(rows.sum::<f32>()) / count as f64
            };
            pixels.iter().map(compute_mean).collect()
        };
        let positions: Vec<_> = pixels.iter().map(|&i| self.basis.to_coordinates(i)).collect();
        Samples {
            stroke_labels: stroke_labels.to_vec(),
            channels: image.colors.iter().map(read_channel).collect(),
            basis: self.basis.evaluate_terms(&positions),
            positions,
        }
    }

    /// Fits the model to the stroke pixels, starting from a uniform gain, and labels the others.
    fn fit_strokes(&mut self, samples: &Samples, start: &[bool]) -> Option<Assignment> {
        let count = samples.positions.len();
        let mut assignment = Assignment {
            labels: (0..count)
                .map(|i| samples.stroke_labels.get(i).copied().unwrap_or(0))
                .collect(),
            weights: vec![0.0; count],
            gains: vec![1.0; count],
            residuals: vec![0.0; count],
            is_consistent: start.to_vec(),
        };
        let gain_terms = self.basis.iter_degrees().filter(|&degree| degree <= GAIN_DEGREE);
        self.log_gain = vec![0.0; gain_terms.count()];
        for _ in 0..STROKE_ITERATION_COUNT {
            for (weight, &is_consistent) in
                assignment.weights.iter_mut().zip(&assignment.is_consistent)
            {
                *weight = is_consistent.into();
            }
            self.update(samples, &mut assignment)?;
        }
        Some(assignment)
    }

    /// Chooses the background label, and weights the samples that fit their label and `is_near` it.
    fn select_samples(
        &mut self,
        assignment: &mut Assignment,
        is_near: impl Fn(usize, usize) -> bool,
    ) {
        // The background is the label that says most about b: it is frequent and uniform.
        let compute_precision =
            |label: usize| (self.spreads[label] * self.find_nearest(label).1).recip();
        let precisions: Vec<f64> = (0..self.spreads.len()).map(compute_precision).collect();
        let mut information = vec![0.0; precisions.len()];
        for (i, (weight, &label)) in
            assignment.weights.iter_mut().zip(&assignment.labels).enumerate()
        {
            let fits = assignment.residuals[i]
                < MAX_RESIDUALS[usize::from(label != self.background_label)];
            *weight = match assignment.is_consistent.get(i) {
                Some(&is_consistent) => STROKE_WEIGHT * f64::from(is_consistent),
                None => f64::from(fits && is_near(i, label)),
            };
            information[label] += *weight * precisions[label];
        }
        self.background_label = (0..information.len())
            .max_by(|&a, &b| information[a].total_cmp(&information[b]))
            .unwrap_or(0);
    }

    /// Runs one iteration. Returns `None` if the regression is singular or two labels coincide.
    fn update(&mut self, samples: &Samples, assignment: &mut Assignment) -> Option<()> {
        self.fit_background(samples, assignment)?;
        let mut differences = vec![[0.0; 3]; samples.positions.len()];
        for (channel, (values, coefficients)) in
            samples.channels.iter().zip(&self.background).enumerate()
        {
            let background = samples.evaluate_polynomial(coefficients);
            for ((difference, value), background) in
                differences.iter_mut().zip(values).zip(background)
            {
                difference[channel] = value - background;
            }
        }
        let gaps: Vec<f64> =
            (0..self.contrasts.len()).map(|label| self.find_nearest(label).1).collect();
        gaps.iter().all(|&gap| gap > 1e-3).then_some(())?;
        self.fit_gain(samples, &differences, assignment)?;
        assignment.relabel(samples, &differences, &self.contrasts, &gaps);
        for (label, spread) in self.spreads.iter_mut().enumerate() {
            *spread = (MAD_TO_SIGMA * assignment.compute_median_residual(label, true)).max(0.01);
        }
        let background = (0..differences.len()).filter(|&i| {
            assignment.labels[i] == self.background_label && assignment.weights[i] > 0.0
        });
        let deviation =
            compute_quantile(background.map(|i| measure_distance(differences[i], [0.0; 3])), 0.5);
        self.background_deviation = MAD_TO_SIGMA * deviation;
        self.min_gain =
            (MIN_CONTRAST * self.background_deviation / gaps[self.background_label]).min(1.0);
        Some(())
    }

    /// Fits b and the contrasts, with each sample weighted by the precision of its label.
    fn fit_background(&mut self, samples: &Samples, assignment: &Assignment) -> Option<()> {
        let Assignment { labels, weights, gains, .. } = assignment;
        let indicators: Vec<Vec<f64>> = (0..self.spreads.len())
            .map(|label| {
                let is_object = label != self.background_label;
                labels
                    .iter()
                    .zip(gains)
                    .map(|(&own, &gain)| if own == label && is_object { gain } else { 0.0 })
                    .collect()
            })
            .collect();
        let precisions: Vec<f64> = (labels.iter().zip(weights))
            .map(|(&label, weight)| weight / self.spreads[label].powi(2))
            .collect();
        let penalties = self.iter_penalties(BACKGROUND_PENALTY, weights.iter().sum());
        let columns: Vec<&[f64]> =
            samples.basis.iter().chain(&indicators).map(Vec::as_slice).collect();
        let solution = solve_ridge(&columns, &precisions, penalties, &samples.channels)?;
        let term_count = samples.basis.len();
        self.background =
            solution.column_iter().map(|column| column.as_slice()[..term_count].to_vec()).collect();
        self.contrasts = (term_count..columns.len())
            .map(|row| from_fn(|channel| solution.get((row, channel)).copied().unwrap_or(0.0)))
            .collect();
        Some(())
    }

    /// Takes one Gauss-Newton step on ln g. `differences` are the samples' colours minus b.
    fn fit_gain(
        &mut self,
        samples: &Samples,
        differences: &[Color],
        assignment: &mut Assignment,
    ) -> Option<()> {
        let squared_norms: Vec<f64> =
            self.contrasts.iter().map(|color| compute_dot_product(*color, *color)).collect();
        let max_squared_norm = squared_norms.iter().copied().fold(0.0, f64::max);
        let (mut targets, mut weights, mut squared_error) =
            (samples.evaluate_polynomial(&self.log_gain), assignment.weights.clone(), 1e-6);
        for (i, &label) in assignment.labels.iter().enumerate() {
            let expected = squared_norms[label] * assignment.gains[i];
            weights[i] *= squared_norms[label] / max_squared_norm;
            if weights[i] > 0.0 {
                let error = (compute_dot_product(differences[i], self.contrasts[label]) / expected
                    - 1.0)
                    .clamp(-0.7, 1.0);
                targets[i] += error;
                squared_error += weights[i] * error * error;
            }
        }
        let columns: Vec<&[f64]> =
            samples.basis[..self.log_gain.len()].iter().map(Vec::as_slice).collect();
        let penalties = self.iter_penalties(GAIN_PENALTY, squared_error);
        self.log_gain = solve_ridge(&columns, &weights, penalties, &[targets])?.as_slice().to_vec();
        let log_gains = samples.evaluate_polynomial(&self.log_gain);
        assignment.gains =
            log_gains.iter().map(|&x| to_gain(x as f32, self.min_gain as f32).into()).collect();
        Some(())
    }

    /// Iterates over the ridge penalty of each term. It is proportional to `scale`, because
    /// residuals are correlated in space, and more samples of an image are not more evidence.
    fn iter_penalties(&self, [linear, growth]: [f64; 2], scale: f64) -> impl Iterator<Item = f64> {
        self.basis.iter_degrees().map(move |degree| match degree {
            0 => 0.0,
            degree => (1..degree).fold(scale * linear, |penalty, _| penalty * growth),
        })
    }
}

impl Samples {
    /// Lists the sets of stroke pixels from which to start a fit. A pixel that resembles another
    /// label's median is either under different lighting or part of a correction, so one set has all
    /// pixels, and another has none of those.
    fn list_starts(&self, label_count: usize) -> Vec<Vec<bool>> {
        let read_color = |i: usize| -> Color {
            from_fn(|channel| self.channels.get(channel).map_or(0.0, |values| values[i]))
        };
        let pixels = 0..self.stroke_labels.len();
        let find_median = |label: usize| -> Color {
            let pixels = pixels.clone().filter(|&i| self.stroke_labels[i] == label);
            from_fn(|channel| compute_quantile(pixels.clone().map(|i| read_color(i)[channel]), 0.5))
        };
        let medians: Vec<Color> = (0..label_count).map(find_median).collect();
        let is_consistent = |i: usize| {
            let own = measure_distance(read_color(i), medians[self.stroke_labels[i]]);
            medians.iter().all(|&median| own <= measure_distance(read_color(i), median))
        };
        let mut starts =
            vec![vec![true; pixels.len()], pixels.clone().map(is_consistent).collect()];
        starts.dedup();
        starts
    }

    fn evaluate_polynomial(&self, coefficients: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.positions.len()];
        vectorized(
            #[inline(always)]
            || {
                for (&coefficient, term) in coefficients.iter().zip(&self.basis) {
                    add_scaled(&mut sums, coefficient, term);
                }
            },
        );
        sums
    }

    /// Returns, for each label, about each sample's squared distance from its strokes.
    fn measure_distances(&self) -> Vec<Vec<f64>> {
        let mut distances: Vec<Vec<f64>> = Vec::new();
        let mut strokes = self.positions.iter();
        for run in self.stroke_labels.chunk_by(usize::eq) {
            let strokes: Vec<[f64; 3]> = strokes.by_ref().take(run.len()).copied().collect();
            let mut nearest = vec![f64::MAX; self.positions.len()];
            for stroke in strokes.iter().step_by(run.len().div_ceil(24)) {
                for (nearest, position) in nearest.iter_mut().zip(&self.positions) {
                    let offset = from_fn(|axis| position[axis] - stroke[axis]);
                    *nearest = nearest.min(compute_dot_product(offset, offset));
                }
            }
            distances.push(nearest);
        }
        distances
    }
}

impl Assignment {
    /// Gives each sample outside the strokes the label with the nearest mean.
    fn relabel(
        &mut self,
        samples: &Samples,
        differences: &[Color],
        contrasts: &[Color],
        gaps: &[f64],
    ) {
        for (i, difference) in differences.iter().enumerate() {
            let scale = self.gains[i].recip();
            let measure_squared = |label: usize| {
                let error =
                    from_fn(|channel| difference[channel] * scale - contrasts[label][channel]);
                compute_dot_product(error, error)
            };
            let nearest = (1..contrasts.len()).fold(0, |best, label| {
                if measure_squared(label) < measure_squared(best) { label } else { best }
            });
            if let Some(&label) = samples.stroke_labels.get(i) {
                self.is_consistent[i] = nearest == label;
            } else {
                self.labels[i] = nearest;
            }
            self.residuals[i] = measure_squared(self.labels[i]).sqrt() / gaps[self.labels[i]];
        }
    }

    /// Returns the median residual of `label`, over all its samples or only those that are fitted.
    fn compute_median_residual(&self, label: usize, is_fitted_only: bool) -> f64 {
        let samples = (0..self.labels.len())
            .filter(|&i| self.labels[i] == label && (self.weights[i] > 0.0 || !is_fitted_only));
        compute_quantile(samples.map(|i| self.residuals[i]), 0.5)
    }

    fn agrees_with_strokes(&self) -> bool {
        let strokes: Vec<_> = self.labels.iter().zip(&self.is_consistent).collect();
        strokes.chunk_by(|a, b| a.0 == b.0).all(|pixels| {
            let error_count = pixels.iter().filter(|(_, is_consistent)| !**is_consistent).count();
            error_count as f64 <= MAX_STROKE_ERROR_RATE * pixels.len() as f64
        })
    }
}

#[inline(always)]
fn to_gain(log_gain: f32, min_gain: f32) -> f32 {
    approximate_exp(log_gain.clamp(-3.0, 3.0)).max(min_gain)
}

#[inline(always)]
fn compute_dot_product(a: Color, b: Color) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn measure_distance(a: Color, b: Color) -> f64 {
    let difference = from_fn(|channel| a[channel] - b[channel]);
    compute_dot_product(difference, difference).sqrt()
}

/// Returns the σ of white noise, from the median colour difference between each of `pixels` and
/// the next.
fn estimate_noise(image: &Level, pixels: &[usize]) -> f64 {
    let last = image.lattice.pixel_count() - 1;
    let read_color = |pixel: usize| -> Color {
        from_fn(|channel| image.colors.get(channel).map_or(0.0, |plane| plane.values[pixel].into()))
    };
    let differences =
        pixels.iter().map(|&i| measure_distance(read_color(i), read_color(last.min(i + 1))));
    compute_quantile(differences, 0.5) * MAD_TO_SIGMA / 2f64.sqrt()
}
