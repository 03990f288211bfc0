//! Parses text tables: skips comments, titles, header rows and row names, and returns the numbers.

mod dialect;
mod grids;
mod headers;
mod preamble;

use std::borrow::Cow;
use std::collections::HashSet;
use std::str::FromStr;

use ceilnet_array::{Array, Values};
use ceilnet_compute::try_parallel_map;

use self::dialect::{CommaUsage, Separator, parse_number};
pub(crate) use self::grids::parse_patterns;
use self::headers::{HeaderDetector, NumericLabels};
use crate::sparse::MIN_INEXACT_INTEGER;
use crate::{Fault, LabelledArray, Result};

/// The number of cells that one thread parses or formats at a time.
pub(crate) const CELLS_PER_BLOCK: usize = 1 << 14;
/// Estimated time to parse or format one cell, in nanoseconds, from which the thread count is chosen.
pub(crate) const NS_PER_CELL: usize = 50;

/// The expected shape of a table, which tells a header of column numbers from a row of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// Any number of rows.
    Rows,
    /// As many rows as columns.
    Square,
    /// This total number of values.
    Count(usize),
    /// Any number of rows of this many values, or one column of this many.
    Width(usize),
}

/// Parses a table in UTF-8, or UTF-16 with a byte order mark, into a 2-D array of `f64`. The
/// separator and the decimal mark are detected. A table of integers that `f64` would round becomes
/// `i64` or `u64`.
///
/// `header` says whether a first row or column that could be labels or data is labels. It has no
/// effect if the table or the `expected` shape decides that. With [`Expected::Square`], labelled
/// columns are put in the order of the row labels, as by [`LabelledArray::align_to`].
///
/// # Errors
/// If the table is ragged, has text or empty cells among its numbers, or is ambiguous.
pub fn parse_table(
    bytes: &[u8],
    expected: Expected,
    header: Option<bool>,
) -> Result<Array<'static>> {
    Ok(parse_labelled_table(bytes, expected, header)?.array)
}

/// A [`parse_table`] that also returns the labels.
pub(crate) fn parse_labelled_table(
    bytes: &[u8],
    expected: Expected,
    header: Option<bool>,
) -> Result<LabelledArray> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Fault::NotText);
    }
    let (comments, raw_lines): (Vec<_>, Vec<_>) =
        enumerate_lines(&text).partition(|(_, line)| is_comment(line));
    let lines: Vec<_> =
        raw_lines.iter().map(|&(number, line)| (number, strip_decorations(line))).collect();
    let separator =
        Separator::detect(&lines.iter().map(|&(_, line)| line).collect::<Vec<_>>(), expected)?;
    let rows = split_rows(&lines, separator);

    // The last row with numbers is the most likely to be data, so it defines the layout.
    let last_row = rows.clone().rfind(Row::has_numbers).ok_or(Fault::NoNumbers)?;
    let layout = RowLayout::from_row(&last_row, separator);
    let preamble_rows: Vec<Row<'_>> = rows
        .clone()
        .take_while(|row| !layout.matches_data_row(row) && row.line != last_row.line)
        .collect();
    let body = rows.skip(preamble_rows.len());
    let first_row = body.clone().next().ok_or(Fault::NoNumbers)?;

    let body_lines = &lines[lines.partition_point(|&(number, _)| number < first_row.line)..];
    let mut grid = Grid::parse(body_lines, layout, last_row.line, separator)?;
    if expected != Expected::Square {
        let empty_lines = raw_lines.iter().zip(&lines).filter(|(_, (number, stripped))| {
            stripped.is_empty() && (first_row.line..last_row.line).contains(number)
        });
        reject_empty_rows(empty_lines.map(|(&raw_line, _)| raw_line))?;
    }
    reject_commented_rows(split_rows(&comments, separator), layout)?;
    preamble::check_preamble(&preamble_rows, &grid, layout, header)?;
    let (previous_row, first_row, last_row) = (preamble_rows.last(), &first_row, &last_row);
    let numeric_labels =
        HeaderDetector { layout, previous_row, first_row, last_row, expected, header }
            .detect(&grid)?;
    match numeric_labels {
        Some(NumericLabels::FirstRow) => grid.remove_first_row(),
        Some(NumericLabels::FirstColumn) => grid.remove_first_column(),
        None => {}
    }

    let is_header_in_grid = numeric_labels == Some(NumericLabels::FirstRow);
    let header_rows = preamble_rows
        .iter()
        .chain(is_header_in_grid.then_some(first_row))
        .filter(|row| (grid.width..=layout.width).contains(&row.cells.len()))
        .map(|row| {
            row.get_last_cells(grid.width).iter().map(|cell| normalise_label(cell)).collect()
        })
        .collect();
    let shape = [grid.height(), grid.width];
    let values = parse_wide_integers(&grid, body.skip(is_header_in_grid.into()))
        .unwrap_or_else(|| grid.values.into());
    let mut table = LabelledArray {
        array: Array::new(&shape, values)?,
        row_labels: grid.row_labels,
        header_rows,
    };
    if expected == Expected::Square {
        table.align_to(&table.row_labels.clone())?;
    }
    Ok(table)
}

