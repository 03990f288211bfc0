//! Ceiling neurons: each has K thresholds and a level in 0..=K.
//!
//! Reference: Garimella, de Castro, Singh, Prasanna, Bairaju, Jagannadhan and Vankam (2025), "On
//! the Dynamics of Real-Valued Hopfield-Type Neural Networks based on Ceiling Neurons".

use std::sync::Arc;

use ceilnet_engine::Kernel;
use ceilnet_kernels::{ActiveSet, Dense, Hebbian};
use nalgebra::DMatrix;

use super::NeuronKind;
use crate::parameters::{Kind, Parameter, Value};
use crate::{
    Coupling, Error, Factored, Level, MAX_DENSE_NEURONS, Network, Schedule, ShortFactored,
    Thresholds, Weights,
};

pub(super) const KIND: NeuronKind = NeuronKind {
    name: "ceiling",
    description: "States 0..K",
    parameters: &[Parameter::new(
        "thresholds",
        "The thresholds, one column per neuron; ceiling neurons have K rows",
        Kind::NeuronRows,
        Value::Unset,
    )],
    schedule: Schedule::Async,
    build: |weights, arguments| Ok(Box::new(Network::ceiling(weights, &arguments["thresholds"])?)),
};

/// Builds one kernel, or returns `None` if the kernel does not support the coupling.
type KernelConstructor = fn(&Arc<dyn Coupling>, &Thresholds) -> Option<Arc<dyn Kernel<Thresholds>>>;

const KERNEL_CONSTRUCTORS: &[KernelConstructor] = &[
    |weights, thresholds| Some(Arc::new(Dense::new(weights.downcast()?, thresholds))),
    |weights, thresholds| Some(Arc::new(Dense::from_triangle(weights.downcast()?, thresholds)?)),
    |weights, thresholds| Some(Arc::new(Hebbian::new(weights.downcast()?, thresholds)?)),
    |weights, _| Some(weights.downcast::<Factored>()?),
    |weights, _| Some(weights.downcast::<ShortFactored>()?),
    |weights, thresholds| Some(Arc::new(ActiveSet::new(weights.downcast()?, thresholds))),
];

/// Selects the first kernel that supports the network's coupling.
pub(super) fn select_kernel(network: &Network) -> Option<Arc<dyn Kernel<Thresholds>>> {
    KERNEL_CONSTRUCTORS.iter().find_map(|build| build(network.coupling(), network.activation()))
}

impl Network {
    /// Builds a ceiling network from `weights` W (N x N) and `thresholds` Θ (K x N).
    ///
    /// A neuron's level is the number of its thresholds below its field. If the field equals a
    /// threshold, the level does not change.
    ///
    /// # Errors
    /// If the shapes are incompatible, or a value is not finite.
    pub fn ceiling(weights: impl Weights, thresholds: &DMatrix<f64>) -> Result<Self, Error> {
        let weights = weights.into_coupling()?;
        let (neurons, (rows, columns)) = (weights.neurons(), thresholds.shape());
        if columns != neurons {
            return Err(if rows == neurons {
                Error::Transposed { rows, columns }
            } else {
                Error::ThresholdShape { rows, columns, neurons }
            });
        }
        Self::new(weights, Thresholds::listed(rows, thresholds.as_slice())?)
    }

    /// Builds a ceiling network from [`Thresholds`] in any representation.
    ///
    /// # Errors
    /// As for [`ceiling`](Self::ceiling).
    pub fn new(weights: impl Weights, thresholds: Thresholds) -> Result<Self, Error> {
        Self::of(weights.into_coupling()?, thresholds)
    }

    /// Like [`new`](Self::new), but `thresholds` apply to the centred field W(x - K/2).
    ///
    /// # Errors
    /// As for [`ceiling`](Self::ceiling).
    pub fn centred(weights: impl Weights, mut thresholds: Thresholds) -> Result<Self, Error> {
        let (weights, centre) =
            (weights.into_coupling()?, f64::from(thresholds.resolution()) / 2.0);
        let mut offsets = weights.compute_fields(&vec![1.0; weights.neurons()]);
        offsets.iter_mut().for_each(|offset| *offset *= centre);
        thresholds.shift(&offsets)?;
        Self::new(weights, thresholds)
    }

    /// Lets the dense kernel cache the fields of `states`, such as a memory's patterns, which
    /// speeds up runs that start near one of them. No result changes.
    ///
    /// # Errors
    /// If one of `states` is invalid for this network.
    pub fn with_cached_initial_states(mut self, states: &[&[Level]]) -> Result<Self, Error> {
        states.iter().try_for_each(|state| self.check_state(state))?;
        let kernel = self.kernel.as_mut().and_then(Arc::get_mut);
        if let Some(dense) =
            kernel.and_then(|kernel| (kernel as &mut dyn std::any::Any).downcast_mut::<Dense>())
        {
            dense.cache_initial_fields(states);
        }
        Ok(self)
    }

    /// Returns the resolution factor K: the number of thresholds per neuron, and the highest level.
    pub fn resolution(&self) -> Level {
        self.activation().resolution()
    }

    /// Returns the thresholds Θ as a K x N matrix with sorted columns.
    ///
    /// # Errors
    /// If K · N exceeds the square of [`MAX_DENSE_NEURONS`].
    pub fn thresholds(&self) -> Result<DMatrix<f64>, Error> {
        let (k, n) = (usize::from(self.resolution()), self.neurons());
        if k * n > MAX_DENSE_NEURONS * MAX_DENSE_NEURONS {
            return Err(Error::TooManyThresholds(k * n));
        }
        Ok(DMatrix::from_iterator(
            k,
            n,
            (0..n).flat_map(|neuron| self.activation().neuron_thresholds(neuron)),
        ))
    }

    /// Returns `state` with each neuron marked in `unknown` updated once, from the field in which
    /// all unknown neurons have the neutral level K/2.
    ///
    /// # Errors
    /// If `state` is invalid, or the length of `unknown` is not the neuron count.
    pub fn impute_unknown_levels(
        &self,
        state: &[Level],
        unknown: &[bool],
    ) -> Result<Vec<Level>, Error> {
        self.check_state(state)?;
        Error::check_length("mask", unknown.len(), self.neurons())?;
        let compute_fields = |fill: Level| {
            let filled =
                state.iter().zip(unknown).map(|(&x, &unknown)| if unknown { fill } else { x });
            self.coupling().compute_fields(&filled.map(f64::from).collect::<Vec<_>>())
        };
        let (low_fields, high_fields) = (compute_fields(0), compute_fields(self.resolution()));
        // Subtracting the rounding bound resolves every tie to the lower level.
        let tie_tolerance = |i: usize| f64::from(self.resolution()) * self.coupling().rounding(i);
        let impute_level = |i: usize| {
            self.activation()
                .find_step(i, 0.5 * (low_fields[i] + high_fields[i]) - tie_tolerance(i))
                .level
        };
        Ok((0..state.len()).map(|i| if unknown[i] { impute_level(i) } else { state[i] }).collect())
    }
}
