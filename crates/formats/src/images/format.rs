//! The image formats, and which values each can store.

use std::collections::HashSet;
use std::path::Path;

use ceilnet_array::{Array, Sample, ValueStatistics, Values, with_values};
use ceilnet_image::{ColorModel, ExtraChannel, Image};

use crate::files::lowercase_extension;
use crate::{Fault, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Png,
    Jpeg,
    Tiff,
    Bmp,
    Gif,
    WebP,
    /// Read, but not written.
    Pbm,
    Pgm,
    Ppm,
    /// PGM or PPM, whichever matches the channels.
    Pnm,
    Pam,
}

impl Format {
    pub(super) fn from_path(path: &Path) -> Option<Self> {
        Some(match lowercase_extension(path).as_str() {
            "png" | "apng" => Self::Png,
            "jpg" | "jpeg" | "jfif" => Self::Jpeg,
            "tif" | "tiff" => Self::Tiff,
            "bmp" => Self::Bmp,
            "gif" => Self::Gif,
            "webp" => Self::WebP,
            "pbm" => Self::Pbm,
            "pgm" => Self::Pgm,
            "ppm" => Self::Ppm,
            "pnm" => Self::Pnm,
            "pam" => Self::Pam,
            _ => return None,
        })
    }

    pub(super) fn from_output_path(path: &Path) -> Result<Self> {
        Self::from_path(path)
            .filter(|&format| format != Self::Pbm)
            .ok_or(Fault::Extension(".png, .jpg, .tif, .bmp, .gif, .webp and .pnm"))
    }

    pub(super) fn name(self) -> String {
        if self == Self::WebP { "WebP".into() } else { format!("{self:?}").to_uppercase() }
    }

    fn has_16_bits(self) -> bool {
        !matches!(self, Self::Jpeg | Self::Bmp | Self::Gif | Self::WebP)
    }

    fn has_alpha(self) -> bool {
        !matches!(self, Self::Jpeg | Self::Pgm | Self::Ppm | Self::Pnm)
    }

    /// Converts `image` to a dtype and channels that this format has, without changing any value.
    /// The error describes what the format cannot store.
    pub(super) fn convert_exactly<'a>(self, image: &'a Image<'_>) -> Result<Array<'a>, String> {
        let layout = image.channel_layout();
        match layout.color {
            _ if self == Self::Tiff => return Ok(image.array().view()),
            _ if image.is_stack() => return Err(format!("a stack of {} slices", image.depth())),
            _ if layout.is_displayable() => {}
            ColorModel::Cmyk => return Err("CMYK".into()),
            _ if layout.extra == [ExtraChannel::PremultipliedAlpha] => {
                return Err("premultiplied alpha".into());
            }
            _ => return Err(format!("{} bands of data", layout.channel_count())),
        }
        let mut array = self.cast_to_unsigned(image.array())?;
        if let Some(alpha) = layout.alpha_channel().filter(|_| !self.has_alpha()) {
            let white = array.white_level();
            let is_opaque = with_values!(array.values(), values => {
                values.chunks_exact(alpha + 1).all(|pixel| pixel[alpha].to_f64() == white)
            });
            is_opaque.ok_or("transparency")?;
            array = array.composite_over(1.0);
        }
        match self {
            Self::Pgm => Some(array.collapse_gray_channels())
                .filter(|gray| matches!(gray.image_shape(), Some([_, _, 1])))
                .ok_or("colour".into()),
            Self::Ppm => Ok(array.into_rgb()),
            Self::Gif => check_gif_palette(&array, image.channel_count()).map(|()| array),
            _ => Ok(array),
        }
    }

    fn cast_to_unsigned<'a>(self, array: &'a Array<'_>) -> Result<Array<'a>, String> {
        let values = array.values();
        if matches!((values, self.has_16_bits()), (Values::U8(_), _) | (Values::U16(_), true)) {
            return Ok(array.view());
        }
        let ValueStatistics { min, max, all_integers, all_finite } = values.compute_statistics();
        let (dtype, limit) = (values.dtype_name(), if self.has_16_bits() { 65_535 } else { 255 });
        let requirement = format!("only integers from 0 to {limit}");
        if !(all_finite && all_integers) {
            return Err(format!("{dtype} values, {requirement}"));
        }
        if min < 0.0 || max > f64::from(limit) {
            return Err(format!("{dtype} values from {min} to {max}, {requirement}"));
        }
        Ok(if max > 255.0 { cast::<u16>(array, 1.0) } else { cast::<u8>(array, 1.0) })
    }

    /// Reduces a gray or RGB `array`, with or without alpha, to a dtype and channels that this
    /// format supports.
    pub(super) fn convert_for_display(self, array: Array<'_>) -> Array<'_> {
        let is_unsigned = matches!(array.values(), Values::U8(_) | Values::U16(_));
        let array = if is_unsigned { array } else { array.into_image() };
        let array = if self.has_alpha() { array } else { array.composite_over(1.0) };
        match (self, array.values()) {
            (Self::Pgm, _) => array.gray(),
            (Self::Ppm, _) => array.into_rgb(),
            (_, Values::U16(_)) if !self.has_16_bits() => cast::<u8>(&array, 255.0 / 65_535.0),
            _ => array,
        }
    }
}

fn cast<T: Sample>(array: &Array<'_>, factor: f64) -> Array<'static>
where
    Values<'static>: From<Vec<T>>,
{
    let values: Vec<T> = with_values!(array.values(), values => {
        values.iter().map(|value| T::from_f64(value.to_f64() * factor)).collect()
    });
    Array::new(array.shape(), values).expect("the cast keeps the length")
}

/// Checks that the 8-bit `array` fits a palette of 256 colours, of which one may be transparent.
fn check_gif_palette(array: &Array<'_>, channel_count: usize) -> Result<(), String> {
    let mut colors = HashSet::new();
    for pixel in u8::try_as_slice(array.values()).unwrap_or_default().chunks_exact(channel_count) {
        if colors.insert(pixel) && colors.len() > 256 {
            return Err("more than 256 colours".into());
        }
    }
    let transparent_alphas: Vec<u8> = colors
        .into_iter()
        .map(|color| color[channel_count - 1])
        .filter(|&alpha| channel_count.is_multiple_of(2) && alpha < u8::MAX)
        .collect();
    matches!(transparent_alphas[..], [] | [0]).ok_or("an alpha channel".into())
}
