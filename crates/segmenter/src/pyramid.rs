//! A pyramid of colour planes, from full resolution down to the resolution at which labels are
//! assigned.

use std::iter::successors;

use ceilnet_image::Plane;

use crate::lattice::Lattice;

/// The coarsest level of an image has at most this many pixels, or 1/256 of all if that is more.
const MAX_COARSE_PIXELS: usize = 24_000;
/// The same for a volume, which needs more for the same resolution.
const MAX_COARSE_VOXELS: usize = 200_000;

pub(crate) struct Pyramid {
    /// The levels, finest first.
    pub(crate) levels: Vec<Level>,
}

pub(crate) struct Level {
    pub(crate) lattice: Lattice,
    pub(crate) colors: Vec<Plane>,
}

/// Returns the number of levels in the pyramid of an image on `lattice`.
pub(crate) fn choose_level_count(lattice: Lattice) -> usize {
    let limit = if lattice.shape[0] == 1 { MAX_COARSE_PIXELS } else { MAX_COARSE_VOXELS };
    let max_pixel_count = limit.max(lattice.pixel_count() / 256);
    let lattices = successors(Some(lattice), |lattice| Some(lattice.coarsen()));
    1 + lattices.take_while(|lattice| lattice.pixel_count() > max_pixel_count).count()
}

/// Returns the mean of each pyramid cell of `plane`.
pub(crate) fn downsample_mean(lattice: Lattice, plane: &Plane) -> Plane {
    lattice.downsample(plane, |a, b| 0.5 * (a + b))
}

impl Pyramid {
    pub(crate) fn new(finest: Level, level_count: usize) -> Self {
        let mut levels = vec![finest];
        while levels.len() < level_count {
            let Level { lattice, colors } = &levels[levels.len() - 1];
            let colors = colors.iter().map(|plane| downsample_mean(*lattice, plane)).collect();
            levels.push(Level { lattice: lattice.coarsen(), colors });
        }
        Self { levels }
    }

    pub(crate) fn coarsest(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    /// Returns the pixel of the coarsest level that covers `pixel` of the finest.
    pub(crate) fn find_coarse_pixel(&self, pixel: usize) -> usize {
        let mut position = self.levels[0].lattice.to_position(pixel);
        for level in &self.levels[..self.levels.len() - 1] {
            let factors = level.lattice.choose_factors();
            position = std::array::from_fn(|axis| position[axis] >> factors[axis].ilog2());
        }
        self.coarsest().lattice.to_index(position)
    }

    /// Returns `plane` at each level but the finest, after merging adjacent values with `combine`.
    pub(crate) fn downsample<T: Copy + Default + Send + Sync>(
        &self,
        plane: &Plane<T>,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Vec<Plane<T>> {
        let mut planes: Vec<Plane<T>> = Vec::new();
        for level in &self.levels[..self.levels.len() - 1] {
            planes.push(level.lattice.downsample(planes.last().unwrap_or(plane), &combine));
        }
        planes
    }

    /// Returns a texture feature at the coarsest level: the square root of the local mean of the
    /// absolute luma difference at offset (`dy`, `dx`). The differences are taken up to two levels
    /// finer, where texture is still resolved.
    pub(crate) fn compute_texture(&self, (dy, dx): (isize, isize)) -> Plane {
        let levels = &self.levels[self.levels.len().saturating_sub(3)..];
        let luma = &levels[0].colors[0];
        let mut differences = levels[0].lattice.shift(luma, [0, dy, dx]);
        differences.update_with(luma, |neighbor, center| (neighbor - center).abs());
        let differences = levels[..levels.len() - 1]
            .iter()
            .fold(differences, |differences, level| downsample_mean(level.lattice, &differences));
        self.coarsest().lattice.box_blur(&differences, 8 >> levels.len()).map(f32::sqrt)
    }
}
