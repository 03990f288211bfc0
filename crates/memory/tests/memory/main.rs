//! Tests of the memory's public interface.

mod bsb;
mod cancellation;
mod editing;
#[cfg(feature = "files")]
mod files;
mod guided;
mod matcher;
mod pairwise;
mod round_trips;
mod rules;
mod values;

use ceilnet_compute::stream;
use ceilnet_memory::{Array, Batch, Memory, Options, Rule, Settings, Values, Verdict, corrupt};
use rand::RngExt;

const SIDE: usize = 32;

/// Generates RGB images with structure at several scales, as photos have.
fn generate_photos(count: usize, seed: u64) -> Vec<u8> {
    let photo = |index: usize| {
        let (mut rng, mut values) = (stream(seed, 0, index as u64), vec![120; SIDE * SIDE * 3]);
        for patch in 0..120 {
            let side = if patch < 20 { 16 } else { 5 };
            let (top, left) =
                (rng.random_range(0..=SIDE - side), rng.random_range(0..=SIDE - side));
            let (shade, tint): (i32, [i32; 3]) =
                (rng.random_range(-25..=25), [(); 3].map(|()| rng.random_range(-9..=9)));
            for (y, x) in (top..top + side).flat_map(|y| (left..left + side).map(move |x| (y, x))) {
                (0..3).for_each(|channel| {
                    values[(y * SIDE + x) * 3 + channel] += shade + tint[channel]
                });
            }
        }
        values.into_iter().map(move |value| (value + rng.random_range(-4..=4)).clamp(0, 255) as u8)
    };
    (0..count).flat_map(photo).collect()
}

fn to_image_batch(label: &str, values: Vec<u8>) -> Batch<'static> {
    Batch::rows(
        label,
        Array::new(&[values.len() / (SIDE * SIDE * 3), SIDE, SIDE, 3], values).unwrap(),
    )
    .unwrap()
}

fn generate_signs(count: usize, neuron_count: usize) -> Vec<i8> {
    let mut rng = stream(1, count as u64, neuron_count as u64);
    (0..count * neuron_count).map(|_| if rng.random() { 1 } else { -1 }).collect()
}

fn to_row_batch(
    label: &str,
    neuron_count: usize,
    values: impl Into<Values<'static>>,
) -> Batch<'static> {
    let values = values.into();
    Batch::rows(label, Array::new(&[values.len() / neuron_count, neuron_count], values).unwrap())
        .unwrap()
}

fn store_batch(rule: impl Into<Rule>, patterns: &Batch<'_>) -> Memory {
    Memory::store(Options::from(rule), [patterns.view()]).unwrap()
}

fn corrupt_batch(patterns: &Batch<'_>, corruptions: &[&str]) -> Batch<'static> {
    corrupt(
        patterns,
        &corruptions.iter().map(|corruption| corruption.parse().unwrap()).collect::<Vec<_>>(),
        1,
        0,
    )
    .unwrap()
}

fn recall_verdicts(memory: &Memory, cues: &Batch<'_>) -> Vec<Verdict> {
    memory
        .recall(cues, None, &Settings::default())
        .unwrap()
        .results
        .iter()
        .map(|result| result.verdict)
        .collect()
}

/// Counts the cues that recall the pattern with the same index.
fn count_correct(memory: &Memory, cues: &Batch<'_>) -> usize {
    recall_verdicts(memory, cues)
        .into_iter()
        .enumerate()
        .filter(|&(index, verdict)| verdict == Verdict::Stored(index))
        .count()
}
