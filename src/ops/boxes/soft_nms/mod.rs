pub mod cpu;
pub mod description;
mod gpu;

use ndarray::{Array1, ArrayRef1, ArrayRef2};

use super::{BoxKind, check_is_number, check_offset, check_one_for_each_box};
use crate::error::{Result, require, within_limit};
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

/// Each pick looks at every box, one pick after another.
const MAX_BOXES: usize = 1 << 17;

/// How Soft-NMS lowers the score of a box whose IoU with the last pick is `u`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SoftNmsMethod {
    /// Multiplies it by `1 - u`, if `u` is at least the IoU threshold.
    #[default]
    Linear,
    /// Multiplies it by `exp(-u * u / sigma)`.
    Gaussian,
}

/// The options of [`Device::soft_nms`]. A bare method converts to them.
#[derive(Clone, Debug, PartialEq)]
pub struct SoftNmsOptions {
    method: SoftNmsMethod,
    iou_threshold: f32,
    sigma: f32,
    min_score: f32,
    offset: f32,
}

impl SoftNmsOptions {
    /// The other options start at mmcv's defaults.
    pub fn new(method: SoftNmsMethod) -> Self {
        Self { method, iou_threshold: 0.3, sigma: 0.5, min_score: 0.001, offset: 0.0 }
    }

    /// The IoU from which the linear method lowers a score. The default is 0.3.
    pub fn iou_threshold(self, iou_threshold: f32) -> Self {
        Self { iou_threshold, ..self }
    }

    /// The width of the Gaussian. The default is 0.5.
    pub fn sigma(self, sigma: f32) -> Self {
        Self { sigma, ..self }
    }

    /// After each pick, discards the boxes whose score is below this. The default is 0.001.
    pub fn min_score(self, min_score: f32) -> Self {
        Self { min_score, ..self }
    }

    /// Adds 1 (or 0, the default) to every width and height, for boxes that include their last pixel.
    pub fn offset(self, offset: f32) -> Self {
        Self { offset, ..self }
    }
}

impl From<SoftNmsMethod> for SoftNmsOptions {
    fn from(method: SoftNmsMethod) -> Self {
        Self::new(method)
    }
}

/// What [`Device::soft_nms`] finds. From [`Recording::soft_nms`] the fields are tensors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SoftNmsOutput<Indices = Array1<i32>, Scores = Array1<f32>> {
    /// The rows of the picked boxes, in the order of their picking.
    pub keep: Indices,
    /// The score that each had when it was picked.
    pub scores: Scores,
}

impl Device {
    /// Soft-NMS, as in mmcv: picks the best box, lowers the scores of those that overlap it, and goes on with the rest.
    ///
    /// `boxes` is `[N, 4]`, as `x1 y1 x2 y2`. Scores rank as in [`nms`](Self::nms). The first pick is kept even below
    /// `min_score`.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if a shape is wrong, if an option is NaN, or if a Gaussian's `sigma` is not positive.
    ///
    /// # Limits
    ///
    /// There may be 2¹⁷ boxes, whose 16 bytes each must fit one buffer. Picks come one after another, each in time
    /// proportional to the number of boxes.
    ///
    /// ```
    /// use anyops::{Device, SoftNmsMethod, ndarray::array};
    ///
    /// let boxes = array![[0., 0., 2., 2.], [0., 0., 2., 1.], [5., 5., 6., 6.]];
    /// let found = Device::shared()?.soft_nms(&boxes, &array![0.9, 0.8, 0.5], SoftNmsMethod::Linear)?;
    /// assert_eq!((found.keep, found.scores), (array![0, 2, 1], array![0.9, 0.5, 0.4]));
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn soft_nms(
        &self,
        boxes: &ArrayRef2<f32>,
        scores: &ArrayRef1<f32>,
        options: impl Into<SoftNmsOptions>,
    ) -> Result<SoftNmsOutput> {
        self.soften(boxes, scores, None, options.into())
    }

