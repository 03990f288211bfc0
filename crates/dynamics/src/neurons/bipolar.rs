//! Bipolar (±1) neurons, as in the discrete Hopfield network.
//!
//! They reuse the kernels of binary (0/1) neurons through the change of variables s = 2x - 1.

use std::sync::Arc;

use ceilnet_engine::{Kernel, RunCost, RunGroup};
use ceilnet_neuron::{to_binary, to_bipolar};

use super::NeuronKind;
use crate::any::convert_state;
use crate::parameters::{Kind, Parameter, Value};
use crate::{
    Bipolar, Error, Level, Network, Run, Schedule, Settings, Snapshot, Thresholds, Weights,
};

pub(super) const THRESHOLDS: Parameter =
    Parameter::new("thresholds", "A threshold for each neuron", Kind::NeuronRow, Value::Unset);

pub(super) const KIND: NeuronKind = NeuronKind {
    name: "bipolar",
    description: "States -1 and 1",
    parameters: &[THRESHOLDS],
    schedule: Schedule::Async,
    build: |weights, arguments| {
        Ok(Box::new(Network::bipolar(weights, arguments["thresholds"].as_slice())?))
    },
};

impl Network<Bipolar> {
    /// Builds a network of ±1 neurons with one threshold θᵢ each. Its energy is -½ sᵀWs + θᵀs.
    ///
    /// # Errors
    /// If `weights` and `thresholds` have incompatible shapes, or a value is not finite.
    pub fn bipolar(weights: impl Weights, thresholds: &[f64]) -> Result<Self, Error> {
        Self::of(weights.into_coupling()?, Bipolar::new(thresholds)?)
    }

    /// Returns the 0/1 network with the same trajectories (equation 7 of Garimella et al., 2025).
    ///
    /// # Errors
    /// If the converted thresholds overflow.
    pub fn binary(&self) -> Result<Network, Error> {
        // Ws > θ exactly when W(x - ½) > θ/2.
        let half_thresholds: Vec<f64> =
            self.activation().thresholds().iter().map(|theta| theta / 2.0).collect();
        Network::centred(self.coupling().clone(), Thresholds::listed(1, &half_thresholds)?)
    }
}

/// Selects the kernel of the equivalent binary network, if it has one.
///
/// The equivalence needs fields that are linear in the state. Every coupling with a kernel has such
/// fields, but a custom coupling may not.
pub(super) fn select_kernel(
    network: &Network<Bipolar>,
) -> Result<Option<Arc<dyn Kernel<Bipolar>>>, Error> {
    let binary = network.binary()?;
    Ok(binary.kernel.is_some().then(|| Arc::new(BinaryAdapter(binary)) as _))
}

/// Runs a bipolar network by converting its states to and from this binary network's.
struct BinaryAdapter(Network);

impl Kernel<Bipolar> for BinaryAdapter {
    fn run_group(&self, _: &Bipolar, group: &mut RunGroup<'_, '_, i8>) -> Option<Vec<Run<i8>>> {
        let to_signs = |levels: &[Level]| convert_state(levels, to_bipolar);
        let starts: Vec<_> =
            group.starts.iter().map(|start| convert_state(start, to_binary)).collect();
        let starts: Vec<&[Level]> = starts.iter().map(Vec::as_slice).collect();
        let settings = Settings {
            temperature: group.settings.temperature.scaled_by(Bipolar::ENERGY_SCALE.recip()),
            ..group.settings.clone()
        };
        let mut observer = group.observer.as_mut().map(|observer| {
            move |snapshot: Snapshot<'_, Level>| {
                observer(snapshot.with_state(&to_signs(snapshot.state)))
            }
        });
        let runs = self.0.run_untracked(
            &starts,
            &settings,
            group.first_index,
            observer.as_mut().map(|observer| observer as _),
        );
        Some(runs.into_iter().map(|run| run.map(|levels| to_signs(&levels))).collect())
    }

    fn estimate_cost(&self) -> RunCost {
        self.0.estimate_cost()
    }
}
