//! Hardwon's arithmetic: the vector [`Index`] and the batched Q update.
//!
//! An index keeps each distinct vector as a *node*, with a sign code, a 4-bit code and its floats.
//! A search narrows the nodes down on the codes, by `hnsw` or by `flat`, and ranks on the floats.

mod error;
mod flat;
mod floats;
mod hnsw;
mod index;
mod kernels;
mod metric;
mod parallel;
pub mod qtable;
mod quantize;
mod ranking;
mod slots;
mod space;
mod table;

pub use error::{Error, Result};
pub use index::{Found, Index, LAYOUT, Search, Settings};
pub use kernels::Isa;
pub use metric::{Metric, pairwise};

/// The number of one distinct vector.
type Node = u32;
