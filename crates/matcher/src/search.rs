//! Searches for the candidate and the corruption model with the highest log-odds.
//!
//! Sketches produce a shortlist, and a corruption model re-ranks it on the full patterns.

use std::cell::LazyCell;
use std::iter::{once, once_with};

use ceilnet_compute::{Cancelled, checkpoint, compute_fingerprint};

use crate::dense_corruption::{DenseCorruptionModel, Distortion};
use crate::evidence::{Candidate, CandidateEvidence, CorruptionModel, PairwiseLogOdds};
use crate::index::Metric;
use crate::near_duplicates::are_near_duplicates;
use crate::occlusion::Occlusion;
use crate::planes::{multiply_planes, sum_plane};
use crate::query::Query;
use crate::sparse_corruption::{SparseCorruptionModel, count_matches_and_near_misses};

/// A kind of corruption, and the way to shortlist candidates under it.
#[derive(Clone, Copy)]
struct Hypothesis {
    /// The distortion of a dense corruption, or `None` for a sparse corruption.
    distortion: Option<Distortion>,
    metric: Metric,
    shortlist_length: usize,
}

impl Hypothesis {
    const fn new(distortion: Option<Distortion>, metric: Metric, shortlist_length: usize) -> Self {
        Self { distortion, metric, shortlist_length }
    }
}

/// In order of increasing cost. Blur favours the smoothest patterns, so it needs a longer shortlist.
const HYPOTHESES: [Hypothesis; 5] = [
    Hypothesis::new(None, Metric::ExactMatch, 8),
    Hypothesis::new(Some(Distortion::NoiseOnly), Metric::TruncatedL1, 8),
    Hypothesis::new(Some(Distortion::BlurAndTone), Metric::Correlation, 16),
    Hypothesis::new(Some(Distortion::Blur), Metric::TruncatedL1, 16),
    Hypothesis::new(Some(Distortion::Paste), Metric::TruncatedL1, 8),
];
/// Log-odds for a candidate above which no further hypothesis is tried: about 8,000 to 1.
const EARLY_ACCEPT_LOG_ODDS: f64 = 9.0;
/// Log-odds against a candidate above which further competitors would barely change its confidence.
const EARLY_REJECT_LOG_ODDS: f64 = 5.0;
/// The maximum number of times that a competitor may replace the candidate.
const MAX_REPLACEMENTS: usize = 3;

/// Returns the evidence for the pattern of which the cue is most likely a corrupted copy.
pub(crate) fn compute_evidence(query: &Query<'_>) -> Result<CandidateEvidence, Cancelled> {
    let hash = query.is_fully_known.then(|| compute_fingerprint(query.cue) as u64);
    let exact_match =
        hash.and_then(|hash| query.index.hashes.iter().position(|&stored| stored == hash));
    match exact_match.filter(|&pattern| query.get_pattern(pattern) == query.cue) {
        Some(candidate) => Ok(CandidateEvidence::new(candidate, f64::MIN, [])),
        None => try_fast_match(query)?.map_or_else(|| find_best_candidate(query), Ok),
    }
}

/// Returns the `count` best candidates. The nearest patterns follow those in `evidence`.
pub(crate) fn complete_ranking(
    query: &Query<'_>,
    mut evidence: CandidateEvidence,
    count: usize,
) -> Vec<Candidate> {
    if evidence.competitors.len() + 1 < count {
        for other in query.build_shortlist(Metric::TruncatedL1, &query.weights, count) {
            evidence.raise_competitor_to(other, f64::MIN);
        }
    }
    evidence.into_ranking().into_iter().take(count.max(1)).collect()
}

/// The fast path for lightly corrupted copies. If one pattern has a large margin on a fifth of the
/// sketch entries, the others can't reveal a close competitor, so two competitors are enough.
fn try_fast_match(query: &Query<'_>) -> Result<Option<CandidateEvidence>, Cancelled> {
    for &hypothesis in HYPOTHESES[..2].iter().rev() {
        let scores = query.score_sketches(hypothesis.metric, 5, &query.weights);
        let mut shortlist = query.index.select_top_k(&scores, 3);
        let min_ratio = if hypothesis.distortion.is_none() { 3.0 } else { 1.1 };
        let has_margin = shortlist
            .get(1)
            .is_none_or(|&second| scores[shortlist[0]] > min_ratio * scores[second]);
        if has_margin && build_applicability_test(query, shortlist[0])(hypothesis.distortion) {
            let evidence = score_candidate(query, hypothesis, None, &mut shortlist)?;
            if evidence.log_odds() > EARLY_ACCEPT_LOG_ODDS {
                return Ok(Some(evidence));
            }
        }
    }
    Ok(None)
}

