//! Quantisation of the user's values to levels, and its inverse.

use ceilnet_array::{Sample, Values, with_values};
use ceilnet_compute::{round_to_i32, vectorized};
use ceilnet_dynamics::Level;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::dtype::Dtype;
use crate::encoding::{NumberType, ValueEncoding, ValueRange};
use crate::error::Error;
use crate::interpolation::{interpolate_level, to_clamped_fraction, to_fraction};
use crate::quantiles::{interpolate_knots, locate_value};
use crate::value_kind::{ValueKind, check_compatible};

/// Maps the range of `encoding` to the levels `0..=resolution`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quantizer {
    #[serde(rename = "convention")]
    pub(crate) encoding: ValueEncoding,
    pub(crate) resolution: Level,
    /// The [quantiles](crate::quantiles) between which the levels are spaced. If there are none,
    /// the levels are uniform.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) knots: Vec<f64>,
}

impl Quantizer {
    pub(crate) fn uniform(encoding: ValueEncoding, resolution: Level) -> Self {
        Self { encoding, resolution, knots: Vec::new() }
    }

    /// Chooses the uniform quantiser for patterns of these `kinds`. `levels` is the user's level
    /// count, if any.
    pub(crate) fn from_kinds(
        kinds: impl Iterator<Item = ValueKind> + Clone,
        levels: Option<usize>,
    ) -> Result<Self, Error> {
        let kinds = || kinds.clone();
        let range =
            kinds().map(ValueKind::range).reduce(ValueRange::merge_with).ok_or(Error::Empty)?;
        let has_bipolar = kinds().any(|kind| kind == ValueKind::Bipolar);
        let has_reals = kinds().any(|kind| matches!(kind, ValueKind::Range(_)));
        let has_fractions = has_reals
            || kinds().any(|kind| matches!(kind, ValueKind::Float32 | ValueKind::Float64));
        // With a requested level count, reals in 0..1 are quantised over 0..1, as images are.
        // Incompatible kinds remain if the reals that they were stored with are forgotten.
        let needs_range = match has_reals {
            true => levels.is_none() || !range.is_in_unit_interval(),
            false => check_compatible(kinds().map(|kind| ("", kind))).is_err(),
        };
        let requested_resolution = match levels {
            Some(levels @ 2..=65_536) if levels == 2 || !has_bipolar || needs_range => {
                Some((levels - 1) as Level)
            }
            Some(levels) => return Err(Error::InvalidLevelCount(levels)),
            None => None,
        };
        if needs_range {
            return Ok(Self::from_range(range, requested_resolution));
        }
        let max_value = kinds().map(ValueKind::max_integer).fold(1, u16::max);
        let white_level = if max_value > 255 { u16::MAX } else { 255 };
        let is_extreme = |kind| {
            [ValueKind::Extremes(max_value), ValueKind::Integer(0), ValueKind::BilevelImage]
                .contains(&kind)
        };
        let is_binary = (max_value == 1 && !has_fractions) || kinds().all(is_extreme);
        let resolution = requested_resolution.unwrap_or(if is_binary { 1 } else { white_level });
        let encoding = match has_fractions {
            true if range.number_type == NumberType::Double => ValueEncoding::Float64,
            true => ValueEncoding::Float32,
            false if has_bipolar => ValueEncoding::Bipolar,
            false if kinds().all(ValueKind::is_image) => ValueEncoding::Integer(white_level),
            false if max_value <= resolution => ValueEncoding::Integer(resolution),
            // Values far below the white level, such as 0..16, are spread over all the levels.
            false => ValueEncoding::Integer(if max_value > white_level / 2 {
                white_level
            } else {
                max_value
            }),
        };
        Ok(Self::uniform(encoding, resolution))
    }

    /// By default each integer gets its own level, up to 65,536 levels.
    fn from_range(mut range: ValueRange, requested_resolution: Option<Level>) -> Self {
        if range.low == range.high {
            let value = if range.low == 0.0 { 1.0 } else { range.low };
            (range.low, range.high) = (value.min(0.0), value.max(0.0));
        }
        let steps = if range.number_type == NumberType::Integer {
            (range.high - range.low) as Level
        } else {
            Level::MAX
        };
        Self::uniform(ValueEncoding::Range(range), requested_resolution.unwrap_or(steps))
    }

    /// Returns the uniform quantiser of -1..=1, with this one's precision. `levels` is the user's
    /// level count, if any.
    pub(crate) fn expand_to_box(&self, levels: Option<usize>) -> Self {
        let is_single = self.encoding.dtype() == Dtype::Float32;
        let number_type = if is_single { NumberType::Single } else { NumberType::Double };
        let encoding = ValueEncoding::Range(ValueRange { low: -1.0, high: 1.0, number_type });
        Self::uniform(encoding, if levels.is_some() { self.resolution } else { Level::MAX })
    }

    /// Returns whether the levels are uniform from -1 to 1.
    pub(crate) fn spans_box(&self) -> bool {
        self.encoding.range() == (-1.0, 1.0) && self.knots.is_empty()
    }

    /// Returns whether the levels and the knots are consistent with the encoding's range.
    pub(crate) fn is_valid(&self) -> bool {
        let (low, high) = self.encoding.range();
        (self.resolution > 0 && low < high)
            && (self.encoding != ValueEncoding::Bipolar || self.resolution == 1)
            && self.knots.len() != 1
            && self.knots.is_sorted_by(|a, b| a < b)
    }

