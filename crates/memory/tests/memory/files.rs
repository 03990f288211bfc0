use std::path::{Path, PathBuf};

use ceilnet_formats::{Expected, read_array};
use ceilnet_memory::{Array, Batch, Memory, MemoryLock, Rule, Settings};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::rules::TwoParameters;

/// Generates `original` with a few bytes replaced, inserted or removed.
fn generate_edits(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"0919,;\t \n\"#-.e[(".to_vec())];
    prop::collection::vec((any::<Index>(), 0..3u8, byte), 1..5).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (position, kind, byte) in edits {
            let start = position.index(bytes.len());
            drop(bytes.splice(start..start + usize::from(kind != 0), (kind != 1).then_some(byte)));
        }
        bytes
    })
}

fn get_version_1_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version1").join(name)
}

fn read_margin_file() -> Vec<u8> {
    std::fs::read(get_version_1_path("margin.ceil")).unwrap()
}

#[test]
fn version_1_files_of_every_rule_load_and_recall() {
    let patterns = read_array(&get_version_1_path("patterns.csv"), Expected::Rows, None).unwrap();
    let mut flipped = patterns.to_f64();
    flipped.iter_mut().step_by(13).for_each(|sign| *sign = -*sign);
    let cues = Batch::rows("cue", Array::new(patterns.shape(), flipped).unwrap()).unwrap();
    for rule in ["modern", "projection", "margin", "storkey", "hebb", "bsb"] {
        let path = get_version_1_path(&format!("{rule}.ceil"));
        let memory = Memory::load(&path).unwrap();
        assert_eq!(
            (memory.rule().to_string(), memory.pattern_name(1)),
            (rule.into(), "patterns:1")
        );
        assert_eq!(
            memory.recall(&cues, None, &Settings::default()).unwrap().states.to_f64(),
            patterns.to_f64()
        );
        let reloaded = Memory::from_bytes(&memory.to_bytes().unwrap()).unwrap();
        assert_eq!((reloaded.header(), reloaded.levels()), (memory.header(), memory.levels()));
    }
}

#[test]
fn version_2_files_load_and_save_unchanged() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version2");
    for (name, shape) in [("reals", &[2, 4][..]), ("extremes", &[2, 4]), ("axes", &[2, 2, 1, 2])] {
        let patterns =
            read_array(&directory.join(name).with_extension("csv"), Expected::Rows, None);
        let bytes = std::fs::read(directory.join(name).with_extension("ceil")).unwrap();
        let memory = Memory::from_bytes(&bytes).unwrap();
        let pairs = memory.patterns().to_f64().into_iter().zip(patterns.unwrap().to_f64());
        assert!(
            pairs.into_iter().all(|(stored, expected)| (stored - expected).abs() < 1e-4),
            "{name}"
        );
        assert_eq!(memory.patterns().shape(), shape);
        let saved = memory.to_bytes().unwrap();
        assert_eq!(saved.len(), bytes.len(), "{name}");
        assert_eq!(Memory::from_bytes(&saved).unwrap().patterns(), memory.patterns(), "{name}");
    }
}

#[test]
fn edits_do_not_round_a_version_2_file_again() {
    // Version 2 rounded the values 10, 20, 30 and 255 when a pattern with 999,999 was added.
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/version2/rounded.ceil");
    let mut memory = Memory::load(&path).unwrap();
    let expected = [15.0, 15.0, 31.0, 259.0];
    assert_eq!(memory.pattern(0).to_f64(), expected);
    for values in [vec![1i64, 2, 3, 4], vec![1, 2, 3, 1 << 40]] {
        memory.add([crate::to_row_batch("new", 4, values)]).unwrap();
        assert_eq!(memory.pattern(0).to_f64(), expected);
        memory.forget(&["new:0"]).unwrap();
        assert_eq!(memory.pattern(0).to_f64(), expected);
    }
}

#[test]
fn version_3_files_round_trip_byte_for_byte() {
    let load = |name: &str| {
        let bytes = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
        let memory = Memory::from_bytes(&bytes).unwrap();
        assert!(memory.to_bytes().unwrap() == bytes, "{name}");
        memory
    };
    let numbers = load("tests/version3/outlier.ceil");
    assert_eq!(numbers.pattern(0), Array::from_flat(vec![10i16, 20, 30, 40]));
    assert_eq!(numbers.pattern(1), Array::from_flat(vec![0.1, -0.2, 0.3, 1e9]));
    let images = load("tests/version3/alpha.ceil");
    let (pixels, metadata) = images.pattern_image(0).unwrap().into_parts();
    assert_eq!(pixels, Array::new(&[1, 2, 4], vec![1u8, 2, 3, 0, 5, 6, 7, 128]).unwrap());
    assert_eq!(metadata.icc_profile.as_deref(), Some(&b"profile"[..]));
}

