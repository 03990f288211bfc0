use std::collections::HashSet;

use ceilnet_figures::{Chart, Point, Scale, Series};

use crate::{
    Element, MARKUP_TEXT, PARSED_MARKUP_TEXT, Position, count_texts, find_elements,
    find_text_position, find_texts, get_document_size,
};

const FIRST_COLOR: &str = "#0072b2";

fn create_chart(series: Vec<Series>) -> Chart {
    Chart { series, ..Chart::default() }
}

fn create_points(pairs: &[(f64, f64)]) -> Vec<Point> {
    pairs.iter().map(|&(x, y)| Point::exact(x, y)).collect()
}

fn find_polylines(svg: &str, color: &str) -> Vec<Element> {
    let polylines = find_elements(svg, "polyline").into_iter();
    polylines.filter(|polyline| polyline.get_attribute("stroke") == color).collect()
}

/// Returns the `(pixel, value)` pairs of the tick labels of the horizontal and the vertical axis.
fn read_ticks(svg: &str) -> [Vec<(f64, f64)>; 2] {
    let mut ticks = [Vec::new(), Vec::new()];
    for label in find_elements(svg, "text") {
        let (Ok(value), (x, y)) = (label.text.parse(), label.get_position("x", "y")) else {
            continue;
        };
        if label.get_attribute("text-anchor") == "end" {
            // The label's baseline is 4.5 pixels below its tick.
            ticks[1].push((y - 4.5, value));
        } else {
            ticks[0].push((x, value));
        }
    }
    ticks
}

/// Checks that reading `pixels` against the tick labels gives the data coordinates `expected`.
#[track_caller]
fn assert_data_coordinates(svg: &str, pixels: &[Position], expected: &[(f64, f64)]) {
    let interpolate = |ticks: &[(f64, f64)], pixel: f64| {
        let (first, last) = (ticks[0], ticks[ticks.len() - 1]);
        first.1 + (pixel - first.0) / (last.0 - first.0) * (last.1 - first.1)
    };
    let [x_ticks, y_ticks] = read_ticks(svg);
    let round = |value: f64| (value * 10.0).round() / 10.0;
    let actual: Vec<_> = pixels
        .iter()
        .map(|&(x, y)| (round(interpolate(&x_ticks, x)), round(interpolate(&y_ticks, y))))
        .collect();
    assert_eq!(actual, expected);
}

#[test]
fn text_is_escaped() {
    let chart = Chart {
        title: MARKUP_TEXT.into(),
        x_label: MARKUP_TEXT.into(),
        y_label: MARKUP_TEXT.into(),
        series: vec![Series::measured(MARKUP_TEXT, create_points(&[(2.0, 3.0)]))],
    };
    assert_eq!(count_texts(&chart.svg(), PARSED_MARKUP_TEXT), 4);
}

#[test]
fn points_are_sorted_and_agree_with_tick_labels() {
    let points = create_points(&[(7.0, 1.5), (-2.0, -3.0), (4.0, 6.0)]);
    let svg = create_chart(vec![Series::line("", points)]).svg();
    let line = find_polylines(&svg, FIRST_COLOR)[0].get_points("points");
    assert_data_coordinates(&svg, &line, &[(-2.0, -3.0), (4.0, 6.0), (7.0, 1.5)]);
}

#[test]
fn larger_values_are_drawn_above_and_to_the_right() {
    let svg = create_chart(vec![Series::line("", create_points(&[(0.0, 0.0), (1.0, 1.0)]))]).svg();
    let line = find_polylines(&svg, FIRST_COLOR)[0].get_points("points");
    assert!(line[0].0 < line[1].0 && line[0].1 > line[1].1, "{line:?}");
}

#[test]
fn axes_cover_points_and_error_bars_at_any_scale() {
    for scale in [0.0, 1e-200, 1e-9, 1.0, -3.0, 1e12] {
        let create_point =
            |x: f64| Point { x, y: x, low: x - 5.0 * x.abs(), high: x + 9.0 * x.abs() };
        let points = vec![create_point(scale), create_point(2.0 * scale)];
        let svg = create_chart(vec![Series::measured("", points)]).svg();
        let [(left, top), _, (right, bottom)] =
            find_polylines(&svg, "black")[0].get_points("points")[..]
        else {
            panic!("expected the two axis lines")
        };
        let polylines = find_polylines(&svg, FIRST_COLOR);
        let pixels: Vec<_> = polylines.iter().flat_map(|line| line.get_points("points")).collect();
        assert_eq!(pixels.len(), 2 + 2 * 6);
        for (x, y) in pixels {
            assert!(left < x && x < right && top < y && y < bottom, "scale {scale}: ({x}, {y})");
        }
    }
}

