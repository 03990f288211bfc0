//! Properties of segmentation on generated images and stacks of nuclei.

use std::array::from_fn;

use ceilnet_compute::{fill_normal, stream};
use ceilnet_segmenter::{
    Array, Axes, Image, NO_LABEL, Seeds, Segmenter, segment, segment_image, split_levels,
};

const RADIUS: f32 = 7.0;
/// The distance between the cells of a grid, each of which has one nucleus.
const PITCH: usize = 24;
const SIDE: usize = 7 * PITCH;

/// Nuclei under shot noise. Three have a stroke of label 2, and the background has one of label 1.
#[derive(Clone)]
struct Scene {
    shape: Vec<usize>,
    values: Vec<f32>,
    strokes: Vec<i8>,
    /// The label index of each pixel.
    expected: Vec<u8>,
}

impl Scene {
    /// `illuminate` gives the brightness, from 0 to 1, at a position in 0..1 along Z, Y and X.
    fn new(seed: u64, depth: usize, illuminate: impl Fn([f32; 3]) -> f32) -> Self {
        let side = if depth == 1 { SIDE } else { 3 * PITCH };
        let (mut values, mut offsets) = (vec![0.0; depth * side * side], [0.0; 64]);
        fill_normal(&mut stream(seed, 0, 0), 1.0, &mut values);
        fill_normal(&mut stream(seed, 1, 0), 1.0, &mut offsets);
        let (mut strokes, mut expected) = (Vec::new(), Vec::new());
        for (i, value) in values.iter_mut().enumerate() {
            let position @ [z, y, x] = [i / side / side, i / side % side, i % side];
            let cell = z / PITCH * 9 + y / PITCH * (side / PITCH) + x / PITCH;
            let [dz, dy, dx] = position.map(|index| (index % PITCH) as f32 - (PITCH / 2) as f32);
            let dz = if depth == 1 { 0.0 } else { dz };
            let distance = (dz * dz + dy * dy + (dx - offsets[cell]).powi(2)).sqrt();
            let gain = illuminate(from_fn(|axis| {
                position[axis] as f32 / [depth, side, side][axis] as f32
            }));
            let photons = gain * if distance < RADIUS { 180.0 } else { 60.0 };
            *value = (10.0 + photons + 0.7 * photons.sqrt() * *value).round().clamp(0.0, 255.0);
            let is_marked = [1, 3, 8].contains(&cell) && distance < 3.0;
            strokes.push(
                i8::from(dz == 0.0 && z < PITCH) * (i8::from(y == PITCH) + 2 * i8::from(is_marked)),
            );
            expected.push(u8::from(distance < RADIUS));
        }
        let shape = if depth == 1 { vec![side, side] } else { vec![depth, side, side] };
        Self { shape, values, strokes, expected }
    }

    fn to_array(&self) -> Array<'_> {
        Array::new(&self.shape, &self.values[..]).unwrap()
    }

    fn read_seeds(&self, image: &Array<'_>) -> Seeds {
        Seeds::new(&Array::new(&self.shape, &self.strokes[..]).unwrap(), image).unwrap()
    }

    fn segment(&self) -> Vec<u8> {
        segment(&self.to_array(), &self.read_seeds(&self.to_array())).unwrap().labels
    }

    /// Returns the labels from the strokes, from a fitted classifier, and from thresholds.
    fn run_all_modes(&self, image: &Array<'_>, segmenter: &Segmenter) -> [Vec<u8>; 3] {
        let seeded = segment(image, &self.read_seeds(image));
        [seeded, segmenter.segment(image), split_levels(image, 2)]
            .map(|result| result.unwrap().labels)
    }

    fn fit_segmenter(&self) -> Segmenter {
        Segmenter::fit(&self.to_array(), &self.read_seeds(&self.to_array())).unwrap().0
    }
}

fn compute_iou(actual: &[u8], expected: &[u8]) -> f64 {
    let count = |combine: fn(bool, bool) -> bool| {
        actual.iter().zip(expected).filter(|(a, b)| combine(**a == 1, **b == 1)).count() as f64
    };
    count(|a, b| a && b) / count(|a, b| a || b)
}

#[test]
fn three_marked_nuclei_label_the_rest_under_any_smooth_lighting() {
    let lightings: [fn([f32; 3]) -> f32; 4] = [
        |_| 1.0,
        |[_, _, x]| 0.25 + 0.75 * x,
        |[_, y, _]| 1.0 - 0.75 * y,
        |[_, y, x]| 1.0 - 1.4 * ((y - 0.5).powi(2) + (x - 0.5).powi(2)),
    ];
    for (seed, lighting) in (0..).zip(lightings) {
        let scene = Scene::new(seed, 1, lighting);
        let iou = compute_iou(&scene.segment(), &scene.expected);
        assert!(iou > 0.9, "lighting {seed}: IoU {iou}");
    }
}

#[test]
fn nuclei_that_fade_with_depth_are_found() {
    let scene = Scene::new(1, 3 * PITCH, |[z, ..]| 0.2f32.powf(z));
    let (labels, start) = (scene.segment(), scene.expected.len() / 3 * 2);
    let iou = compute_iou(&labels[start..], &scene.expected[start..]);
    assert!(iou > 0.8, "IoU {iou} in the deepest third");
}

