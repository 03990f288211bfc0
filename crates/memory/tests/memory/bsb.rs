//! Brain-State-in-a-Box memories, against the equations ΔW = αxxᵀ and x ← clip(Wx).

use std::assert_matches;

use ceilnet_compute::stream;
use ceilnet_dynamics::nalgebra::{DMatrix, DVector};
use ceilnet_memory::rules::bsb::BsbRule;
use ceilnet_memory::{Error, Memory, Options, Pace, Rule, Schedule, Settings, Verdict};
use rand::RngExt;

use crate::{generate_signs, recall_verdicts, store_batch, to_row_batch};

const NEURON_COUNT: usize = 12;

/// Draws `count` vectors with values uniform in `low..high`.
fn generate_reals(count: usize, (low, high): (f64, f64), seed: u64) -> Vec<f64> {
    let mut rng = stream(seed, 0, 0);
    (0..count * NEURON_COUNT).map(|_| rng.random_range(low..high)).collect()
}

fn store_reals(rule: impl Into<Rule>, values: &[f64]) -> Memory {
    store_batch(rule, &to_row_batch("pattern", NEURON_COUNT, values.to_vec()))
}

fn create_slow_rule() -> BsbRule {
    BsbRule::default().with_learning_rate(0.05).with_epochs(7).with_seed(3)
}

/// Trains one epoch and one pattern at a time.
fn train_by_equation(rule: BsbRule, values: &[f64]) -> DMatrix<f64> {
    let mut weights = store_reals(rule.with_epochs(0), &[1.0; NEURON_COUNT]).weights().unwrap();
    for _ in 0..rule.epochs {
        for pattern in values.chunks(NEURON_COUNT).map(DVector::from_column_slice) {
            weights += rule.learning_rate * &pattern * pattern.transpose();
        }
    }
    weights
}

#[test]
fn weights_follow_hebbian_equation_anywhere_in_box() {
    let ranges = [(-1.0, 1.0), (0.2, 0.4), (-0.9, -0.1), (-1e-7, 1e-7)];
    let mut sets = ranges.map(|range| generate_reals(4, range, 1)).to_vec();
    // Each of these would have another value encoding, or be refused, under other rules.
    sets.push(sets[0].iter().map(|value| value.round()).collect());
    sets.push(sets[1].iter().map(|value| (255.0 * value).round() / 255.0).collect());
    sets.push([[1.0, -1.0].repeat(6), [1.0, 0.0].repeat(6)].concat());
    sets.push([&sets[0][..NEURON_COUNT], &sets[3]].concat());
    for values in sets {
        let memory = store_reals(create_slow_rule(), &values);
        let error = memory.weights().unwrap() - train_by_equation(create_slow_rule(), &values);
        assert!(error.amax() < 1e-13, "{values:?}");
        assert_eq!(memory.patterns().to_f64(), values);
    }
}

#[test]
fn trajectory_and_final_state_follow_update_equation() {
    let signs = generate_signs(3, NEURON_COUNT).into_iter().map(f64::from).collect();
    let cue = generate_reals(1, (-0.02, 0.02), 2);
    let cues = to_row_batch("cue", NEURON_COUNT, cue.clone());
    let settings = Settings { max_sweeps: 2, ..Schedule::Sync.into() };
    for values in [signs, generate_reals(3, (0.1, 0.8), 1)] {
        let memory = store_reals(create_slow_rule(), &values);
        let (weights, mut state) = (memory.weights().unwrap(), DVector::from_vec(cue.clone()));
        let frames = memory.film(&cues, 0, None, &settings, Pace::Sweeps).unwrap();
        assert_eq!((frames.len(), frames[0].reals.as_ref()), (3, Some(&cue)));
        for frame in &frames {
            assert!((DVector::from_vec(frame.reals.clone().unwrap()) - &state).amax() < 1e-12);
            let energy = 0.5 * state.dot(&(&state - &weights * &state));
            assert!((frame.energy.unwrap() - energy).abs() < 1e-12);
            state = (&weights * state).map(|field| field.clamp(-1.0, 1.0));
        }
        let recalled = memory.recall(&cues, None, &settings).unwrap();
        assert_eq!(recalled.results[0].verdict, Verdict::Spurious);
        assert_eq!(Some(recalled.states.to_f64()), frames[2].reals);
    }
}

#[test]
fn corner_among_real_patterns_is_stored_and_stable() {
    let corner = [1.0, -1.0].repeat(6);
    let memory = store_reals(BsbRule::default(), &[&[0.1; NEURON_COUNT], &corner[..]].concat());
    let cues: Vec<f64> =
        [0.3, -0.3].iter().flat_map(|s| corner.iter().map(move |x| s * x)).collect();
    let verdicts = recall_verdicts(&memory, &to_row_batch("cue", NEURON_COUNT, cues));
    assert_eq!(verdicts, [Verdict::Stored(1), Verdict::Inverse(1)]);
    let stability = memory.check_stability().unwrap();
    assert_eq!(stability.unstable, [0]);
    assert!(stability.to_string().contains("inside the box"));
}