#[test]
fn names_too_long_for_the_header_round_trip() {
    let names = ["a", "b"].map(|letter| letter.repeat(17 << 20)).to_vec();
    let batch = Batch::rows("", Array::new(&[2, 2], vec![0u8, 1, 1, 0]).unwrap()).unwrap();
    let memory =
        Memory::store(Default::default(), [batch.with_names(names.clone()).unwrap()]).unwrap();
    let bytes = memory.to_bytes().unwrap();
    assert!(bytes[2..8] == [0; 6] && Memory::from_bytes(&bytes).unwrap().names().eq(&names));
}

#[test]
fn every_truncation_and_every_altered_byte_is_rejected() {
    let bytes = read_margin_file();
    for position in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[position] ^= 1;
        assert!(
            Memory::from_bytes(&altered).is_err()
                && Memory::from_bytes(&bytes[..position]).is_err(),
            "{position}"
        );
    }
}

#[test]
fn newer_format_version_is_named_in_the_error() {
    let mut bytes = read_margin_file();
    let version = bytes.windows(9).position(|window| window == br#"format\":"#).unwrap() + 9;
    bytes[version] = b'7';
    assert!(Memory::from_bytes(&bytes).unwrap_err().to_string().contains("format version 7"));
}

#[test]
fn save_replaces_a_file_only_with_overwrite() {
    let (file, memory) =
        (tempfile::NamedTempFile::new().unwrap(), Memory::from_bytes(&read_margin_file()).unwrap());
    assert!(memory.save(file.path(), false).is_err() && std::fs::read(&file).unwrap().is_empty());
    memory.save(file.path(), true).unwrap();
    assert!(std::fs::read(&file).unwrap() == memory.to_bytes().unwrap());
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn randomly_edited_file_is_rejected(bytes in generate_edits(std::fs::read(get_version_1_path("hebb.ceil")).unwrap())) {
        prop_assert_eq!(Memory::from_bytes(&bytes).is_ok(), bytes == std::fs::read(get_version_1_path("hebb.ceil")).unwrap());
    }
}

#[test]
fn saved_index_after_an_edit_equals_that_of_a_fresh_store() {
    let values: Vec<u8> =
        (0..1101 * 4000u64).map(|i| ceilnet_compute::compute_fingerprint(&[i]) as u8).collect();
    let first = |count: usize| Array::new(&[count, 4000], &values[..count * 4000]).unwrap();
    let mut memory =
        Memory::from_bytes(&Memory::of(Rule::MODERN, first(1101)).unwrap().to_bytes().unwrap())
            .unwrap();
    let cues = Batch::rows("cues", first(70)).unwrap();
    let results = memory.recall(&cues, None, &Settings::default()).unwrap().results;
    assert!(results.iter().map(|result| result.verdict.stored_index()).eq((0..70).map(Some)));
    memory.forget(&["pattern:1100"]).unwrap();
    let bytes = memory.to_bytes().unwrap();
    assert!(
        bytes.len() > 1100 * 5000
            && bytes == Memory::of(Rule::MODERN, first(1100)).unwrap().to_bytes().unwrap()
    );
}

#[test]
fn file_of_a_few_large_patterns_is_about_their_size() {
    let values: Vec<u8> = (0..1 << 22).map(|index| (index % 251) as u8).collect();
    let memory = Memory::of(Rule::MODERN, Array::new(&[2, 1 << 21], values).unwrap()).unwrap();
    assert!(memory.to_bytes().unwrap().len() < 5 << 20);
}

#[test]
fn lock_saves_the_edited_memory() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, read_margin_file()).unwrap();
    let (lock, mut memory) = MemoryLock::open(file.path()).unwrap();
    memory.forget(&["patterns:1"]).unwrap();
    lock.save(&memory).unwrap();
    assert_eq!(Memory::load(file.path()).unwrap().header(), memory.header());
}

#[test]
fn memory_with_a_custom_rule_is_not_saved() {
    let memory = Memory::from_bytes(&read_margin_file()).unwrap();
    let error = memory.with_rule(TwoParameters([1.0, 2.0])).unwrap().to_bytes().unwrap_err();
    assert!(error.to_string().contains("with_rule"), "{error}");
}
