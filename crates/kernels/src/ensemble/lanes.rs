//! The weights and thresholds of eight networks, as integers in SIMD lanes.
//!
//! A lane holds a *pair* of consecutive neurons as two 16-bit halves, so that one multiply-add
//! handles two columns of W. If N is odd, a last neuron with no weights stays at level 0.
//!
//! Each network's weights are scaled to 16 bits and rounded, with an error below 0.51. An integer
//! field is therefore within 0.51 N K of the scaled real one. If no threshold is that close, it
//! determines the level. Otherwise the real field is summed as in the reference implementation.

use ceilnet_compute::round_to_i32;
use ceilnet_engine::Coupling;
use ceilnet_neuron::{Activation, Field, Level, Thresholds};
use fearless_simd::{f32x8, i16x16, i32x8, mask32x8, prelude::*};

use super::{ENSEMBLE_SIZE, MAX_NEURONS, Trial};
use crate::masks::set_bits;

pub(super) struct LaneNetworks<'a, S: Simd> {
    pub(super) simd: S,
    pub(super) neuron_count: usize,
    trials: &'a [Trial; ENSEMBLE_SIZE],
    k: usize,
    /// For each pair of rows and pair of columns, the two weights of each row.
    weights: Vec<[i32x8<S>; 2]>,
    /// K thresholds per neuron.
    thresholds: Vec<i32x8<S>>,
}

impl<'a, S: Simd> LaneNetworks<'a, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, trials: &'a [Trial; ENSEMBLE_SIZE], k: usize) -> Self {
        let n = trials[0].weights.neurons();
        let scales = f32x8::from_fn(simd, |lane| {
            (32_767.0 / trials[lane].weights.max_magnitude).min(1e30) as f32
        });
        let mut thresholds = vec![i32x8::splat(simd, i32::MAX); n.next_multiple_of(2) * k];
        for (lane, trial) in trials.iter().enumerate() {
            let scale = f64::from(scales[lane]);
            for (scaled, threshold) in thresholds.iter_mut().zip(&trial.thresholds) {
                scaled[lane] = round_to_i32((threshold * scale).clamp(-1e9, 1e9));
            }
        }
        let weights = quantize_weights(trials, scales);
        Self { simd, neuron_count: n, trials, k, weights, thresholds }
    }

    #[inline(always)]
    pub(super) fn pack_initial_states(&self) -> Vec<i32x8<S>> {
        let mut pairs = vec![i32x8::splat(self.simd, 0); self.neuron_count.div_ceil(2)];
        for (lane, trial) in self.trials.iter().enumerate() {
            for (neuron, &level) in trial.initial_state.iter().enumerate() {
                pairs[neuron / 2][lane] |= i32::from(level) << (neuron % 2 * 16);
            }
        }
        pairs
    }

    /// Returns the weights from every pair to `pair`.
    #[inline(always)]
    pub(super) fn get_weights(&self, pair: usize) -> &[[i32x8<S>; 2]] {
        let pair_count = self.neuron_count.div_ceil(2);
        &self.weights[pair * pair_count..][..pair_count]
    }

    /// Adds the effect of `changes` to the two `fields` of `pair`.
    #[inline(always)]
    pub(super) fn add_changes(
        &self,
        pair: usize,
        changes: &[Change<S>],
        fields: &mut [i32x8<S>; 2],
    ) {
        let (weights, [mut first, mut second]) = (self.get_weights(pair), *fields);
        for &(source, differences) in changes {
            first += multiply_pairs(differences, weights[source][0]);
            second += multiply_pairs(differences, weights[source][1]);
        }
        *fields = [first, second];
    }

    /// Returns the next level of `neuron` in the `active` lanes, from its integer `fields` at
    /// `state`.
    #[inline(always)]
    pub(super) fn compute_levels(
        &self,
        neuron: usize,
        fields: i32x8<S>,
        state: &[i32x8<S>],
        active: mask32x8<S>,
    ) -> i32x8<S> {
        // Rounding a threshold, the tie tolerance and this division each add less than 1.
        let margin = (self.neuron_count * self.k * 51 / 100 + 3) as i32;
        let (low, high) = (fields - margin, fields + margin);
        let [mut levels, mut max_levels] = [i32x8::splat(self.simd, 0); 2];
        for &threshold in &self.thresholds[neuron * self.k..][..self.k] {
            levels -= low.simd_gt(threshold).to_vector();
            max_levels -= high.simd_gt(threshold).to_vector();
        }
        let ambiguous = (max_levels.simd_gt(levels) & active).to_bitmask();
        if ambiguous != 0 {
            let mut resolved = levels.to_array();
            for lane in set_bits(ambiguous) {
                resolved[lane] = self.compute_exact_level(neuron, lane, state).into();
            }
            levels = i32x8::load_array_ref(self.simd, &resolved);
        }
        levels
    }

    #[cold]
    fn compute_exact_level(&self, neuron: usize, lane: usize, state: &[i32x8<S>]) -> Level {
        let (Trial { weights, thresholds, .. }, mut levels) =
            (&self.trials[lane], [0; MAX_NEURONS]);
        for (levels, pair) in levels.as_chunks_mut().0.iter_mut().zip(state) {
            *levels = [pair[lane] as Level, (pair[lane] >> 16) as Level];
        }
        let value = weights.compute_field(neuron, &levels[..self.neuron_count]);
        Thresholds::listed(self.k, &thresholds[neuron * self.k..][..self.k])
            .expect("`thresholds` must be finite")
            .respond(0, Field { value, rounding: weights.rounding(neuron) }, levels[neuron])
    }
}

