//! Strategies and checks for the tests that feed the ops raw bit patterns and odd strides.

use std::fmt::Debug;

use anyops::Error;
use anyops::ndarray::{Array, ArrayRef, ArrayView, Axis, Dimension, IntoDimension, Slice};
use anyops_synthetic::Generator;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::{Feature, assert_close, odd_float};

/// An array whose axes may be reversed, spread out, repeated by a stride of zero, or held in the opposite order.
#[derive(Clone, Debug)]
pub struct Strided<T, D: Dimension> {
    stored: Array<T, D>,
    shape: D,
}

impl<T: Clone, D: Dimension> Strided<T, D> {
    /// Each axis takes four bits of `style`.
    pub fn new(array: Array<T, D>, style: u32) -> Self {
        let (shape, mut stored) = (array.raw_dim(), array);
        let style_of = |axis: Axis| style >> (4 * axis.index()) & 15;
        let step = |axis: Axis| [1, -1, 2, -3][style_of(axis) as usize % 4];
        let mut wide = shape.clone();
        wide.slice_mut().iter_mut().enumerate().for_each(|(axis, size)| *size *= isize::unsigned_abs(step(Axis(axis))));
        if let Some(filler) = stored.first() {
            let mut spread = Array::from_elem(wide, filler.clone());
            if style >> 31 == 1 {
                spread = spread.t().as_standard_layout().into_owned().reversed_axes();
            }
            spread.slice_each_axis_inplace(|axis| Slice::new(0, None, step(axis.axis)));
            spread.assign(&stored);
            spread.slice_each_axis_inplace(|axis| Slice::from(..if style_of(axis.axis) == 15 { 1 } else { axis.len }));
            stored = spread;
        }
        Self { stored, shape }
    }

    pub fn view(&self) -> ArrayView<'_, T, D> {
        self.stored.broadcast(self.shape.clone()).unwrap()
    }
}

pub fn signed_odd() -> impl Strategy<Value = f32> {
    (odd_float(), prop::bool::weighted(0.3)).prop_map(|(value, is_negated)| if is_negated { -value } else { value })
}

/// Mostly one of the usual values, as an odd option is often refused at once.
pub fn option(usual: &'static [f32]) -> impl Strategy<Value = f32> {
    prop_oneof![3 => select(usual), 1 => signed_odd()]
}

/// Likewise for a count.
pub fn count(usual: &'static [usize]) -> impl Strategy<Value = usize> + Clone {
    const ODD: [usize; 7] = [0, 1 << 16, (1 << 31) - 1, 1 << 31, u32::MAX as usize, usize::MAX / 2 + 1, usize::MAX];
    prop_oneof![30 => select(usual), 1 => select(&ODD[..])]
}

#[track_caller]
pub fn agree<T: Debug>(on_device: Result<T, Error>, on_cpu: Result<T, Error>, compare: impl FnOnce(T, T)) {
    match (on_device, on_cpu) {
        (Ok(got), Ok(wanted)) => compare(got, wanted),
        (got, wanted) => assert_eq!(got.err(), wanted.err()),
    }
}

/// Makes arrays of any shape: noise with a few odd values, in odd strides.
#[derive(Clone, Debug)]
pub struct Sprinkle {
    pub values: Vec<(usize, f32)>,
    style: u32,
}

pub fn sprinkle() -> impl Strategy<Value = Sprinkle> {
    // These two are a subnormal and the lowest number in f16.
    let value = prop_oneof![4 => signed_odd(), 1 => select(&[1e-7, -65_504.0][..])];
    (prop::collection::vec((any::<usize>(), value), 0..5), any::<u32>())
        .prop_map(|(values, style)| Sprinkle { values, style })
}

impl Sprinkle {
    pub fn over<T: Feature, D: Dimension>(&self, shape: impl IntoDimension<Dim = D>) -> Strided<T, D> {
        let mut array = Generator::new(self.style.into()).noise(shape) / 4.0;
        let elements = array.as_slice_mut().unwrap();
        for &(place, value) in &self.values {
            if let Some(place) = place.checked_rem(elements.len()) {
                elements[place] = value;
            }
        }
        Strided::new(array.mapv(T::from_f32), self.style)
    }
}

/// The array with NaN for each large value, so that a reference marks the results that rounding or overflow may spoil.
pub fn marked<T: Feature, D: Dimension>(array: &ArrayRef<T, D>) -> Array<T, D> {
    array.mapv(|value| if value.into().abs() <= 2.0 { value } else { T::from_f32(f32::NAN) })
}

/// Compares the elements that are not NaN in `wanted`.
#[track_caller]
pub fn assert_close_where_unmarked<T: Feature, D: Dimension>(got: &ArrayRef<T, D>, wanted: &ArrayRef<T, D>) {
    let (mut got, mut wanted) = (got.to_owned(), wanted.to_owned());
    for (got, wanted) in got.iter_mut().zip(&mut wanted).filter(|(_, wanted)| (**wanted).into().is_nan()) {
        (*got, *wanted) = (T::default(), T::default());
    }
    assert_close(&got, &wanted);
}
