//! Coarse-to-fine inpainting with ceiling networks in which the known pixels are clamped.
//!
//! The first estimate is biharmonic inpainting (Hoang and Damelin, "On surface completion and image
//! inpainting by biharmonic functions: numerical aspects", arXiv:1707.06567), initialised from the
//! solution at half the resolution. It then guides the edge-aware couplings of
//! [`crate::couplings`].
//!
//! The coarser solution supplies the long-range part, so a large image is solved in overlapping
//! tiles whose surroundings are clamped. They are independent, and their couplings stay in cache.

use std::ops::Range;

use ceilnet_compute::{is_any_set, parallel_map, round_to_u16, try_parallel_map, vectorized};
use ceilnet_grid::{GridNetwork, Level, Stencil};
use ceilnet_image::chunks::{CHUNK_LENGTH, count_rows_per_chunk, map_chunks, update_values};
use ceilnet_image::{Tile, split_into_tiles, upsample_row};

use crate::Error;
use crate::couplings::{EdgeAwareCouplings, Guide};
use crate::planar::{PlanarImage, Quantizer, find_min_max};

/// An image with more pixels is solved in tiles.
const MAX_UNTILED_PIXEL_COUNT: usize = 1 << 18;
/// The height and width of the part of a tile whose result is kept.
const TILE_SIZE: [usize; 2] = [112, 240];
/// The pixels on each side of that part that are free too, and then discarded.
const FREE_MARGIN: usize = 6;
/// The clamped pixels around those.
const CLAMPED_MARGIN: usize = 2;

/// The choice of networks at one resolution, which all its tiles share.
#[derive(Clone, Copy)]
struct Schedule {
    is_full_resolution: bool,
    is_mask_dense: bool,
    refinement_count: usize,
}

/// The levels of each channel at one resolution, and the masks of its unknown values.
struct InpaintingProblem<'a> {
    size: [usize; 2],
    max_level: Level,
    channels: Vec<Vec<Level>>,
    unknown: &'a [Vec<bool>],
}

/// Replaces the `unknown` values of each channel of `image`. Each channel needs a known value.
///
/// Each of the `refinement_count` edge-aware passes is guided by the result of the previous one.
/// `max_level` is the networks' K.
pub(crate) fn fill_unknown(
    image: &mut PlanarImage,
    unknown: &[Vec<bool>],
    max_level: Option<Level>,
    refinement_count: usize,
) -> Result<(), Error> {
    // Setting all bits gives NaN, which `find_min_max` ignores.
    for (channel, unknown) in image.channels.iter_mut().zip(unknown) {
        update_values(
            channel,
            unknown,
            #[inline(always)]
            |value, unknown| f32::from_bits(value.to_bits() | u32::from(unknown).wrapping_neg()),
        );
    }
    let quantizer = choose_quantizer(find_min_max(&image.channels), image.is_integer, max_level);
    let levels = image.channels.drain(..).map(|channel| quantizer.quantize(&channel)).collect();
    let levels = fill_levels(image.size, levels, unknown, quantizer.max_level, refinement_count)?;
    image.channels = levels.iter().map(|levels| quantizer.dequantize(levels)).collect();
    Ok(())
}

/// Returns the quantiser for known values within `limits`. By default, 8-bit values are its levels.
pub(crate) fn choose_quantizer(
    limits @ [low, high]: [f32; 2],
    is_integer: bool,
    max_level: Option<Level>,
) -> Quantizer {
    let is_8_bit = is_integer && high - low <= 255.0;
    let default_max_level = if is_8_bit { (high - low).max(1.0) as Level } else { 1020 };
    Quantizer::new(limits, max_level.unwrap_or(default_max_level))
}

/// A [`fill_unknown`] for `channels` that are already levels. The unknown levels have no effect.
pub(crate) fn fill_levels(
    size: [usize; 2],
    channels: Vec<Vec<Level>>,
    unknown: &[Vec<bool>],
    max_level: Level,
    refinement_count: usize,
) -> Result<Vec<Vec<Level>>, Error> {
    let mut problem = InpaintingProblem { size, max_level, channels, unknown };
    problem.solve_coarse_to_fine(true, refinement_count)?;
    Ok(problem.channels)
}

