//! Tests of the filters on synthetic images. `ceilnet-dynamics` tests the grid networks themselves.

use std::assert_matches;

use ceilnet_array::Values;
use ceilnet_compute::{fill_normal, stream};
use ceilnet_filters::{Array, Denoise, DenoiseResult, Error, Noise, denoise, dilate_mask, inpaint};
use rand::RngExt;

/// Smooth shading with a disc and stripes, in 0..=255.
fn draw_scene(height: usize, width: usize, channels: usize) -> Vec<f64> {
    let value = |i: usize| {
        let (y, x, channel) =
            ((i / channels / width) as f64, (i / channels % width) as f64, (i % channels) as f64);
        let disc = f64::from((x - 40.0).hypot(y - 45.0) < 22.0) * (70.0 - 25.0 * channel);
        (90.0 + disc + 30.0 * (x / 17.0).sin() + 20.0 * (y / 4.0 + x / 9.0).sin()).round()
    };
    (0..height * width * channels).map(value).collect()
}

fn to_u8_array(shape: &[usize], values: &[f64]) -> Array<'static> {
    Array::new(shape, Values::from(&[0u8][..]).cast_to_same_dtype(values.iter().copied())).unwrap()
}

fn add_gaussian_noise(values: &[f64], sigma: f32) -> Vec<f64> {
    let mut noise = vec![0.0; values.len()];
    fill_normal(&mut stream(1, 0, 0), sigma, &mut noise);
    values.iter().zip(noise).map(|(value, noise)| value + f64::from(noise)).collect()
}

fn add_salt_and_pepper(values: &[f64], fraction: f64) -> Vec<f64> {
    let mut rng = stream(1, 0, 0);
    values
        .iter()
        .map(|&value| {
            if rng.random_bool(fraction) { 255.0 * f64::from(rng.random::<bool>()) } else { value }
        })
        .collect()
}

fn denoise_u8(shape: &[usize], values: &[f64]) -> Vec<f64> {
    denoise(&to_u8_array(shape, values), &Denoise::default()).unwrap().picture.to_f64()
}

/// Returns 160 x 160 images whose fine detail is not noise: text, stars, dithering and texture.
fn draw_detailed_images() -> [Vec<f64>; 4] {
    let mut rng = stream(2, 0, 0);
    let glyphs: Vec<u64> =
        (0..1000).map(|_| rng.random::<u64>() * u64::from(rng.random_bool(0.85))).collect();
    let ink = |y: usize, x: usize| {
        y % 11 < 7 && x % 6 < 5 && glyphs[y / 11 * 30 + x / 6] >> (y % 11 * 5 + x % 6) & 1 == 1
    };
    let text = (0..160 * 160).map(|i| if ink(i / 160, i % 160) { 20.0 } else { 255.0 }).collect();
    let star = |_| {
        if rng.random_bool(0.01) {
            rng.random_range(20.0..300.0f64).min(255.0).round()
        } else {
            0.0
        }
    };
    let stars = (0..160 * 160).map(star).collect();
    let mut quantization_error = 0.0;
    let dither = draw_scene(160, 160, 1).into_iter().map(|value| {
        let dot = if value + quantization_error > 127.0 { 255.0 } else { 0.0 };
        quantization_error += value - dot;
        dot
    });
    let strengths: Vec<f64> = (0..1600).map(|_| rng.random_range(0.0..3.5f64).exp()).collect();
    let grains = add_gaussian_noise(&[0.0; 160 * 160], 1.0).into_iter().enumerate();
    let texture = grains.map(|(i, grain)| {
        (128.0 + grain * strengths[i / 640 * 40 + i % 160 / 4]).round().clamp(0.0, 255.0)
    });
    [text, stars, dither.collect(), texture.collect()]
}

fn compute_rmse(a: &[f64], b: &[f64]) -> f64 {
    (a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / a.len() as f64).sqrt()
}

/// Returns σ, the clean values and the result, for grayscale and colour images.
fn denoise_gaussian_cases() -> [(f64, Vec<f64>, DenoiseResult); 3] {
    [(1, 10.0), (1, 25.0), (3, 25.0)].map(|(channels, sigma)| {
        let clean = draw_scene(97, 131, channels);
        let noisy = to_u8_array(&[97, 131, channels], &add_gaussian_noise(&clean, sigma));
        (sigma.into(), clean, denoise(&noisy, &Denoise::default()).unwrap())
    })
}

