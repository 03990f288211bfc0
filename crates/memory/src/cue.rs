//! Converts cues and masks to a memory's shape and levels.

use ceilnet_array::{Array, Sample, ValueStatistics, Values, format_shape, with_values};
use ceilnet_compute::{is_any_set, vectorized};
use ceilnet_training::{Model, RecallInput};

use crate::batch::{Batch, ImageSource};
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::quantizer::Quantizer;
use crate::shape::Shape;

/// A batch of cues in a memory's shape, with a validated value encoding.
pub(crate) struct PreparedCues<'a> {
    batch: Batch<'a>,
    /// The cues before their conversion to that shape.
    input: &'a Batch<'a>,
    quantizer: &'a Quantizer,
    /// Flags for the values that are unknown in every cue.
    masked: Option<Vec<bool>>,
}

impl<'a> PreparedCues<'a> {
    pub(crate) fn new(
        cues: &'a Batch<'a>,
        mask: Option<&Array<'_>>,
        shape: Shape,
        quantizer: &'a Quantizer,
    ) -> Result<Self, Error> {
        let mut batch = cues.view().fit_to_shape(shape);
        if matches!(quantizer.encoding, ValueEncoding::Integer(_) | ValueEncoding::Bipolar) {
            batch.infer_unit_intensities();
        }
        if batch.shape != shape {
            return Err(Error::ShapeMismatch {
                name: cues.label.clone(),
                found: cues.shape.to_string(),
                expected: shape.to_string(),
            });
        }
        let transparent = batch.image.as_ref().and_then(|image| image.transparency_mask.as_ref());
        let transparent =
            transparent.map(|pixels| repeat_per_channel(&pixels.nonzero_mask(), shape));
        let masked = union_masks(
            mask.map(|mask| resolve_mask(mask, cues.shape, shape)).transpose()?,
            transparent,
        );
        if masked.as_ref().is_some_and(|masked| !masked.contains(&false)) {
            return Err(Error::FullyMasked(cues.label.clone()));
        }
        let prepared = Self { batch, input: cues, quantizer, masked };
        prepared.check_encoding()?;
        Ok(prepared)
    }

    pub(crate) fn pattern_count(&self) -> usize {
        self.batch.pattern_count()
    }

    /// Returns the flags of the values that are unknown in every cue.
    pub(crate) fn masked(&self) -> Option<&[bool]> {
        self.masked.as_deref()
    }

