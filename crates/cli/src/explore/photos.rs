//! The Photo view. A request names a photo by its upload and the operations that were applied to
//! it, so no result is ever sent back. The server only caches: it repeats the operations of an
//! evicted result, and asks the page to repeat an evicted upload.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use ceilnet_array::{Array, Sample, with_values};
use ceilnet_filters::{Denoise, denoise_image, inpaint, inpaint_image};
use ceilnet_formats::{Image, choose_extension, convert_to_gray_or_rgb, save_image_to_bytes};
use ceilnet_memory::{Corruption, corrupt_image};
use serde::Deserialize;
use serde_json::{Value, json};

use super::previews::{DisplayRange, encode_preview};
use super::regions::{RegionOutput, Regions};
use super::strokes::{Stroke, rasterize_strokes};
use super::{DetailedError, Reply, load_image_url, lock_ignoring_poison};

/// Maximum size of the cached photos' pixels. The two most recent are kept whatever their size.
const MAX_CACHE_BYTES: usize = 768 << 20;
/// Maximum number of operations on one upload.
const MAX_OPERATIONS: usize = 200;
/// The standard deviation of [`Operation::AddNoise`], as a fraction of the displayed range.
const NOISE_FRACTION: f64 = 0.1;

#[derive(Default)]
pub(super) struct PhotoView {
    /// The most recently used photos, newest first.
    cache: Mutex<VecDeque<(PhotoKey, Arc<Photo>)>>,
    /// Derives an upload's identifier from its content.
    hasher: RandomState,
}

#[derive(Clone, PartialEq, Deserialize)]
struct PhotoKey {
    upload_id: String,
    operations: Vec<Operation>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Operation {
    AddNoise,
    Denoise,
    Inpaint { strokes: Vec<Stroke> },
    Segment { strokes: Vec<Stroke> },
}

struct Photo {
    image: Arc<Image<'static>>,
    display_range: DisplayRange,
    /// The 8-bit RGB pixels that the page displays, at full resolution.
    display: Array<'static>,
    caption: String,
    /// The result of [`Operation::Segment`], which leaves `image` unchanged.
    regions: Option<Regions>,
}

#[derive(Deserialize)]
pub(super) struct UploadRequest {
    #[serde(rename = "file")]
    image_url: String,
}

#[derive(Deserialize)]
pub(super) struct PreviewRequest {
    photo: PhotoKey,
    /// The left, top, right and bottom edges in pixels, or `None` for the whole photo.
    crop: Option<[usize; 4]>,
}

#[derive(Deserialize)]
pub(super) struct ExportRequest {
    photo: PhotoKey,
    /// For a segmented photo, the image to export.
    output: Option<RegionOutput>,
}

impl PhotoView {
    /// Decodes and caches an image file, and returns its `upload_id`.
    pub(super) fn store_upload(&self, request: &UploadRequest) -> Result<Value> {
        let upload_id = format!("{:016x}", self.hasher.hash_one(&request.image_url));
        let photo = Photo::new(load_image_url(&request.image_url)?, None, String::new())?;
        let key = PhotoKey { upload_id: upload_id.clone(), operations: Vec::new() };
        self.cache_photo(key, photo.into());
        Ok(json!({"upload_id": upload_id}))
    }

    /// Returns a preview (`shown`), a caption (`remark`), the photo's size and the colours of its
    /// regions.
    pub(super) fn render_preview(&self, request: &PreviewRequest) -> Result<Value> {
        let photo = self.get_or_compute_photo(&request.photo)?;
        let [height, width] = photo.image.size();
        Ok(json!({
            "shown": encode_preview(&photo.display, request.crop.unwrap_or([0, 0, width, height]))?,
            "remark": photo.caption,
            "size": [width, height],
            "colors": photo.regions.as_ref().map(|regions| &regions.colors),
        }))
    }

    /// Returns the photo at full resolution with its metadata: as PNG if that can store its values,
    /// and otherwise as TIFF.
    pub(super) fn export_photo(&self, request: &ExportRequest) -> Result<Reply> {
        let photo = self.get_or_compute_photo(&request.photo)?;
        let image = match request.output {
            Some(output) => {
                let regions = photo.regions.as_ref().context("`output` needs a segmented photo")?;
                &regions.create_output(&photo.image, output)?
            }
            None => &*photo.image,
        };
        let (name, media_type) = match choose_extension(image) {
            "png" => ("result.png", "image/png"),
            _ => ("result.tif", "image/tiff"),
        };
        Ok(Reply::File { media_type, content: save_image_to_bytes(name.as_ref(), image)?.0 })
    }

