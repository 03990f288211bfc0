//! Products of a dense matrix with one or more vectors, from a copy in 32 x 32 tiles.
//!
//! A product with one vector is limited by memory bandwidth, so the copy is small: it has only the
//! lower triangle of a symmetric matrix, and single precision if that loses nothing. Several
//! vectors share each tile in the L1 cache.
//!
//! # Why it matches `add_columns`
//!
//! Each sum receives its terms in ascending column order, by fused multiply-adds in double
//! precision. Tiles are visited column by column, so the rows of segment J have received the
//! columns before J when tile column J begins. They then receive the diagonal tile, and the
//! transposes of the tiles below it from top to bottom. A term with a zero factor changes no sum.

use std::hint::black_box;

use bytemuck::Pod;
use ceilnet_compute::{Buffer, instruction_set};
use ceilnet_engine::{Coupling, Matrix};
use fearless_simd::{dispatch, f32x4, f64x2, f64x4, f64x8, mask64x4, prelude::*};

/// The number of rows and of columns in a tile.
pub(super) const TILE_SIZE: usize = 32;

/// [`TILE_SIZE`] consecutive elements of a vector.
pub(super) type Segment = [f64; TILE_SIZE];
/// The columns of a tile, padded with zeros.
type Tile<T> = [[T; TILE_SIZE]; TILE_SIZE];
/// Consecutive columns of a tile. Their transposed sums leave registers for the transposition.
type Strip<T> = [[T; TILE_SIZE]; STRIP_WIDTH];
const STRIP_WIDTH: usize = 16;

#[derive(Debug)]
pub(super) struct TiledMatrix {
    tiles: Tiles,
    segment_count: usize,
    is_symmetric: bool,
}

#[derive(Debug)]
enum Tiles {
    Single(Buffer<Tile<f32>>),
    Double(Buffer<Tile<f64>>),
}

impl TiledMatrix {
    pub(super) fn new(matrix: &Matrix) -> Self {
        let is_single = |&weight: &f64| f64::from(weight as f32) == weight;
        let tiles = if matrix.weights().as_slice().iter().all(is_single) {
            Tiles::Single(copy_tiles(matrix, |weight| weight as f32))
        } else {
            Tiles::Double(copy_tiles(matrix, |weight| weight))
        };
        let segment_count = matrix.neurons().div_ceil(TILE_SIZE);
        Self { tiles, segment_count, is_symmetric: matrix.is_symmetric() }
    }

    /// Adds the matrix times each of the `vectors` to its vector in `sums`. Both hold the first
    /// segment of every vector, then the second segment of every vector, and so on.
    pub(super) fn add_products(&self, vectors: &[Segment], sums: &mut [Segment]) {
        dispatch!(instruction_set(), simd => match &self.tiles {
            Tiles::Single(tiles) => self.multiply_tiles(simd, tiles, vectors, sums),
            Tiles::Double(tiles) => self.multiply_tiles(simd, tiles, vectors, sums),
        });
    }

    #[inline(always)]
    fn multiply_tiles<S: Simd, T: Weight>(
        &self,
        simd: S,
        tiles: &[Tile<T>],
        vectors: &[Segment],
        sums: &mut [Segment],
    ) {
        let vector_count = vectors.len() / self.segment_count;
        let range = |segment: usize| segment * vector_count..(segment + 1) * vector_count;
        let scratch = &mut Buffer::<Tile<f64>>::zeros(1)[0];
        for ((row, column), tile) in list_tiles(self.segment_count, self.is_symmetric).zip(tiles) {
            let is_mirrored = self.is_symmetric && row != column;
            if vector_count == 1 {
                // Short alternating passes let the transposition overlap the next cache misses.
                for (index, strip) in tile.as_chunks().0.iter().enumerate() {
                    multiply_strip(
                        simd,
                        strip,
                        &vectors[column].as_chunks().0[index],
                        &mut sums[row],
                    );
                    if is_mirrored {
                        let sums = &mut sums[column].as_chunks_mut().0[index];
                        multiply_transposed(simd, strip, &vectors[row], sums);
                    }
                }
                continue;
            }
            for (to, &from) in scratch.as_flattened_mut().iter_mut().zip(tile.as_flattened()) {
                *to = from.into();
            }
            multiply_batch(simd, scratch, &vectors[range(column)], &mut sums[range(row)]);
            if is_mirrored {
                for (pair, [first, second]) in scratch.as_chunks_mut().0.iter_mut().enumerate() {
                    for quad in 0..TILE_SIZE / 4 {
                        let rows = load_row_pair(simd, tile, pair, quad);
                        rows[0].store_array(&mut first.as_chunks_mut().0[quad]);
                        rows[1].store_array(&mut second.as_chunks_mut().0[quad]);
                    }
                }
                multiply_batch(simd, scratch, &vectors[range(row)], &mut sums[range(column)]);
            }
        }
    }
}

