//! The correlation of RAFT and DROID-SLAM: lookups in given volumes, and in those of two feature maps.

pub mod lookup;
pub mod maps;