#[test]
fn background_stroke_removes_only_its_nucleus() {
    let mut scene = Scene::new(2, 1, |_| 1.0);
    let is_in_cell = |i: usize| (i / SIDE / PITCH, i % SIDE / PITCH) == (4, 4);
    let mut expected = scene.segment();
    (0..expected.len()).filter(|&i| is_in_cell(i)).for_each(|i| expected[i] = 0);
    scene.strokes[(4 * PITCH + PITCH / 2) * (SIDE + 1)..][..2].fill(1);
    let iou = compute_iou(&scene.segment(), &expected);
    assert!(iou > 0.995, "IoU {iou}");
}

#[test]
fn labels_do_not_depend_on_dtype() {
    let scene = Scene::new(3, 1, |[_, _, x]| 0.7 + 0.3 * x);
    let (segmenter, values) = (scene.fit_segmenter(), scene.values.iter());
    let expected = scene.run_all_modes(&scene.to_array(), &segmenter);
    for image in [
        Array::new(&scene.shape, values.clone().map(|&x| x as u8).collect::<Vec<_>>()).unwrap(),
        Array::new(&scene.shape, values.clone().map(|&x| x as u16).collect::<Vec<_>>()).unwrap(),
        Array::new(&scene.shape, values.clone().map(|&x| f64::from(x)).collect::<Vec<_>>())
            .unwrap(),
    ] {
        assert!(
            scene.run_all_modes(&image, &segmenter) == expected,
            "{}",
            image.values().dtype_name()
        );
    }
}

#[test]
fn hot_pixels_and_no_data_change_nothing_elsewhere() {
    for seed in 0..2 {
        let scene = Scene::new(seed, 1, |_| 1.0);
        let segmenter = scene.fit_segmenter();
        let clean = scene.run_all_modes(&scene.to_array(), &segmenter);
        // These rows and columns lie between the nuclei.
        let hot_pixels: Vec<usize> = (2..7).map(|k| k * PITCH * (SIDE + 1)).collect();
        let border: Vec<usize> = (SIDE * (SIDE - 2)..SIDE * SIDE).collect();
        for (pixels, value, label) in [
            (&hot_pixels, 65_000.0, 0),
            (&border, -9999.0, NO_LABEL),
            (&border, f32::NAN, NO_LABEL),
        ] {
            let mut corrupted = scene.clone();
            pixels.iter().for_each(|&pixel| corrupted.values[pixel] = value);
            let results = corrupted.run_all_modes(&corrupted.to_array(), &segmenter);
            for (mode, (actual, mut expected)) in results.into_iter().zip(clean.clone()).enumerate()
            {
                assert!(pixels.iter().all(|&pixel| actual[pixel] == label), "{value}, mode {mode}");
                pixels.iter().for_each(|&pixel| expected[pixel] = label);
                // The statistics of the image lose a few samples, which can break a tie on an edge.
                let change_count = actual.iter().zip(&expected).filter(|(a, b)| a != b).count();
                assert!(
                    change_count <= actual.len() / 1000,
                    "{value}, mode {mode}: {change_count} changes"
                );
            }
        }
    }
}

#[test]
fn values_of_excluded_pixels_change_no_label() {
    let mut scene = Scene::new(4, 1, |_| 1.0);
    scene.strokes[100 * SIDE..].fill(-1);
    let expected = scene.segment();
    scene.values[100 * SIDE..].iter_mut().for_each(|value| *value = 3000.0 - 9.0 * *value);
    assert!(scene.segment() == expected);
    assert!(expected[100 * SIDE..].iter().all(|&label| label == NO_LABEL));
    assert!(compute_iou(&expected[..100 * SIDE], &scene.expected[..100 * SIDE]) > 0.9);
}

#[test]
fn labels_do_not_cross_wall_of_excluded_pixels() {
    let image = Array::new(&[200, 300], vec![7u8; 60_000]).unwrap();
    let mut strokes: Vec<i8> = (0..60_000).map(|i| -i8::from(i % 300 == 41)).collect();
    (strokes[30_020], strokes[30_290]) = (1, 2);
    let seeds = Seeds::new(&Array::new(&[200, 300], strokes).unwrap(), &image).unwrap();
    let labels = segment(&image, &seeds).unwrap().labels;
    assert!(labels.chunks(300).all(|row| row[..36] == [0; 36] && row[46..] == [1; 254]));
}

#[test]
fn spacing_decides_which_seed_is_nearer() {
    let shape = [20, 1, 20];
    let mut strokes = vec![0u8; 400];
    // The first voxel is 19 columns from label 1, and 19 slices from label 2.
    (strokes[19], strokes[380]) = (1, 2);
    let strokes = Array::new(&shape, strokes).unwrap();
    for (spacing, expected) in [([3.0, 1.0, 1.0], 0), ([1.0, 1.0, 3.0], 1)] {
        let image =
            Image::from_axes(Array::new(&shape, vec![7u8; 400]).unwrap(), Axes::Zyx).unwrap();
        let image = image.with_voxel_spacing(spacing).unwrap();
        let label_map =
            segment_image(&image, &Seeds::for_image(&strokes, &image).unwrap()).unwrap();
        assert_eq!((label_map.shape(), label_map.labels[0]), (shape.to_vec(), expected));
    }
}
