//! Chooses the method, runs its restarts on threads, and merges their results in index order.

use std::collections::BTreeMap;
use std::iter;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use ceilnet_compute::{
    Cancelled, checkpoint, parallel_map, run_without_cancellation, stream, thread_count,
};
use ceilnet_neuron::Level;

use crate::anneal::ReplicaAnnealing;
use crate::chains::{ChainAnnealing, ChainRestart, has_penalty_structure};
use crate::enumerate::enumerate_states;
use crate::model::QuadraticModel;
use crate::problem::to_reals;
use crate::schedule::{RestartLength, plan_restarts};
use crate::solution::{BestStates, Score};
use crate::{Candidate, Error, Limits, Problem, Solution};

/// Maximum memory for the restarts of all threads together.
const MAX_RESTART_BYTES: usize = 400 << 20;
/// The sweeps that find a state of little violation, if none is feasible.
const INFEASIBLE_SWEEPS: usize = 1200;

/// Searches for the optimum of `problem`. The thread count changes the result only under a timeout.
///
/// Finding no feasible state is not an error: check [`Solution::feasible`].
///
/// # Errors
/// As for [`Search::new`].
pub fn solve(problem: Problem, limits: Limits) -> Result<Solution, Error> {
    let search = Search::new(problem, limits)?;
    search.run()?;
    Ok(search.solution())
}

/// What one restart found. It means nothing to another problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RestartResult {
    /// The number of sweeps that were completed.
    pub sweeps: usize,
    /// The best states, best first, as levels of the problem's network.
    pub states: Vec<Vec<Level>>,
}

/// [`solve`] in steps, for monitoring a search, interrupting it, or distributing it over machines.
pub struct Search {
    problem: Problem,
    limits: Limits,
    start_time: Instant,
    model: QuadraticModel,
    /// Annealing by single moves, if the model is a plain ceiling network.
    replicas: Option<ReplicaAnnealing>,
    /// Annealing by compound moves, if they are needed. Replicas then get every third restart.
    chains: Option<ChainAnnealing>,
    /// The proven best states, if enumeration found any. There are then no restarts.
    optima: Vec<Vec<i64>>,
    is_proven_infeasible: bool,
    restart_lengths: Vec<RestartLength>,
    /// Whether the target was reached or a restart was cut short, so that no later one may merge.
    is_closed: AtomicBool,
    progress: Mutex<Progress>,
}

#[derive(Clone)]
struct Progress {
    best: BestStates,
    /// The state that restarts' results are crossed with, if there are replicas.
    incumbent: Vec<Level>,
    merged_count: usize,
    merged_sweeps: usize,
    /// Results of later restarts, which are merged once all earlier ones have been.
    pending: BTreeMap<usize, RestartResult>,
    history: Vec<[f64; 2]>,
}

impl Search {
    /// Starts the timer, builds the network, and solves a small problem by enumeration.
    ///
    /// # Errors
    /// If a limit is out of range, a variable is unbounded or has more than 65,536 values, the
    /// objective can overflow, or the search is cancelled.
    pub fn new(problem: Problem, limits: Limits) -> Result<Self, Error> {
        limits.check_ranges()?;
        let (start_time, count) = (Instant::now(), limits.solution_count);
        let (model, may_be_feasible) = problem.build_model(count > 1)?;
        let enumeration =
            limits.sweeps.is_none().then(|| enumerate_states(&problem, &model, count));
        let (states, is_complete) =
            enumeration.flatten().map_or_default(|found| (found.states, found.is_complete));
        let is_proven_infeasible = !may_be_feasible || (is_complete && states.is_empty());
        let is_solved = is_complete && !is_proven_infeasible;

        let (replicas, incumbent) = match !is_solved && model.is_ceiling_network() {
            true => Some(ReplicaAnnealing::new(&model, limits.seed)).unzip(),
            false => (None, None),
        };
        let has_penalties =
            incumbent.as_ref().is_some_and(|levels| has_penalty_structure(&model, levels));
        // Chains also collect the runners-up, since they visit one state after another.
        let uses_chains = !is_solved && (replicas.is_none() || has_penalties || count > 1);
        let incumbent = incumbent.unwrap_or_else(|| model.encode_values(iter::repeat(0)));
        let sweeps = match (is_solved, is_proven_infeasible) {
            (true, _) => 0,
            (_, true) => limits.resolve_sweeps(&model, true).min(INFEASIBLE_SWEEPS),
            _ => limits.resolve_sweeps(&model, uses_chains),
        };
        // Chains find worse solutions if their restarts are shortened.
        let serial_length = replicas
            .as_ref()
            .filter(|_| !uses_chains)
            .map_or(usize::MAX, ReplicaAnnealing::serial_length);
        let restart_lengths = plan_restarts(sweeps, serial_length);
        let mut best = BestStates::new(count);
        for state in problem.initial_state.iter().chain(&states) {
            best.offer_state(state, || Score::new(&problem, state));
        }
        let incumbent = problem
            .initial_state
            .as_ref()
            .map_or(incumbent, |state| model.encode_values(state.iter().copied()));
        let progress = Progress {
            best,
            incumbent,
            merged_count: 0,
            merged_sweeps: 0,
            pending: BTreeMap::new(),
            history: Vec::new(),
        };
        checkpoint()?;
        Ok(Self {
            chains: uses_chains.then(|| ChainAnnealing::new(&model)),
            optima: if is_solved { states } else { Vec::new() },
            problem,
            limits,
            start_time,
            model,
            replicas,
            is_proven_infeasible,
            restart_lengths,
            is_closed: false.into(),
            progress: progress.into(),
        })
    }

