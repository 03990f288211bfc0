//! A cache of the fields of known states. A run that starts near one needs to add only the columns
//! of the neurons that differ.

use ceilnet_compute::{Buffer, LANES, choose_group_size, instruction_set, parallel_map};
use fearless_simd::{dispatch, prelude::*, u16x16};

use super::{Dense, push_changes};
use crate::columns::{ColumnTerm, SumVector};
use crate::lockstep::apply_in_blocks;
use ceilnet_neuron::Level;

/// Number of vectors of a state that are compared to select a cached state. Any selection gives the
/// correct fields.
const SAMPLE_VECTORS: usize = 8;

#[derive(Debug)]
pub(super) struct FieldCache {
    /// The cached states, each padded to full vectors.
    states: Vec<[Level; LANES]>,
    samples: Vec<[[Level; LANES]; SAMPLE_VECTORS]>,
    fields: Buffer<SumVector>,
}

impl FieldCache {
    pub(super) fn new(dense: &Dense, states: &[&[Level]]) -> Self {
        let height = dense.quantized.height();
        let mut fields = Buffer::zeros(states.len() * height);
        let mut padded = vec![[0; LANES]; states.len() * height];
        for (padded, state) in padded.chunks_mut(height).zip(states) {
            padded.as_flattened_mut()[..state.len()].copy_from_slice(state);
        }
        let ns_per_state = 4 * height * height;
        let group_size = choose_group_size(states.len(), ns_per_state, 16);
        let groups = padded.chunks(group_size * height).zip(fields.chunks_mut(group_size * height));
        parallel_map(groups, group_size * ns_per_state, |(states, fields)| {
            dispatch!(instruction_set(), simd => {
                let list_terms = |state| {
                    let mut terms = Vec::new();
                    push_changes(simd, std::iter::repeat(&[0; LANES]), state, &mut terms);
                    terms
                };
                let terms: Vec<_> = states.chunks(height).map(list_terms).collect();
                apply_in_blocks(&terms, dense.count_cached_columns(), |state, terms| {
                    dense.quantized.view().add(simd, terms, &mut fields[state * height..][..height]);
                });
            });
        });
        Self {
            samples: padded.chunks(height).map(sample_vectors).collect(),
            states: padded,
            fields,
        }
    }

    /// Sets `fields` to those of the nearest cached state, and appends its differences from `state`
    /// to `terms`. Returns false, and changes nothing, if no cached state matches over 70% of the
    /// sample.
    #[inline(always)]
    pub(super) fn initialize_from_nearest<S: Simd>(
        &self,
        simd: S,
        state: &[[Level; LANES]],
        fields: &mut [SumVector],
        terms: &mut Vec<ColumnTerm>,
    ) -> bool {
        let (state_sample, mut max_matches, mut nearest) = (sample_vectors(state), 0, 0);
        for (index, other) in self.samples.iter().enumerate() {
            let mut equal = u16x16::splat(simd, 0);
            for (a, b) in state_sample.iter().zip(other) {
                let (a, b) = (u16x16::load_array_ref(simd, a), u16x16::load_array_ref(simd, b));
                equal -= a.simd_eq(b).to_vector().cast_unsigned();
            }
            (max_matches, nearest) = (max_matches, nearest).max((equal.reduce_sum(), index));
        }
        let (is_near, offset) =
            (usize::from(max_matches) > SAMPLE_VECTORS * LANES * 7 / 10, nearest * state.len());
        if is_near {
            fields.copy_from_slice(&self.fields[offset..][..state.len()]);
            push_changes(simd, &self.states[offset..], state, terms);
        }
        is_near
    }
}

#[inline(always)]
fn sample_vectors(state: &[[Level; LANES]]) -> [[Level; LANES]; SAMPLE_VECTORS] {
    std::array::from_fn(|i| state[i * state.len() / SAMPLE_VECTORS])
}
