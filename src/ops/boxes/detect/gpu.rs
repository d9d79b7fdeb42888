use ndarray::Array2;

use super::{DetectOptions, DetectionTensors, Detections, Sizes};
use crate::element::Float;
use crate::error::Result;
use crate::ops::boxes::select::Selected;
use crate::primitives::THREADS;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::{Part, Tensor};
use crate::wgsl::boxes::detect::describe::Params as DescribeParams;
use crate::wgsl::boxes::detect::head::Params as HeadParams;

kernel!(OFFER: HeadParams = "boxes/detect/offer");
kernel!(DESCRIBE: DescribeParams = "boxes/detect/describe");
kernel!(COEFFICIENTS: HeadParams = "boxes/detect/coefficients");

pub fn detect<T: Float>(
    recording: &mut Recording,
    head: &Tensor<T>,
    sizes: &Sizes,
    options: &DetectOptions,
) -> Result<DetectionTensors> {
    let (anchors, channels) = (sizes.selection.candidates, sizes.channels());
    let [anchor_step, channel_step] = if options.transposed { [channels, 1] } else { [1, anchors] };
    let params_of = |part: &Part| HeadParams {
        first_image: part.range.start as u32,
        images: part.range.len() as u32,
        anchors: anchors as u32,
        classes: sizes.classes as u32,
        masks: sizes.masks as u32,
        anchor_step: anchor_step as u32,
        channel_step: channel_step as u32,
        score_threshold: options.score_threshold,
        is_by_class: options.by_class.into(),
        ..Default::default()
    };
    let parts = head.parts("one image of head", anchors * channels)?;
    let candidates = sizes.selection.allocate_candidates(recording)?;
    for part in &parts {
        recording.spend(part.range.len() * anchors, Work::Loads(channels as u64));
        let offer = OFFER.with(params_of(part)).element::<T>().read("head", &part.buffer);
        offer.write("candidates", &candidates).run(recording, (part.range.len() * anchors).div_ceil(THREADS))?;
    }

    let Selected { rows, picks, rois, scores, counts } = sizes.selection.record(recording, &candidates)?;
    let found: DetectionTensors = Detections {
        boxes: recording.output(&[rows.capacity, 4])?.counted_by(0, rows.slot),
        classes: recording.output(&[rows.capacity])?.counted_by(0, rows.slot),
        coefficients: recording.output(&[rows.capacity, sizes.masks])?.counted_by(0, rows.slot),
        scores,
        counts,
        rois,
    };
    let letterboxes: Vec<_> = options.letterboxes.iter().flatten().map(|letterbox| letterbox.0).collect();
    let params = DescribeParams {
        anchors: anchors as u32,
        letterboxes: letterboxes.len() as u32,
        rows: rows.capacity as u32,
        rows_slot: rows.slot_index(),
    };
    let table = (!letterboxes.is_empty()).then(|| recording.device().upload(&Array2::from(letterboxes))).transpose()?;
    let describe = DESCRIBE.with(params).read("candidates", &candidates).read("picks", &picks);
    describe
        .read("letterboxes", table.as_ref().map_or(Ok(&picks), |table| table.whole("letterboxes"))?)
        .write("boxes", found.boxes.whole("boxes")?)
        .write("classes", found.classes.whole("classes")?)
        .run(recording, rows.capacity.div_ceil(THREADS))?;
    for part in &parts {
        let params = HeadParams { rows: params.rows, rows_slot: params.rows_slot, ..params_of(part) };
        let copy = COEFFICIENTS.with(params).element::<T>().read("head", &part.buffer).read("picks", &picks);
        copy.write("coefficients", found.coefficients.whole("coefficients")?)
            .run(recording, (rows.capacity * sizes.masks).div_ceil(THREADS))?;
    }
    Ok(found)
}
