//! What the tag ImageDescription says about a stack, in the dialects of ImageJ, tifffile and OME.

use ceilnet_image::PageAxis::{self, Channel, Frame, Slice};
use ceilnet_image::{LengthUnit, Spacing};
use quick_xml::events::Event;

use super::pages::{PageAxes, count_pages};

/// The most channels that ImageJ shows together. tifffile calls the first axis of any unlabelled
/// array "channels", so a file with no other axis is a stack if it has more, or if they are RGB.
const MAX_IMAGEJ_CHANNELS: usize = 7;

/// The lines of an ImageJ description that [`format_imagej`] generates.
const IMAGEJ_LAYOUT_KEYS: [&str; 7] =
    ["ImageJ", "images", "channels", "slices", "frames", "hyperstack", "spacing"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    ImageJ,
    Tifffile,
    Ome,
}

/// The structure that a description declares.
pub(super) struct Description {
    pub(super) dialect: Dialect,
    pub(super) page_axes: PageAxes,
    /// Whether all pages may follow the first one's pixels, without directories of their own.
    pub(super) allows_missing_directories: bool,
    /// The spacing of the resolution tags, completed by the description.
    pub(super) spacing: Option<Spacing>,
}

impl Description {
    /// Parses `text`, or returns `None` if it is free text. `page_shape` is the height, width and
    /// samples per pixel of a page, and `spacing` that of the resolution tags.
    pub(super) fn parse(
        text: &str,
        page_shape: [usize; 3],
        spacing: Option<Spacing>,
    ) -> Option<Self> {
        let text = text.trim_end_matches('\0');
        let mut description = match text {
            _ if text.starts_with("ImageJ=") => parse_imagej(text, page_shape[2], spacing),
            _ if text.starts_with('{') => parse_tifffile(text, page_shape, spacing)?,
            _ if text.contains("<OME") => parse_ome(text, page_shape[2], spacing)?,
            _ => return None,
        };
        let axes = &mut description.page_axes;
        axes.retain(|&(_, length)| length != 1);
        // Without a Z axis, consecutive pages of the longest other one are the neighbours.
        if !axes.iter().any(|(axis, _)| *axis == Slice) {
            let frames = axes.iter_mut().filter(|(axis, _)| *axis == Frame);
            if let Some((axis, _)) = frames.max_by_key(|(_, length)| *length) {
                *axis = Slice;
            }
        }
        Some(description)
    }
}

fn parse_imagej(text: &str, sample_count: usize, spacing: Option<Spacing>) -> Description {
    let get_value = |key: &str| {
        text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.trim()))
    };
    let get_count = |key| get_value(key).and_then(|value| value.parse().ok()).unwrap_or(1usize);
    let [frames, slices, channels] = ["frames", "slices", "channels"].map(get_count);
    let mut page_axes = vec![(Frame, frames), (Slice, slices), (Channel, channels)];
    let page_count = get_value("images").map_or(count_pages(&page_axes), |_| get_count("images"));
    if count_pages(&page_axes) != page_count
        || (channels == page_count && (channels > MAX_IMAGEJ_CHANNELS || sample_count > 1))
    {
        page_axes = vec![(Slice, page_count)];
    }
    // ImageJ omits a spacing of 1.
    let default_distance = get_value("unit").filter(|_| slices > 1).map(|_| 1.0);
    let distance = get_value("spacing").and_then(|value| value.parse().ok()).or(default_distance);
    let get_meters = |key| get_value(key).and_then(convert_unit_to_meters);
    let unit_ratio = get_meters("zunit").zip(get_meters("unit")).map_or(1.0, |(z, x)| z / x);
    let spacing = add_slice_distance(spacing, distance.map(|distance| distance * unit_ratio));
    Description { dialect: Dialect::ImageJ, page_axes, allows_missing_directories: true, spacing }
}

fn parse_tifffile(
    text: &str,
    page_shape: [usize; 3],
    spacing: Option<Spacing>,
) -> Option<Description> {
    let json: serde_json::Value = serde_json::from_str(text).ok()?;
    let to_length = |length: &serde_json::Value| usize::try_from(length.as_u64()?).ok();
    let mut shape: Vec<usize> =
        json["shape"].as_array()?.iter().map(to_length).collect::<Option<_>>()?;
    // The last axes are those of a page.
    let mut page_length = 1usize;
    while page_length != page_shape.iter().product::<usize>() {
        page_length = page_length.checked_mul(shape.pop()?)?;
    }
    let letters = json["axes"].as_str().unwrap_or_default().chars().chain(std::iter::repeat('Q'));
    Some(Description {
        dialect: Dialect::Tifffile,
        page_axes: letters.map(to_page_axis).zip(shape).collect(),
        allows_missing_directories: json["truncated"] == true,
        spacing: add_slice_distance(spacing, json["spacing"].as_f64()),
    })
}