impl InpaintingProblem<'_> {
    /// Fills the unknown values.
    fn solve_coarse_to_fine(
        &mut self,
        is_full_resolution: bool,
        refinement_count: usize,
    ) -> Result<(), Error> {
        let pixel_count = self.size[0] * self.size[1];
        let unknown_counts = map_chunks(
            (0..pixel_count).step_by(CHUNK_LENGTH),
            #[inline(always)]
            |start| {
                let needed = self.merge_masks(start..pixel_count.min(start + CHUNK_LENGTH));
                needed.iter().map(|&needed| u32::from(needed)).sum::<u32>() as usize
            },
        );
        let unknown_count: usize = unknown_counts.into_iter().sum();
        if unknown_count == 0 || pixel_count == 1 {
            return Ok(());
        }
        self.initialize_from_coarser()?;
        let is_mask_dense = 6 * unknown_count > pixel_count;
        let schedule = Schedule { is_full_resolution, is_mask_dense, refinement_count };
        if pixel_count <= MAX_UNTILED_PIXEL_COUNT {
            self.run_networks(schedule)
        } else {
            self.run_networks_in_tiles(schedule)
        }
    }

    /// Returns whether any channel is unknown, for each of `pixels`.
    #[inline(always)]
    fn merge_masks(&self, pixels: Range<usize>) -> Vec<bool> {
        let mut needed = self.unknown[0][pixels.clone()].to_vec();
        for unknown in &self.unknown[1..] {
            let flags = needed.iter_mut().zip(&unknown[pixels.clone()]);
            flags.for_each(|(needed, unknown)| *needed |= unknown);
        }
        needed
    }

    fn run_networks_in_tiles(&mut self, schedule: Schedule) -> Result<(), Error> {
        let width = self.size[1];
        let tiles = split_into_tiles(self.size, TILE_SIZE, FREE_MARGIN + CLAMPED_MARGIN);
        let ns_per_tile = 50 * TILE_SIZE[0] * TILE_SIZE[1];
        let solutions =
            try_parallel_map(&tiles, ns_per_tile, |tile| self.solve_tile(tile, schedule))?;
        let tiles_per_band = width.div_ceil(TILE_SIZE[1]);
        let bands: Vec<_> = (self.channels.iter_mut().enumerate())
            .flat_map(|(channel, levels)| {
                levels.chunks_mut(TILE_SIZE[0] * width).enumerate().map(move |band| (channel, band))
            })
            .collect();
        parallel_map(bands, TILE_SIZE[0] * width / 4, |(channel, (band, levels))| {
            for index in band * tiles_per_band..(band + 1) * tiles_per_band {
                let (tile, Some(solution)) = (&tiles[index], &solutions[index]) else { continue };
                for (row, (source, _)) in levels.chunks_mut(width).zip(tile.iter_row_ranges(width))
                {
                    row[tile.inner.columns.clone()].copy_from_slice(&solution[channel][source]);
                }
            }
        });
        Ok(())
    }

    /// Returns the levels of each channel in `tile.outer`, or `None` if all of `tile.inner` is known.
    fn solve_tile(
        &self,
        tile: &Tile,
        schedule: Schedule,
    ) -> Result<Option<Vec<Vec<Level>>>, Error> {
        let (width, size) = (self.size[1], tile.outer.size());
        if !tile.inner.iter_row_ranges(width).any(|row| is_any_set(&self.merge_masks(row))) {
            return Ok(None);
        }
        let free = Tile {
            inner: tile.inner.expand_within([FREE_MARGIN; 2], self.size),
            outer: tile.outer.clone(),
        };
        let crop_mask = |unknown: &Vec<bool>| {
            let mut is_free = vec![false; size[0] * size[1]];
            for (target, source) in free.iter_row_ranges(width) {
                is_free[target].copy_from_slice(&unknown[source]);
            }
            is_free
        };
        let mut problem = InpaintingProblem {
            size,
            max_level: self.max_level,
            channels: self.channels.iter().map(|levels| tile.outer.crop(levels, width)).collect(),
            unknown: &self.unknown.iter().map(crop_mask).collect::<Vec<_>>(),
        };
        problem.run_networks(schedule)?;
        Ok(Some(problem.channels))
    }

    /// Refines the current estimate of the unknown values.
    fn run_networks(&mut self, schedule: Schedule) -> Result<(), Error> {
        let Schedule { is_full_resolution, is_mask_dense, refinement_count } = schedule;
        let needed = self.merge_masks(0..self.size[0] * self.size[1]);
        // For a sparse mask in a colour image, the upsampled solution is a sufficient guide, which
        // saves three biharmonic runs.
        if !is_full_resolution || is_mask_dense || self.channels.len() == 1 {
            let tension = if is_full_resolution && is_mask_dense { 0.2 } else { 1.5 };
            let biharmonic = build_biharmonic_stencil(self.size, &needed, tension)?;
            if is_full_resolution
                && self.unknown.len() == 3
                && self.unknown.iter().all(|unknown| *unknown == needed)
            {
                self.run_luma_to_fixed_point(&biharmonic)?;
            } else {
                self.run_to_fixed_point(&biharmonic)?;
            }
        }
        let guide_scale = 255.0 / f32::from(self.max_level) / (self.channels.len() as f32).sqrt();
        // Larger patches reach more known pixels, which helps a single channel with a dense mask.
        let patch_side = if is_mask_dense && self.channels.len() == 1 { 4 } else { 3 };
        (0..refinement_count).try_for_each(|_| {
            let guides: Vec<Guide<'_>> =
                self.channels.iter().map(|levels| (&levels[..], guide_scale)).collect();
            self.run_to_fixed_point(
                &EdgeAwareCouplings { patch_side }.build_stencil(self.size, &guides, &needed)?,
            )
        })
    }

    /// Runs each channel's network to a fixed point.
    fn run_to_fixed_point(&mut self, stencil: &Stencil) -> Result<(), Error> {
        let (resolution, channels) = (self.max_level, self.channels.iter_mut().zip(self.unknown));
        try_parallel_map(channels, 10 * self.unknown[0].len(), |(levels, unknown)| {
            let free = Some(&unknown[..]);
            let network = GridNetwork { stencil, resolution, observed: levels, fidelity: 0, free };
            *levels = network.run(levels, usize::MAX)?.state;
            Ok(())
        })
        .map(drop)
    }

    /// Runs one network on the luma of three channels with the same mask, and adds the change to
    /// each.
    ///
    /// The channels have mostly the same fine detail, and the coarse solution supplies the colour.
    /// A locally flat channel has no such detail, so each change is limited to the channel's local
    /// contrast.
    fn run_luma_to_fixed_point(&mut self, stencil: &Stencil) -> Result<(), Error> {
        let [red, green, blue] = &self.channels[..] else {
            return self.run_to_fixed_point(stencil);
        };
        let mean = |((&r, &g), &b): ((&Level, &Level), &Level)| {
            ((u32::from(r) + u32::from(g) + u32::from(b)) / 3) as Level
        };
        let initial_luma: Vec<Level> = vectorized(
            #[inline(always)]
            || red.iter().zip(green).zip(blue).map(mean).collect(),
        );
        let mut luma_problem = InpaintingProblem { channels: vec![initial_luma.clone()], ..*self };
        luma_problem.run_to_fixed_point(stencil)?;
        let (width, max_level) = (self.size[1], i32::from(self.max_level));
        for levels in &mut self.channels {
            let contrasts = compute_local_contrasts(width, levels);
            let shifts = luma_problem.channels[0].iter().zip(&initial_luma).zip(contrasts);
            vectorized(
                #[inline(always)]
                move || {
                    for (level, ((&final_luma, &initial_luma), contrast)) in
                        levels.iter_mut().zip(shifts)
                    {
                        let shift = (i32::from(final_luma) - i32::from(initial_luma))
                            .min(contrast.into())
                            .max(-i32::from(contrast));
                        *level = (i32::from(*level) + shift).min(max_level).max(0) as Level;
                    }
                },
            );
        }
        Ok(())
    }

    /// Initialises the unknown values from the solution at half the resolution. Rounding to levels
    /// halts slow diffusion, so a wide hole must start close to its solution.
    fn initialize_from_coarser(&mut self) -> Result<(), Error> {
        let size = self.size.map(|side| side.div_ceil(2));
        let downsampled = self
            .channels
            .iter()
            .zip(self.unknown)
            .map(|(levels, unknown)| downsample_known(self.size[1], levels, unknown));
        let (channels, unknown): (Vec<_>, Vec<_>) = downsampled.unzip();
        let mut coarse =
            InpaintingProblem { size, max_level: self.max_level, channels, unknown: &unknown };
        coarse.solve_coarse_to_fine(false, 0)?;
        let rows: Vec<_> = (self.channels.iter_mut().zip(self.unknown).zip(&coarse.channels))
            .flat_map(|((levels, unknown), coarse)| {
                let rows = levels.chunks_mut(self.size[1]).zip(unknown.chunks(self.size[1]));
                rows.enumerate().map(move |row| (coarse, row))
            })
            .collect();
        parallel_map(rows, self.size[1] / 2, |(coarse, (y, (levels, unknown)))| {
            vectorized(
                #[inline(always)]
                || {
                    if !is_any_set(unknown) {
                        return;
                    }
                    for ((level, &unknown), new) in
                        levels.iter_mut().zip(unknown).zip(upsample_row(coarse, size[1], y))
                    {
                        *level ^=
                            (*level ^ round_to_u16(new)) & Level::from(unknown).wrapping_neg();
                    }
                },
            );
        });
        Ok(())
    }
}