    /// Returns the cue at `index` as it was given, or resized if it has another size.
    pub(crate) fn given_values(&self, index: usize) -> Values<'_> {
        match self.input.shape.with_colour(false) == self.batch.shape.with_colour(false) {
            true => self.input.given_values(index),
            false => self.batch.pattern_values(index),
        }
    }

    /// Returns the levels and the unknown flags of the cue at `index`.
    pub(crate) fn to_input(&self, index: usize) -> RecallInput {
        let values = self.batch.pattern_values(index);
        let levels =
            self.quantizer.quantize_values(&values, self.quantizer.input_range(&self.batch));
        let is_zero_unknown =
            self.quantizer.encoding == ValueEncoding::Bipolar && !self.batch.is_image();
        let zeros = (is_zero_unknown && values.has_zero())
            .then(|| with_values!(&values, values => values.iter().map(|v| v.is_zero()).collect()));
        let unknown = union_masks(self.masked.clone(), zeros).filter(|unknown| is_any_set(unknown));
        RecallInput { levels, unknown, reals: None }
    }

    /// As [`to_input`](Self::to_input), with the unquantised values if `model` accepts them.
    pub(crate) fn to_model_input(&self, index: usize, model: &Model) -> RecallInput {
        RecallInput {
            reals: model.accepts_reals().then(|| self.to_reals(index)),
            ..self.to_input(index)
        }
    }

    /// Returns a cue scaled to −1..=1 without quantisation, with 0 for unknown values.
    pub(crate) fn to_reals(&self, index: usize) -> Vec<f64> {
        let input_range = self.quantizer.input_range(&self.batch);
        let mut values = self.batch.pattern_values(index).to_f64();
        // Values in −1..=1 are used as they are, since rescaling would round them.
        if input_range == (-1.0, 1.0) && self.quantizer.knots.is_empty() {
            values.iter_mut().for_each(|value| *value = value.clamp(-1.0, 1.0));
        } else {
            values = self.quantizer.compute_fractions(&values.into(), input_range);
            values.iter_mut().for_each(|value| *value = 2.0 * *value - 1.0);
        }
        let masked = values.iter_mut().zip(self.masked.iter().flatten());
        masked.filter(|(_, masked)| **masked).for_each(|(value, _)| *value = 0.0);
        values
    }

    /// Returns the output for a cue that matches nothing: the cue itself, in the memory's shape. An
    /// image with another white level is rescaled to the memory's values.
    pub(crate) fn to_unmatched_output(&self, index: usize) -> Values<'_> {
        let (encoding, from) = (self.quantizer.encoding, self.quantizer.input_range(&self.batch));
        let (to, values) = (encoding.range(), self.batch.pattern_values(index));
        if from == to {
            let is_gray_or_rgb = |source: &ImageSource| source.metadata.channels.is_none();
            let keeps_alpha = self.batch.source.as_ref().is_some_and(is_gray_or_rgb);
            return if keeps_alpha { self.batch.given_values(index) } else { values };
        }
        let rescale = |value: f64| to.0 + (value - from.0) * (to.1 - to.0) / (from.1 - from.0);
        encoding
            .dtype()
            .create_values()
            .cast_to_same_dtype(values.to_f64().into_iter().map(rescale))
    }

    /// Rejects only values that no corruption of a stored pattern would produce.
    fn check_encoding(&self) -> Result<(), Error> {
        let known = self.masked.as_ref().map(|masked| {
            let values = self.batch.values.to_f64().into_iter().zip(masked.iter().cycle());
            Values::from(
                values.filter(|(_, masked)| !**masked).map(|(value, _)| value).collect::<Vec<_>>(),
            )
        });
        let values = known.as_ref().unwrap_or(&self.batch.values);
        let ValueStatistics { min: low, max: high, all_integers, all_finite } = vectorized(
            #[inline(always)]
            || values.compute_statistics(),
        );
        let encoding = self.quantizer.encoding;
        let max_value = encoding.range().1;
        let mean = || values.to_f64().iter().sum::<f64>() / values.len() as f64;
        let found = match encoding {
            _ if !all_finite => return Err(Error::NotFinite(self.batch.label.clone())),
            _ if self.batch.is_image() => return Ok(()),
            // Noise of any strength is centred on the range, whereas values in other units lie to
            // one side.
            ValueEncoding::Range(_) => {
                let (from, to) = encoding.range();
                if (mean() - (0.5 * from + 0.5 * to)).abs() <= 8.0 * (to - from).max(to.abs()) {
                    return Ok(());
                } else {
                    "values far outside that range"
                }
            }
            ValueEncoding::Bipolar if all_integers && low == 0.0 && high <= 1.0 => "only 0s and 1s",
            ValueEncoding::Bipolar if high <= 1.0 => return Ok(()),
            _ if all_integers && (low, high) == (-1.0, 1.0) && !values.to_f64().contains(&0.0) => {
                "only ±1"
            }
            ValueEncoding::Integer(2..) if !all_integers && low >= 0.0 && high <= 1.0 => {
                "fractions in 0..1"
            }
            ValueEncoding::Integer(255..) if !all_integers && low >= -1.0 && high <= 2.0 => {
                "fractions around 0..1"
            }
            _ if max_value == 1.0 && all_integers && low >= 0.0 && high >= 8.0 => {
                "integers far above 1"
            }
            _ if high > 4.0 * max_value && mean() > 4.0 * max_value => "much larger values",
            _ => return Ok(()),
        };
        Err(Error::EncodingMismatch {
            name: self.batch.label.clone(),
            found,
            expected: encoding.to_string(),
        })
    }
}

/// Returns one unknown flag per neuron. `mask` may have the size of the patterns (`shape`), or of
/// the cue before resizing (`cue_shape`).
fn resolve_mask(mask: &Array<'_>, cue_shape: Shape, shape: Shape) -> Result<Vec<bool>, Error> {
    let ([height, width, _], neuron_count, axes) =
        (shape.grid_dimensions(), shape.neuron_count(), mask.shape());
    let is_vector = axes.iter().filter(|&&side| side != 1).count() <= 1;
    let fills_a_flat_pattern =
        matches!(shape, Shape::Flat(_)) && mask.values().len() == neuron_count;
    if axes == shape.axes()
        || axes == [height, width]
        || (is_vector && mask.values().len() == neuron_count)
        || fills_a_flat_pattern
    {
        return Ok(repeat_per_channel(&mask.nonzero_mask(), shape));
    }
    if shape.is_image() && (axes == cue_shape.axes() || axes == &cue_shape.grid_dimensions()[..2]) {
        let flags: Vec<u8> =
            mask.nonzero_mask().into_iter().map(|unknown| 255 * u8::from(unknown)).collect();
        let flags = Array::new(axes, flags).expect("the mask has one flag per value");
        return Ok(repeat_per_channel(
            &flags.resize(height, width).to_mask().nonzero_mask(),
            shape,
        ));
    }
    Err(Error::MaskShape { found: format_shape(axes), expected: shape })
}

/// Repeats each pixel's flag for each of its channels.
fn repeat_per_channel(flags: &[bool], shape: Shape) -> Vec<bool> {
    flags
        .iter()
        .flat_map(|&flag| std::iter::repeat_n(flag, shape.neuron_count() / flags.len()))
        .collect()
}

fn union_masks(a: Option<Vec<bool>>, b: Option<Vec<bool>>) -> Option<Vec<bool>> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.iter().zip(b).map(|(a, b)| a | b).collect()),
        (a, b) => a.or(b),
    }
}
