//! The `ceilnet._native` extension module. `python/ceilnet` wraps it in the public API, and
//! `python/ceilnet/_native.pyi` declares its types.

mod arguments;
mod arrays;
mod classifier;
mod errors;
mod figure;
mod filters;
mod images;
mod memory;
mod network;
mod problem;
mod rule;
mod runtime;
mod segmenter;
mod solver;
mod study;
mod table;

/// mimalloc requests huge pages. With small pages, page faults can cost more than the computation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::classifier::{Classifier, compute_confusion};
    #[pymodule_export]
    use crate::figure::Figure;
    #[pymodule_export]
    use crate::filters::{denoise, inpaint};
    #[pymodule_export]
    use crate::memory::{Memory, corrupt};
    #[pymodule_export]
    use crate::network::Network;
    #[pymodule_export]
    use crate::problem::read_problem;
    #[pymodule_export]
    use crate::segmenter::{segment, split_levels};
    #[pymodule_export]
    use crate::solver::{Search, plan_read_limits, run_reads};
    #[pymodule_export]
    use crate::study::{ProgressBar, Study, describe_studies, write_study_files};
    #[pymodule_export]
    use crate::table::{Table, balance_class_weights};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyo3::pyfunction]
    fn main(py: pyo3::Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| ceilnet::main(arguments))
    }

    #[pyo3::pyfunction]
    fn load_alphabet(py: pyo3::Python<'_>) -> pyo3::PyResult<pyo3::Bound<'_, pyo3::PyAny>> {
        crate::arrays::array_to_numpy(py, ceilnet::load_alphabet())
    }

    #[pyo3::pyfunction]
    fn set_threads(count: usize) {
        ceilnet_compute::set_threads(count);
    }

    #[pyo3::pyfunction]
    fn get_thread_count() -> usize {
        ceilnet_compute::thread_count()
    }
}
