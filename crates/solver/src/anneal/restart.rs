//! One restart of simulated annealing with reheating: the unit of work of a thread or a remote
//! worker. Its result depends only on its index, its length and the seed.

use ceilnet_compute::{SeededRng, checkpoint, stream};
use ceilnet_neuron::Level;
use rand::RngExt;

use super::merge::merge_clusters;
use super::temperatures::TemperatureRange;
use super::{Annealer, RandomTable, Replicas, create_annealer};
use crate::model::QuadraticModel;
use crate::weights::Weights;

/// Number of consecutive merges without improvement after which the worse replicas are skipped.
const MAX_STALLED_MERGES: usize = 3;
/// The longest restart that a short search needs for its best results, with several replicas and
/// with one.
const POPULATION_SERIAL_LENGTH: usize = 1000;
const SINGLE_SERIAL_LENGTH: usize = 1960;
/// An annealing run resamples its replicas about this many times, but not at shorter intervals.
const RESAMPLING_COUNT: usize = 20;
const MIN_RESAMPLING_INTERVAL: usize = 10;
/// Resampling replaces one replica in this many.
const REPLICAS_PER_REPLACEMENT: usize = 5;

/// The data that all restarts share.
pub(crate) struct ReplicaAnnealing {
    temperatures: TemperatureRange,
    annealer: Box<dyn Annealer>,
    /// Whether the annealer has more than one replica.
    has_population: bool,
    is_reflection_symmetric: bool,
    /// The approximate number of operations in a sweep.
    sweep_cost: usize,
}

impl ReplicaAnnealing {
    /// The memory that one restart takes per variable.
    pub(crate) fn bytes_per_variable(&self) -> usize {
        self.annealer.bytes_per_variable() + 16
    }

    /// The length up to which restarts should grow, whatever that costs in parallel speed-up.
    pub(crate) fn serial_length(&self) -> usize {
        if self.has_population { POPULATION_SERIAL_LENGTH } else { SINGLE_SERIAL_LENGTH }
    }

    /// Also returns an initial state near a local minimum, which depends on `seed`.
    pub(crate) fn new(model: &QuadraticModel, seed: u64) -> (Self, Vec<Level>) {
        let count = 300usize.div_ceil(model.variable_count()).min(4);
        let find_local_minimum = |index| {
            model
                .descend_greedily(&draw_random_levels(model, &mut stream(seed, 0, index as u64)), 8)
        };
        let mut local_minima: Vec<_> = (0..count).map(find_local_minimum).collect();
        let temperatures = TemperatureRange::new(model, &local_minima);
        let annealer = create_annealer(model, temperatures.last);
        (
            Self {
                temperatures,
                annealer,
                has_population: matches!(model.weights, Weights::Sparse(_)),
                is_reflection_symmetric: model.is_reflection_symmetric(),
                sweep_cost: model.weights.entry_count() + model.variable_count(),
            },
            local_minima.swap_remove(0),
        )
    }

    /// Returns the local minimum that `sweeps` sweeps find, or `None` if `should_stop` or a
    /// cancellation ends the restart first. A `warm_start` is only reheated, never annealed afresh.
    pub(crate) fn run_restart(
        &self,
        model: &QuadraticModel,
        sweeps: usize,
        warm_start: Option<&[Level]>,
        mut rng: SeededRng,
        should_stop: &dyn Fn() -> bool,
    ) -> Option<Vec<Level>> {
        let mut replicas = self.annealer.create_replicas(&model.costs);
        let mut best = warm_start.map_or_else(|| draw_random_levels(model, &mut rng), Vec::from);
        // Half the sweeps are one annealing run, and half are short reheats of the best state. A
        // reheat changes it only locally, so each replica has clusters to contribute.
        // A single replica gains less from them, so its long restarts reheat for only an eighth.
        let divisor = if self.has_population || sweeps <= POPULATION_SERIAL_LENGTH { 2 } else { 8 };
        let reheat_count = sweeps.isqrt() / (4 * divisor);
        let reheat_length = sweeps / divisor / reheat_count.max(1);
        // In a large problem every replica improves some tiny cluster. Counting that as progress
        // would make the number of merges grow with the size.
        let min_gain = self.temperatures.last * (model.variable_count() / 5000) as f64;
        for round in 0..=reheat_count {
            let (length, start_fraction) = match round {
                0 => (
                    sweeps - reheat_count * reheat_length,
                    if warm_start.is_some() { 0.5 } else { 1.0 },
                ),
                _ => (reheat_length, rng.random_range(0.25..0.9)),
            };
            replicas.reset_to(&best);
            self.run_annealing(&mut *replicas, start_fraction, length, &mut rng, should_stop)?;
            let mut order = rank_replicas(&*replicas);
            if round == 0 && warm_start.is_none() {
                best = replicas.get_levels(order.remove(0));
            }
            let mut stalled_merge_count = 0;
            for replica in order {
                let gain = self.merge_improvements(model, &mut best, replicas.get_levels(replica));
                stalled_merge_count = if gain > min_gain { 0 } else { stalled_merge_count + 1 };
                if stalled_merge_count == MAX_STALLED_MERGES {
                    break;
                }
                (!should_stop()).then_some(())?;
            }
        }
        let best = model.descend_greedily(&best, usize::MAX);
        checkpoint().is_ok().then_some(best)
    }

