use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the driver, the compiler or a caller failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// The context is of no more use, to anybody in the process.
    #[error("{0}")]
    Fatal(String),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub(crate) fn other(message: impl Display) -> Self {
        Self::Other(message.to_string())
    }
}
