//! [`Signs`] as a coupling for any activation. A run caches its overlaps with the patterns.

use ceilnet_compute::{LANES, dot, instruction_set, try_parallel_map};
use ceilnet_engine::{Conditions, Coupling, Error, rounding_bound};
use ceilnet_neuron::Level;
use fearless_simd::dispatch;
use nalgebra::DMatrix;

use super::signs::{PatternVector, Signs, TILE_SIZE, pack_bits};
use super::tables::LookupTables;
use crate::columns::SumVector;

impl Coupling for Signs {
    fn neurons(&self) -> usize {
        self.neurons
    }

    fn field(&self, neuron: usize, signals: &[f64], overlaps: &[f64]) -> f64 {
        let sum: f64 = self.neuron_signs(neuron).zip(overlaps).map(|(sign, m)| sign * m).sum();
        self.scale_sum(sum - self.pattern_count as f64 * signals[neuron])
    }

    fn self_coupling(&self, _: usize) -> f64 {
        0.0
    }

    fn cache(&self, signals: &[f64]) -> Vec<f64> {
        if let Some(overlaps) = self.binary_overlaps(signals) {
            return overlaps.as_flattened()[..self.pattern_count]
                .iter()
                .map(|&m| m.into())
                .collect();
        }
        let mut overlaps = vec![0.0; self.pattern_count];
        self.moved(&signals.iter().copied().enumerate().collect::<Vec<_>>(), &mut overlaps);
        overlaps
    }

    fn moved(&self, changes: &[(usize, f64)], overlaps: &mut [f64]) {
        for &(neuron, change) in changes {
            overlaps
                .iter_mut()
                .zip(self.neuron_signs(neuron))
                .for_each(|(m, sign)| *m += sign * change);
        }
    }

    fn rounding(&self, _: usize) -> f64 {
        rounding_bound(self.neurons, self.pattern_count as f64)
    }

    fn compute_fields(&self, signals: &[f64]) -> Vec<f64> {
        let Some(overlaps) = self.binary_overlaps(signals) else {
            let overlaps = self.cache(signals);
            return (0..self.neurons)
                .map(|neuron| self.field(neuron, signals, &overlaps))
                .collect();
        };
        // Each overlap is split into halves, so that the sum of any four fits a lookup table.
        let sum_part = |part: fn(i16) -> i16| {
            self.compute_all_sums(&mut overlaps.iter().map(|m| m.map(part)).collect::<Vec<_>>())
        };
        let (half, remainder) = (sum_part(|m| m / 2), sum_part(|m| m - m / 2));
        let sums = half.as_flattened().iter().zip(remainder.as_flattened()).zip(signals);
        sums.map(|((a, b), x)| self.scale_sum(f64::from(a + b) - self.pattern_count as f64 * x))
            .collect()
    }

    fn compute_energy(&self, signals: &[f64], overlaps: &[f64]) -> f64 {
        -0.5 * self
            .scale_sum(dot(overlaps, overlaps) - self.pattern_count as f64 * dot(signals, signals))
    }

    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        let n = self.neurons;
        let mut matrix = DMatrix::zeros(n, n);
        let columns = matrix.as_mut_slice().chunks_exact_mut(n).enumerate();
        try_parallel_map(columns, n * (1 + self.pattern_count / 200), |(j, column)| {
            let mut sums = vec![0; n];
            dispatch!(instruction_set(), simd => self.compute_weight_column(simd, j, 0, &mut sums));
            sums[j] = 0;
            column
                .iter_mut()
                .zip(sums)
                .for_each(|(weight, sum)| *weight = self.scale_sum(sum.into()));
            Ok::<_, Error>(())
        })?;
        Ok(matrix)
    }

    fn parameter_count(&self) -> usize {
        self.pattern_count * self.neurons
    }

    fn conditions(&self) -> Option<Conditions> {
        Some(Conditions::default())
    }
}

impl Signs {
    /// Returns Σ ξᵢξⱼ over the patterns for neuron `j`, and each neuron i from `j` on.
    ///
    /// # Panics
    /// If `j` is not below N.
    pub fn sum_lower_column(&self, j: usize) -> Vec<i16> {
        let top = j - j % TILE_SIZE;
        let mut sums = vec![0; self.neurons - top];
        dispatch!(instruction_set(), simd => self.compute_weight_column(simd, j, top, &mut sums));
        sums.drain(..j - top);
        sums
    }

    /// Returns the overlaps of `signals` with the patterns, or `None` if a signal is not binary.
    pub(super) fn binary_overlaps(&self, signals: &[f64]) -> Option<Vec<PatternVector>> {
        signals.iter().all(|&signal| signal == 0.0 || signal == 1.0).then(|| {
            let levels: Vec<Level> =
                signals.iter().map(|&signal| Level::from(signal > 0.0)).collect();
            let (mut words, mut overlaps) =
                (Vec::new(), vec![[0; LANES]; self.pattern_count.div_ceil(LANES)]);
            dispatch!(instruction_set(), simd => {
                pack_bits(simd, &levels, &mut words);
                self.compute_overlaps(simd, &words, &mut overlaps);
            });
            overlaps
        })
    }

    /// Returns the sum over patterns of ξᵢ times the pattern's coefficient, for every neuron i,
    /// padded to full tiles.
    pub(super) fn compute_all_sums(&self, coefficients: &mut [PatternVector]) -> Vec<SumVector> {
        let (mut tables, mut all) = (LookupTables::default(), Vec::new());
        dispatch!(instruction_set(), simd => {
            tables.rebuild(simd, self, coefficients);
            for tile in 0..self.neurons.div_ceil(TILE_SIZE) {
                for sums in tables.compute_tile_sums(simd, self, tile) {
                    all.push(fearless_simd::SimdBase::to_array(sums));
                }
            }
        });
        all
    }
}
