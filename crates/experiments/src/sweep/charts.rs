//! Merges the charts of a sweep's variants into one.

use std::collections::{HashMap, HashSet};

use ceilnet_figures::{Chart, Point, Series, SeriesKind};

use super::Dimension;
use crate::Row;
use crate::table::format_value;

/// The maximum number of alternatives that [`merge_texts`] spells out for one word.
const MAX_ALTERNATIVES: usize = 4;

/// Merges `charts`, each of which follows its variant's values of the `dimensions`.
///
/// Each variant keeps its own curves, unless those are single points at one x, as when K has one
/// value. Then a swept parameter becomes the horizontal axis.
pub(super) fn merge_charts(dimensions: &[Dimension], charts: Vec<(&Row, Chart)>) -> Chart {
    let [title, x_label, y_label] = [0, 1, 2].map(|field| {
        merge_texts(
            charts.iter().map(|(_, chart)| [&chart.title, &chart.x_label, &chart.y_label][field]),
        )
    });
    let Some(x) = find_only_x(&charts) else {
        return Chart { title, x_label, y_label, series: overlay_curves(&charts) };
    };
    let is_numeric =
        |dimension: &&Dimension| dimension.values.iter().all(|value| value.is_number());
    let numeric_dimension = dimensions.iter().find(is_numeric);
    let Dimension { name, values } = numeric_dimension.unwrap_or(&dimensions[0]);
    let title = if x_label.is_empty() { title } else { format!("{title}; {x_label} = {x}") };
    let series = if numeric_dimension.is_some() {
        connect_points(&charts, name, |row| row[name].as_f64().unwrap_or_default())
    } else {
        let find_index = |row: &Row| values.iter().take_while(|value| **value != row[name]).count();
        let curves = connect_points(&charts, name, |row| find_index(row) as f64).into_iter();
        curves
            .map(|curve| curve.with_categories(values.iter().map(format_value).collect()))
            .collect()
    };
    Chart { title, x_label: name.clone(), y_label, series }
}

fn select_measured(chart: &Chart) -> impl Iterator<Item = &Series> {
    chart.series.iter().filter(|series| series.kind() == SeriesKind::Measured)
}

/// Returns the x of all measured points, if they have the same one and the curves of the `charts`
/// correspond one to one.
fn find_only_x(charts: &[(&Row, Chart)]) -> Option<f64> {
    let curve_count = select_measured(&charts.first()?.1).count();
    let is_complete = |chart: &Chart| {
        select_measured(chart).count() == curve_count && chart.list_notes().next().is_none()
    };
    let curves = charts.iter().flat_map(|(_, chart)| select_measured(chart));
    let mut points = curves.flat_map(Series::points);
    let x = points.next()?.x;
    (points.all(|point| point.x == x) && charts.iter().all(|(_, chart)| is_complete(chart)))
        .then_some(x)
}

/// Returns the series of all `charts`, with their variants' values in the labels. A theoretical
/// curve or a note that several variants share occurs once.
fn overlay_curves(charts: &[(&Row, Chart)]) -> Vec<Series> {
    let mut merged = Vec::new();
    for (values, chart) in charts {
        for series in &chart.series {
            let is_shared = match series.kind() {
                SeriesKind::Theory => true,
                SeriesKind::Note => charts.iter().all(|(_, other)| other.series.contains(series)),
                _ => false,
            };
            if !is_shared {
                merged.push(
                    list_qualifiers(values, None).fold(series.clone(), Series::with_qualifier),
                );
            } else if !merged.contains(series) {
                merged.push(series.clone());
            }
        }
    }
    merged
}

/// Connects the corresponding points of the variants that differ only in `x_parameter`, each at
/// the x that `get_x` returns for its variant's values.
fn connect_points(
    charts: &[(&Row, Chart)],
    x_parameter: &str,
    get_x: impl Fn(&Row) -> f64,
) -> Vec<Series> {
    let mut curve_indices = HashMap::new();
    // The qualifiers of each curve, and the label and the position of each of its points.
    let mut curves: Vec<(Vec<String>, Vec<String>, Vec<Point>)> = Vec::new();
    for (values, chart) in charts {
        let qualifiers: Vec<String> = list_qualifiers(values, Some(x_parameter)).collect();
        for (series_index, series) in select_measured(chart).enumerate() {
            let key = (series_index, qualifiers.clone());
            let curve_index = *curve_indices.entry(key).or_insert_with(|| {
                curves.push((qualifiers.clone(), Vec::new(), Vec::new()));
                curves.len() - 1
            });
            let (_, labels, points) = &mut curves[curve_index];
            labels.push(series.label());
            points.extend(series.points().iter().map(|point| Point { x: get_x(values), ..*point }));
        }
    }
    let build_series = |(qualifiers, labels, points): (Vec<String>, Vec<String>, _)| {
        let series = Series::measured(merge_texts(labels.iter()), points);
        qualifiers.into_iter().fold(series, Series::with_qualifier)
    };
    curves.into_iter().map(build_series).collect()
}

/// Formats each of `values` as `name = value`, except the one called `omitted_name`.
fn list_qualifiers(values: &Row, omitted_name: Option<&str>) -> impl Iterator<Item = String> {
    let entries = values.iter().filter(move |(name, _)| Some(name.as_str()) != omitted_name);
    entries.map(|(name, value)| format!("{name} = {}", format_value(value)))
}

/// Merges `texts` word by word, so that `50 neurons` and `80 neurons` give `50/80 neurons`. Texts
/// with different numbers of words are listed whole.
fn merge_texts<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    let texts = remove_duplicates(texts.map(String::as_str));
    let token_lists: Vec<Vec<String>> = texts.iter().map(|text| split_tokens(text)).collect();
    let token_count = token_lists.first().map_or(0, Vec::len);
    if token_lists.iter().any(|tokens| tokens.len() != token_count) {
        return texts.join(" / ");
    }
    let merge_tokens = |index: usize| match &remove_duplicates(
        token_lists.iter().map(|tokens| tokens[index].as_str()),
    )[..]
    {
        all @ [first, .., last] if all.len() > MAX_ALTERNATIVES => format!("{first}…{last}"),
        all => all.join("/"),
    };
    (0..token_count).map(merge_tokens).collect()
}

/// Splits `text` into words and the runs of spaces and punctuation between them.
fn split_tokens(text: &str) -> Vec<String> {
    let is_separator = |character: &char| " ,;()".contains(*character);
    let characters: Vec<char> = text.chars().collect();
    characters.chunk_by(|a, b| is_separator(a) == is_separator(b)).map(String::from_iter).collect()
}

fn remove_duplicates<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen_texts = HashSet::new();
    texts.filter(|text| seen_texts.insert(*text)).collect()
}
