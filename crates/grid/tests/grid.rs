//! Compares grid networks with the reference sweep on the equivalent sparse weights.

use ceilnet_compute::{
    Cancelled, checkpoint, run_with_progress, set_instruction_set, set_threads, stream,
};
use ceilnet_engine::{Coupling, Neurons, Outcome, Plain};
use ceilnet_grid::{Error, GridNetwork, Level, Stencil, VolumeOffset, compute_axis_weights};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;

fn create_random_stencil(size: [usize; 3], needed: Option<&[bool]>, min_weight: f32) -> Stencil {
    let between_slices = [(1, 0, 0), (1, -3, 2), (1, 2, -1), (2, -1, 0)];
    let offsets: Vec<VolumeOffset> = (0..=3)
        .flat_map(|dy| (-3..=3).map(move |dx| (0, dy, dx)))
        .filter(|&step| step > (0, 0, 0))
        .chain(between_slices.into_iter().filter(|_| size[0] > 1))
        .collect();
    Stencil::new_3d(size, &offsets, needed, |tile| {
        for (offset, row) in (0..offsets.len())
            .flat_map(|offset| tile.rows.clone().map(move |row| (offset, row)))
            .collect::<Vec<_>>()
        {
            let mut rng = stream(1, offset as u64, (tile.slice * size[1] + row) as u64);
            let weights: Vec<f32> =
                (0..size[2]).map(|_| rng.random_range(min_weight..40_000.0)).collect();
            tile.set(offset, row, &weights[tile.columns.clone()]);
        }
    })
    .unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 80, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn run_descends_to_fixed_point_of_reference_sweep(
        size in prop_oneof![
            [1..2usize, 1..10usize, 1..10usize], [1..2usize, 1..5usize, 60..135usize], [1..2usize, 30..70usize, 1..6usize],
            [2..20usize, 1..7usize, 1..7usize], [2..4usize, 30..40usize, 1..5usize], [2..4usize, 1..4usize, 60..70usize],
        ],
        (resolution, fidelity) in (prop::sample::select(vec![1, 6, 255, 2001]), prop::sample::select(vec![0, 900, 65_535])),
        (min_weight, free_fraction, seed) in (prop::sample::select(vec![-40_000.0, -1000.0f32]), prop::sample::select(vec![0.02, 0.5, 1.0]), any::<u64>()),
    ) {
        let mut rng = stream(seed, 0, 0);
        let observed: Vec<Level> = (0..size.iter().product()).map(|_| rng.random_range(0..=resolution)).collect();
        let free: Vec<bool> = observed.iter().map(|_| rng.random_bool(free_fraction)).collect();
        let (stencil, full_stencil) = (create_random_stencil(size, Some(&free), min_weight), create_random_stencil(size, None, min_weight));
        let grid = GridNetwork { stencil: &stencil, resolution, observed: &observed, fidelity, free: Some(&free) };
        let run = grid.run(&observed, usize::MAX).unwrap();
        prop_assert_eq!(run.outcome, Outcome::FixedPoint);

        let (weights, thresholds) = GridNetwork { stencil: &full_stencil, ..grid }.to_sparse_network().unwrap();
        prop_assert!(weights.conditions().unwrap().hold());
        let mut reference = Plain::new(&weights, &thresholds, &run.state);
        let expected: Vec<Level> = (0..free.len()).map(|i| if free[i] { reference.compute_next_state(i, None) } else { observed[i] }).collect();
        prop_assert_eq!(&run.state, &expected);
        let energy = |sweeps| Plain::new(&weights, &thresholds, &grid.run(&observed, sweeps).unwrap().state).energy();
        prop_assert!((0..=run.sweeps.min(5)).map(energy).is_sorted_by(|before, after| after < before));
    }
}

#[test]
fn extreme_levels_and_weights_do_not_overflow() {
    let stencil = create_random_stencil([1, 8, 9], None, 33_000.0);
    for level in [0, 65_535] {
        let observed = [level; 72];
        let grid = GridNetwork {
            stencil: &stencil,
            resolution: 65_535,
            observed: &observed,
            fidelity: 1,
            free: None,
        };
        assert_eq!(grid.run(&observed, 1).unwrap().state, observed);
    }
}

#[test]
fn result_is_independent_of_threads_and_instruction_set() {
    let observed: Vec<Level> =
        (0..300 * 500u32).map(|i| (i.wrapping_mul(i) % 251) as Level).collect();
    let run = |threads| {
        set_threads(threads);
        set_instruction_set(threads - 1);
        let stencil = create_random_stencil([15, 20, 500], None, -1000.0);
        GridNetwork {
            stencil: &stencil,
            resolution: 255,
            observed: &observed,
            fidelity: 60_000,
            free: None,
        }
        .run(&observed, 1000)
    };
    let expected = run(1);
    (2..=4).for_each(|threads| assert_eq!(run(threads), expected));
}

#[test]
fn volume_couples_only_voxels_that_are_neighbors_in_space() {
    let size @ [depth, height, width] = [3, 4, 5];
    let stencil = Stencil::new_3d(size, &[(0, 1, 0), (1, -1, 1)], None, |tile| {
        for row in tile.rows.clone() {
            (0..2).for_each(|offset| tile.set(offset, row, &[1.0; 5]));
        }
    })
    .unwrap();
    let observed = vec![0; depth * height * width];
    let grid = GridNetwork {
        stencil: &stencil,
        resolution: 1,
        observed: &observed,
        fidelity: 1,
        free: None,
    };
    let (weights, _) = grid.to_sparse_network().unwrap();
    let to_position = |i: usize| [i / (height * width), i / width % height, i % width];
    for i in 0..observed.len() {
        let is_neighbor = |&j: &u32| {
            let [a, b] = [i.min(j as usize), i.max(j as usize)].map(to_position);
            let offset = [0, 1, 2].map(|axis| b[axis] as isize - a[axis] as isize);
            [[0, 1, 0], [1, -1, 1]].contains(&offset)
        };
        let expected: Vec<u32> = (0..observed.len() as u32).filter(is_neighbor).collect();
        assert_eq!(weights.row(i).0, expected, "voxel {i}");
    }
}

#[test]
fn axis_weights_fall_with_squared_spacing() {
    assert_eq!(compute_axis_weights([2.0, 0.5, 1.0]), [0.0625, 1.0, 0.25]);
}

/// Runs `work` after an observer has cancelled it, and returns its result.
fn run_cancelled<T>(work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let _ = run_with_progress(
        |_| Err(()),
        || {
            while checkpoint().is_ok() {}
            result = Some(work());
        },
    );
    result.unwrap()
}

#[test]
fn cancelled_run_returns_error() {
    let stencil = create_random_stencil([1, 40, 40], None, 0.0);
    let observed: Vec<Level> = (0..1600).map(|i| i % 7).collect();
    let grid = GridNetwork {
        stencil: &stencil,
        resolution: 6,
        observed: &observed,
        fidelity: 0,
        free: None,
    };
    assert_eq!(run_cancelled(|| grid.run(&observed, 100)), Err(Error::Cancelled(Cancelled)));
}

#[test]
fn cancelled_stencil_construction_returns_error() {
    let result = run_cancelled(|| Stencil::new([40, 40], &[(0, 1)], None, |_| {}));
    assert_eq!(result.unwrap_err(), Error::Cancelled(Cancelled));
}
