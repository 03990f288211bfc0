//! `ceilnet denoise` and `ceilnet inpaint`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ceilnet_array::Array;
use ceilnet_filters::{Denoise, Noise, denoise_image, dilate_image_mask, inpaint_image};
use ceilnet_formats::Image;

use crate::flags::{TableFlags, build_enum_parser};
use crate::image_files::{
    AxesFlags, check_output_format, read_image_mask, read_mask_shape, save_image_or_array,
};
use crate::overwrite::OverwriteFlags;
use crate::terminal::{format_count, print_diagnostic, run_with_progress_bar};
use crate::{inputs, outputs};

/// The minimum number of files that are filtered in parallel, and the maximum size of each.
const MIN_PARALLEL_FILES: usize = 32;
const MAX_PARALLEL_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
struct FileFlags {
    /// An image or a TIFF stack, a directory of them, or an array that contains one
    input: PathBuf,
    /// Output file, or output directory if the input is a directory
    #[arg(short, long)]
    out: PathBuf,
    #[command(flatten)]
    axes: AxesFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    overwrite: OverwriteFlags,
}

/// Remove Gaussian, shot and impulse noise, stripes and hot pixels from images and stacks
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(
    after_help = "Example:\n  ceilnet denoise noisy.png -o clean.png\n  ceilnet denoise stack.tif -o clean.tif"
)]
pub(crate) struct DenoiseArgs {
    #[command(flatten)]
    files: FileFlags,
    /// Noise type: gaussian includes shot noise and stripes, and impulse hot pixels [default: detected]
    #[arg(long, value_parser = build_enum_parser::<Noise>())]
    noise: Option<Noise>,
    /// Standard deviation of the Gaussian noise, in the units of the image's values
    /// [default: estimated]
    #[arg(long, value_name = "S")]
    sigma: Option<f64>,
    /// Number of levels per neuron, K + 1 [default: the number beyond which quality no longer improves]
    #[arg(long, value_name = "N")]
    levels: Option<usize>,
    /// Filter each channel independently, and treat none as alpha. Implied by more than four channels
    #[arg(long)]
    bands: bool,
}

/// Fill masked regions of images and stacks, such as scratches, text and holes
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ceilnet inpaint scratched.png --mask scratches.png -o restored.png"
)]
pub(crate) struct InpaintArgs {
    #[command(flatten)]
    files: FileFlags,
    /// An image or array of the same height and width, non-zero at the pixels to fill. For a stack,
    /// it has the same slices, or one that applies to all
    #[arg(long, value_name = "FILE")]
    mask: PathBuf,
    /// Dilate the mask by this many rows and columns. Use 2 or 3 for a JPEG
    #[arg(long, value_name = "N", default_value_t = 0)]
    grow: usize,
}

pub(crate) fn denoise_images(args: &DenoiseArgs) -> Result<()> {
    let options =
        Denoise { noise: args.noise, sigma: args.sigma, levels: args.levels, bands: args.bands };
    args.files.apply_filter(None, |image| {
        let result = denoise_image(image, &options)?;
        let description = result.describe_noise();
        let needs_sigma = args.sigma.is_none() && (description.is_none() || result.is_ambiguous);
        let mut summary = description.unwrap_or("unchanged: no noise was detected".into());
        if needs_sigma {
            summary += ". Use --sigma to set the noise level";
        }
        if result.no_data_fraction > 0.0 {
            let percentage = 100.0 * result.no_data_fraction;
            summary += &format!("; {percentage:.1}% of the pixels have no data and were preserved");
        }
        if !args.bands && image.channel_layout().alpha_channel() == Some(image.channel_count() - 1)
        {
            summary += "; the last channel was preserved as alpha (use --bands to filter it)";
        }
        Ok((result.picture, summary))
    })
}

pub(crate) fn inpaint_images(args: &InpaintArgs) -> Result<()> {
    args.files.apply_filter(Some(&args.mask), |image| {
        let mask = read_image_mask(&args.mask, image, args.files.table)?;
        let (inpainted, is_masked) = dilate_image_mask(image, &mask, args.grow)
            .and_then(|mask| Ok((inpaint_image(image, &mask)?, mask.nonzero_mask())))
            .with_context(|| format!("with the mask {}", args.mask.display()))?;
        // Reporting the fraction lets the user notice an inverted mask.
        let masked_fraction = is_masked.iter().filter(|&&is_masked| is_masked).count() as f64
            / is_masked.len() as f64;
        Ok((inpainted, format!("filled {:.1}% of the pixels", 100.0 * masked_fraction)))
    })
}

impl FileFlags {
    /// Applies `filter`, which returns the output image and a summary to print, to each input.
    /// `mask_path` is a further input that must not be overwritten.
    fn apply_filter(
        &self,
        mask_path: Option<&PathBuf>,
        filter: impl Fn(&Image<'_>) -> Result<(Array<'static>, String)> + Sync,
    ) -> Result<()> {
        let input_paths = std::slice::from_ref(&self.input);
        let files = inputs::expand_directories(input_paths)?;
        let output_paths = outputs::derive_output_paths(input_paths, &files, &self.out)?;
        outputs::check_no_overwrite(files.iter().chain(mask_path), &output_paths)?;
        let filter_file = |index: usize, file: &Path| -> Result<String> {
            let image = self.axes.load_image(file, self.table, || read_mask_shape(mask_path?))?;
            let output_path = &output_paths[index];
            check_output_format(output_path, &image)?;
            let (filtered, summary) = filter(&image).with_context(|| file.display().to_string())?;
            let output = image.with_values(filtered)?;
            drop(image);
            self.overwrite
                .write_output(output_path, &self.out, |path| save_image_or_array(path, &output))?;
            // Naming the slices lets the user notice axes that were inferred wrongly.
            let slices = output.is_stack().then(|| format_count(output.depth(), "slice") + "; ");
            Ok(format!("{}: {}{summary}", file.display(), slices.unwrap_or_default()))
        };
        if should_parallelize_files(&files) {
            let results =
                inputs::map_files("filtering", &files, |index, file| Ok(filter_file(index, file)))?;
            results.iter().flatten().for_each(print_diagnostic);
            return results.into_iter().try_for_each(|result| result.map(drop));
        }
        for (index, file) in files.iter().enumerate() {
            print_diagnostic(run_with_progress_bar("filtering", || filter_file(index, file))?);
        }
        Ok(())
    }
}

/// Returns whether to give each file one thread, because a small image can't occupy them all.
/// Larger images are filtered one at a time on all threads, which bounds memory use. The choice
/// ignores the thread count, since it decides which files are written after an error.
fn should_parallelize_files(files: &[PathBuf]) -> bool {
    let is_small = |file: &PathBuf| {
        file.metadata().is_ok_and(|metadata| metadata.len() <= MAX_PARALLEL_FILE_BYTES)
    };
    files.len() >= MIN_PARALLEL_FILES && files.iter().all(is_small)
}
