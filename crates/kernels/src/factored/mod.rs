//! Low-rank weights W = FᵀF with a zero diagonal. A run caches the R overlaps Fx instead of the N
//! fields. Column fᵢ of F holds the *loadings* of neuron i. The kernels are ceilnet's own.

mod lazy;
mod overlaps;
mod quantized;

use std::ops::Range;

use ceilnet_compute::{
    LANES, add_scaled, checkpoint, dot, instruction_set, parallel_map, vectorized,
};
use ceilnet_engine::{
    Conditions, Coupling, Error, Kernel, Run, RunCost, RunGroup, Sweeper, check_dense_size,
    drive_in_lockstep, rounding_bound,
};
use ceilnet_neuron::{Level, Thresholds};
use fearless_simd::{dispatch, f64x4, prelude::*};
use nalgebra::DMatrix;

use self::overlaps::FactoredRun;
pub use self::quantized::ShortFactored;

/// Maximum number of entries of F that stay in cache from one run to the next.
const MAX_CACHED_ENTRIES: usize = 1 << 16;

/// Four overlaps. The last quad is padded with zeros.
type Quad = [f64; 4];

/// The low-rank weights FᵀF with a zero diagonal, stored as the R x N factor F. It is both a
/// coupling and its kernel for ceiling neurons.
#[derive(Clone, Debug)]
pub struct Factored {
    /// The R x N factor, column-major so that each neuron's loadings are contiguous.
    factor: DMatrix<f64>,
    /// A copy of the last neurons' loadings followed by zeros, for vector loads that extend past
    /// the end.
    tail: Vec<f64>,
    /// The Euclidean norm of each neuron's loadings. Its square is the diagonal entry that W omits.
    norms: Vec<[f64; LANES]>,
    /// The rounding error bound of a neuron's field, divided by the neuron's norm.
    rounding_per_norm: f64,
}

impl Coupling for Factored {
    #[inline(always)]
    fn neurons(&self) -> usize {
        self.factor.ncols()
    }

    #[inline(always)]
    fn field(&self, neuron: usize, signals: &[f64], overlaps: &[f64]) -> f64 {
        self.compute_field(neuron, signals[neuron], overlaps)
    }

    fn self_coupling(&self, _: usize) -> f64 {
        0.0
    }

    fn cache(&self, signals: &[f64]) -> Vec<f64> {
        self.compute_overlaps(&[signals], 0..signals.len()).remove(0).into_flattened()
    }

    fn moved(&self, changes: &[(usize, f64)], overlaps: &mut [f64]) {
        changes
            .iter()
            .for_each(|&(neuron, change)| add_scaled(overlaps, change, self.get_loadings(neuron)));
    }

    #[inline(always)]
    fn rounding(&self, neuron: usize) -> f64 {
        self.rounding_per_norm * self.norms.as_flattened()[neuron]
    }

    fn compute_fields(&self, signals: &[f64]) -> Vec<f64> {
        compute_fields_in_parallel(
            signals.len(),
            self.rank().next_multiple_of(4),
            |neurons, overlaps| {
                overlaps
                    .copy_from_slice(self.compute_overlaps(&[signals], neurons)[0].as_flattened());
            },
            |first, overlaps, fields| {
                dispatch!(instruction_set(), simd => {
                    for (first, fields) in (first..).step_by(4).zip(fields.chunks_mut(4)) {
                        let sums = self.get_four_columns(first).dot_products(simd, overlaps.as_chunks().0);
                        for ((i, field), sum) in (first..).zip(fields).zip(sums.to_array()) {
                            *field = sum - self.norms.as_flattened()[i].powi(2) * signals[i];
                        }
                    }
                });
            },
        )
    }

    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        check_dense_size(self.neurons())?;
        let mut matrix = self.factor.transpose() * &self.factor;
        matrix.fill_diagonal(0.0);
        matrix.fill_upper_triangle_with_lower_triangle();
        Ok(matrix)
    }

    fn parameter_count(&self) -> usize {
        self.factor.len()
    }

    fn conditions(&self) -> Option<Conditions> {
        Some(Conditions::default())
    }
}

impl Kernel<Thresholds> for Factored {
    fn run_group(
        &self,
        thresholds: &Thresholds,
        group: &mut RunGroup<'_, '_, Level>,
    ) -> Option<Vec<Run>> {
        let (starts, settings) = (group.starts, group.settings);
        let uses_lockstep = self.factor.len() > MAX_CACHED_ENTRIES
            && starts.len() > 1
            && settings.is_deterministic_sequential();
        let initial_overlaps = starts.iter().zip(self.compute_overlaps(starts, 0..self.neurons()));
        Some(dispatch!(instruction_set(), simd => {
            let runs = initial_overlaps.map(|(start, overlaps)| FactoredRun::new(simd, self, thresholds, settings, start, overlaps));
            if uses_lockstep {
                let mut runs: Vec<_> = runs.collect();
                let mut sweepers: Vec<_> = runs.iter_mut().map(|run| Sweeper::new(run, settings, 0)).collect();
                drive_in_lockstep(&mut sweepers, settings.max_sweeps, |runs| self.sweep_in_lockstep(runs))
            } else {
                runs.enumerate()
                    .map_while(|(index, mut run)| (!group.is_cancelled()).then(|| group.drive_run(index, &mut run)))
                    .collect()
            }
        }))
    }

