//! The library's own tests that can tell one wgpu from another: hosts, faults, and each op's samples.

#[expect(dead_code, reason = "the rest serves the other tests")]
#[path = "../../tests/ops/common.rs"]
mod common;

#[path = "../../tests/ops/catalog.rs"]
mod catalog;
#[path = "../../tests/ops/faults.rs"]
mod faults;
#[path = "../../tests/ops/interop.rs"]
mod interop;