    /// Returns the problem that is being solved.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// Runs the restarts on threads, until a limit is met.
    ///
    /// # Errors
    /// If the search is cancelled. [`solution`](Self::solution) then returns the best state so far.
    pub fn run(&self) -> Result<(), Cancelled> {
        let mut order: Vec<usize> = (0..self.restart_lengths.len()).collect();
        if self.runs_every_restart() && thread_count() > 1 {
            // A few short restarts give an early result; then the longest go first, so that the
            // threads finish together.
            order[self.restart_lengths.len() / 4..]
                .sort_by_key(|&restart| std::cmp::Reverse(self.restart_lengths[restart].actual));
        }
        let bytes = self.replicas.as_ref().map_or(32, ReplicaAnnealing::bytes_per_variable);
        let max_workers = MAX_RESTART_BYTES / (bytes * self.problem.variable_count());
        let next = AtomicUsize::new(0);
        parallel_map(0..thread_count().min(max_workers.max(1)).min(order.len()), 1 << 30, |_| {
            while let Some(&restart) = order.get(next.fetch_add(1, Relaxed)) {
                let Some(result) = self.run_restart(restart) else { return };
                self.merge_result(restart, result);
            }
        });
        checkpoint()
    }

    /// Returns the maximum number of restarts that the limits allow.
    pub fn restart_count(&self) -> usize {
        self.restart_lengths.len()
    }

    /// Returns the maximum number of sweeps that the limits allow.
    pub(crate) fn max_sweeps(&self) -> usize {
        self.restart_lengths.iter().map(|length| length.actual).sum()
    }

    /// Runs the restart at `index` on this thread. Returns `None` if `index` is out of range, or if
    /// the search finishes or is cancelled before the restart has a result.
    pub fn run_restart(&self, index: usize) -> Option<RestartResult> {
        let should_stop = || checkpoint().is_err() || self.is_finished();
        let RestartLength { planned, actual: sweeps } =
            *self.restart_lengths.get(index).filter(|_| !should_stop())?;
        let (model, rng) = (&self.model, stream(self.limits.seed, 1, index as u64));
        // Some restarts ignore a warm start, in case it lies in a poor basin.
        let initial_state = self.problem.initial_state.as_ref().filter(|_| index % 4 < 2);
        let warm_start = initial_state.map(|state| model.encode_values(state.iter().copied()));
        let warm_start = warm_start.as_deref();
        if let Some(replicas) = &self.replicas
            && (self.chains.is_none() || index.is_multiple_of(3))
        {
            let levels = replicas.run_restart(model, sweeps, warm_start, rng, &should_stop)?;
            return Some(RestartResult { sweeps, states: vec![levels] });
        }
        let reaches_target = |levels: &[Level]| {
            self.limits.target.is_some()
                && self.reaches_target(Score::new(&self.problem, &model.decode_levels(levels)))
        };
        let restart = ChainRestart {
            planned_sweeps: planned,
            max_sweeps: sweeps,
            solution_count: self.limits.solution_count,
            warm_start,
            should_stop: &should_stop,
            reaches_target: &reaches_target,
        };
        Some(self.chains.as_ref()?.run_restart(model, &restart, rng))
    }

    /// Merges the `result` of the restart at `index`, from this search or from another one with the
    /// same problem and limits.
    ///
    /// # Panics
    /// If `result` belongs to another problem.
    pub fn merge_result(&self, index: usize, result: RestartResult) {
        // An observer may ask for the best value, which needs the lock.
        run_without_cancellation(|| {
            let progress = &mut *self.lock_progress();
            if index > progress.merged_count && self.runs_every_restart() {
                let state = self.model.decode_levels(&result.states[0]);
                self.record_score(&mut progress.history, Score::new(&self.problem, &state));
            }
            progress.pending.insert(index, result);
            while !self.is_closed.load(Relaxed)
                && let Some(result) = progress.pending.remove(&progress.merged_count)
            {
                let is_cut_short =
                    result.sweeps < self.restart_lengths[progress.merged_count].actual;
                let score = self.include_result(progress, result);
                progress.merged_count += 1;
                self.is_closed.store(is_cut_short || self.reaches_target(score), Relaxed);
            }
        });
    }

