use crate::{Element, Tensor};

/// The order of a tensor's elements in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryOrder {
    /// The last axis varies fastest.
    RowMajor,
    /// The axes of `[N, C, H, W]` are in the order `N, H, W, C`, as after
    /// [`Device::upload_channels_last`](crate::Device::upload_channels_last).
    ChannelsLast,
}

impl MemoryOrder {
    pub(super) fn of<T: Element>(tensor: &Tensor<T>) -> Self {
        if tensor.is_channels_last() { Self::ChannelsLast } else { Self::RowMajor }
    }
}
