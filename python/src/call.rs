//! One trip to a device: inputs go there, ops are recorded, and one submission runs them.

use std::collections::HashMap;

use anyops::ndarray::{ArrayViewD, Ix4};
use anyops::{Device, Recording};
use numpy::{PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::engine::Engine;
use crate::error::exception;
use crate::fork::Inheritable;
use crate::ops::{self, Options, Outputs, Step};
use crate::value::{Element, Value, with_element};

/// More than any op takes, and fewer than the 32 past which the `numpy` crate panics.
const MAX_AXES: usize = 8;

/// Without a device, the references run each op at once.
#[pyclass(frozen, module = "anyops._native")]
pub struct Call(Option<Inheritable<(Device, Mutex<Recording>)>>);

#[pymethods]
impl Call {
    #[new]
    fn new(engine: Option<&Engine>) -> PyResult<Self> {
        let device = engine.map(Engine::device).transpose()?;
        Ok(Self(device.map(|device| Inheritable::new((device.clone(), Mutex::new(device.record()))))))
    }

    fn put(&self, name: &str, array: &Bound<'_, PyUntypedArray>, dtype: &str, channels_last: bool) -> PyResult<Value> {
        if array.ndim() > MAX_AXES {
            return Err(PyValueError::new_err(format!("{name} has {} axes, more than any op takes", array.ndim())));
        }
        with_element!(dtype, T => {
            let array: PyReadonlyArrayDyn<'_, T> = array.extract()?;
            let view = array.as_array();
            array.py().detach(|| self.upload(view, channels_last)).map_err(exception)
        })
    }

    fn run(&self, op: &str, inputs: HashMap<String, Value>, options: Bound<'_, PyDict>) -> PyResult<Outputs> {
        let recording = self.0.as_deref().map(|(_, recording)| recording);
        ops::run(op, &Step { recording, inputs, options: Options(options) })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let Some((device, recording)) = self.0.as_deref() else { return Ok(()) };
        py.detach(|| std::mem::replace(&mut *recording.lock(), device.record()).finish()).map_err(exception)
    }
}

impl Call {
    fn upload<T: Element>(&self, array: ArrayViewD<'_, T>, channels_last: bool) -> Result<Value, anyops::Error> {
        let Some((device, _)) = self.0.as_deref() else { return Ok(array.to_owned().into()) };
        match array.view().into_dimensionality::<Ix4>() {
            Ok(maps) if channels_last => device.upload_channels_last(&maps),
            _ => device.upload(&array),
        }
        .map(Value::from)
    }
}
