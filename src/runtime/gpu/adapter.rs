//! Finding adapters and choosing among them.

use std::fmt;
use std::sync::OnceLock;

use super::platform::block_on;
use super::turns::Turns;
use crate::error::{Error, ErrorKind, Result};

const INSTALL_HINT: &str = if cfg!(target_family = "wasm") {
    "Use a browser that has WebGPU turned on, and serve the page over HTTPS or from localhost."
} else if cfg!(target_os = "windows") {
    "Install your GPU maker's current driver, which brings Direct3D 12 and Vulkan."
} else if cfg!(target_vendor = "apple") {
    "Metal is part of the system: update it, and in a virtual machine turn on GPU acceleration."
} else {
    "Install your GPU's Vulkan driver, or Mesa's, which also runs without a GPU: \
     `apt install libvulkan1 mesa-vulkan-drivers` (Debian, Ubuntu), `dnf install vulkan-loader mesa-vulkan-drivers` \
     (Fedora) or `pacman -S vulkan-icd-loader vulkan-swrast` (Arch). In an NVIDIA container, install libvulkan1 and \
     libegl1, and set NVIDIA_DRIVER_CAPABILITIES=all."
};

/// A GPU, or a program that stands in for one, as one back end sees it.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) raw: wgpu::Adapter,
    pub(in crate::runtime) info: wgpu::AdapterInfo,
}

impl Adapter {
    /// The adapters that can run the ops, best first.
    ///
    /// The environment variables `WGPU_BACKEND` (`vulkan`, `metal`, `dx12`, `gl`) and `WGPU_ADAPTER_NAME` (part of a
    /// name, in any case) narrow the list. They are read once in a process.
    ///
    /// With the cargo feature `cuda`, CUDA's GPUs are listed if `WGPU_BACKEND` is `cuda`, or if it is not set and no
    /// other back end finds a GPU.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::NoAdapter`] if there is none. The message says what to install.
    pub fn all() -> Result<Vec<Adapter>> {
        // One instance for the process, never dropped: some drivers crash on several, or on teardown at exit.
        static FOUND: OnceLock<Result<Vec<Adapter>>> = OnceLock::new();
        FOUND.get_or_init(|| block_on(|_| find_adapters())).clone()
    }

    pub(super) async fn best() -> Result<Adapter> {
        // A browser's adapter opens only one device, so each is asked for anew.
        let mut all = if cfg!(target_family = "wasm") { find_adapters().await? } else { Self::all()? };
        Ok(all.swap_remove(0))
    }

    /// CUDA's GPUs by ordinal. With `nvrtc`, that is looked for now, first in the given places.
    #[cfg(feature = "cuda")]
    pub(crate) fn of_cuda(nvrtc: Option<&[std::path::PathBuf]>) -> Result<Vec<Adapter>> {
        let missing = |error| Error::new(ErrorKind::NoAdapter, format_args!("CUDA cannot be used: {error}"));
        let gpus = anyops_cuda::Gpu::all().map_err(missing)?;
        let nvrtc = nvrtc.map(anyops_cuda::Nvrtc::find).transpose().map_err(missing)?.map(std::sync::Arc::new);
        let adapter = |gpu| wgpu::Adapter::from_custom(anyops_cuda::Adapter { gpu, nvrtc: nvrtc.clone() });
        Ok(gpus.iter().map(adapter).map(Adapter::new).collect())
    }

    pub(crate) fn new(raw: wgpu::Adapter) -> Self {
        let mut info = raw.get_info();
        if info.name.is_empty() {
            info.name = "the browser's adapter".into();
        }
        Self { raw, info }
    }

    /// The name that the driver gives.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The graphics API: `vulkan`, `metal`, `dx12`, `gl`, `cuda`, or `webgpu` in a browser.
    pub fn backend(&self) -> &str {
        if self.is_cuda() { "cuda" } else { self.info.backend.to_str() }
    }

    /// wgpu has no name for a custom back end.
    pub(crate) fn is_cuda(&self) -> bool {
        cfg!(feature = "cuda") && self.info.backend == wgpu::Backend::Noop
    }

    /// The driver's name and version.
    pub fn driver(&self) -> String {
        format!("{} {}", self.info.driver, self.info.driver_info).trim().to_owned()
    }

    /// Whether shaders run on the CPU, as under llvmpipe, lavapipe, SwiftShader and WARP.
    pub fn is_software(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::Cpu
    }

