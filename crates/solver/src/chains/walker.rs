//! One state, and the construction of a chain of moves from it.

use ceilnet_compute::SeededRng;
use ceilnet_neuron::Level;
use rand::RngExt;

use super::activities::Activities;
use super::fields::Fields;
use super::potts::{PottsNeurons, PottsState};
use crate::model::QuadraticModel;
use crate::rows::Entry;
use crate::weights::Weights;

/// The maximum number of moves in a chain.
pub(super) const MAX_CHAIN_LENGTH: usize = 64;
/// The maximum number of variables that are compared for one repair, so that long rows stay cheap.
const MAX_CANDIDATES: usize = 64;

/// A variable, and the change of its level.
pub(super) type Move = (usize, i32);

/// How a chain chooses each move after its first.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    /// Repairs the row that the chain worsened first. This tends to close short exchanges.
    BreadthFirstRepair,
    /// Repairs the row that the chain worsened last. This tends to shift long sequences.
    DepthFirstRepair,
    /// Lowers the energy as much as possible, which repairs constraints that are penalties in it.
    SteepestDescent,
}

/// A state with its fields and activities, and a chain of moves that is yet to be kept or undone.
pub(super) struct Walker<'a> {
    pub(super) model: &'a QuadraticModel,
    pub(super) levels: Vec<Level>,
    /// The energy without the current chain, and without penalties.
    pub(super) energy: f64,
    pub(super) fields: Fields<'a>,
    pub(super) activities: Activities<'a>,
    pub(super) potts: Option<PottsState<'a>>,
    pub(super) chain: Vec<Move>,
    /// Whether each variable is in the chain. None moves twice, so a chain can't reverse itself.
    is_locked: Vec<bool>,
    /// Scratch space of [`find_repair`](Self::find_repair).
    candidates: [Entry; MAX_CANDIDATES],
    chain_energy: f64,
    chain_penalty: f64,
    pub(super) operation_count: usize,
}

impl<'a> Walker<'a> {
    pub(super) fn new(
        model: &'a QuadraticModel,
        table: Option<&'a [f64]>,
        levels: Vec<Level>,
        unit_penalty: f64,
    ) -> Self {
        Self {
            model,
            energy: model.compute_energy(&levels),
            fields: Fields::new(model, table, &levels),
            activities: Activities::new(&model.rows, &levels, unit_penalty),
            potts: None,
            chain: Vec::new(),
            is_locked: vec![false; levels.len()],
            levels,
            candidates: [(0, 0.0); MAX_CANDIDATES],
            chain_energy: 0.0,
            chain_penalty: 0.0,
            operation_count: 0,
        }
    }

    /// Enables [`build_exchange`](Self::build_exchange).
    pub(super) fn with_potts_neurons(self, neurons: Option<&'a PottsNeurons>) -> Self {
        Self { potts: neurons.map(|neurons| PottsState::new(neurons, &self.levels)), ..self }
    }

    /// Discards the rounding errors that updates have accumulated.
    pub(super) fn recompute_caches(&mut self, table: Option<&'a [f64]>) {
        self.fields = Fields::new(self.model, table, &self.levels);
        let terms = self.model.costs.neurons.iter().zip(&self.levels).enumerate();
        self.energy = terms
            .map(|(i, (cost, &level))| {
                cost.compute_energy_term(cost.b - self.fields.get_field(i), level.into())
            })
            .sum();
        self.activities.recompute_from(&self.levels);
    }

    /// Returns the approximate number of operations since the last call. Unlike time, it is the
    /// same on every machine.
    #[inline(always)]
    pub(super) fn take_operation_count(&mut self) -> usize {
        std::mem::take(&mut self.operation_count) + std::mem::take(&mut self.fields.operation_count)
    }

