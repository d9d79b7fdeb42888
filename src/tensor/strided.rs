//! Reading runs of an array of any strides in row-major order.

use ndarray::{ArrayView, ArrayViewMut, Axis, Dimension, Slice, Zip};

/// A block of this many elements stays in the cache while it is read along one axis and written along another.
const TILE_ELEMENTS: usize = 4096;

/// Fills `target` with the elements from the one at row-major position `start` on.
pub(super) fn gather<T: Copy + Default, D: Dimension>(
    array: &ArrayView<'_, T, D>,
    mut start: usize,
    mut target: &mut [T],
) {
    let mut tile = vec![];
    while !target.is_empty() {
        // The largest block that begins at `start`, is a run in row-major order, and fits.
        let (mut block, mut inner) = (array.view(), array.len());
        for (axis, &length) in array.shape().iter().enumerate() {
            inner /= length;
            let index = start / inner % length;
            let whole = if start.is_multiple_of(inner) { (target.len() / inner).min(length - index) } else { 0 };
            block.slice_axis_inplace(Axis(axis), Slice::from(index..index + whole.max(1)));
            if whole > 0 {
                break;
            }
        }
        let (run, rest) = target.split_at_mut(block.len());
        (start, target) = (start + run.len(), rest);
        copy(ArrayViewMut::from_shape(block.raw_dim(), run).expect("the run has the block's length"), block, &mut tile);
    }
}

/// Halves a transposition until it fits the cache.
fn copy<T: Copy + Default, D: Dimension>(
    mut target: ArrayViewMut<'_, T, D>,
    mut source: ArrayView<'_, T, D>,
    tile: &mut Vec<T>,
) {
    let axes = || source.axes().filter(|axis| axis.len > 1);
    let densest = axes().filter(|axis| axis.stride != 0).min_by_key(|axis| axis.stride.unsigned_abs());
    let (Some(densest), Some(last), Some(longest)) = (densest, axes().last(), axes().max_by_key(|axis| axis.len))
    else {
        return target.assign(&source);
    };
    if densest.axis == last.axis {
        target.assign(&source);
    } else if source.len() > TILE_ELEMENTS {
        let targets = target.split_at(longest.axis, longest.len / 2);
        let sources = source.split_at(longest.axis, longest.len / 2);
        copy(targets.0, sources.0, tile);
        copy(targets.1, sources.1, tile);
    } else {
        // Rows that lie a power of two apart evict each other, so each is read in one go and written in one go.
        source.swap_axes(densest.axis.index(), last.axis.index());
        tile.resize(source.len(), T::default());
        let mut tile = ArrayViewMut::from_shape(source.raw_dim(), tile).expect("the tile has the block's length");
        copy_rows(&mut tile, &source, last.axis);
        tile.swap_axes(densest.axis.index(), last.axis.index());
        copy_rows(&mut target, &tile.view(), last.axis);
    }
}

fn copy_rows<T: Copy, D: Dimension>(target: &mut ArrayViewMut<'_, T, D>, source: &ArrayView<'_, T, D>, along: Axis) {
    Zip::from(target.lanes_mut(along)).and(source.lanes(along)).for_each(|target, source| {
        let target = target.into_slice().expect("rows of a row-major array are contiguous");
        match source.as_slice() {
            Some(row) => target.copy_from_slice(row),
            None => (0..source.len().min(target.len())).for_each(|index| target[index] = source[index]),
        }
    });
}

#[cfg(test)]
mod tests {
    use ndarray::{Array, s};

    #[test]
    fn every_run_of_a_view_is_gathered() {
        let whole = Array::from_iter(0..4 * 5 * 6).into_shape_with_order((4, 5, 6)).unwrap();
        for view in [whole.t(), whole.slice(s![..;-1, 1..2, ..;2]), whole.view().permuted_axes([0, 2, 1])] {
            let all: Vec<_> = view.iter().copied().collect();
            for (start, end) in (0..all.len()).flat_map(|start| (start..=all.len()).map(move |end| (start, end))) {
                let mut run = vec![0; end - start];
                super::gather(&view, start, &mut run);
                assert_eq!(run, all[start..end]);
            }
        }
    }
}
