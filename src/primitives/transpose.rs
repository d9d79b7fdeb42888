use crate::element::Float;
use crate::error::Result;
use crate::runtime::{Buffer, Recording, kernel, params};

params! {
    struct TransposeParams { matrices: u32, rows: u32, columns: u32 }
}

kernel!(TRANSPOSE: TransposeParams = ["primitives/transpose"] for Float);

/// Turns `[matrices, rows, columns]` into `[matrices, columns, rows]`, in a buffer of its own.
pub(crate) fn transpose<T: Float>(
    recording: &mut Recording,
    input: &Buffer,
    [matrices, rows, columns]: [usize; 3],
) -> Result<Buffer> {
    let output = recording.scratch("a transposed copy", matrices * rows * columns * size_of::<T>())?;
    let params = TransposeParams { matrices: matrices as u32, rows: rows as u32, columns: columns as u32 };
    let tiles = matrices * rows.div_ceil(32) * columns.div_ceil(64);
    TRANSPOSE.with(params).element::<T>().read(input).write(&output).run(recording, tiles)?;
    Ok(output)
}

#[cfg(test)]
mod tests {
    use half::f16;
    use ndarray::Array3;

    use super::super::testing::{device, download, upload};
    use crate::element::Float;

    fn check<T: Float + PartialEq>(shape: [usize; 3]) {
        let values = Array3::from_shape_fn(shape, |(m, r, c)| T::narrow((m * 500 + r * 7 + c) as f64));
        let mut recording = device().record();
        let output = super::transpose::<T>(&mut recording, &upload(values.as_slice().unwrap()), shape).unwrap();
        recording.finish().unwrap();
        let wanted: Vec<T> = values.permuted_axes([0, 2, 1]).iter().copied().collect();
        assert!(download::<T>(&output, wanted.len()) == wanted, "{shape:?}");
    }

    #[test]
    fn transposes_whole_and_partial_tiles() {
        for shape in [[1, 1, 1], [2, 32, 64], [3, 33, 65], [1, 5, 131]] {
            check::<f32>(shape);
            check::<f16>(shape);
        }
    }
}
