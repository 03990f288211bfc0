//! Compares the solver with exhaustive search and with known optima.

use std::time::Duration;

use ceilnet_compute::{SeededRng, instruction_sets, set_instruction_set, set_threads, stream};
use ceilnet_solver::nalgebra::{DMatrix, DVector};
use ceilnet_solver::{Edge, Limits, Problem, Search, Sense, Solution, Sparse, solve};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;

#[derive(Clone, Debug)]
struct Case {
    sense: Sense,
    q: DMatrix<f64>,
    c: Vec<f64>,
    bounds: Vec<[f64; 2]>,
}

impl Case {
    /// Coefficients span `decades` powers of ten from `scale`. A fraction `density` of them is nonzero.
    fn generate_random(
        n: usize,
        width: i32,
        density: f64,
        scale: f64,
        decades: f64,
        seed: u64,
    ) -> Self {
        let mut rng = stream(seed, 0, 0);
        let draw = |rng: &mut SeededRng| {
            scale * rng.random_range(-1.0..1.0) * 10f64.powf(decades * rng.random::<f64>())
        };
        let mut q =
            DMatrix::from_fn(n, n, |_, _| draw(&mut rng) * f64::from(rng.random_bool(density)));
        if seed.is_multiple_of(2) {
            q.set_diagonal(&DVector::from_fn(n, |_, _| 2.0 * draw(&mut rng).abs()));
        }
        let range = |rng: &mut SeededRng| {
            let low = rng.random_range(-5..5);
            [low, low + rng.random_range(0..=width).max(rng.random_range(0..=width))].map(f64::from)
        };
        let (c, bounds) = (0..n).map(|_| (draw(&mut rng), range(&mut rng))).unzip();
        Self {
            sense: if seed.is_multiple_of(3) { Sense::Maximise } else { Sense::Minimise },
            q,
            c,
            bounds,
        }
    }

    fn problem(&self) -> Problem {
        Problem::quadratic(self.sense, self.q.clone(), self.c.clone(), 0.0, &self.bounds).unwrap()
    }

    /// The value to minimise.
    fn compute_cost(&self, state: &[i64]) -> f64 {
        let x = DVector::from_iterator(state.len(), state.iter().map(|&x| x as f64));
        let value = x.dot(&(&self.q * &x)) + x.dot(&DVector::from_column_slice(&self.c));
        if self.sense == Sense::Minimise { value } else { -value }
    }

    fn list_values(&self, variable: usize) -> impl Iterator<Item = i64> {
        self.bounds[variable][0] as i64..=self.bounds[variable][1] as i64
    }

    fn find_min_cost(&self, state: &mut Vec<i64>) -> f64 {
        if state.len() == self.c.len() {
            return self.compute_cost(state);
        }
        let depth = state.len();
        let cost_with = |value| {
            state.truncate(depth);
            state.push(value);
            self.find_min_cost(state)
        };
        self.list_values(depth).map(cost_with).fold(f64::MAX, f64::min)
    }

    fn tolerance(&self) -> f64 {
        1e-11 * (self.q.abs().sum() + self.c.iter().map(|c| c.abs()).sum::<f64>())
    }

    fn assert_local_optimum(&self, best: &Solution) {
        let cost = self.compute_cost(&best.state);
        let value = if self.sense == Sense::Minimise { cost } else { -cost };
        assert!((value - best.value).abs() <= self.tolerance());
        for variable in 0..self.c.len() {
            assert!(self.list_values(variable).any(|value| value == best.state[variable]));
            for value in self.list_values(variable) {
                let mut other = best.state.clone();
                other[variable] = value;
                assert!(
                    self.compute_cost(&other) >= cost - self.tolerance(),
                    "variable {variable} could move"
                );
            }
        }
    }
}

fn limit_sweeps(count: usize) -> Limits {
    Limits::default().with_sweeps(count)
}