    /// [`soft_nms`](Self::soft_nms) of each group by itself, such as each class. The groups run side by side.
    ///
    /// The picks of all groups are listed together, by their falling scores, and equal ones by row.
    ///
    /// ```
    /// use anyops::{Device, SoftNmsMethod, ndarray::array};
    ///
    /// let (boxes, scores) = (array![[0., 0., 2., 2.], [0., 0., 2., 1.], [0., 0., 2., 1.]], array![0.9, 0.8, 0.5]);
    /// let found = Device::shared()?.soft_nms_by_group(&boxes, &scores, &array![7, 7, 3], SoftNmsMethod::Linear)?;
    /// assert_eq!((found.keep, found.scores), (array![0, 2, 1], array![0.9, 0.5, 0.4]));
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn soft_nms_by_group(
        &self,
        boxes: &ArrayRef2<f32>,
        scores: &ArrayRef1<f32>,
        groups: &ArrayRef1<i32>,
        options: impl Into<SoftNmsOptions>,
    ) -> Result<SoftNmsOutput> {
        self.soften(boxes, scores, Some(groups), options.into())
    }

    fn soften(
        &self,
        boxes: &ArrayRef2<f32>,
        scores: &ArrayRef1<f32>,
        groups: Option<&ArrayRef1<i32>>,
        options: SoftNmsOptions,
    ) -> Result<SoftNmsOutput> {
        check(boxes.shape(), Some(scores.shape()), groups.map(|groups| groups.shape()), &options)?;
        within_limit("the number of boxes, for the buffers of this device,", boxes.nrows(), self.buffer_limit() / 16)?;
        let (boxes, scores) = (self.upload(boxes)?, self.upload(scores)?);
        let groups = groups.map(|groups| self.upload(groups)).transpose()?;
        let found = self.run_alone(|recording| recording.soften(&boxes, &scores, groups.as_ref(), options))?;
        Ok(SoftNmsOutput { keep: found.keep.download_as()?, scores: found.scores.download_as()? })
    }
}

/// What [`Recording::soft_nms`] gives.
pub type SoftNmsTensors = SoftNmsOutput<Tensor<i32>, Tensor<f32>>;

impl Recording {
    /// Records [`Device::soft_nms`]. The length of the outputs is counted on the device.
    pub fn soft_nms(
        &mut self,
        boxes: &Tensor<f32>,
        scores: &Tensor<f32>,
        options: impl Into<SoftNmsOptions>,
    ) -> Result<SoftNmsTensors> {
        self.soften(boxes, scores, None, options.into())
    }

    /// Records [`Device::soft_nms_by_group`]. The length of the outputs is counted on the device.
    pub fn soft_nms_by_group(
        &mut self,
        boxes: &Tensor<f32>,
        scores: &Tensor<f32>,
        groups: &Tensor<i32>,
        options: impl Into<SoftNmsOptions>,
    ) -> Result<SoftNmsTensors> {
        self.soften(boxes, scores, Some(groups), options.into())
    }

    fn soften(
        &mut self,
        boxes: &Tensor<f32>,
        scores: &Tensor<f32>,
        groups: Option<&Tensor<i32>>,
        options: SoftNmsOptions,
    ) -> Result<SoftNmsTensors> {
        let (shape, rows) = self.accept_rows("boxes", boxes)?;
        let score_shape = self.accept_beside("scores", Some(scores), rows)?;
        check(&shape, score_shape.as_deref(), self.accept_beside("groups", groups, rows)?.as_deref(), &options)?;
        gpu::soft_nms(self, boxes, scores, groups, rows, &options)
    }
}

fn check(boxes: &[usize], scores: Option<&[usize]>, groups: Option<&[usize]>, options: &SoftNmsOptions) -> Result<()> {
    let count = BoxKind::Upright.check("boxes", boxes)?;
    check_one_for_each_box("scores", scores, count)?;
    check_one_for_each_box("groups", groups, count)?;
    check_is_number("iou_threshold", options.iou_threshold)?;
    check_is_number("min_score", options.min_score)?;
    check_offset(options.offset)?;
    let sigma = options.sigma;
    require!(
        options.method != SoftNmsMethod::Gaussian || sigma.is_finite() && sigma > 0.0,
        "sigma must be positive and finite, but is {sigma}"
    );
    within_limit("the number of boxes for soft_nms", count, MAX_BOXES)
}
