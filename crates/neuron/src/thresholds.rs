//! A layer of ceiling neurons: staircase activation functions with K thresholds each (eq. 4 of the
//! paper cited in `single`).

use fearless_simd::{f64x4, prelude::*};

use crate::fitted::FittedThresholds;
use crate::{Activation, Error, Field, GibbsSampler, LANES, Level};

/// The K thresholds of each of N ceiling neurons.
///
/// Uniformly spaced and fitted thresholds are computed on demand, without a K x N table.
#[derive(Clone, Debug)]
pub struct Thresholds {
    resolution: Level,
    neurons: usize,
    storage: Storage,
}

/// One step of a neuron's staircase: the interval of fields over which it outputs one level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The output level.
    pub level: Level,
    /// The exclusive lower bound: a threshold, or negative infinity.
    pub below: f64,
    /// The inclusive upper bound: a threshold, or infinity.
    pub above: f64,
}

impl Step {
    /// Returns whether `field` is within `tolerance` of either bound: a tie, in a network.
    #[inline(always)]
    pub fn is_near_bound(&self, field: f64, tolerance: f64) -> bool {
        (field - self.below <= tolerance) | (self.above - field <= tolerance)
    }
}

/// For each of 16 neurons, a level and an interval of fields over which it outputs that level.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Steps {
    /// The output levels.
    pub levels: [f64; LANES],
    /// The lower bounds. No threshold lies strictly between a lower bound and its upper bound.
    pub below: [f64; LANES],
    /// The upper bounds.
    pub above: [f64; LANES],
}

#[derive(Clone, Debug)]
enum Storage {
    /// One row per neuron: negative infinity, the sorted thresholds, then infinity.
    Listed(Vec<f64>),
    Uniform(Vec<AffineMap>),
    Fitted(Vec<AffineMap>, FittedThresholds),
}

/// Maps a position, in units of levels, to the field `origin + spacing * position`.
#[derive(Clone, Copy, Debug)]
struct AffineMap {
    origin: f64,
    spacing: f64,
}

impl AffineMap {
    /// Loads the origins and the spacings of the first four `maps`.
    #[inline(always)]
    fn load_four<S: Simd>(simd: S, maps: &[Self]) -> (f64x4<S>, f64x4<S>) {
        (f64x4::from_fn(simd, |i| maps[i].origin), f64x4::from_fn(simd, |i| maps[i].spacing))
    }

    #[inline(always)]
    fn to_field(self, position: f64) -> f64 {
        if position.is_finite() { self.origin + self.spacing * position } else { position }
    }

    /// With zero spacing all thresholds coincide, and a field equal to them maps below them.
    #[inline(always)]
    fn to_position(self, field: f64) -> f64 {
        ((field - self.origin) / self.spacing).max(f64::MIN)
    }
}

