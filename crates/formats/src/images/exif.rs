//! Reduces EXIF data, and a TIFF file's tags, to what remains true of a processed, upright image.

use std::ops::RangeInclusive;

use ceilnet_image::{Metadata, PageAxis};

use super::ifd::{Directory, Reader, tag};

/// The tags of the main directory, other than text, that describe the image. Any other may describe
/// how the source stores it, or hold an offset into the source.
const DESCRIPTIVE_TAGS: [RangeInclusive<u16>; 9] = [
    286..=287,     // XPosition, YPosition
    301..=301,     // TransferFunction
    318..=319,     // WhitePoint, PrimaryChromaticities
    332..=334,     // InkSet to NumberOfInks
    18246..=18249, // Rating, RatingPercent
    33434..=33437, // ExposureTime, FNumber
    34850..=34855, // ExposureProgram to ISOSpeedRatings
    36864..=37399, // ExifVersion to SensingMethod
    40091..=40095, // XPTitle to XPSubject
];
/// The tags that map a TIFF's pixels to geographic coordinates.
const GEOTIFF_TAGS: [RangeInclusive<u16>; 5] = [
    33550..=33550, // ModelPixelScale
    33922..=33922, // ModelTiepoint
    34264..=34264, // ModelTransformation
    34735..=34737, // GeoKeyDirectory, GeoDoubleParams, GeoAsciiParams
    50844..=50844, // RPCCoefficient
];
/// The lines of an ImageJ description that calibrate the axes, other than the spacing itself.
const IMAGEJ_GEOMETRY_KEYS: [&str; 5] = ["ImageJ=", "unit=", "yunit=", "tunit=", "finterval="];
const RESOLUTION_TAGS: [u16; 3] = [tag::X_RESOLUTION, tag::Y_RESOLUTION, tag::RESOLUTION_UNIT];

fn is_in(ranges: &[RangeInclusive<u16>], tag: u16) -> bool {
    ranges.iter().any(|range| range.contains(&tag))
}

/// Returns whether `tag` is descriptive, but means nothing outside a TIFF file.
fn is_tiff_only(tag: u16) -> bool {
    is_in(&GEOTIFF_TAGS, tag)
        || [tag::COLOR_MAP, tag::GDAL_METADATA, tag::GDAL_NODATA].contains(&tag)
        || [tag::IMAGEJ_METADATA_BYTE_COUNTS, tag::IMAGEJ_METADATA].contains(&tag)
}

/// How the stored pixels relate to the upright image. The default is the identity.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Orientation {
    /// Whether the stored rows are the image's columns.
    pub(super) is_transposed: bool,
    /// Whether the order of the stored rows, and of the stored columns, is reversed.
    is_reversed: [bool; 2],
}

impl Orientation {
    pub(super) fn from_directory(directory: &Directory<'_>) -> Self {
        let code = directory.get_integer(tag::ORIENTATION).unwrap_or(1);
        Self {
            is_transposed: (5..=8).contains(&code),
            is_reversed: [matches!(code, 3 | 4 | 6 | 7), matches!(code, 2 | 3 | 7 | 8)],
        }
    }

    pub(super) fn to_upright_size(self, [height, width]: [usize; 2]) -> [usize; 2] {
        if self.is_transposed { [width, height] } else { [height, width] }
    }

    /// Returns the row-major index of the stored pixel that is at `[y, x]` in the upright image.
    pub(super) fn to_stored_index(self, [y, x]: [usize; 2], [height, width]: [usize; 2]) -> usize {
        let (row, column) = if self.is_transposed { (x, y) } else { (y, x) };
        let row = if self.is_reversed[0] { height - 1 - row } else { row };
        row * width + if self.is_reversed[1] { width - 1 - column } else { column }
    }
}

/// Parses the first directory of `exif`. The second, which is the thumbnail's, is never read.
pub(super) fn parse(exif: &[u8]) -> Option<Directory<'_>> {
    let directory = Reader::new(exif.strip_prefix(b"Exif\0\0").unwrap_or(exif))?.read_next()?;
    // Fields that overlap could expand quadratically when each is written separately.
    (directory.count_value_bytes() <= 2 * exif.len()).then_some(directory)
}

