//! What a memory records about each pattern, so that it can return the pattern as it was given.
//!
//! Most patterns, such as 8-bit photos, follow exactly from their levels. Only the others keep a
//! copy of their values.

use std::sync::Arc;

use ceilnet_array::Values;
use ceilnet_dynamics::Level;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::channels::convert_channels;
use crate::dtype::{Dtype, as_bytes};
use crate::encoding::ValueEncoding;
use crate::metadata::PackedMetadata;
use crate::quantizer::Quantizer;
use crate::shape::Shape;
use crate::value_kind::ValueKind;

/// One pattern's part of the header. A memory file stores the skipped fields in tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PatternEntry {
    pub(crate) name: String,
    pub(crate) kind: ValueKind,
    /// Whether the pattern needs RGB neurons.
    pub(crate) colour: bool,
    /// The dtype, unless it is the default for the pattern's kind and the memory's encoding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dtype: Option<Dtype>,
    /// An image's channel count, unless `kind` and `colour` imply both that it is an image and
    /// that count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) channels: Option<u16>,
    /// The values as they were given, unless decoding the levels reproduces them bit for bit.
    #[serde(skip)]
    pub(crate) original: Option<Arc<Values<'static>>>,
    #[serde(skip)]
    pub(crate) metadata: Option<Arc<PackedMetadata>>,
}

impl PatternEntry {
    /// Creates the entry of a pattern that its levels define, as they do under the `levels` option.
    pub(crate) fn new(batch: &Batch<'_>, row: usize, kind: ValueKind) -> Self {
        let metadata = batch.source.as_ref().and_then(|s| PackedMetadata::pack(&s.metadata));
        Self {
            name: batch.pattern_name(row),
            kind,
            colour: batch.shape.is_colour(),
            dtype: None,
            channels: None,
            original: None,
            metadata: metadata.map(Arc::new),
        }
    }

    /// Records the dtype and the channel count of `batch`, and discards any original values.
    pub(crate) fn set_layout(&mut self, batch: &Batch<'_>, quantizer: &Quantizer) {
        (self.dtype, self.channels, self.original) = (None, None, None);
        let implied_channels = self.kind.is_image().then(|| self.channel_count());
        let channels = batch.source.as_ref().map(|source| source.channel_count);
        self.channels = channels.filter(|_| channels != implied_channels).map(|count| count as u16);
        self.dtype = Some(batch.dtype).filter(|&dtype| dtype != self.dtype(quantizer));
    }

    /// Keeps a copy of `values`, unless they follow from `levels`.
    pub(crate) fn keep_unless_derivable(
        &mut self,
        values: &Values<'_>,
        levels: &[Level],
        (quantizer, shape): (&Quantizer, Shape),
    ) {
        let is_derivable = (self.channel_count() <= 4 || !shape.is_image())
            && as_bytes(&self.restore_values(levels, (quantizer, shape))) == as_bytes(values);
        if !is_derivable {
            let mut copy = self.dtype(quantizer).create_values();
            copy.extend(values);
            self.original = Some(copy.into());
        }
    }

    /// Returns the pattern as it was given, from its `levels` in a memory of `shape`.
    pub(crate) fn restore_values(
        &self,
        levels: &[Level],
        (quantizer, shape): (&Quantizer, Shape),
    ) -> Values<'_> {
        if let Some(original) = &self.original {
            return original.slice(0..original.len());
        }
        let values = self.decode_levels(levels, quantizer);
        if !shape.is_image() {
            return values;
        }
        convert_channels(values, shape.grid_dimensions()[2], self.channel_count())
    }

    /// Converts `levels` to this pattern's dtype and value scale. An image keeps its own white
    /// level, whatever the other patterns' are.
    pub(crate) fn decode_levels(&self, levels: &[Level], quantizer: &Quantizer) -> Values<'static> {
        let dtype = self.dtype(quantizer);
        if !self.kind.is_image() {
            return quantizer.dequantize_levels(levels, dtype);
        }
        Quantizer::uniform(ValueEncoding::Integer(dtype.max_value_as_u16()), quantizer.resolution)
            .dequantize_levels(levels, dtype)
    }

    pub(crate) fn dtype(&self, quantizer: &Quantizer) -> Dtype {
        self.dtype.unwrap_or_else(|| match self.kind {
            ValueKind::Image(256..) => Dtype::Uint16,
            ValueKind::Image(_) | ValueKind::BilevelImage => Dtype::Uint8,
            _ => quantizer.encoding.dtype(),
        })
    }

    /// Returns the channel count with which the pattern was given, including alpha.
    pub(crate) fn channel_count(&self) -> usize {
        self.channels.map_or(if self.colour { 3 } else { 1 }, usize::from)
    }

    /// Returns whether the pattern was given as an image, rather than as an array of numbers.
    pub(crate) fn is_from_image(&self) -> bool {
        self.kind.is_image() || self.channels.is_some()
    }

    /// Returns the axes with which the pattern was given to a memory of `shape`.
    pub(crate) fn axes(&self, shape: Shape) -> Vec<usize> {
        shape.axes_with_channels(self.channel_count())
    }
}
