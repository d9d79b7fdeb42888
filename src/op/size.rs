//! The length of an axis, both as a number and as a formula that Python evaluates on symbolic sizes.

use std::ops::{Add, Div, Mul, Sub};

/// The length of an axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    /// A Python expression in `inputs` (a list of shapes for each name), `options` and `counted`.
    pub formula: String,
    /// It is absent if the data decide the length.
    pub value: Option<i64>,
}

impl Size {
    /// The number of rows that the op counts.
    pub(crate) fn counted() -> Self {
        Self::unknown("counted")
    }

    pub(crate) fn unknown(name: &str) -> Self {
        Self { formula: name.into(), value: None }
    }

    pub(crate) fn of(length: usize) -> Self {
        Self::from(length as i64)
    }
}

impl From<i64> for Size {
    fn from(value: i64) -> Self {
        Self { formula: value.to_string(), value: Some(value) }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $checked:ident $sign:literal),+) => {$(
        impl<Other: Into<Size>> $trait<Other> for Size {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                let other = other.into();
                let value = self.value.zip(other.value).and_then(|(left, right)| left.$checked(right));
                Self { formula: format!("({} {} {})", self.formula, $sign, other.formula), value }
            }
        }
    )+};
}

operators!(Add add checked_add "+", Sub sub checked_sub "-", Mul mul checked_mul "*", Div div checked_div_euclid "//");