#[test]
fn error_bar_spans_the_interval() {
    let points = vec![Point { x: 1.0, y: 4.0, low: 2.5, high: 7.0 }, Point::exact(3.0, 1.0)];
    let svg = create_chart(vec![Series::measured("", points)]).svg();
    let error_bar = find_polylines(&svg, FIRST_COLOR)[1].get_points("points");
    assert_data_coordinates(&svg, &error_bar[2..4], &[(1.0, 2.5), (1.0, 7.0)]);
}

#[test]
fn non_finite_bound_ends_error_bar_at_the_value() {
    let create_series = |high| Series::measured("", vec![Point { x: 1.0, y: 4.0, low: 2.0, high }]);
    assert_eq!(create_series(f64::NAN), create_series(4.0));
}

#[test]
fn non_finite_points_are_dropped() {
    let create_svg = |pairs| create_chart(vec![Series::measured("", create_points(pairs))]).svg();
    assert_eq!(
        create_svg(&[(1.0, f64::NAN), (2.0, 3.0), (f64::INFINITY, 1.0)]),
        create_svg(&[(2.0, 3.0)])
    );
}

#[test]
fn vertical_axis_includes_zero_only_for_measured_series() {
    let has_zero_tick = |series| {
        let [_, ticks] = read_ticks(&create_chart(vec![series]).svg());
        ticks.iter().any(|&(_, value)| value == 0.0)
    };
    let points = create_points(&[(0.0, 100.0), (1.0, 110.0)]);
    assert!(has_zero_tick(Series::measured("", points.clone())));
    assert!(!has_zero_tick(Series::line("", points)));
}

#[test]
fn legend_keys_have_the_colors_of_their_series() {
    let create_series = |name, y| Series::line(name, create_points(&[(0.0, y), (1.0, y)]));
    let svg = create_chart(vec![create_series("first", 1.0), create_series("second", 2.0)]).svg();
    for (name, color, y) in [("first", FIRST_COLOR, 1.0), ("second", "#d55e00", 2.0)] {
        let [line, key] = &find_polylines(&svg, color)[..] else { panic!("no key for {name}") };
        assert_data_coordinates(&svg, &line.get_points("points"), &[(0.0, y), (1.0, y)]);
        let (key_end, label) = (key.get_points("points")[1], find_text_position(&svg, name));
        assert!(key_end.0 < label.0 && (key_end.1 - label.1).abs() < 6.0);
    }
}

#[test]
fn document_grows_to_fit_the_legend() {
    let name = "w".repeat(60);
    let svg = create_chart(vec![Series::line(&name, create_points(&[(0.0, 1.0)])); 40]).svg();
    let labels = find_elements(&svg, "text");
    let (x, y) = labels.iter().rfind(|label| label.text == name).unwrap().get_position("x", "y");
    let (width, height) = get_document_size(&svg);
    assert!(x + 60.0 * 7.0 < width && y < height);
}

#[test]
fn theory_is_dashed_in_the_color_of_the_preceding_series() {
    let points = create_points(&[(0.0, 0.0), (1.0, 1.0)]);
    let svg =
        create_chart(vec![Series::line("", points.clone()), Series::theory("", points)]).svg();
    let lines = find_polylines(&svg, FIRST_COLOR);
    let dashes: Vec<_> = lines.iter().map(|line| line.get_attribute("stroke-dasharray")).collect();
    assert_eq!(dashes, ["", "6 4"]);
}

#[test]
fn step_plot_holds_each_value_until_the_next_point() {
    let svg = create_chart(vec![Series::steps("", create_points(&[(0.0, 5.0), (2.0, 1.0)]))]).svg();
    let line = find_polylines(&svg, FIRST_COLOR)[0].get_points("points");
    assert_data_coordinates(&svg, &line, &[(0.0, 5.0), (2.0, 5.0), (2.0, 1.0)]);
}

/// Creates a measured series for each combination of `rule_count` names and `k_count` qualifiers.
fn create_factorial_chart(rule_count: usize, k_count: usize) -> Chart {
    let create_series = |index| {
        Series::measured(format!("rule {}", index / k_count), create_points(&[(0.0, 1.0)]))
            .with_qualifier(format!("K = {}", index % k_count))
    };
    create_chart((0..rule_count * k_count).map(create_series).collect())
}

