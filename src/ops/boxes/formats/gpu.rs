use crate::error::Result;
use crate::ops::parts_of_rows;
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::boxes::formats::convert::Params as ConvertParams;

kernel!(CONVERT: ConvertParams = "boxes/formats/convert");

/// Makes corners from centres if `columns` is 4, and ROIs from corners if it is 5.
pub fn convert(
    recording: &mut Recording,
    boxes: &Tensor<f32>,
    images: Option<&Tensor<i32>>,
    rows: Rows,
    columns: usize,
) -> Result<Tensor<f32>> {
    let output = recording.output(&[rows.capacity, columns])?.counted_by(0, rows.slot);
    let boxes = parts_of_rows(boxes, "a box", rows)?;
    let has_images = images.is_some().into();
    // The boxes stand in for absent images, which the kernel does not read.
    let images = images.map_or_else(|| Ok(boxes.clone()), |images| parts_of_rows(images, "an image", rows))?;
    for converted in parts_of_rows(&output, "a box", rows)? {
        for (boxes, shared) in Part::sharing(&boxes, converted.range.clone()) {
            for (images, shared) in Part::sharing(&images, shared) {
                let [skipped_boxes, skipped_images, skipped_output] =
                    [boxes, images, &converted].map(|part| (shared.start - part.range.start) as u32);
                let params = ConvertParams {
                    count: shared.len() as u32,
                    has_images,
                    skipped_boxes,
                    skipped_images,
                    skipped_output,
                };
                let convert = CONVERT
                    .with(params)
                    .constant("MAKES_ROIS", columns == 5)
                    .read("boxes", &boxes.buffer)
                    .read("images", &images.buffer);
                convert.write("output", &converted.buffer).run(recording, shared.len().div_ceil(THREADS))?;
            }
        }
    }
    Ok(output)
}
