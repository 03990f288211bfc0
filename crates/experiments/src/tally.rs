//! Sufficient statistics of trials, and estimates with 95% confidence intervals.
//!
//! Trials that share a network are correlated, so each group of trials counts as one observation
//! (cluster sampling). The interval is this crate's own beta approximation to Gaffke's (2005) bound
//! for the mean of a bounded variable. For independent Bernoulli trials it equals the exact
//! binomial interval of Clopper and Pearson (1934, Biometrika 26, 404-413); see
//! <https://rdrr.io/cran/PropCIs/man/exactci.html>.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use special::Beta;

use crate::Row;
use crate::table::ESTIMATE_SUFFIXES;

/// The 0.975 quantile of the standard normal distribution.
const Z_975: f64 = 1.959_963_984_540_054;

/// An accumulator of named measurements and histograms, for some trials of one cell.
///
/// Tallies can be serialized, so that tasks can run in other processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    measures: AssociationList<Moments>,
    histograms: AssociationList<BTreeMap<usize, u64>>,
    samples: AssociationList<Sample>,
}

/// A tally has so few entries that a linear search is faster than a map.
type AssociationList<T> = Vec<(String, T)>;

/// The sums of `[1, y, n, y², yn, n²]` over independent groups of trials, where `y` is the sum of
/// a group's values and `n` their number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Moments([f64; 6]);

/// One trial's value of a measure whose range is not known in advance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Observation {
    /// An outcome whose proportion is estimated.
    Boolean(bool),
    /// A finite number whose mean is estimated.
    Number(f64),
    /// The measure is undefined in this trial, which its estimate excludes.
    Missing,
}

/// The statistics of independent [`Observation`]s. Unlike [`Moments`], it holds deviations from the
/// mean, which stay accurate however large the mean is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sample {
    count: f64,
    mean: f64,
    squared_deviation_sum: f64,
    range: [f64; 2],
    has_numbers: bool,
}

impl Tally {
    /// Records the `values` of `measure` from one group of trials. They may be correlated with each
    /// other, but must be independent of those of every other call.
    pub fn add(&mut self, measure: &str, values: impl IntoIterator<Item = impl Into<f64>>) {
        let (y, n) =
            values.into_iter().fold((0.0, 0.0), |(y, n), value| (y + value.into(), n + 1.0));
        if n > 0.0 {
            get_or_insert(&mut self.measures, measure).add(&Moments([
                1.0,
                y,
                n,
                y * y,
                y * n,
                n * n,
            ]));
        }
    }

    /// Increments the count of `value` in the histogram called `histogram`.
    pub fn add_to_histogram(&mut self, histogram: &str, value: usize) {
        *get_or_insert(&mut self.histograms, histogram).entry(value).or_default() += 1;
    }

    /// Records one trial's `observation` of `measure`, for [`report_samples`](Self::report_samples).
    /// It must be independent of every other.
    pub(crate) fn add_observation(&mut self, measure: &str, observation: Observation) {
        let sample = get_or_insert(&mut self.samples, measure);
        let (mean, has_numbers) = match observation {
            Observation::Boolean(value) => (value.into(), false),
            Observation::Number(value) => (value, true),
            Observation::Missing => return,
        };
        let range = [mean; 2];
        sample.add(&Sample { count: 1.0, mean, squared_deviation_sum: 0.0, range, has_numbers });
    }

    pub(crate) fn merge_from(&mut self, other: &Self) {
        for (name, sample) in &other.samples {
            get_or_insert(&mut self.samples, name).add(sample);
        }
        for (name, moments) in &other.measures {
            get_or_insert(&mut self.measures, name).add(moments);
        }
        for (name, counts) in &other.histograms {
            let totals = get_or_insert(&mut self.histograms, name);
            counts.iter().for_each(|(&value, count)| *totals.entry(value).or_default() += count);
        }
    }

    /// Returns the mean of `measure` over all trials, or `None` if it has no value.
    pub fn compute_mean(&self, measure: &str) -> Option<f64> {
        find_entry(&self.measures, measure).map(|moments| moments.mean_and_variance().0)
    }

