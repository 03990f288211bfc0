//! Converts photos to the 8-bit pixels that the page displays.

use anyhow::{Result, ensure};
use ceilnet_array::{Array, Sample, ValueStatistics, Values, with_values};
use ceilnet_figures::encode_data_url;
use ceilnet_image::IntensityScale;

/// Maximum length of the longer side of a preview, in pixels.
const MAX_PREVIEW_SIDE: usize = 1200;
/// Number of squares along the longer side of the checkerboard behind transparent pixels.
const CHECKER_COUNT: usize = 48;

/// The values that are displayed as black and as white. Every result of one upload has the same
/// range, so that their brightness can be compared.
#[derive(Clone, Copy)]
pub(super) struct DisplayRange {
    black: f64,
    white: f64,
}

impl DisplayRange {
    /// Measures a gray or RGB `photo`, which may have alpha.
    pub(super) fn from_photo(photo: &Array<'_>) -> Self {
        let [.., channel_count] = photo.image_shape().unwrap_or([1; 3]);
        let (black, white) = match photo.values() {
            Values::U8(_) => (0.0, 255.0),
            // Cameras often use only 12 of the bits.
            Values::U16(values) => {
                let colors = values.chunks(channel_count).flat_map(|pixel| split_alpha(pixel).0);
                (0.0, colors.copied().fold(1, u16::max).into())
            }
            values => {
                let color_channels = 0..count_color_channels(channel_count);
                let scale = IntensityScale::estimate(values, color_channels, channel_count);
                // A no-data marker such as -9999 would leave the other values without contrast.
                let ValueStatistics { min, max, .. } = values.compute_statistics();
                let has_marker = scale.is_no_data(min) || scale.is_no_data(max);
                if has_marker { scale.limits.into() } else { values.infer_intensity_range() }
            }
        };
        Self { black, white }
    }

    pub(super) fn span(self) -> f64 {
        self.white - self.black
    }

    /// Returns a gray or RGB `photo` as opaque 8-bit RGB.
    pub(super) fn convert_to_rgb(self, photo: &Array<'_>) -> Result<Array<'static>> {
        let [height, width, channel_count] = photo.image_shape().unwrap_or([1; 3]);
        let (scale, max_alpha) = (255.0 / self.span(), photo.white_level());
        let checker_side = height.max(width).div_ceil(CHECKER_COUNT);
        let mut bytes = Vec::with_capacity(3 * height * width);
        with_values!(photo.values(), values => {
            for (index, pixel) in values.chunks(channel_count).enumerate() {
                let (colors, alpha) = split_alpha(pixel);
                let (opacity, background) = alpha.map_or((1.0, 0.0), |alpha| {
                    let checker_index = index / width / checker_side + index % width / checker_side;
                    (alpha.to_f64() / max_alpha, [255.0, 204.0][checker_index % 2])
                });
                bytes.extend([0, 1, 2].map(|channel| {
                    let value = scale * (colors[channel.min(colors.len() - 1)].to_f64() - self.black);
                    (opacity * value + (1.0 - opacity) * background + 0.5) as u8
                }));
            }
        });
        Ok(Array::new(&[height, width, 3], bytes)?)
    }
}

fn count_color_channels(channel_count: usize) -> usize {
    if channel_count < 3 { 1 } else { 3 }
}

/// Splits a gray or RGB `pixel` into its colour channels and its alpha, if it has one.
pub(super) fn split_alpha<T>(pixel: &[T]) -> (&[T], Option<&T>) {
    let (colors, alpha) = pixel.split_at(count_color_channels(pixel.len()));
    (colors, alpha.first())
}

/// Encodes a rectangle of the 8-bit RGB `image` as a `data:` URL, downscaled if it is large.
pub(super) fn encode_preview(
    image: &Array<'_>,
    [left, top, right, bottom]: [usize; 4],
) -> Result<String> {
    let (&[image_height, image_width, 3], Values::U8(bytes)) = (image.shape(), image.values())
    else {
        unreachable!("`image` must be 8-bit RGB");
    };
    ensure!(
        left < right && right <= image_width && top < bottom && bottom <= image_height,
        "`crop` must be a rectangle inside the photo's {image_width} x {image_height} pixels"
    );
    let (height, width) = (bottom - top, right - left);
    let rows = bytes.chunks(3 * image_width).take(bottom).skip(top);
    let pixels = rows.map(|row| &row[3 * left..3 * right]).collect::<Vec<_>>().concat();
    let longer_side = height.max(width).max(MAX_PREVIEW_SIDE);
    let scale_side = |side: usize| (side * MAX_PREVIEW_SIDE).div_ceil(longer_side);
    let crop = Array::new(&[height, width, 3], pixels)?;
    Ok(encode_data_url(&crop.resize(scale_side(height), scale_side(width))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_data_marker_does_not_widen_the_display_range() {
        let compute_value = |i: usize| if i < 200 { -9999.0 } else { 100.0 + (i % 51) as f32 };
        let photo = Array::new(&[40, 40], (0..1600).map(compute_value).collect::<Vec<_>>());
        let DisplayRange { black, white } = DisplayRange::from_photo(&photo.unwrap());
        assert_eq!([black, white], [100.0, 150.0]);
    }
}
