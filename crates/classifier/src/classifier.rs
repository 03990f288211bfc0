//! The classifier: a feature pipeline, a model that scores each class, and a calibrated readout.

use std::collections::BTreeMap;

use ceilnet_array::{Array, format_shape};
use ceilnet_compute::{Cancelled, try_parallel_map};
use ceilnet_table::{FeatureKind, Schema};
use serde::{Deserialize, Serialize};

use crate::model::{Features, FittedModel, Memory, Model};
use crate::rbf::Kernel;
use crate::readout::{OrdinalModel, argmax, softmax};
use crate::scaler::check_finite;
use crate::training_set::list_weighted_samples;
use crate::{BLOCK_SIZE, ClassOrder, Error, LabelKind, Labels, MAX_CLASSES, Matrix, ModelHeader};

/// nalgebra rounds a product of fewer columns differently, so shorter blocks are padded.
const MIN_BLOCK_SIZE: usize = 9;

/// The model that scores the classes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClassifierRule {
    /// An RBF network fitted by ridge regression: a dense associative memory with label neurons.
    #[default]
    Prototypes,
    /// A probabilistic PCA model per class, whose negative log-likelihood is the energy of a
    /// pairwise network.
    Projection,
}

/// The options of [`Classifier::learn`]. Start from `Settings::default()`, and use the `with_*`
/// methods.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The model to train.
    pub rule: ClassifierRule,
    /// Whether the classes are ordered. Ordered classes are the levels of one ceiling neuron.
    pub order: ClassOrder,
    /// The feature names, or none. They are stored, and have no effect on training.
    pub feature_names: Vec<String>,
    /// The seed that shuffles the samples, which decides the initial prototypes and every
    /// subsample.
    pub seed: u64,
    /// The schema of the table that the samples were encoded from. Without one, every feature is
    /// numeric.
    pub schema: Option<Schema>,
    /// One non-negative weight per sample. Without them, every sample has the weight 1.
    pub sample_weights: Option<Vec<f64>>,
    /// Text that a front end stores in the classifier. It has no effect on training.
    pub metadata: BTreeMap<String, String>,
    /// Whether numeric samples are always described by their principal components, as images are.
    /// That is faster than the input layer for tables, and less accurate on most tables.
    pub uses_pca: bool,
}

impl Settings {
    /// Sets the model to train.
    #[must_use]
    pub fn with_rule(self, rule: ClassifierRule) -> Self {
        Self { rule, ..self }
    }

    /// Sets whether and how the classes are ordered.
    #[must_use]
    pub fn with_order(self, order: ClassOrder) -> Self {
        Self { order, ..self }
    }

    /// Sets the feature names to store in the classifier.
    #[must_use]
    pub fn with_feature_names(self, feature_names: Vec<String>) -> Self {
        Self { feature_names, ..self }
    }

    /// Sets the seed that shuffles the samples.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the schema, which tells the categorical features from the numeric ones.
    #[must_use]
    pub fn with_schema(self, schema: Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Sets the weight of each sample. A sample of weight 0 is left out, but its class stays.
    #[must_use]
    pub fn with_sample_weights(self, sample_weights: Vec<f64>) -> Self {
        Self { sample_weights: Some(sample_weights), ..self }
    }

    /// Sets whether numeric samples are always described by their principal components.
    #[must_use]
    pub fn with_pca(self, uses_pca: bool) -> Self {
        Self { uses_pca, ..self }
    }

    /// Sets the text to store in the classifier.
    #[must_use]
    pub fn with_metadata(self, metadata: BTreeMap<String, String>) -> Self {
        Self { metadata, ..self }
    }
}

/// A trained classifier.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    pub(crate) header: ModelHeader,
    pub(crate) model: Model,
    /// The ordinal model's order, as indices into all classes.
    class_order: Option<Vec<usize>>,
}

/// The result of [`Classifier::classify`].
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// The predicted class of each sample, as an index into [`Classifier::classes`].
    pub classes: Vec<usize>,
    /// The class probabilities, as a row-major (samples, classes) matrix.
    pub probabilities: Vec<f32>,
}

impl Predictions {
    /// Returns the probability of the predicted class of the sample with index `sample`.
    pub fn confidence(&self, sample: usize) -> f32 {
        self.probabilities
            [sample * (self.probabilities.len() / self.classes.len()) + self.classes[sample]]
    }
}

