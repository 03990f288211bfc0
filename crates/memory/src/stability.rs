//! Checks whether the stored patterns are fixed points.

use std::fmt;

use ceilnet_compute::dot;
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{Level, Settings};
use ceilnet_training::{Model, RecallInput};

use crate::error::Error;
use crate::memory::Memory;
use crate::real_patterns::is_near_pattern;
use crate::rule::Rule;

/// A report on the stability of the stored patterns. Its `Display` gives the likely cause of any
/// instability, and a rule that avoids it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stability {
    /// The indices of the patterns that aren't fixed points.
    pub unstable: Vec<usize>,
    /// The mean absolute overlap between consecutive patterns, over at most 200 pairs.
    pub correlation: f64,
    rule: Rule,
    pattern_count: usize,
    neuron_count: usize,
    level_count: f64,
    /// Whether a real pattern has a value strictly between -1 and 1.
    has_interior_pattern: bool,
    /// Whether every unstable pattern keeps its signs, and only moves towards the box's centre.
    has_weak_weights: bool,
}

impl Memory {
    /// Checks that each stored pattern is a fixed point or, for a sequence, maps to the next. Under
    /// [`Rule::Matcher`] every pattern is stable.
    ///
    /// # Errors
    /// As for [`train`](Self::train).
    pub fn check_stability(&self) -> Result<Stability, Error> {
        let (neuron_count, resolution) =
            (self.shape().neuron_count(), f64::from(self.resolution()));
        let centred = |pattern: &[Level]| {
            pattern.iter().map(|&x| 2.0 * f64::from(x) / resolution - 1.0).collect::<Vec<_>>()
        };
        let patterns: Vec<&[Level]> = self.levels.chunks(neuron_count).collect();
        let (mut unstable, rule) = (Vec::new(), self.rule());
        let (mut has_interior_pattern, mut has_weak_weights) = (false, true);
        if let Some(model) = self.model()? {
            let one_sweep = Settings { max_sweeps: 1, ..rule.schedule().into() };
            for (first, group) in (0..).step_by(256).zip(patterns.chunks(256)) {
                if self.header.has_real_patterns() {
                    let reals = self.to_real_patterns(first..first + group.len())?;
                    has_interior_pattern |= reals.iter().any(|value| value.abs() < 1.0);
                    has_weak_weights = false;
                    let indices = find_unstable_reals(model, &reals, &one_sweep)?;
                    unstable.extend(indices.into_iter().map(|index| first + index));
                    continue;
                }
                for (index, run) in (first..).zip(model.run_patterns(group, &one_sweep)?) {
                    let expected = patterns[rule.expected_pattern_index(index, 1, patterns.len())];
                    if !run.is_pattern || run.run.state != expected {
                        unstable.push(index);
                        has_weak_weights &= run.reals.is_some() && run.run.state == expected;
                    }
                }
            }
        }
        let overlap = |pair: &[&[Level]]| {
            let (a, b) = (centred(pair[0]), centred(pair[1]));
            dot(&a, &b).abs() / (dot(&a, &a) * dot(&b, &b)).sqrt().max(f64::MIN_POSITIVE)
        };
        let overlaps: Vec<f64> = patterns.windows(2).take(200).map(overlap).collect();
        Ok(Stability {
            unstable,
            correlation: overlaps.iter().sum::<f64>() / overlaps.len().max(1) as f64,
            rule: self.rule().clone(),
            pattern_count: self.pattern_count(),
            neuron_count,
            level_count: resolution + 1.0,
            has_interior_pattern,
            has_weak_weights,
        })
    }
}

/// Returns the indices of the columns of `patterns` that a run of `model` moves.
fn find_unstable_reals(
    model: &Model,
    patterns: &DMatrix<f64>,
    settings: &Settings,
) -> Result<Vec<usize>, Error> {
    let columns: Vec<&[f64]> = patterns.as_slice().chunks(patterns.nrows()).collect();
    let to_input =
        |reals: &&[f64]| RecallInput { reals: Some(reals.to_vec()), ..Default::default() };
    let runs = model.run_cues(columns.iter().map(to_input).collect(), settings)?;
    let is_stable = |index: usize| {
        runs[index].reals.as_ref().is_some_and(|state| is_near_pattern(state, 1.0, columns[index]))
    };
    Ok((0..runs.len()).filter(|&index| !is_stable(index)).collect())
}

impl fmt::Display for Stability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ref rule, pattern_count, neuron_count, correlation, level_count, .. } = *self;
        if rule.storage_rule().is_some_and(|rule| rule.sequence_step() > 0) {
            return write!(
                f,
                "{} of {pattern_count} patterns lead exactly to the next",
                pattern_count - self.unstable.len()
            );
        } else if self.unstable.is_empty() {
            return write!(f, "all {pattern_count} patterns are fixed points");
        }
        write!(
            f,
            "{} of {pattern_count} patterns aren't fixed points, so recall can't end at them: ",
            self.unstable.len()
        )?;
        if self.has_interior_pattern {
            return f.write_str(
                "a state inside the box grows until it saturates, or decays to the centre. Store corners, with values ±1, or use the modern rule",
            );
        } else if self.has_weak_weights {
            return f.write_str(
                "their fields have the right signs, but don't all saturate. Larger weights, as from a higher learning rate or more epochs, would hold them",
            );
        }
        let chance_overlap = (neuron_count as f64).sqrt().recip();
        if rule.name() != "projection" && correlation > 2.0 * chance_overlap {
            write!(
                f,
                "they are correlated (mean overlap {correlation:.2}, against {chance_overlap:.2} by chance), and the {rule} rule suffers crosstalk between such patterns"
            )?;
        } else if level_count > 2.0 && rule.is_multilevel() {
            write!(
                f,
                "the {rule} rule can't keep {level_count} levels apart for {pattern_count} patterns in {neuron_count} neurons"
            )?;
        } else {
            write!(
                f,
                "{:.3} patterns per neuron are too many for the {rule} rule to hold exactly",
                pattern_count as f64 / neuron_count as f64
            )?;
        }
        let projection_fits = rule.name() != "projection" && pattern_count < neuron_count;
        write!(
            f,
            ". The {} rule would hold them all",
            if projection_fits { "projection or modern" } else { "modern" }
        )
    }
}
