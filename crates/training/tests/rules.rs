//! Tests of each storage rule against its definition.

use ceilnet_compute::{set_threads, stream};
use ceilnet_training::dynamics::nalgebra::DMatrix;
use ceilnet_training::dynamics::{
    Factored, Level, Network, Schedule, Settings, ShortFactored, Thresholds,
};
use ceilnet_training::rules::guided::Guided;
use ceilnet_training::rules::projection::{Projection, impute_least_squares};
use ceilnet_training::rules::storkey::Storkey;
use ceilnet_training::{
    BsbRule, Edit, Error, Patterns, StorageRule, hebb, margin, projection, storkey,
};
use rand::RngExt;

fn sample_levels(count: usize, neurons: usize, k: Level) -> Vec<Level> {
    let mut rng = stream(count as u64, neurons as u64, k.into());
    (0..count * neurons).map(|_| rng.random_range(0..=k)).collect()
}

/// Returns the patterns as columns of signed levels 2x - K.
fn to_signed_columns(levels: &[Level], neurons: usize, k: Level) -> DMatrix<f64> {
    let values = levels.iter().map(|&x| 2.0 * f64::from(x) - f64::from(k));
    DMatrix::from_iterator(neurons, levels.len() / neurons, values)
}

fn are_all_fixed_points(network: &Network, levels: &[Level]) -> bool {
    let starts: Vec<_> = levels.chunks(network.neurons()).collect();
    network.run_batch(&starts, &Settings::default()).unwrap().iter().all(|run| run.sweeps == 0)
}

#[test]
fn binary_hebb_is_the_textbook_network_at_any_number_of_patterns() {
    let cases = [
        (6, 150, false),
        (40, 1100, false),
        (300, 70, false),
        (300, 20, true),
        (32_767, 20, true),
        (40_000, 20, false),
        (40_000, 9, true),
    ];
    for (count, n, identical) in cases {
        let levels = if identical {
            sample_levels(1, n, 1).repeat(count)
        } else {
            sample_levels(count, n, 1)
        };
        let signs = to_signed_columns(&levels, n, 1);
        let mut sums = &signs * signs.transpose();
        sums.fill_diagonal(0.0);
        let network = hebb(&Patterns::new(&levels, n, 1).unwrap()).unwrap();
        assert_eq!((network.weights().unwrap() * n as f64).map(f64::round), sums);
        let textbook = Network::bipolar(sums, &vec![0.0; n]).unwrap().binary().unwrap();
        let cues = sample_levels(30, n, 1);
        let cues: Vec<_> = cues.chunks(n).collect();
        for settings in [Schedule::Async.into(), Schedule::Sync.into()] {
            assert_eq!(network.run_batch(&cues, &settings), textbook.run_batch(&cues, &settings));
        }
    }
}

#[test]
fn multilevel_hebb_divides_by_the_variance() {
    for (count, n, k) in [(2, 600, 3), (30, 70, 255)] {
        let levels = sample_levels(count, n, k);
        let centred = to_signed_columns(&levels, n, k) / 2.0;
        let mut expected =
            &centred * centred.transpose() / (n as f64 * centred.map(|x| x * x).mean());
        expected.fill_diagonal(0.0);
        let network = hebb(&Patterns::new(&levels, n, k).unwrap()).unwrap();
        assert!((network.weights().unwrap() - expected).amax() < 1e-15);
        assert_eq!(are_all_fixed_points(&network, &levels), count == 2);
    }
}