/// Splits numbered `lines` into cells, and omits those that have none.
fn split_rows<'t>(
    lines: &[(usize, &'t str)],
    separator: Separator,
) -> impl DoubleEndedIterator<Item = Row<'t>> + Clone {
    (lines.iter())
        .map(move |&(line, text)| Row { line, text, cells: separator.split_cells(text) })
        .filter(|row| !row.cells.is_empty())
}

/// Fails at the first of `lines`, which have no values, that has a separator.
fn reject_empty_rows<'t>(mut lines: impl Iterator<Item = (usize, &'t str)>) -> Result<()> {
    let reason = "may be a row of missing values: fill it in or remove it";
    lines
        .find(|(_, text)| text.contains([',', ';']))
        .map_or(Ok(()), |(line, text)| Err(line_error(line, text, reason)))
}

/// Fails at the first of `comments` that could be a row with a name such as `#1`.
fn reject_commented_rows<'t>(
    mut comments: impl Iterator<Item = Row<'t>>,
    layout: RowLayout,
) -> Result<()> {
    let is_named_row = |row: &Row<'_>| {
        let name = row.text.trim_start().trim_start_matches(['"', '#']);
        layout.has_names()
            && name.starts_with(|c: char| c.is_ascii_digit())
            && layout.matches_data_row(row)
    };
    let reason = "may be a comment or a row: rename it or remove it";
    comments.find(is_named_row).map_or(Ok(()), |row| Err(line_error(row.line, row.text, reason)))
}

/// Parses the `rows` of `grid` again as 64-bit integers, if `f64` may have rounded one of them.
fn parse_wide_integers<'t>(
    grid: &Grid,
    rows: impl Iterator<Item = Row<'t>> + Clone,
) -> Option<Values<'static>> {
    fn parse_all<'t, T: FromStr>(
        rows: impl Iterator<Item = Row<'t>>,
        width: usize,
    ) -> Option<Vec<T>> {
        let mut values = Vec::new();
        for row in rows {
            for cell in row.get_last_cells(width) {
                values.push(cell.parse().ok()?);
            }
        }
        Some(values)
    }
    grid.values.iter().find(|value| value.abs() >= MIN_INEXACT_INTEGER)?;
    let signed = parse_all::<i64>(rows.clone(), grid.width).map(Values::from);
    signed.or_else(|| parse_all::<u64>(rows, grid.width).map(Values::from))
}

/// Gives a numeric label one spelling, so that `1.0` equals `1`.
fn normalise_label(cell: &str) -> String {
    parse_number(cell).map_or_else(|| cell.into(), |number| number.to_string())
}

/// Returns the lines with their numbers, from 1.
fn enumerate_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

fn is_comment(line: &str) -> bool {
    let start = line.trim_start();
    (start.starts_with(['#', '%']) && !is_missing_value(start)) || start.starts_with("\"#")
}

