//! Seeds: the strokes that a user has drawn, and their labels.

use std::collections::BTreeSet;

use ceilnet_array::{Array, Sample, Values, format_shape, with_values};
use ceilnet_compute::{parallel_map, try_parallel_map};
use ceilnet_image::chunks::{CHUNK_LENGTH, convert_values};
use ceilnet_image::{Axes, Image, Plane};

use crate::lattice::select_by_hash;
use crate::pyramid::Pyramid;
use crate::scribbles::Color;
use crate::{Error, LabelMap, MAX_LABELS, NO_LABEL, seed_image};

/// The maximum number of pixels that represent a label's strokes.
const MAX_STROKE_SAMPLE_COUNT: usize = 128;

/// Strokes (scribbles) that assign from 2 to [`MAX_LABELS`] labels to some pixels of an image or a
/// volume, and may exclude others.
#[derive(Clone, Debug, PartialEq)]
pub struct Seeds {
    /// The stroke map: 0 for an unlabelled pixel, otherwise 1 plus the index of its label.
    pub(crate) strokes: Plane<u8>,
    /// The pixels whose seed is negative, if there are any.
    pub(crate) is_excluded: Option<Plane<bool>>,
    /// (H, W), or (D, H, W) for a volume.
    shape: Vec<usize>,
    labels: Labels,
    /// A sample of each label's pixels, in ascending order.
    stroke_samples: Vec<Vec<usize>>,
}

/// The user's value for each label index, in ascending order.
#[derive(Clone, Debug, PartialEq)]
enum Labels {
    Integers(Vec<u64>),
    Colors(Vec<Color>),
}

impl Seeds {
    /// Reads the strokes for `image` from `seeds`. [`Axes::infer`] gives the axes of `image`.
    ///
    /// `seeds` is either an (H, W) or (D, H, W) array of positive integer labels, with 0 for
    /// unlabelled pixels and a negative value for excluded ones, or an image with one colour per
    /// label, painted on a transparent layer, on a uniform background or on a copy of `image`.
    ///
    /// # Errors
    /// If `image` is invalid, `seeds` has another size, a label is not an integer, there are fewer
    /// than 2 labels or more than [`MAX_LABELS`], or `seeds` is a different photo.
    pub fn new(seeds: &Array<'_>, image: &Array<'_>) -> Result<Self, Error> {
        Self::for_image(seeds, &Image::from_array(image.view(), None, Some(seeds.shape()))?)
    }

