//! Tests of the readers and writers, on files as common programs save them and on corrupted files.

#[cfg(feature = "container")]
mod container;
mod detection;
#[cfg(unix)]
mod files;
mod image_round_trips;
mod images;
mod labels;
mod mat;
mod mat_writer;
mod npy;
mod round_trips;
mod tables;
mod tiff;

use std::path::PathBuf;

use ceilnet_formats::{Array, Expected, read_array, split_archive_path};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

/// A file in a temporary directory.
struct TestFile {
    path: PathBuf,
    _directory: tempfile::TempDir,
}

impl TestFile {
    /// Writes `bytes` to a file. `name` may select an array, as in `a.mat:W`.
    fn new(name: &str, bytes: &[u8]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(name);
        std::fs::write(split_archive_path(&path).0, bytes).unwrap();
        Self { path, _directory: directory }
    }
}

/// Reads an array from a [`TestFile`], and returns the message of any error.
fn read_named_bytes(name: &str, bytes: &[u8]) -> Result<Array<'static>, String> {
    read_array(&TestFile::new(name, bytes).path, Expected::Rows, None)
        .map_err(|error| error.to_string())
}

fn create_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Generates `original` with a few bytes replaced, inserted or removed.
fn mutate_bytes(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(b"0919,;\t \n\"#-.e[(".to_vec())];
    prop::collection::vec((any::<Index>(), 0..3u8, byte), 1..5).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (index, kind, byte) in edits {
            let index = index.index(bytes.len());
            drop(bytes.splice(index..index + usize::from(kind != 0), (kind != 1).then_some(byte)));
        }
        bytes
    })
}
