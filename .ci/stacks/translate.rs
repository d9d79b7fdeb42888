//! Usage: translate FOLDER KERNEL.wgsl... Writes whole kernels as the SPIR-V and HLSL that wgpu would give a driver.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use naga::back::{hlsl, pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let folder = paths.next().ok_or("there is no folder")?;
    for path in paths {
        let name = folder.join(path.file_name().ok_or("a kernel has no name")?);
        translate(&fs::read_to_string(&path)?, &name).map_err(|error| format!("{}: {error}", path.display()))?;
    }
    Ok(())
}

fn translate(text: &str, name: &Path) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(text)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let entry = Some((naga::ShaderStage::Compute, "main"));
    let (module, info) = pipeline_constants::process_overrides(&module, &info, entry, &Default::default())?;

    // As outside plain mode: no checks are added.
    let options = spv::Options {
        lang_version: (1, 6),
        flags: spv::WriterFlags::empty(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..Default::default()
    };
    fs::write(name.with_extension("spv"), bytemuck::cast_slice(&spv::write_vec(&module, &info, &options, None)?))?;

    for (compiler, shader_model) in [("fxc", hlsl::ShaderModel::V5_1), ("dxc", hlsl::ShaderModel::V6_2)] {
        if text.contains("enable wgpu_cooperative_matrix") || compiler == "fxc" && text.contains("enable f16") {
            continue;
        }
        let options = hlsl::Options {
            shader_model,
            special_constants_binding: Some(hlsl::BindTarget { space: 1, ..Default::default() }),
            zero_initialize_workgroup_memory: false,
            restrict_indexing: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let mut written = String::new();
        hlsl::Writer::new(&mut written, &options, &Default::default()).write(&module, &info, None)?;
        fs::write(name.with_extension(compiler), written)?;
    }
    Ok(())
}
