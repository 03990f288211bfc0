//! The [`Neurons`] of the [`Dense`](super::Dense) kernel, reused for every run of a group.

use std::ops::Range;

use ceilnet_compute::{Buffer, LANES};
use ceilnet_engine::{
    Neurons, Run, Schedule, Settings, SweepContext, Sweeper, drive_in_lockstep, sweep,
};
use ceilnet_neuron::{Activation, GibbsSampler, Level};
use fearless_simd::Simd;

use super::level_lookup::{CachedSearchLookup, CountingLookup, LastSteps};
use super::run::DenseRun;
use super::sampling::{EnergyTerms, GibbsLookup};
use super::{IntegerThresholds, split_change};
use crate::lockstep::apply_in_blocks;

/// Exceeds the relative rounding error of a sum over the largest dense network. The margin covers
/// that of the fields' terms.
const ENERGY_ROUNDING: f64 = 1e-11;

pub(super) struct DenseNeurons<'a, S> {
    simd: S,
    last_steps: Buffer<LastSteps>,
    /// The energy terms of the last sweep at a positive temperature, and its inverse temperature.
    energy_terms: (Vec<EnergyTerms>, f64),
    run: DenseRun<'a>,
}

impl<'a, S: Simd> DenseNeurons<'a, S> {
    pub(super) fn new(
        simd: S,
        integer_thresholds: IntegerThresholds<'a>,
        settings: &'a Settings,
    ) -> Self {
        let uses_counting =
            integer_thresholds.is_countable() && settings.schedule != Schedule::Random;
        let last_steps = Buffer::zeros(if uses_counting {
            0
        } else {
            integer_thresholds.dense.quantized.height()
        });
        Self {
            simd,
            last_steps,
            energy_terms: (Vec::new(), f64::NAN),
            run: DenseRun::new(integer_thresholds, settings),
        }
    }

    /// Runs from each of `starts` in index order, one block of neurons at a time, so that the runs
    /// share the block's columns in cache.
    #[inline(always)]
    pub(super) fn run_in_lockstep(
        simd: S,
        integer_thresholds: IntegerThresholds<'a>,
        settings: &'a Settings,
        starts: &[&[Level]],
    ) -> Vec<Run> {
        let (dense, mut runs, mut terms) = (integer_thresholds.dense, Vec::new(), Vec::new());
        for start in starts {
            let mut neurons = Self::new(simd, integer_thresholds, settings);
            neurons.reset(start);
            terms.push(std::mem::take(&mut neurons.run.pending));
            runs.push(neurons);
        }
        let (columns, block_size) = (dense.quantized.view(), dense.count_cached_columns());
        apply_in_blocks(&terms, block_size, |run, terms| {
            columns.add(simd, terms, &mut runs[run].run.current.fields);
        });
        let mut sweepers: Vec<_> =
            runs.iter_mut().map(|neurons| Sweeper::new(neurons, settings, 0)).collect();
        drive_in_lockstep(&mut sweepers, settings.max_sweeps, |active| {
            let (height, mut moved) = (dense.quantized.height(), vec![false; active.len()]);
            for first in (0..height).step_by(block_size / LANES) {
                let vectors = first..height.min(first + block_size / LANES);
                for (sweeper, moved) in active.iter_mut().zip(&mut moved) {
                    *moved |= sweeper.neurons.sweep_vectors(vectors.clone());
                }
            }
            moved
        })
    }

    /// Sets the state to `start`. Its fields lack the pending terms.
    #[inline(always)]
    pub(super) fn reset(&mut self, start: &[Level]) {
        let DenseRun { integer_thresholds, current, error_tracker, pending, .. } = &mut self.run;
        current.state.as_flattened_mut()[..start.len()].copy_from_slice(start);
        integer_thresholds.dense.initialize_fields(
            self.simd,
            &current.state,
            &mut current.fields,
            pending,
        );
        error_tracker.reset(start);
    }

    pub(super) fn flush_pending(&mut self) {
        self.run.flush_pending(self.simd);
    }

    /// Performs the part of a deterministic sweep that updates `vectors`.
    fn sweep_vectors(&mut self, vectors: Range<usize>) -> bool {
        let (simd, thresholds) = (self.simd, self.run.integer_thresholds);
        if thresholds.is_countable() {
            self.run.sweep(simd, CountingLookup(thresholds), vectors)
        } else {
            self.run.sweep(simd, CachedSearchLookup(thresholds, &mut self.last_steps), vectors)
        }
    }

