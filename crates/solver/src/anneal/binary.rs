//! Two-level variables: 32 replicas in 16-bit lanes, with a variable's levels as the bits of a word.
//!
//! Each visit recomputes the slope b - Σ wy, with its neighbours' bits as masks. With 32 replicas
//! most visits flip something, so caching slopes would save little, and would cost a branch and 16
//! times the memory. Any partial sum lies between b minus the positive weights and b minus the negative
//! ones. Both ends are checked to fit after rounding, so no lane can overflow.

use ceilnet_compute::{instruction_set, round_to_i32, round_to_u16};
use ceilnet_neuron::Level;
use fearless_simd::{dispatch, i16x32, mask16x32, prelude::*, u32x16};

use super::random_table::TABLE_LENGTH;
use super::{Annealer, RandomTable, Replicas};
use crate::Sparse;
use crate::model::NeuronCosts;

const REPLICAS: usize = 32;

pub(super) struct Binary {
    /// The energy of one integer unit of a slope.
    unit: f64,
    /// In order of degree, so that the processor can predict where each row ends.
    rows: Vec<Row>,
    links: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Row {
    variable: u32,
    degree: u32,
    bias: Pair,
}

#[derive(Clone, Copy)]
struct Link {
    neighbour: u32,
    weight: Pair,
}

/// A 16-bit value stored twice, so that one 32-bit broadcast fills a vector.
#[derive(Clone, Copy)]
struct Pair(u32);

impl Pair {
    fn new(value: i32) -> Self {
        Self(u32::from(value as u16) * 0x1_0001)
    }

    #[inline(always)]
    fn splat_lanes<S: Simd>(self, simd: S) -> i16x32<S> {
        u32x16::splat(simd, self.0).bitcast()
    }
}

impl Binary {
    /// Returns `None` if a variable has more than two levels, or 16 bits are too coarse at `final_temperature`.
    pub(super) fn new(
        weights: &Sparse,
        costs: &NeuronCosts,
        final_temperature: f64,
    ) -> Option<Self> {
        let n = costs.neurons.len();
        (costs.max_level <= 1).then_some(())?;
        let compute_max_slope = |i: usize, round: &dyn Fn(f64) -> f64| {
            let widen = |[low, high]: [f64; 2], &w: &f64| {
                [low - round(w).max(0.0), high - round(w).min(0.0)]
            };
            let [low, high] = weights.row(i).1.iter().fold([round(costs.neurons[i].b); 2], widen);
            high.max(-low)
        };
        let max_slope = (0..n).map(|i| compute_max_slope(i, &|value| value)).fold(1e-30, f64::max);
        let unit = libm::scalbn(1.0, libm::frexp(max_slope / 32_000.0).1);
        let quantize = |value: f64| round_to_i32(value / unit);
        let mut order: Vec<usize> = (0..n).filter(|&i| costs.neurons[i].max_level > 0).collect();
        order.sort_by_key(|&i| weights.row_range(i).len());
        let (mut rows, mut links, mut squared_errors) =
            (Vec::new(), Vec::with_capacity(weights.row_range(n - 1).end), 0.0);
        for i in order {
            (compute_max_slope(i, &|value| quantize(value).into()) <= i16::MAX.into())
                .then_some(())?;
            let mut pair = |value: f64| {
                squared_errors += (value - f64::from(quantize(value)) * unit).powi(2);
                Pair::new(quantize(value))
            };
            let (neighbours, weights) = weights.row(i);
            rows.push(Row {
                variable: i as u32,
                degree: weights.len() as u32,
                bias: pair(costs.neurons[i].b),
            });
            links.extend(
                neighbours
                    .iter()
                    .zip(weights)
                    .map(|(&neighbour, &weight)| Link { neighbour, weight: pair(weight) }),
            );
        }
        ((squared_errors / n as f64).sqrt() < final_temperature / 8.0).then_some(Self {
            unit,
            rows,
            links,
        })
    }
}

impl Annealer for Binary {
    fn create_replicas<'a>(&'a self, costs: &'a NeuronCosts) -> Box<dyn Replicas + 'a> {
        Box::new(BinaryReplicas {
            binary: self,
            bits: vec![0; costs.neurons.len()],
            budgets: [0; TABLE_LENGTH],
        })
    }

