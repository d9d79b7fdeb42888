//! Every op's description. It serves this project's own programs and tests, and may change in any release.

pub use crate::op::{
    Backward, Call, Data, Draw, Frame, Input, Kind, Like, Listing, Memo, Op, Opt, Output, Role, Run, Sample, Scalar,
    Setting, Size, Stored, Value, Values, with_data,
};
pub use crate::ops::correlation::maps::description::PYRAMID_STEPS as STEPS;
pub use crate::ops::sparse::arguments::output_sides;
use crate::ops::{boxes, correlation, deformable, points, roi, slam, sparse};

/// The ops, by family.
pub static OPS: &[&Op] = &[
    &roi::description::ROI_ALIGN,
    &roi::description::MULTI_SCALE_ROI_ALIGN,
    &roi::description::ROI_ALIGN_ROTATED,
    &roi::description::ROI_POOL,
    &roi::description::CROP_AND_RESIZE,
    &boxes::nms::description::NMS,
    &boxes::nms::description::NMS_ROTATED,
    &boxes::soft_nms::description::SOFT_NMS,
    &boxes::iou::description::BOX_IOU,
    &boxes::iou::description::BOX_IOU_ROTATED,
    &boxes::formats::description::BOXES_FROM_CENTRES,
    &boxes::formats::description::BOXES_TO_ROIS,
    &boxes::gather_rows::description::GATHER_ROWS,
    &boxes::detect::description::DETECT,
    &boxes::instance_masks::description::INSTANCE_MASKS,
    &boxes::propose::description::PROPOSE,
    &sparse::indice_pairs::description::INDICE_PAIRS,
    &sparse::voxelize::description::VOXELIZE,
    &sparse::voxelize::description::VOXELIZE_BATCH,
    &sparse::conv::description::SPARSE_CONV,
    &sparse::max_pool::description::SPARSE_MAX_POOL,
    &sparse::dense::description::SPARSE_TO_DENSE,
    &sparse::dense::description::DENSE_TO_SPARSE,
    &correlation::maps::description::CORRELATION,
    &correlation::lookup::description::CORRELATION_LOOKUP,
    &deformable::attention::description::DEFORMABLE_ATTENTION,
    &deformable::conv::description::DEFORM_CONV,
    &slam::bundle_adjust::description::BUNDLE_ADJUST,
    &slam::frame_distance::description::FRAME_DISTANCE,
    &slam::reproject::description::REPROJECT,
    &slam::back_project::description::BACK_PROJECT,
    &slam::depth_filter::description::DEPTH_FILTER,
    &points::farthest_points::description::FARTHEST_POINTS,
    &points::ball_query::description::BALL_QUERY,
    &points::nearest_neighbours::description::NEAREST_NEIGHBOURS,
    &points::points_in_boxes::description::POINTS_IN_BOXES,
    &points::box_members::description::BOX_MEMBERS,
];
