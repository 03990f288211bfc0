//! One pass over all tiles of all slices, which finds what samples can miss: outliers, the limits of
//! the other values, and small bright objects.

use ceilnet_compute::try_parallel_map;
use ceilnet_image::{IntensityScale, Rect, Tile, downsample_by_two, split_into_tiles};

use crate::Error;
use crate::outliers::{OutlierDetector, SPIKE_RADIUS, Spike, are_defects};
use crate::planar::{ChannelGroup, find_min_max};

/// The height and width of the tiles, in pixels.
const TILE_SIDE: usize = 128;
/// The number of [`TileScan::brightest_tiles`].
const BRIGHTEST_TILE_COUNT: usize = 8;

/// Statistics of a whole image or stack.
pub(crate) struct TileScan {
    /// The minimum and maximum, without outliers.
    pub(crate) limits: [f32; 2],
    /// Whether the dark spikes, and the bright ones, are defective pixels.
    pub(crate) are_spikes_defects: [bool; 2],
    pub(crate) no_data_fraction: f64,
    /// The slice and the rectangle of the tiles that have the brightest 4 x 4 blocks.
    pub(crate) brightest_tiles: Vec<(usize, Rect)>,
}

struct TileStatistics {
    z: usize,
    rect: Rect,
    limits: [f32; 2],
    max_brightness: f32,
    spikes: Vec<Spike>,
    has_fill_values: bool,
}

impl TileScan {
    pub(crate) fn new(
        group: &ChannelGroup<'_>,
        scale: &IntensityScale,
        detector: &OutlierDetector,
    ) -> Result<Self, Error> {
        let tiles = split_into_tiles(group.size, [TILE_SIDE; 2], 2 * SPIKE_RADIUS);
        let jobs: Vec<(usize, &Tile)> = (0..group.slice_count())
            .flat_map(|z| tiles.iter().map(move |tile| (z, tile)))
            .collect();
        let ns_per_tile = 4 * TILE_SIDE * TILE_SIDE * group.channels.len();
        let mut tiles = try_parallel_map(jobs, ns_per_tile, |(z, tile)| {
            Ok::<_, Error>(TileStatistics::new(group, z, tile, detector))
        })?;
        let limits = tiles.iter().fold([f32::MAX, f32::MIN], |[min, max], tile| {
            [min.min(tile.limits[0]), max.max(tile.limits[1])]
        });
        let spikes: Vec<Spike> = tiles.iter().flat_map(|tile| &tile.spikes).copied().collect();
        let slices_with_fill_values: Vec<usize> = tiles
            .chunk_by(|a, b| a.z == b.z)
            .filter(|tiles| tiles.iter().any(|tile| tile.has_fill_values))
            .map(|tiles| tiles[0].z)
            .collect();
        let pixel_count = group.size[0] * group.size[1];
        let no_data_counts = try_parallel_map(slices_with_fill_values, pixel_count, |z| {
            Ok::<_, Error>(group.slice(z).count_no_data(scale))
        })?;
        tiles.sort_by(|a, b| b.max_brightness.total_cmp(&a.max_brightness));
        tiles.truncate(BRIGHTEST_TILE_COUNT);
        Ok(Self {
            limits,
            are_spikes_defects: are_defects(&spikes),
            no_data_fraction: no_data_counts.into_iter().sum::<usize>() as f64
                / (pixel_count * group.slice_count()) as f64,
            brightest_tiles: tiles.into_iter().map(|tile| (tile.z, tile.rect)).collect(),
        })
    }
}

impl TileStatistics {
    fn new(group: &ChannelGroup<'_>, z: usize, tile: &Tile, detector: &OutlierDetector) -> Self {
        let mut image = group.slice(z).crop(&tile.outer);
        let mut outliers = detector.replace_outliers(&mut image);
        let width = image.size[1];
        outliers.spikes.retain(|spike| {
            tile.inner.rows.contains(&(tile.outer.rows.start + spike.pixel / width))
                && tile.inner.columns.contains(&(tile.outer.columns.start + spike.pixel % width))
        });
        let blocks: Vec<Vec<f32>> = (image.channels.iter())
            .map(|plane| downsample_by_two(&downsample_by_two(plane, width), width.div_ceil(2)))
            .collect();
        Self {
            z,
            rect: tile.inner.clone(),
            limits: find_min_max(&image.channels),
            max_brightness: find_min_max(&blocks)[1],
            spikes: outliers.spikes,
            has_fill_values: !outliers.fill_depths.is_empty(),
        }
    }
}
