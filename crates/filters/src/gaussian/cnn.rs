//! The convolutional neural network (CNN) that predicts the denoising networks' couplings and
//! targets.
//!
//! It is a residual U-Net with three scales and about 216,000 parameters (Ronneberger, Fischer and
//! Brox, "U-Net: Convolutional Networks for Biomedical Image Segmentation", 2015,
//! <https://arxiv.org/abs/1505.04597>). `xtask/fit/denoiser.py` defines the same model in floating
//! point, trains it, and writes `weights.bin`.

use std::slice::Iter;
use std::sync::LazyLock;

use super::tensor::{ConvLayer, Tensor};

pub(super) const FEATURE_COUNT: usize = 24;
/// The number of channels at a half, a quarter and an eighth of the image's resolution.
const CHANNEL_COUNTS: [usize; 3] = [32, 48, 64];
/// Each pixel of a 2 x 2 cell has three target corrections and four couplings.
const OUTPUT_COUNT: usize = 4 * 7;
/// The indices of the correction and the two couplings of luma, among those seven.
const LUMA_OUTPUTS: [usize; 3] = [0, 3, 4];

static LAYERS: LazyLock<Vec<ConvLayer>> = LazyLock::new(|| {
    let mut remaining: &[[u8; 2]] = include_bytes!("weights.bin").as_chunks().0;
    let read_layer = |shape @ [output_count, input_count, kernel_size]: [usize; 3]| {
        let weights = remaining
            .split_off(..kernel_size * kernel_size * input_count * output_count)
            .expect("weights.bin holds every layer");
        let biases = remaining.split_off(..output_count).expect("weights.bin holds every layer");
        // The 1 x 1 layers adjoin a pixel shuffle. The file orders shuffled channels by channel and
        // then by corner, as PyTorch does, and a `Tensor` by corner and then by channel.
        let to_file_index = |channel: usize, count: usize, other_count: usize| {
            let is_shuffled = kernel_size == 1 && count > other_count;
            if is_shuffled { channel % (count / 4) * 4 + channel / (count / 4) } else { channel }
        };
        let weight = |tap: usize, input: usize, output: usize| {
            let (input, output) = (
                to_file_index(input, input_count, output_count),
                to_file_index(output, output_count, input_count),
            );
            i16::from_le_bytes(weights[(tap * input_count + input) * output_count + output])
        };
        ConvLayer::new(shape, weight, |output| {
            i16::from_le_bytes(biases[to_file_index(output, output_count, input_count)])
        })
    };
    let shapes = [
        vec![[CHANNEL_COUNTS[0], FEATURE_COUNT, 3]],
        list_layer_shapes(&CHANNEL_COUNTS),
        vec![[OUTPUT_COUNT, CHANNEL_COUNTS[0], 3]],
    ];
    shapes.concat().into_iter().map(read_layer).collect()
});

/// Runs the CNN on `features`, whose height and width must be multiples of 4. The outputs for chroma
/// are zero unless `is_color`.
pub(super) fn predict_couplings(features: &Tensor, is_color: bool) -> Tensor {
    let [first, middle @ .., last] = &LAYERS[..] else {
        unreachable!("the CNN has at least two layers")
    };
    let values = run_scale(first.convolve(features), CHANNEL_COUNTS.len() - 1, &mut middle.iter());
    last.convolve_groups(&values, |output| is_color || LUMA_OUTPUTS.contains(&output))
}

/// Runs one scale of the U-Net and, recursively, the `coarser_count` scales below it.
fn run_scale(values: Tensor, coarser_count: usize, layers: &mut Iter<'_, ConvLayer>) -> Tensor {
    let apply_next_layer = |values: &Tensor, layers: &mut Iter<'_, ConvLayer>| {
        layers.next().expect("`list_layer_shapes` lists every layer").convolve(values)
    };
    let apply_residual_block = |values: Tensor, layers: &mut Iter<'_, ConvLayer>| {
        apply_next_layer(&values.clone().apply_relu(), layers).add_saturating(&values)
    };
    let mut values = apply_residual_block(values, layers);
    if coarser_count > 0 {
        let coarse = run_scale(
            apply_next_layer(&values.pixel_unshuffle(), layers),
            coarser_count - 1,
            layers,
        );
        values = apply_residual_block(
            values.add_saturating(&apply_next_layer(&coarse, layers).pixel_shuffle()),
            layers,
        );
    }
    apply_residual_block(values, layers)
}

/// Returns [output channels, input channels, kernel size] of each layer that [`run_scale`] uses.
fn list_layer_shapes(channel_counts: &[usize]) -> Vec<[usize; 3]> {
    let (channel_count, residual) = (channel_counts[0], [channel_counts[0], channel_counts[0], 3]);
    match channel_counts[1..] {
        [] => vec![residual; 2],
        [next, ..] => [
            vec![residual, [next, 4 * channel_count, 1]],
            list_layer_shapes(&channel_counts[1..]),
            vec![[4 * channel_count, next, 1], residual, residual],
        ]
        .concat(),
    }
}
