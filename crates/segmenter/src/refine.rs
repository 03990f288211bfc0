//! Coarse-to-fine refinement of labels in a narrow band.
//!
//! At each level of the pyramid, only the pixels near a boundary are free, so the networks' work is
//! proportional to the length of the boundaries.

use ceilnet_compute::is_any_set;
use ceilnet_image::Plane;

use crate::Error;
use crate::lattice::Cuboid;
use crate::network::{Couplings, Smoothing};
use crate::plane::argmax_planes;
use crate::pyramid::{Level, Pyramid};
use crate::tiles::{Tiling, list_distinct_labels};

/// The distance that a boundary can move at each level, in pixels.
const BAND_RADIUS: usize = 4;
const BOUNDARY_SMOOTHING: Smoothing = Smoothing { fidelity: 0.02, sweeps: 3 };
const TILING: Tiling = Tiling { side: 48, margin: 8 };

/// Converts the `labels` at the coarsest level into labels at full resolution. `strokes` is empty,
/// or has each level's stroke map, whose pixels retain their labels.
pub(crate) fn refine_labels(
    pyramid: &Pyramid,
    mut labels: Plane<u8>,
    strokes: &[&Plane<u8>],
) -> Result<Plane<u8>, Error> {
    for (index, level) in pyramid.levels.iter().enumerate().rev().skip(1) {
        labels = TILING.map_tiles(level.lattice, &|tile| {
            refine_tile(&labels, level, strokes.get(index).copied(), tile)
        })?;
    }
    Ok(labels)
}

/// Upsamples the `coarse` labels within `tile`, and smooths them along their boundaries.
fn refine_tile(
    coarse: &Plane<u8>,
    level: &Level,
    strokes: Option<&Plane<u8>>,
    tile: &Cuboid,
) -> Result<Plane<u8>, Error> {
    let lattice = level.lattice.restrict_to(tile);
    let strokes = strokes
        .map_or_else(|| lattice.create_plane(0), |strokes| level.lattice.crop(strokes, tile));
    let covering = level.lattice.coarsen().crop(coarse, &level.lattice.coarsen_cuboid(tile)).values;
    let first_label = covering[0];
    let is_other = |any, &stroke: &u8| any | (stroke != 0) & (stroke != first_label + 1);
    if covering.iter().all(|&label| label == first_label)
        && !strokes.values.iter().fold(false, is_other)
    {
        return Ok(lattice.create_plane(first_label));
    }
    let mut labels = level.lattice.upsample(coarse, tile);
    labels.update_with(&strokes, |label, stroke| stroke.checked_sub(1).unwrap_or(label));
    let mut range = lattice.pool(&labels, BAND_RADIUS, u8::max);
    range.update_with(&lattice.pool(&labels, BAND_RADIUS, u8::min), |high, low| high - low);
    range.update_with(&strokes, |range, stroke| if stroke == 0 { range } else { 0 });
    let (free, distinct_labels) =
        (range.map(|range| range > 0), list_distinct_labels(&labels.values));
    if !is_any_set(&free.values) {
        return Ok(labels);
    }
    let initialize_probabilities = |&label: &u8| {
        let indicator = labels.map(|other| f32::from(other == label));
        let mut probability = lattice.box_blur(&indicator, 1);
        probability
            .update_with(&free, |probability, free| if free { probability } else { f32::NAN });
        probability.update_with(&indicator, |probability, indicator| {
            if probability.is_nan() { indicator } else { probability }
        });
        probability
    };
    let colors: Vec<Plane> =
        level.colors.iter().map(|plane| level.lattice.crop(plane, tile)).collect();
    let probabilities = Couplings::from_colors(lattice, &colors)?.smooth_labels(
        &distinct_labels.iter().map(initialize_probabilities).collect::<Vec<_>>(),
        Some(&free.values),
        BOUNDARY_SMOOTHING,
    )?;
    Ok(argmax_planes(&probabilities).map(|index| distinct_labels[usize::from(index)]))
}
