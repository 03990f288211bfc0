//! Compares the kernels for large networks and for ensembles with the reference sweep, on every
//! instruction set. That setting is global to the process, so these tests have their own binary.

use std::sync::Mutex;

use ceilnet_compute::{SeededRng, instruction_sets, set_instruction_set, stream};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{
    Level, Network, Outcome, Schedule, Settings, Sparse, Thresholds, Triangle, set_threads,
};
use ceilnet_kernels::{Trial, TrialResult, run_ensemble};
use rand::RngExt;

fn assert_on_every_instruction_set(holds: impl Fn() -> bool, case: &str) {
    static SETTING: Mutex<()> = Mutex::new(());
    let _guard = SETTING.lock();
    for (index, set) in instruction_sets().iter().enumerate() {
        set_instruction_set(index);
        assert!(holds(), "{case}: the kernel differs on {set:?}");
    }
}

fn assert_batch_equals_reference(network: &Network, settings: &Settings, run_count: usize) {
    let (n, k, mut rng) = (network.neurons(), network.resolution(), stream(2, 0, 0));
    let starts: Vec<_> = (0..run_count).map(|_| sample_state(n, k, &mut rng)).collect();
    let expected = network.clone().with_kernel(None).run_batch(&starts, settings).unwrap();
    assert!(expected.iter().all(|run| run.sweeps > 0));
    assert_on_every_instruction_set(
        || network.run_batch(&starts, settings).unwrap() == expected,
        &format!("N = {n}, K = {k}, {}", settings.schedule),
    );
}

fn sample_state(n: usize, k: Level, rng: &mut SeededRng) -> Vec<Level> {
    (0..n).map(|_| rng.random_range(0..=k)).collect()
}

/// Draws an integer, which makes ties common, or a real number near one, or any real number.
fn sample_value(kind: usize, bound: f64, rng: &mut SeededRng) -> f64 {
    let value = rng.random_range(-bound..bound);
    match kind {
        0 => value.round(),
        1 => value.round() * (1.0 + rng.random_range(-1e-7..1e-7)),
        _ => value,
    }
}

#[test]
fn sparse_kernel_equals_reference_across_batches() {
    let (n, mut rng) = (9001, stream(1, 0, 0));
    for (kind, k) in [(0, 1), (1, 1), (2, 1), (0, 3), (1, 16), (2, 17), (0, 300)] {
        // A chain, random edges and a hub, of which only the random edges may be directed.
        let mut entries = Vec::new();
        for i in 1..n - 50 {
            for j in [i - 1, rng.random_range(0..n - 50), 4100] {
                let weight = sample_value(kind, 2.0, &mut rng);
                entries.push((i, j, weight));
                entries.extend((k != 3 || j == i - 1 || j == 4100).then_some((j, i, weight)));
            }
        }
        let thresholds: Vec<_> =
            (0..n * k).map(|_| sample_value(kind, 2.0 * k as f64, &mut rng)).collect();
        let network = Network::new(
            Sparse::new([n, n], || entries.iter().copied()).unwrap(),
            Thresholds::listed(k, &thresholds).unwrap(),
        )
        .unwrap();
        let clamped = (kind == 2).then(|| (0..n).map(|_| rng.random_bool(0.1)).collect());
        for schedule in [Schedule::Async, Schedule::Sync, Schedule::Random] {
            let settings = Settings { max_sweeps: 12, clamped: clamped.clone(), ..schedule.into() };
            assert_batch_equals_reference(&network, &settings, 1);
        }
    }
}

#[test]
fn dense_runs_in_lockstep_equal_reference() {
    set_threads(1);
    let (n, mut rng) = (541, stream(1, 0, 0));
    for (kind, k, is_symmetric) in [(0, 1, true), (1, 5, true), (2, 40, true), (2, 2, false)] {
        let mut weights = DMatrix::from_fn(n, n, |_, _| sample_value(kind, 2.0, &mut rng));
        if is_symmetric {
            weights.fill_upper_triangle_with_lower_triangle();
        }
        let thresholds =
            DMatrix::from_fn(k, n, |_, _| sample_value(kind, 20.0 * k as f64, &mut rng));
        let clamped = (k == 5).then(|| (0..n).map(|_| rng.random_bool(0.1)).collect());
        let settings = Settings { max_sweeps: 25, clamped, ..Settings::default() };
        assert_batch_equals_reference(
            &Network::ceiling(weights, &thresholds).unwrap(),
            &settings,
            5,
        );
    }
}

