//! Small seeded calls.

use ndarray::{Array, Array1, Array2, Dimension, ShapeBuilder};

use super::option::Setting;
use super::value::{Value, Values};

/// The inputs and options of a small call.
#[derive(Clone, Default)]
pub struct Sample {
    /// Features are `f32`.
    pub inputs: Values<'static>,
    /// Those that do not have their default.
    pub options: Vec<(&'static str, Setting)>,
}

impl Sample {
    /// Adds an input, or the next entry of a list.
    pub(crate) fn input(mut self, name: &'static str, value: impl Into<Value<'static>>) -> Self {
        self.inputs.push((name, value.into()));
        self
    }

    pub(crate) fn option(mut self, name: &'static str, setting: impl Into<Setting>) -> Self {
        self.options.push((name, setting.into()));
        self
    }
}

/// Seeded random numbers.
#[derive(Default)]
pub struct Draw(u64);

impl Draw {
    /// From 0 to 1.
    pub(crate) fn unit(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 40) as f32 / (1 << 24) as f32
    }

    /// From -1 to 1.
    pub fn noise<D: Dimension>(&mut self, shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
        Array::from_shape_simple_fn(shape, || 2.0 * self.unit() - 1.0)
    }

    pub(crate) fn below(&mut self, count: usize, end: usize) -> Array1<i32> {
        Array::from_shape_simple_fn(count, || (self.unit() * end as f32) as i32)
    }

    /// `x1 y1 x2 y2`, from 1 to half of `side` long, and starting within it.
    pub(crate) fn boxes(&mut self, count: usize, side: f32) -> Array2<f32> {
        let row = |_| {
            let [x, y, width, height] = [side, side, side / 2.0, side / 2.0].map(|most| most * self.unit());
            [x, y, x + 1.0 + width, y + 1.0 + height]
        };
        (0..count).map(row).collect::<Vec<_>>().into()
    }

    /// `cx cy w h angle`.
    pub(crate) fn rotated_boxes(&mut self, count: usize, side: f32) -> Array2<f32> {
        let boxes = self.boxes(count, side);
        Array2::from_shape_fn((count, 5), |(row, column)| match column {
            0 | 1 => boxes[[row, column]],
            2 | 3 => boxes[[row, column]] - boxes[[row, column - 2]],
            _ => 6.0 * self.unit() - 3.0,
        })
    }
}
