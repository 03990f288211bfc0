//! Seed propagation: extends the strokes to every pixel that an [`IlluminationModel`] labels with
//! confidence, which includes the objects that have no stroke.
//!
//! It works at full resolution, so it also finds objects that are too small for the coarsest level.

use std::collections::VecDeque;

use ceilnet_compute::checkpoint;
use ceilnet_image::Plane;
use ceilnet_image::chunks::update_values;

use crate::Error;
use crate::illumination::IlluminationModel;
use crate::lattice::{Cuboid, Lattice};
use crate::plane::{argmax_planes, select_max};
use crate::pyramid::Level;
use crate::seeds::list_stroke_pixels;
use crate::tiles::Tiling;

const TILING: Tiling = Tiling { side: 128, margin: 6 };
/// The ratio of contrast to noise up to which a tile is blurred, and the limit of that blur.
const TARGET_CONTRAST_TO_NOISE: f32 = 12.0;
const MAX_BLUR_COUNT: usize = 8;
/// The bounds of the distance from the background within which a pixel is background, relative to
/// the contrast. Between them, it is `BACKGROUND_DEVIATIONS` standard deviations of the background.
const BACKGROUND_TOLERANCES: [f32; 2] = [0.25, 0.5];
const BACKGROUND_DEVIATIONS: f32 = 3.0;
/// The same for the amplitude above which a pixel is in an object. A typical object has 1.
const MIN_AMPLITUDES: [f32; 2] = [0.35, 0.7];
const OBJECT_DEVIATIONS: f32 = 4.5;
/// A pixel of a higher amplitude is something other than the marked objects.
const MAX_AMPLITUDE: f32 = 3.0;
/// A pixel is inside an object's edge if it has this fraction of the peak amplitude within
/// `PEAK_RADIUS`, so the edge of a dim object is located like that of a bright one.
const PEAK_FRACTION: f32 = 0.55;
const PEAK_RADIUS: usize = 2;
/// The bounds of the squared tangent of the angle between a pixel's colour and its label's.
const HUE_TOLERANCES: [f32; 2] = [0.01, 0.1];
/// A stroke contradicts the propagated seeds if it is at least this far inside another label.
const MIN_CONTRADICTION_DEPTH: usize = 2;
/// The distance around a contradicting stroke from which background seeds are removed, in pixels.
const BACKGROUND_CLEARANCE: usize = 6;
/// The mean number of pixels that are removed between two checks for cancellation.
const CHECKPOINT_INTERVAL: usize = 4099;

/// Returns the stroke map `strokes`, with seeds added.
pub(crate) fn propagate_seeds(
    model: &IlluminationModel,
    image: &Level,
    strokes: &Plane<u8>,
) -> Result<Plane<u8>, Error> {
    let mut seeds = TILING.map_tiles(image.lattice, &|tile| Ok(find_seeds(model, image, tile)))?;
    remove_contradicted_seeds(
        &mut seeds,
        strokes,
        image.lattice,
        model.background_label as u8 + 1,
    )?;
    update_values(
        &mut seeds.values,
        &strokes.values,
        #[inline(always)]
        |seed, stroke| if stroke > 0 { stroke } else { seed },
    );
    Ok(seeds)
}

/// The pixels of a tile, corrected for the illumination.
struct FlattenedTile {
    lattice: Lattice,
    /// The difference from the background, divided by the gain, for each channel.
    colors: Vec<Plane>,
    /// The squared norm of `colors`.
    squared_norms: Plane,
    /// The standard deviation of the background, on the scale of `colors`.
    deviations: Plane,
}

