//! One asynchronous sweep of a [`GridNetwork`], in exact integer arithmetic.
//!
//! This is Gauss-Seidel iteration, rounded to levels, in a multicolour ordering: uncoupled pixels
//! are updated together. See <https://netlib.org/utk/papers/templates/node115.html>. Only *dirty*
//! pixels, those with a changed neighbour, are recomputed.

use ceilnet_compute::{LANES, parallel_map, round_to_i32, vectorized};
use fearless_simd::{dispatch, i16x16, i32x8, mask16x16, prelude::*, u16x16};

use crate::Level;
use crate::layout::{PHASES, PixelMask, dilate_mask};
use crate::{GridNetwork, THRESHOLD_OFFSET, compute_spacing};
use ceilnet_engine::Sweep;

/// Minimum number of rows per band. Even bands are swept in parallel, then odd bands, so concurrent
/// bands are never adjacent.
const MIN_BAND_HEIGHT: usize = 32;
/// Number of passes over each band in one sweep.
const PASSES_PER_SWEEP: usize = 4;

pub(crate) struct GridSweeper<'a> {
    inputs: SweepInputs<'a>,
    /// Each level minus the centre, as a wrapping 16-bit integer.
    state: Vec<Level>,
    /// For each padded row and block, the pixels with a neighbour that changed since their last
    /// update.
    dirty: Vec<PixelMask>,
}

struct SweepInputs<'a> {
    network: &'a GridNetwork<'a>,
    /// The observed levels, centred like the state. Empty if the fidelity is zero.
    observed: Vec<Level>,
    /// For each padded row and block, the pixels that may change.
    free: Vec<PixelMask>,
    /// Number of taps whose products can be summed without overflowing 32 bits.
    taps_per_sum: usize,
    /// Number of rows per band, which is enough to separate the margins of concurrent bands.
    band_height: usize,
}

impl<'a> GridSweeper<'a> {
    pub(crate) fn new(network: &'a GridNetwork<'a>, start: &[Level]) -> Self {
        let (layout, centre) = (network.stencil.layout, network.centre());
        vectorized(
            #[inline(always)]
            || {
                let state = layout.deinterleave(start, |level| level.wrapping_sub(centre));
                let observed = if network.fidelity == 0 {
                    Vec::new()
                } else {
                    layout.deinterleave(network.observed, |level| level.wrapping_sub(centre))
                };
                let free = layout.pack_mask(network.free);
                let taps_per_sum = (1 << 16) / usize::from(centre.max(1));
                let band_height = MIN_BAND_HEIGHT.max(2 * layout.margin);
                Self {
                    dirty: free.clone(),
                    inputs: SweepInputs { network, observed, free, taps_per_sum, band_height },
                    state,
                }
            },
        )
    }

    pub(crate) fn to_row_major(&self, state: &[Level]) -> Vec<Level> {
        let centre = self.inputs.network.centre();
        vectorized(
            #[inline(always)]
            || {
                self.inputs
                    .network
                    .stencil
                    .layout
                    .interleave(state, |level| level.wrapping_add(centre))
            },
        )
    }
}

impl Sweep for GridSweeper<'_> {
    type State = Level;

    fn state(&self) -> &[Level] {
        &self.state
    }

    fn sweep(&mut self) -> bool {
        let (inputs, layout) = (&self.inputs, self.inputs.network.stencil.layout);
        let band_height = inputs.band_height;
        let pending_blocks = self
            .dirty
            .iter()
            .zip(&inputs.free)
            .filter(|(dirty, free)| **dirty & **free != 0)
            .count();
        let ns_per_band =
            pending_blocks * 4 * PASSES_PER_SWEEP * inputs.network.stencil.taps[0].len()
                / layout.height.div_ceil(band_height).max(1);
        let mut moved = false;
        for first in [0, band_height].into_iter().filter(|&first| first < layout.height) {
            // Each chunk holds one band with its margins, and the start of the next band.
            let states = self.state[first * layout.row_length()..]
                .chunks_mut(2 * band_height * layout.row_length());
            let flags = self.dirty[first * layout.block_count..]
                .chunks_mut(2 * band_height * layout.block_count);
            let bands = (first..layout.height).step_by(2 * band_height).zip(states.zip(flags));
            let bands_changed = parallel_map(bands, ns_per_band, |(top, (state, dirty))| {
                dispatch!(ceilnet_compute::instruction_set(), simd => {
                    inputs.sweep_band(simd, top, state, dirty)
                })
            });
            moved |= bands_changed.contains(&true);
        }
        moved
    }

    fn can_cycle(&self) -> bool {
        false
    }
}

