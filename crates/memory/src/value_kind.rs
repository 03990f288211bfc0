//! Classifies each pattern's values, and checks that the classes can share one encoding.

use ceilnet_array::{Sample, ValueStatistics, Values, with_values};
use ceilnet_compute::{try_parallel_map, vectorized};
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::encoding::{NumberType, ValueRange};
use crate::error::Error;

/// The class of one pattern's values. It is stored so that `add` and `forget` choose the same
/// quantiser as `store` would.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ValueKind {
    /// All ones, which is compatible with both ±1 and 0/1.
    Ones,
    #[serde(rename = "signs")]
    Bipolar,
    /// Non-negative integers with this maximum.
    #[serde(rename = "whole")]
    Integer(u16),
    /// Only 0 and this value, which is 255 or 65,535.
    Extremes(u16),
    /// Multiples of 1/255 in 0..=1, as for `Float64`.
    Float32,
    Float64,
    Range(ValueRange),
    /// An image with this white level.
    #[serde(rename = "picture")]
    Image(u16),
    /// An image that has only black and white pixels.
    #[serde(rename = "black-and-white")]
    BilevelImage,
}

impl ValueKind {
    /// Returns the kind of each pattern in `batch`.
    pub(crate) fn classify_batch(batch: &Batch<'_>) -> Result<Vec<Self>, Error> {
        let kinds =
            try_parallel_map(0..batch.pattern_count(), batch.shape.neuron_count() / 4, |index| {
                Self::classify_pattern(batch, index)
            })?;
        let has = |predicate: fn(&Self) -> bool| kinds.iter().any(predicate);
        // In an array of reals, one row may be all integers or all fractions by chance.
        let is_mixed = has(|kind| matches!(kind, Self::Float32 | Self::Float64))
            && has(|kind| kind.has_integers_above_one() || *kind == Self::Bipolar);
        if is_mixed || has(|kind| matches!(kind, Self::Range(_))) {
            return Ok((0..batch.pattern_count())
                .map(|index| Self::Range(measure_range(&batch.pattern_values(index))))
                .collect());
        }
        Ok(kinds)
    }

    fn classify_pattern(batch: &Batch<'_>, index: usize) -> Result<Self, Error> {
        let values = batch.pattern_values(index);
        let ValueStatistics { min: low, max: high, all_integers, all_finite } = vectorized(
            #[inline(always)]
            || values.compute_statistics(),
        );
        let all = |predicate: &dyn Fn(f64) -> bool| with_values!(&values, values => values.iter().all(|value| predicate(value.to_f64())));
        Ok(match &batch.image {
            _ if !all_finite => return Err(Error::NotFinite(batch.format_pattern_label(index))),
            Some(image) if image.is_bilevel => Self::BilevelImage,
            Some(image) => Self::Image(image.white_level as u16),
            None if (low, high) == (1.0, 1.0) => Self::Ones,
            None if [255.0, 65_535.0].contains(&high)
                && all(&|value| value == 0.0 || value == high) =>
            {
                Self::Extremes(high as u16)
            }
            None if all_integers && low >= 0.0 && high <= 65_535.0 => Self::Integer(high as u16),
            None if all_integers && low == -1.0 && high <= 1.0 && !values.has_zero() => {
                Self::Bipolar
            }
            // The tolerance is the relative rounding error of `f32`.
            None if low >= 0.0
                && high <= 1.0
                && all(&|value| {
                    (255.0 * value - (255.0 * value).round()).abs() <= 255.0 * value * 2e-7
                }) =>
            {
                if matches!(values, Values::F32(_)) {
                    Self::Float32
                } else {
                    Self::Float64
                }
            }
            None => Self::Range(measure_range(&values)),
        })
    }

    pub(crate) fn is_image(self) -> bool {
        matches!(self, Self::Image(_) | Self::BilevelImage)
    }

    /// Returns the largest integer that the encoding must represent.
    pub(crate) fn max_integer(self) -> u16 {
        if let Self::Integer(max_value) | Self::Extremes(max_value) | Self::Image(max_value) = self
        {
            max_value
        } else {
            1
        }
    }

    /// Returns a bound on the absolute values.
    pub(crate) fn max_magnitude(self) -> f64 {
        self.range().high.max(-self.range().low)
    }

    /// Returns whether the values are numbers from -1 to 1, and not an image's intensities.
    pub(crate) fn is_in_box(self) -> bool {
        !self.is_image() && self.max_magnitude() <= 1.0
    }

    fn has_integers_above_one(self) -> bool {
        matches!(self, Self::Integer(2..) | Self::Extremes(_))
    }

    /// Returns bounds on the values. An image's values are scaled to 0..=1.
    pub(crate) fn range(self) -> ValueRange {
        let (low, high, number_type) = match self {
            Self::Range(range) => return range,
            Self::Ones => (1.0, 1.0, NumberType::Integer),
            Self::Bipolar => (-1.0, 1.0, NumberType::Integer),
            Self::Integer(max_value) | Self::Extremes(max_value) => {
                (0.0, max_value.into(), NumberType::Integer)
            }
            Self::Float32 | Self::Image(_) | Self::BilevelImage => (0.0, 1.0, NumberType::Single),
            Self::Float64 => (0.0, 1.0, NumberType::Double),
        };
        ValueRange { low, high, number_type }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Ones | Self::Bipolar => "only ±1",
            Self::Integer(0..=1) => "only 0s and 1s",
            Self::Integer(_) | Self::Extremes(_) => "integers above 1",
            Self::Range(range) if !range.is_in_unit_interval() => "numbers beyond 0..1",
            Self::Float32 | Self::Float64 | Self::Range(_) => "fractions in 0..1",
            Self::Image(_) | Self::BilevelImage => "an image",
        }
    }
}

fn measure_range(values: &Values<'_>) -> ValueRange {
    let ValueStatistics { min: low, max: high, all_integers, .. } = values.compute_statistics();
    let float_type =
        if matches!(values, Values::F32(_)) { NumberType::Single } else { NumberType::Double };
    ValueRange {
        low,
        high,
        number_type: if all_integers && low.abs().max(high) < 1e15 {
            NumberType::Integer
        } else {
            float_type
        },
    }
}

/// Checks that named `patterns` don't mix two encodings of the same thing, such as ±1 with 0/1, or
/// 8-bit intensities with the same intensities divided by 255.
pub(crate) fn check_compatible<'n>(
    patterns: impl Iterator<Item = (&'n str, ValueKind)> + Clone,
) -> Result<(), Error> {
    use ValueKind::{BilevelImage, Bipolar, Float32, Float64, Ones, Range};
    let find =
        |predicate: fn(ValueKind) -> bool| patterns.clone().find(|&(_, kind)| predicate(kind));
    let outside_unit_interval =
        find(|kind| matches!(kind, Range(range) if !range.is_in_unit_interval()));
    let (bipolar, integers) =
        (find(|kind| kind == Bipolar), find(ValueKind::has_integers_above_one));
    let conflict = match find(|kind| matches!(kind, Range(_))) {
        // Arbitrary numbers share a range with any others, but an image has no scale beyond 0..1.
        Some(_) => outside_unit_interval.or(bipolar).or(integers).zip(find(ValueKind::is_image)),
        None => bipolar
            .zip(find(|kind| !matches!(kind, Bipolar | Ones | BilevelImage)))
            .or(find(|kind| matches!(kind, Float32 | Float64)).zip(integers)),
    };
    let Some(((name, found), (other, expected))) = conflict else { return Ok(()) };
    Err(Error::MixedValues {
        name: name.into(),
        found: found.description(),
        other: other.into(),
        expected: expected.description(),
    })
}
