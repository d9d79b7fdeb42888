//! Each op on the adapter, against its reference. They are one program, so that they share devices and shaders.

mod common;
mod odd;
mod sparse_common;

mod box_iou;
mod bundle_adjust;
mod catalog;
mod chains;
mod correlation;
mod correlation_lookup;
mod correlation_pyramid;
mod detection_limits;
mod faults;
mod indice_pairs;
mod interop;
mod nan;
mod nms;
mod nms_at_scale;
mod nms_rotated;
mod odd_correlation;
mod odd_detection;
mod odd_sparse;
mod points;
mod reported;
mod roi_align;
mod roi_family;
mod runtime;
mod slam;
mod soft_nms;
mod sparse_cases;
mod sparse_conv;
mod sparse_dense;
mod sparse_limits;
mod sparse_max_pool;
mod voxelize;