impl Classifier {
    /// Trains a classifier on `samples` of shape (samples, features, ...), where NaN marks a
    /// missing value. The result doesn't depend on the thread count.
    ///
    /// # Errors
    /// If `samples` is empty or has a magnitude above 1e100, `labels` doesn't have one label per
    /// sample and from 2 to [`MAX_CLASSES`] classes, an explicit order doesn't name each class
    /// once, the weights or the schema don't match `samples`, or the work is cancelled.
    pub fn learn(samples: &Array<'_>, labels: &Labels, settings: &Settings) -> Result<Self, Error> {
        let sample_count = check_samples(samples)?;
        check_labels(labels, sample_count)?;
        let kinds =
            list_feature_kinds(settings.schema.as_ref(), samples.values().len() / sample_count)?;
        let weighted_samples =
            list_weighted_samples(settings.sample_weights.as_deref(), sample_count)?;
        let known_order = settings.order.resolve_indices(&labels.classes)?;
        let is_ordered = settings.order != ClassOrder::Unordered;
        let infers_order = is_ordered && known_order.is_none();
        let FittedModel { model, mut held_out, class_weights, inferred_order } =
            Model::fit(samples, labels, weighted_samples, &kinds, settings, infers_order)?;
        // Stacking has already calibrated the scores.
        let beta = if model.ensemble.is_some() { 1.0 } else { held_out.fit_beta() };
        let mut ordinal_model = None;
        if is_ordered {
            let trained = list_trained_classes(&class_weights);
            let order = inferred_order.unwrap_or_else(|| {
                known_order
                    .iter()
                    .flatten()
                    .filter_map(|class| trained.binary_search(class).ok())
                    .collect()
            });
            if !model.scores_probabilities() {
                held_out.scores = apply_softmax(&held_out.scores, beta);
            }
            ordinal_model = Some(OrdinalModel::fit(&held_out, order)?);
        }
        let (kernel, gamma) = match &model.memory {
            Memory::Prototypes(network) => (network.kernel, network.gamma),
            Memory::Pairwise(network) => (network.kernel, network.gamma),
            Memory::Projection(_) => (Kernel::default(), 0.0),
        };
        let (edges, neurons) = match &model.features {
            Features::Pca(pipeline) => (pipeline.image.as_ref().map(|(edges, _)| *edges), None),
            Features::Table(encoder) => (None, Some(encoder.neurons.clone())),
        };
        let header = ModelHeader {
            rule: settings.rule,
            classes: labels.classes.clone(),
            label_kind: labels.kind,
            shape: samples.shape()[1..].to_vec(),
            feature_names: settings.feature_names.clone(),
            sample_count,
            edges,
            gamma,
            beta,
            ordinal_model,
            schema: settings.schema.clone(),
            metadata: settings.metadata.clone(),
            seed: settings.seed,
            class_weights: Some(class_weights),
            kernel,
            neurons,
            prototype_counts: match &model.memory {
                Memory::Pairwise(network) => Some(network.prototype_counts.clone()),
                _ => None,
            },
            stacking: model.ensemble.as_ref().map(|ensemble| ensemble.stacking.clone()),
        };
        Ok(Self::new(header, model))
    }

    pub(crate) fn new(header: ModelHeader, model: Model) -> Self {
        let trained = header.list_trained_classes();
        let order = header.ordinal_model.as_ref().map(|ordinal_model| &ordinal_model.order);
        let class_order = order.map(|order| order.iter().map(|&index| trained[index]).collect());
        Self { header, model, class_order }
    }

    /// Predicts the class and the class probabilities of each of `samples`, in parallel. No
    /// prediction depends on the other samples.
    ///
    /// # Errors
    /// If the features of `samples` differ in shape from the training samples', a magnitude is
    /// above 1e100, or the work is cancelled.
    pub fn classify(&self, samples: &Array<'_>) -> Result<Predictions, Error> {
        let class_count = self.classes().len();
        let blocks = self.map_blocks(samples, |block, sample_count| {
            let probabilities = self.compute_probabilities(samples, block)?;
            let probabilities = probabilities.as_slice()[..sample_count * class_count].to_vec();
            let classes = probabilities.chunks(class_count).map(|row| self.select_class(row));
            Ok((classes.collect(), probabilities))
        })?;
        let (classes, probabilities): (Vec<Vec<_>>, Vec<Vec<_>>) = blocks.into_iter().unzip();
        Ok(Predictions { classes: classes.concat(), probabilities: probabilities.concat() })
    }

    /// Returns the values of `samples` in row-major order, with each NaN replaced: a number by its
    /// conditional mean under probabilistic PCA, and a category by the most frequent one.
    ///
    /// # Errors
    /// As for [`classify`](Self::classify).
    pub fn impute(&self, samples: &Array<'_>) -> Result<Vec<f64>, Error> {
        // Only the last block is padded, and `zip` drops its padding.
        let blocks = self.map_blocks(samples, |block, _| self.model.impute(samples, block))?;
        let pairs = samples.to_f64().into_iter().zip(blocks.into_iter().flatten());
        Ok(pairs.map(|(input, estimate)| if input.is_nan() { estimate } else { input }).collect())
    }

