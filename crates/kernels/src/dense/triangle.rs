//! Symmetric weights in packed lower-triangular storage.

use ceilnet_compute::{Buffer, LANES, round_to_u16, sum_terms, vectorized};
use ceilnet_engine::{Coupling, Error, check_dense_size, rounding_bound};
use fearless_simd::{dispatch, i16x8, prelude::*};

use crate::columns::PackedColumns;

/// A symmetric single-precision matrix, stored as its packed lower triangle. It is several times
/// faster to construct than a full matrix, which matters when thousands of random networks are each
/// run once.
#[derive(Clone, Debug)]
pub struct Triangle {
    neurons: usize,
    entries: Vec<f32>,
    /// The maximum absolute value of an entry.
    pub(crate) max_magnitude: f64,
}

impl Coupling for Triangle {
    fn neurons(&self) -> usize {
        self.neurons
    }

    fn field(&self, neuron: usize, signals: &[f64], _: &[f64]) -> f64 {
        self.compute_field(neuron, signals)
    }

    fn self_coupling(&self, neuron: usize) -> f64 {
        self.get(neuron, neuron)
    }

    fn rounding(&self, _: usize) -> f64 {
        rounding_bound(self.neurons, self.max_magnitude * self.neurons as f64)
    }
}

impl Triangle {
    /// Creates the matrix from the `entries` of its lower triangle, including the diagonal, in
    /// row-major order.
    ///
    /// # Errors
    /// If the length of `entries` is not N(N + 1)/2 for an N from 1 to 16,384, or an entry isn't
    /// finite.
    pub fn new(entries: Vec<f32>) -> Result<Self, Error> {
        let neurons = check_dense_size((2 * entries.len()).isqrt())?;
        if entries.len() != row_offset(neurons) {
            return Err(Error::Other(format!(
                "`entries` has {} weights: a lower triangle has N(N + 1)/2",
                entries.len()
            )));
        }
        // Magnitudes sort like their bit patterns, with NaN last.
        let bits = vectorized(
            #[inline(always)]
            || entries.iter().fold(0, |max, entry| entry.abs().to_bits().max(max)),
        );
        let max_magnitude = f32::from_bits(bits).into();
        Error::check_setting("the largest weight", max_magnitude, true, "finite")?;
        Ok(Self { neurons, entries, max_magnitude })
    }

    /// Returns the entry at `row` and `column`.
    ///
    /// # Panics
    /// If an index is out of bounds.
    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.entries[row_offset(row.max(column)) + row.min(column)].into()
    }

    /// Returns the entries of `row` up to the diagonal.
    #[inline(always)]
    pub(crate) fn get_lower_row(&self, row: usize) -> &[f32] {
        &self.entries[row_offset(row)..][..=row]
    }

    pub(crate) fn compute_field<X: Copy + Into<f64>>(&self, neuron: usize, state: &[X]) -> f64 {
        // The column below the diagonal has growing strides. Four sums hide the additions' latency.
        let (mut sums, mut index, mut stride) = ([0.0; 4], row_offset(neuron) + neuron, neuron);
        let mut next_weight = || {
            stride += 1;
            index += stride;
            f64::from(self.entries[index - stride])
        };
        let (quads, remainder) = state[neuron..].as_chunks::<4>();
        for levels in quads {
            (0..4).for_each(|i| sums[i] += next_weight() * levels[i].into());
        }
        remainder.iter().for_each(|&level| sums[0] += next_weight() * level.into());
        let row = &self.entries[row_offset(neuron)..][..neuron];
        let row_sum = vectorized(
            #[inline(always)]
            || sum_terms(row, &state[..neuron], |w, x| f64::from(w) * x.into()),
        );
        sums.iter().sum::<f64>() + row_sum
    }

    /// Returns the full matrix times `per_unit`, a power of two, rounded to integers.
    pub(super) fn quantize(&self, per_unit: f32) -> PackedColumns {
        let (n, blocks) = (self.neurons, self.neurons.next_multiple_of(LANES) / 8);
        let mut vectors = Buffer::<[i16; LANES]>::zeros(4 * blocks * blocks);
        let square = vectors.as_flattened_mut().as_chunks_mut::<8>().0;
        dispatch!(ceilnet_compute::instruction_set(), simd => {
            for (i, row) in square.chunks_exact_mut(blocks).take(n).enumerate() {
                // A full vector may read into the next row. The transposition below overwrites the
                // excess.
                let entries = &self.entries[row_offset(i)..];
                let count = (i + 1).next_multiple_of(LANES).min(entries.len());
                for (quantized, entry) in row.as_flattened_mut()[..count].iter_mut().zip(entries) {
                    *quantized = round_to_u16(entry * per_unit) as i16;
                }
            }
            let lanes = i16x8::from_fn(simd, |lane| lane as i16);
            for block_row in 0..blocks {
                for block_column in 0..=block_row {
                    let from = &square[8 * block_row * blocks + block_column..][..7 * blocks + 1];
                    let lower: [i16x8<_>; 8] = std::array::from_fn(
                        #[inline(always)]
                        |i| i16x8::load_array_ref(simd, &from[i * blocks]),
                    );
                    let to = &mut square[8 * block_column * blocks + block_row..][..7 * blocks + 1];
                    for (i, row) in
                        interleave_rows(interleave_rows(interleave_rows(lower))).into_iter().enumerate()
                    {
                        let row = if block_column == block_row {
                            lanes.simd_gt(i as i16).select(row, lower[i])
                        } else {
                            row
                        };
                        row.store_array(&mut to[i * blocks]);
                    }
                }
            }
        });
        PackedColumns::from_vectors(blocks / 2, vectors)
    }
}

/// Interleaves eight rows. Applying it three times transposes an 8 x 8 block.
#[inline(always)]
fn interleave_rows<S: Simd>([a, b, c, d, e, f, g, h]: [i16x8<S>; 8]) -> [i16x8<S>; 8] {
    [
        a.zip_low(e),
        a.zip_high(e),
        b.zip_low(f),
        b.zip_high(f),
        c.zip_low(g),
        c.zip_high(g),
        d.zip_low(h),
        d.zip_high(h),
    ]
}

#[inline(always)]
fn row_offset(row: usize) -> usize {
    row * (row + 1) / 2
}
