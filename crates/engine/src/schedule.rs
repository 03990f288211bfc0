//! Derives each sweep's update order and temperature from a run's settings.

use ceilnet_compute::{SeededRng, stream};
use ceilnet_neuron::GibbsSampler;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::{Neurons, Schedule, Settings, Sweep};

/// The parameters of one sweep.
pub struct SweepContext<'a> {
    /// The run's settings, for its schedule and clamped neurons.
    pub settings: &'a Settings,
    /// The update order, or `None` for index order.
    pub order: Option<&'a [usize]>,
    /// The heat bath, if this sweep's temperature is above zero.
    pub bath: Option<&'a mut HeatBath>,
}

/// The random source of a run's Gibbs sampling. It yields one number per update of a free neuron.
pub struct HeatBath {
    /// The sampler, with the sweep's inverse temperature and the latest random number.
    pub sampler: GibbsSampler,
    rng: SeededRng,
}

impl HeatBath {
    /// Draws the next uniform random number into the sampler, and returns the sampler.
    #[inline(always)]
    pub fn next_sampler(&mut self) -> &mut GibbsSampler {
        self.sampler.uniform = self.rng.random();
        &mut self.sampler
    }
}

/// Adapts [`Neurons`] and [`Settings`] to the [`Sweep`] trait, for [`drive`](crate::drive).
pub struct Sweeper<'a, N> {
    /// The run's neurons.
    pub neurons: &'a mut N,
    settings: &'a Settings,
    sweeps: usize,
    /// Index of the first sweep from which the temperature remains zero.
    first_zero_sweep: usize,
    shuffle: Option<Box<(Vec<usize>, SeededRng)>>,
    bath: Option<Box<HeatBath>>,
}

impl<'a, N: Neurons> Sweeper<'a, N> {
    /// Prepares a run of `neurons` under `settings`. `run_index` is the run's index within its
    /// batch, and selects its random streams.
    pub fn new(neurons: &'a mut N, settings: &'a Settings, run_index: usize) -> Self {
        let rng = |purpose| {
            stream(settings.seed, purpose, settings.stream.wrapping_add(run_index as u64))
        };
        let shuffle = (settings.schedule == Schedule::Random)
            .then(|| Box::new(((0..neurons.state().len()).collect(), rng(0))));
        let first_zero_sweep = settings.temperature.first_zero_sweep(settings.max_sweeps);
        let bath = (first_zero_sweep > 0)
            .then(|| Box::new(HeatBath { sampler: GibbsSampler::default(), rng: rng(1) }));
        Self { neurons, settings, sweeps: 0, first_zero_sweep, shuffle, bath }
    }
}

impl<N: Neurons> Sweep for Sweeper<'_, N> {
    type State = N::State;

    fn state(&self) -> &[N::State] {
        self.neurons.state()
    }

    fn sweep(&mut self) -> bool {
        let settings = self.settings;
        let order = self.shuffle.as_deref_mut().map(|(order, rng)| {
            order.shuffle(rng);
            &order[..]
        });
        let temperature = settings.temperature.at_sweep(self.sweeps, settings.max_sweeps);
        let mut bath = self.bath.as_deref_mut().filter(|_| temperature > 0.0);
        if let Some(bath) = &mut bath {
            bath.sampler.beta = (1.0 / temperature).min(f64::MAX);
        }
        self.sweeps += 1;
        self.neurons.sweep(SweepContext { settings, order, bath })
            || self.sweeps <= self.first_zero_sweep
    }

    fn can_cycle(&self) -> bool {
        let is_random = self.shuffle.is_some() || self.bath.is_some();
        !is_random && !self.neurons.is_energy_decreasing(self.settings.schedule)
    }

    fn bound_energy(&mut self) -> Option<[f64; 2]> {
        self.settings.keep_best.then(|| self.neurons.bound_energy())?
    }

    fn tolerance(&self) -> f64 {
        self.neurons.tolerance()
    }

    fn order(&self) -> Option<&[usize]> {
        self.shuffle.as_deref().map(|(order, _)| order.as_slice())
    }
}