#[test]
fn best_state_from_energy_bounds_equals_reference() {
    let (n, mut rng) = (150, stream(1, 0, 0));
    for (kind, k) in [(0, 1), (2, 1), (2, 7)] {
        let mut weights = DMatrix::from_fn(n, n, |_, _| sample_value(kind, 2.0, &mut rng));
        weights.fill_upper_triangle_with_lower_triangle();
        weights.fill_diagonal(0.0);
        let thresholds = DMatrix::from_fn(k, n, |_, _| sample_value(kind, 9.0, &mut rng));
        let network = Network::ceiling(weights, &thresholds).unwrap();
        for temperature in [0.5, 20.0] {
            let (temperature, max_sweeps) = (temperature.into(), 60);
            let settings =
                Settings { temperature, max_sweeps, keep_best: true, ..Settings::default() };
            assert_batch_equals_reference(&network, &settings, 4);
        }
    }
}

fn run_reference(trial: &Trial, max_sweeps: usize) -> TrialResult {
    let (start, n) = (&trial.initial_state, trial.initial_state.len());
    let thresholds = Thresholds::listed(trial.thresholds.len() / n, &trial.thresholds).unwrap();
    let network = Network::new(trial.weights.clone(), thresholds).unwrap().with_kernel(None);
    let mut states = Vec::new();
    let [async_run, sync_run] = [Schedule::Async, Schedule::Sync].map(|schedule| {
        let settings = Settings { max_sweeps, ..schedule.into() };
        let run = network.run_observed(start, &settings, |snapshot| {
            states.extend(snapshot.state.iter().filter(|_| schedule == Schedule::Async));
        });
        run.map(|run| (run.outcome, run.sweeps)).unwrap()
    });
    let last_change =
        states.iter().zip(&states[n..]).rposition(|(old, new): (&Level, _)| old != new);
    TrialResult { async_run, update_count: last_change.map_or(0, |index| index + 1), sync_run }
}

#[test]
fn ensemble_equals_reference() {
    let mut rng = stream(1, 0, 0);
    for case in 0..240 {
        let n = [1, 2, 3, 4, 7, 16, 37, 128][case % 8];
        let (k, max_sweeps) = ([1, 2, 24][case % 3], [1000, 1000, 1000, 1, 4][case % 5]);
        let trials = std::array::from_fn(|lane| {
            let scale = [1.0, 1.0, 1.0, 1e-35, 1e20, 0.0, 1.0, 1.0][lane];
            let mut sample = |bound| scale * sample_value(lane % 3, bound, &mut rng);
            // Only the last lane may have a negative diagonal.
            let is_unsigned = (0..n).flat_map(|i| (0..=i).map(move |j| i == j && lane < 7));
            let entries = is_unsigned.map(
                |is_unsigned| if is_unsigned { sample(0.7).abs() } else { sample(2.0) } as f32,
            );
            Trial {
                weights: Triangle::new(entries.collect()).unwrap(),
                thresholds: (0..n * k).map(|_| sample(3.0 * k as f64)).collect(),
                initial_state: sample_state(n, k as Level, &mut rng),
            }
        });
        let expected = trials.each_ref().map(|trial| run_reference(trial, max_sweeps));
        let is_correct = |(actual, expected): (Option<TrialResult>, &TrialResult)| {
            let TrialResult { async_run, sync_run, .. } = *expected;
            let must_finish = async_run.0 == Outcome::FixedPoint
                && matches!(sync_run.0.period(), Some(1 | 2))
                && async_run.1.max(sync_run.1) + 2 < max_sweeps.min(200);
            actual.map_or(!must_finish, |actual| actual == *expected)
        };
        assert_on_every_instruction_set(
            || run_ensemble(&trials, max_sweeps).into_iter().zip(&expected).all(is_correct),
            &format!("case {case}"),
        );
    }
}
