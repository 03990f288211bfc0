//! Prototypes by k-means within each class.

use ceilnet_compute::{Cancelled, parallel_map, try_parallel_map, vectorized};
use ceilnet_linear::{product, transposed, view};

use crate::training_set::Targets;
use crate::{BLOCK_SIZE, Matrix, gather_columns};

const ITERATION_COUNT: usize = 2;

/// Computes about `target_count` prototypes by Lloyd's algorithm, and returns those of each class.
/// A class's number of prototypes is proportional to the square root of its size, which favours
/// small classes.
pub(crate) fn compute_centres(
    samples: &Matrix,
    targets: &Targets,
    target_count: f64,
) -> Result<Vec<Matrix>, Cancelled> {
    let (members, class_count) = (targets.group_by_class(), targets.class_count);
    let sqrt_size_sum: f64 = members.iter().map(|members| (members.len() as f64).sqrt()).sum();
    let select_first = |members: &Vec<usize>| {
        let count = (target_count * (members.len() as f64).sqrt() / sqrt_size_sum).ceil() as usize;
        gather_columns(samples, &members[..count.min(members.len())])
    };
    let mut centres: Vec<Matrix> = members.iter().map(select_first).collect();
    // If every sample of a class is a prototype, none of them moves.
    let blocks: Vec<(usize, &[usize])> = (0..class_count)
        .filter(|&class| centres[class].ncols() < members[class].len())
        .flat_map(|class| members[class].chunks(2 * BLOCK_SIZE).map(move |block| (class, block)))
        .collect();
    let ns_per_sample = (samples.nrows() + 10) * (target_count as usize / class_count + 10) / 25;
    let ns_per_block = ns_per_sample * samples.ncols() / blocks.len().max(1);
    for _ in 0..ITERATION_COUNT {
        let nearest = try_parallel_map(&blocks, ns_per_block, |&(class, block)| {
            Ok::<_, Cancelled>(find_nearest(&gather_columns(samples, block), &centres[class]))
        })?;
        let mut assignments = vec![Vec::new(); class_count];
        blocks.iter().zip(nearest).for_each(|(&(class, _), list)| assignments[class].extend(list));
        parallel_map(
            centres.iter_mut().zip(members.iter().zip(assignments)),
            samples.len() / class_count / 2,
            |(centres, (members, assignments))| {
                move_to_means(centres, samples, members, &assignments)
            },
        );
    }
    Ok(centres)
}

/// Returns the index of the nearest of `centres` to each of `samples`.
fn find_nearest(samples: &Matrix, centres: &Matrix) -> Vec<u32> {
    let dot_products = product(transposed(samples), view(centres));
    vectorized(
        #[inline(always)]
        || {
            let count = samples.ncols();
            let (mut nearest, mut best_scores) = (vec![0; count], vec![f32::MIN; count]);
            let columns = dot_products.as_slice().chunks(count).zip(centres.column_iter());
            for ((dot_products, centre), index) in columns.zip(0..) {
                let half_squared_norm = 0.5 * centre.norm_squared();
                for ((nearest, best), dot) in
                    nearest.iter_mut().zip(&mut best_scores).zip(dot_products)
                {
                    // Indices increase, so a maximum selects without a branch.
                    let score = dot - half_squared_norm;
                    *nearest = u32::max(*nearest, index * u32::from(score > *best));
                    *best = best.max(score);
                }
            }
            nearest
        },
    )
}

/// Moves each centre to the mean of the `members` of `samples` that are assigned to it, if any are.
fn move_to_means(centres: &mut Matrix, samples: &Matrix, members: &[usize], assignments: &[u32]) {
    let mut counts = vec![0.0; centres.ncols()];
    for (&sample, &index) in members.iter().zip(assignments) {
        counts[index as usize] += 1.0;
        let step = 1.0 / counts[index as usize];
        let mut centre = centres.column_mut(index as usize);
        for (mean, x) in centre.as_mut_slice().iter_mut().zip(samples.column(sample).as_slice()) {
            *mean = step * x + (1.0 - step) * *mean;
        }
    }
}
