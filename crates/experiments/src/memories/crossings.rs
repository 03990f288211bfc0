//! Summaries of retrieval curves: where each falls through ½, and a chart of that against K.

use ceilnet_figures::Series;

use super::retrieval::{get_rule_name, is_same_curve};
use crate::table::{ESTIMATE_SUFFIXES, get_number};
use crate::tally::round_estimate;
use crate::{Row, Table, points};

/// Adds `column` and its bounds to the `rows` of one curve: `scale` times the `x_column` at which
/// the retrieved fraction first falls below ½. The bounds are the crossings of the curve's bounds.
pub(super) fn add_crossing_columns(rows: &mut [Row], x_column: &str, column: &str, scale: f64) {
    for suffix in ESTIMATE_SUFFIXES {
        let crossing = interpolate_crossing(rows, x_column, &format!("retrieved{suffix}"));
        let value = crossing.map(|x| round_estimate(scale * x));
        for row in rows.iter_mut() {
            row.insert(format!("{column}{suffix}"), value.into());
        }
    }
}

/// Returns the lowest x at which `y_column` falls through ½, by linear interpolation. It is 0 for
/// a curve that is below ½ at x = 0.
fn interpolate_crossing(rows: &[Row], x_column: &str, y_column: &str) -> Option<f64> {
    let mut curve = points(rows, x_column, y_column);
    curve.sort_by(|a, b| a.x.total_cmp(&b.x));
    if curve[0].x == 0.0 && curve[0].y < 0.5 {
        return Some(0.0);
    }
    let [a, b] = curve.array_windows().find(|[a, b]| a.y >= 0.5 && b.y < 0.5)?;
    Some(a.x + (b.x - a.x) * (a.y - 0.5) / (a.y - b.y))
}

/// Returns a series of `column`, from [`add_crossing_columns`], against K for each rule.
///
/// For the curves that do not cross ½, a note states the reason that `explain` returns for their
/// rows. Its second argument is whether the curve ends above ½.
pub(super) fn build_series_against_k(
    table: &Table,
    column: &str,
    explain: impl Fn(&[Row], bool) -> String,
) -> Vec<Series> {
    let mut series = Vec::new();
    for rule_rows in table.rows.chunk_by(|a, b| a["rule"] == b["rule"]) {
        let rule = get_rule_name(&rule_rows[0]);
        let (mut first_rows, mut reasons) = (Vec::new(), Vec::new());
        for rows in rule_rows.chunk_by(is_same_curve) {
            if rows[0][column].is_null() {
                let is_above_half = rows.iter().any(|row| get_number(row, "retrieved") >= 0.5);
                reasons.push((explain(rows, is_above_half), rows[0]["k"].to_string()));
            } else {
                first_rows.push(rows[0].clone());
            }
        }
        if !first_rows.is_empty() {
            series.push(Series::measured(rule, points(&first_rows, "k", column)));
        }
        for group in reasons.chunk_by(|(a, _), (b, _)| a == b) {
            let k_values: Vec<&str> = group.iter().map(|(_, k)| k.as_str()).collect();
            let (k_values, reason) = (k_values.join(", "), &group[0].0);
            series.push(Series::note(format!("No value for {rule} at K = {k_values}: {reason}")));
        }
    }
    series
}
