//! What ops take and give, with its type known only at run time.

use std::any::Any;
use std::sync::Arc;

use half::f16;
use ndarray::{Array, ArrayBase, ArrayD, ArrayViewD, Dimension, Ix4, IxDyn, ViewRepr};
use parking_lot::Mutex;

use crate::element::Element;
use crate::error::Result;
use crate::runtime::{Device, Waiting, block_on};
use crate::tensor::Tensor;

/// Inputs or outputs, each with its name. The entries of a list share one.
pub type Values<'a> = Vec<(&'static str, Value<'a>)>;

/// An input or an output.
#[derive(Clone)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Value<'a> {
    F32(Data<'a, f32>),
    F16(Data<'a, f16>),
    I32(Data<'a, i32>),
    State(Arc<dyn Any + Send + Sync>),
}

/// An array, on the host or on a device.
#[derive(Clone)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Data<'a, T> {
    // Spelt out, as `ArrayViewD` would keep the lifetime from shrinking.
    Borrowed(ArrayBase<ViewRepr<&'a T>, IxDyn, T>),
    Owned(ArrayD<T>),
    OnDevice(Tensor<T>),
}

/// Evaluates an expression on a value's [`Data`], whatever its type, or else another for a state.
#[macro_export]
#[doc(hidden)]
macro_rules! __with_data {
    ($value:expr, $data:pat => $array:expr, $state:pat => $otherwise:expr) => {
        match $value {
            Value::F32($data) => $array,
            Value::F16($data) => $array,
            Value::I32($data) => $array,
            Value::State($state) => $otherwise,
        }
    };
}

pub use __with_data as with_data;

impl<T: Element> Data<'_, T> {
    /// The array, if it is on the host.
    pub fn view(&self) -> Option<ArrayViewD<'_, T>> {
        match self {
            Self::Borrowed(view) => Some(view.view()),
            Self::Owned(array) => Some(array.view()),
            Self::OnDevice(_) => None,
        }
    }

    fn shape(&self) -> Vec<usize> {
        match self {
            Self::Borrowed(view) => view.shape().to_vec(),
            Self::Owned(array) => array.shape().to_vec(),
            Self::OnDevice(tensor) => tensor.shape(),
        }
    }

    fn borrowed(&self) -> Data<'_, T> {
        match self {
            Self::Borrowed(view) => Data::Borrowed(view.view()),
            Self::Owned(array) => Data::Borrowed(array.view()),
            Self::OnDevice(tensor) => Data::OnDevice(tensor.clone()),
        }
    }

    fn uploaded(&self, device: &Device, channels_last: bool) -> Result<Tensor<T>> {
        let view = match self.borrowed() {
            Data::Borrowed(view) => view,
            Data::Owned(_) => unreachable!("what is borrowed is not owned"),
            Data::OnDevice(tensor) => return Ok(tensor),
        };
        match view.view().into_dimensionality::<Ix4>() {
            Ok(maps) if channels_last => device.upload_channels_last(&maps),
            _ => device.upload(&view),
        }
    }
}

impl Value<'_> {
    /// The length of each axis. A state has none.
    pub fn shape(&self) -> Vec<usize> {
        with_data!(self, data => data.shape(), _ => vec![])
    }

    /// The same value, with nothing copied.
    pub fn borrowed(&self) -> Value<'_> {
        with_data!(self, data => data.borrowed().into(), state => Value::State(state.clone()))
    }

    /// The value on a device.
    pub fn uploaded(&self, device: &Device, channels_last: bool) -> Result<Value<'static>> {
        Ok(with_data!(self, data => data.uploaded(device, channels_last)?.into(), state => Value::State(state.clone())))
    }

    /// The value on the host.
    pub fn downloaded(self) -> Result<Self> {
        block_on(|waiting| self.fetched(waiting))
    }

    pub(crate) async fn fetched(self, waiting: Waiting) -> Result<Self> {
        Ok(with_data!(self, data => match data {
            Data::OnDevice(tensor) => tensor.read(waiting).await?.into(),
            on_host => on_host.into(),
        }, state => Self::State(state)))
    }

    /// Something that is no array.
    pub fn state(state: impl Any + Send + Sync) -> Self {
        Self::State(Arc::new(state))
    }
}

/// An element type of [`Value`]s.
pub trait Stored: Element {
    /// The value's array, if it is of this type.
    fn data<'v, 'a>(value: &'v Value<'a>) -> Option<&'v Data<'a, Self>>;
    /// The array as a value.
    fn value(data: Data<'_, Self>) -> Value<'_>;
}

macro_rules! stored {
    ($($type:ty: $variant:ident),+) => {$(
        impl Stored for $type {
            fn data<'v, 'a>(value: &'v Value<'a>) -> Option<&'v Data<'a, Self>> {
                if let Value::$variant(data) = value { Some(data) } else { None }
            }

            fn value(data: Data<'_, Self>) -> Value<'_> {
                Value::$variant(data)
            }
        }
    )+};
}

stored!(f32: F32, f16: F16, i32: I32);

impl<'a, T: Stored> From<Data<'a, T>> for Value<'a> {
    fn from(data: Data<'a, T>) -> Self {
        T::value(data)
    }
}

impl<T: Stored, D: Dimension> From<Array<T, D>> for Value<'_> {
    fn from(array: Array<T, D>) -> Self {
        T::value(Data::Owned(array.into_dyn()))
    }
}

impl<T: Stored> From<Tensor<T>> for Value<'_> {
    fn from(tensor: Tensor<T>) -> Self {
        T::value(Data::OnDevice(tensor))
    }
}

/// What ops have computed from one input that never changes, kept by its owner for later calls. Clones share it.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>);

impl Memo {
    pub(crate) fn find<T: Any + Send + Sync>(&self, is_wanted: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.0.lock().iter().filter_map(|entry| entry.clone().downcast().ok()).find(|entry: &Arc<T>| is_wanted(entry))
    }

    /// Keeps an entry in place of those that it outdates.
    pub(crate) fn keep<T: Any + Send + Sync>(&self, entry: Arc<T>, is_outdated: impl Fn(&T) -> bool) {
        let mut entries = self.0.lock();
        let outdated: Vec<_> = entries.extract_if(.., |old| old.downcast_ref().is_some_and(&is_outdated)).collect();
        entries.push(entry);
        // Freeing a host's memory may take the host's own locks.
        drop((entries, outdated));
    }
}
