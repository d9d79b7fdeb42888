use super::Measure;
use crate::error::Result;
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel, params};
use crate::tensor::Tensor;

params! {
    struct PairParams { offset: f32, wants_common_area: u32, columns: u32, first_entry: u32, entries: u32 }
}

kernel!(UPRIGHT: PairParams = ["common/exact", "box_iou/upright", "box_iou/measure_upright", "box_iou/all_pairs"]);
kernel!(ROTATED: PairParams = ["common/exact", "common/trigonometry", "box_iou/rotated", "box_iou/measure_rotated", "box_iou/all_pairs"]);

pub fn measure_pairs(
    recording: &mut Recording,
    a: &Tensor<f32>,
    b: &Tensor<f32>,
    shape: [usize; 2],
    measure: Measure,
) -> Result<Tensor<f32>> {
    let output = recording.output(&shape)?;
    let (kernel, offset, common_area) = match measure {
        Measure::Upright { offset } => (&UPRIGHT, offset, false),
        Measure::Rotated { common_area } => (&ROTATED, 0.0, common_area),
    };
    for part in output.parts("an entry", 1)? {
        let params = PairParams {
            offset,
            wants_common_area: common_area.into(),
            columns: shape[1] as u32,
            first_entry: part.range.start as u32,
            entries: part.range.len() as u32,
        };
        let all_pairs =
            kernel.with(params).read(a.whole("the boxes a")?).read(b.whole("the boxes b")?).write(&part.buffer);
        all_pairs.run(recording, part.range.len().div_ceil(THREADS))?;
    }
    Ok(output)
}
