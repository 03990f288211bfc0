//! Interactive segmentation from strokes.
//!
//! The strokes are first extended to the pixels that look like them ([`crate::propagation`]). At the
//! coarsest level of a pyramid, each label's probability is then the product of an appearance term
//! ([`crate::appearance`]) and a geodesic distance term ([`crate::geodesic`]). Ceiling networks
//! smooth it ([`crate::network`]), and the boundaries are then refined to full resolution. The
//! combination and its constants are this project's.

use ceilnet_array::Array;
use ceilnet_compute::try_parallel_map;
use ceilnet_image::chunks::update_values;
use ceilnet_image::{Image, Plane};

use crate::appearance::AppearanceModel;
use crate::colors::{Colors, Source};
use crate::illumination::IlluminationModel;
use crate::network::{Couplings, Smoothing};
use crate::plane::{
    argmax_planes, compute_positive_mean, group_pixels_by_argmax, normalize_planes,
};
use crate::propagation::propagate_seeds;
use crate::pyramid::{Level, Pyramid, choose_level_count};
use crate::{Error, LabelMap, Seeds, geodesic, refine};

/// The first iteration fits the appearance model to the strokes, and the second to the first's
/// regions.
const ITERATION_COUNT: usize = 2;
const WEAK_SMOOTHING: Smoothing = Smoothing { fidelity: 0.3, sweeps: 1 };
pub(crate) const STRONG_SMOOTHING: Smoothing = Smoothing { fidelity: 0.05, sweeps: 6 };
/// The cost of a path per unit of length. A squared colour difference adds to it, scaled so that a
/// typical one costs 1.
const STEP_COST: f32 = 0.05;
/// The cost of a path per unit of change in the appearance model's probabilities.
const APPEARANCE_COST: f32 = 15.0;
/// The cost of a step into or out of a wall of excluded pixels.
const WALL_COST: f32 = 1e4;
/// Added to each appearance probability, so that appearance alone never excludes a label.
const MIN_PROBABILITY: f32 = 1e-3;

/// Assigns one of the labels of `seeds` to each pixel of `image`, which has the shape that
/// [`Seeds::new`] was given. Pixels under a stroke retain its label. [`Seeds::labels_of`] converts
/// the result to the seeds' values.
///
/// # Errors
/// If `image` has another size than `seeds`, or the call is cancelled.
pub fn segment(image: &Array<'_>, seeds: &Seeds) -> Result<LabelMap, Error> {
    segment_image(&seeds.view_as_image(image)?, seeds)
}

/// A [`segment`] that follows the axes, the spacing and the channel layout of `image`.
///
/// # Errors
/// As for [`segment`], and if `image` is a time series of volumes.
pub fn segment_image(image: &Image<'_>, seeds: &Seeds) -> Result<LabelMap, Error> {
    seeds.check_size(image)?;
    let source = Source::new(image, Some(seeds));
    let Colors { planes, is_missing } = source.read_colors(&source.fit_transform(), 3);
    let finest = Level { lattice: source.lattice, colors: planes };
    let propagated = IlluminationModel::fit(&finest, seeds.sample_strokes(), is_missing.as_ref())
        .map(|model| propagate_seeds(&model, &finest, &seeds.strokes))
        .transpose()?;
    let pyramid = Pyramid::new(finest, choose_level_count(source.lattice));

    let mut coarse_strokes = pyramid.downsample(&seeds.strokes, u8::max);
    let mut sources = seeds.list_coarse_pixels(&pyramid);
    if let Some(propagated) = &propagated {
        let unanimous = pyramid.downsample(propagated, |a, b| if a == b { a } else { 0 });
        for (strokes, unanimous) in coarse_strokes.iter_mut().zip(&unanimous) {
            strokes.update_with(unanimous, u8::max);
        }
        for (pixel, &seed) in unanimous.last().unwrap_or(propagated).values.iter().enumerate() {
            if seed > 0 {
                sources[usize::from(seed) - 1].push(pixel);
            }
        }
    }
    let walls = seeds.is_excluded.as_ref().map(|is_excluded| find_walls(&pyramid, is_excluded));
    let labels = label_coarsest_level(&pyramid, &sources, walls.as_ref())?;
    let finest_strokes = propagated.as_ref().unwrap_or(&seeds.strokes);
    let strokes: Vec<_> = [finest_strokes].into_iter().chain(&coarse_strokes).collect();
    let mut labels = refine::refine_labels(&pyramid, labels, &strokes)?;
    crate::unlabel_missing_pixels(&mut labels, is_missing.as_ref());
    update_values(
        &mut labels.values,
        &seeds.strokes.values,
        #[inline(always)]
        |label, stroke| stroke.checked_sub(1).unwrap_or(label),
    );
    Ok(LabelMap::new(image, labels))
}