    fn estimate_cost(&self) -> RunCost {
        RunCost { ns_per_run: 300 + self.neurons() * (20 + self.rank()), max_group_size: 32 }
    }
}

impl Factored {
    /// Creates the coupling from the R x N `factor`.
    ///
    /// # Errors
    /// If `factor` is empty, or a column's squared norm is NaN or at least 1e290.
    pub fn new(factor: DMatrix<f64>) -> Result<Self, Error> {
        let (rank, n) = factor.shape();
        if rank == 0 || n == 0 {
            return Err(Error::NotSquare { rows: rank, columns: n });
        }
        let mut tail = factor.as_slice()[n.saturating_sub(TAIL_NEURONS) * rank..].to_vec();
        tail.resize(tail.len() + LANES * rank + 4, 0.0);
        let diagonal = squared_column_norms(&factor);
        Error::check_values("squared loading", &diagonal, |d| d < 1e290, || "finite".into())?;
        let mut norms = vec![[0.0; LANES]; n.div_ceil(LANES)];
        norms
            .as_flattened_mut()
            .iter_mut()
            .zip(diagonal)
            .for_each(|(norm, squared_norm)| *norm = squared_norm.sqrt());
        let rounding_per_norm = compute_rounding_per_norm(rank, &norms.as_flattened()[..n]);
        Ok(Self { factor, tail, norms, rounding_per_norm })
    }

    /// Returns the R x N factor F.
    pub fn factor(&self) -> &DMatrix<f64> {
        &self.factor
    }

    #[inline(always)]
    fn rank(&self) -> usize {
        self.factor.nrows()
    }

    #[inline(always)]
    fn compute_field(&self, neuron: usize, signal: f64, overlaps: &[f64]) -> f64 {
        let norm = self.norms.as_flattened()[neuron];
        dot(self.get_loadings(neuron), &overlaps[..self.rank()]) - norm * norm * signal
    }

    /// Sweeps all `runs` one block of neurons at a time, so that they share the block's loadings in
    /// cache. Returns whether each run changed.
    fn sweep_in_lockstep<S: Simd>(
        &self,
        runs: &mut [&mut Sweeper<'_, FactoredRun<'_, S>>],
    ) -> Vec<bool> {
        let (height, block_size) = (self.norms.len(), (128 / self.rank()).max(1));
        let mut moved = vec![false; runs.len()];
        for first in (0..height).step_by(block_size) {
            for (run, moved) in runs.iter_mut().zip(&mut moved) {
                *moved |= run.neurons.sweep_vectors(first..height.min(first + block_size));
            }
            if (first / block_size) % 256 == 255 && checkpoint().is_err() {
                // An unfinished sweep proves no fixed point. The driver's checkpoint ends the runs.
                return vec![true; runs.len()];
            }
        }
        moved
    }

    /// Returns the overlaps Fx for each of `states`, in one pass over the columns of `neurons`.
    /// That range must consist of whole vectors.
    fn compute_overlaps<X: Copy + Into<f64>>(
        &self,
        states: &[&[X]],
        neurons: Range<usize>,
    ) -> Vec<Vec<Quad>> {
        let mut all = vec![vec![[0.0; 4]; self.rank().div_ceil(4)]; states.len()];
        dispatch!(ceilnet_compute::instruction_set(), simd => {
            for first in neurons.step_by(LANES) {
                for (state, overlaps) in states.iter().zip(&mut all) {
                    let mut levels = [0.0; LANES];
                    levels.iter_mut().zip(&state[first..]).for_each(|(to, &x)| *to = x.into());
                    for (first, levels) in (first..).step_by(4).zip(levels.as_chunks().0) {
                        self.get_four_columns(first).add(f64x4::load_array_ref(simd, levels), overlaps);
                    }
                }
            }
        });
        all
    }

    #[inline(always)]
    fn get_loadings(&self, neuron: usize) -> &[f64] {
        &self.factor.as_slice()[neuron * self.rank()..][..self.rank()]
    }

    /// Returns the loadings of the four neurons from index `first`, with zeros past the last
    /// neuron.
    #[inline(always)]
    fn get_four_columns(&self, first: usize) -> FourColumns<'_> {
        let (rank, tail_start) = (self.rank(), self.neurons().saturating_sub(TAIL_NEURONS));
        let entries = match first.checked_sub(tail_start) {
            None => &self.factor.as_slice()[first * rank..],
            Some(first) => &self.tail[first * rank..],
        };
        let quads = |i: usize| &entries[i * rank..].as_chunks().0[..rank.div_ceil(4)];
        FourColumns {
            loadings: [quads(0), quads(1), quads(2), quads(3)],
            last_quad_length: (rank - 1) % 4 + 1,
        }
    }
}

