//! State-transition graphs of deterministic dynamics.
//!
//! Every state has one successor (a functional graph), so each connected component is a cycle
//! with trees rooted on it. A component gets a radial tree layout: nodes of equal depth lie on
//! one circle, and each subtree has an annulus wedge in proportion to its number of leaves. See
//! <https://algorithmsforstudents.blogspot.com/2015/05/drawing-treesradial-layout.html>.

use std::f64::consts::{PI, TAU};
use std::fmt::Write;

use crate::svg::{PALETTE, Position, SvgBuilder, estimate_text_width, estimate_title_width};

/// The maximum number of states that [`Graph::svg`] lays out.
pub const MAX_DRAWN_STATES: usize = 4096;
/// Above this number of states, labels would hide the graph's structure and are omitted.
const MAX_LABELED_STATES: usize = 256;

/// A state-transition graph in which every state has exactly one successor.
pub struct Graph<'a> {
    /// The title above the drawing.
    pub title: String,
    /// The index of each state's successor.
    pub successor: &'a [u32],
    /// The state indices of each attractor (fixed point or cycle), in the order of transitions.
    pub attractors: Vec<&'a [u32]>,
    /// Maps a state index to the text shown below that index.
    pub label: Box<dyn Fn(usize) -> String + 'a>,
}

/// A drawn [`Graph`], with the geometry that marking its states needs, in pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct GraphFigure {
    /// The SVG document.
    pub svg: String,
    /// The document's width and height.
    pub size: [f64; 2],
    /// The radius of every node.
    pub node_radius: f64,
    /// The x and y of each state's node, from the top left corner.
    pub node_centers: Vec<[f64; 2]>,
}