/// Returns 1 for each pixel of the coarsest level that has enough excluded pixels to span it.
fn find_walls(pyramid: &Pyramid, is_excluded: &Plane<bool>) -> Plane {
    let scaled = is_excluded.map(|is_excluded| u8::MAX * u8::from(is_excluded));
    let fractions = pyramid.downsample(&scaled, |a, b| a.midpoint(b) + ((a ^ b) & 1));
    let min_fraction = (u8::MAX >> fractions.len().min(7)).max(1);
    fractions.last().unwrap_or(&scaled).map(|fraction| f32::from(fraction >= min_fraction))
}

/// Returns the cost of the step to each neighbour, from its length and its colour difference.
fn compute_edge_costs(Level { lattice, colors }: &Level, walls: Option<&Plane>) -> Vec<Plane> {
    let mut edges = lattice.compute_contrasts(colors);
    let differences: Vec<Plane> = edges.iter().map(|edges| edges.map(f32::sqrt)).collect();
    let typical_contrast = compute_positive_mean(&differences).powi(2);
    for (edges, (_, length)) in edges.iter_mut().zip(lattice.list_neighbor_offsets()) {
        *edges = edges.map(|contrast| STEP_COST * length + contrast / typical_contrast);
    }
    let crossings =
        walls.map_or_default(|walls| lattice.compute_contrasts(std::slice::from_ref(walls)));
    for (edges, crossings) in edges.iter_mut().zip(&crossings) {
        edges.update_with(crossings, |cost, crossing| cost + WALL_COST * crossing);
    }
    edges
}

/// Labels the coarsest level. `strokes` lists each label's pixels there.
fn label_coarsest_level(
    pyramid: &Pyramid,
    strokes: &[Vec<usize>],
    walls: Option<&Plane>,
) -> Result<Plane<u8>, Error> {
    let &Level { lattice, ref colors } = pyramid.coarsest();
    let (couplings, appearance) =
        (Couplings::from_colors(lattice, colors)?, AppearanceModel::new(pyramid));
    let mut free = vec![true; lattice.pixel_count()];
    strokes.iter().flatten().for_each(|&pixel| free[pixel] = false);
    let edges = compute_edge_costs(pyramid.coarsest(), walls);
    let mut probabilities = appearance.compute_probabilities(strokes)?;
    for iteration in 0..ITERATION_COUNT {
        if iteration > 0 {
            probabilities =
                appearance.compute_probabilities(&group_pixels_by_argmax(&probabilities))?;
        }
        let mut costs = lattice.compute_contrasts(&couplings.smooth_labels(
            &probabilities,
            None,
            WEAK_SMOOTHING,
        )?);
        for (costs, edges) in costs.iter_mut().zip(&edges) {
            costs.update_with(edges, |change, edge| edge + APPEARANCE_COST * change.sqrt());
        }
        let distances = try_parallel_map(strokes, 30 * free.len(), |sources| {
            Ok::<_, Error>(geodesic::compute_distances(lattice, &costs, sources))
        })?;
        let mut min_distances = distances[0].clone();
        distances.iter().for_each(|distances| min_distances.update_with(distances, f32::min));
        for (probabilities, mut proximity) in probabilities.iter_mut().zip(distances) {
            proximity.update_with(&min_distances, |distance, min_distance| {
                ((min_distance + 1.0) / (distance + 1.0)).max(1e-3).powi(6)
            });
            probabilities.update_with(&proximity, |probability, proximity| {
                (probability + MIN_PROBABILITY) * proximity
            });
        }
        for (probabilities, strokes) in probabilities.iter_mut().zip(strokes) {
            strokes.iter().for_each(|&pixel| probabilities.values[pixel] = 1e6);
        }
        normalize_planes(&mut probabilities);
        probabilities = couplings.smooth_labels(&probabilities, Some(&free), STRONG_SMOOTHING)?;
    }
    Ok(argmax_planes(&probabilities))
}
