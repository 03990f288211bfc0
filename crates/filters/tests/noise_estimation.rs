//! Properties of the blind noise estimate on laboratory images and textures.

use ceilnet_array::Values;
use ceilnet_compute::{SeededRng, fill_normal, stream};
use ceilnet_filters::{Array, Denoise, DenoiseResult, denoise};
use rand::RngExt;

const SIDE: usize = 96;

fn draw_image(side: usize, mut get_value: impl FnMut(f64, f64) -> f64) -> Vec<f64> {
    (0..side * side).map(|index| get_value((index / side) as f64, (index % side) as f64)).collect()
}

/// Smooth shading and a disc, from 0.1 to 0.9.
fn draw_scene() -> Vec<f64> {
    draw_image(SIDE, |y, x| {
        let disc = f64::from((y - 40.0).hypot(x - 55.0) < 20.0);
        0.35 + 0.3 * disc + 0.15 * (x / 13.0).sin() + 0.1 * ((x + y) / 19.0).cos()
    })
}

/// One disc of brightness 1 with a soft edge, on a background of 0.
fn draw_nucleus(side: usize, center: f64, radius: f64) -> Vec<f64> {
    draw_image(side, |y, x| (1.0 + ((y - center).hypot(x - center) - radius).exp()).recip())
}

fn sample_normal(rng: &mut SeededRng, sigma: f64, count: usize) -> Vec<f64> {
    let mut values = vec![0.0; count];
    fill_normal(rng, sigma as f32, &mut values);
    values.into_iter().map(f64::from).collect()
}

fn sample_poisson(rng: &mut SeededRng, rate: f64) -> f64 {
    let (mut product, mut count, limit) = (rng.random::<f64>(), 0.0, (-rate).exp());
    while product > limit {
        (product, count) = (product * rng.random::<f64>(), count + 1.0);
    }
    count
}

fn add_white_noise(rng: &mut SeededRng, values: &[f64], sigma: f64) -> Vec<f64> {
    let noise = sample_normal(rng, sigma, values.len());
    values.iter().zip(noise).map(|(value, noise)| value + noise).collect()
}

/// Returns what a camera records for the mean numbers of `photons`, and its expected value.
fn simulate_camera(
    rng: &mut SeededRng,
    photons: &[f64],
    [gain, offset, read_noise]: [f64; 3],
) -> [Vec<f64>; 2] {
    let signal: Vec<f64> =
        photons.iter().map(|&rate| offset + gain * sample_poisson(rng, rate)).collect();
    let noisy = add_white_noise(rng, &signal, read_noise).into_iter().map(f64::round);
    [noisy.collect(), photons.iter().map(|rate| offset + gain * rate).collect()]
}

/// Returns noisy images with values from 0 to 255: with white noise, shot noise and low counts.
fn draw_noisy_images(seed: u64) -> [Vec<f64>; 3] {
    let mut rng = stream(seed, 0, 0);
    let scale = |factor: f64| draw_scene().iter().map(|value| factor * value).collect::<Vec<_>>();
    let white = add_white_noise(&mut rng, &scale(120.0), 6.0);
    let [shot, _] = simulate_camera(&mut rng, &scale(50.0), [2.0, 20.0, 2.0]);
    let [counts, _] = simulate_camera(&mut rng, &scale(12.0), [1.0, 0.0, 0.0]);
    [white.iter().map(|value| value.round().max(0.0)).collect(), shot, counts]
}

fn denoise_values(values: impl Into<Values<'static>>) -> DenoiseResult {
    let values = values.into();
    let side = values.len().isqrt();
    denoise(&Array::new(&[side, side], values).unwrap(), &Denoise::default()).unwrap()
}

fn compute_rmse(a: &[f64], b: &[f64], is_included: impl Fn(usize) -> bool) -> f64 {
    let indices = || (0..a.len()).filter(|&index| is_included(index));
    let sum: f64 = indices().map(|index| (a[index] - b[index]).powi(2)).sum();
    (sum / indices().count() as f64).sqrt()
}

