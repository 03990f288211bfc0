//! Describes the final state of a recall for a student.

use anyhow::Result;
use ceilnet_dynamics::Network;
use ceilnet_memory::{Frame, Level, Memory, Outcome, RecallResult, Verdict};

/// The minimum absolute overlap at which a state is described by a pattern. Above the critical
/// temperature, the mean overlap of 100 neurons stays below this.
const MIN_OVERLAP: f64 = 0.35;
/// A state is a mixture if its overlap with a second pattern, less what the correlation of the two
/// patterns explains, is at least this fraction of its largest overlap in every frame. A state that
/// only moves from one pattern to another has the mean overlaps of a mixture too.
const MIXTURE_RATIO: f64 = 0.6;
/// The minimum absolute overlap at which a fluctuating state is near a pattern whatever its other
/// overlaps are. A mixture of three has an overlap of 0.5, and a mixture of two at most 0.71.
const CLOSE_OVERLAP: f64 = 0.75;

pub(super) struct RecallDescription {
    /// [`Verdict::name`], or `near` for a state that fluctuates around a stored pattern.
    pub(super) verdict: &'static str,
    pub(super) summary: String,
    /// Sentences that define the terms of `summary`.
    pub(super) explanation: Vec<String>,
}

/// The stored pattern that has the largest absolute overlap with a state.
struct NearestPattern {
    /// The pattern's name, or that of its negative.
    name: String,
    is_negative: bool,
    /// The absolute overlap.
    overlap: f64,
    /// The name of another pattern with the same overlap.
    tied_name: Option<String>,
    is_mixture: bool,
}

/// Describes `result`, whose trajectory is `frames`. `is_stochastic` is whether the temperature was
/// positive.
pub(super) fn describe_recall(
    memory: &Memory,
    result: &RecallResult,
    frames: &[Frame],
    is_stochastic: bool,
) -> Result<RecallDescription> {
    // One sample of a fluctuating state is noisy. A sequence memory has no stationary mean.
    let is_sequence = memory.rule().storage_rule().is_some_and(|rule| rule.sequence_step() > 0);
    let is_averaged = is_stochastic && !is_sequence;
    let first_index = if is_averaged { frames.len() / 2 } else { frames.len() - 1 };
    let nearest = find_nearest_pattern(memory, &frames[first_index..]);
    let mut description = if is_stochastic {
        describe_fluctuating_state(&nearest)
    } else {
        describe_final_state(memory, result, &nearest)
    };
    if is_averaged {
        description.explanation.push("The overlap is the mean over the run's second half.".into());
    }
    if !is_stochastic && let Some(network) = memory.network()? {
        let state = memory.to_network_states(&result.levels)?.remove(0);
        if let tie_count @ 1.. = find_tied_neurons(network, &state).len() {
            description.explanation.push(format!(
                "Neurons at a tie: {tie_count}. The field of such a neuron equals a threshold, so it keeps its state."
            ));
        }
    }
    Ok(description)
}

/// Returns the neurons whose field in `state` equals one of their thresholds, up to rounding error.
pub(super) fn find_tied_neurons(network: &Network, state: &[Level]) -> Vec<usize> {
    let (coupling, thresholds) = (network.coupling(), network.activation());
    let fields = coupling.compute_fields(&state.iter().map(|&x| x.into()).collect::<Vec<_>>());
    let is_tied = |&neuron: &usize| {
        let tolerance = coupling.rounding(neuron) * f64::from(network.resolution());
        thresholds.find_step(neuron, fields[neuron]).is_near_bound(fields[neuron], tolerance)
    };
    (0..state.len()).filter(is_tied).collect()
}

