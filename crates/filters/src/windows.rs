//! Estimates noise variance from the DCT coefficients of the flattest 4 x 4 windows of a plane.
//!
//! Windows are selected by their low-frequency energy and measured by their high-frequency energy,
//! so the selection does not bias the estimate. Noise has the same variance in all windows and
//! texture does not, so the spread of the measurements gives a confidence. That test is this
//! project's.

use ceilnet_compute::vectorized;

/// The side of a window. Windows start at row and column 1, so that they straddle JPEG blocks.
const SIDE: usize = 4;
/// The minimum number of windows for a meaningful spread.
pub(crate) const MIN_WINDOW_COUNT: usize = 40;

/// The orders u + v of the DCT coefficients in the low, the high and the corner energy.
const BANDS: [[f32; 2 * SIDE - 1]; 3] = [
    [0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0],
    [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0],
];

/// The statistics of one window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Window {
    pub(crate) brightness: f32,
    /// The mean square of the 5 lowest-frequency DCT coefficients, without the DC coefficient.
    pub(crate) low_energy: f32,
    /// The mean square of the 10 highest-frequency DCT coefficients.
    pub(crate) high_energy: f32,
    /// The mean square of the 3 highest-frequency DCT coefficients.
    pub(crate) corner_energy: f32,
    /// The fraction of values at a clipping level.
    pub(crate) clipped: f32,
}

/// The windows of a plane, and the means of its overlapping blocks of 2 x 2 windows.
#[derive(Clone, Default)]
pub(crate) struct Windows {
    pub(crate) small: Vec<Window>,
    pub(crate) blocks: Vec<Window>,
}

/// The noise variance that a set of windows indicates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct VarianceEstimate {
    pub(crate) variance: f32,
    /// From 1 if the windows' energies vary no more than noise explains, to 0 if they vary as
    /// texture does.
    pub(crate) confidence: f32,
    /// The high energy over the corner energy, which is 1 for white noise.
    pub(crate) tilt: f32,
}

impl Windows {
    /// Adds the windows of `planes`, except those in or beside a constant region: a border or a
    /// saturated highlight carries no information about the noise elsewhere. Windows that contain
    /// NaN are omitted too, and so are the frequencies of each axis that `has_stripes`.
    pub(crate) fn add_planes(
        &mut self,
        planes: &[Vec<f32>],
        [brightness, clipped]: [&[f32]; 2],
        width: usize,
        has_stripes: [bool; 2],
    ) {
        let weights = BANDS.map(|band| {
            distribute_weights(band, has_stripes)
                .map(|row| row.map(|weight| weight / planes.len() as f32))
        });
        let (rows, columns) =
            ((brightness.len() / width).saturating_sub(1) / SIDE, (width - 1) / SIDE);
        let mut all_windows = vec![Window::default(); rows * columns];
        for (row, windows) in all_windows.chunks_mut(columns.max(1)).enumerate() {
            let window_rows = |plane| slice_window_rows(plane, width, 1 + SIDE * row);
            vectorized(
                #[inline(always)]
                || {
                    planes
                        .iter()
                        .for_each(|plane| add_energies(windows, window_rows(plane), &weights));
                    windows
                        .iter_mut()
                        .zip(iter_window_means(window_rows(brightness)))
                        .for_each(|(window, mean)| window.brightness = mean);
                    windows
                        .iter_mut()
                        .zip(iter_window_means(window_rows(clipped)))
                        .for_each(|(window, mean)| window.clipped = mean);
                },
            );
        }
        let corners = || (1..rows).flat_map(|y| (1..columns).map(move |x| (y, x)));
        let block = |(y, x): (usize, usize)| {
            [0, 1, columns, columns + 1].map(|offset| y * columns + x - offset)
        };
        let mut is_retained =
            all_windows.iter().map(|window| window.brightness.is_finite()).collect::<Vec<_>>();
        for (y, x) in
            corners().filter(|&corner| block(corner).iter().all(|&i| all_windows[i].is_constant()))
        {
            for row in is_retained.chunks_mut(columns).take(y + 2).skip(y.saturating_sub(2)) {
                row[x.saturating_sub(2)..columns.min(x + 2)].fill(false);
            }
        }
        self.small.extend(
            all_windows
                .iter()
                .zip(&is_retained)
                .filter(|(_, is_retained)| **is_retained)
                .map(|(window, _)| window),
        );
        self.blocks.extend(
            corners().map(block).filter(|block| block.iter().all(|&i| is_retained[i])).map(
                |block| {
                    let mean = |field: fn(&Window) -> f32| {
                        block.iter().map(|&i| field(&all_windows[i])).sum::<f32>() / 4.0
                    };
                    Window {
                        brightness: mean(|w| w.brightness),
                        low_energy: mean(|w| w.low_energy),
                        high_energy: mean(|w| w.high_energy),
                        corner_energy: mean(|w| w.corner_energy),
                        clipped: mean(|w| w.clipped),
                    }
                },
            ),
        );
    }
}

