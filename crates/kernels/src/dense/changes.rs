//! Converts state changes to the terms of a column sum.

use ceilnet_compute::LANES;
use fearless_simd::{prelude::*, u16x16};

use crate::columns::ColumnTerm;
use crate::masks::set_lanes;
use ceilnet_neuron::Level;

/// Splits the level `change` of `neuron` into terms whose factors fit 16 bits.
#[inline(always)]
pub(super) fn split_change(neuron: usize, mut change: i32) -> impl Iterator<Item = ColumnTerm> {
    std::iter::from_fn(move || {
        let mut part = change as i16;
        if i32::from(part) != change {
            std::hint::cold_path();
            part = change.signum() as i16 * i16::MAX;
        }
        change -= i32::from(part);
        (part != 0).then_some((neuron, part))
    })
}

/// Appends to `terms` the differences between the states `from` and `to`.
#[inline(always)]
pub(super) fn push_changes<'a, S: Simd>(
    simd: S,
    from: impl IntoIterator<Item = &'a [Level; LANES]>,
    to: &[[Level; LANES]],
    terms: &mut Vec<ColumnTerm>,
) {
    for (vector, (from, to)) in from.into_iter().zip(to).enumerate() {
        let moved = u16x16::load_array_ref(simd, from).simd_ne(u16x16::load_array_ref(simd, to));
        for lane in set_lanes(moved.to_bitmask()) {
            let change = i32::from(to[lane]) - i32::from(from[lane]);
            for term in split_change(vector * LANES + lane, change) {
                terms.push(term);
            }
        }
    }
}
