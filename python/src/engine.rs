//! The devices that calls run on.

use anyops::{Adapter, Device};
use pyo3::prelude::*;

use crate::error::exception;
use crate::fork::{Inheritable, claim_drivers};

/// An open device.
#[pyclass(frozen, module = "anyops._native")]
pub struct Engine {
    device: Inheritable<Device>,
}

impl Engine {
    pub fn new(device: Device) -> Self {
        Self { device: Inheritable::new(device) }
    }

    pub fn device(&self) -> PyResult<&Device> {
        claim_drivers()?;
        Ok(&self.device)
    }
}

#[pymethods]
impl Engine {
    #[staticmethod]
    fn best(py: Python<'_>) -> PyResult<Self> {
        claim_drivers()?;
        py.detach(Device::shared).map(Self::new).map_err(exception)
    }

    #[staticmethod]
    fn adapters(py: Python<'_>) -> PyResult<Vec<String>> {
        claim_drivers()?;
        let describe = |adapter: &Adapter| {
            let kind = if adapter.is_software() { "software, " } else { "" };
            format!("{adapter}: {kind}{}", adapter.driver())
        };
        Ok(py.detach(Adapter::all).map_err(exception)?.iter().map(describe).collect())
    }

    fn release_idle_memory(&self, py: Python<'_>) -> PyResult<()> {
        let device = self.device()?;
        py.detach(|| device.release_idle_memory());
        Ok(())
    }

    #[getter]
    fn adapter(&self) -> String {
        self.device.adapter().to_string()
    }
}