    /// A [`new`](Self::new) that follows the axes of `image`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn for_image(seeds: &Array<'_>, image: &Image<'_>) -> Result<Self, Error> {
        let shape = get_spatial_shape(image).to_vec();
        let Some([] | [1..=4]) = seeds.shape().strip_prefix(&shape[..]) else {
            return Err(create_shape_error(seeds.shape(), image));
        };
        // The slices of a volume are read as one tall image.
        let [depth, height, width] = image.volume_size();
        let stack_slices = |array| view_as_tall_image(array, [depth * height, width]);
        let (seeds, image) = (stack_slices(seeds), stack_slices(image.array()));
        let (mut is_excluded, is_gray) = (None, seeds.shape()[2] == 1);
        let unlabelled =
            is_gray.then(|| seed_image::find_unlabelled_value(&seeds, &image)).flatten();
        let (values, labels) = if let Some(unlabelled) = unlabelled {
            let (strokes, is_negative, labels) = index_integer_labels(seeds.values(), unlabelled)?;
            is_excluded = is_negative.map(|values| Plane { width, values });
            (strokes, Labels::Integers(labels))
        } else {
            let (values, colors) = seed_image::extract_strokes(&seeds, &image)?;
            (values, Labels::Colors(colors))
        };
        let strokes = Plane { width, values };
        let mut seeds = Self { strokes, is_excluded, shape, labels, stroke_samples: Vec::new() };
        let groups = seeds.group_stroke_pixels().into_iter();
        seeds.stroke_samples =
            groups.map(|pixels| select_by_hash(pixels, MAX_STROKE_SAMPLE_COUNT)).collect();
        match seeds.label_count() {
            0 => Err(Error::NoStrokes),
            1 => Err(Error::OneLabel),
            _ => Ok(seeds),
        }
    }

    /// Reads the strokes for `image` from a palette image, given as its (H, W) `indices` and as its
    /// `colors`. The indices are the labels, unless some are the blended edges of soft strokes.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_palette(
        indices: &Array<'_>,
        colors: &Array<'_>,
        image: &Image<'_>,
    ) -> Result<Self, Error> {
        Self::for_image(if seed_image::has_soft_edges(indices) { colors } else { indices }, image)
    }

    /// The number of distinct labels.
    pub fn label_count(&self) -> usize {
        match &self.labels {
            Labels::Integers(integers) => integers.len(),
            Labels::Colors(colors) => colors.len(),
        }
    }

    /// The RGB colour of each label, or `None` if the seeds were an array of integers.
    pub fn colors(&self) -> Option<&[[u8; 3]]> {
        if let Labels::Colors(colors) = &self.labels { Some(colors) } else { None }
    }

    /// Converts the indices in `label_map` to the seeds' labels: an array of integers, or one of
    /// colours with a last axis of 3. A pixel with [`NO_LABEL`] becomes 0, or black.
    ///
    /// # Panics
    /// If `label_map` has any other index of [`label_count`](Self::label_count) or more, as one
    /// computed from other seeds may.
    pub fn labels_of(&self, label_map: &LabelMap) -> Array<'static> {
        fn look_up<T: Copy + Default + Send + Sync>(indices: &[u8], labels: Vec<T>) -> Vec<T> {
            let get_label = |index: u8| match index {
                NO_LABEL => T::default(),
                _ => labels[usize::from(index)],
            };
            convert_values(
                indices,
                #[inline(always)]
                |&index| get_label(index),
            )
        }
        let (mut shape, indices) = (label_map.shape(), &label_map.labels[..]);
        let values: Values<'_> = match &self.labels {
            Labels::Colors(colors) => {
                shape.push(3);
                look_up(indices, colors.clone()).into_flattened().into()
            }
            Labels::Integers(integers) => {
                let labels = integers.iter().copied();
                match integers[integers.len() - 1] {
                    ..=255 => look_up(indices, labels.map(|label| label as u8).collect()).into(),
                    256..=65_535 => {
                        look_up(indices, labels.map(|label| label as u16).collect()).into()
                    }
                    label if i64::try_from(label).is_ok() => {
                        look_up(indices, labels.map(u64::cast_signed).collect()).into()
                    }
                    _ => look_up(indices, integers.clone()).into(),
                }
            }
        };
        Array::new(&shape, values).expect("`labels` has one entry per pixel")
    }

    /// A [`labels_of`](Self::labels_of) for the image that these seeds were drawn on, in which
    /// excluded pixels are -1. If there are any, the dtype is signed.
    ///
    /// # Panics
    /// As for [`labels_of`](Self::labels_of).
    pub fn signed_labels_of(&self, label_map: &LabelMap) -> Array<'static> {
        let (Some(is_excluded), Labels::Integers(integers)) = (&self.is_excluded, &self.labels)
        else {
            return self.labels_of(label_map);
        };
        let labels = label_map.labels.iter().zip(&is_excluded.values).map(|pixel| match pixel {
            (_, true) => -1,
            (&NO_LABEL, _) => 0,
            (&index, _) => integers[usize::from(index)].cast_signed(),
        });
        let values: Values<'_> = match integers[integers.len() - 1] {
            ..=32_767 => labels.map(|label| label as i16).collect::<Vec<_>>().into(),
            _ => labels.collect::<Vec<_>>().into(),
        };
        Array::new(&label_map.shape(), values).expect("`labels` has one entry per pixel")
    }

    /// Borrows `array` as an image with the axes that these seeds were read for.
    pub(crate) fn view_as_image<'a>(&self, array: &'a Array<'_>) -> Result<Image<'a>, Error> {
        let axes = match (self.shape.len(), array.shape().len()) {
            (3, 3) => Some(Axes::Zyx),
            _ => None,
        };
        Ok(Image::from_array(array.view(), axes, Some(&self.shape))?)
    }

    /// Checks that `image` is one volume of the size of these seeds.
    pub(crate) fn check_size(&self, image: &Image<'_>) -> Result<(), Error> {
        (get_spatial_shape(image) == self.shape)
            .ok_or_else(|| create_shape_error(&self.shape, image))?;
        crate::check_single_frame(image)
    }

    /// Returns a sample of each label's pixels.
    pub(crate) fn sample_strokes(&self) -> &[Vec<usize>] {
        &self.stroke_samples
    }

    /// Returns the sorted indices of the pixels that each label's strokes touch, at the coarsest
    /// level of `pyramid`.
    pub(crate) fn list_coarse_pixels(&self, pyramid: &Pyramid) -> Vec<Vec<usize>> {
        let mut groups = self.group_stroke_pixels();
        for pixels in &mut groups {
            pixels.iter_mut().for_each(|pixel| *pixel = pyramid.find_coarse_pixel(*pixel));
            pixels.dedup();
            pixels.sort_unstable();
            pixels.dedup();
        }
        groups
    }

    fn group_stroke_pixels(&self) -> Vec<Vec<usize>> {
        let mut groups = vec![Vec::new(); self.label_count()];
        for pixel in list_stroke_pixels(&self.strokes) {
            groups[usize::from(self.strokes.values[pixel]) - 1].push(pixel);
        }
        groups
    }
}

