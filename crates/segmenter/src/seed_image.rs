//! Separates the strokes in a seed image from its background: transparency, a uniform colour, or a
//! copy of the image to segment.

use ceilnet_array::{Array, Sample, ValueStatistics, Values, with_values};
use ceilnet_compute::parallel_map;
use ceilnet_image::Plane;
use ceilnet_image::chunks::CHUNK_LENGTH;

use crate::Error;
use crate::lattice::Lattice;
use crate::plane::compute_quantile;
use crate::scribbles::{Color, ScribbleMask, compute_color_distance};
use crate::tiles::list_distinct_labels;

/// The largest change that lossy compression is assumed to make to a pixel, on a scale of 255.
const COMPRESSION_TOLERANCE: u8 = 24;

/// The number of pixels from which the background of a seed array is determined.
const SAMPLE_COUNT: usize = 1 << 14;

/// Returns the value of the unlabelled pixels in single-channel `seeds` that are an array of labels:
/// 0, or the gray between black and white strokes. Returns `None` if they are a painted image: on
/// white, on a copy of `image`, or drawn with a soft brush.
pub(crate) fn find_unlabelled_value(seeds: &Array<'_>, image: &Array<'_>) -> Option<u8> {
    let sample = sample_pixels(seeds);
    let grays = sample.to_f64();
    let median = compute_quantile(grays.iter().copied(), 0.5);
    let coverage = grays.iter().filter(|&&gray| gray == median).count() as f64 / grays.len() as f64;
    // A dense array of labels may have a majority too, but its labels are small, or zeros separate
    // them.
    let is_on_gray =
        (32.0..255.0).contains(&median) && median.fract() == 0.0 && coverage > 0.5 && {
            let ValueStatistics { min, max, .. } = seeds.values().compute_statistics();
            let is_stroke_edge =
                |&[a, b]: &[f64; 2]| a != b && a * b != 0.0 && [a, b].contains(&median);
            min >= 0.0
                && (max == 255.0 || max < 255.0 && coverage > 0.8)
                && seeds.to_f64().array_windows().any(is_stroke_edge)
        };
    let unlabelled = if is_on_gray { median as u8 } else { 0 };
    let Values::U8(grays) = seeds.values() else { return Some(unlabelled) };
    let is_gray = image.image_shape().is_some_and(|[.., channels]| channels < 3);
    // An array of labels has few distinct values, or consecutive ones.
    let distinct_values = list_distinct_labels(
        &parallel_map(grays.chunks(CHUNK_LENGTH), CHUNK_LENGTH, list_distinct_labels).concat(),
    );
    let is_painted = (median == 255.0 && coverage > 0.5)
        || (is_gray
            && !is_on_gray
            && is_copy(&convert_to_rgb8(&sample), &convert_to_rgb8(&sample_pixels(image))))
        || (distinct_values.len() > 8
            && usize::from(distinct_values[distinct_values.len() - 1]) > distinct_values.len()
            && has_blends(grays, seeds.shape()[1], unlabelled));
    (!is_painted).then_some(unlabelled)
}

/// Returns whether some of the (H, W) palette `indices` are the blended edges of strokes.
pub(crate) fn has_soft_edges(indices: &Array<'_>) -> bool {
    match (indices.values(), indices.shape()) {
        (Values::U8(values), &[_, width]) if width > 0 => has_blends(values, width, 0),
        _ => false,
    }
}

/// Returns whether any value but `unlabelled` lies mostly beside other such values.
fn has_blends(values: &[u8], width: usize, unlabelled: u8) -> bool {
    let strengths =
        Plane { width, values: values.iter().map(|value| value.abs_diff(unlabelled)).collect() };
    let colors = values.iter().map(|&value| [value; 3]).collect();
    ScribbleMask::new(colors, strengths).group_exact_colors().is_none()
}

/// Returns a sample of the pixels of an (H, W, C) `image`, as an image of one row.
fn sample_pixels(image: &Array<'_>) -> Array<'static> {
    let &[height, width, channel_count] = image.shape() else {
        unreachable!("the image has three axes")
    };
    let pixels = Lattice::new([1, height, width], [1.0; 3]).sample_pixels(SAMPLE_COUNT);
    let values: Values<'_> = with_values!(image.values(), values => {
        pixels.flat_map(|pixel| &values[pixel * channel_count..][..channel_count]).copied().collect::<Vec<_>>().into()
    });
    Array::new(&[1, values.len() / channel_count, channel_count], values)
        .expect("each pixel has as many channels")
}

