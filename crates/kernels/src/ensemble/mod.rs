//! Runs eight different small networks at once, one per SIMD lane. The kernel is ceilnet's own.
//!
//! A study runs each random network only twice, so building a [`Dense`](crate::Dense) kernel and
//! the latency of each update outweigh the arithmetic. Lanes share both costs.
//!
//! Fields are integer sums of 16-bit weights, and `lanes` shows why they give the reference
//! implementation's levels. A lane's result is reported only if a state has repeated, so it needs
//! no convergence theorem.

mod lanes;

use ceilnet_compute::instruction_set;
use ceilnet_engine::{Coupling, Outcome};
use ceilnet_neuron::Level;
use fearless_simd::{dispatch, i32x8, prelude::*};

use self::lanes::{ChangeLog, LaneNetworks, multiply_pairs};
use crate::Triangle;
use crate::masks::set_bits;

/// The number of trials that [`run_ensemble`] runs at once.
pub const ENSEMBLE_SIZE: usize = 8;
/// Above this size the lanes' weights outgrow the L2 cache.
const MAX_NEURONS: usize = 128;
/// Above this K, searching a neuron's thresholds is faster than counting them.
const MAX_RESOLUTION: usize = 24;
/// Number of sweeps after which a run is left to the driver, which detects longer cycles.
const MAX_SWEEPS: usize = 200;

/// A ceiling network with symmetric weights, and its initial state.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The weights of N neurons.
    pub weights: Triangle,
    /// K finite thresholds for each neuron in turn, in any order.
    pub thresholds: Vec<f64>,
    /// N levels, from 0 to K.
    pub initial_state: Vec<Level>,
}

/// How the asynchronous and the synchronous run of one trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrialResult {
    /// The outcome and the [sweep count](ceilnet_engine::Run::sweeps) of the asynchronous run.
    pub async_run: (Outcome, usize),
    /// The number of its single-neuron updates, up to the last one that changed the state.
    pub update_count: usize,
    /// The outcome and the sweep count of the synchronous run.
    pub sync_run: (Outcome, usize),
}

/// Returns whether [`run_ensemble`] supports networks of `neuron_count` neurons with K =
/// `resolution`.
pub fn is_ensemble_supported(neuron_count: usize, resolution: usize) -> bool {
    (1..=MAX_NEURONS).contains(&neuron_count) && (1..=MAX_RESOLUTION).contains(&resolution)
}

/// Runs each of `trials` under both schedules. A result is `None` if the asynchronous run reached
/// no fixed point, or the synchronous one no attractor of period 1 or 2, well within `max_sweeps`.
///
/// # Panics
/// Unless all trials have the same N and K, for which [`is_ensemble_supported`] holds.
pub fn run_ensemble(
    trials: &[Trial; ENSEMBLE_SIZE],
    max_sweeps: usize,
) -> Vec<Option<TrialResult>> {
    let n = trials[0].weights.neurons();
    let k = trials[0].thresholds.len() / n;
    let has_shape = |trial: &Trial| {
        [trial.weights.neurons(), trial.initial_state.len(), trial.thresholds.len()]
            == [n, n, n * k]
    };
    assert!(
        is_ensemble_supported(n, k) && trials.iter().all(has_shape),
        "`trials` must share one supported shape, and the first has N = {n} and K = {k}"
    );
    let max_sweeps = max_sweeps.min(MAX_SWEEPS);
    let (update_counts, sync_runs) = dispatch!(instruction_set(), simd => {
        let networks = LaneNetworks::new(simd, trials, k);
        (run_asynchronously(&networks, max_sweeps), run_synchronously(&networks, max_sweeps))
    });
    let to_result = |(update_count, sync_run): (Option<usize>, Option<_>)| {
        let async_run = (Outcome::FixedPoint, update_count?.div_ceil(n));
        Some(TrialResult { async_run, update_count: update_count?, sync_run: sync_run? })
    };
    update_counts.into_iter().zip(sync_runs).map(to_result).collect()
}

