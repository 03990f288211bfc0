//! Images of a memory's states and cues.

use ceilnet_array::{Array, Values, find_near_square_shape};
use ceilnet_dynamics::Level;

use crate::batch::Batch;
use crate::cue::PreparedCues;
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::quantizer::Quantizer;
use crate::shape::Shape;

/// Converts states and cues to 8- or 16-bit images, from black at a memory's lowest value to white
/// at its highest. A vector is reshaped to be nearly square.
///
/// [`Memory::renderer`](crate::Memory::renderer) creates one. It holds no patterns.
#[derive(Clone, Debug)]
pub struct Renderer {
    pub(crate) shape: Shape,
    pub(crate) quantizer: Quantizer,
}

impl Renderer {
    /// Renders one state: its `reals`, which are from -1 to 1, if it has any, or else its `levels`.
    ///
    /// # Panics
    /// If the state's length is not that of a pattern.
    pub fn render_state(&self, levels: &[Level], reals: Option<&[f64]>) -> Array<'static> {
        let Quantizer { encoding, resolution, .. } = self.quantizer;
        let is_16_bit = resolution > 255 || matches!(encoding, ValueEncoding::Integer(256..));
        let encoding = ValueEncoding::Integer(if is_16_bit { u16::MAX } else { 255 });
        let values: Values<'static> = match reals {
            Some(reals) => {
                let intensities = reals.iter().map(|x| 0.5 * (x + 1.0) * encoding.range().1);
                encoding.dtype().create_values().cast_to_same_dtype(intensities)
            }
            None => {
                Quantizer::uniform(encoding, resolution).dequantize_levels(levels, encoding.dtype())
            }
        };
        let axes = match self.shape {
            Shape::Flat(neuron_count) => find_near_square_shape(neuron_count).into(),
            shape @ Shape::Other(_) => shape.grid_dimensions()[..2].to_vec(),
            shape => shape.axes(),
        };
        Array::new(&axes, values).expect("the state must be one pattern")
    }

    /// Renders each of `cues` in the memory's shape, without quantisation. Values that `mask` marks
    /// as unknown are gray.
    ///
    /// # Errors
    /// If the memory can't [recall](crate::Memory::recall) `cues` with `mask`.
    pub fn render_cues(
        &self,
        cues: &Batch<'_>,
        mask: Option<&Array<'_>>,
    ) -> Result<Vec<Array<'static>>, Error> {
        let cues = PreparedCues::new(cues, mask, self.shape, &self.quantizer)?;
        let render_cue = |index| self.render_state(&[], Some(&cues.to_reals(index)));
        Ok((0..cues.pattern_count()).map(render_cue).collect())
    }
}