#[test]
fn denoise_estimates_gaussian_sigma() {
    for (sigma, _, result) in denoise_gaussian_cases() {
        assert_eq!(result.noise, Noise::Gaussian);
        assert!(
            (result.noise_level / sigma - 1.0).abs() < 0.08,
            "{} for {sigma}",
            result.noise_level
        );
    }
}

#[test]
fn denoise_removes_gaussian_noise() {
    for (sigma, clean, result) in denoise_gaussian_cases() {
        assert!(compute_rmse(&result.picture.to_f64(), &clean) < 0.36 * sigma);
    }
}

#[test]
fn denoise_replaces_only_impulses() {
    for (channels, fraction, max_rmse) in [(1, 0.01, 1.0), (1, 0.5, 4.0), (3, 0.8, 8.0)] {
        let clean = draw_scene(97, 131, channels);
        let noisy = add_salt_and_pepper(&clean, fraction);
        let result =
            denoise(&to_u8_array(&[97, 131, channels], &noisy), &Denoise::default()).unwrap();
        let values = result.picture.to_f64();
        assert_eq!(result.noise, Noise::Impulse);
        assert!(
            compute_rmse(&values, &clean) < max_rmse,
            "{fraction}: {}",
            compute_rmse(&values, &clean)
        );
        assert!((0..clean.len()).all(|i| noisy[i] != clean[i] || values[i] == clean[i]));
    }
}

/// A 120 x 100 image with a white region at the top, a black line and a black region at the bottom.
fn draw_saturated_scene() -> Vec<f64> {
    let mut clean = draw_scene(120, 100, 1);
    clean[..2500].fill(255.0);
    clean[9500..].fill(0.0);
    clean[6000..6100].fill(0.0);
    clean
}

#[test]
fn denoise_preserves_clean_image() {
    let clean = draw_saturated_scene();
    assert!(compute_rmse(&denoise_u8(&[120, 100], &clean), &clean) < 0.5);
}

#[test]
fn impulse_removal_preserves_black_and_white_regions_and_lines() {
    let clean = draw_saturated_scene();
    let restored = denoise_u8(&[120, 100], &add_salt_and_pepper(&clean, 0.4));
    assert!(restored[..2000] == clean[..2000] && restored[10_000..] == clean[10_000..]);
    assert!(restored[6000..6100].iter().filter(|&&value| value == 0.0).count() > 70);
}

#[test]
fn denoise_corrects_clipping_bias_in_black_region() {
    let result = denoise_u8(&[120, 100], &add_gaussian_noise(&draw_saturated_scene(), 25.0));
    // Without the correction, black would average 0.4σ.
    assert!(result[10_000..].iter().sum::<f64>() / 2000.0 < 4.0);
}

#[test]
fn denoise_preserves_data_type_and_alpha() {
    let clean = draw_scene(64, 80, 1);
    let values_u16: Vec<u16> = add_gaussian_noise(&clean, 15.0)
        .iter()
        .zip(0..)
        .flat_map(|(value, alpha)| [(value * 257.0) as u16, alpha])
        .collect();
    let result = denoise(&Array::new(&[64, 80, 2], values_u16).unwrap(), &Denoise::default())
        .unwrap()
        .picture;
    assert!(matches!(result.values(), Values::U16(_)));
    let (gray, alpha): (Vec<f64>, Vec<f64>) =
        result.to_f64().chunks(2).map(|pixel| (pixel[0] / 257.0, pixel[1])).unzip();
    assert!(compute_rmse(&gray, &clean) < 6.0 && alpha.into_iter().eq((0..64 * 80).map(f64::from)));
}

#[test]
fn inpaint_restores_only_masked_pixels() {
    let ramp: Vec<f64> =
        (0..150 * 200).map(|i| f64::from(i / 200 + i % 200) / 2.0 + 0.123).collect();
    let in_hole = |i: usize| (40..104).contains(&(i / 200)) && (60..124).contains(&(i % 200));
    let on_scratch = |i: usize| (i / 200).abs_diff(i % 200) < 2;
    for (clean, unknown, max_rmse) in [
        (ramp, &in_hole as &dyn Fn(usize) -> bool, 1.0),
        (draw_scene(150, 200, 1), &on_scratch, 0.5),
    ] {
        let mask = Array::new(
            &[150, 200],
            (0..clean.len()).map(|i| u8::from(unknown(i))).collect::<Vec<_>>(),
        )
        .unwrap();
        let damaged: Vec<f64> =
            (0..clean.len()).map(|i| if unknown(i) { f64::NAN } else { clean[i] }).collect();
        let filled = inpaint(&Array::new(&[150, 200], damaged).unwrap(), &mask).unwrap().to_f64();
        assert!((0..clean.len()).all(|i| unknown(i) || filled[i] == clean[i]));
        assert!(compute_rmse(&filled, &clean) < max_rmse, "{}", compute_rmse(&filled, &clean));
    }
}

