//! The registry of studies. Front ends build their flags and keywords from its declarations.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use ceilnet_memory::Rule;
use ceilnet_parameters::{DeclaredParameters, Kind, Parameter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::sweep::build_sweep;
use crate::{
    Basin, Capacity, Compare, ConfiguredStudy, Convergence, Dimension, Study, TemperatureStudy,
    UserPatterns, WeightFunction,
};

/// Every study that the command line and the Python package offer.
pub const STUDIES: &[StudyKind] = &[
    StudyKind::new::<Convergence>(),
    StudyKind::new::<Capacity>(),
    StudyKind::new::<Basin>(),
    StudyKind::new::<TemperatureStudy>(),
    StudyKind::new::<Compare>(),
];

/// A [`Study`] that can be an entry of [`STUDIES`]. Define its struct with
/// [`declare_parameters!`](ceilnet_parameters::declare_parameters).
///
/// Users may pass a list for any parameter that is not declared as one, which runs the study once
/// for each value.
pub trait RegisteredStudy:
    Study + Send + DeclaredParameters + Serialize + DeserializeOwned + 'static
{
    /// Example command lines for the help text.
    const EXAMPLES: &[&str];

    /// If the study accepts [`UserInputs::patterns`], the parameters that those make redundant.
    const REPLACED_BY_PATTERNS: Option<&[&str]> = None;

    /// Stores the inputs that cannot be passed as parameter values. The default ignores them.
    fn set_user_inputs(&mut self, _inputs: UserInputs) {}
}

impl RegisteredStudy for Convergence {
    const EXAMPLES: &[&str] = &[
        "ceilnet study convergence --neurons 50 --k 1,2,4,8 --asymmetry 0,0.2,0.5 -o results",
        "ceilnet study convergence --weights normal,uniform,sign --density 0.2 -o results",
    ];

    fn set_user_inputs(&mut self, mut inputs: UserInputs) {
        self.weight_function = inputs.weight_functions.remove(&self.weights);
    }
}

/// The inputs of a study that have no JSON form.
#[derive(Clone, Debug, Default)]
pub struct UserInputs {
    /// Patterns to store instead of random ones.
    pub patterns: Option<UserPatterns>,
    /// Storage rules that override the parameter `rule`. They need not be built-in ones.
    pub rules: Option<Vec<Rule>>,
    /// Weight distributions that the parameter `weights` may name, besides the built-in ones.
    pub weight_functions: BTreeMap<String, WeightFunction>,
}

/// An entry of [`STUDIES`]: a study's declarations and its constructor.
#[derive(Debug)]
pub struct StudyKind {
    /// See [`RegisteredStudy::EXAMPLES`].
    pub examples: &'static [&'static str],
    /// See [`RegisteredStudy::REPLACED_BY_PATTERNS`].
    pub replaced_by_patterns: Option<&'static [&'static str]>,
    get_name: fn() -> &'static str,
    get_description: fn() -> String,
    list_parameters: fn() -> Vec<Parameter>,
    configure_study: fn(Value, UserInputs) -> Result<ConfiguredStudy>,
}

impl StudyKind {
    /// Creates the entry for the study `S`.
    pub const fn new<S: RegisteredStudy>() -> Self {
        Self {
            examples: S::EXAMPLES,
            replaced_by_patterns: S::REPLACED_BY_PATTERNS,
            get_name: || S::default().name(),
            get_description: S::description,
            list_parameters: S::parameters,
            configure_study: configure_study::<S>,
        }
    }

