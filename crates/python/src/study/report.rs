//! A study's report: its JSON form, from which `_study_table.py` builds a `Table`, and its files.

use std::fs;
use std::path::PathBuf;

use ceilnet_experiments::{ConfiguredStudy, Report, Table};
use ceilnet_figures::{Chart, Drawing, Marker, Point, Series, SeriesStyle};
use pyo3::exceptions::PyFileExistsError;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::errors::{to_file_error, to_value_error};

pub(super) fn serialize_report(study: &ConfiguredStudy, table: &Table) -> PyResult<String> {
    let Report { summary, charts, files } = study.build_report(table).map_err(to_value_error)?;
    let stacked_svg = (charts.len() > 1).then(|| {
        let rows = charts.iter().map(|(_, chart)| vec![chart.to_drawing(Chart::DEFAULT_PLOT_SIZE)]);
        Drawing::from_rows(rows).svg()
    });
    let charts: Value = charts.iter().map(|(name, chart)| (name, serialize_chart(chart))).collect();
    let report = json!({
        "rows": table.rows, "summary": summary, "charts": charts, "files": files,
        "stacked_svg": stacked_svg,
    });
    Ok(report.to_string())
}

/// Returns the `ChartData` of `_study_plot.py`.
fn serialize_chart(chart: &Chart) -> Value {
    let serialize_series = |(series, style): (&Series, SeriesStyle)| {
        let points = series.points().iter().map(|&Point { x, y, low, high }| [x, y, low, high]);
        let marker = style.marker.map(|marker| match marker {
            Marker::Circle => "o",
            Marker::Square => "s",
            Marker::Triangle => "^",
            Marker::Diamond => "D",
        });
        json!({
            "label": series.label(), "points": points.collect::<Vec<_>>(), "color": style.color,
            "color_index": style.color_index, "marker": marker, "dashes": style.dashes,
        })
    };
    let x_axis = chart.compute_x_axis();
    json!({
        "title": chart.title, "x_label": chart.x_label, "y_label": chart.y_label,
        "x_scale": format!("{:?}", x_axis.scale), "x_ticks": x_axis.ticks,
        "series": chart.assign_styles().into_iter().map(serialize_series).collect::<Value>(),
        "note_lines": chart.wrap_notes(),
    })
}

/// Writes each `(name, content)` of `files` into `directory`. Without `force`, it writes none if
/// that would change an existing file.
#[pyfunction]
pub(crate) fn write_study_files(
    directory: PathBuf,
    files: Vec<(String, String)>,
    force: bool,
) -> PyResult<()> {
    let mut pending_files = Vec::new();
    for (name, content) in files {
        let path = directory.join(name);
        if force || !path.exists() {
            pending_files.push((path, content));
        } else if !fs::read(&path).is_ok_and(|existing| existing == content.as_bytes()) {
            return Err(PyFileExistsError::new_err(format!(
                "{} exists with different content: choose another directory, or pass force=True",
                path.display()
            )));
        }
    }
    pending_files.iter().try_for_each(|(path, content)| {
        ceilnet_formats::write_file(path, content.as_bytes()).map_err(to_file_error)
    })
}
