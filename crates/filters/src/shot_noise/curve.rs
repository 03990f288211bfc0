//! The photon transfer curve: points of brightness and variance, and a robust line through them.

/// The relative error of a bin's variance that no number of windows removes.
const SYSTEMATIC_ERROR: f32 = 0.04;
/// The number of standard errors above a line from which a point is an outlier.
const MAX_RESIDUAL: f32 = 2.5;

/// The noise in the smooth windows of one or more bins.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) brightness: f32,
    pub(super) variance: f32,
    pub(super) corner_energy: f32,
    /// The roughness, relative to that of noise alone.
    pub(super) roughness: f32,
    pub(super) third_cumulant: f32,
    /// The number of the image's windows that are smooth.
    pub(super) window_count: usize,
    /// The number of independent windows that the measured ones are worth.
    pub(super) independent_count: f32,
}

impl Point {
    fn compute_sampling_error(&self) -> f32 {
        (3.0 * (1.0 + self.independent_count)).sqrt().recip()
    }

    /// Whether the windows are no rougher than noise. Otherwise their variance is an upper bound.
    pub(super) fn is_pure_noise(&self) -> bool {
        self.roughness < 1.15 + self.compute_sampling_error()
    }

    /// Whether enough windows show a flat spectrum.
    pub(super) fn is_white(&self) -> bool {
        let is_near_one =
            |ratio: f32| (ratio - 1.0).abs() < 0.07 + 1.5 * self.compute_sampling_error();
        self.independent_count > 10.0
            && is_near_one(self.roughness)
            && is_near_one(self.corner_energy / self.variance)
    }

    fn compute_relative_error(&self) -> f32 {
        let signal_error = (self.roughness - 1.0).clamp(0.0, 0.2);
        (self.compute_sampling_error().powi(2) + SYSTEMATIC_ERROR.powi(2) + signal_error.powi(2))
            .sqrt()
    }

    /// Returns by how many standard errors the variance exceeds `expected`, on a logarithmic scale.
    pub(super) fn compute_residual(&self, expected: f32) -> f32 {
        libm::logf(self.variance / expected.max(f32::MIN_POSITIVE)) / self.compute_relative_error()
    }

    /// Whether the point rules out noise of `variance`: edges and texture can only add to it.
    pub(super) fn is_far_below(&self, variance: f32) -> bool {
        self.compute_residual(variance / 1.25) < -3.0
    }

    /// Returns the mean of two points, weighted by their numbers of windows.
    fn merge(self, other: Self) -> Self {
        let window_count = self.window_count + other.window_count;
        let mix = |get_field: fn(&Self) -> f32| {
            get_field(&self)
                + (get_field(&other) - get_field(&self))
                    * (other.window_count as f32 / window_count as f32)
        };
        Self {
            brightness: mix(|point| point.brightness),
            variance: mix(|point| point.variance),
            corner_energy: mix(|point| point.corner_energy),
            roughness: mix(|point| point.roughness),
            third_cumulant: mix(|point| point.third_cumulant),
            window_count,
            independent_count: self.independent_count + other.independent_count,
        }
    }
}

/// Merges each point into a larger one within σ, and sorts the result by brightness. Noise alone
/// spreads a flat region over those bins, with a slope that is less than the gain.
pub(super) fn merge_points(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_by_key(|point| std::cmp::Reverse(point.window_count));
    let mut merged: Vec<Point> = Vec::new();
    for point in points {
        let is_near = |other: &&mut Point| {
            (other.brightness - point.brightness).powi(2) < other.variance.min(point.variance)
                && (0.5..2.0).contains(&(other.variance / point.variance))
        };
        match merged.iter_mut().find(is_near) {
            Some(other) => *other = other.merge(point),
            None => merged.push(point),
        }
    }
    merged.sort_by(|a, b| a.brightness.total_cmp(&b.brightness));
    merged
}

/// Fits a line to `points`, which are sorted by brightness, and returns it with the points that lie
/// on it. Edges and texture can only add variance, so only points above the line can be outliers.
pub(super) fn fit_lower_envelope(points: &[Point]) -> Option<(Vec<Point>, Line)> {
    let max_count = points.iter().map(|point| point.window_count).max()?;
    let anchor = points.iter().find(|point| 8 * point.window_count > max_count)?;
    // The anchor's error would dominate an extrapolation to darker points.
    let compute_residual = |line: &Line, point: &Point| {
        point.compute_residual(
            line.evaluate(point.brightness).max(anchor.variance.min(point.variance)),
        )
    };
    let compute_cost = |line: &Line| -> f32 {
        let compute_point_cost = |point: &Point| {
            let max_residual = if point.is_pure_noise() { MAX_RESIDUAL } else { 1.0 };
            compute_residual(line, point).min(max_residual).powi(2)
        };
        points.iter().map(compute_point_cost).sum()
    };
    let connect_to_anchor = |point: &Point| Line {
        mean: [anchor.brightness, anchor.variance],
        slope: (point.variance - anchor.variance) / (point.brightness - anchor.brightness),
        slope_error: 0.0,
    };
    let other_points = points.iter().filter(|point| point.brightness != anchor.brightness);
    let mut line = other_points
        .map(connect_to_anchor)
        .min_by(|a, b| compute_cost(a).total_cmp(&compute_cost(b)))?;
    let mut fitted = Vec::new();
    for _ in 0..2 {
        fitted = points
            .iter()
            .filter(|point| compute_residual(&line, point) < MAX_RESIDUAL)
            .copied()
            .collect();
        line = Line::fit(&fitted)?;
    }
    Some((fitted, line))
}

/// A weighted least squares line through points of brightness and variance.
pub(super) struct Line {
    /// The weighted mean of the points.
    mean: [f32; 2],
    pub(super) slope: f32,
    pub(super) slope_error: f32,
}

impl Line {
    /// Returns `None` for fewer than two points.
    pub(super) fn fit(points: &[Point]) -> Option<Self> {
        // Weights from the measured variances alone would favour the points that are too low.
        let first = Self::fit_weighted(points, |point| point.variance)?;
        Self::fit_weighted(points, |point| {
            first.evaluate(point.brightness).max(0.5 * point.variance)
        })
    }

    fn fit_weighted(points: &[Point], get_variance: impl Fn(&Point) -> f32) -> Option<Self> {
        let sum = |get_term: &dyn Fn(f64, f64) -> f64| -> f64 {
            let weigh = |point: &Point| {
                get_term(point.brightness.into(), point.variance.into())
                    / f64::from(get_variance(point) * point.compute_relative_error()).powi(2)
            };
            points.iter().map(weigh).sum()
        };
        let [mean_x, mean_y] =
            [sum(&|x, _| x), sum(&|_, y| y)].map(|total| total / sum(&|_, _| 1.0));
        let spread = sum(&|x, _| (x - mean_x).powi(2));
        (points.len() >= 2 && spread > 0.0).then(|| Self {
            mean: [mean_x as f32, mean_y as f32],
            slope: (sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread) as f32,
            slope_error: spread.sqrt().recip() as f32,
        })
    }

    /// Returns the brightness at which the variance is 0.
    pub(super) fn compute_intercept(&self) -> f32 {
        self.mean[0] - self.mean[1] / self.slope
    }

    pub(super) fn evaluate(&self, brightness: f32) -> f32 {
        self.mean[1] + self.slope * (brightness - self.mean[0])
    }
}
