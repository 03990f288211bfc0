//! Properties of `save_image` followed by `load_image`. Python's `test_images.py` compares both with
//! Pillow and tifffile.

use ceilnet_array::{Sample, Values, with_values};
use ceilnet_formats::{
    Array, Fault, Image, Metadata, choose_extension, load_image_from_bytes, save_image_to_bytes,
};
use ceilnet_image::{
    Axes, ChannelLayout, ColorModel, ExtraChannel, LengthUnit, Precision, Spacing,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{create_seeded_config, mutate_bytes};

const LOSSLESS_EXTENSIONS: [&str; 9] =
    ["png", "tif", "bmp", "gif", "webp", "pgm", "ppm", "pnm", "pam"];
/// EXIF data with the single field Make = "Cam".
const EXIF: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x0F\0\x02\0\0\0\x04Cam\0\0\0\0\0";

fn save(extension: &str, image: &Image<'_>) -> Result<(Vec<u8>, Vec<&'static str>), Fault> {
    save_image_to_bytes(format!("image.{extension}").as_ref(), image).map_err(|error| error.kind)
}

fn save_and_load(extension: &str, image: &Image<'_>) -> Image<'static> {
    load_image_from_bytes(&save(extension, image).unwrap().0).unwrap()
}

/// Returns the bytes of the values, which unlike the values compare equal for NaN.
fn get_bytes(image: &Image<'_>) -> Vec<u8> {
    with_values!(image.array().values(), values => bytemuck::cast_slice(values).to_vec())
}

/// Generates `count` values of any dtype: arbitrary bit patterns, or integers of some range.
fn generate_values(count: usize) -> impl Strategy<Value = Values<'static>> {
    macro_rules! list_dtypes {
        ($($type:ty),*) => { vec![$(Values::from(vec![<$type>::default(); count])),*] };
    }
    let dtypes = list_dtypes!(u8, u8, i8, u16, u16, i16, u32, i32, u64, i64, f32, f64);
    let modulus = prop::option::of(select(vec![2u64, 256, 4096, 65_536, 70_000]));
    let words = prop::collection::vec(any::<u64>(), count);
    (select(dtypes), modulus, words).prop_map(move |(mut values, modulus, words)| {
        if let Some(modulus) = modulus {
            return values.cast_to_same_dtype(words.iter().map(|word| (word % modulus) as f64));
        }
        let length = values.byte_count();
        with_values!(&mut values, values => bytemuck::cast_slice_mut::<_, u8>(values.to_mut())
            .copy_from_slice(&bytemuck::cast_slice(&words)[..length]));
        values
    })
}

fn generate_image() -> impl Strategy<Value = Image<'static>> {
    use ExtraChannel::{Alpha, Data, PremultipliedAlpha};
    let any_layout = (
        select(vec![ColorModel::Gray, ColorModel::Rgb, ColorModel::Cmyk]),
        prop::collection::vec(select(vec![Alpha, PremultipliedAlpha, Data]), 0..3),
    );
    let layout = prop_oneof![
        2 => (1..=4usize).prop_map(ChannelLayout::infer),
        1 => any_layout.prop_map(|(color, extra)| ChannelLayout { color, extra }),
    ];
    (1..20usize, 1..20usize, layout).prop_flat_map(|(height, width, layout)| {
        let channel_count = layout.channel_count();
        generate_values(height * width * channel_count).prop_map(move |values| {
            let shape = &[height, width, channel_count][..if channel_count == 1 { 2 } else { 3 }];
            let mut metadata = Metadata::default();
            metadata.channels = Some(layout.clone())
                .filter(|layout| *layout != ChannelLayout::infer(channel_count));
            Image::new(Array::new(shape, values).unwrap()).unwrap().with_metadata(metadata)
        })
    })
}

/// Returns the red, green, blue and alpha of each pixel, with `None` for opaque.
fn list_colors(image: &Image<'_>, opaque: f64) -> Vec<[Option<f64>; 4]> {
    let rgb = image.array().view().into_rgb();
    let to_color = |pixel: &[f64]| {
        let alpha = pixel.get(3).copied().filter(|&alpha| alpha != opaque);
        [Some(pixel[0]), Some(pixel[1]), Some(pixel[2]), alpha]
    };
    rgb.to_f64().chunks(rgb.shape()[2]).map(to_color).collect()
}

