//! The geometry of an image or a volume, and the operations that depend on it.
//!
//! An image is a volume of one slice, and "pixel" also means voxel. The values are a [`Plane`] whose
//! rows are those of all slices in order, so elementwise operations need no lattice.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;

use ceilnet_compute::{parallel_map, vectorized};
use ceilnet_grid::VolumeOffset;
use ceilnet_image::chunks::{CHUNK_LENGTH, count_rows_per_chunk};
use ceilnet_image::{Image, Plane};

/// The offsets to the neighbours that follow a pixel: four in its slice, and one in the next slice.
const NEIGHBOR_OFFSETS: [VolumeOffset; 5] =
    [(0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, -1), (1, 0, 0)];
/// The largest ratio between two axes' spacings. Beyond it, an axis is as good as uncoupled.
const MAX_ANISOTROPY: f64 = 64.0;

/// A range of slices, of rows and of columns.
pub(crate) type Cuboid = [Range<usize>; 3];

/// A regular grid of pixels. Arrays of three are in the order Z, Y, X.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lattice {
    pub(crate) shape: [usize; 3],
    /// The distance between adjacent pixels. The smallest is 1, which is the unit of all lengths.
    spacing: [f32; 3],
}

impl Lattice {
    pub(crate) fn new(shape: [usize; 3], spacing: [f64; 3]) -> Self {
        let long_axes = (0..3).filter(|&axis| shape[axis] > 1);
        let unit = long_axes.map(|axis| spacing[axis]).fold(f64::MAX, f64::min);
        Self { shape, spacing: spacing.map(|step| (step / unit).clamp(1.0, MAX_ANISOTROPY) as f32) }
    }

    pub(crate) fn from_image(image: &Image<'_>) -> Self {
        Self::new(image.volume_size(), image.voxel_spacing())
    }

    pub(crate) fn pixel_count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn spacing(&self) -> [f32; 3] {
        self.spacing
    }

    pub(crate) fn create_plane<T: Copy>(&self, value: T) -> Plane<T> {
        Plane { width: self.shape[2], values: vec![value; self.pixel_count()] }
    }

    #[inline(always)]
    pub(crate) fn to_position(self, pixel: usize) -> [usize; 3] {
        let row = pixel / self.shape[2];
        [row / self.shape[1], row % self.shape[1], pixel % self.shape[2]]
    }

