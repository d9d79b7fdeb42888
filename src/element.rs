use half::f16;

/// A type that a [`Tensor`](crate::Tensor) can hold: `f32`, [`f16`](struct@f16) or `i32`.
pub trait Element: sealed::Element {}

/// A type of features and volumes: `f32` or [`f16`](struct@f16). Sums are always taken in `f32` or wider.
pub trait Float: Element + sealed::Float {}

pub(crate) mod sealed {
    pub trait Element: bytemuck::Pod + Default + std::fmt::Debug + Send + Sync {
        fn integer(self) -> Option<i32> {
            None
        }
    }

    pub trait Float {
        fn widen(self) -> f64;
        fn narrow(value: f64) -> Self;
    }
}

impl sealed::Element for f32 {}
impl sealed::Element for f16 {}
impl Element for f32 {}
impl Element for f16 {}
impl Element for i32 {}
impl Float for f32 {}
impl Float for f16 {}

impl sealed::Element for i32 {
    fn integer(self) -> Option<i32> {
        Some(self)
    }
}

impl sealed::Float for f32 {
    fn widen(self) -> f64 {
        self.into()
    }

    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl sealed::Float for f16 {
    fn widen(self) -> f64 {
        self.into()
    }

    fn narrow(value: f64) -> Self {
        f16::from_f64(value)
    }
}
