//! PyTorch's CUDA tensors, used where they lie.
#![expect(unsafe_code, reason = "addresses and streams come from PyTorch as numbers")]

use std::path::PathBuf;
use std::sync::Arc;

use anyops::catalog::{Data, Value, with_data};
use anyops::interop::cuda::{self, Host, Memory, MemoryOrder, Stream};
use anyops::{Device, Error, ErrorKind, Recording};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::shape_of;
use crate::arrays::{Type, with_type};
use crate::error::exception;

/// An output that has more room to spare than this, and than its own size, is copied.
const SPARE_BYTES: usize = 1 << 16;

/// A storage that we asked for.
struct Block(Py<PyAny>);

/// A tensor of the caller's.
struct Borrowed(Py<PyAny>);

fn address(object: &Bound<'_, PyAny>) -> PyResult<u64> {
    object.call_method0(intern!(object.py(), "data_ptr"))?.extract()
}

pub fn open(ordinal: usize, nvrtc: Vec<PathBuf>, allocate: Py<PyAny>) -> Result<Device, Error> {
    let allocator = move |bytes, _| {
        Python::attach(|py| {
            let storage = allocate.bind(py).call1((bytes,)).ok()?;
            // SAFETY: the storage has these bytes until it is dropped, and PyTorch lends them again only in the order
            // of the current stream, which is the call's.
            Some(unsafe { Memory::new(address(&storage).ok()?, bytes, Arc::new(Block(storage.unbind()))) })
        })
    };
    Host::new(ordinal).nvrtc(nvrtc).allocator(allocator).with_slabs().open()
}

pub fn on_stream(device: &Device, stream: usize) -> Device {
    // SAFETY: it is PyTorch's current stream on that GPU, and PyTorch destroys none of its streams.
    cuda::on_stream(device, unsafe { Stream::from_raw(stream) })
}

pub fn finish(recording: Recording, is_trusted: bool) -> Result<(), Error> {
    if is_trusted { cuda::finish_unchecked(recording) } else { recording.finish() }
}

/// A tensor of this type as a value. It is copied only if it is in no order that the op reads.
pub fn wrap(device: &Device, tensor: Bound<'_, PyAny>, element: Type, are_maps: bool) -> PyResult<Value<'static>> {
    let py = tensor.py();
    let is_contiguous = |tensor: &Bound<'_, PyAny>| tensor.call_method0(intern!(py, "is_contiguous"))?.is_truthy();
    let is_negated = tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?;
    let tensor = if is_negated { tensor.call_method0("resolve_neg")? } else { tensor };
    let shape = shape_of(&tensor)?;
    let over = |tensor: Bound<'_, PyAny>, order| {
        let start = address(&tensor)?;
        PyResult::Ok(with_type!(element, T => {
            // With the rest of its last 16 bytes it needs no copy. CUDA allocates far more coarsely than that.
            let bytes = (shape.iter().product::<usize>() * size_of::<T>()).next_multiple_of(16);
            // SAFETY: the tensor is dense, of this type and on this GPU, and is held for as long as its memory is.
            let memory = unsafe { Memory::new(start, bytes, Arc::new(Borrowed(tensor.unbind()))) };
            cuda::wrap::<T>(device, memory, &shape, order).map(Value::from)
        }))
    };
    if is_contiguous(&tensor)? {
        return over(tensor, MemoryOrder::RowMajor)?.map_err(exception);
    }
    if are_maps && shape.len() == 4 && is_contiguous(&tensor.call_method1("permute", (0, 2, 3, 1))?)? {
        match over(tensor.clone(), MemoryOrder::ChannelsLast)? {
            Err(error) if error.kind() == ErrorKind::TooLarge => {}
            wrapped => return wrapped.map_err(exception),
        }
    }
    over(tensor.call_method0(intern!(py, "contiguous"))?, MemoryOrder::RowMajor)?.map_err(exception)
}

/// Gives `empty` the memory of an output. With `may_share`, it need not be the output's alone.
pub fn unwrap<'py>(value: Value<'_>, empty: Bound<'py, PyAny>, may_share: bool) -> PyResult<Bound<'py, PyAny>> {
    let (py, shape) = (empty.py(), value.shape());
    let bytes = shape.iter().product::<usize>() * if Type::of(&value) == Type::F16 { 2 } else { 4 };
    let no_tensor = || PyTypeError::new_err("the value is no tensor on the device");
    let memory = with_data!(value, data => match data {
        Data::OnDevice(tensor) => cuda::memory(&tensor).map_err(exception)?.memory,
        _ => return Err(no_tensor()),
    }, _ => return Err(no_tensor()));
    if let Some(Borrowed(input)) = memory.owner().downcast_ref() {
        return input.bind(py).call_method0("detach")?.call_method0("clone");
    }
    let Block(storage) = memory.owner().downcast_ref().ok_or_else(no_tensor)?;
    let tensor = empty.call_method1(intern!(py, "set_"), (storage, 0, PyTuple::new(py, shape)?))?;
    let is_own = Arc::strong_count(memory.owner()) == 1 && memory.bytes() <= 2 * bytes + SPARE_BYTES;
    if is_own || may_share { Ok(tensor) } else { tensor.call_method0(intern!(py, "clone")) }
}
