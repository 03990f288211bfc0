//! Colours, markers and dash patterns that distinguish the series of a chart.

use std::collections::HashMap;
use std::hash::Hash;

use super::{Series, SeriesKind};
use crate::svg::PALETTE;

const MARKERS: [Marker; 4] = [Marker::Circle, Marker::Square, Marker::Triangle, Marker::Diamond];
/// Their number is coprime to that of the markers, which gives 20 distinct combinations.
const DASH_PATTERNS: [&[f64]; 5] =
    [&[], &[2.0, 2.5], &[8.0, 2.0, 2.0, 2.0], &[4.0, 2.0], &[12.0, 3.0]];
const THEORY_DASHES: &[f64] = &[6.0, 4.0];
/// The RGB stops of a sequential colour map, for more colours than [`PALETTE`] has.
const COLOR_RAMP: [[f64; 3]; 5] =
    [[60., 20., 110.], [0., 114., 200.], [0., 170., 115.], [235., 170., 0.], [200., 30., 30.]];

/// The appearance of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct SeriesStyle {
    /// The colour, as `#rrggbb`.
    pub color: String,
    /// The index of that colour among those of the chart, for a renderer with its own palette.
    pub color_index: usize,
    /// The marker of each point, if the series has markers and error bars.
    pub marker: Option<Marker>,
    /// The lengths of alternating dashes and gaps, in pixels. It is empty for a solid line.
    pub dashes: &'static [f64],
}

/// The shape of a point, which distinguishes series in grayscale print too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names describe the shapes")]
pub enum Marker {
    Circle,
    Square,
    Triangle,
    Diamond,
}

/// Returns the foreground series among `all_series`, each with its style.
pub(super) fn assign_styles(all_series: &[Series]) -> Vec<(&Series, SeriesStyle)> {
    let is_data = |series: &&Series| matches!(series.kind, SeriesKind::Measured | SeriesKind::Line);
    let data_series: Vec<&Series> = all_series.iter().filter(is_data).collect();
    let factor_indices = find_factor_indices(&data_series);
    let color_count = factor_indices.as_ref().map_or(data_series.len(), |indices| {
        indices.iter().map(|(color_index, _)| color_index + 1).max().unwrap_or_default()
    });
    let (mut styles, mut data_count) = (Vec::new(), 0usize);
    for series in all_series {
        data_count += usize::from(is_data(&series));
        // A theoretical curve has the index of the preceding data series.
        let index = data_count.saturating_sub(1);
        let (color_index, marker_index, dash_index) = match &factor_indices {
            Some(indices) => (indices[index].0, indices[index].1, indices[index].1),
            None => (index, index, 0),
        };
        let dashes = DASH_PATTERNS[dash_index % DASH_PATTERNS.len()];
        let (marker, dashes) = match series.kind {
            SeriesKind::Measured => (Some(MARKERS[marker_index % MARKERS.len()]), dashes),
            SeriesKind::Line => (None, dashes),
            SeriesKind::Theory => (None, THEORY_DASHES),
            SeriesKind::Background | SeriesKind::Note => continue,
        };
        let color = select_color(color_index, color_count);
        styles.push((series, SeriesStyle { color, color_index, marker, dashes }));
    }
    styles
}

/// Returns the colour index and the pattern index of each of `series`, or `None` unless their
/// labels differ in several parts. The part with the most distinct values selects the colour, and
/// the combination of the other parts selects the pattern.
fn find_factor_indices(series: &[&Series]) -> Option<Vec<(usize, usize)>> {
    let part_count = series.iter().map(|series| series.label_parts.len()).max()?;
    let (color_part, color_indices) = (0..part_count)
        .map(|part| (part, enumerate_values(series.iter().map(|one| one.label_parts.get(part)))))
        .max_by_key(|(_, indices)| indices.iter().copied().max())?;
    let pattern_indices = enumerate_values(series.iter().map(|series| {
        let parts = series.label_parts.iter().enumerate();
        parts.filter(|(part, _)| *part != color_part).collect::<Vec<_>>()
    }));
    let has_patterns = pattern_indices.iter().any(|&index| index > 0);
    has_patterns.then(|| color_indices.into_iter().zip(pattern_indices).collect())
}

/// Maps each of `values` to the index of its first occurrence among the distinct values.
fn enumerate_values<T: Hash + Eq>(values: impl Iterator<Item = T>) -> Vec<usize> {
    let mut indices = HashMap::new();
    let find_index = |value| {
        let next_index = indices.len();
        *indices.entry(value).or_insert(next_index)
    };
    values.map(find_index).collect()
}

fn select_color(index: usize, color_count: usize) -> String {
    if color_count <= PALETTE.len() {
        return PALETTE[index].into();
    }
    let position = (index * (COLOR_RAMP.len() - 1)) as f64 / (color_count - 1) as f64;
    let stop = (position as usize).min(COLOR_RAMP.len() - 2);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let (start, end) = (COLOR_RAMP[stop][channel], COLOR_RAMP[stop + 1][channel]);
        (start + (end - start) * (position - stop as f64)).round() as u8
    });
    format!("#{red:02x}{green:02x}{blue:02x}")
}