#[test]
fn storkey_equals_its_pattern_by_pattern_definition() {
    for (count, n) in [(1, 2), (9, 300), (400, 40), (190, 4), (400, 200)] {
        let levels = sample_levels(count, n, 1);
        let mut w = DMatrix::<f64>::zeros(n, n);
        for x in to_signed_columns(&levels, n, 1).column_iter() {
            let field = &w * x;
            let h = |i: usize, j: usize| field[i] - w[(i, j)] * x[j];
            let change =
                |i: usize, j: usize| (x[i] * x[j] - x[i] * h(j, i) - h(i, j) * x[j]) / n as f64;
            w += DMatrix::from_fn(n, n, |i, j| if i == j { 0.0 } else { change(i, j) });
        }
        let network = storkey(&Patterns::new(&levels, n, 1).unwrap()).unwrap();
        assert!((network.weights().unwrap() - &w).amax() < 1e-9 * w.amax(), "{count} x {n}");
    }
}

#[test]
fn projection_weights_project_onto_the_span() {
    for (count, n, k) in [(70, 90, 255), (3, 9001, 1448), (40, 1500, 65_535), (560, 600, 1)] {
        let levels = sample_levels(count, n, k);
        let x = to_signed_columns(&levels, n, k);
        let network = projection(&Patterns::new(&levels, n, k).unwrap()).unwrap();
        let factored = network.coupling().downcast::<Factored>().unwrap();
        let factor = factored.factor();
        assert!((factor * factor.transpose() - DMatrix::identity(count, count)).amax() < 1e-12);
        assert!((factor.transpose() * (factor * &x) - &x).amax() < 1e-11 * f64::from(k));
    }
}

#[test]
fn projection_stores_extreme_and_zero_patterns() {
    let extreme_patterns = [vec![0; 3000], vec![1448; 3000], sample_levels(1, 3000, 1448)].concat();
    for (levels, n, k) in [(extreme_patterns, 3000, 1448), (vec![1; 40], 20, 2)] {
        assert!(are_all_fixed_points(
            &projection(&Patterns::new(&levels, n, k).unwrap()).unwrap(),
            &levels
        ));
    }
}

#[test]
fn projection_stores_increasingly_similar_patterns() {
    let (n, k) = (400, 65_535);
    let (first, others) = (sample_levels(1, n, k), sample_levels(14, n, k));
    let perturb = |(shift, other): (usize, &[Level])| -> Vec<Level> {
        first.iter().zip(other).map(|(level, bits)| level ^ bits >> shift).collect()
    };
    let levels: Vec<Level> = others.chunks(n).enumerate().flat_map(perturb).collect();
    assert!(are_all_fixed_points(
        &projection(&Patterns::new(&levels, n, k).unwrap()).unwrap(),
        &levels
    ));
}

#[test]
fn projection_stores_more_similar_patterns_than_neurons() {
    for (seed, k) in (0..120).zip([255, 65_535, 1].into_iter().cycle()) {
        let (n, first, mut rng) = (40, sample_levels(1, 40, k), stream(seed, 0, 0));
        let mut levels = first.repeat(if seed % 2 == 0 { 120 } else { 45 });
        for level in &mut levels {
            if rng.random_bool(0.03) {
                *level = rng.random_range(0..=k);
            }
        }
        assert!(are_all_fixed_points(
            &projection(&Patterns::new(&levels, n, k).unwrap()).unwrap(),
            &levels
        ));
    }
}

#[test]
fn imputation_resolves_ties_to_the_lower_level() {
    for (count, n) in [(6, 65), (94, 65)] {
        let (levels, unknown) =
            (sample_levels(count, n, 1), (0..n).map(|i| i >= 4).collect::<Vec<_>>());
        let (network, signs) = (
            hebb(&Patterns::new(&levels, n, 1).unwrap()).unwrap(),
            to_signed_columns(&levels, n, 1),
        );
        let sums = &signs * signs.transpose();
        for (cue, known) in levels.chunks(n).zip(signs.column_iter()) {
            let imputed = network.impute_unknown_levels(cue, &unknown).unwrap();
            assert!((4..n).all(|i| (imputed[i] == 1)
                == ((0..4).map(|j| sums[(i, j)] * known[j]).sum::<f64>() > 0.0)));
        }
    }
}

