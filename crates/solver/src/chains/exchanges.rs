//! The chains of [Potts neurons](super::potts), which lead from one feasible state to another.

use super::potts::Replacement;
use super::walker::{MAX_CHAIN_LENGTH, Walker};
use crate::weights::Weights;

impl Walker<'_> {
    /// Builds the chain by which a neuron chooses `variable`, and returns its cost. If a lower bound
    /// on that exceeds `budget`, returns the bound and builds nothing.
    #[inline(always)]
    pub(super) fn build_exchange(&mut self, variable: usize, budget: f64) -> Option<f64> {
        self.operation_count += 6;
        let potts = self.potts.as_ref()?;
        let (first, second) = potts.find_exchange(variable)?;
        let inner_weight = potts.neurons.min_inner_weight;
        let mut bound = self.get_slope(first[1]) - self.get_slope(first[0]) + inner_weight;
        if let Some(second) = second {
            // The other three pairs of a falling and a rising variable also share a row.
            bound += self.get_slope(second[1]) - self.get_slope(second[0]) + 3.0 * inner_weight;
            bound -= self.fields.get_weight(first[0], second[0]);
            bound -= self.fields.get_weight(first[1], second[1]);
            self.operation_count += 6;
        }
        if bound > budget {
            return Some(bound);
        }
        std::iter::once(first).chain(second).for_each(|pair| self.push_replacement(pair));
        Some(self.chain_cost())
    }

    /// Builds the chain by which a neuron chooses `variable`, and each neuron whose choice then
    /// conflicts with it takes its cheapest choice that conflicts less. Returns the chain's cost.
    ///
    /// Neurons that must agree can't change one at a time, since the first would conflict with all
    /// the others. The neurons must have no labels.
    pub(super) fn build_ejection(&mut self, variable: usize, budget: f64) -> Option<f64> {
        self.operation_count += 6;
        let (Weights::Sparse(sparse), rows) = (&self.model.weights, &self.model.rows) else {
            return None;
        };
        let (first @ [falling, _], _) = self.potts.as_ref()?.find_exchange(variable)?;
        let (neighbours, weights) = sparse.row(variable);
        let is_conflict = |&(other, &weight): &(usize, &f64)| {
            self.levels[other] == 1
                && other != falling
                && weight < sparse.get(falling, other).min(0.0)
        };
        let conflicts: Vec<_> =
            neighbours.iter().map(|&i| i as usize).zip(weights).filter(is_conflict).collect();
        self.operation_count += neighbours.len();
        (conflicts.len() < MAX_CHAIN_LENGTH / 2).then_some(())?;
        self.push_replacement(first);
        for (conflict, &weight) in conflicts {
            if self.chain_cost() <= budget {
                break;
            }
            let choices = rows.get_row(rows.get_column(conflict)[0].0 as usize);
            self.fields.prepare_reads(choices.len());
            self.operation_count += 12 * choices.len();
            let cheapest = (choices.iter().map(|&(choice, _)| choice as usize))
                .filter(|&choice| sparse.get(variable, choice) > weight)
                .map(|choice| (self.get_slope(choice), choice))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, choice)) = cheapest {
                self.push_replacement([conflict, choice]);
            }
        }
        Some(self.chain_cost())
    }

    /// Returns the energy change of raising a binary `variable`.
    #[inline(always)]
    fn get_slope(&self, variable: usize) -> f64 {
        self.model.costs.neurons[variable].b - self.fields.get_field(variable)
    }

    fn push_replacement(&mut self, [falling, rising]: Replacement) {
        self.push_move((falling, -1));
        self.push_move((rising, 1));
    }
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::stream;
    use rand::RngExt;

    use super::*;
    use crate::chains::potts::PottsNeurons;
    use crate::model::QuadraticModel;
    use crate::nalgebra::DMatrix;
    use crate::{Constraint, Problem, Sense};

    const NEURON_COUNT: usize = 6;

    /// Variable `value_count * neuron + value` is a choice. Every pair of variables may have a weight.
    fn build_model(value_count: usize, has_labels: bool) -> QuadraticModel {
        let (n, mut rng) = (NEURON_COUNT * value_count, stream(value_count as u64, 0, 0));
        let q = DMatrix::from_fn(n, n, |_, _| f64::from(rng.random_range(-3..=3)));
        let list_terms = |first, stride, count| (0..count).map(move |k| (first + k * stride, 1.0));
        let neurons = (0..NEURON_COUNT)
            .map(|i| Constraint::equal_to(list_terms(i * value_count, 1, value_count), 1.0));
        let labels = (0..if has_labels { value_count } else { 0 })
            .map(|value| Constraint::at_most(list_terms(value, value_count, NEURON_COUNT), 1.0));
        let problem = Problem::quadratic(Sense::Minimise, q, vec![0.0; n], 0.0, &[[0.0, 1.0]]);
        let problem = problem.unwrap().with_constraints(neurons.chain(labels).collect::<Vec<_>>());
        problem.unwrap().build_model(false).unwrap().0
    }

    #[test]
    fn chains_stay_feasible_and_cost_at_least_their_bound() {
        for (value_count, has_labels) in [(6, true), (9, true), (7, false)] {
            let model = build_model(value_count, has_labels);
            let neurons = PottsNeurons::detect_in(&model).unwrap();
            let n = model.variable_count();
            let levels = (0..n).map(|i| u16::from(i / value_count == i % value_count)).collect();
            let mut walker =
                Walker::new(&model, None, levels, 1.0).with_potts_neurons(Some(&neurons));
            let mut rng = stream(0, 0, 0);
            for step in 0..500 {
                let variable = rng.random_range(0..n);
                let Some(bound) = walker.build_exchange(variable, f64::MIN) else {
                    assert_eq!(walker.levels[variable], 1);
                    continue;
                };
                let cost = match has_labels || step % 2 == 0 {
                    true => walker.build_exchange(variable, f64::MAX).filter(|&cost| bound <= cost),
                    false => walker.build_ejection(variable, f64::MIN),
                };
                let expected_energy = walker.energy + cost.unwrap();
                walker.commit_chain();
                assert_eq!(model.compute_energy(&walker.levels), expected_energy);
                assert_eq!(
                    (walker.levels[variable], walker.activities.total_violation()),
                    (1, 0.0)
                );
            }
        }
    }
}
