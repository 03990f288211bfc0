//! The state of one run of the [`Hebbian`] kernel, with its overlaps with the patterns.

use ceilnet_compute::LANES;
use ceilnet_engine::{HeatBath, Neurons, Schedule, Settings, SweepContext, sweep};
use ceilnet_neuron::{Activation, GibbsSampler, Level, Thresholds};
use fearless_simd::{i32x16, mask16x16, prelude::*, u16x16};

use super::Hebbian;
use super::signs::{PatternVector, TILE_SIZE, pack_bits};
use super::tables::{LookupTables, TileSums};
use crate::masks::free_lane_mask;

const VECTORS_PER_TILE: usize = TILE_SIZE / LANES;

pub(super) struct HebbianNeurons<'a, S> {
    simd: S,
    hebbian: &'a Hebbian,
    thresholds: &'a Thresholds,
    /// For each tile, the mask of the neurons that are not clamped.
    free: Vec<u64>,
    /// The levels, padded with zeros to full tiles.
    state: Vec<[Level; LANES]>,
    overlaps: Vec<PatternVector>,
    tables: LookupTables,
    /// Whether the overlaps have changed since the tables were built.
    tables_are_stale: bool,
    /// The tiles from this index have been updated since the last change, so they are stable.
    first_stable_tile: usize,
    /// The state as one bit mask per tile.
    words: Vec<u64>,
}

impl<'a, S: Simd> HebbianNeurons<'a, S> {
    pub(super) fn new(
        simd: S,
        hebbian: &'a Hebbian,
        thresholds: &'a Thresholds,
        settings: &Settings,
    ) -> Self {
        let (n, tiles) = (hebbian.signs.neurons, hebbian.signs.neurons.div_ceil(TILE_SIZE));
        let free = |tile: usize| {
            (0..VECTORS_PER_TILE)
                .map(|v| free_lane_mask(settings, n, tile * VECTORS_PER_TILE + v) << (v * LANES))
                .sum()
        };
        Self {
            simd,
            hebbian,
            thresholds,
            free: (0..tiles).map(free).collect(),
            state: vec![[0; LANES]; hebbian.offsets.len()],
            overlaps: hebbian.centres.clone(),
            tables: LookupTables::default(),
            tables_are_stale: true,
            first_stable_tile: 0,
            words: Vec::new(),
        }
    }

    #[inline(always)]
    pub(super) fn reset(&mut self, start: &[Level]) {
        self.state.as_flattened_mut()[..start.len()].copy_from_slice(start);
        pack_bits(self.simd, start, &mut self.words);
        self.hebbian.signs.compute_overlaps(self.simd, &self.words, &mut self.overlaps);
        let centres = self.hebbian.centres.as_flattened();
        self.overlaps
            .as_flattened_mut()
            .iter_mut()
            .zip(centres)
            .for_each(|(m, centre)| *m -= centre);
        (self.tables_are_stale, self.first_stable_tile) = (true, self.free.len());
    }

