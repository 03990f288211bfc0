//! Dynamically typed parameter values.

use std::fmt;

/// The value of a [`Parameter`](crate::Parameter).
///
/// It displays as the text that [`Parameter::parse`](crate::Parameter::parse) reads. With the
/// feature `serde`, it serializes as the corresponding JSON value.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(untagged))]
pub enum Value {
    /// No value: the parameter's owner chooses one. In JSON, `null`.
    Unset,
    /// `true` or `false`.
    Boolean(bool),
    /// A non-negative integer.
    Integer(u64),
    /// A floating-point number.
    Number(f64),
    /// A string, or the name of a choice.
    Text(String),
    /// A list of scalar values, or of intervals.
    List(Vec<Value>),
}

impl Value {
    /// Returns a number or an integer as `f64`, and `None` for any other value.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Number(number) => Some(number),
            Self::Integer(integer) => Some(integer as f64),
            _ => None,
        }
    }

    /// Converts a scalar, an `Option` or a list of scalars through its JSON form.
    ///
    /// # Panics
    /// If `value` fails to serialize or contains a JSON object.
    #[cfg(feature = "serde")]
    pub fn from_serializable(value: &impl serde::Serialize) -> Self {
        serde_json::to_value(value)
            .and_then(serde_json::from_value)
            .expect("a parameter must serialize as a scalar or a list")
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => Ok(()),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::List(items) => {
                let format_item = |item: &Self| match item {
                    Self::List(_) => item.to_string().replace(',', ":"),
                    _ => item.to_string(),
                };
                f.write_str(&items.iter().map(format_item).collect::<Vec<_>>().join(","))
            }
        }
    }
}