    /// Like [`report_mean`](Self::report_mean), for a `measure` whose values are 0 or 1. For
    /// independent trials, the interval is the Clopper-Pearson interval.
    pub fn report_proportion(&self, measure: &str, row: &mut Row) {
        self.report_mean(measure, [0.0, 1.0], row);
    }

    /// Appends to `row` the mean of `measure` and its 95% confidence interval, as the columns
    /// `{measure}`, `{measure}_low` and `{measure}_high`. They are null if it has no value.
    ///
    /// `range` holds the least and the greatest value that the measure can take.
    pub fn report_mean(&self, measure: &str, range: [f64; 2], row: &mut Row) {
        let moments = find_entry(&self.measures, measure);
        insert_estimate(measure, moments.map(|moments| moments.estimate_mean(range)), row);
    }

    /// Like [`report_mean`](Self::report_mean), for a count from 0 to `max_count`.
    ///
    /// A `max_count` far above the observed counts would make the interval uninformative, so the
    /// range is capped at 4 × (mean + standard deviation) + 2.
    pub fn report_count(&self, measure: &str, max_count: f64, row: &mut Row) {
        let moments = find_entry(&self.measures, measure);
        insert_estimate(measure, moments.map(|moments| moments.estimate_count(max_count)), row);
    }

    /// Appends to `row` the estimate of each measure of [`add_observation`](Self::add_observation).
    pub(crate) fn report_samples(&self, row: &mut Row) {
        for (measure, sample) in &self.samples {
            let round = if sample.has_numbers { round_to_significant } else { round_estimate };
            insert_columns(measure, sample.estimate_mean().map(|values| values.map(round)), row);
        }
    }

    /// Appends to `row` the column `histogram`, as `value=count` pairs such as `1=254 2=746`.
    pub fn report_histogram(&self, histogram: &str, row: &mut Row) {
        let counts = find_entry(&self.histograms, histogram).into_iter().flatten();
        let pairs: Vec<String> = counts.map(|(value, count)| format!("{value}={count}")).collect();
        row.insert(histogram.into(), pairs.join(" ").into());
    }
}

/// Returns `[mean, lower bound, upper bound]` of a column that [`Tally::report_histogram`] wrote,
/// as [`Tally::report_count`] would, or `None` if `histogram` is empty.
pub(crate) fn estimate_histogram_mean(histogram: &str, max_value: f64) -> Option<[f64; 3]> {
    let mut moments = Moments::default();
    for pair in histogram.split(' ') {
        let (value, count) = pair.split_once('=')?;
        let (y, n): (f64, f64) = (value.parse().ok()?, count.parse().ok()?);
        moments.add(&Moments([n, n * y, n, n * y * y, n * y, n]));
    }
    Some(moments.estimate_count(max_value))
}

impl Sample {
    /// Merges `other` into this sample, by the pairwise update of the mean and the variance.
    fn add(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let difference = other.mean - self.mean;
            let weight = other.count / (self.count + other.count);
            self.squared_deviation_sum +=
                other.squared_deviation_sum + difference * difference * self.count * weight;
            self.count += other.count;
            self.mean += difference * weight;
            self.range = [self.range[0].min(other.range[0]), self.range[1].max(other.range[1])];
            self.has_numbers |= other.has_numbers;
        }
    }

    /// Returns `[mean, lower bound, upper bound]`. The bounds of a single number are NaN.
    ///
    /// Numbers have no known range, so it is taken to be the mean ± 2t standard deviations, where t
    /// is the 0.975 quantile of Student's distribution, or the observed range if that is wider.
    fn estimate_mean(&self) -> Option<[f64; 3]> {
        let Self { count: n, mean, range: [min, max], .. } = *self;
        if n == 0.0 {
            return None;
        } else if !self.has_numbers {
            let y = (mean * n).round();
            return Some(Moments([n, y, n, y, y, n]).estimate_mean([0.0, 1.0]));
        } else if n == 1.0 {
            return Some([mean, f64::NAN, f64::NAN]);
        }
        let deviation = (self.squared_deviation_sum / (n - 1.0)).sqrt();
        if deviation == 0.0 {
            return Some([mean; 3]);
        }
        let radius = 2.0 * compute_student_quantile(n - 1.0);
        let range =
            [((min - mean) / deviation).min(-radius), ((max - mean) / deviation).max(radius)];
        let standardized = Moments([n, 0.0, n, n, 0.0, n]).estimate_mean(range);
        Some(standardized.map(|value| mean + deviation * value))
    }
}

