//! Rasterises the page's brush strokes at the photo's resolution, without antialiasing, so that
//! every pixel has exactly one label.

use anyhow::{Context, Result};
use ceilnet_compute::checkpoint;
use serde::Deserialize;

pub(super) type Color = [u8; 3];

/// A polyline with round caps.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Stroke {
    /// `None` for the eraser.
    color: Option<Color>,
    /// In pixels.
    diameter: u32,
    /// The column and row of each vertex, which may be outside the photo.
    points: Vec<[i32; 2]>,
}

/// Draws `strokes` in order. Returns their distinct colours, and for each pixel 0 if it is
/// unpainted or otherwise 1 plus the index of its colour.
pub(super) fn rasterize_strokes(
    strokes: &[Stroke],
    size @ [height, width]: [usize; 2],
) -> Result<(Vec<Color>, Vec<u8>)> {
    let (mut palette, mut labels) = (Vec::new(), vec![0; height * width]);
    for Stroke { color, diameter, points } in strokes {
        palette.extend(color.filter(|color| !palette.contains(color)));
        let index = palette.iter().position(|other| Some(other) == color.as_ref());
        let label = u8::try_from(index.map_or(0, |index| index + 1))
            .context("the strokes have more than 255 colours")?;
        // The first segment has zero length, so that a single point is drawn.
        for (start, end) in points.first().into_iter().chain(points).zip(points) {
            checkpoint()?;
            let segment = [start, end].map(|point| point.map(f64::from));
            draw_segment(&mut labels, size, segment, f64::from(*diameter) / 2.0, label);
        }
    }
    Ok((palette, labels))
}

/// Sets each pixel whose centre is within `radius` of the segment to `label`.
fn draw_segment(
    labels: &mut [u8],
    [height, width]: [usize; 2],
    [[x0, y0], [x1, y1]]: [[f64; 2]; 2],
    radius: f64,
    label: u8,
) {
    let (dx, dy) = (x1 - x0, y1 - y0);
    let squared_length = (dx * dx + dy * dy).max(1.0);
    // The casts saturate at 0.
    let expand_range = |a: f64, b: f64, length: usize| {
        (a.min(b) - radius) as usize..((a.max(b) + radius + 1.0) as usize).min(length)
    };
    for row in expand_range(y0, y1, height) {
        let y = row as f64 - y0;
        // Only the part of the segment within `radius` rows can reach this row.
        let [t0, t1] = if dy == 0.0 {
            [0.0, 1.0]
        } else {
            [y - radius, y + radius].map(|y| (y / dy).clamp(0.0, 1.0))
        };
        for column in expand_range(x0 + t0 * dx, x0 + t1 * dx, width) {
            let x = column as f64 - x0;
            let t = ((x * dx + y * dy) / squared_length).clamp(0.0, 1.0);
            if (x - t * dx).powi(2) + (y - t * dy).powi(2) <= radius * radius {
                labels[row * width + column] = label;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_stroke(color: Option<Color>, diameter: u32, points: &[[i32; 2]]) -> Stroke {
        Stroke { color, diameter, points: points.into() }
    }

    fn draw_rows(strokes: &[Stroke]) -> Vec<String> {
        let (_, labels) = rasterize_strokes(strokes, [3, 5]).unwrap();
        labels.chunks(5).map(|row| row.iter().map(u8::to_string).collect()).collect()
    }

    #[test]
    fn smallest_brush_paints_one_pixel() {
        assert_eq!(
            draw_rows(&[create_stroke(Some([9; 3]), 1, &[[3, 1]])]),
            ["00000", "00010", "00000"]
        );
    }

    #[test]
    fn stroke_is_connected_and_clipped_to_the_photo() {
        let rows = draw_rows(&[create_stroke(Some([9; 3]), 1, &[[9, 9], [-4, -4]])]);
        assert_eq!(rows, ["10000", "01000", "00100"]);
    }

    #[test]
    fn later_strokes_replace_and_erase_earlier_ones() {
        let rows = draw_rows(&[
            create_stroke(Some([9; 3]), 3, &[[1, 1], [3, 1]]),
            create_stroke(Some([8; 3]), 1, &[[0, 0], [4, 0]]),
            create_stroke(None, 1, &[[2, 0], [2, 2]]),
        ]);
        assert_eq!(rows, ["22022", "11011", "11011"]);
    }
}
