//! Running the ops inside a program that has a wgpu device or CUDA streams of its own.
//!
//! `cuda` and `wgpu31` are behind the cargo features of the same names, and `wgpu30` is in the package `anyops-wgpu30`.
//! wgpu changes its major version often, so its types appear only here, in a module for each version.

#[cfg(feature = "cuda")]
pub mod cuda;
mod order;

/// A host's wgpu 30 device, buffers and command encoder.
///
#[cfg(wgpu30)]
#[path = "any_wgpu.rs"]
pub mod wgpu30;

/// A host's wgpu 31 device, buffers and command encoder.
///
/// ```
/// use anyops::interop::wgpu31::wgpu::util::{BufferInitDescriptor, DeviceExt};
/// use anyops::interop::wgpu31::{self, Host, MemoryOrder, wgpu};
///
/// # let adapter = wgpu31::adapter(&anyops::Adapter::all()?[0]).clone();
/// # let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
/// let device = Host::new(&adapter, &gpu, &queue).lend()?;
/// let buffer = gpu.create_buffer_init(&BufferInitDescriptor {
///     label: None,
///     contents: bytemuck::cast_slice(&[0.0_f32, 0., 10., 10., 1., 0., 11., 10.]),
///     usage: wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC,
/// });
/// let boxes = wgpu31::wrap(&device, buffer.slice(..), &[2, 4], MemoryOrder::RowMajor)?;
///
/// let mut recording = device.record();
/// let keep = recording.nms(&boxes, None, None, 0.5)?.keep;
/// let mut encoder = gpu.create_command_encoder(&Default::default());
/// let encoded = wgpu31::encode(recording, &mut encoder)?;
/// // Later passes of the host's can read `wgpu31::memory(&keep)`.
/// queue.submit([encoder.finish()]);
///
/// encoded.finish()?;
/// assert_eq!(keep.shape(), [1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
#[cfg(feature = "wgpu31")]
#[path = "any_wgpu.rs"]
pub mod wgpu31;