    /// Returns whether both encodings are ranges, and this one contains that of `other`.
    pub(crate) fn contains_range_of(&self, other: &Self) -> bool {
        matches!((self.encoding, other.encoding), (ValueEncoding::Range(range), ValueEncoding::Range(other)) if range.merge_with(other) == range)
    }

    /// Returns whether different values may map to the same level.
    pub(crate) fn is_lossy(&self) -> bool {
        matches!(self.encoding, ValueEncoding::Range(range) if range.number_type != NumberType::Integer || range.high - range.low > f64::from(self.resolution))
    }

    /// Returns whether each level equals the value that it represents.
    pub(crate) fn is_identity(&self) -> bool {
        self.encoding == ValueEncoding::Integer(self.resolution)
    }

    /// Returns the values of `batch` that map to the lowest and the highest level.
    pub(crate) fn input_range(&self, batch: &Batch<'_>) -> (f64, f64) {
        match (&batch.image, self.encoding) {
            (Some(image), ValueEncoding::Range(range)) if range.is_in_unit_interval() => {
                (range.low * image.white_level, range.high * image.white_level)
            }
            (Some(image), _) => (0.0, image.white_level),
            (None, encoding) => encoding.range(),
        }
    }

    /// Returns each value's nearest level, mapping `input_range` to `0..=resolution`.
    pub(crate) fn quantize_values(
        &self,
        values: &Values<'_>,
        input_range: (f64, f64),
    ) -> Vec<Level> {
        let mut levels = vec![0; values.len()];
        self.quantize_into(values, input_range, &mut levels);
        levels
    }

    /// As [`quantize_values`](Self::quantize_values), into `levels`, which is as long as `values`.
    pub(crate) fn quantize_into(
        &self,
        values: &Values<'_>,
        (low, high): (f64, f64),
        levels: &mut [Level],
    ) {
        #[inline(always)]
        fn fill_levels<T: Copy>(levels: &mut [Level], values: &[T], to_level: impl Fn(T) -> Level) {
            levels.iter_mut().zip(values).for_each(|(level, &value)| *level = to_level(value));
        }
        let (max_value, resolution) = (self.resolution, f64::from(self.resolution));
        if !self.knots.is_empty() {
            let fractions = self.compute_fractions(values, (low, high));
            return fill_levels(levels, &fractions, |x| round_to_i32(x * resolution) as Level);
        }
        vectorized(
            #[inline(always)]
            move || match values {
                Values::U8(bytes) if (low, high) == (0.0, resolution) => {
                    fill_levels(levels, bytes, |byte| Level::from(byte).min(max_value));
                }
                Values::U16(words) if (low, high) == (0.0, resolution) => {
                    fill_levels(levels, words, |word| word.min(max_value));
                }
                Values::I8(bipolar) if (low, high, resolution) == (-1.0, 1.0, 1.0) => {
                    fill_levels(levels, bipolar, |sign| Level::from(sign >= 0));
                }
                _ => with_values!(values, values => {
                    let level =
                        |value: f64| (to_fraction(value, low, high) * resolution + 1e-9).max(0.0).min(resolution);
                    fill_levels(levels, values, |value| round_to_i32(level(value.to_f64())) as Level);
                }),
            },
        );
    }

    /// Returns each value's position from 0 (the lowest level) to 1 (the highest), without rounding.
    /// `input_range` holds the values that correspond to the ends of the encoding's range.
    pub(crate) fn compute_fractions(
        &self,
        values: &Values<'_>,
        input_range: (f64, f64),
    ) -> Vec<f64> {
        let (low, high) = self.encoding.range();
        let locate = |value: f64| {
            let fraction = to_clamped_fraction(value, input_range.0, input_range.1);
            match &self.knots[..] {
                [] => fraction,
                knots if input_range == (low, high) => locate_value(knots, value),
                knots => locate_value(knots, interpolate_level(low, high, fraction, 1.0)),
            }
        };
        with_values!(values, values => values.iter().map(|value| locate(value.to_f64())).collect())
    }

    /// Returns the values that `levels` represent, as `dtype`.
    pub(crate) fn dequantize_levels(&self, levels: &[Level], dtype: Dtype) -> Values<'static> {
        let ((low, high), resolution) = (self.encoding.range(), f64::from(self.resolution));
        let (template, reals) = (dtype.create_values(), levels.iter().map(|&x| f64::from(x)));
        match self.encoding {
            ValueEncoding::Integer(_) if self.is_identity() => {
                with_values!(template, template => map_levels(&template, levels, |x| x as _))
            }
            ValueEncoding::Bipolar => with_values!(template, template => {
                map_levels(&template, levels, |x| (2 * x as i8 - 1) as _)
            }),
            _ if self.knots.is_empty() => vectorized(
                #[inline(always)]
                || {
                    template.cast_to_same_dtype(
                        reals.map(|x| interpolate_level(low, high, x, resolution)),
                    )
                },
            ),
            _ => template
                .cast_to_same_dtype(reals.map(|x| interpolate_knots(&self.knots, x / resolution))),
        }
    }
}

/// Converts each of `levels` to the element type of `_template`.
fn map_levels<T>(_template: &[T], levels: &[Level], convert: impl Fn(Level) -> T) -> Values<'static>
where
    Vec<T>: Into<Values<'static>>,
{
    levels.iter().map(|&level| convert(level)).collect::<Vec<T>>().into()
}
