//! A segmentation drawn over its image.

use ceilnet_array::Array;

use crate::raster::{normalize_brightness, to_rgb_bytes};

/// The Okabe-Ito palette, which is distinguishable with colour vision deficiency.
const DEFAULT_PALETTE: [[u8; 3]; 7] = [
    [0, 114, 178],
    [230, 159, 0],
    [0, 158, 115],
    [204, 121, 167],
    [213, 94, 0],
    [86, 180, 233],
    [240, 228, 66],
];

/// Returns `image` in 8-bit RGB, with each region blended with its colour at 40% opacity and
/// outlined in that colour.
///
/// `labels` holds each pixel's region, in row-major order. `palette` holds each label's RGB colour,
/// and defaults to the Okabe-Ito palette. A label beyond its end gets a generated colour, but 255
/// marks a pixel without a label, which is left as it is.
pub fn overlay_regions(
    image: &Array<'_>,
    labels: &[u8],
    palette: Option<&[[u8; 3]]>,
) -> Array<'static> {
    let [height, width, _] = image.image_shape().unwrap_or([1; 3]);
    let palette = palette.unwrap_or(&DEFAULT_PALETTE);
    let outline_width = 1 + height.max(width) / 1000;
    let mut bytes = to_rgb_bytes(normalize_brightness(image.view()));
    let pixels = bytes.as_chunks_mut::<3>().0;
    for (index, (pixel, &label)) in pixels.iter_mut().zip(labels).enumerate() {
        if label == u8::MAX {
            continue;
        }
        let generated_color = [97u8, 57, 151].map(|factor| factor.wrapping_mul(label));
        let color = palette.get(usize::from(label)).copied().unwrap_or(generated_color);
        let (x, row_start) = (index % width, index - index % width);
        let neighbor_indices = [
            row_start + x.saturating_sub(outline_width),
            row_start + (x + outline_width).min(width - 1),
            index.wrapping_sub(outline_width * width),
            index + outline_width * width,
        ];
        let is_boundary = neighbor_indices
            .iter()
            .any(|&neighbor| labels.get(neighbor).is_some_and(|&other| other != label));
        let blend_channel = |channel: usize| {
            ((3 * u16::from(pixel[channel]) + 2 * u16::from(color[channel])) / 5) as u8
        };
        *pixel = if is_boundary { color } else { [0, 1, 2].map(blend_channel) };
    }
    Array::new(&[height, width, 3], bytes).expect("each pixel has three channels")
}
