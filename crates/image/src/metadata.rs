//! What an image file says about its pixels. The serialised names are stored in users' files.

use ceilnet_array::{Sample, Values, with_values};
use half::f16;
use serde::{Deserialize, Serialize};

use crate::ChannelLayout;

/// The metadata of an [`Image`](crate::Image). The default has none.
///
/// It is carried from input to output, and never applied to the values. There is no orientation,
/// because readers rotate the pixels upright.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metadata {
    /// The role of each channel, if it differs from [`ChannelLayout::infer`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<ChannelLayout>,
    /// The precision of the file's samples, if it is less than that of the array's dtype.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
    /// Whether the file stores each channel as a separate plane. The array is always interleaved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_planar: bool,
    /// The axes that index the pages of a TIFF file, slowest first, with their lengths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub page_axes: Vec<(PageAxis, usize)>,
    /// Whether the file stores white as 0. In a `u8` or `u16` array, 0 is always black.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_white_zero: bool,
    /// The distance between adjacent pixels, which is the reciprocal of the resolution.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spacing: Option<Spacing>,
    /// The ICC colour profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icc_profile: Option<Vec<u8>>,
    /// The exponent that maps linear intensity to sample values, as in PNG: about 0.45 for photos.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gamma: Option<f64>,
    /// EXIF data, from its TIFF header on, without a thumbnail or a rotation. For a TIFF file, this
    /// also has its descriptive and GeoTIFF tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exif: Option<Vec<u8>>,
    /// A PNG file's text chunks, and the chunks other than `gAMA` and `iCCP` that define its colours.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub png_chunks: Vec<PngChunk>,
}

/// An axis along which the pages of a TIFF file lie. The variants are in the order of an image's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PageAxis {
    /// Separate volumes, such as time points. The image's Z axis has one after another.
    Frame,
    /// The slices of a volume.
    Slice,
    /// Data bands, which the image interleaves.
    Channel,
}

/// The type and the data of a PNG chunk.
pub type PngChunk = ([u8; 4], Vec<u8>);

/// The distance between the centres of adjacent pixels along each spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spacing {
    /// The distance between the slices of a stack, if it is known.
    pub z: Option<f64>,
    /// The distance between rows.
    pub y: f64,
    /// The distance between columns.
    pub x: f64,
    /// The unit of the distances, or `None` if it is unspecified.
    pub unit: Option<LengthUnit>,
}

/// The unit of a [`Spacing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LengthUnit {
    /// The unit of PNG and BMP.
    Meter,
    /// A unit of TIFF and JPEG.
    Centimeter,
    /// The default unit of TIFF.
    Inch,
}

impl LengthUnit {
    fn length_in_meters(self) -> f64 {
        match self {
            Self::Meter => 1.0,
            Self::Centimeter => 0.01,
            Self::Inch => 0.0254,
        }
    }
}

impl Spacing {
    /// Converts a resolution of `[x, y]` pixels per `unit`. Returns `None` unless both are positive
    /// and finite, and for 1 x 1 without a unit, which files use as a placeholder.
    pub fn from_resolution([x, y]: [f64; 2], unit: Option<LengthUnit>) -> Option<Self> {
        let is_valid = [x, y].iter().all(|&value| value > 0.0 && value.is_finite());
        (is_valid && ([x, y], unit) != ([1.0; 2], None)).then(|| Self {
            z: None,
            y: y.recip(),
            x: x.recip(),
            unit,
        })
    }

    /// Returns the resolution as `[x, y]` pixels per `unit`, or per unspecified unit if the spacing
    /// has none.
    pub fn to_resolution(self, unit: LengthUnit) -> [f64; 2] {
        let factor = self.unit.map_or(1.0, |own| unit.length_in_meters() / own.length_in_meters());
        [factor / self.x, factor / self.y]
    }
}

/// A sample type that is narrower than the dtype which holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// Integers from 0 to this maximum, such as 1 for a bilevel image or a PGM file's maxval. They
    /// are held scaled to the full range of `u8` or `u16`, so that white is white.
    MaxValue(u16),
    /// 16-bit floats, held as `f32`.
    Half,
}

impl Precision {
    /// Rounds `values` to this precision. Returns `None` if it doesn't apply to their dtype.
    pub fn round_values(self, values: &Values<'_>) -> Option<Values<'static>> {
        let (max, white) = match (self, values) {
            (Self::Half, Values::F32(floats)) => {
                let rounded = floats.iter().map(|&value| f16::from_f32(value).to_f32());
                return Some(rounded.collect::<Vec<_>>().into());
            }
            (Self::MaxValue(max @ 1..=255), Values::U8(_)) => (f64::from(max), 255.0),
            (Self::MaxValue(max @ 256..), Values::U16(_)) => (f64::from(max), 65_535.0),
            _ => return None,
        };
        let round = |value: f64| (value * max / white).round() * white / max;
        Some(with_values!(values, samples => {
            values.cast_to_same_dtype(samples.iter().map(|sample| round(sample.to_f64())))
        }))
    }
}
