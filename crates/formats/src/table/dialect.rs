//! Detects a table's separator and decimal mark, and splits and parses its cells.

use std::borrow::Cow;

use super::truncate_for_message;
use crate::{Expected, Fault, Result};

/// The number of trailing lines from which the separator is detected. They avoid titles and
/// headers.
const SAMPLE_LINE_COUNT: usize = 12;

/// The cell separator: a character, or `None` for any run of whitespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Separator(pub(super) Option<u8>);

impl Separator {
    /// Returns the separator that splits the last lines into the most regular table of numbers.
    pub(super) fn detect(lines: &[&str], expected: Expected) -> Result<Self> {
        let has_number = |line: &&str| {
            line.contains(|c: char| c.is_ascii_digit())
                || ["true", "false"].iter().any(|word| line.to_lowercase().contains(word))
        };
        let sample_lines: Vec<&str> =
            lines.iter().copied().rev().filter(has_number).take(SAMPLE_LINE_COUNT).collect();
        if is_one_decimal_column(lines, expected)? {
            return Ok(Self(Some(b';')));
        }
        let compute_score = |separator: &Self| {
            let rows: Vec<_> =
                sample_lines.iter().map(|line| separator.split_cells(line)).collect();
            let count_numbers = |row: &Vec<Cow<'_, str>>| {
                row.iter().filter(|cell| parse_number(cell).is_some()).count()
            };
            let width = rows.first().map_or(0, count_numbers);
            let is_regular = |row: &&Vec<Cow<'_, str>>| {
                let text_cell_count = row
                    .iter()
                    .filter(|cell| !cell.is_empty() && parse_number(cell).is_none())
                    .count();
                // 0,05 is one number, not 0 and 05.
                let is_split_decimal =
                    *separator == Self(Some(b',')) && row.len() == 2 && has_leading_zero(&row[1]);
                width > 0
                    && count_numbers(row) == width
                    && text_cell_count <= 1
                    && !is_split_decimal
            };
            (rows.iter().filter(is_regular).count(), width)
        };
        // `max_by_key` breaks ties in favour of the last candidate.
        let candidates = [None, Some(b'|'), Some(b','), Some(b'\t'), Some(b';')];
        Ok(candidates.into_iter().map(Self).max_by_key(compute_score).unwrap_or(Self(None)))
    }

    pub(super) fn is_space(self) -> bool {
        self.0.is_none()
    }

    /// Returns the trimmed cells of `line`, without trailing empty ones.
    pub(super) fn split_cells(self, line: &str) -> Vec<Cow<'_, str>> {
        let mut cells: Vec<Cow<'_, str>> = match self.0 {
            _ if line.contains('"') => {
                let mut reader = csv::ReaderBuilder::new();
                reader.has_headers(false).delimiter(self.0.unwrap_or(b' '));
                let record = reader
                    .from_reader(line.as_bytes())
                    .records()
                    .next()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                let cells = record.iter().map(|cell| cell.trim().trim_matches('"'));
                cells
                    .filter(|cell| !(self.is_space() && cell.is_empty()))
                    .map(|cell| cell.to_owned().into())
                    .collect()
            }
            Some(separator) => {
                line.split(char::from(separator)).map(|cell| cell.trim().into()).collect()
            }
            None => line.split_whitespace().map(Cow::from).collect(),
        };
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        cells
    }
}

/// Parses a number with a decimal point or a decimal comma, a Boolean, or `NA`.
pub(super) fn parse_number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell {
        "TRUE" | "True" | "true" => Some(1.0),
        "FALSE" | "False" | "false" => Some(0.0),
        "NA" => Some(f64::NAN),
        _ if cell.starts_with(',') || cell.ends_with(',') => None,
        _ => cell.replacen(',', ".", 1).replace('−', "-").parse().ok(),
    })
}

/// Collects evidence on whether commas in numbers are decimal marks or thousands separators.
#[derive(Default)]
pub(super) struct CommaUsage {
    ambiguous_cell: Option<String>,
    has_decimal_comma: bool,
    has_decimal_point: bool,
}

impl CommaUsage {
    pub(super) fn observe(&mut self, cell: &str) {
        self.has_decimal_point = self.has_decimal_point || cell.bytes().any(|byte| byte == b'.');
        if cell.as_bytes().contains(&b',')
            && let Some((integer_part, fraction)) =
                cell.trim_start_matches(['-', '+', '−']).split_once(',')
        {
            if fraction.len() == 3 && integer_part.len() <= 3 && !integer_part.starts_with('0') {
                self.ambiguous_cell.get_or_insert_with(|| cell.into());
            } else {
                self.has_decimal_comma = true;
            }
        }
    }

    /// Adds the evidence of `later` cells.
    pub(super) fn merge(&mut self, later: Self) {
        self.ambiguous_cell = self.ambiguous_cell.take().or(later.ambiguous_cell);
        self.has_decimal_comma |= later.has_decimal_comma;
        self.has_decimal_point |= later.has_decimal_point;
    }

    pub(super) fn check(self, separator: Separator) -> Result<()> {
        let is_decimal = self.has_decimal_comma
            || (separator == Separator(Some(b';')) && !self.has_decimal_point);
        self.ambiguous_cell
            .filter(|_| !is_decimal)
            .map_or(Ok(()), |cell| Err(Fault::AmbiguousComma(cell)))
    }
}

/// Returns whether lines such as `-1,5` are one number each, instead of two columns. They are if
/// that gives the `expected` count and they don't start with row numbers, or if they are below one
/// quoted column name, as R's `write.csv2` writes them.
fn is_one_decimal_column(lines: &[&str], expected: Expected) -> Result<bool> {
    let is_decimal = |line: &&&str| line.contains(',') && parse_number(line.trim()).is_some();
    let mut other_lines = lines.iter().filter(|line| !line.trim().is_empty() && !is_decimal(line));
    let (name, second_other_line) = (other_lines.next(), other_lines.next());
    if second_other_line.is_some() || name.is_some_and(|name| name.contains(',')) {
        return Ok(false);
    }
    let decimals: Vec<&&str> = lines.iter().filter(is_decimal).collect();
    // R's column names have no spaces, and its decimals have no trailing zeros.
    let is_r_name = |name: &&str| {
        name.starts_with('"') && name.matches('"').count() == 2 && !name.contains(' ')
    };
    let is_from_r = name.is_some_and(is_r_name) && !decimals.iter().any(|line| line.ends_with('0'));
    let is_numbered_from = |start: usize| {
        decimals.iter().zip(start..).all(|(line, row)| line.starts_with(&format!("{row},")))
    };
    let Some(first) = decimals.first() else { return Ok(false) };
    // Integers are never written as -0 or 05, and a first column of only zeros is implausible.
    let are_fractions = decimals.iter().all(|line| line.starts_with("0,"))
        || decimals
            .iter()
            .any(|line| line.starts_with("-0,") || line.split(',').any(has_leading_zero));
    let is_r_default = name.is_some_and(|name| ["\"x\"", "\"V1\""].contains(name));
    match expected {
        Expected::Count(count) => {
            Ok(count == decimals.len()
                && (is_from_r || !(is_numbered_from(0) || is_numbered_from(1))))
        }
        Expected::Square => Ok(false),
        _ if !is_from_r || is_r_default || are_fractions => Ok(is_from_r),
        Expected::Width(width) if (width == 2) != (width == decimals.len()) => Ok(width != 2),
        _ => Err(Fault::AmbiguousColumns(truncate_for_message(first))),
    }
}

fn has_leading_zero(cell: &str) -> bool {
    matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])
}
