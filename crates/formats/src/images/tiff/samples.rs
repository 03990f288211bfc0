//! Assembles a TIFF's strips or tiles into the samples of a page.

use std::num::Wrapping;
use std::ops::Add;

use bytemuck::{Pod, cast_slice_mut};
use ceilnet_compute::{checkpoint, try_parallel_map};

use super::FLOAT;
use super::compression::decompress;
use crate::dtype::allocate_zeros;
use crate::images::bits::{swap_native_bytes, unpack_sample};
use crate::images::ifd::{Directory, Reader, tag};
use crate::images::{MAX_IMAGE_BYTES, MAX_PIXELS, to_fault};
use crate::{Fault, Result};

/// Estimated time to decompress one sample, in nanoseconds, from which the thread count is chosen.
pub(super) const NS_PER_SAMPLE: usize = 2;

/// The values of the tag Predictor.
const NO_PREDICTOR: u64 = 1;
const HORIZONTAL_PREDICTOR: u64 = 2;
const FLOAT_PREDICTOR: u64 = 3;

/// An unsigned integer that holds the bits of one sample.
pub(super) trait Word: Pod + TryFrom<u16> + Send {
    fn wrapping_add(self, other: Self) -> Self;
}

impl<T: Pod + TryFrom<u16> + Send> Word for T
where
    Wrapping<T>: Add<Output = Wrapping<T>>,
{
    fn wrapping_add(self, other: Self) -> Self {
        (Wrapping(self) + Wrapping(other)).0
    }
}

/// How the samples are stored. A chunk is a strip or a tile.
pub(super) struct Layout {
    size: [usize; 2],
    channel_count: usize,
    pub(super) bits: usize,
    pub(super) sample_format: u64,
    predictor: u64,
    pub(super) is_planar: bool,
    pub(super) chunk_size: [usize; 2],
    /// The tags of the chunks' offsets and of their byte counts.
    chunk_tags: [u16; 2],
    /// The size of the decompressed samples, with the padding of the tiles.
    pub(super) byte_count: u128,
}

impl Layout {
    pub(super) fn from_directory(directory: &Directory<'_>) -> Result<Self> {
        let get_length = |tag: u16, default: u64| {
            let length = directory.get_integer(tag).unwrap_or(default).min(u32::MAX.into());
            (length > 0).ok_or_else(|| to_fault(format!("TIFF tag {tag} is missing or 0")))?;
            Ok::<_, Fault>(length as usize)
        };
        let get_uniform = |tag: u16| {
            let first = directory.get_integer(tag).unwrap_or(1);
            (directory.iter_integers(tag).all(|value| value == first).then_some(first))
                .ok_or_else(|| Fault::Tiff("its channels have different sample types".into()))
        };
        let size @ [height, width] =
            [get_length(tag::IMAGE_LENGTH, 0)?, get_length(tag::IMAGE_WIDTH, 0)?];
        Fault::check_limit(height as u128 * width as u128, MAX_PIXELS, "pixels")?;
        if let Some(depth @ 2..) = directory.get_integer(tag::IMAGE_DEPTH) {
            return Err(Fault::Tiff(format!(
                "it has ImageDepth {depth}: save the volume with one page per slice"
            )));
        }
        let (chunk_size, chunk_tags) = if directory.fields.contains_key(&tag::TILE_OFFSETS) {
            let tile_size = [get_length(tag::TILE_LENGTH, 0)?, get_length(tag::TILE_WIDTH, 0)?];
            (tile_size, [tag::TILE_OFFSETS, tag::TILE_BYTE_COUNTS])
        } else {
            let strip_size = [get_length(tag::ROWS_PER_STRIP, u64::MAX)?, width];
            (strip_size, [tag::STRIP_OFFSETS, tag::STRIP_BYTE_COUNTS])
        };
        let channel_count = get_length(tag::SAMPLES_PER_PIXEL, 1)?;
        Fault::check_limit(channel_count as u128, u16::MAX.into(), "channels")?;
        let bits = get_uniform(tag::BITS_PER_SAMPLE)?;
        // The padding of the tiles at the right edge is decompressed too.
        let padded_count = [height, width.next_multiple_of(chunk_size[1]), channel_count];
        let sample_count: u128 = padded_count.iter().map(|&length| length as u128).product();
        let byte_count = sample_count.saturating_mul(bits.div_ceil(8).into());
        Fault::check_limit(byte_count, MAX_IMAGE_BYTES, "bytes of pixels")?;
        Ok(Self {
            size,
            channel_count,
            bits: bits as usize,
            sample_format: get_uniform(tag::SAMPLE_FORMAT)?,
            predictor: directory.get_integer(tag::PREDICTOR).unwrap_or(NO_PREDICTOR),
            is_planar: channel_count > 1
                && directory.get_integer(tag::PLANAR_CONFIGURATION) == Some(2),
            chunk_size,
            chunk_tags,
            byte_count,
        })
    }

