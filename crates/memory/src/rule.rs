//! The choice between the matcher and a storage rule.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use ceilnet_dynamics::{Level, Schedule};
use ceilnet_training::parameters::{Parameter, Value};
use ceilnet_training::rules::projection::Projection;
use ceilnet_training::{RULES, StorageRule, parse_rule};

use crate::error::Error;

const MATCHER_NAME: &str = "modern";

/// The method by which a memory stores and recalls its patterns.
///
/// As text, a rule is its name followed by `:parameter=value` for each parameter.
///
/// ```
/// # use ceilnet_memory::{Rule, rules::hebb::Hebb};
/// assert_eq!("hebb".parse(), Ok(Rule::from(Hebb)));
/// assert_eq!("modern".parse(), Ok(Rule::Matcher));
/// assert_eq!("softmax:beta=4".parse::<Rule>().unwrap().to_string(), "softmax:beta=4");
/// ```
#[derive(Clone, Default)]
pub enum Rule {
    /// The rule named `modern`: [`ceilnet_matcher`] computes the log-odds that a cue is a copy of
    /// each pattern. It is not a network, and in particular not the softmax network that is called
    /// a modern Hopfield network.
    #[default]
    Matcher,
    /// A rule that trains a network whose attractors are the patterns.
    Storage(Arc<dyn StorageRule>),
}

impl Rule {
    /// The default rule, [`Rule::Matcher`], under the name that users select it by.
    pub const MODERN: Self = Self::Matcher;

    /// Returns every built-in rule with its default parameters, starting with the default rule.
    pub fn list_builtin() -> impl Iterator<Item = Self> {
        [Self::Matcher]
            .into_iter()
            .chain(RULES.iter().map(|create_rule| Self::Storage(create_rule())))
    }

    /// Returns the name that selects the rule, such as `hebb`.
    pub fn name(&self) -> &str {
        self.storage_rule().map_or(MATCHER_NAME, StorageRule::name)
    }

    /// Returns one line of help text.
    pub fn description(&self) -> &str {
        match self {
            Self::Matcher => {
                "A matcher, not the softmax network of that name; returns no-match for unrelated cues"
            }
            Self::Storage(rule) => rule.about(),
        }
    }

    /// Returns the storage rule, or `None` for the matcher.
    pub fn storage_rule(&self) -> Option<&dyn StorageRule> {
        match self {
            Self::Matcher => None,
            Self::Storage(rule) => Some(&**rule),
        }
    }

    /// Returns the rule's parameters. Each one's `default` is its value in this instance.
    pub fn parameters(&self) -> Vec<Parameter> {
        self.storage_rule().map_or_default(StorageRule::parameters)
    }

    /// Returns this rule with the named parameters set to `values`. The others keep their values.
    ///
    /// # Errors
    /// If the rule has no parameter of some name, or a value has the wrong type or is out of range.
    pub fn with_parameters(&self, values: &[(&str, Value)]) -> Result<Self, Error> {
        let declared = self.parameters();
        let is_declared = |name: &str| declared.iter().any(|parameter| parameter.name == name);
        if let Some(&(name, _)) = values.iter().find(|(name, _)| !is_declared(name)) {
            return Err(Error::UnknownParameter { rule: self.name().into(), name: name.into() });
        }
        match self {
            Self::Storage(rule) if !values.is_empty() => {
                Ok(Self::Storage(rule.with_parameters(values)?))
            }
            _ => Ok(self.clone()),
        }
    }

    /// Returns the index of the pattern that `sweep_count` sweeps should reach from the pattern at
    /// `index`. That is `index` itself, unless the rule stores a cycle of `pattern_count` patterns.
    pub fn expected_pattern_index(
        &self,
        index: usize,
        sweep_count: usize,
        pattern_count: usize,
    ) -> usize {
        (index + sweep_count * self.storage_rule().map_or(0, StorageRule::sequence_step))
            % pattern_count
    }

    /// Returns whether parsing the rule's text restores it. Only such rules can be saved in a file.
    pub fn is_builtin(&self) -> bool {
        self.to_string().parse().as_ref() == Ok(self)
    }

    /// Returns the default update schedule of the rule's network.
    pub fn schedule(&self) -> Schedule {
        self.storage_rule().map_or_default(StorageRule::schedule)
    }

    /// Returns whether the rule accepts patterns with more than two levels.
    pub fn is_multilevel(&self) -> bool {
        self.storage_rule().is_none_or(StorageRule::is_multilevel)
    }

    /// Returns whether the rule trains on unquantised patterns, with values from -1 to 1.
    pub fn accepts_real_patterns(&self) -> bool {
        self.storage_rule().is_some_and(StorageRule::accepts_real_patterns)
    }

    /// Checks that the rule accepts `pattern_count` patterns of `neuron_count` levels in
    /// `0..=resolution`. It doesn't check that they would be fixed points.
    ///
    /// # Errors
    /// If there are too many levels or neurons. The message names a rule that accepts the patterns.
    pub fn check_capacity(
        &self,
        pattern_count: usize,
        neuron_count: usize,
        resolution: Level,
    ) -> Result<(), Error> {
        let Self::Storage(rule) = self else { return Ok(()) };
        if resolution > 1 && !rule.is_multilevel() {
            return Err(Error::NotBinary {
                rule: self.to_string(),
                levels: usize::from(resolution) + 1,
            });
        }
        let limit = rule.max_neuron_count(pattern_count);
        if neuron_count > limit {
            let projection_fits = neuron_count <= Projection.max_neuron_count(pattern_count);
            let alternatives = if projection_fits { "projection or modern" } else { "modern" };
            return Err(Error::TooLarge {
                rule: self.to_string(),
                neurons: neuron_count,
                limit,
                alternatives,
            });
        }
        Ok(())
    }

    /// Estimates the peak memory, in bytes, of storing and training on patterns of this size.
    pub fn estimate_bytes(
        &self,
        pattern_count: usize,
        neuron_count: usize,
        resolution: Level,
    ) -> usize {
        let training_bytes = self
            .storage_rule()
            .map_or(0, |rule| rule.bytes_per_neuron(pattern_count, neuron_count, resolution));
        neuron_count.saturating_mul(training_bytes.saturating_add(6 * pattern_count))
    }
}

impl<R: StorageRule> From<R> for Rule {
    fn from(rule: R) -> Self {
        Self::Storage(Arc::new(rule))
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        let type_id = |rule: &Self| rule.storage_rule().map(|rule| (rule as &dyn Any).type_id());
        type_id(self) == type_id(other) && self.to_string() == other.to_string()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matcher => f.write_str(MATCHER_NAME),
            Self::Storage(rule) => write!(f, "{rule}"),
        }
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text == MATCHER_NAME {
            return Ok(Self::Matcher);
        }
        if let Some((MATCHER_NAME, assignment)) = text.split_once(':') {
            let name = assignment.split_once('=').map_or(assignment, |(name, _)| name);
            return Err(Error::UnknownParameter { rule: MATCHER_NAME.into(), name: name.into() });
        }
        parse_rule(text).map(Self::Storage).map_err(|error| match error {
            ceilnet_training::Error::UnknownRule { .. } => {
                let known: Vec<String> =
                    Self::list_builtin().map(|rule| rule.name().into()).collect();
                Error::UnknownRule { name: text.into(), known: known.join(", ") }
            }
            ceilnet_training::Error::UnknownParameter { rule, name } => {
                Error::UnknownParameter { rule, name }
            }
            other => other.into(),
        })
    }
}

impl serde::Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Rule {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
