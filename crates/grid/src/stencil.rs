//! Symmetric couplings between nearby pixels, stored once per pair as 16-bit weights with implicit
//! indices.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use ceilnet_compute::{
    Buffer, LANES, checkpoint, is_any_set, parallel_map, round_to_u16, try_parallel_map,
};
use fearless_simd::{dispatch, i16x16, i32x16, prelude::*};

use crate::Error;
use crate::layout::{Layout, PHASES};

/// Maximum distance between two coupled pixels, along each axis.
pub const MAX_RADIUS: usize = 3;

/// Maximum image width, in pixels.
pub const MAX_WIDTH: usize = 1 << 24;

/// The displacement `(rows, columns)` from a pixel to a later one in row-major order. The column
/// displacement may be negative if the row displacement is positive.
pub type Offset = (usize, isize);

/// The displacement `(slices, rows, columns)` from a voxel to a later one in ZYX order.
pub type VolumeOffset = (usize, isize, isize);

/// Returns the factors that make couplings isotropic in space, on a grid with the given `spacing`
/// along each axis. They are those of the finite-difference Laplacian, scaled to a maximum of 1.
pub fn compute_axis_weights(spacing: [f64; 3]) -> [f32; 3] {
    let min_spacing = spacing.into_iter().fold(f64::INFINITY, f64::min);
    spacing.map(|distance| (min_spacing / distance).powi(2) as f32)
}

/// Maximum size of a tile, and the granularity of its columns, in pixels.
const TILE_ROWS: usize = 32;
const TILE_COLUMNS: usize = 256;
const TILE_STEP: usize = 16;

/// The weights of a [`GridNetwork`](crate::GridNetwork).
#[derive(Clone, Debug)]
pub struct Stencil {
    pub(crate) layout: Layout,
    offsets: Vec<VolumeOffset>,
    /// Maximum row or column displacement of an offset.
    pub(crate) radius: usize,
    /// The distances in [`Layout`] rows from a pixel to its neighbours, in ascending order.
    pub(crate) row_distances: Vec<isize>,
    /// For each row and offset, the weights between the row's pixels and the pixels at that offset.
    pub(crate) weights: Buffer<i16>,
    /// The weighted degree Σⱼ wᵢⱼ of each pixel.
    pub(crate) degrees: Vec<i32>,
    /// For each phase, the index of each neighbour's weight and state, relative to the row one
    /// margin above. Sums of `u32` indices can't overflow a `usize`, which removes a check.
    pub(crate) taps: [Vec<(u32, u32)>; PHASES],
}

/// A rectangle of pixels whose weights the callback of [`Stencil::new`] sets.
#[derive(Debug)]
pub struct StencilTile<'a> {
    /// The index of the tile's slice, which is 0 in a two-dimensional image.
    pub slice: usize,
    /// The rows of the tile, within its slice.
    pub rows: Range<usize>,
    /// The image columns of the tile.
    pub columns: Range<usize>,
    layout: Layout,
    offsets: &'a [VolumeOffset],
    /// The weights, starting at the tile's first row.
    weights: &'a mut [i16],
}

