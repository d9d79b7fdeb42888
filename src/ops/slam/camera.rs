//! The references' geometry, in `f64`. Quaternions are never normalised.

use std::array::from_fn;

use ndarray::{ArrayRef1, ArrayRef2};

/// A point whose depth shrinks to less than this part of what it was is too close to trust.
pub const NEAR: f64 = 0.25;

pub type Vector = [f64; 3];

pub fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

pub fn dot<const N: usize>(a: [f64; N], b: [f64; N]) -> f64 {
    (0..N).map(|axis| a[axis] * b[axis]).sum()
}

/// `a + factor·b`
pub fn plus<const N: usize>(a: [f64; N], factor: f64, b: [f64; N]) -> [f64; N] {
    from_fn(|axis| a[axis] + factor * b[axis])
}

/// The translation `t` after the rotation by the quaternion `(v, w)`.
#[derive(Clone, Copy)]
pub struct Motion {
    pub t: Vector,
    pub v: Vector,
    pub w: f64,
}

impl Motion {
    pub fn shift(t: Vector) -> Self {
        Self { t, v: [0.0; 3], w: 1.0 }
    }

    pub fn of(poses: &ArrayRef2<f32>, frame: usize) -> Self {
        let [tx, ty, tz, x, y, z, w] = from_fn(|column| poses[[frame, column]].into());
        Self { t: [tx, ty, tz], v: [x, y, z], w }
    }

    /// From the camera of frame `i` to that of frame `j`.
    pub fn between(poses: &ArrayRef2<f32>, i: usize, j: usize) -> Self {
        let (source, target) = (Self::of(poses, i), Self::of(poses, j));
        let turn = target.after(source.turned_back());
        Self { t: plus(target.t, -1.0, turn.rotate(source.t)), ..turn }
    }

    /// The transposed rotation, with no translation.
    pub fn turned_back(self) -> Self {
        Self { t: [0.0; 3], v: self.v.map(|entry| -entry), w: self.w }
    }

    pub fn after(self, first: Self) -> Self {
        let v = plus(plus(cross(self.v, first.v), self.w, first.v), first.w, self.v);
        Self { t: plus(self.rotate(first.t), 1.0, self.t), v, w: self.w * first.w - dot(self.v, first.v) }
    }

    pub fn rotate(self, point: Vector) -> Vector {
        let across = cross(self.v, point);
        plus(plus(point, 2.0 * self.w, across), 2.0, cross(self.v, across))
    }

    /// `R·p + d·t`
    pub fn apply(self, ray: Vector, disp: f64) -> Vector {
        plus(self.rotate(ray), disp, self.t)
    }
}

#[derive(Clone, Copy)]
pub struct Lens {
    pub focus: [f64; 2],
    centre: [f64; 2],
}

impl Lens {
    pub fn new(intrinsics: &ArrayRef1<f32>) -> Self {
        let [fx, fy, cx, cy] = from_fn(|index| intrinsics[index].into());
        Self { focus: [fx, fy], centre: [cx, cy] }
    }

    pub fn ray(self, x: usize, y: usize) -> Vector {
        [(x as f64 - self.centre[0]) / self.focus[0], (y as f64 - self.centre[1]) / self.focus[1], 1.0]
    }

    pub fn project(self, point: Vector) -> [f64; 2] {
        from_fn(|axis| self.focus[axis] * point[axis] / point[2] + self.centre[axis])
    }
}
