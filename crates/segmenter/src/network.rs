//! Edge-aware smoothing of label probabilities, with one grid network of ceiling neurons per label.
//!
//! A pixel's level encodes its probability of the label. Pixels of similar colour are strongly
//! coupled, so probabilities diffuse within regions and not across edges. The energy is that of the
//! random walker (Grady, "Random walks for image segmentation", IEEE TPAMI 28(11), 2006) plus a
//! data term, and a few sweeps minimise it approximately.

use ceilnet_compute::{round_to_u16, try_parallel_map};
use ceilnet_grid::{GridNetwork, Level, Stencil};
use ceilnet_image::Plane;

use crate::Error;
use crate::lattice::Lattice;
use crate::plane::compute_positive_mean;

/// The level that represents a probability of 1.
const MAX_LEVEL: Level = 1023;
/// The integer coupling between adjacent pixels of equal colour.
const MAX_COUPLING: f32 = 8192.0;
/// The squared colour difference, relative to its mean, at which a coupling falls to a quarter.
const EDGE_THRESHOLD: f32 = 0.25;

/// The couplings between neighbouring pixels, which the networks of all labels have in common.
pub(crate) struct Couplings(Stencil);

/// The strength of the smoothing.
#[derive(Clone, Copy)]
pub(crate) struct Smoothing {
    /// The weight of a pixel's initial probability, relative to the maximum coupling.
    pub(crate) fidelity: f32,
    pub(crate) sweeps: usize,
}

impl Couplings {
    pub(crate) fn from_colors(lattice: Lattice, colors: &[Plane]) -> Result<Self, Error> {
        let mut weights = lattice.compute_contrasts(colors);
        let threshold = EDGE_THRESHOLD * compute_positive_mean(&weights);
        let (offsets, lengths): (Vec<_>, Vec<f32>) =
            lattice.list_neighbor_offsets().into_iter().unzip();
        for ((weights, (dz, ..)), length) in weights.iter_mut().zip(&offsets).zip(lengths) {
            // One neighbour along Z has the role of three along Y or X.
            let max_coupling = MAX_COUPLING / if *dz == 0 { length } else { 0.5 * length * length };
            let inverse_threshold = (threshold * (length * length).min(2.0)).recip();
            *weights =
                weights.map(|contrast| max_coupling / (1.0 + contrast * inverse_threshold).powi(2));
        }
        Ok(Self(Stencil::new_3d(lattice.shape, &offsets, None, |tile| {
            for y in tile.rows.clone() {
                for (offset, weights) in weights.iter().enumerate() {
                    let row = weights.row(tile.slice * lattice.shape[1] + y);
                    tile.set(offset, y, &row[tile.columns.clone()]);
                }
            }
        })?))
    }

    /// Runs one label's network, with `probabilities` as both its initial state and its targets.
    /// Only the `free` pixels change; `None` frees all.
    pub(crate) fn smooth_label(
        &self,
        probabilities: &Plane,
        free: Option<&[bool]>,
        smoothing: Smoothing,
    ) -> Result<Plane, Error> {
        let max_level = f32::from(MAX_LEVEL);
        let observed = probabilities
            .map(|probability| round_to_u16(probability.clamp(0.0, 1.0) * max_level))
            .values;
        let fidelity = round_to_u16(smoothing.fidelity * MAX_COUPLING);
        let network = GridNetwork {
            stencil: &self.0,
            resolution: MAX_LEVEL,
            observed: &observed,
            fidelity,
            free,
        };
        let levels = Plane {
            width: probabilities.width,
            values: network.run(&observed, smoothing.sweeps)?.state,
        };
        Ok(levels.map(|level| f32::from(level) / max_level))
    }

    /// Applies [`smooth_label`](Self::smooth_label) to every label but the last, whose probability
    /// is 1 minus the sum of the others.
    pub(crate) fn smooth_labels(
        &self,
        probabilities: &[Plane],
        free: Option<&[bool]>,
        smoothing: Smoothing,
    ) -> Result<Vec<Plane>, Error> {
        let (others, ns_per_label) = (
            &probabilities[..probabilities.len() - 1],
            10 * smoothing.sweeps * probabilities[0].values.len(),
        );
        let mut smoothed = try_parallel_map(others, ns_per_label, |probabilities| {
            self.smooth_label(probabilities, free, smoothing)
        })?;
        let mut remainder = Plane::from_constant(probabilities[0].size(), 1.0);
        smoothed.iter().for_each(|probabilities| {
            remainder.update_with(probabilities, |remainder, probability| remainder - probability)
        });
        smoothed.push(remainder);
        Ok(smoothed)
    }
}