    /// Returns the class names.
    pub fn classes(&self) -> &[String] {
        &self.header.classes
    }

    /// Returns the type of the training labels.
    pub fn label_kind(&self) -> LabelKind {
        self.header.label_kind
    }

    /// Returns the class indices from lowest to highest rank, if the classes are ordered. A class
    /// whose samples all had the weight 0 has no rank.
    pub fn class_order(&self) -> Option<&[usize]> {
        self.class_order.as_deref()
    }

    /// Returns the model that scores the classes.
    pub fn rule(&self) -> ClassifierRule {
        self.header.rule
    }

    /// Returns the shape of one sample.
    pub fn sample_shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Returns the feature names, which may be empty.
    pub fn feature_names(&self) -> &[String] {
        &self.header.feature_names
    }

    /// Returns the schema of the training table, if the settings had one.
    pub fn schema(&self) -> Option<&Schema> {
        self.header.schema.as_ref()
    }

    /// Returns the text that the settings had.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.header.metadata
    }

    /// Returns the training seed, or 0 for a model of format 1.
    pub fn seed(&self) -> u64 {
        self.header.seed
    }

    /// Returns the number of training samples.
    pub fn sample_count(&self) -> usize {
        self.header.sample_count
    }

    /// Returns whether samples are treated as images, and described by gradient histograms.
    pub fn uses_edge_features(&self) -> bool {
        self.header.edges.is_some()
    }

    /// Returns the most probable class. Format 1, which has no class weights, predicts the median
    /// of ordered classes instead.
    fn select_class(&self, probabilities: &[f32]) -> usize {
        match (&self.header.ordinal_model, &self.header.class_weights) {
            (Some(ordinal_model), None) => ordinal_model.find_median_class(probabilities),
            _ => argmax(probabilities),
        }
    }

    /// Returns the probabilities of the selected samples, as a (classes, samples) matrix.
    fn compute_probabilities(
        &self,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Matrix, Cancelled> {
        let probabilities =
            self.calibrate_scores(self.model.compute_scores(samples, sample_indices)?);
        let probabilities = self.marginalise_missing(probabilities, samples, sample_indices)?;
        let Some(class_weights) = &self.header.class_weights else { return Ok(probabilities) };
        let trained = list_trained_classes(class_weights);
        let mut weighted = Matrix::zeros(class_weights.len(), sample_indices.len());
        let inputs = probabilities.as_slice().chunks(trained.len());
        for (output, input) in weighted.as_mut_slice().chunks_mut(class_weights.len()).zip(inputs) {
            // Double precision keeps a tiny weight times a tiny probability from underflowing.
            let products = trained.iter().zip(input).map(|(&class, &probability)| {
                f64::from(class_weights[class]) * f64::from(probability.max(f32::MIN_POSITIVE))
            });
            let total: f64 = products.clone().sum();
            trained.iter().zip(products).for_each(|(&class, x)| output[class] = (x / total) as f32);
        }
        Ok(weighted)
    }

    /// Converts (trained classes, samples) `scores` to probabilities.
    fn calibrate_scores(&self, mut scores: Matrix) -> Matrix {
        let ModelHeader { beta, ordinal_model, .. } = &self.header;
        let Some(ordinal_model) = ordinal_model else { return apply_softmax(&scores, *beta) };
        if !self.model.scores_probabilities() {
            scores = apply_softmax(&scores, *beta);
        }
        map_columns(&scores, |scores, output| ordinal_model.compute_probabilities(scores, output))
    }

    /// Corrects `probabilities` for the uncertainty of missing values. With few features, they
    /// become the mean over several imputations. Many features predict each other well until most
    /// are missing, so there the uniform distribution is mixed in, with the fourth power of the
    /// missing fraction as its weight.
    fn marginalise_missing(
        &self,
        mut probabilities: Matrix,
        samples: &Array<'_>,
        sample_indices: &[usize],
    ) -> Result<Matrix, Cancelled> {
        let missing_fractions = self.model.compute_imputed_fractions(samples, sample_indices);
        if missing_fractions.iter().all(|&fraction| fraction == 0.0) {
            return Ok(probabilities);
        }
        let draws = self.model.score_imputations(samples, sample_indices)?;
        let uniform = || probabilities.map(|_| (probabilities.nrows() as f32).recip());
        let mean = draws
            .iter()
            .map(|draw| self.calibrate_scores(draw.clone()) / draws.len() as f32)
            .reduce(|a, b| a + b)
            .unwrap_or_else(uniform);
        for ((mut column, mean_column), fraction) in
            probabilities.column_iter_mut().zip(mean.column_iter()).zip(missing_fractions)
        {
            let weight = if draws.is_empty() {
                fraction * fraction * fraction * fraction
            } else {
                fraction.ceil()
            };
            column.axpy(weight, &mean_column, 1.0 - weight);
        }
        Ok(probabilities)
    }

    /// Validates `samples`, and calls `work` with the sample indices of each padded block and the
    /// number of indices that are not padding.
    fn map_blocks<T: Send>(
        &self,
        samples: &Array<'_>,
        work: impl Fn(&[usize], usize) -> Result<T, Cancelled> + Sync,
    ) -> Result<Vec<T>, Error> {
        let (sample_count, feature_count) =
            (check_samples(samples)?, self.sample_shape().iter().product::<usize>());
        let squeeze = |shape: &[usize]| {
            shape.iter().copied().filter(|&length| length > 1).collect::<Vec<_>>()
        };
        let (found, expected) = (squeeze(&samples.shape()[1..]), squeeze(self.sample_shape()));
        if samples.values().len() != sample_count * feature_count
            || (found.len().min(expected.len()) > 1 && found != expected)
        {
            let format_lengths = |shape: &[usize]| {
                shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
            };
            return Err(Error::FeatureMismatch {
                found: format_lengths(&samples.shape()[1..]),
                expected: format_lengths(self.sample_shape()),
            });
        }
        Ok(try_parallel_map(
            (0..sample_count).step_by(BLOCK_SIZE),
            BLOCK_SIZE * (500 + 10 * feature_count),
            |first| {
                let size = BLOCK_SIZE.min(sample_count - first);
                work(
                    &(0..size.max(MIN_BLOCK_SIZE))
                        .map(|i| first + i.min(size - 1))
                        .collect::<Vec<_>>(),
                    size,
                )
            },
        )?)
    }
}

