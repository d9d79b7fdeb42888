use ndarray::aview2;

use super::{LARGEST_GROWTH, ProposalOptions, ProposalTensors, Proposals, Sizes};
use crate::element::Float;
use crate::error::Result;
use crate::ops::boxes::select::Selected;
use crate::primitives::{THREADS, sort_runs};
use crate::runtime::{Recording, kernel};
use crate::tensor::Tensor;
use crate::wgsl::boxes::propose::level::Params as LevelParams;

kernel!(RANK: LevelParams = "boxes/propose/rank");
kernel!(OFFER: LevelParams = "boxes/propose/offer");

pub fn propose<T: Float>(
    recording: &mut Recording,
    [scores, deltas]: [&[Tensor<T>]; 2],
    anchors: &[Tensor<f32>],
    Sizes { selection, levels }: &Sizes,
    options: &ProposalOptions,
) -> Result<ProposalTensors> {
    let (images, candidates) = (selection.images, selection.allocate_candidates(recording)?);
    let image_sizes = recording.device().upload(&aview2(&options.image_sizes))?;
    let mut first_offered = 0;
    for (number, level) in levels.iter().enumerate().filter(|(_, level)| level.offered > 0) {
        let stride = level.anchors().next_multiple_of(THREADS);
        let params = LevelParams {
            weights: options.weights,
            count: (images * stride) as u32,
            stride: stride as u32,
            images: images as u32,
            level: number as u32,
            cells: level.cells as u32,
            anchors_in_cell: level.anchors_in_cell as u32,
            candidates: selection.candidates as u32,
            first_offered,
            offered: level.offered as u32,
            image_sizes: options.image_sizes.len() as u32,
            min_size: options.min_size,
            has_score_threshold: options.score_threshold.is_some().into(),
            score_threshold: options.score_threshold.unwrap_or_default(),
            largest_growth: LARGEST_GROWTH,
        };
        let scores = scores[number].whole("scores")?;
        let tiles = RANK.with(params).element::<T>().read("scores", scores);
        let ranking = sort_runs(recording, "scores", tiles, images * stride, stride)?;
        let offer = OFFER.with(params).element::<T>().read("scores", scores).read("ranking", &ranking);
        offer
            .read("deltas", deltas[number].whole("deltas")?)
            .read("anchors", anchors[number].whole("anchors")?)
            .read("image_sizes", image_sizes.whole("image_sizes")?)
            .write("candidates", &candidates)
            .run(recording, (images * level.offered).div_ceil(THREADS))?;
        first_offered += params.offered;
    }
    let Selected { rois, scores, counts, .. } = selection.record(recording, &candidates)?;
    Ok(Proposals { rois, scores, counts })
}