impl FlattenedTile {
    /// Reads `tile`, and blurs it as much as its noise requires.
    fn new(model: &IlluminationModel, image: &Level, tile: &Cuboid) -> Self {
        let (lattice, gains) = (image.lattice.restrict_to(tile), model.compute_gains(tile));
        let min_gain = gains.values.iter().step_by(7).copied().fold(f32::MAX, f32::min);
        let contrast =
            (gains.mean() * min_gain).sqrt() * model.find_nearest(model.background_label).1 as f32;
        let attenuation = TARGET_CONTRAST_TO_NOISE * model.noise as f32 / contrast;
        // n passes divide the variance of white noise by about 1 + 6n in a plane, and 1 + 12n in a
        // volume.
        let rate = if lattice.shape[0] > 1 { 12.0 } else { 6.0 };
        let blur_count = (((attenuation.powi(2) - 1.0) / rate).ceil() as usize).min(MAX_BLUR_COUNT);
        let flatten_channel = |(channel, plane): (usize, &Plane)| {
            let mut plane = image.lattice.crop(plane, tile);
            plane.update_with(&model.compute_background(channel, tile), |value, background| {
                value - background
            });
            plane = (0..blur_count).fold(plane, |plane, _| lattice.diffuse(&plane));
            plane.update_with(&gains, |difference, gain| difference / gain);
            plane
        };
        let colors: Vec<Plane> = image.colors.iter().enumerate().map(flatten_channel).collect();
        let mut squared_norms = lattice.create_plane(0.0);
        colors
            .iter()
            .for_each(|plane| squared_norms.update_with(plane, |sum, value| sum + value * value));
        let deviation = model.background_deviation as f32;
        Self { lattice, colors, squared_norms, deviations: gains.map(|gain| deviation / gain) }
    }

    /// Returns the stroke map of the pixels that are clearly background.
    fn find_background(&self, model: &IlluminationModel) -> Plane<u8> {
        let gap = model.find_nearest(model.background_label).1 as f32;
        let [low, high] = BACKGROUND_TOLERANCES.map(|tolerance| tolerance * gap);
        let mut margins = self.squared_norms.clone();
        margins.update_with(&self.deviations, move |squared_norm, deviation| {
            (BACKGROUND_DEVIATIONS * deviation).max(low).min(high).powi(2) - squared_norm
        });
        let seed = model.background_label as u8 + 1;
        let seeds = margins.map(|margin| if margin > 0.0 { seed } else { 0 });
        // An opening removes the specks of background colour in a textured object.
        self.lattice.pool(&self.lattice.pool(&seeds, 1, u8::min), 1, u8::max)
    }

    /// Returns, for each pixel, a score that rises as its colour nears that of `label`, and a margin
    /// that is positive if it is clearly in an object of that colour.
    fn match_object(&self, model: &IlluminationModel, label: usize) -> (Plane, Plane) {
        let contrast = model.contrasts[label].map(|value| value as f32);
        let squared_norm: f32 = contrast.iter().map(|value| value * value).sum();
        // The amplitude is the projection on the label's contrast: 0 in the background.
        let mut amplitudes = self.lattice.create_plane(0.0);
        for (plane, factor) in self.colors.iter().zip(contrast.map(|value| value / squared_norm)) {
            amplitudes.update_with(plane, move |sum, value| sum + factor * value);
        }
        let ([low, high], scale) = (MIN_AMPLITUDES, OBJECT_DEVIATIONS / squared_norm.sqrt());
        let mut margins = self.lattice.pool(&amplitudes, PEAK_RADIUS, select_max);
        margins.update_with(&self.deviations, move |peak, deviation| {
            (PEAK_FRACTION * peak).max((scale * deviation).max(low).min(high))
        });
        margins.update_with(&amplitudes, |threshold, amplitude| {
            if amplitude > threshold && amplitude < MAX_AMPLITUDE {
                amplitude * amplitude
            } else {
                0.0
            }
        });
        let spread = (model.spreads[label] * model.find_nearest(label).1) as f32;
        let tolerance =
            ((3.0 * spread).powi(2) / squared_norm).clamp(HUE_TOLERANCES[0], HUE_TOLERANCES[1]);
        let factor = (1.0 + tolerance) * squared_norm;
        margins.update_with(&self.squared_norms, move |squared_amplitude, actual| {
            factor * squared_amplitude - actual
        });
        (amplitudes.map(|amplitude| (2.0 * amplitude - 1.0) * squared_norm), margins)
    }