/// Returns a test of whether the cue's errors against `nearest_pattern` are consistent with a
/// distortion.
fn build_applicability_test(
    query: &Query<'_>,
    nearest_pattern: usize,
) -> impl Fn(Option<Distortion>) -> bool {
    let [matches, near_misses] =
        count_matches_and_near_misses(query, query.get_pattern(nearest_pattern));
    let has_intermediate_levels =
        query.cue.iter().any(|&level| level != 0 && level != query.index.max_level);
    move |distortion| match distortion {
        None => matches >= 3.0 * near_misses,
        Some(distortion) => {
            (distortion == Distortion::Paste || matches <= 8.0 * near_misses + 8.0)
                && has_intermediate_levels
        }
    }
}

/// Tries each hypothesis on the entire cue, and then without a flat region that may be an occlusion.
fn find_best_candidate(query: &Query<'_>) -> Result<CandidateEvidence, Cancelled> {
    let flat_region = LazyCell::new(|| {
        let errors = query.index.compute_expected_squared_errors(&query.planes[0]);
        Occlusion::detect_flat_region(
            query.grid,
            &query.planes[0],
            &multiply_planes(&errors, &query.weights),
        )
    });
    let mut shortlist = Vec::new();
    let mut trials = Vec::<(CandidateEvidence, Hypothesis, Option<&Occlusion>)>::new();
    for occlusion in once(None).chain(once_with(|| flat_region.as_ref()).filter(Option::is_some)) {
        let weights = query.weights_excluding(occlusion);
        let nearest_pattern = query.build_shortlist(Metric::ExactMatch, &weights, 1)[0];
        let is_applicable = build_applicability_test(query, nearest_pattern);
        for hypothesis @ Hypothesis { distortion, metric, shortlist_length } in HYPOTHESES {
            if !is_applicable(distortion)
                || (distortion == Some(Distortion::Paste) && occlusion.is_some())
            {
                continue;
            }
            // Excluding pixels can't make a hypothesis that already fits the cue more decisive.
            if trials.iter().any(|(evidence, other, _)| {
                other.distortion == distortion && evidence.out_of_set < -EARLY_REJECT_LOG_ODDS
            }) {
                continue;
            }
            // `Blur` starts from the candidate of `BlurAndTone`, and is skipped if that was rejected.
            let previous = trials
                .last()
                .map(|trial| &trial.0)
                .filter(|_| distortion == Some(Distortion::Blur));
            if previous.is_some_and(|previous| previous.log_odds() < -2.0 * EARLY_REJECT_LOG_ODDS) {
                continue;
            }
            let previous = previous.map(|previous| previous.candidate);
            let nearest = query.build_shortlist(metric, &weights, shortlist_length);
            shortlist.splice(0..0, previous.into_iter().chain(nearest));
            let evidence = score_candidate(query, hypothesis, occlusion, &mut shortlist)?;
            if evidence.log_odds() > EARLY_ACCEPT_LOG_ODDS
                && trials.iter().all(|trial| trial.0.log_odds() < 0.0)
            {
                return Ok(evidence);
            }
            trials.push((evidence, hypothesis, occlusion));
        }
    }
    // Score each probable candidate again, against the shortlists of all hypotheses.
    let mut results = Vec::with_capacity(trials.len());
    for (mut evidence, hypothesis, occlusion) in trials {
        if evidence.log_odds() > 0.0 {
            shortlist.insert(0, evidence.candidate);
            evidence = score_candidate(query, hypothesis, occlusion, &mut shortlist)?;
        }
        results.push(evidence);
    }
    results.sort_by(|a, b| a.log_odds().total_cmp(&b.log_odds()));
    let mut best = results.pop().expect("at least one hypothesis applies to any cue");
    // The candidate of each other hypothesis that fits the cue competes with the best one. Their
    // odds against an out-of-set cue give their odds against each other.
    for other in results.iter().filter(|other| other.out_of_set < 0.0) {
        if other.candidate == best.candidate
            || are_near_duplicates(query, [best.candidate, other.candidate])
        {
            continue;
        }
        let lengths = other.description_length.zip(best.description_length);
        let excess_length = lengths.map_or(0.0, |(other, best)| other - best);
        best.raise_competitor_to(
            other.candidate,
            (best.out_of_set - other.out_of_set - excess_length).min(0.0),
        );
    }
    Ok(best)
}

