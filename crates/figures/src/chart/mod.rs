//! Line charts with error bars and a legend.

mod axis;
mod series;
mod style;

pub use self::axis::{Axis, Scale};
pub use self::series::{Point, Series, SeriesKind};
pub use self::style::{Marker, SeriesStyle};
use crate::svg::{Drawing, Position, SvgBuilder, estimate_text_width, estimate_title_width};

// Lengths are in pixels.
const MIN_LEFT_MARGIN: f64 = 66.0;
const TOP_MARGIN: f64 = 44.0;
const LINE_HEIGHT: f64 = 20.0;
const LINE_WIDTH: f64 = 1.6;
/// The maximum length of a footnote's line, in characters.
const NOTE_LINE_LENGTH: usize = 80;

/// A line chart: several series on one pair of axes, with a legend.
///
/// The axes are scaled to cover every point and error bar. The horizontal one is logarithmic if
/// the [measured](Series::measured) points are spaced geometrically over a factor of 16 or more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chart {
    /// The title above the plot area.
    pub title: String,
    /// The label of the horizontal axis.
    pub x_label: String,
    /// The label of the vertical axis.
    pub y_label: String,
    /// The series, in the order of the legend.
    pub series: Vec<Series>,
}

impl Chart {
    /// The width and the height of the plot area in [`svg`](Self::svg), in pixels.
    pub const DEFAULT_PLOT_SIZE: [f64; 2] = [460.0, 310.0];

    /// Returns the chart as an SVG document.
    pub fn svg(&self) -> String {
        self.to_drawing(Self::DEFAULT_PLOT_SIZE).svg()
    }

    /// Returns the horizontal position of each of `x_values` in
    /// [`to_drawing(plot_size)`](Self::to_drawing), as a fraction of that drawing's width.
    pub fn compute_x_fractions(
        &self,
        plot_size: [f64; 2],
        x_values: impl Iterator<Item = f64>,
    ) -> Vec<f64> {
        let area = self.fit_plot_area(plot_size);
        let width = self.compute_drawing_width(&area);
        x_values.map(|x| area.to_pixels(x, 0.0).0 / width).collect()
    }

