//! Tests of the model file, on fixtures of format version 1.

use std::fs;
use std::path::{Path, PathBuf};

use ceilnet_classifier::Classifier;
use ceilnet_formats::container::Format;
use ceilnet_table::{ColumnSelection, HeaderHints, Table};

/// Each model, and a table that it classifies without error.
const FIXTURES: [(&str, &str); 4] = [
    ("prototypes.model", "rows.csv"),
    ("projection.model", "rows.csv"),
    ("ordered.model", "rows.csv"),
    ("images.model", "images.csv"),
];

/// For each fixture, the confidence of the first three rows according to the code that wrote it.
const CONFIDENCES: [[f32; 3]; 4] = [
    [0.960861, 0.958113, 0.956012],
    [0.914084, 0.893044, 0.885147],
    [0.881494, 0.609037, 0.876007],
    [0.9998, 0.999804, 0.999845],
];

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/classifier1").join(name)
}

fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(get_fixture_path(name)).unwrap()
}

#[test]
fn version_1_models_predict_stored_labels_and_confidences() {
    for ((model, table), confidences) in FIXTURES.into_iter().zip(CONFIDENCES) {
        let classifier = Classifier::load(&get_fixture_path(model)).unwrap();
        let (table, _) = Table::parse(&read_fixture(table), HeaderHints::default()).unwrap();
        let (rows, label) = (Vec::from_iter(0..table.row_count()), table.columns().len() - 1);
        let selection = ColumnSelection { label: Some(label), ..ColumnSelection::default() };
        let encoded = classifier.resolve_schema(&table).encode(&table, &rows, &selection).unwrap();
        let predictions = classifier.classify(&encoded.values).unwrap();
        for (row, expected) in confidences.into_iter().enumerate() {
            assert!((predictions.confidence(row) - expected).abs() < 1e-5, "{model}, row {row}");
        }
        let names = predictions.classes.iter().map(|&class| &classifier.classes()[class]);
        let labels = rows.iter().map(|&row| table.columns()[label].cells.text(row));
        assert!(labels.eq(names.map(String::as_str)), "{model}");
    }
}

#[test]
fn version_1_models_are_unchanged_by_saving() {
    for (model, _) in FIXTURES {
        let classifier = Classifier::from_bytes(&read_fixture(model)).unwrap();
        let saved = Classifier::from_bytes(&classifier.to_bytes().unwrap()).unwrap();
        assert_eq!(saved, classifier, "{model}");
    }
}

#[test]
fn save_replaces_existing_file_only_with_overwrite() {
    let classifier = Classifier::load(&get_fixture_path("ordered.model")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(classifier.save(file.path(), false).is_err());
    assert!(fs::read(&file).unwrap().is_empty());
    classifier.save(file.path(), true).unwrap();
    assert_eq!(Classifier::load(file.path()).unwrap(), classifier);
}

#[test]
fn modified_or_truncated_files_are_rejected() {
    let bytes = read_fixture("ordered.model");
    for index in (0..bytes.len()).step_by(7) {
        let mut modified = bytes.clone();
        modified[index] ^= 1;
        assert!(Classifier::from_bytes(&modified).is_err(), "bit flip at {index}");
        assert!(Classifier::from_bytes(&bytes[..index]).is_err(), "truncation at {index}");
    }
}

#[test]
fn reader_of_another_format_reports_classifier() {
    let format = Format { name: "memory", version: 2, max_bytes: 1 << 20, widened_tensor: None };
    let error = format.decode::<()>(&read_fixture("ordered.model")).unwrap_err();
    assert!(error.to_string().contains("it is a ceilnet classifier"), "{error}");
}

#[test]
fn newer_version_asks_for_upgrade() {
    let mut bytes = read_fixture("ordered.model");
    let version_index = bytes.windows(9).position(|window| window == br#"format\":"#).unwrap() + 9;
    bytes[version_index] = b'3';
    assert!(Classifier::from_bytes(&bytes).unwrap_err().to_string().contains("upgrade ceilnet"));
}
