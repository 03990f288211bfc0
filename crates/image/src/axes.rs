//! The axes of an image, and the rule that infers them from an array's shape.

use ceilnet_array::format_shape;

/// The most channels that are colours with alpha.
const MAX_COLOR_CHANNELS: usize = 4;

/// The axes of an image's array, slowest first: slices (Z), rows (Y), columns (X) and channels (C).
///
/// The order is fixed, so a slice of a stack is contiguous and has the layout of a 2-D image.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Axes {
    /// One channel.
    Yx,
    /// Interleaved channels.
    Yxc,
    /// A stack with one channel.
    Zyx,
    /// A stack with interleaved channels.
    Zyxc,
}

/// The error of an array whose axes are unknown, or don't match its shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum AxesError {
    #[error("the image has shape {}: it must be {expected}, with no empty axis", format_shape(.shape))]
    Shape { shape: Vec<usize>, expected: &'static str },
    #[error(
        "the axes of shape {} are ambiguous: set `axes` to {}",
        format_shape(.0),
        if .0.len() == 3 { "ZYX for a stack, or YXC for channels" } else { "ZYXC if the channels are last" }
    )]
    Ambiguous(Vec<usize>),
    #[error("the file stores the axes {stored}, which cannot be read as `axes` {requested}")]
    Conflict { stored: Axes, requested: Axes },
}

impl Axes {
    /// Infers the axes of an array of `shape`.
    ///
    /// The shape of its mask or seeds decides if it matches the spatial axes. Otherwise the
    /// shortest of three axes is the channels if it is last, and the slices if it is first.
    ///
    /// # Errors
    /// If `shape` is ambiguous, or doesn't have from 2 to 4 non-empty axes.
    pub fn infer(shape: &[usize], mask_shape: Option<&[usize]>) -> Result<Self, AxesError> {
        let mask = mask_shape.unwrap_or_default();
        let is_valid = (2..=4).contains(&shape.len()) && !shape.contains(&0);
        match *shape {
            _ if !is_valid => Err(AxesError::Shape {
                shape: shape.to_vec(),
                expected: "(H, W), (H, W, C), (D, H, W) or (D, H, W, C)",
            }),
            [_, _] => Ok(Self::Yx),
            // A mask may have channels of its own, such as the colours of strokes.
            [height, width, _]
                if mask.starts_with(&[height, width])
                    && matches!(mask[2..], [] | [..=MAX_COLOR_CHANNELS]) =>
            {
                Ok(Self::Yxc)
            }
            [_, _, _] if mask.starts_with(shape) || mask == &shape[1..] => Ok(Self::Zyx),
            [first, middle, last] if last < first.min(middle) => Ok(Self::Yxc),
            [first, middle, last] if first < middle.min(last) => Ok(Self::Zyx),
            // No axis is the shortest, as in a colour image of 3 x 3 pixels.
            [first, middle, ..=MAX_COLOR_CHANNELS] if first == middle || middle >= shape[2] => {
                Ok(Self::Yxc)
            }
            [_, _, _, _] if mask.starts_with(&shape[..3]) || mask == &shape[1..3] => Ok(Self::Zyxc),
            _ => Err(AxesError::Ambiguous(shape.to_vec())),
        }
    }

    /// Checks that `shape` has these axes, and that none is empty.
    pub(crate) fn check_shape(self, shape: &[usize]) -> Result<(), AxesError> {
        let (axis_count, expected) = match self {
            Self::Yx => (2, "(H, W) for the axes YX"),
            Self::Yxc => (3, "(H, W, C) for the axes YXC"),
            Self::Zyx => (3, "(D, H, W) for the axes ZYX"),
            Self::Zyxc => (4, "(D, H, W, C) for the axes ZYXC"),
        };
        (shape.len() == axis_count && !shape.contains(&0))
            .ok_or_else(|| AxesError::Shape { shape: shape.to_vec(), expected })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortest_axis_decides_without_mask() {
        let infer = |shape: &[usize]| Axes::infer(shape, None).ok();
        assert_eq!(infer(&[24, 256, 256]), Some(Axes::Zyx));
        assert_eq!(infer(&[3, 256, 128]), Some(Axes::Zyx));
        assert_eq!(infer(&[256, 256, 24]), Some(Axes::Yxc));
        assert_eq!(infer(&[3, 3, 3]), Some(Axes::Yxc));
        for shape in [&[64, 64, 64][..], &[100, 64, 64], &[64, 8, 64], &[8, 32, 32, 3], &[5]] {
            assert_eq!(infer(shape), None, "{shape:?}");
        }
    }

    #[test]
    fn mask_shape_takes_precedence_over_shortest_axis() {
        let infer = |shape: &[usize], mask: &[usize]| Axes::infer(shape, Some(mask)).unwrap();
        assert_eq!(infer(&[8, 30, 200], &[8, 30]), Axes::Yxc);
        assert_eq!(infer(&[30, 30, 3], &[30, 30, 3]), Axes::Yxc);
        assert_eq!(infer(&[30, 30, 9], &[30, 30, 4]), Axes::Yxc);
        assert_eq!(infer(&[100, 64, 32], &[100, 64, 32]), Axes::Zyx);
        assert_eq!(infer(&[100, 64, 32], &[64, 32]), Axes::Zyx);
        assert_eq!(infer(&[8, 32, 32, 3], &[8, 32, 32]), Axes::Zyxc);
    }
}
