//! The image type.

use ceilnet_array::{Array, Sample, with_values};

use crate::{Axes, AxesError, ChannelLayout, ColorModel, ExtraChannel, Metadata};

/// An array of pixels in its original dtype and value scale, with its axes and its metadata.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<'a> {
    array: Array<'a>,
    axes: Axes,
    metadata: Metadata,
}

impl<'a> Image<'a> {
    /// Creates an image without metadata from an `array` of shape (H, W) or (H, W, C).
    ///
    /// # Errors
    /// If `array` has another shape, or is empty.
    pub fn new(array: Array<'a>) -> Result<Self, AxesError> {
        let axes = if array.shape().len() == 2 { Axes::Yx } else { Axes::Yxc };
        let shape = array.shape().to_vec();
        Self::from_axes(array, axes)
            .map_err(|_| AxesError::Shape { shape, expected: "(H, W) or (H, W, C)" })
    }

    /// Creates an image without metadata from an `array` that has the given `axes`.
    ///
    /// # Errors
    /// If `array` has another number of axes, or is empty.
    pub fn from_axes(array: Array<'a>, axes: Axes) -> Result<Self, AxesError> {
        axes.check_shape(array.shape())?;
        Ok(Self { array, axes, metadata: Metadata::default() })
    }

    /// Creates an image or a stack from a user's `array`, with `axes` or else those that
    /// [`Axes::infer`] finds from `mask_shape`.
    ///
    /// # Errors
    /// If `array` doesn't match `axes`, is empty, or has an ambiguous shape.
    pub fn from_array(
        array: Array<'a>,
        axes: Option<Axes>,
        mask_shape: Option<&[usize]>,
    ) -> Result<Self, AxesError> {
        let axes = axes.map_or_else(|| Axes::infer(array.shape(), mask_shape), Ok)?;
        Self::from_axes(array, axes)
    }

    /// Replaces the metadata.
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }

    /// Returns a processed copy of this image: `array`, with this image's axes and metadata. The
    /// values are rounded to [`Metadata::precision`], so that they fit the original sample type.
    ///
    /// # Errors
    /// If `array` has another number of axes, or is empty.
    pub fn with_values<'b>(&self, array: Array<'b>) -> Result<Image<'b>, AxesError> {
        let rounded = self.metadata.precision.and_then(|p| p.round_values(array.values()));
        let array = match rounded {
            Some(values) => Array::new(array.shape(), values).expect("rounding keeps the length"),
            None => array,
        };
        Ok(Image::from_axes(array, self.axes)?.with_metadata(self.metadata.clone()))
    }

    /// Returns the pixels.
    pub fn array(&self) -> &Array<'a> {
        &self.array
    }

    /// Returns the axes of [`Self::array`].
    pub fn axes(&self) -> Axes {
        self.axes
    }

    /// Returns the metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns the pixels and the metadata.
    pub fn into_parts(self) -> (Array<'a>, Metadata) {
        (self.array, self.metadata)
    }

    /// Returns whether the image has a Z axis.
    pub fn is_stack(&self) -> bool {
        matches!(self.axes, Axes::Zyx | Axes::Zyxc)
    }

    /// Returns `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        let y_axis = usize::from(self.is_stack());
        [self.array.shape()[y_axis], self.array.shape()[y_axis + 1]]
    }

    /// Returns the number of channels, including alpha.
    pub fn channel_count(&self) -> usize {
        self.array.shape().get(usize::from(self.is_stack()) + 2).copied().unwrap_or(1)
    }

    /// Returns the role of each channel: [`Metadata::channels`] if that has the right number of
    /// channels, and otherwise [`ChannelLayout::infer`].
    pub fn channel_layout(&self) -> ChannelLayout {
        let declared = self.metadata.channels.clone();
        declared
            .filter(|layout| layout.channel_count() == self.channel_count())
            .unwrap_or_else(|| ChannelLayout::infer(self.channel_count()))
    }

    /// Converts the image to gray or RGB, with straight alpha if it has any alpha. The result is
    /// gray if red, green and blue are equal in every pixel.
    ///
    /// Three data bands become RGB, and data bands beside RGB or CMYK are dropped. Returns `None`
    /// for other data bands, which have no colours, and for a stack.
    pub fn into_gray_or_rgb(self) -> Option<Array<'a>> {
        let layout = self.channel_layout();
        let is_multiband =
            layout.color == ColorModel::Gray && layout.extra.contains(&ExtraChannel::Data);
        match layout.is_displayable() {
            _ if self.is_stack() => None,
            true => Some(self.array.collapse_gray_channels()),
            false if is_multiband => None,
            false => Some(self.convert_colors(&layout).collapse_gray_channels()),
        }
    }

    fn convert_colors(&self, layout: &ChannelLayout) -> Array<'static> {
        let (white, alpha) = (self.array.white_level(), layout.alpha_channel());
        let color_count = layout.color.channel_count().min(3);
        let premultiplied_alpha = layout.find_channels(ExtraChannel::PremultipliedAlpha).next();
        let convert = |get_value: &dyn Fn(usize) -> f64, channel: usize| {
            let opacity = premultiplied_alpha.map_or(1.0, |alpha| get_value(alpha) / white);
            let get_straight =
                |channel| if opacity > 0.0 { get_value(channel) / opacity } else { 0.0 };
            match (alpha, layout.color) {
                (Some(alpha), _) if channel == color_count => get_value(alpha),
                (_, ColorModel::Cmyk) => {
                    (white - get_straight(channel)) * (1.0 - get_straight(3) / white)
                }
                _ => get_straight(channel),
            }
        };
        let output_count = color_count + usize::from(alpha.is_some());
        let values = with_values!(self.array.values(), values => {
            let pixels = values.chunks_exact(layout.channel_count());
            self.array.values().cast_to_same_dtype(pixels.flat_map(|pixel| {
                (0..output_count).map(|channel| convert(&|index| pixel[index].to_f64(), channel))
            }))
        });
        let [height, width] = self.size();
        Array::new(&[height, width, output_count], values).expect("each pixel was converted")
    }
}
