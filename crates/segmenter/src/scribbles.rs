//! Groups painted pixels into labels by colour, whether the strokes are hard-edged, anti-aliased,
//! translucent or blurred by JPEG compression.
//!
//! Hard-edged strokes are grouped by exact colour. Others are grouped by leader clustering of the
//! colours along their centres.

use std::collections::BTreeMap;

use ceilnet_image::Plane;

use crate::{Error, MAX_LABELS};

pub(crate) type Color = [u8; 3];

/// The maximum distance between a colour and its cluster's leader, on a scale of 255.
const CLUSTER_RADIUS: u8 = 72;
/// The same for two clusters in one connected stroke, which chroma subsampling gives two shades.
const SHADE_RADIUS: u8 = 2 * CLUSTER_RADIUS;
/// The width of a brush's soft edge and of JPEG ringing, in pixels.
const EDGE_WIDTH: usize = 3;
/// Smaller connected components of soft strokes are discarded as compression artefacts.
const MIN_COMPONENT_SIZE: usize = 12;

/// The pixel indices of each colour.
type PixelsByColor = BTreeMap<Color, Vec<usize>>;

/// The colours of a seed image, and which of its pixels are painted.
pub(crate) struct ScribbleMask {
    colors: Vec<Color>,
    /// Each pixel's opacity or distance from the background; 0 where it is not painted.
    strengths: Plane<u8>,
}

impl ScribbleMask {
    pub(crate) fn new(colors: Vec<Color>, strengths: Plane<u8>) -> Self {
        Self { colors, strengths }
    }

    /// Groups the painted pixels by exact colour. Returns `None` if any colour is a blend, meaning
    /// that most of its pixels touch another colour. A hard-edged stroke does so only where it
    /// meets another.
    pub(crate) fn group_exact_colors(&self) -> Option<PixelsByColor> {
        let is_blend = |pixels: &Vec<usize>| {
            let touches_other_color = |&&pixel: &&usize| {
                self.iter_painted_neighbors(pixel)
                    .any(|other| self.colors[other] != self.colors[pixel])
            };
            4 * pixels.iter().filter(touches_other_color).count() > 3 * pixels.len()
        };
        let pixels_by_color = self.group_by_color(
            (0..self.colors.len()).filter(|&pixel| self.strengths.values[pixel] > 0),
        );
        let blend_count = pixels_by_color.values().filter(|pixels| is_blend(pixels)).count();
        // In a tiny image, all strokes touch each other.
        (blend_count == 0 || self.colors.len() < 4 * MIN_COMPONENT_SIZE).then_some(pixels_by_color)
    }

    /// Returns the stroke map and the labels' colours. The map holds 0 for an unpainted pixel, and
    /// otherwise 1 plus the index of its colour. `background` is the image under translucent
    /// strokes.
    pub(crate) fn into_stroke_map(
        self,
        background: Option<&[Color]>,
    ) -> Result<(Vec<u8>, Vec<Color>), Error> {
        let mut strokes = vec![0; self.colors.len()];
        let pixels_by_color =
            self.group_exact_colors().unwrap_or_else(|| self.cluster_colors(background));
        if pixels_by_color.len() > MAX_LABELS {
            return Err(Error::TooManyLabels);
        }
        for (pixels, stroke_value) in pixels_by_color.values().zip(1..=u8::MAX) {
            pixels.iter().for_each(|&pixel| strokes[pixel] = stroke_value);
        }
        Ok((strokes, pixels_by_color.into_keys().collect()))
    }

