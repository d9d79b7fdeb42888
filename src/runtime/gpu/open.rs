//! Opening a device, or taking one that a host has opened.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::adapter::{Adapter, shortfall};
use super::handle::{Gpu, Opened};
use super::matrices::Matrices;
use crate::error::{Error, ErrorKind, Result, invalid, require};

/// Shaders index a buffer with 32-bit integers, some of them signed.
const LARGEST_BUFFER: u64 = 1 << 31;
const SMALLEST_BUFFER_LIMIT: u64 = 1 << 16;
pub(crate) const GUARD_BYTES: usize = 256;

/// How [`Device::open`](crate::Device::open) chooses and sets up a device.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    adapter: Option<Adapter>,
    plain: bool,
    max_buffer_bytes: Option<usize>,
    guarded: bool,
}

impl DeviceOptions {
    /// The best adapter, with everything that it offers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens this adapter in place of the best one.
    pub fn adapter(self, adapter: Adapter) -> Self {
        Self { adapter: Some(adapter), ..self }
    }

    /// Keeps to what every WebGPU device has: the default limits, no optional shader feature, and wgpu's bounds and
    /// loop checks in every shader. The answers are the same.
    pub fn plain(self, plain: bool) -> Self {
        Self { plain, ..self }
    }

    /// Lowers the size of the largest buffer, to no less than 64 KiB. Larger tensors span several buffers.
    pub fn max_buffer_bytes(self, bytes: usize) -> Self {
        Self { max_buffer_bytes: Some(bytes), ..self }
    }

    /// For tests. Buffers start as NaN, and `finish` fails if a kernel wrote past the 16 bytes in which one ends, or
    /// if a submission did not reach its end.
    #[doc(hidden)]
    pub fn guarded(self, guarded: bool) -> Self {
        Self { guarded, ..self }
    }
}

impl Adapter {
    /// What to ask of this adapter.
    pub(crate) fn descriptor(&self, plain: bool) -> wgpu::DeviceDescriptor<'static> {
        let mut features = wgpu::Features::TIMESTAMP_QUERY;
        let mut limits = self.raw.limits();
        if plain {
            limits = limits.or_worse_values_from(&wgpu::Limits::default());
            limits.max_storage_buffers_per_shader_stage += u32::from(self.inlines_uniforms());
        } else {
            features |= wgpu::Features::SHADER_F16;
        }
        let mut experimental_features = wgpu::ExperimentalFeatures::disabled();
        if !plain && Matrices::of(self, self.raw.features(), &limits).is_some() {
            features |= Matrices::FEATURES;
            // SAFETY: this admits that wgpu may have bugs in cooperative matrices. This crate's kernels use them in a
            // configuration that the adapter lists, and within their buffers.
            #[expect(unsafe_code)]
            let enabled = unsafe { wgpu::ExperimentalFeatures::enabled() };
            experimental_features = enabled;
        }
        wgpu::DeviceDescriptor {
            label: Some("anyops"),
            required_features: features & self.raw.features(),
            required_limits: limits,
            experimental_features,
            // The pool already spares warm calls any allocation, so large reserves would only lie idle.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        }
    }
}

impl Gpu {
    pub async fn open(options: DeviceOptions) -> Result<Self> {
        let adapter = match &options.adapter {
            Some(adapter) => adapter.clone(),
            None => Adapter::best().await?,
        };
        // Natively the work is done by the call, and not by its future.
        let request = || adapter.turns().take(|| adapter.raw.request_device(&adapter.descriptor(options.plain)));
        // wgpu panics if a driver refuses the cooperative matrices that it has listed.
        let opening = catch_unwind(AssertUnwindSafe(request)).unwrap_or_else(|_| {
            _ = adapter.matrices_work.set(false);
            request()
        });
        let (device, queue) = opening
            .await
            .map_err(|error| Error::new(ErrorKind::Device, format_args!("cannot open {adapter}: {error}")))?;
        let opened = adapter.turns().take(|| Self::around(adapter, device, queue, &options))?;
        let reason = Arc::clone(&opened.loss);
        opened.turns.take(|| opened.device.set_device_lost_callback(move |_, message| _ = reason.set(message)));
        Ok(opened)
    }

    /// Runs ops on an open wgpu device, within the features and limits that it was opened with.
    pub fn around(adapter: Adapter, device: wgpu::Device, queue: wgpu::Queue, options: &DeviceOptions) -> Result<Self> {
        let mut limits = device.limits();
        if let Some((limit, has, needs)) = shortfall(&limits) {
            return Err(invalid!("the ops need WebGPU's default {limit} of {needs}, but the device has {has}"));
        }
        let has_spare_binding =
            limits.max_storage_buffers_per_shader_stage > wgpu::Limits::default().max_storage_buffers_per_shader_stage;
        let mut features = device.features();
        if options.plain {
            (limits, features) = (limits.or_worse_values_from(&wgpu::Limits::default()), wgpu::Features::empty());
        }
        let sizes = [
            ("max_buffer_bytes", options.max_buffer_bytes.map_or(u64::MAX, |bytes| bytes as u64)),
            ("max_buffer_size", limits.max_buffer_size),
            ("max_storage_buffer_binding_size", limits.max_storage_buffer_binding_size),
        ];
        let mut buffer_limit = LARGEST_BUFFER;
        for (name, bytes) in sizes {
            require!(bytes >= SMALLEST_BUFFER_LIMIT, "{name} must be at least {SMALLEST_BUFFER_LIMIT}, but is {bytes}");
            buffer_limit = buffer_limit.min(bytes);
        }
        if options.guarded {
            buffer_limit = buffer_limit.min(sizes[1].1.min(sizes[2].1).min(LARGEST_BUFFER) - GUARD_BYTES as u64);
        }
        tracing::debug!(%adapter, options.plain, "opened a device");
        let turns = adapter.turns();
        Ok(Self::new(Opened {
            device: turns.keep(device),
            queue: turns.keep(queue),
            turns,
            plain: options.plain,
            guarded: options.guarded,
            wants_proof: options.guarded || adapter.info.backend == wgpu::Backend::Metal,
            stores_params: has_spare_binding && adapter.inlines_uniforms(),
            has_f16: features.contains(wgpu::Features::SHADER_F16),
            matrices: Matrices::of(&adapter, features, &limits),
            buffer_limit: buffer_limit as usize / 256 * 256,
            unsubmitted_bytes: 0.into(),
            first_sound_id: 0.into(),
            loss: Arc::default(),
            scopes: Default::default(),
            compiler: Default::default(),
            #[cfg(not(target_family = "wasm"))]
            waiter: Default::default(),
            adapter,
        }))
    }
}