/// Returns the rounding error bound of a neuron's field, divided by the norm of its loadings.
fn compute_rounding_per_norm(rank: usize, norms: &[f64]) -> f64 {
    // Σⱼ |fᵢ · fⱼ| is at most |fᵢ| Σⱼ |fⱼ|. An overlap is rounded at most 4N times between
    // refreshes, and the errors accumulate like a random walk.
    rounding_bound(rank + 4 * (4 * norms.len()).isqrt(), norms.iter().sum())
}

/// Returns the number of columns of a factor with `rank` rows that a thread takes at a time.
fn count_neurons_per_task(rank: usize) -> usize {
    ((1 << 17) / rank.max(1) + 1).next_multiple_of(LANES)
}

/// Computes all fields in two parallel passes over a factor. `add_overlaps` adds the contribution
/// of some neurons to the `overlap_count` overlaps. `set_fields` receives the index of a neuron,
/// the overlaps, and the fields from that neuron on.
fn compute_fields_in_parallel(
    neuron_count: usize,
    overlap_count: usize,
    add_overlaps: impl Fn(Range<usize>, &mut [f64]) + Sync,
    set_fields: impl Fn(usize, &[f64], &mut [f64]) + Sync,
) -> Vec<f64> {
    let task_size = count_neurons_per_task(overlap_count);
    let (ns_per_task, mut overlaps) = (task_size * overlap_count / 2, vec![0.0; overlap_count]);
    let partial_sums = parallel_map((0..neuron_count).step_by(task_size), ns_per_task, |first| {
        let mut sums = vec![0.0; overlap_count];
        add_overlaps(first..neuron_count.min(first + task_size), &mut sums);
        sums
    });
    partial_sums.iter().for_each(|sums| add_scaled(&mut overlaps, 1.0, sums));
    let mut fields = vec![0.0; neuron_count];
    parallel_map(fields.chunks_mut(task_size).enumerate(), ns_per_task, |(task, fields)| {
        set_fields(task * task_size, &overlaps, fields);
    });
    fields
}

/// Returns the squared Euclidean norm of each column of `matrix`.
pub fn squared_column_norms(matrix: &DMatrix<f64>) -> Vec<f64> {
    let (rank, mut norms) = (matrix.nrows().max(1), vec![0.0; matrix.ncols()]);
    let task_size = count_neurons_per_task(rank);
    let tasks = matrix.as_slice().chunks(task_size * rank).zip(norms.chunks_mut(task_size));
    parallel_map(tasks, task_size * rank / 2, |(columns, norms)| {
        vectorized(
            #[inline(always)]
            move || {
                for (column, norm) in columns.chunks_exact(rank).zip(norms) {
                    *norm = dot(column, column)
                }
            },
        );
    });
    norms
}

/// Number of final neurons for which a [`FourColumns`] could read past the end of the factor.
const TAIL_NEURONS: usize = 7;

/// The loadings of four neurons. The last quad of each may extend into the next neuron's loadings.
struct FourColumns<'a> {
    loadings: [&'a [Quad]; 4],
    /// Number of entries of the last quad that belong to the neuron.
    last_quad_length: usize,
}

impl FourColumns<'_> {
    #[inline(always)]
    fn dot_products<S: Simd>(&self, simd: S, overlaps: &[Quad]) -> f64x4<S> {
        let mut sums = [f64x4::splat(simd, 0.0); 4];
        for (quad, overlaps) in overlaps[..self.loadings[0].len()].iter().enumerate() {
            for (sum, loadings) in sums.iter_mut().zip(self.loadings) {
                *sum += f64x4::load_array_ref(simd, &loadings[quad])
                    * f64x4::load_array_ref(simd, overlaps);
            }
        }
        let [a, b, c, d] = sums;
        let (first, second) = (a.unzip_low(b) + a.unzip_high(b), c.unzip_low(d) + c.unzip_high(d));
        first.unzip_low(second) + first.unzip_high(second)
    }

    /// Adds each neuron's loadings, multiplied by its lane of `factors`, to `overlaps`.
    #[inline(always)]
    fn add<S: Simd>(&self, factors: f64x4<S>, overlaps: &mut [Quad]) {
        let (simd, mut sum) = (factors.token(), factors);
        let overlaps = &mut overlaps[..self.loadings[0].len()];
        for (quad, overlaps) in overlaps.iter_mut().enumerate() {
            sum = f64x4::load_array_ref(simd, &self.loadings[0][quad]) * factors[0];
            for i in 1..4 {
                sum += f64x4::load_array_ref(simd, &self.loadings[i][quad]) * factors[i];
            }
            sum += f64x4::load_array_ref(simd, overlaps);
            sum.store_array(overlaps);
        }
        let is_used =
            f64x4::simd_from(simd, [0.0, 1.0, 2.0, 3.0]).simd_lt(self.last_quad_length as f64);
        is_used.select(sum, f64x4::splat(simd, 0.0)).store_array(&mut overlaps[overlaps.len() - 1]);
    }
}