/// Yields the row and column of each stored tile, in storage order.
#[inline(always)]
fn list_tiles(segment_count: usize, is_symmetric: bool) -> impl Iterator<Item = (usize, usize)> {
    (0..segment_count).flat_map(move |column| {
        (if is_symmetric { column } else { 0 }..segment_count).map(move |row| (row, column))
    })
}

fn copy_tiles<T: Pod>(matrix: &Matrix, convert: impl Fn(f64) -> T) -> Buffer<Tile<T>> {
    let (n, weights) = (matrix.neurons(), matrix.weights().as_slice());
    let positions = || list_tiles(n.div_ceil(TILE_SIZE), matrix.is_symmetric());
    let mut tiles = Buffer::<Tile<T>>::zeros(positions().count());
    for ((row, column), tile) in positions().zip(tiles.iter_mut()) {
        for (to, from) in tile.iter_mut().zip(weights[column * TILE_SIZE * n..].chunks(n)) {
            to.iter_mut().zip(&from[row * TILE_SIZE..]).for_each(|(to, &from)| *to = convert(from));
        }
    }
    tiles
}

/// Adds `tile` times each of the `vectors` to its element of `sums`.
#[inline(always)]
fn multiply_batch<S: Simd>(simd: S, tile: &Tile<f64>, vectors: &[Segment], sums: &mut [Segment]) {
    let (vectors, sums) = multiply_groups::<S, 6, 1>(simd, tile, vectors, sums);
    let (vectors, sums) = multiply_groups::<S, 2, 2>(simd, tile, vectors, sums);
    multiply_groups::<S, 1, 4>(simd, tile, vectors, sums);
}

/// Applies [`multiply_group`] to each group of `N` vectors, and returns the remainders.
#[inline(always)]
fn multiply_groups<'a, S: Simd, const N: usize, const OCTETS: usize>(
    simd: S,
    tile: &Tile<f64>,
    vectors: &'a [Segment],
    sums: &'a mut [Segment],
) -> (&'a [Segment], &'a mut [Segment]) {
    let ((vector_groups, vectors), (sum_groups, sums)) =
        (vectors.as_chunks(), sums.as_chunks_mut());
    for (vectors, sums) in vector_groups.iter().zip(sum_groups) {
        multiply_group::<S, N, OCTETS>(simd, tile, vectors, sums);
    }
    (vectors, sums)
}

/// Adds `tile` times each of the `vectors` to its element of `sums`. The sums of `OCTETS` times
/// eight rows stay in registers.
#[inline(always)]
fn multiply_group<S: Simd, const N: usize, const OCTETS: usize>(
    simd: S,
    tile: &Tile<f64>,
    vectors: &[Segment; N],
    sums: &mut [Segment; N],
) {
    for first in (0..TILE_SIZE / 8 / OCTETS).map(|pass| pass * OCTETS) {
        // This stops the compiler from hoisting the loads, which would spill them to the stack.
        let (tile, vectors) = (black_box(tile), black_box(vectors));
        let mut totals = [[f64x8::splat(simd, 0.0); OCTETS]; N];
        for (totals, sums) in totals.iter_mut().zip(&*sums) {
            for (total, sums) in totals.iter_mut().zip(&sums.as_chunks().0[first..]) {
                *total = f64x8::load_array_ref(simd, sums);
            }
        }
        for (j, column) in tile.iter().enumerate() {
            for octet in 0..OCTETS {
                let weights = f64x8::load_array_ref(simd, &column.as_chunks().0[first + octet]);
                for (totals, vector) in totals.iter_mut().zip(vectors) {
                    totals[octet] = weights.mul_add_precise(vector[j], totals[octet]);
                }
            }
        }
        for (totals, sums) in totals.iter().zip(&mut *sums) {
            for (total, sums) in totals.iter().zip(&mut sums.as_chunks_mut().0[first..]) {
                total.store_array(sums);
            }
        }
    }
}

