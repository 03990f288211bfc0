//! Image file directories (IFDs): the tagged fields of which TIFF files and EXIF data consist.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ceilnet_image::{LengthUnit, Spacing};

/// Tag numbers, named as in TIFF 6.0 and EXIF 2.32.
pub(super) mod tag {
    macro_rules! define_tags {
        ($($name:ident = $number:literal,)*) => { $(pub(crate) const $name: u16 = $number;)* };
    }
    define_tags! {
        NEW_SUBFILE_TYPE = 254, IMAGE_WIDTH = 256, IMAGE_LENGTH = 257, BITS_PER_SAMPLE = 258,
        COMPRESSION = 259, PHOTOMETRIC_INTERPRETATION = 262, FILL_ORDER = 266,
        IMAGE_DESCRIPTION = 270, STRIP_OFFSETS = 273, ORIENTATION = 274, SAMPLES_PER_PIXEL = 277,
        ROWS_PER_STRIP = 278, STRIP_BYTE_COUNTS = 279, X_RESOLUTION = 282, Y_RESOLUTION = 283,
        PLANAR_CONFIGURATION = 284, T4_OPTIONS = 292, RESOLUTION_UNIT = 296, PREDICTOR = 317,
        COLOR_MAP = 320, TILE_WIDTH = 322, TILE_LENGTH = 323, TILE_OFFSETS = 324,
        TILE_BYTE_COUNTS = 325, SUB_IFDS = 330, EXTRA_SAMPLES = 338, SAMPLE_FORMAT = 339,
        JPEG_TABLES = 347, IMAGE_DEPTH = 32997,
        YCBCR_COEFFICIENTS = 529, YCBCR_SUBSAMPLING = 530, REFERENCE_BLACK_WHITE = 532,
        EXIF_IFD = 34665, ICC_PROFILE = 34675, GPS_IFD = 34853, MAKER_NOTE = 37500,
        PIXEL_X_DIMENSION = 40962, PIXEL_Y_DIMENSION = 40963, INTEROPERABILITY_IFD = 40965,
        GDAL_METADATA = 42112, GDAL_NODATA = 42113, XMP = 700,
        IMAGEJ_METADATA_BYTE_COUNTS = 50838, IMAGEJ_METADATA = 50839,
    }
}

/// Field types.
const ASCII: u16 = 2;
const SHORT: u16 = 3;
const LONG: u16 = 4;
const RATIONAL: u16 = 5;
const UNDEFINED: u16 = 7;
const DOUBLE: u16 = 12;

/// The tags that point to another directory, at each depth of nesting.
const SUBDIRECTORY_TAGS: [&[u16]; 2] =
    [&[tag::EXIF_IFD, tag::GPS_IFD], &[tag::INTEROPERABILITY_IFD]];

/// The size in bytes of one value of a field type.
fn get_value_size(field_type: u16) -> Option<usize> {
    match field_type {
        1 | 2 | 6 | 7 => Some(1),
        3 | 8 => Some(2),
        4 | 9 | 11 | 13 => Some(4),
        5 | 10 | 12 | 16..=18 => Some(8),
        _ => None,
    }
}

fn decode_unsigned(bytes: &[u8], is_big_endian: bool) -> u64 {
    let push_byte = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, push_byte) } else { bytes.iter().rfold(0, push_byte) }
}

#[derive(Clone)]
pub(super) struct Field<'a> {
    field_type: u16,
    pub(super) bytes: Cow<'a, [u8]>,
}

impl Field<'_> {
    pub(super) fn is_text(&self) -> bool {
        self.field_type == ASCII
    }
}

/// A directory. Its values stay in their byte order, which opaque fields such as a maker note assume.
#[derive(Clone, Default)]
pub(super) struct Directory<'a> {
    pub(super) is_big_endian: bool,
    pub(super) fields: BTreeMap<u16, Field<'a>>,
    pub(super) subdirectories: BTreeMap<u16, Self>,
}

