//! What the ops on boxes share: the two kinds of box, and the checks of their arguments.

pub mod detect;
pub mod formats;
pub mod gather_rows;
pub mod instance_masks;
pub mod iou;
pub mod nms;
pub mod propose;
mod select;
pub mod soft_nms;

use std::cmp::Ordering;

use crate::element::Element;
use crate::error::{Result, require};
use crate::runtime::Recording;
use crate::tensor::{Rows, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub enum BoxKind {
    Upright,
    Rotated,
}

impl BoxKind {
    pub fn columns(self) -> usize {
        if self == Self::Rotated { 5 } else { 4 }
    }

    /// Returns the number of boxes.
    pub fn check(self, name: &str, shape: &[usize]) -> Result<usize> {
        let columns = self.columns();
        let meaning = if self == Self::Rotated { "cx, cy, w, h, angle" } else { "x1, y1, x2, y2" };
        require!(
            shape.len() == 2 && shape[1] == columns,
            "{name} must have the shape [N, {columns}] ({meaning}), but have {shape:?}"
        );
        Ok(shape[0])
    }
}

pub fn check_one_for_each_box(name: &str, shape: Option<&[usize]>, count: usize) -> Result<()> {
    let Some(shape) = shape else { return Ok(()) };
    require!(shape == [count], "{name} must have the shape [{count}], one for each box, but have {shape:?}");
    Ok(())
}

pub fn check_offset(offset: f32) -> Result<()> {
    require!([0.0, 1.0].contains(&offset), "offset must be 0 or 1, but is {offset}");
    Ok(())
}

pub fn check_is_number(name: &str, value: f32) -> Result<()> {
    require!(!value.is_nan(), "{name} must be a number, but is NaN");
    Ok(())
}

/// Higher scores come first, and NaN before all.
pub fn better_first(a: f32, b: f32) -> Ordering {
    b.partial_cmp(&a).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

impl Recording {
    /// Accepts an optional tensor that goes row by row with boxes, whose rows may still be uncounted.
    pub(super) fn accept_beside<T: Element>(
        &self,
        name: &str,
        tensor: Option<&Tensor<T>>,
        boxes: Rows,
    ) -> Result<Option<Vec<usize>>> {
        let Some(tensor) = tensor else { return Ok(None) };
        let (shape, rows) = self.accept_rows(name, tensor)?;
        require!(
            rows.slot_index() == boxes.slot_index(),
            "the length of {name} must be that of boxes, but the two are counted apart: gather both by the same rows"
        );
        Ok(Some(shape))
    }
}
