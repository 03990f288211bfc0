//! The range and type of the values that a memory's levels represent.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dtype::Dtype;

/// The range and type of the values that a memory's levels represent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueEncoding {
    /// -1 and 1.
    #[serde(rename = "signs")]
    Bipolar,
    /// Integers from 0 to this maximum.
    #[serde(rename = "whole")]
    Integer(u16),
    /// Fractions from 0 to 1, in single precision.
    Float32,
    /// Fractions from 0 to 1, in double precision.
    Float64,
    /// Numbers in any other range.
    Range(ValueRange),
}

/// The minimum, maximum and type of a set of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueRange {
    pub(crate) low: f64,
    pub(crate) high: f64,
    #[serde(rename = "number")]
    pub(crate) number_type: NumberType,
}

/// In order of type promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NumberType {
    #[serde(rename = "whole")]
    Integer,
    Single,
    Double,
}

impl ValueRange {
    pub(crate) fn merge_with(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            number_type: self.number_type.max(other.number_type),
        }
    }

    pub(crate) fn is_in_unit_interval(self) -> bool {
        self.low >= 0.0 && self.high <= 1.0
    }
}

impl ValueEncoding {
    /// Returns the values that the lowest and the highest level represent.
    pub fn range(self) -> (f64, f64) {
        match self {
            Self::Bipolar => (-1.0, 1.0),
            Self::Integer(max_value) => (0.0, max_value.into()),
            Self::Float32 | Self::Float64 => (0.0, 1.0),
            Self::Range(range) => (range.low, range.high),
        }
    }

    /// Returns whether every value is from -1 to 1.
    pub(crate) fn is_in_box(self) -> bool {
        self.range().0 >= -1.0 && self.range().1 <= 1.0
    }

    /// Returns the dtype of decoded levels.
    pub(crate) fn dtype(self) -> Dtype {
        match self {
            Self::Bipolar => Dtype::Int8,
            Self::Integer(0..=255) => Dtype::Uint8,
            Self::Integer(_) => Dtype::Uint16,
            Self::Range(ValueRange { number_type: NumberType::Integer, .. }) => Dtype::Int64,
            Self::Float32 | Self::Range(ValueRange { number_type: NumberType::Single, .. }) => {
                Dtype::Float32
            }
            Self::Float64 | Self::Range(_) => Dtype::Float64,
        }
    }
}

impl fmt::Display for ValueEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bipolar => write!(f, "±1"),
            Self::Integer(1) => write!(f, "0s and 1s"),
            Self::Integer(max_value) => write!(f, "integers in 0..{max_value}"),
            Self::Float32 | Self::Float64 => write!(f, "fractions in 0..1"),
            Self::Range(ValueRange { low, high, .. }) => {
                // Single precision has fewer digits, but a narrower range.
                let format = |value: f64| match value as f32 {
                    short if short.is_normal() => format!("{short:?}"),
                    _ => format!("{value:?}"),
                };
                write!(f, "numbers from {} to {}", format(*low), format(*high))
            }
        }
    }
}