/// Reads the chain of directories of a classic TIFF or a BigTIFF.
pub(super) struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    is_big_endian: bool,
    /// The size of an offset or a count: 4 bytes, or 8 in BigTIFF.
    offset_size: usize,
    next_offset: u64,
    /// Directories don't overlap, so their total size is at most that of the file. Counting it down
    /// ends a cycle in linear time.
    remaining_byte_count: usize,
}

impl<'a> Reader<'a> {
    /// Returns `None` unless `bytes` start with a TIFF header.
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let (is_big_endian, version) = match *bytes {
            [b'I', b'I', version @ (42 | 43), 0, ..] => (false, version),
            [b'M', b'M', 0, version @ (42 | 43), ..] => (true, version),
            _ => return None,
        };
        let offset_size = if version == 42 { 4 } else { 8 };
        let next_offset = decode_unsigned(bytes.get(offset_size..2 * offset_size)?, is_big_endian);
        Some(Self {
            bytes,
            is_big_endian,
            offset_size,
            next_offset,
            remaining_byte_count: bytes.len(),
        })
    }

    /// Returns a reader of pixels whose offsets are relative to byte `byte_count` of the file.
    pub(super) fn skip_bytes(&self, byte_count: usize) -> Self {
        Self { bytes: self.bytes.get(byte_count..).unwrap_or_default(), ..*self }
    }

    pub(super) fn has_next(&self) -> bool {
        self.next_offset != 0
    }

    /// Reads the next directory of the chain, or returns `None` if it is corrupt.
    pub(super) fn read_next(&mut self) -> Option<Directory<'a>> {
        let directory;
        (directory, self.next_offset) = self.read_directory(self.next_offset, 0)?;
        Some(directory)
    }

    /// Returns the bytes at `offset`, if they are within the file.
    pub(super) fn get_bytes(&self, offset: u64, length: u64) -> Option<&'a [u8]> {
        self.bytes.get(offset.try_into().ok()?..)?.get(..length.try_into().ok()?)
    }

    /// Returns the directory at `offset`, and the offset of the next one. As in libtiff, a field is
    /// skipped if its type is unknown or its value lies outside the file.
    fn read_directory(&mut self, offset: u64, depth: usize) -> Option<(Directory<'a>, u64)> {
        let (is_big_endian, offset_size) = (self.is_big_endian, self.offset_size);
        let decode = |bytes: &[u8]| decode_unsigned(bytes, is_big_endian);
        let (count_size, entry_size) = (if offset_size == 4 { 2 } else { 8 }, 4 + 2 * offset_size);
        let table_size =
            decode(self.get_bytes(offset, count_size)?).checked_mul(entry_size as u64)?;
        let table = self.get_bytes(offset + count_size, table_size)?;
        self.remaining_byte_count = self.remaining_byte_count.checked_sub(table.len() + 2)?;
        let mut directory = Directory { is_big_endian, ..Directory::default() };
        for entry in table.chunks_exact(entry_size) {
            let (tag, field_type) = (decode(&entry[..2]) as u16, decode(&entry[2..4]) as u16);
            let (count, inline) = entry[4..].split_at(offset_size);
            let Some(value_size) = get_value_size(field_type) else { continue };
            let bytes = match decode(count).saturating_mul(value_size as u64) {
                length if length <= offset_size as u64 => Some(&inline[..length as usize]),
                length => self.get_bytes(decode(inline), length),
            };
            let Some(bytes) = bytes else { continue };
            if !SUBDIRECTORY_TAGS.iter().any(|tags| tags.contains(&tag)) {
                directory.fields.insert(tag, Field { field_type, bytes: bytes.into() });
            } else if SUBDIRECTORY_TAGS.get(depth).is_some_and(|tags| tags.contains(&tag))
                && bytes.len() <= offset_size
                && let Some((subdirectory, _)) = self.read_directory(decode(bytes), depth + 1)
            {
                directory.subdirectories.insert(tag, subdirectory);
            }
        }
        let next_offset = self.get_bytes(offset + count_size + table_size, offset_size as u64);
        Some((directory, next_offset.map_or(0, decode)))
    }
}

