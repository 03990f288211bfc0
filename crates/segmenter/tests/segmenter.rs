//! Tests of segmentation on synthetic images.

use std::assert_matches;

use ceilnet_compute::{fill_normal, stream};
use ceilnet_segmenter::{Array, Error, LabelMap, Seeds, Segmenter, segment, split_levels};

/// Returns a `u8` image of `value(row, column, channel)` plus Gaussian noise of `sigma`.
fn draw_image(
    shape: &[usize],
    sigma: f32,
    value: impl Fn(usize, usize, usize) -> usize,
) -> Array<'static> {
    let (mut noise, channels) =
        (vec![0.0; shape.iter().product()], shape.get(2).copied().unwrap_or(1));
    fill_normal(&mut stream(1, 0, 0), sigma, &mut noise);
    let clean_value =
        |i: usize| value(i / channels / shape[1], i / channels % shape[1], i % channels) as f32;
    Array::new(
        shape,
        noise
            .iter()
            .enumerate()
            .map(|(i, noise)| (clean_value(i) + noise) as u8)
            .collect::<Vec<_>>(),
    )
    .unwrap()
}

fn compute_error_rate(label_map: &LabelMap, expected: impl Fn(usize, usize) -> usize) -> f64 {
    let is_wrong = |&(i, &label): &(usize, &u8)| {
        usize::from(label) != expected(i / label_map.size[1], i % label_map.size[1])
    };
    label_map.labels.iter().enumerate().filter(is_wrong).count() as f64
        / label_map.labels.len() as f64
}

fn get_disc_label(y: usize, x: usize) -> usize {
    usize::from(y.abs_diff(150).pow(2) + x.abs_diff(260).pow(2) < 90 * 90)
}

fn get_disc_stroke(y: usize, x: usize) -> usize {
    if y.abs_diff(150) < 2 && (x.abs_diff(260) < 30 || x.abs_diff(60) < 30) {
        1 + get_disc_label(y, x)
    } else {
        0
    }
}

fn draw_disc_photo() -> Array<'static> {
    draw_image(&[301, 413, 3], 8.0, |y, x, channel| {
        90 + x / 8 + 40 * get_disc_label(y, x) * channel
    })
}

fn create_disc_seeds(photo: &Array<'_>) -> Seeds {
    Seeds::new(&draw_image(&[301, 413], 0.0, |y, x, _| get_disc_stroke(y, x)), photo).unwrap()
}

#[test]
fn segment_locates_boundary_to_the_pixel() {
    let photo = draw_disc_photo();
    assert!(
        compute_error_rate(&segment(&photo, &create_disc_seeds(&photo)).unwrap(), get_disc_label)
            < 5e-4
    );
}

#[test]
fn segment_is_invariant_to_intensity_scale() {
    let photo = draw_disc_photo();
    let values: Vec<f64> = photo.to_f64().iter().map(|x| 1e3 + x / 1e4).collect();
    let rescaled = Array::new(photo.shape(), values).unwrap();
    assert!(
        compute_error_rate(
            &segment(&rescaled, &create_disc_seeds(&photo)).unwrap(),
            get_disc_label
        ) < 5e-4
    );
}

fn get_cell_label(y: usize, x: usize) -> usize {
    y / 20 * 17 + x / 20
}

/// Segments 255 cells from one seed pixel each, plus one that contradicts the image.
/// Returns the seed array and the result.
fn segment_cell_grid() -> (Array<'static>, LabelMap) {
    let photo = draw_image(&[300, 340], 2.0, |y, x, _| 40 + 60 * (y / 20 % 2) + 110 * (x / 20 % 2));
    let dots = draw_image(&[300, 340], 0.0, |y, x, _| match (y % 20, x % 20) {
        (10, 10) => 1 + get_cell_label(y, x),
        _ => usize::from((y, x) == (299, 339)),
    });
    let label_map = segment(&photo, &Seeds::new(&dots, &photo).unwrap()).unwrap();
    (dots, label_map)
}

