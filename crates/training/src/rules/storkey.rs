//! Storkey's incremental learning rule for binary patterns: Storkey (1997), "Increasing the
//! Capacity of a Hopfield Network without Sacrificing Functionality".

use ceilnet_compute::{Cancelled, add_scaled, checkpoint, dot, try_parallel_map, vectorized};
use ceilnet_dynamics::{MAX_DENSE_NEURONS, Matrix, Network, Thresholds, mirror_lower};
use ceilnet_linear::{
    product, transposed, try_product, update_lower, view, view_columns, view_columns_transposed,
};
use nalgebra::{DMatrix, DMatrixViewMut};

use crate::{Edit, Error, Model, Patterns, StorageRule};

/// Maximum number of patterns that are added to W at once. A block also has at most N/2 patterns:
/// beyond that, W gives the fields faster than the earlier patterns do.
const MAX_BLOCK_PATTERNS: usize = 512;
/// Number of patterns that one thread processes, before all threads update the later fields.
const PANEL_PATTERNS: usize = 24;
/// With fewer neurons, retraining takes no noticeable time.
const MIN_INCREMENTAL_NEURONS: usize = 192;

/// The [`StorageRule`] that trains with [`storkey`].
#[derive(Clone, Copy, Debug)]
pub struct Storkey;

impl StorageRule for Storkey {
    fn name(&self) -> &str {
        "storkey"
    }

    fn about(&self) -> &str {
        "Storkey's rule; two levels only"
    }

    fn train(&self, patterns: &Patterns<'_>) -> Result<Model, Error> {
        storkey(patterns).map(Model::new)
    }

    fn update(
        &self,
        previous: Model,
        edit: &Edit,
        patterns: &Patterns<'_>,
    ) -> Result<Model, Error> {
        let previous = previous.into_network::<Thresholds>()?;
        let [added, removed] = edit.split_patterns(patterns, previous.neurons())?;
        // The rule cannot remove a pattern, so a removal needs retraining.
        let is_incremental = removed.count() == 0 && patterns.neurons >= MIN_INCREMENTAL_NEURONS;
        let weights = is_incremental.then(|| previous.weights()).transpose()?;
        drop(previous);
        add_patterns(weights, if is_incremental { &added } else { patterns }, patterns)
            .map(Model::new)
    }

    fn is_multilevel(&self) -> bool {
        false
    }
}

/// Trains a network with Storkey's rule, with a zero diagonal.
///
/// Each ±1 pattern ξ in order adds (ξᵢξⱼ - ξᵢhⱼᵢ - hᵢⱼξⱼ) / N to wᵢⱼ, where hᵢⱼ = Σ wᵢₖξₖ over k
/// other than i and j.
///
/// # Errors
/// If K is not 1, there are more than [`MAX_DENSE_NEURONS`] neurons, or the work is cancelled.
pub fn storkey(patterns: &Patterns<'_>) -> Result<Network, Error> {
    patterns.require_binary()?;
    patterns.require_max_neurons(MAX_DENSE_NEURONS)?;
    add_patterns(None, patterns, patterns)
}

/// Adds `new_patterns`, a suffix of `patterns`, to the `previous` weights.
fn add_patterns(
    previous: Option<DMatrix<f64>>,
    new_patterns: &Patterns<'_>,
    patterns: &Patterns<'_>,
) -> Result<Network, Error> {
    let (n, is_untrained) = (patterns.neurons, previous.is_none());
    let mut weights = previous.unwrap_or_else(|| DMatrix::from_vec(n, n, vec![0.0; n * n]));
    let blocks = new_patterns.signed_blocks(MAX_BLOCK_PATTERNS.min(n.div_ceil(2)));
    for (block_index, signs) in blocks.enumerate() {
        let mut updates = DMatrix::zeros(n, signs.ncols());
        if block_index > 0 || !is_untrained {
            mirror_lower(&mut weights);
            // Ξᵀ W has more columns to divide among threads than W Ξ.
            updates = try_product(transposed(&signs), view(&weights))?.transpose();
        }
        let growth = convert_fields_to_updates(updates.as_mut_slice(), signs.as_slice(), n)?;
        updates *= growth;
        update_lower(&mut weights, growth, view(&updates), transposed(&signs))?;
        update_lower(&mut weights, 1.0, view(&signs), transposed(&updates))?;
        weights.fill_diagonal(0.0);
    }
    let network = patterns.rounding_network(Matrix::from_lower(weights)?)?;
    // Cache at most N/2 patterns: beyond that load they are not attractors.
    let recent_patterns: Vec<_> = patterns.levels.rchunks(n).take(n / 2).collect();
    Ok(network.with_cached_initial_states(&recent_patterns)?)
}

/// Replaces each pattern's field under the block's initial W with its update vector u, divided by
/// the accumulated growth factor. Returns the growth factor of the entire block. `updates` and
/// `signs` have one column of `n` entries per pattern.
///
/// Off the diagonal, a pattern makes W ← (1 + 2/N) W + uξᵀ + ξuᵀ, where u = (ξ/2 - Wξ) / N.
fn convert_fields_to_updates(
    updates: &mut [f64],
    signs: &[f64],
    n: usize,
) -> Result<f64, Cancelled> {
    let (mut diagonal, mut growth, panel_length) = (vec![0.0; n], 1.0, PANEL_PATTERNS * n);
    for start in (0..signs.len()).step_by(panel_length) {
        checkpoint()?;
        let length = panel_length.min(signs.len() - start);
        let (panel_updates, later_fields) = updates[start..].split_at_mut(length);
        let (panel_signs, later_signs) = signs[start..].split_at(length);
        growth = vectorized(
            #[inline(always)]
            || convert_panel(panel_updates, panel_signs, &mut diagonal, growth),
        );
        // Each later field gains (UΞᵀ + ΞUᵀ) ξ.
        let (left, right) =
            ([&*panel_updates, panel_signs].concat(), [panel_signs, &*panel_updates].concat());
        let slabs = later_fields.chunks_mut(panel_length).zip(later_signs.chunks(panel_length));
        try_parallel_map(slabs, length * PANEL_PATTERNS / 3, |(fields, signs)| {
            let overlaps = product(view_columns_transposed(&right, n), view_columns(signs, n));
            let mut fields = DMatrixViewMut::from_slice(fields, n, overlaps.ncols());
            fields.gemm(1.0, &view_columns(&left, n), &overlaps, 1.0);
            Ok::<_, Cancelled>(())
        })?;
    }
    Ok(growth)
}

/// The unblocked [`convert_fields_to_updates`], which continues from the accumulated `growth`.
/// `diagonal` holds the diagonal of the sum of uξᵀ + ξuᵀ, which W omits.
#[inline(always)]
fn convert_panel(updates: &mut [f64], signs: &[f64], diagonal: &mut [f64], mut growth: f64) -> f64 {
    let n = diagonal.len();
    for (t, pattern) in signs.chunks_exact(n).enumerate() {
        let (previous, field) = updates[..(t + 1) * n].split_at_mut(t * n);
        for (update, other) in previous.chunks_exact(n).zip(signs.chunks_exact(n)) {
            add_scaled(field, dot(other, pattern), update);
            add_scaled(field, dot(update, pattern), other);
        }
        let next_growth = growth * (1.0 + 2.0 / n as f64);
        let scale = (n as f64 * next_growth).recip();
        for ((field, diagonal), sign) in field.iter_mut().zip(&mut *diagonal).zip(pattern) {
            *field = (0.5 * sign - growth * (*field - *diagonal * sign)) * scale;
            *diagonal += 2.0 * *field * sign;
        }
        growth = next_growth;
    }
    growth
}
