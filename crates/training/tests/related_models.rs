//! Tests of the complex, quaternion and other standard models, against direct implementations and
//! published capacities.

use std::f64::consts::{PI, TAU};

use ceilnet_compute::stream;
use ceilnet_training::dynamics::nalgebra::{DMatrix, DVector, Quaternion as Q};
use ceilnet_training::dynamics::{Graded, Level, Outcome, Schedule, Settings};
use ceilnet_training::rules::{
    complex::Complex, covariance::Covariance, hebb::Hebb, polynomial::Polynomial,
    quaternion::Quaternion, sequence::Sequence, softmax::Softmax,
};
use ceilnet_training::{Model, Patterns, RecallInput, StorageRule};
use rand::RngExt;

fn sample_levels(values: usize, k: Level, seed: u64) -> Vec<Level> {
    let mut rng = stream(seed, values as u64, k.into());
    (0..values).map(|_| rng.random_range(0..=k)).collect()
}

fn train_model(rule: impl StorageRule, levels: &[Level], neurons: usize, k: Level) -> Model {
    rule.train(&Patterns::new(levels, neurons, k).unwrap()).unwrap()
}

fn create_cue(levels: &[Level]) -> RecallInput {
    RecallInput { levels: levels.to_vec(), ..RecallInput::default() }
}

/// Asserts that an asynchronous run lowers the energy until a fixed point, and returns that state.
fn assert_energy_descent(model: &Model, start: &[Level]) -> Vec<Level> {
    let mut energies = Vec::new();
    model
        .record_trajectory(
            create_cue(start),
            &Settings::default(),
            Default::default(),
            &mut |_, _, _, energy| energies.push(energy),
        )
        .unwrap();
    assert!(energies.is_sorted_by(|before, after| after < before), "{energies:?}");
    let run = model.run_cues(vec![create_cue(start)], &Settings::default()).unwrap().remove(0).run;
    assert_eq!(run.outcome, Outcome::FixedPoint);
    run.state
}

fn measure_fixed_fraction(model: &Model, levels: &[Level], neurons: usize) -> f64 {
    let starts: Vec<_> = levels.chunks(neurons).take(200).collect();
    let runs = model.run_patterns(&starts, &Settings { max_sweeps: 1, ..Settings::default() });
    let is_fixed =
        runs.unwrap().into_iter().zip(&starts).filter(|(end, start)| end.run.state == **start);
    is_fixed.count() as f64 / starts.len() as f64
}

/// Runs a projection network over the quaternions, which include the complex numbers.
fn run_reference(
    patterns: &[Level],
    mut state: Vec<Level>,
    width: usize,
    signal: impl Fn(&[Level]) -> Q<f64>,
    quantize: impl Fn(Q<f64>) -> Vec<Level>,
) -> Vec<Level> {
    let mut basis: Vec<Vec<Q<f64>>> = Vec::new();
    for pattern in patterns.chunks(state.len()) {
        let mut residual: Vec<_> = pattern.chunks(width).map(&signal).collect();
        for unit in &basis {
            let overlap: Q<f64> = unit
                .iter()
                .zip(&residual)
                .map(|(u, x)| u.conjugate() * x)
                .fold(Q::default(), |a, b| a + b);
            residual.iter_mut().zip(unit).for_each(|(x, u)| *x -= u * overlap);
        }
        let length = residual.iter().map(Q::norm_squared).sum::<f64>().sqrt();
        basis.push(residual.iter().map(|x| x / length).collect());
    }
    loop {
        let before = state.clone();
        for i in 0..state.len() / width {
            let mut field = Q::default();
            for (j, levels) in state.chunks(width).enumerate().filter(|&(j, _)| j != i) {
                basis
                    .iter()
                    .for_each(|unit| field += unit[i] * unit[j].conjugate() * signal(levels));
            }
            let (current, quantized) = (&mut state[i * width..][..width], quantize(field));
            if signal(&quantized).dot(&field) > signal(current).dot(&field) {
                current.copy_from_slice(&quantized);
            }
        }
        if state == before {
            return state;
        }
    }
}

fn create_rotation(axis: usize, angle: f64) -> Q<f64> {
    let part = |index| if index == axis { libm::sin(angle) } else { 0.0 };
    Q::new(libm::cos(angle), part(0), part(1), part(2))
}

