//! Resizing and interpolation of a plane.

use ceilnet_compute::vectorized;

use crate::Plane;

impl Plane {
    /// Downsamples each axis that is longer than `height` or `width`.
    pub fn shrink_to_fit(&self, height: usize, width: usize) -> Self {
        let [from_height, from_width] = self.size();
        self.resize(height.min(from_height), width.min(from_width))
    }

    /// Resamples to a positive `height` and `width`, by area averaging along an axis that shrinks
    /// and by linear interpolation along one that grows. NaN spreads to the pixels that it overlaps.
    pub fn resize(&self, height: usize, width: usize) -> Self {
        if [height, width] == self.size() {
            return self.clone();
        }
        self.resample_rows_and_transpose(height).resample_rows_and_transpose(width)
    }

    /// Box-filters the rows into `count` rows, and transposes the result.
    fn resample_rows_and_transpose(&self, count: usize) -> Self {
        let [height, width] = self.size();
        let (mut values, mut band) = (vec![0.0; count * width], vec![0.0; width]);
        let step = height as f32 / count as f32;
        for column in 0..count {
            // A box of at least one row interpolates linearly when upsampling.
            let (centre, radius) = ((column as f32 + 0.5) * step, step.max(1.0) / 2.0);
            let (start, end) = ((centre - radius).max(0.0), (centre + radius).min(height as f32));
            band.fill(0.0);
            for (row, row_values) in
                self.values.chunks(width).enumerate().take(end.ceil() as usize).skip(start as usize)
            {
                let weight = (end.min(row as f32 + 1.0) - start.max(row as f32)) / (end - start);
                band.iter_mut().zip(row_values).for_each(|(mean, value)| *mean += weight * value);
            }
            values[column..]
                .iter_mut()
                .step_by(count)
                .zip(&band)
                .for_each(|(to, mean)| *to = *mean);
        }
        Self { width: count, values }
    }

    /// Interpolates bilinearly at the `N` positions whose coordinates in pixels are `ys` and `xs`.
    /// Positions are clamped to the plane.
    #[inline(always)]
    pub fn interpolate_clamped<const N: usize>(&self, ys: [f32; N], xs: [f32; N]) -> [f32; N] {
        let [height, width] = self.size();
        // Only the loads are scalar. They have their own loop, so that the others vectorise.
        let (rows, downs) = split_coordinates(ys, height);
        let (columns, acrosses) = split_coordinates(xs, width);
        let mut corners = [[0.0; N]; 4];
        for i in 0..N {
            // A neighbour with no weight isn't read, since it may be NaN or outside the plane.
            let upper = rows[i] as usize * width + columns[i] as usize;
            let lower = upper + width * usize::from(downs[i] > 0.0);
            let step = usize::from(acrosses[i] > 0.0);
            (corners[0][i], corners[1][i]) = (self.values[upper], self.values[upper + step]);
            (corners[2][i], corners[3][i]) = (self.values[lower], self.values[lower + step]);
        }
        let mut values = [0.0; N];
        for i in 0..N {
            let upper = corners[0][i] + acrosses[i] * (corners[1][i] - corners[0][i]);
            let lower = corners[2][i] + acrosses[i] * (corners[3][i] - corners[2][i]);
            values[i] = upper + downs[i] * (lower - upper);
        }
        values
    }

    /// Interpolates bilinearly at the positions (y, x) `start + i * step`, into `output[i]`. The
    /// result is NaN outside the outermost pixel centres.
    pub fn interpolate_line(&self, start: [f32; 2], step: [f32; 2], output: &mut [f32]) {
        const LANES: usize = 16;
        let [height, width] = self.size().map(|length| length as f32);
        vectorized(
            #[inline(always)]
            || {
                for (first, output) in (0i32..).step_by(LANES).zip(output.chunks_mut(LANES)) {
                    let [mut ys, mut xs] = [[0.0; LANES]; 2];
                    for i in 0..LANES {
                        let index = (first + i as i32) as f32;
                        (ys[i], xs[i]) = (start[0] + index * step[0], start[1] + index * step[1]);
                    }
                    let mut values = self.interpolate_clamped(ys, xs);
                    for ((value, y), x) in values.iter_mut().zip(ys).zip(xs) {
                        let is_inside =
                            (y > -0.01) & (x > -0.01) & (y < height - 0.99) & (x < width - 0.99);
                        *value = if is_inside { *value } else { f32::NAN };
                    }
                    output.copy_from_slice(&values[..output.len()]);
                }
            },
        );
    }
}

/// Clamps `coordinates` to an axis of `length` pixels, and returns their integer and fractional parts.
#[inline(always)]
fn split_coordinates<const N: usize>(coordinates: [f32; N], length: usize) -> ([i32; N], [f32; N]) {
    let (mut indices, mut fractions, last) = ([0; N], [0.0; N], (length - 1) as f32);
    for i in 0..N {
        let coordinate = coordinates[i].max(0.0).min(last);
        indices[i] = coordinate as i32;
        fractions[i] = coordinate - indices[i] as f32;
    }
    (indices, fractions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_averages_areas() {
        let plane = Plane { width: 3, values: vec![0.0, 3.0, 6.0, 6.0, 9.0, 12.0] };
        assert_eq!(plane.resize(1, 1).values, [6.0]);
        assert_eq!(plane.shrink_to_fit(5, 2).values, [1.0, 5.0, 7.0, 11.0]);
    }

    #[test]
    fn interpolation_is_linear_between_pixel_centres() {
        let plane = Plane { width: 2, values: vec![0.0, 4.0, 8.0, 12.0] };
        let mut line = [0.0; 2];
        plane.interpolate_line([0.5, 0.25], [-0.5, 1.25], &mut line);
        assert_eq!(line[0], 5.0);
        assert!(line[1].is_nan());
        assert_eq!(plane.interpolate_clamped([0.0], [1.5]), [4.0]);
    }
}
