use ndarray::{Array2, ArrayRef2};

use super::{IouOptions, Measure, RotatedIouOptions, check};
use crate::error::Result;
use crate::fallible;
use crate::ops::finite_values;

/// The reference for [`Device::box_iou`](crate::Device::box_iou), with the same arguments and errors.
pub fn box_iou(a: &ArrayRef2<f32>, b: &ArrayRef2<f32>, options: impl Into<IouOptions>) -> Result<Array2<f32>> {
    let offset = options.into().offset;
    let shape = check(a.shape(), b.shape(), Measure::Upright { offset })?;
    let [a, b] = [a, b].map(|boxes| fallible::collect(boxes.outer_iter().map(|row| finite_values(&row))));
    let (a, b) = (a?, b?);
    fallible::array(shape, |(row, column)| iou_or_zero(a[row], b[column], offset))
}

/// The reference for [`Device::box_iou_rotated`](crate::Device::box_iou_rotated), with the same arguments and errors.
pub fn box_iou_rotated(
    a: &ArrayRef2<f32>,
    b: &ArrayRef2<f32>,
    options: impl Into<RotatedIouOptions>,
) -> Result<Array2<f32>> {
    let common_area = options.into().common_area;
    let shape = check(a.shape(), b.shape(), Measure::Rotated { common_area })?;
    let [a, b] =
        [a, b].map(|boxes| fallible::collect(boxes.outer_iter().map(|row| finite_values(&row).map(Rotated::new))));
    let (a, b) = (a?, b?);
    fallible::array(shape, |(row, column)| match (&a[row], &b[column]) {
        (Some(a), Some(b)) if common_area => a.common_area(b) as f32,
        (Some(a), Some(b)) => a.iou(b),
        _ => 0.0,
    })
}

#[inline]
pub(crate) fn area([x1, y1, x2, y2]: [f32; 4], offset: f32) -> f32 {
    ((x2 - x1) + offset) * ((y2 - y1) + offset)
}

/// The boxes must be finite. The result is NaN, which passes no threshold, if it is undefined.
#[inline]
pub(crate) fn iou(a: [f32; 4], b: [f32; 4], offset: f32) -> f32 {
    // No NaN gets here, and these are cheaper than `f32::min` and `f32::max`, which look for one.
    let min = |x: f32, y: f32| if x < y { x } else { y };
    let max = |x: f32, y: f32| if x > y { x } else { y };
    let common = |axis: usize| max((min(a[axis + 2], b[axis + 2]) - max(a[axis], b[axis])) + offset, 0.0);
    let intersection = common(0) * common(1);
    intersection / ((area(a, offset) + area(b, offset)) - intersection)
}

/// `None` is a non-finite box.
pub(crate) fn iou_or_zero(a: Option<[f32; 4]>, b: Option<[f32; 4]>, offset: f32) -> f32 {
    a.zip(b).map(|(a, b)| iou(a, b, offset)).filter(|&iou| iou > 0.0).unwrap_or(0.0)
}

/// A finite rotated box.
#[derive(Clone, Copy)]
pub(crate) struct Rotated {
    centre: [f64; 2],
    half_sides: [f64; 2],
    sin: f64,
    cos: f64,
    /// 0 if it is too small to count.
    pub area: f64,
    radius: f64,
}

impl Rotated {
    pub fn new([cx, cy, w, h, angle]: [f32; 5]) -> Self {
        let half_sides = [w, h].map(|side| f64::from(side).abs() / 2.0);
        let (sin, cos) = f64::from(angle).sin_cos();
        let area = if w * h < 1e-14 { 0.0 } else { 4.0 * half_sides[0] * half_sides[1] };
        Self { centre: [cx.into(), cy.into()], half_sides, sin, cos, area, radius: half_sides[0].hypot(half_sides[1]) }
    }

    /// An upright box around this one.
    pub fn upright_corners(&self) -> [f32; 4] {
        let ([x, y], [u, v], sin, cos) = (self.centre, self.half_sides, self.sin.abs(), self.cos.abs());
        let [dx, dy] = [u * cos + v * sin, u * sin + v * cos];
        let ([x1, y1], [x2, y2]) = ([x - dx, y - dy].map(|low| low as f32), [x + dx, y + dy].map(|high| high as f32));
        [x1.next_down(), y1.next_down(), x2.next_up(), y2.next_up()]
    }

    pub fn iou(&self, other: &Self) -> f32 {
        let both = self.common_area(other);
        if both > 0.0 { (both / ((self.area + other.area) - both)).min(1.0) as f32 } else { 0.0 }
    }

    /// Cuts the other box's polygon by each side of this one, in this one's frame.
    fn common_area(&self, other: &Self) -> f64 {
        let [dx, dy] = [0, 1].map(|axis| other.centre[axis] - self.centre[axis]);
        if self.area == 0.0 || other.area == 0.0 || dx * dx + dy * dy > (self.radius + other.radius).powi(2) {
            return 0.0;
        }
        let centre = [dx * self.cos + dy * self.sin, dy * self.cos - dx * self.sin];
        let (sin, cos) = (other.sin * self.cos - other.cos * self.sin, other.cos * self.cos + other.sin * self.sin);
        let [u, v] = other.half_sides;
        let corners = [(u, v), (-u, v), (-u, -v), (u, -v)];
        let mut polygon = corners.map(|(u, v)| [centre[0] + u * cos - v * sin, centre[1] + u * sin + v * cos]).to_vec();
        for (axis, sign) in [(0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)] {
            polygon = cut(&polygon, |point| self.half_sides[axis] - sign * point[axis]);
        }
        // Measured from one of its own corners, a flat polygon has an area of exactly 0.
        let from_first = |point: &[f64; 2]| [point[0] - polygon[0][0], point[1] - polygon[0][1]];
        let doubled: f64 = polygon
            .windows(2)
            .map(|edge| [from_first(&edge[0]), from_first(&edge[1])])
            .map(|[p, q]| p[0] * q[1] - q[0] * p[1])
            .sum();
        (doubled / 2.0).clamp(0.0, self.area.min(other.area)).abs()
    }
}

/// The part of a convex polygon where `depth` is not negative.
fn cut(polygon: &[[f64; 2]], depth: impl Fn([f64; 2]) -> f64) -> Vec<[f64; 2]> {
    let mut rest = Vec::with_capacity(polygon.len() + 1);
    for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        let (here, there) = (depth(from), depth(to));
        if here >= 0.0 {
            rest.push(from);
        }
        if (here >= 0.0) != (there >= 0.0) {
            rest.push([0, 1].map(|axis| from[axis] + here / (here - there) * (to[axis] - from[axis])));
        }
    }
    rest
}
