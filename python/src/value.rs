//! What ops take and give, with its type known only at run time.

use std::any::Any;
use std::sync::Arc;

use anyops::ndarray::{self, ArrayD, Dimension};
use anyops::{Tensor, f16};
use numpy::IntoPyArray;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::fork::{Inheritable, claim_drivers};

/// An element type that both anyops and NumPy have.
pub trait Element: anyops::Element + numpy::Element {
    const NAME: &str;
}

impl Element for f32 {
    const NAME: &str = "float32";
}

impl Element for f16 {
    const NAME: &str = "float16";
}

impl Element for i32 {
    const NAME: &str = "int32";
}

/// Evaluates an expression with `$T` standing for the [`Element`] of that name.
macro_rules! with_element {
    ($name:expr, $T:ident => $expression:expr) => {
        match $name {
            "float32" => {
                type $T = f32;
                $expression
            }
            "float16" => {
                type $T = anyops::f16;
                $expression
            }
            "int32" => {
                type $T = i32;
                $expression
            }
            other => Err(pyo3::exceptions::PyTypeError::new_err(format!("anyops has no elements of type {other}"))),
        }
    };
}

pub(crate) use with_element;

/// An array on the host or on a device, or something opaque, such as a site map.
#[pyclass(frozen, from_py_object, module = "anyops._native")]
#[derive(Clone)]
pub struct Value(Arc<Inheritable<Contents>>);

enum Contents {
    Array(Box<dyn AnyArray>),
    Opaque(Box<dyn Any + Send + Sync>),
}

trait AnyArray: Any + Send + Sync {
    fn dtype(&self) -> &'static str;
    fn shape(&self) -> Vec<usize>;
    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>>;
}

impl<T: Element> AnyArray for ArrayD<T> {
    fn dtype(&self) -> &'static str {
        T::NAME
    }

    fn shape(&self) -> Vec<usize> {
        self.raw_dim().slice().to_vec()
    }

    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(self.as_standard_layout().into_owned().into_pyarray(py).into_any())
    }
}

impl<T: Element> AnyArray for Tensor<T> {
    fn dtype(&self) -> &'static str {
        T::NAME
    }

    fn shape(&self) -> Vec<usize> {
        Tensor::shape(self)
    }

    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        claim_drivers()?;
        Ok(py.detach(|| self.download()).map_err(exception)?.into_pyarray(py).into_any())
    }
}

impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Value {
    fn from(array: ndarray::Array<T, D>) -> Self {
        Self::new(Contents::Array(Box::new(array.into_dyn())))
    }
}

impl<T: Element> From<Tensor<T>> for Value {
    fn from(tensor: Tensor<T>) -> Self {
        Self::new(Contents::Array(Box::new(tensor)))
    }
}

impl Value {
    fn new(contents: Contents) -> Self {
        Self(Arc::new(Inheritable::new(contents)))
    }

    pub fn opaque(value: impl Any + Send + Sync) -> Self {
        Self::new(Contents::Opaque(Box::new(value)))
    }

    /// What the value holds. `name` is the value's, for the error if that is no `Held`.
    pub fn get<Held: Any>(&self, name: &str) -> PyResult<&Held> {
        let contents: &dyn Any = match &**self.0 {
            Contents::Array(array) => array.as_ref(),
            Contents::Opaque(value) => value.as_ref(),
        };
        let mismatch = || PyTypeError::new_err(format!("{name} differs from the other inputs in type or in place"));
        contents.downcast_ref().ok_or_else(mismatch)
    }

    fn array(&self) -> PyResult<&dyn AnyArray> {
        match &**self.0 {
            Contents::Array(array) => Ok(array.as_ref()),
            Contents::Opaque(_) => Err(PyTypeError::new_err("the value is no array")),
        }
    }
}

#[pymethods]
impl Value {
    #[getter]
    pub fn dtype(&self) -> Option<&'static str> {
        match &**self.0 {
            Contents::Array(array) => Some(array.dtype()),
            Contents::Opaque(_) => None,
        }
    }

    #[getter]
    fn shape(&self) -> PyResult<Vec<usize>> {
        Ok(self.array()?.shape())
    }

    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.array()?.to_numpy(py)
    }
}
