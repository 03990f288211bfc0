//! Low-rank weights FᵀF, with each column of F quantised to 16 bits.
//!
//! A large factor is limited by memory bandwidth, so a quarter of the bytes gives about three times
//! the speed. The quantised F defines the weights, which therefore remain exactly symmetric.

use ceilnet_compute::{
    Buffer, Cancelled, LANES, dot, instruction_set, parallel_map, round_to_i32, try_parallel_map,
    vectorized,
};
use ceilnet_engine::{Conditions, Coupling, Error};
use fearless_simd::{dispatch, f32x16, f64x8, i16x16, prelude::*};
use nalgebra::DMatrix;

use super::{Factored, compute_fields_in_parallel, compute_rounding_per_norm};

/// Number of neurons that a thread processes at a time.
const NEURONS_PER_TASK: usize = 96;

/// Like [`Factored`], but each neuron's loadings are 16-bit integers times a per-neuron scale. It
/// is both a coupling and its kernel for ceiling neurons at zero temperature.
#[derive(Clone, Debug)]
pub struct ShortFactored {
    rank: usize,
    /// The concatenated loadings of all neurons, each padded with zeros to full vectors.
    loadings: Buffer<i16>,
    scales: Vec<f64>,
    /// The Euclidean norm of each neuron's quantised loadings.
    norms: Vec<f64>,
    rounding_per_norm: f64,
}

impl ShortFactored {
    /// Quantises the R x N `factor`, whose entries must be finite.
    pub fn new(factor: &DMatrix<f64>) -> Self {
        let (rank, n) = (factor.nrows().max(1), factor.ncols());
        let mut loadings = Buffer::zeros(rank.next_multiple_of(LANES) * n);
        let tasks = loadings
            .chunks_mut(NEURONS_PER_TASK * rank.next_multiple_of(LANES))
            .zip(factor.as_slice().chunks(NEURONS_PER_TASK * rank));
        let scales_and_norms = parallel_map(tasks, NEURONS_PER_TASK * rank, |(rounded, exact)| {
            quantize_columns(rank, exact, rounded)
        });
        Self::from_parts(rank, loadings, scales_and_norms)
    }

