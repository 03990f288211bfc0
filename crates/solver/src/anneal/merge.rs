//! Partition crossover: combines two states into one that is at least as good as either.
//!
//! The variables in which they differ form connected components, or clusters, with no weight between
//! them. The energy is additive over clusters, so each is taken from the better state independently.

use ceilnet_neuron::Level;

use crate::model::QuadraticModel;
use crate::weights::Weights;

/// The parent of a variable in which the two states agree.
const NO_CLUSTER: u32 = u32::MAX;

/// What is read about a neighbour, in one cache line.
#[derive(Clone, Copy)]
struct Node {
    /// The mean of the variable's two levels.
    midpoint: f32,
    /// An earlier variable of the same cluster, or itself if it is the cluster's root.
    parent: u32,
}

/// Copies into `best` each cluster of `other` that is no worse. Returns the decrease of energy.
pub(crate) fn merge_clusters(model: &QuadraticModel, best: &mut [Level], other: &[Level]) -> f64 {
    let Weights::Sparse(sparse) = &model.weights else {
        // Dense weights leave just one cluster.
        let gain = (model.compute_energy(best) - model.compute_energy(other)).max(0.0);
        if gain > 0.0 {
            best.copy_from_slice(other);
        }
        return gain;
    };
    // At the midpoint of the two states, the energy's slope along the move is its mean slope.
    let to_node = |(index, (&a, &b)): (u32, (&Level, &Level))| Node {
        midpoint: 0.5 * (f32::from(a) + f32::from(b)),
        parent: if a == b { NO_CLUSTER } else { index },
    };
    let mut nodes: Vec<Node> = (0..).zip(best.iter().zip(other)).map(to_node).collect();
    // Union-find reads the weights in storage order. A graph traversal would miss the cache at each row.
    let (mut changes, mut linked) = (Vec::new(), Vec::new());
    for variable in (0..best.len()).filter(|&variable| best[variable] != other[variable]) {
        let (neighbours, weights) = sparse.row(variable);
        linked.resize(linked.len().max(neighbours.len()), 0);
        let (mut field, mut linked_count) = (0.0, 0);
        for (&neighbour, weight) in neighbours.iter().zip(weights) {
            let Node { midpoint, parent } = nodes[neighbour as usize];
            field += weight * f64::from(midpoint);
            // A branch here would be mispredicted half the time.
            linked[linked_count] = parent;
            linked_count += usize::from(parent < variable as u32);
        }
        let mut root = variable as u32;
        for &node in &linked[..linked_count] {
            let other_root = find_root(&mut nodes, node);
            nodes[root.max(other_root) as usize].parent = root.min(other_root);
            root = root.min(other_root);
        }
        let cost = model.costs.neurons[variable];
        changes.push((variable, cost.compute_move_cost(field, best[variable], other[variable])));
    }
    // A parent precedes its children, so one pass in order points every node at its root.
    let mut totals = vec![0.0; best.len()];
    for &(variable, change) in &changes {
        let root = nodes[nodes[variable].parent as usize].parent;
        nodes[variable].parent = root;
        totals[root as usize] += change;
    }
    let mut gain = 0.0;
    for (variable, _) in changes {
        if totals[nodes[variable].parent as usize] <= 0.0 {
            best[variable] = other[variable];
            gain -= totals[variable];
        }
    }
    gain
}

/// Returns the root of the cluster of `node`, and halves the path to it.
#[inline(always)]
fn find_root(nodes: &mut [Node], mut node: u32) -> u32 {
    loop {
        let parent = nodes[node as usize].parent;
        let grandparent = nodes[parent as usize].parent;
        if parent == grandparent {
            return parent;
        }
        (nodes[node as usize].parent, node) = (grandparent, grandparent);
    }
}
