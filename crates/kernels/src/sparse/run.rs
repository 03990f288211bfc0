//! Sweeps of one sparse run, a vector of neurons at a time.
//!
//! An asynchronous sweep flushes the pending changes after each batch of neurons, and after each
//! neuron that affects a later one of its batch. Every field is then current when it is read.

use ceilnet_compute::LANES;
use ceilnet_engine::{Neurons, Schedule, Settings, SweepContext, rounding_bound, sweep};
use ceilnet_neuron::{Activation, Field, GibbsSampler, Level, Thresholds};
use fearless_simd::{i32x16, prelude::*, u16x16};

use super::fields::{ACTIVE, BLOCK_SIZE, Fields};
use super::{ActiveSet, BATCH_SIZE};
use crate::columns::SumVector;
use crate::masks::{free_lane_mask, set_lanes};

pub(super) struct SparseRun<'a, S> {
    simd: S,
    kernel: &'a ActiveSet,
    table: &'a [SumVector],
    thresholds: &'a Thresholds,
    neuron_count: usize,
    /// The levels, padded with zeros to full vectors.
    state: Vec<[Level; LANES]>,
    fields: Fields<'a>,
}

impl<'a, S: Simd> SparseRun<'a, S> {
    pub(super) fn new(
        simd: S,
        kernel: &'a ActiveSet,
        thresholds: &'a Thresholds,
        start: &[Level],
    ) -> Self {
        let (neuron_count, table) = (start.len(), &kernel.table[..]);
        let mut state = vec![[0; LANES]; neuron_count.div_ceil(LANES)];
        state.as_flattened_mut()[..neuron_count].copy_from_slice(start);
        let mut fields = Fields::new(&kernel.columns, neuron_count);
        simd.vectorize(
            #[inline(always)]
            || {
                for (vector, levels) in state.iter().enumerate() {
                    let nonzero = u16x16::load_array_ref(simd, levels).simd_ne(0).to_bitmask();
                    for lane in set_lanes(nonzero) {
                        fields.pending.push((vector * LANES + lane, levels[lane].into()));
                    }
                    if fields.pending.len() >= BATCH_SIZE || vector + 1 == state.len() {
                        fields.flush_pending(simd);
                    }
                }
            },
        );
        Self { simd, kernel, table, thresholds, neuron_count, state, fields }
    }

    /// Deactivates the neurons in the `lanes` of `vector`. Returns the levels for their integer
    /// fields, the mask of those that differ from the state, and the mask of the ambiguous ones.
    /// Both masks exclude neurons that were neither active nor `interrupted`.
    #[inline(always)]
    fn predict_levels(
        &mut self,
        vector: usize,
        lanes: u64,
        interrupted: u64,
    ) -> (i32x16<S>, u64, u64) {
        let (simd, values) = (self.simd, &mut self.fields.values[vector]);
        let fields = i32x16::load_array_ref(simd, values);
        let active = ((fields & ACTIVE).simd_eq(ACTIVE).to_bitmask() | interrupted) & lanes;
        let lane_bits = i32x16::splat(simd, lanes as i32) & i32x16::from_fn(simd, |lane| 1 << lane);
        lane_bits.simd_eq(0).select(fields, fields & !ACTIVE).store_array(values);
        let [mut levels, mut max_levels] = [i32x16::splat(simd, 0); 2];
        if self.table.is_empty() {
            return (levels, 0, active);
        }
        let (k, margin) = (usize::from(self.thresholds.resolution()), self.kernel.margin as i32);
        for thresholds in &self.table[vector * k..][..k] {
            let thresholds = i32x16::load_array_ref(simd, thresholds);
            levels -= (fields - margin).simd_gt(thresholds).to_vector();
            max_levels -= (fields + margin).simd_gt(thresholds).to_vector();
        }
        let (low, high) = u16x16::load_array_ref(simd, &self.state[vector]).widen();
        let changed = !levels.simd_eq(low.combine(high).cast_signed()).to_bitmask();
        let ambiguous = max_levels.simd_gt(levels).to_bitmask() & active;
        (
            levels,
            changed & active & !ambiguous,
            ambiguous & u64::from(self.kernel.inexact_masks[vector]),
        )
    }

