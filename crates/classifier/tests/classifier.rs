//! Tests of the classifier on synthetic data.

use std::time::Duration;

use ceilnet_classifier::{
    Array, ClassOrder, Classifier, ClassifierRule, ConfusionMatrix, Error, Labels, Settings,
};
use ceilnet_compute::{fill_normal, run_with_progress, set_threads, stream};

const RULES: [ClassifierRule; 2] = [ClassifierRule::Prototypes, ClassifierRule::Projection];

fn sample_normal(count: usize, seed: u64) -> Vec<f64> {
    let mut values = vec![0.0; count];
    fill_normal(&mut stream(seed, 0, 0), 1.0, &mut values);
    values.into_iter().map(f64::from).collect()
}

/// Three overlapping Gaussian clusters in six features. The last three are noisy copies of the
/// first.
fn generate_clusters(count: usize, seed: u64) -> (Vec<f64>, Labels) {
    let mut values = sample_normal(6 * count, seed);
    for (sample, row) in values.chunks_mut(6).enumerate() {
        row[sample % 3] += 2.5;
        (0..3).for_each(|i| row[i + 3] = row[i] + 0.2 * row[i + 3]);
    }
    (values, Labels::of((0..count).map(|sample| ["a", "b", "c"][sample % 3])))
}

fn view_rows(values: &[f64], width: usize) -> Array<'_> {
    Array::new(&[values.len() / width, width], values).unwrap()
}

fn train_classifier(samples: &Array<'_>, labels: &Labels, rule: ClassifierRule) -> Classifier {
    Classifier::learn(samples, labels, &Settings::default().with_rule(rule)).unwrap()
}

fn compute_accuracy(classifier: &Classifier, samples: &Array<'_>, test_labels: &Labels) -> f64 {
    let predictions = classifier.classify(samples).unwrap().classes;
    ConfusionMatrix::new(classifier.classes(), &predictions, test_labels).unwrap().correct_count()
        as f64
        / predictions.len() as f64
}

#[test]
fn accuracy_is_near_bayes_optimum() {
    let ((values, labels), (test_values, test_labels)) =
        (generate_clusters(3000, 1), generate_clusters(3000, 2));
    for rule in RULES {
        let score = compute_accuracy(
            &train_classifier(&view_rows(&values, 6), &labels, rule),
            &view_rows(&test_values, 6),
            &test_labels,
        );
        // The Bayes classifier, which picks the nearest true mean, gets 93.1%.
        assert!(score > 0.91, "{rule}: {score}");
    }
}

/// Returns the mean confidence minus the accuracy.
fn compute_calibration_error(
    classifier: &Classifier,
    samples: &Array<'_>,
    test_labels: &Labels,
) -> f64 {
    let (predictions, count) = (classifier.classify(samples).unwrap(), test_labels.indices.len());
    let total: f64 = (0..count).map(|sample| f64::from(predictions.confidence(sample))).sum();
    total / count as f64 - compute_accuracy(classifier, samples, test_labels)
}

#[test]
fn confidence_is_calibrated() {
    let ((values, labels), (test_values, test_labels)) =
        (generate_clusters(3000, 1), generate_clusters(3000, 2));
    for rule in RULES {
        let classifier = train_classifier(&view_rows(&values, 6), &labels, rule);
        let error =
            compute_calibration_error(&classifier, &view_rows(&test_values, 6), &test_labels);
        assert!(error.abs() < 0.025, "{rule}: {error}");
    }
}

#[test]
fn class_with_one_sample_is_predicted() {
    let labels = Labels::of(["a", "b", "c", "c"]);
    for gap in [0.5, 1.0, 2.0, 4.0] {
        let values = [5.0 - gap, 30.0, 5.0, 33.0, 9.0, 100.0, 10.5, 120.0];
        for rule in RULES {
            let classifier = train_classifier(&view_rows(&values, 2), &labels, rule);
            assert_eq!(
                compute_accuracy(&classifier, &view_rows(&values, 2), &labels),
                1.0,
                "{rule} {gap}"
            );
        }
    }
}

#[test]
fn training_is_independent_of_thread_count() {
    let (values, labels) = generate_clusters(900, 3);
    for rule in RULES {
        set_threads(1);
        let classifier = train_classifier(&view_rows(&values, 6), &labels, rule);
        set_threads(3);
        assert_eq!(classifier, train_classifier(&view_rows(&values, 6), &labels, rule));
    }
}

#[test]
fn large_training_set_is_independent_of_thread_count() {
    // Threads take shards of the samples with few classes or very many, and otherwise class pairs.
    let (values, _) = generate_clusters(6000, 3);
    for class_count in [3, 6, 33] {
        let labels = Labels::of((0..6000).map(|sample| sample % class_count));
        let train_on = |thread_count| {
            set_threads(thread_count);
            train_classifier(&view_rows(&values, 6), &labels, ClassifierRule::Prototypes)
        };
        assert!(train_on(1) == train_on(5), "{class_count} classes");
    }
}