impl Thresholds {
    /// Creates a layer from the paper's K x N threshold matrix in column-major order: `values` has
    /// `resolution` (K) thresholds per neuron, which need not be sorted.
    ///
    /// # Errors
    /// If K is not in `1..=65535`, the length of `values` is not a positive multiple of K, or a
    /// value isn't finite.
    pub fn listed(resolution: usize, values: &[f64]) -> Result<Self, Error> {
        let k = validate_resolution(resolution)?;
        let neurons = count_groups(values.len(), resolution)?;
        if let Some(index) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::NotFinite { neuron: index / resolution, value: values[index] });
        }
        let mut table = vec![f64::INFINITY; neurons * (resolution + 2)];
        for (row, values) in
            table.chunks_exact_mut(resolution + 2).zip(values.chunks_exact(resolution))
        {
            row[0] = f64::NEG_INFINITY;
            sort_into(values, &mut row[1..=resolution]);
        }
        Ok(Self { resolution: k, neurons, storage: Storage::Listed(table) })
    }

    /// Creates a layer with `resolution` (K) uniformly spaced thresholds per neuron. `neurons`
    /// yields each neuron's `(lowest threshold, spacing)`.
    ///
    /// # Errors
    /// If K is not in `1..=65535`, a value isn't finite, or a spacing is negative.
    pub fn from_uniform_spacing(
        resolution: usize,
        neurons: impl IntoIterator<Item = (f64, f64)>,
    ) -> Result<Self, Error> {
        let maps = validate_maps(neurons)?;
        let resolution = validate_resolution(resolution)?;
        Ok(Self { resolution, neurons: maps.len(), storage: Storage::Uniform(maps) })
    }

    /// Creates a layer in which each neuron outputs the nearest of the levels that it has in
    /// `patterns`, a concatenation of patterns of N levels. `neurons` yields each neuron's
    /// `(origin, spacing)`: the field `origin + spacing * x` corresponds to level x.
    ///
    /// # Errors
    /// As for [`from_uniform_spacing`](Self::from_uniform_spacing), or if the length of `patterns`
    /// is not a positive multiple of N.
    pub fn from_patterns(
        resolution: usize,
        neurons: impl IntoIterator<Item = (f64, f64)>,
        patterns: &[Level],
    ) -> Result<Self, Error> {
        let maps = validate_maps(neurons)?;
        let resolution = validate_resolution(resolution)?;
        count_groups(patterns.len(), maps.len())?;
        let fitted = FittedThresholds::new(patterns, maps.len(), resolution);
        Ok(Self { resolution, neurons: maps.len(), storage: Storage::Fitted(maps, fitted) })
    }

    /// Returns K: the number of thresholds per neuron, which is also the highest level.
    pub fn resolution(&self) -> Level {
        self.resolution
    }

    /// Returns the number of neurons, N.
    pub fn neuron_count(&self) -> usize {
        self.neurons
    }

    /// Adds `offsets[i]` to every threshold of neuron i.
    ///
    /// # Errors
    /// If there isn't exactly one offset per neuron.
    pub fn shift(&mut self, offsets: &[f64]) -> Result<(), Error> {
        if offsets.len() != self.neuron_count() {
            return Err(Error::Offsets { found: offsets.len(), neurons: self.neuron_count() });
        }
        match &mut self.storage {
            Storage::Listed(table) => {
                let rows = table.chunks_mut(usize::from(self.resolution) + 2);
                for (row, offset) in rows.zip(offsets) {
                    row.iter_mut().for_each(|threshold| *threshold += offset);
                }
            }
            Storage::Uniform(maps) | Storage::Fitted(maps, _) => {
                maps.iter_mut().zip(offsets).for_each(|(map, offset)| map.origin += offset);
            }
        }
        Ok(())
    }

    /// Returns the thresholds of `neuron` in ascending order.
    #[inline]
    pub fn neuron_thresholds(&self, neuron: usize) -> impl Iterator<Item = f64> {
        let (listed, computed) = match &self.storage {
            Storage::Listed(table) => {
                (&self.table_row(table, neuron)[1..=self.resolution.into()], 0)
            }
            _ => (&[][..], self.resolution),
        };
        listed
            .iter()
            .copied()
            .chain((0..computed).map(move |level| self.step_for_level(neuron, level).above))
    }

    /// Returns the step of `neuron` that contains `field`. Its level is the neuron's output.
    #[inline(always)]
    pub fn find_step(&self, neuron: usize, field: f64) -> Step {
        let level = match &self.storage {
            Storage::Listed(table) => {
                let row = self.table_row(table, neuron);
                row[1..row.len() - 1].partition_point(|&threshold| threshold < field) as Level
            }
            Storage::Uniform(maps) => {
                (maps[neuron].to_position(field).ceil() as Level).min(self.resolution)
            }
            Storage::Fitted(maps, fitted) => {
                let map = maps[neuron];
                let Step { level, below, above } = fitted.find_step(neuron, map.to_position(field));
                return Step { level, below: map.to_field(below), above: map.to_field(above) };
            }
        };
        self.step_for_level(neuron, level)
    }

    /// A vectorised approximation of [`find_step`](Self::find_step) for the 16 neurons from index
    /// `16 * vector`. Each interval lies within the step of its level, but may not contain its
    /// field, so the caller must check that. Lanes past the last neuron are unspecified.
    #[inline(always)]
    pub fn estimate_steps<S: Simd>(&self, simd: S, vector: usize, fields: &[f64; LANES]) -> Steps {
        let first = vector * LANES;
        if let Storage::Fitted(maps, fitted) = &self.storage
            && let Some(maps) = maps[first..].first_chunk::<LANES>()
        {
            let mut positions = [0.0; LANES];
            for offset in (0..LANES).step_by(4) {
                let (origins, spacings) = AffineMap::load_four(simd, &maps[offset..]);
                let fields = f64x4::from_slice(simd, &fields[offset..][..4]);
                ((fields - origins) / spacings).store_slice(&mut positions[offset..][..4]);
            }
            let mut steps = fitted.estimate_steps(simd, vector, &positions);
            for offset in (0..LANES).step_by(4) {
                let (origins, spacings) = AffineMap::load_four(simd, &maps[offset..]);
                for bounds in [&mut steps.below[offset..][..4], &mut steps.above[offset..][..4]] {
                    (origins + spacings * f64x4::from_slice(simd, bounds)).store_slice(bounds);
                }
            }
            return steps;
        }
        let mut steps = Steps::default();
        for (i, &field) in fields.iter().enumerate().take(self.neurons - first) {
            let Step { level, below, above } = self.find_step(first + i, field);
            (steps.levels[i], steps.below[i], steps.above[i]) = (level.into(), below, above);
        }
        steps
    }

    /// Returns the step on which `neuron` outputs `level`, which must be at most K.
    #[inline(always)]
    pub fn step_for_level(&self, neuron: usize, level: Level) -> Step {
        let bounds_from = |threshold: &dyn Fn(Level) -> f64| {
            let below = level.checked_sub(1).map_or(f64::NEG_INFINITY, threshold);
            (below, if level < self.resolution { threshold(level) } else { f64::INFINITY })
        };
        let (below, above) = match &self.storage {
            Storage::Listed(table) => {
                let row = self.table_row(table, neuron);
                (row[usize::from(level)], row[usize::from(level) + 1])
            }
            Storage::Uniform(maps) => bounds_from(&|k| maps[neuron].to_field(f64::from(k))),
            Storage::Fitted(maps, fitted) => {
                bounds_from(&|k| maps[neuron].to_field(fitted.threshold_position(neuron, k)))
            }
        };
        Step { level, below, above }
    }

    /// Returns the next level of `neuron` in a network: its output for `field`, or its `current`
    /// level if `field` is within `tolerance` of any threshold (a tie).
    #[inline(always)]
    pub fn next_level(&self, neuron: usize, field: f64, tolerance: f64, current: Level) -> Level {
        let step = self.find_step(neuron, field);
        if step.is_near_bound(field, tolerance) { current } else { step.level }
    }

    #[inline(always)]
    fn table_row<'a>(&self, table: &'a [f64], neuron: usize) -> &'a [f64] {
        let width = usize::from(self.resolution) + 2;
        &table[neuron * width..][..width]
    }
}

