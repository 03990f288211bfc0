//! Decompresses one strip or tile.

use std::borrow::Cow;
use std::error::Error;
use std::io::{ErrorKind, Read};

use hayro_ccitt::{DecodeSettings, EncodingMode};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::samples::Layout;
use crate::dtype::allocate_zeros;
use crate::images::ifd::{Directory, tag};
use crate::images::to_fault;
use crate::{Fault, Result};

/// The value of the tag Compression for JPEG.
pub(super) const JPEG: u64 = 7;

type CodecResult = Result<(), Box<dyn Error>>;
const TRUNCATED: &str = "it is truncated";

/// Returns the first `row_count` rows of `chunk`.
pub(super) fn decompress(
    chunk: &[u8],
    row_count: usize,
    layout: &Layout,
    directory: &Directory<'_>,
) -> Result<Vec<u8>> {
    let code = directory.get_integer(tag::COMPRESSION).unwrap_or(1);
    let chunk: Cow<'_, [u8]> = match directory.get_integer(tag::FILL_ORDER) {
        Some(2) if code != JPEG => chunk.iter().map(|byte| byte.reverse_bits()).collect(),
        _ => chunk.into(),
    };
    let (chunk, mut output) = (&*chunk, allocate_zeros(row_count * layout.row_byte_count())?);
    match code {
        1 => read_exact(chunk, &mut output),
        2..=4 if layout.row_byte_count() == layout.chunk_size[1].div_ceil(8) => {
            let is_2d = directory.get_integer(tag::T4_OPTIONS).unwrap_or(0) & 1 == 1;
            decompress_fax(chunk, code, is_2d, layout.chunk_size[1], &mut output)
        }
        5 => decompress_lzw(chunk, &mut output),
        JPEG if layout.bits == 8 => {
            decompress_jpeg(chunk, directory.get_bytes(tag::JPEG_TABLES), layout, &mut output)
        }
        8 | 32946 => read_exact(flate2::bufread::ZlibDecoder::new(chunk), &mut output),
        32773 => decompress_packbits(chunk, &mut output).ok_or(TRUNCATED.into()),
        34925 => read_exact(lzma_rust2::XzReader::new(chunk, false), &mut output),
        50000 => ruzstd::decoding::StreamingDecoder::new(chunk)
            .map_err(Into::into)
            .and_then(|decoder| read_exact(decoder, &mut output)),
        _ => {
            return Err(Fault::Tiff(format!(
                "it has Compression {code} with {}-bit samples: save it with LZW or Deflate",
                layout.bits
            )));
        }
    }
    .map_err(|error| to_fault(format!("a TIFF strip or tile can't be decompressed: {error}")))?;
    Ok(output)
}

fn read_exact(mut reader: impl Read, output: &mut [u8]) -> CodecResult {
    reader.read_exact(output).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => TRUNCATED.into(),
        _ => error.into(),
    })
}

fn decompress_lzw(mut chunk: &[u8], mut output: &mut [u8]) -> CodecResult {
    // Some writers omit the end code, so decoding must stop when the output is full.
    let mut decoder = weezl::decode::Configuration::with_tiff_size_switch(weezl::BitOrder::Msb, 8)
        .with_yield_on_full_buffer(true)
        .build();
    while !output.is_empty() {
        let result = decoder.decode_bytes(chunk, output);
        result.status?;
        (result.consumed_in + result.consumed_out > 0).ok_or(TRUNCATED)?;
        (chunk, output) = (&chunk[result.consumed_in..], &mut output[result.consumed_out..]);
    }
    Ok(())
}

fn decompress_packbits(mut chunk: &[u8], mut output: &mut [u8]) -> Option<()> {
    while !output.is_empty() {
        let header = chunk.split_off_first()?.cast_signed();
        if header == i8::MIN {
            continue;
        }
        let length = usize::from(header.unsigned_abs()) + 1;
        let run = output.split_off_mut(..length.min(output.len()))?;
        match header {
            0.. => run.copy_from_slice(&chunk.split_off(..length)?[..run.len()]),
            _ => run.fill(*chunk.split_off_first()?),
        }
    }
    Some(())
}

/// Decodes modified Huffman (`code` 2), Group 3 or Group 4 data. Its black runs are bits of 1.
fn decompress_fax(
    chunk: &[u8],
    code: u64,
    is_2d: bool,
    width: usize,
    output: &mut [u8],
) -> CodecResult {
    struct RowWriter<'a> {
        rows: std::slice::ChunksMut<'a, u8>,
        width: usize,
    }
    impl hayro_ccitt::Decoder for RowWriter<'_> {
        fn push_row(&mut self, changes: &[u32]) {
            let Some(row) = self.rows.next() else { return };
            for black_run in changes.chunks(2) {
                let end = black_run.get(1).map_or(self.width, |&end| self.width.min(end as usize));
                (black_run[0] as usize..end).for_each(|x| row[x / 8] |= 0x80 >> (x % 8));
            }
        }
    }
    let mut writer = RowWriter { rows: output.chunks_mut(width.div_ceil(8)), width };
    let settings = DecodeSettings {
        columns: width as u32,
        rows: writer.rows.len() as u32,
        end_of_block: false,
        end_of_line: code == 3,
        rows_are_byte_aligned: code == 2,
        encoding: match code {
            4 => EncodingMode::Group4,
            3 if is_2d => EncodingMode::Group3_2D,
            _ => EncodingMode::Group3_1D,
        },
        strict: true,
        cancel: None,
    };
    hayro_ccitt::decode(chunk, &mut writer, &settings)?;
    Ok(writer.rows.next().is_none().ok_or(TRUNCATED)?)
}

/// Decodes without colour conversion, because the TIFF tags define the colour space.
fn decompress_jpeg(
    chunk: &[u8],
    tables: Option<&[u8]>,
    layout: &Layout,
    output: &mut [u8],
) -> CodecResult {
    // The shared tables and the chunk each have a start marker and an end marker.
    let stream = match (tables, chunk) {
        (Some([tables @ .., _, _]), [_, _, scan @ ..]) => [tables, scan].concat(),
        _ => chunk.into(),
    };
    // A chunk may be padded below the image, but its declared height must not drive the allocation.
    let width = layout.chunk_size[1];
    let height = layout.chunk_size[0].min(output.len() / layout.row_byte_count() + 4096);
    let options =
        DecoderOptions::default().set_max_height(height).set_max_width(width).set_strict_mode(true);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(stream), options);
    decoder.decode_headers()?;
    let color_space = decoder.input_colorspace().ok_or(TRUNCATED)?;
    let is_consistent = decoder.dimensions().is_some_and(|(jpeg_width, _)| jpeg_width == width)
        && width * color_space.num_components() == layout.row_byte_count();
    is_consistent.ok_or("its JPEG header contradicts the TIFF tags")?;
    decoder.set_options(options.jpeg_set_out_colorspace(color_space));
    read_exact(&decoder.decode()?[..], output)
}