    /// Returns the height, the width and the number of samples per pixel.
    pub(super) fn shape(&self) -> [usize; 3] {
        [self.size[0], self.size[1], self.channel_count]
    }

    /// Returns whether `other` has the same shape and sample type.
    pub(super) fn has_same_samples(&self, other: &Self) -> bool {
        (self.shape(), self.bits, self.sample_format)
            == (other.shape(), other.bits, other.sample_format)
    }

    /// Returns whether the page is uncompressed strips, so that its size locates the next page.
    pub(super) fn is_contiguous(&self, directory: &Directory<'_>) -> bool {
        directory.get_integer(tag::COMPRESSION).unwrap_or(1) == 1
            && self.chunk_tags[0] == tag::STRIP_OFFSETS
    }

    /// Returns the size in the file of a page that [is contiguous](Self::is_contiguous).
    pub(super) fn count_stored_bytes(&self) -> usize {
        self.size[0] * self.row_byte_count() * (self.channel_count / self.chunk_channel_count())
    }

    /// The number of interleaved channels in a chunk.
    fn chunk_channel_count(&self) -> usize {
        if self.is_planar { 1 } else { self.channel_count }
    }

    /// The size of one decompressed row of a chunk, in bytes.
    pub(super) fn row_byte_count(&self) -> usize {
        (self.chunk_size[1] * self.chunk_channel_count() * self.bits).div_ceil(8)
    }

    fn check_predictor(&self) -> Result<()> {
        match (self.predictor, self.sample_format, self.bits) {
            (NO_PREDICTOR, ..) | (HORIZONTAL_PREDICTOR, _, 8 | 16 | 32 | 64) => Ok(()),
            (FLOAT_PREDICTOR, FLOAT, _) => Ok(()),
            (code, _, bits) => {
                Err(Fault::Tiff(format!("it has Predictor {code} with {bits}-bit samples")))
            }
        }
    }

    /// Fills `words` with the bits of each sample of a page, with the channels interleaved.
    pub(super) fn decode_page<T: Word>(
        &self,
        reader: &Reader<'_>,
        directory: &Directory<'_>,
        words: &mut [T],
    ) -> Result<()> {
        self.check_predictor()?;
        let chunks = self.locate_chunks(reader, directory)?;
        let [row_count, column_count] = self.count_chunks();
        let (image_row_length, chunk_row_length) =
            (self.size[1] * self.channel_count, self.chunk_size[1] * self.channel_count);
        // Each item is one row of chunks, in all planes.
        let decode_chunk_row = |(chunk_row, words): (usize, &mut [T])| {
            let mut row = allocate_zeros::<T>(self.chunk_size[1] * self.chunk_channel_count())?;
            for (plane, chunks) in chunks.chunks(row_count * column_count).enumerate() {
                for column in 0..column_count {
                    checkpoint()?;
                    let chunk = chunks[chunk_row * column_count + column];
                    let mut bytes =
                        decompress(chunk, words.len() / image_row_length, self, directory)?;
                    let start = column * chunk_row_length;
                    let range = start..image_row_length.min(start + chunk_row_length);
                    let byte_rows = bytes.chunks_exact_mut(self.row_byte_count());
                    for (bytes, words) in byte_rows.zip(words.chunks_mut(image_row_length)) {
                        self.decode_row(bytes, directory.is_big_endian, &mut row);
                        self.copy_row(&row, plane, &mut words[range.clone()]);
                    }
                }
            }
            Ok(())
        };
        let item_length = self.chunk_size[0].min(self.size[0]) * image_row_length;
        let items = words.chunks_mut(item_length).enumerate();
        try_parallel_map(items, item_length * NS_PER_SAMPLE, decode_chunk_row).map(drop)
    }