impl Window {
    /// Corrects the energies for clipping, and divides them by `scale`.
    pub(crate) fn correct_for_clipping(&self, scale: f32) -> Self {
        let factor = compute_clipping_factor(self.clipped) / scale;
        Self {
            low_energy: factor * self.low_energy,
            high_energy: factor * self.high_energy,
            corner_energy: factor * self.corner_energy,
            ..*self
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.low_energy + self.high_energy == 0.0
    }
}

impl VarianceEstimate {
    /// Estimates the variance from the flattest 1/`divisor` of `windows`, which are single windows
    /// unless `are_blocks`. Each energy is divided by `scale`.
    pub(crate) fn from_windows(
        windows: &[Window],
        are_blocks: bool,
        divisor: usize,
        scale: f32,
    ) -> Self {
        let max_clipped = if are_blocks { 0.65 } else { 0.8 };
        let mut flattest: Vec<Window> = windows
            .iter()
            .filter(|window| window.clipped < max_clipped)
            .map(|window| window.correct_for_clipping(scale))
            .collect();
        let count = (flattest.len() / divisor)
            .max(if are_blocks { 2 } else { 3 } * MIN_WINDOW_COUNT)
            .min(flattest.len());
        if count < MIN_WINDOW_COUNT {
            return Self::default();
        }
        flattest.select_nth_unstable_by(count - 1, |a, b| a.low_energy.total_cmp(&b.low_energy));
        let mut energies: Vec<f32> =
            flattest[..count].iter().map(|window| window.high_energy).collect();
        energies.sort_unstable_by(f32::total_cmp);
        let [low, median, high] =
            [1, 2, 3].map(|quartile| energies[quartile * count / 4].max(f32::MIN_POSITIVE));
        // For χ² with 40 or 10 degrees of freedom: the median over the mean, and the logarithm of
        // the ratio of the quartiles plus a tenth. The finest textures add 0.6 to the latter, in
        // quadrature.
        let (median_ratio, expected_spread) =
            if are_blocks { (0.983, 0.33) } else { (0.934, 0.68) };
        let excess = (libm::logf(high / low).powi(2) - expected_spread * expected_spread).max(0.0);
        let sum =
            |get_energy: fn(&Window) -> f32| flattest[..count].iter().map(get_energy).sum::<f32>();
        Self {
            tilt: sum(|window| window.high_energy) / sum(|window| window.corner_energy),
            variance: median / median_ratio,
            confidence: (1.0 - excess / 0.36).max(0.0),
        }
    }
}

/// Returns the factor that restores the variance of Gaussian noise of which the fraction p =
/// `clipped` was clipped. That leaves about (1 - p)^1.6 of the variance.
pub(crate) fn compute_clipping_factor(clipped: f32) -> f32 {
    let unclipped_fraction = 1.0 - clipped.min(0.55);
    (unclipped_fraction * (0.4 + 0.6 * unclipped_fraction)).recip()
}

/// Returns weights that sum to 1 for a window's coefficients `[u][v]`, in proportion to
/// `by_order[u + v]`. Row stripes exclude the horizontal order u = 0, and column stripes v = 0.
pub(crate) fn distribute_weights(
    by_order: [f32; 2 * SIDE - 1],
    has_stripes: [bool; 2],
) -> [[f32; SIDE]; SIDE] {
    let get_weight = |u: usize, v: usize| {
        if (has_stripes[0] && u == 0) || (has_stripes[1] && v == 0) { 0.0 } else { by_order[u + v] }
    };
    let weights: [[f32; SIDE]; SIDE] =
        std::array::from_fn(|u| std::array::from_fn(|v| get_weight(u, v)));
    let sum = weights.as_flattened().iter().sum::<f32>().max(f32::MIN_POSITIVE);
    weights.map(|row| row.map(|weight| weight / sum))
}

/// Returns the quantile at `fraction`, which is below 1, of `values`, or `f32::MAX` if there are none.
pub(crate) fn find_quantile(values: impl Iterator<Item = f32>, fraction: f32) -> f32 {
    let mut values: Vec<f32> = values.collect();
    let rank = (fraction * values.len() as f32) as usize;
    values.push(f32::MAX);
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}

/// Returns the rows of the windows whose first row is `top`.
fn slice_window_rows(plane: &[f32], width: usize, top: usize) -> [&[[f32; SIDE]]; SIDE] {
    std::array::from_fn(|y| plane[(top + y) * width + 1..][..width - 1].as_chunks().0)
}

#[inline(always)]
fn iter_window_means(lines: [&[[f32; SIDE]]; SIDE]) -> impl Iterator<Item = f32> {
    (0..lines[0].len()).map(move |x| {
        let [a, b, c, d] = lines.map(|line| line[x]);
        (0..SIDE).map(|i| (a[i] + b[i]) + (c[i] + d[i])).sum::<f32>() / 16.0
    })
}

#[inline(always)]
fn add_energies(
    windows: &mut [Window],
    lines: [&[[f32; SIDE]]; SIDE],
    [low, high, corner]: &[[[f32; SIDE]; SIDE]; 3],
) {
    for (x, window) in windows.iter_mut().enumerate() {
        let [a, b, c, d] = lines.map(|line| compute_dct(line[x]));
        for u in 0..SIDE {
            for (v, coefficient) in compute_dct([a[u], b[u], c[u], d[u]]).into_iter().enumerate() {
                let square = coefficient * coefficient;
                match u + v {
                    0 => {}
                    1 | 2 => window.low_energy += square * low[u][v],
                    _ => window.high_energy += square * high[u][v],
                }
                if u + v > 4 {
                    window.corner_energy += square * corner[u][v];
                }
            }
        }
    }
}

/// The orthonormal 4-point DCT-II. Equal values give AC coefficients of exactly zero.
#[inline(always)]
fn compute_dct([a, b, c, d]: [f32; SIDE]) -> [f32; SIDE] {
    let (outer, inner, [large, small]) = (a - d, b - c, [0.653_281_5, 0.270_598_05]);
    [
        0.5 * ((a + d) + (b + c)),
        large * outer + small * inner,
        0.5 * ((a + d) - (b + c)),
        small * outer - large * inner,
    ]
}