/// Removes a trailing comment, trailing separators, and the brackets of a printed array.
fn strip_decorations(line: &str) -> &str {
    let is_comment = |(before, after): &(&str, &str)| {
        !before.contains('"') && !after.starts_with(|c: char| c.is_ascii_digit())
    };
    let comment = line.contains('#').then(|| line.split_once(" #")).flatten();
    let line = comment.filter(is_comment).map_or(line, |(before, _)| before);
    line.trim_start_matches([' ', '[']).trim_end_matches([' ', ']', ',', ';'])
}

fn line_error(line: usize, text: &str, reason: &'static str) -> Fault {
    Fault::InvalidLine { line, text: truncate_for_message(text.trim()), reason: reason.into() }
}

/// Returns whether `text` starts with a spreadsheet's error value or `N/A`.
fn is_missing_value(text: &str) -> bool {
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "n/a", "N/A"]
        .iter()
        .any(|marker| text.starts_with(marker))
}

/// The layout of a data row.
#[derive(Clone, Copy)]
struct RowLayout {
    /// The number of empty cells at the start of the row.
    leading_empty_count: usize,
    /// The index of the first number, after those cells and any row name.
    first_number_column: usize,
    width: usize,
    is_space_separated: bool,
}

impl RowLayout {
    fn from_row(row: &Row<'_>, separator: Separator) -> Self {
        let leading_empty_count = row.cells.iter().take_while(|cell| cell.is_empty()).count();
        let has_name = parse_number(&row.cells[leading_empty_count]).is_none()
            && !is_missing_value(&row.cells[leading_empty_count]);
        Self {
            leading_empty_count,
            first_number_column: leading_empty_count + usize::from(has_name),
            width: row.cells.len(),
            is_space_separated: separator.is_space(),
        }
    }

    fn has_names(self) -> bool {
        self.first_number_column > self.leading_empty_count
    }

    /// Returns whether `row` is data, possibly of the wrong length, rather than a title or a
    /// header.
    fn matches_data_row(self, row: &Row<'_>) -> bool {
        let numbers = row.cells.get(self.first_number_column..).unwrap_or_default();
        let numeric =
            !numbers.is_empty() && numbers.iter().all(|cell| parse_number(cell).is_some());
        // pandas prints its column numbers with nothing above the row numbers.
        let lacks_corner = row.cells.len() + 1 == self.width && row.is_sequence(0, 0);
        numeric
            && !row.cells[self.leading_empty_count].is_empty()
            && (row.cells.len() == self.width || !(self.has_names() || lacks_corner))
    }
}

/// A non-blank line, split into cells.
struct Row<'t> {
    /// The line number, from 1.
    line: usize,
    text: &'t str,
    cells: Vec<Cow<'t, str>>,
}

impl Row<'_> {
    fn has_numbers(&self) -> bool {
        self.cells.iter().any(|cell| parse_number(cell).is_some())
    }

    /// Returns the last `count` cells, or all if there are fewer.
    fn get_last_cells(&self, count: usize) -> &[Cow<'_, str>] {
        &self.cells[self.cells.len().saturating_sub(count)..]
    }

    /// Returns whether the cells from `first_column` on are the integers `start`, `start + 1`, ...
    fn is_sequence(&self, first_column: usize, start: usize) -> bool {
        self.cells
            .iter()
            .skip(first_column)
            .zip(start..)
            .all(|(cell, expected)| cell.parse() == Ok(expected))
    }

    fn not_a_number_error(&self, column: usize) -> Fault {
        Fault::NotANumber {
            line: self.line,
            column: column + 1,
            cell: truncate_for_message(&self.cells[column]),
        }
    }
}

/// The numbers of a table in row-major order, at first including any numeric labels.
struct Grid {
    values: Vec<f64>,
    width: usize,
    row_labels: Vec<String>,
}

