//! Robust feature scaling. The estimator of scale is this project's own.

use ceilnet_array::{Array, Sample, with_values};
use ceilnet_compute::{Cancelled, parallel_map, try_parallel_map, vectorized};

use crate::{Error, Matrix};

/// The distance from the median, in units of scale, at which values are clipped.
const MAX_DEVIATIONS: f64 = 6.0;
/// The maximum absolute value of a feature. Sums of larger ones could overflow.
const MAX_MAGNITUDE: f64 = 1e100;
/// The number of known values from which a median is estimated.
const MEDIAN_SAMPLE_SIZE: usize = 255;
/// The number of samples, and of values, that a thread scans at once.
const SAMPLES_PER_TASK: usize = 512;
const VALUES_PER_TASK: usize = 1 << 16;

/// Centres each feature on its median, and divides it by its scale.
///
/// The scale is the mean absolute deviation from the median, among the values that differ from the
/// median. For a measurement this is close to the standard deviation, but it doesn't amplify a
/// feature that is nearly constant, such as a rare count. If most features have the same range, as
/// pixels do, they already share a unit, and each feature's scale is its range.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RobustScaler {
    pub(crate) medians: Vec<f64>,
    /// The reciprocal of each scale, or 0 for a constant feature.
    pub(crate) inverse_scales: Vec<f64>,
    /// The range of the training values, limited by [`MAX_DEVIATIONS`]. Inputs are clipped to it.
    pub(crate) minima: Vec<f64>,
    pub(crate) maxima: Vec<f64>,
}

impl RobustScaler {
    /// `shuffled_indices` is a random permutation of the indices of the training samples. Also
    /// returns whether most features have the same range.
    pub(crate) fn fit(
        samples: &Array<'_>,
        shuffled_indices: &[usize],
    ) -> Result<(Self, bool), Cancelled> {
        let feature_count = samples.values().len() / samples.shape()[0];
        with_values!(samples.values(), values => Self::fit_slice(values, feature_count, shuffled_indices))
    }

    fn fit_slice<T: Sample>(
        values: &[T],
        feature_count: usize,
        shuffled_indices: &[usize],
    ) -> Result<(Self, bool), Cancelled> {
        let compute_median = |values: &mut Vec<f64>| {
            let rank = values.len() / 2;
            (!values.is_empty()).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
        };
        let medians_and_caps =
            try_parallel_map(0..feature_count, 10 * MEDIAN_SAMPLE_SIZE, |feature| {
                let column = shuffled_indices
                    .iter()
                    .map(|sample| values[sample * feature_count + feature].to_f64());
                let mut known: Vec<f64> =
                    column.filter(|x| !x.is_nan()).take(MEDIAN_SAMPLE_SIZE).collect();
                let median = compute_median(&mut known).unwrap_or(0.0);
                let mut distances =
                    known.iter().map(|x| (x - median).abs()).filter(|&x| x > 0.0).collect();
                Ok::<_, Cancelled>((
                    median,
                    compute_median(&mut distances)
                        .map_or(f64::MAX, |median_deviation| MAX_DEVIATIONS * median_deviation),
                ))
            })?;
        // Each deviation is capped, so that outliers have a bounded effect on the scale.
        let (medians, caps): (Vec<f64>, Vec<f64>) = medians_and_caps.into_iter().unzip();
        let summarise = |indices: &[usize]| {
            let [mut sums, mut counts] = [(); 2].map(|()| vec![0.0; feature_count]);
            let [mut minima, mut maxima] = [(); 2].map(|()| medians.clone());
            vectorized(
                #[inline(always)]
                || {
                    for &index in indices {
                        let sample = &values[index * feature_count..][..feature_count];
                        let ranges = minima.iter_mut().zip(&mut maxima);
                        let totals = sums.iter_mut().zip(&mut counts);
                        for (((value, (median, cap)), (min, max)), (sum, count)) in
                            sample.iter().zip(medians.iter().zip(&caps)).zip(ranges).zip(totals)
                        {
                            let value =
                                if value.to_f64().is_nan() { *median } else { value.to_f64() };
                            *sum += (value - median).abs().min(*cap);
                            *count += f64::from(value != *median);
                            *min = if value < *min { value } else { *min };
                            *max = if value > *max { value } else { *max };
                        }
                    }
                },
            );
            Ok::<_, Cancelled>([sums, counts, minima, maxima])
        };
        let tasks = shuffled_indices.chunks(SAMPLES_PER_TASK);
        let mut summaries =
            try_parallel_map(tasks, 2 * SAMPLES_PER_TASK * feature_count, summarise)?;
        let [mut sums, mut counts, mut minima, mut maxima] = summaries.remove(0);
        for [other_sums, other_counts, other_minima, other_maxima] in summaries {
            for i in 0..feature_count {
                (sums[i], counts[i]) = (sums[i] + other_sums[i], counts[i] + other_counts[i]);
                (minima[i], maxima[i]) =
                    (minima[i].min(other_minima[i]), maxima[i].max(other_maxima[i]));
            }
        }
        let (mut inverse_scales, ranges) = (
            vec![0.0; feature_count],
            (0..feature_count).map(|i| maxima[i] - minima[i]).collect::<Vec<_>>(),
        );
        // Binary features are excluded: they share a range by convention, whatever they measure.
        let mut non_binary_ranges: Vec<f64> = (0..feature_count)
            .filter(|&i| sums[i] < ranges[i] * counts[i])
            .map(|i| ranges[i])
            .collect();
        non_binary_ranges.sort_by(f64::total_cmp);
        let has_common_range = non_binary_ranges.len() > 1
            && non_binary_ranges
                .chunk_by(f64::eq)
                .any(|equal_ranges| 2 * equal_ranges.len() > feature_count);
        for feature in (0..feature_count).filter(|&feature| sums[feature] > MAX_MAGNITUDE.recip()) {
            let (median, scale) = (
                medians[feature],
                if has_common_range { ranges[feature] } else { sums[feature] / counts[feature] },
            );
            inverse_scales[feature] = scale.recip();
            minima[feature] = minima[feature].max(median - MAX_DEVIATIONS * scale);
            maxima[feature] = maxima[feature].min(median + MAX_DEVIATIONS * scale);
        }
        Ok((Self { medians, inverse_scales, minima, maxima }, has_common_range))
    }

