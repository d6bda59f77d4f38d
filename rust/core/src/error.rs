//! What can go wrong in an index.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Kernel(String),
    #[error("key {0} is not in the index")]
    NotFound(u64),
    #[error("the index snapshot is damaged: {0}")]
    Damaged(&'static str),
    #[error("not enough memory for the index: {0}")]
    Memory(#[from] std::io::Error),
    /// Not a failure: hand these keys' vectors to `Index::supply`, then repeat the call.
    #[error("the floats of {} keys are not loaded", .0.len())]
    NeedsFloats(Vec<u64>),
}