/// Returns the 0.975 quantile of Student's t distribution with `degrees_of_freedom`.
fn compute_student_quantile(degrees_of_freedom: f64) -> f64 {
    // Beyond 1,000 degrees of freedom the quantile changes by 0.1%, and the series is slow.
    let shape = degrees_of_freedom.min(1000.0) / 2.0;
    (2.0 * shape * (1.0 / 0.05.inv_inc_beta(shape, 0.5, shape.ln_beta(0.5)) - 1.0)).sqrt()
}

impl Moments {
    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, term)| *sum += term);
    }

    /// Returns the mean per trial, and the variance of the group means.
    fn mean_and_variance(&self) -> (f64, f64) {
        let [group_count, y, n, yy, yn, nn] = self.0;
        let mean = y / n;
        (mean, (yy - 2.0 * mean * yn + mean * mean * nn).max(0.0) * group_count / (n * n))
    }

    /// See [`Tally::report_count`].
    fn estimate_count(&self, max_count: f64) -> [f64; 3] {
        let (mean, variance) = self.mean_and_variance();
        self.estimate_mean([0.0, max_count.min(4.0 * (mean + variance.sqrt()) + 2.0)])
    }

    /// Returns `[mean, lower bound, upper bound]` for a measure in the range `[min, max]`.
    ///
    /// Each of Gaffke's bounds adds one observation at its end of the range, which accounts for
    /// rare outcomes that no trial produced, and takes a quantile of the observations' mean under
    /// uniform Dirichlet weights. Replacing the observations by a two-point distribution with the
    /// same mean and variance, and one point at that end, makes this a beta quantile.
    fn estimate_mean(&self, [min, max]: [f64; 2]) -> [f64; 3] {
        let ([_, _, n, _, _, nn], (mean, variance)) = (self.0, self.mean_and_variance());
        let effective_group_count = n * n / nn;
        let span = (max - min).max(f64::MIN_POSITIVE);
        // The lower bound for the measure rescaled to [0, 1].
        let compute_lower_bound = |unit_mean: f64| {
            if unit_mean < 1e-12 {
                return 0.0;
            }
            let second_moment = variance / span / span + unit_mean * unit_mean;
            let nonzero_count =
                effective_group_count * (unit_mean * unit_mean / second_moment).min(1.0);
            let zero_count = effective_group_count + 1.0 - nonzero_count;
            second_moment / unit_mean * compute_lower_beta_quantile(nonzero_count, zero_count)
        };
        let unit_mean = ((mean - min) / span).clamp(0.0, 1.0);
        let lower_bound = min + span * compute_lower_bound(unit_mean);
        let upper_bound = max - span * compute_lower_bound(1.0 - unit_mean);
        [mean, lower_bound, upper_bound]
    }
}

/// Returns the 0.025 quantile of the beta distribution with shape parameters `a` and `b`.
fn compute_lower_beta_quantile(a: f64, b: f64) -> f64 {
    if a + b < 2000.0 {
        return 0.025.inv_inc_beta(a, b, a.ln_beta(b));
    }
    // For large shapes the exact series is slow and Paulson's approximation is accurate: the scaled
    // odds follow an F distribution, whose cube root is nearly a ratio of normal variables.
    let z = Z_975;
    let [u, v] = [a, b].map(|shape| 1.0 / (9.0 * shape));
    let deviation = (u * (1.0 - v) * (1.0 - v) + v * (1.0 - u) * (1.0 - u) - z * z * u * v).sqrt();
    let cube_root = ((1.0 - u) * (1.0 - v) - z * deviation) / ((1.0 - v) * (1.0 - v) - z * z * v);
    let odds = cube_root.max(0.0).powi(3) * a / b;
    odds / (1.0 + odds)
}

/// Rounds `value` to six decimals, which exceeds the statistical precision of any study.
pub(crate) fn round_estimate(value: f64) -> f64 {
    // Adding zero turns -0.0 into 0.0.
    (value * 1e6).round() / 1e6 + 0.0
}

