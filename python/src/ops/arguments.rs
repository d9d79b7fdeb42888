//! A step's options and inputs, as the types that an op takes.
//!
//! [`Arrays`] and [`Tensors`] have methods of the same names, so that one list of arguments serves both.

use std::any::Any;
use std::collections::HashMap;

use anyops::ndarray::{Array1, ArrayD, ArrayView, Dimension, Ix1, Ix2};
use anyops::{Duplicates, SiteMap, Sites, SparseArray, SparseTensor, Tensor, cpu};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Float;
use crate::value::{Element, Value};

pub struct Options<'py>(pub Bound<'py, PyDict>);

impl<'py> Options<'py> {
    /// An option that is left out counts as `None`.
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        let py = self.0.py();
        let value = self.0.get_item(name)?.unwrap_or_else(|| py.None().into_bound(py));
        let refuse = |cause: PyErr| PyValueError::new_err(format!("{name} cannot be {value:?}: {}", cause.value(py)));
        value.extract().map_err(|cause: T::Error| refuse(cause.into()))
    }

    pub fn is_set(&self, name: &str) -> PyResult<bool> {
        Ok(self.get::<Option<bool>>(name)? == Some(true))
    }

    /// Applies one of an op's option setters, unless the option is `None`.
    pub fn set<O, T: FromPyObjectOwned<'py>>(&self, options: O, name: &str, setter: fn(O, T) -> O) -> PyResult<O> {
        Ok(match self.get(name)? {
            Some(value) => setter(options, value),
            None => options,
        })
    }

    /// An option that is one of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
        let word: String = self.get(name)?;
        let refuse = || {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            PyValueError::new_err(format!("{name} must be {}, but is {word:?}", words.join(" or ")))
        };
        choices.iter().find(|(known, _)| *known == word).map(|&(_, value)| value).ok_or_else(refuse)
    }
}

/// The grid that the input `coords` lies on.
pub struct Grid {
    pub batch_size: usize,
    pub spatial_shape: Vec<usize>,
    pub duplicates: Duplicates,
}

impl Grid {
    fn with<Coords>(&self, coords: Coords) -> Sites<Coords> {
        Sites::new(coords, self.batch_size, self.spatial_shape.clone()).duplicates(self.duplicates)
    }
}

type Values = HashMap<String, Value>;

pub fn held<'a, Held: Any>(values: &'a Values, name: &str) -> PyResult<&'a Held> {
    values.get(name).ok_or_else(|| PyValueError::new_err(format!("{name} is missing")))?.get(name)
}

/// Those of `list.0`, `list.1` and so on that there are.
fn numbered(values: &Values, list: &str) -> impl Iterator<Item = String> {
    (0..).map(move |index| format!("{list}.{index}")).take_while(|name| values.contains_key(name))
}

/// The inputs of a reference.
pub struct Arrays<'a>(pub &'a Values);

impl<'a> Arrays<'a> {
    pub fn get<T: Element, D: Dimension>(&self, name: &str) -> PyResult<ArrayView<'a, T, D>> {
        let array = held::<ArrayD<T>>(self.0, name)?;
        let (rank, shape) = (D::NDIM.unwrap_or_default(), array.shape());
        let refuse = |_| PyValueError::new_err(format!("{name} must have {rank} axes, but has the shape {shape:?}"));
        array.view().into_dimensionality().map_err(refuse)
    }

    pub fn optional<T: Element, D: Dimension>(&self, name: &str) -> PyResult<Option<ArrayView<'a, T, D>>> {
        self.0.contains_key(name).then(|| self.get(name)).transpose()
    }

    pub fn list<T: Element, D: Dimension>(&self, list: &str) -> PyResult<Vec<ArrayView<'a, T, D>>> {
        numbered(self.0, list).map(|name| self.get(&name)).collect()
    }

    pub fn per_channel(&self, name: &str) -> PyResult<Option<Array1<f32>>> {
        Ok(self.optional::<f32, Ix1>(name)?.map(|vector| vector.to_owned()))
    }

    /// The sites that an earlier step made, or else those of `coords`.
    pub fn sites(&self, grid: &Grid) -> PyResult<Sites> {
        match self.0.get("sites") {
            Some(sites) => sites.get("sites").cloned(),
            None => Ok(grid.with(self.get::<i32, Ix2>("coords")?.to_owned())),
        }
    }

    pub fn map(&self, inverse: bool) -> PyResult<cpu::SiteMap> {
        held::<cpu::SiteMap>(self.0, "map").map(|map| if inverse { map.inverse() } else { map.clone() })
    }

    pub fn features_on<T: Float>(&self, sites: &Sites) -> PyResult<SparseArray<T>> {
        Ok(SparseArray::new(sites.clone(), self.get::<T, Ix2>("features")?.to_owned()))
    }
}

/// The inputs of a recorded op, which checks their ranks itself.
pub struct Tensors<'a>(pub &'a Values);

#[expect(clippy::extra_unused_type_parameters, reason = "the methods of `Arrays` need the rank")]
impl Tensors<'_> {
    pub fn get<T: Element, D>(&self, name: &str) -> PyResult<Tensor<T>> {
        held(self.0, name).cloned()
    }

    pub fn optional<T: Element, D>(&self, name: &str) -> PyResult<Option<&Tensor<T>>> {
        self.0.get(name).map(|value| value.get(name)).transpose()
    }

    pub fn list<T: Element, D>(&self, list: &str) -> PyResult<Vec<Tensor<T>>> {
        numbered(self.0, list).map(|name| held(self.0, &name).cloned()).collect()
    }

    pub fn per_channel(&self, name: &str) -> PyResult<Option<Tensor<f32>>> {
        Ok(self.optional::<f32, Ix1>(name)?.cloned())
    }

    pub fn sites(&self, grid: &Grid) -> PyResult<Sites<Tensor<i32>>> {
        match self.0.get("sites") {
            Some(sites) => sites.get("sites").cloned(),
            None => Ok(grid.with(self.get::<i32, Ix2>("coords")?)),
        }
    }

    pub fn map(&self, inverse: bool) -> PyResult<SiteMap> {
        held::<SiteMap>(self.0, "map").map(|map| if inverse { map.inverse() } else { map.clone() })
    }

    pub fn features_on<T: Float>(&self, sites: &Sites<Tensor<i32>>) -> PyResult<SparseTensor<T>> {
        Ok(SparseTensor::new(sites.clone(), self.get::<T, Ix2>("features")?))
    }
}
