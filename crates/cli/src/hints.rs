//! Hints that name the flag which fixes an error. The libraries name no flags, because Python
//! uses them too.

use ceilnet_formats::Fault;
use ceilnet_memory::Error;

/// Formats `error` with its causes, followed by a hint in parentheses if one applies.
pub(crate) fn format_error_with_hint(error: &anyhow::Error) -> String {
    let hint = error.chain().find_map(find_hint).map_or_default(|hint| format!(" ({hint})"));
    format!("error: {error:#}{hint}")
}

fn find_hint(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(ceilnet_filters::Error::TooSmallToEstimateNoise { .. }) = error.downcast_ref() {
        return Some("use --sigma".into());
    }
    if let Some(ceilnet_image::AxesError::Ambiguous(_)) = error.downcast_ref() {
        return Some("use --axes".into());
    }
    if let Some(ceilnet_formats::Error { kind, .. }) = error.downcast_ref() {
        return match kind {
            Fault::AmbiguousHeader { .. } => Some("use --header yes or --header no".into()),
            Fault::AmbiguousIndex => {
                Some("use --header yes to drop it, or --header no to keep it".into())
            }
            Fault::AmbiguousGrids(height, width) => {
                Some(format!("use --shape {width} or --shape {height}x{width}"))
            }
            _ => None,
        };
    }
    if let Some(error) = error.downcast_ref::<ceilnet_table::Error>() {
        return match error {
            ceilnet_table::Error::AmbiguousHeader { .. } => {
                Some("use --header yes or --header no".into())
            }
            ceilnet_table::Error::NoFeatures(_) => Some("use --categorical or --numeric".into()),
            _ => None,
        };
    }
    if let Some(ceilnet_dynamics::Error::Parameter { .. }) = error.downcast_ref() {
        return Some("select the neuron kind with --neuron".into());
    }
    match error.downcast_ref()? {
        Error::NotBinary { .. } | Error::OutsideBox { .. } => {
            Some("use --levels 2 or --rule".into())
        }
        Error::MixedShapes { .. } => Some("use --resize WxH".into()),
        Error::TooLarge { .. } => Some("use --rule or --resize WxH".into()),
        _ => None,
    }
}
