//! Builds the API references: rustdoc for the crates, and pdoc for the Python package.

use anyhow::Result;

use crate::tools::{
    create_cargo_command, create_command, create_virtual_environment, get_target_directory,
    run_command,
};

/// Writes both references as HTML below `target/doc`, and prints their locations.
pub(crate) fn build_references() -> Result<()> {
    run_command(&mut create_cargo_command("doc --workspace --no-deps --all-features"))?;
    let output_directory = get_target_directory().join("doc");
    // pdoc imports the package, so its native module must be built and installed.
    let python = create_virtual_environment("docs")?;
    // pdoc lists the methods that `Classifier` inherits only if their module is documented too.
    let arguments = "-m pdoc --docformat numpy ceilnet ceilnet.dimod ceilnet._estimator -o";
    run_command(create_command(python, arguments).arg(output_directory.join("python")))?;
    println!("Rust: {}", output_directory.join("ceilnet_dynamics/index.html").display());
    println!("Python: {}", output_directory.join("python/index.html").display());
    Ok(())
}