/// Returns the largest absolute difference between each pixel and its four neighbours.
fn compute_local_contrasts(width: usize, levels: &[Level]) -> Vec<Level> {
    let mut contrasts = vec![0; levels.len()];
    vectorized(
        #[inline(always)]
        || {
            for step in [1, width] {
                let differences =
                    || levels.iter().zip(&levels[step..]).map(|(a, &b)| a.abs_diff(b));
                contrasts
                    .iter_mut()
                    .zip(differences())
                    .for_each(|(contrast, difference)| *contrast = difference.max(*contrast));
                contrasts[step..]
                    .iter_mut()
                    .zip(differences())
                    .for_each(|(contrast, difference)| *contrast = difference.max(*contrast));
            }
        },
    );
    contrasts
}

/// Returns the mean of the known pixels in each 2 x 2 block, and a mask of the blocks with none.
fn downsample_known(width: usize, levels: &[Level], unknown: &[bool]) -> (Vec<Level>, Vec<bool>) {
    let (half_width, row_count) = (width.div_ceil(2), count_rows_per_chunk(2 * width));
    let length = half_width * (levels.len() / width).div_ceil(2);
    let (mut means, mut is_unknown) = (vec![0; length], vec![false; length]);
    let targets =
        means.chunks_mut(row_count * half_width).zip(is_unknown.chunks_mut(row_count * half_width));
    let sources = levels.chunks(2 * row_count * width).zip(unknown.chunks(2 * row_count * width));
    map_chunks(
        targets.zip(sources),
        #[inline(always)]
        |((means, is_unknown), (levels, unknown))| {
            let (mut sums, mut counts) = (vec![0.0f32; 2 * half_width], vec![0.0; 2 * half_width]);
            let targets = means.chunks_mut(half_width).zip(is_unknown.chunks_mut(half_width));
            let sources = levels.chunks(2 * width).zip(unknown.chunks(2 * width));
            for ((means, is_unknown), (levels, unknown)) in targets.zip(sources) {
                sums.fill(0.0);
                counts.fill(0.0);
                for (levels, unknown) in levels.chunks(width).zip(unknown.chunks(width)) {
                    for (((sum, count), &level), &unknown) in
                        sums.iter_mut().zip(&mut counts).zip(levels).zip(unknown)
                    {
                        *sum += f32::from(!unknown) * f32::from(level);
                        *count += f32::from(!unknown);
                    }
                }
                let blocks = sums.as_chunks::<2>().0.iter().zip(counts.as_chunks::<2>().0);
                for ((mean, is_unknown), ([a, b], [left_count, right_count])) in
                    means.iter_mut().zip(is_unknown).zip(blocks)
                {
                    *mean = round_to_u16((a + b) / (left_count + right_count + 1e-9));
                    *is_unknown = left_count + right_count == 0.0;
                }
            }
        },
    );
    (means, is_unknown)
}