    /// Copies one `row` of a chunk, without its padding, to the interleaved pixels of `target`.
    fn copy_row<T: Copy>(&self, row: &[T], plane: usize, target: &mut [T]) {
        if self.is_planar {
            let pixels = target.chunks_exact_mut(self.channel_count);
            pixels.zip(row).for_each(|(pixel, &word)| pixel[plane] = word);
        } else {
            target.copy_from_slice(&row[..target.len()]);
        }
    }

    /// Returns the numbers of rows and columns of chunks in one plane.
    fn count_chunks(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(self.chunk_size[axis]))
    }

    /// Returns the compressed bytes of each chunk.
    fn locate_chunks<'a>(
        &self,
        reader: &Reader<'a>,
        directory: &Directory<'_>,
    ) -> Result<Vec<&'a [u8]>> {
        let expected = self.count_chunks().iter().product::<usize>()
            * (self.channel_count / self.chunk_channel_count());
        let [offsets, byte_counts] = self.chunk_tags.map(|tag| directory.iter_integers(tag));
        let chunks: Vec<&[u8]> = (offsets.zip(byte_counts).take(expected))
            .map_while(|(offset, byte_count)| {
                // Some writers overstate the size of the last strip.
                let available = (reader.bytes.len() as u64).checked_sub(offset)?;
                reader.get_bytes(offset, byte_count.min(available))
            })
            .collect();
        let found = chunks.len();
        (found == expected).then_some(chunks).ok_or_else(|| {
            to_fault(format!("the TIFF is truncated: it has {found} of {expected} strips or tiles"))
        })
    }

    /// Unpacks the `bytes` of one row into `words`, and undoes the predictor.
    fn decode_row<T: Word>(&self, bytes: &mut [u8], is_big_endian: bool, words: &mut [T]) {
        let (stride, word_size, word_count) =
            (self.chunk_channel_count(), size_of::<T>(), words.len());
        if self.bits != 8 * word_size {
            for (index, word) in words.iter_mut().enumerate() {
                *word = T::try_from(unpack_sample(bytes, index, self.bits)).unwrap_or(T::zeroed());
            }
        } else if self.predictor == FLOAT_PREDICTOR {
            // The row has the differences of all most significant bytes, then of all second bytes,
            // and so on (Adobe's TIFF Technical Note 3).
            accumulate_differences::<u8>(bytes, stride);
            let word_bytes: &mut [u8] = cast_slice_mut(words);
            for (index, byte) in word_bytes.iter_mut().enumerate() {
                *byte = bytes[index % word_size * word_count + index / word_size];
            }
            swap_native_bytes(word_bytes, word_size, true);
        } else {
            swap_native_bytes(bytes, word_size, is_big_endian);
            cast_slice_mut(words).copy_from_slice(bytes);
            if self.predictor == HORIZONTAL_PREDICTOR {
                accumulate_differences(words, stride);
            }
        }
    }
}

fn accumulate_differences<T: Word>(values: &mut [T], stride: usize) {
    for index in stride..values.len() {
        values[index] = values[index].wrapping_add(values[index - stride]);
    }
}
