//! Running a call, on a recording or in the references.
//!
//! [`Arrays`] and [`Tensors`] have methods of the same names, so that one list of arguments serves both.

use std::any::{Any, type_name};

use ndarray::{ArrayView, Dimension};

use super::description::Run;
use super::value::{Data, Stored, Value, Values};
use crate::element::Float;
use crate::error::{Error, Result, invalid};
use crate::fallible;
use crate::tensor::Tensor;

impl Run<'_> {
    /// Runs the reference, or records the op.
    pub fn outputs(mut self) -> Result<Values<'static>> {
        let op = self.call.op;
        let body = op.backward.as_ref().filter(|_| self.call.is_backward).map_or(op.run, |backward| backward.run);
        self.recording.iter_mut().for_each(|recording| recording.leave_calls_unnamed());
        let mut outputs = body(&mut self)?;
        outputs.retain(|(name, _)| self.call.wants(name));
        Ok(outputs)
    }

    pub(crate) fn state<T: Any>(&self, name: &str) -> Result<Option<&T>> {
        entries(self.inputs, name).next().map(|_| Self::state_in(self.inputs, name)).transpose()
    }

    pub(crate) fn state_in<'v, T: Any>(inputs: &'v [(&str, Value<'_>)], name: &str) -> Result<&'v T> {
        let Some(Value::State(state)) = entries(inputs, name).next() else { return Err(misplaced::<T>(name)) };
        state.downcast_ref().ok_or_else(|| misplaced::<T>(name))
    }
}

/// A type of features.
pub(crate) trait Feature: Float + Stored {}

impl<T: Float + Stored> Feature for T {}

fn entries<'v, 'a>(inputs: &'v [(&str, Value<'a>)], wanted: &str) -> impl Iterator<Item = &'v Value<'a>> {
    inputs.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| value)
}

fn misplaced<T>(name: &str) -> Error {
    invalid!("{name} differs from the other inputs in type or in place: the op needs {}", type_name::<T>())
}

/// The inputs of a reference.
pub(crate) struct Arrays<'a>(pub &'a [(&'static str, Value<'a>)]);

/// The inputs of a recorded op.
pub(crate) struct Tensors<'a>(pub &'a [(&'static str, Value<'a>)]);

impl<'a> Arrays<'a> {
    pub fn list<T: Stored, D: Dimension>(&self, name: &str) -> Result<Vec<ArrayView<'a, T, D>>> {
        let array = |value: &'a Value<'a>| {
            let view = T::data(value).and_then(Data::view).ok_or_else(|| misplaced::<T>(name))?;
            let rank = D::NDIM.unwrap_or_default();
            let refuse = |_| invalid!("{name} must have {rank} axes, but has the shape {:?}", value.shape());
            view.into_dimensionality().map_err(refuse)
        };
        entries(self.0, name).map(array).collect()
    }

    pub fn optional<T: Stored, D: Dimension>(&self, name: &str) -> Result<Option<ArrayView<'a, T, D>>> {
        Ok(self.list(name)?.pop())
    }

    pub fn get<T: Stored, D: Dimension>(&self, name: &str) -> Result<ArrayView<'a, T, D>> {
        self.optional(name)?.ok_or_else(|| misplaced::<T>(name))
    }

    /// A copy, for the references that take one.
    pub fn owned<T: Stored, D: Dimension>(&self, name: &str) -> Result<ndarray::Array<T, D>> {
        fallible::copy(&self.get::<T, D>(name)?)
    }
}

#[expect(clippy::extra_unused_type_parameters, reason = "the methods of `Arrays` need the rank")]
impl<'a> Tensors<'a> {
    fn tensors<T: Stored>(&self, name: &str) -> impl Iterator<Item = Result<&'a Tensor<T>>> {
        entries(self.0, name).map(move |value| match T::data(value) {
            Some(Data::OnDevice(tensor)) => Ok(tensor),
            _ => Err(misplaced::<T>(name)),
        })
    }

    pub fn list<T: Stored, D>(&self, name: &str) -> Result<Vec<Tensor<T>>> {
        self.tensors(name).map(|tensor| tensor.cloned()).collect()
    }

    pub fn optional<T: Stored, D>(&self, name: &str) -> Result<Option<&'a Tensor<T>>> {
        self.tensors(name).next().transpose()
    }

    pub fn get<T: Stored, D>(&self, name: &str) -> Result<Tensor<T>> {
        self.optional::<T, D>(name)?.cloned().ok_or_else(|| misplaced::<T>(name))
    }

    pub fn owned<T: Stored, D>(&self, name: &str) -> Result<Tensor<T>> {
        self.get::<T, D>(name)
    }
}

/// Calls a method of the run's recording or, without one, the function of that name in the `cpu` that is in scope.
///
/// `$given` has the inputs as tensors or as arrays.
macro_rules! either {
    ($run:expr, |$given:ident| $op:ident($($argument:expr),* $(,)?) => $outputs:expr) => {
        match &mut $run.recording {
            #[allow(clippy::needless_option_as_deref, reason = "the other arm needs it")]
            Some(recording) => {
                let $given = $crate::op::Tensors($run.inputs);
                recording.$op($($argument),*).map($outputs)
            }
            None => {
                let $given = $crate::op::Arrays($run.inputs);
                cpu::$op($($argument),*).map($outputs)
            }
        }
    };
}

/// The body that calls a generic one with the type of the call's features.
macro_rules! for_features {
    ($body:ident) => {
        |run| if run.call.is_half { $body::<half::f16>(run) } else { $body::<f32>(run) }
    };
}

/// Arrays or tensors, each with its name.
macro_rules! outputs {
    ($($name:literal: $value:expr),+ $(,)?) => {
        vec![$(($name, $crate::op::Value::from($value))),+]
    };
}

pub(crate) use {either, for_features, outputs};
