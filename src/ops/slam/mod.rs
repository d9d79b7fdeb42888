//! The geometry of dense SLAM, as DROID-SLAM has it.

mod arguments;
pub mod back_project;
pub mod bundle_adjust;
mod camera;
pub mod depth_filter;
pub mod frame_distance;
mod keyframes;
mod on_device;
pub mod reproject;
