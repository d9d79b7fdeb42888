use std::borrow::Cow;
use std::fmt;

use half::f16;
use ndarray::{ArrayBase, ArrayD, ArrayViewD, Data, Dimension};
use safetensors::Dtype;

use crate::element::Element;
use crate::op;

/// An array in a case file, of whatever element type the file gives it.
#[derive(Clone, PartialEq)]
pub struct Value {
    pub(super) dtype: Dtype,
    shape: Vec<usize>,
    /// Words, so that every element type is aligned.
    words: Vec<u64>,
    bytes: usize,
}

impl Value {
    pub(super) fn from_bytes(dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Self {
        Self { dtype, shape: shape.to_vec(), words: bytemuck::pod_collect_to_vec(bytes), bytes: bytes.len() }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The array, if its elements are of type `T`.
    pub fn view<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        self.view_as(dtype_of::<T>())
    }

    pub(super) fn view_i64(&self) -> Option<ArrayViewD<'_, i64>> {
        self.view_as(Dtype::I64)
    }

    pub(super) fn view_f64(&self) -> Option<ArrayViewD<'_, f64>> {
        self.view_as(Dtype::F64)
    }

    /// The array, if it is of either float type that ops have.
    #[doc(hidden)]
    pub fn floats(&self) -> Option<ArrayD<f32>> {
        self.view::<f32>().map(|view| view.to_owned()).or_else(|| Some(self.view::<f16>()?.mapv(f32::from)))
    }

    /// The copy of an op's array, which must be on the host.
    pub(super) fn of(value: &op::Value<'_>) -> Self {
        use op::Value;
        op::with_data!(value, data => Self::from(&data.view().expect("the array is on the host")), _ => unreachable!("a case holds only arrays"))
    }

    fn view_as<T: bytemuck::Pod>(&self, dtype: Dtype) -> Option<ArrayViewD<'_, T>> {
        let elements = (self.dtype == dtype).then(|| bytemuck::cast_slice(self.as_bytes()))?;
        ArrayViewD::from_shape(self.shape.clone(), elements).ok()
    }

    fn as_bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.bytes]
    }
}

pub(super) fn dtype_of<T: Element>() -> Dtype {
    match std::any::TypeId::of::<T>() {
        id if id == std::any::TypeId::of::<f32>() => Dtype::F32,
        id if id == std::any::TypeId::of::<f16>() => Dtype::F16,
        _ => Dtype::I32,
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> From<&ArrayBase<S, D>> for Value {
    fn from(array: &ArrayBase<S, D>) -> Self {
        let array = array.as_standard_layout();
        let elements = array.as_slice().expect("the standard layout is contiguous");
        Self::from_bytes(dtype_of::<T>(), array.shape(), bytemuck::cast_slice(elements))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)
    }
}

/// Lends a value to safetensors, whose trait stays out of our API.
pub(super) struct Stored<'a>(pub &'a Value);

impl safetensors::View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        self.0.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.0.as_bytes().into()
    }

    fn data_len(&self) -> usize {
        self.0.bytes
    }
}