/// Returns the indices of the labelled pixels of a stroke map, in ascending order.
pub(crate) fn list_stroke_pixels(strokes: &Plane<u8>) -> Vec<usize> {
    let chunks = parallel_map(
        strokes.values.chunks(CHUNK_LENGTH).enumerate(),
        CHUNK_LENGTH,
        |(chunk, strokes)| {
            // Most chunks have no stroke, and this test vectorises.
            if strokes.iter().fold(0, |bits, stroke| bits | stroke) == 0 {
                return Vec::new();
            }
            let pixels = (chunk * CHUNK_LENGTH..).zip(strokes);
            pixels.filter_map(|(pixel, &stroke)| (stroke > 0).then_some(pixel)).collect::<Vec<_>>()
        },
    );
    chunks.concat()
}

/// Returns the shape of `image` without its channels.
fn get_spatial_shape<'a>(image: &'a Image<'_>) -> &'a [usize] {
    &image.array().shape()[..2 + usize::from(image.is_stack())]
}

fn create_shape_error(seeds_shape: &[usize], image: &Image<'_>) -> Error {
    Error::SeedsShape {
        seeds: format_shape(seeds_shape),
        image: format_shape(image.array().shape()),
    }
}

/// Borrows `array` with the shape (`height`, `width`, C).
fn view_as_tall_image<'a>(array: &'a Array<'_>, [height, width]: [usize; 2]) -> Array<'a> {
    let shape = [height, width, array.values().len() / (height * width)];
    Array::new(&shape, array.view().into_values()).expect("each pixel has as many channels")
}

/// Returns the length and the value of each run of equal `values`, with -1 for any negative value.
fn list_runs(values: &Values<'_>) -> Result<Vec<(usize, i128)>, Error> {
    fn list<T: Sample>(
        values: &[T],
        convert: fn(T) -> Option<i128>,
    ) -> Result<Vec<(usize, i128)>, Error> {
        let convert_run = |run: &[T]| {
            Ok((run.len(), convert(run[0]).ok_or(Error::InvalidLabel(run[0].to_f64()))?.max(-1)))
        };
        values.chunk_by(T::eq).map(convert_run).collect()
    }
    fn to_integer<T: Sample>(value: T) -> Option<i128> {
        let value = value.to_f64();
        (value < u64::MAX as f64 && value.fract() == 0.0).then_some(value as i128)
    }
    match values {
        // `f64` would round labels above 2⁵³.
        Values::U64(values) => list(values, |value| Some(value.into())),
        Values::I64(values) => list(values, |value| Some(value.into())),
        values => with_values!(values, values => list(values, to_integer)),
    }
}

/// A stroke map, the flags of the negative values if there are any, and the sorted labels.
type IndexedLabels = (Vec<u8>, Option<Vec<bool>>, Vec<u64>);

/// Indexes an array of integer labels, in which `unlabelled` and negative values are no labels.
fn index_integer_labels(values: &Values<'_>, unlabelled: u8) -> Result<IndexedLabels, Error> {
    let starts = (0..values.len()).step_by(CHUNK_LENGTH);
    let read_runs =
        |start: usize| list_runs(&values.slice(start..values.len().min(start + CHUNK_LENGTH)));
    let check_count = |values: BTreeSet<i128>| {
        (values.range(0..).count() <= MAX_LABELS).then_some(values).ok_or(Error::TooManyLabels)
    };
    let distinct_values = try_parallel_map(starts.clone(), CHUNK_LENGTH, |start| {
        let values = read_runs(start)?.into_iter().map(|(_, value)| value);
        check_count(values.filter(|&value| value != unlabelled.into()).collect())
    })?;
    let distinct_values = check_count(distinct_values.into_iter().flatten().collect())?;
    let labels: Vec<u64> = distinct_values.range(0..).map(|&label| label as u64).collect();

    let mut strokes = vec![0; values.len()];
    let masks = try_parallel_map(
        starts.zip(strokes.chunks_mut(CHUNK_LENGTH)),
        CHUNK_LENGTH,
        |(start, strokes)| {
            let (mut is_negative, mut end) = (Vec::new(), 0);
            for (length, value) in read_runs(start)? {
                end += length;
                if let Ok(index) = labels.binary_search_by_key(&value, |&label| label.into()) {
                    strokes[end - length..end].fill(index as u8 + 1);
                }
                if distinct_values.contains(&-1) {
                    is_negative.resize(end, value < 0);
                }
            }
            Ok::<_, Error>(is_negative)
        },
    )?;
    Ok((strokes, Some(masks.concat()).filter(|mask| !mask.is_empty()), labels))
}
