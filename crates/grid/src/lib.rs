#![doc = include_str!("../README.md")]

mod layout;
mod stencil;
mod sweep;

pub use ceilnet_engine::Error;
use ceilnet_engine::{Run, Sparse, drive};
pub use ceilnet_neuron::Level;
use ceilnet_neuron::Thresholds;

pub use self::stencil::{
    MAX_RADIUS, MAX_WIDTH, Offset, Stencil, StencilTile, VolumeOffset, compute_axis_weights,
};
use self::sweep::GridSweeper;

/// Offset added to every threshold. Fields are integers and thresholds would otherwise be multiples
/// of ½, so they could tie.
const THRESHOLD_OFFSET: f64 = 0.25;

/// One channel of an image or a volume as a network of ceiling neurons, in row-major order.
///
/// Up to a constant and a small linear term, its energy is ½ Σ wᵢⱼ (xᵢ - xⱼ)² over the coupled
/// pairs plus ½ a Σ (xᵢ - yᵢ)².
/// Threshold k of pixel i is therefore Dᵢ(k - ½) - a yᵢ + ¼, where Dᵢ = a + Σⱼ wᵢⱼ. The weights are
/// symmetric with a zero diagonal, so every run converges to a fixed point.
#[derive(Clone, Copy, Debug)]
pub struct GridNetwork<'a> {
    /// The weights, which channels may share.
    pub stencil: &'a Stencil,
    /// The highest level, K.
    pub resolution: Level,
    /// The observed image y, with one level per pixel.
    pub observed: &'a [Level],
    /// The weight a of the data term, which attracts each pixel to its observed level.
    pub fidelity: u16,
    /// One flag per pixel, true if it may change. With `None`, all pixels may change.
    pub free: Option<&'a [bool]>,
}

impl GridNetwork<'_> {
    /// Runs at most `max_sweeps` asynchronous sweeps from `start`. The update order does not depend
    /// on the number of threads.
    ///
    /// # Errors
    /// If `start`, `observed` or `free` doesn't have one element per pixel, a level exceeds K, or
    /// the run is cancelled.
    pub fn run(&self, start: &[Level], max_sweeps: usize) -> Result<Run, Error> {
        self.validate(start)?;
        let mut sweeper = GridSweeper::new(self, start);
        let run = drive(&mut sweeper, max_sweeps, |_| {});
        ceilnet_compute::checkpoint()?;
        Ok(Run { state: sweeper.to_row_major(&run.state), ..run })
    }

    /// Returns the equivalent sparse weights and thresholds, for the reference implementation.
    ///
    /// # Errors
    /// If `observed` or `free` is invalid, as for [`run`](Self::run), or the weights exceed the
    /// limits of [`Sparse`].
    pub fn to_sparse_network(&self) -> Result<(Sparse, Thresholds), Error> {
        self.validate(self.observed)?;
        let both_directions =
            |(i, j, weight): (_, _, i16)| [(i, j, weight.into()), (j, i, weight.into())];
        let weights = Sparse::new([self.observed.len(); 2], || {
            self.stencil.pairs().flat_map(both_directions)
        })?;
        let (a, centre) = (f64::from(self.fidelity), f64::from(self.centre()));
        let lowest_and_spacing = |(degree, &y): (f64, &Level)| {
            let spacing = compute_spacing(a, degree);
            (
                spacing * (0.5 - centre) + centre * degree - a * (f64::from(y) - centre)
                    + THRESHOLD_OFFSET,
                spacing,
            )
        };
        let degrees = (0..self.observed.len()).map(|pixel| weights.row(pixel).1.iter().sum());
        let thresholds = Thresholds::from_uniform_spacing(
            self.resolution.into(),
            degrees.zip(self.observed).map(lowest_and_spacing),
        )?;
        Ok((weights, thresholds))
    }

    /// Returns the offset whose subtraction makes every level fit an `i16`.
    fn centre(&self) -> Level {
        self.resolution.div_ceil(2)
    }

    fn validate(&self, start: &[Level]) -> Result<(), Error> {
        let pixels = self.stencil.layout.height * self.stencil.layout.width;
        Error::check_length("mask", self.free.map_or(pixels, <[bool]>::len), pixels)?;
        for (name, levels) in [("state", start), ("observed image", self.observed)] {
            Error::check_length(name, levels.len(), pixels)?;
            Error::check_values(
                name,
                levels,
                |x| x <= self.resolution,
                || format!("at most K = {}", self.resolution),
            )?;
        }
        Ok(())
    }
}

/// Returns the threshold spacing D. It is at least 1, so thresholds ascend even with negative
/// weights.
#[inline(always)]
fn compute_spacing(fidelity: f64, degree: f64) -> f64 {
    if fidelity + degree > 1.0 { fidelity + degree } else { 1.0 }
}
