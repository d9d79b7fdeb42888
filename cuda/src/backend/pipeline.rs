//! Shaders, their bindings, and launching them.
//!
//! Uniform buffers stay on the host, and go to each launch by value. CUDA has no indirect launch, so a fixed grid takes
//! those workgroups in turn.

use std::ffi::c_void;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use naga::back::pipeline_constants::process_overrides;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use wgpu::custom::*;

use super::buffer::{Buffer, Place};
use super::device::Device;
use super::{absent, ours};
use crate::error::{Error, Result};
use crate::gpu::Current;
use crate::kernel::Kernel;
use crate::stream::Stream;
use crate::writer::{Argument, Options, Translation, translate};

/// The blocks for each multiprocessor that take the workgroups of an indirect dispatch in turn.
const INDIRECT_BLOCKS: u32 = 4;

#[derive(Debug)]
pub(super) struct Shader {
    module: Option<(naga::Module, ModuleInfo)>,
    bounds_checks: bool,
}

impl Shader {
    pub fn new(device: &Device, source: &wgpu::ShaderSource<'_>, checks: wgpu::ShaderRuntimeChecks) -> Self {
        let parse = || {
            let wgpu::ShaderSource::Wgsl(source) = source else { return Err(Error::other("a shader is not WGSL")) };
            let module =
                naga::front::wgsl::parse_str(source).map_err(|error| Error::Other(error.emit_to_string(source)))?;
            let info = Validator::new(ValidationFlags::all(), capabilities(device.features())).validate(&module);
            Ok((module, info.map_err(|error| Error::Other(error.emit_to_string(source)))?))
        };
        Self { module: device.errors.catch(parse()), bounds_checks: checks.bounds_checks }
    }
}

fn capabilities(features: wgpu::Features) -> Capabilities {
    let optional = [
        (wgpu::Features::SHADER_F16, Capabilities::SHADER_FLOAT16),
        (wgpu::Features::SUBGROUP, Capabilities::SUBGROUP),
        (wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX, Capabilities::COOPERATIVE_MATRIX),
    ];
    let missing = optional.into_iter().filter(|(feature, _)| !features.contains(*feature));
    missing.fold(Capabilities::all(), |left, (_, capability)| left - capability)
}

impl ShaderModuleInterface for Shader {
    absent! {
        fn get_compilation_info() -> Pin<Box<dyn ShaderCompilationInfoFuture>>;
    }
}

/// The bindings that take a dynamic offset, in order. A kernel needs to know nothing else of a layout.
#[derive(Debug, Default)]
pub(super) struct Layout(Vec<u32>);

impl Layout {
    pub fn new(entries: &[wgpu::BindGroupLayoutEntry]) -> Self {
        let mut dynamic: Vec<_> =
            entries.iter().filter(|entry| entry.ty.has_dynamic_offset()).map(|entry| entry.binding).collect();
        dynamic.sort();
        Self(dynamic)
    }
}

impl BindGroupLayoutInterface for Layout {}

impl PipelineLayoutInterface for Layout {}

#[derive(Clone, Debug, Default)]
pub(super) struct BindGroup(Arc<Vec<Binding>>);

#[derive(Debug)]
struct Binding {
    number: u32,
    buffer: Buffer,
    offset: u64,
    bytes: u64,
    /// Which of the dynamic offsets is added.
    dynamic: Option<usize>,
}

impl BindGroup {
    pub fn new(descriptor: &wgpu::BindGroupDescriptor<'_>) -> Result<Self> {
        let Layout(dynamic) = ours(descriptor.layout.as_custom());
        let mut bindings = Vec::with_capacity(descriptor.entries.len());
        for &wgpu::BindGroupEntry { binding: number, ref resource } in descriptor.entries {
            let &wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size }) = resource else {
                return Err(Error::other("the CUDA back end binds only buffers"));
            };
            let buffer: &Buffer = ours(buffer.as_custom());
            let bytes = size.map_or(buffer.size().saturating_sub(offset), u64::from);
            buffer.check(offset, bytes)?;
            let dynamic = dynamic.iter().position(|&other| other == number);
            bindings.push(Binding { number, buffer: buffer.clone(), offset, bytes, dynamic });
        }
        Ok(Self(Arc::new(bindings)))
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.0.iter().map(|binding| &binding.buffer)
    }
}

impl BindGroupInterface for BindGroup {}

/// Empty if it could not be made.
#[derive(Clone, Debug, Default)]
pub(super) struct Pipeline(Option<Arc<Compiled>>);

#[derive(Debug)]
struct Compiled {
    translation: Translation,
    direct: Kernel,
    indirect: OnceLock<Kernel>,
}

