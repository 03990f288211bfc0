//! The slices, frames and spacing of a stack.

use std::ops::Range;

use ceilnet_array::{Array, with_values};

use crate::{Axes, AxesError, ChannelLayout, Image, Metadata, PageAxis, Spacing};

/// The error of a spacing that is out of range.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`spacing` must be three numbers from 1e-30 to 1e30, in the order Z, Y, X, got {0:?}")]
pub struct SpacingError([f64; 3]);

impl Image<'_> {
    /// Returns the number of slices in all frames together, which is 1 unless this is a stack.
    pub fn depth(&self) -> usize {
        if self.is_stack() { self.array().shape()[0] } else { 1 }
    }

    /// Returns `[depth, height, width]`.
    pub fn volume_size(&self) -> [usize; 3] {
        let [height, width] = self.size();
        [self.depth(), height, width]
    }

    /// Returns the number of separate volumes, such as time points, that the Z axis concatenates.
    pub fn frame_count(&self) -> usize {
        let frames = self.metadata().page_axes.iter().filter(|(axis, _)| *axis == PageAxis::Frame);
        let count = frames.fold(1usize, |count, &(_, length)| count.saturating_mul(length));
        if self.depth().is_multiple_of(count) { count } else { 1 }
    }

    /// Returns the distances between voxels along Z, Y and X. An unknown one is the smallest known
    /// one, or 1.
    pub fn voxel_spacing(&self) -> [f64; 3] {
        (self.metadata().spacing)
            .map_or([1.0; 3], |Spacing { z, y, x, .. }| [z.unwrap_or(y.min(x)), y, x])
    }

    /// Sets the distances between voxels along Z, Y and X, in the unit of any previous spacing.
    ///
    /// # Errors
    /// If a distance is out of range.
    pub fn with_voxel_spacing(self, spacing @ [z, y, x]: [f64; 3]) -> Result<Self, SpacingError> {
        spacing.iter().all(|step| (1e-30..1e30).contains(step)).ok_or(SpacingError(spacing))?;
        let mut metadata = self.metadata().clone();
        let unit = metadata.spacing.and_then(|spacing| spacing.unit);
        metadata.spacing = Some(Spacing { z: Some(z), y, x, unit });
        Ok(self.with_metadata(metadata))
    }

    /// Borrows slice `index` as a 2-D image, with the channel layout and the spacing.
    ///
    /// # Panics
    /// If `index` is not below [`Self::depth`].
    pub fn view_slice(&self, index: usize) -> Image<'_> {
        let shape = &self.array().shape()[usize::from(self.is_stack())..];
        self.view_slices(
            index..index + 1,
            shape,
            if shape.len() == 2 { Axes::Yx } else { Axes::Yxc },
        )
    }

    /// Borrows the volume of frame `index`, with the channel layout and the spacing.
    ///
    /// # Panics
    /// If `index` is not below [`Self::frame_count`].
    pub fn view_frame(&self, index: usize) -> Image<'_> {
        let (depth, mut shape) = (self.depth() / self.frame_count(), self.array().shape().to_vec());
        shape[0] /= self.frame_count();
        self.view_slices(index * depth..(index + 1) * depth, &shape, self.axes())
    }

    fn view_slices(&self, slices: Range<usize>, shape: &[usize], axes: Axes) -> Image<'_> {
        let (values, Metadata { channels, spacing, .. }) = (self.array().values(), self.metadata());
        let length = values.len() / self.depth();
        let array = Array::new(shape, values.slice(slices.start * length..slices.end * length));
        let metadata =
            Metadata { channels: channels.clone(), spacing: *spacing, ..Metadata::default() };
        Image::from_axes(array.expect("the shape matches the slices"), axes)
            .expect("the axes match the shape")
            .with_metadata(metadata)
    }

    /// Overrides the axes that a file declared: its pages or colour planes become the slices for
    /// [`Axes::Zyx`], and the channels for [`Axes::Yxc`].
    ///
    /// # Errors
    /// If `axes` differs from [`Self::axes`] in any other way.
    pub fn reinterpret_axes(self, axes: Axes) -> Result<Self, AxesError> {
        let ([depth, height, width], mut metadata) = (self.volume_size(), self.metadata().clone());
        let has_planes = metadata.is_planar || !metadata.page_axes.is_empty();
        let (shape, row_length) = match (self.axes(), axes) {
            (stored, requested) if stored == requested => return Ok(self),
            (Axes::Yxc, Axes::Zyx) if has_planes => {
                metadata.page_axes = vec![(PageAxis::Slice, self.channel_count())];
                (metadata.channels, metadata.is_planar) = (None, false);
                ([self.channel_count(), height, width], self.channel_count())
            }
            (Axes::Zyx, Axes::Yxc) => {
                metadata.page_axes = vec![(PageAxis::Channel, depth)];
                metadata.channels = Some(ChannelLayout::from_band_count(depth));
                ([height, width, depth], height * width)
            }
            (stored, requested) => return Err(AxesError::Conflict { stored, requested }),
        };
        let transposed = with_values!(self.array().values(), values => {
            let columns = (0..row_length).flat_map(|column| values[column..].iter().step_by(row_length));
            Array::new(&shape, columns.copied().collect::<Vec<_>>())
        });
        let array = transposed.expect("a transposition keeps the length");
        Ok(Image::from_axes(array, axes)?.with_metadata(metadata))
    }
}
