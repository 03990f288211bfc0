//! Detects a header row or an index column that consists of numbers, and so looks like data.

use super::dialect::parse_number;
use super::{Expected, Grid, Row, RowLayout, is_missing_value, truncate_for_message};
use crate::{Fault, Result};

/// Common headers of a column of row names or row numbers.
const CORNER_LABELS: [&str; 10] =
    ["", "index", "id", "row", "name", "neuron", "pattern", "level", "k", "unnamed: 0"];

/// The part of a grid that is labels instead of data.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NumericLabels {
    FirstRow,
    FirstColumn,
}

/// The context that decides whether the first row and column of a grid are data.
pub(super) struct HeaderDetector<'a> {
    pub(super) layout: RowLayout,
    /// The row just above the grid.
    pub(super) previous_row: Option<&'a Row<'a>>,
    /// The grid's first row.
    pub(super) first_row: &'a Row<'a>,
    /// The grid's last row.
    pub(super) last_row: &'a Row<'a>,
    pub(super) expected: Expected,
    /// The caller's choice for ambiguous cases.
    pub(super) header: Option<bool>,
}

impl HeaderDetector<'_> {
    pub(super) fn detect(&self, grid: &Grid) -> Result<Option<NumericLabels>> {
        let RowLayout { width, first_number_column, is_space_separated, .. } = self.layout;
        if !self.layout.has_names() && grid.width > 1 && self.has_index_column(grid)? {
            return Ok(Some(NumericLabels::FirstColumn));
        }
        let is_header =
            |row: &&Row<'_>| row.cells.len() == width && !is_space_separated && width > 1;
        if let Some(row) = self.previous_row.filter(is_header) {
            // A row that is mostly numbers is data with a typo, not a header.
            let text_columns: Vec<usize> = (first_number_column..width)
                .filter(|&column| parse_number(&row.cells[column]).is_none())
                .collect();
            let has_typo = 2 * text_columns.len() <= grid.width && self.header != Some(true);
            let typo_column = text_columns.last().filter(|_| has_typo);
            return typo_column.map_or(Ok(None), |&column| Err(row.not_a_number_error(column)));
        }
        Ok((grid.height() > 1 && self.has_numeric_header(grid)?).then_some(NumericLabels::FirstRow))
    }

    fn has_index_column(&self, grid: &Grid) -> Result<bool> {
        let (RowLayout { leading_empty_count, width, .. }, height) = (self.layout, grid.height());
        let is_one_based = grid.is_first_column_sequence(1);
        let is_numbered = is_one_based || grid.is_first_column_sequence(0);
        let is_index_header = |row: &Row<'_>| match width.checked_sub(row.cells.len()) {
            Some(missing_count @ (0 | 1))
                if self.expected == Expected::Square && grid.is_labelled_by(row) =>
            {
                missing_count == 1 || has_plausible_labels(row, leading_empty_count)
            }
            Some(0) if row.cells[leading_empty_count].is_empty() => true,
            Some(0) => {
                is_numbered
                    && (is_corner_label(&row.cells[leading_empty_count])
                        || (grid.width > 2 && is_column_numbering(row, leading_empty_count + 1)))
            }
            // R and pandas omit the corner cell. A title may have the same number of words by chance.
            Some(1) => {
                is_numbered
                    && (row.text.starts_with('"')
                        || row.is_sequence(0, 0)
                        || (is_one_based && height > 2))
            }
            _ => false,
        };
        let first_text = self.first_row.text;
        let is_only_index_quoted =
            first_text.starts_with('"') && first_text.matches('"').count() == 2;
        if self.previous_row.is_some_and(is_index_header) || (is_numbered && is_only_index_quoted) {
            return Ok(true);
        }
        let fits_as_data = self.matches_expected_shape(height, grid.width);
        let is_ambiguous = is_numbered
            && self.matches_expected_shape(height, grid.width - 1)
            && height > 2 + usize::from(fits_as_data)
            && (!fits_as_data || self.expected == Expected::Rows);
        if is_ambiguous { self.header.ok_or(Fault::AmbiguousIndex) } else { Ok(false) }
    }

    fn has_numeric_header(&self, grid: &Grid) -> Result<bool> {
        let (row, RowLayout { leading_empty_count, first_number_column, .. }) =
            (self.first_row, self.layout);
        let is_numbered = is_column_numbering(row, first_number_column);
        let fits_as_data = self.matches_expected_shape(grid.height(), grid.width);
        let fits_without_header = self.matches_expected_shape(grid.height() - 1, grid.width);
        if is_numbered
            && self.layout.has_names()
            && is_corner_label(&row.cells[leading_empty_count])
        {
            return Ok(true);
        }
        if !(fits_as_data && fits_without_header) {
            return Ok(fits_without_header && (is_numbered || self.header == Some(true)));
        }
        let exceeds_data_range = grid.width > 2
            && grid.values[grid.width..].iter().all(|&value| value < grid.width as f64);
        match self.header {
            // One `header` applies to all tables of a command, and only some may have a header.
            Some(header) => Ok(header && (is_numbered || self.expected == Expected::Rows)),
            None if self.is_column_of_levels(grid) => Ok(false),
            None if row.is_sequence(first_number_column, 0)
                || (is_numbered && exceeds_data_range && self.expected == Expected::Rows) =>
            {
                Err(Fault::AmbiguousHeader { line: row.line, text: truncate_for_message(row.text) })
            }
            None => Ok(false),
        }
    }

    /// Returns whether `grid` is one column of integers, among which a first 0 is an ordinary value:
    /// 0 occurs again, or all others are 1. pandas also writes a 0 above an unnamed column.
    fn is_column_of_levels(&self, grid: &Grid) -> bool {
        let others = &grid.values[1..];
        matches!(&self.last_row.cells[..], [cell] if cell.parse::<i64>().is_ok())
            && (others.contains(&0.0) || others.iter().all(|&value| value == 1.0))
    }

    fn matches_expected_shape(&self, height: usize, width: usize) -> bool {
        match self.expected {
            Expected::Rows => true,
            Expected::Square => height == width,
            Expected::Count(count) => height * width == count,
            Expected::Width(expected_width) => {
                width == expected_width || (height, width) == (expected_width, 1)
            }
        }
    }
}

/// Tells numeric labels from the first row of a symmetric matrix whose first weight isn't a number,
/// since both repeat the first column. The corner cell of `row` is at `corner_index`.
fn has_plausible_labels(row: &Row<'_>, corner_index: usize) -> bool {
    let (corner, labels) = (&row.cells[corner_index], &row.cells[corner_index + 1..]);
    is_corner_label(corner)
        || (!is_missing_value(corner) && labels.iter().all(|cell| cell.parse::<u64>().is_ok()))
}

fn is_corner_label(cell: &str) -> bool {
    CORNER_LABELS.contains(&cell.to_lowercase().as_str())
}

fn is_column_numbering(row: &Row<'_>, first_column: usize) -> bool {
    row.is_sequence(first_column, 0) || row.is_sequence(first_column, 1)
}
