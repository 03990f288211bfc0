//! Batching and cached initial states must not change any run.

use ceilnet_compute::stream;
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{
    Factored, Feedback, Level, Network, Schedule, Settings, ShortFactored, Thresholds, set_threads,
};
use proptest::prelude::*;
use rand::RngExt;

use crate::oracle::{Case, case_strategy, schedule_strategy};

fn sample_starts(network: &Network, count: usize) -> Vec<Vec<Level>> {
    let (mut rng, k) = (stream(3, 0, 0), network.resolution());
    (0..count).map(|_| (0..network.neurons()).map(|_| rng.random_range(0..=k)).collect()).collect()
}

fn assert_batch_equals_single_runs(network: &Network, starts: &[Vec<Level>], settings: &Settings) {
    let single = |(stream, start): (u64, &Vec<Level>)| {
        network.run(start, &Settings { stream, ..settings.clone() }).unwrap()
    };
    let expected: Vec<_> = (0..).zip(starts).map(single).collect();
    for threads in [1, 2, 5] {
        set_threads(threads);
        assert_eq!(network.run_batch(starts, settings).unwrap(), expected);
    }
}

proptest! {
    #![proptest_config(crate::seeded_config(150))]

    #[test]
    fn batches_equal_the_oracle(
        mut case in case_strategy(any::<bool>(), prop::bool::weighted(0.8)),
        schedule in prop_oneof![Just(Schedule::Async), schedule_strategy()],
        count in 3..40usize,
    ) {
        let (network, settings) = (case.build_network(), case.build_settings(schedule));
        let starts = sample_starts(&network, count);
        for (run, start) in network.run_batch(&starts, &settings).unwrap().into_iter().zip(starts) {
            case.start = start;
            prop_assert_eq!(run, case.simulate_run(schedule));
        }
    }

    #[test]
    fn runs_near_cached_states_equal_the_oracle(
        case in case_strategy(any::<bool>(), any::<bool>()),
        schedule in schedule_strategy(),
    ) {
        let mut cached_states = sample_starts(&case.build_network(), 5);
        for (i, level) in cached_states[2].iter_mut().enumerate().filter(|(i, _)| i % 6 != 0) {
            *level = case.start[i];
        }
        let cached_states: Vec<&[Level]> = cached_states.iter().map(Vec::as_slice).collect();
        let network = case.build_network().with_cached_initial_states(&cached_states).unwrap();
        let run = network.run(&case.start, &case.build_settings(schedule)).unwrap();
        prop_assert_eq!(run, case.simulate_run(schedule));
    }
}

#[test]
fn batches_equal_single_runs_on_any_thread_count() {
    let network = Case::new_random(150, 3, false, true, 1).build_network();
    for schedule in [Schedule::Async, Schedule::Sync, Schedule::Random] {
        assert_batch_equals_single_runs(&network, &sample_starts(&network, 200), &schedule.into());
    }
}

#[test]
fn largest_levels_do_not_overflow_in_a_batch() {
    for k in [32_767, 65_535] {
        let mut case = Case::new_random(21, k, false, true, 1);
        case.weights = case.weights.map(|w| 2.5 + 1e-3 * w);
        case.thresholds = case.thresholds.map(|t| t.abs() * 14.0);
        let network = case.build_network();
        let mut starts = sample_starts(&network, 20);
        starts[0].fill(k as Level);
        assert_batch_equals_single_runs(&network, &starts, &Settings::default());
    }
}

#[test]
fn batched_runs_beyond_the_lane_sweep_limit_equal_single_runs() {
    // Each sweep propagates level 1 backwards along the chain by one neuron.
    let n = 120;
    let weights = DMatrix::from_fn(n, n, |i, j| f64::from(i.abs_diff(j) == 1));
    let network = Network::ceiling(weights, &DMatrix::from_element(1, n, 0.5)).unwrap();
    let start = |first_active: usize| (0..n).map(|i| Level::from(i + 1 >= first_active)).collect();
    let starts: Vec<Vec<Level>> = (90..n).map(start).collect();
    assert!(network.run(&starts[29], &Settings::default()).unwrap().sweeps > 110);
    for max_sweeps in [100, 105, 1000] {
        assert_batch_equals_single_runs(
            &network,
            &starts,
            &Settings { max_sweeps, ..Settings::default() },
        );
    }
}

#[test]
fn lockstep_runs_on_large_weights_equal_single_runs() {
    let case = Case::new_random(2050, 2, false, false, 1);
    let thresholds = Thresholds::listed(2, case.thresholds.as_slice()).unwrap();
    let factor = Factored::new(case.weights.rows(0, 33) / 5.0).unwrap();
    for network in [Network::new(factor, thresholds).unwrap(), case.build_network()] {
        for max_sweeps in [0, 12] {
            let settings = Settings { max_sweeps, ..Settings::default() };
            assert_batch_equals_single_runs(&network, &sample_starts(&network, 11), &settings);
        }
    }
}

#[test]
fn quantized_factor_kernel_equals_reference_at_any_scale() {
    let case = Case::new_random(300, 40, false, false, 1);
    let clamped = Some((0..300).map(|i| i % 11 == 0).collect());
    for scale in [1e-45, 0.2, 1e35] {
        let rows: Vec<f64> = case.thresholds.iter().map(|t| t * scale * scale).collect();
        let quantized = ShortFactored::new(&(case.weights.rows(0, 37) * scale));
        let network = Network::new(quantized, Thresholds::listed(40, &rows).unwrap()).unwrap();
        let (starts, reference) = (sample_starts(&network, 5), network.clone().with_kernel(None));
        for schedule in [Schedule::Async, Schedule::Sync, Schedule::Random] {
            let settings = Settings { max_sweeps: 8, clamped: clamped.clone(), ..schedule.into() };
            let runs = network.run_batch(&starts, &settings).unwrap();
            assert!(runs.iter().all(|run| run.sweeps > 1));
            assert_eq!(runs, reference.run_batch(&starts, &settings).unwrap());
            assert_batch_equals_single_runs(&network, &starts, &settings);
        }
    }
}

#[test]
fn tiled_graded_runs_equal_the_reference() {
    // The last tile is incomplete, and nine runs fill one group of each size.
    let n = 291;
    let start = |run: usize| (0..n).map(|i| ((i * run) % 7) as f64 / 7.0 - 0.4).collect();
    let starts: Vec<Vec<f64>> = (0..9).map(start).collect();
    let settings = Settings { max_sweeps: 40, ..Schedule::Sync.into() };
    let asymmetric = Case::new_random(n, 1, false, false, 1).weights / 31.0;
    let symmetric = &asymmetric + asymmetric.transpose();
    let to_single = |weights: &DMatrix<f64>| weights.map(|weight| f64::from(weight as f32));
    for weights in [to_single(&symmetric), to_single(&asymmetric), symmetric, asymmetric] {
        // Saturated neurons stop changing, so these runs pass from the tiles to the columns.
        let feedback = Feedback::default().with_gamma(1.0).with_beta(0.2);
        let bsb = Network::bsb(weights.clone(), feedback).unwrap();
        for network in [Network::tanh(weights, &vec![0.1; n], 1.0).unwrap(), bsb] {
            let expected = network.clone().with_kernel(None).run_batch(&starts, &settings).unwrap();
            assert!(network.run(&starts[1], &settings).unwrap() == expected[1]);
            for threads in [1, 2, 5] {
                set_threads(threads);
                assert!(network.run_batch(&starts, &settings).unwrap() == expected);
            }
        }
    }
}
