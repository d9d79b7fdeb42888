mod caps;
pub mod cpu;
pub mod description;
mod gpu;
mod index;
mod kept;
mod state;

use ndarray::{Array1, ArrayRef1, ArrayRef2};

use super::{BoxKind, check_is_number, check_offset, check_one_for_each_box};
use crate::error::{Result, require, within_limit};
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

/// The most boxes whose records fit WebGPU's default binding.
const MAX_BOXES: usize = 1 << 21;

/// The options of [`Device::nms`] and [`Device::nms_rotated`]. A bare IoU threshold converts to them.
#[derive(Clone, Debug, PartialEq)]
pub struct NmsOptions {
    iou_threshold: f32,
    offset: f32,
    inclusive: bool,
    score_threshold: Option<f32>,
    max_candidates_per_group: usize,
    max_output_per_group: usize,
    max_output: usize,
    owner: bool,
}

impl NmsOptions {
    /// Suppresses above this IoU. Every other option starts switched off.
    pub fn new(iou_threshold: f32) -> Self {
        Self {
            iou_threshold,
            offset: 0.0,
            inclusive: false,
            score_threshold: None,
            max_candidates_per_group: usize::MAX,
            max_output_per_group: usize::MAX,
            max_output: usize::MAX,
            owner: false,
        }
    }

    /// Adds 1 (or 0, the default) to every width and height, for boxes that include their last pixel.
    pub fn offset(self, offset: f32) -> Self {
        Self { offset, ..self }
    }

    /// Suppresses at an IoU equal to the threshold too.
    pub fn inclusive(self, inclusive: bool) -> Self {
        Self { inclusive, ..self }
    }

    /// Leaves out every box whose score is not above this. It needs `scores`.
    pub fn score_threshold(self, score_threshold: f32) -> Self {
        Self { score_threshold: Some(score_threshold), ..self }
    }

    /// Lets only the best `count` boxes of each group take part: a proposal network's `pre_nms_top_n`.
    pub fn max_candidates_per_group(self, count: usize) -> Self {
        Self { max_candidates_per_group: count, ..self }
    }

    /// Keeps at most `count` boxes of each group. With images for groups, this is `post_nms_top_n` for a whole batch.
    ///
    /// In a recording, `keep` has room for `count` in each group from the lowest to the highest that was uploaded, also
    /// if the groups were gathered since. For groups in a host's own memory, set [`max_output`](Self::max_output)
    /// to bound that room.
    pub fn max_output_per_group(self, count: usize) -> Self {
        Self { max_output_per_group: count, ..self }
    }

    /// Keeps at most `count` boxes, counted over all groups after their own caps.
    pub fn max_output(self, count: usize) -> Self {
        Self { max_output: count, ..self }
    }

    /// Also finds [`NmsOutput::owner`].
    pub fn owner(self, owner: bool) -> Self {
        Self { owner, ..self }
    }
}

impl From<f32> for NmsOptions {
    fn from(iou_threshold: f32) -> Self {
        Self::new(iou_threshold)
    }
}

/// What [`Device::nms`] finds. From [`Recording::nms`] the fields are tensors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NmsOutput<Indices = Array1<i32>> {
    /// The rows of the kept boxes, best first.
    pub keep: Indices,
    /// For each box, its own row if it is in `keep`, else the first box of `keep` that suppresses it, else -1.
    /// It is present if [`NmsOptions::owner`] asks for it.
    pub owner: Option<Indices>,
}

impl Device {
    /// Non-maximum suppression: keeps each box that no better-ranked kept box overlaps too much.
    ///
    /// `boxes` is `[N, 4]`, as `x1 y1 x2 y2`. Higher scores rank first, NaN ahead of all, and equal scores keep their
    /// order. Without `scores`, the row is the rank. Boxes of different `groups` never suppress each other, and a box
    /// with a non-finite coordinate neither suppresses nor is suppressed. Every adapter gives the same answer.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if `boxes` has other than four columns, if `scores` or `groups` is not `N` long,
    /// if a threshold is NaN, or if `offset` is neither 0 nor 1.
    ///
    /// # Limits
    ///
    /// There may be 2²¹ boxes. They take about 130 bytes each on the device, of which 48 must fit one buffer, and up to
    /// 33 MiB more.
    ///
    /// Time grows about as their number does, here and in the reference, whatever their sizes, groups and outliers.
    /// Only where thousands of kept boxes all come close to suppressing the same boxes, as long rotated ones can, does
    /// it grow with their product.
    ///
    /// # Example: two detections of one object
    ///
    /// ```
    /// use anyops::{Device, NmsOptions, ndarray::array};
    ///
    /// let boxes = array![[0., 0., 10., 10.], [1., 0., 11., 10.], [20., 20., 30., 30.]];
    /// let scores = array![0.8, 0.9, 0.7];
    /// let found = Device::shared()?.nms(&boxes, Some(&scores), None, NmsOptions::new(0.5).owner(true))?;
    /// assert_eq!(found.keep, array![1, 2]);
    /// assert_eq!(found.owner, Some(array![1, 1, 2])); // Box 0 lost to box 1.
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn nms(
        &self,
        boxes: &ArrayRef2<f32>,
        scores: Option<&ArrayRef1<f32>>,
        groups: Option<&ArrayRef1<i32>>,
        options: impl Into<NmsOptions>,
    ) -> Result<NmsOutput> {
        self.suppress(BoxKind::Upright, boxes, scores, groups, &options.into())
    }

