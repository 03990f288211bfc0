//! One run of a [`Factored`] network, with its cached overlaps Fx.
//!
//! A sweep speculatively looks up the levels of 16 neurons before it updates any of them. If neuron
//! j then changes by d, the field of neuron i changes by (fᵢ · fⱼ) d, which is at most |fᵢ| |fⱼ|
//! |d| by the Cauchy-Schwarz inequality. The *drift* is the sum of |fⱼ| |d| over the preceding
//! changes, and |fᵢ| times the drift bounds the error of the stale field.
//!
//! If the field is inside its step by more than that bound plus the tie tolerance, the speculative
//! level equals the reference implementation's. Otherwise the field is recomputed: first for four
//! neurons together, and then for one at a time.

use std::ops::Range;

use ceilnet_compute::{LANES, add_scaled, round_to_i32};
use fearless_simd::{f64x4, prelude::*};

use super::{Factored, Quad};
use crate::masks::{free_lane_mask, set_lanes};
use ceilnet_engine::{Coupling, Neurons, Schedule, Settings, SweepContext, sweep};
use ceilnet_neuron::{Activation, GibbsSampler, Level, Step, Thresholds};

pub(super) struct FactoredRun<'a, S> {
    simd: S,
    factored: &'a Factored,
    thresholds: &'a Thresholds,
    settings: &'a Settings,
    /// The levels, padded with zeros to full vectors.
    state: Vec<[Level; LANES]>,
    overlaps: Vec<Quad>,
    /// The overlaps at the start of a synchronous step.
    previous_overlaps: Vec<Quad>,
    updates_since_refresh: usize,
    /// Whether any neuron has changed in this sweep.
    moved: bool,
    /// The vectors from this index have been updated since the last change, so they are stable.
    first_stable_vector: usize,
    /// For random update orders, the step that last contained each neuron's field.
    last_steps: Vec<Step>,
}

impl<'a, S: Simd> FactoredRun<'a, S> {
    pub(super) fn new(
        simd: S,
        factored: &'a Factored,
        thresholds: &'a Thresholds,
        settings: &'a Settings,
        start: &[Level],
        overlaps: Vec<Quad>,
    ) -> Self {
        let mut state = vec![[0; LANES]; factored.norms.len()];
        state.as_flattened_mut()[..start.len()].copy_from_slice(start);
        Self {
            simd,
            factored,
            thresholds,
            settings,
            state,
            overlaps,
            previous_overlaps: Vec::new(),
            updates_since_refresh: 0,
            moved: false,
            first_stable_vector: factored.norms.len(),
            last_steps: Vec::new(),
        }
    }

    /// Updates the neurons of `vectors`, and returns whether any changed. One sweep must cover all
    /// vectors in order.
    pub(super) fn sweep_vectors(&mut self, vectors: Range<usize>) -> bool {
        let (is_synchronous, mut change_count) = (self.settings.schedule == Schedule::Sync, 0);
        if vectors.start == 0 {
            self.moved = false;
            self.refresh_if_due();
        }
        if is_synchronous {
            self.previous_overlaps.clone_from(&self.overlaps);
        }
        self.simd.vectorize(
            #[inline(always)]
            || {
                for vector in vectors {
                    if !self.moved && vector >= self.first_stable_vector {
                        break;
                    }
                    let vector_changes = self.update_vector(self.simd, vector, is_synchronous);
                    if vector_changes > 0 && !is_synchronous {
                        (self.moved, self.first_stable_vector) = (true, vector + 1);
                    }
                    change_count += vector_changes;
                }
            },
        );
        self.updates_since_refresh += change_count;
        change_count > 0
    }

