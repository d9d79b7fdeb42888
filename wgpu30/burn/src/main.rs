//! burn's tensors go through NMS and ROIAlign and back into burn. Only the number of kept boxes reaches the host.
//!
//!     cargo run --manifest-path wgpu30/burn/Cargo.toml

mod bridge;

use anyops::ndarray::{Array, Axis, Dimension};
use anyops::{RoiAlignOptions, cpu};
use burn_tensor::activation::{relu, sigmoid};
use burn_tensor::{Distribution, Tensor};

use crate::bridge::{Bridge, Result};

const PROPOSALS: usize = 500;
const IOU_THRESHOLD: f32 = 0.3;
/// The largest difference from the reference that counts as equal.
const TOLERANCE: f32 = 1e-5;

fn main() -> Result<()> {
    let bridge = Bridge::open()?;
    let pooling = RoiAlignOptions::new([7, 7]).spatial_scale(0.25).aligned(true);

    // These stand for a backbone and a proposal head, on an image of 256×192.
    let noise = Distribution::Uniform(-1.0, 1.0);
    let features = relu(Tensor::<4>::random([1, 16, 48, 64], noise, &bridge.burn));
    let centres = Tensor::<2>::random([PROPOSALS, 2], Distribution::Uniform(32.0, 160.0), &bridge.burn);
    let reach = Tensor::<2>::random([PROPOSALS, 2], noise, &bridge.burn).exp() * 12.0;
    let boxes = Tensor::cat(vec![centres.clone() - reach.clone(), centres + reach], 1);
    let scores = sigmoid(Tensor::<1>::random([PROPOSALS], noise, &bridge.burn));

    let borrowed = [bridge.borrow(&features)?, bridge.borrow(&boxes)?, bridge.borrow(&scores)?];
    let [maps, proposals, ranks] = borrowed.each_ref().map(|borrowed| &borrowed.tensor);
    let mut recording = bridge.ops.record();
    let keep = recording.nms(proposals, Some(ranks), None, IOU_THRESHOLD)?.keep;
    let kept = recording.gather_rows(proposals, &keep)?;
    let rois = recording.boxes_to_rois(&kept, None)?;
    let crops = recording.roi_align(maps, &rois, pooling.clone())?;
    recording.finish()?;

    // burn goes on, as a box head would.
    let (kept, crops) = (bridge.hand_back::<2>(&kept)?, bridge.hand_back::<4>(&crops)?);
    let [count, channels, ..] = crops.dims();
    let descriptors = crops.clone().flatten::<3>(2, 3).mean_dim(2).reshape([count, channels]);
    println!("{} keeps {count} of {PROPOSALS} boxes, and burn gets crops of {:?}", bridge.ops.adapter(), crops.dims());

    // Only this check downloads anything.
    let boxes = download(boxes)?;
    let keep = cpu::nms(&boxes, Some(&*download(scores)?), None, IOU_THRESHOLD)?.keep;
    let wanted_boxes = cpu::gather_rows(&boxes, &keep)?;
    let wanted_crops = cpu::roi_align(&download(features)?, &cpu::boxes_to_rois(&wanted_boxes, None)?, pooling)?;
    compare("boxes", kept, &wanted_boxes)?;
    compare("crops", crops, &wanted_crops)?;
    compare("means of the crops", descriptors, &(wanted_crops.sum_axis(Axis(3)).sum_axis(Axis(2)) / 49.0))
}

fn download<const D: usize, E: Dimension>(tensor: Tensor<D>) -> Result<Array<f32, E>> {
    Ok(Array::from_shape_vec(tensor.dims().to_vec(), tensor.try_into_vec_as()?)?.into_dimensionality()?)
}

fn compare<const D: usize, E: Dimension>(what: &str, got: Tensor<D>, wanted: &Array<f32, E>) -> Result<()> {
    let got = download::<D, E>(got)?;
    if got.shape() != wanted.shape() || !got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() <= TOLERANCE) {
        return Err(format!("the {what} differ from the CPU reference's").into());
    }
    println!("The {what} match the CPU reference");
    Ok(())
}
