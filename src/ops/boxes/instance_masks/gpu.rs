use super::no_such_image;
use crate::element::Float;
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Rows, Tensor};
use crate::wgsl::boxes::instance_masks::blend::Params as BlendParams;

kernel!(BLEND: BlendParams = "boxes/instance_masks/blend");

pub fn instance_masks<T: Float>(
    recording: &mut Recording,
    (prototypes, [images, masks, height, width]): (&Tensor<T>, [usize; 4]),
    coefficients: &Tensor<f32>,
    (rois, rows): (&Tensor<f32>, Rows),
    spatial_scale: f32,
) -> Result<Tensor<T>> {
    let output = recording.output(&[rows.capacity, height, width])?.counted_by(0, rows.slot);
    let (coefficients, rois, pixels) = (coefficients.whole("coefficients")?, rois.whole("rois")?, height * width);
    let fault = recording.watch_rows(rois, 5, move |row, roi| no_such_image(row, f32::from_bits(roi[0]), images));
    let mut outputs = output.parts("one mask", pixels)?;
    if pixels == 0 {
        // There is nothing to blend, but each ROI is still checked.
        outputs[0].range = 0..rows.capacity;
    }
    for source in prototypes.parts("one image's prototypes", masks * pixels)? {
        for part in &outputs {
            recording.in_pieces(
                part.range.clone(),
                (1, Work::Loads((masks * pixels) as u64)),
                |recording, piece| {
                    let params = BlendParams {
                        batch: images as u32,
                        masks: masks as u32,
                        height: height as u32,
                        width: width as u32,
                        spatial_scale,
                        first_image: source.range.start as u32,
                        images: source.range.len() as u32,
                        first_bound_row: part.range.start as u32,
                        first_row: piece.start as u32,
                        end_row: piece.end as u32,
                        rows: rows.capacity as u32,
                        rows_slot: rows.slot_index(),
                        fault_slot: fault.index(),
                    };
                    let blend = BLEND.with(params).element::<T>().read("prototypes", &source.buffer);
                    let blend =
                        blend.read("coefficients", coefficients).read("rois", rois).write("output", &part.buffer);
                    blend.run(recording, (piece.len() * pixels.max(1)).div_ceil(THREADS))
                },
            )?;
        }
    }
    Ok(output)
}
