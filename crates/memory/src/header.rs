//! A memory's metadata.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::entry::PatternEntry;
use crate::error::Error;
use crate::options::{Options, check_limits};
use crate::quantizer::Quantizer;
use crate::shape::Shape;
use crate::value_kind::{ValueKind, check_compatible};

/// A memory's options, pattern shape, quantisation and pattern entries: everything except its
/// levels and weights. It is serialized as the header of a memory file, which has the patterns'
/// original values and metadata in separate tensors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryHeader {
    pub(crate) options: Options,
    pub(crate) shape: Shape,
    #[serde(rename = "scale")]
    pub(crate) quantizer: Quantizer,
    pub(crate) patterns: Vec<PatternEntry>,
}

impl MemoryHeader {
    /// Returns the header for the patterns of `existing` followed by those of `batches`, to which
    /// `options` must already be applied.
    pub(crate) fn from_batches(
        options: Options,
        existing: Option<&Self>,
        batches: &[Batch<'_>],
    ) -> Result<Self, Error> {
        let (other, expected) = match (existing, batches.first()) {
            (Some(existing), _) => ("the memory", existing.shape),
            (None, Some(first)) => (first.label.as_str(), first.shape),
            (None, None) => return Err(Error::Empty),
        };
        let mut patterns = existing.map_or_else(Vec::new, |existing| existing.patterns.clone());
        check_limits(
            patterns.len() + batches.iter().map(Batch::pattern_count).sum::<usize>(),
            expected.neuron_count(),
        )?;
        for batch in batches {
            if batch.shape.with_colour(false) != expected.with_colour(false) {
                let (name, [found, expected]) =
                    (batch.label.clone(), [batch.shape, expected].map(|shape| shape.to_string()));
                return Err(match existing {
                    Some(_) => Error::ShapeMismatch { name, found, expected },
                    None => Error::MixedShapes { name, found, other: other.into(), expected },
                });
            }
            for (index, kind) in ValueKind::classify_batch(batch)?.into_iter().enumerate() {
                patterns.push(PatternEntry::new(batch, index, kind));
            }
        }
        let mut names = HashSet::with_capacity(patterns.len());
        if let Some(duplicate) = patterns.iter().find(|entry| !names.insert(&entry.name)) {
            return Err(Error::DuplicateName(duplicate.name.clone()));
        }
        // In the box, ±1, 0 and fractions are all coordinates on one scale.
        if are_points_in_box(&options, &patterns) {
            return Self::from_entries(options, expected, patterns);
        }
        // A memory whose range was fitted to incompatible kinds accepts more of them.
        let check_first = |count: usize| {
            check_compatible(
                patterns[..count].iter().map(|entry| (entry.name.as_str(), entry.kind)),
            )
        };
        check_first(patterns.len()).or_else(|error| {
            check_first(existing.map_or(0, |existing| existing.patterns.len()))
                .is_err()
                .ok_or(error)
        })?;
        Self::from_entries(options, expected, patterns)
    }

    /// Infers the channel count and a uniform quantiser from `patterns`.
    pub(crate) fn from_entries(
        options: Options,
        shape: Shape,
        patterns: Vec<PatternEntry>,
    ) -> Result<Self, Error> {
        let mut quantizer =
            Quantizer::from_kinds(patterns.iter().map(|entry| entry.kind), options.levels)?;
        // Two levels are the box's corners, whichever values represent them.
        if quantizer.resolution > 1
            && quantizer.encoding.is_in_box()
            && are_points_in_box(&options, &patterns)
        {
            quantizer = quantizer.expand_to_box(options.levels);
        }
        let shape = shape.with_colour(patterns.iter().any(|entry| entry.colour));
        let header = Self { options, shape, quantizer, patterns };
        header.validate()?;
        Ok(header)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let (pattern_count, neuron_count) = (self.patterns.len(), self.shape.neuron_count());
        if pattern_count == 0 || neuron_count == 0 {
            return Err(Error::Empty);
        }
        if !self.quantizer.is_valid() {
            return Err(Error::Inconsistent("the levels don't match the range of values"));
        }
        let has_valid_channels = |entry: &PatternEntry| {
            entry.channel_count() > 0
                && (entry.channel_count() <= 4
                    || entry.original.is_some()
                    || !self.shape.is_image())
        };
        if !self.patterns.iter().all(has_valid_channels) {
            return Err(Error::Inconsistent("a pattern's channel count doesn't match its values"));
        }
        self.options.validate()?;
        check_limits(pattern_count, neuron_count)?;
        let rule = &self.options.rule;
        let resolution = if self.has_real_patterns() { 1 } else { self.quantizer.resolution };
        if resolution > 1 && rule.accepts_real_patterns() && !rule.is_multilevel() {
            let found = self.quantizer.encoding.to_string();
            return Err(Error::OutsideBox { rule: rule.name().into(), found });
        }
        rule.check_capacity(pattern_count, neuron_count, resolution)
    }

    /// Returns whether the rule trains on [the patterns' values](crate::real_patterns) instead of
    /// their levels.
    pub(crate) fn has_real_patterns(&self) -> bool {
        self.quantizer.resolution > 1
            && self.quantizer.spans_box()
            && self.options.rule.accepts_real_patterns()
    }

    /// Returns whether requantising the stored patterns equals quantising the values that the user
    /// gave. It can be false only under the `levels` option, which discards those values.
    pub(crate) fn can_rescale(&self) -> bool {
        self.options.levels.is_none() || self.quantizer.is_identity() || self.has_only_images()
    }

    /// Returns whether the quantiser may be given [knots](crate::quantiles). A requested level
    /// count, an image's intensities and the box all call for uniform levels.
    pub(crate) fn allows_knots(&self) -> bool {
        self.options.levels.is_none()
            && self.quantizer.is_lossy()
            && !self.has_real_patterns()
            && !self.patterns.iter().any(|entry| entry.kind.is_image())
    }

    pub(crate) fn has_originals(&self) -> bool {
        self.patterns.iter().any(|entry| entry.original.is_some())
    }

    fn has_only_images(&self) -> bool {
        self.patterns.iter().all(|entry| entry.kind.is_image())
    }
}

/// Returns whether the rule in `options` accepts real patterns, and `patterns` lie in [-1, 1]ᴺ.
fn are_points_in_box(options: &Options, patterns: &[PatternEntry]) -> bool {
    options.rule.accepts_real_patterns() && patterns.iter().all(|entry| entry.kind.is_in_box())
}
