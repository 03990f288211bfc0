//! Studies of a trial function: their seeds, intervals and file names.

use ceilnet_compute::SeededRng;
use ceilnet_experiments::{ConfiguredStudy, Dimension, FunctionStudy, Observation, Table};
use rand::RngExt;
use serde_json::{Value, json};

type Sampler = fn(&mut SeededRng) -> f64;

fn define_study(grid: Value, trial_count: usize) -> FunctionStudy {
    let to_dimension = |(name, values): (&String, &Value)| Dimension {
        name: name.clone(),
        values: values.as_array().unwrap().clone(),
    };
    let grid = grid.as_object().unwrap().iter().map(to_dimension).collect();
    FunctionStudy { name: "test".into(), grid, trials: vec![trial_count], seeds: vec![0] }
}

/// Runs a study with the single measure `x`, which `sample_value` draws.
fn run_sampler(grid: Value, trial_count: usize, sample_value: Sampler) -> Table {
    let configured = define_study(grid, trial_count)
        .configure(move |rng, _| Ok(vec![("x".into(), Observation::Number(sample_value(rng)))]));
    configured.unwrap().study.run().unwrap()
}

fn configure_measures(names: &'static [&str]) -> ConfiguredStudy {
    let to_observation = |name: &&str| (name.to_string(), Observation::Boolean(true));
    let definition = define_study(json!({"a": [1, 2]}), 10);
    definition.configure(move |_, _| Ok(names.iter().map(to_observation).collect())).unwrap()
}

fn sample_exponential(rng: &mut SeededRng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

#[test]
fn result_is_independent_of_how_the_grid_is_written() {
    let first = run_sampler(json!({"a": [1, 2], "b": [3]}), 5, sample_exponential).numbers("x");
    let second = run_sampler(json!({"b": [3.0], "a": [2.0]}), 5, sample_exponential).numbers("x");
    assert_eq!(first[1..], second);
    assert_ne!(first[0], first[1]);
}

#[test]
fn interval_of_a_number_covers_its_mean() {
    let sample_normal: Sampler = |rng| {
        (2.0 * sample_exponential(rng)).sqrt() * (std::f64::consts::TAU * rng.random::<f64>()).cos()
    };
    for (sample_value, mean) in [(sample_normal, 0.0), (sample_exponential, 1.0)] {
        for trial_count in [2, 5, 20, 200] {
            let grid = json!({"replicate": (0..1000).collect::<Vec<_>>()});
            let table = run_sampler(grid, trial_count, sample_value);
            let intervals = table.numbers("x_low").into_iter().zip(table.numbers("x_high"));
            let covered_count =
                intervals.filter(|&(low, high)| low <= mean && mean <= high).count();
            assert!(covered_count >= 930, "{trial_count} trials: {covered_count}");
        }
    }
}

#[test]
fn interval_is_equivariant_under_scaling_and_shifting() {
    let measure_width = |sample_value| {
        let table = run_sampler(json!({}), 2000, sample_value);
        table.numbers("x_high")[0] - table.numbers("x_low")[0]
    };
    let width = measure_width(|rng| rng.random());
    assert!((width / (2.0 * 1.96 / (12.0f64 * 2000.0).sqrt()) - 1.0).abs() < 0.1, "{width}");
    assert!((measure_width(|rng| 1e-20 * rng.random::<f64>()) / width * 1e20 - 1.0).abs() < 1e-6);
    assert!((measure_width(|rng| 1e8 + rng.random::<f64>()) / width - 1.0).abs() < 1e-2);
}

#[test]
fn boolean_has_the_clopper_pearson_interval() {
    assert_eq!(configure_measures(&["x"]).study.run().unwrap().numbers("x_low"), [0.691503; 2]);
}

#[test]
fn measure_names_give_distinct_file_names_without_separators() {
    let configured = configure_measures(&["first", "a/b", "A_b"]);
    let report = configured.build_report(&configured.study.run().unwrap()).unwrap();
    let names: Vec<&str> = report.files.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["test.json", "test.csv", "test.svg", "test-a_b.svg", "test-A_b_.svg"]);
}

#[test]
fn measure_must_not_replace_another_column() {
    for names in [&["a"][..], &["trials"], &["x_low", "x"], &["a_high"]] {
        let message = configure_measures(names).study.run().unwrap_err().to_string();
        assert!(message.contains("conflicts with the column"), "{message}");
    }
}