impl<'a> Directory<'a> {
    pub(super) fn get_bytes(&self, tag: u16) -> Option<&[u8]> {
        self.fields.get(&tag).map(|field| &*field.bytes)
    }

    /// Iterates over the unsigned integers of a field. A missing field has none.
    pub(super) fn iter_integers(&self, tag: u16) -> impl Iterator<Item = u64> {
        let field = self.fields.get(&tag).into_iter();
        field
            .flat_map(|field| {
                field.bytes.chunks_exact(get_value_size(field.field_type).unwrap_or(1))
            })
            .map(|bytes| decode_unsigned(bytes, self.is_big_endian))
    }

    pub(super) fn get_integer(&self, tag: u16) -> Option<u64> {
        self.iter_integers(tag).next()
    }

    /// Returns a field of `N` rationals.
    pub(super) fn get_rationals<const N: usize>(&self, tag: u16) -> Option<[f64; N]> {
        let field = self.fields.get(&tag)?;
        (field.field_type == RATIONAL && field.bytes.len() == 8 * N).then(|| {
            let decode = |i: usize| decode_unsigned(&field.bytes[4 * i..][..4], self.is_big_endian);
            std::array::from_fn(|index| decode(2 * index) as f64 / decode(2 * index + 1) as f64)
        })
    }

    pub(super) fn get_spacing(&self) -> Option<Spacing> {
        let ([x], [y]) =
            (self.get_rationals(tag::X_RESOLUTION)?, self.get_rationals(tag::Y_RESOLUTION)?);
        let unit = match self.get_integer(tag::RESOLUTION_UNIT) {
            None | Some(2) => Some(LengthUnit::Inch),
            Some(3) => Some(LengthUnit::Centimeter),
            _ => None,
        };
        Spacing::from_resolution([x, y], unit)
    }

    pub(super) fn set_spacing(&mut self, spacing: Option<Spacing>) {
        let (unit, unit_code) = match spacing.and_then(|spacing| spacing.unit) {
            None => (LengthUnit::Inch, 1),
            Some(LengthUnit::Centimeter) => (LengthUnit::Centimeter, 3),
            Some(_) => (LengthUnit::Inch, 2),
        };
        let resolution = spacing.map_or([1.0; 2], |spacing| spacing.to_resolution(unit));
        for (tag, value) in [tag::X_RESOLUTION, tag::Y_RESOLUTION].into_iter().zip(resolution) {
            self.set_integers(tag, RATIONAL, 4, approximate_rational(value));
        }
        self.set_shorts(tag::RESOLUTION_UNIT, [unit_code]);
    }

    pub(super) fn set_bytes(&mut self, tag: u16, bytes: &'a [u8]) {
        self.fields.insert(tag, Field { field_type: UNDEFINED, bytes: bytes.into() });
    }

    pub(super) fn set_text(&mut self, tag: u16, text: &str) {
        let bytes = text.bytes().chain([0]).collect();
        self.fields.insert(tag, Field { field_type: ASCII, bytes });
    }

    pub(super) fn set_shorts(&mut self, tag: u16, values: impl IntoIterator<Item = usize>) {
        self.set_integers(tag, SHORT, 2, values);
    }

    pub(super) fn set_longs(&mut self, tag: u16, values: impl IntoIterator<Item = usize>) {
        self.set_integers(tag, LONG, 4, values);
    }

    fn set_integers(
        &mut self,
        tag: u16,
        field_type: u16,
        size: usize,
        values: impl IntoIterator<Item = usize>,
    ) {
        let bytes =
            values.into_iter().flat_map(|value| self.encode_unsigned(value, size)).collect();
        self.fields.insert(tag, Field { field_type, bytes });
    }