#[test]
fn result_is_independent_of_dtype() {
    for values in (0..2).flat_map(draw_noisy_images) {
        let expected = denoise_values(values.iter().map(|&v| v as f32).collect::<Vec<_>>());
        assert!(expected.noise_level > 0.0);
        let dtypes: [Values<'_>; 4] =
            [vec![0u8].into(), vec![0u16].into(), vec![0i32].into(), vec![0f64].into()];
        for dtype in dtypes {
            let actual = denoise_values(dtype.cast_to_same_dtype(values.iter().copied()));
            let picture = dtype.cast_to_same_dtype(expected.picture.to_f64().into_iter());
            let picture = Array::new(&[SIDE, SIDE], picture).unwrap();
            assert_eq!(actual, DenoiseResult { picture, ..expected }, "{}", dtype.dtype_name());
        }
    }
}

#[test]
fn hot_pixels_are_removed_and_change_nothing_elsewhere() {
    for (seed, values) in (0..).zip((0..2).flat_map(draw_noisy_images)) {
        let (expected, mut rng) = (denoise_values(values.clone()), stream(seed, 1, 0));
        let mut damaged = values.clone();
        for _ in 0..8 {
            let value = if seed % 2 == 0 { 65_535.0 } else { rng.random_range(2000.0..4095.0) };
            damaged[rng.random_range(0..SIDE * SIDE)] = f64::round(value);
        }
        let actual = denoise_values(damaged);
        let rmse = compute_rmse(&actual.picture.to_f64(), &expected.picture.to_f64(), |_| true);
        assert!(rmse < 0.05 * expected.noise_level, "seed {seed}: RMSE {rmse}");
        assert!(actual.impulse_fraction > 0.0);
    }
}

#[test]
fn no_data_is_preserved_and_changes_nothing_elsewhere() {
    for (seed, values) in (0..).zip(draw_noisy_images(2)) {
        let mut rng = stream(seed, 2, 0);
        let margin = rng.random_range(3..12);
        let is_missing: Vec<bool> =
            (0..values.len()).map(|i| i % SIDE < margin || rng.random_bool(0.002)).collect();
        let mark = |marker: f64| -> Vec<f64> {
            values
                .iter()
                .zip(&is_missing)
                .map(|(&v, &flag)| if flag { marker } else { v })
                .collect()
        };
        let (complete, expected) = (denoise_values(values.clone()), denoise_values(mark(f64::NAN)));
        let [complete_values, expected_values] = [&complete, &expected].map(|r| r.picture.to_f64());
        let rmse = compute_rmse(&expected_values, &complete_values, |i| !is_missing[i]);
        assert!(rmse < 0.08 * complete.noise_level, "seed {seed}: RMSE {rmse}");
        let missing_count = is_missing.iter().filter(|&&flag| flag).count();
        for marker in [f64::NAN, -9999.0, -32_768.0, f32::MIN.into(), f64::INFINITY] {
            let actual = denoise_values(mark(marker));
            assert_eq!(actual.no_data_fraction, missing_count as f64 / values.len() as f64);
            for (i, value) in actual.picture.to_f64().into_iter().enumerate() {
                let expected = if is_missing[i] { marker } else { expected_values[i] };
                assert_eq!(value.to_bits(), expected.to_bits(), "marker {marker}, pixel {i}");
            }
        }
    }
}

#[test]
fn image_without_data_is_returned_unchanged() {
    let result = denoise_values(vec![f32::NAN; 40 * 40]);
    assert!(result.picture.to_f64().into_iter().all(f64::is_nan));
    assert_eq!((result.no_data_fraction, result.describe_noise()), (1.0, None));
}

#[test]
fn point_sources_of_every_brightness_are_preserved() {
    let mut rng = stream(3, 0, 0);
    let stars = draw_image(128, |_, _| {
        100.0 + f64::from(rng.random_bool(0.003)) * 40.0 / rng.random::<f64>()
    });
    let result = denoise_values(add_white_noise(&mut rng, &stars, 5.0));
    assert!(compute_rmse(&result.picture.to_f64(), &stars, |_| true) < 2.0);
}

#[test]
fn single_star_is_not_a_hot_pixel() {
    for amplitude in [80.0, 5000.0] {
        let star = draw_image(64, |y, x| {
            100.0 + amplitude * (-((y - 30.0).powi(2) + (x - 30.0).powi(2)) / 0.72).exp()
        });
        let result = denoise_values(add_white_noise(&mut stream(4, 0, 0), &star, 4.0));
        assert_eq!(result.impulse_fraction, 0.0, "amplitude {amplitude}");
    }
}

#[test]
fn objects_on_a_noiseless_background_are_denoised() {
    let photons = draw_image(SIDE, |y, x| 50.0 * f64::from((y - 40.0).hypot(x - 50.0) < 12.0));
    let [noisy, clean] = simulate_camera(&mut stream(5, 0, 0), &photons, [1.0, 0.0, 0.0]);
    let denoised = denoise_values(noisy.clone()).picture.to_f64();
    let [before, after] = [noisy, denoised].map(|values| compute_rmse(&values, &clean, |_| true));
    assert!(after < 0.45 * before, "{before} to {after}");
}

#[test]
fn gain_offset_and_read_noise_are_estimated() {
    let photons: Vec<f64> = draw_nucleus(192, 90.0, 35.0).iter().map(|v| 3.0 + 60.0 * v).collect();
    for (seed, camera @ [gain, offset, read_noise]) in
        (0..).zip([[4.0, 100.0, 6.0], [12.0, 2000.0, 20.0], [1.0, 0.0, 0.0]])
    {
        let [noisy, _] = simulate_camera(&mut stream(seed, 4, 0), &photons, camera);
        let result = denoise_values(noisy);
        let estimate = result.shot_noise.unwrap();
        assert!((estimate.gain / gain - 1.0).abs() < 0.12, "{estimate:?}");
        assert!((estimate.offset - offset).abs() < gain, "{estimate:?}");
        assert!((estimate.read_noise - read_noise).abs() < 0.4 * gain, "{estimate:?}");
        assert!(result.describe_noise().unwrap().starts_with("shot noise, gain "));
    }
}

#[test]
fn shot_noise_of_puncta_is_detected() {
    let compute_spot =
        |y: f64, x: f64| (-((y % 32.0 - 16.0).powi(2) + (x % 32.0 - 16.0).powi(2)) / 3.4).exp();
    let photons = draw_image(160, |y, x| 5.0 + 50.0 * compute_spot(y, x));
    for seed in 0..4 {
        let [noisy, _] = simulate_camera(&mut stream(seed, 11, 0), &photons, [2.0, 100.0, 1.5]);
        let gain = denoise_values(noisy).shot_noise.map(|noise| noise.gain);
        assert!(gain.is_some_and(|gain| (1.3..2.8).contains(&gain)), "seed {seed}: {gain:?}");
    }
}

#[test]
fn white_noise_is_not_reported_as_shot_noise() {
    let scene: Vec<f64> = draw_scene().iter().map(|value| 400.0 * value).collect();
    for seed in 0..6 {
        let result = denoise_values(add_white_noise(&mut stream(seed, 5, 0), &scene, 12.0));
        assert_eq!((result.shot_noise, result.stripe_sigmas), (None, [0.0; 2]), "seed {seed}");
    }
}

#[test]
fn small_bright_object_loses_most_of_its_noise() {
    // The evenly spread samples of the largest image miss its object.
    for (seed, (side, center, radius)) in
        (0..).zip([(96, 50.0, 8.0), (256, 30.0, 8.0), (256, 99.0, 16.0), (1040, 260.0, 10.0)])
    {
        let nucleus = draw_nucleus(side, center, radius);
        let photons: Vec<f64> = nucleus.iter().map(|value| 2.0 + 50.0 * value).collect();
        let [noisy, clean] = simulate_camera(&mut stream(seed, 6, 0), &photons, [4.0, 100.0, 3.0]);
        let denoised = denoise_values(noisy.clone()).picture.to_f64();
        let [before, after] =
            [noisy, denoised].map(|values| compute_rmse(&values, &clean, |i| nucleus[i] > 0.5));
        assert!(after < 0.45 * before, "side {side}, radius {radius}: {before} to {after}");
    }
}

#[test]
fn random_stripes_are_removed_with_the_white_noise() {
    let scene: Vec<f64> = draw_scene().iter().map(|value| 200.0 * value).collect();
    for (seed, axis, is_gain) in [(0, 0, false), (1, 1, false), (2, 1, true)] {
        let mut rng = stream(seed, 7, 0);
        let offsets = sample_normal(&mut rng, 10.0, SIDE);
        let add_offset = |(index, value): (usize, &f64)| {
            let factor = if is_gain { value / 80.0 } else { 1.0 };
            value + factor * offsets[[index / SIDE, index % SIDE][axis]]
        };
        let striped: Vec<f64> = scene.iter().enumerate().map(add_offset).collect();
        let result = denoise_values(add_white_noise(&mut rng, &striped, 5.0));
        assert!(result.stripe_sigmas[axis] > 7.0 && result.stripe_sigmas[1 - axis] == 0.0);
        let rmse = compute_rmse(&result.picture.to_f64(), &scene, |_| true);
        assert!(rmse < 6.0, "seed {seed}: RMSE {rmse}");
    }
}

#[test]
fn gratings_and_bar_codes_are_preserved_without_the_white_noise() {
    let mut rng = stream(0, 8, 0);
    let bars: Vec<f64> = (0..SIDE / 2).map(|_| 120.0 * f64::from(rng.random::<bool>())).collect();
    let patterns = [
        draw_image(SIDE, |y, _| 16.0 * (y % 2.0)),
        draw_image(SIDE, |_, x| 20.0 * (x / 1.2).sin()),
        draw_image(SIDE, |_, x| bars[x as usize / 2]),
    ];
    for (index, pattern) in patterns.iter().enumerate() {
        let clean: Vec<f64> =
            draw_scene().iter().zip(pattern).map(|(a, b)| 150.0 * a + b).collect();
        let result = denoise_values(add_white_noise(&mut rng, &clean, 8.0));
        assert_eq!(result.stripe_sigmas, [0.0; 2], "pattern {index}");
        let rmse = compute_rmse(&result.picture.to_f64(), &clean, |_| true);
        assert!(rmse < 0.65 * 8.0, "pattern {index}: RMSE {rmse}");
    }
}

/// Overlapping discs of random brightness, like gravel, at twice the resolution and then averaged.
fn draw_gravel(rng: &mut SeededRng, side: usize, radius: f64) -> Vec<f64> {
    let (fine_side, reach) = (2 * side, (2.0 * radius) as usize + 1);
    let mut fine = vec![128.0; fine_side * fine_side];
    for _ in 0..2 * side * side / radius.powi(2) as usize {
        let [y, x] = [(); 2].map(|()| rng.random_range(0..fine_side));
        let brightness = rng.random_range(50.0..210.0);
        let around = |center: usize| center.saturating_sub(reach)..fine_side.min(center + reach);
        for (row, column) in around(y).flat_map(|row| around(x).map(move |column| (row, column))) {
            if (row.abs_diff(y) as f64).hypot(column.abs_diff(x) as f64) < 2.0 * radius {
                fine[row * fine_side + column] = brightness;
            }
        }
    }
    draw_image(side, |y, x| {
        let first = 2 * (y as usize * fine_side + x as usize);
        let block = [0, 1, fine_side, fine_side + 1].map(|offset| fine[first + offset]);
        (block.iter().sum::<f64>() / 4.0).round()
    })
}

#[test]
fn clean_texture_is_unchanged_and_reported_as_ambiguous() {
    for (seed, (side, radius)) in (0..).zip([(96, 1.0), (96, 1.5), (128, 1.0), (200, 2.0)]) {
        let texture = draw_gravel(&mut stream(seed, 9, 0), side, radius);
        let result = denoise_values(texture.clone());
        assert!(result.picture.to_f64() == texture, "side {side}, radius {radius}");
        assert_eq!(
            result.describe_noise().as_deref(),
            Some("unchanged: texture cannot be distinguished from noise")
        );
    }
}

#[test]
fn white_noise_without_a_scene_is_removed() {
    for (seed, side) in (0..).zip([48, 64, 96, 96, 128]) {
        let clean = vec![500.0; side * side];
        let result = denoise_values(add_white_noise(&mut stream(seed, 10, 0), &clean, 20.0));
        assert!(compute_rmse(&result.picture.to_f64(), &clean, |_| true) < 4.0, "side {side}");
    }
}
