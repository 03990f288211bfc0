use ceilnet_memory::rules::{
    bsb::BsbRule, hebb::Hebb, margin::Margin, projection::Projection, storkey::Storkey,
};
use ceilnet_memory::{Array, Batch, Memory, Options, Rule, Settings, Values};

use crate::{corrupt_batch, generate_photos, to_image_batch, to_row_batch};

fn create_image(name: &str, shape: &[usize], values: impl Into<Values<'static>>) -> Batch<'static> {
    Batch::from_image(name, Array::new(shape, values).unwrap()).unwrap()
}

/// Adds the batches one by one and then forgets them, comparing with a fresh store at each step.
fn assert_edits_equal_fresh_stores(rule: Rule, batches: &[Batch<'_>], cues: &Batch<'_>) {
    let store_first = |count: usize| {
        Memory::store(Options::from(rule.clone()), batches[..count].iter().map(Batch::view))
            .unwrap()
    };
    let snapshot = |memory: &Memory| {
        (
            memory.header().clone(),
            memory.patterns(),
            memory.recall(cues, None, &Settings::default()),
        )
    };
    let mut memory = store_first(1);
    for (count, batch) in batches.iter().enumerate().skip(1) {
        memory.add([batch.view()]).unwrap();
        assert_eq!(snapshot(&memory), snapshot(&store_first(count + 1)));
    }
    for count in (1..batches.len()).rev() {
        memory
            .forget(
                &(0..batches[count].pattern_count())
                    .map(|index| batches[count].pattern_name(index))
                    .collect::<Vec<_>>(),
            )
            .unwrap();
        assert_eq!(snapshot(&memory), snapshot(&store_first(count)));
    }
}

#[test]
fn add_and_forget_equal_a_fresh_store() {
    let dark = generate_photos(3, 3).iter().map(|value| value / 8).collect();
    let batches = [
        to_image_batch("a", dark),
        to_image_batch("b", generate_photos(4, 1)),
        to_image_batch("c", generate_photos(2, 2)),
    ];
    for rule in [Rule::MODERN, Rule::from(Projection)] {
        assert_edits_equal_fresh_stores(
            rule,
            &batches,
            &corrupt_batch(&batches[1], &["gaussian:20"]),
        );
    }
}

#[test]
fn edits_that_change_levels_or_channels_equal_a_fresh_store() {
    let batches = [
        create_image("black and white", &[1, 2], vec![0u8, 255]),
        create_image("gray", &[1, 2], vec![7u8, 99]),
        create_image("colour", &[1, 2, 3], vec![1u8, 2, 3, 4, 5, 6]),
        create_image("deep", &[1, 2], vec![1000u16, 3]),
    ];
    assert_edits_equal_fresh_stores(Rule::MODERN, &batches, &batches[1]);
    let batches = [
        to_row_batch("bits", 2, vec![0u8, 1]),
        to_row_batch("bytes", 2, vec![9u8, 200]),
        to_row_batch("words", 2, vec![300u16, 5]),
    ];
    assert_edits_equal_fresh_stores(Rule::from(Hebb), &batches, &batches[0]);
}

#[test]
fn edits_after_training_update_the_weights() {
    let pattern = |seed: usize| {
        let signs =
            (0..90).map(|i| if (i * i + 31 * seed * i + seed) % 97 < 48 { 1i8 } else { -1 });
        to_row_batch(&seed.to_string(), 90, signs.collect::<Vec<_>>())
    };
    for rule in [
        Rule::from(Hebb),
        Rule::from(Storkey),
        Rule::from(Projection),
        Rule::from(BsbRule::default()),
        Rule::from(Margin),
    ] {
        let store_seeds = |seeds: &[usize]| {
            Memory::store(Options::from(rule.clone()), seeds.iter().copied().map(pattern)).unwrap()
        };
        let assert_weights_match = |memory: &Memory, seeds: &[usize]| {
            assert!(
                (memory.weights().unwrap() - store_seeds(seeds).weights().unwrap()).amax() < 1e-10
            );
        };
        let mut memory = store_seeds(&[1, 2, 3]);
        memory.train().unwrap();
        memory.add([pattern(4), pattern(5)]).unwrap();
        memory.forget(&["4:0"]).unwrap();
        assert_weights_match(&memory.clone(), &[1, 2, 3, 5]);
        memory.forget(&["2:0"]).unwrap();
        memory.add([pattern(6)]).unwrap();
        assert_weights_match(&memory, &[1, 3, 5, 6]);
        memory.add([pattern(7)]).unwrap();
        memory.forget(&["7:0"]).unwrap();
        assert_weights_match(&memory, &[1, 3, 5, 6]);
    }
}

#[test]
fn forgetting_a_middle_pattern_shifts_later_indices() {
    let batches = [
        to_image_batch("a", generate_photos(21, 1)),
        to_image_batch("b", generate_photos(1, 2)),
        to_image_batch("c", generate_photos(19, 3)),
    ];
    let mut memory = Memory::store(Options::default(), batches.iter().map(Batch::view)).unwrap();
    memory.train().unwrap();
    memory.forget(&["b:0"]).unwrap();
    let cues = corrupt_batch(&batches[2], &["salt-pepper:0.6"]);
    let results = memory.recall(&cues, None, &Settings::default()).unwrap().results;
    assert!(results.iter().map(|result| result.verdict.stored_index()).eq((21..40).map(Some)));
}

#[test]
fn rejected_edit_leaves_the_memory_unchanged() {
    let mut memory =
        Memory::store(Options::default(), [to_row_batch("p", 2, vec![1i8, -1])]).unwrap();
    let before = (memory.header().clone(), memory.patterns());
    assert!(
        memory
            .add([to_row_batch("p", 2, vec![1i8, 1])])
            .unwrap_err()
            .to_string()
            .contains("two patterns are named \"p:0\"")
    );
    assert!(
        memory
            .add([to_row_batch("q", 3, vec![1i8; 3])])
            .unwrap_err()
            .to_string()
            .contains("shape (3,)")
    );
    assert!(
        memory
            .add([to_row_batch("q", 2, vec![0u8, 9])])
            .unwrap_err()
            .to_string()
            .contains("only ±1")
    );
    assert!(memory.forget(&["missing"]).unwrap_err().to_string().contains("missing"));
    assert!(memory.forget(&["p:0"]).unwrap_err().to_string().contains("at least one"));
    assert_eq!((memory.header().clone(), memory.patterns()), before);
}
