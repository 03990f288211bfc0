//! `segment`.

use ceilnet_formats::{Array, load_image, save_image, write_image};
use ceilnet_image::{Axes, Image};

use crate::TestDirectory;

/// Writes `seeds.png` for `photos/coffee.png`, with label 7 at the top left and 300 at the centre.
fn create_seeds() -> TestDirectory {
    let directory = TestDirectory::with_photos();
    let shape = directory.read_image("photos/coffee.png").shape()[..2].to_vec();
    let mut seeds = vec![0u16; shape[0] * shape[1]];
    seeds[..40].fill(7);
    seeds[shape[0] / 2 * shape[1] + shape[1] / 2..][..9].fill(300);
    write_image(&directory.resolve_path("seeds.png"), &Array::new(&shape, seeds).unwrap()).unwrap();
    directory
}

#[test]
fn output_uses_the_label_values_of_the_seeds() {
    let directory = create_seeds();
    directory.run_command("segment photos/coffee.png --seeds seeds.png -o labels.png");
    let labels = directory.read_image("labels.png").to_f64();
    assert_eq!(labels[0], 7.0);
    assert!(labels.contains(&300.0));
    assert!(labels.iter().all(|label| [7.0, 300.0].contains(label)));
}

#[test]
fn seeds_of_the_first_image_segment_the_other_images() {
    let directory = create_seeds();
    directory.run_command(
        "segment photos/coffee.png photos/camera.png --seeds seeds.png -o labels --overlay overlays",
    );
    for name in ["labels/coffee.png", "labels/camera.png"] {
        let labels = directory.read_image(name).to_f64();
        assert!(labels.iter().all(|label| [7.0, 300.0].contains(label)), "{name}");
    }
    assert!(directory.contains_file("overlays/camera.png"));
}

#[test]
fn intensity_classes_are_numbered_from_zero() {
    let directory = TestDirectory::with_photos();
    directory.run_command("segment photos/camera.png --classes 3 -o levels.png");
    assert_eq!(
        directory.read_image("levels.png").to_f64().iter().copied().reduce(f64::max),
        Some(2.0)
    );
}

#[test]
fn segment_rejects_invalid_or_missing_seeds() {
    let directory = TestDirectory::with_photos();
    directory.write_file("small.csv", "1,0,0\n0,0,2\n");
    directory.assert_failure(
        "segment photos/coffee.png --seeds small.csv -o out.png",
        &["(2, 3)", "same height and width"],
    );
    directory.assert_failure(
        "segment photos/coffee.png --seeds photos/coffee.png -o out.png",
        &["no strokes"],
    );
    directory.assert_failure("segment photos/coffee.png -o out.png", &["--seeds", "--classes"]);
}

#[test]
fn segment_rejects_a_lossy_output_format() {
    create_seeds().assert_failure(
        "segment photos/coffee.png --seeds seeds.png -o out.jpg",
        &["alter the labels"],
    );
}

#[test]
fn segment_refuses_to_overwrite_the_seeds() {
    create_seeds().assert_failure(
        "segment photos/coffee.png --seeds seeds.png -o seeds.png",
        &["never overwritten"],
    );
}

#[test]
fn pgm_with_small_maxval_keeps_its_labels() {
    let directory = TestDirectory::with_photos();
    directory.write_file("image.csv", "10,11,10,200,201,199\n10,11,10,200,201,199\n");
    directory.write_file("seeds.pgm", "P2 6 2 2\n1 0 0 0 0 2\n0 0 0 0 0 0\n");
    directory.run_command("segment image.csv --seeds seeds.pgm -o labels.png");
    assert_eq!(directory.read_image("labels.png").to_f64()[6..], [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
}

#[test]
fn stack_is_segmented_from_seeds_on_one_slice() {
    let (directory, shape) = (TestDirectory::with_photos(), [6, 8, 10]);
    let expected: Vec<f64> = (0..480).map(|i| f64::from(1 + i % 10 / 5)).collect();
    let stack: Vec<u16> = expected.iter().map(|&label| 500 * label as u16).collect();
    let mut seeds = vec![0u8; 480];
    (seeds[200], seeds[209]) = (1, 2);
    for (name, array) in
        [("stack.tif", Array::new(&shape, stack)), ("seeds.tif", Array::new(&shape, seeds))]
    {
        let image = Image::from_axes(array.unwrap(), Axes::Zyx).unwrap();
        save_image(
            &directory.resolve_path(name),
            &image.with_voxel_spacing([3.0, 1.0, 1.0]).unwrap(),
        )
        .unwrap();
    }
    directory
        .run_command("segment stack.tif --seeds seeds.tif -o labels.tif --overlay overlay.tif");
    let load = |name: &str| load_image(&directory.resolve_path(name)).unwrap();
    assert_eq!(load("labels.tif").array().to_f64(), expected);
    assert_eq!(load("labels.tif").voxel_spacing(), [3.0, 1.0, 1.0]);
    assert_eq!(load("overlay.tif").array().shape(), [6, 8, 10, 3]);
    directory.assert_failure("segment stack.tif --classes 2 -o labels.png", &["use .tif"]);
}

#[test]
fn channel_pages_of_the_seeds_are_slices() {
    let directory = TestDirectory::new();
    let create_stack =
        |values: Vec<u8>| Image::from_axes(Array::new(&[2, 1, 4], values).unwrap(), Axes::Zyx);
    let stack = create_stack([10, 11, 200, 201].repeat(2)).unwrap();
    let seeds = create_stack(vec![1, 0, 0, 0, 0, 0, 0, 2]).unwrap();
    save_image(&directory.resolve_path("stack.tif"), &stack).unwrap();
    save_image(&directory.resolve_path("seeds.tif"), &seeds.reinterpret_axes(Axes::Yxc).unwrap())
        .unwrap();
    directory.run_command("segment stack.tif --seeds seeds.tif -o labels.tif");
    let labels = ceilnet_formats::load_image(&directory.resolve_path("labels.tif")).unwrap();
    assert_eq!(labels.array().to_f64(), [1.0, 1.0, 2.0, 2.0].repeat(2));
}
