//! `denoise` and `inpaint`. Python's tests cover their image formats.

use ceilnet_formats::{Array, write_image};

use crate::TestDirectory;

/// Writes `count` different images to `in/`, from `00.png` on.
fn create_images(count: usize) -> TestDirectory {
    let directory = TestDirectory::new();
    for index in 0..count {
        let values: Vec<u8> = (0..64).map(|i| (i * i + index) as u8).collect();
        let path = directory.resolve_path(&format!("in/{index:02}.png"));
        write_image(&path, &Array::new(&[8, 8], values).unwrap()).unwrap();
    }
    directory
}

#[test]
fn many_small_files_are_filtered_like_single_files_and_reported_in_order() {
    let directory = create_images(40);
    let output = directory.assert_exit_code(0, "denoise in --sigma 9 -o out --threads 4");
    let names = output.stderr.lines().filter(|line| line.contains(".png"));
    assert!(names.clone().is_sorted() && names.count() == 40, "{}", output.stderr);
    directory.run_command("denoise in/37.png --sigma 9 -o single.png");
    assert_eq!(directory.read_bytes("out/37.png"), directory.read_bytes("single.png"));
}

#[test]
fn corrupt_file_among_many_is_reported() {
    let directory = create_images(40);
    directory.write_file("in/05.png", "text");
    directory.assert_failure("denoise in --sigma 9 -o out", &["05.png: the image is corrupt"]);
}

#[test]
fn output_with_trailing_separator_is_a_directory() {
    let directory = create_images(1);
    directory.run_command("denoise in/00.png --sigma 9 -o out.v1/");
    assert!(directory.contains_file("out.v1/00.png"));
}
