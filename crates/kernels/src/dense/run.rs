//! Sweeps of one dense run, one vector of neurons at a time.
//!
//! An asynchronous sweep is speculative. It predicts all 16 levels from the current fields, applies
//! each predicted change to the fields of the *later* neurons only, and repeats until the
//! prediction is unchanged. The first neuron depends on no prediction, so it is correct
//! immediately, and by induction each round makes one more correct. Finally every level is computed
//! from the field that the preceding neurons produce, as in the reference implementation.
//!
//! Ambiguous levels are then resolved in lane order, so that all the levels on which an exact field
//! depends are final.

use std::array;
use std::ops::Range;

use ceilnet_compute::{Buffer, LANES};
use fearless_simd::{i32x16, mask16x16, prelude::*, u16x16, u32x8};

use super::error_tracker::ErrorTracker;
use super::level_lookup::LevelLookup;
use super::thresholds::IntegerThresholds;
use super::{push_changes, split_change};
use crate::columns::{COLUMNS_PER_PASS, ColumnTerm, SumVector};
use crate::masks::{free_lane_mask, set_lanes};
use ceilnet_engine::{Schedule, Settings};
use ceilnet_neuron::Level;

/// Maximum column height, in vectors, for which buffering changes saves no time.
const MAX_UNBUFFERED_VECTORS: usize = 8;

pub(super) struct DenseRun<'a> {
    pub(super) integer_thresholds: IntegerThresholds<'a>,
    settings: &'a Settings,
    pub(super) current: StateWithFields,
    /// The state one synchronous step earlier. Near a 2-cycle, the next state differs less from it
    /// than from the current state.
    previous: StateWithFields,
    pub(super) error_tracker: ErrorTracker,
    /// Changes not yet applied to the fields. Adding several columns in one pass is faster.
    pub(super) pending: Vec<ColumnTerm>,
    /// Scratch space for the next state of a synchronous step.
    next: Vec<[Level; LANES]>,
}

/// A state, padded with zeros to full vectors, and its integer fields.
pub(super) struct StateWithFields {
    pub(super) state: Vec<[Level; LANES]>,
    pub(super) fields: Buffer<SumVector>,
}

impl<'a> DenseRun<'a> {
    pub(super) fn new(integer_thresholds: IntegerThresholds<'a>, settings: &'a Settings) -> Self {
        let height = integer_thresholds.dense.quantized.height();
        let create_state = |height| StateWithFields {
            state: vec![[0; LANES]; height],
            fields: Buffer::zeros(height),
        };
        Self {
            integer_thresholds,
            settings,
            current: create_state(height),
            previous: create_state(if settings.schedule == Schedule::Sync { height } else { 0 }),
            error_tracker: ErrorTracker::default(),
            pending: Vec::with_capacity(integer_thresholds.dense.neuron_count().min(256)),
            next: Vec::new(),
        }
    }

    /// Updates the neurons of `vectors`, which a synchronous step must all include, and returns
    /// whether any changed. It is not inlined, so that each `lookup` type gets a separate register
    /// allocation.
    #[inline(never)]
    pub(super) fn sweep<S: Simd>(
        &mut self,
        simd: S,
        mut lookup: impl LevelLookup,
        vectors: Range<usize>,
    ) -> bool {
        if self.settings.schedule == Schedule::Sync {
            simd.vectorize(
                #[inline(always)]
                move || {
                    self.compute_synchronous_state(simd, &mut lookup);
                    self.apply_synchronous_state(simd)
                },
            )
        } else {
            simd.vectorize(
                #[inline(always)]
                move || self.sweep_sequentially(simd, &mut lookup, vectors),
            )
        }
    }

    #[inline(always)]
    fn sweep_sequentially<S: Simd>(
        &mut self,
        simd: S,
        lookup: &mut impl LevelLookup,
        vectors: Range<usize>,
    ) -> bool {
        let Self {
            integer_thresholds,
            settings,
            current: StateWithFields { state, fields },
            error_tracker,
            pending,
            ..
        } = self;
        let (dense, initial_change, fields) =
            (integer_thresholds.dense, error_tracker.total_change, &mut fields[..]);
        let (columns, diagonal_blocks) = (dense.quantized.view(), dense.diagonal_blocks.view());
        for vector in vectors {
            let mut vector_fields = i32x16::load_array_ref(simd, &fields[vector]);
            for &term in &*pending {
                columns.add_to_registers(simd, term, vector, array::from_mut(&mut vector_fields));
            }
            let (first, mut unresolved) =
                (vector * LANES, free_lane_mask(settings, dense.neuron_count(), vector));
            let old = widen_levels(u16x16::load_array_ref(simd, &state[vector]));
            lookup.begin_vector(unresolved, &state[vector]);
            let (mut levels, mut ambiguous) =
                lookup.compute_levels(vector, vector_fields, unresolved);
            let (mut applied, mut changed) = (old, !levels.simd_eq(old).to_bitmask() & unresolved);
            if changed | ambiguous == 0 {
                continue;
            }
            loop {
                while changed != 0 {
                    let changes = levels - applied;
                    for lane in set_lanes(changed) {
                        for term in split_change(first + lane, changes[lane]) {
                            diagonal_blocks.add_to_registers(
                                simd,
                                term,
                                0,
                                array::from_mut(&mut vector_fields),
                            );
                        }
                    }
                    applied = levels;
                    (levels, ambiguous) = lookup.compute_levels(vector, vector_fields, unresolved);
                    changed = !levels.simd_eq(applied).to_bitmask() & unresolved;
                }
                // If the exact level differs from the prediction, the later neurons are predicted
                // again.
                let Some(lane) = set_lanes(ambiguous).next() else { break };
                error_tracker.total_change += store_lanes(
                    &mut state[vector],
                    narrow_levels(levels),
                    unresolved & !(!0 << lane),
                );
                let (predicted_level, flat_state) = (levels[lane] as Level, state.as_flattened());
                let level =
                    lookup.resolve_ambiguous(first + lane, flat_state).unwrap_or_else(|| {
                        error_tracker.resolve_ambiguous(
                            simd,
                            integer_thresholds,
                            first + lane,
                            vector_fields[lane],
                            predicted_level,
                            flat_state,
                        )
                    });
                error_tracker.total_change +=
                    store_lanes(&mut state[vector], u16x16::splat(simd, level), 1 << lane);
                (unresolved, ambiguous) = (unresolved & !1 << lane, ambiguous & !1 << lane);
                if level != predicted_level {
                    applied = levels;
                    levels =
                        i32x16::from_fn(
                            simd,
                            |i| if i == lane { level.into() } else { applied[i] },
                        );
                    changed = 1 << lane;
                }
            }
            error_tracker.total_change +=
                store_lanes(&mut state[vector], narrow_levels(levels), unresolved);
            let changes = widen_levels(u16x16::load_array_ref(simd, &state[vector])) - old;
            for lane in set_lanes(!changes.simd_eq(0).to_bitmask() & 0xffff) {
                for term in split_change(first + lane, changes[lane]) {
                    pending.push(term);
                }
            }
            let retained_count = if fields.len() <= MAX_UNBUFFERED_VECTORS {
                0
            } else {
                pending.len() % COLUMNS_PER_PASS
            };
            if pending.len() > retained_count {
                columns.add(simd, &pending[retained_count..], fields);
                pending.truncate(retained_count);
            }
        }
        error_tracker.total_change > initial_change
    }

