use crate::element::Float;
use crate::error::Result;
use crate::runtime::{Buffer, Recording, kernel};
use crate::wgsl::primitives::transpose::{Params as TransposeParams, TILE_COLUMNS, TILE_ROWS};

kernel!(TRANSPOSE: TransposeParams = "primitives/transpose");

/// Some of the row-major matrices that a buffer holds one after another.
pub(crate) struct MatrixStack {
    pub first_element: usize,
    pub count: usize,
    pub rows: usize,
    pub columns: usize,
}

/// Transposes each matrix into a new buffer. Each new row is padded, with anything, to a multiple of four elements.
pub(crate) fn transpose<T: Float>(recording: &mut Recording, input: &Buffer, matrices: MatrixStack) -> Result<Buffer> {
    let MatrixStack { first_element, count, rows, columns } = matrices;
    let bytes = count * rows.next_multiple_of(4) * columns * size_of::<T>();
    let output = recording.scratch("a transposed copy", bytes)?;
    let [first_element, matrices] = [first_element, count].map(|number| number as u32);
    let params = TransposeParams { first_element, matrices, rows: rows as u32, columns: columns as u32 };
    let tiles = count * rows.div_ceil(TILE_ROWS) * columns.div_ceil(TILE_COLUMNS);
    TRANSPOSE.with(params).element::<T>().read("input", input).write("output", &output).run(recording, tiles)?;
    Ok(output)
}

#[cfg(test)]
mod tests {
    use half::f16;
    use ndarray::{Array3, s};

    use super::super::testing::{device, download, upload};
    use super::{MatrixStack, transpose};
    use crate::element::Float;

    fn check<T: Float + PartialEq>([count, rows, columns]: [usize; 3]) {
        let values =
            Array3::from_shape_fn((1 + count, rows, columns), |(m, r, c)| T::narrow((m * 400 + r * 7 + c) as f64));
        let mut recording = device().record();
        let all_but_first = MatrixStack { first_element: rows * columns, count, rows, columns };
        let output = transpose::<T>(&mut recording, &upload(values.as_slice().unwrap()), all_but_first).unwrap();
        recording.finish().unwrap();
        let padded = [count, columns, rows.next_multiple_of(4)];
        let got = Array3::from_shape_vec(padded, download::<T>(&output, padded.iter().product())).unwrap();
        assert!(
            got.slice(s![.., .., ..rows]) == values.slice(s![1.., .., ..]).permuted_axes([0, 2, 1]),
            "{rows} by {columns}"
        );
    }

    #[test]
    fn transposes_whole_and_partial_tiles() {
        for shape in [[1, 1, 1], [2, 32, 64], [3, 33, 65], [1, 5, 131]] {
            check::<f32>(shape);
            check::<f16>(shape);
        }
    }
}
