//! Compares each storage format of `Thresholds` with its explicit list of thresholds.

use ceilnet_neuron::{Activation, Error, Level, Thresholds};
use fearless_simd::dispatch;

const LANES: usize = 16;

fn assert_matches_explicit_list(thresholds: &Thresholds) {
    for neuron in 0..thresholds.neuron_count() {
        let list: Vec<f64> = thresholds.neuron_thresholds(neuron).collect();
        assert!(list.is_sorted());
        for field in (-400..400).map(|n| f64::from(n) / 8.0) {
            let step = thresholds.find_step(neuron, field);
            assert_eq!(usize::from(step.level), list.iter().filter(|&&t| t < field).count());
            assert_eq!(step, thresholds.step_for_level(neuron, step.level));
        }
        for level in 0..=thresholds.resolution() {
            let sum: f64 = list[..usize::from(level)].iter().sum();
            assert!((thresholds.potential(neuron, level) - sum).abs() < 1e-9);
        }
    }
}

#[test]
fn every_storage_counts_thresholds_strictly_below_field() {
    let origins_and_spacings = [(-3.0, 0.5), (1.0, 0.0), (0.25, 2.0)];
    let values: Vec<f64> = (0..40).map(|n| f64::from(n * 7 % 11)).collect();
    assert_matches_explicit_list(&Thresholds::listed(20, &values).unwrap());
    assert_matches_explicit_list(&Thresholds::listed(5, &values).unwrap());
    assert_matches_explicit_list(
        &Thresholds::from_uniform_spacing(9, origins_and_spacings).unwrap(),
    );
    for patterns in [&[0, 4, 2, 9, 4, 3, 5, 4, 7][..], &[3, 0, 9], &[0, 9, 0]] {
        assert_matches_explicit_list(
            &Thresholds::from_patterns(9, origins_and_spacings, patterns).unwrap(),
        );
    }
}

#[test]
fn estimated_steps_lie_within_exact_steps() {
    for count in [1, 2, 7, 150] {
        let patterns: Vec<Level> = (0..count * 70u32).map(|i| (i * i / 7 % 41) as Level).collect();
        let thresholds =
            Thresholds::from_patterns(40, (0..70).map(|i| (f64::from(i) - 30.0, 0.5)), &patterns)
                .unwrap();
        assert_matches_explicit_list(&thresholds);
        for (vector, field) in
            (0..5).flat_map(|vector| (-200..200).map(move |n| (vector, f64::from(n) / 2.3)))
        {
            let steps = dispatch!(fearless_simd::Level::new(), simd => {
                thresholds.estimate_steps(simd, vector, &[field; LANES])
            });
            for (i, neuron) in (vector * LANES..70).take(LANES).enumerate() {
                let step = thresholds.step_for_level(neuron, steps.levels[i] as Level);
                assert!(step.below <= steps.below[i] && steps.above[i] <= step.above);
                let level = steps.levels[i] as Level;
                assert!(
                    level.is_multiple_of(40)
                        || patterns[neuron..].iter().step_by(70).any(|&x| x == level)
                );
            }
        }
    }
}

#[test]
fn fitted_thresholds_output_nearest_stored_level() {
    let thresholds = Thresholds::from_patterns(255, [(0.0, 1.0)], &[200, 10, 50]).unwrap();
    let outputs =
        [-20.0, 29.0, 31.0, 124.0, 126.0, 300.0].map(|v| thresholds.find_step(0, v).level);
    assert_eq!(outputs, [10, 10, 50, 50, 200, 200]);
}

#[test]
fn fitted_thresholds_of_many_patterns_keep_exactly_the_stored_levels() {
    let (neurons, count) = (300, 90);
    for k in [1, 255, 700] {
        let level = |i: usize| (i * i / 7 % (k + 1) / (1 + i % neurons % 5)) as Level;
        let patterns: Vec<Level> = (0..neurons * count).map(level).collect();
        let thresholds =
            Thresholds::from_patterns(k, vec![(0.0, 1.0); neurons], &patterns).unwrap();
        for neuron in 0..neurons {
            let mut expected: Vec<Level> =
                patterns[neuron..].iter().step_by(neurons).copied().collect();
            expected.sort_unstable();
            expected.dedup();
            let mut outputs: Vec<Level> =
                (0..=k).map(|field| thresholds.find_step(neuron, field as f64).level).collect();
            outputs.dedup();
            assert_eq!(outputs, expected);
        }
    }
}

#[test]
fn next_level_is_unchanged_on_tie_with_any_threshold() {
    let thresholds = Thresholds::listed(3, &[1.0, 2.0, 3.0]).unwrap();
    assert_eq!(thresholds.next_level(0, 3.0, 0.0, 0), 0);
    assert_eq!(thresholds.next_level(0, 3.1, 0.0, 0), 3);
}

#[test]
fn non_finite_threshold_error_names_neuron_and_value() {
    let error = Thresholds::listed(2, &[0.0, 1.0, f64::NAN, 2.0]).unwrap_err();
    assert_eq!(error.to_string(), "a threshold of neuron 1 is NaN: thresholds must be finite");
}

#[test]
fn zero_resolution_is_rejected() {
    assert_eq!(Thresholds::listed(0, &[]).unwrap_err(), Error::Resolution(0));
}