/// Returns the evidence for the first pattern of `shortlist`, or for a competitor that outscores it.
fn score_candidate(
    query: &Query<'_>,
    hypothesis: Hypothesis,
    initial_occlusion: Option<&Occlusion>,
    shortlist: &mut Vec<usize>,
) -> Result<CandidateEvidence, Cancelled> {
    let fit_model = |pattern_index: usize| -> Box<dyn CorruptionModel> {
        let pattern = query.get_pattern(pattern_index);
        match hypothesis.distortion {
            None => Box::new(SparseCorruptionModel::new(query, pattern, initial_occlusion)),
            Some(distortion) => {
                Box::new(DenseCorruptionModel::new(query, pattern, distortion, initial_occlusion))
            }
        }
    };
    let (mut candidate, mut replaced) = (shortlist[0], Vec::new());
    loop {
        checkpoint()?;
        let model = fit_model(candidate);
        let out_of_set_log_odds = model.out_of_set_log_odds() + query.pose_cost;
        // Excluding an occlusion changes which patterns are nearest.
        let is_occluded = sum_plane(model.weights()) < 0.98 * sum_plane(&query.weights);
        if is_occluded {
            shortlist.splice(0..0, query.build_shortlist(hypothesis.metric, model.weights(), 8));
        }
        // A rejected candidate is compared with only a few competitors. Large images need fewer,
        // because their long sketches seldom rank the wrong pattern first.
        let max_competitors = match out_of_set_log_odds > EARLY_REJECT_LOG_ODDS {
            true => hypothesis.shortlist_length.min(2 + (1 << 14) / query.grid.pixel_count()),
            false => usize::MAX,
        };
        let mut competitors = shortlist[..shortlist.len().min(max_competitors)].to_vec();
        competitors.extend(replaced.iter().map(|&(pattern, _)| pattern));
        competitors.retain(|&pattern| pattern != candidate);
        competitors.sort_by_key(|&pattern| query.index.hashes[pattern]);
        competitors.dedup();
        let compare = |competitor| (competitor, model.compare_with(query.get_pattern(competitor)));
        let mut comparisons: Vec<_> = competitors.into_iter().map(compare).collect();
        // Each candidate has its own least-squares fit. Bound the log-odds of `replaced` patterns
        // from below by their earlier value, so that refitting cannot inflate a small margin.
        for (pattern, log_odds) in &mut comparisons {
            if let Some(earlier) = replaced.iter().find(|earlier| earlier.0 == *pattern) {
                log_odds.competitor = log_odds.competitor.max(earlier.1);
            }
        }
        let strongest = comparisons.iter().max_by(|a, b| a.1.competitor.total_cmp(&b.1.competitor));
        if let Some(&(competitor, PairwiseLogOdds { competitor: log_odds, .. })) = strongest
            && log_odds > 0.0
            && replaced.len() < MAX_REPLACEMENTS
            && replaced.iter().all(|&(pattern, _)| pattern != competitor)
        {
            replaced
                .push((candidate, if out_of_set_log_odds < 0.0 { -log_odds } else { f64::MIN }));
            candidate = competitor;
            continue;
        }
        // A near-duplicate shows the same image as the candidate, so it is not an alternative. The
        // test is skipped where it can't change the verdict.
        comparisons.retain(|&(pattern, log_odds)| {
            out_of_set_log_odds > 0.0
                || log_odds.competitor.max(log_odds.out_of_set) < -EARLY_ACCEPT_LOG_ODDS
                || !are_near_duplicates(query, [candidate, pattern])
        });
        let mut evidence = CandidateEvidence::new(candidate, out_of_set_log_odds, comparisons);
        evidence.description_length = model.description_length();
        let Some((competitor, _)) = evidence.strongest_competitor() else {
            return Ok(evidence);
        };
        // The competitor may explain the cue equally well with a different occlusion.
        let competitor_model =
            (is_occluded && evidence.log_odds() > 0.0).then(|| fit_model(competitor));
        if competitor_model.is_some_and(|model| {
            model.out_of_set_log_odds() < 0.0
                && model.compare_with(query.get_pattern(candidate)).competitor < -2.0
        }) {
            evidence.raise_competitor_to(competitor, 0.0);
        }
        return Ok(evidence);
    }
}