    /// Updates the neurons of `vector`, and returns how many changed.
    #[inline(always)]
    fn update_vector(&mut self, simd: S, vector: usize, is_synchronous: bool) -> usize {
        let (factored, first, mut fields) = (self.factored, vector * LANES, [0.0; LANES]);
        let (norms, mut current) = (&factored.norms[vector], [0.0; LANES]);
        current.iter_mut().zip(self.state[vector]).for_each(|(to, level)| *to = level.into());
        for offset in (0..LANES).step_by(4) {
            let overlaps = if is_synchronous { &self.previous_overlaps } else { &self.overlaps };
            let diagonal_terms = load_quad(simd, norms, offset)
                * load_quad(simd, norms, offset)
                * load_quad(simd, &current, offset);
            (factored.get_four_columns(first + offset).dot_products(simd, overlaps)
                - diagonal_terms)
                .store_slice(&mut fields[offset..][..4]);
        }
        let steps = self.thresholds.estimate_steps(simd, vector, &fields);
        let free = free_lane_mask(self.settings, factored.neurons(), vector);
        let tie_per_norm = factored.rounding_per_norm * f64::from(self.thresholds.resolution());
        // No field has changed by more than its neuron's norm times `drift`.
        let (mut change_count, mut drift) = (0, 0.0);
        for offset in (0..LANES).step_by(4) {
            let (columns, norms, free) = (
                factored.get_four_columns(first + offset),
                load_quad(simd, norms, offset),
                free >> offset & 0xf,
            );
            let (below, above) =
                (load_quad(simd, &steps.below, offset), load_quad(simd, &steps.above, offset));
            let ties = norms * tie_per_norm;
            let range = [below + ties, above - ties];
            let changes =
                load_quad(simd, &steps.levels, offset) - load_quad(simd, &current, offset);
            let drifts =
                if is_synchronous { f64x4::splat(simd, 0.0) } else { changes.abs() * norms };
            let (preceding_drifts, total_drift) = exclusive_prefix_sums(drifts);
            let is_certain = free == 0xf
                && (is_inside(
                    load_quad(simd, &fields, offset),
                    (preceding_drifts + drift) * norms,
                    range,
                ) || drift > 0.0
                    && is_inside(
                        columns.dot_products(simd, &self.overlaps)
                            - norms * norms * load_quad(simd, &current, offset),
                        preceding_drifts * norms,
                        range,
                    ));
            if is_certain {
                let moved = changes.simd_ne(0.0).to_bitmask();
                if moved != 0 {
                    columns.add(changes, &mut self.overlaps);
                    let levels = load_quad(simd, &steps.levels, offset)
                        .to_array()
                        .map(|level| round_to_i32(level) as Level);
                    self.state[vector][offset..][..4].copy_from_slice(&levels);
                    (change_count, drift) =
                        (change_count + moved.count_ones() as usize, drift + total_drift);
                }
                continue;
            }
            for lane in set_lanes(free << offset) {
                let field =
                    if is_synchronous { fields[lane] } else { self.compute_field(first + lane) };
                let (old, norm) = (self.state[vector][lane], factored.norms[vector][lane]);
                let tie = tie_per_norm * norm;
                let level = if steps.below[lane] < field - tie && field + tie < steps.above[lane] {
                    steps.levels[lane] as Level
                } else {
                    self.thresholds.next_level(first + lane, field, tie, old)
                };
                if level != old {
                    self.set_level(first + lane, level);
                    change_count += 1;
                    drift +=
                        if is_synchronous { 0.0 } else { f64::from(level.abs_diff(old)) * norm };
                }
            }
        }
        change_count
    }

    #[inline(always)]
    fn compute_field(&self, neuron: usize) -> f64 {
        self.factored.compute_field(
            neuron,
            self.state()[neuron].into(),
            self.overlaps.as_flattened(),
        )
    }

    #[inline(always)]
    fn set_level(&mut self, neuron: usize, level: Level) {
        let old = std::mem::replace(&mut self.state.as_flattened_mut()[neuron], level);
        let change = f64::from(level) - f64::from(old);
        add_scaled(self.overlaps.as_flattened_mut(), change, self.factored.get_loadings(neuron));
    }

    fn refresh_if_due(&mut self) {
        if self.updates_since_refresh >= 2 * self.factored.neurons() {
            self.overlaps = self
                .factored
                .compute_overlaps(&[self.state()], 0..self.factored.neurons())
                .remove(0);
            self.updates_since_refresh = 0;
        }
    }
}

impl<S: Simd> Neurons for FactoredRun<'_, S> {
    type State = Level;

    #[inline(always)]
    fn state(&self) -> &[Level] {
        &self.state.as_flattened()[..self.factored.neurons()]
    }

    #[inline(always)]
    fn compute_next_state(&mut self, neuron: usize, sampler: Option<&mut GibbsSampler>) -> Level {
        let (field, current) = (self.compute_field(neuron), self.state()[neuron]);
        if let Some(sampler) = sampler {
            return self.thresholds.draw(neuron, field, current, sampler).unwrap_or(current);
        }
        self.last_steps.resize(self.factored.neurons(), Step { level: 0, below: 0.0, above: 0.0 });
        let step = &mut self.last_steps[neuron];
        if !((step.below < field) & (field < step.above)) {
            *step = self.thresholds.find_step(neuron, field);
        }
        let tie = self.factored.rounding(neuron) * f64::from(self.thresholds.resolution());
        if step.is_near_bound(field, tie) { current } else { step.level }
    }

    #[inline(always)]
    fn apply_updates(&mut self, updates: &[(usize, Level)]) {
        for &(neuron, level) in updates {
            self.set_level(neuron, level);
        }
        self.updates_since_refresh += updates.len();
        self.refresh_if_due();
    }

    fn sweep(&mut self, context: SweepContext<'_>) -> bool {
        if context.order.is_none() && context.bath.is_none() {
            return self.sweep_vectors(0..self.state.len());
        }
        self.first_stable_vector = self.state.len();
        self.simd.vectorize(
            #[inline(always)]
            || sweep(self, context),
        )
    }

    fn is_energy_decreasing(&self, schedule: Schedule) -> bool {
        schedule == Schedule::Async
    }
}

#[inline(always)]
fn load_quad<S: Simd>(simd: S, values: &[f64; LANES], offset: usize) -> f64x4<S> {
    f64x4::from_slice(simd, &values[offset..][..4])
}

#[inline(always)]
fn is_inside<S: Simd>(
    fields: f64x4<S>,
    error_bounds: f64x4<S>,
    [below, above]: [f64x4<S>; 2],
) -> bool {
    ((fields - error_bounds).simd_gt(below) & (fields + error_bounds).simd_lt(above)).all_true()
}

/// Returns the exclusive prefix sums of the lanes, and their total.
#[inline(always)]
fn exclusive_prefix_sums<S: Simd>(values: f64x4<S>) -> (f64x4<S>, f64) {
    let [a, b, c, d] = values.to_array();
    (f64x4::simd_from(values.token(), [0.0, a, a + b, a + b + c]), (a + b) + (c + d))
}
