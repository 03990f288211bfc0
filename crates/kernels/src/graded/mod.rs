//! Synchronous updates of graded neurons on dense weights, as vectorised loops over the state.
//!
//! The convergence test follows Golden, *The "Brain-State-in-a-Box" neural model is a gradient
//! descent algorithm*, Journal of Mathematical Psychology 30 (1986).

mod tiles;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ceilnet_compute::{Buffer, MAX_SHORT_COLUMN, add_columns, vectorized};
use ceilnet_engine::{
    Coupling, Kernel, Matrix, Run, RunCost, RunGroup, SWEEPS_PER_REFRESH, Schedule, Sweep,
    drive_in_lockstep,
};
use ceilnet_neuron::{Activation, Feedback, Graded};

use self::tiles::{Segment, TILE_SIZE, TiledMatrix};
use crate::lockstep::apply_in_blocks;
use crate::masks::set_bits;

/// Number of weights that fit in the L2 cache.
const L2_CACHE_WEIGHTS: usize = 1 << 16;
/// Number of products with W after which it is copied to tiles, which costs about as much.
const PRODUCTS_BEFORE_TILING: usize = 4;

/// The kernel for synchronous runs of unclamped graded neurons on a [`Matrix`]. It performs the
/// same floating-point operations as the reference implementation.
#[derive(Debug)]
pub struct GradedSteps {
    matrix: Arc<Matrix>,
    /// A copy of a small W, with its columns padded to full SIMD vectors.
    padded: Option<Buffer<f64>>,
    /// A copy of a large W, for steps in which most neurons change.
    tiled: OnceLock<TiledMatrix>,
    product_count: AtomicUsize,
    is_energy_decreasing: bool,
}

impl GradedSteps {
    /// Creates the kernel for the weights `matrix` and the layer `graded`.
    pub fn new(matrix: Arc<Matrix>, graded: &Graded) -> Self {
        // A step d decreases the energy by at least ½ dᵀ(1/slope + γ + βW)d, so no run can cycle if
        // that matrix is positive definite. Gershgorin discs bound its eigenvalues.
        let Feedback { gamma, beta, .. } = *graded.parameters();
        let disc_minimum = |(neuron, row_norm): (usize, &f64)| {
            let diagonal = matrix.self_coupling(neuron);
            gamma + beta * diagonal - beta.abs() * (row_norm - diagonal.abs())
        };
        let bound = -0.9 / graded.transfer().max_slope();
        let mut discs = matrix.row_l1_norms().iter().enumerate();
        let is_energy_decreasing =
            matrix.is_symmetric() && discs.all(|disc| disc_minimum(disc) > bound);
        let (n, height) = (matrix.neurons(), matrix.neurons().next_multiple_of(4));
        let padded = (n <= MAX_SHORT_COLUMN).then(|| {
            let (mut padded, columns) =
                (Buffer::zeros(n * height), matrix.weights().as_slice().chunks(n));
            padded
                .chunks_mut(height)
                .zip(columns)
                .for_each(|(to, from)| to[..n].copy_from_slice(from));
            padded
        });
        Self {
            matrix,
            padded,
            tiled: OnceLock::new(),
            product_count: 0.into(),
            is_energy_decreasing,
        }
    }

    fn columns(&self) -> &[f64] {
        self.padded.as_deref().unwrap_or(self.matrix.weights().as_slice())
    }

    /// Returns the tiled copy of W, if it exists or `product_count` more products justify it. One
    /// thread creates it. The others don't wait, because the columns give the same results.
    fn get_tiled(&self, product_count: usize) -> Option<&TiledMatrix> {
        let previous_count = self.product_count.fetch_add(product_count, Relaxed);
        if (previous_count..previous_count + product_count).contains(&PRODUCTS_BEFORE_TILING) {
            return Some(self.tiled.get_or_init(|| TiledMatrix::new(&self.matrix)));
        }
        self.tiled.get()
    }

