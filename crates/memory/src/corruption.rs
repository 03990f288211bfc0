//! Seeded noise and occlusion models.

use std::fmt;
use std::str::FromStr;

use ceilnet_array::{Array, Sample, Values, with_values};
use ceilnet_compute::{SeededRng, fill_normal, stream, try_parallel_map, vectorized};
use ceilnet_image::Image;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::channels::{convert_channels, select_channels};
use crate::encoding::ValueEncoding;
use crate::error::Error;
use crate::quantizer::Quantizer;
use crate::shape::Shape;
use crate::value_kind::{ValueKind, check_compatible};

/// A kind of corruption. Its amount is a fraction of the values, from 0 to 1, except for
/// `Gaussian`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum NoiseModel {
    /// Adds Gaussian noise. The amount is its standard deviation, in the values' units.
    Gaussian,
    /// Sets values to the minimum or the maximum, with equal probability.
    #[strum(
        to_string = "salt-pepper",
        serialize = "salt-and-pepper",
        serialize = "salt_pepper",
        serialize = "impulse"
    )]
    SaltPepper,
    /// Inverts values: x becomes minimum + maximum − x.
    #[strum(to_string = "flip", serialize = "flips")]
    Flip,
    /// Replaces values with uniformly random ones.
    Random,
    /// Sets the top of an image, or the start of a vector, to zero.
    #[strum(to_string = "occlusion", serialize = "occlude")]
    Occlusion,
    /// Sets a rectangle at a random position to zero.
    Box,
}

/// A noise model and its amount, written `KIND:AMOUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Corruption {
    noise: NoiseModel,
    amount: f64,
}

/// Applies `corruptions` in order to each pattern, preserving its dtype and its value encoding.
///
/// Each pattern has its own random stream, determined by `seed`, `batch_index` and its index.
///
/// # Errors
/// If the values aren't finite or mix ±1 with 0/1, or if the work is cancelled.
pub fn corrupt(
    patterns: &Batch<'_>,
    corruptions: &[Corruption],
    seed: u64,
    batch_index: u64,
) -> Result<Batch<'static>, Error> {
    let encoding = choose_encoding(patterns)?;
    let corrupted = try_parallel_map(
        0..patterns.pattern_count(),
        10 * patterns.shape.neuron_count(),
        |index| {
            let (mut values, mut rng) =
                (patterns.pattern_values(index).to_f64(), stream(seed, batch_index, index as u64));
            corruptions.iter().for_each(|corruption| {
                corruption.apply(&mut values, patterns.shape, encoding, &mut rng)
            });
            Ok::<_, Error>(vectorized(
                #[inline(always)]
                || cast_changed_values(&patterns.pattern_values(index), &values),
            ))
        },
    )?;
    let mut values = patterns.values.cast_to_same_dtype(std::iter::empty());
    corrupted.iter().for_each(|pattern| values.extend(pattern));
    let mut cues = patterns.with_values(values);
    cues.image.iter_mut().for_each(|image| image.is_bilevel = false);
    // The cues have no alpha, because `patterns` holds its images composited.
    cues.source = None;
    Ok(cues)
}

/// As [`corrupt`], for one image. The result has the image's dtype, channels and metadata, and its
/// alpha is unchanged.
///
/// # Errors
/// As for [`corrupt`].
pub fn corrupt_image(
    image: &Image<'_>,
    corruptions: &[Corruption],
    seed: u64,
    batch_index: u64,
) -> Result<Image<'static>, Error> {
    let (array, channel_count) = (image.array(), image.channel_count());
    let alpha_channel = image.channel_layout().alpha_channel();
    let sources: Vec<_> = (0..channel_count).map(Some).filter(|&c| c != alpha_channel).collect();
    let colours = select_channels(array.values(), channel_count, &sources, 0.0);
    let width = image.size()[1];
    let height = array.values().len() / (width * channel_count);
    // Channels other than RGB are corrupted as adjacent gray pixels.
    let axes = match sources.len() {
        3 => vec![height, width, 3],
        count => vec![height, width * count],
    };
    let colours = Array::new(&axes, colours).expect("pixels are complete").collapse_gray_channels();
    let batch = Batch::from_image("the image", colours)?;
    let corrupted = corrupt(&batch, corruptions, seed, batch_index)?.into_values();
    let corrupted_count = corrupted.len() / (height * width);
    let mut values = convert_channels(corrupted, corrupted_count, sources.len());
    if alpha_channel.is_some() {
        let mut pixels = array.view().into_owned().into_values();
        with_values!(&mut pixels, pixels => {
            let colours = Sample::try_as_slice(&values).expect("corruption keeps the dtype");
            let targets = pixels.to_mut().iter_mut().enumerate();
            let targets = targets.filter(|(index, _)| Some(index % channel_count) != alpha_channel);
            targets.zip(colours).for_each(|((_, target), &colour)| *target = colour);
        });
        values = pixels;
    }
    let array = Array::new(array.shape(), values).expect("corruption keeps the length");
    Ok(image.with_values(array).expect("corruption keeps the axes"))
}

