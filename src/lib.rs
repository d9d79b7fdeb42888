//! The custom ops of vision models, written once in WGSL and compiled by your own GPU driver.
//!
//! ```
//! use anyops::{Device, ndarray::array};
//!
//! let boxes = array![[0., 0., 10., 10.], [1., 0., 11., 10.], [20., 20., 30., 30.]];
//! let found = Device::shared()?.nms(&boxes, Some(&array![0.8, 0.9, 0.7]), None, 0.5)?;
//! assert_eq!(found.keep, array![1, 2]);
//! # Ok::<(), anyops::Error>(())
//! ```
//!
//! Each op can be called in three ways, with the same options, answers and errors:
//!
//! | where | takes | use it for |
//! |---|---|---|
//! | a method of [`Device`] | ndarray arrays of any strides | one result, with the least code |
//! | a method of [`Recording`] | [`Tensor`]s | data that stays on the device, and chains of ops in one submission |
//! | a function in [`cpu`] | ndarray arrays of any strides | checking answers, and machines without an adapter |
#![deny(missing_docs)]

#[cfg(feature = "case")]
pub mod case;
#[doc(hidden)]
pub mod catalog;
mod element;
mod error;
#[doc(hidden)]
pub mod fallible;
#[cfg(any(feature = "cuda", wgpu_interop))]
pub mod interop;
#[doc(hidden)]
pub mod interrupt;
mod op;
mod ops;
mod primitives;
mod runtime;
mod tensor;
mod wgsl;

pub use half::f16;
pub use ndarray;

pub use element::{Element, Float};
pub use error::{Error, ErrorKind, Result};
pub use ops::boxes::detect::{DetectOptions, DetectionTensors, Detections, Letterbox};
pub use ops::boxes::iou::{IouOptions, RotatedIouOptions};
pub use ops::boxes::nms::{NmsOptions, NmsOutput};
pub use ops::boxes::propose::{ProposalOptions, ProposalTensors, Proposals};
pub use ops::boxes::soft_nms::{SoftNmsMethod, SoftNmsOptions, SoftNmsOutput, SoftNmsTensors};
pub use ops::correlation::lookup::LookupOptions;
pub use ops::correlation::maps::{CorrelationGradients, CorrelationMethod, CorrelationOptions, CorrelationPyramid};
pub use ops::deformable::attention::{
    DeformableAttentionGradientArrays, DeformableAttentionGradientTensors, DeformableAttentionGradients,
};
pub use ops::deformable::conv::{
    DeformConvGradientArrays, DeformConvGradientTensors, DeformConvGradients, DeformConvOptions,
};
pub use ops::points::ball_query::BallOptions;
pub use ops::points::box_members::BoxMembersOptions;
pub use ops::points::farthest_points::FarthestOptions;
pub use ops::points::nearest_neighbours::{NearestOptions, NearestOutput, NearestTensors};
pub use ops::points::points_in_boxes::PointsInBoxesOptions;
pub use ops::roi::{
    CropDialect, CropOptions, MultiScaleOptions, RoiAlignOptions, RoiAlignRotatedOptions, RoiPoolOptions,
};
pub use ops::slam::bundle_adjust::{BundleOptions, BundleOutput, BundleTensors};
pub use ops::slam::frame_distance::FrameDistanceOptions;
pub use ops::slam::reproject::{ReprojectOutput, ReprojectTensors};
pub use ops::sparse::conv::{ConvGradientArrays, ConvGradientTensors, ConvGradients, ConvOptions};
pub use ops::sparse::indice_pairs::{ConvKind, Duplicates, PairsOptions, PairsOutput, PairsTensors};
pub use ops::sparse::site_map::SiteMap;
pub use ops::sparse::voxelize::{AtCapacity, VoxelTensors, VoxelizeOptions, VoxelizeOutput};
pub use ops::sparse::{Sites, SparseArray, SparseTensor};
pub use runtime::{Adapter, Device, DeviceOptions, MemoryUse, Recording};
pub use tensor::Tensor;

/// The ops on the CPU: the definitions that the shaders are tested against. They need no adapter.
pub mod cpu {
    pub use crate::ops::boxes::detect::cpu::detect;
    pub use crate::ops::boxes::formats::cpu::{boxes_from_centres, boxes_to_rois};
    pub use crate::ops::boxes::gather_rows::cpu::gather_rows;
    pub use crate::ops::boxes::instance_masks::cpu::instance_masks;
    pub use crate::ops::boxes::iou::cpu::{box_iou, box_iou_rotated};
    pub use crate::ops::boxes::nms::cpu::{nms, nms_rotated};
    pub use crate::ops::boxes::propose::cpu::propose;
    pub use crate::ops::boxes::soft_nms::cpu::{soft_nms, soft_nms_by_group};
    pub use crate::ops::correlation::lookup::cpu::{correlation_lookup, correlation_lookup_backward};
    pub use crate::ops::correlation::maps::cpu::{correlation, correlation_backward, correlation_pyramid};
    pub use crate::ops::deformable::attention::cpu::{deformable_attention, deformable_attention_backward};
    pub use crate::ops::deformable::conv::cpu::{deform_conv, deform_conv_backward};
    pub use crate::ops::points::ball_query::cpu::ball_query;
    pub use crate::ops::points::box_members::cpu::box_members;
    pub use crate::ops::points::farthest_points::cpu::farthest_points;
    pub use crate::ops::points::nearest_neighbours::cpu::nearest_neighbours;
    pub use crate::ops::points::points_in_boxes::cpu::points_in_boxes;
    pub use crate::ops::roi::{
        crop_and_resize, crop_and_resize_backward, multi_scale_roi_align, multi_scale_roi_align_backward, roi_align,
        roi_align_backward, roi_align_max, roi_align_max_backward, roi_align_rotated, roi_align_rotated_backward,
        roi_pool, roi_pool_backward,
    };
    pub use crate::ops::slam::back_project::cpu::back_project;
    pub use crate::ops::slam::bundle_adjust::cpu::bundle_adjust;
    pub use crate::ops::slam::depth_filter::cpu::depth_filter;
    pub use crate::ops::slam::frame_distance::cpu::frame_distance;
    pub use crate::ops::slam::reproject::cpu::reproject;
    pub use crate::ops::sparse::conv::cpu::{sparse_conv, sparse_conv_backward, sparse_conv_residual};
    pub use crate::ops::sparse::dense::cpu::{
        dense_to_sparse, dense_to_sparse_backward, sparse_to_dense, sparse_to_dense_backward,
    };
    pub use crate::ops::sparse::indice_pairs::cpu::indice_pairs;
    pub use crate::ops::sparse::max_pool::cpu::{sparse_max_pool, sparse_max_pool_backward};
    pub use crate::ops::sparse::site_map::cpu::{SiteMap, site_map};
    pub use crate::ops::sparse::voxelize::cpu::{voxelize, voxelize_batch};
}