fn create_photo(metadata: Metadata) -> Image<'static> {
    let values: Vec<u8> = (0..6 * 8 * 3).map(|index| index as u8).collect();
    Image::new(Array::new(&[6, 8, 3], values).unwrap()).unwrap().with_metadata(metadata)
}

fn create_metadata(profile_length: usize, resolution: [u16; 2]) -> Metadata {
    let mut metadata = Metadata::default();
    let mut profile: Vec<u8> = (0..profile_length).map(|index| (index % 251) as u8).collect();
    profile[16..20].copy_from_slice(b"RGB ");
    metadata.icc_profile = Some(profile);
    metadata.spacing = Spacing::from_resolution(resolution.map(f64::from), Some(LengthUnit::Inch));
    (metadata.gamma, metadata.exif) = (Some(0.55556), Some(EXIF.into()));
    metadata
}

proptest! {
    #![proptest_config(create_seeded_config(400))]

    #[test]
    fn tiff_preserves_dtype_bits_and_layout(
        image in generate_image(),
        is_planar: bool,
        is_white_zero: bool,
    ) {
        let mut metadata = image.metadata().clone();
        metadata.is_planar = is_planar && image.channel_count() > 1;
        metadata.is_white_zero = is_white_zero && image.channel_layout().color == ColorModel::Gray;
        let image = image.with_metadata(metadata);
        let loaded = save_and_load("tif", &image);
        prop_assert_eq!(loaded.array().values().dtype_name(), image.array().values().dtype_name());
        prop_assert_eq!(loaded.array().shape(), image.array().shape());
        prop_assert_eq!(get_bytes(&loaded), get_bytes(&image));
        prop_assert_eq!(loaded.metadata(), image.metadata());
    }

    #[test]
    fn lossless_format_preserves_values_or_names_one_that_does(image in generate_image()) {
        for extension in LOSSLESS_EXTENSIONS.into_iter().filter(|&extension| extension != "tif") {
            match save(extension, &image) {
                Ok((bytes, _)) => {
                    let loaded = load_image_from_bytes(&bytes).unwrap();
                    let opaque = loaded.array().white_level();
                    prop_assert_eq!(list_colors(&loaded, opaque), list_colors(&image, opaque), "{}", extension);
                }
                Err(Fault::Unrepresentable { extension: suggested, .. }) => {
                    prop_assert_ne!(suggested, extension);
                    prop_assert!(save(suggested, &image).is_ok());
                }
                Err(other) => prop_assert!(false, "{extension}: {other}"),
            }
        }
    }

    #[test]
    fn png_preserves_unsigned_dtype_and_channels(image in generate_image()) {
        let is_unsigned = matches!(image.array().values(), Values::U8(_) | Values::U16(_));
        if is_unsigned && image.channel_count() <= 4 && image.metadata().channels.is_none() {
            prop_assert_eq!(choose_extension(&image), "png");
            prop_assert_eq!(save_and_load("png", &image), image);
        }
    }

    #[test]
    fn narrow_samples_keep_their_precision(
        (extension, max_value) in prop_oneof![
            (select(vec!["png", "tif"]), select(vec![1u16, 3, 15])),
            (Just("pgm"), prop_oneof![1..255u16, 256..65_535u16]),
        ],
        words in prop::collection::vec(any::<u16>(), 3 * 11),
    ) {
        let values = match max_value {
            ..256 => Values::from(words.iter().map(|&word| word as u8).collect::<Vec<_>>()),
            _ => words.into(),
        };
        let mut metadata = Metadata::default();
        metadata.precision = Some(Precision::MaxValue(max_value));
        let array = Array::new(&[3, 11], values).unwrap();
        let source = Image::new(array.view()).unwrap().with_metadata(metadata);
        let rounded = source.with_values(array.view()).unwrap();
        prop_assert_eq!(save_and_load(extension, &rounded), rounded);
    }

    #[test]
    fn corrupt_tiff_does_not_panic(
        bytes in mutate_bytes(save("tif", &create_photo(create_metadata(20, [72, 72]))).unwrap().0),
    ) {
        if let Ok(image) = load_image_from_bytes(&bytes) {
            prop_assert_eq!(get_bytes(&save_and_load("tif", &image)), get_bytes(&image));
        }
    }
}

