//! One-line descriptions of library values, shared by the commands and the `explore` server.

use ceilnet_classifier::Classifier;
use ceilnet_memory::Memory;
use ceilnet_table::{ColumnSchema, ColumnType};

use crate::terminal::format_count;

/// In a table with more columns than this, adjacent columns with equal descriptions share a line.
const MAX_LISTED_COLUMNS: usize = 100;
/// The maximum width to which column names are padded.
const MAX_NAME_WIDTH: usize = 32;

pub(crate) fn summarize_memory(memory: &Memory) -> String {
    format!(
        "{} of shape {}, {} levels ({}), {} rule",
        format_count(memory.pattern_count(), "pattern"),
        memory.shape(),
        usize::from(memory.resolution()) + 1,
        memory.value_encoding(),
        memory.rule()
    )
}

pub(crate) fn summarize_classifier(classifier: &Classifier) -> String {
    let classes = classifier.classes();
    let sample_noun = if classifier.uses_edge_features() { "image" } else { "sample" };
    let mut text = format!(
        "{} classes from {} with {}, {} rule",
        classes.len(),
        format_count(classifier.sample_count(), sample_noun),
        format_count(classifier.sample_shape().iter().product(), "feature"),
        classifier.rule(),
    );
    if let Some(order) = classifier.class_order() {
        let names: Vec<&str> = order.iter().map(|&class| classes[class].as_str()).collect();
        text += &format!(", in the order {}", names.join(" < "));
    }
    text
}

/// Lists the columns of the classifier's training table, each with its type or the reason that it
/// is not a feature.
pub(crate) fn summarize_columns(classifier: &Classifier) -> Vec<String> {
    let describe_column = |(column, number): (&ColumnSchema, usize)| {
        let name = column.name.clone().filter(|name| !name.is_empty());
        let description = match &column.column_type {
            ColumnType::Categorical { categories } => {
                format!("categorical, {}", format_count(categories.len(), "value"))
            }
            ColumnType::Identifier => "ignored: identifier".into(),
            ColumnType::Text => "ignored: free text".into(),
            ColumnType::Empty => "ignored: every value is missing".into(),
            ColumnType::Ignored => "ignored: excluded by --ignore".into(),
            column_type => column_type.name().into(),
        };
        (name.unwrap_or_else(|| format!("column {number}")), description)
    };
    let columns = classifier.schema().map_or_default(|schema| &schema.columns[..]);
    let columns: Vec<(String, String)> = columns.iter().zip(1..).map(describe_column).collect();
    let longest_name = columns.iter().map(|(name, _)| name.chars().count()).max();
    let width = longest_name.unwrap_or(0).min(MAX_NAME_WIDTH);
    let runs = columns.chunk_by(|a, b| columns.len() > MAX_LISTED_COLUMNS && a.1 == b.1);
    runs.map(|run| match run {
        [(first, description), .., (last, _)] => {
            format!("  {first} to {last} ({} columns)  {description}", run.len())
        }
        _ => format!("  {:width$}  {}", run[0].0, run[0].1),
    })
    .collect()
}
