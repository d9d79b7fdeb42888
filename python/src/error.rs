//! Our errors as Python's.

use anyops::ErrorKind;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};

pub fn exception(error: anyops::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        // The input is sound, and PyTorch's own ops raise the same there.
        ErrorKind::InvalidInput if message.contains("CUDA graph") => PyRuntimeError::new_err(message),
        ErrorKind::InvalidInput | ErrorKind::TooLarge => PyValueError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::File => PyOSError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
