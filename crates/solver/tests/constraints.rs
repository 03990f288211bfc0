//! Constrained problems and penalty models that are too large to enumerate.

use std::time::Duration;

use ceilnet_compute::{
    instruction_sets, run_with_progress, set_instruction_set, set_threads, stream,
};
use ceilnet_solver::nalgebra::DMatrix;
use ceilnet_solver::{Constraint, Limits, Problem, Search, Sense, solve};
use rand::RngExt;

const BINARY: &[[f64; 2]] = &[[0.0, 1.0]];

fn draw_integers(count: usize, max: u32, seed: u64) -> Vec<f64> {
    let mut rng = stream(seed, 0, 0);
    (0..count).map(|_| rng.random_range(1..=max).into()).collect()
}

/// Returns the objective's matrix, the constraints and the optimum of a tour of `n` cities on a
/// circle. Variable `n * city + position` says whether `city` is visited at `position`.
fn build_circle_tour(n: usize) -> (DMatrix<f64>, Vec<Constraint>, f64) {
    let get_distance = |a: usize, b: usize| {
        (1000.0 * (a.abs_diff(b) as f64 * std::f64::consts::PI / n as f64).sin()).round()
    };
    let q = DMatrix::from_fn(n * n, n * n, |i, j| {
        f64::from(j % n == (i + 1) % n) * get_distance(i / n, j / n)
    });
    let rows = (0..n).flat_map(|i| [(n * i, 1), (i, n)]);
    let rows = rows.map(|(first, stride)| {
        Constraint::equal_to((0..n).map(|k| (first + k * stride, 1.0)), 1.0)
    });
    (q, rows.collect(), n as f64 * get_distance(0, 1))
}

fn build_tour_problem(n: usize) -> (Problem, f64) {
    let (q, rows, optimum) = build_circle_tour(n);
    let problem = Problem::quadratic(Sense::Minimise, q, vec![0.0; n * n], 0.0, BINARY).unwrap();
    (problem.with_constraints(rows).unwrap(), optimum)
}

#[test]
fn permutation_constraints_give_the_shortest_tour() {
    let (problem, optimum) = build_tour_problem(16);
    let best = solve(problem, Limits::default().with_target(optimum).with_sweeps(50_000)).unwrap();
    assert_eq!((best.feasible, best.value), (true, optimum));
}

#[test]
fn penalty_model_gives_the_shortest_tour() {
    let (n, penalty) = (12, 5000.0);
    let ((mut q, rows, optimum), mut c) = (build_circle_tour(n), vec![0.0; n * n]);
    for Constraint { terms, .. } in &rows {
        for &(i, _) in terms {
            c[i] -= 2.0 * penalty;
            terms.iter().for_each(|&(j, _)| q[(i, j)] += penalty);
        }
    }
    let problem =
        Problem::quadratic(Sense::Minimise, q, c, penalty * rows.len() as f64, BINARY).unwrap();
    assert_eq!(solve(problem, Limits::default().with_sweeps(10_000)).unwrap().value, optimum);
}

#[test]
fn unbounded_knapsack_reaches_the_optimum_of_dynamic_programming() {
    let (weights, capacity) =
        (draw_integers(40, 200, 1).iter().map(|w| w + 50.0).collect::<Vec<_>>(), 1000);
    let profits: Vec<f64> =
        weights.iter().zip(draw_integers(40, 30, 2)).map(|(w, extra)| w + extra).collect();
    let mut best_profits = vec![0.0f64; capacity + 1];
    for used in 0..=capacity {
        let items = weights.iter().zip(&profits).filter(|(weight, _)| **weight as usize <= used);
        best_profits[used] = items
            .map(|(weight, profit)| best_profits[used - *weight as usize] + profit)
            .fold(0.0, f64::max);
    }
    // Only the constraint bounds the variables from above.
    let problem = Problem::linear(Sense::Maximise, profits, &[[0.0, f64::INFINITY]]).unwrap();
    let problem = problem
        .with_constraints([Constraint::at_most(weights.into_iter().enumerate(), capacity as f64)]);
    let best = solve(problem.unwrap(), Limits::default().with_sweeps(100_000)).unwrap();
    assert_eq!(best.value, best_profits[capacity]);
}

#[test]
fn decimal_fractions_add_up_as_written() {
    let problem = Problem::linear(Sense::Minimise, vec![0.0; 2], BINARY).unwrap();
    let problem =
        problem.with_constraints([Constraint::equal_to([(0, 0.1), (1, 0.2)], 0.3)]).unwrap();
    for limits in [Limits::default(), Limits::default().with_sweeps(100)] {
        let best = solve(problem.clone(), limits).unwrap();
        assert_eq!((best.feasible, best.state), (true, vec![1, 1]));
    }
}

#[test]
fn infeasibility_without_proof_is_not_claimed() {
    // A sum of even numbers is never odd, but no bound shows that.
    let problem = Problem::linear(Sense::Minimise, vec![1.0; 40], BINARY).unwrap();
    let parity = Constraint::equal_to((0..40).map(|i| (i, 2.0)), 21.0).with_name("parity");
    let best =
        solve(problem.with_constraints([parity]).unwrap(), Limits::default().with_sweeps(500))
            .unwrap();
    assert_eq!((best.feasible, best.proven_infeasible, best.solutions.len()), (false, false, 0));
    assert_eq!((&best.violations[0].name[..], best.violations[0].amount), ("parity", 1.0));
}

