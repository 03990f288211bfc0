//! The input layer for tables, which turns each feature into the level of a neuron.
//!
//! A numeric feature drives a ceiling neuron whose thresholds are the feature's quantiles, and a
//! binary neuron if it has missing values. A categorical feature selects a level by its index.
//! Each level outputs one value to one coordinate, and the RBF network measures distances in these
//! coordinates.

use std::ops::Range;

use ceilnet_array::{Array, Sample, with_values};
use ceilnet_compute::{Cancelled, parallel_map, try_parallel_map};
use ceilnet_table::FeatureKind;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::features::FeaturePipeline;
use crate::scaler::RobustScaler;
use crate::{BLOCK_SIZE, Matrix};

/// The maximum number of levels of a ceiling neuron.
const MAX_CEILING_LEVELS: usize = 256;
/// The maximum number of samples from which quantiles are estimated.
const MAX_QUANTILE_SAMPLES: usize = 1 << 16;
/// The number of a feature's most frequent categories that get a one-hot coordinate.
const MAX_ONE_HOT_CATEGORIES: usize = 32;
/// Two categories are then as far apart as values that differ by two standard deviations.
const ONE_HOT_OUTPUT: f32 = std::f32::consts::SQRT_2;

/// The level of each neuron in each sample, as a (samples, neurons) matrix.
pub(crate) type Levels = DMatrix<u32>;

/// How a neuron's level follows from its feature's value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NeuronKind {
    /// The number of thresholds below the value, after imputation.
    Ceiling,
    /// 1 if the value is missing, and otherwise 0.
    Missing,
    /// The category's index. The last level stands for a missing or unknown category.
    Category,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputNeuron {
    pub(crate) kind: NeuronKind,
    pub(crate) feature: usize,
    /// The indices of its levels in the lists that have one entry per level of every neuron.
    pub(crate) levels: Range<usize>,
}

/// The parameters of one level of a neuron.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Level {
    /// For a ceiling neuron, the threshold between this level and the one below.
    pub(crate) threshold: f64,
    /// The coordinate that `output` is added to.
    pub(crate) coordinate: usize,
    pub(crate) output: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableEncoder {
    pub(crate) neurons: Vec<InputNeuron>,
    pub(crate) levels: Vec<Level>,
    pub(crate) coordinate_count: usize,
    /// The scaler and PCA of the numeric features, if there are any.
    pub(crate) imputer: Option<FeaturePipeline>,
    /// Each feature's median or most frequent category.
    pub(crate) typical_values: Vec<f64>,
}

impl TableEncoder {
    /// Fits an encoder to the samples with `shuffled_indices`.
    pub(crate) fn fit(
        samples: &Array<'_>,
        shuffled_indices: &[usize],
        kinds: &[FeatureKind],
    ) -> Result<Self, Cancelled> {
        let numeric_features: Vec<usize> =
            (0..kinds.len()).filter(|&feature| kinds[feature] == FeatureKind::Numeric).collect();
        let subsample = &shuffled_indices[..shuffled_indices.len().min(MAX_QUANTILE_SAMPLES)];
        let imputer = select_features(samples, subsample, &numeric_features).map(|numeric| {
            let indices: Vec<usize> = (0..subsample.len()).collect();
            FeaturePipeline::fit(RobustScaler::fit(&numeric, &indices)?.0, &numeric, &indices)
        });
        let imputer = imputer.transpose()?;
        // A column is read fastest in storage order.
        let mut is_selected = vec![false; samples.shape()[0]];
        subsample.iter().for_each(|&sample| is_selected[sample] = true);
        let sorted_indices: Vec<usize> =
            (0..is_selected.len()).filter(|&i| is_selected[i]).collect();
        let fit_feature = |(feature, kind): (usize, &FeatureKind)| {
            let column = read_values(samples, &sorted_indices, feature..feature + 1);
            Ok::<_, Cancelled>(match *kind {
                FeatureKind::Numeric => {
                    let scaler = &imputer.as_ref().expect("a feature is numeric").scaler;
                    let index = numeric_features.partition_point(|&other| other < feature);
                    let known: Vec<f64> =
                        column.as_slice().iter().copied().filter(|x| !x.is_nan()).collect();
                    let indicator = Level { output: 1.0, ..Level::default() };
                    let missing = (known.len() < column.len())
                        .then(|| (NeuronKind::Missing, vec![Level::default(), indicator]));
                    let levels = fit_ceiling_levels(known, |value| scaler.scale(index, value));
                    let neurons = [(NeuronKind::Ceiling, levels)].into_iter().chain(missing);
                    (scaler.medians[index], neurons.collect())
                }
                FeatureKind::Categorical(count) => {
                    let (mode, levels) = fit_category_levels(column.as_slice(), count);
                    (mode as f64, vec![(NeuronKind::Category, levels)])
                }
            })
        };
        let features =
            try_parallel_map(kinds.iter().enumerate(), 30 * subsample.len(), fit_feature)?;

        let (mut neurons, mut levels, mut typical_values) = (Vec::new(), Vec::new(), Vec::new());
        let mut coordinate_count = 0;
        for (feature, (typical_value, feature_neurons)) in features.into_iter().enumerate() {
            typical_values.push(typical_value);
            for (kind, neuron_levels) in feature_neurons {
                let range = levels.len()..levels.len() + neuron_levels.len();
                neurons.push(InputNeuron { kind, feature, levels: range });
                let first_coordinate = coordinate_count;
                for level in neuron_levels {
                    let coordinate = first_coordinate + level.coordinate;
                    coordinate_count = coordinate_count.max(coordinate + 1);
                    levels.push(Level { coordinate, ..level });
                }
            }
        }
        Ok(Self { neurons, levels, coordinate_count, imputer, typical_values })
    }

