//! What the two ops on boxes share: their check, and the references' test of a point.

use std::ops::Range;

use ndarray::ArrayRef2;

use super::clouds::{Clouds, Counts, Cut, rows_of};
use super::kd_tree::{Bounds, KdTree};
use super::tree::{FRAME_BYTES, node_bytes};
use crate::error::{Result, require};
use crate::ops::finite_values;
use crate::runtime::Device;
use crate::{fallible, interrupt};

pub const DEFAULT_MARGIN: f32 = 1e-5;

/// The boxes are the items of the clouds, and the points ask about them.
pub fn check(
    [points, boxes]: [&[usize]; 2],
    [counts, box_counts]: &[Counts; 2],
    margin: f32,
    device: Option<&Device>,
) -> Result<Clouds> {
    let (points, boxes) = (rows_of("points", points, 3, device)?, rows_of("boxes", boxes, 7, device)?);
    require!(margin.is_finite(), "margin must be finite, but is {margin}");
    device.map_or(Ok(()), |device| {
        device.check_fits("the tree of boxes", &[node_bytes(boxes, 0).max(FRAME_BYTES * boxes)])
    })?;
    let boxes = Cut { rows: ("boxes", boxes), counts: ("box_counts", box_counts) };
    Clouds::new(boxes, Cut { rows: ("points", points), counts: ("counts", counts) }, device)
}

pub struct TurnedBox {
    centre: [f32; 3],
    pub sides: [f32; 3],
    /// The sine and cosine.
    turn: (f32, f32),
    /// Half the sides, and the margin.
    reach: [f32; 3],
}

impl TurnedBox {
    fn new([x, y, z, length, width, height, angle]: [f32; 7], margin: f32) -> Self {
        let reach = [length / 2.0 + margin, width / 2.0 + margin, height / 2.0];
        Self { centre: [x, y, z], sides: [length, width, height], turn: angle.sin_cos(), reach }
    }

    /// Where a point lies along the box's own axes, if it is inside.
    fn place(&self, point: [f32; 3]) -> Option<[f32; 3]> {
        let ([x, y, z], (sin, cos)) = ([0, 1, 2].map(|axis| point[axis] - self.centre[axis]), self.turn);
        let (u, v) = (x * cos + y * sin, y * cos - x * sin);
        (u.abs() < self.reach[0] && v.abs() < self.reach[1] && z.abs() <= self.reach[2]).then_some([u, v, z])
    }

    /// They are a little too large, for the sake of rounding.
    fn bounds(&self, row: usize) -> Bounds {
        let [along, across, up] = self.reach.map(|reach| f64::from(reach).clamp(0.0, f32::MAX.into()));
        let (sin, cos) = (f64::from(self.turn.0.abs()), f64::from(self.turn.1.abs()));
        let spare = 1e-5 * (along + across + up) + 1e-37;
        let reach = [along * cos + across * sin, along * sin + across * cos, up];
        let corner = |sign: f64| [0, 1, 2].map(|at| (f64::from(self.centre[at]) + sign * (reach[at] + spare)) as f32);
        Bounds { low: corner(-1.0), high: corner(1.0), row: row as u32 }
    }
}

/// A box that holds a point: its row, the box, and where the point lies along the box's axes.
pub type Holder<'a> = (usize, &'a TurnedBox, [f32; 3]);

/// Gives `visit` each finite point's row, ascending, with the boxes that hold it, ascending.
pub fn for_each_point(
    [points, boxes]: [&ArrayRef2<f32>; 2],
    clouds: &Clouds,
    margin: f32,
    mut visit: impl FnMut(usize, &mut dyn Iterator<Item = Holder<'_>>) -> Result<()>,
) -> Result<()> {
    let turned =
        fallible::collect(boxes.outer_iter().map(|row| finite_values(&row).map(|row| TurnedBox::new(row, margin))))?;
    let tree_of = |rows: Range<usize>| KdTree::new(rows.filter_map(|row| Some(turned[row].as_ref()?.bounds(row))));
    for [box_rows, point_rows] in clouds.iter() {
        let tree = tree_of(box_rows)?;
        for (row, point) in point_rows.filter_map(|row| Some((row, finite_values(&points.row(row))?))) {
            interrupt::check()?;
            let holder = |row: usize| turned[row].as_ref().and_then(|turned| Some((row, turned, turned.place(point)?)));
            visit(row, &mut tree.rows_where(|bounds| bounds.holds(point)).filter_map(holder))?;
        }
    }
    Ok(())
}