    /// Applies the pending changes of all `runs` of a large network to their fields.
    fn update_fields(&self, runs: &mut [&mut GradedRun<'_>]) {
        let n = self.matrix.neurons();
        // Tiles cost the same for any number of changes, and less per run in a batch.
        let min_changes = if runs.len() > 2 { n / 4 } else { n / 2 };
        let mut dense_runs: Vec<_> =
            runs.iter_mut().filter(|run| run.changes.len() > min_changes).collect();
        if let Some(tiled) = self.get_tiled(dense_runs.len()).filter(|_| !dense_runs.is_empty()) {
            let run_count = dense_runs.len();
            let [mut vectors, mut sums] =
                [(); 2].map(|()| Buffer::<Segment>::zeros(n.div_ceil(TILE_SIZE) * run_count));
            let (vectors, sums) = (&mut vectors[..], &mut sums[..]);
            for (index, run) in dense_runs.iter_mut().enumerate() {
                for (neuron, change) in run.changes.drain(..) {
                    vectors[neuron / TILE_SIZE * run_count + index][neuron % TILE_SIZE] = change;
                }
                let segments = sums[index..].iter_mut().step_by(run_count);
                for (segment, fields) in segments.zip(run.fields.chunks(TILE_SIZE)) {
                    segment[..fields.len()].copy_from_slice(fields);
                }
            }
            tiled.add_products(vectors, sums);
            for (index, run) in dense_runs.iter_mut().enumerate() {
                let segments = sums[index..].iter().step_by(run_count);
                for (segment, fields) in segments.zip(run.fields.chunks_mut(TILE_SIZE)) {
                    fields.copy_from_slice(&segment[..fields.len()]);
                }
            }
        }
        let changes: Vec<_> = runs.iter().map(|run| run.changes.clone()).collect();
        apply_in_blocks(&changes, (L2_CACHE_WEIGHTS / n).max(4), |run, changes| {
            if !changes.is_empty() {
                add_columns(self.columns(), changes, &mut runs[run].fields);
            }
        });
    }
}

impl Kernel<Graded> for GradedSteps {
    fn run_group(
        &self,
        graded: &Graded,
        group: &mut RunGroup<'_, '_, f64>,
    ) -> Option<Vec<Run<f64>>> {
        let (starts, settings) = (group.starts, group.settings);
        if settings.schedule != Schedule::Sync || settings.clamped.is_some() {
            return None;
        }
        let create_run = |start: &&[f64]| GradedRun {
            kernel: self,
            graded,
            state: start.to_vec(),
            next: start.to_vec(),
            fields: vec![0.0; self.columns().len() / start.len()],
            updates_since_refresh: 0,
            changes: start.iter().copied().enumerate().collect(),
        };
        let graded_runs = starts.iter().map(create_run);
        Some(if starts.len() > 1 && self.padded.is_none() {
            drive_in_lockstep(&mut graded_runs.collect::<Vec<_>>(), settings.max_sweeps, |runs| {
                self.update_fields(runs);
                runs.iter_mut().map(|run| run.update_state()).collect()
            })
        } else {
            let drive = |mut run| (!group.is_cancelled()).then(|| group.drive_system(&mut run));
            graded_runs.map_while(drive).collect()
        })
    }

    fn estimate_cost(&self) -> RunCost {
        RunCost { ns_per_run: 500 + self.matrix.neurons().pow(2), max_group_size: 48 }
    }
}

struct GradedRun<'a> {
    kernel: &'a GradedSteps,
    graded: &'a Graded,
    state: Vec<f64>,
    next: Vec<f64>,
    fields: Vec<f64>,
    updates_since_refresh: usize,
    /// The changes that `fields` lacks. They wait for the next step, so the last has no product.
    changes: Vec<(usize, f64)>,
}

impl GradedRun<'_> {
    /// Advances to the next state, from fields that have received the pending changes. Returns
    /// whether the state changed.
    fn update_state(&mut self) -> bool {
        let Self { graded, state, next, fields, changes, .. } = self;
        changes.clear();
        vectorized(
            #[inline(always)]
            || {
                graded.compute_next_states(fields, state, next);
                for (first, (new, old)) in
                    (0..).step_by(64).zip(next.chunks(64).zip(state.chunks(64)))
                {
                    let mut moved = 0;
                    for i in 0..new.len().min(old.len()) {
                        moved |= u64::from(new[i] != old[i]) << i;
                    }
                    for i in set_bits(moved) {
                        changes.push((first + i, new[i] - old[i]));
                    }
                }
            },
        );
        std::mem::swap(state, next);
        self.updates_since_refresh += changes.len();
        if self.updates_since_refresh > SWEEPS_PER_REFRESH * state.len() {
            self.updates_since_refresh = 0;
            fields.fill(0.0);
            *changes = state.iter().copied().enumerate().collect();
        }
        !changes.is_empty()
    }
}

impl Sweep for GradedRun<'_> {
    type State = f64;

    fn state(&self) -> &[f64] {
        &self.state
    }

    fn sweep(&mut self) -> bool {
        match &self.kernel.padded {
            Some(columns) => add_columns(columns, &self.changes, &mut self.fields),
            None => self.kernel.update_fields(&mut [self]),
        }
        self.update_state()
    }

    fn can_cycle(&self) -> bool {
        !self.kernel.is_energy_decreasing
    }

    fn tolerance(&self) -> f64 {
        self.graded.tolerance()
    }
}
