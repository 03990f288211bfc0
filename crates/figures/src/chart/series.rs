//! The data of a chart.

/// A sequence of points with a line style. A series with an empty name has no legend entry.
///
/// Every constructor sorts the points by `x`, and drops those whose `x` or `y` is not finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The name, followed by any qualifiers.
    pub(super) label_parts: Vec<String>,
    pub(super) points: Vec<Point>,
    pub(super) kind: SeriesKind,
    /// The names of x = 0, 1, 2 and so on, or none if x is a quantity.
    pub(super) categories: Vec<String>,
}

/// How a [`Series`] is drawn. Each variant is named after its constructor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesKind {
    /// See [`Series::measured`].
    Measured,
    /// See [`Series::theory`].
    Theory,
    /// See [`Series::line`].
    Line,
    /// See [`Series::background`].
    Background,
    /// See [`Series::note`].
    Note,
}

/// A data point with a vertical error bar, in data coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// The coordinate on the horizontal axis.
    pub x: f64,
    /// The coordinate on the vertical axis.
    pub y: f64,
    /// The lower end of the error bar.
    pub low: f64,
    /// The upper end of the error bar.
    pub high: f64,
}

impl Point {
    /// Creates the point (`x`, `y`) with an error bar of zero length.
    pub fn exact(x: f64, y: f64) -> Self {
        Self { x, y, low: y, high: y }
    }
}

impl Series {
    /// Creates a line with markers and error bars. A `low` or `high` that is not finite is
    /// replaced by `y`. The chart's vertical axis will include zero.
    pub fn measured(name: impl Into<String>, mut points: Vec<Point>) -> Self {
        points.retain(|point| (point.x + point.y).is_finite());
        for Point { y, low, high, .. } in &mut points {
            [*low, *high] = [*low, *high].map(|bound| if bound.is_finite() { bound } else { *y });
        }
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        Self {
            label_parts: vec![name.into()],
            points,
            kind: SeriesKind::Measured,
            categories: Vec::new(),
        }
    }

    /// Creates a dashed line for a theoretical curve, in the colour of the preceding series. The
    /// chart's vertical axis will include zero.
    pub fn theory(name: impl Into<String>, points: Vec<Point>) -> Self {
        Self { kind: SeriesKind::Theory, ..Self::measured(name, points) }
    }

    /// Creates a solid line without markers, which does not extend the vertical axis to zero.
    pub fn line(name: impl Into<String>, mut points: Vec<Point>) -> Self {
        // A single point would be invisible, so extend it by one unit of x.
        if let [point] = points[..] {
            points.push(Point { x: point.x + 1.0, ..point });
        }
        Self { kind: SeriesKind::Line, ..Self::measured(name, points) }
    }

    /// Creates an unnamed gray [`line`](Self::line), which is drawn behind the other series.
    pub fn background(points: Vec<Point>) -> Self {
        Self { kind: SeriesKind::Background, ..Self::line("", points) }
    }

    /// Creates a step plot: a [`line`](Self::line) that holds each `y` until the next point's `x`.
    /// `points` must be sorted by `x`.
    pub fn steps(name: impl Into<String>, points: Vec<Point>) -> Self {
        let corners = points.array_windows().flat_map(|[a, b]| [*a, Point { x: b.x, ..*a }]);
        Self::line(name, corners.chain(points.last().copied()).collect())
    }

    /// Creates a footnote, such as the reason that a curve is missing. It has no points.
    pub fn note(text: impl Into<String>) -> Self {
        Self { kind: SeriesKind::Note, ..Self::measured(text, Vec::new()) }
    }

    /// Appends `qualifier`, such as `K = 2`, to the label. If the series of a chart differ in
    /// several parts of their labels, one part selects the colour and the others the line pattern.
    #[must_use]
    pub fn with_qualifier(mut self, qualifier: impl Into<String>) -> Self {
        self.label_parts.push(qualifier.into());
        self
    }

    /// Makes each `x` an index into `categories`, which label the chart's horizontal axis.
    #[must_use]
    pub fn with_categories(self, categories: Vec<String>) -> Self {
        Self { categories, ..self }
    }

    /// Returns the text of the legend entry: the name and the qualifiers, separated by commas.
    pub fn label(&self) -> String {
        let parts = self.label_parts.iter().map(String::as_str).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(", ")
    }

    /// Returns the points, sorted by `x`.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// Returns how the series is drawn.
    pub fn kind(&self) -> SeriesKind {
        self.kind
    }
}
