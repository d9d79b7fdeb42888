//! Compiling kernels on first use.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::device::{Device, Gpu};
use super::dispatch::Command;
use super::kernel::{Kernel, PARAMS_BYTES, Storage};
use super::platform::share_work;
use super::pool::unique_id;
use crate::error::Result;

/// Everything that tells one compiled form of a kernel from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub kernel: &'static str,
    pub storage: Option<Storage>,
    pub constants: Vec<(&'static str, u32)>,
    /// For each of the kernel's own buffers, whether it writes there.
    pub writes: Vec<bool>,
}

/// A variant that has been recorded. It is compiled when a recording that has it is about to run.
pub(super) struct Pipeline {
    pub id: u64,
    variant: Variant,
    source: String,
    compiled: OnceLock<Compiled>,
}

pub(super) struct Compiled {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

pub(super) type Pipelines = HashMap<Variant, Arc<Pipeline>>;

impl Pipeline {
    pub fn name(&self) -> &'static str {
        self.variant.kernel
    }

    pub fn compiled(&self) -> &Compiled {
        self.compiled.get().expect("a recording is compiled before it is encoded")
    }
}

impl Device {
    pub(super) fn pipeline<P>(&self, kernel: &Kernel<P>, variant: Variant) -> Arc<Pipeline> {
        let declare = |variant: &Variant| {
            let source = kernel.source(variant.storage);
            Arc::new(Pipeline { id: unique_id(), variant: variant.clone(), source, compiled: OnceLock::new() })
        };
        self.with_gpu(|gpu| gpu.pipelines.lock().entry(variant).or_insert_with_key(declare).clone())
    }

    /// Compiles the commands' new kernels side by side. With a cold driver cache they are most of a first call.
    pub(super) fn compile(&self, commands: &[Command]) -> Result<()> {
        let new = commands.iter().map(|command| &command.pipeline).filter(|new| new.compiled.get().is_none());
        let new: BTreeMap<_, _> = new.map(|pipeline| (pipeline.id, pipeline)).collect();
        let (jobs, new) = (new.len(), Mutex::new(new));
        let next = || new.lock().pop_first();
        share_work(jobs, || {
            while let Some((_, pipeline)) = next() {
                let Pipeline { variant, source, compiled, .. } = &**pipeline;
                tracing::debug!(variant.kernel, ?variant.storage, ?variant.constants, "compiling");
                let made = self.try_gpu(|gpu| compile(gpu, source, variant, self.is_plain()))?;
                self.with_gpu(|_| _ = compiled.set(made));
            }
            Ok(())
        })
    }
}

fn compile(gpu: &Gpu, source: &str, variant: &Variant, keep_checks: bool) -> Compiled {
    let label = Some(variant.kernel);
    let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let checks =
        if keep_checks { wgpu::ShaderRuntimeChecks::checked() } else { wgpu::ShaderRuntimeChecks::unchecked() };
    // SAFETY: only this crate's kernels come here. They check each index that comes from input, bound each loop, and
    // divide only by what the host has checked. The injected checks would cost up to 40% of their speed.
    #[expect(unsafe_code)]
    let module = unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) };

    let layout = bind_group_layout(&gpu.device, &variant.writes);
    let pipeline_layout = gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: 0,
    });
    let constants: Vec<_> = variant.constants.iter().map(|&(name, value)| (name, f64::from(value))).collect();
    let raw = gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: Some("main"),
        // Kernels write each cell of workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &constants,
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    Compiled { raw, layout }
}

/// Bindings 0 and 1 are those of `prelude.wgsl`: the parameters and the report. The kernel's own follow.
fn bind_group_layout(device: &wgpu::Device, writes: &[bool]) -> wgpu::BindGroupLayout {
    let params = wgpu::BindingType::Buffer {
        ty: wgpu::BufferBindingType::Uniform,
        has_dynamic_offset: true,
        min_binding_size: NonZeroU64::new(PARAMS_BYTES as u64),
    };
    let storage = |&writes: &bool| wgpu::BindingType::Buffer {
        ty: wgpu::BufferBindingType::Storage { read_only: !writes },
        has_dynamic_offset: false,
        min_binding_size: None,
    };
    let types = [params, storage(&true)].into_iter().chain(writes.iter().map(storage));
    let entries: Vec<_> = (0..)
        .zip(types)
        .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        })
        .collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}
