use crate::error::{Result, require};
use crate::ops::boxes::check_is_number;

/// The options of [`Device::propose`](crate::Device::propose).
#[derive(Clone, Debug, PartialEq)]
pub struct ProposalOptions {
    pub(super) image_sizes: Vec<[f32; 2]>,
    pub(super) max_candidates_per_level: usize,
    pub(super) max_output: usize,
    pub(super) iou_threshold: f32,
    pub(super) min_size: f32,
    pub(super) score_threshold: Option<f32>,
    pub(super) weights: [f32; 4],
}

impl ProposalOptions {
    /// Clips to `[height, width]`: one for all images, or one for each. The other options start as they are when
    /// torchvision's Faster R-CNN infers.
    pub fn new(image_sizes: impl IntoIterator<Item = [usize; 2]>) -> Self {
        Self {
            image_sizes: image_sizes.into_iter().map(|size| size.map(|side| side as f32)).collect(),
            max_candidates_per_level: 1000,
            max_output: 1000,
            iou_threshold: 0.7,
            min_size: 0.001,
            score_threshold: None,
            weights: [1.0; 4],
        }
    }

    /// Decodes only the best `count` anchors of each level and image: `pre_nms_top_n`. The default is 1,000.
    pub fn max_candidates_per_level(self, count: usize) -> Self {
        Self { max_candidates_per_level: count, ..self }
    }

    /// Keeps at most `count` proposals in each image: `post_nms_top_n`. The default is 1,000.
    pub fn max_output(self, count: usize) -> Self {
        Self { max_output: count, ..self }
    }

    /// Suppresses above this IoU. The default is 0.7.
    pub fn iou_threshold(self, iou_threshold: f32) -> Self {
        Self { iou_threshold, ..self }
    }

    /// Drops each box that has a shorter side than this once it is clipped. The default is 0.001.
    pub fn min_size(self, min_size: f32) -> Self {
        Self { min_size, ..self }
    }

    /// Drops each box whose score is not above this. No sigmoid is applied first.
    pub fn score_threshold(self, score_threshold: f32) -> Self {
        Self { score_threshold: Some(score_threshold), ..self }
    }

    /// Divides `dx dy dw dh` by these before decoding. The default is 1s.
    pub fn weights(self, weights: [f32; 4]) -> Self {
        Self { weights, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let weights = self.weights;
        require!(
            weights.iter().all(|weight| (1e-6..=1e6).contains(weight)),
            "weights must be from 1e-6 to 1e6, but are {weights:?}"
        );
        require!(self.min_size.is_finite(), "min_size must be finite, but is {}", self.min_size);
        check_is_number("score_threshold", self.score_threshold.unwrap_or_default())
    }
}
