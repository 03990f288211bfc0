//! Single-channel images, and elementwise operations on them.

use ceilnet_compute::vectorized;

use crate::Rect;

/// A single-channel image in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Plane<T = f32> {
    /// The number of columns.
    pub width: usize,
    /// The pixels, whose number is a multiple of `width`.
    pub values: Vec<T>,
}

impl<T: Copy> Plane<T> {
    /// Creates a plane in which every pixel is `value`.
    pub fn from_constant([height, width]: [usize; 2], value: T) -> Self {
        Self { width, values: vec![value; height * width] }
    }

    /// Returns `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        [self.values.len() / self.width, self.width]
    }

    /// Returns row `y`.
    #[inline(always)]
    pub fn row(&self, y: usize) -> &[T] {
        &self.values[y * self.width..][..self.width]
    }

    /// Applies `convert` to each value.
    #[inline(always)]
    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> Plane<U> {
        let values = vectorized(
            #[inline(always)]
            || self.values.iter().map(|&value| convert(value)).collect(),
        );
        Plane { width: self.width, values }
    }

    /// Replaces each value by `operation(value, other)`, with the corresponding value of `other`.
    #[inline(always)]
    pub fn update_with<U: Copy>(&mut self, other: &Plane<U>, operation: impl Fn(T, U) -> T) {
        let pairs = self.values.iter_mut().zip(&other.values);
        vectorized(
            #[inline(always)]
            || pairs.for_each(|(value, &other)| *value = operation(*value, other)),
        );
    }

    /// Copies a rectangle, which must lie within the plane.
    pub fn crop(&self, rect: &Rect) -> Self {
        Self { width: rect.columns.len(), values: rect.crop(&self.values, self.width) }
    }

    /// Returns the value `dy` rows below and `dx` columns right of each pixel. Outside the plane,
    /// the edge pixels repeat.
    pub fn shift_by(&self, dy: isize, dx: isize) -> Self {
        let ([height, width], mut values) = (self.size(), Vec::with_capacity(self.values.len()));
        let padding = dx.unsigned_abs().min(width);
        for y in 0..height {
            let row = self.row(y.saturating_add_signed(dy).min(height - 1));
            if dx < 0 {
                values.extend(std::iter::repeat_n(row[0], padding));
                values.extend_from_slice(&row[..width - padding]);
            } else {
                values.extend_from_slice(&row[padding..]);
                values.extend(std::iter::repeat_n(row[width - 1], padding));
            }
        }
        Self { width, values }
    }

    /// Reduces the square within `radius` of each pixel with `reduce`, one axis at a time.
    #[inline(always)]
    pub fn pool_square(&self, radius: usize, reduce: impl Fn(T, T) -> T + Copy) -> Self {
        let pool_axis = |plane: &Self, (dy, dx): (isize, isize)| {
            let mut reduced = plane.clone();
            for step in (1..=radius as isize).flat_map(|step| [step, -step]) {
                reduced.update_with(&plane.shift_by(step * dy, step * dx), reduce);
            }
            reduced
        };
        pool_axis(&pool_axis(self, (0, 1)), (1, 0))
    }
}

impl Plane {
    /// Returns the next level of a pyramid: the mean of each 2 x 2 block.
    pub fn downsample_by_two(&self) -> Self {
        Self {
            width: self.width.div_ceil(2),
            values: crate::downsample_by_two(&self.values, self.width),
        }
    }

    /// Returns the mean of the square within `radius` of each pixel, repeating the edge pixels.
    pub fn box_blur(&self, radius: usize) -> Self {
        let inverse_area = ((2 * radius + 1).pow(2) as f32).recip();
        self.pool_square(radius, |a, b| a + b).map(|sum| sum * inverse_area)
    }

    /// Returns the mean value.
    pub fn mean(&self) -> f32 {
        let sum = vectorized(
            #[inline(always)]
            || ceilnet_compute::sum_terms(&self.values, &self.values, |x, _| x.into()),
        );
        (sum / self.values.len() as f64) as f32
    }
}
