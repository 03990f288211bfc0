//! The segmentation of a photo from the page's strokes, and the images that are made from it.

use anyhow::{Context, Result};
use ceilnet_array::{Array, Sample, with_values};
use ceilnet_figures::overlay_regions;
use ceilnet_formats::{Image, convert_to_gray_or_rgb, extract_geometry};
use ceilnet_image::ColorModel;
use ceilnet_segmenter::{Seeds, segment};
use serde::Deserialize;

use super::previews::split_alpha;
use super::strokes::Color;

pub(super) struct Regions {
    /// The stroke colour of each region.
    pub(super) colors: Vec<Color>,
    /// The index in `colors` of each pixel.
    labels: Vec<u8>,
}

/// An image to make from [`Regions`].
#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum RegionOutput {
    /// The photo, transparent outside the region of `color`.
    Cutout { color: Color },
    /// White in the region of `color`, and black elsewhere.
    Mask { color: Color },
    /// The photo, tinted and outlined.
    Overlay,
    /// Each region in its flat colour.
    Labels,
}

impl Regions {
    /// Segments `photo` from the result of [`rasterize_strokes`](super::strokes::rasterize_strokes).
    /// Returns `None` if fewer than two colours are visible.
    pub(super) fn from_strokes(
        photo: &Array<'_>,
        palette: &[Color],
        stroke_labels: &[u8],
    ) -> Result<Option<Self>> {
        let is_visible = |&(_, label): &(&Color, u8)| stroke_labels.contains(&label);
        let colors: Vec<Color> =
            palette.iter().zip(1..=u8::MAX).filter(is_visible).map(|(&color, _)| color).collect();
        if colors.len() < 2 {
            return Ok(None);
        }
        // `Seeds` may take 8-bit values for gray paint, but takes wider integers as labels.
        let seeds: Vec<u16> = stroke_labels.iter().map(|&label| label.into()).collect();
        let seeds = Seeds::new(&Array::new(&photo.shape()[..2], seeds)?, photo)?;
        Ok(Some(Self { colors, labels: segment(photo, &seeds)?.labels }))
    }

    pub(super) fn draw_overlay(&self, photo: &Array<'_>) -> Array<'static> {
        overlay_regions(photo, &self.labels, Some(&self.colors))
    }

    /// Makes `output` from `image`, which is the photo that was segmented.
    pub(super) fn create_output(
        &self,
        image: &Image<'_>,
        output: RegionOutput,
    ) -> Result<Image<'static>> {
        let [height, width] = image.size();
        let mut metadata = extract_geometry(image.metadata());
        let array = match output {
            RegionOutput::Cutout { color } => return cut_out(image, &self.select_region(color)?),
            RegionOutput::Mask { color } => {
                let mask = self
                    .select_region(color)?
                    .into_iter()
                    .map(|is_inside| 255 * u8::from(is_inside));
                Array::new(&[height, width], mask.collect::<Vec<_>>())?
            }
            RegionOutput::Overlay => {
                if image.channel_layout().color == ColorModel::Rgb {
                    metadata.icc_profile.clone_from(&image.metadata().icc_profile);
                }
                self.draw_overlay(&convert_to_gray_or_rgb(image.clone())?)
            }
            RegionOutput::Labels => {
                // A pixel with no data has no region.
                let get_color =
                    |&label| self.colors.get(usize::from(label)).copied().unwrap_or_default();
                let pixels = self.labels.iter().flat_map(get_color);
                Array::new(&[height, width, 3], pixels.collect::<Vec<_>>())?
            }
        };
        Ok(Image::new(array)?.with_metadata(metadata))
    }

    /// Returns whether each pixel is in the region of `color`.
    fn select_region(&self, color: Color) -> Result<Vec<bool>> {
        let index = self.colors.iter().position(|&other| other == color);
        let index = index.with_context(|| format!("no region has the colour {color:?}"))?;
        Ok(self.labels.iter().map(|&label| usize::from(label) == index).collect())
    }
}

/// Returns `image` with an alpha channel that is 0 where `is_inside` is false.
fn cut_out(image: &Image<'_>, is_inside: &[bool]) -> Result<Image<'static>> {
    let (layout, mut metadata) = (image.channel_layout(), image.metadata().clone());
    metadata.channels = None;
    metadata.icc_profile.take_if(|_| layout.color == ColorModel::Cmyk);
    let photo = if layout.is_displayable() {
        image.array().view()
    } else {
        convert_to_gray_or_rgb(image.clone())?
    };
    let ([height, width], opaque) = (image.size(), photo.white_level());
    let values = with_values!(photo.values(), values => {
        let pixels = values.chunks(values.len() / is_inside.len()).zip(is_inside);
        photo.values().cast_to_same_dtype(pixels.flat_map(|(pixel, &is_inside)| {
            let (colors, alpha) = split_alpha(pixel);
            let alpha = if is_inside { alpha.map_or(opaque, |alpha| alpha.to_f64()) } else { 0.0 };
            colors.iter().map(|value| value.to_f64()).chain([alpha])
        }))
    });
    let array = Array::new(&[height, width, values.len() / is_inside.len()], values)?;
    Ok(Image::new(array)?.with_metadata(metadata))
}