#[test]
fn segment_supports_255_labels() {
    assert!(compute_error_rate(&segment_cell_grid().1, get_cell_label) < 0.01);
}

#[test]
fn seed_pixels_retain_their_labels() {
    let (dots, label_map) = segment_cell_grid();
    assert!(
        dots.to_f64()
            .iter()
            .zip(&label_map.labels)
            .all(|(&dot, &label)| dot == 0.0 || dot == f64::from(label) + 1.0)
    );
}

/// Returns one channel of the strokes, painted in blue and red on black.
fn get_stroke_color(y: usize, x: usize, channel: usize) -> usize {
    [[0; 3], [0, 0, 255], [255, 0, 0]][get_disc_stroke(y, x)][channel]
}

#[test]
fn seeds_are_equal_on_black_white_and_transparent_backgrounds() {
    let photo = draw_disc_photo();
    let shape = photo.shape();
    let expected = Seeds::new(&draw_image(shape, 0.0, get_stroke_color), &photo).unwrap();
    assert_eq!(expected.colors().unwrap(), [[0, 0, 255], [255, 0, 0]]);
    let layer = draw_image(&[301, 413, 4], 0.0, |y, x, k| {
        if k < 3 { get_stroke_color(y, x, k) } else { 130 * get_disc_stroke(y, x).min(1) }
    });
    let on_white = draw_image(shape, 0.0, |y, x, k| {
        if get_disc_stroke(y, x) > 0 { get_stroke_color(y, x, k) } else { 255 }
    });
    for seeds in [layer, on_white] {
        assert_eq!(Seeds::new(&seeds, &photo).unwrap(), expected);
    }
}

#[test]
fn seeds_accept_soft_and_translucent_strokes_on_copy_of_image() {
    let photo = draw_disc_photo();
    let (values, shape) = (photo.to_f64(), photo.shape());
    let background = |y: usize, x: usize, k: usize| values[(y * 413 + x) * 3 + k] as usize;
    let with_soft_edge = draw_image(shape, 0.0, |y, x, k| {
        match (get_disc_stroke(y, x), get_disc_stroke(y + 1, x)) {
            (0, 0) => background(y, x, k),
            (0, _) => background(y, x, k).midpoint(get_stroke_color(y + 1, x, k)),
            _ => get_stroke_color(y, x, k),
        }
    });
    let translucent = draw_image(shape, 1.0, |y, x, k| match get_disc_stroke(y, x) {
        0 => background(y, x, k),
        _ => background(y, x, k).midpoint(get_stroke_color(y, x, k)),
    });
    for seeds in [with_soft_edge, translucent] {
        assert!(
            compute_error_rate(
                &segment(&photo, &Seeds::new(&seeds, &photo).unwrap()).unwrap(),
                get_disc_label
            ) < 5e-4
        );
    }
}

#[test]
fn black_and_white_strokes_on_gray_are_the_labels() {
    let photo = draw_disc_photo();
    let layer = draw_image(&[301, 413], 0.0, |y, x, _| [128, 0, 255][get_disc_stroke(y, x)]);
    let seeds = Seeds::new(&layer, &photo).unwrap();
    let labels = seeds.labels_of(&segment(&photo, &seeds).unwrap()).to_f64();
    assert_eq!([labels[0], labels[150 * 413 + 300]], [0.0, 255.0]);
}

