//! The registry's parameter declarations, and the configuration of studies from JSON values.

use ceilnet_experiments::parameters::Kind;
use ceilnet_experiments::{ConfiguredStudy, STUDIES, StudyKind, UserInputs};
use serde_json::{Value, json};

fn configure_study(name: &str, values: Value) -> anyhow::Result<ConfiguredStudy> {
    StudyKind::from_name(name).unwrap().configure(values, UserInputs::default())
}

fn get_error_message(name: &str, values: Value) -> String {
    configure_study(name, values).err().unwrap().to_string()
}

#[test]
fn defaults_match_released_command_line() {
    let expected = [
        "convergence neurons=100 k=1,2,3,4,5,6,7,8,9,10 threshold_range=-10,10 \
         threshold_exponent=0 weights=normal density=1 diagonal=0 \
         asymmetry=0 max_sweeps=1000 trials=1000 seed=0",
        "capacity rule=hebb neurons=1000 k=1 loads= noise= schedule= recalls_per_network=10 \
         trials=200 seed=0",
        "basin rule=hebb neurons=500 k=1 load=0.05 noise=flip \
         amounts=0,0.05,0.1,0.15,0.2,0.25,0.3,0.35,0.4,0.45,0.5 schedule= recalls_per_network=10 \
         trials=200 seed=0",
        "temperature neurons=1000 k=1 patterns=1 \
         temperatures=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1,1.1,1.2,1.3,1.4 sweeps=60 trials=20 seed=0",
        "compare rule=guided,projection,complex,quaternion neurons=300 k= counts= noise=random \
         amounts= trials=30 seed=0",
    ];
    for line in expected {
        let (name, defaults) = line.split_once(' ').unwrap();
        let parameters = StudyKind::from_name(name).unwrap().parameters();
        let actual: Vec<String> = parameters
            .iter()
            .map(|parameter| format!("{}={}", parameter.name, parameter.default))
            .collect();
        assert_eq!(actual.join(" "), defaults);
    }
}

#[test]
fn parsed_defaults_configure_the_default_study() {
    for kind in STUDIES {
        let mut values = json!({});
        for parameter in kind.parameters() {
            let text = parameter.default.to_string();
            if !text.is_empty() {
                values[parameter.name] = json!(parameter.parse(&text).unwrap());
            }
        }
        let [explicit, implicit] =
            [values, json!({})].map(|values| configure_study(kind.name(), values).unwrap());
        assert_eq!(explicit.parameters, implicit.parameters);
    }
}

#[test]
fn every_declared_choice_is_accepted() {
    let mut choice_count = 0;
    for kind in STUDIES {
        for parameter in kind.parameters() {
            let Kind::Choice(choices) = parameter.kind else { continue };
            for choice in choices {
                let configured = configure_study(kind.name(), json!({parameter.name: choice}));
                assert_eq!(configured.unwrap().parameters[parameter.name], *choice);
                choice_count += 1;
            }
        }
    }
    assert!(choice_count > 0);
}

#[test]
fn single_threshold_bound_gives_symmetric_range() {
    let configured = configure_study("convergence", json!({"threshold_range": [3]})).unwrap();
    assert_eq!(configured.parameters["threshold_range"], json!([-3.0, 3.0]));
}

#[test]
fn list_of_sizes_concatenates_the_rows_of_each_size() {
    let run_study = |neurons: Value| {
        let values = json!({"neurons": neurons, "k": [1, 2], "trials": 20});
        configure_study("convergence", values).unwrap().study.run().unwrap().rows
    };
    assert_eq!(run_study(json!([10, 15])), [run_study(json!(10)), run_study(json!([15]))].concat());
}

#[test]
fn configure_rejects_repeated_size() {
    assert_eq!(get_error_message("basin", json!({"neurons": [9, 9]})), "`neurons` lists 9 twice");
}

#[test]
fn configure_error_names_invalid_parameter() {
    let message = get_error_message("capacity", json!({"seed": 1, "trials": -1}));
    assert!(message.starts_with("invalid value -1 for `trials`"), "{message}");
}