#[test]
fn prediction_is_independent_of_batch() {
    let ((values, labels), (test_values, _)) =
        (generate_clusters(900, 3), generate_clusters(300, 4));
    for rule in RULES {
        let classifier = train_classifier(&view_rows(&values, 6), &labels, rule);
        let batch = classifier.classify(&view_rows(&test_values, 6)).unwrap();
        let single = classifier.classify(&view_rows(&test_values[6 * 200..][..6], 6)).unwrap();
        assert_eq!(single.probabilities, batch.probabilities[600..603]);
    }
}

#[test]
fn prediction_is_independent_of_feature_units() {
    let ((values, labels), (test_values, _)) =
        (generate_clusters(900, 3), generate_clusters(300, 4));
    let rescale = |values: &[f64]| {
        let units = [(1e-9, 0.0), (1.0, 1e9), (3e7, 5.0), (1.0, 0.0), (0.5, -7.0), (1e3, 1e3)];
        values
            .iter()
            .zip(units.iter().cycle())
            .map(|(x, (unit, zero))| x * unit + zero)
            .collect::<Vec<_>>()
    };
    for rule in RULES {
        let predictions = train_classifier(&view_rows(&values, 6), &labels, rule)
            .classify(&view_rows(&test_values, 6))
            .unwrap();
        let other = train_classifier(&view_rows(&rescale(&values), 6), &labels, rule);
        assert_eq!(
            other.classify(&view_rows(&rescale(&test_values), 6)).unwrap().classes,
            predictions.classes
        );
    }
}

/// Returns a classifier, and test values without and with gaps, and their labels. Every seventh
/// training value is missing too.
fn train_with_missing_values() -> (Classifier, Vec<f64>, Vec<f64>, Labels) {
    let ((mut values, labels), (complete, test_labels)) =
        (generate_clusters(600, 5), generate_clusters(600, 6));
    let mut incomplete = complete.clone();
    for values in [&mut values, &mut incomplete] {
        values.iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
    }
    (
        train_classifier(&view_rows(&values, 6), &labels, ClassifierRule::Prototypes),
        complete,
        incomplete,
        test_labels,
    )
}

#[test]
fn impute_estimates_only_missing_values() {
    let (classifier, complete, incomplete, _) = train_with_missing_values();
    let imputed = classifier.impute(&view_rows(&incomplete, 6)).unwrap();
    let errors: Vec<f64> = imputed.iter().zip(&complete).map(|(a, b)| (a - b).abs()).collect();
    assert!(errors.iter().enumerate().all(|(i, &error)| i % 7 == 0 || error == 0.0));
    assert!(errors.iter().step_by(7).sum::<f64>() < 0.25 * (3600.0 / 7.0));
}

#[test]
fn accuracy_tolerates_missing_values() {
    let (classifier, _, incomplete, test_labels) = train_with_missing_values();
    assert!(compute_accuracy(&classifier, &view_rows(&incomplete, 6), &test_labels) > 0.89);
}

#[test]
fn sample_without_known_values_has_finite_probabilities() {
    let (classifier, ..) = train_with_missing_values();
    assert!(
        classifier
            .classify(&view_rows(&[f64::NAN; 6], 6))
            .unwrap()
            .probabilities
            .iter()
            .all(|p| p.is_finite())
    );
}

/// Returns a classifier whose training values had outliers, and clean test values and labels.
fn train_with_outliers() -> (Classifier, Vec<f64>, Labels) {
    let ((mut values, labels), (complete, test_labels)) =
        (generate_clusters(900, 14), generate_clusters(900, 15));
    values.iter_mut().step_by(6 * 20 + 1).for_each(|value| *value = -999.0);
    (
        train_classifier(&view_rows(&values, 6), &labels, ClassifierRule::Prototypes),
        complete,
        test_labels,
    )
}

#[test]
fn accuracy_tolerates_training_outliers() {
    let (classifier, complete, test_labels) = train_with_outliers();
    assert!(compute_accuracy(&classifier, &view_rows(&complete, 6), &test_labels) > 0.9);
}

#[test]
fn confidence_is_calibrated_with_missing_values() {
    let (classifier, complete, test_labels) = train_with_outliers();
    let first_feature_only: Vec<f64> =
        complete.iter().enumerate().map(|(i, &x)| if i % 6 == 0 { x } else { f64::NAN }).collect();
    let error =
        compute_calibration_error(&classifier, &view_rows(&first_feature_only, 6), &test_labels);
    assert!(error.abs() < 0.1, "{error}");
}

#[test]
fn images_use_edge_features() {
    let generate_bar_images = |count: usize, seed: u64| {
        let mut values = sample_normal(400 * count, seed);
        for (sample, image) in values.chunks_mut(400).enumerate() {
            let (start, step) =
                (21 * (image[0].abs() * 1e3) as usize % 230, [1, 20, 21][sample % 3]);
            (0..8).for_each(|i| image[start + i * step] += 12.0);
        }
        (values, Labels::of((0..count).map(|sample| sample % 3)))
    };
    let ((values, labels), (test_values, test_labels)) =
        (generate_bar_images(240, 7), generate_bar_images(240, 8));
    let classifier =
        train_classifier(&view_rows(&values, 400), &labels, ClassifierRule::Prototypes);
    assert!(
        classifier.uses_edge_features()
            && compute_accuracy(&classifier, &view_rows(&test_values, 400), &test_labels) > 0.9
    );
}

