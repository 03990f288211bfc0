//! Feature maps in 16-bit fixed point, and their convolution.
//!
//! Integer arithmetic is twice as fast as floating point here, and gives identical results on every
//! processor.

use ceilnet_compute::{parallel_map, vectorized};
use fearless_simd::{dispatch, i16x32, i32x16, prelude::*, u32x16};

/// The fixed-point representation of an activation of 1.
pub(super) const UNIT: f32 = 256.0;
/// The number of fractional bits of a weight.
const WEIGHT_BITS: u32 = 12;
/// The number of pixels whose sums are accumulated in registers together.
const BLOCK_WIDTH: usize = 16;
/// The number of consecutive pixels that a thread convolves at a time.
const BAND_LENGTH: usize = 64 * BLOCK_WIDTH;
/// The number of output channels whose sums are accumulated in registers together. More sums would
/// not fit the 16 registers of AVX2.
const GROUP_SIZE: usize = 4;

/// Two channels of one pixel, which a single instruction multiplies and adds.
type Pair = [i16; 2];

/// A feature map with an even number of channels.
#[derive(Clone)]
pub(super) struct Tensor {
    pub(super) height: usize,
    pub(super) width: usize,
    pair_count: usize,
    /// One plane for each pair of channels. Its rows are separated by one zero and surrounded by zero
    /// padding, so a block of pixels can span rows, and no width wastes SIMD lanes.
    planes: Vec<Pair>,
}

/// A convolution with a square kernel, zero padding and a bias.
pub(super) struct ConvLayer {
    kernel_size: usize,
    /// Indexed by group of outputs, then by tap and pair of inputs, then by output within the
    /// group.
    weights: Vec<Vec<[u32; GROUP_SIZE]>>,
    biases: Vec<i32>,
}

impl ConvLayer {
    /// Builds a layer from `weight(tap, input, output)` and `bias(output)`, both in fixed point.
    /// Taps are numbered in row-major order.
    pub(super) fn new(
        [output_count, input_count, kernel_size]: [usize; 3],
        weight: impl Fn(usize, usize, usize) -> i16,
        bias: impl Fn(usize) -> i16,
    ) -> Self {
        let pack_group = |first: usize| {
            let sources = (0..kernel_size * kernel_size)
                .flat_map(|tap| (0..input_count).step_by(2).map(move |input| (tap, input)));
            let pack_pair = |tap, input, output| {
                bytemuck::cast([input, input + 1].map(|input| weight(tap, input, output)))
            };
            sources
                .map(|(tap, input)| std::array::from_fn(|i| pack_pair(tap, input, first + i)))
                .collect()
        };
        // Adding half of the least significant bit makes the final shift round to nearest.
        let biases =
            (0..output_count).map(|output| (2 * i32::from(bias(output)) + 1) << (WEIGHT_BITS - 1));
        Self {
            kernel_size,
            weights: (0..output_count).step_by(GROUP_SIZE).map(pack_group).collect(),
            biases: biases.collect(),
        }
    }

    /// Convolves `input`. Results saturate at the limits of `i16`.
    pub(super) fn convolve(&self, input: &Tensor) -> Tensor {
        self.convolve_groups(input, |_| true)
    }

