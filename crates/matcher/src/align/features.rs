//! Local features that are invariant to rotation, gain and offset: oriented patches on an image
//! pyramid, centred on maxima of the determinant of the Hessian or on a regular lattice.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use ceilnet_compute::{round_to_i32, vectorized};
use ceilnet_image::Plane;
use nalgebra::{Matrix2, Matrix3, Vector2};

use super::detail::blur_plane;

/// The radius of a patch, in pixels of its pyramid level.
pub(super) const PATCH_RADIUS: f32 = 9.0;
const SAMPLE_COUNT: usize = 64;
/// The Euclidean norm of a descriptor, chosen so that its entries seldom saturate an `i8`.
const DESCRIPTOR_NORM: f32 = 320.0;
/// The fraction of a patch's linear gradient that is removed. All oriented patches have one in the
/// same direction, so it distinguishes them poorly.
const GRADIENT_ATTENUATION: f32 = 0.7;

/// The sample positions (y, x) in the unit disc: four rings of approximately uniform density.
static SAMPLE_POSITIONS: LazyLock<Vec<Vector2<f32>>> = LazyLock::new(|| {
    let sample_ring = |(radius, count): (f32, u8)| {
        (0..count).map(move |i| radius * to_direction(TAU * f32::from(i) / f32::from(count)))
    };
    [(0.25, 6), (0.5, 12), (0.75, 20), (1.0, 26)].into_iter().flat_map(sample_ring).collect()
});

#[derive(Clone, Debug)]
pub(super) struct Feature {
    /// Maps the unit disc to the patch, in the image's coordinates from −½ to ½.
    pub(super) frame: Matrix3<f32>,
    descriptor: [i8; SAMPLE_COUNT],
}

impl Feature {
    /// Returns the descriptor's sign bits. Their Hamming distance predicts the correlation.
    pub(super) fn compute_signature(&self) -> u64 {
        self.descriptor.iter().fold(0, |bits, &value| bits << 1 | u64::from(value > 0))
    }

    #[inline(always)]
    pub(super) fn correlate_with(&self, other: &Self) -> f32 {
        let pairs = self.descriptor.iter().zip(&other.descriptor);
        let product: i32 = pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
        product as f32 * (DESCRIPTOR_NORM * DESCRIPTOR_NORM).recip()
    }
}

/// A smoothed level of an image pyramid. Positions in it are (y, x) in pixels.
pub(super) struct PyramidLevel(Plane);

impl PyramidLevel {
    /// Resamples `image` to `size`, its height and width, each rounded and at least 2.
    pub(super) fn new(image: &Plane, size: [f32; 2]) -> Self {
        let [height, width] = size.map(|length| (length.round() as usize).max(2));
        Self(blur_plane(&image.resize(height, width), &[1, 1]))
    }

    pub(super) fn centre(&self) -> Vector2<f32> {
        Vector2::from(self.0.size().map(|length| (length as f32 - 1.0) / 2.0))
    }

    /// Returns the local maxima of the determinant of the Hessian, with sub-pixel precision.
    pub(super) fn detect_blobs(&self) -> Vec<Vector2<f32>> {
        const SUPPRESSION_RADIUS: usize = 3;
        const MARGIN: usize = 6;
        /// The response of a blob whose contrast is about one 8-bit level.
        const MIN_RESPONSE: f32 = 1e-7;
        let ([height, width], values) = (self.0.size(), blur_plane(&self.0, &[2]).values);
        if height.min(width) <= 2 * MARGIN {
            return Vec::new();
        }
        let mut responses = vec![0.0; values.len()];
        let interior = &mut responses[width + 1..values.len() - width - 1];
        let [[nw, n, ne], [w, centre, e], [sw, s, se]] = [0, width, 2 * width]
            .map(|row| [0, 1, 2].map(|column| &values[row + column..][..interior.len()]));
        for (i, response) in interior.iter_mut().enumerate() {
            let mixed = 0.25 * (nw[i] + se[i] - ne[i] - sw[i]);
            *response =
                (n[i] + s[i] - 2.0 * centre[i]) * (w[i] + e[i] - 2.0 * centre[i]) - mixed * mixed;
        }
        let is_maximum = |pixel: usize, radius: usize| {
            (0..=2 * radius).all(|row| {
                let start = pixel + row * width - radius * (width + 1);
                responses[start..=start + 2 * radius].iter().all(|&other| other <= responses[pixel])
            })
        };
        let interpolate_peak = |pixel: usize, step: usize| {
            let [before, peak, after] = [pixel - step, pixel, pixel + step].map(|i| responses[i]);
            0.5 * (after - before) / (2.0 * peak - before - after).max(1e-12)
        };
        let mut blobs = Vec::new();
        for row in MARGIN..height - MARGIN {
            for column in MARGIN..width - MARGIN {
                let pixel = row * width + column;
                let response = responses[pixel];
                if (response > MIN_RESPONSE)
                    & (response > responses[pixel - 1])
                    & (response >= responses[pixel + 1])
                    & (response > responses[pixel - width])
                    & (response >= responses[pixel + width])
                    && is_maximum(pixel, SUPPRESSION_RADIUS)
                {
                    blobs.push(Vector2::new(
                        row as f32 + interpolate_peak(pixel, width),
                        column as f32 + interpolate_peak(pixel, 1),
                    ));
                }
            }
        }
        blobs
    }

