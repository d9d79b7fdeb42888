use super::Measure;
use crate::error::Result;
use crate::ops::parts_of_rows;
use crate::primitives::THREADS;
use crate::runtime::{Recording, kernel};
use crate::tensor::{Part, Rows, Tensor};
use crate::wgsl::boxes::iou::all_pairs::Params as PairParams;

kernel!(UPRIGHT: PairParams = "boxes/iou/measure_upright");
kernel!(ROTATED: PairParams = "boxes/iou/measure_rotated");

pub fn measure_pairs(
    recording: &mut Recording,
    a: &Tensor<f32>,
    b: &Tensor<f32>,
    shape: [usize; 2],
    measure: Measure,
) -> Result<Tensor<f32>> {
    let output = recording.output(&shape)?;
    let (kernel, work_of_entry, offset, common_area) = match measure {
        Measure::Upright { offset } => (&UPRIGHT, 16, offset, false),
        Measure::Rotated { common_area } => (&ROTATED, 64, 0.0, common_area),
    };
    let [a, b] = [(a, shape[0]), (b, shape[1])]
        .map(|(boxes, capacity)| parts_of_rows(boxes, "a box", Rows { capacity, slot: None }));
    let (a, b, columns) = (a?, b?, shape[1].max(1));
    for part in output.parts("an entry", 1)?.iter().filter(|part| !part.range.is_empty()) {
        let rows = part.range.start / columns..part.range.end.div_ceil(columns);
        for ((a, rows), b) in Part::sharing(&a, rows).flat_map(|a| b.iter().map(move |b| (a.clone(), b))) {
            let params = PairParams {
                offset,
                wants_common_area: common_area.into(),
                columns: columns as u32,
                first_entry: part.range.start as u32,
                entries: part.range.len() as u32,
                first_row: rows.start as u32,
                rows: rows.len() as u32,
                first_bound_row: a.range.start as u32,
                first_column: b.range.start as u32,
                bound_columns: b.range.len() as u32,
                first_workgroup: 0,
            };
            let pairs = rows.len() * b.range.len();
            recording.run_paced(pairs.div_ceil(THREADS), pairs as u64 * work_of_entry, |first_workgroup| {
                kernel
                    .with(PairParams { first_workgroup, ..params })
                    .read("row_boxes", &a.buffer)
                    .read("column_boxes", &b.buffer)
                    .write("output", &part.buffer)
            })?;
        }
    }
    Ok(output)
}
