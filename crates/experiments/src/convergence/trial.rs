//! The trials of the convergence study: draw a network, and run both schedules on it.

use anyhow::Result;
use ceilnet_compute::SeededRng;
use ceilnet_dynamics::{Level, Network, Outcome, Schedule, Settings, Thresholds};
use ceilnet_kernels::{ENSEMBLE_SIZE, Trial, TrialResult, is_ensemble_supported, run_ensemble};
use rand::RngExt;
use serde_json::json;

use super::Convergence;
use super::weights::WeightEnsemble;
use crate::{Cell, CellCost, Group, Row, Tally, row};

/// The ensemble of random networks with `k` thresholds per neuron.
pub(super) struct ConvergenceCell<'a> {
    pub(super) study: &'a Convergence,
    pub(super) weights: WeightEnsemble<'a>,
    pub(super) k: usize,
    /// The bounds of the thresholds at this `k`.
    pub(super) threshold_range: [f64; 2],
}

impl Cell for ConvergenceCell<'_> {
    /// `weights` and `density` are columns only where they differ from the paper's, so that the
    /// table of Figure 5 has none of them.
    fn parameters(&self) -> Row {
        let mut parameters = self.seed_parameters();
        if !self.weights.is_normal() {
            parameters.insert("weights".into(), self.study.weights.as_str().into());
        }
        if self.study.density != 1.0 {
            parameters.insert("density".into(), self.study.density.into());
        }
        parameters
    }

    /// Omits `weights` and `density`, so that their values are compared on common random numbers.
    fn seed_parameters(&self) -> Row {
        let Convergence { neurons, diagonal, asymmetry, max_sweeps, .. } = self.study;
        let [low, high] = self.threshold_range;
        row(json!({
            "k": self.k, "neurons": neurons, "threshold_min": low, "threshold_max": high,
            "diagonal": diagonal, "asymmetry": asymmetry, "max_sweeps": max_sweeps,
        }))
    }

    fn cost(&self) -> CellCost {
        let (n, trials_per_group) =
            (self.study.neurons, if self.uses_ensemble() { ENSEMBLE_SIZE } else { 1 });
        let bytes_per_trial = n * (self.weights.estimate_bytes_per_weight() * n + 20 * self.k);
        CellCost {
            trials_per_group,
            duration_ns: trials_per_group * (2000 + n * (2 * n + 10 * self.k)),
            memory_bytes: trials_per_group * bytes_per_trial,
        }
    }

    fn run(&self, group: &Group, tally: &mut Tally) -> Result<()> {
        let groups: Vec<Group> = group.split_into_trials().collect();
        let results = match groups.as_array::<ENSEMBLE_SIZE>() {
            Some(groups) => self.run_in_lanes(groups)?,
            None => vec![None; groups.len()],
        };
        for (group, result) in groups.iter().zip(results) {
            let TrialResult { async_run, update_count, sync_run } =
                result.map_or_else(|| self.run_trial(group), Ok)?;
            let has_converged = async_run.0 == Outcome::FixedPoint;
            tally.add("async_single", [has_converged && update_count <= self.study.max_sweeps]);
            ASYNC_COLUMNS.record_run(async_run, tally);
            SYNC_COLUMNS.record_run(sync_run, tally);
        }
        Ok(())
    }

    fn report(&self, tally: &Tally, row: &mut Row) {
        for measure in ["async", "sync", "async_single"] {
            tally.report_proportion(measure, row);
        }
        for columns in [ASYNC_COLUMNS, SYNC_COLUMNS] {
            tally.report_count(columns.sweeps, self.study.max_sweeps as f64, row);
            tally.report_histogram(columns.periods, row);
        }
    }
}