#[test]
fn complex_runs_equal_the_reference() {
    for (k, seed) in [(2, 0), (7, 1), (15, 2), (255, 3)] {
        let (patterns, step) = (sample_levels(4 * 30, k, seed), TAU / f64::from(k + 1));
        let (model, start) = (train_model(Complex, &patterns, 30, k), sample_levels(30, k, seed));
        let signal = |level: &[Level]| create_rotation(0, step * f64::from(level[0]));
        let alignment = |level: &Level, field: &Q<f64>| signal(&[*level]).dot(field);
        let quantize = |field| {
            (0..=k)
                .max_by(|a, b| alignment(a, &field).total_cmp(&alignment(b, &field)))
                .into_iter()
                .collect()
        };
        let with_zeros = |levels: &[Level]| {
            levels.chunks(30).flat_map(|levels| [levels, &[0]].concat()).collect::<Vec<_>>()
        };
        let end = run_reference(&with_zeros(&patterns), with_zeros(&start), 1, signal, quantize);
        let decoded: Vec<Level> =
            end[..30].iter().map(|level| (level + k + 1 - end[30]) % (k + 1)).collect();
        assert_eq!(assert_energy_descent(&model, &start), decoded);
    }
}

#[test]
fn complex_rule_decodes_a_rotated_pattern_as_the_original() {
    for (k, seed) in [(2, 0), (7, 1), (15, 2), (255, 3)] {
        let patterns = sample_levels(4 * 30, k, seed);
        let model = train_model(Complex, &patterns, 30, k);
        let rotated: Vec<Level> =
            patterns[..30].iter().map(|level| (level + 1) % (k + 1)).collect();
        assert_eq!(assert_energy_descent(&model, &rotated), patterns[..30]);
    }
}

#[test]
fn quaternion_runs_equal_the_reference() {
    let ranges = [TAU, PI / 2.0, PI];
    let from_phases = |[phi, psi, theta]: [f64; 3]| {
        create_rotation(0, phi) * create_rotation(2, psi) * create_rotation(1, theta)
    };
    for (k, seed) in [(3, 0), (7, 1), (15, 2), (255, 3)] {
        let (patterns, count) = (sample_levels(3 * 60, k, seed), f64::from(k + 1));
        let (model, start) =
            (train_model(Quaternion, &patterns, 60, k), sample_levels(60, k, seed));
        let signal = |levels: &[Level]| {
            from_phases([0, 1, 2].map(|i| ranges[i] * ((f64::from(levels[i]) + 0.5) / count - 0.5)))
        };
        // Bülow's formulas for the phases.
        let quantize = |field: Q<f64>| {
            let unit = field.normalize();
            let (a, b, c, d) = (unit.w, unit.i, unit.j, unit.k);
            let mut phases = [
                libm::atan2(2.0 * (c * d + a * b), a * a - b * b + c * c - d * d) / 2.0,
                libm::asin(2.0 * (a * d - b * c)) / 2.0,
                libm::atan2(2.0 * (b * d + a * c), a * a + b * b - c * c - d * d) / 2.0,
            ];
            if from_phases(phases).dot(&unit) < 0.0 {
                phases[0] -= PI.copysign(phases[0]);
            }
            (0..3).map(|i| ((phases[i] / ranges[i] + 0.5) * count) as Level).collect()
        };
        assert_eq!(
            assert_energy_descent(&model, &start),
            run_reference(&patterns, start, 3, signal, quantize)
        );
    }
}

#[test]
fn complex_patterns_are_fixed_points() {
    for (k, seed) in [(2, 0), (7, 1), (15, 2), (255, 3)] {
        let patterns = sample_levels(4 * 30, k, seed);
        assert_eq!(
            measure_fixed_fraction(&train_model(Complex, &patterns, 30, k), &patterns, 30),
            1.0
        );
    }
}

#[test]
fn quaternion_patterns_are_fixed_points() {
    for (k, seed) in [(3, 0), (7, 1), (15, 2), (255, 3)] {
        let patterns = sample_levels(3 * 60, k, seed);
        assert_eq!(
            measure_fixed_fraction(&train_model(Quaternion, &patterns, 60, k), &patterns, 60),
            1.0
        );
    }
}

