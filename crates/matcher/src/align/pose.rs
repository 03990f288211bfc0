//! An affine warp from a pattern's frame into an image, refined by the inverse compositional
//! Lucas-Kanade algorithm with a gain and an offset.
//!
//! Reference: S. Baker and I. Matthews, "Lucas-Kanade 20 Years On: A Unifying Framework",
//! International Journal of Computer Vision 56(3), 2004.

use ceilnet_image::Plane;
use nalgebra::{Matrix3, SMatrix, SVector, Vector2, Vector3};

use super::detail::{correlate_detail, extract_detail};
use crate::grid::Grid;
use crate::planes::{dot_planes, map_planes, multiply_planes};

/// The error, in pixels, that is typical of a refined pose.
const POSE_PRECISION: f32 = 0.15;

/// Acts on homogeneous coordinates (y, x, 1), where y and x span −½ to ½ in both frames.
#[derive(Clone, Copy)]
pub(crate) struct Pose(pub(super) Matrix3<f32>);

impl Pose {
    /// Returns the scaling by `stretch`, along y and x, that fixes the top left corner.
    pub(super) fn from_stretch([y, x]: [f32; 2]) -> Self {
        Self(Matrix3::new(y, 0.0, 0.5 * (y - 1.0), 0.0, x, 0.5 * (x - 1.0), 0.0, 0.0, 1.0))
    }

    /// Returns the translation by `shift` pixels of `grid`, along y and x.
    pub(super) fn from_shift([y, x]: [isize; 2], grid: Grid) -> Self {
        let offset = Vector2::new(y as f32 / grid.height as f32, x as f32 / grid.width as f32);
        Self(Matrix3::new_translation(&offset))
    }

    /// Returns the square root of the pattern's area in the image, relative to the image's area.
    pub(super) fn compute_magnification(self) -> f32 {
        self.0.determinant().abs().sqrt()
    }

    /// Returns the height and width at which the image has `oversampling` pixels, along each axis,
    /// for each pixel of a pattern's `grid`.
    pub(super) fn compute_matching_size(self, grid: Grid, oversampling: f32) -> [usize; 2] {
        [0, 1].map(|axis| {
            let [y, x] =
                [self.0[(axis, 0)] / grid.height as f32, self.0[(axis, 1)] / grid.width as f32];
            ((oversampling / (y * y + x * x).sqrt()).round() as usize).max(1)
        })
    }

    /// Samples `image` at each pixel of a pattern's `grid`. Pixels outside `image` are NaN.
    pub(super) fn warp_image(self, image: &Plane, grid: Grid) -> Vec<f32> {
        sample_image(image, self.to_pixel_transform(grid, Grid::from_plane(image)), grid)
    }

    /// As [`warp_image`](Self::warp_image), but a pose within its precision of a whole-pixel shift,
    /// quarter turn or reflection is rounded to it, so that the values are copied exactly.
    pub(super) fn warp_image_snapped(self, image: &Plane, grid: Grid) -> Vec<f32> {
        let transform = self.to_pixel_transform(grid, Grid::from_plane(image));
        let centre = Vector3::new(grid.height as f32 - 1.0, grid.width as f32 - 1.0, 2.0) / 2.0;
        let mut rounded = transform.map(f32::round);
        let offset = ((transform - rounded) * centre).map(f32::round);
        rounded.set_column(2, &(rounded.column(2) + offset));
        let error = transform - rounded;
        let max_slope_error = (error.abs() * centre - error.column(2).abs()).amax();
        let is_integral = (error * centre).amax().max(0.5 * max_slope_error) < POSE_PRECISION;
        sample_image(image, if is_integral { rounded } else { transform }, grid)
    }

