//! The range, scale and ticks of a chart's axes.

/// The space beyond the data at each end of an axis, as a fraction of the data's range.
const MARGIN_FRACTION: f64 = 0.03;
/// The minimum ratio of the largest value to the smallest on a logarithmic axis.
const MIN_LOGARITHMIC_RATIO: f64 = 16.0;

/// An axis, with its range and its ticks.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The mapping from values to positions.
    pub scale: Scale,
    /// The value and the label of each tick.
    pub ticks: Vec<(f64, String)>,
    /// The ends of the axis, as logarithms if it is logarithmic.
    range: [f64; 2],
}

/// The mapping from values to positions on an [`Axis`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Distances are proportional to differences of values.
    Linear,
    /// Distances are proportional to differences of logarithms.
    Logarithmic,
    /// Values are the indices of named categories.
    Categorical,
}

impl Axis {
    /// Covers `values` with a 3% margin. The tick step is the smallest of 1, 2 or 5 times a power
    /// of ten that divides their range into fewer than `max_intervals` intervals.
    pub(super) fn fit_linear(values: impl Iterator<Item = f64>, max_intervals: f64) -> Self {
        let (low, high) = values
            .map(|value| (value, value))
            .reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
            .unwrap_or((0.0, 1.0));
        // A range near the floating-point resolution cannot hold ticks: treat it as one value.
        let high = if high - low > 1e-100 + 1e-14 * low.abs() { high } else { low };
        let span = if high > low { high - low } else { low.abs().max(1.0) };
        let power_of_ten = libm::exp10(libm::log10(span / 10.0).floor());
        let step = [1.0, 2.0, 5.0, 10.0, 20.0]
            .map(|multiplier| multiplier * power_of_ten)
            .into_iter()
            .find(|step| span / step < max_intervals)
            .unwrap_or(50.0 * power_of_ten);
        let margin = if high > low { MARGIN_FRACTION * span } else { 0.5 * span };
        let [low, high] = [low - margin, high + margin];
        let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
        let ticks = multiples.map(|multiple| create_tick(multiple as f64 * step, step)).collect();
        Self { scale: Scale::Linear, ticks, range: [low, high] }
    }

    /// Fits the axis of a study's parameter to its `values`, which are sorted and distinct.
    ///
    /// The axis is logarithmic if the values span [`MIN_LOGARITHMIC_RATIO`] and their median is
    /// nearer the middle of that axis than of a linear one. Integers get only integer ticks.
    pub(super) fn fit_parameter(values: &[f64], max_intervals: f64) -> Self {
        if let [low, .., high] = *values
            && low > 0.0
            && high / low >= MIN_LOGARITHMIC_RATIO
        {
            let [linear, logarithmic] = [|value| value, libm::log].map(|scale: fn(f64) -> f64| {
                let count = values.len();
                let median = scale(values[(count - 1) / 2]).midpoint(scale(values[count / 2]));
                ((median - scale(low)) / (scale(high) - scale(low)) - 0.5).abs()
            });
            if logarithmic + 1e-9 < linear {
                return Self::fit_logarithmic(values, max_intervals);
            }
        }
        let mut axis = Self::fit_linear(values.iter().copied(), max_intervals);
        let is_integer = |value: f64| (value - value.round()).abs() < 1e-9;
        if values.iter().all(|value| value.fract() == 0.0)
            && !axis.ticks.iter().all(|tick| is_integer(tick.0))
        {
            let integers = axis.ticks.iter().map(|tick| tick.0).filter(|&value| is_integer(value));
            axis.ticks = integers.map(|value| create_tick(value, 1.0)).collect();
        }
        axis
    }

    /// Has a tick with each of `categories` at its index.
    pub(super) fn from_categories(categories: &[String]) -> Self {
        let ticks = (0..).map(f64::from).zip(categories.iter().cloned()).collect();
        Self { scale: Scale::Categorical, ticks, range: [-0.5, categories.len() as f64 - 0.5] }
    }

    /// The ticks are the `values` if those are a short geometric sequence of integers. Otherwise
    /// they are 1, 2 and 5 times the powers of ten or, on a long axis, only some of those powers.
    fn fit_logarithmic(values: &[f64], max_intervals: f64) -> Self {
        let [low, high] = [values[0], values[values.len() - 1]].map(libm::log10);
        let margin = MARGIN_FRACTION * (high - low);
        let range = [low - margin, high + margin];
        let is_short_sequence = values.len() as f64 <= max_intervals
            && values.iter().all(|value| value.fract() == 0.0 && *value < 1e6)
            && values.array_windows().all(|[a, b, c]| a * c == b * b);
        let ticks = if is_short_sequence {
            values.iter().map(|&value| create_tick(value, 1.0)).collect()
        } else {
            let decades_per_tick = (high - low) / max_intervals;
            let multipliers: &[f64] =
                if decades_per_tick < 0.4 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            (range[0].floor() as i32..=range[1] as i32 + 1)
                .filter(|exponent| exponent % decades_per_tick.ceil() as i32 == 0)
                .map(|exponent| libm::exp10(exponent.into()))
                .flat_map(|power| multipliers.iter().map(move |m| create_tick(m * power, power)))
                .filter(|(value, _)| (range[0]..=range[1]).contains(&libm::log10(*value)))
                .collect()
        };
        Self { scale: Scale::Logarithmic, ticks, range }
    }

    /// Maps the axis's range to `0..=1`.
    pub(super) fn to_fraction(&self, value: f64) -> f64 {
        let [low, high] = self.range;
        let position = if self.scale == Scale::Logarithmic { libm::log10(value) } else { value };
        (position - low) / (high - low)
    }
}

/// Returns `value` with a label that has enough digits for the multiples of `step`.
fn create_tick(value: f64, step: f64) -> (f64, String) {
    let decimals = (-libm::log10(step) - 1e-9).ceil().max(0.0) as usize;
    if (step >= 1e6 || decimals > 5) && value != 0.0 {
        // Rounding to 15 digits hides the error of the product that gave `value`.
        let rounded: f64 = format!("{value:.14e}").parse().unwrap_or(value);
        return (value, format!("{rounded:e}"));
    }
    let decimals = if decimals > 5 { 0 } else { decimals };
    (value, format!("{value:.decimals$}"))
}
