//! Simulated annealing with compound moves, known as ejection chains.
//!
//! A single move out of a feasible state is nearly always infeasible, so annealing by single moves
//! freezes before it has optimised anything. A chain follows a random move with greedy moves that
//! repair it, and the Metropolis criterion accepts or rejects the whole. With no knowledge of the
//! problem, that is a swap under a cardinality constraint, an exchange of two rows in a permutation
//! matrix, and a detour in a path.
//!
//! If all rows are one-hot, most chains are the quicker ones of [`potts`] neurons.
//!
//! Violations cost a penalty. Each row's weight grows while repairs of it are rejected, and all
//! weights decay while the state is feasible.

mod activities;
mod exchanges;
mod fields;
mod penalties;
mod potts;
mod pricing;
mod record;
mod run;
mod thermostat;
mod walker;

use std::iter;

use ceilnet_compute::SeededRng;
use ceilnet_neuron::Level;
use rand::RngExt;

pub(crate) use self::penalties::has_penalty_structure;
use self::potts::PottsNeurons;
use self::record::Record;
use self::run::AnnealingRun;
use self::walker::Walker;
use crate::RestartResult;
use crate::model::QuadraticModel;
use crate::weights::Weights;

/// The maximum number of variables for which sparse weights are also stored as a full matrix.
const MAX_TABLE_SIDE: usize = 2500;
/// Sweeps after which the cached sums are recomputed, before rounding errors accumulate.
const SWEEPS_PER_REFRESH: usize = 64;
/// The length of the shortest annealing runs.
const MIN_RUN_SWEEPS: f64 = 40.0;

/// What all restarts share.
pub(crate) struct ChainAnnealing {
    /// Sparse weights as a full matrix, if that is small and the rows are long.
    table: Option<Vec<f64>>,
    /// The variables that aren't fixed.
    free_variables: Vec<u32>,
    /// The order of magnitude of a move's energy change.
    move_cost: f64,
    /// Whether an inequality has coefficients of different magnitudes.
    has_knapsack_row: bool,
    potts_neurons: Option<PottsNeurons>,
}

/// The settings of one restart.
pub(crate) struct ChainRestart<'a> {
    /// The number of sweeps that the annealing runs are planned for.
    pub(crate) planned_sweeps: usize,
    /// The sweep after which the restart ends, even in the middle of a run.
    pub(crate) max_sweeps: usize,
    pub(crate) solution_count: usize,
    pub(crate) warm_start: Option<&'a [Level]>,
    pub(crate) should_stop: &'a dyn Fn() -> bool,
    pub(crate) reaches_target: &'a dyn Fn(&[Level]) -> bool,
}

impl ChainAnnealing {
    pub(crate) fn new(model: &QuadraticModel) -> Self {
        let (n, costs) = (model.variable_count(), &model.costs.neurons);
        let table = match &model.weights {
            Weights::Sparse(sparse)
                if n <= MAX_TABLE_SIDE && model.weights.entry_count() > 24 * n =>
            {
                let mut table = vec![0.0; n * n];
                sparse.entries().for_each(|(i, j, weight)| table[i * n + j] = weight);
                Some(table)
            }
            _ => None,
        };
        let ones = vec![1.0; n];
        let squares = (0..n).map(|i| {
            costs[i].a.powi(2) + costs[i].b.powi(2) + model.weights.sum_of_squares(i, &ones)
        });
        let mean_square = squares.sum::<f64>() / n as f64;
        let is_knapsack = |(row, [lower, upper]): (usize, &[f64; 2])| {
            upper - lower > 0.5
                && model.rows.get_row(row).array_windows().any(|[a, b]| a.1.abs() != b.1.abs())
        };
        Self {
            table,
            free_variables: (0..n as u32).filter(|&i| costs[i as usize].max_level > 0).collect(),
            move_cost: if mean_square > 0.0 { mean_square.sqrt() } else { 1.0 },
            has_knapsack_row: model.rows.bounds.iter().enumerate().any(is_knapsack),
            potts_neurons: PottsNeurons::detect_in(model),
        }
    }

    /// Runs one restart. Half its sweeps are one annealing run, and half are shorter independent
    /// ones, because some optima lie in narrow basins that only a quench finds.
    ///
    /// A sweep is a fixed number of operations, not of chains, so that it takes about equally long
    /// whatever their length. Stopping after any sweep gives the same result as setting `max_sweeps`
    /// to it.
    pub(crate) fn run_restart(
        &self,
        model: &QuadraticModel,
        restart: &ChainRestart<'_>,
        mut rng: SeededRng,
    ) -> RestartResult {
        let table = match &model.weights {
            Weights::Dense(matrix) => Some(matrix.weights().as_slice()),
            Weights::Sparse(_) => self.table.as_deref(),
        };
        let create_walker = |levels| {
            Walker::new(model, table, levels, 2.0 * self.move_cost)
                .with_potts_neurons(self.potts_neurons.as_ref())
        };
        let start =
            restart.warm_start.map_or_else(|| model.encode_values(iter::repeat(0)), Vec::from);
        let mut walker = create_walker(start.clone());
        let mut record = Record::new(&walker, restart.solution_count);
        let create_run = |length, rng: &mut SeededRng| {
            AnnealingRun::new(self, length, restart.warm_start.is_some(), rng)
        };
        let mut run = create_run(restart.planned_sweeps / 2, &mut rng);
        let (mut sweeps, mut checked_score) = (0, None);
        while sweeps < restart.max_sweeps {
            // Until some state is feasible, the run goes on at its final acceptance rate.
            if run.is_finished() && record.is_feasible() {
                // With this Pareto distribution, each order of magnitude gets equal time.
                let length = (MIN_RUN_SWEEPS / (1.0 - rng.random::<f64>())) as usize;
                run = create_run(length.min(restart.planned_sweeps - sweeps), &mut rng);
                walker = create_walker(start.clone());
                record.forget_walker();
            }
            run.run_sweep(model.sweep_cost(), &mut walker, &mut record, &mut rng);
            sweeps += 1;
            if sweeps.is_multiple_of(SWEEPS_PER_REFRESH) {
                walker.recompute_caches(table);
            }
            let has_improved =
                record.is_feasible() && checked_score.replace(record.score) != Some(record.score);
            if (has_improved && (restart.reaches_target)(&record.levels)) || (restart.should_stop)()
            {
                break;
            }
        }
        let mut best = create_walker(record.levels.clone());
        best.descend_greedily();
        RestartResult {
            sweeps,
            states: iter::once(best.levels).chain(record.runners_up()).collect(),
        }
    }
}
