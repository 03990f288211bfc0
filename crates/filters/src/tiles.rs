//! Splits a large image into overlapping tiles, which bounds memory use. The tiles depend only on
//! the image's size, so the result does not depend on the number of threads.

use ceilnet_image::{Rect, Tile, split_into_tiles};

/// The maximum height and width of a tile, in pixels.
const MAX_TILE_SIDE: usize = 400;
/// A tile count of this or a multiple keeps 2, 4, 8 or 16 threads equally busy.
const BATCH_SIZE: usize = 16;
/// Pixels on each side of a tile that are filtered with it and then discarded.
const MARGIN: usize = 16;
/// The height and width of a sample of a large image, in pixels.
const SAMPLE_SIDE: usize = 224;

/// Covers each of `slice_count` images of `size` with tiles of nearly equal size. If there are many,
/// their number is chosen to fill the last batch.
pub(crate) fn choose_tiles(slice_count: usize, size: [usize; 2]) -> Vec<Tile> {
    let [min_rows, min_columns] = size.map(|length| length.div_ceil(MAX_TILE_SIDE));
    let min_count = slice_count * min_rows * min_columns;
    let batch_size = if 2 * min_count > BATCH_SIZE { BATCH_SIZE } else { 1 };
    let estimate_cost = |tile_size: &[usize; 2]| {
        let [rows, columns] = [0, 1].map(|axis| size[axis].div_ceil(tile_size[axis]));
        let [height, width] = [0, 1].map(|axis| size[axis].min(tile_size[axis] + 2 * MARGIN));
        (slice_count * rows * columns).div_ceil(batch_size) * height * width
    };
    let counts = (0..16).map(|index| [min_rows + index / 4, min_columns + index % 4]);
    // A multiple of 8 preserves the alignment with the CNN's coarsest scale.
    let tile_sizes = counts
        .map(|counts| [0, 1].map(|axis| size[axis].div_ceil(counts[axis]).next_multiple_of(8)));
    split_into_tiles(size, tile_sizes.min_by_key(estimate_cost).unwrap_or(size), MARGIN)
}

/// Returns the rectangles from which noise is estimated: all of a small image, or a 4 x 4 grid of
/// squares in a large one.
fn choose_sample_rects(size: [usize; 2]) -> Vec<Rect> {
    let ranges = size.map(|length| {
        // Starting at a multiple of 8 preserves the alignment with JPEG blocks.
        let start = |i: usize| (i * length / 4 + (length / 4 - SAMPLE_SIDE) / 2) / 8 * 8;
        if length <= 4 * SAMPLE_SIDE {
            std::iter::once(0..length).collect()
        } else {
            (0..4).map(|i| start(i)..start(i) + SAMPLE_SIDE).collect()
        }
    });
    Rect::combine_ranges(ranges).collect()
}

/// Returns the slices and rectangles from which the noise of a stack is estimated. They are spread
/// over its slices, and cover about as many pixels as those of one large image.
pub(crate) fn choose_samples(slice_count: usize, size: [usize; 2]) -> Vec<(usize, Rect)> {
    let rects = choose_sample_rects(size);
    let affordable_count = (4 * SAMPLE_SIDE).pow(2) / rects[0].size().iter().product::<usize>();
    let count = affordable_count.clamp(rects.len(), rects.len() * slice_count);
    let choose_sample = |index: usize| {
        ((2 * index + 1) * slice_count / (2 * count), rects[index % rects.len()].clone())
    };
    (0..count).map(choose_sample).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_of_large_image_nearly_fill_their_batches() {
        for size in [[1000, 1000], [1080, 1920], [1504, 2000], [3000, 4000]] {
            let count = choose_tiles(1, size).len();
            assert!(10 * count >= 9 * count.next_multiple_of(BATCH_SIZE), "{count} in {size:?}");
        }
    }

    #[test]
    fn small_image_is_one_tile() {
        for size in [[1, 1], [9, 400], [256, 256], [400, 400]] {
            assert_eq!(choose_tiles(1, size).len(), 1, "{size:?}");
        }
    }
}
