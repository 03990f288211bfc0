//! Rectangles, and the division of an image into overlapping tiles.

use std::ops::Range;

/// A rectangle of pixels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rect {
    /// The indices of the rows.
    pub rows: Range<usize>,
    /// The indices of the columns.
    pub columns: Range<usize>,
}

impl Rect {
    /// Iterates, in row-major order, over the rectangles that combine one of `rows` with one of
    /// `columns`.
    pub fn combine_ranges([rows, columns]: [Vec<Range<usize>>; 2]) -> impl Iterator<Item = Self> {
        rows.into_iter().flat_map(move |rows| {
            columns.clone().into_iter().map(move |columns| Self { rows: rows.clone(), columns })
        })
    }

    /// Returns `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        [self.rows.len(), self.columns.len()]
    }

    /// Iterates over the pixel indices of each row, in a row-major image with `width` columns.
    pub fn iter_row_ranges(&self, width: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let Range { start, end } = self.columns;
        self.rows.clone().map(move |y| y * width + start..y * width + end)
    }

    /// Copies the rectangle from a row-major image with `width` columns.
    pub fn crop<T: Copy>(&self, values: &[T], width: usize) -> Vec<T> {
        self.iter_row_ranges(width).map(|row| &values[row]).collect::<Vec<_>>().concat()
    }

    /// Expands the rectangle by the vertical and horizontal `margins`, within an image of `size`.
    pub fn expand_within(&self, margins: [usize; 2], size: [usize; 2]) -> Self {
        let expand_range = |range: &Range<usize>, axis: usize| {
            range.start.saturating_sub(margins[axis])..size[axis].min(range.end + margins[axis])
        };
        Self { rows: expand_range(&self.rows, 0), columns: expand_range(&self.columns, 1) }
    }
}

/// A part of an image that is processed on its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The pixels whose results are kept.
    pub inner: Rect,
    /// The pixels that are processed: `inner` and a margin of context.
    pub outer: Rect,
}

impl Tile {
    /// Returns the fraction of the pixels of `outer` that lie in `inner`.
    pub fn compute_inner_fraction(&self) -> f64 {
        let count_pixels = |rect: &Rect| (rect.rows.len() * rect.columns.len()) as f64;
        count_pixels(&self.inner) / count_pixels(&self.outer)
    }

    /// Iterates over the rows of `inner`, as pairs of pixel indices: in a crop to `outer`, and in the
    /// whole image, which has `width` columns.
    pub fn iter_row_ranges(
        &self,
        width: usize,
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>)> + use<> {
        let Self { inner, outer } = self;
        let shift = |range: &Range<usize>, origin: usize| range.start - origin..range.end - origin;
        let inner_in_crop = Rect {
            rows: shift(&inner.rows, outer.rows.start),
            columns: shift(&inner.columns, outer.columns.start),
        };
        inner_in_crop.iter_row_ranges(outer.columns.len()).zip(inner.iter_row_ranges(width))
    }
}

/// Covers an image of `size` with tiles of at most `tile_size`, in row-major order, each with a
/// `margin` on every side. They don't depend on the number of threads, so neither do results.
///
/// # Panics
/// If a side of `tile_size` is 0.
pub fn split_into_tiles(size: [usize; 2], tile_size: [usize; 2], margin: usize) -> Vec<Tile> {
    let ranges = [0, 1].map(|axis| {
        let (length, side) = (size[axis], tile_size[axis]);
        (0..length).step_by(side).map(|start| start..length.min(start + side)).collect()
    });
    Rect::combine_ranges(ranges)
        .map(|inner| Tile { outer: inner.expand_within([margin; 2], size), inner })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plane;

    #[test]
    fn inner_rows_of_cropped_tiles_reassemble_the_image() {
        let plane = Plane { width: 11, values: (0..7 * 11).collect::<Vec<u32>>() };
        let mut sums = vec![0; plane.values.len()];
        for tile in split_into_tiles(plane.size(), [3, 4], 2) {
            let crop = plane.crop(&tile.outer);
            for (source, target) in tile.iter_row_ranges(plane.width) {
                sums[target].iter_mut().zip(&crop.values[source]).for_each(|(sum, v)| *sum += v);
            }
        }
        assert_eq!(sums, plane.values);
    }
}
