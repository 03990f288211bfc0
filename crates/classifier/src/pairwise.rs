//! One RBF network for each pair of classes (one-versus-one), on shared prototypes.
//!
//! A pair's network is fitted to the samples and prototypes of its two classes only. Least squares
//! on all classes at once would mask a class that lies between others.

use ceilnet_compute::{Cancelled, checkpoint, try_parallel_map};
use ceilnet_linear::{product, view};

use crate::rbf::{Hyperparameters, Kernel, RbfNetwork, compute_activations};
use crate::training_set::Targets;
use crate::{Matrix, gather_columns, join_columns};

/// Fewer pairs are fitted in sequence, so that each fit can use every thread.
const MIN_CONCURRENT_PAIRS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PairwiseNetwork {
    /// The prototypes, one per column, sorted by class.
    pub(crate) centres: Matrix,
    /// The number of prototypes of each class.
    pub(crate) prototype_counts: Vec<usize>,
    pub(crate) kernel: Kernel,
    pub(crate) gamma: f32,
    /// Entry (j, l) is the weight of prototype j in the score of its own class against class l.
    pub(crate) weights: Matrix,
    /// Entry (k, l) is the bias of the score of class k against class l.
    pub(crate) biases: Matrix,
}

impl PairwiseNetwork {
    /// Fits the network on the prototypes `class_centres`, and returns it with the leave-one-out
    /// scores of the last `held_out_count` samples.
    pub(crate) fn fit(
        samples: &Matrix,
        targets: &Targets,
        class_centres: &[Matrix],
        hyperparameters: Hyperparameters,
        held_out_count: usize,
    ) -> Result<(Self, Matrix), Cancelled> {
        let (class_count, first_held_out) = (targets.class_count, samples.ncols() - held_out_count);
        let centres = join_columns(class_centres);
        let mut network = Self {
            prototype_counts: class_centres.iter().map(Matrix::ncols).collect(),
            kernel: hyperparameters.kernel,
            gamma: hyperparameters.gamma,
            weights: Matrix::zeros(centres.ncols(), class_count),
            biases: Matrix::zeros(class_count, class_count),
            centres,
        };
        // Entry (l, i) is the leave-one-out score of held-out sample i's class against class l.
        let mut own_scores = Matrix::zeros(class_count, held_out_count);
        let members = targets.group_by_class();
        let fit_pair = |&pair: &[usize; 2]| {
            checkpoint()?;
            let mut positions = pair.map(|class| &members[class][..]).concat();
            positions.sort_unstable();
            let mut pair_targets = targets.select(positions.iter().copied());
            pair_targets
                .labels
                .iter_mut()
                .for_each(|label| *label = usize::from(*label == pair[1]));
            pair_targets.class_count = 2;
            let held_out = positions[positions.partition_point(|&i| i < first_held_out)..].to_vec();
            let (pair_network, held_out_scores) = RbfNetwork::fit(
                &gather_columns(samples, &positions),
                &pair_targets,
                join_columns(&pair.map(|class| class_centres[class].clone())),
                hyperparameters,
                held_out.len().max(1),
            )?;
            Ok::<_, Cancelled>((pair_network, held_out, held_out_scores))
        };
        let pairs: Vec<_> = list_pairs(class_count).collect();
        let ns_per_pair = match pairs.len() >= MIN_CONCURRENT_PAIRS {
            true => {
                (samples.len() / 8 + 8 * samples.ncols()) * network.centres.ncols() / pairs.len()
            }
            false => 0,
        };
        let fits = try_parallel_map(&pairs, ns_per_pair, fit_pair)?;
        for (pair, (pair_network, held_out, held_out_scores)) in pairs.iter().zip(fits) {
            let mut first_row = 0;
            for (side, (class, other)) in
                [(pair[0], pair[1]), (pair[1], pair[0])].into_iter().enumerate()
            {
                let (start, count) = network.find_prototypes(class);
                let weights = pair_network.weights.column(side);
                network
                    .weights
                    .view_mut((start, other), (count, 1))
                    .copy_from(&weights.rows(first_row, count));
                network.biases[(class, other)] = weights[weights.len() - 1];
                first_row += count;
            }
            let samples = held_out_scores.scores.column_iter().zip(&held_out_scores.targets.labels);
            for (position, (scores, &side)) in held_out.iter().zip(samples) {
                own_scores[(pair[1 - side], position - first_held_out)] = scores[side];
            }
        }
        let held_out = samples.columns(first_held_out, held_out_count).into_owned();
        let scores =
            network.couple_pairs(&held_out, |sample, [first, second], score| {
                match targets.labels[first_held_out + sample] {
                    class if class == first => own_scores[(second, sample)],
                    class if class == second => 1.0 - own_scores[(first, sample)],
                    _ => score,
                }
            });
        Ok((network, scores))
    }

    /// Returns each class's lowest score against any other, as a (classes, samples) matrix.
    pub(crate) fn compute_scores(&self, samples: &Matrix) -> Matrix {
        self.couple_pairs(samples, |_, _, score| score)
    }

    /// As [`compute_scores`](Self::compute_scores), after `replace(sample, pair, score)` has mapped
    /// the score of each pair's first class. The two scores of a pair sum to 1.
    fn couple_pairs(
        &self,
        samples: &Matrix,
        replace: impl Fn(usize, [usize; 2], f32) -> f32,
    ) -> Matrix {
        let class_count = self.prototype_counts.len();
        let activations =
            compute_activations(samples.as_slice(), &self.centres, self.kernel, self.gamma);
        let sum_class = |class| {
            let (start, count) = self.find_prototypes(class);
            product(
                view(&activations).columns(start, count),
                view(&self.weights).rows(start, count),
            )
        };
        let sums: Vec<Matrix> = (0..class_count).map(sum_class).collect();
        let mut scores = Matrix::repeat(class_count, samples.ncols(), f32::MAX);
        for [first, second] in list_pairs(class_count) {
            for (sample, scores) in scores.as_mut_slice().chunks_mut(class_count).enumerate() {
                let field = sums[first][(sample, second)] - sums[second][(sample, first)];
                let score = replace(sample, [first, second], self.biases[(first, second)] + field);
                scores[first] = scores[first].min(score);
                scores[second] = scores[second].min(1.0 - score);
            }
        }
        scores
    }

    /// Returns the index of the first prototype of `class`, and the number of them.
    fn find_prototypes(&self, class: usize) -> (usize, usize) {
        (self.prototype_counts[..class].iter().sum(), self.prototype_counts[class])
    }
}

fn list_pairs(class_count: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..class_count).flat_map(|second| (0..second).map(move |first| [first, second]))
}
