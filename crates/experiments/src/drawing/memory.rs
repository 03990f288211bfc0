//! Figures of a memory and of its recalls.

use ceilnet_figures::{Chart, Drawing, Point, Series, Tile, draw_gallery, truncate_text};
use ceilnet_memory::{
    Array, Batch, Error, Frame, Memory, Pace, RecallResult, Renderer, Rule, Settings,
};

use super::run::{MAX_FILMSTRIP_FRAMES, PLOT_SIZE, draw_weights, format_energy};

/// The maximum number of cues for which a front end draws a [`RecallTrace`].
pub const MAX_TRACED_CUES: usize = 12;
const MAX_DRAWN_PATTERNS: usize = 32;
/// The number of overlap curves that get a colour and a legend entry. The others are gray.
const MAX_LABELED_OVERLAPS: usize = 6;

/// Draws the first 32 patterns of `memory`, and its weight matrix if its rule has one.
///
/// # Errors
/// If training the memory fails or is cancelled.
pub fn draw_memory(memory: &Memory) -> Result<Drawing, Error> {
    let create_tile = |(index, name): (usize, &str)| Tile {
        image: memory.render_image(memory.pattern_levels(index)),
        caption: name.into(),
    };
    let tiles: Vec<Tile> =
        memory.names().enumerate().take(MAX_DRAWN_PATTERNS).map(create_tile).collect();
    let (pattern_count, rule) = (memory.pattern_count(), memory.rule());
    let title = if pattern_count > tiles.len() {
        format!("The first {} of {pattern_count} patterns, {rule} rule", tiles.len())
    } else {
        format!("Patterns, {rule} rule")
    };
    let coupling = memory.model()?.and_then(|model| model.coupling());
    let weights = coupling.map(|coupling| draw_weights(&**coupling));
    Ok(Drawing::from_rows([vec![draw_gallery(&title, &tiles)], weights.into_iter().collect()]))
}

/// Draws the filmstrip and the charts of each of `traces`, above the figure of [`draw_memory`].
///
/// # Errors
/// As for [`draw_memory`].
pub fn draw_recall_traces<'a>(
    memory: &Memory,
    traces: impl IntoIterator<Item = &'a RecallTrace>,
) -> Result<Drawing, Error> {
    let rows = traces.into_iter().flat_map(|trace| {
        let filmstrip = draw_gallery(&trace.heading, &trace.build_tiles(memory));
        let charts = trace.build_charts(memory);
        [vec![filmstrip], charts.iter().map(|chart| chart.to_drawing(PLOT_SIZE)).collect()]
    });
    Ok(Drawing::from_rows(rows.chain([vec![draw_memory(memory)?]])))
}

/// Draws each of `cues` beside its final state, below a heading. It needs no [`Memory`], and runs no
/// network. `results` holds each cue's heading and result.
///
/// # Errors
/// As for [`Renderer::render_cues`].
pub fn draw_recall_results(
    renderer: &Renderer,
    cues: &Batch<'_>,
    mask: Option<&Array<'_>>,
    results: &[(String, RecallResult)],
) -> Result<Drawing, Error> {
    let draw_result = |(cue, (heading, result)): (Array<'static>, &(String, RecallResult))| {
        let state = renderer.render_state(&result.levels, result.reals.as_deref());
        let tiles = [
            Tile { image: cue, caption: "cue".into() },
            Tile { image: state, caption: format!("sweep {}", result.sweeps) },
        ];
        vec![draw_gallery(heading, &tiles)]
    };
    let cues = renderer.render_cues(cues, mask)?;
    Ok(Drawing::from_rows(cues.into_iter().zip(results).map(draw_result)))
}

/// The trajectory of one cue's recall.
#[derive(Clone, Debug, PartialEq)]
pub struct RecallTrace {
    /// The cue's name and a description of the result.
    pub heading: String,
    /// The states in order, starting with the cue. There is at least one.
    pub frames: Vec<Frame>,
    /// Whether consecutive frames are separated by sweeps or by single-neuron changes.
    pub granularity: Pace,
}