fn generate_torus(side: u32, rng: &mut SeededRng) -> Vec<Edge> {
    let neighbours =
        |i: u32| [(i, (i + side) % (side * side)), (i, i / side * side + (i + 1) % side)];
    (0..side * side)
        .flat_map(neighbours)
        .map(|(i, j)| (i, j, if rng.random() { 1.0 } else { -1.0 }))
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn small_problems_get_their_optimum_at_any_scale(
        (n, width) in prop_oneof![(1..13usize, Just(1)), (1..7usize, Just(4)), (1..3usize, Just(100))],
        scale in prop::sample::select(vec![1e-250, 1e-9, 1.0, 1e200]),
        (density, decades, seed) in (0.2..1.0, prop::sample::select(vec![0.0, 6.0]), any::<u64>()),
    ) {
        let case = Case::generate_random(n, width, density, scale, decades, seed);
        let min_cost = case.find_min_cost(&mut Vec::new());
        // A limit of sweeps asks for annealing, where otherwise every state would be tried.
        for limits in [Limits::default(), limit_sweeps(2000)] {
            let best = solve(case.problem(), limits).unwrap();
            case.assert_local_optimum(&best);
            prop_assert_eq!(best.optimal, limits.sweeps.is_none());
            prop_assert!(case.compute_cost(&best.state) <= min_cost + case.tolerance());
        }
    }

    #[test]
    fn solution_is_a_local_optimum(
        (n, width, density) in (20..60usize, prop::sample::select(vec![1, 2, 20]), 0.02..1.0),
        (count, decades, seed) in (0..100usize, 0.0..9.0, any::<u64>()),
    ) {
        let case = Case::generate_random(n, width, density, 1.0, decades, seed);
        case.assert_local_optimum(&solve(case.problem(), limit_sweeps(count)).unwrap());
    }
}

#[test]
fn solution_is_independent_of_execution_order_and_instruction_set() {
    for (n, width, density) in [(300, 1, 0.02), (200, 6, 0.03), (150, 6, 1.0)] {
        let case = Case::generate_random(n, width, density, 1.0, 0.0, 2);
        let expected = solve(case.problem(), limit_sweeps(1500)).unwrap();
        for set in 0..instruction_sets().len() {
            set_instruction_set(set);
            set_threads(set + 1);
            assert_eq!(solve(case.problem(), limit_sweeps(1500)).unwrap().state, expected.state);
        }
        let search = Search::new(case.problem(), limit_sweeps(1500)).unwrap();
        (0..search.restart_count())
            .rev()
            .for_each(|number| search.merge_result(number, search.run_restart(number).unwrap()));
        assert_eq!((search.solution().state, search.solution().sweeps), (expected.state, 1500));
    }
}

#[test]
fn reported_sweeps_reproduce_a_search_that_stopped_early() {
    let problem = || Problem::max_cut(2500, generate_torus(50, &mut stream(1, 0, 0))).unwrap();
    let timed =
        solve(problem(), Limits::default().with_timeout(Duration::from_millis(50))).unwrap();
    assert_eq!(solve(problem(), limit_sweeps(timed.sweeps)).unwrap().state, timed.state);
    let reached = solve(problem(), Limits::default().with_target(timed.value)).unwrap();
    assert!(reached.value >= timed.value && reached.sweeps <= timed.sweeps.max(40));
    assert_eq!(solve(problem(), limit_sweeps(reached.sweeps)).unwrap().state, reached.state);
}

#[test]
fn weights_at_the_16_bit_limit_do_not_overflow() {
    // A hub's weights all have one sign, so that its slope reaches an end of its range.
    for (leaves, weight) in [(125, 256.0), (999, 1.0), (3000, 10.66), (40_000, 0.8)] {
        let edges: Vec<Edge> =
            (1..=leaves).flat_map(|leaf| [(0, leaf, weight), (leaf, leaves + 1, weight)]).collect();
        let best =
            solve(Problem::max_cut(leaves as usize + 2, edges).unwrap(), limit_sweeps(50)).unwrap();
        assert!((best.value / (2.0 * f64::from(leaves) * weight) - 1.0).abs() < 1e-9);
    }
}

#[test]
fn least_squares_finds_a_planted_vector_from_dense_and_sparse_rows() {
    for (n, band) in [(120, 120), (400, 3)] {
        let mut rng = stream(3, 0, 0);
        let x: Vec<i64> = (0..n).map(|_| rng.random_range(-2..=1)).collect();
        let positions =
            (0..2 * n).flat_map(|row| (0..band).map(move |step| (row, (row + step) % n)));
        let a: Vec<_> = positions
            .map(|(row, column)| (row, column, f64::from(rng.random_range(-99..=99))))
            .collect();
        let mut b = vec![0.0; 2 * n as usize];
        a.iter()
            .for_each(|&(row, column, value)| b[row as usize] += value * x[column as usize] as f64);
        let best = solve(
            Problem::least_squares(n as usize, a, b, &[[-2.0, 1.0]]).unwrap(),
            Limits::default(),
        )
        .unwrap();
        assert_eq!((best.value, best.state), (0.0, x));
    }
}