impl Stencil {
    /// Builds the weights for an image of `height` x `width` pixels, each coupled to the pixels at
    /// `offsets`. `fill` sets the weights of one tile, and is called on several threads. If
    /// `needed` marks the pixels that will be free, tiles not coupled to them may be skipped, and
    /// keep zero weights.
    ///
    /// # Errors
    /// If an offset doesn't point to a later pixel within [`MAX_RADIUS`], `needed` doesn't have one
    /// flag per pixel, `width` exceeds [`MAX_WIDTH`], or the work is cancelled.
    pub fn new(
        [height, width]: [usize; 2],
        offsets: &[Offset],
        needed: Option<&[bool]>,
        fill: impl Fn(&mut StencilTile<'_>) + Sync,
    ) -> Result<Self, Error> {
        let offsets: Vec<_> =
            offsets.iter().map(|&(dy, dx)| (0, 0isize.saturating_add_unsigned(dy), dx)).collect();
        Self::new_3d([1, height, width], &offsets, needed, fill)
    }

    /// A [`Stencil::new`] for a volume of size `[depth, height, width]`, with voxels in ZYX order.
    ///
    /// # Errors
    /// As for [`Stencil::new`], or if the weights of the slices that an offset spans exceed 2³¹.
    pub fn new_3d(
        size @ [depth, height, width]: [usize; 3],
        offsets: &[VolumeOffset],
        needed: Option<&[bool]>,
        fill: impl Fn(&mut StencilTile<'_>) + Sync,
    ) -> Result<Self, Error> {
        let get_radius = |&(_, dy, dx): &VolumeOffset| dy.unsigned_abs().max(dx.unsigned_abs());
        let is_invalid = |&offset: &&VolumeOffset| {
            *offset <= (0, 0, 0) || get_radius(offset).max(offset.0) > MAX_RADIUS
        };
        if let Some(offset) = offsets.iter().find(is_invalid) {
            return Err(Error::Other(format!(
                "the offset {offset:?} must point to a later pixel in ZYX order, at most {MAX_RADIUS} slices, rows and columns away"
            )));
        }
        Error::check_setting("the width", width as f64, width <= MAX_WIDTH, "at most 16777216")?;
        needed.map_or(Ok(()), |needed| {
            Error::check_length("mask", needed.len(), depth * height * width)
        })?;
        let slice_radius = offsets.iter().map(|offset| offset.0).max().unwrap_or(0);
        let layout = Layout::new(size, slice_radius);
        let stride = offsets.len().max(1) * layout.row_length();
        let tap_span = layout.margin.saturating_mul(stride);
        let name = "the number of weights that an offset spans";
        Error::check_setting(name, tap_span as f64, tap_span < 1 << 31, "below 2^31")?;

        let mut weights = Buffer::zeros(layout.padded_rows() * stride);
        let bands = split_into_bands(layout, &mut weights, stride);
        let tiles = try_parallel_map(bands, TILE_ROWS * stride, |(slice, band, weights)| {
            let tiles = select_tiles(layout, slice..=slice + slice_radius, band.clone(), needed);
            for (rows, columns) in tiles.clone() {
                checkpoint()?;
                let weights = &mut weights[(rows.start - band.start) * stride..];
                fill(&mut StencilTile { slice, rows, columns, layout, offsets, weights });
            }
            Ok::<_, Error>(tiles)
        })?;
        let distances = offsets.iter().map(|&offset| layout.count_row_distance(offset));
        let row_distances: BTreeSet<isize> = distances.flat_map(|rows| [-rows, 0, rows]).collect();
        let mut stencil = Self {
            layout,
            offsets: offsets.to_vec(),
            radius: offsets.iter().map(get_radius).max().unwrap_or(0),
            row_distances: row_distances.into_iter().collect(),
            weights,
            degrees: Vec::new(),
            taps: std::array::from_fn(|phase| compute_taps(layout, offsets, phase as isize)),
        };
        stencil.degrees = stencil.compute_degrees(&tiles);
        Ok(stencil)
    }

    /// Returns the number of entries of `weights` per image row.
    pub(crate) fn stride(&self) -> usize {
        self.offsets.len().max(1) * self.layout.row_length()
    }

    /// Returns `(pixel, later pixel, weight)` for every nonzero weight.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (usize, usize, i16)> {
        let Layout { height, width, .. } = self.layout;
        let pairs = (0..height * width).flat_map(move |i| {
            let index = (i / width + self.layout.margin) * self.stride()
                + self.layout.column_index((i % width) as isize) as usize;
            let weights = self.weights[index..].iter().step_by(self.layout.row_length());
            self.offsets.iter().zip(weights).map(move |(&offset, &weight)| {
                let distance = self.layout.count_row_distance(offset) * width as isize + offset.2;
                (i, i.wrapping_add_signed(distance), weight)
            })
        });
        pairs.filter(|&(.., weight)| weight != 0)
    }

    fn compute_degrees(&self, tiles: &[Vec<Rectangle>]) -> Vec<i32> {
        let layout = self.layout;
        let mut degrees = vec![0; layout.padded_rows() * layout.row_length()];
        let bands =
            split_into_bands(layout, &mut degrees, layout.row_length()).into_iter().zip(tiles);
        parallel_map(bands, TILE_ROWS * self.stride() / 4, |((slice, _, degrees), tiles)| {
            dispatch!(ceilnet_compute::instruction_set(), simd => {
                for (rows, columns) in tiles {
                    let (first, count) = (columns.start / PHASES, columns.len().div_ceil(PHASES));
                    for (y, phase) in
                        rows.clone().flat_map(|y| (0..PHASES).map(move |phase| (y, phase)))
                    {
                        let start = (slice * layout.slice_height + y) * self.stride() + first;
                        let degrees = &mut degrees
                            [y % TILE_ROWS * layout.row_length() + phase * layout.phase_length + first..]
                            [..count];
                        for (part, degrees) in degrees.chunks_mut(LANES).enumerate() {
                            let (weights, mut sums) =
                                (&self.weights[start + part * LANES..], i32x16::splat(simd, 0));
                            for &(tap, _) in &self.taps[phase] {
                                let (low, high) = i16x16::from_slice(
                                    simd,
                                    &weights[tap as usize..tap as usize + LANES],
                                )
                                .widen();
                                sums += low.combine(high);
                            }
                            let sums = sums.to_array();
                            degrees.copy_from_slice(&sums[..degrees.len()]);
                        }
                    }
                }
            })
        });
        degrees
    }
}

impl StencilTile<'_> {
    /// Sets the weights for offset index `offset` in image row `row`. `weights` has one value per
    /// column of the tile, and each is rounded and clamped to ±32,767. Pairs that extend outside
    /// the image remain uncoupled.
    #[inline(always)]
    pub fn set(&mut self, offset: usize, row: usize, weights: &[f32]) {
        let (layout, (dz, dy, dx)) = (self.layout, self.offsets[offset]);
        if row.wrapping_add_signed(dy) >= layout.slice_height
            || (self.slice + dz) * layout.slice_height >= layout.height
        {
            return;
        }
        let end_column = self.columns.end.min(layout.width.saturating_sub(dx.max(0) as usize));
        let start = ((row - self.rows.start) * self.offsets.len() + offset) * layout.row_length();
        let target = &mut self.weights[start + self.columns.start / PHASES..];
        let quantize = |weight: f32| round_to_u16(weight.clamp(-32_767.0, 32_767.0)) as i16;
        layout.deinterleave_row(
            &weights[..end_column.saturating_sub(self.columns.start)],
            target,
            quantize,
        );
        for x in self.columns.start as isize..-dx {
            target[layout.column_index(x) as usize] = 0;
        }
    }
}

