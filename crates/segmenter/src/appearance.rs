//! The appearance model: a kernel density estimate of each label's colour, texture and position.
//!
//! It has the form of a dense associative memory that stores a few pixels of each label, and is not
//! a ceiling network. The heavy-tailed kernel is this project's.

use ceilnet_compute::{Cancelled, parallel_map, try_parallel_map, vectorized};
use ceilnet_image::Plane;

use crate::lattice::select_by_hash;
use crate::plane::normalize_planes;
use crate::pyramid::{Level, Pyramid};

/// The maximum number of pixels that represent a label.
const MAX_EXEMPLARS: usize = 48;
/// The number of pixels whose features are compared with all exemplars while they are in cache.
const BLOCK_LENGTH: usize = 512;
/// The kernel's bandwidths: in colour, in texture, and in position as a fraction of the image's
/// side.
const COLOR_BANDWIDTH: f32 = 7.5;
const TEXTURE_BANDWIDTH: f32 = 0.42;
const POSITION_BANDWIDTH: f32 = 0.6;

/// The features of each pixel, divided by their bandwidths: three of colour, two of texture, and
/// three of position.
pub(crate) struct AppearanceModel([Plane; 8]);

impl AppearanceModel {
    pub(crate) fn new(pyramid: &Pyramid) -> Self {
        let Level { lattice, colors } = pyramid.coarsest();
        let spacing = lattice.spacing();
        let area = (1..3).map(|axis| lattice.shape[axis] as f32 * spacing[axis]).product::<f32>();
        let make_position_plane = |axis: usize| {
            let scale = spacing[axis] / (POSITION_BANDWIDTH * area.sqrt());
            let pixels = 0..lattice.pixel_count();
            let values =
                pixels.map(|pixel| lattice.to_position(pixel)[axis] as f32 * scale).collect();
            Plane { width: lattice.shape[2], values }
        };
        let make_color_plane = |k: usize| {
            colors.get(k).map_or_else(
                || lattice.create_plane(0.0),
                |plane| plane.map(|x| x / COLOR_BANDWIDTH),
            )
        };
        let [horizontal, vertical] = [(0, 1), (1, 0)]
            .map(|step| pyramid.compute_texture(step).map(|x| x / TEXTURE_BANDWIDTH));
        Self([
            make_color_plane(0),
            make_color_plane(1),
            make_color_plane(2),
            horizontal,
            vertical,
            make_position_plane(0),
            make_position_plane(1),
            make_position_plane(2),
        ])
    }

    /// Returns each label's probability at each pixel. `examples` lists the pixels of each label.
    pub(crate) fn compute_probabilities(
        &self,
        examples: &[Vec<usize>],
    ) -> Result<Vec<Plane>, Cancelled> {
        let exemplars = parallel_map(examples, self.0[0].values.len(), |pixels| {
            let exemplars = select_by_hash(pixels.clone(), MAX_EXEMPLARS).into_iter();
            exemplars
                .map(|pixel| self.0.each_ref().map(|plane| plane.values[pixel]))
                .collect::<Vec<_>>()
        });
        let mut probabilities = vec![Plane::from_constant(self.0[0].size(), 0.0); examples.len()];
        let blocks: Vec<_> = (probabilities.iter_mut().enumerate())
            .flat_map(|(label, plane)| {
                let blocks = plane.values.chunks_mut(BLOCK_LENGTH).enumerate();
                blocks.map(move |(block, sums)| (label, block * BLOCK_LENGTH, sums))
            })
            .collect();
        try_parallel_map(blocks, MAX_EXEMPLARS * BLOCK_LENGTH, |(label, first, sums)| {
            let weight = examples[label].len() as f32 / exemplars[label].len() as f32;
            self.add_similarities(&exemplars[label], weight, first, sums);
            Ok::<_, Cancelled>(())
        })?;
        normalize_planes(&mut probabilities);
        Ok(probabilities)
    }

    /// Adds `weight` times the kernel of each of `exemplars` to the `sums` of the pixels from `first`
    /// on. The kernel decays as a power of distance, so a pixel that is far from all exemplars still
    /// has a most similar label.
    fn add_similarities(
        &self,
        exemplars: &[[f32; 8]],
        weight: f32,
        first: usize,
        sums: &mut [f32],
    ) {
        let features = self.0.each_ref().map(|plane| &plane.values[first..][..sums.len()]);
        vectorized(
            #[inline(always)]
            move || {
                let [a, b, c, d, e, z, y, x] = features.map(|values| &values[..sums.len()]);
                for exemplar in exemplars {
                    let square =
                        |value: f32, k: usize| (value - exemplar[k]) * (value - exemplar[k]);
                    for i in 0..sums.len() {
                        let appearance_distance = 1.0
                            + square(a[i], 0)
                            + square(b[i], 1)
                            + square(c[i], 2)
                            + square(d[i], 3)
                            + square(e[i], 4);
                        let distance = appearance_distance
                            * appearance_distance
                            * (1.0 + square(z[i], 5) + square(y[i], 6) + square(x[i], 7));
                        sums[i] += weight / (distance * distance);
                    }
                }
            },
        );
    }
}