    /// Draws a move of `variable`, which isn't fixed. Most are single steps, and the rest have a
    /// log-uniform length.
    #[inline(always)]
    pub(super) fn draw_move(&self, variable: usize, rng: &mut SeededRng) -> Move {
        let (level, max_level) = (
            i32::from(self.levels[variable]),
            i32::from(self.model.costs.neurons[variable].max_level),
        );
        if max_level == 1 {
            return (variable, 1 - 2 * level);
        }
        let length = match rng.random_ratio(3, 4) {
            true => 1,
            false => {
                let max_length = 2 << rng.random_range(0..=max_level.ilog2());
                rng.random_range(1..=max_length)
            }
        };
        let is_up = level == 0 || (level < max_level && rng.random());
        (variable, if is_up { length.min(max_level - level) } else { -length.min(level) })
    }

    /// Builds a chain from `first` until its cost, with penalties, is at most `budget`. Returns that
    /// cost, which exceeds `budget` if the chain could not be extended. The caller then commits or
    /// undoes it.
    #[inline(always)]
    pub(super) fn build_chain(
        &mut self,
        first: Move,
        budget: f64,
        strategy: Strategy,
        rng: &mut SeededRng,
    ) -> f64 {
        let mut next = Some(first);
        while let Some(chosen) = next {
            self.push_move(chosen);
            if self.chain_cost() <= budget || self.chain.len() == MAX_CHAIN_LENGTH {
                break;
            }
            next = match strategy {
                Strategy::SteepestDescent => self.find_steepest_descent(rng),
                _ => {
                    let row =
                        self.activities.find_worsened_row(strategy == Strategy::DepthFirstRepair);
                    row.and_then(|row| self.find_repair(row, MAX_CANDIDATES, rng))
                }
            };
        }
        self.chain_cost()
    }

    /// Returns the change of energy and penalties that the chain makes.
    #[inline(always)]
    pub(super) fn chain_cost(&self) -> f64 {
        self.chain_energy + self.chain_penalty
    }

    /// Returns the cheapest of at most `max_candidates` moves that bring `row` towards its bounds.
    #[inline(always)]
    pub(super) fn find_repair(
        &mut self,
        row: u32,
        max_candidates: usize,
        rng: &mut SeededRng,
    ) -> Option<Move> {
        let (entries, shortfall) =
            (self.model.rows.get_row(row as usize), self.activities.compute_shortfall(row));
        // A random start breaks ties, and samples a long row.
        let (head, tail) = entries.split_at(rng.random_range(0..entries.len() as u32) as usize);
        let mut count = 0;
        for &(variable, a) in tail.iter().chain(head) {
            let index = variable as usize;
            let end = if (a > 0.0) == (shortfall > 0.0) {
                self.model.costs.neurons[index].max_level
            } else {
                0
            };
            self.candidates[count] = (variable, a);
            count += usize::from((self.levels[index] != end) & !self.is_locked[index]);
            self.operation_count += 2;
            if count == max_candidates {
                break;
            }
        }
        let to_move = |walker: &Self, &(variable, a): &(u32, f64)| {
            let (index, exact_step) = (variable as usize, shortfall / a);
            let (level, max_level) = (
                i32::from(walker.levels[index]),
                i32::from(walker.model.costs.neurons[index].max_level),
            );
            // Rounding down leaves the remainder to variables with other coefficients.
            let length = (exact_step.abs() as i32).max(1);
            (
                index,
                if exact_step > 0.0 { length.min(max_level - level) } else { -length.min(level) },
            )
        };
        if count <= 1 {
            return self.candidates[..count].first().map(|candidate| to_move(self, candidate));
        }
        self.fields.prepare_reads(count);
        let mut best = (f64::INFINITY, None);
        for candidate in &self.candidates[..count] {
            let (variable, step) = to_move(self, candidate);
            self.operation_count += 6 + 3 * self.model.rows.get_column(variable).len();
            let cost = self.compute_energy_change((variable, step))
                + self.activities.compute_penalty_change(variable, step.into());
            if cost < best.0 {
                best = (cost, Some((variable, step)));
            }
        }
        best.1
    }

