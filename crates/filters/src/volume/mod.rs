//! The filters of stacks, which use neighbouring slices.

mod axial_network;
mod biharmonic;
mod denoise;
mod inpaint;
mod pyramid;
mod slice_blend;
mod slice_pairs;

pub(crate) use self::denoise::remove_noise;
pub(crate) use self::inpaint::inpaint_stack;
