#![doc = include_str!("../README.md")]

mod chart;
#[cfg(feature = "sheets")]
mod contact_sheet;
#[cfg(feature = "sheets")]
mod gallery;
mod graph;
#[cfg(feature = "sheets")]
mod heatmap;
#[cfg(feature = "sheets")]
mod overlay;
mod pattern_grid;
#[cfg(feature = "sheets")]
mod raster;
mod svg;

pub use chart::{Chart, Point, Series};
pub use graph::{Graph, GraphFigure, MAX_DRAWN_STATES};
pub use pattern_grid::draw_pattern_grid;
pub use svg::{Drawing, truncate_text};
#[cfg(feature = "sheets")]
pub use {
    contact_sheet::{Tile, draw_contact_sheet},
    gallery::draw_gallery,
    heatmap::{draw_confusion_matrix, draw_heatmap},
    overlay::overlay_regions,
    raster::{encode_data_url, normalize_brightness},
};