    /// Sweeps one tile at a time, recomputing its sums, and returns whether any neuron changed. An
    /// asynchronous sweep speculates as the dense kernel does: it predicts the tile's flips,
    /// applies each to the sums of the later neurons, and repeats until the prediction is
    /// unchanged.
    #[inline(always)]
    fn sweep_tiles(
        &mut self,
        simd: S,
        is_synchronous: bool,
        mut bath: Option<&mut HeatBath>,
    ) -> bool {
        let Hebbian { signs, diagonal_blocks, cutoffs, .. } = self.hebbian;
        let (diagonal_blocks, mut moved) = (diagonal_blocks.view(), false);
        let tiles = self
            .state
            .as_chunks_mut::<VECTORS_PER_TILE>()
            .0
            .iter_mut()
            .zip(cutoffs.as_chunks::<VECTORS_PER_TILE>().0);
        for (tile, (state, cutoffs)) in tiles.enumerate() {
            if !moved && tile >= self.first_stable_tile && bath.is_none() {
                break;
            }
            if self.tables_are_stale && (tile == 0 || !is_synchronous) {
                self.tables.rebuild(simd, signs, &mut self.overlaps);
                self.tables_are_stale = false;
            }
            let mut excess = self.tables.compute_tile_sums(simd, signs, tile);
            let (old, free) = (self.words[tile], self.free[tile]);
            let sampled = match &mut bath {
                Some(bath) => {
                    Some(self.hebbian.sample_cutoffs(self.thresholds, bath, tile, [free, old]))
                }
                None => None,
            };
            for i in 0..VECTORS_PER_TILE {
                if let Some(sampled) = &sampled {
                    excess[i] -= i32x16::from_slice(simd, &sampled[i * LANES..][..LANES]);
                    continue;
                }
                let (low, high) = u16x16::load_array_ref(simd, &state[i]).widen();
                let [turn_on, stay_on] = &cutoffs[i];
                excess[i] -= low.combine(high).simd_eq(0).select(
                    i32x16::load_array_ref(simd, turn_on),
                    i32x16::load_array_ref(simd, stay_on),
                );
            }
            let (mut applied, mut new) = (old, positive_mask(excess) & free | old & !free);
            if new == old {
                continue;
            }
            while new != applied && !is_synchronous {
                while new != applied {
                    let index = (new ^ applied).trailing_zeros() as usize;
                    let term = (tile * TILE_SIZE + index, 2 * (new >> index & 1) as i16 - 1);
                    diagonal_blocks.add_to_registers(simd, term, 0, &mut excess);
                    applied ^= 1 << index;
                }
                new = positive_mask(excess) & free | old & !free;
                self.first_stable_tile = tile + 1;
            }
            for (i, state) in state.iter_mut().enumerate() {
                let is_on = mask16x16::from_bitmask(simd, new >> (i * LANES) & 0xffff);
                (is_on.to_vector().cast_unsigned() & 1).store_array(state);
            }
            signs.apply_flips(simd, tile, [new & !old, old & !new], &mut self.overlaps);
            (self.words[tile], self.tables_are_stale, moved) = (new, true, true);
        }
        moved
    }
}

impl<S: Simd> Neurons for HebbianNeurons<'_, S> {
    type State = Level;

    #[inline(always)]
    fn state(&self) -> &[Level] {
        &self.state.as_flattened()[..self.hebbian.signs.neurons]
    }

    #[inline(always)]
    fn compute_next_state(&mut self, neuron: usize, sampler: Option<&mut GibbsSampler>) -> Level {
        let (Hebbian { signs, cutoffs, offsets, .. }, current) =
            (self.hebbian, self.state()[neuron]);
        let sum = signs.compute_neuron_sum(self.simd, neuron, &self.overlaps);
        let Some(sampler) = sampler else {
            return Level::from(
                sum > cutoffs[neuron / LANES][usize::from(current)][neuron % LANES],
            );
        };
        let sum =
            sum + offsets.as_flattened()[neuron] - signs.pattern_count as i32 * i32::from(current);
        self.thresholds
            .draw(neuron, signs.scale_sum(sum.into()), current, sampler)
            .unwrap_or(current)
    }

    #[inline(always)]
    fn apply_updates(&mut self, updates: &[(usize, Level)]) {
        for &(neuron, level) in updates {
            self.state.as_flattened_mut()[neuron] = level;
            let mut bits = [0; 2];
            bits[usize::from(level == 0)] = 1 << (neuron % TILE_SIZE);
            self.words[neuron / TILE_SIZE] ^= 1 << (neuron % TILE_SIZE);
            self.hebbian.signs.apply_flips(self.simd, neuron / TILE_SIZE, bits, &mut self.overlaps);
        }
    }

    fn sweep(&mut self, context: SweepContext<'_>) -> bool {
        if context.order.is_none()
            && context.bath.as_ref().is_none_or(|bath| self.hebbian.supports_sampling(bath))
        {
            let is_sampling = context.bath.is_some();
            let moved = self.simd.vectorize(
                #[inline(always)]
                || {
                    self.sweep_tiles(
                        self.simd,
                        context.settings.schedule == Schedule::Sync,
                        context.bath,
                    )
                },
            );
            // A sampled state is not known to be stable.
            self.first_stable_tile =
                if is_sampling { self.free.len() } else { self.first_stable_tile };
            return moved;
        }
        (self.tables_are_stale, self.first_stable_tile) = (true, self.free.len());
        self.simd.vectorize(
            #[inline(always)]
            || sweep(self, context),
        )
    }

    fn is_energy_decreasing(&self, schedule: Schedule) -> bool {
        schedule == Schedule::Async
    }
}

/// Returns a mask of the sums that are above zero.
#[inline(always)]
fn positive_mask<S: Simd>([a, b, c, d]: TileSums<S>) -> u64 {
    let (first, second) = (a.saturating_narrow(b), c.saturating_narrow(d));
    first.saturating_narrow(second).simd_gt(0).to_bitmask()
}