    fn bytes_per_variable(&self) -> usize {
        4
    }
}

struct BinaryReplicas<'a> {
    binary: &'a Binary,
    /// For each variable, its level in each replica.
    bits: Vec<u32>,
    /// Random thresholds: a flip is accepted if it costs no more than one.
    budgets: [i16; TABLE_LENGTH],
}

/// Returns each replica's cost of going from 0 to 1, and advances `links` past the row.
#[inline(always)]
fn compute_slopes<S: Simd>(simd: S, row: Row, links: &mut &[Link], bits: &[u32]) -> i16x32<S> {
    let (row_links, mut slopes);
    ((row_links, *links), slopes) =
        (links.split_at(row.degree as usize), row.bias.splat_lanes(simd));
    for link in row_links {
        let is_on = mask16x32::from_bitmask(simd, bits[link.neighbour as usize].into());
        slopes = is_on.select(slopes - link.weight.splat_lanes(simd), slopes);
    }
    slopes
}

impl Replicas for BinaryReplicas<'_> {
    fn reset_to(&mut self, levels: &[Level]) {
        self.bits
            .iter_mut()
            .zip(levels)
            .for_each(|(bits, &level)| *bits = u32::from(level).wrapping_neg());
    }

    fn run_sweep(&mut self, temperature: f32, random_table: &mut RandomTable) {
        let (binary, bits, budgets) = (self.binary, &mut self.bits[..], &mut self.budgets);
        let units = temperature / binary.unit as f32;
        dispatch!(instruction_set(), simd => {
            for (budget, exponential) in budgets.iter_mut().zip(&random_table.exponentials) {
                *budget = round_to_u16((units * exponential - 0.499).min(32_767.0)) as i16;
            }
            let (mut links, mut lcg) = (&binary.links[..], random_table.lcg);
            for &row in &binary.rows {
                let (slopes, variable_bits) = (compute_slopes(simd, row, &mut links, bits), &mut bits[row.variable as usize]);
                let costs = mask16x32::from_bitmask(simd, (*variable_bits).into()).select(-slopes, slopes);
                *variable_bits ^= costs.simd_le(i16x32::from_slice(simd, &budgets[lcg.next_offset()..][..REPLICAS])).to_bitmask() as u32;
            }
            random_table.lcg = lcg;
        });
    }

    fn energies(&self) -> Vec<f64> {
        let (mut energies, mut links) = (vec![0.0; REPLICAS], &self.binary.links[..]);
        dispatch!(instruction_set(), simd => {
            // The terms of this many rows fit 32 bits.
            for rows in self.binary.rows.chunks(1 << 14) {
                let mut sums = [fearless_simd::i32x16::splat(simd, 0); 2];
                for &row in rows {
                    let is_on = mask16x32::from_bitmask(simd, self.bits[row.variable as usize].into()).to_vector();
                    for term in [compute_slopes(simd, row, &mut links, &self.bits), row.bias.splat_lanes(simd)] {
                        let (low, high) = (term & is_on).widen();
                        sums = [sums[0] + low, sums[1] + high];
                    }
                }
                let sums = sums[0].to_array().into_iter().chain(sums[1].to_array());
                energies.iter_mut().zip(sums).for_each(|(energy, sum)| *energy += f64::from(sum));
            }
        });
        energies
    }

    fn copy_replicas(&mut self, pairs: &[[usize; 2]]) {
        for &[source, target] in pairs {
            for bits in &mut self.bits {
                *bits ^= ((*bits >> source ^ *bits >> target) & 1) << target;
            }
        }
    }

    fn get_levels(&self, replica: usize) -> Vec<Level> {
        self.bits.iter().map(|bits| (bits >> replica & 1) as Level).collect()
    }
}
