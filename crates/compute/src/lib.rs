#![doc = include_str!("../README.md")]

mod approximate;
mod buffer;
mod fingerprint;
mod lazy;
mod progress;
mod random;
mod threads;
mod vector;

pub use approximate::{approximate_exp, approximate_ln};
pub use buffer::Buffer;
pub use fingerprint::{FingerprintMap, compute_fingerprint};
pub use lazy::{get_or_compute, try_get_or_compute};
pub use progress::{
    Cancelled, Progress, checkpoint, checkpoint_at, run_with_progress, run_without_cancellation,
};
pub use random::{SeededRng, fill_normal, stream};
pub use threads::{choose_group_size, parallel_map, set_threads, thread_count, try_parallel_map};
pub use vector::{
    LANES, MAX_SHORT_COLUMN, add_columns, add_scaled, dot, fold_rows, instruction_set,
    instruction_sets, is_any_set, max_level, round_to_i32, round_to_u16, set_instruction_set,
    sum_terms, vectorized,
};