    /// Returns the entry of [`STUDIES`] that is called `name`, if there is one.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        STUDIES.iter().find(|kind| kind.name() == name)
    }

    /// Returns the study's [`name`](Study::name).
    pub fn name(&self) -> &'static str {
        (self.get_name)()
    }

    /// Returns the help text: a summary line, and any further paragraphs after blank lines.
    pub fn description(&self) -> String {
        (self.get_description)()
    }

    /// Returns the declarations of the study's parameters.
    pub fn parameters(&self) -> Vec<Parameter> {
        (self.list_parameters)()
    }

    /// Creates the study from `values`, a JSON object keyed by parameter name, and from `inputs`.
    /// A parameter that is missing from `values` takes its default. A scalar parameter may have a
    /// list of values, which gives a sweep over them, and a list parameter may have a scalar.
    ///
    /// # Errors
    /// If a key is not a parameter, a value has the wrong type, or the list of a sweep is empty or
    /// repeats a value. [`Study::plan`] checks the values' ranges.
    pub fn configure(&self, values: Value, inputs: UserInputs) -> Result<ConfiguredStudy> {
        (self.configure_study)(values, inputs)
    }
}

fn configure_study<S: RegisteredStudy>(
    mut values: Value,
    inputs: UserInputs,
) -> Result<ConfiguredStudy> {
    ensure!(values.is_object(), "the parameters must be a JSON object, got {values}");
    // The name and the values of each parameter that has a list to sweep over.
    let mut lists: Vec<(&str, Vec<Value>)> = Vec::new();
    for Parameter { name, kind, .. } in S::parameters() {
        let Some(value) = values.get_mut(name) else { continue };
        let is_sweep = match kind {
            Kind::List(_) => false,
            Kind::Interval => {
                value.as_array().is_some_and(|items| items.iter().any(Value::is_array))
            }
            _ => value.is_array(),
        };
        let wrap_scalar = |item: &Value| match kind {
            Kind::List(_) | Kind::Interval if !item.is_array() => json!([item]),
            _ => item.clone(),
        };
        let Some(items) = value.as_array().filter(|_| is_sweep) else {
            *value = wrap_scalar(value);
            continue;
        };
        // A round trip through the study validates an item, and makes equal values identical.
        let normalize = |item| {
            let study: S = deserialize_study(&json!({ name: wrap_scalar(item) }))?;
            Ok(serde_json::to_value(study)?[name].take())
        };
        lists.push((name, items.iter().map(normalize).collect::<Result<_>>()?));
    }
    let create_study = |indices: &[usize]| {
        let mut values = values.clone();
        for ((name, items), &index) in lists.iter().zip(indices) {
            values[name] = items[index].clone();
        }
        let mut study: S = deserialize_study(&values)?;
        study.set_user_inputs(inputs.clone());
        Ok(study)
    };
    let to_dimension = |(name, items): &(&str, Vec<Value>)| Dimension {
        name: name.to_string(),
        values: items.iter().map(to_table_value).collect(),
    };
    let study = build_sweep(&lists.iter().map(to_dimension).collect::<Vec<_>>(), create_study)?;
    let mut parameters = serde_json::to_value(create_study(&vec![0; lists.len()])?)?;
    for (name, items) in lists.into_iter().filter(|(_, items)| items.len() > 1) {
        parameters[name] = items.into();
    }
    if let Some(patterns) = &inputs.patterns {
        parameters["patterns"] = patterns.format_source().into();
    }
    Ok(ConfiguredStudy { name: study.name().into(), study, parameters })
}

/// Writes an interval as `LOW:HIGH`, since a field of a table is a scalar.
fn to_table_value(value: &Value) -> Value {
    match value.as_array().map(Vec::as_slice) {
        Some([low, high]) => format!("{low}:{high}").into(),
        _ => value.clone(),
    }
}

/// Deserializes a study, and names the invalid parameter in an error, which serde does not.
fn deserialize_study<S: DeserializeOwned>(values: &Value) -> Result<S> {
    S::deserialize(values).map_err(|error| {
        let find_error = |(name, value): (&String, &Value)| {
            let error = S::deserialize(json!({ name: value })).err()?;
            Some(anyhow!("invalid value {value} for `{name}`: {error}"))
        };
        values.as_object().into_iter().flatten().find_map(find_error).unwrap_or(error.into())
    })
}