impl Activation for Thresholds {
    type State = Level;
    type Signal = f64;

    fn signal(&self, level: Level) -> f64 {
        level.into()
    }

    #[inline(always)]
    fn respond(&self, neuron: usize, field: Field, current: Level) -> Level {
        self.next_level(neuron, field.value, field.rounding * f64::from(self.resolution), current)
    }

    /// Returns Φ, the sum of the `level` lowest thresholds of `neuron`.
    fn potential(&self, neuron: usize, level: Level) -> f64 {
        let level = level.min(self.resolution);
        let x = f64::from(level);
        let scaled = |map: AffineMap, positions: f64| map.origin * x + map.spacing * positions;
        match &self.storage {
            Storage::Listed(table) => {
                self.table_row(table, neuron)[1..=usize::from(level)].iter().sum()
            }
            Storage::Uniform(maps) => scaled(maps[neuron], 0.5 * x * (x - 1.0)),
            Storage::Fitted(maps, fitted) => {
                scaled(maps[neuron], fitted.sum_positions(neuron, level))
            }
        }
    }

    #[inline(always)]
    fn draw(
        &self,
        neuron: usize,
        field: f64,
        current: Level,
        sampler: &mut GibbsSampler,
    ) -> Option<Level> {
        let self_coupling = sampler.self_coupling;
        let external_field = field - self_coupling * f64::from(current);
        let energy_increase =
            |level: f64, threshold: f64| threshold - external_field - self_coupling * (level + 0.5);
        if self.resolution == 1 {
            return Some(
                sampler
                    .accepts_transition(energy_increase(0.0, self.step_for_level(neuron, 0).above))
                    .into(),
            );
        }
        let energies =
            self.neuron_thresholds(neuron).zip(0..).scan(0.0, |energy, (threshold, level)| {
                *energy += energy_increase(level.into(), threshold);
                Some(*energy)
            });
        Some(sampler.sample_index([0.0].into_iter().chain(energies)) as Level)
    }

