//! Storing, adding and removing patterns. An edit is a transaction: every step that can fail or be
//! cancelled precedes the first mutation.

use std::collections::{HashMap, HashSet};

use ceilnet_array::Array;
use ceilnet_compute::{
    checkpoint, compute_fingerprint, run_without_cancellation, try_parallel_map,
};
use ceilnet_dynamics::Level;

use crate::batch::Batch;
use crate::dtype::as_bytes;
use crate::error::Error;
use crate::header::MemoryHeader;
use crate::memory::Memory;
use crate::options::Options;
use crate::quantiles::{fit_knots, select_sampled_patterns, summarize_pattern};
use crate::rows::retain_rows;
use crate::rule::Rule;

/// A validated change to a memory, which [`Memory::commit`] applies. It is valid only until that
/// memory changes.
#[derive(Debug)]
pub struct PendingEdit {
    header: MemoryHeader,
    levels: LevelChange,
    merged_pairs: Vec<[usize; 2]>,
}

#[derive(Debug)]
enum LevelChange {
    /// The levels of the patterns to append.
    Added(Vec<Level>),
    /// One flag per existing pattern, false for those to remove.
    Retained(Vec<bool>),
    /// The levels of all patterns, after a change of shape or quantiser.
    Replaced(Vec<Level>),
}

impl Memory {
    /// Stores the patterns of `batches`, in order.
    ///
    /// # Errors
    /// If there are no patterns, their shapes or value encodings differ, a name is repeated, the
    /// rule doesn't accept them, or the work is cancelled.
    pub fn store<'a>(
        options: Options,
        batches: impl IntoIterator<Item = Batch<'a>>,
    ) -> Result<Self, Error> {
        options.validate()?;
        let batches = apply_options_to_all(batches, &options)?;
        let header = MemoryHeader::from_batches(options, None, &batches)?;
        Ok(PendingEdit::new(None, header, &batches)?.into_memory())
    }

    /// Stores an array whose first axis indexes the patterns. They are named `pattern:0` and so on.
    ///
    /// # Errors
    /// As for [`store`](Self::store).
    pub fn of(rule: impl Into<Rule>, patterns: Array<'_>) -> Result<Self, Error> {
        Self::store(Options::from(rule), [Batch::rows("pattern", patterns)?])
    }

    /// Returns a memory of the same patterns under `rule`.
    ///
    /// # Errors
    /// If `rule` doesn't accept the patterns' values, levels or size, or the work is cancelled.
    pub fn with_rule(&self, rule: impl Into<Rule>) -> Result<Self, Error> {
        let mut memory = Self::from_untrained(self.header.clone(), self.levels.clone());
        let options = self.options().clone().with_rule(rule);
        // The levels of real patterns span the box, and those of others the patterns' own range.
        let enters_box = self.resolution() > 1 && options.rule.accepts_real_patterns();
        let leaves_box = self.header.has_real_patterns() && self.header.can_rescale();
        if enters_box || leaves_box {
            let entries = self.header.patterns.clone();
            let header = MemoryHeader::from_entries(options, self.shape(), entries)?;
            let keep_mask = vec![true; self.pattern_count()];
            memory.commit(PendingEdit::new(Some((self, keep_mask)), header, &[])?);
        } else {
            memory.header.options = options;
            memory.header.validate()?;
        }
        Ok(memory)
    }

    /// Appends the patterns of `batches`. The result equals storing all patterns at once, except
    /// that incrementally updated weights may differ by rounding error.
    ///
    /// # Errors
    /// As for [`store`](Self::store), including cancellation. The memory is then unchanged.
    pub fn add<'a>(&mut self, batches: impl IntoIterator<Item = Batch<'a>>) -> Result<(), Error> {
        self.prepare_add(batches).map(|edit| self.commit(edit))
    }

    /// Removes the patterns with these `names`. The result equals storing only the others.
    ///
    /// # Errors
    /// If a name is unknown, no pattern would remain, or the work is cancelled. The memory is then
    /// unchanged.
    pub fn forget(&mut self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        self.prepare_forget(names).map(|edit| self.commit(edit))
    }

    /// Validates and encodes an [`add`](Self::add), without changing the memory.
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    pub fn prepare_add<'a>(
        &self,
        batches: impl IntoIterator<Item = Batch<'a>>,
    ) -> Result<PendingEdit, Error> {
        let (options, old) = (self.options().clone(), &self.header);
        let batches = apply_options_to_all(batches, &options)?;
        let mut new = MemoryHeader::from_batches(options, Some(old), &batches)?;
        if !old.can_rescale() && new.quantizer != old.quantizer {
            if !old.quantizer.contains_range_of(&new.quantizer) {
                return Err(Error::OutOfRange(
                    batches.first().map_or_default(|batch| batch.label.clone()),
                ));
            }
            new.quantizer = old.quantizer.clone();
        }
        PendingEdit::new(Some((self, vec![true; self.pattern_count()])), new, &batches)
    }

    /// Validates a [`forget`](Self::forget), without changing the memory.
    ///
    /// # Errors
    /// As for [`forget`](Self::forget).
    pub fn prepare_forget(&self, names: &[impl AsRef<str>]) -> Result<PendingEdit, Error> {
        let indices: HashMap<&str, usize> = self.names().zip(0..).collect();
        let index =
            |name: &str| indices.get(name).copied().ok_or_else(|| Error::UnknownName(name.into()));
        let removed =
            names.iter().map(|name| index(name.as_ref())).collect::<Result<HashSet<_>, _>>()?;
        let keep_mask: Vec<bool> =
            (0..self.pattern_count()).map(|index| !removed.contains(&index)).collect();
        let entries = self.header.patterns.iter().zip(&keep_mask).filter(|(_, keep)| **keep);
        let mut header = MemoryHeader::from_entries(
            self.options().clone(),
            self.shape(),
            entries.map(|(e, _)| e.clone()).collect(),
        )?;
        if !self.header.can_rescale() {
            header.quantizer = self.header.quantizer.clone();
        }
        PendingEdit::new(Some((self, keep_mask)), header, &[])
    }

    /// Applies `edit`, which must have been prepared on this memory in its current state. It can't
    /// fail or be cancelled.
    pub fn commit(&mut self, edit: PendingEdit) {
        run_without_cancellation(|| match &edit.levels {
            LevelChange::Replaced(_) => *self = edit.into_memory(),
            LevelChange::Retained(keep_mask) => {
                self.model_cache.record_removal(&self.levels, keep_mask);
                self.matcher
                    .get_mut()
                    .into_iter()
                    .for_each(|matcher| matcher.retain(&self.levels, keep_mask));
                self.lookup.get_mut().into_iter().for_each(|lookup| lookup.retain(keep_mask));
                retain_rows(&mut self.levels, keep_mask);
                (self.header, self.merged_pairs) = (edit.header, edit.merged_pairs);
            }
            LevelChange::Added(added) => {
                let neuron_count = self.shape().neuron_count();
                // Indexing many patterns is slow, so defer it to the next recall, which can be
                // cancelled.
                if added.len() > self.levels.len() / 4 {
                    (self.matcher, self.lookup) = Default::default();
                }
                self.levels.extend(added);
                self.model_cache.record_addition(added.len() / neuron_count);
                self.matcher.get_mut().into_iter().for_each(|matcher| matcher.extend(&self.levels));
                self.lookup
                    .get_mut()
                    .into_iter()
                    .for_each(|lookup| lookup.extend(added, neuron_count));
                (self.header, self.merged_pairs) = (edit.header, edit.merged_pairs);
            }
        });
        self.has_originals = self.header.has_originals();
    }
}