    /// [`nms`](Self::nms) for rotated boxes: `[N, 5]`, as `cx cy w h angle`. `offset` must be 0.
    ///
    /// The IoU is that of [`box_iou_rotated`](Self::box_iou_rotated), so adapters may decide differently within 1e-4 of
    /// the threshold.
    ///
    /// ```
    /// use anyops::{Device, ndarray::array};
    ///
    /// let boxes = array![[0., 0., 10., 2., 0.0], [0., 0., 10., 2., 0.1], [0., 0., 10., 2., 1.5]];
    /// assert_eq!(Device::shared()?.nms_rotated(&boxes, None, None, 0.5)?.keep, array![0, 2]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn nms_rotated(
        &self,
        boxes: &ArrayRef2<f32>,
        scores: Option<&ArrayRef1<f32>>,
        groups: Option<&ArrayRef1<i32>>,
        options: impl Into<NmsOptions>,
    ) -> Result<NmsOutput> {
        self.suppress(BoxKind::Rotated, boxes, scores, groups, &options.into())
    }

    fn suppress(
        &self,
        kind: BoxKind,
        boxes: &ArrayRef2<f32>,
        scores: Option<&ArrayRef1<f32>>,
        groups: Option<&ArrayRef1<i32>>,
        options: &NmsOptions,
    ) -> Result<NmsOutput> {
        let (score_shape, group_shape) = (scores.map(|scores| scores.shape()), groups.map(|groups| groups.shape()));
        let count = check(kind, boxes.shape(), score_shape, group_shape, options)?;
        gpu::check_fits(self, kind, count, groups.is_some(), options)?;
        let scores = scores.map(|scores| self.upload(scores)).transpose()?;
        let groups = groups.map(|groups| self.upload(groups)).transpose()?;
        let found = self.run_alone(|recording| {
            recording.suppress(kind, &self.upload(boxes)?, scores.as_ref(), groups.as_ref(), options)
        })?;
        Ok(NmsOutput {
            keep: found.keep.download_as()?,
            owner: found.owner.map(|owner| owner.download_as()).transpose()?,
        })
    }
}

impl Recording {
    /// Records [`Device::nms`]. The length of `keep` is counted on the device.
    pub fn nms(
        &mut self,
        boxes: &Tensor<f32>,
        scores: Option<&Tensor<f32>>,
        groups: Option<&Tensor<i32>>,
        options: impl Into<NmsOptions>,
    ) -> Result<NmsOutput<Tensor<i32>>> {
        self.suppress(BoxKind::Upright, boxes, scores, groups, &options.into())
    }

    /// Records [`Device::nms_rotated`]. The length of `keep` is counted on the device.
    pub fn nms_rotated(
        &mut self,
        boxes: &Tensor<f32>,
        scores: Option<&Tensor<f32>>,
        groups: Option<&Tensor<i32>>,
        options: impl Into<NmsOptions>,
    ) -> Result<NmsOutput<Tensor<i32>>> {
        self.suppress(BoxKind::Rotated, boxes, scores, groups, &options.into())
    }

    fn suppress(
        &mut self,
        kind: BoxKind,
        boxes: &Tensor<f32>,
        scores: Option<&Tensor<f32>>,
        groups: Option<&Tensor<i32>>,
        options: &NmsOptions,
    ) -> Result<NmsOutput<Tensor<i32>>> {
        let (shape, rows) = self.accept_rows("boxes", boxes)?;
        let (score_shape, group_shape) =
            (self.accept_beside("scores", scores, rows)?, self.accept_beside("groups", groups, rows)?);
        let count = check(kind, &shape, score_shape.as_deref(), group_shape.as_deref(), options)?;
        gpu::check_fits(self.device(), kind, count, groups.is_some(), options)?;
        let inputs = gpu::Inputs {
            kind,
            boxes: boxes.whole("boxes")?,
            scores: scores.map(|scores| scores.whole("scores")).transpose()?,
            groups: groups.map(|groups| groups.whole("groups")).transpose()?,
            rows,
        };
        // No more are ever kept, and later ops take room for all that `keep` might hold.
        let in_all_groups = options.max_output_per_group.saturating_mul(groups.map_or(1, Tensor::variety));
        gpu::nms(self, &inputs, &options.clone().max_output(options.max_output.min(in_all_groups)))
    }
}

/// Returns the number of boxes.
fn check(
    kind: BoxKind,
    boxes: &[usize],
    scores: Option<&[usize]>,
    groups: Option<&[usize]>,
    options: &NmsOptions,
) -> Result<usize> {
    let count = kind.check("boxes", boxes)?;
    check_one_for_each_box("scores", scores, count)?;
    check_one_for_each_box("groups", groups, count)?;
    check_is_number("iou_threshold", options.iou_threshold)?;
    check_offset(options.offset)?;
    require!(kind == BoxKind::Upright || options.offset == 0.0, "offset must be 0 for rotated boxes, but is 1");
    if let Some(threshold) = options.score_threshold {
        check_is_number("score_threshold", threshold)?;
        require!(scores.is_some(), "score_threshold is {threshold}, but there are no scores to compare with it");
    }
    within_limit("the number of boxes", count, MAX_BOXES)?;
    Ok(count)
}