impl ConvergenceCell<'_> {
    /// With a negative diagonal asynchronous runs can cycle, which the ensemble doesn't detect.
    fn uses_ensemble(&self) -> bool {
        self.weights.is_triangle()
            && self.study.diagonal >= 0.0
            && is_ensemble_supported(self.study.neurons, self.k)
    }

    /// Returns what [`run_trial`](Self::run_trial) would for each of `groups`, or `None` for a long
    /// run.
    fn run_in_lanes(&self, groups: &[Group; ENSEMBLE_SIZE]) -> Result<Vec<Option<TrialResult>>> {
        let sample_trial = |group: &Group| {
            let mut rng = group.network_rng();
            Ok(Trial {
                weights: self.weights.sample_symmetric(group, &mut rng)?,
                thresholds: self.sample_thresholds(&mut rng),
                initial_state: self.sample_state(&mut rng),
            })
        };
        let trials = groups.iter().map(sample_trial).collect::<Result<Vec<_>>>()?;
        Ok(run_ensemble(trials[..].try_into()?, self.study.max_sweeps))
    }

    fn run_trial(&self, group: &Group) -> Result<TrialResult> {
        let Convergence { neurons: neuron_count, max_sweeps, .. } = *self.study;
        let mut rng = group.network_rng();
        let weights = self.weights.sample_weights(group, &mut rng)?;
        let thresholds = Thresholds::listed(self.k, &self.sample_thresholds(&mut rng))?;
        let (network, initial_state) =
            (Network::new(weights, thresholds)?, self.sample_state(&mut rng));
        let create_settings = |schedule: Schedule| Settings { max_sweeps, ..schedule.into() };

        let (mut previous_state, mut update_count) = (initial_state.clone(), 0);
        let async_run = network.run_observed(
            &initial_state,
            &create_settings(Schedule::Async),
            |snapshot| {
                let mut pairs = snapshot.state.iter().zip(&previous_state);
                if let Some(neuron) = pairs.rposition(|(new, old)| new != old) {
                    update_count = (snapshot.sweep - 1) * neuron_count + neuron + 1;
                }
                previous_state.copy_from_slice(snapshot.state);
            },
        )?;
        let sync_run = network.run(&initial_state, &create_settings(Schedule::Sync))?;
        let [async_run, sync_run] = [async_run, sync_run].map(|run| (run.outcome, run.sweeps));
        Ok(TrialResult { async_run, update_count, sync_run })
    }

    /// Draws each threshold uniformly from the cell's range, from 32 random bits.
    fn sample_thresholds(&self, rng: &mut SeededRng) -> Vec<f64> {
        let [low, high] = self.threshold_range;
        let mut words = vec![0i32; self.k * self.study.neurons];
        rng.fill(&mut words[..]);
        let to_threshold =
            |&word: &i32| low + (high - low) * (0.5 + (f64::from(word) + 0.5) / 4_294_967_296.0);
        words.iter().map(to_threshold).collect()
    }

    fn sample_state(&self, rng: &mut SeededRng) -> Vec<Level> {
        (0..self.study.neurons).map(|_| rng.random_range(0..=self.k as Level)).collect()
    }
}

/// The names of one schedule's result columns.
struct ScheduleColumns {
    converged: &'static str,
    sweeps: &'static str,
    periods: &'static str,
}

const ASYNC_COLUMNS: ScheduleColumns =
    ScheduleColumns { converged: "async", sweeps: "async_sweeps", periods: "async_periods" };
const SYNC_COLUMNS: ScheduleColumns =
    ScheduleColumns { converged: "sync", sweeps: "sync_sweeps", periods: "sync_periods" };

impl ScheduleColumns {
    /// Adds a run to `tally`. Its sweep count and period count only if it reached an attractor.
    fn record_run(&self, (outcome, sweeps): (Outcome, usize), tally: &mut Tally) {
        tally.add(self.converged, [outcome == Outcome::FixedPoint]);
        if let Some(period) = outcome.period() {
            tally.add(self.sweeps, [sweeps as f64]);
            tally.add_to_histogram(self.periods, period);
        }
    }
}