impl PendingEdit {
    /// Prepares a memory of the patterns of `old` that its mask keeps, followed by those of
    /// `batches`. `header` must already list them all, and its options must already be applied. An
    /// edit either removes patterns or appends them.
    fn new(
        old: Option<(&Memory, Vec<bool>)>,
        mut header: MemoryHeader,
        batches: &[Batch<'_>],
    ) -> Result<Self, Error> {
        let (old, keep_mask) = old.map_or_default(|(memory, mask)| (Some(memory), mask));
        let kept_indices = (0..keep_mask.len()).filter(|&index| keep_mask[index]);
        let kept: Vec<(&Memory, usize)> =
            old.map_or_default(|old| kept_indices.map(|index| (old, index)).collect());
        let added: Vec<(&Batch<'_>, usize)> = batches
            .iter()
            .flat_map(|batch| (0..batch.pattern_count()).map(move |row| (batch, row)))
            .collect();
        if header.allows_knots() {
            let mut summaries = Vec::new();
            for index in select_sampled_patterns(header.patterns.len()) {
                summaries.extend(match kept.get(index) {
                    Some(&(old, index)) => summarize_pattern(old.restore_batch(index)?.values()),
                    None => {
                        let (batch, row) = added[index - kept.len()];
                        summarize_pattern(&batch.pattern_values(row))
                    }
                });
            }
            header.quantizer.knots = fit_knots(summaries, header.quantizer.encoding.range());
        }

        let replaces_all = old.is_none_or(|old| {
            (old.shape(), &old.header.quantizer) != (header.shape, &header.quantizer)
        });
        let first_index = if replaces_all { 0 } else { kept.len() };
        let value_count = (header.patterns.len() - first_index) * header.shape.neuron_count();
        let mut levels = bytemuck::try_zeroed_vec(value_count)
            .map_err(|()| Error::OutOfMemory(value_count >> 19))?;
        let mut unfilled = &mut levels[..];
        for (index, &(old, old_index)) in kept.iter().enumerate().skip(first_index) {
            // A file of version 2 may hold rounded values that lie outside their recorded kind.
            encode_batch(&mut header, index, &old.restore_batch(old_index)?, false, &mut unfilled)?;
        }
        let mut index = kept.len();
        for batch in batches {
            let is_derivable = batch.has_only_integer_levels() && !header.quantizer.is_lossy();
            encode_batch(&mut header, index, batch, is_derivable, &mut unfilled)?;
            index += batch.pattern_count();
        }

        // The values from before the options were applied are lost for existing patterns, so those
        // are compared only with each other, by their previous levels.
        let hash_input = |index: usize| match kept.get(index) {
            Some(&(old, index)) => compute_fingerprint(old.pattern_levels(index)),
            None => added[index - kept.len()].0.hash_original(added[index - kept.len()].1),
        };
        let mut merged_pairs = Vec::new();
        if header.options.reduces_patterns() && !batches.is_empty() {
            let mut first_indices = HashMap::new();
            for (index, levels) in (first_index..).zip(levels.chunks(header.shape.neuron_count())) {
                let original = header.patterns[index].original.as_deref().map(as_bytes);
                let key = (index < kept.len(), compute_fingerprint(levels), original);
                let earlier = *first_indices.entry(key).or_insert(index);
                if earlier != index && hash_input(earlier) != hash_input(index) {
                    merged_pairs.push([earlier, index]);
                }
            }
        }
        // Some steps above run to completion after a cancellation, without reporting it.
        checkpoint()?;
        let levels = match replaces_all {
            true => LevelChange::Replaced(levels),
            false if batches.is_empty() => LevelChange::Retained(keep_mask),
            false => LevelChange::Added(levels),
        };
        Ok(Self { header, levels, merged_pairs })
    }

    fn into_memory(self) -> Memory {
        let LevelChange::Replaced(levels) = self.levels else {
            unreachable!("only `LevelChange::Replaced` holds all the levels")
        };
        Memory { merged_pairs: self.merged_pairs, ..Memory::from_untrained(self.header, levels) }
    }
}

/// Writes the levels of `batch` to the start of `unfilled`, and advances that slice. Completes the
/// batch's entries in `header`, which start at `first_index`. `is_derivable` skips the check that the
/// levels reproduce the values.
fn encode_batch(
    header: &mut MemoryHeader,
    first_index: usize,
    batch: &Batch<'_>,
    is_derivable: bool,
    unfilled: &mut &mut [Level],
) -> Result<(), Error> {
    checkpoint()?;
    let MemoryHeader { ref options, shape, ref quantizer, ref mut patterns } = *header;
    let fitted = batch.view().fit_to_shape(shape);
    let levels = (unfilled.split_off_mut(..fitted.values.len()).filter(|_| fitted.shape == shape))
        .ok_or(Error::Inconsistent("a pattern doesn't match the header"))?;
    let rows = patterns[first_index..].iter_mut().zip(levels.chunks_mut(shape.neuron_count()));
    let ns_per_row = shape.neuron_count() / if is_derivable { 4 } else { 1 };
    try_parallel_map(rows.enumerate(), ns_per_row, |(row, (entry, levels))| {
        quantizer.quantize_into(
            &fitted.pattern_values(row),
            quantizer.input_range(&fitted),
            levels,
        );
        if options.levels.is_none() {
            entry.set_layout(batch, quantizer);
            if !is_derivable {
                entry.keep_unless_derivable(&batch.given_values(row), levels, (quantizer, shape));
            }
        }
        Ok(())
    })
    .map(drop)
}

fn apply_options_to_all<'a>(
    batches: impl IntoIterator<Item = Batch<'a>>,
    options: &Options,
) -> Result<Vec<Batch<'a>>, Error> {
    batches
        .into_iter()
        .map(|batch| Ok(checkpoint().map(|()| batch.apply_options(options))?))
        .collect()
}