    fn get_or_compute_photo(&self, key: &PhotoKey) -> Result<Arc<Photo>> {
        ensure!(
            key.operations.len() <= MAX_OPERATIONS,
            "the page applies up to {MAX_OPERATIONS} operations to a photo: download it, and open that file"
        );
        let cached = lock_ignoring_poison(&self.cache)
            .iter()
            .find_map(|(other, photo)| (other == key).then(|| photo.clone()));
        let mut source_key = key.clone();
        let photo = match (cached, source_key.operations.pop()) {
            (Some(photo), _) => photo,
            (None, Some(operation)) => {
                let seed = source_key.operations.len() as u64;
                self.get_or_compute_photo(&source_key)?.apply_operation(&operation, seed)?.into()
            }
            (None, None) => bail!(DetailedError {
                message: "the photo is not cached: upload it again".into(),
                details: json!({"needs_upload": true}),
            }),
        };
        self.cache_photo(key.clone(), photo.clone());
        Ok(photo)
    }

    fn cache_photo(&self, key: PhotoKey, photo: Arc<Photo>) {
        let mut cache = lock_ignoring_poison(&self.cache);
        cache.retain(|(other, _)| *other != key);
        cache.push_front((key, photo));
        let mut byte_count = 0;
        let fitting = cache.iter().take_while(|(_, photo)| {
            byte_count += photo.image.array().values().byte_count() + photo.display.values().len();
            byte_count <= MAX_CACHE_BYTES
        });
        let retained_count = fitting.count().max(2);
        cache.truncate(retained_count);
    }
}

impl Photo {
    /// Measures the `display_range` if it is `None`.
    fn new(
        image: Image<'static>,
        display_range: Option<DisplayRange>,
        caption: String,
    ) -> Result<Self> {
        let colors = convert_to_gray_or_rgb(image.clone())?;
        let display_range = display_range.unwrap_or_else(|| DisplayRange::from_photo(&colors));
        let display = display_range.convert_to_rgb(&colors)?;
        Ok(Self { image: image.into(), display_range, display, caption, regions: None })
    }

    fn apply_operation(&self, operation: &Operation, seed: u64) -> Result<Self> {
        let (image, size) = (&*self.image, self.image.size());
        let create_stroke_error = |message: &str| DetailedError {
            message: message.into(),
            details: json!({"needs_strokes": true}),
        };
        let (result, caption) = match operation {
            Operation::AddNoise => {
                let sigma = NOISE_FRACTION * self.display_range.span();
                let corruption: Corruption = format!("gaussian:{sigma}").parse()?;
                (corrupt_image(image, &[corruption], seed, 0)?, String::new())
            }
            Operation::Denoise => {
                let result = denoise_image(image, &Denoise::default())?;
                let caption = result
                    .describe_noise()
                    .unwrap_or("No noise was detected, so the photo is unchanged".into());
                (image.with_values(result.picture)?, caption)
            }
            Operation::Inpaint { strokes } => {
                let (_, mask) = rasterize_strokes(strokes, size)?;
                if mask.iter().all(|&label| label == 0) {
                    bail!(create_stroke_error("no pixel is painted"));
                }
                let filled = inpaint_with_alpha(image, &Array::new(&size, mask)?)?;
                (image.with_values(filled)?, "The painted regions are filled in".into())
            }
            Operation::Segment { strokes } => {
                let (palette, labels) = rasterize_strokes(strokes, size)?;
                let colors = convert_to_gray_or_rgb(image.clone())?;
                let regions = Regions::from_strokes(&colors, &palette, &labels)?
                    .ok_or_else(|| create_stroke_error("fewer than two colours are painted"))?;
                return Ok(Self {
                    image: self.image.clone(),
                    display_range: self.display_range,
                    display: regions.draw_overlay(&self.display),
                    caption: format!("{} regions", regions.colors.len()),
                    regions: Some(regions),
                });
            }
        };
        Self::new(result, Some(self.display_range), caption)
    }
}

/// An [`inpaint_image`] that also fills alpha, because painting over a transparent hole asks for its
/// removal.
fn inpaint_with_alpha(image: &Image<'_>, mask: &Array<'_>) -> Result<Array<'static>> {
    let filled = inpaint_image(image, mask)?;
    let Some(alpha_channel) = image.channel_layout().alpha_channel() else { return Ok(filled) };
    let (values, channel_count) = (filled.values(), image.channel_count());
    let values = with_values!(values, samples => {
        let alpha: Vec<_> = samples[alpha_channel..].iter().step_by(channel_count).copied().collect();
        let alpha = inpaint(&Array::new(&image.size(), alpha)?, mask)?.to_f64();
        values.cast_to_same_dtype(samples.iter().enumerate().map(|(index, sample)| {
            if index % channel_count == alpha_channel { alpha[index / channel_count] } else { sample.to_f64() }
        }))
    });
    Ok(Array::new(filled.shape(), values)?)
}