proptest! {
    #![proptest_config(create_seeded_config(16))]

    #[test]
    fn metadata_is_preserved_or_reported(
        profile_length in 20..200_000usize,
        resolution in [10..5000u16, 10..5000u16],
    ) {
        let metadata = create_metadata(profile_length, resolution);
        let photo = create_photo(metadata.clone());
        for (extension, expected_dropped) in [
            ("png", ""),
            ("tif", "gamma"),
            ("jpg", "gamma"),
            ("webp", "gamma"),
            ("bmp", "ICC colour profile, gamma, EXIF"),
            ("gif", "ICC colour profile, gamma, resolution, EXIF"),
            ("ppm", "ICC colour profile, gamma, resolution, EXIF"),
        ] {
            let (bytes, dropped) = save(extension, &photo).unwrap();
            prop_assert_eq!(dropped.join(", "), expected_dropped);
            let loaded = load_image_from_bytes(&bytes).unwrap().into_parts().1;
            let to_dpi = |spacing: Spacing| spacing.to_resolution(LengthUnit::Inch).map(u16::from_f64);
            for (name, is_preserved) in [
                ("ICC colour profile", loaded.icc_profile == metadata.icc_profile),
                ("gamma", loaded.gamma == metadata.gamma),
                ("resolution", loaded.spacing.map(to_dpi) == Some(resolution)),
                ("EXIF", loaded.exif.is_some_and(|exif| exif.windows(4).any(|text| text == b"Cam\0"))),
            ] {
                prop_assert_eq!(is_preserved, !dropped.contains(&name), "{} in {}", name, extension);
            }
        }
    }
}

#[test]
fn save_image_error_names_values_and_alternative() {
    let image = Image::new(Array::new(&[1, 2], vec![-880i16, 980]).unwrap()).unwrap();
    assert_eq!(
        save("png", &image).unwrap_err().to_string(),
        "PNG cannot store int16 values from -880 to 980, only integers from 0 to 65535: use .tif"
    );
}

#[test]
fn only_tiff_stores_stack() {
    let array = Array::new(&[2, 4, 3], (0..24u8).collect::<Vec<_>>()).unwrap();
    let stack = Image::from_axes(array, Axes::Zyx).unwrap().with_voxel_spacing([3.0, 0.5, 0.25]);
    let stack = stack.unwrap();
    let loaded = load_image_from_bytes(&save("tif", &stack).unwrap().0).unwrap();
    assert_eq!((loaded.array(), loaded.axes()), (stack.array(), Axes::Zyx));
    assert_eq!(loaded.voxel_spacing(), stack.voxel_spacing());
    assert!(save("png", &stack).unwrap_err().to_string().ends_with("use .tif"));
}

#[test]
fn jpeg_reports_exif_that_exceeds_its_segment() {
    let mut metadata = Metadata::default();
    // An ImageDescription of 0x011000 bytes, at offset 26.
    let header = b"MM\0*\0\0\0\x08\0\x01\x01\x0E\0\x02\0\x01\x10\0\0\0\0\x1A\0\0\0\0";
    metadata.exif = Some([&header[..], &[b'a'; 0x01_1000]].concat());
    let (bytes, dropped) = save("jpg", &create_photo(metadata)).unwrap();
    assert_eq!(dropped, ["EXIF"]);
    assert_eq!(load_image_from_bytes(&bytes).unwrap().size(), [6, 8]);
}

#[test]
fn load_image_rejects_cycle_of_tiff_directories() {
    let mut bytes = save("tif", &create_photo(Metadata::default())).unwrap().0;
    let next_offset_index = bytes.len() - 4;
    bytes.copy_within(4..8, next_offset_index);
    assert!(load_image_from_bytes(&bytes).unwrap_err().to_string().contains("cycle"));
}
