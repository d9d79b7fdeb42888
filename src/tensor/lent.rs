//! Tensors whose memory a host fills, lends or reads.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Part, Tensor, check_size, cut};
use crate::element::Element;
use crate::error::{Result, require, within_limit};
use crate::runtime::Device;

impl<T: Element> Tensor<T> {
    /// A tensor from the pool that holds whatever its buffers last held.
    pub(crate) fn uninitialized(device: &Device, shape: &[usize], channels_last: bool) -> Result<Self> {
        let stored = Self::stored_shape(device, shape, channels_last)?;
        let tensor = Self::allocate(device, &stored, |bytes| device.allocate("a tensor", bytes))?;
        Ok(Self { capacity: shape.into(), channels_last, ..tensor })
    }

    /// A tensor over the start of a host's slice. One that is larger than a binding is bound a range at a time.
    pub(crate) fn over(
        device: &Device,
        slice: wgpu::BufferSlice<'_>,
        shape: &[usize],
        channels_last: bool,
    ) -> Result<Self> {
        let stored = Self::stored_shape(device, shape, channels_last)?;
        let alignment = device.gpu().device.limits().min_storage_buffer_offset_alignment as usize;
        let (raw, offset) = (slice.buffer(), slice.offset());
        let needs = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        require!(raw.usage().contains(needs), "the buffer's usage must have {needs:?}, but is {:?}", raw.usage());
        require!(
            offset.is_multiple_of(alignment as u64),
            "the slice must start at a multiple of {alignment}, not at {offset}"
        );
        let bytes_of = |elements: usize| (elements as u64 * size_of::<T>() as u64).next_multiple_of(4);
        let total = stored.iter().product();
        require!(
            bytes_of(total) <= slice.size(),
            "a tensor of shape {shape:?} takes {} bytes, but the slice has {}",
            bytes_of(total),
            slice.size()
        );
        if total == 0 {
            return Self::uninitialized(device, shape, channels_last);
        }

        let step = Self::aligned_step(device, &stored)?;
        // Some kernels load the whole of a last quad.
        let size_of_part =
            |part: &Range<usize>| bytes_of(part.len()).next_multiple_of(16).min(slice.size() - bytes_of(part.start));
        let parts = cut(&[total], step).map(|range| Part {
            buffer: device.memory().borrow(raw, offset + bytes_of(range.start), size_of_part(&range)),
            range,
        });
        Ok(Self {
            device: device.clone(),
            capacity: shape.into(),
            channels_last,
            parts: parts.collect(),
            origin: None,
            counted: None,
            variety: Default::default(),
            element: PhantomData,
        })
    }

    /// The elements in each part of a tensor that lies in one piece: whole blocks of inner axes, after which a
    /// binding may start.
    pub(super) fn aligned_step(device: &Device, stored: &[usize]) -> Result<usize> {
        let (total, limit) = (stored.iter().product(), device.buffer_limit() / size_of::<T>());
        if total <= limit {
            return Ok(total);
        }
        let alignment = device.gpu().device.limits().min_storage_buffer_offset_alignment as usize;
        let block = super::block_within(stored, limit);
        let blocks = alignment >> (block * size_of::<T>()).trailing_zeros().min(alignment.ilog2());
        let what = format!("the size in bytes of the least aligned run of whole rows of a {stored:?} tensor");
        within_limit(what, block.saturating_mul(blocks * size_of::<T>()), device.buffer_limit())?;
        Ok(limit / (block * blocks) * (block * blocks))
    }

    /// The room along each axis, and the parts with their ranges of elements.
    pub(crate) fn memory(&self) -> (&[usize], &[Part]) {
        self.variety.forget();
        (&self.capacity, &self.parts)
    }

    /// Checks a shape, and returns it in memory order.
    pub(super) fn stored_shape(device: &Device, shape: &[usize], channels_last: bool) -> Result<Vec<usize>> {
        check_size(shape)?;
        let mut stored = shape.to_vec();
        if channels_last {
            require!(shape.len() == 4, "a channels-last shape must be [N, C, H, W], but is {shape:?}");
            let image_bytes = shape[1..].iter().product::<usize>().saturating_mul(size_of::<T>());
            within_limit("the size in bytes of one channels-last image", image_bytes, device.buffer_limit())?;
            stored[1..].rotate_left(1);
        }
        Ok(stored)
    }
}