    /// Clusters the colours along the centres of the strokes, the most frequent first. A connected
    /// component retains only the clusters that cover more than a sixth of its centre.
    fn cluster_colors(mut self, background: Option<&[Color]>) -> PixelsByColor {
        let mut cores = self.strengths.pool_square(EDGE_WIDTH, u8::max);
        cores.update_with(&self.strengths, |local_max, strength| {
            u8::from(strength > 0 && strength >= local_max - local_max / 4)
        });
        let mut components: Vec<Vec<usize>> = self
            .find_connected_components()
            .into_iter()
            .filter(|component| component.len() >= MIN_COMPONENT_SIZE)
            .map(|component| {
                component.into_iter().filter(|&pixel| cores.values[pixel] > 0).collect()
            })
            .collect();
        // Compression also changes the photo, but in spots that are both faint and small.
        let measure = |pixels: &Vec<usize>| {
            let peak = pixels.iter().map(|&pixel| self.strengths.values[pixel]).max();
            (peak.unwrap_or(0), pixels.len())
        };
        let (max_peak, max_size) = (components.iter().map(measure))
            .fold((0, 0), |(a, b), (peak, size)| (a.max(peak), b.max(size)));
        components.retain(|pixels| {
            let (peak, size) = measure(pixels);
            peak > max_peak / 2 || size > MIN_COMPONENT_SIZE.max(max_size / 10)
        });
        background
            .into_iter()
            .for_each(|background| self.remove_background(background, &cores.values));
        let mut groups: Vec<_> =
            self.group_by_color(components.iter().flatten().copied()).into_iter().collect();
        groups.sort_by_key(|(_, pixels)| usize::MAX - pixels.len());
        let mut leaders: Vec<Color> = Vec::new();
        for (color, pixels) in groups {
            leaders.extend(
                leaders
                    .iter()
                    .all(|&leader| compute_color_distance(leader, color) > CLUSTER_RADIUS)
                    .then_some(color),
            );
            let leader = leaders
                .iter()
                .copied()
                .min_by_key(|&leader| compute_color_distance(leader, color))
                .unwrap_or(color);
            pixels.iter().for_each(|&pixel| self.colors[pixel] = leader);
        }
        let mut pixels_by_color = PixelsByColor::new();
        let mut main_shades = BTreeMap::new();
        for component in components {
            let mut clusters = self.group_by_color(component.iter().copied());
            clusters.retain(|_, pixels| 6 * pixels.len() > component.len());
            for &color in clusters.keys() {
                let is_shade = |leader: &&Color| {
                    clusters.contains_key(*leader)
                        && compute_color_distance(**leader, color) <= SHADE_RADIUS
                };
                let main_shade = leaders.iter().find(is_shade).filter(|&&leader| leader != color);
                main_shades.extend(main_shade.map(|&main_shade| (color, main_shade)));
            }
            for (color, pixels) in clusters {
                pixels_by_color.entry(color).or_default().extend(pixels);
            }
        }
        // A main shade precedes its other shades, so this order also merges chains of them.
        for (color, &main_shade) in
            leaders.iter().rev().filter_map(|color| main_shades.get_key_value(color))
        {
            let pixels = pixels_by_color.remove(color).unwrap_or_default();
            pixels_by_color.entry(main_shade).or_default().extend(pixels);
        }
        pixels_by_color
    }

    /// Inverts the alpha compositing over `background`. The transparency is the least-squares slope
    /// of the strokes' horizontal differences against the background's, over the `cores`.
    fn remove_background(&mut self, background: &[Color], cores: &[u8]) {
        let (mut covariance, mut variance) = (0.0, 1.0);
        for pixel in (1..cores.len()).filter(|&pixel| cores[pixel - 1] & cores[pixel] > 0) {
            for k in 0..3 {
                let difference = |colors: &[Color]| {
                    f64::from(colors[pixel][k]) - f64::from(colors[pixel - 1][k])
                };
                (covariance, variance) = (
                    covariance + difference(&self.colors) * difference(background),
                    variance + difference(background).powi(2),
                );
            }
        }
        let transparency = (covariance / variance).clamp(0.0, 0.8);
        for (color, background) in self.colors.iter_mut().zip(background) {
            *color = [0, 1, 2].map(|k| {
                ((f64::from(color[k]) - transparency * f64::from(background[k]))
                    / (1.0 - transparency))
                    .round() as u8
            });
        }
    }

    fn group_by_color(&self, pixels: impl Iterator<Item = usize>) -> PixelsByColor {
        let mut pixels_by_color = PixelsByColor::new();
        pixels.for_each(|pixel| pixels_by_color.entry(self.colors[pixel]).or_default().push(pixel));
        pixels_by_color
    }

    /// Returns the pixels of each 8-connected component of the painted pixels.
    fn find_connected_components(&self) -> Vec<Vec<usize>> {
        let (mut is_unvisited, mut components) =
            (self.strengths.map(|strength| strength > 0).values, Vec::new());
        for start in 0..is_unvisited.len() {
            let mut component =
                Vec::from_iter(std::mem::take(&mut is_unvisited[start]).then_some(start));
            let mut visited_count = 0;
            while let Some(&pixel) = component.get(visited_count) {
                component.extend(
                    self.iter_painted_neighbors(pixel)
                        .filter(|&other| std::mem::take(&mut is_unvisited[other])),
                );
                visited_count += 1;
            }
            components.extend((visited_count > 0).then_some(component));
        }
        components
    }

    /// Iterates over the painted pixels in the 3 x 3 neighbourhood of `pixel`.
    fn iter_painted_neighbors(&self, pixel: usize) -> impl Iterator<Item = usize> {
        let [height, width] = self.strengths.size();
        let neighbor_range =
            |index: usize, length: usize| index.saturating_sub(1)..length.min(index + 2);
        let neighbors = neighbor_range(pixel / width, height)
            .flat_map(move |y| neighbor_range(pixel % width, width).map(move |x| y * width + x));
        neighbors.filter(|&other| self.strengths.values[other] > 0)
    }
}

/// Returns the Chebyshev distance between two colours.
pub(crate) fn compute_color_distance(a: Color, b: Color) -> u8 {
    (0..3).map(|k| a[k].abs_diff(b[k])).fold(0, u8::max)
}