    /// Returns the levels of the selected samples, in parallel blocks.
    pub(crate) fn encode_all(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Levels, Cancelled> {
        let ns_per_block = 20 * BLOCK_SIZE * self.neurons.len();
        let blocks = try_parallel_map(sample_indices.chunks(BLOCK_SIZE), ns_per_block, |block| {
            self.encode(samples, block)
        })?;
        let (sample_count, neuron_count) = (sample_indices.len(), self.neurons.len());
        let mut levels = vec![0; sample_count * neuron_count];
        parallel_map(
            levels.chunks_mut(sample_count).enumerate(),
            sample_count,
            |(neuron, levels)| {
                for (levels, block) in levels.chunks_mut(BLOCK_SIZE).zip(&blocks) {
                    levels.copy_from_slice(block.column(neuron).as_slice());
                }
            },
        );
        Ok(Levels::from_vec(sample_count, neuron_count, levels))
    }

    /// Returns the levels of the selected samples.
    pub(crate) fn encode(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Levels, Cancelled> {
        let values = self.read_samples(samples, sample_indices);
        let imputed = self.impute_numeric_values(samples, sample_indices, &values)?;
        Ok(self.compute_levels(&values, &imputed))
    }

    /// Returns the levels of the selected samples under each draw of their missing numeric values.
    pub(crate) fn sample_imputations(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Vec<Levels>, Cancelled> {
        let values = self.read_samples(samples, sample_indices);
        let Some((imputer, numeric)) = self.select_imputer_input(samples, sample_indices, &values)
        else {
            return Ok(Vec::new());
        };
        let draws = imputer.sample_imputations(&numeric, &Vec::from_iter(0..values.nrows()))?;
        let encode_draw =
            |draw| self.compute_levels(&values, &self.replace_missing_values(&values, draw));
        Ok(draws.iter().map(encode_draw).collect())
    }

    /// Returns the selected samples in row-major order, with each missing number replaced by its
    /// conditional mean, and each missing category by the most frequent one.
    pub(crate) fn impute(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Vec<f64>, Cancelled> {
        let values = self.read_samples(samples, sample_indices);
        let imputed = self.impute_numeric_values(samples, sample_indices, &values)?.transpose();
        let pairs = imputed.iter().zip(self.typical_values.iter().cycle());
        Ok(pairs.map(|(&value, &typical)| if value.is_nan() { typical } else { value }).collect())
    }

    /// Returns each selected sample's fraction of numeric features that are missing although they
    /// never were in training.
    pub(crate) fn compute_unexpected_missing_fractions(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Vec<f32> {
        let values = self.read_samples(samples, sample_indices);
        let mut fractions = vec![0.0; sample_indices.len()];
        for neurons in self.neurons.chunk_by(|a, b| a.feature == b.feature) {
            if let [InputNeuron { kind: NeuronKind::Ceiling, feature, .. }] = *neurons {
                for (fraction, value) in fractions.iter_mut().zip(&values.column(feature)) {
                    *fraction += f32::from(value.is_nan());
                }
            }
        }
        fractions.into_iter().map(|count| count / values.ncols() as f32).collect()
    }

    /// Returns the coordinates of samples with `levels`, one column per sample.
    pub(crate) fn compute_coordinates(&self, levels: &Levels) -> Matrix {
        let mut coordinates = vec![0.0; self.coordinate_count * levels.nrows()];
        let blocks = coordinates.chunks_mut(BLOCK_SIZE * self.coordinate_count);
        parallel_map(
            blocks.enumerate(),
            2 * BLOCK_SIZE * self.neurons.len(),
            |(block_index, block)| {
                for (neuron, indices) in
                    self.neurons.iter().zip(levels.as_slice().chunks(levels.nrows()))
                {
                    let samples = block.chunks_mut(self.coordinate_count);
                    for (sample, &index) in samples.zip(&indices[block_index * BLOCK_SIZE..]) {
                        let level = &self.levels[neuron.levels.start + index as usize];
                        sample[level.coordinate] += level.output;
                    }
                }
            },
        );
        Matrix::from_vec(self.coordinate_count, levels.nrows(), coordinates)
    }

    /// Multiplies each coordinate by its factor in `scales`.
    pub(crate) fn scale_coordinates(&mut self, scales: &[f32]) {
        self.levels.iter_mut().for_each(|level| level.output *= scales[level.coordinate]);
    }

    fn read_samples(&self, samples: &Array<'_>, sample_indices: &[usize]) -> DMatrix<f64> {
        read_values(samples, sample_indices, 0..self.typical_values.len())
    }

    fn compute_levels(&self, values: &DMatrix<f64>, imputed: &DMatrix<f64>) -> Levels {
        let mut indices = Vec::with_capacity(values.nrows() * self.neurons.len());
        for InputNeuron { kind, feature, levels } in &self.neurons {
            let upper_levels = &self.levels[levels.start + 1..levels.end];
            let source = if *kind == NeuronKind::Ceiling { imputed } else { values };
            indices.extend(source.column(*feature).as_slice().iter().map(|&value| match kind {
                NeuronKind::Ceiling => {
                    upper_levels.partition_point(|level| level.threshold < value)
                }
                NeuronKind::Missing => usize::from(value.is_nan()),
                NeuronKind::Category => get_category_level(value, upper_levels.len()),
            }
                as u32));
        }
        Levels::from_vec(values.nrows(), self.neurons.len(), indices)
    }

    /// Returns the `values` of the selected samples, with each missing number imputed.
    fn impute_numeric_values(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
        values: &DMatrix<f64>,
    ) -> Result<DMatrix<f64>, Cancelled> {
        let Some((imputer, numeric)) = self.select_imputer_input(samples, sample_indices, values)
        else {
            return Ok(values.clone());
        };
        let scaled = imputer.scale_and_impute(&numeric, &Vec::from_iter(0..values.nrows()))?;
        Ok(self.replace_missing_values(values, &scaled))
    }

    /// Returns `values` with each missing number taken from `scaled`, which the imputer computed.
    fn replace_missing_values(&self, values: &DMatrix<f64>, scaled: &Matrix) -> DMatrix<f64> {
        let (mut imputed, imputer) = (values.clone(), self.imputer.as_ref());
        let scaler = &imputer.expect("the imputer computed `scaled`").scaler;
        for (index, feature) in self.list_numeric_features().into_iter().enumerate() {
            for (sample, value) in imputed.column_mut(feature).iter_mut().enumerate() {
                if value.is_nan() {
                    *value = scaler.unscale(index, scaled[(index, sample)]);
                }
            }
        }
        imputed
    }

    /// Returns the imputer and the numeric features of the selected samples, unless none of those is
    /// missing in their `values`.
    fn select_imputer_input(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
        values: &DMatrix<f64>,
    ) -> Option<(&FeaturePipeline, Array<'static>)> {
        let features = self.list_numeric_features();
        features
            .iter()
            .find(|&&feature| values.column(feature).as_slice().iter().any(|x| x.is_nan()))?;
        self.imputer.as_ref().zip(select_features(samples, sample_indices, &features))
    }

    pub(crate) fn list_numeric_features(&self) -> Vec<usize> {
        let ceiling_neurons =
            self.neurons.iter().filter(|neuron| neuron.kind == NeuronKind::Ceiling);
        ceiling_neurons.map(|neuron| neuron.feature).collect()
    }
}

/// Returns `features` of the selected samples, as a (samples, features) matrix.
fn read_values(
    samples: &Array<'_>,
    sample_indices: &[usize],
    features: Range<usize>,
) -> DMatrix<f64> {
    let feature_count = samples.values().len() / samples.shape()[0];
    let mut entries = Vec::with_capacity(sample_indices.len() * features.len());
    with_values!(samples.values(), values => for feature in features.clone() {
        entries.extend(sample_indices.iter().map(|sample| values[sample * feature_count + feature].to_f64()));
    });
    DMatrix::from_vec(sample_indices.len(), features.len(), entries)
}

/// Returns `features` of the selected samples, if there are any.
fn select_features(
    samples: &Array<'_>,
    sample_indices: &[usize],
    features: &[usize],
) -> Option<Array<'static>> {
    (!features.is_empty()).then(|| {
        let feature_count = samples.values().len() / samples.shape()[0];
        let mut entries = vec![0.0; sample_indices.len() * features.len()];
        let blocks = entries.chunks_mut(BLOCK_SIZE * features.len()).zip(sample_indices.chunks(BLOCK_SIZE));
        parallel_map(blocks, 3 * BLOCK_SIZE * features.len(), |(block, indices)| {
            for (row, sample) in block.chunks_mut(features.len()).zip(indices) {
                with_values!(samples.values(), values => for (entry, feature) in row.iter_mut().zip(features) {
                    *entry = values[sample * feature_count + feature].to_f64();
                });
            }
        });
        Array::new(&[sample_indices.len(), features.len()], entries).expect("one value per sample and feature")
    })
}

/// Returns `value` if it is the index of a category, and otherwise `category_count`.
fn get_category_level(value: f64, category_count: usize) -> usize {
    if value >= 0.0 { category_count.min(value as usize) } else { category_count }
}

/// Divides `values` into levels of nearly equal size, without separating equal values. A level's
/// output is the mean of its scaled value and its rank, with the rank brought to the same variance.
fn fit_ceiling_levels(mut values: Vec<f64>, scale: impl Fn(f64) -> f64) -> Vec<Level> {
    values.sort_unstable_by(f64::total_cmp);
    let runs: Vec<usize> = values.chunk_by(|a, b| a == b).map(<[f64]>::len).collect();
    // A run of equal values that fills a level gets one to itself.
    let split = |min_size: usize| {
        let (mut ranges, mut start, mut end) = (Vec::new(), 0, 0);
        for &run in &runs {
            if run >= min_size && end > start {
                ranges.push(std::mem::replace(&mut start, end)..end);
            }
            end += run;
            if end - start >= min_size || end == values.len() {
                ranges.push(std::mem::replace(&mut start, end)..end);
            }
        }
        ranges
    };
    // The level size grows until the levels are few enough.
    let mut sizes = std::iter::successors(Some(1), |size| Some(size + 1 + size / 4));
    let ranges = sizes
        .find_map(|size| Some(split(size)).filter(|ranges| ranges.len() <= MAX_CEILING_LEVELS))
        .expect("one level holds all values");
    if ranges.len() < 2 {
        return vec![Level::default()];
    }
    let count = values.len() as f64;
    let centre = |compute: &dyn Fn(&Range<usize>) -> f64| {
        let outputs: Vec<f64> = ranges.iter().map(compute).collect();
        let average = |transform: &dyn Fn(f64) -> f64| {
            ranges
                .iter()
                .zip(&outputs)
                .map(|(range, &x)| range.len() as f64 * transform(x))
                .sum::<f64>()
                / count
        };
        let mean = average(&|x| x);
        let deviation = average(&|x| (x - mean) * (x - mean)).sqrt();
        (outputs.iter().map(|x| x - mean).collect::<Vec<_>>(), deviation)
    };
    let (scaled, deviation) = centre(&|range| scale(values[range.start.midpoint(range.end)]));
    let (ranks, rank_deviation) = centre(&|range| (range.start + range.end) as f64);
    let to_level = |((range, scaled), rank): ((&Range<usize>, f64), f64)| Level {
        threshold: values[range.start.saturating_sub(1)].midpoint(values[range.start]),
        coordinate: 0,
        output: scaled.midpoint(rank * deviation / rank_deviation) as f32,
    };
    ranges.iter().zip(scaled).zip(ranks).map(to_level).collect()
}

/// Returns the most frequent category, and the levels of a categorical feature with `values`.
fn fit_category_levels(values: &[f64], category_count: usize) -> (usize, Vec<Level>) {
    let mut counts = vec![0usize; category_count + 1];
    values.iter().for_each(|&value| counts[get_category_level(value, category_count)] += 1);
    let mut order: Vec<usize> = (0..=category_count).filter(|&level| counts[level] > 0).collect();
    order.sort_by_key(|&level| std::cmp::Reverse(counts[level]));
    let mut levels = vec![Level::default(); category_count + 1];
    for (coordinate, &level) in order.iter().take(MAX_ONE_HOT_CATEGORIES).enumerate() {
        levels[level] = Level { coordinate, output: ONE_HOT_OUTPUT, ..Level::default() };
    }
    (order.into_iter().find(|&level| level < category_count).unwrap_or(0), levels)
}