    fn encode_unsigned(&self, value: usize, size: usize) -> Vec<u8> {
        match self.is_big_endian {
            true => (value as u64).to_be_bytes()[8 - size..].into(),
            false => (value as u64).to_le_bytes()[..size].into(),
        }
    }

    /// Returns the total size of the values, in bytes, including those of subdirectories.
    pub(super) fn count_value_bytes(&self) -> usize {
        let own: usize = self.fields.values().map(|field| field.bytes.len()).sum();
        own + self.subdirectories.values().map(Self::count_value_bytes).sum::<usize>()
    }

    /// Encodes a classic TIFF structure: the header, `payload` at [`HEADER_SIZE`], and the chain of
    /// this directory and `others`. Its offsets are valid only if it is shorter than 4 GiB.
    pub(super) fn encode(&self, payload: &[u8], others: impl IntoIterator<Item = Self>) -> Vec<u8> {
        // The slack holds the directories of a large stack, so that its pixels aren't copied again.
        let slack = 4096 + payload.len() / 64;
        let mut bytes = Vec::with_capacity(payload.len() + self.count_value_bytes() + slack);
        bytes.extend(if self.is_big_endian { b"MM\0*\0\0\0\0" } else { b"II*\0\0\0\0\0" });
        bytes.extend(payload);
        // The header and each table end with the offset of the next table.
        let mut previous_end = HEADER_SIZE;
        for directory in std::iter::once(self.clone()).chain(others) {
            let offset = self.encode_unsigned(directory.append_to(&mut bytes), 4);
            bytes[previous_end - 4..previous_end].copy_from_slice(&offset);
            previous_end = bytes.len();
        }
        bytes
    }

    /// Appends the subdirectories, the values and the table, and returns the table's offset.
    fn append_to(&self, bytes: &mut Vec<u8>) -> usize {
        let append_aligned = |bytes: &mut Vec<u8>, data: &[u8]| {
            bytes.resize(bytes.len().next_multiple_of(2), 0);
            bytes.extend(data);
            bytes.len() - data.len()
        };
        let mut flat = Self { subdirectories: BTreeMap::new(), ..self.clone() };
        // The later types are offsets into the source, or exist only in BigTIFF.
        flat.fields.retain(|_, field| field.field_type <= DOUBLE);
        for (&tag, subdirectory) in &self.subdirectories {
            flat.set_longs(tag, [subdirectory.append_to(bytes)]);
        }
        let mut table = self.encode_unsigned(flat.fields.len(), 2);
        for (&tag, Field { field_type, bytes: value }) in &flat.fields {
            let count = value.len() / get_value_size(*field_type).unwrap_or(1);
            for (number, size) in [(tag.into(), 2), ((*field_type).into(), 2), (count, 4)] {
                table.extend(self.encode_unsigned(number, size));
            }
            match value.len() {
                ..=4 => table.extend(value.iter().chain(&[0; 4]).take(4)),
                _ => table.extend(self.encode_unsigned(append_aligned(bytes, value), 4)),
            }
        }
        table.extend([0; 4]);
        append_aligned(bytes, &table)
    }
}

/// The size of a classic TIFF header, in bytes.
pub(super) const HEADER_SIZE: usize = 8;

/// Returns a `[numerator, denominator]` of 32 bits each, from the continued fraction of `value`. A
/// value that was read from a rational gives that rational, in lowest terms.
fn approximate_rational(value: f64) -> [usize; 2] {
    let limit = f64::from(u32::MAX);
    let value = value.clamp(limit.recip(), limit);
    let (mut previous, mut current, mut remainder) =
        ([1.0, 0.0], [value.floor(), 1.0], value.fract());
    while (current[0] / current[1] - value).abs() > 1e-14 * value {
        let term = remainder.recip().floor();
        let next = [0, 1].map(|index| term * current[index] + previous[index]);
        if !next.iter().all(|&number| number <= limit) {
            break;
        }
        (previous, current, remainder) = (current, next, remainder.recip().fract());
    }
    current.map(|number| number as usize)
}
