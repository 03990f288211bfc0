//! The studies of associative memories.

mod basin;
mod capacity;
mod compare;
mod crossings;
mod retrieval;
mod temperature;

use ceilnet_compute::{SeededRng, sum_terms, vectorized};
use ceilnet_dynamics::Level;
use rand::RngExt;

pub use self::basin::Basin;
pub use self::capacity::Capacity;
pub use self::compare::Compare;
pub use self::retrieval::UserPatterns;
pub use self::temperature::TemperatureStudy;

/// Draws `count` levels uniformly from `0..=k`.
fn sample_levels(count: usize, k: Level, rng: &mut SeededRng) -> Vec<Level> {
    if k > 1 {
        return (0..count).map(|_| rng.random_range(0..=k)).collect();
    }
    // A binary level needs only one random bit.
    let word_count = count.div_ceil(16);
    let (mut words, mut blocks) = (vec![0u16; word_count], vec![[0; 16]; word_count]);
    rng.fill(&mut words[..]);
    vectorized(
        #[inline(always)]
        || {
            for (block, word) in blocks.iter_mut().zip(words) {
                *block = std::array::from_fn(|bit| Level::from(word & 1 << bit != 0));
            }
        },
    );
    let mut levels = blocks.into_flattened();
    levels.truncate(count);
    levels
}

/// Returns the overlap of two states: the cosine similarity of their levels minus `k`/2.
fn compute_overlap(a: &[Level], b: &[Level], k: Level) -> f64 {
    let center = f64::from(k) / 2.0;
    let dot = |a, b| {
        sum_terms(a, b, |a: Level, b: Level| (f64::from(a) - center) * (f64::from(b) - center))
    };
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::MIN_POSITIVE)
}
