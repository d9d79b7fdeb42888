//! `anyops._native`: runs ops by their case-file names. `anyops/_native.pyi` is its interface.

mod call;
mod case;
#[cfg(target_os = "linux")]
mod cuda;
mod engine;
mod error;
mod fork;
mod ops;
mod value;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use super::cuda::CudaGpu;
    #[pymodule_export]
    use super::{call::Call, case::write_case, engine::Engine, value::Value};
}
