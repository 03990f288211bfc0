//! Ceiling neurons on sparse weights, with cached integer fields and an active set. The kernel is
//! ceilnet's own.
//!
//! # Why it matches the reference implementation
//!
//! A neuron's next level depends on its field and, in a tie, on its current level. It therefore
//! keeps its level unless it is *active*: an input has changed since its last update.
//!
//! Each row of W is scaled and rounded to even integers, so each input adds an error of at most K
//! to an integer field, and updates accumulate none. If no threshold is within that *margin*, the
//! integer field determines the level. Otherwise the real field is summed as in the reference
//! implementation, unless nothing was rounded: then the field equals the threshold.

mod fields;
mod run;

use std::sync::Arc;

use ceilnet_compute::{Buffer, LANES, instruction_set, round_to_i32};
use ceilnet_engine::{Coupling, Kernel, Run, RunCost, RunGroup, Sparse};
use ceilnet_neuron::{Level, Thresholds};
use fearless_simd::dispatch;

use self::fields::Columns;
use self::run::SparseRun;
use crate::columns::SumVector;
use crate::scale::power_of_two_above;

/// Maximum K whose thresholds are tabulated. Above it they are searched, one neuron at a time.
const MAX_TABULATED_THRESHOLDS: usize = 16;
/// The scaled bound of every real field. A field and its margin then fit 32 bits.
const MAX_SCALED_FIELD: f64 = (1 << 28) as f64;
/// Covers a threshold's rounding, the active bit, the tie tolerance and the real sum's error. Each
/// of the last two is at most (N + 8) ε times [`MAX_SCALED_FIELD`], or about 4 at the largest N.
const ROUNDING_MARGIN: usize = 12;
/// The number of neurons whose changes an asynchronous sweep applies as one batch.
const BATCH_SIZE: usize = 4096;

/// The kernel for ceiling neurons on [`Sparse`] weights at zero temperature. It is valid only for
/// the thresholds passed to its constructor.
#[derive(Debug)]
pub struct ActiveSet {
    sparse: Arc<Sparse>,
    columns: Columns,
    /// The K scaled thresholds of each vector of neurons, or none if K is too large.
    table: Buffer<SumVector>,
    /// The real value of 1 in each neuron's integer field: a power of two.
    units: Vec<f64>,
    margin: f64,
    /// For each vector, the mask of the neurons that may be ambiguous without a tie. The others'
    /// scaled weights and thresholds are multiples of an integer that exceeds twice the margin.
    inexact_masks: Vec<u16>,
    /// For each vector, the mask of the neurons that affect a later neuron of their batch.
    flush_masks: Vec<u16>,
}

impl ActiveSet {
    /// Creates the kernel for the weights `sparse` and `thresholds`.
    pub fn new(sparse: Arc<Sparse>, thresholds: &Thresholds) -> Self {
        let (n, resolution) = (sparse.neurons(), usize::from(thresholds.resolution()));
        let compute_unit = |neuron: usize| {
            let l1_norm: f64 = sparse.row(neuron).1.iter().map(|weight| weight.abs()).sum();
            power_of_two_above(l1_norm * resolution as f64 / MAX_SCALED_FIELD)
        };
        let units: Vec<f64> = (0..n).map(compute_unit).collect();
        let max_degree = (0..n).map(|neuron| sparse.row(neuron).0.len()).fold(0, usize::max);
        let margin = (ROUNDING_MARGIN + resolution * max_degree) as f64;
        let (exact_step, mut inexact_masks) =
            (power_of_two_above(2.0 * margin), vec![0; n.div_ceil(LANES)]);
        let mut quantize = |neuron: usize, value: f64| {
            let scaled = (value / units[neuron]).clamp(-2e9, 2e9);
            let is_inexact = f64::from(round_to_i32(scaled / exact_step)) * exact_step != scaled;
            inexact_masks[neuron / LANES] |= u16::from(is_inexact) << (neuron % LANES);
            2 * round_to_i32(0.5 * scaled)
        };
        let k = if resolution <= MAX_TABULATED_THRESHOLDS { resolution } else { 0 };
        let mut table = Buffer::<SumVector>::zeros(n.div_ceil(LANES) * k);
        let mut flush_masks = vec![0; n.div_ceil(LANES)];
        for neuron in 0..n {
            let rows = &mut table[neuron / LANES * k..][..k];
            for (row, threshold) in rows.iter_mut().zip(thresholds.neuron_thresholds(neuron)) {
                row[neuron % LANES] = quantize(neuron, threshold);
            }
            let (inputs, earlier) = (sparse.row(neuron).0, neuron - neuron % BATCH_SIZE..neuron);
            for input in inputs.iter().map(|&input| input as usize) {
                if earlier.contains(&input) {
                    flush_masks[input / LANES] |= 1 << (input % LANES);
                }
            }
        }
        let columns = Columns::new(&sparse, quantize);
        Self { sparse, columns, table, units, margin, inexact_masks, flush_masks }
    }
}

impl Kernel<Thresholds> for ActiveSet {
    fn run_group(
        &self,
        thresholds: &Thresholds,
        group: &mut RunGroup<'_, '_, Level>,
    ) -> Option<Vec<Run>> {
        group.settings.temperature.is_zero().then(|| {
            dispatch!(instruction_set(), simd => {
                group.drive_all(|start| SparseRun::new(simd, self, thresholds, start))
            })
        })
    }

    fn estimate_cost(&self) -> RunCost {
        RunCost { ns_per_run: 300 + 4 * self.sparse.parameter_count(), max_group_size: 32 }
    }
}
