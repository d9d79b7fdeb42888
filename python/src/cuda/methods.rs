//! The bridge as Python sees it.

use anyops::interop::wgpu31::{self, MemoryOrder};
use anyops::{Device, Tensor};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::{Address, Bridge, Direction, Gpu, Handle};
use crate::engine::Engine;
use crate::error::exception;
use crate::fork::{Inheritable, claim_drivers};
use crate::value::{Element, Value, with_element};

/// A CUDA GPU, and the engine that shares its memory.
///
/// Addresses and streams must be those of live PyTorch tensors on that GPU, which nothing here can check.
#[pyclass(frozen, module = "anyops._native")]
pub struct CudaGpu {
    #[pyo3(get)]
    engine: Py<Engine>,
    bridge: Inheritable<Bridge>,
}

#[pymethods]
impl CudaGpu {
    #[new]
    fn new(py: Python<'_>, ordinal: usize) -> PyResult<Self> {
        claim_drivers()?;
        let (device, bridge) = py.detach(|| Bridge::open(ordinal)).map_err(PyRuntimeError::new_err)?;
        Ok(Self { engine: Py::new(py, Engine::new(device))?, bridge: Inheritable::new(bridge) })
    }

    #[staticmethod]
    fn names() -> PyResult<Vec<String>> {
        Ok(Gpu::all().map_err(PyRuntimeError::new_err)?.into_iter().map(|gpu| gpu.name).collect())
    }

    /// Returns `None` for channels-last maps that the device can hold only row-major.
    fn copy_in(
        &self,
        address: Address,
        shape: Vec<usize>,
        dtype: &str,
        channels_last: bool,
        stream: Handle,
    ) -> PyResult<Option<Value>> {
        let device = self.engine.get().device()?;
        let order = if channels_last { MemoryOrder::ChannelsLast } else { MemoryOrder::RowMajor };
        with_element!(dtype, T => {
            let Some(tensor) = room_for::<T>(device, &shape, order)? else { return Ok(None) };
            self.copy(&tensor, Direction::FromCuda, address, stream).map(|()| Some(tensor.into()))
        })
    }

    fn copy_out(&self, value: &Value, address: Address, stream: Handle) -> PyResult<()> {
        claim_drivers()?;
        with_element!(value.dtype().unwrap_or_default(), T => {
            self.copy(value.get::<Tensor<T>>("the output")?, Direction::ToCuda, address, stream)
        })
    }
}

impl CudaGpu {
    fn copy<T: Element>(&self, tensor: &Tensor<T>, way: Direction, address: Address, stream: Handle) -> PyResult<()> {
        // SAFETY: `_cuda.py` passes a tensor's address with its shape, and its GPU's current stream. PyTorch lends
        // freed memory again only in that stream's order.
        unsafe { self.bridge.copy(tensor, way, address, stream) }.map_err(PyRuntimeError::new_err)
    }
}

fn room_for<T: Element>(device: &Device, shape: &[usize], order: MemoryOrder) -> PyResult<Option<Tensor<T>>> {
    match wgpu31::uninitialized(device, shape, order) {
        Err(error) if order == MemoryOrder::ChannelsLast && error.kind() == anyops::ErrorKind::TooLarge => Ok(None),
        made => made.map(Some).map_err(exception),
    }
}