    /// Returns the next level of `neuron`, from its real field if the integer one is ambiguous.
    #[inline(always)]
    fn compute_level(&self, neuron: usize) -> Level {
        let unit = self.kernel.units[neuron];
        let estimate = f64::from(self.fields.values.as_flattened()[neuron]) * unit;
        let step = self.thresholds.find_step(neuron, estimate);
        if !step.is_near_bound(estimate, self.kernel.margin * unit) {
            return step.level;
        }
        let ((inputs, weights), state) = (self.kernel.sparse.row(neuron), self.state());
        let (mut value, mut l1_norm) = (0.0, 0.0);
        for (&input, weight) in inputs.iter().zip(weights) {
            value += weight * f64::from(state[input as usize]);
            l1_norm += weight.abs();
        }
        let field = Field { value, rounding: rounding_bound(state.len(), l1_norm) };
        self.thresholds.respond(neuron, field, state[neuron])
    }

    #[inline(always)]
    fn set_level(&mut self, neuron: usize, level: Level) {
        let old = std::mem::replace(&mut self.state.as_flattened_mut()[neuron], level);
        self.fields.pending.push((neuron, i32::from(level) - i32::from(old)));
    }

    /// Updates the active neurons among the `unvisited` lanes of `vector`, or appends their updates
    /// to `deferred_updates` if it is given. Returns whether any has a new level.
    #[inline(always)]
    fn update_vector(
        &mut self,
        vector: usize,
        mut unvisited: u64,
        mut deferred_updates: Option<&mut Vec<(usize, Level)>>,
    ) -> bool {
        // A flush interrupts the later candidates, which are no longer marked active.
        let (mut moved, mut interrupted) = (false, 0);
        while unvisited != 0 {
            let lanes = std::mem::take(&mut unvisited);
            let (levels, changed, ambiguous) = self.predict_levels(vector, lanes, interrupted);
            let levels = levels.to_array();
            for lane in set_lanes(changed | ambiguous) {
                let (neuron, mut level) = (vector * LANES + lane, levels[lane] as Level);
                if ambiguous >> lane & 1 != 0 {
                    level = self.compute_level(neuron);
                    if level == self.state[vector][lane] {
                        continue;
                    }
                }
                moved = true;
                if let Some(updates) = &mut deferred_updates {
                    updates.push((neuron, level));
                    continue;
                }
                self.set_level(neuron, level);
                if self.kernel.flush_masks[vector] >> lane & 1 != 0 {
                    self.fields.flush_pending(self.simd);
                    (unvisited, interrupted) = (lanes & !1 << lane, changed | ambiguous);
                    break;
                }
            }
        }
        moved
    }

    #[inline(always)]
    fn sweep_in_order(&mut self, settings: &Settings) -> bool {
        let (mut moved, mut deferred_updates) = (false, Vec::new());
        for first in (0..self.neuron_count).step_by(BLOCK_SIZE) {
            if first.is_multiple_of(BATCH_SIZE) {
                self.fields.flush_pending(self.simd);
            }
            if !std::mem::take(&mut self.fields.active_blocks[first / BLOCK_SIZE]) {
                continue;
            }
            for vector in first / LANES..self.state.len().min((first + BLOCK_SIZE) / LANES) {
                let free = free_lane_mask(settings, self.neuron_count, vector);
                let updates =
                    (settings.schedule == Schedule::Sync).then_some(&mut deferred_updates);
                moved |= self.update_vector(vector, free, updates);
            }
        }
        self.apply_updates(&deferred_updates);
        moved
    }
}

impl<S: Simd> Neurons for SparseRun<'_, S> {
    type State = Level;

    #[inline(always)]
    fn state(&self) -> &[Level] {
        &self.state.as_flattened()[..self.neuron_count]
    }

    #[inline(always)]
    fn compute_next_state(&mut self, neuron: usize, _: Option<&mut GibbsSampler>) -> Level {
        let field = &mut self.fields.values.as_flattened_mut()[neuron];
        if std::mem::replace(field, *field & !ACTIVE) & ACTIVE == 0 {
            return self.state()[neuron];
        }
        self.compute_level(neuron)
    }

    #[inline(always)]
    fn apply_updates(&mut self, updates: &[(usize, Level)]) {
        for &(neuron, level) in updates {
            self.set_level(neuron, level);
        }
        self.fields.flush_pending(self.simd);
    }

    fn sweep(&mut self, context: SweepContext<'_>) -> bool {
        self.simd.vectorize(
            #[inline(always)]
            || match context.order {
                Some(_) => sweep(self, context),
                None => self.sweep_in_order(context.settings),
            },
        )
    }
}
