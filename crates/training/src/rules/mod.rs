//! The storage rules, one per module, and the registry from which they are selected by name.

pub mod bsb;
pub mod complex;
pub mod covariance;
pub mod guided;
pub mod hebb;
pub mod margin;
pub mod polynomial;
pub mod projection;
pub mod quaternion;
pub mod sequence;
pub mod softmax;
pub mod storkey;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use ceilnet_dynamics::{Level, MAX_DENSE_NEURONS, Schedule};
use nalgebra::DMatrix;

use crate::parameters::{Kind, Parameter, Value};
use crate::{Edit, Error, Model, Patterns};

/// The built-in rules, with default parameters. Only these can be selected by name or saved.
pub const RULES: &[fn() -> Arc<dyn StorageRule>] = &[
    || Arc::new(guided::Guided),
    || Arc::new(projection::Projection),
    || Arc::new(margin::Margin),
    || Arc::new(storkey::Storkey),
    || Arc::new(hebb::Hebb),
    || Arc::new(covariance::Covariance),
    || Arc::new(sequence::Sequence),
    || Arc::new(bsb::BsbRule::default()),
    || Arc::new(polynomial::Polynomial::default()),
    || Arc::new(softmax::Softmax::default()),
    || Arc::new(complex::Complex),
    || Arc::new(quaternion::Quaternion),
];

/// A learning rule, which trains a network to have given patterns as attractors.
///
/// Only [`name`](Self::name) and [`train`](Self::train) are required. The other methods describe
/// the rule's parameters and limits, or make training incremental.
pub trait StorageRule: Any + Send + Sync {
    /// Returns the rule's name: one lowercase word, as used by `--rule`.
    fn name(&self) -> &str;

    /// Trains a model on `patterns`. Most rules return `Model::new(network)`.
    ///
    /// # Errors
    /// If the rule does not support `patterns`, or the work is cancelled.
    fn train(&self, patterns: &Patterns<'_>) -> Result<Model, Error>;

    /// Returns one line of help text.
    fn about(&self) -> &str {
        ""
    }

    /// Returns the name and value of the rule's parameter, for a rule with exactly one number.
    ///
    /// This is shorthand for [`parameters`](Self::parameters), which callers should use.
    fn parameter(&self) -> Option<(&'static str, f64)> {
        None
    }

    /// Returns a copy of the rule with a new value of its one [`parameter`](Self::parameter).
    ///
    /// # Errors
    /// If the value is out of range, or the rule has no parameter.
    fn with_parameter(&self, _value: f64) -> Result<Arc<dyn StorageRule>, Error> {
        Err(ceilnet_dynamics::Error::Other(format!("the {} rule has no parameter", self.name()))
            .into())
    }

    /// Declares the rule's parameters, each with this instance's value as its `default`.
    ///
    /// Each becomes a flag and a keyword, and is saved in memory files as part of the rule's text
    /// form, so a value must contain no colon. The default is the one [`parameter`](Self::parameter).
    fn parameters(&self) -> Vec<Parameter> {
        let declare = |(name, value)| Parameter::new(name, "", Kind::Number, Value::Number(value));
        self.parameter().map(declare).into_iter().collect()
    }

    /// Returns the [`parameters`](Self::parameters) that the rule's text form lists: by default,
    /// all. The text form names the rule in files and tables, and keys a study's random numbers, so
    /// a rule that gains parameters omits those that have their default values.
    fn text_form_parameters(&self) -> Vec<Parameter> {
        self.parameters()
    }

    /// Returns a copy of the rule with one or more named `values` replaced.
    ///
    /// The default calls [`with_parameter`](Self::with_parameter).
    ///
    /// # Errors
    /// If `values` is empty, a name is unknown, or a value has the wrong kind or is out of range.
    fn with_parameters(&self, values: &[(&str, Value)]) -> Result<Arc<dyn StorageRule>, Error> {
        let mut rule = None;
        for (name, value) in values {
            let parameter = find_parameter(self, name)?;
            let number = value.as_f64().ok_or_else(|| parameter.reject(value))?;
            rule = Some(self.with_parameter(number)?);
        }
        rule.ok_or_else(|| ceilnet_dynamics::Error::Other("`values` is empty".into()).into())
    }

    /// Trains incrementally from the `previous` model and the `edit` that produced `patterns`.
    ///
    /// The result must equal that of [`train`](Self::train), up to rounding. The default retrains.
    ///
    /// # Errors
    /// As for [`train`](Self::train), or if the three arguments are inconsistent.
    fn update(
        &self,
        previous: Model,
        _edit: &Edit,
        patterns: &Patterns<'_>,
    ) -> Result<Model, Error> {
        drop(previous);
        self.train(patterns)
    }

    /// Returns whether the rule supports patterns with more than two levels.
    fn is_multilevel(&self) -> bool {
        true
    }

    /// Returns whether the rule implements [`train_on_reals`](Self::train_on_reals).
    fn accepts_real_patterns(&self) -> bool {
        false
    }

    /// Trains a model on the unquantised columns of a matrix, whose values are from -1 to 1. A memory
    /// calls this instead of [`train`](Self::train) if its patterns have more than two levels. The
    /// model must [accept reals](crate::Recall::ACCEPTS_REALS), and have
    /// [real states](crate::Recall::to_reals).
    ///
    /// # Errors
    /// As for [`train`](Self::train). The default always fails.
    fn train_on_reals(&self, _patterns: &DMatrix<f64>) -> Result<Model, Error> {
        let message = format!("the {} rule takes no real-valued patterns", self.name());
        Err(ceilnet_dynamics::Error::Other(message).into())
    }

    /// Returns the maximum neuron count at which the rule can store the given number of patterns.
    fn max_neuron_count(&self, _pattern_count: usize) -> usize {
        MAX_DENSE_NEURONS
    }

    /// Estimates the peak memory use of training, in bytes per neuron.
    fn bytes_per_neuron(&self, _pattern_count: usize, neurons: usize, _resolution: Level) -> usize {
        11 * neurons
    }

    /// Returns the default update schedule for recall.
    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// Returns the number of positions by which one sweep advances the pattern index: 1 for
    /// sequence memories, 0 otherwise.
    fn sequence_step(&self) -> usize {
        0
    }

    /// Returns whether a memory file should store the trained network, because loading it is faster
    /// than retraining.
    fn persists_network(&self) -> bool {
        false
    }
}

/// The text form `name:parameter=value:...`, such as `softmax:beta=4`, which [`parse_rule`] reads.
/// Parameters without a value are omitted.
impl fmt::Display for dyn StorageRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.text_form_parameters()
            .iter()
            .filter(|parameter| parameter.default != Value::Unset)
            .try_for_each(|parameter| write!(f, ":{}={}", parameter.name, parameter.default))
    }
}

