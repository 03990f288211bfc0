//! The outputs of a study, which every front end shows and writes in the same form.

use std::collections::HashSet;

use anyhow::Result;
use ceilnet_figures::Chart;
use serde_json::{Value, json};

use crate::{Study, Table};

/// The maximum length of a study's or a chart's name within a file name, in bytes.
const MAX_NAME_BYTES: usize = 100;

/// A study that is ready to run.
pub struct ConfiguredStudy {
    /// The name in the study's metadata, and the stem of its file names.
    pub name: String,
    /// The study, with any parameter sweep.
    pub study: Box<dyn Study + Send>,
    /// A JSON object with the value of every parameter, defaults included.
    pub parameters: Value,
}

/// A study's result, formatted for output.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The main columns as a Markdown table, followed by the notes of the charts.
    pub summary: String,
    /// Each chart with its name, the main one first.
    pub charts: Vec<(String, Chart)>,
    /// The name and the content of each output file: the metadata, the table, and then the charts.
    pub files: Vec<(String, String)>,
}

impl ConfiguredStudy {
    /// Returns the content of `NAME.json`: the study's name and parameters, and ceilnet's version.
    pub fn format_metadata(&self) -> String {
        let Self { name, parameters, .. } = self;
        let version = env!("CARGO_PKG_VERSION");
        format!("{:#}\n", json!({"study": name, "version": version, "parameters": parameters}))
    }

    /// Formats `table`, which is this study's result.
    ///
    /// # Errors
    /// As for [`Table::csv`].
    pub fn build_report(&self, table: &Table) -> Result<Report> {
        let study = &self.study;
        let mut charts = vec![(study.get_chart_name(table), study.chart(table))];
        charts.extend(study.build_additional_charts(table));

        let stem = sanitize_name(&self.name);
        let mut files = vec![
            (format!("{stem}.json"), self.format_metadata()),
            (format!("{stem}.csv"), table.csv()?),
            (format!("{stem}.svg"), charts[0].1.svg()),
        ];
        // Names are compared in lower case, because some file systems ignore case.
        let mut used_suffixes = HashSet::new();
        for (name, chart) in &charts[1..] {
            let mut suffix = sanitize_name(name);
            while !used_suffixes.insert(suffix.to_lowercase()) {
                suffix.push('_');
            }
            files.push((format!("{stem}-{suffix}.svg"), chart.svg()));
        }

        let mut summary = table.markdown(&study.summary_columns());
        let mut seen_notes = HashSet::new();
        for note in charts.iter().flat_map(|(_, chart)| chart.list_notes()) {
            if seen_notes.insert(note.clone()) {
                summary += &format!("\n{note}\n");
            }
        }
        Ok(Report { summary, charts, files })
    }
}

/// Makes `name` safe as part of a file name, by replacing separators and punctuation with `_`.
fn sanitize_name(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    name.replace(|character: char| !character.is_alphanumeric() && character != '-', "_")
}
