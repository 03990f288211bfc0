//! One run of a [`ShortFactored`] network, with lazy evaluation: it skips each field that cannot
//! have left its step.
//!
//! If neuron j changes by d, the field of neuron i changes by at most |fᵢ| |fⱼ| |d|. The *drift* is
//! the sum of |fⱼ| |d| over all changes. A field whose distance to the bounds of its step is
//! `slack` stays on that step until the drift has grown by slack / |fᵢ|.
//!
//! Other fields are estimated in single precision, from overlaps that may omit pending updates.
//! Only if the estimate is ambiguous are those updates applied and the field computed in double
//! precision.

use ceilnet_engine::{
    Coupling, Kernel, Neurons, Plain, Run, RunCost, RunGroup, Schedule, Settings, Sweeper,
    drive_in_lockstep,
};
use ceilnet_neuron::{GibbsSampler, Level, Step, Thresholds};

use super::ShortFactored;
use super::quantized::ApproximateOverlaps;
use crate::lockstep::apply_in_blocks;

/// Number of neurons whose loadings stay in cache while every run of a group uses them.
const BLOCK_SIZE: usize = 128;

struct LazyRun<'a> {
    coupling: &'a ShortFactored,
    thresholds: &'a Thresholds,
    state: Vec<Level>,
    /// A reference run that lacks the `pending_updates`, and its overlaps in single precision.
    reference: Plain<'a, Thresholds, ShortFactored>,
    approximate: ApproximateOverlaps,
    pending_updates: Vec<(usize, Level)>,
    /// The current drift, and its value when the pending updates were last flushed.
    drift: f64,
    drift_at_flush: f64,
    /// Each neuron's last step, and the drift below which its field is guaranteed to remain there.
    steps: Vec<(Step, f64)>,
}

impl Kernel<Thresholds> for ShortFactored {
    fn run_group(
        &self,
        thresholds: &Thresholds,
        group: &mut RunGroup<'_, '_, Level>,
    ) -> Option<Vec<Run>> {
        let (starts, settings) = (group.starts, group.settings);
        if !settings.temperature.is_zero() {
            return None;
        }
        let mut runs: Vec<_> =
            starts.iter().map(|_| LazyRun::from_zero_state(self, thresholds)).collect();
        let nonzero_levels =
            |start: &&[Level]| start.iter().copied().enumerate().filter(|x| x.1 > 0).collect();
        apply_in_lockstep(
            &mut runs.iter_mut().collect::<Vec<_>>(),
            starts.iter().map(nonzero_levels).collect(),
        );
        if runs.len() == 1 || settings.schedule == Schedule::Random {
            let drive = |(index, run)| (!group.is_cancelled()).then(|| group.drive_run(index, run));
            return Some(runs.iter_mut().enumerate().map_while(drive).collect());
        }
        let mut sweepers: Vec<_> =
            runs.iter_mut().map(|run| Sweeper::new(run, settings, 0)).collect();
        Some(drive_in_lockstep(&mut sweepers, settings.max_sweeps, |active| {
            sweep_in_lockstep(active.iter_mut().map(|run| &mut *run.neurons).collect(), settings)
        }))
    }

    fn estimate_cost(&self) -> RunCost {
        RunCost { ns_per_run: self.parameter_count() / 4, max_group_size: 16 }
    }
}

/// Sweeps all `runs` one block of neurons at a time, and returns whether each changed.
fn sweep_in_lockstep(mut runs: Vec<&mut LazyRun<'_>>, settings: &Settings) -> Vec<bool> {
    let (n, mut updates) = (runs[0].state.len(), vec![Vec::new(); runs.len()]);
    for first in (0..n).step_by(BLOCK_SIZE) {
        for (run, updates) in runs.iter_mut().zip(&mut updates) {
            for neuron in (first..n.min(first + BLOCK_SIZE)).filter(|&i| settings.is_free(i)) {
                let level = run.compute_next_state(neuron, None);
                if level != run.state[neuron] {
                    updates.push((neuron, level));
                    if settings.schedule == Schedule::Async {
                        run.apply_updates(&[(neuron, level)]);
                    }
                }
            }
            run.flush_updates();
        }
    }
    let moved = updates.iter().map(|updates| !updates.is_empty()).collect();
    if settings.schedule == Schedule::Sync {
        apply_in_lockstep(&mut runs, updates);
    }
    moved
}

fn apply_in_lockstep(runs: &mut [&mut LazyRun<'_>], updates: Vec<Vec<(usize, Level)>>) {
    apply_in_blocks(&updates, BLOCK_SIZE, |run, updates| {
        runs[run].apply_updates(updates);
        runs[run].flush_updates();
    });
}

impl<'a> LazyRun<'a> {
    fn from_zero_state(coupling: &'a ShortFactored, thresholds: &'a Thresholds) -> Self {
        let state = vec![0; coupling.neurons()];
        let reference = Plain::new(coupling, thresholds, &state);
        Self {
            coupling,
            thresholds,
            steps: vec![(Step { level: 0, below: 0.0, above: 0.0 }, 0.0); state.len()],
            state,
            approximate: ApproximateOverlaps::from_exact(reference.cache()),
            reference,
            pending_updates: Vec::new(),
            drift: 0.0,
            drift_at_flush: 0.0,
        }
    }

    fn flush_updates(&mut self) {
        if !self.pending_updates.is_empty() {
            self.reference.apply_updates(&self.pending_updates);
            self.pending_updates.clear();
            (self.approximate, self.drift_at_flush) =
                (ApproximateOverlaps::from_exact(self.reference.cache()), self.drift);
        }
    }

    /// Finds the step of `field`, whose error is at most `error_bound`, and returns whether the
    /// exact field is guaranteed to be on that step.
    fn certify_step(&mut self, neuron: usize, field: f64, error_bound: f64) -> bool {
        let (step, max_drift) = &mut self.steps[neuron];
        if !(step.below < field && field < step.above) {
            *step = self.thresholds.find_step(neuron, field);
        }
        let tie = self.coupling.rounding(neuron) * f64::from(self.thresholds.resolution());
        // One tolerance for the tie itself, and one each for the current and later rounding errors.
        let slack = (field - step.below).min(step.above - field) - error_bound - 3.0 * tie;
        *max_drift = self.drift_at_flush + slack * self.coupling.norms()[neuron].recip();
        self.drift < *max_drift
    }
}

impl Neurons for LazyRun<'_> {
    type State = Level;

    fn state(&self) -> &[Level] {
        &self.state
    }

    fn compute_next_state(&mut self, neuron: usize, _: Option<&mut GibbsSampler>) -> Level {
        if self.drift < self.steps[neuron].1 {
            return self.steps[neuron].0.level;
        }
        let signal = self.reference.state()[neuron].into();
        let (field, error_bound) = self.coupling.estimate_field(neuron, signal, &self.approximate);
        if self.certify_step(neuron, field, error_bound) {
            return self.steps[neuron].0.level;
        }
        self.flush_updates();
        if self.certify_step(neuron, self.reference.field(neuron), 0.0) {
            self.steps[neuron].0.level
        } else {
            self.reference.compute_next_state(neuron, None)
        }
    }

    fn apply_updates(&mut self, updates: &[(usize, Level)]) {
        for &(neuron, level) in updates {
            let distance = level.abs_diff(std::mem::replace(&mut self.state[neuron], level));
            self.drift += f64::from(distance) * self.coupling.norms()[neuron];
        }
        self.pending_updates.extend(updates);
    }

    fn is_energy_decreasing(&self, schedule: Schedule) -> bool {
        schedule == Schedule::Async
    }
}
