//! Running the ops inside a program that has a wgpu device of its own.
//!
//! wgpu changes its major version often, so its types appear only here, in a module for each version. Each is behind
//! the cargo feature of the same name.

pub mod wgpu31;