    /// The optional compute features that the adapter has, for people to read.
    pub fn features(&self) -> Vec<&'static str> {
        let named = [
            (wgpu::Features::SHADER_F16, "f16"),
            (wgpu::Features::SUBGROUP, "subgroups"),
            (wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX, "cooperative matrices"),
            (wgpu::Features::TIMESTAMP_QUERY, "timestamps"),
        ];
        named.into_iter().filter(|(feature, _)| self.raw.features().contains(*feature)).map(|(_, name)| name).collect()
    }

    /// The adapter's compute limits and their values, for people to read.
    pub fn limits(&self) -> Vec<(&'static str, u64)> {
        let limits = self.raw.limits();
        vec![
            ("bytes in a buffer", limits.max_buffer_size),
            ("bytes in a storage binding", limits.max_storage_buffer_binding_size),
            ("storage buffers in a shader", limits.max_storage_buffers_per_shader_stage.into()),
            ("invocations in a workgroup", limits.max_compute_invocations_per_workgroup.into()),
            ("bytes of workgroup memory", limits.max_compute_workgroup_storage_size.into()),
            ("workgroups along an axis", limits.max_compute_workgroups_per_dimension.into()),
        ]
    }

    /// The loop iterations that one invocation may be given. Mesa 22 silently ends its loops after 65,535 in all; on a
    /// GPU the bound only keeps work clear of the watchdog.
    pub(crate) fn loop_budget(&self) -> usize {
        if self.is_software() { 1 << 15 } else { 1 << 20 }
    }

    pub(super) fn turns(&self) -> Turns {
        Turns { is_gl: self.info.backend == wgpu::Backend::Gl }
    }

    fn can_run_ops(&self) -> bool {
        // NVIDIA gives wgpu an OpenGL 3.3 context with compute as an extension, for which naga cannot write shaders.
        let is_old_opengl = self.info.backend == wgpu::Backend::Gl && self.driver().as_str() < "4.3";
        !is_old_opengl
            && self.raw.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
            && shortfall(&self.raw.limits()).is_none()
    }

    fn preference(&self) -> impl Ord + use<> {
        let hardware = match self.info.device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
            wgpu::DeviceType::Cpu => 3,
        };
        (hardware, self.info.backend == wgpu::Backend::Gl)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.backend())
    }
}

/// The first limit that kernels need at WebGPU's default and that is below it: its name, its value and the default.
pub(super) fn shortfall(has: &wgpu::Limits) -> Option<(&'static str, u32, u32)> {
    let needs = wgpu::Limits::default();
    macro_rules! compare {
        ($($limit:ident),+) => { [$((stringify!($limit), has.$limit, needs.$limit)),+] };
    }
    let limits = compare!(
        max_storage_buffers_per_shader_stage,
        max_compute_invocations_per_workgroup,
        max_compute_workgroup_storage_size,
        max_compute_workgroup_size_x,
        max_compute_workgroups_per_dimension
    );
    limits.into_iter().find(|(_, has, needs)| has < needs)
}

async fn of_wgpu() -> Vec<Adapter> {
    // No flags: the default ones add a checking pass to each indirect dispatch, and our shaders bound those counts.
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let instance = wgpu::util::new_instance_with_webgpu_detection(descriptor.with_env()).await;
    let found = instance.enumerate_adapters(wgpu::Backends::all()).await;
    found.into_iter().map(Adapter::new).collect()
}

#[cfg(feature = "cuda")]
async fn of_wgpu_or_cuda() -> Result<Vec<Adapter>> {
    let backend = std::env::var_os("WGPU_BACKEND");
    if backend.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("cuda")) {
        return Adapter::of_cuda(Some(&[]));
    }
    let mut found = of_wgpu().await;
    if backend.is_none() && found.iter().all(|adapter| adapter.is_software() || !adapter.can_run_ops()) {
        found.extend(Adapter::of_cuda(Some(&[])).unwrap_or_default());
    }
    Ok(found)
}

async fn find_adapters() -> Result<Vec<Adapter>> {
    #[cfg(feature = "cuda")]
    let found = of_wgpu_or_cuda().await?;
    #[cfg(not(feature = "cuda"))]
    let found = of_wgpu().await;

    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let is_usable = |adapter: &&Adapter| adapter.can_run_ops() && adapter.name().to_lowercase().contains(&wanted);
    let mut usable: Vec<_> = found.iter().filter(is_usable).cloned().collect();
    if usable.is_empty() {
        return Err(no_adapter(&found));
    }
    usable.sort_by_key(Adapter::preference);
    Ok(usable)
}

fn no_adapter(passed_over: &[Adapter]) -> Error {
    let mut message = String::from("no adapter can run compute shaders");
    for variable in ["WGPU_BACKEND", "WGPU_ADAPTER_NAME"] {
        if let Ok(value) = std::env::var(variable) {
            message += &format!(", with {variable}={value}");
        }
    }
    for adapter in passed_over {
        let reason =
            if adapter.can_run_ops() { "has another name" } else { "is below WebGPU's compute limits or OpenGL 4.3" };
        message += &format!("; {adapter} {reason}");
    }
    Error::new(ErrorKind::NoAdapter, format_args!("{message}. {INSTALL_HINT}"))
}
