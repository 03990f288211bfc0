//! SIMD kernels that anneal several replicas of a model at once.
//!
//! They only propose states: weights are rounded to fit the lanes, and the results are merged and
//! refined in double precision. They use no fused or approximate instruction, so a seed gives
//! the same replicas on every processor.

mod binary;
mod dense;
mod merge;
mod random_table;
mod restart;
mod slice;
mod sparse;
mod temperatures;

use ceilnet_neuron::Level;

use self::random_table::RandomTable;
pub(crate) use self::restart::ReplicaAnnealing;
use crate::model::{NeuronCosts, QuadraticModel};
use crate::weights::Weights;

/// A model in the form that a kernel needs.
trait Annealer: Send + Sync {
    fn create_replicas<'a>(&'a self, costs: &'a NeuronCosts) -> Box<dyn Replicas + 'a>;

    /// The memory that one set of replicas takes per variable.
    fn bytes_per_variable(&self) -> usize;
}

/// Several states of one model, with their cached fields.
trait Replicas {
    /// Sets every replica to `levels`.
    fn reset_to(&mut self, levels: &[Level]);

    /// Proposes a move for every variable of every replica.
    fn run_sweep(&mut self, temperature: f32, random_table: &mut RandomTable);

    /// Returns each replica's approximate energy, in a unit that the kernel chooses.
    fn energies(&self) -> Vec<f64>;

    /// For each `[source, target]` of `pairs`, sets the target replica to the source's state.
    fn copy_replicas(&mut self, pairs: &[[usize; 2]]);

    /// Returns the state of one `replica`.
    fn get_levels(&self, replica: usize) -> Vec<Level>;
}

/// Selects the fastest kernel whose rounding error is negligible at `final_temperature`.
fn create_annealer(model: &QuadraticModel, final_temperature: f64) -> Box<dyn Annealer> {
    match &model.weights {
        Weights::Dense(matrix) => Box::new(dense::Dense::new(matrix, &model.costs)),
        Weights::Sparse(weights) => {
            match binary::Binary::new(weights, &model.costs, final_temperature) {
                Some(binary) => Box::new(binary),
                None => Box::new(sparse::Sparse::new(weights)),
            }
        }
    }
}