/// Adds `strip` times `factors` to `sums`.
#[inline(always)]
fn multiply_strip<S: Simd, T: Weight>(
    simd: S,
    strip: &Strip<T>,
    factors: &[f64; STRIP_WIDTH],
    sums: &mut Segment,
) {
    let (sums, mut totals) = (sums.as_chunks_mut().0, [f64x8::splat(simd, 0.0); TILE_SIZE / 8]);
    for (total, sums) in totals.iter_mut().zip(&*sums) {
        *total = f64x8::load_array_ref(simd, sums);
    }
    for (column, &factor) in black_box(strip).iter().zip(factors) {
        for (total, weights) in totals.iter_mut().zip(column.as_chunks::<8>().0) {
            let weights = f64x8::from_fn(
                simd,
                #[inline(always)]
                |i| weights[i].into(),
            );
            *total = weights.mul_add_precise(factor, *total);
        }
    }
    for (total, sums) in totals.iter().zip(sums) {
        total.store_array(sums);
    }
}

/// Adds the transpose of `strip` times `vector` to `sums`.
#[inline(always)]
fn multiply_transposed<S: Simd, T: Weight>(
    simd: S,
    strip: &Strip<T>,
    vector: &Segment,
    sums: &mut [f64; STRIP_WIDTH],
) {
    let (sums, mut totals) = (sums.as_chunks_mut().0, [f64x4::splat(simd, 0.0); STRIP_WIDTH / 4]);
    for (total, sums) in totals.iter_mut().zip(&*sums) {
        *total = f64x4::load_array_ref(simd, sums);
    }
    for (pair, &[first, second]) in vector.as_chunks().0.iter().enumerate() {
        for (quad, total) in totals.iter_mut().enumerate() {
            let rows = load_row_pair(simd, strip, pair, quad);
            *total = rows[1].mul_add_precise(second, rows[0].mul_add_precise(first, *total));
        }
    }
    for (total, sums) in totals.iter().zip(sums) {
        total.store_array(sums);
    }
}

/// Returns rows `2 * pair` and `2 * pair + 1` of the four columns from `4 * quad`. No shuffle
/// crosses the middle of a vector, which would be slower.
#[inline(always)]
fn load_row_pair<S: Simd, T: Weight>(
    simd: S,
    columns: &[[T; TILE_SIZE]],
    pair: usize,
    quad: usize,
) -> [f64x4<S>; 2] {
    let get_pair = |column: usize| &columns[4 * quad + column].as_chunks().0[pair];
    let even = T::load_pairs(simd, get_pair(0), get_pair(2));
    let odd = T::load_pairs(simd, get_pair(1), get_pair(3));
    let is_even = mask64x4::from_bitmask(simd, 0b0101);
    [
        is_even.select(even, odd.slide_within_blocks::<1>(odd)),
        is_even.select(even.slide_within_blocks::<1>(even), odd),
    ]
}

/// The element type of a tile.
trait Weight: Copy + Into<f64> {
    /// Concatenates two pairs of weights.
    fn load_pairs<S: Simd>(simd: S, low: &[Self; 2], high: &[Self; 2]) -> f64x4<S>;
}

impl Weight for f32 {
    #[inline(always)]
    fn load_pairs<S: Simd>(simd: S, low: &[Self; 2], high: &[Self; 2]) -> f64x4<S> {
        let (low, high) = f32x4::load_array(simd, [low[0], low[1], high[0], high[1]]).widen();
        low.combine(high)
    }
}

impl Weight for f64 {
    #[inline(always)]
    fn load_pairs<S: Simd>(simd: S, low: &[Self; 2], high: &[Self; 2]) -> f64x4<S> {
        f64x2::load_array_ref(simd, low).combine(f64x2::load_array_ref(simd, high))
    }
}