impl dyn StorageRule {
    /// Returns a copy of the rule with the `assignments` in a text such as `a=1:b=2` applied.
    ///
    /// # Errors
    /// If a parameter is unknown, or its value is missing or invalid.
    pub fn with_assignments(&self, assignments: &str) -> Result<Arc<dyn StorageRule>, Error> {
        let parse_assignment = |assignment: &str| {
            let (name, text) = assignment.split_once('=').unwrap_or((assignment, ""));
            let parameter = find_parameter(self, name)?;
            Ok((parameter.name, parameter.parse(text)?))
        };
        let values = assignments.split(':').map(parse_assignment);
        self.with_parameters(&values.collect::<Result<Vec<_>, Error>>()?)
    }
}

/// Parses the text form of one of [`RULES`]. Omitted parameters take their defaults.
///
/// ```
/// let rule = ceilnet_training::parse_rule("softmax:beta=4")?;
/// assert_eq!(rule.to_string(), "softmax:beta=4");
/// # Ok::<(), ceilnet_training::Error>(())
/// ```
///
/// # Errors
/// If the rule or a parameter is unknown, or a value is missing or invalid.
pub fn parse_rule(text: &str) -> Result<Arc<dyn StorageRule>, Error> {
    let (name, assignments) =
        text.split_once(':').map_or((text, None), |(name, assignments)| (name, Some(assignments)));
    let rule = RULES.iter().map(|create_rule| create_rule()).find(|rule| rule.name() == name);
    let rule = rule.ok_or_else(|| Error::UnknownRule { name: name.into() })?;
    match assignments {
        Some(assignments) => rule.with_assignments(assignments),
        None => Ok(rule),
    }
}

fn find_parameter(rule: &(impl StorageRule + ?Sized), name: &str) -> Result<Parameter, Error> {
    let parameter = rule.parameters().into_iter().find(|parameter| parameter.name == name);
    parameter.ok_or_else(|| Error::UnknownParameter { rule: rule.name().into(), name: name.into() })
}
