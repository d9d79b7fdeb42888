//! NMS and ROIAlign on a picture, as one submission.

use anyops::ndarray::{Array4, ArrayView2, aview1};
use anyops::{Device, NmsOptions, RoiAlignOptions, Tensor};
use wasm_bindgen::prelude::*;

use crate::Gpu;

/// A picture and its proposals, which stay on the device while the threshold changes.
#[wasm_bindgen]
pub struct Picture {
    device: Device,
    pixels: Tensor<f32>,
    boxes: Tensor<f32>,
    scores: Tensor<f32>,
}

/// The kept boxes, best first.
#[wasm_bindgen(getter_with_clone)]
pub struct Detections {
    /// `x1 y1 x2 y2` of each.
    pub boxes: Vec<f32>,
    /// The RGBA rows of each one's crop.
    pub crops: Vec<u8>,
}

#[wasm_bindgen]
impl Gpu {
    pub fn upload(&self, rgba: &[u8], width: usize, boxes: &[f32], scores: &[f32]) -> Result<Picture, JsError> {
        let shape = (1, rgba.len() / (4 * width.max(1)), width, 4);
        let pixels = Array4::from_shape_vec(shape, rgba.iter().copied().map(f32::from).collect())?;
        Ok(Picture {
            device: self.0.clone(),
            pixels: self.0.upload_channels_last(&pixels.permuted_axes([0, 3, 1, 2]))?,
            boxes: self.0.upload(&ArrayView2::from_shape((scores.len(), 4), boxes)?)?,
            scores: self.0.upload(&aview1(scores))?,
        })
    }
}

#[wasm_bindgen]
impl Picture {
    pub async fn detect(&self, iou_threshold: f32, crop_side: usize) -> Result<Detections, JsError> {
        let mut recording = self.device.record();
        let keep = recording.nms(&self.boxes, Some(&self.scores), None, NmsOptions::new(iou_threshold))?.keep;
        let kept = recording.gather_rows(&self.boxes, &keep)?;
        let rois = recording.boxes_to_rois(&kept, None)?;
        let crops = recording.roi_align(&self.pixels, &rois, RoiAlignOptions::new([crop_side; 2]).aligned(true))?;
        recording.finish_async().await?;

        let crops = crops.download_async().await?.permuted_axes(vec![0, 2, 3, 1]);
        Ok(Detections {
            boxes: kept.download_async().await?.into_iter().collect(),
            crops: crops.iter().map(|level| level.round() as u8).collect(),
        })
    }
}