    /// Clips and scales the selected samples. Missing values stay NaN.
    pub(crate) fn transform(&self, samples: &Array<'_>, sample_indices: &[usize]) -> Matrix {
        let feature_count = self.medians.len();
        let [medians, inverse_scales, minima, maxima] =
            [&self.medians, &self.inverse_scales, &self.minima, &self.maxima]
                .map(|list| &list[..feature_count]);
        gather_samples(
            samples,
            sample_indices,
            feature_count,
            #[inline(always)]
            |feature, value| {
                let value = if value < minima[feature] { minima[feature] } else { value };
                let value = if value > maxima[feature] { maxima[feature] } else { value };
                (value - medians[feature]) * inverse_scales[feature]
            },
        )
    }

    /// Clips and scales one `value` of `feature`.
    pub(crate) fn scale(&self, feature: usize, value: f64) -> f64 {
        let clipped = value.max(self.minima[feature]).min(self.maxima[feature]);
        (clipped - self.medians[feature]) * self.inverse_scales[feature]
    }

    /// Inverts the scaling of one value of `feature`, and clips it to the training range.
    pub(crate) fn unscale(&self, feature: usize, scaled: f32) -> f64 {
        let distance = if self.inverse_scales[feature] > 0.0 {
            f64::from(scaled) / self.inverse_scales[feature]
        } else {
            0.0
        };
        (self.medians[feature] + distance).max(self.minima[feature]).min(self.maxima[feature])
    }
}

/// Returns `convert(feature_index, value)` for each value of the selected samples.
#[inline(always)]
pub(crate) fn gather_samples(
    samples: &Array<'_>,
    sample_indices: &[usize],
    feature_count: usize,
    convert: impl Fn(usize, f64) -> f64 + Sync,
) -> Matrix {
    let mut entries = vec![0.0; feature_count * sample_indices.len()];
    let columns = entries.chunks_exact_mut(feature_count).zip(sample_indices);
    with_values!(samples.values(), values => parallel_map(columns, feature_count, |(column, &sample)| {
        vectorized(#[inline(always)] || {
            let (column, values) = (&mut column[..feature_count], &values[sample * feature_count..][..feature_count]);
            for feature in 0..feature_count {
                column[feature] = convert(feature, values[feature].to_f64()) as f32;
            }
        });
    }));
    Matrix::from_vec(feature_count, sample_indices.len(), entries)
}

/// Returns the fraction of missing values in each selected sample.
pub(crate) fn compute_missing_fractions(samples: &Array<'_>, sample_indices: &[usize]) -> Vec<f32> {
    let feature_count = samples.values().len() / samples.shape()[0];
    with_values!(samples.values(), values => {
        let count = |sample: usize| values[sample * feature_count..][..feature_count].iter().filter(|x| x.to_f64().is_nan()).count();
        sample_indices.iter().map(|&sample| count(sample) as f32 / feature_count as f32).collect()
    })
}

/// Rejects values above [`MAX_MAGNITUDE`]. NaN passes.
pub(crate) fn check_finite(samples: &Array<'_>, feature_count: usize) -> Result<(), Error> {
    let is_out_of_range = |value: f64| value.abs() > MAX_MAGNITUDE;
    let index = with_values!(samples.values(), values => {
        let flags = parallel_map(values.chunks(VALUES_PER_TASK), VALUES_PER_TASK / 4, |values| {
            vectorized(#[inline(always)] || values.iter().fold(false, |any, value| any | is_out_of_range(value.to_f64())))
        });
        flags.contains(&true).then(|| values.iter().position(|value| is_out_of_range(value.to_f64()))).flatten()
    });
    index.map_or(Ok(()), |index| {
        Err(Error::ValueOutOfRange {
            sample: index / feature_count,
            feature: index % feature_count,
        })
    })
}