/// Applies `convert` to each column of `matrix` and the same column of the result.
fn map_columns(matrix: &Matrix, convert: impl Fn(&[f32], &mut [f32])) -> Matrix {
    let (mut result, height) = (matrix.clone(), matrix.nrows());
    let columns = matrix.as_slice().chunks(height).zip(result.as_mut_slice().chunks_mut(height));
    columns.for_each(|(input, output)| convert(input, output));
    result
}

fn apply_softmax(scores: &Matrix, beta: f32) -> Matrix {
    map_columns(scores, |scores, probabilities| softmax(scores, beta, probabilities))
}

/// Returns the indices of the classes that the model scores: those with a positive weight.
pub(crate) fn list_trained_classes(class_weights: &[f32]) -> Vec<usize> {
    (0..class_weights.len()).filter(|&class| class_weights[class] > 0.0).collect()
}

fn list_feature_kinds(
    schema: Option<&Schema>,
    feature_count: usize,
) -> Result<Vec<FeatureKind>, Error> {
    let kinds =
        schema.map_or_else(|| vec![FeatureKind::Numeric; feature_count], Schema::feature_kinds);
    if kinds.len() == feature_count {
        Ok(kinds)
    } else {
        Err(Error::SchemaMismatch { schema: kinds.len(), samples: feature_count })
    }
}

/// Validates the shape and the values of `samples`, and returns the number of samples.
fn check_samples(samples: &Array<'_>) -> Result<usize, Error> {
    match *samples.shape() {
        [sample_count, _, ..] if !samples.values().is_empty() => {
            check_finite(samples, samples.values().len() / sample_count).map(|()| sample_count)
        }
        _ => Err(Error::InvalidShape(format_shape(samples.shape()))),
    }
}

fn check_labels(Labels { classes, indices, .. }: &Labels, samples: usize) -> Result<(), Error> {
    // The last entry stands for every index that is out of range.
    let mut is_used = vec![false; classes.len() + 1];
    indices.iter().for_each(|&index| is_used[index.min(classes.len())] = true);
    match &classes[..] {
        _ if indices.len() != samples => Err(Error::LabelCount { labels: indices.len(), samples }),
        _ if is_used.iter().position(|&used| !used) != Some(classes.len()) => {
            Err(Error::InvalidLabelIndices)
        }
        [only] => Err(Error::OneClass(only.clone())),
        _ if classes.len() > MAX_CLASSES => Err(Error::TooManyClasses(classes.len())),
        _ => Ok(()),
    }
}