#[test]
fn square_tables_do_not_use_edge_features() {
    let labels = Labels::of((0..240).map(|sample| sample % 3));
    let mut table = sample_normal(400 * 240, 9);
    table
        .iter_mut()
        .enumerate()
        .for_each(|(i, value)| *value += 0.4 * f64::from(i % 400 * 7 % 3 == i / 400 % 3));
    assert!(
        !train_classifier(&view_rows(&table, 400), &labels, ClassifierRule::Prototypes)
            .uses_edge_features()
    );
}

#[test]
fn ordinal_predictions_are_monotonic_in_field() {
    let names = ["tiny", "small", "fair", "large", "vast"];
    let (values, noise) = (sample_normal(1200, 10), sample_normal(600, 11));
    let rank = |sample: usize| {
        (1.3 * (values[2 * sample] + 0.4 * noise[sample]) + 2.0).round().clamp(0.0, 4.0) as usize
    };
    let labels = Labels::of((0..600).map(|sample| names[rank(sample)]));
    let line: Vec<f64> = (-17..=17).flat_map(|step| [f64::from(step) / 10.0, 0.0]).collect();
    for (rule, order) in RULES
        .into_iter()
        .zip([ClassOrder::Natural, ClassOrder::Explicit(names.map(String::from).into())])
    {
        let classifier = Classifier::learn(
            &view_rows(&values, 2),
            &labels,
            &Settings::default().with_rule(rule).with_order(order),
        )
        .unwrap();
        let mut found: Vec<&str> = classifier
            .class_order()
            .unwrap()
            .iter()
            .map(|&class| &labels.classes[class][..])
            .collect();
        assert!(found == names || found.iter().rev().eq(&names));
        found = classifier
            .classify(&view_rows(&line, 2))
            .unwrap()
            .classes
            .iter()
            .map(|&class| &labels.classes[class][..])
            .collect();
        found.dedup();
        assert_eq!(found, names, "{rule}");
    }
}

#[test]
fn two_samples_with_numeric_labels_are_fitted() {
    for rule in RULES {
        let classifier = train_classifier(&view_rows(&[1.0, 5.0], 1), &Labels::of([10, 9]), rule);
        assert_eq!(
            (
                classifier.classes(),
                classifier.classify(&view_rows(&[0.0, 9.0], 1)).unwrap().classes
            ),
            (&["9".into(), "10".into()][..], vec![1, 0])
        );
    }
}

#[test]
fn constant_or_missing_features_give_finite_probabilities() {
    for rule in RULES {
        for value in [3.0, f64::NAN] {
            let classifier = train_classifier(
                &view_rows(&[value; 4 * 196], 196),
                &Labels::of([1, 1, 1, 2]),
                rule,
            );
            assert!(
                classifier
                    .classify(&view_rows(&[7.0; 196], 196))
                    .unwrap()
                    .probabilities
                    .iter()
                    .all(|p| p.is_finite())
            );
        }
    }
}

#[test]
fn wide_data_with_one_sample_per_class_is_fitted() {
    for rule in RULES {
        let (wide, labels) = (sample_normal(20 * 3001, 12), Labels::of(0..20));
        assert_eq!(
            compute_accuracy(
                &train_classifier(&view_rows(&wide, 3001), &labels, rule),
                &view_rows(&wide, 3001),
                &labels
            ),
            1.0
        );
    }
}

#[test]
fn learn_rejects_invalid_input() {
    let (values, labels) = generate_clusters(30, 13);
    let get_error = |values: &[f64], labels: &Labels| {
        Classifier::learn(&view_rows(values, 6), labels, &Settings::default()).unwrap_err()
    };
    assert_eq!(get_error(&values, &Labels::of(["x"; 30])), Error::OneClass("x".into()));
    assert_eq!(get_error(&values[6..], &labels), Error::LabelCount { labels: 30, samples: 29 });
    assert_eq!(
        get_error(&[&values[..179], &[f64::INFINITY]].concat(), &labels),
        Error::ValueOutOfRange { sample: 29, feature: 5 }
    );
}

#[test]
fn classify_rejects_wrong_feature_count() {
    let (values, labels) = generate_clusters(30, 13);
    let other = train_classifier(&view_rows(&values, 6), &labels, ClassifierRule::Prototypes)
        .classify(&view_rows(&values, 5));
    assert_eq!(
        other.unwrap_err().to_string(),
        "the samples have 5 features, but the classifier expects 6"
    );
}

#[test]
fn cancelled_training_returns_error() {
    let (values, labels) = generate_clusters(3000, 16);
    let work = || {
        // The observer is first due after 50 ms.
        std::thread::sleep(Duration::from_millis(60));
        let result = Classifier::learn(&view_rows(&values, 6), &labels, &Settings::default());
        assert!(matches!(result, Err(Error::Cancelled(_))));
    };
    assert!(run_with_progress(|_| Err(()), work).is_err());
}