fn describe_fluctuating_state(nearest: &NearestPattern) -> RecallDescription {
    let NearestPattern { name, overlap, .. } = nearest;
    let (verdict, summary, explanation) = if *overlap < MIN_OVERLAP {
        (
            "spurious",
            format!("No pattern is retrieved (nearest: {name}, overlap {overlap:.2})"),
            "The state has melted, or never reached a pattern's basin: every overlap is small.",
        )
    } else if nearest.is_mixture {
        (
            "spurious",
            format!("A spurious mixture (nearest: {name}, overlap {overlap:.2})"),
            "The state fluctuates around a blend of several patterns, which was never stored.",
        )
    } else {
        (
            if nearest.is_negative { "inverse" } else { "near" },
            format!("Near {name}, overlap {overlap:.2}"),
            "At a positive temperature neurons keep changing. An overlap of 1 is an exact copy, and 0 is chance.",
        )
    };
    RecallDescription { verdict, summary, explanation: vec![explanation.into()] }
}

fn describe_final_state(
    memory: &Memory,
    result: &RecallResult,
    nearest: &NearestPattern,
) -> RecallDescription {
    let NearestPattern { name, overlap, .. } = nearest;
    let mut explanation = Vec::new();
    let mut summary = match result.verdict {
        Verdict::Stored(index) => format!("Recalled {}", memory.pattern_name(index)),
        Verdict::Inverse(index) => {
            explanation.push("Every neuron is inverted. A rule that treats black and white alike stores each pattern's negative too.".into());
            format!("The negative of {}", memory.pattern_name(index))
        }
        Verdict::NoMatch => {
            explanation.push("No stored pattern explains the cue clearly better than the others and than chance, so the cue is unchanged.".into());
            "No match".into()
        }
        Verdict::Spurious => {
            explanation.push(
                "A spurious state is one that was never stored, such as a blend of patterns or an inexact copy of one."
                    .into(),
            );
            // An overlap that rounds to 1 would read as an exact copy.
            format!("Spurious (nearest: {name}, overlap {:.2})", overlap.min(0.99))
        }
    };
    if let (Verdict::NoMatch | Verdict::Spurious, Some(other)) =
        (result.verdict, &nearest.tied_name)
    {
        explanation.push(format!("There is a tie: the state is equally near {name} and {other}."));
    }
    match result.outcome {
        Outcome::FixedPoint => {}
        Outcome::Cycle { period } => summary += &format!(", in a cycle of period {period}"),
        Outcome::Limit => summary += ", not converged at the sweep limit",
    }
    RecallDescription { verdict: result.verdict.name(), summary, explanation }
}

/// Compares the patterns by their mean overlap with `frames`.
fn find_nearest_pattern(memory: &Memory, frames: &[Frame]) -> NearestPattern {
    let indices: Vec<usize> = (0..memory.pattern_count()).collect();
    let frame_overlaps: Vec<Vec<f64>> =
        frames.iter().map(|frame| memory.compute_overlaps(frame, &indices)).collect();
    let compute_mean = |&index: &usize| {
        frame_overlaps.iter().map(|overlaps| overlaps[index]).sum::<f64>() / frames.len() as f64
    };
    let overlaps: Vec<f64> = indices.iter().map(compute_mean).collect();
    let get_magnitude = |index: usize| overlaps[index].abs();
    let nearest_index = indices.iter().fold(0, |best, &index| {
        if get_magnitude(index) > get_magnitude(best) { index } else { best }
    });
    let format_name = |index: usize| {
        let prefix = if overlaps[index] < 0.0 { "the negative of " } else { "" };
        format!("{prefix}{}", memory.pattern_name(index))
    };
    let overlap = get_magnitude(nearest_index);
    let levels = memory.pattern_levels(nearest_index).to_vec();
    let pattern = Frame { sweep: None, changes: 0, levels, reals: None, energy: None };
    let correlations = memory.compute_overlaps(&pattern, &indices);
    let is_second_component = |&index: &usize| {
        frame_overlaps.iter().all(|overlaps| {
            let residual = overlaps[index] - overlaps[nearest_index] * correlations[index];
            residual.abs() >= MIXTURE_RATIO * overlap
        })
    };
    let is_tied = |&&index: &&usize| index != nearest_index && get_magnitude(index) == overlap;
    NearestPattern {
        name: format_name(nearest_index),
        is_negative: overlaps[nearest_index] < 0.0,
        overlap,
        tied_name: indices.iter().find(is_tied).copied().map(format_name),
        is_mixture: overlap < CLOSE_OVERLAP && indices.iter().any(is_second_component),
    }
}