/// Returns the patterns as columns in -1..=1, a query, and the softmax network's state after at most
/// `max_sweeps` synchronous steps from that query.
fn run_softmax(beta: f64, max_sweeps: usize) -> (DMatrix<f64>, DVector<f64>, DVector<f64>) {
    let levels = sample_levels(6 * 40, 9, 0);
    let patterns = DMatrix::from_iterator(40, 6, levels.iter().map(|&x| f64::from(x) / 4.5 - 1.0));
    let query = DVector::from_fn(40, |i, _| libm::sin(i as f64));
    let model = train_model(Softmax { beta }, &levels, 40, 9);
    let settings = Settings { max_sweeps, ..Schedule::Sync.into() };
    let run = model.network::<Graded>().unwrap().run(query.as_slice(), &settings).unwrap();
    (patterns, query, run.state.into())
}

#[test]
fn softmax_step_equals_attention() {
    let (patterns, query, state) = run_softmax(0.3, 1);
    let scores = (patterns.transpose() * query).map(|overlap| libm::exp(0.3 * overlap));
    assert!((state - patterns * &scores / scores.sum()).amax() < 1e-12);
}

#[test]
fn softmax_at_low_beta_converges_to_the_mean_pattern() {
    let (patterns, _, state) = run_softmax(1e-4, 1000);
    assert!((state - patterns.column_mean()).amax() < 1e-3);
}

#[test]
fn softmax_at_high_beta_converges_to_the_best_match() {
    let (patterns, query, state) = run_softmax(50.0, 1000);
    let best_match = (patterns.transpose() * query).imax();
    assert!((state - patterns.column(best_match)).amax() < 1e-9);
}

#[test]
fn polynomial_neurons_flip_where_the_energy_falls() {
    let patterns = sample_levels(25 * 31, 1, 0);
    for degree in 2..=5 {
        let energy = |state: &[Level]| {
            let overlap = |pattern: &[Level]| {
                pattern.iter().zip(state).map(|(a, b)| if a == b { 1 } else { -1 }).sum::<i64>()
            };
            -patterns.chunks(31).map(|pattern| overlap(pattern).pow(degree.into())).sum::<i64>()
        };
        let start = sample_levels(31, 1, degree.into());
        let mut state = start.clone();
        for i in (0..31).cycle().take(31 * 50) {
            let before = energy(&state);
            state[i] ^= 1;
            state[i] ^= Level::from(energy(&state) >= before);
        }
        assert_eq!(
            assert_energy_descent(&train_model(Polynomial { degree }, &patterns, 31, 1), &start),
            state
        );
    }
}

/// At Krotov and Hopfield's capacity, about one pattern in ten has an unstable neuron.
#[test]
fn polynomial_memories_have_the_published_capacities() {
    for (degree, capacity) in [(2, 11), (3, 360), (4, 7240)] {
        let [at_capacity, above_capacity] = [capacity, 3 * capacity].map(|count| {
            let patterns = sample_levels(count * 100, 1, 0);
            measure_fixed_fraction(
                &train_model(Polynomial { degree }, &patterns, 100, 1),
                &patterns,
                100,
            )
        });
        assert!(
            at_capacity > 0.7 && above_capacity < 0.2,
            "degree {degree}: {at_capacity}, {above_capacity}"
        );
    }
}

#[test]
fn covariance_stores_sparse_patterns_that_hebb_cannot() {
    let patterns: Vec<Level> =
        sample_levels(20 * 500, 9, 0).iter().map(|&x| Level::from(x == 0)).collect();
    assert_eq!(measure_fixed_fraction(&train_model(Hebb, &patterns, 500, 1), &patterns, 500), 0.0);
    let model = train_model(Covariance, &patterns, 500, 1);
    assert_eq!(measure_fixed_fraction(&model, &patterns, 500), 1.0);
    let mut corrupted = patterns[..500].to_vec();
    corrupted[..50].fill(0);
    assert_eq!(assert_energy_descent(&model, &corrupted), patterns[..500]);
}

#[test]
fn sequence_is_recalled_only_below_capacity() {
    let (n, steps) = (2000, 100);
    let [below, above] = [0.24, 0.3].map(|load| {
        let patterns = sample_levels((load * n as f64) as usize * n, 1, 0);
        let settings =
            Settings { schedule: Schedule::Sync, max_sweeps: steps, ..Settings::default() };
        let end = train_model(Sequence, &patterns, n, 1)
            .run_cues(vec![create_cue(&patterns[..n])], &settings)
            .unwrap()
            .remove(0);
        end.run.state.iter().zip(&patterns[steps * n..]).filter(|(a, b)| a == b).count() as f64
            / n as f64
    });
    assert!(below > 0.93 && above < 0.6, "{below}, {above}");
}