/// Builds the couplings of the bending energy ½ Σ (Δx)² plus `tension` times the membrane energy ½
/// Σ |∇x|². At the image's border, the Laplacian Δ has fewer neighbours.
fn build_biharmonic_stencil(
    [height, width]: [usize; 2],
    needed: &[bool],
    tension: f32,
) -> Result<Stencil, ceilnet_grid::Error> {
    const WEIGHT_SCALE: f32 = 1024.0;
    let offsets = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)];
    let count_neighbors =
        |index: usize, length: usize| f32::from(index > 0) + f32::from(index + 1 < length);
    Stencil::new([height, width], &offsets, Some(needed), |tile| {
        let columns = || tile.columns.clone();
        let horizontal_degrees: Vec<f32> =
            columns().map(|x| count_neighbors(x, width) + count_neighbors(x + 1, width)).collect();
        let vertical_degrees: Vec<f32> =
            columns().map(|x| 2.0 * count_neighbors(x, width)).collect();
        let (diagonal, distant) = (
            vec![-2.0 * WEIGHT_SCALE; horizontal_degrees.len()],
            vec![-WEIGHT_SCALE; horizontal_degrees.len()],
        );
        vectorized(
            #[inline(always)]
            || {
                for y in tile.rows.clone() {
                    let (row_neighbors, next_row_neighbors) =
                        (count_neighbors(y, height), count_neighbors(y + 1, height));
                    for (offset, (degrees, row_degree)) in [
                        (&horizontal_degrees, 2.0 * row_neighbors),
                        (&vertical_degrees, row_neighbors + next_row_neighbors),
                    ]
                    .into_iter()
                    .enumerate()
                    {
                        tile.set(
                            offset,
                            y,
                            &degrees
                                .iter()
                                .map(|degree| WEIGHT_SCALE * (degree + row_degree + tension))
                                .collect::<Vec<_>>(),
                        );
                    }
                    for (offset, weights) in (2..).zip([&diagonal, &diagonal, &distant, &distant]) {
                        tile.set(offset, y, weights);
                    }
                }
            },
        );
    })
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::stream;
    use rand::RngExt;

    use super::*;

    #[test]
    fn tiles_match_the_untiled_solution() {
        let size @ [height, width] = [2 * TILE_SIZE[0] + 9, TILE_SIZE[1] + 70];
        let positions = || (0..height * width).map(|i| [i / width, i % width]);
        let draw = |[y, x]: [usize; 2]| {
            let wave = 60.0 * (y as f32 / 17.0).sin() * (x as f32 / 23.0).cos();
            (90.0 + wave) as Level + 80 * Level::from((y + 2 * x) % 120 < 60)
        };
        // A hole covers the corner of four tiles, and other pixels are missing at random.
        let mut rng = stream(1, 0, 0);
        let is_unknown = |[y, x]: [usize; 2]| {
            y.abs_diff(TILE_SIZE[0]).max(x.abs_diff(TILE_SIZE[1])) < 20 || rng.random_bool(0.3)
        };
        let unknown = [positions().map(is_unknown).collect::<Vec<_>>()];
        let schedule =
            Schedule { is_full_resolution: true, is_mask_dense: true, refinement_count: 1 };
        let [mut tiled, mut untiled] = [(); 2].map(|()| {
            let channels = vec![positions().map(draw).collect()];
            let mut problem =
                InpaintingProblem { size, max_level: 255, channels, unknown: &unknown };
            problem.initialize_from_coarser().unwrap();
            problem
        });
        tiled.run_networks_in_tiles(schedule).unwrap();
        untiled.run_networks(schedule).unwrap();
        let differences: Vec<Level> = tiled.channels[0]
            .iter()
            .zip(&untiled.channels[0])
            .map(|(a, &b)| a.abs_diff(b))
            .collect();
        let large_count = differences.iter().filter(|&&difference| difference > 3).count();
        assert!(large_count < height * width / 200, "{large_count} pixels differ");
        assert!(
            differences
                .iter()
                .zip(&unknown[0])
                .all(|(&change, &is_unknown)| is_unknown || change == 0)
        );
    }
}