/// Returns the [`LaneNetworks::weights`] of `trials`, multiplied by `scales`.
#[inline(always)]
fn quantize_weights<S: Simd>(
    trials: &[Trial; ENSEMBLE_SIZE],
    scales: f32x8<S>,
) -> Vec<[i32x8<S>; 2]> {
    let (simd, n) = (scales.token(), trials[0].weights.neurons());
    let (pair_count, zero) = (n.div_ceil(2), i32x8::splat(simd, 0));
    let mut weights = vec![[zero; 2]; pair_count * pair_count];
    let mut rows = [(); 2].map(|()| vec![zero; 2 * pair_count]);
    for pair in 0..pair_count {
        for (neuron, row) in (2 * pair..).zip(&mut rows) {
            if neuron == n {
                row.fill(zero);
                continue;
            }
            let mut entries = [&[][..]; ENSEMBLE_SIZE];
            for (entries, trial) in entries.iter_mut().zip(trials) {
                *entries = &trial.weights.get_lower_row(neuron)[..=neuron];
            }
            for column in 0..neuron + 1 {
                let scaled = f32x8::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| entries[lane][column],
                ) * scales;
                // Adding 1.5 x 2²³ leaves the nearest integer in the low bits.
                row[column] = (scaled + 12_582_912.0).bitcast::<i32x8<S>>() & 0xffff;
            }
        }
        let [upper, lower] = &mut rows;
        upper[2 * pair + 1] = lower[2 * pair];
        let blocks = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
        for (source, (&[a, b], &[c, d])) in blocks.enumerate().take(pair + 1) {
            weights[pair * pair_count + source] = [a | b << 16, c | d << 16];
            weights[source * pair_count + pair] = [a | c << 16, b | d << 16];
        }
    }
    weights
}

/// Returns the dot product of the two 16-bit halves in each lane.
#[inline(always)]
pub(super) fn multiply_pairs<S: Simd>(a: i32x8<S>, b: i32x8<S>) -> i32x8<S> {
    a.bitcast::<i16x16<S>>().pairwise_dot_product(b.bitcast::<i16x16<S>>())
}

/// The index of a pair, and the differences of its two levels in each lane.
pub(super) type Change<S> = (usize, i32x8<S>);

/// The pairs that have changed in any lane. Recording one takes no branch, which would be
/// unpredictable.
pub(super) struct ChangeLog<S: Simd> {
    changes: Vec<Change<S>>,
    length: usize,
}

impl<S: Simd> ChangeLog<S> {
    #[inline(always)]
    pub(super) fn new(zero: i32x8<S>, capacity: usize) -> Self {
        Self { changes: vec![(0, zero); capacity], length: 0 }
    }

    /// Allocates space for `additional` more calls of [`record`](Self::record).
    #[inline(always)]
    pub(super) fn reserve(&mut self, additional: usize) {
        self.changes.resize(self.length + additional, self.changes[0]);
    }

    #[inline(always)]
    pub(super) fn record(&mut self, pair: usize, old: i32x8<S>, new: i32x8<S>) {
        let differences = new.bitcast::<i16x16<S>>() - old.bitcast::<i16x16<S>>();
        self.changes[self.length] = (pair, differences.bitcast());
        self.length += usize::from(!new.simd_eq(old).all_true());
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.length = 0;
    }

    #[inline(always)]
    pub(super) fn as_slice(&self) -> &[Change<S>] {
        &self.changes[..self.length]
    }
}