    /// Copies the improving clusters of `other` into `best`. Returns the decrease of energy.
    pub(crate) fn merge_improvements(
        &self,
        model: &QuadraticModel,
        best: &mut [Level],
        mut other: Vec<Level>,
    ) -> f64 {
        // The reflection of a similar state differs in one giant cluster, which is slow to evaluate
        // and gains nothing.
        let distance = best.iter().zip(&other).filter(|(a, b)| a != b).count();
        let gain = merge_clusters(model, best, &other);
        if !self.is_reflection_symmetric || 4 * distance < best.len() {
            return gain;
        }
        other
            .iter_mut()
            .zip(&model.costs.neurons)
            .for_each(|(level, cost)| *level = cost.max_level - *level);
        merge_clusters(model, best, &other) + gain
    }

    /// Cools geometrically from `start_fraction`, a position on the temperature range from 0 to 1,
    /// and ends with a few sweeps at zero temperature. Only the hotter half of a run over the whole
    /// range resamples, because the replicas must end diverse for crossover.
    fn run_annealing(
        &self,
        replicas: &mut dyn Replicas,
        start_fraction: f64,
        sweeps: usize,
        rng: &mut SeededRng,
        should_stop: &dyn Fn() -> bool,
    ) -> Option<()> {
        let (mut random_table, annealed_sweeps) =
            (RandomTable::new(rng), sweeps - (sweeps / 8).min(3));
        let checkpoint_interval = (1 << 18) / (self.sweep_cost + 1000) + 1;
        let resampled_sweeps = if start_fraction == 1.0 { sweeps / 2 } else { 0 };
        let resampling_interval =
            (resampled_sweeps / RESAMPLING_COUNT).max(MIN_RESAMPLING_INTERVAL);
        for sweep in 0..sweeps {
            if sweep < resampled_sweeps && (sweep + 1).is_multiple_of(resampling_interval) {
                resample_replicas(replicas);
            }
            let temperature = self
                .temperatures
                .interpolate(start_fraction * (1.0 - sweep as f64 / annealed_sweeps as f64));
            replicas.run_sweep(
                if sweep < annealed_sweeps { temperature as f32 } else { 0.0 },
                &mut random_table,
            );
            if sweep % checkpoint_interval == 0 {
                checkpoint().ok()?;
                (!should_stop()).then_some(())?;
            }
        }
        Some(())
    }
}

/// Returns the indices of the replicas, from the lowest energy to the highest.
fn rank_replicas(replicas: &dyn Replicas) -> Vec<usize> {
    let energies = replicas.energies();
    let mut order: Vec<usize> = (0..energies.len()).collect();
    order.sort_by(|&a, &b| energies[a].total_cmp(&energies[b]));
    order
}

/// Replaces the worst replicas by copies of the best, as in population annealing.
fn resample_replicas(replicas: &mut dyn Replicas) {
    let order = rank_replicas(replicas);
    let pairs = order.iter().zip(order.iter().rev()).take(order.len() / REPLICAS_PER_REPLACEMENT);
    replicas.copy_replicas(&pairs.map(|(&source, &target)| [source, target]).collect::<Vec<_>>());
}

fn draw_random_levels(model: &QuadraticModel, rng: &mut SeededRng) -> Vec<Level> {
    model.costs.neurons.iter().map(|cost| rng.random_range(0..=cost.max_level)).collect()
}
