//! What the page in `page/` calls.
#![cfg(target_family = "wasm")]

mod picture;
mod replay;

use anyops::{Device, DeviceOptions};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn log_error(message: &str);
}

/// Without this, all that a panic says is "unreachable".
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| log_error(&panic.to_string())));
}

/// The browser's adapter, opened.
#[wasm_bindgen]
pub struct Gpu(Device);

#[wasm_bindgen]
impl Gpu {
    /// With `plain`, it keeps to WebGPU's default limits and features.
    pub async fn open(plain: bool) -> Result<Gpu, JsError> {
        Ok(Self(Device::open_async(DeviceOptions::new().plain(plain)).await?))
    }

    #[wasm_bindgen(getter)]
    pub fn adapter(&self) -> String {
        self.0.adapter().to_string()
    }

    #[wasm_bindgen(getter, js_name = isLost)]
    pub fn is_lost(&self) -> bool {
        self.0.is_lost()
    }
}