/// Rounds a `value` of any scale to 13 significant digits, which hides the rounding of its sums.
fn round_to_significant(value: f64) -> f64 {
    format!("{value:.12e}").parse().unwrap_or(value)
}

fn insert_estimate(measure: &str, estimate: Option<[f64; 3]>, row: &mut Row) {
    insert_columns(measure, estimate.map(|values| values.map(round_estimate)), row);
}

/// Inserts `estimate` and its bounds without rounding. A NaN becomes null.
fn insert_columns(measure: &str, estimate: Option<[f64; 3]>, row: &mut Row) {
    for (index, suffix) in ESTIMATE_SUFFIXES.into_iter().enumerate() {
        row.insert(format!("{measure}{suffix}"), estimate.map(|values| values[index]).into());
    }
}

fn find_entry<'a, T>(list: &'a AssociationList<T>, name: &str) -> Option<&'a T> {
    list.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

fn get_or_insert<'a, T: Default>(list: &'a mut AssociationList<T>, name: &str) -> &'a mut T {
    let index = list.iter().position(|(key, _)| key == name).unwrap_or_else(|| {
        list.push((name.into(), T::default()));
        list.len() - 1
    });
    &mut list[index].1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_interval(groups: impl Iterator<Item = Vec<bool>>) -> [f64; 2] {
        let (mut tally, mut row) = (Tally::default(), Row::new());
        groups.for_each(|group| tally.add("p", group));
        tally.report_proportion("p", &mut row);
        ["p_low", "p_high"].map(|column| row[column].as_f64().unwrap())
    }

    fn estimate_proportion(success_count: f64, trial_count: f64) -> [f64; 3] {
        let (y, n) = (success_count, trial_count);
        Moments([n, y, n, y, y, n]).estimate_mean([0.0, 1.0])
    }

    #[test]
    fn independent_trials_give_clopper_pearson_interval() {
        assert_eq!(compute_interval((0..100).map(|i| vec![i < 20])), [0.126656, 0.291843]);
        assert_eq!(compute_interval((0..10).map(|_| vec![true])), [0.691503, 1.0]);
        assert_eq!(compute_interval((0..1).map(|_| vec![false])), [0.0, 0.975]);
    }

    #[test]
    fn student_quantile_matches_tabulated_values() {
        for (degrees_of_freedom, expected) in [(1.0, 12.706), (4.0, 2.776), (1e9, 1.962)] {
            assert!((compute_student_quantile(degrees_of_freedom) - expected).abs() < 1e-3);
        }
    }

    #[test]
    fn histogram_mean_equals_mean_of_its_values() {
        let (mut tally, mut row) = (Tally::default(), Row::new());
        for value in [1, 2, 2, 7] {
            tally.add("mean", [value as f64]);
            tally.add_to_histogram("histogram", value);
        }
        tally.report_histogram("histogram", &mut row);
        let estimate = estimate_histogram_mean(row["histogram"].as_str().unwrap(), 99.0);
        assert_eq!(estimate, Some(tally.measures[0].1.estimate_count(99.0)));
        assert_eq!(estimate_histogram_mean("", 99.0), None);
    }

    #[test]
    fn perfectly_correlated_trials_count_as_one_observation() {
        assert_eq!(compute_interval((0..100).map(|i| vec![i < 20; 10])), [0.126656, 0.291843]);
    }

    #[test]
    fn large_sample_approximation_matches_exact_beta_quantile() {
        for success_count in [600.0f64, 2997.0] {
            let (a, b) = (success_count, 3001.0 - success_count);
            let expected = 0.025.inv_inc_beta(a, b, a.ln_beta(b));
            let [_, low, _] = estimate_proportion(success_count, 3000.0);
            assert!((low - expected).abs() < 1e-5, "got {low}, expected {expected}");
        }
    }

    #[test]
    fn interval_of_a_billion_trials_is_narrow_and_contains_the_mean() {
        for success_count in [0.0, 3.0, 5e8, 1e9 - 3.0, 1e9] {
            let [mean, low, high] = estimate_proportion(success_count, 1e9);
            assert!(
                low <= mean && mean <= high && high - low < 1e-4,
                "{success_count} successes: [{low}, {high}]"
            );
        }
    }
}