/// Returns images of a few radius, and whether each is constant.
fn draw_tiny_images() -> Vec<(Array<'static>, bool)> {
    let mut images = Vec::new();
    for shape in [[1, 1, 1], [1, 9, 3], [9, 1, 1], [2, 2, 4], [3, 70, 3], [9, 9, 1]] {
        let count = shape.iter().product();
        images.push((to_u8_array(&shape, &vec![77.0; count]), true));
        images.push((to_u8_array(&shape, &add_gaussian_noise(&vec![128.0; count], 90.0)), false));
    }
    images
}

#[test]
fn denoise_accepts_tiny_images_if_noise_is_specified() {
    for (image, is_constant) in draw_tiny_images() {
        for (noise, sigma) in [(None, Some(20.0)), (Some(Noise::Impulse), None)] {
            let result = denoise(&image, &Denoise { noise, sigma, ..Denoise::default() }).unwrap();
            assert_eq!(result.picture.shape(), image.shape());
            assert!(!is_constant || result.picture == image);
        }
    }
}

#[test]
fn blind_denoise_of_tiny_images_fails_only_as_too_small() {
    for (image, is_constant) in draw_tiny_images() {
        match denoise(&image, &Denoise::default()) {
            Ok(result) => assert!(!is_constant || result.picture == image),
            Err(failure) => assert_matches!(failure, Error::TooSmallToEstimateNoise { .. }),
        }
    }
}

#[test]
fn inpaint_extends_single_known_pixel() {
    for (image, _) in draw_tiny_images() {
        let &[height, width, channels] = image.shape() else { unreachable!() };
        if height * width > 1 {
            let mask: Vec<u8> = (0..height * width).map(|i| u8::from(i > 0)).collect();
            let filled = inpaint(&image, &Array::new(&[height, width], mask).unwrap()).unwrap();
            let known = image.to_f64()[0];
            assert!(filled.to_f64().iter().step_by(channels).all(|&value| value == known));
        }
    }
}

#[test]
fn inpaint_rejects_invalid_masks() {
    let image = to_u8_array(&[4, 5], &[1.0; 20]);
    let message = inpaint(&image, &to_u8_array(&[5, 4], &[0.0; 20])).unwrap_err().to_string();
    assert!(message.contains("(5, 4)"), "{message}");
    assert_eq!(inpaint(&image, &image), Err(Error::FullyMasked));
    assert_eq!(inpaint(&image, &to_u8_array(&[4, 5], &[0.0; 20])), Err(Error::EmptyMask));
}

#[test]
fn denoise_rejects_negative_sigma() {
    let options = Denoise { sigma: Some(-1.0), ..Denoise::default() };
    assert_eq!(
        denoise(&to_u8_array(&[4, 5], &[1.0; 20]), &options),
        Err(Error::InvalidSigma(-1.0))
    );
}

#[test]
fn inpaint_rejects_unmasked_nan() {
    let image = Array::new(&[1, 2], vec![f64::NAN, 1.0]).unwrap();
    assert_eq!(inpaint(&image, &to_u8_array(&[1, 2], &[0.0, 1.0])), Err(Error::NotFinite));
}

#[test]
fn inpaint_does_not_leak_detail_between_channels() {
    let red = |i: usize| f64::from(i.is_multiple_of(3) && (i / 3 % 64 + i / 192) % 12 < 6) * 255.0;
    let (stripes, mut rng) = ((0..64 * 192).map(red).collect::<Vec<_>>(), stream(1, 0, 0));
    let mask: Vec<u8> = (0..64 * 64).map(|_| rng.random_bool(0.8).into()).collect();
    let filled =
        inpaint(&to_u8_array(&[64, 64, 3], &stripes), &Array::new(&[64, 64], mask).unwrap());
    assert!(filled.unwrap().to_f64().chunks(3).all(|pixel| pixel[1..] == [0.0; 2]));
}

#[test]
fn denoise_does_not_degrade_fine_detail() {
    for (index, clean) in draw_detailed_images().iter().enumerate() {
        // A PSNR of 45 dB is an RMS error of 1.43, and a loss of 0.3 dB is 3.5% more error.
        assert!(compute_rmse(&denoise_u8(&[160, 160], clean), clean) < 1.43, "{index}");
        for sigma in [3.0, 12.0] {
            let noise = add_gaussian_noise(&[0.0; 160 * 161], sigma).split_off(160);
            let noisy: Vec<f64> =
                clean.iter().zip(noise).map(|(a, b)| (a + b).round().clamp(0.0, 255.0)).collect();
            let (before, after) = (
                compute_rmse(&noisy, clean),
                compute_rmse(&denoise_u8(&[160, 160], &noisy), clean),
            );
            assert!(after < 1.035 * before, "{index} at {sigma}: {before} to {after}");
        }
    }
}