/// Casts `values` to the type of `originals`. An unchanged value keeps its original bits, since
/// `f64` rounds wide integers.
#[inline(always)]
fn cast_changed_values(originals: &Values<'_>, values: &[f64]) -> Values<'static> {
    with_values!(originals, originals => {
        let cast = originals.iter().zip(values).map(|(&original, &value)| {
            if original.to_f64() == value { original } else { Sample::from_f64(value) }
        });
        cast.collect::<Vec<_>>().into()
    })
}

impl Corruption {
    /// Creates a corruption. [`NoiseModel`] gives the meaning of `amount`.
    ///
    /// # Errors
    /// If `amount` is negative or NaN, or is a fraction above 1.
    pub fn new(noise: NoiseModel, amount: f64) -> Result<Self, Error> {
        let (max_amount, allowed) =
            if noise == NoiseModel::Gaussian { (1e30, "0 or more") } else { (1.0, "from 0 to 1") };
        if (0.0..=max_amount).contains(&amount) {
            Ok(Self { noise, amount })
        } else {
            Err(Error::InvalidAmount { noise: noise.to_string(), amount, allowed })
        }
    }

    /// Returns the kind of corruption.
    pub fn noise_model(&self) -> NoiseModel {
        self.noise
    }

    /// Returns the standard deviation of Gaussian noise, or else the fraction of values affected.
    pub fn amount(&self) -> f64 {
        self.amount
    }

    /// Corrupts, in place, the `values` of one pattern of `shape`. They stay within `encoding`.
    pub fn apply(
        &self,
        values: &mut [f64],
        shape: Shape,
        encoding: ValueEncoding,
        rng: &mut SeededRng,
    ) {
        let ((low, high), value_count) = (encoding.range(), values.len());
        let [height, width, channels] = shape.grid_dimensions();
        let round_fraction =
            |count: usize, fraction: f64| (count as f64 * fraction).round() as usize;
        match self.noise {
            NoiseModel::Gaussian => {
                let mut normals = vec![0.0; value_count];
                fill_normal(rng, 1.0, &mut normals);
                vectorized(
                    #[inline(always)]
                    move || {
                        for (value, z) in values.iter_mut().zip(normals) {
                            *value =
                                round_to_encoding(encoding, *value + self.amount * f64::from(z));
                        }
                    },
                );
            }
            NoiseModel::SaltPepper | NoiseModel::Flip | NoiseModel::Random => {
                for index in rand::seq::index::sample(
                    rng,
                    value_count,
                    round_fraction(value_count, self.amount),
                ) {
                    values[index] = match (self.noise, encoding) {
                        (NoiseModel::Flip, _) => low + high - values[index],
                        (NoiseModel::Random, ValueEncoding::Integer(max_value)) => {
                            rng.random_range(0..=max_value).into()
                        }
                        (NoiseModel::Random, _) => round_to_encoding(
                            encoding,
                            rng.random_range(low.max(-1e300)..high.min(1e300)),
                        ),
                        _ => low + (high - low) * f64::from(rng.random::<bool>()),
                    };
                }
            }
            NoiseModel::Occlusion => {
                values[..channels * round_fraction(value_count / channels, self.amount)].fill(0.0)
            }
            NoiseModel::Box => {
                let rows = round_fraction(height, self.amount.sqrt()).max(1);
                let columns =
                    round_fraction(width, self.amount * height as f64 / rows as f64).min(width);
                let (top, left) =
                    (rng.random_range(0..=height - rows), rng.random_range(0..=width - columns));
                for row in values.chunks_mut(width * channels).skip(top).take(rows) {
                    row[left * channels..][..columns * channels].fill(0.0);
                }
            }
        }
    }
}

/// Returns the value of `encoding` that is nearest to `value`.
#[inline(always)]
fn round_to_encoding(encoding: ValueEncoding, value: f64) -> f64 {
    match encoding {
        ValueEncoding::Bipolar => 1f64.copysign(value),
        ValueEncoding::Integer(max_value) => value.clamp(0.0, max_value.into()).round(),
        ValueEncoding::Float32 | ValueEncoding::Float64 => value.clamp(0.0, 1.0),
        ValueEncoding::Range(_) => value.clamp(encoding.range().0, encoding.range().1),
    }
}

impl FromStr for Corruption {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text
            .split_once(':')
            .and_then(|(noise, amount)| noise.parse().ok().zip(amount.parse().ok()));
        let (noise, amount) = parts.ok_or_else(|| Error::UnknownNoise(text.into()))?;
        Self::new(noise, amount)
    }
}

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.noise, self.amount)
    }
}

impl TryFrom<String> for Corruption {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Corruption> for String {
    fn from(corruption: Corruption) -> Self {
        corruption.to_string()
    }
}

/// Returns the encoding within which corrupted copies of `patterns` must stay.
fn choose_encoding(patterns: &Batch<'_>) -> Result<ValueEncoding, Error> {
    let kinds = ValueKind::classify_batch(patterns)?;
    check_compatible(kinds.iter().map(|&kind| (patterns.label.as_str(), kind)))?;
    if let Some(image) = &patterns.image {
        return Ok(ValueEncoding::Integer(image.white_level as u16));
    }
    Ok(match Quantizer::from_kinds(kinds.into_iter(), None)?.encoding {
        ValueEncoding::Integer(max_value) => {
            ValueEncoding::Integer(max_value.min(patterns.dtype.max_value_as_u16()))
        }
        ValueEncoding::Range(range) if range.is_in_unit_interval() => ValueEncoding::Float64,
        other => other,
    })
}