    /// Returns the points of a centred lattice at which a patch of `shape` fits in the level.
    pub(super) fn list_lattice_points(&self, shape: Matrix2<f32>) -> Vec<Vector2<f32>> {
        const SPACING: f32 = 1.5;
        let centre = self.centre();
        let [rows, columns] = [0, 1].map(|axis| {
            let slack = centre[axis] + 1.5 - PATCH_RADIUS * shape.row(axis).norm();
            let count = (slack / SPACING).floor() as i32;
            (-count..=count).map(move |step| centre[axis] + SPACING * step as f32)
        });
        rows.flat_map(|y| columns.clone().map(move |x| Vector2::new(y, x))).collect()
    }

    /// Describes the patch at `centre`, oriented towards its intensity centroid. `shape` maps a disc
    /// to the patch's outline, and has a determinant of ±1.
    pub(super) fn describe_patch(&self, centre: Vector2<f32>, shape: Matrix2<f32>) -> Feature {
        let positions = &SAMPLE_POSITIONS[..SAMPLE_COUNT];
        let sample_patch = |axes: Matrix2<f32>| {
            let samples = vectorized(
                #[inline(always)]
                || {
                    let [mut ys, mut xs] = [[0.0; SAMPLE_COUNT]; 2];
                    for (i, p) in positions.iter().enumerate() {
                        ys[i] = centre[0] + (axes.m11 * p[0] + axes.m12 * p[1]);
                        xs[i] = centre[1] + (axes.m21 * p[0] + axes.m22 * p[1]);
                    }
                    self.0.interpolate_clamped(ys, xs)
                },
            );
            let moment: Vector2<f32> = positions.iter().zip(samples).map(|(p, v)| p * v).sum();
            (samples, moment)
        };
        let (_, moment) = sample_patch(PATCH_RADIUS * shape);
        let direction = moment.try_normalize(1e-9).unwrap_or_else(Vector2::x);
        let axes = PATCH_RADIUS * shape * to_rotation(direction);

        let (samples, moment) = sample_patch(axes);
        let mean = samples.iter().sum::<f32>() / SAMPLE_COUNT as f32;
        let gradient = moment / positions.iter().map(|p| p.x * p.x).sum::<f32>();
        let values: [f32; SAMPLE_COUNT] = std::array::from_fn(|i| {
            samples[i] - mean - GRADIENT_ATTENUATION * gradient.dot(&positions[i])
        });
        let gain = DESCRIPTOR_NORM / values.iter().map(|v| v * v).sum::<f32>().sqrt().max(1e-3);
        let descriptor = values.map(|v| round_to_i32((gain * v).into()).clamp(-127, 127) as i8);

        let mut frame = axes.to_homogeneous();
        frame.fixed_view_mut::<2, 1>(0, 2).copy_from(&(centre - self.centre()));
        let pixel_size = self.0.size().map(|length| 1.0 / length as f32);
        Feature { frame: frame.append_nonuniform_scaling(&Vector2::from(pixel_size)), descriptor }
    }
}

/// Returns the unit vector at `angle`, in radians.
pub(super) fn to_direction(angle: f32) -> Vector2<f32> {
    Vector2::new(libm::cosf(angle), libm::sinf(angle))
}

/// Returns the rotation that maps the first axis to the unit vector `direction`.
pub(super) fn to_rotation(direction: Vector2<f32>) -> Matrix2<f32> {
    Matrix2::new(direction.x, -direction.y, direction.y, direction.x)
}
