//! One annealing run: its cooling schedule, and the adaptation of its penalty weights.

use ceilnet_compute::{SeededRng, approximate_ln};
use rand::RngExt;

use super::ChainAnnealing;
use super::potts::PottsNeurons;
use super::pricing::Pricing;
use super::record::Record;
use super::thermostat::Thermostat;
use super::walker::{Strategy, Walker};

// The constants were chosen on QPLIB instances, and on generated tours and knapsacks.

/// The range from which a run draws its final acceptance rate, times the number of variables.
const FINAL_MOVES_PER_PASS: [f64; 2] = [0.2, 2.0];
/// The fraction of chains that repair depth first. They are longer, and are accepted less often.
const DEPTH_FIRST_FRACTION: f64 = 0.15;
/// The fraction of runs that use Potts neurons, if there are any. The greedy repairs of the other
/// runs reach narrow basins that uniform exchanges miss.
const POTTS_FRACTION: f64 = 0.65;
/// The range from which a run draws the fraction of each sweep that Potts neurons spend on
/// exchanges, if the rest is spent on ejections, and if it is spent on repair chains.
const EXCHANGE_FRACTIONS: [[f64; 2]; 2] = [[0.2, 0.5], [0.7, 0.95]];
/// The fraction of runs that use [`RELAXED`], if the problem has a knapsack row.
const RELAXED_FRACTION: f64 = 0.75;

/// How the penalty weights adapt.
#[derive(Clone, Copy)]
struct PenaltyPolicy {
    /// The fraction of chains that begin at a violated row, while there is one.
    repair_fraction: f64,
    /// The relative growth of that row's weight if the chain is rejected.
    growth: f64,
    /// The relative decay, summed over all rows, for each chain that begins at a feasible state.
    decay: f64,
    /// The range from which a run draws its initial acceptance rate.
    initial_rates: [f64; 2],
}

/// Keeps the state feasible nearly all the time.
const STRICT: PenaltyPolicy =
    PenaltyPolicy { repair_fraction: 0.9, growth: 0.1, decay: 0.001, initial_rates: [0.1, 0.3] };
/// Lets the weights fall to about the Lagrange multipliers, so that the state oscillates across the
/// boundary. A knapsack's best states are rarely connected through feasible ones.
const RELAXED: PenaltyPolicy =
    PenaltyPolicy { repair_fraction: 0.1, growth: 0.005, decay: 0.015, initial_rates: [0.02, 0.1] };

/// A run that lowers the acceptance rate of uphill chains geometrically.
pub(super) struct AnnealingRun<'a> {
    free_variables: &'a [u32],
    /// Smaller costs are ties that rounding has disturbed.
    min_uphill_cost: f64,
    policy: PenaltyPolicy,
    thermostat: Thermostat,
    /// The initial and the final acceptance rate.
    rates: [f64; 2],
    length: usize,
    finished_sweeps: usize,
    /// The operations by which the last sweep overran.
    excess_operations: usize,
    potts_neurons: Option<&'a PottsNeurons>,
    /// The index in `free_variables` of the last exchange. Taking them in order saves a random number.
    cursor: usize,
    exchange_fraction: f64,
    pricing: Pricing,
    /// The number of initial sweeps that consist of single moves under `pricing`.
    priced_sweeps: usize,
}

