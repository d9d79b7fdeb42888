pub mod cpu;
mod gpu;

use ndarray::{Array4, ArrayRef2, ArrayRef4};

use crate::element::Float;
use crate::error::{Error, Result, invalid, output_within_limit, require, within_limit};
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

// These keep the loops of one invocation well short of the 65,535 iterations at which Mesa 22 ends them.
const MAX_MAP_SIDE: usize = 1 << 15;
const MAX_MAP_PIXELS: usize = 1 << 25;
const MAX_SAMPLING_RATIO: usize = 4096;
const MAX_OUTPUT_SIDE: usize = 1 << 15;

/// The options of [`Device::roi_align`]. A bare `[height, width]` converts to them.
#[derive(Clone, Debug, PartialEq)]
pub struct RoiAlignOptions {
    output_size: [usize; 2],
    spatial_scale: f32,
    sampling_ratio: i32,
    aligned: bool,
}

impl RoiAlignOptions {
    /// Pools each ROI to `[height, width]` cells. The other options start at torchvision's defaults.
    pub fn new(output_size: [usize; 2]) -> Self {
        Self { output_size, spatial_scale: 1.0, sampling_ratio: 0, aligned: false }
    }

    /// Multiplies the ROIs' coordinates, to take them from image pixels to map pixels. The default is 1.
    pub fn spatial_scale(self, spatial_scale: f32) -> Self {
        Self { spatial_scale, ..self }
    }

    /// The samples along each side of a cell. With 0 (the default) or less, there is about one for each map pixel.
    pub fn sampling_ratio(self, sampling_ratio: i32) -> Self {
        Self { sampling_ratio, ..self }
    }

    /// Shifts ROIs by half a pixel, so that pixel centres lie at halves, and lets them be smaller than one pixel.
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }
}

impl From<[usize; 2]> for RoiAlignOptions {
    fn from(output_size: [usize; 2]) -> Self {
        Self::new(output_size)
    }
}

impl Device {
    /// Averages bilinear samples of feature maps over a grid of cells in each region of interest.
    ///
    /// `features` is `[N, C, H, W]`. `rois` is `[K, 5]`: a batch index, then `x1 y1 x2 y2`. The output is
    /// `[K, C, height, width]`. A ROI with a non-finite coordinate gives zeros.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if a shape is wrong, if a batch index is not a whole number below `N`, if
    /// `output_size` has a zero, or if `spatial_scale` is not finite.
    ///
    /// # Example: the left and right halves of a map
    ///
    /// ```
    /// use anyops::{Device, RoiAlignOptions, ndarray::array};
    ///
    /// let features = array![[[[1.0_f32, 3.0], [5.0, 7.0]]]];
    /// let rois = array![[0.0, 0.0, 0.0, 2.0, 2.0]];
    /// let pooled = Device::shared()?.roi_align(&features, &rois, RoiAlignOptions::new([1, 2]).aligned(true))?;
    /// assert_eq!(pooled, array![[[[3.0, 5.0]]]]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn roi_align<T: Float>(
        &self,
        features: &ArrayRef4<T>,
        rois: &ArrayRef2<f32>,
        options: impl Into<RoiAlignOptions>,
    ) -> Result<Array4<T>> {
        let options = options.into();
        check(features.shape(), rois.shape(), &options)?;
        let mut recording = self.record();
        let output = recording.roi_align(&self.upload_maps(features)?, &self.upload(rois)?, options)?;
        recording.finish()?;
        output.download_as()
    }
}

impl Recording {
    /// Records [`Device::roi_align`]. It is fastest on features from [`Device::upload_channels_last`].
    pub fn roi_align<T: Float>(
        &mut self,
        features: &Tensor<T>,
        rois: &Tensor<f32>,
        options: impl Into<RoiAlignOptions>,
    ) -> Result<Tensor<T>> {
        let options = options.into();
        let sizes = check(&self.accept_maps("features", features)?, &self.accept("rois", rois)?, &options)?;
        gpu::roi_align(self, features, rois, &sizes, &options)
    }
}

struct Sizes {
    batch: usize,
    channels: usize,
    /// Height and width.
    map: [usize; 2],
    rois: usize,
    output: [usize; 4],
}

fn check(features: &[usize], rois: &[usize], options: &RoiAlignOptions) -> Result<Sizes> {
    let &[batch, channels, height, width] = features else {
        return Err(invalid!("features must have the shape [N, C, H, W], but have {features:?}"));
    };
    let &[rois, 5] = rois else {
        return Err(invalid!("rois must have the shape [K, 5] (batch index, x1, y1, x2, y2), but have {rois:?}"));
    };
    let RoiAlignOptions { output_size, spatial_scale, sampling_ratio, .. } = *options;
    require!(!output_size.contains(&0), "output_size must be at least 1 each way, but is {output_size:?}");
    require!(spatial_scale.is_finite(), "spatial_scale must be finite, but is {spatial_scale}");
    require!(
        rois == 0 || height.min(width) > 0,
        "features must have a pixel to sample, but have the shape {features:?}"
    );
    within_limit("sampling_ratio", sampling_ratio.max(0) as usize, MAX_SAMPLING_RATIO)?;
    within_limit("the longer side of output_size", output_size[0].max(output_size[1]), MAX_OUTPUT_SIDE)?;
    within_limit("the longer side of features", height.max(width), MAX_MAP_SIDE)?;
    within_limit("the number of pixels in one map of features", height * width, MAX_MAP_PIXELS)?;
    within_limit("the number of maps in features", batch.saturating_mul(channels.max(1)), i32::MAX as usize)?;
    let output = [rois, channels, output_size[0], output_size[1]];
    output_within_limit("rois, features and output_size", &output)?;
    Ok(Sizes { batch, channels, map: [height, width], rois, output })
}

fn bad_batch_index(row: usize, index: f32, batch: usize) -> Error {
    invalid!(
        "rois: the batch index must be a whole number below the {batch} images of features, but is {index} in row {row}"
    )
}
