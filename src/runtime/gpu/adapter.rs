//! Finding adapters and choosing among them.

use std::fmt;
use std::sync::{Arc, OnceLock};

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
     libegl1, and set NVIDIA_DRIVER_CAPABILITIES=all. AMD Instinct cards have no Vulkan driver."
};

/// A GPU, or a program that stands in for one, as one back end sees it.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) raw: wgpu::Adapter,
    pub(in crate::runtime) info: wgpu::AdapterInfo,
    /// The verdict on its cooperative matrices, once they have been tried.
    pub(in crate::runtime) matrices_work: Arc<OnceLock<bool>>,
}

impl Adapter {
    /// The adapters that can run the ops, best first.
    ///
    /// The environment variables `WGPU_BACKEND` (`vulkan`, `metal`, `dx12`, `gl`) and `WGPU_ADAPTER_NAME` (part of a
    /// name, in any case) narrow the list. `ANYOPS_ADAPTER` then keeps one, by its place from 0 or by its
    /// [PCI address](Self::pci_address). They are read once in a process, and an empty one counts as unset.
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
        Self { raw, info, matrices_work: Arc::default() }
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

    /// Where the card sits, as in `0000:03:00.0`, if the back end can tell it from an identical one. Vulkan can.
    pub fn pci_address(&self) -> Option<&str> {
        // Direct3D 12 gives the address of the first card of a model for all of them.
        Some(&*self.info.device_pci_bus_id)
            .filter(|address| !address.is_empty() && self.info.backend != wgpu::Backend::Dx12)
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

    /// Intel's GPUs give an invocation 128 at most.
    pub(crate) fn has_few_registers(&self) -> bool {
        self.info.vendor == 0x8086
    }

    /// NVIDIA's and AMD's GPUs give an invocation 255 or more, where Apple's give 128. A software adapter has no limit.
    pub(crate) fn has_many_registers(&self) -> bool {
        matches!(self.info.vendor, 0x10de | 0x1002) || self.is_software()
    }

    /// The loop iterations that one invocation may be given. Mesa 22 silently ends its loops after 65,535 in all; on a
    /// GPU the bound only keeps work clear of the watchdog.
    pub(crate) fn loop_budget(&self) -> usize {
        if self.is_software() { 1 << 15 } else { 1 << 20 }
    }

    /// Old lavapipe compiles some kernels again at each dispatch, with their uniforms folded in, and frees none of it.
    pub(super) fn inlines_uniforms(&self) -> bool {
        let is_old = ["Mesa 22.", "Mesa 23."].iter().any(|version| self.info.driver_info.starts_with(version));
        is_old && self.is_software() && self.info.backend == wgpu::Backend::Vulkan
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
    let backends =
        variable("WGPU_BACKEND").map_or(descriptor.backends, |names| wgpu::Backends::from_comma_list(&names));
    let descriptor = wgpu::InstanceDescriptor { backends, ..descriptor.with_env() };
    let instance = wgpu::util::new_instance_with_webgpu_detection(descriptor).await;
    // A browser lists only the adapter that saves power.
    #[cfg(target_family = "wasm")]
    let found = {
        let power_preference = wgpu::PowerPreference::HighPerformance;
        instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() }).await
    };
    #[cfg(not(target_family = "wasm"))]
    let found = instance.enumerate_adapters(wgpu::Backends::all()).await;
    found.into_iter().map(Adapter::new).collect()
}

#[cfg(feature = "cuda")]
async fn of_wgpu_or_cuda() -> Result<Vec<Adapter>> {
    let backend = variable("WGPU_BACKEND");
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

    let wanted = variable("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let is_usable = |adapter: &&Adapter| adapter.can_run_ops() && adapter.name().to_lowercase().contains(&wanted);
    let mut usable: Vec<_> = found.iter().filter(is_usable).cloned().collect();
    if usable.is_empty() {
        return Err(no_adapter(&found));
    }
    usable.sort_by_key(Adapter::preference);
    let Some(choice) = variable("ANYOPS_ADAPTER") else { return Ok(usable) };
    let places: Vec<_> = usable.iter().map(Adapter::pci_address).collect();
    chosen(&choice, &places).map(|place| vec![usable[place].clone()]).ok_or_else(|| {
        let describe = |(place, adapter): (usize, &Adapter)| {
            format!("{place} is {adapter}{}", adapter.pci_address().map_or(String::new(), |at| format!(" at {at}")))
        };
        let list = usable.iter().enumerate().map(describe).collect::<Vec<_>>().join(", ");
        Error::new(
            ErrorKind::NoAdapter,
            format_args!("ANYOPS_ADAPTER={choice} is no adapter's number or PCI address: {list}"),
        )
    })
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// The adapter that a number or a PCI address names. Tools print an address's domain with no, four or eight digits.
fn chosen(choice: &str, addresses: &[Option<&str>]) -> Option<usize> {
    let numbers = |address: &str| {
        let fields = address.rsplit([':', '.']).chain(["0"]).take(4);
        fields.map(|field| u32::from_str_radix(field, 16).ok()).collect::<Vec<_>>()
    };
    let by_address = || addresses.iter().position(|address| address.is_some_and(|at| numbers(at) == numbers(choice)));
    choice.parse().ok().filter(|&place| place < addresses.len()).or_else(by_address)
}

fn no_adapter(passed_over: &[Adapter]) -> Error {
    let mut message = String::from("no adapter can run compute shaders");
    for name in ["WGPU_BACKEND", "WGPU_ADAPTER_NAME"] {
        message.extend(variable(name).map(|value| format!(", with {name}={value}")));
    }
    let backends = variable("WGPU_BACKEND").unwrap_or_default();
    let is_unknown = |name: &&str| !name.is_empty() && wgpu::Backends::from_comma_list(name).is_empty();
    if let Some(name) = backends.split(',').find(is_unknown) {
        let known =
            if cfg!(feature = "cuda") { "vulkan, metal, dx12, gl and cuda" } else { "vulkan, metal, dx12 and gl" };
        return Error::new(
            ErrorKind::NoAdapter,
            format_args!("{message}: {name:?} is no back end of this build, which has {known}"),
        );
    }
    for adapter in passed_over {
        let reason =
            if adapter.can_run_ops() { "has another name" } else { "is below WebGPU's compute limits or OpenGL 4.3" };
        message += &format!("; {adapter} {reason}");
    }
    Error::new(ErrorKind::NoAdapter, format_args!("{message}. {INSTALL_HINT}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn identical_cards_are_chosen_by_number_or_by_address() {
        let cards = [Some("0000:03:00.0"), Some("0000:c1:00.0"), Some("0001:03:00.0"), None];
        let choices = ["1", "3", "0000:C1:00.0", "c1:00.0", "00000001:03:00.0", "03:00.0", "4", "c1", "04:00.0", "-1"];
        let wanted = [Some(1), Some(3), Some(1), Some(1), Some(2), Some(0), None, None, None, None];
        assert_eq!(choices.map(|choice| super::chosen(choice, &cards)), wanted);
    }
}