    /// Sets `next` to the result of a synchronous update of the current state.
    #[inline(always)]
    fn compute_synchronous_state<S: Simd>(&mut self, simd: S, lookup: &mut impl LevelLookup) {
        let Self { integer_thresholds, settings, current, error_tracker, next, .. } = self;
        next.clone_from(&current.state);
        for (vector, (fields, next)) in current.fields.iter().zip(next).enumerate() {
            let free = free_lane_mask(settings, integer_thresholds.dense.neuron_count(), vector);
            lookup.begin_vector(free, next);
            let (levels, ambiguous) =
                lookup.compute_levels(vector, i32x16::load_array_ref(simd, fields), free);
            store_lanes(next, narrow_levels(levels), free);
            for lane in set_lanes(ambiguous) {
                let (neuron, state) = (vector * LANES + lane, current.state.as_flattened());
                next[lane] = lookup.resolve_ambiguous(neuron, state).unwrap_or_else(|| {
                    error_tracker.resolve_ambiguous(
                        simd,
                        integer_thresholds,
                        neuron,
                        fields[lane],
                        next[lane],
                        state,
                    )
                });
            }
        }
    }

    /// Makes `next` the current state, and returns whether that changed it.
    #[inline(always)]
    fn apply_synchronous_state<S: Simd>(&mut self, simd: S) -> bool {
        let (changes, total_change) = compute_distances(simd, &self.current.state, &self.next);
        if changes == 0 {
            return false;
        }
        if compute_distances(simd, &self.previous.state, &self.next).0 < changes {
            std::mem::swap(&mut self.previous, &mut self.current);
        } else {
            self.previous.state.copy_from_slice(&self.current.state);
            self.previous.fields.copy_from_slice(&self.current.fields);
        }
        push_changes(simd, &self.current.state, &self.next, &mut self.pending);
        std::mem::swap(&mut self.current.state, &mut self.next);
        self.error_tracker.total_change += total_change;
        self.flush_pending(simd);
        true
    }

    #[inline(always)]
    pub(super) fn flush_pending<S: Simd>(&mut self, simd: S) {
        let columns = self.integer_thresholds.dense.quantized.view();
        columns.add(simd, &self.pending, &mut self.current.fields);
        self.pending.clear();
    }
}

/// Copies the lanes of `new` that `mask` selects to `levels`, and returns the sum of the absolute
/// changes.
#[inline(always)]
fn store_lanes<S: Simd>(levels: &mut [Level; LANES], new: u16x16<S>, mask: u64) -> u64 {
    let old = u16x16::load_array_ref(new.token(), levels);
    let new = mask16x16::from_bitmask(new.token(), mask).select(new, old);
    new.store_array(levels);
    (new.max(old) - new.min(old)).pairwise_widening_add().reduce_sum().into()
}

#[inline(always)]
fn widen_levels<S: Simd>(levels: u16x16<S>) -> i32x16<S> {
    let (low, high) = levels.widen();
    low.combine(high).cast_signed()
}

#[inline(always)]
fn narrow_levels<S: Simd>(levels: i32x16<S>) -> u16x16<S> {
    let (low, high) = levels.cast_unsigned().split();
    low.narrow(high)
}

/// Returns the Hamming distance and the L1 distance between two states.
#[inline(always)]
fn compute_distances<S: Simd>(
    simd: S,
    from: &[[Level; LANES]],
    to: &[[Level; LANES]],
) -> (u16, u64) {
    let (mut count, mut levels) = (u16x16::splat(simd, 0), u32x8::splat(simd, 0));
    for (from, to) in from.iter().zip(to) {
        let (from, to) = (u16x16::load_array_ref(simd, from), u16x16::load_array_ref(simd, to));
        let differences = from.max(to) - from.min(to);
        (count, levels) =
            (count + differences.min(1), levels + differences.pairwise_widening_add());
    }
    (count.reduce_sum(), levels.reduce_sum().into())
}
