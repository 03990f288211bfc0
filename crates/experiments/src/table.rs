//! The result table of a study, and its CSV and Markdown forms.

use anyhow::Result;
use ceilnet_figures::Point;
use serde_json::Value;

/// The suffixes of the columns that hold an estimate and the two bounds of its interval.
pub(crate) const ESTIMATE_SUFFIXES: [&str; 3] = ["", "_low", "_high"];

/// The parameters and results of one cell, keyed by column name, in column order.
pub type Row = serde_json::Map<String, Value>;

/// The result of a study, with one row per cell.
///
/// An estimate `x` has the bounds of its 95% confidence interval in `x_low` and `x_high`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The rows, which all have the same columns.
    pub rows: Vec<Row>,
}

impl Table {
    /// Gives every row the columns of all `rows`, in order of first occurrence, with null for each
    /// missing value.
    pub(crate) fn from_ragged_rows(rows: Vec<Row>) -> Self {
        let columns = rows.iter().flat_map(Row::keys);
        let null_row: Row = columns.map(|column| (column.clone(), Value::Null)).collect();
        let fill_row = |row| null_row.clone().into_iter().chain(row).collect();
        Self { rows: rows.into_iter().map(fill_row).collect() }
    }

    /// Returns the values of `column`, with NaN for each that is missing or not a number.
    pub fn numbers(&self, column: &str) -> Vec<f64> {
        self.rows.iter().map(|row| get_number(row, column)).collect()
    }

    /// Formats the table as CSV with a header row. A null value is an empty field.
    ///
    /// # Errors
    /// If the rows differ in their number of columns.
    pub fn csv(&self) -> Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(self.rows.first().into_iter().flat_map(Row::keys))?;
        for row in &self.rows {
            writer.write_record(row.values().map(format_value))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }

    /// Formats `columns` as a Markdown table, or every parameter and estimate if `columns` is empty.
    /// An estimate is written `x [low, high]`, with `?` for an unknown upper bound.
    pub fn markdown(&self, columns: &[&str]) -> String {
        let columns = if columns.is_empty() { self.list_main_columns() } else { columns.to_vec() };
        let format_field = |row: &Row, column: &str| match get_point(row, column, column) {
            point if point.low.is_finite() => format_estimate(point),
            _ => row.get(column).map_or_default(format_value),
        };
        let escape = |text: &str| text.replace('|', "\\|").replace(char::is_control, " ");
        let mut lines: Vec<Vec<String>> = vec![columns.iter().copied().map(escape).collect()];
        for row in &self.rows {
            lines.push(columns.iter().map(|column| escape(&format_field(row, column))).collect());
        }
        let widths: Vec<usize> = (0..columns.len())
            .map(|index| lines.iter().map(|line| line[index].chars().count()).fold(3, usize::max))
            .collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let format_line = |line: &Vec<String>| {
            let fields =
                line.iter().zip(&widths).map(|(field, &width)| format!("| {field:width$} "));
            fields.collect::<String>() + "|\n"
        };
        lines.iter().map(format_line).collect()
    }

    /// Returns the columns that are not the bounds of an estimate.
    pub(crate) fn list_main_columns(&self) -> Vec<&str> {
        let Some(row) = self.rows.first() else { return Vec::new() };
        let is_main = |column: &&str| {
            find_estimate_of_bound(column).is_none_or(|name| !row.contains_key(name))
        };
        row.keys().map(String::as_str).filter(is_main).collect()
    }

    /// Returns copies of the rows in which `column` equals `value`.
    #[cfg(feature = "memories")]
    pub(crate) fn select_rows(&self, column: &str, value: f64) -> Vec<Row> {
        self.rows.iter().filter(|row| get_number(row, column) == value).cloned().collect()
    }
}

/// Returns one chart point per row: the estimate in `y_column`, with its confidence interval as
/// the error bar, against the value in `x_column`. A missing value is NaN.
pub fn points(rows: &[Row], x_column: &str, y_column: &str) -> Vec<Point> {
    rows.iter().map(|row| get_point(row, x_column, y_column)).collect()
}

/// Converts a JSON `object`, typically from `json!`, to a row. Any other value gives an empty row.
pub fn row(object: Value) -> Row {
    if let Value::Object(row) = object { row } else { Row::new() }
}

/// Returns the value of `column`, or NaN if it is missing or not a number.
pub(crate) fn get_number(row: &Row, column: &str) -> f64 {
    row.get(column).and_then(Value::as_f64).unwrap_or(f64::NAN)
}

fn get_point(row: &Row, x_column: &str, y_column: &str) -> Point {
    let [y, low, high] =
        ESTIMATE_SUFFIXES.map(|suffix| get_number(row, &format!("{y_column}{suffix}")));
    Point { x: get_number(row, x_column), y, low, high }
}

/// Returns `x` if `column` is `x_low` or `x_high`.
pub(crate) fn find_estimate_of_bound(column: &str) -> Option<&str> {
    ESTIMATE_SUFFIXES[1..].iter().find_map(|suffix| column.strip_suffix(suffix))
}

/// Formats an estimate and its interval with three decimals, in scientific notation if needed.
fn format_estimate(Point { y, low, high, .. }: Point) -> String {
    let magnitude = low.abs().max(high.abs());
    let is_scientific = magnitude != 0.0 && !(1e-3..1e9).contains(&magnitude);
    let [y, low, high] = [y, low, high].map(|value| match value {
        _ if value.is_nan() => "?".into(),
        _ if is_scientific => format!("{value:.3e}"),
        _ => format!("{value:.3}"),
    });
    format!("{y} [{low}, {high}]")
}

/// Formats `value` as a field of a table: text without quotes, and null as an empty string.
pub(crate) fn format_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