#[test]
fn bound_propagation_proves_infeasibility() {
    let problem = Problem::linear(Sense::Minimise, vec![1.0; 40], BINARY).unwrap();
    let problem =
        problem.with_constraints([Constraint::at_least((0..40).map(|i| (i, 1.0)), 41.0)]).unwrap();
    let best = solve(problem, Limits::default()).unwrap();
    assert_eq!((best.proven_infeasible, best.violations[0].amount), (true, 1.0));
}

#[test]
fn target_ignores_infeasible_states() {
    let problem = Problem::linear(Sense::Minimise, vec![1.0; 40], BINARY).unwrap();
    let problem =
        problem.with_constraints([Constraint::at_least((0..40).map(|i| (i, 1.0)), 30.0)]).unwrap();
    let best = solve(problem, Limits::default().with_target(10.0).with_sweeps(1000)).unwrap();
    assert_eq!((best.value, best.sweeps), (30.0, 1000));
}

#[test]
fn warm_start_is_never_made_worse() {
    let (n, (problem, optimum)) = (25, build_tour_problem(25));
    let limits = Limits::default().with_sweeps(20);
    assert!(solve(problem.clone(), limits).unwrap().value > optimum);
    let identity = (0..n * n).map(|i| i64::from(i / n == i % n)).collect();
    assert_eq!(
        solve(problem.with_initial_state(identity).unwrap(), limits).unwrap().value,
        optimum
    );
}

#[test]
fn annealing_returns_the_best_distinct_solutions() {
    let costs: Vec<f64> = (0..60).map(|i| f64::from(i * i)).collect();
    let problem = Problem::linear(Sense::Minimise, costs, BINARY).unwrap();
    let problem =
        problem.with_constraints([Constraint::equal_to((0..60).map(|i| (i, 1.0)), 2.0)]).unwrap();
    let best =
        solve(problem, Limits::default().with_solution_count(5).with_sweeps(20_000)).unwrap();
    assert_eq!(
        best.solutions.iter().map(|found| found.value).collect::<Vec<_>>(),
        [1.0, 4.0, 5.0, 9.0, 10.0]
    );
}

#[test]
fn solution_is_independent_of_threads_and_instruction_set() {
    let (problem, limits) =
        (build_tour_problem(14).0, Limits::default().with_sweeps(1500).with_solution_count(4));
    let expected = solve(problem.clone(), limits).unwrap().solutions;
    for index in 0..instruction_sets().len() {
        set_instruction_set(index);
        set_threads(index + 1);
        assert_eq!(solve(problem.clone(), limits).unwrap().solutions, expected);
    }
}

#[test]
fn reported_sweeps_reproduce_a_timed_search() {
    let problem = build_tour_problem(30).0;
    let timed =
        solve(problem.clone(), Limits::default().with_timeout(Duration::from_millis(100))).unwrap();
    assert_eq!(
        solve(problem, Limits::default().with_sweeps(timed.sweeps)).unwrap().state,
        timed.state
    );
}

#[test]
fn cancelled_search_keeps_its_best_state() {
    let search = std::sync::Arc::new(
        Search::new(build_tour_problem(12).0, Limits::default().with_sweeps(1 << 40)).unwrap(),
    );
    let observed = search.clone();
    let cancelled_at =
        run_with_progress(move |_| observed.status().0.map_or(Ok(()), Err), || search.run())
            .unwrap_err();
    let best = search.solution();
    assert!(best.feasible && best.value <= cancelled_at);
}

#[test]
fn invalid_constraint_errors_name_the_constraint() {
    let get_message = |constraint: Constraint| {
        let problem = Problem::linear(Sense::Minimise, vec![1.0], BINARY).unwrap();
        problem.with_constraints([constraint.with_name("cap")]).unwrap_err().to_string()
    };
    assert!(
        get_message(Constraint::at_most([(1, 1.0)], 1.0)).contains("cap has the variable index 1")
    );
    assert!(
        get_message(Constraint::at_most([(0, f64::NAN)], 1.0))
            .contains("cap has the coefficient NaN")
    );
    assert!(
        get_message(Constraint::new([(0, 1.0)], 2.0, 1.0)).contains("cap has the bounds 2 and 1")
    );
}

/// Each neuron assigns three of 40 bits, and pays 1 for each other neuron that it disagrees with. A
/// bit changes only if all its neurons change together.
#[test]
fn potts_neurons_that_must_agree_reach_a_planted_optimum() {
    let (neuron_count, mut rng) = (160, stream(3, 0, 0));
    let (mut choices, mut rows) = (Vec::<[(usize, bool); 3]>::new(), Vec::new());
    for _ in 0..neuron_count {
        let first_bit = rng.random_range(0..40);
        let bits =
            [0, rng.random_range(1..20), rng.random_range(20..40)].map(|k| (first_bit + k) % 40);
        // One assignment is forbidden, but never the planted one, which is all false.
        let forbidden = rng.random_range(1..8);
        rows.push(Constraint::equal_to((0..7).map(|k| (choices.len() + k, 1.0)), 1.0));
        let allowed = (0..8).filter(|&values| values != forbidden);
        choices.extend(allowed.map(|values| [0, 1, 2].map(|k| (bits[k], values >> k & 1 == 1))));
    }
    let n = choices.len();
    let q = DMatrix::from_fn(n, n, |i, j| {
        f64::from(
            i / 7 < j / 7
                && choices[i].iter().any(|&(bit, value)| choices[j].contains(&(bit, !value))),
        )
    });
    let problem = Problem::quadratic(Sense::Minimise, q, vec![0.0; n], 0.0, BINARY).unwrap();
    let limits = Limits::default().with_target(0.0).with_sweeps(5000);
    assert_eq!(solve(problem.with_constraints(rows).unwrap(), limits).unwrap().value, 0.0);
}