#[test]
fn incremental_training_equals_retraining() {
    let rules: [(&dyn StorageRule, Level); 2] = [(&Storkey, 1), (&Projection, 255)];
    let (n, tolerance) = (200, 1e-12);
    for (rule, k) in rules {
        let levels = sample_levels(103, n, k);
        let patterns = |range: std::ops::Range<usize>| {
            Patterns::new(&levels[range.start * n..range.end * n], n, k).unwrap()
        };
        for removed_count in [0, 2] {
            let edit = Edit { added: 3, removed: levels[..removed_count * n].to_vec() };
            let updated = rule
                .update(
                    rule.train(&patterns(0..100)).unwrap(),
                    &edit,
                    &patterns(removed_count..103),
                )
                .unwrap();
            let retrained = rule.train(&patterns(removed_count..103)).unwrap();
            let [updated, retrained] =
                [&updated, &retrained].map(|model| model.network::<Thresholds>().unwrap());
            assert!(
                (updated.weights().unwrap() - retrained.weights().unwrap()).amax() <= tolerance
            );
            assert!(
                (updated.thresholds().unwrap() - retrained.thresholds().unwrap()).amax()
                    <= 1e4 * tolerance
            );
        }
    }
}

#[test]
fn projection_stores_linearly_dependent_patterns() {
    for (count, n, k) in [(1, 1, 2), (5, 300, 65_535), (60, 64, 1), (64, 64, 3), (150, 40, 255)] {
        let mut levels = sample_levels(count, n, k).repeat(2);
        levels[0] = levels[0].abs_diff(1);
        assert!(are_all_fixed_points(
            &projection(&Patterns::new(&levels, n, k).unwrap()).unwrap(),
            &levels
        ));
    }
}

#[test]
fn least_squares_imputation_recovers_a_pattern_from_few_neurons() {
    let levels = sample_levels(10, 200, 255);
    let network = projection(&Patterns::new(&levels, 200, 255).unwrap()).unwrap();
    let unknown: Vec<bool> = (0..200).map(|i| i >= 20).collect();
    let mut state = [&levels[..20], &[0; 180]].concat();
    impute_least_squares(
        network.coupling().downcast::<Factored>().unwrap().factor(),
        255,
        &mut state,
        &unknown,
    )
    .unwrap();
    assert_eq!(state, levels[..200]);
}

#[test]
fn margin_stores_one_and_a_half_patterns_per_neuron() {
    let levels = sample_levels(384, 256, 1);
    let network = margin(&Patterns::new(&levels, 256, 1).unwrap()).unwrap();
    assert!(network.conditions().hold());
    assert!(are_all_fixed_points(&network, &levels));
}

#[test]
fn margin_gives_few_or_similar_patterns_wide_basins() {
    for (count, common_length) in [(2, 0), (4, 0), (8, 100)] {
        let mut levels = sample_levels(count, 200, 1);
        levels.chunks_mut(200).for_each(|pattern| pattern[..common_length].fill(1));
        let network = margin(&Patterns::new(&levels, 200, 1).unwrap()).unwrap();
        for pattern in levels.chunks(200) {
            let cue: Vec<Level> = (0..200).map(|i| pattern[i] ^ Level::from(i % 8 == 0)).collect();
            assert_eq!(network.run(&cue, &Settings::default()).unwrap().state, pattern);
        }
    }
}

#[test]
fn bsb_adds_each_outer_product_once_an_epoch() {
    let levels = sample_levels(3, 12, 1);
    let patterns = Patterns::new(&levels, 12, 1).unwrap();
    let rule = BsbRule::default().with_learning_rate(0.25).with_epochs(7);
    let mut expected = rule.with_epochs(0).train(&patterns).unwrap().weights().unwrap();
    assert!(expected == expected.transpose() && (0.1..=0.2).contains(&expected.amax()));
    for _ in 0..rule.epochs {
        to_signed_columns(&levels, 12, 1)
            .column_iter()
            .for_each(|x| expected += 0.25 * x * x.transpose());
    }
    assert!((rule.train(&patterns).unwrap().weights().unwrap() - expected).amax() < 1e-12);
}

