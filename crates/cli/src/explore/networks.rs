//! The Network view.

use std::cmp::Reverse;

use anyhow::{Result, bail, ensure};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{
    Attractor, Level, Network, Outcome, Schedule, Settings, StateGraph, Trace, matrix_from_rows,
};
use ceilnet_experiments::drawing::draw_state_graph;
use ceilnet_experiments::paper::{
    EXPERIMENT_1_INITIAL_STATE, build_experiment_1_network, run_experiment_2,
};
use ceilnet_figures::{Chart, Point, Series};
use serde::Deserialize;
use serde_json::{Value, json};

use super::verdicts::find_tied_neurons;
use super::{DetailedError, encode_svg_url};
use crate::terminal::round_for_display;

/// Maximum number of rows and of columns in a matrix from the page.
const MAX_DIMENSION: usize = 6;
/// Maximum number of attractors that are listed.
const MAX_ATTRACTORS: usize = 50;
/// Maximum number of states that are listed for one cycle.
const MAX_CYCLE_STATES: usize = 8;
const MAX_SWEEPS: usize = 50;
/// Width and height of an activation function's chart, in pixels.
const CHART_SIZE: [f64; 2] = [170.0, 90.0];

/// The rows of a matrix, as the unparsed text of the page's input fields.
type TextMatrix = Vec<Vec<String>>;

#[derive(Deserialize)]
pub(super) struct NetworkRequest {
    weights: TextMatrix,
    thresholds: TextMatrix,
    #[serde(rename = "start")]
    initial_state: TextMatrix,
    schedule: Schedule,
}

/// Returns the networks and initial states of the paper's Experiments 1 and 2.
pub(super) fn list_experiments() -> Result<Value> {
    Ok(json!([
        format_network(&build_experiment_1_network()?, &EXPERIMENT_1_INITIAL_STATE)?,
        format_network(&run_experiment_2(Schedule::Async)?.0, &[0, 0])?
    ]))
}

fn format_network(network: &Network, initial_state: &[u16]) -> Result<Value> {
    let format_matrix = |matrix: DMatrix<f64>| -> TextMatrix {
        matrix.row_iter().map(|row| row.iter().map(f64::to_string).collect()).collect()
    };
    Ok(json!({
        "weights": format_matrix(network.weights()?),
        "thresholds": format_matrix(network.thresholds()?),
        "start": [initial_state.iter().map(u16::to_string).collect::<Vec<_>>()],
    }))
}

/// Runs the network, and returns its trajectory, activation charts and state graph.
pub(super) fn run_network(request: &NetworkRequest) -> Result<Value> {
    let schedule = request.schedule;
    let [weights, thresholds, initial_state] = parse_matrices(request)?;
    let network = Network::ceiling(weights, &thresholds)?;
    let initial_state = network.state_from_values(initial_state.as_slice())?;
    let settings = Settings { max_sweeps: MAX_SWEEPS, ..schedule.into() };
    let mut trace = Trace::of_each_change(schedule);
    let run = network.run_observed(&initial_state, &settings, |snapshot| trace.record(snapshot))?;
    let graph = StateGraph::new(&network, schedule)?;
    let figure = draw_state_graph(&graph, schedule, false).draw_figure();
    let level_count = usize::from(network.resolution()) + 1;
    let encode_state =
        |state: &[Level]| state.iter().fold(0, |index, &x| index * level_count + usize::from(x));
    let steps = trace.rows.iter().map(|row| {
        Ok(json!({
            "sweep": row.sweep,
            "state": row.state,
            "energy": compute_rounded_energy(&network, &row.state)?,
            "ties": find_tied_neurons(&network, &row.state),
            "center": figure.as_ref().map(|figure| figure.node_centers[encode_state(&row.state)]),
        }))
    });
    let steps = steps.collect::<Result<Vec<_>>>()?;
    let (conditions, violations) = describe_conditions(&network);
    let fields =
        network.coupling().compute_fields(&run.state.iter().map(|&x| x.into()).collect::<Vec<_>>());
    let thresholds = network.thresholds()?;
    let activation_charts = thresholds.column_iter().enumerate().map(|(neuron, column)| {
        draw_activation(neuron, column.as_slice(), fields[neuron], run.state[neuron])
    });
    Ok(json!({
        "holds": network.conditions().hold(),
        "conditions": conditions,
        "violations": violations,
        "outcome": match run.outcome {
            Outcome::FixedPoint => "The run ends at a fixed point.".into(),
            Outcome::Cycle { period } => format!("The run ends in a cycle of period {period}."),
            Outcome::Limit => format!("The run has not converged after {MAX_SWEEPS} sweeps."),
        },
        "steps": steps,
        "staircases": activation_charts.collect::<Vec<_>>(),
        "states": graph.successor.len(),
        "attractors": list_attractors(&graph, encode_state(&run.state) as u32),
        "attractor_count": graph.attractors.len(),
        "graph": figure.map(|figure| json!({
            "url": encode_svg_url(figure.svg),
            "size": figure.size,
            "node_radius": figure.node_radius,
        })),
    }))
}

/// Returns the energy of `state` without the rounding error of its sum, which would otherwise be
/// displayed where the terms cancel.
fn compute_rounded_energy(network: &Network, state: &[Level]) -> Result<f64> {
    let (weights, thresholds) = (network.weights()?, network.thresholds()?);
    let sum_magnitudes = |(i, &level): (usize, &Level)| {
        let inputs = state.iter().enumerate().map(|(j, &x)| weights[(i, j)].abs() * f64::from(x));
        let crossed = (0..usize::from(level)).map(|row| thresholds[(row, i)].abs());
        f64::from(level) * inputs.sum::<f64>() + crossed.sum::<f64>()
    };
    let error_bound =
        64.0 * f64::EPSILON * state.iter().enumerate().map(sum_magnitudes).sum::<f64>();
    let energy = network.energy(state)?;
    Ok(if energy.abs() <= error_bound { 0.0 } else { round_for_display(energy) })
}

