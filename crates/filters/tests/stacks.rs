//! Denoising and inpainting of stacks.

use ceilnet_compute::{fill_normal, set_threads, stream};
use ceilnet_filters::{
    Array, Denoise, Error, Image, denoise_image, dilate_image_mask, inpaint_image,
};
use ceilnet_image::{Axes, Metadata, PageAxis};

const SIZE: [usize; 3] = [10, 40, 48];
const SIGMA: f32 = 10.0;
const KNOWN_SIGMA: Denoise =
    Denoise { sigma: Some(SIGMA as f64), noise: None, levels: None, bands: false };

fn draw_volume<T>([depth, height, width]: [usize; 3], get_value: impl Fn([f32; 3]) -> T) -> Vec<T> {
    let to_position = |i: usize| [i / (height * width), i / width % height, i % width];
    (0..depth * height * width)
        .map(|i| get_value(to_position(i).map(|index| index as f32)))
        .collect()
}

fn compute_wave([z, y, x]: [f32; 3]) -> f32 {
    100.0 + 40.0 * (y / 5.0 + z / 8.0).sin() * (x / 6.0 - z / 9.0).cos()
}

fn add_noise(clean: &[f32]) -> Vec<f32> {
    let mut noisy = vec![0.0; clean.len()];
    fill_normal(&mut stream(1, 0, 0), SIGMA, &mut noisy);
    noisy.iter().zip(clean).map(|(noise, value)| noise + value).collect()
}

fn to_stack(size: [usize; 3], values: &[f32]) -> Image<'_> {
    Image::from_axes(Array::new(&size, values).unwrap(), Axes::Zyx).unwrap()
}

fn draw_mask(size: [usize; 3], is_masked: impl Fn([f32; 3]) -> bool) -> Array<'static> {
    Array::new(&size, draw_volume(size, |position| u8::from(is_masked(position)))).unwrap()
}

fn denoise_values(image: &Image<'_>) -> Vec<f64> {
    denoise_image(image, &KNOWN_SIGMA).unwrap().picture.to_f64()
}

fn compute_rmse(values: &[f64], expected: &[f32]) -> f64 {
    let errors = values.iter().zip(expected).map(|(value, &expected)| value - f64::from(expected));
    (errors.map(|error| error * error).sum::<f64>() / values.len() as f64).sqrt()
}

/// Returns the RMSE of the denoised stack, relative to that of its separately denoised slices.
fn compare_with_slices(clean: &[f32], noisy: &[f32]) -> f64 {
    let stack = to_stack(SIZE, noisy);
    let slices: Vec<f64> =
        (0..SIZE[0]).flat_map(|z| denoise_values(&stack.view_slice(z))).collect();
    compute_rmse(&denoise_values(&stack), clean) / compute_rmse(&slices, clean)
}

#[test]
fn similar_slices_reduce_denoising_error() {
    let clean = draw_volume(SIZE, compute_wave);
    let ratio = compare_with_slices(&clean, &add_noise(&clean));
    assert!(ratio < 0.92, "{ratio}");
}

#[test]
fn unrelated_slices_do_not_increase_denoising_error() {
    let clean = draw_volume(SIZE, |[z, y, x]| {
        100.0
            * f32::from(
                (y * (2.1 * z).sin() + x * (2.1 * z).cos() + 5.0 * z).rem_euclid(24.0) < 12.0,
            )
    });
    let ratio = compare_with_slices(&clean, &add_noise(&clean));
    assert!(ratio < 1.02, "{ratio}");
}

#[test]
fn duplicated_slices_do_not_increase_denoising_error() {
    let clean = draw_volume([1, SIZE[1], SIZE[2]], compute_wave);
    let ratio = compare_with_slices(&clean.repeat(SIZE[0]), &add_noise(&clean).repeat(SIZE[0]));
    assert!(ratio < 1.01, "{ratio}");
}

#[test]
fn frames_are_filtered_independently() {
    let mut metadata = Metadata::default();
    metadata.page_axes = vec![(PageAxis::Frame, 2), (PageAxis::Slice, SIZE[0] / 2)];
    let noisy = add_noise(&draw_volume(SIZE, compute_wave));
    let stack = to_stack(SIZE, &noisy).with_metadata(metadata);
    let expected: Vec<f64> = (0..2).flat_map(|t| denoise_values(&stack.view_frame(t))).collect();
    assert_eq!(denoise_values(&stack), expected);

    let mask = draw_mask(SIZE, |[z, ..]| z >= 5.0);
    assert_eq!(inpaint_image(&stack, &mask), Err(Error::FullyMasked));
}

