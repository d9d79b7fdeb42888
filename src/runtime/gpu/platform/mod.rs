//! What differs between a native program, which may block and has threads, and a page in a browser.

#[cfg_attr(target_family = "wasm", path = "web.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod current;
#[cfg(not(target_family = "wasm"))]
mod worker;

pub(crate) use current::*;
#[cfg(not(target_family = "wasm"))]
pub(crate) use worker::Worker;

/// Who waits for the device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page cannot block"))]
    ThisThread,
    InBackground,
}