/// Returns the EXIF data for the upright image of `directory`, or `None` if there would be no field.
pub(super) fn extract_upright(mut directory: Directory<'_>, source_size: usize) -> Option<Vec<u8>> {
    if Orientation::from_directory(&directory).is_transposed {
        swap_fields(&mut directory, tag::X_RESOLUTION, tag::Y_RESOLUTION);
        if let Some(exif) = directory.subdirectories.get_mut(&tag::EXIF_IFD) {
            swap_fields(exif, tag::PIXEL_X_DIMENSION, tag::PIXEL_Y_DIMENSION);
        }
    }
    directory.fields.retain(|&tag, field| {
        (field.is_text() && tag != tag::XMP)
            || is_in(&DESCRIPTIVE_TAGS, tag)
            || is_tiff_only(tag)
            || RESOLUTION_TAGS.contains(&tag)
    });
    if let Some(exif) = directory.subdirectories.get_mut(&tag::EXIF_IFD) {
        // Some cameras keep a JPEG preview in the maker note.
        let has_jpeg = |bytes: &[u8]| bytes.windows(3).any(|start| start == [0xFF, 0xD8, 0xFF]);
        exif.fields.retain(|&tag, field| tag != tag::MAKER_NOTE || !has_jpeg(&field.bytes));
    }
    Some(directory).filter(|tags| tags.count_value_bytes() <= 2 * source_size).and_then(encode)
}

/// Replaces the raw `metadata.exif` of a file other than TIFF by [`extract_upright`]'s, and returns
/// the orientation. Its resolution is used if the file has no other one with a unit.
pub(super) fn normalize_embedded(metadata: &mut Metadata) -> Orientation {
    let exif = metadata.exif.take().unwrap_or_default();
    let Some(directory) = parse(&exif) else { return Orientation::default() };
    let orientation = Orientation::from_directory(&directory);
    if metadata.spacing.is_none_or(|spacing| spacing.unit.is_none()) {
        metadata.spacing = directory.get_spacing().or(metadata.spacing);
    }
    metadata.exif = extract_upright(directory, exif.len());
    orientation
}

/// Returns the EXIF data to embed in a file other than TIFF, with `metadata.spacing` if
/// `include_spacing` is set, and whether tags were omitted that only TIFF has.
pub(super) fn prepare_embedded(
    metadata: &Metadata,
    include_spacing: bool,
) -> (Option<Vec<u8>>, bool) {
    let mut directory = metadata.exif.as_deref().and_then(parse).unwrap_or_default();
    let field_count = directory.fields.len();
    directory.fields.retain(|&tag, _| !is_tiff_only(tag));
    let has_tiff_only_tags = directory.fields.len() < field_count;
    if include_spacing && metadata.spacing.is_some() {
        directory.set_spacing(metadata.spacing);
    }
    (encode(directory), has_tiff_only_tags)
}

/// Returns the part of `metadata` that locates the pixels, and so also applies to an image of their
/// labels: the spacing, the frames, ImageJ's units and the GeoTIFF tags.
pub fn extract_geometry(metadata: &Metadata) -> Metadata {
    let mut directory = metadata.exif.as_deref().and_then(parse).unwrap_or_default();
    directory.subdirectories.clear();
    directory.fields.retain(|&tag, field| {
        if tag != tag::IMAGE_DESCRIPTION || !field.bytes.starts_with(b"ImageJ=") {
            return is_in(&GEOTIFF_TAGS, tag);
        }
        let lines = field.bytes.split_inclusive(|&byte| byte == b'\n');
        let is_geometry =
            |line: &&[u8]| IMAGEJ_GEOMETRY_KEYS.iter().any(|key| line.starts_with(key.as_bytes()));
        field.bytes = lines.filter(is_geometry).flatten().copied().chain([0]).collect();
        true
    });
    let mut geometry = Metadata::default();
    (geometry.spacing, geometry.exif) = (metadata.spacing, encode(directory));
    geometry
        .page_axes
        .extend(metadata.page_axes.iter().filter(|(axis, _)| *axis != PageAxis::Channel));
    geometry
}

/// Removes the resolution, which a TIFF file stores only once: as [`Metadata::spacing`].
pub(super) fn remove_resolution(directory: &mut Directory<'_>) {
    directory.fields.retain(|tag, _| !RESOLUTION_TAGS.contains(tag));
}

fn encode(directory: Directory<'_>) -> Option<Vec<u8>> {
    (!directory.fields.is_empty() || !directory.subdirectories.is_empty())
        .then(|| directory.encode(&[], []))
}

fn swap_fields(directory: &mut Directory<'_>, first: u16, second: u16) {
    let fields = [(second, first), (first, second)]
        .map(|(new_tag, tag)| Some((new_tag, directory.fields.remove(&tag)?)));
    directory.fields.extend(fields.into_iter().flatten());
}