#[test]
fn fitted_segmenter_labels_textures_in_image_of_another_size() {
    let stripes = |kind: usize, y: usize, x: usize| 90 + 70 * ([y, x][kind] / 3 % 2);
    let training_image =
        draw_image(&[301, 413], 10.0, |y, x, _| stripes(get_disc_label(y, x), y, x));
    let seeds = create_disc_seeds(&training_image);
    let (segmenter, label_map) = Segmenter::fit(&training_image, &seeds).unwrap();
    assert!(compute_error_rate(&label_map, get_disc_label) < 0.03);
    let squares = |y: usize, x: usize| (y / 120 + x / 120) % 2;
    let test_image = draw_image(&[240, 480, 3], 10.0, |y, x, _| stripes(squares(y, x), y, x));
    let error_rate = compute_error_rate(&segmenter.segment(&test_image).unwrap(), squares);
    assert!(error_rate < 0.05, "{error_rate}");
}

#[test]
fn split_levels_orders_classes_by_brightness() {
    let level = |y: usize, x: usize| (y / 40 + 2 * (x / 50)) % 4;
    for (sigma, max_error_rate) in [(0.0, 0.0), (10.0, 0.002), (30.0, 0.02)] {
        let label_map =
            split_levels(&draw_image(&[160, 200], sigma, |y, x, _| 70 + 35 * level(y, x)), 4)
                .unwrap();
        assert!(
            compute_error_rate(&label_map, level) <= max_error_rate,
            "{sigma}: {}",
            compute_error_rate(&label_map, level)
        );
    }
}

#[test]
fn split_levels_ignores_single_outlier_pixel() {
    let mut values =
        draw_image(&[301, 413], 5.0, |y, x, _| 90 + 40 * get_disc_label(y, x)).to_f64();
    values[150 * 413 + 260] = 65_535.0;
    assert!(
        compute_error_rate(
            &split_levels(&Array::new(&[301, 413], values).unwrap(), 2).unwrap(),
            get_disc_label
        ) < 5e-4
    );
}

#[test]
fn fit_accepts_single_row_or_column() {
    for shape in [[1, 2], [2, 1], [1, 60_000], [60_000, 1]] {
        let (photo, last) = (draw_image(&shape, 0.0, |_, _, _| 9), shape[0] * shape[1] - 1);
        let ends = draw_image(&shape, 0.0, |y, x, _| {
            usize::from(y + x == 0) + 2 * usize::from(y + x == last)
        });
        let label_map = Segmenter::fit(&photo, &Seeds::new(&ends, &photo).unwrap()).unwrap().1;
        assert!(label_map.labels.is_sorted() && label_map.labels[0] < label_map.labels[last]);
    }
}

#[test]
fn seeds_reject_too_few_labels_and_wrong_shape() {
    let photo = draw_disc_photo();
    let get_error = |shape: &[usize], label| {
        Seeds::new(&draw_image(shape, 0.0, |y, _, _| label * usize::from(y == 0)), &photo)
            .unwrap_err()
    };
    assert_eq!(
        [get_error(&[301, 413], 0), get_error(&[301, 413], 4)],
        [Error::NoStrokes, Error::OneLabel]
    );
    assert_matches!(get_error(&[413, 301], 1), Error::SeedsShape { .. });
    assert_eq!(Seeds::new(&photo, &photo), Err(Error::NoStrokes));
}

#[test]
fn split_levels_rejects_invalid_class_count() {
    assert_eq!(split_levels(&draw_disc_photo(), 1), Err(Error::InvalidClassCount(1)));
    assert_eq!(
        split_levels(&draw_image(&[40, 40], 0.0, |y, _, _| y / 20), 3),
        Err(Error::TooFewLevels { class_count: 3, level_count: 2 })
    );
}

#[test]
fn labels_beyond_float_precision_stay_distinct_and_exact() {
    let image = Array::new(&[1, 4], vec![0u8, 0, 9, 9]).unwrap();
    let (first, second) = (1i64 << 53, (1 << 53) + 1);
    let seeds =
        Seeds::new(&Array::new(&[1, 4], vec![first, 0, 0, second]).unwrap(), &image).unwrap();
    let expected = Array::new(&[1, 4], vec![first, first, second, second]).unwrap();
    assert_eq!(seeds.labels_of(&segment(&image, &seeds).unwrap()), expected);
}
