//! Ceiling neurons on a dense weight matrix, using a 16-bit quantised copy. Its integer fields are
//! cheap to update and accumulate no rounding error. The kernel is ceilnet's own.
//!
//! # Why it matches the reference implementation
//!
//! Each row has a *unit*, and its weights are rounded to multiples of it: wᵢⱼ = (cᵢⱼ + eᵢⱼ) units,
//! with integer cᵢⱼ and |eᵢⱼ| ≤ ½. The integer field Σ cᵢⱼxⱼ is computed exactly, and differs from
//! the real field by Σ eᵢⱼxⱼ. Levels lie in `0..=K`, so that error is at most K times the larger of
//! the sums of the positive and of the negative eᵢⱼ, which is [`Dense::error_per_level`]. Rounding
//! a threshold, the tie tolerance and rounding a measured error each add less than one unit. The
//! total is the *margin*.
//!
//! If no threshold is within the margin of an integer field, the real field has the same thresholds
//! below it and ties with none, so the integer field determines the level. Otherwise the level is
//! *ambiguous*, and `error_tracker` tightens the bound, if necessary by summing the exact weights.

mod changes;
mod error_tracker;
mod exact;
mod field_cache;
mod lane_batch;
mod level_lookup;
mod neurons;
mod quantization;
mod run;
mod sampling;
mod thresholds;
mod triangle;

use std::ops::Range;
use std::sync::Arc;

use ceilnet_compute::{LANES, instruction_set};
use ceilnet_engine::{Coupling, Kernel, Matrix, Run, RunCost, RunGroup, Schedule, Settings};
use ceilnet_neuron::{Level, Thresholds};
use fearless_simd::{Simd, dispatch};

use self::changes::{push_changes, split_change};
use self::exact::ExactWeights;
use self::field_cache::FieldCache;
use self::lane_batch::LaneBatch;
use self::neurons::DenseNeurons;
use self::quantization::{Residuals, RowScale, compute_row_statistics, quantize_matrix};
use self::thresholds::{IntegerThresholds, ThresholdTable};
pub use self::triangle::Triangle;
use crate::columns::{ColumnTerm, PackedColumns, SumVector};

/// Number of weights that the runs of a group share in the L2 cache.
const CACHED_WEIGHTS: usize = 1 << 16;

/// The kernel for ceiling neurons on a [`Matrix`] or a [`Triangle`]. It is valid only for the
/// thresholds passed to its constructor.
#[derive(Debug)]
pub struct Dense {
    quantized: PackedColumns,
    /// The weights from each neuron to the later neurons of its vector, stored contiguously for
    /// cache locality.
    diagonal_blocks: PackedColumns,
    residuals: Option<Residuals>,
    rows: Vec<RowScale>,
    /// Maximum error of an integer field, in its row's units, divided by K.
    error_per_level: f64,
    /// Whether W is exactly symmetric, with a non-negative diagonal.
    is_energy_decreasing: bool,
    exact: ExactWeights,
    field_cache: Option<FieldCache>,
    table: ThresholdTable,
}

impl Dense {
    /// Creates the kernel for double-precision weights `matrix` and `thresholds`.
    pub fn new(matrix: Arc<Matrix>, thresholds: &Thresholds) -> Self {
        let (n, k) = (matrix.neurons(), thresholds.resolution());
        let ([max_magnitude, sum], l1_norms) =
            (compute_row_statistics(matrix.weights()), matrix.row_l1_norms());
        let row = |i: usize| {
            RowScale::new(
                n,
                k,
                max_magnitude[i],
                0.5 * (l1_norms[i] + sum[i].abs()),
                matrix.rounding(i),
            )
        };
        let rows: Vec<RowScale> = (0..n).map(row).collect();
        let (quantized, error_per_level) = quantize_matrix(matrix.weights(), &rows);
        let residuals =
            (error_per_level > 0.0).then(|| Residuals::new(&matrix, &rows, k)).flatten();
        Self {
            residuals,
            ..Self::from_quantized(
                quantized,
                rows,
                error_per_level,
                ExactWeights::Matrix(matrix),
                thresholds,
            )
        }
    }

    /// Creates the kernel for single-precision weights. Returns `None` if their maximum magnitude
    /// is outside `1e-30..1e30`, where scaling could overflow or underflow.
    pub fn from_triangle(triangle: Arc<Triangle>, thresholds: &Thresholds) -> Option<Self> {
        let (n, max_magnitude) = (triangle.neurons(), triangle.max_magnitude);
        (1e-30..1e30).contains(&max_magnitude).then(|| {
            let row = RowScale::new(
                n,
                thresholds.resolution(),
                max_magnitude,
                max_magnitude * n as f64,
                triangle.rounding(0),
            );
            let quantized = triangle.quantize(row.unit.recip() as f32);
            Self::from_quantized(
                quantized,
                vec![row; n],
                0.5 * n as f64,
                ExactWeights::Triangle(triangle),
                thresholds,
            )
        })
    }