    /// Quantises a `rank` x `neuron_count` factor that never exists in full. `fill` receives the
    /// index of a column, and writes that column and the following ones until its slice is full.
    ///
    /// # Errors
    /// If the work is cancelled.
    ///
    /// # Panics
    /// If `rank` is 0.
    pub fn from_fn(
        rank: usize,
        neuron_count: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<Self, Cancelled> {
        let padded = rank.next_multiple_of(LANES);
        let mut loadings = Buffer::zeros(padded * neuron_count);
        let tasks = loadings.chunks_mut(NEURONS_PER_TASK * padded).enumerate();
        let scales_and_norms =
            try_parallel_map(tasks, NEURONS_PER_TASK * rank * 4, |(task, rounded)| {
                let mut exact = vec![0.0; rounded.len() / padded * rank];
                fill(task * NEURONS_PER_TASK, &mut exact);
                Ok::<_, Cancelled>(quantize_columns(rank, &exact, rounded))
            })?;
        Ok(Self::from_parts(rank, loadings, scales_and_norms))
    }

    fn from_parts(
        rank: usize,
        loadings: Buffer<i16>,
        scales_and_norms: Vec<Vec<(f64, f64)>>,
    ) -> Self {
        let (scales, norms): (Vec<f64>, Vec<f64>) = scales_and_norms.into_iter().flatten().unzip();
        let rounding_per_norm = compute_rounding_per_norm(rank, &norms);
        Self { rank, loadings, scales, norms, rounding_per_norm }
    }

    /// Multiplies the loadings of each neuron i by the positive `get_factor(i)`.
    pub fn scale_neurons(&mut self, get_factor: impl Fn(usize) -> f64) {
        for (i, (scale, norm)) in self.scales.iter_mut().zip(&mut self.norms).enumerate() {
            (*scale, *norm) = (*scale * get_factor(i), *norm * get_factor(i));
        }
        self.rounding_per_norm = compute_rounding_per_norm(self.rank, &self.norms);
    }

    /// Returns the Euclidean norm of each neuron's loadings.
    pub fn norms(&self) -> &[f64] {
        &self.norms
    }

    /// Returns the standard deviation of the quantisation error of each neuron's field, for signals
    /// within ±1 whose overlaps Fx have a norm of at most `overlap_norm`.
    ///
    /// Each entry's error is uniform within half a scale. It affects a field both through the
    /// neuron's loadings and through the overlaps.
    pub fn estimate_field_errors(&self, overlap_norm: f64) -> impl Iterator<Item = f64> {
        let scale_norm = dot(&self.scales, &self.scales).sqrt();
        let scales_and_norms = self.scales.iter().zip(&self.norms);
        scales_and_norms.map(move |(scale, loading_norm)| {
            (scale * overlap_norm + loading_norm * scale_norm) / 12f64.sqrt()
        })
    }

    /// Returns the quantised factor F.
    pub fn factor(&self) -> DMatrix<f64> {
        let entry = |row: usize, i: usize| self.scales[i] * f64::from(self.get_loadings(i)[row]);
        DMatrix::from_fn(self.rank, self.neurons(), entry)
    }

    #[inline(always)]
    fn get_loadings(&self, neuron: usize) -> &[i16] {
        let padded = self.rank.next_multiple_of(LANES);
        &self.loadings[neuron * padded..][..padded]
    }

    /// Applies `N` changes to `overlaps` in one pass, which shares their loads and stores and
    /// overlaps the cache misses.
    fn add_changes<const N: usize>(&self, changes: &[(usize, f64); N], overlaps: &mut [f64]) {
        vectorized(
            #[inline(always)]
            move || {
                let overlaps = overlaps.as_chunks_mut::<LANES>().0;
                let terms = changes.map(|(neuron, change)| {
                    let loadings = self.get_loadings(neuron).as_chunks::<LANES>().0;
                    (loadings, change * self.scales[neuron])
                });
                for (i, overlaps) in overlaps.iter_mut().enumerate() {
                    let mut sums = *overlaps;
                    for (loadings, factor) in terms {
                        for (sum, loading) in sums.iter_mut().zip(loadings[i]) {
                            *sum += factor * f64::from(loading);
                        }
                    }
                    *overlaps = sums;
                }
            },
        );
    }

    /// Returns the field of `neuron` from `approximate` overlaps, and a bound on its error.
    pub(super) fn estimate_field(
        &self,
        neuron: usize,
        signal: f64,
        approximate: &ApproximateOverlaps,
    ) -> (f64, f64) {
        let (loadings, norm) = (self.get_loadings(neuron).as_chunks().0, self.norms[neuron]);
        let sum = dispatch!(instruction_set(), simd => {
            let mut sums = [f32x16::splat(simd, 0.0); 3];
            let ((groups, remainder), overlaps) = (loadings.as_chunks::<3>(), approximate.overlaps.as_chunks().0);
            for (loadings, overlaps) in groups.iter().zip(overlaps.as_chunks::<3>().0) {
                add_products(simd, loadings, overlaps, &mut sums);
            }
            add_products(simd, remainder, &overlaps[3 * groups.len()..], &mut sums);
            (sums[0] + sums[1] + sums[2]).reduce_sum()
        });
        let field = self.scales[neuron] * f64::from(sum) - norm * norm * signal;
        (field, (loadings.len() + 32) as f64 * f64::from(f32::EPSILON) * norm * approximate.norm)
    }
}

impl Coupling for ShortFactored {
    fn neurons(&self) -> usize {
        self.scales.len()
    }

    fn field(&self, neuron: usize, signals: &[f64], overlaps: &[f64]) -> f64 {
        let sum = dispatch!(instruction_set(), simd => dot_i16_f64(simd, self.get_loadings(neuron), overlaps));
        self.scales[neuron] * sum - self.norms[neuron].powi(2) * signals[neuron]
    }

    fn self_coupling(&self, _: usize) -> f64 {
        0.0
    }

    fn cache(&self, signals: &[f64]) -> Vec<f64> {
        let active: Vec<_> = signals.iter().copied().enumerate().filter(|x| x.1 != 0.0).collect();
        let mut overlaps = vec![0.0; self.get_loadings(0).len()];
        self.moved(&active, &mut overlaps);
        overlaps
    }

    fn moved(&self, changes: &[(usize, f64)], overlaps: &mut [f64]) {
        let (groups, remainder) = changes.as_chunks::<4>();
        groups.iter().for_each(|group| self.add_changes(group, overlaps));
        remainder.iter().for_each(|&one| self.add_changes(&[one], overlaps));
    }