    /// Returns the map from the pixel indices of `pattern_grid` to those of `image_grid`.
    fn to_pixel_transform(self, pattern_grid: Grid, image_grid: Grid) -> Matrix3<f32> {
        let [[h, w], [height, width]] =
            [pattern_grid, image_grid].map(|grid| [grid.height as f32, grid.width as f32]);
        let [y, x] = [height, width].map(|length| (length - 1.0) / 2.0);
        Matrix3::new(height, 0.0, y, 0.0, width, x, 0.0, 0.0, 1.0)
            * self.0
            * Matrix3::new(1.0 / h, 0.0, 0.5 / h - 0.5, 0.0, 1.0 / w, 0.5 / w - 0.5, 0.0, 0.0, 1.0)
    }

    /// Aligns `image` with `pattern` by Gauss-Newton steps. Returns the result of
    /// [`correlate_detail`], or 0 if a step fails.
    pub(super) fn refine_alignment(&mut self, pattern: &Plane, image: &Plane) -> f64 {
        let (grid, template) = (Grid::from_plane(pattern), &pattern.values[..]);
        let (ys, xs): (Vec<f32>, Vec<f32>) = pixel_centres(grid).map(|[y, x]| (y, x)).unzip();
        let gradients = [(grid.width, grid.height, false), (1, grid.width, true)].map(
            |(step, length, is_horizontal)| {
                let differences = grid.compute_differences(template, step, is_horizontal);
                map_planes(
                    [template, &differences, &differences[step..]],
                    move |[_, before, after]| 0.5 * length as f32 * (before + after),
                )
            },
        );
        // Model: image = gain × slightly warped pattern + offset.
        let ones = vec![1.0; template.len()];
        let columns: [Vec<f32>; 8] = std::array::from_fn(|i| match i {
            0..6 => multiply_planes(&gradients[i / 3], [&ys, &xs, &ones][i % 3]),
            6 => template.to_vec(),
            _ => ones.clone(),
        });
        for _ in 0..8 {
            let warped = self.warp_image(image, grid);
            let mask_invisible = |plane: &Vec<f32>| {
                map_planes(
                    [plane, &warped],
                    |[value, warped]| if warped.is_nan() { 0.0 } else { value },
                )
            };
            let (jacobian, warped) =
                (columns.each_ref().map(mask_invisible), mask_invisible(&warped));
            let hessian = SMatrix::<f64, 8, 8>::from_fn(|i, j| {
                if i < j {
                    0.0
                } else {
                    dot_planes(&jacobian[i], &jacobian[j]) + 1e-6 * f64::from(i == j)
                }
            });
            let Some(factor) = hessian.cholesky() else { return 0.0 };
            let solution =
                factor.solve(&SVector::from_fn(|i, _| dot_planes(&jacobian[i], &warped)));
            let gain = solution[6];
            let step = Matrix3::from_fn(|row, column| {
                if row < 2 { (solution[3 * row + column] / gain) as f32 } else { 0.0 }
            });
            let Some(inverse_step) = (Matrix3::identity() + step)
                .try_inverse()
                .filter(|_| gain > 0.0 && step.amax() < 0.5)
            else {
                return 0.0;
            };
            self.0 *= inverse_step;
            if step.amax() * (grid.width as f32) < 0.03 {
                break;
            }
        }
        let warped = grid.to_plane(self.warp_image(image, grid));
        correlate_detail(&extract_detail(pattern), &extract_detail(&warped))
    }
}

/// Samples `image` at the positions to which `transform` maps the pixel indices of `grid`.
fn sample_image(image: &Plane, transform: Matrix3<f32>, grid: Grid) -> Vec<f32> {
    let starts = (0..grid.height).map(|row| transform * Vector3::new(row as f32, 0.0, 1.0));
    let step = [transform[(0, 1)], transform[(1, 1)]];
    let mut values = vec![0.0; grid.pixel_count()];
    for (row, start) in values.chunks_mut(grid.width).zip(starts) {
        image.interpolate_line([start[0], start[1]], step, row);
    }
    values
}

fn pixel_centres(grid: Grid) -> impl Iterator<Item = [f32; 2]> {
    let centres =
        |count: usize| (0..count).map(move |index| (index as f32 + 0.5) / count as f32 - 0.5);
    centres(grid.height).flat_map(move |y| centres(grid.width).map(move |x| [y, x]))
}