type Rectangle = (Range<usize>, Range<usize>);

/// Splits a padded `buffer` with `stride` entries per row into bands of at most [`TILE_ROWS`] rows.
/// Returns each with its slice and its rows in that slice.
fn split_into_bands<T>(
    layout: Layout,
    buffer: &mut [T],
    stride: usize,
) -> Vec<(usize, Range<usize>, &mut [T])> {
    let rows = &mut buffer[layout.margin * stride..][..layout.height * stride];
    let slices = rows.chunks_mut(layout.slice_height * stride).enumerate();
    let bands = slices.flat_map(|(slice, rows)| {
        let bands = (0..).step_by(TILE_ROWS).zip(rows.chunks_mut(TILE_ROWS * stride));
        bands.map(move |(top, band)| (slice, top..top + band.len() / stride, band))
    });
    bands.collect()
}

/// Returns tiles within the rows `band` of the first of `slices`. They cover the earlier end of
/// every pair with a `needed` pixel, whose later end lies in one of `slices`.
fn select_tiles(
    layout: Layout,
    slices: RangeInclusive<usize>,
    band: Range<usize>,
    needed: Option<&[bool]>,
) -> Vec<Rectangle> {
    let Layout { slice_height: height, width, .. } = layout;
    // A later pixel lies in an earlier row only if it lies in another slice.
    let rows_above = if slices.start() == slices.end() { 0 } else { MAX_RADIUS };
    let steps: Vec<Range<usize>> =
        (0..width).step_by(TILE_STEP).map(|left| left..width.min(left + TILE_STEP)).collect();
    let rows_in_use = |columns: &Range<usize>| {
        let Some(needed) = needed else { return Some(band.clone()) };
        let nearby_columns =
            columns.start.saturating_sub(MAX_RADIUS)..width.min(columns.end + MAX_RADIUS);
        let has_needed = |&y: &usize| {
            let mut rows =
                slices.clone().map(|z| z * height + y).filter(|&row| row < layout.height);
            rows.any(|row| is_any_set(&needed[row * width..][nearby_columns.clone()]))
        };
        let nearby_rows = band.start.saturating_sub(rows_above)..height.min(band.end + MAX_RADIUS);
        let mut rows = nearby_rows.filter(has_needed);
        let first = rows.next()?;
        Some(
            first.saturating_sub(MAX_RADIUS).max(band.start)
                ..band.end.min(rows.next_back().unwrap_or(first) + rows_above + 1),
        )
    };
    let mut tiles: Vec<Rectangle> = Vec::new();
    for (rows, columns) in
        steps.into_iter().filter_map(|columns| Some((rows_in_use(&columns)?, columns)))
    {
        match tiles.last_mut() {
            Some((merged_rows, merged_columns))
                if merged_columns.end == columns.start && merged_columns.len() < TILE_COLUMNS =>
            {
                *merged_rows = merged_rows.start.min(rows.start)..merged_rows.end.max(rows.end);
                merged_columns.end = columns.end;
            }
            _ => tiles.push((rows, columns)),
        }
    }
    tiles
}

fn compute_taps(layout: Layout, offsets: &[VolumeOffset], x: isize) -> Vec<(u32, u32)> {
    let row = layout.row_length() as isize;
    let both_directions = |(offset_index, &offset @ (.., dx)): (isize, &VolumeOffset)| {
        let (dy, stride) = (layout.count_row_distance(offset), offsets.len() as isize * row);
        let forward =
            (offset_index * row + layout.column_index(x), dy * row + layout.column_index(x + dx));
        [
            forward,
            (
                offset_index * row - dy * stride + layout.column_index(x - dx),
                layout.column_index(x - dx) - dy * row,
            ),
        ]
    };
    let margin = layout.margin as isize * row;
    let from_margin = |(weight, state)| {
        ((weight + margin * offsets.len() as isize) as u32, (state + margin) as u32)
    };
    (0..).zip(offsets).flat_map(both_directions).map(from_margin).collect()
}
