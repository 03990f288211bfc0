//! The memory layout of pixels. Each row is deinterleaved into four phases, each of every fourth
//! pixel. No two pixels of a phase are coupled, so a SIMD vector of them can be updated at once.
//!
//! A volume is laid out as one tall image, slice below slice. A coupling between slices is then a
//! coupling between distant rows, and the sweep needs no third axis.

use ceilnet_compute::LANES;

use crate::{MAX_RADIUS, VolumeOffset};

pub(crate) const PHASES: usize = MAX_RADIUS + 1;
/// Number of consecutive pixels in a block, which has one SIMD vector per phase.
pub(crate) const BLOCK_WIDTH: usize = PHASES * LANES;

/// One bit per pixel of a block, ordered by phase and then by lane.
pub(crate) type PixelMask = u64;

/// Dilates `pixels` horizontally by `radius`. Returns the masks of the previous, the same and the
/// next block.
#[inline(always)]
pub(crate) fn dilate_mask(pixels: PixelMask, radius: usize) -> [PixelMask; 3] {
    const FIRST_LANES: PixelMask = 0x0001_0001_0001_0001;
    const LAST_LANES: PixelMask = FIRST_LANES << (LANES - 1);
    let [mut previous, mut current, mut next] = [0, pixels, 0];
    for step in (1..=radius).map(|step| step * LANES) {
        // A shift past the last phase wraps to the first phase of the next lane, and conversely.
        let (wrapped_right, wrapped_left) =
            (pixels >> (BLOCK_WIDTH - step), pixels << (BLOCK_WIDTH - step));
        current |= pixels << step
            | (wrapped_right & !LAST_LANES) << 1
            | pixels >> step
            | (wrapped_left & !FIRST_LANES) >> 1;
        next |= (wrapped_right & LAST_LANES) >> (LANES - 1);
        previous |= (wrapped_left & FIRST_LANES) << (LANES - 1);
    }
    [previous, current, next]
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    /// Number of rows in all slices together.
    pub(crate) height: usize,
    pub(crate) width: usize,
    /// Number of rows per slice, at least 1.
    pub(crate) slice_height: usize,
    /// Number of zero rows above and below the image, which keep every tap within the buffer.
    pub(crate) margin: usize,
    /// Number of blocks per row.
    pub(crate) block_count: usize,
    /// Number of entries per phase, including at least one of padding.
    pub(crate) phase_length: usize,
}

impl Layout {
    /// Lays out a volume whose couplings span at most `slice_radius` slices.
    pub(crate) fn new([depth, height, width]: [usize; 3], slice_radius: usize) -> Self {
        let (block_count, slice_height) = (width.div_ceil(BLOCK_WIDTH).max(1), height.max(1));
        Self {
            height: depth * height,
            width,
            slice_height,
            margin: slice_radius * slice_height + MAX_RADIUS + 1,
            block_count,
            phase_length: (block_count + 1) * LANES,
        }
    }

    /// Returns the number of rows from a pixel to the one at `offset`. It is negative only for
    /// pairs that cannot both lie in the volume.
    pub(crate) fn count_row_distance(&self, (dz, dy, _): VolumeOffset) -> isize {
        (dz * self.slice_height) as isize + dy
    }

    pub(crate) fn row_length(&self) -> usize {
        PHASES * self.phase_length
    }

    pub(crate) fn padded_rows(&self) -> usize {
        self.height + 2 * self.margin
    }

    /// Returns the index within a row of pixel column `x`, which may be slightly negative.
    pub(crate) fn column_index(&self, x: isize) -> isize {
        x.rem_euclid(PHASES as isize) * self.phase_length as isize + x.div_euclid(PHASES as isize)
    }

    /// Converts a row-major `image` to this layout, applying `convert` to each pixel.
    #[inline(always)]
    pub(crate) fn deinterleave<T: Copy, U: bytemuck::Zeroable>(
        &self,
        image: &[T],
        convert: impl Fn(T) -> U,
    ) -> Vec<U> {
        let mut buffer = bytemuck::zeroed_vec(self.padded_rows() * self.row_length());
        let rows = buffer.chunks_mut(self.row_length()).skip(self.margin);
        for (row, pixels) in rows.zip(image.chunks(self.width.max(1))) {
            self.deinterleave_row(pixels, row, &convert);
        }
        buffer
    }

    #[inline(always)]
    pub(crate) fn deinterleave_row<T: Copy, U>(
        &self,
        pixels: &[T],
        row: &mut [U],
        convert: impl Fn(T) -> U,
    ) {
        let (groups, remainder) = pixels.as_chunks::<PHASES>();
        let (a, others) = row.split_at_mut(self.phase_length);
        let (b, others) = others.split_at_mut(self.phase_length);
        let (c, d) = others.split_at_mut(self.phase_length);
        for ((((group, a), b), c), d) in groups.iter().zip(a).zip(b).zip(c).zip(d) {
            (*a, *b, *c, *d) =
                (convert(group[0]), convert(group[1]), convert(group[2]), convert(group[3]));
        }
        for (phase, &pixel) in remainder.iter().enumerate() {
            row[phase * self.phase_length + groups.len()] = convert(pixel);
        }
    }

    /// Packs the row-major `mask` into one bit mask per block of each padded row. `None` selects
    /// every pixel.
    #[inline(always)]
    pub(crate) fn pack_mask(&self, mask: Option<&[bool]>) -> Vec<PixelMask> {
        let (mut pixels, all) =
            (vec![0; self.padded_rows() * self.block_count], vec![true; self.width]);
        for (y, blocks) in
            pixels.chunks_mut(self.block_count).skip(self.margin).take(self.height).enumerate()
        {
            let flags = mask.map_or(&all[..], |mask| &mask[y * self.width..][..self.width]);
            for (pixels, flags) in blocks.iter_mut().zip(flags.chunks(BLOCK_WIDTH)) {
                let mut block = [[false; PHASES]; LANES];
                block.as_flattened_mut()[..flags.len()].copy_from_slice(flags);
                let spread = |group: &[bool; PHASES]| {
                    (0..PHASES)
                        .map(|phase| PixelMask::from(group[phase]) << (phase * LANES))
                        .sum::<PixelMask>()
                };
                *pixels = block.iter().enumerate().map(|(lane, group)| spread(group) << lane).sum();
            }
        }
        pixels
    }

    /// The inverse of [`deinterleave`](Self::deinterleave).
    #[inline(always)]
    pub(crate) fn interleave(&self, buffer: &[u16], convert: impl Fn(u16) -> u16) -> Vec<u16> {
        let mut image = vec![0; self.height * self.width];
        for (pixels, row) in image
            .chunks_mut(self.width.max(1))
            .zip(buffer.chunks(self.row_length()).skip(self.margin))
        {
            let (groups, remainder) = pixels.as_chunks_mut::<PHASES>();
            let [a, b, c, d] = std::array::from_fn(|phase| &row[phase * self.phase_length..]);
            for (pixel, phase) in remainder.iter_mut().zip([a, b, c]) {
                *pixel = convert(phase[groups.len()]);
            }
            for ((((group, &a), &b), &c), &d) in groups.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *group = [convert(a), convert(b), convert(c), convert(d)];
            }
        }
        image
    }
}
