//! Tracks the lowest-energy state of a run.

use ceilnet_engine::{Neurons, Plain, StateValue};

use crate::{Activation, Network, Snapshot};

/// Compares each state with the best so far: by their energy bounds if those don't overlap, and
/// otherwise by their exact energies.
pub(crate) struct BestStateTracker<'a, A: Activation> {
    network: &'a Network<A>,
    /// Holds the last state whose exact energy was needed. Moving it updates its cache only for the
    /// neurons that differ.
    simulator: Option<Plain<'a, A>>,
    pub(crate) best_state: Vec<A::State>,
    best_bounds: Option<[f64; 2]>,
    best_energy: Option<f64>,
}

impl<'a, A: Activation<State: StateValue>> BestStateTracker<'a, A> {
    pub(crate) fn new(network: &'a Network<A>) -> Self {
        Self {
            network,
            simulator: None,
            best_state: Vec::new(),
            best_bounds: None,
            best_energy: None,
        }
    }

    pub(crate) fn record_state(&mut self, snapshot: Snapshot<'_, A::State>) {
        let Self { network, simulator, best_state, .. } = self;
        let mut compute_energy = |state: &[A::State]| {
            let simulator = simulator.get_or_insert_with(|| network.create_simulator(state));
            let states = state.iter().copied().enumerate();
            let updates: Vec<_> = states.filter(|&(i, x)| x != simulator.state()[i]).collect();
            simulator.apply_updates(&updates);
            simulator.energy()
        };
        self.best_energy = match snapshot.energy_bounds.zip(self.best_bounds) {
            _ if best_state.is_empty() => None,
            Some(([low, _], [_, best_high])) if low > best_high => return,
            Some(([_, high], [best_low, _])) if high < best_low => None,
            _ => {
                let best_energy =
                    *self.best_energy.get_or_insert_with(|| compute_energy(best_state));
                let energy = compute_energy(snapshot.state);
                if energy >= best_energy {
                    return;
                }
                Some(energy)
            }
        };
        snapshot.state.clone_into(best_state);
        self.best_bounds = snapshot.energy_bounds;
    }
}