    fn neuron_count(&self) -> Option<usize> {
        Some(self.neurons)
    }

    fn parameter_count(&self) -> usize {
        match &self.storage {
            Storage::Listed(_) => self.neurons * usize::from(self.resolution),
            Storage::Uniform(_) => 2 * self.neurons,
            Storage::Fitted(_, fitted) => 2 * self.neurons + fitted.parameter_count(),
        }
    }

    #[inline(always)]
    fn allows(&self, level: Level) -> bool {
        level <= self.resolution
    }

    fn allowed(&self) -> String {
        format!("an integer from 0 to K = {}", self.resolution)
    }
}

fn validate_resolution(resolution: usize) -> Result<Level, Error> {
    Level::try_from(resolution).ok().filter(|&k| k > 0).ok_or(Error::Resolution(resolution))
}

fn count_groups(values: usize, group: usize) -> Result<usize, Error> {
    if values == 0 || !values.is_multiple_of(group) {
        return Err(Error::Ragged { values, group });
    }
    Ok(values / group)
}

fn validate_maps(neurons: impl IntoIterator<Item = (f64, f64)>) -> Result<Vec<AffineMap>, Error> {
    let validate = |(neuron, (origin, spacing)): (usize, (f64, f64))| match origin + spacing {
        value if !value.is_finite() => Err(Error::NotFinite { neuron, value }),
        _ if spacing < 0.0 => Err(Error::Spacing { neuron, value: spacing }),
        _ => Ok(AffineMap { origin, spacing: spacing.abs() }),
    };
    let neurons = neurons.into_iter();
    let mut maps = Vec::with_capacity(neurons.size_hint().0);
    for neuron in neurons.enumerate() {
        maps.push(validate(neuron)?);
    }
    Ok(maps)
}

/// Sorts `values` into `sorted`. Short lists use a branchless sorting network, because branch
/// mispredictions would cost more than running a small network.
fn sort_into(values: &[f64], sorted: &mut [f64]) {
    macro_rules! by_length {
        ($($length:literal)*) => {
            match values.len() {
                $($length => odd_even_sort::<$length>(values, sorted),)*
                _ => {
                    sorted.copy_from_slice(values);
                    sorted.sort_unstable_by(f64::total_cmp);
                }
            }
        };
    }
    by_length!(1 2 3 4 5 6 7 8 9 10);
}

/// Odd-even transposition sort of K values.
#[inline(always)]
fn odd_even_sort<const K: usize>(values: &[f64], sorted: &mut [f64]) {
    let mut list: [f64; K] = std::array::from_fn(|k| values[k]);
    for round in 0..K {
        for pair in list[round % 2..].as_chunks_mut().0 {
            let [a, b] = *pair;
            *pair = [if a < b { a } else { b }, if a > b { a } else { b }];
        }
    }
    sorted.copy_from_slice(&list);
}