/// A block with dirty pixels, in the row that is being updated.
struct ActiveBlock {
    block: usize,
    /// The pixels that need an update, and those that have changed.
    pending: PixelMask,
    changed: PixelMask,
    /// The fields of the current phase.
    fields: [f64; LANES],
}

impl SweepInputs<'_> {
    /// Performs all passes over a band as a wavefront, and returns whether any pixel changed. Each
    /// pass lags the previous one by the rows that a coupling spans, which gives the same result as
    /// separate passes while the rows' weights are still in cache. `state` and `dirty` start at the margin
    /// above row `top`.
    #[inline(always)]
    fn sweep_band<S: Simd>(
        &self,
        simd: S,
        top: usize,
        state: &mut [Level],
        dirty: &mut [PixelMask],
    ) -> bool {
        let (stencil, layout, mut moved) =
            (self.network.stencil, self.network.stencil.layout, false);
        let (height, mut blocks) =
            (self.band_height.min(layout.height - top), Vec::with_capacity(layout.block_count));
        let lag = stencil.row_distances.last().map_or(0, |rows| rows.unsigned_abs());
        for front in 0..height + (PASSES_PER_SWEEP - 1) * lag {
            for pass in 0..PASSES_PER_SWEEP {
                let Some(row) = front.checked_sub(pass * lag).filter(|&row| row < height) else {
                    continue;
                };
                let row = row + layout.margin;
                let free = &self.free[(top + row) * layout.block_count..][..layout.block_count];
                blocks.clear();
                for (block, (dirty, free)) in
                    dirty[row * layout.block_count..].iter_mut().zip(free).enumerate()
                {
                    let pending = std::mem::take(dirty) & free;
                    if pending != 0 {
                        blocks.push(ActiveBlock {
                            block,
                            pending,
                            changed: 0,
                            fields: [0.0; LANES],
                        });
                    }
                }
                if blocks.is_empty() {
                    continue;
                }
                if pass == 0 && 2 * blocks.len() > layout.block_count {
                    // Prefetch the row's weights: the hardware detects a sequential read, but not
                    // the access pattern of the taps.
                    let weights =
                        &stencil.weights[(top + row) * stencil.stride()..][..stencil.stride()];
                    std::hint::black_box(
                        weights.iter().step_by(32).fold(0, |bits, weight| bits | weight),
                    );
                }
                moved |= self.sweep_row(simd, top, row, &mut blocks, state, dirty);
            }
        }
        moved
    }

    /// Updates the pending pixels of `blocks` one phase at a time, marks the neighbours of changed
    /// pixels as dirty, and returns whether any changed.
    #[inline(always)]
    fn sweep_row<S: Simd>(
        &self,
        simd: S,
        top: usize,
        row: usize,
        blocks: &mut [ActiveBlock],
        state: &mut [Level],
        dirty: &mut [PixelMask],
    ) -> bool {
        let (stencil, layout, mut moved) =
            (self.network.stencil, self.network.stencil.layout, false);
        let free = &self.free[(top + row) * layout.block_count..][..layout.block_count];
        for phase in 0..PHASES {
            let in_phase = |pixels: PixelMask| pixels >> (phase * LANES) & 0xffff;
            // Separate loops keep one vector's divisions from delaying the next vector's sums.
            for active in blocks.iter_mut().filter(|active| in_phase(active.pending) != 0) {
                active.fields =
                    self.compute_fields(simd, [top + row, row], phase, active.block * LANES, state);
            }
            for active in blocks.iter_mut().filter(|active| in_phase(active.pending) != 0) {
                let index = phase * layout.phase_length + active.block * LANES;
                let new = self.compute_levels(
                    simd,
                    (top + row) * layout.row_length() + index,
                    &active.fields,
                );
                let current = &mut state[row * layout.row_length() + index..][..LANES];
                let old = u16x16::from_slice(simd, current);
                let new =
                    mask16x16::from_bitmask(simd, in_phase(free[active.block])).select(new, old);
                new.store_slice(current);
                let changed = new.simd_ne(old).to_bitmask();
                active.changed |= changed << (phase * LANES);
                active.pending |= if changed != 0 { free[active.block] } else { 0 };
            }
        }
        for ActiveBlock { block, changed, .. } in blocks.iter().filter(|active| active.changed != 0)
        {
            let [left, current, right] = dilate_mask(*changed, stencil.radius);
            for &distance in &stencil.row_distances {
                let neighbour_row = row.wrapping_add_signed(distance);
                let dirty = &mut dirty[neighbour_row * layout.block_count..][..layout.block_count];
                dirty[block.saturating_sub(1)] |= left;
                dirty[*block] |= current;
                dirty[(block + 1).min(layout.block_count - 1)] |= right;
            }
            moved = true;
        }
        moved
    }

    /// Returns the fields of one vector of pixels, including the data term and minus
    /// [`THRESHOLD_OFFSET`]. `row` indexes the padded image, and `band_row` the same row in
    /// `state`.
    #[inline(always)]
    fn compute_fields<S: Simd>(
        &self,
        simd: S,
        [row, band_row]: [usize; 2],
        phase: usize,
        lane: usize,
        state: &[Level],
    ) -> [f64; LANES] {
        let (stencil, fidelity) = (self.network.stencil, f64::from(self.network.fidelity));
        let (layout, mut fields) = (stencil.layout, [-THRESHOLD_OFFSET; LANES]);
        let offset = row * layout.row_length() + phase * layout.phase_length + lane;
        if let Some(observed) = self.observed.get(offset..offset + LANES) {
            (0..LANES).for_each(|i| fields[i] += fidelity * f64::from(observed[i] as i16));
        }
        let all_weights = &stencil.weights[(row - layout.margin) * stencil.stride() + lane..];
        let neighbours = &state[(band_row - layout.margin) * layout.row_length() + lane..];
        let even_lanes: i16x16<S> = i32x8::splat(simd, 0xffff).bitcast();
        for taps in stencil.taps[phase].chunks(self.taps_per_sum) {
            let (mut pair_sums, mut even_sums) = (i32x8::splat(simd, 0), i32x8::splat(simd, 0));
            for &(weight, neighbour) in taps {
                let (weight, neighbour) = (weight as usize, neighbour as usize);
                let weights = i16x16::from_slice(simd, &all_weights[weight..weight + LANES]);
                let levels = u16x16::from_slice(simd, &neighbours[neighbour..neighbour + LANES])
                    .cast_signed();
                pair_sums += weights.pairwise_dot_product(levels);
                even_sums += (weights & even_lanes).pairwise_dot_product(levels);
            }
            let (low, high) = even_sums.interleave(pair_sums - even_sums);
            let sums = low.combine(high).to_array();
            (0..LANES).for_each(|i| fields[i] += f64::from(sums[i]));
        }
        fields
    }

    /// Returns the centred levels for `fields`. No field equals a threshold, so rounding to the
    /// nearest level counts the thresholds below it.
    #[inline(always)]
    fn compute_levels<S: Simd>(&self, simd: S, offset: usize, fields: &[f64; LANES]) -> u16x16<S> {
        let GridNetwork { stencil, resolution, fidelity, .. } = *self.network;
        let centre = self.network.centre();
        let (min_level, max_level) = (-f64::from(centre), f64::from(resolution - centre));
        let (degrees, mut levels) = (&stencil.degrees[offset..][..LANES], [0; LANES]);
        for i in 0..LANES {
            let level = fields[i] / compute_spacing(fidelity.into(), degrees[i].into());
            let level = if level > min_level { level } else { min_level };
            levels[i] = round_to_i32(if level < max_level { level } else { max_level }) as Level;
        }
        u16x16::load_array(simd, levels)
    }
}