#[test]
fn denoise_estimates_sigma_from_narrow_region() {
    let mut framed = vec![16.0; 128 * 96];
    framed[40 * 96..88 * 96].copy_from_slice(&add_gaussian_noise(&draw_scene(48, 96, 1), 20.0));
    for (shape, values) in
        [([128, 96], framed), ([7, 200], add_gaussian_noise(&[128.0; 1400], 20.0))]
    {
        let estimate =
            denoise(&to_u8_array(&shape, &values), &Denoise::default()).unwrap().noise_level;
        assert!((estimate - 20.0).abs() < 2.5, "{shape:?}: {estimate}");
    }
}

#[test]
fn denoise_removes_camera_noise() {
    let (clean, shape) = (draw_scene(200, 200, 3), [200, 200, 3]);
    let white = add_gaussian_noise(&vec![0.0; clean.len() + 603], 1.0);
    let grain =
        |i: usize| clean[i] + 7.0 * (white[i] + white[i + 3] + white[i + 600] + white[i + 603]);
    let shot = |i: usize| clean[i] + white[i] * (3.0 * clean[i] + 9.0).sqrt();
    let mut rng = stream(3, 0, 0);
    let add_random_impulse =
        |&value: &f64| if rng.random_bool(0.08) { rng.random_range(0.0..255.0) } else { value };
    let noises = [
        (0..clean.len()).map(grain).collect(),
        (0..clean.len()).map(shot).collect(),
        add_salt_and_pepper(&add_gaussian_noise(&clean, 15.0), 0.04),
        clean.iter().map(add_random_impulse).collect(),
    ];
    for (index, noisy) in noises.iter().enumerate() {
        let error_ratio =
            compute_rmse(&denoise_u8(&shape, noisy), &clean) / compute_rmse(noisy, &clean);
        assert!(error_ratio < 0.35, "{index}: {error_ratio}");
    }
}

#[test]
fn denoise_leaves_no_saturated_value_in_dense_salt_and_pepper() {
    let clean = draw_scene(128, 128, 3);
    let restored = denoise_u8(&[128, 128, 3], &add_salt_and_pepper(&clean, 0.8));
    assert!(restored.iter().all(|value| (1.0..255.0).contains(value)));
}

#[test]
fn denoise_keeps_gray_rgb_image_gray() {
    let clean = draw_scene(64, 1400, 1);
    let noisy: Vec<f64> =
        add_gaussian_noise(&clean, 20.0).iter().flat_map(|&value| [value; 3]).collect();
    let result = denoise_u8(&[64, 1400, 3], &noisy);
    assert!(result.chunks(3).all(|pixel| pixel == [pixel[0]; 3]));
    let gray: Vec<f64> = result.into_iter().step_by(3).collect();
    assert!(compute_rmse(&gray, &clean) < 6.0);
}

#[test]
fn denoise_filters_every_band_unless_it_is_alpha() {
    for (count, bands, expected_noisy_count) in [(4, false, 1), (4, true, 0), (5, false, 0)] {
        let image =
            to_u8_array(&[40, 40, count], &add_gaussian_noise(&vec![128.0; 1600 * count], 20.0));
        let result =
            denoise(&image, &Denoise { bands, ..Denoise::default() }).unwrap().picture.to_f64();
        let band = |band: usize| result[band..].iter().step_by(count).copied().collect::<Vec<_>>();
        assert_eq!(
            (0..count).filter(|&index| compute_rmse(&band(index), &[128.0; 1600]) > 6.0).count(),
            expected_noisy_count
        );
    }
}

#[test]
fn dilate_mask_marks_square_of_radius() {
    let mask: Vec<f64> = (0..20 * 30).map(|i| f64::from(i == 30 * 4 + 27)).collect();
    for radius in [0, 1, 5, 100] {
        let is_within_radius = |i: usize| (i / 30).abs_diff(4).max((i % 30).abs_diff(27)) <= radius;
        assert!(
            dilate_mask(&to_u8_array(&[20, 30], &mask), radius)
                .unwrap()
                .nonzero_mask()
                .into_iter()
                .eq((0..600).map(is_within_radius))
        );
    }
}
