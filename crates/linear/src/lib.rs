#![doc = include_str!("../README.md")]

mod cholesky;
mod integer_gram;
mod product;
mod triangular;

pub use cholesky::{factorise_cholesky, solve_transposed};
pub use integer_gram::{BLOCK_LENGTH, IntegerGramBlock, MAX_ABS_ENTRY};
pub use nalgebra;
pub use product::{
    View, product, transposed, try_product, update_lower, view, view_columns,
    view_columns_transposed,
};
pub use triangular::{COLUMNS_PER_GROUP, Float, LowerTriangular};