    /// Returns whether the timeout has expired or the target has been reached.
    pub fn is_finished(&self) -> bool {
        self.is_closed.load(Relaxed)
            || self.limits.timeout.is_some_and(|timeout| self.start_time.elapsed() >= timeout)
    }

    /// Returns the best objective value of a feasible state so far, if a restart has found one, and
    /// the fraction of the limits that has been used.
    pub fn status(&self) -> (Option<f64>, f64) {
        let progress = self.lock_progress();
        let sweeps = progress.merged_sweeps
            + progress.pending.values().map(|result| result.sweeps).sum::<usize>();
        let sweep_fraction = sweeps as f64 / self.max_sweeps().max(1) as f64;
        let time_fraction = self
            .limits
            .timeout
            .map_or(0.0, |timeout| self.start_time.elapsed().div_duration_f64(timeout));
        (progress.history.last().map(|[_, value]| *value), sweep_fraction.max(time_fraction))
    }

    /// Returns the best state so far. After a cancellation, it includes restarts that finished out
    /// of order.
    pub fn solution(&self) -> Solution {
        let (mut progress, problem) = (self.lock_progress().clone(), &self.problem);
        let out_of_order = std::mem::take(&mut progress.pending).into_values();
        let mut results: Vec<_> =
            out_of_order.filter(|_| self.runs_every_restart() || !self.is_finished()).collect();
        if progress.merged_count == 0 && self.optima.is_empty() {
            results.push(RestartResult { sweeps: 0, states: vec![progress.incumbent.clone()] });
        }
        for result in results {
            run_without_cancellation(|| self.include_result(&mut progress, result));
        }
        // Enumeration ordered its states exactly, which their rounded values may not.
        let proven = self.optima.iter().map(|state| Candidate {
            value: problem.objective.evaluate_exactly(&to_reals(state)).to_f64(),
            state: state.clone(),
        });
        let found = progress.best.entries().iter().filter_map(|(score, state)| {
            Some(Candidate { value: score.to_feasible_value(problem)?, state: state.clone() })
        });
        let solutions: Vec<_> =
            if self.optima.is_empty() { found.collect() } else { proven.collect() };
        let (score, state) = progress.best.entries()[0].clone();
        self.record_score(&mut progress.history, score);
        let least_violated = Candidate { value: problem.sense().sign() * score.cost, state };
        let Candidate { value, state } = solutions.first().cloned().unwrap_or(least_violated);
        Solution {
            value,
            violations: problem.find_violations(&state),
            state,
            sweeps: progress.merged_sweeps,
            seconds: self.start_time.elapsed().as_secs_f64(),
            optimal: !self.optima.is_empty(),
            feasible: !solutions.is_empty(),
            proven_infeasible: self.is_proven_infeasible,
            solutions,
            history: progress.history,
        }
    }

    /// Adds the states of `result` to `progress`, and returns the best score.
    fn include_result(&self, progress: &mut Progress, mut result: RestartResult) -> Score {
        if let Some(replicas) = &self.replicas {
            let mut offspring = result.states[0].clone();
            replicas.merge_improvements(&self.model, &mut offspring, progress.incumbent.clone());
            progress.incumbent = self.model.descend_greedily(&offspring, usize::MAX);
            result.states.insert(0, progress.incumbent.clone());
        }
        for levels in result
            .states
            .iter()
            .take(self.limits.solution_count + usize::from(self.chains.is_some()))
        {
            let state = self.model.decode_levels(levels);
            progress.best.offer_state(&state, || Score::new(&self.problem, &state));
        }
        progress.merged_sweeps += result.sweeps;
        let score = progress.best.entries()[0].0;
        self.record_score(&mut progress.history, score);
        score
    }

    /// Appends the value of a feasible `score` to `history`, if it is an improvement.
    fn record_score(&self, history: &mut Vec<[f64; 2]>, score: Score) {
        if let Some(value) = score.to_feasible_value(&self.problem)
            && history
                .last()
                .is_none_or(|[_, best]| score.cost < self.problem.sense().sign() * best)
        {
            history.push([self.start_time.elapsed().as_secs_f64(), value]);
        }
    }

    fn reaches_target(&self, score: Score) -> bool {
        let value_and_target = score.to_feasible_value(&self.problem).zip(self.limits.target);
        value_and_target
            .is_some_and(|(value, target)| self.problem.sense().reaches_target(value, target))
    }

    fn runs_every_restart(&self) -> bool {
        self.limits.timeout.is_none() && self.limits.target.is_none()
    }

    fn lock_progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