    /// Precomputes the fields of `states`, such as a memory's patterns, to speed up runs that start
    /// near one of them. It changes no result.
    pub fn cache_initial_fields(&mut self, states: &[&[Level]]) {
        self.field_cache = Some(FieldCache::new(self, states));
    }

    /// Returns the index of the state that one sweep under `schedule` produces from each of
    /// `state_indices`. A state's index is its levels in base K + 1, with the first neuron most
    /// significant. Returns `None` above 128 neurons, or if K exceeds 32,767.
    pub fn compute_successors(
        &self,
        thresholds: &Thresholds,
        schedule: Schedule,
        state_indices: Range<usize>,
    ) -> Option<Vec<u32>> {
        Some(
            LaneBatch::new(self, thresholds, &Settings::from(schedule))?
                .compute_successors(state_indices),
        )
    }

    fn from_quantized(
        quantized: PackedColumns,
        rows: Vec<RowScale>,
        error_per_level: f64,
        exact: ExactWeights,
        thresholds: &Thresholds,
    ) -> Self {
        let symmetric = !matches!(&exact, ExactWeights::Matrix(matrix) if !matrix.is_symmetric());
        let is_energy_decreasing =
            symmetric && (0..rows.len()).all(|i| exact.coupling().self_coupling(i) >= 0.0);
        let (diagonal_blocks, table) =
            (quantized.extract_diagonal_blocks(), ThresholdTable::new(&rows, thresholds));
        Self {
            quantized,
            diagonal_blocks,
            residuals: None,
            rows,
            error_per_level,
            is_energy_decreasing,
            exact,
            field_cache: None,
            table,
        }
    }

    #[inline(always)]
    fn neuron_count(&self) -> usize {
        self.rows.len()
    }

    /// Returns a number of columns, in whole vectors, that stay in the L2 cache beside the fields of
    /// a group of runs.
    fn count_cached_columns(&self) -> usize {
        (CACHED_WEIGHTS / self.neuron_count()).max(1).next_multiple_of(LANES)
    }

    /// Sets `fields` and `terms` so that their sum is the integer fields of the padded `state`.
    #[inline(always)]
    fn initialize_fields<S: Simd>(
        &self,
        simd: S,
        state: &[[Level; LANES]],
        fields: &mut [SumVector],
        terms: &mut Vec<ColumnTerm>,
    ) {
        terms.clear();
        let is_near = match &self.field_cache {
            Some(field_cache) => field_cache.initialize_from_nearest(simd, state, fields, terms),
            None => false,
        };
        if !is_near {
            fields.fill([0; LANES]);
            push_changes(simd, std::iter::repeat(&[0; LANES]), state, terms);
        }
    }
}

impl Kernel<Thresholds> for Dense {
    fn run_group(
        &self,
        thresholds: &Thresholds,
        group: &mut RunGroup<'_, '_, Level>,
    ) -> Option<Vec<Run>> {
        let (starts, settings) = (group.starts, group.settings);
        let integer_thresholds = IntegerThresholds::new(self, thresholds);
        // With many levels, the margin makes most samples ambiguous.
        if !integer_thresholds.is_countable() && !settings.temperature.is_zero() {
            return None;
        }
        let outgrows_cache = self.neuron_count().pow(2) > 4 * CACHED_WEIGHTS;
        if outgrows_cache && starts.len() > 2 && settings.is_deterministic_sequential() {
            return Some(dispatch!(instruction_set(), simd => {
                DenseNeurons::run_in_lockstep(simd, integer_thresholds, settings, starts)
            }));
        }
        let mut runs = LaneBatch::is_applicable(self, settings, starts.len())
            .then(|| LaneBatch::new(self, thresholds, settings))
            .flatten()
            .map_or_else(|| vec![None; starts.len()], |batch| batch.run_all(starts));
        dispatch!(instruction_set(), simd => {
            let mut neurons = DenseNeurons::new(simd, integer_thresholds, settings);
            for (index, run) in runs.iter_mut().enumerate().filter(|(_, run)| run.is_none()) {
                neurons.reset(starts[index]);
                neurons.flush_pending();
                *run = Some(group.drive_run(index, &mut neurons));
                if group.is_cancelled() {
                    break;
                }
            }
        });
        Some(runs.into_iter().map_while(|run| run).collect())
    }

    fn estimate_cost(&self) -> RunCost {
        // In a large group, a smaller fraction of the lanes is idle during the last runs.
        let (n, fits_lanes) = (self.neuron_count(), self.neuron_count() <= lane_batch::MAX_NEURONS);
        RunCost {
            ns_per_run: 300 + n * (20 + n / 50),
            max_group_size: if fits_lanes { 256 } else { 32 },
        }
    }
}
