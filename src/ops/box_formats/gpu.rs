use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel, params};
use crate::tensor::{Rows, Tensor};

params! {
    struct ConvertParams { count: u32, has_images: u32 }
}

kernel!(CONVERT: ConvertParams = ["common/exact", "box_formats/convert"]);

/// Makes corners from centres if `columns` is 4, and ROIs from corners if it is 5.
pub fn convert(
    recording: &mut Recording,
    boxes: &Tensor<f32>,
    images: Option<&Tensor<i32>>,
    rows: Rows,
    columns: usize,
) -> Result<Tensor<f32>> {
    let output = recording.output(&[rows.capacity, columns])?.counted_by(0, rows.slot);
    let params = ConvertParams { count: rows.capacity as u32, has_images: images.is_some().into() };
    let boxes = boxes.whole("boxes")?;
    // The boxes stand in for absent images, which the kernel does not read.
    let images = images.map_or(Ok(boxes), |images| images.whole("images"))?;
    let convert = CONVERT.with(params).constant("MAKES_ROIS", columns == 5).read(boxes).read(images);
    convert.write(output.whole("the converted boxes")?).run(recording, rows.capacity.div_ceil(THREADS))?;
    Ok(output)
}
