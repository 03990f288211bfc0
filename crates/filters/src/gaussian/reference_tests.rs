//! Compares each stage of the fixed-point denoiser with the floating-point model that trained it.
//!
//! `python xtask/fit/write_fixture.py` generates `fixture.bin`, and documents its layout.

use ceilnet_array::Array;
use ceilnet_image::Rect;

use super::cnn::{FEATURE_COUNT, predict_couplings};
use super::features::compute_features;
use super::tensor::UNIT;
use super::{get_output_row, remove_noise};
use crate::noise_level::NoiseLevel;
use crate::planar::{ChannelGroup, PlanarImage};

const HEIGHT: usize = 16;
const WIDTH: usize = 24;
const OUTPUTS_PER_PIXEL: usize = 7;

/// A noisy image, and the Python model's results for it in planar order.
struct Case {
    image: PlanarImage,
    noise: NoiseLevel,
    features: Vec<f32>,
    outputs: Vec<f32>,
    denoised: Vec<f32>,
}

fn load_cases() -> [Case; 2] {
    let mut remaining: &[[u8; 4]] = include_bytes!("fixture.bin").as_chunks().0;
    let mut read_values = |count: usize| -> Vec<f32> {
        remaining.split_off(..count).unwrap().iter().copied().map(f32::from_le_bytes).collect()
    };
    let cases = [3, 1].map(|channel_count| {
        let spectrum = read_values(6);
        let noisy = read_values(HEIGHT * WIDTH * channel_count);
        let noisy: Vec<u8> = noisy.into_iter().map(|value| value as u8).collect();
        let array = Array::new(&[HEIGHT, WIDTH, channel_count], noisy).unwrap();
        let input = ceilnet_image::Image::new(array).unwrap();
        let group = &ChannelGroup::split_image(&input, false).unwrap()[0];
        let image = group.crop(&Rect { rows: 0..HEIGHT, columns: 0..WIDTH });
        let mut noise = NoiseLevel::from_white_noise(0.0, false, [0.0, 255.0]);
        noise.spectrum.as_flattened_mut().copy_from_slice(&spectrum);
        Case {
            image,
            noise,
            features: read_values(FEATURE_COUNT * HEIGHT * WIDTH / 4),
            outputs: read_values(OUTPUTS_PER_PIXEL * HEIGHT * WIDTH),
            denoised: read_values(channel_count * HEIGHT * WIDTH),
        }
    });
    assert!(remaining.is_empty(), "fixture.bin has {} unread values", remaining.len());
    cases
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() < tolerance, "value {index}: {actual} != {expected}");
    }
}

#[test]
fn features_match_python_model() {
    for case in load_cases() {
        let tensor = compute_features(&case.image, &case.noise);
        let mut features = Vec::new();
        for feature in 0..FEATURE_COUNT {
            let pairs = (0..tensor.height).flat_map(|y| tensor.line(y, feature / 2));
            features.extend(pairs.map(|pair| f32::from(pair[feature % 2]) / UNIT));
        }
        assert_close(&features, &case.features, 2.0 / UNIT);
    }
}

#[test]
fn cnn_outputs_match_python_model() {
    for case in load_cases() {
        let prediction = predict_couplings(&compute_features(&case.image, &case.noise), true);
        let outputs: Vec<f32> = (0..OUTPUTS_PER_PIXEL * HEIGHT)
            .flat_map(|row| get_output_row(&prediction, row / HEIGHT, row % HEIGHT))
            .map(|&output| f32::from(output) / UNIT)
            .collect();
        // Every layer rounds its activations to 1 / UNIT.
        assert_close(&outputs, &case.outputs, 0.05);
    }
}

#[test]
fn denoised_image_matches_python_model() {
    for mut case in load_cases() {
        remove_noise(&mut case.image, &case.noise, None).unwrap();
        // The ceiling networks have 32 levels per σ, whereas the Python model is continuous.
        assert_close(&case.image.channels.concat(), &case.denoised, 0.1 * case.noise.sigma());
    }
}