#[test]
fn interior_pattern_is_stored_if_it_is_a_fixed_point() {
    // With unit norm and unit gain, W is the projection onto the pattern.
    let rule = BsbRule::default().with_learning_rate(1.0).with_epochs(1).with_initial_range(0.0);
    let memory = store_batch(rule, &to_row_batch("pattern", 2, vec![0.6, -0.8]));
    let cues = to_row_batch("cue", 2, vec![1.0, -0.5, 0.5, -0.25]);
    let results = memory.recall(&cues, None, &Schedule::Sync.into()).unwrap().results;
    assert_eq!([results[0].verdict, results[1].verdict], [Verdict::Stored(0), Verdict::Spurious]);
    assert!(memory.check_stability().unwrap().unstable.is_empty());
}

#[test]
fn stability_report_names_low_learning_rate() {
    let rule = BsbRule::default().with_learning_rate(1e-4).with_initial_range(0.0);
    let stability = store_reals(rule, &[1.0, -1.0].repeat(6)).check_stability().unwrap();
    assert!(stability.to_string().contains("learning rate"), "{stability}");
}

#[test]
fn edits_between_corners_and_reals_equal_retraining() {
    let corners: Vec<f64> = generate_signs(2, NEURON_COUNT).into_iter().map(f64::from).collect();
    let reals = generate_reals(2, (-0.7, 0.5), 1);
    let assert_trained_on = |memory: &Memory, values: &[f64]| {
        let error = memory.weights().unwrap() - train_by_equation(create_slow_rule(), values);
        assert!(error.amax() < 1e-13);
    };
    let mut memory = store_reals(create_slow_rule(), &corners);
    memory.train().unwrap();
    memory.add([to_row_batch("real", NEURON_COUNT, reals.clone())]).unwrap();
    assert_trained_on(&memory, &[&corners[..], &reals].concat());
    memory.forget(&["real:0"]).unwrap();
    assert_trained_on(&memory, &[&corners, &reals[NEURON_COUNT..]].concat());
    memory.forget(&["real:1"]).unwrap();
    assert_trained_on(&memory, &corners);
    memory.forget(&["pattern:0"]).unwrap();
    assert_trained_on(&memory, &corners[NEURON_COUNT..]);
}

#[test]
fn changing_rule_equals_storing_with_that_rule() {
    let values = generate_reals(3, (0.1, 0.6), 1);
    let memories =
        [Rule::Matcher, create_slow_rule().into()].map(|rule| store_reals(rule, &values));
    for (source, expected) in [(&memories[0], &memories[1]), (&memories[1], &memories[0])] {
        let changed = source.with_rule(expected.rule().clone()).unwrap();
        assert_eq!((changed.header(), changed.levels()), (expected.header(), expected.levels()));
    }
}

#[test]
fn patterns_outside_box_are_rejected() {
    for values in [vec![0.5, -1.01], vec![0.0, 100.0]] {
        let patterns = to_row_batch("pattern", 2, values);
        let result = Memory::store(Options::from(BsbRule::default()), [patterns.view()]);
        assert_matches!(result, Err(Error::OutsideBox { .. }));
        let result = store_batch(Rule::Matcher, &patterns).with_rule(BsbRule::default());
        assert_matches!(result, Err(Error::OutsideBox { .. }));
    }
}

#[test]
fn text_form_lists_only_changed_parameters() {
    assert_eq!(Rule::from(BsbRule::default()).to_string(), "bsb");
    let rule = Rule::from(create_slow_rule());
    assert_eq!(rule.to_string(), "bsb:learning_rate=0.05:epochs=7:seed=3");
    assert!(rule.is_builtin());
}

#[test]
fn invalid_parameters_are_rejected() {
    for text in ["learning_rate=-1", "learning_rate=nan", "epochs=1.5", "initial_range=inf"] {
        assert!(format!("bsb:{text}").parse::<Rule>().is_err(), "{text}");
    }
}

#[cfg(feature = "files")]
#[test]
fn file_restores_parameters_and_real_patterns() {
    let memory = store_reals(create_slow_rule(), &generate_reals(3, (-0.4, 0.9), 1));
    let loaded = Memory::from_bytes(&memory.to_bytes().unwrap()).unwrap();
    assert_eq!((loaded.rule(), loaded.patterns()), (memory.rule(), memory.patterns()));
    assert_eq!(loaded.weights(), memory.weights());
}
