//! Finds the pages of a TIFF file, checks that they form one array, and decodes them.

use bytemuck::cast_vec;
use ceilnet_array::{Array, Values};
use ceilnet_compute::try_parallel_map;
use ceilnet_image::{PageAxis, Spacing};
use half::f16;

use super::description::{Description, Dialect};
use super::pages::{PageAxes, count_pages};
use super::samples::{Layout, NS_PER_SAMPLE, Word};
use super::{FLOAT, SIGNED, UNSIGNED, color, get_description};
use crate::dtype::allocate_zeros;
use crate::images::decode::build_array;
use crate::images::ifd::{Directory, Reader, tag};
use crate::images::{MAX_IMAGE_BYTES, to_fault};
use crate::{Fault, Result};

/// The maximum number of pages, which bounds the memory of their directories.
const MAX_PAGES: u64 = 1 << 20;

/// The tags that give the samples their meaning, and so must be equal in all pages.
const COLOR_TAGS: [u16; 3] = [tag::PHOTOMETRIC_INTERPRETATION, tag::COLOR_MAP, tag::ORIENTATION];

/// The pages of a file, without its thumbnails and masks. There may be only one.
pub(super) struct Stack<'a> {
    reader: Reader<'a>,
    /// The directory of each page, or only of the first if the others follow its pixels.
    pub(super) directories: Vec<Directory<'a>>,
    /// The layout of the first page.
    pub(super) layout: Layout,
    pub(super) page_axes: PageAxes,
    pub(super) dialect: Option<Dialect>,
    pub(super) spacing: Option<Spacing>,
}

impl<'a> Stack<'a> {
    pub(super) fn read(mut reader: Reader<'a>) -> Result<Self> {
        let directories = read_page_directories(&mut reader)?;
        let (first, found) = (&directories[0], directories.len());
        color::check_subsampling(first)?;
        let layout = Layout::from_directory(first)?;
        let description =
            Description::parse(&get_description(first), layout.shape(), first.get_spacing());
        let spacing = description.as_ref().map_or(first.get_spacing(), |parsed| parsed.spacing);
        let dialect = description.as_ref().map(|description| description.dialect);
        let page_axes = match description.map(|parsed| (count_pages(&parsed.page_axes), parsed)) {
            Some((declared, parsed)) if declared == found => parsed.page_axes,
            // ImageJ writes only the first directory of a large stack.
            Some((declared @ 2.., parsed)) if found == 1 && parsed.allows_missing_directories => {
                layout.is_contiguous(first).ok_or_else(|| report_mismatch(declared, found))?;
                parsed.page_axes
            }
            // One plane of a data set that spans several files, or a file with a single page.
            _ if found == 1 => Vec::new(),
            Some((declared, _)) if declared > 1 || dialect == Some(Dialect::Ome) => {
                return Err(report_mismatch(declared, found));
            }
            // tifffile describes a single page if the pages are written one at a time.
            _ => vec![(PageAxis::Slice, found)],
        };
        let page_count = count_pages(&page_axes) as u128;
        Fault::check_limit(page_count, MAX_PAGES, "pages")?;
        Fault::check_limit(page_count * layout.byte_count, MAX_IMAGE_BYTES, "bytes of pixels")?;
        Ok(Self { reader, directories, layout, page_axes, dialect, spacing })
    }

    /// Returns the samples as they are stored, in the narrowest dtype that holds them, with one page
    /// below another.
    pub(super) fn read_samples(&self) -> Result<Array<'static>> {
        let values: Values<'_> = match (self.layout.sample_format, self.layout.bits) {
            (UNSIGNED, 1..=8) => self.read_words::<u8>()?.into(),
            (UNSIGNED, 9..=16) => self.read_words::<u16>()?.into(),
            (UNSIGNED, 32) => self.read_words::<u32>()?.into(),
            (UNSIGNED, 64) => self.read_words::<u64>()?.into(),
            (SIGNED, 8) => cast_vec::<u8, i8>(self.read_words()?).into(),
            (SIGNED, 16) => cast_vec::<u16, i16>(self.read_words()?).into(),
            (SIGNED, 32) => cast_vec::<u32, i32>(self.read_words()?).into(),
            (SIGNED, 64) => cast_vec::<u64, i64>(self.read_words()?).into(),
            (FLOAT, 16) => {
                let halves = self.read_words()?.into_iter().map(f16::from_bits);
                halves.map(f16::to_f32).collect::<Vec<_>>().into()
            }
            (FLOAT, 32) => cast_vec::<u32, f32>(self.read_words()?).into(),
            (FLOAT, 64) => cast_vec::<u64, f64>(self.read_words()?).into(),
            (code, bits) => {
                return Err(Fault::Tiff(format!("it has SampleFormat {code} with {bits} bits")));
            }
        };
        let [height, width, sample_count] = self.layout.shape();
        Ok(build_array([count_pages(&self.page_axes) * height, width, sample_count], values))
    }

    fn read_words<T: Word>(&self) -> Result<Vec<T>> {
        let page_length: usize = self.layout.shape().iter().product();
        let mut words = allocate_zeros(count_pages(&self.page_axes) * page_length)?;
        try_parallel_map(
            words.chunks_mut(page_length).enumerate(),
            page_length * NS_PER_SAMPLE,
            |(index, words)| self.decode_page(index, words),
        )?;
        Ok(words)
    }

    fn decode_page<T: Word>(&self, index: usize, words: &mut [T]) -> Result<()> {
        let first = &self.directories[0];
        let Some(directory) = self.directories.get(index) else {
            let reader = self.reader.skip_bytes(index * self.layout.count_stored_bytes());
            return self.layout.decode_page(&reader, first, words);
        };
        let layout = Layout::from_directory(directory)?;
        let has_same_colors =
            COLOR_TAGS.iter().all(|&tag| directory.iter_integers(tag).eq(first.iter_integers(tag)));
        (has_same_colors && layout.has_same_samples(&self.layout)).ok_or_else(|| {
            Fault::Tiff(format!(
                "page {} differs from page 1 in size, dtype or colours, so the pages are not one \
                 stack: save each as an image",
                index + 1
            ))
        })?;
        layout.decode_page(&self.reader, directory, words)
    }
}

/// Returns at least one directory. It is a thumbnail only if the file has no other image.
fn read_page_directories<'a>(reader: &mut Reader<'a>) -> Result<Vec<Directory<'a>>> {
    let corrupt = || to_fault("a TIFF directory is truncated, or the directories form a cycle");
    let mut directories = vec![reader.read_next().ok_or_else(corrupt)?];
    let is_page = |directory: &Directory<'_>| {
        directory.get_integer(tag::NEW_SUBFILE_TYPE).unwrap_or(0) & 0b101 == 0
    };
    while reader.has_next() {
        directories.extend(Some(reader.read_next().ok_or_else(corrupt)?).filter(is_page));
        Fault::check_limit(directories.len() as u128, MAX_PAGES, "pages or more")?;
    }
    match &directories[..] {
        [first, _, ..] if !is_page(first) => drop(directories.remove(0)),
        [first] if !is_page(first) && first.fields.contains_key(&tag::SUB_IFDS) => {
            return Err(Fault::Tiff(
                "its only page is a thumbnail, and the image is in a SubIFD, as in a camera's raw \
                 file: export it as a plain TIFF"
                    .into(),
            ));
        }
        _ => {}
    }
    Ok(directories)
}

fn report_mismatch(declared: usize, found: usize) -> Fault {
    Fault::Tiff(format!(
        "its page count is {found}, but its description declares {declared}: it is truncated, has \
         several series, or is one file of a larger data set"
    ))
}
