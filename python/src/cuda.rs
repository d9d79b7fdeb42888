//! PyTorch's CUDA tensors.

use std::path::PathBuf;

use anyops::catalog::Value;
use anyops::{Device, Error, Recording};
use pyo3::prelude::*;

use crate::arrays::Type;

pub fn open(_: usize, _: Vec<PathBuf>, _: Py<PyAny>) -> Result<Device, Error> {
    Device::open(anyops::DeviceOptions::new().max_buffer_bytes(0))
}
pub fn on_stream(device: &Device, _: usize) -> Device {
    device.clone()
}
pub fn finish(recording: Recording, _: bool) -> Result<(), Error> {
    recording.finish()
}
pub fn wrap(_: &Device, _: Bound<'_, PyAny>, _: Type, _: bool) -> PyResult<Value<'static>> {
    unreachable!()
}
pub fn unwrap<'py>(_: Value<'_>, _: Bound<'py, PyAny>, _: bool) -> PyResult<Bound<'py, PyAny>> {
    unreachable!()
}
