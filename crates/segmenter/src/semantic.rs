//! Trainable segmentation: a pixel classifier on colour and texture features, which is fitted to
//! the strokes on one image and applied to others.
//!
//! Fitting uses one round of self-training. The classifier's probabilities are smoothed by
//! [`crate::network`] and refined by [`crate::refine`].

use ceilnet_array::Array;
use ceilnet_classifier::{Classifier, ClassifierRule, LabelKind, Labels, Settings};
use ceilnet_image::{Image, Plane};

use crate::colors::{ColorTransform, Colors, Source};
use crate::network::Couplings;
use crate::plane::{argmax_planes, group_pixels_by_argmax};
use crate::pyramid::{Level, Pyramid, choose_level_count};
use crate::strokes::{STRONG_SMOOTHING, segment_image};
use crate::{Error, LabelMap, Seeds, refine};

/// The approximate maximum number of training pixels, over all labels.
const MAX_EXAMPLE_COUNT: usize = 3000;

/// A pixel classifier that segments images by colour and texture. Textures must have the same
/// scale, in pixels, and the same orientation as in the training image.
#[derive(Clone, Debug)]
pub struct Segmenter {
    transform: ColorTransform,
    level_count: usize,
    classifier: Classifier,
}

impl Segmenter {
    /// Fits a segmenter to `image` and its `seeds`. Also returns the result of
    /// [`segment`](crate::segment) for that image.
    ///
    /// # Errors
    /// As for [`segment`](crate::segment).
    pub fn fit(image: &Array<'_>, seeds: &Seeds) -> Result<(Self, LabelMap), Error> {
        Self::fit_image(&seeds.view_as_image(image)?, seeds)
    }

    /// A [`fit`](Self::fit) that follows the axes, the spacing and the channel layout of `image`.
    ///
    /// # Errors
    /// As for [`segment_image`].
    pub fn fit_image(image: &Image<'_>, seeds: &Seeds) -> Result<(Self, LabelMap), Error> {
        let (label_map, source) = (segment_image(image, seeds)?, Source::new(image, Some(seeds)));
        let transform = source.fit_transform();
        // Texture features need a few pixels per coarse pixel.
        let min_side = label_map.size[0].min(label_map.size[1]);
        let level_count = choose_level_count(source.lattice)
            .max(1 + (min_side / 12).clamp(1, 4).ilog2() as usize);
        let colors = source.read_colors(&transform, 3).planes;
        let pyramid = Pyramid::new(Level { lattice: source.lattice, colors }, level_count);
        let strokes = dilate_strokes(seeds, &label_map, &pyramid);
        // The projection rule generalises better from the few stroke pixels. Its predictions for
        // the entire image then train the prototype classifier.
        let initial = fit_classifier(&pyramid, &strokes, ClassifierRule::Projection)?;
        let mut examples = group_pixels_by_argmax(&compute_probabilities(&initial, &pyramid)?);
        examples
            .iter_mut()
            .zip(strokes)
            .for_each(|(label_pixels, strokes)| label_pixels.extend(strokes));
        let classifier = fit_classifier(&pyramid, &examples, ClassifierRule::Prototypes)?;
        Ok((Self { transform, level_count, classifier }, label_map))
    }

    /// Labels each pixel of `image`, which may differ from the training image in size and data
    /// type. [`Axes::infer`](ceilnet_image::Axes::infer) gives its axes.
    ///
    /// # Errors
    /// If the axes of `image` are ambiguous, it has other data bands than the training image, or
    /// the call is cancelled.
    pub fn segment(&self, image: &Array<'_>) -> Result<LabelMap, Error> {
        self.segment_image(&Image::from_array(image.view(), None, None)?)
    }

    /// A [`segment`](Self::segment) that follows the axes, the spacing and the channel layout of
    /// `image`.
    ///
    /// # Errors
    /// As for [`segment`](Self::segment), and if `image` is a time series of volumes.
    pub fn segment_image(&self, image: &Image<'_>) -> Result<LabelMap, Error> {
        crate::check_single_frame(image)?;
        let source = Source::new(image, None);
        let Colors { planes, is_missing } =
            source.read_colors(&source.adapt_transform(&self.transform)?, 3);
        let pyramid =
            Pyramid::new(Level { lattice: source.lattice, colors: planes }, self.level_count);
        let coarse = argmax_planes(&compute_probabilities(&self.classifier, &pyramid)?);
        let mut labels = refine::refine_labels(&pyramid, coarse, &[])?;
        crate::unlabel_missing_pixels(&mut labels, is_missing.as_ref());
        Ok(LabelMap::new(image, labels))
    }
}