    fn rounding(&self, neuron: usize) -> f64 {
        self.rounding_per_norm * self.norms[neuron]
    }

    fn compute_fields(&self, signals: &[f64]) -> Vec<f64> {
        compute_fields_in_parallel(
            signals.len(),
            self.get_loadings(0).len(),
            |neurons, overlaps| {
                self.moved(&neurons.map(|i| (i, signals[i])).collect::<Vec<_>>(), overlaps)
            },
            |first, overlaps, fields| {
                for (i, field) in (first..).zip(fields) {
                    *field = self.field(i, signals, overlaps);
                }
            },
        )
    }

    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        Factored::new(self.factor())?.to_matrix()
    }

    fn parameter_count(&self) -> usize {
        self.rank * self.neurons()
    }

    fn conditions(&self) -> Option<Conditions> {
        Some(Conditions::default())
    }
}

/// The overlaps in single precision, and their Euclidean norm.
pub(super) struct ApproximateOverlaps {
    overlaps: Buffer<f32>,
    norm: f64,
}

impl ApproximateOverlaps {
    pub(super) fn from_exact(exact: &[f64]) -> Self {
        let mut overlaps = Buffer::zeros(exact.len());
        let squares = vectorized(
            #[inline(always)]
            || {
                overlaps
                    .iter_mut()
                    .zip(exact)
                    .for_each(|(approximate, &exact)| *approximate = exact as f32);
                dot(exact, exact)
            },
        );
        // Far outside this range, single precision may overflow or underflow.
        let norm = if squares < 1e50 { squares.sqrt().max(1e-25) } else { f64::INFINITY };
        Self { overlaps, norm }
    }
}

#[inline(always)]
fn dot_i16_f64<S: Simd>(simd: S, loadings: &[i16], overlaps: &[f64]) -> f64 {
    let (mut first, mut second) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
    let overlaps = overlaps.as_chunks::<8>().0.as_chunks::<2>().0;
    for (loadings, [a, b]) in loadings.as_chunks().0.iter().zip(overlaps) {
        let (low, high) = convert_to_f32(simd, loadings).widen();
        first += low * f64x8::load_array_ref(simd, a);
        second += high * f64x8::load_array_ref(simd, b);
    }
    (first + second).to_array().iter().sum()
}

#[inline(always)]
fn add_products<S: Simd>(
    simd: S,
    loadings: &[[i16; LANES]],
    overlaps: &[[f32; LANES]],
    sums: &mut [f32x16<S>],
) {
    for ((sum, loadings), overlaps) in sums.iter_mut().zip(loadings).zip(overlaps) {
        *sum = convert_to_f32(simd, loadings).mul_add(f32x16::load_array_ref(simd, overlaps), *sum);
    }
}

#[inline(always)]
fn convert_to_f32<S: Simd>(simd: S, loadings: &[i16; LANES]) -> f32x16<S> {
    let (low, high) = i16x16::load_array_ref(simd, loadings).widen();
    low.combine(high).to_float()
}

/// Quantises the columns of `exact`, which has `rank` rows, into the padded columns of `rounded`.
/// Returns each column's scale, and the norm of its quantised loadings.
fn quantize_columns<T: Copy + Into<f64>>(
    rank: usize,
    exact: &[T],
    rounded: &mut [i16],
) -> Vec<(f64, f64)> {
    let columns = exact.chunks(rank).zip(rounded.chunks_mut(rank.next_multiple_of(LANES)));
    columns.map(|(exact, rounded)| quantize_column(exact, rounded)).collect()
}

fn quantize_column<T: Copy + Into<f64>>(exact: &[T], rounded: &mut [i16]) -> (f64, f64) {
    vectorized(
        #[inline(always)]
        || {
            // Positive floats sort like their bit patterns, and an integer maximum vectorises.
            let max_bits = exact.iter().fold(0, |max, &x| max.max(x.into().abs().to_bits() as i64));
            let scale = f64::from_bits(max_bits as u64) / f64::from(i16::MAX);
            let (inverse_scale, mut squares) = (scale.max(f64::MIN_POSITIVE).recip(), 0);
            for (rounded, &exact) in rounded.iter_mut().zip(exact) {
                *rounded = round_to_i32(exact.into() * inverse_scale) as i16;
                squares += i64::from(i32::from(*rounded) * i32::from(*rounded));
            }
            (scale, scale * (squares as f64).sqrt())
        },
    )
}