    /// Returns the single step that lowers the energy most, among the chain's neighbours.
    ///
    /// The gains are perturbed, since the greediest step can overshoot a penalty's minimum for good.
    fn find_steepest_descent(&mut self, rng: &mut SeededRng) -> Option<Move> {
        self.fields.prepare_reads(self.levels.len());
        let (mut best, mut visit_count) = ((0.0, None), 0);
        let mut visit_variable = |variable: usize| {
            let (cost, level) = (self.model.costs.neurons[variable], self.levels[variable]);
            let slope = cost.b - self.fields.get_field(variable) + 2.0 * cost.a * f64::from(level);
            let (step, end) = if slope < 0.0 { (1, cost.max_level) } else { (-1, 0) };
            let change = cost.a - slope.abs();
            visit_count += 1;
            if (change < best.0) & (level != end) & !self.is_locked[variable] {
                let change = change * rng.random_range(0.5..=1.0);
                best = if change < best.0 { (change, Some((variable, step))) } else { best };
            }
        };
        match &self.model.weights {
            Weights::Sparse(sparse)
                if self.chain.iter().map(|&(i, _)| sparse.row_range(i).len()).sum::<usize>()
                    < self.levels.len() =>
            {
                let neighbours = self.chain.iter().flat_map(|&(moved, _)| sparse.row(moved).0);
                neighbours.for_each(|&variable| visit_variable(variable as usize));
            }
            _ => (0..self.levels.len()).for_each(visit_variable),
        }
        self.operation_count += 3 * visit_count;
        best.1
    }

    #[inline(always)]
    fn compute_energy_change(&self, (variable, step): Move) -> f64 {
        let level = self.levels[variable];
        let field = self.fields.get_field(variable);
        self.model.costs.neurons[variable].compute_move_cost(
            field,
            level,
            (i32::from(level) + step) as Level,
        )
    }

    #[inline(always)]
    pub(super) fn push_move(&mut self, (variable, step): Move) {
        self.fields.prepare_reads(1);
        self.chain_energy += self.compute_energy_change((variable, step));
        self.chain_penalty += self.activities.push_move(variable, step.into());
        self.fields.push_move(variable, step.into());
        self.levels[variable] = (i32::from(self.levels[variable]) + step) as Level;
        self.is_locked[variable] = true;
        self.chain.push((variable, step));
        self.operation_count += 30 + 4 * self.model.rows.get_column(variable).len();
    }

    pub(super) fn commit_chain(&mut self) {
        self.energy += self.chain_energy;
        self.fields.commit_chain();
        self.activities.commit_chain();
        if let Some(potts) = &mut self.potts {
            self.chain.iter().for_each(|&(variable, _)| potts.toggle_variable(variable));
        }
        self.clear_chain();
    }

    #[inline(always)]
    pub(super) fn undo_chain(&mut self) {
        for &(variable, step) in &self.chain {
            self.levels[variable] = (i32::from(self.levels[variable]) - step) as Level;
        }
        self.fields.undo_chain();
        self.activities.undo_chain();
        self.clear_chain();
    }

    #[inline(always)]
    fn clear_chain(&mut self) {
        self.chain.drain(..).for_each(|(variable, _)| self.is_locked[variable] = false);
        (self.chain_energy, self.chain_penalty) = (0.0, 0.0);
    }

    /// Changes single variables until none lowers the energy without worsening a row.
    pub(super) fn descend_greedily(&mut self) {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (variable, cost) in self.model.costs.neurons.iter().enumerate() {
                let (level, field) =
                    (f64::from(self.levels[variable]), self.fields.get_field(variable));
                let [min, max] = self.activities.find_allowed_steps(variable);
                let (min, max) = (min.max(-level), max.min(f64::from(cost.max_level) - level));
                // The best level is the vertex of a convex cost, or else an end of the range.
                let vertex = (f64::from(cost.find_best_level(field)) - level).clamp(min, max);
                let moves = [vertex, min, max].map(|step| (variable, step as i32));
                let changes =
                    moves.map(|candidate| (self.compute_energy_change(candidate), candidate));
                let (change, best) =
                    changes.into_iter().fold(changes[0], |a, b| if b.0 < a.0 { b } else { a });
                let magnitude =
                    cost.b.abs() + field.abs() + cost.a.abs() * f64::from(cost.max_level);
                if change < -1e-13 * magnitude * f64::from(best.1.abs()) {
                    self.push_move(best);
                    self.commit_chain();
                    has_moved = true;
                }
            }
        }
    }
}
