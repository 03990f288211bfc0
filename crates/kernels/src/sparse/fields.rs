//! The integer fields of a sparse network, which receive changes in batches.
//!
//! A loop over each short column would mispredict its exit, and so wait for each cache miss in
//! turn. A batch's columns are instead copied to a queue in whole vectors, and then applied in one
//! long loop.

use ceilnet_compute::{Buffer, LANES};
use ceilnet_engine::{Coupling, Sparse};
use fearless_simd::{i32x16, prelude::*};

use crate::columns::SumVector;

/// The number of neurons that share one flag in [`Fields::active_blocks`].
pub(super) const BLOCK_SIZE: usize = 4 * LANES;
/// The lowest bit of a field, which is set if the neuron is active.
pub(super) const ACTIVE: i32 = 1;
const QUEUE_CAPACITY: usize = 1024;
/// The number of entries in one vector.
const COPY_WIDTH: usize = 8;

/// A row index, and an even weight or addition.
type Entry = [i32; 2];

/// Integer weights in compressed sparse column format.
#[derive(Debug)]
pub(super) struct Columns {
    offsets: Vec<u32>,
    /// Followed by [`COPY_WIDTH`] entries of padding.
    entries: Buffer<Entry>,
}

impl Columns {
    /// Transposes `sparse`. `quantize` receives the row and the weight of each entry.
    pub(super) fn new(sparse: &Sparse, mut quantize: impl FnMut(usize, f64) -> i32) -> Self {
        let mut offsets = vec![0u32; sparse.neurons() + 2];
        sparse.entries().for_each(|(_, column, _)| offsets[column + 2] += 1);
        (2..offsets.len()).for_each(|column| offsets[column] += offsets[column - 1]);
        let mut entries = Buffer::zeros(sparse.parameter_count() + COPY_WIDTH);
        let slots = &mut entries[..];
        // The offset of column c is at index c + 1, until filling the column advances it.
        sparse.entries().for_each(|(row, column, weight)| {
            slots[offsets[column + 1] as usize] = [row as i32, quantize(row, weight)];
            offsets[column + 1] += 1;
        });
        Self { offsets, entries }
    }
}

pub(super) struct Fields<'a> {
    offsets: &'a [u32],
    entries: &'a [Entry],
    /// The fields, without the effect of `pending`.
    pub(super) values: Vec<SumVector>,
    /// Whether each block may have an active neuron.
    pub(super) active_blocks: Vec<bool>,
    /// The index of each neuron that has changed since the last flush, and its change of level.
    pub(super) pending: Vec<(usize, i32)>,
    queue: Vec<Entry>,
}

impl<'a> Fields<'a> {
    /// Creates the fields of the zero state, with every neuron active.
    pub(super) fn new(columns: &'a Columns, neuron_count: usize) -> Self {
        Self {
            offsets: &columns.offsets,
            entries: &columns.entries,
            values: vec![[ACTIVE; LANES]; neuron_count.div_ceil(LANES)],
            active_blocks: vec![true; neuron_count.div_ceil(BLOCK_SIZE)],
            pending: Vec::new(),
            queue: vec![[0; 2]; QUEUE_CAPACITY + COPY_WIDTH],
        }
    }

    /// Applies the pending changes to the fields, and activates the neurons that they affect.
    #[inline(always)]
    pub(super) fn flush_pending<S: Simd>(&mut self, simd: S) {
        let (values, active_blocks) = (self.values.as_flattened_mut(), &mut self.active_blocks[..]);
        let mut apply_additions = |additions: &[Entry]| {
            for &[row, addition] in additions {
                let row = row as u32 as usize;
                values[row] = values[row].wrapping_add(addition) | ACTIVE;
                active_blocks[row / BLOCK_SIZE] = true;
            }
        };
        let (queue, mut length) = (&mut self.queue[..], 0);
        let is_weight = i32x16::from_fn(simd, |lane| lane as i32 % 2).simd_eq(1);
        for &(neuron, change) in &self.pending {
            let (mut start, end) =
                (self.offsets[neuron] as usize, self.offsets[neuron + 1] as usize);
            loop {
                let entries = self.entries[start..start + COPY_WIDTH].as_flattened();
                let entries = i32x16::from_slice(simd, entries);
                let slots = queue[length..length + COPY_WIDTH].as_flattened_mut();
                is_weight.select(entries * change, entries).store_slice(slots);
                (length, start) = (length + COPY_WIDTH.min(end - start), start + COPY_WIDTH);
                if length >= QUEUE_CAPACITY {
                    apply_additions(&queue[..std::mem::take(&mut length)]);
                }
                if start >= end {
                    break;
                }
            }
        }
        apply_additions(&queue[..length]);
        self.pending.clear();
    }
}