/// Returns the stroke map and the labels' colours, as [`ScribbleMask::into_stroke_map`] does.
pub(crate) fn extract_strokes(
    seeds: &Array<'_>,
    image: &Array<'_>,
) -> Result<(Vec<u8>, Vec<Color>), Error> {
    let (colors, width) = (convert_to_rgb8(seeds), seeds.shape()[1]);
    let channels = seeds.values().len() / colors.len();
    if seeds.transparency_mask().is_some_and(|is_transparent| {
        2 * is_transparent.iter().filter(|&&is_transparent| is_transparent).count()
            > is_transparent.len()
    }) {
        let factor = 255.0 / seeds.white_level();
        let values = with_values!(seeds.values(), values => {
            values[channels - 1..].iter().step_by(channels).map(|alpha| u8::from_f64(factor * alpha.to_f64())).collect()
        });
        return ScribbleMask::new(colors, Plane { width, values }).into_stroke_map(None);
    }
    let photo =
        image.image_shape().map(|_| convert_to_rgb8(image)).filter(|photo| is_copy(&colors, photo));
    let background = find_background_color(&colors);
    let is_flat = 2 * colors.array_windows().filter(|[a, b]| a == b).count() + 100 > colors.len();
    if photo.is_none() && !is_flat {
        return Err(Error::UnrelatedSeedImage);
    }
    let strength = |(pixel, &color): (usize, &Color)| {
        let change =
            compute_color_distance(color, photo.as_ref().map_or(background, |photo| photo[pixel]));
        if change > COMPRESSION_TOLERANCE { change } else { 0 }
    };
    let values = colors.iter().enumerate().map(strength).collect();
    ScribbleMask::new(colors, Plane { width, values }).into_stroke_map(photo.as_deref())
}

/// Returns white if it covers half of the pixels, any colour that covers 80%, and otherwise black.
fn find_background_color(colors: &[Color]) -> Color {
    // The Boyer-Moore majority vote finds the majority colour, if there is one.
    let vote = |(leader, margin): (Color, usize), &color: &Color| match margin {
        0 => (color, 1),
        _ => (leader, if color == leader { margin + 1 } else { margin - 1 }),
    };
    let (leader, _) = colors.iter().fold(([0; 3], 0), vote);
    let tenths = 10 * colors.iter().filter(|&&color| color == leader).count() / colors.len();
    if tenths >= if leader == [255; 3] { 5 } else { 8 } { leader } else { [0; 3] }
}

/// Returns whether `seeds` are mostly a copy of `photo`. Dark pixels are no evidence, because seeds
/// on a black background match them too.
fn is_copy(seeds: &[Color], photo: &[Color]) -> bool {
    let bright_pixels = || {
        seeds.iter().zip(photo).filter(|(_, photo)| {
            compute_color_distance(**photo, [0; 3]) > 2 * COMPRESSION_TOLERANCE
        })
    };
    let is_unchanged = |(seed, photo): &(&Color, &Color)| {
        compute_color_distance(**seed, **photo) <= COMPRESSION_TOLERANCE
    };
    let blackened_count = seeds
        .iter()
        .zip(photo)
        .filter(|(seed, photo)| **seed == [0; 3] && compute_color_distance(**photo, [0; 3]) > 4)
        .count();
    2 * bright_pixels().filter(is_unchanged).count() > bright_pixels().count() + blackened_count
}

/// Converts each pixel to 8-bit RGB, ignoring alpha.
fn convert_to_rgb8(image: &Array<'_>) -> Vec<Color> {
    let (channels, factor) =
        (image.image_shape().map_or(1, |[.., channels]| channels), 255.0 / image.white_level());
    with_values!(image.values(), values => {
        let channel = |pixel: &[_], k: usize| u8::from_f64(factor * Sample::to_f64(pixel[if channels < 3 { 0 } else { k }]));
        values.chunks_exact(channels).map(|pixel| [0, 1, 2].map(|k| channel(pixel, k))).collect()
    })
}