    #[inline(always)]
    fn compute_level(&mut self, neuron: usize) -> Level {
        let (field, lane) = (self.run.current.fields.as_flattened()[neuron], neuron % LANES);
        let DenseRun { integer_thresholds, current, error_tracker, .. } = &mut self.run;
        let [below, above, levels] = &mut self.last_steps[neuron / LANES];
        if (field <= below[lane]) | (field > above[lane]) {
            let level = integer_thresholds.find_level(self.simd, neuron, field);
            ([below[lane], above[lane]], levels[lane]) =
                (integer_thresholds.get_bounds(neuron, level), level.into());
        }
        let level = levels[lane] as Level;
        if (below[lane] < field - integer_thresholds.margin)
            & (field + integer_thresholds.margin <= above[lane])
        {
            return level;
        }
        error_tracker.resolve_ambiguous(
            self.simd,
            integer_thresholds,
            neuron,
            field,
            level,
            current.state.as_flattened(),
        )
    }

    /// The sampled level is monotonic in the field, so the exact field is needed only if the two
    /// ends of the margin give different levels.
    #[inline(always)]
    fn sample_level(&self, neuron: usize, sampler: &mut GibbsSampler) -> Level {
        let IntegerThresholds { dense, thresholds, margin, .. } = self.run.integer_thresholds;
        let (field, current) =
            (self.run.current.fields.as_flattened()[neuron], self.state()[neuron]);
        sampler.self_coupling = dense.exact.coupling().self_coupling(neuron);
        let mut draw = |field| thresholds.draw(neuron, field, current, sampler).unwrap_or(current);
        let field_at = |margin| (f64::from(field) + f64::from(margin)) * dense.rows[neuron].unit;
        let level = draw(field_at(-margin));
        if level == draw(field_at(margin)) {
            level
        } else {
            draw(dense.exact.compute_field(neuron, self.state()))
        }
    }
}

impl<S: Simd> Neurons for DenseNeurons<'_, S> {
    type State = Level;

    #[inline(always)]
    fn state(&self) -> &[Level] {
        &self.run.current.state.as_flattened()[..self.run.integer_thresholds.dense.neuron_count()]
    }

    #[inline(always)]
    fn compute_next_state(&mut self, neuron: usize, sampler: Option<&mut GibbsSampler>) -> Level {
        match sampler {
            None => self.compute_level(neuron),
            Some(sampler) => self.sample_level(neuron, sampler),
        }
    }

    #[inline(always)]
    fn apply_updates(&mut self, updates: &[(usize, Level)]) {
        let DenseRun { integer_thresholds, current, error_tracker, .. } = &mut self.run;
        for &(neuron, level) in updates {
            let old = std::mem::replace(&mut current.state.as_flattened_mut()[neuron], level);
            error_tracker.total_change += u64::from(level.abs_diff(old));
            for term in split_change(neuron, i32::from(level) - i32::from(old)) {
                integer_thresholds.dense.quantized.view().add_one(
                    self.simd,
                    term,
                    &mut current.fields,
                );
            }
        }
    }

    fn sweep(&mut self, context: SweepContext<'_>) -> bool {
        let (simd, integer_thresholds) = (self.simd, self.run.integer_thresholds);
        let vectors = 0..self.run.current.state.len();
        match context {
            SweepContext { order: Some(_), .. } => simd.vectorize(
                #[inline(always)]
                || sweep(self, context),
            ),
            SweepContext { bath: Some(bath), .. } => {
                if self.energy_terms.1 != bath.sampler.beta {
                    self.energy_terms = (
                        EnergyTerms::compute_all(&integer_thresholds, bath.sampler.beta),
                        bath.sampler.beta,
                    );
                }
                let lookup = GibbsLookup::new(integer_thresholds, &self.energy_terms.0, bath);
                self.run.sweep(simd, lookup, vectors)
            }
            _ => self.sweep_vectors(vectors),
        }
    }

    fn bound_energy(&mut self) -> Option<[f64; 2]> {
        let IntegerThresholds { dense, thresholds, margin, .. } = self.run.integer_thresholds;
        // Only with symmetric weights does this energy order the states of a bipolar network too.
        dense.is_energy_decreasing.then(|| {
            self.flush_pending();
            let fields = self.run.current.fields.as_flattened().iter().zip(&dense.rows);
            let (mut energy, mut error_bound) = (0.0, 0.0);
            for (neuron, (&level, (&field, row))) in self.state().iter().zip(fields).enumerate() {
                let (potential, factor) =
                    (thresholds.potential(neuron, level), 0.5 * f64::from(level) * row.unit);
                energy += potential - factor * f64::from(field);
                error_bound += factor * f64::from(margin) + ENERGY_ROUNDING * potential.abs();
            }
            [energy - error_bound, energy + error_bound]
        })
    }

    fn is_energy_decreasing(&self, schedule: Schedule) -> bool {
        self.run.integer_thresholds.dense.is_energy_decreasing && schedule == Schedule::Async
    }
}