impl Graph<'_> {
    /// Returns the graph in Graphviz's DOT language, with the attractors' nodes filled.
    pub fn dot(&self) -> String {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
        let mut dot = format!("digraph states {{\n  label=\"{}\";\n", escape(&self.title));
        for (state, successor) in self.successor.iter().enumerate() {
            let _ = writeln!(
                dot,
                "  {state} [label=\"{state}\\n{}\"];\n  {state} -> {successor};",
                escape(&(self.label)(state))
            );
        }
        for state in self.attractors.iter().copied().flatten() {
            let _ = writeln!(dot, "  {state} [style=filled];");
        }
        dot + "}\n"
    }

    /// Returns an SVG document that shows each basin of attraction as concentric circles around
    /// its attractor, or `None` if there are more than [`MAX_DRAWN_STATES`] states.
    ///
    /// Nodes are labelled if there are at most 256.
    pub fn svg(&self) -> Option<String> {
        Some(self.draw_figure()?.svg)
    }

    /// As [`svg`](Self::svg), with the position of each node.
    pub fn draw_figure(&self) -> Option<GraphFigure> {
        let state_count = self.successor.len();
        if state_count > MAX_DRAWN_STATES {
            return None;
        }
        let has_labels = state_count <= MAX_LABELED_STATES;
        let max_label_width = (0..state_count)
            .map(|state| estimate_text_width(&(self.label)(state)))
            .fold(0.0, f64::max);
        let node_radius = if has_labels { (0.4 * max_label_width + 7.0).max(20.0) } else { 3.0 };
        let basins: Vec<BasinLayout> = self
            .attractors
            .iter()
            .map(|cycle| BasinLayout::new(self.successor, cycle, node_radius))
            .collect();
        let total_area: f64 = basins.iter().map(|basin| basin.width * basin.height).sum();
        let max_row_width = (1.4 * total_area.sqrt()).max(760.0);

        let mut svg = SvgBuilder::default();
        svg.add_title(14.0, &self.title);
        let mut node_centers = vec![[0.0; 2]; state_count];
        let (mut left, mut top) = (10.0, 44.0);
        let (mut width, mut height) = (20.0 + estimate_title_width(&self.title), 0.0f64);
        for (basin, color) in basins.iter().zip(PALETTE.iter().cycle()) {
            if left > 10.0 && left + basin.width > max_row_width {
                (left, top) = (10.0, height);
            }
            svg.add_markup(format!(r#"<g transform="translate({left:.1} {top:.1})">"#));
            self.draw_basin(&mut svg, basin, color, node_radius, has_labels);
            svg.add_markup("</g>");
            for &Node { state, position: (x, y), .. } in &basin.nodes {
                node_centers[state] = [left + x, top + y];
            }
            left += basin.width;
            (width, height) = (width.max(left + 10.0), height.max(top + basin.height));
        }
        let svg = svg.into_drawing(width, height).svg();
        Some(GraphFigure { svg, size: [width, height], node_radius, node_centers })
    }

    fn draw_basin(
        &self,
        svg: &mut SvgBuilder,
        basin: &BasinLayout,
        color: &str,
        node_radius: f64,
        has_labels: bool,
    ) {
        for node in &basin.nodes {
            let target = basin.nodes[node.successor_index].position;
            draw_edge(svg, node.position, target, node_radius, node.depth == 0);
        }
        for &Node { state, position: (x, y), depth, .. } in &basin.nodes {
            let (fill, text_color) = if depth == 0 { (color, "white") } else { ("white", "black") };
            let attributes = format!(r#"fill="{fill}" stroke="{color}" stroke-width="1.5""#);
            svg.add_circle((x, y), node_radius, &attributes);
            if has_labels {
                let attributes = format!(r#"text-anchor="middle" fill="{text_color}""#);
                let bold = format!(r#"{attributes} font-weight="bold""#);
                svg.add_text((x, y - 2.0), &state.to_string(), &bold);
                let small = format!(r#"{attributes} font-size="10""#);
                svg.add_text((x, y + 10.0), &(self.label)(state), &small);
            }
        }
    }
}

#[derive(Clone, Default)]
struct Node {
    state: usize,
    /// The index of the successor among the basin's nodes.
    successor_index: usize,
    /// The number of transitions to the attractor.
    depth: usize,
    position: Position,
}

/// The nodes of one basin of attraction and their bounding box, in pixels.
struct BasinLayout {
    /// In breadth-first order from the attractor.
    nodes: Vec<Node>,
    width: f64,
    height: f64,
}

impl BasinLayout {
    fn new(successor: &[u32], cycle: &[u32], node_radius: f64) -> Self {
        let mut nodes = collect_basin_nodes(successor, cycle);
        position_on_circles(&mut nodes, cycle.len(), node_radius);
        let margin = 1.9 * node_radius + 8.0;
        let find_range = |coordinate: fn(&Node) -> f64| {
            let values = nodes.iter().map(coordinate);
            values.fold((0.0f64, 0.0f64), |(min, max), value| (min.min(value), max.max(value)))
        };
        let (left, right) = find_range(|node| node.position.0);
        let (top, bottom) = find_range(|node| node.position.1);
        for Node { position: (x, y), .. } in &mut nodes {
            (*x, *y) = (*x - left + margin, *y - top + margin);
        }
        Self { nodes, width: right - left + 2.0 * margin, height: bottom - top + 2.0 * margin }
    }
}

/// Lists the states that reach `cycle`, by breadth-first search along reversed edges.
fn collect_basin_nodes(successor: &[u32], cycle: &[u32]) -> Vec<Node> {
    let create_cycle_node = |(index, &state): (usize, &u32)| Node {
        state: state as usize,
        successor_index: (index + 1) % cycle.len(),
        ..Node::default()
    };
    let mut nodes: Vec<Node> = cycle.iter().enumerate().map(create_cycle_node).collect();
    let mut index = 0;
    while let Some(&Node { state, depth, .. }) = nodes.get(index) {
        let is_child = |&other: &usize| {
            successor[other] as usize == state && (depth > 0 || !cycle.contains(&(other as u32)))
        };
        nodes.extend((0..successor.len()).filter(is_child).map(|state| Node {
            state,
            successor_index: index,
            depth: depth + 1,
            position: (0.0, 0.0),
        }));
        index += 1;
    }
    nodes
}

/// Positions the nodes of each depth on a circle around the origin, whose radius is large enough
/// to separate its two closest nodes. The first `root_count` nodes are the attractor.
fn position_on_circles(nodes: &mut [Node], root_count: usize, node_radius: f64) {
    let angles = compute_wedge_angles(nodes, root_count);
    let (mut radius, mut layer_start) = (0.0, 0);
    for layer in nodes.chunk_by_mut(|a, b| a.depth == b.depth) {
        let is_attractor = layer_start == 0;
        let angles = &angles[layer_start..layer_start + layer.len()];
        let min_gap = angles
            .array_windows()
            .map(|[a, b]| b - a)
            .chain([angles[0] + TAU - angles[angles.len() - 1]])
            .fold(PI, f64::min);
        let half_distance = if is_attractor { 2.0 } else { 1.15 } * node_radius;
        let min_radius =
            if layer.len() == 1 { 0.0 } else { half_distance / libm::sin(min_gap / 2.0) };
        radius = min_radius.max(if is_attractor { 0.0 } else { radius + 2.6 * node_radius + 22.0 });
        for (node, &angle) in layer.iter_mut().zip(angles) {
            node.position = (radius * libm::cos(angle), radius * libm::sin(angle));
        }
        layer_start += layer.len();
    }
}

/// Returns the angle, in radians, that bisects each node's wedge. A wedge is proportional to the
/// number of leaves in the node's subtree.
fn compute_wedge_angles(nodes: &[Node], root_count: usize) -> Vec<f64> {
    let mut leaf_counts = vec![0.0f64; nodes.len()];
    for index in (0..nodes.len()).rev() {
        leaf_counts[index] = leaf_counts[index].max(1.0);
        if index >= root_count {
            leaf_counts[nodes[index].successor_index] += leaf_counts[index];
        }
    }
    let angle_per_leaf = TAU / leaf_counts[..root_count].iter().sum::<f64>();
    // Start at the top, so that a fixed point's self-loop lies between two wedges.
    let mut next_root_angle = -PI / 2.0;
    let mut next_child_angles = vec![0.0; nodes.len()];
    let allocate_wedge = |index: usize| {
        let next_angle = if index < root_count {
            &mut next_root_angle
        } else {
            &mut next_child_angles[nodes[index].successor_index]
        };
        let (start, width) = (*next_angle, leaf_counts[index] * angle_per_leaf);
        *next_angle += width;
        next_child_angles[index] = start;
        start + width / 2.0
    };
    (0..nodes.len()).map(allocate_wedge).collect()
}

/// Draws an arrow between the nodes centred at `source` and `target`, as a cubic Bézier curve.
fn draw_edge(
    svg: &mut SvgBuilder,
    source: Position,
    target: Position,
    node_radius: f64,
    is_on_cycle: bool,
) {
    let translate = |(x, y): Position, angle: f64, distance: f64| {
        (x + distance * libm::cos(angle), y + distance * libm::sin(angle))
    };
    let (source_angle, target_angle, control_distance) = if source == target {
        (-PI / 2.0 - 0.35, -PI / 2.0 + 0.35, 2.2 * node_radius + 4.0)
    } else {
        let direction = libm::atan2(target.1 - source.1, target.0 - source.0);
        // Curve the edges of a cycle, so that the two edges of a 2-cycle do not coincide.
        let bend = if is_on_cycle { 0.4 } else { 0.0 };
        (direction - bend, direction + PI + bend, 1.7 * node_radius)
    };
    let tip = translate(target, target_angle, node_radius + 1.0);
    let control_points = [
        translate(source, source_angle, node_radius),
        translate(source, source_angle, control_distance),
        translate(target, target_angle, control_distance),
        tip,
    ];
    let [a, b, c, d] = control_points.map(|(x, y)| format!("{x:.1} {y:.1}"));
    let stroke =
        if is_on_cycle { r#"stroke="black" stroke-width="1.5""# } else { r##"stroke="#777777""## };
    svg.add_markup(format!(r#"<path d="M{a}C{b} {c} {d}" fill="none" {stroke}/>"#));
    let head_length = (0.4 * node_radius).clamp(3.0, 8.0);
    let [left, right] = [-0.4, 0.4].map(|angle| translate(tip, target_angle + angle, head_length));
    svg.add_polyline([left, tip, right], stroke);
}
