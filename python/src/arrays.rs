//! NumPy's arrays as values, and back.

use std::any::TypeId;

use anyops::catalog::{Data, Stored, Value, with_data};
use anyops::ndarray::{ArrayViewD, Axis};
use numpy::{IntoPyArray, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// The element types of values, in the order of a host's `dtypes`.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    F32,
    F16,
    I32,
}

impl Type {
    pub fn of(value: &Value<'_>) -> Self {
        match value {
            Value::F16(_) => Self::F16,
            Value::I32(_) => Self::I32,
            _ => Self::F32,
        }
    }

    pub fn with_id(id: TypeId) -> Self {
        let is_it = |element: &Self| with_type!(*element, T => TypeId::of::<T>() == id);
        [Self::F16, Self::I32].into_iter().find(is_it).unwrap_or(Self::F32)
    }

    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }
}

/// Evaluates an expression with `$T` standing for the element type.
macro_rules! with_type {
    ($type:expr, $T:ident => $expression:expr) => {
        match $type {
            Type::F32 => {
                type $T = f32;
                $expression
            }
            Type::F16 => {
                type $T = anyops::f16;
                $expression
            }
            Type::I32 => {
                type $T = i32;
                $expression
            }
        }
    };
}

pub(crate) use with_type;

/// An array of the host's, and what keeps its memory alive.
pub struct Lent {
    value: Value<'static>,
    _owner: Py<PyAny>,
    pub is_channels_last: bool,
}

impl Lent {
    /// The array must have this type. Nothing is copied, unless its elements are not aligned.
    pub fn new(array: Bound<'_, PyAny>, element: Type) -> PyResult<Self> {
        with_type!(element, T => Self::of::<T>(array))
    }

    fn of<T: Stored + numpy::Element>(array: Bound<'_, PyAny>) -> PyResult<Self> {
        let mut array = array.cast_into::<PyArrayDyn<T>>()?;
        if !array.data().is_aligned() || array.strides().iter().any(|stride| stride % size_of::<T>() as isize != 0) {
            array = array.call_method0("copy")?.cast_into()?;
        }
        // SAFETY: `_owner` keeps the memory, and `value` lends the view for no longer. As with any NumPy function
        // that lets go of the GIL, the program must not write to an array while a call reads it.
        #[expect(unsafe_code)]
        let view: ArrayViewD<'static, T> = unsafe { array.as_raw_array().deref_into_view() };
        let is_channels_last = view.ndim() == 4 && !view.is_standard_layout() && view.stride_of(Axis(1)) == 1;
        Ok(Self { value: Data::Borrowed(view).into(), _owner: array.into_any().unbind(), is_channels_last })
    }

    pub fn value(&self) -> Value<'_> {
        self.value.borrowed()
    }
}

/// An array that an op gave, and that is on the host.
pub fn to_numpy<'py>(py: Python<'py>, value: Value<'static>) -> PyResult<Bound<'py, PyAny>> {
    let no_array = || Err(PyTypeError::new_err("the value is no array on the host"));
    with_data!(value, data => match data {
        Data::Owned(array) if array.is_standard_layout() => Ok(array.into_pyarray(py).into_any()),
        Data::Owned(array) => array.into_pyarray(py).call_method0("copy"),
        _ => no_array(),
    }, _ => no_array())
}