impl<'a> AnnealingRun<'a> {
    /// Draws the settings of a run of `length` sweeps. No one setting suits every problem.
    pub(super) fn new(
        shared: &'a ChainAnnealing,
        length: usize,
        is_warm_start: bool,
        rng: &mut SeededRng,
    ) -> Self {
        let is_relaxed = shared.has_knapsack_row && rng.random_bool(RELAXED_FRACTION);
        let policy = if is_relaxed { RELAXED } else { STRICT };
        let final_rate = draw_log_uniform(FINAL_MOVES_PER_PASS, rng)
            / shared.free_variables.len().max(100) as f64;
        // From a warm start the temperature rises, and only far enough to change the state locally.
        let (initial_rate, temperature) = match is_warm_start {
            true => (3.0 * final_rate, 1e-4 * shared.move_cost),
            false => (draw_log_uniform(policy.initial_rates, rng), 0.1 * shared.move_cost),
        };
        let potts_neurons =
            shared.potts_neurons.as_ref().filter(|_| rng.random_bool(POTTS_FRACTION));
        let exchange_fraction = potts_neurons.map_or(0.0, |neurons| {
            draw_log_uniform(EXCHANGE_FRACTIONS[usize::from(!neurons.allows_ejections)], rng)
        });
        Self {
            free_variables: &shared.free_variables,
            min_uphill_cost: 1e-14 * shared.move_cost,
            policy,
            thermostat: Thermostat::new(temperature),
            rates: [initial_rate, final_rate],
            length,
            finished_sweeps: 0,
            excess_operations: 0,
            potts_neurons,
            cursor: 0,
            exchange_fraction,
            pricing: Pricing::default(),
            priced_sweeps: if is_relaxed { rng.random_range(0..=length) } else { 0 },
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finished_sweeps >= self.length
    }

    /// Proposes chains until they have taken `sweep_cost` operations.
    pub(super) fn run_sweep(
        &mut self,
        sweep_cost: usize,
        walker: &mut Walker<'_>,
        record: &mut Record,
        rng: &mut SeededRng,
    ) {
        let progress = (self.finished_sweeps as f64 / self.length as f64).min(1.0);
        let rate = interpolate_geometrically(self.rates, progress);
        let exchange_cost = (self.exchange_fraction * sweep_cost as f64) as usize;
        let mut operation_count = self.excess_operations;
        while operation_count < sweep_cost && !self.free_variables.is_empty() {
            let budget =
                self.thermostat.temperature * f64::from(-approximate_ln(1.0 - rng.random::<f32>()));
            let is_exchange = operation_count < exchange_cost;
            let cost = match self
                .potts_neurons
                .filter(|_| walker.activities.violated_rows().is_empty())
            {
                Some(_) if is_exchange => walker.build_exchange(self.take_next_variable(), budget),
                Some(neurons) if neurons.allows_ejections => {
                    walker.build_ejection(self.draw_variable(rng), budget)
                }
                _ if !record.is_feasible() => {
                    Some(self.propose_chain(walker, &STRICT, budget, rng))
                }
                _ if self.finished_sweeps < self.priced_sweeps => {
                    self.pricing.adapt_weights(&mut walker.activities, rng);
                    walker.push_move(walker.draw_move(self.draw_variable(rng), rng));
                    Some(walker.chain_cost())
                }
                _ => Some(self.propose_chain(walker, &self.policy, budget, rng)),
            };
            if let Some(cost) = cost {
                if cost <= budget {
                    record.commit_chain(walker);
                } else if !walker.chain.is_empty() {
                    walker.undo_chain();
                }
                if cost > self.min_uphill_cost {
                    self.thermostat.record_uphill_chain(cost <= budget, rate);
                }
            }
            operation_count += walker.take_operation_count();
        }
        self.excess_operations = operation_count.saturating_sub(sweep_cost);
        self.finished_sweeps += 1;
    }

    #[inline(always)]
    fn draw_variable(&self, rng: &mut SeededRng) -> usize {
        choose_from(self.free_variables, rng) as usize
    }

    #[inline(always)]
    fn take_next_variable(&mut self) -> usize {
        self.cursor = self.cursor.checked_sub(1).unwrap_or(self.free_variables.len() - 1);
        self.free_variables[self.cursor] as usize
    }

    /// Builds a chain from a random variable or a violated row, and adapts the penalty weights.
    /// Returns the chain's cost.
    #[inline(always)]
    fn propose_chain(
        &self,
        walker: &mut Walker<'_>,
        policy: &PenaltyPolicy,
        budget: f64,
        rng: &mut SeededRng,
    ) -> f64 {
        let (row_count, violated) =
            (walker.activities.row_count(), walker.activities.violated_rows());
        let row = (!violated.is_empty() && rng.random_bool(policy.repair_fraction))
            .then(|| choose_from(violated, rng));
        if violated.is_empty() {
            walker.activities.scale_all_weights(1.0 - policy.decay / row_count.max(1) as f64);
        }
        let repair = row.and_then(|row| walker.find_repair(row, 1, rng));
        let first = repair.unwrap_or_else(|| walker.draw_move(self.draw_variable(rng), rng));
        let strategy = match row_count {
            0 => Strategy::SteepestDescent,
            _ if rng.random_bool(DEPTH_FIRST_FRACTION) => Strategy::DepthFirstRepair,
            _ => Strategy::BreadthFirstRepair,
        };
        let cost = walker.build_chain(first, budget, strategy, rng);
        if let Some(row) = row.filter(|_| cost > budget) {
            walker.activities.scale_row_weight(row, 1.0 + policy.growth);
        }
        cost
    }
}

#[inline(always)]
fn choose_from(items: &[u32], rng: &mut SeededRng) -> u32 {
    items[rng.random_range(0..items.len() as u32) as usize]
}

fn draw_log_uniform(range: [f64; 2], rng: &mut SeededRng) -> f64 {
    interpolate_geometrically(range, rng.random())
}

fn interpolate_geometrically([start, end]: [f64; 2], fraction: f64) -> f64 {
    start * libm::pow(end / start, fraction)
}
