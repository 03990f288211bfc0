//! The convergence study's weight distributions, density and threshold growth.

use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_experiments::{Convergence, Study, WeightFunction};

fn create_study() -> Convergence {
    Convergence { neurons: 20, k: vec![1, 3], trials: 300, ..Default::default() }
}

#[test]
fn symmetric_weights_of_any_distribution_and_density_converge_asynchronously() {
    for weights in ["normal", "uniform", "sign"] {
        for density in [0.3, 1.0] {
            let study = Convergence { weights: weights.into(), density, ..create_study() };
            assert_eq!(study.run().unwrap().numbers("async"), [1.0, 1.0], "{weights}, {density}");
        }
    }
}

/// Two binary neurons with a positive weight w and equal thresholds θ > 0 oscillate from the states
/// (0, 1) and (1, 0) if w > θ, and otherwise converge. So 2 × (1 - `sync`) estimates P(w > θ).
#[test]
fn two_neuron_networks_measure_the_tail_of_each_distribution() {
    let compute_uniform_tail = |threshold: f64| 0.5 - threshold / 6f64.sqrt();
    for (weights, threshold, density, expected) in [
        ("normal", 0.5, 1.0, 0.5 * libm::erfc(0.5)),
        ("normal", 0.5, 0.4, 0.2 * libm::erfc(0.5)),
        ("uniform", 0.5, 1.0, compute_uniform_tail(0.5)),
        ("uniform", 1.23, 1.0, 0.0),
        ("sign", 0.70, 1.0, 0.5),
        ("sign", 0.71, 1.0, 0.0),
    ] {
        // A tiny asymmetry selects the code that draws a full matrix.
        for asymmetry in [0.0, 1e-12] {
            let study = Convergence {
                neurons: 2,
                k: vec![1],
                threshold_range: [threshold; 2],
                weights: weights.into(),
                density,
                asymmetry,
                trials: 8000,
                ..Default::default()
            };
            let tail = 2.0 * (1.0 - study.run().unwrap().numbers("sync")[0]);
            assert!((tail - expected).abs() <= 0.06 * expected.sqrt(), "{study:?}: {tail}");
        }
    }
}

#[test]
fn threshold_exponent_equals_scaling_the_range_by_hand() {
    let scaled = Convergence { k: vec![4], threshold_exponent: 0.5, ..create_study() };
    let explicit = Convergence { k: vec![4], threshold_range: [-20.0, 20.0], ..create_study() };
    assert_eq!(scaled.run().unwrap(), explicit.run().unwrap());
}

fn create_function_study(matrix: DMatrix<f64>) -> Convergence {
    Convergence {
        weights: "fixed".into(),
        weight_function: Some(WeightFunction::new(move |_, _| Ok(matrix.clone()))),
        threshold_range: [0.5; 2],
        neurons: 3,
        k: vec![1],
        ..create_study()
    }
}

#[test]
fn weight_function_is_not_symmetrized() {
    let rotation = DMatrix::from_fn(3, 3, |i, j| f64::from(j == (i + 1) % 3));
    let table = create_function_study(rotation).run().unwrap();
    assert!(table.rows[0]["sync_periods"].as_str().unwrap().contains("3="));
    assert_eq!(table.rows[0]["weights"], "fixed");
}

#[test]
fn invalid_weight_parameters_are_named_in_errors() {
    let zeros = DMatrix::zeros(3, 3);
    for (study, expected) in [
        (Convergence { density: 1.5, ..create_study() }, "`density` must be from 0 to 1, got 1.5"),
        (Convergence { weights: "gauss".into(), ..create_study() }, "normal, uniform, sign"),
        (Convergence { asymmetry: 0.5, ..create_function_study(zeros) }, "`asymmetry` must be 0"),
        (create_function_study(DMatrix::zeros(2, 3)), "a 3 x 3 matrix, got 2 x 3"),
        (create_function_study(DMatrix::repeat(3, 3, f64::NAN)), "the weights that `fixed` drew"),
    ] {
        let message = study.run().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
