//! The server of `ceilnet explore`. The page in `page/` only renders: each of its views has a
//! module here that computes the responses to its API requests.

mod jobs;
mod memories;
mod networks;
mod patterns;
mod photos;
mod previews;
mod regions;
mod server;
mod strokes;
mod verdicts;

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::*;
use ceilnet_formats::{Fault, Image, load_image_from_bytes};
use serde_json::{Value, from_slice};

use self::memories::MemoryView;
use self::photos::PhotoView;
pub(crate) use self::server::Server;

/// Maximum number of pixels in an uploaded image.
const MAX_PIXELS: usize = 50_000_000;

/// The datasets and caches of the views that have any.
struct Views {
    memory: MemoryView,
    photo: PhotoView,
}

/// The body of a successful response.
enum Reply {
    Json(Value),
    File { media_type: &'static str, content: Vec<u8> },
}

/// An error on which the page acts, in addition to showing its message.
#[derive(Debug)]
struct DetailedError {
    message: String,
    /// The `details` of the error response.
    details: Value,
}

impl fmt::Display for DetailedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for DetailedError {}

/// Computes the response of the API `endpoint` to the JSON in `body`.
fn dispatch_request(views: &Views, endpoint: &str, body: &[u8]) -> Result<Reply> {
    let Views { memory, photo } = views;
    Ok(Reply::Json(match endpoint {
        "start" => memory.list_rules_and_datasets(),
        "memory" => memory.describe_memory(&from_slice(body)?)?,
        "thumbnails" => memory.list_thumbnails(&from_slice(body)?)?,
        "patterns" => memory.create_patterns(&from_slice(body)?)?,
        "recall" => memory.recall_cue(&from_slice(body)?)?,
        "save" => return memory.export_memory(&from_slice(body)?),
        "experiments" => networks::list_experiments()?,
        "network" => networks::run_network(&from_slice(body)?)?,
        "upload" => photo.store_upload(&from_slice(body)?)?,
        "photo" => photo.render_preview(&from_slice(body)?)?,
        "export" => return photo.export_photo(&from_slice(body)?),
        _ => bail!("unknown endpoint {endpoint:?}"),
    }))
}

/// Decodes the image in a base64 `data:` URL, with its metadata.
fn load_image_url(url: &str) -> Result<Image<'static>> {
    let (_, content) = url.split_once(";base64,").context("the file is empty")?;
    let image =
        load_image_from_bytes(&BASE64_STANDARD.decode(content)?).map_err(|error| match error {
            Fault::Image(_) => {
                anyhow!("{error}. The page reads PNG, JPEG, TIFF, WebP, GIF, BMP and PNM files")
            }
            error => error.into(),
        })?;
    let pixel_count: usize = image.size().iter().product();
    ensure!(
        pixel_count <= MAX_PIXELS,
        "the image has {pixel_count} pixels, and the page's limit is {MAX_PIXELS}: use the command line"
    );
    Ok(image)
}

/// Encodes a figure for an `<img>` element, in which an SVG cannot run scripts.
fn encode_svg_url(svg: String) -> String {
    format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(svg))
}

/// Locks `mutex` even if it is poisoned, so that one panicked request does not fail later ones.
fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