    /// Returns the stroke map of the pixels that are clearly in an object.
    fn find_objects(&self, model: &IlluminationModel) -> Plane<u8> {
        let labels = (0..model.contrasts.len()).filter(|&label| label != model.background_label);
        let (scores, margins): (Vec<Plane>, Vec<Plane>) =
            labels.clone().map(|label| self.match_object(model, label)).unzip();
        let (nearest, mut seeds) = (argmax_planes(&scores), self.lattice.create_plane(0u8));
        for ((index, label), mut margins) in (0..).zip(labels).zip(margins) {
            margins.update_with(
                &nearest,
                |margin, nearest| if nearest == index { margin } else { 0.0 },
            );
            seeds.update_with(
                &margins,
                |seed, margin| if margin > 0.0 { label as u8 + 1 } else { seed },
            );
        }
        if scores.len() > 1 {
            // The edge of a bright object passes through the colour of a dim one.
            let mut conflicts = self.lattice.pool(&seeds, PEAK_RADIUS, u8::max);
            let lowest =
                self.lattice.pool(&seeds.map(|seed| seed.wrapping_sub(1)), PEAK_RADIUS, u8::min);
            conflicts.update_with(&lowest, |highest, lowest| highest.wrapping_sub(1) ^ lowest);
            seeds.update_with(&conflicts, |seed, conflict| if conflict == 0 { seed } else { 0 });
        }
        seeds
    }
}

/// Returns the stroke map of the pixels in `tile` whose label is not in doubt.
fn find_seeds(model: &IlluminationModel, image: &Level, tile: &Cuboid) -> Plane<u8> {
    let tile = FlattenedTile::new(model, image, tile);
    let mut seeds = tile.find_background(model);
    if seeds.values.contains(&0) {
        seeds.update_with(
            &tile.find_objects(model),
            |seed, object| if object > 0 { object } else { seed },
        );
    }
    seeds
}

/// Removes the `seeds` around each stroke that lies inside another label's seeds. The removal spreads
/// through an object until it meets a stroke of the object's label, and a short way in `background`.
fn remove_contradicted_seeds(
    seeds: &mut Plane<u8>,
    strokes: &Plane<u8>,
    lattice: Lattice,
    background: u8,
) -> Result<(), Error> {
    let steps = [0, MIN_CONTRADICTION_DEPTH, MIN_CONTRADICTION_DEPTH];
    let is_contradiction = |&pixel: &usize| {
        let seed = seeds.values[pixel];
        let mut window = lattice.iter_rows(lattice.find_window(pixel, steps)).flatten();
        ![0, strokes.values[pixel]].contains(&seed)
            && window.all(|other| seeds.values[other] == seed)
    };
    let contradictions: Vec<usize> =
        list_stroke_pixels(strokes).into_iter().filter(is_contradiction).collect();
    for &start in &contradictions {
        let label = std::mem::take(&mut seeds.values[start]);
        // A breadth-first search, in which every contradicting pixel has a distance of 0.
        let mut queue = VecDeque::from_iter((label > 0).then_some((start, 0)));
        while let Some((pixel, distance)) = queue.pop_front() {
            if label != background && strokes.values[pixel] == label {
                break;
            }
            if pixel % CHECKPOINT_INTERVAL == 0 {
                checkpoint()?;
            }
            for neighbor in lattice.iter_rows(lattice.find_window(pixel, [1; 3])).flatten() {
                if seeds.values[neighbor] != label {
                    continue;
                }
                if strokes.values[neighbor] > 0 && contradictions.binary_search(&neighbor).is_ok() {
                    seeds.values[neighbor] = 0;
                    queue.push_front((neighbor, 0));
                } else if label != background || distance < BACKGROUND_CLEARANCE {
                    seeds.values[neighbor] = 0;
                    queue.push_back((neighbor, distance + 1));
                }
            }
        }
    }
    Ok(())
}