#[test]
fn results_are_independent_of_thread_count() {
    // The stack spans several tiles and blocks.
    let size = [4, 12, 430];
    let noisy = add_noise(&draw_volume(size, compute_wave));
    let (stack, mask) =
        (to_stack(size, &noisy), draw_mask(size, |[z, y, x]| (z + y + x) % 5.0 == 0.0));
    let run = |thread_count| {
        set_threads(thread_count);
        (denoise_values(&stack), inpaint_image(&stack, &mask).unwrap())
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn thin_stacks_are_filtered() {
    for size in [[1, 9, 9], [2, 1, 1], [3, 1, 70], [5, 70, 1], [300, 2, 2]] {
        let clean = draw_volume(size, |_| 50.0);
        let noisy = add_noise(&clean);
        assert!(compute_rmse(&denoise_values(&to_stack(size, &noisy)), &clean) < 15.0, "{size:?}");
        let mask = draw_mask(size, |position| position != [0.0; 3]);
        let filled = inpaint_image(&to_stack(size, &noisy), &mask).unwrap();
        assert!(filled.to_f64().iter().all(|&value| value == f64::from(noisy[0])), "{size:?}");
    }
}

#[test]
fn inpainting_restores_smooth_volume_and_preserves_known_voxels() {
    // The holes cross the boundaries between blocks.
    let size = [54, 16, 130];
    let clean = draw_volume(size, compute_wave);
    let masks = [
        draw_mask(size, |[z, ..]| z == 47.0 || z == 48.0),
        draw_mask(size, |[z, y, x]| (z - 46.0).hypot(y - 8.0).hypot(x - 112.0) < 5.0),
    ];
    for mask in masks {
        let is_masked = mask.nonzero_mask();
        let mut damaged: Vec<f32> =
            (0..clean.len()).map(|i| if is_masked[i] { f32::NAN } else { clean[i] }).collect();
        // A hot voxel must not make the levels coarse.
        damaged[(41 * size[1]) * size[2] + 104] = 60_000.0;
        let stack = to_stack(size, &damaged).with_voxel_spacing([1.0; 3]).unwrap();
        for (i, value) in inpaint_image(&stack, &mask).unwrap().to_f64().into_iter().enumerate() {
            let (expected, tolerance) =
                if is_masked[i] { (clean[i], 6.0) } else { (damaged[i], 0.0) };
            assert!((value - f64::from(expected)).abs() <= tolerance, "{value} for {expected}");
        }
    }
}

#[test]
fn inpainting_follows_the_nearer_neighbors() {
    // The masked voxel's slice is bright, and the others are dark.
    let values = draw_volume([5; 3], |[z, ..]| 100.0 * f32::from(z == 2.0));
    let mask = draw_mask([5; 3], |position| position == [2.0; 3]);
    let fill = |stack: Image<'_>| inpaint_image(&stack, &mask).unwrap().to_f64()[62];
    let with_distance = |z| to_stack([5; 3], &values).with_voxel_spacing([z, 1.0, 1.0]).unwrap();
    assert!(fill(with_distance(8.0)) > 95.0);
    assert!(fill(with_distance(0.125)) < 5.0);
    assert!(fill(to_stack([5; 3], &values)) > 95.0, "the distance is estimated");
}

#[test]
fn two_dimensional_mask_applies_to_every_slice() {
    let values = draw_volume(SIZE, compute_wave);
    let (stack, is_masked) = (to_stack(SIZE, &values), |[_, y, _]: [f32; 3]| y == 9.0);
    let flat = Array::new(&SIZE[1..], draw_mask([1, SIZE[1], SIZE[2]], is_masked).into_values());
    let [flat, full] = [flat.unwrap(), draw_mask(SIZE, is_masked)]
        .map(|mask| inpaint_image(&stack, &dilate_image_mask(&stack, &mask, 2).unwrap()).unwrap());
    assert_eq!(flat, full);
}
