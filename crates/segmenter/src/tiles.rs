//! Processes an image tile by tile, so that memory is bounded and the cost of a tile depends only on
//! the labels in it.

use std::array::from_fn;
use std::sync::{Mutex, PoisonError};

use ceilnet_compute::try_parallel_map;
use ceilnet_image::Plane;

use crate::Error;
use crate::lattice::{Cuboid, Lattice};

/// The maximum number of slices in a tile.
const TILE_DEPTH: usize = 32;

/// A division of a lattice into overlapping tiles.
#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    /// The number of rows and of columns in a tile.
    pub(crate) side: usize,
    /// The width of the border that is processed with a tile and then discarded.
    pub(crate) margin: usize,
}

impl Tiling {
    /// Assembles a plane on `lattice` from `compute_tile`, which receives each tile with its margin.
    pub(crate) fn map_tiles<T: Copy + Default + Send>(
        self,
        lattice: Lattice,
        compute_tile: &(dyn Fn(&Cuboid) -> Result<Plane<T>, Error> + Sync),
    ) -> Result<Plane<T>, Error> {
        let sides = [TILE_DEPTH.min(lattice.shape[0]), self.side, self.side];
        let grid =
            Lattice::new(from_fn(|axis| lattice.shape[axis].div_ceil(sides[axis])), [1.0; 3]);
        let plane = Mutex::new(lattice.create_plane(T::default()));
        try_parallel_map(0..grid.pixel_count(), 20 * sides.iter().product::<usize>(), |tile| {
            let position = grid.to_position(tile);
            let inner: Cuboid = from_fn(|axis| {
                let start = position[axis] * sides[axis];
                start..lattice.shape[axis].min(start + sides[axis])
            });
            let outer = lattice.expand(&inner, lattice.count_steps(self.margin));
            let crop = compute_tile(&outer)?;
            let sources = lattice.restrict_to(&outer).iter_rows(from_fn(|axis| {
                inner[axis].start - outer[axis].start..inner[axis].end - outer[axis].start
            }));
            let mut plane = plane.lock().unwrap_or_else(PoisonError::into_inner);
            for (source, target) in sources.zip(lattice.iter_rows(inner)) {
                plane.values[target].copy_from_slice(&crop.values[source]);
            }
            Ok::<_, Error>(())
        })?;
        Ok(plane.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Returns the distinct values of `labels`, in ascending order.
pub(crate) fn list_distinct_labels(labels: &[u8]) -> Vec<u8> {
    let mut is_present = [false; 256];
    labels.chunk_by(u8::eq).for_each(|run| is_present[usize::from(run[0])] = true);
    (0..=u8::MAX).filter(|&label| is_present[usize::from(label)]).collect()
}