impl RecallTrace {
    /// Repeats the recall of the cue at `index` in `cues`, and records its states. `mask` and
    /// `settings` must be those of the recall that gave `result`.
    ///
    /// # Errors
    /// As for [`Memory::film`].
    pub fn new(
        memory: &Memory,
        (cues, index): (&Batch<'_>, usize),
        mask: Option<&Array<'_>>,
        settings: &Settings,
        result: &RecallResult,
        granularity: Pace,
    ) -> Result<Self, Error> {
        let mut frames = memory.film(cues, index, mask, settings, granularity)?;
        // The modern rule's `result` may come from aligning the cue, which tracing does not do.
        if matches!(memory.rule(), Rule::Matcher) {
            frames = result.to_frames(frames.swap_remove(0).levels);
        }
        let heading = format!("{}: {}", cues.pattern_name(index), memory.describe_result(result));
        Ok(Self { heading, frames, granularity })
    }

    /// Returns a copy with about `max_count` evenly spaced frames at most, which include the first
    /// and the last.
    #[must_use]
    pub fn subsample_frames(&self, max_count: usize) -> Self {
        let last_index = self.frames.len() - 1;
        let stride = last_index.div_ceil(max_count.max(1)).max(1);
        let indices = (0..last_index).step_by(stride).chain([last_index]);
        let frames = indices.map(|index| self.frames[index].clone()).collect();
        Self { heading: self.heading.clone(), frames, granularity: self.granularity }
    }

    /// Returns the coordinate of `frame` on the charts' time axis: its sweep index or its number of
    /// changes, according to [`granularity`](Self::granularity).
    pub fn get_time(&self, frame: &Frame) -> f64 {
        match self.granularity {
            Pace::Sweeps => frame.sweep.unwrap_or(0) as f64,
            Pace::Changes(_) => frame.changes as f64,
        }
    }

    /// Builds a filmstrip of up to eight states, from the cue to the final state.
    ///
    /// Sweeps are spaced geometrically, because most neurons change early. Single-neuron changes
    /// are spaced evenly.
    pub fn build_tiles(&self, memory: &Memory) -> Vec<Tile> {
        let last_index = self.frames.len() - 1;
        let tile_count = MAX_FILMSTRIP_FRAMES.min(self.frames.len());
        let to_frame_index = |tile_index: usize| match self.granularity {
            _ if tile_index == 0 => 0,
            Pace::Sweeps => {
                let exponent = (tile_index - 1) as f64 / (MAX_FILMSTRIP_FRAMES - 2) as f64;
                let index = libm::pow(last_index as f64, exponent).round() as usize;
                index.clamp(tile_index, last_index)
            }
            Pace::Changes(_) => tile_index * last_index / (tile_count - 1),
        };
        let create_tile = |frame_index: usize| {
            let frame = &self.frames[frame_index];
            let label = match (frame.sweep, self.granularity) {
                _ if frame_index == 0 => "cue".into(),
                (None | Some(0), _) => "filled in".into(),
                (Some(sweep), Pace::Sweeps) => format!("sweep {sweep}"),
                (_, Pace::Changes(_)) => format!("change {}", frame.changes),
            };
            let energy = frame.energy.map_or_default(format_energy);
            Tile { image: memory.render_frame(frame), caption: format!("{label}\n{energy}") }
        };
        (0..tile_count).map(to_frame_index).map(create_tile).collect()
    }

    /// Builds the chart of the energy, if the memory's rule has one, and then the chart of the
    /// overlaps with up to 32 patterns: those most similar to the first or the last state.
    pub fn build_charts(&self, memory: &Memory) -> Vec<Chart> {
        let x_label =
            if self.granularity == Pace::Sweeps { "sweep" } else { "changes of one neuron" };
        let create_chart = |title: &str, series| Chart {
            title: title.into(),
            x_label: x_label.into(),
            y_label: String::new(),
            series,
        };
        let energies: Vec<Point> = self
            .frames
            .iter()
            .filter_map(|frame| Some(Point::exact(self.get_time(frame), frame.energy?)))
            .collect();
        let mut charts = Vec::new();
        if !energies.is_empty() {
            charts.push(create_chart("Energy", vec![Series::line("", energies)]));
        }
        charts.push(create_chart("Overlap with each pattern", self.build_overlap_series(memory)));
        charts
    }

    fn build_overlap_series(&self, memory: &Memory) -> Vec<Series> {
        let mut pattern_indices: Vec<usize> = (0..memory.pattern_count()).collect();
        let [initial, last] = [0, self.frames.len() - 1].map(|frame_index| {
            memory.compute_overlaps(&self.frames[frame_index], &pattern_indices)
        });
        let get_max_overlap = |index: usize| initial[index].abs().max(last[index].abs());
        pattern_indices.sort_by(|&a, &b| get_max_overlap(b).total_cmp(&get_max_overlap(a)));
        pattern_indices.truncate(MAX_DRAWN_PATTERNS);
        let frame_overlaps: Vec<(f64, Vec<f64>)> = self
            .frames
            .iter()
            .map(|frame| (self.get_time(frame), memory.compute_overlaps(frame, &pattern_indices)))
            .collect();
        let build_series = |(rank, &pattern_index): (usize, &usize)| {
            let points = frame_overlaps
                .iter()
                .map(|(time, overlaps)| Point::exact(*time, overlaps[rank]))
                .collect();
            if rank < MAX_LABELED_OVERLAPS {
                Series::line(truncate_text(memory.pattern_name(pattern_index), 14), points)
            } else {
                Series::background(points)
            }
        };
        pattern_indices.iter().enumerate().map(build_series).collect()
    }
}
