//! The image layout of a pattern, and operations on its planes.

use ceilnet_compute::vectorized;
use ceilnet_image::Plane;

use crate::planes::map_planes;

/// The layout of a pattern's values: row-major pixels. A vector is a grayscale image with one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The number of rows.
    pub height: usize,
    /// The number of pixels in a row.
    pub width: usize,
    /// Whether a pixel has interleaved red, green and blue channels instead of a single value.
    pub colour: bool,
}

impl Grid {
    /// Returns the number of values in a pattern: height × width × channels.
    pub fn value_count(self) -> usize {
        self.pixel_count() * self.channel_count()
    }

    pub(crate) fn from_plane(plane: &Plane) -> Self {
        let [height, width] = plane.size();
        Self { height, width, colour: false }
    }

    /// Wraps `values`, which has one entry per pixel.
    pub(crate) fn to_plane(self, values: Vec<f32>) -> Plane {
        Plane { width: self.width, values }
    }

    pub(crate) fn pixel_count(self) -> usize {
        self.height * self.width
    }

    pub(crate) fn channel_count(self) -> usize {
        if self.colour { 3 } else { 1 }
    }

    /// Returns the index offsets to the left and upper neighbours, for each axis longer than 1.
    pub(crate) fn neighbour_offsets(self) -> impl Iterator<Item = usize> + Clone {
        [(1, self.width), (self.width, self.height)]
            .into_iter()
            .filter(|step| step.1 > 1)
            .map(|step| step.0)
    }

    /// Applies `f` to each pixel's red, green and blue values. A gray value stands for all three.
    #[inline(always)]
    pub(crate) fn map_pixels(self, levels: &[u16], f: impl Fn([f32; 3]) -> f32 + Copy) -> Vec<f32> {
        match self.colour {
            true => map_planes([levels.as_chunks().0], move |[pixel]| f(pixel.map(f32::from))),
            false => map_planes([levels], move |[level]| f([level.into(); 3])),
        }
    }

    pub(crate) fn to_luma(self, levels: &[u16], scale: f32) -> Vec<f32> {
        self.map_pixels(levels, move |pixel| compute_luma(pixel.map(|level| scale * level)))
    }

    /// Applies `tone_curve` to each value, and returns the luma Y and, for colour, B − Y and R − Y.
    #[inline(always)]
    pub(crate) fn to_luma_chroma(
        self,
        levels: &[u16],
        tone_curve: impl Fn(f32) -> f32 + Copy,
    ) -> Vec<Vec<f32>> {
        let mut values = map_planes([levels], |[level]| f32::from(level));
        vectorized(
            #[inline(always)]
            || values.iter_mut().for_each(|value| *value = tone_curve(*value)),
        );
        if !self.colour {
            return vec![values];
        }
        let pixels: &[[f32; 3]] = values.as_chunks().0;
        vec![
            map_planes([pixels], move |[pixel]| compute_luma(pixel)),
            map_planes([pixels], move |[pixel]| pixel[2] - compute_luma(pixel)),
            map_planes([pixels], move |[pixel]| pixel[0] - compute_luma(pixel)),
        ]
    }

    /// Returns the backward differences `plane[i] - plane[i - step]`. The result is `step` longer
    /// than `plane`. It is zero at both ends and, if `is_horizontal`, across the ends of rows.
    pub(crate) fn compute_differences(
        self,
        plane: &[f32],
        step: usize,
        is_horizontal: bool,
    ) -> Vec<f32> {
        let (mut differences, skipped) = (vec![0.0; plane.len() + step], step.min(plane.len()));
        let pairs = differences[skipped..].iter_mut().zip(plane[skipped..].iter().zip(plane));
        vectorized(
            #[inline(always)]
            || pairs.for_each(|(difference, (to, from))| *difference = to - from),
        );
        for column in 0..if is_horizontal { step.min(self.width) } else { 0 } {
            differences[column..]
                .iter_mut()
                .step_by(self.width)
                .for_each(|difference| *difference = 0.0);
        }
        differences
    }

    /// Convolves both axes with the binomial kernel [¼, ½, ¼], dilated by `radius`.
    pub(crate) fn blur_plane(self, plane: &[f32], radius: usize) -> Vec<f32> {
        let smooth = |plane: &[f32], step: usize, is_horizontal: bool| {
            let differences = self.compute_differences(plane, step, is_horizontal);
            map_planes(
                [plane, &differences, &differences[step..]],
                move |[value, before, after]| value + 0.25 * (after - before),
            )
        };
        smooth(&smooth(plane, radius, true), radius * self.width, false)
    }

    /// Applies `f` to each value of the high-pass component of `plane`, in the same pass.
    #[inline(always)]
    pub(crate) fn map_detail(self, plane: &[f32], f: impl Fn(f32) -> f32 + Copy) -> Vec<f32> {
        map_planes([plane, &self.blur_plane(plane, 1)], move |[value, blurred]| f(value - blurred))
    }
}

/// Returns the BT.601 luma, which JPEG and grayscale conversion preserve. Equal channels give
/// exactly their value.
#[inline(always)]
fn compute_luma([red, green, blue]: [f32; 3]) -> f32 {
    green + 0.299 * (red - green) + 0.114 * (blue - green)
}

/// A tiling of a grid into equal cells. Cells at the right and bottom edges may be smaller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cells {
    pub(crate) height: usize,
    pub(crate) width: usize,
    grid_width: usize,
}

impl Cells {
    /// Uses squares of `side` pixels, or strips of the same area if the grid is too narrow.
    pub(crate) fn new(grid: Grid, side: usize) -> Self {
        let height = side.max((side * side).div_ceil(grid.width)).min(grid.height);
        Self { height, width: (side * side / height).clamp(1, grid.width), grid_width: grid.width }
    }

    /// Returns the first row and column of `cell`.
    pub(crate) fn cell_origin(self, cell: usize) -> [usize; 2] {
        let columns = self.grid_width.div_ceil(self.width);
        [cell / columns * self.height, cell % columns * self.width]
    }

    /// Returns the sum of `plane` over each cell.
    pub(crate) fn sum_cells(self, plane: &[f32]) -> Vec<f32> {
        let (mut sums, mut band) = (
            Vec::with_capacity(plane.len() / self.width / self.height),
            vec![0.0; self.grid_width],
        );
        vectorized(
            #[inline(always)]
            || {
                for rows in plane.chunks(self.height * self.grid_width) {
                    band.fill(0.0);
                    for row in rows.chunks(self.grid_width) {
                        band.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                    }
                    // A constant width lets the loop vectorise.
                    let remainder = match self.width {
                        1 => append_sums::<1>(&mut sums, &band),
                        2 => append_sums::<2>(&mut sums, &band),
                        4 => append_sums::<4>(&mut sums, &band),
                        _ => &band,
                    };
                    sums.extend(remainder.chunks(self.width).map(|cell| cell.iter().sum::<f32>()));
                }
            },
        );
        sums
    }
}

/// Appends the sum of each `WIDTH` consecutive `values` to `sums`, and returns the remainder.
#[inline(always)]
fn append_sums<'a, const WIDTH: usize>(sums: &mut Vec<f32>, values: &'a [f32]) -> &'a [f32] {
    let (cells, remainder) = values.as_chunks::<WIDTH>();
    sums.extend(cells.iter().map(|cell| cell.iter().sum::<f32>()));
    remainder
}