#[test]
fn bsb_draws_initial_weights_in_column_order_from_one_stream() {
    let (n, mut rng) = (150, stream(5, 0, 0));
    let levels = sample_levels(9, n, 1);
    let signs = to_signed_columns(&levels, n, 1);
    let mut expected = &signs * signs.transpose() * 50.0;
    let mut uniform = || 0.1 * f64::from(rng.random::<i32>()) / 2_147_483_648.0;
    for j in 0..n {
        expected[(j, j)] += 2.0 * uniform();
        (j + 1..n).for_each(|i| expected[(i, j)] = expected[(i, j)] + uniform() + uniform());
    }
    expected.fill_upper_triangle_with_lower_triangle();
    let network = BsbRule::default().with_seed(5).train(&Patterns::new(&levels, n, 1).unwrap());
    assert!(network.unwrap().weights().unwrap() == expected);
}

#[test]
fn projection_spans_patterns_with_duplicates_in_several_panels() {
    let (n, k) = (200, 255);
    let mut levels = sample_levels(130, n, k);
    for duplicate in [1, 47, 48, 100, 129] {
        levels.copy_within(..n, duplicate * n);
    }
    let network = projection(&Patterns::new(&levels, n, k).unwrap()).unwrap();
    let (factored, x) =
        (network.coupling().downcast::<Factored>().unwrap(), to_signed_columns(&levels, n, k));
    let factor = factored.factor();
    assert!((factor * factor.transpose() - DMatrix::identity(125, 125)).amax() < 1e-12);
    assert!((factor.transpose() * (factor * &x) - &x).amax() < 1e-9);
}

#[test]
fn guided_patterns_are_fixed_points_of_the_quantised_network() {
    let (n, k) = (900, 255);
    let levels = sample_levels(140, n, k);
    let model = Guided.train(&Patterns::new(&levels, n, k).unwrap()).unwrap();
    assert!(model.coupling().unwrap().downcast::<ShortFactored>().is_some());
    let states: Vec<Level> =
        levels.chunks(n).flat_map(|pattern| model.encode_pattern(pattern).unwrap()).collect();
    assert!(are_all_fixed_points(model.network().unwrap(), &states));
}

#[test]
fn thread_count_changes_no_trained_weight() {
    let rules: [(&dyn StorageRule, Level); 4] =
        [(&BsbRule::default(), 1), (&Storkey, 1), (&Projection, 65_535), (&Guided, 255)];
    for (rule, k) in rules {
        let (n, levels) = (1200, sample_levels(200, 1200, k));
        let compute_fields = |threads: usize| {
            set_threads(threads);
            let model = rule.train(&Patterns::new(&levels, n, k).unwrap()).unwrap();
            let coupling = model.coupling().unwrap();
            coupling.compute_fields(&(0..coupling.neurons()).map(|i| i as f64).collect::<Vec<_>>())
        };
        assert!(compute_fields(1) == compute_fields(16), "{}", rule.name());
    }
}

#[test]
fn level_above_resolution_is_rejected() {
    assert_eq!(Patterns::new(&[0, 2], 2, 1).unwrap_err(), Error::Level { level: 2, resolution: 1 });
}

#[test]
fn binary_rule_rejects_multilevel_patterns() {
    assert_eq!(storkey(&Patterns::new(&[0, 2], 2, 2).unwrap()).unwrap_err(), Error::NotBinary(3));
}

#[test]
fn hebb_rejects_too_many_neurons() {
    let wide = vec![0; 100_000];
    std::assert_matches!(
        hebb(&Patterns::new(&wide, 100_000, 1).unwrap()),
        Err(Error::TooManyNeurons { .. })
    );
}