#[test]
fn qualifier_is_appended_to_the_legend_entry() {
    let texts = find_texts(&create_factorial_chart(1, 2).svg());
    assert!(texts.ends_with(&["rule 0, K = 0", "rule 0, K = 1"].map(String::from)));
}

#[test]
fn no_two_series_have_the_same_style() {
    for (rule_count, k_count) in [(1, 7), (1, 30), (12, 1), (3, 4), (5, 2), (9, 9)] {
        let chart = create_factorial_chart(rule_count, k_count);
        let styles = chart.assign_styles().into_iter();
        let distinct: HashSet<String> = styles
            .map(|(_, style)| format!("{} {:?} {:?}", style.color, style.marker, style.dashes))
            .collect();
        assert_eq!(distinct.len(), rule_count * k_count);
    }
}

#[test]
fn label_part_with_most_values_selects_color_and_the_other_selects_pattern() {
    let chart = create_factorial_chart(2, 3);
    let styles: Vec<_> = chart.assign_styles().into_iter().map(|(_, style)| style).collect();
    for (index, style) in styles.iter().enumerate() {
        assert_eq!(style.color, styles[index % 3].color);
        assert_eq!(style.dashes.is_empty(), index < 3);
    }
}

fn create_measured_chart(x_values: &[f64]) -> Chart {
    let points = x_values.iter().map(|&x| Point::exact(x, 1.0)).collect();
    create_chart(vec![Series::measured("", points)])
}

#[test]
fn horizontal_axis_is_logarithmic_only_for_widely_spaced_geometric_values() {
    for (x_values, expected) in [
        (&[1.0, 2.0, 4.0, 8.0, 16.0][..], true),
        (&[1e-9, 1e-3, 1e3], true),
        (&[1.0, 2.0, 4.0, 8.0], false),
        (&[1.0, 100.0], false),
        (&[1.0, 25.0, 50.0, 75.0, 100.0], false),
        (&[0.0, 1.0, 10.0, 100.0], false),
    ] {
        let axis = create_measured_chart(x_values).compute_x_axis();
        assert_eq!(axis.scale == Scale::Logarithmic, expected, "{x_values:?}");
    }
}

#[test]
fn horizontal_tick_labels_suit_the_values() {
    for (x_values, expected) in [
        (&[1.0, 4.0, 16.0, 64.0][..], "1 4 16 64"),
        (&[0.01, 0.07, 0.5], "0.01 0.02 0.05 0.1 0.2 0.5"),
        (&[1e-8, 1e-6, 1e-4], "1e-8 1e-7 1e-6 0.00001 0.0001"),
        (&[1.0, 2.0, 3.0], "1 2 3"),
    ] {
        let ticks = create_measured_chart(x_values).compute_x_axis().ticks;
        let labels: Vec<String> = ticks.into_iter().map(|(_, label)| label).collect();
        assert_eq!(labels.join(" "), expected);
    }
}

#[test]
fn geometric_values_are_equidistant_on_a_logarithmic_axis() {
    let svg = create_measured_chart(&[1.0, 10.0, 100.0]).svg();
    let line = find_polylines(&svg, FIRST_COLOR)[0].get_points("points");
    assert!((line[0].0 + line[2].0 - 2.0 * line[1].0).abs() < 0.3, "{line:?}");
}

#[test]
fn note_is_wrapped_below_the_plot_and_has_no_legend_key() {
    let chart = create_chart(vec![Series::note("word ".repeat(40))]);
    let (svg, lines) = (chart.svg(), chart.wrap_notes());
    assert_eq!((lines.len(), lines.concat()), (3, "word ".repeat(40)));
    assert!(find_polylines(&svg, FIRST_COLOR).is_empty());
    let (_, y) = find_elements(&svg, "text").last().unwrap().get_position("x", "y");
    assert!(400.0 < y && y < get_document_size(&svg).1);
}

#[test]
fn x_fractions_locate_points_in_the_drawing() {
    let chart = create_chart(vec![Series::line("name", create_points(&[(3.0, 0.0), (8.0, 1.0)]))]);
    let plot_size = [330.0, 170.0];
    let svg = chart.to_drawing(plot_size).svg();
    let line = find_polylines(&svg, FIRST_COLOR)[0].get_points("points");
    let fractions = chart.compute_x_fractions(plot_size, [3.0, 8.0].into_iter());
    for index in 0..2 {
        assert!((fractions[index] * get_document_size(&svg).0 - line[index].0).abs() < 1.0);
    }
}