/// Fits a classifier with `rule` to a subsample of `examples`, which lists each label's pixels.
fn fit_classifier(
    pyramid: &Pyramid,
    examples: &[Vec<usize>],
    rule: ClassifierRule,
) -> Result<Classifier, Error> {
    let (mut pixels, mut indices) = (Vec::new(), Vec::new());
    for (label, label_pixels) in examples.iter().enumerate() {
        pixels.extend(
            label_pixels
                .iter()
                .step_by((label_pixels.len() * examples.len()).div_ceil(MAX_EXAMPLE_COUNT)),
        );
        indices.resize(pixels.len(), label);
    }
    let classes = (0..examples.len()).map(|label| label.to_string()).collect();
    let labels = Labels { classes, kind: LabelKind::Number, indices };
    let settings = Settings::default().with_rule(rule).with_pca(true);
    Ok(Classifier::learn(&compute_features(pyramid, pixels), &labels, &settings)?)
}

/// Returns each label's smoothed probabilities at the coarsest level of `pyramid`.
fn compute_probabilities(classifier: &Classifier, pyramid: &Pyramid) -> Result<Vec<Plane>, Error> {
    let (&Level { lattice, ref colors }, label_count) =
        (pyramid.coarsest(), classifier.classes().len());
    let predictions = classifier.classify(&compute_features(pyramid, 0..lattice.pixel_count()))?;
    let extract_plane = |label: usize| {
        let values =
            predictions.probabilities[label..].iter().copied().step_by(label_count).collect();
        lattice.box_blur(&Plane { width: lattice.shape[2], values }, 1)
    };
    Couplings::from_colors(lattice, colors)?.smooth_labels(
        &(0..label_count).map(extract_plane).collect::<Vec<_>>(),
        None,
        STRONG_SMOOTHING,
    )
}

/// Returns each label's training pixels at the coarsest level: those of its strokes, and those
/// within two pixels of them that have the label in `label_map`.
fn dilate_strokes(seeds: &Seeds, label_map: &LabelMap, pyramid: &Pyramid) -> Vec<Vec<usize>> {
    let labels = Plane { width: label_map.size[1], values: label_map.labels.clone() };
    let labels = pyramid.downsample(&labels, |first, _| first).pop().unwrap_or(labels);
    let lattice = pyramid.coarsest().lattice;
    let dilate = |(label, strokes): (usize, Vec<usize>)| {
        let mut is_stroke = lattice.create_plane(false);
        strokes.iter().for_each(|&pixel| is_stroke.values[pixel] = true);
        let is_near = lattice.pool(&is_stroke, 2, |a, b| a | b).values;
        let is_example = |&i: &usize| {
            is_stroke.values[i] || is_near[i] && usize::from(labels.values[i]) == label
        };
        (0..is_near.len()).filter(is_example).collect()
    };
    seeds.list_coarse_pixels(pyramid).into_iter().enumerate().map(dilate).collect()
}

/// Returns one row of colour and texture features for each of `pixels` of the coarsest level.
fn compute_features(pyramid: &Pyramid, pixels: impl IntoIterator<Item = usize>) -> Array<'static> {
    let (Level { lattice, colors }, mut planes) = (pyramid.coarsest(), Vec::new());
    for channel in 0..3 {
        let plane = colors.get(channel).cloned().unwrap_or_else(|| lattice.create_plane(0.0));
        planes.extend([lattice.box_blur(&plane, 1), lattice.box_blur(&plane, 3), plane]);
    }
    for length in [1, 2, 5] {
        for (dy, dx) in [(0, 1), (1, 0), (1, 1), (1, -1)] {
            let texture = pyramid.compute_texture((length * dy, length * dx));
            planes.extend([lattice.box_blur(&texture, 2), texture]);
        }
    }
    let iter_features = |pixel: usize| planes.iter().map(move |plane| plane.values[pixel]);
    let values: Vec<f32> = pixels.into_iter().flat_map(iter_features).collect();
    Array::new(&[values.len() / planes.len(), planes.len()], values)
        .expect("each pixel has one value per plane")
}
