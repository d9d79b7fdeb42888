//! Each op's names in a case file, and its call.

mod boxes;
mod correlation;
mod roi;
mod sparse;
mod voxels;

use super::Case;
use super::run::{Call, Target};
use crate::error::{Result, invalid};

type Prepare = for<'a> fn(&'a Case, Target<'_>) -> Result<Call<'a>>;

const OPS: &[(&str, Prepare)] = &[
    // Regions of interest
    ("roi_align", roi::roi_align),
    ("multi_scale_roi_align", roi::multi_scale_roi_align),
    ("roi_align_rotated", roi::roi_align_rotated),
    ("roi_pool", roi::roi_pool),
    ("crop_and_resize", roi::crop_and_resize),
    // Boxes
    ("nms", boxes::nms),
    ("nms_rotated", boxes::nms_rotated),
    ("soft_nms", boxes::soft_nms),
    ("box_iou", boxes::box_iou),
    ("box_iou_rotated", boxes::box_iou_rotated),
    ("boxes_from_centres", boxes::boxes_from_centres),
    ("boxes_to_rois", boxes::boxes_to_rois),
    ("gather_rows", boxes::gather_rows),
    // Sparse voxels
    ("indice_pairs", sparse::indice_pairs),
    ("voxelize", voxels::voxelize),
    ("sparse_conv", sparse::sparse_conv),
    ("sparse_max_pool", sparse::sparse_max_pool),
    ("sparse_to_dense", voxels::sparse_to_dense),
    ("dense_to_sparse", voxels::dense_to_sparse),
    // Correlation
    ("correlation", correlation::correlation),
    ("correlation_lookup", correlation::correlation_lookup),
];

pub(super) fn prepare<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    let names = || OPS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let unknown = || invalid!("there is no op {:?}; the ops are {}", case.op(), names());
    let (_, prepare) = OPS.iter().find(|(name, _)| *name == case.op()).ok_or_else(unknown)?;
    prepare(case, target)
}
