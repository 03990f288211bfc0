//! Any levels and any weights: 16 replicas in single-precision lanes.

use ceilnet_compute::{Buffer, LANES, instruction_set};
use ceilnet_engine::Coupling;
use ceilnet_neuron::Level;
use fearless_simd::{dispatch, f32x16, prelude::*};

use super::slice::{Variables, load_budgets, load_uniforms};
use super::{Annealer, RandomTable, Replicas};
use crate::model::NeuronCosts;

/// Sweeps after which the cached sums are recomputed, before rounding errors accumulate.
pub(super) const SWEEPS_PER_REFRESH: usize = 500;

pub(super) struct Sparse {
    /// Each variable's neighbours and weights, and where each row ends.
    links: Vec<(u32, f32)>,
    ends: Vec<u32>,
}

impl Sparse {
    pub(super) fn new(weights: &crate::Sparse) -> Self {
        let links = weights.entries().map(|(_, j, weight)| (j as u32, weight as f32)).collect();
        Self {
            links,
            ends: (0..weights.neurons()).map(|i| weights.row_range(i).end as u32).collect(),
        }
    }

    #[inline(always)]
    fn get_row(&self, i: usize) -> &[(u32, f32)] {
        &self.links
            [i.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[i] as usize]
    }
}

impl Annealer for Sparse {
    fn create_replicas<'a>(&'a self, costs: &'a NeuronCosts) -> Box<dyn Replicas + 'a> {
        let zeros = || Buffer::zeros(costs.neurons.len());
        Box::new(SparseReplicas {
            sparse: self,
            costs,
            levels: zeros(),
            linear: zeros(),
            sweeps: 0,
        })
    }

    fn bytes_per_variable(&self) -> usize {
        8 * LANES
    }
}

struct SparseReplicas<'a> {
    sparse: &'a Sparse,
    costs: &'a NeuronCosts,
    levels: Buffer<[f32; LANES]>,
    /// b - Σ wy.
    linear: Buffer<[f32; LANES]>,
    sweeps: usize,
}

impl SparseReplicas<'_> {
    #[inline(always)]
    fn refresh_fields<S: Simd>(&mut self, simd: S) {
        let (sparse, costs, levels) = (self.sparse, self.costs, &self.levels[..]);
        for (i, linear) in self.linear.iter_mut().enumerate() {
            let mut sum = f32x16::splat(simd, costs.neurons[i].b as f32);
            for &(j, weight) in sparse.get_row(i) {
                sum -= f32x16::load_array_ref(simd, &levels[j as usize]) * weight;
            }
            sum.store_array(linear);
        }
    }
}

impl Replicas for SparseReplicas<'_> {
    fn reset_to(&mut self, levels: &[Level]) {
        self.levels.iter_mut().zip(levels).for_each(|(lanes, &level)| lanes.fill(level.into()));
        self.sweeps = 0;
    }

    fn run_sweep(&mut self, temperature: f32, random_table: &mut RandomTable) {
        let (sparse, costs, mut lcg) = (self.sparse, self.costs, random_table.lcg);
        dispatch!(instruction_set(), simd => {
            if self.sweeps.is_multiple_of(SWEEPS_PER_REFRESH) {
                self.refresh_fields(simd);
            }
            let linear = &mut self.linear[..];
            for (i, (levels, cost)) in self.levels.iter_mut().zip(&costs.neurons).enumerate() {
                let variable = Variables {
                    levels: f32x16::load_array_ref(simd, levels),
                    linear: f32x16::load_array_ref(simd, &linear[i]),
                    a: f32x16::splat(simd, cost.a as f32),
                    max_level: f32x16::splat(simd, cost.max_level.into()),
                };
                let offset = lcg.next_offset();
                let budget = load_budgets(simd, random_table, offset, temperature);
                if variable.find_moving_lanes(budget) == 0 {
                    continue;
                }
                let steps = variable.sample_steps(budget, load_uniforms(simd, random_table, offset));
                (variable.levels + steps).store_array(levels);
                for &(j, weight) in sparse.get_row(i) {
                    let linear = &mut linear[j as usize];
                    (f32x16::load_array_ref(simd, linear) - steps * weight).store_array(linear);
                }
            }
            random_table.lcg = lcg;
            self.sweeps += 1;
        });
    }

    fn energies(&self) -> Vec<f64> {
        let mut energies = vec![0.0; LANES];
        for ((levels, linear), cost) in
            self.levels.iter().zip(&*self.linear).zip(&self.costs.neurons)
        {
            for ((energy, &y), &linear) in energies.iter_mut().zip(levels).zip(linear) {
                *energy += cost.compute_energy_term(linear.into(), y.into());
            }
        }
        energies
    }

    fn copy_replicas(&mut self, pairs: &[[usize; 2]]) {
        for lanes in self.levels.iter_mut().chain(self.linear.iter_mut()) {
            pairs.iter().for_each(|&[source, target]| lanes[target] = lanes[source]);
        }
    }

    fn get_levels(&self, replica: usize) -> Vec<Level> {
        self.levels.iter().map(|lanes| lanes[replica] as Level).collect()
    }
}