impl Grid {
    /// Parses `lines`, whose rows must all have the `layout` of the row on `layout_line`.
    fn parse(
        lines: &[(usize, &str)],
        layout: RowLayout,
        layout_line: usize,
        separator: Separator,
    ) -> Result<Self> {
        let block_length = CELLS_PER_BLOCK.div_ceil(layout.width);
        let blocks = try_parallel_map(
            lines.chunks(block_length),
            block_length.min(lines.len()) * layout.width * NS_PER_CELL,
            |lines| Self::parse_block(split_rows(lines, separator), layout, layout_line),
        )?;
        let mut grid = Self {
            values: Vec::with_capacity(blocks.iter().map(|(block, _)| block.values.len()).sum()),
            width: layout.width - layout.first_number_column,
            row_labels: Vec::new(),
        };
        let mut commas = CommaUsage::default();
        for (block, block_commas) in blocks {
            grid.values.extend(block.values);
            grid.row_labels.extend(block.row_labels);
            commas.merge(block_commas);
        }
        commas.check(separator).map(|()| grid)
    }

    fn parse_block<'t>(
        rows: impl Iterator<Item = Row<'t>>,
        layout: RowLayout,
        layout_line: usize,
    ) -> Result<(Self, CommaUsage)> {
        let RowLayout { leading_empty_count, first_number_column, .. } = layout;
        let width = layout.width - first_number_column;
        let (mut values, mut row_labels) = (Vec::new(), Vec::new());
        let mut commas = CommaUsage::default();
        for row in rows {
            let (margin, cells) = row.cells.split_at(leading_empty_count.min(row.cells.len()));
            if let Some(index) = cells.iter().position(|cell| cell.is_empty()) {
                return Err(Fault::EmptyCell { line: row.line, column: margin.len() + index + 1 });
            }
            if let Some(index) = margin.iter().position(|cell| !cell.is_empty()) {
                return Err(Fault::EmptyCell { line: layout_line, column: index + 1 });
            }
            if row.cells.len() != layout.width && row.has_numbers() {
                let found = row.cells.len().saturating_sub(first_number_column);
                return Err(Fault::Ragged {
                    line: row.line,
                    found,
                    other: layout_line,
                    expected: width,
                });
            }
            // A row of only a name fails on that name.
            for column in first_number_column.min(row.cells.len() - 1)..row.cells.len() {
                let cell = &row.cells[column];
                values.push(parse_number(cell).ok_or_else(|| row.not_a_number_error(column))?);
                commas.observe(cell);
            }
            row_labels.extend(layout.has_names().then(|| normalise_label(&cells[0])));
        }
        Ok((Self { values, width, row_labels }, commas))
    }

    fn height(&self) -> usize {
        self.values.len() / self.width
    }

    fn first_column(&self) -> impl Iterator<Item = f64> {
        self.values.iter().step_by(self.width).copied()
    }

    /// Returns whether the first column is `start`, `start + 1`, ...
    fn is_first_column_sequence(&self, start: u32) -> bool {
        self.first_column().zip(start..).all(|(value, expected)| value == f64::from(expected))
    }

    /// Returns whether `row` ends with the distinct values of the first column, in any order, and
    /// so has the same labels for the other columns as that has for the rows.
    fn is_labelled_by(&self, row: &Row<'_>) -> bool {
        let label_count = self.width - 1;
        let labels = row.get_last_cells(label_count).iter().filter_map(|cell| parse_number(cell));
        let labels: HashSet<u64> = labels.map(f64::to_bits).collect();
        self.height() == label_count
            && labels.len() == label_count
            && labels == self.first_column().map(f64::to_bits).collect()
    }

    fn remove_first_row(&mut self) {
        self.values.drain(..self.width);
        self.row_labels.drain(..self.row_labels.len().min(1));
    }

    /// Turns the first column into the row labels.
    fn remove_first_column(&mut self) {
        self.row_labels = self.first_column().map(|label| label.to_string()).collect();
        let mut columns = (0..self.width).cycle();
        self.values.retain(|_| columns.next() != Some(0));
        self.width -= 1;
    }
}

/// Shortens `text` to 30 characters and an ellipsis, for an error message.
pub(crate) fn truncate_for_message(text: &str) -> String {
    let mut characters = text.chars();
    let start: String = characters.by_ref().take(30).collect();
    if characters.next().is_some() { start + "…" } else { start }
}
