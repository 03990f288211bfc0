//! The order of a TIFF's pages, and the conversion between that order and an image's.

use ceilnet_array::{Values, with_values};
use ceilnet_image::{Image, PageAxis};

/// The axes that index the pages, slowest first, with their lengths.
pub(super) type PageAxes = Vec<(PageAxis, usize)>;

pub(super) fn count_pages(page_axes: &[(PageAxis, usize)]) -> usize {
    page_axes.iter().fold(1, |count, &(_, length)| count.saturating_mul(length))
}

/// Returns the number of pages that hold the channels of one slice.
pub(super) fn count_channel_pages(page_axes: &[(PageAxis, usize)]) -> usize {
    let channels = page_axes.iter().filter(|(axis, _)| *axis == PageAxis::Channel);
    channels.fold(1, |count, &(_, length)| count.saturating_mul(length))
}

/// Returns the page axes of the file that `image` came from, or one page per slice if they don't
/// fit its shape.
pub(super) fn choose_page_axes(image: &Image<'_>) -> PageAxes {
    let page_axes = &image.metadata().page_axes;
    let channel_pages = count_channel_pages(page_axes);
    let is_consistent = [1, image.channel_count()].contains(&channel_pages)
        && count_pages(page_axes) == image.depth() * channel_pages;
    if is_consistent { page_axes.clone() } else { vec![(PageAxis::Slice, image.depth())] }
}

/// The order into which [`reorder_values`] converts.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// One page after another.
    File,
    /// ZYXC, with one frame after another along Z.
    Image,
}

/// Converts `values` to the `target` order from the other one.
pub(super) fn reorder_values<'a>(
    values: Values<'a>,
    page_axes: &[(PageAxis, usize)],
    target: Order,
) -> Values<'a> {
    let (page_count, channel_pages) = (count_pages(page_axes), count_channel_pages(page_axes));
    if channel_pages == 1 && page_axes.is_sorted_by_key(|(axis, _)| axis) {
        return values;
    }
    let page_length = values.len() / page_count;
    with_values!(values, values => {
        let mut reordered = vec![Default::default(); values.len()];
        for page in 0..page_count {
            let rank = compute_page_rank(page_axes, page);
            let start = rank / channel_pages * channel_pages * page_length + rank % channel_pages;
            for index in 0..page_length {
                let (in_file, in_image) = (page * page_length + index, start + index * channel_pages);
                match target {
                    Order::File => reordered[in_file] = values[in_image],
                    Order::Image => reordered[in_image] = values[in_file],
                }
            }
        }
        reordered.into()
    })
}

/// Returns the index that `page` would have if the pages were ordered by frame, slice and channel.
fn compute_page_rank(page_axes: &[(PageAxis, usize)], page: usize) -> usize {
    let mut digits: Vec<_> = (page_axes.iter().enumerate())
        .map(|(i, &(axis, length))| {
            (axis, length, page / count_pages(&page_axes[i + 1..]) % length)
        })
        .collect();
    digits.sort_by_key(|&(axis, ..)| axis);
    digits.into_iter().fold(0, |rank, (_, length, index)| rank * length + index)
}
