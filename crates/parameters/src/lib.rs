#![doc = include_str!("../README.md")]

#[cfg(feature = "serde")]
mod declare;
mod value;

#[cfg(feature = "serde")]
pub use declare::{DeclaredParameters, join_doc_lines};
pub use value::Value;

/// The declaration of one parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// The keyword, in snake case. The flag has hyphens in place of underscores.
    pub name: &'static str,
    /// One paragraph of help text.
    pub description: &'static str,
    /// The type of the values that it accepts.
    pub kind: Kind,
    /// The value used when the user supplies none.
    pub default: Value,
    /// The value's placeholder in usage text, such as the `N` of `--trials N`.
    pub value_name: Option<&'static str>,
}

impl Parameter {
    /// Declares a parameter that has no `value_name`.
    pub const fn new(
        name: &'static str,
        description: &'static str,
        kind: Kind,
        default: Value,
    ) -> Self {
        Self { name, description, kind, default, value_name: None }
    }

    /// Sets the value's placeholder in usage text.
    #[must_use]
    pub const fn with_value_name(mut self, value_name: &'static str) -> Self {
        self.value_name = Some(value_name);
        self
    }

    /// Parses `text` as a value of this parameter. List items are separated by commas.
    ///
    /// # Errors
    /// If `text` is not a value of [`kind`](Self::kind). The parameter's owner checks its range.
    pub fn parse(&self, text: &str) -> Result<Value, InvalidValue> {
        self.kind.parse(text).ok_or_else(|| self.reject(text))
    }

    /// Returns the error for a `value` that is not of this parameter's kind.
    pub fn reject(&self, value: impl ToString) -> InvalidValue {
        InvalidValue { name: self.name, kind: self.kind, value: value.to_string() }
    }
}

/// The type of a [`Parameter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A floating-point number.
    Number,
    /// A non-negative integer.
    Integer,
    /// `true` or `false`. On the command line, the flag's presence means `true`.
    Boolean,
    /// A string that the parameter's owner parses, such as `flip:0.1`.
    Text,
    /// One of these names.
    Choice(&'static [&'static str]),
    /// An interval, as the list `R` or `LOW,HIGH`, or several intervals, as `LOW:HIGH,LOW:HIGH`.
    Interval,
    /// A list of values of one scalar kind.
    List(&'static Kind),
    /// One number per neuron, zeros by default. A front end reads it as an array.
    NeuronRow,
    /// A matrix with one column per neuron, by default one row of zeros.
    NeuronRows,
}

impl Kind {
    fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Number => text.parse().ok().map(Value::Number),
            Self::Integer => text.parse().ok().map(Value::Integer),
            Self::Boolean => text.parse().ok().map(Value::Boolean),
            Self::Text => Some(Value::Text(text.into())),
            Self::Choice(names) => names.contains(&text).then(|| Value::Text(text.into())),
            Self::List(item_kind) => {
                let items = text.split(',').map(|item| item_kind.parse(item));
                items.collect::<Option<_>>().map(Value::List)
            }
            Self::Interval if text.contains(':') => {
                let parse_bounds = |item: &str| {
                    let (low, high) = item.split_once(':')?;
                    Some(Value::List(vec![Self::Number.parse(low)?, Self::Number.parse(high)?]))
                };
                text.split(',').map(parse_bounds).collect::<Option<_>>().map(Value::List)
            }
            Self::Interval | Self::NeuronRow | Self::NeuronRows => {
                Self::List(&Self::Number).parse(text)
            }
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number => f.write_str("a number"),
            Self::Integer => f.write_str("a non-negative integer"),
            Self::Boolean => f.write_str("true or false"),
            Self::Text => f.write_str("a string"),
            Self::Choice(names) => write!(f, "one of {}", names.join(", ")),
            Self::Interval => f.write_str("R, LOW,HIGH or a list of LOW:HIGH"),
            Self::List(item_kind) => write!(f, "a list in which each item is {item_kind}"),
            Self::NeuronRow => f.write_str("one number per neuron"),
            Self::NeuronRows => f.write_str("a matrix with one column per neuron"),
        }
    }
}

/// A value that does not have its parameter's [`Kind`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` must be {kind}, got {value:?}")]
pub struct InvalidValue {
    /// The parameter's name.
    pub name: &'static str,
    /// The expected kind.
    pub kind: Kind,
    /// The rejected value, as text.
    pub value: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declare(kind: Kind) -> Parameter {
        Parameter::new("example", "", kind, Value::Unset)
    }

    #[test]
    fn display_inverts_parse() {
        for (kind, text) in [
            (Kind::Number, "4"),
            (Kind::Number, "-0.25"),
            (Kind::Integer, "18446744073709551615"),
            (Kind::Boolean, "true"),
            (Kind::Text, "flip:0.1"),
            (Kind::Choice(&["sync", "async"]), "async"),
            (Kind::List(&Kind::Integer), "1,2,3"),
            (Kind::Interval, "-1,2"),
            (Kind::Interval, "-1:2,0:0.5"),
            (Kind::NeuronRow, "0.5,-1"),
        ] {
            assert_eq!(declare(kind).parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn parse_rejects_text_of_another_kind() {
        for (kind, text) in [
            (Kind::Number, "four"),
            (Kind::Integer, "-1"),
            (Kind::Integer, "1.5"),
            (Kind::Boolean, "2"),
            (Kind::Choice(&["sync"]), "async"),
            (Kind::Interval, "0:1,2"),
            (Kind::List(&Kind::Integer), "1,,3"),
        ] {
            assert!(declare(kind).parse(text).is_err(), "{kind:?} accepted {text}");
        }
    }

    #[test]
    fn parse_error_names_parameter_and_value() {
        let error = declare(Kind::Integer).parse("-1").unwrap_err();
        assert_eq!(error.to_string(), "`example` must be a non-negative integer, got \"-1\"");
    }
}