    /// Renders the chart with a plot area of `plot_size`, which is `[width, height]` in pixels.
    /// The title, axis labels and legend lie outside that area.
    pub fn to_drawing(&self, plot_size: [f64; 2]) -> Drawing {
        let area = self.fit_plot_area(plot_size);
        let mut svg = SvgBuilder::default();
        self.draw_axes(&mut svg, &area);
        for series in self.series.iter().filter(|series| series.kind == SeriesKind::Background) {
            area.draw_line(&mut svg, series, r##"stroke="#c4c4c4""##);
        }
        let foreground = self.assign_styles();
        for (legend_row, (series, style)) in foreground.iter().enumerate() {
            area.draw_series(&mut svg, series, style, legend_row);
        }
        let legend_height = LINE_HEIGHT * foreground.len() as f64 + 10.0;
        let mut height = TOP_MARGIN + (area.height + 54.0).max(legend_height);
        let mut width = self.compute_drawing_width(&area);
        for line in self.wrap_notes() {
            svg.add_text((area.left, height + 12.0), &line, "");
            height += LINE_HEIGHT;
            width = width.max(area.left + estimate_text_width(&line));
        }
        svg.into_drawing(width, height)
    }

    /// Returns the series that are neither notes nor background lines, each with its style.
    pub fn assign_styles(&self) -> Vec<(&Series, SeriesStyle)> {
        style::assign_styles(&self.series)
    }

    /// Returns the text of each [note](Series::note).
    pub fn list_notes(&self) -> impl Iterator<Item = String> {
        self.series.iter().filter(|series| series.kind == SeriesKind::Note).map(Series::label)
    }

    /// Returns the lines of all notes, wrapped between words.
    pub fn wrap_notes(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for note in self.list_notes() {
            let mut line = String::new();
            for word in note.split_inclusive(' ') {
                if line.chars().chain(word.chars()).count() > NOTE_LINE_LENGTH {
                    lines.push(std::mem::take(&mut line));
                }
                line += word;
            }
            lines.push(line);
        }
        lines
    }

    /// Returns the horizontal axis of [`svg`](Self::svg).
    pub fn compute_x_axis(&self) -> Axis {
        self.fit_plot_area(Self::DEFAULT_PLOT_SIZE).x_axis
    }

    /// Scales both axes to the data, and widens the area and its left margin to fit the tick labels.
    fn fit_plot_area(&self, [width, height]: [f64; 2]) -> PlotArea {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let has_kind = |kind| self.series.iter().any(|series| series.kind == kind);
        let (x_values, max_x_intervals) = (points().map(|point| point.x), (width / 48.0).min(9.5));
        let categories = self.series.first().map_or(&[][..], |series| &series.categories);
        let max_name_width =
            categories.iter().map(|name| estimate_text_width(name)).fold(0.0, f64::max);
        let width = width.max((max_name_width + 8.0) * categories.len() as f64);
        let x_axis = if !categories.is_empty() {
            Axis::from_categories(categories)
        } else if has_kind(SeriesKind::Measured) {
            let mut x_values: Vec<f64> = x_values.collect();
            x_values.sort_by(f64::total_cmp);
            x_values.dedup();
            Axis::fit_parameter(&x_values, max_x_intervals)
        } else {
            Axis::fit_linear(x_values, max_x_intervals)
        };
        let includes_zero = has_kind(SeriesKind::Measured) || has_kind(SeriesKind::Theory);
        let y_axis = Axis::fit_linear(
            points().flat_map(|point| [point.low, point.high]).chain(includes_zero.then_some(0.0)),
            (height / 24.0).min(9.5),
        );
        let max_label_width =
            y_axis.ticks.iter().map(|(_, label)| estimate_text_width(label)).fold(0.0, f64::max);
        let left = MIN_LEFT_MARGIN.max(32.0 + 1.15 * max_label_width);
        PlotArea { left, width, height, x_axis, y_axis }
    }

    fn compute_drawing_width(&self, area: &PlotArea) -> f64 {
        let curves = self.series.iter().filter(|series| series.kind != SeriesKind::Note);
        let max_label_width =
            curves.map(|series| estimate_text_width(&series.label())).fold(0.0, f64::max);
        let right_margin = if max_label_width > 0.0 { 62.0 + max_label_width } else { 16.0 };
        area.left + (area.width + right_margin).max(estimate_title_width(&self.title))
    }

    /// Draws the grid, the tick labels, the axis lines, the title and the axis labels.
    fn draw_axes(&self, svg: &mut SvgBuilder, area: &PlotArea) {
        const GRID_STROKE: &str = r##"stroke="#e4e4e4""##;
        let PlotArea { left, width, height, .. } = *area;
        let (right, bottom) = (left + width, TOP_MARGIN + height);
        for (value, label) in &area.x_axis.ticks {
            let x = left + width * area.x_axis.to_fraction(*value);
            svg.add_polyline([(x, TOP_MARGIN), (x, bottom + 4.0)], GRID_STROKE);
            svg.add_text((x, bottom + 19.0), label, r#"text-anchor="middle""#);
        }
        for (value, label) in &area.y_axis.ticks {
            let y = bottom - height * area.y_axis.to_fraction(*value);
            svg.add_polyline([(left - 4.0, y), (right, y)], GRID_STROKE);
            svg.add_text((left - 8.0, y + 4.5), label, r#"text-anchor="end""#);
        }
        svg.add_polyline(
            [(left, TOP_MARGIN), (left, bottom), (right, bottom)],
            r#"stroke="black""#,
        );
        svg.add_title(left, &self.title);
        svg.add_text((left + width / 2.0, bottom + 42.0), &self.x_label, r#"text-anchor="middle""#);
        svg.add_text(
            (-TOP_MARGIN - height / 2.0, 18.0),
            &self.y_label,
            r#"text-anchor="middle" transform="rotate(-90)""#,
        );
    }
}

/// The rectangle inside the axes, in pixels, and its mapping from data coordinates.
struct PlotArea {
    left: f64,
    width: f64,
    height: f64,
    x_axis: Axis,
    y_axis: Axis,
}

impl PlotArea {
    fn to_pixels(&self, x: f64, y: f64) -> Position {
        (
            self.left + self.width * self.x_axis.to_fraction(x),
            TOP_MARGIN + self.height * (1.0 - self.y_axis.to_fraction(y)),
        )
    }

    fn draw_line(&self, svg: &mut SvgBuilder, series: &Series, stroke: &str) {
        svg.add_polyline(
            series.points.iter().map(|point| self.to_pixels(point.x, point.y)),
            stroke,
        );
    }

    /// Draws `series` and its legend entry.
    fn draw_series(
        &self,
        svg: &mut SvgBuilder,
        series: &Series,
        SeriesStyle { color, marker, dashes, .. }: &SeriesStyle,
        legend_row: usize,
    ) {
        let mut stroke = format!(r#"stroke="{color}" stroke-width="{LINE_WIDTH}""#);
        if !dashes.is_empty() {
            let lengths: Vec<String> = dashes.iter().map(f64::to_string).collect();
            stroke += &format!(r#" stroke-dasharray="{}""#, lengths.join(" "));
        }
        self.draw_line(svg, series, &stroke);
        let label = series.label();
        if !label.is_empty() {
            let x = self.left + self.width + 32.0;
            let y = TOP_MARGIN + 10.0 + LINE_HEIGHT * legend_row as f64;
            svg.add_polyline([(x - 13.0, y), (x + 13.0, y)], &stroke);
            svg.add_text((x + 20.0, y + 4.5), &label, "");
            if let Some(marker) = *marker {
                draw_marker(svg, (x, y), marker, color);
            }
        }
        if let Some(marker) = *marker {
            for point in &series.points {
                self.draw_error_bar(svg, point, color);
                draw_marker(svg, self.to_pixels(point.x, point.y), marker, color);
            }
        }
    }

    fn draw_error_bar(&self, svg: &mut SvgBuilder, point: &Point, color: &str) {
        let (x, low) = self.to_pixels(point.x, point.low);
        let (_, high) = self.to_pixels(point.x, point.high);
        svg.add_polyline(
            [(x - 3.0, low), (x + 3.0, low), (x, low), (x, high), (x - 3.0, high), (x + 3.0, high)],
            &format!(r#"stroke="{color}""#),
        );
    }
}

fn draw_marker(svg: &mut SvgBuilder, (x, y): Position, marker: Marker, color: &str) {
    let outline = match marker {
        Marker::Circle => return svg.add_circle((x, y), 3.4, &format!(r#"fill="{color}""#)),
        Marker::Square => "m-3-3h6v6h-6",
        Marker::Triangle => "m0-4.2 4 7h-8",
        Marker::Diamond => "m0-4.2 4.2 4.2-4.2 4.2-4.2-4.2",
    };
    svg.add_markup(format!(r#"<path d="M{x:.1} {y:.1}{outline}z" fill="{color}"/>"#));
}