    /// A [`convolve`](Self::convolve) that leaves each group of four output channels zero unless its
    /// index `is_needed`.
    pub(super) fn convolve_groups(
        &self,
        input: &Tensor,
        is_needed: impl Fn(usize) -> bool,
    ) -> Tensor {
        let groups: Vec<usize> =
            (0..self.weights.len()).filter(|&group| is_needed(group)).collect();
        let mut output = Tensor::zeros(input.height, input.width, self.biases.len());
        let (stride, plane_length) = (input.row_stride(), input.plane_length());
        let taps = 1 - self.kernel_size / 2..=1 + self.kernel_size / 2;
        let offsets: Vec<u32> = (taps.clone())
            .flat_map(|y| taps.clone().map(move |x| y * stride + x))
            .flat_map(|tap| (0..input.pair_count).map(move |pair| pair * plane_length + tap))
            .map(|offset| offset as u32)
            .collect();
        let (origin, length) = (input.get_line_offset(0, 0), input.height * stride);
        let mut planes: Vec<_> = (output.planes.chunks_mut(plane_length))
            .map(|plane| {
                plane[origin..][..length.next_multiple_of(BLOCK_WIDTH)].chunks_mut(BAND_LENGTH)
            })
            .collect();
        let bands = (0..length).step_by(BAND_LENGTH).map(move |start| {
            (start, planes.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        let ns_per_band = BAND_LENGTH * offsets.len() * self.biases.len() / 64;
        parallel_map(bands, ns_per_band, |(start, mut planes)| {
            let corner = &input.planes[origin + start - stride - 1..];
            dispatch!(ceilnet_compute::instruction_set(), simd => {
                for x in (0..planes[0].len()).step_by(BLOCK_WIDTH) {
                    for &group in &groups {
                        let planes = &mut planes[group * GROUP_SIZE / 2..];
                        let sums = self.accumulate_block(simd, group, &corner[x..], &offsets);
                        for (plane, sums) in planes.iter_mut().zip(sums.as_chunks::<2>().0) {
                            store_channel_pair(simd, sums, &mut plane[x..][..BLOCK_WIDTH]);
                        }
                    }
                }
            });
        });
        // The blocks have overwritten the zeros between the rows and after the last.
        for plane in output.planes.chunks_mut(plane_length) {
            plane[origin - 1..].iter_mut().step_by(stride).for_each(|pair| *pair = [0; 2]);
            plane[origin + length..].fill([0; 2]);
        }
        output
    }

    /// Accumulates one `group` of output channels over a block of pixels. `offsets` locate each tap
    /// and pair of channels in `input`.
    #[inline(always)]
    fn accumulate_block<S: Simd>(
        &self,
        simd: S,
        group: usize,
        input: &[Pair],
        offsets: &[u32],
    ) -> [i32x16<S>; GROUP_SIZE] {
        let mut sums = [i32x16::splat(simd, 0); GROUP_SIZE];
        for (sum, &bias) in sums.iter_mut().zip(&self.biases[GROUP_SIZE * group..][..GROUP_SIZE]) {
            *sum = i32x16::splat(simd, bias);
        }
        for (&offset, weights) in offsets.iter().zip(&self.weights[group]) {
            let pixels = input[offset as usize..offset as usize + BLOCK_WIDTH].as_flattened();
            let pixels = i16x32::from_slice(simd, pixels);
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum +=
                    pixels.pairwise_dot_product(u32x16::splat(simd, weight).bitcast::<i16x32<S>>());
            }
        }
        sums
    }
}

/// Rescales the sums of two channels, saturates them, and interleaves them into `pixels`.
#[inline(always)]
fn store_channel_pair<S: Simd>(simd: S, &[first, second]: &[i32x16<S>; 2], pixels: &mut [Pair]) {
    let (low, high) = (i32x16::splat(simd, i16::MIN.into()), i32x16::splat(simd, i16::MAX.into()));
    let first = (first >> WEIGHT_BITS).max(low).min(high);
    let second = (second >> WEIGHT_BITS).max(low).min(high);
    let interleaved: i16x32<S> = ((first & 0xffff) | (second << 16)).bitcast();
    interleaved.store_slice(pixels.as_flattened_mut());
}

impl Tensor {
    pub(super) fn zeros(height: usize, width: usize, channels: usize) -> Self {
        let mut tensor = Self { height, width, pair_count: channels / 2, planes: Vec::new() };
        tensor.planes = vec![[0; 2]; tensor.pair_count * tensor.plane_length()];
        tensor
    }

    pub(super) fn line(&self, y: usize, pair: usize) -> &[Pair] {
        &self.planes[self.get_line_offset(y, pair)..][..self.width]
    }

    pub(super) fn line_mut(&mut self, y: usize, pair: usize) -> &mut [Pair] {
        let start = self.get_line_offset(y, pair);
        &mut self.planes[start..][..self.width]
    }

    /// Applies the ReLU activation, max(x, 0).
    pub(super) fn apply_relu(mut self) -> Self {
        let values = self.planes.as_flattened_mut();
        vectorized(
            #[inline(always)]
            move || values.iter_mut().for_each(|value| *value = (*value).max(0)),
        );
        self
    }

    /// Adds `other` elementwise, with saturation.
    pub(super) fn add_saturating(mut self, other: &Self) -> Self {
        let operands = self.planes.as_flattened_mut().iter_mut().zip(other.planes.as_flattened());
        vectorized(
            #[inline(always)]
            move || operands.for_each(|(sum, &value)| *sum = sum.saturating_add(value)),
        );
        self
    }

    /// Space-to-depth: halves the height and width, and stacks the channels of each 2 x 2 block,
    /// one corner after another.
    pub(super) fn pixel_unshuffle(&self) -> Self {
        let mut output = Self::zeros(self.height / 2, self.width / 2, 8 * self.pair_count);
        for (y, pair, corner) in self.corners() {
            let source = self.line(2 * y + corner / 2, pair).as_chunks::<2>().0;
            let target = output.line_mut(y, corner * self.pair_count + pair);
            target.iter_mut().zip(source).for_each(|(target, source)| *target = source[corner % 2]);
        }
        output
    }

    /// Depth-to-space: the inverse of [`pixel_unshuffle`](Self::pixel_unshuffle).
    pub(super) fn pixel_shuffle(&self) -> Self {
        let mut output = Self::zeros(2 * self.height, 2 * self.width, self.pair_count / 2);
        for (y, pair, corner) in output.corners() {
            let source = self.line(y, corner * output.pair_count + pair);
            let target = output.line_mut(2 * y + corner / 2, pair).as_chunks_mut::<2>().0;
            target.iter_mut().zip(source).for_each(|(target, source)| target[corner % 2] = *source);
        }
        output
    }

    /// Iterates over (row of blocks, pair of channels, corner of a block).
    fn corners(&self) -> impl Iterator<Item = (usize, usize, usize)> + use<> {
        let pair_count = self.pair_count;
        (0..self.height / 2).flat_map(move |y| (0..4 * pair_count).map(move |i| (y, i / 4, i % 4)))
    }

    fn get_line_offset(&self, y: usize, pair: usize) -> usize {
        pair * self.plane_length() + (y + 1) * self.row_stride() + 1
    }

    fn row_stride(&self) -> usize {
        self.width + 1
    }

    /// It is an odd number of cache lines, which keeps the planes in different cache sets.
    fn plane_length(&self) -> usize {
        let min_length = (self.height + 2) * self.row_stride() + BLOCK_WIDTH + 2;
        (min_length.div_ceil(BLOCK_WIDTH) | 1) * BLOCK_WIDTH
    }
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::stream;
    use rand::RngExt;

    use super::*;

    #[test]
    fn convolution_matches_direct_sum_over_taps() {
        let mut rng = stream(1, 0, 0);
        for (kernel_size, height, width) in [(3, 5, 37), (1, 2, 64), (3, 1, 1), (3, 40, 31)] {
            let weights: Vec<i16> = (0..9 * 6 * 8).map(|_| rng.random_range(-9000..9000)).collect();
            let weight = |tap: usize, input_channel: usize, output_channel: usize| {
                weights[(tap * 6 + input_channel) * 8 + output_channel]
            };
            let mut input = Tensor::zeros(height, width, 6);
            for line in 0..3 * height {
                input
                    .line_mut(line / 3, line % 3)
                    .as_flattened_mut()
                    .fill_with(|| rng.random_range(-4000..4000));
            }
            let value = |tensor: &Tensor, y: usize, x: usize, channel: usize| {
                if y < height && x < width {
                    i32::from(tensor.line(y, channel / 2)[x][channel % 2])
                } else {
                    0
                }
            };
            let output = ConvLayer::new([8, 6, kernel_size], weight, |output_channel| {
                100 * output_channel as i16
            })
            .convolve(&input);
            for (y, x, output_channel) in
                (0..height * width * 8).map(|i| (i / 8 / width, i / 8 % width, i % 8))
            {
                let term = |(tap, input_channel): (usize, usize)| {
                    let [y, x] = [y + tap / kernel_size, x + tap % kernel_size]
                        .map(|position| position.wrapping_sub(kernel_size / 2));
                    f64::from(
                        value(&input, y, x, input_channel)
                            * i32::from(weight(tap, input_channel, output_channel)),
                    ) / 4096.0
                };
                let sum: f64 =
                    (0..kernel_size * kernel_size * 6).map(|i| (i / 6, i % 6)).map(term).sum();
                let expected =
                    (sum + 100.0 * output_channel as f64 + 0.5).floor().clamp(-32_768.0, 32_767.0);
                assert_eq!(f64::from(value(&output, y, x, output_channel)), expected);
            }
        }
    }
}
