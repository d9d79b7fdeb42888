//! The CUDA device behind a handle, and its streams.

use anyops_cuda::Stream;

use super::handle::Gpu;
use crate::error::{Result, invalid};

impl Gpu {
    pub fn cuda(&self) -> Result<&anyops_cuda::Device> {
        self.device.as_custom().ok_or_else(|| invalid!("{} is not a CUDA device", self.adapter))
    }

    /// Another handle, whose work goes on `stream`.
    pub fn on_stream(&self, stream: Stream) -> Self {
        Self { opened: self.opened.clone(), stream, shares_streams: self.shares_streams }
    }

    pub fn is_capturing(&self) -> Result<bool> {
        self.cuda()?.is_capturing(self.stream).map_err(|error| self.failure(error))
    }
}