impl Pipeline {
    pub fn new(device: &Device, descriptor: &wgpu::ComputePipelineDescriptor<'_>) -> Result<Self> {
        let (shader, options): (&Shader, _) = (ours(descriptor.module.as_custom()), &descriptor.compilation_options);
        let (module, info) = shader.module.as_ref().ok_or_else(|| Error::other("a shader is invalid"))?;
        let constants = options.constants.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        let entry = descriptor.entry_point.map(|name| (naga::ShaderStage::Compute, name));
        let (module, info) = process_overrides(module, info, entry, &constants).map_err(Error::other)?;
        let options = Options {
            label: descriptor.label.unwrap_or_default(),
            bounds_checks: shader.bounds_checks,
            zero_workgroup_memory: options.zero_initialize_workgroup_memory,
        };
        let translation = translate(&module, &info, options)?;
        let direct = Kernel::load(&device.gpu.enter()?, &device.nvrtc, &translation.name, &translation.source)?;
        Ok(Self(Some(Arc::new(Compiled { translation, direct, indirect: OnceLock::new() }))))
    }
}

impl ComputePipelineInterface for Pipeline {
    fn get_bind_group_layout(&self, _: u32) -> DispatchBindGroupLayout {
        DispatchBindGroupLayout::custom(Layout::default())
    }

    fn get_subgroup_size(&self) -> Option<u32> {
        Some(32)
    }
}

/// A pipeline with its bindings.
#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    pub pipeline: Pipeline,
    pub group: BindGroup,
    pub offsets: Vec<u32>,
}

#[derive(Debug)]
pub(super) enum Workgroups {
    Direct([u32; 3]),
    Indirect(Buffer, u64),
}

impl Launch {
    pub fn run(&self, device: &Device, current: &Current, stream: Stream, workgroups: &Workgroups) -> Result<()> {
        let Compiled { translation, direct, indirect } =
            self.pipeline.0.as_deref().ok_or_else(|| Error::other("a pipeline is invalid"))?;
        // Each argument starts a word of its own.
        let (mut words, mut starts) = (Vec::with_capacity(64), Vec::with_capacity(translation.arguments.len() + 1));
        for &wanted in &translation.arguments {
            starts.push(words.len());
            self.push_argument(wanted, &mut words)?;
        }
        let (kernel, grid) = match workgroups {
            Workgroups::Direct(grid) if grid.contains(&0) => return Ok(()),
            Workgroups::Direct(grid) => (*direct, *grid),
            Workgroups::Indirect(counts, offset) => {
                starts.push(words.len());
                words.push(counts.address(*offset, 12)?);
                let kernel = device.kernel(current, indirect, &translation.name, || translation.indirect_source())?;
                (kernel, [INDIRECT_BLOCKS * current.gpu.multiprocessors, 1, 1])
            }
        };
        let arguments: Vec<*const c_void> = starts.into_iter().map(|start| words[start..].as_ptr().cast()).collect();
        // SAFETY: these are the arguments that the writer listed. A shader without bounds checks was vouched for.
        unsafe { kernel.launch(current, stream, grid, translation.workgroup_size, &arguments) }
    }

    fn push_argument(&self, wanted: Argument, words: &mut Vec<u64>) -> Result<()> {
        let (Argument::Value { binding, .. } | Argument::Address { binding } | Argument::Length { binding, .. }) =
            wanted;
        let refusal = |why| Error::other(format_args!("binding {binding} {why}"));
        let bound = self.group.0.iter().find(|bound| bound.number == binding).ok_or_else(|| refusal("is missing"))?;
        let moved = bound.dynamic.map_or(Some(&0), |index| self.offsets.get(index));
        let start = bound.offset + u64::from(*moved.ok_or_else(|| refusal("has no dynamic offset"))?);
        match (wanted, &bound.buffer.place) {
            (Argument::Value { bytes, .. }, Place::Uniform(contents)) => {
                bound.buffer.check(start, bytes.into())?;
                words.extend(contents.lock()[start as usize..][..bytes as usize].chunks(8).map(|chunk| {
                    let mut word = [0; 8];
                    word[..chunk.len()].copy_from_slice(chunk);
                    u64::from_ne_bytes(word)
                }));
            }
            (Argument::Value { .. }, _) => return Err(refusal("is not a uniform buffer")),
            (Argument::Address { .. }, _) => match bound.buffer.address(start, bound.bytes)? {
                // A vector load from there would end the whole context.
                address if address % 16 != 0 => return Err(refusal("does not start at a multiple of 16")),
                address => words.push(address),
            },
            (Argument::Length { offset, stride, .. }, _) => {
                // With no whole element, clamped indices still reach the first.
                words.push((bound.bytes.saturating_sub(offset.into()) / u64::from(stride)).max(1));
            }
        }
        Ok(())
    }
}

impl Device {
    /// A kernel that is loaded on its first use.
    pub(super) fn kernel(
        &self,
        current: &Current,
        kept: &OnceLock<Kernel>,
        name: &str,
        source: impl FnOnce() -> String,
    ) -> Result<Kernel> {
        match kept.get() {
            Some(&kernel) => Ok(kernel),
            None => Kernel::load(current, &self.nvrtc, name, &source()).map(|kernel| *kept.get_or_init(|| kernel)),
        }
    }
}