/// Reads the attributes of the first `Pixels` element.
fn parse_ome(text: &str, sample_count: usize, spacing: Option<Spacing>) -> Option<Description> {
    let mut reader = quick_xml::Reader::from_str(text);
    let pixels = loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "Pixels" => {
                break tag;
            }
            Event::Eof => return None,
            _ => {}
        }
    };
    let get_value = |name: &str| Some(pixels.try_get_attribute(name).ok()??.value.into_owned());
    let read_axis = |letter: char| {
        let length: usize = get_value(&format!("Size{letter}"))?.parse().ok()?;
        // SizeC counts each of red, green and blue.
        let length = if letter == 'C' { length.div_ceil(sample_count) } else { length };
        Some((to_page_axis(letter), length))
    };
    let order = get_value("DimensionOrder")?;
    let page_axes =
        order.strip_prefix("XY")?.chars().rev().map(read_axis).collect::<Option<_>>()?;
    let [z, y, x] = ['Z', 'Y', 'X'].map(|letter| {
        let size: f64 = get_value(&format!("PhysicalSize{letter}"))?.parse().ok()?;
        let unit = get_value(&format!("PhysicalSize{letter}Unit"));
        Some(100.0 * size * convert_unit_to_meters(unit.as_deref().unwrap_or("µm"))?)
    });
    let spacing = spacing.or_else(|| {
        Spacing::from_resolution([x?.recip(), y?.recip()], Some(LengthUnit::Centimeter))
    });
    let distance = spacing.and_then(|spacing| Some(z? / x? * spacing.x));
    let spacing = add_slice_distance(spacing, distance);
    Some(Description {
        dialect: Dialect::Ome,
        page_axes,
        allows_missing_directories: false,
        spacing,
    })
}

/// Any axis but Z and C, such as time or position, separates volumes.
fn to_page_axis(letter: char) -> PageAxis {
    match letter {
        'Z' => Slice,
        'C' => Channel,
        _ => Frame,
    }
}

fn convert_unit_to_meters(unit: &str) -> Option<f64> {
    Some(match unit {
        "m" => 1.0,
        "cm" => 1e-2,
        "mm" => 1e-3,
        "µm" | "μm" | "um" | "micron" | "microns" | "\\u00B5m" | "&#181;m" => 1e-6,
        "nm" => 1e-9,
        _ => return None,
    })
}

fn add_slice_distance(spacing: Option<Spacing>, distance: Option<f64>) -> Option<Spacing> {
    // A stack that was acquired from the top has a negative distance.
    let Some(z) = distance.map(f64::abs).filter(|z| (1e-30..1e30).contains(z)) else {
        return spacing;
    };
    let unit_pixels = Spacing { z: None, y: 1.0, x: 1.0, unit: None };
    Some(Spacing { z: Some(z), ..spacing.unwrap_or(unit_pixels) })
}

/// Returns an ImageJ description of pages in the order of frames, slices and channels. It keeps
/// the other lines of `previous`, which is an ImageJ description or empty.
pub(super) fn format_imagej(
    page_axes: &[(PageAxis, usize)],
    spacing: Option<Spacing>,
    previous: &str,
) -> String {
    let mut lines = vec!["ImageJ=1.11a".into(), format!("images={}", count_pages(page_axes))];
    for (key, kind) in [("channels", Channel), ("slices", Slice), ("frames", Frame)] {
        let lengths = page_axes.iter().filter(|(axis, _)| *axis == kind);
        if let count @ 2.. = lengths.map(|(_, length)| length).product::<usize>() {
            lines.push(format!("{key}={count}"));
        }
    }
    lines.push("hyperstack=true".into());
    lines.extend(spacing.and_then(|spacing| spacing.z).map(|z| format!("spacing={z}")));
    // The new spacing is in the unit of X.
    let is_kept = |line: &&str| {
        line.split_once('=')
            .is_some_and(|(key, _)| !IMAGEJ_LAYOUT_KEYS.contains(&key) && key != "zunit")
    };
    lines.extend(previous.lines().filter(is_kept).map(String::from));
    if previous.is_empty()
        && spacing.and_then(|spacing| spacing.unit) == Some(LengthUnit::Centimeter)
    {
        lines.push("unit=cm".into());
    }
    lines.join("\n") + "\n"
}