/// Describes Theorem 1's conditions with rows and columns numbered from 1, as the page numbers
/// them. Also returns the zero-based row and column of each weight that the text names.
fn describe_conditions(network: &Network) -> (String, Vec<[usize; 2]>) {
    let conditions = network.conditions();
    let format_cell = |i: usize, j: usize| format!("row {}, column {}", i + 1, j + 1);
    let (mut causes, mut cells) = (Vec::new(), Vec::new());
    if let Some((i, j)) = conditions.asymmetric_pair {
        causes.push(format!("{} differs from {}", format_cell(i, j), format_cell(j, i)));
        cells.extend([[i, j], [j, i]]);
    }
    if let Some(i) = conditions.negative_diagonal {
        causes.push(format!("{} is negative", format_cell(i, i)));
        cells.push([i, i]);
    }
    if causes.is_empty() {
        return (conditions.to_string(), cells);
    }
    (format!("don't hold (in W, {})", causes.join("; ")), cells)
}

/// Lists the attractors with the largest basins, and the one that contains `final_state_index`.
fn list_attractors(graph: &StateGraph, final_state_index: u32) -> Vec<Value> {
    let is_reached = |attractor: &Attractor| attractor.states.contains(&final_state_index);
    let mut attractors: Vec<&Attractor> = graph.attractors.iter().collect();
    attractors.sort_by_key(|attractor| Reverse(attractor.basin));
    let describe_attractor = |(_, attractor): (usize, &Attractor)| {
        let indices = attractor.states.iter().take(MAX_CYCLE_STATES);
        json!({
            "states": indices.map(|&index| graph.decode_state(index as usize)).collect::<Vec<_>>(),
            "period": attractor.states.len(),
            "basin": attractor.basin,
            "is_reached": is_reached(attractor),
        })
    };
    attractors
        .into_iter()
        .enumerate()
        .filter(|&(rank, attractor)| rank < MAX_ATTRACTORS || is_reached(attractor))
        .map(describe_attractor)
        .collect()
}

/// Plots the staircase activation function of `neuron`, with a marker at its final `field` and
/// `level`. Returns a `data:` URL.
fn draw_activation(neuron: usize, thresholds: &[f64], field: f64, level: u16) -> String {
    let (x_min, x_max) = (thresholds[0].min(field), thresholds[thresholds.len() - 1].max(field));
    let margin = if x_max > x_min { 0.15 * (x_max - x_min) } else { 1.0 };
    let mut corners: Vec<Point> = [x_min - margin]
        .iter()
        .chain(thresholds)
        .zip(0..)
        .map(|(&x, level)| Point::exact(x, level.into()))
        .collect();
    corners.push(Point::exact(x_max + margin, thresholds.len() as f64));
    let chart = Chart {
        title: format!("Neuron {}", neuron + 1),
        x_label: "field".into(),
        y_label: "level".into(),
        series: vec![
            Series::steps("", corners),
            Series::measured("", vec![Point::exact(field, level.into())]),
        ],
    };
    encode_svg_url(chart.to_drawing(CHART_SIZE).svg())
}

/// Parses W, Θ and the initial state, accepting the Unicode minus sign. An error has the message of
/// the first invalid cell, and the matrix name, row and column of each.
fn parse_matrices(request: &NetworkRequest) -> Result<[DMatrix<f64>; 3]> {
    let k = request.thresholds.len();
    let (mut messages, mut invalid_cells) = (Vec::new(), Vec::new());
    let mut parse_matrix = |name: &str, label: &str, rows: &TextMatrix| {
        let column_count = rows.first().map_or(0, Vec::len);
        let has_valid_shape = (1..=MAX_DIMENSION).contains(&rows.len())
            && (1..=MAX_DIMENSION).contains(&column_count)
            && rows.iter().all(|row| row.len() == column_count);
        ensure!(has_valid_shape, "{label} must have from 1 to {MAX_DIMENSION} rows and columns");
        let parse_cell = |(index, cell): (usize, &String)| {
            let value: f64 = cell.trim().replace('−', "-").parse().unwrap_or(f64::NAN);
            let is_level = value.fract() == 0.0 && (0.0..=k as f64).contains(&value);
            let cause = match value.abs() {
                _ if name == "start" && !is_level => format!("is not a level from 0 to {k}"),
                ..1e100 => return value,
                1e100.. => "is too large".into(),
                _ if cell.contains(',') => "is not a number: write a decimal point".into(),
                _ => "is not a number".into(),
            };
            let (row, column) = (index / column_count, index % column_count);
            messages.push(format!(
                "{label}, row {}, column {}: {cell:?} {cause}",
                row + 1,
                column + 1
            ));
            invalid_cells.push(json!([name, row, column]));
            value
        };
        let values = rows.iter().flatten().enumerate().map(parse_cell).collect();
        Ok(matrix_from_rows(rows.len(), column_count, values))
    };
    let matrices = [
        parse_matrix("weights", "W", &request.weights)?,
        parse_matrix("thresholds", "Θ", &request.thresholds)?,
        parse_matrix("start", "Start", &request.initial_state)?,
    ];
    if let Some(message) = messages.into_iter().next() {
        bail!(DetailedError { message, details: json!({"invalid_cells": invalid_cells}) });
    }
    Ok(matrices)
}