    #[inline(always)]
    pub(crate) fn to_index(self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.shape[1] + y) * self.shape[2] + x
    }

    /// Returns the offsets to the neighbours that follow a pixel, and their lengths.
    pub(crate) fn list_neighbor_offsets(&self) -> Vec<(VolumeOffset, f32)> {
        let [z, y, x] = self.spacing;
        let diagonal = (y * y + x * x).sqrt();
        let offsets = NEIGHBOR_OFFSETS.into_iter().zip([x, y, diagonal, diagonal, z]);
        offsets.filter(|((dz, ..), _)| *dz < self.shape[0]).collect()
    }

    /// Returns the number of pixels along each axis that are within `radius`.
    pub(crate) fn count_steps(&self, radius: usize) -> [usize; 3] {
        from_fn(|axis| {
            ((radius as f32 / self.spacing[axis]).round() as usize).min(self.shape[axis] - 1)
        })
    }

    /// Returns the pixels that are at most `steps` from `pixel` along each axis.
    pub(crate) fn find_window(&self, pixel: usize, steps: [usize; 3]) -> Cuboid {
        self.expand(&self.to_position(pixel).map(|index| index..index + 1), steps)
    }

    /// Expands `cuboid` by `margins`, within the lattice.
    pub(crate) fn expand(&self, cuboid: &Cuboid, margins: [usize; 3]) -> Cuboid {
        from_fn(|axis| {
            let Range { start, end } = cuboid[axis];
            start.saturating_sub(margins[axis])..self.shape[axis].min(end + margins[axis])
        })
    }

    /// Iterates over the pixel indices of each row of `cuboid`.
    pub(crate) fn iter_rows(self, cuboid: Cuboid) -> impl Iterator<Item = Range<usize>> {
        let [slices, rows, Range { start, end }] = cuboid;
        slices.flat_map(move |z| {
            rows.clone().map(move |y| self.to_index([z, y, start])..self.to_index([z, y, end]))
        })
    }

    /// Returns the lattice of the pixels in `cuboid`.
    pub(crate) fn restrict_to(&self, cuboid: &Cuboid) -> Self {
        Self { shape: cuboid.each_ref().map(Range::len), spacing: self.spacing }
    }

    pub(crate) fn crop<T: Copy>(&self, plane: &Plane<T>, cuboid: &Cuboid) -> Plane<T> {
        let mut values = Vec::with_capacity(self.restrict_to(cuboid).pixel_count());
        self.iter_rows(cuboid.clone()).for_each(|row| values.extend_from_slice(&plane.values[row]));
        Plane { width: cuboid[2].len(), values }
    }

    /// Returns the value at `offset` from each pixel. Outside the lattice, the edge pixels repeat.
    pub(crate) fn shift<T: Copy>(&self, plane: &Plane<T>, [dz, dy, dx]: [isize; 3]) -> Plane<T> {
        let ([depth, height, width], mut values) =
            (self.shape, Vec::with_capacity(plane.values.len()));
        let padding = dx.unsigned_abs().min(width);
        for z in (0..depth).map(|z| z.saturating_add_signed(dz).min(depth - 1)) {
            for y in (0..height).map(|y| y.saturating_add_signed(dy).min(height - 1)) {
                let row = plane.row(z * height + y);
                if dx < 0 {
                    values.extend(std::iter::repeat_n(row[0], padding));
                    values.extend_from_slice(&row[..width - padding]);
                } else {
                    values.extend_from_slice(&row[padding..]);
                    values.extend(std::iter::repeat_n(row[width - 1], padding));
                }
            }
        }
        Plane { width, values }
    }

    /// Reduces the box within `radius` of each pixel with `reduce`, one axis at a time.
    pub(crate) fn pool<T: Copy>(
        &self,
        plane: &Plane<T>,
        radius: usize,
        reduce: impl Fn(T, T) -> T + Copy,
    ) -> Plane<T> {
        let mut pooled = plane.clone();
        for (axis, step_count) in self.count_steps(radius).into_iter().enumerate().rev() {
            if step_count == 0 {
                continue;
            }
            let source = pooled.clone();
            for step in (1..=step_count as isize).flat_map(|step| [step, -step]) {
                let offset = from_fn(|other| if other == axis { step } else { 0 });
                pooled.update_with(&self.shift(&source, offset), reduce);
            }
        }
        pooled
    }

    /// Returns the mean of the box within `radius` of each pixel, repeating the edge pixels.
    pub(crate) fn box_blur(&self, plane: &Plane, radius: usize) -> Plane {
        let count: usize = self.count_steps(radius).iter().map(|steps| 2 * steps + 1).product();
        let weight = (count as f32).recip();
        self.pool(plane, radius, |a, b| a + b).map(|sum| sum * weight)
    }

    /// Applies a three-tap filter of variance ½ along each axis. Repeated, it is a Gaussian blur.
    pub(crate) fn diffuse(&self, plane: &Plane) -> Plane {
        let mut values = Cow::from(&plane.values[..]);
        for (axis, weight) in self.iter_diffusion_weights() {
            values = self.diffuse_along_axis(&values, axis, weight).into();
        }
        Plane { width: plane.width, values: values.into_owned() }
    }

    fn diffuse_along_axis(&self, source: &[f32], axis: usize, weight: f32) -> Vec<f32> {
        let stride: usize = self.shape[axis + 1..].iter().product();
        let blend = move |before: f32, center: f32, after: f32| {
            center + weight * (before + after - 2.0 * center)
        };
        // One long loop vectorises best. It wraps around the edges, which are then redone.
        let mut target = Vec::with_capacity(source.len());
        target.resize(stride, 0.0);
        let windows = source.iter().zip(&source[stride..]).zip(&source[2 * stride..]);
        vectorized(
            #[inline(always)]
            || {
                target.extend(
                    windows.map(move |((&before, &center), &after)| blend(before, center, after)),
                )
            },
        );
        target.resize(source.len(), 0.0);
        let block_length = stride * self.shape[axis];
        for (target, source) in target.chunks_mut(block_length).zip(source.chunks(block_length)) {
            for (first, last) in (0..stride).zip(block_length - stride..) {
                target[first] = blend(source[first], source[first], source[first + stride]);
                target[last] = blend(source[last - stride], source[last], source[last]);
            }
        }
        target
    }

    /// Iterates over the axes that [`diffuse`](Self::diffuse) filters, with the weight of each
    /// neighbour along them.
    pub(crate) fn iter_diffusion_weights(self) -> impl Iterator<Item = (usize, f32)> {
        let axes = (0..3).filter(move |&axis| self.shape[axis] > 1);
        axes.map(move |axis| (axis, 0.25 / self.spacing[axis].powi(2)))
    }

    /// Returns the factor by which the next level of a pyramid shrinks each axis. Only the finest
    /// axes are halved, so the levels approach equal spacing.
    pub(crate) fn choose_factors(&self) -> [usize; 3] {
        from_fn(|axis| if self.shape[axis] > 1 && self.spacing[axis] < 1.5 { 2 } else { 1 })
    }

    /// Returns the lattice of the next level of a pyramid.
    pub(crate) fn coarsen(&self) -> Self {
        let factors = self.choose_factors();
        Self::new(
            from_fn(|axis| self.shape[axis].div_ceil(factors[axis])),
            from_fn(|axis| f64::from(self.spacing[axis]) * factors[axis] as f64),
        )
    }

    /// Returns `plane` on the [coarsened](Self::coarsen) lattice. `combine` merges two adjacent
    /// values, and must return a value that it is given twice.
    pub(crate) fn downsample<T: Copy + Default + Send + Sync>(
        &self,
        plane: &Plane<T>,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Plane<T> {
        let (factors, coarse) = (self.choose_factors(), self.coarsen());
        let (mut result, row_count) =
            (coarse.create_plane(T::default()), count_rows_per_chunk(2 * plane.width));
        parallel_map(
            result.values.chunks_mut(row_count * result.width).enumerate(),
            CHUNK_LENGTH,
            |(chunk, rows)| {
                let mut merged = vec![T::default(); plane.width];
                for (row, target) in (chunk * row_count..).zip(rows.chunks_mut(coarse.shape[2])) {
                    let position = [row / coarse.shape[1], row % coarse.shape[1]];
                    let [a, b, c, d] = [[0, 0], [0, 1], [1, 0], [1, 1]].map(|is_last| {
                        let [z, y] = from_fn(|axis| {
                            let offset = is_last[axis] * (factors[axis] - 1);
                            (position[axis] * factors[axis] + offset).min(self.shape[axis] - 1)
                        });
                        &plane.row(z * self.shape[1] + y)[..merged.len()]
                    });
                    for (x, merged) in merged.iter_mut().enumerate() {
                        *merged = combine(combine(a[x], b[x]), combine(c[x], d[x]));
                    }
                    if factors[2] == 1 {
                        target.copy_from_slice(&merged);
                        continue;
                    }
                    target[target.len() - 1] = merged[merged.len() - 1];
                    for (target, &[left, right]) in target.iter_mut().zip(merged.as_chunks().0) {
                        *target = combine(left, right);
                    }
                }
            },
        );
        result
    }

    /// Returns the pixels of the [coarsened](Self::coarsen) lattice that cover `cuboid`.
    pub(crate) fn coarsen_cuboid(&self, cuboid: &Cuboid) -> Cuboid {
        let factors = self.choose_factors();
        from_fn(|axis| cuboid[axis].start / factors[axis]..cuboid[axis].end.div_ceil(factors[axis]))
    }

    /// Returns, for each pixel of `cuboid`, the value of the `coarse` pixel that covers it.
    pub(crate) fn upsample<T: Copy>(&self, coarse: &Plane<T>, cuboid: &Cuboid) -> Plane<T> {
        let ([slices, rows, columns], factors) = (cuboid, self.choose_factors());
        let mut values = Vec::with_capacity(self.restrict_to(cuboid).pixel_count());
        let (coarse_height, shift) = (self.shape[1].div_ceil(factors[1]), factors[2].ilog2());
        for z in slices.clone() {
            for y in rows.clone() {
                let row = coarse.row(z / factors[0] * coarse_height + y / factors[1]);
                values.extend(columns.clone().map(|x| row[x >> shift]));
            }
        }
        Plane { width: columns.len(), values }
    }

    /// Returns each pixel's squared Euclidean distance over `channels` to the neighbour at each of
    /// [`list_neighbor_offsets`](Self::list_neighbor_offsets).
    pub(crate) fn compute_contrasts(&self, channels: &[Plane]) -> Vec<Plane> {
        let compute_contrast = |((dz, dy, dx), _): (VolumeOffset, f32)| {
            let mut sums = self.create_plane(0.0);
            for channel in channels {
                let mut differences = self.shift(channel, [dz as isize, dy, dx]);
                differences.update_with(channel, |neighbor, center| neighbor - center);
                sums.update_with(&differences, |sum, difference| sum + difference * difference);
            }
            sums
        };
        self.list_neighbor_offsets().into_iter().map(compute_contrast).collect()
    }

    /// Returns about `count` pixels that cover the lattice evenly, in ascending order.
    pub(crate) fn sample_pixels(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let (pixel_count, interval) = (self.pixel_count(), self.pixel_count().div_ceil(count));
        // A fixed interval could sample the same few columns in every row.
        (0..pixel_count).step_by(interval).map(move |start| {
            start + hash_pixel(start) as usize % interval.min(pixel_count - start)
        })
    }
}

/// Returns at most `count` of `pixels`, in ascending order. Unlike every nth pixel, the selection
/// hardly changes when a few pixels are added, so a small stroke has a small effect.
pub(crate) fn select_by_hash(mut pixels: Vec<usize>, count: usize) -> Vec<usize> {
    if pixels.len() > count {
        pixels.select_nth_unstable_by_key(count, |&pixel| (hash_pixel(pixel), pixel));
        pixels = pixels[..count].to_vec();
    }
    pixels.sort_unstable();
    pixels
}

/// Returns a pseudorandom number that depends only on `pixel`.
fn hash_pixel(pixel: usize) -> u32 {
    const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
    let product = (pixel as u64).wrapping_mul(MULTIPLIER);
    ((product ^ product >> 32).wrapping_mul(MULTIPLIER) >> 32) as u32
}
