//! TIFF layouts that `save_image` doesn't write.

use ceilnet_formats::{Image, load_image_from_bytes};

const NEW_SUBFILE_TYPE: u16 = 254;
const PHOTOMETRIC_INTERPRETATION: u16 = 262;
const SAMPLES_PER_PIXEL: u16 = 277;
const PLANAR_CONFIGURATION: u16 = 284;
const SUB_IFDS: u16 = 330;
const IMAGE_DEPTH: u16 = 32_997;

/// An uncompressed page of 8-bit samples.
struct Page {
    size: [usize; 2],
    tile_size: [usize; 2],
    tiles: Vec<Vec<u8>>,
    extra_fields: Vec<(u16, usize)>,
}

impl Page {
    /// Creates a square page with one tile, which is long enough for three samples per pixel.
    fn new(side: usize, extra_fields: &[(u16, usize)]) -> Self {
        let (size, tiles) = ([side; 2], vec![vec![7; 3 * side * side]]);
        Self { size, tile_size: size, tiles, extra_fields: extra_fields.into() }
    }
}

/// Encodes a little-endian file, in which `description` is longer than 4 bytes.
fn encode_pages(description: &str, pages: &[Page]) -> Vec<u8> {
    let append = |bytes: &mut Vec<u8>, data: &[u8]| {
        bytes.extend(data);
        bytes.len() - data.len()
    };
    let encode_long = |value: usize| (value as u32).to_le_bytes();
    let (mut bytes, mut link_index) = (b"II*\0\0\0\0\0".to_vec(), 4);
    for Page { size: [height, width], tile_size, tiles, extra_fields } in pages {
        let offsets: Vec<usize> = tiles.iter().map(|tile| append(&mut bytes, tile)).collect();
        let scalars =
            [(256, *width), (257, *height), (258, 8), (322, tile_size[1]), (323, tile_size[0])];
        let fields = (scalars.iter().chain(extra_fields).map(|&(tag, value)| (tag, vec![value])))
            .chain([(324, offsets), (325, tiles.iter().map(Vec::len).collect())]);
        // Each entry is a tag, a field type, a count, and a value or an offset.
        let mut entries =
            vec![(270u16, 2u16, description.len(), append(&mut bytes, description.as_bytes()))];
        for (tag, values) in fields {
            let data: Vec<u8> = values.iter().copied().flat_map(encode_long).collect();
            let value = if values.len() == 1 { values[0] } else { append(&mut bytes, &data) };
            entries.push((tag, 4, values.len(), value));
        }
        let offset = append(&mut bytes, &(entries.len() as u16).to_le_bytes());
        bytes[link_index..][..4].copy_from_slice(&encode_long(offset));
        for (tag, field_type, count, value) in entries {
            bytes.extend([tag, field_type].map(u16::to_le_bytes).as_flattened());
            bytes.extend([count, value].map(encode_long).as_flattened());
        }
        link_index = append(&mut bytes, &[0; 4]);
    }
    bytes
}

fn load_pages(description: &str, pages: &[Page]) -> Result<Image<'static>, String> {
    load_image_from_bytes(&encode_pages(description, pages)).map_err(|error| error.to_string())
}

#[test]
fn padded_planar_tiles_are_assembled_in_every_page() {
    let (size @ [height, width], tile_size) = ([300usize, 410], [32, 48]);
    let compute_sample = |page: usize, y: usize, x: usize, plane: usize| {
        ((page * 89 + y * 31 + x * 7 + plane * 101) % 251) as u8
    };
    let create_page = |page: usize| {
        let mut tiles = Vec::new();
        for plane in 0..2 {
            for top in (0..height).step_by(32) {
                tiles.extend((0..width).step_by(48).map(|left| {
                    let sample =
                        |i: usize| compute_sample(page, top + i / 48, left + i % 48, plane);
                    (0..32 * 48).map(sample).collect::<Vec<u8>>()
                }));
            }
        }
        let extra_fields = vec![(SAMPLES_PER_PIXEL, 2), (PLANAR_CONFIGURATION, 2)];
        Page { size, tile_size, tiles, extra_fields }
    };
    for page_count in [1, 3] {
        let pages: Vec<Page> = (0..page_count).map(create_page).collect();
        let expected = (0..page_count * height * width * 2).map(|i| {
            let (row, x) = (i / 2 / width, i / 2 % width);
            f64::from(compute_sample(row / height, row % height, x, i % 2))
        });
        assert!(load_pages("free text", &pages).unwrap().array().to_f64().into_iter().eq(expected));
    }
}

#[test]
fn volume_in_one_page_is_rejected() {
    let error = load_pages("free text", &[Page::new(4, &[(IMAGE_DEPTH, 3)])]).unwrap_err();
    assert!(error.contains("ImageDepth 3"), "{error}");
}

#[test]
fn leading_thumbnail_is_skipped() {
    let pages = [Page::new(2, &[(NEW_SUBFILE_TYPE, 1)]), Page::new(8, &[])];
    assert_eq!(load_pages("free text", &pages).unwrap().array().shape(), [8, 8]);
}

#[test]
fn only_page_is_read_unless_it_is_the_thumbnail_of_a_sub_ifd() {
    let load_page = |fields| load_pages("free text", &[Page::new(2, fields)]);
    assert_eq!(load_page(&[(NEW_SUBFILE_TYPE, 1)]).unwrap().size(), [2, 2]);
    assert!(load_page(&[(NEW_SUBFILE_TYPE, 1), (SUB_IFDS, 8)]).unwrap_err().contains("SubIFD"));
}

#[test]
fn imagej_channels_of_rgb_pages_are_slices() {
    let pages = [4; 2]
        .map(|side| Page::new(side, &[(PHOTOMETRIC_INTERPRETATION, 2), (SAMPLES_PER_PIXEL, 3)]));
    let stack = load_pages("ImageJ=1.11a\nimages=2\nchannels=2\n", &pages).unwrap();
    assert_eq!(stack.array().shape(), [2, 4, 4, 3]);
}

#[test]
fn ome_series_of_single_pages_are_rejected() {
    let description =
        r#"<OME><Pixels DimensionOrder="XYZCT" SizeZ="1" SizeC="1" SizeT="1"/></OME>"#;
    let error = load_pages(description, &[Page::new(4, &[]), Page::new(4, &[])]).unwrap_err();
    assert!(error.contains("several series"), "{error}");
}