/// Returns each lane's number of updates up to its last change, if it reaches a fixed point.
///
/// A pair's fields are brought up to date on each visit, from the changes since the previous one.
#[inline(always)]
fn run_asynchronously<S: Simd>(
    networks: &LaneNetworks<'_, S>,
    max_sweeps: usize,
) -> [Option<usize>; ENSEMBLE_SIZE] {
    let (mut state, zero) = (networks.pack_initial_states(), i32x8::splat(networks.simd, 0));
    let mut log = ChangeLog::new(zero, state.len());
    state.iter().enumerate().for_each(|(pair, &levels)| log.record(pair, zero, levels));
    let (mut all_fields, mut cursors) = (vec![[zero; 2]; state.len()], vec![0; state.len()]);
    let (mut active, mut update_counts) = (zero.simd_eq(0), zero);
    for sweep in 0..max_sweeps {
        let first_update = (sweep * networks.neuron_count) as i32;
        log.reserve(state.len());
        for (pair, (fields, cursor)) in all_fields.iter_mut().zip(&mut cursors).enumerate() {
            networks.add_changes(pair, &log.as_slice()[*cursor..], fields);
            *cursor = log.as_slice().len();
            let old = state[pair];
            let first = networks.compute_levels(2 * pair, fields[0], &state, active);
            let first = active.select(first, old & 0xffff);
            state[pair] = old & !0xffff | first;
            let change = (first - (old & 0xffff)) & 0xffff;
            let field = fields[1] + multiply_pairs(change, networks.get_weights(pair)[pair][1]);
            let second = networks.compute_levels(2 * pair + 1, field, &state, active);
            let second = active.select(second, old >> 16);
            state[pair] = first | second << 16;
            let update = zero + (first_update + 2 * pair as i32);
            update_counts = change.simd_eq(0).select(update_counts, update + 1);
            update_counts = second.simd_eq(old >> 16).select(update_counts, update + 2);
            log.record(pair, old, state[pair]);
        }
        active = update_counts.simd_gt(first_update);
        if !active.any_true() {
            break;
        }
    }
    let active = active.to_bitmask();
    std::array::from_fn(|lane| (active >> lane & 1 == 0).then(|| update_counts[lane] as usize))
}

/// Returns each lane's outcome and sweep count, if it reaches a fixed point or a 2-cycle.
///
/// Fields are updated from those of two steps earlier, which differ little near either attractor.
#[inline(always)]
fn run_synchronously<S: Simd>(
    networks: &LaneNetworks<'_, S>,
    max_sweeps: usize,
) -> [Option<(Outcome, usize)>; ENSEMBLE_SIZE] {
    let (mut state, zero) = (networks.pack_initial_states(), i32x8::splat(networks.simd, 0));
    let [mut log, mut next_log] = [(); 2].map(|()| ChangeLog::new(zero, state.len()));
    state.iter().enumerate().for_each(|(pair, &levels)| log.record(pair, zero, levels));
    let (mut previous, mut runs) = (vec![zero; state.len()], [None; ENSEMBLE_SIZE]);
    let mut fields_by_parity = [(); 2].map(|()| vec![[zero; 2]; state.len()]);
    let mut active = zero.simd_eq(0);
    for sweep in 0..max_sweeps {
        let (mut from_current, mut from_previous) = (zero, zero);
        next_log.clear();
        for (pair, fields) in fields_by_parity[sweep % 2].iter_mut().enumerate() {
            networks.add_changes(pair, log.as_slice(), fields);
            let next = networks.compute_levels(2 * pair, fields[0], &state, active)
                | networks.compute_levels(2 * pair + 1, fields[1], &state, active) << 16;
            let next = active.select(next, previous[pair]);
            from_current |= next ^ state[pair];
            from_previous |= next ^ previous[pair];
            next_log.record(pair, previous[pair], next);
            previous[pair] = next;
        }
        std::mem::swap(&mut state, &mut previous);
        std::mem::swap(&mut log, &mut next_log);
        let is_fixed = from_current.simd_eq(0) & active;
        // Before the second step, `previous` was no state of the run.
        let is_cycle = from_previous.simd_eq(0) & active & (zero + sweep as i32).simd_gt(0);
        for lane in set_bits(is_cycle.to_bitmask()) {
            runs[lane] = Some((Outcome::Cycle { period: 2 }, sweep - 1));
        }
        for lane in set_bits(is_fixed.to_bitmask()) {
            runs[lane] = Some((Outcome::FixedPoint, sweep));
        }
        active &= !(is_fixed | is_cycle);
        if !active.any_true() {
            break;
        }
    }
    runs
}