#[test]
fn dense_value_is_accurate_when_terms_cancel() {
    // The antisymmetric part adds nothing to the value, but dominates its terms.
    let (n, mut rng) = (50, stream(6, 0, 0));
    let state: Vec<i64> = (0..n).map(|_| rng.random_range(-1000..=1000)).collect();
    for scale in [1e6, 1e9, 1e20] {
        let entries = DMatrix::from_fn(n, n, |_, _| scale * rng.random::<f64>());
        let q = &entries - entries.transpose() + DMatrix::identity(n, n);
        let problem =
            Problem::quadratic(Sense::Minimise, q, vec![0.0; n], 0.0, &[[-1000.0, 1000.0]])
                .unwrap();
        let expected = state.iter().map(|x| x * x).sum::<i64>() as f64;
        assert!(
            (problem.evaluate_objective(&state) / expected - 1.0).abs() < 1e-15,
            "scale {scale}"
        );
    }
}

#[test]
fn invalid_problem_errors_name_the_cause() {
    let one = || Sparse::new([1, 1], || [(0, 0, 1.0)]).unwrap();
    let message = |c: &[f64], bounds| {
        Problem::quadratic(Sense::Minimise, one(), c.to_vec(), 0.0, &[bounds])
            .and_then(|problem| solve(problem, Limits::default()))
            .unwrap_err()
            .to_string()
    };
    assert!(message(&[0.0], [0.2, 0.8]).contains("no integer"));
    assert!(message(&[0.0], [0.0, f64::INFINITY]).contains("must be finite"));
    assert!(message(&[0.0], [0.0, f64::NAN]).contains("the bounds 0 and NaN"));
    assert!(message(&[0.0], [0.0, 1e6]).contains("65,535 apart"));
    assert!(message(&[f64::NAN], [0.0, 1.0]).contains("c contains NaN"));
    assert!(message(&[0.0; 2], [0.0, 1.0]).contains("2 values"));
    let directed = Sparse::new([2, 2], || [(0, 1, 1.0), (1, 0, 2.0)]).unwrap();
    assert!(
        Problem::max_cut_from_adjacency(&directed).unwrap_err().to_string().contains("symmetric")
    );
}

/// An open grid is planar but frustrated. Its exact maximum cut follows from dynamic programming
/// over the 2^10 states of a row, while greedy descent ends far below it.
#[test]
fn frustrated_grid_reaches_the_optimum_of_dynamic_programming() {
    const WIDTH: u32 = 10;
    const COUNT: u32 = WIDTH * 40;
    let mut rng = stream(5, 0, 0);
    let mut edges: Vec<Edge> = Vec::new();
    // The best cut so far, for each assignment of the last `WIDTH` vertices.
    let mut best_cuts = vec![0.0; 1 << WIDTH];
    for vertex in 0..COUNT {
        let mut add_edge = |exists: bool, distance: u32| {
            let weight = f64::from(rng.random_range(-100..=100)) * f64::from(exists);
            edges.extend(exists.then(|| (vertex - distance, vertex, weight)));
            weight
        };
        let (left, above) = (add_edge(vertex % WIDTH > 0, 1), add_edge(vertex >= WIDTH, WIDTH));
        let extend_cut = |sides: usize, side_above: usize| {
            best_cuts[sides >> 1 | side_above << (WIDTH - 1)]
                + left * ((sides ^ sides >> 1) & 1) as f64
                + above * ((sides & 1) ^ side_above) as f64
        };
        best_cuts = (0..1 << WIDTH)
            .map(|sides| f64::max(extend_cut(sides, 0), extend_cut(sides, 1)))
            .collect();
    }
    let optimum = best_cuts.into_iter().fold(f64::MIN, f64::max);
    let find_cut = |limits| {
        solve(Problem::max_cut(COUNT as usize, edges.clone()).unwrap(), limits).unwrap().value
    };
    assert!(find_cut(limit_sweeps(0)) < 0.95 * optimum);
    assert_eq!(find_cut(Limits::default()), optimum);
}
