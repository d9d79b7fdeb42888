use ndarray::{Array, ArrayRef, ArrayRef1, Axis, Dimension};

use super::{check, no_such_row};
use crate::element::Element;
use crate::error::Result;
use crate::{fallible, interrupt};

/// The reference for [`Device::gather_rows`](crate::Device::gather_rows), with the same arguments and errors.
pub fn gather_rows<T: Element, D: Dimension>(source: &ArrayRef<T, D>, rows: &ArrayRef1<i32>) -> Result<Array<T, D>> {
    let mut output = fallible::zeros(check(source.shape(), rows.shape())?)?;
    let source = source.view().into_dyn();
    for (position, (&row, mut copy)) in rows.iter().zip(output.outer_iter_mut()).enumerate() {
        interrupt::check()?;
        let known = usize::try_from(row).ok().filter(|&row| row < source.len_of(Axis(0)));
        copy.assign(&source.index_axis(Axis(0), known.ok_or_else(|| no_such_row(position, row))?));
    }
    Ok(output.into_dimensionality().expect("the output has the rank of the source"))
}
